//! Value numbers, and the ways in which records name values.
//!
//! Values are numbered in one series, and an operand is mostly a distance back from the number that
//! the next result gets:
//!
//! ```text
//! symbols, module's constants | parameters, function's constants, results so far | next
//!        `module_values`      |                 `local_values`                   |
//! ```
//!
//! The distance to a value that is not defined yet wraps around, and the record adds its type
//! unless that follows from the instruction.

use super::BodyDecoder;
use crate::read::bitcode::error::{no_such, unsupported};
use crate::read::bitcode::metadata::MetadataEntry;
use crate::read::bitcode::record::Operands;
use crate::read::bitcode::stream::BlockSpan;
use crate::read::error::Result;
use crate::{Compound, Type, Value};

impl BodyDecoder<'_> {
    /// Reads the function's constants, which get the next numbers.
    pub(super) fn read_constants(&mut self, block: BlockSpan<'_>) -> Result<()> {
        let first = self.next_number() as usize;
        self.constants.read(self.cx, self.index, block, first)?;
        self.metadata.first_local_constant = first;
        self.metadata.local_constants.extend(self.constants.values());
        let count = self.metadata.local_constants.len();
        self.local_values.resize(self.local_values.len() + count, None);
        Ok(())
    }

    /// The number that the next value gets.
    #[inline(always)]
    pub(super) fn next_number(&self) -> u32 {
        (self.index.values.len() + self.local_values.len()) as u32
    }

    /// The number that lies `distance` before the next one.
    #[inline(always)]
    pub(super) fn number_at(&self, distance: u64) -> u32 {
        self.next_number().wrapping_sub(distance as u32)
    }

    /// The value with this number. If it is not defined yet, `ty` tells its type.
    #[inline(always)]
    pub(super) fn value(
        &mut self,
        number: u32,
        ty: impl FnOnce() -> Result<Type>,
    ) -> Result<Value> {
        let local_index = (number as usize).wrapping_sub(self.index.values.len());
        match self.local_values.get(local_index) {
            Some(&Some(value)) => Ok(value),
            _ if number < self.next_number() => self.constant(number),
            _ => Ok(self.forward_ref(number, ty()?)),
        }
    }

    /// The value that lies `distance` before the next one, unless it is yet to be defined.
    #[inline(always)]
    pub(super) fn defined_value(&mut self, distance: u64) -> Option<Value> {
        let local_index = self.local_values.len().wrapping_sub(distance as usize);
        if let Some(&Some(value)) = self.local_values.get(local_index) {
            return Some(value);
        }
        let distance = distance as u32;
        if distance == 0 {
            return None;
        }
        self.constant(self.next_number().checked_sub(distance)?).ok()
    }

    #[inline(always)]
    fn constant(&mut self, number: u32) -> Result<Value> {
        match self.module_values.get(number as usize) {
            Some(&Some(value)) => Ok(value),
            _ => self.first_use_of_constant(number),
        }
    }

    #[inline(never)]
    fn first_use_of_constant(&mut self, number: u32) -> Result<Value> {
        let constant = self.metadata.constant(number.into()).ok_or_else(|| no_such("constant"))?;
        let value = self.func.constant(constant);
        if let Some(entry) = self.module_values.get_mut(number as usize) {
            *entry = Some(value);
            self.module_values_in_use.push(number);
        } else if let Some(entry) =
            self.local_values.get_mut(number as usize - self.index.values.len())
        {
            *entry = Some(value);
        }
        Ok(value)
    }

    #[inline(never)]
    fn forward_ref(&mut self, number: u32, ty: Type) -> Value {
        *self.forward_refs.entry(number).or_insert_with(|| self.func.forward_ref(ty))
    }

    /// Metadata as the argument of a call.
    fn metadata_argument(&mut self, number: u32) -> Result<Value> {
        if let Some(MetadataEntry::Value(_, value)) = self.metadata.entry(number.into())
            && self.metadata.constant(value).is_none()
        {
            return Err(unsupported("only `llvm.dbg.*` can take a local value as metadata"));
        }
        let md = self.metadata.metadata(number.into())?;
        Ok(self.func.constant(self.cx.compound_constant(Type::METADATA, Compound::Metadata(md))))
    }

    /// Takes a distance, and a type if the value is not defined yet.
    #[inline(always)]
    pub(super) fn take_value(&mut self, record: &mut Operands<'_, '_>) -> Result<Value> {
        let number = self.number_at(record.next()?);
        let types = &self.index.types;
        self.value(number, || record.pick(types, "type"))
    }

    /// Takes a value as the instruction's next operand, and returns its type.
    #[inline(always)]
    pub(super) fn push_operand(&mut self, record: &mut Operands<'_, '_>) -> Result<Type> {
        let value = self.take_value(record)?;
        self.operands.push(value);
        Ok(self.func.ty(value))
    }

    #[inline]
    pub(super) fn push_remaining_operands(&mut self, record: &mut Operands<'_, '_>) -> Result<()> {
        while !record.is_empty() {
            self.push_operand(record)?;
        }
        Ok(())
    }

    /// Takes just a distance, for an operand whose type is known. That may be `metadata`.
    #[inline]
    pub(super) fn push_operand_of(
        &mut self,
        ty: Type,
        record: &mut Operands<'_, '_>,
    ) -> Result<()> {
        let number = self.number_at(record.next()?);
        let value = match ty {
            Type::METADATA => self.metadata_argument(number)?,
            _ => self.value(number, || Ok(ty))?,
        };
        self.operands.push(value);
        Ok(())
    }

    /// Pushes the operand with this number, whose type is known.
    pub(super) fn push_numbered(&mut self, ty: Type, number: u32) -> Result<()> {
        let value = self.value(number, || Ok(ty))?;
        self.operands.push(value);
        Ok(())
    }

    /// Takes the number of a block as the instruction's next target.
    #[inline(always)]
    pub(super) fn push_target(&mut self, record: &mut Operands<'_, '_>) -> Result<()> {
        let block = self.block_numbered(record.next()?)?;
        self.targets.push(block);
        Ok(())
    }

    pub(super) fn push_remaining_targets(&mut self, record: &mut Operands<'_, '_>) -> Result<()> {
        while !record.is_empty() {
            self.push_target(record)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn take_type(&self, record: &mut Operands<'_, '_>) -> Result<Type> {
        record.pick(&self.index.types, "type")
    }
}
