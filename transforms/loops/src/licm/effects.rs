//! What each loop does to memory, and how much of it is guaranteed to execute. The latter is LLVM's
//! `LoopSafetyInfo`.
//!
//! One sweep in loop order serves all loops of a nest. In that order the blocks of a loop are
//! contiguous, so the accesses of a loop are a contiguous slice of one function-wide list.
//!
//! An *implicit exit* is an instruction that may not pass control to the next one, such as a call
//! that may unwind or never return.

use gepard_analysis::{Flow, Loop};
use gepard_edit::cfg::jump_preheader;
use gepard_ir::{Block, Context, EntityRef, Function, ModRef, Op, Value};

/// The effects of all loops of a function, as they were before LICM moved anything.
pub struct LoopEffects {
    loops: Vec<LoopEntry>,
    blocks: Vec<BlockEntry>,
    /// The instructions in loops that touch memory, in loop order.
    accesses: Vec<Value>,
    /// Those of them that may write.
    writers: Vec<Value>,
}

struct LoopEntry {
    preheader: Option<Block>,
    /// The nearest common dominator of the latches.
    latch_dominator: Block,
    /// Whether the sweep has passed a point that the first iteration may not get beyond: an exit,
    /// an implicit exit, or an inner loop, which may not terminate.
    has_passed_exit: bool,
}

#[derive(Clone, Copy, Default)]
struct BlockEntry {
    before: RunningCounts,
    after: RunningCounts,
    is_guaranteed_to_start: bool,
    first_implicit_exit: Option<Value>,
}

/// How many of each thing the sweep has seen. What a loop contains is the difference between the
/// counts after its last block and before its first.
#[derive(Clone, Copy, Default)]
struct RunningCounts {
    accesses: u32,
    writers: u32,
    calls: u32,
    blocks_with_implicit_exits: u32,
}

impl LoopEffects {
    pub fn new(func: &Function, cx: &Context, flow: Flow<'_>) -> Self {
        let Flow { cfg, dom, loops } = flow;
        let loop_entry = |id| {
            let latch_dominator = loops.latches(cfg, id).reduce(|a, b| dom.common_dominator(a, b));
            LoopEntry {
                preheader: jump_preheader(func, flow, id),
                latch_dominator: latch_dominator.expect("a loop has a back edge"),
                has_passed_exit: false,
            }
        };
        let mut effects = Self {
            loops: loops.iter().map(loop_entry).collect(),
            blocks: vec![BlockEntry::default(); func.block_bound()],
            accesses: Vec::new(),
            writers: Vec::new(),
        };
        let mut counts = RunningCounts::default();
        for &block in loops.order() {
            let Some(id) = loops.loop_of(block) else { continue };
            if let Some(parent) = loops.parent(id) {
                effects.loops[parent.index()].has_passed_exit = true;
            }
            let before = counts;
            let first_implicit_exit = effects.scan_block(func, cx, block, &mut counts);

            let entry = &mut effects.loops[id.index()];
            let is_guaranteed_to_start =
                !entry.has_passed_exit && dom.dominates(block, entry.latch_dominator);
            let is_exiting = cfg.successors(block).iter().any(|&next| !loops.contains(id, next));
            if is_exiting || first_implicit_exit.is_some() {
                entry.has_passed_exit = true;
            }
            effects.blocks[block.index()] =
                BlockEntry { before, after: counts, is_guaranteed_to_start, first_implicit_exit };
        }
        effects
    }

    /// Lists the accesses of a block, updates `counts`, and returns its first implicit exit.
    fn scan_block(
        &mut self,
        func: &Function,
        cx: &Context,
        block: Block,
        counts: &mut RunningCounts,
    ) -> Option<Value> {
        let mut first_implicit_exit = None;
        for inst in func.insts(block).filter(|&inst| !func.op(inst).is_computation()) {
            let access = func.memory_access(cx, inst);
            if !access.is_empty() {
                self.accesses.push(inst);
            }
            if access.contains(ModRef::WRITE) {
                self.writers.push(inst);
            }
            if matches!(func.op(inst), Op::Call(..) | Op::Invoke(_)) {
                counts.calls += 1;
            }
            if first_implicit_exit.is_none() && !func.always_continues(cx, inst) {
                first_implicit_exit = Some(inst);
                counts.blocks_with_implicit_exits += 1;
            }
        }
        counts.accesses = self.accesses.len() as u32;
        counts.writers = self.writers.len() as u32;
        first_implicit_exit
    }

    /// The counts before and after a loop.
    fn counts_around(&self, flow: Flow<'_>, id: Loop) -> (&RunningCounts, &RunningCounts) {
        let blocks = flow.loops.blocks(id);
        let first = &self.blocks[blocks[0].index()];
        let last = &self.blocks[blocks[blocks.len() - 1].index()];
        (&first.before, &last.after)
    }

    /// The instructions of a loop that touch memory, in loop order.
    pub fn accesses(&self, flow: Flow<'_>, id: Loop) -> &[Value] {
        let (before, after) = self.counts_around(flow, id);
        &self.accesses[before.accesses as usize..after.accesses as usize]
    }

    /// The instructions of a loop that may write memory, in loop order.
    pub fn writers(&self, flow: Flow<'_>, id: Loop) -> &[Value] {
        let (before, after) = self.counts_around(flow, id);
        &self.writers[before.writers as usize..after.writers as usize]
    }

    pub fn has_calls(&self, flow: Flow<'_>, id: Loop) -> bool {
        let (before, after) = self.counts_around(flow, id);
        after.calls > before.calls
    }

    pub fn has_implicit_exits(&self, flow: Flow<'_>, id: Loop) -> bool {
        let (before, after) = self.counts_around(flow, id);
        after.blocks_with_implicit_exits > before.blocks_with_implicit_exits
    }

    /// The preheader of a loop, if code can be hoisted into it.
    pub fn preheader(&self, id: Loop) -> Option<Block> {
        self.loops[id.index()].preheader
    }

    /// The last block that every complete iteration of a loop passes through.
    pub fn latch_dominator(&self, id: Loop) -> Block {
        self.loops[id.index()].latch_dominator
    }

    /// Whether the start of a block is reached whenever its innermost loop is entered.
    pub fn is_guaranteed_to_start(&self, block: Block) -> bool {
        self.blocks[block.index()].is_guaranteed_to_start
    }

    /// Whether the end of a block is reached whenever its innermost loop is entered.
    pub fn is_guaranteed_to_finish(&self, block: Block) -> bool {
        self.is_guaranteed_to_start(block) && self.first_implicit_exit(block).is_none()
    }

    pub fn first_implicit_exit(&self, block: Block) -> Option<Value> {
        self.blocks[block.index()].first_implicit_exit
    }
}
