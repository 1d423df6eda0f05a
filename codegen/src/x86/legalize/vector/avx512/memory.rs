//! Accesses of memory under a write mask: loads and stores, gathers and scatters, and the forms
//! that expand and compress. A lane that the mask leaves out cannot fault.

use gepard_ir::{Flags, Intrinsic, Op, Type, Value};

use super::emit::{MASKED_MOVE, WriteMask};
use crate::x86::legalize::legalizer::Outcome::{Removed, Replaced};
use crate::x86::legalize::legalizer::{Legalizer, Outcome, Values};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::vector_layout::{VectorLayout, element_bits, lane_count, register_type};
use crate::x86::{Op as X86, Size};

// The variants of instructions for lanes of 8, 16, 32 and 64 bits.
pub(super) const COMPRESS: [X86; 4] =
    [X86::Vpcompressb, X86::Vpcompressw, X86::Vpcompressd, X86::Vpcompressq];
pub(super) const EXPAND: [X86; 4] =
    [X86::Vpexpandb, X86::Vpexpandw, X86::Vpexpandd, X86::Vpexpandq];

/// The operands of a gather or a scatter. All vectors are single registers.
#[derive(Clone, Copy)]
pub(super) struct IndexedAccess {
    /// What is stored, or the pass-through of what is loaded.
    pub data: Value,
    pub data_bits: u32,
    pub base: Value,
    pub indices: Value,
    pub index_bits: u32,
    pub scale: u8,
    pub mask: Value,
}

impl IndexedAccess {
    /// Chooses among the variants of an instruction: for indices of 32 bits with data of 32 and of
    /// 64 bits, then likewise for indices of 64 bits.
    fn pick(self, variants: [X86; 4]) -> Option<X86> {
        match (self.index_bits, self.data_bits) {
            (32, 32) => Some(variants[0]),
            (32, 64) => Some(variants[1]),
            (64, 32) => Some(variants[2]),
            (64, 64) => Some(variants[3]),
            _ => None,
        }
    }
}

impl Legalizer<'_> {
    /// Lowers `llvm.masked.load`, `store`, `gather` or `scatter`.
    pub(in crate::x86::legalize) fn avx512_masked_access(
        &mut self,
        inst: Value,
    ) -> Option<Outcome> {
        let Op::Intrinsic(which, ..) = self.func().op(inst) else { return None };
        if !self.has_avx512() {
            return None;
        }
        Some(match (which, &self.args(inst)[..]) {
            (Intrinsic::MaskedLoad, &[pointer, mask, pass_through]) => {
                Replaced(self.load_under_mask(MASKED_MOVE, pointer, mask, pass_through)?)
            }
            (Intrinsic::MaskedStore, &[vector, pointer, mask]) => {
                self.store_under_mask(MASKED_MOVE, vector, pointer, mask)?
            }
            (Intrinsic::MaskedGather, &[pointers, mask, pass_through]) => {
                let mut pieces = Values::new();
                for access in self.accesses_by_pointers(pass_through, pointers, mask)? {
                    let ty = register_type(self.register_size(access.data));
                    pieces.push(self.emit_gather(access, ty)?);
                }
                Replaced(self.join_narrowed(pieces, self.ty(pointers), self.ty(inst)))
            }
            (Intrinsic::MaskedScatter, &[vector, pointers, mask]) => {
                for access in self.accesses_by_pointers(vector, pointers, mask)? {
                    self.emit_scatter(access)?;
                }
                Removed
            }
            _ => return None,
        })
    }

    /// Lowers `llvm.masked.expandload` for a vector in one register.
    pub(in crate::x86::legalize) fn avx512_expanding_load(
        &mut self,
        [pointer, mask, pass_through]: [Value; 3],
    ) -> Option<Value> {
        if !self.regs.is_single(self.ty(pass_through)) {
            return None;
        }
        self.load_under_mask(EXPAND, pointer, mask, pass_through)
    }

    /// Lowers `llvm.masked.compressstore` for a vector in one register.
    pub(in crate::x86::legalize) fn avx512_compressing_store(
        &mut self,
        [vector, pointer, mask]: [Value; 3],
    ) -> Option<Outcome> {
        if !self.regs.is_single(self.ty(vector)) {
            return None;
        }
        self.store_under_mask(COMPRESS, vector, pointer, mask)
    }

    fn load_under_mask(
        &mut self,
        variants: [X86; 4],
        pointer: Value,
        mask: Value,
        pass_through: Value,
    ) -> Option<Value> {
        let ty = self.ty(pass_through);
        let layout = self.packed_layout(ty)?;
        let op = layout.pick(variants);
        let size = self.evex_size(op, layout.size)?;
        let machine = MachineOp { op, size, sources: SourceSlots::Load, imm: 0 };
        let mut registers = Values::new();
        for index in 0..layout.part_count() {
            let mask = self.exact_mask(mask, layout, index, size);
            let old = self.register(pass_through, index);
            let old = self.resize_register(old, size);
            let address = self.b.offset(Flags::NONE, pointer, (index * layout.size.bytes()).into());
            let write_mask = self.merge_or_zero(mask, old);
            let loaded = self.emit_masked(machine, register_type(size), &[address], write_mask);
            registers.push(self.resize_register(loaded, layout.size));
        }
        Some(self.join_registers(ty, &registers))
    }

    fn store_under_mask(
        &mut self,
        variants: [X86; 4],
        vector: Value,
        pointer: Value,
        mask: Value,
    ) -> Option<Outcome> {
        let layout = self.packed_layout(self.ty(vector))?;
        let op = layout.pick(variants);
        let size = self.evex_size(op, layout.size)?;
        let machine = MachineOp { op, size, sources: SourceSlots::Store, imm: 0 };
        for index in 0..layout.part_count() {
            let mask = self.exact_mask(mask, layout, index, size);
            let register = self.register(vector, index);
            let register = self.resize_register(register, size);
            let address = self.b.offset(Flags::NONE, pointer, (index * layout.size.bytes()).into());
            self.emit_masked(machine, Type::VOID, &[register, address], WriteMask::Implied(mask));
        }
        Some(Removed)
    }

    /// The write mask for register `index` of a vector, under which an instruction of `size`
    /// touches no lane that the register lacks.
    fn exact_mask(&mut self, mask: Value, layout: VectorLayout, index: u32, size: Size) -> Value {
        let first = index * layout.lanes_per_register();
        let lanes = layout.lanes_per_register().min(layout.lanes - first);
        let governed = size.bytes() / layout.lane_bytes();
        let register = self.mask_from_lane(mask, first);
        if lanes == governed {
            return register;
        }
        let register = self.with_mask_width(register, governed.max(self.mask_width(register)));
        self.truncate_mask(register, lanes)
    }

    /// One access for each register of `pointers`.
    fn accesses_by_pointers(
        &mut self,
        data: Value,
        pointers: Value,
        mask: Value,
    ) -> Option<Vec<IndexedAccess>> {
        let data_layout = self.packed_layout(self.ty(data))?;
        let data_bits = data_layout.lane_bits;
        let layout = self.layout(self.ty(pointers));
        let is_plain = self.ty(pointers).scalar() == Type::PTR;
        if data_bits < 32 || !is_plain || !self.supports_evex(X86::VpgatherqqEvex, layout.size) {
            return None;
        }
        let base = self.zero(Type::PTR);
        let data_bytes = layout.lanes_per_register() * data_layout.lane_bytes();
        let mut accesses = Vec::new();
        for index in 0..layout.part_count() {
            accesses.push(IndexedAccess {
                data: self.bytes_from(data, index * data_bytes, data_bytes),
                data_bits,
                base,
                indices: self.register(pointers, index),
                index_bits: 64,
                scale: 1,
                mask: self.exact_mask(mask, layout, index, layout.size),
            });
        }
        Some(accesses)
    }

    /// The operands of one of the gathers and scatters among the `llvm.x86.*` intrinsics.
    pub(super) fn indexed_access(
        &mut self,
        [data, base, indices, mask, scale]: [Value; 5],
    ) -> Option<IndexedAccess> {
        let scale = self.func().as_int(scale).filter(|scale| matches!(scale, 1 | 2 | 4 | 8))?;
        if self.ty(base) != Type::PTR || !self.fills_register(data) || !self.fills_register(indices)
        {
            return None;
        }
        Some(IndexedAccess {
            data: self.register(data, 0),
            data_bits: element_bits(self.ty(data)),
            base,
            indices: self.register(indices, 0),
            index_bits: element_bits(self.ty(indices)),
            scale: scale as u8,
            mask: self.mask_argument(mask)?,
        })
    }

    /// Whether `value` is a vector that is exactly one vector register.
    pub(super) fn fills_register(&self, value: Value) -> bool {
        let ty = self.ty(value);
        self.packed_layout(ty).is_some_and(|layout| layout.lanes_per_register() == lane_count(ty))
    }

    fn indexed_op(
        &self,
        access: IndexedAccess,
        variants: [X86; 4],
        sources: SourceSlots,
    ) -> Option<MachineOp> {
        let op = access.pick(variants)?;
        let size = self.register_size(access.data).max(self.register_size(access.indices));
        self.supports_evex(op, size).then_some(MachineOp { op, size, sources, imm: access.scale })
    }

    pub(super) fn emit_gather(&mut self, access: IndexedAccess, ty: Type) -> Option<Value> {
        use X86::*;
        let variants = [VpgatherddEvex, VpgatherdqEvex, VpgatherqdEvex, VpgatherqqEvex];
        let machine = self.indexed_op(access, variants, SourceSlots::Gather)?;
        // The instruction waits for its pass-through even if it uses none of it.
        let pass_through = if self.may_be_zero(access.data) { self.zero(ty) } else { access.data };
        let sources = [pass_through, access.base, access.indices];
        Some(self.emit_masked(machine, ty, &sources, WriteMask::Implied(access.mask)))
    }

    pub(super) fn emit_scatter(&mut self, access: IndexedAccess) -> Option<Outcome> {
        use X86::*;
        let variants = [Vpscatterdd, Vpscatterdq, Vpscatterqd, Vpscatterqq];
        let machine = self.indexed_op(access, variants, SourceSlots::Scatter)?;
        let sources = [access.data, access.base, access.indices];
        self.emit_masked(machine, Type::VOID, &sources, WriteMask::Implied(access.mask));
        Some(Removed)
    }
}
