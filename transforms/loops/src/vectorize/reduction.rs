//! Reductions: phis that only accumulate, by one associative and commutative operation. LLVM
//! describes them with `RecurrenceDescriptor`.
//!
//! Each lane of each part accumulates a partial result, starting from the operation's identity.
//! `middle.block` combines them. For `sum += a[i]`, with a VF of 4 and two parts:
//!
//! ```text
//! vector.body:   acc0 += a[i .. i + 4]       acc1 += a[i + 4 .. i + 8]
//! middle.block:  v = acc0 + acc1             the parts
//!                v += <v[2], v[3], _, _>     the lanes, by halves
//!                v += <v[1], _, _, _>
//!                sum = start + v[0]
//! ```
//!
//! A phi that only remembers what a condition last selected is a reduction too:
//!
//! | Name | Scalar loop | Each lane keeps | In the end |
//! |---|---|---|---|
//! | any-of | `if (c) r = invariant` | whether it has selected | `or` |
//! | find-last | `if (c) r = i` | the last `i` that it selected | the maximum, as `i` only rises |

use gepard_analysis::scev::Sign;
use gepard_edit::expand::Expander;
use gepard_ir::{
    BinOp, Builder, Constant, Flags, Function, IntPredicate, Intrinsic, Op, Type, Value,
};
use smallvec::SmallVec;

use crate::counted_loop::CountedLoop;
use crate::queries::is_inside;

/// The index of the addend among the operands of `llvm.fmuladd`, the first of which is the callee.
const FMULADD_ADDEND: usize = 3;

/// A header phi that is a reduction.
pub struct Reduction {
    pub phi: Value,
    /// The instructions of the loop that depend on the phi, in program order.
    pub chain: SmallVec<[Value; 4]>,
    operation: ReductionOp,
    /// The fast-math flags that all operations of the chain have.
    flags: Flags,
    /// What the chain chooses, if it is one `select` between that and the phi.
    pub selection: Option<Selection>,
}

/// The value that an any-of or find-last reduction selects. A lane that has never selected still
/// holds the identity.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    /// An invariant. The lanes select all ones in its place.
    AnyOf(Value),
    /// A rising induction variable that never equals the identity.
    FindLast,
}

/// An associative and commutative operation.
#[derive(Clone, Copy, PartialEq)]
enum ReductionOp {
    Binary(BinOp),
    MinMax(Intrinsic),
}

impl Reduction {
    /// Recognizes a reduction.
    pub fn of(expander: &mut Expander<'_>, scalar: &CountedLoop, phi: Value) -> Option<Self> {
        let reduction = Self::of_arithmetic(expander.func, scalar, phi)
            .or_else(|| Self::of_selection(expander, scalar, phi))?;
        let func = &*expander.func;
        let is_running = |value| value == phi || reduction.chain.contains(&value);
        // The chain must lead back to its own phi, and neither to another nor to a branch.
        if !reduction.chain.contains(&scalar.backedge_value(func, phi)) {
            return None;
        }
        let other_phis = scalar.phis.iter().filter(|&&other| other != phi);
        let carried = other_phis.map(|&other| scalar.backedge_value(func, other));
        let conditions =
            scalar.blocks.iter().flat_map(|&block| func.operands(func.terminator(block)));
        if carried.chain(conditions).any(is_running) {
            return None;
        }
        Some(reduction)
    }

    /// Each instruction that depends on the phi must be one of these:
    ///
    /// - the reduction's operation, on a running value and something that does not depend on the
    ///   phi;
    /// - a `select` or phi of running values, which is what `if (c) sum += x` has become.
    ///
    /// So nothing in the loop, such as a store or a comparison, can observe a running value.
    fn of_arithmetic(func: &Function, scalar: &CountedLoop, phi: Value) -> Option<Self> {
        let mut chain: SmallVec<[Value; 4]> = SmallVec::new();
        let mut operation = None;
        let mut flags = Flags::FAST;
        for &inst in &scalar.body {
            let mut running_operands: SmallVec<[usize; 2]> = SmallVec::new();
            for (index, operand) in func.operands(inst).enumerate() {
                if operand == phi || chain.contains(&operand) {
                    running_operands.push(index);
                }
            }
            match (func.op(inst), &*running_operands) {
                (_, []) => continue,
                (Op::Select, [1, 2]) => {}
                (Op::Phi, running) if running.len() == func.operand_count(inst) => {}
                (op, &[index]) => {
                    let this_operation = ReductionOp::of(op, index)?;
                    if operation.is_some_and(|earlier| earlier != this_operation) {
                        return None;
                    }
                    operation = Some(this_operation);
                    flags &= func.flags(inst);
                }
                _ => return None,
            }
            chain.push(inst);
        }

        // Floating-point arithmetic is not associative unless the program says that it may be.
        if !func.ty(phi).is_int() && !flags.contains(Flags::REASSOC) {
            return None;
        }
        Some(Self { phi, chain, operation: operation?, flags, selection: None })
    }

    /// One `select` must be all that depends on the phi.
    fn of_selection(expander: &mut Expander<'_>, scalar: &CountedLoop, phi: Value) -> Option<Self> {
        let func = &*expander.func;
        let select = scalar.backedge_value(func, phi);
        if func.op(select) != Op::Select || !func.ty(phi).is_int() {
            return None;
        }
        let selected = match func.unpack(select) {
            [_, kept, selected] | [_, selected, kept] if kept == phi => selected,
            _ => return None,
        };
        let operands = scalar.body.iter().flat_map(|&inst| func.operands(inst));
        if operands.filter(|&operand| operand == phi || operand == select).count() != 1 {
            return None;
        }
        let (operation, selection) = if is_inside(func, expander.flow, scalar.id, selected) {
            if !rises_above_least_integer(expander, scalar, selected) {
                return None;
            }
            (ReductionOp::MinMax(Intrinsic::SMax), Selection::FindLast)
        } else {
            (ReductionOp::Binary(BinOp::Or), Selection::AnyOf(selected))
        };
        let chain = SmallVec::from_slice(&[select]);
        Some(Self { phi, chain, operation, flags: Flags::NONE, selection: Some(selection) })
    }

    /// The constant of type `ty` that the operation can be applied with, and change nothing.
    pub fn identity(&self, ty: Type) -> Constant {
        let sign_bit = 1u64 << (ty.int_bits().unwrap_or(1) - 1);
        match self.operation {
            // Not `0.0`, since `0.0 + -0.0` is `0.0`.
            ReductionOp::Binary(BinOp::FAdd) => float_constant(ty, -0.0),
            ReductionOp::Binary(BinOp::FMul) => float_constant(ty, 1.0),
            ReductionOp::Binary(BinOp::Mul) => Constant::int(ty, 1),
            ReductionOp::Binary(BinOp::And) => Constant::int(ty, u64::MAX),
            ReductionOp::MinMax(Intrinsic::UMin) => Constant::int(ty, u64::MAX),
            ReductionOp::MinMax(Intrinsic::SMin) => Constant::int(ty, sign_bit - 1),
            ReductionOp::MinMax(Intrinsic::SMax) => Constant::int(ty, sign_bit),
            // `add`, `or`, `xor` and `umax`.
            _ => Constant::int(ty, 0),
        }
    }

    /// Combines every lane of `parts`, and the scalar `start`, into one scalar.
    pub fn emit_final_value(
        &self,
        builder: &mut Builder<'_>,
        start: Value,
        parts: &[Value],
    ) -> Value {
        let mut vector = parts[0];
        for &part in &parts[1..] {
            vector = self.combine(builder, vector, part);
        }
        let ty = builder.func.ty(vector);
        let lanes = ty.lanes().expect("a part is a vector");
        let poison = builder.func.poison(ty);
        // Each round folds the upper half of the lanes that still matter onto the lower half.
        let mut half = lanes / 2;
        while half > 0 {
            let mask: SmallVec<[_; 32]> =
                (0..lanes).map(|lane| (lane < half).then_some(lane + half)).collect();
            let upper_half = builder.shuffle(vector, poison, &mask);
            vector = self.combine(builder, vector, upper_half);
            half /= 2;
        }
        let all_lanes = builder.extract_lane(vector, 0);
        let Some(selection) = self.selection else {
            return self.combine(builder, start, all_lanes);
        };
        let identity = builder.constant(self.identity(ty.scalar()));
        let has_selected = builder.icmp(IntPredicate::Ne, all_lanes, identity);
        let selected = match selection {
            Selection::AnyOf(invariant) => invariant,
            Selection::FindLast => all_lanes,
        };
        builder.select(has_selected, selected, start)
    }

    fn combine(&self, builder: &mut Builder<'_>, a: Value, b: Value) -> Value {
        match self.operation {
            ReductionOp::Binary(op) => builder.binary(op, self.flags, a, b),
            ReductionOp::MinMax(which) => builder.intrinsic(which, builder.func.ty(a), &[a, b]),
        }
    }
}

impl ReductionOp {
    /// The reduction that `op` performs if the running value is its operand number `index`.
    fn of(op: Op, index: usize) -> Option<Self> {
        use {BinOp::*, Intrinsic::*};
        match (op, index) {
            (Op::Binary(op), _) if op.is_commutative() => Some(Self::Binary(op)),
            // `sum - x` is `sum + -x`, so the lanes subtract, and are then added up.
            (Op::Binary(Sub), 0) => Some(Self::Binary(Add)),
            (Op::Binary(FSub), 0) => Some(Self::Binary(FAdd)),
            (Op::Intrinsic(FMulAdd, ..), FMULADD_ADDEND) => Some(Self::Binary(FAdd)),
            (Op::Intrinsic(which @ (SMin | SMax | UMin | UMax), ..), _) => {
                Some(Self::MinMax(which))
            }
            _ => None,
        }
    }
}

/// Whether `value` grows with each iteration as a signed number, and starts above the least one.
fn rises_above_least_integer(
    expander: &mut Expander<'_>,
    scalar: &CountedLoop,
    value: Value,
) -> bool {
    let mut scev = expander.scev();
    let Some(affine) = scev.affine(value, scalar.id) else { return false };
    let Some(step @ 1..) = scev.as_signed(affine.step) else { return false };
    let (least_start, greatest_start) =
        scev.range_on_entry(affine.start, scalar.id).bounds(Sign::Signed);
    let (least_integer, greatest_integer) = Sign::Signed.limits(scev.bits(affine.start));
    let rise = i128::from(step) * i128::from(scalar.max_backedge_taken_count);
    least_start > least_integer && rise <= greatest_integer - greatest_start
}

/// A `float` or a `double`.
fn float_constant(ty: Type, value: f32) -> Constant {
    let bits = if ty == Type::F32 { value.to_bits().into() } else { f64::from(value).to_bits() };
    Constant::Float(ty, bits)
}
