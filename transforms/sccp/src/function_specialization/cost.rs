//! What a copy would gain, measured by solving the function alone with and without the constants.

use cranelift_entity::SecondaryMap;
use gepard_analysis::Analyses;
use gepard_edit::Eagerness;
use gepard_edit::size::{function_size, inst_size};
use gepard_ir::{Constant, Context, Function, GlobalId, Op};

use super::Pattern;
use crate::{Facts, Ranges, Solver};

/// The sizes of function worth copying. Smaller ones are left to the inliner.
const SIZES: std::ops::RangeInclusive<u32> = 100..=2500;
/// The most copies of one function.
const MAX_COPIES: usize = 3;
/// The share of both size and time that a copy must save.
const MIN_SAVING_PERCENT: u64 = 20;
/// How many times a loop is taken to run, as a power of two, and how many levels of loops count.
const LOOP_WEIGHT_LOG2: u32 = 3;
const MAX_LOOP_DEPTH: u32 = 4;

/// What is left of a function once a solution is applied.
#[derive(Clone, Copy, Default)]
struct Remainder {
    size: u64,
    /// The size with each instruction weighted by the loops around it.
    time: u64,
    /// The calls in loops whose target is not known.
    indirect_calls: u32,
}

/// Weighs candidates.
pub(super) struct Estimator {
    eagerness: Eagerness,
    solver: Solver<Ranges>,
    analyses: Analyses,
    copies: SecondaryMap<GlobalId, usize>,
}

impl Estimator {
    pub fn new(eagerness: Eagerness) -> Self {
        Self {
            eagerness,
            solver: Solver::default(),
            analyses: Analyses::default(),
            copies: SecondaryMap::new(),
        }
    }

    /// The patterns that deserve a copy of `func`, of which `general` is known for all calls.
    pub fn choose<'p>(
        &mut self,
        func: &Function,
        cx: &Context,
        general: &Facts<'_, Ranges>,
        patterns: &[&'p Pattern],
    ) -> Vec<&'p Pattern> {
        if self.eagerness == Eagerness::Force {
            return patterns.to_vec();
        }
        if !SIZES.contains(&function_size(func)) {
            return Vec::new();
        }
        self.analyses.invalidate();
        let known: Vec<_> = func.params().map(|param| general.constant(func, cx, param)).collect();
        let before = self.remainder(func, cx, &known);
        let weigh = |&pattern: &&'p Pattern| {
            let args: Vec<_> =
                pattern.args.iter().zip(&known).map(|(new, known)| new.or(*known)).collect();
            let after = self.remainder(func, cx, &args);
            let saves =
                |before: u64, after: u64| after * 100 <= before * (100 - MIN_SAVING_PERCENT);
            let pays = after.indirect_calls < before.indirect_calls
                || saves(before.size, after.size) && saves(before.time, after.time);
            pays.then_some((after.indirect_calls, after.time, pattern))
        };
        let mut paying: Vec<_> = patterns.iter().filter_map(weigh).collect();
        paying.sort_by_key(|&(indirect_calls, time, _)| (indirect_calls, time));
        paying.truncate(MAX_COPIES - self.copies[func.symbol()]);
        self.copies[func.symbol()] += paying.len();
        paying.into_iter().map(|(.., pattern)| pattern).collect()
    }

    fn remainder(&mut self, func: &Function, cx: &Context, args: &[Option<Constant>]) -> Remainder {
        self.solver.clear();
        self.solver.fix_arguments(cx, func.symbol(), func.symbol(), args);
        self.solver.add_function(func, cx, &mut self.analyses);
        self.solver.solve(cx);
        let (facts, loops) = (self.solver.facts(func.symbol()), self.analyses.loops(func).loops);
        let is_constant =
            |value| func.is_constant(value) || facts.constant(func, cx, value).is_some();
        let mut left = Remainder::default();
        for block in func.blocks().filter(|&block| facts.is_reachable(block)) {
            let depth = loops.block_depth(block).min(MAX_LOOP_DEPTH);
            for inst in func.insts(block).filter(|&inst| !is_constant(inst)) {
                let size = u64::from(inst_size(func, inst));
                left.size += size;
                left.time += size << (depth * LOOP_WEIGHT_LOG2);
                let is_call = matches!(func.op(inst), Op::Call(..) | Op::Invoke(_));
                left.indirect_calls +=
                    u32::from(is_call && depth > 0 && !is_constant(func.operand(inst, 0)));
            }
        }
        left
    }
}
