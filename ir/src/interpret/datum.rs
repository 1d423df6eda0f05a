//! Run-time values.

use std::fmt;
use std::rc::Rc;

use super::Object;
use super::param_tags::ParamTag;
use crate::ApInt;

/// How well defined a scalar is. Later variants are less so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// An ordinary value, though some of its bits may be chosen.
    Defined,
    /// A NaN in every execution, with a chosen sign and payload.
    AnyNan,
    /// Exactly `undef`.
    Undef,
    /// Poison in some other execution, for all that is known.
    MaybePoison,
    /// Poison.
    Poison,
}

/// An integer, float or pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// The bits in this execution.
    pub bits: ApInt,
    /// The bits that depend on a choice, other than that of where `origin` lies.
    pub(super) chosen: ApInt,
    /// How well defined the value is.
    pub state: State,
    /// The object whose address this is computed from.
    pub origin: Option<Object>,
    /// The innermost `noalias` or `captures` parameter that this is based on. It means nothing
    /// without an origin.
    pub(super) param_tag: Option<ParamTag>,
    /// Whether each chosen bit is `undef` on its own, as in a word of which only a part has been
    /// written.
    pub(super) is_partly_undef: bool,
}

impl Scalar {
    /// The same number in every execution.
    pub fn new(bits: ApInt) -> Self {
        let chosen = ApInt::zero(bits.bits());
        Self {
            bits,
            chosen,
            state: State::Defined,
            origin: None,
            param_tag: None,
            is_partly_undef: false,
        }
    }

    /// A value of which no bit is certain.
    pub(super) fn uncertain(bits: ApInt, state: State) -> Self {
        Self { chosen: ApInt::all_ones(bits.bits()), state, ..Self::new(bits) }
    }

    pub(super) fn poison(bits: u32) -> Self {
        Self::uncertain(ApInt::zero(bits), State::Poison)
    }

    /// Whether the value is poison in this execution.
    pub fn is_poison(&self) -> bool {
        self.state == State::Poison
    }

    /// Whether the value involves no choice, other than that of where its origin lies.
    pub fn is_exact(&self) -> bool {
        self.state == State::Defined && self.chosen.is_zero()
    }

    /// Whether every use may see other values in the chosen bits.
    pub(super) fn has_undef_bits(&self) -> bool {
        self.state == State::Undef || self.is_partly_undef
    }

    /// The bits that every run with the same [`Options::addresses`](super::Options::addresses) has
    /// in common.
    pub fn certain(&self) -> ApInt {
        if self.origin.is_some_and(|object| !object.is_named()) {
            return ApInt::zero(self.bits.bits());
        }
        self.chosen.not()
    }

    /// The width in bits.
    pub(super) fn width(&self) -> u32 {
        self.bits.bits()
    }

    /// This value, where another execution may have any other.
    pub(super) fn with_all_bits_chosen(self) -> Self {
        let state = if self.state >= State::MaybePoison { self.state } else { State::Defined };
        self.made_uncertain(state)
    }

    /// This value, where another execution may have any other, or poison.
    pub(super) fn maybe_poison(self) -> Self {
        let state = self.state.max(State::MaybePoison);
        self.made_uncertain(state)
    }

    fn made_uncertain(self, state: State) -> Self {
        Self { origin: self.origin, param_tag: self.param_tag, ..Self::uncertain(self.bits, state) }
    }

    /// This result, made as uncertain as an operand that it was computed from.
    pub(super) fn depending_on(self, operand: &Self) -> Self {
        match operand.state {
            State::Poison => Self::poison(self.width()),
            State::MaybePoison => self.maybe_poison(),
            _ if operand.is_exact() => self,
            _ => self.with_all_bits_chosen(),
        }
    }

    /// As [`Self::depending_on`], where another value of the operand could give poison.
    pub(super) fn maybe_poisoned_by(self, operand: &Self) -> Self {
        if operand.is_exact() { self } else { self.depending_on(operand).maybe_poison() }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.state {
            State::Poison => f.write_str("poison"),
            State::Undef => f.write_str("undef"),
            _ if self.origin.is_some() => write!(f, "address {:#x}", self.bits.low_u64()),
            _ if self.is_exact() => write!(f, "{:?}", self.bits),
            _ => write!(f, "{:?} (bits {} chosen)", self.bits, self.chosen),
        }
    }
}

/// The value of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Datum {
    /// An integer, float or pointer.
    Scalar(Scalar),
    /// The lanes of a vector or the members of an aggregate.
    Members(Rc<[Datum]>),
}

impl Datum {
    pub(super) fn void() -> Self {
        Self::Members(Rc::default())
    }

    /// The value, if it is a scalar.
    pub fn as_scalar(&self) -> Option<&Scalar> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    /// The value of an operand that the verifier requires to be a scalar.
    pub(super) fn scalar(&self) -> &Scalar {
        self.as_scalar().expect("the operand is a scalar")
    }

    /// The value of an operand that the verifier requires to be a small constant.
    pub(super) fn as_index(&self) -> usize {
        self.scalar().bits.low_u64() as usize
    }

    /// The lanes or members; a scalar is its own only lane.
    pub fn members(&self) -> &[Datum] {
        if let Self::Members(members) = self { members } else { std::slice::from_ref(self) }
    }

    /// One lane; a scalar serves as every lane.
    pub(super) fn lane(&self, index: usize) -> &Scalar {
        self.as_scalar().unwrap_or_else(|| self.members()[index].scalar())
    }

    /// Every scalar within, in order.
    pub fn scalars(&self) -> Vec<&Scalar> {
        match self {
            Self::Scalar(scalar) => vec![scalar],
            Self::Members(members) => members.iter().flat_map(Self::scalars).collect(),
        }
    }

    pub(super) fn map(&self, change: &dyn Fn(&Scalar) -> Scalar) -> Self {
        match self {
            Self::Scalar(scalar) => change(scalar).into(),
            Self::Members(members) => members.iter().map(|member| member.map(change)).collect(),
        }
    }

    pub(super) fn poisoned(&self) -> Self {
        self.map(&|scalar| Scalar::poison(scalar.width()))
    }
}

impl From<Scalar> for Datum {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl FromIterator<Datum> for Datum {
    fn from_iter<I: IntoIterator<Item = Datum>>(members: I) -> Self {
        Self::Members(members.into_iter().collect())
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Members(members) => {
                let members: Vec<_> = members.iter().map(Self::to_string).collect();
                write!(f, "{{{}}}", members.join(", "))
            }
        }
    }
}
