//! What passes ask about the machine. Byte order and the widths of pointers come from the data
//! layout instead.

mod features;
mod models;
mod processor;
mod vectors;

pub use self::features::Features;
pub use self::processor::Processor;
pub use self::vectors::{VectorAccess, VectorOp};
use crate::{Align, Context, Type};

/// The limit that LLVM's CodeGenPrepare has for the same choice.
const DEFAULT_MAX_RELOCATE_INDEX: u64 = 20;

/// The shape of an address: `symbol + base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AddressMode {
    /// Whether the address of a symbol is added.
    pub has_symbol: bool,
    /// Whether a register is added as it is.
    pub has_base: bool,
    /// What the index register is multiplied by; 0 if there is none.
    pub scale: i64,
    /// The constant number of bytes.
    pub displacement: i64,
}

impl AddressMode {
    /// A register plus a constant.
    pub const fn offset(displacement: i64) -> Self {
        Self { has_symbol: false, has_base: true, scale: 0, displacement }
    }

    /// A register plus a scaled register plus a constant.
    pub const fn indexed(scale: i64, displacement: i64) -> Self {
        Self { scale, ..Self::offset(displacement) }
    }
}

/// The address modes and costs of a machine. No answer changes what a pass may do, only what it
/// finds worth doing.
pub trait Target: Sync {
    /// Whether one instruction can load or store a value of type `access` at an address of this
    /// shape.
    fn is_legal_address(&self, mode: AddressMode, access: Type, address_space: u32) -> bool;

    /// Whether instruction selection folds a constant offset into an access even if another block
    /// computes it.
    fn folds_distant_offsets(&self) -> bool {
        false
    }

    /// Whether accesses at offsets too large for a displacement should share a nearer base.
    fn splits_large_offsets(&self) -> bool {
        true
    }

    /// The offset of the base to share among accesses at the offsets from `lowest` on.
    fn preferred_base_offset(&self, lowest: i64) -> i64 {
        lowest
    }

    /// How many instructions it takes to prepare `value` as an operand of an addition; 0 if it fits
    /// in the addition.
    fn immediate_cost(&self, value: i64) -> u32;

    /// Whether the machine computes directly with integers of this width.
    fn is_native_width(&self, bits: u32) -> bool;

    /// Whether loading `bytes` at once from an address with only this alignment is as fast as an
    /// aligned load.
    fn is_fast_load(&self, bytes: u64, align: Align) -> bool;

    /// Whether reversing the bytes of a native integer takes one instruction.
    fn has_byte_swap(&self) -> bool;

    /// The greatest constant index for which recomputing a derived pointer beats relocating it.
    fn max_relocate_index(&self) -> u64 {
        DEFAULT_MAX_RELOCATE_INDEX
    }

    /// The width of a vector register that passes may use on this processor; 0 if there are none.
    fn vector_bits(&self, _processor: &Processor) -> u32 {
        0
    }

    /// How many instructions an operation on vectors takes; `None` if it would be done lane by
    /// lane.
    fn vector_cost(&self, _processor: &Processor, _operation: VectorOp) -> Option<u32> {
        None
    }

    /// How many instructions it takes to load or store a vector in some special way; `None` if that
    /// is never worth doing.
    fn vector_access_cost(
        &self,
        _processor: &Processor,
        _access: VectorAccess,
        _vector: Type,
    ) -> Option<u32> {
        None
    }
}

impl Context {
    /// The costs for the module's triple: [`X86_64`] if it names that architecture or none, and the
    /// cautious [`NarrowTarget`] for any other.
    pub fn target(&self) -> &'static dyn Target {
        let architecture = self.stated_triple().and_then(|triple| triple.split('-').next());
        match architecture {
            None | Some("x86_64" | "x86_64h" | "amd64") => &X86_64,
            Some(_) => &NarrowTarget,
        }
    }
}

/// x86-64 with position-independent code in the small code model.
#[derive(Clone, Copy, Debug, Default)]
pub struct X86_64;

impl X86_64 {
    /// The small code model keeps symbols this far from the end of the 32-bit range.
    const MAX_SYMBOL_OFFSET: u64 = 16 << 20;
}

impl Target for X86_64 {
    fn is_legal_address(&self, mode: AddressMode, _access: Type, _address_space: u32) -> bool {
        if mode.has_symbol {
            // The instruction pointer is the only register that can join a symbol.
            return !mode.has_base
                && mode.scale == 0
                && mode.displacement.unsigned_abs() < Self::MAX_SYMBOL_OFFSET;
        }
        // Without a base, the index can serve as one: `x * 3` is `x + x * 2`.
        let scale_fits = matches!(mode.scale, 0 | 1 | 2 | 4 | 8)
            || !mode.has_base && matches!(mode.scale, 3 | 5 | 9);
        scale_fits && i32::try_from(mode.displacement).is_ok()
    }

    fn folds_distant_offsets(&self) -> bool {
        true
    }

    fn immediate_cost(&self, value: i64) -> u32 {
        // A wider constant takes a `movabs` first.
        if i32::try_from(value).is_ok() { 0 } else { 1 }
    }

    fn is_native_width(&self, bits: u32) -> bool {
        matches!(bits, 8 | 16 | 32 | 64)
    }

    fn is_fast_load(&self, _bytes: u64, _align: Align) -> bool {
        true
    }

    fn has_byte_swap(&self) -> bool {
        true
    }

    fn vector_bits(&self, processor: &Processor) -> u32 {
        vectors::VectorLevel::of(processor).bits()
    }

    fn vector_cost(&self, processor: &Processor, operation: VectorOp) -> Option<u32> {
        vectors::VectorLevel::of(processor).cost(operation)
    }

    fn vector_access_cost(
        &self,
        processor: &Processor,
        access: VectorAccess,
        vector: Type,
    ) -> Option<u32> {
        vectors::VectorLevel::of(processor).access_cost(access, vector)
    }
}

/// A machine that offers little: a signed 12-bit displacement, no index register, no symbols in
/// addresses, strict alignment and no vectors.
///
/// It gives the costs for architectures that Gepard does not know. In tests it takes passes down
/// the paths that [`X86_64`] rarely reaches.
#[derive(Clone, Copy, Debug, Default)]
pub struct NarrowTarget;

impl Target for NarrowTarget {
    fn is_legal_address(&self, mode: AddressMode, _access: Type, _address_space: u32) -> bool {
        let one_register = mode.scale == 0 || mode.scale == 1 && !mode.has_base;
        !mode.has_symbol && one_register && self.immediate_cost(mode.displacement) == 0
    }

    fn immediate_cost(&self, value: i64) -> u32 {
        match value {
            // As on RISC-V: 12 bits fit, 32 take two instructions, and 64 take about twice that.
            -2048..2048 => 0,
            _ if i32::try_from(value).is_ok() => 2,
            _ => 4,
        }
    }

    fn is_native_width(&self, bits: u32) -> bool {
        matches!(bits, 32 | 64)
    }

    fn is_fast_load(&self, bytes: u64, align: Align) -> bool {
        align.bytes() >= bytes
    }

    fn has_byte_swap(&self) -> bool {
        false
    }
}
