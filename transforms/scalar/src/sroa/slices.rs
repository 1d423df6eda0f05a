//! Collects the slices of the allocas with mixed accesses: the byte ranges that are accessed as
//! one.
//!
//! Each scalar load or store gives a typed slice, and each copy or `memset` an untyped one. Slices
//! then propagate along copies between allocas. Both ends are therefore cut alike, and the copy
//! becomes assignments between variables of equal types.

use gepard_ir::{Context, Function, Op, Type};
use rustc_hash::FxHashSet;

use super::uses::{AccessPattern, AllocaId, AllocaOffset, AllocaUse, AllocaUses, Escape, UseKind};

/// The most members, nested ones included, of an aggregate that is loaded or stored whole. Each
/// becomes an instruction, so an alloca with a larger access stays in memory.
const MAX_MEMBERS: usize = 256;
/// The steps that propagation may take for each slice and copy edge that the code itself has. This
/// keeps it linear. When they run out, copies need some conversions but stay correct.
const PROPAGATION_STEPS_PER_ITEM: usize = 24;

/// Some bytes of an alloca that are accessed together.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slice {
    pub alloca: AllocaId,
    pub start: u32,
    pub end: u32,
    /// `None` for a copy or `memset`.
    pub ty: Option<Type>,
}

/// One direction of a copy between allocas. Slices propagate both ways, so a copy has two edges.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CopyEdge {
    from: AllocaOffset,
    to: AllocaOffset,
    size: u32,
}

#[derive(Default)]
pub struct Slices {
    /// After [`Self::compute`], sorted by alloca and then by start.
    pub list: Vec<Slice>,
    known: FxHashSet<Slice>,
    copy_edges: Vec<CopyEdge>,
}

impl Slices {
    /// Finds the slices. An alloca with too large an aggregate access escapes.
    pub fn compute(&mut self, func: &Function, cx: &Context, uses: &mut AllocaUses) {
        self.list.clear();
        self.known.clear();
        self.copy_edges.clear();
        self.add_accesses(cx, uses);
        self.add_declared_vectors(func, cx, uses);
        self.propagate_along_copies();
        self.list.sort_by_key(|slice| (slice.alloca, slice.start));
    }

    fn add_accesses(&mut self, cx: &Context, uses: &mut AllocaUses) {
        for &AllocaUse { at, kind, .. } in &uses.list {
            let needs_slices = |at: AllocaOffset| {
                uses.is_split(at.alloca) && uses.allocas[at.alloca].pattern == AccessPattern::Mixed
            };
            match kind {
                UseKind::Load(ty) | UseKind::Store(ty) if needs_slices(at) => {
                    let mut budget = MAX_MEMBERS;
                    let fits = self.add_members(cx, at, ty, &mut budget);
                    if !fits {
                        uses.allocas[at.alloca].escape = Escape::Yes;
                    }
                }
                UseKind::Memset { size } | UseKind::CopyOut { size } if needs_slices(at) => {
                    self.add(at, size, None);
                }
                UseKind::CopyIn { size, source } => {
                    if needs_slices(at) {
                        self.add(at, size, None);
                    }
                    if let Some(source) = source
                        && needs_slices(source)
                    {
                        self.add(source, size, None);
                        if needs_slices(at) {
                            self.copy_edges.push(CopyEdge { from: at, to: source, size });
                            self.copy_edges.push(CopyEdge { from: source, to: at, size });
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// An alloca that is declared as a vector and never loaded gets a slice of that type, so that
    /// its copies go through a vector register.
    fn add_declared_vectors(&mut self, func: &Function, cx: &Context, uses: &AllocaUses) {
        for (alloca, info) in &uses.allocas {
            if info.escape == Escape::No
                && !info.is_loaded
                && info.pattern == AccessPattern::Mixed
                && let Op::Alloca { element, .. } = func.op(info.inst)
                && element.is_vector()
            {
                let size = cx.store_size(element) as u32;
                self.add(AllocaOffset::start_of(alloca), size, Some(element));
            }
        }
    }

    /// Adds a slice for each scalar in `ty`. Returns whether the budget of members sufficed.
    fn add_members(
        &mut self,
        cx: &Context,
        at: AllocaOffset,
        ty: Type,
        budget: &mut usize,
    ) -> bool {
        if *budget == 0 {
            return false;
        }
        *budget -= 1;
        if !ty.is_aggregate() {
            self.add(at, cx.store_size(ty) as u32, Some(ty));
            return true;
        }
        let Some(count) = cx.member_count(ty) else { return false };
        for index in 0..count {
            let Some((member, offset)) = cx.member(ty, index) else { return false };
            let fits = self.add_members(cx, at.plus(offset as u32), member, budget);
            if !fits {
                return false;
            }
        }
        true
    }

    fn add(&mut self, at: AllocaOffset, size: u32, ty: Option<Type>) {
        if size == 0 {
            return;
        }
        let slice = Slice { alloca: at.alloca, start: at.offset, end: at.offset + size, ty };
        let is_new = self.known.insert(slice);
        if is_new {
            self.list.push(slice);
        }
    }

    /// Gives both ends of each copy the same slices. The list is its own worklist.
    fn propagate_along_copies(&mut self) {
        self.copy_edges.sort_unstable();
        self.copy_edges.dedup();
        let mut budget = PROPAGATION_STEPS_PER_ITEM * (self.list.len() + self.copy_edges.len());
        let mut next = 0;
        while next < self.list.len() && budget > 0 {
            let slice = self.list[next];
            next += 1;
            let first = self.copy_edges.partition_point(|edge| edge.from.alloca < slice.alloca);
            for index in first..self.copy_edges.len() {
                let CopyEdge { from, to, size } = self.copy_edges[index];
                if from.alloca != slice.alloca {
                    break;
                }
                budget = budget.saturating_sub(1);
                let start = slice.start.max(from.offset);
                let end = slice.end.min(from.offset + size);
                if start < end {
                    // A slice that is copied only in part loses its type.
                    let is_whole = start == slice.start && end == slice.end;
                    let ty = if is_whole { slice.ty } else { None };
                    self.add(to.plus(start - from.offset), end - start, ty);
                }
            }
        }
    }
}
