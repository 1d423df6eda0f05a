//! Widening of induction variables, like LLVM's `WidenIV`. It removes the extension that an `int`
//! index needs in every iteration.
//!
//! ```text
//! %i = phi i32 [0, ...], [%i.next, ...]          %w = phi i64 [0, ...], [%w.next, ...]
//! %index = sext i32 %i to i64              =>    (users of %index read %w)
//! %more = icmp slt i32 %i.next, %n               %more = icmp slt i64 %w.next, (sext %n)
//! ```
//!
//! Any other user of the narrow variable reads a truncation of the wide one, which is free.

use std::collections::btree_map::{BTreeMap, Entry};

use gepard_analysis::Range;
use gepard_analysis::scev::{Expr, Sign};
use gepard_edit::Changed;
use gepard_edit::expand::{Expander, InductionVariable};
use gepard_ir::{CastOp, Flags, Op, Target, Value};

use super::{IvUsers, header_phi_behind};

/// The most instructions that the expansion of a widened value may take. Nearly all of them are
/// invariant, so this trades a longer preheader for a shorter loop.
const MAX_WIDENING_COST: u32 = 32;
/// A loop that has this many induction variables gets no more. Each expansion looks at all of them,
/// so this bounds compile time.
const MAX_INDUCTION_VARIABLES: usize = 64;

/// An induction variable, and the wider one that replaces it.
struct WidenedIv {
    narrow: InductionVariable,
    wide: InductionVariable,
}

/// Returns how many extensions were replaced.
pub fn widen_induction_variables(
    expander: &mut Expander<'_>,
    users: &IvUsers,
    target: &dyn Target,
) -> Changed {
    // By the narrow phi.
    let mut widened: BTreeMap<Value, WidenedIv> = BTreeMap::new();
    let mut changed = Changed::NO;
    for &extension in &users.extensions {
        let Some((narrow, expr)) = as_extended_iv(expander, extension, target) else { continue };
        if let Entry::Vacant(entry) = widened.entry(narrow.phi) {
            let bits = expander.exprs().bits(expr);
            let Some(wide) = find_or_add_wide_iv(expander, narrow, bits) else { continue };
            entry.insert(WidenedIv { narrow, wide });
        }
        let value = expander.expand(expr, extension);
        expander.func.replace(extension, value);
        changed.bump();
    }
    for &comparison in &users.comparisons {
        // A comparison that has become a constant is in no block.
        if expander.func.block_of(comparison).is_some()
            && let Some((_, phi)) = header_phi_behind(expander, comparison)
            && let Some(iv) = widened.get(&phi)
        {
            widen_comparison(expander, comparison, iv.wide);
        }
    }
    for iv in widened.values() {
        replace_by_truncation(expander, iv);
    }
    changed
}

/// If the result of `extension` is itself a recurrence: the narrow induction variable that it is
/// computed from, and that recurrence.
fn as_extended_iv(
    expander: &mut Expander<'_>,
    extension: Value,
    target: &dyn Target,
) -> Option<(InductionVariable, Expr)> {
    let bits = Range::width_of(expander.func.ty(extension))?;
    if !target.is_native_width(bits) {
        return None;
    }
    let (id, phi) = header_phi_behind(expander, extension)?;
    let narrow = expander.as_induction_variable(phi, id)?;
    if expander.exprs().bits(narrow.expr) >= bits {
        return None;
    }
    let expr = expander.scev().of(extension)?;
    let is_recurrence = expander.scev().affine_in(expr, id).is_some();
    (is_recurrence && expander.is_affordable(expr, MAX_WIDENING_COST)).then_some((narrow, expr))
}

/// An induction variable of `bits` bits whose low bits are `narrow`.
fn find_or_add_wide_iv(
    expander: &mut Expander<'_>,
    narrow: InductionVariable,
    bits: u32,
) -> Option<InductionVariable> {
    let id = narrow.affine.in_loop;
    expander.func.block_of(narrow.phi)?;
    if expander.reusable_induction_variables(id).len() >= MAX_INDUCTION_VARIABLES {
        return None;
    }
    let expr = wide_recurrence(expander, narrow, bits);
    expander.cost(expr)?;
    let existing = expander.reusable_induction_variables(id).into_iter().find(|iv| iv.expr == expr);
    let phi = match existing {
        Some(iv) => iv.phi,
        None => expander.add_induction_variable(expr),
    };
    expander.as_induction_variable(phi, id)
}

/// The extension of `narrow`, if that is a recurrence because `narrow` does not wrap. Otherwise a
/// recurrence that agrees with it only in the low bits.
fn wide_recurrence(expander: &mut Expander<'_>, narrow: InductionVariable, bits: u32) -> Expr {
    let id = narrow.affine.in_loop;
    let header = expander.flow.loops.header(id);
    let mut scev = expander.scev();
    for sign in [Sign::Signed, Sign::Unsigned] {
        if let Some(extended) = scev.extended(narrow.phi, sign, bits, header)
            && scev.affine_in(extended, id).is_some()
        {
            return extended;
        }
    }
    let start = scev.resize(Sign::Signed, narrow.affine.start, bits);
    let step = scev.resize(Sign::Signed, narrow.affine.step, bits);
    scev.recurrence(id, start, step)
}

/// Rewrites a comparison of the narrow variable with a limit to one of `wide` with the extended
/// limit, if that is the same.
fn widen_comparison(expander: &mut Expander<'_>, comparison: Value, wide: InductionVariable) {
    let Op::ICmp(predicate) = expander.func.op(comparison) else { return };
    let wide_bits = expander.exprs().bits(wide.expr);
    let compared_type = expander.func.ty(expander.func.operand(comparison, 0));
    if compared_type.int_bits().is_none_or(|bits| bits >= wide_bits) {
        return;
    }
    // Either extension preserves equality and unsigned order; only `sext` preserves signed order.
    let signs: &[Sign] =
        if predicate.is_signed() { &[Sign::Signed] } else { &[Sign::Unsigned, Sign::Signed] };
    let extended = signs.iter().find_map(|&sign| extend_operands(expander, comparison, sign, wide));
    let Some([left, right]) = extended else { return };
    if !expander.is_affordable(left, MAX_WIDENING_COST)
        || !expander.is_affordable(right, MAX_WIDENING_COST)
    {
        return;
    }
    let left = expander.expand(left, comparison);
    let right = expander.expand(right, comparison);
    expander.func.rewrite(comparison, Op::ICmp(predicate), Flags::NONE, &[left, right]);
}

/// The extended operands of a comparison, if one is a constant distance from `wide` and the other
/// is invariant.
fn extend_operands(
    expander: &mut Expander<'_>,
    comparison: Value,
    sign: Sign,
    wide: InductionVariable,
) -> Option<[Expr; 2]> {
    let block = expander.func.block_of(comparison)?;
    let [left, right] = expander.func.unpack(comparison);
    let mut scev = expander.scev();
    let bits = scev.bits(wide.expr);
    let left = scev.extended(left, sign, bits, block)?;
    let right = scev.extended(right, sign, bits, block)?;
    let is_iv_and_limit = |iv, limit| {
        scev.offset_between(iv, wide.expr).is_some()
            && scev.is_invariant(limit, wide.affine.in_loop)
    };
    (is_iv_and_limit(left, right) || is_iv_and_limit(right, left)).then_some([left, right])
}

/// Makes the remaining users of the narrow variable read the wide one.
fn replace_by_truncation(expander: &mut Expander<'_>, &WidenedIv { narrow, wide }: &WidenedIv) {
    let ty = expander.func.ty(narrow.phi);
    let header = expander.flow.loops.header(narrow.affine.in_loop);
    let at = expander.func.insertion_point(header).expect("a header with a preheader is no pad");
    let truncated = expander.before(at).cast(CastOp::Trunc, wide.phi, ty);
    expander.func.replace(narrow.phi, truncated);
}
