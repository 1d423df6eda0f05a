//! Nodes for values that come from several places: phis, and the parameters, results and variables
//! that are tracked across functions.

use gepard_ir::{Context, Type};

use super::graph::{Graph, Node};
use super::rules::Rule;
use crate::Lattice;

/// The position of `later` among the inputs of a [`Rule::CyclicJoin`].
const LATER: usize = 1;

impl<L: Lattice> Graph<L> {
    /// `earlier`, joined with `value` if `reach` is reachable. The trivial cases get no new node.
    #[inline]
    pub fn join_if_reached(
        &mut self,
        cx: &Context,
        earlier: Node,
        reach: Node,
        value: Node,
    ) -> Node {
        let adds_nothing = earlier == Node::BOTTOM
            || reach == Node::UNREACHABLE
            || value == Node::TOP
            || value == earlier;
        if adds_nothing {
            return earlier;
        }
        if reach == Node::REACHABLE && (earlier == Node::TOP || value == Node::BOTTOM) {
            return value;
        }
        self.apply(cx, Rule::JoinIfReached, &[earlier, reach, value])
    }

    /// The reachability of a place that can be reached in two ways.
    #[inline]
    pub fn either_reached(&mut self, cx: &Context, one: Node, other: Node) -> Node {
        self.join_if_reached(cx, one, Node::REACHABLE, other)
    }

    /// The reachability of a place that takes two things to reach.
    #[inline]
    pub fn both_reached(&mut self, cx: &Context, one: Node, other: Node) -> Node {
        self.join_if_reached(cx, Node::UNREACHABLE, one, other)
    }

    /// A join of type `ty` that starts with `first`. [`Self::add_to_join`] adds values to it later,
    /// which may depend on the join itself.
    #[inline]
    pub fn cyclic_join(&mut self, cx: &Context, ty: Type, first: Node, widening_delay: u8) -> Node {
        self.fieldwise(cx, ty, [first], |graph, [first]| {
            if first == Node::BOTTOM {
                return Node::BOTTOM;
            }
            graph.add_equation(Rule::CyclicJoin { widening_delay }, &[first, Node::TOP])
        })
    }

    /// Adds `value` to a [`Self::cyclic_join`], on condition that `reach` is reachable.
    #[inline]
    pub fn add_to_join(&mut self, cx: &Context, ty: Type, join: Node, reach: Node, value: Node) {
        self.edit_join(cx, ty, join, value, |graph, join, value| {
            let later = graph.join_if_reached(cx, graph.inputs(join)[LATER], reach, value);
            graph.set_input(join, LATER, later);
        });
    }

    /// Replaces all that was added to a [`Self::cyclic_join`] by `value`, and forgets what followed
    /// from the old values.
    pub fn replace_in_join(&mut self, cx: &Context, ty: Type, join: Node, value: Node) {
        self.edit_join(cx, ty, join, value, |graph, join, value| {
            graph.set_input(join, LATER, value);
            graph.reset(join);
        });
    }

    /// Calls `edit` with each field of a join that is not already bottom, and that field of
    /// `value`.
    #[inline]
    fn edit_join(
        &mut self,
        cx: &Context,
        ty: Type,
        join: Node,
        value: Node,
        edit: impl Fn(&mut Self, Node, Node),
    ) {
        self.fieldwise(cx, ty, [join, value], |graph, [join, value]| {
            if join != Node::BOTTOM {
                edit(graph, join, value);
            }
            // No result is wanted, and a tuple of these is not built.
            Node::BOTTOM
        });
    }
}
