//! `memcmp` and `bcmp` of a few bytes, without the call.

use gepard_ir::{Align, Attr, BinOp, Flags, Function, IntPredicate, Intrinsic, Op, Type, Value};

use super::legalizer::Outcome::{Kept, Replaced};
use super::legalizer::{Legalizer, Outcome};

/// The most bytes that are compared for equality in line.
const MAX_EQUALITY_BYTES: u64 = 32;

/// Whether a call has the shape of `memcmp` with a constant length.
#[inline]
pub(super) fn may_be_comparison(func: &Function, call: Value) -> bool {
    func.ty(call) == Type::I32
        && func.operand_count(call) == 4
        && func.is_constant(func.operand(call, 3))
}

impl Legalizer<'_> {
    pub(super) fn inline_library_call(&mut self, inst: Value) -> Outcome {
        let Some((is_ordered, bytes)) = self.small_comparison(inst) else { return Kept };
        let [_, a, b] = self.b.func.unpack(inst);
        if !is_ordered || self.is_only_compared_with_zero(inst) {
            let differs = self.any_difference(a, b, bytes);
            return Replaced(self.zext_or_trunc(differs, Type::I32));
        }
        if !matches!(bytes, 2 | 4 | 8) {
            return Kept;
        }
        let ty = Type::int(8 * bytes as u32);
        let numbers = [a, b].map(|pointer| {
            let loaded = self.b.load(ty, pointer, Align::ONE);
            self.intrinsic(Intrinsic::BSwap, ty, &[loaded])
        });
        Replaced(self.intrinsic(Intrinsic::UCmp, Type::I32, &numbers))
    }

    /// If `inst` compares a few bytes: whether it promises their order, and how many they are.
    fn small_comparison(&self, inst: Value) -> Option<(bool, u64)> {
        let (func, cx) = (&*self.b.func, self.cx());
        if !self.options.optimize || !may_be_comparison(func, inst) {
            return None;
        }
        let [callee, a, b, length] = func.unpack(inst);
        let bytes = func.as_int(length).filter(|bytes| (1..=MAX_EQUALITY_BYTES).contains(bytes))?;
        let callee = cx.global(func.as_global(callee)?);
        let is_ordered = match cx.bytes(callee.name()) {
            b"memcmp" => true,
            b"bcmp" => false,
            _ => return None,
        };
        let is_forbidden =
            |name: &str| gepard_analysis::is_builtin_disabled(cx, func.symbol(), name.as_bytes());
        let is_builtin = !callee.is_defined()
            && !func.call_site(cx, inst)?.has(Attr::NoBuiltin)
            && !matches!(func.op(inst), Op::Call(_, gepard_ir::Tail::Required))
            && !["memcmp", "bcmp"].into_iter().any(is_forbidden);
        (is_builtin && func.ty(a) == Type::PTR && func.ty(b) == Type::PTR)
            .then_some((is_ordered, bytes))
    }

    fn is_only_compared_with_zero(&mut self, inst: Value) -> bool {
        let users = self.users(inst).to_vec();
        let func = &*self.b.func;
        users.into_iter().all(|user| {
            matches!(func.op(user), Op::ICmp(predicate) if predicate.is_equality())
                && func.as_int(func.operand(user, 1)) == Some(0)
        })
    }

    /// Compares in pieces of one size, the last of which may overlap the one before.
    fn any_difference(&mut self, a: Value, b: Value, bytes: u64) -> Value {
        let size = 1 << bytes.min(8).ilog2();
        let (ty, mut any) = (Type::int(8 * size as u32), None);
        for start in (0..bytes).step_by(size as usize) {
            let [a, b] = [a, b].map(|pointer| {
                let pointer = self.b.offset(Flags::NONE, pointer, start.min(bytes - size) as i64);
                self.b.load(ty, pointer, Align::ONE)
            });
            if size == bytes {
                return self.b.icmp(IntPredicate::Ne, a, b);
            }
            let difference = self.binary(BinOp::Xor, a, b);
            any = Some(any.map_or(difference, |any| self.binary(BinOp::Or, any, difference)));
        }
        self.icmp_imm(IntPredicate::Ne, any.expect("there is a byte"), 0)
    }
}
