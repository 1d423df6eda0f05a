//! SSE and AVX instructions as IR operations.
//!
//! Legalization chooses the instructions for vector code, so that vectors are lowered in one place.
//! It writes each as an [`Op::Machine`] whose number is a packed [`MachineOp`] and whose operands
//! are the instruction's sources. Selection only unpacks it, and folds a load into it if it can.
//!
//! The type of such an operation, and of its operands, says only which register they need.

use gepard_ir::{Function, Op, Value};

use crate::x86::{Form, Op as X86, Size, Slot};

/// Which operand slots of an [`Inst`](crate::x86::Inst) the IR operands fill, in order.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum SourceSlots {
    Rm,
    A,
    /// `a`, in the form that has an immediate in place of `rm`.
    AImm,
    ARm,
    ARmB,
}

impl SourceSlots {
    const ALL: [Self; 5] = [Self::Rm, Self::A, Self::AImm, Self::ARm, Self::ARmB];

    /// The slot of each operand.
    pub fn slots(self) -> &'static [Slot] {
        match self {
            Self::Rm => &[Slot::Rm],
            Self::A | Self::AImm => &[Slot::A],
            Self::ARm => &[Slot::A, Slot::Rm],
            Self::ARmB => &[Slot::A, Slot::Rm, Slot::B],
        }
    }

    /// The form of the instruction, as long as no load is folded into it.
    pub fn form(self) -> Form {
        if self == Self::AImm { Form::Imm } else { Form::Reg }
    }
}

/// A machine instruction without its registers.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) struct MachineOp {
    pub op: X86,
    pub size: Size,
    pub sources: SourceSlots,
    pub imm: u8,
}

impl MachineOp {
    /// The IR operation. In hexadecimal, its number has two digits for the immediate, one for the
    /// source slots, one for the size and four for the opcode.
    pub fn pack(self) -> Op {
        Op::Machine(
            u32::from(self.imm) << 24
                | (self.sources as u32) << 20
                | (self.size as u32) << 16
                | self.op as u32,
        )
    }

    /// The instruction that `value` is, if it is a machine operation.
    pub fn of(func: &Function, value: Value) -> Option<Self> {
        let Op::Machine(number) = func.op(value) else { return None };
        Some(Self {
            op: X86::ALL[(number & 0xffff) as usize],
            size: Size::ALL[(number >> 16 & 0xf) as usize],
            sources: SourceSlots::ALL[(number >> 20 & 0xf) as usize],
            imm: (number >> 24) as u8,
        })
    }
}
