//! Masks: predicates as vectors of `i1`.

use gepard_ir::{BinOp, Flags, Intrinsic, Type, Value};

use super::Widener;
use crate::vectorize::predicates::{Predicate, PredicateKind};

impl Widener<'_> {
    /// The mask of a predicate in the current part.
    pub(super) fn mask(&mut self, predicate: Predicate) -> Value {
        if let Some(&mask) = self.masks.get(&predicate) {
            return mask;
        }
        let ty = self.vector_type(Type::I1);
        let mask = match self.plan.predicates.kind(predicate) {
            PredicateKind::Condition { value, truth: true } => self.vector_of(value),
            PredicateKind::Condition { value, truth: false } => {
                let condition = self.vector_of(value);
                let all_lanes = self.builder.int(ty, -1);
                self.builder.binary(BinOp::Xor, Flags::NONE, condition, all_lanes)
            }
            PredicateKind::And(first, second) => {
                let first = self.mask(first);
                let second = self.mask(second);
                let second = self.builder.freeze(second);
                self.builder.binary(BinOp::And, Flags::NONE, first, second)
            }
            PredicateKind::Or(first, second) => {
                let first = self.mask(first);
                let second = self.mask(second);
                self.builder.binary(BinOp::Or, Flags::NONE, first, second)
            }
        };
        self.masks.insert(predicate, mask);
        mask
    }

    /// A `select` of lanes, which swaps its arms rather than negate a condition.
    pub(super) fn select_by(
        &mut self,
        predicate: Predicate,
        if_true: Value,
        if_false: Value,
    ) -> Value {
        if let PredicateKind::Condition { value, truth: false } =
            self.plan.predicates.kind(predicate)
        {
            let condition = self.vector_of(value);
            return self.builder.select(condition, if_false, if_true);
        }
        let mask = self.mask(predicate);
        self.builder.select(mask, if_true, if_false)
    }

    /// Notes the lanes of this part that take an early exit. The lanes after such a one may be poison.
    pub(super) fn add_exiting_lanes(&mut self, taken: Predicate) {
        let mask = self.mask(taken);
        let mut lanes = self.builder.freeze(mask);
        if let Some(earlier) = self.exiting_lanes {
            lanes = self.builder.binary(BinOp::Or, Flags::NONE, earlier, lanes);
        }
        self.exiting_lanes = Some(lanes);
    }

    /// Whether any lane of any part takes an early exit; `None` if the loop has none.
    pub(super) fn any_exiting_lane(&mut self) -> Option<Value> {
        let lanes = self.exiting_lanes?;
        Some(self.builder.intrinsic(Intrinsic::ReduceOr, Type::I1, &[lanes]))
    }
}
