//! `vzeroupper` before control passes to code that may use the legacy SSE forms, which are slow
//! while the upper halves of the `ymm` registers are in use.
//!
//! A forward search finds the blocks that can be entered with them in use. Calls and returns that
//! pass a 256-bit value, or whose convention preserves vector registers, are left alone.

use cranelift_entity::SecondaryMap;

use crate::mir::{MachineFunction, OperandList, Role, Span};
use crate::x86::{Inst, Label, Op, RegSet, Size};

/// For a function with 256-bit values, whether each site reads one and whether it writes one.
pub(crate) struct WideSites(SecondaryMap<OperandList, (bool, bool)>);

impl WideSites {
    /// Looks at a function before allocation, which forgets the sizes of operands.
    pub fn find(func: &MachineFunction) -> Option<WideSites> {
        if !func.vex || func.regs.iter().all(|reg| reg.size != Size::S256) {
            return None;
        }
        let mut sites = SecondaryMap::<OperandList, (bool, bool)>::new();
        for site in func.operand_lists.keys() {
            for operand in func.operands_of(site) {
                let is_wide = func.regs[operand.reg.virtual_index()].size == Size::S256;
                let (reads, writes) = &mut sites[site];
                *(if operand.role == Role::Use { reads } else { writes }) |= is_wide;
            }
        }
        Some(WideSites(sites))
    }

    /// Inserts `vzeroupper` into the allocated function.
    pub fn clear_upper_halves(&self, func: &mut MachineFunction) {
        let mut entered_in_use = SecondaryMap::<Label, bool>::new();
        let mut pending: Vec<Label> = func.blocks.keys().collect();
        while let Some(block) = pending.pop() {
            let mut in_use = entered_in_use[block];
            func.block_insts(block).iter().for_each(|inst| _ = self.step(func, inst, &mut in_use));
            let targets = func.block_edges(block).iter().map(|edge| edge.to);
            pending.extend(
                targets.filter(|&to| in_use && !std::mem::replace(&mut entered_in_use[to], true)),
            );
        }
        let mut insts = Vec::with_capacity(func.insts.len());
        for block in func.blocks.keys() {
            let (start, mut in_use) = (insts.len(), entered_in_use[block]);
            for inst in func.block_insts(block) {
                insts.extend(
                    self.step(func, inst, &mut in_use)
                        .then_some(Inst::new(Op::Vzeroupper, Size::S128)),
                );
                insts.push(*inst);
            }
            func.blocks[block].insts = Span::new(start, insts.len());
        }
        func.insts = insts;
    }

    /// Updates `in_use` for an instruction, and returns whether the halves are cleared before it.
    fn step(&self, func: &MachineFunction, inst: &Inst, in_use: &mut bool) -> bool {
        let site = OperandList::of(inst);
        let (reads, writes) = site.map(|site| self.0[site]).unwrap_or_default();
        let preserved = match (inst.op, site) {
            (Op::Call, Some(site)) => RegSet::VECTOR - func.operand_lists[site].clobbers,
            (Op::Ret | Op::TailCall, _) => RegSet::VECTOR & func.frame.callee_saved,
            _ => RegSet::VECTOR,
        };
        let clears = *in_use && !reads && preserved.is_empty();
        *in_use =
            (*in_use && !clears && inst.op != Op::Vzeroupper) || writes || inst.size == Size::S256;
        clears
    }
}
