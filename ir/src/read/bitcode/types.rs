//! The table of types. A typed pointer becomes the opaque pointer of its address space.

use super::ModuleIndex;
use super::error::{corrupt, no_such, unsupported};
use super::record::{Operands, Record};
use super::stream::BlockSpan;
use crate::read::error::Result;
use crate::read::{construct, type_depth};
use crate::{Context, FloatKind, Name, StructBody, Type, TypeData};

// Record codes.
const COUNT: u64 = 1;
const VOID: u64 = 2;
const FLOAT: u64 = 3;
const DOUBLE: u64 = 4;
const LABEL: u64 = 5;
const OPAQUE: u64 = 6;
const INTEGER: u64 = 7;
const TYPED_POINTER: u64 = 8;
const HALF: u64 = 10;
const ARRAY: u64 = 11;
const VECTOR: u64 = 12;
const X86_FP80: u64 = 13;
const FP128: u64 = 14;
const PPC_FP128: u64 = 15;
const METADATA: u64 = 16;
const X86_MMX: u64 = 17;
const LITERAL_STRUCT: u64 = 18;
/// Names the next struct or target type.
const NAME: u64 = 19;
const NAMED_STRUCT: u64 = 20;
const FUNCTION: u64 = 21;
const TOKEN: u64 = 22;
const BFLOAT: u64 = 23;
const X86_AMX: u64 = 24;
const POINTER: u64 = 25;
const TARGET: u64 = 26;

/// Stands for a type that is not read yet. No type can hold a label, so one that mentions such a
/// type is refused.
const UNREAD: Type = Type::LABEL;

/// The table after the first of two passes.
struct DeclaredTypes {
    /// The named structs, still without bodies. All other types are [`UNREAD`].
    types: Vec<Type>,
    target_names: Vec<Name>,
}

impl ModuleIndex<'_> {
    pub(super) fn read_types(&mut self, cx: &Context, block: BlockSpan<'_>) -> Result<()> {
        let DeclaredTypes { mut types, target_names } = self.declare_types(cx, block)?;
        let mut target_names = target_names.into_iter();
        let mut next = 0;
        let mut records = block.records(&self.info);
        while let Some(Record { code, operands }) = records.next()? {
            match code {
                COUNT | NAME => continue,
                OPAQUE => {}
                NAMED_STRUCT => {
                    cx.define_struct(types[next], struct_body(&types, operands)?);
                }
                TARGET => {
                    let name = target_names.next().unwrap_or(Name::EMPTY);
                    types[next] = target_type(cx, &types, name, operands)?;
                }
                _ => types[next] = literal_type(cx, &types, code, operands)?,
            }
            next += 1;
        }
        if let Some((_, cause)) = type_depth::find_ill_formed(cx, types.iter().copied()) {
            return Err(corrupt(cause));
        }
        self.types = types;
        Ok(())
    }

    /// Named structs come first, since they alone may be mentioned before their record.
    fn declare_types(&self, cx: &Context, block: BlockSpan<'_>) -> Result<DeclaredTypes> {
        let mut types = Vec::new();
        let mut target_names = Vec::new();
        let mut name = Name::EMPTY;
        let mut records = block.records(&self.info);
        while let Some(Record { code, operands }) = records.next()? {
            match code {
                COUNT => {}
                NAME => name = cx.name(operands.text()),
                OPAQUE | NAMED_STRUCT => {
                    types.push(cx.intern_type(TypeData::Named(name)));
                    name = Name::EMPTY;
                }
                TARGET => {
                    types.push(UNREAD);
                    target_names.push(name);
                    name = Name::EMPTY;
                }
                _ => types.push(UNREAD),
            }
        }
        Ok(DeclaredTypes { types, target_names })
    }
}

pub(super) fn address_space(number: u64) -> Result<u32> {
    match u32::try_from(number) {
        Ok(space @ ..=Type::MAX_ADDRESS_SPACE) => Ok(space),
        _ => Err(no_such("address space")),
    }
}

pub(super) fn pointer(space: u64) -> Result<Type> {
    address_space(space).map(Type::pointer)
}

pub(super) fn integer(bits: u64) -> Result<Type> {
    match u32::try_from(bits) {
        Ok(bits @ 1..=Type::MAX_INT_BITS) => Ok(Type::int(bits)),
        _ => Err(no_such("integer type")),
    }
}

fn member(types: &[Type], operands: &mut Operands<'_, '_>) -> Result<Type> {
    let ty = operands.pick(types, "type")?;
    if !ty.can_be_member() {
        return Err(corrupt("a member has no valid type"));
    }
    Ok(ty)
}

/// `[packed, field types...]`
fn struct_body(types: &[Type], mut operands: Operands<'_, '_>) -> Result<StructBody> {
    let packed = operands.next()? != 0;
    let mut fields = Vec::with_capacity(operands.rest.len());
    while !operands.is_empty() {
        fields.push(member(types, &mut operands)?);
    }
    Ok(StructBody { fields: fields.into(), packed })
}

/// `[number of types, types..., integers...]`
fn target_type(
    cx: &Context,
    types: &[Type],
    name: Name,
    mut operands: Operands<'_, '_>,
) -> Result<Type> {
    let mut parameters = Vec::new();
    for _ in 0..operands.next()? {
        parameters.push(operands.pick(types, "type")?);
    }
    let integers = operands.rest.iter().map(|&integer| integer as u32).collect();
    Ok(cx.intern_type(TypeData::Target { name, types: parameters.into(), integers }))
}

/// `[lanes, element type, scalable]`
fn vector_type(types: &[Type], mut operands: Operands<'_, '_>) -> Result<Type> {
    let lanes = operands.next()?.try_into().unwrap_or(0);
    let element = operands.pick(types, "type")?;
    let is_scalable = operands.optional() != 0;
    let vector = if is_scalable {
        Type::scalable_vector(element, lanes)
    } else {
        Type::vector(element, lanes)
    };
    vector.ok_or_else(|| {
        unsupported(format_args!(
            "a vector has 1 to {} lanes, scalars of at most {} bits",
            Type::MAX_LANES,
            Type::MAX_LANE_BITS
        ))
    })
}

/// `[variadic, result type, parameter types...]`
fn function_type(cx: &Context, types: &[Type], mut operands: Operands<'_, '_>) -> Result<Type> {
    let variadic = operands.next()? != 0;
    let result = operands.pick(types, "type")?;
    let mut params = Vec::with_capacity(operands.rest.len());
    while !operands.is_empty() {
        params.push(operands.pick(types, "type")?);
    }
    construct::check_function_type(result, &params).map_err(corrupt)?;
    Ok(cx.function_type(result, &params, variadic))
}

/// A type without a name.
fn literal_type(
    cx: &Context,
    types: &[Type],
    code: u64,
    mut operands: Operands<'_, '_>,
) -> Result<Type> {
    Ok(match code {
        VOID => Type::VOID,
        LABEL => Type::LABEL,
        METADATA => Type::METADATA,
        TOKEN => Type::TOKEN,
        FLOAT => Type::F32,
        DOUBLE => Type::F64,
        HALF => Type::float(FloatKind::Half),
        BFLOAT => Type::float(FloatKind::BFloat),
        X86_FP80 => Type::float(FloatKind::X86Fp80),
        FP128 => Type::float(FloatKind::Fp128),
        PPC_FP128 => Type::float(FloatKind::PpcFp128),
        X86_MMX => Type::vector(Type::I64, 1).expect("`<1 x i64>` is within the limits"),
        X86_AMX => Type::X86_AMX,
        INTEGER => integer(operands.next()?)?,
        POINTER => pointer(operands.next()?)?,
        TYPED_POINTER => {
            let _pointee = operands.next()?;
            pointer(operands.optional())?
        }
        ARRAY => {
            let length = operands.next()?;
            cx.array_type(member(types, &mut operands)?, length)
        }
        VECTOR => vector_type(types, operands)?,
        LITERAL_STRUCT => cx.intern_type(TypeData::Struct(struct_body(types, operands)?)),
        FUNCTION => function_type(cx, types, operands)?,
        _ => return Err(no_such("kind of type")),
    })
}
