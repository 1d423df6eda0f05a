//! How the state of a node follows from the states of its inputs.

use gepard_ir::{Compound, Constant, Context, IntPredicate, Label, Op, Type};
use smallvec::SmallVec;

use super::graph::{Graph, Node};
use crate::{Lattice, Operation, State};

/// The right-hand side of an equation. Each variant lists its inputs.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// No inputs; the state is final.
    Settled,
    /// `[fields...]`: a struct or array, which is taken apart while the graph is built.
    Tuple,
    /// `[operands...]`
    Compute(Operation),
    /// `[left, right]`: the overflow bit of a checked operation.
    Overflows(Operation),
    /// `[condition, if_true, if_false]`
    Select,
    /// `[value]`
    Freeze,
    /// `[earlier, gate, value]`: `earlier`, joined with `value` once `gate` is reached. A phi is a
    /// chain of these.
    Admit,
    /// `[first, later]`: their join, where `later` may depend on this node. It widens after growing
    /// `patience` times.
    Cycle { patience: u8 },
    /// `[value, other]`: `value` where `value predicate other` holds. Both have this type.
    Guard(IntPredicate, Type),
    /// `[one, other]`: what lies in both.
    Meet,
    /// `[block, selector, case]`: reached if the block is and the selector may equal the case.
    Case,
    /// `[block, selector, cases...]`: reached if the block is and the selector may equal none of
    /// the cases.
    Default,
    /// `[block, address]`: reached if the block is and the address may be that of the block with
    /// this label.
    Goto(Option<Label>),
}

impl Rule {
    #[inline]
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Settled | Self::Tuple)
    }
}

/// An operation has met `undef`, which may yet become a constant, and would rather wait than assume
/// the worst.
pub(super) struct Stalled;

impl<L: Lattice> Graph<L> {
    /// Applies a rule. An impatient one never stalls.
    #[inline]
    pub fn evaluate(
        &self,
        cx: &Context,
        rule: Rule,
        inputs: &[Node],
        impatient: bool,
    ) -> Result<State<L>, Stalled> {
        let input = |position: usize| self.state(inputs[position]);
        let stall_or = |state| if impatient { Ok(state) } else { Err(Stalled) };
        Ok(match rule {
            Rule::Settled | Rule::Tuple => State::ANY,
            Rule::Compute(operation) => {
                self.compute(operation, inputs, impatient, |sets| L::evaluate(cx, operation, sets))?
            }
            Rule::Overflows(operation) => self
                .compute(operation, inputs, impatient, |sets| L::overflows(cx, operation, sets))?,
            Rule::Select => {
                match (input(0), input(0).set().and_then(L::as_constant).and_then(Constant::as_int))
                {
                    (State::Unknown, _) => State::Unknown,
                    (State::Undef, _) => stall_or(input(1).join(cx, input(2)))?,
                    (State::Known(_), Some(truth)) => input(2 - truth as usize),
                    _ => input(1).join(cx, input(2)),
                }
            }
            // Any set may also stand for poison, which freezes to a value outside it. Only a
            // constant can be chosen.
            Rule::Freeze => match input(0).set() {
                Some(set)
                    if set.as_constant().is_some_and(|constant| is_fully_defined(cx, constant)) =>
                {
                    State::Known(set)
                }
                Some(_) => State::ANY,
                None => stall_or(State::ANY)?,
            },
            Rule::Admit if input(1).is_unknown() => input(0),
            Rule::Admit => input(0).join(cx, input(2)),
            Rule::Cycle { .. } => input(0).join(cx, input(1)),
            Rule::Guard(predicate, ty) => {
                meet(cx, input(0), satisfying(cx, predicate, input(1), ty))
            }
            Rule::Meet => meet(cx, input(0), input(1)),
            Rule::Case => {
                edge(input(0), input(1), |selector| selector.meet(cx, input(2).certain()).is_some())
            }
            Rule::Default => edge(input(0), input(1), |selector| {
                let cases: SmallVec<[L; 8]> =
                    inputs[2..].iter().map(|&case| self.state(case).certain()).collect();
                selector.may_miss(cx, &cases)
            }),
            Rule::Goto(target) => edge(input(0), input(1), |address| {
                match address.as_constant().and_then(|address| cx.as_compound(address)) {
                    Some(&Compound::BlockAddress(_, label)) => target == Some(label),
                    _ => true,
                }
            }),
        })
    }

    #[inline]
    fn compute(
        &self,
        operation: Operation,
        inputs: &[Node],
        impatient: bool,
        transfer: impl FnOnce(&[L]) -> L,
    ) -> Result<State<L>, Stalled> {
        let passes_poison_on =
            !matches!(operation.op, Op::InsertElement | Op::ShuffleVector | Op::Intrinsic(..));
        let (mut sets, mut relies_on_undef) = (SmallVec::<[L; 4]>::new(), false);
        for &input in inputs {
            sets.push(match self.state(input) {
                State::Known(set) => set,
                State::KnownOrUndef(set) => {
                    relies_on_undef = true;
                    set
                }
                State::Unknown if passes_poison_on => return Ok(State::Unknown),
                State::Unknown | State::Undef if impatient => L::ANY,
                State::Unknown | State::Undef => return Err(Stalled),
            });
        }
        Ok(State::new(transfer(&sets), relies_on_undef))
    }

    /// Jumps ahead of a growing cycle, but not past the condition under which the cycle is closed.
    pub fn widen(&self, cx: &Context, cycle: Node, grown: State<L>) -> State<L> {
        let (Some(old), Some(new)) = (self.state(cycle).set(), grown.set()) else { return grown };
        let mut carried = self.inputs(cycle)[1];
        if let Rule::Admit = self.rule(carried) {
            carried = self.inputs(carried)[2];
        }
        let limit = match self.rule(carried) {
            Rule::Guard(predicate, ty) => {
                satisfying(cx, predicate, self.state(self.inputs(carried)[1]), ty).certain()
            }
            _ => L::ANY,
        };
        let widened = old.widen(new).meet(cx, new.join(cx, limit));
        grown.join(cx, widened.map_or(State::Unknown, State::Known))
    }
}

/// The values that stand in this relation to `other`.
#[inline]
fn satisfying<L: Lattice>(
    cx: &Context,
    predicate: IntPredicate,
    other: State<L>,
    ty: Type,
) -> State<L> {
    match other {
        State::Unknown => State::Unknown,
        State::Known(set) => set.satisfying(cx, predicate, ty).map_or(State::Unknown, State::Known),
        State::Undef | State::KnownOrUndef(_) => State::ANY,
    }
}

#[inline]
fn meet<L: Lattice>(cx: &Context, one: State<L>, other: State<L>) -> State<L> {
    match (one.set(), other.set()) {
        _ if one.is_unknown() || other.is_unknown() => State::Unknown,
        (Some(a), Some(b)) if one.relies_on_undef() || other.relies_on_undef() => {
            a.meet(cx, b).map_or(State::Undef, State::KnownOrUndef)
        }
        (Some(a), Some(b)) => a.meet(cx, b).map_or(State::Unknown, State::Known),
        _ => State::Undef,
    }
}

/// The reachability of an edge. To branch on `undef` or poison is undefined, so then no edge is
/// taken.
#[inline]
fn edge<L: Lattice>(
    block: State<L>,
    selector: State<L>,
    is_taken: impl FnOnce(L) -> bool,
) -> State<L> {
    if !block.is_unknown() && selector.set().is_some_and(is_taken) {
        State::ANY
    } else {
        State::Unknown
    }
}

/// Whether a constant has no undefined lane and no flag that could make it poison.
fn is_fully_defined(cx: &Context, constant: Constant) -> bool {
    match cx.as_compound(constant) {
        None => !constant.is_undefined(),
        Some(Compound::Aggregate(members)) => {
            members.iter().all(|&member| !member.is_undefined() && cx.as_compound(member).is_none())
        }
        Some(Compound::Expr(expr)) => {
            expr.flags.is_empty()
                && expr
                    .operands
                    .iter()
                    .all(|&operand| !operand.is_undefined() && cx.as_compound(operand).is_none())
        }
        Some(content) => {
            matches!(content, Compound::Wide(_) | Compound::Data(_) | Compound::BlockAddress(..))
        }
    }
}
