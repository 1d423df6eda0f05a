//! Constants that take more than one instruction to compute become instructions before each of
//! their users.

use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Attachments, CastOp, Compound, Constant, Context, Global, GlobalId, GlobalKind, Intrinsic,
    Linkage, Op, Position, Value, Visibility,
};

use super::Legalizer;
use super::build::Values;
use crate::Cause;
use crate::x86::code_model::{is_static_kernel, may_be_far};
use crate::x86::value_registers::is_word;

/// Whether an offset is small enough to be added to any address that a relocation gives.
pub(crate) fn is_near(offset: i64) -> bool {
    offset.unsigned_abs() < 1 << 24
}

/// Whether a symbol's address is a fixed distance from the code, rather than found in the global
/// offset table.
#[inline]
pub(crate) fn is_direct(cx: &Context, id: GlobalId) -> bool {
    let global = cx.global(id);
    // Modules that are not position-independent call every function `dso_local`, even those of
    // shared libraries.
    let is_here = || global.is_defined() && global.linkage != Linkage::AvailableExternally;
    let is_local = global.dso_local && (is_here() || global.as_function().is_none());
    let is_fixed =
        (is_local || global.linkage.is_local() || global.visibility != Visibility::Default)
            && global.linkage != Linkage::ExternWeak
            && !matches!(global.kind, GlobalKind::IFunc(_));
    (is_fixed || (global.dso_local && is_static_kernel(cx)))
        && !may_be_far(cx, id)
        && !is_absolute(cx, global)
}

/// Whether a symbol is a number, which does not move with the code.
#[inline]
fn is_absolute(cx: &Context, global: &Global) -> bool {
    global.attachments != Attachments::NONE
        && cx.attached_by_name(global.attachments, "absolute_symbol").is_some()
}

/// `constant` without the wrappers that leave its 64 bits as they are.
#[inline]
pub(crate) fn without_casts(cx: &Context, mut constant: Constant) -> Constant {
    loop {
        constant = match cx.as_compound(constant) {
            Some(&(Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id))) => cx.address_of(id),
            Some(Compound::Expr(expr))
                if is_word(constant.ty()) && is_word(expr.operands[0].ty()) =>
            {
                match expr.op {
                    Op::Cast(CastOp::PtrToInt | CastOp::PtrToAddr)
                        if constant.ty().int_bits() != Some(64) =>
                    {
                        return constant;
                    }
                    Op::Cast(
                        CastOp::PtrToInt | CastOp::PtrToAddr | CastOp::IntToPtr | CastOp::BitCast,
                    ) => expr.operands[0],
                    _ => return constant,
                }
            }
            _ => return constant,
        };
    }
}

impl Legalizer<'_> {
    /// Whether selection can put `constant` in registers by itself.
    #[inline]
    pub(super) fn is_plain(&self, constant: Constant) -> bool {
        let cx = self.shapes.cx;
        if let Constant::Global(_, id) = constant {
            return cx.global(id).thread_local.is_none();
        }
        let (bare, is_number) =
            (without_casts(cx, constant), |lane: &Constant| cx.as_bits(*lane).is_some());
        if let Some((id, offset)) = symbol_offset(cx, bare) {
            return cx.global(id).thread_local.is_none()
                && (offset == 0 || (is_near(offset) && is_direct(cx, id)));
        }
        self.check_type(constant.ty()).is_ok()
            && match cx.as_compound(bare) {
                None
                | Some(
                    Compound::Wide(_)
                    | Compound::Data(_)
                    | Compound::Asm(_)
                    | Compound::Metadata(_),
                ) => true,
                Some(Compound::Aggregate(lanes)) if bare.ty().is_vector() => lanes
                    .iter()
                    .all(|lane| is_number(lane) || lane.is_undefined() || cx.is_zero(*lane)),
                Some(Compound::Aggregate(members)) => {
                    members.iter().all(|&member| self.is_plain(member))
                }
                Some(&Compound::BlockAddress(function, _)) => function == self.b.func.symbol(),
                Some(_) => false,
            }
    }

    pub(super) fn expand_constants(&mut self) -> Result<(), Cause> {
        let added = self.b.func.value_bound();
        for inst in self.b.func.all_insts().collect::<Vec<_>>() {
            let names_symbols = matches!(
                self.b.func.op(inst),
                Op::LandingPad { .. }
                    | Op::Intrinsic(Intrinsic::ThreadLocalAddress | Intrinsic::EhTypeIdFor, ..)
            );
            for index in 0..self.b.func.operand_count(inst) {
                let constant = self.b.func.as_constant(self.b.func.operand(inst, index));
                let Some(constant) = constant.filter(|&constant| !self.is_plain(constant)) else {
                    continue;
                };
                if names_symbols
                    && (matches!(constant, Constant::Global(..)) || self.b.func.op(inst).is_pad())
                {
                    continue;
                }
                let func = &*self.b.func;
                let user = if func.op(inst) == Op::Phi {
                    func.terminator(func.incoming_block(inst, index))
                } else {
                    inst
                };
                (self.b.position, self.b.location) = (Position::Before(user), func.location(user));
                let value = self.compute(constant)?;
                self.b.func.set_operand(inst, index, value);
            }
        }
        self.legalize_from(added, usize::MAX)
    }

    /// Instructions that compute `constant`. The reader limits how deep constants nest.
    fn compute(&mut self, constant: Constant) -> Result<Value, Cause> {
        let (cx, ty) = (self.shapes.cx, constant.ty());
        self.check_type(ty)?;
        if self.is_plain(constant) {
            return Ok(self.b.constant(constant));
        }
        let mut compute_all = |all: &[Constant]| {
            all.iter().map(|&each| self.compute(each)).collect::<Result<Values, _>>()
        };
        match cx.as_compound(constant) {
            None => {
                let variable = self.b.constant(constant);
                Ok(self.apply(Intrinsic::ThreadLocalAddress, ty, &[variable]))
            }
            Some(Compound::Expr(expr)) => {
                let operands = compute_all(&expr.operands)?;
                Ok(self.b.inst(expr.op, ty, expr.flags, &operands))
            }
            Some(Compound::Aggregate(members)) => {
                let members = compute_all(members)?;
                if ty.is_aggregate() {
                    return Ok(self.join(ty, &members));
                }
                let empty = self.b.func.poison(ty);
                Ok(members
                    .into_iter()
                    .zip(0..)
                    .fold(empty, |vector, (lane, index)| self.b.insert_lane(vector, lane, index)))
            }
            Some(Compound::BlockAddress(..)) => {
                Err(Cause::unsupported("the address of another function's block in code"))
            }
            Some(_) => {
                Err(Cause::unsupported(format!("the constant `{}`", cx.show_constant(constant))))
            }
        }
    }
}
