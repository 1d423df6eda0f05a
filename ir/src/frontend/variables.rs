//! Mutable variables, which become SSA values as in Braun et al., "Simple and Efficient
//! Construction of Static Single Assignment Form" (2013).
//!
//! A read that its own block cannot answer gets a phi without operands. All blocks are sealed at
//! once when the function is finished. A worklist then fills in each phi from its predecessors,
//! adding more where paths join, and sweeps remove the trivial ones, which merge only one value.
//!
//! ```text
//! start: set(v, 1); branch(c, side, join)
//! side:  set(v, 2); jump(join)
//! join:  get(v)                               %v = phi [1, %start], [2, %side]
//! ```
//!
//! Cost: the blocks that each variable is live in; nothing for one that is set in a single,
//! dominating block. Gives up on: redundant cycles of phis in irreducible loops, which are
//! harmless. An aggregate lives in a stack slot.

use rustc_hash::FxHashMap;

use super::function::printable;
use super::{FunctionBuilder, Owner, Result, Type, Value};
use crate::{self as ir, Block, Cfg, DomTree, Flags, Function, Op};

/// The most sweeps over the phis, which keeps their removal linear. One in reverse postorder
/// handles branches, and one in postorder a nest of loops, so few are ever needed.
const MAX_SWEEPS: usize = 8;

/// A mutable variable of one function. It has no address: for that, use a [stack
/// slot](FunctionBuilder::stack_slot).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    owner: Owner,
    index: VariableIndex,
    ty: Type,
}

impl Variable {
    /// Its type.
    pub fn ty(self) -> Type {
        self.ty
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct VariableIndex(u32);

struct VariableData {
    name: ir::Name,
    /// The value on entry; for an aggregate, the slot.
    initial: ir::Value,
    assigned: Assigned,
}

/// The blocks that set a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Assigned {
    Never,
    In(Block),
    InSeveral,
}

/// What a variable holds at the start of a block. It enters the block only if it is not trivial.
#[derive(Clone, Copy)]
struct PendingPhi {
    variable: VariableIndex,
    block: Block,
    phi: ir::Value,
}

#[derive(Default)]
pub(super) struct Variables {
    declared: Vec<VariableData>,
    /// What each variable holds at the end of a block, as far as that block has been built.
    current_def: FxHashMap<(VariableIndex, Block), ir::Value>,
    phis: Vec<PendingPhi>,
}

impl FunctionBuilder<'_> {
    /// A new variable, which is zero when the function starts. The name is for readers of the IR.
    pub fn variable(&mut self, name: &str, ty: Type) -> Result<Variable> {
        self.checked_layout(ty)?;
        let initial = if ty.is_scalar() {
            self.zero(ty)?.raw
        } else {
            let slot = self.slot(ty);
            self.on_entry(|this| this.clear(slot, ty));
            slot.address
        };
        let name = self.module.module.cx.name(printable(name));
        let index = VariableIndex(self.variables.declared.len() as u32);
        self.variables.declared.push(VariableData { name, initial, assigned: Assigned::Never });
        Ok(Variable { owner: self.owner, index, ty })
    }

    /// Gives a variable a new value.
    pub fn set(&mut self, variable: Variable, value: Value) -> Result {
        let Variable { owner, index, ty } = variable;
        self.check_owner(owner, "variable")?;
        self.check_type("the variable's new value", value, ty)?;
        self.begin_inst(&[value])?;
        if ty.is_scalar() {
            self.variables.assign(index, self.current, value.raw);
        } else {
            let slot = self.place_of(self.variables.data(index).initial, ty);
            self.write(value.raw, ty, slot);
        }
        Ok(())
    }

    /// What a variable holds at this point.
    pub fn get(&mut self, variable: Variable) -> Result<Value> {
        let Variable { owner, index, ty } = variable;
        self.check_owner(owner, "variable")?;
        self.begin_inst(&[])?;
        let raw = if ty.is_scalar() {
            self.variables.read(&mut self.func, index, self.current)
        } else {
            let slot = self.place_of(self.variables.data(index).initial, ty);
            self.read(ty, slot)
        };
        Ok(self.value(raw, ty))
    }
}

impl Variables {
    fn data(&self, index: VariableIndex) -> &VariableData {
        &self.declared[index.0 as usize]
    }

    fn assign(&mut self, variable: VariableIndex, block: Block, value: ir::Value) {
        let assigned = &mut self.declared[variable.0 as usize].assigned;
        *assigned = match *assigned {
            Assigned::Never => Assigned::In(block),
            Assigned::In(only) if only == block => Assigned::In(block),
            Assigned::In(_) | Assigned::InSeveral => Assigned::InSeveral,
        };
        self.current_def.insert((variable, block), value);
    }

    fn read(&mut self, func: &mut Function, variable: VariableIndex, block: Block) -> ir::Value {
        match self.current_def.get(&(variable, block)) {
            Some(&known) => known,
            None => self.add_phi(func, variable, block),
        }
    }

    fn add_phi(&mut self, func: &mut Function, variable: VariableIndex, block: Block) -> ir::Value {
        let ty = func.ty(self.data(variable).initial);
        let phi = func.create(Op::Phi, ty, Flags::NONE, &[]);
        self.current_def.insert((variable, block), phi);
        self.phis.push(PendingPhi { variable, block, phi });
        phi
    }

    /// Completes every read in a reachable block.
    pub fn resolve(
        &mut self,
        func: &mut Function,
        cx: &ir::Context,
        cfg: &Cfg,
        dominators: &DomTree,
    ) {
        self.phis.retain(|pending| cfg.is_reachable(pending.block));
        self.add_phi_operands(func, cfg, dominators);
        self.phis.sort_by_key(|pending| cfg.rpo_index(pending.block));
        self.remove_trivial_phis(func);
        for &PendingPhi { variable, block, phi } in self.phis.iter().rev() {
            func.prepend(block, phi);
            func.set_value_name(phi, cx.bytes(self.data(variable).name));
        }
    }

    /// `self.phis` is the worklist, and grows meanwhile.
    fn add_phi_operands(&mut self, func: &mut Function, cfg: &Cfg, dominators: &DomTree) {
        let mut chain = Vec::new();
        let mut next = 0;
        while let Some(&PendingPhi { variable, block, phi }) = self.phis.get(next) {
            next += 1;
            let VariableData { initial, assigned, .. } = *self.data(variable);
            // Where only one definition can reach, the phi gets just that. It is then trivial, so
            // the block of its operand need be no predecessor.
            match assigned {
                Assigned::Never => func.add_incoming(phi, initial, func.entry()),
                Assigned::In(only)
                    if cfg.is_reachable(only) && dominators.strictly_dominates(only, block) =>
                {
                    func.add_incoming(phi, self.current_def[&(variable, only)], only);
                }
                Assigned::In(_) | Assigned::InSeveral => {
                    for &from in cfg.predecessors(block) {
                        if cfg.is_reachable(from) {
                            let value = self.value_at_end(func, cfg, variable, from, &mut chain);
                            func.add_incoming(phi, value, from);
                        }
                    }
                }
            }
        }
    }

    /// What a variable holds at the end of a block. The search climbs through blocks with a single
    /// predecessor, and records its answer in each. `chain` is scratch space for those.
    fn value_at_end(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        variable: VariableIndex,
        mut block: Block,
        chain: &mut Vec<Block>,
    ) -> ir::Value {
        let value = loop {
            if let Some(&known) = self.current_def.get(&(variable, block)) {
                break known;
            }
            match *cfg.predecessors(block) {
                [] => break self.data(variable).initial,
                [only] => {
                    chain.push(block);
                    block = only;
                }
                _ => break self.add_phi(func, variable, block),
            }
        };
        for block in chain.drain(..) {
            self.current_def.insert((variable, block), value);
        }
        value
    }

    /// Sweeps forwards and backwards in turn, until a forward sweep removes nothing. The phis that
    /// remain keep their order.
    fn remove_trivial_phis(&mut self, func: &mut Function) {
        for _ in 0..MAX_SWEEPS / 2 {
            let removed = self.sweep(func);
            if removed == 0 {
                break;
            }
            self.phis.reverse();
            self.sweep(func);
            self.phis.reverse();
        }
    }

    /// Returns how many phis it has removed.
    fn sweep(&mut self, func: &mut Function) -> usize {
        let count = self.phis.len();
        self.phis.retain(|&PendingPhi { phi, .. }| {
            let Some(only) = only_operand(func, phi) else { return true };
            func.replace_uses(phi, only);
            false
        });
        count - self.phis.len()
    }
}

/// The one value, other than itself, that a trivial phi merges.
fn only_operand(func: &Function, phi: ir::Value) -> Option<ir::Value> {
    let mut only = None;
    for operand in func.operands(phi) {
        if operand == phi || only == Some(operand) {
            continue;
        }
        if only.is_some() {
            return None;
        }
        only = Some(operand);
    }
    only
}
