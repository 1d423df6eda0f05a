//! Machine operations. Legalization has already chosen these instructions (see
//! [`crate::x86::machine_op`]), so all that is left is to give them registers and to fold loads.

use gepard_ir::{Features, Op, Value};

use super::Selection;
use super::values::Source;
use crate::mir::Reg;
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::value_registers::RegType;
use crate::x86::{Address, Inst, Op as X86, Size};

impl Selection<'_> {
    /// Emits the instruction that `inst` names, and returns its result.
    pub(super) fn machine_inst(&mut self, inst: Value) -> Reg {
        let MachineOp { op, size, sources, imm } =
            MachineOp::of(self.func, inst).expect("it is a machine operation");
        let RegType { class, size: result_size } = self.value_regs.register(self.func.ty(inst));
        let first = self.func.operand(inst, 0);
        let base = Inst::new(op, size).with_imm(imm.into());
        let machine = match sources {
            SourceSlots::Rm if op == X86::Copy => {
                let source_size = self.reg_size(self.func.ty(first));
                Inst::new(op, result_size.min(source_size)).rm(self.reg(first))
            }
            SourceSlots::Rm => base.source(self.vector_source(base, first)),
            SourceSlots::A => base.a(self.reg(first)),
            SourceSlots::AImm => base.a(self.reg(first)).imm(imm.into()),
            SourceSlots::ARm => {
                let second = self.func.operand(inst, 1);
                let [a, rm] = if base.commutes() {
                    self.commuted_for_folding(first, second)
                } else {
                    [first, second]
                };
                base.a(self.reg(a)).source(self.vector_source(base, rm))
            }
            SourceSlots::ARmB => {
                let [a, rm, b] = self.func.unpack(inst);
                base.a(self.reg(a)).b(self.reg(b)).source(self.vector_source(base, rm))
            }
        };
        self.emit_def(class, result_size, machine.with_imm(imm.into()))
    }

    /// `value` as the `rm` operand of `inst`: in memory if it is a load that can be folded.
    fn vector_source(&mut self, inst: Inst, value: Value) -> Source {
        match self.foldable_load(value) {
            Some(pointer) if self.can_replace_load(inst, value) => {
                Source::Mem(self.address(pointer))
            }
            _ => Source::Reg(self.reg(value)),
        }
    }

    /// Whether `inst` has a memory form that reads no more than `load` does, and needs no more
    /// alignment than `load` has.
    fn can_replace_load(&self, inst: Inst, load: Value) -> bool {
        let Op::Load(access) = self.func.op(load) else { return false };
        let folded = inst.mem(Address::new(Reg::NONE, 0));
        if folded.encoding().is_none()
            || u64::from(folded.memory_bytes()) > self.cx.store_size(self.func.ty(load))
        {
            return false;
        }
        // From memory, `insertps` takes the first lane, whichever its immediate names.
        if inst.op == X86::Insertps && inst.imm >> 6 != 0 {
            return false;
        }
        let register_bytes = u64::from(inst.size.max(Size::S128).bytes());
        !folded.needs_alignment(self.has(Features::AVX)) || access.align.bytes() >= register_bytes
    }
}
