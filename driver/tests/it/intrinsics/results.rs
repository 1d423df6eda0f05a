//! Each call is built by both compilers, and `compare.c` runs the two on the same inputs.

use std::fmt::Write;

use gepard_testkit::has_tool;

use super::calls::{CALLS, Call, requested};
use super::headers::Param;
use crate::folder::Folder;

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

/// Every call is built for its own extension alone. A closer look builds it again with these
/// features, unless it is of AVX-512.
const MORE_FEATURES: &str = "avx2,fma";

#[test]
fn agree_with_clangs() {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    let host = folder.shell("clang-22 -march=native -### -c -x c - 2>&1");
    let host_has =
        |features: &str| features.split(',').all(|name| host.contains(&format!("\"+{name}\"")));

    let mut source = String::from("#include <x86intrin.h>\n#include \"case.h\"\n");
    let mut table = String::new();
    let mut count = 0;
    let mut skipped = Vec::new();
    for (index, call) in CALLS.iter().enumerate() {
        let own = call.features();
        if !host_has(own) {
            skipped.push(own);
            continue;
        }
        if NOT_COMPARED.iter().any(|part| call.intrinsic.name.contains(part)) {
            continue;
        }
        let mut levels = vec![own.to_string()];
        if requested().is_some() && !own.contains("avx512") {
            levels.push(format!("{own},{MORE_FEATURES}"));
        }
        for (level, features) in levels.iter().enumerate().filter(|(_, level)| host_has(level)) {
            // A volatile argument is in a register, and any other may become a memory operand.
            let qualifier = if (index + level) % 2 == 0 { "volatile" } else { "" };
            let expression = call.expression(|at, ty| format!("ARGUMENT({at}, {ty} {qualifier})"));
            writeln!(source, "CASE(case{count}, \"{features}\", {expression})").unwrap();
            let kinds: String = call.intrinsic.params.iter().map(|p| kind(call, p)).collect();
            let label = call.label();
            writeln!(table, "{{\"{label} with {features}\", \"{kinds}\", case{count}}},").unwrap();
            count += 1;
        }
    }
    skipped.dedup();
    if !skipped.is_empty() {
        eprintln!("skipped: this processor lacks {}", skipped.join(" and "));
    }

    folder.add("calls.c", format!("{source}const struct test_case cases[] = {{\n{table}{{0}}}};"));
    folder.add("case.h", include_str!("case.h"));
    folder.add("compare.c", include_str!("compare.c"));
    folder.shell(
        "clang-22 -w -O2 -Xclang -disable-llvm-passes -c -emit-llvm calls.c
         clang-22 -O0 -c calls.bc -o clang.o
         objcopy --redefine-sym cases=expected_cases clang.o
         cc -O1 -c compare.c",
    );
    let mut builds = vec!["-O2 calls.bc"];
    if requested().is_some() {
        // LLVM's optimizer spells many idioms in another way than the headers.
        folder.shell("clang-22 -O2 -c -emit-llvm calls.bc -o optimized.bc");
        builds.extend(["-O0 calls.bc", "-O2 optimized.bc"]);
    }
    for build in builds {
        let printed = folder.shell(&format!(
            "gepard compile --verify-each {build} -o gepard.o
             cc compare.o clang.o gepard.o -lm && ./a.out"
        ));
        assert!(printed == format!("{count} cases\n"), "at {build}:\n{printed}");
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
