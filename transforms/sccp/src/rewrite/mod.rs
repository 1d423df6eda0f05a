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

/// `improve` gets each reachable instruction that is not a constant, and returns whether it changed
/// anything.
fn apply_with<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    facts: &Facts<'_, L>,
    mut improve: impl FnMut(&mut Function, Value) -> bool,
) -> Changed {
    if !facts.is_reachable(func.entry()) {
        return edges::make_unreachable(func, analyses);
    }
    let mut changed = Changed::NO;
    for param in func.params() {
        changed += replace_by_constant(func, cx, facts, param).into();
    }
    let mut next = Some(func.entry());
    while let Some(block) = next {
        if facts.is_reachable(block) {
            let mut walk = func.walk(block);
            while let Some(inst) = walk.next(func) {
                let mut has_changed = replace_by_constant(func, cx, facts, inst);
                if !has_changed {
                    has_changed = improve(func, inst);
                }
                changed += has_changed.into();
            }
        }
        next = func.next_block(block);
    }
    changed + edges::remove_infeasible(func, cx, analyses, facts)
}

/// Replaces a value if it is a constant, and returns whether it was.
#[inline]
fn replace_by_constant<L: Lattice>(
    func: &mut Function,
    cx: &Context,
    facts: &Facts<'_, L>,
    value: Value,
) -> bool {
    let Some(constant) = facts.constant(func, cx, value) else { return false };
    // Only its own result may be returned after a `musttail` call, and no constant can replace a
    // token.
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
