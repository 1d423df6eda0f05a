//! Watches the interpreter, and checks each claim at the step that could break it.

use std::collections::HashMap;
use std::ops::Range;

use gepard_analysis::scev::{BackedgeTakenCount, Expr};
use gepard_analysis::{Alias, Aliases, Location, Loop};
use gepard_ir::interpret::{Datum, Observer};
use gepard_ir::{ApInt, Block, Context, Function, GlobalId, Op, Value};

use super::claims::{Claims, LocalClaim};
use super::frame::{Access, Frame};
use crate::Failure;

/// How many of the latest accesses each new one is compared with, which keeps the audit linear.
const MAX_COMPARED_ACCESSES: usize = 24;

pub struct Auditor<'a> {
    cx: &'a Context,
    claims: &'a HashMap<GlobalId, Claims>,
    /// Alias analysis is asked during the run, since there are too many pairs to ask before it.
    aliases: HashMap<GlobalId, Aliases>,
    stack: Vec<Frame<'a>>,
    pub first_failure: Option<Failure>,
}

impl Observer for Auditor<'_> {
    fn enter(&mut self, func: &Function) {
        self.stack.push(Frame::new(&self.claims[&func.symbol()]));
    }

    fn leave(&mut self) {
        if let Some(frame) = self.stack.pop() {
            self.check_post_dominators(&frame);
        }
    }

    fn return_again(&mut self, func: &Function, setjmp: Value) {
        let frame = self.frame_mut();
        frame.landing = Some(frame.path.len());
        frame.path.extend(func.block_of(setjmp));
        frame.unchecked.clear();
        frame.accesses.clear();
    }

    fn block(&mut self, func: &Function, block: Block) {
        let claims = self.frame().claims;
        let previous = self.frame().path.last().copied();

        self.check_closed_forms(func);
        if let Some(previous) = previous {
            self.check_local_claims(func, previous, &claims.at_block_end[&previous]);
        }
        self.check_local_claims(func, block, &claims.at_block_start[&block]);
        if let Some(dominator) = claims.dom.idom(block)
            && !self.frame().path.contains(&dominator)
        {
            self.report("dominator", format!("that of {block} does not precede it"));
        }

        // Each loop that this edge leaves now has its final count.
        let mut enclosing = previous.and_then(|previous| claims.loops.loop_of(previous));
        while let Some(id) = enclosing
            && !claims.loops.contains(id, block)
        {
            self.check_count(id);
            enclosing = claims.loops.parent(id);
        }

        let frame = self.frame_mut();
        if let Some(id) = claims.loops.headed_by(block)
            && claims.loops.is_reducible(id)
        {
            let is_back_edge = previous.is_some_and(|previous| claims.loops.contains(id, previous));
            let taken = if is_back_edge { frame.iterations[&id] + 1 } else { 0 };
            frame.iterations.insert(id, taken);
        }
        if previous.is_some_and(|previous| claims.cfg.is_retreating(previous, block)) {
            frame.accesses.clear();
        }
        frame.path.push(block);
    }

    fn define(&mut self, func: &Function, value: Value, datum: &Datum) {
        if func.op(value) != Op::Phi {
            self.check_closed_forms(func);
        }
        let frame = self.frame_mut();
        match datum.as_scalar() {
            Some(scalar) if scalar.is_exact() => {
                frame.values.insert(value, scalar.bits.clone());
                frame.unchecked.push(value);
                self.check_value(func, value, &scalar.bits);
            }
            _ => {
                frame.values.remove(&value);
            }
        }
    }

    fn access(&mut self, func: &Function, inst: Value, addresses: Range<u64>) {
        let access = Access { inst, addresses };
        let latest = self.frame().accesses.iter().rev().take(MAX_COMPARED_ACCESSES);
        for earlier in latest.cloned().collect::<Vec<_>>() {
            self.check_aliasing(func, &earlier, &access);
        }
        self.frame_mut().accesses.push(access);
    }
}

impl<'a> Auditor<'a> {
    pub fn new(cx: &'a Context, claims: &'a HashMap<GlobalId, Claims>) -> Self {
        Self { cx, claims, aliases: HashMap::new(), stack: Vec::new(), first_failure: None }
    }

    fn frame(&self) -> &Frame<'a> {
        self.stack.last().expect("a call is running")
    }

    fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.stack.last_mut().expect("a call is running")
    }

    fn report(&mut self, claim: &str, detail: String) {
        if self.first_failure.is_none() {
            self.first_failure = Some(Failure::new(format!("wrong {claim}"), detail));
        }
    }

    fn check_value(&mut self, func: &Function, value: Value, actual: &ApInt) {
        let Some(claims) = self.frame().claims.values.get(&value) else { return };
        let cx = self.cx;
        let outside = |claim: &dyn std::fmt::Debug| {
            format!("`{}` is {actual}, outside {claim:?}", func.show(cx, value))
        };
        let bits = actual.low_u64();
        if let Some(range) = claims.range
            && !range.contains(bits)
        {
            self.report("range", outside(&range));
        }
        if let Some(range) = claims.scev_range
            && !range.contains(bits)
        {
            self.report("range of an evolution", outside(&range));
        }
        if let Some(known) = claims.known_bits
            && (known.zeros() & bits != 0 || known.ones() & !bits != 0)
        {
            self.report("known bits", outside(&known));
        }
    }

    fn check_closed_forms(&mut self, func: &Function) {
        for value in std::mem::take(&mut self.frame_mut().unchecked) {
            let frame = self.frame();
            if let Some(claims) = frame.claims.values.get(&value)
                && let Some(expr) = claims.closed_form
                && let Some(claimed) = frame.evaluate(expr)
                && let Some(actual) = frame.values.get(&value)
                && claimed != *actual
            {
                let detail = format!("`{}` is {actual}, not {claimed}", func.show(self.cx, value));
                self.report("closed form", detail);
            }
        }
    }

    fn check_local_claims(&mut self, func: &Function, block: Block, claims: &[LocalClaim]) {
        // After a `longjmp`, values may be newer than the branches that tested them.
        if self.frame().landing.is_some() {
            return;
        }
        for &LocalClaim { value, range } in claims {
            if let Some(actual) = self.frame().values.get(&value)
                && !range.contains(actual.low_u64())
            {
                let shown = func.show(self.cx, value);
                let detail = format!("in {block}, `{shown}` is {actual}, not {range:?}");
                self.report("condition", detail);
            }
        }
    }

    /// Checks the backedge-taken count of a loop that is being left.
    fn check_count(&mut self, id: Loop) {
        let frame = self.frame();
        let Some(&taken) = frame.iterations.get(&id) else { return };
        let BackedgeTakenCount { exact, bound, max } = frame.claims.counts[&id];
        let evaluate = |expr: Option<Expr>| frame.evaluate(expr?)?.to_u64();
        let exact = evaluate(exact);
        let bound = evaluate(bound);

        let is_exceeded = |limit: Option<u64>| limit.is_some_and(|limit| taken > limit);
        if exact.is_some_and(|exact| exact != taken) || is_exceeded(bound) || is_exceeded(max) {
            let claimed = format!("exactly {exact:?}, at most {bound:?} and {max:?}");
            self.report("trip count", format!("{taken} back edges, but {claimed}"));
        }
    }

    /// Post-dominance speaks only of paths that reach an exit, and says nothing of the blocks that
    /// a `longjmp` left.
    fn check_post_dominators(&mut self, finished: &Frame<'_>) {
        let Frame { claims, path, landing, .. } = finished;
        let reached_exit = path.last().is_some_and(|&last| claims.cfg.successors(last).is_empty());
        if !reached_exit {
            return;
        }
        for index in landing.unwrap_or(0)..path.len() {
            let block = path[index];
            if let Some(post_dominator) = claims.post_dom.ipdom(block)
                && !path[index..].contains(&post_dominator)
            {
                self.report("post-dominator", format!("that of {block} does not follow it"));
                return;
            }
        }
    }

    fn check_aliasing(&mut self, func: &Function, earlier: &Access, later: &Access) {
        let cx = self.cx;
        let Some(later_place) = Location::of(func, cx, later.inst) else { return };
        let Some(earlier_place) = Location::of(func, cx, earlier.inst) else { return };
        let aliases = self.aliases.entry(func.symbol()).or_default();
        let claim = aliases.alias(func, cx, &later_place, &earlier_place);

        let overlaps = later.addresses.start < earlier.addresses.end
            && earlier.addresses.start < later.addresses.end;
        let is_wrong = match claim {
            // `noalias` and type tags allow two reads of the same bytes.
            Alias::No => {
                overlaps && (func.may_write(cx, later.inst) || func.may_write(cx, earlier.inst))
            }
            Alias::Must => later.addresses != earlier.addresses,
            _ => false,
        };
        if is_wrong {
            let earlier = func.show(cx, earlier.inst);
            let later = func.show(cx, later.inst);
            self.report("aliasing", format!("{claim:?} of `{earlier}` and `{later}`"));
        }
    }
}
