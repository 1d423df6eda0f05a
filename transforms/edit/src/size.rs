//! The size model: roughly how many machine instructions a piece of IR becomes.

use gepard_ir::{Block, CastOp, Function, Intrinsic, Op, Purity, Value};

/// The size of a call without its arguments: the call itself, and saving registers around it. All
/// sizes count machine instructions.
const CALL_SIZE: u32 = 4;
/// The size of a `memcpy` or the like, which becomes a few moves or a short call sequence.
const MEMORY_INTRINSIC_SIZE: u32 = 3;
/// The size of the range check and indirect jump of a jump table.
const JUMP_TABLE_SIZE: u32 = 4;

/// The estimated size of one instruction. What instruction selection usually folds into another
/// instruction has size 0.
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
            // A comparison for each target, or a table whose entries count half.
            let targets = func.operand_count(inst) as u32;
            targets.min(JUMP_TABLE_SIZE + targets / 2)
        }
        Op::Intrinsic(
            Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd | Intrinsic::Expect,
            ..,
        ) => 0,
        Op::Intrinsic(intrinsic, ..) => match intrinsic.purity() {
            Purity::Hint => 0,
            Purity::Computation | Purity::Unknown => 1,
            Purity::ArgumentMemory => MEMORY_INTRINSIC_SIZE,
        },
        Op::Call(..) | Op::Invoke(_) | Op::CallBr(_) => {
            let arguments = func.operand_count(inst) as u32 - 1;
            CALL_SIZE + arguments
        }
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
