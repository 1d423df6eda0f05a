//! Constants and constant expressions, those that LLVM has since dropped included.

use num_bigint::{BigInt, Sign};
use smallvec::SmallVec;

use super::lexer::U64_DIGITS;
use super::{BlockAddressUse, Ident, Mention, Parser, SymbolRef};
use crate::read::error::{ReadError, Result};
use crate::spelling::{FLAGS, as_double};
use crate::{
    BinOp, CastOp, Compound, Constant, ConstantExpr, Flags, FloatKind, FloatPredicate, InlineAsm,
    IntPredicate, Op, Type, TypeKind, limits,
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
#[rustfmt::skip]
pub(super) fn starts_constant(word: &[u8]) -> bool {
    let is_keyword = matches!(
        word,
        b"null" | b"true" | b"false" | b"undef" | b"poison" | b"zeroinitializer" | b"none" | b"c"
        | b"splat" | b"blockaddress" | b"dso_local_equivalent" | b"no_cfi" | b"ptrauth" | b"asm"
    );
    is_keyword || is_hex_integer(word) || expression_op(word).is_some()
}

/// Whether a word starts like `u0xFF` or `s0xFF`.
fn is_hex_integer(word: &[u8]) -> bool {
    matches!(word, [b'u' | b's', b'0', b'x', ..])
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
        // Most constants are decimal integers that fit in a word.
        let negative = self.peek() == b'-';
        let first = if negative { self.pos + 1 } else { self.pos };
        let (value, end) = self.digits(first);
        if (1..=U64_DIGITS).contains(&(end - first))
            && ty.int_bits().is_some_and(|bits| bits <= 64)
            && self.name_at(end).is_empty()
        {
            self.seek(end);
            return Ok(Constant::int(ty, if negative { value.wrapping_neg() } else { value }));
        }
        let start = self.pos;
        let constant = match self.peek() {
            b'@' => self.global(ty)?.address(),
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
        let found = self.cx.show(found);
        let wanted = self.cx.show(wanted);
        self.invalid(start, format_args!("this value has type `{found}`, not `{wanted}`"))
    }

    #[cold]
    fn wrong_type(&self, start: usize, what: &str, ty: Type) -> ReadError {
        self.invalid(start, format_args!("{what} cannot have type `{}`", self.cx.show(ty)))
    }

    /// A constant where one of type `ty` is wanted. The caller checks the type of the result.
    fn other_constant(&mut self, ty: Type) -> Result<Constant> {
        let start = self.pos;
        if !ty.can_be_chosen() && ty != Type::TOKEN {
            return Err(self.wrong_type(start, "a constant", ty));
        }
        let word = match self.peek() {
            b'0'..=b'9' | b'-' | b'+' => return self.numeric(ty),
            b'[' | b'{' | b'<' => return self.aggregate(ty),
            _ => self.word(),
        };
        if is_hex_integer(word) {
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
                return Err(self.wrong_type(start, &format!("`{}`", word.escape_ascii()), ty));
            }
            b"true" | b"false" => Constant::bool(word == b"true"),
            b"undef" => Constant::Undef(ty),
            b"poison" => Constant::Poison(ty),
            b"zeroinitializer" => self.cx.zero(ty),
            b"c" => self.byte_string(ty)?,
            b"splat" => match self.parenthesized(Self::typed_constant)? {
                lane if ty.is_vector() && lane.ty() == ty.scalar() => self.cx.splat(ty, lane),
                _ => return Err(self.wrong_type(start, "this `splat`", ty)),
            },
            b"blockaddress" => {
                let (function, block) = self.block_address(ty)?;
                let address = Compound::BlockAddress(function.id, block.label(self.cx));
                self.cx.compound_constant(function.pointer, address)
            }
            b"dso_local_equivalent" => {
                let SymbolRef { id, pointer } = self.global(ty)?;
                self.cx.compound_constant(pointer, Compound::DsoLocalEquivalent(id))
            }
            b"no_cfi" => {
                let SymbolRef { id, pointer } = self.global(ty)?;
                self.cx.compound_constant(pointer, Compound::NoCfi(id))
            }
            b"ptrauth" => {
                self.expect(b'(')?;
                let operands = self.members(b')')?;
                self.cx.compound_constant(ty, Compound::PtrAuth(operands.into()))
            }
            _ => {
                let op = expression_op(word).expect("the other words are handled above");
                self.expression(start, op)?
            }
        })
    }

    /// The string after `c`, where one of type `wanted` is expected.
    fn byte_string(&mut self, wanted: Type) -> Result<Constant> {
        let bytes = self.string()?.into_owned();
        let length = bytes.len() as u64;
        // Reusing the type saves interning it.
        let fits = wanted.is_array() && self.cx.as_sequence(wanted) == Some((Type::I8, length));
        let ty = if fits { wanted } else { self.cx.array_type(Type::I8, length) };
        Ok(self.cx.data(ty, bytes))
    }

    /// `@name`. The address of a forward reference is taken to have the type `pointer`.
    pub fn global(&mut self, pointer: Type) -> Result<SymbolRef> {
        let start = self.pos;
        let cx = self.cx;
        let ident = self.expect_ident(b'@', "a symbol")?;
        if let Some(entry) = self.index().globals.get(&ident) {
            return Ok(entry.item);
        }
        let Some(index) = self.index_mut() else {
            return Err(self.invalid(start, format_args!("`@{ident}` is not defined")));
        };
        let pointer = if pointer.is_pointer() { pointer } else { Type::PTR };
        let item = SymbolRef { id: cx.reserve_global(), pointer };
        *index.globals.slot(&ident) = Some(Mention { item, defined: false, offset: start as u32 });
        Ok(item)
    }

    /// The parentheses after `blockaddress`. At the top level, this notes that the block's address
    /// is taken.
    pub fn block_address(&mut self, pointer: Type) -> Result<(SymbolRef, Ident<'a>)> {
        self.expect(b'(')?;
        let function = self.global(pointer)?;
        self.expect(b',')?;
        let start = self.pos;
        let block = self.expect_ident(b'%', "a block")?;
        if let Some(index) = self.index_mut() {
            let taken = BlockAddressUse { name: block.clone(), offset: start };
            index.taken_blocks.entry(function.id).or_default().push(taken);
        }
        self.expect(b')')?;
        Ok((function, block))
    }

    /// An integer of any width, or a float.
    fn numeric(&mut self, ty: Type) -> Result<Constant> {
        let start = self.pos;
        let rest = &self.text[self.pos..];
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
        let Some(words) = words else {
            let ty = self.cx.show(ty);
            return Err(
                self.invalid(start, format_args!("`{literal:.60}` is no value of type `{ty}`"))
            );
        };
        let constant = self.cx.number(ty, &words);
        self.skip(literal.as_bytes());
        Ok(constant)
    }

    fn members(&mut self, close: u8) -> Result<Vec<Constant>> {
        let mut members = Vec::new();
        self.list(close, |p| {
            members.push(p.typed_constant()?);
            Ok(())
        })?;
        Ok(members)
    }

    fn aggregate(&mut self, ty: Type) -> Result<Constant> {
        let start = self.pos;
        let cx = self.cx;
        let packed = self.at_packed_struct();
        if packed {
            self.expect(b'<')?;
        }
        let (close, what, fits) = match self.peek() {
            b'[' => (b']', "an array", ty.is_array()),
            b'<' => (b'>', "a vector", ty.lanes().is_some()),
            _ => {
                (b'}', "this struct", cx.struct_body(ty).is_some_and(|body| body.packed == packed))
            }
        };
        if !fits {
            return Err(self.wrong_type(start, what, ty));
        }
        self.seek(self.pos + 1);
        let mut members = SmallVec::<[Constant; 8]>::new();
        self.list(close, |p| {
            let start = p.pos;
            let member = p.typed_constant()?;
            if let Some(wanted) = cx.member_type(ty, members.len() as u64)
                && wanted != member.ty()
            {
                return Err(p.mismatch(start, member.ty(), wanted));
            }
            members.push(member);
            Ok(())
        })?;
        if cx.member_count(ty) != Some(members.len() as u64) {
            return Err(self.wrong_type(
                start,
                &format!("a constant of {} members", members.len()),
                ty,
            ));
        }
        if packed {
            self.expect(b'>')?;
        }
        Ok(cx.aggregate(ty, &members))
    }

    /// The flags at the cursor, which `op` must allow.
    #[inline]
    pub fn flags(&mut self, op: Op) -> Result<Flags> {
        // No flag starts as `i32`, `ptr`, `%name` and `void` do.
        match self.text.get(self.pos..self.pos + 2) {
            Some([b'i', b'0'..=b'9'] | [b'p' | b'%' | b'v', _]) => Ok(Flags::NONE),
            _ => self.written_flags(op),
        }
    }

    fn written_flags(&mut self, op: Op) -> Result<Flags> {
        let start = self.pos;
        let mut flags = Flags::NONE;
        let find_flag = |word: &[u8]| FLAGS.iter().find(|(_, name)| name.as_bytes() == word);
        while let Some(&(flag, name)) = self.keyword(find_flag) {
            if !op.allowed_flags().contains(flag) {
                let opcode = op.keyword();
                return Err(self.invalid(start, format_args!("`{opcode}` cannot be `{name}`")));
            }
            flags |= flag;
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

    /// `low, high`
    fn bounds(&mut self) -> Result<(i64, i64)> {
        let low = self.signed_number()?;
        self.expect(b',')?;
        Ok((low, self.signed_number()?))
    }

    /// A constant expression, after its opcode.
    fn expression(&mut self, start: usize, op: Op) -> Result<Constant> {
        let flags = self.flags(op)?;
        let mut op = self.with_predicate(op)?;
        let in_range = self.optional("inrange", |p| p.parenthesized(Self::bounds))?;
        self.expect(b'(')?;
        if let Op::Gep(element) = &mut op {
            *element = self.ty()?;
            self.expect(b',')?;
        }
        let mut operands = vec![self.typed_constant()?];
        while self.eat(b',') {
            // Before LLVM 19 this marked an index. It only allows an optimization.
            self.eat_word("inrange");
            // The indices of `extractvalue` and `insertvalue` have no type.
            let is_index = self.peek().is_ascii_digit();
            operands.push(if is_index {
                self.constant(Type::I32)?
            } else {
                self.typed_constant()?
            });
        }
        let cast_to = if let Op::Cast(_) = op {
            self.expect_word("to")?;
            self.ty()?
        } else {
            Type::VOID
        };
        self.expect(b')')?;
        let expr = ConstantExpr { op, flags, operands: operands.into(), in_range };
        self.cx.expression(expr, cast_to).map_err(|cause| self.invalid(start, cause))
    }

    /// What follows `asm`.
    pub fn inline_asm(&mut self) -> Result<Constant> {
        let side_effects = self.eat_word("sideeffect");
        let align_stack = self.eat_word("alignstack");
        let intel_dialect = self.eat_word("inteldialect");
        let unwinds = self.eat_word("unwind");
        let template = self.interned_string()?;
        self.expect(b',')?;
        let constraints = self.interned_string()?;
        let asm =
            InlineAsm { template, constraints, side_effects, align_stack, intel_dialect, unwinds };
        Ok(self.cx.compound_constant(Type::PTR, Compound::Asm(asm)))
    }
}

/// The two's complement of an integer literal, as 64-bit words from the lowest on.
fn integer_words(literal: &str, bits: u32) -> Option<Vec<u64>> {
    let mut value = match literal.as_bytes() {
        [b'u' | b's', b'0', b'x', digits @ ..] => BigInt::parse_bytes(digits, 16)?,
        digits => BigInt::parse_bytes(digits, 10)?,
    };
    // In `s0x`, the highest bit that is set is the sign.
    if literal.starts_with('s') && value.bits() > 0 {
        value -= BigInt::from(1) << value.bits();
    }
    if value.sign() == Sign::Minus {
        value &= (BigInt::from(1) << bits) - 1;
    }
    Some(value.to_u64_digits().1)
}

/// The bits of a float literal: the low word, then the high one.
///
/// A decimal literal and a plain `0x` one are doubles, which `kind` must hold exactly. The other
/// formats have a letter after the `0x`.
fn float_words(literal: &str, kind: FloatKind) -> Option<[u64; 2]> {
    let Some(hex) = literal.strip_prefix("0x") else {
        if !literal.contains('.') {
            return None;
        }
        let double: f64 = literal.parse().ok()?;
        return Some([as_double::narrow(kind, double.to_bits())?, 0]);
    };
    let word = |digits: &str| {
        if digits.is_empty() { Some(0) } else { u64::from_str_radix(digits, 16).ok() }
    };
    let (letter, digits) = hex.split_at_checked(1)?;
    match (letter, kind) {
        ("H", FloatKind::Half) | ("R", FloatKind::BFloat) => {
            Some([u16::from_str_radix(digits, 16).ok()?.into(), 0])
        }
        // Four digits of sign and exponent come before the significand.
        ("K", FloatKind::X86Fp80) => {
            let (high, low) = digits.split_at(digits.len().min(4));
            Some([word(low)?, word(high)?])
        }
        // The low word comes first, if there are digits enough for one.
        ("L", FloatKind::Fp128) | ("M", FloatKind::PpcFp128) => {
            let (low, high) = digits.split_at_checked(16).unwrap_or(("", digits));
            Some([word(low)?, word(high)?])
        }
        _ => Some([as_double::narrow(kind, word(hex)?)?, 0]),
    }
}
