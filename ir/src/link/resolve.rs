//! Which definition each name gets.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::{LinkError, Source, is_list};
use crate::{
    Align, ComdatKind, Context, FunctionDecl, Global, GlobalId, GlobalKind, Linkage, Module, Name,
    UnnamedAddr, Variable, Visibility,
};

/// A symbol of the linked module.
pub(super) struct Symbol {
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
    pub symbols: Vec<Symbol>,
    /// What the symbols of each module become.
    pub ids: Vec<SecondaryMap<GlobalId, Option<GlobalId>>>,
}

impl Resolution {
    pub fn new(cx: &Context, modules: &[Module]) -> Result<Self, LinkError> {
        let owners = comdat_owners(modules);
        let (mut symbols, mut ids) =
            (Vec::<Symbol>::new(), vec![SecondaryMap::new(); modules.len()]);
        let (mut by_name, mut locals) = (FxHashMap::default(), Vec::new());
        for (index, Module { cx: own, .. }) in modules.iter().enumerate() {
            for id in own.globals() {
                let global = own.global(id);
                let owner = global.comdat.and_then(|comdat| owners.get(own.bytes(comdat.name)));
                let discarded = owner.is_some_and(|owner| owner.0 != index);
                let mut symbol = Symbol::new(cx, own, (index, id), discarded);
                let is_shared = !global.linkage.is_local() && symbol.name != Name::EMPTY;
                let position = if is_shared {
                    *by_name.entry(symbol.name).or_insert(symbols.len())
                } else {
                    symbols.len()
                };
                if let Some(earlier) = symbols.get_mut(position) {
                    earlier.meet(symbol, modules)?;
                } else {
                    locals.extend((!is_shared && symbol.name != Name::EMPTY).then_some(position));
                    symbol.id = cx.reserve_global();
                    symbols.push(symbol);
                }
                ids[index][id] = Some(symbols[position].id);
            }
        }
        let mut taken: FxHashSet<Name> = by_name.into_keys().collect();
        for position in locals {
            let Symbol { name, sources, .. } = &mut symbols[position];
            while !taken.insert(*name) {
                *name =
                    cx.name([cx.bytes(*name), format!(".{}", sources[0].0).as_bytes()].concat());
            }
        }
        Ok(Self { symbols, ids })
    }
}

/// The module whose members of each comdat are kept, and the size that decided it.
fn comdat_owners(modules: &[Module]) -> FxHashMap<&[u8], (usize, u64)> {
    let mut owners = FxHashMap::default();
    for (index, Module { cx, .. }) in modules.iter().enumerate() {
        for global in cx.globals().into_iter().map(|id| cx.global(id)) {
            let Some(comdat) =
                global.comdat.filter(|comdat| comdat.kind != ComdatKind::NoDeduplicate)
            else {
                continue;
            };
            let decides = comdat.kind == ComdatKind::Largest && comdat.name == global.name();
            let size = if decides { cx.size_of(global.value_type) } else { 0 };
            let owner = owners.entry(cx.bytes(comdat.name)).or_insert((index, size));
            if size > owner.1 {
                *owner = (index, size);
            }
        }
    }
    owners
}

impl Symbol {
    /// A symbol that keeps the id of its source until it gets its own.
    fn new(cx: &Context, own: &Context, source: Source, discarded: bool) -> Self {
        let global = own.global(source.1);
        let strength = match global.linkage {
            Linkage::ExternWeak => Strength::WeakReference,
            _ if !global.is_defined() || discarded && !global.linkage.is_local() => {
                Strength::Reference
            }
            Linkage::AvailableExternally => Strength::AvailableExternally,
            Linkage::LinkOnce | Linkage::LinkOnceOdr => Strength::LinkOnce,
            Linkage::Weak | Linkage::WeakOdr => Strength::Weak,
            Linkage::Common => Strength::Common(own.size_of(global.value_type)),
            _ => Strength::Strong,
        };
        let Global { visibility, unnamed_addr, align, .. } = *global;
        let name = cx.name(own.bytes(global.name()));
        let may_change = global.as_variable().is_some_and(|variable| !variable.constant);
        let (id, sources) = (source.1, smallvec![source]);
        Self { id, sources, name, strength, discarded, visibility, unnamed_addr, align, may_change }
    }

    /// Takes in a later symbol of the same name.
    fn meet(&mut self, later: Self, modules: &[Module]) -> Result<(), LinkError> {
        let global = |(module, id): Source| modules[module].cx.global(id);
        let (first, second) = (global(self.sources[0]), global(later.sources[0]));
        let name = || modules[later.sources[0].0].cx.display_name(later.sources[0].1).into_owned();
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
        if self.visibility != Visibility::Hidden && later.visibility != Visibility::Default {
            self.visibility = later.visibility;
        }
        if self.unnamed_addr == Some(UnnamedAddr::Global) || later.unnamed_addr.is_none() {
            self.unnamed_addr = later.unnamed_addr;
        }
        self.align = self.align.max(later.align);
        self.may_change |= later.may_change;
        if later.strength > self.strength {
            (self.sources, self.strength, self.discarded) =
                (later.sources, later.strength, later.discarded);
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
            (global.linkage, global.attachments) = (Linkage::External, crate::Attachments::NONE);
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
