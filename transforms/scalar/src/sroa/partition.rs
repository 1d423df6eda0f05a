//! Cuts each alloca into disjoint partitions, and decides which of them become SSA variables.
//!
//! An alloca is cut wherever a slice starts or ends, except inside an unsplittable slice. Copies
//! are splittable, and so is an integer access that covers the start of another scalar, since it
//! only moves several values at once. Every other scalar access is unsplittable.
//!
//! ```text
//! byte          0       4       8              16                     48
//! slices        [ i32  ][ float][    ptr       ]
//!               [     i64      ]                                       splittable
//!               [                     memcpy                          ]
//! partitions    [ i32  ][ float][    ptr       ][   stays in memory   ]
//! ```

use std::ops::Range;

use cranelift_entity::{EntitySet, SecondaryMap};
use gepard_ir::{Block, Context, Function, Type};

use super::slices::{Slice, Slices};
use super::uses::{AccessPattern, AllocaId, AllocaOffset, AllocaUse, AllocaUses, Escape, UseKind};
use crate::bytes::{self, has_plain_bytes, integer_of};
use crate::variables::{SsaVariable, SsaVariables};

/// Bytes that are only copied become variables of this size, so that copies move whole registers.
const WORD_BYTES: u32 = 8;
/// The longest run of such bytes that becomes variables in an alloca that also has scalars. Without
/// any scalar, the limit is one word. Longer runs would take more registers than they save copies.
const MAX_GAP_BYTES: u32 = 2 * WORD_BYTES;
/// The most partitions that one slice may cover. Each becomes instructions at every such access.
const MAX_PARTITIONS_PER_SLICE: usize = 128;

/// Where the bytes of a partition end up.
#[derive(Clone, Copy)]
pub enum Storage {
    Variable(SsaVariable, Type),
    Memory { is_read: bool, is_written: bool },
}

/// The bytes of an alloca from `start` up to `end`.
#[derive(Clone, Copy)]
pub struct Partition {
    pub start: u32,
    pub end: u32,
    pub storage: Storage,
}

impl Partition {
    /// Whether it stays in memory, and something that is written there may be read.
    pub fn needs_memory(&self) -> bool {
        matches!(self.storage, Storage::Memory { is_read: true, is_written: true })
    }

    #[inline]
    pub fn variable(&self) -> Option<SsaVariable> {
        match self.storage {
            Storage::Variable(variable, _) => Some(variable),
            Storage::Memory { .. } => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

/// The partitions of all allocas that are being split.
#[derive(Default)]
pub struct Partitioning {
    /// Those of each alloca are adjacent, in order and without holes.
    partitions: Vec<Partition>,
    of_alloca: SecondaryMap<AllocaId, Range<u32>>,
    /// The allocas of which some partition needs memory.
    in_memory: EntitySet<AllocaId>,
    slices: Slices,
    /// The offsets at which the current alloca is cut.
    cuts: Vec<u32>,
}

impl Partitioning {
    /// Cuts the allocas that do not escape, and tells `variables` of every access. An alloca that
    /// cannot be cut escapes.
    pub fn compute(
        &mut self,
        func: &Function,
        cx: &Context,
        uses: &mut AllocaUses,
        variables: &mut SsaVariables,
    ) {
        self.partitions.clear();
        self.of_alloca.clear();
        self.in_memory.clear();
        self.of_alloca.resize(uses.allocas.len());

        let mut has_mixed = false;
        for (alloca, info) in &uses.allocas {
            match info.pattern {
                _ if info.escape != Escape::No => {}
                AccessPattern::Unused => {}
                AccessPattern::Uniform(ty) => {
                    let index = self.partitions.len() as u32;
                    self.of_alloca[alloca] = index..index + 1;
                    self.add_variable(variables, 0..cx.store_size(ty) as u32, ty);
                }
                AccessPattern::Mixed => has_mixed = true,
            }
        }
        if has_mixed {
            self.cut_mixed_allocas(func, cx, uses, variables);
        }

        for alloca_use in &uses.list {
            if let Some(block) = func.block_of(alloca_use.inst) {
                self.record_use(cx, uses, variables, alloca_use, block);
            }
        }

        // Only now is it known which memory partitions are both written and read. An alloca that
        // has such a one and no variable is not worth rewriting.
        for (alloca, info) in &mut uses.allocas {
            if info.pattern == AccessPattern::Mixed
                && self.partitions_of(alloca).iter().any(Partition::needs_memory)
            {
                self.in_memory.insert(alloca);
                if self.variables_of(alloca).next().is_none() {
                    info.escape = Escape::Yes;
                }
            }
        }
    }

    #[inline]
    pub fn partitions_of(&self, alloca: AllocaId) -> &[Partition] {
        let Range { start, end } = self.of_alloca[alloca];
        &self.partitions[start as usize..end as usize]
    }

    #[inline]
    pub fn variables_of(&self, alloca: AllocaId) -> impl Iterator<Item = SsaVariable> {
        self.partitions_of(alloca).iter().filter_map(Partition::variable)
    }

    /// The partitions that `size` bytes at `at` overlap.
    #[inline]
    pub fn partitions_at(&self, at: AllocaOffset, size: u32) -> &[Partition] {
        &self.partitions[self.indices_at(at, size)]
    }

    #[inline]
    fn indices_at(&self, at: AllocaOffset, size: u32) -> Range<usize> {
        let partitions = self.partitions_of(at.alloca);
        let skipped = partitions.partition_point(|partition| partition.end <= at.offset);
        let count = partitions[skipped..]
            .partition_point(|partition| size > 0 && partition.start < at.offset + size);
        let first = self.of_alloca[at.alloca].start as usize + skipped;
        first..first + count
    }

    /// Whether the `alloca` instruction is still needed after it is split.
    #[inline]
    pub fn needs_memory(&self, alloca: AllocaId) -> bool {
        self.in_memory.contains(alloca)
    }
}

/// Cutting.
impl Partitioning {
    fn cut_mixed_allocas(
        &mut self,
        func: &Function,
        cx: &Context,
        uses: &mut AllocaUses,
        variables: &mut SsaVariables,
    ) {
        self.slices.compute(func, cx, uses);
        let all_slices = std::mem::take(&mut self.slices.list);
        for slices in all_slices.chunk_by(|a, b| a.alloca == b.alloca) {
            let alloca = slices[0].alloca;
            if uses.is_split(alloca)
                && let Some(partitions) = self.cut(cx, slices, variables)
            {
                self.of_alloca[alloca] = partitions;
            }
            let covers_too_many = |slice: &Slice| {
                let start = AllocaOffset { alloca, offset: slice.start };
                self.indices_at(start, slice.end - slice.start).len() > MAX_PARTITIONS_PER_SLICE
            };
            if self.of_alloca[alloca].is_empty() || slices.iter().any(covers_too_many) {
                uses.allocas[alloca].escape = Escape::Yes;
            }
        }
        self.slices.list = all_slices;
    }

    /// Adds the partitions of the alloca that has these slices, which are sorted by their starts.
    /// Returns their indices, or `None` if some partition has no suitable type.
    fn cut(
        &mut self,
        cx: &Context,
        slices: &[Slice],
        variables: &mut SsaVariables,
    ) -> Option<Range<u32>> {
        self.find_cuts(cx, slices);
        let has_scalars = slices.iter().any(|slice| slice.ty.is_some());
        let max_gap = if has_scalars { MAX_GAP_BYTES } else { WORD_BYTES };
        let first = self.partitions.len();
        let mut remaining = slices.iter().peekable();
        // The furthest end of the scalar slices so far.
        let mut scalars_end = 0;
        for index in 1..self.cuts.len() {
            let bytes = self.cuts[index - 1]..self.cuts[index];
            let mut types = AccessTypes {
                best_fit: None,
                all_convertible: true,
                // An integer that was split may reach in from the left.
                all_identical: scalars_end <= bytes.start,
            };
            while let Some(slice) = remaining.next_if(|slice| slice.start < bytes.end) {
                if let Some(ty) = slice.ty {
                    types.add(cx, ty, slice, &bytes);
                    scalars_end = scalars_end.max(slice.end);
                }
            }
            if scalars_end <= bytes.start {
                self.add_gap(variables, bytes, max_gap, first);
            } else {
                let ty = types.choose(cx, slices, &bytes)?;
                self.add_variable(variables, bytes, ty);
            }
        }
        Some(first as u32..self.partitions.len() as u32)
    }

    /// Sets `cuts` to the ends of all slices, less those strictly inside an unsplittable one.
    fn find_cuts(&mut self, cx: &Context, slices: &[Slice]) {
        self.cuts.clear();
        self.cuts.extend(slices.iter().flat_map(|slice| [slice.start, slice.end]));
        self.cuts.sort_unstable();
        self.cuts.dedup();

        let mut next_slice = 0;
        let mut unsplittable_end = 0;
        let mut kept = 0;
        for index in 0..self.cuts.len() {
            let cut = self.cuts[index];
            while next_slice < slices.len() && slices[next_slice].start < cut {
                if !is_splittable(cx, &slices[next_slice], &slices[next_slice + 1..]) {
                    unsplittable_end = unsplittable_end.max(slices[next_slice].end);
                }
                next_slice += 1;
            }
            if unsplittable_end <= cut {
                self.cuts[kept] = cut;
                kept += 1;
            }
        }
        self.cuts.truncate(kept);
    }

    fn add_variable(&mut self, variables: &mut SsaVariables, bytes: Range<u32>, ty: Type) {
        let storage = Storage::Variable(variables.declare(ty), ty);
        self.partitions.push(Partition { start: bytes.start, end: bytes.end, storage });
    }

    /// Adds partitions for bytes that no scalar access touches: integer variables for at most
    /// `max_gap` bytes, and otherwise memory. Partitions from `first` on are of the same alloca.
    fn add_gap(
        &mut self,
        variables: &mut SsaVariables,
        Range { mut start, end }: Range<u32>,
        max_gap: u32,
        first: usize,
    ) {
        if end - start <= max_gap {
            while start < end {
                let next_word = (start + 1).next_multiple_of(WORD_BYTES);
                let stop = if end - start <= WORD_BYTES { end } else { next_word };
                self.add_variable(variables, start..stop, integer_of((stop - start).into()));
                start = stop;
            }
        } else if let Some(previous) = self.partitions[first..].last_mut()
            && previous.variable().is_none()
        {
            previous.end = end;
        } else {
            let storage = Storage::Memory { is_read: false, is_written: false };
            self.partitions.push(Partition { start, end, storage });
        }
    }
}

/// Whether a cut may lie inside `slice`. `later` are the slices after it in sorted order.
fn is_splittable(cx: &Context, slice: &Slice, later: &[Slice]) -> bool {
    let Some(ty) = slice.ty else { return true };
    let mut overlapping = later.iter().take_while(|other| other.start < slice.end);
    ty.is_int()
        && cx.layout().bits(ty).is_multiple_of(8)
        && overlapping.any(|other| other.ty.is_some() && other.start > slice.start)
}

/// A summary of the scalar accesses to one partition, from which its type is chosen.
struct AccessTypes {
    /// The preferred type among the accesses that cover exactly the partition.
    best_fit: Option<Type>,
    /// Whether every type can be converted to and from an integer.
    all_convertible: bool,
    /// Whether every access has one type and covers exactly the partition.
    all_identical: bool,
}

impl AccessTypes {
    fn add(&mut self, cx: &Context, ty: Type, slice: &Slice, partition: &Range<u32>) {
        let fits = slice.start == partition.start && slice.end == partition.end;
        self.all_identical &= fits && self.best_fit.is_none_or(|best| best == ty);
        self.all_convertible &= has_plain_bytes(cx, ty);
        if fits && self.best_fit.is_none_or(|best| preference(cx, ty) >= preference(cx, best)) {
            self.best_fit = Some(ty);
        }
    }

    /// The type of the partition's variable, or `None` if it cannot have one.
    fn choose(&self, cx: &Context, slices: &[Slice], partition: &Range<u32>) -> Option<Type> {
        let size = u64::from(partition.end - partition.start);
        let is_copied = || {
            let overlaps =
                |slice: &Slice| slice.start < partition.end && partition.start < slice.end;
            slices.iter().any(|slice| slice.ty.is_none() && overlaps(slice))
        };
        let needs_no_conversion = || self.all_identical && !is_copied();
        let is_promotable =
            if self.all_convertible { size <= bytes::MAX_BYTES } else { needs_no_conversion() };
        if !is_promotable {
            return None;
        }
        match self.best_fit {
            // A type such as `i1` leaves bits over, which a copy or another access would need.
            Some(ty) if cx.layout().bits(ty) == 8 * size || needs_no_conversion() => Some(ty),
            _ => Some(integer_of(size)),
        }
    }
}

/// Ranks the types of a partition by how much they say about it: vectors first, then wider types,
/// then pointers, then floats.
fn preference(cx: &Context, ty: Type) -> impl Ord {
    (ty.is_vector(), cx.layout().bits(ty), ty.is_pointer(), ty.is_float())
}

/// Recording the reads and writes of partitions, for phi placement.
impl Partitioning {
    #[inline]
    fn record_use(
        &mut self,
        cx: &Context,
        uses: &AllocaUses,
        variables: &mut SsaVariables,
        &AllocaUse { at, kind, .. }: &AllocaUse,
        block: Block,
    ) {
        use Direction::{Read, Write};
        if let UseKind::CopyIn { size, source: Some(source) } = kind
            && uses.is_split(source.alloca)
        {
            self.record_bytes(variables, block, source, size, Read);
        }
        if !uses.is_split(at.alloca) {
            return;
        }
        match (kind, self.partitions_of(at.alloca)) {
            (UseKind::NoAccess, _) => {}
            (UseKind::LifetimeStart, _) => {
                for variable in self.variables_of(at.alloca) {
                    variables.note_write(variable, block);
                }
            }
            // The common case of an alloca that is one variable needs no search.
            (UseKind::Load(_), &[Partition { storage: Storage::Variable(only, _), .. }]) => {
                variables.note_read(only, block);
            }
            (UseKind::Store(ty), &[Partition { storage: Storage::Variable(only, own), .. }])
                if ty == own =>
            {
                variables.note_write(only, block);
            }
            (UseKind::Load(ty), _) => self.record_members(cx, variables, block, at, ty, Read),
            (UseKind::Store(ty), _) => self.record_members(cx, variables, block, at, ty, Write),
            (UseKind::Memset { size } | UseKind::CopyIn { size, .. }, _) => {
                self.record_bytes(variables, block, at, size, Write);
            }
            (UseKind::CopyOut { size }, _) => self.record_bytes(variables, block, at, size, Read),
        }
    }

    fn record_members(
        &mut self,
        cx: &Context,
        variables: &mut SsaVariables,
        block: Block,
        at: AllocaOffset,
        ty: Type,
        direction: Direction,
    ) {
        if !ty.is_aggregate() {
            self.record_bytes(variables, block, at, cx.store_size(ty) as u32, direction);
            return;
        }
        for (member, offset) in members(cx, ty) {
            self.record_members(cx, variables, block, at.plus(offset), member, direction);
        }
    }

    fn record_bytes(
        &mut self,
        variables: &mut SsaVariables,
        block: Block,
        at: AllocaOffset,
        size: u32,
        direction: Direction,
    ) {
        let indices = self.indices_at(at, size);
        for partition in &mut self.partitions[indices] {
            match (&mut partition.storage, direction) {
                (Storage::Memory { is_read, .. }, Direction::Read) => *is_read = true,
                (Storage::Memory { is_written, .. }, Direction::Write) => *is_written = true,
                (&mut Storage::Variable(variable, _), Direction::Read) => {
                    variables.note_read(variable, block);
                }
                (&mut Storage::Variable(variable, _), Direction::Write) => {
                    // A partial write keeps the other bytes, and so reads the variable first.
                    if partition.start < at.offset || partition.end > at.offset + size {
                        variables.note_read(variable, block);
                    }
                    variables.note_write(variable, block);
                }
            }
        }
    }
}

/// The type and the byte offset of each direct member of an aggregate.
pub fn members(cx: &Context, ty: Type) -> impl Iterator<Item = (Type, u32)> {
    let members = (0..).map_while(move |index| cx.member(ty, index));
    members.map(|(member, offset)| (member, offset as u32))
}
