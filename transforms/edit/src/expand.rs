//! Turns the expressions of scalar evolution back into instructions.
//!
//! The code has no flags and cannot trap, so each part goes to the preheader of the outermost loop
//! in which it is invariant. Of the function's own instructions it reuses only opaque values and
//! counters that are sure not to be poison: any other might carry a promise that the expression
//! does not make.
//!
//! An expression may read a value twice that the program read once, as `x - x / n * n` does for a
//! remainder. Such a value is frozen unless it is sure not to be `undef`.
//!
//! Needs: preheaders and single latches for the loops of recurrences. Cost: linear in the size of
//! the expression.

use gepard_analysis::scev::{Affine, Evolution, Expr, ExprKind, Exprs, Scev, Sign, Term};
use gepard_analysis::{Flow, Loop, is_defined_at};
use gepard_ir::{
    BinOp, Block, Builder, CastOp, Context, Flags, Function, Intrinsic, Op, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// What a division by a constant costs, in simple instructions. Any other costs several times as
/// much.
const DIVISION_COST: u32 = 4;
/// How many phis of a header are tried as counters.
const MAX_COUNTERS: usize = 12;

/// A function that is being edited with the help of scalar evolution. Its edges must stay as `flow`
/// has them.
pub struct Expander<'a> {
    /// The function.
    pub func: &'a mut Function,
    /// Its module's context.
    pub cx: &'a Context,
    /// Its control flow.
    pub flow: Flow<'a>,
    scev: &'a mut Scev,
    made: FxHashMap<Expr, Value>,
    /// The opaque values that are read through a `freeze`.
    frozen: SmallVec<[Value; 4]>,
    /// The phis of each loop that are sure to equal their recurrences, even where those are poison.
    counters: FxHashMap<Loop, SmallVec<[Counter; 2]>>,
}

/// A phi in a loop's header that is an affine recurrence.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Counter {
    pub phi: Value,
    /// What the back edge brings it.
    pub next: Value,
    pub expr: Expr,
    pub affine: Affine,
}

impl<'a> Expander<'a> {
    /// Starts on a function, making `scev` forget what it knew.
    pub fn new(
        func: &'a mut Function,
        cx: &'a Context,
        flow: Flow<'a>,
        scev: &'a mut Scev,
    ) -> Self {
        scev.begin_editing(func);
        Self {
            func,
            cx,
            flow,
            scev,
            made: FxHashMap::default(),
            frozen: SmallVec::new(),
            counters: FxHashMap::default(),
        }
    }

    /// The analysis of the function as it is now.
    pub fn scev(&mut self) -> Evolution<'_> {
        self.scev.on(self.func, self.cx, self.flow)
    }

    /// The expressions found so far.
    pub fn exprs(&self) -> &Exprs {
        self.scev.exprs()
    }

    /// A builder of instructions directly before `inst`.
    pub fn before(&mut self, inst: Value) -> Builder<'_> {
        Builder::before(self.func, self.cx, inst)
    }

    /// About how many simple instructions an expression takes; `None` if a loop lacks the form that
    /// it needs.
    pub fn cost(&self, expr: Expr) -> Option<u32> {
        let exprs = self.exprs();
        let (mut seen, mut total): (SmallVec<[Expr; 16]>, _) = (SmallVec::from_slice(&[expr]), 0);
        for position in 0.. {
            let Some(kind) = seen.get(position).map(|&part| exprs.kind(part)) else { break };
            total += match kind {
                ExprKind::Constant(_) | ExprKind::Opaque(_) | ExprKind::Address(_) => 0,
                ExprKind::Truncate(_)
                | ExprKind::Frozen(_)
                | ExprKind::Extend(Sign::Unsigned, _) => 0,
                ExprKind::Extend(Sign::Signed, _) => 1,
                ExprKind::Sum(constant, terms) => {
                    let scaled =
                        terms.iter().filter(|term| term.factor.unsigned_abs() != 1).count();
                    (terms.len() - 1 + scaled + usize::from(*constant != 0)) as u32
                }
                ExprKind::Product(parts) | ExprKind::MinMax(_, parts) => {
                    2 * (parts.len() as u32 - 1)
                }
                ExprKind::Quotient(_, divisor) => match exprs.as_unsigned(*divisor) {
                    Some(divisor) if divisor.is_power_of_two() => 1,
                    Some(_) => DIVISION_COST,
                    None => 5 * DIVISION_COST,
                },
                ExprKind::Recurrence { in_loop, .. } => self.ends_of(*in_loop).map(|_| 1)?,
            };
            for operand in kind.operands() {
                if !seen.contains(&operand) {
                    seen.push(operand);
                }
            }
        }
        Some(total)
    }

    /// The preheader and the latch of a loop that has both.
    pub fn ends_of(&self, id: Loop) -> Option<(Block, Block)> {
        let Flow { cfg, loops, .. } = self.flow;
        (cfg.predecessors(loops.header(id)).len() == 2)
            .then(|| self.preheader(id).zip(loops.latch(cfg, id)))?
    }

    /// Only a plain jump is sure to let code go before it and after it.
    fn preheader(&self, id: Loop) -> Option<Block> {
        let preheader = self.flow.loops.preheader(self.flow.cfg, id);
        preheader.filter(|&block| self.func.op(self.func.terminator(block)) == Op::Jump)
    }

    /// A value that equals `expr` at the instruction `at`, which is no phi. The expression must
    /// have a [cost](Self::cost).
    pub fn expand(&mut self, expr: Expr, at: Value) -> Value {
        self.freeze_repeated_values(expr, at);
        self.value_of(expr, at)
    }

    fn freeze_repeated_values(&mut self, expr: Expr, at: Value) {
        let mut pending: SmallVec<[Expr; 8]> = SmallVec::from_slice(&[expr]);
        let mut read: SmallVec<[Value; 8]> = SmallVec::new();
        while let Some(part) = pending.pop() {
            match *self.exprs().kind(part) {
                ExprKind::Opaque(value) if !read.contains(&value) => read.push(value),
                ExprKind::Opaque(value) => {
                    if !self.frozen.contains(&value)
                        && !is_defined_at(
                            self.func,
                            self.cx,
                            self.flow,
                            self.func.resolve(value),
                            at,
                        )
                    {
                        self.frozen.push(value);
                        // What has been made so far reads the value as it is.
                        self.made.clear();
                    }
                }
                ExprKind::Frozen(_) => {}
                ref kind => pending.extend(kind.operands()),
            }
        }
    }

    fn value_of(&mut self, expr: Expr, at: Value) -> Value {
        let bits = self.exprs().bits(expr);
        match *self.exprs().kind(expr) {
            ExprKind::Constant(number) => return self.func.int(Type::int(bits), number as u64),
            ExprKind::Opaque(value) if !self.frozen.contains(&value) => {
                return self.func.resolve(value);
            }
            _ => {}
        }
        let at = self.hoisted(expr, at);
        if let Some(made) = self
            .made
            .get(&expr)
            .map(|&made| self.func.resolve(made))
            .filter(|&v| self.reaches(v, at))
        {
            return made;
        }
        let value = self.build(expr, at);
        self.made.insert(expr, value);
        value
    }

    /// The end of the preheader of the outermost loop around `at` in which `expr` is invariant;
    /// else `at`.
    fn hoisted(&mut self, expr: Expr, mut at: Value) -> Value {
        let loops = self.flow.loops;
        while let Some(id) = self.func.block_of(at).and_then(|block| loops.loop_of(block))
            && self.scev().is_invariant(expr, id)
            && let Some(preheader) = self.preheader(id)
        {
            at = self.func.terminator(preheader);
        }
        at
    }

    /// Whether `value` is sure to be computed before `at`. Within a block, only the nearest
    /// instructions are searched.
    fn reaches(&self, value: Value, at: Value) -> bool {
        const MAX_SEARCHED: usize = 64;
        let func = &*self.func;
        let (Some(home), Some(block)) = (func.block_of(value), func.block_of(at)) else {
            return false;
        };
        if home != block {
            return self.flow.dom.dominates(home, block);
        }
        let mut earlier = std::iter::successors(func.prev_inst(at), |&inst| func.prev_inst(inst))
            .take(MAX_SEARCHED);
        func.op(value) == Op::Phi
            || func.op(at).is_terminator()
            || earlier.any(|inst| inst == value)
    }

    fn build(&mut self, expr: Expr, at: Value) -> Value {
        let (ty, kind) = (self.exprs().ty(expr), self.exprs().kind(expr).clone());
        let parts: SmallVec<[Value; 4]> = match kind {
            ExprKind::Sum(constant, terms) => return self.sum(expr, constant, terms, at),
            ExprKind::Recurrence { .. } => return self.recurrence(expr, at),
            ExprKind::Opaque(value) => {
                let value = self.func.resolve(value);
                return self.before(at).freeze(value);
            }
            _ => kind.operands().into_iter().map(|part| self.value_of(part, at)).collect(),
        };
        if matches!(kind, ExprKind::Frozen(_))
            && is_defined_at(self.func, self.cx, self.flow, parts[0], at)
        {
            return parts[0];
        }
        let mut builder = self.before(at);
        let mut fold = |join: &dyn Fn(&mut Builder<'_>, Value, Value) -> Value| {
            parts[1..].iter().fold(parts[0], |so_far, &part| join(&mut builder, so_far, part))
        };
        match kind {
            ExprKind::Product(_) => {
                fold(&|builder, a, b| builder.binary(BinOp::Mul, Flags::NONE, a, b))
            }
            ExprKind::MinMax(op, _) => {
                fold(&|builder, a, b| builder.intrinsic(op.intrinsic(), ty, &[a, b]))
            }
            ExprKind::Quotient(..) => fold(&divide),
            ExprKind::Address(pointer) => {
                builder.cast(CastOp::PtrToInt, builder.func.resolve(pointer), ty)
            }
            ExprKind::Extend(sign, _) => builder.cast(sign.extension(), parts[0], ty),
            ExprKind::Truncate(_) => builder.cast(CastOp::Trunc, parts[0], ty),
            _ => builder.freeze(parts[0]),
        }
    }

    /// The constant is added last, where an address can absorb it, and before it the term that
    /// varies most.
    fn sum(
        &mut self,
        expr: Expr,
        constant: i64,
        mut terms: SmallVec<[Term; 2]>,
        at: Value,
    ) -> Value {
        let (exprs, bits) = (self.scev.exprs(), self.exprs().bits(expr));
        let is_pointer = |term: &Term| exprs.ty(term.expr).is_pointer();
        terms.sort_by_key(|term| (!is_pointer(term), term.factor < 0, exprs.lateness(term.expr)));
        let (rest, last) = match (constant, &*terms) {
            (0, &[term]) => return self.scaled(term, at),
            (1.. | ..0, [Term { factor: ..0, .. }, ..]) | (0, _) => {
                let last = terms.pop().expect("a sum has terms");
                (self.scev().sum(bits, constant, &terms), last)
            }
            _ => (
                self.scev().sum(bits, 0, &terms),
                Term { factor: 1, expr: self.scev().constant(bits, constant) },
            ),
        };
        let rest = self.value_of(rest, at);
        self.add_term(rest, last, at)
    }

    fn add_term(&mut self, to: Value, term: Term, at: Value) -> Value {
        let subtracts = term.factor < 0 && !self.func.ty(to).is_pointer();
        let amount = self
            .scev()
            .scale(term.expr, if subtracts { term.factor.wrapping_neg() } else { term.factor });
        let amount = self.value_of(amount, at);
        match subtracts {
            true => self.before(at).binary(BinOp::Sub, Flags::NONE, to, amount),
            false => advance(&mut self.before(at), to, amount),
        }
    }

    fn scaled(&mut self, Term { factor, expr }: Term, at: Value) -> Value {
        let value = self.value_of(expr, at);
        multiply(&mut self.before(at), value, factor)
    }

    /// A recurrence is computed from a counter that the loop has anyway, or else gets a phi.
    fn recurrence(&mut self, expr: Expr, at: Value) -> Value {
        let affine = self.exprs().as_affine(expr);
        let counters = affine.map(|affine| self.counters(affine.in_loop)).unwrap_or_default();
        let ratios =
            counters.into_iter().filter_map(|counter| Some((counter, self.ratio(expr, counter)?)));
        let ratios: SmallVec<[(Counter, Expr); 2]> = ratios.collect();
        let exprs = self.exprs();
        let distance = |&(counter, ratio): &(Counter, Expr)| {
            (
                exprs.offset_between(expr, counter.expr).is_none(),
                exprs.as_signed(ratio) != Some(1),
                exprs.size(counter.expr),
            )
        };
        match ratios.into_iter().min_by_key(distance) {
            Some((counter, ratio)) => self.derive_from(counter, ratio, expr, at),
            None => self.derive_from_iteration(expr, at).unwrap_or_else(|| self.add_counter(expr)),
        }
    }

    /// In an outer loop, a multiplication now and then is cheaper than a register for each
    /// recurrence.
    fn derive_from_iteration(&mut self, expr: Expr, at: Value) -> Option<Value> {
        let Affine { in_loop, step, .. } =
            self.exprs().as_affine(expr).filter(|a| !self.flow.loops.is_innermost(a.in_loop))?;
        let (bits, mut scev) = (self.exprs().bits(expr), self.scev());
        let (zero, one) = (scev.constant(bits, 0), scev.constant(bits, 1));
        let iteration = scev.recurrence(in_loop, zero, one);
        let phi = self.add_counter(iteration);
        let counter = self.as_counter(phi, in_loop)?;
        Some(self.derive_from(counter, step, expr, at))
    }

    /// How many times faster than `counter` a recurrence moves, if it can be computed from that
    /// one.
    pub fn ratio(&mut self, expr: Expr, counter: Counter) -> Option<Expr> {
        let (needed, at) = (
            self.exprs().leaves(expr),
            self.func.first_non_phi(self.flow.loops.header(counter.affine.in_loop)),
        );
        let adds_no_poison =
            |leaf| needed.contains(&leaf) || is_defined_at(self.func, self.cx, self.flow, leaf, at);
        if !self.exprs().leaves(counter.expr).into_iter().all(adds_no_poison) {
            return None;
        }
        let mut scev = self.scev();
        let (bits, step) = (scev.bits(expr), scev.as_affine(expr)?.step);
        if scev.ty(counter.expr).is_pointer() {
            return scev.offset_between(expr, counter.expr).map(|_| scev.constant(bits, 1));
        }
        let pace =
            (scev.bits(counter.expr) >= bits).then(|| scev.truncate(counter.affine.step, bits))?;
        match (scev.as_signed(step), scev.as_signed(pace)) {
            _ if step == pace => Some(scev.constant(bits, 1)),
            (_, Some(unit @ (1 | -1))) => Some(scev.scale(step, unit)),
            (Some(step), Some(pace)) if step.checked_rem(pace) == Some(0) => {
                Some(scev.constant(bits, step / pace))
            }
            _ => None,
        }
    }

    /// `expr` as `rest + ratio * counter + constant`.
    fn derive_from(&mut self, counter: Counter, ratio: Expr, expr: Expr, at: Value) -> Value {
        let (bits, mut scev) = (self.exprs().bits(expr), self.scev());
        let is_pointer = scev.ty(counter.expr).is_pointer();
        let first = if is_pointer {
            counter.affine.start
        } else {
            scev.truncate(counter.affine.start, bits)
        };
        // A step may be poison if it is never taken.
        let ratio = scev.frozen(ratio);
        let (start, lead) =
            (scev.as_affine(expr).expect("it has a ratio").start, scev.mul(first, ratio));
        let rest = scev.sub(start, lead);
        let constant = scev.constant_part(rest);
        if constant != 0 {
            let (near, constant) =
                (scev.offset(expr, constant.wrapping_neg()), scev.constant(bits, constant));
            let near = self.value_of(near, at);
            return self.add_term(near, Term { factor: 1, expr: constant }, at);
        }
        if is_pointer {
            return counter.phi;
        }
        let index = self.before(at).cast(CastOp::Trunc, counter.phi, Type::int(bits));
        let rest = (self.exprs().as_signed(rest) != Some(0)).then(|| self.value_of(rest, at));
        let distance = match (self.exprs().as_signed(ratio), rest) {
            (Some(size @ 1..=MAX_ELEMENT), Some(base)) if self.func.ty(base).is_pointer() => {
                let element =
                    if size == 1 { Type::I8 } else { self.cx.array_type(Type::I8, size as u64) };
                return self.before(at).gep(element, Flags::NONE, base, &[index]);
            }
            (Some(factor), _) => multiply(&mut self.before(at), index, factor),
            (None, _) => {
                let ratio = self.value_of(ratio, at);
                self.before(at).binary(BinOp::Mul, Flags::NONE, index, ratio)
            }
        };
        rest.map_or(distance, |rest| advance(&mut self.before(at), rest, distance))
    }

    /// The phis of a loop's header that are affine recurrences, whether or not they may be poison.
    pub fn all_counters(&mut self, id: Loop) -> SmallVec<[Counter; 4]> {
        let phis: SmallVec<[Value; MAX_COUNTERS]> =
            self.func.phis(self.flow.loops.header(id)).take(MAX_COUNTERS).collect();
        phis.into_iter().filter_map(|phi| self.as_counter(phi, id)).collect()
    }

    /// A phi of a loop's header as a counter.
    pub fn as_counter(&mut self, phi: Value, id: Loop) -> Option<Counter> {
        let mut scev = self.scev();
        let affine = scev.affine(phi, id)?;
        Some(Counter { phi, next: scev.start_and_next(phi, id)?.1, expr: scev.of(phi)?, affine })
    }

    /// The counters of a loop that are never poison, and those made here: the ones that new code
    /// may read.
    pub fn counters(&mut self, id: Loop) -> SmallVec<[Counter; 2]> {
        if !self.counters.contains_key(&id) {
            let defined = self
                .all_counters(id)
                .into_iter()
                .filter(|&counter| self.is_never_poison(counter))
                .collect();
            self.counters.insert(id, defined);
        }
        self.counters[&id]
            .iter()
            .copied()
            .filter(|counter| self.func.block_of(counter.phi).is_some())
            .collect()
    }

    /// Either poison would be undefined behaviour, or the counts prove what the flags promise.
    fn is_never_poison(&mut self, counter: Counter) -> bool {
        let at = self.func.first_non_phi(self.flow.loops.header(counter.affine.in_loop));
        is_defined_at(self.func, self.cx, self.flow, counter.phi, at)
            || self.is_defined_but_for_flags(counter) && {
                let (flags, proven) =
                    (self.func.flags(counter.next), self.scev().no_wrap(counter.expr));
                let is_rising = self.exprs().as_signed(counter.affine.step) > Some(0);
                (!flags.contains(Flags::NSW) || proven.holds(Sign::Signed))
                    && (!flags.contains(Flags::NUW) || proven.holds(Sign::Unsigned) && is_rising)
            }
    }

    /// Whether a counter is an integer with a defined start, to which each iteration adds a
    /// constant.
    pub fn is_defined_but_for_flags(&self, Counter { phi, next, affine, .. }: Counter) -> bool {
        let func = &*self.func;
        let is_plain_step = func.op(next) == Op::Binary(BinOp::Add)
            && matches!(func.unpack(next), [from, amount] if from == phi && func.as_int(amount).is_some());
        let mut entries =
            func.incoming(phi).filter(|&(_, from)| !self.flow.loops.contains(affine.in_loop, from));
        is_plain_step
            && entries.all(|(start, from)| {
                is_defined_at(func, self.cx, self.flow, start, func.terminator(from))
            })
    }

    /// Gives a recurrence a phi of its own, which is stepped at the end of the latch.
    pub fn add_counter(&mut self, expr: Expr) -> Value {
        let ExprKind::Recurrence { in_loop, start, step: step_expr } = *self.exprs().kind(expr)
        else {
            panic!("only a recurrence has a counter")
        };
        let (preheader, latch) = self.ends_of(in_loop).expect("the expression has a cost");
        let (entry, back_edge) = (self.func.terminator(preheader), self.func.terminator(latch));
        let (start, step) = (self.expand(start, entry), self.expand(step_expr, back_edge));
        let (ty, header) = (self.func.ty(start), self.flow.loops.header(in_loop));
        let mut known = self.counters(in_loop);
        let phi = self.before(self.func.first_non_phi(header)).phi(ty, &[(start, preheader)]);
        // Stepping before the exit test keeps that next to its branch.
        let is_test = |&inst: &Value| matches!(self.func.op(inst), Op::ICmp(_));
        let at = self.func.prev_inst(back_edge).filter(is_test);
        let next = advance(&mut self.before(at.unwrap_or(back_edge)), phi, step);
        self.func.add_incoming(phi, next, latch);
        self.scev.define(phi, expr);
        let stepped = self.scev().add(expr, step_expr);
        self.made.extend([(expr, phi), (stepped, next)]);
        known.extend(self.exprs().as_affine(expr).map(|affine| Counter {
            phi,
            next,
            expr,
            affine,
        }));
        self.counters.insert(in_loop, known);
        phi
    }
}

/// The largest stride that is written as the size of an array.
const MAX_ELEMENT: i64 = i32::MAX as i64;

/// An integer or a pointer, plus an integer of its width.
pub fn advance(builder: &mut Builder<'_>, value: Value, amount: Value) -> Value {
    match builder.func.ty(value).is_pointer() {
        true => builder.gep(Type::I8, Flags::NONE, value, &[amount]),
        false => builder.binary(BinOp::Add, Flags::NONE, value, amount),
    }
}

fn multiply(builder: &mut Builder<'_>, value: Value, factor: i64) -> Value {
    let ty = builder.func.ty(value);
    let (op, operands) = match factor {
        1 => return value,
        -1 => (BinOp::Sub, [builder.int(ty, 0), value]),
        2.. if factor.count_ones() == 1 => {
            (BinOp::Shl, [value, builder.int(ty, factor.ilog2().into())])
        }
        _ => (BinOp::Mul, [value, builder.int(ty, factor)]),
    };
    builder.binary(op, Flags::NONE, operands[0], operands[1])
}

/// An unsigned division that cannot trap.
fn divide(builder: &mut Builder<'_>, dividend: Value, divisor: Value) -> Value {
    let ty = builder.func.ty(dividend);
    let (op, right) = match builder.func.as_int(divisor) {
        Some(power) if power.is_power_of_two() => {
            (BinOp::LShr, builder.int(ty, power.ilog2().into()))
        }
        Some(1..) => (BinOp::UDiv, divisor),
        _ => {
            let (divisor, one) = (builder.freeze(divisor), builder.int(ty, 1));
            (BinOp::UDiv, builder.intrinsic(Intrinsic::UMax, ty, &[divisor, one]))
        }
    };
    builder.binary(op, Flags::NONE, dividend, right)
}
