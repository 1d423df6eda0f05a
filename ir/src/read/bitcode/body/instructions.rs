//! The records of instructions other than calls. Each leaves its operands and targets in the
//! decoder's buffers.
//!
//! Brackets show the fields of a record. Those after a `;` may be left out.

use super::{BodyDecoder, code};
use crate::function::InstHead;
use crate::read::bitcode::error::{corrupt, no_such};
use crate::read::bitcode::operations::{
    binary_op, cast_op, comparison, flags, gep_flags, ordering, required_alignment, rmw_op,
};
use crate::read::bitcode::record::{Operands, bit_field, decode_signed, has_bit};
use crate::read::bitcode::types;
use crate::read::error::Result;
use crate::verify::typing::{self, Values};
use crate::{Access, Op, SyncScope, Type};

/// The head of an instruction whose record may end with flags.
#[inline(always)]
fn with_flags(op: Op, ty: Type, record: &mut Operands<'_, '_>) -> InstHead {
    InstHead { op, ty, flags: flags(op, record.optional()) }
}

impl BodyDecoder<'_> {
    /// `None` for a call that became a debug record.
    #[inline]
    pub(super) fn instruction(
        &mut self,
        code: u64,
        mut record: Operands<'_, '_>,
    ) -> Result<Option<InstHead>> {
        let record = &mut record;
        Ok(Some(match code {
            // [address, type, access]
            code::LOAD | code::ATOMIC_LOAD => {
                self.push_operand(record)?;
                let ty = self.take_type(record)?;
                InstHead::new(Op::Load(self.access(code, record)?), ty)
            }
            // [address, value, access]
            code::STORE | code::ATOMIC_STORE => {
                let address = self.take_value(record)?;
                let value = self.take_value(record)?;
                self.operands.extend([value, address]);
                InstHead::void(Op::Store(self.access(code, record)?))
            }
            // [flags, element type, base, indices...]
            code::GEP => {
                let flags = gep_flags(record.next()?);
                let op = Op::Gep(self.take_type(record)?);
                self.push_remaining_operands(record)?;
                let ty = typing::gep_result(&Values(&self.func, &self.operands));
                InstHead { op, flags, ty: ty.map_err(corrupt)? }
            }
            // [value, type, cast; flags]
            code::CAST => {
                self.push_operand(record)?;
                let ty = self.take_type(record)?;
                let op = cast_op(record.next()?)?;
                with_flags(op, ty, record)
            }
            // [left, right, operation or predicate; flags]
            code::BINARY | code::COMPARE => {
                let ty = self.push_operand(record)?;
                self.push_operand_of(ty, record)?;
                let operation = record.next()?;
                if code == code::BINARY {
                    with_flags(binary_op(operation, ty)?, ty, record)
                } else {
                    with_flags(comparison(operation)?, ty.comparison(), record)
                }
            }
            code::BR => self.branch(record)?,
            code::CALL => return self.call(record),
            code::ALLOCA => self.alloca(record)?,
            code::PHI => self.phi(record)?,
            code::RET => self.exit(Op::Ret, record)?,
            code::RESUME => self.exit(Op::Resume, record)?,
            code::UNREACHABLE => self.exit(Op::Unreachable, record)?,
            _ => self.rare_instruction(code, record)?,
        }))
    }

    fn rare_instruction(&mut self, code: u64, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        match code {
            code::SELECT => self.computation(Op::Select, record),
            code::NEGATE => self.computation(Op::FNeg, record),
            code::FREEZE => self.computation(Op::Freeze, record),
            code::EXTRACT_ELEMENT => self.computation(Op::ExtractElement, record),
            code::INSERT_ELEMENT => self.computation(Op::InsertElement, record),
            code::SHUFFLE => self.computation(Op::ShuffleVector, record),
            code::EXTRACT_VALUE => self.computation(Op::ExtractValue, record),
            code::INSERT_VALUE => self.computation(Op::InsertValue, record),
            code::SWITCH => self.switch(record),
            // [address type, address, targets...]
            code::INDIRECT_BR => {
                self.push_type_and_operand(record)?;
                self.push_remaining_targets(record)?;
                Ok(InstHead::void(Op::IndirectBr))
            }
            // [list type, list, type]
            code::VA_ARG => {
                self.push_type_and_operand(record)?;
                Ok(InstHead::new(Op::VaArg, self.take_type(record)?))
            }
            code::INVOKE => self.invoke(record),
            code::CALL_BR => self.call_br(record),
            code::FENCE => Ok(InstHead::void(Op::Fence(ordering(record)?, self.scope(record)?))),
            code::CMPXCHG => self.cmpxchg(record),
            code::ATOMIC_RMW => self.atomic_rmw(record),
            code::LANDING_PAD => self.landing_pad(record),
            code::CATCH_PAD => self.funclet_pad(Op::CatchPad, record),
            code::CLEANUP_PAD => self.funclet_pad(Op::CleanupPad, record),
            code::CATCH_RET => self.funclet_return(Op::CatchRet, record),
            code::CLEANUP_RET => self.funclet_return(Op::CleanupRet, record),
            code::CATCH_SWITCH => self.catch_switch(record),
            _ => Err(no_such("kind of instruction")),
        }
    }

    fn push_type_and_operand(&mut self, record: &mut Operands<'_, '_>) -> Result<Type> {
        let ty = self.take_type(record)?;
        self.push_operand_of(ty, record)?;
        Ok(ty)
    }

    /// `[alignment, volatile]`, and for an atomic load or store `[ordering, scope]`.
    #[inline(always)]
    fn access(&self, code: u64, record: &mut Operands<'_, '_>) -> Result<Access> {
        let mut access = Access::plain(required_alignment(record.next()?)?);
        access.volatile = record.next()? != 0;
        if let code::ATOMIC_LOAD | code::ATOMIC_STORE = code {
            access.ordering = Some(ordering(record)?);
            access.scope = self.scope(record)?;
        }
        Ok(access)
    }

    fn scope(&self, record: &mut Operands<'_, '_>) -> Result<SyncScope> {
        record.pick(&self.index.sync_scopes, "`syncscope`")
    }

    /// `[target; target if false, condition]`
    #[inline]
    fn branch(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_target(record)?;
        if record.is_empty() {
            return Ok(InstHead::void(Op::Jump));
        }
        self.push_target(record)?;
        self.push_operand_of(Type::I1, record)?;
        Ok(InstHead::void(Op::Branch))
    }

    /// `[type, value, default target, (number of the case's constant, target)...]`
    fn switch(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        let ty = self.push_type_and_operand(record)?;
        if !record.is_empty() {
            self.push_target(record)?;
        }
        while !record.is_empty() {
            self.push_numbered(ty, record.next()? as u32)?;
            self.push_target(record)?;
        }
        Ok(InstHead::void(Op::Switch))
    }

    /// A terminator without successors: `[; value]`
    #[inline]
    fn exit(&mut self, op: Op, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_remaining_operands(record)?;
        Ok(InstHead::void(op))
    }

    /// `[element type, count type, number of the count, alignment and flags; address space]`
    fn alloca(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        // The alignment has outgrown its bits, and continues above the flags.
        const ALIGN_LOW_WIDTH: u32 = 5;
        const IN_ALLOCA_BIT: u32 = 5;
        const SWIFT_ERROR_BIT: u32 = 7;
        const ALIGN_HIGH_POSITION: u32 = 8;
        const ALIGN_HIGH_WIDTH: u32 = 3;
        let element = self.take_type(record)?;
        let count_type = self.take_type(record)?;
        self.push_numbered(count_type, record.next()? as u32)?;
        let bits = record.next()?;
        let align_low = bit_field(bits, 0, ALIGN_LOW_WIDTH);
        let align_high = bit_field(bits, ALIGN_HIGH_POSITION, ALIGN_HIGH_WIDTH);
        let op = Op::Alloca {
            element,
            align: required_alignment((align_high << ALIGN_LOW_WIDTH) | align_low)?,
            in_alloca: has_bit(bits, IN_ALLOCA_BIT),
            swift_error: has_bit(bits, SWIFT_ERROR_BIT),
        };
        let space = match record.rest.first() {
            Some(&space) => space,
            None => self.cx.layout().alloca_address_space.into(),
        };
        Ok(InstHead::new(op, types::pointer(space)?))
    }

    /// `[type, (signed distance, block)...; flags]`
    fn phi(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        let ty = self.take_type(record)?;
        while record.rest.len() >= 2 {
            let distance = decode_signed(record.next()?);
            self.push_numbered(ty, self.number_at(distance as u64))?;
            self.push_target(record)?;
        }
        Ok(with_flags(Op::Phi, ty, record))
    }

    /// An operation whose type follows from its operands.
    fn computation(&mut self, op: Op, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        let first = self.push_operand(record)?;
        match op {
            // [if true, if false, condition; flags]
            Op::Select => {
                self.push_operand_of(first, record)?;
                self.push_operand(record)?;
                self.operands.rotate_right(1);
            }
            // [value, operation; flags], where negation is the only operation.
            Op::FNeg => {
                record.next()?;
            }
            // [vector, lane]
            Op::ExtractElement => {
                self.push_operand(record)?;
            }
            // [vector, element, lane]
            Op::InsertElement => {
                self.push_operand_of(first.scalar(), record)?;
                self.push_operand(record)?;
            }
            // [vector, vector, mask]
            Op::ShuffleVector => {
                self.push_operand_of(first, record)?;
                self.push_operand(record)?;
            }
            // [aggregate, indices...]
            Op::ExtractValue => self.push_remaining_indices(record),
            // [aggregate, member, indices...]
            Op::InsertValue => {
                self.push_operand(record)?;
                self.push_remaining_indices(record);
            }
            _ => {}
        }
        let ty = typing::result_type(self.cx, op, &Values(&self.func, &self.operands));
        Ok(with_flags(op, ty.map_err(corrupt)?, record))
    }

    /// The record has plain numbers where the IR has constants.
    fn push_remaining_indices(&mut self, record: &mut Operands<'_, '_>) {
        for &index in std::mem::take(&mut record.rest) {
            self.operands.push(self.func.int(Type::I32, index));
        }
    }

    /// `[address, expected, new, volatile, ordering, scope, failure ordering, weak, alignment]`
    fn cmpxchg(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_operand(record)?;
        let ty = self.push_operand(record)?;
        self.push_operand_of(ty, record)?;
        let volatile = record.next()? != 0;
        let success = ordering(record)?;
        let scope = self.scope(record)?;
        let failure = ordering(record)?;
        let weak = record.next()? != 0;
        let align = required_alignment(record.next()?)?;
        let access = Access { align, volatile, ordering: Some(success), scope };
        let result = self.cx.struct_type(&[ty, Type::I1]);
        Ok(InstHead::new(Op::CmpXchg { access, failure, weak }, result))
    }

    /// `[address, value, operation, volatile, ordering, scope, alignment]`
    fn atomic_rmw(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_operand(record)?;
        let ty = self.push_operand(record)?;
        let update = rmw_op(record)?;
        let volatile = record.next()? != 0;
        let ordering = Some(ordering(record)?);
        let scope = self.scope(record)?;
        let align = required_alignment(record.next()?)?;
        Ok(InstHead::new(Op::AtomicRmw(update, Access { align, volatile, ordering, scope }), ty))
    }

    /// `[type, cleanup, number of clauses, (kind, value)...]`
    fn landing_pad(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        let ty = self.take_type(record)?;
        let cleanup = record.next()? != 0;
        for _ in 0..record.next()? {
            // The value's type tells a filter from a catch as well.
            let _kind = record.next()?;
            self.push_operand(record)?;
        }
        Ok(InstHead::new(Op::LandingPad { cleanup }, ty))
    }

    /// `[parent, number of arguments, arguments...]`
    fn funclet_pad(&mut self, op: Op, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_operand_of(Type::TOKEN, record)?;
        let _argument_count = record.next()?;
        self.push_remaining_operands(record)?;
        Ok(InstHead::new(op, Type::TOKEN))
    }

    /// `[pad; target]`
    fn funclet_return(&mut self, op: Op, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_operand_of(Type::TOKEN, record)?;
        self.push_remaining_targets(record)?;
        Ok(InstHead::void(op))
    }

    /// `[parent, number of handlers, handlers...; unwind target]`
    fn catch_switch(&mut self, record: &mut Operands<'_, '_>) -> Result<InstHead> {
        self.push_operand_of(Type::TOKEN, record)?;
        let handler_count = record.next()?;
        let has_unwind_target = record.rest.len() as u64 > handler_count;
        self.push_remaining_targets(record)?;
        Ok(InstHead::new(Op::CatchSwitch { has_unwind_target }, Type::TOKEN))
    }
}
