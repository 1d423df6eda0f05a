//! One sweep that finds every use of every alloca, and decides which allocas escape.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_analysis::{DomTree, visit_gep};
use gepard_ir::{
    Attr, Captures, CastOp, Context, EntityRef, Function, Intrinsic, Op, Type, TypeAttr, Value,
    refill,
};

use crate::memory_intrinsic::MemoryIntrinsic;

/// An alloca of the entry block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocaId(u32);
entity_impl!(AllocaId);

/// What keeps an alloca from being split, from the mildest reason to the most final.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Escape {
    No,
    /// Its address is stored in another alloca. Promoting that one may free it.
    Stored,
    /// Its address is an operand of a phi or `select`. Speculating the loads may free it.
    Merged,
    Yes,
}

/// The types that an alloca is accessed with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessPattern {
    Unused,
    /// Only loads and stores of this type at offset 0. This common case needs no slices.
    Uniform(Type),
    Mixed,
}

pub struct AllocaInfo {
    pub inst: Value,
    /// In bytes.
    pub size: u32,
    pub escape: Escape,
    pub pattern: AccessPattern,
    /// Whether a call may read it. Its loads can still be promoted, but its stores must stay.
    pub is_read_by_call: bool,
    pub is_loaded: bool,
    has_memory_intrinsic: bool,
}

/// A byte of an alloca.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AllocaOffset {
    pub alloca: AllocaId,
    pub offset: u32,
}

impl AllocaOffset {
    pub fn start_of(alloca: AllocaId) -> Self {
        Self { alloca, offset: 0 }
    }

    pub fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// What an instruction does to an alloca. Sizes are in bytes.
#[derive(Clone, Copy)]
pub enum UseKind {
    Load(Type),
    Store(Type),
    Memset {
        size: u32,
    },
    /// A copy into the alloca. `source` is set if it comes from an alloca too.
    CopyIn {
        size: u32,
        source: Option<AllocaOffset>,
    },
    /// A copy from the alloca to memory outside all allocas.
    CopyOut {
        size: u32,
    },
    LifetimeStart,
    /// An address computation or the end of the lifetime. It is removed with the alloca.
    NoAccess,
}

/// An instruction that uses an alloca.
#[derive(Clone, Copy)]
pub struct AllocaUse {
    pub inst: Value,
    pub at: AllocaOffset,
    pub kind: UseKind,
}

/// Where a value points. The offset may be out of bounds.
#[derive(Clone, Copy, Default)]
struct Pointee {
    alloca: PackedOption<AllocaId>,
    offset: i32,
}

/// A store of one alloca's address into another.
struct StoredAddress {
    of: AllocaId,
    holder: AllocaId,
}

#[derive(Default)]
pub struct AllocaUses {
    pub allocas: PrimaryMap<AllocaId, AllocaInfo>,
    /// In the dominator tree's preorder.
    pub list: Vec<AllocaUse>,
    /// The phis and selects that have an address in an alloca among their operands.
    pub merges: Vec<Value>,
    /// For each value.
    pointees: Vec<Pointee>,
    stored_addresses: Vec<StoredAddress>,
}

impl AllocaUses {
    pub fn compute(&mut self, func: &Function, cx: &Context, dom: &DomTree) {
        self.allocas.clear();
        self.list.clear();
        self.merges.clear();
        self.stored_addresses.clear();
        refill(&mut self.pointees, func.value_bound(), Pointee::default());
        for &block in dom.preorder() {
            for inst in func.insts(block) {
                self.visit(func, cx, inst);
            }
        }

        // Merges come last, since a phi's operands may be later in the walk than it is.
        let mut kept = 0;
        for index in 0..self.merges.len() {
            let merge = self.merges[index];
            let mut has_alloca = false;
            for operand in func.operands(merge) {
                if let Some(alloca) = self.alloca_of(operand) {
                    self.raise_escape(alloca, Escape::Merged);
                    has_alloca = true;
                }
            }
            if has_alloca {
                self.merges[kept] = merge;
                kept += 1;
            }
        }
        self.merges.truncate(kept);

        // Of an alloca that a call reads, only plain loads are promoted.
        for info in self.allocas.values_mut() {
            if info.is_read_by_call && (info.has_memory_intrinsic || !info.is_loaded) {
                info.escape = Escape::Yes;
            }
        }
    }

    /// The alloca that a value points into.
    #[inline]
    pub fn alloca_of(&self, value: Value) -> Option<AllocaId> {
        self.pointees.get(value.index())?.alloca.expand()
    }

    /// The alloca that a value points into, and the offset in it.
    pub fn pointee_of(&self, value: Value) -> Option<(AllocaId, i32)> {
        Some((self.alloca_of(value)?, self.pointees[value.index()].offset))
    }

    /// Whether an alloca is being split.
    #[inline]
    pub fn is_split(&self, alloca: AllocaId) -> bool {
        self.allocas[alloca].escape == Escape::No
    }

    /// Whether an alloca is being split, and its memory is no longer kept up to date.
    pub fn is_promoted(&self, alloca: AllocaId) -> bool {
        self.is_split(alloca) && !self.allocas[alloca].is_read_by_call
    }

    /// Whether this round promotes the holder of an address that might otherwise not escape.
    pub fn frees_a_stored_address(&self) -> bool {
        self.stored_addresses.iter().any(|stored| {
            self.allocas[stored.of].escape < Escape::Yes && self.is_promoted(stored.holder)
        })
    }

    /// Whether some alloca escapes through nothing worse than a phi or `select`.
    pub fn has_merged_address(&self) -> bool {
        self.allocas.values().any(|info| info.escape == Escape::Merged)
    }

    #[inline]
    fn raise_escape(&mut self, alloca: AllocaId, escape: Escape) {
        let info = &mut self.allocas[alloca];
        info.escape = info.escape.max(escape);
    }

    #[inline]
    fn visit(&mut self, func: &Function, cx: &Context, inst: Value) {
        match func.op(inst) {
            Op::Load(access) if !access.volatile => {
                let ty = func.ty(inst);
                if let Some(at) = self.record_access_type(cx, func.operand(inst, 0), ty) {
                    self.allocas[at.alloca].is_loaded = true;
                    self.list.push(AllocaUse { inst, at, kind: UseKind::Load(ty) });
                }
            }
            Op::Store(access) if !access.volatile => self.visit_store(func, cx, inst),
            // These are frequent and have no pointer operands.
            Op::Binary(_)
            | Op::Jump
            | Op::Branch
            | Op::Cast(CastOp::ZExt | CastOp::SExt | CastOp::Trunc) => {}
            Op::Gep(_) | Op::Cast(CastOp::BitCast | CastOp::AddrSpaceCast) => {
                self.visit_derived_pointer(func, cx, inst);
            }
            Op::Alloca { swift_error: false, .. } => self.visit_alloca(func, cx, inst),
            Op::Phi | Op::Select => {
                if func.ty(inst).is_pointer() {
                    self.merges.push(inst);
                }
            }
            Op::Intrinsic(marker @ (Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd), ..) => {
                let Some(pointer) = func.operands(inst).next_back() else { return };
                let Some(at) = self.check_bounds(pointer, 0) else { return };
                let is_start = marker == Intrinsic::LifetimeStart && at.offset == 0;
                let kind = if is_start { UseKind::LifetimeStart } else { UseKind::NoAccess };
                self.list.push(AllocaUse { inst, at, kind });
            }
            _ => match MemoryIntrinsic::of(func, inst) {
                Some(intrinsic @ MemoryIntrinsic { size: Some(size), .. }) => {
                    self.visit_memory_intrinsic(intrinsic, size);
                }
                _ => self.visit_other(func, cx, inst),
            },
        }
    }

    fn visit_alloca(&mut self, func: &Function, cx: &Context, inst: Value) {
        let Some(size) = func.static_alloca_size(cx, inst) else { return };
        let Ok(size) = i32::try_from(size) else { return };
        let alloca = self.allocas.push(AllocaInfo {
            inst,
            size: size as u32,
            escape: Escape::No,
            pattern: AccessPattern::Unused,
            is_read_by_call: false,
            is_loaded: false,
            has_memory_intrinsic: false,
        });
        self.pointees[inst.index()] = Pointee { alloca: alloca.into(), offset: 0 };
    }

    #[inline]
    fn visit_store(&mut self, func: &Function, cx: &Context, inst: Value) {
        let [value, address] = func.unpack(inst);
        let ty = func.ty(value);
        if let Some(at) = self.record_access_type(cx, address, ty) {
            self.list.push(AllocaUse { inst, at, kind: UseKind::Store(ty) });
        }
        let Some(stored) = self.alloca_of(value) else { return };
        match self.alloca_of(address) {
            Some(holder) => {
                self.raise_escape(stored, Escape::Stored);
                self.stored_addresses.push(StoredAddress { of: stored, holder });
            }
            None => self.raise_escape(stored, Escape::Yes),
        }
    }

    /// A `getelementptr` or a cast. Its alloca escapes unless the offset is a constant.
    #[inline]
    fn visit_derived_pointer(&mut self, func: &Function, cx: &Context, inst: Value) {
        let Some((alloca, base_offset)) = self.pointee_of(func.operand(inst, 0)) else { return };
        let step = match func.op(inst) {
            _ if !func.ty(inst).is_pointer() => None,
            Op::Gep(_) => constant_gep_offset(func, cx, inst),
            _ => Some(0),
        };
        match step.and_then(|step| base_offset.checked_add(i32::try_from(step).ok()?)) {
            Some(offset) => {
                self.pointees[inst.index()] = Pointee { alloca: alloca.into(), offset };
                let at = AllocaOffset::start_of(alloca);
                self.list.push(AllocaUse { inst, at, kind: UseKind::NoAccess });
            }
            None => self.raise_escape(alloca, Escape::Yes),
        }
    }

    fn visit_memory_intrinsic(&mut self, intrinsic: MemoryIntrinsic, size: u64) {
        let destination = self.check_bounds(intrinsic.destination, size);
        let source = self.check_bounds(intrinsic.source, size);
        for end in [destination, source].into_iter().flatten() {
            let info = &mut self.allocas[end.alloca];
            info.pattern = AccessPattern::Mixed;
            info.has_memory_intrinsic = true;
        }
        let size = size as u32;
        let (at, kind) = match (destination, source) {
            // A partly overlapping `memmove` cannot be done one partition at a time.
            (Some(to), Some(from))
                if to.alloca == from.alloca
                    && to != from
                    && to.offset.abs_diff(from.offset) < size =>
            {
                self.raise_escape(to.alloca, Escape::Yes);
                return;
            }
            (Some(to), _) if intrinsic.is_copy => (to, UseKind::CopyIn { size, source }),
            (Some(to), _) => (to, UseKind::Memset { size }),
            (None, Some(from)) => (from, UseKind::CopyOut { size }),
            (None, None) => return,
        };
        self.list.push(AllocaUse { inst: intrinsic.inst, at, kind });
    }

    /// Any other use makes an alloca escape, unless it is an argument that a call only reads.
    #[inline]
    fn visit_other(&mut self, func: &Function, cx: &Context, inst: Value) {
        for (index, operand) in func.operands(inst).enumerate() {
            let Some(alloca) = self.alloca_of(operand) else { continue };
            if self.allocas[alloca].escape == Escape::Yes {
                continue;
            }
            self.allocas[alloca].is_read_by_call = true;
            if !is_read_only_argument(func, cx, inst, index) {
                self.raise_escape(alloca, Escape::Yes);
            }
        }
    }

    /// Where `pointer` points, if `size` bytes there lie in an alloca. If they are out of bounds,
    /// the alloca escapes.
    #[inline]
    fn check_bounds(&mut self, pointer: Value, size: u64) -> Option<AllocaOffset> {
        let (alloca, offset) = self.pointee_of(pointer)?;
        // A negative offset becomes one that is too large.
        let offset = offset as u32;
        if size.saturating_add(offset.into()) > self.allocas[alloca].size.into() {
            self.raise_escape(alloca, Escape::Yes);
            return None;
        }
        Some(AllocaOffset { alloca, offset })
    }

    /// Updates the access pattern for a load or store of `ty`, and returns where `address` points.
    #[inline]
    fn record_access_type(
        &mut self,
        cx: &Context,
        address: Value,
        ty: Type,
    ) -> Option<AllocaOffset> {
        let (alloca, offset) = self.pointee_of(address)?;
        let info = &mut self.allocas[alloca];
        if info.pattern == AccessPattern::Uniform(ty) && offset == 0 {
            return Some(AllocaOffset::start_of(alloca));
        }
        // An access past the end is undefined, so those bytes may as well be variables too. Only an
        // end that is negative or too large to represent is refused.
        let offset = offset as u32;
        let size = if cx.has_fixed_size(ty) { cx.store_size(ty) } else { u64::MAX };
        if size.saturating_add(offset.into()) > i32::MAX as u64 {
            info.escape = Escape::Yes;
            return None;
        }
        let is_uniform = info.pattern == AccessPattern::Unused && offset == 0 && !ty.is_aggregate();
        info.pattern = if is_uniform { AccessPattern::Uniform(ty) } else { AccessPattern::Mixed };
        Some(AllocaOffset { alloca, offset })
    }
}

/// The bytes that a `getelementptr` adds, if all its indices are constants.
#[inline]
pub fn constant_gep_offset(func: &Function, cx: &Context, gep: Value) -> Option<i64> {
    let mut is_constant = true;
    let offset = visit_gep(func, cx, gep, |_| is_constant = false)?;
    is_constant.then_some(offset)
}

/// Whether operand `index` of `inst` is an argument that the callee neither writes through nor
/// captures.
fn is_read_only_argument(func: &Function, cx: &Context, inst: Value, index: usize) -> bool {
    let Some(call) = func.call_site(cx, inst) else { return false };
    // Operand 0 is the callee, and bundle operands follow the arguments.
    if !(1..=call.args().len()).contains(&index) {
        return false;
    }
    let argument = index - 1;
    let only_reads = call.arg_has(argument, Attr::ReadOnly)
        || call.arg_type_of(argument, TypeAttr::ByVal).is_some();
    only_reads && !call.arg_captures(argument).contains(Captures::PROVENANCE)
}
