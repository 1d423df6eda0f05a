//! The allocation checker: a proof, by abstract interpretation, that the allocated code computes
//! what the selected code did. The idea is that of regalloc2's checker.
//!
//! It shares none of the allocator's reasoning: not its liveness, its block order or its decisions.
//! It gets the function before and after, and is told which instructions are new. It runs the
//! allocated code on facts of the form "this register or slot holds that virtual register", and
//! intersects them at joins until nothing changes:
//!
//! ```text
//! selected           allocated          known afterwards
//! v0 = ...           rsi = ...          rsi: v0
//!                    rbx = rsi          rsi: v0, rbx: v0
//! call f             call f             rbx: v0
//! use v0             use rsi            error: rsi does not hold v0
//! ```
//!
//! Each old instruction must still be there, in order, and find its sources where it now looks for
//! them. Each new one must be a move that leaves the flags alone. Each jump must lead, through
//! moves only, to where it led before. [`Violation`] lists what can go wrong.
//!
//! Cost: blocks times facts, for each round. It runs only under `--verify-each` and in tests.

mod facts;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use self::facts::{Holding, KnownContents, Storage};
use crate::FinishError;
use crate::mir::{Label, MachineFunction, Operand, OperandList, Reg, RegSet, RelocTarget, Role};
use crate::x86::target::{self, Address, Inst, Move, Slot, Subtarget};

/// Each way in which an allocation can be wrong.
#[derive(Debug, thiserror::Error)]
enum Violation {
    #[error("it is neither a selected instruction nor marked as inserted")]
    ExtraInstruction,
    #[error("this selected instruction is gone")]
    MissingInstruction,
    #[error("it is another instruction than the selected one")]
    ChangedInstruction,
    #[error("`{0:?}` was inserted, but is not a move")]
    NotAMove(Inst),
    #[error("{reg:?} does not hold {value:?}, of which is known {known:?}")]
    WrongValue { reg: Reg, value: Reg, known: Vec<Holding> },
    #[error("{value:?} may not be in {reg:?}")]
    ForbiddenRegister { value: Reg, reg: Reg },
    #[error("{0:?} is overwritten before it is read")]
    OverwrittenSource(Reg),
    #[error("the result is not in the register of its first source")]
    UntiedResult,
    #[error("{via} does not stand for the edge to {to}")]
    WrongEdgeBlock { via: Label, to: Label },
    #[error("`{0:?}` touches the exception")]
    TouchesException(Inst),
    #[error("the edge to {0} was not declared")]
    UndeclaredEdge(Label),
    #[error("the edge to {0} has the wrong number of arguments")]
    WrongArgumentCount(Label),
}

type Checked<T = ()> = Result<T, Violation>;

/// A violation, and where it is.
#[derive(Debug, thiserror::Error)]
#[error("in {block}, at `{inst:?}`: {violation}")]
struct Counterexample {
    block: Label,
    inst: Inst,
    violation: Violation,
}

/// Checks the allocation of one function.
pub(crate) struct Checker {
    selected: MachineFunction,
    /// For each instruction of the allocated function, whether it is new. The allocator fills it.
    pub(super) is_inserted: Vec<bool>,
}

impl Checker {
    /// Remembers a function that is about to be allocated.
    pub(crate) fn new(selected: &MachineFunction) -> Checker {
        Checker { selected: selected.clone(), is_inserted: Vec::new() }
    }

    /// Checks what became of it. An error shows the function before and after.
    pub(crate) fn verify(&self, allocated: &MachineFunction) -> Result<(), FinishError> {
        self.find_counterexample(allocated).map_err(|error| {
            let selected = &self.selected;
            FinishError::Unsound(format!("{error}\n{selected:?}\nwas allocated as\n{allocated:?}"))
        })
    }

    fn find_counterexample(&self, after: &MachineFunction) -> Result<(), Counterexample> {
        let before = &self.selected;
        let mut remats: FxHashMap<Inst, Vec<Reg>> = FxHashMap::default();
        for reg in &before.regs {
            if let Some(remat) = reg.remat.expand() {
                remats.entry(before.remats[remat]).or_default().push(reg.name);
            }
        }
        let subtarget = Subtarget::of(after);
        let is_inserted = &self.is_inserted;
        let simulation = Simulation { before, after, subtarget, is_inserted, remats };

        let mut entries: SecondaryMap<Label, Option<KnownContents>> = SecondaryMap::new();
        entries[before.entry()] = Some(KnownContents::default());
        let mut worklist = BTreeSet::from([before.entry()]);
        while let Some(block) = worklist.pop_first() {
            let known = entries[block].clone().unwrap_or_default();
            for Arrival { block: successor, known } in simulation.run_block(block, known)? {
                let changed = match &mut entries[successor] {
                    Some(earlier) => earlier.intersect(&known),
                    unvisited => {
                        *unvisited = Some(known);
                        true
                    }
                };
                if changed {
                    worklist.insert(successor);
                }
            }
        }
        Ok(())
    }
}

/// What is known on entering a block by one edge.
struct Arrival {
    block: Label,
    known: KnownContents,
}

/// One way out of a block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Successor {
    /// Where the selected code went.
    to: Label,
    /// Where the allocated code goes: the same block, or a new one on the edge.
    via: Label,
}

/// A result of an instruction, and where it is written.
struct Written {
    value: Reg,
    storage: Storage,
}

struct Simulation<'a> {
    before: &'a MachineFunction,
    after: &'a MachineFunction,
    subtarget: Subtarget,
    is_inserted: &'a [bool],
    /// The values that each rematerializing instruction computes.
    remats: FxHashMap<Inst, Vec<Reg>>,
}

/// Blocks and edges.
impl Simulation<'_> {
    fn run_block(
        &self,
        block: Label,
        mut known: KnownContents,
    ) -> Result<Vec<Arrival>, Counterexample> {
        let mut selected = self.before.block_insts(block).iter();
        let mut arrivals = Vec::new();
        for index in self.after.blocks[block].insts.range() {
            let new = &self.after.insts[index];
            let locate = |violation| Counterexample { block, inst: *new, violation };
            if self.is_inserted[index] {
                self.run_inserted(new, &mut known).map_err(locate)?;
                continue;
            }
            let old = selected.next().ok_or(Violation::ExtraInstruction).map_err(locate)?;
            self.run_selected(old, new, &mut known).map_err(locate)?;
            for successor in self.successors(block, old, new) {
                arrivals.push(self.run_edge(block, old, successor, known.clone()).map_err(locate)?);
            }
        }
        if let Some(&inst) = selected.next() {
            return Err(Counterexample { block, inst, violation: Violation::MissingInstruction });
        }
        Ok(arrivals)
    }

    /// The blocks to which an instruction may jump.
    fn successors(&self, block: Label, old: &Inst, new: &Inst) -> BTreeSet<Successor> {
        if !old.is_computed_jump() {
            let pairs =
                named_blocks(self.before, old).into_iter().zip(named_blocks(self.after, new));
            return pairs.map(|(to, via)| Successor { to, via }).collect();
        }
        // A computed jump goes to whichever block now has the address that its target had.
        let mut by_address = FxHashMap::default();
        for (label, data) in &self.after.blocks {
            if let Some(address) = data.address_of {
                by_address.insert(address, label);
            }
        }
        let mut successors = BTreeSet::new();
        for edge in self.before.block_edges(block) {
            let address = self.before.blocks[edge.to].address_of;
            let via = address.and_then(|address| by_address.get(&address).copied());
            successors.insert(Successor { to: edge.to, via: via.unwrap_or(edge.to) });
        }
        successors
    }

    /// Follows an edge from the selected instruction `jump`, which is in the block `from`.
    fn run_edge(
        &self,
        from: Label,
        jump: &Inst,
        Successor { to, via }: Successor,
        mut known: KnownContents,
    ) -> Checked<Arrival> {
        let unwinds = self.before.operand_list_or_empty(jump).unwind.is_some();
        let exception = if unwinds { target::UNWINDER_REGISTERS } else { RegSet::EMPTY };
        known.clobber(exception);
        if via != to {
            let is_new = via.index() >= self.before.blocks.len();
            let moves = match self.after.block_insts(via) {
                [moves @ .., last] if is_new && *last == target::jump(to) => moves,
                _ => return Err(Violation::WrongEdgeBlock { via, to }),
            };
            for inst in moves {
                if exception.iter().any(|reg| inst.regs.contains(&reg)) {
                    return Err(Violation::TouchesException(*inst));
                }
                self.run_inserted(inst, &mut known)?;
            }
        }
        self.bind_parameters(from, to, &mut known)?;
        Ok(Arrival { block: to, known })
    }

    /// Records that each parameter of `to` is wherever its argument is.
    fn bind_parameters(&self, from: Label, to: Label, known: &mut KnownContents) -> Checked {
        let edge = self.before.block_edges(from).iter().find(|edge| edge.to == to);
        let edge = edge.ok_or(Violation::UndeclaredEdge(to))?;
        let params = self.before.params(to);
        if params.len() != edge.args.len() {
            return Err(Violation::WrongArgumentCount(to));
        }
        let mut bound = Vec::new();
        for (&param, &arg) in params.iter().zip(self.before.args(edge)) {
            let bytes = self.bytes(param);
            for storage in self.places_of(self.resolve_alias(arg), bytes, known) {
                bound.push(Holding { storage, value: param, bytes });
            }
        }
        known.redefine(params);
        for holding in bound {
            known.add(holding);
        }
        Ok(())
    }

    /// The places that hold all of `value`, or at least its first `bytes`.
    fn places_of(&self, value: Reg, bytes: u32, known: &KnownContents) -> Vec<Storage> {
        let needed = self.bytes(value).min(bytes);
        let holdings = known.holdings_of(value).filter(|holding| holding.bytes >= needed);
        let mut places: Vec<Storage> = holdings.map(|holding| holding.storage).collect();
        // An undefined value is everywhere.
        if self.is_undefined(value) {
            places.extend(RegSet::of_class(value.class()).iter().map(Storage::Reg));
            for (slot, data) in &self.after.frame.slots {
                if data.is_spill && data.shares.is_none() {
                    places.push(Storage::Slot(slot));
                }
            }
        }
        places
    }
}

/// Inserted instructions.
impl Simulation<'_> {
    fn run_inserted(&self, inst: &Inst, known: &mut KnownContents) -> Checked {
        let has_memory = target::has_memory_operand(inst);
        let bytes = if has_memory { inst.memory_bytes() } else { inst.size.bytes() };
        match (target::as_move(inst), self.spill_slot(inst)) {
            _ if target::is_meta(inst) => {}
            (Some(Move::Copy { to, from }), _) => {
                known.copy(Storage::Reg(to), Storage::Reg(from), bytes);
            }
            (Some(Move::Exchange(a, b)), _) => {
                known.exchange(Storage::Reg(a), Storage::Reg(b), bytes);
            }
            (Some(Move::Load(to)), Some(slot)) => known.copy(Storage::Reg(to), slot, bytes),
            (Some(Move::Store(from)), Some(slot)) => known.copy(slot, Storage::Reg(from), bytes),
            (Some(Move::StoreConstant), Some(slot)) => {
                known.overwrite(slot);
                for (remat, values) in &self.remats {
                    if target::stores_constant(inst, remat) {
                        for &value in values {
                            known.add(Holding { storage: slot, value, bytes });
                        }
                    }
                }
            }
            _ => self.run_rematerialization(inst, known)?,
        }
        Ok(())
    }

    fn run_rematerialization(&self, inst: &Inst, known: &mut KnownContents) -> Checked {
        let mut remat = inst.with(Slot::Dst, Reg::NONE);
        // The address of a block may have passed to a new block on the edge that leads to it.
        if let Some(RelocTarget::Label(label)) = inst.reloc_target()
            && let Some(address) = self.after.blocks[label].address_of
            && let Some((original, _)) =
                self.before.blocks.iter().find(|(_, data)| data.address_of == Some(address))
        {
            remat = target::with_label(&remat, original);
        }
        let values = self.remats.get(&remat).ok_or(Violation::NotAMove(*inst))?;
        let storage = Storage::Reg(inst.reg(Slot::Dst));
        known.overwrite(storage);
        for &value in values {
            known.add(Holding { storage, value, bytes: u32::MAX });
        }
        Ok(())
    }

    /// The spill slot that an instruction accesses, if the access is within it and aligned.
    fn spill_slot(&self, inst: &Inst) -> Option<Storage> {
        let Some(RelocTarget::Slot(slot)) = inst.reloc_target() else { return None };
        if !target::has_memory_operand(inst)
            || target::accessed_address(inst) != Address::slot(slot)
        {
            return None;
        }
        let data = &self.after.frame.slots[slot];
        let fits = u64::from(inst.memory_bytes()) <= data.size;
        let is_aligned = !self.subtarget.needs_alignment(inst) || data.align >= inst.memory_bytes();
        (data.is_spill && fits && is_aligned).then_some(Storage::Slot(self.after.frame.owner(slot)))
    }
}

/// Selected instructions.
impl Simulation<'_> {
    /// Checks that `new` does what `old` did, and records its results.
    fn run_selected(&self, old: &Inst, new: &Inst, known: &mut KnownContents) -> Checked {
        let mut old = *old;
        for reg in old.regs.iter_mut().filter(|reg| reg.is_virtual()) {
            *reg = self.resolve_alias(*reg);
        }
        let form = self.matching_form(&old, new, known)?;

        let mut results = Vec::new();
        for (slot, value) in form.defs() {
            results.push(Written { value, storage: Storage::Reg(new.reg(slot)) });
        }
        let has_result_in_memory = form.reg(Slot::Dst) != old.reg(Slot::Dst);
        if has_result_in_memory && let Some(storage) = self.spill_slot(new) {
            results.push(Written { value: old.reg(Slot::Dst), storage });
        }
        let mut clobbers = new.clobbers();
        if let Some(list) = OperandList::of(&old) {
            results.extend(self.check_operand_list(list, new, known)?);
            clobbers |= self.before.operand_lists[list].clobbers;
        }

        known.clobber(clobbers);
        for Written { value, storage } in results {
            if value.is_virtual() {
                known.redefine(&[value]);
                known.overwrite(storage);
                known.add(Holding { storage, value, bytes: self.bytes(value) });
            }
        }
        Ok(())
    }

    /// The form of `old` that `new` is a correct allocation of.
    fn matching_form(&self, old: &Inst, new: &Inst, known: &KnownContents) -> Checked<Inst> {
        let mut violation = Violation::ChangedInstruction;
        for form in self.equivalent_forms(old, new, known) {
            if !differs_only_in_registers(&form, new) {
                continue;
            }
            match self.check_slots(&form, new, known) {
                Ok(()) => return Ok(form),
                Err(found) => violation = found,
            }
        }
        Err(violation)
    }

    /// `old` itself, commuted, and with an operand folded into the memory that `new` accesses, if
    /// that memory holds the operand.
    fn equivalent_forms(&self, old: &Inst, new: &Inst, known: &KnownContents) -> Vec<Inst> {
        let mut forms = vec![*old];
        if old.commutes() {
            forms.push(target::commuted(old));
        }
        let is_folded = target::has_memory_operand(new) && !target::has_memory_operand(old);
        // A tail call cannot read the frame, which is gone by then.
        if !is_folded || target::is_tail_call(new) {
            return forms;
        }
        let address = target::accessed_address(new);
        let bytes = new.memory_bytes();
        let result = old.reg(Slot::Dst);
        for slot in [Slot::A, Slot::Rm] {
            let value = old.reg(slot);
            if !value.is_virtual() {
                continue;
            }
            let is_spilled_there =
                self.spill_slot(new).is_some_and(|storage| known.bytes_of(storage, value) >= bytes);
            let is_constant_there = self.before.remat_inst(value).is_some_and(|remat| {
                target::is_plain_load(remat)
                    && remat.address() == address
                    && remat.memory_bytes() >= bytes
            });
            if is_spilled_there || is_constant_there {
                forms.extend(old.with_source_in_memory(slot, address));
            }
            let result_fits = result.is_virtual() && self.bytes(result) <= bytes;
            if slot == Slot::A && is_spilled_there && result_fits {
                forms.extend(old.with_result_in_memory(address));
            }
        }
        forms
    }

    /// Checks the registers that `new` has in place of the virtual ones of `form`.
    fn check_slots(&self, form: &Inst, new: &Inst, known: &KnownContents) -> Checked {
        let is_tied = self.subtarget.is_tied(new);
        let result = form.reg(Slot::Dst);
        for slot in Slot::ALL.into_iter().filter(|&slot| form.reg(slot).is_virtual()) {
            let value = form.reg(slot);
            let reg = new.reg(slot);
            if reg.class() != value.class()
                || reg == target::STACK_POINTER
                || self.subtarget.unencodable(new).contains(reg)
                || new.fixed(slot).is_some_and(|fixed| fixed != reg)
            {
                return Err(Violation::ForbiddenRegister { value, reg });
            }
            if new.is_def(slot) {
                continue;
            }
            // Of a source that is overwritten, only the part that reaches the result matters.
            let mut bytes = self.bytes(value);
            if slot == Slot::A && is_tied && result.is_virtual() {
                bytes = bytes.min(new.size.bytes().max(self.bytes(result)));
            }
            self.check_holds(reg, value, bytes, known)?;
            let is_restored =
                target::is_tail_call(new) && self.before.frame.callee_saved.contains(reg);
            if new.early_clobbers().contains(reg) || is_restored {
                return Err(Violation::OverwrittenSource(reg));
            }
        }
        if is_tied && new.reg(Slot::Dst) != new.reg(Slot::A) {
            return Err(Violation::UntiedResult);
        }
        Ok(())
    }

    /// Checks the registers in the operand list of `new`, and returns its results.
    fn check_operand_list(
        &self,
        list: OperandList,
        new: &Inst,
        known: &KnownContents,
    ) -> Checked<Vec<Written>> {
        let allocated = self.after.operands_of(list);
        let clobbers = self.before.operand_lists[list].clobbers;
        let mut results = Vec::new();
        for (operand, &Operand { reg, .. }) in self.before.operands_of(list).iter().zip(allocated) {
            let value = operand.reg;
            let is_allowed = reg.is_physical() && operand.allowed.contains(reg);
            // Assembly may clobber a register at any time, unless it asked for an operand there.
            let avoids_clobbers = target::is_inline_assembly(new) && operand.fixed().is_none();
            if !is_allowed
                || (avoids_clobbers && clobbers.contains(reg))
                || !shares_register_legally(operand, reg, allocated)
            {
                return Err(Violation::ForbiddenRegister { value, reg });
            }
            if operand.is_use() {
                let value = self.resolve_alias(value);
                self.check_holds(reg, value, self.bytes(value), known)?;
            } else {
                results.push(Written { value, storage: Storage::Reg(reg) });
            }
        }
        Ok(results)
    }

    /// Checks that `reg` holds the first `bytes` of `value`.
    fn check_holds(&self, reg: Reg, value: Reg, bytes: u32, known: &KnownContents) -> Checked {
        if self.is_undefined(value) || known.bytes_of(Storage::Reg(reg), value) >= bytes {
            return Ok(());
        }
        let known = known.holdings_of(value).copied().collect();
        Err(Violation::WrongValue { reg, value, known })
    }

    fn resolve_alias(&self, mut value: Reg) -> Reg {
        while self.before.regs[value.virtual_index()].name != value {
            value = self.before.regs[value.virtual_index()].name;
        }
        value
    }

    fn bytes(&self, value: Reg) -> u32 {
        self.before.size_of(value).bytes()
    }

    fn is_undefined(&self, value: Reg) -> bool {
        self.before.remat_inst(value).is_some_and(target::is_undefined)
    }
}

/// The blocks that an instruction names as places to continue at, in a fixed order.
fn named_blocks(func: &MachineFunction, inst: &Inst) -> Vec<Label> {
    if let Some(table) = target::jump_table(inst) {
        return func.jump_table(table).to_vec();
    }
    let mut blocks = Vec::from_iter(inst.jump_target());
    if let Some(list) = OperandList::of(inst) {
        blocks.extend(func.labels_of(list));
        blocks.extend(func.operand_lists[list].unwind.map(|unwind| unwind.pad));
    }
    blocks
}

/// Whether `operand` may have `reg`, given the registers of all operands in its list.
fn shares_register_legally(operand: &Operand, reg: Reg, allocated: &[Operand]) -> bool {
    let is_read = allocated.iter().any(|other| other.reg == reg && other.is_use());
    let results = allocated.iter().filter(|other| other.reg == reg && !other.is_use()).count();
    match operand.role {
        Role::Use => true,
        Role::Def => results == 1,
        Role::EarlyDef => results == 1 && (!is_read || operand.fixed().is_some()),
        Role::TiedDef(source) => results == 1 && allocated[usize::from(source)].reg == reg,
    }
}

/// Whether `new` is `form` with physical registers for virtual ones, and perhaps with another block
/// as its target.
fn differs_only_in_registers(form: &Inst, new: &Inst) -> bool {
    let is_block = |reg: Reg| matches!(reg.reloc_target(), Some(RelocTarget::Label(_)));
    let mut allocated = *form;
    for (reg, given) in allocated.regs.iter_mut().zip(new.regs) {
        if (reg.is_virtual() && given.is_physical()) || (is_block(*reg) && is_block(given)) {
            *reg = given;
        }
    }
    allocated == *new
}
