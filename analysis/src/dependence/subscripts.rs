//! Takes two addresses apart into linear constraints on their iteration numbers.
//!
//! The sink's address less the source's is a sum of terms, each a constant times a *unit* such as 1,
//! `m` or `n * m`, and perhaps times an iteration number. The terms of one unit form a dimension:
//!
//! ```text
//! &a[(i'-1)*m + j' + 1] - &a[i*m + j]  =  m * (4i' - 4i - 4)  +  1 * (4j' - 4j + 4)
//! ```
//!
//! If the lower dimensions together can never span one step of a higher one, the accesses overlap only
//! where that higher one is 0. Here that needs `4m >= 4 * (back edges of j) + 8`. What cannot be
//! proved of this becomes a condition.

use cranelift_entity::EntityRef;
use gepard_ir::Value;
use num_integer::gcd;
use smallvec::{SmallVec, smallvec};

use super::constraints::{Bounds, Constraint, System, Variable};
use crate::scev::{Evolution, Expr, ExprKind};
use crate::{Location, Loop, Sign};

/// The most loops of a nest around an access. Each triples the direction vectors.
const MAX_DEPTH: usize = 6;

/// An access whose address is `start`, plus a stride for each iteration of each loop around it.
pub struct AffineAccess {
    pub location: Location,
    size: i64,
    /// It is invariant in the nest, and so are the strides.
    pub start: Expr,
    /// From the outermost loop in.
    strides: SmallVec<[(Loop, Expr); 4]>,
}

impl AffineAccess {
    pub fn of(scev: &mut Evolution<'_>, nest: Loop, inst: Value) -> Option<Self> {
        let loops = scev.flow.loops;
        let location = Location::of(scev.func, scev.cx, inst)?;
        let size = i32::try_from(location.size?).ok()?.into();
        let block = scev.func.block_of(inst).filter(|&block| loops.contains(nest, block))?;
        let mut start = scev.seen_from(location.pointer, block)?;
        let bits = scev.bits(start);
        let mut strides = SmallVec::new();
        let around = std::iter::successors(loops.loop_of(block), |&id| loops.parent(id));
        for id in around.take_while(|&id| loops.depth(id) >= loops.depth(nest)) {
            let mut stride = scev.constant(bits, 0);
            if let Some(affine) = scev.affine_in(start, id) {
                (start, stride) = (affine.start, affine.step);
            }
            if !loops.is_reducible(id) || !scev.is_invariant(stride, nest) {
                return None;
            }
            strides.push((id, stride));
        }
        strides.reverse();
        let is_affine = scev.is_invariant(start, nest) && strides.len() <= MAX_DEPTH;
        is_affine.then_some(Self { location, size, start, strides })
    }

    pub fn loops_shared_with(&self, other: &Self) -> SmallVec<[Loop; 4]> {
        let pairs = self.strides.iter().zip(&other.strides);
        pairs.take_while(|((own, _), (others, _))| own == others).map(|(&(id, _), _)| id).collect()
    }
}

/// The variable for the sink's iteration less the source's, in the shared loop at this level.
pub fn distance_at(level: usize) -> Variable {
    Variable::new(level)
}

/// The iteration of one loop in which one of the accesses runs.
#[derive(Clone, Copy)]
struct Iteration {
    id: Loop,
    variable: Variable,
}

/// The terms of the difference of two addresses that are multiples of one unit.
struct Dimension {
    unit: Expr,
    constant: i64,
    terms: SmallVec<[(i64, Iteration); 4]>,
}

/// What it takes for two accesses to overlap.
pub struct Delinearization {
    /// Its first variables are [the distances](distance_at).
    pub system: System,
    /// The system is right only if none of these is negative.
    pub conditions: Vec<Expr>,
}

impl Delinearization {
    /// For two accesses with one base.
    pub fn of(
        scev: &mut Evolution<'_>,
        nest: Loop,
        source: &AffineAccess,
        sink: &AffineAccess,
    ) -> Option<Self> {
        let mut system = System::default();
        let shared_count = source.loops_shared_with(sink).len();
        for _ in 0..shared_count {
            system.add_variable(Bounds::ANY);
        }
        let [source_iterations, sink_iterations] =
            [source, sink].map(|access| add_iterations(scev, &mut system, access));
        // For each shared loop: the source's iteration, the sink's, and their distance.
        let mut shared: SmallVec<[[Variable; 3]; 4]> = SmallVec::new();
        for level in 0..shared_count {
            let [from, to] =
                [source_iterations[level], sink_iterations[level]].map(|it| it.variable);
            let terms = smallvec![(1, from), (1, distance_at(level)), (-1, to)];
            system.add_constraint(Constraint { terms, target: Bounds::exactly(0) });
            shared.push([from, to, distance_at(level)]);
        }

        let offset = scev.sub(sink.start, source.start);
        let bits = scev.bits(offset);
        let unit = scev.constant(bits, 1);
        let mut dimensions = vec![Dimension { unit, constant: 0, terms: SmallVec::new() }];
        add_terms(scev, &mut dimensions, offset, None)?;
        for (&(_, stride), &iteration) in source.strides.iter().zip(&source_iterations) {
            let negated = scev.scale(stride, -1);
            add_terms(scev, &mut dimensions, negated, Some(iteration))?;
        }
        for (&(_, stride), &iteration) in sink.strides.iter().zip(&sink_iterations) {
            add_terms(scev, &mut dimensions, stride, Some(iteration))?;
        }
        dimensions.sort_by_key(|dimension| degree(scev, dimension.unit));

        let overlap = Bounds { low: (1 - sink.size).into(), high: (source.size - 1).into() };
        for (index, dimension) in dimensions.iter().enumerate() {
            let target = if index == 0 { overlap } else { Bounds::exactly(0) };
            system.add_constraint(dimension.as_constraint(target, &shared));
        }
        let conditions = separating_conditions(scev, nest, &dimensions, source.size, sink.size)?;
        Some(Self { system, conditions })
    }
}

/// Makes a variable for each loop around an access.
fn add_iterations(
    scev: &mut Evolution<'_>,
    system: &mut System,
    access: &AffineAccess,
) -> SmallVec<[Iteration; 4]> {
    let mut iterations = SmallVec::new();
    for &(id, _) in &access.strides {
        let high = scev.count(id).max.unwrap_or(u64::MAX).into();
        iterations.push(Iteration { id, variable: system.add_variable(Bounds { low: 0, high }) });
    }
    iterations
}

/// Sorts the terms of `bytes`, times an iteration number if there is one, into dimensions. Fails on a
/// constant that is too large to be an ordinary offset.
fn add_terms(
    scev: &Evolution<'_>,
    dimensions: &mut Vec<Dimension>,
    bytes: Expr,
    iteration: Option<Iteration>,
) -> Option<()> {
    let (constant, terms) = scev.as_sum(bytes);
    let symbolic = terms.iter().map(|term| (term.factor, term.expr));
    for (factor, unit) in symbolic.chain([(constant, dimensions[0].unit)]) {
        i32::try_from(factor).ok()?;
        let index = dimensions.iter().position(|dimension| dimension.unit == unit);
        let index = index.unwrap_or_else(|| {
            dimensions.push(Dimension { unit, constant: 0, terms: SmallVec::new() });
            dimensions.len() - 1
        });
        match iteration {
            Some(iteration) if factor != 0 => dimensions[index].terms.push((factor, iteration)),
            Some(_) => {}
            None => dimensions[index].constant += factor,
        }
    }
    Some(())
}

/// How many factors a unit has.
fn degree(scev: &Evolution<'_>, unit: Expr) -> usize {
    match scev.kind(unit) {
        ExprKind::Constant(_) => 0,
        ExprKind::Product(factors) => factors.len(),
        _ => 1,
    }
}

impl Dimension {
    /// In a shared loop, the sink's iteration is written as the source's plus the distance. Equal
    /// strides then cancel, and leave the distance alone.
    fn as_constraint(&self, target: Bounds, shared: &[[Variable; 3]]) -> Constraint {
        let mut terms: SmallVec<[(i128, Variable); 4]> = SmallVec::new();
        for &(coefficient, Iteration { variable, .. }) in &self.terms {
            let parts: SmallVec<[Variable; 2]> = match shared.iter().find(|it| it[1] == variable) {
                Some(&[from, _, distance]) => smallvec![from, distance],
                None => smallvec![variable],
            };
            for part in parts {
                match terms.iter_mut().find(|(_, other)| *other == part) {
                    Some((sum, _)) => *sum += i128::from(coefficient),
                    None => terms.push((coefficient.into(), part)),
                }
            }
        }
        let constant = i128::from(self.constant);
        let target = Bounds { low: target.low - constant, high: target.high - constant };
        Constraint { terms, target }
    }

    /// The least number of bytes by which it can differ from 0.
    fn step(&self, scev: &mut Evolution<'_>) -> Expr {
        let coefficients = self.terms.iter().map(|&(coefficient, _)| coefficient);
        scev.scale(self.unit, coefficients.fold(self.constant.abs(), gcd))
    }

    /// The least and the greatest number of bytes that it can be.
    fn extremes(&self, scev: &mut Evolution<'_>, nest: Loop) -> Option<[Expr; 2]> {
        let bits = scev.bits(self.unit);
        let mut extremes = [scev.constant(bits, self.constant); 2];
        for &(coefficient, Iteration { id, .. }) in &self.terms {
            let last = last_iteration(scev, nest, id, bits)?;
            let product = scev.scale(last, coefficient);
            let extreme = &mut extremes[usize::from(coefficient > 0)];
            *extreme = scev.add(*extreme, product);
        }
        Some(extremes.map(|extreme| scev.mul(extreme, self.unit)))
    }
}

/// The number of a loop's last iteration, if that is the same throughout the nest.
fn last_iteration(scev: &mut Evolution<'_>, nest: Loop, id: Loop, bits: u32) -> Option<Expr> {
    let count = scev.count(id);
    let exact = count.exact.filter(|&exact| scev.is_invariant(exact, nest))?;
    // Where either extension will do, the signed one is what C's strides have, and so cancels.
    let is_non_negative = count.max.is_some_and(|max| max >> (scev.bits(exact) - 1) == 0);
    let sign = if is_non_negative { Sign::Signed } else { Sign::Unsigned };
    Some(scev.extend_on_entry(sign, exact, bits, id))
}

/// What must not be negative for each dimension to step over all that those below it can reach. `None`
/// if that is sure to fail, or cannot be said.
fn separating_conditions(
    scev: &mut Evolution<'_>,
    nest: Loop,
    dimensions: &[Dimension],
    source_size: i64,
    sink_size: i64,
) -> Option<Vec<Expr>> {
    let bits = scev.bits(dimensions[0].unit);
    let mut needed_up = scev.constant(bits, source_size);
    let mut needed_down = scev.constant(bits, sink_size);
    let mut conditions = Vec::new();
    for (lower, higher) in dimensions.iter().zip(&dimensions[1..]) {
        let [least, greatest] = lower.extremes(scev, nest)?;
        needed_up = scev.sub(needed_up, least);
        needed_down = scev.add(needed_down, greatest);
        let step = higher.step(scev);
        for needed in [needed_up, needed_down] {
            let slack = scev.sub(step, needed);
            match scev.as_signed(slack) {
                Some(0..) => {}
                Some(_) => return None,
                None if conditions.contains(&slack) => {}
                None => conditions.push(slack),
            }
        }
    }
    Some(conditions)
}
