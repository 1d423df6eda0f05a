//! What the steps of allocation know about values and the places where they are live.

use std::ops::{Index, IndexMut};

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};

use crate::flow::Node;
use crate::mir::Span;
use crate::x86::{Reg, RegSet, Size, StackSlot};

/// The gap before an instruction. Points rise along the flow order, and notes get none.
///
/// A value defined by the instruction at `d` and last read by the one at `u` occupies the points
/// `d + 1..=u`.
pub(super) type Point = u32;

/// The next use of a value that its block does not read again.
pub(super) const NEVER: Point = Point::MAX;

/// What a copy between registers costs, where a load or a store costs 1.
pub(super) const MOVE_COST: f32 = 0.4;

/// What an instruction costs merely by taking up space, as a frequency.
pub(super) const SIZE_COST: f32 = 0.02;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentId(u32);
entity_impl!(SegmentId);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct AffinityId(u32);
entity_impl!(AffinityId);

/// The part of one block in which one value is live.
#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub value: Reg,
    pub node: Node,
    pub from: Point,
    /// One past the last point.
    pub to: Point,
    /// The first instruction that reads the value, or [`NEVER`].
    pub first_use: Point,
    /// The last one, if there is any.
    pub last_use: Point,
    /// The value's next segment.
    pub sibling: PackedOption<SegmentId>,
    /// The next segment that is live into the same block.
    pub neighbour: PackedOption<SegmentId>,
    /// The register that the plan keeps for it here, or [`Reg::NONE`].
    pub planned: Reg,
    /// Whether the value comes from the predecessors, under this name or as a parameter.
    pub live_in: bool,
    /// Whether a successor needs it, under this name or as an argument.
    pub live_out: bool,
    /// Whether the plan has it in its register when the block begins.
    pub resident_in: bool,
    /// Whether the plan has it there when the block ends.
    pub resident_out: bool,
    /// Whether something else has a prior claim on the planned register somewhere in here.
    pub contested: bool,
}

impl Segment {
    /// A segment that no instruction reads and that ends inside its block.
    #[inline]
    pub fn new(
        value: Reg,
        node: Node,
        from: Point,
        to: Point,
        sibling: PackedOption<SegmentId>,
    ) -> Segment {
        Segment {
            value,
            node,
            from,
            to,
            first_use: NEVER,
            last_use: 0,
            sibling,
            neighbour: None.into(),
            planned: Reg::NONE,
            live_in: false,
            live_out: false,
            resident_in: false,
            resident_out: false,
            contested: false,
        }
    }

    #[inline]
    pub fn is_read(&self) -> bool {
        self.first_use != NEVER
    }

    #[inline]
    pub fn points(&self) -> std::ops::Range<usize> {
        self.from as usize..self.to as usize
    }
}

/// A gain from giving a value the same register as `other`, which is another value or a physical
/// register.
#[derive(Clone, Copy)]
pub(super) struct Affinity {
    pub other: Reg,
    pub frequency: f32,
    pub next: PackedOption<AffinityId>,
}

/// How far a value's life reaches, and who looks after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// One stretch of one block without a call. The walk alone places it.
    Local,
    /// Further, with exact segments. The plan places it.
    Global,
    /// Further, without liveness. It is stored when defined, keeps its slot, and each block loads
    /// it anew.
    Pinned,
    /// It has a recipe, and so can be dropped anywhere.
    Remat,
}

/// A virtual register.
#[derive(Clone, Copy)]
pub(super) struct Value {
    /// Its segments. After the scan those are the blocks that mention it, in flow order.
    pub segments: PackedOption<SegmentId>,
    /// Its segment in the block being walked, if it has one there.
    pub current: PackedOption<SegmentId>,
    /// How many of its segments the plan places.
    pub planned_segments: u32,
    /// The next instruction of the block being scanned or walked that reads it; the block's end for
    /// an argument.
    pub next_use: Point,
    /// The register that holds it during the walk, or [`Reg::NONE`].
    pub location: Reg,
    /// The fixed register of its first such use, or the result that overwrites it, or
    /// [`Reg::NONE`].
    pub hint: Reg,
    pub affinities: PackedOption<AffinityId>,
    /// The first value of its web, which has the spill slot for all.
    pub leader: Reg,
    /// The next value of its web, or [`Reg::NONE`].
    pub next_member: Reg,
    pub slot: PackedOption<StackSlot>,
    /// Where its definition ends in the output, and the register it is in there.
    pub defined_at: u32,
    pub defined_in: Reg,
    /// What storing it at each eviction would cost, less the cost of one store at the definition.
    pub eviction_cost: f32,
    pub size: Size,
    /// In a leader, the largest size in the web.
    pub slot_size: Size,
    pub scope: Scope,
    pub is_param: bool,
}

/// The values, by virtual register.
#[derive(Default)]
pub(super) struct Values(pub Vec<Value>);

impl Index<Reg> for Values {
    type Output = Value;
    #[inline]
    fn index(&self, reg: Reg) -> &Value {
        &self.0[reg.virtual_index()]
    }
}

impl IndexMut<Reg> for Values {
    #[inline]
    fn index_mut(&mut self, reg: Reg) -> &mut Value {
        &mut self.0[reg.virtual_index()]
    }
}

/// Who wants which registers at one point.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    /// Lost to a value that lives on past the instruction here.
    pub clobbered: RegSet,
    /// Claimed by the plan, apart from claims on the whole block.
    pub claimed: RegSet,
    /// Best left to a value on its way to a fixed use.
    pub hinted: RegSet,
    /// How many registers of each class are needed, apart from claims on the whole block.
    pub pressure: [u8; 2],
}

/// A block, as allocation sees it.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockRange {
    pub from: Point,
    pub to: Point,
    /// The segments that are live into it, parameters included.
    pub live_in: PackedOption<SegmentId>,
    /// Its part of [`Ranges::defined`].
    pub defined: Span,
    /// The union of the sets, and the greatest pressure, of its points.
    pub peak: Demand,
    /// Claimed from beginning to end.
    pub through: RegSet,
    /// How many of those there are of each class.
    pub through_count: [u8; 2],
    /// Wanted, if nothing else takes them, by values that idle through a loop around it.
    pub tentative: RegSet,
    /// Claimed for values that it defines.
    pub starting: RegSet,
    /// Best left to the arguments of the function that came in them and are still live.
    pub arriving: RegSet,
}

/// Everything that the steps share.
#[derive(Default)]
pub(super) struct Ranges {
    pub values: Values,
    pub segments: PrimaryMap<SegmentId, Segment>,
    pub affinities: PrimaryMap<AffinityId, Affinity>,
    pub blocks: PrimaryMap<Node, BlockRange>,
    pub demands: Vec<Demand>,
    /// For each point and slot, the next use of the register there after this instruction.
    pub next_uses: Vec<[Point; 5]>,
    /// The same for the operands of sites.
    pub site_next_uses: Vec<Point>,
    /// The values that are not local, by the block that defines them.
    pub defined: Vec<Reg>,
    /// Those that liveness has not pinned.
    pub globals: Vec<Reg>,
    /// How many segments the scan made. The others only pass through their blocks.
    pub scanned_segments: usize,
    /// The rematerialized values that some instruction reads.
    pub remats: Vec<Reg>,
    /// The callee-saved registers that the plan does not use.
    pub untouched: RegSet,
    /// The first point, which is not zero if the function has notes.
    pub first_point: Point,
}

impl Ranges {
    /// The segments of a value.
    #[inline]
    pub fn segments_of(&self, value: Reg) -> impl Iterator<Item = SegmentId> {
        std::iter::successors(self.values[value].segments.expand(), |&id| {
            self.segments[id].sibling.expand()
        })
    }

    /// The values of the web that `leader` leads.
    #[inline]
    pub fn members(&self, leader: Reg) -> impl Iterator<Item = Reg> {
        std::iter::successors(Some(leader), |&value| {
            Some(self.values[value].next_member).filter(|&r| r != Reg::NONE)
        })
    }

    #[inline]
    pub fn affinities_of(&self, value: Reg) -> impl Iterator<Item = &Affinity> {
        let affinity = |id: PackedOption<AffinityId>| id.map(|id| &self.affinities[id]);
        std::iter::successors(affinity(self.values[value].affinities), move |previous| {
            affinity(previous.next)
        })
    }

    #[inline]
    pub fn add_affinity(&mut self, value: Reg, other: Reg, frequency: f32) {
        let next = self.values[value].affinities;
        self.values[value].affinities =
            self.affinities.push(Affinity { other, frequency, next }).into();
    }

    /// The number of instructions, to which every cap on work is proportional.
    pub fn point_count(&self) -> usize {
        self.demands.len() - self.first_point as usize
    }
}

/// An allowance of work, past which a step stops improving the code.
pub(super) struct Fuel(isize);

impl Fuel {
    /// So much for each instruction, and enough besides that no ordinary function runs out.
    pub fn per_point(ranges: &Ranges, amount: usize) -> Fuel {
        Fuel((amount * (ranges.point_count() + 2000)) as isize)
    }

    #[inline]
    pub fn burn(&mut self, amount: usize) {
        self.0 -= amount as isize;
    }

    pub fn covers(&self, amount: usize) -> bool {
        self.0 >= amount as isize
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.0 < 0
    }
}
