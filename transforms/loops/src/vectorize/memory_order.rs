//! Finds the loops whose interleave groups need no shuffles.
//!
//! Code for pixels and points, and loops that were unrolled by hand, often do the same to each member
//! of a group:
//!
//! ```text
//! a[2 * i]     = b[2 * i]     * k
//! a[2 * i + 1] = b[2 * i + 1] * k
//! ```
//!
//! Then it does not matter which member's instructions an element passes through. So the first
//! member gets the first vector as it lies in memory, the second member the next, and so on.
//!
//! Gives up on: members that differ in anything, an invariant operand included, and loops that do
//! more than store such groups.

use gepard_analysis::range_of;
use gepard_edit::lanes::widened_operands;
use gepard_ir::{Context, Function, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::accesses::{InterleaveGroup, Pattern};
use super::plan::{HeaderPhi, VectorPlan, WidenRecipe};

/// The corresponding values of all members, in the order of their addresses.
type Tuple = SmallVec<[Value; 4]>;

/// Whether each group that the loop stores is computed alike, member by member, from the groups
/// that it loads.
pub fn treats_members_alike(func: &Function, cx: &Context, plan: &VectorPlan) -> bool {
    let is_induction = |phi: &HeaderPhi| matches!(phi, HeaderPhi::Induction { .. });
    let is_complete = |group: &InterleaveGroup| !group.members.contains(&None);
    let is_ungrouped = |pattern| matches!(pattern, Pattern::Consecutive | Pattern::Strided);
    if plan.groups.is_empty()
        || !plan.early_exits.is_empty()
        || !plan.header_phis.iter().all(is_induction)
        || !plan.groups.iter().all(is_complete)
        || plan.accesses.iter().any(|access| is_ungrouped(access.pattern))
    {
        return false;
    }

    let mut worklist = Vec::new();
    for group in &plan.groups {
        if plan.accesses[group.leader()].is_store {
            worklist.push(members_of(plan, group));
        }
    }
    let recipes: FxHashMap<Value, WidenRecipe> = plan.recipes.iter().copied().collect();
    // Each tuple by its first value. Allowing each value only one keeps the walk linear.
    let mut seen: FxHashMap<Value, Tuple> = FxHashMap::default();
    while let Some(tuple) = worklist.pop() {
        let first = tuple[0];
        if plan.is_uniform(first) && tuple.iter().all(|&value| value == first) {
            continue;
        }
        match seen.insert(first, tuple.clone()) {
            Some(earlier) if earlier == tuple => continue,
            Some(_) => return false,
            None => {}
        }
        let is_like_first = |value: &Value| match (recipes.get(&first), recipes.get(value)) {
            (Some(WidenRecipe::Lanewise), Some(WidenRecipe::Lanewise)) => {
                func.op(*value) == func.op(first) && func.flags(*value) == func.flags(first)
            }
            (Some(WidenRecipe::Division(one)), Some(WidenRecipe::Division(other))) => one == other,
            (Some(&WidenRecipe::Memory(index)), _) => match plan.accesses[index].pattern {
                Pattern::Interleaved(group) => members_of(plan, &plan.groups[group]) == tuple,
                _ => false,
            },
            _ => false,
        };
        // Narrowing goes by a member's range, which must now hold for the elements of all.
        let has_same_values = |&value: &Value| {
            func.ty(value) == func.ty(first)
                && range_of(func, cx, value) == range_of(func, cx, first)
        };
        if !tuple.iter().all(is_like_first) || !tuple.iter().all(has_same_values) {
            return false;
        }
        for position in 0..widened_operands(func, first).count() {
            let operand_of = |&inst: &Value| widened_operands(func, inst).nth(position);
            worklist.push(tuple.iter().filter_map(operand_of).collect());
        }
    }
    true
}

fn members_of(plan: &VectorPlan, group: &InterleaveGroup) -> Tuple {
    group.members.iter().flatten().map(|&member| plan.accesses[member].inst).collect()
}
