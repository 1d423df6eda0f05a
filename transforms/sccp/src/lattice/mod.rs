//! What the solver can know about one value.

mod constants;
mod ranges;

use gepard_analysis::Sign;
use gepard_ir::{
    BinOp, Compound, Constant, Context, Flags, Function, IntPredicate, Op, Type, Value, fold,
};
use smallvec::SmallVec;

pub use self::constants::Constants;
pub use self::ranges::Ranges;

/// A kind of knowledge about values. Each element stands for a set of values, and for poison.
///
/// The solver supplies what all analyses share: reachability, `undef`, phis, selects, struct
/// fields, calls and termination. Five items are required; the others add precision.
pub trait Lattice: Copy + PartialEq {
    /// Every value of every type.
    const ANY: Self;

    /// An element that holds `constant`.
    fn of_constant(cx: &Context, constant: Constant) -> Self;

    /// The only value in the set, if there is just one.
    fn as_constant(self) -> Option<Constant>;

    /// An element that holds all of both.
    fn join(self, cx: &Context, other: Self) -> Self;

    /// An element that holds every result of a computation, or of a plain load, from these
    /// operands.
    ///
    /// [`Operation::fold`] does this for operands that are all constants.
    fn evaluate(cx: &Context, operation: Operation, operands: &[Self]) -> Self;

    /// The overflow bit of a checked operation, which is given as a binary one with the flag that
    /// overflow would break.
    fn overflows(cx: &Context, operation: Operation, operands: &[Self]) -> Self {
        operation.fold_overflow(cx, operands)
    }

    /// What attributes and metadata promise of a parameter, a load, a call or an `alloca`.
    fn stated(_func: &Function, _cx: &Context, _value: Value) -> Self {
        Self::ANY
    }

    /// An element that holds all that is in both; `None` if nothing is.
    fn meet(self, cx: &Context, other: Self) -> Option<Self> {
        meet_constants(cx, self, other)
    }

    /// An element that holds every `x` of type `ty` for which `x predicate self` can be true;
    /// `None` if there is none.
    ///
    /// Pointers that compare equal may differ in provenance, so equality must not make one a
    /// constant other than null.
    fn satisfying(self, _cx: &Context, predicate: IntPredicate, ty: Type) -> Option<Self> {
        Some(if predicate == IntPredicate::Eq && ty.is_int() { self } else { Self::ANY })
    }

    /// Whether the set may hold something besides these distinct cases of a `switch`.
    fn may_miss(self, _cx: &Context, cases: &[Self]) -> bool {
        self.as_constant().is_none() || !cases.contains(&self)
    }

    /// An element that holds `grown`, which has grown from `self` around a cycle, and is likely to
    /// stop growing.
    fn widen(self, grown: Self) -> Self {
        grown
    }
}

/// [`Lattice::meet`] for a lattice that can only tell different integers apart.
fn meet_constants<L: Lattice>(cx: &Context, one: L, other: L) -> Option<L> {
    let is_integer = |constant: Constant| {
        constant.ty().is_int() && matches!(cx.as_compound(constant), None | Some(Compound::Wide(_)))
    };
    match (one.as_constant(), other.as_constant()) {
        (Some(a), Some(b)) if a != b && is_integer(a) && is_integer(b) => None,
        (None, Some(_)) => Some(other),
        _ => Some(if one == L::ANY { other } else { one }),
    }
}

/// An instruction without its operands.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// What it does. The operands of an intrinsic are its arguments, without the callee.
    pub op: Op,
    /// Its flags.
    pub flags: Flags,
    /// The type of the result.
    pub ty: Type,
    /// The type of the first operand.
    pub operand_ty: Type,
    /// Whether the function may read a denormal operand as zero.
    pub may_flush_denormals: bool,
}

/// [`fold::fold`] or [`fold::fold_wrapping`].
type Folder = fn(&Context, Op, Type, Flags, &[Constant]) -> Option<Constant>;

impl Operation {
    /// An operation without flags, in the default floating-point environment.
    pub const fn new(op: Op, ty: Type, operand_ty: Type) -> Self {
        Self { op, flags: Flags::NONE, ty, operand_ty, may_flush_denormals: false }
    }

    /// The constant result if all operands are constants and it can be computed; otherwise
    /// [`Lattice::ANY`].
    pub fn fold<L: Lattice>(self, cx: &Context, operands: &[L]) -> L {
        self.folded(cx, operands, fold::fold_wrapping)
            .map_or(L::ANY, |constant| L::of_constant(cx, constant))
    }

    fn folded<L: Lattice>(self, cx: &Context, operands: &[L], folder: Folder) -> Option<Constant> {
        if operands.iter().any(|operand| operand.as_constant().is_none()) {
            return None;
        }
        let callee = matches!(self.op, Op::Intrinsic(..)).then_some(Constant::Poison(Type::PTR));
        let constants = operands.iter().filter_map(|operand| operand.as_constant());
        let constants: SmallVec<[Constant; 4]> = callee.into_iter().chain(constants).collect();
        match self.op {
            Op::Load(_) => fold::load(cx, constants[0], self.ty),
            _ if self.may_flush_denormals
                && constants.iter().any(|&constant| fold::may_be_denormal(cx, constant)) =>
            {
                None
            }
            op => folder(cx, op, self.ty, self.flags, &constants),
        }
    }

    fn fold_overflow<L: Lattice>(self, cx: &Context, operands: &[L]) -> L {
        let overflows = match self.folded(cx, operands, fold::fold) {
            Some(Constant::Poison(_)) => true,
            Some(result) if !matches!(cx.as_compound(result), Some(Compound::Expr(_))) => false,
            _ => return L::ANY,
        };
        L::of_constant(cx, Constant::bool(overflows))
    }

    /// The checked form of `op` on integers of type `ty`, as [`Lattice::overflows`] takes it.
    pub(crate) fn checked(op: BinOp, sign: Sign, ty: Type) -> Self {
        Self { flags: sign.flag(), ..Self::new(Op::Binary(op), ty, ty) }
    }
}

/// What the solver knows of a value. While it solves, a state only moves down this list, and a set
/// only grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State<L> {
    /// No value arrives here but poison.
    Unknown,
    /// No value arrives here but `undef` and poison.
    Undef,
    /// The value lies in the set, or is poison.
    Known(L),
    /// The value lies in the set only if some `undef` before it is chosen to fit.
    ///
    /// That allows replacing it, or what is computed from it, by a constant. It justifies no flag
    /// and no other rewrite.
    KnownOrUndef(L),
}

impl<L: Lattice> State<L> {
    pub(crate) const ANY: Self = Self::Known(L::ANY);

    /// The state of a value that lies in `set`, given whether that relies on a choice for `undef`.
    #[inline]
    pub(crate) fn new(set: L, relies_on_undef: bool) -> Self {
        match set.as_constant() {
            // Lanes come and go one by one, so an undefined vector is a constant like any other.
            Some(Constant::Poison(ty)) if !ty.is_vector() && !relies_on_undef => Self::Unknown,
            Some(Constant::Poison(ty) | Constant::Undef(ty)) if !ty.is_vector() => Self::Undef,
            _ if relies_on_undef && set != L::ANY => Self::KnownOrUndef(set),
            _ => Self::Known(set),
        }
    }

    /// The set, if there is one.
    #[inline]
    pub fn set(self) -> Option<L> {
        if let Self::Known(set) | Self::KnownOrUndef(set) = self { Some(set) } else { None }
    }

    /// The set if it holds whatever `undef` turns out to be; otherwise [`Lattice::ANY`].
    #[inline]
    pub fn certain(self) -> L {
        if let Self::Known(set) = self { set } else { L::ANY }
    }

    #[inline]
    pub(crate) fn is_any(self) -> bool {
        matches!(self, Self::Known(set) if set == L::ANY)
    }

    #[inline]
    pub(crate) fn is_unknown(self) -> bool {
        matches!(self, Self::Unknown)
    }

    #[inline]
    pub(crate) fn relies_on_undef(self) -> bool {
        matches!(self, Self::Undef | Self::KnownOrUndef(_))
    }

    #[inline]
    pub(crate) fn join(self, cx: &Context, other: Self) -> Self {
        let set = match (self.set(), other.set()) {
            _ if self.is_unknown() => return other,
            _ if other.is_unknown() || self == other => return self,
            (Some(one), Some(another)) => one.join(cx, another),
            (one, another) => one.or(another).unwrap_or(L::ANY),
        };
        let relies_on_undef = (self.relies_on_undef() || other.relies_on_undef()) && set != L::ANY;
        if relies_on_undef { Self::KnownOrUndef(set) } else { Self::Known(set) }
    }
}
