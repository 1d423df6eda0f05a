//! Constants and constant expressions, those that LLVM has since dropped included.

use num_bigint::{BigInt, Sign};
use smallvec::SmallVec;

use super::{Entry, Ident, Parser};
use crate::read::error::{ReadError, Result};
use crate::spelling::{FLAGS, as_double};
use crate::{
    BinOp, CastOp, Compound, Constant, ConstantExpr, Flags, FloatKind, FloatPredicate, GlobalId,
    InlineAsm, IntPredicate, Op, Type, TypeKind, limits,
};

/// The operation of a constant expression; what its keyword does not say is a placeholder.
pub(super) fn expression_op(word: &[u8]) -> Option<Op> {
    Some(match word {
        b"getelementptr" => Op::Gep(Type::VOID),
        b"icmp" => Op::ICmp(IntPredicate::Eq),
        b"fcmp" => Op::FCmp(FloatPredicate::False),
        b"select" => Op::Select,
        b"fneg" => Op::FNeg,
        b"extractelement" => Op::ExtractElement,
        b"insertelement" => Op::InsertElement,
        b"shufflevector" => Op::ShuffleVector,
        b"extractvalue" => Op::ExtractValue,
        b"insertvalue" => Op::InsertValue,
        _ => {
            return CastOp::from_keyword(word)
                .map(Op::Cast)
                .or_else(|| BinOp::from_keyword(word).map(Op::Binary));
        }
    })
}

/// Whether a constant starts with this word.
pub(super) fn starts_constant(word: &[u8]) -> bool {
    matches!(
        word,
        b"null" | b"true" | b"false" | b"undef" | b"poison" | b"zeroinitializer" | b"none" | b"c"
    ) || matches!(
        word,
        b"splat" | b"blockaddress" | b"dso_local_equivalent" | b"no_cfi" | b"ptrauth" | b"asm"
    ) || matches!(word, [b'u' | b's', b'0', b'x', ..])
        || expression_op(word).is_some()
}

impl<'a> Parser<'_, 'a> {
    pub fn typed_constant(&mut self) -> Result<Constant> {
        let ty = self.ty()?;
        self.constant(ty)
    }

    /// The target of an alias, where an expression goes without its type.
    pub fn alias_target(&mut self) -> Result<Constant> {
        let start = self.pos;
        match self.keyword(expression_op) {
            Some(op) => self.expression(start, op),
            None => self.typed_constant(),
        }
    }

    /// A constant of type `ty`.
    #[inline]
    pub fn constant(&mut self, ty: Type) -> Result<Constant> {
        let negative = self.peek() == b'-';
        let first = self.pos + usize::from(negative);
        let (value, end) = self.digits(first);
        if let (1..20, Some(..=64)) = (end - first, ty.int_bits())
            && self.name_at(end).is_empty()
        {
            self.seek(end);
            return Ok(Constant::int(ty, if negative { value.wrapping_neg() } else { value }));
        }
        let start = self.pos;
        let constant = match self.peek() {
            b'@' => self.global(ty).map(|(id, pointer)| Constant::Global(pointer, id))?,
            _ => self.nested(|p| p.other_constant(ty))?,
        };
        if constant.ty() == ty {
            Ok(constant)
        } else {
            Err(self.mismatch(start, constant.ty(), ty))
        }
    }

    #[cold]
    pub fn mismatch(&self, start: usize, found: Type, wanted: Type) -> ReadError {
        let (found, wanted) = (self.cx.show(found), self.cx.show(wanted));
        self.invalid(start, format_args!("this value has type `{found}`, not `{wanted}`"))
    }

    #[cold]
    fn unfit(&self, start: usize, what: &str, ty: Type) -> ReadError {
        self.invalid(start, format_args!("{what} cannot have type `{}`", self.cx.show(ty)))
    }

    fn other_constant(&mut self, ty: Type) -> Result<Constant> {
        let start = self.pos;
        if !ty.can_be_chosen() && ty != Type::TOKEN {
            return Err(self.unfit(start, "a constant", ty));
        }
        let word = match self.peek() {
            b'0'..=b'9' | b'-' | b'+' => return self.numeric(ty),
            b'[' | b'{' | b'<' => return self.aggregate(ty),
            _ => self.word(),
        };
        if matches!(word, [b'u' | b's', b'0', b'x', ..]) {
            return self.numeric(ty);
        }
        if !starts_constant(word) || word == b"asm" {
            return Err(self.expected(if self.peek() == b'%' { "a constant" } else { "a value" }));
        }
        self.skip(word);
        Ok(match word {
            b"null" if ty.is_pointer() => Constant::Zero(ty),
            b"none" if ty == Type::TOKEN => Constant::Zero(ty),
            b"null" | b"none" => {
                return Err(self.unfit(start, &format!("`{}`", word.escape_ascii()), ty));
            }
            b"true" | b"false" => Constant::bool(word == b"true"),
            b"undef" => Constant::Undef(ty),
            b"poison" => Constant::Poison(ty),
            b"zeroinitializer" => self.cx.zero(ty),
            b"c" => {
                let bytes = self.string()?.into_owned();
                let fits = self.cx.as_sequence(ty) == Some((Type::I8, bytes.len() as u64))
                    && ty.is_array();
                self.cx.data(
                    if fits { ty } else { self.cx.array_type(Type::I8, bytes.len() as u64) },
                    bytes,
                )
            }
            b"splat" => match self.parenthesized(Self::typed_constant)? {
                lane if ty.is_vector() && lane.ty() == ty.scalar() => self.cx.splat(ty, lane),
                _ => return Err(self.unfit(start, "this `splat`", ty)),
            },
            b"blockaddress" => {
                let (function, pointer, block) = self.block_address(ty)?;
                self.cx.compound_constant(
                    pointer,
                    Compound::BlockAddress(function, block.label(self.cx)),
                )
            }
            b"dso_local_equivalent" | b"no_cfi" => {
                let (id, pointer) = self.global(ty)?;
                let wrapper =
                    if word == b"no_cfi" { Compound::NoCfi } else { Compound::DsoLocalEquivalent };
                self.cx.compound_constant(pointer, wrapper(id))
            }
            b"ptrauth" => {
                self.expect(b'(')?;
                let operands = self.members(b')')?;
                self.cx.compound_constant(ty, Compound::PtrAuth(operands.into()))
            }
            _ => self.expression(
                start,
                expression_op(word).expect("the other words are handled above"),
            )?,
        })
    }

    /// A symbol and the type of its address, which is taken to be `pointer` until it is defined.
    pub fn global(&mut self, pointer: Type) -> Result<(GlobalId, Type)> {
        let (start, cx) = (self.pos, self.cx);
        let ident = self.expect_ident(b'@', "a symbol")?;
        if let Some(entry) = self.index().globals.get(&ident) {
            return Ok(entry.item);
        }
        let Some(index) = self.growing_index() else {
            return Err(self.invalid(start, format_args!("`@{ident}` is not defined")));
        };
        let item = (cx.reserve_global(), if pointer.is_pointer() { pointer } else { Type::PTR });
        *index.globals.slot(&ident) = Some(Entry { item, defined: false, offset: start as u32 });
        Ok(item)
    }

    /// The parentheses after `blockaddress`. At the top level, this notes that the block's address
    /// is taken.
    pub fn block_address(&mut self, pointer: Type) -> Result<(GlobalId, Type, Ident<'a>)> {
        self.expect(b'(')?;
        let (function, pointer) = self.global(pointer)?;
        self.expect(b',')?;
        let (start, block) = (self.pos, self.expect_ident(b'%', "a block")?);
        if let Some(index) = self.growing_index() {
            index.taken_blocks.entry(function).or_default().push((block.clone(), start));
        }
        self.expect(b')').map(|()| (function, pointer, block))
    }

    fn numeric(&mut self, ty: Type) -> Result<Constant> {
        let (start, rest) = (self.pos, &self.text[self.pos..]);
        let length =
            rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte));
        let literal = std::str::from_utf8(&rest[..length.unwrap_or(rest.len())])
            .expect("the bytes are ASCII");
        if literal.len() > limits::DIGITS {
            return Err(self.unsupported(
                start,
                format_args!("a number has at most {} digits", limits::DIGITS),
            ));
        }
        let words = match ty.kind() {
            TypeKind::Int(bits) => integer_words(literal, bits),
            TypeKind::Float(kind) => float_words(literal, kind).map(Vec::from),
            _ => None,
        };
        let unfit = || {
            self.invalid(
                start,
                format_args!("`{literal:.60}` is no value of type `{}`", self.cx.show(ty)),
            )
        };
        let constant = self.cx.number(ty, &words.ok_or_else(unfit)?);
        self.skip(literal.as_bytes());
        Ok(constant)
    }

    fn members(&mut self, close: u8) -> Result<Vec<Constant>> {
        let mut members = Vec::new();
        self.list(close, |p| p.typed_constant().map(|member| members.push(member)))?;
        Ok(members)
    }

    fn aggregate(&mut self, ty: Type) -> Result<Constant> {
        let (start, cx) = (self.pos, self.cx);
        let packed = self.at_packed_struct() && self.eat(b'<');
        let (close, what, fits) = match self.peek() {
            b'[' => (b']', "an array", ty.is_array()),
            b'<' => (b'>', "a vector", ty.lanes().is_some()),
            _ => {
                (b'}', "this struct", cx.struct_body(ty).is_some_and(|body| body.packed == packed))
            }
        };
        if !fits {
            return Err(self.unfit(start, what, ty));
        }
        self.seek(self.pos + 1);
        let mut members = SmallVec::<[Constant; 8]>::new();
        self.list(close, |p| {
            let (start, member) = (p.pos, p.typed_constant()?);
            match cx.member_type(ty, members.len() as u64) {
                Some(wanted) if wanted != member.ty() => {
                    return Err(p.mismatch(start, member.ty(), wanted));
                }
                _ => members.push(member),
            }
            Ok(())
        })?;
        if cx.member_count(ty) != Some(members.len() as u64) {
            return Err(self.unfit(start, &format!("a constant of {} members", members.len()), ty));
        }
        if packed {
            self.expect(b'>')?;
        }
        Ok(cx.aggregate(ty, &members))
    }

    /// The flags at the cursor, which `op` must allow.
    #[inline]
    pub fn flags(&mut self, op: Op) -> Result<Flags> {
        match self.text.get(self.pos..self.pos + 2) {
            Some([b'i', b'0'..=b'9'] | [b'p' | b'%' | b'v', _]) => Ok(Flags::NONE),
            _ => self.written_flags(op),
        }
    }

    fn written_flags(&mut self, op: Op) -> Result<Flags> {
        let (start, mut flags) = (self.pos, Flags::NONE);
        while let Some(flag) =
            self.keyword(|word| FLAGS.iter().find(|entry| entry.1.as_bytes() == word))
        {
            if !op.allowed_flags().contains(flag.0) {
                return Err(
                    self.invalid(start, format_args!("`{}` cannot be `{}`", op.keyword(), flag.1))
                );
            }
            flags |= flag.0;
        }
        Ok(flags)
    }

    /// `op` with the predicate at the cursor, if it takes one.
    #[inline]
    pub fn with_predicate(&mut self, op: Op) -> Result<Op> {
        match op {
            Op::ICmp(_) => self
                .expect_keyword(IntPredicate::from_keyword, "a predicate of `icmp`")
                .map(Op::ICmp),
            Op::FCmp(_) => self
                .expect_keyword(FloatPredicate::from_keyword, "a predicate of `fcmp`")
                .map(Op::FCmp),
            _ => Ok(op),
        }
    }

    fn expression(&mut self, start: usize, op: Op) -> Result<Constant> {
        let flags = self.flags(op)?;
        let mut op = self.with_predicate(op)?;
        let bounds = |p: &mut Self| {
            Ok((p.signed_number()?, p.expect(b',').and_then(|()| p.signed_number())?))
        };
        let in_range = self.eat_word("inrange").then(|| self.parenthesized(bounds)).transpose()?;
        self.expect(b'(')?;
        if let Op::Gep(element) = &mut op {
            *element = self.ty()?;
            self.expect(b',')?;
        }
        let mut operands = vec![self.typed_constant()?];
        while self.eat(b',') {
            // Before LLVM 19 this marked an index. It only allows an optimization.
            self.eat_word("inrange");
            let is_index = self.peek().is_ascii_digit();
            operands.push(if is_index {
                self.constant(Type::I32)?
            } else {
                self.typed_constant()?
            });
        }
        let cast_to = if let Op::Cast(_) = op {
            self.expect_word("to").and_then(|()| self.ty())?
        } else {
            Type::VOID
        };
        self.expect(b')')?;
        let expr = ConstantExpr { op, flags, operands: operands.into(), in_range };
        self.cx.expression(expr, cast_to).map_err(|cause| self.invalid(start, cause))
    }

    /// What follows `asm`.
    pub fn inline_asm(&mut self) -> Result<Constant> {
        let [side_effects, align_stack, intel_dialect, unwinds] =
            ["sideeffect", "alignstack", "inteldialect", "unwind"].map(|word| self.eat_word(word));
        let template = self.interned_string()?;
        self.expect(b',')?;
        let constraints = self.interned_string()?;
        let asm =
            InlineAsm { template, constraints, side_effects, align_stack, intel_dialect, unwinds };
        Ok(self.cx.compound_constant(Type::PTR, Compound::Asm(asm)))
    }
}

fn integer_words(literal: &str, bits: u32) -> Option<Vec<u64>> {
    let mut value = match literal.as_bytes() {
        [b'u' | b's', b'0', b'x', digits @ ..] => BigInt::parse_bytes(digits, 16)?,
        digits => BigInt::parse_bytes(digits, 10)?,
    };
    if literal.starts_with('s') && value.bits() > 0 {
        value -= BigInt::from(1) << value.bits();
    }
    if value.sign() == Sign::Minus {
        value &= (BigInt::from(1) << bits) - 1;
    }
    Some(value.to_u64_digits().1)
}

fn float_words(literal: &str, kind: FloatKind) -> Option<[u64; 2]> {
    let Some(hex) = literal.strip_prefix("0x") else {
        let double = literal.parse::<f64>().ok().filter(|_| literal.contains('.'))?;
        return Some([as_double::narrow(kind, double.to_bits())?, 0]);
    };
    let word = |digits: &str| {
        if digits.is_empty() { Some(0) } else { u64::from_str_radix(digits, 16).ok() }
    };
    let (prefix, digits) = hex.split_at_checked(1)?;
    let halves = |length: usize| digits.split_at(length.min(digits.len()));
    match (prefix, kind) {
        ("H", FloatKind::Half) | ("R", FloatKind::BFloat) => {
            Some([u16::from_str_radix(digits, 16).ok()?.into(), 0])
        }
        ("K", FloatKind::X86Fp80) => Some([word(halves(4).1)?, word(halves(4).0)?]),
        ("L", FloatKind::Fp128) | ("M", FloatKind::PpcFp128) if digits.len() < 16 => {
            Some([0, word(digits)?])
        }
        ("L", FloatKind::Fp128) | ("M", FloatKind::PpcFp128) => {
            Some([word(halves(16).0)?, word(halves(16).1)?])
        }
        _ => Some([as_double::narrow(kind, word(hex)?)?, 0]),
    }
}
