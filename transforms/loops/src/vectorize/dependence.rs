//! Memory dependences and run-time checks, like LLVM's `LoopAccessAnalysis`.
//!
//! Take two accesses, at least one of them a store, and call them `earlier` and `later` by their
//! order in the body. With a VF of 4 they run in a new order:
//!
//! ```text
//! scalar:  earlier(0) later(0) earlier(1) later(1) earlier(2) later(2) earlier(3) later(3)
//! vector:  earlier(0..4) later(0..4)
//! ```
//!
//! Only `later(i)` and `earlier(i + d)` with `0 < d < VF` change places. So vectorizing is wrong
//! only if those two touch the same memory: a *backward dependence* of distance `d`. In
//! `a[i + 3] = a[i]` the distance is 3, and the VF can be 2 but not 4. In `a[i] = a[i + 3]` it is
//! negative, and any VF will do.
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
//! A load from an invariant address has stride 0, which no store has. So once the checks have
//! passed no store of the loop writes that address, and the load can be done once, in `vector.ph`.

use gepard_analysis::scev::{Expr, Sign};
use gepard_analysis::{Alias, Aliases, Location};
use gepard_edit::expand::Expander;
use gepard_ir::{BinOp, Flags, IntPredicate, Value};

use super::plan::{LoopAccess, VectorPlan};
use crate::counted_loop::CountedLoop;
use crate::queries::in_any_iteration;

/// The most loads and stores in a loop. Every pair is compared, so this bounds compile time.
const MAX_ACCESSES: usize = 32;
/// The most run-time checks before a loop. It bounds the code growth, and the time lost when one
/// fails.
const MAX_RUNTIME_CHECKS: usize = 12;

/// The conditions under which the accesses of a loop may be vectorized.
pub struct Dependences {
    /// The largest VF that the distances known at compile time allow.
    pub max_safe_vf: u64,
    checks: Vec<RuntimeCheck>,
}

/// A test before the loop that one pair of accesses has no short backward dependence.
#[derive(Clone, Copy, PartialEq)]
enum RuntimeCheck {
    /// The later access is `bytes` ahead of the earlier, in the direction in which both move. That
    /// must be at most 0, or at least a whole vector. LLVM calls this a difference check.
    Distance { bytes: Expr, element_size: u64 },
    /// All that one access touches must be disjoint from all that the other does.
    Disjoint(AddressRange, AddressRange),
}

/// The bytes that an access touches in the whole loop.
#[derive(Clone, Copy, PartialEq)]
struct AddressRange {
    low: Expr,
    /// One past the highest address.
    end: Expr,
}

impl Dependences {
    /// Compares all pairs of accesses. `None` if there are too many, or a pair cannot be checked.
    pub fn analyze(
        expander: &mut Expander<'_>,
        aliases: &mut Aliases,
        plan: &VectorPlan,
    ) -> Option<Self> {
        if plan.accesses.len() > MAX_ACCESSES {
            return None;
        }
        let mut dependences = Self { max_safe_vf: u64::MAX, checks: Vec::new() };
        // The accesses are listed in reverse program order.
        for (position, later) in plan.accesses.iter().enumerate() {
            for earlier in &plan.accesses[position + 1..] {
                if !earlier.is_store && !later.is_store {
                    continue;
                }
                if !may_depend(expander, aliases, earlier, later)? {
                    continue;
                }
                // Addresses in different address spaces cannot be compared.
                if expander.exprs().ty(earlier.start) != expander.exprs().ty(later.start) {
                    return None;
                }
                dependences.add_pair(expander, &plan.scalar, earlier, later);
            }
        }
        (dependences.checks.len() <= MAX_RUNTIME_CHECKS).then_some(dependences)
    }

    pub fn check_count(&self) -> usize {
        self.checks.len()
    }

    /// Limits the VF, or adds a run-time check, for two accesses that may alias.
    fn add_pair(
        &mut self,
        expander: &mut Expander<'_>,
        scalar: &CountedLoop,
        earlier: &LoopAccess,
        later: &LoopAccess,
    ) {
        if earlier.stride != later.stride {
            let earlier_range = AddressRange::of(expander, scalar, earlier);
            let later_range = AddressRange::of(expander, scalar, later);
            self.add_check(RuntimeCheck::Disjoint(earlier_range, later_range));
            return;
        }
        let element_size = later.stride.unsigned_abs();
        let mut scev = expander.scev();
        let difference = scev.sub(later.start, earlier.start);
        let bytes = scev.scale(difference, later.stride.signum());
        match scev.as_signed(bytes) {
            // A forward dependence, or one within an iteration, keeps its order.
            Some(..=0) => {}
            Some(bytes) => self.max_safe_vf = self.max_safe_vf.min(bytes as u64 / element_size),
            None => self.add_check(RuntimeCheck::Distance { bytes, element_size }),
        }
    }

    fn add_check(&mut self, check: RuntimeCheck) {
        if !self.checks.contains(&check) {
            self.checks.push(check);
        }
    }

    /// Emits the run-time checks before `at`. Returns whether all pass; `None` if there are none.
    pub fn expand_checks(&self, expander: &mut Expander<'_>, vf: u32, at: Value) -> Option<Value> {
        let mut results = Vec::new();
        for check in &self.checks {
            results.push(check.expand(expander, vf, at));
        }
        let (&first, others) = results.split_first()?;
        let mut all_pass = first;
        for &passes in others {
            all_pass = expander.before(at).binary(BinOp::And, Flags::NONE, all_pass, passes);
        }
        Some(all_pass)
    }
}

/// Whether alias analysis allows `earlier` to depend on what `later` did in a previous iteration.
fn may_depend(
    expander: &Expander<'_>,
    aliases: &mut Aliases,
    earlier: &LoopAccess,
    later: &LoopAccess,
) -> Option<bool> {
    let func = &*expander.func;
    let cx = expander.cx;
    let earlier_location = in_any_iteration(Location::of(func, cx, earlier.inst)?);
    // TBAA may be used to show that a load does not read what a store has written. It may not be
    // used to move a store up, since that store may give the memory a new type.
    if !earlier.is_store {
        return Some(aliases.may_clobber(func, cx, later.inst, &earlier_location));
    }
    let later_location = in_any_iteration(Location::of(func, cx, later.inst)?);
    Some(aliases.alias(func, cx, &earlier_location, &later_location) != Alias::No)
}

impl AddressRange {
    /// The computation does not overflow, because no object wraps around the address space.
    fn of(expander: &mut Expander<'_>, scalar: &CountedLoop, access: &LoopAccess) -> Self {
        let element_size = expander.cx.store_size(access.element) as i64;
        let mut scev = expander.scev();
        let bits = scev.bits(access.start);
        let backedges =
            scev.extend_on_entry(Sign::Unsigned, scalar.backedge_taken_count, bits, scalar.id);
        let distance = scev.scale(backedges, access.stride);
        let first = access.start;
        let last = scev.add(first, distance);
        let (low, high) = if access.is_reverse() { (last, first) } else { (first, last) };
        Self { low, end: scev.offset(high, element_size) }
    }
}

impl RuntimeCheck {
    /// Emits an `i1` that is true if the check passes.
    fn expand(self, expander: &mut Expander<'_>, vf: u32, at: Value) -> Value {
        match self {
            Self::Distance { bytes, element_size } => {
                // `bytes <= 0 || bytes >= vector_size` is one unsigned comparison:
                // `bytes - 1 >= vector_size - 1`.
                let vector_size = u64::from(vf) * element_size;
                let bytes_minus_one = expander.scev().offset(bytes, -1);
                let bytes_minus_one = expander.expand(bytes_minus_one, at);
                let mut builder = expander.before(at);
                let limit = builder.int(builder.func.ty(bytes_minus_one), (vector_size - 1) as i64);
                builder.icmp(IntPredicate::Uge, bytes_minus_one, limit)
            }
            Self::Disjoint(a, b) => {
                let a_low = expander.expand(a.low, at);
                let a_end = expander.expand(a.end, at);
                let b_low = expander.expand(b.low, at);
                let b_end = expander.expand(b.end, at);
                let mut builder = expander.before(at);
                let a_is_below = builder.icmp(IntPredicate::Ule, a_end, b_low);
                let b_is_below = builder.icmp(IntPredicate::Ule, b_end, a_low);
                builder.binary(BinOp::Or, Flags::NONE, a_is_below, b_is_below)
            }
        }
    }
}
