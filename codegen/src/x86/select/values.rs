//! From IR values to registers, immediates and memory operands.
//!
//! An integer narrower than its register leaves the upper bits unspecified, so truncation is free
//! and most arithmetic runs at 32 bits. [`Selection::is_zero_extended`] lists the operations whose
//! code clears those bits anyway.

use std::ops::ControlFlow::{self, Break, Continue};

use gepard_ir::{BinOp, Block, CastOp, ConstKind, Constant, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use super::survey::Info;
use crate::x86::value_registers::{exact_size, width, working_size};
use crate::x86::{Address, Inst, Op as X86, Reg, Size, Slot};

/// How many instructions a question about one value looks through.
const MAX_DEPTH: u32 = 3;

/// How many steps along a long chain of `insertvalue` lie between the places where a part's origin
/// is remembered.
const STRIDE: u64 = 32;

/// The last operand of an instruction.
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

/// Where one part of a value comes from.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// It is this whole value.
    Value(Value),
    /// It is this part of a constant.
    OfConstant(Constant, u32),
    /// It is this result of an instruction or parameter.
    Result(Value, u32),
}

/// Registers.
impl Selection<'_> {
    /// Demands a value of one part in a register. This emits nothing, so it leaves the flags alone.
    #[inline]
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        let reg = self.survey[value].reg;
        if reg != Reg::NONE { reg } else { self.first_demand(value) }
    }

    fn first_demand(&mut self, mut value: Value) -> Reg {
        for _ in 0..MAX_DEPTH {
            let Some(original) = self.renamed(value) else { break };
            value = original;
        }
        let Info { reg, slot, .. } = self.survey[value];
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
        self.survey[value].reg = reg;
        reg
    }

    /// The operand whose register serves for `value` as it is.
    #[inline]
    pub(super) fn renamed(&self, value: Value) -> Option<Value> {
        let source = || self.func.operand(value, 0);
        let is_renaming = match self.func.op(value) {
            Op::Cast(CastOp::Trunc | CastOp::PtrToInt) => !self.func.ty(value).is_vector(),
            Op::Cast(CastOp::IntToPtr) => self.func.ty(source()) == Type::I64,
            Op::Freeze => true,
            _ => false,
        };
        is_renaming.then(source)
    }

    #[inline]
    pub(super) fn new_reg(&mut self, part: Type) -> Reg {
        let (class, size) = self.shapes.register(part);
        self.machine.new_reg(class, size)
    }

    /// Makes `result` the value of `inst`, if that was demanded.
    #[inline]
    pub(super) fn define(&mut self, inst: Value, result: Reg) {
        self.define_reg(self.survey[inst].reg, result);
    }

    #[inline]
    pub(super) fn define_reg(&mut self, demanded: Reg, result: Reg) {
        if demanded == Reg::NONE {
            return;
        }
        // A result that was made just now can have the demanded name from the start.
        let regs = &mut self.machine.regs;
        let is_newest = result.virtual_index() + 1 == regs.len();
        if is_newest
            && regs[result.virtual_index()].size == regs[demanded.virtual_index()].size
            && let Some(latest) =
                self.code.latest().filter(|latest| latest.reg(Slot::Dst) == result)
        {
            *latest = latest.dst(demanded);
            regs.pop();
            return;
        }
        self.machine.alias(demanded, result);
    }
}

/// Values of several parts.
impl Selection<'_> {
    /// Follows `insertvalue` and `extractvalue` to the origin of one part.
    pub(super) fn part(&self, value: Value, index: u32) -> Part {
        let (mut at, mut milestones) = ((value, index), Vec::new());
        let origin = (1..).find_map(|steps| {
            if steps > STRIDE {
                if let Some(&known) = self.survey.origins.borrow().get(&at) {
                    return Some(known);
                }
                milestones.extend((steps % STRIDE == 0).then_some(at));
            }
            self.follow_part(at.0, at.1).map_continue(|next| at = next).break_value()
        });
        let origin = origin.expect("only unreachable code makes a value from itself");
        // Many values of one long chain may be asked for the same part.
        if !milestones.is_empty()
            && milestones.len() as u64 * STRIDE > self.shapes.count(self.func.ty(value))
        {
            self.survey.origins.borrow_mut().extend(milestones.into_iter().map(|at| (at, origin)));
        }
        origin
    }

    /// One step towards the origin of a part.
    #[inline]
    fn follow_part(&self, value: Value, index: u32) -> ControlFlow<Part, (Value, u32)> {
        let func = self.func;
        let locate = |inst: Value, first_index: usize| {
            func.operands(inst).skip(first_index).fold(
                (func.ty(func.operand(inst, 0)), 0),
                |(ty, start), index| {
                    let (member, offset) =
                        self.shapes.member(ty, func.as_int(index).unwrap_or(0) as u32);
                    (member, start + offset)
                },
            )
        };
        match func.op(value) {
            Op::ExtractValue => Continue((func.operand(value, 0), index + locate(value, 1).1)),
            Op::InsertValue => {
                let (member, start) = locate(value, 2);
                let inner = index
                    .checked_sub(start)
                    .filter(|&inner| u64::from(inner) < self.shapes.count(member));
                Continue(inner.map_or((func.operand(value, 0), index), |inner| {
                    (func.operand(value, 1), inner)
                }))
            }
            _ if self.shapes.is_single(func.ty(value)) => Break(Part::Value(value)),
            Op::Freeze => Continue((func.operand(value, 0), index)),
            _ => Break(
                func.as_constant(value)
                    .map_or(Part::Result(value, index), |c| Part::OfConstant(c, index)),
            ),
        }
    }

    /// Demands one part of any value.
    pub(super) fn part_reg(&mut self, value: Value, index: u32) -> Reg {
        match self.part(value, index) {
            Part::Value(value) => self.reg(value),
            Part::OfConstant(whole, index) => self.constant_reg(self.constant_part(whole, index)),
            Part::Result(inst, index) => {
                let ty = self.func.ty(inst);
                if self.survey[inst].parts == Info::NO_PARTS {
                    let start = self.survey.part_regs.len();
                    self.survey[inst].parts = start as u32;
                    self.survey.part_regs.resize(start + self.shapes.count(ty) as usize, Reg::NONE);
                }
                let position = (self.survey[inst].parts + index) as usize;
                if self.survey.part_regs[position] == Reg::NONE {
                    self.survey.part_regs[position] =
                        self.new_reg(self.shapes.parts(ty)[index as usize]);
                }
                self.survey.part_regs[position]
            }
        }
    }

    /// One part as a number, if it is an integer constant.
    pub(super) fn part_number(&self, value: Value, index: u32) -> Option<i64> {
        match self.part(value, index) {
            Part::Value(value) => self.number(value),
            Part::OfConstant(whole, index) => self.constant_part(whole, index).as_signed(),
            Part::Result(..) => None,
        }
    }

    /// One 64-bit part as an immediate or register.
    pub(super) fn part_source(&mut self, value: Value, index: u32) -> Source {
        match self.part_number(value, index).and_then(|number| i32::try_from(number).ok()) {
            Some(imm) => Source::Imm(imm),
            None => Source::Reg(self.part_reg(value, index)),
        }
    }

    /// The register in which a part of the result of `inst` is wanted, or [`Reg::NONE`].
    #[inline]
    pub(super) fn demanded_part(&self, inst: Value, index: u32) -> Reg {
        match self.survey[inst] {
            Info { parts: Info::NO_PARTS, reg, .. } => reg,
            Info { parts, .. } => self.survey.part_regs[(parts + index) as usize],
        }
    }

    /// Makes `result` one part of the result of `inst`, if that was demanded.
    pub(super) fn define_part(&mut self, inst: Value, index: u32, result: Reg) {
        let demanded = self.demanded_part(inst, index);
        if demanded != Reg::NONE {
            self.machine.alias(demanded, result);
        }
    }

    /// Demands every part of a value.
    #[inline]
    pub(super) fn all_regs(&mut self, value: Value, regs: &mut SmallVec<[Reg; 8]>) {
        let ty = self.func.ty(value);
        if self.shapes.is_single(ty) {
            regs.push(self.reg(value));
        } else {
            (0..self.shapes.count(ty) as u32)
                .for_each(|index| regs.push(self.part_reg(value, index)));
        }
    }

    /// Gives the machine block a parameter for each part of each phi in use.
    pub(super) fn declare_phis(&mut self, block: Block) {
        let mut params = SmallVec::new();
        for phi in self.func.phis(block) {
            if self.survey[phi].uses > 0 {
                self.all_regs(phi, &mut params);
            }
        }
        if !params.is_empty() {
            self.machine.set_params(self.survey.label(block), params);
        }
    }
}

/// Folding.
impl Selection<'_> {
    /// An integer constant or null, sign-extended.
    #[inline]
    pub(super) fn number(&self, value: Value) -> Option<i64> {
        match self.func.op(value) {
            Op::Const(ConstKind::Int) => self.func.as_signed(value),
            Op::Const(ConstKind::Zero) if self.func.ty(value).is_pointer() => Some(0),
            _ => None,
        }
    }

    /// A number that fits an instruction.
    #[inline]
    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        i32::try_from(self.number(value)?).ok()
    }

    /// Whether `value` is computed in this block for one use, so that folding it saves its
    /// instruction.
    #[inline]
    pub(super) fn is_private(&self, value: Value) -> bool {
        self.survey[value].uses == 1 && self.func.block_of(value) == Some(self.block)
    }

    /// The operands of `value` if it is an `op`.
    #[inline]
    pub(super) fn as_binary(&self, value: Value, op: BinOp) -> Option<[Value; 2]> {
        matches!(self.func.op(value), Op::Binary(own) if own == op).then(|| self.func.unpack(value))
    }

    /// The operands of `value` if it is a [private](Self::is_private) `op` and patterns are being
    /// looked for.
    #[inline]
    pub(super) fn private_binary(&self, value: Value, op: BinOp) -> Option<[Value; 2]> {
        self.as_binary(value, op).filter(|_| self.optimize && self.is_private(value))
    }

    /// The pointer of `value` if it is a load that can be done by the instruction being selected
    /// instead.
    #[inline]
    pub(super) fn foldable_load(&self, value: Value) -> Option<Value> {
        let info = &self.survey[value];
        let can_move = info.uses == 1 && info.epoch == self.epoch && !info.has_effect;
        (can_move && matches!(self.func.op(value), Op::Load(_)))
            .then(|| self.func.operand(value, 0))
    }

    /// `value` for an instruction that reads exactly its type's size.
    #[inline]
    pub(super) fn reg_or_memory(&mut self, value: Value) -> Source {
        match self.foldable_load(value) {
            Some(pointer) => Source::Mem(self.address(pointer)),
            None => Source::Reg(self.reg(value)),
        }
    }

    /// An integer for an instruction that reads its working size.
    #[inline]
    pub(super) fn working_operand(&mut self, value: Value) -> Source {
        if matches!(width(self.func.ty(value)), 32 | 64) {
            self.reg_or_memory(value)
        } else {
            Source::Reg(self.reg(value))
        }
    }

    /// Like [`Self::working_operand`], or an immediate.
    #[inline]
    pub(super) fn operand(&mut self, value: Value) -> Source {
        self.immediate(value).map_or_else(|| self.working_operand(value), Source::Imm)
    }

    /// The operands of a commutative operation, with the one that folds better second.
    #[inline]
    pub(super) fn ordered(&self, a: Value, b: Value) -> [Value; 2] {
        let folds_better = self.func.is_constant(a)
            || (self.foldable_load(a).is_some() && self.foldable_load(b).is_none());
        if folds_better && !self.func.is_constant(b) { [b, a] } else { [a, b] }
    }
}

/// Extension.
impl Selection<'_> {
    /// Whether the register of an integer is sure to be zero above its width, all the way to 64
    /// bits.
    #[inline]
    pub(super) fn is_zero_extended(&self, value: Value) -> bool {
        self.is_zero_extended_within(value, if self.optimize { MAX_DEPTH } else { 0 })
    }

    fn is_zero_extended_within(&self, value: Value, depth: u32) -> bool {
        let (func, bits) = (self.func, width(self.func.ty(value)));
        let is_clean = |operand| depth > 0 && self.is_zero_extended_within(operand, depth - 1);
        match func.op(value) {
            _ if bits == 64 => true,
            Op::Const(kind) => kind == ConstKind::Int,
            Op::Load(_) => bits.is_multiple_of(8),
            Op::ICmp(_) | Op::FCmp(_) | Op::Cast(CastOp::ZExt) => true,
            Op::Binary(BinOp::LShr | BinOp::UDiv | BinOp::URem) => true,
            Op::Binary(_) | Op::Select | Op::Cast(CastOp::SExt) if bits == 32 => true,
            Op::Binary(BinOp::And) => func.operands(value).any(is_clean),
            Op::Binary(BinOp::Or | BinOp::Xor) => func.operands(value).all(is_clean),
            Op::Select => func.operands(value).skip(1).all(is_clean),
            Op::Cast(CastOp::Trunc) => {
                func.flags(value).contains(Flags::NUW) && is_clean(func.operand(value, 0))
            }
            Op::Phi => func.operand_count(value) <= 3 && func.operands(value).all(is_clean),
            Op::Intrinsic(which, ..) => {
                use Intrinsic::*;
                bits == 32
                    && matches!(
                        which,
                        SMax | SMin | UMax | UMin | Abs | BSwap | CtPop | Ctlz | Cttz | FShl | FShr
                    )
            }
            _ => false,
        }
    }

    /// An integer with zeros above its width.
    pub(super) fn zero_extended(&mut self, value: Value) -> Reg {
        let reg = self.reg(value);
        if self.is_zero_extended(value) {
            reg
        } else {
            self.keep_low_bits(reg, width(self.func.ty(value)))
        }
    }

    /// The low `bits` of a register, fewer than 64, with zeros above.
    pub(super) fn keep_low_bits(&mut self, reg: Reg, bits: u32) -> Reg {
        match bits {
            8 => self.op(Inst::new(X86::Movzx8, Size::S32).rm(reg)),
            16 => self.op(Inst::new(X86::Movzx16, Size::S32).rm(reg)),
            32 => self.op(Inst::new(X86::Mov, Size::S32).rm(reg)),
            ..32 => self.op_imm(X86::And, Size::S32, reg, ((1u32 << bits) - 1) as i32),
            _ => {
                let mask = self.number_reg((1u64 << bits).wrapping_sub(1) as i64);
                self.op_regs(X86::And, Size::S64, reg, mask)
            }
        }
    }

    /// An integer with copies of its sign above its width, up to `size`.
    pub(super) fn sign_extended(&mut self, value: Value, size: Size) -> Reg {
        let ty = self.func.ty(value);
        let unused = size.bytes() * 8 - width(ty);
        if unused == 0 {
            return self.reg(value);
        }
        if let Some(number) = self.number(value) {
            return self.number_reg(if size == Size::S32 {
                i64::from(number as u32)
            } else {
                number
            });
        }
        if let Some(from) = exact_size(ty) {
            let op = [X86::Movsx8, X86::Movsx16, X86::Movsx32][from as usize];
            let source = self.reg_or_memory(value);
            return self.op(Inst::new(op, size).source(source));
        }
        if ty == Type::I1 {
            let bit = self.zero_extended(value);
            return self.op(Inst::new(X86::Neg, size).a(bit));
        }
        let reg = self.reg(value);
        let at_top = self.op_imm(X86::Shl, size, reg, unused as i32);
        self.op_imm(X86::Sar, size, at_top, unused as i32)
    }

    /// An integer extended in either way to its working size.
    pub(super) fn extended(&mut self, value: Value, signed: bool) -> Reg {
        match self.func.ty(value) {
            Type::I32 => self.reg(value),
            ty if signed => self.sign_extended(value, working_size(ty)),
            _ => self.zero_extended(value),
        }
    }
}
