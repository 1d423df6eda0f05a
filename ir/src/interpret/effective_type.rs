//! Effective types: what `!tbaa` promises.
//!
//! A store gives its bytes the type of its tag, whatever they had before, and a tagged load must
//! agree with that type. Writes without a tag, `memcpy` among them, leave bytes that any load may
//! read: the IR does not tell the declared type that C would give them.
//!
//! This shares no code with the alias analysis, which it is there to check.

use super::Byte;
use crate::{Context, Md};

/// The most types between a tag's base type and the root. The verifier does not rule out cycles.
const MAX_NESTING: usize = 64;

/// Whether a load with the tag `read` may read these bytes.
pub(super) fn may_read(cx: &Context, read: Md, bytes: &[Byte]) -> bool {
    let mut accepted = read;
    for written in bytes.iter().filter_map(|byte| byte.effective_type) {
        if written != accepted && !are_compatible(cx, written, read) {
            return false;
        }
        accepted = written;
    }
    true
}

/// An offset into a type.
#[derive(Clone, Copy, PartialEq)]
struct Position {
    ty: Md,
    offset: u64,
}

/// Whether one tag describes the other's place in more general terms, or the two belong to
/// different languages.
fn are_compatible(cx: &Context, a: Md, b: Md) -> bool {
    let (Some(a), Some(b)) = (descent(cx, a), descent(cx, b)) else { return true };
    let root = |path: &[Position]| path[path.len() - 1].ty;
    root(&a) != root(&b) || a.contains(&b[0]) || b.contains(&a[0])
}

/// The way from a tag's base type through members to its scalar, and on through ever more general
/// types to the root.
///
/// `None` for a tag in another format, which promises nothing here.
fn descent(cx: &Context, tag: Md) -> Option<Vec<Position>> {
    let base = (*cx.tuple(tag).first()?)?;
    cx.tuple_string(base, 0)?;
    let mut path = vec![Position { ty: base, offset: cx.tuple_constant(tag, 2)?.as_int()? }];
    while let Some(inner) = step_inwards(cx, path[path.len() - 1]) {
        if path.len() == MAX_NESTING {
            return None;
        }
        path.push(inner);
    }
    Some(path)
}

/// A type is a name and then pairs of a member and its offset. A scalar's only member is its
/// parent.
fn step_inwards(cx: &Context, outer: Position) -> Option<Position> {
    let operands = cx.tuple(outer.ty);
    let mut found = None;
    for index in (1..operands.len()).step_by(2) {
        let start =
            cx.tuple_constant(outer.ty, index + 1).and_then(|start| start.as_int()).unwrap_or(0);
        if start <= outer.offset {
            found = Some(Position { ty: operands[index]?, offset: outer.offset - start });
        }
    }
    found
}
