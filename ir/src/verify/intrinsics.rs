//! The signatures of the intrinsics that passes know.

use super::typing::{Rule, require};
use crate::Intrinsic::{self, *};
use crate::{ConstKind, Context, Function, FunctionType, Op, Type, Value};

/// An integer, or a vector of them.
fn is_int_like(ty: Type) -> bool {
    ty.scalar().is_int()
}

/// A float, or a vector of them.
fn is_float_like(ty: Type) -> bool {
    ty.scalar().is_float()
}

pub(crate) fn has_valid_type(cx: &Context, which: Intrinsic, types: &FunctionType) -> bool {
    match which {
        Other | GcStatepoint => true,
        FakeUse => types.result == Type::VOID,
        _ if types.variadic => false,
        _ if which.is_computation() => computation(cx, which, types.result, &types.params),
        _ => effect(which, types.result, &types.params),
    }
}

impl Intrinsic {
    /// Whether the type is one of the intrinsic's, and made of scalars and vectors, which a name
    /// can be derived from.
    pub(crate) fn is_overloaded_on(self, cx: &Context, types: &FunctionType) -> bool {
        let can_name = |ty: &Type| cx.layout().bits(*ty) > 0;
        !matches!(self, Other | GcStatepoint | FakeUse)
            && has_valid_type(cx, self, types)
            && types.params.iter().all(can_name)
    }
}

/// The type of an intrinsic that computes a value from its arguments alone.
fn computation(cx: &Context, which: Intrinsic, result: Type, params: &[Type]) -> bool {
    // Whether there are `count` parameters, all of the result's type.
    let uniform =
        |count: usize| params.len() == count && params.iter().all(|&param| param == result);
    let pair = cx.struct_body(result).and_then(|body| <[Type; 2]>::try_from(&*body.fields).ok());
    match (which, params) {
        (BitReverse | CtPop, _) => uniform(1) && is_int_like(result),
        (BSwap, _) => {
            uniform(1) && result.scalar().int_bits().is_some_and(|bits| bits.is_multiple_of(16))
        }
        (
            SMax | SMin | UMax | UMin | SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat
            | Expect,
            _,
        ) => uniform(2) && is_int_like(result),
        (FShl | FShr, _) => uniform(3) && is_int_like(result),
        (Abs | Ctlz | Cttz, &[value, Type::I1]) => value == result && is_int_like(result),
        (SCmp | UCmp, &[a, b]) => {
            a == b
                && is_int_like(a)
                && result.has_shape_of(a)
                && result.scalar().int_bits() >= Some(2)
        }
        (
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow,
            &[a, b],
        ) => a == b && is_int_like(a) && pair == Some([a, a.comparison()]),
        (
            FAbs | Sqrt | Floor | Ceil | Trunc | Rint | NearbyInt | Round | RoundEven
            | Canonicalize,
            _,
        )
        | (
            Sin | Cos | Tan | ASin | ACos | ATan | SinH | CosH | TanH | Exp | Exp2 | Exp10 | Log
            | Log2 | Log10,
            _,
        ) => uniform(1) && is_float_like(result),
        (
            CopySign | MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum | ATan2 | Pow,
            _,
        ) => uniform(2) && is_float_like(result),
        (Fma | FMulAdd, _) => uniform(3) && is_float_like(result),
        (LRound | LLRound | LRint | LLRint | FpToSiSat | FpToUiSat, &[value]) => {
            is_float_like(value) && is_int_like(result) && result.has_shape_of(value)
        }
        (IsFpClass, &[value, Type::I32]) => is_float_like(value) && result == value.comparison(),
        (SinCos | ModF, &[value]) => is_float_like(value) && pair == Some([value, value]),
        (FrExp, &[value]) => {
            is_float_like(value)
                && pair.is_some_and(|[a, b]| a == value && is_int_like(b) && b.has_shape_of(a))
        }
        (PowI | LdExp, &[value, exponent]) => {
            is_float_like(value)
                && value == result
                && is_int_like(exponent)
                && (exponent.is_int() || exponent.has_shape_of(value))
        }
        (ReduceAdd | ReduceMul | ReduceAnd | ReduceOr | ReduceXor, &[vector])
        | (ReduceSMax | ReduceSMin | ReduceUMax | ReduceUMin, &[vector]) => {
            vector.is_vector() && result == vector.scalar() && result.is_int()
        }
        (ReduceFMax | ReduceFMin | ReduceFMaximum | ReduceFMinimum, &[vector])
        | (ReduceFAdd | ReduceFMul, &[_, vector]) => {
            vector.is_vector()
                && result == vector.scalar()
                && result.is_float()
                && params[0].scalar() == result
                && (params.len() == 1 || params[0] == result)
        }
        (PtrMask, &[pointer, mask]) => {
            let index = cx.layout().index_type(pointer);
            pointer == result
                && pointer.scalar().is_pointer()
                && pointer.with_scalar(index) == Some(mask)
        }
        (ExpectWithProbability, &[a, b, Type::F64]) => {
            a == result && b == result && is_int_like(result)
        }
        (IsConstant, [_]) => result == Type::I1,
        (ObjectSize, &[pointer, Type::I1, Type::I1, Type::I1]) => {
            pointer.is_pointer() && result.is_int()
        }
        (ThreadLocalAddress, _) => uniform(1) && result.is_pointer(),
        (EhTypeIdFor, &[info]) => info.is_pointer() && result == Type::I32,
        _ => false,
    }
}

/// The type of any other intrinsic.
fn effect(which: Intrinsic, result: Type, params: &[Type]) -> bool {
    let is_masked_access = |value: Type, address: Type, mask: Type| {
        let is_gather = matches!(which, MaskedGather | MaskedScatter);
        let addresses = if is_gather {
            address.scalar().is_pointer() && address.has_shape_of(value)
        } else {
            address.is_pointer()
        };
        value.is_vector() && addresses && mask == value.comparison()
    };
    let (fits, wanted_result) = match (which, params) {
        (MemCpy | MemCpyInline | MemMove, &[to, from, size, Type::I1]) => {
            (to.is_pointer() && from.is_pointer() && size.is_int(), Type::VOID)
        }
        (MemSet | MemSetInline, &[to, Type::I8, size, Type::I1]) => {
            (to.is_pointer() && size.is_int(), Type::VOID)
        }
        (LifetimeStart | LifetimeEnd | VaStart | VaEnd | StackRestore, &[pointer]) => {
            (pointer.is_pointer(), Type::VOID)
        }
        (VaCopy, &[to, from]) => (to.is_pointer() && to == from, Type::VOID),
        (MaskedLoad | MaskedGather, &[address, mask, other]) => {
            (is_masked_access(other, address, mask), other)
        }
        (MaskedStore | MaskedScatter, &[value, address, mask]) => {
            (is_masked_access(value, address, mask), Type::VOID)
        }
        (Assume, [Type::I1]) | (NoAliasScopeDecl, [Type::METADATA]) | (UbsanTrap, [Type::I8]) => {
            (true, Type::VOID)
        }
        (DoNothing | SideEffect | Trap | DebugTrap, []) => (true, Type::VOID),
        (InvariantStart, &[Type::I64, pointer]) => (pointer.is_pointer(), Type::PTR),
        (InvariantEnd, &[Type::PTR, Type::I64, pointer])
        | (Prefetch, &[pointer, Type::I32, Type::I32, Type::I32]) => {
            (pointer.is_pointer(), Type::VOID)
        }
        (LaunderInvariantGroup | StripInvariantGroup, &[pointer]) => {
            (pointer.is_pointer(), pointer)
        }
        (StackSave | AddressOfReturnAddress, []) | (FrameAddress | ReturnAddress, [Type::I32]) => {
            (result.is_pointer(), result)
        }
        (LoadRelative, &[Type::PTR, offset]) => (offset.is_int(), Type::PTR),
        (ReadCycleCounter, []) => (true, Type::I64),
        (GcResult, [Type::TOKEN]) | (GcRelocate, [Type::TOKEN, Type::I32, Type::I32]) => {
            (true, result)
        }
        _ => return false,
    };
    fits && result == wanted_result
}

/// What must hold of the arguments of a call whose types are right.
#[inline]
pub(super) fn arguments(func: &Function, which: Intrinsic, args: &[Value]) -> Rule {
    // The greatest value of each kind of argument.
    const FLAG: u64 = 1;
    const LOCALITY: u64 = 3;
    const ANY: u64 = u64::MAX;
    let immediate = |arg: Value, greatest: u64| {
        require!(
            func.as_int(arg).is_some_and(|value| value <= greatest),
            "an argument must be a number within its range"
        );
        Ok(())
    };
    match (which, args) {
        (LifetimeStart | LifetimeEnd, &[address]) => {
            let is_slot =
                matches!(func.op(address), Op::Alloca { .. } | Op::Const(ConstKind::Poison));
            require!(is_slot, "a lifetime belongs to an `alloca`");
            Ok(())
        }
        (MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline, &[.., is_volatile]) => {
            immediate(is_volatile, FLAG)
        }
        (Abs | Ctlz | Cttz, &[_, may_be_poison]) => immediate(may_be_poison, FLAG),
        (IsFpClass, &[_, classes]) => immediate(classes, crate::ALL_FLOAT_CLASSES.into()),
        (ObjectSize, &[_, wants_minimum, null_is_unknown, is_dynamic]) => {
            immediate(wants_minimum, FLAG)?;
            immediate(null_is_unknown, FLAG)?;
            immediate(is_dynamic, FLAG)
        }
        (Prefetch, &[_, is_write, locality, is_data]) => {
            immediate(is_write, FLAG)?;
            immediate(locality, LOCALITY)?;
            immediate(is_data, FLAG)
        }
        (FrameAddress | ReturnAddress | UbsanTrap | InvariantStart, &[first, ..]) => {
            immediate(first, ANY)
        }
        (ThreadLocalAddress, &[symbol]) => {
            require!(
                func.as_global(symbol).is_some(),
                "the argument must be a thread-local symbol"
            );
            Ok(())
        }
        _ => Ok(()),
    }
}
