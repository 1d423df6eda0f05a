//! Calls: their arguments, bundles, `musttail` and inline assembly.

use smallvec::SmallVec;

use super::attributes::ValuePosition;
use super::typing::{self, Rule, require};
use super::{Check, Verifier, intrinsics};
use crate::{
    Attr, CallConv, CastOp, Compound, Constant, Context, Function, FunctionType, GlobalId,
    InlineAsm, Intrinsic, Op, Sig, Signature, Tail, Type, TypeAttr, Value,
};

/// An intrinsic whose declaration has passed.
#[derive(Clone, Copy)]
pub(super) struct CheckedIntrinsic {
    ty: Type,
    /// Whether some parameter is `immarg`.
    has_immediates: bool,
}

/// The intrinsic that a value names, and its symbol.
#[inline]
fn as_intrinsic(cx: &Context, func: &Function, callee: Value) -> Option<(GlobalId, Intrinsic)> {
    let id = func.as_global(callee)?;
    Some((id, cx.global(id).as_function()?.intrinsic?))
}

impl Verifier<'_> {
    /// Whether it is an intrinsic or inline assembly, which have no address.
    pub(super) fn is_only_callable(&self, constant: Constant) -> bool {
        match constant {
            Constant::Global(_, id) => {
                self.cx.global(id).as_function().is_some_and(|f| f.intrinsic.is_some())
            }
            _ => matches!(self.cx.as_compound(constant), Some(Compound::Asm(_))),
        }
    }

    /// `operands` are the callee, the arguments and the operands of the bundles.
    pub(super) fn call(
        &mut self,
        func: &Function,
        inst: Value,
        sig: Sig,
        operands: &[Value],
    ) -> Check {
        let (cx, op) = (self.cx, func.op(inst));
        let signature = cx.signature(sig);
        let types = cx.as_function_type(signature.ty).ok_or("a signature needs a function type")?;
        let bundled = signature.bundle_operand_count();
        let count = operands.len().checked_sub(1 + bundled).ok_or("the call lacks operands")?;
        let callee = operands[0];
        let (args, bundle_operands) = operands[1..].split_at(count);
        require!(func.ty(callee).is_pointer(), "the callee must be a pointer");
        require!(func.ty(inst) == types.result, "the result must have the type of the signature");
        self.arguments(func, signature, types, callee, args)?;

        let intrinsic = as_intrinsic(cx, func, callee);
        let marked = if let Op::Intrinsic(which, ..) = op { Some(which) } else { None };
        require!(
            op.is_terminator() || marked == intrinsic.map(|(_, which)| which),
            "the operation and the callee disagree"
        );
        if let Some((id, which)) = intrinsic {
            let checked = self.intrinsic(id, which, signature.ty)?;
            let can_unwind =
                matches!(which, Intrinsic::Other | Intrinsic::DoNothing | Intrinsic::GcStatepoint);
            require!(can_unwind || marked.is_some(), "this intrinsic cannot be invoked");
            if checked.has_immediates {
                immediates(cx, func, id, args)?;
            }
            intrinsics::arguments(func, which, args)?;
        } else if let Some(Compound::Asm(asm)) =
            func.as_constant(callee).and_then(|callee| cx.as_compound(callee))
        {
            inline_asm(cx, asm, signature, count)?;
            require!(
                asm.label_count(cx) == indirect_target_count(func, inst),
                "the assembly needs one `!` constraint for each of its labels"
            );
        } else {
            require!(!matches!(op, Op::CallBr(_)), "`callbr` calls inline assembly");
            typing::ordinary_function(types)?;
        }

        self.signature(sig)?;
        if !signature.bundles.is_empty() {
            bundles(cx, func, signature, bundle_operands)?;
        }
        if let Op::Call(_, Tail::Required) | Op::Intrinsic(_, _, Tail::Required) = op {
            must_tail(cx, func, inst, signature)?;
        }
        Ok(())
    }

    /// The number and types of the arguments, and the attributes of the variable ones.
    #[inline(always)]
    fn arguments(
        &mut self,
        func: &Function,
        signature: &Signature,
        types: &FunctionType,
        callee: Value,
        args: &[Value],
    ) -> Check {
        let cx = self.cx;
        let fixed = types.params.len();
        require!(
            args.len() == fixed || (args.len() > fixed && types.variadic),
            "the number of arguments is wrong"
        );
        for (index, (&ty, &arg)) in types.params.iter().zip(args).enumerate() {
            if func.ty(arg) != ty {
                return Err(
                    format!("argument {} must have type `{}`", index + 1, cx.show(ty)).into()
                );
            }
        }
        require!(
            signature.params.len() <= args.len(),
            "there are attributes for more arguments than the call has"
        );
        for (index, &arg) in args.iter().enumerate().skip(fixed) {
            let set = signature.param(index);
            self.value_attrs(set, func.ty(arg), ValuePosition::Parameter)?;
            let fits = cx.attrs(set).type_of(TypeAttr::StructRet).is_none()
                || func.as_constant(callee).is_some_and(|callee| self.is_only_callable(callee));
            require!(fits, "a variable argument cannot be `sret`");
        }
        Ok(())
    }

    /// Checks an intrinsic that is called with type `ty`.
    #[inline]
    fn intrinsic(&mut self, id: GlobalId, which: Intrinsic, ty: Type) -> Check<CheckedIntrinsic> {
        if let Some(&checked) = self.valid_intrinsics.get(&id)
            && checked.ty == ty
        {
            return Ok(checked);
        }
        let (cx, declared) = (self.cx, self.cx.signature_of(id));
        require!(ty == declared.ty, "an intrinsic must be called with the type of its declaration");
        if !intrinsics::has_valid_type(cx, which, declared.types(cx)) {
            return Err(
                format!("`@{}` cannot have type `{}`", cx.display_name(id), cx.show(ty)).into()
            );
        }
        let has_immediates = declared.params.iter().any(|&set| cx.attrs(set).has(Attr::ImmArg));
        let checked = CheckedIntrinsic { ty, has_immediates };
        self.valid_intrinsics.insert(id, checked);
        Ok(checked)
    }
}

/// The successors of a `callbr` other than the first; 0 for any other call.
fn indirect_target_count(func: &Function, call: Value) -> usize {
    match (func.op(call), func.block_of(call)) {
        (Op::CallBr(_), Some(block)) => func.successors(block).len().saturating_sub(1),
        _ => 0,
    }
}

fn immediates(cx: &Context, func: &Function, intrinsic: GlobalId, args: &[Value]) -> Rule {
    let is_number = |arg| {
        func.as_constant(arg).and_then(|arg| cx.as_splat(arg)).is_some_and(|arg| cx.is_number(arg))
    };
    let mut params = cx.signature_of(intrinsic).params.iter().zip(args);
    require!(
        params.all(|(&set, &arg)| !cx.attrs(set).has(Attr::ImmArg) || is_number(arg)),
        "an `immarg` argument must be a number"
    );
    Ok(())
}

/// Only the bundles that LLVM gives a meaning are checked.
fn bundles(cx: &Context, func: &Function, signature: &Signature, mut operands: &[Value]) -> Rule {
    let mut seen = SmallVec::<[_; 4]>::new();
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
        require!(fits, "the operands do not fit the bundle");
        require!(!seen.contains(&bundle.tag), "the call has this bundle twice");
        seen.push(bundle.tag);
    }
    Ok(())
}

fn must_tail(cx: &Context, func: &Function, call: Value, callee: &Signature) -> Rule {
    let is_intrinsic = as_intrinsic(cx, func, func.operand(call, 0)).is_some();
    let caller = cx.signature_of(func.symbol());
    let (own, other) = (caller.types(cx), callee.types(cx));
    require!(
        caller.convention == callee.convention,
        "a `musttail` call must have its caller's convention"
    );
    let pops_arguments = matches!(callee.convention.keyword(), Some("swifttailcc"))
        || callee.convention == CallConv::TAIL;
    let same_params = pops_arguments || is_intrinsic || own.params == other.params;
    let fits = same_params && own.result == other.result && own.variadic == other.variadic;
    require!(
        fits && !(pops_arguments && own.variadic),
        "a `musttail` call must have its caller's type"
    );

    // A `bitcast` of the result may come in between.
    let mut result = call;
    let mut next = func.next_inst(call);
    if let Some(cast) = next
        && func.op(cast) == Op::Cast(CastOp::BitCast)
        && func.operands(cast).eq([call])
    {
        result = cast;
        next = func.next_inst(cast);
    }
    let is_result =
        |value| value == result || func.as_constant(value).is_some_and(Constant::is_undefined);
    let returns =
        next.is_some_and(|ret| func.op(ret) == Op::Ret && func.operands(ret).all(is_result));
    require!(returns, "the result of a `musttail` call must be returned at once");
    Ok(())
}

/// In the order in which they must come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ConstraintKind {
    Output,
    Input,
    Clobber,
}

/// The constraints must account for the result and for every argument.
fn inline_asm(cx: &Context, asm: &InlineAsm, signature: &Signature, args: usize) -> Rule {
    let text = cx.bytes(asm.constraints);
    let types = signature.types(cx);
    let mut results = 0;
    let mut inputs = 0;
    let mut previous = ConstraintKind::Output;
    for constraint in text.split(|&byte| byte == b',') {
        let (kind, code) = match constraint {
            // Splitting no constraints gives one empty one.
            [] if text.is_empty() => break,
            [b'!', ..] => continue,
            [b'=', code @ ..] => (ConstraintKind::Output, code),
            [b'~', code @ ..] => (ConstraintKind::Clobber, code),
            code => (ConstraintKind::Input, code),
        };
        require!(
            !code.is_empty() && kind >= previous,
            "constraints are outputs, then inputs, then clobbers"
        );
        require!(
            !code.starts_with(b"{") || code.contains(&b'}'),
            "a constraint's `{` is never closed"
        );
        previous = kind;
        let is_indirect = code.starts_with(b"*");
        match kind {
            ConstraintKind::Output if !is_indirect => results += 1,
            // An indirect output takes its address as an argument.
            ConstraintKind::Output | ConstraintKind::Input => {
                let attrs = cx.attrs(signature.param(inputs));
                require!(
                    attrs.type_of(TypeAttr::ElementType).is_some() == is_indirect,
                    "exactly the indirect operands of assembly need `elementtype`"
                );
                inputs += 1;
            }
            ConstraintKind::Clobber => {}
        }
    }
    let fits = match (results, cx.struct_body(types.result)) {
        (0, _) => types.result == Type::VOID,
        (1, body) => body.is_none() && types.result != Type::VOID,
        (_, body) => body.is_some_and(|body| body.fields.len() == results),
    };
    require!(
        fits && inputs == args && !types.variadic,
        "the constraints do not fit the type of the assembly"
    );
    Ok(())
}
