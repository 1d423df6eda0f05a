//! Ranges and known bits of a value, found by looking a few instructions up from it.
//!
//! Needs: nothing. Cost: a constant, because each query visits a bounded number of values.
//! Gives up on: vectors, widths above 64 bits, and whatever only a branch condition tells.
//!
//! Every fact holds unless the value is poison.

use gepard_ir::fold::{is_non_null_constant, symbol_offset};
use gepard_ir::{
    Attr, Attributes, BinOp, ConstKind, Context, Flags, Function, Intrinsic, KnownMd, Op, Type,
    Value,
};
use smallvec::{SmallVec, smallvec};

use crate::{KnownBits, Range, checked_operation, split_offset, visit_gep};

/// How far above a value a query looks.
const MAX_DEPTH: u32 = 6;
/// How many instructions one query looks into.
const MAX_VISITS: u32 = 32;
/// The most operands of a phi that a query merges.
const MAX_PHI_OPERANDS: usize = 4;
/// How many pointers [`is_non_null`] looks at.
const MAX_POINTERS: usize = 8;

/// The range of an integer of up to 64 bits; `None` for other types.
pub fn range_of(func: &Function, cx: &Context, value: Value) -> Option<Range> {
    range_given(func, cx, value, |_| None)
}

/// Like [`range_of`], at a point where `given` bounds some of the values that this one is computed
/// from.
#[inline]
pub fn range_given(
    func: &Function,
    cx: &Context,
    value: Value,
    given: impl Fn(Value) -> Option<Range>,
) -> Option<Range> {
    Query { func, cx, visits: 0 }.range_given(value, 0, &given)
}

/// The known bits of an integer or pointer of up to 64 bits; `None` for other types.
pub fn known_bits(func: &Function, cx: &Context, value: Value) -> Option<KnownBits> {
    Query { func, cx, visits: 0 }.known_bits(value, 0)
}

/// Whether an integer is known to have no sign bit.
pub fn is_non_negative(func: &Function, cx: &Context, value: Value) -> bool {
    range_of(func, cx, value).is_some_and(Range::is_non_negative)
}

/// The range that a `range` attribute or `!range` promises for a parameter, load or call.
#[inline]
pub fn stated_range(func: &Function, cx: &Context, value: Value) -> Option<Range> {
    let by_metadata = cx.attached(func.attachments(value), KnownMd::Range).and_then(|list| {
        let pair = |index| {
            Range::half_open(
                cx.tuple_constant(list, 2 * index)?,
                cx.tuple_constant(list, 2 * index + 1)?,
            )
        };
        (1..cx.tuple(list).len() / 2).try_fold(pair(0)?, |all, index| Some(all.union(pair(index)?)))
    });
    let by_attributes = attributes_of(func, cx, value).filter_map(|attrs| attrs.range());
    let stated =
        by_attributes.filter_map(|(first, end)| Range::half_open(first, end)).chain(by_metadata);
    stated.reduce(Range::refined).filter(|_| func.ty(value).is_int())
}

/// Whether a pointer is stated not to be null, or is only ever a step in bounds from pointers that
/// are not.
pub fn is_non_null(func: &Function, cx: &Context, pointer: Value) -> bool {
    let (mut seen, mut next): (SmallVec<[Value; MAX_POINTERS]>, _) = (smallvec![pointer], 0);
    while let Some(&pointer) = seen.get(next) {
        next += 1;
        let sources = match func.op(pointer) {
            Op::Gep(_) if stays_clear_of_null(func, cx, pointer) => {
                if split_offset(func, pointer).1 != 0 { 0..0 } else { 0..1 }
            }
            Op::Select => 1..3,
            Op::Phi if func.operand_count(pointer) <= MAX_PHI_OPERANDS => {
                0..func.operand_count(pointer)
            }
            _ if is_stated_non_null(func, cx, pointer) => 0..0,
            _ => return false,
        };
        for source in sources.map(|index| func.operand(pointer, index)) {
            if !seen.contains(&source) {
                seen.push(source);
            }
        }
        if seen.len() > MAX_POINTERS {
            return false;
        }
    }
    true
}

/// Whether a `getelementptr` can only be null by adding nothing to null.
fn stays_clear_of_null(func: &Function, cx: &Context, gep: Value) -> bool {
    func.flags(gep).contains(Flags::INBOUNDS) && is_null_invalid(func, cx, gep)
}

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
            attrs.has(Attr::NonNull) || attrs.dereferenceable() > 0 && null_is_invalid()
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

type Given<'a> = &'a dyn Fn(Value) -> Option<Range>;

struct Query<'a> {
    func: &'a Function,
    cx: &'a Context,
    visits: u32,
}

impl Query<'_> {
    fn may_look_deeper(&mut self, depth: u32) -> bool {
        self.visits += 1;
        depth < MAX_DEPTH && self.visits <= MAX_VISITS
    }

    fn range(&mut self, value: Value, depth: u32) -> Option<Range> {
        self.range_given(value, depth, &|_| None)
    }

    fn range_given(&mut self, value: Value, depth: u32, given: Given<'_>) -> Option<Range> {
        let bits = Range::width_of(self.func.ty(value))?;
        if let Some(constant) = self.func.as_int(value) {
            return Some(Range::single(bits, constant));
        }
        let computed =
            self.may_look_deeper(depth).then(|| self.computed_range(value, bits, depth + 1, given));
        let range = computed
            .flatten()
            .or_else(|| stated_range(self.func, self.cx, value))
            .unwrap_or(Range::full(bits));
        Some(given(value).map_or(range, |bound| range.refined(bound)))
    }

    fn computed_range(
        &mut self,
        value: Value,
        bits: u32,
        depth: u32,
        given: Given<'_>,
    ) -> Option<Range> {
        let (func, flags) = (self.func, self.func.flags(value));
        let mut operand = |inst, index| self.range_given(func.operand(inst, index), depth, given);
        match func.op(value) {
            Op::Binary(op) => Some(operand(value, 0)?.binary(op, flags, operand(value, 1)?)),
            Op::Cast(op) => Some(operand(value, 0)?.cast(op, flags, bits)),
            Op::Select => Some(operand(value, 1)?.union(operand(value, 2)?)),
            Op::Phi if func.operand_count(value) <= MAX_PHI_OPERANDS => {
                // A phi is often part of a cycle, where a deep search finds nothing. What is given
                // may then speak of another iteration.
                let mut ranges = func
                    .operands(value)
                    .filter_map(|choice| self.range(choice, depth.max(MAX_DEPTH - 2)));
                let bounded = |range: Range| Some(range).filter(|range| !range.is_full());
                let first = bounded(ranges.next()?)?;
                ranges.try_fold(first, |all, range| bounded(all.union(range)))
            }
            Op::Intrinsic(intrinsic, ..)
                if intrinsic.is_computation() && func.operand_count(value) > 1 =>
            {
                Range::intrinsic(
                    intrinsic,
                    bits,
                    &[operand(value, 1)?, operand(value, 2.min(func.operand_count(value) - 1))?],
                )
            }
            Op::ExtractValue => {
                let [pair, field] = func.unpack(value);
                let Op::Intrinsic(intrinsic, ..) = func.op(pair) else { return None };
                let (op, _) =
                    checked_operation(intrinsic).filter(|_| func.as_int(field) == Some(0))?;
                Some(operand(pair, 1)?.binary(op, Flags::NONE, operand(pair, 2)?))
            }
            _ => None,
        }
    }

    fn known_bits(&mut self, value: Value, depth: u32) -> Option<KnownBits> {
        let (ty, layout) = (self.func.ty(value), self.cx.layout());
        let pointer_bits =
            || Some(layout.pointer_bits(ty)).filter(|&bits| bits <= 64 && ty.is_pointer());
        let bits = Range::width_of(ty).or_else(pointer_bits)?;
        if let Some(constant) = self.func.as_int(value) {
            return Some(KnownBits::single(bits, constant));
        }
        let computed = if self.may_look_deeper(depth) {
            self.computed_bits(value, bits, depth + 1)
        } else {
            None
        };
        Some(computed.or_else(|| self.stated_bits(value, bits)).unwrap_or(KnownBits::unknown(bits)))
    }

    fn computed_bits(&mut self, value: Value, bits: u32, depth: u32) -> Option<KnownBits> {
        let (func, cx, flags) = (self.func, self.cx, self.func.flags(value));
        let mut operand = |index| self.known_bits(func.operand(value, index), depth);
        match func.op(value) {
            Op::Binary(op) => Some(operand(0)?.binary(op, flags, operand(1)?)),
            Op::Cast(op) => Some(operand(0)?.cast(op, flags, bits)),
            Op::Select => Some(operand(1)?.either(operand(2)?)),
            Op::Phi if func.operand_count(value) <= MAX_PHI_OPERANDS => {
                self.phi_bits(value, bits, depth)
            }
            Op::Gep(_) if cx.layout().index_bits(func.ty(value)) == bits => {
                let (base, mut step) = (operand(0).filter(|base| !base.is_unknown())?, bits);
                let offset = visit_gep(func, cx, value, |index| {
                    step = step.min(index.scale.trailing_zeros())
                })?;
                let add = |a: KnownBits, b| a.binary(BinOp::Add, Flags::NONE, b);
                Some(add(
                    add(base, KnownBits::single(bits, offset as u64)),
                    KnownBits::aligned(bits, step),
                ))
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

    /// A phi that only ever steps by constants keeps the low zero bits that its start and its steps
    /// share, and stays non-negative if it only counts up without signed overflow.
    fn phi_bits(&mut self, phi: Value, bits: u32, depth: u32) -> Option<KnownBits> {
        let (func, mut merged, mut kept) = (self.func, None, u64::MAX);
        for choice in func.operands(phi).filter(|&choice| choice != phi) {
            if func.op(choice) == Op::Binary(BinOp::Add)
                && func.operand(choice, 0) == phi
                && let Some(step) = func.as_signed(func.operand(choice, 1))
            {
                let sign =
                    u64::from(step >= 0 && func.flags(choice).contains(Flags::NSW)) << (bits - 1);
                kept &= KnownBits::aligned(bits, step.trailing_zeros()).zeros() | sign;
            } else {
                let known = self.known_bits(choice, depth.max(MAX_DEPTH - 2))?;
                merged = Some(merged.map_or(known, |merged| known.either(merged)));
            }
        }
        merged.map(|merged| {
            if kept == u64::MAX { merged } else { merged.either(KnownBits::new(bits, kept, 0)) }
        })
    }

    fn stated_bits(&self, value: Value, bits: u32) -> Option<KnownBits> {
        let (func, cx) = (self.func, self.cx);
        if func.ty(value).is_int() {
            return stated_range(func, cx, value).map(KnownBits::of_range);
        }
        let align = match func.op(value) {
            Op::Alloca { align, .. } => align,
            Op::Const(ConstKind::Zero) => return Some(KnownBits::single(bits, 0)),
            Op::Const(_) => {
                let (symbol, offset) = symbol_offset(cx, func.as_constant(value)?)?;
                cx.global(symbol)
                    .as_variable()
                    .and(cx.global(symbol).align)?
                    .at_offset(offset as u64)
            }
            _ => attributes_of(func, cx, value).filter_map(Attributes::align).max()?,
        };
        Some(KnownBits::aligned(bits, align.log2()))
    }
}
