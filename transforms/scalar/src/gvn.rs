//! Non-local load elimination and load PRE (partial redundancy elimination), as in LLVM's GVN. The
//! simplifier does the value numbering, and removes loads whose value comes from one dominator.
//!
//! From a load whose address is accessed elsewhere too, a backward search looks on each path for an
//! available value: the last load or store of that address. If every path has one, phis merge them.
//! If only the paths through one predecessor lack one, the load moves into that predecessor, which
//! takes it off the other paths or out of a loop.
//!
//! ```text
//! a: store %v, %p    b: ...            a: store %v, %p    b: %y = load %p
//! join: %x = load %p             =>    join: %x = phi [%v, a], [%y, b]
//! ```
//!
//! Needs: dominators. Keeps every edge. Cost: linear, since each search has a cap.
//! Gives up on: addresses that differ by predecessor (there is no phi translation), and PRE that
//! would have to split a critical edge.

use std::ops::Range;

use gepard_analysis::{Aliases, Analyses, Cfg, DomTree, Location};
use gepard_edit::Changed;
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::ssa::SsaRepair;
use gepard_ir::{Attachments, Block, Context, EntityRef, Function, Op, Value, refill};

use crate::forwarding::{accessed_value, combine_metadata, tbaa_tag};

/// The most edges and accesses that the search for one load visits. It keeps the pass linear, at
/// the price of missing values that lie further back.
const MAX_STEPS: u32 = 80;
/// The most predecessors of the load's block. Each starts a search and becomes a phi operand.
const MAX_PREDECESSORS: usize = 12;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The loads of each block, and its instructions that may write or not return.
    accesses: Vec<Value>,
    /// Each block's part of `accesses`.
    accesses_of_block: Vec<Range<u32>>,
    /// How many accesses have each value as their address. It saturates.
    address_uses: Vec<u8>,
    /// For each block, the number of the last search that visited it.
    last_search: Vec<u32>,
    search_count: u32,
    worklist: Vec<Block>,
    available: Vec<AvailableInBlock>,
}

/// A load or store whose value the address holds at the end of a block.
#[derive(Clone, Copy)]
struct AvailableInBlock {
    block: Block,
    access: Value,
}

/// Replaces loads by the values that reach them.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut crate::Scratch,
) -> Changed {
    if func.next_block(func.entry()).is_none() {
        return Changed::NO;
    }
    let (cfg, dom) = analyses.dominators(func);
    let crate::Scratch { gvn: scratch, aliases, .. } = scratch;
    aliases.begin_editing(func);
    scratch.list_accesses(func, cx, cfg);
    let mut pass = LoadElimination { func, cx, cfg, dom, aliases, scratch, steps: 0 };
    let mut changed = Changed::NO;
    for &block in &cfg.rpo()[1..] {
        for position in pass.scratch.accesses_of_block[block.index()].clone() {
            changed += pass.try_eliminate(block, position);
        }
    }
    changed
}

impl Scratch {
    fn list_accesses(&mut self, func: &Function, cx: &Context, cfg: &Cfg) {
        self.accesses.clear();
        self.search_count = 0;
        refill(&mut self.accesses_of_block, func.block_bound(), 0..0);
        refill(&mut self.last_search, func.block_bound(), 0);
        refill(&mut self.address_uses, func.value_bound(), 0);
        for &block in cfg.rpo() {
            let start = self.accesses.len() as u32;
            for inst in func.insts(block) {
                if let Some((_, address_index)) = func.op(inst).access() {
                    let uses = &mut self.address_uses[func.operand(inst, address_index).index()];
                    *uses = uses.saturating_add(1);
                } else if func.op(inst).is_computation()
                    || (!func.may_write(cx, inst) && func.always_continues(cx, inst))
                {
                    continue;
                }
                self.accesses.push(inst);
            }
            self.accesses_of_block[block.index()] = start..self.accesses.len() as u32;
        }
    }

    fn accesses_at(&self, positions: &Range<u32>) -> &[Value] {
        &self.accesses[positions.start as usize..positions.end as usize]
    }
}

/// What a load depends on among some accesses of one block.
#[derive(PartialEq)]
enum Dependence {
    /// This load or store has its value.
    Available(Value),
    /// Something may write the location, or the search ran out of steps.
    Clobber,
    None,
}

/// On which paths into its block a load's value is available.
#[derive(Clone, Copy, PartialEq)]
enum Redundancy {
    Full,
    /// On all but those through this predecessor, where a new load can go.
    Partial(Block),
}

struct LoadElimination<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    cfg: &'a Cfg,
    dom: &'a DomTree,
    aliases: &'a mut Aliases,
    scratch: &'a mut Scratch,
    /// The steps that the current load's searches have taken.
    steps: u32,
}

impl LoadElimination<'_> {
    /// Eliminates the access at `position` if it is a redundant load.
    fn try_eliminate(&mut self, block: Block, position: u32) -> Changed {
        let load = self.scratch.accesses[position as usize];
        let Op::Load(access) = self.func.op(load) else { return Changed::NO };
        let address = self.func.operand(load, 0);
        let is_shared = self.scratch.address_uses.get(address.index()).is_some_and(|&n| n > 1);
        if !access.is_plain() || !is_shared || self.func.block_of(address) == Some(block) {
            return Changed::NO;
        }
        let Some(location) = Location::of(self.func, self.cx, load) else { return Changed::NO };

        self.steps = 0;
        self.scratch.search_count += 1;
        self.scratch.available.clear();
        let earlier_in_block = self.scratch.accesses_of_block[block.index()].start..position;
        let local_dependence = self.scan(load, &location, earlier_in_block.clone());
        if local_dependence != Dependence::None {
            return Changed::NO;
        }
        let Some(redundancy) = self.search_predecessors(block, load, &location) else {
            return Changed::NO;
        };
        if self.scratch.available.is_empty() {
            return Changed::NO;
        }
        // A load may move into a predecessor only if it was sure to run after it.
        if let Redundancy::Partial(_) = redundancy {
            let earlier = self.scratch.accesses_at(&earlier_in_block);
            if !earlier.iter().all(|&inst| self.func.always_continues(self.cx, inst)) {
                return Changed::NO;
            }
        }
        self.replace(block, load, redundancy);
        Changed(1)
    }

    /// Collects the available values on the paths into `block`.
    fn search_predecessors(
        &mut self,
        block: Block,
        load: Value,
        location: &Location,
    ) -> Option<Redundancy> {
        let predecessors = self.cfg.predecessors(block);
        if predecessors.len() > MAX_PREDECESSORS {
            return None;
        }
        let mut redundancy = Redundancy::Full;
        for &predecessor in predecessors {
            let found_before = self.scratch.available.len();
            let is_available = self.search_from(predecessor, load, location);
            if is_available {
                continue;
            }
            // On a back edge a new load would stay in the loop, and a second one would add code.
            let can_insert = self.func.op(self.func.terminator(predecessor)) == Op::Jump
                && !self.dom.dominates(block, predecessor);
            if !can_insert || redundancy != Redundancy::Full {
                return None;
            }
            redundancy = Redundancy::Partial(predecessor);
            // The blocks that the failed search visited prove nothing, so the next must not skip
            // them.
            self.scratch.available.truncate(found_before);
            self.scratch.search_count += 1;
        }
        Some(redundancy)
    }

    /// Searches backwards from the end of `start`. Returns whether every path has the value.
    fn search_from(&mut self, start: Block, load: Value, location: &Location) -> bool {
        self.scratch.worklist.clear();
        self.scratch.worklist.push(start);
        while let Some(block) = self.scratch.worklist.pop() {
            if self.scratch.last_search[block.index()] == self.scratch.search_count {
                continue;
            }
            self.scratch.last_search[block.index()] = self.scratch.search_count;
            let predecessors = self.cfg.predecessors(block);
            self.steps += predecessors.len() as u32;
            let positions = self.scratch.accesses_of_block[block.index()].clone();
            match self.scan(load, location, positions) {
                Dependence::Available(access) => {
                    self.scratch.available.push(AvailableInBlock { block, access });
                }
                Dependence::Clobber => return false,
                Dependence::None => {
                    // Above its definition, the address would be that of an earlier iteration.
                    if predecessors.is_empty()
                        || self.func.block_of(location.pointer) == Some(block)
                        || self.steps > MAX_STEPS
                        || !self.cfg.is_reachable(block)
                    {
                        return false;
                    }
                    self.scratch.worklist.extend(predecessors);
                }
            }
        }
        true
    }

    /// Scans some accesses of one block, from the last.
    fn scan(&mut self, load: Value, location: &Location, positions: Range<u32>) -> Dependence {
        let (func, cx) = (&*self.func, self.cx);
        for &inst in self.scratch.accesses_at(&positions).iter().rev() {
            let op = func.op(inst);
            if let Some((access, address_index)) = op.access()
                && matches!(op, Op::Load(_) | Op::Store(_))
                && access.is_plain()
            {
                // The replacement of a load that is already eliminated was found by trusting that
                // load's TBAA tag, which may be false if it was speculated.
                let is_trusted = || {
                    func.block_of(inst).is_some()
                        || tbaa_tag(func, cx, inst) == tbaa_tag(func, cx, load)
                };
                if func.operand(inst, address_index) == location.pointer
                    && func.ty(accessed_value(func, inst)) == func.ty(load)
                    && is_trusted()
                {
                    return Dependence::Available(inst);
                }
                // Any other plain load is no clobber, and needs no alias query.
                if matches!(op, Op::Load(_)) && self.steps < MAX_STEPS {
                    self.steps += 1;
                    continue;
                }
            }
            self.steps += 1;
            if self.steps > MAX_STEPS || self.aliases.may_clobber(func, cx, inst, location) {
                return Dependence::Clobber;
            }
        }
        Dependence::None
    }

    /// Replaces `load` with the available values, merged by phis.
    fn replace(&mut self, block: Block, load: Value, redundancy: Redundancy) {
        let (func, cx) = (&mut *self.func, self.cx);
        let mut repair = SsaRepair::new(func.ty(load));
        for &AvailableInBlock { block, access } in &self.scratch.available {
            combine_metadata(func, cx, access, load, Attachments::NONE);
            repair.define(block, func.resolve(accessed_value(func, access)));
        }
        if let Redundancy::Partial(predecessor) = redundancy {
            let new_load = clone_inst(func, cx, load, &CloneMap::default());
            func.insert_before(func.terminator(predecessor), new_load);
            repair.define(predecessor, new_load);
        }
        let value = repair.value_at_start(func, self.cfg, block);
        func.replace(load, value);
    }
}
