//! Dead store elimination.
//!
//! A backward walk keeps a short list of memory that is overwritten, or ends its life, before
//! anything reads it. A block starts from what the lists of all its successors have in common. A
//! write to memory on the list goes.
//!
//! Needs: the graph. Keeps every edge. Cost: linear, since the lists are capped.
//! Gives up on: writes that are dead only around a back edge, or only in part.

use std::ops::Range;

use gepard_analysis::{Aliases, Analyses, Location, Object};
use gepard_edit::Changed;
use gepard_ir::{Block, Context, EntityRef, Function, Intrinsic, ModRef, Op, Value, refill};
use smallvec::SmallVec;

use crate::span::Span;
use crate::transfer::Transfer;

/// The length of a list.
const MAX_DEAD: usize = 12;

/// Memory whose content no longer matters.
#[derive(Clone, Copy)]
struct Dead {
    location: Location,
    object: Object,
    /// `None` for the whole object.
    span: Option<Span>,
}

impl Dead {
    fn covers(&self, other: &Self) -> bool {
        match self.span {
            Some(span) => other.span.is_some_and(|inner| span.offset_of(inner).is_some()),
            None => self.object == other.object,
        }
    }
}

type List = SmallVec<[Dead; MAX_DEAD]>;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The part of `lists` that holds at the start of each block.
    at_start: Vec<Range<u32>>,
    lists: Vec<Dead>,
}

/// Removes the stores, copies and fills that nothing can observe.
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
    for &block in analyses.cfg(func).rpo().iter().rev() {
        let (mut dead, mut next) = (scratch.dead_at_end(func, block), func.last_inst(block));
        while let Some(inst) = next {
            next = func.prev_inst(inst);
            if !func.op(inst).is_computation() && is_dead_write(func, cx, aliases, &mut dead, inst)
            {
                func.remove(inst);
                changed.bump();
            }
        }
        scratch.at_start[block.index()] =
            scratch.lists.len() as u32..(scratch.lists.len() + dead.len()) as u32;
        scratch.lists.extend(dead);
    }
    changed
}

impl Scratch {
    fn dead_at_end(&self, func: &Function, block: Block) -> List {
        if matches!(func.op(func.terminator(block)), Op::Ret | Op::Resume) {
            let allocas = func
                .insts(func.entry())
                .take_while(|&inst| matches!(func.op(inst), Op::Alloca { .. }));
            return allocas.take(MAX_DEAD / 2).map(whole_alloca).collect();
        }
        let mut lists = func.successors(block).iter().map(|next| {
            let Range { start, end } = self.at_start[next.index()];
            &self.lists[start as usize..end as usize]
        });
        let mut dead = List::from_slice(lists.next().unwrap_or_default());
        lists.for_each(|others| dead.retain(|own| others.iter().any(|other| other.covers(own))));
        dead
    }
}

fn whole_alloca(alloca: Value) -> Dead {
    Dead { location: Location::around(alloca), object: Object::Stack(alloca), span: None }
}

/// Takes `dead` from after `inst` to before it, unless `inst` is a write that can go.
fn is_dead_write(
    func: &Function,
    cx: &Context,
    aliases: &mut Aliases,
    dead: &mut List,
    inst: Value,
) -> bool {
    let written = match func.op(inst) {
        Op::Phi | Op::Jump | Op::Branch | Op::Switch | Op::Ret | Op::Resume => return false,
        Op::Intrinsic(Intrinsic::LifetimeStart, ..) => return false,
        Op::Intrinsic(Intrinsic::LifetimeEnd, ..) => {
            let alloca = func
                .operands(inst)
                .next_back()
                .filter(|&last| matches!(func.op(last), Op::Alloca { .. }));
            alloca.inspect(|&alloca| add(dead, whole_alloca(alloca)));
            return false;
        }
        Op::Store(access) if access.is_plain() => Location::of(func, cx, inst),
        _ => Transfer::of(func, inst).and_then(|_| Location::destination(func, inst)),
    };
    if let Some(location) = written {
        // Its own type tag says nothing of the earlier writes that it makes dead.
        let location = Location { tags: gepard_ir::Attachments::NONE, ..location };
        let own = Dead {
            location,
            object: aliases.object(func, cx, location.pointer),
            span: Span::of(func, &location),
        };
        if dead.iter().any(|later| later.covers(&own)) {
            return true;
        } else if own.span.is_some() {
            add(dead, own);
        }
    }
    if !dead.is_empty() && !func.always_continues(cx, inst) {
        dead.retain(|entry| matches!(entry.object, Object::Stack(_)));
    }
    if !dead.is_empty() && func.memory_access(cx, inst).contains(ModRef::READ) {
        dead.retain(|entry| !aliases.may_read(func, cx, inst, &entry.location));
    }
    false
}

fn add(dead: &mut List, entry: Dead) {
    if dead.len() == MAX_DEAD {
        dead.remove(0);
    }
    dead.push(entry);
}
