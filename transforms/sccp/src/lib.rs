#![doc = include_str!("../README.md")]

mod census;
pub mod constant_globals;
pub mod dead_arguments;
mod effects;
pub mod function_specialization;
pub mod ipsccp;
mod lattice;
mod rewrite;
pub mod sccp;
mod solver;

use gepard_ir::{Attr, AttrSet, Attribute, Context, TypeAttr};
pub use lattice::{Constants, Lattice, Operation, Ranges, State};
pub use rewrite::{apply, apply_ranges};
pub use solver::{Facts, Solver};

/// Whether a parameter with these attributes holds what the caller passed, rather than a copy or a
/// special slot.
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
