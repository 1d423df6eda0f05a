//! `memcpy` and `memset` on memory relative to `fs` or `gs`. The C library cannot reach such
//! memory, so they become loops.
//!
//! Gives up on: `memmove`, whose direction would depend on where the segment starts.

use gepard_ir::{Access, Align, BinOp, IntPredicate, Intrinsic, Op, Type, Value};

use super::legalizer::Outcome::Removed;
use super::legalizer::{Legalizer, Outcome};
use crate::Cause;

/// The most bytes that one iteration copies: a general register.
const MAX_STEP: u64 = 8;

impl Legalizer<'_> {
    pub(super) fn segment_memory_intrinsic(
        &mut self,
        inst: Value,
        which: Intrinsic,
    ) -> Result<Outcome, Cause> {
        if which == Intrinsic::MemMove {
            return Err(Cause::unsupported("`memmove` in a segment's address space"));
        }
        // The source is a pointer for `memcpy`, and a byte for `memset`.
        let [_, destination, source, length, is_volatile] = self.func().unpack(inst);
        let is_copy = self.ty(source).is_pointer();
        let volatile = self.func().as_int(is_volatile) != Some(0);
        let access = Access { volatile, ..Access::plain(Align::ONE) };
        // A copy of known length goes in the largest steps that divide it.
        let step = match self.func().as_int(length) {
            Some(bytes) if is_copy => 1 << (bytes | MAX_STEP).trailing_zeros(),
            _ => 1,
        };
        let zero = self.int(Type::I64, 0);
        let length = self.zext_or_trunc(length, Type::I64);
        let is_empty = self.b.icmp(IntPredicate::Eq, length, zero);

        let copy = self.open_loop(inst);
        let offset = self.loop_variable(copy, zero);
        let value = if is_copy {
            let address = self.pointer_add(source, offset);
            self.load_at(Type::int(8 * step), address, 0, access)
        } else {
            source
        };
        let address = self.pointer_add(destination, offset);
        self.store_at(value, address, 0, access);
        let next = self.binary_imm(BinOp::Add, offset, step.into());
        self.set_next(copy, offset, next);
        let done = self.b.icmp(IntPredicate::Eq, next, length);
        self.close_loop(copy, done);

        // The loop runs at least once, so a length of zero must skip it.
        let targets = [copy.exit, copy.body];
        self.b.func.set_terminator(copy.preheader, Op::Branch, &[is_empty], &targets);
        Ok(Removed)
    }
}
