//! `compare.c` runs both builds of each call on the same inputs.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

use gepard_testkit::has_tool;

use super::calls::{Call, requested};
use super::headers::Param;
use super::program::{PROGRAM, Program};

/// Parts of the names of the intrinsics that leave some of their result, or the order of
/// their steps, undefined, or that would change how the next call behaves.
const NOT_COMPARED: &[&str] = &[
    "_undefined",
    "128_ps256",
    "128_pd256",
    "128_si256",
    "_mm512_castps128_",
    "_mm512_castps256_",
    "_mm512_castpd128_",
    "_mm512_castpd256_",
    "_mm512_castsi128_",
    "_mm512_castsi256_",
    "_reduce_add_p",
    "_reduce_mul_p",
    "_reduce_min_p",
    "_reduce_max_p",
    "_mm_setcsr",
    "_mm_getcsr",
    "_mm_extracti_si64",
    "_mm_inserti_si64",
];

/// LLVM 22 swaps the sources of a masked scalar square root when it optimizes, unless that has a
/// rounding mode of its own.
fn is_miscompiled_by_llvm(call: &Call) -> bool {
    const CURRENT_DIRECTION: u8 = 4;
    let name = &call.intrinsic.name;
    let rounding = call.immediates.last().copied().flatten().unwrap_or(CURRENT_DIRECTION);
    let is_scalar_root = name.contains("_sqrt_s") || name.contains("_sqrt_round_s");
    is_scalar_root && name.starts_with("_mm_mask") && rounding == CURRENT_DIRECTION
}

#[test]
fn agree_with_clangs() {
    if !has_tool("clang-22") {
        return;
    }
    let Program { cases, folder } = &*PROGRAM;
    let host = folder.shell("clang-22 -march=native -### -c -x c - 2>&1");
    let mut trials = String::new();
    let mut callers = Callers::default();
    let mut lacking = BTreeSet::new();
    for (index, case) in cases.iter().enumerate() {
        let call = &case.call;
        let is_lacking = |name: &&str| !host.contains(&format!("\"+{name}\""));
        if let Some(feature) = case.features.split(',').find(is_lacking) {
            lacking.insert(feature);
        } else if !NOT_COMPARED.iter().any(|part| call.intrinsic.name.contains(part))
            && !is_miscompiled_by_llvm(call)
        {
            let kinds: String = call.intrinsic.params.iter().map(|it| kind(call, it)).collect();
            let (caller, label) = (callers.number_for(call), case.label());
            writeln!(trials, "{{{index}, caller{caller}, \"{label}\", \"{kinds}\"}},").unwrap();
        }
    }
    if !lacking.is_empty() {
        eprintln!("skipped some calls: this processor lacks {lacking:?}");
    }
    folder.add(
        "trials.h",
        format!("{}const struct trial trials[] = {{\n{trials}}};", callers.source),
    );
    folder.add("compare.c", include_str!("compare.c"));
    folder.shell("clang-22 -O1 -c compare.c");

    let mut objects = vec!["gepard.o"];
    if requested().is_some() {
        // LLVM's optimizer spells many idioms in another way than the headers.
        folder.shell(
            "clang-22 -w -O2 -DIN_MEMORY -c -emit-llvm calls.c -o optimized.bc
             gepard compile --verify-each -O2 optimized.bc -o optimized.o
             gepard compile --verify-each -O0 calls.bc -o unoptimized.o",
        );
        objects.extend(["optimized.o", "unoptimized.o"]);
    }
    for object in objects {
        let printed = folder.shell(&format!("cc compare.o clang.o {object} -lm && ./a.out"));
        assert!(printed == format!("{} cases\n", trials.lines().count()), "{object}:\n{printed}");
    }
}

/// The C functions that pass arguments from their slots to a case: one for each signature.
#[derive(Default)]
struct Callers {
    source: String,
    numbers: HashMap<String, usize>,
}

impl Callers {
    fn number_for(&mut self, call: &Call) -> usize {
        let args = call.list(|at, ty| format!("IN_SLOT({at}, {ty})"), "slots");
        if let Some(&number) = self.numbers.get(&args) {
            return number;
        }
        let number = self.numbers.len();
        let types = call.list(|_, ty| ty.into(), "char *");
        let feature = call.features();
        writeln!(
            self.source,
            "__attribute__((target(\"{feature}\"))) static int caller{number}(void *run, char *slots) {{
                return ((int (*)({types}))run)({args});
            }}"
        )
        .unwrap();
        self.numbers.insert(args, number);
        number
    }
}

/// The letter by which `compare.c` knows what to pass for a parameter.
fn kind(call: &Call, param: &Param) -> char {
    let name = &call.intrinsic.name;
    let is_indexed = name.contains("gather") || name.contains("scatter");
    let is_index = is_indexed && (param.name == "i" || param.name.contains("index"));
    let ty = param.ty.trim_start_matches("const ");
    match ty {
        _ if ty.contains('*') => 'p',
        _ if is_index && name.contains("_i64") => 'X',
        _ if is_index => 'x',
        "float" | "__m128" | "__m256" | "__m512" | "__v4sf" | "__v8sf" | "__v16sf" => 'f',
        "double" | "__m128d" | "__m256d" | "__m512d" | "__v2df" | "__v4df" | "__v8df" => 'd',
        _ => 'i',
    }
}
