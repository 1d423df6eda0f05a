//! The optional parts of the crate stay optional: no other part imports one.

use std::path::{Path, PathBuf};

/// A part of the crate behind a feature.
struct OptionalPart {
    /// Its files and folders under `src`.
    paths: &'static [&'static str],
    /// The names by which other code could reach it.
    names: &'static [&'static str],
}

const PARTS: [OptionalPart; 3] = [
    OptionalPart { paths: &["frontend"], names: &["frontend"] },
    OptionalPart { paths: &["interpret"], names: &["interpret"] },
    // The linker's work on a body needs the private fields of `Function`.
    OptionalPart { paths: &["link", "function/translate.rs"], names: &["link", "LinkError"] },
];

fn source_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(source_files(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// Every name in the paths and import lists that start at `crate` or `super`.
fn imported_names(source: &str) -> Vec<&str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut names = Vec::new();
    for root in ["crate::", "super::"] {
        for rest in source.split(root).skip(1) {
            let path = rest.split(|c| !is_name(c) && c != ':').next().unwrap();
            let has_list = rest[path.len()..].starts_with('{');
            let import = if has_list { rest.split(';').next().unwrap() } else { path };
            names.extend(import.split(|c| !is_name(c)));
        }
    }
    names
}

#[test]
fn nothing_imports_an_optional_part() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = source_files(&src);
    assert!(files.contains(&src.join("function/mod.rs")));
    for file in files {
        let source = std::fs::read_to_string(&file).unwrap();
        let imported = imported_names(&source);
        for part in &PARTS {
            let is_own = part.paths.iter().any(|path| file.starts_with(src.join(path)));
            let found = part.names.iter().find(|name| imported.contains(name));
            assert!(is_own || found.is_none(), "{} imports {found:?}", file.display());
        }
    }
}

#[test]
fn imports_are_found_in_every_form() {
    for source in ["use crate::{Op, link};", "crate::link::link(a)", "use super::super::link::X;"] {
        assert!(imported_names(source).contains(&"link"), "{source}");
    }
    assert!(!imported_names("use crate::Op; let link = 1;").contains(&"link"));
}
