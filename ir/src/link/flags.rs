//! Named metadata, and among it the flags of modules.

use rustc_hash::FxHashSet;

use super::LinkError;
use crate::{Context, Md, Metadata, Name};

/// How two values of a flag combine.
mod behaviour {
    pub const MUST_AGREE: u64 = 1;
    /// No value, but a demand on another flag.
    pub const REQUIRE: u64 = 3;
    pub const OVERRIDE: u64 = 4;
    pub const APPEND: u64 = 5;
    pub const APPEND_UNIQUE: u64 = 6;
    pub const MAX: u64 = 7;
    pub const MIN: u64 = 8;
}

/// Joins the lists of one name, without repeating a node.
pub(super) fn merge_lists(
    cx: &Context,
    lists: Vec<(Name, Vec<Md>)>,
) -> Result<Vec<(Name, Vec<Md>)>, LinkError> {
    let (mut merged, mut seen) = (Vec::<(Name, Vec<Md>)>::new(), FxHashSet::default());
    for (name, nodes) in lists {
        let position = merged.iter().position(|list| list.0 == name).unwrap_or_else(|| {
            merged.push((name, Vec::new()));
            merged.len() - 1
        });
        let list = &mut merged[position].1;
        for md in nodes.into_iter().filter(|&md| seen.insert((name, md))) {
            let is_value = |md| {
                cx.bytes(name) == b"llvm.module.flags"
                    && number(cx, md, 0) != Some(behaviour::REQUIRE)
            };
            let has_key = |other: &&mut Md| {
                is_value(**other) && cx.tuple_string(**other, 1) == cx.tuple_string(md, 1)
            };
            match is_value(md).then(|| list.iter_mut().find(has_key)).flatten() {
                Some(earlier) => *earlier = combine(cx, *earlier, md)?,
                None => list.push(md),
            }
        }
    }
    Ok(merged)
}

fn number(cx: &Context, flag: Md, index: usize) -> Option<u64> {
    cx.tuple_constant(flag, index)?.as_int()
}

fn combine(cx: &Context, first: Md, second: Md) -> Result<Md, LinkError> {
    let value = |flag: Md| cx.tuple(flag)[2];
    let [own, other] = [first, second].map(|flag| number(cx, flag, 0).unwrap_or(0));
    Ok(match (own, other) {
        (behaviour::OVERRIDE, _) => first,
        (_, behaviour::OVERRIDE) => second,
        (behaviour::MAX, _) | (_, behaviour::MAX)
            if number(cx, second, 2) > number(cx, first, 2) =>
        {
            second
        }
        (behaviour::MIN, _) | (_, behaviour::MIN)
            if number(cx, second, 2) < number(cx, first, 2) =>
        {
            second
        }
        (behaviour::APPEND | behaviour::APPEND_UNIQUE, _) => {
            let mut seen = FxHashSet::default();
            let items = [first, second]
                .into_iter()
                .filter_map(value)
                .flat_map(|list| cx.tuple(list))
                .copied();
            let items =
                items.filter(|&item| own == behaviour::APPEND || seen.insert(item)).collect();
            let mut operands: Box<[_]> = cx.tuple(first).into();
            operands[2] = Some(cx.intern_metadata(Metadata::Tuple(items)));
            cx.intern_metadata(Metadata::Tuple(operands))
        }
        (behaviour::MUST_AGREE, behaviour::MUST_AGREE) if value(first) != value(second) => {
            return Err(LinkError::Flag(
                String::from_utf8_lossy(cx.tuple_string(first, 1).unwrap_or_default()).into(),
            ));
        }
        _ => first,
    })
}
