//! Checks that no type contains itself or is nested too deeply, before anything recurses over
//! types.

use rustc_hash::FxHashMap;

use crate::{Context, Type, TypeData, limits};

/// The first of `roots` that is unfit, and why.
pub(super) fn find_unfit(
    cx: &Context,
    roots: impl IntoIterator<Item = Type>,
) -> Option<(Type, String)> {
    // `None` marks the types on the path.
    let mut depths = FxHashMap::<Type, Option<u32>>::default();
    let mut path = Vec::new();
    for root in roots {
        depths.entry(root).or_insert_with(|| {
            path.push((root, 0, 0));
            None
        });
        while let Some((ty, next, deepest)) = path.last_mut() {
            match part(cx, *ty, *next)
                .map(|part| (part, cx.type_data(part).map(|_| depths.get(&part).copied())))
            {
                Some((_, None)) => *next += 1,
                Some((_, Some(Some(Some(depth))))) => {
                    (*next, *deepest) = (*next + 1, depth.max(*deepest))
                }
                Some((_, Some(Some(None)))) => {
                    return Some((root, "a type contains itself".into()));
                }
                Some((part, Some(None))) => {
                    depths.insert(part, None);
                    path.push((part, 0, 0));
                }
                None if *deepest >= limits::TYPE_DEPTH => {
                    return Some((
                        root,
                        format!("types are nested more than {} deep", limits::TYPE_DEPTH),
                    ));
                }
                None => {
                    depths.insert(*ty, Some(*deepest + 1));
                    path.pop();
                }
            }
        }
    }
    None
}

fn part(cx: &Context, ty: Type, index: usize) -> Option<Type> {
    match cx.type_data(ty)? {
        TypeData::Array { element, .. } => (index == 0).then_some(*element),
        TypeData::Struct(_) | TypeData::Named(_) => cx.struct_body(ty)?.fields.get(index).copied(),
        TypeData::Function(function) => {
            function.params.iter().chain([&function.result]).nth(index).copied()
        }
        TypeData::Target { types, .. } => types.get(index).copied(),
    }
}
