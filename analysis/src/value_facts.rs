//! The range and the known bits of a value, and whether a pointer is null, from the instructions
//! that compute it. This is the job of LLVM's `ValueTracking`.
//!
//! Each query recurses through operands and caches nothing, so it is valid in the middle of an
//! edit. Every answer holds unless the value is poison.
//!
//! Needs: nothing. Cost: constant, because each query visits a bounded number of values.
//! Gives up on: vectors, widths above 64 bits, and what only a branch tells, which is the job of
//! [`conditions`](crate::conditions).

use gepard_ir::fold::{is_non_null_constant, symbol_offset};
use gepard_ir::{
    Attr, Attributes, BinOp, ConstKind, Context, Flags, Function, Intrinsic, KnownMd, Md, Op, Type,
    Value,
};
use smallvec::{SmallVec, smallvec};

use crate::{KnownBits, Range, checked_operation, split_offset, visit_gep};

/// How many levels of operands a query goes through. It is the depth that LLVM uses.
const MAX_DEPTH: u32 = 6;
/// How many instructions one query looks into. This bounds a query on a wide expression, which
/// could otherwise double at each level.
const MAX_VISITS: u32 = 32;
/// How many levels a query goes on past a phi. A phi is often part of a cycle, where a deep search
/// finds nothing.
const DEPTH_PAST_PHI: u32 = 2;
/// The most operands of a phi that a query merges. With more, one of them is almost always unknown.
const MAX_PHI_OPERANDS: usize = 4;
/// How many pointers [`is_non_null`] looks at. It searches a list of them, in quadratic time.
const MAX_POINTERS: usize = 8;

/// The range of an integer of up to 64 bits; `None` for other types.
pub fn range_of(func: &Function, cx: &Context, value: Value) -> Option<Range> {
    range_given(func, cx, value, |_| None)
}

/// Like [`range_of`], where `given` supplies further ranges for this value or for those that it is
/// computed from.
#[inline]
pub fn range_given(
    func: &Function,
    cx: &Context,
    value: Value,
    given: impl Fn(Value) -> Option<Range>,
) -> Option<Range> {
    ValueTracker { func, cx, visits: 0 }.range(value, 0, &given)
}

/// The known bits of an integer or pointer of up to 64 bits; `None` for other types.
pub fn known_bits(func: &Function, cx: &Context, value: Value) -> Option<KnownBits> {
    ValueTracker { func, cx, visits: 0 }.known_bits(value, 0)
}

/// Whether an integer is known not to be negative.
pub fn is_non_negative(func: &Function, cx: &Context, value: Value) -> bool {
    range_of(func, cx, value).is_some_and(Range::is_non_negative)
}

/// The range that a `range` attribute or `!range` metadata states for a parameter, load or call.
#[inline]
pub fn stated_range(func: &Function, cx: &Context, value: Value) -> Option<Range> {
    if !func.ty(value).is_int() {
        return None;
    }
    let by_attributes = attributes_of(func, cx, value)
        .filter_map(|attrs| attrs.range())
        .filter_map(|(first, end)| Range::half_open(first, end));
    let by_metadata = cx
        .attached(func.attachments(value), KnownMd::Range)
        .and_then(|list| range_of_metadata(cx, list));
    by_attributes.chain(by_metadata).reduce(Range::refined)
}

/// The union of the half-open intervals in a `!range` list.
fn range_of_metadata(cx: &Context, list: Md) -> Option<Range> {
    let interval = |index| {
        let first = cx.tuple_constant(list, 2 * index)?;
        let end = cx.tuple_constant(list, 2 * index + 1)?;
        Range::half_open(first, end)
    };
    let mut union = interval(0)?;
    for index in 1..cx.tuple(list).len() / 2 {
        union = union.union(interval(index)?);
    }
    Some(union)
}

/// Whether a pointer cannot be null: it is stated not to be, or it comes from such pointers through
/// phis, `select`s and `inbounds` offsets.
pub fn is_non_null(func: &Function, cx: &Context, pointer: Value) -> bool {
    // The pointers that must all be non-null. A cycle of them cannot bring in a null.
    let mut pointers: SmallVec<[Value; MAX_POINTERS]> = smallvec![pointer];
    let mut next = 0;
    while let Some(&pointer) = pointers.get(next) {
        next += 1;
        let source_positions = match func.op(pointer) {
            // An `inbounds` offset gives null only if it adds nothing to null.
            Op::Gep(_)
                if func.flags(pointer).contains(Flags::INBOUNDS)
                    && is_null_invalid(func, cx, pointer) =>
            {
                let (_, constant_offset) = split_offset(func, pointer);
                if constant_offset != 0 {
                    continue;
                }
                0..1
            }
            Op::Select => 1..3,
            Op::Phi if func.operand_count(pointer) <= MAX_PHI_OPERANDS => {
                0..func.operand_count(pointer)
            }
            _ if is_stated_non_null(func, cx, pointer) => continue,
            _ => return false,
        };
        for position in source_positions {
            let source = func.operand(pointer, position);
            if !pointers.contains(&source) {
                pointers.push(source);
            }
        }
        if pointers.len() > MAX_POINTERS {
            return false;
        }
    }
    true
}

/// Whether no object can lie at the null address of this pointer's type.
fn is_null_invalid(func: &Function, cx: &Context, pointer: Value) -> bool {
    func.ty(pointer) == Type::PTR && !cx.function_attrs(func.symbol()).has(Attr::NullPointerIsValid)
}

/// Whether a pointer is not null by its own attributes or metadata, or as the address of a variable
/// or function.
pub fn is_stated_non_null(func: &Function, cx: &Context, pointer: Value) -> bool {
    let null_is_invalid = || is_null_invalid(func, cx, pointer);
    match func.op(pointer) {
        Op::Alloca { .. } => null_is_invalid(),
        Op::Const(_) => {
            func.as_constant(pointer).is_some_and(|constant| is_non_null_constant(cx, constant))
        }
        Op::Load(_) => cx.attached(func.attachments(pointer), KnownMd::NonNull).is_some(),
        _ => attributes_of(func, cx, pointer).any(|attrs| {
            attrs.has(Attr::NonNull) || (attrs.dereferenceable() > 0 && null_is_invalid())
        }),
    }
}

/// The attributes that describe a parameter or the result of a call.
#[inline]
fn attributes_of<'a>(
    func: &'a Function,
    cx: &'a Context,
    value: Value,
) -> impl Iterator<Item = &'a Attributes> {
    let sets = match func.op(value) {
        Op::Param(index) => {
            [Some(cx.attrs(cx.signature_of(func.symbol()).param(index as usize))), None]
        }
        _ => func.call_site(cx, value).map_or([None; 2], |call| call.result_attrs().map(Some)),
    };
    sets.into_iter().flatten()
}

/// What the caller knows of some values, beyond their definitions.
type GivenRanges<'a> = &'a dyn Fn(Value) -> Option<Range>;

/// One query, with the budget that all its recursive steps share.
struct ValueTracker<'a> {
    func: &'a Function,
    cx: &'a Context,
    visits: u32,
}

impl ValueTracker<'_> {
    /// Whether the operands of the value just visited may be looked at.
    fn has_budget(&self, depth: u32) -> bool {
        depth < MAX_DEPTH && self.visits <= MAX_VISITS
    }

    fn range(&mut self, value: Value, depth: u32, given: GivenRanges<'_>) -> Option<Range> {
        let bits = Range::width_of(self.func.ty(value))?;
        if let Some(constant) = self.func.as_int(value) {
            return Some(Range::single(bits, constant));
        }
        self.visits += 1;
        let mut computed = None;
        if self.has_budget(depth) {
            computed = self.computed_range(value, bits, depth + 1, given);
        }
        let range = computed
            .or_else(|| stated_range(self.func, self.cx, value))
            .unwrap_or(Range::full(bits));
        match given(value) {
            Some(bound) => Some(range.refined(bound)),
            None => Some(range),
        }
    }

    /// The range of an instruction from those of its operands; `None` without a transfer function.
    fn computed_range(
        &mut self,
        value: Value,
        bits: u32,
        depth: u32,
        given: GivenRanges<'_>,
    ) -> Option<Range> {
        let func = self.func;
        let flags = func.flags(value);
        let mut operand = |inst, index| self.range(func.operand(inst, index), depth, given);
        match func.op(value) {
            Op::Binary(op) => Some(operand(value, 0)?.binary(op, flags, operand(value, 1)?)),
            Op::Cast(op) => Some(operand(value, 0)?.cast(op, flags, bits)),
            Op::Select => Some(operand(value, 1)?.union(operand(value, 2)?)),
            Op::Phi if func.operand_count(value) <= MAX_PHI_OPERANDS => {
                self.phi_range(value, depth)
            }
            // Operand 0 is the callee. A lone argument is given twice.
            Op::Intrinsic(intrinsic, ..)
                if intrinsic.is_computation() && func.operand_count(value) > 1 =>
            {
                let second_position = 2.min(func.operand_count(value) - 1);
                let args = [operand(value, 1)?, operand(value, second_position)?];
                Range::intrinsic(intrinsic, bits, &args)
            }
            // Field 0 of `llvm.*.with.overflow` is the wrapped result.
            Op::ExtractValue => {
                let [call, field] = func.unpack(value);
                let Op::Intrinsic(intrinsic, ..) = func.op(call) else { return None };
                let (op, _) = checked_operation(intrinsic)?;
                if func.as_int(field) != Some(0) {
                    return None;
                }
                Some(operand(call, 1)?.binary(op, Flags::NONE, operand(call, 2)?))
            }
            _ => None,
        }
    }

    /// The union of a phi's operands; `None` as soon as that is the full range.
    fn phi_range(&mut self, phi: Value, depth: u32) -> Option<Range> {
        let depth = depth.max(MAX_DEPTH - DEPTH_PAST_PHI);
        let mut union: Option<Range> = None;
        for incoming in self.func.operands(phi) {
            // The given ranges are left out: the operand may be from an earlier iteration than the
            // one that they describe.
            let range = self.range(incoming, depth, &|_| None)?;
            let wider = union.map_or(range, |union| union.union(range));
            if wider.is_full() {
                return None;
            }
            union = Some(wider);
        }
        union
    }

    fn known_bits(&mut self, value: Value, depth: u32) -> Option<KnownBits> {
        let bits = self.width_of(self.func.ty(value))?;
        if let Some(constant) = self.func.as_int(value) {
            return Some(KnownBits::single(bits, constant));
        }
        self.visits += 1;
        let mut computed = None;
        if self.has_budget(depth) {
            computed = self.computed_bits(value, bits, depth + 1);
        }
        Some(computed.or_else(|| self.stated_bits(value, bits)).unwrap_or(KnownBits::unknown(bits)))
    }

    /// The width of an integer or pointer type that has known bits.
    #[inline]
    fn width_of(&self, ty: Type) -> Option<u32> {
        if !ty.is_pointer() {
            return Range::width_of(ty);
        }
        let bits = self.cx.layout().pointer_bits(ty);
        (bits <= Range::MAX_BITS).then_some(bits)
    }

    /// The known bits of an instruction from those of its operands; `None` without a transfer
    /// function.
    fn computed_bits(&mut self, value: Value, bits: u32, depth: u32) -> Option<KnownBits> {
        let Self { func, cx, .. } = *self;
        let flags = func.flags(value);
        let mut operand = |index| self.known_bits(func.operand(value, index), depth);
        match func.op(value) {
            Op::Binary(op) => Some(operand(0)?.binary(op, flags, operand(1)?)),
            Op::Cast(op) => Some(operand(0)?.cast(op, flags, bits)),
            Op::Select => Some(operand(1)?.either(operand(2)?)),
            Op::Phi if func.operand_count(value) <= MAX_PHI_OPERANDS => {
                self.phi_bits(value, bits, depth)
            }
            Op::Gep(_) if cx.layout().index_bits(func.ty(value)) == bits => {
                self.gep_bits(value, bits, depth)
            }
            Op::Intrinsic(Intrinsic::BSwap, ..) => {
                Some(operand(1)?.permuted(|known| known.swap_bytes() >> (64 - bits)))
            }
            Op::Intrinsic(Intrinsic::BitReverse, ..) => {
                Some(operand(1)?.permuted(|known| known.reverse_bits() >> (64 - bits)))
            }
            Op::Intrinsic(Intrinsic::PtrMask, ..) => {
                let mask = operand(2).filter(|mask| mask.bits() == bits)?;
                Some(operand(1)?.binary(BinOp::And, Flags::NONE, mask))
            }
            Op::Intrinsic(..) => {
                self.computed_range(value, bits, depth, &|_| None).map(KnownBits::of_range)
            }
            _ => None,
        }
    }

    /// The base, plus the constant offset, plus some multiple of the alignment that the scales of
    /// the variable indices share.
    fn gep_bits(&mut self, gep: Value, bits: u32, depth: u32) -> Option<KnownBits> {
        let base = self.known_bits(self.func.operand(gep, 0), depth)?;
        if base.is_unknown() {
            return None;
        }
        let mut scale_zeros = bits;
        let offset = visit_gep(self.func, self.cx, gep, |index| {
            scale_zeros = scale_zeros.min(index.scale.trailing_zeros());
        })?;
        let fixed = base.binary(BinOp::Add, Flags::NONE, KnownBits::single(bits, offset as u64));
        Some(fixed.binary(BinOp::Add, Flags::NONE, KnownBits::aligned(bits, scale_zeros)))
    }

    /// Merges the operands of a phi.
    ///
    /// An induction variable with constant steps keeps the low zero bits that its start and its
    /// steps share. It also stays non-negative if it only counts up, with `nsw`.
    fn phi_bits(&mut self, phi: Value, bits: u32, depth: u32) -> Option<KnownBits> {
        let func = self.func;
        let depth = depth.max(MAX_DEPTH - DEPTH_PAST_PHI);
        let mut starts: Option<KnownBits> = None;
        // The zero bits that every step preserves; `None` while there is no step.
        let mut preserved_zeros: Option<u64> = None;
        for incoming in func.operands(phi).filter(|&incoming| incoming != phi) {
            if func.op(incoming) == Op::Binary(BinOp::Add)
                && func.operand(incoming, 0) == phi
                && let Some(step) = func.as_signed(func.operand(incoming, 1))
            {
                let mut zeros = KnownBits::aligned(bits, step.trailing_zeros()).zeros();
                if step >= 0 && func.flags(incoming).contains(Flags::NSW) {
                    zeros |= 1 << (bits - 1);
                }
                preserved_zeros = Some(zeros & preserved_zeros.unwrap_or(u64::MAX));
            } else {
                let known = self.known_bits(incoming, depth)?;
                starts = Some(starts.map_or(known, |starts| starts.either(known)));
            }
        }
        match preserved_zeros {
            Some(zeros) => Some(starts?.either(KnownBits::new(bits, zeros, 0))),
            None => starts,
        }
    }

    /// What attributes, metadata or the alignment of an object say.
    fn stated_bits(&self, value: Value, bits: u32) -> Option<KnownBits> {
        let Self { func, cx, .. } = *self;
        if func.ty(value).is_int() {
            return stated_range(func, cx, value).map(KnownBits::of_range);
        }
        let align = match func.op(value) {
            Op::Alloca { align, .. } => align,
            Op::Const(ConstKind::Zero) => return Some(KnownBits::single(bits, 0)),
            Op::Const(_) => {
                let (symbol, offset) = symbol_offset(cx, func.as_constant(value)?)?;
                // The low bits of a function's address need not follow from its alignment.
                let global = cx.global(symbol);
                let align = global.align.filter(|_| global.as_variable().is_some())?;
                align.at_offset(offset as u64)
            }
            _ => attributes_of(func, cx, value).filter_map(Attributes::align).max()?,
        };
        Some(KnownBits::aligned(bits, align.log2()))
    }
}
