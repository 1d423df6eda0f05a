//! Where a function keeps its [debug records](crate::debug).
//!
//! They are the nodes of one arena, so all can be visited in one sweep. Those before an instruction
//! form a circular list, of which the instruction knows the last. Two such lists are joined in
//! constant time, which is all that removing an instruction takes.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::{Block, Function, Value};
use crate::{DebugKind, DebugRecord, Op};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Node(u32);
entity_impl!(Node);

/// The last node of a list, if it has any.
type List = Option<Node>;

#[derive(Clone)]
struct NodeData {
    /// `None` once the record is removed. The node may stay in its list.
    record: Option<DebugRecord>,
    next: Node,
}

#[derive(Clone, Default)]
pub(super) struct DebugRecords {
    nodes: PrimaryMap<Node, NodeData>,
    /// The list before each instruction. It may be shorter than the function.
    before: Vec<PackedOption<Node>>,
    /// The records at the end of an unfinished block. They wait for the next instruction there.
    trailing: FxHashMap<Block, Node>,
}

impl DebugRecords {
    #[inline]
    fn list(&self, inst: Value) -> List {
        self.before.get(inst.index())?.expand()
    }

    #[inline]
    fn detach(&mut self, inst: Value) -> List {
        self.before.get_mut(inst.index())?.take()
    }

    #[inline]
    fn attach(&mut self, inst: Value, list: List) {
        if self.before.len() <= inst.index() {
            self.before.resize((inst.index() + 1).next_power_of_two(), None.into());
        }
        self.before[inst.index()] = list.into();
    }

    #[inline]
    fn singleton(&mut self, record: DebugRecord) -> List {
        let next = self.nodes.next_key();
        Some(self.nodes.push(NodeData { record: Some(record), next }))
    }

    #[inline]
    fn join(&mut self, earlier: List, later: List) -> List {
        let (Some(earlier), Some(later)) = (earlier, later) else { return earlier.or(later) };
        let first = self.nodes[earlier].next;
        self.nodes[earlier].next = std::mem::replace(&mut self.nodes[later].next, first);
        Some(later)
    }

    /// Puts a list in front of the records that `inst` has.
    #[inline]
    fn prepend(&mut self, inst: Value, list: List) {
        let joined = self.join(list, self.list(inst));
        self.attach(inst, joined);
    }

    /// The node of `list` after `node`, or its first after `None`.
    #[inline]
    fn after(&self, list: List, node: Option<Node>) -> Option<Node> {
        if node == list { None } else { Some(self.nodes[node.or(list)?].next) }
    }

    /// Takes the records out of a list that nothing refers to any more.
    fn drain(&mut self, list: List) -> impl Iterator<Item = DebugRecord> {
        let mut cursor = None;
        let contents = std::iter::from_fn(move || {
            let node = self.after(list, cursor)?;
            cursor = Some(node);
            Some(self.nodes[node].record.take())
        });
        contents.flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut DebugRecord> {
        self.nodes.values_mut().filter_map(|node| node.record.as_mut())
    }

    /// Moves the records before `old` into another table, where they are before `new`.
    pub fn transfer(&mut self, old: Value, table: &mut Self, new: Value) {
        let Some(list) = self.detach(old) else { return };
        let mut moved = None;
        for record in self.drain(Some(list)) {
            let node = table.singleton(record);
            moved = table.join(moved, node);
        }
        table.attach(new, moved);
    }

    /// An empty table with room for the records of this one.
    pub fn with_same_capacity(&self) -> Self {
        Self { nodes: PrimaryMap::with_capacity(self.nodes.len()), ..Self::default() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }
}

impl Function {
    /// Whether the function may have debug records. It has none if this is false.
    #[inline]
    pub fn has_debug_records(&self) -> bool {
        !self.debug_records.is_empty()
    }

    /// The debug records directly before an instruction. Their values need [`Self::resolve`].
    #[inline]
    pub fn debug_records(&self, inst: Value) -> impl Iterator<Item = &DebugRecord> + Clone {
        let table = &self.debug_records;
        let list = table.list(inst);
        std::iter::successors(table.after(list, None), move |&node| table.after(list, Some(node)))
            .filter_map(|node| table.nodes[node].record.as_ref())
    }

    /// The debug records of a block, in order.
    pub fn debug_records_in(&self, block: Block) -> impl Iterator<Item = &DebugRecord> {
        let first = self.first_inst(block).filter(|_| self.has_debug_records());
        std::iter::successors(first, |&inst| self.next_inst(inst))
            .flat_map(|inst| self.debug_records(inst))
    }

    /// All debug records, oldest first.
    pub fn all_debug_records(&self) -> impl Iterator<Item = &DebugRecord> {
        self.debug_records.nodes.values().filter_map(|node| node.record.as_ref())
    }

    /// Adds a debug record directly before an instruction, after those that are there.
    #[inline]
    pub fn add_debug_record(&mut self, inst: Value, record: DebugRecord) {
        let table = &mut self.debug_records;
        let new = table.singleton(record);
        let joined = table.join(table.list(inst), new);
        table.attach(inst, joined);
    }

    /// Adds debug records before an instruction and before those that are there.
    pub fn prepend_debug_records(
        &mut self,
        inst: Value,
        records: impl IntoIterator<Item = DebugRecord>,
    ) {
        let table = &mut self.debug_records;
        let mut list = None;
        for record in records {
            let new = table.singleton(record);
            list = table.join(list, new);
        }
        if list.is_some() {
            table.prepend(inst, list);
        }
    }

    /// Removes the debug records directly before an instruction.
    pub fn take_debug_records(&mut self, inst: Value) -> Vec<DebugRecord> {
        let list = self.debug_records.detach(inst);
        self.debug_records.drain(list).collect()
    }

    /// Moves the debug records before `from` to the front of those before `to`.
    #[inline]
    pub fn move_debug_records(&mut self, from: Value, to: Value) {
        if let Some(list) = self.debug_records.detach(from) {
            self.debug_records.prepend(to, Some(list));
        }
    }

    /// Shows `keep` each debug record, for editing, and removes those that it rejects.
    #[inline]
    pub fn retain_debug_records(
        &mut self,
        mut keep: impl FnMut(&mut Self, &mut DebugRecord) -> bool,
    ) {
        for node in self.debug_records.nodes.keys() {
            self.retain_node(node, &mut keep);
        }
    }

    /// The same for the records directly before one instruction, in order.
    #[inline]
    pub fn retain_debug_records_before(
        &mut self,
        inst: Value,
        mut keep: impl FnMut(&mut Self, &mut DebugRecord) -> bool,
    ) {
        let list = self.debug_records.list(inst);
        let mut cursor = None;
        while let Some(node) = self.debug_records.after(list, cursor) {
            self.retain_node(node, &mut keep);
            cursor = Some(node);
        }
    }

    /// Calls `edit` on each debug record whose value is one that `is_wanted` accepts, or a list
    /// with such a one.
    #[inline]
    pub fn edit_debug_records_of(
        &mut self,
        is_wanted: impl Fn(&Self, Value) -> bool,
        mut edit: impl FnMut(&mut Self, &mut DebugRecord),
    ) {
        for node in self.debug_records.nodes.keys() {
            let Some(record) = &self.debug_records.nodes[node].record else { continue };
            if record.value.values().iter().any(|&value| is_wanted(self, self.resolve(value))) {
                self.retain_node(node, &mut |func, record| {
                    edit(func, record);
                    true
                });
            }
        }
    }

    #[inline]
    fn retain_node(
        &mut self,
        node: Node,
        keep: &mut impl FnMut(&mut Self, &mut DebugRecord) -> bool,
    ) {
        let Some(mut record) = self.debug_records.nodes[node].record.take() else { return };
        if keep(self, &mut record) {
            self.debug_records.nodes[node].record = Some(record);
        }
    }

    /// Ends the variables of the debug records that mention a value which `is_lost` accepts. A pass
    /// calls this for instructions that it has given another result.
    pub fn end_variables_of(&mut self, is_lost: impl Fn(Value) -> bool) {
        self.edit_debug_records_of(|_, value| is_lost(value), |func, record| record.end(func));
    }

    /// Ends, at the start of `target`, the variables that `blocks` assign. A pass calls this when
    /// control gets there without passing them, although the source does.
    pub fn end_variables_assigned_in(&mut self, blocks: &[Block], target: Block) {
        let records = blocks.iter().flat_map(|&block| self.debug_records_in(block));
        let skipped = records.cloned().collect();
        self.put_skipped_records(skipped, target);
    }

    /// Makes up for records that do not run on some way to `target`.
    fn put_skipped_records(&mut self, mut records: Vec<DebugRecord>, target: Block) {
        records.retain(|record| record.kind != DebugKind::Label);
        if records.is_empty() {
            return;
        }
        for record in records.iter_mut().filter(|record| record.assigns()) {
            record.end(self);
        }
        let can_have_records = |&inst: &Value| self.can_have_debug_records(inst);
        let start = self.insts(target).find(can_have_records);
        if let Some(start) = start {
            self.prepend_debug_records(start, records);
        }
    }

    /// Whether debug records may come before an instruction.
    #[inline]
    pub fn can_have_debug_records(&self, inst: Value) -> bool {
        let op = self.op(inst);
        op != Op::Phi && !op.is_pad()
    }
}

/// What the edits of the order of instructions do about records.
impl Function {
    /// `inst` has been put directly before `next`, and goes after its records.
    #[inline(never)]
    pub(super) fn take_over_debug_records(&mut self, inst: Value, next: Value) {
        if self.can_have_debug_records(inst) {
            self.move_debug_records(next, inst);
        }
    }

    /// `inst` has been put after what was the end of `block`.
    #[inline(never)]
    pub(super) fn take_over_trailing_records(&mut self, inst: Value, block: Block) {
        if !self.debug_records.trailing.is_empty() && self.can_have_debug_records(inst) {
            let list = self.debug_records.trailing.remove(&block);
            self.debug_records.prepend(inst, list);
        }
    }

    /// `inst` has been taken out of `block`, where `next` followed it. Its records stay there.
    #[inline(never)]
    pub(super) fn leave_debug_records(&mut self, inst: Value, block: Block, next: Option<Value>) {
        let table = &mut self.debug_records;
        let Some(list) = table.detach(inst) else { return };
        if let Some(next) = next {
            table.prepend(next, Some(list));
            return;
        }
        let later = table.trailing.remove(&block);
        let joined = table.join(Some(list), later).expect("the list is not empty");
        table.trailing.insert(block, joined);
    }

    /// Removes the records of a block that has no instructions any more, and makes up for them at
    /// the start of `successors`.
    pub(super) fn skip_trailing_records(&mut self, block: Block, successors: &[Block]) {
        let Some(list) = self.debug_records.trailing.remove(&block) else { return };
        let records: Vec<_> = self.debug_records.drain(Some(list)).collect();
        for &successor in successors {
            self.put_skipped_records(records.clone(), successor);
        }
    }
}
