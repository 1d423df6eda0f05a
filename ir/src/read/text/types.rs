//! Types. Every typed pointer is read as the opaque pointer of its address space.

use smallvec::SmallVec;

use super::{Entry, Parser};
use crate::read::error::Result;
use crate::{FloatKind, StructBody, Type, TypeData, TypeKind};

fn named_type(word: &[u8]) -> Option<Type> {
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
    matches!(word, [b'i', b'0'..=b'9', ..] | b"ptr" | b"target") || named_type(word).is_some()
}

impl Parser<'_, '_> {
    /// Any type, `void` and function types included.
    pub fn ty(&mut self) -> Result<Type> {
        let mut ty = self.base_type()?;
        loop {
            let start = self.pos;
            ty = match self.peek() {
                b'(' => self.nested(|p| p.function_type(ty))?,
                b'*' | b'a' if self.peek() == b'*' || self.word() == b"addrspace" => {
                    let space = self.address_space()?.unwrap_or(0);
                    self.expect(b'*')?;
                    if matches!(ty, Type::VOID | Type::LABEL | Type::METADATA) {
                        return Err(self.invalid(
                            start,
                            format_args!("no pointer points to `{}`", self.cx.show(ty)),
                        ));
                    }
                    Type::pointer(space)
                }
                _ => return Ok(ty),
            };
        }
    }

    /// A type without the parameters or stars that may follow it.
    pub fn base_type(&mut self) -> Result<Type> {
        match self.peek() {
            b'%' => self.type_by_name(),
            b'[' => {
                self.cached(|line| line.past(b']'), |caches| &mut caches.types, Self::array_type)
            }
            b'{' => self.cached(
                |line| line.past(b'}'),
                |caches| &mut caches.types,
                Self::literal_struct,
            ),
            b'<' if self.at_packed_struct() => self.nested(Self::literal_struct),
            b'<' => self.nested(Self::vector_type),
            b'i' if self.byte(self.pos + 1).is_ascii_digit() => {
                let (bits, end) = self.digits(self.pos + 1);
                if !(1..=Type::MAX_INT_BITS.into()).contains(&bits)
                    || end - self.pos > 10
                    || !self.word_ends_at(end)
                {
                    return Err(self.expected(&format!(
                        "an integer type of 1 to {} bits",
                        Type::MAX_INT_BITS
                    )));
                }
                self.seek(end);
                Ok(Type::int(bits as u32))
            }
            _ if self.eat_word("ptr") => {
                let space = self.address_space()?.unwrap_or(0);
                if self.peek() == b'*' {
                    return Err(self.malformed(self.pos, "`ptr*` is no type: write `ptr`"));
                }
                Ok(Type::pointer(space))
            }
            _ if self.eat_word("target") => self.nested(Self::target_type),
            _ => self.expect_keyword(named_type, "a type"),
        }
    }

    fn type_by_name(&mut self) -> Result<Type> {
        let (start, cx) = (self.pos, self.cx);
        let ident = self.ident()?;
        if let Some(entry) = self.index().types.get(&ident) {
            return Ok(entry.item);
        }
        let Some(index) = self.growing_index() else {
            return Err(self.invalid(start, format_args!("the type `%{ident}` is not defined")));
        };
        let item = cx.intern_type(TypeData::Named(ident.intern(cx)));
        *index.types.slot(&ident) = Some(Entry { item, defined: false, offset: start as u32 });
        Ok(item)
    }

    /// `addrspace(N)`, if it is there.
    #[inline]
    pub fn address_space(&mut self) -> Result<Option<u32>> {
        if self.eat_word("addrspace") {
            self.parenthesized(Self::address_space_number).map(Some)
        } else {
            Ok(None)
        }
    }

    fn address_space_number(&mut self) -> Result<u32> {
        let (start, layout) = (self.pos, self.cx.layout());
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
        let (start, ty) = (self.pos, self.ty()?);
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
        if lanes == 0
            || !matches!(
                element.kind(),
                TypeKind::Int(_) | TypeKind::Float(_) | TypeKind::Pointer(_)
            )
        {
            return Err(
                self.invalid(start, "a vector holds one or more integers, floats or pointers")
            );
        }
        let vector = if scalable {
            Type::scalable_vector(element, lanes)
        } else {
            Type::vector(element, lanes)
        };
        let (most, widest) = (Type::MAX_LANES, Type::MAX_LANE_BITS);
        vector.ok_or_else(|| {
            self.unsupported(
                start,
                format_args!("a vector has at most {most} lanes of {widest} bits"),
            )
        })
    }

    /// Whether the `<` at the cursor is followed by `{`.
    pub fn at_packed_struct(&mut self) -> bool {
        let start = self.pos;
        let packed = self.eat(b'<') && self.peek() == b'{';
        self.pos = start;
        packed
    }

    fn literal_struct(&mut self) -> Result<Type> {
        self.struct_body().map(|body| self.cx.intern_type(TypeData::Struct(body)))
    }

    pub fn struct_body(&mut self) -> Result<StructBody> {
        let packed = self.eat(b'<');
        self.expect(b'{')?;
        let mut fields = SmallVec::<[Type; 16]>::new();
        self.list(b'}', |p| p.member_type().map(|field| fields.push(field)))?;
        if packed {
            self.expect(b'>')?;
        }
        Ok(StructBody { fields: fields[..].into(), packed })
    }

    fn function_type(&mut self, result: Type) -> Result<Type> {
        let (start, mut params) = (self.pos, SmallVec::<[Type; 8]>::new());
        let variadic = self.parameter_list(|p| p.ty().map(|param| params.push(param)))?;
        self.checked_function_type(start, result, &params, variadic)
    }

    pub fn checked_function_type(
        &self,
        start: usize,
        result: Type,
        params: &[Type],
        variadic: bool,
    ) -> Result<Type> {
        self.cx
            .checked_function_type(result, params, variadic)
            .map_err(|cause| self.invalid(start, cause))
    }

    /// A list in parentheses. Returns whether it ends in `...`.
    pub fn parameter_list(
        &mut self,
        mut param: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<bool> {
        let mut variadic = false;
        self.expect(b'(')?;
        self.list(b')', |p| {
            if variadic {
                return Err(p.malformed(p.pos, "nothing can follow `...`"));
            }
            variadic = p.eat_bytes("...");
            if variadic { Ok(()) } else { param(p) }
        })?;
        Ok(variadic)
    }

    fn target_type(&mut self) -> Result<Type> {
        self.expect(b'(')?;
        let (name, mut types, mut integers) = (self.interned_string()?, Vec::new(), Vec::new());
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
