//! A small assembler for inline assembly, so that writing an object rarely needs GNU as.
//!
//! It reads AT&T and Intel syntax, and knows the instructions of the opcode table, the prefixes
//! `lock` and `rep`, local labels, and directives for numbers and alignment.
//!
//! It never reports an error. `None`, in all of these files, means "not understood": the function
//! is then printed instead, and GNU as assembles the module or explains what is wrong with it.
//!
//! | File | Reads |
//! |---|---|
//! | `snippet.rs` | one piece of inline assembly: statements, labels, prefixes and directives |
//! | `instruction.rs` | one instruction, by searching the table |
//! | `aliases.rs` | other names for the table's instructions |
//! | `operands.rs` | registers, immediates and addresses |
//! | `decorations.rs` | what AVX-512 writes between braces |
//! | `numbers.rs` | constant expressions |

mod aliases;
mod decorations;
mod instruction;
mod numbers;
mod operands;
mod snippet;

#[cfg(test)]
pub(super) use self::instruction::{Assembled, Lock, assemble};
pub(super) use self::operands::Dialect;
pub(super) use self::snippet::{Fragment, Snippet};
