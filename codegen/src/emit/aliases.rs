//! Follows chains of aliases to the definition that they end in.
//!
//! Cost: linear, because the result for each alias on a chain is remembered.

use cranelift_entity::SecondaryMap;
use gepard_ir::{Context, Global, GlobalId, GlobalKind, Linkage};

use super::error::Unsupported;
use super::reference::OutputSymbol;
use super::relocatable::Relocatable;

/// Whether the output defines the symbol.
pub(super) fn is_emitted(cx: &Context, global: &Global) -> bool {
    let is_for_compilers = global.section.is_some_and(|name| cx.bytes(name) == b"llvm.metadata")
        || (global.linkage == Linkage::Appending && cx.bytes(global.name()).starts_with(b"llvm."));
    global.is_defined() && global.linkage != Linkage::AvailableExternally && !is_for_compilers
}

/// Where a chain of aliases ends.
#[derive(Clone, Copy)]
pub(super) struct Aliasee {
    /// A function or variable.
    pub base: GlobalId,
    pub offset: i64,
    /// Whether an `ifunc` is on the way.
    pub is_indirect: bool,
}

#[derive(Default)]
pub(super) struct Aliasees(SecondaryMap<GlobalId, Option<Aliasee>>);

impl Aliasees {
    /// Where the alias or `ifunc` `id` leads.
    pub fn resolve(&mut self, cx: &Context, id: GlobalId) -> Result<Aliasee, Unsupported> {
        const NO_DEFINITION: Unsupported = "an alias that does not lead into a definition";

        // Go down to a definition or a known alias, noting each alias and the offset that it adds.
        let mut chain = Vec::new();
        let mut current = id;
        let mut aliasee = loop {
            if let Some(known) = self.0[current] {
                break known;
            }
            let global = cx.global(current);
            let (GlobalKind::Alias(target) | GlobalKind::IFunc(target)) = global.kind else {
                if !is_emitted(cx, global) || global.linkage == Linkage::Common {
                    return Err(NO_DEFINITION);
                }
                break Aliasee { base: current, offset: 0, is_indirect: false };
            };
            let is_cycle = chain.len() > cx.global_bound();
            if is_cycle {
                return Err(NO_DEFINITION);
            }
            let target = Relocatable::of(cx, target, &|_, _| None)?;
            let (Some(OutputSymbol::Global(next)), None) = (target.plus, target.minus) else {
                return Err(NO_DEFINITION);
            };
            chain.push((current, target.addend));
            current = next;
        };

        for (alias, addend) in chain.into_iter().rev() {
            aliasee.offset = aliasee.offset.wrapping_add(addend);
            aliasee.is_indirect |= matches!(cx.global(alias).kind, GlobalKind::IFunc(_));
            self.0[alias] = Some(aliasee);
        }
        Ok(aliasee)
    }
}
