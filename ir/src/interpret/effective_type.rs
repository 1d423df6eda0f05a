//! Effective types: what `!tbaa` asserts.
//!
//! A store gives its bytes the type of its tag, whatever they had before, and a tagged load must
//! agree with that type. Writes without a tag, `memcpy` among them, leave bytes that any load may
//! read: the IR does not tell the declared type that C would give them.
//!
//! Two tags agree if the access path of one passes through the start of the other's:
//!
//! ```text
//! struct S { int a; int b; }
//!
//! s.b    (S, 4) -> (int, 0) -> (char, 0) -> root     agrees with *p, not with s.a
//! s.a    (S, 0) -> (int, 0) -> (char, 0) -> root
//! *p               (int, 0) -> (char, 0) -> root
//! ```
//!
//! This shares no code with the alias analysis, which it is there to check.

use super::Byte;
use crate::{Context, Md};

/// The most types between a tag's base type and the root. The verifier does not rule out cycles.
const MAX_NESTING: usize = 64;

/// Whether a load with the tag `read` may read these bytes.
pub(super) fn may_read(cx: &Context, read: Md, bytes: &[Byte]) -> bool {
    // Neighbouring bytes mostly come from one store, so this saves most comparisons.
    let mut last_accepted = read;
    for written in bytes.iter().filter_map(|byte| byte.effective_type) {
        if written != last_accepted && !are_compatible(cx, written, read) {
            return false;
        }
        last_accepted = written;
    }
    true
}

/// An offset into a type.
#[derive(Clone, Copy, PartialEq)]
struct PathStep {
    ty: Md,
    offset: u64,
}

/// Whether one tag describes the other's place in more general terms, or the two belong to
/// different languages.
fn are_compatible(cx: &Context, a: Md, b: Md) -> bool {
    let (Some(a), Some(b)) = (access_path(cx, a), access_path(cx, b)) else { return true };
    let root = |path: &[PathStep]| path[path.len() - 1].ty;
    root(&a) != root(&b) || a.contains(&b[0]) || b.contains(&a[0])
}

/// The way from a tag's base type through members to its scalar, and on through ever more general
/// types to the root.
///
/// `None` for a tag in another format, which asserts nothing here.
fn access_path(cx: &Context, tag: Md) -> Option<Vec<PathStep>> {
    let base = (*cx.tuple(tag).first()?)?;
    let _type_name = cx.tuple_string(base, 0)?;
    let mut path = vec![PathStep { ty: base, offset: cx.tuple_constant(tag, 2)?.as_int()? }];
    while let Some(inner) = step_inwards(cx, path[path.len() - 1]) {
        if path.len() == MAX_NESTING {
            return None;
        }
        path.push(inner);
    }
    Some(path)
}

/// A type is a name and then pairs of a member and its offset. A scalar's only member is its
/// parent. The last member that starts at or before the offset contains it.
fn step_inwards(cx: &Context, outer: PathStep) -> Option<PathStep> {
    let operands = cx.tuple(outer.ty);
    let mut found = None;
    for index in (1..operands.len()).step_by(2) {
        let start =
            cx.tuple_constant(outer.ty, index + 1).and_then(|start| start.as_int()).unwrap_or(0);
        if start <= outer.offset {
            found = Some(PathStep { ty: operands[index]?, offset: outer.offset - start });
        }
    }
    found
}
