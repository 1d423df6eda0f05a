//! The operations on integers of several words that pass a carry or a product between them.
//!
//! Legalization splits all the others into operations on single words.

use gepard_ir::{BinOp, IntPredicate, Value};
use smallvec::SmallVec;

use super::Selection;
use super::condition::cond_of;
use super::values::Part;
use crate::x86::value_registers::width;
use crate::x86::{Cond, Inst, Op as X86, Reg, Size};

impl Selection<'_> {
    /// `add` and `sub` of any width, and `mul` of two words.
    pub(super) fn wide_binary(&mut self, inst: Value, op: BinOp) {
        let [a, b] = self.func.unpack(inst);
        let words = match op {
            BinOp::Add => self.carry_chain([X86::Add, X86::Adc], a, b),
            BinOp::Sub => self.carry_chain([X86::Sub, X86::Sbb], a, b),
            _ => self.wide_product(a, b),
        };
        words.into_iter().zip(0..).for_each(|(word, index)| self.define_part(inst, index, word));
    }

    fn carry_chain(&mut self, [first, rest]: [X86; 2], a: Value, b: Value) -> SmallVec<[Reg; 2]> {
        let words = width(self.func.ty(a)).div_ceil(64);
        let step = |index| {
            let (a, b) = (self.part_reg(a, index), self.part_source(b, index));
            let inst = Inst::new(if index == 0 { first } else { rest }, Size::S64).a(a).source(b);
            if inst.op == X86::Cmp { (self.push(inst), Reg::NONE).1 } else { self.op(inst) }
        };
        (0..words).map(step).collect()
    }

    /// An ordering of integers that fill their words.
    pub(super) fn compare_wide(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Cond {
        // The zero flag speaks only of the last word, so the conditions that read it will not do.
        let swaps = matches!(predicate.unsigned(), IntPredicate::Ugt | IntPredicate::Ule);
        let (predicate, a, b) = if swaps { (predicate.swapped(), b, a) } else { (predicate, a, b) };
        self.carry_chain([X86::Cmp, X86::Sbb], a, b);
        cond_of(predicate)
    }

    fn wide_product(&mut self, a: Value, b: Value) -> SmallVec<[Reg; 2]> {
        let is_signed = self.fits_signed_word(a) && self.fits_signed_word(b);
        let (a_low, b_low) = (self.part_reg(a, 0), self.part_reg(b, 0));
        let op = if is_signed { X86::ImulWide } else { X86::MulWide };
        let (low, mut high) = self.op_pair(Inst::new(op, Size::S64).a(a_low).rm(b_low));
        for (wide, other_low) in [(a, b_low), (b, a_low)] {
            if !is_signed && self.part_number(wide, 1) != Some(0) {
                let upper = self.part_reg(wide, 1);
                let cross = self.op_regs(X86::Imul, Size::S64, upper, other_low);
                high = self.op_regs(X86::Add, Size::S64, high, cross);
            }
        }
        [low, high].into()
    }

    /// Whether the upper word is only the sign of the lower.
    fn fits_signed_word(&self, value: Value) -> bool {
        if let (Some(low), Some(high)) = (self.part_number(value, 0), self.part_number(value, 1)) {
            return high == low >> 63;
        }
        let (Part::Value(low), Part::Value(high)) = (self.part(value, 0), self.part(value, 1))
        else {
            return false;
        };
        self.as_binary(high, BinOp::AShr)
            .is_some_and(|[source, count]| source == low && self.number(count) == Some(63))
    }
}
