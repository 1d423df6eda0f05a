//! Expands in the preheader everything that the vector loop needs from scalar evolution. After
//! this, emitting the vector loop needs no analysis, and so may change edges.

use gepard_analysis::scev::Expr;
use gepard_edit::expand::Expander;
use gepard_ir::Value;
use rustc_hash::FxHashMap;

use super::Decision;
use super::plan::{HeaderPhi, WidenRecipe};
use crate::skeleton::IterationSplit;

/// The loop-invariant values that a vector loop is built from.
pub struct PreheaderValues {
    pub split: IterationSplit,
    /// The start of each vector induction variable, and the step of each induction phi.
    pub invariants: FxHashMap<Expr, Value>,
    /// The first address of each of the plan's accesses.
    pub start_addresses: Vec<StartAddress>,
}

/// An address as `base + offset`. Accesses such as `a[i]` and `a[i + 1]` share a base, and so one
/// address computation in the loop; their offsets fold into the address mode.
#[derive(Clone, Copy)]
pub struct StartAddress {
    pub base: Value,
    /// In bytes.
    pub offset: i64,
}

impl PreheaderValues {
    pub fn expand(expander: &mut Expander<'_>, decision: &Decision) -> Self {
        let Decision { plan, dependences, factors, .. } = decision;
        let at = expander.func.terminator(plan.scalar.preheader);
        let checks_pass = dependences.expand_checks(expander, factors.vf, at);
        let split =
            IterationSplit::expand(expander, &plan.scalar, factors.group_size(), checks_pass);

        let mut invariants = FxHashMap::default();
        for &(_, recipe) in &plan.recipes {
            if let WidenRecipe::Induction { start, .. } = recipe {
                invariants.insert(start, expander.expand(start, at));
            }
        }
        for phi in &plan.header_phis {
            if let HeaderPhi::Induction { step } = *phi {
                invariants.insert(step, expander.expand(step, at));
            }
        }

        let mut start_addresses = Vec::new();
        for access in &plan.accesses {
            // A constant that is too large for a displacement stays in the base.
            let constant = expander.exprs().constant_part(access.start);
            let offset = if i32::try_from(constant).is_ok() { constant } else { 0 };
            let base = expander.scev().offset(access.start, -offset);
            start_addresses.push(StartAddress { base: expander.expand(base, at), offset });
        }
        Self { split, invariants, start_addresses }
    }
}
