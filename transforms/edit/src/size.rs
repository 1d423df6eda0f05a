//! The size model: roughly how many machine instructions a piece of IR becomes.

use gepard_ir::{Block, CastOp, Function, Intrinsic, Op, Purity, Value};

/// What a call costs beyond its arguments: the transfer, and the registers saved around it.
const CALL: u32 = 4;

/// The estimated size of one instruction. What selection folds into a neighbour counts as nothing.
#[inline]
pub fn inst_size(func: &Function, inst: Value) -> u32 {
    match func.op(inst) {
        Op::Phi | Op::Freeze | Op::Alloca { .. } | Op::Jump | Op::Unreachable | Op::Ret => 0,
        Op::ExtractValue | Op::InsertValue => 0,
        Op::Cast(
            CastOp::Trunc
            | CastOp::BitCast
            | CastOp::PtrToInt
            | CastOp::PtrToAddr
            | CastOp::IntToPtr,
        ) => 0,
        Op::Gep(_) => {
            func.operands(inst).skip(1).filter(|&index| !func.is_constant(index)).count() as u32
        }
        Op::Switch => {
            (func.operand_count(inst) as u32).min(4 + func.operand_count(inst) as u32 / 2)
        }
        Op::Intrinsic(
            Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd | Intrinsic::Expect,
            ..,
        ) => 0,
        Op::Intrinsic(intrinsic, ..) => match intrinsic.purity() {
            Purity::Hint => 0,
            Purity::Computation | Purity::Unknown => 1,
            Purity::ArgumentMemory => 3,
        },
        Op::Call(..) | Op::Invoke(_) | Op::CallBr(_) => CALL + func.operand_count(inst) as u32 - 1,
        _ => 1,
    }
}

/// The estimated size of a block.
pub fn block_size(func: &Function, block: Block) -> u32 {
    func.insts(block).map(|inst| inst_size(func, inst)).sum()
}

/// The estimated size of a function.
pub fn function_size(func: &Function) -> u32 {
    func.blocks().map(|block| block_size(func, block)).sum()
}
