//! Finds the row and form of the table that a line of assembly spells. This is the printer run
//! backwards.
//!
//! A mnemonic is read as up to four parts:
//!
//! ```text
//!          v or k the row's mnemonic    condition    size suffix
//! cmovgeq         cmov                  ge           q
//! vpaddd     v    paddd
//! ```
//!
//! Each form of each row that matches is then tried at each of its sizes. The first form that
//! fits the operands at exactly one size is taken.
//!
//! An instruction gets an EVEX prefix only if it needs one, as with GNU as.

use super::aliases::{CONDITION_ALIASES, canonicalize};
use super::decorations::Decorations;
use super::operands::{Dialect, OperandParser, ParsedOperand, Resolver};
use crate::mir::Reg;
use crate::x86::inst::EvexFields;
use crate::x86::mc::Described;
use crate::x86::mc::print::size_suffix;
use crate::x86::table::{Encoding, Immediate, RegField};
use crate::x86::{Cond, Form, Inst, Op, Props, Size, Slot, SseEncoding};

/// An instruction, with the encoding that its mnemonic asks for, whatever its function uses.
pub(in crate::x86) struct Assembled {
    pub inst: Inst,
    pub sse: SseEncoding,
}

/// Which rows to search: those that include a `lock` prefix, or the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::x86) enum Lock {
    Included,
    Absent,
}

/// Assembles one instruction, written without its prefixes.
pub(in crate::x86) fn assemble(
    line: &str,
    dialect: Dialect,
    lock: Lock,
    resolve: Resolver<'_>,
) -> Option<Assembled> {
    // Some rows hold their whole text, such as `fxch %st(1)`.
    if dialect == Dialect::Att
        && lock == Lock::Absent
        && line.contains(' ')
        && let Some(&op) = Op::named(line).first()
    {
        return Some(Assembled { inst: Inst::new(op, Size::S64), sse: SseEncoding::Legacy });
    }

    let (after_vex, after_evex) = (line.strip_prefix("{vex}"), line.strip_prefix("{evex}"));
    let line = after_vex.or(after_evex).map_or(line, str::trim_start);
    let (mnemonic, operands) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let mnemonic = mnemonic.to_ascii_lowercase();
    let is_branch = ops_that_begin(&mnemonic).any(|op| op.row().has(Props::BRANCH));
    let (mut operands, decorations) =
        OperandParser { dialect, is_branch, resolve }.parse(operands.trim())?;
    let mnemonic = canonicalize(&mnemonic, &mut operands)?;

    let after_letter = mnemonic.strip_prefix(['v', 'k']).unwrap_or("");
    let mut candidates: Vec<Op> =
        ops_that_begin(mnemonic).chain(ops_that_begin(after_letter)).collect();
    candidates.sort_unstable_by_key(|&op| op as usize);
    for op in candidates {
        let Some((sse, ending)) = strip_mnemonic(op, mnemonic) else { continue };
        if op.row().has(Props::EXPLICIT_VEX) != after_vex.is_some()
            || (after_evex.is_some() && !op.row().has(Props::EVEX))
        {
            continue;
        }
        for form in Form::ALL {
            let Some(encoding) = op.row().encoding(form) else { continue };
            if encoding.lock != (lock == Lock::Included) {
                continue;
            }
            let matcher = FormMatcher { op, form, encoding, sse, operands: &operands, decorations };
            if let Some(inst) = matcher.with_ending(ending) {
                return Some(Assembled { inst, sse });
            }
        }
    }
    None
}

/// The opcodes with whose mnemonic `written` starts.
fn ops_that_begin(written: &str) -> impl Iterator<Item = Op> {
    /// More than any mnemonic has. It keeps a long word from taking quadratic time.
    const MAX_LETTERS: usize = 32;
    let beginnings =
        (1..=written.len().min(MAX_LETTERS)).filter_map(|length| written.get(..length));
    beginnings.flat_map(Op::named).copied()
}

/// If `written` starts with the mnemonic of `op`: the encoding that it asks for, and the rest.
fn strip_mnemonic(op: Op, written: &str) -> Option<(SseEncoding, &str)> {
    let row = op.row();
    if row.is_vex(SseEncoding::Vex)
        && let Some(letter) = row.vex_letter()
    {
        if let Some(rest) = written.strip_prefix(char::from(letter)) {
            return Some((SseEncoding::Vex, rest.strip_prefix(row.mnemonic)?));
        }
        if row.has(Props::VEX) {
            return None;
        }
    }
    Some((SseEncoding::Legacy, written.strip_prefix(row.mnemonic)?))
}

/// Tries to build one form of one opcode from the operands.
struct FormMatcher<'a> {
    op: Op,
    form: Form,
    encoding: &'static Encoding,
    sse: SseEncoding,
    operands: &'a [ParsedOperand],
    decorations: Decorations,
}

impl FormMatcher<'_> {
    /// `ending` is what follows the row's mnemonic: a condition, then a size suffix.
    fn with_ending(&self, ending: &str) -> Option<Inst> {
        if !self.encoding.adds_condition {
            return self.with_suffix(ending);
        }
        // One name may begin with another, as `ge` does with `g`, so each is tried.
        let names = Cond::ALL.map(|cond| (cond.name(), cond));
        for (name, cond) in names.into_iter().chain(CONDITION_ALIASES) {
            if let Some(suffix) = ending.strip_prefix(name)
                && let Some(inst) = self.with_suffix(suffix)
            {
                return Some(inst.with_cond(cond));
            }
        }
        None
    }

    /// The instruction, if the suffix and the operands leave exactly one size.
    fn with_suffix(&self, suffix: &str) -> Option<Inst> {
        let row = self.op.row();
        let evex_sizes = if self.sse == SseEncoding::Vex { row.evex_sizes() } else { &[] };
        let mut found = None;
        for size in Size::ALL {
            if !row.sizes(self.sse).contains(&size) && !evex_sizes.contains(&size) {
                continue;
            }
            if !suffix.is_empty() && suffix.as_bytes() != [size_suffix(size)] {
                continue;
            }
            let Some(inst) = self.at_size(size).and_then(|inst| self.with_prefix(inst)) else {
                continue;
            };
            let takes_suffix = inst.has(Props::SUFFIX) || self.described(&inst).hides_vector_size();
            if !suffix.is_empty() && !takes_suffix {
                continue;
            }
            if found.is_some() {
                return None;
            }
            found = Some(inst);
        }
        // The immediate is checked last, because its value must not be what decides the size.
        found.filter(|inst| self.immediate_fits(inst.size))
    }

    fn described<'i>(&self, inst: &'i Inst) -> Described<'i> {
        Described { inst, form: self.form, row: inst.row(), encoding: self.encoding }
    }

    /// `inst` with an EVEX prefix, if it needs one. `None` if it cannot have what it needs.
    fn with_prefix(&self, inst: Inst) -> Option<Inst> {
        let Decorations { fields, broadcast_lanes } = self.decorations;
        if !inst.needs_evex() && fields == EvexFields::NONE {
            return Some(inst);
        }
        let fits = self.sse == SseEncoding::Vex
            && inst.row().allows_evex(self.form, inst.size, fields)
            && broadcast_lanes.is_none_or(|lanes| lanes == self.described(&inst).broadcast_lanes());
        fits.then(|| inst.with_evex_fields(fields))
    }

    fn at_size(&self, size: Size) -> Option<Inst> {
        let mut inst = Inst::new(self.op, size);
        let mut operands = self.operands;
        if self.form == Form::Imm {
            if inst.has(Props::BRANCH) {
                let [ParsedOperand::Target(target)] = *operands else { return None };
                return Some(inst.target(target));
            }
            inst = inst.imm(0);
        }

        if self.encoding.immediate != Immediate::None {
            let value = match operands {
                [rest @ .., ParsedOperand::Immediate(first), ParsedOperand::Immediate(second)]
                    if self.encoding.immediate == Immediate::TwoBytes =>
                {
                    operands = rest;
                    u16::from_le_bytes([(*first).try_into().ok()?, (*second).try_into().ok()?])
                        .into()
                }
                _ if self.encoding.immediate == Immediate::TwoBytes => return None,
                [rest @ .., ParsedOperand::Immediate(value)] => {
                    operands = rest;
                    *value
                }
                [_] if inst.has(Props::IMPLICIT_ONE) => 1,
                _ => return None,
            };
            inst = match self.encoding.immediate {
                Immediate::Quad => inst.with_imm64(value),
                _ => inst.with_imm(value as i32),
            };
        }

        let mut operands = operands.iter();
        for &(field, slot) in self.encoding.operands {
            if field == RegField::Vvvv && !inst.row().is_vex(self.sse) {
                continue;
            }
            inst = self.with_operand(inst, field, slot, *operands.next()?)?;
        }
        if operands.next().is_some() {
            return None;
        }
        Some(inst)
    }

    /// Puts `operand` in `slot`, if it is what the encoding has in `field`.
    fn with_operand(
        &self,
        inst: Inst,
        field: RegField,
        slot: Slot,
        operand: ParsedOperand,
    ) -> Option<Inst> {
        let wants_memory = field == RegField::Rm && self.form.has_address();
        let described = self.described(&inst);
        let has_memory_size = |size: Size| match self.decorations.broadcast_lanes {
            Some(_) => size.bytes() == inst.row().evex.element_bytes.into(),
            None => size.bytes() == inst.memory_bytes(),
        };
        match operand {
            ParsedOperand::Memory(address, size) if wants_memory => {
                let fits = (size.is_none_or(has_memory_size) || inst.has(Props::ADDRESS_ONLY))
                    && !inst.has(Props::VECTOR_INDEX);
                fits.then(|| inst.with_address(self.form, address))
            }
            ParsedOperand::Gathered(address, size, index_size) if wants_memory => {
                let fits = size.is_none_or(has_memory_size) && index_size == described.index_size();
                fits.then(|| inst.with_address(self.form, address))
            }
            ParsedOperand::Register(reg, size) if !wants_memory => {
                let row = inst.row();
                // A slot may fill several fields, as in the `xor eax, eax` of `Op::Zero`.
                let agrees_with_earlier = inst.reg(slot) == Reg::NONE || inst.reg(slot) == reg;
                let fits = reg.class() == row.class_of(field, slot)
                    && size == described.register_size(field, reg.class())
                    && (field != RegField::Implied || inst.fixed(slot) == Some(reg))
                    && agrees_with_earlier;
                fits.then(|| inst.with(slot, reg))
            }
            _ => None,
        }
    }

    /// Whether the immediate, if there is one, fits its field as a signed or an unsigned number.
    fn immediate_fits(&self, size: Size) -> bool {
        let Some(&ParsedOperand::Immediate(value)) = self.operands.last() else { return true };
        let bits = match self.encoding.immediate {
            Immediate::Quad => return true,
            Immediate::Byte | Immediate::TwoBytes => 8,
            // The processor extends it with its sign.
            _ if size == Size::S64 => return i32::try_from(value).is_ok(),
            _ => size.bytes() * 8,
        };
        let signed_min = -1 << (bits - 1);
        let unsigned_max = (1 << bits) - 1;
        (signed_min..=unsigned_max).contains(&value)
    }
}
