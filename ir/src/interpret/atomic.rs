//! `cmpxchg` and `atomicrmw`, each as a load and a store. Their ordering matters only to
//! `other_thread`.

use super::arithmetic::Operation;
use super::compute::select;
use super::{Datum, Interpreter, Scalar, Stop};
use crate::{Access, ApInt, BinOp, Flags, IntPredicate, Op, RmwOp, Type};

impl Interpreter<'_> {
    /// One that fails stores the old value, since the outcome may depend on a choice.
    pub(super) fn compare_exchange(
        &mut self,
        ty: Type,
        address: &Scalar,
        access: Access,
        expected: &Datum,
        new: &Datum,
    ) -> Result<Datum, Stop> {
        let old = self.load(ty, address, access)?;
        let equal = self.compare(IntPredicate::Eq, ty, &old, expected)?;
        self.store(ty, &select(&equal, new, &old), address, access)?;
        Ok(Datum::from_iter([old, equal.into()]))
    }

    /// What an `atomicrmw` stores.
    pub(super) fn rmw_result(
        &mut self,
        rmw: RmwOp,
        ty: Type,
        old: &Datum,
        operand: &Datum,
    ) -> Result<Datum, Stop> {
        let keep_old_if =
            |predicate| Ok(select(&self.compare(predicate, ty, old, operand)?, old, operand));
        let op = match rmw {
            RmwOp::Xchg => return Ok(operand.clone()),
            RmwOp::Max => return keep_old_if(IntPredicate::Sgt),
            RmwOp::Min => return keep_old_if(IntPredicate::Slt),
            RmwOp::UMax => return keep_old_if(IntPredicate::Ugt),
            RmwOp::UMin => return keep_old_if(IntPredicate::Ult),
            RmwOp::UIncWrap | RmwOp::UDecWrap | RmwOp::USubCond | RmwOp::USubSat => {
                let old = self.as_number(old.scalar());
                let operand = self.as_number(operand.scalar());
                let new = Scalar::new(bounded_update(rmw, &old.bits, &operand.bits));
                return Ok(new.depending_on(&old).depending_on(&operand).into());
            }
            RmwOp::Nand => BinOp::And,
            _ => BinOp::from_keyword(rmw.keyword().as_bytes())
                .ok_or(Stop::Unsupported("this `atomicrmw`"))?,
        };
        let args = [old.clone(), operand.clone()];
        let new = self.compute(Op::Binary(op), ty, ty, Flags::NONE, &args)?;
        if rmw == RmwOp::Nand {
            return Ok(new.map(&|lane| Scalar { bits: lane.bits.not(), ..lane.clone() }));
        }
        Ok(new)
    }

    fn compare(
        &self,
        predicate: IntPredicate,
        operand_ty: Type,
        a: &Datum,
        b: &Datum,
    ) -> Result<Scalar, Stop> {
        let op = Op::ICmp(predicate);
        let operation = Operation { op, ty: Type::I1, operand_ty, flags: Flags::NONE };
        self.apply(operation, &[a.scalar().clone(), b.scalar().clone()])
    }
}

/// What an `atomicrmw` stores that wraps or stops at a bound.
fn bounded_update(rmw: RmwOp, old: &ApInt, operand: &ApInt) -> ApInt {
    let zero = ApInt::zero(old.bits());
    let one = ApInt::one(old.bits());
    let order = old.ucmp(operand);
    match rmw {
        RmwOp::UIncWrap if order.is_ge() => zero,
        RmwOp::UIncWrap => old.add(&one),
        RmwOp::UDecWrap if old.is_zero() || order.is_gt() => operand.clone(),
        RmwOp::UDecWrap => old.sub(&one),
        RmwOp::USubCond | RmwOp::USubSat if order.is_ge() => old.sub(operand),
        RmwOp::USubCond => old.clone(),
        _ => zero,
    }
}
