//! Version stamps, by which a cache can tell whether its function or context has changed.

use std::sync::atomic::{AtomicU64, Ordering};

/// One state of a [`Function`](crate::Function) or [`Context`](crate::Context).
///
/// Equal revisions come from the same object, with no edit in between. Revisions depend on the
/// timing of threads, so they have no order and must never influence output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    identity: u64,
    edits: u64,
}

impl Revision {
    /// Whether both are states of one object. A clone or a renumbered function is another object.
    #[inline]
    pub fn is_of_same_object(self, other: Self) -> bool {
        self.identity == other.identity
    }
}

/// A number that no other object in the process has, not even a clone of its owner.
pub(crate) struct Identity(u64);

impl Identity {
    #[inline]
    pub fn number(&self) -> u64 {
        self.0
    }

    /// The revision of the owner after this many edits.
    #[inline]
    pub fn after(&self, edits: u64) -> Revision {
        Revision { identity: self.0, edits }
    }
}

impl Default for Identity {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Clone for Identity {
    fn clone(&self) -> Self {
        Self::default()
    }
}
