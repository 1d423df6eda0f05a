//! From instructions to expressions, and from recurrences to their values in a given iteration.

use gepard_ir::{BinOp, Block, CastOp, Constant, Flags, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::expr::{Rank, Shape};
use super::{Affine, Evolution, Expr, ExprKind, MinMax, Sign, Term};
use crate::{Index, Loop, Range, checked_operation, visit_gep};

/// A value whose expression would have more nodes than this is opaque.
pub(super) const MAX_SIZE: u32 = 48;

impl Evolution<'_> {
    /// The expression of an integer or pointer; `None` for a type that the analysis does not cover.
    ///
    /// It mentions only the recurrences of loops around the value.
    pub fn of(&mut self, value: Value) -> Option<Expr> {
        if let Some(expr) = self.known.of_value[value].expand() {
            return Some(expr);
        }
        let shape = self.shape_of(self.func.ty(value))?;
        let derived = self
            .nested(|this| this.derive(value, shape))
            .filter(|&expr| self.size(expr) <= MAX_SIZE);
        let expr = derived.unwrap_or_else(|| self.opaque(value, shape));
        self.remember(value, expr);
        Some(expr)
    }

    /// The expression of a value as a block sees it: what a finished loop left behind is opaque.
    pub fn seen_from(&mut self, value: Value, block: Block) -> Option<Expr> {
        if !self.is_left_behind(value, block) {
            return self.of(value);
        }
        Some(self.opaque(value, self.shape_of(self.func.ty(value))?))
    }

    /// A value as a recurrence of this loop with an invariant step.
    pub fn affine(&mut self, value: Value, id: Loop) -> Option<Affine> {
        let expr = self.of(value)?;
        self.affine_in(expr, id)
    }

    pub(super) fn is_left_behind(&self, value: Value, block: Block) -> bool {
        let home = self.func.block_of(value).and_then(|home| self.flow.loops.loop_of(home));
        home.is_some_and(|home| !self.flow.loops.contains(home, block))
    }

    fn shape_of(&self, ty: Type) -> Option<Shape> {
        let layout = self.cx.layout();
        let is_plain_address =
            || !layout.is_non_integral(ty) && layout.index_bits(ty) == layout.pointer_bits(ty);
        let bits = if ty.is_pointer() && is_plain_address() {
            layout.index_bits(ty)
        } else {
            ty.int_bits()?
        };
        (bits <= Range::MAX_BITS).then_some(Shape { ty, bits })
    }

    fn opaque(&mut self, value: Value, shape: Shape) -> Expr {
        if let Some(number) = self.func.as_signed(value) {
            return self.constant(shape.bits, number);
        }
        let rank = Rank::of_block(self.flow.cfg, self.func.block_of(value));
        self.intern(ExprKind::Opaque(value), shape, rank)
    }

    fn remember(&mut self, value: Value, expr: Expr) {
        self.known.of_value[value] = expr.into();
        if !self.known.unsettled.is_empty() {
            self.known.provisional.push(value);
        }
    }

    fn derive(&mut self, value: Value, Shape { bits, .. }: Shape) -> Option<Expr> {
        let func = self.func;
        // Unreachable code may use itself.
        let block = func.block_of(value).filter(|&block| self.flow.cfg.is_reachable(block))?;
        match func.op(value) {
            Op::Binary(op) => self.binary(op, func.flags(value), func.unpack(value), block),
            Op::Cast(op) => self.cast(op, value, bits, block),
            Op::Gep(_) => self.gep(value, bits, block),
            Op::Phi => self.phi(value, block),
            Op::Select => self.select(value, block),
            Op::Intrinsic(intrinsic, ..) if func.operand_count(value) == 3 => {
                let is_saturating = intrinsic == Intrinsic::USubSat;
                let op =
                    MinMax::of_intrinsic(intrinsic).or(is_saturating.then_some(MinMax::UMax))?;
                let [a, b] = self.pair([func.operand(value, 1), func.operand(value, 2)], block)?;
                let chosen = self.min_max(op, a, b);
                Some(if is_saturating { self.sub(chosen, b) } else { chosen })
            }
            Op::ExtractValue => {
                let [pair, field] = func.unpack(value);
                let Op::Intrinsic(intrinsic, ..) = func.op(pair) else { return None };
                let (op, _) =
                    checked_operation(intrinsic).filter(|_| func.as_int(field) == Some(0))?;
                self.binary(op, Flags::NONE, [func.operand(pair, 1), func.operand(pair, 2)], block)
            }
            _ => None,
        }
    }

    pub(super) fn pair(&mut self, [a, b]: [Value; 2], block: Block) -> Option<[Expr; 2]> {
        Some([self.seen_from(a, block)?, self.seen_from(b, block)?])
    }

    fn binary(
        &mut self,
        op: BinOp,
        flags: Flags,
        operands: [Value; 2],
        block: Block,
    ) -> Option<Expr> {
        if let Some(op) = Arithmetic::of(self.func, op, flags, operands[1]) {
            let [a, b] = self.pair(operands, block)?;
            return Some(self.arithmetic(op, a, b));
        }
        if op == BinOp::UDiv {
            let [a, b] = self.pair(operands, block)?;
            return Some(self.quotient(a, b));
        }
        let (constant, signed) =
            (self.func.as_int(operands[1])?, self.func.as_signed(operands[1])?);
        let bits = self.func.ty(operands[0]).int_bits()?;
        // `x & 7`, `x & -8` and `x >> 3` are a remainder, a rounding and a division.
        let divisor = match op {
            BinOp::URem if constant != 0 => constant,
            BinOp::LShr if constant < u64::from(bits) => 1 << constant,
            BinOp::And if signed > 0 && (constant + 1).is_power_of_two() => constant + 1,
            BinOp::And if signed < 0 && signed.unsigned_abs().is_power_of_two() => {
                signed.unsigned_abs()
            }
            BinOp::Xor if signed == -1 => 1,
            _ => return None,
        };
        let x = self.seen_from(operands[0], block)?;
        let is_remainder = op == BinOp::URem || op == BinOp::And && signed > 0;
        if is_remainder && divisor.is_power_of_two() && divisor > 1 {
            let low = self.truncate(x, divisor.ilog2());
            return Some(self.extend(Sign::Unsigned, low, bits));
        }
        let by = self.constant(bits, divisor as i64);
        let quotient = self.quotient(x, by);
        Some(match op {
            BinOp::Xor => self.sum(bits, -1, &[Term { factor: -1, expr: x }]),
            BinOp::LShr => quotient,
            _ => {
                let rounded = self.mul(quotient, by);
                if is_remainder { self.sub(x, rounded) } else { rounded }
            }
        })
    }

    pub(super) fn arithmetic(&mut self, op: Arithmetic, a: Expr, b: Expr) -> Expr {
        match op {
            Arithmetic::Add => self.add(a, b),
            Arithmetic::Sub => self.sub(a, b),
            Arithmetic::Mul => self.mul(a, b),
            Arithmetic::Shift(count) => self.scale(a, 1 << count),
        }
    }

    fn cast(&mut self, op: CastOp, cast: Value, bits: u32, block: Block) -> Option<Expr> {
        let operand = self.func.operand(cast, 0);
        match op {
            CastOp::SExt | CastOp::ZExt => {
                self.extended(operand, self.sign_of_extension(cast)?, bits, block)
            }
            CastOp::Trunc | CastOp::PtrToInt | CastOp::PtrToAddr => {
                let whole = self.integer(operand, block)?;
                Some(self.resize(Sign::Unsigned, whole, bits))
            }
            _ => None,
        }
    }

    /// The expression of an integer, or of the address in a pointer.
    pub(super) fn integer(&mut self, value: Value, block: Block) -> Option<Expr> {
        let expr = self.seen_from(value, block)?;
        let address = self.address(expr);
        if self.base(expr).and_then(|base| self.func.as_constant(base))
            != Some(Constant::Zero(Type::PTR))
        {
            return Some(address);
        }
        let null = self.of(self.base(expr)?)?;
        Some(self.sub(address, null))
    }

    fn gep(&mut self, gep: Value, bits: u32, block: Block) -> Option<Expr> {
        let mut indices: SmallVec<[Index; 4]> = SmallVec::new();
        let offset = visit_gep(self.func, self.cx, gep, |index| indices.push(index))?;
        let mut terms: SmallVec<[Term; 4]> = SmallVec::new();
        terms.push(Term { factor: 1, expr: self.seen_from(self.func.operand(gep, 0), block)? });
        for index in indices {
            terms.push(Term {
                factor: index.scale,
                expr: self.extended(index.value, Sign::Signed, bits, block)?,
            });
        }
        Some(self.sum(bits, offset, &terms))
    }

    /// `a < b ? a + x : b + x` is `min(a, b) + x`, for a constant `x`.
    fn select(&mut self, select: Value, block: Block) -> Option<Expr> {
        let [condition, if_true, if_false] = self.func.unpack(select);
        let Op::ICmp(predicate) = self.func.op(condition) else { return None };
        let compared = self.func.unpack(condition);
        if predicate.is_equality()
            || !self.func.ty(select).is_int()
            || self.func.ty(compared[0]) != self.func.ty(select)
        {
            return None;
        }
        let ([a, b], [yes, no]) =
            (self.pair(compared, block)?, self.pair([if_true, if_false], block)?);
        [(predicate, a, b), (predicate.swapped(), b, a)].into_iter().find_map(
            |(predicate, picked, other)| {
                let offset = self
                    .offset_between(yes, picked)
                    .filter(|&x| self.offset_between(no, other) == Some(x))?;
                let chosen = self.min_max(MinMax::picking(predicate)?, picked, other);
                Some(self.offset(chosen, offset))
            },
        )
    }

    fn phi(&mut self, phi: Value, block: Block) -> Option<Expr> {
        match self.flow.loops.headed_by(block) {
            Some(id) => self.header_phi(phi, id),
            None => {
                let only = only_value(self.func.operands(phi))
                    .filter(|&only| !self.is_left_behind(only, block))?;
                self.of(only)
            }
        }
    }

    /// What a phi in the header of a reducible loop starts as, and what every back edge brings it.
    pub fn start_and_next(&self, phi: Value, id: Loop) -> Option<(Value, Value)> {
        let (func, loops) = (self.func, self.flow.loops);
        let side = |inside| {
            only_value(
                func.incoming(phi).filter(|e| loops.contains(id, e.1) == inside).map(|e| e.0),
            )
        };
        side(false).zip(side(true)).filter(|_| loops.is_reducible(id))
    }

    /// Reads the next value with the phi as an unknown, and looks for a step in that.
    fn header_phi(&mut self, phi: Value, id: Loop) -> Option<Expr> {
        let header = self.flow.loops.header(id);
        let (first, next) = self.start_and_next(phi, id)?;
        if self.func.as_constant(first).is_some_and(Constant::is_undefined) {
            return None;
        }
        let unknown = self.opaque(phi, self.shape_of(self.func.ty(phi))?);
        let mark = self.known.provisional.len();
        self.known.unsettled.push(id);
        self.remember(phi, unknown);
        let next = self.seen_from(next, header);
        self.known.unsettled.pop();
        let start = self.seen_from(first, header);
        let step =
            next.zip(start).and_then(|(next, start)| self.step_between(unknown, start, next, id));
        if step.is_some() {
            let rank = self.loop_rank(id);
            for index in mark..self.known.provisional.len() {
                let entry = &mut self.known.of_value[self.known.provisional[index]];
                *entry = entry.expand().filter(|&expr| self.known.exprs.rank(expr) < rank).into();
            }
        }
        if self.known.unsettled.is_empty() {
            self.known.provisional.clear();
        }
        Some(self.recurrence(id, start?, step?))
    }

    /// The step of a phi whose next value is the phi plus a step, or a recurrence that is one step
    /// ahead of it.
    fn step_between(&mut self, phi: Expr, start: Expr, next: Expr, id: Loop) -> Option<Expr> {
        if let Some(ahead) = self.affine_in(next, id) {
            return (self.add(start, ahead.step) == ahead.start).then_some(ahead.step);
        }
        let step = (self.base(next) == self.base(phi)).then(|| self.sub(next, phi))?;
        (self.is_invariant(step, id) || self.affine_in(step, id).is_some()).then_some(step)
    }

    /// What `expr` is after the back edge of a loop has been taken `count` times; `None` without a
    /// closed form.
    pub fn at_iteration(&mut self, expr: Expr, id: Loop, count: Expr) -> Option<Expr> {
        if self.is_invariant(expr, id) {
            return Some(expr);
        }
        let (bits, kind) = (self.bits(expr), self.kind(expr).clone());
        if let ExprKind::Recurrence { in_loop, start, step } = kind {
            let growth = self.sum_of_steps(step, id, count).filter(|_| in_loop == id)?;
            return Some(self.add(start, growth));
        }
        let mut parts = kind.operands();
        for part in &mut parts {
            *part = self.at_iteration(*part, id, count)?;
        }
        match kind {
            ExprKind::Truncate(_) => Some(self.truncate(parts[0], bits)),
            ExprKind::Extend(sign, _) => Some(self.extend_on_entry(sign, parts[0], bits, id)),
            ExprKind::Sum(constant, mut terms) => {
                terms.iter_mut().zip(parts).for_each(|(term, part)| term.expr = part);
                Some(self.sum(bits, constant, &terms))
            }
            ExprKind::Product(_) => parts.into_iter().reduce(|a, b| self.mul(a, b)),
            ExprKind::Quotient(..) => Some(self.quotient(parts[0], parts[1])),
            ExprKind::MinMax(op, _) => parts.into_iter().reduce(|a, b| self.min_max(op, a, b)),
            _ => None,
        }
    }

    /// The total of the first `count` steps. They are frozen, because a step that is never taken
    /// may be poison.
    fn sum_of_steps(&mut self, step: Expr, id: Loop, count: Expr) -> Option<Expr> {
        let bits = self.bits(step);
        let n = self.extend_on_entry(Sign::Unsigned, count, bits, id);
        if self.is_invariant(step, id) {
            let step = self.frozen(step);
            return Some(self.mul(step, n));
        }
        let Affine { start, step: growth, .. } = self.affine_in(step, id)?;
        // `n * (n - 1) / 2`, with the halving done first so that no bit is lost: `(n / 2) * (2n -
        // 1 - 2 * (n / 2))`.
        let wide = self.extend(Sign::Unsigned, count, self.bits(count).max(2));
        let two = self.known.exprs.constant(self.bits(wide), 2);
        let half = self.quotient(wide, two);
        let half = self.resize(Sign::Unsigned, half, bits);
        let odd =
            self.sum(bits, -1, &[Term { factor: 2, expr: n }, Term { factor: -2, expr: half }]);
        let (pairs, growth) = (self.mul(half, odd), self.frozen(growth));
        let (linear, quadratic) = (self.sum_of_steps(start, id, count)?, self.mul(pairs, growth));
        Some(self.add(linear, quadratic))
    }

    /// What a value of a loop holds in the last iteration, in terms of what is known before the
    /// loop.
    pub fn exit_value(&mut self, value: Value, id: Loop) -> Option<Expr> {
        let expr = self.of(value)?;
        let count = self.count(id).exact?;
        self.at_iteration(expr, id, count)
    }
}

/// An operation of a ring, which `nsw` and `nuw` can speak of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arithmetic {
    Add,
    Sub,
    Mul,
    /// To the left, by less than the width.
    Shift(u32),
}

impl Arithmetic {
    pub fn of(func: &gepard_ir::Function, op: BinOp, flags: Flags, right: Value) -> Option<Self> {
        match op {
            BinOp::Add => Some(Self::Add),
            BinOp::Or if flags.contains(Flags::DISJOINT) => Some(Self::Add),
            BinOp::Sub => Some(Self::Sub),
            BinOp::Mul => Some(Self::Mul),
            BinOp::Shl => {
                let count = u32::try_from(func.as_int(right)?).ok()?;
                (count < func.ty(right).int_bits()?).then_some(Self::Shift(count))
            }
            _ => None,
        }
    }
}

fn only_value(mut values: impl Iterator<Item = Value>) -> Option<Value> {
    values.next().filter(|&first| values.all(|other| other == first))
}
