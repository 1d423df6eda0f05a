//! Types. Every typed pointer is read as the opaque pointer of its address space.

use smallvec::SmallVec;

use super::lexer::U32_DIGITS;
use super::{Mention, Parser};
use crate::read::construct;
use crate::read::error::Result;
use crate::{FloatKind, StructBody, Type, TypeData, TypeKind};

/// Whether a list of parameters ends in `...`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arity {
    Fixed,
    Variadic,
}

/// The type that is spelled as just this word, other than integers and `ptr`.
fn keyword_type(word: &[u8]) -> Option<Type> {
    Some(match word {
        b"void" => Type::VOID,
        b"label" => Type::LABEL,
        b"metadata" => Type::METADATA,
        b"token" => Type::TOKEN,
        b"x86_amx" => Type::X86_AMX,
        b"x86_mmx" => Type::vector(Type::I64, 1)?,
        _ => Type::float(FloatKind::from_keyword(word)?),
    })
}

/// Whether a type starts with this word.
pub(super) fn starts_type(word: &[u8]) -> bool {
    matches!(word, [b'i', b'0'..=b'9', ..] | b"ptr" | b"target") || keyword_type(word).is_some()
}

impl Parser<'_, '_> {
    /// Any type, `void` and function types included.
    pub fn ty(&mut self) -> Result<Type> {
        let mut ty = self.base_type()?;
        loop {
            ty = match self.peek() {
                b'(' => self.nested(|p| p.function_type(ty))?,
                b'*' => self.typed_pointer(ty)?,
                b'a' if self.word() == b"addrspace" => self.typed_pointer(ty)?,
                _ => return Ok(ty),
            };
        }
    }

    /// The `*` or `addrspace(N)*` after `pointee`.
    fn typed_pointer(&mut self, pointee: Type) -> Result<Type> {
        let start = self.pos;
        let space = self.address_space()?.unwrap_or(0);
        self.expect(b'*')?;
        if matches!(pointee, Type::VOID | Type::LABEL | Type::METADATA) {
            let pointee = self.cx.show(pointee);
            return Err(self.invalid(start, format_args!("no pointer points to `{pointee}`")));
        }
        Ok(Type::pointer(space))
    }

    /// A type without the parameters or stars that may follow it.
    pub fn base_type(&mut self) -> Result<Type> {
        match self.peek() {
            b'%' => self.type_by_name(),
            b'[' => self.cached(
                |line| line.skip_past(b']'),
                |caches| &mut caches.types,
                Self::array_type,
            ),
            b'{' => self.cached(
                |line| line.skip_past(b'}'),
                |caches| &mut caches.types,
                Self::literal_struct,
            ),
            b'<' if self.at_packed_struct() => self.nested(Self::literal_struct),
            b'<' => self.nested(Self::vector_type),
            b'i' if self.byte(self.pos + 1).is_ascii_digit() => self.integer_type(),
            _ => self.word_type(),
        }
    }

    #[inline]
    fn integer_type(&mut self) -> Result<Type> {
        let start = self.pos + 1;
        let (bits, end) = self.digits(start);
        let is_valid = end - start <= U32_DIGITS
            && (1..=Type::MAX_INT_BITS.into()).contains(&bits)
            && self.word_ends_at(end);
        if !is_valid {
            let what = format!("an integer type of 1 to {} bits", Type::MAX_INT_BITS);
            return Err(self.expected(&what));
        }
        self.seek(end);
        Ok(Type::int(bits as u32))
    }

    /// A type that starts with a keyword.
    #[inline]
    fn word_type(&mut self) -> Result<Type> {
        if self.eat_word("ptr") {
            let space = self.address_space()?.unwrap_or(0);
            if self.peek() == b'*' {
                return Err(self.malformed(self.pos, "`ptr*` is no type: write `ptr`"));
            }
            Ok(Type::pointer(space))
        } else if self.eat_word("target") {
            self.nested(Self::target_type)
        } else {
            self.expect_keyword(keyword_type, "a type")
        }
    }

    /// `%name`, which at the top level may be a forward reference.
    fn type_by_name(&mut self) -> Result<Type> {
        let start = self.pos;
        let cx = self.cx;
        let ident = self.ident()?;
        if let Some(entry) = self.index().types.get(&ident) {
            return Ok(entry.item);
        }
        let Some(index) = self.index_mut() else {
            return Err(self.invalid(start, format_args!("the type `%{ident}` is not defined")));
        };
        let item = cx.intern_type(TypeData::Named(ident.intern(cx)));
        *index.types.slot(&ident) = Some(Mention { item, defined: false, offset: start as u32 });
        Ok(item)
    }

    /// `addrspace(N)`, if it is there.
    #[inline]
    pub fn address_space(&mut self) -> Result<Option<u32>> {
        self.optional("addrspace", |p| p.parenthesized(Self::address_space_number))
    }

    fn address_space_number(&mut self) -> Result<u32> {
        let start = self.pos;
        let layout = self.cx.layout();
        let space = match self.peek() {
            b'"' => match &*self.string()? {
                b"A" => Some(layout.alloca_address_space),
                b"G" => Some(layout.global_address_space),
                b"P" => Some(layout.program_address_space),
                _ => None,
            },
            _ => Some(self.number()?).filter(|&space| space <= Type::MAX_ADDRESS_SPACE),
        };
        space.ok_or_else(|| {
            self.invalid(start, "an address space is \"A\", \"G\", \"P\" or a 24-bit number")
        })
    }

    fn member_type(&mut self) -> Result<Type> {
        let start = self.pos;
        let ty = self.ty()?;
        if !ty.can_be_member() {
            return Err(self.invalid(
                start,
                format_args!("`{}` cannot be part of an aggregate", self.cx.show(ty)),
            ));
        }
        Ok(ty)
    }

    fn array_type(&mut self) -> Result<Type> {
        self.expect(b'[')?;
        let length = self.number()?;
        self.expect_word("x")?;
        let element = self.member_type()?;
        self.expect(b']')?;
        Ok(self.cx.array_type(element, length))
    }

    fn vector_type(&mut self) -> Result<Type> {
        let start = self.pos;
        self.expect(b'<')?;
        let scalable = self.eat_word("vscale");
        if scalable {
            self.expect_word("x")?;
        }
        let lanes = self.number()?;
        self.expect_word("x")?;
        let element = self.ty()?;
        self.expect(b'>')?;
        let is_scalar =
            matches!(element.kind(), TypeKind::Int(_) | TypeKind::Float(_) | TypeKind::Pointer(_));
        if lanes == 0 || !is_scalar {
            let cause = "a vector holds one or more integers, floats or pointers";
            return Err(self.invalid(start, cause));
        }
        let vector = if scalable {
            Type::scalable_vector(element, lanes)
        } else {
            Type::vector(element, lanes)
        };
        let most = Type::MAX_LANES;
        let widest = Type::MAX_LANE_BITS;
        vector.ok_or_else(|| {
            self.unsupported(
                start,
                format_args!("a vector has at most {most} lanes of {widest} bits"),
            )
        })
    }

    /// Whether `<{` comes next.
    pub fn at_packed_struct(&self) -> bool {
        self.peek() == b'<' && self.byte(self.token_from(self.pos + 1)) == b'{'
    }

    fn literal_struct(&mut self) -> Result<Type> {
        self.struct_body().map(|body| self.cx.intern_type(TypeData::Struct(body)))
    }

    pub fn struct_body(&mut self) -> Result<StructBody> {
        let packed = self.eat(b'<');
        self.expect(b'{')?;
        let mut fields = SmallVec::<[Type; 16]>::new();
        self.list(b'}', |p| {
            fields.push(p.member_type()?);
            Ok(())
        })?;
        if packed {
            self.expect(b'>')?;
        }
        Ok(StructBody { fields: fields[..].into(), packed })
    }

    fn function_type(&mut self, result: Type) -> Result<Type> {
        let (start, mut params) = (self.pos, SmallVec::<[Type; 8]>::new());
        let arity = self.parameter_list(|p| {
            params.push(p.ty()?);
            Ok(())
        })?;
        self.checked_function_type(start, result, &params, arity)
    }

    pub fn checked_function_type(
        &self,
        start: usize,
        result: Type,
        params: &[Type],
        arity: Arity,
    ) -> Result<Type> {
        construct::check_function_type(result, params)
            .map_err(|cause| self.invalid(start, cause))?;
        Ok(self.cx.function_type(result, params, arity == Arity::Variadic))
    }

    /// A list in parentheses, of which `param` reads each item but `...`.
    pub fn parameter_list(
        &mut self,
        mut param: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<Arity> {
        let mut arity = Arity::Fixed;
        self.expect(b'(')?;
        self.list(b')', |p| {
            if arity == Arity::Variadic {
                return Err(p.malformed(p.pos, "nothing can follow `...`"));
            }
            if p.eat_bytes("...") {
                arity = Arity::Variadic;
                return Ok(());
            }
            param(p)
        })?;
        Ok(arity)
    }

    /// `("name", types..., integers...)`
    fn target_type(&mut self) -> Result<Type> {
        self.expect(b'(')?;
        let name = self.interned_string()?;
        let mut types = Vec::new();
        let mut integers = Vec::new();
        while self.eat(b',') {
            if self.peek().is_ascii_digit() || !integers.is_empty() {
                integers.push(self.number()?);
            } else {
                types.push(self.ty()?);
            }
        }
        self.expect(b')')?;
        Ok(self.cx.intern_type(TypeData::Target {
            name,
            types: types.into(),
            integers: integers.into(),
        }))
    }
}
