//! The processors that `target-cpu` can name, and the features of each.

use super::Features;

/// The features of an earlier model, and those listed with all that they build on.
macro_rules! extend {
    ($base:expr; $($added:ident)+) => {
        $base.enable(Features::from_bits_retain(0 $(| Features::$added.bits())+))
    };
}

/// What every x86-64 processor has.
pub(super) const BASELINE: Features = extend!(Features::empty(); CMOV CX8 FXSR MMX SSE2 X87);

// The levels of the psABI.
const LEVEL_2: Features = extend!(BASELINE; CRC32 CX16 POPCNT SAHF SSE42);
const LEVEL_3: Features = extend!(LEVEL_2; AVX2 BMI BMI2 F16C FMA LZCNT MOVBE XSAVE);
const LEVEL_4: Features = extend!(LEVEL_3; AVX512BW AVX512CD AVX512DQ AVX512VL);

// Intel's large cores.
const PRESCOTT: Features = extend!(BASELINE; SSE3);
const NOCONA: Features = extend!(PRESCOTT; CX16);
const CORE_2: Features = extend!(NOCONA; SAHF SSSE3);
const PENRYN: Features = extend!(CORE_2; SSE41);
const WESTMERE: Features = extend!(LEVEL_2; PCLMUL);
const SANDY_BRIDGE: Features = extend!(WESTMERE; AVX XSAVEOPT);
const IVY_BRIDGE: Features = extend!(SANDY_BRIDGE; F16C FSGSBASE RDRND);
const HASWELL: Features = extend!(IVY_BRIDGE.union(LEVEL_3); INVPCID);
const BROADWELL: Features = extend!(HASWELL; ADX PREFETCHW RDSEED);
const SKYLAKE_CORE: Features = extend!(BROADWELL; AES CLFLUSHOPT XSAVEC XSAVES);
const SKYLAKE: Features = extend!(SKYLAKE_CORE; SGX);
const SKYLAKE_SERVER: Features = extend!(SKYLAKE_CORE.union(LEVEL_4); CLWB PKU);
const CASCADE_LAKE: Features = extend!(SKYLAKE_SERVER; AVX512VNNI);
const COOPER_LAKE: Features = extend!(CASCADE_LAKE; AVX512BF16);
const CANNON_LAKE: Features = extend!(SKYLAKE.union(LEVEL_4); AVX512IFMA AVX512VBMI PKU SHA);
const ICE_LAKE: Features = extend!(
    CANNON_LAKE;
    AVX512BITALG AVX512VBMI2 AVX512VNNI AVX512VPOPCNTDQ GFNI RDPID VAES VPCLMULQDQ
);
const ROCKET_LAKE: Features = ICE_LAKE.difference(Features::SGX);
const TIGER_LAKE: Features =
    extend!(ICE_LAKE; AVX512VP2INTERSECT CLWB MOVDIR64B MOVDIRI SHSTK WIDEKL);
const ICE_LAKE_SERVER: Features = extend!(ICE_LAKE; CLWB PCONFIG WBNOINVD);
const SAPPHIRE_RAPIDS: Features = extend!(
    ICE_LAKE_SERVER;
    AMX_BF16 AMX_INT8 AVX512BF16 AVX512FP16 AVXVNNI CLDEMOTE ENQCMD MOVDIR64B MOVDIRI PTWRITE
    SERIALIZE SHSTK TSXLDTRK UINTR WAITPKG
);
const GRANITE_RAPIDS: Features = extend!(SAPPHIRE_RAPIDS; AMX_FP16 PREFETCHI);
const GRANITE_RAPIDS_D: Features = extend!(GRANITE_RAPIDS; AMX_COMPLEX);
const DIAMOND_RAPIDS: Features = extend!(
    GRANITE_RAPIDS_D.union(NOVA_LAKE).difference(Features::HRESET);
    AMX_AVX512 AMX_FP8 AMX_MOVRS AMX_TF32
);

// Intel's small cores, its hybrids, and Xeon Phi.
const BONNELL: Features = extend!(CORE_2; MOVBE);
const SILVERMONT: Features = extend!(WESTMERE; MOVBE PREFETCHW RDRND);
const GOLDMONT: Features =
    extend!(SILVERMONT; AES CLFLUSHOPT FSGSBASE RDSEED SHA XSAVEC XSAVEOPT XSAVES);
const GOLDMONT_PLUS: Features = extend!(GOLDMONT; PTWRITE RDPID SGX);
const TREMONT: Features = extend!(GOLDMONT_PLUS; CLWB GFNI);
const ALDER_LAKE: Features = extend!(
    TREMONT.union(SKYLAKE);
    AVXVNNI HRESET MOVDIR64B MOVDIRI PCONFIG PKU SERIALIZE SHSTK VAES VPCLMULQDQ WAITPKG WIDEKL
);
const ARROW_LAKE: Features =
    extend!(ALDER_LAKE; AVXIFMA AVXNECONVERT AVXVNNIINT8 CMPCCXADD ENQCMD UINTR);
const SIERRA_FOREST: Features = extend!(ARROW_LAKE; CLDEMOTE);
const LUNAR_LAKE: Features = extend!(ARROW_LAKE; AVXVNNIINT16 SHA512 SM3 SM4);
const PANTHER_LAKE: Features = LUNAR_LAKE.difference(Features::KL).difference(Features::WIDEKL);
const CLEARWATER_FOREST: Features = extend!(PANTHER_LAKE; CLDEMOTE PREFETCHI USERMSR);
const NOVA_LAKE: Features =
    extend!(PANTHER_LAKE; AVX10_2 CCMP EGPR MOVRS NDD NF PPX PREFETCHI PUSH2POP2 ZU);
const KNIGHTS_LANDING: Features = extend!(BROADWELL; AES AVX512CD);
const KNIGHTS_MILL: Features = extend!(KNIGHTS_LANDING; AVX512VPOPCNTDQ);

// AMD.
const K8: Features = extend!(BASELINE; PREFETCHW);
const K8_SSE3: Features = extend!(K8; SSE3);
const K10: Features = extend!(K8_SSE3; CX16 LZCNT POPCNT SAHF SSE4A);
const BOBCAT: Features = extend!(K10; SSSE3);
const JAGUAR: Features = extend!(BOBCAT; AES AVX BMI CRC32 F16C MOVBE PCLMUL XSAVEOPT);
const BULLDOZER: Features = extend!(BOBCAT; AES CRC32 LWP PCLMUL XOP XSAVE);
const PILEDRIVER: Features = extend!(BULLDOZER; BMI F16C FMA TBM);
const STEAMROLLER: Features = extend!(PILEDRIVER; FSGSBASE XSAVEOPT);
const EXCAVATOR: Features = extend!(STEAMROLLER; AVX2 BMI2 MOVBE MWAITX RDRND);
const ZEN: Features = extend!(
    JAGUAR.union(LEVEL_3);
    ADX CLFLUSHOPT CLZERO FSGSBASE MWAITX RDRND RDSEED SHA XSAVEC XSAVES
);
const ZEN_2: Features = extend!(ZEN; CLWB RDPID RDPRU WBNOINVD);
const ZEN_3: Features = extend!(ZEN_2; INVPCID PKU VAES VPCLMULQDQ);
const ZEN_4: Features = extend!(ZEN_3.union(ROCKET_LAKE); AVX512BF16 SHSTK);
const ZEN_5: Features = extend!(ZEN_4; AVX512VP2INTERSECT AVXVNNI MOVDIR64B MOVDIRI PREFETCHI);

/// Whether code tuned for the processor `name` avoids `zmm` registers, which lower the clock of
/// Intel's cores up to Diamond Rapids.
pub(super) fn prefers_ymm(name: &str) -> bool {
    let has_avx512 = Features::of_model(name).is_some_and(|model| model.contains(LEVEL_4));
    has_avx512 && !name.starts_with("znver") && name != "novalake"
}

impl Features {
    /// The features of the processor that LLVM calls `name`. Names with underscores are those of
    /// Intel's compiler.
    pub fn of_model(name: &str) -> Option<Self> {
        Some(match name {
            "" | "generic" | "x86-64" => BASELINE,
            "x86-64-v2" | "nehalem" | "corei7" | "core_i7_sse4_2" => LEVEL_2,
            "x86-64-v3" => LEVEL_3,
            "x86-64-v4" => LEVEL_4,

            "nocona" => NOCONA,
            "core2" | "core_2_duo_ssse3" => CORE_2,
            "penryn" | "core_2_duo_sse4_1" => PENRYN,
            "westmere" | "core_aes_pclmulqdq" => WESTMERE,
            "sandybridge" | "corei7-avx" | "core_2nd_gen_avx" => SANDY_BRIDGE,
            "ivybridge" | "core-avx-i" | "core_3rd_gen_avx" => IVY_BRIDGE,
            "haswell" | "core-avx2" | "core_4th_gen_avx" | "core_4th_gen_avx_tsx" => HASWELL,
            "broadwell" | "core_5th_gen_avx" | "core_5th_gen_avx_tsx" => BROADWELL,
            "skylake" => SKYLAKE,
            "skylake-avx512" | "skylake_avx512" | "skx" => SKYLAKE_SERVER,
            "cascadelake" => CASCADE_LAKE,
            "cooperlake" => COOPER_LAKE,
            "cannonlake" => CANNON_LAKE,
            "icelake-client" | "icelake_client" => ICE_LAKE,
            "rocketlake" => ROCKET_LAKE,
            "tigerlake" => TIGER_LAKE,
            "icelake-server" | "icelake_server" => ICE_LAKE_SERVER,
            "sapphirerapids" | "emeraldrapids" => SAPPHIRE_RAPIDS,
            "graniterapids" => GRANITE_RAPIDS,
            "graniterapids-d" | "graniterapids_d" => GRANITE_RAPIDS_D,
            "diamondrapids" => DIAMOND_RAPIDS,

            "bonnell" | "atom" => BONNELL,
            "silvermont" | "slm" | "atom_sse4_2" => SILVERMONT,
            "goldmont" | "atom_sse4_2_movbe" => GOLDMONT,
            "goldmont-plus" | "goldmont_plus" => GOLDMONT_PLUS,
            "tremont" => TREMONT,
            "alderlake" | "raptorlake" | "meteorlake" | "gracemont" => ALDER_LAKE,
            "arrowlake" => ARROW_LAKE,
            "sierraforest" | "grandridge" => SIERRA_FOREST,
            "lunarlake" | "arrowlake-s" | "arrowlake_s" => LUNAR_LAKE,
            "pantherlake" | "wildcatlake" => PANTHER_LAKE,
            "clearwaterforest" => CLEARWATER_FOREST,
            "novalake" => NOVA_LAKE,
            "knl" | "mic_avx512" => KNIGHTS_LANDING,
            "knm" => KNIGHTS_MILL,

            "k8" | "athlon64" | "athlon-fx" | "opteron" => K8,
            "k8-sse3" | "athlon64-sse3" | "opteron-sse3" => K8_SSE3,
            "amdfam10" | "barcelona" => K10,
            "btver1" => BOBCAT,
            "btver2" => JAGUAR,
            "bdver1" => BULLDOZER,
            "bdver2" => PILEDRIVER,
            "bdver3" => STEAMROLLER,
            "bdver4" => EXCAVATOR,
            "znver1" => ZEN,
            "znver2" => ZEN_2,
            "znver3" => ZEN_3,
            "znver4" => ZEN_4,
            "znver5" => ZEN_5,

            // These have no 64-bit mode. Whatever runs the code has the baseline all the same.
            "prescott" | "yonah" | "pentium_4_sse3" => PRESCOTT,
            "i386" | "i486" | "i586" | "i686" | "lakemont" | "pentium" | "pentium-mmx"
            | "pentium_mmx" => BASELINE,
            "pentiumpro" | "pentium_pro" | "pentium2" | "pentium_ii" | "pentium-m"
            | "pentium_m" => BASELINE,
            "pentium3" | "pentium3m" | "pentium_iii" | "pentium_iii_no_xmm_regs" => BASELINE,
            "pentium4" | "pentium4m" | "pentium_4" | "winchip-c6" | "winchip2" | "c3" | "c3-2"
            | "geode" => BASELINE,
            "k6" | "k6-2" | "k6-3" | "athlon" | "athlon-4" | "athlon-mp" | "athlon-tbird"
            | "athlon-xp" => BASELINE,
            _ => return None,
        })
    }
}
