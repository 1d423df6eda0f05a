//! From [`Term`]s to the bytes of DWARF expressions.
//!
//! | The terms | Where `v` is | The expression |
//! |---|---|---|
//! | `v` | `rbx` | `DW_OP_reg3` |
//! | `v` | a slot | `DW_OP_fbreg -24` |
//! | `v` | nowhere, but it arrived in `rdi` | `DW_OP_entry_value(DW_OP_reg5) DW_OP_stack_value` |
//! | `v`, add 8 | `rbx` | `DW_OP_breg3 8 DW_OP_stack_value` |

use gepard_ir::debug::Inexpressible;
use gimli::constants::*;
use gimli::leb128;

use super::Version;
use super::output::{Expression, SymbolAddress};
use super::state::Storage;
use crate::mir::{Frame, MachineFunction, Meaning, Reg, Span, StackSlot, Term, TrackedValue};
use crate::x86::target;

/// How many registers, and how many numbers, have operations of their own.
const SHORT_FORMS: u8 = 32;
const ADDRESS_BYTES: u8 = 8;

#[inline]
pub(crate) fn push_uleb128(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        out.push(value as u8);
    } else {
        leb128::write::unsigned(out, value).expect("a vector takes any bytes");
    }
}

#[inline]
pub(crate) fn push_sleb128(out: &mut Vec<u8>, value: i64) {
    leb128::write::signed(out, value).expect("a vector takes any bytes");
}

/// Says that something is in the register with this DWARF number.
pub(crate) fn push_register(out: &mut Vec<u8>, number: u16) {
    if number < SHORT_FORMS.into() {
        out.push(DW_OP_reg0.0 + number as u8);
    } else {
        out.push(DW_OP_regx.0);
        push_uleb128(out, number.into());
    }
}

/// Appends a term that depends on no function and no symbol.
pub(crate) fn push_plain_term(out: &mut Vec<u8>, term: Term) {
    match term {
        Term::Number(number) if number < SHORT_FORMS.into() => {
            out.push(DW_OP_lit0.0 + number as u8);
        }
        Term::Number(number) if (number as i64) < 0 => {
            out.push(DW_OP_consts.0);
            push_sleb128(out, number as i64);
        }
        Term::Number(number) => {
            out.push(DW_OP_constu.0);
            push_uleb128(out, number);
        }
        Term::Add(number) => {
            out.push(DW_OP_plus_uconst.0);
            push_uleb128(out, number);
        }
        Term::Load(ADDRESS_BYTES) => out.push(DW_OP_deref.0),
        Term::Load(bytes) => out.extend([DW_OP_deref_size.0, bytes]),
        Term::Operation(operation) => out.push(operation.0),
        Term::Value(_) | Term::Slot(..) | Term::Symbol(..) => unreachable!("the term is not plain"),
    }
}

/// Writes one expression at the end of a buffer.
pub(super) struct ExpressionWriter<'a> {
    func: &'a MachineFunction,
    version: Version,
    out: &'a mut Vec<u8>,
    start: usize,
    symbol: Option<SymbolAddress>,
}

impl<'a> ExpressionWriter<'a> {
    pub fn new(func: &'a MachineFunction, version: Version, out: &'a mut Vec<u8>) -> Self {
        ExpressionWriter { func, version, start: out.len(), out, symbol: None }
    }

    /// `None` if nothing was written.
    pub fn finish(self) -> Option<Expression> {
        let bytes = Span::new(self.start, self.out.len());
        (!bytes.is_empty()).then_some(Expression { bytes, symbol: self.symbol })
    }

    /// Takes back all that was written.
    pub fn discard(self) {
        self.out.truncate(self.start);
    }

    /// Ends the description of the next `bits` of a variable. If there is none, they are unknown.
    pub fn piece(&mut self, bits: u64) {
        if bits.is_multiple_of(8) {
            self.out.push(DW_OP_piece.0);
            push_uleb128(self.out, bits / 8);
        } else {
            self.out.push(DW_OP_bit_piece.0);
            push_uleb128(self.out, bits);
            push_uleb128(self.out, 0);
        }
    }

    /// Says where the variable is that `terms` give, with its values where `find` says. Returns
    /// whether that is possible, and writes nothing otherwise.
    pub fn location(
        &mut self,
        terms: &[Term],
        meaning: Meaning,
        mut find: impl FnMut(TrackedValue) -> Option<Storage>,
    ) -> bool {
        // A debugger can also assign to a variable that is simply in a register or slot.
        if let (&[Term::Value(value)], Meaning::Value) = (terms, meaning) {
            match find(value) {
                Some(Storage::Reg(reg)) => push_register(self.out, target::dwarf_number(reg)),
                Some(Storage::Slot(slot)) => self.slot_address(slot, 0),
                None if self.entry_value(value).is_ok() => self.out.push(DW_OP_stack_value.0),
                None => return false,
            }
            return true;
        }
        let is_known = self.compute(terms, find);
        if is_known && meaning == Meaning::Value {
            self.out.push(DW_OP_stack_value.0);
        }
        is_known
    }

    /// Like [`Self::location`], but leaves the result of the terms on the stack.
    pub fn compute(
        &mut self,
        terms: &[Term],
        find: impl FnMut(TrackedValue) -> Option<Storage>,
    ) -> bool {
        let length = self.out.len();
        let symbol = self.symbol;
        let is_known = self.push_terms(terms, find).is_ok();
        if !is_known {
            self.out.truncate(length);
            self.symbol = symbol;
        }
        is_known
    }

    fn push_terms(
        &mut self,
        terms: &[Term],
        mut find: impl FnMut(TrackedValue) -> Option<Storage>,
    ) -> Result<(), Inexpressible> {
        let mut rest = terms;
        while let [term, after @ ..] = rest {
            rest = after;
            match *term {
                Term::Value(value) => match (find(value), after) {
                    (Some(Storage::Reg(reg)), &[Term::Add(offset), ref later @ ..]) => {
                        rest = later;
                        self.register_plus(reg, offset as i64)?;
                    }
                    (storage, _) => self.value(value, storage)?,
                },
                Term::Slot(slot, offset) => self.slot_address(slot, offset),
                // One relocation in each expression is enough for real programs.
                Term::Symbol(..) if self.symbol.is_some() => return Err(Inexpressible),
                Term::Symbol(symbol, addend) => {
                    self.out.push(DW_OP_addr.0);
                    let position = (self.out.len() - self.start) as u16;
                    self.symbol = Some(SymbolAddress { position, symbol, addend });
                    self.out.extend([0; ADDRESS_BYTES as usize]);
                }
                term => push_plain_term(self.out, term),
            }
        }
        Ok(())
    }

    fn value(
        &mut self,
        value: TrackedValue,
        storage: Option<Storage>,
    ) -> Result<(), Inexpressible> {
        match storage {
            Some(Storage::Reg(reg)) => self.register_plus(reg, 0),
            Some(Storage::Slot(slot)) => {
                let bytes = self.func.debug.values[value].bytes.min(ADDRESS_BYTES.into());
                self.slot_address(slot, 0);
                push_plain_term(self.out, Term::Load(bytes as u8));
                Ok(())
            }
            None => self.entry_value(value),
        }
    }

    /// Pushes the contents of a register plus an offset, if the register holds integers.
    pub fn register_plus(&mut self, reg: Reg, offset: i64) -> Result<(), Inexpressible> {
        let number = target::dwarf_number(reg);
        if reg.class() != target::INTEGER_CLASS || number >= SHORT_FORMS.into() {
            return Err(Inexpressible);
        }
        self.out.push(DW_OP_breg0.0 + number as u8);
        push_sleb128(self.out, offset);
        Ok(())
    }

    /// Pushes an argument as the caller has passed it. The debugger asks the caller's call site.
    fn entry_value(&mut self, value: TrackedValue) -> Result<(), Inexpressible> {
        const OPERAND_BYTES: u8 = 1;
        let reg = self.func.debug.values[value].entry_reg.ok_or(Inexpressible)?;
        if reg.class() != target::INTEGER_CLASS {
            return Err(Inexpressible);
        }
        let operation = match self.version {
            Version::Four => DW_OP_GNU_entry_value,
            Version::Five => DW_OP_entry_value,
        };
        self.out.extend([operation.0, OPERAND_BYTES]);
        push_register(self.out, target::dwarf_number(reg));
        Ok(())
    }

    /// The frame base is the CFA, where the stack arguments start. Unlike the stack pointer it is
    /// right in the prologue and the epilogues too, but a realigned frame has no fixed distance
    /// from it.
    fn slot_address(&mut self, slot: StackSlot, offset: i32) {
        let address = self.func.frame.address(slot);
        let cfa = self.func.frame.address(Frame::incoming());
        let offset = i64::from(address.disp) + i64::from(offset);
        if address.base == cfa.base {
            self.out.push(DW_OP_fbreg.0);
            push_sleb128(self.out, offset - i64::from(cfa.disp));
        } else {
            self.register_plus(address.base, offset).expect("a base register holds an address");
        }
    }
}
