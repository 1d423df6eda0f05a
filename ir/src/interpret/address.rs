//! Arithmetic on pointers, and on the integers made from them.

use smallvec::SmallVec;

use super::arithmetic::Operation;
use super::{Interpreter, Object, Scalar, State, Stop};
use crate::{ApInt, BinOp, CastOp, Flags, GepStep, IntPredicate, Intrinsic, Op, Type};

/// How the result of an operation on addresses depends on where their objects lie.
#[derive(Clone, Copy)]
enum Dependence<'a> {
    /// Not at all, as for the distance between two addresses in one object.
    None,
    /// It moves with this operand, and keeps its provenance.
    OffsetFrom(&'a Scalar),
    Any,
}

impl Interpreter<'_> {
    pub(super) fn pointer_to(&self, object: Object, ty: Type, offset: u64) -> Scalar {
        let address = object.address().wrapping_add(offset);
        let bits = ApInt::new(self.cx.layout().pointer_bits(ty), address.into());
        Scalar { origin: Some(object), ..Scalar::new(bits) }
    }

    /// The object that a pointer may access. One put together from chosen bits may access whatever
    /// it points to.
    pub(super) fn provenance(&self, pointer: &Scalar) -> Option<Object> {
        if pointer.origin.is_some() || pointer.is_exact() {
            pointer.origin
        } else {
            self.memory.object_at(pointer.bits.low_u64())
        }
    }

    /// An address as a plain number, of which only the bits below the object's alignment are
    /// certain.
    pub(super) fn as_number(&self, scalar: &Scalar) -> Scalar {
        let Some(object) = scalar.origin else { return scalar.clone() };
        let unknown = ApInt::all_ones(scalar.bits.bits()).shl(self.memory.get(object).align.log2());
        Scalar {
            chosen: scalar.chosen.or(&unknown),
            origin: None,
            is_partly_undef: false,
            ..scalar.clone()
        }
    }

    /// An operation on scalars that may be addresses.
    pub(super) fn apply(&self, mut operation: Operation, args: &[Scalar]) -> Result<Scalar, Stop> {
        let width = self.width_of(operation.ty);
        match operation.op {
            Op::Intrinsic(Intrinsic::PtrMask, ..) if args[0].width() == args[1].width() => {
                operation.op = Op::Binary(BinOp::And);
            }
            Op::Cast(CastOp::AddrSpaceCast) if args[0].width() == width => {
                return Ok(args[0].clone());
            }
            Op::Cast(CastOp::PtrToAddr | CastOp::AddrSpaceCast) => {
                return Err(Stop::Unsupported("this pointer cast"));
            }
            _ => {}
        }
        if operation.ty.is_pointer() {
            operation.ty = Type::int(width);
        }
        if args.iter().all(|arg| arg.origin.is_none()) {
            return operation.apply(width, args);
        }
        if let (Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr), [address]) = (operation.op, args)
            && address.width() == width
        {
            return Ok(address.clone());
        }

        let dependence = self.dependence_on_placement(operation, args);
        let without_origin = |arg: &Scalar| match dependence {
            Dependence::Any => self.as_number(arg),
            Dependence::None | Dependence::OffsetFrom(_) => Scalar { origin: None, ..arg.clone() },
        };
        let numbers: SmallVec<[Scalar; 3]> = args.iter().map(without_origin).collect();
        let result = operation.apply(width, &numbers)?;
        Ok(match dependence {
            Dependence::OffsetFrom(base) => {
                Scalar { origin: base.origin, param_tag: base.param_tag, ..result }
            }
            Dependence::None | Dependence::Any => result,
        })
    }

    /// At least one of `args` has an origin.
    fn dependence_on_placement<'s>(
        &self,
        operation: Operation,
        args: &'s [Scalar],
    ) -> Dependence<'s> {
        let [a, b] = args else { return Dependence::Any };
        if !operation.flags.is_empty() {
            return Dependence::Any;
        }
        match operation.op {
            Op::ICmp(predicate) if self.is_comparable(predicate, a, b) => Dependence::None,
            Op::Binary(BinOp::Sub) if a.origin == b.origin && self.param_tags.may_compare(a, b) => {
                Dependence::None
            }
            Op::Binary(BinOp::Add | BinOp::Sub) if b.origin.is_none() => Dependence::OffsetFrom(a),
            Op::Binary(BinOp::Add) if a.origin.is_none() => Dependence::OffsetFrom(b),
            _ => Dependence::Any,
        }
    }

    /// Whether a comparison gives the same answer wherever the objects lie.
    fn is_comparable(&self, predicate: IntPredicate, a: &Scalar, b: &Scalar) -> bool {
        let has_bytes = |pointer: &Scalar, size: u64| {
            let address = pointer.bits.low_u64();
            pointer.origin.is_some_and(|object| self.memory.contains(object, address, size))
        };
        if predicate.is_signed() {
            return false;
        }
        let (Some(first), Some(second)) = (a.origin, b.origin) else {
            // No object is at null.
            return has_bytes(a, 0) && b.bits.is_zero() || has_bytes(b, 0) && a.bits.is_zero();
        };
        if !self.param_tags.may_compare(a, b) {
            return false;
        }
        if first == second {
            return predicate.is_equality() || has_bytes(a, 0) && has_bytes(b, 0);
        }
        // The end of one object may be the start of another.
        predicate.is_equality()
            && has_bytes(a, 1)
            && has_bytes(b, 1)
            && self.memory.are_disjoint(first, second)
    }

    /// One lane of a `getelementptr`; `args` are the base and the indices.
    pub(super) fn gep(
        &self,
        pointer: Type,
        element: Type,
        flags: Flags,
        args: &[Scalar],
    ) -> Result<Scalar, Stop> {
        let (base, indices) = args.split_first().expect("there is a base");
        let width = self.cx.layout().index_bits(pointer);
        if width > 64 || width != base.width() {
            return Err(Stop::Unsupported("a pointer wider than its index or than 64 bits"));
        }
        self.fixed_size(element)?;
        if args.iter().any(Scalar::is_poison) {
            return Ok(Scalar::poison(width));
        }
        let object = self.provenance(base);
        let in_bounds = |address: &ApInt| {
            object.is_some_and(|object| self.memory.in_bounds(object, address.low_u64()))
        };

        let mut address = base.bits.clone();
        let mut total_offset = ApInt::zero(width);
        let mut leaves_object = false;
        let index_bits = indices.iter().map(|index| &index.bits);
        for step in self.cx.gep_steps(element, index_bits, |field| Some(field.low_u64())) {
            let term = GepTerm::new(step, width);
            if flags.contains(Flags::NUSW) && term.wraps_signed(&total_offset, &address)
                || flags.contains(Flags::NUW) && term.wraps_unsigned(&total_offset, &address)
            {
                return Ok(Scalar::poison(width));
            }
            let next = address.add(&term.offset);
            if !term.offset.is_zero() {
                leaves_object |= !in_bounds(&address) || !in_bounds(&next);
            }
            address = next;
            total_offset = total_offset.add(&term.offset);
        }
        if leaves_object && flags.contains(Flags::INBOUNDS) {
            return Ok(Scalar::poison(width));
        }

        let result =
            Scalar { origin: base.origin, param_tag: base.param_tag, ..Scalar::new(address) };
        let is_exact =
            args.iter().all(Scalar::is_exact) && indices.iter().all(|index| index.origin.is_none());
        // Whether an address outside its object wraps depends on where the object lies.
        let may_wrap = !flags.is_empty() && (leaves_object || !is_exact);
        Ok(if may_wrap || args.iter().any(|arg| arg.state == State::MaybePoison) {
            result.maybe_poison()
        } else if is_exact {
            result
        } else {
            result.with_all_bits_chosen()
        })
    }
}

/// What one index of a `getelementptr` adds to the address.
struct GepTerm {
    written_index: ApInt,
    /// This and the rest have the width of an address.
    index: ApInt,
    stride: ApInt,
    offset: ApInt,
}

impl GepTerm {
    fn new(step: GepStep<&ApInt>, width: u32) -> Self {
        let (written_index, stride) = match step {
            GepStep::Field { offset } => (ApInt::one(width), offset),
            GepStep::Element { index, stride, .. } => (index.clone(), stride),
            GepStep::Unknown => unreachable!("the verifier checks the indices"),
        };
        let index = written_index.sext_or_trunc(width);
        let stride = ApInt::new(width, stride.into());
        Self { offset: index.mul(&stride), written_index, index, stride }
    }

    fn is_truncated(&self) -> bool {
        self.written_index.bits() > self.index.bits()
    }

    /// Whether adding it to the offset and the address so far violates `nusw`.
    fn wraps_signed(&self, total_offset: &ApInt, address: &ApInt) -> bool {
        let Self { written_index, index, stride, offset } = self;
        let (_, product_wraps) = index.smul_overflow(stride);
        let (_, sum_wraps) = total_offset.sadd_overflow(offset);
        // A negative offset that does not pass zero shows as a carry.
        let (_, carries) = address.uadd_overflow(offset);
        product_wraps
            || sum_wraps
            || carries != offset.is_negative()
            || self.is_truncated() && index.sext_or_trunc(written_index.bits()) != *written_index
    }

    /// Likewise for `nuw`.
    fn wraps_unsigned(&self, total_offset: &ApInt, address: &ApInt) -> bool {
        let Self { written_index, index, stride, offset } = self;
        let (_, product_wraps) = index.umul_overflow(stride);
        let (_, sum_wraps) = total_offset.uadd_overflow(offset);
        let (_, carries) = address.uadd_overflow(offset);
        product_wraps
            || sum_wraps
            || carries
            || self.is_truncated() && index.zext_or_trunc(written_index.bits()) != *written_index
    }
}

/// A pointer so many bytes further into its object.
pub(super) fn advanced(pointer: &Scalar, bytes: u64) -> Scalar {
    let bits = pointer.bits.add(&ApInt::new(pointer.width(), bytes.into()));
    Scalar { bits, ..pointer.clone() }
}
