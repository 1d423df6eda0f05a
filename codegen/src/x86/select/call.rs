//! Calls.
//!
//! Stack arguments are stored at the bottom of the frame, which has room for those of every call.
//! Arguments and results in registers become fixed operands of the call instruction, and the
//! allocator adds whatever moves they need:
//!
//! ```text
//! %r = call i32 @f(ptr %p, i32 %n)        Call f use v0{rdi} use v1{rsi} def v2{rax}
//! ```

use gepard_ir::{
    Attr, AttrSet, Attributes, CallSite, Compound, Constant, EntityRef, GlobalId, InlineAsm, Type,
    Value,
};
use smallvec::SmallVec;

use super::Selection;
use super::abi::{ArgumentAssigner, C_ARGUMENTS, Convention, Location, Passing, PlacedPart};
use super::abi::{ResultLocations, changes_passing};
use super::extend::{Extension, fills_register};
use super::repack::Regs;
use super::values::Source;
use crate::Cause;
use crate::mir::{Access, CallMarks, Operand, OperandList, Reg, RelocTarget};
use crate::x86::legalize::constants::{is_direct, without_casts};
use crate::x86::value_registers::width;
use crate::x86::{Address, Inst, Op as X86, Size, zmm};

/// The operands of a call, of a return, or of the `Receive` that defines parameters.
pub(super) type CallOperands = SmallVec<[Operand; 12]>;

/// No result needs its memory aligned to more bytes than this, the size of the widest register.
const MAX_RESULT_ALIGN: u64 = 64;

/// When the dynamic linker may look up a callee, unless the module forbids the PLT altogether.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Lazy,
    AtLoad,
}

/// A call instruction that has been emitted, and its results, some of which may still be in memory,
/// on the x87 stack or in pieces.
pub(super) struct EmittedCall {
    pub operands: OperandList,
    results: ResultLocations,
    result_memory: Option<Address>,
    /// The register to define from each part of `results`.
    result_regs: Regs,
}

impl EmittedCall {
    /// Whether [`Selection::fetch_results`] has anything to emit.
    pub fn has_results_to_fetch(&self) -> bool {
        self.results.is_repacked || !self.results.are_all_registers()
    }
}

/// A direct-mapped cache of the attribute sets that leave a pointer to be passed like any integer.
/// A function uses few sets, again and again.
#[derive(Default)]
pub(super) struct OrdinaryAttrs([AttrSet; 8]);

#[inline]
pub(super) fn marks_of(call: &CallSite<'_>) -> CallMarks {
    let mut marks = CallMarks::empty();
    marks.set(CallMarks::NO_MERGE, call.has(Attr::NoMerge));
    marks.set(CallMarks::NO_TRACK, call.has(Attr::NoCfCheck));
    marks.set(CallMarks::RETURNS_TWICE, call.returns_twice());
    marks
}

impl<'a> Selection<'a> {
    pub(super) fn call_site(&self, inst: Value) -> CallSite<'a> {
        self.func.call_site(self.cx, inst).expect("the instruction is a call")
    }

    pub(super) fn call(&mut self, inst: Value) -> Result<(), Cause> {
        let call = self.call_site(inst);
        if let Some(source) = self.inline_assembly(&call) {
            return self.assembly(inst, &call, source, &[]);
        }
        let emitted = self.emit_call(inst, &call)?;
        self.fetch_results(inst, &emitted);
        Ok(())
    }

    pub(super) fn inline_assembly(&self, call: &CallSite<'_>) -> Option<&'a InlineAsm> {
        match self.cx.as_compound(self.func.as_constant(call.callee())?)? {
            Compound::Asm(source) => Some(source),
            _ => None,
        }
    }

    /// Calls a function of the C library with arguments in general registers, and ignores its
    /// result.
    pub(super) fn call_runtime(&mut self, name: &str, args: &[Reg]) {
        let operands: CallOperands =
            args.iter().zip(C_ARGUMENTS).map(|(&arg, reg)| Operand::fixed_use(arg, reg)).collect();
        let target = self.call_symbol(X86::Call, self.runtime_symbol(name).into(), Binding::Lazy);
        self.emit_with_operands(target, &operands, Convention::C.clobbers());
    }

    /// Passes the arguments and emits the call. [`Self::fetch_results`] must follow.
    pub(super) fn emit_call(
        &mut self,
        inst: Value,
        call: &CallSite<'_>,
    ) -> Result<EmittedCall, Cause> {
        let convention = Convention::of(self.cx, call.signature)?;
        let ty = self.func.ty(inst);
        let results = ResultLocations::of(self.value_regs, ty);
        let result_memory = if results.in_memory { Some(self.result_slot(ty)?) } else { None };
        let result_address = result_memory.map(|memory| self.fixed_address(memory));

        let mut operands = CallOperands::new();
        let stack = Address::new(Reg::RSP, 0);
        let assigned =
            self.pass_arguments(call, convention, result_address, stack, &mut operands)?;
        self.pass_vector_count(call, &assigned, &mut operands);
        let popped = convention.popped_bytes(assigned.stack_bytes)?;
        let frame = &mut self.machine.frame;
        frame.reserve_outgoing(assigned.stack_bytes.max(popped as u32), assigned.stack_align);
        // The callee's own tail calls move the return address, so unwinding cannot go by `rsp`.
        frame.moves_stack_pointer |= popped != 0;
        let target = self.call_target(X86::Call, call);

        let result_regs = if results.is_repacked {
            self.pieces_to_receive(inst)
        } else {
            (0..results.parts.len() as u32).map(|index| self.used_part(inst, index)).collect()
        };
        for (part, &used) in results.parts.iter().zip(&result_regs) {
            if let Location::Reg(reg) = part.location
                && used != Reg::NONE
            {
                operands.push(Operand::fixed_def(used, reg));
            }
        }
        // The dynamic linker's stub keeps only what the C convention does.
        let keeps_more_than_c = convention == Convention::PreserveMost
            && call.target().is_none_or(|id| is_direct(self.cx, id));
        let also_clobbered =
            if keeps_more_than_c { results.registers() } else { Convention::C.clobbers() };

        let marks = marks_of(call);
        self.machine.frame.calls_returns_twice |= marks.contains(CallMarks::RETURNS_TWICE);
        if self.optimize && call.has(Attr::Cold) {
            self.machine.blocks[self.info.label(self.block)].cold = true;
        }
        let list =
            self.emit_with_operands(target, &operands, convention.clobbers() | also_clobbered);
        self.machine.operand_lists[list].stack_shift = popped;
        self.machine.operand_lists[list].marks = marks;
        Ok(EmittedCall { operands: list, results, result_memory, result_regs })
    }

    /// A new slot for a result that does not fit in registers.
    fn result_slot(&mut self, ty: Type) -> Result<Address, Cause> {
        ResultLocations::check_layout(self.value_regs, ty)?;
        let align = self.cx.align_of(ty).bytes().min(MAX_RESULT_ALIGN) as u32;
        Ok(Address::slot(self.machine.frame.add_slot(self.cx.size_of(ty), align)))
    }

    /// Stores the stack arguments from `stack` on, and lists the others in `operands`.
    pub(super) fn pass_arguments(
        &mut self,
        call: &CallSite<'_>,
        convention: Convention,
        result_address: Option<Reg>,
        stack: Address,
        operands: &mut CallOperands,
    ) -> Result<ArgumentAssigner, Cause> {
        self.refuse_operand_bundles(call)?;
        zmm::check_call(self.value_regs, call)?;
        let mut assigner = ArgumentAssigner::new(convention, call.signature.types(self.cx));
        let declared = call.target().map_or(call.signature, |id| self.cx.signature_of(id));
        if let Some(address) = result_address {
            let location = assigner.assign_part(self.value_regs, Type::PTR);
            let part = PlacedPart { ty: Type::PTR, location };
            self.pass_part(part, Source::Reg(address), stack, operands);
        }
        for (index, arg) in call.args().enumerate() {
            let ty = self.func.ty(arg);
            let sets = [call.signature.param(index), declared.param(index)];
            // The fast path, which nearly all arguments take.
            let is_plain_word = match ty {
                Type::I32 | Type::I64 => true,
                Type::PTR => self.is_ordinary(sets[0]) && self.is_ordinary(sets[1]),
                _ => false,
            };
            let reg = if is_plain_word { assigner.take_general() } else { None };
            if let Some(reg) = reg {
                operands.push(Operand::fixed_use(self.reg_or_undefined(arg), reg));
                continue;
            }

            let attrs = sets.map(|set| self.cx.attrs(set));
            match assigner.assign(self.value_regs, ty, attrs)? {
                Passing::Single(location) => {
                    let source = if matches!(location, Location::Memory(_)) && width(ty) >= 32 {
                        self.store_operand(arg)
                    } else {
                        Source::Reg(self.extended_for_abi(arg, attrs))
                    };
                    self.pass_part(PlacedPart { ty, location }, source, stack, operands);
                }
                Passing::Parts(parts) => {
                    for (part, piece) in parts.into_iter().zip(self.pieces_to_pass(arg)) {
                        self.pass_part(part, Source::Reg(piece), stack, operands);
                    }
                }
                Passing::ByVal { offset, bytes } => {
                    self.copy_argument(stack.offset(offset as i32), arg, bytes);
                }
            }
        }
        assigner.check_size()?;
        Ok(assigner)
    }

    #[inline]
    fn pass_part(
        &mut self,
        part: PlacedPart,
        source: Source,
        stack: Address,
        operands: &mut CallOperands,
    ) {
        match (part.location, source) {
            (Location::Reg(reg), Source::Reg(source)) => {
                operands.push(Operand::fixed_use(source, reg));
            }
            (Location::Memory(offset), _) => {
                self.store_source(self.reg_size(part.ty), source, stack.offset(offset as i32));
            }
            _ => unreachable!("arguments are in registers or on the stack"),
        }
    }

    /// A variadic callee finds in `al` how many vector registers hold arguments.
    #[inline]
    pub(super) fn pass_vector_count(
        &mut self,
        call: &CallSite<'_>,
        assigned: &ArgumentAssigner,
        operands: &mut CallOperands,
    ) {
        if call.signature.types(self.cx).variadic {
            let count = self.int_reg(assigned.used_vectors as i64);
            operands.push(Operand::fixed_use(count, Reg::RAX));
        }
    }

    /// Whether these attributes leave a pointer to be passed like any integer.
    #[inline]
    fn is_ordinary(&mut self, set: AttrSet) -> bool {
        let OrdinaryAttrs(cache) = &mut self.ordinary_attrs;
        let cached = &mut cache[set.index() % cache.len()];
        if *cached != set && self.cx.attrs(set).list().iter().any(changes_passing) {
            return false;
        }
        *cached = set;
        true
    }

    fn refuse_operand_bundles(&self, call: &CallSite<'_>) -> Result<(), Cause> {
        if let Some(bundle) = call.signature.bundles.first() {
            let tag = String::from_utf8_lossy(self.cx.bytes(bundle.tag));
            return Err(Cause::unsupported(format!("the operand bundle \"{tag}\"")));
        }
        Ok(())
    }

    /// An argument or result of one part, extended as its attributes promise.
    #[inline]
    pub(super) fn extended_for_abi(&mut self, value: Value, attrs: [&Attributes; 2]) -> Reg {
        let ty = self.func.ty(value);
        let has = |flag| attrs[0].has(flag) || attrs[1].has(flag);
        if fills_register(ty) {
            self.reg_or_undefined(value)
        } else if has(Attr::SignExt) {
            self.extended(value, Extension::Sign)
        } else if has(Attr::ZeroExt) || ty == Type::I1 {
            // C compilers read the whole byte of a `bool`.
            self.zero_extended(value)
        } else {
            self.reg(value)
        }
    }

    /// The instruction `op` with the callee as its operand.
    pub(super) fn call_target(&mut self, op: X86, call: &CallSite<'_>) -> Inst {
        let inst = Inst::new(op, Size::S64);
        match self.func.as_constant(call.callee()).map(|callee| without_casts(self.cx, callee)) {
            Some(Constant::Global(_, id)) if call.has(Attr::NonLazyBind) => {
                self.call_symbol(op, id, Binding::AtLoad)
            }
            Some(Constant::Global(_, id)) => self.call_symbol(op, id, Binding::Lazy),
            // The epilogue of a tail call may restore the registers of an address.
            _ if op == X86::TailCall => inst.rm(self.reg(call.callee())),
            // `notrack` does not go with the segment prefix that an address may have.
            _ if call.has(Attr::NoCfCheck) => inst.rm(self.reg(call.callee())),
            _ => inst.source(self.reg_or_memory(call.callee())),
        }
    }

    fn call_symbol(&self, op: X86, callee: GlobalId, binding: Binding) -> Inst {
        if (binding == Binding::AtLoad || self.avoids_plt) && !is_direct(self.cx, callee) {
            let got_entry = Address::new(RelocTarget::Symbol(callee.into(), Access::Got), 0);
            return Inst::new(op, Size::S64).mem(got_entry);
        }
        Inst::call(op, callee.into())
    }

    /// Defines the results that the call instruction itself does not.
    pub(super) fn fetch_results(&mut self, inst: Value, call: &EmittedCall) {
        for (index, part) in call.results.parts.iter().enumerate() {
            let used = call.result_regs[index];
            match (part.location, call.result_memory) {
                (Location::X87, _) => self.x87_pop_parts(part.ty, &call.result_regs[index..]),
                (Location::Memory(offset), Some(memory)) if used != Reg::NONE => {
                    self.load_part(part.ty, used, memory.offset(offset as i32));
                }
                _ => {}
            }
        }
        if call.results.is_repacked {
            self.unpack_pieces(inst, &call.result_regs);
        }
    }
}
