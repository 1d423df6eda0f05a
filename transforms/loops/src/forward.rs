//! Forwarding around the back edge: a load of what the iteration before has stored becomes a phi.
//!
//! In `a[i] = f(a[i - 1])` each iteration waits for the last, and a trip through memory would be
//! most of that wait.
//!
//! Needs: loops, their recurrences, and aliasing. Changes no edge. Cost: quadratic in the accesses
//! of a loop, which are capped. Gives up on: loads outside the header, and distances of more than
//! one iteration.

use gepard_analysis::scev::Expr;
use gepard_analysis::{Aliases, Analyses, Location, Loop};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Context, Function, Op, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare;
use crate::region::{in_any_iteration, loop_insts};

/// The most instructions that write memory in a loop that is looked at.
const MAX_WRITERS: usize = 8;

/// Replaces the loads of innermost loops that read what the iteration before stored.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    scratch.aliases.begin_editing(func);
    let mut editor = Expander::new(func, cx, flow, &mut scratch.scev);
    let innermost = flow.loops.iter().filter(|&id| flow.loops.is_innermost(id));
    let changed =
        innermost.filter_map(|id| forward_loads(&mut editor, &mut scratch.aliases, id)).sum();
    scratch.tidy(func, cx, eagerness, changed)
}

fn forward_loads(editor: &mut Expander<'_>, aliases: &mut Aliases, id: Loop) -> Option<Changed> {
    let (func, cx, flow, (preheader, latch)) =
        (&*editor.func, editor.cx, editor.flow, editor.ends_of(id)?);
    let writers: SmallVec<[Value; MAX_WRITERS]> = loop_insts(func, flow, id)
        .filter(|&inst| func.may_write(cx, inst))
        .take(MAX_WRITERS + 1)
        .collect();
    (1..=MAX_WRITERS).contains(&writers.len()).then_some(())?;
    // The first iteration is sure to do these, so they can be done before it.
    let certain =
        func.insts(flow.loops.header(id)).take_while(|&inst| func.always_continues(cx, inst));
    let loads: SmallVec<[Value; 8]> = certain
        .filter(|&inst| matches!(func.op(inst), Op::Load(access) if access.is_plain()))
        .collect();
    let mut changed = Changed::NO;
    for load in loads {
        let func = &*editor.func;
        let Some(location) = Location::of(func, cx, load).map(in_any_iteration) else { continue };
        let mut clobbers =
            writers.iter().filter(|&&writer| aliases.may_clobber(func, cx, writer, &location));
        if let (Some(&store), None) = (clobbers.next(), clobbers.next())
            && func.block_of(store).is_some_and(|block| flow.dom.dominates(block, latch))
            && let Some(first_address) = trailing_start(editor, id, load, store)
        {
            let entry = editor.func.terminator(preheader);
            let (address, first) = (
                editor.expand(first_address, entry),
                clone_inst(editor.func, cx, load, &CloneMap::default()),
            );
            editor.func.set_operand(first, 0, address);
            editor.func.insert_before(entry, first);
            let (ty, stored) = (editor.func.ty(load), editor.func.operand(store, 0));
            let carried = editor.before(load).phi(ty, &[(first, preheader), (stored, latch)]);
            editor.func.replace(load, carried);
            changed.bump();
        }
    }
    Some(changed)
}

/// The first address of `load`, if it is always one step behind `store` and the two never overlap
/// in one iteration.
fn trailing_start(editor: &mut Expander<'_>, id: Loop, load: Value, store: Value) -> Option<Expr> {
    let func = &*editor.func;
    let [value, to] = matches!(func.op(store), Op::Store(access) if access.is_plain())
        .then(|| func.unpack(store))?;
    let (from, ty) = (func.operand(load, 0), func.ty(load));
    let is_alike = from != to && func.ty(value) == ty && func.ty(from) == func.ty(to);
    let (size, mut scev) = (is_alike.then(|| editor.cx.store_size(ty))?, editor.scev());
    let (reading, writing) = (scev.affine(from, id)?, scev.affine(to, id)?);
    let (step, lead) = (scev.as_signed(reading.step)?, scev.sub(writing.start, reading.start));
    let trails = reading.step == writing.step
        && scev.as_signed(lead) == Some(step)
        && step.unsigned_abs() >= size;
    Some(reading.start).filter(|&start| trails && editor.cost(start).is_some())
}
