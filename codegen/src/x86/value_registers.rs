//! The registers that hold a value of any type, as in LLVM's `ComputeValueVTs` and
//! `getCopyToParts`.
//!
//! An aggregate is flattened into its *leaves*, the scalars and vectors in it. Each leaf is split
//! into *parts*, each of which takes one register:
//!
//! ```text
//! type      { ptr, [2 x i128], double }
//! leaves    ptr    i128       i128       double
//! parts     ptr    i64  i64   i64  i64   double
//! ```
//!
//! After legalization, `extractvalue` and `insertvalue` also apply to a leaf of several parts, as
//! if it were an array of them. They are the only way to reach the parts, and they cost no code.
//!
//! An integer that does not fill its last part leaves the other bits of that register unspecified.

use gepard_ir::{Compound, Constant, Context, FloatKind, Processor, Type, TypeKind};
use smallvec::SmallVec;

use crate::mir::RegClass;
use crate::x86::{Size, vector_layout};

/// The most registers that one value may take. It bounds the code for one instruction.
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

/// One 64-bit word of an integer or floating-point constant. Zero for any other scalar.
pub(crate) fn word_of(cx: &Context, scalar: Constant, index: u32) -> u64 {
    match (scalar, cx.as_compound(scalar)) {
        (Constant::Int(_, bits) | Constant::Float(_, bits), _) if index == 0 => bits,
        (_, Some(Compound::Wide(words))) => words.get(index as usize).copied().unwrap_or(0),
        _ => 0,
    }
}

/// The kind of register that holds one part.
#[derive(Clone, Copy)]
pub(crate) struct RegType {
    pub class: RegClass,
    pub size: Size,
}

/// The parts of one leaf, which all have the same type.
#[derive(Clone, Copy)]
pub(crate) struct LeafParts {
    pub ty: Type,
    pub count: u32,
}

/// What `extractvalue` finds at one index.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub ty: Type,
    /// The index of its first part among those of the whole value.
    pub first_part: u32,
}

/// A leaf or a part of a value that lies in memory.
#[derive(Clone, Copy)]
pub(crate) struct MemoryField {
    pub ty: Type,
    /// In bytes from the start of the value.
    pub offset: u32,
}

/// Maps types to the registers of one function's processor.
#[derive(Clone, Copy)]
pub(crate) struct ValueRegisters<'a> {
    pub cx: &'a Context,
    pub processor: &'a Processor,
}

impl ValueRegisters<'_> {
    /// The register that a part needs.
    #[inline]
    pub fn register(self, part: Type) -> RegType {
        if part.is_int() || part.is_pointer() {
            return RegType { class: RegClass::General, size: working_size(part) };
        }
        let whole = self.leaf_parts(part).ty;
        let class = if vector_layout::is_mask(whole) { RegClass::Mask } else { RegClass::Vector };
        let size = Size::holding(self.cx.layout().bits(whole).div_ceil(8) as u32).max(Size::S32);
        RegType { class, size }
    }

    /// How a scalar or vector is split.
    #[inline]
    pub fn leaf_parts(self, leaf: Type) -> LeafParts {
        let (ty, count) = match leaf.int_bits() {
            Some(bits @ 65..) => (Type::I64, bits.div_ceil(64)),
            _ if leaf == FP80 => (Type::I64, 2),
            _ if leaf.is_vector() => vector_layout::parts(leaf, self.processor),
            _ => (leaf, 1),
        };
        LeafParts { ty, count }
    }

    /// Whether this is a scalar or vector that takes one register.
    #[inline]
    pub fn is_single(self, ty: Type) -> bool {
        !ty.is_aggregate() && self.leaf_parts(ty).count == 1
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
            _ => self.leaf_parts(ty).count.into(),
        }
    }

    fn fields(&self, ty: Type) -> &[Type] {
        self.cx.struct_body(ty).map_or(&[], |body| &body.fields)
    }

    /// The field, element or part of `ty` at `index`.
    pub fn member(self, ty: Type, index: u32) -> Member {
        if ty.is_struct() {
            let fields = self.fields(ty);
            let before: u64 = fields[..index as usize].iter().map(|&field| self.count(field)).sum();
            return Member { ty: fields[index as usize], first_part: before as u32 };
        }
        if ty.is_array()
            && let Some((element, _)) = self.cx.as_sequence(ty)
        {
            return Member { ty: element, first_part: index * self.count(element) as u32 };
        }
        Member { ty: self.leaf_parts(ty).ty, first_part: index }
    }

    /// The leaves of a type that has at most [`MAX_PARTS`], in order.
    pub fn leaves(self, ty: Type) -> SmallVec<[MemoryField; 2]> {
        let mut leaves = SmallVec::new();
        let mut stack = SmallVec::<[MemoryField; 4]>::new();
        stack.push(MemoryField { ty, offset: 0 });
        while let Some(field) = stack.pop() {
            if !field.ty.is_aggregate() {
                if field.ty != Type::VOID {
                    leaves.push(field);
                }
            } else if self.count(field.ty) > 0 {
                for index in (0..self.cx.member_count(field.ty).unwrap_or(0)).rev() {
                    let (ty, start) = self.cx.member(field.ty, index).expect("the member exists");
                    stack.push(MemoryField { ty, offset: field.offset.wrapping_add(start as u32) });
                }
            }
        }
        leaves
    }

    /// The type of each part of a value.
    pub fn parts(self, ty: Type) -> SmallVec<[Type; 4]> {
        let mut types = SmallVec::new();
        for leaf in self.leaves(ty) {
            let parts = self.leaf_parts(leaf.ty);
            types.extend(std::iter::repeat_n(parts.ty, parts.count as usize));
        }
        types
    }
}
