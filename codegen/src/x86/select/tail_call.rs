//! Tail calls, which jump to the callee and let it return to this function's caller.
//!
//! | Kind | When | Its stack arguments |
//! |---|---|---|
//! | required | `musttail` | overwrite the caller's own |
//! | guaranteed | `tail`, from `tailcc` to `tailcc` | may need more room or less |
//! | sibling call | an optimization | overwrite the caller's own, if they fit |
//!
//! A call in [tail position](TailPosition) is a sibling call if the callee needs nothing in this
//! frame, preserves what this function must, and [leaves the right result](super::tail_result).
//! Only its own block changes: the way to the `ret` stays for the other paths, if there are any.

use gepard_analysis::TailPosition;
use gepard_ir::{Attr, CallSite, Intrinsic, Op, Tail, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use super::abi::{ArgumentAssigner, Location, Passing, PlacedPart, ResultLocations};
use super::call::{CallOperands, marks_of};
use super::convention::{C_ARGUMENTS, Convention, Preserved, SavedRegisters};
use super::entry::{incoming_argument, return_address_slot};
use super::extend::fills_register;
use super::function_info::Contents;
use super::values::Source;
use crate::Cause;
use crate::mir::{CallMarks, Operand, Reg, RegSet};
use crate::x86::stack_layout::STACK_ALIGN;
use crate::x86::{Address, Inst, Op as X86, Size};

/// Where the arguments of a tail call go.
struct TailArguments {
    convention: Convention,
    /// That of a result in memory, which is this function's own.
    result_address: Option<Location>,
    passings: SmallVec<[Passing; 6]>,
    assigned: ArgumentAssigner,
}

impl Selection<'_> {
    /// If the block being selected ends in a call that can be a jump, selects it so and returns it.
    #[inline]
    pub(super) fn try_tail_call(&mut self) -> Result<Option<Value>, Cause> {
        let abi = &self.abi;
        let is_possible = abi.allows_sibling_calls
            || abi.convention == Convention::Tail
            || self.info.contents.has_musttail;
        if !is_possible {
            return Ok(None);
        }
        let Some(position) = TailPosition::in_block(self.func, self.block) else { return Ok(None) };
        let is_selected = match self.func.op(position.call) {
            Op::Call(_, Tail::Required) => self.required_tail_call(position.call).map(|()| true)?,
            Op::Call(_, tail) => self.try_optional_tail_call(&position, tail)?,
            Op::Intrinsic(which, _, tail) => self.try_library_tail_call(&position, which, tail),
            _ => false,
        };
        Ok(is_selected.then_some(position.call))
    }

    fn required_tail_call(&mut self, inst: Value) -> Result<(), Cause> {
        let call = self.call_site(inst);
        let arguments = self.assign_tail_arguments(&call)?;
        let problem = if !self.has_room_for(&arguments) {
            "needs more stack than its caller was given"
        } else if arguments.passings.iter().any(Passing::is_by_reference) {
            "passes a copy by reference"
        } else if self.changes_callee_saved(&call, &arguments) {
            "needs a register that its caller must preserve"
        } else {
            return self.emit_tail_call(inst, &call, &arguments);
        };
        Err(Cause::unsupported(format!("a `musttail` call that {problem}")))
    }

    fn try_optional_tail_call(
        &mut self,
        position: &TailPosition,
        tail: Tail,
    ) -> Result<bool, Cause> {
        let call = self.call_site(position.call);
        let convention = Convention::of(self.cx, call.signature)?;
        let pops_arguments = self.abi.convention == Convention::Tail;
        if pops_arguments != (convention == Convention::Tail) {
            return Ok(false);
        }
        let is_guaranteed = pops_arguments && tail == Tail::Allowed;
        if !(is_guaranteed || self.may_drop_frame(tail)) || self.inline_assembly(&call).is_some() {
            return Ok(false);
        }
        let results = ResultLocations::of(self.value_regs, self.func.ty(position.call));
        let preserved = self.preserved_by(&call, convention);
        if !self.returns_what_call_leaves(position, &results)
            || !self.preserves_enough(preserved, results.registers())
        {
            return Ok(false);
        }

        let arguments = self.assign_tail_arguments(&call)?;
        // To copy a `byval` argument twice costs more than a jump gains.
        let is_feasible = self.has_room_for(&arguments)
            && !arguments.passings.iter().any(Passing::is_by_reference)
            && !self.changes_callee_saved(&call, &arguments)
            && (is_guaranteed || !self.copies_byval(&call, &arguments));
        if is_feasible {
            self.emit_tail_call(position.call, &call, &arguments)?;
        }
        Ok(is_feasible)
    }

    /// Jumps to `memcpy`, `memmove` or `memset`, if the intrinsic would call that.
    fn try_library_tail_call(
        &mut self,
        position: &TailPosition,
        which: Intrinsic,
        tail: Tail,
    ) -> bool {
        let inst = position.call;
        if !matches!(which, Intrinsic::MemCpy | Intrinsic::MemMove | Intrinsic::MemSet) {
            return false;
        }
        let preserved =
            Convention::C.preserved(SavedRegisters::ByConvention, self.value_regs.processor);
        let is_feasible = self.may_drop_frame(tail)
            && self.length_if_expanded(inst, which).is_none()
            && self.abi.popped_bytes == 0
            && self.preserves_enough(preserved, RegSet::EMPTY)
            && self.returns_what_call_leaves(position, &ResultLocations::default());
        if !is_feasible {
            return false;
        }
        self.begin(inst);
        let args = self.memory_intrinsic_arguments(inst);
        let operands: CallOperands =
            args.iter().zip(C_ARGUMENTS).map(|(&arg, reg)| Operand::fixed_use(arg, reg)).collect();
        let target = self.runtime_target(X86::TailCall, which.keyword());
        self.emit_tail_jump(target, &operands, CallMarks::empty(), 0);
        true
    }

    /// Whether this function's frame may be gone before a callee runs, without being asked to.
    fn may_drop_frame(&self, tail: Tail) -> bool {
        let Contents { has_allocas, has_va_start, .. } = self.info.contents;
        let may_use_frame = match tail {
            Tail::Allowed | Tail::Required => false,
            Tail::Unmarked => has_allocas || has_va_start || self.abi.has_byval,
            Tail::Forbidden => true,
        };
        self.abi.allows_sibling_calls && !may_use_frame
    }

    /// Whether a callee with these results keeps all the registers that this function must.
    fn preserves_enough(&self, callee: Preserved, results: RegSet) -> bool {
        let own = Preserved::of_frame(&self.machine.frame);
        (own.registers - (callee.registers - results)).is_empty()
            && (!own.has_vectors() || own.vector_size <= callee.vector_size)
    }

    fn assign_tail_arguments(&self, call: &CallSite<'_>) -> Result<TailArguments, Cause> {
        self.check_call(call)?;
        let convention = Convention::of(self.cx, call.signature)?;
        let mut assigned = ArgumentAssigner::new(convention, call.signature.types(self.cx));
        let mut result_address = None;
        if self.abi.results.in_memory {
            result_address = Some(assigned.assign_part(self.value_regs, Type::PTR));
        }
        let mut passings = SmallVec::new();
        for (index, arg) in call.args().enumerate() {
            let ty = self.func.ty(arg);
            passings.push(assigned.assign(self.value_regs, ty, call.arg_attrs(index))?);
        }
        assigned.check_size()?;
        Ok(TailArguments { convention, result_address, passings, assigned })
    }

    /// Whether the stack arguments fit where this function's own are.
    fn has_room_for(&self, arguments: &TailArguments) -> bool {
        let (needed, own) = (&arguments.assigned, &self.abi.after_named);
        arguments.convention == Convention::Tail
            || (needed.stack_bytes <= own.stack_bytes && needed.stack_align <= own.stack_align)
    }

    /// Whether an argument is a parameter of this function that came where it is to go.
    fn is_in_place(&self, call: &CallSite<'_>, index: usize, passing: &Passing) -> bool {
        let arg = call.arg(index);
        let Op::Param(param) = self.func.op(arg) else { return false };
        let own_attrs =
            self.cx.attrs(self.cx.signature_of(self.func.symbol()).param(param as usize));
        let is_extended = |flag| own_attrs.has(flag) || !call.arg_has(index, flag);
        // Under `tailcc`, the place of all stack arguments may shift.
        self.abi.convention != Convention::Tail
            && self.abi.params[param as usize] == *passing
            && (fills_register(self.func.ty(arg))
                || (is_extended(Attr::SignExt) && is_extended(Attr::ZeroExt)))
    }

    /// Whether the epilogue would undo the passing of an argument, or of the callee's address.
    fn changes_callee_saved(&self, call: &CallSite<'_>, arguments: &TailArguments) -> bool {
        let saved_bytes = self.machine.frame.saved_vector_size.bytes();
        let mut changed = RegSet::EMPTY;
        for (index, passing) in arguments.passings.iter().enumerate() {
            if !self.is_in_place(call, index, passing) {
                changed |= passing.registers();
            } else if self.cx.store_size(self.func.ty(call.arg(index))) > saved_bytes.into() {
                // Restoring the part of a vector register that is saved clears the rest.
                changed |= passing.registers() & RegSet::VECTOR;
            }
        }
        if let Some(Location::Reg(reg)) = arguments.result_address
            && arguments.result_address != self.abi.hidden_pointer
        {
            changed.insert(reg);
        }
        if call.signature.types(self.cx).variadic {
            changed.insert(Reg::RAX);
        }
        // If this one is preserved, none is left for the address.
        if call.target().is_none() {
            changed.insert(Reg::R11);
        }
        !(changed & self.machine.frame.callee_saved).is_empty()
    }

    fn copies_byval(&self, call: &CallSite<'_>, arguments: &TailArguments) -> bool {
        arguments.passings.iter().enumerate().any(|(index, passing)| {
            matches!(passing, Passing::ByVal { .. }) && !self.is_in_place(call, index, passing)
        })
    }

    fn emit_tail_call(
        &mut self,
        inst: Value,
        call: &CallSite<'_>,
        arguments: &TailArguments,
    ) -> Result<(), Cause> {
        self.begin(inst);
        // Storing one argument may overwrite what another is loaded from, so no load is folded: the
        // code has the color of what follows the call.
        self.color += 1;
        // The arguments end where the caller's own do, and the return address goes below them.
        let stack_bytes = arguments.assigned.stack_bytes;
        let shift = self.abi.popped_bytes - arguments.convention.popped_bytes(stack_bytes)?;
        let return_address =
            if shift == 0 { None } else { Some(self.load_word(return_address_slot())) };

        let mut operands = CallOperands::new();
        self.pass_tail_arguments(
            call,
            arguments,
            incoming_argument(0).offset(shift),
            &mut operands,
        );
        let is_required = matches!(self.func.op(inst), Op::Call(_, Tail::Required));
        if is_required && !self.abi.forwarded.is_empty() {
            // They include the count of vector registers that this function was given.
            for argument in &self.abi.forwarded {
                operands.push(Operand::fixed_use(argument.saved, argument.passed_in));
            }
        } else {
            self.finish_variadic_arguments(call, &arguments.assigned, &mut operands);
        }
        // The epilogue puts back those that are in place.
        let callee_saved = self.machine.frame.callee_saved;
        operands.retain(|operand| (operand.allowed & callee_saved).is_empty());

        if let Some(address) = return_address {
            self.emit(Inst::store(Size::S64, address, return_address_slot().offset(shift)));
            self.machine.frame.reserve_gap(-shift);
            self.abi.overwrites_stack_arguments = true;
        }
        self.note_if_cold(call);
        let target = self.call_target(X86::TailCall, call);
        self.emit_tail_jump(target, &operands, marks_of(call), shift);
        Ok(())
    }

    /// Stores the stack arguments from `outgoing` on, and lists the others in `operands`.
    fn pass_tail_arguments(
        &mut self,
        call: &CallSite<'_>,
        arguments: &TailArguments,
        outgoing: Address,
        operands: &mut CallOperands,
    ) {
        // A `byval` argument may lie where another is to go, so all of them gather elsewhere first.
        let stack_bytes = arguments.assigned.stack_bytes.into();
        let gathers = self.copies_byval(call, arguments);
        let stack = if gathers {
            Address::slot(self.machine.frame.add_slot(stack_bytes, STACK_ALIGN))
        } else {
            outgoing
        };
        if let (Some(location), Some(address)) = (arguments.result_address, self.abi.result_address)
        {
            let part = PlacedPart { ty: Type::PTR, location };
            self.pass_part(part, Source::Reg(address), stack, operands);
        }
        for (index, passing) in arguments.passings.iter().enumerate() {
            if passing.uses_stack() {
                let can_stay = !gathers && passing.registers().is_empty();
                if can_stay && self.is_in_place(call, index, passing) {
                    continue;
                }
                self.abi.overwrites_stack_arguments = true;
            }
            self.pass_argument(call.arg(index), passing, call.arg_attrs(index), stack, operands);
        }
        if gathers {
            self.copy_block(outgoing, stack, stack_bytes);
        }
    }

    fn emit_tail_jump(&mut self, target: Inst, operands: &[Operand], marks: CallMarks, shift: i32) {
        self.check_canary_then(|this| {
            let list = this.emit_with_operands(target, operands, RegSet::EMPTY);
            this.machine.operand_lists[list].stack_shift = shift;
            this.machine.operand_lists[list].marks = marks;
        });
    }
}
