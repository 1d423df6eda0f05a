//! Shrink-wrapping: early returns that need no frame skip the prologue.
//!
//! [`propose`] looks for a small *region* at the entry that calls nothing, touches no slot, can
//! return, and otherwise continues in a single block. It gives the region its own copy of the
//! return, and puts the prologue on the way out:
//!
//! ```text
//! entry: prologue                      entry: if p == null: return k       (frameless)
//!        if p == null: jump done              prologue
//!        call f                 =>            call f
//! done:  epilogue; return              done:  epilogue; return
//! ```
//!
//! This happens before allocation, unlike in LLVM. Afterwards it would be too late: the arguments
//! that cross a call would already have been copied to callee-saved registers in the entry block.
//! The allocator tries to keep the region out of callee-saved registers and spill slots, and
//! [`confirm`] checks that it succeeded.
//!
//! Cost: linear. Gives up on regions with loops, and on those that continue in several blocks.

use cranelift_entity::EntityRef;
use gepard_ir::refill;
use smallvec::SmallVec;

use crate::flow::Redirects;
use crate::mir::{Label, MachineFunction, OperandList, Reg, RegSet, RelocTarget, Weight};
use crate::x86::target::{self, Inst};

/// The most blocks in a region. The searches within it are quadratic, and early returns are short.
const MAX_REGION_BLOCKS: usize = 12;

/// The most successors of a block in a region, for the same reason.
const MAX_SUCCESSORS: usize = 12;

/// The most instructions of a block in a region. A longer one gains little from skipping the
/// prologue, and is likely to need more than the caller-saved registers.
const MAX_BLOCK_INSTS: usize = 48;

/// The least probability that the region returns. Below it, the copies that the other path gains
/// cost more than the prologues saved.
const MIN_RETURN_PROBABILITY: f32 = 0.1;

/// The entry, a block that returns, and one that needs the frame.
const MIN_FUNCTION_BLOCKS: usize = 3;

#[derive(Clone, Copy)]
struct RegionBlock {
    label: Label,
    /// The probability that a call of the function reaches it.
    probability: f32,
}

/// The blocks that are to run without a frame. Each comes after its predecessors.
type FramelessRegion = SmallVec<[RegionBlock; MAX_REGION_BLOCKS]>;

#[derive(Default)]
pub(crate) struct Scratch {
    /// For each block, how many of the edges into it do not come from the region so far.
    outside_predecessors: Vec<u32>,
}

/// Moves the prologue of a function without a frame pointer past its early returns, if that pays.
pub(crate) fn propose(func: &mut MachineFunction, scratch: &mut Scratch) {
    let frame = &func.frame;
    let has_special_frame = frame.naked
        || frame.calls_returns_twice
        || frame.gap != 0
        || !frame.always_saved.is_empty();
    if has_special_frame || func.optimize_size || func.blocks.len() < MIN_FUNCTION_BLOCKS {
        return;
    }
    // A leaf has little or no prologue to skip.
    if !can_join_region(func, func.entry()) || !func.insts.iter().any(Inst::may_call) {
        return;
    }
    // Start from the largest region, and shrink it until it continues in a single block.
    let mut region = largest_region(func, scratch);
    loop {
        drop_blocks_that_cannot_return(func, &mut region);
        if return_probability(func, &region) < MIN_RETURN_PROBABILITY {
            return;
        }
        let mut continuations = exit_targets(func, &region).filter(|&to| !only_returns(func, to));
        let Some(body) = continuations.next() else { return };
        let is_only_continuation = continuations.all(|to| to == body);
        drop(continuations);
        if is_only_continuation {
            separate_region(func, &region, body);
            return;
        }
        region.pop();
    }
}

/// The entry, and the blocks that need no frame and have all their predecessors in the region. A
/// loop's header never qualifies.
fn largest_region(func: &MachineFunction, scratch: &mut Scratch) -> FramelessRegion {
    let outside = refill(&mut scratch.outside_predecessors, func.blocks.len(), 0);
    for edge in &func.edges {
        outside[edge.to.index()] += 1;
    }
    let mut region = FramelessRegion::new();
    region.push(RegionBlock { label: func.entry(), probability: 1.0 });
    let mut next = 0;
    while next < region.len() {
        for edge in func.block_edges(region[next].label) {
            outside[edge.to.index()] -= 1;
            let has_room = region.len() < MAX_REGION_BLOCKS;
            if outside[edge.to.index()] == 0 && has_room && can_join_region(func, edge.to) {
                let probability = probability_of_edges(func, &region, |to| to == edge.to);
                region.push(RegionBlock { label: edge.to, probability });
            }
        }
        next += 1;
    }
    region
}

/// Whether a selected block is small and needs no frame.
fn can_join_region(func: &MachineFunction, block: Label) -> bool {
    let is_small = func.blocks[block].edges.len() <= MAX_SUCCESSORS
        && func.block_code(block).nth(MAX_BLOCK_INSTS).is_none();
    let is_slot_address = |reg: Reg| {
        reg.is_virtual()
            && func.remat_inst(func.regs[reg.virtual_index()].name).is_some_and(touches_frame)
    };
    let is_obstacle = |inst: &Inst| {
        touches_frame(inst) || inst.is_computed_jump() || inst.regs.into_iter().any(is_slot_address)
    };
    is_small && !func.block_code(block).any(is_obstacle)
}

fn touches_frame(inst: &Inst) -> bool {
    inst.may_call()
        || matches!(inst.reloc_target(), Some(RelocTarget::Slot(_)))
        || inst.regs.contains(&target::STACK_POINTER)
}

/// Whether the block is a bare return, and so can be copied.
fn only_returns(func: &MachineFunction, block: Label) -> bool {
    func.block_code(block).all(target::is_return)
}

fn leaves_function(func: &MachineFunction, block: Label) -> bool {
    let last = func.block_insts(block).last();
    last.is_some_and(|inst| target::is_return(inst) || target::is_tail_call(inst))
}

fn contains(region: &[RegionBlock], block: Label) -> bool {
    region.iter().any(|member| member.label == block)
}

/// The targets of the edges that leave the region.
fn exit_targets(func: &MachineFunction, region: &[RegionBlock]) -> impl Iterator<Item = Label> {
    let edges = region.iter().flat_map(|block| func.block_edges(block.label));
    edges.map(|edge| edge.to).filter(|&to| !contains(region, to))
}

/// The probability of taking an edge from the region to a block that `is_counted` accepts.
fn probability_of_edges(
    func: &MachineFunction,
    region: &[RegionBlock],
    is_counted: impl Fn(Label) -> bool,
) -> f32 {
    let mut probability = 0.0;
    for block in region {
        let mut counted = 0.0;
        let mut total: f32 = 0.0;
        for edge in func.block_edges(block.label) {
            total += edge.weight.value();
            if is_counted(edge.to) {
                counted += edge.weight.value();
            }
        }
        probability += block.probability * counted / total.max(f32::MIN_POSITIVE);
    }
    probability
}

/// The probability that a call of the function returns without needing the prologue.
fn return_probability(func: &MachineFunction, region: &[RegionBlock]) -> f32 {
    probability_of_edges(func, region, |to| {
        if contains(region, to) { leaves_function(func, to) } else { only_returns(func, to) }
    })
}

/// Drops the blocks from which every path leads to the prologue anyway.
fn drop_blocks_that_cannot_return(func: &MachineFunction, region: &mut FramelessRegion) {
    for index in (0..region.len()).rev() {
        let block = region[index].label;
        let may_return = |to| contains(&region[index..], to) || only_returns(func, to);
        let has_way_out = func.block_edges(block).iter().any(|edge| may_return(edge.to));
        if !has_way_out && !leaves_function(func, block) {
            region.remove(index);
        }
    }
}

/// Marks the region as frameless. Redirects the edges that leave it through the prologue if they
/// lead to `body`, and otherwise to copies of their returns.
fn separate_region(func: &mut MachineFunction, region: &[RegionBlock], body: Label) {
    let mut old_targets: SmallVec<[Label; MAX_REGION_BLOCKS]> =
        exit_targets(func, region).collect();
    old_targets.sort_unstable();
    old_targets.dedup();
    let mut new_targets: SmallVec<[Label; MAX_REGION_BLOCKS]> = SmallVec::new();
    for &old in &old_targets {
        let new =
            if old == body { add_prologue_blocks(func, body) } else { copy_return(func, old) };
        new_targets.push(new);
    }
    func.end_block();

    let mut redirects = Redirects::default();
    for block in region {
        func.blocks[block.label].frameless = true;
        for (&old, &new) in old_targets.iter().zip(&new_targets) {
            for edge in &mut func.edges[func.blocks[block.label].edges.range()] {
                if edge.to == old {
                    edge.to = new;
                }
            }
            redirects.add(old, new);
        }
        redirects.apply(func, block.label);
    }
}

/// Starts filling a new frameless block with these parameters.
fn start_frameless_block(func: &mut MachineFunction, params: &[Reg]) -> Label {
    let block = func.new_block();
    func.set_params(block, params.iter().copied());
    func.blocks[block].frameless = true;
    func.start_block(block);
    block
}

/// Adds two blocks before `body`, and returns the first. The edges out of the region meet there,
/// still without a frame. The prologue precedes the second, which thus has a single predecessor.
fn add_prologue_blocks(func: &mut MachineFunction, body: Label) -> Label {
    let params = func.copy_params(body);
    let join = start_frameless_block(func, &params);
    let prologue = func.new_block();
    func.frame.prologue = prologue;
    func.jump(prologue, Weight::EVEN, []);
    func.start_block(prologue);
    func.jump(body, Weight::EVEN, params);
    join
}

/// Makes a frameless copy of a block that only returns.
fn copy_return(func: &mut MachineFunction, original: Label) -> Label {
    let params = func.copy_params(original);
    let copy = start_frameless_block(func, &params);
    for index in func.blocks[original].insts.range() {
        let inst = func.insts[index];
        let Some(list) = OperandList::of(&inst) else {
            func.push(inst);
            continue;
        };
        let mut operands = func.operands_of(list).to_vec();
        for operand in operands.iter_mut().filter(|operand| operand.is_use()) {
            let value = func.resolve_alias(operand.reg.virtual_index());
            let param_index = func.params(original).iter().position(|&param| param == value);
            operand.reg = param_index.map_or(value, |index| params[index]);
        }
        func.push_with_operands(inst, operands, RegSet::EMPTY);
    }
    copy
}

/// After allocation, moves the prologue back to the entry if a frameless block needs the frame
/// after all.
pub(crate) fn confirm(func: &mut MachineFunction) {
    if func.frame.prologue == func.entry() {
        return;
    }
    let needs_frame = |block| func.block_insts(block).iter().any(|inst| needs_prologue(func, inst));
    if func.blocks.iter().any(|(block, data)| data.frameless && needs_frame(block)) {
        undo(func);
    }
}

/// Whether an allocated instruction touches the frame or a callee-saved register.
fn needs_prologue(func: &MachineFunction, inst: &Inst) -> bool {
    let mut touched = inst.clobbers();
    for reg in inst.regs.into_iter().filter_map(Reg::as_physical) {
        touched.insert(reg);
    }
    if let Some(list) = OperandList::of(inst) {
        for reg in func.operands_of(list).iter().filter_map(|operand| operand.reg.as_physical()) {
            touched.insert(reg);
        }
        // What a tail call clobbers is no longer this function's concern.
        if target::falls_through(inst) {
            touched |= func.operand_lists[list].clobbers;
        }
    }
    touches_frame(inst) || !(touched & func.frame.callee_saved).is_empty()
}

/// Moves the prologue back to the entry. The blocks that were added stay, and do no harm.
pub(crate) fn undo(func: &mut MachineFunction) {
    func.frame.prologue = func.entry();
    for block in func.blocks.values_mut() {
        block.frameless = false;
    }
}
