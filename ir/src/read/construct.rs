//! What the readers of text and of bitcode build in the same way.

use super::upgrade;
use crate::verify::typing::{self, Rule, require};
use crate::{
    Block, CastOp, Compound, Constant, ConstantExpr, Context, Flags, Function, Intrinsic, Op, Sig,
    Tail, Type, Value, Verifier, VerifyError,
};

/// An instruction without its operands.
#[derive(Clone, Copy)]
pub(super) struct Parsed {
    pub op: Op,
    pub ty: Type,
    pub flags: Flags,
}

impl Parsed {
    #[inline]
    pub fn new(op: Op, ty: Type) -> Self {
        Self { op, ty, flags: Flags::NONE }
    }

    #[inline]
    pub fn void(op: Op) -> Self {
        Self::new(op, Type::VOID)
    }
}

/// The operation of a value that is used before its definition.
const UNDEFINED: Op = Op::Param(u32::MAX);

impl Function {
    /// What stands between two bodies in a reader.
    pub(super) fn placeholder() -> Self {
        Self::with_params(crate::GlobalId(0), &[])
    }

    /// A value that [`Self::define`] fills in later.
    pub(super) fn early_value(&mut self, ty: Type) -> Value {
        self.create(UNDEFINED, ty, Flags::NONE, &[])
    }

    pub(super) fn is_early(&self, value: Value) -> bool {
        self.op(value) == UNDEFINED
    }

    /// An instruction in no block yet, in the place of `early` if that is given. Only a phi reads
    /// `sources`.
    pub(super) fn define(
        &mut self,
        early: Option<Value>,
        parsed: Parsed,
        operands: &[Value],
        sources: &[Block],
    ) -> Value {
        let Parsed { op, ty, flags } = parsed;
        let direct = if matches!(op, Op::Phi) { &[] } else { operands };
        let inst = match early {
            Some(early) => {
                self.rewrite(early, op, flags, direct);
                early
            }
            None => self.create(op, ty, flags, direct),
        };
        if matches!(op, Op::Phi) {
            self.reserve_incoming(inst, sources.len());
            operands
                .iter()
                .zip(sources)
                .for_each(|(&value, &from)| self.add_incoming(inst, value, from));
        }
        inst
    }

    /// The operation of a `call` of `callee`.
    #[inline]
    pub(super) fn call_op(&self, cx: &Context, callee: Value, sig: Sig, tail: Tail) -> Op {
        let intrinsic: Option<Intrinsic> =
            self.as_global(callee).and_then(|id| cx.global(id).as_function()?.intrinsic);
        intrinsic.map_or(Op::Call(sig, tail), |which| Op::Intrinsic(which, sig, tail))
    }
}

impl Context {
    /// A constant expression; `cast_to` is the type of a cast. Those that only retyped a typed
    /// pointer vanish.
    ///
    /// No size is asked for, since a struct may not be defined yet.
    pub(super) fn expression(&self, expr: ConstantExpr, cast_to: Type) -> Rule<Constant> {
        let operands = &expr.operands[..];
        let (ty, changes_nothing) = match expr.op {
            Op::Cast(cast) => (
                typing::computation(self, expr.op, cast_to, operands).map(|()| cast_to)?,
                cast == CastOp::BitCast,
            ),
            Op::Gep(_) => {
                let ty = typing::gep_result(operands)?;
                (
                    ty,
                    expr.in_range.is_none()
                        && operands[1..].iter().all(|&index| self.is_zero(index)),
                )
            }
            op => (typing::result_type(self, op, operands)?, false),
        };
        Ok(match operands[0] {
            operand if changes_nothing && operand.ty() == ty => operand,
            _ => self.compound_constant(ty, Compound::Expr(expr)),
        })
    }

    pub(super) fn checked_function_type(
        &self,
        result: Type,
        params: &[Type],
        variadic: bool,
    ) -> Rule<Type> {
        require(result.can_be_result(), "a function cannot return this type")?;
        require(
            params.iter().all(|param| param.can_be_parameter()),
            "a function cannot take `void`, a label or a function",
        )?;
        Ok(self.function_type(result, params, variadic))
    }
}

/// Verifies the top level. What older versions of LLVM wrote is upgraded only if it has to be.
pub(super) fn finish_top_level(cx: &mut Context) -> Result<(), VerifyError> {
    upgrade::declarations(cx);
    if Verifier::new(cx).top_level().is_ok() {
        return Ok(());
    }
    upgrade::initializers(cx);
    Verifier::new(cx).top_level()
}

/// Verifies a body, as [`finish_top_level`] does.
#[inline]
pub(super) fn finish_body(
    func: &mut Function,
    cx: &Context,
    verifier: &mut Verifier<'_>,
) -> Result<(), VerifyError> {
    if verifier.accepts(func) {
        return Ok(());
    }
    upgrade::body(func, cx);
    verifier.function(func)
}
