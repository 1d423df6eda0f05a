//! One allocated instruction as bytes or as text, like LLVM's MC layer.
//!
//! `expand.rs` replaces a pseudo-instruction by hardware instructions. `encode.rs` and `print.rs`
//! then write each of those from its row of the opcode table, with `evex_prefix.rs` for AVX-512.

mod described;
pub(super) mod encode;
mod evex_prefix;
pub(super) mod expand;
pub(super) mod memory;
pub(super) mod print;

pub(super) use self::described::Described;
