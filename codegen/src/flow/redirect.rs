//! Sending a block's jumps elsewhere, whatever kind of jump they are.

use cranelift_entity::EntityRef;

use crate::mir::{MachineFunction, OperandList, Span};
use crate::x86::{Inst, JumpTable, Label, Op, RelocTarget, Slot};

/// Changes of target for one block at a time.
#[derive(Default)]
pub(crate) struct Redirects {
    /// Old and new targets of the block at hand.
    pending: Vec<(Label, Label)>,
    /// Blocks whose address now belongs to another.
    moved: Vec<(Label, Label)>,
}

impl Redirects {
    pub fn add(&mut self, old: Label, new: Label) {
        self.pending.push((old, new));
    }

    /// Applies what was added to the instructions of `block`, but not to its edges.
    pub fn apply(&mut self, func: &mut MachineFunction, block: Label) {
        if self.pending.is_empty() {
            return;
        }
        self.pending.sort_unstable();
        let last = func.block_insts(block).last();
        if last.is_some_and(Inst::is_computed_jump) {
            for &(old, new) in &self.pending {
                func.blocks[new].address_of = func.blocks[old].address_of.take();
            }
            self.moved.extend_from_slice(&self.pending);
        }
        func.retarget(block, |label| look_up(&self.pending, label));
        self.pending.clear();
    }

    /// Makes the instructions that take a moved address follow it.
    pub fn finish(mut self, func: &mut MachineFunction) {
        if self.moved.is_empty() {
            return;
        }
        self.moved.sort_unstable();
        for inst in func.insts.iter_mut().filter(|inst| inst.form().has_address()) {
            if let Some(RelocTarget::Label(label)) = inst.reloc_target() {
                *inst = inst.with(Slot::Rm, RelocTarget::Label(look_up(&self.moved, label)).into());
            }
        }
    }
}

fn look_up(changes: &[(Label, Label)], label: Label) -> Label {
    changes.binary_search_by_key(&label, |&(old, _)| old).map_or(label, |index| changes[index].1)
}

impl MachineFunction {
    /// Maps each block that the instructions of `block` name as a place to go on.
    #[inline]
    pub(crate) fn retarget(&mut self, block: Label, mut map: impl FnMut(Label) -> Label) {
        for inst in self.insts[self.blocks[block].insts.range()].iter_mut().rev() {
            let mut labels = Span::default();
            if let Some(label) = inst.jump_target() {
                *inst = inst.target(RelocTarget::Label(map(label)));
            } else if inst.op == Op::JmpTable {
                labels = self.jump_tables[JumpTable::new(inst.imm as usize)];
            } else if let Some(site) =
                OperandList::of(inst).map(|site| &mut self.operand_lists[site])
            {
                labels = site.labels;
                if let Some(unwind) = &mut site.unwind {
                    unwind.pad = map(unwind.pad);
                }
            }
            self.labels[labels.range()].iter_mut().for_each(|label| *label = map(*label));
        }
    }
}
