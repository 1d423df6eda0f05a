//! The rows of the system instructions, and of the scalar extensions that only intrinsics and inline
//! assembly ask for. The notation is that of [`super`].

use super::encoding::OperandLayout;
use super::encoding::RegField::{Reg as InReg, Rm as InRm, Vvvv};
use super::notation::*;
use super::row::{Props, Row};
use crate::mir::Reg;
use crate::x86::Form;
use crate::x86::Slot::{A, B, Dst, Rm};

/// A register of 32 or 64 bits whose size no suffix states.
pub(super) const fn unsuffixed(mnemonic: &'static str) -> Row {
    integer(mnemonic).not(Props::SUFFIX).at(FROM_32).is(Props::EFFECT)
}

/// `dst` is read from the processor's state.
pub(super) const fn reads_state(mnemonic: &'static str, encoding: &str) -> Row {
    unsuffixed(mnemonic).form(Form::Reg, encoding, ONLY_DST)
}

/// The register `rm` goes to the processor's state.
pub(super) const fn writes_state(mnemonic: &'static str, encoding: &str) -> Row {
    unsuffixed(mnemonic).form(Form::Reg, encoding, ONLY_RM).may_not_write()
}

/// An instruction with one form, at one operand size.
pub(super) const fn single(
    mnemonic: &'static str,
    form: Form,
    encoding: &str,
    operands: OperandLayout,
) -> Row {
    opcode(mnemonic).form(form, encoding, operands).is(Props::EFFECT)
}

/// `dst` and `b` are the halves of the 64-bit register that `a` numbers.
pub(super) const fn reads_numbered(mnemonic: &'static str, encoding: &str) -> Row {
    bare(mnemonic, encoding).fix(A, Reg::RCX).yields_pair().yields_32_bits()
}

/// Saves or restores the parts of the processor's state that the bits of `a:b` choose. The size of
/// the area depends on those.
pub(super) const fn state_area(mnemonic: &'static str, encoding: &str) -> Row {
    memory(mnemonic, encoding, 1).fix(A, Reg::RDX).fix(B, Reg::RAX)
}

/// Waits in the way that `rm` chooses, at most until the time `a:b`.
pub(super) const fn timed_wait(mnemonic: &'static str, encoding: &str) -> Row {
    let row = single(mnemonic, Form::Reg, encoding, ONLY_RM);
    row.fix(A, Reg::RDX).fix(B, Reg::RAX).is(Props::WRITES_FLAGS)
}

/// Watches the address in `a`, with the extensions in `b` and the hints in `rm`.
pub(super) const fn monitor(mnemonic: &'static str, encoding: &str) -> Row {
    bare(mnemonic, encoding).fix(A, Reg::RAX).fix(B, Reg::RCX).fix(Rm, Reg::RDX)
}

/// Waits for the watched address, with the extensions in `a` and the hints in `b`.
pub(super) const fn monitor_wait(mnemonic: &'static str, encoding: &str) -> Row {
    bare(mnemonic, encoding).fix(A, Reg::RCX).fix(B, Reg::RAX)
}

/// Copies 64 bytes from memory to the address in `a`, as one write.
pub(super) const fn line_store(mnemonic: &'static str, encoding: &str) -> Row {
    single(mnemonic, Form::Mem, encoding, COMPARE).bytes(64).is(Props::DEFAULT_64)
}

/// Stores `a`, or updates memory with it.
pub(super) const fn special_store(mnemonic: &'static str, encoding: &str) -> Row {
    unsuffixed(mnemonic).stores(encoding).may_not_write()
}

/// Atomically `dst = [address]`, and `[address] += b` if its comparison with `a` holds.
pub(super) const fn compare_and_add(mnemonic: &'static str, encoding: &str) -> Row {
    let row =
        unsuffixed(mnemonic).form(Form::MemReg, encoding, &[(InRm, Rm), (InReg, A), (Vvvv, B)]);
    row.is(Props::VEX).is(Props::TIED).is(Props::WRITES_FLAGS)
}

/// Records `a`, the 32 bits of `rm` and the immediate as an event of a profile.
pub(super) const fn profile_event(mnemonic: &'static str, encoding: &str) -> Row {
    let row = unsuffixed(mnemonic).forms(encoding, &[(Vvvv, A), (InRm, Rm)]);
    row.bytes(4).is(Props::VEX).may_not_write()
}

/// An instruction of Key Locker on vector registers.
pub(super) const fn key_locker(row: Row) -> Row {
    row.is(Props::VECTOR).is(Props::ONLY_128).is(Props::WRITES_FLAGS)
}

/// `dst` is the block `a` after AES with the key whose handle of this many bytes is in memory.
pub(super) const fn aes_by_handle(mnemonic: &'static str, encoding: &str, bytes: u8) -> Row {
    key_locker(single(mnemonic, Form::Mem, encoding, &[(InReg, Dst), (InRm, Rm)]))
        .bytes(bytes)
        .is(Props::TIED)
}

/// Declares the given rows, those below, and the vector families.
#[rustfmt::skip]
macro_rules! all_opcodes { ($($rows:tt)*) => { opcodes_and_families! { $($rows)*
    // Identification and counters.
    Syscall   []          bare("syscall", "0F 05").is(CALLS).is(P::READS_FLAGS);
    Int       []          single("int", Form::Reg, "CD ib", &[]).is(P::READS_FLAGS).is(P::WRITES_FLAGS);
    Cpuid     []          bare("cpuid", "0F A2").is(CALLS);
    Rdtsc     []          bare("rdtsc", "0F 31").yields_pair().yields_32_bits();
    Rdtscp    []          bare("rdtscp", "0F 01 F9").is(CALLS);
    Rdpmc     []          reads_numbered("rdpmc", "0F 33");
    Rdpru     [RDPRU]     reads_numbered("rdpru", "0F 01 FD").is(P::WRITES_FLAGS);
    Rdpid     [RDPID]     single("rdpid", Form::Reg, "F3 0F C7 /7", ONLY_DST).is(P::DEFAULT_64);
    Rdrand    [RDRND]     reads_state("rdrand", "0F C7 /6").at(FROM_16).is(P::WRITES_FLAGS);
    Rdseed    [RDSEED]    reads_state("rdseed", "0F C7 /7").at(FROM_16).is(P::WRITES_FLAGS);
    Serialize [SERIALIZE] bare("serialize", "0F 01 E8");

    // The processor's state.
    Fxsave     [FXSR]     memory("fxsave", "0F AE /0", 1);
    Fxsave64   [FXSR]     memory("fxsave64", "W 0F AE /0", 1);
    Fxrstor    [FXSR]     memory("fxrstor", "0F AE /1", 1);
    Fxrstor64  [FXSR]     memory("fxrstor64", "W 0F AE /1", 1);
    Xsave      [XSAVE]    state_area("xsave", "0F AE /4");
    Xsave64    [XSAVE]    state_area("xsave64", "W 0F AE /4");
    Xrstor     [XSAVE]    state_area("xrstor", "0F AE /5");
    Xrstor64   [XSAVE]    state_area("xrstor64", "W 0F AE /5");
    Xsaveopt   [XSAVEOPT] state_area("xsaveopt", "0F AE /6");
    Xsaveopt64 [XSAVEOPT] state_area("xsaveopt64", "W 0F AE /6");
    Xsavec     [XSAVEC]   state_area("xsavec", "0F C7 /4");
    Xsavec64   [XSAVEC]   state_area("xsavec64", "W 0F C7 /4");
    Xsaves     [XSAVES]   state_area("xsaves", "0F C7 /5");
    Xsaves64   [XSAVES]   state_area("xsaves64", "W 0F C7 /5");
    Xrstors    [XSAVES]   state_area("xrstors", "0F C7 /3");
    Xrstors64  [XSAVES]   state_area("xrstors64", "W 0F C7 /3");
    Xgetbv     [XSAVE]    reads_numbered("xgetbv", "0F 01 D0");
    /// Sets the register that `a` numbers to `b:rm`.
    Xsetbv     [XSAVE]    bare("xsetbv", "0F 01 D1").fix(A, RCX).fix(B, RDX).fix(Rm, RAX);
    Rdfsbase   [FSGSBASE] reads_state("rdfsbase", "F3 0F AE /0");
    Rdgsbase   [FSGSBASE] reads_state("rdgsbase", "F3 0F AE /1");
    Wrfsbase   [FSGSBASE] writes_state("wrfsbase", "F3 0F AE /2");
    Wrgsbase   [FSGSBASE] writes_state("wrgsbase", "F3 0F AE /3");
    /// `a` must be zero.
    Rdpkru     [PKU]      reads_numbered("rdpkru", "0F 01 EE");
    /// Sets the rights of the protection keys to `a`. `b` and `rm` must be zero.
    Wrpkru     [PKU]      bare("wrpkru", "0F 01 EF").fix(A, RAX).fix(B, RCX).fix(Rm, RDX);
    /// `dst` is the register that `a` numbers.
    Urdmsr     [USERMSR]  single("urdmsr", Form::Reg, "F2 0F38 F8", STORE).is(P::DEFAULT_64);
    /// Sets the register that `a` numbers to `rm`.
    Uwrmsr     [USERMSR]  single("uwrmsr", Form::Reg, "F3 0F38 F8", COMPARE).is(P::DEFAULT_64);
    Invpcid    [INVPCID]  single("invpcid", Form::Mem, "66 0F38 82", COMPARE).bytes(16).is(P::DEFAULT_64);
    Hreset     [HRESET]   single("hreset", Form::Reg, "F3 0F3A F0 C0 ib", &[]).fix(A, RAX);
    Pconfig    [PCONFIG]  bare("pconfig", "0F 01 C5").is(CALLS);
    Encls      [SGX]      bare("encls", "0F 01 CF").is(CALLS);
    Enclu      [SGX]      bare("enclu", "0F 01 D7").is(CALLS).is(P::READS_FLAGS);
    Enclv      [SGX]      bare("enclv", "0F 01 C0").is(CALLS);

    // Caches.
    Prefetchit0 [PREFETCHI]  memory("prefetchit0", "0F 18 /7", 1);
    Prefetchit1 [PREFETCHI]  memory("prefetchit1", "0F 18 /6", 1);
    Prefetchrs  [MOVRS]      memory("prefetchrst2", "0F 18 /4", 1);
    Movrs       [MOVRS]      integer("movrs").form(Mem, "0F38 8B b", LOAD);
    Clflushopt  [CLFLUSHOPT] memory("clflushopt", "66 0F AE /7", 1);
    Clwb        [CLWB]       memory("clwb", "66 0F AE /6", 1);
    Cldemote    [CLDEMOTE]   memory("cldemote", "0F 1C /0", 1);
    Clzero      [CLZERO]     bare("clzero", "0F 01 FC").fix(A, RAX);
    Wbinvd      []           bare("wbinvd", "0F 09");
    Wbnoinvd    [WBNOINVD]   bare("wbnoinvd", "F3 0F 09");
    Movdiri     [MOVDIRI]    special_store("movdiri", "0F38 F9");
    Movdir64b   [MOVDIR64B]  line_store("movdir64b", "66 0F38 F8");
    Enqcmd      [ENQCMD]     line_store("enqcmd", "F2 0F38 F8").is(P::WRITES_FLAGS);
    Enqcmds     [ENQCMD]     line_store("enqcmds", "F3 0F38 F8").is(P::WRITES_FLAGS);

    // Waiting, and interrupts between programs.
    Monitor  [SSE3]    monitor("monitor", "0F 01 C8");
    Mwait    [SSE3]    monitor_wait("mwait", "0F 01 C9");
    Monitorx [MWAITX]  monitor("monitorx", "0F 01 FA");
    /// `rm` limits the time.
    Mwaitx   [MWAITX]  monitor_wait("mwaitx", "0F 01 FB").fix(Rm, Reg::RBX);
    Umonitor [WAITPKG] single("umonitor", Form::Reg, "F3 0F AE /6", ONLY_RM).is(P::DEFAULT_64);
    Umwait   [WAITPKG] timed_wait("umwait", "F2 0F AE /6");
    Tpause   [WAITPKG] timed_wait("tpause", "66 0F AE /6");
    Clui     [UINTR]   bare("clui", "F3 0F 01 EE");
    Stui     [UINTR]   bare("stui", "F3 0F 01 EF");
    Testui   [UINTR]   bare("testui", "F3 0F 01 ED").is(P::WRITES_FLAGS);
    Senduipi [UINTR]   single("senduipi", Form::Reg, "F3 0F C7 /6", ONLY_RM).is(P::DEFAULT_64);

    // Transactions and atomics.
    Xend       [RTM]       bare("xend", "0F 01 D5");
    Xabort     [RTM]       single("xabort", Form::Reg, "C6 F8 ib", &[]);
    Xtest      [RTM]       bare("xtest", "0F 01 D6").is(P::WRITES_FLAGS);
    Xsusldtrk  [TSXLDTRK]  bare("xsusldtrk", "F2 0F 01 E8");
    Xresldtrk  [TSXLDTRK]  bare("xresldtrk", "F2 0F 01 E9");
    Aadd       [RAOINT]    special_store("aadd", "0F38 FC");
    Aand       [RAOINT]    special_store("aand", "66 0F38 FC");
    Aor        [RAOINT]    special_store("aor", "F2 0F38 FC");
    Axor       [RAOINT]    special_store("axor", "F3 0F38 FC");
    Cmpoxadd   [CMPCCXADD] compare_and_add("cmpoxadd", "66 0F38 E0");
    Cmpnoxadd  [CMPCCXADD] compare_and_add("cmpnoxadd", "66 0F38 E1");
    Cmpbxadd   [CMPCCXADD] compare_and_add("cmpbxadd", "66 0F38 E2");
    Cmpnbxadd  [CMPCCXADD] compare_and_add("cmpnbxadd", "66 0F38 E3");
    Cmpzxadd   [CMPCCXADD] compare_and_add("cmpzxadd", "66 0F38 E4");
    Cmpnzxadd  [CMPCCXADD] compare_and_add("cmpnzxadd", "66 0F38 E5");
    Cmpbexadd  [CMPCCXADD] compare_and_add("cmpbexadd", "66 0F38 E6");
    Cmpnbexadd [CMPCCXADD] compare_and_add("cmpnbexadd", "66 0F38 E7");
    Cmpsxadd   [CMPCCXADD] compare_and_add("cmpsxadd", "66 0F38 E8");
    Cmpnsxadd  [CMPCCXADD] compare_and_add("cmpnsxadd", "66 0F38 E9");
    Cmppxadd   [CMPCCXADD] compare_and_add("cmppxadd", "66 0F38 EA");
    Cmpnpxadd  [CMPCCXADD] compare_and_add("cmpnpxadd", "66 0F38 EB");
    Cmplxadd   [CMPCCXADD] compare_and_add("cmplxadd", "66 0F38 EC");
    Cmpnlxadd  [CMPCCXADD] compare_and_add("cmpnlxadd", "66 0F38 ED");
    Cmplexadd  [CMPCCXADD] compare_and_add("cmplexadd", "66 0F38 EE");
    Cmpnlexadd [CMPCCXADD] compare_and_add("cmpnlexadd", "66 0F38 EF");

    // Shadow stacks.
    Incsspd     [SHSTK] single("incsspd", Form::Reg, "F3 0F AE /5", ONLY_RM);
    Incsspq     [SHSTK] single("incsspq", Form::Reg, "F3 W 0F AE /5", ONLY_RM);
    /// Without a shadow stack, the result is `a`.
    Rdsspd      [SHSTK] single("rdsspd", Form::Reg, "F3 0F 1E /1", ONLY_DST).is(P::TIED);
    /// Without a shadow stack, the result is `a`.
    Rdsspq      [SHSTK] single("rdsspq", Form::Reg, "F3 W 0F 1E /1", ONLY_DST).is(P::TIED);
    Wrssd       [SHSTK] single("wrssd", MemReg, "0F38 F6", STORE).bytes(4);
    Wrssq       [SHSTK] single("wrssq", MemReg, "W 0F38 F6", STORE).bytes(8);
    Wrussd      [SHSTK] single("wrussd", MemReg, "66 0F38 F5", STORE).bytes(4);
    Wrussq      [SHSTK] single("wrussq", MemReg, "66 W 0F38 F5", STORE).bytes(8);
    Saveprevssp [SHSTK] bare("saveprevssp", "F3 0F 01 EA").is(P::READS_FLAGS);
    Rstorssp    [SHSTK] memory("rstorssp", "F3 0F 01 /5", 8).is(P::WRITES_FLAGS);
    Setssbsy    [SHSTK] bare("setssbsy", "F3 0F 01 E8");
    Clrssbsy    [SHSTK] memory("clrssbsy", "F3 0F AE /6", 8).is(P::WRITES_FLAGS);

    // Tracing, and AMD's extensions with an XOP prefix.
    Ptwrite  [PTWRITE] writes_state("ptwrite", "F3 0F AE /4").form(Mem, "F3 0F AE /4", ONLY_RM).is(P::SUFFIX);
    Llwpcb   [LWP]     writes_state("llwpcb", "XOP9 12 /0").is(P::VEX);
    Slwpcb   [LWP]     reads_state("slwpcb", "XOP9 12 /1").is(P::VEX);
    Lwpins   [LWP]     profile_event("lwpins", "XOPA 12 /0 iz").is(P::WRITES_FLAGS);
    Lwpval   [LWP]     profile_event("lwpval", "XOPA 12 /1 iz");
    BextrImm [TBM]     bmi("bextr", "XOPA 10 iz", LOAD);

    // Key Locker. The blocks of the wide forms, and the keys and handles, are in operand lists.
    /// The key is `a` and `rm`, with the integrity key in `b` and options in `index`.
    Loadiwkey       [KL]     key_locker(single("loadiwkey", Form::Reg, "F3 0F38 DC", COMPARE)).fix(B, XMM0).fix(Index, RAX);
    Encodekey128    [KL]     single("encodekey128", Form::Reg, "F3 0F38 FA", LOAD).is(CALLS).yields_32_bits();
    Encodekey256    [KL]     single("encodekey256", Form::Reg, "F3 0F38 FB", LOAD).is(CALLS).yields_32_bits();
    Aesenc128kl     [KL]     aes_by_handle("aesenc128kl", "F3 0F38 DC", 48);
    Aesdec128kl     [KL]     aes_by_handle("aesdec128kl", "F3 0F38 DD", 48);
    Aesenc256kl     [KL]     aes_by_handle("aesenc256kl", "F3 0F38 DE", 64);
    Aesdec256kl     [KL]     aes_by_handle("aesdec256kl", "F3 0F38 DF", 64);
    Aesencwide128kl [WIDEKL] memory("aesencwide128kl", "F3 0F38 D8 /0", 48).is(CALLS);
    Aesdecwide128kl [WIDEKL] memory("aesdecwide128kl", "F3 0F38 D8 /1", 48).is(CALLS);
    Aesencwide256kl [WIDEKL] memory("aesencwide256kl", "F3 0F38 D8 /2", 64).is(CALLS);
    Aesdecwide256kl [WIDEKL] memory("aesdecwide256kl", "F3 0F38 D8 /3", 64).is(CALLS);
}}}
