//! Expansion of recurrences, and the induction variables that they are computed from.
//!
//! A new phi costs a register for the whole loop. So a recurrence is expanded as the first of these
//! that is possible:
//!
//! 1. `base + ratio * iv`, for an induction variable `iv` that the loop already has;
//! 2. in a loop that contains others, the same with a new canonical induction variable
//!    `{0, +, 1}`, which all its recurrences then share;
//! 3. a phi of its own.

use gepard_analysis::Loop;
use gepard_analysis::scev::{Affine, Expr, ExprKind, Sign, Term};
use gepard_ir::{BinOp, CastOp, Flags, Op, Type, Value};
use smallvec::SmallVec;

use super::{Expander, advance, multiply};

/// How many phis of a header are analysed as induction variables. It bounds the compile time that a
/// loop with very many phis can take.
const MAX_HEADER_PHIS: usize = 12;
/// The largest stride, in bytes, that is written as the element size of a `getelementptr`. It keeps
/// the array type's size far from overflow; larger strides are multiplied.
const MAX_ELEMENT_SIZE: i64 = i32::MAX as i64;

/// A phi in a loop's header that is an affine recurrence, `{start, +, step}`.
#[derive(Clone, Copy)]
pub struct InductionVariable {
    /// The phi.
    pub phi: Value,
    /// Its incoming value on the back edge: the increment.
    pub next: Value,
    /// The recurrence.
    pub expr: Expr,
    /// The recurrence's loop, start and step.
    pub affine: Affine,
}

impl Expander<'_> {
    /// The induction variables of a loop, including those that may be poison.
    pub fn induction_variables(&mut self, id: Loop) -> SmallVec<[InductionVariable; 4]> {
        let header = self.flow.loops.header(id);
        let phis: SmallVec<[Value; MAX_HEADER_PHIS]> =
            self.func.phis(header).take(MAX_HEADER_PHIS).collect();
        phis.into_iter().filter_map(|phi| self.as_induction_variable(phi, id)).collect()
    }

    /// A phi of a loop's header as an induction variable, if it is one.
    pub fn as_induction_variable(&mut self, phi: Value, id: Loop) -> Option<InductionVariable> {
        let mut scev = self.scev();
        let affine = scev.affine(phi, id)?;
        let (_, next) = scev.start_and_next(phi, id)?;
        Some(InductionVariable { phi, next, expr: scev.of(phi)?, affine })
    }

    /// The induction variables that new code may read: those that are never poison, and those that
    /// this expander has added.
    pub fn reusable_induction_variables(&mut self, id: Loop) -> SmallVec<[InductionVariable; 2]> {
        if !self.reusable.contains_key(&id) {
            let all = self.induction_variables(id);
            let never_poison = all.into_iter().filter(|&iv| self.is_never_poison(iv)).collect();
            self.reusable.insert(id, never_poison);
        }
        // A pass may have removed some since they were cached.
        let exists = |iv: &InductionVariable| self.func.block_of(iv.phi).is_some();
        self.reusable[&id].iter().copied().filter(exists).collect()
    }

    /// Either poison in it would already be undefined behaviour, or scalar evolution proves the
    /// wrap flags of its increment.
    fn is_never_poison(&mut self, iv: InductionVariable) -> bool {
        if self.is_defined_at(iv.phi, self.top_of_loop(iv.affine.in_loop)) {
            return true;
        }
        if !self.is_poison_only_by_flags(iv) {
            return false;
        }
        let flags = self.func.flags(iv.next);
        let proven = self.scev().no_wrap(iv.expr);
        let is_increasing = self.exprs().as_signed(iv.affine.step).is_some_and(|step| step > 0);
        let nsw_holds = !flags.contains(Flags::NSW) || proven.holds(Sign::Signed);
        let nuw_holds =
            !flags.contains(Flags::NUW) || (proven.holds(Sign::Unsigned) && is_increasing);
        nsw_holds && nuw_holds
    }

    /// Whether only the wrap flags of its increment could make an induction variable poison: it is
    /// an integer whose start is not poison, and its increment is `add phi, constant`.
    pub fn is_poison_only_by_flags(&self, iv: InductionVariable) -> bool {
        let func = &*self.func;
        if func.op(iv.next) != Op::Binary(BinOp::Add) {
            return false;
        }
        let [previous, step] = func.unpack(iv.next);
        if previous != iv.phi || func.as_int(step).is_none() {
            return false;
        }
        func.incoming(iv.phi).all(|(start, from)| {
            let is_back_edge = self.flow.loops.contains(iv.affine.in_loop, from);
            is_back_edge || self.is_defined_at(start, func.terminator(from))
        })
    }

    /// The first instruction after the phis of a loop's header.
    fn top_of_loop(&self, id: Loop) -> Value {
        self.func.first_non_phi(self.flow.loops.header(id))
    }

    /// Gives a recurrence a phi of its own, which is incremented at the end of the latch.
    pub fn add_induction_variable(&mut self, expr: Expr) -> Value {
        let ExprKind::Recurrence { in_loop, start, step } = *self.exprs().kind(expr) else {
            panic!("only a recurrence can be an induction variable")
        };
        let (preheader, latch) =
            self.preheader_and_latch(in_loop).expect("the expression has a cost");
        let back_edge = self.func.terminator(latch);
        let start_value = self.expand(start, self.func.terminator(preheader));
        let step_value = self.expand(step, back_edge);
        let mut reusable = self.reusable_induction_variables(in_loop);

        let ty = self.func.ty(start_value);
        let phi = self.before(self.top_of_loop(in_loop)).phi(ty, &[(start_value, preheader)]);
        // The increment goes before the exit test, so that the test stays next to its branch.
        let increment_at = match self.func.prev_inst(back_edge) {
            Some(test) if matches!(self.func.op(test), Op::ICmp(_)) => test,
            _ => back_edge,
        };
        let next = advance(&mut self.before(increment_at), phi, step_value);
        self.func.add_incoming(phi, next, latch);

        // Later queries and expansions are to find both new values.
        self.scev.define(phi, expr);
        let next_expr = self.scev().add(expr, step);
        self.expanded.insert(expr, phi);
        self.expanded.insert(next_expr, next);
        if let Some(affine) = self.exprs().as_affine(expr) {
            reusable.push(InductionVariable { phi, next, expr, affine });
        }
        self.reusable.insert(in_loop, reusable);
        phi
    }

    /// Expands a recurrence in the first of the three ways that is possible.
    pub(super) fn build_recurrence(&mut self, expr: Expr, at: Value) -> Value {
        let Some(affine) = self.exprs().as_affine(expr) else {
            return self.add_induction_variable(expr);
        };
        if let Some((iv, ratio)) = self.closest_induction_variable(expr, affine.in_loop) {
            return self.derive_from(iv, ratio, expr, at);
        }
        // In an outer loop, an occasional multiplication is cheaper than a register for each
        // recurrence.
        if !self.flow.loops.is_innermost(affine.in_loop)
            && let Some(canonical) = self.add_canonical(affine.in_loop, self.exprs().bits(expr))
        {
            return self.derive_from(canonical, affine.step, expr, at);
        }
        self.add_induction_variable(expr)
    }

    /// Adds the induction variable `{0, +, 1}` to a loop.
    fn add_canonical(&mut self, id: Loop, bits: u32) -> Option<InductionVariable> {
        let mut scev = self.scev();
        let zero = scev.constant(bits, 0);
        let one = scev.constant(bits, 1);
        let canonical = scev.recurrence(id, zero, one);
        let phi = self.add_induction_variable(canonical);
        self.as_induction_variable(phi, id)
    }

    /// The induction variable from which `expr` is cheapest to compute, and its
    /// [ratio](Self::step_ratio).
    fn closest_induction_variable(
        &mut self,
        expr: Expr,
        id: Loop,
    ) -> Option<(InductionVariable, Expr)> {
        let mut candidates: SmallVec<[(InductionVariable, Expr); 2]> = SmallVec::new();
        for iv in self.reusable_induction_variables(id) {
            if let Some(ratio) = self.step_ratio(expr, iv) {
                candidates.push((iv, ratio));
            }
        }
        let exprs = self.exprs();
        candidates.into_iter().min_by_key(|&(iv, ratio)| {
            let needs_base = exprs.offset_between(expr, iv.expr).is_none();
            let needs_scaling = exprs.as_signed(ratio) != Some(1);
            (needs_base, needs_scaling, exprs.size(iv.expr))
        })
    }

    /// The step of the recurrence `expr` divided by that of `iv`, if `expr` can be computed from
    /// `iv`.
    pub fn step_ratio(&mut self, expr: Expr, iv: InductionVariable) -> Option<Expr> {
        // Going through `iv` must not bring in poison from a value that `expr` does not depend on.
        let own_leaves = self.exprs().leaves(expr);
        let top = self.top_of_loop(iv.affine.in_loop);
        for leaf in self.exprs().leaves(iv.expr) {
            if !own_leaves.contains(&leaf) && !self.is_defined_at(leaf, top) {
                return None;
            }
        }
        let mut scev = self.scev();
        let bits = scev.bits(expr);
        let step = scev.as_affine(expr)?.step;
        // A pointer cannot be scaled: it serves only what is a constant distance from it.
        if scev.ty(iv.expr).is_pointer() {
            scev.offset_between(expr, iv.expr)?;
            return Some(scev.constant(bits, 1));
        }
        if scev.bits(iv.expr) < bits {
            return None;
        }
        let iv_step = scev.truncate(iv.affine.step, bits);
        if step == iv_step {
            return Some(scev.constant(bits, 1));
        }
        match (scev.as_signed(step), scev.as_signed(iv_step)) {
            (_, Some(unit @ (1 | -1))) => Some(scev.scale(step, unit)),
            (Some(step), Some(iv_step)) if step.checked_rem(iv_step) == Some(0) => {
                Some(scev.constant(bits, step / iv_step))
            }
            _ => None,
        }
    }

    /// Emits `expr` as `base + ratio * iv + constant`, where `base` is loop-invariant.
    fn derive_from(&mut self, iv: InductionVariable, ratio: Expr, expr: Expr, at: Value) -> Value {
        let mut scev = self.scev();
        let bits = scev.bits(expr);
        let is_pointer = scev.ty(iv.expr).is_pointer();
        let iv_start =
            if is_pointer { iv.affine.start } else { scev.truncate(iv.affine.start, bits) };
        // A step may be poison in a loop that never takes its back edge.
        let ratio = scev.frozen(ratio);
        let start = scev.as_affine(expr).expect("it has a ratio").start;
        let scaled_start = scev.mul(iv_start, ratio);
        let base = scev.sub(start, scaled_start);

        // The constant is split off, so that recurrences a constant apart share all the rest.
        let constant = scev.constant_part(base);
        if constant != 0 {
            let shared = scev.offset(expr, constant.wrapping_neg());
            let constant = scev.constant(bits, constant);
            let shared = self.value_of(shared, at);
            return self.add_term(shared, Term { factor: 1, expr: constant }, at);
        }
        if is_pointer {
            return iv.phi;
        }

        let index = self.before(at).cast(CastOp::Trunc, iv.phi, Type::int(bits));
        if self.exprs().as_signed(base) == Some(0) {
            return self.scale_index(index, ratio, at);
        }
        let base = self.value_of(base, at);
        if self.func.ty(base).is_pointer()
            && let Some(size @ 1..=MAX_ELEMENT_SIZE) = self.exprs().as_signed(ratio)
        {
            let element =
                if size == 1 { Type::I8 } else { self.cx.array_type(Type::I8, size as u64) };
            return self.before(at).gep(element, Flags::NONE, base, &[index]);
        }
        let distance = self.scale_index(index, ratio, at);
        advance(&mut self.before(at), base, distance)
    }

    /// Emits `index * ratio`.
    fn scale_index(&mut self, index: Value, ratio: Expr, at: Value) -> Value {
        if let Some(factor) = self.exprs().as_signed(ratio) {
            return multiply(&mut self.before(at), index, factor);
        }
        let ratio = self.value_of(ratio, at);
        self.before(at).binary(BinOp::Mul, Flags::NONE, index, ratio)
    }
}
