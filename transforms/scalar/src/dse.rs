//! Dead store elimination, as a backward dataflow analysis in one pass.
//!
//! The walk keeps a short list of dead memory: memory that is overwritten, or whose lifetime ends,
//! before anything reads it. A block starts from the intersection of its successors' lists. A write
//! to memory on the list is removed.
//!
//! ```text
//! store 1, %p        ; dead: %p is overwritten below
//! store 2, %p
//! store 3, %local    ; dead: the alloca ends with the function
//! ret void
//! ```
//!
//! Needs: the CFG. Keeps every edge. Cost: linear, since the lists are capped.
//! Gives up on: writes that are dead only around a back edge, or only in part.

use std::ops::Range;

use gepard_analysis::{Aliases, Analyses, Location, UnderlyingObject};
use gepard_edit::Changed;
use gepard_edit::debug::{MemoryVariables, may_lag_across_calls};
use gepard_ir::{
    Attachments, Block, Context, EntityRef, Function, Intrinsic, ModRef, Op, Value, refill,
};
use smallvec::SmallVec;

use crate::byte_range::ByteRange;
use crate::memory_intrinsic::MemoryIntrinsic;

/// The most entries on a list. Each costs an alias query for every read that the walk passes.
const MAX_DEAD: usize = 12;
/// The most allocas that are listed as dead at a return, which leaves room for other entries.
const MAX_DEAD_ALLOCAS: usize = MAX_DEAD / 2;

/// Memory whose content is never read again.
#[derive(Clone, Copy)]
struct DeadMemory {
    location: Location,
    object: UnderlyingObject,
    /// `None` for the whole object.
    bytes: Option<ByteRange>,
}

impl DeadMemory {
    fn whole_alloca(alloca: Value) -> Self {
        let object = UnderlyingObject::Stack(alloca);
        Self { location: Location::around(alloca), object, bytes: None }
    }

    fn covers(&self, other: &Self) -> bool {
        match self.bytes {
            Some(bytes) => other.bytes.is_some_and(|inner| bytes.offset_of(inner).is_some()),
            None => self.object == other.object,
        }
    }
}

type DeadList = SmallVec<[DeadMemory; MAX_DEAD]>;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// For each block, the part of `lists` that is dead at its start. It is empty for a block that
    /// is not yet visited, so nothing is dead along a back edge.
    at_start: Vec<Range<u32>>,
    lists: Vec<DeadMemory>,
}

/// Removes the stores and memory intrinsics that nothing can observe.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    let crate::Scratch { dse: scratch, aliases, .. } = scratch;
    aliases.begin_editing(func);
    scratch.lists.clear();
    refill(&mut scratch.at_start, func.block_bound(), 0..0);
    let mut changed = Changed::NO;
    let mut variables = MemoryVariables::default();
    for &block in analyses.cfg(func).rpo().iter().rev() {
        let mut dead = scratch.dead_at_end(func, block);
        let mut next = func.last_inst(block);
        while let Some(inst) = next {
            next = func.prev_inst(inst);
            if func.op(inst).is_computation() {
                continue;
            }
            let is_dead = step_backward(func, cx, aliases, &mut dead, inst);
            if is_dead {
                // The address is operand 1 of a store, and of a memory intrinsic too.
                variables.hide(func, cx, func.operand(inst, 1), inst);
                func.remove(inst);
                changed.bump();
            }
        }
        let start = scratch.lists.len() as u32;
        scratch.lists.extend(dead);
        scratch.at_start[block.index()] = start..scratch.lists.len() as u32;
    }
    variables.finish(func, cx);
    changed
}

impl Scratch {
    fn dead_at_start(&self, block: Block) -> &[DeadMemory] {
        let Range { start, end } = self.at_start[block.index()];
        &self.lists[start as usize..end as usize]
    }

    fn dead_at_end(&self, func: &Function, block: Block) -> DeadList {
        if matches!(func.op(func.terminator(block)), Op::Ret | Op::Resume) {
            let is_alloca = |&inst: &Value| matches!(func.op(inst), Op::Alloca { .. });
            let allocas = func.insts(func.entry()).take_while(is_alloca);
            return allocas.take(MAX_DEAD_ALLOCAS).map(DeadMemory::whole_alloca).collect();
        }
        let Some((&first, others)) = func.successors(block).split_first() else {
            return DeadList::new();
        };
        let mut dead = DeadList::from_slice(self.dead_at_start(first));
        for &successor in others {
            let also_dead = self.dead_at_start(successor);
            dead.retain(|entry| also_dead.iter().any(|other| other.covers(entry)));
        }
        dead
    }
}

/// The transfer function: takes `dead` from after `inst` to before it. Returns whether `inst` is a
/// dead write, in which case the list stays as it is.
fn step_backward(
    func: &Function,
    cx: &Context,
    aliases: &mut Aliases,
    dead: &mut DeadList,
    inst: Value,
) -> bool {
    let written = match func.op(inst) {
        Op::Phi | Op::Jump | Op::Branch | Op::Switch | Op::Ret | Op::Resume => return false,
        Op::Intrinsic(Intrinsic::LifetimeStart, ..) => return false,
        Op::Intrinsic(Intrinsic::LifetimeEnd, ..) => {
            if let Some(pointer) = func.operands(inst).next_back()
                && matches!(func.op(pointer), Op::Alloca { .. })
            {
                push_evicting(dead, DeadMemory::whole_alloca(pointer));
            }
            return false;
        }
        Op::Store(access) if access.is_plain() => Location::of(func, cx, inst),
        _ if MemoryIntrinsic::of(func, inst).is_some() => Location::destination(func, inst),
        _ => None,
    };
    if let Some(location) = written {
        // Its TBAA tag says nothing about the earlier writes that it makes dead.
        let location = Location { tags: Attachments::NONE, ..location };
        let overwritten = DeadMemory {
            location,
            object: aliases.object(func, cx, location.pointer),
            bytes: ByteRange::of(func, &location),
        };
        if dead.iter().any(|entry| entry.covers(&overwritten)) {
            return true;
        }
        if overwritten.bytes.is_some() {
            push_evicting(dead, overwritten);
        }
    }
    // If it unwinds or exits, the later writes do not happen, and all but the stack stays visible.
    if !dead.is_empty() && !func.always_continues(cx, inst) {
        dead.retain(|entry| matches!(entry.object, UnderlyingObject::Stack(_)));
    }
    if matches!(func.op(inst), Op::Call(..) | Op::Invoke(_)) {
        dead.retain(|entry| may_lag_across_calls(func, cx, entry.location.pointer));
    }
    if !dead.is_empty() && func.memory_access(cx, inst).contains(ModRef::READ) {
        dead.retain(|entry| !aliases.may_read(func, cx, inst, &entry.location));
    }
    false
}

/// Adds an entry, and drops the oldest if the list is full.
fn push_evicting(dead: &mut DeadList, entry: DeadMemory) {
    if dead.len() == MAX_DEAD {
        dead.remove(0);
    }
    dead.push(entry);
}
