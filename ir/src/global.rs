//! Symbols: functions, variables, aliases and ifuncs.

use crate::{Align, Attachments, AttrSet, Constant, Context, Intrinsic, Name, Sig, Type};

shared_id! {
    /// A [`Global`] in the context.
    pub struct GlobalId, "global";
}

keyword_enum! {
    /// How the linker treats a symbol.
    pub enum Linkage {
        External = "external",
        Private = "private",
        Internal = "internal",
        AvailableExternally = "available_externally",
        LinkOnce = "linkonce",
        LinkOnceOdr = "linkonce_odr",
        Weak = "weak",
        WeakOdr = "weak_odr",
        Common = "common",
        Appending = "appending",
        ExternWeak = "extern_weak",
    }
}

impl Linkage {
    /// Whether no other module can name the symbol.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Private | Self::Internal)
    }

    /// Whether the definition may be dropped when nothing in the module uses it.
    pub fn is_discardable(self) -> bool {
        self.is_local()
            || matches!(self, Self::AvailableExternally | Self::LinkOnce | Self::LinkOnceOdr)
    }

    /// Whether the linker may pick a definition that behaves differently.
    pub fn is_interposable(self) -> bool {
        matches!(self, Self::LinkOnce | Self::Weak | Self::Common | Self::ExternWeak)
    }
}

keyword_enum! {
    /// Who sees a symbol outside its shared object.
    pub enum Visibility {
        Default = "default",
        Hidden = "hidden",
        Protected = "protected",
    }
}

keyword_enum! {
    /// How a symbol crosses a Windows DLL boundary.
    pub enum DllStorage {
        Import = "dllimport",
        Export = "dllexport",
    }
}

keyword_enum! {
    /// Where a symbol's address carries no meaning.
    pub enum UnnamedAddr {
        Local = "local_unnamed_addr",
        Global = "unnamed_addr",
    }
}

keyword_enum! {
    /// How a thread-local variable is addressed.
    pub enum TlsModel {
        GeneralDynamic = "generaldynamic",
        LocalDynamic = "localdynamic",
        InitialExec = "initialexec",
        LocalExec = "localexec",
    }
}

keyword_enum! {
    /// How the linker chooses among comdats of one name.
    pub enum ComdatKind {
        Any = "any",
        ExactMatch = "exactmatch",
        Largest = "largest",
        NoDeduplicate = "nodeduplicate",
        SameSize = "samesize",
    }
}

/// A group of symbols that the linker keeps or drops together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Comdat {
    /// The name that its members share.
    pub name: Name,
    /// How the linker chooses among groups of that name.
    pub kind: ComdatKind,
}

/// A symbol of the module.
#[derive(Clone, Debug)]
pub struct Global {
    /// Empty for a numbered symbol.
    pub(crate) name: Name,
    pub(crate) serial_number: Option<u32>,
    /// What it is, with all that only this kind of symbol has.
    pub kind: GlobalKind,
    /// The type of what lies at the symbol's address.
    pub value_type: Type,
    /// The address space that it lies in.
    pub address_space: u32,
    /// How it is joined with symbols of its name.
    pub linkage: Linkage,
    /// Whether other shared objects can see or replace it.
    pub visibility: Visibility,
    /// `dllimport` or `dllexport`.
    pub dll_storage: Option<DllStorage>,
    /// Whether it is sure to resolve within the same program or shared object.
    pub dso_local: bool,
    /// Present if its address need not be unique.
    pub unnamed_addr: Option<UnnamedAddr>,
    /// Present if each thread has its own copy.
    pub thread_local: Option<TlsModel>,
    /// Its alignment, if one is stated.
    pub align: Option<Align>,
    /// Its section, if one is stated.
    pub section: Option<Name>,
    /// Its loadable partition, if one is stated.
    pub partition: Option<Name>,
    /// The group with which the linker keeps or drops it.
    pub comdat: Option<Comdat>,
    /// Its metadata, such as `!dbg`.
    pub attachments: Attachments,
}

/// What a symbol names.
#[derive(Clone, Debug)]
pub enum GlobalKind {
    /// Code; the body is in the [`Module`](crate::Module).
    Function(FunctionDecl),
    /// Data.
    Variable(Variable),
    /// Another name for this address.
    Alias(Constant),
    /// The function that this resolver returns at load time.
    IFunc(Constant),
}

/// What is known of a function without its body.
#[derive(Clone, Debug)]
pub struct FunctionDecl {
    /// Its type, convention and attributes.
    pub sig: Sig,
    /// Whether the module has a body for it.
    pub defined: bool,
    /// Derived from the name.
    pub intrinsic: Option<Intrinsic>,
    /// The name of its garbage collector.
    pub gc: Option<Name>,
    /// The routine that the unwinder calls for its frames.
    pub personality: Option<Constant>,
    /// Data that lies just before its entry point.
    pub prefix: Option<Constant>,
    /// Data that lies at its entry point, before the code.
    pub prologue: Option<Constant>,
}

impl FunctionDecl {
    /// A declaration with nothing but a signature.
    pub fn new(sig: Sig) -> Self {
        Self {
            sig,
            defined: false,
            intrinsic: None,
            gc: None,
            personality: None,
            prefix: None,
            prologue: None,
        }
    }
}

/// A global variable.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    /// `None` for a declaration.
    pub initializer: Option<Constant>,
    /// Whether it is never written.
    pub constant: bool,
    /// Whether something may change it before the program starts.
    pub externally_initialized: bool,
    /// A code model that replaces the module's, such as `large`.
    pub code_model: Option<Name>,
    /// `no_sanitize_address` and the like.
    pub sanitizer_keywords: Vec<Name>,
    /// Its attributes.
    pub attrs: AttrSet,
}

impl Global {
    /// An external symbol with default properties.
    pub fn new(name: Name, value_type: Type, kind: GlobalKind) -> Self {
        Self {
            name,
            serial_number: None,
            kind,
            value_type,
            address_space: 0,
            linkage: Linkage::External,
            visibility: Visibility::Default,
            dll_storage: None,
            dso_local: false,
            unnamed_addr: None,
            thread_local: None,
            align: None,
            section: None,
            partition: None,
            comdat: None,
            attachments: Attachments::NONE,
        }
    }

    /// The symbol's name; empty for a numbered symbol.
    #[inline]
    pub fn name(&self) -> Name {
        self.name
    }

    /// A number that tells the symbol from others and, unlike its id, may appear in output. Symbols
    /// that were added through a shared reference have none.
    #[inline]
    pub fn serial_number(&self) -> Option<u32> {
        self.serial_number
    }

    /// A copy under another name, for [`Context::add_global`](crate::Context::add_global).
    pub fn renamed(&self, name: Name) -> Self {
        Self { name, ..self.clone() }
    }

    /// The function that the symbol names.
    #[inline]
    pub fn as_function(&self) -> Option<&FunctionDecl> {
        if let GlobalKind::Function(function) = &self.kind { Some(function) } else { None }
    }

    /// The function that the symbol names, for editing.
    pub fn as_function_mut(&mut self) -> Option<&mut FunctionDecl> {
        if let GlobalKind::Function(function) = &mut self.kind { Some(function) } else { None }
    }

    /// The variable that the symbol names.
    #[inline]
    pub fn as_variable(&self) -> Option<&Variable> {
        if let GlobalKind::Variable(variable) = &self.kind { Some(variable) } else { None }
    }

    /// Whether the module has a body, initializer or target for the symbol.
    pub fn is_defined(&self) -> bool {
        match &self.kind {
            GlobalKind::Function(function) => function.defined,
            GlobalKind::Variable(variable) => variable.initializer.is_some(),
            GlobalKind::Alias(_) | GlobalKind::IFunc(_) => true,
        }
    }

    /// Whether linkage and visibility alone make the symbol `dso_local`.
    pub fn is_implicitly_local(&self) -> bool {
        self.linkage.is_local()
            || self.visibility != Visibility::Default && self.linkage != Linkage::ExternWeak
    }

    /// The constants that the symbol itself holds, apart from those in a function's body.
    pub fn constants(&self) -> impl Iterator<Item = Constant> + use<> {
        let held = match &self.kind {
            GlobalKind::Function(function) => {
                [function.personality, function.prefix, function.prologue]
            }
            GlobalKind::Variable(variable) => [variable.initializer, None, None],
            &(GlobalKind::Alias(target) | GlobalKind::IFunc(target)) => [Some(target), None, None],
        };
        held.into_iter().flatten()
    }
}

impl Context {
    /// Whether a definition that behaves differently may take a symbol's place: by its linkage, or
    /// at load time if the module was compiled with `-fsemantic-interposition`.
    pub fn is_interposable(&self, id: GlobalId) -> bool {
        let global = self.global(id);
        if global.linkage.is_interposable() {
            return true;
        }
        let is_dso_local = global.dso_local || global.is_implicitly_local();
        !is_dso_local && self.module_flag("SemanticInterposition") != 0
    }

    /// The value that every load from a variable sees.
    pub fn constant_value(&self, id: GlobalId) -> Option<Constant> {
        let global = self.global(id);
        let variable = global.as_variable()?;
        if !variable.constant || variable.externally_initialized {
            return None;
        }
        let initializer = variable.initializer?;
        let may_be_replaced = self.is_interposable(id) || global.linkage == Linkage::Appending;
        if may_be_replaced { None } else { Some(initializer) }
    }

    /// Whether the definition here is the one that runs, so that facts derived from it hold for its
    /// users.
    pub fn has_exact_definition(&self, id: GlobalId) -> bool {
        let global = self.global(id);
        let is_only_one = global.linkage.is_local() || global.linkage == Linkage::External;
        global.is_defined() && is_only_one && !self.is_interposable(id)
    }
}
