//! Side tables that stay empty unless the input fills them: names, locations, debug records and
//! block labels.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;

use super::{Block, Function, Value};
use crate::{Label, Md};

keyword_enum! {
    /// The kind of a [`DebugRecord`].
    pub enum DebugKind {
        Value = "dbg_value",
        Declare = "dbg_declare",
        DeclareValue = "dbg_declare_value",
        Assign = "dbg_assign",
        Label = "dbg_label",
    }
}

/// An argument of a [`DebugRecord`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DebugArg {
    /// A value of the function. This does not count as a use, so the value may have been replaced
    /// or removed.
    Value(Value),
    /// `!DIArgList(...)`
    List(Vec<Value>),
    /// A variable, label, expression or other node.
    Node(Md),
}

/// A note for debuggers, such as `#dbg_value(...)`, that takes effect before some instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugRecord {
    /// What it says.
    pub kind: DebugKind,
    /// The arguments as written, without the last.
    pub args: Vec<DebugArg>,
    /// The last argument.
    pub location: Md,
}

impl DebugRecord {
    /// The values that the record mentions.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.args.iter_mut().flat_map(|arg| match arg {
            DebugArg::Value(value) => std::slice::from_mut(value),
            DebugArg::List(values) => values,
            DebugArg::Node(_) => &mut [],
        })
    }
}

/// Where a name is in [`Annotations::name_bytes`]. It is empty for no name.
#[derive(Clone, Copy, Default)]
pub(super) struct NameSpan {
    start: u32,
    end: u32,
}

#[derive(Clone, Default)]
pub(super) struct Annotations {
    pub name_bytes: Vec<u8>,
    pub value_names: SecondaryMap<Value, NameSpan>,
    pub block_names: SecondaryMap<Block, NameSpan>,
    pub locations: SecondaryMap<Value, PackedOption<Md>>,
    pub debug_records: FxHashMap<Value, Vec<DebugRecord>>,
    pub labels: FxHashMap<Block, Label>,
}

impl Annotations {
    fn store_name(&mut self, name: &[u8]) -> NameSpan {
        let start = self.name_bytes.len() as u32;
        self.name_bytes.extend_from_slice(name);
        NameSpan { start, end: self.name_bytes.len() as u32 }
    }

    fn name(&self, NameSpan { start, end }: NameSpan) -> Option<&[u8]> {
        (start < end).then(|| &self.name_bytes[start as usize..end as usize])
    }

    pub fn debug_values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.debug_records.values_mut().flatten().flat_map(DebugRecord::values_mut)
    }

    /// Gives the records before an instruction that is removed to the next one, so that they keep
    /// their place in the block. If there is no next one, they are dropped.
    #[inline]
    pub fn hand_over_debug_records(&mut self, removed: Value, next: Option<Value>) {
        if self.debug_records.is_empty() {
            return;
        }
        let Some(mut records) = self.debug_records.remove(&removed) else { return };
        let Some(next) = next else { return };
        let later = self.debug_records.entry(next).or_default();
        records.append(later);
        *later = records;
    }

    pub fn forget_block(&mut self, block: Block) {
        if !self.labels.is_empty() {
            self.labels.remove(&block);
        }
    }
}

impl Function {
    /// The name of a parameter or instruction. Names need not be unique: the printer tells them
    /// apart.
    #[inline]
    pub fn value_name(&self, value: Value) -> Option<&[u8]> {
        self.annotations.name(self.annotations.value_names[value])
    }

    /// Names a parameter or instruction.
    pub fn set_value_name(&mut self, value: Value, name: &[u8]) {
        self.annotations.value_names[value] = self.annotations.store_name(name);
    }

    /// The name of a block.
    #[inline]
    pub fn block_name(&self, block: Block) -> Option<&[u8]> {
        self.annotations.name(self.annotations.block_names[block])
    }

    /// Names a block.
    pub fn set_block_name(&mut self, block: Block, name: &[u8]) {
        self.annotations.block_names[block] = self.annotations.store_name(name);
    }

    /// The `!dbg` of an instruction.
    #[inline]
    pub fn location(&self, inst: Value) -> Option<Md> {
        self.annotations.locations[inst].expand()
    }

    /// Changes the `!dbg` of an instruction.
    #[inline]
    pub fn set_location(&mut self, inst: Value, location: Option<Md>) {
        if location != self.location(inst) {
            self.annotations.locations[inst] = location.into();
        }
    }

    /// Whether any instruction has debug records.
    #[inline]
    pub fn has_debug_records(&self) -> bool {
        !self.annotations.debug_records.is_empty()
    }

    /// The debug records directly before an instruction. Their values need [`Self::resolve`].
    #[inline]
    pub fn debug_records(&self, inst: Value) -> &[DebugRecord] {
        self.annotations.debug_records.get(&inst).map_or(&[], Vec::as_slice)
    }

    /// Adds a debug record directly before an instruction.
    pub fn add_debug_record(&mut self, inst: Value, record: DebugRecord) {
        self.annotations.debug_records.entry(inst).or_default().push(record);
    }

    /// Removes the debug records directly before an instruction.
    pub fn take_debug_records(&mut self, inst: Value) -> Vec<DebugRecord> {
        self.annotations.debug_records.remove(&inst).unwrap_or_default()
    }

    /// Removes the debug records that mention a value which `is_lost` accepts.
    pub fn drop_debug_records_of(&mut self, is_lost: impl Fn(Value) -> bool) {
        self.annotations.debug_records.retain(|_, records| {
            records.retain_mut(|record| !record.values_mut().any(|value| is_lost(*value)));
            !records.is_empty()
        });
    }

    /// Whether the address of any block is taken.
    #[inline]
    pub fn has_labels(&self) -> bool {
        !self.annotations.labels.is_empty()
    }

    /// What `blockaddress` calls this block, if its address is taken.
    #[inline]
    pub fn label(&self, block: Block) -> Option<Label> {
        self.annotations.labels.get(&block).copied()
    }

    /// Records that the address of a block is taken under this label.
    pub fn set_label(&mut self, block: Block, label: Label) {
        self.annotations.labels.insert(block, label);
    }

    /// The block of each label. The address of a label whose block is gone is some value other than
    /// null.
    pub fn labelled_blocks(&self) -> FxHashMap<Label, Block> {
        self.annotations.labels.iter().map(|(&block, &label)| (label, block)).collect()
    }
}
