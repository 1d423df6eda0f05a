//! Phis that only accumulate: each lane may gather its own share, and the shares are joined after
//! the loop.

use gepard_ir::{BinOp, Builder, Constant, Flags, Function, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use crate::fast_path::Straight;

/// An associative and commutative operation.
#[derive(Clone, Copy, PartialEq)]
enum Join {
    Binary(BinOp),
    MinMax(Intrinsic),
}

pub struct Reduction {
    pub phi: Value,
    /// The instructions that depend on the phi. Their wrap flags spoke of the old order.
    pub members: SmallVec<[Value; 4]>,
    join: Join,
    /// The fast-math flags that all of them have.
    flags: Flags,
}

impl Reduction {
    /// Every value that depends on the phi must be the phi joined with something that does not, by
    /// one operation.
    pub fn of(func: &Function, old: &Straight, phi: Value) -> Option<Self> {
        let (mut members, mut join, mut flags) = (SmallVec::<[Value; 4]>::new(), None, Flags::FAST);
        for &inst in &old.body {
            let carries = |operand: Value| operand == phi || members.contains(&operand);
            let positions: SmallVec<[usize; 2]> =
                (0..func.operand_count(inst)).filter(|&i| carries(func.operand(inst, i))).collect();
            match (func.op(inst), &*positions) {
                (_, []) => continue,
                (Op::Select, [1, 2]) => {}
                (op, &[position]) => {
                    let own = Join::of(op, position)?;
                    (*join.get_or_insert(own) == own).then_some(())?;
                    flags &= func.flags(inst);
                }
                _ => return None,
            }
            members.push(inst);
        }
        let may_reorder = func.ty(phi).is_int() || flags.contains(Flags::REASSOC);
        let feeds =
            |other: Value| old.next(func, other) == phi || members.contains(&old.next(func, other));
        let is_own_cycle = members.contains(&old.next(func, phi))
            && old.phis.iter().all(|&other| other == phi || !feeds(other));
        (may_reorder && is_own_cycle).then_some(Self { phi, members, join: join?, flags })
    }

    /// The value of a share to which nothing has been joined.
    pub fn identity(&self, ty: Type) -> Constant {
        let sign_bit = || 1u64 << (ty.int_bits().unwrap_or(1) - 1);
        let float = |value: f32| {
            Constant::Float(
                ty,
                if ty == Type::F32 { value.to_bits().into() } else { f64::from(value).to_bits() },
            )
        };
        match self.join {
            Join::Binary(BinOp::FAdd) => float(-0.0),
            Join::Binary(BinOp::FMul) => float(1.0),
            Join::Binary(BinOp::Mul) => Constant::int(ty, 1),
            Join::Binary(BinOp::And) | Join::MinMax(Intrinsic::UMin) => Constant::int(ty, u64::MAX),
            Join::MinMax(Intrinsic::SMin) => Constant::int(ty, sign_bit() - 1),
            Join::MinMax(Intrinsic::SMax) => Constant::int(ty, sign_bit()),
            _ => Constant::int(ty, 0),
        }
    }

    /// Joins `start` and every lane of `shares`, halving the vector until one lane is left.
    pub fn total(&self, builder: &mut Builder<'_>, start: Value, shares: &[Value]) -> Value {
        let mut vector = shares[1..].iter().fold(shares[0], |a, &b| self.join(builder, a, b));
        let ty = builder.func.ty(vector);
        let (lanes, unused) = (ty.lanes().expect("a share is a vector"), builder.func.poison(ty));
        for half in (0..lanes.ilog2()).rev().map(|log2| 1 << log2) {
            let mask: SmallVec<[_; 32]> =
                (0..lanes).map(|lane| (lane < half).then_some(lane + half)).collect();
            let upper = builder.shuffle(vector, unused, &mask);
            vector = self.join(builder, vector, upper);
        }
        let joined = builder.extract_lane(vector, 0);
        self.join(builder, start, joined)
    }

    fn join(&self, builder: &mut Builder<'_>, a: Value, b: Value) -> Value {
        match self.join {
            Join::Binary(op) => builder.binary(op, self.flags, a, b),
            Join::MinMax(intrinsic) => builder.intrinsic(intrinsic, builder.func.ty(a), &[a, b]),
        }
    }
}

impl Join {
    /// What an instruction joins its operand at `position` by.
    fn of(op: Op, position: usize) -> Option<Self> {
        use {BinOp::*, Intrinsic::*};
        match (op, position) {
            (Op::Binary(op), _) if op.is_commutative() => Some(Self::Binary(op)),
            (Op::Binary(Sub), 0) => Some(Self::Binary(Add)),
            (Op::Binary(FSub), 0) | (Op::Intrinsic(FMulAdd, ..), 3) => Some(Self::Binary(FAdd)),
            (Op::Intrinsic(intrinsic @ (SMin | SMax | UMin | UMax), ..), _) => {
                Some(Self::MinMax(intrinsic))
            }
            _ => None,
        }
    }
}
