//! Rules for the workspace as a whole.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// From the bottom up. A crate depends only on crates in earlier rows.
const LAYERS: &[&[&str]] = &[
    &["gepard-ir"],
    &["gepard-testkit"],
    &["gepard-analysis"],
    &["gepard-edit"],
    &["gepard-sccp", "gepard-gep", "gepard-scalar", "gepard-loops", "gepard-inline"],
    &["gepard-codegen"],
    &["gepard"],
    &["gepard-fuzz", "gepard-bench"],
];

fn packages() -> Vec<Value> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    metadata["packages"].as_array().unwrap().clone()
}

fn name(item: &Value) -> &str {
    item["name"].as_str().unwrap()
}

fn layer(name: &str) -> usize {
    LAYERS
        .iter()
        .position(|row| row.contains(&name))
        .unwrap_or_else(|| panic!("{name} is in no layer"))
}

#[test]
fn crates_depend_only_on_lower_layers() {
    for package in packages() {
        let own = layer(name(&package));
        for dependency in package["dependencies"].as_array().unwrap().iter().map(name) {
            let is_allowed = !dependency.starts_with("gepard") || layer(dependency) < own;
            assert!(is_allowed, "{} must not depend on {dependency}", name(&package));
        }
    }
}

#[test]
fn published_crates_have_a_readme_licences_and_an_example() {
    for package in packages().iter().filter(|package| package["publish"].is_null()) {
        let folder = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            assert!(folder.join(file).is_file(), "{} has no {file}", name(package));
        }
        let has_example = package["targets"]
            .as_array()
            .unwrap()
            .iter()
            .any(|target| target["kind"][0] == "example");
        assert!(has_example, "{} has no example", name(package));
    }
}

#[test]
fn libraries_pull_in_only_what_they_need() {
    let check = |selection: &str, unwanted: &[&str]| {
        let mut tree = Command::new(env!("CARGO"));
        tree.args(["tree", "--frozen", "--edges=normal", "--prefix=none", "--format={p} {f}"]);
        let tree =
            String::from_utf8(tree.args(selection.split(' ')).output().unwrap().stdout).unwrap();
        assert!(
            tree.contains("gepard-ir") && !unwanted.iter().any(|name| tree.contains(name)),
            "{tree}"
        );
    };
    check("-p gepard-analysis", &["frontend", "interpret", "link", "thiserror"]);
    check("-p gepard-sccp", &["gepard-codegen", "object", "rayon", "annotate-snippets", "write"]);
    check(
        "-p gepard --no-default-features",
        &["clap", "serde_json", "annotate-snippets", "proptest"],
    );
}
