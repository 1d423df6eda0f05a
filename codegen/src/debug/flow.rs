//! The [`State`] at the start of each block: a forward data-flow analysis, like that of available
//! expressions. A fact holds there if it holds at the end of every predecessor.
//!
//! No fact outlives the iteration of a loop that it belongs to. Some path reaches the definition of
//! a value for the first time, so nothing is known of that value just before it.
//!
//! Cost: [`MAX_SWEEPS`] over the blocks in reverse postorder; two or three are usual.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use gepard_ir::refill;

use super::state::{Places, State, StateView};
use crate::mir::{DebugNote, Label, MachineFunction, OperandList, TrackedValue};
use crate::x86::target;

/// If the states still change after this many sweeps, nothing is followed from block to block.
const MAX_SWEEPS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    /// It has no state yet.
    Unreached,
    /// Its state has changed since it was last run.
    Changed,
    Settled,
}

#[derive(Default)]
pub(super) struct EntryStates {
    pub places: Places,
    table: StateTable,
    /// The state of the block that is being run.
    state: State,
    postorder: Vec<Label>,
    /// The path of the depth-first search: each block, and how many of its edges are done.
    path: Vec<(Label, usize)>,
}

/// A state for each block, one after another.
#[derive(Default)]
struct StateTable {
    progress: Vec<Progress>,
    places: usize,
    words: usize,
    contents: Vec<PackedOption<TrackedValue>>,
    in_force: Vec<u64>,
}

impl StateTable {
    /// Makes room for `blocks` states of the size of `model`.
    fn reset(&mut self, blocks: usize, model: StateView<'_>) {
        self.places = model.contents.len();
        self.words = model.in_force.len();
        refill(&mut self.progress, blocks, Progress::Unreached);
        // A state is written before it is read, so old ones may stay.
        self.contents.resize(self.contents.len().max(blocks * self.places), None.into());
        self.in_force.resize(self.in_force.len().max(blocks * self.words), 0);
    }

    #[inline]
    fn get(&self, block: Label) -> StateView<'_> {
        StateView {
            contents: &self.contents[block.index() * self.places..][..self.places],
            in_force: &self.in_force[block.index() * self.words..][..self.words],
        }
    }

    /// Keeps in the state of `block` only what `arriving` agrees with.
    fn meet(&mut self, block: Label, arriving: StateView<'_>) {
        let contents = &mut self.contents[block.index() * self.places..][..self.places];
        let in_force = &mut self.in_force[block.index() * self.words..][..self.words];
        let progress = &mut self.progress[block.index()];
        if *progress == Progress::Unreached {
            contents.copy_from_slice(arriving.contents);
            in_force.copy_from_slice(arriving.in_force);
            *progress = Progress::Changed;
            return;
        }
        // Neither loop branches, so both are vectorized.
        let mut has_changed = false;
        for (held, &other) in contents.iter_mut().zip(arriving.contents) {
            let common = if *held == other { other } else { None.into() };
            has_changed |= common != *held;
            *held = common;
        }
        for (word, &other) in in_force.iter_mut().zip(arriving.in_force) {
            has_changed |= *word & !other != 0;
            *word &= other;
        }
        if has_changed {
            *progress = Progress::Changed;
        }
    }
}

impl EntryStates {
    /// The state in which `block` starts. `None` for one that was added later, and so goes on from
    /// the block before it, or that cannot be reached.
    #[inline]
    pub fn get(&self, block: Label) -> Option<StateView<'_>> {
        let progress = *self.table.progress.get(block.index())?;
        (progress != Progress::Unreached).then(|| self.table.get(block))
    }

    /// For a function in which no variable changes its place.
    pub fn compute_for_entry(&mut self, func: &MachineFunction) {
        self.places.clear();
        self.start(func, 1);
    }

    pub fn compute(&mut self, func: &MachineFunction) {
        if func.debug.assignments.is_empty() && func.debug.values.is_empty() {
            return self.compute_for_entry(func);
        }
        self.places.clear();
        self.places.add_spill_slots(&func.frame);
        self.start(func, func.blocks.len());
        self.order_blocks(func);
        for _ in 0..MAX_SWEEPS {
            for position in (0..self.postorder.len()).rev() {
                let block = self.postorder[position];
                if self.table.progress[block.index()] == Progress::Changed {
                    self.run_block(func, block);
                }
            }
            if !self.table.progress.contains(&Progress::Changed) {
                return;
            }
        }
        self.state.reset(&func.debug, &self.places);
        for &block in self.postorder.iter().filter(|&&block| block != func.entry()) {
            self.table.meet(block, self.state.view());
        }
    }

    /// Gives the entry block its state, in a table for this many blocks.
    fn start(&mut self, func: &MachineFunction, blocks: usize) {
        let tables = &func.debug;
        self.state.reset(tables, &self.places);
        for (value, data) in &tables.values {
            if let Some(reg) = data.entry_reg {
                self.state.put(reg.into(), Some(value), &mut ());
            }
        }
        // The first assignments are those of the parameters. Made early, they cover the prologue
        // and the moves that take the arguments to their places.
        let as_assignment =
            |inst| target::as_debug_note(inst).filter(|note| matches!(note, DebugNote::Assign(_)));
        let entry = func.block_insts(func.entry());
        let before_source = entry.iter().take_while(|inst| !target::is_source_location(inst));
        let from_first = before_source.skip_while(|&inst| as_assignment(inst).is_none());
        for note in from_first.map_while(as_assignment) {
            self.state.apply_note(tables, &self.places, note, &mut ());
        }
        self.table.reset(blocks, self.state.view());
        self.table.meet(func.entry(), self.state.view());
    }

    fn order_blocks(&mut self, func: &MachineFunction) {
        let mut is_seen = vec![false; func.blocks.len()];
        self.postorder.clear();
        self.path.push((func.entry(), 0));
        while let Some((block, done)) = self.path.pop() {
            let Some(edge) = func.block_edges(block).get(done) else {
                self.postorder.push(block);
                continue;
            };
            self.path.push((block, done + 1));
            if !is_seen[edge.to.index()] {
                is_seen[edge.to.index()] = true;
                self.path.push((edge.to, 0));
            }
        }
    }

    fn run_block(&mut self, func: &MachineFunction, block: Label) {
        let EntryStates { places, table, state, .. } = self;
        table.progress[block.index()] = Progress::Settled;
        state.copy_from(table.get(block));
        for inst in func.block_insts(block) {
            if let Some(note) = target::as_debug_note(inst) {
                state.apply_note(&func.debug, places, note, &mut ());
            }
            if target::is_empty(inst) {
                continue;
            }
            state.execute(func, places, inst, &mut ());
            // Unwinding, and assembly that jumps, skip the rest of the block.
            if let Some(list) = OperandList::of(inst) {
                if let Some(unwind) = func.operand_lists[list].unwind {
                    table.meet(unwind.pad, state.view());
                }
                for &label in func.labels_of(list) {
                    table.meet(label, state.view());
                }
            }
        }
        for edge in func.block_edges(block) {
            table.meet(edge.to, state.view());
        }
    }
}
