//! Constants and computations on scalars. The types of the operands pick the instruction.

use smallvec::SmallVec;

use super::checks::TypeClass;
use super::{ErrorKind, FunctionBuilder, Result, Type, Value};
use crate::{
    self as ir, BinOp, CastOp, Flags, FloatPredicate, FunctionType, IntPredicate, Intrinsic, Op,
};

/// An operation on two values of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// On integers, which wrap, and on floats.
    Add,
    /// On integers, which wrap, and on floats.
    Sub,
    /// On integers, which wrap, and on floats.
    Mul,
    /// On integers it rounds towards zero. Behaviour is undefined if they divide by zero or
    /// overflow.
    Div,
    /// The remainder of [`Self::Div`], with the sign of the left operand.
    Rem,
    /// On integers and `Bool`.
    And,
    /// On integers and `Bool`.
    Or,
    /// On integers and `Bool`.
    Xor,
    /// On integers. The amount is taken modulo the width.
    Shl,
    /// Like [`Self::Shl`]. It keeps the sign of a signed integer.
    Shr,
}

/// A test of two values. With a NaN, only `NotEqual` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Operator {
    fn operand_class(self) -> TypeClass {
        match self {
            Self::Add | Self::Sub | Self::Mul | Self::Div | Self::Rem => TypeClass::IntegerOrFloat,
            Self::And | Self::Or | Self::Xor => TypeClass::IntegerOrBool,
            Self::Shl | Self::Shr => TypeClass::Integer,
        }
    }

    /// The instruction for operands of a type in its class.
    fn instruction(self, ty: Type) -> BinOp {
        match self {
            Self::Add if ty.is_float() => BinOp::FAdd,
            Self::Add => BinOp::Add,
            Self::Sub if ty.is_float() => BinOp::FSub,
            Self::Sub => BinOp::Sub,
            Self::Mul if ty.is_float() => BinOp::FMul,
            Self::Mul => BinOp::Mul,
            Self::Div if ty.is_float() => BinOp::FDiv,
            Self::Div if ty.is_signed() => BinOp::SDiv,
            Self::Div => BinOp::UDiv,
            Self::Rem if ty.is_float() => BinOp::FRem,
            Self::Rem if ty.is_signed() => BinOp::SRem,
            Self::Rem => BinOp::URem,
            Self::And => BinOp::And,
            Self::Or => BinOp::Or,
            Self::Xor => BinOp::Xor,
            Self::Shl => BinOp::Shl,
            Self::Shr if ty.is_signed() => BinOp::AShr,
            Self::Shr => BinOp::LShr,
        }
    }

    fn overflow_intrinsic(self, ty: Type) -> Option<Intrinsic> {
        Some(match self {
            Self::Add if ty.is_signed() => Intrinsic::SAddOverflow,
            Self::Add => Intrinsic::UAddOverflow,
            Self::Sub if ty.is_signed() => Intrinsic::SSubOverflow,
            Self::Sub => Intrinsic::USubOverflow,
            Self::Mul if ty.is_signed() => Intrinsic::SMulOverflow,
            Self::Mul => Intrinsic::UMulOverflow,
            _ => return None,
        })
    }
}

impl Comparison {
    fn int_predicate(self, ty: Type) -> IntPredicate {
        let unsigned = match self {
            Self::Equal => IntPredicate::Eq,
            Self::NotEqual => IntPredicate::Ne,
            Self::Less => IntPredicate::Ult,
            Self::LessOrEqual => IntPredicate::Ule,
            Self::Greater => IntPredicate::Ugt,
            Self::GreaterOrEqual => IntPredicate::Uge,
        };
        if ty.is_signed() { unsigned.signed() } else { unsigned }
    }

    fn float_predicate(self) -> FloatPredicate {
        match self {
            Self::Equal => FloatPredicate::Oeq,
            Self::NotEqual => FloatPredicate::Une,
            Self::Less => FloatPredicate::Olt,
            Self::LessOrEqual => FloatPredicate::Ole,
            Self::Greater => FloatPredicate::Ogt,
            Self::GreaterOrEqual => FloatPredicate::Oge,
        }
    }
}

impl FunctionBuilder<'_> {
    /// An integer constant, which must fit its type. For `U128`, a negative number stands for its
    /// bits.
    pub fn int(&mut self, ty: Type, value: i128) -> Result<Value> {
        let constant = self.with_context(self.module.int_constant(ty, value))?;
        Ok(self.constant(constant, ty))
    }

    /// A floating-point constant, rounded to its type.
    pub fn float(&mut self, ty: Type, value: f64) -> Result<Value> {
        let constant = self.with_context(self.module.float_constant(ty, value))?;
        Ok(self.constant(constant, ty))
    }

    /// `true` or `false`.
    #[expect(clippy::fn_params_excessive_bools, reason = "it is the value")]
    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(ir::Constant::bool(value), Type::Bool)
    }

    /// The null pointer.
    pub fn null(&mut self) -> Value {
        self.constant(ir::Constant::Zero(ir::Type::PTR), Type::Ptr)
    }

    /// `left + right` and the like.
    pub fn binary(&mut self, operator: Operator, left: Value, right: Value) -> Result<Value> {
        let ty = left.ty();
        self.check_class("the left operand", left, operator.operand_class())?;
        self.check_type("the right operand", right, ty)?;
        self.begin_inst(&[left, right])?;
        let op = operator.instruction(ty);
        let right = if op.is_shift() { self.masked_shift_amount(right) } else { right.raw };
        let result = self.unchecked().binary(op, Flags::NONE, left.raw, right);
        Ok(self.value(result, ty))
    }

    /// In the IR, a shift by the width or more is poison.
    fn masked_shift_amount(&mut self, amount: Value) -> ir::Value {
        let ty = amount.ty().ir_type();
        let mut b = self.unchecked();
        let mask = b.cx.layout().bits(ty) - 1;
        if let Some(constant) = b.func.as_int(amount.raw) {
            return b.int(ty, (constant & mask) as i64);
        }
        let mask = b.int(ty, mask as i64);
        b.binary(BinOp::And, Flags::NONE, amount.raw, mask)
    }

    /// The wrapped sum, difference or product of two integers, and whether it overflowed.
    pub fn overflowing(
        &mut self,
        operator: Operator,
        left: Value,
        right: Value,
    ) -> Result<(Value, Value)> {
        let ty = left.ty();
        self.check_class("the left operand", left, TypeClass::Integer)?;
        let Some(intrinsic) = operator.overflow_intrinsic(ty) else {
            return Err(self.error(ErrorKind::NoOverflowCheck(operator)));
        };
        self.check_type("the right operand", right, ty)?;
        self.begin_inst(&[left, right])?;
        let mut b = self.unchecked();
        let pair_type = b.cx.struct_type(&[ty.ir_type(), ir::Type::I1]);
        let pair = b.intrinsic(intrinsic, pair_type, &[left.raw, right.raw]);
        let result = b.extract_value(pair, 0);
        let overflowed = b.extract_value(pair, 1);
        Ok((self.value(result, ty), self.value(overflowed, Type::Bool)))
    }

    /// `-value`, of an integer or float.
    pub fn neg(&mut self, value: Value) -> Result<Value> {
        let ty = value.ty();
        self.check_class("the operand", value, TypeClass::IntegerOrFloat)?;
        if ty.is_integer() {
            let zero = self.int(ty, 0)?;
            return self.binary(Operator::Sub, zero, value);
        }
        self.begin_inst(&[value])?;
        let result = self.unchecked().inst(Op::FNeg, ty.ir_type(), Flags::NONE, &[value.raw]);
        Ok(self.value(result, ty))
    }

    /// The opposite of a `Bool`, or an integer with every bit flipped.
    pub fn not(&mut self, value: Value) -> Result<Value> {
        self.check_class("the operand", value, TypeClass::IntegerOrBool)?;
        let ones = self.constant(self.module.module.cx.int(value.ty().ir_type(), -1), value.ty());
        self.binary(Operator::Xor, value, ones)
    }

    /// Compares two scalars of one type, and gives a `Bool`.
    pub fn compare(&mut self, comparison: Comparison, left: Value, right: Value) -> Result<Value> {
        let ty = left.ty();
        self.check_class("the left operand", left, TypeClass::Scalar)?;
        self.check_type("the right operand", right, ty)?;
        self.begin_inst(&[left, right])?;
        let result = if ty.is_float() {
            self.unchecked().fcmp(comparison.float_predicate(), left.raw, right.raw)
        } else {
            self.unchecked().icmp(comparison.int_predicate(ty), left.raw, right.raw)
        };
        Ok(self.value(result, Type::Bool))
    }

    /// One of two values of any one type, without a branch.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Result<Value> {
        self.check_type("the condition", condition, Type::Bool)?;
        self.check_class("a choice", if_true, TypeClass::NotVoid)?;
        self.check_type("the second choice", if_false, if_true.ty())?;
        self.begin_inst(&[condition, if_true, if_false])?;
        let result = self.unchecked().select(condition.raw, if_true.raw, if_false.raw);
        Ok(self.value(result, if_true.ty()))
    }

    /// Converts a scalar as a cast in C does, except that a float out of an integer's range
    /// saturates, and NaN gives 0.
    pub fn convert(&mut self, value: Value, to: Type) -> Result<Value> {
        let from = value.ty();
        let mixes_pointer_and_float =
            from == Type::Ptr && to.is_float() || from.is_float() && to == Type::Ptr;
        self.check_class("the value to convert", value, TypeClass::Scalar)?;
        if !to.is_scalar() || mixes_pointer_and_float {
            let expected = format!("a scalar that `{from:?}` converts to");
            return Err(self.mismatch("the new type", &expected, to));
        }
        self.begin_inst(&[value])?;
        let result = self.convert_unchecked(value.raw, from, to);
        Ok(self.value(result, to))
    }

    /// The bits of an integer or float as another of the same width.
    pub fn bitcast(&mut self, value: Value, to: Type) -> Result<Value> {
        self.check_class("the value", value, TypeClass::IntegerOrFloat)?;
        let width = |ty: Type| self.module.module.cx.layout().bits(ty.ir_type());
        if !TypeClass::IntegerOrFloat.contains(to) || width(to) != width(value.ty()) {
            return Err(self.mismatch("the new type", "an integer or float of equal width", to));
        }
        self.begin_inst(&[value])?;
        let result = self.unchecked().cast(CastOp::BitCast, value.raw, to.ir_type());
        Ok(self.value(result, to))
    }

    /// One of LLVM's intrinsics that compute a scalar from scalars, such as `Sqrt`, `CtPop` or
    /// `SMax`.
    pub fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        result: Type,
        args: &[Value],
    ) -> Result<Value> {
        for &arg in args {
            self.check_class("an argument", arg, TypeClass::Scalar)?;
        }
        if !self.is_valid_intrinsic(intrinsic, result, args) {
            return Err(self.error(ErrorKind::BadIntrinsic(intrinsic.keyword())));
        }
        self.begin_inst(args)?;
        let args: SmallVec<[_; 4]> = args.iter().map(|arg| arg.raw).collect();
        let computed = self.unchecked().intrinsic(intrinsic, result.ir_type(), &args);
        Ok(self.value(computed, result))
    }

    fn is_valid_intrinsic(&self, intrinsic: Intrinsic, result: Type, args: &[Value]) -> bool {
        use Intrinsic::*;
        let params = args.iter().map(|arg| arg.ty().ir_type()).collect();
        let types = FunctionType { result: result.ir_type(), params, variadic: false };
        if !result.is_scalar()
            || !intrinsic.is_computation()
            || !intrinsic.is_overloaded_on(&self.module.module.cx, &types)
        {
            return false;
        }
        match intrinsic {
            // These have rules for their operands that go beyond types.
            ExpectWithProbability | ObjectSize | ThreadLocalAddress | EhTypeIdFor | IsFpClass => {
                false
            }
            // The flag that says whether the edge case is poison must be a constant.
            Abs | Ctlz | Cttz => self.func.is_constant(args[1].raw),
            _ => true,
        }
    }

    pub(super) fn constant(&mut self, constant: ir::Constant, ty: Type) -> Value {
        let raw = self.func.constant(constant);
        self.entry_value(raw, ty)
    }

    /// [`Self::convert`] without its checks.
    pub(super) fn convert_unchecked(
        &mut self,
        value: ir::Value,
        from: Type,
        to: Type,
    ) -> ir::Value {
        if from == to {
            return value;
        }
        let mut b = self.unchecked();
        let target = to.ir_type();
        let extend = if from.is_signed() { CastOp::SExt } else { CastOp::ZExt };
        if to == Type::Bool {
            let zero = b.constant(b.cx.zero(from.ir_type()));
            if from.is_float() {
                b.fcmp(FloatPredicate::Une, value, zero)
            } else {
                b.icmp(IntPredicate::Ne, value, zero)
            }
        } else if from == Type::Ptr {
            b.cast(CastOp::PtrToInt, value, target)
        } else if to == Type::Ptr {
            let address = b.resize(extend, value, ir::Type::I64);
            b.cast(CastOp::IntToPtr, address, target)
        } else if from.is_float() && to.is_float() {
            let narrows = b.cx.layout().bits(target) < b.cx.layout().bits(from.ir_type());
            b.cast(if narrows { CastOp::FpTrunc } else { CastOp::FpExt }, value, target)
        } else if from.is_float() {
            let saturating =
                if to.is_signed() { Intrinsic::FpToSiSat } else { Intrinsic::FpToUiSat };
            b.intrinsic(saturating, target, &[value])
        } else if to.is_float() {
            b.cast(if from.is_signed() { CastOp::SiToFp } else { CastOp::UiToFp }, value, target)
        } else {
            b.resize(extend, value, target)
        }
    }
}
