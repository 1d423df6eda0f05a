//! A function's body: its statements, and the table of its values and blocks.
//!
//! A forward reference creates its value or block at once, and the definition fills that in, so no
//! use is ever patched.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::calls::{CallPrefix, CallShape};
use super::fast_path::FastCaches;
use super::table::BYTES_PER_DEFINITION;
use super::{BlockAddressUse, Ident, IndexAccess, ParamName, Parser, Table, TextIndex};
use crate::function::InstHead;
use crate::read::construct::finish_body;
use crate::read::error::{ReadError, Result};
use crate::{
    Attachments, Block, Context, Culprit, DebugArg, DebugKind, DebugRecord, Function, GlobalId, Md,
    Sig, Type, Value, Verifier,
};

/// Rough lines of a body per constant and per block, by which tables are sized in advance. A wrong
/// guess costs only a reallocation or some unused memory.
const LINES_PER_CONSTANT: usize = 8;
const LINES_PER_BLOCK: usize = 6;

/// What `%name` stands for in a body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Local {
    Value(Value),
    Block(Block),
}

/// How the arguments of a debug record are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DebugSyntax {
    /// `#dbg_value(i32 %x, ...)`
    Record,
    /// `call void @llvm.dbg.value(metadata i32 %x, ...)`, as before LLVM 19.
    IntrinsicCall,
}

/// Reads one body after another.
pub(in crate::read) struct BodyParser<'a> {
    pub(super) p: Parser<'a, 'a>,
    index: &'a TextIndex<'a>,
    verifier: Verifier<'a>,
    pub(super) func: Function,
    pub(super) locals: Table<'a, Local>,
    /// The number that the next unnamed value or block gets.
    pub(super) next_number: u32,
    /// Whatever was mentioned before its definition, and where.
    forward_refs: Vec<(Local, u32)>,
    /// Where each instruction starts, for the verifier's messages.
    offsets: Vec<(Value, u32)>,
    /// The operands of the instruction being read.
    pub(super) operands: Vec<Value>,
    /// Its successors, or the blocks of a phi.
    pub(super) targets: Vec<Block>,
    /// The debug records that wait for it.
    pub(super) records: Vec<DebugRecord>,
    /// The call being read.
    pub(super) call: CallShape,
    /// The signature and result type of each shape of call seen so far.
    pub(super) signatures: FxHashMap<CallShape, (Sig, Type)>,
    /// The prefix of a plain `call void`.
    pub(super) void_prefix: CallPrefix,
    pub(super) fast: FastCaches<'a>,
}

impl<'a> BodyParser<'a> {
    pub fn new(cx: &'a Context, index: &'a TextIndex<'a>) -> Self {
        Self {
            p: Parser::new(cx, index.text, IndexAccess::Body(index)),
            index,
            verifier: Verifier::new(cx),
            func: Function::placeholder(),
            locals: Table::new(0),
            next_number: 0,
            forward_refs: Vec::new(),
            offsets: Vec::new(),
            operands: Vec::new(),
            targets: Vec::new(),
            records: Vec::new(),
            call: CallShape::default(),
            void_prefix: CallPrefix::plain(Type::pointer(cx.layout().program_address_space)),
            fast: FastCaches::default(),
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
        // There is a value for about each line: constants make up for labels and blank lines.
        let lines = memchr::memchr_iter(b'\n', &self.p.text[span.text.clone()]).count();
        self.func.reserve(lines + 2, lines / LINES_PER_CONSTANT, lines / LINES_PER_BLOCK + 1);
        self.locals.reset(span.text.len() + BYTES_PER_DEFINITION * span.params.len());
        self.next_number = 0;
        self.fast.begin_function();
        self.forward_refs.clear();
        self.offsets.clear();
        self.records.clear();
        self.define_params(&self.index.param_names[span.params.clone()])?;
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
        self.check_forward_refs()?;
        self.label_blocks(function)?;
        finish_body(&mut self.func, self.p.cx, &mut self.verifier).map_err(|error| {
            let is_culprit = |inst| error.culprit == Culprit::Instruction(function, inst);
            let found = self.offsets.iter().find(|&&(inst, _)| is_culprit(inst));
            let offset = found.map_or(span.text.start, |&(_, offset)| offset as usize);
            self.p.invalid(offset, error.cause)
        })
    }

    fn define_params(&mut self, names: &[ParamName<'a>]) -> Result<()> {
        for (param, ParamName { name, offset }) in self.func.params().zip(names) {
            let ident = name.clone().unwrap_or(Ident::Number(self.next_number));
            self.claim_number(*offset, &ident)?;
            let slot = self.locals.slot(&ident);
            if slot.is_some() {
                return Err(self.redefined(*offset, &ident));
            }
            *slot = Some(Local::Value(param));
            if let Some(name) = ident.name() {
                self.keep_name(param, name);
            }
        }
        Ok(())
    }

    /// A label and the statements up to a terminator.
    fn block(&mut self) -> Result<()> {
        let start = self.p.pos;
        let name = self.label()?;
        self.claim_number(start, &name)?;
        let slot = self.locals.slot(&name);
        let block = match *slot.get_or_insert_with(|| Local::Block(self.func.create_block())) {
            Local::Block(block) if !self.func.has_block(block) => block,
            _ => return Err(self.redefined(start, &name)),
        };
        self.func.place_block_last(block);
        if !self.index.discard_names
            && let Some(name) = name.name()
        {
            self.func.set_block_name(block, name);
        }
        // The general parser takes each statement at which the fast path stops.
        let mut has_ended = false;
        while !has_ended {
            has_ended = self.fast_statements(block);
            if !has_ended {
                has_ended = self.statement(block)?;
            }
        }
        self.func.set_successors(block, &self.targets);
        Ok(())
    }

    /// The label at the cursor. A block without one gets the next number.
    #[inline]
    fn label(&mut self) -> Result<Ident<'a>> {
        if let Ok(name) = self.fast_label() {
            return Ok(name);
        }
        let after_name = self.p.pos + self.p.name_at(self.p.pos).len();
        if self.p.peek() != b'"' && self.p.byte(after_name) != b':' {
            return Ok(Ident::Number(self.next_number));
        }
        let name = self.p.bare_ident()?;
        self.p.expect(b':')?;
        Ok(name)
    }

    /// Reads an instruction or a debug record. Returns whether it ends the block.
    #[inline(never)]
    fn statement(&mut self, block: Block) -> Result<bool> {
        let start = self.p.pos;
        if self.p.peek() == b'#' {
            self.debug_record()?;
            return Ok(false);
        }
        let mut name = None;
        if self.p.peek() == b'%' {
            name = Some(self.p.ident()?);
            self.p.expect(b'=')?;
        }
        self.operands.clear();
        self.targets.clear();
        let Some(head) = self.instruction()? else { return Ok(false) };
        let inst = if name.is_none() && head.ty == Type::VOID {
            self.func.create(head.op, head.ty, head.flags, &self.operands)
        } else {
            self.define(start, name.unwrap_or(Ident::Number(self.next_number)), head)?
        };
        self.func.append(block, inst);
        // An instruction that looked for more operands has taken the comma already.
        let has_attachments = self.p.eat(b',') || self.p.peek() == b'!';
        let (attachments, location) = if has_attachments {
            self.p.instruction_attachments()?
        } else {
            (Attachments::NONE, None)
        };
        self.func.set_attachments(inst, attachments);
        self.annotate(inst, start, location);
        Ok(head.op.is_terminator())
    }

    /// Gives a new instruction its offset in the text, its location and the waiting debug records.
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
        for record in self.records.drain(..) {
            self.func.add_debug_record(inst, record);
        }
    }

    /// Makes the instruction that has just been read the value `ident`.
    fn define(&mut self, start: usize, ident: Ident<'a>, head: InstHead) -> Result<Value> {
        if head.ty == Type::VOID {
            let cause = "an instruction without a result cannot have a name";
            return Err(self.p.invalid(start, cause));
        }
        self.claim_number(start, &ident)?;
        let slot = self.locals.slot(&ident);
        let forward_ref = match *slot {
            None => None,
            Some(Local::Value(value)) if self.func.is_forward_ref(value) => Some(value),
            Some(_) => return Err(self.redefined(start, &ident)),
        };
        if let Some(value) = forward_ref
            && self.func.ty(value) != head.ty
        {
            let first_use = self.first_use(value).unwrap_or(start);
            return Err(self.p.mismatch(first_use, head.ty, self.func.ty(value)));
        }
        let inst = self.func.define(forward_ref, head, &self.operands, &self.targets);
        *slot = Some(Local::Value(inst));
        if let Some(name) = ident.name() {
            self.keep_name(inst, name);
        }
        Ok(inst)
    }

    /// Where a value was used before its definition.
    #[cold]
    fn first_use(&self, value: Value) -> Option<usize> {
        let found = self.forward_refs.iter().find(|&&(local, _)| local == Local::Value(value));
        found.map(|&(_, offset)| offset as usize)
    }

    /// Notes that a number is taken. Numbers must rise, and may leave gaps.
    #[inline]
    fn claim_number(&mut self, start: usize, name: &Ident<'_>) -> Result<()> {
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
            _ => self.forward_ref(start, name, ty),
        }
    }

    #[inline(never)]
    fn constant(&mut self, ty: Type) -> Result<Value> {
        self.p.constant(ty).map(|constant| self.func.constant(constant))
    }

    /// `name`, which is no value of type `ty` yet: a forward reference, or else an error.
    #[inline(never)]
    fn forward_ref(&mut self, start: usize, name: Ident<'a>, ty: Type) -> Result<Value> {
        match self.locals.slot(&name) {
            Some(Local::Value(value)) => Err(self.p.mismatch(start, self.func.ty(*value), ty)),
            Some(Local::Block(_)) if ty != Type::LABEL => {
                Err(self.p.mismatch(start, Type::LABEL, ty))
            }
            _ if ty == Type::LABEL => {
                Err(self.p.unsupported(start, "a block cannot be used as a value"))
            }
            slot => {
                let value = self.func.forward_ref(ty);
                *slot = Some(Local::Value(value));
                self.forward_refs.push((Local::Value(value), start as u32));
                Ok(value)
            }
        }
    }

    /// Adds the block at the cursor to the targets.
    #[inline]
    pub(super) fn target(&mut self) -> Result<()> {
        let start = self.p.pos;
        let name = self.p.expect_ident(b'%', "a block")?;
        self.add_target(start, &name)
    }

    #[inline(always)]
    pub(super) fn add_target(&mut self, start: usize, name: &Ident<'a>) -> Result<()> {
        let slot = self.locals.slot(name);
        let block = match *slot {
            Some(Local::Block(block)) => block,
            Some(Local::Value(value)) => {
                return Err(self.p.mismatch(start, self.func.ty(value), Type::LABEL));
            }
            None => {
                let block = self.func.create_block();
                *slot = Some(Local::Block(block));
                self.forward_refs.push((Local::Block(block), start as u32));
                block
            }
        };
        self.targets.push(block);
        Ok(())
    }

    fn use_list_order(&mut self) -> Result<()> {
        if self.p.eat_word("label") {
            self.target()?;
        } else {
            self.typed_value()?;
        }
        self.p.permutation()
    }

    /// Reports the first forward reference that never got a definition.
    fn check_forward_refs(&mut self) -> Result<()> {
        for &(local, offset) in &self.forward_refs {
            let is_defined = match local {
                Local::Value(value) => !self.func.is_forward_ref(value),
                Local::Block(block) => self.func.has_block(block),
            };
            if !is_defined {
                // Names are not kept, so this one is read again.
                self.p.pos = offset as usize;
                let name = self.p.ident()?;
                let cause = format_args!("`%{name}` is not defined");
                return Err(self.p.invalid(offset as usize, cause));
            }
        }
        Ok(())
    }

    /// Labels the blocks whose address is taken anywhere in the module.
    fn label_blocks(&mut self, function: GlobalId) -> Result<()> {
        let Some(taken) = self.index.taken_blocks.get(&function) else { return Ok(()) };
        for BlockAddressUse { name, offset } in taken {
            let Some(Local::Block(block)) = self.locals.get(name) else {
                let cause = format_args!("the function has no block `%{name}`");
                return Err(self.p.invalid(*offset, cause));
            };
            self.func.set_label(block, name.label(self.p.cx));
        }
        Ok(())
    }

    /// `#dbg_value(...)` and its like.
    fn debug_record(&mut self) -> Result<()> {
        let start = self.p.pos;
        self.p.pos += 1;
        let kind = self.p.expect_keyword(DebugKind::from_keyword, "a kind of debug record")?;
        let mut args = self.debug_args(DebugSyntax::Record)?;
        let Some(DebugArg::Node(location)) = args.pop() else {
            return Err(self.p.invalid(start, "a debug record ends with its location"));
        };
        self.push_record(start, kind, &args, location)
    }

    /// Adds the record that starts at the offset `start` to those that wait for an instruction.
    pub(super) fn push_record(
        &mut self,
        start: usize,
        kind: DebugKind,
        args: &[DebugArg],
        location: Md,
    ) -> Result<()> {
        let Some(record) = DebugRecord::from_args(self.p.cx, kind, args, location) else {
            return Err(self.p.invalid(start, "a debug record has wrong arguments"));
        };
        self.records.push(record);
        Ok(())
    }

    /// The arguments of a debug record, or of the intrinsic that it replaces.
    pub(super) fn debug_args(&mut self, syntax: DebugSyntax) -> Result<SmallVec<[DebugArg; 4]>> {
        // A value, a variable, an expression and a location.
        let mut args = SmallVec::new();
        self.p.expect(b'(')?;
        self.list(b')', |body| {
            if syntax == DebugSyntax::IntrinsicCall {
                body.p.expect_word("metadata")?;
            }
            args.push(body.debug_arg()?);
            Ok(())
        })?;
        Ok(args)
    }

    #[inline]
    fn debug_arg(&mut self) -> Result<DebugArg> {
        if self.p.eat_bytes("!DIArgList(") {
            let mut values = Vec::new();
            self.list(b')', |body| {
                values.push(body.typed_value()?);
                Ok(())
            })?;
            Ok(DebugArg::List(values.into()))
        } else if self.p.peek() == b'!' {
            self.p.metadata().map(DebugArg::Node)
        } else {
            self.typed_value().map(DebugArg::Value)
        }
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
        if self.p.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if !self.p.eat(b',') {
                return self.p.expect(close);
            }
        }
    }
}
