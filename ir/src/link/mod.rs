//! Joins modules into one, as a linker would join their objects.
//!
//! It first decides which definition each name gets, then copies what is kept into a new context.
//! Equal structs of one name become one type, and equal tuples one node, so that type-based
//! aliasing holds across modules. Debug information is kept unit by unit. The cost is linear in the
//! input.

mod flags;
mod resolve;
mod translate;

use rustc_hash::FxHashMap;

use self::resolve::Resolution;
pub(crate) use self::translate::Translator;
use crate::{
    Constant, Context, Global, GlobalId, GlobalKind, Linkage, Module, Verifier, VerifyError,
};

/// Why modules cannot be joined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkError {
    /// Two modules have a strong definition of this symbol.
    #[error("`@{0}` is defined in more than one module")]
    Duplicate(String),
    /// Modules give this symbol different address spaces, or lists of different types.
    #[error("the modules disagree about what `@{0}` is")]
    Mismatch(String),
    /// Modules state these two triples, or these two data layouts.
    #[error("the modules are for different targets: `{0}` and `{1}`")]
    Target(String, String),
    /// Modules give different values to this flag, which demands that they agree.
    #[error("the modules disagree about the flag \"{0}\"")]
    Flag(String),
    /// The joined symbols break a rule of the IR.
    #[error(transparent)]
    Invalid(#[from] VerifyError),
}

/// Joins verified modules. Symbols keep their order, and a local one whose name is taken gets a
/// suffix.
pub fn link(mut modules: Vec<Module>) -> Result<Module, LinkError> {
    let mut linked = Module::default();
    settings(&mut linked.cx, &modules)?;
    let Resolution { symbols, ids } = Resolution::new(&linked.cx, &modules)?;
    let mut kept = vec![Vec::new(); modules.len()];
    for (position, symbol) in symbols.iter().enumerate() {
        symbol.sources.iter().for_each(|&(module, id)| kept[module].push((position, id)));
    }

    let mut copies: Vec<Option<Global>> = vec![None; symbols.len()];
    let (mut structs, mut lists) = (FxHashMap::default(), Vec::new());
    for ((module, ids), kept) in modules.iter_mut().zip(&ids).zip(kept) {
        let mut translator = Translator::new(&module.cx, &linked.cx, ids, &mut structs);
        for (position, id) in kept {
            let symbol = &symbols[position];
            let copy = symbol.adjust(translator.global(module.cx.global(id)));
            if let Some(mut func) = module.bodies[id].take().filter(|_| copy.is_defined()) {
                func.translate(symbol.id, &mut translator);
                linked.bodies[symbol.id] = Some(func);
            }
            match &mut copies[position] {
                Some(list) => append(&linked.cx, list, &copy)?,
                first => *first = Some(copy),
            }
        }
        for (name, nodes) in &module.cx.named_metadata {
            lists.push((
                translator.name(*name),
                nodes.iter().map(|&md| translator.node(md)).collect(),
            ));
        }
    }
    for (symbol, copy) in symbols.iter().zip(copies) {
        linked.cx.define_global(symbol.id, copy.expect("each symbol has a source"));
    }
    linked.cx.named_metadata = flags::merge_lists(&linked.cx, lists)?;
    Verifier::new(&linked.cx).top_level()?;
    Ok(linked)
}

fn settings(cx: &mut Context, modules: &[Module]) -> Result<(), LinkError> {
    // The vendor does not matter: clang says `pc` where rustc says `unknown`.
    let essence = |triple: &str| {
        triple
            .split('-')
            .enumerate()
            .filter(|part| part.0 != 1)
            .map(|part| part.1.to_owned())
            .collect::<Vec<_>>()
    };
    for Module { cx: own, .. } in modules {
        match (cx.stated_triple(), own.stated_triple()) {
            (Some(first), Some(other)) if essence(first) != essence(other) => {
                return Err(LinkError::Target(first.into(), other.into()));
            }
            (None, _) if own.triple.is_some() => cx.triple = own.triple.clone(),
            _ => {}
        }
        match (cx.layout().text(), own.layout().text()) {
            (None | Some(""), Some(_)) => cx.set_layout(own.layout().clone()),
            (Some(first), Some(other)) if first != other && !other.is_empty() => {
                return Err(LinkError::Target(first.into(), other.into()));
            }
            _ => {}
        }
        cx.source_filename =
            cx.source_filename.or_else(|| own.source_filename.map(|name| cx.name(own.bytes(name))));
        let assembly: Vec<_> = own.assembly.iter().map(|&line| cx.name(own.bytes(line))).collect();
        cx.assembly.extend(assembly);
    }
    Ok(())
}

/// Adds the elements of one `appending` array to another.
fn append(cx: &Context, list: &mut Global, more: &Global) -> Result<(), LinkError> {
    let element = |global: &Global| cx.as_sequence(global.value_type).map(|(element, _)| element);
    let name = String::from_utf8_lossy(cx.bytes(list.name()));
    let element = element(list)
        .filter(|&own| Some(own) == element(more))
        .ok_or_else(|| LinkError::Mismatch(name.into()))?;
    let arrays = list.constants().chain(more.constants());
    let members: Vec<Constant> =
        arrays.flat_map(|array| (0..).map_while(move |index| cx.member_of(array, index))).collect();
    list.value_type = cx.array_type(element, members.len() as u64);
    if let GlobalKind::Variable(variable) = &mut list.kind {
        variable.initializer = Some(cx.aggregate(list.value_type, &members));
    }
    Ok(())
}

/// A module's position among the inputs, and one of its symbols.
type Source = (usize, GlobalId);

fn is_list(global: &Global) -> bool {
    global.linkage == Linkage::Appending
}
