//! Constants: numbers, and the first values of global variables.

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

impl ModuleBuilder {
    pub(super) fn integer(&self, ty: Type, value: i128) -> Result<Constant, ErrorKind> {
        let bits = ty
            .raw()
            .int_bits()
            .ok_or_else(|| self.mismatch("the type", "an integer or `Bool`", ty))?;
        let fits = match ty {
            // No `i128` is above its maximum, so the upper half is written as negative numbers.
            Type::U128 => true,
            _ if ty.is_signed() => matches!(value >> (bits - 1), -1 | 0),
            _ => value >> bits == 0,
        };
        if !fits {
            return Err(ErrorKind::OutOfRange { value, ty: self.type_name(ty) });
        }
        Ok(self.module.cx.number(ty.raw(), &[value as u64, (value >> 64) as u64]))
    }

    pub(super) fn real(&self, ty: Type, value: f64) -> Result<Constant, ErrorKind> {
        let double = Constant::Float(ir::Type::F64, value.to_bits());
        match ty {
            Type::F32 => Ok(Constant::Float(ir::Type::F32, (value as f32).to_bits().into())),
            Type::F64 => Ok(double),
            Type::F80 | Type::F128 => {
                let widened = ir::fold::fold(
                    &self.module.cx,
                    Op::Cast(CastOp::FpExt),
                    ty.raw(),
                    Flags::NONE,
                    &[double],
                );
                Ok(widened.expect("a double widens exactly"))
            }
            _ => Err(self.mismatch("the type", "a float", ty)),
        }
    }

    /// `data` as one scalar, or as a packed struct of its scalars and the zeros between them.
    pub(super) fn encode(&self, ty: Type, data: &Data) -> Result<Constant, ErrorKind> {
        let cx = &self.module.cx;
        let zeros =
            |count: u64| (count > 0).then(|| Constant::Zero(cx.array_type(ir::Type::I8, count)));
        let (mut parts, mut end, mut pending) = (Vec::new(), 0, vec![(ty, 0, data)]);
        while let Some((ty, offset, data)) = pending.pop() {
            let mut descend = |index, data| {
                self.find_member(ty, index)
                    .map(|(member, within)| pending.push((member, offset + within, data)))
            };
            match data {
                Data::Zero => {}
                Data::Member(index, member) => descend(*index, member)?,
                Data::Members(members) => {
                    self.check_member_count(ty, members.len())?;
                    members
                        .iter()
                        .enumerate()
                        .rev()
                        .try_for_each(|(index, member)| descend(index as u64, member))?;
                }
                _ => {
                    parts.extend(
                        zeros(offset - end).into_iter().chain([self.encode_leaf(ty, data)?]),
                    );
                    end = offset + self.layout(ty).size;
                }
            }
        }
        parts.extend(zeros(self.layout(ty).size - end));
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
                self.integer(ty, value).and_then(|_| self.integer(Type::U8, value))
            }
            Data::Int(value) => self.integer(ty, value),
            Data::Float(value) => self.real(ty, value),
            Data::Address(symbol) if ty == Type::Ptr => match self.id(symbol)? {
                id if cx.global(id).thread_local.is_some() => {
                    Err(self.wrong_symbol(id, "at one address"))
                }
                id => Ok(cx.address_of(id)),
            },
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
