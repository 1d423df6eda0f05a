//! The target-independent passes reach x86 through `x86/target.rs` and in no other way.

use std::path::{Path, PathBuf};

const NEUTRAL_FOLDERS: [&str; 5] = ["flow", "frame", "layout", "mir", "regalloc"];

/// The constants that `mir/` itself defines on the register types. The others name x86's registers.
const NEUTRAL_CONSTANTS: [&str; 7] = [
    "Reg::NONE",
    "Reg::PHYSICAL_COUNT",
    "RegSet::EMPTY",
    "RegSet::ALL",
    "RegClass::ALL",
    "RegClass::COUNT",
    "RegClass::MAX_SIZE",
];

/// Fields and methods through which x86 would show without any type being named.
const X86_MEMBERS: [&str; 12] = [
    "op",
    "imm",
    "has",
    "row",
    "form",
    "cond",
    "encoding",
    "number",
    "dwarf_number",
    "is_tied",
    "needs_alignment",
    "vex",
];

/// A name or path in a line of code.
struct Word<'a> {
    text: &'a str,
    /// The part of the line before it.
    before: &'a str,
}

fn words(code: &str) -> Vec<Word<'_>> {
    let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let mut words = Vec::new();
    let mut start = 0;
    for word in code.split(|c| !is_part(c)) {
        words.push(Word { text: word, before: &code[..start] });
        start += word.len() + 1;
    }
    words
}

/// The first word in a line that reaches x86 in a forbidden way.
fn violation(line: &str) -> Option<&str> {
    let code = line.split("//").next().unwrap_or("");
    for Word { text: word, before } in words(code) {
        let is_forbidden = if before.ends_with('.') {
            // `Subtarget` and the IR's function have members of the same names, and the machine
            // function resets its own fields.
            let is_allowed = before.ends_with("subtarget.")
                || (before.ends_with("func.") && word == "op")
                || code.trim() == "self.vex = false;";
            X86_MEMBERS.contains(&word) && !is_allowed
        } else if word.contains("x86") {
            !word.starts_with("crate::x86::target")
        } else {
            names_x86_item(word)
        };
        if is_forbidden {
            return Some(word);
        }
    }
    None
}

/// Whether a path names a register, a class or a size, or builds an instruction.
fn names_x86_item(path: &str) -> bool {
    let mut segments = path.rsplit("::");
    let (Some(item), Some(ty)) = (segments.next(), segments.next()) else { return false };
    let is_constant = item.starts_with(char::is_uppercase);
    match ty {
        "Reg" | "RegSet" | "RegClass" => {
            item == "xmm" || (is_constant && !NEUTRAL_CONSTANTS.iter().any(|it| path.ends_with(it)))
        }
        "Size" => is_constant,
        "Inst" => !matches!(item, "may_call" | "is_computed_jump"),
        _ => false,
    }
}

/// The source files in a folder and below. Tests are left out: they need real instructions.
fn source_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(source_files(&path));
        } else if !path.ends_with("tests.rs") {
            files.push(path);
        }
    }
    files
}

#[test]
fn neutral_passes_reach_x86_only_through_the_target_module() {
    let mut violations = Vec::new();
    for folder in NEUTRAL_FOLDERS {
        let files = source_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder));
        assert!(!files.is_empty(), "nothing in {folder}");
        for file in files {
            for (index, line) in std::fs::read_to_string(&file).unwrap().lines().enumerate() {
                if let Some(word) = violation(line) {
                    violations.push(format!("{}:{}: `{word}`", file.display(), index + 1));
                }
            }
        }
    }
    assert!(violations.is_empty(), "use x86/target.rs instead:\n{}", violations.join("\n"));
}

#[test]
fn each_way_round_the_target_module_is_noticed() {
    for line in [
        "use crate::x86::Op;",
        "use crate::x86::{Op, target};",
        "use super::super::x86::Props;",
        "if reg == Reg::RSP {",
        "let all = crate::mir::RegSet::GENERAL;",
        "RegClass::Vector => 16,",
        "let size = Size::S64;",
        "Inst::copy(size, to, from)",
        "if inst.op == other.op {",
        "inst.is_tied(func.vex)",
    ] {
        assert!(violation(line).is_some(), "{line}");
    }
    for line in ["use crate::x86::target::{self, Inst};", "Reg::NONE // not Reg::RAX"] {
        assert_eq!(violation(line), None);
    }
}
