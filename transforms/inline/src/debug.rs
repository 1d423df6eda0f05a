//! Debug information for inlined code: every copied location gains the call as its outermost frame.

use gepard_ir::{
    Attachments, Context, DebugKind, DebugRecord, KnownMd, Location, Md, MdKind, Metadata,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The translation of locations for one inlined call.
pub(crate) struct InlinedAt {
    /// The call's location, made distinct so that two calls at one place are two frames. `None`
    /// drops all locations.
    call: Option<Md>,
    copies: FxHashMap<Md, Md>,
}

fn as_location(cx: &Context, md: Md) -> Option<Location> {
    if let Metadata::Location(location) = *cx.metadata(md) { Some(location) } else { None }
}

fn distinct(cx: &Context, content: Metadata) -> Md {
    let node = cx.reserve_metadata(true);
    cx.define_metadata(node, content);
    node
}

impl InlinedAt {
    pub fn new(cx: &Context, call: Option<Md>) -> Self {
        Self {
            call: call.map(|call| distinct(cx, cx.metadata(call).clone())),
            copies: FxHashMap::default(),
        }
    }

    /// The location of a copied instruction; that of the call if it had none.
    #[inline]
    pub fn location(&mut self, cx: &Context, original: Option<Md>) -> Option<Md> {
        let call = self.call?;
        Some(original.map_or(call, |original| self.nest(cx, original, call)))
    }

    fn nest(&mut self, cx: &Context, original: Md, call: Md) -> Md {
        let mut frames: SmallVec<[(Md, Location); 4]> = SmallVec::new();
        let mut next = Some(original);
        let mut outer = loop {
            let Some((md, location)) = next.and_then(|md| Some((md, as_location(cx, md)?))) else {
                break call;
            };
            if let Some(&copy) = self.copies.get(&md) {
                break copy;
            }
            frames.push((md, location));
            next = location.inlined_at;
        };
        for (md, location) in frames.into_iter().rev() {
            let content = Metadata::Location(Location { inlined_at: Some(outer), ..location });
            outer = if cx.is_distinct(md) {
                distinct(cx, content)
            } else {
                cx.intern_metadata(content)
            };
            self.copies.insert(md, outer);
        }
        outer
    }

    /// The copy of a debug record, still with the callee's values. Assignment tracking does not
    /// survive inlining.
    pub fn record(&mut self, cx: &Context, original: &DebugRecord) -> Option<DebugRecord> {
        let location = self
            .location(cx, Some(original.location))
            .filter(|_| original.kind != DebugKind::Assign)?;
        Some(DebugRecord { location, ..original.clone() })
    }

    /// The attachments of a copy, without what names the callee's own debug information.
    #[inline]
    pub fn attachments(&mut self, cx: &Context, original: Attachments) -> Attachments {
        let is_own = |&(kind, md): &(MdKind, Md)| match kind {
            MdKind::Known(KnownMd::Loop) => {
                cx.tuple(md).iter().flatten().any(|&hint| as_location(cx, hint).is_some())
            }
            MdKind::Other(name) => cx.bytes(name) == b"DIAssignID",
            MdKind::Known(_) => false,
        };
        if original == Attachments::NONE || !cx.attachments(original).iter().any(is_own) {
            return original;
        }
        let copy = |entry: &(MdKind, Md)| match entry.0 {
            _ if !is_own(entry) => Some(*entry),
            MdKind::Known(_) => Some((entry.0, self.loop_hints(cx, entry.1))),
            MdKind::Other(_) => None,
        };
        cx.intern_attachments(&cx.attachments(original).iter().filter_map(copy).collect::<Vec<_>>())
    }

    /// A copy of a loop's node without its source range. Its first operand is itself.
    fn loop_hints(&mut self, cx: &Context, original: Md) -> Md {
        *self.copies.entry(original).or_insert_with(|| {
            let node = cx.reserve_metadata(true);
            let hints = cx.tuple(original)[1..]
                .iter()
                .filter(|hint| hint.and_then(|md| as_location(cx, md)).is_none());
            cx.define_metadata(
                node,
                Metadata::Tuple([Some(node)].into_iter().chain(hints.copied()).collect()),
            );
            node
        })
    }
}
