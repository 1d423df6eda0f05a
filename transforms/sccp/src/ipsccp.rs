//! Interprocedural sparse conditional constant propagation.
//!
//! It solves all functions of a module as one system. These values flow between them, and structs
//! do so field by field:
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
use gepard_ir::{Attr, Context, Function, GlobalId, GlobalKind, Module, Op, Value};
use rustc_hash::FxHashSet;

use crate::memory_effects::{allow_other_memory, is_address};
use crate::symbol_uses::SymbolUses;
use crate::{Ranges, Solver, apply_ranges, constant_globals};

/// Propagates constants and ranges through arguments, results and variables.
pub fn run(module: &mut Module) -> Changed {
    SolvedModule::solve(module, Solver::default()).apply(module)
}

/// The solution for a module that has yet to be rewritten.
pub(crate) struct SolvedModule {
    pub solver: Solver<Ranges>,
    pub analyses: Analyses,
    changed: Changed,
}

impl SolvedModule {
    pub fn solve(module: &mut Module, mut solver: Solver<Ranges>) -> Self {
        let uses = SymbolUses::compute(module);
        let changed = constant_globals::mark(&mut module.cx, &uses);
        let cx = &module.cx;
        for id in cx.globals() {
            track_symbol(&mut solver, cx, &uses, id);
        }
        let mut analyses = Analyses::default();
        for func in module.functions() {
            analyses.invalidate();
            solver.add_function(func, cx, &mut analyses);
        }
        solver.solve(cx);
        Self { solver, analyses, changed }
    }

    pub fn apply(mut self, module: &mut Module) -> Changed {
        let (functions, cx) = module.functions_mut();
        let is_constant = |&id: &GlobalId| self.solver.constant_variable(cx, id).is_some();
        let constant_variables: FxHashSet<GlobalId> =
            cx.globals().into_iter().filter(is_constant).collect();
        let mut with_constant_pointers = FxHashSet::default();
        for func in functions {
            let facts = self.solver.facts(func.symbol());
            if func.params().any(|param| facts.constant(func, cx, param).is_some_and(is_address)) {
                with_constant_pointers.insert(func.symbol());
            }
            self.analyses.invalidate();
            self.changed += remove_stores(func, &constant_variables);
            self.changed += apply_ranges(func, cx, &mut self.analyses, &facts);
        }
        allow_other_memory(module, &with_constant_pointers);
        self.changed
    }
}

/// Tells the solver what may flow through one function or variable.
fn track_symbol(solver: &mut Solver<Ranges>, cx: &Context, uses: &SymbolUses, id: GlobalId) {
    match &cx.global(id).kind {
        GlobalKind::Function(function) if function.defined => {
            if uses.knows_all_callers(cx, id) {
                solver.track_arguments(cx, id);
            }
            // A naked function and a coroutine return in ways that their `ret`s do not show.
            let attrs = cx.function_attrs(id);
            let has_hidden_returns = attrs.has(Attr::Naked) || attrs.has(Attr::PresplitCoroutine);
            if cx.has_exact_definition(id) && !has_hidden_returns {
                solver.track_result(cx, id);
            }
        }
        GlobalKind::Variable(variable)
            if !variable.externally_initialized && uses.of(id).is_written_whole() =>
        {
            solver.track_variable(cx, id);
        }
        _ => {}
    }
}

/// Removes the stores to variables whose loads are all being replaced by constants.
fn remove_stores(func: &mut Function, variables: &FxHashSet<GlobalId>) -> Changed {
    if variables.is_empty() {
        return Changed::NO;
    }
    let is_dead = |&inst: &Value| {
        matches!(func.op(inst), Op::Store(_))
            && func.as_global(func.operand(inst, 1)).is_some_and(|id| variables.contains(&id))
    };
    let stores: Vec<Value> = func.all_insts().filter(is_dead).collect();
    for &store in &stores {
        func.remove(store);
    }
    Changed(stores.len() as u32)
}
