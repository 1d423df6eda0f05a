//! All that the target-independent passes know about x86-64.
//!
//! `regalloc/`, `flow/`, `layout/`, `frame/` and `mir/` import nothing from `x86/` but this module.
//! They name no opcode, register, register class or size, and a test checks that. A second target
//! would provide the same items.
//!
//! To those passes an [`Inst`] is a row of register operands, one for each [`Slot`], together with
//! the constraints that its methods report:
//!
//! | Methods | Say |
//! |---|---|
//! | `reg`, `defs`, `uses`, `is_def` | which operands are read and written |
//! | `fixed`, `clobbers`, `early_clobbers` | which physical registers it needs or destroys |
//! | `commutes` | whether its two sources may change places |
//! | `with_source_in_memory`, `with_result_in_memory` | whether an operand can be memory |
//! | `address`, `memory_bytes`, `reloc_target` | what memory it accesses |
//! | `jump_target`, `is_computed_jump`, `may_call` | where control goes |

use cranelift_entity::EntityRef;
use gepard_ir::Features;

pub use super::debug::{
    as_debug_note, as_source_location, callee, constant_address, constant_result, debug_note,
    dwarf_number, is_empty, only_reads_memory, truncates_registers_to,
};
pub use super::reg::{RegClass, RegSetBits};
pub use super::{Address, Assembly, Inst, Size, Slot};
use super::{Cond, Form, Op, Props};
use crate::mir::{JumpTable, Label, MachineFunction, OperandList, Reg, RegSet};
use crate::mir::{RelocTarget, StackSlot};

// Registers and sizes.

pub const STACK_POINTER: Reg = Reg::RSP;
pub const FRAME_POINTER: Reg = Reg::RBP;

/// The registers that the C calling convention preserves.
pub const CALLEE_SAVED: RegSet = RegSet::C_CALLEE_SAVED;

/// The registers that a C function may overwrite without saving them, and that suit every operand
/// of their class. `k0` does not, since it cannot be a write mask.
pub const SCRATCH_REGISTERS: RegSet = RegSet(
    RegSet::ALL.0 & !RegSet::HIGH_VECTOR.0 & !CALLEE_SAVED.with(STACK_POINTER).with(Reg::mask(0)).0,
);

/// The registers in which the unwinder passes the exception and its selector to a landing pad.
pub const UNWINDER_REGISTERS: RegSet = RegSet::of(&[Reg::RAX, Reg::RDX]);

/// The class of the registers that hold integers and addresses.
pub const INTEGER_CLASS: RegClass = RegClass::General;
pub const POINTER_SIZE: Size = Size::S64;

/// The least that is ever copied or spilled. Narrower moves would merge with the old contents.
pub const MIN_MOVE_SIZE: Size = Size::S32;

/// The alignment of the stack pointer at a call, in bytes.
pub const STACK_ALIGN: u32 = 16;

/// Hot loops start on a 16-byte boundary, the unit in which instructions are fetched.
pub const LOOP_ALIGN_LOG2: u8 = 4;

/// The slots that an instruction without a second result reads.
pub const SOURCE_SLOTS: [Slot; 4] = [Slot::A, Slot::B, Slot::Rm, Slot::Index];

/// The name of a physical register in a dump.
pub fn register_name(reg: Reg) -> &'static str {
    reg.name(Size::S64)
}

/// The answers that depend on which extensions of the instruction set a function uses.
#[derive(Clone, Copy)]
pub struct Subtarget {
    vex: bool,
    /// Whether `xmm16` to `xmm31` exist.
    has_avx512: bool,
    features: Features,
}

impl Subtarget {
    #[inline]
    pub fn of(func: &MachineFunction) -> Subtarget {
        let features = func.features;
        Subtarget { vex: func.vex, has_avx512: features.contains(Features::AVX512F), features }
    }

    /// Whether `inst` is two-address: its result overwrites the source in [`Slot::A`].
    #[inline]
    pub fn is_tied(self, inst: &Inst) -> bool {
        inst.is_tied(self.vex)
    }

    /// Whether the memory operand of `inst` must be aligned to its size.
    #[inline]
    pub fn needs_alignment(self, inst: &Inst) -> bool {
        inst.needs_alignment(self.vex)
    }

    /// Whether `inst` has an operand list or a clobber, or an operand that cannot be in every
    /// allocatable register of its class.
    #[inline]
    pub fn restricts_registers(&self, inst: &Inst, allocatable: RegSet) -> bool {
        is_constrained(inst) || !(self.unencodable(inst) & allocatable).is_empty()
    }

    /// The registers that the encoding of `inst` cannot name.
    #[inline]
    pub fn unencodable(&self, inst: &Inst) -> RegSet {
        if self.has_avx512 && inst.has(Props::VECTOR) && !self.has_evex_form(inst) {
            RegSet::HIGH_VECTOR
        } else {
            RegSet::EMPTY
        }
    }

    pub(super) fn has_evex_form(&self, inst: &Inst) -> bool {
        inst.has(Props::MASK_OP)
            || inst.op.evex_features(inst.size).is_some_and(|needed| self.features.contains(needed))
    }

    /// The size of a whole register of this class.
    pub fn register_size(self, class: RegClass) -> Size {
        match class {
            RegClass::General => Size::S64,
            RegClass::Mask if self.features.contains(Features::AVX512BW) => Size::S64,
            RegClass::Mask => MIN_MOVE_SIZE,
            RegClass::Vector if self.has_avx512 => Size::S512,
            RegClass::Vector if self.vex => Size::S256,
            RegClass::Vector => Size::S128,
        }
    }
}

// The instructions that the allocator inserts. None of them changes the flags.

/// Copies one register to another of the same class.
#[inline]
pub fn copy(size: Size, to: Reg, from: Reg) -> Inst {
    Inst::copy(size, to, from)
}

/// Whether [`exchange`] exists for this class.
#[inline]
pub fn can_exchange(class: RegClass) -> bool {
    class == RegClass::General
}

/// Swaps the contents of two registers.
#[inline]
pub fn exchange(size: Size, a: Reg, b: Reg) -> Inst {
    Inst::new(Op::Xchg, size).a(a).rm(b)
}

/// Stores a register in a slot, which need not be aligned.
#[inline]
pub fn spill(size: Size, from: Reg, slot: StackSlot) -> Inst {
    Inst::store(size, from, Address::slot(slot))
}

/// Loads a register from a slot, which need not be aligned.
#[inline]
pub fn reload(size: Size, to: Reg, slot: StackSlot) -> Inst {
    Inst::load(size, to, Address::slot(slot))
}

/// Stores the constant that `remat` computes in a slot, if that is possible without a register.
pub fn spill_constant(size: Size, remat: &Inst, slot: StackSlot) -> Option<Inst> {
    // The store sign-extends its immediate, whereas a 32-bit `mov` to a register zero-extends.
    let extends_alike = remat.imm >= 0 || remat.size >= size;
    if !is_move_immediate(remat) || !extends_alike {
        return None;
    }
    Some(Inst::new(Op::Mov, size).imm_to_mem(remat.imm, Address::slot(slot)))
}

/// Computes a rematerialized value into `to`.
#[inline]
pub fn rematerialize(remat: &Inst, to: Reg) -> Inst {
    remat.dst(to)
}

// Other instructions.

/// An instruction that produces no code. It defines a register whose contents do not matter, or
/// takes the place of a deleted instruction.
#[inline]
pub fn undefined() -> Inst {
    Inst::new(Op::Undef, Size::S32)
}

/// An instruction that takes up space and does nothing.
pub fn nop() -> Inst {
    Inst::new(Op::Nop, Size::S32)
}

/// An instruction that stops the program.
pub fn trap() -> Inst {
    Inst::new(Op::Ud2, Size::S64)
}

#[inline]
pub fn jump(to: Label) -> Inst {
    Inst::jump(to)
}

/// Jumps to the address in a register.
pub fn computed_jump(address: Reg) -> Inst {
    Inst::new(Op::Jmp, Size::S64).rm(address)
}

/// Puts the address that the computed `jump` would go to in `to`.
pub fn fetch_jump_address(jump: &Inst, to: Reg) -> Inst {
    let mut fetch = jump.dst(to);
    fetch.op = if jump.form() == Form::Reg { Op::Copy } else { Op::Mov };
    fetch
}

/// Computes the address of a block. It has no result register yet, and can be rematerialized.
pub fn block_address(block: Label) -> Inst {
    Inst::new(Op::Lea, Size::S64).mem(Address::new(RelocTarget::Label(block), 0))
}

/// Branches to `to` if two pointers are equal.
pub fn branch_if_equal(a: Reg, b: Reg, to: Label) -> [Inst; 2] {
    [Inst::new(Op::Cmp, Size::S64).a(a).rm(b), Inst::branch(Cond::E, to)]
}

/// Branches to `to` exactly when `branch` would not be taken.
#[inline]
pub fn inverted_branch(branch: &Inst, to: Label) -> Inst {
    Inst::branch(branch.cond().inverted(), to)
}

/// `inst` with `block` in place of the block that it jumps to or takes the address of.
#[inline]
pub fn with_label(inst: &Inst, block: Label) -> Inst {
    inst.with(Slot::Rm, RelocTarget::Label(block).into())
}

/// `inst` with its two sources swapped. It must [commute](Inst::commutes).
#[inline]
pub fn commuted(inst: &Inst) -> Inst {
    inst.a(inst.reg(Slot::Rm)).rm(inst.reg(Slot::A))
}

/// `inst` referring to an operand list.
#[inline]
pub fn with_operand_list(inst: Inst, list: OperandList) -> Inst {
    debug_assert!(inst.has(Props::OPERAND_LIST));
    inst.with_imm(list.index() as i32)
}

/// `call` without the id of its operand list, so that calls that do the same compare equal.
#[inline]
pub fn anonymous_call(call: &Inst, stack_shift: i32) -> Inst {
    // No operand list has a negative id.
    call.with_imm(-1 - stack_shift)
}

// What an instruction is.

/// Whether `inst` only carries debug or unwind information. Such a pseudo-instruction produces no
/// code, and must not influence any.
#[inline]
pub fn is_meta(inst: &Inst) -> bool {
    inst.has(Props::NOTE)
}

/// Whether `inst` gives the source location of the code after it.
#[inline]
pub fn is_source_location(inst: &Inst) -> bool {
    inst.op == Op::Location
}

/// Whether `inst` defines the registers that hold something on entry to a function or landing pad.
#[inline]
pub fn is_receive(inst: &Inst) -> bool {
    inst.op == Op::Receive
}

#[inline]
pub fn is_undefined(inst: &Inst) -> bool {
    inst.op == Op::Undef
}

#[inline]
pub fn is_copy(inst: &Inst) -> bool {
    inst.op == Op::Copy
}

#[inline]
pub fn is_conditional_branch(inst: &Inst) -> bool {
    inst.op == Op::Jcc
}

/// Whether `inst` is a jump of any kind to blocks of this function.
#[inline]
pub fn is_branch(inst: &Inst) -> bool {
    matches!(inst.op, Op::Jmp | Op::Jcc | Op::JmpTable)
}

/// Whether `inst` is an ordinary call: not a tail call, a TLS access or assembly.
#[inline]
pub fn is_call(inst: &Inst) -> bool {
    inst.op == Op::Call
}

#[inline]
pub fn is_tail_call(inst: &Inst) -> bool {
    inst.op == Op::TailCall
}

#[inline]
pub fn is_return(inst: &Inst) -> bool {
    inst.op == Op::Ret
}

#[inline]
pub fn is_inline_assembly(inst: &Inst) -> bool {
    inst.op == Op::InlineAsm
}

/// Whether `inst` ends the program.
#[inline]
pub fn is_trap(inst: &Inst) -> bool {
    matches!(inst.op, Op::Ud2 | Op::CheckFailed)
}

/// Whether control can reach the instruction after `inst`.
#[inline]
pub fn falls_through(inst: &Inst) -> bool {
    !inst.has(Props::NO_FALL_THROUGH)
}

/// The table that `inst` jumps through, if any.
#[inline]
pub fn jump_table(inst: &Inst) -> Option<JumpTable> {
    (inst.op == Op::JmpTable).then(|| JumpTable::new(inst.imm as usize))
}

/// The operand list of `inst`, if its opcode has one.
#[inline]
pub fn operand_list(inst: &Inst) -> Option<OperandList> {
    inst.has(Props::OPERAND_LIST).then(|| OperandList::new(inst.imm as usize))
}

/// Whether `inst` has an operand list, an operand in a fixed register, or a clobber.
#[inline]
pub fn is_constrained(inst: &Inst) -> bool {
    if !inst.has(Props::OPERAND_LIST | Props::CONSTRAINED) {
        return false;
    }
    // A shift by a constant shares its opcode with a shift by `cl`, but leaves that slot empty.
    let is_fixed = |slot| inst.fixed(slot).is_some() && inst.reg(slot) != Reg::NONE;
    inst.has(Props::OPERAND_LIST)
        || !inst.clobbers().is_empty()
        || Slot::ALL.into_iter().any(is_fixed)
}

#[inline]
pub fn has_memory_operand(inst: &Inst) -> bool {
    inst.form().has_address()
}

/// The address of the memory operand of `inst`, without a write mask that borrows its index's slot.
pub fn accessed_address(inst: &Inst) -> Address {
    match inst.write_mask_slot() {
        Some(Slot::Index) => Address { index: Reg::NONE, ..inst.address() },
        _ => inst.address(),
    }
}

/// Whether `inst` loads memory into a register unchanged, and does nothing else.
#[inline]
pub fn is_plain_load(inst: &Inst) -> bool {
    inst.form() == Form::Mem && inst.is_plain_move()
}

/// Whether `inst` may be executed anywhere: it reads no register and changes only its result.
pub fn can_rematerialize(inst: &Inst) -> bool {
    inst.uses().next().is_none() && !inst.has(Props::WRITES_FLAGS | Props::EFFECT)
}

/// Whether `inst` sets a register without touching memory, and so costs next to nothing.
#[inline]
pub fn is_cheap_move(inst: &Inst) -> bool {
    matches!(inst.op, Op::Copy | Op::Lea | Op::VectorZero | Op::MaskZero) || is_move_immediate(inst)
}

/// Whether a copy before the two-address `inst` is free, because the peephole pass combines the
/// two into one three-address instruction (`lea`).
#[inline]
pub fn absorbs_copy(inst: &Inst) -> bool {
    inst.op == Op::Add
}

#[inline]
fn is_move_immediate(inst: &Inst) -> bool {
    inst.op == Op::Mov && inst.form() == Form::Imm
}

// For the allocation checker.

/// An instruction that only moves data.
pub enum Move {
    Copy {
        to: Reg,
        from: Reg,
    },
    Exchange(Reg, Reg),
    /// Loads this register from the instruction's address.
    Load(Reg),
    /// Stores this register at the instruction's address.
    Store(Reg),
    /// Stores a constant at the instruction's address: see [`stores_constant`].
    StoreConstant,
}

/// What `inst` does, if it only moves data.
pub fn as_move(inst: &Inst) -> Option<Move> {
    Some(match (inst.op, inst.form()) {
        (Op::Copy, Form::Reg) => Move::Copy { to: inst.reg(Slot::Dst), from: inst.reg(Slot::Rm) },
        (Op::Xchg, Form::Reg) => Move::Exchange(inst.reg(Slot::A), inst.reg(Slot::Rm)),
        (_, Form::Mem) if inst.is_plain_move() => Move::Load(inst.reg(Slot::Dst)),
        (_, Form::MemReg) if inst.is_plain_move() => Move::Store(inst.reg(Slot::A)),
        (Op::Mov, Form::MemImm) => Move::StoreConstant,
        _ => return None,
    })
}

/// Whether the bytes that a [`Move::StoreConstant`] writes are those that `remat` computes.
pub fn stores_constant(store: &Inst, remat: &Inst) -> bool {
    let upper_half_differs = store.imm < 0 && remat.size < store.size;
    is_move_immediate(remat) && remat.imm == store.imm && !upper_half_differs
}
