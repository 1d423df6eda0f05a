//! The way into a function and out of it: parameters and `ret`.
//!
//! The locations of the parameters are planned before any block is selected. They are defined last,
//! by a `Receive` at the top of the entry block, once it is known which of them are used.

use gepard_ir::{Op, Type, TypeAttr, Value};
use smallvec::SmallVec;

use super::Selection;
use super::abi::{ArgumentAssigner, Location, Passing, PlacedPart, ResultLocations};
use super::attributes::SelectionAttributes;
use super::call::{CallOperands, VectorPreservingCall};
use super::convention::Convention;
use super::repack::Regs;
use super::variables::{Argument, may_point_to_variable};
use super::variadic::ForwardedArgument;
use crate::Cause;
use crate::mir::{Frame, Operand, Reg, RegClass, RegSet, StackSlot};
use crate::x86::stack_layout::WORD_BYTES;
use crate::x86::{Address, Inst, Op as X86, Size};

/// What the body of a function needs to know of how it was called.
#[derive(Default)]
pub(super) struct FunctionAbi {
    pub convention: Convention,
    pub results: ResultLocations,
    /// The address that the function returns in `rax`: that of its result, or its `sret` parameter.
    pub result_address: Option<Reg>,
    pub sret_param: Option<Value>,
    /// Whether a tail call that has been selected stores its stack arguments over these.
    pub overwrites_stack_arguments: bool,
    /// How many bytes of arguments the function pops.
    pub popped_bytes: i32,
    /// Where `rsp` is kept for landing pads, if a callee that pops may leave it anywhere when it
    /// throws.
    pub saved_stack_pointer: Option<StackSlot>,
    /// Whether a call in tail position may become a jump without being asked to.
    pub allows_sibling_calls: bool,
    /// Whether a parameter is `byval`.
    pub has_byval: bool,
    /// The registers and stack that the named parameters leave to the variadic ones.
    pub after_named: ArgumentAssigner,
    /// The register save area, if the function calls `va_start`.
    pub save_area: Option<StackSlot>,
    pub forwarded: Vec<ForwardedArgument>,
    pub vector_preserving_calls: Vec<VectorPreservingCall>,
    /// Where the caller passes the address of a result in memory.
    pub hidden_pointer: Option<Location>,
    pub params: SmallVec<[Passing; 6]>,
}

/// The stack argument at this offset, as the function itself sees it.
pub(super) fn incoming_argument(offset: u32) -> Address {
    Address::slot(Frame::incoming()).offset(offset as i32)
}

/// The return address lies just below the stack arguments.
pub(super) fn return_address_slot() -> Address {
    incoming_argument(0).offset(-(WORD_BYTES as i32))
}

impl Selection<'_> {
    /// Fills in [`Self::abi`], and the properties of the frame that follow from it.
    pub(super) fn plan_abi(&mut self, attributes: &SelectionAttributes) -> Result<(), Cause> {
        let convention = Convention::of(self.cx, self.cx.signature_of(self.func.symbol()))?;
        self.abi.convention = convention;
        self.assign_params_and_result()?;
        self.plan_variadic_arguments();
        self.add_canary();

        let processor = self.value_regs.processor;
        let preserved = convention.preserved(attributes.saved_registers, processor);
        let mut callee_saved = preserved.registers - self.abi.results.registers();
        if self.abi.result_address.is_some() {
            callee_saved = callee_saved.without(Reg::RAX);
        }
        let frame = &mut self.machine.frame;
        frame.callee_saved = callee_saved;
        frame.saved_vector_size = preserved.vector_size;
        // Firmware takes interrupts on the same stack.
        frame.red_zone &= convention != Convention::Win64;
        if let Some(mode) = attributes.zeroing {
            frame.zeroing = Some(mode.plan(&self.abi, callee_saved, processor));
        }

        let stack_bytes = self.abi.after_named.stack_bytes;
        let contents = &self.info.contents;
        self.abi.popped_bytes = convention.popped_bytes(stack_bytes)?;
        if contents.invokes_tailcc {
            let slot = self.machine.frame.add_slot(WORD_BYTES.into(), WORD_BYTES);
            self.abi.saved_stack_pointer = Some(slot);
            self.machine.frame.moves_stack_pointer = true;
        }
        self.abi.allows_sibling_calls = self.optimize
            && attributes.allows_tail_calls
            // The callee would get the misaligned stack that this function may have been given.
            && !self.machine.frame.force_realign
            && !self.info.calls.iter().any(|&call| self.call_site(call).returns_twice());
        Ok(())
    }

    fn assign_params_and_result(&mut self) -> Result<(), Cause> {
        let cx = self.cx;
        let signature = cx.signature_of(self.func.symbol());
        let types = signature.types(cx);
        let mut assigner = ArgumentAssigner::new(self.abi.convention, types);
        self.abi.results = ResultLocations::of(self.value_regs, types.result);
        if self.abi.results.in_memory {
            ResultLocations::check_layout(self.value_regs, types.result)?;
            self.abi.hidden_pointer = Some(assigner.assign_part(self.value_regs, Type::PTR));
            self.abi.result_address = Some(self.new_reg(Type::PTR));
        }
        let no_attrs = cx.attrs(Default::default());
        for (index, param) in self.func.params().enumerate() {
            let attrs = cx.attrs(signature.param(index));
            let passing =
                assigner.assign(self.value_regs, self.func.ty(param), [attrs, no_attrs])?;
            self.abi.has_byval |= matches!(passing, Passing::ByVal { .. });
            self.abi.params.push(passing);
            // `sret` is first, or second after `this`.
            if index < 2
                && types.result == Type::VOID
                && attrs.type_of(TypeAttr::StructRet).is_some()
            {
                self.abi.result_address = Some(self.reg(param));
                self.abi.sret_param = Some(param);
            }
        }
        assigner.check_size()?;
        self.abi.after_named = assigner;
        Ok(())
    }

    /// Defines the parameters that are used, at the start of the entry block.
    pub(super) fn receive_params(&mut self) {
        // If the entry block is to end with a test of `al`, its code so far becomes another block.
        let mut body = None;
        if self.saves_vectors_only_if_passed() {
            let label = self.machine.new_block();
            self.finish_block(label);
            body = Some(label);
        }

        self.code.begin_group(None);
        let mut operands = CallOperands::new();
        if let Some(Location::Reg(reg)) = self.abi.hidden_pointer
            && let Some(address) = self.abi.result_address
        {
            operands.push(Operand::fixed_def(address, reg));
        }
        let params = std::mem::take(&mut self.abi.params);
        for (index, (param, passing)) in self.func.params().zip(params).enumerate() {
            self.receive_param(index, param, passing, &mut operands);
        }
        self.receive_unnamed_arguments(&mut operands);
        self.set_canary();
        if let Some(body) = body {
            self.save_vectors_if_passed(body, &mut operands);
        }
        self.code.begin_group(None);
        self.emit_with_operands(Inst::new(X86::Receive, Size::S64), &operands, RegSet::EMPTY);
    }

    fn receive_param(
        &mut self,
        index: usize,
        param: Value,
        passing: Passing,
        operands: &mut CallOperands,
    ) {
        match passing {
            Passing::Single(location) | Passing::ByValReference { pointer: location, .. } => {
                let ty = self.func.ty(param);
                let is_kept = ty == Type::PTR && self.is_kept_for_debuggers(index);
                let used = if is_kept { self.reg(param) } else { self.used_part(param, 0) };
                self.receive_part(PlacedPart { ty, location }, used, operands);
                if is_kept {
                    self.keep_pointer(param, used);
                } else if let Location::Reg(reg) = location {
                    self.note_argument(param, Argument::InRegister(reg));
                }
            }
            Passing::Parts(parts) => {
                let pieces = self.pieces_to_receive(param);
                for (part, &piece) in parts.into_iter().zip(&pieces) {
                    self.receive_part(part, piece, operands);
                }
                self.unpack_pieces(param, &pieces);
            }
            Passing::Words(words) => self.receive_words(param, &words, operands),
            Passing::ByVal { offset, .. } => {
                let address = incoming_argument(offset);
                let pointer = self.fixed_address(address);
                self.define(param, pointer);
                self.note_argument(param, Argument::ByVal(Frame::incoming(), address.disp));
            }
        }
    }

    /// Whether the pointer parameter at `index` is [copied into a slot](super::variables).
    fn is_kept_for_debuggers(&self, index: usize) -> bool {
        if self.optimize || self.machine.frame.naked {
            return false;
        }
        may_point_to_variable(self.cx.attrs(self.cx.signature_of(self.func.symbol()).param(index)))
    }

    /// Defines `used`, unless that is [`Reg::NONE`], as an incoming part.
    #[inline]
    pub(super) fn receive_part(
        &mut self,
        part: PlacedPart,
        used: Reg,
        operands: &mut CallOperands,
    ) {
        if used == Reg::NONE {
            return;
        }
        match part.location {
            Location::Reg(reg) => operands.push(Operand::fixed_def(used, reg)),
            Location::Memory(offset) => self.receive_from_stack(used, part.ty, offset),
            _ => unreachable!("arguments are in registers or on the stack"),
        }
    }

    fn receive_from_stack(&mut self, used: Reg, part: Type, offset: u32) {
        let size = self.reg_size(part);
        let load = Inst::load(size, used, incoming_argument(offset));
        // Unless a tail call overwrites it, the argument can be loaded again instead of spilled.
        if !self.abi.overwrites_stack_arguments && self.machine.size_of(used) == size {
            let reloaded = self.machine.remat(used.class(), size, load.dst(Reg::NONE));
            self.machine.alias(used, reloaded);
        } else {
            self.emit(load);
        }
    }

    /// Where `value` points, if it is a `byval` parameter.
    pub(super) fn byval_param_address(&self, value: Value) -> Option<Address> {
        let Op::Param(index) = self.func.op(value) else { return None };
        let Passing::ByVal { offset, .. } = self.abi.params[index as usize] else { return None };
        Some(incoming_argument(offset))
    }

    pub(super) fn ret(&mut self, value: Option<Value>) {
        let mut operands = CallOperands::new();
        let regs = value.map_or_else(Regs::new, |value| self.result_regs(value));
        // Backwards, so that the first float for the x87 stack ends on top of it.
        for index in (0..regs.len()).rev() {
            let PlacedPart { ty, location } = self.abi.results.parts[index];
            match (location, self.abi.result_address) {
                (Location::Reg(reg), _) => operands.push(Operand::fixed_use(regs[index], reg)),
                (Location::Memory(offset), Some(address)) => {
                    self.store_part(ty, regs[index], Address::new(address, offset as i32));
                }
                (Location::X87, _) => self.x87_push_parts(ty, &regs[index..]),
                _ => {}
            }
        }
        if let Some(address) = self.abi.result_address {
            operands.push(Operand::fixed_use(address, Reg::RAX));
        }
        let mut ret = Inst::new(X86::Ret, Size::S64);
        ret.disp = self.abi.popped_bytes;
        self.check_canary_then(|this| {
            this.emit_with_operands(ret, &operands, RegSet::EMPTY);
        });
    }

    /// What goes in each location of the function's result.
    #[inline]
    fn result_regs(&mut self, value: Value) -> Regs {
        if self.abi.results.is_repacked {
            self.pieces_to_pass(value)
        } else if self.value_regs.is_single(self.func.ty(value)) {
            let attrs = self.cx.attrs(self.cx.signature_of(self.func.symbol()).result);
            Regs::from_slice(&[self.extended_for_abi(value, [attrs; 2])])
        } else {
            let count = self.abi.results.parts.len() as u32;
            (0..count).map(|index| self.part_reg(value, index)).collect()
        }
    }

    /// The size of a part in memory where it has its padding to itself.
    fn padded_size(&self, part: Type) -> Size {
        Size::holding(self.cx.size_of(part) as u32)
    }

    /// Stores one part of a value in memory that selection has laid out.
    pub(super) fn store_part(&mut self, part: Type, mut reg: Reg, address: Address) {
        let size = self.padded_size(part);
        if size < Size::S32 {
            reg = self.move_to_class(reg, RegClass::General, Size::S32);
        }
        self.emit(Inst::store(size, reg, address));
    }

    /// Reads what [`Self::store_part`] wrote into `used`.
    pub(super) fn load_part(&mut self, part: Type, used: Reg, address: Address) {
        let size = self.padded_size(part);
        if size < Size::S32 && used.class() != RegClass::General {
            // `rax` only tells `load` which class to load into.
            let bits = self.emit_gpr(Inst::load(size, Reg::RAX, address));
            let moved = self.move_to_class(bits, used.class(), Size::S32);
            self.machine.alias(used, moved);
        } else {
            self.emit(Inst::load(size, used, address));
        }
    }
}
