//! Turns debug records into the [bindings](crate::mir::Binding) of variables.
//!
//! With optimization, each record that assigns a variable leaves a note among the instructions.
//! What it means is worked out afterwards, when it is known which values have registers. One that
//! was folded into its users is computed from its operands instead.
//!
//! Without optimization only `#dbg_declare` counts. Front ends keep most variables in `alloca`s of
//! a fixed size, which have slots. A few lie behind a pointer instead: a result built in the
//! caller's memory, an argument passed by reference, an array of variable length. Such a pointer is
//! copied into a slot, whether or not there is debug information, since that must not change the
//! code.

use cranelift_entity::EntityRef;
use gepard_ir::debug::{Expression, Fragment, Inexpressible, fragment_of, salvaged, variable_bits};
use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Attr, Attributes, Constant, DebugArg, DebugKind, DebugRecord, Md, Op, Type, TypeAttr, Value,
};
use rustc_hash::FxHashMap;

use super::Selection;
use super::parts::PartSource;
use crate::debug::bindings::{Draft, Drafts};
use crate::debug::lower::{Extension, WORD_BITS, extend, extension_of_inputs, lower};
use crate::debug::node::location;
use crate::mir::{
    Assignment, DebugNote, Meaning, Reg, RegClass, Span, StackSlot, Term, TrackedValue,
    TrackedValueData, Variable, VariableData,
};
use crate::x86::legalize::constants::without_casts;
use crate::x86::value_registers::is_word;
use crate::x86::vector_layout::VectorLayout;
use crate::x86::{Address, Inst, Size, target};

/// The most terms of one binding, which bounds the size of its expression.
const MAX_TERMS: usize = 64;
/// The most registers of a value that is shown.
const MAX_PARTS: u32 = 8;
/// How many casts that change no bit are looked through, on the way to a register.
const MAX_NOOP_CASTS: usize = 8;

/// What selection collects for debuggers.
#[derive(Default)]
pub(super) struct VariableInfo<'a> {
    /// The record of each [`Assignment`].
    assignments: Vec<&'a DebugRecord>,
    /// The slots of the pointers that were copied for debuggers.
    kept_pointers: FxHashMap<Value, StackSlot>,
    /// Where the parameters of one part arrive.
    arguments: Vec<Option<Argument>>,
    /// By their `!DILocalVariable`, and the call that it was inlined into.
    variables: FxHashMap<(Md, Option<Md>), Variable>,
}

/// Where a parameter is on entry.
#[derive(Clone, Copy)]
pub(super) enum Argument {
    InRegister(Reg),
    /// It is the address of this slot and offset.
    ByVal(StackSlot, i32),
    /// It came in a register, and this value follows it.
    Tracked(TrackedValue),
}

/// One register's worth of a value, as a debugger can get at it.
#[derive(Clone, Copy)]
enum Source {
    /// Only this many of its bits mean anything.
    Tracked(TrackedValue, u64),
    Constant(Term),
    /// At this address, which nothing writes, for this many bytes.
    Memory(Term, u32),
}

/// Whether a parameter may point to a variable that has no `alloca`. Clang stores its `noundef`
/// pointers itself.
pub(super) fn may_point_to_variable(attrs: &Attributes) -> bool {
    attrs.type_of(TypeAttr::StructRet).is_some()
        || (attrs.align().is_some() && !attrs.has(Attr::NoUndef))
}

/// During selection.
impl Selection<'_> {
    /// Keeps a copy of `pointer`, which is in `reg`, for debuggers.
    pub(super) fn keep_pointer(&mut self, pointer: Value, reg: Reg) {
        let slot = self.machine.frame.add_slot(8, 8);
        self.emit(Inst::store(Size::S64, reg, Address::slot(slot)));
        self.variables.kept_pointers.insert(pointer, slot);
    }

    #[inline]
    pub(super) fn note_argument(&mut self, param: Value, argument: Argument) {
        if self.func.has_debug_records() {
            self.variables.arguments.resize(param.index(), None);
            self.variables.arguments.push(Some(argument));
        }
    }

    /// Puts the notes for the records of `inst` before all that the block has so far.
    #[inline]
    pub(super) fn note_assignments(&mut self, inst: Value) {
        let func = self.func;
        if !func.has_debug_records() || !self.optimize {
            return;
        }
        let first = self.variables.assignments.len();
        for record in func.debug_records(inst).filter(|record| record.assigns()) {
            let assignment = Assignment::new(self.variables.assignments.len());
            if assignment.index() == first {
                self.code.begin_group(None);
            }
            self.variables.assignments.push(record);
            self.emit(target::debug_note(DebugNote::Assign(assignment)));
        }
    }
}

/// After selection.
impl Selection<'_> {
    /// Fills the machine function's debug tables.
    pub(super) fn describe_variables(&mut self) {
        let func = self.func;
        if !func.has_debug_records() {
            return;
        }
        let mut drafts = Drafts::new(self.variables.assignments.len());
        let mut terms = std::mem::take(&mut self.machine.debug.terms);
        for record in func.all_debug_records() {
            if let DebugKind::Declare | DebugKind::DeclareValue = record.kind {
                self.draft(record, &mut drafts, &mut terms);
            }
        }
        // Going from the entry on puts the function's own variables first, should some not fit.
        for index in (0..self.variables.assignments.len()).rev() {
            drafts.begin_assignment(Assignment::new(index));
            self.draft(self.variables.assignments[index], &mut drafts, &mut terms);
        }
        self.machine.debug.terms = terms;
        drafts.finish(self.machine);
    }

    fn variable_of(&mut self, record: &DebugRecord) -> Variable {
        let description = record.variable;
        let inlined_at = location(self.cx, record.location).and_then(|it| it.inlined_at);
        *self.variables.variables.entry((description, inlined_at)).or_insert_with(|| {
            let bits = variable_bits(self.cx, description);
            let data = VariableData { description, inlined_at, bits, bindings: Span::default() };
            self.machine.debug.variables.push(data)
        })
    }

    /// Adds the bindings that a record makes.
    fn draft(&mut self, record: &DebugRecord, drafts: &mut Drafts, terms: &mut Vec<Term>) {
        let variable = self.variable_of(record);
        let variable_bits = self.machine.debug.variables[variable].bits;
        let fragment = fragment_of(self.cx, record.expression);
        let bits = fragment.map(|fragment| fragment.size).or(variable_bits);
        let unknown = Draft { variable, fragment, meaning: Meaning::Value, terms: Span::default() };

        let mut expression = Expression::of(self.cx, record.expression);
        if let DebugArg::Value(value) = record.value
            && expression.is_identity()
            && record.kind != DebugKind::Declare
        {
            let value = self.func.resolve(value);
            let ty = self.func.ty(value);
            if !is_word(ty) || bits.is_some_and(|bits| bits > WORD_BITS) {
                drafts.push(unknown);
                self.draft_parts(value, unknown, bits, drafts, terms);
                return;
            }
        }

        let mut inputs = &record.value;
        let computed;
        let is_available = |value| self.is_available(value);
        if !inputs.values().iter().all(|&value| is_available(self.func.resolve(value))) {
            let Ok(found) = salvaged(self.func, self.cx, record, |_, it| is_available(it)) else {
                return drafts.push(unknown);
            };
            computed = found.value;
            expression = found.expression;
            inputs = &computed;
        }
        let start = terms.len();
        match self.lower_record(record.kind, inputs, &expression, bits, terms) {
            Ok(meaning) if terms.len() - start <= MAX_TERMS => {
                drafts.push(Draft { meaning, terms: Span::new(start, terms.len()), ..unknown });
            }
            _ => {
                terms.truncate(start);
                drafts.push(unknown);
            }
        }
    }

    /// Appends the terms that compute `bits` of a variable, or their address, from words.
    fn lower_record(
        &mut self,
        kind: DebugKind,
        inputs: &DebugArg,
        expression: &Expression,
        bits: Option<u64>,
        terms: &mut Vec<Term>,
    ) -> Result<Meaning, Inexpressible> {
        let cx = self.cx;
        let extension = extension_of_inputs(cx, expression);
        let start = terms.len();
        let mut read = |index: usize, terms: &mut Vec<Term>| {
            let value = self.func.resolve(*inputs.values().get(index).ok_or(Inexpressible)?);
            self.read_word(value, extension, bits.unwrap_or(WORD_BITS), terms)
        };
        let has_arguments = expression.operations(cx).any(|(name, _)| name == b"DW_OP_LLVM_arg");
        if !has_arguments {
            read(0, terms)?;
        }
        let mut meaning = lower(cx, expression, terms, read)?;
        if kind != DebugKind::Declare && meaning == Meaning::Address {
            // A final `deref` only says that the variable is in memory.
            match expression.operations(cx).last() {
                None | Some((b"DW_OP_LLVM_arg" | b"DW_OP_deref_size", _)) => {
                    meaning = Meaning::Value;
                }
                Some((b"DW_OP_deref", _)) => terms.truncate(terms.len() - 1),
                Some(_) => {}
            }
        }
        let fits = meaning == Meaning::Address || bits.is_none_or(|bits| bits <= WORD_BITS);
        if fits && terms.len() > start { Ok(meaning) } else { Err(Inexpressible) }
    }

    /// Appends the terms that push an integer or pointer, from which `wanted` bits are computed.
    fn read_word(
        &mut self,
        value: Value,
        mut extension: Extension,
        wanted: u64,
        terms: &mut Vec<Term>,
    ) -> Result<(), Inexpressible> {
        let ty = self.func.ty(value);
        if !is_word(ty) {
            return Err(Inexpressible);
        }
        let mut bits = self.cx.layout().bits(ty);
        match self.source(value, 0).ok_or(Inexpressible)? {
            Source::Constant(Term::Number(number)) if extension != Extension::Sign => {
                terms.push(Term::Number(number & (u64::MAX >> (WORD_BITS - bits))));
                return Ok(());
            }
            Source::Constant(term) => terms.push(term),
            Source::Memory(address, bytes) => terms.extend([address, Term::Load(bytes as u8)]),
            Source::Tracked(value, held) => {
                terms.push(Term::Value(value));
                // An extension with zeros may share the register of its source.
                if held < bits {
                    bits = held;
                    extension = Extension::Zeros;
                }
            }
        }
        if extension == Extension::Any && wanted > bits {
            extension = Extension::Zeros;
        }
        extend(terms, bits, extension);
        Ok(())
    }

    /// Binds a fragment to each register of a value that is shown as it is. `whole` is about the
    /// `bits` of the variable that the value stands for.
    fn draft_parts(
        &mut self,
        value: Value,
        whole: Draft,
        bits: Option<u64>,
        drafts: &mut Drafts,
        terms: &mut Vec<Term>,
    ) {
        let ty = self.func.ty(value);
        if !self.looks_as_in_memory(ty) {
            return;
        }
        let parts = self.value_regs.leaf_parts(ty);
        let part_bits = self.cx.layout().bits(parts.ty);
        let value_bits = self.cx.layout().bits(ty);
        let bits = bits.unwrap_or(value_bits);
        for index in 0..parts.count.min(MAX_PARTS) {
            let offset = u64::from(index) * part_bits;
            let mut size = part_bits.min(value_bits.min(bits).saturating_sub(offset));
            // Only padding follows the bits of an `x86_fp80`.
            if ty.is_float() && index + 1 == parts.count {
                size = part_bits.min(bits.saturating_sub(offset));
            }
            let (meaning, term) = match self.source(value, index) {
                _ if size == 0 => break,
                Some(Source::Tracked(value, held)) if size <= held => {
                    (Meaning::Value, Term::Value(value))
                }
                Some(Source::Constant(term)) if size <= WORD_BITS => (Meaning::Value, term),
                Some(Source::Memory(address, _)) => (Meaning::Address, address),
                _ => continue,
            };
            let mut fragment = whole.fragment;
            if size != bits {
                let start = fragment.map_or(0, |fragment| fragment.offset);
                fragment = Some(Fragment { offset: start.saturating_add(offset), size });
            }
            drafts.push(Draft { fragment, meaning, terms: Span::append(terms, [term]), ..whole });
        }
    }

    /// Whether the registers of a value, one after another, hold the bytes that memory would.
    fn looks_as_in_memory(&self, ty: Type) -> bool {
        if ty.is_vector() {
            let layout = VectorLayout::of(ty, self.value_regs.processor);
            return layout.is_some_and(|layout| layout.is_packed && layout.lane_bits >= 8);
        }
        ty.is_int() || ty.is_pointer() || ty.is_float()
    }

    /// Whether a debugger can get at a word without computing it from its operands.
    fn is_available(&self, mut value: Value) -> bool {
        for _ in 0..MAX_NOOP_CASTS {
            let info = &self.info[value];
            if info.is_used() || info.slot.is_some() {
                return true;
            }
            match self.func.op(value) {
                Op::Const(_) | Op::Param(_) | Op::ExtractValue | Op::Alloca { .. } => return true,
                _ => {}
            }
            let Some(source) = self.noop_source(value) else { break };
            value = source;
        }
        false
    }

    /// Where one part of a value is, if selection has left it anywhere.
    fn source(&mut self, mut value: Value, mut index: u32) -> Option<Source> {
        for _ in 0..MAX_NOOP_CASTS {
            if self.func.is_removed(value) {
                return None;
            }
            match self.trace_part(value, index) {
                PartSource::Value(whole) => value = whole,
                PartSource::OfConstant(whole, _) if whole.is_undefined() => return None,
                PartSource::OfConstant(whole, index) => {
                    return self.constant_source(self.constant_part(whole, index));
                }
                PartSource::Result(inst, index) => {
                    return self.register_source(self.used_part(inst, index));
                }
            }
            if let Some(constant) = self.func.as_constant(value) {
                return self.constant_source(constant);
            }
            if let Some(slot) = self.info[value].slot.expand() {
                return Some(Source::Constant(Term::Slot(slot, 0)));
            }
            if let Some(&slot) = self.variables.kept_pointers.get(&value) {
                return Some(Source::Memory(Term::Slot(slot, 0), Size::S64.bytes()));
            }
            if let Some(&Some(argument)) = self.variables.arguments.get(value.index()) {
                return self.argument_source(value, argument);
            }
            if self.info[value].reg != Reg::NONE {
                return self.register_source(self.info[value].reg);
            }
            value = self.noop_source(value)?;
            index = 0;
        }
        None
    }

    fn constant_source(&self, constant: Constant) -> Option<Source> {
        let term = match without_casts(self.cx, constant) {
            Constant::Int(_, bits) | Constant::Float(_, bits) => Term::Number(bits),
            Constant::Zero(_) => Term::Number(0),
            pointer => {
                let (symbol, offset) = symbol_offset(self.cx, pointer)?;
                Term::Symbol(symbol.into(), offset.try_into().ok()?)
            }
        };
        Some(Source::Constant(term))
    }

    fn argument_source(&mut self, param: Value, argument: Argument) -> Option<Source> {
        let value = match argument {
            Argument::ByVal(..) if self.abi.overwrites_stack_arguments => return None,
            Argument::ByVal(slot, offset) => {
                return Some(Source::Constant(Term::Slot(slot, offset)));
            }
            Argument::Tracked(value) => value,
            Argument::InRegister(_) if !self.optimize => return None,
            Argument::InRegister(entry_reg) => {
                let value = match self.register_source(self.info[param].reg) {
                    Some(Source::Tracked(value, _)) => value,
                    _ => self.track(None, self.reg_size(self.func.ty(param))),
                };
                self.machine.debug.values[value].entry_reg = Some(entry_reg);
                self.variables.arguments[param.index()] = Some(Argument::Tracked(value));
                value
            }
        };
        Some(self.tracked_source(value))
    }

    fn register_source(&mut self, reg: Reg) -> Option<Source> {
        if reg == Reg::NONE {
            return None;
        }
        let reg = self.machine.resolve_alias(reg.virtual_index());
        if let Some(remat) = self.machine.remat_inst(reg) {
            if target::is_plain_load(remat) {
                return Some(Source::Memory(
                    target::constant_address(remat)?,
                    remat.memory_bytes(),
                ));
            }
            return target::constant_result(remat).map(Source::Constant);
        }
        if !self.optimize || !matches!(reg.class(), RegClass::General | RegClass::Vector) {
            return None;
        }
        let known = self.machine.debug.tracked(reg);
        let value = known.unwrap_or_else(|| self.track(Some(reg), self.machine.size_of(reg)));
        Some(self.tracked_source(value))
    }

    fn tracked_source(&self, value: TrackedValue) -> Source {
        Source::Tracked(value, 8 * u64::from(self.machine.debug.values[value].bytes))
    }

    fn track(&mut self, reg: Option<Reg>, size: Size) -> TrackedValue {
        let tables = &mut self.machine.debug;
        let data = TrackedValueData { reg, bytes: size.bytes(), entry_reg: None, spill_slot: None };
        let value = tables.values.push(data);
        if let Some(reg) = reg {
            tables.value_of_reg.resize(self.machine.regs.len(), None.into());
            tables.value_of_reg[reg.virtual_index()] = value.into();
        }
        value
    }
}
