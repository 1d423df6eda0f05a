//! The symbols of a module: functions, variables and strings.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::abi::LoweredSignature;
use super::debug::SourceFiles;
use super::types::AggregateData;
use super::{Data, ErrorKind, FunctionBuilder, Owner, Result, Signature, Type};
use crate::{
    self as ir, Align, Attr, Attribute, FunctionDecl, Global, GlobalId, GlobalKind, Linkage,
    Module, TlsModel, UnnamedAddr,
};

/// The psABI lets C assume this alignment of every array variable of at least as many bytes.
const LARGE_VARIABLE_ALIGN: Align = Align::from_log2(4);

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
    pub lowered: LoweredSignature,
}

enum SymbolKind {
    Function(Rc<Callable>),
    Variable(Type),
}

struct SymbolData {
    id: GlobalId,
    kind: SymbolKind,
    /// Whether a definition has at least been begun. Only one may be.
    has_definition: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mutability {
    Writable,
    Constant,
}

/// Builds a module for x86-64 Linux.
pub struct ModuleBuilder {
    pub(super) owner: Owner,
    pub(super) module: Module,
    pub(super) aggregates: Vec<AggregateData>,
    pub(super) arrays: FxHashMap<(Type, u64), Type>,
    pub(super) sources: SourceFiles,
    /// By the serial number of their global.
    symbols: Vec<SymbolData>,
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
            sources: SourceFiles::default(),
            symbols: Vec::new(),
            strings: FxHashMap::default(),
        }
    }

    /// Declares a function, or finds one declared with this name and signature. Without a body, it
    /// is imported.
    pub fn declare_function(&mut self, name: &str, signature: &Signature) -> Result<Symbol> {
        let is_same = |kind: &SymbolKind, _: &Global| match kind {
            SymbolKind::Function(known) => known.signature == *signature,
            SymbolKind::Variable(_) => false,
        };
        if let Some(known) = self.find_declared(name, is_same)? {
            return Ok(known);
        }
        let cx = &self.module.cx;
        let lowered = self.lower(signature, &[])?;
        let declaration = GlobalKind::Function(FunctionDecl::new(lowered.sig));
        let global = Global::new(cx.name(name), cx.signature(lowered.sig).ty, declaration);
        let callable = Callable { signature: signature.clone(), lowered };
        Ok(self.add(global, SymbolKind::Function(Rc::new(callable))))
    }

    /// Begins the body of a declared function.
    pub fn define_function(&mut self, function: Symbol) -> Result<FunctionBuilder<'_>> {
        let (id, callable) = self.callable(function)?;
        self.begin_definition(function)?;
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
        self.define_variable(global, data, Mutability::Writable)
    }

    /// Gives a declared variable the value that it keeps. Behaviour is undefined if it is written
    /// to.
    pub fn define_constant(&mut self, global: Symbol, data: &Data) -> Result {
        self.define_variable(global, data, Mutability::Constant)
    }

    /// A private constant that holds `text` and a null byte. Equal strings are one symbol.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> Symbol {
        let cx = &self.module.cx;
        let bytes = [text.as_ref(), &[0]].concat();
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
        let symbol = self.add(global, SymbolKind::Variable(ty));
        self.symbols[symbol.index as usize].has_definition = true;
        self.strings.insert(content, symbol);
        symbol
    }

    /// Hides a symbol from other modules and from the JIT's user, as `static` does. If unused, it
    /// is dropped.
    pub fn make_private(&mut self, symbol: Symbol) -> Result {
        let global = self.module.cx.global_mut(self.symbol_data(symbol)?.id);
        if !global.linkage.is_local() {
            global.linkage = Linkage::Internal;
            global.dso_local = true;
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
        let (id, _) = self.callable(function)?;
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
        for data in &self.symbols {
            let global = self.module.cx.global(data.id);
            if (data.has_definition || global.linkage.is_local()) && !global.is_defined() {
                return Err(ErrorKind::Unfinished(self.name(data.id)).into());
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
        let is_same = |kind: &SymbolKind, global: &Global| {
            matches!(*kind, SymbolKind::Variable(own) if own == ty)
                && global.thread_local == thread_local
        };
        if let Some(known) = self.find_declared(name, is_same)? {
            return Ok(known);
        }
        let align = Some(self.checked_layout(ty, "a variable")?.align);
        let kind = GlobalKind::Variable(ir::Variable::default());
        let global = Global::new(self.module.cx.name(name), self.stored_type(ty), kind);
        Ok(self.add(Global { align, thread_local, ..global }, SymbolKind::Variable(ty)))
    }

    fn define_variable(&mut self, symbol: Symbol, data: &Data, mutability: Mutability) -> Result {
        let id = self.id(symbol)?;
        let SymbolKind::Variable(ty) = self.symbol_data(symbol)?.kind else {
            return Err(self.wrong_symbol(id, "a variable").into());
        };
        let content = self.encode(ty, data)?;
        self.begin_definition(symbol)?;
        let is_large = self.layout(ty).size >= LARGE_VARIABLE_ALIGN.bytes();
        let global = self.module.cx.global_mut(id);
        global.value_type = content.ty();
        global.kind = GlobalKind::Variable(ir::Variable {
            initializer: Some(content),
            constant: mutability == Mutability::Constant,
            ..Default::default()
        });
        if is_large {
            global.align = Some(LARGE_VARIABLE_ALIGN);
        }
        Ok(())
    }

    /// The symbol with this name, if there is one. It is an error if that is not the same thing.
    fn find_declared(
        &self,
        name: &str,
        is_same: impl Fn(&SymbolKind, &Global) -> bool,
    ) -> Result<Option<Symbol>> {
        if name.is_empty() || name.starts_with("llvm.") || name.contains(char::is_control) {
            return Err(ErrorKind::BadName(name.into()).into());
        }
        let Some(id) = self.module.cx.lookup(name) else { return Ok(None) };
        let global = self.module.cx.global(id);
        match global.serial_number() {
            Some(index) if is_same(&self.symbols[index as usize].kind, global) => {
                Ok(Some(Symbol { owner: self.owner, index }))
            }
            _ => Err(ErrorKind::Redeclared(name.into()).into()),
        }
    }

    fn add(&mut self, global: Global, kind: SymbolKind) -> Symbol {
        let id = self.module.cx.add_global(global).expect("the name is free");
        self.symbols.push(SymbolData { id, kind, has_definition: false });
        Symbol { owner: self.owner, index: self.symbols.len() as u32 - 1 }
    }

    fn begin_definition(&mut self, symbol: Symbol) -> Result {
        let &SymbolData { id, has_definition, .. } = self.symbol_data(symbol)?;
        if has_definition {
            return Err(ErrorKind::Redefined(self.name(id)).into());
        }
        self.symbols[symbol.index as usize].has_definition = true;
        Ok(())
    }

    fn symbol_data(&self, symbol: Symbol) -> std::result::Result<&SymbolData, ErrorKind> {
        if symbol.owner != self.owner {
            return Err(ErrorKind::OtherModule("symbol"));
        }
        Ok(&self.symbols[symbol.index as usize])
    }

    pub(super) fn id(&self, symbol: Symbol) -> std::result::Result<GlobalId, ErrorKind> {
        Ok(self.symbol_data(symbol)?.id)
    }

    pub(super) fn callable(
        &self,
        symbol: Symbol,
    ) -> std::result::Result<(GlobalId, Rc<Callable>), ErrorKind> {
        match self.symbol_data(symbol)? {
            SymbolData { id, kind: SymbolKind::Function(callable), .. } => {
                Ok((*id, callable.clone()))
            }
            data => Err(self.wrong_symbol(data.id, "a function")),
        }
    }

    /// What errors call a symbol. Only strings have no name.
    pub(super) fn name(&self, id: GlobalId) -> String {
        let name = self.module.cx.display_name(id);
        if name.is_empty() { "a string".into() } else { name.into() }
    }

    pub(super) fn wrong_symbol(&self, id: GlobalId, expected: &'static str) -> ErrorKind {
        ErrorKind::WrongSymbol { symbol: self.name(id), expected }
    }
}
