//! Side tables that stay empty unless the input fills them: names, locations and block labels.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use super::{Block, Function, Value};
use crate::{Label, Md};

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
            if self.annotations.locations.get(inst).is_none() {
                self.annotations.locations.resize((inst.index() + 1).next_power_of_two());
            }
            self.annotations.locations[inst] = location.into();
        }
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
