//! The unnamed arguments of a variadic function, as in section 3.5.7 of the psABI.
//!
//! On entry, the registers that may hold such arguments are stored in the *register save area*.
//! `va_start` fills in a `va_list`, through which `va_arg` reads that area and then the stack:
//!
//! ```text
//! offset  0   gp_offset           the next general register in the save area
//!         4   fp_offset           the next vector register in the save area
//!         8   overflow_arg_area   the next argument on the stack
//!        16   reg_save_area
//! ```
//!
//! [`super::win64`] has the simpler scheme of Microsoft's convention.

use gepard_ir::{Type, Value};

use super::Selection;
use super::abi::VECTOR_ARGUMENTS;
use super::call::CallOperands;
use super::convention::{C_ARGUMENTS, Convention, WIN64_ARGUMENTS};
use super::entry::incoming_argument;
use super::values::Source;
use crate::Cause;
use crate::mir::{Label, Operand, Reg, RegClass, Weight};
use crate::x86::stack_layout::{SAVE_AREA_BYTES, SAVED_GENERAL_BYTES, STACK_ALIGN, WORD_BYTES};
use crate::x86::value_registers::is_word;
use crate::x86::{Address, Cond, Inst, Op as X86, Size};

// The offsets of the fields of a `va_list`, and its size, in bytes.
const GP_OFFSET: i32 = 0;
const FP_OFFSET: i32 = 4;
const OVERFLOW_ARG_AREA: i32 = 8;
const REG_SAVE_AREA: i32 = 16;
const VA_LIST_BYTES: u64 = 24;

/// A register that may hold an unnamed argument, which a `musttail` call passes on.
pub(super) struct ForwardedArgument {
    /// The virtual register that keeps it in the meantime.
    pub saved: Reg,
    pub passed_in: Reg,
}

/// How much of an argument register is saved.
fn saved_size(reg: Reg) -> Size {
    if reg.class() == RegClass::General { Size::S64 } else { Size::S128 }
}

/// The offset in the save area of the vector register with this number.
fn saved_vector_offset(number: usize) -> u32 {
    SAVED_GENERAL_BYTES + Size::S128.bytes() * number as u32
}

impl Selection<'_> {
    /// Adds the save area and the registers for forwarding, if the function needs them.
    pub(super) fn plan_variadic_arguments(&mut self) {
        if self.info.contents.has_va_start && self.abi.convention != Convention::Win64 {
            let area = self.machine.frame.add_slot(SAVE_AREA_BYTES.into(), STACK_ALIGN);
            self.abi.save_area = Some(area);
        }
        if self.info.contents.has_musttail
            && self.cx.signature_of(self.func.symbol()).types(self.cx).variadic
        {
            for passed_in in self.unnamed_registers().chain([Reg::RAX]) {
                let saved = self.machine.new_reg(passed_in.class(), saved_size(passed_in));
                self.abi.forwarded.push(ForwardedArgument { saved, passed_in });
            }
        }
    }

    /// The registers that unnamed arguments may have come in: the general ones, then the vectors.
    fn unnamed_registers(&self) -> impl Iterator<Item = Reg> + use<> {
        let has_vectors = self.value_regs.processor.has_vector_registers();
        let after_named = &self.abi.after_named;
        let vectors = match self.abi.convention {
            _ if !has_vectors => 0..0,
            Convention::Win64 => after_named.used_positions()..WIN64_ARGUMENTS.len(),
            _ => after_named.used_vectors..VECTOR_ARGUMENTS,
        };
        after_named.free_general.iter().copied().chain(vectors.map(Reg::xmm))
    }

    /// The offset in the save area of the first unnamed argument of this class.
    fn first_unnamed_offset(&self, class: RegClass) -> u32 {
        let after_named = &self.abi.after_named;
        if class == RegClass::General {
            let free = after_named.free_general.len().min(C_ARGUMENTS.len());
            SAVED_GENERAL_BYTES - WORD_BYTES * free as u32
        } else {
            saved_vector_offset(after_named.used_vectors)
        }
    }

    /// Adds the unnamed arguments to the `operands` of the function's `Receive`, and saves them.
    pub(super) fn receive_unnamed_arguments(&mut self, operands: &mut CallOperands) {
        for argument in &self.abi.forwarded {
            operands.push(Operand::fixed_def(argument.saved, argument.passed_in));
        }
        if self.abi.convention == Convention::Win64 && self.info.contents.has_va_start {
            self.fill_shadow_space(operands);
        }
        let Some(area) = self.abi.save_area.map(Address::slot) else { return };
        self.save_unnamed_registers(RegClass::General, area, operands);
        if !self.saves_vectors_only_if_passed() {
            self.save_unnamed_registers(RegClass::Vector, area, operands);
        }
    }

    fn save_unnamed_registers(
        &mut self,
        class: RegClass,
        area: Address,
        operands: &mut CallOperands,
    ) {
        let mut offset = self.first_unnamed_offset(class);
        for reg in self.unnamed_registers().filter(|reg| reg.class() == class) {
            let size = saved_size(reg);
            let argument = self.receive_unnamed_register(reg, operands);
            self.emit(Inst::store(size, argument, area.offset(offset as i32)));
            offset += size.bytes();
        }
    }

    /// The virtual register for what came in `reg`, which is added to `operands` if it is new.
    pub(super) fn receive_unnamed_register(
        &mut self,
        reg: Reg,
        operands: &mut CallOperands,
    ) -> Reg {
        if let Some(forwarded) = self.abi.forwarded.iter().find(|it| it.passed_in == reg) {
            return forwarded.saved;
        }
        let argument = self.machine.new_reg(reg.class(), saved_size(reg));
        operands.push(Operand::fixed_def(argument, reg));
        argument
    }

    /// Whether `noimplicitfloat` lets this variadic function touch vector registers only if its
    /// caller has.
    pub(super) fn saves_vectors_only_if_passed(&self) -> bool {
        let processor = self.value_regs.processor;
        let is_all_words =
            |param| self.value_regs.parts(self.func.ty(param)).into_iter().all(is_word);
        self.abi.save_area.is_some()
            && processor.has_vector_registers()
            && !processor.allows_implicit_vectors()
            && self.abi.forwarded.is_empty()
            && self.func.params().all(is_all_words)
    }

    /// Ends the entry block with a test of `al`, which counts the vector arguments, and goes on to
    /// `body`.
    ///
    /// The stores name the hardware's registers, since the allocator might spill virtual ones
    /// before the test. No parameter needs a vector register, so nothing has changed them.
    pub(super) fn save_vectors_if_passed(&mut self, body: Label, operands: &mut CallOperands) {
        let area = Address::slot(self.abi.save_area.expect("the function is variadic"));
        let count = self.new_reg(Type::I8);
        let saving = self.machine.new_block();
        operands.push(Operand::fixed_def(count, Reg::RAX));
        self.emit(Inst::new(X86::Test, Size::S8).a(count).rm(count));
        self.branch_if(Cond::Ne, saving.into(), Weight::EVEN);
        self.jump(body.into(), Weight::EVEN);
        self.fill_new_block(saving, |this| {
            for number in 0..VECTOR_ARGUMENTS {
                let address = area.offset(saved_vector_offset(number) as i32);
                this.emit(Inst::store(Size::S128, Reg::xmm(number), address));
            }
            this.jump(body.into(), Weight::EVEN);
        });
    }

    pub(super) fn va_start(&mut self, list: Value) -> Result<(), Cause> {
        if self.abi.convention == Convention::PreserveNone {
            return Err(Cause::unsupported("`va_start` in a `preserve_nonecc` function"));
        }
        if self.abi.convention == Convention::Win64 {
            self.win64_va_start(list);
            return Ok(());
        }
        let area = self.abi.save_area.expect("a function with `va_start` has a save area");
        let list = self.address(list);
        let general = self.first_unnamed_offset(RegClass::General);
        let vector = self.first_unnamed_offset(RegClass::Vector);
        let on_stack = self.fixed_address(incoming_argument(self.abi.after_named.stack_bytes));
        let area = self.fixed_address(Address::slot(area));
        self.store_source(Size::S32, Source::Imm(general as i32), list.offset(GP_OFFSET));
        self.store_source(Size::S32, Source::Imm(vector as i32), list.offset(FP_OFFSET));
        self.store_source(Size::S64, Source::Reg(on_stack), list.offset(OVERFLOW_ARG_AREA));
        self.store_source(Size::S64, Source::Reg(area), list.offset(REG_SAVE_AREA));
        Ok(())
    }

    pub(super) fn va_copy(&mut self, to: Value, from: Value) {
        let to = self.address(to);
        let from = self.address(from);
        let is_pointer = self.abi.convention == Convention::Win64;
        self.copy_block(to, from, if is_pointer { WORD_BYTES.into() } else { VA_LIST_BYTES });
    }
}
