//! Asks the analyses about one function, and keeps their answers.

use std::collections::HashMap;

use gepard_analysis::conditions::ConditionsAt;
use gepard_analysis::scev::{BackedgeTakenCount, Expr, Scev};
use gepard_analysis::{Analyses, Cfg, DomTree, KnownBits, Loop, Loops, PostDomTree, Range};
use gepard_analysis::{known_bits, range_of};
use gepard_ir::{Block, Context, Function, Type, Value};

/// How many instructions are asked about at one place, nearest first. Asking about all would be
/// quadratic.
const MAX_VALUES_PER_PLACE: usize = 64;

/// What is claimed of one function.
pub struct Claims {
    pub cfg: Cfg,
    pub dom: DomTree,
    pub post_dom: PostDomTree,
    pub loops: Loops,
    pub scev: Scev,
    pub values: HashMap<Value, ValueClaims>,
    pub counts: HashMap<Loop, BackedgeTakenCount>,
    /// What the conditions that dominate a block say about values there.
    pub at_block_start: HashMap<Block, Vec<LocalClaim>>,
    pub at_block_end: HashMap<Block, Vec<LocalClaim>>,
}

/// What is claimed of an instruction wherever it is used.
pub struct ValueClaims {
    pub range: Option<Range>,
    pub scev_range: Option<Range>,
    pub known_bits: Option<KnownBits>,
    pub closed_form: Option<Expr>,
}

/// The range of a value at one place. A decided condition has a range of one integer.
pub struct LocalClaim {
    pub value: Value,
    pub range: Range,
}

impl Claims {
    pub fn new(func: &Function, cx: &Context) -> Self {
        let mut analyses = Analyses::default();
        let mut scev = Scev::default();
        let flow = analyses.loops(func);
        let mut evolution = scev.on(func, cx, flow);

        let mut values = HashMap::new();
        for value in flow.cfg.rpo().iter().flat_map(|&block| func.insts(block)) {
            let is_int = func.ty(value).is_int();
            let claims = ValueClaims {
                range: range_of(func, cx, value),
                scev_range: if is_int { evolution.range_of_value(value) } else { None },
                known_bits: known_bits(func, cx, value),
                closed_form: evolution.of(value),
            };
            values.insert(value, claims);
        }
        let counts = flow.loops.iter().map(|id| (id, evolution.count(id))).collect();

        let cfg = Cfg::new(func);
        let dom = DomTree::new(&cfg);
        let post_dom = PostDomTree::new(&cfg);
        let loops = Loops::new(&cfg, &dom);
        let mut at_block_start = HashMap::new();
        let mut at_block_end = HashMap::new();
        for &block in cfg.rpo() {
            let dominators: Vec<Block> =
                std::iter::successors(Some(block), |&block| dom.idom(block)).collect();
            let start = ConditionsAt::block(func, cx, &mut analyses, block);
            at_block_start.insert(block, local_claims(func, cx, &start, &dominators[1..]));
            let end = ConditionsAt::before(func, cx, &mut analyses, func.terminator(block));
            at_block_end.insert(block, local_claims(func, cx, &end, &dominators));
        }
        Self { cfg, dom, post_dom, loops, scev, values, counts, at_block_start, at_block_end }
    }
}

/// What `here` says about the parameters and the instructions of `blocks`, where that is more than
/// their definitions say.
fn local_claims(
    func: &Function,
    cx: &Context,
    here: &ConditionsAt<'_>,
    blocks: &[Block],
) -> Vec<LocalClaim> {
    let insts = blocks.iter().flat_map(|&block| func.insts_reversed(block));
    let mut claims = Vec::new();
    for value in func.params().chain(insts.take(MAX_VALUES_PER_PLACE)) {
        let decided = if func.ty(value) == Type::I1 { here.decide(value) } else { None };
        let range = match decided {
            Some(truth) => Some(Range::single(1, truth.into())),
            None => here.range(value),
        };
        if let Some(range) = range
            && Some(range) != range_of(func, cx, value)
        {
            claims.push(LocalClaim { value, range });
        }
    }
    claims
}
