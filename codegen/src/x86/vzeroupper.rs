//! Inserts `vzeroupper` before calls and returns, like LLVM's `X86VZeroUpper`.
//!
//! The other side may use the legacy SSE encodings, which are slow while the upper halves of the
//! `ymm` registers are *dirty*: written since they were last cleared.
//!
//! ```text
//! vaddps (%rdi), %ymm0, %ymm0        vaddps (%rdi), %ymm0, %ymm0
//! vmovups %ymm0, (%rdi)              vmovups %ymm0, (%rdi)
//!                                    vzeroupper
//! ret                                ret
//! ```
//!
//! A forward data-flow analysis finds the blocks that can be entered dirty. Each block is visited
//! at most twice, since it only ever goes from clean to dirty.
//!
//! Gives up on: calls and returns that pass a wide value, or whose convention preserves vector
//! registers.

use cranelift_entity::{EntitySet, SecondaryMap};

use crate::mir::{Label, MachineFunction, OperandList, RegSet, Role, Span};
use crate::x86::{Inst, Op, Size};

/// How a call, return or piece of assembly uses wide values: those of 256 or 512 bits.
#[derive(Clone, Copy, Default)]
struct WideOperands {
    reads: bool,
    writes: bool,
}

/// The state of the upper halves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UpperHalves {
    Clean,
    Dirty,
}

/// What one instruction means for the upper halves.
struct UpperHalvesEffect {
    needs_vzeroupper: bool,
    after: UpperHalves,
}

/// For a function with wide values, which operand lists read or write one.
pub(crate) struct WideSites(SecondaryMap<OperandList, WideOperands>);

impl WideSites {
    /// Looks at a function before allocation, which forgets the sizes of operands. `None` if it has
    /// no wide values.
    pub fn find(func: &MachineFunction) -> Option<WideSites> {
        if !func.vex || func.regs.iter().all(|reg| reg.size < Size::S256) {
            return None;
        }
        let mut lists = SecondaryMap::<OperandList, WideOperands>::new();
        for list in func.operand_lists.keys() {
            for operand in func.operands_of(list) {
                if func.regs[operand.reg.virtual_index()].size < Size::S256 {
                    continue;
                }
                if operand.role == Role::Use {
                    lists[list].reads = true;
                } else {
                    lists[list].writes = true;
                }
            }
        }
        Some(WideSites(lists))
    }

    /// Inserts `vzeroupper` into the allocated function.
    pub fn clear_upper_halves(&self, func: &mut MachineFunction) {
        let entered_dirty = self.blocks_entered_dirty(func);
        let mut insts = Vec::with_capacity(func.insts.len());
        for block in func.blocks.keys() {
            let start = insts.len();
            let mut state = state_on_entry(&entered_dirty, block);
            for inst in func.block_insts(block) {
                let effect = self.effect(func, inst, state);
                if effect.needs_vzeroupper {
                    insts.push(Inst::new(Op::Vzeroupper, Size::S128));
                }
                insts.push(*inst);
                state = effect.after;
            }
            func.blocks[block].insts = Span::new(start, insts.len());
        }
        func.insts = insts;
    }

    fn blocks_entered_dirty(&self, func: &MachineFunction) -> EntitySet<Label> {
        let mut entered_dirty = EntitySet::new();
        let mut worklist: Vec<Label> = func.blocks.keys().collect();
        while let Some(block) = worklist.pop() {
            let mut state = state_on_entry(&entered_dirty, block);
            for inst in func.block_insts(block) {
                state = self.effect(func, inst, state).after;
            }
            if state == UpperHalves::Clean {
                continue;
            }
            for edge in func.block_edges(block) {
                if !entered_dirty.contains(edge.to) {
                    entered_dirty.insert(edge.to);
                    worklist.push(edge.to);
                }
            }
        }
        entered_dirty
    }

    /// The transfer function.
    fn effect(
        &self,
        func: &MachineFunction,
        inst: &Inst,
        before: UpperHalves,
    ) -> UpperHalvesEffect {
        let list = OperandList::of(inst);
        let wide = list.map_or(WideOperands::default(), |list| self.0[list]);
        let preserved = match (inst.op, list) {
            (Op::Call, Some(list)) => RegSet::LOW_VECTOR - func.operand_lists[list].clobbers,
            (Op::Ret | Op::TailCall, _) if func.frame.saved_vector_size <= Size::S128 => {
                RegSet::EMPTY
            }
            (Op::Ret | Op::TailCall, _) => RegSet::LOW_VECTOR & func.frame.callee_saved,
            _ => RegSet::LOW_VECTOR,
        };
        let needs_vzeroupper = before == UpperHalves::Dirty && !wide.reads && preserved.is_empty();
        let after = if wide.writes || inst.size >= Size::S256 {
            UpperHalves::Dirty
        } else if needs_vzeroupper || inst.op == Op::Vzeroupper {
            UpperHalves::Clean
        } else {
            before
        };
        UpperHalvesEffect { needs_vzeroupper, after }
    }
}

fn state_on_entry(entered_dirty: &EntitySet<Label>, block: Label) -> UpperHalves {
    if entered_dirty.contains(block) { UpperHalves::Dirty } else { UpperHalves::Clean }
}
