//! What each loop does to memory, and how much of its first iteration is sure to run.
//!
//! A loop is one stretch of the loop order, so its accesses are one stretch of a list made in that
//! order.

use gepard_analysis::{Flow, Loop};
use gepard_ir::{Block, Context, EntityRef, Function, ModRef, Op, Value};

/// How long each of the function-wide lists is at some point.
#[derive(Clone, Copy, Default)]
struct Marks {
    accesses: u32,
    writers: u32,
    calls: u32,
    stops: u32,
}

#[derive(Clone, Copy, Default)]
struct BlockFacts {
    start: Marks,
    end: Marks,
    is_certain: bool,
    stop: Option<Value>,
}

pub struct LoopFacts {
    pub preheader: Option<Block>,
    /// The last block that every complete iteration passes.
    pub bottleneck: Block,
    /// Whether the walk has passed a place where the first iteration may end or stall.
    may_have_ended: bool,
}

pub struct Summary {
    pub facts: Vec<LoopFacts>,
    blocks: Vec<BlockFacts>,
    accesses: Vec<Value>,
    writers: Vec<Value>,
}

impl Summary {
    pub fn new(func: &Function, cx: &Context, Flow { cfg, dom, loops }: Flow<'_>) -> Self {
        let facts = loops.iter().map(|id| LoopFacts {
            preheader: loops
                .preheader(cfg, id)
                .filter(|&block| func.op(func.terminator(block)) == Op::Jump),
            bottleneck: loops
                .latches(cfg, id)
                .reduce(|a, b| dom.common_dominator(a, b))
                .expect("a loop has a back edge"),
            may_have_ended: false,
        });
        let blocks = vec![BlockFacts::default(); func.block_bound()];
        let (mut summary, mut marks) = (
            Self { facts: facts.collect(), blocks, accesses: Vec::new(), writers: Vec::new() },
            Marks::default(),
        );
        for (block, id) in
            loops.order().iter().filter_map(|&block| Some((block, loops.loop_of(block)?)))
        {
            if let Some(outer) = loops.parent(id) {
                summary.facts[outer.index()].may_have_ended = true;
            }
            let (start, stop) = (marks, summary.note_insts(func, cx, block, &mut marks));
            let facts = &mut summary.facts[id.index()];
            let is_certain = !facts.may_have_ended && dom.dominates(block, facts.bottleneck);
            facts.may_have_ended |= stop.is_some()
                || cfg.successors(block).iter().any(|&next| !loops.contains(id, next));
            summary.blocks[block.index()] = BlockFacts { start, end: marks, is_certain, stop };
        }
        summary
    }

    /// Lists the accesses of a block, and returns its first instruction that may not pass control
    /// on.
    fn note_insts(
        &mut self,
        func: &Function,
        cx: &Context,
        block: Block,
        marks: &mut Marks,
    ) -> Option<Value> {
        let mut stop = None;
        for inst in func.insts(block).filter(|&inst| !func.op(inst).is_computation()) {
            let access = func.memory_access(cx, inst);
            self.accesses.extend((!access.is_empty()).then_some(inst));
            self.writers.extend(access.contains(ModRef::WRITE).then_some(inst));
            marks.calls += u32::from(matches!(func.op(inst), Op::Call(..) | Op::Invoke(_)));
            stop = stop.or_else(|| (!func.always_continues(cx, inst)).then_some(inst));
        }
        marks.stops += u32::from(stop.is_some());
        (marks.accesses, marks.writers) = (self.accesses.len() as u32, self.writers.len() as u32);
        stop
    }

    fn span(
        &self,
        flow: Flow<'_>,
        id: Loop,
        list: impl Fn(Marks) -> u32,
    ) -> std::ops::Range<usize> {
        let blocks = flow.loops.blocks(id);
        list(self.blocks[blocks[0].index()].start) as usize
            ..list(self.blocks[blocks[blocks.len() - 1].index()].end) as usize
    }

    /// The instructions that touched memory in a loop when the summary was made, in loop order.
    pub fn accesses(&self, flow: Flow<'_>, id: Loop) -> &[Value] {
        &self.accesses[self.span(flow, id, |marks| marks.accesses)]
    }

    /// The instructions of a loop that may write memory.
    pub fn writers(&self, flow: Flow<'_>, id: Loop) -> &[Value] {
        &self.writers[self.span(flow, id, |marks| marks.writers)]
    }

    pub fn calls(&self, flow: Flow<'_>, id: Loop) -> bool {
        !self.span(flow, id, |marks| marks.calls).is_empty()
    }

    /// Whether a loop can be left only by its exit edges.
    pub fn always_continues(&self, flow: Flow<'_>, id: Loop) -> bool {
        self.span(flow, id, |marks| marks.stops).is_empty()
    }

    /// Whether a block is reached whenever its innermost loop is entered.
    pub fn is_certain(&self, block: Block) -> bool {
        self.blocks[block.index()].is_certain
    }

    /// The first instruction of a block that may not pass control on.
    pub fn stop(&self, block: Block) -> Option<Value> {
        self.blocks[block.index()].stop
    }
}
