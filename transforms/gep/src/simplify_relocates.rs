//! Recomputes a derived pointer from its relocated base after a GC statepoint, so that there is one
//! fewer to report.
//!
//! The derived pointer must be a `getelementptr` with small constant indices directly on that base,
//! and both relocations must belong to one statepoint and sit in one block. The old base is stale
//! after the statepoint and is never used.
//!
//! Needs: the CFG, for relocations after a landing pad. Cost: linear.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Builder, Context, Flags, Function, Intrinsic, Op, Target, Value};
use rustc_hash::FxHashMap;

use crate::emit::constant_step;

/// A call of `llvm.experimental.gc.relocate`, with the pointers that it names as they were before
/// the statepoint.
#[derive(Clone, Copy)]
struct Relocation {
    inst: Value,
    token: Value,
    base: Value,
    derived: Value,
}

/// Replaces relocations of derived pointers by steps from the relocated base.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    target: &dyn Target,
) -> Changed {
    let (mut changed, mut next) =
        (Changed::NO, cx.function(func.symbol()).gc.map(|_| func.entry()));
    while let Some(block) = next {
        let relocations: Vec<_> =
            func.insts(block).filter_map(|inst| relocation(func, cx, analyses, inst)).collect();
        changed += simplify(func, cx, target, &relocations);
        next = func.next_block(block);
    }
    changed
}

fn relocation(
    func: &Function,
    cx: &Context,
    analyses: &mut Analyses,
    inst: Value,
) -> Option<Relocation> {
    let (Op::Intrinsic(Intrinsic::GcRelocate, ..), 4) = (func.op(inst), func.operand_count(inst))
    else {
        return None;
    };
    let [_, token, base, derived] = func.unpack(inst);
    let statepoint = match func.op(token) {
        Op::LandingPad { .. } => {
            let &[source] = analyses.cfg(func).predecessors(func.block_of(token)?) else {
                return None;
            };
            func.terminator(source)
        }
        _ => token,
    };
    let live = |position| live_pointer(func, cx, statepoint, func.as_int(position)?);
    Some(Relocation { inst, token, base: live(base)?, derived: live(derived)? })
}

/// One operand of a statepoint's `gc-live` bundle.
fn live_pointer(func: &Function, cx: &Context, statepoint: Value, position: u64) -> Option<Value> {
    let call = func.call_site(cx, statepoint)?;
    let bundles = &call.signature.bundles;
    let live = bundles.iter().position(|bundle| cx.bytes(bundle.tag) == b"gc-live")?;
    let start = 1
        + call.args().len()
        + bundles[..live].iter().map(|bundle| bundle.operand_count as usize).sum::<usize>();
    (position < bundles[live].operand_count.into())
        .then(|| func.operand(statepoint, start + position as usize))
}

/// Simplifies the relocations of one block, which are given in order.
fn simplify(
    func: &mut Function,
    cx: &Context,
    target: &dyn Target,
    relocations: &[Relocation],
) -> Changed {
    // For each base, its first relocation and whether the walk is past that.
    let of_bases =
        relocations.iter().rev().filter(|relocation| relocation.base == relocation.derived);
    let mut bases: FxHashMap<_, _> =
        of_bases.map(|base| ((base.token, base.base), (base.inst, false))).collect();
    let mut changed = Changed::NO;
    for &Relocation { inst, token, base, derived } in relocations {
        let Some((new_base, is_available)) = bases.get_mut(&(token, base)) else { continue };
        *is_available |= *new_base == inst;
        let Some(bytes) = small_step(func, cx, target, base, derived)
            .filter(|_| func.ty(*new_base) == func.ty(inst))
        else {
            continue;
        };
        if !std::mem::replace(is_available, true) {
            func.move_before(inst, *new_base);
        }
        let recomputed = Builder::before(func, cx, inst).offset(Flags::NONE, *new_base, bytes);
        func.replace(inst, recomputed);
        changed.bump();
    }
    changed
}

/// The bytes from `base` to `derived`, if that is one `getelementptr` with small constant indices.
fn small_step(
    func: &Function,
    cx: &Context,
    target: &dyn Target,
    base: Value,
    derived: Value,
) -> Option<i64> {
    let is_small =
        |index| func.as_int(index).is_some_and(|index| index <= target.max_relocate_index());
    let bytes = constant_step(func, cx, derived)?;
    (derived != base
        && func.operand(derived, 0) == base
        && func.operands(derived).skip(1).all(is_small))
    .then_some(bytes)
}
