//! Calls: their arguments, bundles, `musttail` and inline assembly.

use super::typing::{Rule, require};
use super::{Check, Verifier, intrinsics};
use crate::{
    Attr, CallConv, CastOp, Compound, Constant, Context, Function, GlobalId, InlineAsm, Intrinsic,
    Op, Sig, Signature, Tail, Type, TypeAttr, Value,
};

impl Verifier<'_> {
    pub(super) fn is_only_callable(&self, constant: Constant) -> bool {
        match constant {
            Constant::Global(_, id) => {
                self.cx.global(id).as_function().is_some_and(|f| f.intrinsic.is_some())
            }
            _ => matches!(self.cx.as_compound(constant), Some(Compound::Asm(_))),
        }
    }

    pub(super) fn call(
        &mut self,
        func: &Function,
        inst: Value,
        sig: Sig,
        operands: &[Value],
    ) -> Check {
        let (cx, op, signature) = (self.cx, func.op(inst), self.cx.signature(sig));
        let types = cx.as_function_type(signature.ty).ok_or("a signature needs a function type")?;
        let bundled: usize =
            signature.bundles.iter().map(|bundle| bundle.operand_count as usize).sum();
        let count = operands.len().checked_sub(1 + bundled).ok_or("the call lacks operands")?;
        let callee = operands[0];
        require(func.ty(callee).is_pointer(), "the callee must be a pointer")?;
        require(func.ty(inst) == types.result, "the result must have the type of the signature")?;
        require(
            count == types.params.len() || count > types.params.len() && types.variadic,
            "the number of arguments is wrong",
        )?;
        if let Some(index) =
            types.params.iter().zip(&operands[1..]).position(|(&ty, &arg)| func.ty(arg) != ty)
        {
            return Err(format!(
                "argument {} must have type `{}`",
                index + 1,
                cx.show(types.params[index])
            )
            .into());
        }
        require(
            signature.params.len() <= count,
            "there are attributes for more arguments than the call has",
        )?;
        for index in types.params.len()..count {
            let ty = func.ty(operands[index + 1]);
            self.value_attrs(signature.param(index), ty, false)?;
            let attrs = cx.attrs(signature.param(index));
            let fits = attrs.type_of(TypeAttr::StructRet).is_none()
                || func.as_constant(callee).is_some_and(|c| self.is_only_callable(c));
            require(fits, "a variable argument cannot be `sret`")?;
        }

        let intrinsic = func
            .as_global(callee)
            .and_then(|id| Some((id, cx.global(id).as_function()?.intrinsic?)));
        let marked = if let Op::Intrinsic(which, ..) = op { Some(which) } else { None };
        require(
            op.is_terminator() || marked == intrinsic.map(|found| found.1),
            "the operation and the callee disagree",
        )?;
        if let Some((id, which)) = intrinsic {
            let has_immediates = self.intrinsic(id, which, signature.ty)?;
            let can_unwind =
                matches!(which, Intrinsic::Other | Intrinsic::DoNothing | Intrinsic::GcStatepoint);
            require(can_unwind || marked.is_some(), "this intrinsic cannot be invoked")?;
            if has_immediates {
                immediates(cx, func, id, &operands[1..])?;
            }
            intrinsics::arguments(func, which, &operands[1..])?;
        } else if let Some(Compound::Asm(asm)) =
            func.as_constant(callee).and_then(|callee| cx.as_compound(callee))
        {
            inline_asm(cx, asm, signature, count)?;
            let jumps = func.block_of(inst).filter(|_| matches!(op, Op::CallBr(_)));
            let targets = jumps.map_or(0, |block| func.successors(block).len().saturating_sub(1));
            require(
                asm.label_count(cx) == targets,
                "the assembly needs one `!` constraint for each of its labels",
            )?;
        } else {
            require(!matches!(op, Op::CallBr(_)), "`callbr` calls inline assembly")?;
            let is_special =
                |ty: &Type| matches!(*ty, Type::TOKEN | Type::X86_AMX | Type::METADATA);
            require(
                !types.params.iter().chain([&types.result]).any(is_special),
                "only an intrinsic can have this type",
            )?;
        }
        if !self.valid_calls[sig] {
            self.signature(signature)?;
            self.valid_calls[sig] = true;
        }
        if !signature.bundles.is_empty() {
            bundles(cx, func, signature, &operands[1 + count..])?;
        }
        if let Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required) = op {
            must_tail(cx, func, inst, signature, intrinsic.is_some())?;
        }
        Ok(())
    }

    /// Checks an intrinsic that is called with type `ty`. Returns whether it has `immarg`
    /// parameters.
    #[inline]
    fn intrinsic(&mut self, id: GlobalId, which: Intrinsic, ty: Type) -> Check<bool> {
        if let Some(&(_, has_immediates)) =
            self.valid_intrinsics.get(&id).filter(|known| known.0 == ty)
        {
            return Ok(has_immediates);
        }
        let (cx, declared) = (self.cx, self.cx.signature_of(id));
        require(ty == declared.ty, "an intrinsic must be called with the type of its declaration")?;
        if !intrinsics::has_valid_type(cx, which, declared.types(cx)) {
            return Err(
                format!("`@{}` cannot have type `{}`", cx.display_name(id), cx.show(ty)).into()
            );
        }
        let has_immediates = declared.params.iter().any(|&set| cx.attrs(set).has(Attr::ImmArg));
        self.valid_intrinsics.insert(id, (ty, has_immediates));
        Ok(has_immediates)
    }
}

fn immediates(cx: &Context, func: &Function, intrinsic: GlobalId, args: &[Value]) -> Rule {
    let is_number = |arg| {
        func.as_constant(arg).and_then(|arg| cx.as_splat(arg)).is_some_and(|arg| cx.is_number(arg))
    };
    let mut params = cx.signature_of(intrinsic).params.iter().zip(args);
    require(
        params.all(|(&set, &arg)| !cx.attrs(set).has(Attr::ImmArg) || is_number(arg)),
        "an `immarg` argument must be a number",
    )
}

fn bundles(cx: &Context, func: &Function, signature: &Signature, mut operands: &[Value]) -> Rule {
    let mut seen = smallvec::SmallVec::<[_; 4]>::new();
    for bundle in &signature.bundles {
        let own =
            operands.split_off(..bundle.operand_count as usize).expect("the call has counted them");
        let fits = match (cx.bytes(bundle.tag), own) {
            (b"deopt" | b"gc-transition" | b"gc-live", _) => true,
            (b"funclet", &[pad]) => matches!(func.op(pad), Op::CatchPad | Op::CleanupPad),
            (b"kcfi", &[hash]) => func.ty(hash) == Type::I32 && func.as_int(hash).is_some(),
            (b"convergencectrl" | b"preallocated", &[token]) => func.ty(token) == Type::TOKEN,
            (b"funclet" | b"kcfi" | b"convergencectrl" | b"preallocated", _) => false,
            _ => continue,
        };
        require(fits, "the operands do not fit the bundle")?;
        require(!seen.contains(&bundle.tag), "the call has this bundle twice")?;
        seen.push(bundle.tag);
    }
    Ok(())
}

fn must_tail(
    cx: &Context,
    func: &Function,
    call: Value,
    callee: &Signature,
    is_intrinsic: bool,
) -> Rule {
    let caller = cx.signature_of(func.symbol());
    let (own, other) = (caller.types(cx), callee.types(cx));
    require(
        caller.convention == callee.convention,
        "a `musttail` call must have its caller's convention",
    )?;
    let pops_arguments = matches!(callee.convention.keyword(), Some("swifttailcc"))
        || callee.convention == CallConv::TAIL;
    let same_params = pops_arguments || is_intrinsic || own.params == other.params;
    let fits = same_params && own.result == other.result && own.variadic == other.variadic;
    require(
        fits && !(pops_arguments && own.variadic),
        "a `musttail` call must have its caller's type",
    )?;
    let (mut result, mut next) = (call, func.next_inst(call));
    if let Some(cast) = next.filter(|&next| {
        func.op(next) == Op::Cast(CastOp::BitCast) && func.operands(next).eq([call])
    }) {
        (result, next) = (cast, func.next_inst(cast));
    }
    let is_result =
        |value| value == result || func.as_constant(value).is_some_and(Constant::is_undefined);
    let returns =
        next.is_some_and(|ret| func.op(ret) == Op::Ret && func.operands(ret).all(is_result));
    require(returns, "the result of a `musttail` call must be returned at once")
}

/// The constraints must account for the result and for every argument.
fn inline_asm(cx: &Context, asm: &InlineAsm, signature: &Signature, args: usize) -> Rule {
    let (text, types) = (cx.bytes(asm.constraints), signature.types(cx));
    let (mut results, mut inputs, mut stage) = (0, 0, 0);
    for constraint in text.split(|&byte| byte == b',').filter(|_| !text.is_empty()) {
        let (own_stage, rest) = match constraint {
            [b'=', rest @ ..] => (0, rest),
            [b'~', rest @ ..] => (2, rest),
            [b'!', ..] => continue,
            rest => (1, rest),
        };
        require(
            !rest.is_empty() && own_stage >= stage,
            "constraints are outputs, then inputs, then clobbers",
        )?;
        require(
            rest.starts_with(b"{") <= rest.contains(&b'}'),
            "a constraint's `{` is never closed",
        )?;
        stage = own_stage;
        match (stage, rest.starts_with(b"*")) {
            (0, false) => results += 1,
            (0 | 1, indirect) => {
                let has_element =
                    cx.attrs(signature.param(inputs)).type_of(TypeAttr::ElementType).is_some();
                require(
                    has_element == indirect,
                    "exactly the indirect operands of assembly need `elementtype`",
                )?;
                inputs += 1;
            }
            _ => {}
        }
    }
    let fits = match (results, cx.struct_body(types.result)) {
        (0, _) => types.result == Type::VOID,
        (1, body) => body.is_none() && types.result != Type::VOID,
        (_, body) => body.is_some_and(|body| body.fields.len() == results),
    };
    require(
        fits && inputs == args && !types.variadic,
        "the constraints do not fit the type of the assembly",
    )
}
