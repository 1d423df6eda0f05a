//! IR values as registers, immediates and memory operands, and the rules for folding them.

use gepard_ir::{BinOp, CastOp, ConstKind, Op, Type, Value};

use super::Selection;
use super::extend::fills_register;
use super::function_info::UseInfo;
use crate::mir::Reg;
use crate::x86::value_registers::RegType;
use crate::x86::{Address, Inst, Size, Slot};

/// How many no-op casts in a row share the register of their source. Real chains are shorter, and
/// the limit keeps selection linear.
const MAX_NOOP_CASTS: u32 = 3;

/// The last operand of an instruction, which need not be a register.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Reg(Reg),
    Imm(i32),
    Mem(Address),
}

impl Inst {
    #[inline]
    pub(super) fn source(self, source: Source) -> Inst {
        match source {
            Source::Reg(reg) => self.rm(reg),
            Source::Imm(imm) => self.imm(imm),
            Source::Mem(address) => self.mem(address),
        }
    }
}

/// Registers.
impl Selection<'_> {
    /// The register of a value of one part, which now counts as used. This emits nothing, so it
    /// leaves the flags alone.
    #[inline]
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        let reg = self.info[value].reg;
        if reg != Reg::NONE { reg } else { self.assign_reg(value) }
    }

    fn assign_reg(&mut self, mut value: Value) -> Reg {
        for _ in 0..MAX_NOOP_CASTS {
            let Some(source) = self.noop_source(value) else { break };
            value = source;
        }
        let UseInfo { reg, slot, .. } = self.info[value];
        if reg != Reg::NONE {
            return reg;
        }
        if let Some(slot) = slot.expand() {
            return self.fixed_address(Address::slot(slot));
        }
        let reg = match self.func.as_constant(value) {
            Some(constant) => self.constant_reg(constant),
            None => self.new_reg(self.func.ty(value)),
        };
        self.info[value].reg = reg;
        reg
    }

    /// The operand of `value`, if that is a cast or `freeze` that changes no bit of the register.
    #[inline]
    pub(super) fn noop_source(&self, value: Value) -> Option<Value> {
        let source = || self.func.operand(value, 0);
        let is_noop = match self.func.op(value) {
            Op::Cast(CastOp::Trunc | CastOp::PtrToInt) => !self.func.ty(value).is_vector(),
            Op::Cast(CastOp::IntToPtr) => self.func.ty(source()) == Type::I64,
            Op::Freeze => true,
            _ => false,
        };
        is_noop.then(source)
    }

    /// The size of the register for a part.
    #[inline]
    pub(super) fn reg_size(&self, part: Type) -> Size {
        self.value_regs.register(part).size
    }

    #[inline]
    pub(super) fn new_reg(&mut self, part: Type) -> Reg {
        let RegType { class, size } = self.value_regs.register(part);
        self.machine.new_reg(class, size)
    }

    /// Makes `result` the value of `inst`, if that is used.
    #[inline]
    pub(super) fn define(&mut self, inst: Value, result: Reg) {
        let result = self.keep_upper_half_promise(inst, result);
        self.define_reg(self.info[inst].reg, result);
    }

    /// Gives the value of `result` to `used`, the register that the users of an instruction already
    /// read. That is [`Reg::NONE`] if there are no such users. `result` may cease to exist, so
    /// nothing else may refer to it.
    #[inline]
    pub(super) fn define_reg(&mut self, used: Reg, result: Reg) {
        if used == Reg::NONE {
            return;
        }
        // If the latest instruction has just made `result`, it can define `used` instead.
        let regs = &mut self.machine.regs;
        let is_newest = result.virtual_index() + 1 == regs.len();
        if is_newest
            && regs[result.virtual_index()].size == regs[used.virtual_index()].size
            && let Some(latest) = self.code.latest()
            && latest.reg(Slot::Dst) == result
        {
            *latest = latest.dst(used);
            regs.pop();
            return;
        }
        self.machine.alias(used, result);
    }
}

/// Folding.
impl Selection<'_> {
    /// An integer constant or null, sign-extended.
    #[inline]
    pub(super) fn int_constant(&self, value: Value) -> Option<i64> {
        match self.func.op(value) {
            Op::Const(ConstKind::Int) => self.func.as_signed(value),
            Op::Const(ConstKind::Zero) if self.func.ty(value).is_pointer() => Some(0),
            _ => None,
        }
    }

    /// A constant that fits the sign-extended 32-bit immediate of an instruction.
    #[inline]
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        i32::try_from(self.int_constant(value)?).ok()
    }

    /// Whether `value` has one use and is computed in this block, so that folding it saves its
    /// instruction and moves no work into a loop.
    #[inline]
    pub(super) fn is_single_use(&self, value: Value) -> bool {
        self.info[value].use_count == 1 && self.func.block_of(value) == Some(self.block)
    }

    /// The operands of `value` if it is an `op`.
    #[inline]
    pub(super) fn as_binary(&self, value: Value, op: BinOp) -> Option<[Value; 2]> {
        matches!(self.func.op(value), Op::Binary(own) if own == op).then(|| self.func.unpack(value))
    }

    /// The operands of `value` if it is a [single-use](Self::is_single_use) `op`. Never matches
    /// without optimization.
    #[inline]
    pub(super) fn single_use_binary(&self, value: Value, op: BinOp) -> Option<[Value; 2]> {
        let operands = self.as_binary(value, op)?;
        (self.optimize && self.is_single_use(value)).then_some(operands)
    }

    /// The pointer of `value`, if that is a load which can become a memory operand of the
    /// instruction being selected.
    #[inline]
    pub(super) fn foldable_load(&self, value: Value) -> Option<Value> {
        let info = &self.info[value];
        let can_sink = info.use_count == 1 && info.color == self.color && !info.has_effect;
        if can_sink && matches!(self.func.op(value), Op::Load(_)) {
            Some(self.func.operand(value, 0))
        } else {
            None
        }
    }

    /// `value` for an instruction that reads exactly its type's size.
    #[inline]
    pub(super) fn reg_or_memory(&mut self, value: Value) -> Source {
        match self.foldable_load(value) {
            Some(pointer) => Source::Mem(self.address(pointer)),
            None => Source::Reg(self.reg(value)),
        }
    }

    /// An integer for an instruction that reads its working size. A narrower load is not folded,
    /// since the instruction would read past its end.
    #[inline]
    pub(super) fn integer_source(&mut self, value: Value) -> Source {
        if let Some(imm) = self.immediate(value) {
            Source::Imm(imm)
        } else if fills_register(self.func.ty(value)) {
            self.reg_or_memory(value)
        } else {
            Source::Reg(self.reg(value))
        }
    }

    /// The operands of a commutative operation, with the one that folds better second.
    #[inline]
    pub(super) fn commuted_for_folding(&self, a: Value, b: Value) -> [Value; 2] {
        let a_folds_better = self.func.is_constant(a)
            || (self.foldable_load(a).is_some() && self.foldable_load(b).is_none());
        if a_folds_better && !self.func.is_constant(b) { [b, a] } else { [a, b] }
    }
}
