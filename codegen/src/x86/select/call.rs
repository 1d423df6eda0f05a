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
    Attr, AttrSet, Attributes, CallSite, Compound, Constant, EntityRef, GlobalId, InlineAsm, Op,
    Type, TypeAttr, Value,
};
use smallvec::SmallVec;

use super::Selection;
use super::abi::{ArgumentAssigner, Location, Passing, PlacedPart};
use super::abi::{ResultLocations, changes_passing};
use super::convention::{C_ARGUMENTS, C_CLOBBERS, Convention, Preserved, SavedRegisters};
use super::extend::{Extension, fills_register};
use super::repack::Regs;
use super::values::Source;
use crate::Cause;
use crate::mir::{Access, CallMarks, Operand, OperandList, Reg, RegSet, RelocTarget};
use crate::x86::legalize::constants::{is_direct, without_casts};
use crate::x86::stack_layout::STACK_ALIGN;
use crate::x86::value_registers::width;
use crate::x86::{Address, Inst, Op as X86, Size};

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

/// A direct-mapped cache of the attribute sets that change neither how a pointer is passed nor
/// which registers a callee saves. A function uses few sets, again and again.
#[derive(Default)]
pub(super) struct OrdinaryAttrs([AttrSet; 16]);

/// A call whose callee preserves some vector registers, but perhaps not all their bits.
pub(super) struct VectorPreservingCall {
    operands: OperandList,
    vector_size: Size,
}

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
        let target = self.runtime_target(X86::Call, name);
        self.emit_with_operands(target, &operands, C_CLOBBERS);
    }

    /// The instruction `op` with a function of the C library as its operand.
    pub(super) fn runtime_target(&mut self, op: X86, name: &str) -> Inst {
        self.call_symbol(op, self.runtime_symbol(name).into(), Binding::Lazy)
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
        self.finish_variadic_arguments(call, &assigned, &mut operands);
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
        let preserved = self.preserved_by(call, convention);
        let mut clobbers = preserved.clobbers();
        if preserved.registers != RegSet::C_CALLEE_SAVED {
            clobbers |= results.registers() | self.also_clobbered(inst, call, &operands);
        }

        let marks = marks_of(call);
        self.machine.frame.calls_returns_twice |= marks.contains(CallMarks::RETURNS_TWICE);
        self.note_if_cold(call);
        let list = self.emit_with_operands(target, &operands, clobbers);
        if preserved.has_vectors() {
            let call = VectorPreservingCall { operands: list, vector_size: preserved.vector_size };
            self.abi.vector_preserving_calls.push(call);
        }
        self.machine.operand_lists[list].stack_shift = popped;
        self.machine.operand_lists[list].marks = marks;
        Ok(EmittedCall { operands: list, results, result_memory, result_regs })
    }

    /// What the callee of `call` keeps.
    #[inline]
    pub(super) fn preserved_by(
        &mut self,
        call: &CallSite<'_>,
        convention: Convention,
    ) -> Preserved {
        let declared = call.target().map_or(call.signature, |id| self.cx.signature_of(id));
        let sets = [call.signature.function, declared.function];
        let saved = if self.is_ordinary(sets[0]) && self.is_ordinary(sets[1]) {
            SavedRegisters::ByConvention
        } else {
            SavedRegisters::of_call(self.cx, sets.map(|set| self.cx.attrs(set)))
        };
        let mut preserved = convention.preserved(saved, self.value_regs.processor);
        // The dynamic linker's stub keeps the registers that carry arguments under some convention,
        // which include all that `win64cc` adds to C's. It may overwrite the others.
        let is_through_stub = || call.target().is_some_and(|id| !is_direct(self.cx, id));
        if preserved.registers.contains(Reg::R10) && is_through_stub() {
            preserved.registers &= RegSet::C_CALLEE_SAVED;
        }
        preserved
    }

    /// The registers that lose their contents although the callee's convention preserves them.
    #[cold]
    fn also_clobbered(&self, inst: Value, call: &CallSite<'_>, operands: &[Operand]) -> RegSet {
        // The unwinder and `longjmp` restore only what the C convention preserves.
        if matches!(self.func.op(inst), Op::Invoke(_)) || call.returns_twice() {
            return C_CLOBBERS;
        }
        let mut clobbered = RegSet::EMPTY;
        if (0..call.args().len())
            .any(|index| call.arg_type_of(index, TypeAttr::StructRet).is_some())
        {
            clobbered.insert(Reg::RAX);
        }
        // Under `no_caller_saved_registers`, other compilers' callees do not keep their arguments.
        let declared = call.target().map_or(call.signature, |id| self.cx.signature_of(id));
        let attrs = [call.signature, declared].map(|signature| self.cx.attrs(signature.function));
        if SavedRegisters::of_call(self.cx, attrs) == SavedRegisters::All {
            for operand in operands {
                clobbered |= operand.allowed;
            }
        }
        clobbered
    }

    /// Lets calls clobber the vector registers of which they keep less than this function uses.
    pub(super) fn clobber_partly_preserved_vectors(&mut self) {
        if self.abi.vector_preserving_calls.is_empty() {
            return;
        }
        let own = Preserved::of_frame(&self.machine.frame);
        let promised = if own.has_vectors() { own.vector_size } else { Size::S128 };
        let widest = self.machine.regs.iter().map(|reg| reg.size).fold(promised, Size::max);
        for call in &self.abi.vector_preserving_calls {
            if call.vector_size < widest {
                self.machine.operand_lists[call.operands].clobbers |= RegSet::VECTOR;
            }
        }
    }

    pub(super) fn note_if_cold(&mut self, call: &CallSite<'_>) {
        if self.optimize && call.has(Attr::Cold) {
            self.machine.blocks[self.info.label(self.block)].cold = true;
        }
    }

    /// A new slot for a result that does not fit in registers.
    fn result_slot(&mut self, ty: Type) -> Result<Address, Cause> {
        ResultLocations::check_layout(self.value_regs, ty)?;
        let align = self.cx.align_of(ty).bytes().min(MAX_RESULT_ALIGN) as u32;
        Ok(Address::slot(self.machine.frame.add_slot(self.cx.size_of(ty), align)))
    }

    /// Stores the stack arguments from `stack` on, and lists the others in `operands`.
    fn pass_arguments(
        &mut self,
        call: &CallSite<'_>,
        convention: Convention,
        result_address: Option<Reg>,
        stack: Address,
        operands: &mut CallOperands,
    ) -> Result<ArgumentAssigner, Cause> {
        self.check_call(call)?;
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
            let passing = assigner.assign(self.value_regs, ty, attrs)?;
            self.pass_argument(arg, &passing, attrs, stack, operands);
        }
        assigner.check_size()?;
        Ok(assigner)
    }

    /// Passes one argument, which has these attributes on the call and on the callee.
    pub(super) fn pass_argument(
        &mut self,
        arg: Value,
        passing: &Passing,
        attrs: [&Attributes; 2],
        stack: Address,
        operands: &mut CallOperands,
    ) {
        let ty = self.func.ty(arg);
        match *passing {
            Passing::Single(location) => {
                let source = if matches!(location, Location::Memory(_)) && width(ty) >= 32 {
                    self.store_operand(arg)
                } else {
                    Source::Reg(self.extended_for_abi(arg, attrs))
                };
                self.pass_part(PlacedPart { ty, location }, source, stack, operands);
            }
            Passing::Parts(ref parts) => {
                for (&part, piece) in parts.iter().zip(self.pieces_to_pass(arg)) {
                    self.pass_part(part, Source::Reg(piece), stack, operands);
                }
            }
            Passing::ByVal { offset, bytes } => {
                self.copy_argument(stack.offset(offset as i32), arg, bytes);
            }
            Passing::Words(ref words) => self.pass_words(arg, words, stack, operands),
            Passing::ByValReference { pointer, bytes, align } => {
                let slot = self.machine.frame.add_slot(bytes.max(1), align.max(STACK_ALIGN));
                self.copy_argument(Address::slot(slot), arg, bytes);
                self.pass_address(Address::slot(slot), pointer, stack, operands);
            }
        }
    }

    #[inline]
    pub(super) fn pass_part(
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

    /// Adds what a variadic callee needs besides its arguments.
    #[inline]
    pub(super) fn finish_variadic_arguments(
        &mut self,
        call: &CallSite<'_>,
        assigned: &ArgumentAssigner,
        operands: &mut CallOperands,
    ) {
        if !call.signature.types(self.cx).variadic {
            return;
        }
        if assigned.convention == Convention::Win64 {
            self.duplicate_floats(operands);
        } else {
            // It finds in `al` how many vector registers hold arguments.
            let count = self.int_reg(assigned.used_vectors as i64);
            operands.push(Operand::fixed_use(count, Reg::RAX));
        }
    }

    /// Whether these attributes [change nothing](OrdinaryAttrs) about a call.
    #[inline]
    fn is_ordinary(&mut self, set: AttrSet) -> bool {
        let cx = self.cx;
        let changes_call = |attribute| {
            changes_passing(attribute)
                || SavedRegisters::of_attribute(cx, attribute) != SavedRegisters::ByConvention
        };
        let OrdinaryAttrs(cache) = &mut self.ordinary_attrs;
        let cached = &mut cache[set.index() % cache.len()];
        if *cached != set && cx.attrs(set).list().iter().any(changes_call) {
            return false;
        }
        *cached = set;
        true
    }

    /// Refuses a call with an operand bundle, which no convention covers.
    pub(super) fn check_call(&self, call: &CallSite<'_>) -> Result<(), Cause> {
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
