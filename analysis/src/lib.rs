#![doc = include_str!("../README.md")]

mod address;
mod alias;
mod analyses;
mod call_graph;
pub mod conditions;
mod constant_string;
mod definedness;
pub mod dependence;
mod freshness;
mod frontiers;
mod graphs;
mod known_bits;
mod library;
mod liveness;
mod loop_hints;
mod loops;
mod memory_ssa;
mod object_size;
mod post_dominators;
mod range;
mod references;
pub mod scev;
mod scoped_map;
mod tail_position;
mod uses;
mod value_facts;

pub use address::{Address, Base, Index, underlying_base};
pub use alias::{Alias, Aliases, Location, UnderlyingObject, is_dereferenceable};
pub use analyses::{Analyses, Flow};
pub use call_graph::CallGraph;
pub use constant_string::constant_string;
pub use definedness::{is_defined_at, is_never_poison, may_reread_undef, poisoning_operands};
pub use frontiers::Frontiers;
pub use gepard_ir::{Cfg, DomTree};
pub use graphs::{CfgEdge, CfgGraph, GraphFlow};
pub use known_bits::KnownBits;
pub use library::{AllocatedSize, LibraryEffects, LibraryFunction};
pub use liveness::Liveness;
pub use loop_hints::LoopHints;
pub use loops::{Loop, Loops};
pub use memory_ssa::{ClobberQuery, LifetimeMarkers, MemoryAccess, MemoryAccessKind, MemorySsa};
pub use object_size::{Allocation, Bound, Derivation, ObjectSize};
pub use post_dominators::PostDomTree;
pub use range::{Range, Sign};
pub use references::References;
pub use scoped_map::ScopedMap;
pub use tail_position::TailPosition;
pub use uses::Uses;
pub use value_facts::{
    is_non_negative, is_non_null, known_bits, range_given, range_of, stated_range,
};

#[doc(hidden)]
pub use gepard_ir::wrap_offset;
// Only Gepard's own passes need these.
#[doc(hidden)]
pub use self::{
    address::visit_gep,
    alias::split_offset,
    range::{checked_operation, mask, sign_extend},
    value_facts::is_stated_non_null,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/scev.md")]
struct ManualPage;
