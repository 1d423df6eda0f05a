//! What the vectorizers share: which types and operations have a vector form, and what the scalar
//! code costs that they replace.

use gepard_ir::{
    BinOp, Builder, CastOp, Flags, Function, Intrinsic, Op, Processor, Target, Type, Value,
};
use smallvec::SmallVec;

use crate::Eagerness;
use crate::size::inst_size;

/// The cost of a division or square root of floats, which is not pipelined. All costs count simple
/// instructions.
const DIVIDER_COST: u32 = 8;
/// The narrowest lane of a register, in bits. An `i1` takes as much.
const MIN_LANE_BITS: u32 = 8;
/// The least register width, in bits, that is assumed when vectorizing is forced. It lets a pass be
/// tested on a target without vectors.
const FORCED_REGISTER_BITS: u32 = 128;

/// The width of the registers that the vectorizers fill.
pub fn register_bits(target: &dyn Target, processor: &Processor, eagerness: Eagerness) -> u32 {
    let bits = target.vector_bits(processor);
    match eagerness {
        Eagerness::Force => bits.max(FORCED_REGISTER_BITS),
        Eagerness::Profitable => bits,
    }
}

/// Whether the vectorizers make vectors of this type.
pub fn is_lane_type(ty: Type) -> bool {
    matches!(ty, Type::I1 | Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::F32 | Type::F64)
}

/// How many bits of a register a lane of this type takes.
pub fn lane_bits(ty: Type) -> u32 {
    let bits = match ty.float_kind() {
        Some(kind) => kind.bits(),
        None => ty.int_bits().unwrap_or(0),
    };
    bits.max(MIN_LANE_BITS)
}

/// Whether an operation has a vector form that does the same to each lane.
pub fn is_lanewise(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Binary(_) | Op::FNeg | Op::ICmp(_) | Op::FCmp(_) | Op::Select | Op::Freeze => true,
        Op::Cast(op) => !matches!(op, CastOp::PtrToInt | CastOp::PtrToAddr),
        Op::Intrinsic(Abs | SMax | SMin | UMax | UMin | FShl | FShr | BSwap | CtPop, ..) => true,
        Op::Intrinsic(SAddSat | UAddSat | SSubSat | USubSat, ..) => true,
        Op::Intrinsic(FAbs | CopySign | Sqrt | FMulAdd | MinNum | MaxNum, ..) => true,
        Op::Intrinsic(Floor | Ceil | Trunc | Rint | NearbyInt | RoundEven, ..) => true,
        _ => false,
    }
}

/// The operands of an instruction that become vectors with it. An address, a callee and the poison
/// flag of `llvm.abs` stay scalar.
pub fn widened_operands(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    let count = func.operand_count(inst);
    let indices = match func.op(inst) {
        Op::Load(_) => 0..0,
        Op::Store(_) => 0..1,
        Op::Intrinsic(Intrinsic::Abs, ..) => 1..2,
        Op::Intrinsic(..) => 1..count,
        _ => 0..count,
    };
    indices.map(move |index| func.operand(inst, index))
}

/// Emits a [lanewise](is_lanewise) operation on the vectors of its [`widened_operands`].
pub fn emit_lanewise(
    builder: &mut Builder<'_>,
    op: Op,
    ty: Type,
    flags: Flags,
    operands: &[Value],
) -> Value {
    let Op::Intrinsic(intrinsic, ..) = op else { return builder.inst(op, ty, flags, operands) };
    let mut arguments = SmallVec::<[Value; 3]>::from_slice(operands);
    if intrinsic == Intrinsic::Abs {
        let least_is_poison = builder.int(Type::I1, 0);
        arguments.push(least_is_poison);
    }
    let call = builder.intrinsic(intrinsic, ty, &arguments);
    builder.func.set_flags(call, flags);
    call
}

/// For how many simple instructions one of this kind counts, scalar or vector.
pub fn slowness(op: Op) -> u32 {
    match op {
        Op::Binary(BinOp::FDiv) | Op::Intrinsic(Intrinsic::Sqrt, ..) => DIVIDER_COST,
        _ => 1,
    }
}

/// The cost of one scalar instruction.
pub fn scalar_cost(func: &Function, inst: Value) -> u32 {
    use Intrinsic::*;
    match func.op(inst) {
        // Each is a pair of instructions: a product and a sum, or a test and a `cmov`.
        Op::Intrinsic(FMulAdd | SMin | SMax | UMin | UMax | Abs, ..) => 2,
        op => inst_size(func, inst) * slowness(op),
    }
}
