//! Flags whose work is done by LLVM's passes or code generator. Without those, clang would drop
//! them silently.

use std::ffi::OsString;

use crate::failure::Failure;
use crate::llvm_options;
use crate::system::words;

/// How a flag of the front end begins, and what its user wrote.
const REFUSED: &[(&str, &str)] = &[
    ("-fsanitize-coverage", "-fsanitize-coverage"),
    ("-fexperimental-sanitize-metadata", "-fexperimental-sanitize-metadata"),
    ("-coverage-data-file", "--coverage (-fprofile-arcs, -ftest-coverage)"),
    ("-coverage-notes-file", "--coverage (-fprofile-arcs, -ftest-coverage)"),
    ("-fprofile-instrument=clang", "-fprofile-instr-generate (-fcoverage-mapping)"),
    ("-fprofile-instrument=cs", "-fcs-profile-generate"),
    ("-fprofile-instrument=", "-fprofile-generate"),
    ("-fprofile-instrument-use", "-fprofile-use (-fprofile-instr-use)"),
    ("-fprofile-sample-use", "-fprofile-sample-use"),
    ("-fpseudo-probe-for-profiling", "-fpseudo-probe-for-profiling"),
    ("-fmemory-profile", "-fmemory-profile"),
    ("-fxray-instrument", "-fxray-instrument"),
    ("-fpass-plugin", "-fpass-plugin"),
    ("-fembed-bitcode", "-fembed-bitcode"),
    ("-femulated-tls", "-femulated-tls"),
    ("-exception-model=sjlj", "-fsjlj-exceptions"),
    ("-exception-model=seh", "-fseh-exceptions"),
    ("-exception-model=wasm", "-fwasm-exceptions"),
    ("-stack-usage-file", "-fstack-usage"),
    ("-fstack-size-section", "-fstack-size-section"),
    ("-fbasic-block-address-map", "-fbasic-block-address-map"),
    ("-fbasic-block-sections=all", "-fbasic-block-sections"),
    ("-fbasic-block-sections=labels", "-fbasic-block-sections"),
    ("-fbasic-block-sections=list", "-fbasic-block-sections"),
    ("-fexperimental-call-graph-section", "-fexperimental-call-graph-section"),
    ("-fjmc", "-fjmc"),
    ("-fthinlto-index", "-fthinlto-index"),
];

/// The sanitizers that the front end or the run-time library implements alone: `leak`, and the
/// groups `undefined`, `integer` and `nullability`.
const FRONT_END_SANITIZERS: &[&str] = &[
    "alignment",
    "array-bounds",
    "bool",
    "builtin",
    "enum",
    "float-cast-overflow",
    "float-divide-by-zero",
    "function",
    "implicit-bitfield-conversion",
    "implicit-integer-sign-change",
    "implicit-signed-integer-truncation",
    "implicit-unsigned-integer-truncation",
    "integer-divide-by-zero",
    "leak",
    "nonnull-attribute",
    "null",
    "nullability-arg",
    "nullability-assign",
    "nullability-return",
    "object-size",
    "pointer-overflow",
    "return",
    "returns-nonnull-attribute",
    "shift-base",
    "shift-exponent",
    "signed-integer-overflow",
    "unreachable",
    "unsigned-integer-overflow",
    "unsigned-shift-base",
    "vla-bound",
    "vptr",
];

pub fn check_front_end(args: &[OsString]) -> Result<(), Failure> {
    let words: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    for list in words.iter().filter_map(|word| word.strip_prefix("-fsanitize=")) {
        for name in list.split(',') {
            if !FRONT_END_SANITIZERS.contains(&name) {
                return Err(Failure::needs_llvm(&format!("-fsanitize={name}")));
            }
        }
    }
    for (start, flag) in REFUSED {
        if words.iter().any(|word| word.starts_with(start)) {
            return Err(Failure::needs_llvm(flag));
        }
    }
    for pair in words.windows(2).filter(|pair| pair[0] == "-mllvm") {
        llvm_options::check("-mllvm ", &pair[1])?;
    }
    Ok(())
}

/// The driver writes a compilation database only when it runs the jobs itself.
pub fn check_driver(args: &[OsString]) -> Result<(), Failure> {
    if args.iter().any(|arg| words::starts_with(arg, "-MJ")) {
        return Err(Failure::new(
            "-MJ is not supported: let CMake or Bear write the compilation database",
        ));
    }
    Ok(())
}
