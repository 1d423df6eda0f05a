//! The state that all rewrites share.

use gepard_analysis::Uses;
use gepard_ir::{Attr, Builder, Context, EntityRef, Features, Function, Position, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::vector::byte_picks::BytePicks;
use crate::x86::value_registers::ValueRegisters;
use crate::x86::{Op as X86, Size};

pub(super) type Values = SmallVec<[Value; 4]>;

/// What legalization needs to know besides the function.
#[derive(Clone, Copy)]
pub(crate) struct LegalizeOptions {
    /// Whether to make rewrites that only gain speed.
    pub optimize: bool,
    /// The size of the guard page in bytes, if the stack must be touched page by page as it grows.
    pub probe_size: Option<u32>,
}

/// What became of an instruction.
pub(super) enum Outcome {
    /// It is legal, perhaps after a change in place.
    Kept,
    /// This value takes its place.
    Replaced(Value),
    /// It had no result, and other instructions do its work.
    Removed,
}

/// The legalization of one function. Each family of instructions adds its rewrites as methods.
pub(super) struct Legalizer<'a> {
    /// Inserts before the instruction being rewritten.
    pub b: Builder<'a>,
    pub regs: ValueRegisters<'a>,
    pub options: LegalizeOptions,
    /// Values from this one on come from legalization itself.
    pub first_added: Value,
    /// The members of each long chain of `insertvalue` that legalization has built.
    pub joined: FxHashMap<Value, Values>,
    /// The largest alignment of a `byval` argument in bytes. Computed on first use.
    pub byval_align: Option<u32>,
    pub vectors: VectorFacts,
    /// Whether a constrained operation has been met. It makes the function strict, even if that
    /// lacks the attribute.
    pub has_constrained_operations: bool,
    /// Computed on first use, and not updated.
    uses: Option<Uses>,
}

/// Facts about vectors that are lost once their instructions have been replaced.
#[derive(Default)]
pub(super) struct VectorFacts {
    /// For a mask, the vector of integers that it was narrowed from.
    pub wide_masks: FxHashMap<Value, Value>,
    /// For a mask that tells which lanes of a vector are negative, that vector.
    pub sign_sources: FxHashMap<Value, Value>,
    /// For a `k` register, the number of its low bits that may be set.
    pub mask_lengths: FxHashMap<Value, u32>,
    /// Whether a parameter or a call's result holds a mask. Computed on first use.
    pub receives_masks: Option<bool>,
    /// The vectors whose lanes are all equal.
    pub splats: FxHashSet<Value>,
    /// For a register that a shuffle has made, where its bytes came from.
    pub shuffles: FxHashMap<Value, BytePicks>,
    /// Whether dead code is removed after the sweep, so that it need not be legal.
    pub is_tidied_later: bool,
    /// The index of the first value that the current rewrite has added.
    pub first_of_rewrite: usize,
}

impl<'a> Legalizer<'a> {
    #[inline]
    pub fn new(func: &'a mut Function, regs: ValueRegisters<'a>, options: LegalizeOptions) -> Self {
        let first_added = Value::new(func.value_bound());
        let entry = func.entry();
        Self {
            b: Builder::at_end(func, regs.cx, entry),
            regs,
            options,
            first_added,
            joined: FxHashMap::default(),
            byval_align: None,
            vectors: VectorFacts::default(),
            has_constrained_operations: false,
            uses: None,
        }
    }

    #[inline]
    pub fn func(&self) -> &Function {
        self.b.func
    }

    #[inline]
    pub fn cx(&self) -> &'a Context {
        self.regs.cx
    }

    /// Makes new instructions go before `inst`, at its source location.
    pub fn insert_before(&mut self, inst: Value) {
        self.b.position = Position::Before(inst);
        self.b.location = self.func().location(inst);
    }

    /// Whether the function may use all of `features`.
    pub fn has(&self, features: Features) -> bool {
        self.regs.processor.has(features)
    }

    /// Whether the function may use `op` on anything smaller than a `ymm` register.
    pub fn supports(&self, op: X86) -> bool {
        self.supports_at(op, Size::S128)
    }

    /// Whether the function may use `op` at this size.
    pub fn supports_at(&self, op: X86, size: Size) -> bool {
        self.has(op.required_features(size))
    }

    /// Whether the function may change the rounding mode, trap on floating-point exceptions or read
    /// their flags. A rewrite must then round and raise exceptions as the original operation would.
    pub fn is_strict(&self) -> bool {
        self.has_constrained_operations
            || self.cx().function_attrs(self.func().symbol()).has(Attr::StrictFp)
    }

    /// The instructions that use `inst`, which must come from the input.
    pub fn users(&mut self, inst: Value) -> &[Value] {
        self.uses.get_or_insert_with(|| Uses::new(self.b.func)).users(inst)
    }
}
