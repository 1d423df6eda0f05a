//! A machine function as text, for people and for tests.

use std::fmt;

use super::{MachineFunction, Role, Site};
use crate::x86::Label;

impl fmt::Debug for MachineFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.layout.is_empty() {
            return self.layout.iter().try_for_each(|&block| self.write_block(f, block));
        }
        for (index, reg) in self.regs.iter().enumerate() {
            if let Some(recipe) = reg.recipe.expand() {
                writeln!(f, "remat {:?}", self.recipes[recipe].dst(reg.name))?;
            } else if reg.name.virtual_index() != index {
                writeln!(f, "alias {index} = {:?}", reg.name)?;
            }
        }
        self.blocks.keys().try_for_each(|block| self.write_block(f, block))
    }
}

impl MachineFunction {
    fn write_block(&self, f: &mut fmt::Formatter<'_>, block: Label) -> fmt::Result {
        let selected = self.layout.is_empty();
        write!(f, "{block}")?;
        if selected && !self.params(block).is_empty() {
            write!(f, " {:?}", self.params(block))?;
        }
        writeln!(f, ":  ; runs {:.3}", self.blocks[block].frequency)?;
        for inst in self.block_insts(block) {
            write!(f, "    {inst:?}")?;
            if let Some(site) = Site::of(inst) {
                self.write_site(f, site)?;
            }
            writeln!(f)?;
        }
        for edge in self.block_edges(block).iter().filter(|_| selected) {
            writeln!(f, "    -> {} {:?}", edge.to, self.args(edge))?;
        }
        Ok(())
    }

    fn write_site(&self, f: &mut fmt::Formatter<'_>, site: Site) -> fmt::Result {
        for operand in self.site_operands(site) {
            write!(
                f,
                " {} {:?}",
                if operand.role == Role::Use { "use" } else { "def" },
                operand.reg
            )?;
            if operand.reg.is_virtual() && operand.allowed.len() == 1 {
                write!(f, "{:?}", operand.allowed)?;
            }
        }
        match self.sites[site].unwind {
            Some(unwind) => write!(f, " unwind {}", unwind.pad),
            None => Ok(()),
        }
    }
}
