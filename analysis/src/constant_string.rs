//! Reads C strings out of constant global variables.

use gepard_ir::{Context, Function, Type, Value, fold};

/// The longest string that is read, in bytes with its terminator. Each query reads its string
/// afresh, so this bounds the cost of one.
const MAX_STRING_BYTES: u64 = 4096;

/// The bytes up to the first zero, if `pointer` is a constant that points into a constant variable.
pub fn constant_string(func: &Function, cx: &Context, pointer: Value) -> Option<Vec<u8>> {
    let (symbol, start) = fold::symbol_offset(cx, func.as_constant(pointer)?)?;
    let initializer = cx.constant_value(symbol)?;
    let start = u64::try_from(start).ok()?;
    let mut text = Vec::new();
    for offset in start..start + MAX_STRING_BYTES {
        match fold::extract(cx, initializer, offset, Type::I8)?.as_int()? {
            0 => return Some(text),
            byte => text.push(byte as u8),
        }
    }
    None
}
