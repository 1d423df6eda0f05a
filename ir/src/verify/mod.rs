//! The rules of the IR.

pub(crate) mod typing;
