//! Matchers, which take a value apart if it has a given form, like LLVM's `PatternMatch`.
//!
//! As in the rules' comments, `x` and `y` are any values and `c` is a constant.

use gepard_analysis::{KnownBits, known_bits, mask};
use gepard_ir::{BinOp, CastOp, ConstKind, Flags, IntPredicate, Intrinsic, Op, Type, Value};

use super::Rewriter;

/// `x op y`.
#[derive(Clone, Copy)]
pub(super) struct Binary {
    pub op: BinOp,
    pub flags: Flags,
    pub ty: Type,
    pub x: Value,
    pub y: Value,
}

/// `x op c`, on a scalar integer of up to 64 bits.
#[derive(Clone, Copy)]
pub(super) struct BinaryConst {
    pub op: BinOp,
    pub flags: Flags,
    pub ty: Type,
    /// The width of `ty`.
    pub bits: u32,
    pub x: Value,
    /// Zero-extended.
    pub c: u64,
}

/// `icmp predicate x, y`.
#[derive(Clone, Copy)]
pub(super) struct Compare {
    pub predicate: IntPredicate,
    pub x: Value,
    pub y: Value,
}

/// `icmp predicate x, c`, on a scalar integer of up to 64 bits.
#[derive(Clone, Copy)]
pub(super) struct CompareConst {
    pub predicate: IntPredicate,
    /// The width of `x`.
    pub bits: u32,
    pub x: Value,
    /// Zero-extended.
    pub c: u64,
}

/// `select condition, if_true, if_false`. The last two are its *arms*.
#[derive(Clone, Copy)]
pub(super) struct Select {
    pub condition: Value,
    pub if_true: Value,
    pub if_false: Value,
}

impl Binary {
    /// The operands in both orders, for a rule that matches either.
    #[inline]
    pub fn both_orders(self) -> [(Value, Value); 2] {
        [(self.x, self.y), (self.y, self.x)]
    }

    /// If `operand` is one of the operands, the other one.
    #[inline]
    pub fn other_operand(self, operand: Value) -> Option<Value> {
        if operand == self.x {
            Some(self.y)
        } else if operand == self.y {
            Some(self.x)
        } else {
            None
        }
    }
}

impl Compare {
    /// The same comparison, with its operands exchanged.
    #[inline]
    pub fn swapped(self) -> Self {
        Self { predicate: self.predicate.swapped(), x: self.y, y: self.x }
    }

    /// Whether it compares these two values, in either order.
    #[inline]
    pub fn has_operands(self, a: Value, b: Value) -> bool {
        (self.x == a && self.y == b) || (self.x == b && self.y == a)
    }
}

impl Rewriter<'_> {
    /// The value that `value` is the complement of.
    #[inline]
    pub fn as_not(&self, value: Value) -> Option<Value> {
        let xor = self.as_binary_const(value, BinOp::Xor)?;
        (xor.c == mask(xor.bits)).then_some(xor.x)
    }

    #[inline]
    pub(super) fn is_zero(&self, value: Value) -> bool {
        self.func.as_constant(value).is_some_and(|constant| self.cx.is_zero(constant))
    }

    #[inline]
    pub(super) fn is_poison(&self, value: Value) -> bool {
        self.func.op(value) == Op::Const(ConstKind::Poison)
    }

    pub(super) fn known_bits(&self, value: Value) -> Option<KnownBits> {
        known_bits(self.func, self.cx, value)
    }

    #[inline]
    pub(super) fn as_binary(&self, value: Value, op: BinOp) -> Option<Binary> {
        // Here and below, `matches!` is cheaper than comparing two whole `Op`s.
        if !matches!(self.func.op(value), Op::Binary(found) if found == op) {
            return None;
        }
        let [x, y] = self.func.unpack(value);
        Some(Binary { op, flags: self.func.flags(value), ty: self.func.ty(value), x, y })
    }

    #[inline]
    pub(super) fn as_binary_const(&self, value: Value, op: BinOp) -> Option<BinaryConst> {
        self.binary_with_constant(self.as_binary(value, op)?)
    }

    #[inline]
    pub(super) fn binary_with_constant(&self, binary: Binary) -> Option<BinaryConst> {
        let Binary { op, flags, ty, x, y } = binary;
        Some(BinaryConst { op, flags, ty, x, c: self.func.as_int(y)?, bits: ty.int_bits()? })
    }

    /// A shift by a constant that is less than the width.
    #[inline]
    pub(super) fn as_shift(&self, value: Value, op: BinOp) -> Option<BinaryConst> {
        self.as_binary_const(value, op).filter(|shift| shift.c < shift.bits.into())
    }

    #[inline]
    pub(super) fn as_compare(&self, value: Value) -> Option<Compare> {
        let Op::ICmp(predicate) = self.func.op(value) else { return None };
        let [x, y] = self.func.unpack(value);
        Some(Compare { predicate, x, y })
    }

    #[inline]
    pub(super) fn compare_with_constant(&self, compare: Compare) -> Option<CompareConst> {
        let Compare { predicate, x, y } = compare;
        let c = self.func.as_int(y)?;
        Some(CompareConst { predicate, bits: self.func.ty(x).int_bits()?, x, c })
    }

    #[inline]
    pub(super) fn as_select(&self, value: Value) -> Option<Select> {
        let Op::Select = self.func.op(value) else { return None };
        let [condition, if_true, if_false] = self.func.unpack(value);
        Some(Select { condition, if_true, if_false })
    }

    /// The operand of a conversion of this kind.
    #[inline]
    pub(super) fn as_cast(&self, value: Value, op: CastOp) -> Option<Value> {
        match self.func.op(value) {
            Op::Cast(found) if found == op => Some(self.func.operand(value, 0)),
            _ => None,
        }
    }

    /// The kind and operand of a `zext` or `sext`.
    #[inline]
    pub(super) fn as_extension(&self, value: Value) -> Option<(CastOp, Value)> {
        let Op::Cast(op @ (CastOp::ZExt | CastOp::SExt)) = self.func.op(value) else { return None };
        Some((op, self.func.operand(value, 0)))
    }

    /// The first argument of a call of this intrinsic.
    #[inline]
    pub(super) fn as_intrinsic(&self, value: Value, intrinsic: Intrinsic) -> Option<Value> {
        match self.func.op(value) {
            Op::Intrinsic(found, ..) if found == intrinsic => Some(self.func.operand(value, 1)),
            _ => None,
        }
    }
}
