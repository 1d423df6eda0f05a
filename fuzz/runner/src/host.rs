//! Which programs and processor features the machine that runs the fuzzer has.

use std::process::Command;

pub const CLANG: &str = "clang-22";
pub const GDB: &str = "gdb";
pub const LLI: &str = "lli-22";
pub const OPT: &str = "opt-22";

/// Whether the processor has an x86 feature. On other architectures it has none.
macro_rules! has_feature {
    ($name:tt) => {{
        #[cfg(target_arch = "x86_64")]
        let is_present = is_x86_feature_detected!($name);
        #[cfg(not(target_arch = "x86_64"))]
        let is_present = false;
        is_present
    }};
}

/// Whether a program can be started.
pub fn is_installed(program: &str) -> bool {
    Command::new(program).arg("--version").output().is_ok()
}

pub fn has_avx() -> bool {
    has_feature!("avx")
}

/// The values of `"target-features"` whose code can run here. The baseline, which most code is
/// built for, is listed three times.
pub fn target_features() -> Vec<&'static str> {
    const X86_64_V2: &str = "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16";
    const X86_64_V3: &str =
        "+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+cx16,+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe";
    const ICE_LAKE: &str = "+avx512vl,+avx512dq,+avx512cd,+avx512vbmi,+avx512vbmi2,+avx512bitalg,\
        +avx512vpopcntdq,+gfni,+bmi,+bmi2,+lzcnt,+movbe";
    let mut choices = vec!["", "", ""];
    if has_feature!("sse4.2") {
        choices.push(X86_64_V2);
    }
    if has_feature!("avx2") && has_feature!("bmi2") {
        choices.push(X86_64_V3);
    }
    if has_feature!("avx512vl") && has_feature!("avx512bw") {
        choices.extend(["+avx512f", "+avx512vl,+avx512bw,+avx512dq,+avx512cd,+prefer-256-bit"]);
    }
    if has_feature!("avx512vbmi2") && has_feature!("avx512bitalg") {
        choices.push(ICE_LAKE);
    }
    choices
}
