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
    /// The hints of a loop.
    pub fn of(func: &Function, cx: &Context, flow: Flow<'_>, id: Loop) -> Self {
        let entries = Self::node(func, cx, flow, id).map_or(&[][..], |node| cx.tuple(node));
        entries.iter().flatten().map(|&entry| Self::of_entry(cx, entry)).collect()
    }

    /// The `!llvm.loop` node of a loop: the one that all its back edges carry.
    ///
    /// Once empty blocks are gone, the branch that closes an inner loop can close the one around it
    /// too, by its other edge. Its node still speaks of the inner loop alone.
    pub fn node(func: &Function, cx: &Context, flow: Flow<'_>, id: Loop) -> Option<Md> {
        let header = flow.loops.header(id);
        let mut shared = None;
        for latch in flow.loops.latches(flow.cfg, id) {
            let back_edges = flow.cfg.successors(latch).iter().filter(|&&next| next == header);
            let closes_no_other = flow.loops.loop_of(latch) == Some(id) && back_edges.count() == 1;
            let node = cx.attached(func.attachments(func.terminator(latch)), KnownMd::Loop)?;
            if !closes_no_other || shared.is_some_and(|earlier| earlier != node) {
                return None;
            }
            shared = Some(node);
        }
        shared
    }

    /// The meaning of one entry, such as `!{!"llvm.loop.unroll.count", i32 1}`.
    fn of_entry(cx: &Context, entry: Md) -> Self {
        let name = cx.tuple_string(entry, 0).and_then(|name| name.strip_prefix(b"llvm.loop."));
        let argument = cx.tuple_constant(entry, 1).and_then(|argument| argument.as_int());
        match (name.unwrap_or_default(), argument) {
            (b"mustprogress", _) => Self::MUST_PROGRESS,
            (b"unroll.disable", _) | (b"unroll.count", Some(1)) => Self::NO_UNROLL,
            (b"unroll.enable" | b"unroll.full" | b"unroll.count", _) => Self::UNROLL,
            (b"vectorize.enable", Some(0)) | (b"vectorize.width" | b"isvectorized", Some(1)) => {
                Self::NO_VECTORIZE
            }
            (b"disable_nonforced", _) => Self::NO_UNROLL | Self::NO_VECTORIZE,
            _ => Self::empty(),
        }
    }
}
