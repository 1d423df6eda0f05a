//! Turns the instructions of a function into equations.

use cranelift_entity::EntityRef;

use gepard_analysis::{Analyses, Cfg, DomTree, checked_operation};
use gepard_ir::fold::may_flush_denormals;
use gepard_ir::{
    Attr, Compound, Constant, Context, Flags, FloatPredicate, Function, GlobalId, Intrinsic,
    Metadata, Op, Type, Value,
};
use smallvec::SmallVec;

use super::conditions::Narrowings;
use super::control::Crossings;
use super::graph::{Graph, Node};
use super::rules::Rule;
use super::{BlockNodes, Call, Solver, Starts, Tracked, ValueNodes};
use crate::{Lattice, Operation};

/// Memory that one translation leaves to the next.
#[derive(Default)]
pub(super) struct Workspace {
    narrowings: Narrowings,
    crossings: Crossings,
}

/// One walk over a function's dominator tree.
pub(super) struct Translator<'a, L> {
    pub func: &'a Function,
    pub cx: &'a Context,
    pub cfg: &'a Cfg,
    pub dom: &'a DomTree,
    pub graph: &'a mut Graph<L>,
    pub values: &'a mut [ValueNodes],
    pub blocks: &'a mut [BlockNodes],
    pub edges: &'a mut Vec<Node>,
    pub narrowings: &'a mut Narrowings,
    pub crossings: &'a mut Crossings,
    tracked: &'a mut Tracked,
    /// The reachability of the current block, given that the function is called.
    pub reach: Node,
    /// The reachability of the function.
    is_called: Node,
    /// The nodes of the two `i1` constants, once they are needed.
    true_node: Option<Node>,
    false_node: Option<Node>,
    null_is_valid: bool,
    may_flush_denormals: bool,
}

impl<'a, L: Lattice> Translator<'a, L> {
    pub fn new(
        solver: &'a mut Solver<L>,
        func: &'a Function,
        cx: &'a Context,
        analyses: &'a mut Analyses,
        starts: Starts,
    ) -> Self {
        let Solver { graph, tables, tracked, workspace, .. } = solver;
        let ((cfg, dom), attrs) = (analyses.dominators(func), cx.function_attrs(func.symbol()));
        tables.values.resize(
            starts.values + func.value_bound(),
            ValueNodes { result: Node::ANY, operands: [Node::ANY; 2] },
        );
        tables.blocks.resize(
            starts.blocks + func.block_bound(),
            BlockNodes { reach: Node::NEVER, first_edge: 0 },
        );
        Self {
            func,
            cx,
            cfg,
            dom,
            graph,
            values: &mut tables.values[starts.values..],
            blocks: &mut tables.blocks[starts.blocks..],
            edges: &mut tables.edges,
            narrowings: &mut workspace.narrowings,
            true_node: None,
            false_node: None,
            crossings: &mut workspace.crossings,
            reach: Node::ANY,
            is_called: tracked.entries.get(&func.symbol()).map_or(Node::ANY, |entry| entry.reach),
            tracked,
            null_is_valid: attrs.has(Attr::NullPointerIsValid),
            may_flush_denormals: may_flush_denormals(cx, attrs),
        }
    }

    pub fn translate(mut self) {
        let func = self.func;
        self.narrowings.clear();
        self.list_crossings();
        for param in func.params() {
            let passed = self
                .tracked
                .entries
                .get(&func.symbol())
                .map_or(Node::ANY, |entry| entry.params[param.index()]);
            let node = self.with_promises(passed, param);
            self.define(param, node);
        }
        self.blocks[func.entry().index()].reach = Node::ANY;
        for &block in self.dom.preorder() {
            let first = self.enter(block);
            if self.reach != Node::NEVER {
                std::iter::successors(Some(first), |&inst| func.next_inst(inst))
                    .for_each(|inst| self.instruction(inst));
                self.leave(block);
            }
        }
    }

    #[inline]
    pub fn define(&mut self, value: Value, node: Node) {
        self.values[value.index()].result = node;
    }

    /// The node of an operand at the current place.
    #[inline]
    pub fn read(&mut self, value: Value) -> Node {
        if let Some(narrowed) = self.narrowings.current.get(value) {
            return self.force(narrowed);
        }
        let node = self.values[value.index()].result;
        // A constant gets its node when it is first read.
        if node == Node::ANY && self.func.is_constant(value) {
            return self.define_constant(value);
        }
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

    fn define_constant(&mut self, value: Value) -> Node {
        let cx = self.cx;
        let constant =
            self.func.as_constant(value).filter(|&constant| !cx.depends_on_thread(constant));
        let node = constant.map_or(Node::ANY, |constant| self.graph.constant(cx, constant));
        self.define(value, node);
        node
    }

    #[inline]
    fn with_promises(&mut self, node: Node, value: Value) -> Node {
        let promise = L::stated(self.func, self.cx, value);
        if promise == L::ANY { node } else { self.graph.promised(self.cx, node, promise) }
    }

    #[inline]
    fn instruction(&mut self, inst: Value) {
        let (func, cx, ty) = (self.func, self.cx, self.func.ty(inst));
        let node = match func.op(inst) {
            Op::Load(access) if !access.volatile => self.load(inst),
            Op::Store(_) => return self.store(inst),
            Op::Ret => return self.ret(inst),
            Op::Call(..) | Op::Invoke(_) => self.call(inst),
            Op::Alloca { .. } => self.with_promises(Node::ANY, inst),
            Op::Gep(_) if self.read(func.operand(inst, 0)) == Node::ANY => Node::ANY,
            Op::Select => {
                let [condition, if_true, if_false] =
                    func.unpack(inst).map(|operand| self.read(operand));
                self.values[inst.index()].operands[0] = condition;
                self.graph.zip(cx, ty, [if_true, if_false], |graph, [a, b]| {
                    graph.apply(cx, Rule::Select, &[condition, a, b])
                })
            }
            Op::Freeze => {
                let value = self.read(func.operand(inst, 0));
                self.graph
                    .zip(cx, ty, [value], |graph, value| graph.apply(cx, Rule::Freeze, &value))
            }
            Op::ExtractValue => self.extract_value(inst),
            Op::InsertValue => {
                let [whole, member] = func.unpack(inst).map(|operand| self.read(operand));
                let path: SmallVec<[u64; 4]> =
                    func.operands(inst).skip(2).filter_map(|index| func.as_int(index)).collect();
                self.graph.with_field(cx, whole, ty, &path, member)
            }
            Op::Intrinsic(Intrinsic::Assume, ..) => return self.assume_call(inst),
            Op::Intrinsic(intrinsic, ..) if intrinsic.is_computation() => {
                self.intrinsic(inst, intrinsic)
            }
            Op::Intrinsic(Intrinsic::Other, ..)
                if let Some(predicate) = droppable_comparison(func, cx, inst) =>
            {
                let inputs = [1, 2].map(|index| self.read(func.operand(inst, index)));
                let comparison =
                    Operation::new(Op::FCmp(predicate), ty, func.ty(func.operand(inst, 1)));
                self.graph.apply(
                    cx,
                    Rule::Compute(Operation {
                        may_flush_denormals: self.may_flush_denormals,
                        ..comparison
                    }),
                    &inputs,
                )
            }
            op if op.is_computation() => self.compute(inst, 0),
            _ if ty == Type::VOID => return,
            _ => Node::ANY,
        };
        self.define(inst, node);
    }

    /// An instruction that the lattice evaluates from the operands at `first` and after.
    #[inline]
    fn compute(&mut self, inst: Value, first: usize) -> Node {
        let (func, op, ty) = (self.func, self.func.op(inst), self.func.ty(inst));
        let Some(operand_ty) = func.operands(inst).nth(first).map(|operand| func.ty(operand))
        else {
            return Node::ANY;
        };

        let flags = if self.null_is_valid && ty.is_pointer() {
            func.flags(inst) - Flags::INBOUNDS
        } else {
            func.flags(inst)
        };
        let mut inputs = SmallVec::<[Node; 4]>::new();
        func.operands(inst).skip(first).for_each(|operand| inputs.push(self.read(operand)));
        self.values[inst.index()].operands =
            [inputs[0], inputs.get(1).copied().unwrap_or(Node::ANY)];
        let operation =
            Operation { op, flags, ty, operand_ty, may_flush_denormals: self.may_flush_denormals };
        self.graph.apply(self.cx, Rule::Compute(operation), &inputs)
    }

    fn intrinsic(&mut self, inst: Value, intrinsic: Intrinsic) -> Node {
        let operand_ty = self.func.operands(inst).nth(1).map(|operand| self.func.ty(operand));
        let (Some((op, sign)), Some(ty)) =
            (checked_operation(intrinsic), operand_ty.filter(|ty| ty.is_int()))
        else {
            let computed = self.compute(inst, 1);
            return self.with_promises(computed, inst);
        };
        let inputs = [1, 2].map(|index| self.read(self.func.operand(inst, index)));
        self.values[inst.index()].operands = inputs;
        let checked = Operation::checked(op, sign, ty);
        let rules =
            [Rule::Compute(Operation { flags: Flags::NONE, ..checked }), Rule::Overflows(checked)];
        let fields = rules.map(|rule| self.graph.apply(self.cx, rule, &inputs));
        self.graph.tuple(&fields)
    }

    fn extract_value(&mut self, inst: Value) -> Node {
        let (func, cx, whole) = (self.func, self.cx, self.func.operand(inst, 0));
        let (mut node, mut ty) = (self.read(whole), func.ty(whole));
        for index in func.operands(inst).skip(1).filter_map(|index| func.as_int(index)) {
            node = self.graph.field(cx, node, ty, index);
            ty = cx.member_type(ty, index).expect("the path is valid");
        }
        node
    }

    #[inline]
    fn tracked_variable(&self, address: Value) -> Option<Node> {
        self.tracked.variables.get(&self.func.as_global(address)?).copied()
    }

    #[inline]
    fn load(&mut self, inst: Value) -> Node {
        let address = self.func.operand(inst, 0);
        let loaded = match self.tracked_variable(address) {
            Some(variable) => variable,
            None if self.may_be_constant(address) => self.compute(inst, 0),
            None => Node::ANY,
        };
        self.with_promises(loaded, inst)
    }

    #[inline]
    fn may_be_constant(&mut self, value: Value) -> bool {
        let node = self.read(value);
        node != Node::ANY
            && (!self.graph.is_settled(node)
                || self.graph.state(node).set().is_none_or(|set| set.as_constant().is_some()))
    }

    #[inline]
    fn store(&mut self, inst: Value) {
        let [value, address] = self.func.unpack(inst);
        if let Some(variable) = self.tracked_variable(address) {
            self.send(value, variable);
        }
    }

    fn ret(&mut self, inst: Value) {
        if let Some(&result) = self.tracked.results.get(&self.func.symbol()) {
            self.send(self.func.operand(inst, 0), result);
        }
    }

    /// The reachability of the current block in the whole program.
    fn gate(&mut self) -> Node {
        self.graph.admit(self.cx, Node::NEVER, self.reach, self.is_called)
    }

    /// Lets a value out of the function, into a tracked variable or result.
    fn send(&mut self, value: Value, target: Node) {
        let (gate, node) = (self.gate(), self.read(value));
        self.graph.feed(self.cx, self.func.ty(value), target, gate, node);
    }

    #[inline]
    fn call(&mut self, inst: Value) -> Node {
        let has_links = !self.tracked.entries.is_empty()
            || !self.tracked.results.is_empty()
            || self.tracked.calls.is_some();
        let callee = if has_links {
            self.func.call_site(self.cx, inst).and_then(|call| call.target())
        } else {
            None
        };
        let result = callee.map_or(Node::ANY, |callee| self.link_call(inst, callee));
        if self.func.ty(inst) == Type::VOID {
            return Node::ANY;
        }
        let result = if result == Node::ANY {
            self.returned_argument(inst).unwrap_or(result)
        } else {
            result
        };
        self.with_promises(result, inst)
    }

    /// The argument that a call promises to return.
    #[inline]
    fn returned_argument(&mut self, inst: Value) -> Option<Node> {
        let (func, cx, ty) = (self.func, self.cx, self.func.ty(inst));
        let mut known = func
            .operands(inst)
            .skip(1)
            .enumerate()
            .filter(|&(_, arg)| func.ty(arg) == ty && self.read(arg) != Node::ANY);
        let is_returned = |index| {
            func.call_site(cx, inst).is_some_and(|call| {
                index < call.args().len() && call.arg_has(index, Attr::Returned)
            })
        };
        let (_, arg) = known.find(|&(index, _)| is_returned(index))?;
        Some(self.read(arg))
    }

    fn link_call(&mut self, inst: Value, callee: GlobalId) -> Node {
        let (func, cx) = (self.func, self.cx);
        let mut result = self.tracked.results.get(&callee).copied().unwrap_or(Node::ANY);
        let is_entered =
            self.tracked.entries.get(&callee).is_some_and(|entry| entry.reach != Node::ANY);
        if !is_entered && self.tracked.calls.is_none() {
            return result;
        }
        let args: SmallVec<[Node; 8]> =
            func.operands(inst).skip(1).map(|arg| self.read(arg)).collect();
        if is_entered {
            let (gate, entry) = (self.gate(), &self.tracked.entries[&callee]);
            self.graph.feed(cx, Type::I1, entry.reach, Node::ANY, gate);
            for ((&param, &node), arg) in
                entry.params.iter().zip(&args).zip(func.operands(inst).skip(1))
            {
                self.graph.feed(cx, func.ty(arg), param, gate, node);
            }
        }
        if let Some(calls) = &mut self.tracked.calls {
            // A node of its own lets the call take its result from elsewhere later.
            let own = self.graph.cycle(cx, func.ty(inst), Node::NEVER, u8::MAX);
            self.graph.feed(cx, func.ty(inst), own, Node::ANY, result);
            calls.insert((func.symbol(), inst), Call { result: own, args: args.to_vec() });
            result = own;
        }
        result
    }
}

/// The predicate of a constrained float comparison whose exceptions need not be raised.
fn droppable_comparison(func: &Function, cx: &Context, call: Value) -> Option<FloatPredicate> {
    let text = |index| {
        let &Compound::Metadata(md) =
            cx.as_compound(func.as_constant(func.operands(call).nth(index)?)?)?
        else {
            return None;
        };
        if let Metadata::String(text) = *cx.metadata(md) { Some(cx.bytes(text)) } else { None }
    };
    let name = cx.bytes(cx.global(func.as_global(func.operand(call, 0))?).name());
    let is_droppable =
        name.starts_with(b"llvm.experimental.constrained.fcmp") && text(4)? != b"fpexcept.strict";
    FloatPredicate::from_keyword(text(3).filter(|_| is_droppable)?)
}
