//! Live intervals, register pressure, and the other tables that the steps of allocation share.
//!
//! A *value* is a virtual register. It has one [`Interval`] for each block in which it is live:
//!
//! ```text
//!       point                        intervals of v1
//! b0:     0    v1 = load [v0]
//!         1    jump b1               | 1..2   live out
//! b1:     2    v2 = load [v0+8]      | 2..4   live in and out, but not used: "live through"
//!         3    jump b2               |
//! b2:     4    v3 = add v2, v1       | 4..5   live in, used at 4
//!         5    return v3
//! ```
//!
//! Each interval is on two intrusive lists: that of its value, and, if it is live in, that of its
//! block. So nothing is allocated for each value or block.

use std::iter::successors;
use std::ops::{Index, IndexMut, Range};

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};

use crate::flow::CfgBlock;
use crate::mir::{PerClass, Reg, RegSet, Span, StackSlot};
use crate::x86::target::{Size, Slot};

/// A program point: the position just before an instruction. Points rise along the block order.
/// Debug information gets none, so that it cannot influence allocation.
///
/// A value that is defined by the instruction at `d` and last used by the one at `u` is live at
/// `d + 1..=u`. An instruction's result can therefore take the register of a source that dies.
pub(super) type Point = u32;

/// The next use of a value that has none in its block.
pub(super) const NEVER: Point = Point::MAX;

/// How many two-address instructions in a row a [hint](ValueInfo::hint) is followed through. A
/// longer chain only loses its hint, whereas no limit would make the search quadratic.
pub(super) const MAX_HINT_CHAIN: usize = 6;

/// Everything that the steps know about values and the places where they are live.
#[derive(Default)]
pub(super) struct LiveIntervals {
    pub values: ValueTable,
    pub intervals: PrimaryMap<IntervalId, Interval>,
    pub affinities: PrimaryMap<AffinityId, Affinity>,
    pub blocks: PrimaryMap<CfgBlock, BlockInfo>,
    /// The register pressure at each point.
    pub pressure: Vec<Pressure>,
    /// For each point, the next uses of the operands of the instruction there.
    pub next_uses: Vec<NextUses>,
    /// The same for the operands in operand lists, parallel to `MachineFunction::operands`.
    pub listed_next_uses: Vec<Point>,
    /// The values that the block scan found to be global, grouped by the block that defines them.
    pub definitions: Vec<Reg>,
    /// Those of them that are still [`ValueKind::Global`] after liveness analysis.
    pub globals: Vec<Reg>,
    /// The rematerialized values that some instruction uses.
    pub remats: Vec<Reg>,
    /// How many of the intervals the block scan made. The later ones are all live through.
    pub scanned_intervals: usize,
    /// The callee-saved registers that the global assignment does not use.
    pub unused_callee_saved: RegSet,
    /// The point of the first instruction. Points are numbered backwards from the end, so this is
    /// above zero if the function has debug information.
    pub first_point: Point,
}

/// How far a value lives, which decides who allocates it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ValueKind {
    /// It stays within one block and crosses no call. Most values do. It is left to the local
    /// allocator.
    Local,
    /// It crosses a block boundary or a call, and takes part in the global assignment.
    Global,
    /// It would be global, but it is sparse or liveness analysis ran out of fuel. It is stored at
    /// its definition, has a slot to itself, and is reloaded in each block that uses it.
    SpilledEverywhere,
    /// It is computed again instead of being reloaded, so it is never stored.
    Remat,
}

/// What is known about one value.
#[derive(Clone, Copy)]
pub(super) struct ValueInfo {
    pub kind: ValueKind,
    pub is_param: bool,
    /// How much of it a copy must preserve.
    pub size: Size,
    /// The head of its list of intervals. Unless it is rematerialized, this is the interval in the
    /// block that defines it. A value that is never used has none.
    pub first_interval: PackedOption<IntervalId>,
    /// How many of its intervals take part in the global assignment.
    pub global_intervals: u32,
    /// Where it would best be: the fixed register in which it is first used, or the result of the
    /// two-address instruction that overwrites it. Otherwise [`Reg::NONE`].
    pub hint: Reg,
    /// The head of its list of affinities.
    pub first_affinity: PackedOption<AffinityId>,

    /// The value that represents its bundle. For an alias, which is no value of its own, the value
    /// that it stands for.
    pub leader: Reg,
    /// The next member of its bundle, or [`Reg::NONE`].
    pub next_in_bundle: Reg,
    /// In a leader, the spill slot of the whole bundle, once one is needed.
    pub spill_slot: PackedOption<StackSlot>,
    /// In a leader, the largest size in the bundle.
    pub spill_size: Size,

    /// Its interval in the latest block that the local allocator has found it in.
    pub current_interval: PackedOption<IntervalId>,
    /// The next instruction of the current block that uses it. An argument of an edge is used at
    /// the end of the block.
    pub next_use: Point,
    /// The register that holds it at the local allocator's current point, or [`Reg::NONE`]. In edge
    /// resolution, the current point is the entry of the join.
    pub location: Reg,

    /// The position in the output just after its definition.
    pub defined_at: u32,
    /// The register that holds it there.
    pub defined_in: Reg,
    /// The cost of the stores at all its evictions so far, less that of one store after its
    /// definition. Negative infinity if there is no place for such a store.
    pub saving_from_early_store: f32,
}

impl ValueInfo {
    /// A value that is a bundle by itself and has no interval yet.
    #[inline]
    pub fn new(name: Reg, size: Size, kind: ValueKind) -> ValueInfo {
        ValueInfo {
            kind,
            is_param: false,
            size,
            first_interval: None.into(),
            global_intervals: 0,
            hint: Reg::NONE,
            first_affinity: None.into(),
            leader: name,
            next_in_bundle: Reg::NONE,
            spill_slot: None.into(),
            spill_size: size,
            current_interval: None.into(),
            next_use: NEVER,
            location: Reg::NONE,
            defined_at: 0,
            defined_in: Reg::NONE,
            saving_from_early_store: f32::NEG_INFINITY,
        }
    }

    /// Whether one store after the definition is to replace the stores at the evictions.
    #[inline]
    pub fn is_stored_at_definition(&self) -> bool {
        self.saving_from_early_store >= 0.0
    }
}

/// The values, indexed by their virtual registers.
#[derive(Default)]
pub(super) struct ValueTable(pub Vec<ValueInfo>);

impl ValueTable {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Follows a [hint](ValueInfo::hint) past local values, to a physical register or to a value
    /// that may have been assigned one. Gives [`Reg::NONE`] if it leads to neither.
    ///
    /// ```text
    /// v2 = add v1, 1          v1 is hinted at v2,
    /// v3 = shl v2, 3          v2 at v3,
    /// call f(v3{rdi})         and v3 at rdi: so v1 had best be in rdi.
    /// ```
    #[inline]
    pub fn follow_hint(&self, mut hint: Reg) -> Reg {
        for _ in 0..MAX_HINT_CHAIN {
            if !hint.is_virtual() || self[hint].kind != ValueKind::Local {
                return hint;
            }
            hint = self[hint].hint;
        }
        Reg::NONE
    }
}

impl Index<Reg> for ValueTable {
    type Output = ValueInfo;

    #[inline]
    fn index(&self, value: Reg) -> &ValueInfo {
        &self.0[value.virtual_index()]
    }
}

impl IndexMut<Reg> for ValueTable {
    #[inline]
    fn index_mut(&mut self, value: Reg) -> &mut ValueInfo {
        &mut self.0[value.virtual_index()]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct IntervalId(u32);
entity_impl!(IntervalId);

/// The part of one block in which one value is live.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub value: Reg,
    pub block: CfgBlock,
    /// The first point.
    pub start: Point,
    /// One past the last point.
    pub end: Point,
    /// The first instruction that uses the value, or [`NEVER`].
    pub first_use: Point,
    /// The last one, if there is any.
    pub last_use: Point,
    /// Whether the value comes from the predecessors, as itself or as a parameter.
    pub live_in: bool,
    /// Whether a successor needs it, as itself or as an argument.
    pub live_out: bool,
    /// The next interval of the same value.
    pub next_of_value: PackedOption<IntervalId>,
    /// The next interval that is live into the same block.
    pub next_live_in: PackedOption<IntervalId>,

    // The rest is the result of the global assignment.
    /// The register that is set aside for the value here, or [`Reg::NONE`].
    pub assigned: Reg,
    /// Whether the value should be in that register, rather than in memory, when the block begins.
    pub in_reg_at_entry: bool,
    /// Whether it should be there when the block ends.
    pub in_reg_at_exit: bool,
    /// Whether a clobber or an earlier live range takes that register somewhere in the interval.
    pub has_conflict: bool,
}

impl Interval {
    /// An interval without uses that is neither live in nor live out.
    #[inline]
    pub fn new(value: Reg, block: CfgBlock, points: Range<Point>) -> Interval {
        Interval {
            value,
            block,
            start: points.start,
            end: points.end,
            first_use: NEVER,
            last_use: 0,
            live_in: false,
            live_out: false,
            next_of_value: None.into(),
            next_live_in: None.into(),
            assigned: Reg::NONE,
            in_reg_at_entry: false,
            in_reg_at_exit: false,
            has_conflict: false,
        }
    }

    #[inline]
    pub fn has_uses(&self) -> bool {
        self.first_use != NEVER
    }

    /// Its points, as indices of [`LiveIntervals::pressure`].
    #[inline]
    pub fn points(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AffinityId(u32);
entity_impl!(AffinityId);

/// A copy that is saved if a value gets the same register as `other`.
#[derive(Clone, Copy)]
pub(super) struct Affinity {
    /// Another value or a physical register. [`Reg::NONE`] if the affinity has been cancelled.
    pub other: Reg,
    /// How often the copy would run.
    pub frequency: f32,
    /// The next affinity of the same value.
    pub next: PackedOption<AffinityId>,
}

/// For each operand of an instruction, the next use of its value after that instruction.
#[derive(Clone, Copy)]
pub(super) struct NextUses([Point; Slot::ALL.len()]);

impl NextUses {
    pub const NONE: NextUses = NextUses([NEVER; Slot::ALL.len()]);
}

impl Index<Slot> for NextUses {
    type Output = Point;

    #[inline]
    fn index(&self, slot: Slot) -> &Point {
        &self.0[slot as usize]
    }
}

impl IndexMut<Slot> for NextUses {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut Point {
        &mut self.0[slot as usize]
    }
}

/// The register pressure at one point, or its maximum over several: which registers are spoken for,
/// and how many are needed. It leaves out [`BlockInfo::assigned_throughout`].
#[derive(Clone, Copy, Default)]
pub(super) struct Pressure {
    /// Destroyed by the instruction here, or needed for one of its fixed operands.
    pub clobbered: RegSet,
    /// Taken by the global assignment.
    pub assigned: RegSet,
    /// Best left free for a value that is on its way to a fixed use.
    pub hinted: RegSet,
    /// How many registers of each class the local values and the assigned ones need together.
    pub count: PerClass<u8>,
}

/// What is known about one block.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockInfo {
    /// The point of its first instruction.
    pub start: Point,
    /// One past the point of its last.
    pub end: Point,
    /// The head of the list of intervals that are live in, those of its parameters included.
    pub first_live_in: PackedOption<IntervalId>,
    /// Its part of [`LiveIntervals::definitions`].
    pub definitions: Span,
    /// The union of the sets, and the greatest counts, of its points.
    pub max_pressure: Pressure,
    /// The registers that are assigned for the whole block. Recording them once here, and not at
    /// each point, makes a live-through interval cost the same however long its block is.
    pub assigned_throughout: RegSet,
    /// How many of those there are in each class.
    pub count_throughout: PerClass<u8>,
    /// The registers assigned to values that are defined or reloaded in this block.
    pub newly_assigned: RegSet,
    /// The registers that values which are only live through a loop around it would like to keep.
    pub tentative: RegSet,
    /// The registers in which the function received the arguments that are still live here.
    pub argument_regs: RegSet,
}

impl LiveIntervals {
    /// The intervals of a value.
    #[inline]
    pub fn intervals_of(&self, value: Reg) -> impl Iterator<Item = &Interval> {
        let get = |id: PackedOption<IntervalId>| id.map(|id| &self.intervals[id]);
        successors(get(self.values[value].first_interval), move |last| get(last.next_of_value))
    }

    /// The interval in which a used value is defined.
    #[inline]
    pub fn defining_interval(&self, value: Reg) -> &Interval {
        &self.intervals[self.values[value].first_interval.unwrap()]
    }

    /// The members of the bundle that `leader` represents.
    #[inline]
    pub fn bundle(&self, leader: Reg) -> impl Iterator<Item = Reg> {
        successors(Some(leader), |&member| {
            let next = self.values[member].next_in_bundle;
            (next != Reg::NONE).then_some(next)
        })
    }

    #[inline]
    pub fn affinities_of(&self, value: Reg) -> impl Iterator<Item = &Affinity> {
        let get = |id: PackedOption<AffinityId>| id.map(|id| &self.affinities[id]);
        successors(get(self.values[value].first_affinity), move |last| get(last.next))
    }

    #[inline]
    pub fn add_affinity(&mut self, value: Reg, other: Reg, frequency: f32) {
        let next = self.values[value].first_affinity;
        let id = self.affinities.push(Affinity { other, frequency, next });
        self.values[value].first_affinity = id.into();
    }

    /// The number of instructions, without debug information.
    pub fn instruction_count(&self) -> usize {
        self.pressure.len() - self.first_point as usize
    }
}
