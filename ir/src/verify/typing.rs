//! The types of computations, for instructions and constant expressions alike.

use crate::{CastOp, Constant, Context, Function, Op, Type, TypeKind, Value};

/// A broken rule.
pub(crate) type Rule<T = ()> = Result<T, &'static str>;

/// `Err(rule)` unless it `holds`.
#[inline(always)]
pub(crate) fn require(holds: bool, rule: &'static str) -> Rule {
    if holds { Ok(()) } else { Err(rule) }
}

/// The operands of an instruction or of a constant expression.
pub(crate) trait Operands {
    fn count(&self) -> usize;
    fn ty(&self, index: usize) -> Type;
    fn constant(&self, index: usize) -> Option<Constant>;
}

impl Operands for [Constant] {
    fn count(&self) -> usize {
        self.len()
    }

    fn ty(&self, index: usize) -> Type {
        self[index].ty()
    }

    fn constant(&self, index: usize) -> Option<Constant> {
        Some(self[index])
    }
}

/// Values of a function.
pub(crate) struct Values<'a>(pub &'a Function, pub &'a [Value]);

impl Operands for Values<'_> {
    #[inline]
    fn count(&self) -> usize {
        self.1.len()
    }

    #[inline]
    fn ty(&self, index: usize) -> Type {
        self.0.ty(self.1[index])
    }

    #[inline]
    fn constant(&self, index: usize) -> Option<Constant> {
        self.0.as_constant(self.1[index])
    }
}

impl Type {
    fn is_function(self) -> bool {
        self.kind() == TypeKind::Function
    }

    /// Whether a struct or array may hold this type.
    pub(crate) fn can_be_member(self) -> bool {
        self.can_be_chosen() && self != Self::X86_AMX
    }

    /// Whether a phi, `select` or constant may have this type.
    pub(crate) fn can_be_chosen(self) -> bool {
        !matches!(self, Self::VOID | Self::LABEL | Self::METADATA | Self::TOKEN)
            && !self.is_function()
    }

    pub(crate) fn can_be_result(self) -> bool {
        !matches!(self, Self::LABEL | Self::METADATA) && !self.is_function()
    }

    pub(crate) fn can_be_parameter(self) -> bool {
        !matches!(self, Self::VOID | Self::LABEL) && !self.is_function()
    }

    /// Whether both are scalars, or vectors with the same lanes.
    #[inline]
    pub(crate) fn has_shape_of(self, other: Self) -> bool {
        self.comparison() == other.comparison()
    }
}

/// The type that a computation other than a cast has with these operands.
#[inline]
pub(crate) fn result_type(cx: &Context, op: Op, operands: &(impl Operands + ?Sized)) -> Rule<Type> {
    let (least, most) = match op {
        Op::FNeg | Op::Freeze => (1, 1),
        Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::ExtractElement => (2, 2),
        Op::Select | Op::InsertElement | Op::ShuffleVector => (3, 3),
        Op::Gep(_) => (1, usize::MAX),
        Op::ExtractValue => (2, usize::MAX),
        Op::InsertValue => (3, usize::MAX),
        Op::Machine(_) => return Err("only legalized IR may contain a machine operation"),
        _ => return Err("the operation computes no value from its operands"),
    };
    require((least..=most).contains(&operands.count()), "the number of operands is wrong")?;
    let first = operands.ty(0);
    let (is_int, is_float) = (first.scalar().is_int(), first.scalar().is_float());
    if matches!(op, Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::ShuffleVector) {
        require(operands.ty(1) == first, "both operands must have the same type")?;
    }
    match op {
        Op::Binary(op) if !op.is_float() => {
            require(is_int, "the operands must be integers").map(|()| first)
        }
        Op::Binary(_) | Op::FNeg => {
            require(is_float, "the operands must be floats").map(|()| first)
        }
        Op::ICmp(_) if is_int || first.scalar().is_pointer() => Ok(first.comparison()),
        Op::ICmp(_) => Err("`icmp` compares integers or pointers"),
        Op::FCmp(_) => require(is_float, "`fcmp` compares floats").map(|()| first.comparison()),
        Op::Gep(element) => gep_type(cx, element, operands),
        Op::Select => {
            let ty = operands.ty(1);
            require(
                ty == operands.ty(2) && ty.can_be_chosen(),
                "both choices must be values of the same type",
            )?;
            require(
                first == Type::I1 || first == ty.comparison(),
                "the condition must be `i1`, or one for each lane",
            )?;
            Ok(ty)
        }
        Op::ExtractValue => member_type(cx, operands, 1),
        Op::InsertValue => {
            require(
                member_type(cx, operands, 2)? == operands.ty(1),
                "the value must have the type of the member",
            )?;
            Ok(first)
        }
        Op::ExtractElement | Op::InsertElement => {
            require(
                first.is_vector() && operands.ty(least - 1).is_int(),
                "this needs a vector and an integer index",
            )?;
            if op == Op::ExtractElement {
                return Ok(first.scalar());
            }
            require(operands.ty(1) == first.scalar(), "the element must have the type of a lane")
                .map(|()| first)
        }
        Op::ShuffleVector => {
            shuffle_type(cx, first, operands.constant(2).ok_or("the mask must be a constant")?)
        }
        _ => require(first.can_be_chosen(), "the operand must be a value").map(|()| first),
    }
}

#[inline]
pub(crate) fn gep_result(operands: &(impl Operands + ?Sized)) -> Rule<Type> {
    require(
        operands.count() > 0 && operands.ty(0).scalar().is_pointer(),
        "the base must be a pointer",
    )?;
    (1..operands.count()).map(|position| operands.ty(position)).try_fold(
        operands.ty(0),
        |ty, index| {
            if index.is_int() {
                return Ok(ty);
            }
            require(index.scalar().is_int(), "an index must be an integer")?;
            require(
                !ty.is_vector() || ty.has_shape_of(index),
                "all vector operands must have the same lanes",
            )?;
            index.with_scalar(ty.scalar()).ok_or("the address space is too high for a vector")
        },
    )
}

#[inline]
fn gep_type(cx: &Context, mut element: Type, operands: &(impl Operands + ?Sized)) -> Rule<Type> {
    let ty = gep_result(operands)?;
    if !cx.has_fixed_size(element) {
        require(cx.is_sized(element), "the type to step over must have a size")?;
        require(
            !element.is_struct() || !holds_scalable(cx, element),
            "a struct of scalable vectors has no addresses",
        )?;
    }
    for position in 2..operands.count() {
        let index = operands.ty(position);
        element = if element.is_struct() {
            let field = operands.constant(position).and_then(|index| cx.as_splat(index)?.as_int());
            let field = field
                .filter(|_| index.scalar() == Type::I32)
                .ok_or("a field is chosen by an `i32` constant")?;
            cx.member_type(element, field).ok_or("the struct has no such field")?
        } else if element.is_vector() {
            element.scalar()
        } else {
            cx.as_sequence(element).ok_or("there are more indices than the type has levels")?.0
        };
    }
    Ok(ty)
}

fn member_type(
    cx: &Context,
    operands: &(impl Operands + ?Sized),
    first_index: usize,
) -> Rule<Type> {
    (first_index..operands.count()).try_fold(operands.ty(0), |ty, position| {
        let Some(Constant::Int(Type::I32, index)) = operands.constant(position) else {
            return Err("an index must be an `i32` constant");
        };
        cx.member_type(ty, index)
            .filter(|_| ty.is_aggregate())
            .ok_or("the aggregate has no such member")
    })
}

/// Whether an aggregate of type `ty` has exactly such members.
pub(crate) fn members_fit(cx: &Context, ty: Type, members: &[Constant]) -> bool {
    cx.member_count(ty) == Some(members.len() as u64)
        && (0..).zip(members).all(|(index, member)| cx.member_type(ty, index) == Some(member.ty()))
}

fn shuffle_type(cx: &Context, vector: Type, mask: Constant) -> Rule<Type> {
    let shaped = vector.is_vector()
        && mask.ty().is_vector()
        && vector.is_scalable() == mask.ty().is_scalable();
    require(
        shaped && mask.ty().scalar() == Type::I32,
        "a shuffle takes two vectors and a vector of `i32`",
    )?;
    let fits = |lane: Constant| {
        lane.is_undefined()
            || lane.as_int().is_some_and(|i| Some(i / 2) < vector.lanes().map(u64::from))
    };
    let valid = match cx.as_compound(mask) {
        Some(crate::Compound::Aggregate(lanes)) => lanes.iter().copied().all(fits),
        compound => compound.is_none(),
    };
    require(valid, "each lane of the mask must name a lane of the operands")?;
    Ok(mask.ty().with_scalar(vector.scalar()).expect("it is the element of a vector"))
}

/// Checks a computation that claims to have type `ty`.
#[inline]
pub(crate) fn computation(
    cx: &Context,
    op: Op,
    ty: Type,
    operands: &(impl Operands + ?Sized),
) -> Rule {
    match op {
        Op::Cast(cast) => require(
            operands.count() == 1 && can_cast(cx, cast, operands.ty(0), ty),
            "the cast does not go between these types",
        ),
        _ => require(
            result_type(cx, op, operands)? == ty,
            "the result's type does not follow from the operands",
        ),
    }
}

#[inline]
fn can_cast(cx: &Context, cast: CastOp, from: Type, to: Type) -> bool {
    use TypeKind::{Float, Int, Pointer};
    let fits = match (cast, from.scalar().kind(), to.scalar().kind()) {
        (CastOp::Trunc, Int(from), Int(to)) => from > to,
        (CastOp::ZExt | CastOp::SExt, Int(from), Int(to)) => from < to,
        (CastOp::FpTrunc, Float(from), Float(to)) => from.bits() > to.bits(),
        (CastOp::FpExt, Float(from), Float(to)) => from.bits() < to.bits(),
        (CastOp::FpToUi | CastOp::FpToSi, Float(_), Int(_))
        | (CastOp::UiToFp | CastOp::SiToFp, Int(_), Float(_)) => true,
        (CastOp::PtrToInt, Pointer(_), Int(_)) | (CastOp::IntToPtr, Int(_), Pointer(_)) => true,
        (CastOp::PtrToAddr, Pointer(_), Int(bits)) => bits == cx.layout().index_bits(from),
        (CastOp::AddrSpaceCast, Pointer(from), Pointer(to)) => from != to,
        (CastOp::BitCast, Pointer(a), Pointer(b)) if a == b => {
            return from == to
                || !from.is_scalable()
                    && !to.is_scalable()
                    && from.lanes().max(to.lanes()) == Some(1);
        }
        (
            CastOp::BitCast,
            Int(_) | Float(_) | TypeKind::X86Amx,
            Int(_) | Float(_) | TypeKind::X86Amx,
        ) => {
            let bits = |ty| if ty == Type::X86_AMX { 8192 } else { cx.layout().bits(ty) };
            return bits(from) == bits(to) && from.is_scalable() == to.is_scalable();
        }
        (CastOp::BitCast, TypeKind::Target, _) => from == to,
        _ => false,
    };
    fits && from.has_shape_of(to)
}

/// Whether the type is a float, or a vector, array or uniform struct of floats.
pub(crate) fn holds_floats(cx: &Context, mut ty: Type) -> bool {
    if let Some(body) = cx.struct_body(ty) {
        return body.fields.first().is_some_and(|&first| {
            first.scalar().is_float() && body.fields.iter().all(|&f| f == first)
        });
    }
    while let Some((element, _)) = cx.as_sequence(ty) {
        ty = element;
    }
    ty.scalar().is_float()
}

/// Looks one level down only: deeper, a type without a fixed size may as well be opaque.
pub(crate) fn holds_scalable(cx: &Context, ty: Type) -> bool {
    let fields = cx.struct_body(ty).map_or(&[][..], |body| &body.fields);
    fields
        .iter()
        .copied()
        .chain([ty])
        .chain(cx.as_sequence(ty).map(|array| array.0))
        .any(Type::is_scalable)
}
