//! What is known at one point of the code: which value each register and spill slot holds, and
//! which bindings are in force.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap, entity_impl};

use crate::mir::{
    Assignment, Binding, DebugNote, DebugTables, Frame, MachineFunction, OperandList, Reg, RegSet,
    RelocTarget, StackSlot, TrackedValue,
};
use crate::x86::target::{self, Inst, Move};

/// The most spill slots of a function that values are followed into. Each makes every block's state
/// four bytes larger.
const MAX_SLOTS: usize = 256;

const WORD_BITS: usize = u64::BITS as usize;

/// A physical register, by its index, or after those a spill slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Place(u32);
entity_impl!(Place);

impl From<Reg> for Place {
    #[inline]
    fn from(reg: Reg) -> Place {
        Place::new(reg.physical_index())
    }
}

/// What a [`Place`] stands for.
#[derive(Clone, Copy)]
pub(super) enum Storage {
    Reg(Reg),
    Slot(StackSlot),
}

/// Numbers the spill slots of a function. Those that share memory are one place.
#[derive(Default)]
pub(super) struct Places {
    of_slot: SecondaryMap<StackSlot, PackedOption<Place>>,
    slots: Vec<StackSlot>,
}

impl Places {
    pub fn clear(&mut self) {
        self.of_slot.clear();
        self.slots.clear();
    }

    pub fn add_spill_slots(&mut self, frame: &Frame) {
        for (slot, data) in &frame.slots {
            if data.is_spill && data.shares.is_none() && self.slots.len() < MAX_SLOTS {
                self.of_slot[slot] = Place::new(self.count()).into();
                self.slots.push(slot);
            }
        }
        for (slot, data) in &frame.slots {
            if let Some(owner) = data.shares {
                self.of_slot[slot] = self.of_slot[owner];
            }
        }
    }

    pub fn count(&self) -> usize {
        Reg::PHYSICAL_COUNT + self.slots.len()
    }

    #[inline]
    pub fn storage(&self, place: Place) -> Storage {
        match place.index().checked_sub(Reg::PHYSICAL_COUNT) {
            Some(index) => Storage::Slot(self.slots[index]),
            None => Storage::Reg(Reg::physical(place.index())),
        }
    }

    /// The spill slot that `inst` accesses.
    #[inline]
    fn accessed_by(&self, inst: &Inst) -> Option<Place> {
        let RelocTarget::Slot(slot) = inst.reloc_target()? else { return None };
        self.of_slot[slot].expand()
    }
}

/// The registers that may hold something else after `inst`.
#[inline]
pub(super) fn overwritten_registers(func: &MachineFunction, inst: &Inst) -> RegSet {
    let mut overwritten = inst.clobbers();
    for (_, reg) in inst.defs() {
        overwritten.insert(reg);
    }
    if let Some(list) = OperandList::of(inst) {
        overwritten |= func.operand_lists[list].clobbers;
        for operand in func.operands_of(list).iter().filter(|operand| !operand.is_use()) {
            overwritten.insert(operand.reg);
        }
        // A callee may keep more, but debuggers cannot count on unwinding those.
        if target::is_call(inst) {
            overwritten |= RegSet::ALL - target::CALLEE_SAVED;
        }
    }
    overwritten
}

/// Is told of the changes to a [`State`].
pub(super) trait Observer {
    /// A place has taken or lost this value.
    fn value_moved(&mut self, _: TrackedValue) {}

    /// This binding has come into force or gone out of it.
    fn binding_changed(&mut self, _: Binding) {}
}

impl Observer for () {}

/// The two halves of a [`State`], wherever they are stored.
#[derive(Clone, Copy)]
pub(super) struct StateView<'a> {
    pub contents: &'a [PackedOption<TrackedValue>],
    pub in_force: &'a [u64],
}

#[derive(Default)]
pub(super) struct State {
    /// By [`Place`].
    contents: Vec<PackedOption<TrackedValue>>,
    /// A bit for each [`Binding`]. No two that are set overlap.
    in_force: Vec<u64>,
}

impl State {
    /// Makes this the state in which only the declared variables are known.
    pub fn reset(&mut self, tables: &DebugTables, places: &Places) {
        gepard_ir::refill(&mut self.contents, places.count(), None.into());
        gepard_ir::refill(&mut self.in_force, tables.bindings.len().div_ceil(WORD_BITS), 0);
        for &binding in &tables.declared {
            self.bind(tables, binding, &mut ());
        }
    }

    pub fn view(&self) -> StateView<'_> {
        StateView { contents: &self.contents, in_force: &self.in_force }
    }

    pub fn copy_from(&mut self, other: StateView<'_>) {
        self.contents.copy_from_slice(other.contents);
        self.in_force.copy_from_slice(other.in_force);
    }

    /// Like [`Self::copy_from`], and reports what that changes.
    pub fn change_to(&mut self, other: StateView<'_>, observer: &mut impl Observer) {
        for (index, &value) in other.contents.iter().enumerate() {
            self.put(Place::new(index), value.expand(), observer);
        }
        for (index, (word, &new)) in self.in_force.iter_mut().zip(other.in_force).enumerate() {
            let mut changed = *word ^ new;
            *word = new;
            while changed != 0 {
                let bit = changed.trailing_zeros() as usize;
                observer.binding_changed(Binding::new(index * WORD_BITS + bit));
                changed &= changed - 1;
            }
        }
    }

    #[inline]
    pub fn value_in(&self, place: Place) -> Option<TrackedValue> {
        self.contents[place.index()].expand()
    }

    /// The place of a value that is likely to last longest: a slot, or else a register that calls
    /// preserve.
    pub fn find(&self, value: TrackedValue) -> Option<Place> {
        let mut found = None;
        for (index, &held) in self.contents.iter().enumerate().rev() {
            if held != value.into() {
                continue;
            }
            found = Some(Place::new(index));
            if index >= Reg::PHYSICAL_COUNT || target::CALLEE_SAVED.contains(Reg::physical(index)) {
                break;
            }
        }
        found
    }

    /// The first binding from `from` on and before `end` that is in force.
    #[inline]
    pub fn next_in_force(&self, mut from: usize, end: usize) -> Option<Binding> {
        while from < end {
            let rest = self.in_force[from / WORD_BITS] >> (from % WORD_BITS);
            if rest != 0 {
                let index = from + rest.trailing_zeros() as usize;
                return (index < end).then(|| Binding::new(index));
            }
            from = (from + 1).next_multiple_of(WORD_BITS);
        }
        None
    }

    #[inline]
    pub fn put(&mut self, place: Place, value: Option<TrackedValue>, observer: &mut impl Observer) {
        let old = self.value_in(place);
        if old == value {
            return;
        }
        self.contents[place.index()] = value.into();
        if let Some(old) = old {
            observer.value_moved(old);
        }
        if let Some(new) = value {
            observer.value_moved(new);
        }
    }

    #[inline]
    pub fn apply_note(
        &mut self,
        tables: &DebugTables,
        places: &Places,
        note: DebugNote,
        observer: &mut impl Observer,
    ) {
        let bindings_of =
            |assignment: Assignment| &tables.assigned[tables.assignments[assignment].range()];
        match note {
            DebugNote::Assign(assignment) => {
                for &binding in bindings_of(assignment) {
                    self.bind(tables, binding, observer);
                }
            }
            DebugNote::Forget(assignment) => {
                for &binding in bindings_of(assignment) {
                    self.unbind_overlapping(tables, binding, observer);
                }
            }
            DebugNote::InRegister(value, reg) => self.put(reg.into(), Some(value), observer),
            DebugNote::InSpillSlot(value) => {
                let slot = tables.values[value].spill_slot;
                if let Some(place) = slot.and_then(|slot| places.of_slot[slot].expand()) {
                    self.put(place, Some(value), observer);
                }
            }
            DebugNote::Label(_) => {}
        }
    }

    fn bind(&mut self, tables: &DebugTables, binding: Binding, observer: &mut impl Observer) {
        self.unbind_overlapping(tables, binding, observer);
        if !tables.bindings[binding].terms.is_empty() {
            self.flip(binding, observer);
        }
    }

    fn unbind_overlapping(
        &mut self,
        tables: &DebugTables,
        binding: Binding,
        observer: &mut impl Observer,
    ) {
        let data = &tables.bindings[binding];
        let siblings = tables.variables[data.variable].bindings.range();
        let mut from = siblings.start;
        while let Some(other) = self.next_in_force(from, siblings.end) {
            let overlaps = match (data.fragment, tables.bindings[other].fragment) {
                (Some(fragment), Some(other)) => fragment.overlaps(other),
                _ => true,
            };
            if overlaps {
                self.flip(other, observer);
            }
            from = other.index() + 1;
        }
    }

    #[inline]
    fn flip(&mut self, binding: Binding, observer: &mut impl Observer) {
        self.in_force[binding.index() / WORD_BITS] ^= 1 << (binding.index() % WORD_BITS);
        observer.binding_changed(binding);
    }

    /// Runs an instruction that is not [empty](target::is_empty).
    #[inline]
    pub fn execute(
        &mut self,
        func: &MachineFunction,
        places: &Places,
        inst: &Inst,
        observer: &mut impl Observer,
    ) {
        let slot = places.accessed_by(inst);
        // A move that is too narrow for a value leaves something else.
        let moved = |state: &State, from: Place, bytes: u32| {
            state.value_in(from).filter(|&value| func.debug.values[value].bytes <= bytes)
        };
        let is_whole_slot = || inst.address().disp == 0;
        match (target::as_move(inst), slot) {
            (Some(Move::Copy { to, from }), _) => {
                self.put(to.into(), moved(self, from.into(), inst.size.bytes()), observer);
            }
            (Some(Move::Exchange(a, b)), _) => {
                let from_a = moved(self, a.into(), inst.size.bytes());
                let from_b = moved(self, b.into(), inst.size.bytes());
                self.put(a.into(), from_b, observer);
                self.put(b.into(), from_a, observer);
            }
            (Some(Move::Load(to)), Some(slot)) if is_whole_slot() && inst.uses().count() == 0 => {
                self.put(to.into(), moved(self, slot, inst.memory_bytes()), observer);
            }
            (Some(Move::Store(from)), Some(slot)) if is_whole_slot() => {
                self.put(slot, moved(self, from.into(), inst.memory_bytes()), observer);
            }
            _ => {
                for reg in overwritten_registers(func, inst) {
                    self.put(reg.into(), None, observer);
                }
                if let Some(slot) = slot
                    && !target::only_reads_memory(inst)
                {
                    self.put(slot, None, observer);
                }
                if let Some(bytes) = target::truncates_registers_to(inst) {
                    for reg in RegSet::ALL {
                        self.put(reg.into(), moved(self, reg.into(), bytes), observer);
                    }
                }
            }
        }
    }
}
