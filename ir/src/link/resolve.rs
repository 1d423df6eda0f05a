//! Symbol resolution: which definition each name gets.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::LinkError;
use crate::{
    Align, Attachments, ComdatKind, Context, FunctionDecl, Global, GlobalId, GlobalKind, Linkage,
    Module, Name, UnnamedAddr, Variable, Visibility,
};

/// A symbol of one of the inputs.
#[derive(Clone, Copy)]
pub(super) struct Source {
    /// The position of its module among the inputs.
    pub module: usize,
    pub id: GlobalId,
}

/// A symbol of the linked module.
pub(super) struct LinkedSymbol {
    pub id: GlobalId,
    /// What it is copied from: several only for an `appending` array.
    pub sources: SmallVec<[Source; 1]>,
    name: Name,
    strength: Strength,
    /// Whether its source's comdat lost to another module's.
    discarded: bool,
    visibility: Visibility,
    unnamed_addr: Option<UnnamedAddr>,
    align: Option<Align>,
    /// Whether some module takes it for a variable that can change.
    may_change: bool,
}

/// The strongest symbol of a name wins, and the first of equals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    WeakReference,
    Reference,
    AvailableExternally,
    LinkOnce,
    Weak,
    /// With its size.
    Common(u64),
    Strong,
}

pub(super) struct Resolution {
    pub symbols: Vec<LinkedSymbol>,
    /// What the symbols of each module become.
    pub ids: Vec<SecondaryMap<GlobalId, Option<GlobalId>>>,
}

impl Resolution {
    pub fn new(linked: &Context, modules: &[Module]) -> Result<Self, LinkError> {
        let owners = comdat_owners(modules);
        let mut symbols: Vec<LinkedSymbol> = Vec::new();
        let mut ids = vec![SecondaryMap::new(); modules.len()];
        // Both hold positions in `symbols`. A symbol without a name is in neither.
        let mut external: FxHashMap<Name, usize> = FxHashMap::default();
        let mut locals = Vec::new();
        for (module, Module { cx: input, .. }) in modules.iter().enumerate() {
            for id in input.globals() {
                let mut symbol = LinkedSymbol::new(linked, input, Source { module, id }, &owners);
                let mut position = symbols.len();
                if symbol.name != Name::EMPTY {
                    if input.global(id).linkage.is_local() {
                        locals.push(position);
                    } else {
                        position = *external.entry(symbol.name).or_insert(position);
                    }
                }
                if let Some(earlier) = symbols.get_mut(position) {
                    earlier.merge(symbol, modules)?;
                } else {
                    symbol.id = linked.reserve_global();
                    symbols.push(symbol);
                }
                ids[module][id] = Some(symbols[position].id);
            }
        }

        // A local symbol whose name is taken gets the position of its module as a suffix.
        let mut taken: FxHashSet<Name> = external.into_keys().collect();
        for position in locals {
            let LinkedSymbol { name, sources, .. } = &mut symbols[position];
            while taken.contains(name) {
                let suffix = format!(".{}", sources[0].module);
                *name = linked.name([linked.bytes(*name), suffix.as_bytes()].concat());
            }
            taken.insert(*name);
        }
        Ok(Self { symbols, ids })
    }
}

/// The module whose members of a comdat are kept.
#[derive(Clone, Copy)]
struct ComdatOwner {
    module: usize,
    /// In bytes, of the symbol that has the comdat's name. 0 unless the largest is to win.
    size: u64,
}

/// By the name of the comdat.
type ComdatOwners<'a> = FxHashMap<&'a [u8], ComdatOwner>;

fn comdat_owners(modules: &[Module]) -> ComdatOwners<'_> {
    let mut owners = ComdatOwners::default();
    for (module, Module { cx, .. }) in modules.iter().enumerate() {
        for id in cx.globals() {
            let global = cx.global(id);
            let Some(comdat) = global.comdat else { continue };
            let size = match comdat.kind {
                ComdatKind::NoDeduplicate => continue,
                ComdatKind::Largest if comdat.name == global.name() => {
                    cx.size_of(global.value_type)
                }
                _ => 0,
            };
            let candidate = ComdatOwner { module, size };
            let owner = owners.entry(cx.bytes(comdat.name)).or_insert(candidate);
            if size > owner.size {
                *owner = candidate;
            }
        }
    }
    owners
}

impl LinkedSymbol {
    /// A symbol that keeps the id of its source until it gets its own.
    fn new(linked: &Context, input: &Context, source: Source, owners: &ComdatOwners<'_>) -> Self {
        let global = input.global(source.id);
        let owner = global.comdat.and_then(|comdat| owners.get(input.bytes(comdat.name)));
        let discarded = owner.is_some_and(|owner| owner.module != source.module);
        let strength = match global.linkage {
            Linkage::ExternWeak => Strength::WeakReference,
            _ if !global.is_defined() || (discarded && !global.linkage.is_local()) => {
                Strength::Reference
            }
            Linkage::AvailableExternally => Strength::AvailableExternally,
            Linkage::LinkOnce | Linkage::LinkOnceOdr => Strength::LinkOnce,
            Linkage::Weak | Linkage::WeakOdr => Strength::Weak,
            Linkage::Common => Strength::Common(input.size_of(global.value_type)),
            _ => Strength::Strong,
        };
        Self {
            id: source.id,
            sources: smallvec![source],
            name: linked.name(input.bytes(global.name())),
            strength,
            discarded,
            visibility: global.visibility,
            unnamed_addr: global.unnamed_addr,
            align: global.align,
            may_change: global.as_variable().is_some_and(|variable| !variable.constant),
        }
    }

    /// Takes in a later symbol of the same name.
    fn merge(&mut self, later: Self, modules: &[Module]) -> Result<(), LinkError> {
        let global = |source: Source| modules[source.module].cx.global(source.id);
        let source = later.sources[0];
        let (first, second) = (global(self.sources[0]), global(source));
        let name = || modules[source.module].cx.display_name(source.id).into_owned();
        let is_list = |global: &Global| global.linkage == Linkage::Appending;
        if first.address_space != second.address_space || is_list(first) != is_list(second) {
            return Err(LinkError::Mismatch(name()));
        }
        if is_list(first) {
            self.sources.extend(later.sources);
            return Ok(());
        }
        if self.strength == Strength::Strong && later.strength == Strength::Strong {
            return Err(LinkError::Duplicate(name()));
        }
        // Whichever symbol wins gets the narrowest visibility and the weakest promises of all.
        if self.visibility != Visibility::Hidden && later.visibility != Visibility::Default {
            self.visibility = later.visibility;
        }
        if self.unnamed_addr == Some(UnnamedAddr::Global) || later.unnamed_addr.is_none() {
            self.unnamed_addr = later.unnamed_addr;
        }
        self.align = self.align.max(later.align);
        self.may_change |= later.may_change;
        if later.strength > self.strength {
            self.sources = later.sources;
            self.strength = later.strength;
            self.discarded = later.discarded;
        }
        Ok(())
    }

    /// A copy of the winning source, with what the others have said of it.
    pub fn adjust(&self, copy: Global) -> Global {
        let mut global = Global {
            visibility: self.visibility,
            unnamed_addr: self.unnamed_addr,
            ..copy.renamed(self.name)
        };
        if let GlobalKind::Variable(variable) = &mut global.kind {
            global.align = self.align;
            // Only a definition can speak for all modules.
            variable.constant &= variable.initializer.is_some() || !self.may_change;
        }
        if self.discarded {
            global.comdat = None;
        }
        if self.discarded && !global.linkage.is_local() {
            // The comdat that won has no such symbol, so a declaration is all that is left.
            global.linkage = Linkage::External;
            global.attachments = Attachments::NONE;
            global.kind = match global.kind {
                GlobalKind::Function(function) => {
                    GlobalKind::Function(FunctionDecl::new(function.sig))
                }
                GlobalKind::Variable(variable) => {
                    GlobalKind::Variable(Variable { initializer: None, ..variable })
                }
                kind => kind,
            };
        }
        global.dso_local |= global.is_implicitly_local();
        global
    }
}
