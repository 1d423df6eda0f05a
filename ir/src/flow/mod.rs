//! Control flow graphs and dominators. They live in this crate because the verifier needs them.

mod cfg;
mod dominators;

pub use self::cfg::Cfg;
pub use self::dominators::DomTree;
