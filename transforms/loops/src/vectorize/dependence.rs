//! Memory dependences and run-time checks, like LLVM's `LoopAccessAnalysis`.
//!
//! Take two accesses, at least one of them a store, and call them `first` and `second` by their
//! order in the vector body. With a VF of 4 they run in a new order:
//!
//! ```text
//! scalar:  first(0) second(0) first(1) second(1) first(2) second(2) first(3) second(3)
//! vector:  first(0..4) second(0..4)
//! ```
//!
//! Only `second(i)` and `first(i + d)` with `0 < d < VF` change places. So vectorizing is wrong
//! only if those two touch the same memory: a *backward dependence* of distance `d`. In
//! `a[i + 3] = a[i]` the distance is 3, and the VF can be 2 but not 4. In `a[i] = a[i + 3]` it is
//! negative, and any VF will do. If the schedule has swapped the two, a distance of 0 is wrong too.
//!
//! The interleave count plays no role, because each part is emitted whole before the next.
//!
//! | The pair | What is done |
//! |---|---|
//! | cannot alias, or both are loads | nothing |
//! | has one stride, and a constant distance | a positive distance limits the VF |
//! | has one stride, and an unknown distance | the distance is checked at run time |
//! | has different strides | their address ranges are checked to be disjoint at run time |
//!
//! Neighbours such as `a[i - 1]`, `a[i]` and `a[i + 1]` share their checks. If there are still too many,
//! each array gets one range for all its accesses, and only the ranges are checked.
//!
//! A load from an invariant address has stride 0, which no store has. So once the checks have
//! passed no store of the loop writes that address, and the load can be done once, in `vector.ph`.

use gepard_analysis::dependence::{Lead, StridedAccess};
use gepard_analysis::scev::Expr;
use gepard_analysis::{Alias, Aliases, Location};
use gepard_edit::expand::Expander;
use gepard_ir::{BinOp, Flags, IntPredicate, Value};

use super::accesses::{Guard, LoopAccess};
use super::plan::VectorPlan;
use super::schedule::access_positions;

/// The most run-time checks before a loop. It bounds the code growth, and the time lost when one
/// fails.
const MAX_RUNTIME_CHECKS: usize = 16;
/// The most bytes between two accesses that share a check. The shared check is stricter by as much.
const MAX_NEIGHBOUR_DISTANCE: u64 = 256;

/// The conditions under which the accesses of a loop may be vectorized.
pub struct Dependences {
    /// The largest VF that the distances known at compile time allow.
    pub max_safe_vf: u64,
    checks: Vec<RuntimeCheck>,
    /// Whether some access may never happen, and so says nothing about its addresses.
    has_conditional_access: bool,
    granularity: Granularity,
}

/// How exact the run-time checks are.
#[derive(Clone, Copy, PartialEq)]
enum Granularity {
    Neighbours,
    /// Fewer checks, which fail for a loop that works in place.
    WholeArrays,
}

/// A test before the loop that some accesses have no short backward dependence.
#[derive(Clone, Copy, PartialEq)]
enum RuntimeCheck {
    /// LLVM calls this a difference check.
    Distance(Lead),
    /// All that some accesses touch must be disjoint from all that others do.
    Disjoint(AddressRange, AddressRange),
}

/// The bytes that some neighbouring accesses touch in the whole loop.
#[derive(Clone, Copy, PartialEq)]
struct AddressRange {
    low: Expr,
    /// One past the highest address.
    end: Expr,
    /// Whether the accesses may not happen, so that the range need not lie within an object.
    may_wrap: bool,
}

/// Two accesses, in the order of the vector body.
#[derive(Clone, Copy)]
struct Pair<'a> {
    first: &'a LoopAccess,
    second: &'a LoopAccess,
    /// The least distance, in iterations, at which they change places.
    least_distance: u32,
}

impl Dependences {
    /// Compares all pairs of accesses. `None` if they need too many checks, or cannot be checked.
    pub fn analyze(
        expander: &mut Expander<'_>,
        aliases: &mut Aliases,
        plan: &VectorPlan,
    ) -> Option<Self> {
        [Granularity::Neighbours, Granularity::WholeArrays]
            .into_iter()
            .find_map(|granularity| Self::with_granularity(expander, aliases, plan, granularity))
    }

    fn with_granularity(
        expander: &mut Expander<'_>,
        aliases: &mut Aliases,
        plan: &VectorPlan,
        granularity: Granularity,
    ) -> Option<Self> {
        let has_conditional_access =
            plan.accesses.iter().any(|access| access.guard != Guard::Unconditional);
        let mut dependences =
            Self { max_safe_vf: u64::MAX, checks: Vec::new(), has_conditional_access, granularity };
        let positions = access_positions(plan);
        // The accesses are listed in reverse program order.
        for (later_index, later) in plan.accesses.iter().enumerate() {
            for (earlier_index, earlier) in plan.accesses.iter().enumerate().skip(later_index + 1) {
                if !earlier.is_store && !later.is_store {
                    continue;
                }
                let pair = if positions[earlier_index] <= positions[later_index] {
                    Pair { first: earlier, second: later, least_distance: 1 }
                } else {
                    Pair { first: later, second: earlier, least_distance: 0 }
                };
                if may_depend(expander, aliases, pair)? {
                    dependences.add_pair(expander, plan, pair)?;
                }
            }
        }
        Some(dependences)
    }

    pub fn check_count(&self) -> usize {
        self.checks.len()
    }

    /// Limits the VF, or adds a run-time check, for two accesses that may alias.
    fn add_pair(
        &mut self,
        expander: &mut Expander<'_>,
        plan: &VectorPlan,
        pair: Pair<'_>,
    ) -> Option<()> {
        let Pair { first, second, least_distance } = pair;
        // Addresses in different address spaces cannot be compared.
        if expander.exprs().ty(first.start) != expander.exprs().ty(second.start) {
            return None;
        }
        let lead =
            Lead::between(&mut expander.scev(), first.strided(), second.strided(), least_distance);
        if let Some(distance) = lead.and_then(|lead| lead.catching_distance(expander.exprs())) {
            self.max_safe_vf = self.max_safe_vf.min(distance);
        } else if let Some(lead) = lead.filter(|_| self.granularity == Granularity::Neighbours) {
            self.add_distance_check(expander, lead);
        } else {
            let a = AddressRange::of(expander, plan, first, self.granularity)?;
            let b = AddressRange::of(expander, plan, second, self.granularity)?;
            let is_new = !self.checks.contains(&RuntimeCheck::Disjoint(a, b))
                && !self.checks.contains(&RuntimeCheck::Disjoint(b, a));
            if is_new {
                self.checks.push(RuntimeCheck::Disjoint(a, b));
            }
        }
        (self.checks.len() <= MAX_RUNTIME_CHECKS).then_some(())
    }

    /// Widens the check of a neighbouring pair if there is one.
    fn add_distance_check(&mut self, expander: &Expander<'_>, new: Lead) {
        for check in &mut self.checks {
            if let RuntimeCheck::Distance(old) = check
                && let Some(merged) = old.merged(expander.exprs(), new, MAX_NEIGHBOUR_DISTANCE)
            {
                *old = merged;
                return;
            }
        }
        self.checks.push(RuntimeCheck::Distance(new));
    }

    /// Emits the run-time checks before `at`. Returns whether all pass; `None` if there are none.
    pub fn expand_checks(&self, expander: &mut Expander<'_>, vf: u32, at: Value) -> Option<Value> {
        let mut results = Vec::new();
        for check in &self.checks {
            let mut passes = check.expand(expander, vf, at);
            // An address that is never used may be poison, which must not hide the other checks.
            if self.has_conditional_access {
                passes = expander.before(at).freeze(passes);
            }
            results.push(passes);
        }
        let (&first, others) = results.split_first()?;
        let mut all_pass = first;
        for &passes in others {
            all_pass = expander.before(at).binary(BinOp::And, Flags::NONE, all_pass, passes);
        }
        Some(all_pass)
    }
}

/// Whether alias analysis allows the first access to depend on what the second did before it.
fn may_depend(expander: &Expander<'_>, aliases: &mut Aliases, pair: Pair<'_>) -> Option<bool> {
    let func = &*expander.func;
    let cx = expander.cx;
    let first_location = Location::of(func, cx, pair.first.inst)?.in_any_iteration();
    // TBAA may be used to show that a load does not read what a store has written. It may not be
    // used to move a store up, since that store may give the memory a new type.
    if !pair.first.is_store {
        return Some(aliases.may_clobber(func, cx, pair.second.inst, &first_location));
    }
    let second_location = Location::of(func, cx, pair.second.inst)?.in_any_iteration();
    Some(aliases.alias(func, cx, &first_location, &second_location) != Alias::No)
}

impl AddressRange {
    /// The range of `access` and of its neighbours.
    ///
    /// For an access that may not happen, the count must show that the range wraps around the address
    /// space at most once, which is then tested.
    fn of(
        expander: &mut Expander<'_>,
        plan: &VectorPlan,
        access: &LoopAccess,
        granularity: Granularity,
    ) -> Option<Self> {
        let scalar = &plan.scalar;
        let max_distance = match granularity {
            Granularity::Neighbours => MAX_NEIGHBOUR_DISTANCE,
            Granularity::WholeArrays => u32::MAX.into(),
        };
        // Whether it may not happen, and no other access to its address does either.
        let may_not_happen = |access: &LoopAccess| {
            let mut same = plan.accesses.iter().filter(|other| other.has_address_of(access));
            same.all(|other| other.guard != Guard::Unconditional)
        };
        let is_conditional = may_not_happen(access);
        let mut lowest = 0;
        let mut highest = access.size as i64;
        for other in &plan.accesses {
            if !is_conditional
                && other.stride == access.stride
                && let Some(offset) = expander.exprs().offset_between(other.start, access.start)
                && offset.unsigned_abs() <= max_distance
                && !may_not_happen(other)
            {
                lowest = lowest.min(offset);
                highest = highest.max(offset + other.size as i64);
            }
        }
        let mut scev = expander.scev();
        let bits = scev.bits(access.start);
        let span =
            u128::from(scalar.max_backedge_taken_count) * access.stride.unsigned_abs() as u128;
        if is_conditional && span >> (bits - 1) != 0 {
            return None;
        }
        let start = scev.offset(access.start, lowest);
        let neighbours =
            StridedAccess { start, size: highest.abs_diff(lowest), ..access.strided() };
        let bytes = neighbours.footprint(&mut scev, scalar.id, scalar.backedge_taken_count);
        Some(Self { low: bytes.start, end: bytes.end, may_wrap: is_conditional })
    }
}

impl RuntimeCheck {
    /// Emits an `i1` that is true if the check passes.
    fn expand(self, expander: &mut Expander<'_>, vf: u32, at: Value) -> Value {
        match self {
            Self::Distance(lead) => {
                let (tested, limit) = lead.check(&mut expander.scev(), vf);
                let tested = expander.expand(tested, at);
                let mut builder = expander.before(at);
                let limit = builder.int(builder.func.ty(tested), limit);
                builder.icmp(IntPredicate::Uge, tested, limit)
            }
            Self::Disjoint(a, b) => {
                let a_low = expander.expand(a.low, at);
                let a_end = expander.expand(a.end, at);
                let b_low = expander.expand(b.low, at);
                let b_end = expander.expand(b.end, at);
                let mut builder = expander.before(at);
                let a_is_below = builder.icmp(IntPredicate::Ule, a_end, b_low);
                let b_is_below = builder.icmp(IntPredicate::Ule, b_end, a_low);
                let mut passes = builder.binary(BinOp::Or, Flags::NONE, a_is_below, b_is_below);
                for (range, low, end) in [(a, a_low, a_end), (b, b_low, b_end)] {
                    if range.may_wrap {
                        let ascends = builder.icmp(IntPredicate::Ule, low, end);
                        passes = builder.binary(BinOp::And, Flags::NONE, passes, ascends);
                    }
                }
                passes
            }
        }
    }
}
