//! The intrinsics with which unwinders and garbage collectors get at their own frames.

use gepard_ir::{Op, Type, Value};

use super::Selection;
use super::convention::Convention;
use super::entry::incoming_argument;
use crate::Cause;
use crate::mir::{CallMarks, Operand, Reg, RegSet};
use crate::x86::frame::{EH_RETURN_HANDLER, EH_RETURN_STACK};
use crate::x86::target::UNWINDER_REGISTERS;
use crate::x86::{Inst, Op as X86, Size};

impl Selection<'_> {
    /// Selects the intrinsic `inst` if it is one of this file's, and returns whether it is.
    pub(super) fn unwinder_intrinsic(&mut self, inst: Value, name: &str) -> bool {
        // The verifier does not know the types of these intrinsics.
        let types = self.call_site(inst).signature.types(self.cx);
        match (name, types.result, &types.params[..]) {
            // `__builtin_unwind_init`: every callee-saved register gets a place in the frame.
            ("llvm.eh.unwind.init", Type::VOID, []) => {
                let frame = &mut self.machine.frame;
                frame.always_saved |= frame.callee_saved;
            }
            // `__builtin_dwarf_cfa`: the stack pointer before the call of this function.
            ("llvm.eh.dwarf.cfa", Type::PTR, [Type::I32]) => {
                let offset = self.sign_extended(self.func.operand(inst, 1), Size::S64);
                let address = self.above_cfa(offset);
                self.define(inst, address);
            }
            // `__builtin_stack_address`: the bottom of this frame.
            ("llvm.stackaddress.p0", Type::PTR, []) => {
                let address = self.emit_gpr(Inst::new(X86::Mov, Size::S64).rm(Reg::RSP));
                self.define(inst, address);
            }
            _ => return false,
        }
        true
    }

    /// The canonical frame address plus `offset`.
    fn above_cfa(&mut self, offset: Reg) -> Reg {
        let cfa = self.fixed_address(incoming_argument(0));
        self.emit_rr(X86::Add, Size::S64, offset, cfa)
    }

    /// If `__builtin_eh_return` comes before this `unreachable`, selects it and returns it.
    ///
    /// It leaves for a handler in some older frame. The unwinder has overwritten the registers that
    /// this frame saves with those that the handler is to see, the exception's among them.
    pub(super) fn try_eh_return(&mut self, unreachable: Value) -> Result<Option<Value>, Cause> {
        let func = self.func;
        let Some(inst) = func.prev_inst(unreachable) else { return Ok(None) };
        if !matches!(func.op(inst), Op::Intrinsic(..)) {
            return Ok(None);
        }
        let call = self.call_site(inst);
        let is_eh_return =
            call.target().is_some_and(|id| self.cx.display_name(id) == "llvm.eh.return.i64")
                && call.signature.types(self.cx).params[..] == [Type::I64, Type::PTR];
        if !is_eh_return {
            return Ok(None);
        }
        if self.abi.convention != Convention::C
            || self.machine.frame.callee_saved != RegSet::C_CALLEE_SAVED
        {
            return Err(Cause::unsupported("`llvm.eh.return` in a function that is not plain C"));
        }
        self.machine.frame.always_saved |= RegSet::C_CALLEE_SAVED | UNWINDER_REGISTERS;

        self.begin(inst);
        let offset = self.reg(call.arg(0));
        let stack = Operand::fixed_use(self.above_cfa(offset), EH_RETURN_STACK);
        let handler = Operand::fixed_use(self.reg(call.arg(1)), EH_RETURN_HANDLER);
        self.check_canary_then(|this| {
            let ret = Inst::new(X86::Ret, Size::S64);
            let list = this.emit_with_operands(ret, &[stack, handler], RegSet::EMPTY);
            this.machine.operand_lists[list].marks = CallMarks::EH_RETURN;
        });
        Ok(Some(inst))
    }
}
