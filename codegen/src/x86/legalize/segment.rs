//! `memcpy` and `memset` behind `fs` or `gs`, which the C library cannot reach, become loops.
//!
//! Gives up on: `memmove`, whose direction would depend on where the segment starts.

use gepard_ir::{Access, Align, BinOp, Flags, IntPredicate, Intrinsic, Op, Type, Value};

use super::{Legalizer, Outcome, Removed};
use crate::Cause;

/// The most bytes that one iteration copies.
const MAX_STEP: u64 = 8;

impl Legalizer<'_> {
    pub(super) fn segment_block_operation(
        &mut self,
        inst: Value,
        which: Intrinsic,
    ) -> Result<Outcome, Cause> {
        if which == Intrinsic::MemMove {
            return Err(Cause::unsupported("`memmove` in a segment's address space"));
        }
        let [_, to, source, length, volatile] = self.b.func.unpack(inst);
        let access = Access {
            volatile: self.b.func.as_int(volatile) != Some(0),
            ..Access::plain(Align::ONE)
        };
        let is_copy = self.ty(source).is_pointer();
        let step = match self.b.func.as_int(length) {
            Some(bytes) if is_copy => 1 << (bytes | MAX_STEP).trailing_zeros(),
            _ => 1,
        };
        let (zero, length) = (self.int(Type::I64, 0), self.resize(length, Type::I64, false));
        let is_empty = self.b.icmp(IntPredicate::Eq, length, zero);

        let blocks @ [before, body, after] = self.open_loop(inst);
        let offset = self.b.phi(Type::I64, &[(zero, before)]);
        let mut value = source;
        if is_copy {
            let address = self.b.gep(Type::I8, Flags::NONE, source, &[offset]);
            value = self.load_at(Type::int(8 * step), address, 0, access);
        }
        let address = self.b.gep(Type::I8, Flags::NONE, to, &[offset]);
        self.store_at(value, address, 0, access);
        let next = self.op_imm(BinOp::Add, offset, step.into());
        self.b.func.add_incoming(offset, next, body);
        let done = self.b.icmp(IntPredicate::Eq, next, length);
        self.close_loop(inst, done, blocks);
        self.b.func.set_terminator(before, Op::Branch, &[is_empty], &[after, body]);
        Ok(Removed)
    }
}
