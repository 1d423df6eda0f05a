//! Initializers as bytes, runs of zeros and references.

use gepard_ir::{
    BinOp, CastOp, Compound, Constant, ConstantExpr, Context, GepStep, GlobalId, Op, Type,
};

use super::writer::{Place, Reference, Relation, Writer};

/// Shorter runs of zeros are stored like other bytes.
const LONG_RUN: u64 = 32;
/// The most operations in one constant expression.
const MAX_OPERATIONS: u32 = 256;

/// Finds the place of a `blockaddress`.
pub(super) type Blocks<'a> = &'a dyn Fn(GlobalId, gepard_ir::Label) -> Option<Place>;

/// What cannot be written.
pub(super) type Unsupported = &'static str;

enum Insert<'a> {
    Zeros(u64),
    Bytes(&'a [u8]),
    Reference(Reference),
}

/// The contents of a variable. Its size follows that of the constant's text, however large the
/// variable.
#[derive(Default)]
pub(super) struct Image<'a> {
    bytes: Vec<u8>,
    /// What goes before the byte at each position.
    inserts: Vec<(usize, Insert<'a>)>,
    size: u64,
}

impl<'a> Image<'a> {
    pub fn of(
        cx: &'a Context,
        value: Constant,
        blocks: Blocks<'_>,
    ) -> Result<Image<'a>, Unsupported> {
        let mut image = Image::default();
        let mut open: Vec<(Type, &[Constant], usize, u64)> = Vec::new();
        let mut next = Some((value, 0));
        loop {
            if let Some((value, offset)) = next.take() {
                match cx.as_compound(value) {
                    Some(Compound::Aggregate(members)) if !is_bit_packed(cx, value.ty()) => {
                        open.push((value.ty(), members, 0, offset));
                    }
                    _ => image.scalar(cx, value, offset, blocks)?,
                }
            }
            let Some((ty, members, index, start)) = open.last_mut() else { break };
            if let Some(&member) = members.get(*index) {
                next = Some((member, *start + member_offset(cx, *ty, *index)));
                *index += 1;
            } else {
                open.pop();
            }
        }
        image.pad_to(cx.size_of(value.ty()));
        Ok(image)
    }

    fn pad_to(&mut self, offset: u64) {
        match offset.saturating_sub(self.size) {
            count @ LONG_RUN.. => self.insert(count, Insert::Zeros(count)),
            count => self.push(&[0; LONG_RUN as usize][..count as usize]),
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
    }

    fn insert(&mut self, size: u64, insert: Insert<'a>) {
        self.inserts.push((self.bytes.len(), insert));
        self.size += size;
    }

    /// Adds anything but an aggregate whose members start at bytes.
    fn scalar(
        &mut self,
        cx: &'a Context,
        value: Constant,
        offset: u64,
        blocks: Blocks<'_>,
    ) -> Result<(), Unsupported> {
        if value.is_undefined() || cx.is_zero(value) {
            return Ok(());
        }
        self.pad_to(offset);
        let size = cx.store_size(value.ty()) as usize;
        match (value, cx.as_compound(value)) {
            (Constant::Int(_, bits) | Constant::Float(_, bits), _) => {
                self.push(&bits.to_le_bytes()[..size])
            }
            (_, Some(Compound::Data(bytes))) => {
                self.insert(bytes.len() as u64, Insert::Bytes(bytes))
            }
            (_, Some(Compound::Wide(words))) => {
                self.push(
                    &words
                        .iter()
                        .flat_map(|word| word.to_le_bytes())
                        .take(size)
                        .collect::<Vec<_>>(),
                );
            }
            (_, Some(Compound::Aggregate(lanes))) => self.push(&pack_lanes(cx, lanes, size)?),
            _ => self.address(Sum::of(cx, value, blocks)?, size)?,
        }
        Ok(())
    }

    fn address(&mut self, sum: Sum, size: usize) -> Result<(), Unsupported> {
        let Sum { plus, minus, addend } = sum;
        let size = if minus.is_none() { size.min(8) } else { size };
        match plus {
            None if minus.is_none() => self.push(&addend.to_le_bytes()[..size]),
            Some(target) if size.is_power_of_two() && size <= 8 => {
                let relation = minus.map_or(Relation::Absolute, Relation::Minus);
                self.insert(
                    size as u64,
                    Insert::Reference(Reference { target, relation, addend, size: size as u8 }),
                );
            }
            _ => return Err(NOT_RELOCATABLE),
        }
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_zero(&self) -> bool {
        self.inserts.iter().all(|insert| matches!(insert.1, Insert::Zeros(_)))
            && self.bytes.iter().all(|&b| b == 0)
    }

    fn references(&self) -> impl Iterator<Item = &Reference> {
        self.inserts.iter().filter_map(|insert| {
            if let Insert::Reference(to) = &insert.1 { Some(to) } else { None }
        })
    }

    pub fn has_references(&self) -> bool {
        self.references().next().is_some()
    }

    pub fn needs_load_time_relocation(&self) -> bool {
        self.references().any(|reference| reference.relation == Relation::Absolute)
    }

    pub fn write(&self, out: &mut dyn Writer<'_>) {
        let mut written = 0;
        for (position, insert) in &self.inserts {
            out.bytes(&self.bytes[written..*position]);
            written = *position;
            match *insert {
                Insert::Zeros(count) => out.zeros(count),
                Insert::Bytes(bytes) => out.bytes(bytes),
                Insert::Reference(reference) => out.reference(reference),
            }
        }
        out.bytes(&self.bytes[written..]);
    }
}

/// Whether this is a vector whose lanes do not start at bytes.
fn is_bit_packed(cx: &Context, ty: Type) -> bool {
    ty.is_vector() && !cx.layout().bits(ty.scalar()).is_multiple_of(8)
}

fn member_offset(cx: &Context, ty: Type, index: usize) -> u64 {
    if ty.is_vector() {
        return cx.layout().bits(ty.scalar()) / 8 * index as u64;
    }
    cx.member(ty, index as u64).expect("a constant has the members of its type").1
}

fn pack_lanes(cx: &Context, lanes: &[Constant], size: usize) -> Result<Vec<u8>, Unsupported> {
    let mut bytes = vec![0; size];
    let width = cx.layout().bits(lanes[0].ty()) as usize;
    for (index, &lane) in lanes.iter().enumerate().filter(|(_, lane)| !lane.is_undefined()) {
        let words = match (&lane, cx.as_compound(lane)) {
            (Constant::Int(_, word), _) => std::slice::from_ref(word),
            (_, Some(Compound::Wide(words))) => words,
            _ => return Err(NOT_RELOCATABLE),
        };
        for bit in
            (0..width.min(64 * words.len())).filter(|bit| words[bit / 64] >> (bit % 64) & 1 != 0)
        {
            let at = index * width + bit;
            bytes[at / 8] |= 1 << (at % 8);
        }
    }
    Ok(bytes)
}

const NOT_RELOCATABLE: Unsupported = "a constant expression that the linker cannot compute";

/// `plus - minus + addend`: all that a linker can compute.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub plus: Option<Place>,
    pub minus: Option<Place>,
    pub addend: i64,
}

impl Sum {
    pub fn of(cx: &Context, value: Constant, blocks: Blocks<'_>) -> Result<Sum, Unsupported> {
        Evaluation { cx, blocks, operations: 0 }.sum(value).ok_or(NOT_RELOCATABLE)
    }

    fn number(addend: i64) -> Sum {
        Sum { addend, ..Sum::default() }
    }

    fn as_number(self) -> Option<i64> {
        (self.plus.is_none() && self.minus.is_none()).then_some(self.addend)
    }

    fn negated(self) -> Sum {
        Sum { plus: self.minus, minus: self.plus, addend: self.addend.wrapping_neg() }
    }

    fn add(mut self, mut other: Sum) -> Option<Sum> {
        for (plus, minus) in
            [(&mut self.plus, &mut other.minus), (&mut other.plus, &mut self.minus)]
        {
            if plus == minus {
                (*plus, *minus) = (None, None);
            }
        }
        let either =
            |a: Option<Place>, b: Option<Place>| (a.is_none() || b.is_none()).then_some(a.or(b));
        let addend = self.addend.wrapping_add(other.addend);
        Some(Sum {
            plus: either(self.plus, other.plus)?,
            minus: either(self.minus, other.minus)?,
            addend,
        })
    }
}

struct Evaluation<'a> {
    cx: &'a Context,
    blocks: Blocks<'a>,
    /// Bounds the depth of the recursion too.
    operations: u32,
}

impl Evaluation<'_> {
    fn sum(&mut self, value: Constant) -> Option<Sum> {
        let at = |place| Some(Sum { plus: Some(place), ..Sum::default() });
        match value {
            Constant::Int(..) => value.as_signed().map(Sum::number),
            Constant::Float(_, bits) => Some(Sum::number(bits as i64)),
            Constant::Zero(_) | Constant::Undef(_) | Constant::Poison(_) => Some(Sum::default()),
            Constant::Global(_, id) => at(Place::Global(id)),
            Constant::Compound(_, id) => match *self.cx.compound(id) {
                Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id) => at(Place::Global(id)),
                Compound::BlockAddress(function, label) => {
                    at((self.blocks)(function, label).unwrap_or(Place::Global(function)))
                }
                Compound::Expr(ref expr)
                    if self.operations < MAX_OPERATIONS && !value.ty().is_vector() =>
                {
                    self.operations += 1;
                    self.expression(value.ty(), expr)
                }
                _ => None,
            },
        }
    }

    fn expression(&mut self, ty: Type, expr: &ConstantExpr) -> Option<Sum> {
        let bits = |ty| self.cx.layout().bits(ty);
        let operand_bits = bits(expr.operands[0].ty());
        let widens = operand_bits < bits(ty).min(64);
        let first = self.sum(expr.operands[0])?;
        match expr.op {
            // An address that was cut short cannot be extended again.
            Op::Cast(CastOp::PtrToInt | CastOp::IntToPtr | CastOp::AddrSpaceCast) if widens => {
                Some(Sum::number(first.as_number()? & !(-1 << operand_bits)))
            }
            Op::Cast(
                CastOp::PtrToInt | CastOp::PtrToAddr | CastOp::IntToPtr | CastOp::AddrSpaceCast,
            ) => Some(first),
            Op::Cast(CastOp::Trunc | CastOp::BitCast) => Some(first),
            Op::Binary(BinOp::Add) if operand_bits <= 64 => first.add(self.sum(expr.operands[1])?),
            Op::Binary(BinOp::Sub) if operand_bits <= 64 => {
                first.add(self.sum(expr.operands[1])?.negated())
            }
            Op::Binary(op @ (BinOp::Mul | BinOp::Xor)) if operand_bits <= 64 => {
                let (left, right) = (first.as_number()?, self.sum(expr.operands[1])?.as_number()?);
                Some(Sum::number(if op == BinOp::Mul {
                    left.wrapping_mul(right)
                } else {
                    left ^ right
                }))
            }
            Op::Gep(element) => first.add(self.offset(element, &expr.operands[1..])?),
            _ => None,
        }
    }

    fn offset(&mut self, element: Type, indices: &[Constant]) -> Option<Sum> {
        let cx = self.cx;
        // An index of any width counts with its sign, and only in the bits of an address.
        let number = |&index: &Constant| Some(cx.as_apint(index)?.sext_or_trunc(64).low_u64());
        let mut total = Sum::default();
        for step in cx.gep_steps(element, indices.iter(), number) {
            let step = match step {
                GepStep::Field { offset } => Sum::number(offset as i64),
                GepStep::Element { index, stride, .. } => {
                    let count = match number(index) {
                        Some(count) => Sum::number(count as i64),
                        None => self.sum(*index)?,
                    };
                    match stride {
                        1 => count,
                        _ => Sum::number(count.as_number()?.wrapping_mul(stride as i64)),
                    }
                }
                GepStep::Unknown => return None,
            };
            total = total.add(step)?;
        }
        Some(total)
    }
}
