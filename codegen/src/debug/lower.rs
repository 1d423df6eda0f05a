//! From a `!DIExpression` to [`Term`]s, which have none of LLVM's own operations.
//!
//! DWARF's stack holds untyped 64-bit words. So a conversion becomes an extension from its width:
//!
//! ```text
//! DW_OP_LLVM_convert, 8, DW_ATE_unsigned         255, and
//! DW_OP_LLVM_convert, 32, DW_ATE_signed          32, shl, 32, shra
//! ```
//!
//! Gives up on: wider conversions, `DW_OP_mod`, whose sign debuggers disagree about, and entry
//! values.

use gepard_ir::debug::{Expression, Inexpressible};
use gepard_ir::{Context, Field};
use gimli::DwOp;
use gimli::constants::*;

use crate::mir::{Meaning, Term};

pub(crate) const WORD_BITS: u64 = 64;
const WORD_BYTES: u8 = 8;

/// What has to be in the bits of a word above those of a narrower value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extension {
    /// They cannot reach the low bits of the result.
    Any,
    Zeros,
    Sign,
}

/// Extends the top of the stack from `bits`.
pub(crate) fn extend(terms: &mut Vec<Term>, bits: u64, extension: Extension) {
    let Some(unused @ 1..WORD_BITS) = WORD_BITS.checked_sub(bits) else { return };
    match extension {
        Extension::Any => {}
        Extension::Zeros => {
            terms.extend([Term::Number(u64::MAX >> unused), Term::Operation(DW_OP_and)]);
        }
        Extension::Sign => {
            terms.extend([Term::Number(unused), Term::Operation(DW_OP_shl)]);
            terms.extend([Term::Number(unused), Term::Operation(DW_OP_shra)]);
        }
    }
}

/// How the values that an expression reads must be extended. LLVM writes an operation on narrow
/// integers as if the stack had their width.
pub(crate) fn extension_of_inputs(cx: &Context, expression: &Expression) -> Extension {
    let mut extension = Extension::Any;
    for (name, _) in expression.operations(cx) {
        match name.strip_prefix(b"DW_OP_").unwrap_or_default() {
            b"shra" | b"div" | b"consts" => return Extension::Sign,
            b"plus" | b"plus_uconst" | b"minus" | b"mul" | b"and" | b"or" | b"xor" | b"constu"
            | b"stack_value" | b"LLVM_arg" | b"LLVM_convert" => {}
            _ => extension = Extension::Zeros,
        }
    }
    extension
}

/// Appends the terms of an expression. `read` appends those for the value at an index of a
/// `!DIArgList`.
///
/// The result is [`Meaning::Value`] if the expression says so by `DW_OP_stack_value`.
pub(crate) fn lower(
    cx: &Context,
    expression: &Expression,
    terms: &mut Vec<Term>,
    mut read: impl FnMut(usize, &mut Vec<Term>) -> Result<(), Inexpressible>,
) -> Result<Meaning, Inexpressible> {
    let mut meaning = Meaning::Address;
    for (name, operands) in expression.operations(cx) {
        let number = |index: usize| match operands.get(index) {
            Some(&Field::Int(number)) => Ok(number as u64),
            _ => Err(Inexpressible),
        };
        match name.strip_prefix(b"DW_OP_").unwrap_or_default() {
            _ if meaning == Meaning::Value => return Err(Inexpressible),
            b"stack_value" => meaning = Meaning::Value,
            b"LLVM_arg" => read(number(0)? as usize, terms)?,
            b"LLVM_tag_offset" => {}
            b"constu" | b"consts" => terms.push(Term::Number(number(0)?)),
            b"plus_uconst" => terms.push(Term::Add(number(0)?)),
            b"deref" => terms.push(Term::Load(WORD_BYTES)),
            b"deref_size" if number(0)? <= WORD_BYTES.into() => {
                terms.push(Term::Load(number(0)? as u8));
            }
            b"LLVM_convert" if number(0)? <= WORD_BITS => {
                let bits = number(0)?;
                let Some(&Field::Words(encoding)) = operands.get(1) else {
                    return Err(Inexpressible);
                };
                let is_signed = cx.bytes(encoding).starts_with(b"DW_ATE_signed");
                extend(terms, bits, if is_signed { Extension::Sign } else { Extension::Zeros });
            }
            name @ (b"LLVM_extract_bits_sext" | b"LLVM_extract_bits_zext") => {
                terms.extend([Term::Number(number(0)?), Term::Operation(DW_OP_shr)]);
                let is_signed = name.ends_with(b"sext");
                let extension = if is_signed { Extension::Sign } else { Extension::Zeros };
                extend(terms, number(1)?, extension);
            }
            b"lit0" => terms.push(Term::Number(0)),
            b"lit1" => terms.push(Term::Number(1)),
            name => terms.push(Term::Operation(plain_operation(name)?)),
        }
    }
    Ok(meaning)
}

/// An operation without operands that means the same to LLVM and to debuggers.
fn plain_operation(name: &[u8]) -> Result<DwOp, Inexpressible> {
    Ok(match name {
        b"plus" => DW_OP_plus,
        b"minus" => DW_OP_minus,
        b"mul" => DW_OP_mul,
        b"div" => DW_OP_div,
        b"neg" => DW_OP_neg,
        b"abs" => DW_OP_abs,
        b"and" => DW_OP_and,
        b"or" => DW_OP_or,
        b"xor" => DW_OP_xor,
        b"not" => DW_OP_not,
        b"shl" => DW_OP_shl,
        b"shr" => DW_OP_shr,
        b"shra" => DW_OP_shra,
        b"eq" => DW_OP_eq,
        b"ne" => DW_OP_ne,
        b"lt" => DW_OP_lt,
        b"le" => DW_OP_le,
        b"gt" => DW_OP_gt,
        b"ge" => DW_OP_ge,
        b"dup" => DW_OP_dup,
        b"swap" => DW_OP_swap,
        b"over" => DW_OP_over,
        _ => return Err(Inexpressible),
    })
}
