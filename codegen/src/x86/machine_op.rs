//! SSE, AVX and AVX-512 instructions as IR operations.
//!
//! Legalization chooses the instructions for vector code, so that vectors are lowered in one place.
//! It writes each as an [`Op::Machine`] whose number is a packed [`MachineOp`] and whose operands
//! are the instruction's sources. Selection only unpacks it, and folds a load into it if it can.
//!
//! The type of such an operation, and of its operands, says only which register they need.
//!
//! An operation with a write mask has one or two more operands after its sources: the mask, and the
//! pass-through if the mask merges and the opcode [needs one](crate::x86::Row::merges_into_pass_through).
//! One that takes a pointer is an [`Op::MachineAccess`].

use gepard_ir::{Function, Op, Value};
use smallvec::SmallVec;

use crate::x86::{Evex, Form, Masking, Op as X86, Rounding, Size, Slot};

/// Which operand slots of an [`Inst`](crate::x86::Inst) the IR operands fill, in order.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum SourceSlots {
    Rm,
    A,
    /// `a`, in the form that has an immediate in place of `rm`.
    AImm,
    ARm,
    ARmB,
    /// A pointer.
    Load,
    /// `a` and a pointer. There is no result.
    Store,
    /// A pointer, and the vector whose signs choose the lanes.
    MaskedLoad,
    /// `a`, a pointer, and the vector whose signs choose the lanes. There is no result.
    MaskedStore,
    /// `a` and `rm` of an instruction that only sets the flags. The result is an `i32`: 1 if the
    /// [`Cond`](crate::x86::Cond) whose number is the immediate holds, and otherwise 0.
    Test,
    /// The pass-through, a pointer and the vector of indices, whose scale is the immediate. The
    /// gathers of AVX2 have their vector of signs as a fourth operand.
    Gather,
    /// `a`, a pointer and the vector of indices, whose scale is the immediate. There is no result.
    Scatter,
}

impl SourceSlots {
    const ALL: [Self; 12] = [
        Self::Rm,
        Self::A,
        Self::AImm,
        Self::ARm,
        Self::ARmB,
        Self::Load,
        Self::Store,
        Self::MaskedLoad,
        Self::MaskedStore,
        Self::Test,
        Self::Gather,
        Self::Scatter,
    ];

    /// The slot of each operand.
    pub fn slots(self) -> &'static [Slot] {
        match self {
            Self::Rm | Self::Load => &[Slot::Rm],
            Self::A | Self::AImm => &[Slot::A],
            Self::MaskedLoad => &[Slot::Rm, Slot::B],
            Self::ARm | Self::Store | Self::Test => &[Slot::A, Slot::Rm],
            Self::Gather | Self::Scatter => &[Slot::A, Slot::Rm, Slot::Index],
            Self::ARmB | Self::MaskedStore => &[Slot::A, Slot::Rm, Slot::B],
        }
    }

    /// The form of the instruction, as long as no load is folded into it.
    pub fn form(self) -> Form {
        match self {
            Self::Rm | Self::A | Self::ARm | Self::ARmB | Self::Test => Form::Reg,
            Self::AImm => Form::Imm,
            Self::Load | Self::MaskedLoad | Self::Gather => Form::Mem,
            Self::Store | Self::MaskedStore | Self::Scatter => Form::MemReg,
        }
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

/// How many of the low 16 bits of a packed operation are the opcode. The others hold its [`Evex`].
const OPCODE_BITS: u32 = 11;
const _: () = assert!(X86::ALL.len() <= 1 << OPCODE_BITS);

impl MachineOp {
    /// The IR operation. In hexadecimal, its number has two digits for the immediate, one for the
    /// source slots, one for the size and four for the opcode.
    pub fn pack(self) -> Op {
        self.pack_with(Evex::NONE)
    }

    /// The IR operation, with a write mask or embedded rounding.
    pub fn pack_with(self, evex: Evex) -> Op {
        let evex = (evex.rounding as u32) << 2 | evex.masking as u32;
        let number = u32::from(self.imm) << 24
            | (self.sources as u32) << 20
            | (self.size as u32) << 16
            | evex << OPCODE_BITS
            | self.op as u32;
        if self.sources.form().has_address() {
            Op::MachineAccess(number)
        } else {
            Op::Machine(number)
        }
    }

    /// The instruction that `value` is, if it is a machine operation that does just what its opcode
    /// says: one without a write mask, embedded rounding or a pointer.
    pub fn of(func: &Function, value: Value) -> Option<Self> {
        let op @ Op::Machine(_) = func.op(value) else { return None };
        let (machine, evex) = Self::unpack(op)?;
        (evex == Evex::NONE).then_some(machine)
    }

    /// The inverse of [`Self::pack_with`].
    pub fn unpack(op: Op) -> Option<(Self, Evex)> {
        let (Op::Machine(number) | Op::MachineAccess(number)) = op else { return None };
        let machine = Self {
            op: X86::ALL[number as usize % (1 << OPCODE_BITS)],
            size: Size::ALL[(number >> 16 & 0xf) as usize],
            sources: SourceSlots::ALL[(number >> 20 & 0xf) as usize],
            imm: (number >> 24) as u8,
        };
        let evex = (number as usize & 0xffff) >> OPCODE_BITS;
        Some((
            machine,
            Evex { masking: Masking::ALL[evex & 3], rounding: Rounding::ALL[evex >> 2] },
        ))
    }

    /// What each IR operand is for, in order.
    pub fn operand_roles(self, masking: Masking) -> SmallVec<[OperandRole; 5]> {
        let row = self.op.row();
        let mut roles: SmallVec<_> =
            self.sources.slots().iter().map(|&slot| OperandRole::Source(slot)).collect();
        if masking != Masking::None {
            roles.push(OperandRole::WriteMask);
        } else if self.sources == SourceSlots::Gather {
            roles.push(OperandRole::Source(Slot::B));
        }
        if masking == Masking::Merge && row.merges_into_pass_through(self.sources.form()) {
            roles.push(OperandRole::PassThrough);
        }
        roles
    }
}

/// What an operand of a machine operation is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum OperandRole {
    /// In an operation that accesses memory, the source for [`Slot::Rm`] is the pointer.
    Source(Slot),
    WriteMask,
    PassThrough,
}
