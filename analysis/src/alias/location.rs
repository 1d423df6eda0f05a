//! The memory that an instruction accesses (LLVM's `MemoryLocation`).

use gepard_ir::{Attachments, Context, Function, Intrinsic, Op, Type, Value};

/// Some bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The address of the first byte.
    pub pointer: Value,
    /// How many bytes; `None` for any part of the object, before the pointer or after it.
    pub size: Option<u64>,
    /// The metadata of the access, for `!tbaa` and `!invariant.load`.
    pub tags: Attachments,
}

impl Location {
    /// Any part of the object that `pointer` points into.
    pub const fn around(pointer: Value) -> Self {
        Self { pointer, size: None, tags: Attachments::NONE }
    }

    /// `size` bytes from `pointer` on.
    pub const fn bytes(pointer: Value, size: u64) -> Self {
        Self { pointer, size: Some(size), tags: Attachments::NONE }
    }

    /// The location without its size, which covers all that its instruction may touch in any
    /// iteration. Alias analysis otherwise compares two addresses as they are in the same iteration.
    pub const fn in_any_iteration(self) -> Self {
        Self { size: None, ..self }
    }

    /// What a load, store or atomic update accesses.
    #[inline]
    pub fn of(func: &Function, cx: &Context, inst: Value) -> Option<Self> {
        let (ty, address_index) = match func.op(inst) {
            Op::Load(_) => (func.ty(inst), 0),
            Op::Store(_) => (func.ty(func.operand(inst, 0)), 1),
            Op::AtomicRmw(..) | Op::CmpXchg { .. } => (func.ty(func.operand(inst, 1)), 0),
            _ => return None,
        };
        Some(Self {
            pointer: func.operand(inst, address_index),
            size: cx.has_fixed_size(ty).then(|| cx.store_size(ty)),
            tags: func.attachments(inst),
        })
    }

    /// What a `memcpy`, `memmove` or `memset` writes.
    #[inline]
    pub fn destination(func: &Function, inst: Value) -> Option<Self> {
        use Intrinsic::*;
        let Op::Intrinsic(MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline, ..) =
            func.op(inst)
        else {
            return None;
        };
        let destination = func.operand(inst, 1);
        let length = func.operand(inst, 3);
        Some(Self { size: func.as_int(length), ..Self::around(destination) })
    }

    /// What a `memcpy` or `memmove` reads.
    #[inline]
    pub fn source(func: &Function, inst: Value) -> Option<Self> {
        use Intrinsic::*;
        let Op::Intrinsic(MemCpy | MemCpyInline | MemMove, ..) = func.op(inst) else { return None };
        let source = func.operand(inst, 2);
        let length = func.operand(inst, 3);
        Some(Self { size: func.as_int(length), ..Self::around(source) })
    }
}

/// Splits `getelementptr i8, ptr %base, OFFSET`, the simplifier's form of a constant offset, into
/// the base and the offset. Any other pointer is its own base.
#[inline]
pub fn split_offset(func: &Function, pointer: Value) -> (Value, i64) {
    if func.op(pointer) == Op::Gep(Type::I8)
        && func.operand_count(pointer) == 2
        && let Some(offset) = func.as_signed(func.operand(pointer, 1))
    {
        return (func.operand(pointer, 0), offset);
    }
    (pointer, 0)
}
