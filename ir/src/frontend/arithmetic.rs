//! Constants and computations on scalars. The types of the operands pick the instruction.

use smallvec::SmallVec;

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
    /// The instruction for operands of type `ty`, or else what they should have been.
    fn instruction(self, ty: Type) -> std::result::Result<BinOp, &'static str> {
        let arithmetic = |signed, unsigned, float| match ty {
            _ if ty.is_float() => Ok(float),
            _ if ty.is_signed() => Ok(signed),
            _ => ty.is_integer().then_some(unsigned).ok_or("an integer or float"),
        };
        let logic = |op| ty.raw().is_int().then_some(op).ok_or("an integer or `Bool`");
        let shift = |op| ty.is_integer().then_some(op).ok_or("an integer");
        match self {
            Self::Add => arithmetic(BinOp::Add, BinOp::Add, BinOp::FAdd),
            Self::Sub => arithmetic(BinOp::Sub, BinOp::Sub, BinOp::FSub),
            Self::Mul => arithmetic(BinOp::Mul, BinOp::Mul, BinOp::FMul),
            Self::Div => arithmetic(BinOp::SDiv, BinOp::UDiv, BinOp::FDiv),
            Self::Rem => arithmetic(BinOp::SRem, BinOp::URem, BinOp::FRem),
            Self::And => logic(BinOp::And),
            Self::Or => logic(BinOp::Or),
            Self::Xor => logic(BinOp::Xor),
            Self::Shl => shift(BinOp::Shl),
            Self::Shr => shift(if ty.is_signed() { BinOp::AShr } else { BinOp::LShr }),
        }
    }
}

impl FunctionBuilder<'_> {
    /// An integer constant, which must fit its type. For `U128`, a negative number stands for its
    /// bits.
    pub fn int(&mut self, ty: Type, value: i128) -> Result<Value> {
        let constant = self.here(self.module.integer(ty, value))?;
        Ok(self.constant(constant, ty))
    }

    /// A floating-point constant, rounded to its type.
    pub fn float(&mut self, ty: Type, value: f64) -> Result<Value> {
        let constant = self.here(self.module.real(ty, value))?;
        Ok(self.constant(constant, ty))
    }

    /// `true` or `false`.
    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(ir::Constant::bool(value), Type::Bool)
    }

    /// The null pointer.
    pub fn null(&mut self) -> Value {
        self.constant(ir::Constant::Zero(ir::Type::PTR), Type::Ptr)
    }

    /// `left + right` and the like.
    pub fn binary(&mut self, operator: Operator, left: Value, right: Value) -> Result<Value> {
        let op = self.check_binary(operator, left, right)?;
        let (mut b, mut right) = (self.raw(), right.raw);
        if op.is_shift() {
            let ty = left.ty().raw();
            let mask = b.cx.layout().bits(ty) - 1;
            right = match b.func.as_int(right) {
                Some(amount) => b.int(ty, (amount & mask) as i64),
                None => {
                    let mask = b.int(ty, mask as i64);
                    b.binary(BinOp::And, Flags::NONE, right, mask)
                }
            };
        }
        let result = b.binary(op, Flags::NONE, left.raw, right);
        Ok(self.value(result, left.ty()))
    }

    /// The wrapped sum, difference or product of two integers, and whether it overflowed.
    pub fn overflowing(
        &mut self,
        operator: Operator,
        left: Value,
        right: Value,
    ) -> Result<(Value, Value)> {
        let ty = left.ty();
        self.require("the left operand", left, "an integer", ty.is_integer())?;
        let [unsigned, signed] = match operator {
            Operator::Add => [Intrinsic::UAddOverflow, Intrinsic::SAddOverflow],
            Operator::Sub => [Intrinsic::USubOverflow, Intrinsic::SSubOverflow],
            Operator::Mul => [Intrinsic::UMulOverflow, Intrinsic::SMulOverflow],
            _ => return Err(self.error(ErrorKind::NoOverflowCheck(operator))),
        };
        self.check_binary(operator, left, right)?;
        let mut b = self.raw();
        let pair = b.cx.struct_type(&[ty.raw(), ir::Type::I1]);
        let pair = b.intrinsic(
            if ty.is_signed() { signed } else { unsigned },
            pair,
            &[left.raw, right.raw],
        );
        let [result, overflowed] = [0, 1].map(|index| b.extract_value(pair, index));
        Ok((self.value(result, ty), self.value(overflowed, Type::Bool)))
    }

    /// `-value`, of an integer or float.
    pub fn neg(&mut self, value: Value) -> Result<Value> {
        let ty = value.ty();
        self.require(
            "the operand",
            value,
            "an integer or float",
            ty.is_integer() || ty.is_float(),
        )?;
        if ty.is_integer() {
            let zero = self.int(ty, 0)?;
            return self.binary(Operator::Sub, zero, value);
        }
        self.admit(&[value])?;
        let result = self.raw().inst(Op::FNeg, ty.raw(), Flags::NONE, &[value.raw]);
        Ok(self.value(result, ty))
    }

    /// The opposite of a `Bool`, or an integer with every bit flipped.
    pub fn not(&mut self, value: Value) -> Result<Value> {
        self.require("the operand", value, "an integer or `Bool`", value.ty().raw().is_int())?;
        let ones = self.constant(self.module.module.cx.int(value.ty().raw(), -1), value.ty());
        self.binary(Operator::Xor, value, ones)
    }

    /// Compares two scalars of one type, and gives a `Bool`.
    pub fn compare(&mut self, comparison: Comparison, left: Value, right: Value) -> Result<Value> {
        let ty = left.ty();
        self.require("the left operand", left, "a scalar", ty.is_scalar())?;
        self.expect("the right operand", right, ty)?;
        self.admit(&[left, right])?;
        let (integers, floats) = match comparison {
            Comparison::Equal => (IntPredicate::Eq, FloatPredicate::Oeq),
            Comparison::NotEqual => (IntPredicate::Ne, FloatPredicate::Une),
            Comparison::Less => (IntPredicate::Ult, FloatPredicate::Olt),
            Comparison::LessOrEqual => (IntPredicate::Ule, FloatPredicate::Ole),
            Comparison::Greater => (IntPredicate::Ugt, FloatPredicate::Ogt),
            Comparison::GreaterOrEqual => (IntPredicate::Uge, FloatPredicate::Oge),
        };
        let result = match ty.is_float() {
            true => self.raw().fcmp(floats, left.raw, right.raw),
            false => self.raw().icmp(
                if ty.is_signed() { integers.signed() } else { integers },
                left.raw,
                right.raw,
            ),
        };
        Ok(self.value(result, Type::Bool))
    }

    /// One of two values of any one type, without a branch.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Result<Value> {
        self.expect("the condition", condition, Type::Bool)?;
        self.require("a choice", if_true, "a value", if_true.ty() != Type::Void)?;
        self.expect("the second choice", if_false, if_true.ty())?;
        self.admit(&[condition, if_true, if_false])?;
        let result = self.raw().select(condition.raw, if_true.raw, if_false.raw);
        Ok(self.value(result, if_true.ty()))
    }

    /// Converts a scalar as a cast in C does, except that a float out of an integer's range
    /// saturates, and NaN gives 0.
    pub fn convert(&mut self, value: Value, to: Type) -> Result<Value> {
        let from = value.ty();
        let is_apart = from == Type::Ptr && to.is_float() || from.is_float() && to == Type::Ptr;
        self.require("the value to convert", value, "a scalar", from.is_scalar())?;
        if !to.is_scalar() || is_apart {
            let expected = format!("a scalar that `{from:?}` converts to");
            return Err(self.error(self.module.mismatch("the new type", &expected, to)));
        }
        self.admit(&[value])?;
        let result = self.convert_raw(value.raw, from, to);
        Ok(self.value(result, to))
    }

    /// The bits of an integer or float as another of the same width.
    pub fn bitcast(&mut self, value: Value, to: Type) -> Result<Value> {
        let layout = self.module.module.cx.layout();
        let bits = |ty: Type| (ty.is_integer() || ty.is_float()).then(|| layout.bits(ty.raw()));
        self.require("the value", value, "an integer or float", bits(value.ty()).is_some())?;
        if bits(to) != bits(value.ty()) {
            return Err(self.error(self.module.mismatch(
                "the new type",
                "an integer or float of equal width",
                to,
            )));
        }
        self.admit(&[value])?;
        let result = self.raw().cast(CastOp::BitCast, value.raw, to.raw());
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
        use Intrinsic::*;
        args.iter().try_for_each(|&arg| {
            self.require("an argument", arg, "a scalar", arg.ty().is_scalar())
        })?;
        let params = args.iter().map(|arg| arg.ty().raw()).collect();
        let types = FunctionType { result: result.raw(), params, variadic: false };
        let fits = result.is_scalar()
            && intrinsic.is_computation()
            && !matches!(
                intrinsic,
                ExpectWithProbability | ObjectSize | ThreadLocalAddress | EhTypeIdFor | IsFpClass
            )
            && intrinsic.is_overloaded_on(&self.module.module.cx, &types)
            && (!matches!(intrinsic, Abs | Ctlz | Cttz) || self.func.is_constant(args[1].raw));
        if !fits {
            return Err(self.error(ErrorKind::BadIntrinsic(intrinsic.keyword())));
        }
        self.admit(args)?;
        let args: SmallVec<[_; 4]> = args.iter().map(|arg| arg.raw).collect();
        let computed = self.raw().intrinsic(intrinsic, result.raw(), &args);
        Ok(self.value(computed, result))
    }

    pub(super) fn constant(&mut self, constant: ir::Constant, ty: Type) -> Value {
        let raw = self.func.constant(constant);
        self.lasting_value(raw, ty)
    }

    fn check_binary(&mut self, operator: Operator, left: Value, right: Value) -> Result<BinOp> {
        let op = operator.instruction(left.ty());
        let op =
            self.here(op.map_err(|expected| {
                self.module.mismatch("the left operand", expected, left.ty())
            }))?;
        self.expect("the right operand", right, left.ty())?;
        self.admit(&[left, right]).map(|()| op)
    }

    pub(super) fn convert_raw(&mut self, value: ir::Value, from: Type, to: Type) -> ir::Value {
        let (mut b, raw) = (self.raw(), to.raw());
        let extend = if from.is_signed() { CastOp::SExt } else { CastOp::ZExt };
        match (from, to) {
            _ if from == to => value,
            (_, Type::Bool) => {
                let zero = b.constant(b.cx.zero(from.raw()));
                if from.is_float() {
                    b.fcmp(FloatPredicate::Une, value, zero)
                } else {
                    b.icmp(IntPredicate::Ne, value, zero)
                }
            }
            (Type::Ptr, _) => b.cast(CastOp::PtrToInt, value, raw),
            (_, Type::Ptr) => {
                let address = b.resize(extend, value, ir::Type::I64);
                b.cast(CastOp::IntToPtr, address, raw)
            }
            _ if from.is_float() && to.is_float() => {
                let narrows = b.cx.layout().bits(raw) < b.cx.layout().bits(from.raw());
                b.cast(if narrows { CastOp::FpTrunc } else { CastOp::FpExt }, value, raw)
            }
            _ if from.is_float() => b.intrinsic(
                if to.is_signed() { Intrinsic::FpToSiSat } else { Intrinsic::FpToUiSat },
                raw,
                &[value],
            ),
            _ if to.is_float() => {
                b.cast(if from.is_signed() { CastOp::SiToFp } else { CastOp::UiToFp }, value, raw)
            }
            _ => b.resize(extend, value, raw),
        }
    }
}
