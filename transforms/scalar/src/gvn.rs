//! Load elimination across merges and around loops: the part of global value numbering that one
//! walk cannot do.
//!
//! From a load whose address is accessed elsewhere too, a backward search finds on each path the
//! last access that shows the value. If every path has one, phis join them. If all paths but those
//! through one predecessor have, the load moves into that predecessor, which takes it off the other
//! paths or out of a loop.
//!
//! Needs: dominators. Keeps every edge. Cost: linear, since each search has a cap.
//! Gives up on: addresses that differ by predecessor, and predecessors that branch.

use std::ops::Range;

use gepard_analysis::{Aliases, Analyses, Cfg, DomTree, Location};
use gepard_edit::Changed;
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::ssa::SsaRepair;
use gepard_ir::{Block, Context, EntityRef, Function, Op, Value, refill};
use smallvec::SmallVec;

use crate::forwarding::{share_type_tag, shown_by, type_tag, weaken_promises};

/// The most blocks and accesses that the search for one load passes.
const MAX_STEPS: u32 = 80;
/// The most predecessors of a block that it passes.
const MAX_PREDECESSORS: usize = 12;

/// The memory that [`run`] reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    /// The loads of each block, and its instructions that may write or not return.
    accesses: Vec<Value>,
    of_block: Vec<Range<u32>>,
    /// How many loads and stores have each value as their address, up to 2.
    address_uses: Vec<u8>,
    /// For each block, the last search that passed it.
    seen: Vec<u32>,
    searches: u32,
    pending: Vec<Block>,
    witnesses: Vec<(Block, Value)>,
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
    let ((cfg, dom), crate::Scratch { gvn: scratch, aliases, .. }) =
        (analyses.dominators(func), scratch);
    aliases.begin_editing(func);
    scratch.list_accesses(func, cx, cfg);
    let (mut search, mut changed) =
        (Search { func, cx, cfg, dom, aliases, scratch, steps: 0 }, Changed::NO);
    for &block in &cfg.rpo()[1..] {
        for position in search.scratch.of_block[block.index()].clone() {
            changed += search.eliminate(block, position).is_some().into();
        }
    }
    changed
}

impl Scratch {
    fn list_accesses(&mut self, func: &Function, cx: &Context, cfg: &Cfg) {
        self.accesses.clear();
        self.searches = 0;
        refill(&mut self.of_block, func.block_bound(), 0..0);
        refill(&mut self.seen, func.block_bound(), 0);
        refill(&mut self.address_uses, func.value_bound(), 0);
        for &block in cfg.rpo() {
            let start = self.accesses.len() as u32;
            for inst in func.insts(block) {
                match func.op(inst).access() {
                    Some((_, address)) => {
                        let uses = &mut self.address_uses[func.operand(inst, address).index()];
                        *uses = 2.min(*uses + 1);
                    }
                    None if func.op(inst).is_computation() => continue,
                    None if !func.may_write(cx, inst) && func.always_continues(cx, inst) => {
                        continue;
                    }
                    None => {}
                }
                self.accesses.push(inst);
            }
            self.of_block[block.index()] = start..self.accesses.len() as u32;
        }
    }
}

/// What a backward scan of some accesses finds.
#[derive(PartialEq)]
enum Found {
    Witness(Value),
    Clobber,
    Nothing,
}

struct Search<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    cfg: &'a Cfg,
    dom: &'a DomTree,
    aliases: &'a mut Aliases,
    scratch: &'a mut Scratch,
    steps: u32,
}

impl Search<'_> {
    fn eliminate(&mut self, block: Block, position: u32) -> Option<()> {
        let load = self.scratch.accesses[position as usize];
        let Op::Load(access) = self.func.op(load) else { return None };
        let address = self.func.operand(load, 0);
        let is_shared = self.scratch.address_uses.get(address.index()) == Some(&2);
        if !access.is_plain() || !is_shared || self.func.block_of(address) == Some(block) {
            return None;
        }
        let (location, before) = (
            Location::of(self.func, self.cx, load)?,
            self.scratch.of_block[block.index()].start..position,
        );
        (self.steps, self.scratch.searches) = (0, self.scratch.searches + 1);
        self.scratch.witnesses.clear();
        (self.scan(load, &location, before.clone()) == Found::Nothing).then_some(())?;
        let lacking = self.search_predecessors(block, load, &location)?;
        let always_runs = || {
            before
                .map(|i| self.scratch.accesses[i as usize])
                .all(|i| self.func.always_continues(self.cx, i))
        };
        if self.scratch.witnesses.is_empty() || lacking.is_some() && !always_runs() {
            return None;
        }
        self.replace(block, load, lacking);
        Some(())
    }

    /// Finds witnesses on the paths into `block`. Returns the one predecessor, if any, where a new
    /// load must go.
    fn search_predecessors(
        &mut self,
        block: Block,
        load: Value,
        location: &Location,
    ) -> Option<Option<Block>> {
        let sources = Some(self.cfg.predecessors(block))
            .filter(|sources| sources.len() <= MAX_PREDECESSORS)?;
        let mut lacking = None;
        for &source in sources {
            let known = self.scratch.witnesses.len();
            if self.is_known_after(source, load, location).is_none() {
                // On a back edge the load would stay in the loop.
                let can_load = self.func.op(self.func.terminator(source)) == Op::Jump
                    && !self.dom.dominates(block, source);
                (can_load && lacking.replace(source).is_none()).then_some(())?;
                // What the failed search passed proves nothing, and no other search may rely on it.
                self.scratch.witnesses.truncate(known);
                self.scratch.searches += 1;
            }
        }
        Some(lacking)
    }

    fn is_known_after(&mut self, start: Block, load: Value, location: &Location) -> Option<()> {
        self.scratch.pending.clear();
        self.scratch.pending.push(start);
        while let Some(block) = self.scratch.pending.pop() {
            if std::mem::replace(&mut self.scratch.seen[block.index()], self.scratch.searches)
                == self.scratch.searches
            {
                continue;
            }
            let sources = self.cfg.predecessors(block);
            self.steps += sources.len() as u32;
            match self.scan(load, location, self.scratch.of_block[block.index()].clone()) {
                Found::Witness(witness) => self.scratch.witnesses.push((block, witness)),
                Found::Nothing
                    if !sources.is_empty()
                        && self.func.block_of(location.pointer) != Some(block) =>
                {
                    (self.steps <= MAX_STEPS && self.cfg.is_reachable(block)).then_some(())?;
                    self.scratch.pending.extend(sources);
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn scan(&mut self, load: Value, location: &Location, positions: Range<u32>) -> Found {
        let func = &*self.func;
        for &inst in
            self.scratch.accesses[positions.start as usize..positions.end as usize].iter().rev()
        {
            if let Some((access, address)) = func.op(inst).access()
                && matches!(func.op(inst), Op::Load(_) | Op::Store(_))
                && access.is_plain()
            {
                // What replaced a load rests on that load's type tag, which is false of some
                // speculative ones.
                let is_trusted = || {
                    func.block_of(inst).is_some()
                        || type_tag(func, self.cx, inst) == type_tag(func, self.cx, load)
                };
                if func.operand(inst, address) == location.pointer
                    && func.ty(shown_by(func, inst)) == func.ty(load)
                    && is_trusted()
                {
                    return Found::Witness(inst);
                } else if address == 0 {
                    self.steps += 1;
                    if self.steps <= MAX_STEPS {
                        continue;
                    }
                }
            }
            self.steps += 1;
            if self.steps > MAX_STEPS || self.aliases.may_clobber(func, self.cx, inst, location) {
                return Found::Clobber;
            }
        }
        Found::Nothing
    }

    fn replace(&mut self, block: Block, load: Value, lacking: Option<Block>) {
        let (func, cx) = (&mut *self.func, self.cx);
        let mut values: SmallVec<[(Block, Value); 8]> = SmallVec::new();
        for &(source, witness) in &self.scratch.witnesses {
            let value = func.resolve(shown_by(func, witness));
            if matches!(func.op(witness), Op::Load(_)) {
                weaken_promises(func, cx, witness, gepard_ir::Attachments::NONE);
                share_type_tag(func, cx, witness, load);
            }
            values.push((source, value));
        }
        if let Some(source) = lacking {
            let copy = clone_inst(func, cx, load, &CloneMap::default());
            func.insert_before(func.terminator(source), copy);
            values.push((source, copy));
        }
        let mut repair = SsaRepair::new(func.ty(load));
        values.into_iter().for_each(|(source, value)| repair.define(source, value));
        let value = repair.value_at_start(func, self.cfg, block);
        func.replace(load, value);
    }
}
