//! Checks that no type contains itself or is nested too deeply, before anything recurses over
//! types.

use rustc_hash::FxHashMap;

use crate::{Context, Type, TypeData, limits};

/// How far the depth-first search has come with a type.
#[derive(Clone, Copy)]
enum SearchState {
    OnPath,
    Finished { depth: u32 },
}

/// A type on the path of the search.
struct Step {
    ty: Type,
    next_part: usize,
    /// The greatest depth among its parts so far.
    deepest_part: u32,
}

/// The first of `roots` that contains itself or is nested too deeply, and a message that says so.
pub(super) fn find_ill_formed(
    cx: &Context,
    roots: impl IntoIterator<Item = Type>,
) -> Option<(Type, String)> {
    let mut visits = FxHashMap::<Type, SearchState>::default();
    let mut path = Vec::new();
    for root in roots {
        if visits.contains_key(&root) {
            continue;
        }
        visits.insert(root, SearchState::OnPath);
        path.push(Step { ty: root, next_part: 0, deepest_part: 0 });
        while let Some(step) = path.last_mut() {
            let Some(part) = part(cx, step.ty, step.next_part) else {
                if step.deepest_part >= limits::TYPE_DEPTH {
                    let cause = format!("types are nested more than {} deep", limits::TYPE_DEPTH);
                    return Some((root, cause));
                }
                visits.insert(step.ty, SearchState::Finished { depth: step.deepest_part + 1 });
                path.pop();
                continue;
            };
            // Scalars and vectors have no parts, and add no depth.
            if cx.type_data(part).is_none() {
                step.next_part += 1;
                continue;
            }
            match visits.get(&part) {
                Some(SearchState::OnPath) => return Some((root, "a type contains itself".into())),
                Some(&SearchState::Finished { depth }) => {
                    step.deepest_part = step.deepest_part.max(depth);
                    step.next_part += 1;
                }
                // Once it is finished, the search comes back to this same part.
                None => {
                    visits.insert(part, SearchState::OnPath);
                    path.push(Step { ty: part, next_part: 0, deepest_part: 0 });
                }
            }
        }
    }
    None
}

/// One of the types that `ty` is directly made of.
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
