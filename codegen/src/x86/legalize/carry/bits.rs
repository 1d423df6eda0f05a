//! Follows a carry back through the casts, shifts and masks that bring it to the next word.

use gepard_ir::{BinOp, CastOp, IntPredicate, Op, Type, Value};

use super::state::{CarryChains, Link};
use crate::x86::value_registers::word_of;

/// How many instructions a carry is followed through. `(u128)((u64)(sum >> 64) & 1)` has four.
const MAX_DEPTH: u32 = 6;
/// The most operands of a phi that are checked to be 0 or 1.
const MAX_PHI_OPERANDS: usize = 4;

/// An integer that is 0 or 1.
#[derive(Clone, Copy)]
pub(super) enum Carry {
    /// It extends this `i1`.
    Bit(Value),
    /// It is this constant or phi.
    Number(Value),
}

/// An integer of up to 128 bits, some of which are copies of one `i1`.
#[derive(Clone, Copy)]
struct Spread {
    bit: Value,
    /// The positions of the copies.
    copies: u128,
    /// The positions that hold something else. All others hold zeros.
    unknown: u128,
}

impl Spread {
    fn map(self, function: impl Fn(u128) -> u128) -> Spread {
        Spread { bit: self.bit, copies: function(self.copies), unknown: function(self.unknown) }
    }
}

/// `number` with copies of its bit `width - 1` above that.
fn sign_extended(number: u128, width: u32) -> i128 {
    (number << (128 - width)).cast_signed() >> (128 - width)
}

impl CarryChains<'_, '_> {
    pub(super) fn as_carry(&self, value: Value) -> Option<Carry> {
        let func = self.func();
        if let Some(Spread { bit, copies: 1, unknown: 0 }) = self.spread(value, MAX_DEPTH) {
            return Some(Carry::Bit(bit));
        }
        let is_small = |value| matches!(self.as_number(value), Some(0 | 1));
        let is_extended_bit = |value| {
            func.op(value) == Op::Cast(CastOp::ZExt) && func.ty(func.operand(value, 0)) == Type::I1
        };
        let is_carried_around = func.op(value) == Op::Phi
            && func.operand_count(value) <= MAX_PHI_OPERANDS
            && func.operands(value).all(|incoming| is_small(incoming) || is_extended_bit(incoming));
        (is_small(value) || is_carried_around).then_some(Carry::Number(value))
    }

    /// The carry as an `i1`.
    pub(super) fn carry_bit(&mut self, carry: Carry) -> Value {
        match carry {
            Carry::Bit(bit) => bit,
            Carry::Number(number) => match self.as_number(number) {
                Some(constant) => self.legalizer.bool(constant == 1),
                None => self.legalizer.zext_or_trunc(number, Type::I1),
            },
        }
    }

    /// An integer constant of up to 128 bits.
    pub(super) fn as_number(&self, value: Value) -> Option<u128> {
        let cx = self.legalizer.cx();
        let constant = self.func().as_constant(value)?;
        if !matches!(constant.ty().int_bits(), Some(..=128)) || cx.as_bits(constant).is_none() {
            return None;
        }
        Some(u128::from(word_of(cx, constant, 1)) << 64 | u128::from(word_of(cx, constant, 0)))
    }

    fn spread(&self, value: Value, depth_left: u32) -> Option<Spread> {
        let Some(width @ ..=128) = self.func().ty(value).int_bits() else { return None };
        let spread = self.spread_of_operation(value, width, depth_left);
        match spread.map(|spread| spread.map(|bits| bits & (u128::MAX >> (128 - width)))) {
            known @ Some(Spread { copies: 1, unknown: 0, .. }) => known,
            _ if width == 1 => Some(Spread { bit: value, copies: 1, unknown: 0 }),
            other => other,
        }
    }

    /// The positions from `width` on are left for the caller to clear.
    fn spread_of_operation(&self, value: Value, width: u32, depth_left: u32) -> Option<Spread> {
        let func = self.func();
        let depth_left = depth_left.checked_sub(1)?;
        let source = || self.spread(func.operand(value, 0), depth_left);
        let constant = || self.as_number(func.operand(value, 1));
        let count = || constant().filter(|&count| count < width.into());
        match func.op(value) {
            Op::InsertValue => {
                let sum = self.wide_sums.get(&value)?;
                let Link { carry, .. } = sum.link;
                let upper_word = if sum.op == BinOp::Add { 1 } else { u128::MAX };
                Some(Spread { bit: carry, copies: upper_word << 64, unknown: u64::MAX.into() })
            }
            Op::Cast(CastOp::ZExt | CastOp::Trunc) => source(),
            Op::Binary(BinOp::And) => {
                let mask = constant()?;
                Some(source()?.map(|bits| bits & mask))
            }
            Op::Binary(BinOp::LShr) => {
                let count = count()?;
                Some(source()?.map(|bits| bits >> count))
            }
            Op::Binary(BinOp::AShr) => {
                let count = count()?;
                Some(source()?.map(|bits| (sign_extended(bits, width) >> count).cast_unsigned()))
            }
            Op::ICmp(IntPredicate::Ne) if constant() == Some(0) => match source()? {
                Spread { bit, copies: 1.., unknown: 0 } => {
                    Some(Spread { bit, copies: 1, unknown: 0 })
                }
                _ => None,
            },
            _ => None,
        }
    }
}
