//! The extensions of x86-64, as `target-features` names them, and what each one builds on.

/// Declares the features. A row may build only on earlier rows.
macro_rules! features {
    ($($feature:ident $name:literal $(=> $($base:ident)+)?;)*) => {
        /// The number of each feature's bit, which is also that of its row.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum FeatureBit { $($feature),* }

        bitflags::bitflags! {
            /// A set of extensions of x86-64.
            #[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
            pub struct Features: u128 {
                $(
                    #[doc = concat!("`", $name, "`")]
                    const $feature = 1 << FeatureBit::$feature as u32;
                )*
            }
        }

        /// For each row, the bits of the features that it names as its bases.
        const BASES: &[u128] = &[$(0 $($(| Features::$base.bits())+)?),*];

        impl Features {
            /// The one feature that LLVM calls `name`.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$feature),)*
                    _ => None,
                }
            }
        }
    };
}

features! {
    // Part of every x86-64 processor, but kernels turn some of them off.
    CMOV "cmov";
    CX8 "cx8";
    FXSR "fxsr";
    MMX "mmx";
    X87 "x87";
    SSE "sse";
    SSE2 "sse2" => SSE;
    // No extension: floating point is to be computed by a library, in general registers.
    SOFT_FLOAT "soft-float";

    SSE3 "sse3" => SSE2;
    SSSE3 "ssse3" => SSE3;
    SSE41 "sse4.1" => SSSE3;
    SSE42 "sse4.2" => SSE41;
    SSE4A "sse4a" => SSE3;
    AVX "avx" => SSE42;
    AVX2 "avx2" => AVX;
    F16C "f16c" => AVX;
    FMA "fma" => AVX;
    FMA4 "fma4" => AVX SSE4A;
    XOP "xop" => FMA4;
    AVXIFMA "avxifma" => AVX2;
    AVXNECONVERT "avxneconvert" => AVX2;
    AVXVNNI "avxvnni" => AVX2;
    AVXVNNIINT8 "avxvnniint8" => AVX2;
    AVXVNNIINT16 "avxvnniint16" => AVX2;

    AVX512F "avx512f" => AVX2 F16C FMA;
    AVX512BW "avx512bw" => AVX512F;
    AVX512CD "avx512cd" => AVX512F;
    AVX512DQ "avx512dq" => AVX512F;
    AVX512VL "avx512vl" => AVX512F;
    AVX512IFMA "avx512ifma" => AVX512F;
    AVX512VNNI "avx512vnni" => AVX512F;
    AVX512VP2INTERSECT "avx512vp2intersect" => AVX512F;
    AVX512VPOPCNTDQ "avx512vpopcntdq" => AVX512F;
    AVX512BF16 "avx512bf16" => AVX512BW;
    AVX512BITALG "avx512bitalg" => AVX512BW;
    AVX512FP16 "avx512fp16" => AVX512BW;
    AVX512VBMI "avx512vbmi" => AVX512BW;
    AVX512VBMI2 "avx512vbmi2" => AVX512BW;
    AVX10_1 "avx10.1" => AVX512BF16 AVX512BITALG AVX512CD AVX512DQ AVX512FP16 AVX512IFMA
        AVX512VBMI AVX512VBMI2 AVX512VL AVX512VNNI AVX512VPOPCNTDQ;
    AVX10_2 "avx10.2" => AVX10_1;

    AMX_TILE "amx-tile";
    AMX_AVX512 "amx-avx512" => AMX_TILE;
    AMX_BF16 "amx-bf16" => AMX_TILE;
    AMX_COMPLEX "amx-complex" => AMX_TILE;
    AMX_FP8 "amx-fp8" => AMX_TILE;
    AMX_FP16 "amx-fp16" => AMX_TILE;
    AMX_INT8 "amx-int8" => AMX_TILE;
    AMX_MOVRS "amx-movrs" => AMX_TILE;
    AMX_TF32 "amx-tf32" => AMX_TILE;

    // Cryptography.
    AES "aes" => SSE2;
    GFNI "gfni" => SSE2;
    KL "kl" => SSE2;
    PCLMUL "pclmul" => SSE2;
    SHA "sha" => SSE2;
    SHA512 "sha512" => AVX2;
    SM3 "sm3" => AVX;
    SM4 "sm4" => AVX2;
    VAES "vaes" => AES AVX2;
    VPCLMULQDQ "vpclmulqdq" => AVX PCLMUL;
    WIDEKL "widekl" => KL;

    // Integers and atomics.
    ADX "adx";
    BMI "bmi";
    BMI2 "bmi2";
    CMPCCXADD "cmpccxadd";
    CRC32 "crc32";
    CX16 "cx16";
    LZCNT "lzcnt";
    MOVBE "movbe";
    POPCNT "popcnt";
    RAOINT "raoint";
    SAHF "sahf";
    TBM "tbm";

    // The parts of APX.
    CCMP "ccmp";
    EGPR "egpr";
    NDD "ndd";
    NF "nf";
    PPX "ppx";
    PUSH2POP2 "push2pop2";
    ZU "zu";

    // Caches and memory.
    CLDEMOTE "cldemote";
    CLFLUSHOPT "clflushopt";
    CLWB "clwb";
    CLZERO "clzero";
    MOVDIR64B "movdir64b";
    MOVDIRI "movdiri";
    MOVRS "movrs";
    PREFETCHI "prefetchi";
    PREFETCHW "prfchw";
    RTM "rtm";
    TSXLDTRK "tsxldtrk";
    WBNOINVD "wbnoinvd";

    // The system.
    ENQCMD "enqcmd";
    FSGSBASE "fsgsbase";
    HRESET "hreset";
    INVPCID "invpcid";
    LWP "lwp";
    MWAITX "mwaitx";
    PCONFIG "pconfig";
    PKU "pku";
    PTWRITE "ptwrite";
    RDPID "rdpid";
    RDPRU "rdpru";
    RDRND "rdrnd";
    RDSEED "rdseed";
    SERIALIZE "serialize";
    SGX "sgx";
    SHSTK "shstk";
    UINTR "uintr";
    USERMSR "usermsr";
    WAITPKG "waitpkg";
    XSAVE "xsave";
    XSAVEC "xsavec" => XSAVE;
    XSAVEOPT "xsaveopt" => XSAVE;
    XSAVES "xsaves" => XSAVE;
}

impl Features {
    /// These features, `added`, and all that they build on.
    #[must_use]
    pub const fn enable(self, added: Self) -> Self {
        let mut bits = self.bits() | added.bits();
        // Bases have lower rows, so one sweep downwards finds the bases of bases too.
        let mut unvisited = added.bits();
        while unvisited != 0 {
            let row = unvisited.ilog2();
            bits |= BASES[row as usize];
            unvisited = (unvisited ^ (1 << row)) | BASES[row as usize];
        }
        Self::from_bits_retain(bits)
    }

    /// These features without `removed` and all that builds on it.
    #[must_use]
    pub fn disable(self, removed: Self) -> Self {
        if !self.intersects(removed) {
            return self;
        }
        let mut lost = removed.bits();
        for (row, bases) in BASES.iter().enumerate() {
            if bases & lost != 0 {
                lost |= 1 << row;
            }
        }
        self - Self::from_bits_retain(lost)
    }
}
