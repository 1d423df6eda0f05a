//! A carry that is computed as the overflow of either of two steps.
//!
//! ```text
//! %partial = add i64 %a, %b
//! %first   = icmp ult i64 %partial, %a
//! %sum     = add i64 %partial, (zext %in)
//! %second  = icmp ult i64 %sum, %partial
//! %out     = or i1 %first, %second            =>    %sum, %out = link(%a, %b, %in)
//! ```
//!
//! Either step may be an overflow intrinsic instead.

use std::iter::successors;

use gepard_ir::{BinOp, CastOp, IntPredicate, Op, Type, Value};

use super::bits::Carry;
use super::state::CarryChains;
use crate::x86::value_registers::exact_size;

/// How many instructions may lie between a subtraction and the comparison that gives its borrow.
const MAX_DISTANCE: usize = 16;

/// An addition or subtraction whose overflow is tested.
#[derive(Clone, Copy)]
struct Step {
    operands: [Value; 2],
    /// The instruction that computes it, or the comparison that gives its borrow.
    site: Value,
}

impl CarryChains<'_, '_> {
    /// What replaces `inst`, which combines two `bits`, if they are the overflows of two steps.
    pub(super) fn either_overflows(&mut self, inst: Value, bits: [Value; 2]) -> Option<Value> {
        let x = self.unextended_bit(bits[0])?;
        let y = self.unextended_bit(bits[1])?;
        for op in [BinOp::Add, BinOp::Sub] {
            let (Some(x), Some(y)) = (self.as_step(x, op), self.as_step(y, op)) else { continue };
            for [first, second] in [[x, y], [y, x]] {
                if let Some(terms) = self.terms_of_steps(op, first, second)
                    && let Some((terms, carry)) = self.split_off_carry(op, terms)
                {
                    let carry = self.link_in_place_of(second, op, terms, carry);
                    self.legalizer.insert_before(inst);
                    return Some(self.legalizer.zext_or_trunc(carry, self.func().ty(inst)));
                }
            }
        }
        None
    }

    fn unextended_bit(&self, value: Value) -> Option<Value> {
        let func = self.func();
        let is_extension = func.op(value) == Op::Cast(CastOp::ZExt);
        let bit = if is_extension { func.operand(value, 0) } else { value };
        (func.ty(bit) == Type::I1).then_some(bit)
    }

    /// The `op` whose overflow `bit` is.
    fn as_step(&self, bit: Value, op: BinOp) -> Option<Step> {
        let func = self.func();
        if let Some(call) = self.as_checked_result(bit, 1, op) {
            // A link has one more.
            let [a, b] = self.legalizer.args(call)[..] else { return None };
            return Some(Step { operands: [a, b], site: call });
        }
        let [lesser, greater] = match func.op(bit) {
            Op::ICmp(IntPredicate::Ult) => func.unpack(bit),
            Op::ICmp(IntPredicate::Ugt) => [func.operand(bit, 1), func.operand(bit, 0)],
            _ => return None,
        };
        if op == BinOp::Add {
            let operands = self.as_binary(lesser, op)?;
            return operands.contains(&greater).then_some(Step { operands, site: lesser });
        }
        match self.as_binary(greater, op) {
            Some(operands) if operands[0] == lesser => Some(Step { operands, site: greater }),
            _ => Some(Step { operands: [lesser, greater], site: bit }),
        }
    }

    /// The three terms, if `second` goes on from the result of `first`.
    fn terms_of_steps(&self, op: BinOp, first: Step, second: Step) -> Option<[Value; 3]> {
        let is_partial = |value| {
            self.as_checked_result(value, 0, op) == Some(first.site)
                || self.as_binary(value, op) == Some(first.operands)
        };
        let third = match second.operands {
            [partial, third] if is_partial(partial) => third,
            [third, partial] if op == BinOp::Add && is_partial(partial) => third,
            _ => return None,
        };
        let ty = self.func().ty(third);
        let fits_instruction = ty.is_int() && exact_size(ty).is_some();
        fits_instruction.then_some([first.operands[0], first.operands[1], third])
    }

    /// `a op b op c` as two terms and a carry. A computed carry is better than a constant one.
    pub(super) fn split_off_carry(
        &self,
        op: BinOp,
        [a, b, c]: [Value; 3],
    ) -> Option<([Value; 2], Carry)> {
        let orders = [[a, b, c], [a, c, b], [b, c, a]];
        let orders = if op == BinOp::Add { &orders[..] } else { &orders[..2] };
        let splits = orders.iter().filter_map(|&[x, y, last]| Some(([x, y], self.as_carry(last)?)));
        splits.min_by_key(|&(_, carry)| match carry {
            Carry::Bit(_) => 0,
            Carry::Number(number) => 1 + u8::from(self.func().is_constant(number)),
        })
    }

    /// Adds a link that gives the result of `step`, and returns its carry.
    fn link_in_place_of(
        &mut self,
        step: Step,
        op: BinOp,
        terms: [Value; 2],
        carry: Carry,
    ) -> Value {
        let func = self.func();
        let is_step = |&inst: &Value| self.as_binary(inst, op) == Some(step.operands);
        let earlier = successors(Some(step.site), |&inst| func.prev_inst(inst));
        let earlier = earlier.take(MAX_DISTANCE).find(is_step);
        let later = successors(Some(step.site), |&inst| func.next_inst(inst));
        let plain_result = earlier.or_else(|| later.take(MAX_DISTANCE).find(is_step));

        self.legalizer.insert_before(earlier.unwrap_or(step.site));
        let carry = self.carry_bit(carry);
        let link = self.link(op, terms[0], terms[1], carry);
        if let Op::Intrinsic(..) = self.func().op(step.site) {
            self.superseded.insert(step.site, link.result);
        }
        if let Some(result) = plain_result {
            self.legalizer.b.func.replace(result, link.result);
        }
        link.carry
    }

    /// Makes the users of second steps that were intrinsics read the results of their links.
    pub(super) fn forward_superseded_results(&mut self, insts: &[Value]) {
        for &inst in insts {
            let func = self.func();
            if func.block_of(inst).is_some()
                && func.op(inst) == Op::ExtractValue
                && func.as_int(func.operand(inst, 1)) == Some(0)
                && let Some(&result) = self.superseded.get(&func.operand(inst, 0))
            {
                self.legalizer.b.func.replace(inst, result);
            }
        }
    }
}
