//! Each utility on its own. Every result is also verified, and interpreted beside its input.

mod cfg;
mod clone;
mod dead;
mod expand;
mod ssa;

use gepard_ir::{Block, Function, Value};

/// The first `N` blocks of a function, in the order in which they are written.
fn blocks<const N: usize>(func: &Function) -> [Block; N] {
    let blocks: Vec<Block> = func.blocks().take(N).collect();
    blocks.try_into().expect("the function has that many blocks")
}

/// The first `N` instructions of a block.
fn insts<const N: usize>(func: &Function, block: Block) -> [Value; N] {
    let insts: Vec<Value> = func.insts(block).take(N).collect();
    insts.try_into().expect("the block has that many instructions")
}
