//! Finds the edges that decide what follows them.

use gepard_analysis::conditions::Conditions;
use gepard_analysis::{Cfg, DomTree, Range, is_non_null, range_of};
use gepard_edit::Rewriter;
use gepard_edit::branch::edge_taken;
use gepard_edit::clone::can_clone;
use gepard_edit::size::inst_size;
use gepard_ir::{
    BinOp, Block, Constant, Context, EntityRef, Function, IntPredicate, Op, Value, fold, refill,
};
use smallvec::{SmallVec, smallvec};

/// The most blocks that a route copies.
const MAX_ROUTE_BLOCKS: usize = 6;
/// The most predecessors or successors of a block on a route, and the most instructions in it.
const MAX_WIDTH: usize = 96;
/// How many operations are evaluated between a phi and a branch.
const MAX_DEPTH: u32 = 6;

/// An edge and the way that it is sure to go.
pub struct Thread {
    pub source: Block,
    pub edge: usize,
    /// The blocks to copy, starting with the edge's target.
    pub route: SmallVec<[Block; 4]>,
    /// Where the copy leads; `None` if it keeps the branch, so that this follows the edge's own
    /// comparison.
    pub target: Option<Block>,
}

#[derive(Clone, Copy)]
enum Cost {
    Unknown,
    Size(u32),
    Forbidden,
}

#[derive(Default)]
pub struct Planner {
    threads: Vec<Thread>,
    costs: Vec<Cost>,
}

impl Planner {
    pub fn plan(
        &mut self,
        func: &mut Function,
        cx: &Context,
        cfg: &Cfg,
        dom: &DomTree,
        facts: &mut Conditions,
        budget: u32,
    ) -> &mut [Thread] {
        self.threads.clear();
        refill(&mut self.costs, func.block_bound(), Cost::Unknown);
        facts.clear();
        let rw = Rewriter::new(func, cx);
        for &source in dom.preorder() {
            facts.enter(dom.depth(source));
            if let [only] = *cfg.predecessors(source) {
                let edges = cfg.successors(only).iter().take(MAX_WIDTH);
                edges
                    .into_iter()
                    .position(|&to| to == source)
                    .inspect(|&edge| facts.learn_edge(rw.func, only, edge));
            }
            if !matches!(
                rw.func.op(rw.func.terminator(source)),
                Op::Jump | Op::Branch | Op::Switch | Op::Invoke(_)
            ) {
                continue;
            }
            for (edge, &join) in cfg.successors(source).iter().enumerate() {
                if cfg.predecessors(join).len() > 1
                    && self.size(&rw, cfg, join).is_some_and(|size| size <= budget)
                {
                    facts.enter(dom.depth(source) + 1);
                    facts.learn_edge(rw.func, source, edge);
                    if let Some(mut route) = self.follow(&rw, cfg, facts, [source, join], budget) {
                        self.threads.push(Thread { source, edge, target: route.pop(), route });
                    } else if brings_condition(rw.func, source, join) {
                        self.threads.push(Thread {
                            source,
                            edge,
                            target: None,
                            route: smallvec![join],
                        });
                    }
                }
            }
        }
        &mut self.threads
    }

    /// The longest affordable route from an edge that ends with a decided branch, and then the
    /// block it leads to.
    fn follow(
        &mut self,
        rw: &Rewriter<'_>,
        cfg: &Cfg,
        facts: &Conditions,
        edge: [Block; 2],
        mut budget: u32,
    ) -> Option<SmallVec<[Block; 4]>> {
        let (mut path, mut decided): (SmallVec<[Block; 8]>, _) = (edge[..].into(), None);
        while let block = path[path.len() - 1]
            && path.len() <= MAX_ROUTE_BLOCKS + 1
            && let Some(left) = self.size(rw, cfg, block).and_then(|size| budget.checked_sub(size))
        {
            let terminator = rw.func.terminator(block);
            let is_jump = rw.func.op(terminator) == Op::Jump;
            let Some(taken) =
                (if is_jump { Some(0) } else { Path { rw, facts }.edge_taken(&path, terminator) })
            else {
                break;
            };
            path.push(cfg.successors(block)[taken]);
            (budget, decided) = (left, if is_jump { decided } else { Some(path.len()) });
        }
        Some(path[1..decided?].into())
    }

    /// The size of a copy of `block`, if a route may go through it.
    fn size(&mut self, rw: &Rewriter<'_>, cfg: &Cfg, block: Block) -> Option<u32> {
        let cost = &mut self.costs[block.index()];
        if let Cost::Unknown = cost {
            *cost = copy_size(rw.func, rw.cx, cfg, block).map_or(Cost::Forbidden, Cost::Size);
        }
        if let Cost::Size(size) = *cost { Some(size) } else { None }
    }
}

/// Whether `source` jumps to a block that only branches, on a comparison that `source` has made.
fn brings_condition(func: &Function, source: Block, join: Block) -> bool {
    let branch = func.first_non_phi(join);
    if func.op(branch) != Op::Branch || func.op(func.terminator(source)) != Op::Jump {
        return false;
    }
    let merged = Some(func.operand(branch, 0)).filter(|&phi| func.block_of(phi) == Some(join));
    merged.and_then(|phi| func.incoming_from(phi, source)).is_some_and(|condition| {
        matches!(func.op(condition), Op::ICmp(_) | Op::FCmp(_))
            && func.block_of(condition) == Some(source)
    })
}

/// Whether a branch only picks the lesser or greater of two values. If-conversion removes it,
/// unless it is threaded.
fn picks_extreme(func: &Function, terminator: Value, targets: &[Block]) -> bool {
    let (Op::Branch, &[yes, no]) = (func.op(terminator), targets) else { return false };
    let condition = func.operand(terminator, 0);
    let past_empty = |block| match func.first_inst(block).map(|first| func.op(first)) {
        Some(Op::Jump) => func.successors(block)[0],
        _ => block,
    };
    let join = past_empty(yes);
    let merges_operand =
        |phi| func.operands(phi).take(MAX_WIDTH).any(|value| value == func.operand(condition, 0));
    matches!(func.op(condition), Op::ICmp(predicate) if !predicate.is_equality())
        && join == past_empty(no)
        && func.phis(join).take(2).any(merges_operand)
}

fn copy_size(func: &Function, cx: &Context, cfg: &Cfg, block: Block) -> Option<u32> {
    let (sources, terminator) = (cfg.predecessors(block), func.terminator(block));
    if !matches!(func.op(terminator), Op::Jump | Op::Branch | Op::Switch)
        || sources.len().max(cfg.successors(block).len()) > MAX_WIDTH
        || sources.iter().any(|&source| cfg.is_retreating(source, block))
        || picks_extreme(func, terminator, cfg.successors(block))
    {
        return None;
    }
    // The condition folds away in the copy.
    let (condition, mut size) = (func.operands(terminator).next(), 0);
    for (count, inst) in func.insts(block).take_while(|&inst| inst != terminator).enumerate() {
        let op = func.op(inst);
        size +=
            if Some(inst) == condition && op.is_computation() { 0 } else { inst_size(func, inst) };
        let is_fixed = op.is_pad() || matches!(op, Op::Alloca { .. }) || !can_clone(func, cx, inst);
        if is_fixed || count > MAX_WIDTH || size > super::MAX_ROUTE_SIZE_IF_EAGER {
            return None;
        }
    }
    Some(size)
}

/// Evaluates values as they are at the end of a path, whose first block is where the facts hold.
struct Path<'a, 'b> {
    rw: &'a Rewriter<'b>,
    facts: &'a Conditions,
}

impl Path<'_, '_> {
    fn edge_taken(&self, path: &[Block], terminator: Value) -> Option<usize> {
        let (func, operand) = (&*self.rw.func, self.rw.func.operand(terminator, 0));
        edge_taken(func, terminator, self.constant(path, operand, 0)?)
    }

    /// `value` without the phis on the path, and the part of the path up to its definition.
    fn source<'p>(&self, mut path: &'p [Block], mut value: Value) -> (&'p [Block], Value) {
        let func = &*self.rw.func;
        loop {
            let home = func
                .block_of(value)
                .and_then(|home| path.iter().rposition(|&block| block == home))
                .unwrap_or(0);
            path = &path[..=home];
            match (home > 0 && func.op(value) == Op::Phi)
                .then(|| func.incoming_from(value, path[home - 1]))
            {
                Some(Some(incoming)) => (path, value) = (&path[..home], incoming),
                _ => return (path, value),
            }
        }
    }

    fn constant(&self, path: &[Block], value: Value, depth: u32) -> Option<Constant> {
        let (func, (path, value)) = (&*self.rw.func, self.source(path, value));
        let op = func.op(value);
        if let Some(constant) = func.as_constant(value) {
            return Some(constant);
        } else if path.len() == 1 {
            let decided = matches!(op, Op::ICmp(_))
                .then(|| self.facts.decide(func, self.rw.cx, value))
                .flatten();
            return decided
                .map(Constant::bool)
                .or_else(|| self.facts.tested_range(func, self.rw.cx, value)?.as_constant());
        } else if depth == MAX_DEPTH || !op.is_computation() {
            return None;
        }
        let operand = |index| self.constant(path, func.operand(value, index), depth + 1);
        let known: SmallVec<[Option<Constant>; 3]> = match op {
            Op::Select => return operand(if operand(0)?.as_int()? == 1 { 1 } else { 2 }),
            Op::ICmp(_) | Op::Binary(_) => smallvec![operand(0), operand(1)],
            Op::Cast(_) | Op::Freeze => smallvec![operand(0)],
            _ => return None,
        };
        match (op, known.iter().copied().collect::<Option<SmallVec<[Constant; 3]>>>()) {
            // Each use of a frozen `undef` must see the same value, and the copy may pick another.
            (Op::Freeze, Some(all)) => all[0].as_int().map(|_| all[0]),
            // The processor may take a denormal for zero.
            (_, Some(all)) if all[0].ty().scalar().is_float() => None,
            // Poison must show as such, since the copy of a `freeze` need not pick the wrapped
            // value either.
            (_, Some(all)) => fold::fold(self.rw.cx, op, func.ty(value), func.flags(value), &all),
            (Op::ICmp(predicate), None) => {
                self.compare(path, predicate, func.unpack(value)).map(Constant::bool)
            }
            (Op::Binary(op @ (BinOp::And | BinOp::Or)), None) => {
                Some(Constant::bool(op == BinOp::Or))
                    .filter(|&absorbing| known.contains(&Some(absorbing)))
            }
            _ => None,
        }
    }

    fn compare(
        &self,
        path: &[Block],
        predicate: IntPredicate,
        operands: [Value; 2],
    ) -> Option<bool> {
        let (func, cx, sources) =
            (&*self.rw.func, self.rw.cx, operands.map(|operand| self.source(path, operand).1));
        let (predicate, [x, y]) = if func.is_constant(sources[0]) {
            (predicate.swapped(), [sources[1], sources[0]])
        } else {
            (predicate, sources)
        };
        self.facts.compare(func, cx, predicate, x, y).or_else(|| {
            // The simplifier has asked about the operands themselves.
            let constant = func.as_constant(y).filter(|_| sources != operands)?;
            if predicate.is_equality()
                && constant == Constant::Zero(func.ty(x))
                && func.ty(x).is_pointer()
            {
                return is_non_null(func, cx, x).then_some(predicate == IntPredicate::Ne);
            }
            range_of(func, cx, x)?.compare(predicate, Range::of_constant(constant)?)
        })
    }
}
