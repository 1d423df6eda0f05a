//! Sparse conditional constant propagation across the functions of a module.
//!
//! It solves all functions as one system, in which these flow between them, structs field by field:
//!
//! - the arguments of a local function whose address is not taken, except those passed `byval`;
//! - the result of a function whose definition is the one that runs, which excludes weak and
//!   ODR-mergeable bodies;
//! - the content of a local variable that is only ever loaded and stored as a whole.
//!
//! It starts with [`constant_globals`], so that loads from the parts of a variable that nothing
//! writes fold too. Signatures stay as they are: [`dead_arguments`](crate::dead_arguments) removes
//! what has become unused.
//!
//! Cost: linear in the size of the module. Gives up on: indirect calls, even if their target turns
//! out constant.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{Attr, Function, GlobalId, GlobalKind, Module, Op};
use rustc_hash::FxHashSet;

use crate::census::Census;
use crate::effects::{is_address, widen_effects};
use crate::{Ranges, Solver, apply_ranges, constant_globals};

/// Propagates constants and ranges through arguments, results and variables.
pub fn run(module: &mut Module) -> Changed {
    Propagation::solve(module, Solver::default()).apply(module)
}

/// A solved module that has yet to be rewritten.
pub(crate) struct Propagation {
    pub solver: Solver<Ranges>,
    pub analyses: Analyses,
    changed: Changed,
}

impl Propagation {
    pub fn solve(module: &mut Module, mut solver: Solver<Ranges>) -> Self {
        let (census, mut analyses) = (Census::take(module), Analyses::default());
        let changed = constant_globals::mark(&mut module.cx, &census);
        let cx = &module.cx;
        for id in cx.globals() {
            let (global, usage) = (cx.global(id), census.usage(id));
            match &global.kind {
                GlobalKind::Function(function) if function.defined => {
                    if census.knows_all_callers(cx, id) {
                        solver.track_arguments(cx, id);
                    }
                    let attrs = cx.function_attrs(id);
                    if cx.has_exact_definition(id)
                        && !attrs.has(Attr::Naked)
                        && !attrs.has(Attr::PresplitCoroutine)
                    {
                        solver.track_result(cx, id);
                    }
                }
                GlobalKind::Variable(variable)
                    if !variable.externally_initialized && usage.is_written_whole() =>
                {
                    solver.track_variable(cx, id)
                }
                _ => {}
            }
        }
        for func in module.functions() {
            analyses.invalidate();
            solver.add_function(func, cx, &mut analyses);
        }
        solver.solve(cx);
        Self { solver, analyses, changed }
    }

    pub fn apply(mut self, module: &mut Module) -> Changed {
        let (functions, cx) = module.functions_mut();
        let is_constant = |id: &GlobalId| self.solver.constant_variable(cx, *id).is_some();
        let constant_variables: FxHashSet<GlobalId> =
            cx.globals().into_iter().filter(is_constant).collect();
        let mut naming_memory = FxHashSet::default();
        for func in functions {
            let facts = self.solver.facts(func.symbol());

            if func.params().any(|param| facts.constant(func, cx, param).is_some_and(is_address)) {
                naming_memory.insert(func.symbol());
            }
            self.analyses.invalidate();
            self.changed += remove_stores(func, &constant_variables)
                + apply_ranges(func, cx, &mut self.analyses, &facts);
        }
        widen_effects(module, &naming_memory);
        self.changed
    }
}

/// Removes the stores to variables whose loads are all being replaced by constants.
fn remove_stores(func: &mut Function, variables: &FxHashSet<GlobalId>) -> Changed {
    if variables.is_empty() {
        return Changed::NO;
    }
    let is_dead = |&inst: &_| {
        matches!(func.op(inst), Op::Store(_))
            && func.as_global(func.operand(inst, 1)).is_some_and(|id| variables.contains(&id))
    };
    let stores: Vec<_> = func.all_insts().filter(is_dead).collect();
    stores.iter().for_each(|&store| func.remove(store));
    Changed(stores.len() as u32)
}
