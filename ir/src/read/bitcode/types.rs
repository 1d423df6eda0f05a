//! The table of types. A typed pointer becomes the opaque pointer of its address space.

use super::Index;
use super::stream::{BlockSpan, Operands, corrupt, no_such, unsupported};
use crate::read::error::Result;
use crate::read::type_depth;
use crate::{Context, FloatKind, Name, StructBody, Type, TypeData};

const COUNT: u64 = 1;
const OPAQUE: u64 = 6;
const INTEGER: u64 = 7;
const TYPED_POINTER: u64 = 8;
const ARRAY: u64 = 11;
const VECTOR: u64 = 12;
const LITERAL_STRUCT: u64 = 18;
/// Names the next struct or target type.
const NAME: u64 = 19;
const NAMED_STRUCT: u64 = 20;
const FUNCTION: u64 = 21;
const POINTER: u64 = 25;
const TARGET: u64 = 26;

fn plain_type(code: u64) -> Option<Type> {
    Some(match code {
        2 => Type::VOID,
        3 => Type::F32,
        4 => Type::F64,
        5 => Type::LABEL,
        10 => Type::float(FloatKind::Half),
        13 => Type::float(FloatKind::X86Fp80),
        14 => Type::float(FloatKind::Fp128),
        15 => Type::float(FloatKind::PpcFp128),
        16 => Type::METADATA,
        17 => Type::vector(Type::I64, 1)?,
        22 => Type::TOKEN,
        23 => Type::float(FloatKind::BFloat),
        24 => Type::X86_AMX,
        _ => return None,
    })
}

pub(super) fn pointer(address_space: u64) -> Result<Type> {
    let fits = address_space <= Type::MAX_ADDRESS_SPACE.into();
    fits.then(|| Type::pointer(address_space as u32)).ok_or_else(|| no_such("address space"))
}

impl Index<'_> {
    pub(super) fn read_types(&mut self, cx: &Context, block: BlockSpan<'_>) -> Result<()> {
        // Named structs come first, since others may mention them early. `label`, which nothing
        // holds, marks the rest.
        let (mut name, mut names, mut types) = (Name::EMPTY, Vec::new(), Vec::new());
        block.for_each(&self.info, |code, operands| {
            match code {
                COUNT => {}
                NAME => name = cx.name(operands.text()),
                OPAQUE | NAMED_STRUCT => types.push(
                    cx.intern_type(TypeData::Named(std::mem::replace(&mut name, Name::EMPTY))),
                ),
                _ => types.push(Type::LABEL),
            }
            if code == TARGET {
                names.push(std::mem::replace(&mut name, Name::EMPTY));
            }
            Ok(())
        })?;
        let (mut next, mut names) = (0, names.into_iter());
        block.for_each(&self.info, |code, operands| {
            match code {
                COUNT | NAME => return Ok(()),
                OPAQUE => {}
                NAMED_STRUCT => {
                    cx.define_struct(types[next], struct_body(&types, operands)?);
                }
                TARGET => {
                    types[next] =
                        target_type(cx, &types, names.next().unwrap_or(Name::EMPTY), operands)?
                }
                _ => types[next] = literal_type(cx, &types, code, operands)?,
            }
            next += 1;
            Ok(())
        })?;
        if let Some((_, cause)) = type_depth::find_ill_formed(cx, types.iter().copied()) {
            return Err(corrupt(cause));
        }
        self.types = types;
        Ok(())
    }
}

fn member(types: &[Type], operands: &mut Operands<'_, '_>) -> Result<Type> {
    Some(operands.pick(types, "type")?)
        .filter(|ty| ty.can_be_member())
        .ok_or_else(|| corrupt("a member has no valid type"))
}

fn struct_body(types: &[Type], mut operands: Operands<'_, '_>) -> Result<StructBody> {
    let packed = operands.next()? != 0;
    let fields =
        (0..operands.rest.len()).map(|_| member(types, &mut operands)).collect::<Result<_>>()?;
    Ok(StructBody { fields, packed })
}

fn target_type(
    cx: &Context,
    types: &[Type],
    name: Name,
    mut operands: Operands<'_, '_>,
) -> Result<Type> {
    let types =
        (0..operands.next()?).map(|_| operands.pick(types, "type")).collect::<Result<_>>()?;
    let integers = operands.rest.iter().map(|&integer| integer as u32).collect();
    Ok(cx.intern_type(TypeData::Target { name, types, integers }))
}

fn literal_type(
    cx: &Context,
    types: &[Type],
    code: u64,
    mut operands: Operands<'_, '_>,
) -> Result<Type> {
    match code {
        INTEGER => match u32::try_from(operands.next()?) {
            Ok(bits @ 1..=Type::MAX_INT_BITS) => Ok(Type::int(bits)),
            _ => Err(no_such("integer type")),
        },
        POINTER => pointer(operands.next()?),
        TYPED_POINTER => operands.next().and_then(|_| pointer(operands.optional())),
        ARRAY => {
            let length = operands.next()?;
            Ok(cx.array_type(member(types, &mut operands)?, length))
        }
        VECTOR => {
            let (lanes, element) =
                (operands.next()?.try_into().unwrap_or(0), operands.pick(types, "type")?);
            let vector =
                if operands.optional() == 0 { Type::vector } else { Type::scalable_vector };
            let (most, widest) = (Type::MAX_LANES, Type::MAX_LANE_BITS);
            vector(element, lanes).ok_or_else(|| {
                unsupported(format_args!(
                    "a vector has 1 to {most} lanes, scalars of at most {widest} bits"
                ))
            })
        }
        LITERAL_STRUCT => Ok(cx.intern_type(TypeData::Struct(struct_body(types, operands)?))),
        FUNCTION => {
            let (variadic, result) = (operands.next()? != 0, operands.pick(types, "type")?);
            let params = (0..operands.rest.len())
                .map(|_| operands.pick(types, "type"))
                .collect::<Result<Vec<_>>>()?;
            crate::read::construct::check_function_type(result, &params).map_err(corrupt)?;
            Ok(cx.function_type(result, &params, variadic))
        }
        _ => plain_type(code).ok_or_else(|| no_such("kind of type")),
    }
}
