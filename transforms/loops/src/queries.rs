//! Small questions about loops that several passes ask.

use gepard_analysis::{Flow, Loop};
use gepard_edit::clone::can_clone_block;
use gepard_edit::size::block_size;
use gepard_ir::{Block, Context, Function, Op, Type, Value};

/// The size of some blocks, if it is at most `limit` and they may be duplicated.
pub fn copyable_size(func: &Function, cx: &Context, blocks: &[Block], limit: u32) -> Option<u32> {
    let mut size = 0;
    for &block in blocks {
        size += block_size(func, block);
        if size > limit {
            return None;
        }
    }
    for &block in blocks {
        // Lifetime markers must name their `alloca` itself, not a phi of its copies.
        let has_alloca = func.insts(block).any(|inst| matches!(func.op(inst), Op::Alloca { .. }));
        if has_alloca || !can_clone_block(func, cx, block) {
            return None;
        }
    }
    Some(size)
}

/// The instructions of a loop and of its inner loops, definitions before their uses.
pub fn loop_insts<'a>(
    func: &'a Function,
    flow: Flow<'a>,
    id: Loop,
) -> impl Iterator<Item = Value> + Clone + 'a {
    flow.loops.blocks(id).iter().flat_map(|&block| func.insts(block))
}

/// Whether a value is computed inside a loop.
pub fn is_inside(func: &Function, flow: Flow<'_>, id: Loop, value: Value) -> bool {
    func.block_of(value).is_some_and(|block| flow.loops.contains(id, block))
}

/// Whether `inst` is a load that is neither volatile nor atomic.
pub fn is_plain_load(func: &Function, inst: Value) -> bool {
    matches!(func.op(inst), Op::Load(access) if access.is_plain())
}

/// Whether `inst` is a store that is neither volatile nor atomic.
pub fn is_plain_store(func: &Function, inst: Value) -> bool {
    matches!(func.op(inst), Op::Store(access) if access.is_plain())
}

/// The type that a load, store or atomic update has in memory.
pub fn accessed_type(func: &Function, access: Value) -> Type {
    match func.op(access) {
        Op::Store(_) => func.ty(func.operand(access, 0)),
        _ => func.ty(access),
    }
}
