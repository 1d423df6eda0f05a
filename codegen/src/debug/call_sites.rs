//! What calls pass in registers, said in a way that holds for as long as the callee runs: by a
//! constant, a callee-saved register, a spill slot or the caller's own entry value.
//!
//! A debugger evaluates that when the callee has lost an argument, and describes it by
//! `DW_OP_entry_value`.

use super::Version;
use super::encode::ExpressionWriter;
use super::output::{CallArgument, FunctionDebugInfo};
use super::state::{Places, State, Storage, overwritten_registers};
use crate::mir::{MachineFunction, OperandList, Reg, RegSet, Span, Term, TrackedValue};
use crate::x86::target::{self, Inst, Move};

/// How many instructions before a call are searched for those that set its arguments. That is
/// twice the registers for integer arguments, and labels count too.
const MAX_SEARCHED: usize = 16;

/// A call that is about to run.
pub(super) struct Call<'a> {
    pub func: &'a MachineFunction,
    pub version: Version,
    pub places: &'a Places,
    pub state: &'a State,
    /// The instructions of its block so far.
    pub before: &'a [Inst],
    pub inst: &'a Inst,
}

impl Call<'_> {
    /// Adds the arguments that can be described to `info`, and returns where they went.
    pub fn describe_arguments(&self, info: &mut FunctionDebugInfo) -> Span {
        let start = info.arguments.len();
        let list = OperandList::of(self.inst).expect("a call has an operand list");
        let lost = overwritten_registers(self.func, self.inst);
        for operand in self.func.operands_of(list) {
            if !operand.is_use() || operand.reg.class() != target::INTEGER_CLASS {
                continue;
            }
            let mut writer =
                ExpressionWriter::new(self.func, self.version, &mut info.expression_bytes);
            let is_described = self.state.value_in(operand.reg.into()).is_some_and(|value| {
                writer.compute(&[Term::Value(value)], |value| self.lasting_place(value, lost))
            });
            if !is_described {
                self.describe_by_origin(operand.reg, lost, &mut writer);
            }
            if let Some(value) = writer.finish() {
                let register = target::dwarf_number(operand.reg);
                info.arguments.push(CallArgument { register, value });
            }
        }
        Span::new(start, info.arguments.len())
    }

    /// A tail call leaves neither the frame nor the registers of its caller.
    fn keeps_frame(&self) -> bool {
        !target::is_tail_call(self.inst)
    }

    fn lasting_place(&self, value: TrackedValue, lost: RegSet) -> Option<Storage> {
        match self.places.storage(self.state.find(value)?) {
            Storage::Reg(reg) if lost.contains(reg) => None,
            storage => self.keeps_frame().then_some(storage),
        }
    }

    /// Describes an argument by the instruction that has set its register.
    fn describe_by_origin(&self, reg: Reg, mut lost: RegSet, writer: &mut ExpressionWriter<'_>) {
        for inst in self.before.iter().rev().take(MAX_SEARCHED) {
            if target::is_empty(inst) {
                continue;
            }
            let overwritten = overwritten_registers(self.func, inst);
            match (target::as_move(inst), target::constant_result(inst)) {
                (Some(Move::Exchange(..)), _) => return,
                _ if !overwritten.contains(reg) => {
                    lost |= overwritten;
                    continue;
                }
                (Some(Move::Copy { from, .. }), _)
                    if self.keeps_frame() && !lost.contains(from) =>
                {
                    // If that fails it writes nothing, and the argument is left out.
                    _ = writer.register_plus(from, 0);
                }
                (_, Some(Term::Slot(..))) if !self.keeps_frame() => {}
                (_, Some(constant)) => {
                    writer.compute(&[constant], |_| None);
                }
                _ => {}
            }
            return;
        }
    }
}
