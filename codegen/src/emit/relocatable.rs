//! Evaluates a constant expression as far as is possible before linking, like LLVM's
//! `MCExpr::evaluateAsRelocatable`.
//!
//! ```text
//! sub (ptrtoint (getelementptr (i32, ptr @a, i64 2)), ptrtoint (ptr @b))       a - b + 8
//! ```
//!
//! Gives up on: vectors, arithmetic above 64 bits, and whatever leaves more than one symbol added
//! and one subtracted.

use gepard_ir::{
    BinOp, CastOp, Compound, Constant, ConstantExpr, Context, GepStep, GlobalId, Op, Type,
};

use super::error::Unsupported;
use super::reference::OutputSymbol;

/// The most operations in one constant expression. Operands can be shared, so without a limit the
/// work could be exponential. It bounds the depth of the recursion too.
const MAX_OPERATIONS: u32 = 256;

pub(super) const NOT_RELOCATABLE: Unsupported =
    "a constant expression that the linker cannot compute";

/// Finds the label of a `blockaddress`. Where it finds none, the function's address is used.
pub(super) type BlockResolver<'a> = &'a dyn Fn(GlobalId, gepard_ir::Label) -> Option<OutputSymbol>;

/// `plus - minus + addend`: all that a linker can compute.
#[derive(Clone, Copy)]
pub(super) struct Relocatable {
    pub plus: Option<OutputSymbol>,
    pub minus: Option<OutputSymbol>,
    pub addend: i64,
}

impl Relocatable {
    pub fn of(
        cx: &Context,
        value: Constant,
        blocks: BlockResolver<'_>,
    ) -> Result<Relocatable, Unsupported> {
        ConstantEvaluator { cx, blocks, operations: 0 }.constant(value).ok_or(NOT_RELOCATABLE)
    }

    fn number(addend: i64) -> Relocatable {
        Relocatable { plus: None, minus: None, addend }
    }

    fn address(symbol: OutputSymbol) -> Relocatable {
        Relocatable { plus: Some(symbol), minus: None, addend: 0 }
    }

    fn as_number(self) -> Option<i64> {
        match self {
            Relocatable { plus: None, minus: None, addend } => Some(addend),
            _ => None,
        }
    }

    fn negated(self) -> Relocatable {
        Relocatable { plus: self.minus, minus: self.plus, addend: self.addend.wrapping_neg() }
    }

    fn checked_add(mut self, mut other: Relocatable) -> Option<Relocatable> {
        // A symbol that one side adds and the other subtracts cancels out.
        if self.plus == other.minus {
            self.plus = None;
            other.minus = None;
        }
        if self.minus == other.plus {
            self.minus = None;
            other.plus = None;
        }
        if self.plus.and(other.plus).is_some() || self.minus.and(other.minus).is_some() {
            return None;
        }
        Some(Relocatable {
            plus: self.plus.or(other.plus),
            minus: self.minus.or(other.minus),
            addend: self.addend.wrapping_add(other.addend),
        })
    }
}

struct ConstantEvaluator<'a> {
    cx: &'a Context,
    blocks: BlockResolver<'a>,
    /// How many have been evaluated.
    operations: u32,
}

impl ConstantEvaluator<'_> {
    fn constant(&mut self, value: Constant) -> Option<Relocatable> {
        let id = match value {
            Constant::Int(..) => return value.as_signed().map(Relocatable::number),
            Constant::Float(_, bits) => return Some(Relocatable::number(bits as i64)),
            Constant::Zero(_) | Constant::Undef(_) | Constant::Poison(_) => {
                return Some(Relocatable::number(0));
            }
            Constant::Global(_, id) => return Some(Relocatable::address(OutputSymbol::Global(id))),
            Constant::Compound(_, id) => id,
        };
        match *self.cx.compound(id) {
            Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id) => {
                Some(Relocatable::address(OutputSymbol::Global(id)))
            }
            Compound::BlockAddress(function, label) => {
                let block = (self.blocks)(function, label);
                Some(Relocatable::address(block.unwrap_or(OutputSymbol::Global(function))))
            }
            Compound::Expr(ref expr)
                if self.operations < MAX_OPERATIONS && !value.ty().is_vector() =>
            {
                self.operations += 1;
                self.expression(value.ty(), expr)
            }
            _ => None,
        }
    }

    fn expression(&mut self, ty: Type, expr: &ConstantExpr) -> Option<Relocatable> {
        use CastOp::{AddrSpaceCast, BitCast, IntToPtr, PtrToAddr, PtrToInt, Trunc};
        let operand_bits = self.cx.layout().bits(expr.operands[0].ty());
        let result_bits = self.cx.layout().bits(ty);
        let first = self.constant(expr.operands[0])?;
        match expr.op {
            // These extend with zeros, which the linker cannot do to an address that was cut short.
            Op::Cast(PtrToInt | IntToPtr | AddrSpaceCast) if operand_bits < result_bits.min(64) => {
                let mask = !(-1 << operand_bits);
                Some(Relocatable::number(first.as_number()? & mask))
            }
            // The size of the field does the truncation.
            Op::Cast(PtrToInt | PtrToAddr | IntToPtr | AddrSpaceCast | Trunc | BitCast) => {
                Some(first)
            }
            Op::Binary(op) if operand_bits <= 64 => {
                binary(op, first, self.constant(expr.operands[1])?)
            }
            Op::Gep(element) => first.checked_add(self.gep_offset(element, &expr.operands[1..])?),
            _ => None,
        }
    }

    /// The offset of a `getelementptr`. An index into bytes may itself be an address.
    fn gep_offset(&mut self, element: Type, indices: &[Constant]) -> Option<Relocatable> {
        let cx = self.cx;
        // An index of any width counts with its sign, and only in the bits of an address.
        let number = |&index: &Constant| Some(cx.as_apint(index)?.sext_or_trunc(64).low_u64());
        let mut total = Relocatable::number(0);
        for step in cx.gep_steps(element, indices.iter(), number) {
            let step = match step {
                GepStep::Field { offset } => Relocatable::number(offset as i64),
                GepStep::Element { index, stride, .. } => {
                    let count = match number(index) {
                        Some(count) => Relocatable::number(count as i64),
                        None => self.constant(*index)?,
                    };
                    match stride {
                        1 => count,
                        _ => Relocatable::number(count.as_number()?.wrapping_mul(stride as i64)),
                    }
                }
                GepStep::Unknown => return None,
            };
            total = total.checked_add(step)?;
        }
        Some(total)
    }
}

fn binary(op: BinOp, left: Relocatable, right: Relocatable) -> Option<Relocatable> {
    match op {
        BinOp::Add => left.checked_add(right),
        BinOp::Sub => left.checked_add(right.negated()),
        BinOp::Mul => Some(Relocatable::number(left.as_number()?.wrapping_mul(right.as_number()?))),
        BinOp::Xor => Some(Relocatable::number(left.as_number()? ^ right.as_number()?)),
        _ => None,
    }
}
