//! The signatures of the intrinsics that passes know.

use super::typing::{Rule, require};
use crate::Intrinsic::{self, *};
use crate::{ConstKind, Context, Function, FunctionType, Op, Type, Value};

fn ints(ty: Type) -> bool {
    ty.scalar().is_int()
}

fn floats(ty: Type) -> bool {
    ty.scalar().is_float()
}

pub(super) fn has_valid_type(cx: &Context, which: Intrinsic, types: &FunctionType) -> bool {
    match which {
        Other | GcStatepoint => true,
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
        !matches!(self, Other | GcStatepoint)
            && has_valid_type(cx, self, types)
            && types.params.iter().all(can_name)
    }
}

fn computation(cx: &Context, which: Intrinsic, result: Type, params: &[Type]) -> bool {
    let uniform =
        |count: usize| params.len() == count && params.iter().all(|&param| param == result);
    let pair = cx.struct_body(result).and_then(|body| <[Type; 2]>::try_from(&*body.fields).ok());
    match (which, params) {
        (BitReverse | CtPop, _) => uniform(1) && ints(result),
        (BSwap, _) => {
            uniform(1) && result.scalar().int_bits().is_some_and(|bits| bits.is_multiple_of(16))
        }
        (
            SMax | SMin | UMax | UMin | SAddSat | UAddSat | SSubSat | USubSat | SShlSat | UShlSat
            | Expect,
            _,
        ) => uniform(2) && ints(result),
        (FShl | FShr, _) => uniform(3) && ints(result),
        (Abs | Ctlz | Cttz, &[value, Type::I1]) => value == result && ints(result),
        (SCmp | UCmp, &[a, b]) => {
            a == b && ints(a) && result.has_shape_of(a) && result.scalar().int_bits() >= Some(2)
        }
        (
            SAddOverflow | UAddOverflow | SSubOverflow | USubOverflow | SMulOverflow | UMulOverflow,
            &[a, b],
        ) => a == b && ints(a) && pair == Some([a, a.comparison()]),
        (
            FAbs | Sqrt | Floor | Ceil | Trunc | Rint | NearbyInt | Round | RoundEven
            | Canonicalize,
            _,
        )
        | (
            Sin | Cos | Tan | ASin | ACos | ATan | SinH | CosH | TanH | Exp | Exp2 | Exp10 | Log
            | Log2 | Log10,
            _,
        ) => uniform(1) && floats(result),
        (
            CopySign | MinNum | MaxNum | Minimum | Maximum | MinimumNum | MaximumNum | ATan2 | Pow,
            _,
        ) => uniform(2) && floats(result),
        (Fma | FMulAdd, _) => uniform(3) && floats(result),
        (LRound | LLRound | LRint | LLRint | FpToSiSat | FpToUiSat, &[value]) => {
            floats(value) && ints(result) && result.has_shape_of(value)
        }
        (IsFpClass, &[value, Type::I32]) => floats(value) && result == value.comparison(),
        (SinCos | ModF, &[value]) => floats(value) && pair == Some([value, value]),
        (FrExp, &[value]) => {
            floats(value) && pair.is_some_and(|[a, b]| a == value && ints(b) && b.has_shape_of(a))
        }
        (PowI | LdExp, &[value, exponent]) => {
            floats(value)
                && value == result
                && ints(exponent)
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
        (ExpectWithProbability, &[a, b, Type::F64]) => a == result && b == result && ints(result),
        (IsConstant, [_]) => result == Type::I1,
        (ObjectSize, &[pointer, Type::I1, Type::I1, Type::I1]) => {
            pointer.is_pointer() && result.is_int()
        }
        (ThreadLocalAddress, _) => uniform(1) && result.is_pointer(),
        (EhTypeIdFor, &[info]) => info.is_pointer() && result == Type::I32,
        _ => false,
    }
}

fn effect(which: Intrinsic, result: Type, params: &[Type]) -> bool {
    let lanes = |value: Type, address: Type, mask: Type| {
        let is_gather = matches!(which, MaskedGather | MaskedScatter);
        let addresses = if is_gather {
            address.scalar().is_pointer() && address.has_shape_of(value)
        } else {
            address.is_pointer()
        };
        value.is_vector() && addresses && mask == value.comparison()
    };
    let (fits, wanted) = match (which, params) {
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
            (lanes(other, address, mask), other)
        }
        (MaskedStore | MaskedScatter, &[value, address, mask]) => {
            (lanes(value, address, mask), Type::VOID)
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
    fits && result == wanted
}

/// What must hold of the arguments of a call whose types are right.
#[inline]
pub(super) fn arguments(func: &Function, which: Intrinsic, args: &[Value]) -> Rule {
    let immediate = |index: usize, most: u64| {
        require(
            func.as_int(args[index]).is_some_and(|value| value <= most),
            "an argument must be a number within its range",
        )
    };
    match which {
        LifetimeStart | LifetimeEnd => {
            let is_slot =
                matches!(func.op(args[0]), Op::Alloca { .. } | Op::Const(ConstKind::Poison));
            require(is_slot, "a lifetime belongs to an `alloca`")
        }
        MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline => immediate(3, 1),
        Abs | Ctlz | Cttz => immediate(1, 1),
        IsFpClass => immediate(1, 0x3ff),
        ObjectSize => (1..4).try_for_each(|index| immediate(index, 1)),
        Prefetch => immediate(1, 1).and(immediate(2, 3)).and(immediate(3, 1)),
        FrameAddress | ReturnAddress | UbsanTrap | InvariantStart => immediate(0, u64::MAX),
        ThreadLocalAddress => {
            require(func.as_global(args[0]).is_some(), "the argument must be a thread-local symbol")
        }
        _ => Ok(()),
    }
}
