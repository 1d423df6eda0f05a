//! The C program that both tests look at: a function for each call, built by both compilers.

use std::fmt::Write;
use std::sync::LazyLock;

use super::calls::{self, Call, requested};
use crate::folder::Folder;

/// Every call is built for its own extension alone. Those of the extensions before AVX2 are built
/// again with these features, since their instructions then differ.
const MORE_FEATURES: &str = "avx2,fma";
const BEFORE_AVX2: [&str; 5] = ["sse2", "sse3", "ssse3", "sse4.2", "avx"];

pub static PROGRAM: LazyLock<Program> = LazyLock::new(Program::build);

/// The function `case{index}`.
pub struct Case {
    pub call: Call,
    pub features: String,
}

impl Case {
    /// How a report names it: `_mm_slli_si128(_, 3) with sse2`.
    pub fn label(&self) -> String {
        format!("{} with {}", self.call.expression(|_, _| "_".into()), self.features)
    }
}

pub struct Program {
    pub cases: Vec<Case>,
    /// Has the source `calls.c`, its IR `calls.bc`, and the objects `clang.o` and `gepard.o`.
    pub folder: Folder,
}

impl Program {
    fn build() -> Self {
        let mut cases = Vec::new();
        for call in calls::choose() {
            let own = call.features();
            cases.push(Case { call: call.clone(), features: own.into() });
            if BEFORE_AVX2.contains(&own) {
                cases.push(Case { call, features: format!("{own},{MORE_FEATURES}") });
            }
        }
        assert!(!cases.is_empty(), "no header or intrinsic has such a name");
        let mut source = String::from("#include \"case.h\"\n");
        let mut table = String::new();
        for (index, Case { call, features }) in cases.iter().enumerate() {
            let expression = call.expression(|at, ty| format!("ARGUMENT({at}, {ty})"));
            let params = call.list(|at, ty| format!("{ty} a{at}"), "char *slots");
            writeln!(source, "CASE(case{index}, \"{features}\", ({params}), {expression})")
                .unwrap();
            writeln!(table, "case{index},").unwrap();
        }

        let folder = Folder::new();
        folder.add("calls.c", format!("{source}void *const cases[] = {{\n{table}}};"));
        folder.add("case.h", include_str!("case.h"));
        let checks = if requested().is_some() { "--verify-each" } else { "" };
        folder.shell(&format!(
            "clang-22 -w -O2 -Xclang -disable-llvm-passes -c -emit-llvm calls.c
             clang-22 -O2 -c calls.bc -o clang.o
             objcopy --redefine-sym cases=expected_cases clang.o
             gepard compile -O2 {checks} calls.bc -o gepard.o"
        ));
        Self { cases, folder }
    }
}
