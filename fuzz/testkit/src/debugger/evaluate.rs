//! Runs the expression of a debug record, as a debugger would.

use gepard_ir::debug::Expression;
use gepard_ir::interpret::{Datum, Scalar, State, View};
use gepard_ir::{Context, DebugArg, DebugKind, DebugRecord, Field, Function, Value};

/// What a register holds above the width of its value. No expression may count on those bits.
const JUNK: u64 = 0xa5c3_96e1_7b2d_58f7;

/// One byte of a variable.
#[derive(Clone, Copy)]
pub struct ShownByte {
    pub value: u8,
    /// The bits that are the same in every execution.
    pub certain: u8,
    pub is_poison: bool,
}

/// Where a variable is.
pub enum Place {
    /// It has this value.
    Bytes(Vec<ShownByte>),
    /// It is in memory, at this address.
    Memory(u64),
}

impl Place {
    pub fn byte(&self, offset: u64, view: &View<'_>) -> Option<ShownByte> {
        match *self {
            Self::Bytes(ref bytes) => bytes.get(offset as usize).copied(),
            Self::Memory(address) => {
                let byte = view.byte(address.wrapping_add(offset))?;
                let is_poison = byte.state == State::Poison;
                Some(ShownByte { value: byte.value, certain: byte.certain(), is_poison })
            }
        }
    }
}

/// Where a record puts its variable; `None` if it is unknown.
pub fn evaluate(
    func: &Function,
    cx: &Context,
    record: &DebugRecord,
    view: &View<'_>,
) -> Option<Place> {
    let datum_of = |&value: &Value| {
        let value = func.resolve(value);
        match func.as_constant(value) {
            Some(constant) => Some(Scalar::new(cx.as_bits(constant)?).into()),
            None if func.is_removed(value) => None,
            None => view.value(value).cloned(),
        }
    };
    let inputs: Vec<Datum> = record.value.values().iter().map(datum_of).collect::<Option<_>>()?;
    let expression = Expression::of(cx, record.expression);
    let mut operations: Vec<_> = expression.operations(cx).collect();
    let last = operations.last().map(|&(name, _)| name);
    let is_value = record.kind != DebugKind::Declare && last != Some(b"DW_OP_deref");
    if record.kind != DebugKind::Declare {
        operations.pop();
    }
    if is_value && matches!(operations[..], [] | [(b"DW_OP_LLVM_arg", [Field::Int(0)])]) {
        return bytes_of(inputs.first()?).map(Place::Bytes);
    }

    let words: Vec<u64> = inputs.iter().map(word_of).collect::<Option<_>>()?;
    let mut stack = if let DebugArg::List(_) = record.value { Vec::new() } else { words.clone() };
    for (name, operands) in operations {
        let operand = if let [Field::Int(number)] = *operands { number as u64 } else { 0 };
        let result = match name {
            b"DW_OP_LLVM_arg" => words[operand as usize],
            b"DW_OP_constu" => operand,
            b"DW_OP_plus_uconst" => stack.pop()?.wrapping_add(operand),
            _ => {
                let right = stack.pop()?;
                binary(name, stack.pop()?, right)?
            }
        };
        stack.push(result);
    }
    let result = stack.pop()?;
    if !is_value {
        return Some(Place::Memory(result));
    }
    let is_poison = inputs.iter().flat_map(Datum::scalars).any(Scalar::is_poison);
    let bytes = result.to_le_bytes().map(|value| ShownByte { value, certain: 0, is_poison });
    Some(Place::Bytes(bytes.into()))
}

fn bytes_of(datum: &Datum) -> Option<Vec<ShownByte>> {
    let mut bytes = Vec::new();
    for scalar in datum.scalars() {
        // The lanes of a vector of `i1` are packed.
        if datum.as_scalar().is_none() && !scalar.bits.bits().is_multiple_of(8) {
            return None;
        }
        let is_poison = scalar.is_poison();
        for (value, certain) in
            scalar.bits.to_le_bytes().into_iter().zip(scalar.certain().to_le_bytes())
        {
            bytes.push(ShownByte { value, certain, is_poison });
        }
    }
    Some(bytes)
}

fn word_of(datum: &Datum) -> Option<u64> {
    let bits = &datum.as_scalar()?.bits;
    Some(bits.low_u64() | JUNK.unbounded_shl(bits.bits()))
}

/// `None` for an operation that salvaging never writes.
fn binary(name: &[u8], left: u64, right: u64) -> Option<u64> {
    let (signed_left, signed_right) = (left as i64, right as i64);
    let amount = right.min(u64::BITS.into()) as u32;
    Some(match name.strip_prefix(b"DW_OP_")? {
        b"plus" => left.wrapping_add(right),
        b"minus" => left.wrapping_sub(right),
        b"mul" => left.wrapping_mul(right),
        b"div" => (signed_left / signed_right) as u64,
        b"and" => left & right,
        b"or" => left | right,
        b"xor" => left ^ right,
        b"shl" => left.unbounded_shl(amount),
        b"shr" => left.unbounded_shr(amount),
        b"shra" => signed_left.unbounded_shr(amount) as u64,
        b"eq" => (left == right).into(),
        b"ne" => (left != right).into(),
        b"lt" => (signed_left < signed_right).into(),
        b"le" => (signed_left <= signed_right).into(),
        b"gt" => (signed_left > signed_right).into(),
        b"ge" => (signed_left >= signed_right).into(),
        _ => return None,
    })
}
