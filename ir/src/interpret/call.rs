//! Calls, returns and unwinding, with the checks of the attributes on functions and calls.

use super::fast_math::with_fast_math;
use super::machine::{Frame, Next, UNWIND_EDGE};
use super::memory::ObjectKind;
use super::param_tags::PointerAttrs;
use super::value_attrs::ValueAttrs;
use super::{Datum, Interpreter, Object, Scalar, Stop};
use crate::{
    Align, Attr, Attributes, CallSite, EntityRef, Function, GlobalId, Intrinsic, ModRef, Op,
    Signature, Type, TypeAttr,
};

/// The deepest chain of calls. The limit ends runaway recursion early.
const MAX_DEPTH: usize = 1000;
/// The same for a whole program: about as many small frames as a native stack of 8 MiB holds.
const MAX_DEPTH_OF_PROGRAM: usize = 200_000;

/// The pointers that a garbage collector may move.
const MANAGED_ADDRESS_SPACE: u32 = 1;

impl<'a> Interpreter<'a> {
    pub(super) fn call_site(&self) -> CallSite<'a> {
        self.frame().func.call_site(self.cx, self.frame().inst).expect("a call is running")
    }

    /// Runs a `call` or `invoke` with these operands.
    pub(super) fn call(&mut self, operands: &[Datum]) -> Result<Next, Stop> {
        let call = self.call_site();
        // Those of operand bundles follow the arguments.
        let (callee, rest) = operands.split_first().expect("a call has a callee");
        let args = self.apply_param_attrs(call.signature, &rest[..call.args().len()])?;
        let function = self.callee(callee.scalar())?;
        match self.cx.function(function).intrinsic {
            Some(Intrinsic::GcStatepoint) => {
                let [_id, _patch_bytes, target, count, _flags, rest @ ..] = &args[..] else {
                    return Err(Stop::Unsupported("this intrinsic"));
                };
                let target = self.callee(target.scalar())?;
                self.dispatch(target, self.cx.signature_of(target), &rest[..count.as_index()])
            }
            Some(Intrinsic::Other) => {
                let name = self.cx.display_name(function);
                let ty = call.signature.types(self.cx).result;
                self.call_jump_function(&name, ty, &args)?
                    .ok_or(Stop::Unsupported("this intrinsic"))
            }
            Some(intrinsic) => self.intrinsic(intrinsic, &args).map(Next::Result),
            None => self.dispatch(function, call.signature, &args),
        }
    }

    fn apply_param_attrs(&self, signature: &Signature, args: &[Datum]) -> Result<Vec<Datum>, Stop> {
        let mut checked = Vec::with_capacity(args.len());
        for (index, arg) in args.iter().enumerate() {
            let attrs = ValueAttrs::new(self.cx.attrs(signature.param(index)));
            checked.push(self.apply_attrs(&attrs, arg)?);
        }
        Ok(checked)
    }

    pub(super) fn callee(&self, address: &Scalar) -> Result<GlobalId, Stop> {
        match self.code_at(address)? {
            Some(ObjectKind::Function(function)) => Ok(function),
            _ => Err(Stop::Undefined("a call of something that is no function")),
        }
    }

    fn dispatch(
        &mut self,
        function: GlobalId,
        at_call: &Signature,
        args: &[Datum],
    ) -> Result<Next, Stop> {
        let declared = self.cx.signature_of(function);
        if declared.ty != at_call.ty || declared.convention != at_call.convention {
            return Err(Stop::Undefined("a call with the wrong type or convention"));
        }
        if self.module.body(function).is_some() {
            return self.enter(function, at_call, args);
        }
        let args = self.apply_param_attrs(declared, args)?;
        self.call_external(function, args)
    }

    /// Starts a defined function.
    pub(super) fn enter(
        &mut self,
        function: GlobalId,
        at_call: &Signature,
        args: &[Datum],
    ) -> Result<Next, Stop> {
        let cx = self.cx;
        let declared = cx.signature_of(function);
        let Some(func) = self.module.body(function) else {
            return Err(Stop::Unsupported("a function without a body"));
        };
        let mut frame = self.new_frame(func, at_call)?;
        let mut params = Vec::new();
        for (index, (param, arg)) in func.params().zip(args).enumerate() {
            let attrs = cx.attrs(declared.param(index));
            let mut arg = self.apply_attrs(&ValueAttrs::new(attrs), arg)?;
            if let Some(ty) = attrs.type_of(TypeAttr::ByVal) {
                let align = attrs.align().unwrap_or_else(|| cx.align_of(ty));
                let copy = self.copy_to_stack(arg.scalar(), cx.size_of(ty), align)?;
                frame.allocas.push(copy);
                arg = self.pointer_to(copy, func.ty(param), 0).into();
            } else if func.ty(param).is_pointer()
                && let Some(attrs) = pointer_attrs(attrs, cx.attrs(at_call.param(index)))
            {
                arg = self.param_tags.retag(arg.scalar(), attrs)?.into();
            }
            params.push((param, arg));
        }
        if self.process.is_some() && declared.types(cx).variadic {
            let list = self.build_va_list(declared, args)?;
            frame.allocas.extend(list.origin);
            frame.variable_arguments = Some(list);
        }
        self.frames.push(frame);
        self.observer.enter(func);
        self.observer.block(func, func.entry());
        for (param, arg) in params {
            self.define(param, arg);
        }
        Ok(Next::Moved)
    }

    fn new_frame(&self, func: &'a Function, at_call: &Signature) -> Result<Frame<'a>, Stop> {
        let max_depth = if self.process.is_some() { MAX_DEPTH_OF_PROGRAM } else { MAX_DEPTH };
        if self.frames.len() >= max_depth {
            return Err(Stop::OutOfFuel);
        }
        let attrs = self.cx.function_attrs(func.symbol());
        if attrs.has(Attr::NoRecurse)
            && self.frames.iter().any(|frame| frame.func.symbol() == func.symbol())
        {
            return Err(Stop::Undefined("a `norecurse` function recurses"));
        }
        let effects = attrs.memory().intersection(self.cx.attrs(at_call.function).memory());
        let floor = |kind| {
            let is_allowed = effects.overall().contains(kind);
            if is_allowed { self.access_floor(kind) } else { self.memory.watermark() }
        };
        Ok(Frame {
            func,
            inst: func.first_non_phi(func.entry()),
            values: vec![None; func.value_bound()],
            allocas: Vec::new(),
            outer_tag_count: self.param_tags.active_count(),
            jump_points: Vec::new(),
            variable_arguments: None,
            read_floor: floor(ModRef::READ),
            write_floor: floor(ModRef::WRITE),
        })
    }

    fn copy_to_stack(&mut self, from: &Scalar, size: u64, align: Align) -> Result<Object, Stop> {
        let content = self.read_for_copy(from, size, Align::ONE)?;
        let copy = self.memory.allocate("", ObjectKind::Stack, size, align)?;
        self.memory.bytes_mut(copy).copy_from_slice(&content);
        Ok(copy)
    }

    /// Ends the innermost call, and gives its result as the caller sees it.
    pub(super) fn return_from_call(&mut self, result: &Datum) -> Result<Datum, Stop> {
        let signature = self.cx.signature_of(self.frame().func.symbol());
        if self.cx.attrs(signature.function).has(Attr::NoReturn) {
            return Err(Stop::Undefined("a `noreturn` function returns"));
        }
        let result = self.apply_attrs(&ValueAttrs::new(self.cx.attrs(signature.result)), result)?;
        self.pop_frame();
        Ok(result)
    }

    /// Ends the innermost call with an exception.
    pub(super) fn unwind_from_call(&mut self) -> Result<Next, Stop> {
        if self.cx.function_attrs(self.frame().func.symbol()).has(Attr::NoUnwind) {
            return Err(Stop::Undefined("a `nounwind` function unwinds"));
        }
        self.pop_frame();
        Ok(Next::Unwind)
    }

    pub(super) fn pop_frame(&mut self) {
        self.free_allocas(0);
        let frame = self.frames.pop().expect("a function is running");
        self.param_tags.deactivate(frame.outer_tag_count);
        self.cycles.note_return(self.frames.len());
        self.observer.leave();
    }

    /// Passes an exception out of the running `call` or `invoke`. Every landing pad catches it.
    pub(super) fn unwind(&mut self) -> Result<Next, Stop> {
        let Frame { func, inst, .. } = *self.frames.last().ok_or(Stop::Unwound)?;
        if self.call_site().has(Attr::NoUnwind) {
            return Err(Stop::Undefined("a `nounwind` call unwinds"));
        }
        if self.is_running(Intrinsic::GcStatepoint) {
            return Err(Stop::Unsupported("a statepoint that unwinds"));
        }
        match func.op(inst) {
            Op::Invoke(_) => self.take_edge(UNWIND_EDGE),
            _ => self.unwind_from_call(),
        }
    }

    /// The result of the running instruction, after its attributes and metadata are applied.
    pub(super) fn check_result(&mut self, mut datum: Datum) -> Result<Datum, Stop> {
        let Frame { func, inst, .. } = *self.frame();
        if let Some(call) = func.call_site(self.cx, inst) {
            if call.has(Attr::NoReturn) {
                return Err(Stop::Undefined("a `noreturn` call returns"));
            }
            if self.is_running(Intrinsic::GcStatepoint) {
                return self.collect_garbage(datum);
            }
            for attrs in call.result_attrs() {
                datum = self.apply_attrs(&ValueAttrs::new(attrs), &datum)?;
            }
            datum = with_fast_math(func.ty(inst), func.flags(inst), &datum);
        }
        self.apply_attrs(&ValueAttrs::from_metadata(self.cx, func, inst), &datum)
    }

    /// A statepoint's token: its live pointers, then its result. Every other copy of a managed
    /// pointer goes stale.
    fn collect_garbage(&mut self, result: Datum) -> Result<Datum, Stop> {
        let Frame { func, inst, .. } = *self.frame();
        let call = self.call_site();
        let mut bundle_operands = func.operands(inst).skip(1 + call.args().len());
        let mut token = Vec::new();
        for bundle in &call.signature.bundles {
            for operand in bundle_operands.by_ref().take(bundle.operand_count as usize) {
                if self.cx.bytes(bundle.tag) == b"gc-live" {
                    token.push(self.value(operand)?);
                }
            }
        }
        token.push(result);
        for value in func.params().chain(func.all_insts()) {
            if func.ty(value) == Type::pointer(MANAGED_ADDRESS_SPACE)
                && let Some(pointer) = &mut self.frame_mut().values[value.index()]
            {
                *pointer = pointer.poisoned();
            }
        }
        Ok(Datum::from_iter(token))
    }
}

/// `None` if the parameter needs no tag.
fn pointer_attrs(declared: &Attributes, at_call: &Attributes) -> Option<PointerAttrs> {
    let is_noalias = declared.has(Attr::NoAlias) || at_call.has(Attr::NoAlias);
    let captures = declared.captures() & at_call.captures();
    (is_noalias || !captures.is_all()).then_some(PointerAttrs { is_noalias, captures })
}
