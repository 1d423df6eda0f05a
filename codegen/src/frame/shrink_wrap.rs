//! Shrink-wrapping: early returns that need no frame skip the prologue.
//!
//! Before allocation, [`propose`] looks for a small region at the entry that calls nothing, touches
//! no slot, can return, and is otherwise left through one block only. It gives the region its own
//! copy of the return, and puts a block for the prologue on the way out. The allocator then keeps
//! the region out of callee-saved registers and spill slots if it can, and [`confirm`] checks
//! afterwards that it could.

use smallvec::SmallVec;

use crate::flow::Redirects;
use crate::mir::{MachineFunction, OperandList, Role, Weight};
use crate::x86::frame::Pointers;
use crate::x86::{Inst, Label, Op, Props, Reg, RegSet, RelocTarget};

const MOST_BLOCKS: usize = 12;
const MOST_INSTS: usize = 48;

/// How often the region must return for the extra copies on the other path to pay.
const LEAST_SHARE: f32 = 0.1;

/// Blocks in an order in which each follows its predecessors, with the probability of reaching
/// each.
type Region = SmallVec<[(Label, f32); MOST_BLOCKS]>;

pub(crate) fn propose(func: &mut MachineFunction, pointers: Pointers, arrivals: &mut Vec<u32>) {
    let frame = &func.frame;
    let is_plain = !pointers.has_frame_pointer
        && !frame.naked
        && !frame.calls_returns_twice
        && !func.optimize_size;
    let is_plain = is_plain && frame.gap == 0;
    if func.blocks.len() < 3
        || !is_plain
        || needs_frame(func, func.entry())
        || !func.insts.iter().any(Inst::may_call)
    {
        return;
    }
    let mut region = explore(func, arrivals);
    loop {
        prune(func, &mut region);
        if returning_share(func, &region) < LEAST_SHARE {
            return;
        }
        let beyond: SmallVec<[Label; 8]> =
            leaving(func, &region).filter(|&to| !only_returns(func, to)).collect();
        match beyond[..] {
            [] => return,
            [first, ..] if beyond.iter().all(|&to| to == first) => {
                return separate(func, &region, first);
            }
            _ => region.truncate(region.len() - 1),
        }
    }
}

/// The blocks that only blocks without need of a frame lead to. No loop is among them.
fn explore(func: &MachineFunction, arrivals: &mut Vec<u32>) -> Region {
    gepard_ir::refill(arrivals, func.blocks.len(), 0);
    func.edges.iter().for_each(|edge| arrivals[edge.to.as_u32() as usize] += 1);
    let mut region = Region::from_slice(&[(func.entry(), 1.0)]);
    let mut next = 0;
    while let Some(&(block, _)) = region.get(next) {
        for edge in func.block_edges(block) {
            let left = &mut arrivals[edge.to.as_u32() as usize];
            *left -= 1;
            if *left == 0 && region.len() < MOST_BLOCKS && !needs_frame(func, edge.to) {
                region.push((edge.to, share_into(func, &region, |to| to == edge.to)));
            }
        }
        next += 1;
    }
    region
}

fn needs_frame(func: &MachineFunction, block: Label) -> bool {
    let mut code = func.block_insts(block).iter().filter(|inst| !inst.has(Props::NOTE));
    let addresses_slot = |&reg: &Reg| {
        let original = || func.regs[reg.virtual_index()].name;
        reg.is_virtual() && func.remat_inst(original()).is_some_and(touches_frame)
    };
    func.blocks[block].edges.len() > MOST_BLOCKS
        || code.clone().nth(MOST_INSTS).is_some()
        || code.any(|inst| {
            touches_frame(inst) || inst.is_computed_jump() || inst.regs.iter().any(addresses_slot)
        })
}

fn touches_frame(inst: &Inst) -> bool {
    inst.may_call()
        || matches!(inst.reloc_target(), Some(RelocTarget::Slot(_)))
        || inst.regs.contains(&Reg::RSP)
}

/// Whether the block is a bare return, and so can be copied.
fn only_returns(func: &MachineFunction, block: Label) -> bool {
    func.block_insts(block).iter().all(|inst| inst.op == Op::Ret || inst.has(Props::NOTE))
}

fn exits(func: &MachineFunction, block: Label) -> bool {
    func.block_insts(block).last().is_some_and(|last| matches!(last.op, Op::Ret | Op::TailCall))
}

fn contains(region: &[(Label, f32)], block: Label) -> bool {
    region.iter().any(|&(member, _)| member == block)
}

/// The targets of the edges that leave the region.
fn leaving<'a>(func: &'a MachineFunction, region: &'a Region) -> impl Iterator<Item = Label> + 'a {
    let edges = region.iter().flat_map(|&(block, _)| func.block_edges(block));
    edges.map(|edge| edge.to).filter(|&to| !contains(region, to))
}

/// The probability of going from the region to one of the blocks that `counts` accepts.
fn share_into(func: &MachineFunction, region: &Region, counts: impl Fn(Label) -> bool) -> f32 {
    let from = |&(block, reached): &(Label, f32)| {
        let edges = func.block_edges(block).iter();
        let total: f32 = edges.clone().map(|edge| edge.weight.value()).sum();
        let counted: f32 =
            edges.filter(|edge| counts(edge.to)).map(|edge| edge.weight.value()).sum();
        reached * counted / total.max(f32::MIN_POSITIVE)
    };
    region.iter().map(from).sum()
}

fn returning_share(func: &MachineFunction, region: &Region) -> f32 {
    share_into(func, region, |to| {
        if contains(region, to) { exits(func, to) } else { only_returns(func, to) }
    })
}

/// Drops the blocks from which every way leads to the prologue.
fn prune(func: &MachineFunction, region: &mut Region) {
    for index in (0..region.len()).rev() {
        let block = region[index].0;
        let mut targets = func.block_edges(block).iter().map(|edge| edge.to);
        if !exits(func, block)
            && !targets.any(|to| contains(&region[index..], to) || only_returns(func, to))
        {
            region.remove(index);
        }
    }
}

/// Marks the region, and leads the edges that leave it to copies of the returns or through the
/// prologue to `body`.
fn separate(func: &mut MachineFunction, region: &Region, body: Label) {
    let mut targets: SmallVec<[Label; 4]> = leaving(func, region).collect();
    targets.sort_unstable();
    targets.dedup();
    let mut redirects = Redirects::default();
    let mut stand_in =
        |to| (to, if to == body { add_gate(func, to) } else { copy_return(func, to) });
    let changes: SmallVec<[(Label, Label); 4]> = targets.into_iter().map(&mut stand_in).collect();
    func.end_block();
    for &(block, _) in region {
        func.blocks[block].frameless = true;
        for &(old, new) in &changes {
            func.edges[func.blocks[block].edges.range()]
                .iter_mut()
                .filter(|edge| edge.to == old)
                .for_each(|edge| edge.to = new);
            redirects.add(old, new);
        }
        redirects.apply(func, block);
    }
}

/// Starts a frameless block with parameters like those of `model`, and returns it and them.
fn start_like(func: &mut MachineFunction, model: Label) -> (Label, Vec<Reg>) {
    let params = func.copy_params(model);
    let block = func.new_block();
    func.set_params(block, params.iter().copied());
    func.blocks[block].frameless = true;
    func.start_block(block);
    (block, params)
}

/// The block in which the ways out of the region meet. Its only successor is the one that the
/// prologue precedes.
fn add_gate(func: &mut MachineFunction, body: Label) -> Label {
    let (gate, params) = start_like(func, body);
    func.frame.prologue = func.new_block();
    func.jump(func.frame.prologue, Weight::EVEN, []);
    func.start_block(func.frame.prologue);
    func.jump(body, Weight::EVEN, params);
    gate
}

fn copy_return(func: &mut MachineFunction, original: Label) -> Label {
    let (copy, params) = start_like(func, original);
    for index in func.blocks[original].insts.range() {
        let inst = func.insts[index];
        let Some(site) = OperandList::of(&inst) else {
            func.push(inst);
            continue;
        };
        let mut operands = func.operands_of(site).to_vec();
        for operand in operands.iter_mut().filter(|operand| operand.role == Role::Use) {
            let value = func.resolve_alias(operand.reg.virtual_index());
            operand.reg = func
                .params(original)
                .iter()
                .position(|&param| param == value)
                .map_or(value, |at| params[at]);
        }
        func.push_with_operands(inst, operands, RegSet::EMPTY);
    }
    copy
}

/// Moves the prologue back to the entry if allocation has given a frameless block need of it after
/// all.
pub(crate) fn confirm(func: &mut MachineFunction) {
    if func.frame.prologue == func.entry() {
        return;
    }
    let saved = func.frame.callee_saved;
    let is_saved = |reg: Reg| reg.is_physical() && saved.contains(reg);
    let needs_frame = |inst: &Inst| {
        let listed = OperandList::of(inst).is_some_and(|site| {
            let clobbers = !inst.has(Props::NO_FALL_THROUGH)
                && !(func.operand_lists[site].clobbers & saved).is_empty();
            clobbers || func.operands_of(site).iter().any(|operand| is_saved(operand.reg))
        });
        listed
            || touches_frame(inst)
            || inst.regs.into_iter().any(is_saved)
            || !(inst.clobbers() & saved).is_empty()
    };
    let mut frameless = func.blocks.keys().filter(|&block| func.blocks[block].frameless);
    if frameless.any(|block| func.block_insts(block).iter().any(needs_frame)) {
        withdraw(func);
    }
}

/// Moves the prologue back to the entry.
pub(crate) fn withdraw(func: &mut MachineFunction) {
    func.frame.prologue = func.entry();
    func.blocks.values_mut().for_each(|block| block.frameless = false);
}
