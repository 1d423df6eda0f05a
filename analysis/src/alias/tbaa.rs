//! Type-based alias analysis (TBAA) over struct-path `!tbaa` access tags.
//!
//! A tag names a base type, an offset into it, and the scalar type that is accessed there. Its path
//! leads from the base type through the member at that offset down to the scalar type, and on
//! through that type's parents to the root:
//!
//! ```text
//! struct S { int a; float b; };
//! s->b      (S, 4) -> (float, 0) -> (char, 0) -> (root, 0)
//! *float_p            (float, 0) -> (char, 0) -> (root, 0)     may alias s->b
//! s->a      (S, 0) -> (int, 0)   -> (char, 0) -> (root, 0)     aliases neither
//! ```
//!
//! Two accesses can alias only if the path of one contains the start of the other's.

use gepard_ir::{Attachments, Context, KnownMd, Md, Metadata};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// The most types on a path. It ends the walk in malformed metadata that has a cycle; a tag with a
/// longer path proves nothing.
const MAX_PATH: usize = 64;

/// Caches each tag's path and the answer for each pair, for as long as the context stays the same.
#[derive(Default)]
pub(super) struct Tbaa {
    context: u64,
    disjoint: FxHashMap<(Attachments, Attachments), bool>,
    tags: FxHashMap<Attachments, Option<AccessTag>>,
}

impl Tbaa {
    /// Whether the `!tbaa` tags among two accesses' metadata rule out aliasing.
    #[inline]
    pub fn are_disjoint(&mut self, cx: &Context, a: Attachments, b: Attachments) -> bool {
        if a == b || a == Attachments::NONE || b == Attachments::NONE {
            return false;
        }
        if self.context != cx.identity() {
            *self = Self { context: cx.identity(), ..Self::default() };
        }
        match self.disjoint.get(&(a, b)) {
            Some(&disjoint) => disjoint,
            None => self.compare(cx, a, b),
        }
    }

    fn compare(&mut self, cx: &Context, a: Attachments, b: Attachments) -> bool {
        for metadata in [a, b] {
            self.tags.entry(metadata).or_insert_with(|| AccessTag::of(cx, metadata));
        }
        let disjoint = match (&self.tags[&a], &self.tags[&b]) {
            (Some(a), Some(b)) => a.is_disjoint_from(b),
            _ => false,
        };
        self.disjoint.insert((a, b), disjoint);
        disjoint
    }
}

/// A type on a path, and the offset of the access in it.
#[derive(Clone, Copy)]
struct PathNode {
    ty: Md,
    offset: u64,
}

struct AccessTag {
    access_type: Md,
    /// From the base type to the root.
    path: SmallVec<[PathNode; 6]>,
}

impl AccessTag {
    fn of(cx: &Context, attachments: Attachments) -> Option<Self> {
        let tag = cx.attached(attachments, KnownMd::Tbaa)?;
        let &[Some(base_type), Some(access_type), ..] = cx.tuple(tag) else { return None };
        // In LLVM's "new" format, which has other rules, a type starts with its parent rather than
        // with its name.
        cx.tuple_string(base_type, 0)?;
        let mut node = PathNode { ty: base_type, offset: cx.tuple_constant(tag, 2)?.as_int()? };
        let mut path: SmallVec<_> = smallvec![node];
        while path.len() < MAX_PATH
            && let Some(next) = node.next(cx)
        {
            path.push(next);
            node = next;
        }
        // A root has a name at most.
        let ends_at_root = cx.tuple(node.ty).len() < 2;
        ends_at_root.then_some(Self { access_type, path })
    }

    fn root(&self) -> Md {
        self.path[self.path.len() - 1].ty
    }

    /// Tags with different roots belong to different type systems, and may alias.
    fn is_disjoint_from(&self, other: &Self) -> bool {
        self.root() == other.root() && !self.may_contain(other) && !other.may_contain(self)
    }

    /// Whether this access's path passes the start of `inner`'s.
    fn may_contain(&self, inner: &Self) -> bool {
        let start = inner.path[0];
        // An access of all of a type overlaps every offset in it.
        let is_whole = start.ty == self.access_type || start.ty == inner.access_type;
        self.path
            .iter()
            .any(|node| node.ty == start.ty && (node.offset == start.offset || is_whole))
    }
}

impl PathNode {
    /// The member of a struct type that holds the offset, or the parent of a scalar type.
    fn next(self, cx: &Context) -> Option<Self> {
        // A type is its name and then pairs of a member's type and offset, sorted by offset. A
        // scalar has its parent as its one member, and may leave out the offset.
        let (members, unpaired) = cx.tuple(self.ty).get(1..)?.as_chunks();
        let offset_of = |&[_, offset]: &[Option<Md>; 2]| match cx.metadata(offset?) {
            Metadata::Constant(offset) => offset.as_int(),
            _ => None,
        };
        let started = members.partition_point(|member| offset_of(member) <= Some(self.offset));
        let Some(member) = members[..started].last() else {
            let parent = (*unpaired.first()?)?;
            return Some(Self { ty: parent, offset: self.offset });
        };
        Some(Self { ty: member[0]?, offset: self.offset.checked_sub(offset_of(member)?)? })
    }
}
