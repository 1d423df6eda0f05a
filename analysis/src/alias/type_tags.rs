//! Type-based alias analysis over `!tbaa` access tags.
//!
//! A tag names an outer type, an offset into it, and the scalar type accessed there. Two accesses
//! can overlap only if the path from one's outer type down to its scalar, and on to the root,
//! passes the other's outer type at its offset.

use std::iter::successors;

use gepard_ir::{Attachments, Context, KnownMd, Md, Metadata};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The longest path through the type graph; longer ones, and cycles, prove nothing.
const MAX_PATH: usize = 64;

/// Remembers each tag's path and the verdict on each pair, for as long as the context stays the
/// same.
#[derive(Default)]
pub(super) struct TypeTags {
    context: u64,
    verdicts: FxHashMap<(Attachments, Attachments), bool>,
    tags: FxHashMap<Attachments, Option<Tag>>,
}

impl TypeTags {
    #[inline]
    pub fn are_disjoint(&mut self, cx: &Context, a: Attachments, b: Attachments) -> bool {
        if a == b || a == Attachments::NONE || b == Attachments::NONE {
            return false;
        } else if self.context != cx.identity() {
            *self = Self { context: cx.identity(), ..Self::default() };
        }
        *self.verdicts.entry((a, b)).or_insert_with(|| {
            for set in [a, b] {
                self.tags.entry(set).or_insert_with(|| Tag::of(cx, set));
            }
            self.tags[&a]
                .as_ref()
                .zip(self.tags[&b].as_ref())
                .is_some_and(|(a, b)| a.is_disjoint_from(b))
        })
    }
}

struct Tag {
    scalar: Md,
    /// Each type from the outer one to the root, with the offset of the access in it.
    path: SmallVec<[(Md, u64); 6]>,
}

impl Tag {
    fn of(cx: &Context, attachments: Attachments) -> Option<Self> {
        let tag = cx.attached(attachments, KnownMd::Tbaa)?;
        let &[Some(outer), Some(scalar), ..] = cx.tuple(tag) else { return None };
        // The format whose type nodes start with their parent, rather than with a name, has other
        // rules.
        cx.tuple_string(outer, 0)?;
        let start = (outer, cx.tuple_constant(tag, 2)?.as_int()?);
        let path = successors(Some(start), |&(ty, offset)| member_at(cx, ty, offset))
            .take(MAX_PATH)
            .collect();
        Some(Self { scalar, path }).filter(|tag| cx.tuple(tag.root()).len() < 2)
    }

    fn root(&self) -> Md {
        self.path[self.path.len() - 1].0
    }

    fn is_disjoint_from(&self, other: &Self) -> bool {
        self.root() == other.root() && !self.may_contain(other) && !other.may_contain(self)
    }

    fn may_contain(&self, inner: &Self) -> bool {
        let (outer, own_offset) = inner.path[0];
        let is_whole = outer == self.scalar || outer == inner.scalar;
        self.path.iter().any(|&(ty, offset)| ty == outer && (offset == own_offset || is_whole))
    }
}

/// The member of a struct type that holds `offset`, or the parent of a scalar type, and the offset
/// within that.
fn member_at(cx: &Context, ty: Md, offset: u64) -> Option<(Md, u64)> {
    let members = cx.tuple(ty).get(1..)?;
    let start = |member: &[Option<Md>; 2]| match cx.metadata(member[1]?) {
        Metadata::Constant(start) => start.as_int(),
        _ => None,
    };
    let (members, parent) = members.as_chunks();
    let Some(last) = members.partition_point(|member| start(member) <= Some(offset)).checked_sub(1)
    else {
        return Some(((*parent.first()?)?, offset));
    };
    Some((members[last][0]?, offset.checked_sub(start(&members[last])?)?))
}
