//! Type-based alias analysis over `!tbaa` access tags.
//!
//! A tag names an outer type, an offset into it, and the scalar type accessed there. Two accesses can overlap only if
//! the path from one's outer type down to its scalar, and on to the root, passes the other's outer type at its offset.

use std::iter::successors;

use gepard_ir::{Attachments, Context, KnownMd, Md};
use rustc_hash::FxHashMap;

/// The longest path through the type graph; longer ones, and cycles, prove nothing.
const MAX_PATH: usize = 64;

/// Remembers the verdict on each pair of attachment sets.
#[derive(Default)]
pub(super) struct TypeTags(FxHashMap<(Attachments, Attachments), bool>);

impl TypeTags {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn are_disjoint(&mut self, cx: &Context, a: Attachments, b: Attachments) -> bool {
        let decide = || Tag::of(cx, a).zip(Tag::of(cx, b)).is_some_and(|(a, b)| a.is_disjoint_from(cx, b));
        a != b && a != Attachments::NONE && b != Attachments::NONE && *self.0.entry((a, b)).or_insert_with(decide)
    }
}

#[derive(Clone, Copy)]
struct Tag {
    outer: Md,
    scalar: Md,
    offset: u64,
}

impl Tag {
    fn of(cx: &Context, attachments: Attachments) -> Option<Self> {
        let tag = cx.attached(attachments, KnownMd::Tbaa)?;
        let &[Some(outer), Some(scalar), ..] = cx.tuple(tag) else { return None };
        // The format whose type nodes start with their parent, rather than with a name, has other rules.
        cx.tuple_string(outer, 0)?;
        Some(Self { outer, scalar, offset: cx.tuple_constant(tag, 2)?.as_int()? })
    }

    /// Each type from the outer one to the root, with the offset of the access in it.
    fn path(self, cx: &Context) -> impl Iterator<Item = (Md, u64)> {
        successors(Some((self.outer, self.offset)), |&(ty, offset)| member_at(cx, ty, offset)).take(MAX_PATH)
    }

    fn root(self, cx: &Context) -> Option<Md> {
        self.path(cx).last().map(|(ty, _)| ty).filter(|&ty| cx.tuple(ty).len() < 2)
    }

    fn is_disjoint_from(self, cx: &Context, other: Self) -> bool {
        let is_one_system = self.root(cx).is_some_and(|root| other.root(cx) == Some(root));
        is_one_system && !self.may_contain(cx, other) && !other.may_contain(cx, self)
    }

    fn may_contain(self, cx: &Context, inner: Self) -> bool {
        let is_whole = |ty| ty == self.scalar || inner.outer == inner.scalar;
        self.path(cx).any(|(ty, offset)| ty == inner.outer && (offset == inner.offset || is_whole(ty)))
    }
}

/// The member of a struct type that holds `offset`, or the parent of a scalar type, and the offset within that.
fn member_at(cx: &Context, ty: Md, offset: u64) -> Option<(Md, u64)> {
    let node = cx.tuple(ty);
    let member = |index: usize| {
        let start = cx.tuple_constant(ty, index + 1).map_or(Some(0), |start| start.as_int())?;
        Some((node[index]?, offset.checked_sub(start)?))
    };
    (1..node.len()).step_by(2).rev().find_map(member)
}
