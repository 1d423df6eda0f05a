#![doc = include_str!("../README.md")]

pub mod constant_globals;
pub mod dead_arguments;
pub mod function_specialization;
pub mod ipsccp;
mod lattice;
mod memory_effects;
mod rewrite;
pub mod sccp;
mod solver;
mod symbol_uses;

use gepard_ir::{Attr, AttrSet, Attribute, Context, GlobalId, TypeAttr, Value};
pub use lattice::{Constants, Lattice, Operation, Ranges, State};
pub use rewrite::{apply, apply_ranges};
pub use solver::{Facts, Solver};

/// A call instruction, with the function that it is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallInModule {
    caller: GlobalId,
    call: Value,
}

/// Whether a parameter with these attributes holds the value that the caller passed. A `byval`
/// pointer, for one, points to a copy.
fn is_passed_as_is(cx: &Context, attrs: AttrSet) -> bool {
    use TypeAttr::{ByVal, InAlloca, Preallocated};
    let is_special = |attr: &_| {
        matches!(
            attr,
            Attribute::Typed(ByVal | InAlloca | Preallocated, _)
                | Attribute::Flag(Attr::SwiftError)
        )
    };
    !cx.attrs(attrs).list().iter().any(is_special)
}
