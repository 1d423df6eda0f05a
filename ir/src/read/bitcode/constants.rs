//! Blocks of constants. A constant may name later ones, so those with operands wait until the block
//! is read, and are then built depth first.

use std::ops::Range;

use smallvec::SmallVec;

use super::error::{corrupt, no_such, unsupported};
use super::operations::{binary_op, cast_op, comparison, flags, gep_flags};
use super::record::{Operands, Record, decode_signed, has_bit, text, to_index};
use super::stream::BlockSpan;
use super::{ModuleIndex, types};
use crate::read::error::{ReadError, Result};
use crate::verify::typing;
use crate::{
    Compound, Constant, ConstantExpr, Context, Flags, FloatKind, GlobalId, InlineAsm, Label, Name,
    Op, Type, limits,
};

// Record codes.
/// Gives the type of the constants that follow.
const SET_TYPE: u64 = 1;
const NULL: u64 = 2;
const UNDEF: u64 = 3;
const INTEGER: u64 = 4;
const WIDE_INTEGER: u64 = 5;
const FLOAT: u64 = 6;
const AGGREGATE: u64 = 7;
const STRING: u64 = 8;
const C_STRING: u64 = 9;
const BINARY: u64 = 10;
const CAST: u64 = 11;
const PLAIN_GEP: u64 = 12;
const SELECT: u64 = 13;
const EXTRACT_ELEMENT: u64 = 14;
const INSERT_ELEMENT: u64 = 15;
const SHUFFLE: u64 = 16;
const COMPARE: u64 = 17;
const RESIZING_SHUFFLE: u64 = 19;
const INBOUNDS_GEP: u64 = 20;
const BLOCK_ADDRESS: u64 = 21;
const DATA: u64 = 22;
const GEP_WITH_MARKED_INDEX: u64 = 24;
const NEGATE: u64 = 25;
const POISON: u64 = 26;
const DSO_LOCAL_EQUIVALENT: u64 = 27;
const NO_CFI: u64 = 29;
const INLINE_ASM: u64 = 30;
const GEP_WITH_RANGE: u64 = 31;
const GEP: u64 = 32;
const PTRAUTH: u64 = 33;
const PTRAUTH_WITH_SYMBOL: u64 = 34;

/// How a constant is made from its operands.
#[derive(Clone, Copy)]
enum Constructor {
    Aggregate,
    PtrAuth,
    BlockAddress(u64),
    Symbol(fn(GlobalId) -> Compound),
    /// The operation is known once the type of the first operand is.
    Binary {
        code: u64,
        flags: u64,
    },
    Expr {
        op: Op,
        flags: Flags,
        in_range: Option<(i64, i64)>,
    },
}

#[derive(Clone, Copy)]
struct BuiltConstant {
    constant: Constant,
    /// How many levels of the block's constants lie below it.
    depth: u32,
}

#[derive(Clone)]
enum ConstantState {
    Built(BuiltConstant),
    Waiting {
        ty: Type,
        constructor: Constructor,
        /// A part of [`ConstantsReader::operands`].
        operands: Range<usize>,
    },
}

/// A basic block that a `blockaddress` names.
pub(super) struct BlockAddressTarget {
    pub function: GlobalId,
    pub block: u64,
}

/// Reads one block after another.
#[derive(Default)]
pub(super) struct ConstantsReader {
    /// The value number of the block's first constant.
    first_number: usize,
    states: Vec<ConstantState>,
    /// The value numbers of all operands.
    operands: Vec<u64>,
    pub taken_blocks: Vec<BlockAddressTarget>,
}

/// What `blockaddress` calls the block with this number.
pub(super) fn label(cx: &Context, block: u64) -> Label {
    Label(cx.name(block.to_string()))
}

fn wide_integer(cx: &Context, ty: Type, words: &[u64]) -> Constant {
    let words: SmallVec<[u64; 4]> = words.iter().map(|&word| decode_signed(word) as u64).collect();
    cx.number(ty, &words)
}

/// `[width, word counts, low bound, high bound]`, without the counts if a bound is one word.
pub(super) fn range(cx: &Context, operands: &mut Operands<'_, '_>) -> Result<[Constant; 2]> {
    let width = operands.next()?;
    let ty = types::integer(width)?;
    let (low_words, high_words) = if width > 64 {
        let counts = operands.next()?;
        (counts & u64::from(u32::MAX), counts >> 32)
    } else {
        (1, 1)
    };
    let low = wide_integer(cx, ty, operands.take(low_words)?);
    let high = wide_integer(cx, ty, operands.take(high_words)?);
    Ok([low, high])
}

fn too_deep() -> ReadError {
    unsupported(format_args!("constants are nested more than {} deep", limits::NESTING))
}

impl ConstantsReader {
    /// The constants of the latest block.
    pub fn values(&self) -> impl Iterator<Item = Constant> {
        self.states.iter().filter_map(|state| match state {
            ConstantState::Built(built) => Some(built.constant),
            ConstantState::Waiting { .. } => None,
        })
    }

    /// Reads a block whose constants are numbered from `first_number` on.
    pub fn read(
        &mut self,
        cx: &Context,
        index: &ModuleIndex<'_>,
        block: BlockSpan<'_>,
        first_number: usize,
    ) -> Result<()> {
        self.first_number = first_number;
        self.states.clear();
        self.operands.clear();
        let mut ty = Type::I32;
        let mut records = block.records(&index.info);
        while let Some(Record { code, mut operands }) = records.next()? {
            if code == SET_TYPE {
                ty = operands.pick(&index.types, "type")?;
                if !ty.can_be_chosen() && ty != Type::TOKEN {
                    return Err(no_such("type of constant"));
                }
            } else if let Some(constant) = leaf(cx, ty, code, operands)? {
                self.states.push(ConstantState::Built(BuiltConstant { constant, depth: 0 }));
            } else {
                let start = self.operands.len();
                let constructor = self.constructor(cx, index, code, operands)?;
                let operands = start..self.operands.len();
                self.states.push(ConstantState::Waiting { ty, constructor, operands });
            }
        }
        for position in 0..self.states.len() {
            self.build(cx, index, position, 0)?;
        }
        Ok(())
    }

    /// Builds the constant at `position` in the block, after its operands. The `level` of recursion
    /// goes no deeper than constants may nest, which also stops a cycle.
    fn build(
        &mut self,
        cx: &Context,
        index: &ModuleIndex<'_>,
        position: usize,
        level: u32,
    ) -> Result<BuiltConstant> {
        let state = self.states.get(position).ok_or_else(|| no_such("constant"))?;
        let (ty, constructor, operands) = match state.clone() {
            ConstantState::Built(built) => return Ok(built),
            ConstantState::Waiting { ty, constructor, operands } => (ty, constructor, operands),
        };
        let mut members = Vec::with_capacity(operands.len());
        let mut depth = 0;
        for at in operands {
            let number = to_index(self.operands[at]);
            let member = match number.checked_sub(self.first_number) {
                Some(_) if level == limits::NESTING => return Err(too_deep()),
                Some(position) => self.build(cx, index, position, level + 1)?,
                None => {
                    let constant = *index.values.get(number).ok_or_else(|| no_such("constant"))?;
                    BuiltConstant { constant, depth: 0 }
                }
            };
            members.push(member.constant);
            depth = depth.max(member.depth + 1);
        }
        if depth > limits::NESTING {
            return Err(too_deep());
        }
        let constant = self.construct(cx, index, ty, constructor, members)?;
        if constant.ty() != ty {
            return Err(corrupt("a constant has the wrong type"));
        }
        let built = BuiltConstant { constant, depth };
        self.states[position] = ConstantState::Built(built);
        Ok(built)
    }

    fn construct(
        &mut self,
        cx: &Context,
        index: &ModuleIndex<'_>,
        ty: Type,
        constructor: Constructor,
        operands: Vec<Constant>,
    ) -> Result<Constant> {
        match (constructor, &operands[..]) {
            (Constructor::Expr { op, flags, in_range }, _) => {
                let expr = ConstantExpr { op, flags, operands: operands.into(), in_range };
                cx.expression(expr, ty).map_err(corrupt)
            }
            (Constructor::Binary { code, flags: bits }, [left, _]) => {
                let op = binary_op(code, left.ty())?;
                let constructor = Constructor::Expr { op, flags: flags(op, bits), in_range: None };
                self.construct(cx, index, ty, constructor, operands)
            }
            (Constructor::PtrAuth, _) => {
                Ok(cx.compound_constant(ty, Compound::PtrAuth(operands.into())))
            }
            (Constructor::Symbol(wrap), &[Constant::Global(_, id)]) => {
                Ok(cx.compound_constant(ty, wrap(id)))
            }
            (Constructor::BlockAddress(block), &[Constant::Global(_, function)])
                if index.body_size(function) > 0 =>
            {
                self.taken_blocks.push(BlockAddressTarget { function, block });
                Ok(cx.compound_constant(ty, Compound::BlockAddress(function, label(cx, block))))
            }
            (Constructor::Aggregate, members) if typing::members_fit(cx, ty, members) => {
                Ok(cx.aggregate(ty, members))
            }
            _ => Err(corrupt("a constant has the wrong operands")),
        }
    }

    /// Decodes a constant that has operands, and appends those to [`Self::operands`].
    fn constructor(
        &mut self,
        cx: &Context,
        index: &ModuleIndex<'_>,
        code: u64,
        operands: Operands<'_, '_>,
    ) -> Result<Constructor> {
        let plain = |op| Constructor::Expr { op, flags: Flags::NONE, in_range: None };
        let (constructor, values): (_, &[u64]) = match (code, operands.rest) {
            (AGGREGATE, members) => (Constructor::Aggregate, members),
            (PTRAUTH | PTRAUTH_WITH_SYMBOL, parts) => (Constructor::PtrAuth, parts),
            (BINARY, &[code, a, b, ref rest @ ..]) => {
                let flags = Operands::new(rest).optional();
                (Constructor::Binary { code, flags }, &[a, b])
            }
            (CAST, &[code, _type, value]) => (plain(cast_op(code)?), &[value]),
            (NEGATE, &[_operation, value, ..]) => (plain(Op::FNeg), &[value]),
            (SELECT, values) => (plain(Op::Select), values),
            (EXTRACT_ELEMENT, &[_vector_type, vector, _lane_type, lane]) => {
                (plain(Op::ExtractElement), &[vector, lane])
            }
            (INSERT_ELEMENT, &[vector, element, _lane_type, lane]) => {
                (plain(Op::InsertElement), &[vector, element, lane])
            }
            (SHUFFLE, values) | (RESIZING_SHUFFLE, [_, values @ ..]) => {
                (plain(Op::ShuffleVector), values)
            }
            (COMPARE, &[_type, a, b, predicate]) => (plain(comparison(predicate)?), &[a, b]),
            (BLOCK_ADDRESS, &[_type, function, block]) => {
                (Constructor::BlockAddress(block), &[function])
            }
            (DSO_LOCAL_EQUIVALENT, &[_type, symbol]) => {
                (Constructor::Symbol(Compound::DsoLocalEquivalent), &[symbol])
            }
            (NO_CFI, &[_type, symbol]) => (Constructor::Symbol(Compound::NoCfi), &[symbol]),
            (PLAIN_GEP | INBOUNDS_GEP | GEP_WITH_MARKED_INDEX | GEP_WITH_RANGE | GEP, _) => {
                return self.gep(cx, index, code, operands);
            }
            _ => return Err(no_such("kind of constant")),
        };
        self.operands.extend_from_slice(values);
        Ok(constructor)
    }

    fn gep(
        &mut self,
        cx: &Context,
        index: &ModuleIndex<'_>,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<Constructor> {
        let op = Op::Gep(operands.pick(&index.types, "type")?);
        let flags = match code {
            PLAIN_GEP => Flags::NONE,
            INBOUNDS_GEP => Flags::INBOUNDS,
            // The bits above the lowest are the position of the marked index.
            GEP_WITH_MARKED_INDEX => gep_flags(operands.next()? & 1),
            _ => gep_flags(operands.next()?),
        };
        let mut in_range = None;
        if code == GEP_WITH_RANGE {
            let [low, high] = range(cx, &mut operands)?;
            in_range = low.as_signed().zip(high.as_signed());
        }
        // Each value comes after its type.
        self.operands.extend(operands.rest.iter().skip(1).step_by(2));
        Ok(Constructor::Expr { op, flags, in_range })
    }
}

/// A constant without operands; `None` for other records.
#[inline]
fn leaf(cx: &Context, ty: Type, code: u64, operands: Operands<'_, '_>) -> Result<Option<Constant>> {
    let scalar = ty.scalar();
    Ok(Some(match (code, operands.rest) {
        (NULL, _) => cx.zero(ty),
        (UNDEF, _) => Constant::Undef(ty),
        (POISON, _) => Constant::Poison(ty),
        (INTEGER, &[word]) if scalar.is_int() => cx.int(ty, decode_signed(word)),
        (WIDE_INTEGER, words) if scalar.is_int() => cx.splat(ty, wide_integer(cx, scalar, words)),
        (FLOAT, &[high, low]) if scalar == Type::float(FloatKind::X86Fp80) => {
            // The record has the upper 64 of the 80 bits first.
            let words = [(high << 16) | (low & 0xffff), high >> 48];
            cx.splat(ty, cx.number(scalar, &words))
        }
        (FLOAT, words) if scalar.is_float() => cx.splat(ty, cx.number(scalar, words)),
        (STRING | DATA, words) => data(cx, ty, words.iter().copied())?,
        (C_STRING, words) => data(cx, ty, words.iter().copied().chain([0]))?,
        (INLINE_ASM, _) => cx.compound_constant(ty, Compound::Asm(inline_asm(cx, operands)?)),
        _ => return Ok(None),
    }))
}

/// `[function type, flags, template, constraints]`
fn inline_asm(cx: &Context, mut operands: Operands<'_, '_>) -> Result<InlineAsm> {
    let _function_type = operands.next()?;
    let flags = operands.next()?;
    Ok(InlineAsm {
        template: counted_string(cx, &mut operands)?,
        constraints: counted_string(cx, &mut operands)?,
        side_effects: has_bit(flags, 0),
        align_stack: has_bit(flags, 1),
        intel_dialect: has_bit(flags, 2),
        unwinds: has_bit(flags, 3),
    })
}

/// `[length, bytes...]`
fn counted_string(cx: &Context, operands: &mut Operands<'_, '_>) -> Result<Name> {
    let length = operands.next()?;
    Ok(cx.name(text(operands.take(length)?)))
}

/// An array or vector of numbers, with one word for each.
fn data(cx: &Context, ty: Type, words: impl Iterator<Item = u64> + Clone) -> Result<Constant> {
    let mismatch = || corrupt("data does not fit its type");
    let (element, length) = cx.as_sequence(ty).ok_or_else(mismatch)?;
    let bits = cx.layout().bits(element);
    let is_number = (element.is_int() || element.is_float()) && matches!(bits, 8 | 16 | 32 | 64);
    if !is_number || words.clone().count() as u64 != length {
        return Err(mismatch());
    }
    if ty.is_vector() {
        let lanes: Vec<_> = words.map(|word| cx.number(element, &[word])).collect();
        return Ok(cx.aggregate(ty, &lanes));
    }
    let bytes = match bits as usize / 8 {
        1 => words.map(|word| word as u8).collect(),
        size => words.flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect(),
    };
    Ok(cx.data(ty, bytes))
}
