//! Builds the expression of a value from its instruction, and recognizes induction variables.
//!
//! A phi in a loop header first stands for itself, as a placeholder. If its next value then comes
//! out as the placeholder plus a step, the phi is an add recurrence:
//!
//! ```text
//! %i    = phi i32 [ %a, %entry ], [ %next, %loop ]     %i           then  {%a,+,4}<%loop>
//! %next = add i32 %i, 4                                %i + 4       then  {%a + 4,+,4}<%loop>
//! ```
//!
//! The expressions that mention the placeholder are dropped, and built again when asked for.

use gepard_ir::{
    Align, BinOp, Block, CastOp, Constant, Flags, Function, Intrinsic, Op, Type, Value,
};
use smallvec::SmallVec;

use super::expr::{ExprType, Rank};
use super::{Affine, Evolution, Expr, ExprKind, MinMax, Sign, Term};
use crate::{Address, Base, Index, Loop, Range, checked_operation, is_dereferenceable, visit_gep};

/// The most nodes in the expression of a value, counted as a tree; beyond it the value is opaque.
/// Repeated squaring would otherwise double the size with each instruction.
pub(super) const MAX_SIZE: u32 = 48;

impl Evolution<'_> {
    /// The expression of an integer or pointer; `None` for a type that the analysis does not cover.
    ///
    /// It mentions only the recurrences of loops that contain the value.
    pub fn of(&mut self, value: Value) -> Option<Expr> {
        if let Some(expr) = self.cache.of_value[value].expand() {
            return Some(expr);
        }
        let ty = self.expr_type_of(self.func.ty(value))?;
        let expr = match self.with_depth_limit(|this| this.derive(value, ty.bits)) {
            Some(expr) if self.size(expr) <= MAX_SIZE => expr,
            _ => self.opaque(value, ty),
        };
        self.remember(value, expr);
        Some(expr)
    }

    /// The expression of a value as an operand in `block`. It is opaque if the value comes from a
    /// loop that does not contain the block, where that loop's iteration number means nothing.
    pub fn seen_from(&mut self, value: Value, block: Block) -> Option<Expr> {
        if !self.is_from_exited_loop(value, block) {
            return self.of(value);
        }
        let ty = self.expr_type_of(self.func.ty(value))?;
        Some(self.opaque(value, ty))
    }

    /// A value as an add recurrence of this loop with an invariant step.
    pub fn affine(&mut self, value: Value, id: Loop) -> Option<Affine> {
        let expr = self.of(value)?;
        self.affine_in(expr, id)
    }

    /// The expression of an integer, or of the address in a pointer.
    pub(super) fn integer(&mut self, value: Value, block: Block) -> Option<Expr> {
        let expr = self.seen_from(value, block)?;
        let address = self.address(expr);
        // Null is opaque like any other base, so its address must be cancelled by hand.
        if let Some(base) = self.base(expr)
            && self.func.as_constant(base) == Some(Constant::Zero(Type::PTR))
        {
            let null = self.of(base)?;
            return Some(self.sub(address, null));
        }
        Some(address)
    }

    fn is_from_exited_loop(&self, value: Value, block: Block) -> bool {
        let loops = self.flow.loops;
        let defining_loop = self.func.block_of(value).and_then(|block| loops.loop_of(block));
        defining_loop.is_some_and(|id| !loops.contains(id, block))
    }

    fn expr_type_of(&self, ty: Type) -> Option<ExprType> {
        let layout = self.cx.layout();
        let is_plain_address = ty.is_pointer()
            && !layout.is_non_integral(ty)
            && layout.index_bits(ty) == layout.pointer_bits(ty);
        let bits = if is_plain_address { layout.index_bits(ty) } else { ty.int_bits()? };
        (bits <= Range::MAX_BITS).then_some(ExprType { ty, bits })
    }

    /// The expression that stands for `value` itself.
    fn opaque(&mut self, value: Value, ty: ExprType) -> Expr {
        if let Some(number) = self.func.as_signed(value) {
            return self.constant(ty.bits, number);
        }
        let rank = Rank::of_block(self.flow.cfg, self.func.block_of(value));
        self.intern(ExprKind::Opaque(value), ty, rank)
    }

    fn remember(&mut self, value: Value, expr: Expr) {
        self.cache.of_value[value] = expr.into();
        if !self.cache.loops_of_open_phis.is_empty() {
            self.cache.provisional.push(value);
        }
    }

    /// An address within a global variable, as an offset from the first such address that was asked
    /// about. The variable itself need not be a value of the function.
    fn constant_address(&mut self, pointer: Value) -> Option<Expr> {
        let (func, cx) = (self.func, self.cx);
        if !func.ty(pointer).is_pointer() || !is_dereferenceable(func, cx, pointer, 0, Align::ONE) {
            return None;
        }
        let address = Address::with_constant_offset(func, cx, pointer);
        let Base::Global(variable) = address.base else { return None };
        let anchor = *self.cache.anchors.entry(variable).or_insert(pointer);
        if anchor == pointer {
            return None;
        }
        let distance = address.distance_from(&Address::with_constant_offset(func, cx, anchor))?;
        let anchor = self.of(anchor)?;
        Some(self.offset(anchor, distance))
    }

    /// The expression of an instruction in terms of its operands; `None` if it is opaque.
    fn derive(&mut self, value: Value, bits: u32) -> Option<Expr> {
        let func = self.func;
        if func.is_constant(value) {
            return self.constant_address(value);
        }
        // An instruction in unreachable code may be its own operand.
        let block = func.block_of(value).filter(|&block| self.flow.cfg.is_reachable(block))?;
        match func.op(value) {
            Op::Binary(op) => self.binary(op, func.flags(value), func.unpack(value), block),
            Op::Cast(op) => self.cast(op, value, bits, block),
            Op::Gep(_) => self.gep(value, bits, block),
            Op::Phi => self.phi(value, block),
            Op::Select => self.select(value, block),
            // The saturating `a - b` is `umax(a, b) - b`.
            Op::Intrinsic(Intrinsic::USubSat, ..) => {
                let [a, b] = self.both_seen_from(binary_arguments(func, value)?, block)?;
                let greater = self.min_max(MinMax::UMax, a, b);
                Some(self.sub(greater, b))
            }
            Op::Intrinsic(intrinsic, ..) => {
                let op = MinMax::of_intrinsic(intrinsic)?;
                let [a, b] = self.both_seen_from(binary_arguments(func, value)?, block)?;
                Some(self.min_max(op, a, b))
            }
            // Field 0 of `llvm.*.with.overflow` is the wrapped result.
            Op::ExtractValue => {
                let [call, field] = func.unpack(value);
                let Op::Intrinsic(intrinsic, ..) = func.op(call) else { return None };
                let (op, _) = checked_operation(intrinsic)?;
                if func.as_int(field) != Some(0) {
                    return None;
                }
                self.binary(op, Flags::NONE, binary_arguments(func, call)?, block)
            }
            _ => None,
        }
    }

    fn both_seen_from(&mut self, [a, b]: [Value; 2], block: Block) -> Option<[Expr; 2]> {
        Some([self.seen_from(a, block)?, self.seen_from(b, block)?])
    }

    fn binary(
        &mut self,
        op: BinOp,
        flags: Flags,
        operands: [Value; 2],
        block: Block,
    ) -> Option<Expr> {
        let [left, right] = operands;
        if let Some(op) = RingOp::of(self.func, op, flags, right) {
            let [a, b] = self.both_seen_from(operands, block)?;
            return Some(self.ring_op(op, a, b));
        }
        if op == BinOp::UDiv {
            let [a, b] = self.both_seen_from(operands, block)?;
            return Some(self.quotient(a, b));
        }

        // With the right constant, some other operations are arithmetic in disguise.
        let unsigned = self.func.as_int(right)?;
        let signed = self.func.as_signed(right)?;
        let bits = self.func.ty(left).int_bits()?;
        match op {
            BinOp::URem if unsigned != 0 => {
                let x = self.seen_from(left, block)?;
                Some(self.remainder(x, unsigned))
            }
            // `x & 7` is `x % 8`.
            BinOp::And if signed > 0 && (unsigned + 1).is_power_of_two() => {
                let x = self.seen_from(left, block)?;
                Some(self.remainder(x, unsigned + 1))
            }
            // `x & -8` is `x / 8 * 8`.
            BinOp::And if signed < 0 && signed.unsigned_abs().is_power_of_two() => {
                let x = self.seen_from(left, block)?;
                Some(self.rounded_down(x, signed.unsigned_abs()))
            }
            // `x >> 3` is `x / 8`.
            BinOp::LShr if unsigned < u64::from(bits) => {
                let x = self.seen_from(left, block)?;
                let divisor = self.constant(bits, 1 << unsigned);
                Some(self.quotient(x, divisor))
            }
            // `x ^ -1` is `-1 - x`.
            BinOp::Xor if signed == -1 => {
                let x = self.seen_from(left, block)?;
                Some(self.sum(bits, -1, &[Term { factor: -1, expr: x }]))
            }
            _ => None,
        }
    }

    fn remainder(&mut self, dividend: Expr, divisor: u64) -> Expr {
        if divisor > 1 && divisor.is_power_of_two() {
            let low_bits = self.truncate(dividend, divisor.ilog2());
            return self.extend(Sign::Unsigned, low_bits, self.bits(dividend));
        }
        let rounded = self.rounded_down(dividend, divisor);
        self.sub(dividend, rounded)
    }

    fn rounded_down(&mut self, expr: Expr, multiple: u64) -> Expr {
        let bits = self.bits(expr);
        let multiple = self.constant(bits, multiple as i64);
        let quotient = self.quotient(expr, multiple);
        self.mul(quotient, multiple)
    }

    pub(super) fn ring_op(&mut self, op: RingOp, a: Expr, b: Expr) -> Expr {
        match op {
            RingOp::Add => self.add(a, b),
            RingOp::Sub => self.sub(a, b),
            RingOp::Mul => self.mul(a, b),
            RingOp::ShiftLeft(amount) => self.scale(a, 1 << amount),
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

    fn gep(&mut self, gep: Value, bits: u32, block: Block) -> Option<Expr> {
        let mut indices: SmallVec<[Index; 4]> = SmallVec::new();
        let offset = visit_gep(self.func, self.cx, gep, |index| indices.push(index))?;
        let base = self.seen_from(self.func.operand(gep, 0), block)?;
        let mut terms: SmallVec<[Term; 4]> = SmallVec::new();
        terms.push(Term { factor: 1, expr: base });
        for index in indices {
            let expr = self.extended(index.value, Sign::Signed, bits, block)?;
            terms.push(Term { factor: index.scale, expr });
        }
        Some(self.sum(bits, offset, &terms))
    }

    /// `a < b ? a + c : b + c` is `min(a, b) + c`, for a constant `c`.
    fn select(&mut self, select: Value, block: Block) -> Option<Expr> {
        let func = self.func;
        let [condition, if_true, if_false] = func.unpack(select);
        let Op::ICmp(predicate) = func.op(condition) else { return None };
        let compared = func.unpack(condition);
        let ty = func.ty(select);
        if predicate.is_equality() || !ty.is_int() || func.ty(compared[0]) != ty {
            return None;
        }
        let [a, b] = self.both_seen_from(compared, block)?;
        let [if_true, if_false] = self.both_seen_from([if_true, if_false], block)?;
        for (predicate, picked, other) in [(predicate, a, b), (predicate.swapped(), b, a)] {
            if let Some(offset) = self.offset_between(if_true, picked)
                && self.offset_between(if_false, other) == Some(offset)
            {
                let extreme = self.min_max(MinMax::picking(predicate)?, picked, other);
                return Some(self.offset(extreme, offset));
            }
        }
        None
    }

    fn phi(&mut self, phi: Value, block: Block) -> Option<Expr> {
        if let Some(id) = self.flow.loops.headed_by(block) {
            return self.header_phi(phi, id);
        }
        // Any other phi is understood only if it is a copy.
        let source = common_value(self.func.operands(phi))?;
        if self.is_from_exited_loop(source, block) { None } else { self.of(source) }
    }

    /// The initial value of a phi in the header of a reducible loop, and the value that it gets
    /// over the back edges. `None` if the edges of either kind bring different values.
    pub fn start_and_next(&self, phi: Value, id: Loop) -> Option<(Value, Value)> {
        let loops = self.flow.loops;
        if !loops.is_reducible(id) {
            return None;
        }
        let entries = self.func.incoming(phi).filter(|&(_, from)| !loops.contains(id, from));
        let back_edges = self.func.incoming(phi).filter(|&(_, from)| loops.contains(id, from));
        let start = common_value(entries.map(|(value, _)| value))?;
        let next = common_value(back_edges.map(|(value, _)| value))?;
        Some((start, next))
    }

    fn header_phi(&mut self, phi: Value, id: Loop) -> Option<Expr> {
        let header = self.flow.loops.header(id);
        let (start, next) = self.start_and_next(phi, id)?;
        if self.func.as_constant(start).is_some_and(Constant::is_undefined) {
            return None;
        }

        // Build the next value with a placeholder for the phi, and look for a step in it.
        let placeholder = self.opaque(phi, self.expr_type_of(self.func.ty(phi))?);
        let first_provisional = self.cache.provisional.len();
        self.cache.loops_of_open_phis.push(id);
        self.remember(phi, placeholder);
        let next = self.seen_from(next, header);
        self.cache.loops_of_open_phis.pop();
        let start = self.seen_from(start, header);
        let step = match (start, next) {
            (Some(start), Some(next)) => self.step_of_phi(placeholder, start, next, id),
            _ => None,
        };

        // Without a step the phi stays opaque, and so what was built on the placeholder is right.
        if step.is_some() {
            self.forget_provisional(first_provisional, id);
        }
        if self.cache.loops_of_open_phis.is_empty() {
            self.cache.provisional.clear();
        }
        Some(self.recurrence(id, start?, step?))
    }

    /// Drops the provisional expressions from position `first` on, except those that are invariant
    /// in the loop and so cannot mention its placeholder.
    fn forget_provisional(&mut self, first: usize, id: Loop) {
        for position in first..self.cache.provisional.len() {
            let value = self.cache.provisional[position];
            if let Some(expr) = self.cache.of_value[value].expand()
                && !self.is_invariant(expr, id)
            {
                self.cache.of_value[value] = None.into();
            }
        }
    }

    fn step_of_phi(
        &mut self,
        placeholder: Expr,
        start: Expr,
        next: Expr,
        id: Loop,
    ) -> Option<Expr> {
        // The phi may trail another induction variable by one iteration.
        if let Some(ahead) = self.affine_in(next, id) {
            let second_value = self.add(start, ahead.step);
            return (second_value == ahead.start).then_some(ahead.step);
        }
        // A pointer must keep its provenance.
        if self.base(next) != self.base(placeholder) {
            return None;
        }
        let step = self.sub(next, placeholder);
        (self.is_invariant(step, id) || self.affine_in(step, id).is_some()).then_some(step)
    }
}

/// An operation of the ring of integers modulo a power of two: the kind that `nsw` and `nuw` apply
/// to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RingOp {
    Add,
    Sub,
    Mul,
    /// By a constant that is less than the width.
    ShiftLeft(u32),
}

impl RingOp {
    pub fn of(func: &Function, op: BinOp, flags: Flags, right: Value) -> Option<Self> {
        match op {
            BinOp::Add => Some(Self::Add),
            BinOp::Or if flags.contains(Flags::DISJOINT) => Some(Self::Add),
            BinOp::Sub => Some(Self::Sub),
            BinOp::Mul => Some(Self::Mul),
            BinOp::Shl => {
                let amount = u32::try_from(func.as_int(right)?).ok()?;
                (amount < func.ty(right).int_bits()?).then_some(Self::ShiftLeft(amount))
            }
            _ => None,
        }
    }
}

/// The arguments of a call that has two. Operand 0 is the callee.
fn binary_arguments(func: &Function, call: Value) -> Option<[Value; 2]> {
    (func.operand_count(call) == 3).then(|| [func.operand(call, 1), func.operand(call, 2)])
}

/// The value that all of these are, if there is one.
fn common_value(mut values: impl Iterator<Item = Value>) -> Option<Value> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}
