//! Steps through the indices of a `getelementptr`, like LLVM's `gep_type_iterator`.
//!
//! ```text
//! getelementptr { i32, [8 x i16] }, ptr %p, i64 %i, i32 1, i64 %j
//!
//! %i    Element { stride: 20 }    the first index counts whole source elements
//! 1     Field { offset: 4 }
//! %j    Element { stride: 2 }
//! ```

use crate::{Context, Type};

/// What one index of a `getelementptr` adds to the address.
///
/// `I` is the caller's type of index, such as [`Value`](crate::Value) or
/// [`Constant`](crate::Constant).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GepStep<I> {
    /// It selects a field of a struct.
    Field {
        /// The field's distance from the start of the struct, in bytes.
        offset: u64,
    },
    /// It selects an element of an array or vector, and adds `index * stride` bytes.
    Element {
        /// The index, which is signed.
        index: I,
        /// The type of the element.
        ty: Type,
        /// The distance between elements, in bytes.
        stride: u64,
    },
    /// It selects nothing known: the field's number is not available, or the type has no members.
    /// Later steps mean nothing.
    Unknown,
}

/// The iterator that [`Context::gep_steps`] returns.
pub struct GepSteps<'a, Indices, FieldNumber> {
    cx: &'a Context,
    indices: Indices,
    field_number: FieldNumber,
    /// The type that the indices so far lead to.
    ty: Type,
    is_first: bool,
}

impl Context {
    /// One [`GepStep`] for each of the `indices` of a `getelementptr` over the type `source`.
    ///
    /// `field_number` reads an index that selects a field. The strides are true only if `source`
    /// [has a fixed size](Self::has_fixed_size).
    #[inline]
    pub fn gep_steps<I, Indices, FieldNumber>(
        &self,
        source: Type,
        indices: Indices,
        field_number: FieldNumber,
    ) -> GepSteps<'_, Indices, FieldNumber>
    where
        Indices: Iterator<Item = I>,
        FieldNumber: Fn(I) -> Option<u64>,
    {
        GepSteps { cx: self, indices, field_number, ty: source, is_first: true }
    }
}

impl<I, Indices, FieldNumber> Iterator for GepSteps<'_, Indices, FieldNumber>
where
    Indices: Iterator<Item = I>,
    FieldNumber: Fn(I) -> Option<u64>,
{
    type Item = GepStep<I>;

    #[inline]
    fn next(&mut self) -> Option<GepStep<I>> {
        let index = self.indices.next()?;
        let cx = self.cx;
        if self.is_first {
            self.is_first = false;
            // Byte offsets are the canonical form, so they skip the data layout.
            let stride = if self.ty == Type::I8 { 1 } else { cx.size_of(self.ty) };
            return Some(GepStep::Element { index, ty: self.ty, stride });
        }
        if self.ty.is_struct() {
            let field = (self.field_number)(index).and_then(|number| cx.member(self.ty, number));
            let Some((ty, offset)) = field else { return Some(GepStep::Unknown) };
            self.ty = ty;
            return Some(GepStep::Field { offset });
        }
        let Some((ty, _)) = cx.as_sequence(self.ty) else { return Some(GepStep::Unknown) };
        // Unlike the elements of an array, the lanes of a vector have no padding between them.
        let stride = if self.ty.is_vector() { cx.store_size(ty) } else { cx.size_of(ty) };
        self.ty = ty;
        Some(GepStep::Element { index, ty, stride })
    }
}

/// `bytes` truncated to the index width of a pointer and sign-extended again, which is how
/// `getelementptr` wraps.
#[inline]
pub const fn wrap_offset(bytes: i64, index_bits: u32) -> i64 {
    let unused = 64u32.saturating_sub(index_bits);
    bytes << unused >> unused
}
