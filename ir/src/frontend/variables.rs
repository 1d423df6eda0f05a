//! Mutable variables, which become SSA values as in Braun et al., "Simple and Efficient
//! Construction of Static Single Assignment Form" (2013).
//!
//! A read that its own block cannot answer gets a phi without operands. All blocks are sealed at
//! once when the function is finished. A worklist then fills in each phi from its predecessors,
//! adding more where paths join, and sweeps remove those that merge only one value.
//!
//! Cost: the blocks that each variable is live in; nothing for one that is set in a single,
//! dominating block. Gives up on: redundant cycles of phis in irreducible loops, which are
//! harmless. An aggregate lives in a stack slot.

use rustc_hash::FxHashMap;

use super::function::printable;
use super::{FunctionBuilder, Owner, Result, Type, Value};
use crate::{self as ir, Block, Cfg, DomTree, Flags, Function, Op};

/// A sweep along the flow settles branches, and one against it a nest of loops, so few are ever
/// needed.
const MAX_SWEEPS: usize = 8;

/// A mutable variable of one function. It has no address: for that, use a [stack
/// slot](FunctionBuilder::stack_slot).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    owner: Owner,
    index: Index,
    ty: Type,
}

impl Variable {
    /// Its type.
    pub fn ty(self) -> Type {
        self.ty
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Index(u32);

struct Declaration {
    name: ir::Name,
    /// The value on entry; for an aggregate, the slot.
    initial: ir::Value,
    assigned: Assigned,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Assigned {
    Never,
    In(Block),
    InSeveral,
}

#[derive(Default)]
pub(super) struct Variables {
    declared: Vec<Declaration>,
    /// What each variable holds at the end of a block, as far as that block has been built.
    latest: FxHashMap<(Index, Block), ir::Value>,
    /// What variables hold at the start of blocks.
    phis: Vec<(Index, Block, ir::Value)>,
}

impl FunctionBuilder<'_> {
    /// A new variable, which is zero when the function starts. The name is for readers of the IR.
    pub fn variable(&mut self, name: &str, ty: Type) -> Result<Variable> {
        self.layout(ty)?;
        let initial = match ty.is_scalar() {
            true => self.zero(ty)?.raw,
            false => {
                let slot = self.slot(ty);
                self.on_entry(|this| this.clear(slot, ty));
                slot.0
            }
        };
        let (name, declared) =
            (self.module.module.cx.name(printable(name)), &mut self.variables.declared);
        declared.push(Declaration { name, initial, assigned: Assigned::Never });
        Ok(Variable { owner: self.owner, index: Index(declared.len() as u32 - 1), ty })
    }

    /// Gives a variable a new value.
    pub fn set(&mut self, variable: Variable, value: Value) -> Result {
        let Variable { owner, index, ty } = variable;
        self.own(owner, "variable")?;
        self.expect("the variable's new value", value, ty)?;
        self.admit(&[value])?;
        if ty.is_scalar() {
            self.variables.assign(index, self.current, value.raw);
        } else {
            self.write(value.raw, ty, self.place_of(self.variables.declaration(index).initial, ty));
        }
        Ok(())
    }

    /// What a variable holds at this point.
    pub fn get(&mut self, variable: Variable) -> Result<Value> {
        let Variable { owner, index, ty } = variable;
        self.own(owner, "variable")?;
        self.admit(&[])?;
        let raw = match self.variables.latest.get(&(index, self.current)) {
            Some(&known) => known,
            None if ty.is_scalar() => self.variables.add_phi(&mut self.func, index, self.current),
            None => self.read(ty, self.place_of(self.variables.declaration(index).initial, ty)),
        };
        Ok(self.value(raw, ty))
    }
}

impl Variables {
    fn declaration(&self, index: Index) -> &Declaration {
        &self.declared[index.0 as usize]
    }

    fn assign(&mut self, index: Index, block: Block, value: ir::Value) {
        let assigned = &mut self.declared[index.0 as usize].assigned;
        let is_only = [Assigned::Never, Assigned::In(block)].contains(assigned);
        *assigned = if is_only { Assigned::In(block) } else { Assigned::InSeveral };
        self.latest.insert((index, block), value);
    }

    /// The phi enters its block only once it has proved to be needed.
    fn add_phi(&mut self, func: &mut Function, index: Index, block: Block) -> ir::Value {
        let phi = func.create(Op::Phi, func.ty(self.declaration(index).initial), Flags::NONE, &[]);
        self.latest.insert((index, block), phi);
        self.phis.push((index, block, phi));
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
        self.phis.retain(|&(_, block, _)| cfg.is_reachable(block));
        let (mut next, mut passed) = (0, Vec::new());
        while let Some(&(index, block, phi)) = self.phis.get(next) {
            next += 1;
            let Declaration { initial, assigned, .. } = *self.declaration(index);
            // A phi of one operand is gone after the first sweep, so its block need be no
            // predecessor.
            match assigned {
                Assigned::Never => func.add_incoming(phi, initial, func.entry()),
                Assigned::In(only)
                    if cfg.is_reachable(only) && dominators.strictly_dominates(only, block) =>
                {
                    func.add_incoming(phi, self.latest[&(index, only)], only);
                }
                _ => {
                    for from in reachable_predecessors(cfg, block) {
                        let value = self.value_after(func, cfg, (index, from), &mut passed);
                        func.add_incoming(phi, value, from);
                    }
                }
            }
        }
        self.phis.sort_by_key(|&(_, block, _)| cfg.rpo_index(block));
        self.remove_trivial_phis(func);
        for &(index, block, phi) in self.phis.iter().rev() {
            func.prepend(block, phi);
            func.set_value_name(phi, cx.bytes(self.declaration(index).name));
        }
    }

    /// What a variable holds at the end of a block. The answer is noted in the blocks `passed` on
    /// the way to it.
    fn value_after(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        (index, mut block): (Index, Block),
        passed: &mut Vec<Block>,
    ) -> ir::Value {
        let value = loop {
            if let Some(&known) = self.latest.get(&(index, block)) {
                break known;
            }
            match *cfg.predecessors(block) {
                [] => break self.declaration(index).initial,
                [only] => passed.push(std::mem::replace(&mut block, only)),
                _ => break self.add_phi(func, index, block),
            }
        };
        self.latest.extend(passed.drain(..).map(|block| ((index, block), value)));
        value
    }

    /// Leaves the other phis in their order.
    fn remove_trivial_phis(&mut self, func: &mut Function) {
        for sweep in 0..MAX_SWEEPS {
            let count = self.phis.len();
            self.phis.retain(|&(_, _, phi)| !replace_if_trivial(func, phi));
            if self.phis.len() == count && sweep % 2 == 0 {
                break;
            }
            self.phis.reverse();
        }
    }
}

fn reachable_predecessors(cfg: &Cfg, block: Block) -> impl Iterator<Item = Block> {
    cfg.predecessors(block).iter().copied().filter(|&from| cfg.is_reachable(from))
}

/// Replaces a phi that merges nothing but itself and one other value. Returns whether it did.
fn replace_if_trivial(func: &mut Function, phi: ir::Value) -> bool {
    let mut others = func.operands(phi).filter(|&operand| operand != phi);
    let only = others.next().filter(|&first| others.all(|other| other == first));
    drop(others);
    only.inspect(|&only| func.replace_uses(phi, only)).is_some()
}
