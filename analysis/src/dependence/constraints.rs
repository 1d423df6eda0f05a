//! Linear constraints on bounded integers, and two tests that may refute them.
//!
//! *Propagation* narrows each variable to what the others leave for it, which subsumes Banerjee's
//! inequalities. The *GCD test* finds that a sum of multiples cannot hit its target. Neither is
//! complete, so a system that passes may still have no solution.

use cranelift_entity::{PrimaryMap, entity_impl};
use num_integer::{div_ceil, div_floor, gcd};
use smallvec::SmallVec;

/// How often all constraints are propagated. What narrows more slowly than that seldom ends in a
/// refutation.
const MAX_ROUNDS: usize = 6;
/// No variable is further from 0. With coefficients of 64 bits, no sum can then overflow.
const MAX_MAGNITUDE: i128 = 1 << 56;

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bounds {
    pub low: i128,
    pub high: i128,
}

impl Bounds {
    pub const ANY: Self = Self { low: -MAX_MAGNITUDE, high: MAX_MAGNITUDE };

    pub const fn exactly(number: i128) -> Self {
        Self { low: number, high: number }
    }

    pub fn as_single(self) -> Option<i64> {
        i64::try_from(self.low).ok().filter(|_| self.low == self.high)
    }

    fn is_empty(self) -> bool {
        self.low > self.high
    }

    fn intersection(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    fn times(self, factor: i128) -> Self {
        let (a, b) = (self.low * factor, self.high * factor);
        Self { low: a.min(b), high: a.max(b) }
    }

    /// The integers whose product with `factor`, which is not 0, is within these bounds.
    fn divided_by(self, factor: i128) -> Self {
        let Self { low, high } = if factor < 0 { self.times(-1) } else { self };
        Self { low: div_ceil(low, factor.abs()), high: div_floor(high, factor.abs()) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variable(u32);
entity_impl!(Variable);

/// The sum of the terms, each a coefficient times a variable, is within `target`.
#[derive(Clone)]
pub struct Constraint {
    pub terms: SmallVec<[(i128, Variable); 4]>,
    pub target: Bounds,
}

#[derive(Clone, Default)]
pub struct System {
    variables: PrimaryMap<Variable, Bounds>,
    constraints: Vec<Constraint>,
}

impl System {
    pub fn add_variable(&mut self, bounds: Bounds) -> Variable {
        self.variables.push(bounds.intersection(Bounds::ANY))
    }

    pub fn add_constraint(&mut self, mut constraint: Constraint) {
        constraint.terms.retain(|&mut (coefficient, _)| coefficient != 0);
        self.constraints.push(constraint);
    }

    pub fn bounds(&self, variable: Variable) -> Bounds {
        self.variables[variable]
    }

    pub fn restrict(&mut self, variable: Variable, bounds: Bounds) {
        self.variables[variable] = self.variables[variable].intersection(bounds);
    }

    /// Narrows the variables, and says whether the system has survived both tests.
    pub fn may_have_solution(&mut self) -> bool {
        if self.variables.values().any(|bounds| bounds.is_empty()) {
            return false;
        }
        for _ in 0..MAX_ROUNDS {
            for constraint in &self.constraints {
                if !constraint.propagate(&mut self.variables)
                    || !constraint.passes_gcd_test(&self.variables)
                {
                    return false;
                }
            }
        }
        true
    }
}

impl Constraint {
    /// Narrows each variable. Returns whether all still have a value.
    fn propagate(&self, variables: &mut PrimaryMap<Variable, Bounds>) -> bool {
        for &(coefficient, variable) in &self.terms {
            let mut rest = self.target;
            for &(factor, other) in self.terms.iter().filter(|&&(_, other)| other != variable) {
                let product = variables[other].times(factor);
                rest = Bounds { low: rest.low - product.high, high: rest.high - product.low };
            }
            variables[variable] = variables[variable].intersection(rest.divided_by(coefficient));
            if variables[variable].is_empty() {
                return false;
            }
        }
        true
    }

    /// Whether the target, less the terms that are known, holds a multiple of the greatest common
    /// divisor of the other coefficients.
    fn passes_gcd_test(&self, variables: &PrimaryMap<Variable, Bounds>) -> bool {
        let mut rest = self.target;
        let mut divisor = 0;
        for &(coefficient, variable) in &self.terms {
            if let Some(known) = variables[variable].as_single() {
                let product = coefficient * i128::from(known);
                rest = Bounds { low: rest.low - product, high: rest.high - product };
            } else {
                divisor = gcd(divisor, coefficient);
            }
        }
        let solutions = if divisor == 0 {
            rest.intersection(Bounds::exactly(0))
        } else {
            rest.divided_by(divisor)
        };
        !solutions.is_empty()
    }
}
