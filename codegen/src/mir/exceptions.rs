//! Landing pads, and the exceptions that they stop for.

use cranelift_entity::entity_impl;
use rustc_hash::FxHashMap;

use super::{Label, Symbol};

/// The list of [`Clause`]s of one `landingpad`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handler(u32);
entity_impl!(Handler, "handler");

/// One reason to stop at a landing pad. A type is the symbol of its type info, or `None` for any.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Clause {
    /// An exception of this type.
    Catch(Option<Symbol>),
    /// An exception of none of these types.
    Filter(Vec<Option<Symbol>>),
    /// Any exception. Unwinding resumes afterwards.
    Cleanup,
}

/// The types that a function's landing pads name, numbered from 1.
#[derive(Clone, Default, Debug)]
pub struct CaughtTypes {
    list: Vec<Option<Symbol>>,
    ids: FxHashMap<Option<Symbol>, u32>,
}

impl CaughtTypes {
    /// The number of a type, which is added if it is new.
    pub fn id(&mut self, caught: Option<Symbol>) -> u32 {
        if let Some(&id) = self.ids.get(&caught) {
            return id;
        }
        self.list.push(caught);
        let id = self.list.len() as u32;
        self.ids.insert(caught, id);
        id
    }

    /// The types in the order of their numbers.
    pub fn list(&self) -> &[Option<Symbol>] {
        &self.list
    }
}

/// Where control goes when a callee throws.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Unwind {
    /// The landing pad. The allocator may give calls that shared one a pad each.
    pub pad: Label,
    /// The exceptions for which the unwinder enters it.
    pub handler: Handler,
}
