//! The lattice interface, and the states that the solver builds on it.
//!
//! A [`Lattice`] supplies sets of values. [`State`] adds poison and `undef` above them:
//!
//! ```text
//! Top                   no value but poison; where every value starts
//! Undef                 no value but `undef` and poison
//! Known(set)            the values of a set, which grows on the way down
//! Known(Lattice::ANY)   bottom, or "overdefined": any value
//! ```
//!
//! As in Wegman and Zadeck's paper, top is the optimistic end and solving moves down. But the
//! operations are named for what they do to sets: `join` is union, and `meet` is intersection.

mod constants;
mod ranges;

use gepard_ir::{
    Compound, Constant, Context, Flags, Function, IntPredicate, Op, Type, Value, fold,
};
use smallvec::SmallVec;

pub use self::constants::Constants;
pub use self::ranges::Ranges;

/// An abstract domain. Each element stands for a set of values, and also for poison.
///
/// The solver supplies what all analyses share: reachability, `undef`, phis, selects, struct
/// fields, calls and termination. Five items are required; the others add precision.
pub trait Lattice: Copy + PartialEq {
    /// The bottom element: every value of every type.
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

    /// The overflow bit of an `llvm.*.with.overflow` intrinsic. It is given as a binary operation
    /// with `nsw` for signed overflow or `nuw` for unsigned.
    fn overflows(cx: &Context, operation: Operation, operands: &[Self]) -> Self {
        operation.fold_overflow(cx, operands)
    }

    /// What attributes and metadata state about a parameter, a load, a call or an `alloca`.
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

    /// The widening operator: an element that holds `grown`, which has grown from `self` around a
    /// cycle, and is large enough that the cycle will soon stop growing. The solver terminates even
    /// without one.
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
        _ if one == L::ANY => Some(other),
        _ => Some(one),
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
        self.fold_with(cx, operands, fold::fold_wrapping)
            .map_or(L::ANY, |constant| L::of_constant(cx, constant))
    }

    fn fold_with<L: Lattice>(
        self,
        cx: &Context,
        operands: &[L],
        folder: Folder,
    ) -> Option<Constant> {
        // The commonest case by far, so test for it before anything is collected.
        if operands.iter().any(|operand| operand.as_constant().is_none()) {
            return None;
        }
        let mut constants = SmallVec::<[Constant; 4]>::new();
        if let Op::Intrinsic(..) = self.op {
            // The folder expects the callee first, but does not read it.
            constants.push(Constant::Poison(Type::PTR));
        }
        constants.extend(operands.iter().filter_map(|operand| operand.as_constant()));

        if let Op::Load(_) = self.op {
            return fold::load(cx, constants[0], self.ty);
        }
        if self.may_flush_denormals
            && constants.iter().any(|&constant| fold::may_be_denormal(cx, constant))
        {
            return None;
        }
        folder(cx, self.op, self.ty, self.flags, &constants)
    }

    /// The operation overflows if its flag makes it fold to poison.
    fn fold_overflow<L: Lattice>(self, cx: &Context, operands: &[L]) -> L {
        let overflows = match self.fold_with(cx, operands, fold::fold) {
            Some(Constant::Poison(_)) => true,
            Some(result) if !matches!(cx.as_compound(result), Some(Compound::Expr(_))) => false,
            _ => return L::ANY,
        };
        L::of_constant(cx, Constant::bool(overflows))
    }
}

/// What the solver knows of a value. While it solves, a state only moves down this list, and a set
/// only grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State<L> {
    /// The value is poison, or is never computed.
    Top,
    /// The value is `undef` or poison.
    Undef,
    /// The value lies in the set, or is poison.
    Known(L),
    /// The value lies in the set only if some `undef` that it depends on is chosen to fit.
    ///
    /// That allows replacing it, or what is computed from it, by a constant, since that makes the
    /// choice. It justifies no flag and no other rewrite.
    KnownOrUndef(L),
}

impl<L: Lattice> State<L> {
    pub(crate) const BOTTOM: Self = Self::Known(L::ANY);

    /// The state of a value that lies in `set`.
    #[inline]
    pub(crate) fn of(set: L) -> Self {
        // A vector may get defined lanes one by one, so an undefined one is an ordinary constant.
        match set.as_constant() {
            Some(Constant::Poison(ty)) if !ty.is_vector() => Self::Top,
            Some(Constant::Undef(ty)) if !ty.is_vector() => Self::Undef,
            _ => Self::Known(set),
        }
    }

    /// The state of a value that lies in `set` for some choice of `undef`.
    #[inline]
    pub(crate) fn of_or_undef(set: L) -> Self {
        match Self::of(set) {
            Self::Top | Self::Undef => Self::Undef,
            _ if set == L::ANY => Self::BOTTOM,
            _ => Self::KnownOrUndef(set),
        }
    }

    /// The set, if there is one.
    #[inline]
    pub fn set(self) -> Option<L> {
        if let Self::Known(set) | Self::KnownOrUndef(set) = self { Some(set) } else { None }
    }

    /// The set if it holds for every choice of `undef`; otherwise [`Lattice::ANY`].
    #[inline]
    pub fn strict_set(self) -> L {
        if let Self::Known(set) = self { set } else { L::ANY }
    }

    #[inline]
    pub(crate) fn is_top(self) -> bool {
        matches!(self, Self::Top)
    }

    #[inline]
    pub(crate) fn is_bottom(self) -> bool {
        matches!(self, Self::Known(set) if set == L::ANY)
    }

    #[inline]
    pub(crate) fn relies_on_undef(self) -> bool {
        matches!(self, Self::Undef | Self::KnownOrUndef(_))
    }

    /// The state of a value that comes from either of two places.
    #[inline]
    pub(crate) fn join(self, cx: &Context, other: Self) -> Self {
        if self.is_top() {
            return other;
        }
        if other.is_top() || self == other {
            return self;
        }
        let set = match (self.set(), other.set()) {
            (Some(one), Some(another)) => one.join(cx, another),
            // The other side is `undef`, which can be chosen to lie in this set.
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Self::Undef,
        };
        let relies_on_undef = self.relies_on_undef() || other.relies_on_undef();
        if relies_on_undef && set != L::ANY { Self::KnownOrUndef(set) } else { Self::Known(set) }
    }
}
