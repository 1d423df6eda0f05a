//! What the `!llvm.loop` metadata on a loop's back edges promises or asks for.

use gepard_ir::{Context, Function, KnownMd, Md};

use crate::{Flow, Loop};

bitflags::bitflags! {
    /// The entries of `!llvm.loop` that passes obey.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct LoopHints: u8 {
        /// The loop ends or has an observable effect.
        const MUST_PROGRESS = 1;
        /// The loop is not to be unrolled.
        const NO_UNROLL = 1 << 1;
        /// The loop is to be unrolled even if it is large.
        const UNROLL = 1 << 2;
        /// The loop is not to be vectorized, or has been.
        const NO_VECTORIZE = 1 << 3;
    }
}

impl LoopHints {
    /// The hints that all back edges of a loop agree on.
    pub fn of(func: &Function, cx: &Context, flow: Flow<'_>, id: Loop) -> Self {
        let on_edge = |latch| {
            let node = cx.attached(func.attachments(func.terminator(latch)), KnownMd::Loop);
            node.iter().flat_map(|&node| cx.tuple(node)).flatten().map(|&entry| Self::of_entry(cx, entry)).collect()
        };
        flow.loops.latches(flow.cfg, id).map(on_edge).fold(Self::all(), Self::intersection)
    }

    fn of_entry(cx: &Context, entry: Md) -> Self {
        let name = cx.tuple_string(entry, 0).and_then(|name| name.strip_prefix(b"llvm.loop."));
        match (name.unwrap_or_default(), cx.tuple_constant(entry, 1).and_then(|argument| argument.as_int())) {
            (b"mustprogress", _) => Self::MUST_PROGRESS,
            (b"unroll.disable", _) | (b"unroll.count", Some(1)) => Self::NO_UNROLL,
            (b"unroll.enable" | b"unroll.full" | b"unroll.count", _) => Self::UNROLL,
            (b"vectorize.enable", Some(0)) | (b"vectorize.width" | b"isvectorized", Some(1)) => Self::NO_VECTORIZE,
            (b"disable_nonforced", _) => Self::NO_UNROLL | Self::NO_VECTORIZE,
            _ => Self::empty(),
        }
    }
}
