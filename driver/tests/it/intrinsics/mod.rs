//! Compares Gepard with clang on the vector intrinsics of clang's own headers: what each computes,
//! and how many instructions it takes.
//!
//! A plain run makes one call of each intrinsic. `GEPARD_INTRINSICS` asks for a closer look, with
//! more immediates and more builds. It is `all`, or a list with commas of headers and parts of
//! names, such as `avx512bw,_shuffle_`.

mod calls;
mod headers;
mod lengths;
mod program;
mod results;

/// One of clang's headers.
struct Extension {
    /// Its name, without `intrin.h`.
    header: &'static str,
    /// The target features that its intrinsics need, with commas between them.
    features: &'static str,
}

const fn extension(header: &'static str, features: &'static str) -> Extension {
    Extension { header, features }
}

const EXTENSIONS: &[Extension] = &[
    extension("mm", "sse2"),
    extension("xmm", "sse2"),
    extension("emm", "sse2"),
    extension("pmm", "sse3"),
    extension("tmm", "ssse3"),
    extension("smm", "sse4.2"),
    extension("amm", "sse4a"),
    extension("avx", "avx"),
    extension("avx2", "avx2"),
    extension("fma", "fma"),
    extension("f16c", "f16c"),
    extension("__wmmintrin_aes", "aes"),
    extension("__wmmintrin_pclmul", "pclmul"),
    extension("sha", "sha"),
    extension("vaes", "vaes"),
    extension("vpclmulqdq", "vpclmulqdq"),
    extension("gfni", "gfni,avx"),
    extension("avxvnni", "avxvnni"),
    extension("avxvnniint8", "avxvnniint8"),
    extension("avxvnniint16", "avxvnniint16"),
    extension("avxifma", "avxifma"),
    extension("avxneconvert", "avxneconvert"),
    extension("sha512", "sha512"),
    extension("sm3", "sm3"),
    extension("sm4", "sm4"),
    extension("avx512f", "avx512f"),
    extension("avx512vl", "avx512vl"),
    extension("avx512bw", "avx512bw"),
    extension("avx512vlbw", "avx512vl,avx512bw"),
    extension("avx512dq", "avx512dq"),
    extension("avx512vldq", "avx512vl,avx512dq"),
    extension("avx512cd", "avx512cd"),
    extension("avx512vlcd", "avx512vl,avx512cd"),
    extension("avx512ifma", "avx512ifma"),
    extension("avx512ifmavl", "avx512vl,avx512ifma"),
    extension("avx512vbmi", "avx512vbmi"),
    extension("avx512vbmivl", "avx512vl,avx512vbmi"),
    extension("avx512vbmi2", "avx512vbmi2"),
    extension("avx512vlvbmi2", "avx512vl,avx512vbmi2"),
    extension("avx512vnni", "avx512vnni"),
    extension("avx512vlvnni", "avx512vl,avx512vnni"),
    extension("avx512bitalg", "avx512bitalg"),
    extension("avx512vlbitalg", "avx512vl,avx512bitalg"),
    extension("avx512vpopcntdq", "avx512vpopcntdq"),
    extension("avx512vpopcntdqvl", "avx512vl,avx512vpopcntdq"),
    extension("avx512bf16", "avx512bf16"),
    extension("avx512vlbf16", "avx512vl,avx512bf16"),
    extension("avx512fp16", "avx512vl,avx512fp16"),
    extension("avx512vlfp16", "avx512vl,avx512fp16"),
    extension("avx512vp2intersect", "avx512vp2intersect"),
    extension("avx512vlvp2intersect", "avx512vl,avx512vp2intersect"),
    extension("avx10_2bf16", "avx10.2"),
    extension("avx10_2_512bf16", "avx10.2"),
    extension("avx10_2convert", "avx10.2"),
    extension("avx10_2_512convert", "avx10.2"),
    extension("avx10_2copy", "avx10.2"),
    extension("avx10_2minmax", "avx10.2"),
    extension("avx10_2_512minmax", "avx10.2"),
    extension("avx10_2ni", "avx10.2"),
    extension("avx10_2_512ni", "avx10.2"),
    extension("avx10_2satcvt", "avx10.2"),
    extension("avx10_2_512satcvt", "avx10.2"),
    extension("avx10_2satcvtds", "avx10.2"),
    extension("avx10_2_512satcvtds", "avx10.2"),
    extension("movrs_avx10_2", "avx10.2,movrs"),
    extension("movrs_avx10_2_512", "avx10.2,movrs"),
    extension("sm4evex", "avx10.2,sm4"),
    extension("gfni", "gfni,avx512vl,avx512bw"),
    extension("vaes", "vaes,avx512f"),
    extension("vpclmulqdq", "vpclmulqdq,avx512f"),
];

impl Extension {
    fn has_evex(&self) -> bool {
        self.features.contains("avx512") || self.features.contains("avx10")
    }

    /// Whether the intrinsic `name` of this header needs no more than its features. Some headers
    /// also have forms for AVX-512.
    fn covers(&self, name: &str) -> bool {
        const AVX512_FORMS: [&str; 3] = ["_mm512_", "_mask_", "_maskz_"];
        self.has_evex()
            || name.contains("gather")
            || !AVX512_FORMS.iter().any(|part| name.contains(part))
    }
}

/// The intrinsics that no test calls: they are privileged, or not about vectors.
const LEFT_OUT: &[&str] =
    &["_mm_monitor", "_mm_mwait", "_mm_malloc", "_mm_free", "_mm_empty", "_m_empty"];
