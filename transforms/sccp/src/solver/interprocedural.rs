//! The equations that link functions: for arguments, results and global variables.
//!
//! Each tracked parameter, result and variable is one cyclic join, of what every reachable call,
//! `ret` or store puts into it. So the analysis is context-insensitive.

use gepard_ir::{Attr, GlobalId, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::graph::Node;
use super::translate::EquationBuilder;
use crate::{CallInModule, Lattice};

/// A widening delay that is never used up.
const NEVER_WIDEN: u8 = u8::MAX;

/// The nodes of what flows between functions.
#[derive(Default)]
pub(super) struct Tracked {
    /// The functions whose arguments are known.
    pub entries: FxHashMap<GlobalId, FunctionEntry>,
    pub results: FxHashMap<GlobalId, Node>,
    pub variables: FxHashMap<GlobalId, Node>,
    /// The direct calls; `None` unless they were asked for.
    pub calls: Option<FxHashMap<CallInModule, TrackedCall>>,
}

/// The way into a function whose arguments are known.
pub(super) struct FunctionEntry {
    pub reach: Node,
    pub params: Vec<Node>,
}

pub(super) struct TrackedCall {
    /// A cyclic join of the callee's result alone, so that the call can be redirected.
    pub result: Node,
    pub args: Vec<Node>,
}

impl Tracked {
    pub fn reach_of(&self, function: GlobalId) -> Node {
        self.entries.get(&function).map_or(Node::REACHABLE, |entry| entry.reach)
    }

    pub fn param(&self, function: GlobalId, index: usize) -> Node {
        self.entries.get(&function).map_or(Node::BOTTOM, |entry| entry.params[index])
    }

    pub fn call(&self, caller: GlobalId, call: Value) -> Option<&TrackedCall> {
        self.calls.as_ref()?.get(&CallInModule { caller, call })
    }

    fn follows_calls(&self) -> bool {
        !self.entries.is_empty() || !self.results.is_empty() || self.calls.is_some()
    }
}

impl<L: Lattice> EquationBuilder<'_, L> {
    /// The node of the variable at `address`, if it is tracked.
    #[inline]
    pub fn tracked_variable(&self, address: Value) -> Option<Node> {
        self.tracked.variables.get(&self.func.as_global(address)?).copied()
    }

    #[inline]
    pub fn store(&mut self, inst: Value) {
        let [value, address] = self.func.unpack(inst);
        if let Some(variable) = self.tracked_variable(address) {
            self.pass_out(value, variable);
        }
    }

    pub fn ret(&mut self, inst: Value) {
        if let Some(&result) = self.tracked.results.get(&self.func.symbol()) {
            self.pass_out(self.func.operand(inst, 0), result);
        }
    }

    /// The reachability of the current block in the whole program.
    fn reach_in_program(&mut self) -> Node {
        self.graph.both_reached(self.cx, self.reach, self.is_called)
    }

    /// Adds `value` to the join of a tracked variable or result.
    fn pass_out(&mut self, value: Value, join: Node) {
        let reach = self.reach_in_program();
        let node = self.read(value);
        self.graph.add_to_join(self.cx, self.func.ty(value), join, reach, node);
    }

    /// Passes on the arguments of a call, and returns the node of its result.
    #[inline]
    pub fn call(&mut self, inst: Value) -> Node {
        let mut result = Node::BOTTOM;
        if self.tracked.follows_calls()
            && let Some(callee) = self.func.call_site(self.cx, inst).and_then(|call| call.target())
        {
            result = self.link_call(inst, callee);
        }
        if self.func.ty(inst) == Type::VOID {
            return Node::BOTTOM;
        }
        if result == Node::BOTTOM {
            result = self.returned_argument(inst);
        }
        self.with_attributes(result, inst)
    }

    /// The node of the argument that has the `returned` attribute; bottom if there is none.
    #[inline]
    fn returned_argument(&mut self, inst: Value) -> Node {
        let Self { func, cx, .. } = *self;
        // Attributes are slow to look up, so first find an argument that would be of use.
        for (index, arg) in func.operands(inst).skip(1).enumerate() {
            if func.ty(arg) != func.ty(inst) {
                continue;
            }
            let node = self.read(arg);
            if node != Node::BOTTOM
                && let Some(call) = func.call_site(cx, inst)
                && index < call.args().len()
                && call.arg_has(index, Attr::Returned)
            {
                return node;
            }
        }
        Node::BOTTOM
    }

    fn link_call(&mut self, inst: Value, callee: GlobalId) -> Node {
        let Self { func, cx, .. } = *self;
        let result = self.tracked.results.get(&callee).copied().unwrap_or(Node::BOTTOM);
        // A function with fixed arguments has an entry too, but it is always reachable.
        let passes_arguments = self.tracked.reach_of(callee) != Node::REACHABLE;
        if !passes_arguments && self.tracked.calls.is_none() {
            return result;
        }
        let mut args = SmallVec::<[Node; 8]>::new();
        for arg in func.operands(inst).skip(1) {
            args.push(self.read(arg));
        }

        if passes_arguments {
            let reach = self.reach_in_program();
            let entry = &self.tracked.entries[&callee];
            self.graph.add_to_join(cx, Type::I1, entry.reach, Node::REACHABLE, reach);
            for (index, (&param, &arg)) in entry.params.iter().zip(&args).enumerate() {
                let ty = func.ty(func.operand(inst, 1 + index));
                self.graph.add_to_join(cx, ty, param, reach, arg);
            }
        }

        let Some(calls) = &mut self.tracked.calls else { return result };
        let own_result = self.graph.cyclic_join(cx, func.ty(inst), Node::TOP, NEVER_WIDEN);
        self.graph.add_to_join(cx, func.ty(inst), own_result, Node::REACHABLE, result);
        let call = CallInModule { caller: func.symbol(), call: inst };
        calls.insert(call, TrackedCall { result: own_result, args: args.to_vec() });
        own_result
    }
}
