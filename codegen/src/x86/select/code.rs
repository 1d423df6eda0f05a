//! The code of the block being selected. It is made from last instruction to first, and put in
//! order at the end.
//!
//! Putting it in order is also where flags are shared. Every reader of the flags is selected
//! together with an instruction that sets them, and those that would set them to what they already
//! hold are dropped here.

use gepard_ir::{EntityRef, Md};

use super::Selection;
use crate::mir::{Edge, Lifetime, MachineFunction, Operand, OperandList, OperandListData, Span};
use crate::x86::{
    Cond, Form, Inst, Label, Op as X86, Props, Reg, RegClass, RegSet, Size, Slot, StackSlot,
};

/// The pieces of one block.
#[derive(Default)]
pub(super) struct Code {
    /// Last first, apart from the current *group*: the machine instructions for one IR instruction.
    insts: Vec<Inst>,
    /// Where the current group starts.
    group: usize,
    /// The source location of the current group.
    location: Option<Md>,
    pub edges: Vec<Edge>,
    /// The starts and ends of slots' lifetimes, last first.
    pub lifetimes: Vec<(StackSlot, bool)>,
}

impl Code {
    pub fn clear(&mut self) {
        self.insts.clear();
        (self.group, self.location) = (0, None);
        self.edges.clear();
        self.lifetimes.clear();
    }

    /// What follows goes before all that the block has so far.
    #[inline]
    pub fn begin_group(&mut self, location: Option<Md>) {
        if self.insts.len() > self.group + 1 {
            self.insts[self.group..].reverse();
        }
        if let Some(ended) = self.location {
            self.note_location(ended);
        }
        (self.group, self.location) = (self.insts.len(), location);
    }

    /// Puts a note before the group just ended, which makes one for the same location after it
    /// needless.
    fn note_location(&mut self, location: Md) {
        let note = location_note(location);
        if self.insts[self.group..].last().is_some_and(|first| first.op != X86::Receive) {
            if self.group > 0 && self.insts[self.group - 1] == note {
                self.insts.remove(self.group - 1);
            }
            self.insts.push(note);
        }
    }

    /// The latest instruction, if it belongs to the current group.
    #[inline]
    pub fn latest(&mut self) -> Option<&mut Inst> {
        self.insts[self.group..].last_mut()
    }

    /// Moves everything into `machine`, as the block `label`.
    pub fn flush_block(&mut self, label: Label, machine: &mut MachineFunction, share_flags: bool) {
        self.begin_group(None);
        machine.start_block(label);
        let first = machine.insts.len();
        machine.insts.extend(self.insts.iter().rev());
        if share_flags {
            drop_repeated_tests(machine, first);
        }
        machine.edges.extend_from_slice(&self.edges);
        for &(slot, starts) in self.lifetimes.iter().rev() {
            machine.mark_lifetime(slot, if starts { Lifetime::Start } else { Lifetime::End });
        }
        machine.end_block();
        self.clear();
    }
}

fn location_note(location: Md) -> Inst {
    Inst::new(X86::Location, Size::S64).with_imm(location.index() as i32)
}

/// Drops, from `first` on, each instruction that only repeats the last one to set the flags.
fn drop_repeated_tests(machine: &mut MachineFunction, first: usize) {
    let (mut kept, mut setter) = (first, None::<Inst>);
    for position in first..machine.insts.len() {
        let inst = machine.insts[position];
        if inst.has(Props::WRITES_FLAGS) {
            if let Some(setter) = &setter {
                if repeats(&inst, setter, machine) {
                    inst.defs().for_each(|(slot, reg)| machine.alias(reg, setter.reg(slot)));
                    continue;
                }
                if tests_result(&inst, setter, &machine.insts[position + 1..]) {
                    continue;
                }
            }
            setter = Some(inst);
        }
        machine.insts[kept] = inst;
        kept += 1;
    }
    machine.insts.truncate(kept);
}

/// Whether `inst` gives the same flags and results as `earlier`.
fn repeats(inst: &Inst, earlier: &Inst, machine: &MachineFunction) -> bool {
    let same_op = inst.op == earlier.op || (inst.op == X86::Cmp && earlier.op == X86::Sub);
    if !same_op || inst.form().has_address() || inst.has(Props::EFFECT | Props::READS_FLAGS) {
        return false;
    }
    let size = |reg: Reg| reg.is_virtual().then(|| machine.regs[reg.virtual_index()].size);
    let same_slot = |slot| match (inst.reg(slot), earlier.reg(slot)) {
        (reg, other) if inst.is_def(slot) => {
            reg == Reg::NONE || (other.is_virtual() && size(reg) == size(other))
        }
        (reg, other) => reg == other && !reg.is_physical(),
    };
    (inst.size, inst.form(), inst.imm) == (earlier.size, earlier.form(), earlier.imm)
        && Slot::ALL.into_iter().all(same_slot)
}

/// Whether `inst` is `test r, r` of the result of `earlier`, whose flags will do for the readers in
/// `rest`.
fn tests_result(inst: &Inst, earlier: &Inst, rest: &[Inst]) -> bool {
    let result = earlier.reg(Slot::Dst);
    if inst.op != X86::Test || *inst != Inst::new(X86::Test, earlier.size).a(result).rm(result) {
        return false;
    }
    // A later test may be dropped in turn, but only if its own readers pass this check.
    let mut readers = rest
        .iter()
        .take_while(|next| !next.has(Props::WRITES_FLAGS))
        .filter(|i| i.has(Props::READS_FLAGS));
    let mut only_zero_and_sign =
        || readers.all(|reader| matches!(reader.cond(), Cond::E | Cond::Ne | Cond::S | Cond::Ns));
    match earlier.op {
        X86::And | X86::Or | X86::Xor => true,
        X86::Add | X86::Sub | X86::Neg | X86::Andn | X86::Blsr => only_zero_and_sign(),
        X86::Shl | X86::Shr | X86::Sar => {
            earlier.form() == Form::Imm && earlier.imm != 0 && only_zero_and_sign()
        }
        _ => false,
    }
}

impl Selection<'_> {
    #[inline]
    pub(super) fn push(&mut self, inst: Inst) {
        self.code.insts.push(inst);
    }

    /// Appends `inst` with a new register as its result.
    #[inline]
    pub(super) fn op_into(&mut self, class: RegClass, size: Size, inst: Inst) -> Reg {
        let result = self.machine.new_reg(class, size);
        self.push(inst.dst(result));
        result
    }

    /// Appends `inst` with a new general register of its size as the result.
    #[inline]
    pub(super) fn op(&mut self, inst: Inst) -> Reg {
        self.op_into(RegClass::General, inst.size, inst)
    }

    /// Appends `inst` with a new vector register of its size as the result.
    #[inline]
    pub(super) fn vector_op(&mut self, inst: Inst) -> Reg {
        self.op_into(RegClass::Vector, inst.size, inst)
    }

    /// `a op b`
    #[inline]
    pub(super) fn op_regs(&mut self, op: X86, size: Size, a: Reg, b: Reg) -> Reg {
        self.op(Inst::new(op, size).a(a).rm(b))
    }

    /// `a op imm`
    #[inline]
    pub(super) fn op_imm(&mut self, op: X86, size: Size, a: Reg, imm: i32) -> Reg {
        self.op(Inst::new(op, size).a(a).imm(imm))
    }

    /// Appends an instruction that has two results.
    pub(super) fn op_pair(&mut self, inst: Inst) -> (Reg, Reg) {
        let second = self.machine.new_reg(RegClass::General, inst.size);
        (self.op(inst.b(second)), second)
    }

    /// Appends an instruction with an operand list.
    pub(super) fn push_with_operands(
        &mut self,
        inst: Inst,
        operands: &[Operand],
        clobbers: RegSet,
    ) -> OperandList {
        let operands = Span::append(&mut self.machine.operands, operands.iter().copied());
        let site = self.machine.operand_lists.push(OperandListData {
            operands,
            clobbers,
            ..OperandListData::default()
        });
        self.push(inst.with_imm(site.index() as i32));
        site
    }

    /// Lets `fill` make the whole of another block, in forward order, on the way out of the current
    /// one.
    pub(super) fn side_block<T>(&mut self, label: Label, fill: impl FnOnce(&mut Self) -> T) -> T {
        let (insts, edges) = (self.code.insts.len(), self.code.edges.len());
        let result = fill(self);
        self.machine.start_block(label);
        self.machine.insts.extend(self.code.location.map(location_note));
        self.machine.insts.extend(self.code.insts.drain(insts..));
        self.machine.edges.extend(self.code.edges.drain(edges..));
        self.machine.end_block();
        result
    }
}
