//! Tail calls, which jump to the callee and let it return to this function's caller.
//!
//! | Kind | When | Its stack arguments |
//! |---|---|---|
//! | required | `musttail` | overwrite the caller's own |
//! | guaranteed | `tail`, from `tailcc` to `tailcc` | may need more room or less |
//! | sibling call | an optimization, from C to C | there are none |

use gepard_ir::{Attr, CallSite, Op, Tail, Type, Value};

use super::Selection;
use super::abi::{ArgumentAssigner, Convention, Passing, ResultLocations};
use super::call::{CallOperands, marks_of};
use super::entry::{incoming_argument, return_address_slot};
use super::function_info::Contents;
use crate::Cause;
use crate::mir::{Operand, RegSet};
use crate::x86::stack_layout::STACK_ALIGN;
use crate::x86::{Address, Inst, Op as X86, Size};

/// What a call passes on the stack.
#[derive(Clone, Copy)]
struct StackArguments {
    bytes: u32,
    has_byval: bool,
}

impl Selection<'_> {
    /// If `inst` is a call that can take the place of returning `returned`, selects it so and
    /// returns true.
    pub(super) fn try_tail_call(
        &mut self,
        inst: Value,
        returned: Option<Value>,
    ) -> Result<bool, Cause> {
        let Op::Call(_, tail) = self.func.op(inst) else { return Ok(false) };
        let is_required = tail == Tail::Required;
        let pops_arguments = self.abi.convention == Convention::Tail;
        if !is_required && !pops_arguments && !self.abi.allows_sibling_calls {
            return Ok(false);
        }
        let call = self.call_site(inst);
        let convention = Convention::of(self.cx, call.signature)?;
        if !is_required {
            if returned.is_some_and(|value| value != inst) || self.inline_assembly(&call).is_some()
            {
                return Ok(false);
            }
            let is_guaranteed =
                pops_arguments && convention == Convention::Tail && tail == Tail::Allowed;
            if !is_guaranteed && !self.can_be_sibling_call(inst, &call, tail, convention) {
                return Ok(false);
            }
        }

        let stack = self.stack_arguments(&call, convention)?;
        let has_room = convention == Convention::Tail || stack.bytes <= self.abi.tail_call_area;
        let results = ResultLocations::of(self.value_regs, self.func.ty(inst));
        if has_room && results.in_memory == self.abi.results.in_memory {
            self.begin(inst);
            self.emit_tail_call(&call, convention, stack)?;
            return Ok(true);
        }
        if is_required {
            return Err(Cause::unsupported(
                "a `musttail` call that needs more stack than its caller was given",
            ));
        }
        Ok(false)
    }

    fn emit_tail_call(
        &mut self,
        call: &CallSite<'_>,
        convention: Convention,
        stack: StackArguments,
    ) -> Result<(), Cause> {
        // The arguments end where the caller's own do, and the return address goes below them.
        let shift = self.abi.popped_bytes - convention.popped_bytes(stack.bytes)?;
        let outgoing = incoming_argument(0).offset(shift);
        let return_address =
            if shift == 0 { None } else { Some(self.load_word(return_address_slot())) };
        // A `byval` argument may lie where another is to go, so all of them gather elsewhere first.
        let gathered = if stack.has_byval {
            Address::slot(self.machine.frame.add_slot(stack.bytes.into(), STACK_ALIGN))
        } else {
            outgoing
        };

        let mut operands = CallOperands::new();
        let result_address = self.abi.result_address.filter(|_| self.abi.results.in_memory);
        let assigned =
            self.pass_arguments(call, convention, result_address, gathered, &mut operands)?;
        // Forwarded arguments include the count that this function was given.
        if self.abi.forwarded.is_empty() {
            self.pass_vector_count(call, &assigned, &mut operands);
        }
        for argument in &self.abi.forwarded {
            operands.push(Operand::fixed_use(argument.saved, argument.passed_in));
        }
        if stack.has_byval {
            self.copy_block(outgoing, gathered, stack.bytes.into());
        }
        if let Some(address) = return_address {
            self.emit(Inst::store(Size::S64, address, return_address_slot().offset(shift)));
            self.machine.frame.reserve_gap(-shift);
        }

        let target = self.call_target(X86::TailCall, call);
        self.check_canary_then(|this| {
            let list = this.emit_with_operands(target, &operands, RegSet::EMPTY);
            this.machine.operand_lists[list].stack_shift = shift;
            this.machine.operand_lists[list].marks = marks_of(call);
        });
        Ok(())
    }

    /// Whether a call in tail position that need not be a jump may be one.
    fn can_be_sibling_call(
        &self,
        inst: Value,
        call: &CallSite<'_>,
        tail: Tail,
        convention: Convention,
    ) -> bool {
        let own_result = self.cx.attrs(self.cx.signature_of(self.func.symbol()).result);
        let extends_alike = [Attr::ZeroExt, Attr::SignExt].into_iter().all(|flag| {
            !own_result.has(flag) || call.result_attrs().iter().any(|attrs| attrs.has(flag))
        });
        let Contents { has_allocas, has_va_start, .. } = self.info.contents;
        let may_use_frame = match tail {
            Tail::Allowed => false,
            Tail::Unmarked => has_allocas || has_va_start || self.abi.has_byval,
            _ => true,
        };
        self.abi.allows_sibling_calls
            && !may_use_frame
            && convention == Convention::C
            && self.abi.convention == Convention::C
            && extends_alike
            && ResultLocations::of(self.value_regs, self.func.ty(inst)).are_all_registers()
    }

    fn stack_arguments(
        &self,
        call: &CallSite<'_>,
        convention: Convention,
    ) -> Result<StackArguments, Cause> {
        let mut assigner = ArgumentAssigner::new(convention, call.signature.types(self.cx));
        if self.abi.results.in_memory {
            assigner.assign_part(self.value_regs, Type::PTR);
        }
        let mut has_byval = false;
        for (index, arg) in call.args().enumerate() {
            let passing =
                assigner.assign(self.value_regs, self.func.ty(arg), call.arg_attrs(index))?;
            has_byval |= matches!(passing, Passing::ByVal { .. });
        }
        Ok(StackArguments { bytes: assigner.stack_bytes, has_byval })
    }
}
