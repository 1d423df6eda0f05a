//! Decomposes a pointer into a base, scaled indices and a constant offset, like LLVM's
//! `DecomposeGEPExpression`.
//!
//! ```text
//! %next = add nsw i32 %i, 1
//! %p = getelementptr { i32, i32 }, ptr %base, i32 %next, i32 1
//!
//! %p = %base + 8 * sext(%i) + 12
//! ```
//!
//! All arithmetic wraps at the pointer's index width, as that of `getelementptr` does; offsets and
//! scales are kept sign-extended from that width. Nothing here allocates, and every search has a
//! cap.
//!
//! Gives up on: vectors of pointers, scalable types, and index widths above 64 bits.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    BinOp, CastOp, Context, Flags, Function, GepStep, GlobalId, Op, Type, Value, wrap_offset,
};

/// How many `getelementptr` instructions one decomposition looks through. This and the limits below
/// trade precision against time per query; they were chosen, not measured.
const MAX_GEPS: usize = 8;
/// How many operations on one index it looks through.
const MAX_INDEX_OPS: usize = 6;
/// How many instructions [`underlying_base`] looks through. Its steps are much cheaper.
const MAX_GEPS_TO_BASE: usize = 32;

/// What an [`Address`] starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// A pointer that is not the address of a symbol.
    Value(Value),
    /// A symbol, which may have been found inside a constant expression and so have no value in the
    /// function.
    Global(GlobalId),
}

impl Base {
    /// The base as a value of the function.
    pub fn to_value(self, func: &mut Function, cx: &Context) -> Value {
        match self {
            Self::Value(value) => value,
            Self::Global(id) => func.constant(cx.address_of(id)),
        }
    }
}

/// An integer brought to the index width and multiplied by a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    /// The integer. If it is wider than the index width, it is truncated.
    pub value: Value,
    /// Whether a narrower integer is extended with zeros rather than with its sign.
    pub unsigned: bool,
    /// The bytes per unit.
    pub scale: i64,
}

impl Index {
    /// An index as `getelementptr` reads it.
    pub const fn signed(value: Value, scale: i64) -> Self {
        Self { value, unsigned: false, scale }
    }

    /// Looks through one extension, or one addition, multiplication or shift by a constant.
    ///
    /// The result is a simpler index and a number of bytes that together equal this index wherever
    /// it is not poison. Below `index_bits`, arithmetic must promise not to wrap in the sense of
    /// the extension.
    pub fn peel(self, func: &Function, index_bits: u32) -> Option<(Self, i64)> {
        match func.op(self.value) {
            Op::Cast(CastOp::SExt) if !self.unsigned => {
                Some((Self::signed(func.operand(self.value, 0), self.scale), 0))
            }
            Op::Cast(CastOp::ZExt) => {
                let inner = Self::signed(func.operand(self.value, 0), self.scale);
                // `zext nneg` is a sign extension too. Reading it so lets the next step look
                // through arithmetic that is only `nsw`.
                let is_also_signed = func.flags(self.value).contains(Flags::NNEG)
                    && func.flags(inner.value) == Flags::NSW;
                let unsigned = !is_also_signed && inner.is_narrow(func, index_bits);
                Some((Self { unsigned, ..inner }, 0))
            }
            Op::Binary(op) if self.distributes(func, index_bits) => {
                self.peel_constant_operand(func, op, index_bits)
            }
            _ => None,
        }
    }

    /// Reads `inner op constant` as `inner * factor + addend`.
    #[inline]
    fn peel_constant_operand(
        self,
        func: &Function,
        op: BinOp,
        index_bits: u32,
    ) -> Option<(Self, i64)> {
        let right = func.operand(self.value, 1);
        let constant =
            if self.unsigned { func.as_int(right)? as i64 } else { func.as_signed(right)? };
        let (factor, addend) = match op {
            BinOp::Add => (1, constant),
            BinOp::Or if func.flags(self.value).contains(Flags::DISJOINT) => (1, constant),
            BinOp::Sub => (1, constant.wrapping_neg()),
            BinOp::Mul => (constant, 0),
            BinOp::Shl => (1i64.checked_shl(u32::try_from(constant).ok()?)?, 0),
            _ => return None,
        };
        let scaled = |number: i64| wrap_offset(self.scale.wrapping_mul(number), index_bits);
        let inner = Self::signed(func.operand(self.value, 0), scaled(factor));
        let unsigned = self.unsigned && inner.is_narrow(func, index_bits);
        Some((Self { unsigned, ..inner }, scaled(addend)))
    }

    /// Looks through one addition or subtraction of two variables, under the conditions of
    /// [`Self::peel`].
    pub fn summands(self, func: &Function, index_bits: u32) -> Option<[Self; 2]> {
        let right_scale = match func.op(self.value) {
            Op::Binary(BinOp::Add) => self.scale,
            Op::Binary(BinOp::Or) if func.flags(self.value).contains(Flags::DISJOINT) => self.scale,
            Op::Binary(BinOp::Sub) => wrap_offset(self.scale.wrapping_neg(), index_bits),
            _ => return None,
        };
        let [left, right] = func.unpack(self.value);
        if !self.distributes(func, index_bits) || func.is_constant(left) || func.is_constant(right)
        {
            return None;
        }
        Some([Self { value: left, ..self }, Self { value: right, scale: right_scale, ..self }])
    }

    /// Whether the integer is narrower than the index width, and so has to be extended.
    #[inline]
    pub fn is_narrow(self, func: &Function, index_bits: u32) -> bool {
        func.ty(self.value).int_bits() < Some(index_bits)
    }

    /// Whether the extension distributes over the operation that gives the integer, as in
    /// `sext(a + b) = sext(a) + sext(b)`.
    fn distributes(self, func: &Function, index_bits: u32) -> bool {
        let no_wrap = if self.unsigned { Flags::NUW } else { Flags::NSW };
        !self.is_narrow(func, index_bits)
            || func.flags(self.value).intersects(no_wrap | Flags::DISJOINT)
    }

    /// Repeats [`Self::peel`] as far as it goes.
    pub fn peel_all(mut self, func: &Function, index_bits: u32) -> (Self, i64) {
        let mut offset = 0i64;
        for _ in 0..MAX_INDEX_OPS {
            let Some((simpler, bytes)) = self.peel(func, index_bits) else { break };
            self = simpler;
            offset = offset.wrapping_add(bytes);
        }
        (self, wrap_offset(offset, index_bits))
    }
}

/// Hands each variable index of a `getelementptr` to `visit`, and returns the bytes that its
/// constant indices add.
///
/// This is the one step that [`Address`] repeats, without a limit on the number of indices. It
/// returns `None`, perhaps after some visits, for other values and where the module gives up.
#[inline]
pub fn visit_gep(
    func: &Function,
    cx: &Context,
    gep: Value,
    mut visit: impl FnMut(Index),
) -> Option<i64> {
    let Op::Gep(element) = func.op(gep) else { return None };
    let index_bits = cx.layout().index_bits(func.ty(gep));
    if index_bits > 64 || !func.ty(gep).is_pointer() {
        return None;
    }
    if element != Type::I8 && !cx.has_fixed_size(element) {
        return None;
    }
    let mut bytes = 0i64;
    for step in cx.gep_steps(element, func.operands(gep).skip(1), |field| func.as_int(field)) {
        match step {
            GepStep::Field { offset } => bytes = bytes.wrapping_add(offset as i64),
            GepStep::Element { index, stride, .. } => {
                let scale = wrap_offset(stride as i64, index_bits);
                if let Some(count) = func.as_signed(index) {
                    bytes = bytes.wrapping_add(count.wrapping_mul(scale));
                } else if scale != 0 {
                    visit(Index::signed(index, scale));
                }
            }
            GepStep::Unknown => return None,
        }
    }
    Some(wrap_offset(bytes, index_bits))
}

/// A pointer as `base + indices + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// Where the search stopped. The address has this pointer's provenance.
    pub base: Base,
    /// The constant number of bytes.
    pub offset: i64,
    /// The flags that every `getelementptr` instruction on the way had. They speak of those steps,
    /// not of the terms here.
    pub flags: Flags,
    /// The width of the arithmetic.
    pub index_bits: u32,
    indices: [Index; Self::MAX_INDICES],
    index_count: u8,
}

impl Address {
    /// The most variable indices in one address.
    pub const MAX_INDICES: usize = 4;

    /// `pointer` itself, looking through constant expressions only.
    pub fn at(func: &Function, cx: &Context, pointer: Value) -> Self {
        let mut address = Self {
            base: Base::Value(pointer),
            offset: 0,
            flags: Flags::INBOUNDS | Flags::NUW,
            index_bits: cx.layout().index_bits(func.ty(pointer)),
            indices: [Index::signed(pointer, 0); Self::MAX_INDICES],
            index_count: 0,
        };
        address.set_base(func, cx, pointer);
        address
    }

    /// Looks through `getelementptr` and through the arithmetic in its indices, as far as possible.
    pub fn of(func: &Function, cx: &Context, pointer: Value) -> Self {
        let index_bits = cx.layout().index_bits(func.ty(pointer));
        Self::search(func, cx, pointer, |index| Some(index.peel_all(func, index_bits)))
    }

    /// Looks through `getelementptr` with constant indices only, so that the result has no variable
    /// index.
    pub fn with_constant_offset(func: &Function, cx: &Context, pointer: Value) -> Self {
        Self::search(func, cx, pointer, |_| None)
    }

    /// Takes apart as many steps as it can. `split` turns each variable index into a simpler one
    /// and a number of bytes, or refuses it.
    #[inline]
    fn search(
        func: &Function,
        cx: &Context,
        pointer: Value,
        split: impl Fn(Index) -> Option<(Index, i64)>,
    ) -> Self {
        let mut address = Self::at(func, cx, pointer);
        for _ in 0..MAX_GEPS {
            let Some(deeper) = address.step_with(func, cx, &split) else { break };
            address = deeper;
        }
        address
    }

    /// The same address with the `getelementptr` that is its base taken apart, and that one's
    /// indices as they are.
    pub fn step(&self, func: &Function, cx: &Context) -> Option<Self> {
        self.step_with(func, cx, |index| Some((index, 0)))
    }

    #[inline]
    fn step_with(
        &self,
        func: &Function,
        cx: &Context,
        split: impl Fn(Index) -> Option<(Index, i64)>,
    ) -> Option<Self> {
        let Base::Value(gep) = self.base else { return None };
        let Op::Gep(_) = func.op(gep) else { return None };
        let mut next = *self;
        let mut fits = true;
        let offset = visit_gep(func, cx, gep, |index| match split(index) {
            Some((simpler, bytes)) => {
                next.add_offset(bytes);
                fits &= next.add_index(simpler);
            }
            None => fits = false,
        })?;
        next.add_offset(offset);
        next.flags &= func.flags(gep);
        next.set_base(func, cx, func.operand(gep, 0));
        fits.then_some(next)
    }

    #[inline]
    fn set_base(&mut self, func: &Function, cx: &Context, pointer: Value) {
        self.base = Base::Value(pointer);
        if let Some((symbol, offset)) =
            func.as_constant(pointer).and_then(|constant| symbol_offset(cx, constant))
        {
            self.base = Base::Global(symbol);
            self.add_offset(offset);
        }
    }

    /// The variable terms. No two have the same value and extension, and no scale is 0.
    #[inline]
    pub fn indices(&self) -> &[Index] {
        &self.indices[..self.index_count as usize]
    }

    /// Adds a constant number of bytes.
    #[inline]
    pub fn add_offset(&mut self, bytes: i64) {
        self.offset = wrap_offset(self.offset.wrapping_add(bytes), self.index_bits);
    }

    /// Adds a variable term, which may merge with or cancel another. Returns whether there was
    /// room.
    pub fn add_index(&mut self, mut index: Index) -> bool {
        let is_alike =
            |known: &Index| (known.value, known.unsigned) == (index.value, index.unsigned);
        if let Some(position) = self.indices().iter().position(is_alike) {
            let alike = self.remove_index(position);
            index.scale = wrap_offset(index.scale.wrapping_add(alike.scale), self.index_bits);
        }
        if index.scale != 0 {
            let Some(slot) = self.indices.get_mut(self.index_count as usize) else { return false };
            *slot = index;
            self.index_count += 1;
        }
        true
    }

    /// Takes out the variable term at a position of [`Self::indices`].
    pub fn remove_index(&mut self, position: usize) -> Index {
        let index = self.indices()[position];
        self.indices[position..].rotate_left(1);
        self.index_count -= 1;
        index
    }

    /// The terms of `self - other`, on the base that both share; `None` if the bases differ or the
    /// terms do not fit.
    ///
    /// Equal values cancel, so both addresses must be meant for the same iteration of every loop.
    pub fn minus(&self, other: &Self) -> Option<Self> {
        if self.base != other.base {
            return None;
        }
        let mut difference = *self;
        difference.add_offset(other.offset.wrapping_neg());
        difference.flags &= other.flags;
        for &index in other.indices() {
            let scale = wrap_offset(index.scale.wrapping_neg(), self.index_bits);
            let fits = difference.add_index(Index { scale, ..index });
            if !fits {
                return None;
            }
        }
        Some(difference)
    }

    /// How many bytes lie from `other` to `self`, if that is a constant.
    pub fn distance_from(&self, other: &Self) -> Option<i64> {
        let difference = self.minus(other)?;
        difference.indices().is_empty().then_some(difference.offset)
    }
}

/// The pointer that `pointer` is derived from through `getelementptr`s, up to a limit. This is
/// cheaper than an [`Address`].
#[inline]
pub fn underlying_base(func: &Function, cx: &Context, mut pointer: Value) -> Base {
    for _ in 0..MAX_GEPS_TO_BASE {
        let Op::Gep(_) = func.op(pointer) else { break };
        pointer = func.operand(pointer, 0);
    }
    let symbol = func.as_constant(pointer).and_then(|constant| symbol_offset(cx, constant));
    symbol.map_or(Base::Value(pointer), |(symbol, _)| Base::Global(symbol))
}
