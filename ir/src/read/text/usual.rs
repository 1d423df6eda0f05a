//! A shortcut for the frequent instructions, laid out as LLVM prints them.
//!
//! It compares whole runs of text where the general rules take tokens, and hands them any uncommon
//! part. It reports no errors: on anything unexpected it gives up, and the general rules read the
//! statement from its start. Both create constants and blocks in the same order, so a function does
//! not depend on which of them read it.

use rustc_hash::FxHashMap;

use super::body::Local;
use super::line::{Line, below, equal, other_than};
use super::{BodyParser, Ident, Parser};
use crate::read::construct::Parsed;
use crate::read::error::Result;
use crate::{
    Access, Align, Attachments, AttrSet, BinOp, Block, CastOp, Constant, Flags, IntPredicate, Md,
    Op, Tail, Type, Value,
};

/// What runs of text have meant before.
pub(super) struct Memory<'a> {
    /// Types of up to seven letters, by a hash of them.
    short_types: [(u64, Type); 64],
    /// The small `i32` constants of the current function: mostly the numbers of fields.
    pub small_numbers: [Option<Value>; 32],
    /// By the number of the node.
    tbaa: Vec<Attachments>,
    attachments: FxHashMap<&'a [u8], Attachments>,
    noundef: Option<AttrSet>,
}

impl Default for Memory<'_> {
    fn default() -> Self {
        Self {
            short_types: [(u64::MAX, Type::VOID); 64],
            small_numbers: Default::default(),
            tbaa: Vec::new(),
            attachments: Default::default(),

            noundef: None,
        }
    }
}

/// An instruction and up to three operands.
struct Head {
    parsed: Parsed,
    operands: [Value; 3],
    /// `None` if the operands are in the parser's buffer.
    count: Option<u8>,
}

impl Head {
    #[inline(always)]
    fn new<const N: usize>(op: Op, ty: Type, flags: Flags, operands: [Value; N]) -> Self {
        let slots =
            std::array::from_fn(|index| operands.get(index).copied().unwrap_or(Value::from_u32(0)));
        Self { parsed: Parsed { op, ty, flags }, operands: slots, count: Some(N as u8) }
    }

    #[inline(always)]
    fn buffered(parsed: Parsed) -> Self {
        Self { parsed, operands: [Value::from_u32(0); 3], count: None }
    }
}

impl<'a> Parser<'_, 'a> {
    /// Runs a general rule at the cursor of `line`.
    #[inline(always)]
    fn delegate<T>(
        &mut self,
        line: &mut Line<'a>,
        rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        self.pos = Some(line.pos()).filter(|_| line.fits())?;
        let result = rule(self).ok()?;
        line.move_to(self.pos);
        Some(result)
    }

    /// The length of what a general rule has read, without the blanks that it has skipped. `None`
    /// with a comment.
    fn length_from(&self, start: usize) -> Option<u32> {
        let text = self.text[start..self.pos].trim_ascii_end();
        (!text.contains(&b';')).then_some(text.len() as u32)
    }
}

impl<'a> BodyParser<'a> {
    /// Reads statements while they are usual. Returns whether the last one ended the block.
    #[inline(never)]
    pub(super) fn usual_statements(&mut self, block: Block) -> bool {
        let mut pos = self.p.pos;
        let mut ended = false;
        while !ended && let Some(next) = self.usual_statement(block, pos) {
            (pos, ended) = next;
        }
        self.p.pos = pos;
        ended
    }

    #[inline(always)]
    fn usual_statement(&mut self, block: Block, start: usize) -> Option<(usize, bool)> {
        let line = &mut Line::new(self.p.text, start)?;
        let (mut number, mut name) = (None, None);
        let head = if line.eat("%") {
            number = line.number();
            if number.is_none() {
                name = Some(self.p.name_at(line.pos()))
                    .filter(|name| name.first().is_some_and(|b| !b.is_ascii_digit()));
                line.advance(name?.len());
            }
            line.expect(" = ")?;
            self.usual_value(line).filter(|head| head.parsed.ty != Type::VOID)?
        } else {
            self.usual_effect(line).filter(|head| head.parsed.ty == Type::VOID)?
        };
        let (attachments, location) = self.usual_attachments(line)?;
        let Parsed { op, ty, flags } = head.parsed;
        let ends_block = matches!(op, Op::Jump | Op::Branch);
        let next = self.next_statement(line, op, ends_block)?;

        let slot = match (number, name) {
            (Some(number), _) if number < self.next_number => return None,
            (Some(number), _) => Some(self.locals.numbered_slot(number)),
            (_, Some(name)) => Some(self.locals.named_slot(name.into())),
            _ => None,
        };
        if slot.as_ref().is_some_and(|slot| slot.is_some()) {
            return None;
        }
        let inst = match head.count {
            Some(count) => {
                self.func.append_short(block, (op, ty, flags), head.operands, count, attachments)
            }
            None => self.func.append_new(block, (op, ty, flags), &self.operands, attachments),
        };
        slot.into_iter().for_each(|slot| *slot = Some(Local::Value(inst)));
        number.into_iter().for_each(|number| self.next_number = number + 1);
        name.into_iter().for_each(|name| self.keep_name(inst, name));
        self.annotate(inst, start, location);
        Some((next, ends_block))
    }

    /// Where the next statement starts, if the line ends here and nothing on the next one can
    /// continue it.
    #[inline(always)]
    fn next_statement(&mut self, line: &mut Line<'a>, op: Op, ends_block: bool) -> Option<usize> {
        let (word, end) = (line.word(), line.pos());
        let first = |skipped: u32| (word >> (8 * skipped)) as u8;
        if !line.fits() {
            return None;
        }
        if ends_block {
            if line.at("\n\n") && first(2).is_ascii_alphanumeric() {
                return Some(end + 2);
            }
        } else if line.at("\n  %")
            || line.at("\n  store ")
            || line.at("\n  call ")
            || line.at("\n  br ")
        {
            return Some(end + 3);
        }
        self.unusual_next_statement(end, op)
    }

    #[inline(never)]
    fn unusual_next_statement(&mut self, end: usize, op: Op) -> Option<usize> {
        self.p.seek(end);
        let starts = match self.p.peek() {
            b'%' | b'}' => true,
            b',' | b'!' => false,
            _ => {
                op.is_terminator()
                    || self.p.at("#dbg")
                    || super::instructions::starts_instruction(self.p.word())
            }
        };
        (starts && self.p.text[..self.p.pos].last().is_some_and(u8::is_ascii_whitespace))
            .then_some(self.p.pos)
    }

    /// An instruction with a result.
    #[inline(always)]
    fn usual_value(&mut self, line: &mut Line<'a>) -> Option<Head> {
        if line.eat("load ") {
            let ty = self.usual_type(line)?;
            let address = self.usual_address(line)?;
            Some(Head::new(Op::Load(Access::plain(alignment(line)?)), ty, Flags::NONE, [address]))
        } else if line.eat("getelementptr ") {
            self.usual_gep(line)
        } else if line.eat("call ") {
            self.usual_call(line)
        } else if line.eat("icmp ") {
            let predicate = IntPredicate::from_keyword(line.until(|word| equal(word, b' '))?)?;
            line.advance(1);
            let (ty, operands) = self.usual_pair(line)?;
            Some(Head::new(Op::ICmp(predicate), ty.comparison(), Flags::NONE, operands))
        } else if line.eat("alloca ") {
            let element = self.usual_type(line)?;
            let op = Op::alloca(element, alignment(line)?);
            line.at("\n").then(|| Head::new(op, Type::PTR, Flags::NONE, [self.small_number(1)]))
        } else {
            self.usual_arithmetic(line)
        }
    }

    /// An instruction without a result.
    #[inline(always)]
    fn usual_effect(&mut self, line: &mut Line<'a>) -> Option<Head> {
        if line.eat("store ") {
            let value = self.usual_typed(line)?.1;
            let address = self.usual_address(line)?;
            Some(Head::new(
                Op::Store(Access::plain(alignment(line)?)),
                Type::VOID,
                Flags::NONE,
                [value, address],
            ))
        } else if line.eat("br label %") {
            self.targets.clear();
            self.usual_target(line)?;
            Some(Head::new(Op::Jump, Type::VOID, Flags::NONE, []))
        } else if line.eat("call ") {
            self.usual_call(line)
        } else {
            line.expect("br i1 ")?;
            let condition = self.usual_operand(line, Type::I1)?;
            self.targets.clear();
            for _ in 0..2 {
                line.expect(", label %")?;
                self.usual_target(line)?;
            }
            Some(Head::new(Op::Branch, Type::VOID, Flags::NONE, [condition]))
        }
    }

    #[inline(always)]
    fn usual_arithmetic(&mut self, line: &mut Line<'a>) -> Option<Head> {
        let word = line.until(|word| below(word, b'-'))?;
        line.expect(" ")?;
        let op = CastOp::from_keyword(word)
            .map(Op::Cast)
            .or_else(|| BinOp::from_keyword(word).map(Op::Binary))?;
        let mut flags = if line.eat("nuw ") { Flags::NUW } else { Flags::NONE };
        flags.set(Flags::NSW, line.eat("nsw "));
        if !op.allowed_flags().contains(flags)
            || line.peek() != b'i' && !line.at("ptr ") && !line.at("double ")
        {
            return None;
        }
        if let Op::Binary(_) = op {
            return self.usual_pair(line).map(|(ty, operands)| Head::new(op, ty, flags, operands));
        }
        let value = self.usual_typed(line)?.1;
        line.expect(" to ")?;
        Some(Head::new(op, self.usual_type(line)?, flags, [value]))
    }

    #[inline(always)]
    fn usual_gep(&mut self, line: &mut Line<'a>) -> Option<Head> {
        let mut flags = if line.eat("inbounds ") { Flags::INBOUNDS } else { Flags::NONE };
        flags.set(Flags::NUW, line.eat("nuw "));
        let op = Op::Gep(self.usual_type(line)?);
        let base = self.usual_address(line)?;
        let first = if line.eat(", i32 ") {
            self.usual_operand(line, Type::I32)
        } else {
            self.usual_index(line)
        }?;
        if !line.at(", i") {
            return Some(Head::new(op, Type::PTR, flags, [base, first]));
        }
        let second = if line.eat(", i32 ") {
            self.usual_operand(line, Type::I32)
        } else {
            self.usual_index(line)
        }?;
        Some(Head::new(op, Type::PTR, flags, [base, first, second]))
    }

    #[inline(always)]
    fn usual_index(&mut self, line: &mut Line<'a>) -> Option<Value> {
        line.expect(", i64 ")?;
        self.usual_operand(line, Type::I64)
    }

    #[inline(always)]
    fn usual_call(&mut self, line: &mut Line<'a>) -> Option<Head> {
        let (parsed, end) = self.usual_call_from(line.pos())?;
        line.move_to(end);
        Some(Head::buffered(parsed))
    }

    #[inline(never)]
    fn usual_call_from(&mut self, start: usize) -> Option<(Parsed, usize)> {
        let line = &mut Line::new(self.p.text, start)?;
        let prefix = match self.void_prefix {
            prefix if line.at("void @") && line.eat("void ") => prefix,
            _ => self.p.delegate(line, Parser::call_prefix)?,
        };
        let callee = self.usual_operand(line, prefix.pointer)?;
        self.operands.clear();
        self.operands.push(callee);
        self.call.begin(prefix);
        line.expect("(")?;
        while !line.eat(")") {
            if self.operands.len() > 1 {
                line.expect(", ")?;
            }
            let ty = self.usual_type(line).filter(|&ty| ty != Type::METADATA && line.fits())?;
            line.eat(" ");
            let attrs = self.usual_attrs(line)?;
            self.call.args.push((ty, attrs));
            let value = self.usual_operand(line, ty)?;
            self.operands.push(value);
        }
        if line.eat(" #") {
            self.call.function = self.p.index().groups.numbered(line.number()?)?;
        }
        line.fits().then_some(())?;
        let (sig, ty) = self.signature(start).ok()?;
        let op = self.func.call_op(self.p.cx, callee, sig, Tail::Unmarked);
        Some((Parsed { op, ty, flags: prefix.flags }, line.pos()))
    }

    #[inline(always)]
    fn usual_attrs(&mut self, line: &mut Line<'a>) -> Option<AttrSet> {
        if !line.peek().is_ascii_lowercase() {
            return Some(AttrSet::EMPTY);
        }
        let mut ahead = *line;
        let is_noundef =
            ahead.eat("noundef ") && matches!(ahead.peek(), b'%' | b'@' | b'-' | b'0'..=b'9');
        match self.memory.noundef {
            Some(set) if is_noundef => {
                *line = ahead;
                Some(set)
            }
            None if is_noundef => self
                .p
                .delegate(line, Parser::param_attrs)
                .inspect(|&set| self.memory.noundef = Some(set)),
            _ => self.p.delegate(line, Parser::param_attrs),
        }
    }

    /// A type that may go on after a space, which whatever reads on then refuses.
    #[inline(always)]
    fn usual_type(&mut self, line: &mut Line<'a>) -> Option<Type> {
        let word = line.word();
        let bits = below(word, b'0').trailing_zeros() & 56;
        let letters = word & !(u64::MAX << bits);
        let slot = (letters.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as usize;
        let (known, ty) = self.memory.short_types[slot];
        if known == letters {
            line.advance(bits as usize / 8);
            return Some(ty);
        }
        let (ty, length) = self.longer_type(line.pos(), slot, letters)?;
        line.advance(length as usize);
        Some(ty)
    }

    #[inline(never)]
    fn longer_type(&mut self, start: usize, slot: usize, letters: u64) -> Option<(Type, u32)> {
        let mut line = Line::new(self.p.text, start)?;
        if line.eat("%")
            && let Some(entry) = line.name().and_then(|name| self.p.index().types.named(name))
        {
            return Some((entry.item, (line.pos() - start) as u32));
        }
        line.move_to(start);
        let ty = self.p.delegate(&mut line, Parser::base_type)?;
        let text = &self.p.text[start..][..self.p.length_from(start)? as usize];
        if text.len() < 8
            && text.iter().all(u8::is_ascii_alphanumeric)
            && letters.to_le_bytes().starts_with(text)
            && letters >> (8 * text.len()) == 0
        {
            self.memory.short_types[slot] = (letters, ty);
        }
        Some((ty, text.len() as u32))
    }

    #[inline(always)]
    fn usual_address(&mut self, line: &mut Line<'a>) -> Option<Value> {
        line.expect(", ptr ")?;
        self.usual_operand(line, Type::PTR)
    }

    #[inline(always)]
    fn usual_typed(&mut self, line: &mut Line<'a>) -> Option<(Type, Value)> {
        let ty = self.usual_type(line)?;
        line.expect(" ")?;
        Some((ty, self.usual_operand(line, ty)?))
    }

    #[inline(always)]
    fn usual_pair(&mut self, line: &mut Line<'a>) -> Option<(Type, [Value; 2])> {
        let (ty, left) = self.usual_typed(line)?;
        line.expect(", ")?;
        Some((ty, [left, self.usual_operand(line, ty)?]))
    }

    #[inline(always)]
    fn usual_operand(&mut self, line: &mut Line<'a>, ty: Type) -> Option<Value> {
        let mut ahead = *line;
        if ahead.eat("%")
            && let Some(number) = ahead.number()
        {
            *line = ahead;
            return self.local_of_type(self.locals.numbered(number), ty);
        }
        let (value, length) = self.other_operand(line.pos(), ty)?;
        line.advance(length as usize);
        Some(value)
    }

    #[inline(always)]
    fn local_of_type(&self, local: Option<Local>, ty: Type) -> Option<Value> {
        if let Some(Local::Value(value)) = local {
            (self.func.ty(value) == ty).then_some(value)
        } else {
            None
        }
    }

    /// A named local or a constant, and the length of its text.
    #[inline(never)]
    fn other_operand(&mut self, start: usize, ty: Type) -> Option<(Value, u32)> {
        let mut line = Line::new(self.p.text, start)?;
        let mut ahead = line;
        let value = if ahead.eat("%") {
            self.local_of_type(self.locals.named(ahead.name()?), ty)?
        } else if ahead.eat("@")
            && let Some(entry) = ahead.name().and_then(|name| self.p.index().globals.named(name))
        {
            (entry.item.1 == ty).then(|| self.func.constant(Constant::Global(ty, entry.item.0)))?
        } else if let (Some(number), Some(..=64), ..=b',') =
            (line.number(), ty.int_bits(), line.peek())
        {
            ahead = line;
            if ty == Type::I32 && number < 32 {
                self.small_number(number)
            } else {
                self.func.int(ty, number.into())
            }
        } else {
            ahead.move_to(start);
            let constant = self.p.delegate(&mut ahead, |p| p.constant(ty))?;
            return Some((self.func.constant(constant), self.p.length_from(start)?));
        };
        Some((value, (ahead.pos() - start) as u32))
    }

    #[inline(always)]
    fn small_number(&mut self, number: u32) -> Value {
        *self.memory.small_numbers[number as usize]
            .get_or_insert_with(|| self.func.int(Type::I32, number.into()))
    }

    /// What follows the `%` of a target.
    #[inline(always)]
    fn usual_target(&mut self, line: &mut Line<'a>) -> Option<()> {
        let start = line.pos() - 1;
        let name = match line.number() {
            Some(number) => Ident::Number(number),
            None => Ident::Name(
                Some(self.p.name_at(start + 1)).filter(|name| name.first() > Some(&b'9'))?.into(),
            ),
        };
        if let Ident::Name(name) = &name {
            line.advance(name.len());
        }
        self.add_target(start, &name).ok()
    }

    #[inline(always)]
    fn usual_attachments(&mut self, line: &mut Line<'a>) -> Option<(Attachments, Option<Md>)> {
        let mut location = None;
        if line.eat(", !dbg !") {
            location = Some(self.p.index().nodes.numbered(line.number()?)?.item);
        }
        if line.peek() != b',' {
            return Some((Attachments::NONE, location));
        }
        let mut ahead = *line;
        let tag = if ahead.eat(", !tbaa !") {
            ahead.number().filter(|_| ahead.peek() == b'\n')
        } else {
            None
        };
        let set = match tag.and_then(|number| self.memory.tbaa.get(number as usize)) {
            Some(&set) if set != Attachments::NONE => set,
            _ => {
                ahead = *line;
                let text = ahead.until(|word| below(word, b' '))?;
                self.other_attachments(line.pos(), text, tag)?
            }
        };
        *line = ahead;
        Some((set, location))
    }

    /// The attachments that `text`, the rest of a line, spells.
    #[inline(never)]
    fn other_attachments(
        &mut self,
        start: usize,
        text: &'a [u8],
        tag: Option<u32>,
    ) -> Option<Attachments> {
        if let Some(&set) = self.memory.attachments.get(text) {
            return Some(set);
        }
        self.p.seek(start + text.len());
        let next = self.p.pos;
        self.p.seek(start + 1);
        let (set, location) =
            (self.p.peek() == b'!').then(|| self.p.instruction_attachments().ok())??;
        if self.p.pos != next || location.is_some() || self.p.byte(start + text.len()) == b'\t' {
            return None;
        }
        match tag.map(|number| number as usize).filter(|&number| number < self.p.text.len() / 8) {
            Some(number) => {
                self.memory.tbaa.resize(self.memory.tbaa.len().max(number + 1), Attachments::NONE);
                self.memory.tbaa[number] = set;
            }
            None => drop(self.memory.attachments.insert(text, set)),
        }
        Some(set)
    }

    /// A label and the comment that lists its predecessors.
    #[inline(always)]
    pub(super) fn usual_label(&mut self) -> Option<Ident<'a>> {
        let mut line = Line::new(self.p.text, self.p.pos)?;
        let name = match line.number() {
            Some(number) => Ident::Number(number),
            None => {
                let name =
                    Some(self.p.name_at(line.pos())).filter(|name| name.first() > Some(&b'9'))?;
                line.advance(name.len());
                Ident::Name(name.into())
            }
        };
        line.expect(":")?;
        line.until(|word| other_than(word, b' '))?;
        if line.eat(";") {
            line.until(|word| below(word, b' '))?;
        }
        line.expect("\n  ").filter(|()| line.fits())?;
        self.p.seek(line.pos());
        Some(name)
    }
}

#[inline(always)]
fn alignment(line: &mut Line<'_>) -> Option<Align> {
    line.expect(", align ")?;
    let [first, second, ..] = line.word().to_le_bytes();
    if second >= b'0' {
        return Align::from_bytes(line.number()?.into());
    }
    line.advance(1);
    Align::from_bytes(first.wrapping_sub(b'0').into()).filter(|_| first <= b'8')
}
