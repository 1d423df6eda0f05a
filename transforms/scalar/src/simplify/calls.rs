//! Calls, and the intrinsics that speak to the optimizer or move a few bytes.

use gepard_analysis::{ObjectSize, Range, known_bits};
use gepard_edit::branch::{edge_taken, set_branch_weights};
use gepard_edit::cfg;
use gepard_edit::object_size::Query;
use gepard_ir::{
    Attr, Block, ConstKind, Constant, Context, Function, Intrinsic, KnownMd, MemoryEffects, ModRef,
    Op, Tail, Type, Value, fold,
};
use smallvec::{SmallVec, smallvec};

use super::{Simplifier, Stage};
use crate::bytes;
use crate::transfer::Transfer;

/// The weight of an expected edge, where the others weigh 1.
const EXPECTED_WEIGHT: u32 = 2000;
/// The most operations between `llvm.expect` and the branch that it speaks of.
const MAX_EXPECT_DISTANCE: u32 = 4;

impl Simplifier<'_> {
    pub(super) fn visit_call(&mut self, inst: Value) {
        self.settle_last_argument(inst);
        let (func, cx) = (&*self.rw.func, self.rw.cx);
        let Some(call) = func.call_site(cx, inst) else { return };
        let (effects, is_movable) =
            (call.memory(), !matches!(func.op(inst), Op::Call(_, Tail::Required)));
        let may_merge = || !call.has(Attr::Convergent) && !call.has(Attr::NoMerge);
        if call.has(Attr::NoReturn) && is_movable {
            self.cut_off(func.next_inst(inst));
        } else if effects == MemoryEffects::NONE && is_movable && may_merge() {
            if let Some(earlier) = self.rw.equal_above(inst) {
                self.rw.replace(inst, earlier);
            }
        } else if effects.overall().contains(ModRef::WRITE) {
            self.memory.note_write(inst);
        }
    }

    /// Makes the last argument, which is the length for `memcmp` and its kin, the constant that it
    /// has been tested for.
    fn settle_last_argument(&mut self, call: Value) {
        let index = self.rw.func.operand_count(call) - 1;
        if let Some(constant) = self
            .facts
            .tested_range(self.rw.func, self.rw.cx, self.rw.func.operand(call, index))
            .and_then(Range::as_constant)
        {
            let constant = self.rw.func.constant(constant);
            self.rw.func.set_operand(call, index, constant);
            self.rw.changed.bump();
        }
    }

    /// Ends the block with `unreachable` in place of `first` and what follows it.
    fn cut_off(&mut self, first: Option<Value>) {
        if let Some(first) = first.filter(|&first| self.rw.func.op(first) != Op::Unreachable) {
            cfg::end_with_unreachable(self.rw.func, first);
            self.note_changed_edges();
        }
    }

    pub(super) fn visit_intrinsic(&mut self, block: Block, inst: Value, intrinsic: Intrinsic) {
        use Intrinsic::*;
        match intrinsic {
            LifetimeStart | LifetimeEnd => self.memory.note_write(inst),
            Assume => self.visit_assume(inst),
            DoNothing => self.rw.remove(inst),
            Expect | ExpectWithProbability => self.visit_expect(block, inst),
            IsConstant => match self.rw.func.as_constant(self.rw.func.operand(inst, 1)) {
                Some(Constant::Int(..) | Constant::Float(..) | Constant::Zero(_)) => {
                    self.replace_by_truth(inst, true)
                }
                _ if self.rw.simplify(inst).is_none() && self.stage == Stage::Final => {
                    self.replace_by_truth(inst, false)
                }
                _ => {}
            },
            Ctlz | Cttz => {
                self.rule_out_zero(inst);
                self.rw.simplify(inst);
            }
            ObjectSize => self.visit_object_size(inst),
            MemCpy | MemMove | MemSet => self.visit_transfer(inst),
            _ if intrinsic.is_computation() => _ = self.rw.simplify(inst),
            Trap | UbsanTrap => self.visit_call(inst),
            _ => self.memory.note_effects(&self.rw, inst),
        }
    }

    /// Counting the zeros of a number that has a one needs no answer for zero, which saves a
    /// conditional move.
    fn rule_out_zero(&mut self, count: Value) {
        let (func, [_, number, zero_is_poison]) = (&*self.rw.func, self.rw.func.unpack(count));
        let is_tested = || {
            self.facts
                .tested_range(self.rw.func, self.rw.cx, number)
                .is_some_and(|range| !range.contains(0))
        };
        let has_one =
            || known_bits(func, self.rw.cx, number).is_some_and(|known| known.ones() != 0);
        if func.as_int(zero_is_poison) == Some(0) && (is_tested() || has_one()) {
            let yes = self.rw.int(Type::I1, 1);
            self.rw.func.set_operand(count, 2, yes);
            self.rw.changed.bump();
        }
    }

    /// An assumption is used here and then dropped: kept, it would keep its operands alive and its
    /// block from folding.
    fn visit_assume(&mut self, inst: Value) {
        let condition = self.rw.func.operand(inst, 1);
        if self.rw.func.as_int(condition) == Some(0) {
            return self.cut_off(Some(inst));
        }
        self.facts.learn_assume(self.rw.func, self.rw.cx, inst);
        self.rw.remove(inst);
    }

    /// `llvm.expect` becomes weights on the branch that it decides.
    fn visit_expect(&mut self, block: Block, inst: Value) {
        let (func, cx) = (&mut *self.rw.func, self.rw.cx);
        let (terminator, value) = (func.terminator(block), func.operand(inst, 1));
        if matches!(func.op(terminator), Op::Branch | Op::Switch)
            && !func.is_constant(value)
            && cx.attached(func.attachments(terminator), KnownMd::Prof).is_none()
            && let Some(outcome) = if_as_expected(func, cx, inst, func.operand(terminator, 0), 0)
            && let Some(edge) = edge_taken(func, terminator, outcome)
        {
            let edges = func.successors(block).len();
            let (likely, unlikely) =
                match func.operands(inst).nth(3).and_then(|given| func.as_constant(given)) {
                    Some(Constant::Float(_, bits)) => {
                        let weight = |share: f64| (share * f64::from(EXPECTED_WEIGHT)) as u32 + 1;
                        (
                            weight(f64::from_bits(bits)),
                            weight((1.0 - f64::from_bits(bits)) / (edges.max(2) - 1) as f64),
                        )
                    }
                    _ => (EXPECTED_WEIGHT, 1),
                };
            let mut weights: SmallVec<[u32; 4]> = smallvec![unlikely; edges];
            weights[edge] = likely;
            set_branch_weights(func, cx, terminator, Some(&weights));
        }
        self.rw.replace(inst, value);
    }

    fn visit_object_size(&mut self, inst: Value) {
        let (func, cx) = (&mut *self.rw.func, self.rw.cx);
        let query = Query::of(func, inst);
        let size =
            ObjectSize::through_memory(func, cx, self.cfg, self.memory.aliases(), query.pointer);
        let answer = match self.stage {
            Stage::Early => query.exact_answer(func, cx, size.as_ref()),
            Stage::Final => Some(query.final_answer(func, cx, size.as_ref())),
        };
        if let Some(answer) = answer {
            self.rw.replace(inst, answer);
        }
    }

    /// A transfer of nothing goes, and one that fits a register becomes a load and a store.
    fn visit_transfer(&mut self, inst: Value) {
        let Some(transfer) = Transfer::of(self.rw.func, inst) else {
            return self.memory.note_write(inst);
        };
        let size = match transfer.size {
            _ if transfer.to == transfer.from
                || self.rw.func.op(transfer.from) == Op::Const(ConstKind::Poison) =>
            {
                0
            }
            Some(size @ (0 | 1 | 2 | 4 | 8)) => size,
            _ => return self.memory.note_write(inst),
        };
        if size > 0 {
            let ([to_align, from_align], ty) =
                (transfer.alignments(self.rw.func, self.rw.cx), bytes::integer_of(size));
            self.rw.move_to(inst);
            let value = match transfer.is_copy {
                true => self.rw.builder().load(ty, transfer.from, from_align),
                false => bytes::repeat(&mut self.rw, transfer.from, ty),
            };
            let store = self.rw.builder().store(value, transfer.to, to_align);
            if transfer.is_copy && self.rw.simplify(value).is_none() {
                self.memory.load(&mut self.rw, self.dom, value);
            }
            self.memory.store(&mut self.rw, store);
        }
        self.rw.remove(inst);
    }
}

/// What `value` is if the call `expect` gives what it expects.
fn if_as_expected(
    func: &Function,
    cx: &Context,
    expect: Value,
    value: Value,
    depth: u32,
) -> Option<Constant> {
    if value == expect {
        return func.as_constant(func.operand(expect, 2));
    }
    let op = Some(func.op(value))
        .filter(|op| matches!(op, Op::ICmp(_) | Op::Cast(_) | Op::Binary(_)))?;
    let known = |operand| {
        let computed = || {
            (depth < MAX_EXPECT_DISTANCE)
                .then(|| if_as_expected(func, cx, expect, operand, depth + 1))?
        };
        func.as_constant(operand).or_else(computed)
    };
    let operands: SmallVec<[Constant; 2]> =
        func.operands(value).map(known).collect::<Option<_>>()?;
    fold::fold(cx, op, func.ty(value), func.flags(value), &operands)
}
