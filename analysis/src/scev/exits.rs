//! How often a loop goes round.
//!
//! Every count here is a number of back edges, one less than the number of times that the header
//! runs, and is unsigned. A branch on poison is undefined, so a test that runs in every iteration
//! may rely on the flags of what it compares.

use gepard_ir::{Attr, Block, IntPredicate, Op, Value};
use smallvec::SmallVec;

use super::{Affine, Evolution, Expr, ExprKind, MinMax, NoWrap, Sign};
use crate::conditions::{BoolFact, Decomposition, Fact};
use crate::{Loop, LoopHints, Range};

/// The most exits of one loop that get a count.
const MAX_COUNTED_EXITS: usize = 16;
/// How deeply `and` and `or` may nest in an exit's condition.
const MAX_LOGIC_DEPTH: u32 = 3;
/// The most instructions searched for a way to stop a loop other than by its exits.
const MAX_SEARCHED_INSTS: usize = 2000;

/// How many times the back edge is taken. The expressions are right wherever the loop is sure to be
/// entered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BackedgeTakenCount {
    /// The number itself.
    pub exact: Option<Expr>,
    /// At most this many. It can be poison, but only if the loop ends in its first iteration.
    pub bound: Option<Expr>,
    /// At most this many, whatever the function is given.
    pub max: Option<u64>,
}

/// A block that can leave a loop.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// The block inside the loop.
    pub block: Block,
    /// The count if no other exit is taken first. An exact one is poison only if the block is never
    /// reached.
    pub count: BackedgeTakenCount,
}

/// One exit's test, or a part of it.
#[derive(Clone, Copy)]
struct Site {
    id: Loop,
    block: Block,
    /// Whether no other test can end the loop.
    is_only_exit: bool,
}

/// `counter predicate limit`, which keeps the loop going.
#[derive(Clone, Copy)]
struct Race {
    predicate: IntPredicate,
    /// The value that is the counter, if its flags speak of this race.
    value: Option<Value>,
    counter: Affine,
    limit: Expr,
}

impl Evolution<'_> {
    /// How many times the back edge of a loop is taken, unless a call ends the loop by not
    /// returning.
    pub fn count(&mut self, id: Loop) -> BackedgeTakenCount {
        if let Some(count) = self.known.loops[id].count {
            return count;
        }
        if !self.can_count(id) {
            return BackedgeTakenCount::default();
        }
        self.known.loops[id].is_being_counted = true;
        let count = self.nested(|this| this.count_exits(id)).unwrap_or_default();
        self.known.loops[id].is_being_counted = false;
        *self.known.loops[id].count.insert(count)
    }

    /// The blocks that leave a reducible loop, each after those that dominate it.
    pub fn exits(&mut self, id: Loop) -> &[Exit] {
        self.count(id);
        &self.known.exits[self.known.loops[id].exits.clone()]
    }

    pub(super) fn can_count(&self, id: Loop) -> bool {
        !self.known.loops[id].is_being_counted && !self.known.unsettled.contains(&id)
    }

    fn count_exits(&mut self, id: Loop) -> Option<BackedgeTakenCount> {
        let flow = Some(self.flow).filter(|flow| flow.loops.is_reducible(id))?;
        let mut exits: SmallVec<[Exit; 4]> = flow
            .loops
            .exit_edges(flow.cfg, id)
            .map(|(block, _)| Exit { block, count: BackedgeTakenCount::default() })
            .collect();
        exits.dedup_by_key(|exit| exit.block);
        let last =
            flow.loops.latches(flow.cfg, id).reduce(|a, b| flow.dom.common_dominator(a, b))?;
        let is_only_exit = exits.len() == 1;
        for exit in exits
            .iter_mut()
            .filter(|exit| flow.dom.dominates(exit.block, last))
            .take(MAX_COUNTED_EXITS)
        {
            exit.count = self
                .count_terminator(Site { id, block: exit.block, is_only_exit })
                .unwrap_or_default();
        }
        let start = self.known.exits.len();
        self.known.exits.extend_from_slice(&exits);
        self.known.loops[id].exits = start..self.known.exits.len();
        exits.iter().map(|exit| exit.count).reduce(|first, second| self.sooner(first, second))
    }

    /// The count of two tests in a row. The second is not made if the first leaves at once, so it
    /// may be poison then.
    fn sooner(
        &mut self,
        first: BackedgeTakenCount,
        second: BackedgeTakenCount,
    ) -> BackedgeTakenCount {
        let exact = first.exact.zip(second.exact).map(|(a, b)| {
            let b = self.frozen(b);
            self.unsigned_min(a, b)
        });
        let bound = [first.bound, second.bound]
            .into_iter()
            .flatten()
            .reduce(|a, b| self.unsigned_min(a, b));
        let max = [first.max, second.max].into_iter().flatten().min();
        if max == Some(0) { self.never_repeats() } else { BackedgeTakenCount { exact, bound, max } }
    }

    fn unsigned_min(&mut self, a: Expr, b: Expr) -> Expr {
        let bits = self.bits(a).max(self.bits(b));
        let (a, b) = (self.extend(Sign::Unsigned, a, bits), self.extend(Sign::Unsigned, b, bits));
        self.min_max(MinMax::UMin, a, b)
    }

    fn never_repeats(&mut self) -> BackedgeTakenCount {
        let zero = Some(self.constant(1, 0));
        BackedgeTakenCount { exact: zero, bound: zero, max: Some(0) }
    }

    fn exactly(&mut self, count: Expr, id: Loop) -> BackedgeTakenCount {
        BackedgeTakenCount {
            exact: Some(count),
            bound: Some(count),
            max: Some(self.range_on_entry(count, id).unsigned().1),
        }
    }

    fn count_terminator(&mut self, site: Site) -> Option<BackedgeTakenCount> {
        let (func, loops) = (self.func, self.flow.loops);
        let terminator = func.terminator(site.block);
        let mut leaving = self
            .flow
            .cfg
            .successors(site.block)
            .iter()
            .enumerate()
            .filter(|e| !loops.contains(site.id, *e.1));
        let (edge, _) = leaving.next().filter(|_| leaving.next().is_none())?;
        match func.op(terminator) {
            Op::Branch => {
                let stays = BoolFact { condition: func.operand(terminator, 0), truth: edge == 1 };
                self.count_while(stays, site, 0)
            }
            Op::Switch if edge > 0 => self.count_comparison(
                IntPredicate::Ne,
                [func.operand(terminator, 0), func.operand(terminator, edge)],
                site,
            ),
            _ => None,
        }
    }

    /// The count of a loop that goes on while `stays` holds.
    fn count_while(
        &mut self,
        stays: BoolFact,
        site: Site,
        depth: u32,
    ) -> Option<BackedgeTakenCount> {
        if let Some(Fact::ICmp { predicate, left, right }) = stays.as_comparison(self.func) {
            return self.count_comparison(predicate, [left, right], site);
        }
        if let Some(constant) = self.func.as_int(stays.condition) {
            let leaves_at_once = constant != u64::from(stays.truth);
            return if leaves_at_once { Some(self.never_repeats()) } else { None };
        }
        if depth == MAX_LOGIC_DEPTH {
            return None;
        }
        match stays.decompose(self.func)? {
            Decomposition::Equivalent(inner) => self.count_while(inner, site, depth + 1),
            // Either part can end the loop, as if each were an exit of its own.
            Decomposition::Conjunction([first, second]) => {
                let site = Site { is_only_exit: false, ..site };
                let first = self.count_while(first, site, depth + 1).unwrap_or_default();
                let second = self.count_while(second, site, depth + 1).unwrap_or_default();
                Some(self.sooner(first, second))
            }
        }
    }

    /// The count of a loop that goes on while `a predicate b`.
    fn count_comparison(
        &mut self,
        predicate: IntPredicate,
        [a, b]: [Value; 2],
        site: Site,
    ) -> Option<BackedgeTakenCount> {
        let (left, right) = (self.integer(a, site.block)?, self.integer(b, site.block)?);
        let first = self.constant(1, 0);
        if let (Some(x), Some(y)) =
            (self.at_iteration(left, site.id, first), self.at_iteration(right, site.id, first))
            && self.is_known_on_entry(predicate.inverse(), x, y, site.id)
        {
            return Some(self.never_repeats());
        }
        let race = self
            .as_race(predicate, a, left, right, site.id)
            .or_else(|| self.as_race(predicate.swapped(), b, right, left, site.id))?;
        match race.predicate {
            IntPredicate::Ne => self.count_until_equal(race, site),
            IntPredicate::Eq => {
                let moves = !self.range_on_entry(race.counter.step, site.id).contains(0);
                (moves && self.is_invariant(race.limit, site.id))
                    .then(|| BackedgeTakenCount { max: Some(1), ..BackedgeTakenCount::default() })
            }
            _ => self.count_until_passed(race, site),
        }
    }

    /// An extended counter runs the race at its own width, if the limit fits that.
    fn as_race(
        &mut self,
        predicate: IntPredicate,
        value: Value,
        left: Expr,
        limit: Expr,
        id: Loop,
    ) -> Option<Race> {
        let ExprKind::Extend(sign, narrow) = *self.kind(left) else {
            return Some(Race {
                predicate,
                value: Some(value),
                counter: self.affine_in(left, id)?,
                limit,
            });
        };
        let (counter, bits) = (self.affine_in(narrow, id)?, self.bits(narrow));
        sign.fits(bits, self.range_on_entry(limit, id).bounds(sign)).then(|| {
            let predicate = if sign == Sign::Unsigned { predicate.unsigned() } else { predicate };
            Race { predicate, value: None, counter, limit: self.truncate(limit, bits) }
        })
    }

    fn promised(&mut self, race: Race) -> NoWrap {
        race.value
            .map_or(NoWrap::empty(), |value| self.promised_no_wrap(value, race.counter.in_loop))
    }

    /// Solves `start + step * n = limit` for the least `n`.
    fn count_until_equal(&mut self, race: Race, site: Site) -> Option<BackedgeTakenCount> {
        let counter = self.recurrence(site.id, race.counter.start, race.counter.step);
        let gap = self.sub(counter, race.limit);
        let Affine { start, step, .. } = self.affine_in(gap, site.id)?;
        let (bits, step) = (self.bits(gap), self.as_signed(step)?);
        let (distance, stride) = (self.scale(start, -step.signum()), step.unsigned_abs());
        let shift = stride.trailing_zeros();
        let must_arrive = |this: &mut Self| {
            let never_laps =
                this.is_invariant(race.limit, site.id) && !this.promised(race).is_empty();
            this.must_leave_here(site)
                && (never_laps || stride.is_power_of_two() && this.is_finite(site.id))
        };
        let count = if stride > 1 && self.as_signed(distance).is_none() && must_arrive(self) {
            let stride = self.constant(bits, stride as i64);
            self.quotient(distance, stride)
        } else if self.trailing_zeros(distance) >= shift {
            // An odd stride has an inverse, and the power of two beside it divides out exactly.
            let scaled = self.scale(distance, inverse_of_odd(stride >> shift) as i64);
            let power = self.constant(bits, 1 << shift);
            self.quotient(scaled, power)
        } else {
            return None;
        };
        Some(self.exactly(count, site.id))
    }

    /// Counts the steps that it takes a counter to get past its limit, if it cannot wrap around
    /// before.
    fn count_until_passed(&mut self, race: Race, site: Site) -> Option<BackedgeTakenCount> {
        let (id, sign, bits) = (site.id, Sign::of(race.predicate), self.bits(race.limit));
        let direction = if race.predicate.holds(std::cmp::Ordering::Less) { 1 } else { -1 };
        let stride = self.scale(race.counter.step, direction);
        let (mut least_stride, greatest_stride) =
            self.range_on_entry(stride, id).bounds(Sign::Signed);
        // The geometry is that of a rising counter; a falling one is seen in a mirror.
        let mirrored = |range: Range| match (direction, range.bounds(sign)) {
            (1, bounds) => bounds,
            (_, (low, high)) => (-high, -low),
        };
        let inclusive = i128::from(race.predicate.holds(std::cmp::Ordering::Equal));
        let (_, end) = mirrored(Range::full(bits));
        let last_passing = mirrored(self.range_on_entry(race.limit, id)).1 - 1 + inclusive;
        let has_headroom = least_stride > 0 && last_passing + greatest_stride <= end;
        let is_fixed = self.is_invariant(race.limit, id);
        let is_promised = !has_headroom && self.promised(race).holds(sign);
        let is_bound_to_end =
            |this: &mut Self| is_fixed && this.must_leave_here(site) && this.is_finite(id);
        // A stride that divides the number of integers meets the same ones again after wrapping,
        // and so never leaves.
        let would_cycle =
            self.as_signed(stride).is_some_and(|stride| stride > 0 && stride.count_ones() == 1);
        if !(has_headroom || is_promised || would_cycle && is_bound_to_end(self)) {
            return None;
        }
        if least_stride <= 0 {
            // A counter that makes no headway must fail its first test, and then any stride
            // gives 0.
            let is_mirrored_exactly = direction == 1 || least_stride > -(1 << (bits - 1));
            least_stride = (is_mirrored_exactly && is_bound_to_end(self)).then_some(1)?;
        }
        let (first, _) = mirrored(self.range_on_entry(race.counter.start, id));
        let max = u64::try_from((last_passing - first + least_stride).max(0) / least_stride).ok();
        let exact = is_fixed.then(|| {
            let first_step = race
                .value
                .filter(|_| is_promised)
                .and_then(|value| self.promised_first_step(value, id));
            let entered_cleanly =
                !is_promised || first_step.is_some_and(|promised| promised.holds(sign));
            let by_guard =
                entered_cleanly.then(|| self.count_from_guard(race, stride, direction)).flatten();
            by_guard.or_else(|| {
                self.count_from_start(
                    race,
                    stride,
                    direction,
                    last_passing < end || self.must_leave_here(site),
                )
            })
        });
        let count =
            exact.flatten().map_or(BackedgeTakenCount::default(), |exact| self.exactly(exact, id));
        Some(BackedgeTakenCount { max: [count.max, max].into_iter().flatten().min(), ..count })
    }

    /// The count of a rotated loop, whose guard made the same test one step before the start.
    fn count_from_guard(&mut self, race: Race, stride: Expr, direction: i64) -> Option<Expr> {
        let before = self.sub(race.counter.start, race.counter.step);
        self.is_known_on_entry(race.predicate, before, race.limit, race.counter.in_loop).then(
            || {
                let distance = self.distance(before, race.limit, direction);
                let room = self
                    .offset(distance, -i64::from(!race.predicate.holds(std::cmp::Ordering::Equal)));
                self.quotient(room, stride)
            },
        )
    }

    /// The count without a guard. `can_fail` says that some integer fails the test.
    fn count_from_start(
        &mut self,
        race: Race,
        mut stride: Expr,
        direction: i64,
        can_fail: bool,
    ) -> Option<Expr> {
        let Race { mut predicate, counter: Affine { in_loop, mut start, .. }, mut limit, .. } =
            race;
        if predicate.holds(std::cmp::Ordering::Equal) {
            if !can_fail {
                let (sign, bits) = (
                    Sign::of(predicate),
                    Some(Range::MAX_BITS).filter(|&bits| bits > self.bits(limit))?,
                );
                [start, limit] =
                    [start, limit].map(|side| self.extend_on_entry(sign, side, bits, in_loop));
                (stride, predicate) = (self.extend(Sign::Signed, stride, bits), predicate.signed());
            }
            limit = self.offset(limit, direction);
        }
        let op = MinMax::picking(predicate.swapped())?;
        let is_ahead = self.is_known_on_entry(op.predicate(), limit, start, in_loop);
        let end = if is_ahead { limit } else { self.min_max(op, limit, start) };
        let distance = self.distance(start, end, direction);
        Some(self.quotient_rounded_up(distance, stride, in_loop))
    }

    fn distance(&mut self, from: Expr, to: Expr, direction: i64) -> Expr {
        if direction > 0 { self.sub(to, from) } else { self.sub(from, to) }
    }

    fn quotient_rounded_up(&mut self, a: Expr, b: Expr, id: Loop) -> Expr {
        let (bits, (_, greatest)) =
            (self.bits(a), self.range_on_entry(a, id).bounds(Sign::Unsigned));
        if let Some(divisor) = self.as_signed(b).filter(|&divisor| divisor > 0)
            && Sign::Unsigned.fits(bits, (0, greatest + i128::from(divisor - 1)))
        {
            let padded = self.offset(a, divisor - 1);
            return self.quotient(padded, b);
        }
        let one = self.constant(bits, 1);
        let first = self.min_max(MinMax::UMin, a, one);
        let rest = self.sub(a, first);
        let others = self.quotient(rest, b);
        self.add(first, others)
    }

    /// Whether nothing but this test can end the loop: no other exit, and no call that unwinds or
    /// never returns.
    fn must_leave_here(&self, site: Site) -> bool {
        site.is_only_exit && self.always_continues(site.id)
    }

    /// Whether every instruction of a loop passes control on, and every loop inside it ends.
    pub fn always_continues(&self, id: Loop) -> bool {
        let (func, loops) = (self.func, self.flow.loops);
        let mut insts = loops.blocks(id).iter().flat_map(|&block| func.insts(block)).enumerate();
        let mut inner = loops.blocks(id)[1..].iter().filter_map(|&block| loops.headed_by(block));
        insts
            .all(|(index, inst)| index < MAX_SEARCHED_INSTS && func.always_continues(self.cx, inst))
            && inner.all(|inner| self.is_finite(inner))
    }

    /// Whether it would be undefined for a loop to run for ever. One that talks to the world may,
    /// even if it must progress.
    pub fn is_finite(&self, id: Loop) -> bool {
        let (func, attrs) = (self.func, self.cx.function_attrs(self.func.symbol()));
        let is_silent = |inst| match func.op(inst) {
            Op::Store(access) => access.is_plain(),
            Op::Intrinsic(..) => {
                func.always_continues(self.cx, inst)
                    && !func.call_site(self.cx, inst).is_some_and(|call| call.is_volatile())
            }
            _ => !func.may_write(self.cx, inst),
        };
        let must_progress = attrs.has(Attr::MustProgress)
            || LoopHints::of(func, self.cx, self.flow, id).contains(LoopHints::MUST_PROGRESS);
        let mut insts =
            self.flow.loops.blocks(id).iter().flat_map(|&block| func.insts(block)).enumerate();
        attrs.has(Attr::WillReturn)
            || must_progress
                && insts.all(|(index, inst)| index < MAX_SEARCHED_INSTS && is_silent(inst))
    }
}

/// The inverse of an odd number modulo 2^64, by Newton's iteration: each round doubles the bits
/// that are right.
fn inverse_of_odd(odd: u64) -> u64 {
    (0..5).fold(odd, |guess, _| guess.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(guess))))
}
