//! Blocks of constants. A constant may name later ones, so those with operands wait until the block
//! is read.

use smallvec::SmallVec;

use super::instructions::{binary_op, cast_op, comparison, flags, gep_flags};
use super::stream::{BlockSpan, Operands, corrupt, no_such, text, unrotate, unsupported};
use super::{Index, attributes};
use crate::read::error::Result;
use crate::{
    Compound, Constant, ConstantExpr, Context, Flags, FloatKind, GlobalId, InlineAsm, Label, Op,
    Type, limits,
};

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
enum Recipe {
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

#[derive(Clone)]
enum State {
    /// With how deeply it nests.
    Done(Constant, u32),
    Waiting {
        ty: Type,
        recipe: Recipe,
        operands: std::ops::Range<usize>,
    },
}

/// Reads one block after another.
#[derive(Default)]
pub(super) struct Constants {
    states: Vec<State>,
    /// The value numbers of all operands.
    operands: Vec<u64>,
    /// What each `blockaddress` names.
    pub taken_blocks: Vec<(GlobalId, u64)>,
}

/// What `blockaddress` calls the block with this number.
pub(super) fn label(cx: &Context, block: u64) -> Label {
    Label(cx.name(block.to_string()))
}

pub(super) fn integer(cx: &Context, ty: Type, words: &[u64]) -> Constant {
    cx.number(ty, &words.iter().map(|&word| unrotate(word)).collect::<SmallVec<[u64; 4]>>())
}

impl Constants {
    /// The constants of the latest block.
    pub fn values(&self) -> impl Iterator<Item = Constant> {
        self.states.iter().filter_map(|state| {
            if let State::Done(constant, _) = *state { Some(constant) } else { None }
        })
    }

    /// Reads a block whose constants are numbered from `first` on.
    pub fn read(
        &mut self,
        cx: &Context,
        index: &Index<'_>,
        block: BlockSpan<'_>,
        first: usize,
    ) -> Result<()> {
        self.states.clear();
        self.operands.clear();
        let mut ty = Type::I32;
        block.for_each(&index.info, |code, mut operands| {
            if code == SET_TYPE {
                ty = operands.pick(&index.types, "type")?;
                return if ty.can_be_chosen() || ty == Type::TOKEN {
                    Ok(())
                } else {
                    Err(no_such("type of constant"))
                };
            }
            let state = match leaf(cx, ty, code, operands)? {
                Some(constant) => State::Done(constant, 0),
                None => {
                    let start = self.operands.len();
                    State::Waiting {
                        ty,
                        recipe: self.recipe(cx, index, code, operands)?,
                        operands: start..self.operands.len(),
                    }
                }
            };
            self.states.push(state);
            Ok(())
        })?;
        (0..self.states.len())
            .try_for_each(|position| self.finish(cx, index, first, position, 0).map(drop))
    }

    /// Recurses no deeper than constants may nest, which also stops a cycle.
    fn finish(
        &mut self,
        cx: &Context,
        index: &Index<'_>,
        first: usize,
        position: usize,
        level: u32,
    ) -> Result<(Constant, u32)> {
        let (ty, recipe, operands) =
            match self.states.get(position).ok_or_else(|| no_such("constant"))?.clone() {
                State::Done(constant, depth) => return Ok((constant, depth)),
                State::Waiting { ty, recipe, operands } => (ty, recipe, operands),
            };
        let too_deep =
            || unsupported(format_args!("constants are nested more than {} deep", limits::NESTING));
        let (mut members, mut depth) = (Vec::with_capacity(operands.len()), 0);
        for at in operands {
            let number = usize::try_from(self.operands[at]).unwrap_or(usize::MAX);
            let (member, own_depth) = match number.checked_sub(first) {
                Some(_) if level == limits::NESTING => return Err(too_deep()),
                Some(position) => self.finish(cx, index, first, position, level + 1)?,
                None => (*index.values.get(number).ok_or_else(|| no_such("constant"))?, 0),
            };
            members.push(member);
            depth = depth.max(own_depth + 1);
        }
        let constant = if depth > limits::NESTING {
            Err(too_deep())
        } else {
            self.make(cx, index, ty, recipe, members)
        }?;
        if constant.ty() != ty {
            return Err(corrupt("a constant has the wrong type"));
        }
        self.states[position] = State::Done(constant, depth);
        Ok((constant, depth))
    }

    fn make(
        &mut self,
        cx: &Context,
        index: &Index<'_>,
        ty: Type,
        recipe: Recipe,
        operands: Vec<Constant>,
    ) -> Result<Constant> {
        let (op, flags, in_range) = match (recipe, &operands[..]) {
            (Recipe::Expr { op, flags, in_range }, _) => (op, flags, in_range),
            (Recipe::Binary { code, flags: bits }, [left, _]) => {
                binary_op(code, left.ty()).map(|op| (op, flags(op, bits), None))?
            }
            (Recipe::PtrAuth, _) => {
                return Ok(cx.compound_constant(ty, Compound::PtrAuth(operands.into())));
            }
            (Recipe::Symbol(wrap), &[Constant::Global(_, id)]) => {
                return Ok(cx.compound_constant(ty, wrap(id)));
            }
            (Recipe::BlockAddress(block), &[Constant::Global(_, id)])
                if index.body_size(id) > 0 =>
            {
                self.taken_blocks.push((id, block));
                return Ok(cx.compound_constant(ty, Compound::BlockAddress(id, label(cx, block))));
            }
            (Recipe::Aggregate, members)
                if cx.member_count(ty) == Some(members.len() as u64)
                    && members
                        .iter()
                        .zip(0..)
                        .all(|(member, at)| cx.member_type(ty, at) == Some(member.ty())) =>
            {
                return Ok(cx.aggregate(ty, members));
            }
            _ => return Err(corrupt("a constant has the wrong operands")),
        };
        cx.expression(ConstantExpr { op, flags, operands: operands.into(), in_range }, ty)
            .map_err(corrupt)
    }

    /// Notes the operands of a constant that has some.
    fn recipe(
        &mut self,
        cx: &Context,
        index: &Index<'_>,
        code: u64,
        operands: Operands<'_, '_>,
    ) -> Result<Recipe> {
        let plain = |op| Recipe::Expr { op, flags: Flags::NONE, in_range: None };
        let (recipe, values): (_, &[u64]) = match (code, operands.rest) {
            (AGGREGATE, members) => (Recipe::Aggregate, members),
            (PTRAUTH | PTRAUTH_WITH_SYMBOL, parts) => (Recipe::PtrAuth, parts),
            (BINARY, &[code, a, b, ref flags @ ..]) => {
                (Recipe::Binary { code, flags: flags.first().map_or(0, |&bits| bits) }, &[a, b])
            }
            (CAST, &[code, _, value]) => (plain(cast_op(code)?), &[value]),
            (NEGATE, &[_, value, ..]) => (plain(Op::FNeg), &[value]),
            (SELECT, values) => (plain(Op::Select), values),
            (EXTRACT_ELEMENT, &[_, vector, _, lane]) => {
                (plain(Op::ExtractElement), &[vector, lane])
            }
            (INSERT_ELEMENT, &[vector, element, _, lane]) => {
                (plain(Op::InsertElement), &[vector, element, lane])
            }
            (SHUFFLE, values) | (RESIZING_SHUFFLE, [_, values @ ..]) => {
                (plain(Op::ShuffleVector), values)
            }
            (COMPARE, &[_, a, b, predicate]) => (plain(comparison(predicate)?), &[a, b]),
            (BLOCK_ADDRESS, &[_, function, block]) => (Recipe::BlockAddress(block), &[function]),
            (DSO_LOCAL_EQUIVALENT, &[_, symbol]) => {
                (Recipe::Symbol(Compound::DsoLocalEquivalent), &[symbol])
            }
            (NO_CFI, &[_, symbol]) => (Recipe::Symbol(Compound::NoCfi), &[symbol]),
            (PLAIN_GEP | INBOUNDS_GEP | GEP_WITH_MARKED_INDEX | GEP_WITH_RANGE | GEP, _) => {
                return self.gep(cx, index, code, operands);
            }
            _ => return Err(no_such("kind of constant")),
        };
        self.operands.extend_from_slice(values);
        Ok(recipe)
    }

    fn gep(
        &mut self,
        cx: &Context,
        index: &Index<'_>,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<Recipe> {
        let op = Op::Gep(operands.pick(&index.types, "type")?);
        let flags = gep_flags(match code {
            PLAIN_GEP | INBOUNDS_GEP => (code == INBOUNDS_GEP).into(),
            GEP_WITH_MARKED_INDEX => operands.next()? & 1,
            _ => operands.next()?,
        });
        let bounds =
            (code == GEP_WITH_RANGE).then(|| attributes::range(cx, &mut operands)).transpose()?;
        // Each value comes after its type.
        self.operands.extend(operands.rest.iter().skip(1).step_by(2));
        Ok(Recipe::Expr {
            op,
            flags,
            in_range: bounds.and_then(|[low, high]| low.as_signed().zip(high.as_signed())),
        })
    }
}

/// A constant without operands; `None` for other records.
#[inline]
fn leaf(
    cx: &Context,
    ty: Type,
    code: u64,
    mut operands: Operands<'_, '_>,
) -> Result<Option<Constant>> {
    let scalar = ty.scalar();
    Ok(Some(match (code, operands.rest) {
        (NULL, _) => cx.zero(ty),
        (UNDEF, _) => Constant::Undef(ty),
        (POISON, _) => Constant::Poison(ty),
        (INTEGER, &[word]) if scalar.is_int() => cx.int(ty, unrotate(word) as i64),
        (WIDE_INTEGER, words) if scalar.is_int() => cx.splat(ty, integer(cx, scalar, words)),
        (FLOAT, &[high, low]) if scalar == Type::float(FloatKind::X86Fp80) => {
            cx.splat(ty, cx.number(scalar, &[high << 16 | low & 0xffff, high >> 48]))
        }
        (FLOAT, words) if scalar.is_float() => cx.splat(ty, cx.number(scalar, words)),
        (STRING | C_STRING | DATA, words) => data(cx, ty, words, code == C_STRING)
            .ok_or_else(|| corrupt("data does not fit its type"))?,
        (INLINE_ASM, _) => {
            let (_, bits) = (operands.next()?, operands.next()?);
            let mut string = || {
                operands
                    .next()
                    .and_then(|length| operands.take(length))
                    .map(|bytes| cx.name(text(bytes)))
            };
            let [side_effects, align_stack, intel_dialect, unwinds] =
                [0, 1, 2, 3].map(|bit| bits >> bit & 1 == 1);
            let asm = InlineAsm {
                template: string()?,
                constraints: string()?,
                side_effects,
                align_stack,
                intel_dialect,
                unwinds,
            };
            cx.compound_constant(ty, Compound::Asm(asm))
        }
        _ => return Ok(None),
    }))
}

/// An array or vector of numbers, which may lack its final zero.
fn data(cx: &Context, ty: Type, words: &[u64], terminated: bool) -> Option<Constant> {
    let (element, length) =
        cx.as_sequence(ty).filter(|&(element, _)| element.is_int() || element.is_float())?;
    let (size, words) = (
        cx.layout().bits(element) as usize / 8,
        words.iter().copied().chain(terminated.then_some(0)),
    );
    if words.clone().count() as u64 != length
        || !matches!(cx.layout().bits(element), 8 | 16 | 32 | 64)
    {
        return None;
    }
    Some(match size {
        _ if ty.is_vector() => {
            cx.aggregate(ty, &words.map(|word| cx.number(element, &[word])).collect::<Vec<_>>())
        }
        1 => cx.data(ty, words.map(|word| word as u8).collect()),
        _ => {
            cx.data(ty, words.flat_map(|word| word.to_le_bytes().into_iter().take(size)).collect())
        }
    })
}
