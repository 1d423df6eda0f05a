//! A machine function as text, for people and for tests.

use std::fmt;

use super::{Label, MachineFunction, OperandList};
use crate::x86::target;

impl fmt::Debug for MachineFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_laid_out() {
            for &block in &self.layout {
                self.write_block(f, block)?;
            }
            return Ok(());
        }
        for (index, reg) in self.regs.iter().enumerate() {
            if let Some(remat) = reg.remat.expand() {
                writeln!(f, "remat {:?}", target::rematerialize(&self.remats[remat], reg.name))?;
            } else if reg.name.virtual_index() != index {
                writeln!(f, "alias {index} = {:?}", reg.name)?;
            }
        }
        for block in self.blocks.keys() {
            self.write_block(f, block)?;
        }
        Ok(())
    }
}

impl MachineFunction {
    fn is_laid_out(&self) -> bool {
        !self.layout.is_empty()
    }

    fn write_block(&self, f: &mut fmt::Formatter<'_>, block: Label) -> fmt::Result {
        write!(f, "{block}")?;
        if !self.is_laid_out() && !self.params(block).is_empty() {
            write!(f, " {:?}", self.params(block))?;
        }
        writeln!(f, ":  ; runs {:.3}", self.blocks[block].frequency)?;
        for inst in self.block_insts(block) {
            write!(f, "    {inst:?}")?;
            if let Some(list) = OperandList::of(inst) {
                self.write_operand_list(f, list)?;
            }
            writeln!(f)?;
        }
        if !self.is_laid_out() {
            for edge in self.block_edges(block) {
                writeln!(f, "    -> {} {:?}", edge.to, self.args(edge))?;
            }
        }
        Ok(())
    }

    fn write_operand_list(&self, f: &mut fmt::Formatter<'_>, list: OperandList) -> fmt::Result {
        for operand in self.operands_of(list) {
            let role = if operand.is_use() { "use" } else { "def" };
            write!(f, " {role} {:?}", operand.reg)?;
            if operand.reg.is_virtual() && operand.fixed().is_some() {
                write!(f, "{:?}", operand.allowed)?;
            }
        }
        if let Some(unwind) = self.operand_lists[list].unwind {
            write!(f, " unwind {}", unwind.pad)?;
        }
        Ok(())
    }
}
