//! `x86_fp80`, C's `long double`.
//!
//! The x87 stack is not allocated: it is empty between IR instructions. A value lives in two
//! general registers, its significand and its sign and exponent. For each operation it is pushed on
//! the x87 stack through a scratch slot of the frame, and the result comes back the same way.

use gepard_ir::{BinOp, CastOp, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use crate::mir::Reg;
use crate::x86::value_registers::{FP80, width};
use crate::x86::{Address, Inst, Op as X86, Size};

/// The bits of the control word that make rounding go towards zero.
const ROUND_TOWARDS_ZERO: i32 = 0xc00;

/// The size and alignment of the scratch slot, in bytes: those of an `x86_fp80` in memory.
const SCRATCH_BYTES: u32 = 16;
/// The offset of the sign and exponent of an `x86_fp80`, in bytes.
const EXPONENT_OFFSET: i32 = 8;

impl Selection<'_> {
    /// A slot that holds nothing from one IR instruction to the next.
    fn scratch(&mut self) -> Address {
        let slot = match self.x87_scratch {
            Some(slot) => slot,
            None => self.machine.frame.add_slot(SCRATCH_BYTES.into(), SCRATCH_BYTES),
        };
        self.x87_scratch = Some(slot);
        Address::slot(slot)
    }

    fn emit_x87(&mut self, op: X86) {
        self.emit(Inst::new(op, Size::S64));
    }

    /// Pushes the float whose registers come first in `parts`. An `x86_fp80` is known by its `part`
    /// type of `i64`.
    pub(super) fn x87_push_parts(&mut self, part: Type, parts: &[Reg]) {
        match part {
            Type::F32 => self.x87_push_reg(X86::Fld32, Size::S32, parts[0]),
            Type::F64 => self.x87_push_reg(X86::Fld64, Size::S64, parts[0]),
            _ => {
                let scratch = self.scratch();
                self.emit(Inst::store(Size::S64, parts[0], scratch));
                self.emit(Inst::store(Size::S16, parts[1], scratch.offset(EXPONENT_OFFSET)));
                self.emit(Inst::new(X86::Fld80, Size::S64).mem(scratch));
            }
        }
    }

    /// The reverse of [`Self::x87_push_parts`]. It skips the parts that are [`Reg::NONE`].
    pub(super) fn x87_pop_parts(&mut self, part: Type, parts: &[Reg]) {
        let (op, sizes): (_, &[Size]) = match part {
            Type::F32 => (X86::Fstp32, &[Size::S32]),
            Type::F64 => (X86::Fstp64, &[Size::S64]),
            _ => (X86::Fstp80, &[Size::S64, Size::S16]),
        };
        let scratch = self.scratch();
        self.emit(Inst::new(op, sizes[0]).to_mem(scratch));
        for ((&size, &reg), offset) in sizes.iter().zip(parts).zip([0, EXPONENT_OFFSET]) {
            if reg != Reg::NONE {
                self.emit(Inst::load(size, reg, scratch.offset(offset)));
            }
        }
    }

    /// Pushes a scalar float of any format that the x87 knows.
    pub(super) fn x87_push_float(&mut self, value: Value) {
        let mut parts = SmallVec::new();
        self.append_regs(value, &mut parts);
        self.x87_push_parts(self.value_regs.leaf_parts(self.func.ty(value)).ty, &parts);
    }

    fn x87_push_reg(&mut self, op: X86, size: Size, reg: Reg) {
        let scratch = self.scratch();
        self.emit(Inst::store(size, reg, scratch));
        self.emit(Inst::new(op, size).mem(scratch));
    }

    /// Pops the x87 stack into a float of type `ty`, which starts at part `first` of the result of
    /// `inst`.
    pub(super) fn x87_pop_float(&mut self, ty: Type, inst: Value, first: u32) {
        if ty == FP80 {
            let parts = [self.used_part(inst, first), self.used_part(inst, first + 1)];
            return self.x87_pop_parts(Type::I64, &parts);
        }
        let result = self.new_reg(ty);
        self.x87_pop_parts(ty, &[result]);
        self.define_part(inst, first, result);
    }

    pub(super) fn x87_binary(&mut self, inst: Value, op: BinOp) {
        for operand in self.func.operands(inst) {
            self.x87_push_float(operand);
        }
        self.emit_x87(match op {
            BinOp::FAdd => X86::Faddp,
            BinOp::FSub => X86::Fsubp,
            BinOp::FMul => X86::Fmulp,
            _ => X86::Fdivp,
        });
        self.x87_pop_float(FP80, inst, 0);
    }

    pub(super) fn x87_square_root(&mut self, inst: Value) {
        self.x87_push_float(self.func.operand(inst, 1));
        self.emit_x87(X86::Fsqrt);
        self.x87_pop_float(FP80, inst, 0);
    }

    /// Sets the flags as `comisd` or `ucomisd` would, by `fcomip` or `fucomip`.
    pub(super) fn x87_compare(&mut self, op: X86, a: Value, b: Value) {
        self.x87_push_float(b);
        self.x87_push_float(a);
        self.emit_x87(op);
        self.emit_x87(X86::Fpop);
    }

    /// A conversion to or from `float`, `double`, or an integer that fits a signed word.
    pub(super) fn x87_cast(&mut self, inst: Value, op: CastOp) {
        let source = self.func.operand(inst, 0);
        if matches!(op, CastOp::SiToFp | CastOp::UiToFp) {
            let word = if op == CastOp::SiToFp {
                self.sign_extended(source, Size::S64)
            } else {
                self.zero_extended(source)
            };
            self.x87_push_reg(X86::Fild64, Size::S64, word);
        } else {
            self.x87_push_float(source);
        }
        if matches!(op, CastOp::FpToSi | CastOp::FpToUi) {
            // A conversion raises "invalid" beyond the range of the integer that it stores.
            let fits_i32 = op == CastOp::FpToSi && width(self.func.ty(inst)) <= 32;
            let integer = self.x87_pop_truncated(if fits_i32 { Size::S32 } else { Size::S64 });
            self.define(inst, integer);
        } else {
            self.x87_pop_float(self.func.ty(inst), inst, 0);
        }
        // An x87 instruction traps only when the next one starts, and here the store is what rounds.
        if self.info.is_strict && self.func.ty(inst) != FP80 {
            self.emit_x87(X86::Fwait);
        }
    }

    /// Pops the x87 stack into an integer of 32 or 64 bits, rounding towards zero.
    fn x87_pop_truncated(&mut self, size: Size) -> Reg {
        let scratch = self.scratch();
        let (truncate, round) = match size {
            Size::S32 => (X86::Fisttp32, X86::Fistp32),
            _ => (X86::Fisttp64, X86::Fistp64),
        };
        if self.supports(truncate) {
            self.emit(Inst::new(truncate, size).to_mem(scratch));
        } else {
            // `fistp` rounds as the control word says. Its two versions go after the result.
            let saved = scratch.offset(8);
            let changed = scratch.offset(10);
            self.emit(Inst::new(X86::Fnstcw, Size::S16).to_mem(saved));
            let control = self.emit_gpr(Inst::new(X86::Movzx16, Size::S32).mem(saved));
            let control = self.emit_ri(X86::Or, Size::S32, control, ROUND_TOWARDS_ZERO);
            self.emit(Inst::store(Size::S16, control, changed));
            self.emit(Inst::new(X86::Fldcw, Size::S16).mem(changed));
            self.emit(Inst::new(round, size).to_mem(scratch));
            self.emit(Inst::new(X86::Fldcw, Size::S16).mem(saved));
        }
        self.emit_gpr(Inst::new(X86::Mov, size).mem(scratch))
    }
}
