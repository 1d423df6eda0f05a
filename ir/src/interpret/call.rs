//! Calls, returns and unwinding, and the promises that attributes and metadata make about them.

use super::compute::with_promises;
use super::loans::Terms;
use super::machine::{Frame, Next};
use super::memory::Role;
use super::{Datum, Interpreter, Scalar, State, Stop};
use crate::{
    Align, ApInt, Attr, Attributes, CallSite, Constant, GlobalId, Intrinsic, KnownMd, ModRef, Op,
    Signature,
};
use crate::{Type, TypeAttr};

/// The deepest chain of calls.
const MAX_DEPTH: usize = 1000;
const MAX_DEPTH_OF_PROGRAM: usize = 200_000;

/// What is promised of one value.
#[derive(Default)]
struct Promises {
    no_undef: bool,
    non_null: bool,
    align: Option<Align>,
    dereferenceable: u64,
    /// Half-open, wrapping ranges, of which the value is in one.
    ranges: Vec<(Constant, Constant)>,
}

impl From<&Attributes> for Promises {
    fn from(attrs: &Attributes) -> Self {
        Self {
            no_undef: attrs.has(Attr::NoUndef),
            non_null: attrs.has(Attr::NonNull),
            align: attrs.align().filter(|_| attrs.type_of(TypeAttr::ByVal).is_none()),
            dereferenceable: attrs.dereferenceable(),
            ranges: attrs.range().into_iter().collect(),
        }
    }
}

impl<'a> Interpreter<'a> {
    pub(super) fn call_site(&self) -> CallSite<'a> {
        self.frame().func.call_site(self.cx, self.frame().inst).expect("a call is running")
    }

    /// Runs a `call` or `invoke` with these operands.
    pub(super) fn call(&mut self, operands: &[Datum]) -> Result<Next, Stop> {
        let call = self.call_site();
        let checked = |index: usize| {
            self.keep(&self.cx.attrs(call.signature.param(index)).into(), &operands[index + 1])
        };
        let args = (0..call.args().len()).map(checked).collect::<Result<Vec<_>, _>>()?;
        let function = self.callee(&operands[0])?;
        match self.cx.function(function).intrinsic {
            Some(Intrinsic::GcStatepoint) => {
                let (function, count) =
                    (self.callee(&args[2])?, args[3].scalar().bits.low_u64() as usize);
                self.dispatch(function, self.cx.signature_of(function), args[5..][..count].to_vec())
            }
            Some(Intrinsic::Other) => {
                let (name, ty) =
                    (self.cx.display_name(function), call.signature.types(self.cx).result);
                self.call_jump_function(&name, ty, &args)?
                    .ok_or(Stop::Unsupported("this intrinsic"))
            }
            Some(intrinsic) => self.intrinsic(intrinsic, &args).map(Next::Result),
            None => self.dispatch(function, call.signature, args),
        }
    }

    pub(super) fn callee(&self, address: &Datum) -> Result<GlobalId, Stop> {
        match self.code_at(address.scalar())? {
            Some(Role::Function(function)) => Ok(function),
            _ => Err(Stop::Undefined("a call of something that is no function")),
        }
    }

    fn dispatch(
        &mut self,
        function: GlobalId,
        written: &Signature,
        args: Vec<Datum>,
    ) -> Result<Next, Stop> {
        let declared = self.cx.signature_of(function);
        if declared.ty != written.ty || declared.convention != written.convention {
            return Err(Stop::Undefined("a call with the wrong type or convention"));
        }
        let checked = |(index, arg)| self.keep(&self.cx.attrs(declared.param(index)).into(), arg);
        match self.module.body(function) {
            Some(_) => self.enter(function, written, args),
            None => self.call_external(
                function,
                args.iter().enumerate().map(checked).collect::<Result<_, _>>()?,
            ),
        }
    }

    /// Starts a defined function.
    pub(super) fn enter(
        &mut self,
        function: GlobalId,
        written: &Signature,
        args: Vec<Datum>,
    ) -> Result<Next, Stop> {
        let (cx, declared) = (self.cx, self.cx.signature_of(function));
        let func =
            self.module.body(function).ok_or(Stop::Unsupported("a function without a body"))?;
        if self.frames.len()
            >= if self.process.is_some() { MAX_DEPTH_OF_PROGRAM } else { MAX_DEPTH }
        {
            return Err(Stop::OutOfFuel);
        }
        let attrs = cx.attrs(declared.function);
        if attrs.has(Attr::NoRecurse)
            && self.frames.iter().any(|frame| frame.func.symbol() == function)
        {
            return Err(Stop::Undefined("a `norecurse` function recurses"));
        }
        let allowed = attrs.memory().intersection(cx.attrs(written.function).memory()).overall();
        let (outer, watermark) = (self.frames.last(), self.memory.watermark());
        let floor = |access, inherited: Option<u64>| {
            if allowed.contains(access) { inherited.unwrap_or(0) } else { watermark }
        };
        let mut frame = Frame {
            func,
            inst: func.first_non_phi(func.entry()),
            values: vec![None; func.value_bound()],
            allocas: Vec::new(),
            outer_loans: self.loans.open_count(),
            jump_points: Vec::new(),
            variable_arguments: None,
            read_floor: floor(ModRef::READ, outer.map(|frame| frame.read_floor)),
            write_floor: floor(ModRef::WRITE, outer.map(|frame| frame.write_floor)),
        };
        let mut params = Vec::new();
        for (index, (param, arg)) in func.params().zip(&args).enumerate() {
            let attrs = cx.attrs(declared.param(index));
            let mut arg = self.keep(&attrs.into(), arg)?;
            if let Some(ty) = attrs.type_of(TypeAttr::ByVal) {
                let (size, align) =
                    (cx.size_of(ty), attrs.align().unwrap_or_else(|| cx.align_of(ty)));
                let content = self.copy_out(arg.scalar(), size, Align::ONE)?;
                let copy = self.memory.allocate("", Role::Stack, size, align)?;
                self.memory.bytes_mut(copy).copy_from_slice(&content);
                frame.allocas.push(copy);
                arg = self.pointer_to(copy, func.ty(param), 0).into();
            } else if func.ty(param).is_pointer() {
                let at_call = cx.attrs(written.param(index));
                let is_noalias = attrs.has(Attr::NoAlias) || at_call.has(Attr::NoAlias);
                let captures = attrs.captures() & at_call.captures();
                if is_noalias || !captures.is_all() {
                    arg = self.loans.lend(arg.scalar(), Terms { is_noalias, captures })?.into();
                }
            }
            params.push((param, arg));
        }
        if self.process.is_some() && declared.types(cx).variadic {
            let list = self.gather_arguments(declared, &args)?;
            frame.allocas.extend(list.scalar().origin);
            frame.variable_arguments = Some(list);
        }
        self.frames.push(frame);
        self.observer.enter(func);
        self.observer.block(func, func.entry());
        params.into_iter().for_each(|(param, arg)| self.define(param, arg));
        Ok(Next::Moved)
    }

    /// Ends the innermost call, which returns `result` or else unwinds.
    pub(super) fn leave(&mut self, result: Option<Datum>) -> Result<Datum, Stop> {
        let signature = self.cx.signature_of(self.frame().func.symbol());
        let attrs = self.cx.attrs(signature.function);
        let datum = match result {
            Some(_) if attrs.has(Attr::NoReturn) => {
                return Err(Stop::Undefined("a `noreturn` function returns"));
            }
            None if attrs.has(Attr::NoUnwind) => {
                return Err(Stop::Undefined("a `nounwind` function unwinds"));
            }
            Some(datum) => self.keep(&self.cx.attrs(signature.result).into(), &datum)?,
            None => Datum::void(),
        };
        self.pop_frame();
        Ok(datum)
    }

    pub(super) fn pop_frame(&mut self) {
        let frame = self.frames.pop().expect("a function is running");
        for object in frame.allocas {
            self.memory.free(object);
        }
        self.loans.close(frame.outer_loans);
        self.repetition.note_return(self.frames.len());
        self.observer.leave();
    }

    /// Passes an exception out of the running call. Every landing pad catches it.
    pub(super) fn unwind(&mut self) -> Result<Next, Stop> {
        let Frame { func, inst, .. } = *self.frames.last().ok_or(Stop::Unwound)?;
        if self.call_site().has(Attr::NoUnwind) {
            return Err(Stop::Undefined("a `nounwind` call unwinds"));
        }
        match func.op(inst) {
            _ if self.is_running(Intrinsic::GcStatepoint) => {
                Err(Stop::Unsupported("a statepoint that unwinds"))
            }
            Op::Invoke(_) => self.take_edge(1),
            _ => self.leave(None).map(|_| Next::Unwind),
        }
    }

    /// The result of the running instruction, after what its attributes and metadata promise.
    pub(super) fn check_result(&mut self, mut datum: Datum) -> Result<Datum, Stop> {
        let (cx, Frame { func, inst, .. }) = (self.cx, self.frame());
        let (func, inst) = (*func, *inst);
        if let Some(call) = func.call_site(cx, inst) {
            if call.has(Attr::NoReturn) {
                return Err(Stop::Undefined("a `noreturn` call returns"));
            }
            if self.is_running(Intrinsic::GcStatepoint) {
                return self.collect_garbage(datum);
            }
            for attrs in call.result_attrs() {
                datum = self.keep(&attrs.into(), &datum)?;
            }
            datum = with_promises(func.ty(inst), func.flags(inst), &datum);
        }
        let attached = |kind| cx.attached(func.attachments(inst), kind);
        let number = |kind| cx.tuple_constant(attached(kind)?, 0)?.as_int();
        let range = |md, index: usize| {
            Some((cx.tuple_constant(md, 2 * index)?, cx.tuple_constant(md, 2 * index + 1)?))
        };
        let promises = Promises {
            no_undef: attached(KnownMd::NoUndef).is_some(),
            non_null: attached(KnownMd::NonNull).is_some(),
            align: number(KnownMd::Align).and_then(Align::from_bytes),
            dereferenceable: number(KnownMd::Dereferenceable).unwrap_or(0),
            ranges: (0..).map_while(|index| range(attached(KnownMd::Range)?, index)).collect(),
        };
        self.keep(&promises, &datum)
    }

    /// A statepoint's token: its live pointers, then its result. Every other copy of a managed
    /// pointer goes stale.
    fn collect_garbage(&mut self, result: Datum) -> Result<Datum, Stop> {
        let (Frame { func, inst, .. }, call) = (self.frame(), self.call_site());
        let (func, mut operands) = (*func, func.operands(*inst).skip(1 + call.args().len()));
        let mut token = Vec::new();
        for bundle in &call.signature.bundles {
            for operand in operands.by_ref().take(bundle.operand_count as usize) {
                if self.cx.bytes(bundle.tag) == b"gc-live" {
                    token.push(self.value(operand)?);
                }
            }
        }
        for value in func
            .params()
            .chain(func.all_insts())
            .filter(|&value| func.ty(value) == Type::pointer(1))
        {
            let slot = &mut self.frame_mut().values[crate::EntityRef::index(value)];
            *slot = slot.as_ref().map(Datum::poisoned);
        }
        Ok(token.into_iter().chain([result]).collect())
    }

    /// `datum`, or poison where it breaks a promise.
    fn keep(&self, promises: &Promises, datum: &Datum) -> Result<Datum, Stop> {
        let datum = match promises {
            Promises { non_null: false, align: None, ranges, .. } if ranges.is_empty() => {
                datum.clone()
            }
            _ => datum.map(&mut |scalar| self.keep_scalar(promises, scalar)),
        };
        if promises.no_undef || promises.dereferenceable > 0 {
            for scalar in datum.scalars().into_iter().filter(|scalar| scalar.state != State::AnyNan)
            {
                self.decide(scalar, "a `noundef` value is poison or undef")?;
            }
        }
        if let (size @ 1.., Datum::Scalar(pointer)) = (promises.dereferenceable, &datum) {
            let address = pointer.bits.low_u64();
            let covers = |object| {
                self.memory.in_bounds(object, address)
                    && self.memory.in_bounds(object, address + size)
            };
            if !self.provenance(pointer).is_some_and(covers) {
                return Err(Stop::Undefined("a `dereferenceable` pointer is not"));
            }
        }
        Ok(datum)
    }

    fn keep_scalar(&self, promises: &Promises, scalar: &Scalar) -> Scalar {
        let bound = |constant| {
            self.cx.as_apint(constant).unwrap_or_else(|| ApInt::zero(scalar.bits.bits()))
        };
        let within = |&(low, high): &(_, _)| {
            scalar.bits.sub(&bound(low)).ucmp(&bound(high).sub(&bound(low))).is_lt()
        };
        let natural = scalar
            .origin
            .filter(|_| scalar.is_exact())
            .map_or(Align::MAX, |object| self.memory.get(object).align);
        let broken = promises.non_null && scalar.bits.is_zero()
            || promises.align.is_some_and(|align| natural.at_offset(scalar.bits.low_u64()) < align)
            || !promises.ranges.is_empty() && !promises.ranges.iter().any(within);
        match scalar {
            _ if broken => Scalar::poison(scalar.bits.bits()),
            _ if scalar.is_exact() => scalar.clone(),
            _ => scalar.clone().blurred(true),
        }
    }
}
