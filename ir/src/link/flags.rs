//! Named metadata, and among it the flags of modules.

use rustc_hash::FxHashSet;

use super::LinkError;
use crate::module_flags::{self, FlagBehaviour, KEY, VALUE};
use crate::{Context, Md, Metadata, Name};

/// The name and nodes of a list such as `!llvm.ident`.
pub(super) type NamedList = (Name, Vec<Md>);

/// Joins the lists of one name, without repeating a node.
pub(super) fn merge_lists(
    cx: &Context,
    lists: Vec<NamedList>,
) -> Result<Vec<NamedList>, LinkError> {
    let mut merged: Vec<NamedList> = Vec::new();
    let mut seen = FxHashSet::default();
    for (name, nodes) in lists {
        let position = merged.iter().position(|&(other, _)| other == name).unwrap_or(merged.len());
        if position == merged.len() {
            merged.push((name, Vec::new()));
        }
        let (_, list) = &mut merged[position];
        let holds_flags = cx.bytes(name) == module_flags::LIST.as_bytes();
        for md in nodes {
            let is_new = seen.insert((name, md));
            if is_new && holds_flags {
                add_flag(cx, list, md)?;
            } else if is_new {
                list.push(md);
            }
        }
    }
    Ok(merged)
}

/// Adds a flag, or combines it with the earlier one of its key.
fn add_flag(cx: &Context, flags: &mut Vec<Md>, flag: Md) -> Result<(), LinkError> {
    let has_value = |flag| FlagBehaviour::of(cx, flag) != Some(FlagBehaviour::Require);
    let key = cx.tuple_string(flag, KEY);
    let earlier =
        flags.iter().position(|&other| has_value(other) && cx.tuple_string(other, KEY) == key);
    match earlier {
        Some(position) if has_value(flag) => flags[position] = combine(cx, flags[position], flag)?,
        _ => flags.push(flag),
    }
    Ok(())
}

fn combine(cx: &Context, first: Md, second: Md) -> Result<Md, LinkError> {
    use FlagBehaviour::*;
    let value = |flag| cx.tuple(flag)[VALUE];
    let number = |flag| cx.tuple_constant(flag, VALUE)?.as_int();
    Ok(match (FlagBehaviour::of(cx, first), FlagBehaviour::of(cx, second)) {
        (Some(Override), _) => first,
        (_, Some(Override)) => second,
        (Some(Max), _) | (_, Some(Max)) if number(second) > number(first) => second,
        (Some(Min), _) | (_, Some(Min)) if number(second) < number(first) => second,
        (Some(behaviour @ (Append | AppendUnique)), _) => concatenate(cx, behaviour, first, second),
        (Some(MustAgree), Some(MustAgree)) if value(first) != value(second) => {
            let key = cx.tuple_string(first, KEY).unwrap_or_default();
            return Err(LinkError::Flag(String::from_utf8_lossy(key).into()));
        }
        _ => first,
    })
}

/// A flag like `first` whose value lists the items of both.
fn concatenate(cx: &Context, behaviour: FlagBehaviour, first: Md, second: Md) -> Md {
    let mut items = Vec::new();
    let mut seen = FxHashSet::default();
    for flag in [first, second] {
        let Some(list) = cx.tuple(flag)[VALUE] else { continue };
        for &item in cx.tuple(list) {
            let is_new = seen.insert(item);
            if is_new || behaviour == FlagBehaviour::Append {
                items.push(item);
            }
        }
    }
    let mut entry: Box<[_]> = cx.tuple(first).into();
    entry[VALUE] = Some(cx.intern_metadata(Metadata::Tuple(items.into())));
    cx.intern_metadata(Metadata::Tuple(entry))
}
