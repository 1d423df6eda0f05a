//! Nodes for values that come from several places, and for small structs and arrays, which go field
//! by field.

use gepard_ir::{Constant, Context, Op, Type};
use smallvec::SmallVec;

use super::graph::{Graph, Node};
use super::rules::Rule;
use crate::{Lattice, Operation, State};

/// The most fields that get a state each. Larger aggregates are known only as whole constants.
const MAX_FIELDS: u64 = 16;
/// How deep `insertvalue` may reach.
const MAX_PATH: usize = 4;

/// How many fields of a type have states of their own.
#[inline]
pub(super) fn field_count(cx: &Context, ty: Type) -> Option<u64> {
    if ty.is_aggregate() {
        cx.member_count(ty).filter(|count| (1..=MAX_FIELDS).contains(count))
    } else {
        None
    }
}

impl<L: Lattice> Graph<L> {
    /// One field of an aggregate of type `ty`.
    pub fn field(&mut self, cx: &Context, whole: Node, ty: Type, index: u64) -> Node {
        match (self.rule(whole), cx.member_type(ty, index)) {
            (Rule::Tuple, _) => self.inputs(whole)[index as usize],
            (_, Some(field_ty)) if whole > Node::ANY => {
                let index = self.constant(cx, Constant::int(Type::I32, index));
                let operation = Operation::new(Op::ExtractValue, field_ty, ty);
                self.apply(cx, Rule::Compute(operation), &[whole, index])
            }
            _ => whole,
        }
    }

    /// An aggregate of type `ty` with the member at `path` replaced.
    pub fn with_field(
        &mut self,
        cx: &Context,
        whole: Node,
        ty: Type,
        path: &[u64],
        member: Node,
    ) -> Node {
        let Some((&first, rest)) = path.split_first() else { return member };
        let Some(count) = field_count(cx, ty).filter(|_| path.len() <= MAX_PATH) else {
            return Node::ANY;
        };
        let mut fields: SmallVec<[Node; 4]> =
            (0..count).map(|index| self.field(cx, whole, ty, index)).collect();
        let field_ty = cx.member_type(ty, first).expect("the path is valid");
        fields[first as usize] =
            self.with_field(cx, fields[first as usize], field_ty, rest, member);
        self.tuple(&fields)
    }

    /// Combines values of type `ty`; if they have fields, then field by field.
    #[inline]
    pub fn zip<const N: usize>(
        &mut self,
        cx: &Context,
        ty: Type,
        values: [Node; N],
        mut combine: impl FnMut(&mut Self, [Node; N]) -> Node,
    ) -> Node {
        let Some(count) = field_count(cx, ty) else { return combine(self, values) };
        let combine_field = |index| {
            let fields = values.map(|value| self.field(cx, value, ty, index));
            combine(self, fields)
        };
        let fields: SmallVec<[Node; 4]> = (0..count).map(combine_field).collect();
        self.tuple(&fields)
    }

    /// `earlier`, joined with `value` if `gate` is reached.
    #[inline]
    pub fn admit(&mut self, cx: &Context, earlier: Node, gate: Node, value: Node) -> Node {
        match (earlier, gate, value) {
            (Node::ANY, ..) | (_, Node::NEVER, _) | (.., Node::NEVER) => earlier,
            (_, Node::ANY, Node::ANY) => Node::ANY,
            (Node::NEVER, Node::ANY, _) => value,
            _ if earlier == value => earlier,
            _ => self.apply(cx, Rule::Admit, &[earlier, gate, value]),
        }
    }

    /// The reachability of a place that either of two leads to.
    #[inline]
    pub fn either(&mut self, cx: &Context, one: Node, other: Node) -> Node {
        self.admit(cx, one, Node::ANY, other)
    }

    /// A value of type `ty` that holds `first` and all that is [fed](Self::feed) to it later.
    #[inline]
    pub fn cycle(&mut self, cx: &Context, ty: Type, first: Node, patience: u8) -> Node {
        self.zip(cx, ty, [first], |graph, [first]| match first {
            Node::ANY => Node::ANY,
            _ => graph.open(Rule::Cycle { patience }, &[first, Node::NEVER]),
        })
    }

    /// Joins `value` into the result of [`Self::cycle`] if `gate` is reached.
    #[inline]
    pub fn feed(&mut self, cx: &Context, ty: Type, cycle: Node, gate: Node, value: Node) {
        self.edit_cycle(cx, ty, cycle, value, |graph, cycle, value| {
            let later = graph.admit(cx, graph.inputs(cycle)[1], gate, value);
            graph.set_input(cycle, 1, later);
        });
    }

    /// Makes `value` all that was ever fed to the result of [`Self::cycle`], and forgets what
    /// followed from the rest.
    pub fn refeed(&mut self, cx: &Context, ty: Type, cycle: Node, value: Node) {
        self.edit_cycle(cx, ty, cycle, value, |graph, cycle, value| {
            graph.set_input(cycle, 1, value);
            graph.invalidate(cycle);
        });
    }

    #[inline]
    fn edit_cycle(
        &mut self,
        cx: &Context,
        ty: Type,
        cycle: Node,
        value: Node,
        edit: impl Fn(&mut Self, Node, Node),
    ) {
        self.zip(cx, ty, [cycle, value], |graph, [cycle, value]| {
            if cycle != Node::ANY {
                edit(graph, cycle, value);
            }
            Node::ANY
        });
    }

    /// `value`, with the promise that it lies in a set.
    #[inline]
    pub fn promised(&mut self, cx: &Context, value: Node, promise: L) -> Node {
        match (value, self.settled(State::Known(promise))) {
            (only, Node::ANY) | (Node::ANY, only) => only,
            (_, promise) => self.apply(cx, Rule::Meet, &[value, promise]),
        }
    }

    /// The constant that may replace a value of type `ty`.
    #[inline]
    pub fn constant_of(&self, cx: &Context, node: Node, ty: Type) -> Option<Constant> {
        match self.state(node) {
            State::Unknown => Some(Constant::Poison(ty)),
            State::Undef => Some(Constant::Undef(ty)),
            _ if ty.is_aggregate() && matches!(self.rule(node), Rule::Tuple) => {
                self.aggregate_of(cx, node, ty)
            }
            State::Known(set) | State::KnownOrUndef(set) => set.as_constant(),
        }
    }

    fn aggregate_of(&self, cx: &Context, tuple: Node, ty: Type) -> Option<Constant> {
        let field = |(index, &field)| self.constant_of(cx, field, cx.member_type(ty, index)?);
        let fields: SmallVec<[Constant; 4]> =
            (0..).zip(self.inputs(tuple)).map(field).collect::<Option<_>>()?;
        Some(cx.aggregate(ty, &fields))
    }
}
