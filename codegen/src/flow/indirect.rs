//! Funnels all computed jumps of a function through one.
//!
//! An edge of a computed jump cannot be split by changing the jump. But if it is the only such edge into its target,
//! the target's *address* can move to a new block instead. So with one computed jump every edge can take code. Layout
//! later copies the jump back into its predecessors.

use cranelift_entity::SecondaryMap;

use crate::mir::{MachineFunction, Span, Weight};
use crate::x86::{Form, Inst, Label, Op, Reg, RegClass, Size};

pub(super) fn merge_jumps(func: &mut MachineFunction) {
    let is_computed = |&block: &Label| func.block_insts(block).last().is_some_and(Inst::is_computed_jump);
    let jumps: Vec<Label> = func.blocks.keys().filter(is_computed).collect();
    if jumps.len() < 2 {
        return;
    }
    // The dispatcher takes the address, and then the parameters of every target.
    let address = func.new_reg(RegClass::General, Size::S64);
    let mut params = vec![address];
    let mut targets = Vec::new();
    let mut places: SecondaryMap<Label, Option<Span>> = SecondaryMap::new();
    for index in jumps.iter().flat_map(|&block| func.blocks[block].edges.range()).collect::<Vec<_>>() {
        let target = func.edges[index].to;
        if places[target].is_none() {
            let copies = func.params(target).to_vec();
            let copies = copies.iter().map(|reg| func.new_reg(reg.class(), func.regs[reg.virtual_index()].size));
            places[target] = Some(Span::append(&mut params, copies));
            targets.push(target);
        }
    }
    let dispatcher = func.new_block();
    func.set_params(dispatcher, params.iter().copied());
    let undefined: Vec<Reg> = params.iter().map(|reg| func.undefined(reg.class())).collect();
    for block in jumps {
        let mut args = undefined.clone();
        for edge in func.block_edges(block) {
            args[places[edge.to].unwrap_or_default().range()].copy_from_slice(func.args(edge));
        }
        let insts = func.blocks[block].insts.range();
        let jump = func.insts[insts.end - 1];
        func.start_block(block);
        func.insts.extend_from_within(insts.start..insts.end - 1);
        args[0] = func.new_reg(RegClass::General, Size::S64);
        let mut fetch = jump.dst(args[0]);
        fetch.op = if jump.form() == Form::Reg { Op::Copy } else { Op::Mov };
        func.push(fetch);
        func.jump(dispatcher, Weight::EVEN, args);
    }
    func.start_block(dispatcher);
    func.push(Inst::new(Op::Jmp, Size::S64).rm(address));
    for target in targets {
        func.add_edge(target, Weight::EVEN, params[places[target].unwrap_or_default().range()].iter().copied());
    }
    func.end_block();
}
