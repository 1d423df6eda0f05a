//! What the names of intrinsics and the mnemonics of instructions say.
//!
//! Both are regular enough to need no list. `llvm.x86.avx512.mask.getexp.ps.512` is `vgetexpps`
//! with a write mask, and that mask governs lanes of 32 bits because the mnemonic ends in `ps`.

use gepard_ir::Type;

use crate::x86::value_registers::HALF;
use crate::x86::{Masking, Op as X86};

/// The parts of the name of an `llvm.x86.*` intrinsic.
pub(super) struct IntrinsicName {
    /// The words that say what it does, without dots and without a leading `v`.
    pub stem: String,
    pub masking: Masking,
    /// Whether its first argument is the address to which the result goes.
    pub stores: bool,
}

impl IntrinsicName {
    /// Reads the words after `llvm.x86`. `None` if the intrinsic is not one of AVX-512 or AVX10.
    pub fn parse(words: &[&str]) -> Option<Self> {
        let words = match words {
            ["avx512" | "avx512bf16" | "avx512fp16" | "avx10", rest @ ..] => rest,
            ["vsm4key4512" | "vsm4rnds4512"] => words,
            ["avx2", dot_product, _] if dot_product.starts_with("vpdp") => &words[1..],
            ["aesni", rest @ .., "512"] | [rest @ .., "512"] => rest,
            ["vcvtneps2bf16128" | "vcvtneps2bf16256"] => &["cvtneps2bf16"],
            _ => return None,
        };
        let mut name = Self { stem: String::new(), masking: Masking::None, stores: false };
        for &word in words {
            match word.as_bytes() {
                b"mask" => name.masking = Masking::Merge,
                b"maskz" => name.masking = Masking::Zero,
                b"mem" => name.stores = true,
                // The types of the call tell the same as a width or the name of a type.
                b"round" | [b'v', b'0'..=b'9', ..] => {}
                _ => name.stem += without_width(word.strip_prefix('v').unwrap_or(word)),
            }
        }
        Some(name)
    }

    /// The instruction of that name.
    pub fn instruction(&self) -> Option<X86> {
        use X86::*;
        Some(match self.stem.as_str() {
            "broadcastmb" => Vpbroadcastmb2q,
            "broadcastmw" => Vpbroadcastmw2d,
            "conflictd" => Vpconflictd,
            "conflictq" => Vpconflictq,
            "permilvarps" => VpermilpsVar,
            "permilvarpd" => VpermilpdVar,
            "permvarqi" => Vpermb,
            "permvarhi" => Vpermw,
            "permvarsi" => Vpermd,
            "permvardi" => VpermqVar,
            "permvarsf" => Vpermps,
            "permvardf" => VpermpdVar,
            "permi2varqi" => Vpermt2b,
            "permi2varhi" => Vpermt2w,
            stem if let Some(lanes) = stem.strip_prefix("permi2var") => {
                evex_instruction(&format!("permt2{lanes}"))?
            }
            // These have the width of their integer in the middle or at the end.
            stem if stem.starts_with("cvt") => evex_instruction(
                stem.replace("642", "2").trim_end_matches("32").trim_end_matches("64"),
            )?,
            stem => evex_instruction(stem)?,
        })
    }
}

fn without_width(word: &str) -> &str {
    ["128", "256", "512"].iter().find_map(|width| word.strip_suffix(width)).unwrap_or(word)
}

/// The instruction with an EVEX form that has this mnemonic, without its `v`. Of several, the first
/// in the opcode table.
pub(super) fn evex_instruction(mnemonic: &str) -> Option<X86> {
    X86::named(mnemonic).iter().copied().find(|op| op.row().has_evex_form())
}

/// How the mnemonic of an instruction on this type of floats ends: `ps` for a vector of `float`,
/// `sd` for a `double`.
pub(super) fn float_suffix(ty: Type) -> Option<&'static str> {
    let [scalar, packed] = match ty.scalar() {
        HALF => ["sh", "ph"],
        Type::F32 => ["ss", "ps"],
        Type::F64 => ["sd", "pd"],
        _ => return None,
    };
    Some(if ty.is_vector() { packed } else { scalar })
}

/// The ends of mnemonics, each with the bytes in a lane of the result. The first that fits counts.
#[rustfmt::skip]
const LANE_BYTES: &[(&str, u32)] = &[
    // Interleaving is named after the lanes of the sources, and then after pairs of them.
    ("cklbw", 1), ("ckhbw", 1), ("cklwd", 2), ("ckhwd", 2), ("ckldq", 4), ("ckhdq", 4),
    // Conversions.
    ("f8", 1), ("f8s", 1), ("2phx", 2), ("2psx", 4), ("2dq", 4), ("2udq", 4),
    // Chunks.
    ("32x2", 4), ("32x4", 4), ("32x8", 4), ("64x2", 8), ("64x4", 8),
    // Irregular names.
    ("alignr", 1), ("sds", 4), ("uds", 4), ("sldup", 4), ("shdup", 4), ("ddup", 8), ("cph", 4),
    // Floats, then integers.
    ("bf16", 2), ("ph", 2), ("ps", 4), ("castss", 4), ("pd", 8), ("castsd", 8),
    ("b", 1), ("w", 2), ("d", 4), ("q", 8),
];

/// The bytes of its result that each bit of the write mask of a packed instruction governs.
pub(super) fn masked_lane_bytes(op: X86) -> Option<u32> {
    let mnemonic = op.row().mnemonic;
    LANE_BYTES.iter().find(|(end, _)| mnemonic.ends_with(end)).map(|&(_, bytes)| bytes)
}
