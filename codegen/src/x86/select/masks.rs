//! Mask registers: their constants, moves to and from them, and the comparisons that test them in
//! place.

use gepard_ir::{Constant, Features, Value};

use super::Selection;
use crate::mir::{Reg, RegClass};
use crate::x86::machine_op::MachineOp;
use crate::x86::value_registers::width;
use crate::x86::vector_constants::mask_bits;
use crate::x86::vector_layout::lane_count;
use crate::x86::{Cond, Inst, Op as X86, Size};

/// The instructions for masks of one width.
struct MaskOps {
    bits: u32,
    to_general: X86,
    or: X86,
    and: X86,
    /// Sets ZF if the `or` of its operands is zero, and CF if that is all ones.
    or_test: X86,
    /// Sets ZF if the `and` of its operands is zero.
    and_test: X86,
}

#[rustfmt::skip]
const MASK_OPS: [MaskOps; 4] = {
    use X86::*;
    [
        MaskOps { bits: 8, to_general: KmovbFromMask, or: Korb, and: Kandb, or_test: Kortestb, and_test: Ktestb },
        MaskOps { bits: 16, to_general: KmovwFromMask, or: Korw, and: Kandw, or_test: Kortestw, and_test: Ktestw },
        MaskOps { bits: 32, to_general: KmovdFromMask, or: Kord, and: Kandd, or_test: Kortestd, and_test: Ktestd },
        MaskOps { bits: 64, to_general: KmovqFromMask, or: Korq, and: Kandq, or_test: Kortestq, and_test: Ktestq },
    ]
};

impl Selection<'_> {
    /// A vector of `i1` in a mask register. A lane that is undefined is zero.
    pub(super) fn mask_constant(&mut self, constant: Constant) -> Reg {
        let lanes = lane_count(constant.ty());
        let bits = mask_bits(self.cx, constant);
        let size = self.reg_size(constant.ty());
        let inst = if bits == 0 {
            Inst::new(X86::MaskZero, size)
        } else if bits.count_ones() == lanes {
            Inst::new(if lanes <= 16 { X86::MaskOnes16 } else { X86::MaskOnes64 }, size)
        } else {
            let loaded = if self.has(Features::AVX512BW) { size } else { Size::S16 };
            let address = self.pool_bytes(&bits.to_le_bytes()[..loaded.bytes() as usize]);
            // `k1` only tells `load` which class to load into.
            Inst::load(loaded, Reg::mask(1), address).dst(Reg::NONE)
        };
        self.machine.remat(RegClass::Mask, size, inst)
    }

    /// Moves up to 64 bits to a register of `class`, unless they are in one.
    pub(super) fn move_to_class(&mut self, mut source: Reg, class: RegClass, size: Size) -> Reg {
        if source.class() == class {
            return source;
        }
        let [from_mask, to_mask] = match size {
            _ if !self.has(Features::AVX512BW) => [X86::KmovwFromMask, X86::KmovwToMask],
            Size::S64 => [X86::KmovqFromMask, X86::KmovqToMask],
            _ => [X86::KmovdFromMask, X86::KmovdToMask],
        };
        source = match source.class() {
            RegClass::General => source,
            RegClass::Vector => self.move_to_other_class(source, size),
            RegClass::Mask => self.emit_gpr(Inst::new(from_mask, size).rm(source)),
        };
        match class {
            RegClass::General => source,
            RegClass::Vector => self.move_to_other_class(source, size),
            RegClass::Mask => self.emit_def(class, size, Inst::new(to_mask, size).rm(source)),
        }
    }

    /// If the integer `value` is a mask that is moved to a general register only to be compared with
    /// zero or all ones, tests the mask itself. Returns the condition under which it equals `imm`.
    #[inline]
    pub(super) fn try_test_mask_register(&mut self, value: Value, imm: i32) -> Option<Cond> {
        if !self.has(Features::AVX512F) || !matches!(imm, 0 | -1) || !self.is_single_use(value) {
            return None;
        }
        let moved = self.noop_source(value).unwrap_or(value);
        let to_general = MachineOp::of(self.func, moved)?.op;
        let ops = MASK_OPS.iter().find(|ops| ops.to_general == to_general)?;
        if ops.bits != width(self.func.ty(value)) || !self.is_single_use(moved) {
            return None;
        }

        let mask = self.func.operand(moved, 0);
        let combination = MachineOp::of(self.func, mask).filter(|_| self.is_single_use(mask));
        let can_test_and = imm == 0 && self.has(ops.and_test.required_features(Size::S128));
        let (test, [a, b]) = match combination {
            Some(machine) if machine.op == ops.or => (ops.or_test, self.func.unpack(mask)),
            Some(machine) if machine.op == ops.and && can_test_and => {
                (ops.and_test, self.func.unpack(mask))
            }
            _ => (ops.or_test, [mask, mask]),
        };
        let test = Inst::new(test, Size::S128).a(self.reg(a)).rm(self.reg(b));
        self.emit(test);
        Some(if imm == 0 { Cond::E } else { Cond::B })
    }
}
