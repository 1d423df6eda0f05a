//! The order of the vector body.
//!
//! It is program order, except that the splice of a first-order recurrence needs a vector that the
//! body may compute later. The splice then waits for that vector, and so does all that reads the
//! splice. An interleave group moves accesses too: its loads happen at the first member, and its
//! stores at the last. `dependence` checks that memory allows the order that results.

use gepard_ir::{Function, Value};
use rustc_hash::FxHashSet;

use super::accesses::Pattern;
use super::plan::{VectorPlan, WidenRecipe};

/// Moves each recipe behind those that it reads. Fails if a recurrence depends on itself.
pub fn put_inputs_first(func: &Function, plan: &mut VectorPlan) -> Option<()> {
    let is_splice = |&(_, recipe): &(Value, _)| matches!(recipe, WidenRecipe::Splice { .. });
    if !plan.recipes.iter().any(is_splice) {
        return Some(());
    }
    let mut waiting = std::mem::take(&mut plan.recipes);
    let mut missing: FxHashSet<Value> = waiting.iter().map(|&(inst, _)| inst).collect();
    while !waiting.is_empty() {
        let first_ready = waiting.iter().position(|&(inst, recipe)| {
            plan.inputs(func, inst, recipe).iter().all(|input| !missing.contains(input))
        })?;
        let (inst, recipe) = waiting.remove(first_ready);
        missing.remove(&inst);
        plan.recipes.push((inst, recipe));
    }
    Some(())
}

/// For each access, the position among the recipes at which it touches memory.
pub fn access_positions(plan: &VectorPlan) -> Vec<usize> {
    let mut own = vec![0; plan.accesses.len()];
    for (position, &(_, recipe)) in plan.recipes.iter().enumerate() {
        if let WidenRecipe::Memory(index) = recipe {
            own[index] = position;
        }
    }
    let mut positions = own.clone();
    for (access, position) in plan.accesses.iter().zip(&mut positions) {
        if let Pattern::Interleaved(group) = access.pattern {
            let members = plan.groups[group].members.iter().flatten().map(|&member| own[member]);
            let shared = if access.is_store { members.max() } else { members.min() };
            *position = shared.expect("a group has members");
        }
    }
    positions
}
