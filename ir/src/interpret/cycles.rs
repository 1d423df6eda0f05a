//! Proves that a run is endless, by finding it in the same state twice (Brent's cycle detection).
//!
//! The state is saved on an edge each time the number of steps has doubled. It is compared whenever
//! the same call comes to the same block, and most comparisons end at the first phi.
//!
//! Gives up on: endless recursion, and cycles that keep new memory or depend on what an external
//! function does.

use rustc_hash::FxHashSet;

use super::memory::MemoryImage;
use super::{Datum, Interpreter, Stop};
use crate::{Attr, Block, Context, EntityRef, Function, KnownMd};

/// The step of the first checkpoint. Most runs end sooner, and so never pay for one.
const FIRST_CHECKPOINT: u64 = 256;

/// The state on entering a block.
struct Checkpoint {
    /// The blocks that the call has entered from then on.
    blocks: Vec<Block>,
    values: Vec<Option<Datum>>,
    memory: MemoryImage,
    event_count: usize,
    has_progressed: bool,
}

pub(super) struct CycleDetector {
    checkpoint: Option<Checkpoint>,
    /// How many calls were running at the checkpoint. Without one, the next edge at most this deep
    /// gets it.
    depth: usize,
    /// The step from which on a new checkpoint is due.
    next_checkpoint: u64,
}

impl Default for CycleDetector {
    fn default() -> Self {
        Self { checkpoint: None, depth: 0, next_checkpoint: FIRST_CHECKPOINT }
    }
}

impl CycleDetector {
    /// Notes something that may turn out differently the next time.
    pub fn forget(&mut self) {
        self.checkpoint = None;
        self.depth = 0;
    }

    /// Notes something that counts as progress for `mustprogress`: a volatile or atomic access, or
    /// a call outside.
    pub fn note_progress(&mut self) {
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.has_progressed = true;
        }
    }

    /// Notes that only `depth` calls are left. A cycle, if there is one, lies in one of those.
    pub fn note_return(&mut self, depth: usize) {
        if depth < self.depth {
            self.checkpoint = None;
            self.depth = depth;
        }
    }
}

impl Interpreter<'_> {
    /// Stops the run if it has been in this state before. The running call has just entered
    /// `block`.
    pub(super) fn check_for_cycle(&mut self, block: Block) -> Result<(), Stop> {
        let depth = self.frames.len();
        let detector = &mut self.cycles;
        if self.steps >= detector.next_checkpoint {
            *detector = CycleDetector { checkpoint: None, depth, next_checkpoint: 2 * self.steps };
        }
        if depth != detector.depth {
            return Ok(());
        }
        let frame = &self.frames[depth - 1];
        let Some(checkpoint) = &mut detector.checkpoint else {
            detector.checkpoint = Some(Checkpoint {
                blocks: vec![block],
                values: frame.values.clone(),
                memory: self.memory.image(),
                event_count: self.events.len(),
                has_progressed: false,
            });
            return Ok(());
        };
        checkpoint.blocks.push(block);
        let is_repeated = block == checkpoint.blocks[0]
            && frame
                .func
                .phis(block)
                .all(|phi| frame.values[phi.index()] == checkpoint.values[phi.index()])
            && frame.values == checkpoint.values
            && self.memory.image() == checkpoint.memory;
        match &self.cycles.checkpoint {
            Some(cycle) if is_repeated => Err(self.judge_cycle(cycle)),
            _ => Ok(()),
        }
    }

    /// Whether the run may go round for ever.
    fn judge_cycle(&self, cycle: &Checkpoint) -> Stop {
        let cx = self.cx;
        let func = self.frame().func;
        for frame in &self.frames {
            let waits_for_return =
                frame.func.call_site(cx, frame.inst).is_some_and(|call| call.has(Attr::WillReturn));
            let is_caller = !std::ptr::eq(frame, self.frame());
            if cx.function_attrs(frame.func.symbol()).has(Attr::WillReturn)
                || is_caller && waits_for_return
            {
                return Stop::Undefined("a `willreturn` function runs for ever");
            }
        }
        // A function answers for its own loops, and not for those of its callees.
        let must_progress = cx.function_attrs(func.symbol()).has(Attr::MustProgress)
            || func
                .blocks()
                .any(|header| is_within_progressing_loop(func, cx, header, &cycle.blocks));
        if must_progress && !cycle.has_progressed {
            return Stop::Undefined(
                "a `mustprogress` function or loop runs for ever without progress",
            );
        }
        Stop::Endless { has_events: self.events.len() > cycle.event_count }
    }
}

/// Whether `header` heads a loop that holds all of `cycle`, and whose every back edge says
/// `llvm.loop.mustprogress`.
fn is_within_progressing_loop(
    func: &Function,
    cx: &Context,
    header: Block,
    cycle: &[Block],
) -> bool {
    let is_marked = |latch: Block| {
        let attachments = func.attachments(func.terminator(latch));
        let Some(loop_id) = cx.attached(attachments, KnownMd::Loop) else { return false };
        let mut hints = cx.tuple(loop_id).iter().flatten();
        hints.any(|&hint| cx.tuple_string(hint, 0) == Some(b"llvm.loop.mustprogress"))
    };
    let leads_to_header = |block: Block| func.successors(block).contains(&header);
    if !func.blocks().any(|block| leads_to_header(block) && is_marked(block)) {
        return false;
    }
    let region = dominated_by(func, header);
    // A branch that closes two loops speaks of the inner one.
    let closes_inner_loop = |latch: Block| {
        let mut inner =
            func.successors(latch).iter().filter(|&&next| next != header && region.contains(&next));
        inner.any(|&next| dominated_by(func, next).contains(&latch))
    };
    let mut latches = region.iter().copied().filter(|&block| leads_to_header(block));
    let from_cycle = reachable(func, cycle[0], |block| region.contains(&block));
    cycle.iter().all(|block| region.contains(block))
        && from_cycle.into_iter().any(leads_to_header)
        && latches.all(|latch| is_marked(latch) && !closes_inner_loop(latch))
}

/// The blocks that cannot be reached without passing `dominator`.
fn dominated_by(func: &Function, dominator: Block) -> FxHashSet<Block> {
    let avoiding = reachable(func, func.entry(), |block| block != dominator);
    reachable(func, dominator, |block| !avoiding.contains(&block))
}

/// The blocks on paths from `start` that stay among the allowed ones.
fn reachable(
    func: &Function,
    start: Block,
    is_allowed: impl Fn(Block) -> bool,
) -> FxHashSet<Block> {
    let mut found = FxHashSet::default();
    let mut pending = vec![start];
    while let Some(block) = pending.pop() {
        if is_allowed(block) && !found.contains(&block) {
            found.insert(block);
            pending.extend(func.successors(block));
        }
    }
    found
}
