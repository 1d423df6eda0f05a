//! Bounds on input, which keep recursion shallow and allocations proportionate. Those on widths are
//! on [`Type`](crate::Type).

/// How deeply types, constants and metadata nodes may be written inside one another.
pub const NESTING: u32 = 100;
/// How deeply types may contain one another, through named structs too.
pub const TYPE_DEPTH: u32 = 500;
/// The most digits in an integer literal.
pub const DIGITS: usize = 100_000;
/// The size in bytes that every variable and stack slot stays below.
pub const OBJECT_SIZE: u64 = 1 << 61;
/// The size in bytes of the largest input.
pub const INPUT_SIZE: usize = u32::MAX as usize;
