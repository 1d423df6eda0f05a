//! SCEV expansion: turns the expressions of scalar evolution back into instructions, as LLVM's
//! `SCEVExpander` does.
//!
//! ```text
//! {%p + 4 * %k, +, 4}<loop>          preheader:  %offset = shl i64 %k, 2
//!                                                %base = getelementptr i8, ptr %p, i64 %offset
//! in a loop with %i = {0, +, 1}      loop:       %at = getelementptr [4 x i8], ptr %base, i64 %i
//! ```
//!
//! Three rules keep the new code safe wherever it is put:
//!
//! - It has no poison flags and cannot trap, so each subexpression is hoisted to the preheader of
//!   the outermost loop in which it is invariant.
//! - Of the existing instructions it reuses only opaque values, and induction variables that are
//!   known not to be poison. Any other may have a flag that the expression does not justify.
//! - An expression may read a value twice that the program read once, as `x - x / n * n` does for a
//!   remainder. Such a value is frozen unless it is known not to be `undef`.
//!
//! Needs: a preheader and a single latch for the loop of each recurrence. Changes no edge.
//! Cost: linear in the size of the expression.

mod induction;

use gepard_analysis::scev::{Evolution, Expr, ExprKind, Exprs, Scev, Sign, Term};
use gepard_analysis::{Flow, Loop, is_defined_at};
use gepard_ir::{
    BinOp, Block, Builder, CastOp, Context, Flags, Function, Intrinsic, Op, Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::induction::InductionVariable;
use crate::cfg::jump_preheader;

/// The cost of a multiplication, a minimum or a maximum. All costs here count simple instructions,
/// such as additions.
const MULTIPLICATION_COST: u32 = 2;
/// The cost of a division by a constant, which becomes a multiplication and shifts.
const CONSTANT_DIVISION_COST: u32 = 4;
/// The cost of a division by a variable, which takes the hardware's slow divider.
const VARIABLE_DIVISION_COST: u32 = 20;
/// How many instructions are searched, backwards within a block, for a value that could be reused.
/// The limit keeps long blocks linear; past it the value is computed again.
const MAX_REUSE_DISTANCE: usize = 64;

/// A function that is being edited with the help of scalar evolution. Its edges must stay as `flow`
/// has them.
pub struct Expander<'a> {
    /// The function.
    pub func: &'a mut Function,
    /// Its module's context.
    pub cx: &'a Context,
    /// Its control-flow analyses.
    pub flow: Flow<'a>,
    scev: &'a mut Scev,
    /// The latest value that was built for each expression.
    expanded: FxHashMap<Expr, Value>,
    /// The opaque values that are read through a `freeze`.
    frozen: SmallVec<[Value; 4]>,
    /// The cache of [`Self::reusable_induction_variables`].
    reusable: FxHashMap<Loop, SmallVec<[InductionVariable; 2]>>,
}

impl<'a> Expander<'a> {
    /// Starts on a function, and clears `scev`.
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
            expanded: FxHashMap::default(),
            frozen: SmallVec::new(),
            reusable: FxHashMap::default(),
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

    /// The preheader and the latch of a loop whose header has no other predecessor. Only in such a
    /// loop can a recurrence be expanded.
    pub fn preheader_and_latch(&self, id: Loop) -> Option<(Block, Block)> {
        let Flow { cfg, loops, .. } = self.flow;
        if cfg.predecessors(loops.header(id)).len() != 2 {
            return None;
        }
        Some((jump_preheader(self.func, self.flow, id)?, loops.latch(cfg, id)?))
    }

    /// About how many simple instructions an expression takes, with shared parts counted once.
    /// `None` if it cannot be expanded; see [`Self::preheader_and_latch`].
    pub fn cost(&self, expr: Expr) -> Option<u32> {
        let mut parts: SmallVec<[Expr; 16]> = SmallVec::from_slice(&[expr]);
        let mut visited = 0;
        let mut total = 0;
        while let Some(&part) = parts.get(visited) {
            visited += 1;
            let kind = self.exprs().kind(part);
            total += self.cost_without_operands(kind)?;
            for operand in kind.operands() {
                if !parts.contains(&operand) {
                    parts.push(operand);
                }
            }
        }
        Some(total)
    }

    /// Whether an expression can be expanded into at most `budget` simple instructions.
    pub fn is_affordable(&self, expr: Expr, budget: u32) -> bool {
        self.cost(expr).is_some_and(|cost| cost <= budget)
    }

    fn cost_without_operands(&self, kind: &ExprKind) -> Option<u32> {
        let cost = match kind {
            ExprKind::Constant(_) | ExprKind::Opaque(_) | ExprKind::Address(_) => 0,
            ExprKind::Truncate(_) | ExprKind::Frozen(_) | ExprKind::Extend(Sign::Unsigned, _) => 0,
            ExprKind::Extend(Sign::Signed, _) => 1,
            ExprKind::Sum(constant, terms) => {
                let additions = if *constant == 0 { terms.len() - 1 } else { terms.len() };
                let scalings = terms.iter().filter(|term| term.factor.unsigned_abs() != 1).count();
                (additions + scalings) as u32
            }
            ExprKind::Product(parts) | ExprKind::MinMax(_, parts) => {
                MULTIPLICATION_COST * (parts.len() as u32 - 1)
            }
            ExprKind::Quotient(_, divisor) => match self.exprs().as_unsigned(*divisor) {
                Some(divisor) if divisor.is_power_of_two() => 1,
                Some(_) => CONSTANT_DIVISION_COST,
                None => VARIABLE_DIVISION_COST,
            },
            ExprKind::Recurrence { in_loop, .. } => {
                self.preheader_and_latch(*in_loop)?;
                1
            }
        };
        Some(cost)
    }

    /// A value that equals `expr` at the instruction `at`, which must not be a phi. The expression
    /// must have a [cost](Self::cost).
    pub fn expand(&mut self, expr: Expr, at: Value) -> Value {
        self.mark_values_to_freeze(expr, at);
        self.value_of(expr, at)
    }

    /// Adds to `frozen` the opaque values that `expr` reads more than once and that may be `undef`.
    fn mark_values_to_freeze(&mut self, expr: Expr, at: Value) {
        let mut pending: SmallVec<[Expr; 8]> = SmallVec::from_slice(&[expr]);
        let mut read: SmallVec<[Value; 8]> = SmallVec::new();
        while let Some(part) = pending.pop() {
            match *self.exprs().kind(part) {
                ExprKind::Opaque(value) if !read.contains(&value) => read.push(value),
                ExprKind::Opaque(value) => {
                    if !self.frozen.contains(&value)
                        && !self.is_defined_at(self.func.resolve(value), at)
                    {
                        self.frozen.push(value);
                        // What has been expanded so far reads the value unfrozen.
                        self.expanded.clear();
                    }
                }
                ExprKind::Frozen(_) => {}
                ref kind => pending.extend(kind.operands()),
            }
        }
    }

    /// Whether `value` is known to be neither poison nor `undef` when `at` is reached.
    fn is_defined_at(&self, value: Value, at: Value) -> bool {
        is_defined_at(self.func, self.cx, self.flow, value, at)
    }

    /// Finds the value of `expr` among those already built, or builds it as early as possible.
    fn value_of(&mut self, expr: Expr, at: Value) -> Value {
        let bits = self.exprs().bits(expr);
        match *self.exprs().kind(expr) {
            ExprKind::Constant(number) => return self.func.int(Type::int(bits), number as u64),
            ExprKind::Opaque(value) if !self.frozen.contains(&value) => {
                return self.func.resolve(value);
            }
            _ => {}
        }
        let at = self.hoisted_position(expr, at);
        if let Some(&earlier) = self.expanded.get(&expr) {
            let earlier = self.func.resolve(earlier);
            if self.is_available_at(earlier, at) {
                return earlier;
            }
        }
        let value = self.build(expr, at);
        self.expanded.insert(expr, value);
        value
    }

    /// The end of the preheader of the outermost loop around `at` in which `expr` is invariant;
    /// else `at`.
    fn hoisted_position(&mut self, expr: Expr, mut at: Value) -> Value {
        while let Some(block) = self.func.block_of(at)
            && let Some(id) = self.flow.loops.loop_of(block)
            && self.scev().is_invariant(expr, id)
            && let Some(preheader) = jump_preheader(self.func, self.flow, id)
        {
            at = self.func.terminator(preheader);
        }
        at
    }

    /// Whether the instruction `value` is known to dominate `at`.
    fn is_available_at(&self, value: Value, at: Value) -> bool {
        let func = &*self.func;
        let (Some(defining_block), Some(block)) = (func.block_of(value), func.block_of(at)) else {
            return false;
        };
        if defining_block != block {
            return self.flow.dom.dominates(defining_block, block);
        }
        if func.op(value) == Op::Phi || func.op(at).is_terminator() {
            return true;
        }
        let earlier = std::iter::successors(func.prev_inst(at), |&inst| func.prev_inst(inst));
        earlier.take(MAX_REUSE_DISTANCE).any(|inst| inst == value)
    }

    /// Emits the outermost operation of `expr` before `at`.
    fn build(&mut self, expr: Expr, at: Value) -> Value {
        let ty = self.exprs().ty(expr);
        match self.exprs().kind(expr).clone() {
            ExprKind::Constant(_) => unreachable!("a constant needs no instruction"),
            ExprKind::Opaque(value) => {
                let value = self.func.resolve(value);
                self.before(at).freeze(value)
            }
            ExprKind::Frozen(operand) => {
                let operand = self.value_of(operand, at);
                if self.is_defined_at(operand, at) {
                    return operand;
                }
                self.before(at).freeze(operand)
            }
            ExprKind::Address(pointer) => {
                let pointer = self.func.resolve(pointer);
                self.before(at).cast(CastOp::PtrToInt, pointer, ty)
            }
            ExprKind::Extend(sign, operand) => {
                let operand = self.value_of(operand, at);
                self.before(at).cast(sign.extension(), operand, ty)
            }
            ExprKind::Truncate(operand) => {
                let operand = self.value_of(operand, at);
                self.before(at).cast(CastOp::Trunc, operand, ty)
            }
            ExprKind::Quotient(dividend, divisor) => {
                let dividend = self.value_of(dividend, at);
                let divisor = self.value_of(divisor, at);
                divide(&mut self.before(at), dividend, divisor)
            }
            ExprKind::Product(factors) => self.build_chain(&factors, at, |builder, a, b| {
                builder.binary(BinOp::Mul, Flags::NONE, a, b)
            }),
            ExprKind::MinMax(op, operands) => self.build_chain(&operands, at, |builder, a, b| {
                builder.intrinsic(op.intrinsic(), ty, &[a, b])
            }),
            ExprKind::Sum(constant, terms) => self.build_sum(expr, constant, terms, at),
            ExprKind::Recurrence { .. } => self.build_recurrence(expr, at),
        }
    }

    /// Expands `operands`, and combines them from left to right.
    fn build_chain(
        &mut self,
        operands: &[Expr],
        at: Value,
        combine: impl Fn(&mut Builder<'_>, Value, Value) -> Value,
    ) -> Value {
        let mut values: SmallVec<[Value; 4]> = SmallVec::new();
        for &operand in operands {
            values.push(self.value_of(operand, at));
        }
        let mut builder = self.before(at);
        let mut result = values[0];
        for &value in &values[1..] {
            result = combine(&mut builder, result, value);
        }
        result
    }

    /// Splits one addend off a sum, and expands the rest first, so that the rest can be hoisted.
    ///
    /// The constant is added last, where an address mode can absorb it. Before it comes the term
    /// that is defined latest, and so is the least likely to be invariant.
    fn build_sum(
        &mut self,
        expr: Expr,
        constant: i64,
        mut terms: SmallVec<[Term; 2]>,
        at: Value,
    ) -> Value {
        let exprs = self.exprs();
        let bits = exprs.bits(expr);
        // A pointer is the base of the sum, and subtractions need something to subtract from.
        terms.sort_by_key(|term| {
            let is_pointer = exprs.ty(term.expr).is_pointer();
            (!is_pointer, term.factor < 0, exprs.lateness(term.expr))
        });
        if let (0, &[term]) = (constant, &*terms) {
            let value = self.value_of(term.expr, at);
            return multiply(&mut self.before(at), value, term.factor);
        }
        // If every term is negative the constant goes first: `c - x` is one instruction.
        let adds_constant_last = constant != 0 && terms[0].factor >= 0;
        let (rest, last) = if adds_constant_last {
            let rest = self.scev().sum(bits, 0, &terms);
            (rest, Term { factor: 1, expr: self.scev().constant(bits, constant) })
        } else {
            let last = terms.pop().expect("a sum has terms");
            (self.scev().sum(bits, constant, &terms), last)
        };
        let rest = self.value_of(rest, at);
        self.add_term(rest, last, at)
    }

    /// Emits `sum + term`, as a subtraction if the sum is an integer and the factor is negative.
    fn add_term(&mut self, sum: Value, term: Term, at: Value) -> Value {
        let subtracts = term.factor < 0 && !self.func.ty(sum).is_pointer();
        let factor = if subtracts { term.factor.wrapping_neg() } else { term.factor };
        let amount = self.scev().scale(term.expr, factor);
        let amount = self.value_of(amount, at);
        if subtracts {
            self.before(at).binary(BinOp::Sub, Flags::NONE, sum, amount)
        } else {
            advance(&mut self.before(at), sum, amount)
        }
    }
}

/// Emits `value + amount`: an `add` for an integer, a byte-wise `getelementptr` for a pointer.
pub fn advance(builder: &mut Builder<'_>, value: Value, amount: Value) -> Value {
    if builder.func.ty(value).is_pointer() {
        builder.gep(Type::I8, Flags::NONE, value, &[amount])
    } else {
        builder.binary(BinOp::Add, Flags::NONE, value, amount)
    }
}

/// Emits `value * factor`, as a negation or a shift where that will do.
fn multiply(builder: &mut Builder<'_>, value: Value, factor: i64) -> Value {
    let ty = builder.func.ty(value);
    let (op, left, right) = match factor {
        1 => return value,
        -1 => (BinOp::Sub, builder.int(ty, 0), value),
        2.. if factor.count_ones() == 1 => {
            (BinOp::Shl, value, builder.int(ty, factor.ilog2().into()))
        }
        _ => (BinOp::Mul, value, builder.int(ty, factor)),
    };
    builder.binary(op, Flags::NONE, left, right)
}

/// Emits an unsigned division that cannot trap: a divisor that may be 0 or poison becomes
/// `umax(freeze(divisor), 1)`.
fn divide(builder: &mut Builder<'_>, dividend: Value, divisor: Value) -> Value {
    let ty = builder.func.ty(dividend);
    let (op, right) = match builder.func.as_int(divisor) {
        Some(power) if power.is_power_of_two() => {
            (BinOp::LShr, builder.int(ty, power.ilog2().into()))
        }
        Some(1..) => (BinOp::UDiv, divisor),
        _ => {
            let divisor = builder.freeze(divisor);
            let one = builder.int(ty, 1);
            (BinOp::UDiv, builder.intrinsic(Intrinsic::UMax, ty, &[divisor, one]))
        }
    };
    builder.binary(op, Flags::NONE, dividend, right)
}
