//! Metadata nodes and attachments.

use smallvec::SmallVec;

use super::lexer::U64_DIGITS;
use super::types::starts_type;
use super::{Attachment, Ident, Mention, Parser};
use crate::read::error::Result;
use crate::{Attachments, Field, KnownMd, Location, Md, MdKind, Metadata, Name, SpecialNode, Type};

impl<'a> Parser<'_, 'a> {
    /// A node, a string or a typed constant.
    pub fn metadata(&mut self) -> Result<Md> {
        let content = match (self.peek(), self.byte(self.pos + 1)) {
            (b'!', b'"') => {
                self.pos += 1;
                Metadata::String(self.interned_string()?)
            }
            (b'!', _) => return self.node(),
            _ => match self.ty()? {
                Type::METADATA => return Err(self.expected("a value that is not metadata")),
                ty => Metadata::Constant(self.constant(ty)?),
            },
        };
        Ok(self.cx.intern_metadata(content))
    }

    /// `!7`, or a node written in place.
    #[inline]
    pub fn node(&mut self) -> Result<Md> {
        if self.peek() != b'!' || !self.byte(self.pos + 1).is_ascii_digit() {
            return self.node_in_place();
        }
        let start = self.pos;
        self.pos += 1;
        let number = self.number()?;
        match self.index().nodes.numbered(number) {
            Some(entry) => Ok(entry.item),
            None => self.forward_node(start, number),
        }
    }

    fn node_in_place(&mut self) -> Result<Md> {
        self.cached(
            |line| line.skip_past(b')'),
            |caches| &mut caches.nodes,
            |p| p.node_content().map(|content| p.cx.intern_metadata(content)),
        )
    }

    /// Reserves an id for a node that is mentioned before its definition.
    fn forward_node(&mut self, start: usize, number: u32) -> Result<Md> {
        let cx = self.cx;
        let Some(index) = self.index_mut() else {
            return Err(self.invalid(start, format_args!("`!{number}` is not defined")));
        };
        let item = cx.reserve_metadata(false);
        *index.nodes.slot(&Ident::Number(number)) =
            Some(Mention { item, defined: false, offset: start as u32 });
        Ok(item)
    }

    /// `!{...}` or `!DIKind(...)`.
    pub fn node_content(&mut self) -> Result<Metadata> {
        // Locations are most of the nodes in a module with debug information.
        if self.eat_bytes("!DILocation(") {
            return self.location().map(Metadata::Location);
        }
        self.expect(b'!')?;
        if self.peek() == b'{' {
            return self.node_list().map(Metadata::Tuple);
        }
        let kind = self.word();
        if !kind.starts_with(b"DI") && kind != b"GenericDINode" {
            return Err(self.expected("a metadata node"));
        }
        self.skip(kind);
        self.expect(b'(')?;
        if kind == b"DILocation" {
            return self.location().map(Metadata::Location);
        }
        let mut fields = SmallVec::<[(Name, Field); 16]>::new();
        let is_positional = kind == b"DIExpression" || kind == b"DIArgList";
        self.list(b')', |p| {
            let label = if is_positional { &[] } else { p.field_label()? };
            let value = if label == b"operands" { Field::List(p.node_list()?) } else { p.field()? };
            fields.push((p.recurring_name(label), value));
            Ok(())
        })?;
        Ok(Metadata::Special(SpecialNode {
            kind: self.recurring_name(kind),
            fields: fields.drain(..).collect(),
        }))
    }

    fn node_list(&mut self) -> Result<Box<[Option<Md>]>> {
        let mut operands = SmallVec::<[Option<Md>; 8]>::new();
        self.expect(b'{')?;
        self.list(b'}', |p| {
            operands.push(p.nullable_metadata()?);
            Ok(())
        })?;
        Ok(operands[..].into())
    }

    fn nullable_metadata(&mut self) -> Result<Option<Md>> {
        if self.eat_word("null") { Ok(None) } else { self.metadata().map(Some) }
    }

    /// The value of a field of a `!DI` node.
    fn field(&mut self) -> Result<Field> {
        let start = self.pos;
        let first = self.name_at(self.pos);
        if self.peek() == b'"' {
            return self.interned_string().map(Field::String);
        }
        if first.is_empty() || first == b"null" || starts_type(first) {
            return Ok(self.nullable_metadata()?.map_or(Field::Null, Field::Node));
        }
        self.skip(first);
        if self.peek() == b'|' {
            return self.node_flags(first);
        }
        let negative = first[0] == b'-';
        let first_digit = if negative { start + 1 } else { start };
        let (value, end) = self.digits(first_digit);
        // Anything but a number is a keyword such as `DW_TAG_member`.
        if end == first_digit || end != start + first.len() {
            return Ok(Field::Words(self.recurring_name(first)));
        }
        if end - first_digit <= U64_DIGITS {
            return Ok(Field::Int(if negative { -i128::from(value) } else { value.into() }));
        }
        // A number too wide even for `i128` is kept as text.
        match str::from_utf8(first).expect("digits are ASCII").parse() {
            Ok(number) => Ok(Field::Int(number)),
            Err(_) => Ok(Field::Words(self.recurring_name(first))),
        }
    }

    /// The rest of `A | B`. It is kept as text, with one space on each side of a bar.
    fn node_flags(&mut self, first: &[u8]) -> Result<Field> {
        let mut words = SmallVec::<[u8; 128]>::from_slice(first);
        while self.eat(b'|') {
            let word = self.word();
            if word.is_empty() {
                return Err(self.expected("a flag"));
            }
            words.extend_from_slice(b" | ");
            words.extend_from_slice(word);
            self.skip(word);
        }
        Ok(Field::Words(self.cx.name(words)))
    }

    /// What follows `!DILocation(`.
    fn location(&mut self) -> Result<Location> {
        let start = self.pos;
        let mut scope = None;
        let mut line = 0;
        let mut column = 0u16;
        let mut inlined_at = None;
        let mut implicit_code = false;
        let mut atom_group = 0;
        let mut atom_rank = 0;
        self.list(b')', |p| {
            // Printers write these three together, which saves looking at each label.
            if p.eat_bytes("line: ") {
                line = p.number()?;
                if p.eat_bytes(", column: ") {
                    column = p.number()?;
                }
                if p.eat_bytes(", scope: ") {
                    scope = Some(p.node()?);
                }
                return Ok(());
            }
            let start = p.pos;
            match p.field_label()? {
                b"line" => line = p.number()?,
                b"column" => column = p.number()?,
                b"scope" => scope = Some(p.node()?),
                b"inlinedAt" => {
                    inlined_at = if p.eat_word("null") { None } else { Some(p.node()?) };
                }
                b"isImplicitCode" => implicit_code = p.constant(Type::I1)?.as_int() == Some(1),
                b"atomGroup" => atom_group = p.number()?,
                b"atomRank" => atom_rank = p.number()?,
                _ => return Err(p.malformed(start, "`!DILocation` has no such field")),
            }
            Ok(())
        })?;
        let scope = scope.ok_or_else(|| self.invalid(start, "`!DILocation` needs a `scope`"))?;
        Ok(Location {
            line,
            column: column.into(),
            scope,
            inlined_at,
            implicit_code,
            atom_group,
            atom_rank,
        })
    }

    /// `!kind !node`
    #[inline]
    pub fn attachment(&mut self) -> Result<Attachment> {
        let kind = if self.eat_bytes("!dbg ") {
            MdKind::Known(KnownMd::Dbg)
        } else if self.peek() == b'!' {
            self.metadata_name().map(|name| self.cx.md_kind(&name))?
        } else {
            return Err(self.expected("a metadata attachment"));
        };
        Ok((kind, self.node()?))
    }

    /// The attachments of an instruction, after their first comma, and its location.
    pub fn instruction_attachments(&mut self) -> Result<(Attachments, Option<Md>)> {
        let mut location = None;
        self.caches.attachment_list.clear();
        loop {
            match self.attachment()? {
                (MdKind::Known(KnownMd::Dbg), node) => location = Some(node),
                attachment => self.caches.attachment_list.push(attachment),
            }
            if !self.eat(b',') {
                break;
            }
        }
        let list = &self.caches.attachment_list[..];
        if list.is_empty() {
            return Ok((Attachments::NONE, location));
        }
        if let Some(&set) = self.caches.attachments.get(list) {
            return Ok((set, location));
        }
        let set = self.cx.intern_attachments(list);
        self.caches.attachments.insert(list.into(), set);
        Ok((set, location))
    }

    /// `name:`
    #[inline]
    fn field_label(&mut self) -> Result<&'a [u8]> {
        let label = self.word();
        if label.is_empty() || self.byte(self.pos + label.len()) != b':' {
            return Err(self.expected("the label of a field"));
        }
        self.seek(self.pos + label.len() + 1);
        Ok(label)
    }
}
