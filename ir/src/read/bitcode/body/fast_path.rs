//! The plain loads, stores, addresses and jumps that are most of unoptimized code.
//!
//! They bypass the decoder's buffers and go straight into the function. The fast path reports no
//! error: whatever it is not sure of, it leaves to the general path.

use cranelift_entity::EntityRef;

use super::{BodyDecoder, code};
use crate::function::InstHead;
use crate::read::bitcode::operations::{alignment, gep_flags};
use crate::{Access, Attachments, Block, Op, Type, Value};

const NOT_VOLATILE: u64 = 0;

/// An instruction whose operands fit into it.
struct SmallInst {
    head: InstHead,
    /// Those from `operand_count` on are filler.
    operands: [Value; 3],
    operand_count: u8,
}

impl BodyDecoder<'_> {
    /// Appends the instruction if it is a plain one, and returns whether it was.
    #[inline(always)]
    pub(super) fn try_fast_path(&mut self, code: u64, record: &[u64]) -> bool {
        if self.current_block >= self.func.block_bound() || !self.debug_records.is_empty() {
            return false;
        }
        let block = Block::new(self.current_block);
        let inst = match (code, record) {
            (code::LOAD, &[address, ty, align, NOT_VOLATILE]) => {
                self.plain_load(address, ty, align)
            }
            (code::STORE, &[address, value, align, NOT_VOLATILE]) => {
                self.plain_store(address, value, align)
            }
            (code::GEP, &[flags, element, ref values @ ..]) => {
                self.plain_gep(flags, element, values)
            }
            (code::BR, &[target]) => {
                let Ok(target) = self.block_numbered(target) else { return false };
                self.func.set_successors(block, &[target]);
                self.current_block += 1;
                let head = InstHead::void(Op::Jump);
                Some(SmallInst { head, operands: [Value::new(0); 3], operand_count: 0 })
            }
            _ => None,
        };
        let Some(SmallInst { head, operands, operand_count }) = inst else { return false };
        let has_result = head.ty != Type::VOID;
        if has_result
            && !self.forward_refs.is_empty()
            && self.forward_refs.contains_key(&self.next_number())
        {
            return false;
        }
        let inst = self.func.append_inline(block, head, operands, operand_count, Attachments::NONE);
        if has_result {
            self.local_values.push(Some(inst));
        }
        self.insts.push(Some(inst));
        self.debug_call = None;
        true
    }

    #[inline(always)]
    fn plain_load(&mut self, address: u64, ty: u64, align: u64) -> Option<SmallInst> {
        let op = Op::Load(plain_access(align)?);
        let ty = *self.index.types.get(ty as usize)?;
        let address = self.defined_value(address)?;
        Some(SmallInst { head: InstHead::new(op, ty), operands: [address; 3], operand_count: 1 })
    }

    #[inline(always)]
    fn plain_store(&mut self, address: u64, value: u64, align: u64) -> Option<SmallInst> {
        let address = self.defined_value(address)?;
        let value = self.defined_value(value)?;
        let head = InstHead::void(Op::Store(plain_access(align)?));
        Some(SmallInst { head, operands: [value, address, address], operand_count: 2 })
    }

    /// A scalar address with one or two indices.
    #[inline(always)]
    fn plain_gep(&mut self, flags: u64, element: u64, values: &[u64]) -> Option<SmallInst> {
        let (&[base, first] | &[base, first, _]) = values else { return None };
        let op = Op::Gep(*self.index.types.get(element as usize)?);
        let base = self.defined_value(base)?;
        let first = self.defined_value(first)?;
        let last = match *values {
            [_, _, second] => self.defined_value(second)?,
            _ => first,
        };
        let func = &self.func;
        if func.ty(base) != Type::PTR || !func.ty(first).is_int() || !func.ty(last).is_int() {
            return None;
        }
        let head = InstHead { op, ty: Type::PTR, flags: gep_flags(flags) };
        Some(SmallInst { head, operands: [base, first, last], operand_count: values.len() as u8 })
    }
}

#[inline(always)]
fn plain_access(align: u64) -> Option<Access> {
    let align = alignment(align).ok()?;
    align.map(Access::plain)
}
