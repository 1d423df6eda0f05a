//! The operations on integers of several words that pass a carry or a product between them.
//!
//! Legalization splits all the others into operations on single words.

use gepard_ir::{BinOp, IntPredicate, Op, Value};
use smallvec::SmallVec;

use super::Selection;
use super::block_code::ResultPair;
use super::condition::cond_of;
use super::parts::PartSource;
use super::values::Source;
use crate::mir::Reg;
use crate::x86::value_registers::width;
use crate::x86::{Cond, Inst, Op as X86, Size};

/// How many words of a number are searched for loads to fold, which keeps selection linear.
const MAX_FOLDED_WORDS: usize = 16;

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
        // Addresses may take instructions that change the flags, so they all come first.
        let mut operands = SmallVec::<[(Reg, Source); 2]>::new();
        for index in 0..width(self.func.ty(a)).div_ceil(64) {
            let swaps = first == X86::Add && self.foldable_word(a, index).is_some();
            let [a, b] =
                if swaps && self.part_constant(b, index).is_none() { [b, a] } else { [a, b] };
            let source = match self.foldable_word(b, index) {
                Some(pointer) => Source::Mem(self.address(pointer)),
                None => self.part_reg_or_imm(b, index),
            };
            operands.push((self.part_reg(a, index), source));
        }
        let mut results = SmallVec::new();
        for (index, (a, b)) in operands.into_iter().enumerate() {
            let op = if index == 0 { first } else { rest };
            let inst = Inst::new(op, Size::S64).a(a).source(b);
            if op == X86::Cmp {
                self.emit(inst);
            } else {
                results.push(self.emit_gpr(inst));
            }
        }
        results
    }

    /// The pointer of a word of `value`, if that word is a load which nothing else needs.
    fn foldable_word(&self, mut value: Value, index: u32) -> Option<Value> {
        for _ in 0..MAX_FOLDED_WORDS {
            if self.func.op(value) != Op::InsertValue || !self.is_single_use(value) {
                break;
            }
            let [rest, word, position] = self.func.unpack(value);
            if self.func.as_int(position) == Some(index.into()) {
                return self.foldable_load(word);
            }
            value = rest;
        }
        None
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
        let adds_upper = [a, b].map(|wide| !is_signed && self.part_constant(wide, 1) != Some(0));
        if adds_upper == [false; 2] {
            let [a, b] = if self.foldable_word(a, 0).is_some() { [b, a] } else { [a, b] };
            let source = match self.foldable_word(b, 0) {
                Some(pointer) => Source::Mem(self.address(pointer)),
                None => Source::Reg(self.part_reg(b, 0)),
            };
            let op = if is_signed { X86::ImulWide } else { X86::MulWide };
            let a = self.part_reg(a, 0);
            return self.full_product(op, a, source).into();
        }
        let a_low = self.part_reg(a, 0);
        let b_low = self.part_reg(b, 0);
        let [low, mut high] = self.full_product(X86::MulWide, a_low, Source::Reg(b_low));
        for (wide, other_low, is_needed) in [(a, b_low, adds_upper[0]), (b, a_low, adds_upper[1])] {
            if is_needed {
                let upper = self.part_reg(wide, 1);
                let partial = self.emit_rr(X86::Imul, Size::S64, upper, other_low);
                high = self.emit_rr(X86::Add, Size::S64, high, partial);
            }
        }
        [low, high].into()
    }

    /// The low and the high word of what `op` makes of two words. `mulx` stands in for `mul`, since
    /// it keeps the flags and its sources, and puts its results anywhere.
    fn full_product(&mut self, op: X86, a: Reg, b: Source) -> [Reg; 2] {
        let uses_mulx = op == X86::MulWide && self.supports(X86::Mulx);
        let inst = Inst::new(if uses_mulx { X86::Mulx } else { op }, Size::S64).a(a).source(b);
        let ResultPair { rax: first, rdx: second } = self.emit_pair(inst);
        if uses_mulx { [second, first] } else { [first, second] }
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
