//! How a value of any type is spread over registers.
//!
//! An aggregate is the sequence of its *leaves*, the scalars and vectors in it. A leaf is one or
//! more *parts*, each of which fits a register. After legalization, `extractvalue` and
//! `insertvalue` also apply to a leaf of several parts, as if it were an array of them, and they
//! are the only way to the parts. They cost no code.
//!
//! An integer that does not fill its last part leaves the other bits of that register unspecified.

use gepard_ir::{Compound, Constant, Context, FloatKind, Processor, Type, TypeKind};
use smallvec::SmallVec;

use crate::x86::vector_layout;
use crate::x86::{RegClass, Size};

/// The most registers that one value may take.
pub(crate) const MAX_PARTS: u64 = 4096;

pub(crate) const HALF: Type = Type::float(FloatKind::Half);
pub(crate) const BFLOAT: Type = Type::float(FloatKind::BFloat);
pub(crate) const FP80: Type = Type::float(FloatKind::X86Fp80);
pub(crate) const FP128: Type = Type::float(FloatKind::Fp128);

/// Whether `ty` is an integer of up to 64 bits, or an ordinary pointer.
#[inline]
pub(crate) fn is_word(ty: Type) -> bool {
    ty == Type::PTR || matches!(ty.int_bits(), Some(..=64))
}

/// Whether `ty` is an integer of over 64 bits.
#[inline]
pub(crate) fn is_wide(ty: Type) -> bool {
    matches!(ty.int_bits(), Some(65..))
}

/// Whether `ty` is `float` or `double`, the formats that SSE computes with.
#[inline]
pub(crate) fn is_sse_float(ty: Type) -> bool {
    ty == Type::F64 || ty == Type::F32
}

/// The width of an integer or pointer.
#[inline]
pub(crate) fn width(ty: Type) -> u32 {
    ty.int_bits().unwrap_or(64)
}

/// The size at which an integer of up to 64 bits, or a pointer, is computed.
#[inline]
pub(crate) fn working_size(ty: Type) -> Size {
    if width(ty) <= 32 { Size::S32 } else { Size::S64 }
}

/// The size of an integer or pointer that instructions can address exactly.
#[inline]
pub(crate) fn exact_size(ty: Type) -> Option<Size> {
    match width(ty) {
        8 => Some(Size::S8),
        16 => Some(Size::S16),
        32 => Some(Size::S32),
        64 => Some(Size::S64),
        _ => None,
    }
}

/// One 64-bit word of a scalar constant; zero if that is no number.
pub(crate) fn word_of(cx: &Context, scalar: Constant, index: u32) -> u64 {
    match (scalar, cx.as_compound(scalar)) {
        (Constant::Int(_, bits) | Constant::Float(_, bits), _) if index == 0 => bits,
        (_, Some(Compound::Wide(words))) => words.get(index as usize).copied().unwrap_or(0),
        _ => 0,
    }
}

/// The types of one function, seen with the registers that it may use.
#[derive(Clone, Copy)]
pub(crate) struct ValueRegisters<'a> {
    pub cx: &'a Context,
    pub processor: &'a Processor,
}

impl ValueRegisters<'_> {
    /// The register that a part needs.
    #[inline]
    pub fn register(self, part: Type) -> (RegClass, Size) {
        if part.is_int() || part.is_pointer() {
            return (RegClass::General, working_size(part));
        }
        let bits = self.cx.layout().bits(self.leaf_parts(part).0);
        (RegClass::Vector, Size::holding(bits.div_ceil(8) as u32).max(Size::S32))
    }

    /// The type of each part of a leaf, and how many there are.
    #[inline]
    pub fn leaf_parts(self, leaf: Type) -> (Type, u32) {
        match leaf.int_bits() {
            Some(bits @ 65..) => (Type::I64, bits.div_ceil(64)),
            _ if leaf == FP80 => (Type::I64, 2),
            _ if leaf.is_vector() => vector_layout::parts(leaf, self.processor),
            _ => (leaf, 1),
        }
    }

    /// Whether a value of this type is a part itself.
    #[inline]
    pub fn is_single(self, ty: Type) -> bool {
        !ty.is_aggregate() && self.leaf_parts(ty).1 == 1
    }

    /// How many parts a value has; saturates.
    pub fn count(self, ty: Type) -> u64 {
        match ty.kind() {
            TypeKind::Void => 0,
            TypeKind::Struct | TypeKind::Array if self.cx.size_of(ty) == 0 => 0,
            TypeKind::Struct => {
                self.fields(ty).iter().fold(0, |sum, &field| sum.saturating_add(self.count(field)))
            }
            TypeKind::Array => self
                .cx
                .as_sequence(ty)
                .map_or(0, |(ty, length)| self.count(ty).saturating_mul(length)),
            _ => self.leaf_parts(ty).1.into(),
        }
    }

    fn fields(&self, ty: Type) -> &[Type] {
        self.cx.struct_body(ty).map_or(&[], |body| &body.fields)
    }

    /// The type of what `extractvalue` finds at `index`, and the number of its first part.
    pub fn member(self, ty: Type, index: u32) -> (Type, u32) {
        if ty.is_struct() {
            let fields = self.fields(ty);
            let before: u64 = fields[..index as usize].iter().map(|&field| self.count(field)).sum();
            return (fields[index as usize], before as u32);
        }
        match self.cx.as_sequence(ty).filter(|_| ty.is_array()) {
            Some((element, _)) => (element, index * self.count(element) as u32),
            None => (self.leaf_parts(ty).0, index),
        }
    }

    /// The leaves of a type that has at most [`MAX_PARTS`], each with its offset in memory.
    pub fn leaves(self, ty: Type) -> SmallVec<[(Type, u32); 2]> {
        let (mut leaves, mut pending) =
            (SmallVec::new(), SmallVec::<[(Type, u64); 4]>::from_slice(&[(ty, 0)]));
        while let Some((ty, offset)) = pending.pop() {
            if ty.is_aggregate() && self.count(ty) > 0 {
                let members = (0..self.cx.member_count(ty).unwrap_or(0))
                    .rev()
                    .filter_map(|i| self.cx.member(ty, i));
                pending.extend(members.map(|(member, start)| (member, offset + start)));
            } else if !ty.is_aggregate() && ty != Type::VOID {
                leaves.push((ty, offset as u32));
            }
        }
        leaves
    }

    /// The type of each part of a value.
    pub fn parts(self, ty: Type) -> SmallVec<[Type; 4]> {
        let parts = self.leaves(ty).into_iter().map(|(leaf, _)| self.leaf_parts(leaf));
        parts.flat_map(|(part, count)| std::iter::repeat_n(part, count as usize)).collect()
    }
}
