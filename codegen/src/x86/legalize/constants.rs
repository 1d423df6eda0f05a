//! Which constants selection can put in registers by itself, and the expansion of all others.
//!
//! Selection handles numbers, and a symbol plus a small offset. Any other constant expression, and
//! the address of a thread-local variable, becomes instructions before each of its users:
//!
//! ```text
//! ret ptr getelementptr (i8, ptr @tls, i64 4)  =>  %a = call ptr @llvm.threadlocal.address(@tls)
//!                                                  %b = getelementptr i8, ptr %a, i64 4
//!                                                  ret ptr %b
//! ```

use gepard_ir::fold::symbol_offset;
use gepard_ir::{
    Attachments, CastOp, Compound, Constant, Context, Function, Global, GlobalId, GlobalKind,
    Intrinsic, Linkage, Op, Type, Value, Visibility,
};
use rustc_hash::FxHashMap;

use super::legalizer::{Legalizer, Values};
use super::types::check_type;
use crate::Cause;
use crate::x86::code_model::{is_static_kernel, may_be_far};
use crate::x86::value_registers::{ValueRegisters, is_word};

/// The psABI's small code model keeps every symbol this many bytes short of the limit of a 32-bit
/// displacement, so that smaller offsets can be added to any of them.
const NEAR_BYTES: u64 = 1 << 24;

/// Whether an offset is small enough to be folded into a relocation.
pub(crate) fn is_near(offset: i64) -> bool {
    offset.unsigned_abs() < NEAR_BYTES
}

/// Whether a symbol's address is a fixed distance from the code, rather than found in the global
/// offset table.
#[inline]
pub(crate) fn is_direct(cx: &Context, id: GlobalId) -> bool {
    let global = cx.global(id);
    (binds_locally(global) || (global.dso_local && is_static_kernel(cx)))
        && !may_be_far(cx, id)
        && !is_absolute(cx, global)
}

/// Whether a symbol is sure to be defined in the same executable or shared library as this code.
#[inline]
fn binds_locally(global: &Global) -> bool {
    // Modules that are not position-independent mark every function `dso_local`, even those of
    // shared libraries. So the mark counts only on a variable, or on a function defined here.
    let is_defined_here = || global.is_defined() && global.linkage != Linkage::AvailableExternally;
    let is_marked = global.dso_local && (is_defined_here() || global.as_function().is_none());
    (is_marked || global.linkage.is_local() || global.visibility != Visibility::Default)
        && global.linkage != Linkage::ExternWeak
        && !matches!(global.kind, GlobalKind::IFunc(_))
}

/// Whether a symbol is a number, which does not move with the code.
#[inline]
fn is_absolute(cx: &Context, global: &Global) -> bool {
    global.attachments != Attachments::NONE
        && cx.attached_by_name(global.attachments, "absolute_symbol").is_some()
}

/// `constant` without the casts and wrappers that leave its 64 bits as they are.
#[inline]
pub(crate) fn without_casts(cx: &Context, mut constant: Constant) -> Constant {
    loop {
        constant = match cx.as_compound(constant) {
            Some(&(Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id))) => cx.address_of(id),
            Some(Compound::Expr(expr))
                if keeps_bits(expr.op, expr.operands[0].ty(), constant.ty()) =>
            {
                expr.operands[0]
            }
            _ => return constant,
        };
    }
}

#[inline]
fn keeps_bits(op: Op, from: Type, to: Type) -> bool {
    match op {
        Op::Cast(CastOp::PtrToInt | CastOp::PtrToAddr) => is_word(from) && to == Type::I64,
        Op::Cast(CastOp::IntToPtr | CastOp::BitCast) => is_word(from) && is_word(to),
        _ => false,
    }
}

/// Whether selection can put `constant`, an operand in `func`, in registers by itself.
#[inline]
pub(super) fn is_selectable(func: &Function, regs: ValueRegisters<'_>, constant: Constant) -> bool {
    let cx = regs.cx;
    if let Constant::Global(_, id) = constant {
        return cx.global(id).thread_local.is_none();
    }
    let bare = without_casts(cx, constant);
    if let Some((id, offset)) = symbol_offset(cx, bare) {
        return cx.global(id).thread_local.is_none()
            && (offset == 0 || (is_near(offset) && is_direct(cx, id)));
    }
    if check_type(regs, constant.ty()).is_err() {
        return false;
    }
    let is_number =
        |&lane: &Constant| cx.as_bits(lane).is_some() || lane.is_undefined() || cx.is_zero(lane);
    match cx.as_compound(bare) {
        None => true,
        Some(Compound::Wide(_) | Compound::Data(_)) => true,
        Some(Compound::Asm(_) | Compound::Metadata(_)) => true,
        Some(Compound::Aggregate(lanes)) if bare.ty().is_vector() => lanes.iter().all(is_number),
        Some(Compound::Aggregate(members)) => {
            members.iter().all(|&member| is_selectable(func, regs, member))
        }
        Some(&Compound::BlockAddress(function, _)) => function == func.symbol(),
        Some(_) => false,
    }
}

/// The constant that is this operand of `inst`, if it must become instructions.
pub(super) fn constant_to_expand(
    func: &Function,
    regs: ValueRegisters<'_>,
    inst: Value,
    index: usize,
) -> Option<Constant> {
    let constant = func.as_constant(func.operand(inst, index))?;
    // These name a symbol, and do not compute its address.
    let is_only_named = match func.op(inst) {
        Op::LandingPad { .. } => true,
        Op::Intrinsic(Intrinsic::ThreadLocalAddress | Intrinsic::EhTypeIdFor, ..) => {
            matches!(constant, Constant::Global(..))
        }
        _ => false,
    };
    if is_only_named || is_selectable(func, regs, constant) { None } else { Some(constant) }
}

impl Legalizer<'_> {
    /// Replaces each constant operand that is not [selectable](is_selectable) by instructions,
    /// which may be illegal themselves.
    pub(super) fn expand_constants(&mut self) -> Result<(), Cause> {
        let insts: Vec<Value> = self.func().all_insts().collect();
        for inst in insts {
            if self.func().op(inst) == Op::Phi {
                self.expand_incoming_constants(inst)?;
                continue;
            }
            for index in 0..self.func().operand_count(inst) {
                if let Some(constant) = constant_to_expand(self.func(), self.regs, inst, index) {
                    self.insert_before(inst);
                    let value = self.expand_constant(constant)?;
                    self.b.func.set_operand(inst, index, value);
                }
            }
        }
        Ok(())
    }

    /// Expands the operands of a phi, each at the end of its predecessor.
    fn expand_incoming_constants(&mut self, phi: Value) -> Result<(), Cause> {
        // All edges from one predecessor must bring the same value.
        let mut expanded = FxHashMap::default();
        for index in 0..self.func().operand_count(phi) {
            let Some(constant) = constant_to_expand(self.func(), self.regs, phi, index) else {
                continue;
            };
            let from = self.func().incoming_block(phi, index);
            if let Some(&value) = expanded.get(&from) {
                self.b.func.set_operand(phi, index, value);
                continue;
            }
            self.insert_before(self.func().terminator(from));
            let value = self.expand_constant(constant)?;
            self.b.func.set_operand(phi, index, value);
            expanded.insert(from, value);
        }
        Ok(())
    }

    /// Adds instructions that compute `constant`. The readers limit how deep constants nest, which
    /// bounds the recursion.
    fn expand_constant(&mut self, constant: Constant) -> Result<Value, Cause> {
        let cx = self.cx();
        let ty = constant.ty();
        check_type(self.regs, ty)?;
        if is_selectable(self.func(), self.regs, constant) {
            return Ok(self.b.constant(constant));
        }
        match cx.as_compound(constant) {
            // The only simple constant that is not selectable is a thread-local variable.
            None => {
                let variable = self.b.constant(constant);
                Ok(self.intrinsic(Intrinsic::ThreadLocalAddress, ty, &[variable]))
            }
            Some(Compound::Expr(expr)) => {
                let operands = self.expand_each(&expr.operands)?;
                Ok(self.b.inst(expr.op, ty, expr.flags, &operands))
            }
            Some(Compound::Aggregate(members)) if ty.is_aggregate() => {
                let members = self.expand_each(members)?;
                Ok(self.join(ty, &members))
            }
            Some(Compound::Aggregate(lanes)) => {
                let lanes = self.expand_each(lanes)?;
                let mut vector = self.b.func.poison(ty);
                for (index, lane) in lanes.into_iter().enumerate() {
                    vector = self.b.insert_lane(vector, lane, index as u32);
                }
                Ok(vector)
            }
            Some(Compound::BlockAddress(..)) => {
                Err(Cause::unsupported("the address of another function's block in code"))
            }
            Some(_) => {
                Err(Cause::unsupported(format!("the constant `{}`", cx.show_constant(constant))))
            }
        }
    }

    fn expand_each(&mut self, constants: &[Constant]) -> Result<Values, Cause> {
        let mut values = Values::new();
        for &constant in constants {
            values.push(self.expand_constant(constant)?);
        }
        Ok(values)
    }
}
