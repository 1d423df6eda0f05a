//! What the analyses claim holds in execution: dominance, post-dominance, ranges, known bits,
//! dominating conditions, aliasing, the closed forms of scalar evolution, and trip counts.

use std::collections::HashMap;
use std::ops::Range;

use gepard_analysis::conditions::ConditionsAt;
use gepard_analysis::scev::{BackedgeTakenCount, Expr, ExprKind, Scev, Sign};
use gepard_analysis::{Alias, Aliases, Analyses, Cfg, DomTree, Location, Loop, Loops, PostDomTree};
use gepard_analysis::{known_bits, range_of};
use gepard_ir::interpret::{Datum, Observer};
use gepard_ir::{ApInt, Block, Context, Function, GlobalId, Op, Type, Value};
use gepard_testkit::program;

use crate::{Case, Failure, Outcome, Passed};

pub fn check(case: &Case) -> Outcome {
    let (module, _) = case.check.optimize(case.module()?)?;
    let claims =
        module.functions().map(|func| (func.symbol(), Claims::new(func, &module.cx))).collect();
    let mut auditor = Auditor {
        cx: &module.cx,
        claims: &claims,
        aliases: HashMap::new(),
        calls: Vec::new(),
        broken: None,
    };
    // Claims need not hold on the way to undefined behaviour.
    let runs = program::run(&module, &mut auditor);
    let is_judged = !runs.is_empty() && runs.iter().all(Option::is_some);
    auditor.broken.filter(|_| is_judged).map_or(Ok(Passed::judged(is_judged)), Err)
}

/// What is claimed of one function.
struct Claims {
    cfg: Cfg,
    dom: DomTree,
    post_dom: PostDomTree,
    loops: Loops,
    scev: Scev,
    values: HashMap<Value, ValueClaims>,
    counts: HashMap<Loop, BackedgeTakenCount>,
    /// What the conditions that dominate a block say about values there.
    at_block_start: HashMap<Block, Vec<LocalClaim>>,
    at_block_end: HashMap<Block, Vec<LocalClaim>>,
}

/// The range of a value at one place. A decided condition has a range of one integer.
struct LocalClaim {
    value: Value,
    range: gepard_analysis::Range,
}

/// What `here` says about the parameters and the instructions of `blocks`, where that is more than
/// their definitions say.
fn local_claims(
    func: &Function,
    cx: &Context,
    here: &ConditionsAt<'_>,
    blocks: &[Block],
) -> Vec<LocalClaim> {
    /// How many values are asked about at one place, nearest first.
    const MAX_VALUES: usize = 64;
    let insts = blocks.iter().flat_map(|&block| func.insts_reversed(block));
    let mut claims = Vec::new();
    for value in func.params().chain(insts.take(MAX_VALUES)) {
        let decided = if func.ty(value) == Type::I1 { here.decide(value) } else { None };
        let decided = decided.map(|truth| gepard_analysis::Range::single(1, truth.into()));
        if let Some(range) = decided.or_else(|| here.range(value))
            && Some(range) != range_of(func, cx, value)
        {
            claims.push(LocalClaim { value, range });
        }
    }
    claims
}

struct ValueClaims {
    ranges: [(&'static str, Option<gepard_analysis::Range>); 2],
    known_bits: Option<gepard_analysis::KnownBits>,
    expr: Option<Expr>,
}

impl Claims {
    fn new(func: &Function, cx: &Context) -> Self {
        let (mut analyses, mut scev) = (Analyses::default(), Scev::default());
        let flow = analyses.loops(func);
        let mut evolution = scev.on(func, cx, flow);
        let reachable = flow.cfg.rpo().iter().flat_map(|&block| func.insts(block));
        let claim = |value| {
            let evolved =
                func.ty(value).is_int().then(|| evolution.range_of_value(value)).flatten();
            let ranges = [("range", range_of(func, cx, value)), ("range of an evolution", evolved)];
            (
                value,
                ValueClaims {
                    ranges,
                    known_bits: known_bits(func, cx, value),
                    expr: evolution.of(value),
                },
            )
        };
        let values = reachable.map(claim).collect();
        let counts = flow.loops.iter().map(|id| (id, evolution.count(id))).collect();
        let cfg = Cfg::new(func);
        let dom = DomTree::new(&cfg);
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
        Self {
            at_block_start,
            at_block_end,
            post_dom: PostDomTree::new(&cfg),
            loops: Loops::new(&cfg, &dom),
            cfg,
            dom,
            scev,
            values,
            counts,
        }
    }
}

/// One running call.
struct Call<'a> {
    claims: &'a Claims,
    /// The last value of each instruction that gave a well-defined scalar.
    values: HashMap<Value, ApInt>,
    path: Vec<Block>,
    /// Where in the path the last `longjmp` landed. Post-dominance says nothing of the blocks that
    /// it left.
    landing: usize,
    iterations: HashMap<Loop, u64>,
    /// The values whose closed form is yet to be checked. Phis wait until all of their block have
    /// changed.
    unchecked: Vec<Value>,
    /// The accesses since the last edge that went backwards.
    accesses: Vec<(Value, Range<u64>)>,
}

struct Auditor<'a> {
    cx: &'a Context,
    claims: &'a HashMap<GlobalId, Claims>,
    aliases: HashMap<GlobalId, Aliases>,
    calls: Vec<Call<'a>>,
    broken: Option<Failure>,
}

impl<'a> Auditor<'a> {
    fn call(&mut self) -> &mut Call<'a> {
        self.calls.last_mut().expect("a call is running")
    }

    fn report(&mut self, claim: &str, detail: String) {
        self.broken.get_or_insert_with(|| Failure::new(format!("wrong {claim}"), detail));
    }

    fn check_closed_forms(&mut self, func: &Function) {
        for value in std::mem::take(&mut self.call().unchecked) {
            let call = &*self.call();
            let claimed =
                call.claims.values.get(&value).and_then(|claims| call.evaluate(claims.expr?, None));
            if let Some((claimed, actual)) =
                claimed.zip(call.values.get(&value).cloned()).filter(|(a, b)| a != b)
            {
                self.report(
                    "closed form",
                    format!("`{}` is {actual}, not {claimed}", func.show(self.cx, value)),
                );
            }
        }
    }

    fn check_local_claims(&mut self, func: &Function, block: Block, claims: &[LocalClaim]) {
        // After a `longjmp`, values may be newer than the branches that tested them.
        if self.call().landing > 0 {
            return;
        }
        for &LocalClaim { value, range } in claims {
            if let Some(actual) = self.call().values.get(&value).cloned()
                && !range.contains(actual.low_u64())
            {
                let shown = func.show(self.cx, value);
                self.report(
                    "condition",
                    format!("in {block}, `{shown}` is {actual}, not {range:?}"),
                );
            }
        }
    }

    fn check_count(&mut self, id: Loop) {
        let call = &*self.call();
        let (Some(&taken), BackedgeTakenCount { exact, bound, max }) =
            (call.iterations.get(&id), call.claims.counts[&id])
        else {
            return;
        };
        let [exact, bound] = [exact, bound].map(|expr| call.evaluate(expr?, None)?.to_u64());
        if exact.is_some_and(|exact| exact != taken)
            || [bound, max].into_iter().flatten().any(|most| most < taken)
        {
            self.report(
                "trip count",
                format!("{taken} back edges, but exactly {exact:?}, at most {bound:?} and {max:?}"),
            );
        }
    }
}

impl Observer for Auditor<'_> {
    fn enter(&mut self, func: &Function) {
        let (claims, values, iterations) =
            (&self.claims[&func.symbol()], HashMap::new(), HashMap::new());
        self.calls.push(Call {
            claims,
            values,
            path: Vec::new(),
            landing: 0,
            iterations,
            unchecked: Vec::new(),
            accesses: Vec::new(),
        });
    }

    fn leave(&mut self) {
        let Some(Call { claims, path, landing, .. }) = self.calls.pop() else { return };
        let is_complete = path.last().is_some_and(|&last| claims.cfg.successors(last).is_empty());
        let is_skipped = |&index: &usize| {
            claims.post_dom.ipdom(path[index]).is_some_and(|next| !path[index..].contains(&next))
        };
        if let Some(index) = (landing..path.len()).find(is_skipped).filter(|_| is_complete) {
            self.report("post-dominator", format!("that of {} does not follow it", path[index]));
        }
    }

    fn return_again(&mut self, func: &Function, setjmp: Value) {
        let call = self.call();
        call.landing = call.path.len();
        call.path.extend(func.block_of(setjmp));
        call.unchecked.clear();
        call.accesses.clear();
    }

    fn block(&mut self, func: &Function, block: Block) {
        self.check_closed_forms(func);
        let (Claims { cfg, dom, loops, .. }, from) =
            (self.call().claims, self.call().path.last().copied());
        let claims = self.call().claims;
        if let Some(from) = from {
            self.check_local_claims(func, from, &claims.at_block_end[&from]);
        }
        self.check_local_claims(func, block, &claims.at_block_start[&block]);
        if dom.idom(block).is_some_and(|dominator| !self.call().path.contains(&dominator)) {
            self.report("dominator", format!("that of {block} does not precede it"));
        }
        let around = std::iter::successors(from.and_then(|from| loops.loop_of(from)), |&id| {
            loops.parent(id)
        });
        around.take_while(|&id| !loops.contains(id, block)).for_each(|id| self.check_count(id));
        let call = self.call();
        if let Some(id) = loops.headed_by(block).filter(|&id| loops.is_reducible(id)) {
            let is_repeat = from.is_some_and(|from| loops.contains(id, from));
            call.iterations.insert(id, if is_repeat { call.iterations[&id] + 1 } else { 0 });
        }
        if from.is_some_and(|from| cfg.is_retreating(from, block)) {
            call.accesses.clear();
        }
        call.path.push(block);
    }

    fn define(&mut self, func: &Function, value: Value, datum: &Datum) {
        if func.op(value) != Op::Phi {
            self.check_closed_forms(func);
        }
        let call = self.call();
        let Some(actual) =
            datum.as_scalar().filter(|scalar| scalar.is_exact()).map(|scalar| &scalar.bits)
        else {
            call.values.remove(&value);
            return;
        };
        call.values.insert(value, actual.clone());
        call.unchecked.push(value);
        let (Some(claims), bits) = (call.claims.values.get(&value), actual.low_u64()) else {
            return;
        };
        let cx = self.cx;
        let detail = |claim: &dyn std::fmt::Debug| {
            format!("`{}` is {actual}, outside {claim:?}", func.show(cx, value))
        };
        for (name, range) in claims.ranges {
            range
                .into_iter()
                .filter(|range| !range.contains(bits))
                .for_each(|range| self.report(name, detail(&range)));
        }
        if let Some(known) =
            claims.known_bits.filter(|known| known.zeros() & bits != 0 || known.ones() & !bits != 0)
        {
            self.report("known bits", detail(&known));
        }
    }

    fn access(&mut self, func: &Function, inst: Value, bytes: Range<u64>) {
        const COMPARED: usize = 24;
        let cx = self.cx;
        for (earlier, other) in
            self.call().accesses.iter().rev().take(COMPARED).cloned().collect::<Vec<_>>()
        {
            let (Some(a), Some(b)) =
                (Location::of(func, cx, inst), Location::of(func, cx, earlier))
            else {
                continue;
            };
            let claim = self.aliases.entry(func.symbol()).or_default().alias(func, cx, &a, &b);
            let writes = func.may_write(cx, inst) || func.may_write(cx, earlier);
            let overlaps = bytes.start < other.end && other.start < bytes.end;
            if claim == Alias::No && writes && overlaps || claim == Alias::Must && bytes != other {
                self.report(
                    "aliasing",
                    format!(
                        "{claim:?} of `{}` and `{}`",
                        func.show(cx, earlier),
                        func.show(cx, inst)
                    ),
                );
            }
        }
        self.call().accesses.push((inst, bytes));
    }
}

impl Call<'_> {
    /// The present value of an expression, or that in an earlier iteration of one loop.
    fn evaluate(&self, expr: Expr, earlier: Option<(Loop, u64)>) -> Option<ApInt> {
        let exprs = self.claims.scev.exprs();
        let (bits, of) = (exprs.bits(expr), |operand| self.evaluate(operand, earlier));
        let number = |value: i64| ApInt::from_signed(bits, value.into());
        Some(match *exprs.kind(expr) {
            ExprKind::Constant(value) => number(value),
            ExprKind::Opaque(value) | ExprKind::Address(value) => {
                self.values.get(&value)?.zext_or_trunc(bits)
            }
            ExprKind::Truncate(operand)
            | ExprKind::Extend(Sign::Unsigned, operand)
            | ExprKind::Frozen(operand) => of(operand)?.zext_or_trunc(bits),
            ExprKind::Extend(Sign::Signed, operand) => of(operand)?.sext_or_trunc(bits),
            ExprKind::Sum(constant, ref terms) => {
                terms.iter().try_fold(number(constant), |sum, term| {
                    Some(sum.add(&of(term.expr)?.mul(&number(term.factor))))
                })?
            }
            ExprKind::Product(ref factors) => factors
                .iter()
                .try_fold(number(1), |product, &factor| Some(product.mul(&of(factor)?)))?,
            ExprKind::Quotient(dividend, divisor) => {
                of(dividend)?.udiv(&of(divisor)?).or_else(|| of(dividend))?
            }
            ExprKind::MinMax(kind, ref operands) => {
                let pick = |a: ApInt, b: ApInt| if a.compare(kind.predicate(), &b) { a } else { b };
                operands
                    .iter()
                    .map(|&operand| of(operand))
                    .collect::<Option<Vec<_>>>()?
                    .into_iter()
                    .reduce(pick)?
            }
            ExprKind::Recurrence { in_loop, start, step } => {
                let now = earlier.filter(|&(id, _)| id == in_loop).map(|(_, iteration)| iteration);
                let mut iterations = 0..now.or(self.iterations.get(&in_loop).copied())?;
                iterations.try_fold(of(start)?, |sum, before| {
                    Some(sum.add(&self.evaluate(step, Some((in_loop, before)))?))
                })?
            }
        })
    }
}
