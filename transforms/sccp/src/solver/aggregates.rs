//! Small structs and arrays, which have one node for each field.
//!
//! `insertvalue` and `extractvalue` are resolved while the graph is built, and cost nothing in
//! solving. Only the outermost fields are joined one by one at a phi or a `select`.

use gepard_ir::{Constant, Context, Op, Type};
use smallvec::SmallVec;

use super::graph::{Graph, Node};
use super::rules::Rule;
use crate::{Lattice, Operation, State};

/// The most fields that get a node each. Every `insertvalue` copies that many, so a larger
/// aggregate is known only if it is a constant as a whole.
const MAX_FIELDS: u64 = 16;
/// The most indices of an `insertvalue` that is followed. Each is another level of copying.
const MAX_PATH_LENGTH: usize = 4;

/// How many fields a type has, if they get nodes of their own.
#[inline]
fn tracked_field_count(cx: &Context, ty: Type) -> Option<u64> {
    if !ty.is_aggregate() {
        return None;
    }
    cx.member_count(ty).filter(|count| (1..=MAX_FIELDS).contains(count))
}

impl<L: Lattice> Graph<L> {
    /// One field of an aggregate of type `ty`.
    pub fn field(&mut self, cx: &Context, whole: Node, ty: Type, index: u64) -> Node {
        if let Rule::Tuple = self.rule(whole) {
            return self.inputs(whole)[index as usize];
        }
        match cx.member_type(ty, index) {
            Some(field_ty) if !whole.is_predefined() => {
                let index = self.constant(cx, Constant::int(Type::I32, index));
                let extract = Operation::new(Op::ExtractValue, field_ty, ty);
                self.apply(cx, Rule::Compute(extract), &[whole, index])
            }
            // Each field of poison, of `undef` or of an arbitrary value is the same again.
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
        let Some(count) = tracked_field_count(cx, ty) else { return Node::BOTTOM };
        if path.len() > MAX_PATH_LENGTH {
            return Node::BOTTOM;
        }
        let mut fields = SmallVec::<[Node; 4]>::new();
        for index in 0..count {
            fields.push(self.field(cx, whole, ty, index));
        }
        let field_ty = cx.member_type(ty, first).expect("the path is valid");
        let field = &mut fields[first as usize];
        *field = self.with_field(cx, *field, field_ty, rest, member);
        self.tuple(&fields)
    }

    /// Applies `combine` to some values of type `ty`, or to each of their fields if they have any.
    #[inline]
    pub fn fieldwise<const N: usize>(
        &mut self,
        cx: &Context,
        ty: Type,
        values: [Node; N],
        mut combine: impl FnMut(&mut Self, [Node; N]) -> Node,
    ) -> Node {
        let Some(count) = tracked_field_count(cx, ty) else { return combine(self, values) };
        let mut results = SmallVec::<[Node; 4]>::new();
        for index in 0..count {
            let fields = values.map(|value| self.field(cx, value, ty, index));
            results.push(combine(self, fields));
        }
        self.tuple(&results)
    }

    /// The constant that may replace a value of type `ty`. An aggregate has one if each field does.
    #[inline]
    pub fn constant_of(&self, cx: &Context, node: Node, ty: Type) -> Option<Constant> {
        match self.state(node) {
            State::Top => Some(Constant::Poison(ty)),
            State::Undef => Some(Constant::Undef(ty)),
            _ if ty.is_aggregate() && matches!(self.rule(node), Rule::Tuple) => {
                self.constant_of_tuple(cx, node, ty)
            }
            State::Known(set) | State::KnownOrUndef(set) => set.as_constant(),
        }
    }

    fn constant_of_tuple(&self, cx: &Context, tuple: Node, ty: Type) -> Option<Constant> {
        let mut members = SmallVec::<[Constant; 4]>::new();
        for (index, &field) in self.inputs(tuple).iter().enumerate() {
            members.push(self.constant_of(cx, field, cx.member_type(ty, index as u64)?)?);
        }
        Some(cx.aggregate(ty, &members))
    }
}
