//! Substitutes operands into the template of inline assembly.
//!
//! ```text
//! "addl $$4, ${0:k}; $(movq $1, %rax$|mov rax, $1$)"       addl $4, %edi; movq 8(%rsp), %rax
//! ```
//!
//! The escapes and the x86 modifiers are those of LangRef's "Inline Assembler Expressions", and
//! `docs/output.md` lists them.

use super::function_names::FunctionNames;
use super::gnu_syntax::without_radix_suffixes;
use crate::Cause;
use crate::emit::text::Text;
use crate::mir::{Access, MachineFunction, OperandList, Reg, RelocTarget, Symbol};
use crate::x86::assembler::{Dialect, Snippet};
use crate::x86::mc::print::TargetNames;
use crate::x86::{AsmBase, AsmMemory, AsmOperand, RegClass, Segment, Size};

/// How often the frame pointer is pushed around assembly that clobbers it. Twice keeps the stack
/// aligned.
pub(super) const FRAME_POINTER_PUSHES: i64 = 2;
/// The least value of `${:uid}`. It may serve as a numeric label, so it stays above those that
/// people write.
const FIRST_UNIQUE_ID: u128 = 1000;

/// Whether the function has a frame pointer, and the assembly at `list` overwrites it.
pub(super) fn clobbers_frame_pointer(machine: &MachineFunction, list: OperandList) -> bool {
    machine.frame.frame_pointer && machine.operand_lists[list].clobbers.contains(Reg::RBP)
}

/// The text of the assembly at `list`, which `ordinal` others precede in its function.
pub(super) fn substitute(
    names: FunctionNames<'_>,
    machine: &MachineFunction,
    list: OperandList,
    ordinal: usize,
) -> Result<Snippet, Cause> {
    let assembly = &machine.assembly[machine.operand_lists[list].assembly as usize];
    let template = names.module.cx.bytes(assembly.source.template);
    let dialect = if assembly.source.intel_dialect { Dialect::Intel } else { Dialect::Att };
    let snippet = Snippet { text: Vec::new(), dialect, targets: Vec::new(), unique_id: None };
    let mut substitution =
        Substitution { names, machine, list, operands: &assembly.operands, ordinal, snippet };
    if let Err(error) = substitution.template(template) {
        let template = String::from_utf8_lossy(template);
        return Err(Cause::Assembly(format!("{error} in `{template}`")));
    }
    let mut snippet = substitution.snippet;
    if dialect == Dialect::Intel {
        snippet.text = without_radix_suffixes(&snippet.text);
    }
    Ok(snippet)
}

/// What is wrong with a template.
type TemplateError = &'static str;
const BAD_MODIFIER: TemplateError = "a modifier does not suit its operand";

/// A piece of a template.
enum TemplateToken<'a> {
    Literal(u8),
    /// What follows a `$`, without braces: `$`, `0`, `0:k` or `:uid`.
    Escape(&'a [u8]),
    /// `$(`, which starts the text for the first dialect.
    FirstAlternative,
    /// `$|`.
    NextAlternative,
    /// `$)`.
    EndAlternatives,
}

/// Takes the first token off `text`, which is not empty.
fn take_token<'a>(text: &mut &'a [u8]) -> Result<TemplateToken<'a>, TemplateError> {
    let (token, rest) = match *text {
        [b'$', b'(', rest @ ..] => (TemplateToken::FirstAlternative, rest),
        [b'$', b'|', rest @ ..] => (TemplateToken::NextAlternative, rest),
        [b'$', b')', rest @ ..] => (TemplateToken::EndAlternatives, rest),
        [b'$', b'$', rest @ ..] => (TemplateToken::Escape(b"$"), rest),
        [b'$', b'{', rest @ ..] => {
            let end = rest.iter().position(|&byte| byte == b'}').ok_or("`${` is not closed")?;
            (TemplateToken::Escape(&rest[..end]), &rest[end + 1..])
        }
        [b'$', rest @ ..] => {
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            if digits == 0 {
                return Err("`$` names no operand");
            }
            (TemplateToken::Escape(&rest[..digits]), &rest[digits..])
        }
        whole => (TemplateToken::Literal(whole[0]), &whole[1..]),
    };
    *text = rest;
    Ok(token)
}

/// Whether the modifier is absent or asks for a register of some size, which other operands ignore.
fn only_affects_registers(modifier: &str) -> bool {
    matches!(modifier, "" | "b" | "h" | "w" | "k" | "q" | "x" | "t")
}

struct Substitution<'a> {
    names: FunctionNames<'a>,
    machine: &'a MachineFunction,
    list: OperandList,
    operands: &'a [AsmOperand],
    ordinal: usize,
    snippet: Snippet,
}

impl Substitution<'_> {
    fn template(&mut self, mut text: &[u8]) -> Result<(), TemplateError> {
        // Within `$(att$|intel$)`, the number of the dialect that the text is for.
        let mut alternative = None;
        while !text.is_empty() {
            let token = take_token(&mut text)?;
            let is_wanted = alternative.is_none_or(|index| index == self.snippet.dialect as usize);
            match token {
                TemplateToken::FirstAlternative => alternative = Some(0),
                TemplateToken::NextAlternative => {
                    alternative = Some(alternative.ok_or("`$|` is outside `$(`")? + 1);
                }
                TemplateToken::EndAlternatives => alternative = None,
                _ if !is_wanted => {}
                TemplateToken::Literal(byte) => self.snippet.text.push(byte),
                TemplateToken::Escape(escape) => self.escape(&String::from_utf8_lossy(escape))?,
            }
        }
        Ok(())
    }

    fn escape(&mut self, escape: &str) -> Result<(), TemplateError> {
        match escape.split_once(':').unwrap_or((escape, "")) {
            // Intel syntax has no use for a dollar sign, but clang puts one before immediates.
            ("$", _) => self.by_dialect("$", ""),
            ("", "comment") => self.append("#"),
            ("", "private") => self.append(".L"),
            ("", "uid") => {
                let id = self.unique_id().to_string();
                self.append(&id);
                self.snippet.unique_id = Some(id);
            }
            (number, modifier) => {
                let operand = number.parse().ok().and_then(|index: usize| self.operands.get(index));
                self.operand(*operand.ok_or("an operand does not exist")?, modifier)?;
            }
        }
        Ok(())
    }

    /// A number that no other snippet of the module has. Cantor's pairing function combines the
    /// function's number and the snippet's, and keeps the result small enough for a numeric label.
    fn unique_id(&self) -> u128 {
        let ordinal = self.ordinal as u128;
        let sum = u128::from(self.names.module.number(self.names.function)) + ordinal;
        FIRST_UNIQUE_ID + sum * (sum + 1) / 2 + ordinal
    }

    fn operand(&mut self, operand: AsmOperand, modifier: &str) -> Result<(), TemplateError> {
        match operand {
            AsmOperand::Register(position, size) => {
                self.register_operand(self.reg_at(position), size, modifier)?;
            }
            AsmOperand::Memory(memory) => self.memory_operand(memory, modifier)?,
            AsmOperand::Immediate(value) => self.immediate_operand(value, modifier)?,
            AsmOperand::Symbol(symbol, offset) => self.symbol_operand(symbol, offset, modifier)?,
            AsmOperand::Label(index) => {
                let label = self.machine.labels_of(self.list)[index as usize];
                self.reloc_target(RelocTarget::Label(label));
            }
            AsmOperand::X87(depth) => {
                self.by_dialect("%", "");
                self.snippet.text.str("st(").number(depth).str(")");
            }
            AsmOperand::Flags => return Err(BAD_MODIFIER),
        }
        Ok(())
    }

    fn register_operand(
        &mut self,
        reg: Reg,
        size: Size,
        modifier: &str,
    ) -> Result<(), TemplateError> {
        /// Bits 8 to 15 of the first four general registers.
        const HIGH_BYTES: [&str; 4] = ["ah", "ch", "dh", "bh"];

        let name = match (reg.class(), modifier) {
            (_, "" | "V" | "P") => reg.name(size),
            (RegClass::General, "b") => reg.name(Size::S8),
            (RegClass::General, "w") => reg.name(Size::S16),
            (RegClass::General, "k") => reg.name(Size::S32),
            (RegClass::General, "q" | "A") => reg.name(Size::S64),
            (RegClass::General, "h") => {
                HIGH_BYTES.get(usize::from(reg.number())).ok_or(BAD_MODIFIER)?
            }
            (RegClass::General, "a") => {
                self.register_address(reg, 0);
                return Ok(());
            }
            (RegClass::Vector, "x") => reg.name(Size::S128),
            (RegClass::Vector, "t") => reg.name(Size::S256),
            (RegClass::Vector, "g") => reg.name(Size::S512),
            _ => return Err(BAD_MODIFIER),
        };
        match modifier {
            "V" => {}
            // The target of an indirect jump.
            "A" => self.by_dialect("*%", ""),
            _ => self.by_dialect("%", ""),
        }
        self.append(name);
        Ok(())
    }

    fn immediate_operand(&mut self, mut value: i64, modifier: &str) -> Result<(), TemplateError> {
        match modifier {
            "c" | "a" | "P" | "p" => {}
            "n" => value = value.wrapping_neg(),
            _ if only_affects_registers(modifier) => self.by_dialect("$", ""),
            _ => return Err(BAD_MODIFIER),
        }
        self.snippet.text.number(value);
        Ok(())
    }

    fn symbol_operand(
        &mut self,
        symbol: Symbol,
        offset: i64,
        modifier: &str,
    ) -> Result<(), TemplateError> {
        match modifier {
            "c" | "P" | "p" => self.bare_symbol(symbol, offset),
            "a" => self.symbol_address(symbol, offset),
            _ if only_affects_registers(modifier) => {
                self.by_dialect("$", "offset ");
                self.bare_symbol(symbol, offset);
            }
            _ => return Err(BAD_MODIFIER),
        }
        Ok(())
    }

    fn memory_operand(&mut self, memory: AsmMemory, modifier: &str) -> Result<(), TemplateError> {
        let offset = match modifier {
            // The high half of 16 bytes.
            "H" => memory.offset + 8,
            _ if modifier == "P" || only_affects_registers(modifier) => memory.offset,
            _ => return Err(BAD_MODIFIER),
        };
        match memory.segment {
            Segment::None => {}
            Segment::Fs => self.by_dialect("%fs:", "fs:"),
            Segment::Gs => self.by_dialect("%gs:", "gs:"),
        }
        match memory.base {
            AsmBase::Register(position) => self.register_address(self.reg_at(position), offset),
            AsmBase::Symbol(symbol) if modifier == "P" => self.bare_symbol(symbol, offset),
            AsmBase::Symbol(symbol) => self.symbol_address(symbol, offset),
            AsmBase::Slot(slot) => {
                let address = self.machine.frame.address(slot);
                let disp = i64::from(address.disp) + self.bytes_pushed_below(address.base)?;
                self.register_address(address.base, offset + disp);
            }
        }
        Ok(())
    }

    /// How far saving the frame pointer has moved `base`, which addresses the frame.
    fn bytes_pushed_below(&self, base: Reg) -> Result<i64, TemplateError> {
        if !clobbers_frame_pointer(self.machine, self.list) {
            return Ok(0);
        }
        match base {
            Reg::RBP => Err("no register is left to address the frame while `rbp` is clobbered"),
            Reg::RSP => Ok(FRAME_POINTER_PUSHES * i64::from(Size::S64.bytes())),
            _ => Ok(0),
        }
    }

    fn reg_at(&self, position: u8) -> Reg {
        self.machine.operands_of(self.list)[usize::from(position)].reg
    }

    fn append(&mut self, text: &str) {
        self.snippet.text.str(text);
    }

    /// Appends the text for the snippet's dialect.
    fn by_dialect(&mut self, att: &str, intel: &str) {
        self.append(match self.snippet.dialect {
            Dialect::Att => att,
            Dialect::Intel => intel,
        });
    }

    /// Appends `offset(%base)` or `[base+offset]`.
    fn register_address(&mut self, base: Reg, offset: i64) {
        let base = base.name(Size::S64);
        let text = &mut self.snippet.text;
        if self.snippet.dialect == Dialect::Intel {
            text.str("[").str(base).addend(offset).str("]");
            return;
        }
        // A template may put `4+` in front, and then even a zero must be written.
        if offset != 0 || text.ends_with(b"+") {
            text.number(offset);
        }
        text.str("(%").str(base).str(")");
    }

    /// Appends `symbol+offset(%rip)` or `[rip+symbol+offset]`.
    fn symbol_address(&mut self, symbol: Symbol, offset: i64) {
        self.by_dialect("", "[rip+");
        self.reloc_target(RelocTarget::Symbol(symbol, Access::Direct));
        self.snippet.text.addend(offset);
        self.by_dialect("(%rip)", "]");
    }

    /// Appends `symbol+offset`.
    fn bare_symbol(&mut self, symbol: Symbol, offset: i64) {
        // The template may add `@GOTPCREL`, so the symbol must appear under its own name, and not
        // as the local label that a direct access may get.
        self.reloc_target(RelocTarget::Symbol(symbol, Access::Got));
        self.snippet.text.addend(offset);
    }

    /// Appends the name of `target`, and records that spelling for the assembler.
    fn reloc_target(&mut self, target: RelocTarget) {
        let start = self.snippet.text.len();
        self.names.write(&mut self.snippet.text, target);
        self.snippet.targets.push((self.snippet.text[start..].to_vec(), target));
    }
}
