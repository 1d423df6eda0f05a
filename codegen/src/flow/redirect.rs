//! Redirecting a block's jumps to other blocks, whatever kind of jump they are.
//!
//! | Kind | What changes |
//! |---|---|
//! | branch, jump table, `asm goto` | the label |
//! | call that may throw | its landing pad |
//! | computed jump | the old target's address is given to the new one |

use crate::mir::{Label, MachineFunction, OperandList, RelocTarget, Span};
use crate::x86::target;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Redirect {
    old: Label,
    new: Label,
}

/// Collects the changes for one block at a time, so that its instructions are rewritten only once.
#[derive(Default)]
pub(crate) struct Redirects {
    /// The changes for the next call of [`Self::apply`].
    pending: Vec<Redirect>,
    /// The blocks whose address now belongs to another.
    moved_addresses: Vec<Redirect>,
}

impl Redirects {
    pub fn add(&mut self, old: Label, new: Label) {
        self.pending.push(Redirect { old, new });
    }

    /// Applies what was added to the instructions of `block`. Its edges are left to the caller.
    pub fn apply(&mut self, func: &mut MachineFunction, block: Label) {
        if self.pending.is_empty() {
            return;
        }
        self.pending.sort_unstable();
        if func.ends_in_computed_jump(block) {
            for &Redirect { old, new } in &self.pending {
                func.blocks[new].address_of = func.blocks[old].address_of.take();
            }
            self.moved_addresses.extend_from_slice(&self.pending);
        }
        func.retarget(block, |label| look_up(&self.pending, label));
        self.pending.clear();
    }

    /// Updates the instructions that take an address which has moved.
    pub fn finish(mut self, func: &mut MachineFunction) {
        if self.moved_addresses.is_empty() {
            return;
        }
        self.moved_addresses.sort_unstable();
        for inst in &mut func.insts {
            if let Some(RelocTarget::Label(label)) = inst.reloc_target()
                && target::has_memory_operand(inst)
            {
                *inst = target::with_label(inst, look_up(&self.moved_addresses, label));
            }
        }
    }
}

/// The block that replaces `label`, or else `label` itself. `redirects` must be sorted.
fn look_up(redirects: &[Redirect], label: Label) -> Label {
    match redirects.binary_search_by_key(&label, |redirect| redirect.old) {
        Ok(index) => redirects[index].new,
        Err(_) => label,
    }
}

impl MachineFunction {
    /// Applies `map` to each block that the instructions of `block` name as a place to continue at.
    #[inline]
    pub(crate) fn retarget(&mut self, block: Label, map: impl Fn(Label) -> Label) {
        for inst in &mut self.insts[self.blocks[block].insts.range()] {
            let mut labels = Span::default();
            if let Some(label) = inst.jump_target() {
                *inst = target::with_label(inst, map(label));
            } else if let Some(table) = target::jump_table(inst) {
                labels = self.jump_tables[table];
            } else if let Some(list) = OperandList::of(inst) {
                let list = &mut self.operand_lists[list];
                labels = list.labels;
                if let Some(unwind) = &mut list.unwind {
                    unwind.pad = map(unwind.pad);
                }
            }
            for label in &mut self.labels[labels.range()] {
                *label = map(*label);
            }
        }
    }
}
