//! The cost model. It solves the callee alone, with and without the constants, and compares how
//! much code would be left.

use cranelift_entity::SecondaryMap;
use gepard_analysis::Analyses;
use gepard_edit::Eagerness;
use gepard_edit::size::{function_size, inst_size};
use gepard_ir::{Constant, Context, Function, GlobalId, Op};

use super::Specialization;
use crate::{Facts, Ranges, Solver};

/// The sizes of function worth copying, in the units of [`function_size`]. Smaller ones are left to
/// the inliner, and a copy of a larger one adds too much code.
const SIZES: std::ops::RangeInclusive<u32> = 100..=2500;
/// The most copies of one function, which bounds the growth of the module.
const MAX_COPIES: usize = 3;
/// The percentage of both size and time that a copy must save to be worth its space.
const MIN_SAVING_PERCENT: u64 = 20;
/// How many iterations a loop is assumed to have, in the absence of a profile.
const ASSUMED_TRIP_COUNT: u64 = 8;
/// How many levels of loops add weight, so that a deep nest does not drown out all other code.
const MAX_LOOP_DEPTH: u32 = 4;

/// What would be left of a function once a solution is applied.
#[derive(Clone, Copy, Default)]
struct ResidualCost {
    size: u64,
    /// The size with each instruction weighted by the loops around it.
    time: u64,
    /// The calls in loops whose target is not known.
    indirect_calls: u32,
}

impl ResidualCost {
    /// Whether a copy that costs this is worth having beside an original that costs `original`.
    fn justifies_copy_of(self, original: Self) -> bool {
        let saves_enough =
            |before: u64, after: u64| after * 100 <= before * (100 - MIN_SAVING_PERCENT);
        self.indirect_calls < original.indirect_calls
            || (saves_enough(original.size, self.size) && saves_enough(original.time, self.time))
    }
}

/// Decides which specializations to make.
pub(super) struct SpecializationCosts {
    eagerness: Eagerness,
    solver: Solver<Ranges>,
    analyses: Analyses,
    /// How many copies each function has got so far.
    copy_counts: SecondaryMap<GlobalId, usize>,
}

impl SpecializationCosts {
    pub fn new(eagerness: Eagerness) -> Self {
        Self {
            eagerness,
            solver: Solver::default(),
            analyses: Analyses::default(),
            copy_counts: SecondaryMap::new(),
        }
    }

    /// The candidates that deserve a copy of `func`. `general` is what holds for all its calls.
    pub fn choose<'s>(
        &mut self,
        func: &Function,
        cx: &Context,
        general: &Facts<'_, Ranges>,
        candidates: &[&'s Specialization],
    ) -> Vec<&'s Specialization> {
        if self.eagerness == Eagerness::Force {
            return candidates.to_vec();
        }
        if !SIZES.contains(&function_size(func)) {
            return Vec::new();
        }
        self.analyses.invalidate();

        // The constants that every call passes benefit the original too.
        let common_args: Vec<Option<Constant>> =
            func.params().map(|param| general.constant(func, cx, param)).collect();
        let original = self.residual_cost(func, cx, &common_args);

        let mut profitable = Vec::new();
        for &candidate in candidates {
            let args: Vec<Option<Constant>> =
                candidate.args.iter().zip(&common_args).map(|(own, all)| own.or(*all)).collect();
            let cost = self.residual_cost(func, cx, &args);
            if cost.justifies_copy_of(original) {
                profitable.push((candidate, cost));
            }
        }
        profitable.sort_by_key(|(_, cost)| (cost.indirect_calls, cost.time));
        profitable.truncate(MAX_COPIES - self.copy_counts[func.symbol()]);
        self.copy_counts[func.symbol()] += profitable.len();
        profitable.into_iter().map(|(candidate, _)| candidate).collect()
    }

    fn residual_cost(
        &mut self,
        func: &Function,
        cx: &Context,
        args: &[Option<Constant>],
    ) -> ResidualCost {
        self.solver.clear();
        self.solver.fix_arguments(cx, func.symbol(), func.symbol(), args);
        self.solver.add_function(func, cx, &mut self.analyses);
        self.solver.solve(cx);
        let facts = self.solver.facts(func.symbol());
        let loops = self.analyses.loops(func).loops;

        let is_constant =
            |value| func.is_constant(value) || facts.constant(func, cx, value).is_some();
        let mut cost = ResidualCost::default();
        for block in func.blocks().filter(|&block| facts.is_reachable(block)) {
            let depth = loops.block_depth(block).min(MAX_LOOP_DEPTH);
            let frequency = ASSUMED_TRIP_COUNT.pow(depth);
            for inst in func.insts(block).filter(|&inst| !is_constant(inst)) {
                let size = u64::from(inst_size(func, inst));
                cost.size += size;
                cost.time += size * frequency;
                let is_call = matches!(func.op(inst), Op::Call(..) | Op::Invoke(_));
                if is_call && depth > 0 && !is_constant(func.operand(inst, 0)) {
                    cost.indirect_calls += 1;
                }
            }
        }
        cost
    }
}
