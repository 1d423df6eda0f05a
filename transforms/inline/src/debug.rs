//! Debug information for inlined code. Each copied location gains the call as its outermost frame,
//! at the end of its `inlinedAt` chain.

use gepard_ir::{Attachments, Context, DebugRecord, KnownMd, Location, Md, MdKind, Metadata};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The translation of locations for one inlined call.
pub(crate) struct InlinedAt {
    /// The call's location, made distinct so that two calls at one place are two frames. `None`
    /// drops all locations.
    call: Option<Md>,
    /// The copy of each location and loop node that has been translated.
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
        let Some(original) = original else { return Some(call) };
        Some(self.append_frame(cx, original, call))
    }

    /// Copies the `inlinedAt` chain of `original`, with `call` appended.
    fn append_frame(&mut self, cx: &Context, original: Md, call: Md) -> Md {
        // Walks outwards, until the end of the chain or a part that has already been copied.
        let mut frames: SmallVec<[(Md, Location); 4]> = SmallVec::new();
        let mut outer = call;
        let mut next = Some(original);
        while let Some(md) = next
            && let Some(location) = as_location(cx, md)
        {
            if let Some(&copy) = self.copies.get(&md) {
                outer = copy;
                break;
            }
            frames.push((md, location));
            next = location.inlined_at;
        }
        for &(md, location) in frames.iter().rev() {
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
        let location = self.location(cx, Some(original.location))?;
        let mut copy = DebugRecord { location, ..original.clone() };
        copy.forget_assignment();
        Some(copy)
    }

    /// The attachments of a copy, without what names the callee's own debug information.
    #[inline]
    pub fn attachments(&mut self, cx: &Context, original: Attachments) -> Attachments {
        if original == Attachments::NONE {
            return original;
        }
        let attachments = cx.attachments(original);
        if !attachments.iter().any(|&(kind, md)| names_debug_info(cx, kind, md)) {
            return original;
        }
        let mut copied = Vec::new();
        for &(kind, md) in attachments {
            if !names_debug_info(cx, kind, md) {
                copied.push((kind, md));
            } else if kind == MdKind::Known(KnownMd::Loop) {
                copied.push((kind, self.loop_node_without_locations(cx, md)));
            }
        }
        cx.intern_attachments(&copied)
    }

    fn loop_node_without_locations(&mut self, cx: &Context, original: Md) -> Md {
        if let Some(&copy) = self.copies.get(&original) {
            return copy;
        }
        // A loop's node is distinct, and its first operand is the node itself.
        let node = cx.reserve_metadata(true);
        let mut operands = vec![Some(node)];
        for &operand in &cx.tuple(original)[1..] {
            if operand.is_none_or(|md| as_location(cx, md).is_none()) {
                operands.push(operand);
            }
        }
        cx.define_metadata(node, Metadata::Tuple(operands.into()));
        self.copies.insert(original, node);
        node
    }
}

/// Whether an attachment is a `!DIAssignID`, or an `!llvm.loop` with a source range.
fn names_debug_info(cx: &Context, kind: MdKind, md: Md) -> bool {
    match kind {
        MdKind::Known(KnownMd::Loop) => {
            cx.tuple(md).iter().flatten().any(|&operand| as_location(cx, operand).is_some())
        }
        MdKind::Known(_) => false,
        MdKind::Other(name) => cx.bytes(name) == b"DIAssignID",
    }
}
