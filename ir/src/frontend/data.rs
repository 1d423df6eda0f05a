//! Constants: numbers, and the first values of global variables.

use super::checks::TypeClass;
use super::{ErrorKind, ModuleBuilder, Symbol, Type};
use crate::{self as ir, CastOp, Constant, Flags, Op, StructBody, TypeData};

/// The first value of a global variable, or of a member of one.
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// Zeros, for any type.
    Zero,
    /// For an integer or `Bool`, as with [`int`](super::FunctionBuilder::int).
    Int(i128),
    /// For a float.
    Float(f64),
    /// For a pointer.
    Address(Symbol),
    /// The bytes in memory, for any type of exactly that size.
    Bytes(Vec<u8>),
    /// Every member of a struct or array.
    Members(Vec<Data>),
    /// One member of a union, struct or array, by its index. The rest is zero.
    Member(u64, Box<Data>),
}

/// A part of an initializer that is yet to be encoded.
struct PendingData<'a> {
    ty: Type,
    /// From the start of the variable.
    offset: u64,
    data: &'a Data,
}

impl ModuleBuilder {
    pub(super) fn int_constant(&self, ty: Type, value: i128) -> Result<Constant, ErrorKind> {
        let Some(bits) = ty.ir_type().int_bits() else {
            return Err(self.mismatch("the type", TypeClass::IntegerOrBool.description(), ty));
        };
        let fits = match ty {
            // No `i128` is above its maximum, so the upper half is written as negative numbers.
            Type::U128 => true,
            _ if ty.is_signed() => matches!(value >> (bits - 1), -1 | 0),
            _ => value >> bits == 0,
        };
        if !fits {
            return Err(ErrorKind::OutOfRange { value, ty: self.type_name(ty) });
        }
        Ok(self.module.cx.number(ty.ir_type(), &[value as u64, (value >> 64) as u64]))
    }

    pub(super) fn float_constant(&self, ty: Type, value: f64) -> Result<Constant, ErrorKind> {
        let double = Constant::Float(ir::Type::F64, value.to_bits());
        match ty {
            Type::F32 => Ok(Constant::Float(ir::Type::F32, (value as f32).to_bits().into())),
            Type::F64 => Ok(double),
            Type::F80 | Type::F128 => {
                let op = Op::Cast(CastOp::FpExt);
                let widened =
                    ir::fold::fold(&self.module.cx, op, ty.ir_type(), Flags::NONE, &[double]);
                Ok(widened.expect("a double widens exactly"))
            }
            _ => Err(self.mismatch("the type", "a float", ty)),
        }
    }

    /// `data` as one scalar, or as a packed struct of its scalars and the zeros between them.
    pub(super) fn encode(&self, ty: Type, data: &Data) -> Result<Constant, ErrorKind> {
        let cx = &self.module.cx;
        let zeros = |count| Constant::Zero(cx.array_type(ir::Type::I8, count));
        let mut parts = Vec::new();
        let mut encoded_size = 0;
        // A depth-first walk, so the leaves come by rising offset.
        let mut stack = vec![PendingData { ty, offset: 0, data }];
        while let Some(PendingData { ty, offset, data }) = stack.pop() {
            match data {
                Data::Zero => {}
                Data::Member(index, data) => {
                    let member = self.find_member(ty, *index)?;
                    stack.push(PendingData { ty: member.ty, offset: offset + member.offset, data });
                }
                Data::Members(members) => {
                    self.check_member_count(ty, members.len())?;
                    for (index, data) in members.iter().enumerate().rev() {
                        let member = self.find_member(ty, index as u64)?;
                        stack.push(PendingData {
                            ty: member.ty,
                            offset: offset + member.offset,
                            data,
                        });
                    }
                }
                Data::Int(_) | Data::Float(_) | Data::Address(_) | Data::Bytes(_) => {
                    if offset > encoded_size {
                        parts.push(zeros(offset - encoded_size));
                    }
                    parts.push(self.encode_leaf(ty, data)?);
                    encoded_size = offset + self.layout(ty).size;
                }
            }
        }
        let size = self.layout(ty).size;
        if size > encoded_size {
            parts.push(zeros(size - encoded_size));
        }
        if let [only] = parts[..] {
            return Ok(only);
        }
        let body =
            StructBody { fields: parts.iter().map(|part| part.ty()).collect(), packed: true };
        Ok(cx.aggregate(cx.intern_type(TypeData::Struct(body)), &parts))
    }

    fn encode_leaf(&self, ty: Type, data: &Data) -> Result<Constant, ErrorKind> {
        let cx = &self.module.cx;
        match *data {
            Data::Int(value) if ty == Type::Bool => {
                // It must be 0 or 1, and takes a whole byte.
                self.int_constant(ty, value)?;
                self.int_constant(Type::U8, value)
            }
            Data::Int(value) => self.int_constant(ty, value),
            Data::Float(value) => self.float_constant(ty, value),
            Data::Address(symbol) if ty == Type::Ptr => {
                let id = self.id(symbol)?;
                if cx.global(id).thread_local.is_some() {
                    return Err(self.wrong_symbol(id, "at one address"));
                }
                Ok(cx.address_of(id))
            }
            Data::Bytes(ref bytes) if bytes.len() as u64 == self.layout(ty).size => {
                Ok(cx.data(cx.array_type(ir::Type::I8, bytes.len() as u64), bytes.clone()))
            }
            Data::Bytes(ref bytes) => {
                Err(self.mismatch("the type", &format!("{} bytes long", bytes.len()), ty))
            }
            _ => Err(self.mismatch("the type", "`Ptr`", ty)),
        }
    }
}
