//! Values that leave a region: a loop, or a single block.
//!
//! A region is *closed* if its values are used outside it only by phis, on its own edges. Copying
//! it is then a local edit. Closing needs no dominance frontier: every path from the region to a
//! use passes a *gate*, a block outside the region whose immediate dominator is inside, and the
//! gates are exactly where phis can be needed.

use gepard_analysis::{Flow, Location, Loop};
use gepard_edit::clone::can_clone_block;
use gepard_edit::size::block_size;
use gepard_ir::{Block, Context, EntityRef, Flags, Function, Op, Value};
use rustc_hash::FxHashMap;

/// An operand of an instruction.
#[derive(Clone, Copy)]
pub struct Use {
    pub user: Value,
    pub index: usize,
    /// The block of the user.
    pub block: Block,
}

impl Use {
    pub fn value(self, func: &Function) -> Value {
        func.operand(self.user, self.index)
    }

    /// The block at whose end a phi reads the operand; for any other user, its own.
    fn reading_block(self, func: &Function) -> Block {
        if func.op(self.user) == Op::Phi {
            func.incoming_block(self.user, self.index)
        } else {
            self.block
        }
    }
}

/// A set of disjoint regions.
pub struct Regions<'a> {
    regions: Vec<&'a [Block]>,
    /// The position in `regions` of the one around each block.
    region_of: Vec<Option<u32>>,
}

impl<'a> Regions<'a> {
    /// The first block of each region must dominate its others.
    pub fn new(func: &Function, regions: impl IntoIterator<Item = &'a [Block]>) -> Self {
        let regions: Vec<_> = regions.into_iter().collect();
        let mut region_of = vec![None; if regions.is_empty() { 0 } else { func.block_bound() }];
        for (region, blocks) in (0..).zip(&regions) {
            blocks.iter().for_each(|block| region_of[block.index()] = Some(region));
        }
        Self { regions, region_of }
    }

    /// Which region a value is defined in.
    pub fn home(&self, func: &Function, value: Value) -> Option<usize> {
        self.around(func.block_of(value)?)
    }

    fn around(&self, block: Block) -> Option<usize> {
        self.region_of[block.index()].map(|region| region as usize)
    }

    /// Each use of a region's value by an instruction outside that region. Only what a region
    /// dominates or leads to is read.
    pub fn outside_uses(&self, func: &Function, flow: Flow<'_>) -> Vec<Use> {
        let mut uses = Vec::new();
        if self.regions.is_empty() {
            return uses;
        }
        let mut dominating: Option<Block> = None;
        for &block in flow.dom.preorder() {
            let region = self.around(block);
            dominating =
                dominating.filter(|&top| flow.dom.dominates(top, block)).or(region.map(|_| block));
            for user in func
                .insts(block)
                .take_while(|&inst| dominating.is_some() || func.op(inst) == Op::Phi)
            {
                for (index, operand) in func.operands(user).enumerate() {
                    if self.home(func, operand).is_some_and(|home| Some(home) != region) {
                        uses.push(Use { user, index, block });
                    }
                }
            }
        }
        uses
    }

    /// Closes every region of a function without unreachable blocks. No edge changes.
    pub fn close(&self, func: &mut Function, flow: Flow<'_>) {
        let gates = (0..self.regions.len()).map(|region| self.gates(flow, region)).collect();
        let mut closer =
            Closer { regions: self, flow, gates, phis: FxHashMap::default(), unfilled: Vec::new() };
        let mut uses = self.outside_uses(func, flow);
        // A phi of the region reads from outside it when its back edge comes from there.
        for &block in self.regions.iter().map(|blocks| &blocks[0]) {
            for user in func.phis(block) {
                let own = (0..func.operand_count(user)).map(|index| Use { user, index, block });
                uses.extend(
                    own.filter(|read| self.home(func, read.value(func)) == self.around(block)),
                );
            }
        }
        for read in uses {
            let value = closer.value_in(func, read.value(func), read.reading_block(func));
            func.set_operand(read.user, read.index, value);
        }
        closer.fill_phis(func);
    }

    /// The gates of a region, in the preorder of the dominator tree.
    fn gates(&self, flow: Flow<'_>, region: usize) -> Vec<Block> {
        let children = self.regions[region].iter().flat_map(|&block| flow.dom.children(block));
        let mut gates: Vec<Block> =
            children.filter(|&child| self.around(child) != Some(region)).collect();
        gates.sort_unstable_by_key(|&gate| flow.dom.preorder_index(gate));
        gates
    }
}

struct Closer<'a> {
    regions: &'a Regions<'a>,
    flow: Flow<'a>,
    gates: Vec<Vec<Block>>,
    phis: FxHashMap<(Value, Block), Value>,
    /// The keys of the phis that have no operands yet.
    unfilled: Vec<(Value, Block)>,
}

impl Closer<'_> {
    /// What stands for a region's value in a block that it dominates.
    fn value_in(&mut self, func: &mut Function, value: Value, block: Block) -> Value {
        let (dom, home) =
            (self.flow.dom, self.regions.home(func, value).expect("the value is in a region"));
        if self.regions.around(block) == Some(home) {
            return value;
        }
        let gates = &self.gates[home];
        let gate = gates[gates
            .partition_point(|&gate| dom.preorder_index(gate) <= dom.preorder_index(block))
            - 1];
        *self.phis.entry((value, gate)).or_insert_with(|| {
            let phi = func.create(Op::Phi, func.ty(value), Flags::NONE, &[]);
            func.prepend(gate, phi);
            self.unfilled.push((value, gate));
            phi
        })
    }

    fn fill_phis(&mut self, func: &mut Function) {
        while let Some((value, gate)) = self.unfilled.pop() {
            for &source in self.flow.cfg.predecessors(gate) {
                let incoming = self.value_in(func, value, source);
                func.add_incoming(self.phis[&(value, gate)], incoming, source);
            }
        }
    }
}

/// Closes some loops, none of which lies in another.
pub fn close_loops(func: &mut Function, flow: Flow<'_>, ids: impl IntoIterator<Item = Loop>) {
    Regions::new(func, ids.into_iter().map(|id| flow.loops.blocks(id))).close(func, flow);
}

/// The size of some blocks, if it is within a limit and they may be copied.
pub fn copyable_size(func: &Function, cx: &Context, blocks: &[Block], limit: u32) -> Option<u32> {
    let size = blocks.iter().try_fold(0, |size, &block| {
        Some(size + block_size(func, block)).filter(|&size| size <= limit)
    })?;
    // Lifetime markers must name their `alloca` itself, not a phi of its copies.
    let allocates =
        |block| func.insts(block).any(|inst| matches!(func.op(inst), Op::Alloca { .. }));
    blocks
        .iter()
        .all(|&block| can_clone_block(func, cx, block) && !allocates(block))
        .then_some(size)
}

/// The instructions of a loop and of those inside it, definitions before their uses.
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

/// A location widened to all that its instruction may touch in any iteration.
pub fn in_any_iteration(location: Location) -> Location {
    Location { size: None, ..location }
}
