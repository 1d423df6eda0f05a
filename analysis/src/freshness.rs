//! Tells a cache of facts about instructions whether its contents still hold.

use gepard_ir::{Context, Function, Revision};

/// What has happened since a cache was last used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    /// Nothing that matters.
    None,
    /// The function or its context was edited.
    Edited,
    /// It is asked about another function, or one that was renumbered.
    OtherFunction,
}

/// The state of the IR that a cache describes.
#[derive(Clone, Copy, Default)]
pub(crate) enum Freshness {
    /// The cache is empty.
    #[default]
    Unused,
    /// It holds for exactly these revisions.
    Checked { func: Revision, cx: Revision },
    /// It holds for every revision of this function, because its user has promised so.
    Trusted { func: Revision },
}

impl Freshness {
    /// Reports what has changed. The cache must then drop whatever that outdates, for from here on
    /// it counts as describing `func` as it is.
    #[inline]
    pub fn update(&mut self, func: &Function, cx: &Context) -> Change {
        let now = func.revision();
        let change = match *self {
            Self::Trusted { func: seen } if seen.is_of_same_object(now) => return Change::None,
            Self::Checked { func: seen, cx: seen_cx } if seen.is_of_same_object(now) => {
                if seen == now && seen_cx == cx.revision() {
                    return Change::None;
                }
                Change::Edited
            }
            Self::Unused => Change::None,
            _ => Change::OtherFunction,
        };
        *self = Self::Checked { func: now, cx: cx.revision() };
        change
    }
}
