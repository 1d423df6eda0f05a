//! What selection tells the later passes about the variables of the source.
//!
//! The tables here say what each debug record means, and [notes](DebugNote) among the instructions
//! say where it takes effect. Neither may influence the code. [`crate::debug`] turns them into
//! location lists.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_ir::Md;
use gepard_ir::debug::Fragment;
use gimli::DwOp;

use super::{Label, Reg, Span, StackSlot, Symbol};

/// A variable of the source. Each inlined call has its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable(u32);
entity_impl!(Variable, "variable");

/// One thing that a variable, or a fragment of it, is at some time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Binding(u32);
entity_impl!(Binding, "binding");

/// A debug record that assigns a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Assignment(u32);
entity_impl!(Assignment, "assignment");

/// A virtual register or an argument that some binding reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrackedValue(u32);
entity_impl!(TrackedValue, "tracked");

/// A pseudo-instruction for the debug information.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum DebugNote {
    /// From selection: the assignment happens here.
    Assign(Assignment),
    /// From tail merging: what the assignment would have set is unknown from here on.
    Forget(Assignment),
    /// From allocation: the value has just been defined in this physical register.
    InRegister(TrackedValue, Reg),
    /// From allocation: the value has just been defined in its spill slot.
    InSpillSlot(TrackedValue),
    /// For emission, which sees no other kind: the label belongs here.
    Label(Label),
}

/// A step of a program for DWARF's stack machine.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    /// Pushes a value, from wherever it is. The bits above its size are unspecified.
    Value(TrackedValue),
    /// Pushes a number.
    Number(u64),
    /// Pushes the address at an offset from a slot.
    Slot(StackSlot, i32),
    /// Pushes the address at an offset from a symbol.
    Symbol(Symbol, i32),
    /// Adds a number to the top of the stack.
    Add(u64),
    /// Replaces an address by this many bytes from there, zero-extended.
    Load(u8),
    /// An operation without operands.
    Operation(DwOp),
}

/// What the terms of a binding compute.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    /// The variable's value.
    Value,
    /// The variable's address.
    Address,
}

/// The description of a [`Variable`].
#[derive(Clone, Copy)]
pub struct VariableData {
    /// The `!DILocalVariable`.
    pub description: Md,
    /// The `!DILocation` of the call that it was inlined into.
    pub inlined_at: Option<Md>,
    /// Its size, if that is constant.
    pub bits: Option<u64>,
    /// Its part of [`DebugTables::bindings`], sorted by the offsets of their fragments.
    pub bindings: Span,
}

/// The description of a [`Binding`].
#[derive(Clone, Copy)]
pub struct BindingData {
    /// The variable.
    pub variable: Variable,
    /// The bits that it is about, if not all.
    pub fragment: Option<Fragment>,
    /// What the terms compute.
    pub meaning: Meaning,
    /// Its part of [`DebugTables::terms`]. Without any, it says that those bits are unknown.
    pub terms: Span,
}

/// The description of a [`TrackedValue`].
#[derive(Clone, Copy)]
pub struct TrackedValueData {
    /// The virtual register. An argument that nothing uses has none.
    pub reg: Option<Reg>,
    /// How much of a register or slot it takes.
    pub bytes: u32,
    /// For an argument, the register that it arrives in.
    pub entry_reg: Option<Reg>,
    /// Allocation sets it.
    pub spill_slot: Option<StackSlot>,
}

/// The variables of one function. All is empty without debug information.
#[derive(Clone, Default)]
pub struct DebugTables {
    /// The variables that records mention.
    pub variables: PrimaryMap<Variable, VariableData>,
    /// The distinct bindings, sorted by variable.
    pub bindings: PrimaryMap<Binding, BindingData>,
    /// The terms of all bindings.
    pub terms: Vec<Term>,
    /// The bindings that each assignment makes: its part of `assigned`. A value of several
    /// registers makes one for each.
    pub assignments: PrimaryMap<Assignment, Span>,
    /// The bindings of all assignments.
    pub assigned: Vec<Binding>,
    /// The bindings that hold from the entry on, which come from `#dbg_declare`.
    pub declared: Vec<Binding>,
    /// The values that terms read.
    pub values: PrimaryMap<TrackedValue, TrackedValueData>,
    /// By [`Reg::virtual_index`]. It may be shorter than the list of registers.
    pub value_of_reg: Vec<PackedOption<TrackedValue>>,
    /// How many labels after those of the blocks are named by [`DebugNote::Label`].
    pub label_count: usize,
}

impl DebugTables {
    /// The tracked value of a virtual register that is no alias.
    #[inline]
    pub fn tracked(&self, reg: Reg) -> Option<TrackedValue> {
        self.value_of_reg.get(reg.virtual_index())?.expand()
    }

    pub(super) fn clear(&mut self) {
        self.variables.clear();
        self.bindings.clear();
        self.terms.clear();
        self.assignments.clear();
        self.assigned.clear();
        self.declared.clear();
        self.values.clear();
        self.value_of_reg.clear();
        self.label_count = 0;
    }
}
