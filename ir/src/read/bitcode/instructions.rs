//! The records of instructions. Each leaves its operands and targets in the decoder's buffers.

use super::globals::alignment;
use super::stream::{Operands, corrupt, no_such, unrotate};
use super::{BodyDecoder, types};
use crate::function::InstHead;
use crate::read::error::Result;
use crate::verify::typing::{self, Values};
use crate::{
    Access, Align, BinOp, CastOp, DebugKind, Flags, FloatPredicate, IntPredicate, Intrinsic, Op,
    Ordering, RmwOp, Sig, Signature, SyncScope, Tail, Type, Value,
};

const BINARY: u64 = 2;
const CAST: u64 = 3;
const EXTRACT_ELEMENT: u64 = 6;
const INSERT_ELEMENT: u64 = 7;
const SHUFFLE: u64 = 8;
const RET: u64 = 10;
pub(super) const BR: u64 = 11;
const SWITCH: u64 = 12;
const INVOKE: u64 = 13;
const UNREACHABLE: u64 = 15;
const PHI: u64 = 16;
const ALLOCA: u64 = 19;
pub(super) const LOAD: u64 = 20;
const VA_ARG: u64 = 23;
const EXTRACT_VALUE: u64 = 26;
const INSERT_VALUE: u64 = 27;
const COMPARE: u64 = 28;
const SELECT: u64 = 29;
const INDIRECT_BR: u64 = 31;
const CALL: u64 = 34;
const FENCE: u64 = 36;
const RESUME: u64 = 39;
const ATOMIC_LOAD: u64 = 41;
pub(super) const GEP: u64 = 43;
pub(super) const STORE: u64 = 44;
const ATOMIC_STORE: u64 = 45;
const CMPXCHG: u64 = 46;
const LANDING_PAD: u64 = 47;
const CLEANUP_RET: u64 = 48;
const CATCH_RET: u64 = 49;
const CATCH_PAD: u64 = 50;
const CLEANUP_PAD: u64 = 51;
const CATCH_SWITCH: u64 = 52;
const NEGATE: u64 = 56;
const CALL_BR: u64 = 57;
const FREEZE: u64 = 58;
const ATOMIC_RMW: u64 = 59;

pub(super) fn binary_op(code: u64, ty: Type) -> Result<Op> {
    use BinOp::*;
    let op = match (ty.scalar().is_float(), code) {
        (false, ..=12) => BinOp::ALL[code as usize],
        (true, 0..=2) => [FAdd, FSub, FMul][code as usize],
        (true, 4) => FDiv,
        (true, 6) => FRem,
        _ => return Err(no_such("operation")),
    };
    Ok(Op::Binary(op))
}

pub(super) fn cast_op(code: u64) -> Result<Op> {
    use CastOp::*;
    #[rustfmt::skip]
    const CASTS: [CastOp; 14] = [
        Trunc, ZExt, SExt, FpToUi, FpToSi, UiToFp, SiToFp, FpTrunc, FpExt, PtrToInt, IntToPtr, BitCast, AddrSpaceCast,
        PtrToAddr,
    ];
    Operands { rest: &[code], blob: &[] }.pick(&CASTS, "cast").map(Op::Cast)
}

pub(super) fn comparison(predicate: u64) -> Result<Op> {
    match predicate {
        0..16 => Ok(Op::FCmp(FloatPredicate::ALL[predicate as usize])),
        32..42 => Ok(Op::ICmp(IntPredicate::ALL[predicate as usize - 32])),
        _ => Err(no_such("predicate")),
    }
}

#[inline]
fn flags_from(order: &[Flags], bits: u64) -> Flags {
    order
        .iter()
        .enumerate()
        .filter(|(bit, _)| bits >> bit & 1 == 1)
        .map(|(_, &flag)| flag)
        .collect()
}

#[inline]
pub(super) fn gep_flags(bits: u64) -> Flags {
    flags_from(&[Flags::INBOUNDS, Flags::NUSW, Flags::NUW], bits)
}

/// What the bits mean depends on the operation.
#[inline]
pub(super) fn flags(op: Op, bits: u64) -> Flags {
    use Flags as F;
    match op.allowed_flags() {
        _ if bits == 0 => F::NONE,
        F::FAST => flags_from(
            &[F::FAST, F::NNAN, F::NINF, F::NSZ, F::ARCP, F::CONTRACT, F::AFN, F::REASSOC],
            bits,
        ),
        allowed if allowed.contains(F::NSW) => flags_from(&[F::NUW, F::NSW], bits),
        allowed => flags_from(&[allowed], bits),
    }
}

fn ordering(operands: &mut Operands<'_, '_>) -> Result<Ordering> {
    operands.pick_optional(Ordering::ALL, "ordering")?.ok_or_else(|| no_such("ordering"))
}

#[inline(always)]
fn required_alignment(encoded: u64) -> Result<Align> {
    alignment(encoded)?.ok_or_else(|| no_such("alignment"))
}

impl BodyDecoder<'_> {
    /// `None` for a call that became a debug record.
    #[inline]
    pub(super) fn instruction(
        &mut self,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<Option<InstHead>> {
        let operands = &mut operands;
        Ok(Some(match code {
            LOAD | ATOMIC_LOAD => {
                self.typed(operands)?;
                let ty = self.ty(operands)?;
                InstHead::new(Op::Load(self.access(operands, code == ATOMIC_LOAD)?), ty)
            }
            STORE | ATOMIC_STORE => {
                let (address, value) = (self.typed_value(operands)?, self.typed_value(operands)?);
                self.operands.extend([value, address]);
                InstHead::void(Op::Store(self.access(operands, code == ATOMIC_STORE)?))
            }
            GEP => {
                let (flags, op) = (gep_flags(operands.next()?), Op::Gep(self.ty(operands)?));
                self.remaining_operands(operands)?;
                InstHead {
                    op,
                    flags,
                    ty: typing::gep_result(&Values(&self.func, &self.operands)).map_err(corrupt)?,
                }
            }
            BR => self.branch(operands)?,
            CALL => return self.call(operands),
            ALLOCA => self.alloca(operands)?,
            CAST => {
                self.typed(operands)?;
                let (ty, op) = (self.ty(operands)?, cast_op(operands.next()?)?);
                InstHead { op, ty, flags: flags(op, operands.optional()) }
            }
            BINARY | COMPARE => {
                let ty = self.typed(operands)?;
                self.untyped(operands, ty)?;
                let (op, ty) = if code == BINARY {
                    (binary_op(operands.next()?, ty)?, ty)
                } else {
                    (comparison(operands.next()?)?, ty.comparison())
                };
                InstHead { op, ty, flags: flags(op, operands.optional()) }
            }
            PHI => self.phi(operands)?,
            RET | RESUME | UNREACHABLE => {
                self.remaining_operands(operands)?;
                InstHead::void(if code == RET {
                    Op::Ret
                } else if code == RESUME {
                    Op::Resume
                } else {
                    Op::Unreachable
                })
            }
            SELECT | NEGATE | FREEZE | EXTRACT_ELEMENT..=SHUFFLE | EXTRACT_VALUE | INSERT_VALUE => {
                self.computation(code, operands)?
            }
            LANDING_PAD | CLEANUP_RET | CATCH_RET | CATCH_PAD | CLEANUP_PAD | CATCH_SWITCH => {
                self.unwinding(code, operands)?
            }
            _ => self.other_instruction(code, operands)?,
        }))
    }

    #[inline(always)]
    fn ty(&self, operands: &mut Operands<'_, '_>) -> Result<Type> {
        operands.pick(&self.index.types, "type")
    }

    /// A value counted back from the next one. One that is not defined yet is followed by its type.
    #[inline(always)]
    pub(super) fn typed_value(&mut self, operands: &mut Operands<'_, '_>) -> Result<Value> {
        let (number, types) =
            (self.next_number().wrapping_sub(operands.next()? as u32), &self.index.types);
        self.value(number, || operands.pick(types, "type"))
    }

    #[inline(always)]
    fn typed(&mut self, operands: &mut Operands<'_, '_>) -> Result<Type> {
        let value = self.typed_value(operands)?;
        self.operands.push(value);
        Ok(self.func.ty(value))
    }

    /// A value whose type is known, which may be `metadata`.
    #[inline]
    fn untyped(&mut self, operands: &mut Operands<'_, '_>, ty: Type) -> Result<()> {
        let number = self.next_number().wrapping_sub(operands.next()? as u32);
        let value = if ty == Type::METADATA {
            self.metadata_argument(number)
        } else {
            self.value(number, || Ok(ty))
        }?;
        self.operands.push(value);
        Ok(())
    }

    /// A constant by its own number.
    fn absolute(&mut self, operands: &mut Operands<'_, '_>, ty: Type) -> Result<()> {
        self.value(operands.next()? as u32, || Ok(ty)).map(|value| self.operands.push(value))
    }

    #[inline]
    fn remaining_operands(&mut self, operands: &mut Operands<'_, '_>) -> Result<()> {
        while !operands.is_empty() {
            self.typed(operands)?;
        }
        Ok(())
    }

    pub(super) fn bundle_operand(&mut self, operands: &mut Operands<'_, '_>) -> Result<()> {
        const METADATA_FOLLOWS: u64 = 1 << 31;
        if let [METADATA_FOLLOWS, rest @ ..] = operands.rest {
            operands.rest = rest;
            return self.untyped(operands, Type::METADATA);
        }
        self.typed(operands).map(drop)
    }

    #[inline(always)]
    fn target(&mut self, operands: &mut Operands<'_, '_>) -> Result<()> {
        self.block_numbered(operands.next()?).map(|block| self.targets.push(block))
    }

    fn targets(&mut self, operands: &mut Operands<'_, '_>, count: u64) -> Result<()> {
        (0..count).try_for_each(|_| self.target(operands))
    }

    #[inline(always)]
    fn access(&self, operands: &mut Operands<'_, '_>, atomic: bool) -> Result<Access> {
        let (align, volatile) = (required_alignment(operands.next()?)?, operands.next()? != 0);
        let (ordering, scope) = if atomic {
            (Some(ordering(operands)?), self.scope(operands)?)
        } else {
            (None, SyncScope::SYSTEM)
        };
        Ok(Access { align, volatile, ordering, scope })
    }

    fn scope(&self, operands: &mut Operands<'_, '_>) -> Result<SyncScope> {
        operands.pick(&self.index.sync_scopes, "`syncscope`")
    }

    #[inline]
    fn branch(&mut self, operands: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.target(operands)?;
        if operands.is_empty() {
            return Ok(InstHead::void(Op::Jump));
        }
        self.target(operands)?;
        self.untyped(operands, Type::I1).map(|()| InstHead::void(Op::Branch))
    }

    fn alloca(&mut self, operands: &mut Operands<'_, '_>) -> Result<InstHead> {
        let (element, count) = (self.ty(operands)?, self.ty(operands)?);
        self.absolute(operands, count)?;
        let bits = operands.next()?;
        let align = required_alignment(bits & 31 | (bits >> 8 & 7) << 5)?;
        let space = operands
            .rest
            .first()
            .map_or(self.cx.layout().alloca_address_space.into(), |&space| space);
        let op = Op::Alloca {
            element,
            align,
            in_alloca: bits & 1 << 5 != 0,
            swift_error: bits & 1 << 7 != 0,
        };
        Ok(InstHead::new(op, types::pointer(space)?))
    }

    fn phi(&mut self, operands: &mut Operands<'_, '_>) -> Result<InstHead> {
        let ty = self.ty(operands)?;
        while operands.rest.len() > 1 {
            let number = self.next_number().wrapping_sub(unrotate(operands.next()?) as u32);
            self.value(number, || Ok(ty)).map(|value| self.operands.push(value))?;
            self.target(operands)?;
        }
        Ok(InstHead { op: Op::Phi, ty, flags: flags(Op::Phi, operands.optional()) })
    }

    fn computation(&mut self, code: u64, operands: &mut Operands<'_, '_>) -> Result<InstHead> {
        let first = self.typed(operands)?;
        if let SELECT | INSERT_ELEMENT | SHUFFLE = code {
            self.untyped(operands, if code == INSERT_ELEMENT { first.scalar() } else { first })?;
        }
        if !matches!(code, NEGATE | FREEZE | EXTRACT_VALUE) {
            self.typed(operands)?;
        }
        let op = match code {
            SELECT => {
                self.operands.rotate_right(1);
                Op::Select
            }
            NEGATE => operands.next().map(|_| Op::FNeg)?,
            FREEZE => Op::Freeze,
            EXTRACT_ELEMENT => Op::ExtractElement,
            INSERT_ELEMENT => Op::InsertElement,
            SHUFFLE => Op::ShuffleVector,
            _ => {
                self.operands.extend(
                    std::mem::take(&mut operands.rest)
                        .iter()
                        .map(|&index| self.func.int(Type::I32, index)),
                );
                if code == EXTRACT_VALUE { Op::ExtractValue } else { Op::InsertValue }
            }
        };
        let ty = typing::result_type(self.cx, op, &Values(&self.func, &self.operands))
            .map_err(corrupt)?;
        Ok(InstHead { op, ty, flags: flags(op, operands.optional()) })
    }

    fn unwinding(&mut self, code: u64, operands: &mut Operands<'_, '_>) -> Result<InstHead> {
        if code == LANDING_PAD {
            let (ty, cleanup) = (self.ty(operands)?, operands.next()? != 0);
            (0..operands.next()?)
                .try_for_each(|_| operands.next().and_then(|_| self.typed(operands)).map(drop))?;
            return Ok(InstHead::new(Op::LandingPad { cleanup }, ty));
        }
        self.untyped(operands, Type::TOKEN)?;
        if let CLEANUP_RET | CATCH_RET = code {
            self.targets(operands, operands.rest.len() as u64)?;
            return Ok(InstHead::void(if code == CATCH_RET {
                Op::CatchRet
            } else {
                Op::CleanupRet
            }));
        }
        let count = operands.next()?;
        if code == CATCH_SWITCH {
            let has_unwind_target = operands.rest.len() as u64 > count;
            self.targets(operands, operands.rest.len() as u64)?;
            return Ok(InstHead::new(Op::CatchSwitch { has_unwind_target }, Type::TOKEN));
        }
        self.remaining_operands(operands)?;
        Ok(InstHead::new(
            if code == CATCH_PAD { Op::CatchPad } else { Op::CleanupPad },
            Type::TOKEN,
        ))
    }

    fn other_instruction(
        &mut self,
        code: u64,
        operands: &mut Operands<'_, '_>,
    ) -> Result<InstHead> {
        Ok(match code {
            SWITCH | INDIRECT_BR | VA_ARG => {
                let ty = self.ty(operands)?;
                self.untyped(operands, ty)?;
                if code == VA_ARG {
                    return Ok(InstHead::new(Op::VaArg, self.ty(operands)?));
                }
                while !operands.is_empty() {
                    if code == SWITCH && !self.targets.is_empty() {
                        self.absolute(operands, ty)?;
                    }
                    self.target(operands)?;
                }
                InstHead::void(if code == SWITCH { Op::Switch } else { Op::IndirectBr })
            }
            INVOKE | CALL_BR => {
                let (attributes, convention) = (operands.next()?, operands.next()?);
                self.target(operands)?;
                let others = if code == INVOKE { 1 } else { operands.next()? };
                self.targets(operands, others)?;
                let ty = self.callee(operands)?;
                let (sig, ty) = self.arguments(
                    operands,
                    attributes,
                    convention >> u32::from(code == CALL_BR),
                    ty,
                )?;
                InstHead::new(if code == INVOKE { Op::Invoke(sig) } else { Op::CallBr(sig) }, ty)
            }
            FENCE => InstHead::void(Op::Fence(ordering(operands)?, self.scope(operands)?)),
            CMPXCHG | ATOMIC_RMW => self.atomic_update(code, operands)?,
            _ => return Err(no_such("kind of instruction")),
        })
    }

    fn atomic_update(&mut self, code: u64, operands: &mut Operands<'_, '_>) -> Result<InstHead> {
        use RmwOp::*;
        #[rustfmt::skip]
        const UPDATES: [RmwOp; 21] = [
            Xchg, Add, Sub, And, Nand, Or, Xor, Max, Min, UMax, UMin, FAdd, FSub, FMax, FMin, UIncWrap, UDecWrap,
            USubCond, USubSat, FMaximum, FMinimum,
        ];
        self.typed(operands)?;
        let ty = self.typed(operands)?;
        let update = if code == CMPXCHG {
            self.untyped(operands, ty).map(|()| None)
        } else {
            operands.pick(&UPDATES, "update").map(Some)
        }?;
        let (volatile, ordering_, scope) =
            (operands.next()? != 0, Some(ordering(operands)?), self.scope(operands)?);
        let access = |operands: &mut Operands<'_, '_>| {
            Ok(Access {
                align: required_alignment(operands.next()?)?,
                volatile,
                ordering: ordering_,
                scope,
            })
        };
        if let Some(update) = update {
            return Ok(InstHead::new(Op::AtomicRmw(update, access(operands)?), ty));
        }
        let (failure, weak) = (ordering(operands)?, operands.next()? != 0);
        Ok(InstHead::new(
            Op::CmpXchg { access: access(operands)?, failure, weak },
            self.cx.struct_type(&[ty, Type::I1]),
        ))
    }

    #[inline(never)]
    fn call(&mut self, operands: &mut Operands<'_, '_>) -> Result<Option<InstHead>> {
        let (attributes, bits) = (operands.next()?, operands.next()?);
        let flags =
            if bits & 1 << 17 == 0 { Flags::NONE } else { flags(Op::FNeg, operands.next()?) };
        let tail = match bits {
            _ if bits & 1 << 14 != 0 => Tail::Required,
            _ if bits & 1 << 16 != 0 => Tail::Forbidden,
            _ if bits & 1 != 0 => Tail::Allowed,
            _ => Tail::Unmarked,
        };
        let ty = self.callee(operands)?;
        let op = self.func.call_op(self.cx, self.operands[0], Sig(0), tail);
        if let (Op::Intrinsic(Intrinsic::Other, ..), Some(id)) =
            (op, self.func.as_global(self.operands[0]))
            && let Some(kind) = DebugKind::of_intrinsic(self.cx.bytes(self.cx.global(id).name()))
        {
            let next = self.next_number();
            let args = operands
                .rest
                .iter()
                .map(|&back| self.debug_arg(next.wrapping_sub(back as u32).into()));
            self.debug_call = Some((kind, args.collect::<Result<_>>()?));
            return Ok(None);
        }
        let (sig, ty) = self.arguments(operands, attributes, bits >> 1, ty)?;
        Ok(Some(InstHead { op: op.with_sig(sig), ty, flags }))
    }

    /// Returns the type of the function.
    #[inline]
    fn callee(&mut self, operands: &mut Operands<'_, '_>) -> Result<Type> {
        let ty = self.ty(operands)?;
        self.typed(operands).map(|_| ty)
    }

    /// Returns the signature of the call, and its result.
    #[inline]
    fn arguments(
        &mut self,
        operands: &mut Operands<'_, '_>,
        attributes: u64,
        convention: u64,
        ty: Type,
    ) -> Result<(Sig, Type)> {
        let types = self.cx.as_function_type(ty).ok_or_else(|| no_such("function type"))?;
        types.params.iter().try_for_each(|&param| self.untyped(operands, param))?;
        self.remaining_operands(operands)?;
        let (count, is_plain) = (self.operands.len() - 1, self.bundles.0.is_empty());
        let key = (attributes, convention, ty, count);
        if let (Some(&sig), true) = (self.signatures.get(&key), is_plain) {
            return Ok((sig, types.result));
        }
        let bundles = std::mem::take(&mut self.bundles.0);
        let sig = self
            .cx
            .sig(Signature { bundles, ..self.index.signature(ty, convention, attributes, count)? });
        self.operands.append(&mut self.bundles.1);
        if is_plain {
            self.signatures.insert(key, sig);
        }
        Ok((sig, types.result))
    }
}
