//! The machine function, and the methods that build and inspect it.

use std::hash::BuildHasher;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};
use gepard_ir::Features;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    CaughtTypes, Clause, DebugTables, EntryHooks, Frame, Handler, JumpTable, Label, Lifetime,
    LifetimeMarker, Operand, OperandList, OperandListData, PoolConstant, Reg, RegClass, RegSet,
    Span, StackSlot, Symbol, Weight,
};
use crate::x86::target::{self, Assembly, Inst, Size, Slot};

/// An edge of the control flow graph.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// The successor.
    pub to: Label,
    /// How likely it is.
    pub weight: Weight,
    /// The values of the successor's parameters, in [`MachineFunction::reg_lists`].
    pub args: Span,
}

/// A basic block.
#[derive(Clone, Copy, Default, Debug)]
pub struct MachineBlock {
    /// Its part of [`MachineFunction::insts`].
    pub insts: Span,
    /// Its part of [`MachineFunction::edges`].
    pub edges: Span,
    /// Its parameters, in [`MachineFunction::reg_lists`].
    pub params: Span,
    /// The index of the IR block whose `blockaddress` this block is. Such a block is always
    /// emitted.
    pub address_of: Option<u32>,
    /// Whether it calls a cold function.
    pub cold: bool,
    /// Whether shrink-wrapping has placed it before the prologue, or on a path that skips it.
    pub frameless: bool,
    /// The logarithm of the alignment that layout gave it.
    pub align_log2: u8,
    /// The estimated number of times it runs for each call of the function. Allocation sets it.
    pub frequency: f32,
}

/// What is known of a virtual register.
#[derive(Clone, Copy, Debug)]
pub struct VirtualReg {
    /// The register itself, or the one of which it is an alias.
    pub name: Reg,
    /// How much of it copies and spills preserve: at least [`target::MIN_MOVE_SIZE`]. They clear
    /// the rest of an integer register.
    pub size: Size,
    /// The instruction that computes it, if it is rematerialized.
    pub(crate) remat: PackedOption<RematId>,
}

/// An instruction that computes a rematerialized register.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct RematId(u32);
cranelift_entity::entity_impl!(RematId);

/// An entry of the constant pool.
#[derive(Clone, Copy, Debug)]
pub struct PoolEntry {
    bytes: Span,
    /// Its alignment, a power of two.
    pub align: u32,
}

/// One function as machine instructions. [`clear`](Self::clear) readies it for the next and keeps
/// its buffers.
#[derive(Clone, Default)]
pub struct MachineFunction {
    /// Whether vector instructions take their VEX form.
    pub vex: bool,
    /// What the function's processor has.
    pub features: Features,
    /// Whether smaller code matters more than faster code.
    pub optimize_size: bool,
    /// What comes before the prologue.
    pub entry_hooks: EntryHooks,
    /// The blocks; the first is the entry.
    pub blocks: PrimaryMap<Label, MachineBlock>,
    /// The blocks to emit, in order; empty until the function is finished.
    pub layout: Vec<Label>,
    /// The instructions of all blocks.
    pub insts: Vec<Inst>,
    /// The edges of all blocks.
    pub edges: Vec<Edge>,
    /// Parameters of blocks and arguments of edges.
    pub reg_lists: Vec<Reg>,
    /// The operand lists.
    pub operand_lists: PrimaryMap<OperandList, OperandListData>,
    /// The operands of all operand lists.
    pub operands: Vec<Operand>,
    /// The clauses of each landing pad.
    pub handlers: PrimaryMap<Handler, Vec<Clause>>,
    /// The types whose selector values the code depends on: see [`type_id`](Self::type_id).
    pub caught_types: CaughtTypes,
    /// The inline assembly that operand lists refer to.
    pub assembly: Vec<Assembly>,
    /// Each jump table's part of `labels`. Only one block may jump through a table.
    pub jump_tables: PrimaryMap<JumpTable, Span>,
    /// The targets of jump tables and of assembly.
    pub labels: Vec<Label>,
    /// The constant pool.
    pub constants: PrimaryMap<PoolConstant, PoolEntry>,
    /// The frame.
    pub frame: Frame,
    /// The variables of the source.
    pub debug: DebugTables,
    /// The virtual registers, by [`Reg::virtual_index`].
    pub regs: Vec<VirtualReg>,
    /// The instructions that compute rematerialized registers, without their results.
    pub(crate) remats: PrimaryMap<RematId, Inst>,
    regs_by_remat: FxHashMap<(Inst, Size), Reg>,
    constant_bytes: Vec<u8>,
    constants_by_hash: FxHashMap<u64, PoolConstant>,
    /// The blocks in the order in which they were filled.
    pub(crate) filled: Vec<Label>,
    /// The block being filled.
    current: PackedOption<Label>,
}

/// Construction. Blocks are filled one at a time, in any order.
impl MachineFunction {
    /// Forgets the function.
    pub fn clear(&mut self) {
        self.vex = false;
        self.features = Features::empty();
        self.optimize_size = false;
        self.entry_hooks = EntryHooks::default();
        self.current = None.into();
        self.blocks.clear();
        self.layout.clear();
        self.filled.clear();
        self.insts.clear();
        self.edges.clear();
        self.reg_lists.clear();
        self.operand_lists.clear();
        self.operands.clear();
        self.handlers.clear();
        self.assembly.clear();
        self.caught_types = CaughtTypes::default();
        self.jump_tables.clear();
        self.labels.clear();
        self.constants.clear();
        self.frame.clear();
        self.debug.clear();
        self.regs.clear();
        self.remats.clear();
        self.regs_by_remat.clear();
        self.constant_bytes.clear();
        self.constants_by_hash.clear();
    }

    /// A new virtual register that holds `size` bits.
    #[inline]
    pub fn new_reg(&mut self, class: RegClass, size: Size) -> Reg {
        let name = Reg::new_virtual(self.regs.len(), class);
        let size = size.max(target::MIN_MOVE_SIZE);
        self.regs.push(VirtualReg { name, size, remat: None.into() });
        name
    }

    /// Makes `reg`, which gets no definition, an alias of `original`, which is of the same class.
    #[inline]
    pub fn alias(&mut self, reg: Reg, original: Reg) {
        debug_assert_eq!(reg.class(), original.class());
        self.regs[reg.virtual_index()].name = original;
    }

    /// Follows the aliases from the virtual register with this index to their end.
    #[inline]
    pub(crate) fn resolve_alias(&mut self, index: usize) -> Reg {
        let mut name = self.regs[index].name;
        // The loop is bounded because copies in unreachable code can form a cycle.
        for _ in 0..self.regs.len() {
            let next = self.regs[name.virtual_index()].name;
            if next == name {
                break;
            }
            name = next;
        }
        // Compress the path, so that later calls take one step.
        let mut step = index;
        while self.regs[step].name != name {
            let next = self.regs[step].name;
            self.regs[step].name = name;
            step = next.virtual_index();
        }
        name
    }

    /// A rematerialized register: one that the allocator computes with `inst` wherever it is
    /// needed, instead of spilling it. Equal instructions give the same register.
    ///
    /// `inst` has neither a result nor a source register, leaves the flags alone, and always gives
    /// the same value: a constant, the address of a slot or symbol, or a load from constant memory.
    pub fn remat(&mut self, class: RegClass, size: Size, inst: Inst) -> Reg {
        debug_assert!(target::can_rematerialize(&inst));
        // An undefined value is the same instruction in every class, so the key gets a placeholder
        // result that tells them apart.
        let placeholder = Reg::new_virtual(0, class);
        let key = (target::rematerialize(&inst, placeholder), size.max(target::MIN_MOVE_SIZE));
        if let Some(&reg) = self.regs_by_remat.get(&key) {
            return reg;
        }
        let reg = self.new_reg(class, size);
        self.regs[reg.virtual_index()].remat = self.remats.push(inst).into();
        self.regs_by_remat.insert(key, reg);
        reg
    }

    /// A register whose contents do not matter, and which costs nothing.
    pub fn undefined(&mut self, class: RegClass) -> Reg {
        self.remat(class, target::MIN_MOVE_SIZE, target::undefined())
    }

    /// A new, empty block.
    #[inline]
    pub fn new_block(&mut self) -> Label {
        self.blocks.push(MachineBlock::default())
    }

    /// Gives a block the registers that its predecessors' arguments define.
    pub fn set_params(&mut self, block: Label, params: impl IntoIterator<Item = Reg>) {
        self.blocks[block].params = Span::append(&mut self.reg_lists, params);
    }

    /// New registers with the classes and sizes of a block's parameters.
    pub(crate) fn copy_params(&mut self, block: Label) -> Vec<Reg> {
        let mut copies = self.params(block).to_vec();
        for reg in &mut copies {
            *reg = self.new_reg(reg.class(), self.size_of(*reg));
        }
        copies
    }

    /// Ends the block being filled, and starts on `block`.
    #[inline]
    pub fn start_block(&mut self, block: Label) {
        self.end_block();
        self.blocks[block].insts.start = self.insts.len() as u32;
        self.blocks[block].edges.start = self.edges.len() as u32;
        self.current = block.into();
        self.filled.push(block);
    }

    /// Ends the block being filled, if any.
    #[inline]
    pub fn end_block(&mut self) {
        if let Some(block) = self.current.take() {
            self.blocks[block].insts.end = self.insts.len() as u32;
            self.blocks[block].edges.end = self.edges.len() as u32;
        }
    }

    /// The block being filled.
    #[inline]
    pub fn current_block(&self) -> Label {
        self.current.expect("a block was started")
    }

    /// Appends an instruction to the block being filled. A copy between virtual registers becomes
    /// an alias instead.
    #[inline]
    pub fn push(&mut self, inst: Inst) {
        if target::is_copy(&inst)
            && inst.reg(Slot::Dst).is_virtual()
            && inst.reg(Slot::Rm).is_virtual()
        {
            self.alias(inst.reg(Slot::Dst), inst.reg(Slot::Rm));
        } else {
            self.insts.push(inst);
        }
    }

    /// Appends an instruction with an operand list, whose other fields can then be set in
    /// [`operand_lists`](Self::operand_lists).
    pub fn push_with_operands(
        &mut self,
        inst: Inst,
        operands: impl IntoIterator<Item = Operand>,
        clobbers: RegSet,
    ) -> OperandList {
        let operands = Span::append(&mut self.operands, operands);
        let data = OperandListData { operands, clobbers, ..OperandListData::default() };
        let list = self.operand_lists.push(data);
        self.push(target::with_operand_list(inst, list));
        list
    }

    /// Declares a successor of the block being filled. It may be declared again, with the same
    /// arguments.
    #[inline]
    pub fn add_edge(&mut self, to: Label, weight: Weight, args: impl IntoIterator<Item = Reg>) {
        let args = Span::append(&mut self.reg_lists, args);
        self.edges.push(Edge { to, weight, args });
    }

    /// Appends a jump and declares its edge.
    #[inline]
    pub fn jump(&mut self, to: Label, weight: Weight, args: impl IntoIterator<Item = Reg>) {
        self.push(target::jump(to));
        self.add_edge(to, weight, args);
    }

    /// Records that the lifetime of `slot` starts or ends here, which lets it share memory with
    /// other slots.
    pub fn mark_lifetime(&mut self, slot: StackSlot, kind: Lifetime) {
        self.frame.lifetimes.push(LifetimeMarker { slot, block: self.current_block(), kind });
    }

    /// The selector value that a landing pad receives when it catches this type:
    /// `llvm.eh.typeid.for`.
    pub fn type_id(&mut self, caught: Option<Symbol>) -> u32 {
        self.caught_types.id(caught)
    }

    /// A new jump table.
    pub fn add_jump_table(&mut self, targets: impl IntoIterator<Item = Label>) -> JumpTable {
        self.jump_tables.push(Span::append(&mut self.labels, targets))
    }

    /// The entry of the constant pool that holds `bytes`, at least this aligned.
    pub fn add_constant(&mut self, bytes: &[u8], align: u32) -> PoolConstant {
        let hash = FxBuildHasher.hash_one(bytes);
        if let Some(&known) = self.constants_by_hash.get(&hash)
            && self.constant(known) == bytes
        {
            self.constants[known].align = self.constants[known].align.max(align);
            return known;
        }
        let bytes = Span::append(&mut self.constant_bytes, bytes.iter().copied());
        let constant = self.constants.push(PoolEntry { bytes, align });
        self.constants_by_hash.insert(hash, constant);
        constant
    }

    /// Keeps only the first `length` bytes of an entry of the constant pool, aligned to that.
    pub(crate) fn truncate_constant(&mut self, constant: PoolConstant, length: u32) {
        let entry = &mut self.constants[constant];
        entry.bytes.end = entry.bytes.start + length;
        entry.align = length;
    }
}

/// Inspection.
impl MachineFunction {
    /// The entry block.
    #[inline]
    pub fn entry(&self) -> Label {
        Label::new(0)
    }

    /// The instructions of a block.
    #[inline]
    pub fn block_insts(&self, block: Label) -> &[Inst] {
        &self.insts[self.blocks[block].insts.range()]
    }

    /// The edges that leave a block.
    #[inline]
    pub fn block_edges(&self, block: Label) -> &[Edge] {
        &self.edges[self.blocks[block].edges.range()]
    }

    /// The parameters of a block.
    #[inline]
    pub fn params(&self, block: Label) -> &[Reg] {
        &self.reg_lists[self.blocks[block].params.range()]
    }

    /// The arguments of an edge.
    #[inline]
    pub fn args(&self, edge: &Edge) -> &[Reg] {
        &self.reg_lists[edge.args.range()]
    }

    /// The operands in an operand list.
    #[inline]
    pub fn operands_of(&self, list: OperandList) -> &[Operand] {
        &self.operands[self.operand_lists[list].operands.range()]
    }

    /// The blocks that the assembly with this operand list may jump to.
    pub fn labels_of(&self, list: OperandList) -> &[Label] {
        &self.labels[self.operand_lists[list].labels.range()]
    }

    /// The contents of the operand list of `inst`, which are empty if it has none.
    #[inline]
    pub(crate) fn operand_list_or_empty(&self, inst: &Inst) -> OperandListData {
        match OperandList::of(inst) {
            Some(list) => self.operand_lists[list],
            None => OperandListData::default(),
        }
    }

    /// The instructions of a block that produce code: all but the debug and unwind information.
    #[inline]
    pub(crate) fn block_code(&self, block: Label) -> impl DoubleEndedIterator<Item = &Inst> {
        self.block_insts(block).iter().filter(|inst| !target::is_meta(inst))
    }

    /// The target of a block's final jump, if the block has no other way out.
    #[inline]
    pub(crate) fn only_jump(&self, block: Label) -> Option<Label> {
        if self.blocks[block].edges.len() != 1 {
            return None;
        }
        let to = self.block_insts(block).last()?.jump_target()?;
        // A branch or assembly may go to the same block, and then shares the one edge.
        match self.block_code(block).nth_back(1) {
            Some(inst) if target::is_conditional_branch(inst) || self.is_asm_goto(inst) => None,
            _ => Some(to),
        }
    }

    /// Whether the block's final jump follows assembly that may jump elsewhere.
    #[inline]
    pub(crate) fn ends_in_asm_goto(&self, block: Label) -> bool {
        self.block_code(block).nth_back(1).is_some_and(|inst| self.is_asm_goto(inst))
    }

    #[inline]
    fn is_asm_goto(&self, inst: &Inst) -> bool {
        OperandList::of(inst).is_some_and(|list| !self.operand_lists[list].labels.is_empty())
    }

    /// Whether the block ends in a jump to an address that is computed at run time.
    #[inline]
    pub(crate) fn ends_in_computed_jump(&self, block: Label) -> bool {
        self.block_insts(block).last().is_some_and(Inst::is_computed_jump)
    }

    /// The targets of a jump table.
    pub fn jump_table(&self, table: JumpTable) -> &[Label] {
        &self.labels[self.jump_tables[table].range()]
    }

    /// The bytes of an entry of the constant pool.
    pub fn constant(&self, constant: PoolConstant) -> &[u8] {
        &self.constant_bytes[self.constants[constant].bytes.range()]
    }

    /// How much of a virtual register copies and spills must preserve.
    #[inline]
    pub(crate) fn size_of(&self, reg: Reg) -> Size {
        self.regs[reg.virtual_index()].size
    }

    /// The instruction, without its result, that computes `reg` if that is rematerialized.
    #[inline]
    pub fn remat_inst(&self, reg: Reg) -> Option<&Inst> {
        self.regs[reg.virtual_index()].remat.map(|id| &self.remats[id])
    }
}
