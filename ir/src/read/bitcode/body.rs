//! A function's block: its table of values, and the records that annotate instructions.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::constants::{Constants, label};
use super::globals::alignment;
use super::instructions::{BR, GEP, LOAD, STORE, gep_flags};
use super::metadata::{Nodes, Slot};
use super::stream::{BlockSpan, Item, Operands, Record, corrupt, no_such, unsupported};
use super::{Index, block, invalid};
use crate::function::InstHead;
use crate::read::construct::finish_body;
use crate::read::error::Result;
use crate::{
    Access, Attachments, Block, Bundle, Compound, Context, DebugArg, DebugKind, DebugRecord, Flags,
    Function, GlobalId, Md, Metadata, Op, Sig, Type, Value, Verifier,
};

const BLOCK_COUNT: u64 = 1;
const SAME_LOCATION: u64 = 33;
const LOCATION: u64 = 35;
const BUNDLE: u64 = 55;
/// Other functions take the addresses of this one's blocks.
const ADDRESS_USERS: u64 = 60;
const DEBUG_VALUE: u64 = 61;
const DEBUG_DECLARE: u64 = 62;
const DEBUG_ASSIGN: u64 = 63;
const SIMPLE_DEBUG_VALUE: u64 = 64;
const DEBUG_LABEL: u64 = 65;
const DEBUG_DECLARE_VALUE: u64 = 66;

/// What decides the signature of a call without bundles: its attribute list, convention, type and
/// argument count.
pub(super) type CallKey = (u64, u64, Type, usize);

/// Reads one body after another.
pub(in crate::read) struct BodyDecoder<'a> {
    pub(super) cx: &'a Context,
    pub(super) index: &'a Index<'a>,
    verifier: Verifier<'a>,
    constants: Constants,
    nodes: Nodes<'a>,
    pub(super) func: Function,
    /// By their numbers after those of the module. A constant gets its value when it is first used.
    locals: Vec<Option<Value>>,
    /// The same for the module's symbols and constants, and the numbers of those that this body has
    /// used.
    shared: Vec<Option<Value>>,
    shared_in_use: Vec<u32>,
    /// The values that are used before their definition, by number.
    early: FxHashMap<u32, Value>,
    /// In order; `None` for a call that became a debug record.
    insts: Vec<Option<Value>>,
    block: usize,
    location: Option<Md>,
    /// What a call of `llvm.dbg.*` says, until its location follows.
    pub(super) debug_call: Option<(DebugKind, Vec<DebugArg>)>,
    /// The debug records that wait for the next instruction.
    records: Vec<DebugRecord>,
    pub(super) operands: Vec<Value>,
    /// The successors of the instruction being read, or the blocks of a phi.
    pub(super) targets: Vec<Block>,
    /// The bundles of the next call, and their operands.
    pub(super) bundles: (Vec<Bundle>, Vec<Value>),
    pub(super) signatures: FxHashMap<CallKey, Sig>,
    /// Sets of the module's own nodes, by their operands.
    attachments: FxHashMap<Box<[u64]>, Attachments>,
    /// For each of those nodes, the last kind under which it was the only attachment, and that set.
    lone_attachments: Vec<Option<(u32, Attachments)>>,
}

impl<'a> BodyDecoder<'a> {
    pub fn new(cx: &'a Context, index: &'a Index<'a>) -> Self {
        Self {
            cx,
            index,
            verifier: Verifier::new(cx),
            constants: Constants::default(),
            nodes: Nodes::new(cx, index),
            func: Function::placeholder(),
            locals: Vec::new(),
            shared: vec![None; index.values.len()],
            shared_in_use: Vec::new(),
            early: FxHashMap::default(),
            insts: Vec::new(),
            block: 0,
            location: None,
            debug_call: None,
            records: Vec::new(),
            operands: Vec::new(),
            targets: Vec::new(),
            bundles: Default::default(),
            signatures: FxHashMap::default(),
            attachments: FxHashMap::default(),
            lone_attachments: vec![None; index.metadata.len()],
        }
    }

    pub fn read(&mut self, function: GlobalId) -> Result<Function> {
        self.reset(function);
        self.body(self.index.bodies[function])
            .map_err(|error| error.within(&self.cx.display_name(function)))?;
        let own_nodes = self
            .nodes
            .own
            .iter()
            .filter_map(|slot| if let Slot::Node(md) = *slot { Some(md) } else { None });
        self.verifier.metadata_of(function, own_nodes).map_err(invalid)?;
        finish_body(&mut self.func, self.cx, &mut self.verifier).map_err(invalid)?;
        Ok(std::mem::replace(&mut self.func, Function::placeholder()))
    }

    fn reset(&mut self, function: GlobalId) {
        self.func = Function::new(self.cx, function);
        self.locals.clear();
        self.locals.extend(self.func.params().map(Some));
        self.shared_in_use.drain(..).for_each(|number| self.shared[number as usize] = None);
        self.nodes.clear();
        self.nodes.constants.1.clear();
        self.constants.taken_blocks.clear();
        self.early.clear();
        self.insts.clear();
        self.records.clear();
        self.bundles.0.clear();
        self.bundles.1.clear();
        (self.block, self.location, self.debug_call) = (0, None, None);
    }

    fn body(&mut self, span: BlockSpan<'a>) -> Result<()> {
        let (mut cursor, mut record) =
            (span.enter(&self.index.info), Record { operands: Vec::with_capacity(32), blob: &[] });
        loop {
            match cursor.next(&mut record)? {
                Item::Record(BLOCK_COUNT) => {
                    self.add_blocks(record.read().index()?, cursor.remaining_bits())?
                }
                Item::Record(code @ (SAME_LOCATION | LOCATION | BUNDLE | ADDRESS_USERS..)) => {
                    self.annotation(code, record.read())?
                }
                Item::Record(code) if self.usual_instruction(code, &record.operands).is_some() => {}
                Item::Record(code) => {
                    self.operands.clear();
                    self.targets.clear();
                    self.debug_call = None;
                    match self.instruction(code, record.read())? {
                        Some(parsed) => self.append(parsed)?,
                        None => self.insts.push(None),
                    }
                }
                Item::Block(inner) => self.inner_block(inner)?,
                Item::End => break,
            }
        }
        if !self.early.is_empty()
            || self.nodes.is_waiting()
            || self.block == 0
            || self.block != self.func.block_bound()
        {
            return Err(corrupt("a value, node or block is never defined"));
        }
        self.label_blocks()
    }

    fn add_blocks(&mut self, count: usize, bits: usize) -> Result<()> {
        if count > bits || self.func.block_bound() > 0 {
            return Err(corrupt("the number of blocks is wrong"));
        }
        // An instruction takes some forty bits.
        self.func.reserve(bits / 40 + 4, bits / 320, count);
        for _ in 0..count {
            self.func.add_block();
        }
        Ok(())
    }

    fn inner_block(&mut self, inner: BlockSpan<'_>) -> Result<()> {
        match inner.id {
            block::CONSTANTS if self.nodes.constants.1.is_empty() => {
                let first = self.next_number() as usize;
                self.constants.read(self.cx, self.index, inner, first)?;
                self.nodes.constants.0 = first;
                self.nodes.constants.1.extend(self.constants.values());
                self.locals.resize(self.locals.len() + self.nodes.constants.1.len(), None);
                Ok(())
            }
            block::METADATA => self.nodes.read(inner),
            block::ATTACHMENTS => {
                inner.for_each(&self.index.info, |_, operands| self.attach(operands))
            }
            block::VALUE_NAMES if !self.index.discard_names => {
                inner.for_each(&self.index.info, |code, operands| self.name(code, operands))
            }
            _ => Ok(()),
        }
    }

    /// A short way for the plain loads, stores, addresses and branches that are most of unoptimized
    /// code.
    #[inline(always)]
    fn usual_instruction(&mut self, code: u64, operands: &[u64]) -> Option<()> {
        let block = (self.block < self.func.block_bound() && self.records.is_empty())
            .then(|| Block::new(self.block))?;
        let ty = |number: u64| self.index.types.get(number as usize).copied();
        let plain = |align: u64| Some(Access::plain(alignment(align).ok()??));
        let (op, ty, flags, slots, count) = match (code, operands) {
            (LOAD, &[address, loaded, align, 0]) => {
                (Op::Load(plain(align)?), ty(loaded)?, Flags::NONE, [self.earlier(address)?; 3], 1)
            }
            (STORE, &[address, value, align, 0]) => {
                let (address, value) = (self.earlier(address)?, self.earlier(value)?);
                (Op::Store(plain(align)?), Type::VOID, Flags::NONE, [value, address, address], 2)
            }
            (GEP, &[flags, element, base, first, ref second @ ..]) if second.len() <= 1 => {
                let (op, base, first) =
                    (Op::Gep(ty(element)?), self.earlier(base)?, self.earlier(first)?);
                let last = second.first().map_or(Some(first), |&second| self.earlier(second))?;
                let is_scalar = self.func.ty(base) == Type::PTR
                    && self.func.ty(first).is_int()
                    && self.func.ty(last).is_int();
                (
                    op,
                    is_scalar.then_some(Type::PTR)?,
                    gep_flags(flags),
                    [base, first, last],
                    2 + second.len() as u8,
                )
            }
            (BR, &[target]) => {
                self.func.set_successors(block, &[self.block_numbered(target).ok()?]);
                self.block += 1;
                (Op::Jump, Type::VOID, Flags::NONE, [Value::new(0); 3], 0)
            }
            _ => return None,
        };
        let has_result = ty != Type::VOID;
        if has_result && !self.early.is_empty() && self.early.contains_key(&self.next_number()) {
            return None;
        }
        let head = InstHead { op, ty, flags };
        let inst = Some(self.func.append_inline(block, head, slots, count, Attachments::NONE));
        if has_result {
            self.locals.push(inst);
        }
        self.insts.push(inst);
        self.debug_call = None;
        Some(())
    }

    /// The value so many before the next one, unless that is yet to be defined.
    #[inline(always)]
    fn earlier(&mut self, distance: u64) -> Option<Value> {
        match self.locals.get(self.locals.len().wrapping_sub(distance as usize)) {
            Some(&Some(value)) => Some(value),
            _ => self
                .constant(
                    self.next_number()
                        .checked_sub(distance as u32)
                        .filter(|_| distance as u32 > 0)?,
                )
                .ok(),
        }
    }

    #[inline]
    fn append(&mut self, parsed: InstHead) -> Result<()> {
        let (block, InstHead { op, ty, flags }) = (self.block_numbered(self.block as u64)?, parsed);
        let has_result = ty != Type::VOID;
        let early = if has_result && !self.early.is_empty() {
            self.early.remove(&self.next_number())
        } else {
            None
        };
        let inst = if early.is_none() && !matches!(op, Op::Phi) {
            self.func.append_new(
                block,
                InstHead { op, ty, flags },
                &self.operands,
                Attachments::NONE,
            )
        } else if early.is_none_or(|early| self.func.ty(early) == ty) {
            let inst = self.func.define(early, parsed, &self.operands, &self.targets);
            self.func.append(block, inst);
            inst
        } else {
            return Err(corrupt("a value is used with the wrong type"));
        };
        if has_result {
            self.locals.push(Some(inst));
        }
        self.insts.push(Some(inst));
        if !self.records.is_empty() {
            self.records.drain(..).for_each(|record| self.func.add_debug_record(inst, record));
        }
        if op.is_terminator() {
            self.func.set_successors(block, &self.targets);
            self.block += 1;
        }
        Ok(())
    }

    /// The number that the next value gets. Operands count back from it.
    #[inline(always)]
    pub(super) fn next_number(&self) -> u32 {
        (self.index.values.len() + self.locals.len()) as u32
    }

    #[inline(always)]
    pub(super) fn block_numbered(&self, number: u64) -> Result<Block> {
        (number < self.func.block_bound() as u64)
            .then(|| Block::new(number as usize))
            .ok_or_else(|| no_such("block"))
    }

    /// The value with this number. If it is not defined yet, `ty` tells its type.
    #[inline(always)]
    pub(super) fn value(
        &mut self,
        number: u32,
        ty: impl FnOnce() -> Result<Type>,
    ) -> Result<Value> {
        match self.locals.get((number as usize).wrapping_sub(self.index.values.len())) {
            Some(&Some(value)) => Ok(value),
            _ if number < self.next_number() => self.constant(number),
            _ => ty().and_then(|ty| self.early_value(number, ty)),
        }
    }

    #[inline(always)]
    fn constant(&mut self, number: u32) -> Result<Value> {
        match self.shared.get(number as usize) {
            Some(&Some(value)) => Ok(value),
            _ => self.new_constant(number),
        }
    }

    #[inline(never)]
    fn new_constant(&mut self, number: u32) -> Result<Value> {
        let value = self
            .func
            .constant(self.nodes.constant(number.into()).ok_or_else(|| no_such("constant"))?);
        if let Some(shared) = self.shared.get_mut(number as usize) {
            *shared = Some(value);
            self.shared_in_use.push(number);
        } else if let Some(local) = self.locals.get_mut(number as usize - self.index.values.len()) {
            *local = Some(value);
        }
        Ok(value)
    }

    #[inline(never)]
    fn early_value(&mut self, number: u32, ty: Type) -> Result<Value> {
        Ok(*self.early.entry(number).or_insert_with(|| self.func.forward_ref(ty)))
    }

    /// Metadata as the argument of a call.
    pub(super) fn metadata_argument(&mut self, number: u32) -> Result<Value> {
        if matches!(self.nodes.slot(number.into()), Some(Slot::Value(_, value)) if self.nodes.constant(value).is_none())
        {
            return Err(unsupported("only `llvm.dbg.*` can take a local value as metadata"));
        }
        let md = self.nodes.metadata(number.into())?;
        Ok(self.func.constant(self.cx.compound_constant(Type::METADATA, Compound::Metadata(md))))
    }

    fn debug_value(&mut self, number: u64) -> Result<Value> {
        let Some(Slot::Value(ty, value)) = self.nodes.slot(number) else {
            return Err(no_such("value"));
        };
        self.value(value as u32, || Ok(ty))
    }

    pub(super) fn debug_arg(&mut self, number: u64) -> Result<DebugArg> {
        match self.nodes.slot(number) {
            Some(Slot::Value(..)) => self.debug_value(number).map(DebugArg::Value),
            Some(Slot::Arguments(start, end)) => {
                let numbers = self
                    .nodes
                    .arguments
                    .get(start as usize..end as usize)
                    .ok_or_else(|| no_such("list"))?
                    .to_vec();
                numbers
                    .into_iter()
                    .map(|number| self.debug_value(number))
                    .collect::<Result<_>>()
                    .map(DebugArg::List)
            }
            _ => self.nodes.defined_node(number).map(DebugArg::Node),
        }
    }

    #[inline(never)]
    fn annotation(&mut self, code: u64, mut operands: Operands<'_, '_>) -> Result<()> {
        match code {
            LOCATION | SAME_LOCATION => {
                if code == LOCATION {
                    self.location = Some(
                        self.cx
                            .intern_metadata(Metadata::Location(self.nodes.location(operands, 1)?)),
                    );
                }
                match (self.insts.last(), self.debug_call.take(), self.location) {
                    (Some(&Some(inst)), ..) => self.func.set_location(inst, self.location),
                    (_, Some((kind, args)), Some(location)) => {
                        self.records.push(DebugRecord { kind, args, location })
                    }
                    _ => return Err(corrupt("a location follows no instruction")),
                }
            }
            BUNDLE => {
                let tag = operands.pick(&self.index.bundle_tags, "bundle")?;
                self.operands.clear();
                while !operands.is_empty() {
                    self.bundle_operand(&mut operands)?;
                }
                self.bundles.0.push(Bundle { tag, operand_count: self.operands.len() as u32 });
                self.bundles.1.append(&mut self.operands);
            }
            // Which blocks they take is told only in their own bodies.
            ADDRESS_USERS => self.constants.taken_blocks.extend(
                (1..self.func.block_bound() as u64).map(|block| (self.func.symbol(), block)),
            ),
            _ => self.debug_record(code, operands)?,
        }
        Ok(())
    }

    /// A debug record comes after the instruction that it stands before.
    fn debug_record(&mut self, code: u64, mut operands: Operands<'_, '_>) -> Result<()> {
        let kind = match code {
            DEBUG_VALUE | SIMPLE_DEBUG_VALUE => DebugKind::Value,
            DEBUG_DECLARE => DebugKind::Declare,
            DEBUG_DECLARE_VALUE => DebugKind::DeclareValue,
            DEBUG_ASSIGN => DebugKind::Assign,
            DEBUG_LABEL => DebugKind::Label,
            _ => return Err(no_such("kind of instruction")),
        };
        let (location, mut args) =
            (self.nodes.defined_node(operands.next()?)?, Vec::with_capacity(operands.rest.len()));
        while !operands.is_empty() {
            let is_direct = code == SIMPLE_DEBUG_VALUE && args.len() == 2;
            args.push(if is_direct {
                DebugArg::Value(self.typed_value(&mut operands)?)
            } else {
                self.debug_arg(operands.next()?)?
            });
        }
        // Text has the value before the variable and expression, and an address before its
        // expression.
        args.get_mut(..3).into_iter().for_each(|args| args.rotate_right(1));
        args.get_mut(4..6).into_iter().for_each(|args| args.rotate_right(1));
        let inst = self
            .insts
            .last()
            .copied()
            .flatten()
            .ok_or_else(|| corrupt("a debug record follows no instruction"))?;
        self.func.add_debug_record(inst, DebugRecord { kind, args, location });
        Ok(())
    }

    #[inline(always)]
    fn attach(&mut self, operands: Operands<'_, '_>) -> Result<()> {
        if let &[inst, kind, node] = operands.rest
            && let Some(&Some((known, set))) = self.lone_attachments.get(node as usize)
            && let Some(&Some(inst)) =
                self.insts.get(inst as usize).filter(|_| u64::from(known) == kind)
        {
            self.func.set_attachments(inst, set);
            return Ok(());
        }
        self.attach_other(operands)
    }

    #[inline(never)]
    fn attach_other(&mut self, mut operands: Operands<'_, '_>) -> Result<()> {
        if operands.rest.len().is_multiple_of(2) {
            let reserved = self.cx.global(self.func.symbol()).attachments;
            return self
                .nodes
                .attachment_list(operands)
                .map(|list| self.cx.fill_attachments(reserved, &list));
        }
        let Some(inst) = operands.pick(&self.insts, "instruction")? else { return Ok(()) };
        let set = match self.attachments.get(operands.rest) {
            Some(&set) => set,
            None => {
                let set = self.cx.intern_attachments(&self.nodes.attachment_list(operands)?);
                if operands
                    .rest
                    .iter()
                    .skip(1)
                    .step_by(2)
                    .all(|&node| node < self.index.metadata.len() as u64)
                {
                    self.attachments.insert(operands.rest.into(), set);
                }
                set
            }
        };
        if let &[kind, node] = operands.rest
            && let Some(lone) = self.lone_attachments.get_mut(node as usize)
        {
            *lone = u32::try_from(kind).ok().map(|kind| (kind, set));
        }
        self.func.set_attachments(inst, set);
        Ok(())
    }

    fn name(&mut self, code: u64, mut operands: Operands<'_, '_>) -> Result<()> {
        const BLOCK_NAME: u64 = 2;
        let number = operands.next()?;
        if code == BLOCK_NAME {
            return self
                .block_numbered(number)
                .map(|block| self.func.set_block_name(block, &operands.text()));
        }
        let value = self.value(number as u32, || Err(no_such("value")))?;
        self.func.set_value_name(value, &operands.text());
        Ok(())
    }

    fn label_blocks(&mut self) -> Result<()> {
        let function = self.func.symbol();
        let own = self
            .constants
            .taken_blocks
            .iter()
            .filter(|taken| taken.0 == function)
            .map(|taken| &taken.1);
        if self.index.version == 14 && own.clone().count() < self.constants.taken_blocks.len() {
            return Err(unsupported(
                "in bitcode of LLVM 14, a body cannot take the address of another's block",
            ));
        }
        for &number in own.chain(self.index.taken_blocks.get(&function).into_iter().flatten()) {
            self.func.set_label(self.block_numbered(number)?, label(self.cx, number));
        }
        Ok(())
    }
}
