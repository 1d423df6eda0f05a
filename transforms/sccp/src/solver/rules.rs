//! The transfer functions: how the state of a node follows from the states of its inputs.
//!
//! The [`Lattice`] evaluates plain operations. This file adds what is the same for every lattice:
//! poison, `undef`, `select`, `freeze`, joins, branches and widening.

use gepard_ir::{Compound, Constant, Context, IntPredicate, Label, Op, Type};
use smallvec::SmallVec;

use super::graph::{Graph, Node};
use crate::{Lattice, Operation, State};

/// The right-hand side of an equation. Each variant's comment starts with its inputs.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// `[]`: the state is given and never changes.
    Fixed,
    /// `[fields...]`: a struct or array. It is only taken apart, while the graph is built.
    Tuple,
    /// `[operands...]`: the result of an instruction.
    Compute(Operation),
    /// `[left, right]`: the overflow bit of an `llvm.*.with.overflow` intrinsic.
    Overflows(Operation),
    /// `[condition, if_true, if_false]`
    Select,
    /// `[value]`
    Freeze,
    /// `[earlier, reach, value]`: `earlier`, joined with `value` once `reach` is reachable. A phi
    /// is a chain of these, one for each edge, so a change on one edge does not reread them all.
    JoinIfReached,
    /// `[first, later]`: their join, where `later` may depend on this node. Every cycle in the
    /// graph passes through one of these. It widens once it has grown `widening_delay` times.
    CyclicJoin { widening_delay: u8 },
    /// `[value, other]`: `value`, given that `value predicate other` holds. Both have this type.
    Narrow(IntPredicate, Type),
    /// `[one, other]`: what lies in both.
    Meet,
    /// `[block, selector, case]`: reachable if the block is and the selector may equal the case.
    CaseEdge,
    /// `[block, selector, cases...]`: reachable if the block is and the selector may equal none of
    /// the cases.
    DefaultEdge,
    /// `[block, address]`: reachable if the block is and the address may be that of the block with
    /// this label.
    IndirectEdge(Option<Label>),
}

/// What a rule does with an input that is `undef` so far.
///
/// In `phi [undef, 9]`, the 9 may arrive later. A user that took the `undef` for an arbitrary value
/// would already be at bottom by then, and could not come back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnUndef {
    /// It fails with [`WaitsOnUndef`].
    Wait,
    /// It takes the input for an arbitrary value.
    Proceed,
}

/// A rule has no result yet; see [`OnUndef`].
pub(super) struct WaitsOnUndef;

impl OnUndef {
    /// `fallback`, unless the rule should wait.
    #[inline]
    fn wait_or<T>(self, fallback: T) -> Result<T, WaitsOnUndef> {
        match self {
            Self::Wait => Err(WaitsOnUndef),
            Self::Proceed => Ok(fallback),
        }
    }
}

impl<L: Lattice> Graph<L> {
    /// Applies a rule to the current states of its inputs.
    #[inline]
    pub fn evaluate(
        &self,
        cx: &Context,
        rule: Rule,
        inputs: &[Node],
        on_undef: OnUndef,
    ) -> Result<State<L>, WaitsOnUndef> {
        let input = |position: usize| self.state(inputs[position]);
        Ok(match rule {
            Rule::Fixed | Rule::Tuple => State::BOTTOM,
            Rule::Compute(operation) => {
                self.compute(operation, inputs, on_undef, |sets| L::evaluate(cx, operation, sets))?
            }
            Rule::Overflows(operation) => {
                self.compute(operation, inputs, on_undef, |sets| L::overflows(cx, operation, sets))?
            }
            Rule::Select => select(cx, input(0), input(1), input(2), on_undef)?,
            Rule::Freeze => freeze(cx, input(0), on_undef)?,
            Rule::JoinIfReached if input(1).is_top() => input(0),
            Rule::JoinIfReached => input(0).join(cx, input(2)),
            Rule::CyclicJoin { .. } => input(0).join(cx, input(1)),
            Rule::Narrow(predicate, ty) => {
                meet(cx, input(0), satisfying(cx, predicate, input(1), ty))
            }
            Rule::Meet => meet(cx, input(0), input(1)),
            Rule::CaseEdge => edge(input(0), input(1), |selector| {
                selector.meet(cx, input(2).strict_set()).is_some()
            }),
            Rule::DefaultEdge => edge(input(0), input(1), |selector| {
                let cases: SmallVec<[L; 8]> =
                    inputs[2..].iter().map(|&case| self.state(case).strict_set()).collect();
                selector.may_miss(cx, &cases)
            }),
            Rule::IndirectEdge(target) => edge(input(0), input(1), |address| {
                match address.as_constant().and_then(|address| cx.as_compound(address)) {
                    Some(&Compound::BlockAddress(_, label)) => target == Some(label),
                    _ => true,
                }
            }),
        })
    }

    /// Deals with poison and `undef` among the inputs, and leaves the rest to `transfer`.
    #[inline]
    fn compute(
        &self,
        operation: Operation,
        inputs: &[Node],
        on_undef: OnUndef,
        transfer: impl FnOnce(&[L]) -> L,
    ) -> Result<State<L>, WaitsOnUndef> {
        let propagates_poison =
            !matches!(operation.op, Op::InsertElement | Op::ShuffleVector | Op::Intrinsic(..));
        let mut sets = SmallVec::<[L; 4]>::new();
        let mut relies_on_undef = false;
        for &input in inputs {
            match self.state(input) {
                State::Known(set) => sets.push(set),
                State::KnownOrUndef(set) => {
                    relies_on_undef = true;
                    sets.push(set);
                }
                State::Top if propagates_poison => return Ok(State::Top),
                State::Top | State::Undef => sets.push(on_undef.wait_or(L::ANY)?),
            }
        }
        let result = transfer(&sets);
        Ok(if relies_on_undef { State::of_or_undef(result) } else { State::of(result) })
    }

    /// Widens a [`Rule::CyclicJoin`] whose state would otherwise become `grown`.
    ///
    /// This is widening with a threshold: if the value comes round under a condition, as `i + 1`
    /// does under `i + 1 < 100`, the result stops at the bound of that condition.
    pub fn widen(&self, cx: &Context, join: Node, grown: State<L>) -> State<L> {
        let (Some(old), Some(new)) = (self.state(join).set(), grown.set()) else { return grown };
        let mut back_edge_value = self.inputs(join)[1];
        if let Rule::JoinIfReached = self.rule(back_edge_value) {
            back_edge_value = self.inputs(back_edge_value)[2];
        }
        let threshold = match self.rule(back_edge_value) {
            Rule::Narrow(predicate, ty) => {
                let bound = self.state(self.inputs(back_edge_value)[1]);
                satisfying(cx, predicate, bound, ty).strict_set()
            }
            _ => L::ANY,
        };
        match old.widen(new).meet(cx, new.join(cx, threshold)) {
            Some(widened) => grown.join(cx, State::Known(widened)),
            None => grown,
        }
    }
}

#[inline]
fn select<L: Lattice>(
    cx: &Context,
    condition: State<L>,
    if_true: State<L>,
    if_false: State<L>,
    on_undef: OnUndef,
) -> Result<State<L>, WaitsOnUndef> {
    match condition {
        State::Top => Ok(State::Top),
        State::Undef => on_undef.wait_or(if_true.join(cx, if_false)),
        State::Known(set) if let Some(truth) = set.as_constant().and_then(Constant::as_int) => {
            Ok(if truth == 1 { if_true } else { if_false })
        }
        _ => Ok(if_true.join(cx, if_false)),
    }
}

/// Every set also stands for poison, which may freeze to a value outside the set. So only a
/// constant survives, because the `freeze` is then replaced by that choice.
#[inline]
fn freeze<L: Lattice>(
    cx: &Context,
    operand: State<L>,
    on_undef: OnUndef,
) -> Result<State<L>, WaitsOnUndef> {
    let Some(set) = operand.set() else { return on_undef.wait_or(State::BOTTOM) };
    match set.as_constant() {
        Some(constant) if is_fully_defined(cx, constant) => Ok(State::Known(set)),
        _ => Ok(State::BOTTOM),
    }
}

/// The values `x` for which `x predicate other` can hold.
#[inline]
fn satisfying<L: Lattice>(
    cx: &Context,
    predicate: IntPredicate,
    other: State<L>,
    ty: Type,
) -> State<L> {
    match other {
        State::Top => State::Top,
        State::Known(set) => set.satisfying(cx, predicate, ty).map_or(State::Top, State::Known),
        State::Undef | State::KnownOrUndef(_) => State::BOTTOM,
    }
}

/// The state of a value of which both states are true.
#[inline]
fn meet<L: Lattice>(cx: &Context, one: State<L>, other: State<L>) -> State<L> {
    if one.is_top() || other.is_top() {
        return State::Top;
    }
    let (Some(one_set), Some(other_set)) = (one.set(), other.set()) else { return State::Undef };
    let common = one_set.meet(cx, other_set);
    if one.relies_on_undef() || other.relies_on_undef() {
        common.map_or(State::Undef, State::KnownOrUndef)
    } else {
        common.map_or(State::Top, State::Known)
    }
}

/// The reachability of an edge. To branch on `undef` or poison is undefined behaviour, so then no
/// edge is taken.
#[inline]
fn edge<L: Lattice>(
    block: State<L>,
    selector: State<L>,
    may_be_taken: impl FnOnce(L) -> bool,
) -> State<L> {
    let is_reachable = !block.is_top() && selector.set().is_some_and(may_be_taken);
    if is_reachable { State::BOTTOM } else { State::Top }
}

/// Whether a constant has no undefined member and no flag that could make it poison. It looks only
/// one level deep, and says no to anything more nested.
fn is_fully_defined(cx: &Context, constant: Constant) -> bool {
    let is_defined_leaf = |&part: &Constant| !part.is_undefined() && cx.as_compound(part).is_none();
    match cx.as_compound(constant) {
        None => !constant.is_undefined(),
        Some(Compound::Aggregate(members)) => members.iter().all(is_defined_leaf),
        Some(Compound::Expr(expr)) => {
            expr.flags.is_empty() && expr.operands.iter().all(is_defined_leaf)
        }
        Some(Compound::Wide(_) | Compound::Data(_) | Compound::BlockAddress(..)) => true,
        Some(_) => false,
    }
}
