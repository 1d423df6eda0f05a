//! The machine instruction: one flat record, used unchanged from selection to emission.
//!
//! An instruction is three-address: `dst = a op rm`. As in the hardware, `rm` is the one operand
//! that may be memory, so the only source of a move, extension or conversion is `rm` too. Slots
//! that an opcode does not use hold [`Reg::NONE`], which lets any pass walk the registers without
//! knowing the opcode.
//!
//! Whether vector instructions get their VEX form is a property of the function, not of the
//! instruction. Write masks and the rest of what an EVEX prefix adds are in [`evex`].

mod cond;
mod dump;
mod evex;

pub use self::cond::Cond;
pub(crate) use self::evex::EvexFields;
pub use self::evex::{Evex, Masking, Rounding};
use super::table::{Encoding, Props, RegField, Row, UpperHalf};
use super::{Address, Op, RegClass, Segment};
use crate::mir::{Access, Cfi, Label, Reg, RegSet, RelocTarget, Symbol};

/// An operand size in bits.
///
/// It is the size of the result for extensions, of the general operand for conversions between
/// register files, and of the widest operand for other vector instructions, which treat anything
/// below 128 as 128.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub enum Size {
    S8,
    S16,
    S32,
    S64,
    S128,
    S256,
    S512,
}

impl Size {
    /// Every size, smallest first.
    pub const ALL: [Size; 7] =
        [Size::S8, Size::S16, Size::S32, Size::S64, Size::S128, Size::S256, Size::S512];

    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        1 << self as u32
    }

    /// The smallest size that holds `bytes`, which is at most 64.
    #[inline]
    pub const fn holding(bytes: u32) -> Size {
        Size::ALL[bytes.next_power_of_two().trailing_zeros() as usize]
    }
}

/// Which operands are registers, memory and immediates.
///
/// An opcode that always takes an immediate (`pshufd`, `imul` by a constant) has it in `Reg` and
/// `Mem` form too.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Form {
    /// `dst = a op rm`.
    Reg,
    /// `dst = a op [address]`.
    Mem,
    /// `dst = a op imm`; also a direct call or jump, whose target is in `rm`.
    Imm,
    /// `[address] op= a`: stores, read-modify-writes, and comparisons with memory on the left.
    MemReg,
    /// `[address] op= imm`.
    MemImm,
}

impl Form {
    /// Every form.
    pub const ALL: [Form; 5] = [Form::Reg, Form::Mem, Form::Imm, Form::MemReg, Form::MemImm];

    /// Whether the `Rm` and `Index` slots belong to an address.
    #[inline]
    pub const fn has_address(self) -> bool {
        !matches!(self, Form::Reg | Form::Imm)
    }
}

/// A position in [`Inst::regs`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Slot {
    /// The result.
    Dst,
    /// The first source, which two-address instructions overwrite.
    A,
    /// A shift count, a third source, or a second result; the opcode's row says which.
    B,
    /// The last source, or the base or relocation target of the address.
    Rm,
    /// The index of the address, or a write mask for which `B` has no room.
    Index,
}

impl Slot {
    /// Every slot, in storage order.
    pub const ALL: [Slot; 5] = [Slot::Dst, Slot::A, Slot::B, Slot::Rm, Slot::Index];
}

/// The form, the index's shift and the segment of the address, and whether there are
/// [`EvexFields`], packed into one byte so that an [`Inst`] takes 32.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AddressingMode(u8);

impl AddressingMode {
    const FORM_MASK: u8 = 0b111;
    const SHIFT_AT: u8 = 3;
    const SHIFT_MASK: u8 = 0b11;
    const SEGMENT_AT: u8 = 5;
    const SEGMENT_MASK: u8 = 0b11;
    const HAS_EVEX_FIELDS: u8 = 1 << 7;

    #[inline]
    const fn without_address(form: Form) -> Self {
        Self(form as u8)
    }

    #[inline]
    fn with_address(self, form: Form, address: Address) -> Self {
        let segment = address.segment as u8;
        let kept = self.0 & Self::HAS_EVEX_FIELDS;
        Self(kept | form as u8 | address.shift << Self::SHIFT_AT | segment << Self::SEGMENT_AT)
    }

    #[inline]
    fn form(self) -> Form {
        match self.0 & Self::FORM_MASK {
            0 => Form::Reg,
            1 => Form::Mem,
            2 => Form::Imm,
            3 => Form::MemReg,
            _ => Form::MemImm,
        }
    }

    #[inline]
    fn shift(self) -> u8 {
        self.0 >> Self::SHIFT_AT & Self::SHIFT_MASK
    }

    #[inline]
    fn segment(self) -> Segment {
        match self.0 >> Self::SEGMENT_AT & Self::SEGMENT_MASK {
            0 => Segment::None,
            1 => Segment::Fs,
            _ => Segment::Gs,
        }
    }
}

/// One machine instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Inst {
    /// What it does.
    pub op: Op,
    /// The operand size.
    pub size: Size,
    mode: AddressingMode,
    /// The registers, by [`Slot`].
    pub regs: [Reg; 5],
    /// The displacement of the address.
    pub disp: i32,
    /// The immediate, the condition, or the id of an operand list or source location. An
    /// instruction with EVEX fields keeps them above its one byte of immediate.
    pub imm: i32,
}

/// Construction: `Inst::new(Op::Add, size).dst(sum).a(x).mem(address)`.
impl Inst {
    /// An instruction without operands, in `Reg` form.
    #[inline]
    pub const fn new(op: Op, size: Size) -> Inst {
        let mode = AddressingMode::without_address(Form::Reg);
        Inst { op, size, mode, regs: [Reg::NONE; 5], disp: 0, imm: 0 }
    }

    /// Sets the result.
    #[inline]
    pub fn dst(self, reg: Reg) -> Inst {
        self.with(Slot::Dst, reg)
    }

    /// Sets the first source.
    #[inline]
    pub fn a(self, reg: Reg) -> Inst {
        self.with(Slot::A, reg)
    }

    /// Sets the shift count, third source or second result.
    #[inline]
    pub fn b(self, reg: Reg) -> Inst {
        self.with(Slot::B, reg)
    }

    /// Sets the last source to a register.
    #[inline]
    pub fn rm(self, reg: Reg) -> Inst {
        self.with(Slot::Rm, reg)
    }

    /// Makes memory the last source: `Mem` form.
    #[inline]
    pub fn mem(self, address: Address) -> Inst {
        self.with_address(Form::Mem, address)
    }

    /// Makes an immediate the last source: `Imm` form.
    #[inline]
    pub fn imm(self, imm: i32) -> Inst {
        Inst { imm, mode: AddressingMode::without_address(Form::Imm), ..self }
    }

    /// Makes memory the destination or left operand, of `a` if there is one: `MemReg` form.
    #[inline]
    pub fn to_mem(self, address: Address) -> Inst {
        self.with_address(Form::MemReg, address)
    }

    /// Makes memory the destination or left operand, of an immediate: `MemImm` form.
    #[inline]
    pub fn imm_to_mem(self, imm: i32, address: Address) -> Inst {
        Inst { imm, ..self.with_address(Form::MemImm, address) }
    }

    /// Makes a block or symbol the target of a direct call or jump.
    #[inline]
    pub fn target(self, target: RelocTarget) -> Inst {
        Inst { mode: AddressingMode::without_address(Form::Imm), ..self.rm(target.into()) }
    }

    /// Sets the `imm` field and keeps the form: a shuffle control, a factor, or the id of an
    /// operand list.
    #[inline]
    pub fn with_imm(self, imm: i32) -> Inst {
        Inst { imm, ..self }
    }

    /// Sets the immediate of `movabs`, whose high half is kept in `disp`.
    #[inline]
    pub fn with_imm64(self, value: i64) -> Inst {
        Inst { imm: value as i32, disp: (value >> 32) as i32, ..self }
    }

    /// Sets the condition of `jcc`, `setcc` or `cmovcc`.
    #[inline]
    pub fn with_cond(self, cond: Cond) -> Inst {
        self.with_imm(cond as i32)
    }

    /// Sets any slot.
    #[inline]
    pub fn with(mut self, slot: Slot, reg: Reg) -> Inst {
        self.regs[slot as usize] = reg;
        self
    }

    /// Sets the form and the address.
    #[inline]
    pub fn with_address(self, form: Form, address: Address) -> Inst {
        let mode = self.mode.with_address(form, address);
        Inst { mode, disp: address.disp, ..self.rm(address.base).with(Slot::Index, address.index) }
    }

    /// `dst = src` within one register class.
    #[inline]
    pub fn copy(size: Size, dst: Reg, src: Reg) -> Inst {
        Inst::new(Op::Copy, size).dst(dst).rm(src)
    }

    /// Loads `size` bits into a register of any class, zeroing the rest. Needs no alignment.
    #[inline]
    pub fn load(size: Size, dst: Reg, address: Address) -> Inst {
        let inst = match (dst.class(), size) {
            (RegClass::General, Size::S8) => Inst::new(Op::Movzx8, Size::S32),
            (RegClass::General, Size::S16) => Inst::new(Op::Movzx16, Size::S32),
            (class, _) => Inst::new(move_for(class, size), size),
        };
        inst.dst(dst).mem(address)
    }

    /// Stores `size` bits, at least 32 of a vector register. Needs no alignment.
    #[inline]
    pub fn store(size: Size, src: Reg, address: Address) -> Inst {
        Inst::new(move_for(src.class(), size), size).a(src).to_mem(address)
    }

    /// The shortest way to put `value` in a general register that leaves the flags alone.
    #[inline]
    pub fn constant(dst: Reg, value: i64) -> Inst {
        if u32::try_from(value).is_ok() {
            Inst::new(Op::Mov, Size::S32).dst(dst).imm(value as i32)
        } else if let Ok(value) = i32::try_from(value) {
            Inst::new(Op::Mov, Size::S64).dst(dst).imm(value)
        } else {
            Inst::new(Op::Movabs, Size::S64).dst(dst).imm(0).with_imm64(value)
        }
    }

    /// `jmp label`.
    #[inline]
    pub fn jump(label: Label) -> Inst {
        Inst::new(Op::Jmp, Size::S64).target(RelocTarget::Label(label))
    }

    /// `jcc label`.
    #[inline]
    pub fn branch(cond: Cond, label: Label) -> Inst {
        Inst::new(Op::Jcc, Size::S64).target(RelocTarget::Label(label)).with_cond(cond)
    }

    /// A direct `Call` or `TailCall`.
    #[inline]
    pub fn call(op: Op, callee: Symbol) -> Inst {
        Inst::new(op, Size::S64).target(RelocTarget::Symbol(callee, Access::Direct))
    }

    /// A call frame information directive. `imm` numbers its kind, for [`Inst::cfi_note`] to read.
    pub fn cfi(note: Cfi) -> Inst {
        let (imm, reg, disp) = match note {
            Cfi::DefCfa(reg, offset) => (0, reg, offset),
            Cfi::DefCfaOffset(offset) => (1, Reg::NONE, offset),
            Cfi::DefCfaRegister(reg) => (2, reg, 0),
            Cfi::Offset(reg, offset) => (3, reg, offset),
            Cfi::Restore(reg) => (4, reg, 0),
            Cfi::RememberState => (5, Reg::NONE, 0),
            Cfi::RestoreState => (6, Reg::NONE, 0),
        };
        Inst { imm, disp, ..Inst::new(Op::Cfi, Size::S64).a(reg) }
    }
}

/// The instruction that loads and stores `size` bits of a register.
pub(super) fn move_for(class: RegClass, size: Size) -> Op {
    match (class, size) {
        (RegClass::General, _) => Op::Mov,
        (RegClass::Vector, Size::S128 | Size::S256 | Size::S512) => Op::Movups,
        (RegClass::Vector, Size::S64) => Op::Movsd,
        (RegClass::Vector, _) => Op::Movss,
        (RegClass::Mask, Size::S8) => Op::Kmovb,
        (RegClass::Mask, Size::S16) => Op::Kmovw,
        (RegClass::Mask, Size::S32) => Op::Kmovd,
        (RegClass::Mask, _) => Op::Kmovq,
    }
}

/// Inspection.
impl Inst {
    /// The opcode's row of the table.
    #[inline]
    pub fn row(&self) -> &'static Row {
        self.op.row()
    }

    /// Whether the opcode has any of `props`.
    #[inline]
    pub fn has(&self, props: Props) -> bool {
        self.row().props.intersects(props)
    }

    /// What a slot holds.
    #[inline]
    pub fn reg(&self, slot: Slot) -> Reg {
        self.regs[slot as usize]
    }

    /// Which operands are registers, memory and immediates.
    #[inline]
    pub fn form(&self) -> Form {
        self.mode.form()
    }

    /// The address, which means something only if the form [has one](Form::has_address).
    #[inline]
    pub fn address(&self) -> Address {
        Address {
            base: self.reg(Slot::Rm),
            index: self.reg(Slot::Index),
            shift: self.mode.shift(),
            segment: self.mode.segment(),
            disp: self.disp,
        }
    }

    /// The relocation target of the address, or the target of a direct call or jump.
    #[inline]
    pub fn reloc_target(&self) -> Option<RelocTarget> {
        self.reg(Slot::Rm).reloc_target()
    }

    /// The condition of `jcc`, `setcc` or `cmovcc`.
    #[inline]
    pub fn cond(&self) -> Cond {
        Cond::ALL[self.imm as usize % Cond::ALL.len()]
    }

    /// The immediate of `movabs`.
    #[inline]
    pub fn imm64(&self) -> i64 {
        i64::from(self.disp) << 32 | i64::from(self.imm as u32)
    }

    /// The directive that an [`Op::Cfi`] carries.
    pub fn cfi_note(&self) -> Cfi {
        let reg = self.reg(Slot::A);
        let offset = self.disp;
        match self.imm {
            0 => Cfi::DefCfa(reg, offset),
            1 => Cfi::DefCfaOffset(offset),
            2 => Cfi::DefCfaRegister(reg),
            3 => Cfi::Offset(reg, offset),
            4 => Cfi::Restore(reg),
            5 => Cfi::RememberState,
            _ => Cfi::RestoreState,
        }
    }

    /// How this form of the opcode is encoded, if it exists.
    #[inline]
    pub(crate) fn encoding(&self) -> Option<&'static Encoding> {
        self.row().encoding(self.form())
    }

    /// Whether the form exists, and each of its operands is there, in a register of the right
    /// class. An address must have a base register.
    pub fn is_well_formed(&self) -> bool {
        let Some(encoding) = self.encoding() else { return false };
        let has_class =
            |slot, class| self.reg(slot).is_register() && self.reg(slot).class() == class;
        for &(field, slot) in encoding.operands {
            let is_present = if field == RegField::Rm && self.form().has_address() {
                has_class(Slot::Rm, RegClass::General)
            } else {
                has_class(slot, self.row().class_of(field, slot))
            };
            if !is_present {
                return false;
            }
        }
        for slot in Slot::ALL {
            let Some(fixed) = self.fixed(slot) else { continue };
            // A result may be unwanted, and an immediate replaces a count in `cl`.
            let is_optional = self.is_def(slot) || self.form() == Form::Imm;
            if !is_optional && !has_class(slot, fixed.class()) {
                return false;
            }
        }
        self.size >= Size::S256 || !self.has(Props::FROM_256)
    }

    /// Whether bits 32 to 63 of every result are zero, whatever the sources hold.
    ///
    /// It is false for results in vector registers or memory, for 8- and 16-bit operations, which
    /// keep those bits, and for a `Copy`, which may be coalesced away. `dst` need not be set yet.
    ///
    /// It assumes the opcode's [features](Op::required_features). Without BMI, a `Tzcnt` of zero
    /// runs as `bsf` and writes nothing.
    #[inline]
    pub fn clears_upper_half(&self) -> bool {
        let writes_memory = matches!(self.form(), Form::MemReg | Form::MemImm);
        if writes_memory && self.reg(Slot::Dst) == Reg::NONE {
            return false;
        }
        match self.row().upper_half {
            UpperHalf::Unknown => false,
            UpperHalf::ZeroAt32Bits => self.size == Size::S32,
            UpperHalf::Zero => true,
        }
    }
}

/// What the register allocator needs.
impl Inst {
    /// Whether the register in `slot` is written rather than read.
    #[inline]
    pub fn is_def(&self, slot: Slot) -> bool {
        slot == Slot::Dst || (slot == Slot::B && self.has(Props::SECOND_RESULT))
    }

    /// The registers written, apart from clobbers and operand lists.
    #[inline]
    pub fn defs(&self) -> impl Iterator<Item = (Slot, Reg)> {
        [Slot::Dst, Slot::B]
            .into_iter()
            .map(|slot| (slot, self.reg(slot)))
            .filter(|&(slot, reg)| reg.is_register() && self.is_def(slot))
    }

    /// The registers read, apart from operand lists.
    #[inline]
    pub fn uses(&self) -> impl Iterator<Item = (Slot, Reg)> {
        let sources = [Slot::A, Slot::B, Slot::Rm, Slot::Index];
        sources
            .into_iter()
            .map(|slot| (slot, self.reg(slot)))
            .filter(|&(slot, reg)| reg.is_register() && !self.is_def(slot))
    }

    /// Whether the result must share a register with `a`, in a function that does or does not use
    /// VEX forms.
    #[inline]
    #[expect(clippy::fn_params_excessive_bools, reason = "callers pass the function's `vex`")]
    pub fn is_tied(&self, vex: bool) -> bool {
        let has_both = self.reg(Slot::Dst) != Reg::NONE && self.reg(Slot::A) != Reg::NONE;
        let opcode_ties = self.has(Props::TIED) && !(vex && self.has(Props::SSE));
        has_both && (opcode_ties || self.has_pass_through())
    }

    /// Whether this loads or stores a register's low bytes unchanged, and does nothing else.
    #[inline]
    pub fn is_plain_move(&self) -> bool {
        self.has(Props::PLAIN_MOVE) && !self.has_evex_fields()
    }

    /// Whether this may push a return address, and so needs an aligned stack with nothing kept
    /// below it.
    #[inline]
    pub fn may_call(&self) -> bool {
        self.has(Props::MAY_CALL)
    }

    /// Whether this is a `jmp` to a computed address, other than through a jump table.
    #[inline]
    pub fn is_computed_jump(&self) -> bool {
        self.op == Op::Jmp && self.form() != Form::Imm
    }

    /// The block that a direct `jmp` or a `jcc` goes to.
    #[inline]
    pub fn jump_target(&self) -> Option<Label> {
        match (self.op, self.form(), self.reloc_target()) {
            (Op::Jmp | Op::Jcc, Form::Imm, Some(RelocTarget::Label(label))) => Some(label),
            _ => None,
        }
    }

    /// Whether `a` and `rm` may change places.
    #[inline]
    pub fn commutes(&self) -> bool {
        // At the size of a vector, `addss` and its kin must pass on the upper lanes of `a`.
        let merges =
            (self.has(Props::ONLY_128) && self.size == Size::S128) || self.has_pass_through();
        self.has(Props::COMMUTES) && self.form() == Form::Reg && !merges
    }

    /// The physical register that a register in `slot` must be given.
    #[inline]
    pub fn fixed(&self, slot: Slot) -> Option<Reg> {
        Some(self.row().fixed[slot as usize]).filter(|&reg| reg != Reg::NONE)
    }

    /// The registers overwritten even if no result is wanted there.
    #[inline]
    pub fn clobbers(&self) -> RegSet {
        self.row().clobbers
    }

    /// The clobbers that are overwritten before the sources are read, so that no source may be in
    /// one.
    #[inline]
    pub fn early_clobbers(&self) -> RegSet {
        self.row().early_clobbers
    }

    /// How many bytes the memory operand has, or would have.
    #[inline]
    pub fn memory_bytes(&self) -> u32 {
        if self.is_broadcast() {
            return self.row().evex.element_bytes.into();
        }
        self.row().rm_bytes(self.size)
    }

    /// Whether a memory operand must be aligned to its size.
    #[inline]
    #[expect(clippy::fn_params_excessive_bools, reason = "callers pass the function's `vex`")]
    pub fn needs_alignment(&self, vex: bool) -> bool {
        let legacy = !vex && self.has(Props::SSE) && !self.has(Props::UNALIGNED);
        self.has(Props::ALIGNED) || (legacy && self.memory_bytes() == 16)
    }

    /// This instruction reading `address` in place of the register in `slot`, if it has such a
    /// form.
    ///
    /// The caller checks [`memory_bytes`](Self::memory_bytes) and
    /// [`needs_alignment`](Self::needs_alignment).
    pub fn with_source_in_memory(&self, slot: Slot, address: Address) -> Option<Inst> {
        let rm = self.reg(Slot::Rm);
        let only_compares = self.reg(Slot::Dst) == Reg::NONE;
        let folded = match (self.form(), slot) {
            _ if self.names_later_lane() => return None,
            _ if self.has_evex_fields() => return self.with_evex_source_in_memory(slot, address),
            (Form::Reg, Slot::Rm) => self.mem(address),
            (Form::Reg, Slot::A) if self.commutes() => self.a(rm).mem(address),
            (Form::Reg, Slot::A) if self.has(Props::A_IN_MEMORY) => self.a(rm).to_mem(address),
            (Form::Imm, Slot::A) if only_compares => {
                self.a(Reg::NONE).imm_to_mem(self.imm, address)
            }
            _ => return None,
        };
        folded.encoding().map(|_| folded)
    }

    /// Whether the immediate chooses another lane of `rm` than the first, which is the only one that
    /// the `Mem` form can take.
    pub(crate) fn names_later_lane(&self) -> bool {
        self.has(Props::MEM_FORM_DIFFERS) && self.imm >> 6 != 0
    }

    /// This instruction writing `address` in place of its result, if it has such a form.
    ///
    /// If the result is tied, `a` must be the value at `address` too: the instruction updates it in
    /// place.
    pub fn with_result_in_memory(&self, address: Address) -> Option<Inst> {
        // The other bytes that `setcc` takes from `a` would not be stored.
        let merges_into_a = self.op == Op::Setcc && self.reg(Slot::A) != Reg::NONE;
        if !self.has(Props::RESULT_IN_MEMORY) || merges_into_a {
            return None;
        }
        // In `MemReg` form, the one source in a register is `a`.
        let rest = self.dst(Reg::NONE).a(self.reg(Slot::Rm));
        let folded = match self.form() {
            Form::Reg => rest.to_mem(address),
            Form::Imm => rest.imm_to_mem(self.imm, address),
            _ => return None,
        };
        folded.encoding().map(|_| folded)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_instruction_takes_half_a_cache_line() {
        assert_eq!(size_of::<super::Inst>(), 32);
    }
}
