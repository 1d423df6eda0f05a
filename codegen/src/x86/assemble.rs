//! Finds the row of the table that a line of assembly spells: printing, run backwards.
//!
//! It gives up, and leaves the line to GNU as, unless exactly one operand size fits.

use super::described::Described;
use super::parse::{self, Dialect, Operand, Resolver};
use super::print::register_size;
use super::table::{Encoding, Immediate, RegField, SseEncoding};
use super::{Cond, Form, Inst, Op, Props, Reg, RegClass, Size, Slot};

/// An instruction, and whether it is in its VEX form.
pub(crate) type Assembled = (Inst, bool);

/// Assembles one instruction without prefixes. With `locked`, only rows that include `lock` are
/// considered.
pub(crate) fn assemble(
    line: &str,
    dialect: Dialect,
    locked: bool,
    resolve: Resolver<'_>,
) -> Option<Assembled> {
    let spelled_out = Op::ALL.iter().find(|op| op.row().mnemonic == line && line.contains(' '));
    if let Some(&op) = spelled_out.filter(|_| dialect == Dialect::Att && !locked) {
        return Some((Inst::new(op, Size::S64), false));
    }
    let (word, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let word = word.to_ascii_lowercase();
    let is_branch = word.starts_with('j') || word.starts_with("call");
    let mut operands = parse::operands(rest.trim(), dialect, is_branch, resolve)?;
    if is_left_to_assembler(&word, &operands) {
        return None;
    }
    let word = usual_spelling(&word, &mut operands);
    Op::ALL.iter().find_map(|&op| {
        let (vex, tail) = match_stem(op, word)?;
        let mut forms =
            Form::ALL.into_iter().filter_map(|form| Some((form, op.row().encoding(form)?)));
        forms.find_map(|(form, encoding)| {
            let candidate = Candidate { op, form, encoding, vex };
            (encoding.lock == locked)
                .then(|| candidate.matching(tail, &operands))
                .flatten()
                .map(|inst| (inst, vex))
        })
    })
}

/// Whether the table would match the instruction, but not as an assembler does.
fn is_left_to_assembler(word: &str, operands: &[Operand]) -> bool {
    match operands {
        // The destination does not tell the size of the source.
        [_, Operand::Memory(_, None)] => word == "crc32",
        // These are written for the length of their short form, as padding.
        [Operand::Register(Reg::RAX, _), Operand::Register(Reg::RAX, _)] => {
            word.starts_with("xchg")
        }
        _ => false,
    }
}

/// Rewrites synonyms and short forms into what the table has.
fn usual_spelling<'a>(word: &'a str, operands: &mut Vec<Operand>) -> &'a str {
    use Operand::{Immediate, Memory, Register};
    let source_bytes = match operands.last() {
        Some(Register(_, size)) => Some(size.bytes()),
        Some(Memory(_, bytes)) => *bytes,
        _ => None,
    };
    let stem = word.trim_end_matches(['b', 'w', 'l', 'q']);
    match (word, &operands[..]) {
        ("mov" | "movq", [Register(_, Size::S64), Immediate(value)])
            if i32::try_from(*value).is_err() =>
        {
            "movabs"
        }
        ("movzx", _) if source_bytes == Some(1) => "movzb",
        ("movzx", _) if source_bytes == Some(2) => "movzw",
        ("movsx", _) if source_bytes == Some(1) => "movsb",
        ("movsx", _) if source_bytes == Some(2) => "movsw",
        ("movsxd", _) => "movsl",
        ("crc32", _) if source_bytes == Some(1) => "crc32b",
        ("crc32", _) if source_bytes == Some(2) => "crc32w",
        ("sal" | "sall" | "salq", _) => {
            ["shl", "shll", "shlq"][word.len() - 3 + usize::from(word == "salq")]
        }
        ("push", _) => "pushq",
        ("pop", _) => "popq",
        ("pushf", _) => "pushfq",
        ("popf", _) => "popfq",
        ("cdq", _) => "cltd",
        ("cqo", _) => "cqto",
        ("cdqe", _) => "cltq",
        ("int", [Immediate(3)]) => {
            operands.clear();
            "int3"
        }
        (_, [_])
            if ["shl", "shr", "sar", "rol", "ror", "rcl", "rcr"]
                .iter()
                .any(|shift| word.starts_with(shift)) =>
        {
            operands.push(Immediate(1));
            word
        }
        ("retq" | "callq" | "jmpq", _) => &word[..word.len() - 1],
        (_, [Register(..), Memory(..)]) if stem == "xchg" => {
            operands.reverse();
            word
        }
        (_, &[product @ Register(..), Immediate(_)]) if word.starts_with("imul") => {
            operands.insert(0, product);
            word
        }
        _ => word,
    }
}

/// Whether `word` asks for the VEX form, and what follows the opcode's mnemonic in it.
fn match_stem(op: Op, word: &str) -> Option<(bool, &str)> {
    let row = op.row();
    let takes_v = row.is_vex(SseEncoding::Vex)
        && (row.props.contains(Props::VECTOR) || !row.props.contains(Props::SIZED));
    match word.strip_prefix('v').filter(|_| takes_v) {
        Some(rest) => Some((true, rest.strip_prefix(row.mnemonic)?)),
        None if takes_v && row.is_vex(SseEncoding::Legacy) => None,
        None => Some((row.is_vex(SseEncoding::Legacy), word.strip_prefix(row.mnemonic)?)),
    }
}

/// Whether the instruction's form exists, and each of its operands is there, in a register of the
/// right class.
pub(crate) fn is_well_formed(inst: &Inst) -> bool {
    let (Some(encoding), row) = (inst.encoding(), inst.row()) else { return false };
    let has_class = |slot, class| inst.reg(slot).is_register() && inst.reg(slot).class() == class;
    let named = encoding.operands.iter().all(|&(field, slot)| match field {
        RegField::Rm if inst.form().has_address() => has_class(Slot::Rm, RegClass::General),
        _ => has_class(slot, row.class_of(field, slot)),
    });
    let is_optional = |slot| inst.is_def(slot) || inst.form() == Form::Imm;
    let is_placed =
        |slot| inst.fixed(slot).is_none_or(|reg| has_class(slot, reg.class()) || is_optional(slot));
    named
        && Slot::ALL.into_iter().all(is_placed)
        && (inst.size == Size::S256 || !inst.has(Props::ONLY_256))
}

/// Each condition that `text` may begin with, and the rest.
fn conditions(text: &str) -> impl Iterator<Item = (Cond, &str)> {
    use Cond::*;
    #[rustfmt::skip]
    const SYNONYMS: [(&str, Cond); 14] = [
        ("z", E), ("nz", Ne), ("c", B), ("nc", Ae), ("nae", B), ("nb", Ae), ("na", Be), ("nbe", A),
        ("pe", P), ("po", Np), ("nge", L), ("nl", Ge), ("ng", Le), ("nle", G),
    ];
    let names = Cond::ALL.into_iter().map(|cond| (cond.name(), cond)).chain(SYNONYMS);
    names.filter_map(move |(name, cond)| Some((cond, text.strip_prefix(name)?)))
}

#[derive(Clone, Copy)]
struct Candidate {
    op: Op,
    form: Form,
    encoding: &'static Encoding,
    vex: bool,
}

impl Candidate {
    /// `tail` is what the mnemonic has beyond the opcode's: a condition, then a size suffix.
    fn matching(self, tail: &str, operands: &[Operand]) -> Option<Inst> {
        if !self.encoding.adds_condition {
            return self.sized(tail, operands);
        }
        conditions(tail)
            .find_map(|(cond, suffix)| Some(self.sized(suffix, operands)?.with_cond(cond)))
    }

    fn sized(self, suffix: &str, operands: &[Operand]) -> Option<Inst> {
        let props = self.op.row().props;
        let stated = match suffix {
            "" => None,
            "x" | "y" if props.contains(Props::NARROWS) => {
                Some(if suffix == "x" { Size::S128 } else { Size::S256 })
            }
            "b" | "w" | "l" | "q" if props.contains(Props::SUFFIX) => {
                Some(Size::ALL["bwlq".find(suffix)?])
            }
            _ => return None,
        };
        let sizes = self
            .op
            .row()
            .sizes(if self.vex { SseEncoding::Vex } else { SseEncoding::Legacy })
            .iter()
            .filter(|&&size| stated.is_none_or(|s| s == size));
        let mut fitting = sizes.filter_map(|&size| self.bind(size, operands));
        let inst = fitting.next().filter(|_| fitting.next().is_none())?;
        // The immediate is judged last, because its value must not be what decides the size.
        match operands.last() {
            Some(&Operand::Immediate(value)) if !self.fits(value, inst.size) => None,
            _ => Some(inst),
        }
    }

    fn bind(self, size: Size, mut operands: &[Operand]) -> Option<Inst> {
        let mut inst = Inst::new(self.op, size);
        if self.form == Form::Imm {
            inst = inst.imm(0);
        }
        if self.op.row().has(Props::BRANCH) && self.form == Form::Imm {
            return if let [Operand::Target(anchor)] = *operands {
                Some(inst.target(anchor))
            } else {
                None
            };
        }
        if self.encoding.immediate != Immediate::None {
            let Operand::Immediate(value) = *operands.split_off_last()? else { return None };
            inst.imm = value as i32;
            inst.disp = if self.op == Op::Movabs { (value >> 32) as i32 } else { 0 };
        }
        for &(field, slot) in
            self.encoding.operands.iter().filter(|&&(field, _)| self.vex || field != RegField::Vvvv)
        {
            let is_address = field == RegField::Rm && self.form.has_address();
            inst = match *operands.split_off_first()? {
                Operand::Memory(address, bytes) if is_address => {
                    let has_size = bytes.is_none_or(|bytes| bytes == inst.memory_bytes())
                        || inst.has(Props::ADDRESS_ONLY);
                    has_size.then(|| inst.with_address(self.form, address))?
                }
                Operand::Register(reg, named) if !is_address => {
                    self.with_register(inst, field, slot, reg, named)?
                }
                _ => return None,
            };
        }
        operands.is_empty().then_some(inst)
    }

    fn fits(self, value: i64, size: Size) -> bool {
        let bits = match self.encoding.immediate {
            Immediate::Quad => return true,
            Immediate::Byte => 8,
            _ if size == Size::S64 => return i32::try_from(value).is_ok(),
            _ => size.bytes() * 8,
        };
        (-1 << (bits - 1)..1 << bits).contains(&value)
    }

    fn with_register(
        self,
        inst: Inst,
        field: RegField,
        slot: Slot,
        reg: Reg,
        named: Size,
    ) -> Option<Inst> {
        let Candidate { op, form, encoding, .. } = self;
        let described = Described { inst: &inst, form, row: op.row(), encoding };
        let fits = reg.class() == inst.row().class_of(field, slot)
            && named == register_size(described, field, reg.class())
            && (field != RegField::Implied || inst.fixed(slot) == Some(reg))
            && [Reg::NONE, reg].contains(&inst.reg(slot));
        fits.then(|| inst.with(slot, reg))
    }
}
