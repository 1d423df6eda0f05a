//! Expands `memcmp` and `bcmp` of a small constant length into loads and comparisons (LLVM's
//! `ExpandMemCmp`, without its branches). The `library-calls` pass and the back end both use it.
//!
//! ```text
//! memcmp(p, q, 4)         ucmp(bswap(load i32 p), bswap(load i32 q))
//! memcmp(p, q, 7) == 0    (load i32 p ^ load i32 q | load i32 p+3 ^ load i32 q+3) == 0
//! ```
//!
//! Changes no edge. Gives up on: an ordered comparison that needs more than one load of each side.

use gepard_analysis::LibraryFunction;
use gepard_ir::{
    Align, BinOp, Builder, CastOp, Flags, Function, IntPredicate, Intrinsic, Op, Type, Value,
};

/// The widest load, in bytes: one general-purpose register.
const MAX_LOAD_BYTES: u64 = 8;
/// The most bytes that are compared for equality without a call. It trades the cost of the call
/// against code size, at four loads of each side.
const MAX_EQUALITY_BYTES: u64 = 4 * MAX_LOAD_BYTES;

/// A call of `memcmp` or `bcmp` with a small constant length.
#[derive(Clone, Copy)]
pub struct SmallMemcmp {
    function: LibraryFunction,
    left: Value,
    right: Value,
    bytes: u64,
}

/// How much of a comparison's result is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultUse {
    /// Only whether it is zero.
    Equality,
    /// Its sign too.
    Ordering,
}

impl ResultUse {
    /// What the users of a call's result need.
    pub fn of(func: &Function, users: &[Value]) -> Self {
        let is_zero_test = |&user: &Value| {
            matches!(func.op(user), Op::ICmp(predicate) if predicate.is_equality())
                && func.as_int(func.operand(user, 1)) == Some(0)
        };
        if users.iter().all(is_zero_test) { Self::Equality } else { Self::Ordering }
    }
}

impl SmallMemcmp {
    /// Matches a `call` of `function`, which [`LibraryFunction::called_by`] has identified.
    pub fn of(func: &Function, call: Value, function: LibraryFunction) -> Option<Self> {
        if !matches!(function, LibraryFunction::Memcmp | LibraryFunction::Bcmp) {
            return None;
        }
        let [_, left, right, length] = func.unpack(call);
        let bytes = func.as_int(length)?;
        (bytes <= MAX_EQUALITY_BYTES).then_some(Self { function, left, right, bytes })
    }

    /// Whether the expansion is positive where the call has to be negative.
    pub fn loses_sign(self, result_use: ResultUse) -> bool {
        self.function == LibraryFunction::Memcmp && result_use == ResultUse::Equality
    }

    /// Builds an `i32` that can replace the call. If it returns `None`, it has built nothing.
    pub fn expand(self, builder: &mut Builder<'_>, result_use: ResultUse) -> Option<Value> {
        if self.bytes == 0 {
            Some(builder.int(Type::I32, 0))
        } else if result_use == ResultUse::Equality || self.function == LibraryFunction::Bcmp {
            let differs = self.any_difference(builder);
            Some(builder.cast(CastOp::ZExt, differs, Type::I32))
        } else if self.bytes.is_power_of_two() && self.bytes <= MAX_LOAD_BYTES {
            let left = self.load_big_endian(builder, self.left);
            let right = self.load_big_endian(builder, self.right);
            Some(builder.intrinsic(Intrinsic::UCmp, Type::I32, &[left, right]))
        } else {
            None
        }
    }

    /// Loads all the bytes as one number whose unsigned order is their lexicographic order.
    fn load_big_endian(self, builder: &mut Builder<'_>, pointer: Value) -> Value {
        let ty = Type::int(8 * self.bytes as u32);
        let number = builder.load(ty, pointer, Align::ONE);
        if self.bytes == 1 || builder.cx.layout().is_big_endian() {
            return number;
        }
        builder.intrinsic(Intrinsic::BSwap, ty, &[number])
    }

    /// An `i1` that is true if any byte differs. All loads have one width, so the last may overlap
    /// the one before it.
    fn any_difference(self, builder: &mut Builder<'_>) -> Value {
        let width = 1 << self.bytes.min(MAX_LOAD_BYTES).ilog2();
        let ty = Type::int(8 * width as u32);
        let (left, right) = self.load_both(builder, ty, 0);
        if width == self.bytes {
            return builder.icmp(IntPredicate::Ne, left, right);
        }
        let mut difference = builder.binary(BinOp::Xor, Flags::NONE, left, right);
        for start in (width..self.bytes).step_by(width as usize) {
            let (left, right) = self.load_both(builder, ty, start.min(self.bytes - width));
            let bits = builder.binary(BinOp::Xor, Flags::NONE, left, right);
            difference = builder.binary(BinOp::Or, Flags::NONE, difference, bits);
        }
        let zero = builder.int(ty, 0);
        builder.icmp(IntPredicate::Ne, difference, zero)
    }

    /// Loads from the left and the right side at the same offset.
    fn load_both(self, builder: &mut Builder<'_>, ty: Type, offset: u64) -> (Value, Value) {
        let left_address = builder.offset(Flags::INBOUNDS, self.left, offset as i64);
        let left = builder.load(ty, left_address, Align::ONE);
        let right_address = builder.offset(Flags::INBOUNDS, self.right, offset as i64);
        let right = builder.load(ty, right_address, Align::ONE);
        (left, right)
    }
}
