//! Substitutes operands into the template of inline assembly, with the modifiers that LangRef lists
//! for x86.

use super::literals::without_radix_suffixes;
use super::{FRAME_POINTER_COPIES, Snippet, loses_frame_pointer};
use crate::Cause;
use crate::emit::printer::FunctionNames;
use crate::mir::{MachineFunction, OperandList};
use crate::x86::parse::Dialect;
use crate::x86::print::{AnchorNames, Text};
use crate::x86::{Access, Reg, RegClass, RelocTarget, Segment, Size, Symbol};
use crate::x86::{AsmBase, AsmMemory, AsmOperand};

/// `instance` tells this snippet from the others of its function.
pub(in crate::emit) fn substitute(
    names: FunctionNames<'_>,
    machine: &MachineFunction,
    site: OperandList,
    instance: usize,
) -> Result<Snippet, Cause> {
    let assembly = &machine.assembly[machine.operand_lists[site].assembly as usize];
    let template = names.names.cx.bytes(assembly.source.template);
    let dialect = if assembly.source.intel_dialect { Dialect::Intel } else { Dialect::Att };
    let snippet = Snippet { text: Vec::new(), dialect, anchors: Vec::new(), unique: None };
    let mut substitution =
        Substitution { names, machine, site, operands: &assembly.operands, instance, snippet };
    let complain =
        |fault| Cause::Assembly(format!("{fault} in `{}`", String::from_utf8_lossy(template)));
    substitution.template(template).map_err(complain)?;
    let mut snippet = substitution.snippet;
    if dialect == Dialect::Intel {
        snippet.text = without_radix_suffixes(&snippet.text);
    }
    Ok(snippet)
}

type Fault = &'static str;
const BAD_MODIFIER: Fault = "a modifier does not suit its operand";

struct Substitution<'a> {
    names: FunctionNames<'a>,
    machine: &'a MachineFunction,
    site: OperandList,
    operands: &'a [AsmOperand],
    instance: usize,
    snippet: Snippet,
}

impl Substitution<'_> {
    fn template(&mut self, mut rest: &[u8]) -> Result<(), Fault> {
        // `$(a$|b$)` chooses by dialect.
        let mut alternative = None;
        while let Some(&byte) = rest.split_off_first() {
            let is_chosen = alternative.is_none_or(|index| index == self.snippet.dialect as usize);
            let length = match (byte, rest) {
                (b'$', [b'(' | b'|' | b')', ..]) => {
                    alternative = match rest.split_off_first() {
                        Some(b'(') => Some(0),
                        Some(b'|') => Some(alternative.ok_or("`$|` is outside `$(`")? + 1),
                        _ => None,
                    };
                    continue;
                }
                (b'$', [b'{', ..]) => {
                    1 + rest.iter().position(|&c| c == b'}').ok_or("`${` is not closed")?
                }
                (b'$', [b'0'..=b'9', ..]) => rest.iter().take_while(|c| c.is_ascii_digit()).count(),
                (b'$', [b'$', ..]) => 1,
                (b'$', _) => return Err("`$` names no operand"),
                _ => {
                    self.snippet.text.extend(is_chosen.then_some(byte));
                    continue;
                }
            };
            let (escape, tail) = rest.split_at(length);
            rest = tail;
            if is_chosen {
                self.escape(String::from_utf8_lossy(escape).trim_matches(['{', '}']))?;
            }
        }
        Ok(())
    }

    fn escape(&mut self, escape: &str) -> Result<(), Fault> {
        let text = &mut self.snippet.text;
        match escape.split_once(':').unwrap_or((escape, "")) {
            // Intel syntax has no use for a dollar sign, but clang puts one before immediates.
            ("$", _) => text.str(if self.snippet.dialect == Dialect::Att { "$" } else { "" }),
            ("", "comment") => text.str("#"),
            ("", "private") => text.str(".L"),
            ("", "uid") => {
                // Cantor's pairing keeps the number small enough to be a local label.
                let sum = u128::from(self.names.names.number(self.names.function))
                    + self.instance as u128;
                text.str(
                    self.snippet
                        .unique
                        .insert((sum * (sum + 1) / 2 + self.instance as u128 + 1000).to_string()),
                )
            }
            (number, modifier) => {
                let operand = number.parse().ok().and_then(|index: usize| self.operands.get(index));
                return self.operand(*operand.ok_or("an operand does not exist")?, modifier);
            }
        };
        Ok(())
    }

    fn operand(&mut self, operand: AsmOperand, modifier: &str) -> Result<(), Fault> {
        let is_size = matches!(modifier, "" | "b" | "h" | "w" | "k" | "q" | "x" | "t");
        match (operand, modifier) {
            (AsmOperand::Register(position, size), _) => {
                self.register(self.reg_at(position), size, modifier)?
            }
            (AsmOperand::Memory(memory), "H") => {
                self.memory_operand(AsmMemory { offset: memory.offset + 8, ..memory })?
            }
            (
                AsmOperand::Memory(AsmMemory { segment, base: AsmBase::Symbol(symbol), offset }),
                "P",
            ) => {
                self.segment(segment);
                self.symbol(symbol, offset);
            }
            (AsmOperand::Memory(memory), _) if is_size || modifier == "P" => {
                self.memory_operand(memory)?
            }
            (AsmOperand::Immediate(value), "c" | "a" | "P" | "p") => {
                _ = self.snippet.text.number(value)
            }
            (AsmOperand::Immediate(value), "n") => {
                _ = self.snippet.text.number(value.wrapping_neg())
            }
            (AsmOperand::Immediate(value), _) if is_size => _ = self.either("$", "").number(value),
            (AsmOperand::Symbol(symbol, offset), "c" | "P" | "p") => self.symbol(symbol, offset),
            (AsmOperand::Symbol(symbol, offset), "a") => self.symbol_memory(symbol, offset),
            (AsmOperand::Symbol(symbol, offset), _) if is_size => {
                self.either("$", "offset ");
                self.symbol(symbol, offset);
            }
            (AsmOperand::Label(index), _) => {
                self.anchor(RelocTarget::Label(self.machine.labels_of(self.site)[index as usize]));
            }
            (AsmOperand::X87(depth), _) => _ = self.either("%st(", "st(").number(depth).str(")"),
            _ => return Err(BAD_MODIFIER),
        }
        Ok(())
    }

    fn reg_at(&self, position: u8) -> Reg {
        self.machine.operands_of(self.site)[usize::from(position)].reg
    }

    /// Appends what the dialect calls for.
    fn either(&mut self, att: &str, intel: &str) -> &mut Vec<u8> {
        self.snippet.text.str(if self.snippet.dialect == Dialect::Att { att } else { intel })
    }

    fn register(&mut self, reg: Reg, size: Size, modifier: &str) -> Result<(), Fault> {
        let name = match (reg.class(), modifier) {
            (_, "" | "V" | "P") => reg.name(size),
            (RegClass::General, "b") => reg.name(Size::S8),
            (RegClass::General, "w") => reg.name(Size::S16),
            (RegClass::General, "k") => reg.name(Size::S32),
            (RegClass::General, "q" | "A") => reg.name(Size::S64),
            (RegClass::General, "h") => {
                ["ah", "ch", "dh", "bh"].get(reg.physical_index()).ok_or(BAD_MODIFIER)?
            }
            (RegClass::General, "a") => {
                self.memory(reg, 0);
                return Ok(());
            }
            (RegClass::Vector, "x") => reg.name(Size::S128),
            (RegClass::Vector, "t") => reg.name(Size::S256),
            _ => return Err(BAD_MODIFIER),
        };
        let sigil = match modifier {
            "V" => "",
            "A" => "*%",
            _ => "%",
        };
        self.either(sigil, "").str(name);
        Ok(())
    }

    fn memory_operand(
        &mut self,
        AsmMemory { segment, base, offset }: AsmMemory,
    ) -> Result<(), Fault> {
        self.segment(segment);
        match base {
            AsmBase::Register(position) => self.memory(self.reg_at(position), offset),
            AsmBase::Symbol(symbol) => self.symbol_memory(symbol, offset),
            AsmBase::Slot(slot) => {
                let address = self.machine.frame.address(slot);
                let pushed = match address.base {
                    _ if !loses_frame_pointer(self.machine, self.site) => 0,
                    Reg::RBP => {
                        return Err(
                            "no register is left to address the frame while `rbp` is clobbered",
                        );
                    }
                    Reg::RSP => 8 * FRAME_POINTER_COPIES,
                    _ => 0,
                };
                self.memory(address.base, offset + i64::from(address.disp) + pushed);
            }
        }
        Ok(())
    }

    fn segment(&mut self, segment: Segment) {
        match segment {
            Segment::None => {}
            Segment::Fs => _ = self.either("%fs:", "fs:"),
            Segment::Gs => _ = self.either("%gs:", "gs:"),
        }
    }

    fn memory(&mut self, base: Reg, offset: i64) {
        let (text, base) = (&mut self.snippet.text, base.name(Size::S64));
        match self.snippet.dialect {
            // A template may put `4+` in front, so the displacement is never left out.
            Dialect::Att if text.ends_with(b"+") || offset != 0 => {
                text.number(offset).str("(%").str(base).str(")")
            }
            Dialect::Att => text.str("(%").str(base).str(")"),
            Dialect::Intel => text.str("[").str(base).addend(offset).str("]"),
        };
    }

    fn symbol_memory(&mut self, symbol: Symbol, offset: i64) {
        self.either("", "[rip+");
        self.anchor(RelocTarget::Symbol(symbol, Access::Direct));
        self.snippet.text.addend(offset);
        self.either("(%rip)", "]");
    }

    fn symbol(&mut self, symbol: Symbol, offset: i64) {
        // The template may add `@GOTPCREL`, so the symbol must appear under its own name.
        self.anchor(RelocTarget::Symbol(symbol, Access::Got));
        self.snippet.text.addend(offset);
    }

    fn anchor(&mut self, anchor: RelocTarget) {
        let start = self.snippet.text.len();
        self.names.write(&mut self.snippet.text, anchor);
        self.snippet.anchors.push((self.snippet.text[start..].to_vec(), anchor));
    }
}
