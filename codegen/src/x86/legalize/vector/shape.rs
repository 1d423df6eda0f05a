//! How a vector lies in registers.
//!
//! Lanes of up to 64 bits sit side by side in `xmm` registers, or in `ymm` registers where AVX
//! allows and the vector is wider than one `xmm`. Whatever follows the last lane is unspecified,
//! and so are the bits that an integer of odd width leaves of its lane. A mask, a vector of `i1`,
//! has lanes of all ones or all zeros, as wide as one `xmm` allows. In one that another function
//! made, only the lowest bit of each lane counts.
//! Lanes of over 64 bits are kept as the parts of so many scalars.

use gepard_ir::{Constant, Processor, Type};

use crate::x86::Size;
use crate::x86::features::Features;
use crate::x86::value_registers::{FP128, ValueRegisters};

/// The register layout of a vector with lanes of up to 64 bits.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub lanes: u32,
    /// The width of a lane in the register.
    pub lane_bits: u32,
    /// The size of each register.
    pub size: Size,
    /// Whether every bit of a lane belongs to the element, so that registers and memory look alike.
    pub is_packed: bool,
}

pub(super) fn element_bits(vector: Type) -> u32 {
    let element = vector.scalar();
    element.int_bits().or(element.float_kind().map(|kind| kind.bits())).unwrap_or(64)
}

pub(super) fn lane_count(vector: Type) -> u32 {
    vector.lanes().expect("scalable vectors have been refused")
}

pub(super) fn is_mask(ty: Type) -> bool {
    ty.is_vector() && ty.scalar() == Type::I1
}

/// `lanes` of `element`, no more than some vector of the input has.
pub(super) fn vector_of(element: Type, lanes: u32) -> Type {
    Type::vector(element, lanes).expect("it is no larger than a vector that exists")
}

/// Integers of `bits` in the shape of `vector`.
pub(super) fn integers_like(vector: Type, bits: u32) -> Type {
    vector_of(Type::int(bits), lane_count(vector))
}

/// The type that stands for the bytes of a whole register.
pub(super) fn register_type(size: Size) -> Type {
    vector_of(Type::I8, size.bytes())
}

impl Shape {
    /// `None` for lanes of over 64 bits.
    pub fn of(vector: Type, processor: &Processor) -> Option<Self> {
        let (lanes, bits) = (lane_count(vector), element_bits(vector));
        let lane_bits = match bits {
            1 => (128 / lanes.next_power_of_two()).clamp(8, 64),
            2..=64 => bits.next_power_of_two().max(8),
            _ => return None,
        };
        let size = if lanes * lane_bits > 128 && processor.has(Features::AVX) {
            Size::S256
        } else {
            Size::S128
        };
        Some(Self { lanes, lane_bits, size, is_packed: bits == lane_bits })
    }

    pub fn lane_bytes(self) -> u32 {
        self.lane_bits / 8
    }

    pub fn bytes(self) -> u32 {
        self.lanes * self.lane_bytes()
    }

    pub fn part_count(self) -> u32 {
        self.bytes().div_ceil(self.size.bytes())
    }

    pub fn fills_registers(self) -> bool {
        self.bytes().is_multiple_of(self.size.bytes())
    }

    /// How many 128-bit pieces hold lanes.
    pub fn chunk_count(self) -> u32 {
        self.bytes().div_ceil(16)
    }

    /// Which of the four integer variants of an instruction fits the lanes.
    pub fn pick<T: Copy>(self, [byte, word, double, quad]: [T; 4]) -> T {
        [byte, word, double, quad][self.lane_bytes().ilog2() as usize]
    }
}

/// The type of each [part](crate::x86::value_registers) of a vector, and how many there are.
pub(crate) fn parts(vector: Type, processor: &Processor) -> (Type, u32) {
    match Shape::of(vector, processor) {
        Some(shape) => (register_type(shape.size), shape.part_count()),
        None if vector.scalar() == FP128 => (FP128, lane_count(vector)),
        None => (Type::I64, lane_count(vector) * element_bits(vector).div_ceil(64)),
    }
}

/// One part of a constant vector of numbers.
pub(crate) fn constant_part(shapes: ValueRegisters<'_>, whole: Constant, index: u32) -> Constant {
    let (cx, (part, count)) = (shapes.cx, parts(whole.ty(), shapes.processor));
    if part.is_vector() {
        let bytes =
            register_image(shapes, whole, index).map(|byte| Constant::Int(Type::I8, byte.into()));
        return cx.aggregate(part, &bytes[..lane_count(part) as usize]);
    }
    let words = count / lane_count(whole.ty());
    let lane = cx
        .member_of(whole, (index / words).into())
        .unwrap_or(Constant::Poison(whole.ty().scalar()));
    if part == FP128 {
        lane
    } else {
        Constant::Int(part, crate::x86::value_registers::word_of(cx, lane, index % words))
    }
}

/// The bytes of one register of a constant vector of numbers.
pub(crate) fn register_image(shapes: ValueRegisters<'_>, whole: Constant, index: u32) -> [u8; 32] {
    let (cx, mut image) = (shapes.cx, [0; 32]);
    let lane = |lane: u32| {
        cx.member_of(whole, lane.into()).unwrap_or(Constant::Poison(whole.ty().scalar()))
    };
    let word = |position, word| crate::x86::value_registers::word_of(cx, lane(position), word);
    let Some(shape) = Shape::of(whole.ty(), shapes.processor) else {
        image[..16]
            .copy_from_slice([word(index, 0), word(index, 1)].map(u64::to_le_bytes).as_flattened());
        return image;
    };
    let (lane_bytes, register) =
        (shape.lane_bytes() as usize, &mut image[..shape.size.bytes() as usize]);
    let first = index * (shape.size.bytes() / shape.lane_bytes());
    for (position, bytes) in (first..shape.lanes).zip(register.chunks_mut(lane_bytes)) {
        let bits =
            if is_mask(whole.ty()) { word(position, 0).wrapping_neg() } else { word(position, 0) };
        bytes.copy_from_slice(&bits.to_le_bytes()[..lane_bytes]);
    }
    image
}
