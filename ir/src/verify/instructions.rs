//! The types and modifiers of single instructions.

use super::typing::{self, Rule, Values, require};
use super::{Check, Verifier};
use crate::{
    Access, Attachments, Context, Flags, Function, Op, Ordering, RmwOp, Type, Value, limits,
};

const MISSHAPEN: &str = "the operands, targets or type do not fit the instruction";

// Clearing the set of cases takes time by its capacity. So it keeps no more room than this, lest
// one huge `switch` slow down all that follow.
const MAX_CAPACITY_PER_CASE: usize = 4;
const MAX_SPARE_CAPACITY: usize = 64;

impl Verifier<'_> {
    #[inline(always)]
    pub(super) fn instruction(
        &mut self,
        func: &Function,
        inst: Value,
        operands: &[Value],
    ) -> Check {
        let (op, ty) = (func.op(inst), func.ty(inst));
        // Most of unoptimized code is plain loads and stores, which pass here without a call.
        let is_word = |ty: Type| ty.is_int() || ty.is_pointer();
        let is_plainly_right = match (op, operands) {
            (Op::Load(Access { ordering: None, .. }), &[address]) => {
                is_word(ty) && func.ty(address).is_pointer()
            }
            (Op::Store(Access { ordering: None, .. }), &[value, address]) => {
                ty == Type::VOID && is_word(func.ty(value)) && func.ty(address).is_pointer()
            }
            _ => false,
        };
        if !is_plainly_right || !func.flags(inst).is_empty() {
            self.operation(func, inst, operands)?;
        }
        if func.attachments(inst) != Attachments::NONE {
            self.attachments(func, inst)?;
        }
        if let Some(location) = func.location(inst) {
            self.location(location)?;
        }
        if func.has_debug_records() {
            for record in func.debug_records(inst) {
                self.debug_record(op, record)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn operation(&mut self, func: &Function, inst: Value, operands: &[Value]) -> Check {
        let (cx, op, ty) = (self.cx, func.op(inst), func.ty(inst));
        if self.is_checked_by_back_end.is_some_and(|is_checked| is_checked(func, inst)) {
            return Ok(());
        }
        if !func.flags(inst).is_empty() {
            let mut checked = func.flags(inst);
            if self.is_checked_by_back_end.is_some() && matches!(op, Op::FCmp(_)) {
                checked.remove(Flags::SIGNALING);
            }
            flags(cx, op, ty, checked)?;
        }
        match op {
            Op::Call(sig, _) | Op::Intrinsic(_, sig, _) => self.call(func, inst, sig, operands),
            _ if op.is_terminator() => self.terminator(func, inst, operands),
            _ if op.is_computation() => {
                Ok(typing::computation(cx, op, ty, &Values(func, operands))?)
            }
            _ => Ok(other_instruction(cx, func, inst, operands)?),
        }
    }

    #[inline]
    fn terminator(&mut self, func: &Function, inst: Value, operands: &[Value]) -> Check {
        require!(func.next_inst(inst).is_none(), "nothing can follow a terminator");
        let (cx, op) = (self.cx, func.op(inst));
        let targets = func.block_of(inst).map_or(0, |block| func.successors(block).len());
        let fits = match (op, operands) {
            (Op::Jump, []) => targets == 1,
            (Op::Branch, &[condition]) => {
                require!(func.ty(condition) == Type::I1, "the condition must be `i1`");
                targets == 2
            }
            (Op::Ret, operands @ ([] | [_])) => {
                let returned = operands.first().map_or(Type::VOID, |&value| func.ty(value));
                let wanted = cx.signature_of(func.symbol()).types(cx).result;
                if returned != wanted {
                    return Err(format!("the function returns `{}`", cx.show(wanted)).into());
                }
                targets == 0
            }
            (Op::Switch, &[value, ref cases @ ..]) => {
                self.switch_cases(func, func.ty(value), cases)?;
                targets == cases.len() + 1
            }
            (Op::IndirectBr, &[address]) => func.ty(address).is_pointer(),
            (Op::Invoke(sig), _) if targets == 2 => return self.call(func, inst, sig, operands),
            (Op::CallBr(sig), _) if targets > 0 => {
                return self.call(func, inst, sig, operands);
            }
            (Op::Resume, [_]) | (Op::Unreachable, []) => targets == 0,
            (Op::CatchSwitch { has_unwind_target }, &[parent]) => {
                require!(follows_only_phis(func, inst), "only phis can come before a pad");
                require!(
                    is_parent_pad(func, parent),
                    "the parent must be a funclet's pad or `none`"
                );
                let has_handler = if has_unwind_target { targets >= 2 } else { targets >= 1 };
                require!(has_handler && func.ty(inst) == Type::TOKEN, MISSHAPEN);
                return Ok(());
            }
            (Op::CatchRet, &[pad]) => func.op(pad) == Op::CatchPad && targets == 1,
            (Op::CleanupRet, &[pad]) => func.op(pad) == Op::CleanupPad && targets <= 1,
            _ => false,
        };
        require!(fits && func.ty(inst) == Type::VOID, MISSHAPEN);
        Ok(())
    }

    fn switch_cases(&mut self, func: &Function, tested: Type, cases: &[Value]) -> Rule {
        require!(tested.is_int(), "`switch` needs an integer");
        self.cases.clear();
        self.cases.shrink_to(MAX_CAPACITY_PER_CASE * cases.len() + MAX_SPARE_CAPACITY);
        for &case in cases {
            let is_number = func.as_constant(case).is_some_and(|case| self.cx.is_number(case));
            require!(
                is_number && func.ty(case) == tested,
                "a case must be a number of the tested type"
            );
            let is_new = self.cases.insert(case);
            require!(is_new, "two cases have the same value");
        }
        Ok(())
    }
}

/// Whether only phis come before `inst`, given that this holds for each phi.
#[inline]
fn follows_only_phis(func: &Function, inst: Value) -> bool {
    func.prev_inst(inst).is_none_or(|prev| matches!(func.op(prev), Op::Phi))
}

/// The pad of a funclet, or `none`.
fn is_parent_pad(func: &Function, parent: Value) -> bool {
    matches!(func.op(parent), Op::CatchPad | Op::CleanupPad)
        || (func.is_constant(parent) && func.ty(parent) == Type::TOKEN)
}

/// A load or store, which cannot have the ordering `excluded`.
#[inline]
fn memory_access(
    cx: &Context,
    access: Access,
    ty: Type,
    address: Type,
    excluded: Ordering,
) -> Rule {
    require!(address.is_pointer(), "the address must be a pointer");
    require!(cx.is_sized(ty), "the value must have a size");
    match access.ordering {
        None => Ok(()),
        Some(ordering) if ordering == excluded || ordering == Ordering::AcqRel => {
            Err("the ordering does not fit the access")
        }
        Some(_) => atomic_size(cx, ty),
    }
}

fn atomic_size(cx: &Context, ty: Type) -> Rule {
    let bits = cx.layout().bits(ty);
    require!(
        bits >= 8 && bits.is_power_of_two(),
        "an atomic value is a scalar or vector whose bytes are a power of two"
    );
    Ok(())
}

fn atomic_update(cx: &Context, access: Access, ty: Type, address: Type) -> Rule {
    require!(address.is_pointer(), "the address must be a pointer");
    require!(
        !matches!(access.ordering, None | Some(Ordering::Unordered)),
        "an update must be at least `monotonic`"
    );
    atomic_size(cx, ty)
}

/// An instruction that is no call, terminator or computation.
fn other_instruction(cx: &Context, func: &Function, inst: Value, operands: &[Value]) -> Rule {
    let (op, ty) = (func.op(inst), func.ty(inst));
    if matches!(op, Op::Phi) || op.is_pad() {
        require!(follows_only_phis(func, inst), "only phis can come before a phi or a pad");
    }
    let fits = match (op, operands) {
        (Op::Load(access), &[address]) => {
            return memory_access(cx, access, ty, func.ty(address), Ordering::Release);
        }
        (Op::Store(access), &[value, address]) if ty == Type::VOID => {
            return memory_access(cx, access, func.ty(value), func.ty(address), Ordering::Acquire);
        }
        (Op::Phi, _) => {
            require!(ty.can_be_chosen(), "a phi cannot have this type");
            require!(
                operands.iter().all(|&value| func.ty(value) == ty),
                "a phi's operands must have its type"
            );
            return Ok(());
        }
        (Op::Alloca { element, swift_error, .. }, &[count]) => {
            require!(cx.is_sized(element), "the type to allocate must have a size");
            require!(func.ty(count).is_int(), "the number of elements must be an integer");
            require!(
                !element.is_aggregate() || cx.size_of(element) < limits::OBJECT_SIZE,
                "the type to allocate is too large"
            );
            require!(
                !swift_error || (element.is_pointer() && func.as_int(count) == Some(1)),
                "`swifterror` holds one pointer"
            );
            ty.is_pointer()
        }
        (Op::AtomicRmw(update, access), &[address, value]) => {
            use RmwOp::*;
            let fits = match update {
                Xchg => ty.is_int() || ty.is_float() || ty.is_pointer(),
                FAdd | FSub | FMax | FMin | FMaximum | FMinimum => {
                    ty.scalar().is_float() && !ty.is_scalable()
                }
                _ => ty.is_int(),
            };
            require!(fits, "the operation does not work on this type");
            atomic_update(cx, access, ty, func.ty(address))?;
            func.ty(value) == ty
        }
        (Op::CmpXchg { access, failure, .. }, &[address, expected, new]) => {
            let value = func.ty(new);
            require!(
                func.ty(expected) == value,
                "the expected and the new value must have the same type"
            );
            require!(
                value.is_int() || value.is_pointer(),
                "`cmpxchg` works on integers and pointers"
            );
            let loads =
                matches!(failure, Ordering::Monotonic | Ordering::Acquire | Ordering::SeqCst);
            require!(loads, "the ordering on failure is `monotonic`, `acquire` or `seq_cst`");
            atomic_update(cx, access, value, func.ty(address))?;
            cx.struct_body(ty).is_some_and(|body| *body.fields == [value, Type::I1])
        }
        (Op::Fence(ordering, _), []) => {
            require!(
                !matches!(ordering, Ordering::Unordered | Ordering::Monotonic),
                "a fence acquires or releases"
            );
            ty == Type::VOID
        }
        (Op::VaArg, &[list]) => func.ty(list).is_pointer() && cx.is_sized(ty),
        (Op::LandingPad { cleanup }, clauses) => {
            require!(cleanup || !clauses.is_empty(), "a landing pad needs `cleanup` or a clause");
            let is_clause = |&c: &Value| {
                func.is_constant(c) && (func.ty(c).is_pointer() || func.ty(c).is_array())
            };
            require!(clauses.iter().all(is_clause), "a clause is a constant pointer or array");
            ty.can_be_chosen() || ty == Type::TOKEN
        }
        (Op::CatchPad, &[parent, ..]) => {
            matches!(func.op(parent), Op::CatchSwitch { .. }) && ty == Type::TOKEN
        }
        (Op::CleanupPad, &[parent, ..]) => is_parent_pad(func, parent) && ty == Type::TOKEN,
        _ => false,
    };
    require!(fits, MISSHAPEN);
    Ok(())
}

#[inline]
fn flags(cx: &Context, op: Op, ty: Type, flags: Flags) -> Rule {
    require!(op.allowed_flags().contains(flags), "the instruction cannot have these flags");
    let is_generic = matches!(op, Op::Select | Op::Phi | Op::Call(..) | Op::Intrinsic(..));
    require!(
        !is_generic || typing::holds_floats(cx, ty),
        "fast-math flags need a floating-point result"
    );
    Ok(())
}
