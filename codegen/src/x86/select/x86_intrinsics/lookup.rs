//! How each intrinsic is lowered.

use crate::x86::{Cond, Form, Op, Slot};

/// How to lower an intrinsic.
#[derive(Clone, Copy)]
pub(super) enum Recipe {
    /// The arguments go in these slots; one more is the immediate.
    Plain(Op, &'static [Slot]),
    /// The first argument is an address, and the others go in these slots.
    Memory(Op, Form, &'static [Slot]),
    /// Like `Plain`, but the result is whether a condition holds afterwards.
    Flag(Op, &'static [Slot], Cond),
    /// Assembly that destroys every vector register.
    ClearVectors(&'static str),
    /// Assembly whose `$0` is the result in `rax` if there is one, and whose other operands are the
    /// arguments.
    Assembly(&'static str),
}

const IN_ORDER: &[Slot] = &[Slot::A, Slot::Rm, Slot::B];
const SWAPPED: &[Slot] = &[Slot::Rm, Slot::A];
/// Each of two strings is followed by its length.
const WITH_LENGTHS: &[Slot] = &[Slot::A, Slot::B, Slot::Rm, Slot::Index];

/// The recipe for what follows `llvm.x86.` in a name.
pub(super) fn find(name: &str) -> Option<Recipe> {
    let stem = stem(name)?;
    listed(&stem).or_else(|| patterned(&stem))
}

/// The name without its family, width and dots.
fn stem(name: &str) -> Option<String> {
    const FAMILIES: [&str; 5] = ["sse", "sse2", "sse42", "avx", "bmi"];
    let rest = match name.split_once('.') {
        Some((family, rest)) if FAMILIES.contains(&family) => rest,
        _ => name,
    };
    let rest = [".128", ".256", ".32", ".64"]
        .iter()
        .find_map(|width| rest.strip_suffix(width))
        .unwrap_or(rest);
    Some(rest.replace('.', ""))
}

fn listed(stem: &str) -> Option<Recipe> {
    use {Form::*, Op::*, Recipe::*};
    Some(match stem {
        "maskmovdqu" => Plain(Maskmovdqu, IN_ORDER),
        "bextr" => Plain(Bextr, SWAPPED),
        "bzhi" => Plain(Bzhi, SWAPPED),
        "pdep" => Plain(Pdep, IN_ORDER),
        "pext" => Plain(Pext, IN_ORDER),
        "crc32328" => Plain(Crc32b, IN_ORDER),
        "crc323216" => Plain(Crc32w, IN_ORDER),
        "crc3232" | "crc3264" => Plain(Crc32, IN_ORDER),
        "mmxemms" => Plain(Emms, &[]),
        "lfence" => Plain(Lfence, &[]),
        "sfence" => Plain(Sfence, &[]),
        "mfence" => Plain(Mfence, &[]),
        "pause" => Plain(Pause, &[]),
        "ldmxcsr" => Memory(Ldmxcsr, Mem, &[]),
        "stmxcsr" => Memory(Stmxcsr, MemReg, &[]),
        "vzeroupper" => ClearVectors("vzeroupper"),
        "vzeroall" => ClearVectors("vzeroall"),
        // An abort restores every register but `eax`, so it can resume just after the `xbegin`.
        "xbegin" => Assembly("movl $$-1, $0; .byte 0xc7, 0xf8, 0, 0, 0, 0 # xbegin .+6"),
        // `lea` steps over the red zone without touching the flags.
        "flagsreadu64" => Assembly("leaq -128(%rsp), %rsp; pushfq; popq $0; leaq 128(%rsp), %rsp"),
        "flagswriteu64" => Assembly("leaq -128(%rsp), %rsp; pushq $0; popfq; leaq 128(%rsp), %rsp"),
        _ => return None,
    })
}

/// The intrinsics whose names are made of a mnemonic and something else.
fn patterned(stem: &str) -> Option<Recipe> {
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
    if let Some(relation) = stem.strip_prefix("avx10vcomisbf16") {
        return comparison(Op::Vcomisbf16, relation);
    }
    let (front, lane) = stem.split_at_checked(stem.len().saturating_sub("ps".len()))?;
    // `ucomilt.sd` is "above" after `ucomisd` with the operands swapped.
    let (unordered @ ("" | "u"), relation) = front.split_once("comi")? else { return None };
    comparison(vector_op(&[unordered, "comi", lane].concat())?, relation)
}

/// Whether two floats are in `relation`, by the flags that `op` sets.
fn comparison(op: Op, relation: &str) -> Option<Recipe> {
    let slots = if matches!(relation, "lt" | "le") { SWAPPED } else { IN_ORDER };
    Some(Recipe::Flag(op, slots, condition(relation)?))
}

/// The condition that part of an intrinsic's name stands for.
fn condition(name: &str) -> Option<Cond> {
    Some(match name {
        "z" | "eq" => Cond::E,
        "neq" => Cond::Ne,
        "c" => Cond::B,
        "a" | "gt" | "lt" => Cond::A,
        "ge" | "le" => Cond::Ae,
        "o" => Cond::O,
        "s" => Cond::S,
        _ => return None,
    })
}

fn vector_op(mnemonic: &str) -> Option<Op> {
    Op::named(mnemonic).first().copied()
}
