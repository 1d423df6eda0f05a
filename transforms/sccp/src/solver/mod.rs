//! The solver: sparse conditional constant propagation (Wegman and Zadeck, 1991) over any
//! [`Lattice`], within and across functions.
//!
//! It is optimistic. Every value starts at the top of the lattice and every block as unreachable,
//! and each is lowered only as far as the reachable code forces it. That finds constants which hold
//! only because a branch that they decide is never taken:
//!
//! ```text
//! x = 7                       The loop is first entered with x = 7, so the test fails, so the
//! loop {                      assignment is unreachable, so x is 7 on the back edge too.
//!     if x != 7 { x = f() }
//! }
//! ```
//!
//! Unlike the paper's, this solver works in two steps:
//!
//! 1. One walk of the dominator tree turns a function into equations (`translate`). On the way it
//!    narrows each value by the conditions that dominate its uses (`conditions`).
//! 2. A worklist solves the equations (`graph`, `rules`), which no longer refer to the function.
//!
//! Needs: dominators. Cost: linear, because each state changes a bounded number of times.
//! Gives up on: memory other than constants and tracked variables, and relations between values.

mod aggregates;
mod conditions;
mod control;
mod graph;
mod interprocedural;
mod joins;
mod rules;
mod translate;
mod worklist;

use cranelift_entity::EntityRef;
use gepard_analysis::Analyses;
use gepard_ir::{Block, Constant, Context, Function, GlobalId, Type, Value};
use rustc_hash::FxHashMap;

use self::graph::{Graph, Node};
use self::interprocedural::{FunctionEntry, Tracked};
use self::translate::{EquationBuilder, Scratch};
use crate::{Lattice, State};

/// How many times a tracked parameter, result or variable may grow before it is widened. It is
/// greater than in a loop, because here each step is more often another caller than a cycle.
const WIDENING_DELAY_ACROSS_CALLS: u8 = 10;

/// Finds which blocks can run and what each value can be.
///
/// For one function, call [`Self::solve_function`]. For several, first say what to track across
/// them, then add each function, solve, and read the [`Facts`].
pub struct Solver<L> {
    graph: Graph<L>,
    tables: NodeTables,
    starts: FxHashMap<GlobalId, TableStarts>,
    tracked: Tracked,
    scratch: Scratch,
}

/// The nodes of the values, blocks and edges of all added functions, one function after another.
#[derive(Default)]
struct NodeTables {
    values: Vec<ValueNodes>,
    blocks: Vec<BlockNodes>,
    edges: Vec<Node>,
}

/// Where a function's part of the [`NodeTables`] begins.
#[derive(Clone, Copy)]
struct TableStarts {
    values: usize,
    blocks: usize,
}

#[derive(Clone, Copy)]
struct ValueNodes {
    result: Node,
    /// The first two operands of a computation, narrowed by the conditions that hold at it.
    operands: [Node; 2],
}

impl ValueNodes {
    const BOTTOM: Self = Self { result: Node::BOTTOM, operands: [Node::BOTTOM; 2] };
}

#[derive(Clone, Copy)]
struct BlockNodes {
    /// The reachability of the block, given that its function is called.
    reach: Node,
    /// Where the reachabilities of its outgoing edges start in [`NodeTables::edges`].
    first_edge: u32,
}

impl BlockNodes {
    const UNREACHABLE: Self = Self { reach: Node::UNREACHABLE, first_edge: 0 };
}

impl<L: Lattice> Default for Solver<L> {
    fn default() -> Self {
        Self {
            graph: Graph::default(),
            tables: NodeTables::default(),
            starts: FxHashMap::default(),
            tracked: Tracked::default(),
            scratch: Scratch::default(),
        }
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

    /// Tracks the arguments and the reachability of `function`. It must be reached only by direct
    /// calls, in functions that are added later.
    pub fn track_arguments(&mut self, cx: &Context, function: GlobalId) {
        let signature = cx.signature_of(function);
        let param_types = &signature.types(cx).params;
        let mut params = vec![Node::BOTTOM; param_types.len()];
        for (index, &ty) in param_types.iter().enumerate() {
            if crate::is_passed_as_is(cx, signature.param(index)) {
                params[index] = self.join_across_calls(cx, ty, Node::TOP);
            }
        }
        let reach = self.join_across_calls(cx, Type::I1, Node::UNREACHABLE);
        self.tracked.entries.insert(function, FunctionEntry { reach, params });
    }

    /// States that `function`, which is added later, always receives the constants in `args`.
    ///
    /// A parameter without one has the state that it has in `original` if that function is tracked,
    /// and may otherwise be anything.
    pub fn fix_arguments(
        &mut self,
        cx: &Context,
        function: GlobalId,
        original: GlobalId,
        args: &[Option<Constant>],
    ) {
        let mut params = Vec::with_capacity(args.len());
        for (index, &arg) in args.iter().enumerate() {
            params.push(match arg {
                Some(constant) => self.graph.constant(cx, constant),
                None => self.tracked.param(original, index),
            });
        }
        self.tracked.entries.insert(function, FunctionEntry { reach: Node::REACHABLE, params });
    }

    /// Tracks the result of `function`. Its calls must run the very body that is added later.
    pub fn track_result(&mut self, cx: &Context, function: GlobalId) {
        let ty = cx.signature_of(function).types(cx).result;
        if ty != Type::VOID {
            let result = self.join_across_calls(cx, ty, Node::TOP);
            self.tracked.results.insert(function, result);
        }
    }

    /// Tracks the content of `variable`. It must be accessed only by loads and stores of the whole
    /// of it, in functions that are added later.
    pub fn track_variable(&mut self, cx: &Context, variable: GlobalId) {
        let Some(definition) = cx.global(variable).as_variable() else { return };
        let Some(initializer) = definition.initializer else { return };
        let initial = self.graph.constant(cx, initializer);
        let content = self.join_across_calls(cx, initializer.ty(), initial);
        self.tracked.variables.insert(variable, content);
    }

    fn join_across_calls(&mut self, cx: &Context, ty: Type, first: Node) -> Node {
        self.graph.cyclic_join(cx, ty, first, WIDENING_DELAY_ACROSS_CALLS)
    }

    /// Records the direct calls in the functions that are added later, for [`Self::redirect_call`]
    /// and [`Self::constant_argument`].
    pub fn track_calls(&mut self) {
        self.tracked.calls.get_or_insert_default();
    }

    /// Adds the equations of a function. That may also happen after solving.
    pub fn add_function(&mut self, func: &Function, cx: &Context, analyses: &mut Analyses) {
        let starts =
            TableStarts { values: self.tables.values.len(), blocks: self.tables.blocks.len() };
        self.starts.insert(func.symbol(), starts);
        EquationBuilder::new(self, func, cx, analyses, starts).translate();
    }

    /// Records that a call now goes to `callee`, a copy of its old target, and forgets all that
    /// followed from its result.
    pub fn redirect_call(&mut self, cx: &Context, caller: GlobalId, call: Value, callee: GlobalId) {
        let Some(call) = self.tracked.call(caller, call) else { return };
        let Some(&new_result) = self.tracked.results.get(&callee) else { return };
        let ty = cx.signature_of(callee).types(cx).result;
        self.graph.replace_in_join(cx, ty, call.result, new_result);
    }

    /// Solves the equations that have been added or changed since the last call.
    pub fn solve(&mut self, cx: &Context) {
        self.graph.solve(cx);
    }

    /// What is known of an added function.
    ///
    /// # Panics
    /// If it was not added.
    pub fn facts(&self, function: GlobalId) -> Facts<'_, L> {
        let starts = self.starts[&function];
        Facts {
            graph: &self.graph,
            values: &self.tables.values[starts.values..],
            blocks: &self.tables.blocks[starts.blocks..],
            edges: &self.tables.edges,
            is_called: !self.graph.state(self.tracked.reach_of(function)).is_top(),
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
        let content = *self.tracked.variables.get(&variable)?;
        self.graph.constant_of(cx, content, cx.global(variable).value_type)
    }
}

/// The solution for one function. It covers the parameters, instructions and blocks that the
/// function had when it was added.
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
        self.is_called && !self.graph.state(self.blocks[block.index()].reach).is_top()
    }

    /// Whether the edge to one of a block's [successors](Function::successors) can be taken.
    #[inline]
    pub fn is_feasible(&self, block: Block, successor: usize) -> bool {
        let first_edge = self.blocks[block.index()].first_edge as usize;
        self.is_reachable(block) && !self.graph.state(self.edges[first_edge + successor]).is_top()
    }

    /// The state of a parameter, or of an instruction in a reachable block.
    #[inline]
    pub fn state(&self, value: Value) -> State<L> {
        self.graph.state(self.values[value.index()].result)
    }

    /// The states of the first two operands of a computation, narrowed by the conditions that hold
    /// at it.
    #[inline]
    pub fn operand_states(&self, inst: Value) -> [State<L>; 2] {
        self.values[inst.index()].operands.map(|operand| self.graph.state(operand))
    }

    /// The constant that may replace a parameter, or an instruction in a reachable block.
    #[inline]
    pub fn constant(&self, func: &Function, cx: &Context, value: Value) -> Option<Constant> {
        let node = self.values[value.index()].result;
        if node == Node::BOTTOM { None } else { self.graph.constant_of(cx, node, func.ty(value)) }
    }
}
