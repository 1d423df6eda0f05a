//! What `__builtin_cpu_supports` and `target_clones` read, which a linker would take from the
//! static `libgcc`.

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::{__cpuid_count, _xgetbv, CpuidResult};
use std::ffi::CStr;
use std::sync::LazyLock;

use self::CpuidRegister::{Eax, Ebx, Ecx, Edx};

/// The address of one of those symbols.
pub(super) fn find(name: &CStr) -> Option<usize> {
    static LATER_FEATURES: LazyLock<u128> = LazyLock::new(|| detect() >> FIRST_LATER_FEATURE);
    match name.to_bytes() {
        // The shared `libgcc` has these, hidden in a version.
        b"__cpu_model" | b"__cpu_indicator_init" => {
            // SAFETY: both strings end in a null byte.
            let address =
                unsafe { libc::dlvsym(libc::RTLD_DEFAULT, name.as_ptr(), c"GCC_4.8.0".as_ptr()) };
            if address.is_null() { None } else { Some(address as usize) }
        }
        b"__cpu_features2" => Some(std::ptr::from_ref::<u128>(&LATER_FEATURES) as usize),
        _ => None,
    }
}

/// Features are numbered as clang does it. Those before this one are in `__cpu_model`.
const FIRST_LATER_FEATURE: u32 = 32;
const SAHF: u32 = 54;
/// `x86-64`, which `x86-64-v2`, `-v3` and `-v4` follow.
const BASELINE: u32 = 95;
const AVX10_1: u32 = 114;
const AVX10_2: u32 = 116;

/// A bit for each feature that this processor has and the system lets programs use.
fn detect() -> u128 {
    // SAFETY: the instruction exists if `xsave` does.
    let saved_state = if has!("xsave") { unsafe { _xgetbv(0) } } else { NONE };
    let mut found = 0;
    for (word, features) in FEATURES {
        let bits = word.read();
        for feature in *features {
            if bits >> feature.bit & 1 != 0 && saved_state & feature.state == feature.state {
                found |= 1 << feature.number;
            }
        }
    }
    let v2 = found >> SAHF & 1 != 0 && has!("cmpxchg16b") && has!("popcnt") && has!("sse4.2");
    let v3 = v2 && has!("avx2") && has!("fma") && has!("f16c");
    let v3 = v3 && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("movbe");
    let v4 = v3 && has!("avx512bw") && has!("avx512cd") && has!("avx512dq") && has!("avx512vl");
    let avx10_version = if v4 { AVX10_VERSION.read() & 0xff } else { 0 };
    let levels = [
        (BASELINE, true),
        (BASELINE + 1, v2),
        (BASELINE + 2, v3),
        (BASELINE + 3, v4),
        (AVX10_1, avx10_version >= 1),
        (AVX10_2, avx10_version >= 2),
    ];
    for (number, is_reached) in levels {
        if is_reached {
            found |= 1 << number;
        }
    }
    found
}

/// Part of an answer of `cpuid`.
struct CpuidWord {
    leaf: u32,
    subleaf: u32,
    register: CpuidRegister,
}

enum CpuidRegister {
    Eax,
    Ebx,
    Ecx,
    Edx,
}

impl CpuidWord {
    /// Zero if the processor lacks the leaf.
    fn read(&self) -> u32 {
        const EXTENDED: u32 = 0x8000_0000;
        let last_leaf = __cpuid_count(self.leaf & EXTENDED, 0).eax;
        if self.leaf > last_leaf {
            return 0;
        }
        let CpuidResult { eax, ebx, ecx, edx } = __cpuid_count(self.leaf, self.subleaf);
        match self.register {
            Eax => eax,
            Ebx => ebx,
            Ecx => ecx,
            Edx => edx,
        }
    }
}

struct FeatureBit {
    number: u32,
    /// Where it is in its [`CpuidWord`].
    bit: u32,
    /// The registers that the system must save for it, as bits of `XCR0`.
    state: u64,
}

const fn feature(number: u32, bit: u32, state: u64) -> FeatureBit {
    FeatureBit { number, bit, state }
}

const NONE: u64 = 0;
const AVX: u64 = 0b110;
const AVX512: u64 = 0b1110_0110;
const AMX: u64 = 0b11 << 17;
const APX: u64 = 1 << 19;

const AVX10_VERSION: CpuidWord = CpuidWord { leaf: 0x24, subleaf: 0, register: Ebx };

#[rustfmt::skip]
const FEATURES: &[(CpuidWord, &[FeatureBit])] = &[
    (CpuidWord { leaf: 1, subleaf: 0, register: Ecx }, &[
        feature(46, 13, NONE), // cx16
        feature(58, 22, NONE), // movbe
        feature(81, 26, AVX), // xsave
        feature(49, 29, AVX), // f16c
        feature(69, 30, NONE), // rdrnd
    ]),
    (CpuidWord { leaf: 7, subleaf: 0, register: Ebx }, &[
        feature(50, 0, NONE), // fsgsbase
        feature(73, 2, NONE), // sgx
        feature(71, 11, NONE), // rtm
        feature(70, 18, NONE), // rdseed
        feature(40, 19, NONE), // adx
        feature(43, 23, NONE), // clflushopt
        feature(44, 24, NONE), // clwb
        feature(74, 29, NONE), // sha
    ]),
    (CpuidWord { leaf: 7, subleaf: 0, register: Ecx }, &[
        feature(64, 4, NONE), // pku
        feature(79, 5, NONE), // waitpkg
        feature(75, 7, NONE), // shstk
        feature(32, 8, NONE), // gfni
        feature(78, 9, AVX), // vaes
        feature(33, 10, AVX), // vpclmulqdq
        feature(34, 11, AVX512), // avx512vnni
        feature(35, 12, AVX512), // avx512bitalg
        feature(68, 22, NONE), // rdpid
        feature(90, 23, NONE), // kl
        feature(42, 25, NONE), // cldemote
        feature(60, 27, NONE), // movdiri
        feature(59, 28, NONE), // movdir64b
        feature(48, 29, NONE), // enqcmd
    ]),
    (CpuidWord { leaf: 7, subleaf: 0, register: Edx }, &[
        feature(88, 5, NONE), // uintr
        feature(37, 8, AVX512), // avx512vp2intersect
        feature(72, 14, NONE), // serialize
        feature(77, 16, NONE), // tsxldtrk
        feature(63, 18, NONE), // pconfig
        feature(87, 22, AMX), // amx-bf16
        feature(94, 23, AVX512), // avx512fp16
        feature(85, 24, AMX), // amx-tile
        feature(86, 25, AMX), // amx-int8
    ]),
    (CpuidWord { leaf: 7, subleaf: 1, register: Eax }, &[
        feature(109, 0, NONE), // sha512
        feature(108, 1, NONE), // sm3
        feature(110, 2, NONE), // sm4
        feature(105, 3, NONE), // raoint
        feature(93, 4, AVX), // avxvnni
        feature(36, 5, AVX512), // avx512bf16
        feature(102, 7, NONE), // cmpccxadd
        feature(103, 21, AMX), // amx-fp16
        feature(89, 22, NONE), // hreset
        feature(99, 23, AVX), // avxifma
        feature(121, 31, NONE), // movrs
    ]),
    (CpuidWord { leaf: 7, subleaf: 1, register: Edx }, &[
        feature(100, 4, AVX), // avxvnniint8
        feature(101, 5, AVX), // avxneconvert
        feature(106, 8, AMX), // amx-complex
        feature(107, 10, AVX), // avxvnniint16
        feature(104, 14, NONE), // prefetchi
        feature(112, 15, NONE), // usermsr
        feature(111, 21, APX), // apxf
    ]),
    (CpuidWord { leaf: 0xd, subleaf: 1, register: Eax }, &[
        feature(83, 0, AVX), // xsaveopt
        feature(82, 1, AVX), // xsavec
        feature(84, 3, AVX), // xsaves
    ]),
    (CpuidWord { leaf: 0x14, subleaf: 0, register: Ebx }, &[
        feature(67, 4, NONE), // ptwrite
    ]),
    (CpuidWord { leaf: 0x19, subleaf: 0, register: Ebx }, &[
        feature(92, 2, NONE), // widekl
    ]),
    (CpuidWord { leaf: 0x1e, subleaf: 1, register: Eax }, &[
        feature(120, 4, AMX), // amx-fp8
        feature(118, 6, AMX), // amx-tf32
        feature(117, 7, AMX), // amx-avx512
        feature(122, 8, AMX), // amx-movrs
    ]),
    (CpuidWord { leaf: 0x8000_0001, subleaf: 0, register: Ecx }, &[
        feature(54, 0, NONE), // sahf
        feature(57, 5, NONE), // lzcnt
        feature(66, 8, NONE), // prfchw
        feature(56, 15, NONE), // lwp
        feature(76, 21, NONE), // tbm
        feature(61, 29, NONE), // mwaitx
    ]),
    (CpuidWord { leaf: 0x8000_0001, subleaf: 0, register: Edx }, &[
        feature(55, 29, NONE), // 64bit
    ]),
    (CpuidWord { leaf: 0x8000_0008, subleaf: 0, register: Ebx }, &[
        feature(45, 0, NONE), // clzero
        feature(80, 9, NONE), // wbnoinvd
    ]),
];
