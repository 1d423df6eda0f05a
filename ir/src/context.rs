//! Everything that the functions of a module share.

use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::interner::Interner;
use crate::metadata::MetadataTables;
use crate::revision::{Identity, Revision};
use crate::types::TypeEntry;
use crate::{
    Attributes, Compound, Constant, DataLayout, FunctionDecl, Global, GlobalId, GlobalKind,
    Intrinsic, Md, Sig, Signature, SyncScope, Type,
};

shared_id! {
    /// An interned string of bytes, which need not be UTF-8.
    pub struct Name, "name";
}

impl Name {
    /// The empty string.
    pub const EMPTY: Self = Self(0);
}

/// The symbols, types, attributes, metadata and large constants of one module.
#[derive(Clone)]
pub struct Context {
    /// `source_filename`
    pub source_filename: Option<Name>,
    /// `target triple`
    pub triple: Option<String>,
    /// The lines of `module asm`.
    pub assembly: Vec<Name>,
    /// `!name = !{...}`, in order.
    pub named_metadata: Vec<(Name, Vec<Md>)>,
    pub(crate) layout: DataLayout,
    pub(crate) types: Interner<TypeEntry>,
    pub(crate) compounds: Interner<Compound>,
    pub(crate) attributes: Interner<Attributes>,
    pub(crate) signatures: Interner<Signature>,
    pub(crate) metadata: MetadataTables,
    names: Interner<Box<[u8]>>,
    sync_scopes: Interner<Box<[u8]>>,
    globals: boxcar::Vec<Global>,
    symbols: SharedSymbols,
    identity: Identity,
    /// How often a symbol or the data layout has been changed.
    pub(crate) edits: u64,
}

/// Finds symbols by name, and keeps their order.
#[derive(Clone, Default)]
struct SymbolTable {
    by_name: FxHashMap<Name, GlobalId>,
    ordered: Vec<GlobalId>,
    /// Added through a shared reference, so in an order that depends on timing.
    unordered: Vec<GlobalId>,
    next_serial_number: u32,
}

impl SymbolTable {
    /// `global` with the next serial number.
    fn numbered(&mut self, global: Global) -> Global {
        self.next_serial_number += 1;
        Global { serial_number: Some(self.next_serial_number - 1), ..global }
    }

    fn enter(&mut self, name: Name, id: GlobalId) {
        if name != Name::EMPTY {
            self.by_name.insert(name, id);
        }
    }
}

#[derive(Default)]
struct SharedSymbols(Mutex<SymbolTable>);

impl SharedSymbols {
    fn lock(&self) -> MutexGuard<'_, SymbolTable> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for SharedSymbols {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.lock().clone()))
    }
}

impl Default for Context {
    fn default() -> Self {
        let cx = Self {
            source_filename: None,
            triple: None,
            assembly: Vec::new(),
            named_metadata: Vec::new(),
            layout: DataLayout::default(),
            types: Interner::default(),
            compounds: Interner::default(),
            attributes: Interner::default(),
            signatures: Interner::default(),
            metadata: MetadataTables::default(),
            names: Interner::default(),
            sync_scopes: Interner::default(),
            globals: boxcar::Vec::new(),
            symbols: SharedSymbols::default(),
            identity: Identity::default(),
            edits: 0,
        };
        // The empty item comes first in each table, which lets its id be a constant.
        cx.name("");
        cx.attr_set(&[]);
        cx.sync_scope(b"");
        cx.sync_scope(b"singlethread");
        cx.intern_attachments(&[]);
        cx
    }
}

impl Context {
    /// Tells this context from every other, for caches that outlive one function and are keyed by
    /// its ids.
    #[inline]
    pub fn identity(&self) -> u64 {
        self.identity.number()
    }

    /// Changes whenever a symbol or the data layout does. Adding to a table leaves it alone.
    #[inline]
    pub fn revision(&self) -> Revision {
        self.identity.after(self.edits)
    }

    /// The triple, unless it leaves the architecture open, as an empty one and
    /// `unknown-unknown-unknown` do.
    pub fn stated_triple(&self) -> Option<&str> {
        self.triple
            .as_deref()
            .filter(|triple| !matches!(triple.split('-').next(), Some("" | "unknown")))
    }

    /// Interns a string.
    pub fn name(&self, text: impl AsRef<[u8]>) -> Name {
        self.intern_name(text.as_ref())
    }

    fn intern_name(&self, bytes: &[u8]) -> Name {
        Name(self.names.intern(bytes, || bytes.into()))
    }

    /// The bytes of a string.
    #[inline]
    pub fn bytes(&self, name: Name) -> &[u8] {
        self.names.get(name.0)
    }

    /// The scope that `syncscope` calls `name`; `None` after 256 others.
    pub fn sync_scope(&self, name: &[u8]) -> Option<SyncScope> {
        self.sync_scopes.intern(name, || name.into()).try_into().ok().map(SyncScope)
    }

    /// What `syncscope` calls a scope.
    pub fn sync_scope_name(&self, scope: SyncScope) -> &[u8] {
        self.sync_scopes.get(scope.0.into())
    }

    /// A symbol's name, for messages.
    pub fn display_name(&self, id: GlobalId) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(self.global(id).name))
    }

    /// A symbol.
    #[inline]
    pub fn global(&self, id: GlobalId) -> &Global {
        &self.globals[id.0 as usize]
    }

    /// A symbol, for editing. Its name must stay as it is.
    pub fn global_mut(&mut self, id: GlobalId) -> &mut Global {
        self.edits += 1;
        self.globals.get_mut(id.0 as usize).expect("ids come from this context")
    }

    /// The function that `id` names.
    ///
    /// # Panics
    /// If it names something else.
    #[inline]
    pub fn function(&self, id: GlobalId) -> &FunctionDecl {
        self.global(id).as_function().expect("the symbol is a function")
    }

    /// A number above the index of every symbol so far, to size side tables.
    pub fn global_bound(&self) -> usize {
        self.globals.count()
    }

    /// The address of a symbol.
    #[inline]
    pub fn address_of(&self, id: GlobalId) -> Constant {
        Constant::Global(Type::pointer(self.global(id).address_space), id)
    }

    /// The symbol with this name.
    pub fn lookup(&self, name: impl AsRef<[u8]>) -> Option<GlobalId> {
        let name = self.name(name);
        self.symbols.lock().by_name.get(&name).copied()
    }

    /// Every symbol in output order: those from [`Self::add_global`] as they came, then the others
    /// by name.
    pub fn globals(&self) -> Vec<GlobalId> {
        let symbols = self.symbols.lock();
        let mut all = [&symbols.ordered[..], &symbols.unordered].concat();
        all[symbols.ordered.len()..].sort_unstable_by_key(|&id| self.bytes(self.global(id).name));
        all
    }

    /// Adds a symbol after all others; `None` if its name is taken.
    pub fn add_global(&mut self, global: Global) -> Option<GlobalId> {
        let mut symbols = self.symbols.lock();
        if symbols.by_name.contains_key(&global.name) {
            return None;
        }
        let global = symbols.numbered(global);
        let id = self.register(&mut symbols, global);
        symbols.ordered.push(id);
        Some(id)
    }

    /// The symbol called `name`, which `make` describes if it is new. `make` must not look up
    /// symbols.
    ///
    /// This is how a pass adds a symbol while other threads run. For the output not to depend on
    /// timing, the name must decide the content: derive the name of a private table from the
    /// function that needs it.
    pub fn global_named(&self, name: Name, make: impl FnOnce() -> Global) -> GlobalId {
        let mut symbols = self.symbols.lock();
        if let Some(&id) = symbols.by_name.get(&name) {
            return id;
        }
        let id = self.register(&mut symbols, Global { name, serial_number: None, ..make() });
        symbols.unordered.push(id);
        id
    }

    /// The symbol called `name`, declared as an external function if it is new.
    pub fn declare_function(&self, name: &str, sig: Sig) -> GlobalId {
        let name = self.name(name);
        self.global_named(name, || Global {
            address_space: self.layout.program_address_space,
            ..Global::new(
                name,
                self.signature(sig).ty,
                GlobalKind::Function(FunctionDecl::new(sig)),
            )
        })
    }

    /// Gives a symbol its id, and enters its name.
    fn register(&self, symbols: &mut SymbolTable, global: Global) -> GlobalId {
        let name = global.name;
        let id = GlobalId(self.globals.push(self.with_intrinsic(global)) as u32);
        symbols.enter(name, id);
        id
    }

    fn with_intrinsic(&self, mut global: Global) -> Global {
        let name = self.bytes(global.name);
        if let Some(function) = global.as_function_mut() {
            function.intrinsic = Intrinsic::from_name(name);
        }
        global
    }

    /// An id for a symbol that a reader meets before its definition.
    pub(crate) fn reserve_global(&self) -> GlobalId {
        let nothing = GlobalKind::Alias(Constant::Poison(Type::PTR));
        GlobalId(self.globals.push(Global::new(Name::EMPTY, Type::I8, nothing)) as u32)
    }

    /// Adds a symbol after all others, under a reserved id and a name that is free.
    pub(crate) fn define_global(&mut self, reserved: GlobalId, global: Global) {
        let mut symbols = self.symbols.lock();
        symbols.enter(global.name, reserved);
        symbols.ordered.push(reserved);
        let global = symbols.numbered(global);
        drop(symbols);
        *self.global_mut(reserved) = self.with_intrinsic(global);
    }

    /// Takes the symbols that `keep` rejects out of the module. Their ids stay readable.
    pub(crate) fn retain_globals(&mut self, mut keep: impl FnMut(GlobalId) -> bool) {
        let symbols = &mut *self.symbols.lock();
        symbols.by_name.retain(|_, id| keep(*id));
        symbols.ordered.retain(|&id| keep(id));
        symbols.unordered.retain(|&id| keep(id));
    }
}
