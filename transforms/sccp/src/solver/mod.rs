//! The solver: sparse conditional propagation (Wegman and Zadeck, 1991) over any [`Lattice`], in
//! and across functions.
//!
//! One walk over the dominator tree turns a function into equations (`translate`). On the way it
//! renames each value under the conditions that dominate its uses (`conditions`), which gives the
//! precision of extended SSA form without changing the function. The equations (`graph`, `rules`)
//! no longer refer to the function.
//!
//! Needs: dominators. Cost: linear, because each state changes a bounded number of times and a phi
//! costs one step per edge that changes. Gives up on: memory other than constants and tracked
//! variables, and relations between values.

mod conditions;
mod control;
mod graph;
mod merges;
mod queue;
mod rules;
mod translate;

use cranelift_entity::EntityRef;
use gepard_analysis::Analyses;
use gepard_ir::{Block, Constant, Context, Function, GlobalId, Type, Value};
use rustc_hash::FxHashMap;

use self::graph::{Graph, Node};
use self::rules::Rule;
use self::translate::{Translator, Workspace};
use crate::{Lattice, State};

/// How often an argument, result or variable may grow before it is widened.
const PATIENCE_ACROSS_CALLS: u8 = 10;

/// Finds which blocks can run and what each value can be.
///
/// Say what to track across functions, if anything; add the functions; solve; read the [`Facts`].
pub struct Solver<L> {
    graph: Graph<L>,
    tables: Tables,
    starts: FxHashMap<GlobalId, Starts>,
    tracked: Tracked,
    workspace: Workspace,
}

/// The nodes of all added functions, one function after another.
#[derive(Default)]
struct Tables {
    values: Vec<ValueNodes>,
    blocks: Vec<BlockNodes>,
    edges: Vec<Node>,
}

/// Where a function's part of the [`Tables`] begins.
#[derive(Clone, Copy)]
struct Starts {
    values: usize,
    blocks: usize,
}

#[derive(Clone, Copy)]
struct ValueNodes {
    result: Node,
    /// The first two operands of a computation, under the conditions that hold where it stands.
    operands: [Node; 2],
}

#[derive(Clone, Copy)]
struct BlockNodes {
    reach: Node,
    first_edge: u32,
}

/// What flows between functions.
#[derive(Default)]
struct Tracked {
    entries: FxHashMap<GlobalId, Entry>,
    results: FxHashMap<GlobalId, Node>,
    variables: FxHashMap<GlobalId, Node>,
    /// The result and arguments of each call, by caller, of a function whose result is tracked.
    calls: Option<FxHashMap<(GlobalId, Value), Call>>,
}

/// The way into a function whose callers are all known.
struct Entry {
    reach: Node,
    params: Vec<Node>,
}

struct Call {
    result: Node,
    args: Vec<Node>,
}

impl<L: Lattice> Default for Solver<L> {
    fn default() -> Self {
        let (graph, tables, starts, tracked, workspace) = Default::default();
        Self { graph, tables, starts, tracked, workspace }
    }
}

impl<L: Lattice> Solver<L> {
    /// Forgets everything, but keeps the memory.
    pub fn clear(&mut self) {
        self.graph.clear();
        self.tables.values.clear();
        self.tables.blocks.clear();
        self.tables.edges.clear();
        self.starts.clear();
        self.tracked = Tracked::default();
    }

    /// Solves one function alone, in place of all that the solver held.
    pub fn solve_function(
        &mut self,
        func: &Function,
        cx: &Context,
        analyses: &mut Analyses,
    ) -> Facts<'_, L> {
        self.clear();
        self.add_function(func, cx, analyses);
        self.solve(cx);
        self.facts(func.symbol())
    }

    /// Promises that only direct calls in the functions yet to be added can reach `function`.
    pub fn track_arguments(&mut self, cx: &Context, function: GlobalId) {
        let mut merge = |ty| self.graph.cycle(cx, ty, Node::NEVER, PATIENCE_ACROSS_CALLS);
        let signature = cx.signature_of(function);
        let param = |(index, &ty)| {
            if crate::is_passed_as_is(cx, signature.param(index)) { merge(ty) } else { Node::ANY }
        };
        let params = signature.types(cx).params.iter().enumerate().map(param).collect();
        self.tracked.entries.insert(function, Entry { reach: merge(Type::I1), params });
    }

    /// Promises that `function`, which is yet to be added, only ever receives these constants where
    /// they are given.
    ///
    /// The other parameters are those of `original`, if that function is tracked, or anything.
    pub fn fix_arguments(
        &mut self,
        cx: &Context,
        function: GlobalId,
        original: GlobalId,
        args: &[Option<Constant>],
    ) {
        let inherited = self.tracked.entries.get(&original);
        let param = |(index, arg): (usize, &Option<Constant>)| match *arg {
            Some(constant) => self.graph.constant(cx, constant),
            None => inherited.map_or(Node::ANY, |entry| entry.params[index]),
        };
        let params = args.iter().enumerate().map(param).collect();
        self.tracked.entries.insert(function, Entry { reach: Node::ANY, params });
    }

    /// Promises that calls of `function` run the body that is yet to be added.
    pub fn track_result(&mut self, cx: &Context, function: GlobalId) {
        let ty = cx.signature_of(function).types(cx).result;
        if ty != Type::VOID {
            self.tracked
                .results
                .insert(function, self.graph.cycle(cx, ty, Node::NEVER, PATIENCE_ACROSS_CALLS));
        }
    }

    /// Promises that only the functions yet to be added touch `variable`, by loading and storing
    /// the whole of it.
    pub fn track_variable(&mut self, cx: &Context, variable: GlobalId) {
        if let Some(initializer) =
            cx.global(variable).as_variable().and_then(|variable| variable.initializer)
        {
            let first = self.graph.constant(cx, initializer);
            self.tracked.variables.insert(
                variable,
                self.graph.cycle(cx, initializer.ty(), first, PATIENCE_ACROSS_CALLS),
            );
        }
    }

    /// Prepares the functions yet to be added for [`Self::redirect_call`] and
    /// [`Self::constant_argument`].
    pub fn track_calls(&mut self) {
        self.tracked.calls.get_or_insert_default();
    }

    /// Adds the equations of a function. That may also happen after solving.
    pub fn add_function(&mut self, func: &Function, cx: &Context, analyses: &mut Analyses) {
        let starts = Starts { values: self.tables.values.len(), blocks: self.tables.blocks.len() };
        self.starts.insert(func.symbol(), starts);
        Translator::new(self, func, cx, analyses, starts).translate();
    }

    /// Says that a call now goes to `callee`, a copy of its old target, and forgets all that
    /// followed from its result.
    pub fn redirect_call(&mut self, cx: &Context, caller: GlobalId, call: Value, callee: GlobalId) {
        if let (Some(call), Some(&result)) =
            (self.tracked.call(caller, call), self.tracked.results.get(&callee))
        {
            self.graph.refeed(cx, cx.signature_of(callee).types(cx).result, call.result, result);
        }
    }

    /// Brings all states up to date.
    pub fn solve(&mut self, cx: &Context) {
        self.graph.solve(cx);
    }

    /// What is known of an added function.
    ///
    /// # Panics
    /// If it was not added.
    pub fn facts(&self, function: GlobalId) -> Facts<'_, L> {
        let (starts, entry) = (self.starts[&function], self.tracked.entries.get(&function));
        Facts {
            graph: &self.graph,
            values: &self.tables.values[starts.values..],
            blocks: &self.tables.blocks[starts.blocks..],
            edges: &self.tables.edges,
            is_called: entry.is_none_or(|entry| !self.graph.state(entry.reach).is_unknown()),
        }
    }

    /// The constant that a direct call always passes as one argument. It needs
    /// [`Self::track_calls`].
    pub fn constant_argument(
        &self,
        caller: &Function,
        cx: &Context,
        call: Value,
        index: usize,
    ) -> Option<Constant> {
        let arg = *self.tracked.call(caller.symbol(), call)?.args.get(index)?;
        self.graph.constant_of(cx, arg, caller.ty(caller.operand(call, index + 1)))
    }

    /// The constant that a tracked variable always holds.
    pub fn constant_variable(&self, cx: &Context, variable: GlobalId) -> Option<Constant> {
        self.graph.constant_of(
            cx,
            *self.tracked.variables.get(&variable)?,
            cx.global(variable).value_type,
        )
    }
}

impl Tracked {
    fn call(&self, caller: GlobalId, call: Value) -> Option<&Call> {
        self.calls.as_ref()?.get(&(caller, call))
    }
}

/// The solution for one function. It speaks of the parameters, instructions and blocks that were
/// there when it was added.
pub struct Facts<'a, L> {
    graph: &'a Graph<L>,
    values: &'a [ValueNodes],
    blocks: &'a [BlockNodes],
    edges: &'a [Node],
    is_called: bool,
}

impl<L: Lattice> Facts<'_, L> {
    /// Whether a block can run.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.is_called && !self.graph.state(self.blocks[block.index()].reach).is_unknown()
    }

    /// Whether the edge to one of a block's [successors](Function::successors) can be taken.
    #[inline]
    pub fn is_feasible(&self, block: Block, successor: usize) -> bool {
        let first_edge = self.blocks[block.index()].first_edge as usize;
        self.is_reachable(block)
            && !self.graph.state(self.edges[first_edge + successor]).is_unknown()
    }

    /// The state of a parameter, or of an instruction in a reachable block.
    #[inline]
    pub fn state(&self, value: Value) -> State<L> {
        self.graph.state(self.values[value.index()].result)
    }

    /// The state of one field of a struct that was put together from parts, or merged.
    pub fn field_state(&self, value: Value, field: usize) -> State<L> {
        let whole = self.values[value.index()].result;
        let is_tuple = matches!(self.graph.rule(whole), Rule::Tuple);
        self.graph.state(if is_tuple {
            self.graph.inputs(whole)[field]
        } else {
            whole.min(Node::ANY)
        })
    }

    /// The states of the first two operands of a computation, sharpened by the conditions that hold
    /// where it stands.
    #[inline]
    pub fn operand_states(&self, inst: Value) -> [State<L>; 2] {
        self.values[inst.index()].operands.map(|operand| self.graph.state(operand))
    }

    /// The constant that may replace a parameter, or an instruction in a reachable block.
    #[inline]
    pub fn constant(&self, func: &Function, cx: &Context, value: Value) -> Option<Constant> {
        let node = self.values[value.index()].result;
        if node == Node::ANY { None } else { self.graph.constant_of(cx, node, func.ty(value)) }
    }
}
