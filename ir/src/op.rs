//! Operations and their modifiers.

use crate::{Align, ConstKind, Intrinsic, Sig, Type};

/// What a value is or computes. Each variant lists its operands.
///
/// A terminator's targets are the [successors](crate::Function::successors) of its block.
#[derive(Clone, Copy, Debug, Eq, Hash)]
#[allow(clippy::derived_hash_with_manual_eq, reason = "equality is what deriving would give")]
pub enum Op {
    /// The function's parameter with this index. It is in no block.
    Param(u32),
    /// A constant, read with [`Function::as_constant`](crate::Function::as_constant). It is in no
    /// block.
    Const(ConstKind),

    /// `[left, right]`
    Binary(BinOp),
    /// `[value]`
    FNeg,
    /// `[left, right]`
    ICmp(IntPredicate),
    /// `[left, right]`
    FCmp(FloatPredicate),
    /// `[value]`
    Cast(CastOp),
    /// `[condition, if_true, if_false]`
    Select,
    /// `[value]`
    Freeze,
    /// One operand per incoming edge: see [`Function::incoming`](crate::Function::incoming).
    Phi,
    /// `[base, indices...]`, with the type that the first index steps over.
    Gep(Type),
    /// `[aggregate, indices...]`; the indices are `i32` constants.
    ExtractValue,
    /// `[aggregate, member, indices...]`; the indices are `i32` constants.
    InsertValue,
    /// `[vector, index]`
    ExtractElement,
    /// `[vector, element, index]`
    InsertElement,
    /// `[first, second, mask]`
    ShuffleVector,
    /// `[sources...]`: an instruction of the target, named by a number that only its back end
    /// understands. It has no side effects. No reader produces it, and only
    /// [legalized IR](crate::verify_legalized) may contain it.
    Machine(u32),
    /// Like [`Self::Machine`], but it may read and write any memory.
    MachineAccess(u32),

    /// `[count]`
    Alloca {
        /// The type of each of the `count` elements.
        element: Type,
        /// The alignment of the first.
        align: Align,
        /// The `inalloca` marker.
        in_alloca: bool,
        /// The `swifterror` marker.
        swift_error: bool,
    },
    /// `[address]`
    Load(Access),
    /// `[value, address]`
    Store(Access),
    /// `[address, value]`
    AtomicRmw(RmwOp, Access),
    /// `[address, expected, replacement]`
    CmpXchg {
        /// The access, with the ordering on success.
        access: Access,
        /// The ordering on failure.
        failure: Ordering,
        /// Whether it may fail for no reason.
        weak: bool,
    },
    /// No operands.
    Fence(Ordering, SyncScope),
    /// `[list]`
    VaArg,

    /// `[callee, arguments..., bundle operands...]`
    Call(Sig, Tail),
    /// A call of a function named `llvm.*`, with the operands of [`Self::Call`].
    Intrinsic(Intrinsic, Sig, Tail),

    /// `[clauses...]`; a clause of array type is a filter, any other a catch.
    LandingPad {
        /// Whether the pad runs for every exception.
        cleanup: bool,
    },
    /// `[catchswitch, arguments...]`
    CatchPad,
    /// `[parent, arguments...]`
    CleanupPad,

    /// `[]` or `[value]`
    Ret,
    /// No operands; one successor.
    Jump,
    /// `[condition]`; successors if true and if false.
    Branch,
    /// `[value, cases...]`; the default successor, then one per case, so a case and its target
    /// share an index.
    Switch,
    /// `[address]`; every possible target.
    IndirectBr,
    /// The operands of [`Self::Call`]; the normal successor, then the landing pad.
    Invoke(Sig),
    /// The operands of [`Self::Call`]; the fall-through successor, then the indirect ones.
    CallBr(Sig),
    /// `[exception]`
    Resume,
    /// `[parent]`; the handlers, then the unwind target if there is one.
    CatchSwitch {
        /// Whether the last successor is an unwind target.
        has_unwind_target: bool,
    },
    /// `[catchpad]`; one successor.
    CatchRet,
    /// `[cleanuppad]`; the unwind target if there is one.
    CleanupRet,
    /// No operands and no successors.
    Unreachable,
}

/// Written by hand for speed. Nearly every comparison is with a fixed operation, such as `Op::Phi`,
/// and inlining this reduces it to the test of one byte. The derived version is too large to
/// inline.
impl PartialEq for Op {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        use Op::*;
        if std::mem::discriminant(self) != std::mem::discriminant(other) {
            return false;
        }
        match *other {
            FNeg | Select | Freeze | Phi | ExtractValue | InsertValue | ExtractElement
            | InsertElement => true,
            ShuffleVector | VaArg | CatchPad | CleanupPad | Ret | Jump | Branch | Switch
            | IndirectBr => true,
            Resume | CatchRet | CleanupRet | Unreachable => true,
            Const(kind) => matches!(*self, Const(own) if own == kind),
            Binary(op) => matches!(*self, Binary(own) if own == op),
            ICmp(predicate) => matches!(*self, ICmp(own) if own == predicate),
            Cast(op) => matches!(*self, Cast(own) if own == op),
            Gep(element) => matches!(*self, Gep(own) if own == element),
            _ => self.has_same_details(*other),
        }
    }
}

impl Op {
    /// The rest of `==`, for the operations that are seldom compared.
    fn has_same_details(self, other: Self) -> bool {
        use Op::*;
        match (self, other) {
            (Param(a), Param(b)) | (Machine(a), Machine(b)) => a == b,
            (MachineAccess(a), MachineAccess(b)) => a == b,
            (FCmp(a), FCmp(b)) => a == b,
            (
                Alloca { element: ty_a, align: align_a, in_alloca: in_a, swift_error: swift_a },
                Alloca { element: ty_b, align: align_b, in_alloca: in_b, swift_error: swift_b },
            ) => ty_a == ty_b && align_a == align_b && in_a == in_b && swift_a == swift_b,
            (Load(a), Load(b)) | (Store(a), Store(b)) => a == b,
            (AtomicRmw(op_a, a), AtomicRmw(op_b, b)) => op_a == op_b && a == b,
            (
                CmpXchg { access: a, failure: failure_a, weak: weak_a },
                CmpXchg { access: b, failure: failure_b, weak: weak_b },
            ) => a == b && failure_a == failure_b && weak_a == weak_b,
            (Fence(a, scope_a), Fence(b, scope_b)) => a == b && scope_a == scope_b,
            (Call(a, tail_a), Call(b, tail_b)) => a == b && tail_a == tail_b,
            (Intrinsic(a, sig_a, tail_a), Intrinsic(b, sig_b, tail_b)) => {
                a == b && sig_a == sig_b && tail_a == tail_b
            }
            (LandingPad { cleanup: a }, LandingPad { cleanup: b }) => a == b,
            (Invoke(a), Invoke(b)) | (CallBr(a), CallBr(b)) => a == b,
            (CatchSwitch { has_unwind_target: a }, CatchSwitch { has_unwind_target: b }) => a == b,
            _ => unreachable!("`==` compares the others itself"),
        }
    }
}

impl Op {
    /// An `alloca` without markers.
    pub const fn alloca(element: Type, align: Align) -> Self {
        Self::Alloca { element, align, in_alloca: false, swift_error: false }
    }

    /// Whether this is neither a parameter nor a constant.
    #[inline]
    pub const fn is_instruction(self) -> bool {
        !matches!(self, Self::Param(_) | Self::Const(_))
    }

    /// Whether this ends a block.
    #[inline]
    pub const fn is_terminator(self) -> bool {
        use Op::*;
        let is_ordinary =
            matches!(self, Ret | Jump | Branch | Switch | IndirectBr | CallBr(_) | Unreachable);
        is_ordinary
            || matches!(self, Invoke(_) | Resume | CatchSwitch { .. } | CatchRet | CleanupRet)
    }

    /// Whether this must come first after the phis of a block that only unwinding reaches.
    #[inline]
    pub const fn is_pad(self) -> bool {
        matches!(
            self,
            Self::LandingPad { .. } | Self::CatchPad | Self::CleanupPad | Self::CatchSwitch { .. }
        )
    }

    /// Whether the result depends on nothing but the operands. It may still trap, as division does.
    #[inline]
    pub const fn is_computation(self) -> bool {
        use Op::*;
        match self {
            Binary(_) | FNeg | ICmp(_) | FCmp(_) | Cast(_) | Select | Freeze | Gep(_) => true,
            ExtractValue | InsertValue | ExtractElement | InsertElement | ShuffleVector => true,
            Machine(_) => true,
            Intrinsic(intrinsic, ..) => intrinsic.is_computation(),
            _ => false,
        }
    }

    /// The signature of any kind of call.
    #[inline]
    pub const fn sig(self) -> Option<Sig> {
        match self {
            Self::Call(sig, _)
            | Self::Intrinsic(_, sig, _)
            | Self::Invoke(sig)
            | Self::CallBr(sig) => Some(sig),
            _ => None,
        }
    }

    /// The same call with another signature; any other operation unchanged.
    pub const fn with_sig(mut self, new: Sig) -> Self {
        if let Self::Call(sig, _)
        | Self::Intrinsic(_, sig, _)
        | Self::Invoke(sig)
        | Self::CallBr(sig) = &mut self
        {
            *sig = new;
        }
        self
    }

    /// How a load, store or atomic update touches memory, and which operand is its address.
    #[inline]
    pub const fn access(self) -> Option<(Access, usize)> {
        match self {
            Self::Load(access) | Self::AtomicRmw(_, access) | Self::CmpXchg { access, .. } => {
                Some((access, 0))
            }
            Self::Store(access) => Some((access, 1)),
            _ => None,
        }
    }
}

bitflags::bitflags! {
    /// The poison-generating flags and the fast-math flags. Dropping any of those is always sound.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        /// `nuw`
        const NUW = 1;
        /// `nsw`
        const NSW = 1 << 1;
        /// `exact`
        const EXACT = 1 << 2;
        /// `disjoint`
        const DISJOINT = 1 << 3;
        /// `nneg`
        const NNEG = 1 << 4;
        /// `samesign`
        const SAMESIGN = 1 << 5;
        /// `nusw`
        const NUSW = 1 << 6;
        /// `inbounds`, which includes `nusw`: test it with `contains`.
        const INBOUNDS = 1 << 7 | Self::NUSW.bits();
        /// `reassoc`
        const REASSOC = 1 << 8;
        /// `nnan`
        const NNAN = 1 << 9;
        /// `ninf`
        const NINF = 1 << 10;
        /// `nsz`
        const NSZ = 1 << 11;
        /// `arcp`
        const ARCP = 1 << 12;
        /// `contract`
        const CONTRACT = 1 << 13;
        /// `afn`
        const AFN = 1 << 14;
        /// `fast`: every fast-math flag.
        const FAST = 0x7f << 8;
        /// Marks an `fcmp` that raises "invalid" for a quiet NaN too. It has no spelling: only
        /// legalized IR has it, in place of `llvm.experimental.constrained.fcmps`.
        const SIGNALING = 1 << 15;
    }
}

impl Flags {
    /// No flags.
    pub const NONE: Self = Self::empty();
}

keyword_enum! {
    /// An operation on two values of one type.
    pub enum BinOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        UDiv = "udiv",
        SDiv = "sdiv",
        URem = "urem",
        SRem = "srem",
        Shl = "shl",
        LShr = "lshr",
        AShr = "ashr",
        And = "and",
        Or = "or",
        Xor = "xor",
        FAdd = "fadd",
        FSub = "fsub",
        FMul = "fmul",
        FDiv = "fdiv",
        FRem = "frem",
    }
}

impl BinOp {
    /// Whether the operands may be swapped.
    #[inline]
    pub const fn is_commutative(self) -> bool {
        matches!(
            self,
            Self::Add | Self::Mul | Self::And | Self::Or | Self::Xor | Self::FAdd | Self::FMul
        )
    }

    /// Whether it works on floats.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::FAdd | Self::FSub | Self::FMul | Self::FDiv | Self::FRem)
    }

    /// Whether it is an integer division or remainder, which can trap.
    #[inline]
    pub const fn is_division(self) -> bool {
        matches!(self, Self::UDiv | Self::SDiv | Self::URem | Self::SRem)
    }

    /// Whether it is a shift.
    #[inline]
    pub const fn is_shift(self) -> bool {
        matches!(self, Self::Shl | Self::LShr | Self::AShr)
    }
}

keyword_enum! {
    /// A conversion.
    pub enum CastOp {
        Trunc = "trunc",
        ZExt = "zext",
        SExt = "sext",
        FpTrunc = "fptrunc",
        FpExt = "fpext",
        FpToUi = "fptoui",
        FpToSi = "fptosi",
        UiToFp = "uitofp",
        SiToFp = "sitofp",
        PtrToInt = "ptrtoint",
        PtrToAddr = "ptrtoaddr",
        IntToPtr = "inttoptr",
        BitCast = "bitcast",
        AddrSpaceCast = "addrspacecast",
    }
}

keyword_enum! {
    /// The condition of an `icmp`.
    pub enum IntPredicate {
        Eq = "eq",
        Ne = "ne",
        Ugt = "ugt",
        Uge = "uge",
        Ult = "ult",
        Ule = "ule",
        Sgt = "sgt",
        Sge = "sge",
        Slt = "slt",
        Sle = "sle",
    }
}

impl IntPredicate {
    /// The predicate that holds exactly when this one does not.
    #[inline]
    pub const fn inverse(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Ugt => Self::Ule,
            Self::Uge => Self::Ult,
            Self::Ult => Self::Uge,
            Self::Ule => Self::Ugt,
            Self::Sgt => Self::Sle,
            Self::Sge => Self::Slt,
            Self::Slt => Self::Sge,
            Self::Sle => Self::Sgt,
        }
    }

    /// The same test with its operands exchanged.
    #[inline]
    pub const fn swapped(self) -> Self {
        match self {
            Self::Eq => Self::Eq,
            Self::Ne => Self::Ne,
            Self::Ugt => Self::Ult,
            Self::Uge => Self::Ule,
            Self::Ult => Self::Ugt,
            Self::Ule => Self::Uge,
            Self::Sgt => Self::Slt,
            Self::Sge => Self::Sle,
            Self::Slt => Self::Sgt,
            Self::Sle => Self::Sge,
        }
    }

    /// The same order on unsigned numbers.
    #[inline]
    pub const fn unsigned(self) -> Self {
        match self {
            Self::Sgt => Self::Ugt,
            Self::Sge => Self::Uge,
            Self::Slt => Self::Ult,
            Self::Sle => Self::Ule,
            _ => self,
        }
    }

    /// The same order on signed numbers.
    #[inline]
    pub const fn signed(self) -> Self {
        match self {
            Self::Ugt => Self::Sgt,
            Self::Uge => Self::Sge,
            Self::Ult => Self::Slt,
            Self::Ule => Self::Sle,
            _ => self,
        }
    }

    /// Whether this is `eq` or `ne`.
    #[inline]
    pub const fn is_equality(self) -> bool {
        matches!(self, Self::Eq | Self::Ne)
    }

    /// Whether it orders signed numbers.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::Sgt | Self::Sge | Self::Slt | Self::Sle)
    }

    /// Whether it holds for operands in this order, which is signed if the predicate is.
    #[inline]
    pub const fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Ugt | Self::Sgt => order.is_gt(),
            Self::Uge | Self::Sge => order.is_ge(),
            Self::Ult | Self::Slt => order.is_lt(),
            Self::Ule | Self::Sle => order.is_le(),
        }
    }
}

keyword_enum! {
    /// The condition of an `fcmp`. As in LLVM, its number is the set of relations for which it
    /// holds, with one bit each for equal, greater, less and unordered.
    pub enum FloatPredicate {
        False = "false",
        Oeq = "oeq",
        Ogt = "ogt",
        Oge = "oge",
        Olt = "olt",
        Ole = "ole",
        One = "one",
        Ord = "ord",
        Uno = "uno",
        Ueq = "ueq",
        Ugt = "ugt",
        Uge = "uge",
        Ult = "ult",
        Ule = "ule",
        Une = "une",
        True = "true",
    }
}

impl FloatPredicate {
    const EQUAL: usize = 1;
    const GREATER: usize = 1 << 1;
    const LESS: usize = 1 << 2;
    const UNORDERED: usize = 1 << 3;

    /// The predicate that holds exactly when this one does not.
    pub const fn inverse(self) -> Self {
        Self::ALL[self as usize ^ Self::True as usize]
    }

    /// The same test with its operands exchanged.
    pub const fn swapped(self) -> Self {
        let mut bits = self as usize & (Self::EQUAL | Self::UNORDERED);
        if self as usize & Self::GREATER != 0 {
            bits |= Self::LESS;
        }
        if self as usize & Self::LESS != 0 {
            bits |= Self::GREATER;
        }
        Self::ALL[bits]
    }

    /// Whether it holds for operands in this order; `None` means that one is NaN.
    pub const fn holds(self, order: Option<std::cmp::Ordering>) -> bool {
        let bit = match order {
            Some(std::cmp::Ordering::Equal) => Self::EQUAL,
            Some(std::cmp::Ordering::Greater) => Self::GREATER,
            Some(std::cmp::Ordering::Less) => Self::LESS,
            None => Self::UNORDERED,
        };
        self as usize & bit != 0
    }

    /// The result, if it is the same for every order that `is_possible` accepts.
    pub fn decide(self, is_possible: impl Fn(Option<std::cmp::Ordering>) -> bool) -> Option<bool> {
        use std::cmp::Ordering::{Equal, Greater, Less};
        let orders = [Some(Less), Some(Equal), Some(Greater), None]
            .into_iter()
            .filter(|&order| is_possible(order));
        let mut results = orders.map(|order| self.holds(order));
        let first = results.next()?;
        let all_agree = results.all(|other| other == first);
        all_agree.then_some(first)
    }
}

keyword_enum! {
    /// The update of an `atomicrmw`.
    pub enum RmwOp {
        Xchg = "xchg",
        Add = "add",
        Sub = "sub",
        And = "and",
        Nand = "nand",
        Or = "or",
        Xor = "xor",
        Max = "max",
        Min = "min",
        UMax = "umax",
        UMin = "umin",
        FAdd = "fadd",
        FSub = "fsub",
        FMax = "fmax",
        FMin = "fmin",
        FMaximum = "fmaximum",
        FMinimum = "fminimum",
        UIncWrap = "uinc_wrap",
        UDecWrap = "udec_wrap",
        USubCond = "usub_cond",
        USubSat = "usub_sat",
    }
}

keyword_enum! {
    /// The ordering of an atomic operation.
    pub enum Ordering {
        Unordered = "unordered",
        Monotonic = "monotonic",
        Acquire = "acquire",
        Release = "release",
        AcqRel = "acq_rel",
        SeqCst = "seq_cst",
    }
}

/// The threads that an atomic operation synchronizes with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SyncScope(pub(crate) u8);

impl SyncScope {
    /// All of them: the default.
    pub const SYSTEM: Self = Self(0);
    /// Only the thread's own signal handlers.
    pub const SINGLE_THREAD: Self = Self(1);
}

/// How an instruction touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// The alignment that the address is promised to have.
    pub align: Align,
    /// The `volatile` marker.
    pub volatile: bool,
    /// `None` unless the access is atomic.
    pub ordering: Option<Ordering>,
    /// The threads that an atomic access synchronizes with.
    pub scope: SyncScope,
}

impl Access {
    /// An access that is neither volatile nor atomic.
    #[inline]
    pub const fn plain(align: Align) -> Self {
        Self { align, volatile: false, ordering: None, scope: SyncScope::SYSTEM }
    }

    /// Whether the access is neither volatile nor atomic.
    #[inline]
    pub const fn is_plain(self) -> bool {
        !self.volatile && self.ordering.is_none()
    }
}

keyword_enum! {
    /// The marker in front of `call`.
    pub enum Tail {
        Unmarked = "",
        Allowed = "tail",
        Required = "musttail",
        Forbidden = "notail",
    }
}
