//! The links of [carry chains](crate::x86::legalize), as `adc` and `sbb`.
//!
//! A reader of a link's carry is selected before the link, and before the instructions between
//! them. So it assumes the worst, and brings the carry back from a register with a `bt`. The link
//! then takes out each `bt` that its flags reach, and sets the register only if one is left:
//!
//! ```text
//! v2 = Add.64 v0 v1
//! Mov.64 [v8] v2                keeps the flags
//! Bt.32 v9 $0                   taken out, so no `Setcc` defines v9
//! v5 = Adc.64 v3 v4
//! ```

use gepard_ir::{Function, IntPredicate, Intrinsic, Op, Type, Value};

use super::Selection;
use super::condition::FlagTest;
use super::values::Source;
use crate::mir::Reg;
use crate::x86::value_registers::exact_size;
use crate::x86::{Cond, Inst, Op as X86, Size};

/// The readers of the carry of a link that is yet to be selected.
#[derive(Clone, Copy)]
pub(super) struct CarryReaders {
    /// Where they expect it.
    reg: Reg,
    count: usize,
}

/// Whether a call of an overflow intrinsic also takes a carry. Only legalization makes those,
/// and it gives them no callee.
pub(super) fn is_link(func: &Function, call: Value) -> bool {
    func.operand_count(call) == 4 && func.as_global(func.operand(call, 0)).is_none()
}

/// Copies the lowest bit of `reg` to the carry flag.
fn bit_to_carry(reg: Reg) -> Inst {
    Inst::new(X86::Bt, Size::S32).a(reg).imm(0)
}

impl Selection<'_> {
    pub(super) fn link(&mut self, call: Value, which: Intrinsic) {
        let mut saved_carry = Reg::NONE;
        if let Some(CarryReaders { reg, count }) = self.info.carry_readers.remove(&call)
            && self.code.remove_while_flags_last(bit_to_carry(reg)) < count
        {
            saved_carry = reg;
        }

        let [_, a, b, carry] = self.func.unpack(call);
        let size = exact_size(self.func.ty(a)).expect("a link fits an instruction");
        let adds = which == Intrinsic::UAddOverflow;
        let [a, b] = if adds { self.commuted_for_folding(a, b) } else { [a, b] };
        let a = self.reg(a);
        // An address may take instructions that change the flags, so it comes first.
        let b = self.word_source(b);
        let op = if self.func.as_int(carry) == Some(0) {
            if adds { X86::Add } else { X86::Sub }
        } else {
            self.set_carry(carry);
            if adds { X86::Adc } else { X86::Sbb }
        };
        let result = self.emit_gpr(Inst::new(op, size).a(a).source(b));
        self.define_reg(self.used_part(call, 0), result);

        if saved_carry != Reg::NONE || self.used_part(call, 1) != Reg::NONE {
            let bit = self.emit_setcc(Cond::B);
            self.define_part(call, 1, bit);
            if saved_carry != Reg::NONE {
                self.machine.alias(saved_carry, bit);
            }
        }
    }

    /// Sets the carry flag to that of `link`, which is in this block.
    pub(super) fn read_carry(&mut self, link: Value) {
        let mut readers = match self.info.carry_readers.get(&link) {
            Some(&readers) => readers,
            None => CarryReaders { reg: self.new_reg(Type::I1), count: 0 },
        };
        readers.count += 1;
        self.info.carry_readers.insert(link, readers);
        // It needs code even if nothing asks for a register of it.
        self.info[link].has_effect = true;
        self.emit(bit_to_carry(readers.reg));
    }

    /// Sets the carry flag to any `i1`.
    fn set_carry(&mut self, bit: Value) {
        use Intrinsic::{UAddOverflow, USubOverflow};
        if let Some((_, UAddOverflow | USubOverflow)) = self.overflow_intrinsic(bit) {
            let test = self.set_flags(bit);
            debug_assert!(test == FlagTest::Is(Cond::B));
        } else if let Some(comparison) = self.comparison_for_carry(bit) {
            self.emit(comparison);
        } else {
            let reg = self.reg(bit);
            self.emit(bit_to_carry(reg));
        }
    }

    /// The one instruction that leaves `bit` in the carry flag, if that is a suitable comparison in
    /// this block.
    fn comparison_for_carry(&mut self, bit: Value) -> Option<Inst> {
        let Op::ICmp(predicate) = self.func.op(bit) else { return None };
        let [a, b] = self.func.unpack(bit);
        let size = exact_size(self.func.ty(a))?;
        let [lesser, greater] = match predicate {
            _ if self.func.block_of(bit) != Some(self.block) => return None,
            IntPredicate::Ult => [a, b],
            IntPredicate::Ugt => [b, a],
            // Adding all ones carries unless it is zero.
            IntPredicate::Ne if self.immediate(b) == Some(0) => {
                let unused = self.new_reg(self.func.ty(a));
                return Some(Inst::new(X86::Add, size).dst(unused).a(self.reg(a)).imm(-1));
            }
            _ => return None,
        };
        Some(Inst::new(X86::Cmp, size).a(self.reg(lesser)).source(self.word_source(greater)))
    }

    /// An integer for an instruction that reads exactly its size.
    pub(super) fn word_source(&mut self, value: Value) -> Source {
        match self.immediate(value) {
            Some(imm) => Source::Imm(imm),
            None => self.reg_or_memory(value),
        }
    }
}
