//! Links functions of generated signatures with C from `cc` or clang, and has each call the other.
//!
//! A case lists a result and parameters, one per line. C calls the function with known values. That
//! function passes them back to C in the opposite order, so each has to move, and returns what C
//! returns. After a line `...`, the rest are variadic, in both directions.

use std::sync::LazyLock;

use gepard_ir::Module;

use crate::case::options_for;
use crate::tools::is_installed;
use crate::{Bench, Case, Failure, Outcome, Passed};

/// The levels at which Gepard's side is compiled.
const LEVELS: [&str; 2] = ["O0", "O2"];
/// What the result is filled from; parameters are filled from their index.
pub const RESULT_SEED: usize = 99;

const PRELUDE: &str = r#"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
static const char *name;
/* The high bit of each byte is set, so these are normal floats and negative integers. */
static void fill(void *value, int size, int seed) { for (int i = 0; i < size; i++) ((char *)value)[i] = 0x80 + (seed * 29 + i * 7) % 113; }
static void wrong(int seed) { printf("%s value %d is wrong\n", name, seed); }
"#;

/// What compiles C's side. Each one has all the types of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compiler {
    System,
    Clang,
    ClangWithAvx,
}

impl Compiler {
    const ALL: [Self; 3] = [Self::System, Self::Clang, Self::ClangWithAvx];

    fn command(self) -> &'static str {
        match self {
            Self::System => "cc",
            Self::Clang => "clang-22",
            Self::ClangWithAvx => "clang-22 -mavx",
        }
    }

    /// Whether this machine has the compiler, and can run its code.
    pub fn is_available(self) -> bool {
        static HAS_CLANG: LazyLock<bool> = LazyLock::new(|| is_installed("clang-22"));
        match self {
            Self::System => true,
            Self::Clang => *HAS_CLANG,
            Self::ClangWithAvx => *HAS_CLANG && is_x86_feature_detected!("avx"),
        }
    }
}

/// A signature, and the code on both sides of it.
pub trait Subject: Sized {
    /// The C that all cases share.
    const DECLARATIONS: &str;

    /// `None` if the lines make no signature. At least one parameter is `fixed`.
    fn parse(result: &str, params: &[&str], fixed: Option<usize>) -> Option<Self>;

    /// The first compiler that has the signature's types.
    fn compiler(&self) -> Compiler {
        Compiler::System
    }

    /// Gepard's side, with a function of each name.
    fn module(functions: &[(String, &Self)]) -> Result<Module, Failure>;

    /// C's side: `test_NAME` and what the function `NAME` calls.
    fn c(&self, name: &str) -> Result<String, std::fmt::Error>;
}

fn parse<S: Subject>(case: &Case) -> Option<S> {
    let mut lines = str::from_utf8(&case.text).ok()?.lines().filter(|line| !line.starts_with(';'));
    let (result, fixed) = (lines.next()?, lines.clone().position(|line| line == "..."));
    let params: Vec<_> = lines.filter(|&line| line != "...").collect();
    (fixed != Some(0)).then(|| S::parse(result, &params, fixed))?
}

pub fn check<S: Subject>(bench: &Bench, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
    let can_run = |subject: &S| subject.compiler().is_available();
    let subjects: Vec<Option<S>> = cases.iter().map(|case| parse(case).filter(can_run)).collect();
    let mut output = String::new();
    for compiler in Compiler::ALL {
        let numbered = subjects
            .iter()
            .enumerate()
            .filter_map(|(number, subject)| Some((number, subject.as_ref()?)));
        let group: Vec<_> =
            numbered.filter(|(_, subject)| subject.compiler() == compiler).collect();
        if !group.is_empty() {
            output += &run(bench, &cases[0], compiler, &group)?;
        }
    }
    let judge = |(number, subject): (usize, &Option<S>)| {
        let complaint = output.lines().find(|line| line.starts_with(&format!("f{number}_")));
        complaint.map_or(Ok(Passed::judged(subject.is_some())), |line| {
            Err(Failure::new("wrong value", line))
        })
    };
    Ok(subjects.iter().enumerate().map(judge).collect())
}

/// Builds and runs one program for these numbered subjects, and returns its complaints.
fn run<S: Subject>(
    bench: &Bench,
    case: &Case,
    compiler: Compiler,
    subjects: &[(usize, &S)],
) -> Result<String, Failure> {
    let (mut c, mut calls, mut files) =
        ([PRELUDE, S::DECLARATIONS].concat(), String::new(), Vec::new());
    for level in LEVELS {
        let functions: Vec<_> = subjects
            .iter()
            .map(|&(number, subject)| (format!("f{number}_{level}"), subject))
            .collect();
        for (name, subject) in &functions {
            c += &subject.c(name).expect("a string has room");
            calls += &format!("name = \"{name}\"; test_{name}(); ");
        }
        let compile = || {
            gepard::compile(S::module(&functions)?, &options_for(level)?)
                .map_err(|error| Failure::new("error", error))
        };
        files.push(bench.folder.write(format!("abi{level}.o"), bench.guard(case, compile)?.0)?);
    }
    files.push(bench.folder.write("abi.c".into(), format!("{c}int main(void) {{ {calls}}}\n"))?);
    bench.folder.run(&format!("{} -w -Wno-psabi -o abi", compiler.command()), &files)?;
    bench.folder.run("./abi", &[""; 0])
}
