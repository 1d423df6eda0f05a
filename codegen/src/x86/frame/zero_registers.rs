//! `-fzero-call-used-regs`: clears registers before each return and tail call, so that they leak no
//! data and the return is of less use to return-oriented programming.
//!
//! ```text
//! leal (%rdi,%rsi), %eax        leal (%rdi,%rsi), %eax
//!                               xorl %esi, %esi
//!                               xorl %edi, %edi
//! ret                           ret
//! ```
//!
//! Callee-saved registers are left, and so are those that the return or tail call reads.
//!
//! Cost: one pass over the instructions, in functions that ask for it.

use gepard_ir::Features;

use crate::mir::{CallMarks, MachineFunction, OperandList, Reg, RegClass, RegSet, Zeroing};
use crate::x86::{Inst, Op, Size};

/// Inserts the instructions, in a function whose epilogues are in place.
pub(super) fn insert(func: &mut MachineFunction, zeroing: Zeroing) {
    for block in std::mem::take(&mut func.layout) {
        func.layout.push(block);
        let Some(&exit) = func.block_insts(block).last() else { continue };
        // `__builtin_eh_return` hands every register to a handler.
        if !matches!(exit.op, Op::Ret | Op::TailCall)
            || func.operand_list_or_empty(&exit).marks.contains(CallMarks::EH_RETURN)
        {
            continue;
        }
        func.blocks[block].insts.end -= 1;
        let clearing = func.new_block();
        func.start_block(clearing);
        func.layout.push(clearing);
        // The x87's registers form a stack, so they are cleared by pushing zeros and popping them.
        for op in [Op::Fldz, Op::Fpop] {
            for _ in 0..zeroing.free_x87_registers {
                func.push(Inst::new(op, Size::S64));
            }
        }
        for reg in zeroing.registers - operands_of(func, &exit) {
            func.push(clear(reg));
        }
        func.push(exit);
        func.end_block();
    }
}

/// What is left of `zeroing` if it is only for the registers that the function's body uses.
pub(super) fn narrow_to_used(func: &MachineFunction, mut zeroing: Zeroing) -> Zeroing {
    if !zeroing.only_if_used {
        return zeroing;
    }
    let mut used = RegSet::EMPTY;
    let mut uses_x87 = false;
    for inst in func.layout.iter().flat_map(|&block| func.block_code(block)) {
        used |= operands_of(func, inst) | inst.clobbers();
        uses_x87 |= inst.op.required_features(inst.size).contains(Features::X87);
        if inst.op == Op::InlineAsm {
            used |= func.operand_list_or_empty(inst).clobbers;
        }
    }
    zeroing.registers &= used;
    if !uses_x87 {
        zeroing.free_x87_registers = 0;
    }
    zeroing
}

fn operands_of(func: &MachineFunction, inst: &Inst) -> RegSet {
    let listed = OperandList::of(inst).map_or(&[][..], |list| func.operands_of(list));
    let regs = inst.regs.into_iter().chain(listed.iter().map(|operand| operand.reg));
    regs.filter_map(Reg::as_physical).fold(RegSet::EMPTY, RegSet::with)
}

fn clear(reg: Reg) -> Inst {
    let inst = match reg.class() {
        RegClass::General => Inst::new(Op::Zero, Size::S32),
        // With AVX, this clears the upper bits too.
        RegClass::Vector => Inst::new(Op::VectorZero, Size::S128),
        RegClass::Mask => Inst::new(Op::MaskZero, Size::S32),
    };
    inst.dst(reg)
}
