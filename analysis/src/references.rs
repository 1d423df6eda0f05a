//! Which symbols a function or constant mentions.

use gepard_ir::{Compound, CompoundId, Constant, Context, Function, GlobalId};
use rustc_hash::FxHashSet;

/// A search for symbols that enters each compound constant only once in its lifetime.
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
            match constant {
                Constant::Global(_, id) => found(id),
                Constant::Compound(_, id) if self.entered.insert(id) => match cx.compound(id) {
                    Compound::Aggregate(members) | Compound::PtrAuth(members) => {
                        self.pending.extend(members)
                    }
                    Compound::Expr(expr) => self.pending.extend(&expr.operands),
                    Compound::Splat(lane) => self.pending.push(*lane),
                    Compound::BlockAddress(id, _)
                    | Compound::DsoLocalEquivalent(id)
                    | Compound::NoCfi(id) => found(*id),
                    Compound::Wide(_)
                    | Compound::Data(_)
                    | Compound::Asm(_)
                    | Compound::Metadata(_) => {}
                },
                _ => {}
            }
        }
    }

    /// Reports the symbols that a function's instructions use, possibly more than once.
    pub fn in_function(&mut self, func: &Function, cx: &Context, found: &mut dyn FnMut(GlobalId)) {
        func.all_insts().for_each(|inst| {
            for operand in func.operands(inst) {
                match func.as_constant(operand) {
                    Some(Constant::Global(_, id)) => found(id),
                    Some(compound @ Constant::Compound(..)) => {
                        self.in_constant(cx, compound, found)
                    }
                    _ => {}
                }
            }
        });
    }
}
