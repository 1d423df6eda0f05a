//! What the readers of text and of bitcode build in the same way.

use super::upgrade;
use crate::function::InstHead;
use crate::verify::typing::{self, Rule, require};
use crate::{
    Block, CastOp, Compound, Constant, ConstantExpr, Context, Flags, Function, Op, Type, Value,
    Verifier, VerifyError,
};

/// Stands in for the operation of a value that is used before its definition.
const FORWARD_REF: Op = Op::Param(u32::MAX);

impl Function {
    /// An empty function, which a reader holds between two bodies.
    pub(super) fn placeholder() -> Self {
        Self::with_params(crate::GlobalId(0), &[])
    }

    /// A value that [`Self::define`] fills in later.
    pub(super) fn forward_ref(&mut self, ty: Type) -> Value {
        self.create(FORWARD_REF, ty, Flags::NONE, &[])
    }

    pub(super) fn is_forward_ref(&self, value: Value) -> bool {
        self.op(value) == FORWARD_REF
    }

    /// An instruction in no block yet, in the place of `forward_ref` if that is given. Only a phi
    /// reads `sources`.
    pub(super) fn define(
        &mut self,
        forward_ref: Option<Value>,
        parsed: InstHead,
        operands: &[Value],
        sources: &[Block],
    ) -> Value {
        let InstHead { op, ty, flags } = parsed;
        let direct = if matches!(op, Op::Phi) { &[] } else { operands };
        let inst = match forward_ref {
            Some(value) => {
                self.rewrite(value, op, flags, direct);
                value
            }
            None => self.create(op, ty, flags, direct),
        };
        if matches!(op, Op::Phi) {
            self.reserve_incoming(inst, sources.len());
            for (&value, &from) in operands.iter().zip(sources) {
                self.add_incoming(inst, value, from);
            }
        }
        inst
    }
}

impl Context {
    /// A constant expression; `cast_to` is the type of a cast. Those that only retyped a typed
    /// pointer vanish.
    ///
    /// No size is asked for, since a struct may not be defined yet.
    pub(super) fn expression(&self, expr: ConstantExpr, cast_to: Type) -> Rule<Constant> {
        let operands = &expr.operands[..];
        let ty = match expr.op {
            Op::Cast(_) => {
                typing::computation(self, expr.op, cast_to, operands)?;
                cast_to
            }
            Op::Gep(_) => typing::gep_result(operands)?,
            op => typing::result_type(self, op, operands)?,
        };
        let only_retypes = match expr.op {
            Op::Cast(cast) => cast == CastOp::BitCast,
            Op::Gep(_) => {
                expr.in_range.is_none() && operands[1..].iter().all(|&index| self.is_zero(index))
            }
            _ => false,
        };
        if only_retypes && operands[0].ty() == ty {
            return Ok(operands[0]);
        }
        Ok(self.compound_constant(ty, Compound::Expr(expr)))
    }
}

/// Checks that a function can have this result and these parameters.
pub(super) fn check_function_type(result: Type, params: &[Type]) -> Rule<()> {
    require!(result.can_be_result(), "a function cannot return this type");
    require!(
        params.iter().all(|param| param.can_be_parameter()),
        "a function cannot take `void`, a label or a function"
    );
    Ok(())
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
