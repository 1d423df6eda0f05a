//! The records of `call`, `invoke` and `callbr`, and those of the bundles that come before them.

use super::BodyDecoder;
use super::annotations::DebugCall;
use crate::function::InstHead;
use crate::read::bitcode::error::no_such;
use crate::read::bitcode::operations::fast_math_flags;
use crate::read::bitcode::record::{Operands, has_bit};
use crate::read::error::Result;
use crate::{Bundle, DebugKind, Flags, Intrinsic, Op, Sig, Signature, Tail, Type, Value};

// The bits of the second field of a `call`. A `callbr` has only the convention.
const TAIL_BIT: u32 = 0;
const CONVENTION_SHIFT: u32 = 1;
const MUST_TAIL_BIT: u32 = 14;
const NO_TAIL_BIT: u32 = 16;
const HAS_FAST_MATH_BIT: u32 = 17;

/// What decides the signature of a call without bundles.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct SignatureKey {
    attribute_list: u64,
    convention: u64,
    function_type: Type,
    argument_count: usize,
}

/// The bundles of the next call.
#[derive(Default)]
pub(super) struct PendingBundles {
    bundles: Vec<Bundle>,
    operands: Vec<Value>,
}

impl PendingBundles {
    pub fn clear(&mut self) {
        self.bundles.clear();
        self.operands.clear();
    }
}

struct CallType {
    sig: Sig,
    result: Type,
}

fn tail_kind(bits: u64) -> Tail {
    if has_bit(bits, MUST_TAIL_BIT) {
        Tail::Required
    } else if has_bit(bits, NO_TAIL_BIT) {
        Tail::Forbidden
    } else if has_bit(bits, TAIL_BIT) {
        Tail::Allowed
    } else {
        Tail::Unmarked
    }
}

impl BodyDecoder<'_> {
    /// `[attributes, bits, fast-math flags if any, function type, callee, arguments...]`
    ///
    /// `None` for a call of `llvm.dbg.*`, which becomes a debug record.
    #[inline(never)]
    pub(super) fn call(&mut self, record: &mut Operands<'_, '_>) -> Result<Option<InstHead>> {
        /// Stands in until the arguments are read.
        const UNREAD_SIGNATURE: Sig = Sig(0);
        let attribute_list = record.next()?;
        let bits = record.next()?;
        let flags = if has_bit(bits, HAS_FAST_MATH_BIT) {
            fast_math_flags(record.next()?)
        } else {
            Flags::NONE
        };
        let function_type = self.push_callee(record)?;
        let callee = self.operands[0];
        let op = self.func.call_op(self.cx, callee, UNREAD_SIGNATURE, tail_kind(bits));
        if let Op::Intrinsic(Intrinsic::Other, ..) = op
            && let Some(id) = self.func.as_global(callee)
            && let Some(kind) = DebugKind::of_intrinsic(self.cx.bytes(self.cx.global(id).name()))
        {
            let mut args = Vec::with_capacity(record.rest.len());
            for &distance in record.rest {
                args.push(self.debug_arg(self.number_at(distance).into())?);
            }
            self.debug_call = Some(DebugCall { kind, args });
            return Ok(None);
        }
        let convention = bits >> CONVENTION_SHIFT;
        let call = self.push_arguments(record, attribute_list, convention, function_type)?;
        Ok(Some(InstHead { op: op.with_sig(call.sig), ty: call.result, flags }))
    }

    /// `[attributes, convention, target, unwind target, function type, callee, arguments...]`
    pub(super) fn invoke(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        let attribute_list = record.next()?;
        let convention = record.next()?;
        self.push_target(record)?;
        self.push_target(record)?;
        let function_type = self.push_callee(record)?;
        let call = self.push_arguments(record, attribute_list, convention, function_type)?;
        Ok(InstHead::new(Op::Invoke(call.sig), call.result))
    }

    /// `[attributes, bits, target, count, further targets..., function type, callee, arguments...]`
    pub(super) fn call_br(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        let attribute_list = record.next()?;
        let convention = record.next()? >> CONVENTION_SHIFT;
        self.push_target(record)?;
        for _ in 0..record.next()? {
            self.push_target(record)?;
        }
        let function_type = self.push_callee(record)?;
        let call = self.push_arguments(record, attribute_list, convention, function_type)?;
        Ok(InstHead::new(Op::CallBr(call.sig), call.result))
    }

    /// Returns the type of the function.
    #[inline]
    fn push_callee(&mut self, record: &mut Operands<'_, '_>) -> Result<Type> {
        let function_type = self.take_type(record)?;
        self.push_operand(record)?;
        Ok(function_type)
    }

    /// Pushes the arguments, and then the operands of the pending bundles.
    #[inline]
    fn push_arguments(
        &mut self,
        record: &mut Operands<'_, '_>,
        attribute_list: u64,
        convention: u64,
        function_type: Type,
    ) -> Result<CallType> {
        let types =
            self.cx.as_function_type(function_type).ok_or_else(|| no_such("function type"))?;
        for &param in &types.params {
            self.push_operand_of(param, record)?;
        }
        self.push_remaining_operands(record)?;

        let result = types.result;
        let argument_count = self.operands.len() - 1;
        let key = SignatureKey { attribute_list, convention, function_type, argument_count };
        let has_bundles = !self.bundles.bundles.is_empty();
        if !has_bundles && let Some(&sig) = self.signatures.get(&key) {
            return Ok(CallType { sig, result });
        }
        let signature =
            self.index.signature(function_type, convention, attribute_list, argument_count)?;
        let bundles = std::mem::take(&mut self.bundles.bundles);
        let sig = self.cx.sig(Signature { bundles, ..signature });
        self.operands.append(&mut self.bundles.operands);
        if !has_bundles {
            self.signatures.insert(key, sig);
        }
        Ok(CallType { sig, result })
    }

    /// `[tag, operands...]`
    pub(super) fn bundle(&mut self, mut record: Operands<'_, '_>) -> Result<()> {
        const METADATA_FOLLOWS: u64 = 1 << 31;
        let tag = record.pick(&self.index.bundle_tags, "bundle")?;
        self.operands.clear();
        while !record.is_empty() {
            if let [METADATA_FOLLOWS, rest @ ..] = record.rest {
                record.rest = rest;
                self.push_operand_of(Type::METADATA, &mut record)?;
            } else {
                self.push_operand(&mut record)?;
            }
        }
        self.bundles.bundles.push(Bundle { tag, operand_count: self.operands.len() as u32 });
        self.bundles.operands.append(&mut self.operands);
        Ok(())
    }
}
