//! The facts about the stack on which legalization and selection must agree.

use gepard_ir::{Align, Attributes, Context, Type};

/// The size of a general register, a return address or a stack argument's slot, in bytes.
pub(crate) const WORD_BYTES: u32 = 8;

/// The bytes of general registers in the psABI's register save area. The vector registers follow.
pub(crate) const SAVED_GENERAL_BYTES: u32 = 48;
/// The size of that area in bytes.
pub(crate) const SAVE_AREA_BYTES: u32 = 176;

/// A dynamic `alloca` moves the stack pointer by a multiple of this many bytes, which keeps it
/// aligned for any vector argument. Legalization rounds further if a `byval` argument needs more.
pub(crate) const ALLOCA_STEP: u32 = 64;

/// The alignment in bytes that the psABI guarantees for the stack pointer.
pub(crate) const STACK_ALIGN: u32 = 16;
/// Alignments are capped at this many bytes, so that they fit a signed 32-bit immediate.
const MAX_ALIGN: u64 = 1 << 30;

/// The bytes that a dynamic `alloca` adds to its size, to find room for an object of this
/// alignment.
pub(crate) fn alloca_padding(align: Align) -> i32 {
    align.bytes().saturating_sub(STACK_ALIGN.into()).min(MAX_ALIGN) as i32
}

/// The alignment of the copy of a `byval` argument that has these attributes on the call and on the
/// callee.
pub(crate) fn byval_align(cx: &Context, ty: Type, attrs: [&Attributes; 2]) -> u32 {
    let on_stack = attrs.iter().find_map(|attrs| attrs.stack_align());
    let stated = on_stack.or_else(|| attrs.iter().find_map(|attrs| attrs.align()));
    stated.unwrap_or(cx.align_of(ty)).bytes().min(MAX_ALIGN) as u32
}
