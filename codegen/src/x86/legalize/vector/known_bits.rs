//! What the instruction that made a register shows about the range of its lanes.

use gepard_ir::Value;

use super::byte_picks::Pick;
use crate::x86::Op as X86;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::machine_op::{MachineOp, SourceSlots};

/// How many instructions a question looks through.
const MAX_DEPTH: u32 = 3;

impl Legalizer<'_> {
    /// How many low bits may be set in the lanes of `register`, if those have `lane_bits`.
    pub(super) fn significant_bits(&self, register: Value, lane_bits: u32) -> u32 {
        self.significant_bits_within(register, lane_bits, MAX_DEPTH)
    }

    fn significant_bits_within(&self, register: Value, lane_bits: u32, depth: u32) -> u32 {
        use X86::*;
        let width = lane_bits as usize / 8;
        if let Some(bytes) = self.constant_bytes(register) {
            let bits = |(at, &byte): (usize, &u8)| {
                if byte == 0 { 0 } else { 8 * (at % width) as u32 + byte.ilog2() + 1 }
            };
            return bytes.iter().enumerate().map(bits).max().unwrap_or(0);
        }
        if let Some(picks) = self.vectors.shuffles.get(&register)
            && picks.len() == self.register_size(register).bytes() as usize
        {
            let unknown = picks.iter().enumerate().filter(|&(_, &pick)| pick != Pick::Zero);
            return unknown.map(|(at, _)| 8 * (at % width + 1) as u32).max().unwrap_or(0);
        }
        let Some(machine) = MachineOp::of(self.func(), register).filter(|_| depth > 0) else {
            return lane_bits;
        };
        let of_operand = |index| {
            self.significant_bits_within(self.func().operand(register, index), lane_bits, depth - 1)
        };
        match (machine.op, lane_bits) {
            (Pand | Andps, _) | (Pminuw, 16) | (Pminud, 32) => of_operand(0).min(of_operand(1)),
            (Por | Pxor, _) => of_operand(0).max(of_operand(1)),
            (Paddw, 16) | (Paddd, 32) | (Paddq, 64) => {
                lane_bits.min(of_operand(0).max(of_operand(1)) + 1)
            }
            (Psrlw, 16) | (Psrld, 32) | (Psrlq, 64) if machine.sources == SourceSlots::AImm => {
                of_operand(0).saturating_sub(machine.imm.into())
            }
            (Pmovzxbw, 16) | (Pmovzxbd, 32) | (Pmovzxbq, 64) => 8,
            (Pmovzxwd, 32) | (Pmovzxwq, 64) | (Psadbw, 32 | 64) => 16,
            (Pmovzxdq, 64) => 32,
            (Punpcklbw | Punpckhbw, 16)
            | (Punpcklwd | Punpckhwd, 32)
            | (Punpckldq | Punpckhdq, 64)
                if of_operand(1) == 0 =>
            {
                self.significant_bits_within(
                    self.func().operand(register, 0),
                    lane_bits / 2,
                    depth - 1,
                )
            }
            _ => lane_bits,
        }
    }
}
