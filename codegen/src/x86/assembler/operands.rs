//! Parses the operands of an instruction.
//!
//! ```text
//!              AT&T                     Intel
//! register     %eax                     eax
//! immediate    $4                       4
//! memory       %fs:8(%rdi,%rcx,4)       dword ptr fs:[rdi + rcx*4 + 8]
//! symbol       count+4(%rip)            [rip + count + 4]
//! ```
//!
//! Gives up on: parentheses in expressions, more than one symbol, and absolute addresses of
//! symbols.

use super::decorations::Decorations;
use super::numbers::{self, SignedTerm};
use crate::mir::{Access, Reg, RelocTarget};
use crate::x86::mc::memory::is_rip_relative;
use crate::x86::mc::print::access_suffix;
use crate::x86::{Address, RegClass, Segment, Size};

/// One of the two syntaxes of x86 assembly, in the order of a template's `$(att$|intel$)`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(in crate::x86) enum Dialect {
    Att,
    Intel,
}

/// Finds the label or symbol with a name.
pub(super) type Resolver<'a> = &'a dyn Fn(&str) -> Option<RelocTarget>;

/// An operand as the text has it, before the instruction is known.
#[derive(Clone, Copy, Debug)]
pub(super) enum ParsedOperand {
    /// A register, and the size that its name implies.
    Register(Reg, Size),
    Immediate(i64),
    /// An address, and the size of the memory if Intel syntax states it.
    Memory(Address, Option<Size>),
    /// The same, where the index is a vector register of the last size.
    Gathered(Address, Option<Size>, Size),
    /// The target of a direct call or jump.
    Target(RelocTarget),
}

/// Parses the operands of one instruction.
pub(super) struct OperandParser<'a> {
    pub dialect: Dialect,
    /// Whether the instruction is a call or jump, after which a bare name is a target.
    pub is_branch: bool,
    pub resolve: Resolver<'a>,
}

impl OperandParser<'_> {
    /// The operands in Intel's order, destination first, and what stands in braces among them.
    pub fn parse(&self, text: &str) -> Option<(Vec<ParsedOperand>, Decorations)> {
        let mut pieces = split_operands(text);
        let decorations = Decorations::remove_from(&mut pieces, self.dialect)?;
        let mut operands = Vec::new();
        for piece in pieces {
            operands.push(match self.dialect {
                Dialect::Att => self.att_operand(piece)?,
                Dialect::Intel => self.intel_operand(piece)?,
            });
        }
        if self.dialect == Dialect::Att {
            operands.reverse();
        }
        Some((operands, decorations))
    }

    fn target(&self, text: &str) -> Option<ParsedOperand> {
        // The writer decides for itself whether a call goes through the PLT.
        let name = text.strip_suffix("@PLT").unwrap_or(text);
        (self.resolve)(name).map(ParsedOperand::Target)
    }

    fn att_operand(&self, mut text: &str) -> Option<ParsedOperand> {
        if self.is_branch {
            match text.strip_prefix('*') {
                Some(indirect) => text = indirect,
                None => return self.target(text),
            }
        }
        if let Some(value) = text.strip_prefix('$') {
            return numbers::evaluate(value).map(ParsedOperand::Immediate);
        }
        if let Some((reg, size)) = text.strip_prefix('%').and_then(Reg::from_name) {
            return Some(ParsedOperand::Register(reg, size));
        }
        self.att_memory(text)
    }

    /// `segment:disp(base,index,scale)`, of which any part may be missing.
    fn att_memory(&self, text: &str) -> Option<ParsedOperand> {
        let (segment, text) = split_segment(text, "%");
        if text.is_empty() || text.ends_with("()") {
            return None;
        }
        let (disp, registers) = match text.split_once('(') {
            Some((disp, rest)) => (disp.trim(), rest.strip_suffix(')')?),
            None => (text, ""),
        };

        let mut parts = AddressParts::default();
        if !disp.is_empty() {
            for term in numbers::terms(disp) {
                parts = parts.plus_constant(&term, self.resolve)?;
            }
        }
        let registers: Vec<&str> = registers.split(',').map(str::trim).collect();
        let (base, scaled_index) = match registers[..] {
            [base] => (base, None),
            [base, index] => (base, Some((index, "1"))),
            [base, index, scale] => (base, Some((index, scale))),
            _ => return None,
        };
        if !base.is_empty() {
            parts = parts.with_base(base.strip_prefix('%')?)?;
        }
        if let Some((index, scale)) = scaled_index {
            parts = parts.with_index(index.strip_prefix('%')?, scale)?;
        }
        parts.operand(segment, None)
    }

    fn intel_operand(&self, text: &str) -> Option<ParsedOperand> {
        if let Some((reg, size)) = Reg::from_name(text) {
            return Some(ParsedOperand::Register(reg, size));
        }
        match text.split_once('[') {
            Some((front, rest)) => self.intel_memory(front, rest.strip_suffix(']')?),
            None if self.is_branch => self.target(text),
            None => numbers::evaluate(text).map(ParsedOperand::Immediate),
        }
    }

    /// `front[sum]`, where `front` may hold a size and a segment.
    fn intel_memory(&self, front: &str, sum: &str) -> Option<ParsedOperand> {
        let front = front.to_ascii_lowercase();
        let (size, front) = match front.split_once(" ptr") {
            Some((keyword, rest)) => (Some(intel_size(keyword.trim())?), rest),
            None => (None, front.as_str()),
        };
        let (segment, rest) = split_segment(front.trim(), "");
        if !rest.is_empty() {
            return None;
        }

        let mut parts = AddressParts::default();
        for term in numbers::terms(sum) {
            let is_register =
                |name: &str| !term.is_negative && (name == "rip" || Reg::from_name(name).is_some());
            let factors = term.text.split_once('*').map(|(a, b)| (a.trim(), b.trim()));
            parts = match factors {
                Some((name, scale)) if is_register(name) => parts.with_index(name, scale)?,
                Some((scale, name)) if is_register(name) => parts.with_index(name, scale)?,
                // Of two unscaled general registers, the first is the base.
                None if is_register(term.text) => match parts.base {
                    None if !term.text.contains("mm") => parts.with_base(term.text)?,
                    _ => parts.with_index(term.text, "1")?,
                },
                _ => parts.plus_constant(&term, self.resolve)?,
            };
        }
        parts.operand(segment, size)
    }
}

/// Splits `text` at the commas that are outside parentheses.
fn split_operands(text: &str) -> Vec<&str> {
    if text.is_empty() {
        return Vec::new();
    }
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' if depth == 0 => {
                pieces.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    pieces
}

/// Takes a segment override off the front of `text`. Register names start with `sigil`.
fn split_segment<'a>(text: &'a str, sigil: &str) -> (Segment, &'a str) {
    match text.strip_prefix(sigil).and_then(|rest| rest.split_once(':')) {
        Some(("fs", rest)) => (Segment::Fs, rest.trim()),
        Some(("gs", rest)) => (Segment::Gs, rest.trim()),
        _ => (Segment::None, text),
    }
}

/// The size that the word before `ptr` states.
fn intel_size(keyword: &str) -> Option<Size> {
    match keyword {
        "byte" => Some(Size::S8),
        "word" => Some(Size::S16),
        "dword" => Some(Size::S32),
        "qword" => Some(Size::S64),
        "xmmword" => Some(Size::S128),
        "ymmword" => Some(Size::S256),
        "zmmword" => Some(Size::S512),
        _ => None,
    }
}

/// The 64-bit general register called `name`.
fn address_register(name: &str) -> Option<Reg> {
    match Reg::from_name(name)? {
        (reg, Size::S64) if reg.class() == RegClass::General => Some(reg),
        _ => None,
    }
}

#[derive(Clone, Copy)]
enum BaseRegister {
    Rip,
    General(Reg),
}

/// The parts of an address that have been read so far. Adding one that does not fit gives `None`.
#[derive(Clone, Copy, Default)]
struct AddressParts {
    base: Option<BaseRegister>,
    index: Option<Reg>,
    /// The size of the index, if that is a vector.
    vector_index: Option<Size>,
    /// The logarithm of the index's scale.
    shift: u8,
    target: Option<RelocTarget>,
    disp: i64,
}

impl AddressParts {
    fn with_base(self, name: &str) -> Option<AddressParts> {
        let base = match name {
            "rip" => BaseRegister::Rip,
            _ => BaseRegister::General(address_register(name)?),
        };
        Some(AddressParts { base: Some(base), ..self })
    }

    fn with_index(self, name: &str, scale: &str) -> Option<AddressParts> {
        let (index, vector_index) = match Reg::from_name(name)? {
            (reg, size) if reg.class() == RegClass::Vector => (reg, Some(size)),
            _ => (address_register(name)?, None),
        };
        if index == Reg::RSP || self.index.is_some() {
            return None;
        }
        let shift = match scale {
            "1" => 0,
            "2" => 1,
            "4" => 2,
            "8" => 3,
            _ => return None,
        };
        Some(AddressParts { index: Some(index), vector_index, shift, ..self })
    }

    /// Adds a number, a label, or a symbol with an optional suffix such as `@GOTPCREL`.
    fn plus_constant(self, term: &SignedTerm<'_>, resolve: Resolver<'_>) -> Option<AddressParts> {
        /// The dynamic TLS models are left out: they only work in whole call sequences.
        const KNOWN: [Access; 4] = [Access::Direct, Access::Got, Access::GotTpOff, Access::TpOff];

        if let Some(value) = numbers::product(term.text) {
            let disp = if term.is_negative {
                self.disp.checked_sub(value)?
            } else {
                self.disp.checked_add(value)?
            };
            return Some(AddressParts { disp, ..self });
        }
        if term.is_negative || self.target.is_some() {
            return None;
        }
        let (name, suffix) = term.text.split_at(term.text.find('@').unwrap_or(term.text.len()));
        let access =
            KNOWN.into_iter().find(|&it| access_suffix(it).eq_ignore_ascii_case(suffix))?;
        let target = match resolve(name)? {
            RelocTarget::Symbol(symbol, _) => RelocTarget::Symbol(symbol, access),
            label if access == Access::Direct => label,
            _ => return None,
        };
        Some(AddressParts { target: Some(target), ..self })
    }

    /// The memory of `size` at this address.
    fn operand(self, segment: Segment, size: Option<Size>) -> Option<ParsedOperand> {
        let address = self.address(segment)?;
        Some(match self.vector_index {
            Some(index_size) => ParsedOperand::Gathered(address, size, index_size),
            None => ParsedOperand::Memory(address, size),
        })
    }

    /// The address, if an [`Address`] can express it: there, a relocation target takes the place of
    /// the base and decides whether `rip` is added.
    fn address(self, segment: Segment) -> Option<Address> {
        let base = match (self.target, self.base) {
            (None, None) => Reg::NONE,
            (None, Some(BaseRegister::General(reg))) => reg,
            (Some(target), None) if !is_rip_relative(target) => target.into(),
            (Some(target), Some(BaseRegister::Rip))
                if is_rip_relative(target) && self.index.is_none() =>
            {
                target.into()
            }
            _ => return None,
        };
        let index = self.index.unwrap_or(Reg::NONE);
        Some(Address { base, index, shift: self.shift, segment, disp: self.disp.try_into().ok()? })
    }
}
