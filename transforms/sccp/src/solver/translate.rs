//! Turns the instructions of a function into equations, in one walk of its dominator tree.
//!
//! This file has the walk and the instructions that compute. Edges and phis are in `control`,
//! narrowing by conditions is in `conditions`, and calls and variables are in `interprocedural`.

use cranelift_entity::EntityRef;
use gepard_analysis::{Analyses, Cfg, DomTree, checked_operation};
use gepard_ir::fold::may_flush_denormals;
use gepard_ir::{
    Attr, Constant, Constrained, Context, Flags, FloatPredicate, Function, Intrinsic, Op, Value,
};
use smallvec::SmallVec;

use super::conditions::Narrowings;
use super::control::EdgeTables;
use super::graph::{Graph, Node};
use super::interprocedural::Tracked;
use super::rules::Rule;
use super::{BlockNodes, Solver, TableStarts, ValueNodes};
use crate::{Lattice, Operation, State};

/// Memory that one translation leaves to the next.
#[derive(Default)]
pub(super) struct Scratch {
    narrowings: Narrowings,
    edge_tables: EdgeTables,
}

/// The state of the walk over one function.
pub(super) struct EquationBuilder<'a, L> {
    pub func: &'a Function,
    pub cx: &'a Context,
    pub cfg: &'a Cfg,
    pub dom: &'a DomTree,
    pub graph: &'a mut Graph<L>,
    pub values: &'a mut [ValueNodes],
    pub blocks: &'a mut [BlockNodes],
    /// The reachability of each edge, block by block.
    pub edges: &'a mut Vec<Node>,
    pub narrowings: &'a mut Narrowings,
    pub edge_tables: &'a mut EdgeTables,
    pub tracked: &'a mut Tracked,
    /// The reachability of the current block, given that the function is called.
    pub reach: Node,
    /// The reachability of the function.
    pub is_called: Node,
    /// The nodes of the two `i1` constants, once they are needed.
    true_node: Option<Node>,
    false_node: Option<Node>,
    null_is_valid: bool,
    may_flush_denormals: bool,
}

impl<'a, L: Lattice> EquationBuilder<'a, L> {
    pub fn new(
        solver: &'a mut Solver<L>,
        func: &'a Function,
        cx: &'a Context,
        analyses: &'a mut Analyses,
        starts: TableStarts,
    ) -> Self {
        let Solver { graph, tables, tracked, scratch, .. } = solver;
        let (cfg, dom) = analyses.dominators(func);
        let attrs = cx.function_attrs(func.symbol());
        tables.values.resize(starts.values + func.value_bound(), ValueNodes::BOTTOM);
        tables.blocks.resize(starts.blocks + func.block_bound(), BlockNodes::UNREACHABLE);
        Self {
            func,
            cx,
            cfg,
            dom,
            graph,
            values: &mut tables.values[starts.values..],
            blocks: &mut tables.blocks[starts.blocks..],
            edges: &mut tables.edges,
            narrowings: &mut scratch.narrowings,
            edge_tables: &mut scratch.edge_tables,
            reach: Node::REACHABLE,
            is_called: tracked.reach_of(func.symbol()),
            tracked,
            true_node: None,
            false_node: None,
            null_is_valid: attrs.has(Attr::NullPointerIsValid),
            may_flush_denormals: may_flush_denormals(cx, attrs),
        }
    }

    pub fn translate(mut self) {
        let func = self.func;
        self.narrowings.clear();
        self.index_phi_operands();
        for param in func.params() {
            let passed = self.tracked.param(func.symbol(), param.index());
            let node = self.with_attributes(passed, param);
            self.define(param, node);
        }
        self.blocks[func.entry().index()].reach = Node::REACHABLE;
        for &block in self.dom.preorder() {
            let mut next = Some(self.enter_block(block));
            if self.reach == Node::UNREACHABLE {
                continue;
            }
            while let Some(inst) = next {
                self.instruction(inst);
                next = func.next_inst(inst);
            }
            self.leave_block(block);
        }
    }

    #[inline]
    pub fn define(&mut self, value: Value, node: Node) {
        self.values[value.index()].result = node;
    }

    /// The node of an operand, as narrowed by the conditions that hold at the current place.
    #[inline]
    pub fn read(&mut self, value: Value) -> Node {
        if let Some(narrowed) = self.narrowings.current.get(value) {
            return self.force(narrowed);
        }
        let node = self.values[value.index()].result;
        // A constant gets its node when it is first read.
        if node == Node::BOTTOM && self.func.is_constant(value) {
            return self.define_constant(value);
        }
        node
    }

    fn define_constant(&mut self, value: Value) -> Node {
        // The address of a thread-local variable is not the same wherever a value may flow.
        let node = match self.func.as_constant(value) {
            Some(constant) if !self.cx.depends_on_thread(constant) => {
                self.graph.constant(self.cx, constant)
            }
            _ => Node::BOTTOM,
        };
        self.define(value, node);
        node
    }

    #[inline]
    pub fn true_node(&mut self) -> Node {
        *self.true_node.get_or_insert_with(|| self.graph.constant(self.cx, Constant::bool(true)))
    }

    #[inline]
    pub fn false_node(&mut self) -> Node {
        *self.false_node.get_or_insert_with(|| self.graph.constant(self.cx, Constant::bool(false)))
    }

    /// `node`, narrowed by the attributes and metadata of `value`, such as `range` and `nonnull`.
    #[inline]
    pub fn with_attributes(&mut self, node: Node, value: Value) -> Node {
        let stated = L::stated(self.func, self.cx, value);
        if stated == L::ANY {
            return node;
        }
        let stated = self.graph.fixed(State::Known(stated));
        if node == Node::BOTTOM {
            return stated;
        }
        self.graph.apply(self.cx, Rule::Meet, &[node, stated])
    }

    #[inline]
    fn instruction(&mut self, inst: Value) {
        let Self { func, cx, .. } = *self;
        let node = match func.op(inst) {
            Op::Store(_) => return self.store(inst),
            Op::Ret => return self.ret(inst),
            Op::Intrinsic(Intrinsic::Assume, ..) => return self.assume_call(inst),

            Op::Load(access) if !access.volatile => self.load(inst),
            Op::Call(..) | Op::Invoke(_) => self.call(inst),
            Op::Alloca { .. } => self.with_attributes(Node::BOTTOM, inst),
            Op::Gep(_) => self.gep(inst),
            Op::Select => self.select(inst),
            Op::Freeze => self.freeze(inst),
            Op::ExtractValue => self.extract_value(inst),
            Op::InsertValue => self.insert_value(inst),
            Op::Intrinsic(intrinsic, ..) if intrinsic.is_computation() => {
                self.intrinsic(inst, intrinsic)
            }
            Op::Intrinsic(Intrinsic::Other, ..)
                if let Some(predicate) = foldable_constrained_fcmp(func, cx, inst) =>
            {
                self.constrained_fcmp(inst, predicate)
            }
            op if op.is_computation() => self.compute(inst, 0),
            // Every value starts at bottom.
            _ => return,
        };
        self.define(inst, node);
    }

    /// An instruction that the lattice evaluates from the operands at `first_operand` and after.
    #[inline]
    fn compute(&mut self, inst: Value, first_operand: usize) -> Node {
        let func = self.func;
        if func.operand_count(inst) <= first_operand {
            return Node::BOTTOM;
        }
        let mut inputs = SmallVec::<[Node; 4]>::new();
        for operand in func.operands(inst).skip(first_operand) {
            inputs.push(self.read(operand));
        }
        let second_input = inputs.get(1).copied().unwrap_or(Node::BOTTOM);
        self.values[inst.index()].operands = [inputs[0], second_input];

        // Where null is a valid address, `inbounds` does not keep a pointer away from it.
        let ty = func.ty(inst);
        let mut flags = func.flags(inst);
        if self.null_is_valid && ty.is_pointer() {
            flags.remove(Flags::INBOUNDS);
        }
        let operation = Operation {
            op: func.op(inst),
            flags,
            ty,
            operand_ty: func.ty(func.operand(inst, first_operand)),
            may_flush_denormals: self.may_flush_denormals,
        };
        self.graph.apply(self.cx, Rule::Compute(operation), &inputs)
    }

    /// The first two arguments of a call. Operand 0 is the callee.
    fn read_two_arguments(&mut self, call: Value) -> [Node; 2] {
        let [_, first, second] = self.func.unpack(call);
        [self.read(first), self.read(second)]
    }

    /// An address with an arbitrary base is arbitrary, so its indices need not be read.
    #[inline]
    fn gep(&mut self, inst: Value) -> Node {
        let base = self.read(self.func.operand(inst, 0));
        if base == Node::BOTTOM { Node::BOTTOM } else { self.compute(inst, 0) }
    }

    #[inline]
    fn select(&mut self, inst: Value) -> Node {
        let Self { func, cx, .. } = *self;
        let [condition, if_true, if_false] = func.unpack(inst).map(|operand| self.read(operand));
        self.values[inst.index()].operands[0] = condition;
        self.graph.fieldwise(
            cx,
            func.ty(inst),
            [if_true, if_false],
            |graph, [if_true, if_false]| {
                graph.apply(cx, Rule::Select, &[condition, if_true, if_false])
            },
        )
    }

    fn freeze(&mut self, inst: Value) -> Node {
        let Self { func, cx, .. } = *self;
        let operand = self.read(func.operand(inst, 0));
        self.graph.fieldwise(cx, func.ty(inst), [operand], |graph, operand| {
            graph.apply(cx, Rule::Freeze, &operand)
        })
    }

    fn extract_value(&mut self, inst: Value) -> Node {
        let Self { func, cx, .. } = *self;
        let whole = func.operand(inst, 0);
        let mut node = self.read(whole);
        let mut ty = func.ty(whole);
        for index in func.operands(inst).skip(1).filter_map(|index| func.as_int(index)) {
            node = self.graph.field(cx, node, ty, index);
            ty = cx.member_type(ty, index).expect("the path is valid");
        }
        node
    }

    fn insert_value(&mut self, inst: Value) -> Node {
        let Self { func, cx, .. } = *self;
        let [whole, member] = func.unpack(inst).map(|operand| self.read(operand));
        let path: SmallVec<[u64; 4]> =
            func.operands(inst).skip(2).filter_map(|index| func.as_int(index)).collect();
        self.graph.with_field(cx, whole, func.ty(inst), &path, member)
    }

    fn intrinsic(&mut self, inst: Value, intrinsic: Intrinsic) -> Node {
        // `llvm.*.with.overflow` returns a pair, each field of which gets a node.
        if let Some((op, sign)) = checked_operation(intrinsic)
            && let ty = self.func.ty(self.func.operand(inst, 1))
            && ty.is_int()
        {
            let inputs = self.read_two_arguments(inst);
            self.values[inst.index()].operands = inputs;
            let wrapping = Operation::new(Op::Binary(op), ty, ty);
            let checked = Operation { flags: sign.flag(), ..wrapping };
            let result = self.graph.apply(self.cx, Rule::Compute(wrapping), &inputs);
            let overflows = self.graph.apply(self.cx, Rule::Overflows(checked), &inputs);
            return self.graph.tuple(&[result, overflows]);
        }
        let computed = self.compute(inst, 1);
        self.with_attributes(computed, inst)
    }

    fn constrained_fcmp(&mut self, inst: Value, predicate: FloatPredicate) -> Node {
        let func = self.func;
        let inputs = self.read_two_arguments(inst);
        let operand_ty = func.ty(func.operand(inst, 1));
        let mut comparison = Operation::new(Op::FCmp(predicate), func.ty(inst), operand_ty);
        comparison.may_flush_denormals = self.may_flush_denormals;
        self.graph.apply(self.cx, Rule::Compute(comparison), &inputs)
    }

    #[inline]
    fn load(&mut self, inst: Value) -> Node {
        let address = self.func.operand(inst, 0);
        let loaded = match self.tracked_variable(address) {
            Some(variable) => variable,
            None => {
                // The lattice folds a load from a constant address in constant memory.
                let address = self.read(address);
                if self.may_be_constant(address) { self.compute(inst, 0) } else { Node::BOTTOM }
            }
        };
        self.with_attributes(loaded, inst)
    }

    #[inline]
    fn may_be_constant(&self, node: Node) -> bool {
        if node == Node::BOTTOM {
            return false;
        }
        !self.graph.is_fixed(node)
            || self.graph.state(node).set().is_none_or(|set| set.as_constant().is_some())
    }
}

/// The predicate of a call of `llvm.experimental.constrained.fcmp` or `fcmps`, unless the call must
/// raise its floating-point exceptions.
fn foldable_constrained_fcmp(func: &Function, cx: &Context, call: Value) -> Option<FloatPredicate> {
    match Constrained::of(func, cx, call)? {
        Constrained { op: Op::FCmp(predicate), must_raise: false, .. } => Some(predicate),
        _ => None,
    }
}
