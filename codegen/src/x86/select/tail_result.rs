//! Whether a function can return just what a call in tail position leaves in the registers.
//!
//! Each part of the returned value is followed back, through the phis on the way from the call and
//! through operations that need no code. It must be undefined, or be in the right register after
//! the call:
//!
//! ```text
//! %pair = call { ptr, i64 } @g()
//! %p    = extractvalue { ptr, i64 } %pair, 0
//! %n    = ptrtoint ptr %p to i32
//! ret i32 %n                                      the low half of rax
//! ```

use gepard_analysis::{LibraryFunction, TailPosition};
use gepard_ir::{Attr, CastOp, Constant, Intrinsic, Op, Type, TypeAttr, Value};

use super::Selection;
use super::abi::{Location, ResultLocations};
use super::extend::fills_register;
use super::parts::PartSource;
use crate::mir::Reg;
use crate::x86::value_registers::is_word;

/// The most phis and casts that a part is followed through.
const MAX_STEPS: usize = 12;

/// Where a part of the returned value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Undefined,
    /// This part of the call's result.
    CallResult(u32),
    /// The whole of this value, which is something else.
    Value(Value),
    Unknown,
}

impl Selection<'_> {
    /// `left` says where the call leaves its result.
    pub(super) fn returns_what_call_leaves(
        &self,
        position: &TailPosition,
        left: &ResultLocations,
    ) -> bool {
        let own = &self.abi.results;
        let returned = self.func.operands(position.ret).next();
        let is_simple = |it: &ResultLocations| it.are_all_registers() && !it.is_repacked;
        if !is_simple(own) || !is_simple(left) {
            return returned.is_some_and(|value| self.is_the_call(position, value));
        }
        let Some(returned) = returned else {
            // A function with an `sret` parameter returns that.
            return self.abi.sret_param.is_none()
                || self.abi.sret_param == self.argument_left_in_rax(position.call);
        };
        if let Some(extension) = self.promised_extension(returned) {
            let call = self.call_site(position.call);
            return call.result_attrs().iter().any(|attrs| attrs.has(extension))
                && self.func.ty(position.call) == self.func.ty(returned)
                && self.origin(position, returned, 0) == Origin::CallResult(0);
        }
        own.parts.iter().zip(0..).all(|(part, index)| {
            match self.origin(position, returned, index) {
                Origin::Undefined => true,
                Origin::CallResult(index) => left.parts[index as usize].location == part.location,
                Origin::Value(value) => {
                    part.location == Location::Reg(Reg::RAX)
                        && self.argument_left_in_rax(position.call) == Some(value)
                }
                Origin::Unknown => false,
            }
        })
    }

    /// The attribute by which this function promises to extend a narrow result.
    fn promised_extension(&self, returned: Value) -> Option<Attr> {
        let attrs = self.cx.attrs(self.cx.signature_of(self.func.symbol()).result);
        let stated = [Attr::ZeroExt, Attr::SignExt].into_iter().find(|&flag| attrs.has(flag));
        stated.filter(|_| !fills_register(self.func.ty(returned)))
    }

    /// What a phi on the way from the call to the return takes on that way.
    fn incoming_on_the_way(&self, position: &TailPosition, value: Value) -> Option<Value> {
        if self.func.op(value) != Op::Phi {
            return None;
        }
        let from = position.predecessor_of(self.func.block_of(value)?)?;
        Some(self.info.incoming(self.func, value, from))
    }

    fn is_the_call(&self, position: &TailPosition, value: Value) -> bool {
        let earlier = |&value: &Value| self.incoming_on_the_way(position, value);
        std::iter::successors(Some(value), earlier).take(MAX_STEPS).any(|it| it == position.call)
    }

    fn origin(&self, position: &TailPosition, mut value: Value, mut index: u32) -> Origin {
        let is_undefined = |constant| matches!(constant, Constant::Undef(_) | Constant::Poison(_));
        for _ in 0..MAX_STEPS {
            (value, index) = match self.trace_part(value, index) {
                PartSource::Value(value) => (value, 0),
                PartSource::Result(value, index) => (value, index),
                PartSource::OfConstant(whole, _) if is_undefined(whole) => {
                    return Origin::Undefined;
                }
                PartSource::OfConstant(..) => return Origin::Unknown,
            };
            if value == position.call {
                return Origin::CallResult(index);
            }
            if self.func.as_constant(value).is_some_and(is_undefined) {
                return Origin::Undefined;
            }
            if let Some(incoming) = self.incoming_on_the_way(position, value) {
                value = incoming;
            } else if self.keeps_its_register(value) {
                value = self.func.operand(value, 0);
            } else if is_word(self.func.ty(value)) {
                return Origin::Value(value);
            } else {
                return Origin::Unknown;
            }
        }
        Origin::Unknown
    }

    /// Whether `inst` is in the same register as its operand, without any code.
    fn keeps_its_register(&self, inst: Value) -> bool {
        let Op::Cast(op) = self.func.op(inst) else { return false };
        let (from, to) = (self.func.ty(self.func.operand(inst, 0)), self.func.ty(inst));
        match op {
            CastOp::Trunc | CastOp::PtrToInt => is_word(from) && is_word(to),
            CastOp::IntToPtr => from == Type::I64,
            CastOp::BitCast => {
                let regs = self.value_regs;
                regs.is_single(from)
                    && regs.is_single(to)
                    && regs.register(from).class == regs.register(to).class
            }
            _ => false,
        }
    }

    /// The argument that the callee of `inst` is known to return, if any.
    fn argument_left_in_rax(&self, inst: Value) -> Option<Value> {
        use LibraryFunction::{Memcpy, Memmove, Memset, Strcat, Strcpy, Strncat, Strncpy};
        let call = self.call_site(inst);
        let returns_destination = matches!(
            self.func.op(inst),
            Op::Intrinsic(Intrinsic::MemCpy | Intrinsic::MemMove | Intrinsic::MemSet, ..)
        ) || matches!(
            LibraryFunction::called_by(self.func, self.cx, inst),
            Some(Memcpy | Memmove | Memset | Strcat | Strcpy | Strncat | Strncpy)
        );
        if returns_destination {
            return Some(call.arg(0));
        }
        let result = self.func.ty(inst);
        let is_returned = |index| {
            if result == Type::VOID {
                call.arg_type_of(index, TypeAttr::StructRet).is_some()
            } else {
                call.arg_has(index, Attr::Returned) && is_word(result)
            }
        };
        (0..call.args().len()).find(|&index| is_returned(index)).map(|index| call.arg(index))
    }
}
