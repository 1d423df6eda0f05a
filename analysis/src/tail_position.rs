//! Finds the calls in tail position: those after which the function does nothing but return.
//!
//! ```text
//! then:
//!   %r = call i32 @g()                    in tail position
//!   br label %exit
//! exit:
//!   %p = phi i32 [ %r, %then ], ...
//!   call void @llvm.lifetime.end(ptr %x)  nothing observes this, or the phi, or the cast
//!   %t = trunc i32 %p to i8
//!   ret i8 %t
//! ```
//!
//! Whether the value that is returned suits a tail call is for the user to judge.
//!
//! Cost: constant for each block. Gives up on: returns that lie behind a conditional branch.

use gepard_ir::{Block, Function, Intrinsic, Op, Value};
use smallvec::{SmallVec, smallvec};

/// The most instructions of one block that may lie between the call and the return. A function has
/// a lifetime marker there for each of its variables.
const MAX_SKIPPED: usize = 32;
/// The most blocks on the way to the return. Each inlined call may have left one.
const MAX_BLOCKS: usize = 6;

/// A call in tail position, and the way from it to the return.
pub struct TailPosition {
    /// A `call`, which may be one of an intrinsic.
    pub call: Value,
    /// The `ret` that follows.
    pub ret: Value,
    /// The blocks from that of the call to that of the `ret`. Each jumps to the next.
    path: SmallVec<[Block; MAX_BLOCKS]>,
}

impl TailPosition {
    /// The call in tail position that `block` has, if any.
    #[inline]
    pub fn in_block(func: &Function, block: Block) -> Option<Self> {
        if !matches!(func.op(func.terminator(block)), Op::Ret | Op::Jump) {
            return None;
        }
        let mut last_insts = func.insts_reversed(block).skip(1).take(MAX_SKIPPED);
        let call = last_insts.find(|&inst| !is_unobservable(func.op(inst)))?;
        if !matches!(func.op(call), Op::Call(..) | Op::Intrinsic(..)) {
            return None;
        }
        Self::follow_jumps(func, call, block)
    }

    fn follow_jumps(func: &Function, call: Value, mut block: Block) -> Option<Self> {
        let mut path: SmallVec<[Block; MAX_BLOCKS]> = smallvec![block];
        loop {
            let terminator = func.terminator(block);
            if func.op(terminator) == Op::Ret {
                return Some(Self { call, ret: terminator, path });
            }
            block = func.successors(block)[0];
            if path.len() == MAX_BLOCKS || !only_passes_through(func, block) {
                return None;
            }
            path.push(block);
        }
    }

    /// The block from which the way to the return enters `block`, if it does. That decides the
    /// values of the phis there.
    pub fn predecessor_of(&self, block: Block) -> Option<Block> {
        self.path.windows(2).find(|edge| edge[1] == block).map(|edge| edge[0])
    }
}

/// Whether `block` does nothing observable before it returns or jumps.
fn only_passes_through(func: &Function, block: Block) -> bool {
    let terminator = func.terminator(block);
    matches!(func.op(terminator), Op::Ret | Op::Jump)
        && func.insts(block).take(MAX_SKIPPED).find(|&inst| !is_unobservable(func.op(inst)))
            == Some(terminator)
}

/// Whether an operation can be left out on the way to a return that does not need its result.
#[inline]
fn is_unobservable(op: Op) -> bool {
    use Intrinsic::{Assume, LifetimeEnd, NoAliasScopeDecl, StackRestore};
    match op {
        Op::Phi | Op::Intrinsic(LifetimeEnd | StackRestore | Assume | NoAliasScopeDecl, ..) => true,
        Op::Load(access) => access.is_plain(),
        _ => op.is_computation(),
    }
}
