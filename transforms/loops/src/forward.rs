//! Store-to-load forwarding across the back edge, like LLVM's `LoopLoadElimination`: a load of what
//! the previous iteration stored becomes a phi.
//!
//! ```text
//! for i in 0..n:                         x = a[0]
//!     a[i + 1] = f(a[i])         =>      for i in 0..n:
//!                                            x = f(x); a[i + 1] = x
//! ```
//!
//! Each iteration of such a loop waits for the one before it, and a trip through memory would be
//! much of that wait.
//!
//! Needs: loops, scalar evolution and alias analysis. Changes no edge.
//! Cost: quadratic in the accesses of a loop, which are capped.
//! Gives up on: loads outside the header, and distances of more than one iteration.

use gepard_analysis::scev::Expr;
use gepard_analysis::{Aliases, Analyses, Location, Loop};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Context, Function, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare_loops;
use crate::queries::{is_plain_load, is_plain_store, loop_insts};

/// The most instructions that write memory in a loop that is considered. Each load is compared with
/// all of them, so this bounds compile time.
const MAX_WRITERS: usize = 8;

/// Replaces the loads of innermost loops that read what the previous iteration stored.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare_loops(func, cx, analyses);
    let flow = analyses.loops(func);
    scratch.aliases.begin_editing(func);
    let mut expander = Expander::new(func, cx, flow, &mut scratch.scev);
    let mut changed = Changed::NO;
    for id in flow.loops.iter().filter(|&id| flow.loops.is_innermost(id)) {
        changed += forward_loads(&mut expander, &mut scratch.aliases, id);
    }
    scratch.clean_up_if_forced(func, cx, eagerness, changed)
}

fn forward_loads(expander: &mut Expander<'_>, aliases: &mut Aliases, id: Loop) -> Changed {
    let Some((preheader, latch)) = expander.preheader_and_latch(id) else { return Changed::NO };
    let Expander { cx, flow, .. } = *expander;
    let func = &*expander.func;
    let writers: SmallVec<[Value; MAX_WRITERS]> = loop_insts(func, flow, id)
        .filter(|&inst| func.may_write(cx, inst))
        .take(MAX_WRITERS + 1)
        .collect();
    if writers.is_empty() || writers.len() > MAX_WRITERS {
        return Changed::NO;
    }
    // The first iteration is guaranteed to execute these, so they can be done before it.
    let guaranteed =
        func.insts(flow.loops.header(id)).take_while(|&inst| func.always_continues(cx, inst));
    let loads: SmallVec<[Value; 8]> =
        guaranteed.filter(|&inst| is_plain_load(func, inst)).collect();

    let mut changed = Changed::NO;
    for load in loads {
        let Some(store) = only_clobber(expander, aliases, id, load, &writers) else { continue };
        let store_block = expander.func.block_of(store);
        if !store_block.is_some_and(|block| flow.dom.dominates(block, latch)) {
            continue;
        }
        let Some(first_address) = start_if_one_iteration_behind(expander, id, load, store) else {
            continue;
        };
        let preheader_end = expander.func.terminator(preheader);
        let first_address = expander.expand(first_address, preheader_end);
        let first_load = clone_inst(expander.func, cx, load, &CloneMap::default());
        expander.func.set_operand(first_load, 0, first_address);
        expander.func.insert_before(preheader_end, first_load);

        let ty = expander.func.ty(load);
        let stored = expander.func.operand(store, 0);
        let phi = expander.before(load).phi(ty, &[(first_load, preheader), (stored, latch)]);
        expander.func.replace(load, phi);
        changed.bump();
    }
    changed
}

/// The one instruction among `writers` that may write what `load` reads, in its iteration or in the one
/// before.
fn only_clobber(
    expander: &mut Expander<'_>,
    aliases: &mut Aliases,
    id: Loop,
    load: Value,
    writers: &[Value],
) -> Option<Value> {
    let location = Location::of(expander.func, expander.cx, load)?.in_any_iteration();
    let mut clobber = None;
    for &writer in writers {
        if aliases.may_clobber(expander.func, expander.cx, writer, &location)
            && !keeps_its_distance(expander, id, load, writer)
        {
            if clobber.is_some() {
                return None;
            }
            clobber = Some(writer);
        }
    }
    clobber
}

/// Whether `writer` is a store that moves in step with `load`, too far away for one step to make up.
fn keeps_its_distance(expander: &mut Expander<'_>, id: Loop, load: Value, writer: Value) -> bool {
    let Expander { ref func, cx, .. } = *expander;
    if !is_plain_store(func, writer) {
        return false;
    }
    let [stored, store_pointer] = func.unpack(writer);
    let load_pointer = func.operand(load, 0);
    let size = cx.store_size(func.ty(stored)).max(cx.store_size(func.ty(load)));
    let mut scev = expander.scev();
    if let Some(read) = scev.affine(load_pointer, id)
        && let Some(written) = scev.affine(store_pointer, id)
        && read.step == written.step
        && let Some(step) = scev.as_signed(read.step)
        && let Some(distance) = scev.offset_between(written.start, read.start)
    {
        return distance.unsigned_abs() >= step.unsigned_abs().saturating_add(size);
    }
    false
}

/// The first address of `load`, if it always reads exactly what `store` wrote one iteration before.
fn start_if_one_iteration_behind(
    expander: &mut Expander<'_>,
    id: Loop,
    load: Value,
    store: Value,
) -> Option<Expr> {
    let func = &*expander.func;
    if !is_plain_store(func, store) {
        return None;
    }
    let [stored, store_pointer] = func.unpack(store);
    let load_pointer = func.operand(load, 0);
    if load_pointer == store_pointer
        || func.ty(stored) != func.ty(load)
        || func.ty(load_pointer) != func.ty(store_pointer)
    {
        return None;
    }
    let size = expander.cx.store_size(func.ty(load));
    let mut scev = expander.scev();
    let read = scev.affine(load_pointer, id)?;
    let written = scev.affine(store_pointer, id)?;
    let step = scev.as_signed(read.step)?;
    let distance = scev.sub(written.start, read.start);
    let is_one_behind = read.step == written.step && scev.as_signed(distance) == Some(step);
    // With a smaller step, the two would overlap within one iteration.
    if !is_one_behind || step.unsigned_abs() < size {
        return None;
    }
    expander.cost(read.start)?;
    Some(read.start)
}
