//! Dependence analysis: in which iterations of a loop nest two accesses touch the same memory.
//!
//! ```text
//! for i in 1..n
//!   for j in 0..m-1
//!     a[i*m + j] = a[(i-1)*m + j + 1]      from the store to the load: directions (<, >),
//!                                          distances (1, -1)
//! ```
//!
//! [`Dependence::between`] works as LLVM's `DependenceAnalysis` does (Goff, Kennedy and Tseng, 1991):
//!
//! 1. Scalar evolution gives each address as a start and a stride for each loop (`subscripts.rs`).
//! 2. Strides that are not constant, such as `m`, are *delinearized*: the terms are sorted into
//!    dimensions, each with constant coefficients.
//! 3. Each dimension is one linear constraint on the iteration numbers. The directions are refined
//!    from the outermost loop in, and dropped as soon as bounds or a GCD test refute them
//!    (`constraints.rs`).
//!
//! For one loop whose accesses may alias in ways that only the running program knows, [`Lead`] and
//! [`StridedAccess::footprint`] give the expressions of run-time checks. The vectorizer uses those.
//!
//! Needs: scalar evolution and alias analysis. It takes for granted that a nest does not carry an
//! address all the way round the address space, and that no loop runs 2⁵⁶ times. Cost: constant for
//! a pair, since the depth is capped. Gives up on: addresses that are not affine, bases that vary
//! in the nest, irreducible loops, and symbolic strides in loops whose counts vary.

mod constraints;
mod strided;
mod subscripts;

use gepard_ir::Value;
use smallvec::SmallVec;

use self::constraints::{Bounds, System};
pub use self::strided::{Lead, StridedAccess};
use self::subscripts::{AffineAccess, Delinearization};
use crate::scev::{Evolution, Expr};
use crate::{Alias, Aliases, Loop};

/// When the source's iteration of a loop comes, relative to the sink's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    /// Earlier, written `<`. The distance is positive.
    Before,
    /// The same, written `=`.
    Same,
    /// Later, written `>`.
    After,
}

impl Direction {
    const ALL: [Self; 3] = [Self::Before, Self::Same, Self::After];

    fn distances(self) -> Bounds {
        match self {
            Self::Before => Bounds { low: 1, ..Bounds::ANY },
            Self::Same => Bounds::exactly(0),
            Self::After => Bounds { high: -1, ..Bounds::ANY },
        }
    }
}

/// A direction for each loop around both accesses, the outermost first.
pub type DirectionVector = SmallVec<[Direction; 4]>;

/// The pairs of iterations in which two accesses may overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependence {
    /// The loops of the nest that contain both, the outermost first.
    pub loops: SmallVec<[Loop; 4]>,
    /// Every direction vector that could not be refuted, in order. There is none if the accesses are
    /// independent. One that leads with [`Direction::After`] is a dependence from the sink to the
    /// source.
    pub directions: Vec<DirectionVector>,
    /// For each loop, the sink's iteration less the source's, if that is always the same.
    pub distances: SmallVec<[Option<i64>; 4]>,
    /// All of this holds only if none of these is negative. They say that rows are no longer than the
    /// distance between them, and are invariant in the nest.
    pub conditions: Vec<Expr>,
}

impl Dependence {
    /// Compares two loads, stores or atomic updates within one run of the loop `nest`. They may be
    /// the same instruction. `None` if nothing is known.
    pub fn between(
        scev: &mut Evolution<'_>,
        aliases: &mut Aliases,
        nest: Loop,
        source: Value,
        sink: Value,
    ) -> Option<Self> {
        let source = AffineAccess::of(scev, nest, source)?;
        let sink = AffineAccess::of(scev, nest, sink)?;
        let loops = source.loops_shared_with(&sink);
        let mut dependence = Self {
            distances: loops.iter().map(|_| None).collect(),
            loops,
            directions: Vec::new(),
            conditions: Vec::new(),
        };
        let origin = |access: &AffineAccess| (scev.base(access.start), scev.ty(access.start));
        if origin(&source) != origin(&sink) {
            let [first, second] = [source, sink].map(|access| access.location.in_any_iteration());
            let alias = aliases.alias(scev.func, scev.cx, &first, &second);
            return (alias == Alias::No).then_some(dependence);
        }
        let Delinearization { system, conditions } =
            Delinearization::of(scev, nest, &source, &sink)?;
        dependence.conditions = conditions;
        dependence.refine(system, &mut DirectionVector::new());
        Some(dependence)
    }

    /// Whether the accesses never overlap, given the [conditions](Self::conditions).
    pub fn is_independent(&self) -> bool {
        self.directions.is_empty()
    }

    /// Whether they may overlap in different iterations of this loop, within one iteration of the
    /// loops around it. A loop that carries no dependence of any pair can run in parallel, given
    /// the [conditions](Self::conditions) of all.
    pub fn is_carried_by(&self, id: Loop) -> bool {
        let carrier = |vector: &DirectionVector| {
            let level = vector.iter().position(|&direction| direction != Direction::Same)?;
            Some(self.loops[level])
        };
        self.directions.iter().any(|vector| carrier(vector) == Some(id))
    }

    /// Adds the vectors that begin with `prefix`, to which `system` is already restricted.
    fn refine(&mut self, mut system: System, prefix: &mut DirectionVector) {
        if !system.may_have_solution() {
            return;
        }
        if prefix.len() == self.loops.len() {
            self.add_vector(prefix, &system);
            return;
        }
        for direction in Direction::ALL {
            let mut restricted = system.clone();
            restricted.restrict(subscripts::distance_at(prefix.len()), direction.distances());
            prefix.push(direction);
            self.refine(restricted, prefix);
            prefix.pop();
        }
    }

    fn add_vector(&mut self, vector: &DirectionVector, system: &System) {
        for (level, known) in self.distances.iter_mut().enumerate() {
            let distance = system.bounds(subscripts::distance_at(level)).as_single();
            let agrees = self.directions.is_empty() || *known == distance;
            *known = distance.filter(|_| agrees);
        }
        self.directions.push(vector.clone());
    }
}
