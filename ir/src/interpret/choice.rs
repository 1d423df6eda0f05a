//! Makes the choices that the IR leaves free, and stops a run whose course depends on one.

use std::rc::Rc;

use super::memory::mix;
use super::{Datum, Interpreter, Scalar, State, Stop};
use crate::{ApInt, Type};

impl Interpreter<'_> {
    /// The value of a scalar that control flow or an address depends on. `fault` describes one that
    /// is not defined.
    pub(super) fn decide<'s>(
        &self,
        scalar: &'s Scalar,
        fault: &'static str,
    ) -> Result<&'s ApInt, Stop> {
        match scalar.state {
            State::Poison | State::Undef => Err(Stop::Undefined(fault)),
            _ if scalar.is_exact() || self.options.follow_choices => Ok(&scalar.bits),
            _ => Err(Stop::Choice),
        }
    }

    /// As [`Self::decide`], for a number. Where an object lies is then a choice too.
    pub(super) fn decide_number(
        &self,
        scalar: &Scalar,
        fault: &'static str,
    ) -> Result<ApInt, Stop> {
        self.decide(&self.as_number(scalar), fault).cloned()
    }

    /// A number of bytes or of items.
    pub(super) fn length(&self, size: &Scalar) -> Result<u64, Stop> {
        let size = self.decide_number(size, "a length that is poison or undef")?;
        Ok(size.to_u64().unwrap_or(u64::MAX))
    }

    /// A value of which each bit is chosen.
    pub(super) fn choose(&mut self, ty: Type, state: State) -> Result<Datum, Stop> {
        let mut seed = self.next_choice();
        self.build(ty, &mut |_, width| {
            seed = mix(seed);
            Scalar::uncertain(ApInt::from_words(width, &[seed, !seed]), state)
        })
    }

    /// Chooses the `undef` bits of an operand anew, so that two uses of one value need not agree.
    pub(super) fn choose_again(&mut self, datum: &mut Datum) {
        let has_undef_bits = |lane: &Datum| lane.as_scalar().is_some_and(Scalar::has_undef_bits);
        match datum {
            Datum::Scalar(scalar) if scalar.has_undef_bits() => {
                let seed = mix(self.next_choice());
                let flips = ApInt::from_words(scalar.width(), &[seed, !seed]).and(&scalar.chosen);
                scalar.bits = scalar.bits.xor(&flips);
            }
            Datum::Members(members) if members.iter().any(has_undef_bits) => {
                for member in Rc::make_mut(members) {
                    self.choose_again(member);
                }
            }
            _ => {}
        }
    }

    pub(super) fn freeze(&mut self, datum: &Datum) -> Datum {
        let scalar = match datum {
            Datum::Scalar(scalar) => scalar,
            Datum::Members(members) => {
                return members.iter().map(|member| self.freeze(member)).collect();
            }
        };
        Datum::from(match scalar.state {
            State::AnyNan => scalar.clone(),
            State::Defined | State::Undef | State::MaybePoison => {
                Scalar { state: State::Defined, is_partly_undef: false, ..scalar.clone() }
            }
            State::Poison => {
                self.choices_made += 1;
                let bits = ApInt::new(scalar.width(), mix(self.choices_made).into());
                Scalar::uncertain(bits, State::Defined)
            }
        })
    }

    /// A seed that no earlier choice of this run has had.
    fn next_choice(&mut self) -> u64 {
        self.choices_made += 1;
        mix(self.options.seed) ^ self.choices_made
    }
}
