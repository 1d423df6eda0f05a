//! Loop-closed SSA form (LCSSA), made on demand for the loops that are about to be copied.
//!
//! In LCSSA form, a loop's values are used outside it only by phis, on its exit edges. A copy of
//! the loop then only has to add operands to those phis:
//!
//! ```text
//! loop:  %x = ...                loop:  %x = ...
//! exit:  use %x          =>      exit:  %x.lcssa = phi [%x, loop]
//!                                       use %x.lcssa
//! ```
//!
//! The same works for any *region*, a set of blocks that its first block dominates. Rotation uses
//! it for a header alone.
//!
//! No dominance frontiers are needed. A *boundary block* is a block outside the region whose
//! immediate dominator is inside it: an exit block, or a block where paths from several exits meet.
//! Every use outside the region is dominated by exactly one boundary block, so those are the only
//! places that need phis.
//!
//! Needs: dominators, and no unreachable blocks. Changes no edge.
//! Cost: one sweep over the blocks that the regions dominate, and the phis of all others.

use gepard_analysis::{Flow, Loop};
use gepard_edit::debug::map_records;
use gepard_ir::{Block, EntityRef, Flags, Function, Op, Value};
use rustc_hash::FxHashMap;

/// Puts some loops, none of which contains another, in LCSSA form.
pub fn form_lcssa(func: &mut Function, flow: Flow<'_>, ids: impl IntoIterator<Item = Loop>) {
    Regions::new(func, ids.into_iter().map(|id| flow.loops.blocks(id))).form_lcssa(func, flow);
}

/// An operand that reads a region's value from outside that region.
#[derive(Clone, Copy)]
pub struct OutsideUse {
    pub user: Value,
    /// Which operand of the user it is.
    pub index: usize,
    /// The block of the user.
    block: Block,
}

impl OutsideUse {
    /// The value that is read.
    pub fn value(self, func: &Function) -> Value {
        func.operand(self.user, self.index)
    }

    /// The block in which the value is read. A phi reads it at the end of the incoming block.
    fn reading_block(self, func: &Function) -> Block {
        if func.op(self.user) == Op::Phi {
            func.incoming_block(self.user, self.index)
        } else {
            self.block
        }
    }
}

/// A list of disjoint regions. Each is known by its index in the list.
pub struct Regions<'a> {
    regions: Vec<&'a [Block]>,
    /// The region that each block is in. Empty if there are no regions, which is the common case.
    region_of: Vec<Option<u32>>,
}

impl<'a> Regions<'a> {
    /// The first block of each region must dominate its others.
    pub fn new(func: &Function, regions: impl IntoIterator<Item = &'a [Block]>) -> Self {
        let regions: Vec<_> = regions.into_iter().collect();
        let mut region_of = vec![None; if regions.is_empty() { 0 } else { func.block_bound() }];
        for (region, &blocks) in regions.iter().enumerate() {
            for block in blocks {
                region_of[block.index()] = Some(region as u32);
            }
        }
        Self { regions, region_of }
    }

    /// The region in which a value is defined.
    pub fn region_of_value(&self, func: &Function, value: Value) -> Option<usize> {
        self.region_of_block(func.block_of(value)?)
    }

    fn region_of_block(&self, block: Block) -> Option<usize> {
        self.region_of[block.index()].map(|region| region as usize)
    }

    /// Each use of a region's value by an instruction outside that region.
    pub fn outside_uses(&self, func: &Function, flow: Flow<'_>) -> Vec<OutsideUse> {
        let mut uses = Vec::new();
        if self.regions.is_empty() {
            return uses;
        }
        // The outermost block of any region that dominates the current block.
        let mut dominator: Option<Block> = None;
        for &block in flow.dom.preorder() {
            let region = self.region_of_block(block);
            if !dominator.is_some_and(|dominator| flow.dom.dominates(dominator, block)) {
                dominator = region.is_some().then_some(block);
            }
            for user in func.insts(block) {
                // Where no region dominates, only a phi can use a region's value.
                if dominator.is_none() && func.op(user) != Op::Phi {
                    break;
                }
                for (index, operand) in func.operands(user).enumerate() {
                    let defined_in = self.region_of_value(func, operand);
                    if defined_in.is_some() && defined_in != region {
                        uses.push(OutsideUse { user, index, block });
                    }
                }
            }
        }
        uses
    }

    /// Puts every region in LCSSA form.
    pub fn form_lcssa(&self, func: &mut Function, flow: Flow<'_>) {
        let mut uses = self.outside_uses(func, flow);
        // A phi at the top of a region reads its operand outside the region if the back edge comes
        // from there, as it does when the region is a header alone.
        for (region, blocks) in self.regions.iter().enumerate() {
            let block = blocks[0];
            for user in func.phis(block) {
                for (index, operand) in func.operands(user).enumerate() {
                    if self.region_of_value(func, operand) == Some(region) {
                        uses.push(OutsideUse { user, index, block });
                    }
                }
            }
        }
        let mut placer = PhiPlacer {
            regions: self,
            flow,
            boundaries: (0..self.regions.len()).map(|region| self.boundary(flow, region)).collect(),
            phis: FxHashMap::default(),
            without_operands: Vec::new(),
        };
        for operand in uses {
            let value = placer.value_in(func, operand.value(func), operand.reading_block(func));
            func.set_operand(operand.user, operand.index, value);
        }
        placer.add_operands(func);
        if func.has_debug_records() && !self.regions.is_empty() {
            for &block in flow.dom.preorder() {
                map_records(func, block, |func, value| {
                    placer.existing_value_in(func, value, block)
                });
            }
        }
    }

    /// The boundary blocks of a region, in the preorder of the dominator tree.
    fn boundary(&self, flow: Flow<'_>, region: usize) -> Vec<Block> {
        let children = self.regions[region].iter().flat_map(|&block| flow.dom.children(block));
        let mut boundary: Vec<Block> =
            children.filter(|&child| self.region_of_block(child) != Some(region)).collect();
        boundary.sort_unstable_by_key(|&block| flow.dom.preorder_index(block));
        boundary
    }
}

/// Creates the phis in boundary blocks, as uses ask for them.
struct PhiPlacer<'a> {
    regions: &'a Regions<'a>,
    flow: Flow<'a>,
    /// The boundary blocks of each region.
    boundaries: Vec<Vec<Block>>,
    /// The phi that stands for a value in a boundary block.
    phis: FxHashMap<(Value, Block), Value>,
    /// The keys of the phis that have no operands yet.
    without_operands: Vec<(Value, Block)>,
}

impl PhiPlacer<'_> {
    /// What stands for a region's value in a block that it dominates.
    fn value_in(&mut self, func: &mut Function, value: Value, block: Block) -> Value {
        let region = self.regions.region_of_value(func, value).expect("the value is in a region");
        if self.regions.region_of_block(block) == Some(region) {
            return value;
        }
        let phi_block = self.boundary_above(region, block).expect("the value dominates the block");
        if let Some(&phi) = self.phis.get(&(value, phi_block)) {
            return phi;
        }
        let phi = func.create(Op::Phi, func.ty(value), Flags::NONE, &[]);
        func.prepend(phi_block, phi);
        self.phis.insert((value, phi_block), phi);
        self.without_operands.push((value, phi_block));
        phi
    }

    /// What stands for any value in a block, if that takes no further phi. This is for debug
    /// records, which must not change the code.
    fn existing_value_in(&self, func: &Function, value: Value, block: Block) -> Option<Value> {
        let region = self.regions.region_of_value(func, value);
        let Some(region) = region.filter(|&own| self.regions.region_of_block(block) != Some(own))
        else {
            return Some(value);
        };
        let phi_block = self.boundary_above(region, block)?;
        let phi = self.phis.get(&(value, phi_block))?;
        self.flow.dom.dominates(phi_block, block).then_some(*phi)
    }

    /// The boundary block that dominates `block`, if any does: the last one not after it in
    /// preorder.
    fn boundary_above(&self, region: usize, block: Block) -> Option<Block> {
        let dom = self.flow.dom;
        let boundary = &self.boundaries[region];
        let position = dom.preorder_index(block);
        let not_after = boundary.partition_point(|&other| dom.preorder_index(other) <= position);
        boundary[..not_after].last().copied()
    }

    /// Completes the phis. Their operands may ask for further phis.
    fn add_operands(&mut self, func: &mut Function) {
        while let Some((value, block)) = self.without_operands.pop() {
            let phi = self.phis[&(value, block)];
            for &predecessor in self.flow.cfg.predecessors(block) {
                let incoming = self.value_in(func, value, predecessor);
                func.add_incoming(phi, incoming, predecessor);
            }
        }
    }
}
