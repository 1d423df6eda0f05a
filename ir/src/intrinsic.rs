//! The functions named `llvm.*` that passes and the back end know.

use std::fmt::Write;

use crate::{Context, GlobalId, Signature, Type, TypeKind};

/// The mask of `llvm.is.fpclass` that every float passes.
pub const ALL_FLOAT_CLASSES: u16 = 0x3ff;

/// Declares the intrinsics, in one group for each [`Purity`].
macro_rules! intrinsics {
    ($($purity:ident { $($variant:ident = $name:literal,)* })*) => {
        keyword_enum! {
            /// An intrinsic, by its name without `llvm.` and without type suffixes.
            pub enum Intrinsic { $($($variant = $name,)*)* }
        }

        impl Intrinsic {
            /// What the intrinsic may do.
            #[inline]
            pub const fn purity(self) -> Purity {
                match self {
                    $($(Self::$variant)|* => Purity::$purity,)*
                }
            }
        }
    };
}

intrinsics! {
    Computation {
        Abs = "abs",
        SMax = "smax",
        SMin = "smin",
        UMax = "umax",
        UMin = "umin",
        SCmp = "scmp",
        UCmp = "ucmp",
        BitReverse = "bitreverse",
        BSwap = "bswap",
        CtPop = "ctpop",
        Ctlz = "ctlz",
        Cttz = "cttz",
        FShl = "fshl",
        FShr = "fshr",
        SAddOverflow = "sadd.with.overflow",
        UAddOverflow = "uadd.with.overflow",
        SSubOverflow = "ssub.with.overflow",
        USubOverflow = "usub.with.overflow",
        SMulOverflow = "smul.with.overflow",
        UMulOverflow = "umul.with.overflow",
        SAddSat = "sadd.sat",
        UAddSat = "uadd.sat",
        SSubSat = "ssub.sat",
        USubSat = "usub.sat",
        SShlSat = "sshl.sat",
        UShlSat = "ushl.sat",
        FAbs = "fabs",
        CopySign = "copysign",
        Sqrt = "sqrt",
        Fma = "fma",
        FMulAdd = "fmuladd",
        MinNum = "minnum",
        MaxNum = "maxnum",
        Minimum = "minimum",
        Maximum = "maximum",
        MinimumNum = "minimumnum",
        MaximumNum = "maximumnum",
        Floor = "floor",
        Ceil = "ceil",
        Trunc = "trunc",
        Rint = "rint",
        NearbyInt = "nearbyint",
        Round = "round",
        RoundEven = "roundeven",
        LRound = "lround",
        LLRound = "llround",
        LRint = "lrint",
        LLRint = "llrint",
        Canonicalize = "canonicalize",
        IsFpClass = "is.fpclass",
        FpToSiSat = "fptosi.sat",
        FpToUiSat = "fptoui.sat",
        Sin = "sin",
        Cos = "cos",
        Tan = "tan",
        ASin = "asin",
        ACos = "acos",
        ATan = "atan",
        ATan2 = "atan2",
        SinH = "sinh",
        CosH = "cosh",
        TanH = "tanh",
        SinCos = "sincos",
        Pow = "pow",
        PowI = "powi",
        Exp = "exp",
        Exp2 = "exp2",
        Exp10 = "exp10",
        Log = "log",
        Log2 = "log2",
        Log10 = "log10",
        LdExp = "ldexp",
        FrExp = "frexp",
        ModF = "modf",
        ReduceAdd = "vector.reduce.add",
        ReduceMul = "vector.reduce.mul",
        ReduceAnd = "vector.reduce.and",
        ReduceOr = "vector.reduce.or",
        ReduceXor = "vector.reduce.xor",
        ReduceSMax = "vector.reduce.smax",
        ReduceSMin = "vector.reduce.smin",
        ReduceUMax = "vector.reduce.umax",
        ReduceUMin = "vector.reduce.umin",
        ReduceFAdd = "vector.reduce.fadd",
        ReduceFMul = "vector.reduce.fmul",
        ReduceFMax = "vector.reduce.fmax",
        ReduceFMin = "vector.reduce.fmin",
        ReduceFMaximum = "vector.reduce.fmaximum",
        ReduceFMinimum = "vector.reduce.fminimum",
        PtrMask = "ptrmask",
        Expect = "expect",
        ExpectWithProbability = "expect.with.probability",
        IsConstant = "is.constant",
        ObjectSize = "objectsize",
        ThreadLocalAddress = "threadlocal.address",
        EhTypeIdFor = "eh.typeid.for",
    }

    ArgumentMemory {
        MemCpy = "memcpy",
        MemCpyInline = "memcpy.inline",
        MemMove = "memmove",
        MemSet = "memset",
        MemSetInline = "memset.inline",
        LifetimeStart = "lifetime.start",
        LifetimeEnd = "lifetime.end",
        VaStart = "va_start",
        VaEnd = "va_end",
        VaCopy = "va_copy",
        MaskedLoad = "masked.load",
        MaskedStore = "masked.store",
    }

    Hint {
        Assume = "assume",
        NoAliasScopeDecl = "experimental.noalias.scope.decl",
        DoNothing = "donothing",
        SideEffect = "sideeffect",
    }

    Unknown {
        InvariantStart = "invariant.start",
        InvariantEnd = "invariant.end",
        LaunderInvariantGroup = "launder.invariant.group",
        StripInvariantGroup = "strip.invariant.group",
        MaskedGather = "masked.gather",
        MaskedScatter = "masked.scatter",
        StackSave = "stacksave",
        StackRestore = "stackrestore",
        FrameAddress = "frameaddress",
        ReturnAddress = "returnaddress",
        AddressOfReturnAddress = "addressofreturnaddress",
        LoadRelative = "load.relative",
        Prefetch = "prefetch",
        Trap = "trap",
        DebugTrap = "debugtrap",
        UbsanTrap = "ubsantrap",
        ReadCycleCounter = "readcyclecounter",
        FakeUse = "fake.use",
        GcStatepoint = "experimental.gc.statepoint",
        GcResult = "experimental.gc.result",
        GcRelocate = "experimental.gc.relocate",
        Other = "*",
    }
}

/// What an intrinsic may do, whatever attributes its declaration has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purity {
    /// It computes its result from its arguments and never traps.
    Computation,
    /// It touches only the memory that its arguments point to, and returns.
    ArgumentMemory,
    /// It tells the optimizer something, touches no memory that the program sees, and returns.
    Hint,
    /// Only its attributes tell.
    Unknown,
}

impl Intrinsic {
    /// The intrinsic that a function of this name is; [`Self::Other`] for an `llvm.*` name not
    /// listed here.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        let name = name.strip_prefix(b"llvm.")?;
        // Drop suffixes, from the last on, until what is left is known.
        let dots = (0..name.len()).rev().filter(|&index| name[index] == b'.');
        for end in std::iter::once(name.len()).chain(dots) {
            // `memcpy.element.unordered.atomic` is no `memcpy`: only types may follow the name.
            let first_suffix = name[end..].split(|&byte| byte == b'.').nth(1);
            if first_suffix.is_none_or(is_type_suffix)
                && let Some(intrinsic) = Self::from_keyword(&name[..end])
            {
                return Some(intrinsic);
            }
        }
        Some(Self::Other)
    }

    /// Whether it computes its result from its arguments and never traps.
    #[inline]
    pub const fn is_computation(self) -> bool {
        matches!(self.purity(), Purity::Computation)
    }

    /// The types that the name is suffixed with, given those of the result and the parameters.
    fn overloads(self, result: Type, params: &[Type]) -> Vec<Type> {
        use Intrinsic::*;
        match self {
            Assume | NoAliasScopeDecl | DoNothing | SideEffect | Trap | DebugTrap | UbsanTrap => {
                vec![]
            }
            ReturnAddress | ReadCycleCounter | FakeUse => vec![],
            StackSave | FrameAddress | AddressOfReturnAddress | GcResult | GcRelocate => {
                vec![result]
            }
            SCmp | UCmp | LRound | LLRound | LRint | LLRint | FpToSiSat | FpToUiSat => {
                vec![result, params[0]]
            }
            ObjectSize | MaskedLoad | MaskedGather => vec![result, params[0]],
            PtrMask | PowI | LdExp | MaskedStore | MaskedScatter => params[..2].to_vec(),
            MemCpy | MemCpyInline | MemMove => params[..3].to_vec(),
            MemSet | MemSetInline => vec![params[0], params[2]],
            ReduceFAdd | ReduceFMul | InvariantStart | LoadRelative => vec![params[1]],
            _ => vec![params[0]],
        }
    }
}

/// Whether `word` starts as a mangled type does: `i32`, `p0`, `v4f32`, `ppcf128`, `sl_i32s`.
fn is_type_suffix(word: &[u8]) -> bool {
    word.iter().any(|&byte| byte.is_ascii_digit() || byte == b'_')
}

/// `stem` with a suffix for each of `overloads`.
pub(crate) fn mangled_name(stem: &str, overloads: &[Type]) -> String {
    let mut name = String::from(stem);
    for &ty in overloads {
        name.push('.');
        mangle(ty, &mut name).expect("intrinsics are overloaded on scalars and vectors");
    }
    name
}

/// Appends the suffix for a scalar or vector type.
fn mangle(ty: Type, name: &mut String) -> std::fmt::Result {
    use crate::FloatKind::{BFloat, PpcFp128};
    match ty.kind() {
        TypeKind::Vector { element, lanes, scalable } => {
            write!(name, "{}v{lanes}", if scalable { "nx" } else { "" })?;
            mangle(element, name)
        }
        TypeKind::Float(BFloat) => write!(name, "bf16"),
        TypeKind::Float(PpcFp128) => write!(name, "ppcf128"),
        TypeKind::Float(kind) => write!(name, "f{}", kind.bits()),
        TypeKind::Pointer(space) => write!(name, "p{space}"),
        TypeKind::Int(bits) => write!(name, "i{bits}"),
        _ => Err(std::fmt::Error),
    }
}

impl Context {
    /// The declaration of an intrinsic for these scalar or vector types, added if it is new.
    pub fn declare_intrinsic(
        &self,
        intrinsic: Intrinsic,
        result: Type,
        params: &[Type],
    ) -> GlobalId {
        let stem = format!("llvm.{}", intrinsic.keyword());
        let name = mangled_name(&stem, &intrinsic.overloads(result, params));
        let ty = self.function_type(result, params, false);
        self.declare_function(&name, self.sig(Signature::new(ty)))
    }
}
