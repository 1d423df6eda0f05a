//! Writes a solution back into its function.

mod edges;
mod instructions;

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Context, Function, Op, Tail, Type, Value};

use crate::{Facts, Lattice, Ranges};

/// Replaces the values that are constants, and removes the edges and blocks that cannot run.
pub fn apply<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    facts: &Facts<'_, L>,
) -> Changed {
    apply_with(func, cx, analyses, facts, |_, _| false)
}

/// Does what [`apply`] does, and gives the remaining instructions the flags and cheaper forms that
/// their ranges allow.
pub fn apply_ranges(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    facts: &Facts<'_, Ranges>,
) -> Changed {
    apply_with(func, cx, analyses, facts, |func, inst| instructions::improve(func, cx, facts, inst))
}

fn apply_with<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    facts: &Facts<'_, L>,
    mut improve: impl FnMut(&mut Function, Value) -> bool,
) -> Changed {
    if !facts.is_reachable(func.entry()) {
        return edges::clear(func, analyses);
    }
    let mut changed: Changed =
        func.params().map(|param| replace_by_constant(func, cx, facts, param).into()).sum();
    let mut next = Some(func.entry());
    while let Some(block) = next {
        let (mut walk, is_reachable) = (func.walk(block), facts.is_reachable(block));
        while is_reachable && let Some(inst) = walk.next(func) {
            changed += (replace_by_constant(func, cx, facts, inst) || improve(func, inst)).into();
        }
        next = func.next_block(block);
    }
    changed + edges::prune(func, cx, analyses, facts)
}

#[inline]
fn replace_by_constant<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    facts: &Facts<'_, L>,
    value: Value,
) -> bool {
    let Some(constant) = facts.constant(func, cx, value) else { return false };
    // Only its own result may be returned after a `musttail` call, and a token has no stand-in.
    if matches!(func.op(value), Op::Call(_, Tail::Required)) || func.ty(value) == Type::TOKEN {
        return false;
    }
    let constant = func.constant(constant);
    func.replace_uses(value, constant);
    if !func.has_side_effects(cx, value) {
        func.remove(value);
    }
    true
}
