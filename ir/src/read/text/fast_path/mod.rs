//! The fast path: reads the most common instructions, if they are spaced as LLVM prints them.
//!
//! The general parser takes one token at a time and skips blanks after each. The fast path compares
//! whole runs of text instead, and calls the general parser only for an uncommon part:
//!
//! ```text
//! %7 = load i32, ptr %3, align 4, !tbaa !5
//!
//! "%" number " = " "load " type ", ptr " "%" number ", align " digit ", !tbaa !" number
//! ```
//!
//! It reports no errors. On anything unexpected it gives up with [`NoMatch`], and the general
//! parser reads the statement again from its start. Both create constants and blocks in the same
//! order, so a function does not depend on which of them read it.
//!
//! For speed, nearly everything is inlined into one loop that keeps its [`Line`] in registers. The
//! rarer cases are out of line, and take a position in place of the `Line` for that reason.
//!
//! Gives up on: forward references to values, phis, terminators other than `br`, atomic and
//! volatile accesses, most flags, lines above 1 KiB, and the last KiB of the text.

mod instructions;
mod operands;

use self::instructions::ScannedOperands;
pub(super) use self::operands::FastCaches;
use super::body::Local;
use super::instructions::starts_instruction;
use super::line::{Line, NoMatch, Scan, other_than};
use super::{BodyParser, Ident, Parser};
use crate::read::error::Result;
use crate::{Block, Op, Type};

/// What the text calls the result of an instruction.
#[derive(Clone, Copy)]
enum ResultName<'a> {
    None,
    Number(u32),
    Name(&'a [u8]),
}

/// Where the fast path stands after a statement.
struct Progress {
    /// The start of the next statement or label.
    next: usize,
    ends_block: bool,
}

impl<'a> BodyParser<'a> {
    /// Reads statements for as long as the fast path can. Returns whether it has ended the block.
    #[inline(never)]
    pub(super) fn fast_statements(&mut self, block: Block) -> bool {
        let mut progress = Progress { next: self.p.pos, ends_block: false };
        while !progress.ends_block {
            let Ok(after) = self.fast_statement(block, progress.next) else { break };
            progress = after;
        }
        self.p.pos = progress.next;
        progress.ends_block
    }

    #[inline(always)]
    fn fast_statement(&mut self, block: Block, start: usize) -> Scan<Progress> {
        let line = &mut Line::new(self.p.text, start)?;
        let result = self.fast_result_name(line)?;
        let has_result = !matches!(result, ResultName::None);
        let scanned = if has_result {
            self.fast_value_instruction(line)?
        } else {
            self.fast_void_instruction(line)?
        };
        let head = scanned.head;
        if has_result == (head.ty == Type::VOID) {
            return Err(NoMatch);
        }
        let (attachments, location) = self.fast_attachments(line)?;
        let progress = self.fast_end_of_statement(line, head.op)?;

        // A name that is known already is a redefinition or was a forward reference.
        let slot = match result {
            ResultName::None => None,
            ResultName::Number(number) if number < self.next_number => return Err(NoMatch),
            ResultName::Number(number) => Some(self.locals.numbered_slot(number)),
            ResultName::Name(name) => Some(self.locals.named_slot(name.into())),
        };
        if let Some(Some(_)) = slot {
            return Err(NoMatch);
        }

        // From here on there is no giving up.
        let inst = match scanned.operands {
            ScannedOperands::Inline { slots, count } => {
                self.func.append_inline(block, head, slots, count, attachments)
            }
            ScannedOperands::Buffered => {
                self.func.append_new(block, head, &self.operands, attachments)
            }
        };
        if let Some(slot) = slot {
            *slot = Some(Local::Value(inst));
        }
        match result {
            ResultName::None => {}
            ResultName::Number(number) => self.next_number = number + 1,
            ResultName::Name(name) => self.keep_name(inst, name),
        }
        self.annotate(inst, start, location);
        Ok(progress)
    }

    /// `%name = `, if it is there.
    #[inline(always)]
    fn fast_result_name(&self, line: &mut Line<'a>) -> Scan<ResultName<'a>> {
        if !line.eat("%") {
            return Ok(ResultName::None);
        }
        let name = match line.number() {
            Ok(number) => ResultName::Number(number),
            Err(NoMatch) => ResultName::Name(self.p.plain_name(line)?),
        };
        line.expect(" = ")?;
        Ok(name)
    }

    /// Checks that the statement ends at the cursor. Line breaks mean nothing in LLVM's grammar, so
    /// that takes a look at what follows.
    #[inline(always)]
    fn fast_end_of_statement(&mut self, line: &Line<'a>, op: Op) -> Scan<Progress> {
        line.check_in_window()?;
        let end = line.pos();
        let ends_block = matches!(op, Op::Jump | Op::Branch);
        if ends_block {
            let [_, _, label_start, ..] = line.word().to_le_bytes();
            if line.at("\n\n") && label_start.is_ascii_alphanumeric() {
                return Ok(Progress { next: end + "\n\n".len(), ends_block });
            }
        } else if line.at("\n  %")
            || line.at("\n  store ")
            || line.at("\n  call ")
            || line.at("\n  br ")
        {
            return Ok(Progress { next: end + "\n  ".len(), ends_block });
        }
        Ok(Progress { next: self.find_next_statement(end, op)?, ends_block })
    }

    /// The position of the first token after `end`, provided that it cannot continue the statement.
    #[inline(never)]
    fn find_next_statement(&mut self, end: usize, op: Op) -> Scan<usize> {
        let p = &mut self.p;
        p.seek(end);
        let starts_statement = match p.peek() {
            b'%' | b'}' => true,
            b',' | b'!' => false,
            // After a terminator comes a label. After a call, a word may be an attribute.
            _ => op.is_terminator() || p.at("#dbg") || starts_instruction(p.word()),
        };
        let follows_blank = p.text[..p.pos].last().is_some_and(u8::is_ascii_whitespace);
        if starts_statement && follows_blank { Ok(p.pos) } else { Err(NoMatch) }
    }

    /// `name:`, and the comment that lists the block's predecessors.
    #[inline(always)]
    pub(super) fn fast_label(&mut self) -> Scan<Ident<'a>> {
        let line = &mut Line::new(self.p.text, self.p.pos)?;
        let name = self.p.plain_ident(line)?;
        line.expect(":")?;
        line.take_until(|word| other_than(word, b' '))?;
        if line.eat(";") {
            line.take_rest()?;
        }
        line.expect("\n  ")?;
        line.check_in_window()?;
        self.p.seek(line.pos());
        Ok(name)
    }
}

impl<'a> Parser<'_, 'a> {
    /// Runs a rule of the general parser at the cursor of `line`, and moves that past the result
    /// and any blanks after it.
    #[inline(always)]
    fn delegate<T>(
        &mut self,
        line: &mut Line<'a>,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Scan<T> {
        line.check_in_window()?;
        self.pos = line.pos();
        let result = rule(self)?;
        line.move_to(self.pos);
        Ok(result)
    }

    /// What the general parser has read since `start`, without the blanks that it skipped last.
    /// Gives up if it skipped a comment.
    fn text_since(&self, start: usize) -> Scan<&'a [u8]> {
        let text = self.text[start..self.pos].trim_ascii_end();
        if text.contains(&b';') { Err(NoMatch) } else { Ok(text) }
    }

    /// Takes a name that has no quotes and does not start with a digit.
    #[inline(always)]
    fn plain_name(&self, line: &mut Line<'a>) -> Scan<&'a [u8]> {
        let name = self.name_at(line.pos());
        if name.first().is_none_or(u8::is_ascii_digit) {
            return Err(NoMatch);
        }
        line.advance(name.len());
        Ok(name)
    }

    /// Takes a short number or a plain name.
    #[inline(always)]
    fn plain_ident(&self, line: &mut Line<'a>) -> Scan<Ident<'a>> {
        match line.number() {
            Ok(number) => Ok(Ident::Number(number)),
            Err(NoMatch) => Ok(Ident::Name(self.plain_name(line)?.into())),
        }
    }
}
