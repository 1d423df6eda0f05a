//! How each load and store is done for a whole vector of iterations.
//!
//! | Pattern | Example | Vector code |
//! |---|---|---|
//! | invariant | `k[0]` | one load before the loop |
//! | consecutive | `a[i]`, `a[n - i]` | one wide access, reversed if need be |
//! | interleaved | `a[2 * i]` and `a[2 * i + 1]` | wide accesses for the *group*, mostly shuffled |
//! | strided | `a[100 * i]` | a scalar access for each lane |
//!
//! An access in a conditional block also needs a [`Guard`], since it must not fault, or write, for
//! the lanes that do not reach it.

use gepard_analysis::dependence::StridedAccess;
use gepard_analysis::scev::Expr;
use gepard_analysis::{Address, is_dereferenceable};
use gepard_edit::expand::Expander;
use gepard_edit::lanes::is_lane_type;
use gepard_ir::{Align, Op, Type, Value};
use smallvec::{SmallVec, smallvec};

use super::plan::{MAX_START_COST, VectorPlan};
use super::predicates::Predicate;
use crate::counted_loop::CountedLoop;
use crate::queries::accessed_type;

/// The most elements in the stride of an interleave group. Each member of a larger one would take
/// more shuffles than it has lanes.
const MAX_INTERLEAVE_FACTOR: u64 = 8;
/// No loop is assumed to be able to read more elements than two to this power without a fault.
const MAX_READABLE_BITS: u32 = 32;

/// A load or store whose address in iteration `i` is `start + i * stride`.
#[derive(Clone, Copy)]
pub struct LoopAccess {
    pub inst: Value,
    pub is_store: bool,
    /// The type that is loaded or stored, and its size in bytes.
    pub element: Type,
    pub size: u64,
    pub start: Expr,
    /// In bytes.
    pub stride: i64,
    pub pattern: Pattern,
    pub guard: Guard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pattern {
    Invariant,
    Consecutive,
    /// A member of the group with this index in [`VectorPlan::groups`].
    Interleaved(usize),
    Strided,
}

/// What keeps an access harmless in the lanes that do not reach it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Every lane reaches it.
    Unconditional,
    /// It is a load that cannot fault, and is done for every lane.
    Speculated,
    /// It is a store to an address that every iteration writes anyway. The other lanes store what
    /// they find there.
    Blended(Predicate),
    /// It becomes `llvm.masked.load` or `llvm.masked.store`.
    Masked(Predicate),
}

/// Loads, or stores, that touch different elements within each step of a common stride.
pub struct InterleaveGroup {
    /// For each element of the stride, its access, as an index in [`VectorPlan::accesses`]. The first
    /// is never missing, and stores have no gaps.
    pub members: SmallVec<[Option<usize>; 4]>,
}

impl InterleaveGroup {
    /// The member with the lowest address.
    pub fn leader(&self) -> usize {
        self.members[0].expect("a group begins with a member")
    }
}

impl LoopAccess {
    /// Recognizes a plain access with a constant stride. It is unconditional and in no group until
    /// [`choose_guard`] and [`form_groups`] say otherwise.
    pub fn of(expander: &mut Expander<'_>, scalar: &CountedLoop, inst: Value) -> Option<Self> {
        let func = &*expander.func;
        let (access, address_operand) = func.op(inst).access()?;
        let is_store = matches!(func.op(inst), Op::Store(_));
        let element = accessed_type(func, inst);
        // A vector is packed in memory. An array is not, if its elements are `i1` or have padding.
        if !access.is_plain() || !is_lane_type(element) || element == Type::I1 {
            return None;
        }
        let size = expander.cx.store_size(element);
        if size != expander.cx.size_of(element) {
            return None;
        }

        let pointer = func.operand(inst, address_operand);
        let mut scev = expander.scev();
        let address = scev.seen_from(pointer, scalar.header)?;
        let (start, stride) = if let Some(affine) = scev.affine_in(address, scalar.id) {
            (affine.start, i32::try_from(scev.as_signed(affine.step)?).ok()?.into())
        } else if scev.is_invariant(address, scalar.id) {
            (address, 0)
        } else {
            return None;
        };
        let pattern = match i64::unsigned_abs(stride) {
            0 if !is_store => Pattern::Invariant,
            bytes if bytes == size => Pattern::Consecutive,
            bytes if bytes > size => Pattern::Strided,
            _ => return None,
        };
        if !expander.is_affordable(start, MAX_START_COST) {
            return None;
        }
        let guard = Guard::Unconditional;
        Some(Self { inst, is_store, element, size, start, stride, pattern, guard })
    }

    pub fn strided(&self) -> StridedAccess {
        StridedAccess { start: self.start, stride: self.stride, size: self.size }
    }

    pub fn is_reverse(&self) -> bool {
        self.stride < 0
    }

    /// The predicate that its vector code reads.
    pub fn predicate(&self) -> Option<Predicate> {
        match self.guard {
            Guard::Unconditional | Guard::Speculated => None,
            Guard::Blended(predicate) | Guard::Masked(predicate) => Some(predicate),
        }
    }

    pub fn has_address_of(&self, other: &Self) -> bool {
        self.start == other.start && self.stride == other.stride && self.element == other.element
    }

    /// For how many iterations from the first the address is known to be dereferenceable.
    fn readable_iterations(&self, expander: &mut Expander<'_>) -> u64 {
        let Some(base) = expander.exprs().base(self.start) else { return 0 };
        let base = expander.func.resolve(base);
        let mut scev = expander.scev();
        let offset = scev.of(base).and_then(|base| scev.offset_between(self.start, base));
        let Some(offset) = offset else { return 0 };
        // The base may itself be within the object.
        let within = Address::with_constant_offset(expander.func, expander.cx, base);
        if !is_dereferenceable(expander.func, expander.cx, base, 0, Align::ONE) {
            return 0;
        }
        let offset = i128::from(within.offset) + i128::from(offset);
        let base = within.base.to_value(expander.func, expander.cx);
        let is_readable = |iteration: u64| {
            let position = offset + i128::from(iteration) * i128::from(self.stride);
            let end = u64::try_from(position).ok().and_then(|start| start.checked_add(self.size));
            end.is_some_and(|end| {
                is_dereferenceable(expander.func, expander.cx, base, end, Align::ONE)
            })
        };
        if !is_readable(0) {
            return 0;
        }
        // A binary search for the last iteration.
        let mut last = 0;
        for bit in (0..MAX_READABLE_BITS).rev() {
            if is_readable(last | 1 << bit) {
                last |= 1 << bit;
            }
        }
        last + 1
    }
}

/// Chooses the guard of an access. `others` are all the accesses of the loop that were
/// recognized. `None` if no guard will do.
pub fn choose_guard(
    expander: &mut Expander<'_>,
    plan: &mut VectorPlan,
    access: &LoopAccess,
    others: &[LoopAccess],
) -> Option<Guard> {
    // The lanes after one that exits are all speculative.
    if !plan.scalar.early_exits.is_empty() {
        let readable = access.readable_iterations(expander);
        plan.scalar.limit_count(expander, readable);
        return (!access.is_store).then_some(Guard::Speculated);
    }
    let func = &*expander.func;
    let header = plan.scalar.header;
    let block = func.block_of(access.inst)?;
    if plan.predicates.always_passes(header, [block].into_iter()) {
        return Some(Guard::Unconditional);
    }
    // A load is vouched for by any access, and a store only by stores.
    let vouching = others
        .iter()
        .filter(|other| other.has_address_of(access) && (other.is_store || !access.is_store))
        .filter_map(|other| func.block_of(other.inst));
    let is_accessed_anyway = plan.predicates.always_passes(header, vouching);
    if !access.is_store
        && (is_accessed_anyway
            || access.readable_iterations(expander) > plan.scalar.max_backedge_taken_count)
    {
        return Some(Guard::Speculated);
    }
    if access.pattern != Pattern::Consecutive {
        return None;
    }
    let predicate = plan.predicates.of_block(expander.func, expander.flow, block, header)?;
    Some(if is_accessed_anyway { Guard::Blended(predicate) } else { Guard::Masked(predicate) })
}

/// Puts the strided accesses of the plan into interleave groups where it can.
pub fn form_groups(expander: &Expander<'_>, plan: &mut VectorPlan) {
    let mut by_address: SmallVec<[usize; 16]> = (0..plan.accesses.len()).collect();
    by_address.sort_by_key(|&index| expander.exprs().constant_part(plan.accesses[index].start));
    for leader in by_address {
        let Some(group) = group_from(expander, &plan.accesses, leader) else { continue };
        for &member in group.members.iter().flatten() {
            plan.accesses[member].pattern = Pattern::Interleaved(plan.groups.len());
        }
        plan.groups.push(group);
    }
}

/// The group whose first member is `leader`.
fn group_from(
    expander: &Expander<'_>,
    accesses: &[LoopAccess],
    leader: usize,
) -> Option<InterleaveGroup> {
    let first = &accesses[leader];
    let stride = u64::try_from(first.stride).ok()?;
    let factor = stride / first.size;
    let is_free = |access: &LoopAccess| access.pattern == Pattern::Strided;
    if !is_free(first) || !stride.is_multiple_of(first.size) || factor > MAX_INTERLEAVE_FACTOR {
        return None;
    }
    let mut members: SmallVec<[Option<usize>; 4]> = smallvec![None; factor as usize];
    members[0] = Some(leader);
    for (index, access) in accesses.iter().enumerate() {
        let is_alike = access.is_store == first.is_store
            && access.element == first.element
            && access.stride == first.stride;
        if is_alike
            && is_free(access)
            && let Some(offset) = expander.exprs().offset_between(access.start, first.start)
            && let Ok(offset) = u64::try_from(offset)
            && offset < stride
            && offset.is_multiple_of(first.size)
        {
            members[(offset / first.size) as usize].get_or_insert(index);
        }
    }
    if first.is_store && members.contains(&None) {
        return None;
    }
    Some(InterleaveGroup { members })
}
