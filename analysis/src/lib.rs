//! Dominators, loops, scalar evolution, ranges and aliasing for LLVM IR.

mod analyses;
mod call_graph;
mod frontiers;
mod graphs;
mod liveness;
mod loops;
mod post_dominators;
mod references;
mod uses;

pub use analyses::{Analyses, Flow};
pub use call_graph::CallGraph;
pub use frontiers::Frontiers;
pub use gepard_ir::{Cfg, DomTree};
pub use graphs::{CfgGraph, cfg_from_graph};
pub use liveness::Liveness;
pub use loops::{Loop, Loops};
pub use post_dominators::PostDomTree;
pub use references::References;
pub use uses::Uses;
