//! Instructions on vectors. Legalization has chosen them already: only folding loads is left to do
//! here.

use gepard_ir::{Op, Value};

use super::Selection;
use super::values::Source;
use crate::x86::features::Features;
use crate::x86::legalize::vector::{Machine, Sources};
use crate::x86::{Address, Inst, Op as X86, Reg, Size};

impl Selection<'_> {
    /// The instruction that legalization has put in the place of `inst`.
    pub(super) fn machine_inst(&mut self, inst: Value) -> Reg {
        let Machine { op, size, sources, imm } =
            Machine::of(self.func, inst).expect("legalization leaves no shuffle");
        let ((class, result_size), first) =
            (self.shapes.register(self.func.ty(inst)), self.func.operand(inst, 1));
        let base = Inst::new(op, size).with_imm(imm.into());
        let machine = match sources {
            Sources::Rm if op == X86::Copy => {
                let moved = result_size.min(self.shapes.register(self.func.ty(first)).1);
                Inst::new(op, moved).rm(self.reg(first))
            }
            Sources::Rm => base.source(self.vector_source(base, first)),
            Sources::A => base.a(self.reg(first)),
            Sources::AImm => base.a(self.reg(first)).imm(imm.into()),
            Sources::ARm => {
                let second = self.func.operand(inst, 2);
                let [a, b] =
                    if base.commutes() { self.ordered(first, second) } else { [first, second] };
                base.a(self.reg(a)).source(self.vector_source(base, b))
            }
            Sources::ARmB => {
                let [_, a, rm, b] = self.func.unpack(inst);
                base.a(self.reg(a)).b(self.reg(b)).source(self.vector_source(base, rm))
            }
        };
        self.op_into(class, result_size, machine.with_imm(imm.into()))
    }

    /// `value` as the last source of `inst`: in memory if it is a load that covers what `inst`
    /// reads, aligned as needed.
    fn vector_source(&mut self, inst: Inst, value: Value) -> Source {
        let folded = inst.mem(Address::new(Reg::NONE, 0));
        if let (Some(pointer), Op::Load(access)) = (self.foldable_load(value), self.func.op(value))
            && folded.encoding().is_some()
            && u64::from(folded.memory_bytes()) <= self.cx.store_size(self.func.ty(value))
            && (!folded.needs_alignment(self.has(Features::AVX))
                || access.align.bytes() >= inst.size.max(Size::S128).bytes().into())
        {
            return Source::Mem(self.address(pointer));
        }
        Source::Reg(self.reg(value))
    }
}
