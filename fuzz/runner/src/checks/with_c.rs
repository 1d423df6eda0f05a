//! Links functions of generated signatures with C from `cc` or clang, and has each call the other.
//!
//! A case lists a result and parameters, one per line. C calls the function with known values. That
//! function passes them back to C in the opposite order, so each has to move, and returns what C
//! returns. After a line `...`, the rest are variadic, in both directions.
//!
//! ```text
//! case      C's side                               Gepard's side
//! int       test_f:  r = f(p0, p1), checks r  -->  f(p0, p1):
//! long      back_f:  checks p1 and p0         <--    return back_f(7, p1, p0)
//! double
//! ```

use std::sync::LazyLock;

use gepard_ir::Module;

use crate::case::{compile, options_for};
use crate::host::{self, CLANG};
use crate::scratch::NO_ARGS;
use crate::{Bench, Case, Failure, Outcome, Passed};

/// The levels at which Gepard's side is compiled.
const LEVELS: [&str; 2] = ["O0", "O2"];
/// The line of a case that comes before its variadic parameters.
pub const ELLIPSIS: &str = "...";
/// What the result is filled from; parameters are filled from their index.
pub const RESULT_SEED: usize = 99;

const PRELUDE: &str = r#"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
static const char *name; /* of the function under test */
/* The high bit of each byte is set, so these are normal floats and negative integers. */
static void fill(void *value, int size, int seed) {
  for (int i = 0; i < size; i++) ((char *)value)[i] = 0x80 + (seed * 29 + i * 7) % 113;
}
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

    fn command(self) -> String {
        match self {
            Self::System => "cc".into(),
            Self::Clang => CLANG.into(),
            Self::ClangWithAvx => format!("{CLANG} -mavx"),
        }
    }

    /// Whether this machine has the compiler, and can run its code.
    pub fn is_available(self) -> bool {
        static HAS_CLANG: LazyLock<bool> = LazyLock::new(|| host::is_installed(CLANG));
        match self {
            Self::System => true,
            Self::Clang => *HAS_CLANG,
            Self::ClangWithAvx => *HAS_CLANG && host::has_avx(),
        }
    }
}

/// The lines of a case, each of which names a type.
pub struct SignatureText<'a> {
    pub result: &'a str,
    pub params: Vec<&'a str>,
    /// In a variadic signature, how many parameters are fixed: at least one.
    pub fixed: Option<usize>,
}

impl<'a> SignatureText<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        // A saved case begins with comments.
        let mut lines = str::from_utf8(text).ok()?.lines().filter(|line| !line.starts_with(';'));
        let result = lines.next()?;
        let fixed = lines.clone().position(|line| line == ELLIPSIS);
        if fixed == Some(0) {
            return None;
        }
        Some(Self { result, params: lines.filter(|&line| line != ELLIPSIS).collect(), fixed })
    }
}

/// A signature that can write the code on both its sides.
pub trait TestedSignature: Sized {
    /// The C that all cases share.
    const DECLARATIONS: &str;

    /// `None` if the lines make no signature, as happens in shrinking.
    fn parse(text: &SignatureText<'_>) -> Option<Self>;

    /// The first compiler that has the signature's types.
    fn compiler(&self) -> Compiler {
        Compiler::System
    }

    /// Gepard's side, with a function of each name.
    fn gepard_side(functions: &[(String, &Self)]) -> Result<Module, Failure>;

    /// C's side: `test_NAME` and what the function `NAME` calls.
    fn c_side(&self, name: &str) -> String;
}

/// The signature of the case with this number in its batch.
struct Numbered<S> {
    number: usize,
    signature: S,
}

/// Checks a batch, with one program for each compiler that it needs.
pub fn check<S: TestedSignature>(bench: &Bench, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
    let mut signatures = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        if let Some(text) = SignatureText::parse(&case.text)
            && let Some(signature) = S::parse(&text)
        {
            signatures.push(Numbered { number, signature });
        }
    }

    let mut outcomes = vec![Ok(Passed::not_judged()); cases.len()];
    for compiler in Compiler::ALL {
        let group: Vec<_> =
            signatures.iter().filter(|member| member.signature.compiler() == compiler).collect();
        if group.is_empty() || !compiler.is_available() {
            continue;
        }
        let complaints = build_and_run(bench, &cases[0], compiler, &group)?;
        for &Numbered { number, .. } in group {
            let prefix = format!("f{number}_");
            outcomes[number] = match complaints.lines().find(|line| line.starts_with(&prefix)) {
                Some(complaint) => Err(Failure::new("wrong value", complaint)),
                None => Ok(Passed::judged()),
            };
        }
    }
    Ok(outcomes)
}

/// Returns the program's complaints. If Gepard hangs, the watchdog reports the case `blamed`.
fn build_and_run<S: TestedSignature>(
    bench: &Bench,
    blamed: &Case,
    compiler: Compiler,
    group: &[&Numbered<S>],
) -> Result<String, Failure> {
    let mut c = [PRELUDE, S::DECLARATIONS].concat();
    let mut calls = String::new();
    let mut files = Vec::new();
    for level in LEVELS {
        let mut functions = Vec::new();
        for Numbered { number, signature } in group {
            let name = format!("f{number}_{level}");
            c += &signature.c_side(&name);
            calls += &format!("name = \"{name}\"; test_{name}(); ");
            functions.push((name, signature));
        }
        let options = options_for(level)?;
        let object = bench.guard(blamed, || compile(S::gepard_side(&functions)?, &options))?;
        let file = format!("abi{level}.o");
        bench.folder.write(&file, object)?;
        files.push(file);
    }
    bench.folder.write("abi.c", format!("{c}int main(void) {{ {calls}}}\n"))?;
    files.push("abi.c".into());
    bench.folder.run(&format!("{} -w -Wno-psabi -o abi", compiler.command()), &files)?;
    bench.folder.run("./abi", NO_ARGS)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its C side complains if the case's first line is `wrong`.
    struct Scripted {
        is_wrong: bool,
    }

    impl TestedSignature for Scripted {
        const DECLARATIONS: &str = "";

        fn parse(text: &SignatureText<'_>) -> Option<Self> {
            Some(Self { is_wrong: text.result == "wrong" })
        }

        fn gepard_side(_: &[(String, &Self)]) -> Result<Module, Failure> {
            gepard_ir::parse("").map_err(Failure::from_gepard)
        }

        fn c_side(&self, name: &str) -> String {
            let body = if self.is_wrong { "wrong(3);" } else { "" };
            format!("void test_{name}(void) {{ {body} }}\n")
        }
    }

    #[test]
    fn a_complaint_fails_its_own_case_only() {
        let cases = ["right", "wrong", ""]
            .map(|text| Case { check: "abi".parse().unwrap(), text: text.into() });
        let outcomes = check::<Scripted>(&Bench::new().unwrap(), &cases).unwrap();
        assert!(outcomes[0].as_ref().unwrap().is_judged);
        assert_eq!(outcomes[1].as_ref().unwrap_err().detail, "f1_O0 value 3 is wrong");
        assert!(!outcomes[2].as_ref().unwrap().is_judged);
    }
}
