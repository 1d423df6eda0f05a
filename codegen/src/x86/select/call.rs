//! Calls, tail calls, invokes and landing pads.

use gepard_ir::{
    Attr, AttrSet, Attributes, Block, CallSite, Compound, Constant, EntityRef, GlobalId, Intrinsic,
    Op, Tail, Type, Value,
};
use smallvec::SmallVec;

use super::Selection;
use super::abi::{Arguments, C_ARGUMENTS, Convention, Passing, Place, Results};
use super::repack::Regs;
use super::values::Source;
use crate::Cause;
use crate::mir::{CallMarks, Clause, Frame, Handler, Operand, OperandList, Unwind, Weight};
use crate::x86::legalize::constants::{is_direct, without_casts};
use crate::x86::value_registers::width;
use crate::x86::{Access, Address, Inst, Op as X86, Reg, RegSet, RelocTarget, Size, Symbol};

type Operands = SmallVec<[Operand; 12]>;

/// When the dynamic linker may look up a callee, unless the module forbids the PLT altogether.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Lazy,
    AtLoad,
}

/// The results of a call that are still in memory, on the x87 stack or in pieces after it.
struct Pending {
    results: Results,
    memory: Option<Address>,
    /// The register to define from each of the places.
    regs: Regs,
}

impl Pending {
    fn is_empty(&self) -> bool {
        !self.results.is_repacked
            && self.results.places.iter().all(|part| matches!(part.1, Place::Reg(_)))
    }
}

#[inline]
fn marks_of(call: &CallSite<'_>) -> CallMarks {
    let mut marks = CallMarks::empty();
    marks.set(CallMarks::NO_MERGE, call.has(Attr::NoMerge));
    marks.set(CallMarks::NO_TRACK, call.has(Attr::NoCfCheck));
    marks.set(CallMarks::RETURNS_TWICE, call.has(Attr::ReturnsTwice));
    marks
}

impl<'a> Selection<'a> {
    fn call_site(&self, inst: Value) -> CallSite<'a> {
        self.func.call_site(self.cx, inst).expect("the instruction is a call")
    }

    pub(super) fn call(&mut self, inst: Value) -> Result<(), Cause> {
        let call = self.call_site(inst);
        if let Some(source) = self.inline_assembly(&call) {
            return self.assembly(inst, &call, source, &[]);
        }
        let (_, pending) = self.make_call(inst, &call)?;
        self.fetch_results(inst, &pending);
        Ok(())
    }

    pub(super) fn inline_assembly(&self, call: &CallSite<'_>) -> Option<&'a gepard_ir::InlineAsm> {
        match self.cx.as_compound(self.func.as_constant(call.callee())?)? {
            Compound::Asm(source) => Some(source),
            _ => None,
        }
    }

    /// Calls a function of the C library with arguments in general registers, and ignores its
    /// result.
    pub(super) fn call_runtime(&mut self, name: &str, args: &[Reg]) {
        let operands: Operands =
            args.iter().zip(C_ARGUMENTS).map(|(&arg, reg)| Operand::fixed_use(arg, reg)).collect();
        let target = self.call_symbol(X86::Call, self.runtime_function(name).into(), Binding::Lazy);
        self.push_with_operands(target, &operands, Convention::C.clobbers());
    }

    fn make_call(
        &mut self,
        inst: Value,
        call: &CallSite<'_>,
    ) -> Result<(OperandList, Pending), Cause> {
        let (convention, ty) = (Convention::of(self.cx, call.signature)?, self.func.ty(inst));
        let (results, mut operands) = (Results::of(self.shapes, ty), Operands::new());
        if results.in_memory {
            Results::check_layout(self.shapes, ty)?;
        }
        let memory = results.in_memory.then(|| {
            let align = self.cx.align_of(ty).bytes().min(64) as u32;
            Address::slot(self.machine.frame.add_slot(self.cx.size_of(ty), align))
        });
        let result_address = memory.map(|memory| self.fixed_address(memory));
        let arguments = self.pass_arguments(
            call,
            convention,
            result_address,
            Address::new(Reg::RSP, 0),
            &mut operands,
        )?;
        let popped = convention.popped(arguments.stack)?;
        self.machine.frame.reserve_outgoing(arguments.stack.max(popped as u32), arguments.align);
        // The callee's own tail calls move the return address, so unwinding cannot go by `rsp`.
        self.machine.frame.moves_stack_pointer |= popped != 0;
        let target = self.call_target(X86::Call, call);

        let regs = if results.is_repacked {
            self.pieces_to_receive(inst)
        } else {
            (0..results.places.len() as u32).map(|index| self.demanded_part(inst, index)).collect()
        };
        for (&(_, place), &arrival) in results.places.iter().zip(&regs) {
            if let Place::Reg(reg) = place
                && arrival != Reg::NONE
            {
                operands.push(Operand::fixed_def(arrival, reg));
            }
        }
        // The dynamic linker's stub keeps only what the C convention does.
        let is_local = convention == Convention::PreserveMost
            && call.target().is_none_or(|id| is_direct(self.cx, id));
        let clobbers = convention.clobbers()
            | if is_local { results.registers() } else { Convention::C.clobbers() };
        self.machine.frame.calls_returns_twice |= call.returns_twice();
        if self.optimize && call.has(Attr::Cold) {
            self.machine.blocks[self.survey.label(self.block)].cold = true;
        }
        let site = self.push_with_operands(target, &operands, clobbers);
        self.machine.operand_lists[site].stack_shift = popped;
        self.machine.operand_lists[site].marks = marks_of(call);
        Ok((site, Pending { results, memory, regs }))
    }

    /// Stores the stack arguments from `stack` on, and lists the others in `operands`.
    fn pass_arguments(
        &mut self,
        call: &CallSite<'_>,
        convention: Convention,
        result_address: Option<Reg>,
        stack: Address,
        operands: &mut Operands,
    ) -> Result<Arguments, Cause> {
        self.refuse_special_calls(call)?;
        crate::x86::zmm::check_call(self.shapes, call)?;
        let mut arguments = Arguments::new(convention, call.signature.types(self.cx));
        let declared = call.target().map_or(call.signature, |id| self.cx.signature_of(id));
        let mut pass =
            |this: &mut Self, part: Type, source: Source, place: Place| match (place, source) {
                (Place::Reg(reg), Source::Reg(source)) => {
                    operands.push(Operand::fixed_use(source, reg))
                }
                (Place::Memory(offset), _) => this.store_source(
                    this.shapes.register(part).1,
                    source,
                    stack.offset(offset as i32),
                ),
                _ => unreachable!("arguments are in registers or on the stack"),
            };
        if let Some(address) = result_address {
            pass(
                self,
                Type::PTR,
                Source::Reg(address),
                arguments.place_part(self.shapes, Type::PTR),
            );
        }
        for (index, arg) in call.args().enumerate() {
            let (ty, sets) =
                (self.func.ty(arg), [call.signature.param(index), declared.param(index)]);
            if (matches!(ty, Type::I32 | Type::I64) || (ty == Type::PTR && self.are_ordinary(sets)))
                && let Some(&reg) = arguments.general.split_off_first()
            {
                let source = Source::Reg(self.reg_or_undefined(arg));
                pass(self, ty, source, Place::Reg(reg));
                continue;
            }
            let attrs = sets.map(|set| self.cx.attrs(set));
            match arguments.place(self.shapes, ty, attrs)? {
                Passing::Single(place) => {
                    let is_stored = matches!(place, Place::Memory(_)) && width(ty) >= 32;
                    let source = if is_stored {
                        self.stored(arg)
                    } else {
                        Source::Reg(self.as_promised(arg, attrs))
                    };
                    pass(self, ty, source, place);
                }
                Passing::Parts(places) => {
                    for ((part, place), piece) in places.into_iter().zip(self.pieces_to_pass(arg)) {
                        pass(self, part, Source::Reg(piece), place);
                    }
                }
                Passing::Copy { offset, bytes } => {
                    self.copy_argument(stack.offset(offset as i32), arg, bytes)
                }
            }
        }
        if call.signature.types(self.cx).variadic
            && self.entry.forwarded.is_empty() | (stack.base == Reg::RSP)
        {
            operands.push(Operand::fixed_use(self.number_reg(arguments.vectors as i64), Reg::RAX));
        }
        arguments.check_size().map(|()| arguments)
    }

    /// Whether these attributes leave a pointer to be passed like any integer. Most sets of them
    /// recur.
    #[inline]
    fn are_ordinary(&mut self, sets: [AttrSet; 2]) -> bool {
        sets.into_iter().all(|set| {
            let known = &mut self.entry.ordinary_attrs[set.index() % 8];
            if *known != set && !self.cx.attrs(set).list().iter().any(super::abi::changes_passing) {
                *known = set;
            }
            *known == set
        })
    }

    fn refuse_special_calls(&self, call: &CallSite<'_>) -> Result<(), Cause> {
        if let Some(bundle) = call.signature.bundles.first() {
            let tag = String::from_utf8_lossy(self.cx.bytes(bundle.tag));
            return Err(Cause::unsupported(format!("the operand bundle \"{tag}\"")));
        }
        Ok(())
    }

    /// An argument or result of one part, extended as its attributes promise.
    #[inline]
    pub(super) fn as_promised(&mut self, value: Value, attrs: [&Attributes; 2]) -> Reg {
        let (ty, has) = (self.func.ty(value), |flag| attrs[0].has(flag) || attrs[1].has(flag));
        match width(ty) {
            32 | 64 => self.reg_or_undefined(value),
            _ if has(Attr::SignExt) => self.extended(value, true),
            // C compilers read the whole byte of a `bool`.
            _ if has(Attr::ZeroExt) || ty == Type::I1 => self.zero_extended(value),
            _ => self.reg(value),
        }
    }

    fn call_target(&mut self, op: X86, call: &CallSite<'_>) -> Inst {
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
            return Inst::new(op, Size::S64)
                .mem(Address::new(RelocTarget::Symbol(callee.into(), Access::Got), 0));
        }
        Inst::call(op, callee.into())
    }

    fn fetch_results(&mut self, inst: Value, pending: &Pending) {
        for (index, &(part, place)) in pending.results.places.iter().enumerate() {
            match (place, pending.memory, pending.regs[index]) {
                (Place::X87, ..) => self.x87_pop_parts(part, &pending.regs[index..]),
                (Place::Memory(offset), Some(memory), demanded) if demanded != Reg::NONE => {
                    self.load_part(part, demanded, memory.offset(offset as i32));
                }
                _ => {}
            }
        }
        if pending.results.is_repacked {
            self.unpack_pieces(inst, &pending.regs);
        }
    }

    /// If `inst` is a call that can take the place of returning `returned`, selects it so and
    /// returns true.
    pub(super) fn tail_call(
        &mut self,
        inst: Value,
        returned: Option<Value>,
    ) -> Result<bool, Cause> {
        let Op::Call(_, tail) = self.func.op(inst) else { return Ok(false) };
        if !self.entry.allows_sibling_calls
            && tail != Tail::Required
            && self.entry.convention != Convention::Tail
        {
            return Ok(false);
        }
        let call = self.call_site(inst);
        let convention = Convention::of(self.cx, call.signature)?;
        let is_guaranteed = convention == Convention::Tail
            && self.entry.convention == convention
            && tail == Tail::Allowed;
        let is_possible =
            returned.is_none_or(|value| value == inst) && self.inline_assembly(&call).is_none();
        if tail != Tail::Required
            && !(is_possible && (is_guaranteed || self.should_jump(&call, tail, convention, inst)))
        {
            return Ok(false);
        }
        let (needed, has_copies) = self.stack_needed(&call, convention)?;
        if (needed > self.entry.tail_call_area && convention != Convention::Tail)
            || (self.entry.results.in_memory
                != Results::of(self.shapes, self.func.ty(inst)).in_memory)
        {
            let refusal = || {
                Cause::unsupported(
                    "a `musttail` call that needs more stack than its caller was given",
                )
            };
            return if tail == Tail::Required { Err(refusal()) } else { Ok(false) };
        }
        self.begin(inst);
        // The arguments end where the caller's own do, and the return address goes below them.
        let shift = self.entry.popped - convention.popped(needed)?;
        let (incoming, outgoing) =
            (Address::slot(Frame::incoming()), Address::slot(Frame::incoming()).offset(shift));
        let return_address =
            (shift != 0).then(|| self.op(Inst::new(X86::Mov, Size::S64).mem(incoming.offset(-8))));
        // A `byval` argument may lie where another is to go, so all of them gather elsewhere first.
        let staging =
            has_copies.then(|| Address::slot(self.machine.frame.add_slot(needed.into(), 16)));
        let (mut operands, result_address) =
            (Operands::new(), self.entry.result_address.filter(|_| self.entry.results.in_memory));
        self.pass_arguments(
            &call,
            convention,
            result_address,
            staging.unwrap_or(outgoing),
            &mut operands,
        )?;
        if let Some(staging) = staging {
            self.copy_block(outgoing, staging, needed.into());
        }
        if let Some(return_address) = return_address {
            self.push(Inst::store(Size::S64, return_address, outgoing.offset(-8)));
            self.machine.frame.reserve_gap(-shift);
        }
        operands.extend(
            self.entry.forwarded.iter().map(|&(saved, reg)| Operand::fixed_use(saved, reg)),
        );
        let target = self.call_target(X86::TailCall, &call);
        self.leave(|this| {
            let site = this.push_with_operands(target, &operands, RegSet::EMPTY);
            this.machine.operand_lists[site].stack_shift = shift;
            this.machine.operand_lists[site].marks = marks_of(&call);
        });
        Ok(true)
    }

    /// Whether a call in tail position that need not be a jump may be one.
    fn should_jump(
        &self,
        call: &CallSite<'_>,
        tail: Tail,
        convention: Convention,
        inst: Value,
    ) -> bool {
        let own_result = self.cx.attrs(self.cx.signature_of(self.func.symbol()).result);
        let extends_alike = [Attr::ZeroExt, Attr::SignExt].into_iter().all(|flag| {
            !own_result.has(flag) || call.result_attrs().iter().any(|attrs| attrs.has(flag))
        });
        let has_frame =
            self.survey.has_allocas || self.survey.has_va_start || self.entry.has_copies;
        let is_plain =
            |places: &Results| places.places.iter().all(|part| matches!(part.1, Place::Reg(_)));
        self.entry.allows_sibling_calls
            && (tail == Tail::Allowed || (tail == Tail::Unmarked && !has_frame))
            && (convention, self.entry.convention) == (Convention::C, Convention::C)
            && extends_alike
            && !call.returns_twice()
            && is_plain(&Results::of(self.shapes, self.func.ty(inst)))
    }

    /// The bytes of a call's stack arguments, and whether any is `byval`.
    fn stack_needed(
        &self,
        call: &CallSite<'_>,
        convention: Convention,
    ) -> Result<(u32, bool), Cause> {
        let (mut arguments, mut has_copies) =
            (Arguments::new(convention, call.signature.types(self.cx)), false);
        if self.entry.results.in_memory {
            arguments.place_part(self.shapes, Type::PTR);
        }
        for (index, arg) in call.args().enumerate() {
            let passing = arguments.place(self.shapes, self.func.ty(arg), call.arg_attrs(index))?;
            has_copies |= matches!(passing, Passing::Copy { .. });
        }
        Ok((arguments.stack, has_copies))
    }

    pub(super) fn invoke(&mut self, inst: Value) -> Result<(), Cause> {
        let (call, &[normal, pad]) = (self.call_site(inst), self.func.successors(self.block))
        else {
            unreachable!("an invoke has two successors")
        };
        match (
            call.target().and_then(|id| self.cx.function(id).intrinsic),
            self.inline_assembly(&call),
        ) {
            (Some(Intrinsic::DoNothing), _) => {
                self.jump(normal.into(), Weight::EVEN);
                return Ok(());
            }
            (None, None) => {}
            (_, Some(_)) => return Err(Cause::unsupported("`invoke` of inline assembly")),
            _ => return Err(self.unknown_intrinsic(inst)),
        }
        // The successor's phis may be the only users of the result, which must be demanded before
        // the call is made.
        let onward = self.edge(normal.into(), Weight::Known(1.0));
        let unwinding = self.edge(pad.into(), Weight::Known(1e-6));
        if let Some(slot) = self.entry.stack_pointer {
            self.push(Inst::store(Size::S64, Reg::RSP, Address::slot(slot)));
        }
        let (site, pending) = self.make_call(inst, &call)?;
        self.machine.operand_lists[site].unwind =
            Some(Unwind { pad: unwinding.to, handler: self.handler(pad)? });
        self.code.edges.push(unwinding);
        if pending.is_empty() {
            self.jump_along(onward);
        } else {
            let fetching = self.machine.new_block();
            self.side_block(fetching, |this| {
                this.fetch_results(inst, &pending);
                this.jump_along(onward);
            });
            self.jump(fetching.into(), onward.weight);
        }
        Ok(())
    }

    /// The description of an exception's type; `None` for any type.
    pub(super) fn caught_type(&self, description: Constant) -> Result<Option<Symbol>, Cause> {
        match without_casts(self.cx, description) {
            Constant::Global(_, id) => Ok(Some(id.into())),
            Constant::Zero(_) => Ok(None),
            _ => Err(Cause::unsupported("an exception type that is not a symbol")),
        }
    }

    fn handler(&mut self, pad: Block) -> Result<Handler, Cause> {
        if let Some(&known) = self.survey.handlers.get(&pad) {
            return Ok(known);
        }
        let inst = self.func.first_non_phi(pad);
        let Op::LandingPad { cleanup } = self.func.op(inst) else {
            return Err(Cause::unsupported("exception handling with funclets"));
        };
        let clause = |clause: Constant| match clause.ty().is_array() {
            true => {
                let members = (0..).map_while(|index| self.cx.member_of(clause, index));
                members
                    .map(|member| self.caught_type(member))
                    .collect::<Result<_, _>>()
                    .map(Clause::Filter)
            }
            false => self.caught_type(clause).map(Clause::Catch),
        };
        let written = self
            .func
            .operands(inst)
            .filter_map(|operand| self.func.as_constant(operand))
            .map(clause);
        let clauses =
            written.chain(cleanup.then_some(Ok(Clause::Cleanup))).collect::<Result<_, _>>()?;
        let handler = self.machine.handlers.push(clauses);
        self.survey.handlers.insert(pad, handler);
        Ok(handler)
    }

    /// The unwinder leaves the exception in `rax` and the selector in `rdx`.
    pub(super) fn landing_pad(&mut self, inst: Value) -> Result<(), Cause> {
        let parts = self.shapes.parts(self.func.ty(inst));
        if parts.len() > 2 || !parts.iter().all(|&part| crate::x86::value_registers::is_word(part))
        {
            return Err(Cause::unsupported(
                "a landing pad whose type is not a pointer and a selector",
            ));
        }
        let received = (0..parts.len() as u32)
            .map(|index| self.demanded_part(inst, index))
            .zip([Reg::RAX, Reg::RDX]);
        let operands: Operands = received
            .filter(|pair| pair.0 != Reg::NONE)
            .map(|(reg, from)| Operand::fixed_def(reg, from))
            .collect();
        self.push_with_operands(Inst::new(X86::Receive, Size::S64), &operands, RegSet::EMPTY);
        if let Some(slot) = self.entry.stack_pointer {
            self.push(Inst::load(Size::S64, Reg::RSP, Address::slot(slot)));
        }
        Ok(())
    }
}
