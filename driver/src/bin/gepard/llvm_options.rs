//! Options for LLVM itself, as clang's `-mllvm` and rustc's `-Cllvm-args` pass them on.
//!
//! There are thousands, and some ask for a defence or change what code means. So only those that
//! are known to be harmless are accepted.

use crate::failure::Failure;

/// They steer optimizations, or choose between equally good code.
const TUNING: &[&str] = &[
    "enable-machine-outliner",
    "force-vector-interleave",
    "force-vector-width",
    "global-isel",
    "global-isel-abort",
    "hot-cold-split",
    "import-instr-limit",
    "inline-threshold",
    "inlinedefault-threshold",
    "inlinehint-threshold",
    "memprof-annotate-static-data-prefix",
    "unroll-count",
    "unroll-runtime",
    "unroll-threshold",
    "vectorize-loops",
    "vectorize-slp",
    "x86-align-branch",
    "x86-align-branch-boundary",
    "x86-branches-within-32B-boundaries",
    "x86-pad-max-prefix-size",
];

/// They choose the form of assembly text, of debug information or of LLVM's own reports.
const PRESENTATION: &[&str] = &[
    "crash-diagnostics-dir",
    "dwarf-linkage-names",
    "generate-arange-section",
    "generate-type-units",
    "x86-asm-syntax",
];

/// They concern IR that Gepard refuses where it occurs. Older versions of clang add the second to
/// every job.
const FOR_REFUSED_IR: &[&str] = &["enable-matrix", "treat-scalable-fixed-error-as-warning"];

/// Refuses `option`, which followed `flag`, unless it is harmless to ignore.
pub fn check(flag: &str, option: &str) -> Result<(), Failure> {
    // A word without a dash is the value of the option before it, unless it names a file of
    // options.
    let is_value = !option.starts_with(['-', '@']);
    let name = option.trim_start_matches('-').split('=').next().unwrap_or_default();
    let is_harmless =
        TUNING.contains(&name) || PRESENTATION.contains(&name) || FOR_REFUSED_IR.contains(&name);
    if is_value || is_harmless {
        return Ok(());
    }
    Err(Failure::needs_llvm(&format!("{flag}{option}")))
}
