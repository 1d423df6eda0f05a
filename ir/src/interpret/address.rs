//! Arithmetic on pointers, and on the integers made from them.

use super::arithmetic::Operation;
use super::{Interpreter, Object, Scalar, State, Stop};
use crate::{ApInt, BinOp, CastOp, Flags, GepStep, IntPredicate, Intrinsic, Op, Type};

impl Interpreter<'_> {
    pub(super) fn pointer_to(&self, object: Object, ty: Type, offset: u64) -> Scalar {
        let address = ApInt::new(
            self.cx.layout().pointer_bits(ty),
            object.address().wrapping_add(offset).into(),
        );
        Scalar { origin: Some(object), ..Scalar::new(address) }
    }

    /// The object that a pointer may access. One put together from chosen bits may access whatever
    /// it points to.
    pub(super) fn provenance(&self, pointer: &Scalar) -> Option<Object> {
        pointer.origin.or_else(|| {
            self.memory.object_at(pointer.bits.low_u64()).filter(|_| !pointer.is_exact())
        })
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
    pub(super) fn apply(&self, operation: Operation, args: &[Scalar]) -> Result<Scalar, Stop> {
        let width = self.cx.layout().bits(operation.ty) as u32;
        let operation = match operation.op {
            Op::Intrinsic(Intrinsic::PtrMask, ..) if args[0].bits.bits() == args[1].bits.bits() => {
                Operation { op: Op::Binary(BinOp::And), ..operation }
            }
            Op::Cast(CastOp::AddrSpaceCast) if args[0].bits.bits() == width => {
                return Ok(args[0].clone());
            }
            Op::Cast(CastOp::PtrToAddr | CastOp::AddrSpaceCast) => {
                return Err(Stop::Unsupported("this pointer cast"));
            }
            _ => operation,
        };
        let operation = Operation {
            ty: if operation.ty.is_pointer() { Type::int(width) } else { operation.ty },
            ..operation
        };
        if args.iter().all(|arg| arg.origin.is_none()) {
            return operation.apply(width, args);
        }
        let (is_certain, base) = match (operation.op, args) {
            (Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr), [a]) if a.bits.bits() == width => {
                return Ok(a.clone());
            }
            (Op::ICmp(predicate), [a, b]) => (self.is_comparable(predicate, a, b), None),
            (Op::Binary(BinOp::Sub), [a, b]) if a.origin == b.origin => {
                (self.may_relate(a, b), None)
            }
            (Op::Binary(BinOp::Add | BinOp::Sub), [a, b]) if b.origin.is_none() => (true, Some(a)),
            (Op::Binary(BinOp::Add), [a, b]) if a.origin.is_none() => (true, Some(b)),
            _ => (false, None),
        };
        let is_certain = is_certain && operation.flags.is_empty();
        let strip = |arg: &Scalar| {
            if is_certain { Scalar { origin: None, ..arg.clone() } } else { self.as_number(arg) }
        };
        let result = operation.apply(width, &args.iter().map(strip).collect::<Vec<_>>())?;
        Ok(match base {
            Some(base) if is_certain => Scalar { origin: base.origin, loan: base.loan, ..result },
            _ => result,
        })
    }

    /// Whether `captures` lets the program learn how two addresses relate.
    fn may_relate(&self, a: &Scalar, b: &Scalar) -> bool {
        self.loans.hiding_address(a) == self.loans.hiding_address(b)
    }

    /// Whether a comparison gives the same answer wherever the objects lie.
    fn is_comparable(&self, predicate: IntPredicate, a: &Scalar, b: &Scalar) -> bool {
        let within = |pointer: &Scalar, size: u64| {
            let address = pointer.bits.low_u64();
            pointer.origin.is_some_and(|object| {
                self.memory.in_bounds(object, address)
                    && self.memory.in_bounds(object, address + size)
            })
        };
        match (a.origin, b.origin) {
            _ if predicate.is_signed() => false,
            (Some(_), Some(_)) if !self.may_relate(a, b) => false,
            (Some(x), Some(y)) if x == y => predicate.is_equality() || within(a, 0) && within(b, 0),
            (Some(x), Some(y)) => {
                predicate.is_equality()
                    && within(a, 1)
                    && within(b, 1)
                    && self.memory.are_apart(x, y)
            }
            _ => within(a, 0) && b.bits.is_zero() || within(b, 0) && a.bits.is_zero(),
        }
    }

    /// One lane of a `getelementptr`; `args` are the base and the indices.
    pub(super) fn gep(
        &self,
        pointer: Type,
        element: Type,
        flags: Flags,
        args: &[Scalar],
    ) -> Result<Scalar, Stop> {
        let (base, width) = (&args[0], self.cx.layout().index_bits(pointer));
        if width > 64 || width != base.bits.bits() {
            return Err(Stop::Unsupported("a pointer wider than its index or than 64 bits"));
        }
        self.fixed_size(element)?;
        let (signed, unsigned) = (flags.contains(Flags::NUSW), flags.contains(Flags::NUW));
        let object = self.provenance(base);
        let in_bounds = |address: &ApInt| {
            object.is_some_and(|object| self.memory.in_bounds(object, address.low_u64()))
        };
        let (mut address, mut total) = (base.bits.clone(), ApInt::zero(width));
        let (mut broken, mut strayed) = (args.iter().any(Scalar::is_poison), false);
        let indices = args[1..].iter().map(|index| &index.bits);
        for step in self.cx.gep_steps(element, indices, |field| Some(field.low_u64())) {
            let (count, stride) = match step {
                GepStep::Field { offset } => (ApInt::one(32), offset),
                GepStep::Element { index, stride, .. } => (index.clone(), stride),
                GepStep::Unknown => unreachable!("the verifier checks the indices"),
            };
            let (fitted, stride) = (count.sext_or_trunc(width), ApInt::new(width, stride.into()));
            let step = fitted.mul(&stride);
            let wraps_signed = || fitted.smul_overflow(&stride).1 || total.sadd_overflow(&step).1;
            let wraps_unsigned = || fitted.umul_overflow(&stride).1 || total.uadd_overflow(&step).1;
            let is_cut = count.bits() > width;
            let (next, carried) = address.uadd_overflow(&step);
            broken |=
                signed && (wraps_signed() || is_cut && fitted.sext_or_trunc(count.bits()) != count);
            broken |= unsigned
                && (wraps_unsigned() || is_cut && fitted.zext_or_trunc(count.bits()) != count);
            broken |= signed && carried != step.is_negative() || unsigned && carried;
            strayed |= !(step.is_zero() || in_bounds(&address) && in_bounds(&next));
            (address, total) = (next, total.add(&step));
        }
        if broken || strayed && flags.contains(Flags::INBOUNDS) {
            return Ok(Scalar::poison(width));
        }
        let result = Scalar { origin: base.origin, loan: base.loan, ..Scalar::new(address) };
        if args.iter().all(Scalar::is_exact) && args[1..].iter().all(|index| index.origin.is_none())
        {
            // Whether an address outside its object wraps depends on where the object lies.
            return Ok(if strayed && !flags.is_empty() { result.blurred(true) } else { result });
        }
        Ok(result
            .blurred(!flags.is_empty() || args.iter().any(|arg| arg.state == State::MaybePoison)))
    }
}
