//! The types of computations, for instructions and constant expressions alike.

use crate::{
    CastOp, Compound, Constant, Context, Function, FunctionType, Op, Type, TypeKind, Value,
};

/// The size of an `x86_amx` tile: 16 rows of 64 bytes.
const AMX_TILE_BITS: u64 = 8192;

/// The outcome of a check. The error is the rule that is broken.
pub(crate) type Rule<T = ()> = Result<T, &'static str>;

/// Returns from a check with the error `$rule`, unless the condition `$holds`.
macro_rules! require {
    ($holds:expr, $rule:expr $(,)?) => {
        if !$holds {
            return Err($rule.into());
        }
    };
}
pub(crate) use require;

/// The operands of an instruction or of a constant expression.
pub(crate) trait TypedOperands {
    fn count(&self) -> usize;
    fn ty(&self, index: usize) -> Type;
    fn constant(&self, index: usize) -> Option<Constant>;
}

impl TypedOperands for [Constant] {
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

impl TypedOperands for Values<'_> {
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
pub(crate) fn result_type(
    cx: &Context,
    op: Op,
    operands: &(impl TypedOperands + ?Sized),
) -> Rule<Type> {
    let (least, most) = match op {
        Op::FNeg | Op::Freeze => (1, 1),
        Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::ExtractElement => (2, 2),
        Op::Select | Op::InsertElement | Op::ShuffleVector => (3, 3),
        Op::Gep(_) => (1, usize::MAX),
        Op::ExtractValue => (2, usize::MAX),
        Op::InsertValue => (3, usize::MAX),
        Op::Machine(_) | Op::MachineAccess(_) => {
            return Err("only legalized IR may contain a machine operation");
        }
        _ => return Err("the operation computes no value from its operands"),
    };
    require!((least..=most).contains(&operands.count()), "the number of operands is wrong");
    let first = operands.ty(0);
    let (is_int, is_float) = (first.scalar().is_int(), first.scalar().is_float());
    if matches!(op, Op::Binary(_) | Op::ICmp(_) | Op::FCmp(_) | Op::ShuffleVector) {
        require!(operands.ty(1) == first, "both operands must have the same type");
    }
    match op {
        Op::Binary(op) if !op.is_float() && is_int => Ok(first),
        Op::Binary(op) if !op.is_float() => Err("the operands must be integers"),
        Op::Binary(_) | Op::FNeg if is_float => Ok(first),
        Op::Binary(_) | Op::FNeg => Err("the operands must be floats"),
        Op::ICmp(_) if is_int || first.scalar().is_pointer() => Ok(first.comparison()),
        Op::ICmp(_) => Err("`icmp` compares integers or pointers"),
        Op::FCmp(_) if is_float => Ok(first.comparison()),
        Op::FCmp(_) => Err("`fcmp` compares floats"),
        Op::Gep(element) => gep_type(cx, element, operands),
        Op::Select => {
            let ty = operands.ty(1);
            require!(
                ty == operands.ty(2) && ty.can_be_chosen(),
                "both choices must be values of the same type"
            );
            require!(
                first == Type::I1 || first == ty.comparison(),
                "the condition must be `i1`, or one for each lane"
            );
            Ok(ty)
        }
        Op::ExtractValue => member_type(cx, operands, 1),
        Op::InsertValue => {
            require!(
                member_type(cx, operands, 2)? == operands.ty(1),
                "the value must have the type of the member"
            );
            Ok(first)
        }
        Op::ExtractElement | Op::InsertElement => {
            let lane = operands.ty(operands.count() - 1);
            require!(
                first.is_vector() && lane.is_int(),
                "this needs a vector and an integer index"
            );
            if op == Op::ExtractElement {
                return Ok(first.scalar());
            }
            require!(operands.ty(1) == first.scalar(), "the element must have the type of a lane");
            Ok(first)
        }
        Op::ShuffleVector => {
            shuffle_type(cx, first, operands.constant(2).ok_or("the mask must be a constant")?)
        }
        // Only `freeze` is left.
        _ if first.can_be_chosen() => Ok(first),
        _ => Err("the operand must be a value"),
    }
}

/// The type of the base, or a vector of it if an index is a vector.
#[inline]
pub(crate) fn gep_result(operands: &(impl TypedOperands + ?Sized)) -> Rule<Type> {
    require!(
        operands.count() > 0 && operands.ty(0).scalar().is_pointer(),
        "the base must be a pointer"
    );
    let mut ty = operands.ty(0);
    for position in 1..operands.count() {
        let index = operands.ty(position);
        if index.is_int() {
            continue;
        }
        require!(index.scalar().is_int(), "an index must be an integer");
        require!(
            !ty.is_vector() || ty.has_shape_of(index),
            "all vector operands must have the same lanes"
        );
        ty = index.with_scalar(ty.scalar()).ok_or("the address space is too high for a vector")?;
    }
    Ok(ty)
}

/// Like [`gep_result`], but also checks that the indices lead into `element`.
#[inline]
fn gep_type(
    cx: &Context,
    mut element: Type,
    operands: &(impl TypedOperands + ?Sized),
) -> Rule<Type> {
    let ty = gep_result(operands)?;
    if !cx.has_fixed_size(element) {
        require!(cx.is_sized(element), "the type to step over must have a size");
        require!(
            !element.is_struct() || !holds_scalable(cx, element),
            "a struct of scalable vectors has no addresses"
        );
    }
    // The first index steps over whole elements, and so keeps the type.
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
    operands: &(impl TypedOperands + ?Sized),
    first_index: usize,
) -> Rule<Type> {
    let mut ty = operands.ty(0);
    for position in first_index..operands.count() {
        let Some(Constant::Int(Type::I32, index)) = operands.constant(position) else {
            return Err("an index must be an `i32` constant");
        };
        ty = match cx.member_type(ty, index) {
            Some(member) if ty.is_aggregate() => member,
            _ => return Err("the aggregate has no such member"),
        };
    }
    Ok(ty)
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
    require!(
        shaped && mask.ty().scalar() == Type::I32,
        "a shuffle takes two vectors and a vector of `i32`"
    );
    let source_lanes = 2 * u64::from(vector.lanes().unwrap_or(0));
    let fits = |lane: Constant| {
        lane.is_undefined() || lane.as_int().is_some_and(|index| index < source_lanes)
    };
    let valid = match cx.as_compound(mask) {
        Some(Compound::Aggregate(lanes)) => lanes.iter().copied().all(fits),
        compound => compound.is_none(),
    };
    require!(valid, "each lane of the mask must name a lane of the operands");
    Ok(mask.ty().with_scalar(vector.scalar()).expect("it is the element of a vector"))
}

/// Checks a computation that claims to have type `ty`.
#[inline]
pub(crate) fn computation(
    cx: &Context,
    op: Op,
    ty: Type,
    operands: &(impl TypedOperands + ?Sized),
) -> Rule {
    match op {
        Op::Cast(cast) => {
            require!(
                operands.count() == 1 && can_cast(cx, cast, operands.ty(0), ty),
                "the cast does not go between these types"
            );
            Ok(())
        }
        _ => {
            require!(
                result_type(cx, op, operands)? == ty,
                "the result's type does not follow from the operands"
            );
            Ok(())
        }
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
            // A pointer and a vector of one pointer count as the same.
            let is_single =
                |ty: Type| !ty.is_scalable() && ty.lanes().is_none_or(|lanes| lanes == 1);
            return from == to || (is_single(from) && is_single(to));
        }
        (
            CastOp::BitCast,
            Int(_) | Float(_) | TypeKind::X86Amx,
            Int(_) | Float(_) | TypeKind::X86Amx,
        ) => {
            let bits = |ty| if ty == Type::X86_AMX { AMX_TILE_BITS } else { cx.layout().bits(ty) };
            return bits(from) == bits(to) && from.is_scalable() == to.is_scalable();
        }
        (CastOp::BitCast, TypeKind::Target, _) => from == to,
        _ => false,
    };
    fits && from.has_shape_of(to)
}

/// Checks the type of a function that is no intrinsic.
#[inline]
pub(super) fn ordinary_function(types: &FunctionType) -> Rule {
    let is_special = |ty: &Type| matches!(*ty, Type::METADATA | Type::TOKEN | Type::X86_AMX);
    require!(
        !types.params.iter().any(is_special) && !is_special(&types.result),
        "only an intrinsic can have this type"
    );
    Ok(())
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
    if let Some(body) = cx.struct_body(ty) {
        return body.fields.iter().any(|field| field.is_scalable());
    }
    ty.is_scalable() || cx.as_sequence(ty).is_some_and(|(element, _)| element.is_scalable())
}
