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

use self::resolve::{Resolution, Source};
pub(crate) use self::translate::Translator;
use crate::{Constant, Context, Global, GlobalKind, Module, Verifier, VerifyError};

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
    for module in &modules {
        merge_settings(&mut linked.cx, &module.cx)?;
    }
    let Resolution { symbols, ids } = Resolution::new(&linked.cx, &modules)?;

    // For each module: the position in `symbols` and the old id of what is copied from it.
    let mut kept = vec![Vec::new(); modules.len()];
    for (position, symbol) in symbols.iter().enumerate() {
        for &Source { module, id } in &symbol.sources {
            kept[module].push((position, id));
        }
    }

    let mut copies: Vec<Option<Global>> = vec![None; symbols.len()];
    let mut structs = FxHashMap::default();
    let mut lists = Vec::new();
    for (index, module) in modules.iter_mut().enumerate() {
        let mut translator = Translator::new(&module.cx, &linked.cx, &ids[index], &mut structs);
        for &(position, id) in &kept[index] {
            let symbol = &symbols[position];
            let copy = symbol.adjust(translator.global(module.cx.global(id)));
            let body = module.bodies[id].take();
            if let Some(mut func) = body
                && copy.is_defined()
            {
                func.translate(symbol.id, &mut translator);
                linked.bodies[symbol.id] = Some(func);
            }
            match &mut copies[position] {
                Some(list) => append(&linked.cx, list, &copy)?,
                None => copies[position] = Some(copy),
            }
        }
        for (name, nodes) in &module.cx.named_metadata {
            let nodes = nodes.iter().map(|&md| translator.node(md)).collect();
            lists.push((translator.name(*name), nodes));
        }
    }
    for (symbol, copy) in symbols.iter().zip(copies) {
        linked.cx.define_global(symbol.id, copy.expect("each symbol has a source"));
    }
    linked.cx.named_metadata = flags::merge_lists(&linked.cx, lists)?;
    Verifier::new(&linked.cx).top_level()?;
    Ok(linked)
}

/// Takes in the triple, layout, file name and assembly of one input.
fn merge_settings(linked: &mut Context, input: &Context) -> Result<(), LinkError> {
    match (linked.stated_triple(), input.stated_triple()) {
        (Some(first), Some(other)) if !without_vendor(first).eq(without_vendor(other)) => {
            return Err(LinkError::Target(first.into(), other.into()));
        }
        (None, _) if input.triple.is_some() => linked.triple = input.triple.clone(),
        _ => {}
    }
    match (linked.layout().text(), input.layout().text()) {
        (None | Some(""), Some(_)) => linked.set_layout(input.layout().clone()),
        (Some(first), Some(other)) if first != other && !other.is_empty() => {
            return Err(LinkError::Target(first.into(), other.into()));
        }
        _ => {}
    }
    if linked.source_filename.is_none() {
        linked.source_filename = input.source_filename.map(|name| linked.name(input.bytes(name)));
    }
    for &line in &input.assembly {
        let line = linked.name(input.bytes(line));
        linked.assembly.push(line);
    }
    Ok(())
}

/// The parts of a triple that matter: clang's vendor is `pc` where rustc's is `unknown`.
fn without_vendor(triple: &str) -> impl Iterator<Item = &str> {
    let parts = triple.split('-');
    parts.clone().take(1).chain(parts.skip(2))
}

/// Adds the elements of one `appending` array to another.
fn append(cx: &Context, list: &mut Global, more: &Global) -> Result<(), LinkError> {
    let element_type = |global: &Global| cx.as_sequence(global.value_type).map(|(ty, _)| ty);
    let element = match (element_type(list), element_type(more)) {
        (Some(own), Some(other)) if own == other => own,
        _ => {
            return Err(LinkError::Mismatch(String::from_utf8_lossy(cx.bytes(list.name())).into()));
        }
    };
    let mut members: Vec<Constant> = Vec::new();
    for array in list.constants().chain(more.constants()) {
        members.extend((0..).map_while(|index| cx.member_of(array, index)));
    }
    list.value_type = cx.array_type(element, members.len() as u64);
    if let GlobalKind::Variable(variable) = &mut list.kind {
        variable.initializer = Some(cx.aggregate(list.value_type, &members));
    }
    Ok(())
}
