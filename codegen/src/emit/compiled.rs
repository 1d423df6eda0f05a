//! A compiled function: all that the module's output needs from it once its IR is gone.

use cranelift_entity::EntityRef;
use gepard_ir::{Attr, Attribute, Context, GlobalId};

use super::exception_table::ExceptionTable;
use super::names::SymbolNames;
use super::reference::{Reference, RelocKind};
use crate::Warning;
use crate::debug::output::FunctionDebugInfo;
use crate::mir::{Cfi, Label, PatchableNops, RelocTarget};

/// The code of one function, which no longer depends on its IR.
pub struct CompiledFunction {
    pub(crate) symbol: GlobalId,
    pub(crate) code: FunctionCode,
    /// The labels before the first instruction and after the last.
    pub(crate) start: Label,
    pub(crate) end: Label,
    pub(crate) align_log2: u8,
    pub(crate) unwound_by: UnwoundBy,
    pub(crate) patch_site: Option<PatchSite>,
    pub(crate) constants: Vec<PooledConstant>,
    pub(crate) jump_tables: Vec<Box<[Label]>>,
    pub(crate) exceptions: Option<ExceptionTable>,
    pub(crate) debug: Option<Box<FunctionDebugInfo>>,
    /// Sorted by the index of their name.
    pub(crate) addressed_blocks: Vec<AddressedBlock>,
    pub(crate) warnings: Vec<Warning>,
}

impl CompiledFunction {
    /// The instructions as text, if they were compiled for [`Format::Assembly`](crate::Format).
    pub fn assembly(&self) -> Option<&[u8]> {
        match self.code.format {
            CodeFormat::Text => Some(&self.code.bytes),
            CodeFormat::Binary => None,
        }
    }

    /// Where a `blockaddress` points. If the block is gone, any address will do.
    pub(super) fn block_address(&self, name: gepard_ir::Label) -> Label {
        let blocks = &self.addressed_blocks;
        match blocks.binary_search_by_key(&name.0.index(), |block| block.name.0.index()) {
            Ok(index) => blocks[index].label,
            Err(_) => self.start,
        }
    }

    /// The reference that one of the function's fixups stands for.
    #[inline]
    pub(super) fn reference(&self, fixup: &Fixup, names: SymbolNames<'_>) -> Reference {
        let target = names.target_of(self.symbol, fixup.target);
        Reference { target, kind: fixup.kind, addend: fixup.addend, size: Fixup::BYTES }
    }
}

/// The no-ops of `-fpatchable-function-entry`.
#[derive(Clone, Copy)]
pub(crate) struct PatchSite {
    pub nops: PatchableNops,
    /// Where those after the entry start.
    pub label: Label,
}

/// An entry of a function's constant pool.
pub(crate) struct PooledConstant {
    pub bytes: Box<[u8]>,
    /// In bytes.
    pub align: u32,
}

/// A block whose address is taken.
pub(crate) struct AddressedBlock {
    /// What `blockaddress` calls it.
    pub name: gepard_ir::Label,
    pub label: Label,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CodeFormat {
    Binary,
    Text,
}

/// The instructions of a function, as machine code or as assembly text.
pub(crate) struct FunctionCode {
    pub format: CodeFormat,
    /// The alignment that the padding within the code relies on.
    pub align_log2: u8,
    pub bytes: Vec<u8>,
    /// Each label's offset in `bytes`, or [`FunctionCode::UNBOUND`].
    pub label_offsets: Vec<u32>,
    /// In text only the targets matter: they tell which symbols are used.
    pub fixups: Vec<Fixup>,
    /// Empty for text, which has the directives in it.
    pub cfi: Vec<CfiAt>,
}

impl FunctionCode {
    /// The offset of a block that is not in the layout.
    pub const UNBOUND: u32 = u32::MAX;

    #[inline]
    pub fn offset_of(&self, label: Label) -> u32 {
        self.label_offsets[label.index()]
    }
}

/// A field in machine code that depends on an address outside the function.
#[derive(Clone, Copy)]
pub(crate) struct Fixup {
    pub offset: u32,
    pub target: RelocTarget,
    pub kind: RelocKind,
    pub addend: i64,
}

impl Fixup {
    /// The size of the field.
    pub const BYTES: u8 = 4;
}

/// A call frame information directive, and the offset in the code from which it holds.
#[derive(Clone, Copy)]
pub(crate) struct CfiAt {
    pub offset: u32,
    pub directive: Cfi,
}

/// Who needs to unwind a function, from the least demanding to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UnwoundBy {
    Nobody,
    /// `.debug_frame` will do, which is not loaded.
    Debugger,
    /// Exceptions and backtraces need `.eh_frame`.
    Program,
}

impl UnwoundBy {
    pub fn of_function(cx: &Context, function: GlobalId) -> UnwoundBy {
        let attrs = cx.function_attrs(function);
        // `uwtable(sync)` has an argument, so the IR keeps it among the attributes it does not
        // know.
        let is_uwtable_with_argument = |attribute: &Attribute| match *attribute {
            Attribute::Other(key, _) => cx.bytes(key) == b"uwtable",
            _ => false,
        };
        let may_throw = !attrs.has(Attr::NoUnwind) || cx.function(function).personality.is_some();
        if may_throw
            || attrs.has(Attr::UwTable)
            || attrs.list().iter().any(is_uwtable_with_argument)
        {
            UnwoundBy::Program
        } else if cx.named_nodes("llvm.dbg.cu").is_empty() {
            UnwoundBy::Nobody
        } else {
            UnwoundBy::Debugger
        }
    }

    /// GNU as writes only one table, so a module gets the one that its most demanding function
    /// needs.
    pub fn of_module<'f>(functions: impl IntoIterator<Item = &'f CompiledFunction>) -> UnwoundBy {
        functions.into_iter().map(|function| function.unwound_by).max().unwrap_or(UnwoundBy::Nobody)
    }
}
