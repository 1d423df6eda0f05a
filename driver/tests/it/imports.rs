//! In the folders that are meant to be read from the bottom up, imports form no circle.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use petgraph::algo::tarjan_scc;
use petgraph::graph::DiGraph;

/// The names that lead from the root of a crate to a module or an item.
type ModulePath = Vec<String>;

/// The source of each module in a folder and below. Tests may import anything, and are left out.
fn read_modules(folder: &Path, path: &[String], modules: &mut BTreeMap<ModulePath, String>) {
    for entry in folder.read_dir().unwrap() {
        let file = entry.unwrap().path();
        let name = file.file_stem().unwrap().to_str().unwrap();
        let mut path = path.to_vec();
        if !matches!(name, "mod" | "main") {
            path.push(name.into());
        }
        if file.is_dir() {
            read_modules(&file, &path, modules);
        } else if name != "tests" {
            modules.insert(path, std::fs::read_to_string(&file).unwrap());
        }
    }
}

/// What the top-level `use` declarations of a module name. Lists do not nest in this workspace.
fn imports(module: &[String], source: &str) -> Vec<ModulePath> {
    let mut paths = Vec::new();
    for rest in source.split("\nuse ").skip(1) {
        let declaration = rest.split(';').next().unwrap();
        let (prefix, list) = declaration.split_once('{').unwrap_or(("", declaration));
        for item in list.split([',', '}']).filter(|item| !item.trim().is_empty()) {
            let mut path = module.to_vec();
            for name in prefix.split_terminator("::").chain(item.trim().split("::")) {
                match name {
                    "crate" => path.clear(),
                    "super" => path.truncate(path.len() - 1),
                    "self" => {}
                    _ => path.push(name.into()),
                }
            }
            paths.push(path);
        }
    }
    paths
}

/// The groups of modules that import each other.
fn circles(modules: &BTreeMap<ModulePath, String>) -> Vec<Vec<String>> {
    let mut graph = DiGraph::<String, ()>::new();
    let mut nodes = BTreeMap::new();
    for path in modules.keys() {
        nodes.insert(&path[..], graph.add_node(path.join("::")));
    }
    for (module, source) in modules {
        for import in imports(module, source) {
            let innermost = (0..=import.len()).rev().find_map(|end| nodes.get(&import[..end]));
            if let Some(&imported) = innermost {
                graph.add_edge(nodes[&module[..]], imported, ());
            }
        }
    }
    let mut circles = Vec::new();
    for component in tarjan_scc(&graph) {
        if component.len() > 1 {
            circles.push(component.iter().map(|&node| graph[node].clone()).collect());
        }
    }
    circles
}

#[test]
fn the_emitter_legalization_and_the_command_have_no_import_circle() {
    let workspace = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..");
    for (crate_root, folder) in
        [("codegen/src", "emit"), ("codegen/src", "x86/legalize"), ("driver/src/bin/gepard", "")]
    {
        let path: ModulePath = folder.split_terminator('/').map(String::from).collect();
        let mut modules = BTreeMap::new();
        read_modules(&workspace.join(crate_root).join(folder), &path, &mut modules);
        let circles = circles(&modules);
        assert!(modules.len() > 1 && circles.is_empty(), "{crate_root}/{folder}: {circles:?}");
    }
}

#[test]
fn a_circle_is_noticed() {
    let mut modules = BTreeMap::new();
    modules.insert(vec!["a".into()], "\nuse super::b::{self, B};".into());
    modules.insert(vec!["b".into()], "\nuse std::fmt;".into());
    assert!(circles(&modules).is_empty());
    modules.insert(vec!["b".into()], "\nuse crate::{\n    a,\n};".into());
    assert_eq!(circles(&modules).len(), 1);
}
