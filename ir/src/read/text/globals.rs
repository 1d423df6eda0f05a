//! Variables, aliases, ifuncs and the headers of functions.

use smallvec::SmallVec;

use super::attributes::FunctionAttrs;
use super::top_level::TopLevel;
use super::{BodySpan, Entry, Ident};
use crate::read::error::Result;
use crate::spelling::SANITIZER_KEYWORDS;
use crate::{
    Comdat, ComdatKind, DllStorage, FunctionDecl, Global, GlobalId, GlobalKind, Linkage, Md,
    MdKind, Name, Signature, TlsModel, Type, UnnamedAddr, Variable, Visibility,
};

/// A symbol that still lacks its attributes and the kind of its comdat.
pub(super) struct Definition {
    pub id: GlobalId,
    pub global: Global,
    pub attrs: FunctionAttrs,
    pub offset: usize,
}

impl<'a> TopLevel<'_, 'a> {
    /// A symbol with the linkage and visibility at the cursor, and whether a linkage was written.
    fn linkage_and_visibility(&mut self) -> (Global, bool) {
        let p = &mut self.p;
        let mut global =
            Global::new(Name::EMPTY, Type::VOID, GlobalKind::Variable(Variable::default()));
        let linkage = p.keyword(Linkage::from_keyword);
        global.linkage = linkage.unwrap_or(Linkage::External);
        global.dso_local = !p.eat_word("dso_preemptable") && p.eat_word("dso_local");
        global.visibility = p.keyword(Visibility::from_keyword).unwrap_or(Visibility::Default);
        global.dll_storage = p.keyword(DllStorage::from_keyword);
        global.dso_local |= global.is_implicitly_local();
        (global, linkage.is_some())
    }

    fn define(
        &mut self,
        offset: usize,
        ident: &Ident<'a>,
        global: Global,
        attrs: FunctionAttrs,
    ) -> Result<GlobalId> {
        if let Ident::Number(number) = *ident {
            if number < self.found.next_global {
                return Err(self.p.invalid(
                    offset,
                    format_args!("`@{number}` is out of order or defined twice"),
                ));
            }
            self.found.next_global = number.saturating_add(1);
        }
        let pointer = Type::pointer(global.address_space);
        let id = match self.index().globals.get(ident) {
            Some(Entry { defined: true, .. }) => return Err(self.redefined(offset, '@', ident)),
            Some(Entry { item: (_, used), offset, .. }) if used != pointer => {
                return Err(self.p.mismatch(offset as usize, pointer, used));
            }
            Some(entry) => entry.item.0,
            None => self.p.cx.reserve_global(),
        };
        *self.index().globals.slot(ident) =
            Some(Entry { item: (id, pointer), defined: true, offset: offset as u32 });
        self.found.definitions.push(Definition { id, global, attrs, offset });
        Ok(id)
    }

    /// The symbol's name; `@""` stands for the next number.
    fn symbol_name(&mut self) -> Result<Ident<'a>> {
        if self.p.eat_bytes("@\"\"") {
            return Ok(Ident::Number(self.found.next_global));
        }
        self.p.expect_ident(b'@', "the name of a function")
    }

    pub fn variable_or_alias(&mut self) -> Result<()> {
        let (start, ident) = (self.p.pos, self.symbol_name()?);
        self.p.expect(b'=')?;
        let (mut global, has_linkage) = self.linkage_and_visibility();
        let p = &mut self.p;
        global.name = ident.intern(p.cx);
        if p.eat_word("thread_local") {
            let model = (p.peek() == b'(')
                .then(|| p.parenthesized(|p| p.expect_keyword(TlsModel::from_keyword, "a model")));
            global.thread_local = Some(model.transpose()?.unwrap_or(TlsModel::GeneralDynamic));
        }
        global.unnamed_addr = p.keyword(UnnamedAddr::from_keyword);
        let is_alias = p.eat_word("alias");
        if is_alias || p.eat_word("ifunc") {
            global.value_type = p.ty()?;
            p.expect(b',')?;
            let target = p.alias_target()?;
            global.address_space = target.ty().address_space().unwrap_or(0);
            global.kind =
                if is_alias { GlobalKind::Alias(target) } else { GlobalKind::IFunc(target) };
        } else {
            global.address_space = p.address_space()?.unwrap_or(0);
            let externally_initialized = p.eat_word("externally_initialized");
            let constant = p.eat_word("constant");
            if !constant {
                p.expect_word("global")?;
            }
            global.value_type = p.ty()?;
            let declared =
                has_linkage && matches!(global.linkage, Linkage::External | Linkage::ExternWeak);
            let initializer = (!declared).then(|| p.constant(global.value_type)).transpose()?;
            global.kind = GlobalKind::Variable(Variable {
                initializer,
                constant,
                externally_initialized,
                ..Variable::default()
            });
        }
        self.variable_properties(&mut global)?;
        let attrs = if matches!(self.p.peek(), b'#' | b'"') {
            self.p.function_attrs()?
        } else {
            Default::default()
        };
        self.define(start, &ident, global, attrs).map(drop)
    }

    fn variable_properties(&mut self, global: &mut Global) -> Result<()> {
        let mut attachments = Vec::new();
        while self.p.eat(b',') {
            if self.p.peek() == b'!' {
                attachments.push(self.p.attachment()?);
            } else if !self.placement(global)? {
                let p = &mut self.p;
                let GlobalKind::Variable(variable) = &mut global.kind else {
                    return Err(p.expected("a property"));
                };
                if p.eat_word("code_model") {
                    variable.code_model = Some(p.interned_string()?);
                } else {
                    let known = |word: &[u8]| {
                        SANITIZER_KEYWORDS.into_iter().find(|known| known.as_bytes() == word)
                    };
                    variable
                        .sanitizer_keywords
                        .push(p.cx.name(p.expect_keyword(known, "a property of a variable")?));
                }
            }
        }
        self.attach(global, &attachments);
        Ok(())
    }

    fn attach(&self, global: &mut Global, attachments: &[(MdKind, Md)]) {
        if !attachments.is_empty() {
            global.attachments = self.p.cx.intern_attachments(attachments);
        }
    }

    /// Reads an alignment, section, partition or comdat, if one is there.
    fn placement(&mut self, global: &mut Global) -> Result<bool> {
        let start = self.p.pos;
        if self.p.eat_word("align") {
            global.align = Some(self.p.alignment()?);
        } else if self.p.eat_word("section") {
            global.section = Some(self.p.interned_string()?).filter(|&name| name != Name::EMPTY);
        } else if self.p.eat_word("partition") {
            global.partition = Some(self.p.interned_string()?);
        } else if self.p.eat_word("comdat") {
            let mut name = global.name;
            if self.p.eat(b'(') {
                name = self.comdat_name()?;
                self.p.expect(b')')?;
            }
            global.comdat = Some(Comdat { name, kind: ComdatKind::Any });
        }
        Ok(self.p.pos != start)
    }

    /// What follows `define` or `declare`.
    pub fn function(&mut self, defined: bool) -> Result<()> {
        let mut attachments = Vec::new();
        while !defined && self.p.peek() == b'!' {
            attachments.push(self.p.attachment()?);
        }
        let mut global = self.linkage_and_visibility().0;
        let (convention, result_attrs, result) =
            (self.p.convention()?, self.p.result_attrs()?, self.p.ty()?);
        let (start, ident) = (self.p.pos, self.symbol_name()?);
        let first_param = self.index().param_names.len();
        let signature = Signature { convention, result: result_attrs, ..self.parameters(result)? };
        let p = &mut self.p;
        (global.name, global.value_type) = (ident.intern(p.cx), signature.ty);
        global.unnamed_addr = p.keyword(UnnamedAddr::from_keyword);
        global.address_space = p.address_space()?.unwrap_or(p.cx.layout().program_address_space);
        let attrs = p.function_attrs()?;
        let mut function = FunctionDecl { defined, ..FunctionDecl::new(p.cx.sig(signature)) };
        while self.placement(&mut global)? {}
        let p = &mut self.p;
        function.gc = p.eat_word("gc").then(|| p.interned_string()).transpose()?;
        let mut data = |word| p.eat_word(word).then(|| p.typed_constant()).transpose();
        (function.prefix, function.prologue) = (data("prefix")?, data("prologue")?);
        function.personality = data("personality")?;
        while defined && p.peek() == b'!' {
            attachments.push(p.attachment()?);
        }
        global.kind = GlobalKind::Function(function);
        self.attach(&mut global, &attachments);
        let id = self.define(start, &ident, global, attrs)?;
        if defined {
            let text = self.skip_body()?;
            let index = self.index();
            index.bodies[id] = BodySpan { text, params: first_param..index.param_names.len() };
        } else {
            self.index().param_names.truncate(first_param);
        }
        Ok(())
    }

    fn parameters(&mut self, result: Type) -> Result<Signature> {
        let (start, mut types, mut params) =
            (self.p.pos, SmallVec::<[Type; 8]>::new(), SmallVec::new());
        let variadic = self.p.parameter_list(|p| {
            types.push(p.ty()?);
            params.push(p.param_attrs()?);
            let (offset, name) = (p.pos, (p.peek() == b'%').then(|| p.ident()).transpose()?);
            p.growing_index()
                .expect("the top level owns the index")
                .param_names
                .push((name, offset));
            Ok(())
        })?;
        Ok(Signature {
            params,
            ..Signature::new(self.p.checked_function_type(start, result, &types, variadic)?)
        })
    }

    /// Steps over a body, noting only the blocks whose address it takes.
    fn skip_body(&mut self) -> Result<std::ops::Range<usize>> {
        let p = &mut self.p;
        if p.peek() != b'{' {
            return Err(p.expected("`{`"));
        }
        let body = p.pos + 1..p.end_of_braces()?;
        if self.block_address.find(&p.text[body.clone()]).is_some() {
            while p.pos < body.end {
                let start = p.pos;
                // Any type will do until the body is read, but the function may not be defined yet.
                let pointer = p
                    .eat_word("ptr")
                    .then(|| p.address_space())
                    .transpose()?
                    .flatten()
                    .unwrap_or(0);
                if p.eat_word("blockaddress") {
                    p.block_address(Type::pointer(pointer))?;
                } else if p.pos == start {
                    p.skip_token()?;
                }
            }
        }
        p.seek(body.end);
        Ok(body)
    }
}
