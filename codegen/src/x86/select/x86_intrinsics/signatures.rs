//! The system intrinsics: the instruction that each one is, and where its operands go.
//!
//! Which register a slot must be in is for the [opcode table](crate::x86::table) to say.

use crate::mir::Reg;
use crate::x86::{Cond, Op, Size, Slot};

/// Where an instruction has an argument or leaves a result.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Slot(Slot),
    /// This register of the operand list.
    Listed(Reg),
    /// A pointer to the memory operand.
    Memory,
    Immediate,
    /// The number of a condition. It chooses among the rows that start with the signature's.
    Condition,
    /// A result that tells whether this condition holds.
    Flag(Cond),
    /// A result of 64 bits, with its halves in `eax` and `edx`.
    Halves,
}

/// One instruction, as a function.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub op: Op,
    pub size: Size,
    pub arguments: &'static [Place],
    pub results: &'static [Place],
    /// The slots that must hold zero.
    pub zeros: &'static [Slot],
}

const DST: Place = Place::Slot(Slot::Dst);
const A: Place = Place::Slot(Slot::A);
const B: Place = Place::Slot(Slot::B);
const RM: Place = Place::Slot(Slot::Rm);
const INDEX: Place = Place::Slot(Slot::Index);
const MEMORY: Place = Place::Memory;
const IMM: Place = Place::Immediate;
const HALVES: Place = Place::Halves;
const CARRY: Place = Place::Flag(Cond::B);
const ZERO: Place = Place::Flag(Cond::E);
const NOT_ZERO: Place = Place::Flag(Cond::Ne);
const ECX: Place = Place::Listed(Reg::RCX);

/// `first`, and then these vector registers.
macro_rules! and_xmm {
    ($first:expr; $($number:literal)*) => { const { &[$first, $(Place::Listed(Reg::xmm($number))),*] } };
}

/// The signature of `llvm.x86.{name}`. `size` is that of its integers, if the name states one.
#[rustfmt::skip]
#[expect(clippy::too_many_lines, reason = "it is a table")]
pub(super) fn find(name: &str, size: Size) -> Option<Signature> {
    use Op::*;
    let sized = |op, size, arguments, results| Signature { op, size, arguments, results, zeros: &[] };
    let function = |op, arguments, results| sized(op, size, arguments, results);
    let procedure = |op, arguments| function(op, arguments, &[]);
    let state_area = |op| procedure(op, &[MEMORY, A, B]);
    let aes = |op| function(op, &[A, MEMORY], &[ZERO, DST]);
    let wide_aes = |op| function(op, and_xmm![MEMORY; 0 1 2 3 4 5 6 7], and_xmm![ZERO; 0 1 2 3 4 5 6 7]);
    Some(match name {
        "int"                                   => procedure(Int, &[IMM]),
        "rdtsc"                                 => function(Rdtsc, &[], &[HALVES]),
        "rdtscp"                                => function(Rdtscp, &[], &[HALVES, ECX]),
        "rdpmc"                                 => function(Rdpmc, &[A], &[HALVES]),
        "rdpru"                                 => function(Rdpru, &[A], &[HALVES]),
        "rdpid"                                 => function(Rdpid, &[], &[DST]),
        "rdrand.16" | "rdrand.32" | "rdrand.64" => function(Rdrand, &[], &[DST, CARRY]),
        "rdseed.16" | "rdseed.32" | "rdseed.64" => function(Rdseed, &[], &[DST, CARRY]),
        "serialize"                             => procedure(Serialize, &[]),

        "fxsave"                      => procedure(Fxsave, &[MEMORY]),
        "fxsave64"                    => procedure(Fxsave64, &[MEMORY]),
        "fxrstor"                     => procedure(Fxrstor, &[MEMORY]),
        "fxrstor64"                   => procedure(Fxrstor64, &[MEMORY]),
        "xsave"                       => state_area(Xsave),
        "xsave64"                     => state_area(Xsave64),
        "xrstor"                      => state_area(Xrstor),
        "xrstor64"                    => state_area(Xrstor64),
        "xsaveopt"                    => state_area(Xsaveopt),
        "xsaveopt64"                  => state_area(Xsaveopt64),
        "xsavec"                      => state_area(Xsavec),
        "xsavec64"                    => state_area(Xsavec64),
        "xsaves"                      => state_area(Xsaves),
        "xsaves64"                    => state_area(Xsaves64),
        "xrstors"                     => state_area(Xrstors),
        "xrstors64"                   => state_area(Xrstors64),
        "xgetbv"                      => function(Xgetbv, &[A], &[HALVES]),
        "xsetbv"                      => procedure(Xsetbv, &[A, B, RM]),
        "rdfsbase.32" | "rdfsbase.64" => function(Rdfsbase, &[], &[DST]),
        "rdgsbase.32" | "rdgsbase.64" => function(Rdgsbase, &[], &[DST]),
        "wrfsbase.32" | "wrfsbase.64" => procedure(Wrfsbase, &[RM]),
        "wrgsbase.32" | "wrgsbase.64" => procedure(Wrgsbase, &[RM]),
        "rdpkru"                      => Signature { zeros: &[Slot::A], ..function(Rdpkru, &[], &[DST]) },
        "wrpkru"                      => Signature { zeros: &[Slot::B, Slot::Rm], ..procedure(Wrpkru, &[A]) },
        "urdmsr"                      => function(Urdmsr, &[A], &[DST]),
        "uwrmsr"                      => procedure(Uwrmsr, &[A, RM]),
        "invpcid"                     => procedure(Invpcid, &[A, MEMORY]),

        "prefetchrs"                      => procedure(Prefetchrs, &[MEMORY]),
        "movrsqi"                         => sized(Movrs, Size::S8, &[MEMORY], &[DST]),
        "movrshi"                         => sized(Movrs, Size::S16, &[MEMORY], &[DST]),
        "movrssi"                         => sized(Movrs, Size::S32, &[MEMORY], &[DST]),
        "movrsdi"                         => sized(Movrs, Size::S64, &[MEMORY], &[DST]),
        "sse2.clflush"                    => procedure(Clflush, &[MEMORY]),
        "clflushopt"                      => procedure(Clflushopt, &[MEMORY]),
        "clwb"                            => procedure(Clwb, &[MEMORY]),
        "cldemote"                        => procedure(Cldemote, &[MEMORY]),
        "clzero"                          => procedure(Clzero, &[A]),
        "wbinvd"                          => procedure(Wbinvd, &[]),
        "wbnoinvd"                        => procedure(Wbnoinvd, &[]),
        "directstore32" | "directstore64" => procedure(Movdiri, &[MEMORY, A]),
        "movdir64b"                       => procedure(Movdir64b, &[A, MEMORY]),
        "enqcmd"                          => function(Enqcmd, &[A, MEMORY], &[ZERO]),
        "enqcmds"                         => function(Enqcmds, &[A, MEMORY], &[ZERO]),

        "sse3.monitor" => procedure(Monitor, &[A, B, RM]),
        "sse3.mwait"   => procedure(Mwait, &[A, B]),
        "monitorx"     => procedure(Monitorx, &[A, B, RM]),
        "mwaitx"       => procedure(Mwaitx, &[A, B, RM]),
        "umonitor"     => procedure(Umonitor, &[RM]),
        "umwait"       => function(Umwait, &[RM, A, B], &[CARRY]),
        "tpause"       => function(Tpause, &[RM, A, B], &[CARRY]),
        "clui"         => procedure(Clui, &[]),
        "stui"         => procedure(Stui, &[]),
        "testui"       => function(Testui, &[], &[CARRY]),
        "senduipi"     => procedure(Senduipi, &[RM]),

        "xend"                        => procedure(Xend, &[]),
        "xabort"                      => procedure(Xabort, &[IMM]),
        "xtest"                       => function(Xtest, &[], &[NOT_ZERO]),
        "xsusldtrk"                   => procedure(Xsusldtrk, &[]),
        "xresldtrk"                   => procedure(Xresldtrk, &[]),
        "aadd32" | "aadd64"           => procedure(Aadd, &[MEMORY, A]),
        "aand32" | "aand64"           => procedure(Aand, &[MEMORY, A]),
        "aor32" | "aor64"             => procedure(Aor, &[MEMORY, A]),
        "axor32" | "axor64"           => procedure(Axor, &[MEMORY, A]),
        "cmpccxadd32" | "cmpccxadd64" => function(Cmpoxadd, &[MEMORY, A, B, Place::Condition], &[DST]),

        "incsspd"     => procedure(Incsspd, &[RM]),
        "incsspq"     => procedure(Incsspq, &[RM]),
        "rdsspd"      => function(Rdsspd, &[A], &[DST]),
        "rdsspq"      => sized(Rdsspq, Size::S64, &[A], &[DST]),
        "wrssd"       => procedure(Wrssd, &[A, MEMORY]),
        "wrssq"       => procedure(Wrssq, &[A, MEMORY]),
        "wrussd"      => procedure(Wrussd, &[A, MEMORY]),
        "wrussq"      => procedure(Wrussq, &[A, MEMORY]),
        "saveprevssp" => procedure(Saveprevssp, &[]),
        "rstorssp"    => procedure(Rstorssp, &[MEMORY]),
        "setssbsy"    => procedure(Setssbsy, &[]),
        "clrssbsy"    => procedure(Clrssbsy, &[MEMORY]),

        "ptwrite32" | "ptwrite64"           => procedure(Ptwrite, &[RM]),
        "llwpcb"                            => sized(Llwpcb, Size::S64, &[RM], &[]),
        "slwpcb"                            => sized(Slwpcb, Size::S64, &[], &[DST]),
        "lwpins32" | "lwpins64"             => function(Lwpins, &[A, RM, IMM], &[CARRY]),
        "lwpval32" | "lwpval64"             => procedure(Lwpval, &[A, RM, IMM]),
        "tbm.bextri.u32" | "tbm.bextri.u64" => function(BextrImm, &[RM, IMM], &[DST]),

        "loadiwkey"       => sized(Loadiwkey, Size::S128, &[B, A, RM, INDEX], &[]),
        "encodekey128"    => function(Encodekey128, and_xmm![RM; 0], and_xmm![DST; 0 1 2 4 5 6]),
        "encodekey256"    => function(Encodekey256, and_xmm![RM; 0 1], and_xmm![DST; 0 1 2 3 4 5 6]),
        "aesenc128kl"     => aes(Aesenc128kl),
        "aesdec128kl"     => aes(Aesdec128kl),
        "aesenc256kl"     => aes(Aesenc256kl),
        "aesdec256kl"     => aes(Aesdec256kl),
        "aesencwide128kl" => wide_aes(Aesencwide128kl),
        "aesdecwide128kl" => wide_aes(Aesdecwide128kl),
        "aesencwide256kl" => wide_aes(Aesencwide256kl),
        "aesdecwide256kl" => wide_aes(Aesdecwide256kl),
        _ => return None,
    })
}
