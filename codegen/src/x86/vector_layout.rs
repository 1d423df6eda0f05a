//! How a vector is laid out in registers.
//!
//! Lanes of up to 64 bits sit side by side in the smallest register that holds them all, or else in
//! several of the largest: `xmm`, `ymm` with AVX, or `zmm` where the function
//! [uses those](Processor::uses_zmm). Each lane is rounded up to 8, 16, 32 or 64 bits. The bits that
//! this adds are unspecified, as is whatever follows the last lane.
//!
//! ```text
//! <3 x float>   xmm  [ f0 | f1 | f2 | ?? ]
//! <6 x i24>     xmm  [ e0 | e1 | e2 | e3 ]   xmm  [ e4 | e5 | ?? | ?? ]   (without AVX)
//! <4 x i1>      xmm  [ -1 |  0 |  0 | -1 ]
//! ```
//!
//! A *mask* is a vector of `i1`. Its lanes are all ones or all zeros, and as wide as one `xmm`
//! allows. In a mask that comes from another function, only the lowest bit of each lane is defined.
//! With AVX-512 a mask is held in `k` registers instead, one bit for each lane, and has that layout
//! only while it is passed to another function.
//!
//! A *chunk* is 128 bits of a vector: an `xmm` register, half of a `ymm` or a quarter of a `zmm`.
//! (Intel calls this a lane; here a lane is one element.)
//!
//! A vector with lanes of over 64 bits has no layout. It is held as that many scalars.

use gepard_ir::{Features, FloatKind, Processor, Type};

use crate::x86::Size;

/// The size of a chunk.
pub(crate) const CHUNK_BYTES: u32 = 16;
const CHUNK_BITS: u32 = 8 * CHUNK_BYTES;

/// The register layout of a vector with lanes of up to 64 bits.
#[derive(Clone, Copy)]
pub(crate) struct VectorLayout {
    pub lanes: u32,
    /// The width of a lane in the register.
    pub lane_bits: u32,
    /// The size of each register.
    pub size: Size,
    /// Whether every bit of a lane belongs to the element, so that registers and memory look alike.
    pub is_packed: bool,
}

impl VectorLayout {
    /// `None` for lanes of over 64 bits.
    pub fn of(vector: Type, processor: &Processor) -> Option<Self> {
        let lanes = lane_count(vector);
        let bits = element_bits(vector);
        let lane_bits = match bits {
            1 => (CHUNK_BITS / lanes.next_power_of_two()).clamp(8, 64),
            2..=64 => bits.next_power_of_two().max(8),
            _ => return None,
        };
        let size = match (lanes * lane_bits).div_ceil(CHUNK_BITS) {
            3.. if processor.uses_zmm() => Size::S512,
            2.. if processor.has(Features::AVX) => Size::S256,
            _ => Size::S128,
        };
        Some(Self { lanes, lane_bits, size, is_packed: bits == lane_bits })
    }

    pub fn lane_bytes(self) -> u32 {
        self.lane_bits / 8
    }

    /// The bytes that the lanes take in registers.
    pub fn bytes(self) -> u32 {
        self.lanes * self.lane_bytes()
    }

    pub fn lanes_per_register(self) -> u32 {
        self.size.bytes() / self.lane_bytes()
    }

    /// How many registers hold lanes.
    pub fn part_count(self) -> u32 {
        self.bytes().div_ceil(self.size.bytes())
    }

    /// Whether the last lane ends where a register ends.
    pub fn fills_registers(self) -> bool {
        self.bytes().is_multiple_of(self.size.bytes())
    }

    /// How many chunks hold lanes.
    pub fn chunk_count(self) -> u32 {
        self.bytes().div_ceil(CHUNK_BYTES)
    }

    /// Chooses among the variants of something for lanes of 8, 16, 32 and 64 bits.
    pub fn pick<T: Copy>(self, [byte, word, double_word, quad_word]: [T; 4]) -> T {
        match self.lane_bits {
            8 => byte,
            16 => word,
            32 => double_word,
            _ => quad_word,
        }
    }
}

/// The type of each register part of a vector, and how many there are.
pub(crate) fn parts(vector: Type, processor: &Processor) -> (Type, u32) {
    if is_mask(vector) && processor.has(Features::AVX512F) {
        let lanes = lane_count(vector).min(mask_register_lanes(processor));
        return (mask_register_type(lanes), lane_count(vector).div_ceil(lanes));
    }
    if let Some(layout) = VectorLayout::of(vector, processor) {
        return (register_type(layout.size), layout.part_count());
    }
    let element = vector.scalar();
    if element.float_kind() == Some(FloatKind::Fp128) {
        (element, lane_count(vector))
    } else {
        (Type::I64, lane_count(vector) * element_bits(vector).div_ceil(64))
    }
}

/// The width of a vector's elements, which may be pointers.
pub(crate) fn element_bits(vector: Type) -> u32 {
    let element = vector.scalar();
    match element.float_kind() {
        Some(kind) => kind.bits(),
        None => element.int_bits().unwrap_or(64),
    }
}

pub(crate) fn lane_count(vector: Type) -> u32 {
    vector.lanes().expect("scalable vectors have been refused")
}

pub(crate) fn is_mask(ty: Type) -> bool {
    ty.is_vector() && ty.scalar() == Type::I1
}

/// The vector of `lanes` of `element`. That must be no more lanes than some existing vector has.
pub(crate) fn vector_of(element: Type, lanes: u32) -> Type {
    Type::vector(element, lanes).expect("it is no larger than a vector that exists")
}

/// The vector of integers of `bits` that has as many lanes as `vector`.
pub(crate) fn integers_like(vector: Type, bits: u32) -> Type {
    vector_of(Type::int(bits), lane_count(vector))
}

/// The type of a whole register whose lanes do not matter: a vector of `i8`.
pub(crate) fn register_type(size: Size) -> Type {
    vector_of(Type::I8, size.bytes())
}

/// How many lanes a `k` register holds.
pub(crate) fn mask_register_lanes(processor: &Processor) -> u32 {
    if processor.has(Features::AVX512BW) { 64 } else { 16 }
}

/// The type of a `k` register with room for `lanes`: a vector of 16, 32 or 64 `i1`.
pub(crate) fn mask_register_type(lanes: u32) -> Type {
    vector_of(Type::I1, lanes.next_power_of_two().max(16))
}
