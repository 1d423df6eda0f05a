//! The symbols of a module: functions, variables and strings.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::abi::Lowered;
use super::debug::Sources;
use super::types::Description;
use super::{Data, ErrorKind, FunctionBuilder, Owner, Result, Signature, Type};
use crate::{
    self as ir, Align, Attr, Attribute, FunctionDecl, Global, GlobalId, GlobalKind, Linkage,
    Module, TlsModel, UnnamedAddr,
};

/// A function, global variable or string of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    owner: Owner,
    index: u32,
}

/// What the optimizer should know of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Inline it whatever its size. It undoes [`Self::NeverInline`].
    AlwaysInline,
    /// Keep every call. It undoes [`Self::AlwaysInline`].
    NeverInline,
    /// It is seldom called.
    Cold,
    /// It never returns; behaviour is undefined if it does.
    NoReturn,
    /// It may return a second time, as `setjmp` does.
    ReturnsTwice,
}

/// The signature of a declared function, before and after lowering.
pub(super) struct Callable {
    pub signature: Signature,
    pub lowered: Lowered,
}

enum Kind {
    Function(Rc<Callable>),
    Variable(Type),
}

struct Entry {
    id: GlobalId,
    kind: Kind,
    /// Whether a definition has at least been begun.
    is_claimed: bool,
}

/// Builds a module for x86-64 Linux.
pub struct ModuleBuilder {
    pub(super) owner: Owner,
    pub(super) module: Module,
    pub(super) aggregates: Vec<Description>,
    pub(super) arrays: FxHashMap<(Type, u64), Type>,
    pub(super) sources: Sources,
    /// By the serial number of their global.
    entries: Vec<Entry>,
    strings: FxHashMap<ir::Constant, Symbol>,
}

impl Default for ModuleBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl ModuleBuilder {
    /// An empty module.
    pub fn new() -> Self {
        Self {
            owner: Owner::new(),
            module: Module::default(),
            aggregates: Vec::new(),
            arrays: FxHashMap::default(),
            sources: Sources::default(),
            entries: Vec::new(),
            strings: FxHashMap::default(),
        }
    }

    /// Declares a function, or finds one declared with this name and signature. Without a body, it
    /// is imported.
    pub fn declare_function(&mut self, name: &str, signature: &Signature) -> Result<Symbol> {
        let is_same = |kind: &Kind, _: &Global| matches!(kind, Kind::Function(own) if own.signature == *signature);
        if let Some(known) = self.declared(name, is_same)? {
            return Ok(known);
        }
        let (cx, lowered) = (&self.module.cx, self.lower(signature, &[])?);
        let declaration = GlobalKind::Function(FunctionDecl::new(lowered.sig));
        let global = Global::new(cx.name(name), cx.signature(lowered.sig).ty, declaration);
        Ok(self.add(
            global,
            Kind::Function(Rc::new(Callable { signature: signature.clone(), lowered })),
        ))
    }

    /// Begins the body of a declared function.
    pub fn define_function(&mut self, function: Symbol) -> Result<FunctionBuilder<'_>> {
        let (id, callable) = self.callable(function)?;
        self.claim(function)?;
        Ok(FunctionBuilder::new(self, id, callable))
    }

    /// Declares a variable, or finds one declared with this name and type. Without data, it is
    /// imported.
    pub fn declare_global(&mut self, name: &str, ty: Type) -> Result<Symbol> {
        self.declare_variable(name, ty, None)
    }

    /// Like [`Self::declare_global`], for a variable of which each thread has its own.
    pub fn declare_thread_local(&mut self, name: &str, ty: Type) -> Result<Symbol> {
        self.declare_variable(name, ty, Some(TlsModel::GeneralDynamic))
    }

    /// Gives a declared variable its first value.
    pub fn define_global(&mut self, global: Symbol, data: &Data) -> Result {
        self.define_variable(global, data, false)
    }

    /// Gives a declared variable the value that it keeps. Behaviour is undefined if it is written
    /// to.
    pub fn define_constant(&mut self, global: Symbol, data: &Data) -> Result {
        self.define_variable(global, data, true)
    }

    /// A private constant that holds `text` and a null byte. Equal strings are one symbol.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> Symbol {
        let (cx, bytes) = (&self.module.cx, [text.as_ref(), &[0]].concat());
        let length = bytes.len() as u64;
        let content = cx.data(cx.array_type(ir::Type::I8, length), bytes);
        if let Some(&known) = self.strings.get(&content) {
            return known;
        }
        let variable =
            ir::Variable { initializer: Some(content), constant: true, ..Default::default() };
        let global = Global {
            linkage: Linkage::Private,
            unnamed_addr: Some(UnnamedAddr::Global),
            align: Some(Align::ONE),
            ..Global::new(ir::Name::EMPTY, content.ty(), GlobalKind::Variable(variable))
        };
        let ty = self.array_type(Type::U8, length).expect("the string is in memory already");
        let symbol = self.add(global, Kind::Variable(ty));
        self.entries[symbol.index as usize].is_claimed = true;
        self.strings.insert(content, symbol);
        symbol
    }

    /// Hides a symbol from other modules and from the JIT's user, as `static` does. If unused, it
    /// is dropped.
    pub fn make_private(&mut self, symbol: Symbol) -> Result {
        let global = self.module.cx.global_mut(self.entry(symbol)?.id);
        if !global.linkage.is_local() {
            (global.linkage, global.dso_local) = (Linkage::Internal, true);
        }
        Ok(())
    }

    /// Tells the optimizer something about a function.
    pub fn hint(&mut self, function: Symbol, hint: Hint) -> Result {
        let (added, undone) = match hint {
            Hint::AlwaysInline => (Attr::AlwaysInline, Attr::NoInline),
            Hint::NeverInline => (Attr::NoInline, Attr::AlwaysInline),
            Hint::Cold => (Attr::Cold, Attr::Hot),
            Hint::NoReturn => (Attr::NoReturn, Attr::WillReturn),
            Hint::ReturnsTwice => (Attr::ReturnsTwice, Attr::NoReturn),
        };
        let id = self.callable(function)?.0;
        self.module.cx.edit_signature(id, |cx, signature| {
            signature.function = cx.edit_attrs(signature.function, |list| {
                list.retain(|attribute| ![added, undone].map(Attribute::Flag).contains(attribute));
                list.push(Attribute::Flag(added));
            });
        });
        Ok(())
    }

    /// The finished module, which is valid IR.
    pub fn finish(mut self) -> Result<Module> {
        for entry in &self.entries {
            let global = self.module.cx.global(entry.id);
            if (entry.is_claimed || global.linkage.is_local()) && !global.is_defined() {
                return Err(ErrorKind::Unfinished(self.name(entry.id)).into());
            }
        }
        self.sources.finish(&mut self.module.cx);
        Ok(self.module)
    }

    fn declare_variable(
        &mut self,
        name: &str,
        ty: Type,
        thread_local: Option<TlsModel>,
    ) -> Result<Symbol> {
        let is_same = |kind: &Kind, global: &Global| {
            matches!(*kind, Kind::Variable(own) if own == ty) && global.thread_local == thread_local
        };
        if let Some(known) = self.declared(name, is_same)? {
            return Ok(known);
        }
        let align = Some(self.checked_layout(ty, "a variable")?.align);
        let kind = GlobalKind::Variable(ir::Variable::default());
        let global = Global::new(self.module.cx.name(name), self.stored_type(ty), kind);
        Ok(self.add(Global { align, thread_local, ..global }, Kind::Variable(ty)))
    }

    fn define_variable(&mut self, symbol: Symbol, data: &Data, constant: bool) -> Result {
        let &Entry { id, kind: Kind::Variable(ty), .. } = self.entry(symbol)? else {
            return Err(self.wrong_symbol(self.entry(symbol)?.id, "a variable").into());
        };
        let content = self.encode(ty, data)?;
        self.claim(symbol)?;
        let global = self.module.cx.global_mut(id);
        global.value_type = content.ty();
        global.kind = GlobalKind::Variable(ir::Variable {
            initializer: Some(content),
            constant,
            ..Default::default()
        });
        // The psABI lets C assume this of every array variable of that size.
        if self.layout(ty).size >= 16 {
            self.module.cx.global_mut(id).align = Some(Align::from_log2(4));
        }
        Ok(())
    }

    /// The symbol with this name, if there is one.
    fn declared(
        &self,
        name: &str,
        is_same: impl Fn(&Kind, &Global) -> bool,
    ) -> Result<Option<Symbol>> {
        if name.is_empty() || name.starts_with("llvm.") || name.contains(char::is_control) {
            return Err(ErrorKind::BadName(name.into()).into());
        }
        let Some(global) = self.module.cx.lookup(name).map(|id| self.module.cx.global(id)) else {
            return Ok(None);
        };
        match global
            .serial_number()
            .filter(|&index| is_same(&self.entries[index as usize].kind, global))
        {
            Some(index) => Ok(Some(Symbol { owner: self.owner, index })),
            None => Err(ErrorKind::Redeclared(name.into()).into()),
        }
    }

    fn add(&mut self, global: Global, kind: Kind) -> Symbol {
        let id = self.module.cx.add_global(global).expect("the name is free");
        self.entries.push(Entry { id, kind, is_claimed: false });
        Symbol { owner: self.owner, index: self.entries.len() as u32 - 1 }
    }

    fn claim(&mut self, symbol: Symbol) -> Result {
        let Entry { id, is_claimed, .. } = &mut self.entries[symbol.index as usize];
        let id = *id;
        if std::mem::replace(is_claimed, true) {
            Err(ErrorKind::Redefined(self.name(id)).into())
        } else {
            Ok(())
        }
    }

    fn entry(&self, symbol: Symbol) -> std::result::Result<&Entry, ErrorKind> {
        let entry = self.entries.get(symbol.index as usize).filter(|_| symbol.owner == self.owner);
        entry.ok_or(ErrorKind::OtherModule("symbol"))
    }

    pub(super) fn id(&self, symbol: Symbol) -> std::result::Result<GlobalId, ErrorKind> {
        Ok(self.entry(symbol)?.id)
    }

    pub(super) fn callable(
        &self,
        symbol: Symbol,
    ) -> std::result::Result<(GlobalId, Rc<Callable>), ErrorKind> {
        match self.entry(symbol)? {
            Entry { id, kind: Kind::Function(callable), .. } => Ok((*id, callable.clone())),
            entry => Err(self.wrong_symbol(entry.id, "a function")),
        }
    }

    pub(super) fn name(&self, id: GlobalId) -> String {
        Some(self.module.cx.display_name(id))
            .filter(|name| !name.is_empty())
            .map_or("a string".into(), String::from)
    }

    pub(super) fn wrong_symbol(&self, id: GlobalId, expected: &'static str) -> ErrorKind {
        ErrorKind::WrongSymbol { symbol: self.name(id), expected }
    }
}
