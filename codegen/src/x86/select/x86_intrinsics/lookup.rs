//! How each intrinsic is lowered.
//!
//! Most are one instruction whose mnemonic is the intrinsic's name without its family, width and
//! dots: `llvm.x86.ssse3.pmadd.ub.sw.128` is `pmaddubsw`. Those come straight from the opcode
//! table, and the rest are listed.

use std::sync::LazyLock;

use gepard_ir::Processor;
use rustc_hash::FxHashMap;

use crate::x86::{Cond, Form, Op, Props, Size, Slot};

/// How to lower an intrinsic.
#[derive(Clone, Copy)]
pub(super) enum Recipe {
    /// The arguments go in these slots; one more is the immediate.
    Plain(Op, &'static [Slot]),
    /// The first argument is an address, and the others go in these slots.
    Memory(Op, Form, &'static [Slot]),
    /// Like `Plain`, but the result is whether a condition holds afterwards.
    Flag(Op, &'static [Slot], Cond),
    /// A shift of each lane by a number.
    Shift(Op),
    /// Works on the lowest lane of its only argument, and keeps the others.
    LowLane(Op),
    /// Takes a carry and two numbers, and gives a carry and their sum or difference.
    Carry(Op),
    /// Gives a number, and whether it is valid.
    Random(Op),
    /// Reads a number into `edx:eax`, and takes or gives another in `ecx`.
    Counter(Op),
    /// An AVX2 gather with this mnemonic.
    Gather(&'static str),
    /// Assembly that destroys every vector register.
    ClearVectors(&'static str),
    /// Assembly whose `$0` is the result if there is one, and whose other operands are the
    /// arguments.
    Assembly(&'static str),
}

pub(super) const IN_ORDER: &[Slot] = &[Slot::A, Slot::Rm, Slot::B];
const SWAPPED: &[Slot] = &[Slot::Rm, Slot::A];
/// Each of two strings is followed by its length.
const WITH_LENGTHS: &[Slot] = &[Slot::A, Slot::B, Slot::Rm, Slot::Index];

/// The recipe for what follows `llvm.x86.` in a name.
pub(super) fn find(name: &str, processor: &Processor) -> Option<Recipe> {
    let stem = stem(name)?;
    listed(&stem, processor).or_else(|| patterned(&stem))
}

/// The name without its family, width and dots.
fn stem(name: &str) -> Option<String> {
    const FAMILIES: [&str; 10] =
        ["sse", "sse2", "sse3", "sse41", "sse42", "avx", "avx2", "fma", "bmi", "aesni"];
    let rest = match name.split_once('.') {
        // Without a width, these are the MMX forms.
        Some(("ssse3", rest)) => rest.strip_suffix(".128")?,
        Some((family, rest)) if FAMILIES.contains(&family) => rest,
        _ => name,
    };
    let rest = [".128", ".256", ".32", ".64"]
        .iter()
        .find_map(|width| rest.strip_suffix(width))
        .unwrap_or(rest);
    Some(rest.replace('.', ""))
}

fn listed(stem: &str, processor: &Processor) -> Option<Recipe> {
    use {Form::*, Op::*, Recipe::*};
    // The legacy form of a blend needs its mask in `xmm0`.
    let either = |legacy, with_vex: Op| {
        let has_vex_form = processor.has(with_vex.required_features(Size::S128));
        Plain(if has_vex_form { with_vex } else { legacy }, IN_ORDER)
    };
    Some(match stem {
        "pblendvb" => either(Pblendvb, Vpblendvb),
        "blendvps" => either(Blendvps, Vblendvps),
        "blendvpd" => either(Blendvpd, Vblendvpd),
        "permd" => Plain(Vpermd, SWAPPED),
        "permps" => Plain(Vpermps, SWAPPED),
        "vpermilvarps" => Plain(VpermilpsVar, IN_ORDER),
        "vpermilvarpd" => Plain(VpermilpdVar, IN_ORDER),
        "vfmaddsubps" => Plain(Vfmaddsub213ps, &[Slot::A, Slot::B, Slot::Rm]),
        "vfmaddsubpd" => Plain(Vfmaddsub213pd, &[Slot::A, Slot::B, Slot::Rm]),
        "vcvtps2ph" => Plain(Vcvtps2ph, &[Slot::A]),
        "maskmovdqu" => Plain(Maskmovdqu, IN_ORDER),
        "bextr" => Plain(Bextr, SWAPPED),
        "bzhi" => Plain(Bzhi, SWAPPED),
        "pdep" => Plain(Pdep, IN_ORDER),
        "pext" => Plain(Pext, IN_ORDER),
        "crc32328" => Plain(Crc32b, IN_ORDER),
        "crc323216" => Plain(Crc32w, IN_ORDER),
        "crc3232" | "crc3264" => Plain(Crc32, IN_ORDER),
        "lfence" => Plain(Lfence, &[]),
        "sfence" => Plain(Sfence, &[]),
        "mfence" => Plain(Mfence, &[]),
        "pause" => Plain(Pause, &[]),
        "rcpss" => LowLane(Rcpss),
        "rsqrtss" => LowLane(Rsqrtss),
        "ldudq" => Memory(Lddqu, Mem, &[]),
        "ldmxcsr" => Memory(Ldmxcsr, Mem, &[]),
        "stmxcsr" => Memory(Stmxcsr, MemReg, &[]),
        "clflush" => Memory(Clflush, Mem, &[]),
        "addcarry" => Carry(Adc),
        "subborrow" => Carry(Sbb),
        "rdrand" | "rdrand16" => Random(Rdrand),
        "rdseed" | "rdseed16" => Random(Rdseed),
        "rdtsc" => Counter(Rdtsc),
        "rdtscp" => Counter(Rdtscp),
        "xgetbv" => Counter(Xgetbv),
        "gatherdd" => Gather("vpgatherdd"),
        "gatherdq" => Gather("vpgatherdq"),
        "gatherqd" => Gather("vpgatherqd"),
        "gatherqq" => Gather("vpgatherqq"),
        "gatherdps" => Gather("vgatherdps"),
        "gatherdpd" => Gather("vgatherdpd"),
        "gatherqps" => Gather("vgatherqps"),
        "gatherqpd" => Gather("vgatherqpd"),
        "vzeroupper" => ClearVectors("vzeroupper"),
        "vzeroall" => ClearVectors("vzeroall"),
        "clflushopt" => Assembly("clflushopt ($0)"),
        "clwb" => Assembly("clwb ($0)"),
        "fxsave" => Assembly("fxsave ($0)"),
        "fxsave64" => Assembly("fxsave64 ($0)"),
        "rdpid" => Assembly("rdpid ${0:q}"),
        // `lea` steps over the red zone without touching the flags.
        "flagsreadu64" => Assembly("leaq -128(%rsp), %rsp; pushfq; popq $0; leaq 128(%rsp), %rsp"),
        "flagswriteu64" => Assembly("leaq -128(%rsp), %rsp; pushq $0; popfq; leaq 128(%rsp), %rsp"),
        _ => return None,
    })
}

/// The intrinsics whose names are made of a mnemonic and something else.
fn patterned(stem: &str) -> Option<Recipe> {
    // `pslli.d` is `pslld` with a scalar count.
    for shift in ["psll", "psrl", "psra"] {
        if let Some(rest) = stem.strip_prefix(shift)
            && let Some(lane @ ("w" | "d" | "q")) = rest.strip_prefix('i')
        {
            return vector_op(&[shift, lane].concat()).map(Recipe::Shift);
        }
    }
    // `maskload.d` is `vpmaskmovd`, and `maskload.ps` is `vmaskmovps`.
    for (prefix, form) in [("maskload", Form::Mem), ("maskstore", Form::MemReg)] {
        if let Some(lane) = stem.strip_prefix(prefix) {
            let family = if lane.len() == 1 { "pmaskmov" } else { "maskmov" };
            let op = vector_op(&[family, lane].concat())?;
            return Some(Recipe::Memory(op, form, &[Slot::B, Slot::A]));
        }
    }
    // `pcmpistriz128` is the zero flag after `pcmpistri`.
    if stem.starts_with("pcmp")
        && let Some(rest) = stem.strip_suffix("128")
    {
        let (mnemonic, flag) = rest.split_at_checked("pcmpistri".len())?;
        let op = vector_op(mnemonic)?;
        let slots = if mnemonic.starts_with("pcmpe") { WITH_LENGTHS } else { IN_ORDER };
        if flag.is_empty() {
            return Some(Recipe::Plain(op, slots));
        }
        return Some(Recipe::Flag(op, slots, condition(flag)?));
    }
    // `ptestz` is the zero flag after `ptest`, and `vtestz.ps` that after `vtestps`.
    if let Some(flag) = stem.strip_prefix("ptest") {
        return Some(Recipe::Flag(Op::Ptest, IN_ORDER, condition(flag)?));
    }
    let (front, lane) = stem.split_at_checked(stem.len().saturating_sub("ps".len()))?;
    if let Some(flag) = front.strip_prefix("vtest") {
        let op = vector_op(&["test", lane].concat())?;
        return Some(Recipe::Flag(op, IN_ORDER, condition(flag)?));
    }
    // `ucomilt.sd` is "above" after `ucomisd` with the operands swapped.
    if let Some((unordered @ ("" | "u"), relation)) = front.split_once("comi") {
        let op = vector_op(&[unordered, "comi", lane].concat())?;
        let slots = if matches!(relation, "lt" | "le") { SWAPPED } else { IN_ORDER };
        return Some(Recipe::Flag(op, slots, condition(relation)?));
    }
    // `cvtsd2si64` is `cvtsd2si` with a 64-bit result.
    let mnemonic = match stem.strip_suffix("64") {
        Some(conversion) if stem.starts_with("cvt") => conversion,
        _ => stem,
    };
    let op = vector_op(mnemonic)?;
    Some(Recipe::Plain(op, if op.row().has_source_a() { IN_ORDER } else { &[Slot::Rm] }))
}

/// The condition that part of an intrinsic's name stands for.
fn condition(name: &str) -> Option<Cond> {
    Some(match name {
        "z" | "eq" => Cond::E,
        "neq" => Cond::Ne,
        "c" => Cond::B,
        "a" | "nzc" | "gt" | "lt" => Cond::A,
        "ge" | "le" => Cond::Ae,
        "o" => Cond::O,
        "s" => Cond::S,
        _ => return None,
    })
}

fn vector_op(mnemonic: &str) -> Option<Op> {
    static BY_MNEMONIC: LazyLock<FxHashMap<&str, Op>> = LazyLock::new(|| {
        // AVX-512 has other instructions under some of the same mnemonics.
        let is_wanted =
            |op: &&Op| op.row().has(Props::VECTOR) && !op.row().has(Props::EVEX | Props::MASK_OP);
        let vector_ops = Op::ALL.iter().filter(is_wanted);
        vector_ops.map(|&op| (op.row().mnemonic, op)).collect()
    });
    BY_MNEMONIC.get(mnemonic).copied()
}
