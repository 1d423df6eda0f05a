//! The shuffles of a loaded register that another load does by itself.
//!
//! The new load stands beside the old one, which is then usually dead. Selection folds loads into
//! the other instructions that take one.

use gepard_ir::{Flags, Op, Position, Type, Value};

use super::picks::CHUNK;
use crate::x86::legalize::legalizer::Legalizer;
use crate::x86::legalize::vector::byte_picks::Pick;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::register_type;
use crate::x86::{Op as X86, Size};

/// Some bytes of a load, as the whole of a shuffle.
struct LoadedPiece {
    load: Value,
    offset: usize,
    width: usize,
}

impl Legalizer<'_> {
    /// A register of `size` that begins with these bytes, if one load gives that.
    pub(super) fn shuffle_by_loading(
        &mut self,
        picks: &[Pick<Value>],
        size: Size,
    ) -> Option<Value> {
        use X86::*;
        let Pick::From(source, first) = *picks.first()? else { return None };
        let load = self.load_behind(source)?;
        let offset = usize::from(first);
        let available = self.cx().store_size(self.ty(load)) as usize;
        for width in [4, 8, CHUNK, 2 * CHUNK] {
            if offset + width > available || width > picks.len() {
                break;
            }
            let piece = LoadedPiece { load, offset, width };
            let follows = |beyond: &dyn Fn(usize) -> Pick<Value>| {
                let wanted =
                    |to| if to < width { Pick::of(source, offset + to) } else { beyond(to) };
                picks.iter().enumerate().all(|(to, &pick)| pick == Pick::Any || pick == wanted(to))
            };
            if follows(&|_| Pick::Zero) {
                // The start of a register needs no instruction, unless zeros must follow.
                if offset == 0 && !picks.contains(&Pick::Zero) {
                    return None;
                }
                let op = match width {
                    4 => MovdToVector,
                    8 => Movq,
                    _ => MovupsZeroing,
                };
                let moved = Size::holding(width.max(CHUNK) as u32);
                return self.supports(op).then(|| self.load_piece(&piece, op, moved, size));
            }
            if follows(&|to| Pick::of(source, offset + to % width)) {
                let op = self.broadcast_from_memory(&piece, size)?;
                return Some(self.load_piece(&piece, op, size, size));
            }
        }
        None
    }

    /// The plain load in this block that `register` begins with.
    fn load_behind(&self, register: Value) -> Option<Value> {
        let func = self.func();
        let mut value = self.unwrapped(register);
        while let Some(MachineOp {
            op: X86::Copy | X86::MovdToVector | X86::MovqToVector, ..
        }) = MachineOp::of(func, value)
        {
            let source = self.unwrapped(func.operand(value, 0));
            // A smaller register in between would have lost some of the load.
            if self.cx().store_size(self.ty(source)) > self.register_size(value).bytes().into() {
                return None;
            }
            value = source;
        }
        let is_plain = matches!(func.op(value), Op::Load(access) if access.is_plain());
        let ty = self.ty(value);
        let fits = is_plain
            && func.block_of(value) == Some(self.b.block())
            && self.ty(func.operand(value, 0)) == Type::PTR
            && (!ty.is_vector() || self.packed_layout(ty).is_some());
        fits.then_some(value)
    }

    /// The instruction that fills a register of `size` with `piece`. `None` if there is none, or if
    /// it can also take a register: selection then folds the load, into an AVX-512 user if it can.
    fn broadcast_from_memory(&self, piece: &LoadedPiece, size: Size) -> Option<X86> {
        use X86::*;
        let (op, needed) = match piece.width {
            4 | 8 if piece.offset == 0 && self.supports(Vpbroadcastd) => return None,
            // From memory, these need only what `vbroadcastf128` needs.
            4 => (Vbroadcastss, Vbroadcastf128),
            8 if size == Size::S128 => (Movddup, Movddup),
            8 => (Vbroadcastsd, Vbroadcastf128),
            CHUNK => (Vbroadcastf128, Vbroadcastf128),
            _ => (Vbroadcastf64x4, Vbroadcastf64x4),
        };
        self.supports_at(needed, size).then_some(op)
    }

    /// `op` at `size` on a piece of a load, with its result in a register of `result`.
    fn load_piece(&mut self, piece: &LoadedPiece, op: X86, size: Size, result: Size) -> Value {
        let position = std::mem::replace(&mut self.b.position, Position::Before(piece.load));
        let base = self.func().operand(piece.load, 0);
        let pointer = self.b.offset(Flags::NONE, base, piece.offset as i64);
        let machine = MachineOp { op, size, sources: SourceSlots::Load, imm: 0 };
        let loaded = self.b.inst(machine.pack(), register_type(result), Flags::NONE, &[pointer]);
        self.b.position = position;
        loaded
    }
}
