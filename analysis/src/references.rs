//! Which symbols a function or constant mentions.

use gepard_ir::{Compound, CompoundId, Constant, Context, Function, GlobalId};
use rustc_hash::FxHashSet;

/// A search for symbols.
///
/// It enters each compound constant only once, over all its calls. That keeps a search of a whole
/// module linear, but means that a later call does not report what an earlier one found there.
#[derive(Default)]
pub struct References {
    entered: FxHashSet<CompoundId>,
    pending: Vec<Constant>,
}

impl References {
    /// Reports the symbols in a constant, possibly more than once.
    pub fn in_constant(
        &mut self,
        cx: &Context,
        constant: Constant,
        found: &mut dyn FnMut(GlobalId),
    ) {
        self.pending.push(constant);
        while let Some(constant) = self.pending.pop() {
            let id = match constant {
                Constant::Global(_, symbol) => {
                    found(symbol);
                    continue;
                }
                Constant::Compound(_, id) => id,
                _ => continue,
            };
            let is_new = self.entered.insert(id);
            if !is_new {
                continue;
            }
            match cx.compound(id) {
                Compound::BlockAddress(symbol, _)
                | Compound::DsoLocalEquivalent(symbol)
                | Compound::NoCfi(symbol) => found(*symbol),
                compound => self.pending.extend(compound.operands()),
            }
        }
    }

    /// Reports the symbols that a function's instructions use, possibly more than once.
    pub fn in_function(&mut self, func: &Function, cx: &Context, found: &mut dyn FnMut(GlobalId)) {
        for block in func.blocks() {
            for inst in func.insts(block) {
                for operand in func.operands(inst) {
                    match func.as_constant(operand) {
                        Some(Constant::Global(_, id)) => found(id),
                        Some(compound @ Constant::Compound(..)) => {
                            self.in_constant(cx, compound, found);
                        }
                        _ => {}
                    }
                }
            }
        }
    }
}
