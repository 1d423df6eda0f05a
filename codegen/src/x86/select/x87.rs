//! `x86_fp80`. A value lives in two general registers, and visits the x87 stack through memory for
//! each operation.

use gepard_ir::{BinOp, CastOp, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use crate::x86::features::Features;
use crate::x86::value_registers::FP80;
use crate::x86::{Address, Inst, Op as X86, Reg, Size};

/// The bits of the control word that make rounding go towards zero.
const TRUNCATE: i32 = 0xc00;

impl Selection<'_> {
    /// Sixteen bytes of the frame that hold nothing from one IR instruction to the next.
    fn scratch(&mut self) -> Address {
        Address::slot(
            *self.entry.scratch.get_or_insert_with(|| self.machine.frame.add_slot(16, 16)),
        )
    }

    fn x87(&mut self, op: X86) {
        self.push(Inst::new(op, Size::S64));
    }

    /// Pushes the value that starts at part `first` of `value` on the x87 stack.
    fn x87_push(&mut self, value: Value, first: u32) {
        let parts = [self.part_reg(value, first), self.part_reg(value, first + 1)];
        self.x87_push_parts(Type::I64, &parts);
    }

    /// Pushes the float whose registers come first in `parts`. An `x86_fp80` is known by its `part`
    /// type of `i64`.
    pub(super) fn x87_push_parts(&mut self, part: Type, parts: &[Reg]) {
        match part {
            Type::F32 => self.x87_push_reg(X86::Fld32, Size::S32, parts[0]),
            Type::F64 => self.x87_push_reg(X86::Fld64, Size::S64, parts[0]),
            _ => {
                let scratch = self.scratch();
                self.push(Inst::store(Size::S64, parts[0], scratch));
                self.push(Inst::store(Size::S16, parts[1], scratch.offset(8)));
                self.push(Inst::new(X86::Fld80, Size::S64).mem(scratch));
            }
        }
    }

    /// Pops the x87 stack into part `first` of the result of `inst`, and the next.
    fn x87_pop(&mut self, inst: Value, first: u32) {
        let parts = [self.demanded_part(inst, first), self.demanded_part(inst, first + 1)];
        self.x87_pop_parts(Type::I64, &parts);
    }

    /// The reverse of [`Self::x87_push_parts`]. It skips the parts that are [`Reg::NONE`].
    pub(super) fn x87_pop_parts(&mut self, part: Type, parts: &[Reg]) {
        let (op, sizes): (_, &[Size]) = match part {
            Type::F32 => (X86::Fstp32, &[Size::S32]),
            Type::F64 => (X86::Fstp64, &[Size::S64]),
            _ => (X86::Fstp80, &[Size::S64, Size::S16]),
        };
        let scratch = self.scratch();
        self.push(Inst::new(op, sizes[0]).to_mem(scratch));
        for ((&size, &reg), offset) in sizes.iter().zip(parts).zip([0, 8]) {
            if reg != Reg::NONE {
                self.push(Inst::load(size, reg, scratch.offset(offset)));
            }
        }
    }

    /// Pushes a scalar float of any format that the x87 knows.
    pub(super) fn x87_push_float(&mut self, value: Value) {
        let mut parts = SmallVec::new();
        self.all_regs(value, &mut parts);
        self.x87_push_parts(self.shapes.leaf_parts(self.func.ty(value)).0, &parts);
    }

    fn x87_push_reg(&mut self, op: X86, size: Size, reg: Reg) {
        let scratch = self.scratch();
        self.push(Inst::store(size, reg, scratch));
        self.push(Inst::new(op, size).mem(scratch));
    }

    /// Pops the x87 stack into a float of type `ty`, which starts at part `first` of the result of
    /// `inst`.
    pub(super) fn x87_pop_float(&mut self, ty: Type, inst: Value, first: u32) {
        if ty == FP80 {
            return self.x87_pop(inst, first);
        }
        let result = self.new_reg(ty);
        self.x87_pop_parts(ty, &[result]);
        self.define_part(inst, first, result);
    }

    pub(super) fn x87_binary(&mut self, inst: Value, op: BinOp) {
        self.func.operands(inst).for_each(|operand| self.x87_push(operand, 0));
        self.x87(match op {
            BinOp::FAdd => X86::Faddp,
            BinOp::FSub => X86::Fsubp,
            BinOp::FMul => X86::Fmulp,
            _ => X86::Fdivp,
        });
        self.x87_pop(inst, 0);
    }

    pub(super) fn x87_square_root(&mut self, inst: Value) {
        self.x87_push(self.func.operand(inst, 1), 0);
        self.x87(X86::Fsqrt);
        self.x87_pop(inst, 0);
    }

    /// Sets the flags as `ucomisd` would.
    pub(super) fn x87_compare(&mut self, a: Value, b: Value) {
        self.x87_push(b, 0);
        self.x87_push(a, 0);
        self.x87(X86::Fucomip);
        self.x87(X86::Fpop);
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
            let word = self.x87_pop_truncated();
            self.define(inst, word);
        } else {
            self.x87_pop_float(self.func.ty(inst), inst, 0);
        }
    }

    fn x87_pop_truncated(&mut self) -> Reg {
        let scratch = self.scratch();
        if self.has(Features::SSE3) {
            self.push(Inst::new(X86::Fisttp64, Size::S64).to_mem(scratch));
        } else {
            let (saved, changed) = (scratch.offset(8), scratch.offset(10));
            self.push(Inst::new(X86::Fnstcw, Size::S16).to_mem(saved));
            let control = self.op(Inst::new(X86::Movzx16, Size::S32).mem(saved));
            let control = self.op_imm(X86::Or, Size::S32, control, TRUNCATE);
            self.push(Inst::store(Size::S16, control, changed));
            self.push(Inst::new(X86::Fldcw, Size::S16).mem(changed));
            self.push(Inst::new(X86::Fistp64, Size::S64).to_mem(scratch));
            self.push(Inst::new(X86::Fldcw, Size::S16).mem(saved));
        }
        self.op(Inst::new(X86::Mov, Size::S64).mem(scratch))
    }
}
