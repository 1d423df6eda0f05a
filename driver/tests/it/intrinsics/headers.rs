//! Reads the names and parameters of the intrinsics out of clang's preprocessed headers.
//!
//! An intrinsic is an inline function, or a macro if it takes an immediate. The type of a macro's
//! parameter is that of the cast before it, or of the parameter that it is passed to:
//!
//! ```c
//! #define _mm_round_ps(X,M) ((__m128)__builtin_ia32_roundps((__v4sf)(__m128)(X), (M)))
//! #define _mm_ceil_ps(X) _mm_round_ps((X), _MM_FROUND_CEIL)
//! ```

use std::collections::HashMap;

use super::{EXTENSIONS, Extension, LEFT_OUT};
use crate::folder::Folder;

pub struct Intrinsic {
    pub name: String,
    pub extension: &'static Extension,
    pub params: Vec<Param>,
}

#[derive(Clone)]
pub struct Param {
    pub name: String,
    pub ty: String,
    /// Whether it is an integer parameter of a macro, and so may have to be a constant.
    pub may_be_immediate: bool,
}

/// The parameters of the macros that have no casts to tell their types.
const UNTYPED_MACROS: &[(&str, &str)] = &[("_mm_insert_ps", "__m128 X, __m128 Y, int N")];

/// A function or a macro.
struct Definition<'a> {
    name: &'a str,
    header: &'a str,
    /// The text between the parentheses.
    params: &'a str,
    macro_body: Option<&'a str>,
}

type Definitions<'a> = HashMap<&'a str, &'a Definition<'a>>;

/// The intrinsics of all [`EXTENSIONS`], in the order of the headers.
pub fn read() -> Vec<Intrinsic> {
    let text = Folder::new().shell("echo '#include <x86intrin.h>' | clang-22 -E -dD -");
    let definitions = definitions(&text);
    let by_name = definitions.iter().map(|definition| (definition.name, definition)).collect();
    let mut intrinsics = Vec::new();
    for definition in &definitions {
        let Definition { name, header, .. } = *definition;
        let is_home = |known: &&Extension| known.header == header && known.covers(name);
        if let Some(extension) = EXTENSIONS.iter().find(is_home)
            && !LEFT_OUT.contains(&name)
        {
            let params = params(definition, &by_name);
            intrinsics.push(Intrinsic { name: name.into(), extension, params });
        }
    }
    for Extension { header, .. } in EXTENSIONS {
        assert!(intrinsics.iter().any(|found| found.extension.header == *header), "{header}");
    }
    intrinsics
}

fn definitions(text: &str) -> Vec<Definition<'_>> {
    let mut definitions = Vec::new();
    let mut header = "";
    let mut rest = text;
    while let Some((line, after_line)) = rest.split_once('\n') {
        if line.starts_with("# ") {
            let file = line.split('"').nth(1).unwrap().rsplit('/').next().unwrap();
            header = file.trim_end_matches(".h").trim_end_matches("intrin");
        } else if let Some(definition) = line.strip_prefix("#define ") {
            definitions.extend(as_macro(definition, header));
        } else if line.starts_with("static ") {
            definitions.extend(as_function(rest, header));
        }
        rest = after_line;
    }
    definitions.retain(|definition| is_intrinsic_name(definition.name));
    definitions
}

/// Tells intrinsics from the headers' helpers (`__x`) and constants (`_MM_X`).
fn is_intrinsic_name(name: &str) -> bool {
    matches!(name.as_bytes(), [b'_', b'a'..=b'z', ..])
}

fn as_macro<'a>(line: &'a str, header: &'a str) -> Option<Definition<'a>> {
    let (head, body) = line.split_once(' ')?;
    let (name, params) = head.strip_suffix(')')?.split_once('(')?;
    Some(Definition { name, header, params, macro_body: Some(body) })
}

/// The function at the start of `text`.
fn as_function<'a>(text: &'a str, header: &'a str) -> Option<Definition<'a>> {
    let (head, _) = text.split_once('{')?;
    let (before, after) = head.rsplit_once('(')?;
    let (params, _) = after.split_once(')')?;
    Some(Definition { name: last_word(before.trim_end()), header, params, macro_body: None })
}

/// The identifier that `text` ends with, which may be empty.
fn last_word(text: &str) -> &str {
    text.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap()
}

fn params(definition: &Definition<'_>, known: &Definitions<'_>) -> Vec<Param> {
    let mut params = Vec::new();
    let listed = UNTYPED_MACROS.iter().find(|(name, _)| *name == definition.name);
    for text in listed.map_or(definition.params, |(_, params)| params).split(',').map(str::trim) {
        if matches!(text, "" | "void") {
            continue;
        }
        let name = last_word(text);
        let ty = match definition.macro_body {
            Some(body) if text == name => type_in_macro(body, name, known).unwrap_or("int".into()),
            _ => text.strip_suffix(name).unwrap().trim().into(),
        };
        let may_be_immediate = definition.macro_body.is_some() && !ty.contains(['_', '*']);
        params.push(Param { name: name.into(), ty, may_be_immediate });
    }
    params
}

/// The type that the body of a macro gives to its parameter `name`.
fn type_in_macro(body: &str, name: &str, known: &Definitions<'_>) -> Option<String> {
    for (position, _) in body.match_indices(name) {
        let (before, after) = (&body[..position], &body[position + name.len()..]);
        if !last_word(before).is_empty() || !after.starts_with([')', ',']) {
            continue;
        }
        let is_in_parentheses =
            before.strip_suffix('(').is_some_and(|outside| last_word(outside).is_empty());
        let before = if is_in_parentheses { &before[..before.len() - 1] } else { before };
        if let Some(cast) = before.trim_end().strip_suffix(')') {
            return Some(cast.rsplit_once('(')?.1.into());
        }
        if let Some((callee, index)) = enclosing_call(before)
            && let Some(callee) = known.get(callee)
        {
            return Some(params(callee, known).get(index)?.ty.clone());
        }
    }
    None
}

/// The name before the innermost open parenthesis of `text`, and the number of commas since.
fn enclosing_call(text: &str) -> Option<(&str, usize)> {
    let mut depth = 0;
    let mut commas = 0;
    for (position, letter) in text.char_indices().rev() {
        match letter {
            ')' => depth += 1,
            '(' if depth == 0 => return Some((last_word(&text[..position]), commas)),
            '(' => depth -= 1,
            ',' if depth == 0 => commas += 1,
            _ => {}
        }
    }
    None
}
