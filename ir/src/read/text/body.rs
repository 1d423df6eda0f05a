//! A function's body: its statements, and the table of its values and blocks.
//!
//! A value that is used before its definition gets its record at once, and the definition fills
//! that in.

use rustc_hash::FxHashMap;

use super::calls::{CallPrefix, CallShape};
use super::usual::Memory;
use super::{Ident, Index, Parser, Scope, Table};
use crate::read::construct::{Parsed, finish_body};
use crate::read::error::{ReadError, Result};
use crate::{
    Attachments, Block, Context, Culprit, DebugArg, DebugKind, DebugRecord, Function, GlobalId, Md,
    Sig, Type, Value, Verifier,
};

#[derive(Clone, Copy)]
pub(super) enum Local {
    Value(Value),
    Block(Block),
}

/// Reads one body after another.
pub(in crate::read) struct BodyParser<'a> {
    pub(super) p: Parser<'a, 'a>,
    index: &'a Index<'a>,
    verifier: Verifier<'a>,
    pub(super) func: Function,
    pub(super) locals: Table<'a, Local>,
    pub(super) next_number: u32,
    /// Whatever was mentioned before its definition, and where.
    early_uses: Vec<(Local, u32)>,
    /// Where each instruction starts, for the verifier's messages.
    offsets: Vec<(Value, u32)>,
    /// The operands of the instruction being read.
    pub(super) operands: Vec<Value>,
    /// Its successors, or the blocks of a phi.
    pub(super) targets: Vec<Block>,
    /// The debug records that wait for it.
    pub(super) records: Vec<DebugRecord>,
    pub(super) call: CallShape,
    pub(super) signatures: FxHashMap<CallShape, (Sig, Type)>,
    /// What `call void` says.
    pub(super) void_prefix: CallPrefix,
    pub(super) memory: Memory<'a>,
}

impl<'a> BodyParser<'a> {
    pub fn new(cx: &'a Context, index: &'a Index<'a>) -> Self {
        Self {
            p: Parser::new(cx, index.text, Scope::Body(index)),
            index,
            verifier: Verifier::new(cx),
            func: Function::placeholder(),
            locals: Table::new(0),
            next_number: 0,
            early_uses: Vec::new(),
            offsets: Vec::new(),
            operands: Vec::new(),
            targets: Vec::new(),
            records: Vec::new(),
            call: CallShape::default(),
            void_prefix: CallPrefix::plain(Type::pointer(cx.layout().program_address_space)),
            memory: Memory::default(),
            signatures: FxHashMap::default(),
        }
    }

    pub fn read(&mut self, function: GlobalId) -> Result<Function> {
        self.body(function).map_err(|error| error.locate(self.index.text))?;
        Ok(std::mem::replace(&mut self.func, Function::placeholder()))
    }

    fn body(&mut self, function: GlobalId) -> Result<()> {
        let span = &self.index.bodies[function];
        self.func = Function::new(self.p.cx, function);
        // Labels and blank lines are about as many as constants.
        let lines = memchr::memchr_iter(b'\n', &self.p.text[span.text.clone()]).count();
        self.func.reserve(lines + 2, lines / 8, lines / 6 + 1);
        self.locals.reset(span.text.len() + 8 * span.params.len());
        self.next_number = 0;
        self.memory.small_numbers = Default::default();
        self.early_uses.clear();
        self.offsets.clear();
        self.records.clear();
        for (param, (name, offset)) in
            self.func.params().zip(&self.index.param_names[span.params.clone()])
        {
            let name = name.clone().unwrap_or(Ident::Number(self.next_number));
            self.count(*offset, &name)?;
            if self.locals.slot(&name).replace(Local::Value(param)).is_some() {
                return Err(self.redefined(*offset, &name));
            }
            name.name().into_iter().for_each(|name| self.keep_name(param, name));
        }
        self.p.seek(span.text.start);
        loop {
            self.block()?;
            while self.p.eat_word("uselistorder") {
                self.use_list_order()?;
            }
            if self.p.peek() == b'}' {
                break;
            }
        }
        self.check_early_uses()?;
        self.label_blocks(function)?;
        finish_body(&mut self.func, self.p.cx, &mut self.verifier).map_err(|error| {
            let found = self
                .offsets
                .iter()
                .find(|entry| error.culprit == Culprit::Instruction(function, entry.0));
            self.p.invalid(found.map_or(span.text.start, |entry| entry.1 as usize), error.cause)
        })
    }

    fn block(&mut self) -> Result<()> {
        let start = self.p.pos;
        let name = match self.usual_label() {
            Some(name) => name,
            None if self.p.peek() == b'"'
                || self.p.byte(start + self.p.name_at(start).len()) == b':' =>
            {
                self.p.bare_ident().and_then(|name| self.p.expect(b':').map(|()| name))?
            }
            None => Ident::Number(self.next_number),
        };
        self.count(start, &name)?;
        let block = match *self
            .locals
            .slot(&name)
            .get_or_insert_with(|| Local::Block(self.func.create_block()))
        {
            Local::Block(block) if !self.func.has_block(block) => block,
            _ => return Err(self.redefined(start, &name)),
        };
        self.func.place_block_last(block);
        if let (Some(name), false) = (name.name(), self.index.discard_names) {
            self.func.set_block_name(block, name);
        }
        while !self.usual_statements(block) && !self.statement(block)? {}
        self.func.set_successors(block, &self.targets);
        Ok(())
    }

    /// Reads an instruction or a debug record. Returns whether it ends the block.
    #[inline(never)]
    fn statement(&mut self, block: Block) -> Result<bool> {
        let start = self.p.pos;
        let name = match self.p.peek() {
            b'%' => Some(self.p.ident().and_then(|name| self.p.expect(b'=').map(|()| name))?),
            b'#' => return self.debug_record().map(|()| false),
            _ => None,
        };
        self.operands.clear();
        self.targets.clear();
        let Some(parsed) = self.instruction()? else { return Ok(false) };
        let inst = match name {
            None if parsed.ty == Type::VOID => {
                self.func.create(parsed.op, parsed.ty, parsed.flags, &self.operands)
            }
            _ => self.define(start, name.unwrap_or(Ident::Number(self.next_number)), parsed)?,
        };
        self.func.append(block, inst);
        let has_attachments = self.p.eat(b',') || self.p.peek() == b'!';
        let (attachments, location) = if has_attachments {
            self.p.instruction_attachments()?
        } else {
            (Attachments::NONE, None)
        };
        self.func.set_attachments(inst, attachments);
        self.annotate(inst, start, location);
        Ok(parsed.op.is_terminator())
    }

    #[inline(always)]
    pub(super) fn annotate(&mut self, inst: Value, start: usize, location: Option<Md>) {
        self.offsets.push((inst, start as u32));
        if location.is_some() {
            self.func.set_location(inst, location);
        }
        if !self.records.is_empty() {
            self.place_records(inst);
        }
    }

    #[inline(never)]
    fn place_records(&mut self, inst: Value) {
        self.records.drain(..).for_each(|record| self.func.add_debug_record(inst, record));
    }

    fn define(&mut self, start: usize, name: Ident<'a>, parsed: Parsed) -> Result<Value> {
        let ty = parsed.ty;
        if ty == Type::VOID {
            return Err(self
                .p
                .invalid(start, "an instruction without a result cannot have a name"));
        }
        self.count(start, &name)?;
        let slot = self.locals.slot(&name);
        let early = match *slot {
            None => None,
            Some(Local::Value(early)) if self.func.is_early(early) => Some(early),
            Some(_) => return Err(self.redefined(start, &name)),
        };
        if let Some(early) = early.filter(|&early| self.func.ty(early) != ty) {
            let used = self
                .early_uses
                .iter()
                .find(|used| matches!(used.0, Local::Value(value) if value == early));
            return Err(self.p.mismatch(
                used.map_or(start, |used| used.1 as usize),
                ty,
                self.func.ty(early),
            ));
        }
        let inst = self.func.define(early, parsed, &self.operands, &self.targets);
        *slot = Some(Local::Value(inst));
        name.name().into_iter().for_each(|name| self.keep_name(inst, name));
        Ok(inst)
    }

    /// Numbers must rise, and may leave gaps.
    #[inline]
    fn count(&mut self, start: usize, name: &Ident<'_>) -> Result<()> {
        if let Ident::Number(number) = *name {
            if number < self.next_number {
                let next = self.next_number;
                return Err(self.p.invalid(
                    start,
                    format_args!("expected a number from `%{next}` on, found `%{number}`"),
                ));
            }
            self.next_number = number.saturating_add(1);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn keep_name(&mut self, value: Value, name: &[u8]) {
        if !self.index.discard_names {
            self.func.set_value_name(value, name);
        }
    }

    #[cold]
    fn redefined(&self, start: usize, name: &Ident<'_>) -> ReadError {
        self.p.invalid(
            start,
            format_args!("`%{name}` is defined twice, or used as both a value and a block"),
        )
    }

    /// A local value or a constant of type `ty`.
    #[inline(always)]
    pub(super) fn value(&mut self, ty: Type) -> Result<Value> {
        let start = self.p.pos;
        if self.p.peek() != b'%' {
            return self.constant(ty);
        }
        let name = self.p.ident()?;
        match self.locals.get(&name) {
            Some(Local::Value(value)) if self.func.ty(value) == ty => Ok(value),
            _ => self.early_value(start, name, ty),
        }
    }

    #[inline(never)]
    fn constant(&mut self, ty: Type) -> Result<Value> {
        self.p.constant(ty).map(|constant| self.func.constant(constant))
    }

    #[inline(never)]
    fn early_value(&mut self, start: usize, name: Ident<'a>, ty: Type) -> Result<Value> {
        match self.locals.slot(&name) {
            Some(Local::Value(value)) => Err(self.p.mismatch(start, self.func.ty(*value), ty)),
            Some(Local::Block(_)) if ty != Type::LABEL => {
                Err(self.p.mismatch(start, Type::LABEL, ty))
            }
            _ if ty == Type::LABEL => {
                Err(self.p.unsupported(start, "a block cannot be used as a value"))
            }
            slot => {
                let value = self.func.early_value(ty);
                self.early_uses.push((*slot.insert(Local::Value(value)), start as u32));
                Ok(value)
            }
        }
    }

    /// Adds the block at the cursor to the targets.
    #[inline]
    pub(super) fn target(&mut self) -> Result<()> {
        let (start, name) = (self.p.pos, self.p.expect_ident(b'%', "a block")?);
        self.add_target(start, &name)
    }

    #[inline(always)]
    pub(super) fn add_target(&mut self, start: usize, name: &Ident<'a>) -> Result<()> {
        let local = *self.locals.slot(name).get_or_insert_with(|| {
            let block = Local::Block(self.func.create_block());
            self.early_uses.push((block, start as u32));
            block
        });
        match local {
            Local::Block(block) => self.targets.push(block),
            Local::Value(value) => {
                return Err(self.p.mismatch(start, self.func.ty(value), Type::LABEL));
            }
        }
        Ok(())
    }

    fn use_list_order(&mut self) -> Result<()> {
        if self.p.eat_word("label") { self.target() } else { self.typed_value().map(drop) }?;
        self.p.permutation()
    }

    fn check_early_uses(&mut self) -> Result<()> {
        let is_defined = |local| match local {
            Local::Value(value) => !self.func.is_early(value),
            Local::Block(block) => self.func.has_block(block),
        };
        let Some(&(_, offset)) = self.early_uses.iter().find(|used| !is_defined(used.0)) else {
            return Ok(());
        };
        self.p.pos = offset as usize;
        let name = self.p.ident()?;
        Err(self.p.invalid(offset as usize, format_args!("`%{name}` is not defined")))
    }

    fn label_blocks(&mut self, function: GlobalId) -> Result<()> {
        for (name, offset) in self.index.taken_blocks.get(&function).into_iter().flatten() {
            let Some(Local::Block(block)) = self.locals.get(name) else {
                return Err(self
                    .p
                    .invalid(*offset, format_args!("the function has no block `%{name}`")));
            };
            self.func.set_label(block, name.label(self.p.cx));
        }
        Ok(())
    }

    fn debug_record(&mut self) -> Result<()> {
        let start = self.p.pos;
        self.p.pos += 1;
        let kind = self.p.expect_keyword(DebugKind::from_keyword, "a kind of debug record")?;
        let mut args = self.debug_args(false)?;
        let Some(DebugArg::Node(location)) = args.pop() else {
            return Err(self.p.invalid(start, "a debug record ends with its location"));
        };
        self.push_record(kind, args, location);
        Ok(())
    }

    pub(super) fn push_record(&mut self, kind: DebugKind, args: Vec<DebugArg>, location: Md) {
        self.records.push(DebugRecord { kind, args, location });
    }

    /// The arguments of a debug record, or of the intrinsic that it replaces.
    pub(super) fn debug_args(&mut self, in_call: bool) -> Result<Vec<DebugArg>> {
        let mut args = Vec::with_capacity(4);
        self.p.expect(b'(')?;
        self.list(b')', |body| {
            if in_call {
                body.p.expect_word("metadata")?;
            }
            args.push(if body.p.eat_bytes("!DIArgList(") {
                let mut values = Vec::new();
                body.list(b')', |body| body.typed_value().map(|value| values.push(value)))?;
                DebugArg::List(values)
            } else if body.p.peek() == b'!' {
                DebugArg::Node(body.p.metadata()?)
            } else {
                DebugArg::Value(body.typed_value()?)
            });
            Ok(())
        })?;
        Ok(args)
    }

    #[inline(always)]
    pub(super) fn typed_value(&mut self) -> Result<Value> {
        let ty = self.p.ty()?;
        self.value(ty)
    }

    /// Items separated by commas, and the bracket that closes them.
    #[inline]
    pub(super) fn list(
        &mut self,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut more = !self.p.eat(close);
        while more {
            item(self)?;
            more = self.p.eat(b',') || self.p.expect(close).map(|()| false)?;
        }
        Ok(())
    }
}
