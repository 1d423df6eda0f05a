//! A symbolic check that allocated code computes what the selected code did.
//!
//! It knows nothing of the allocator: not its liveness, its flow order or its decisions. It is
//! given the function before and after, and which instructions are new. It runs the allocated code
//! on facts of the form "this register or slot holds so many bytes of that virtual register",
//! intersecting them at joins until nothing changes. Each old instruction must still be there, in
//! order, and find every source where it now looks for it. Each new one must be a move that leaves
//! the flags alone, and each jump must lead, through moves only, to where it led before.
//!
//! Cost: blocks times facts for each round. It is for testing.

use std::collections::BTreeSet;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use crate::mir::{MachineFunction, OperandList, Role};
use crate::x86::{
    Address, Form, Inst, JumpTable, Label, Op, Reg, RegSet, RelocTarget, Slot, StackSlot,
};

type Checked<T = ()> = Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Place {
    Reg(Reg),
    Slot(StackSlot),
}

/// The low `bytes` of `value` are in `place`.
#[derive(Clone, Copy, Debug)]
struct Fact {
    place: Place,
    value: Reg,
    bytes: u32,
}

#[derive(Clone, Default)]
struct State(Vec<Fact>);

impl State {
    fn bytes_of(&self, place: Place, value: Reg) -> Option<u32> {
        self.0.iter().find(|fact| fact.place == place && fact.value == value).map(|fact| fact.bytes)
    }

    fn clear(&mut self, place: Place) {
        self.0.retain(|fact| fact.place != place);
    }

    /// Does the transfers, all at once, each of so many bytes.
    fn transfer(&mut self, transfers: &[(Place, Place)], bytes: u32) {
        let copied = |&(to, from): &(Place, Place)| {
            let facts = self.0.iter().filter(move |fact| fact.place == from);
            facts.map(move |fact| Fact {
                place: to,
                value: fact.value,
                bytes: fact.bytes.min(bytes),
            })
        };
        let facts: Vec<Fact> = transfers.iter().flat_map(copied).collect();
        transfers.iter().for_each(|&(to, _)| self.clear(to));
        self.0.extend(facts);
    }

    /// Keeps what `other` knows too, and returns whether anything was lost.
    fn meet(&mut self, other: &State) -> bool {
        let mut changed = false;
        self.0.retain_mut(|fact| {
            let bytes = other.bytes_of(fact.place, fact.value).unwrap_or(0).min(fact.bytes);
            changed |= bytes < std::mem::replace(&mut fact.bytes, bytes);
            bytes > 0
        });
        changed
    }
}

pub(super) fn check(
    before: &MachineFunction,
    after: &MachineFunction,
    inserted: &[bool],
) -> Checked {
    let mut recipes: FxHashMap<Inst, Vec<Reg>> = FxHashMap::default();
    for reg in before.regs.iter().filter(|reg| reg.remat.is_some()) {
        recipes.entry(before.remats[reg.remat.unwrap()]).or_default().push(reg.name);
    }
    let checker = Checker { before, after, inserted, recipes };
    let mut entries: SecondaryMap<Label, Option<State>> = SecondaryMap::new();
    entries[before.entry()] = Some(State::default());
    let mut pending = BTreeSet::from([before.entry()]);
    while let Some(block) = pending.pop_first() {
        let state = entries[block].clone().unwrap_or_default();
        for (target, state) in
            checker.block(block, state).map_err(|fault| format!("in {block}: {fault}"))?
        {
            let changed = entries[target].as_mut().map(|known| known.meet(&state));
            entries[target].get_or_insert(state);
            if changed != Some(false) {
                pending.insert(target);
            }
        }
    }
    Ok(())
}

struct Checker<'a> {
    before: &'a MachineFunction,
    after: &'a MachineFunction,
    inserted: &'a [bool],
    recipes: FxHashMap<Inst, Vec<Reg>>,
}

impl Checker<'_> {
    /// Runs a block, and returns the state in which it enters each successor.
    fn block(&self, block: Label, mut state: State) -> Checked<Vec<(Label, State)>> {
        let mut old_insts = self.before.block_insts(block).iter();
        let mut exits = Vec::new();
        for index in self.after.blocks[block].insts.range() {
            let new = &self.after.insts[index];
            if self.inserted[index] {
                self.run_move(new, &mut state)?;
                continue;
            }
            let old = old_insts.next().ok_or_else(|| format!("`{new:?}` was not selected"))?;
            self.run_selected(old, new, &mut state)
                .map_err(|fault| format!("`{old:?}` became `{new:?}`: {fault}"))?;
            let mut targets = self.targets(block, old, new);
            targets.sort_unstable();
            targets.dedup();
            for (target, first) in targets {
                let unwinds = OperandList::of(old)
                    .and_then(|site| self.before.operand_lists[site].unwind)
                    .is_some();
                exits.push((target, self.run_edge(block, target, first, unwinds, state.clone())?));
            }
        }
        old_insts.next().map_or(Ok(exits), |old| Err(format!("`{old:?}` is gone")))
    }

    /// Each block to which an instruction could go, and the block to which it now goes instead.
    fn targets(&self, block: Label, old: &Inst, new: &Inst) -> Vec<(Label, Label)> {
        let of = |func: &MachineFunction, inst: &Inst| -> Vec<Label> {
            if inst.op == Op::JmpTable {
                return func.jump_table(JumpTable::new(inst.imm as usize)).to_vec();
            }
            let site = OperandList::of(inst);
            let pad =
                site.and_then(|site| func.operand_lists[site].unwind).map(|unwind| unwind.pad);
            let labels = site.map_or(&[][..], |site| func.labels_of(site));
            labels.iter().copied().chain(pad).chain(inst.jump_target()).collect()
        };
        if !old.is_computed_jump() {
            return of(self.before, old).into_iter().zip(of(self.after, new)).collect();
        }
        let addressed =
            self.after.blocks.iter().filter_map(|(label, data)| Some((data.address_of?, label)));
        let addressed: FxHashMap<u32, Label> = addressed.collect();
        let now = |target: Label| {
            self.before.blocks[target].address_of.and_then(|name| addressed.get(&name).copied())
        };
        self.before
            .block_edges(block)
            .iter()
            .map(|edge| (edge.to, now(edge.to).unwrap_or(edge.to)))
            .collect()
    }

    /// Runs the new block that leads to `target`, if `first` is one, and binds the parameters.
    fn run_edge(
        &self,
        block: Label,
        target: Label,
        first: Label,
        unwinds: bool,
        mut state: State,
    ) -> Checked<State> {
        let from_unwinder = if unwinds { &[Reg::RAX, Reg::RDX][..] } else { &[] };
        from_unwinder.iter().for_each(|&reg| state.clear(Place::Reg(reg)));
        if first != target {
            let Some((jump, moves)) = self.after.block_insts(first).split_last() else {
                return Err(format!("{first} is empty"));
            };
            if first.index() < self.before.blocks.len() || *jump != Inst::jump(target) {
                return Err(format!("{first} does not stand for the edge to {target}"));
            }
            if let Some(inst) =
                moves.iter().find(|inst| from_unwinder.iter().any(|reg| inst.regs.contains(reg)))
            {
                return Err(format!("`{inst:?}` touches the exception"));
            }
            moves.iter().try_for_each(|inst| self.run_move(inst, &mut state))?;
        }
        let edge = self.before.block_edges(block).iter().find(|edge| edge.to == target);
        let edge = edge.ok_or_else(|| format!("the edge to {target} was not declared"))?;
        let params = self.before.params(target);
        if params.len() != edge.args.len() {
            return Err(format!("the edge to {target} has the wrong number of arguments"));
        }
        let mut bound = Vec::new();
        for (&param, &arg) in params.iter().zip(self.before.args(edge)) {
            let (arg, bytes) = (self.resolve(arg), self.bytes(param));
            let holds =
                |fact: &&Fact| fact.value == arg && fact.bytes >= self.bytes(arg).min(bytes);
            let mut places: Vec<Place> =
                state.0.iter().filter(holds).map(|fact| fact.place).collect();
            if self.is_undefined(arg) {
                let slots = self
                    .after
                    .frame
                    .slots
                    .iter()
                    .filter(|(_, data)| data.is_spill && data.shares.is_none());
                places.extend(RegSet::of_class(arg.class()).iter().map(Place::Reg));
                places.extend(slots.map(|(slot, _)| Place::Slot(slot)));
            }
            bound.extend(places.into_iter().map(|place| Fact { place, value: param, bytes }));
        }
        state.0.retain(|fact| !params.contains(&fact.value));
        state.0.extend(bound);
        Ok(state)
    }

    fn run_move(&self, inst: &Inst, state: &mut State) -> Checked {
        let reg = |slot| Place::Reg(inst.reg(slot));
        let width = if inst.form().has_address() { inst.memory_bytes() } else { inst.size.bytes() };
        match (inst.op, inst.form(), self.spill_slot(inst)) {
            (Op::Copy, Form::Reg, _) => state.transfer(&[(reg(Slot::Dst), reg(Slot::Rm))], width),
            (Op::Xchg, Form::Reg, _) => {
                state.transfer(
                    &[(reg(Slot::A), reg(Slot::Rm)), (reg(Slot::Rm), reg(Slot::A))],
                    width,
                );
            }
            (_, Form::Mem, Some(slot)) if inst.is_plain_move() => {
                state.transfer(&[(reg(Slot::Dst), slot)], width)
            }
            (_, Form::MemReg, Some(slot)) if inst.is_plain_move() => {
                state.transfer(&[(slot, reg(Slot::A))], width)
            }
            (Op::Mov, Form::MemImm, Some(slot)) => {
                state.clear(slot);
                for (recipe, values) in
                    self.recipes.iter().filter(|(recipe, _)| recipe.op == Op::Mov)
                {
                    if recipe.form() == Form::Imm && recipe.imm == inst.imm {
                        let bytes =
                            if inst.imm < 0 { width.min(recipe.size.bytes()) } else { width };
                        let bytes = if inst.imm < 0 && recipe.size < inst.size { 0 } else { bytes };
                        state.0.extend(values.iter().map(|&value| Fact {
                            place: slot,
                            value,
                            bytes,
                        }));
                    }
                }
            }
            _ => {
                let mut recipe = inst.dst(Reg::NONE);
                if let Some(RelocTarget::Label(label)) = inst.reloc_target() {
                    // A block's address may have passed to another.
                    let name = self.after.blocks[label].address_of;
                    let original = self
                        .before
                        .blocks
                        .iter()
                        .find(|(_, data)| name.is_some() && data.address_of == name);
                    recipe = recipe.with(
                        Slot::Rm,
                        RelocTarget::Label(original.map_or(label, |(label, _)| label)).into(),
                    );
                }
                let values =
                    self.recipes.get(&recipe).ok_or_else(|| format!("`{inst:?}` is no move"))?;
                state.clear(reg(Slot::Dst));
                state.0.extend(values.iter().map(|&value| Fact {
                    place: reg(Slot::Dst),
                    value,
                    bytes: u32::MAX,
                }));
            }
        }
        Ok(())
    }

    /// The memory of the spill slot that an instruction accesses, if it lies within it.
    fn spill_slot(&self, inst: &Inst) -> Option<Place> {
        let Some(RelocTarget::Slot(slot)) =
            inst.reloc_target().filter(|_| inst.form().has_address())
        else {
            return None;
        };
        let (data, owner) = (&self.after.frame.slots[slot], self.after.frame.owner(slot));
        let fits =
            inst.address() == Address::slot(slot) && u64::from(inst.memory_bytes()) <= data.size;
        let aligned = !inst.needs_alignment(self.after.vex) || data.align >= inst.memory_bytes();
        (data.is_spill && fits && aligned).then_some(Place::Slot(owner))
    }

    fn run_selected(&self, old: &Inst, new: &Inst, state: &mut State) -> Checked {
        let mut old = *old;
        old.regs = old.regs.map(|reg| if reg.is_virtual() { self.resolve(reg) } else { reg });
        let mut fault = "it is another instruction".to_owned();
        let expected =
            self.variants(&old, new, state).into_iter().filter(|variant| same_shape(variant, new));
        let Some(expected) = expected
            .into_iter()
            .find(|it| self.reads(it, new, state).map_err(|f| fault = f).is_ok())
        else {
            return Err(fault);
        };
        let mut results: Vec<(Reg, Place)> = Vec::new();
        results.extend(expected.defs().map(|(slot, value)| (value, Place::Reg(new.reg(slot)))));
        if expected.reg(Slot::Dst) != old.reg(Slot::Dst) {
            results.extend(self.spill_slot(new).map(|slot| (old.reg(Slot::Dst), slot)));
        }
        let mut clobbers = new.clobbers();
        if let Some(site) = OperandList::of(&old) {
            self.run_site(site, new, state, &mut results)?;
            clobbers |= self.before.operand_lists[site].clobbers;
        }
        state.0.retain(|fact| !matches!(fact.place, Place::Reg(reg) if clobbers.contains(reg)));
        for &(value, place) in results.iter().filter(|(value, _)| value.is_virtual()) {
            state.0.retain(|fact| fact.value != value && fact.place != place);
            state.0.push(Fact { place, value, bytes: self.bytes(value) });
        }
        Ok(())
    }

    /// The instruction itself, commuted, and reading or updating what `new` finds in memory.
    fn variants(&self, old: &Inst, new: &Inst, state: &State) -> Vec<Inst> {
        let mut variants = vec![*old];
        if old.commutes() {
            variants.push(old.a(old.reg(Slot::Rm)).rm(old.reg(Slot::A)));
        }
        if !new.form().has_address() || old.form().has_address() || new.op == Op::TailCall {
            return variants;
        }
        for slot in [Slot::A, Slot::Rm].into_iter().filter(|&slot| old.reg(slot).is_virtual()) {
            let (value, bytes) = (old.reg(slot), new.memory_bytes());
            let spilled =
                self.spill_slot(new).and_then(|place| state.bytes_of(place, value)) >= Some(bytes);
            let constant = self.before.remat_inst(value).is_some_and(|recipe| {
                let is_load = recipe.is_plain_move() && recipe.form() == Form::Mem;
                is_load && recipe.address() == new.address() && recipe.memory_bytes() >= bytes
            });
            variants.extend(
                old.with_source_in_memory(slot, new.address()).filter(|_| spilled || constant),
            );
            let updates = spilled && slot == Slot::A && old.reg(Slot::Dst).is_virtual();
            if updates && self.bytes(old.reg(Slot::Dst)) <= bytes {
                variants.extend(old.with_result_in_memory(new.address()));
            }
        }
        variants
    }

    /// Checks the registers in the slots of `new`.
    fn reads(&self, expected: &Inst, new: &Inst, state: &State) -> Checked {
        for slot in Slot::ALL.into_iter().filter(|&slot| expected.reg(slot).is_virtual()) {
            let (value, reg) = (expected.reg(slot), new.reg(slot));
            if reg.class() != value.class()
                || reg == Reg::RSP
                || new.fixed(slot).is_some_and(|fixed| fixed != reg)
            {
                return Err(format!("{value:?} may not be in {reg:?}"));
            }
            if !new.is_def(slot) {
                let overwritten = slot == Slot::A
                    && new.is_tied(self.after.vex)
                    && expected.reg(Slot::Dst).is_virtual();
                let limit =
                    overwritten.then(|| new.size.bytes().max(self.bytes(expected.reg(Slot::Dst))));
                self.read(value, reg, limit, state)?;
                let restored =
                    new.op == Op::TailCall && self.before.frame.callee_saved.contains(reg);
                if new.early_clobbers().contains(reg) || restored {
                    return Err(format!("{reg:?} is overwritten before it is read"));
                }
            }
        }
        let is_untied = new.is_tied(self.after.vex) && new.reg(Slot::Dst) != new.reg(Slot::A);
        if is_untied {
            Err("the result is not in the register of its first source".to_owned())
        } else {
            Ok(())
        }
    }

    fn run_site(
        &self,
        site: OperandList,
        new: &Inst,
        state: &State,
        results: &mut Vec<(Reg, Place)>,
    ) -> Checked {
        let (old, given) = (self.before.operands_of(site), self.after.operands_of(site));
        let count = |reg, is_use| {
            given.iter().filter(|it| it.reg == reg && (it.role == Role::Use) == is_use).count()
        };
        for (operand, reg) in old.iter().zip(given.iter().map(|operand| operand.reg)) {
            let open = operand.allowed.len() > 1;
            let clobbered = new.op == Op::InlineAsm
                && open
                && self.before.operand_lists[site].clobbers.contains(reg);
            let apart = match operand.role {
                Role::Use => true,
                Role::Def => count(reg, false) == 1,
                Role::EarlyDef => count(reg, false) == 1 && (count(reg, true) == 0 || !open),
                Role::TiedDef(tied) => {
                    count(reg, false) == 1 && given[usize::from(tied)].reg == reg
                }
            };
            if !reg.is_physical() || !operand.allowed.contains(reg) || clobbered || !apart {
                return Err(format!("{:?} may not be in {reg:?}", operand.reg));
            }
            match operand.role {
                Role::Use => self.read(self.resolve(operand.reg), reg, None, state)?,
                _ => results.push((operand.reg, Place::Reg(reg))),
            }
        }
        Ok(())
    }

    /// Checks that `reg` holds the value, or at least its first `limit` bytes.
    fn read(&self, value: Reg, reg: Reg, limit: Option<u32>, state: &State) -> Checked {
        let bytes = self.bytes(value).min(limit.unwrap_or(u32::MAX));
        if self.is_undefined(value) || state.bytes_of(Place::Reg(reg), value) >= Some(bytes) {
            return Ok(());
        }
        let places: Vec<&Fact> = state.0.iter().filter(|fact| fact.value == value).collect();
        Err(format!("{reg:?} does not hold {value:?}, of which is known {places:?}"))
    }

    fn resolve(&self, mut value: Reg) -> Reg {
        while self.before.regs[value.virtual_index()].name != value {
            value = self.before.regs[value.virtual_index()].name;
        }
        value
    }

    fn bytes(&self, value: Reg) -> u32 {
        self.before.regs[value.virtual_index()].size.bytes()
    }

    fn is_undefined(&self, value: Reg) -> bool {
        self.before.remat_inst(value).is_some_and(|recipe| recipe.op == Op::Undef)
    }
}

/// Whether `new` is `expected` with physical registers for virtual ones, and perhaps with another
/// block named.
fn same_shape(expected: &Inst, new: &Inst) -> bool {
    let mut filled = *expected;
    for (reg, given) in filled.regs.iter_mut().zip(new.regs) {
        let is_block = |reg: Reg| matches!(reg.reloc_target(), Some(RelocTarget::Label(_)));
        if (reg.is_virtual() && given.is_physical()) || (is_block(*reg) && is_block(given)) {
            *reg = given;
        }
    }
    filled == *new
}
