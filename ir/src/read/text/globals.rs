//! Variables, aliases, ifuncs and the headers of functions.

use smallvec::SmallVec;

use super::attributes::FunctionAttrs;
use super::top_level::TopLevel;
use super::{Attachment, BodySpan, Ident, Mention, ParamName, Parser, SymbolRef};
use crate::read::error::Result;
use crate::spelling::SANITIZER_KEYWORDS;
use crate::{
    Comdat, ComdatKind, DllStorage, FunctionDecl, Global, GlobalId, GlobalKind, Linkage, Name,
    Signature, TlsModel, Type, UnnamedAddr, Variable, Visibility,
};

/// A symbol that still lacks its attributes and the kind of its comdat.
pub(super) struct PendingGlobal {
    pub id: GlobalId,
    pub global: Global,
    pub attrs: FunctionAttrs,
    pub offset: usize,
}

/// Which keyword starts the header of a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Header {
    Declaration,
    Definition,
}

impl<'a> TopLevel<'_, 'a> {
    /// A symbol with the linkage and visibility at the cursor, and whether a linkage was written.
    fn linkage_and_visibility(&mut self) -> (Global, bool) {
        let p = &mut self.p;
        let mut global =
            Global::new(Name::EMPTY, Type::VOID, GlobalKind::Variable(Variable::default()));
        let linkage = p.keyword(Linkage::from_keyword);
        global.linkage = linkage.unwrap_or(Linkage::External);
        if !p.eat_word("dso_preemptable") {
            global.dso_local = p.eat_word("dso_local");
        }
        global.visibility = p.keyword(Visibility::from_keyword).unwrap_or(Visibility::Default);
        global.dll_storage = p.keyword(DllStorage::from_keyword);
        global.dso_local |= global.is_implicitly_local();
        (global, linkage.is_some())
    }

    /// Enters a symbol in the index, under the id that a forward reference may have reserved.
    fn define(
        &mut self,
        offset: usize,
        ident: &Ident<'a>,
        global: Global,
        attrs: FunctionAttrs,
    ) -> Result<GlobalId> {
        if let Ident::Number(number) = *ident {
            if number < self.deferred.next_global {
                return Err(self.p.invalid(
                    offset,
                    format_args!("`@{number}` is out of order or defined twice"),
                ));
            }
            self.deferred.next_global = number.saturating_add(1);
        }
        let pointer = Type::pointer(global.address_space);
        let id = match self.index().globals.get(ident) {
            Some(Mention { defined: true, .. }) => return Err(self.redefined(offset, '@', ident)),
            Some(Mention { item, offset, .. }) if item.pointer != pointer => {
                return Err(self.p.mismatch(offset as usize, pointer, item.pointer));
            }
            Some(mention) => mention.item.id,
            None => self.p.cx.reserve_global(),
        };
        *self.index().globals.slot(ident) =
            Some(Mention { item: SymbolRef { id, pointer }, defined: true, offset: offset as u32 });
        self.deferred.definitions.push(PendingGlobal { id, global, attrs, offset });
        Ok(id)
    }

    /// The symbol's name; `@""` stands for the next number.
    fn symbol_name(&mut self) -> Result<Ident<'a>> {
        if self.p.eat_bytes("@\"\"") {
            return Ok(Ident::Number(self.deferred.next_global));
        }
        self.p.expect_ident(b'@', "the name of a function")
    }

    /// `@name = ...`
    pub fn variable_or_alias(&mut self) -> Result<()> {
        let start = self.p.pos;
        let ident = self.symbol_name()?;
        self.p.expect(b'=')?;
        let (mut global, has_linkage) = self.linkage_and_visibility();
        let p = &mut self.p;
        global.name = ident.intern(p.cx);
        if p.eat_word("thread_local") {
            global.thread_local = Some(p.tls_model()?);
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
            let initializer = if declared { None } else { Some(p.constant(global.value_type)?) };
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
        self.define(start, &ident, global, attrs)?;
        Ok(())
    }

    /// The list after a variable or alias: `, section ".data", align 8, !dbg !7`.
    fn variable_properties(&mut self, global: &mut Global) -> Result<()> {
        let mut attachments = Vec::new();
        while self.p.eat(b',') {
            if self.p.peek() == b'!' {
                attachments.push(self.p.attachment()?);
                continue;
            }
            if self.eat_placement(global)? {
                continue;
            }
            let p = &mut self.p;
            let GlobalKind::Variable(variable) = &mut global.kind else {
                return Err(p.expected("a property"));
            };
            if p.eat_word("code_model") {
                variable.code_model = Some(p.interned_string()?);
            } else {
                let keyword = p.expect_keyword(sanitizer_keyword, "a property of a variable")?;
                variable.sanitizer_keywords.push(p.cx.name(keyword));
            }
        }
        self.attach(global, &attachments);
        Ok(())
    }

    fn attach(&self, global: &mut Global, attachments: &[Attachment]) {
        if !attachments.is_empty() {
            global.attachments = self.p.cx.intern_attachments(attachments);
        }
    }

    /// Reads an alignment, section, partition or comdat, if one is there.
    fn eat_placement(&mut self, global: &mut Global) -> Result<bool> {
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
    pub fn function(&mut self, header: Header) -> Result<()> {
        let defined = header == Header::Definition;
        // A declaration has its attachments first, and a definition has them last.
        let mut attachments = Vec::new();
        while !defined && self.p.peek() == b'!' {
            attachments.push(self.p.attachment()?);
        }
        let (mut global, _) = self.linkage_and_visibility();
        let convention = self.p.convention()?;
        let result_attrs = self.p.result_attrs()?;
        let result = self.p.ty()?;
        let start = self.p.pos;
        let ident = self.symbol_name()?;
        let first_param = self.index().param_names.len();
        let signature = Signature { convention, result: result_attrs, ..self.parameters(result)? };
        let p = &mut self.p;
        (global.name, global.value_type) = (ident.intern(p.cx), signature.ty);
        global.unnamed_addr = p.keyword(UnnamedAddr::from_keyword);
        global.address_space = p.address_space()?.unwrap_or(p.cx.layout().program_address_space);
        let attrs = p.function_attrs()?;
        let mut function = FunctionDecl { defined, ..FunctionDecl::new(p.cx.sig(signature)) };
        while self.eat_placement(&mut global)? {}
        let p = &mut self.p;
        function.gc = p.optional("gc", Parser::interned_string)?;
        function.prefix = p.optional("prefix", Parser::typed_constant)?;
        function.prologue = p.optional("prologue", Parser::typed_constant)?;
        function.personality = p.optional("personality", Parser::typed_constant)?;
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

    /// The parameters of a function. Their names go into the index, for reading the body.
    fn parameters(&mut self, result: Type) -> Result<Signature> {
        let start = self.p.pos;
        let mut types = SmallVec::<[Type; 8]>::new();
        let mut params = SmallVec::new();
        let arity = self.p.parameter_list(|p| {
            types.push(p.ty()?);
            params.push(p.param_attrs()?);
            let offset = p.pos;
            let name = if p.peek() == b'%' { Some(p.ident()?) } else { None };
            let index = p.index_mut().expect("the top level owns the index");
            index.param_names.push(ParamName { name, offset });
            Ok(())
        })?;
        let ty = self.p.checked_function_type(start, result, &types, arity)?;
        Ok(Signature { params, ..Signature::new(ty) })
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
                // The function may not be defined yet, so its address space comes from the type.
                let space = if p.eat_word("ptr") { p.address_space()? } else { None };
                if p.eat_word("blockaddress") {
                    p.block_address(Type::pointer(space.unwrap_or(0)))?;
                } else if p.pos == start {
                    p.skip_token()?;
                }
            }
        }
        p.seek(body.end);
        Ok(body)
    }
}

impl Parser<'_, '_> {
    /// What follows `thread_local`.
    fn tls_model(&mut self) -> Result<TlsModel> {
        if self.peek() != b'(' {
            return Ok(TlsModel::GeneralDynamic);
        }
        self.parenthesized(|p| p.expect_keyword(TlsModel::from_keyword, "a model"))
    }
}

fn sanitizer_keyword(word: &[u8]) -> Option<&'static str> {
    SANITIZER_KEYWORDS.into_iter().find(|keyword| keyword.as_bytes() == word)
}
