//! What the tracking of variables needs to know of x86-64. It reaches this through
//! [`target`](super::target).

use cranelift_entity::EntityRef;

use super::{Form, Inst, Op, Props, Segment, Size, Slot};
use crate::mir::{
    Access, Assignment, DebugNote, Label, Reg, RelocTarget, Symbol, Term, TrackedValue,
};

// The kinds of note, in `disp`. The register of `InRegister` is added to the last one, since passes
// would take a register in a slot for an operand.
const ASSIGN: i32 = 0;
const FORGET: i32 = 1;
const IN_SPILL_SLOT: i32 = 2;
const LABEL: i32 = 3;
const IN_REGISTER: i32 = 4;

/// The pseudo-instruction that carries `note`.
#[inline]
pub fn debug_note(note: DebugNote) -> Inst {
    let (kind, id) = match note {
        DebugNote::Assign(assignment) => (ASSIGN, assignment.index()),
        DebugNote::Forget(assignment) => (FORGET, assignment.index()),
        DebugNote::InSpillSlot(value) => (IN_SPILL_SLOT, value.index()),
        DebugNote::Label(label) => (LABEL, label.index()),
        DebugNote::InRegister(value, reg) => {
            (IN_REGISTER + reg.physical_index() as i32, value.index())
        }
    };
    let mut inst = Inst::new(Op::DebugNote, Size::S64).with_imm(id as i32);
    inst.disp = kind;
    inst
}

/// The note that `inst` carries, if it is one.
#[inline]
pub fn as_debug_note(inst: &Inst) -> Option<DebugNote> {
    if inst.op != Op::DebugNote {
        return None;
    }
    let id = inst.imm as usize;
    Some(match inst.disp {
        ASSIGN => DebugNote::Assign(Assignment::new(id)),
        FORGET => DebugNote::Forget(Assignment::new(id)),
        IN_SPILL_SLOT => DebugNote::InSpillSlot(TrackedValue::new(id)),
        LABEL => DebugNote::Label(Label::new(id)),
        kind => {
            let reg = Reg::physical((kind - IN_REGISTER) as usize);
            DebugNote::InRegister(TrackedValue::new(id), reg)
        }
    })
}

/// The `!DILocation` of the code after `inst`, if that is a source location.
#[inline]
pub fn as_source_location(inst: &Inst) -> Option<gepard_ir::Md> {
    (inst.op == Op::Location).then(|| gepard_ir::Md::new(inst.imm as usize))
}

/// Whether an allocated instruction takes no bytes.
#[inline]
pub fn is_empty(inst: &Inst) -> bool {
    match inst.op {
        Op::Undef | Op::Receive => true,
        Op::Copy => inst.reg(Slot::Dst) == inst.reg(Slot::Rm),
        _ => inst.has(Props::NOTE),
    }
}

/// Whether `inst`, which has a memory operand, is sure to leave it unchanged.
#[inline]
pub fn only_reads_memory(inst: &Inst) -> bool {
    inst.form() == Form::Mem || inst.has(Props::A_IN_MEMORY)
}

/// How many bytes of each register survive `inst`, if it cuts short those that it does not name.
#[inline]
pub fn truncates_registers_to(inst: &Inst) -> Option<u32> {
    (inst.op == Op::Vzeroupper).then_some(Size::S128.bytes())
}

/// The result of `inst`, if that is the same wherever it runs and fills an integer register.
pub fn constant_result(inst: &Inst) -> Option<Term> {
    match (inst.op, inst.form(), inst.size) {
        (Op::Zero, ..) => Some(Term::Number(0)),
        (Op::Mov, Form::Imm, Size::S32) => Some(Term::Number((inst.imm as u32).into())),
        (Op::Mov, Form::Imm, Size::S64) => Some(Term::Number(i64::from(inst.imm) as u64)),
        (Op::Movabs, ..) => Some(Term::Number(inst.imm64() as u64)),
        (Op::Lea, _, Size::S64) => constant_address(inst),
        _ => None,
    }
}

/// The address in `inst`, if it involves no register.
pub fn constant_address(inst: &Inst) -> Option<Term> {
    let address = inst.address();
    if address.index != Reg::NONE || address.segment != Segment::None {
        return None;
    }
    match inst.reloc_target()? {
        RelocTarget::Slot(slot) => Some(Term::Slot(slot, address.disp)),
        RelocTarget::Symbol(symbol, Access::Direct) => Some(Term::Symbol(symbol, address.disp)),
        _ => None,
    }
}

/// The function that a call or tail call names.
pub fn callee(call: &Inst) -> Option<Symbol> {
    match (call.form(), call.reloc_target()?) {
        (Form::Imm, RelocTarget::Symbol(symbol, _))
        | (Form::Mem, RelocTarget::Symbol(symbol, Access::Got)) => Some(symbol),
        _ => None,
    }
}

/// What DWARF calls a physical register.
#[inline]
pub fn dwarf_number(reg: Reg) -> u16 {
    reg.dwarf_number()
}
