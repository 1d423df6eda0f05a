//! What an instruction does besides computing its result.

use crate::{Attr, BinOp, Context, Function, Intrinsic, MemoryEffects, ModRef, Op, Value};

impl Function {
    /// Whether `inst` may read and whether it may write memory. Volatile and atomic accesses count
    /// as both.
    #[inline]
    pub fn memory_access(&self, cx: &Context, inst: Value) -> ModRef {
        match self.op(inst) {
            Op::Load(access) if access.is_plain() => ModRef::READ,
            Op::Store(access) if access.is_plain() => ModRef::WRITE,
            Op::Load(_)
            | Op::Store(_)
            | Op::AtomicRmw(..)
            | Op::CmpXchg { .. }
            | Op::Fence(..)
            | Op::MachineAccess(_)
            | Op::VaArg => ModRef::all(),
            Op::CatchPad | Op::CatchRet => ModRef::all(),
            _ => self.call_site(cx, inst).map_or(ModRef::empty(), |call| call.memory().overall()),
        }
    }

    /// Whether `inst` may write memory.
    #[inline]
    pub fn may_write(&self, cx: &Context, inst: Value) -> bool {
        self.memory_access(cx, inst).contains(ModRef::WRITE)
    }

    /// Whether execution is sure to go on after `inst`: it cannot unwind, exit or run for ever.
    #[inline]
    pub fn always_continues(&self, cx: &Context, inst: Value) -> bool {
        match self.op(inst) {
            Op::Ret
            | Op::Resume
            | Op::Unreachable
            | Op::CatchPad
            | Op::CleanupRet
            | Op::CatchSwitch { .. } => false,
            op if op.access().is_some_and(|(access, _)| access.volatile) => false,
            _ => {
                self.call_site(cx, inst).is_none_or(|call| call.will_return() && !call.may_unwind())
            }
        }
    }

    /// Whether `inst` must stay even if nothing uses its result.
    #[inline]
    pub fn has_side_effects(&self, cx: &Context, inst: Value) -> bool {
        match self.op(inst) {
            Op::Load(access) => !access.is_plain(),
            Op::Param(_)
            | Op::Const(_)
            | Op::Phi
            | Op::Alloca { .. }
            | Op::Intrinsic(Intrinsic::StackSave, ..) => false,
            op if op.is_computation() => false,
            Op::Call(_, crate::Tail::Required) => true,
            Op::Call(..) | Op::Intrinsic(..) => {
                !self.always_continues(cx, inst) || self.may_write(cx, inst)
            }
            _ => true,
        }
    }

    /// Whether `inst` may run where it did not before, whatever its operands hold. Loads never
    /// qualify.
    ///
    /// A call may carry attributes such as `noundef` that held only where it was; whoever moves it
    /// drops those.
    #[inline]
    pub fn is_speculatable(&self, cx: &Context, inst: Value) -> bool {
        match self.op(inst) {
            Op::Binary(op) if op.is_division() => {
                let constant = self.as_constant(self.operand(inst, 1));
                match constant.and_then(|constant| cx.as_splat(constant)?.as_signed()) {
                    None | Some(0) => false,
                    // A signed division of the least number by -1 overflows.
                    Some(-1) => matches!(op, BinOp::UDiv | BinOp::URem),
                    Some(_) => true,
                }
            }
            op if op.is_computation() => true,
            Op::Call(..) | Op::Intrinsic(..) => self.call_site(cx, inst).is_some_and(|call| {
                call.has(Attr::Speculatable)
                    && !call.has(Attr::Convergent)
                    && call.memory() == MemoryEffects::NONE
            }),
            _ => false,
        }
    }

    /// The bytes that `inst` reserves, if it is an `alloca` of constant size in the entry block.
    #[inline]
    pub fn static_alloca_size(&self, cx: &Context, inst: Value) -> Option<u64> {
        let Op::Alloca { element, in_alloca: false, .. } = self.op(inst) else { return None };
        let count = self.as_int(self.operand(inst, 0))?;
        let is_static = self.block_of(inst) == Some(self.entry()) && cx.has_fixed_size(element);
        if is_static { cx.size_of(element).checked_mul(count) } else { None }
    }
}
