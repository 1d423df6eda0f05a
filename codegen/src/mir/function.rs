//! The machine function and the calls that fill it.

use std::hash::BuildHasher;
use std::ops::Range;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    Assembly, CaughtTypes, Clause, Frame, Handler, Lifetime, Operand, Site, SiteData, Variable,
};
use crate::x86::{
    Constant, Inst, JumpTable, Label, Op, Props, Reg, RegClass, RegSet, Size, Slot, StackSlot,
    Symbol,
};

/// A run of entries in one of a function's flat vectors.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct Span {
    /// The first entry.
    pub start: u32,
    /// One past the last.
    pub end: u32,
}

impl Span {
    /// The entries from `start` up to `end`.
    #[inline]
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    /// Appends `items` to `pool`, and returns where they went.
    #[inline]
    pub fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Span {
        let start = pool.len();
        pool.extend(items);
        Span::new(start, pool.len())
    }

    /// The indices.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The number of entries.
    #[inline]
    pub fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    /// Whether there is no entry.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// How likely an edge is, relative to the others that leave its block.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Weight {
    /// A guess from the condition, which loops and cold successors overrule.
    Guessed(f32),
    /// From a profile or from the programmer.
    Known(f32),
}

impl Weight {
    /// Nothing is known.
    pub const EVEN: Weight = Weight::Guessed(1.0);

    /// The number, however it was found.
    pub fn value(self) -> f32 {
        let (Weight::Guessed(value) | Weight::Known(value)) = self;
        value
    }

    /// The weight of two edges to one block.
    pub(crate) fn plus(self, other: Weight) -> Weight {
        match (self, other) {
            (Weight::Guessed(a), Weight::Guessed(b)) => Weight::Guessed(a + b),
            _ => Weight::Known(self.value() + other.value()),
        }
    }
}

/// A way from one block to another.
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
pub struct BlockData {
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
    /// Whether it runs before the prologue, or instead of it.
    pub frameless: bool,
    /// The logarithm of the alignment that layout gave it.
    pub align_log2: u8,
    /// How often it runs for each call of the function; estimated after selection.
    pub frequency: f32,
}

/// What is known of a virtual register.
#[derive(Clone, Copy, Debug)]
pub struct VirtualReg {
    /// The register itself, or another for which it is a second name.
    pub name: Reg,
    /// How much of it copies and spills keep: 32 bits or more. A 32-bit copy clears the upper half.
    pub size: Size,
    /// Its recipe, if it is rematerialized.
    pub(crate) recipe: PackedOption<Recipe>,
}

/// An instruction that computes a rematerialized register.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Recipe(u32);
cranelift_entity::entity_impl!(Recipe);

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
    /// Whether smaller code matters more than faster code.
    pub optimize_size: bool,
    /// The blocks; the first is the entry.
    pub blocks: PrimaryMap<Label, BlockData>,
    /// The blocks to emit, in order; empty until the function is finished.
    pub layout: Vec<Label>,
    /// The instructions of all blocks.
    pub insts: Vec<Inst>,
    /// The edges of all blocks.
    pub edges: Vec<Edge>,
    /// Parameters of blocks and arguments of edges.
    pub reg_lists: Vec<Reg>,
    /// The operand lists.
    pub sites: PrimaryMap<Site, SiteData>,
    /// The operands of all sites.
    pub operands: Vec<Operand>,
    /// The clauses of each landing pad.
    pub handlers: PrimaryMap<Handler, Vec<Clause>>,
    /// The types whose selector values the code depends on: see [`type_id`](Self::type_id).
    pub caught_types: CaughtTypes,
    /// The inline assembly that sites refer to.
    pub assembly: Vec<Assembly>,
    /// Each jump table's part of `labels`. Only one block may jump through a table.
    pub jump_tables: PrimaryMap<JumpTable, Span>,
    /// The targets of jump tables and of assembly.
    pub labels: Vec<Label>,
    /// The constant pool.
    pub constants: PrimaryMap<Constant, PoolEntry>,
    /// The frame.
    pub frame: Frame,
    /// The variables that `#dbg_declare` places in the frame.
    pub variables: Vec<Variable>,
    /// The virtual registers, by [`Reg::virtual_index`].
    pub regs: Vec<VirtualReg>,
    pub(crate) recipes: PrimaryMap<Recipe, Inst>,
    remats: FxHashMap<(Inst, Size), Reg>,
    constant_bytes: Vec<u8>,
    constants_by_hash: FxHashMap<u64, Constant>,
    /// The blocks in the order in which they were filled.
    pub(crate) filled: Vec<Label>,
    current: PackedOption<Label>,
}

/// Construction. Blocks are filled one at a time, in any order.
impl MachineFunction {
    /// Forgets the function.
    pub fn clear(&mut self) {
        (self.vex, self.optimize_size, self.current) = (false, false, None.into());
        self.blocks.clear();
        self.layout.clear();
        self.filled.clear();
        self.insts.clear();
        self.edges.clear();
        self.reg_lists.clear();
        self.sites.clear();
        self.operands.clear();
        self.handlers.clear();
        self.assembly.clear();
        self.caught_types = CaughtTypes::default();
        self.jump_tables.clear();
        self.labels.clear();
        self.constants.clear();
        self.frame.clear();
        self.variables.clear();
        self.regs.clear();
        self.recipes.clear();
        self.remats.clear();
        self.constant_bytes.clear();
        self.constants_by_hash.clear();
    }

    /// A new virtual register that holds `size` bits.
    #[inline]
    pub fn new_reg(&mut self, class: RegClass, size: Size) -> Reg {
        let name = Reg::new_virtual(self.regs.len(), class);
        self.regs.push(VirtualReg { name, size: size.max(Size::S32), recipe: None.into() });
        name
    }

    /// Makes `reg`, which gets no definition, a second name for `original` of the same class.
    #[inline]
    pub fn alias(&mut self, reg: Reg, original: Reg) {
        debug_assert_eq!(reg.class(), original.class());
        self.regs[reg.virtual_index()].name = original;
    }

    /// The register of which the one with this index is a name. Later calls find it at once.
    #[inline]
    pub(crate) fn resolve_alias(&mut self, index: usize) -> Reg {
        let mut name = self.regs[index].name;
        // Copies in unreachable code can form a cycle.
        for _ in 0..self.regs.len() {
            let next = self.regs[name.virtual_index()].name;
            if next == name {
                break;
            }
            name = next;
        }
        let mut step = index;
        while self.regs[step].name != name {
            step = std::mem::replace(&mut self.regs[step].name, name).virtual_index();
        }
        name
    }

    /// The register that `inst` computes, usable anywhere in the function. Equal recipes give the
    /// same register.
    ///
    /// `inst` has an empty `dst` and no source register, leaves the flags alone, and always gives
    /// the same value: an [`Inst::constant`], `Undef`, `VectorZero`, the `lea` of a slot or symbol,
    /// or a load from constant memory.
    pub fn remat(&mut self, class: RegClass, size: Size, inst: Inst) -> Reg {
        debug_assert!(
            inst.uses().next().is_none() && !inst.has(Props::WRITES_FLAGS | Props::EFFECT)
        );
        // Only `Undef` is the same instruction for both classes, and the placeholder tells them
        // apart.
        let key = (inst.dst(Reg::new_virtual(0, class)), size.max(Size::S32));
        if let Some(&reg) = self.remats.get(&key) {
            return reg;
        }
        let reg = self.new_reg(class, size);
        self.regs[reg.virtual_index()].recipe = self.recipes.push(inst).into();
        self.remats.insert(key, reg);
        reg
    }

    /// A register whose contents do not matter, and which costs nothing.
    pub fn undefined(&mut self, class: RegClass) -> Reg {
        self.remat(class, Size::S32, Inst::new(Op::Undef, Size::S32))
    }

    /// A new, empty block.
    #[inline]
    pub fn new_block(&mut self) -> Label {
        self.blocks.push(BlockData::default())
    }

    /// Gives a block the registers that its predecessors' arguments define.
    pub fn set_params(&mut self, block: Label, params: impl IntoIterator<Item = Reg>) {
        self.blocks[block].params = Span::append(&mut self.reg_lists, params);
    }

    /// New registers like the parameters of a block.
    pub(crate) fn copy_params(&mut self, block: Label) -> Vec<Reg> {
        let params = self.params(block).to_vec();
        params
            .iter()
            .map(|reg| self.new_reg(reg.class(), self.regs[reg.virtual_index()].size))
            .collect()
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

    /// Appends an instruction to the block being filled.
    #[inline]
    pub fn push(&mut self, inst: Inst) {
        if inst.op == Op::Copy
            && inst.reg(Slot::Dst).is_virtual()
            && inst.reg(Slot::Rm).is_virtual()
        {
            self.alias(inst.reg(Slot::Dst), inst.reg(Slot::Rm));
        } else {
            self.insts.push(inst);
        }
    }

    /// Appends an instruction with an operand list, whose other fields can then be set in
    /// [`sites`](Self::sites).
    pub fn push_site(
        &mut self,
        inst: Inst,
        operands: impl IntoIterator<Item = Operand>,
        clobbers: RegSet,
    ) -> Site {
        debug_assert!(inst.has(Props::OPERAND_LIST));
        let operands = Span::append(&mut self.operands, operands);
        let site = self.sites.push(SiteData { operands, clobbers, ..SiteData::default() });
        self.push(inst.with_imm(site.index() as i32));
        site
    }

    /// Declares a successor of the block being filled. It may be declared again, with the same
    /// arguments.
    #[inline]
    pub fn add_edge(&mut self, to: Label, weight: Weight, args: impl IntoIterator<Item = Reg>) {
        let args = Span::append(&mut self.reg_lists, args);
        self.edges.push(Edge { to, weight, args });
    }

    /// Appends a `jmp` and declares its edge.
    #[inline]
    pub fn jump(&mut self, to: Label, weight: Weight, args: impl IntoIterator<Item = Reg>) {
        self.push(Inst::jump(to));
        self.add_edge(to, weight, args);
    }

    /// Notes that the contents of `slot` begin or cease to matter here, so that it can share memory
    /// with others.
    pub fn mark_lifetime(&mut self, slot: StackSlot, starts: bool) {
        self.frame.lifetimes.push(Lifetime { slot, block: self.current_block(), starts });
    }

    /// The selector value that a landing pad receives when it catches this type:
    /// `llvm.eh.typeid.for`.
    pub fn type_id(&mut self, caught: Option<Symbol>) -> u32 {
        self.caught_types.id(caught)
    }

    /// A new jump table. The `JmpTable` that goes through it has its index in `imm`.
    pub fn add_jump_table(&mut self, targets: impl IntoIterator<Item = Label>) -> JumpTable {
        self.jump_tables.push(Span::append(&mut self.labels, targets))
    }

    /// The entry of the constant pool that holds `bytes`, at least this aligned.
    pub fn add_constant(&mut self, bytes: &[u8], align: u32) -> Constant {
        let hash = FxBuildHasher.hash_one(bytes);
        if let Some(&known) =
            self.constants_by_hash.get(&hash).filter(|&&known| self.constant(known) == bytes)
        {
            self.constants[known].align = self.constants[known].align.max(align);
            return known;
        }
        let bytes = Span::append(&mut self.constant_bytes, bytes.iter().copied());
        let constant = self.constants.push(PoolEntry { bytes, align });
        self.constants_by_hash.insert(hash, constant);
        constant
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

    /// The operands of a site.
    #[inline]
    pub fn site_operands(&self, site: Site) -> &[Operand] {
        &self.operands[self.sites[site].operands.range()]
    }

    /// The blocks that the assembly at a site may jump to.
    pub fn site_labels(&self, site: Site) -> &[Label] {
        &self.labels[self.sites[site].labels.range()]
    }

    /// The target of a block's `jmp`, if that is its only way on.
    #[inline]
    pub(crate) fn only_jump(&self, block: Label) -> Option<Label> {
        let (last, rest) =
            self.block_insts(block).split_last().filter(|_| self.blocks[block].edges.len() == 1)?;
        let branches = || {
            rest.iter().rfind(|inst| !inst.has(Props::NOTE)).is_some_and(|inst| inst.op == Op::Jcc)
        };
        last.jump_target().filter(|_| !branches() && !self.ends_in_assembly(block))
    }

    /// Whether the block's `jmp` follows assembly that may jump elsewhere.
    #[inline]
    pub(crate) fn ends_in_assembly(&self, block: Label) -> bool {
        let mut before_jump =
            self.block_insts(block).iter().rev().skip(1).filter(|inst| !inst.has(Props::NOTE));
        before_jump
            .next()
            .and_then(Site::of)
            .is_some_and(|site| !self.sites[site].labels.is_empty())
    }

    /// The targets of a jump table.
    pub fn jump_table(&self, table: JumpTable) -> &[Label] {
        &self.labels[self.jump_tables[table].range()]
    }

    /// The bytes of an entry of the constant pool.
    pub fn constant(&self, constant: Constant) -> &[u8] {
        &self.constant_bytes[self.constants[constant].bytes.range()]
    }

    /// The instruction, without its `dst`, that computes a rematerialized register.
    #[inline]
    pub fn recipe(&self, reg: Reg) -> Option<&Inst> {
        self.regs[reg.virtual_index()].recipe.map(|recipe| &self.recipes[recipe])
    }
}
