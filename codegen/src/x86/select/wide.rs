//! The operations on integers of several words that pass a carry or a product between them.
//!
//! Legalization splits all the others into operations on single words.

use gepard_ir::{BinOp, IntPredicate, Value};
use smallvec::SmallVec;

use super::Selection;
use super::block_code::ResultPair;
use super::condition::cond_of;
use super::parts::PartSource;
use crate::mir::Reg;
use crate::x86::value_registers::width;
use crate::x86::{Cond, Inst, Op as X86, Size};

impl Selection<'_> {
    /// `add` and `sub` of any width, and `mul` of two words.
    pub(super) fn wide_binary(&mut self, inst: Value, op: BinOp) {
        let [a, b] = self.func.unpack(inst);
        let words = match op {
            BinOp::Add => self.carry_chain(X86::Add, X86::Adc, a, b),
            BinOp::Sub => self.carry_chain(X86::Sub, X86::Sbb, a, b),
            _ => self.wide_product(a, b),
        };
        self.define_parts(inst, &words);
    }

    /// Applies `first` to the lowest words and `rest` to the others, and returns the results.
    fn carry_chain(&mut self, first: X86, rest: X86, a: Value, b: Value) -> SmallVec<[Reg; 2]> {
        let mut results = SmallVec::new();
        for index in 0..width(self.func.ty(a)).div_ceil(64) {
            let op = if index == 0 { first } else { rest };
            let a = self.part_reg(a, index);
            let b = self.part_reg_or_imm(b, index);
            let inst = Inst::new(op, Size::S64).a(a).source(b);
            if op == X86::Cmp {
                self.emit(inst);
            } else {
                results.push(self.emit_gpr(inst));
            }
        }
        results
    }

    /// An ordering of integers that fill their words. Returns the condition under which it holds.
    pub(super) fn compare_wide(&mut self, predicate: IntPredicate, a: Value, b: Value) -> Cond {
        // The zero flag speaks only of the last word, so the conditions that read it will not do.
        if matches!(predicate.unsigned(), IntPredicate::Ugt | IntPredicate::Ule) {
            return self.compare_wide(predicate.swapped(), b, a);
        }
        self.carry_chain(X86::Cmp, X86::Sbb, a, b);
        cond_of(predicate)
    }

    /// Schoolbook multiplication, without the partial products that are known to add nothing.
    fn wide_product(&mut self, a: Value, b: Value) -> SmallVec<[Reg; 2]> {
        let is_signed = self.fits_signed_word(a) && self.fits_signed_word(b);
        let a_low = self.part_reg(a, 0);
        let b_low = self.part_reg(b, 0);
        let op = if is_signed { X86::ImulWide } else { X86::MulWide };
        let ResultPair { rax: low, rdx: mut high } =
            self.emit_pair(Inst::new(op, Size::S64).a(a_low).rm(b_low));
        for (wide, other_low) in [(a, b_low), (b, a_low)] {
            if !is_signed && self.part_constant(wide, 1) != Some(0) {
                let upper = self.part_reg(wide, 1);
                let partial = self.emit_rr(X86::Imul, Size::S64, upper, other_low);
                high = self.emit_rr(X86::Add, Size::S64, high, partial);
            }
        }
        [low, high].into()
    }

    /// Whether the upper word is only the sign of the lower.
    fn fits_signed_word(&self, value: Value) -> bool {
        if let (Some(low), Some(high)) =
            (self.part_constant(value, 0), self.part_constant(value, 1))
        {
            return high == low >> 63;
        }
        let (PartSource::Value(low), PartSource::Value(high)) =
            (self.trace_part(value, 0), self.trace_part(value, 1))
        else {
            return false;
        };
        self.as_binary(high, BinOp::AShr)
            .is_some_and(|[source, count]| source == low && self.int_constant(count) == Some(63))
    }
}
