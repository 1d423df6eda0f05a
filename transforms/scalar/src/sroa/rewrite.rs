//! Turns the accesses of split allocas into reads and writes of SSA variables.
//!
//! An access that matches its partition is a plain read or write. Any other is put together from
//! the partitions that it overlaps, with the conversions of [`crate::bytes`].

use gepard_analysis::DomTree;
use gepard_edit::Rewriter;
use gepard_ir::{Align, BinOp, Constant, Context, Flags, Function, Op, Type, Value};

use super::debug::Bindings;
use super::partition::{Partition, Partitioning, Storage, members};
use super::uses::{AllocaOffset, AllocaUse, AllocaUses, UseKind};
use crate::bytes::{self, integer_of};
use crate::memory_intrinsic::MemoryIntrinsic;
use crate::variables::{SsaVariable, SsaVariables};

pub fn apply(
    func: &mut Function,
    cx: &Context,
    dom: &DomTree,
    uses: &AllocaUses,
    partitioning: &Partitioning,
    bindings: &Bindings,
    variables: &mut SsaVariables,
) {
    // The list of uses is in the same order as this walk.
    let mut promoter =
        Promoter { rw: Rewriter::new(func, cx), uses, partitioning, bindings, variables };
    let mut remaining = uses.list.iter().peekable();
    for &block in dom.preorder() {
        promoter.variables.enter(dom, block);
        while let Some(next) =
            remaining.next_if(|next| promoter.rw.func.block_of(next.inst) == Some(block))
        {
            promoter.rewrite(next);
        }
        promoter.variables.leave(promoter.rw.func, block);
    }
    variables.fill_phis(func);
    bindings.describe_phis(func, variables);

    for (alloca, info) in &uses.allocas {
        if uses.is_promoted(alloca) && !partitioning.needs_memory(alloca) {
            func.remove(info.inst);
        }
    }
}

struct Promoter<'a> {
    rw: Rewriter<'a>,
    uses: &'a AllocaUses,
    partitioning: &'a Partitioning,
    bindings: &'a Bindings,
    variables: &'a mut SsaVariables,
}

/// Loads and stores.
impl Promoter<'_> {
    #[inline]
    fn rewrite(&mut self, &AllocaUse { inst, at, kind }: &AllocaUse) {
        let is_split = self.uses.is_split(at.alloca);
        self.rw.move_to(inst);
        match kind {
            UseKind::CopyIn { size, source } => {
                let destination = is_split.then_some(at);
                let source = source.filter(|source| self.uses.is_split(source.alloca));
                if destination.is_none() && source.is_none() {
                    return;
                }
                self.copy(inst, destination, source, size);
            }
            _ if !is_split => return,
            UseKind::Load(ty) => {
                let value = self.load(at, ty);
                self.rw.func.replace_uses(inst, value);
            }
            UseKind::Store(_) => self.store(at, self.rw.func.operand(inst, 0)),
            UseKind::CopyOut { size } => self.copy(inst, None, Some(at), size),
            UseKind::Memset { size } => self.memset(inst, at, size),
            UseKind::LifetimeStart | UseKind::NoAccess => {
                if matches!(kind, UseKind::LifetimeStart) {
                    for variable in self.partitioning.variables_of(at.alloca) {
                        self.variables.write_undef(variable);
                    }
                }
                if self.partitioning.needs_memory(at.alloca) {
                    return;
                }
            }
        }
        // The memory that a call reads must stay up to date, so only its loads go.
        let must_stay = !matches!(kind, UseKind::Load(_))
            && is_split
            && self.uses.allocas[at.alloca].is_read_by_call;
        if !must_stay {
            self.rw.func.remove(inst);
        }
    }

    #[inline]
    fn load(&mut self, at: AllocaOffset, ty: Type) -> Value {
        match *self.partitioning.partitions_of(at.alloca) {
            [Partition { storage: Storage::Variable(only, own), .. }] if own == ty => {
                self.variables.read(self.rw.func, only)
            }
            _ if ty.is_aggregate() => self.load_aggregate(at, ty),
            _ => self.load_scalar(at, ty),
        }
    }

    fn load_aggregate(&mut self, at: AllocaOffset, ty: Type) -> Value {
        let mut aggregate = self.rw.func.poison(ty);
        for (index, (member, offset)) in members(self.rw.cx, ty).enumerate() {
            let value = self.load(at.plus(offset), member);
            let index = self.rw.int(Type::I32, index as u64);
            aggregate = self.rw.emit(Op::InsertValue, ty, Flags::NONE, &[aggregate, value, index]);
        }
        aggregate
    }

    fn load_scalar(&mut self, at: AllocaOffset, ty: Type) -> Value {
        let rw = &mut self.rw;
        let size = rw.cx.store_size(ty) as u32;
        // The parts that come from several partitions are shifted into place in one integer.
        let mut combined = None;
        for partition in self.partitioning.partitions_at(at, size) {
            let Some(variable) = partition.variable() else { continue };
            let overlap = Overlap::of(partition, at, size);
            let content = self.variables.read(rw.func, variable);
            if overlap.size == size.into() {
                return bytes::extract(rw, content, overlap.offset_in_partition, ty);
            }
            if bytes::is_undef(rw, content) {
                continue;
            }
            let part_type = integer_of(overlap.size);
            let part = bytes::extract(rw, content, overlap.offset_in_partition, part_type);
            let shifted = bytes::place(rw, part, overlap.offset_in_access, integer_of(size.into()));
            combined = Some(match combined {
                Some(earlier) => rw.binary(BinOp::Or, Flags::DISJOINT, earlier, shifted),
                None => shifted,
            });
        }
        match combined {
            Some(bits) => bytes::reinterpret(rw, bits, ty),
            None => rw.func.constant(Constant::Undef(ty)),
        }
    }

    #[inline]
    fn store(&mut self, at: AllocaOffset, value: Value) {
        let ty = self.rw.func.ty(value);
        match *self.partitioning.partitions_of(at.alloca) {
            [Partition { storage: Storage::Variable(only, own), .. }] if own == ty => {
                self.write(only, value);
            }
            _ if ty.is_aggregate() => self.store_aggregate(at, value),
            _ => self.store_scalar(at, value),
        }
    }

    fn store_aggregate(&mut self, at: AllocaOffset, aggregate: Value) {
        let ty = self.rw.func.ty(aggregate);
        for (index, (member, offset)) in members(self.rw.cx, ty).enumerate() {
            let index = self.rw.int(Type::I32, index as u64);
            let value = self.rw.emit(Op::ExtractValue, member, Flags::NONE, &[aggregate, index]);
            self.store(at.plus(offset), value);
        }
    }

    fn store_scalar(&mut self, at: AllocaOffset, value: Value) {
        let value_type = self.rw.func.ty(value);
        let size = self.rw.cx.store_size(value_type) as u32;
        for partition in self.partitioning.partitions_at(at, size) {
            let Storage::Variable(variable, ty) = partition.storage else { continue };
            let rw = &mut self.rw;
            let overlap = Overlap::of(partition, at, size);
            let content = if overlap.size == (partition.end - partition.start).into() {
                bytes::extract(rw, value, overlap.offset_in_access, ty)
            } else {
                // The partition keeps its other bytes.
                let is_all_of_value = overlap.size == size.into();
                let part_type = if is_all_of_value { value_type } else { integer_of(overlap.size) };
                let part = bytes::extract(rw, value, overlap.offset_in_access, part_type);
                let old = self.variables.read(rw.func, variable);
                bytes::insert(rw, old, overlap.offset_in_partition, part)
            };
            self.write(variable, content);
        }
    }

    #[inline]
    fn write(&mut self, variable: SsaVariable, value: Value) {
        self.variables.write(variable, value);
        let access = self.rw.position();
        self.bindings.describe_write(self.rw.func, variable, value, access);
    }
}

/// The bytes that an access and a partition have in common.
struct Overlap {
    offset_in_partition: u64,
    offset_in_access: u64,
    size: u64,
}

impl Overlap {
    fn of(partition: &Partition, access: AllocaOffset, access_size: u32) -> Self {
        let start = partition.start.max(access.offset);
        let end = partition.end.min(access.offset + access_size);
        Self {
            offset_in_partition: (start - partition.start).into(),
            offset_in_access: (start - access.offset).into(),
            size: (end - start).into(),
        }
    }
}

/// The destination or the source of a memory intrinsic.
#[derive(Clone, Copy)]
struct PointerArgument {
    pointer: Value,
    align: Align,
    /// Where it points, if that is in a split alloca.
    at: Option<AllocaOffset>,
}

/// The bytes of one side of a memory intrinsic from some offset to the end of their partition.
#[derive(Clone, Copy)]
struct Chunk {
    storage: ChunkStorage,
    /// Where it ends, as an offset into the intrinsic's bytes.
    end: u32,
}

#[derive(Clone, Copy)]
enum ChunkStorage {
    /// A variable, with its type if the chunk is all of it.
    Variable(AllocaOffset, Option<Type>),
    /// Memory, which is reached through this argument.
    Memory(PointerArgument),
    /// Memory that is never read, or never written.
    Dead,
}

/// Memory intrinsics, which are rewritten one chunk at a time.
impl Promoter<'_> {
    fn copy(
        &mut self,
        inst: Value,
        destination_at: Option<AllocaOffset>,
        source_at: Option<AllocaOffset>,
        size: u32,
    ) {
        if destination_at == source_at {
            return;
        }
        let intrinsic = self.intrinsic(inst);
        let destination = self.destination_of(intrinsic, destination_at);
        let source_align = intrinsic.source_align(self.rw.func, self.rw.cx);
        let source =
            PointerArgument { pointer: intrinsic.source, align: source_align, at: source_at };
        let mut offset = 0;
        while offset < size {
            let to = self.chunk(destination, offset, size);
            let from = self.chunk(source, offset, size);
            let end = to.end.min(from.end);
            // The bytes move in the type of a variable that they are all of, if there is one.
            let whole_variable_type = |chunk: Chunk| match chunk.storage {
                ChunkStorage::Variable(_, Some(ty))
                    if chunk.end == end && self.rw.cx.layout().bits(ty).is_multiple_of(8) =>
                {
                    Some(ty)
                }
                _ => None,
            };
            let ty = whole_variable_type(to).or(whole_variable_type(from));
            self.copy_chunk(to.storage, from.storage, offset, end - offset, ty);
            offset = end;
        }
    }

    fn copy_chunk(
        &mut self,
        to: ChunkStorage,
        from: ChunkStorage,
        offset: u32,
        size: u32,
        preferred_type: Option<Type>,
    ) {
        use ChunkStorage::{Dead, Memory, Variable};
        // A chunk in memory may be too long for an integer type, so this is lazy.
        let ty = || preferred_type.unwrap_or_else(|| integer_of(size.into()));
        let value = match (to, from) {
            (Dead, _) | (Memory(_), Dead) => return,
            (Memory(destination), Memory(source)) => {
                let destination = self.address(destination, offset);
                let source = self.address(source, offset);
                self.rw.builder().memcpy(destination, source, size.into());
                return;
            }
            (_, Dead) => self.rw.func.constant(Constant::Undef(ty())),
            (_, Variable(at, _)) => self.load_scalar(at, ty()),
            (_, Memory(source)) => {
                let (address, align) = self.address(source, offset);
                self.rw.builder().load(ty(), address, align)
            }
        };
        match to {
            Variable(at, _) => self.store_scalar(at, value),
            Memory(destination) if !bytes::is_undef(&self.rw, value) => {
                let (address, align) = self.address(destination, offset);
                self.rw.builder().store(value, address, align);
            }
            Memory(_) | Dead => {}
        }
    }

    fn memset(&mut self, inst: Value, at: AllocaOffset, size: u32) {
        let intrinsic = self.intrinsic(inst);
        let destination = self.destination_of(intrinsic, Some(at));
        let byte = intrinsic.source;
        let mut offset = 0;
        while offset < size {
            let chunk = self.chunk(destination, offset, size);
            let chunk_size = u64::from(chunk.end - offset);
            match chunk.storage {
                ChunkStorage::Dead => {}
                ChunkStorage::Variable(at, ty) => {
                    let ty = ty.unwrap_or_else(|| integer_of(chunk_size));
                    let value = bytes::repeat(&mut self.rw, byte, ty);
                    self.store_scalar(at, value);
                }
                ChunkStorage::Memory(_) => {
                    let address = self.address(destination, offset);
                    self.rw.builder().memset(address, byte, chunk_size);
                }
            }
            offset = chunk.end;
        }
    }

    fn intrinsic(&self, inst: Value) -> MemoryIntrinsic {
        MemoryIntrinsic::of(self.rw.func, inst).expect("the use was recorded as one")
    }

    fn destination_of(
        &self,
        intrinsic: MemoryIntrinsic,
        at: Option<AllocaOffset>,
    ) -> PointerArgument {
        let align = intrinsic.destination_align(self.rw.func, self.rw.cx);
        PointerArgument { pointer: intrinsic.destination, align, at }
    }

    /// The chunk at `offset` on one side of an intrinsic of `size` bytes.
    fn chunk(&self, side: PointerArgument, offset: u32, size: u32) -> Chunk {
        let Some(start) = side.at else {
            return Chunk { storage: ChunkStorage::Memory(side), end: size };
        };
        let at = start.plus(offset);
        let partition = self.partitioning.partitions_at(at, 1)[0];
        let partition_end = partition.end - start.offset;
        let storage = match partition.storage {
            Storage::Variable(_, ty) => {
                let is_whole = partition.start == at.offset && partition_end <= size;
                ChunkStorage::Variable(at, is_whole.then_some(ty))
            }
            Storage::Memory { .. } if partition.needs_memory() => ChunkStorage::Memory(side),
            Storage::Memory { .. } => ChunkStorage::Dead,
        };
        Chunk { storage, end: partition_end.min(size) }
    }

    /// Builds the address `offset` bytes into one side, and returns it with its alignment.
    fn address(&mut self, side: PointerArgument, offset: u32) -> (Value, Align) {
        let address = self.rw.builder().offset(Flags::INBOUNDS, side.pointer, offset.into());
        (address, side.align.at_offset(offset.into()))
    }
}
