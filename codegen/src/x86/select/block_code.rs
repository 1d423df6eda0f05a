//! The buffer for the block being selected, and the methods that emit instructions into it.
//!
//! IR instructions are selected from last to first, but the machine instructions for one of them,
//! its *group*, are emitted in forward order. So each group is reversed when it ends, and the whole
//! buffer when the block does.

use gepard_ir::{EntityRef, Md};

use super::Selection;
use crate::mir::{Edge, Label, Lifetime, MachineFunction, Operand, OperandList, OperandListData};
use crate::mir::{Reg, RegClass, RegSet, Span, StackSlot};
use crate::x86::{Address, Inst, Op as X86, Props, Size, Slot};

/// The instructions, edges and lifetime markers of one block.
#[derive(Default)]
pub(super) struct BlockCode {
    /// Last first, apart from the current group.
    insts: Vec<Inst>,
    group_start: usize,
    /// The source location of the current group.
    location: Option<Md>,
    pub edges: Vec<Edge>,
    /// The starts and ends of slots' lifetimes, last first.
    pub lifetimes: Vec<(StackSlot, Lifetime)>,
}

impl BlockCode {
    pub fn clear(&mut self) {
        self.insts.clear();
        self.group_start = 0;
        self.location = None;
        self.edges.clear();
        self.lifetimes.clear();
    }

    /// Starts a group, which goes before all that the block has so far.
    #[inline]
    pub fn begin_group(&mut self, location: Option<Md>) {
        if self.insts.len() > self.group_start + 1 {
            self.insts[self.group_start..].reverse();
        }
        if let Some(ended) = self.location {
            self.mark_location(ended);
        }
        self.group_start = self.insts.len();
        self.location = location;
    }

    /// Puts a debug location before the group that has just been reversed.
    fn mark_location(&mut self, location: Md) {
        // Nothing may come before a `Receive`.
        if self.latest().is_none_or(|first| first.op == X86::Receive) {
            return;
        }
        let marker = location_marker(location);
        let next_group_repeats = self.insts[..self.group_start].last() == Some(&marker);
        if next_group_repeats {
            self.insts.remove(self.group_start - 1);
        }
        self.insts.push(marker);
    }

    /// The latest instruction, if it belongs to the current group.
    #[inline]
    pub fn latest(&mut self) -> Option<&mut Inst> {
        self.insts[self.group_start..].last_mut()
    }

    /// The instruction of the current group that defines `reg`, unless it has an operand list.
    #[inline]
    pub fn definition_in_group(&self, reg: Reg) -> Option<&Inst> {
        let defines = |inst: &&Inst| {
            inst.reg(Slot::Dst) == reg || (inst.reg(Slot::B) == reg && inst.is_def(Slot::B))
        };
        self.insts[self.group_start..].iter().rfind(defines)
    }

    /// Removes each copy of `unwanted` that the flags reach from the current group, which must be
    /// empty. Returns how many there were.
    pub fn remove_while_flags_last(&mut self, unwanted: Inst) -> usize {
        let ends_flags = |inst: &Inst| inst.has(Props::WRITES_FLAGS) && *inst != unwanted;
        let start = self.insts.iter().rposition(ends_flags).map_or(0, |position| position + 1);
        let removed = self.insts.extract_if(start.., |inst| *inst == unwanted).count();
        self.group_start -= removed;
        removed
    }

    /// Moves everything into `machine`, as the block `label`.
    pub fn flush(&mut self, label: Label, machine: &mut MachineFunction) {
        self.begin_group(None);
        machine.start_block(label);
        machine.insts.extend(self.insts.iter().rev());
        machine.edges.extend_from_slice(&self.edges);
        for &(slot, lifetime) in self.lifetimes.iter().rev() {
            machine.mark_lifetime(slot, lifetime);
        }
        machine.end_block();
        self.clear();
    }
}

fn location_marker(location: Md) -> Inst {
    Inst::new(X86::Location, Size::S64).with_imm(location.index() as i32)
}

/// The two results of a widening multiplication or a division.
#[derive(Clone, Copy)]
pub(super) struct ResultPair {
    /// The low half, or the quotient.
    pub rax: Reg,
    /// The high half, or the remainder.
    pub rdx: Reg,
}

impl Selection<'_> {
    #[inline]
    pub(super) fn emit(&mut self, inst: Inst) {
        self.code.insts.push(inst);
    }

    /// Emits `inst` with a new register as its result.
    #[inline]
    pub(super) fn emit_def(&mut self, class: RegClass, size: Size, inst: Inst) -> Reg {
        let result = self.machine.new_reg(class, size);
        self.emit(inst.dst(result));
        result
    }

    /// Emits `inst` with a new general register of its size as the result.
    #[inline]
    pub(super) fn emit_gpr(&mut self, inst: Inst) -> Reg {
        self.emit_def(RegClass::General, inst.size, inst)
    }

    /// Emits `inst` with a new vector register of its size as the result.
    #[inline]
    pub(super) fn emit_vector(&mut self, inst: Inst) -> Reg {
        self.emit_def(RegClass::Vector, inst.size, inst)
    }

    /// Emits `op a` on a general register.
    #[inline]
    pub(super) fn emit_unary(&mut self, op: X86, size: Size, a: Reg) -> Reg {
        self.emit_gpr(Inst::new(op, size).a(a))
    }

    /// Emits `a op b` on two general registers.
    #[inline]
    pub(super) fn emit_rr(&mut self, op: X86, size: Size, a: Reg, b: Reg) -> Reg {
        self.emit_gpr(Inst::new(op, size).a(a).rm(b))
    }

    /// Emits `a op imm` on a general register and an immediate.
    #[inline]
    pub(super) fn emit_ri(&mut self, op: X86, size: Size, a: Reg, imm: i32) -> Reg {
        self.emit_gpr(Inst::new(op, size).a(a).imm(imm))
    }

    #[inline]
    pub(super) fn emit_lea(&mut self, size: Size, address: Address) -> Reg {
        self.emit_gpr(Inst::new(X86::Lea, size).mem(address))
    }

    /// Emits an instruction that has two results.
    pub(super) fn emit_pair(&mut self, inst: Inst) -> ResultPair {
        let rdx = self.machine.new_reg(RegClass::General, inst.size);
        let rax = self.emit_gpr(inst.b(rdx));
        ResultPair { rax, rdx }
    }

    /// Emits an instruction with an operand list.
    pub(super) fn emit_with_operands(
        &mut self,
        inst: Inst,
        operands: &[Operand],
        clobbers: RegSet,
    ) -> OperandList {
        let operands = Span::append(&mut self.machine.operands, operands.iter().copied());
        let data = OperandListData { operands, clobbers, ..OperandListData::default() };
        let list = self.machine.operand_lists.push(data);
        self.emit(inst.with_imm(list.index() as i32));
        list
    }

    /// Makes whatever `fill` emits the whole of the block `label`, which has no counterpart in the
    /// IR. It is for the blocks that a terminator expands to.
    pub(super) fn fill_new_block(&mut self, label: Label, fill: impl FnOnce(&mut Self)) {
        let first_inst = self.code.insts.len();
        let first_edge = self.code.edges.len();
        fill(self);
        self.machine.start_block(label);
        self.machine.insts.extend(self.code.location.map(location_marker));
        self.machine.insts.extend(self.code.insts.drain(first_inst..));
        self.machine.edges.extend(self.code.edges.drain(first_edge..));
        self.machine.end_block();
    }
}
