//! The body of a function: dense arenas of values and blocks.
//!
//! Parameters, constants and instructions are all [`Value`]s of one arena, so a side table is a
//! plain vector. The instructions of a block form a doubly linked list, and so do the blocks.
//!
//! There are no use lists. To replace all uses of a value, [`Function::replace_uses`] makes it an
//! *alias* of the new one, as Cranelift does. Every accessor follows aliases, so no reader sees a
//! stale operand:
//!
//! ```text
//! stored                    after replace_uses(v2, v1)     as read
//! v2 = add v1, 0            v2 -> v1
//! v3 = mul v2, v2           v3 = mul v2, v2                v3 = mul v1, v1
//! ```
//!
//! [`Function::resolve_aliases`] writes the replacements into the operands, and
//! [`Function::compact`] also frees whatever edits have left behind.

mod annotations;
mod compact;
mod debug_records;
mod edges;
mod operands;
mod order;
#[cfg(feature = "link")]
mod translate;

use std::hash::BuildHasher;

use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use cranelift_entity::{EntityRef, entity_impl};
use hashbrown::HashTable;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

pub use self::order::Walk;
use crate::revision::{Identity, Revision};
use crate::{Attachments, ConstKind, Constant, Context, Flags, GlobalId, Op, Type};

/// A parameter, constant or instruction of one function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);
entity_impl!(Value, "v");

/// A basic block of one function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block(u32);
entity_impl!(Block, "b");

/// An instruction without its operands, as a reader hands it over.
#[derive(Clone, Copy)]
pub(crate) struct InstHead {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
}

impl InstHead {
    #[inline]
    pub fn new(op: Op, ty: Type) -> Self {
        Self { op, ty, flags: Flags::NONE }
    }

    #[inline]
    pub fn void(op: Op) -> Self {
        Self::new(op, Type::VOID)
    }
}

/// All that a function stores about one value, in 32 bytes.
#[derive(Clone, Copy)]
struct ValueRecord {
    op: Op,
    ty: Type,
    flags: Flags,
    /// How many of `slots` are operands, or [`operands::POOLED`].
    inline_count: u8,
    /// Three numbers, which are one of:
    /// - up to three operands;
    /// - the start, count and capacity of a longer list in the pool;
    /// - the low and high half of a constant's payload.
    slots: [Value; 3],
    attachments: Attachments,
}

impl ValueRecord {
    #[inline]
    fn new(op: Op, ty: Type, flags: Flags) -> Self {
        Self {
            op,
            ty,
            flags,
            inline_count: 0,
            slots: [Value(0); 3],
            attachments: Attachments::NONE,
        }
    }

    #[inline]
    fn constant(kind: ConstKind, ty: Type, payload: u64) -> Self {
        let slots = [Value(payload as u32), Value((payload >> 32) as u32), Value(0)];
        Self { slots, ..Self::new(Op::Const(kind), ty, Flags::NONE) }
    }

    /// The bits or the id that a constant holds.
    #[inline]
    fn payload(&self) -> u64 {
        u64::from(self.slots[0].0) | u64::from(self.slots[1].0) << 32
    }

    #[inline]
    fn constant_hash(&self) -> u64 {
        FxBuildHasher.hash_one((self.ty, self.payload()))
    }
}

/// An instruction's place in the list of its block. `block` is `None` for every other value.
#[derive(Clone, Copy, Default)]
struct Link {
    block: PackedOption<Block>,
    prev: PackedOption<Value>,
    next: PackedOption<Value>,
}

#[derive(Clone, Default)]
struct BlockData {
    first: PackedOption<Value>,
    last: PackedOption<Value>,
    prev: PackedOption<Block>,
    next: PackedOption<Block>,
    /// Whether it is in the list of blocks: it is not before it is placed, nor once it is removed.
    placed: bool,
    successors: SmallVec<[Block; 4]>,
}

/// The body of a function: its blocks, its instructions and the constants that they use.
#[derive(Clone)]
pub struct Function {
    symbol: GlobalId,
    param_count: u32,
    records: Vec<ValueRecord>,
    /// One for each record.
    links: Vec<Link>,
    /// The operand lists that do not fit in their records.
    pool: Vec<Value>,
    /// Finds a constant by its content.
    constants: HashTable<Value>,
    /// What replaces each value; the reserved id if nothing does. It is empty until a value is
    /// replaced, so that following aliases usually costs only a bounds check.
    aliases: Vec<Value>,
    /// Where in a long phi the edge from a block was last seen.
    edge_hints: FxHashMap<(Value, Block), u32>,
    blocks: Vec<BlockData>,
    first_block: PackedOption<Block>,
    last_block: PackedOption<Block>,
    annotations: annotations::Annotations,
    debug_records: debug_records::DebugRecords,
    identity: Identity,
    /// Counts edits of the control-flow graph.
    cfg_edits: u64,
    /// Counts edits of instructions and of their order.
    inst_edits: u64,
}

impl Function {
    /// A body for the function `symbol`, with its parameters and no blocks.
    pub fn new(cx: &Context, symbol: GlobalId) -> Self {
        Self::with_params(symbol, &cx.signature_of(symbol).types(cx).params)
    }

    /// A body with parameters of these types and no blocks.
    pub fn with_params(symbol: GlobalId, params: &[Type]) -> Self {
        let mut func = Self {
            symbol,
            param_count: params.len() as u32,
            records: Vec::new(),
            links: Vec::new(),
            pool: Vec::new(),
            constants: HashTable::new(),
            aliases: Vec::new(),
            edge_hints: FxHashMap::default(),
            blocks: Vec::new(),
            first_block: None.into(),
            last_block: None.into(),
            annotations: annotations::Annotations::default(),
            debug_records: debug_records::DebugRecords::default(),
            identity: Identity::default(),
            cfg_edits: 0,
            inst_edits: 0,
        };
        for (index, &ty) in params.iter().enumerate() {
            func.push_record(ValueRecord::new(Op::Param(index as u32), ty, Flags::NONE));
        }
        func
    }

    /// Makes room for this many more values, of which `constants` are constants, and blocks.
    pub fn reserve(&mut self, values: usize, constants: usize, blocks: usize) {
        self.records.reserve(values);
        self.links.reserve(values);
        self.blocks.reserve(blocks);
        let records = &self.records;
        self.constants.reserve(constants, |value| records[value.index()].constant_hash());
    }

    /// The symbol that this is the body of.
    #[inline]
    pub fn symbol(&self) -> GlobalId {
        self.symbol
    }

    /// Changes with every edit of a block, edge or instruction. Names, debug information and values
    /// that are in no block do not count.
    #[inline]
    pub fn revision(&self) -> Revision {
        self.identity.after(self.cfg_edits + self.inst_edits)
    }

    /// Changes with every edit of a block or edge. Compare it only with another `cfg_revision`.
    #[inline]
    pub fn cfg_revision(&self) -> Revision {
        self.identity.after(self.cfg_edits)
    }

    /// A copy as the body of another symbol with the same parameters.
    pub fn clone_as(&self, symbol: GlobalId) -> Self {
        Self { symbol, ..self.clone() }
    }

    /// A number above the index of every value, to size side tables.
    #[inline]
    pub fn value_bound(&self) -> usize {
        self.records.len()
    }

    /// The parameters, which are the first values.
    #[inline]
    pub fn params(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        (0..self.param_count).map(Value)
    }

    /// One parameter.
    #[inline]
    pub fn param(&self, index: usize) -> Value {
        debug_assert!(index < self.param_count as usize);
        Value::new(index)
    }

    #[inline]
    fn record(&self, value: Value) -> &ValueRecord {
        &self.records[value.0 as usize]
    }

    #[inline]
    fn record_mut(&mut self, value: Value) -> &mut ValueRecord {
        self.inst_edits += 1;
        &mut self.records[value.0 as usize]
    }

    #[inline]
    fn push_record(&mut self, record: ValueRecord) -> Value {
        self.records.push(record);
        self.links.push(Link::default());
        Value(self.records.len() as u32 - 1)
    }

    /// What a value is or computes.
    #[inline]
    pub fn op(&self, value: Value) -> Op {
        self.record(value).op
    }

    /// The type of a value; `void` for an instruction without a result.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.record(value).ty
    }

    /// The flags of an instruction.
    #[inline]
    pub fn flags(&self, value: Value) -> Flags {
        self.record(value).flags
    }

    /// The metadata on an instruction, apart from its location.
    #[inline]
    pub fn attachments(&self, value: Value) -> Attachments {
        self.record(value).attachments
    }

    /// Changes the operation of an instruction, which is no phi before or after, and keeps its
    /// operands.
    #[inline]
    pub fn set_op(&mut self, inst: Value, op: Op) {
        self.record_mut(inst).op = op;
    }

    /// Changes the type of an instruction.
    #[inline]
    pub fn set_type(&mut self, inst: Value, ty: Type) {
        self.record_mut(inst).ty = ty;
    }

    /// Changes the flags of an instruction.
    #[inline]
    pub fn set_flags(&mut self, inst: Value, flags: Flags) {
        self.record_mut(inst).flags = flags;
    }

    /// Changes the metadata on an instruction.
    #[inline]
    pub fn set_attachments(&mut self, inst: Value, attachments: Attachments) {
        self.record_mut(inst).attachments = attachments;
    }

    /// A new instruction, in no block yet. A phi starts without operands: see
    /// [`Self::add_incoming`].
    #[inline]
    pub fn create(&mut self, op: Op, ty: Type, flags: Flags, operands: &[Value]) -> Value {
        let mut record = ValueRecord::new(op, ty, flags);
        record.store_operands(&mut self.pool, operands);
        self.push_record(record)
    }

    /// Turns `inst` into another instruction of the same type, in place and without attachments.
    #[inline]
    pub fn rewrite(&mut self, inst: Value, op: Op, flags: Flags, operands: &[Value]) {
        let mut record = ValueRecord::new(op, self.ty(inst), flags);
        record.store_operands(&mut self.pool, operands);
        *self.record_mut(inst) = record;
    }

    /// The value of a constant. Equal constants are one value.
    #[inline]
    pub fn constant(&mut self, constant: Constant) -> Value {
        let (kind, ty, payload) = constant.to_parts();
        let hash = FxBuildHasher.hash_one((ty, payload));
        let is_same = |&value: &Value| {
            let record = self.record(value);
            record.payload() == payload
                && record.ty == ty
                && matches!(record.op, Op::Const(own) if own == kind)
        };
        match self.constants.find(hash, is_same) {
            Some(&value) => value,
            None => self.add_constant(kind, ty, payload, hash),
        }
    }

    fn add_constant(&mut self, kind: ConstKind, ty: Type, payload: u64, hash: u64) -> Value {
        let value = self.push_record(ValueRecord::constant(kind, ty, payload));
        let records = &self.records;
        self.constants.insert_unique(hash, value, |value| records[value.index()].constant_hash());
        value
    }

    /// The value of an integer constant of up to 64 bits; [`Context::int`] makes wider ones and
    /// vectors.
    #[inline]
    pub fn int(&mut self, ty: Type, value: u64) -> Value {
        self.constant(Constant::int(ty, value))
    }

    /// The value `poison` of a type.
    pub fn poison(&mut self, ty: Type) -> Value {
        self.constant(Constant::Poison(ty))
    }

    /// Whether a value is a constant.
    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        matches!(self.op(value), Op::Const(_))
    }

    /// The constant that a value is.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<Constant> {
        let record = self.record(value);
        if let Op::Const(kind) = record.op {
            Some(Constant::from_parts(kind, record.ty, record.payload()))
        } else {
            None
        }
    }

    /// The integer constant of up to 64 bits that a value is, zero-extended.
    #[inline]
    pub fn as_int(&self, value: Value) -> Option<u64> {
        let record = self.record(value);
        matches!(record.op, Op::Const(ConstKind::Int)).then(|| record.payload())
    }

    /// The integer constant of up to 64 bits that a value is, sign-extended.
    #[inline]
    pub fn as_signed(&self, value: Value) -> Option<i64> {
        Constant::Int(self.ty(value), self.as_int(value)?).as_signed()
    }

    /// The symbol whose address a value is.
    #[inline]
    pub fn as_global(&self, value: Value) -> Option<GlobalId> {
        let record = self.record(value);
        matches!(record.op, Op::Const(ConstKind::Global)).then(|| GlobalId(record.slots[0].0))
    }

    /// The value that has replaced `value`, or else `value` itself. Operands are resolved already;
    /// only values kept in a side table need this.
    #[inline]
    pub fn resolve(&self, mut value: Value) -> Value {
        while let Some(&next) = self.aliases.get(value.0 as usize)
            && !next.is_reserved_value()
        {
            value = next;
        }
        value
    }

    /// Replaces all uses of `old` with `new`, in constant time.
    ///
    /// That includes uses by `new` itself, and any created before the next
    /// [`Self::resolve_aliases`]. Until then, a value that has been replaced has no uses, so
    /// replacing it again does nothing.
    #[doc(alias = "replaceAllUsesWith", alias = "RAUW")]
    #[inline]
    pub fn replace_uses(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        debug_assert!(!self.is_constant(old), "constants are shared");
        if old != new && self.resolve(old) == old {
            if self.aliases.len() <= old.index() {
                self.aliases.resize(self.records.len(), Value::reserved_value());
            }
            self.aliases[old.index()] = new;
            self.inst_edits += 1;
        }
    }

    /// Replaces the uses of `inst` and removes it.
    #[inline]
    pub fn replace(&mut self, inst: Value, new: Value) {
        self.replace_uses(inst, new);
        self.remove(inst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_replacement_leaves_the_uses_of_the_first() {
        let mut func = Function::with_params(GlobalId(0), &[Type::I8; 3]);
        let [old, first, second] = [0, 1, 2].map(|index| func.param(index));
        let user = func.create(Op::Freeze, Type::I8, Flags::NONE, &[old]);
        func.replace_uses(old, first);
        func.replace_uses(old, second);
        assert_eq!(func.operand(user, 0), first);
    }

    #[test]
    fn hot_records_stay_small() {
        assert_eq!(size_of::<Op>(), 8);
        assert_eq!(size_of::<ValueRecord>(), 32);
        assert_eq!(size_of::<Link>(), 12);
        assert_eq!(size_of::<Constant>(), 16);
    }
}
