//! The opcode table: the one description of every instruction.
//!
//! Selection, register allocation, the peephole pass, the encoder, the printer and the assembler
//! all read these rows, so a new instruction is one new line:
//!
//! ```text
//! Pmulld [SSE41, AVX2] commutative("pmulld", "66 0F38 40");
//! ```
//!
//! | Part | Meaning | Defined in |
//! |---|---|---|
//! | `Pmulld` | the variant of [`Op`] | |
//! | `[SSE41, AVX2]` | the features that it needs; after a comma, those at 256 bits | `gepard_ir` |
//! | `commutative(..)` | its family, which gives its operands and properties | `notation.rs` |
//! | `"66 0F38 40"` | its encoding | `encoding.rs` |
//!
//! The rows here go up to AVX2. `evex_forms.rs` says which of them also have an EVEX form, and
//! `families.rs` has the later vector extensions, several opcodes to a line. `system.rs` has the
//! system instructions.
//!
//! Tests compare every row with GNU as and with an independent decoder.

mod encoding;
mod evex_forms;
#[macro_use]
mod families;
mod family_notation;
mod notation;
mod row;
#[macro_use]
mod system;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use gepard_ir::Features;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use self::encoding::{Encoding, Immediate, OpcodeMap, Prefix, RegField};
pub(crate) use self::evex_forms::EvexOptions;
use self::family_notation::Shape::*;
use self::family_notation::*;
pub(super) use self::notation::LOAD;
use self::notation::*;
use self::row::Props as P;
pub use self::row::{Props, Row};
pub(crate) use self::row::{RmSize, SseEncoding, UpperHalf};
use self::system::*;
use super::Form::{self, Imm, Mem, MemImm, MemReg};
use super::Size;
use super::Slot::{A, B, Dst, Index, Rm};
use crate::mir::Reg;

const RAX: Reg = Reg::RAX;
const RCX: Reg = Reg::RCX;
const RDX: Reg = Reg::RDX;
const RSI: Reg = Reg::RSI;
const RDI: Reg = Reg::RDI;
const XMM0: Reg = Reg::XMM0;

/// Like a call: has an operand list and side effects, and changes the flags.
const CALLS: P = P::OPERAND_LIST.union(P::EFFECT).union(P::WRITES_FLAGS);
/// Control leaves the block here.
const LEAVES: P = P::NO_FALL_THROUGH.union(P::EFFECT);

// The first parts of rows that would not fit on a line.
const MOV: Row = integer("mov")
    .form(Form::Reg, "89 b", MOVE)
    .form(Mem, "8B b", LOAD)
    .stores("89 b")
    .is(P::RESULT_IN_MEMORY)
    .is(P::PLAIN_MOVE);
const SET: Row = opcode("set")
    .form(Form::Reg, "0F 90 +cc", ONLY_DST)
    .form(MemReg, "0F 90 +cc", ONLY_DST)
    .is(P::TIED);
const PUSH: Row = opcode("pushq").form(Form::Reg, "50", RM_IN_OPCODE);
const CMPXCHG: Row = arithmetic("cmpxchg").form(MemReg, "0F B1 b", STORE_B);
const POP: Row = opcode("popq").form(Form::Reg, "58", DST_IN_OPCODE);
const PEXTRW: Row = extract("pextrw", "66 0F3A 15 ib").scalar(2);

/// Declares [`Op`] and its rows.
macro_rules! opcodes {
    (
        rows {$(
            $(#[$doc:meta])*
            $name:ident [$($feature:ident)|* $(, $at_256:ident)?] $row:expr;
        )*}
        families {$(
            $($member:ident)+ [$($family_feature:ident)|+] $family:expr;
        )*}
    ) => {
        /// An opcode.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        #[repr(u16)]
        pub enum Op {
            $($(#[$doc])* $name,)*
            $($($member,)+)*
        }

        impl Op {
            /// Every opcode.
            pub const ALL: &[Op] = &[$(Op::$name,)* $($(Op::$member,)+)*];
        }

        static ROWS: [Row; Op::ALL.len()] = evex_forms::add_to(all_rows(
            &[$(
                $row.needs(
                    Features::empty()$(.union(Features::$feature))*,
                    [$(Features::$at_256)?].first().copied(),
                ),
            )*],
            &[$(
                Family {
                    names: &[$(stringify!($member)),+],
                    features: Features::empty()$(.union(Features::$family_feature))+,
                    rows: &$family,
                },
            )*],
        ));
    };
}

impl Op {
    /// What the table says about this opcode.
    #[inline]
    pub const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The opcodes that have this mnemonic, without its `v` or `k`, in the order of the table.
    pub(crate) fn named(mnemonic: &str) -> &'static [Op] {
        type Namesakes = SmallVec<[Op; 4]>;
        static BY_MNEMONIC: LazyLock<FxHashMap<&str, Namesakes>> = LazyLock::new(|| {
            let mut ops = FxHashMap::<_, Namesakes>::default();
            for &op in Op::ALL {
                ops.entry(op.row().mnemonic).or_default().push(op);
            }
            ops
        });
        BY_MNEMONIC.get(mnemonic).map_or(&[], |ops| ops)
    }

    /// Whether some processor has this opcode at `size`.
    pub(crate) fn exists_at(self, size: Size) -> bool {
        let row = self.row();
        row.sizes(SseEncoding::Vex).contains(&size)
            || row.evex_twin.unwrap_or(self).row().evex_sizes().contains(&size)
    }

    /// The processor features that this opcode needs at `size`, without those that they imply.
    ///
    /// Where the forms differ, this is what the `Reg` form needs; such rows say so. The VEX form of
    /// an SSE instruction also needs AVX, but only functions that have AVX get that form. Where it
    /// would take an EVEX form that does not exist, the answer is more than any processor has.
    #[inline]
    pub fn required_features(self, size: Size) -> Features {
        let row = self.row();
        if row.has(P::EVEX) || (size == Size::S512 && !row.has(P::ONLY_128)) {
            self.evex_features(size).unwrap_or(Features::all())
        } else if size == Size::S256 {
            row.features_at_256
        } else {
            row.features
        }
    }

    /// The processor features that this opcode needs at `size` with an EVEX prefix, which a write
    /// mask, a broadcast, embedded rounding and the registers from `xmm16` on all take. `None` if
    /// there is no such form.
    pub fn evex_features(self, size: Size) -> Option<Features> {
        let size = self.row().effective_size(size);
        let row = self.row().evex_twin.unwrap_or(self).row();
        if !row.evex_sizes().contains(&size) {
            return None;
        }
        let is_scalar = row.has(P::ONLY_128) && !row.evex.options.contains(EvexOptions::NEEDS_VL);
        let needs_vl = size != Size::S512 && !is_scalar;
        Some(if needs_vl { row.evex.features | Features::AVX512VL } else { row.evex.features })
    }
}

#[rustfmt::skip]
all_opcodes! {
    // Pseudo-instructions.
    /// `dst = rm` within one register class. Emits nothing if they are the same register.
    Copy      [] opcode("copy");
    /// Defines `dst` and emits nothing.
    Undef     [] opcode("undef");
    /// A call frame information directive for the unwinder.
    Cfi       [] opcode("cfi").is(P::NOTE);
    /// The instructions that follow come from the source location whose id is `imm`.
    Location  [] opcode("location").is(P::NOTE);
    /// A [`DebugNote`](crate::mir::DebugNote), in `imm` and `disp`.
    DebugNote [] opcode("note").is(P::NOTE);
    /// Defines the registers that a function or a landing pad is entered with, and emits nothing.
    Receive   [] opcode("receive").is(P::OPERAND_LIST).is(P::EFFECT);
    /// Inline assembly.
    InlineAsm [] opcode("asm").is(CALLS).is(P::MAY_CALL);
    /// The psABI's call of `__tls_get_addr` for the `TlsGd` or `TlsLd` symbol in `rm`; it sets
    /// `rdi` itself.
    CallTls   [] opcode("tls").is(CALLS).is(P::MAY_CALL);

    // Control. Direct targets are in `Imm` form; `Reg` and `Mem` forms are indirect.
    Jmp         []      branch("jmp", "FF /4", "E9").is(LEAVES);
    /// A jump to an address read from a jump table, whose targets need no `endbr64`.
    JmpTable    []      branch("jmp", "FF /4", "E9").without(Mem).without(Imm).is(LEAVES);
    Jcc         []      opcode("j").form(Imm, "0F 80 +cc", &[]).is(P::READS_FLAGS).is(P::EFFECT).is(P::BRANCH);
    Call        []      branch("call", "FF /2", "E8").is(CALLS).is(P::KILLS_FLAGS).is(P::MAY_CALL);
    TailCall    []      branch("jmp", "FF /4", "E9").is(CALLS).is(LEAVES);
    /// Returns, and pops `disp` bytes of arguments.
    Ret         []      bare("ret", "C3").is(P::OPERAND_LIST).is(LEAVES);
    /// What `Ret` becomes when it pops: `ret $imm`, at a size of 16.
    RetPop      []      opcode("ret").form(Imm, "C2 iz", &[]).is(LEAVES).at(ONLY_16);
    Ud2         []      bare("ud2", "0F 0B").is(LEAVES);
    Ud1         []      integer("ud1").form(Mem, "0F B9", LOAD).is(LEAVES).may_not_write();
    /// The trap of `-fsanitize-trap`: a `ud1` whose displacement is the kind of check in `imm`.
    CheckFailed []      opcode("check-failed").is(LEAVES);
    Int3        []      bare("int3", "CC");
    Nop         []      bare("nop", "90");
    Pause       []      bare("pause", "F3 90");
    Endbr64     []      bare("endbr64", "F3 0F 1E FA");
    Leave       []      bare("leave", "C9");
    Hlt         []      bare("hlt", "F4");
    Cld         []      bare("cld", "FC");
    Std         []      bare("std", "FD");
    Mfence      [SSE2]  bare("mfence", "0F AE F0");
    Lfence      [SSE2]  bare("lfence", "0F AE E8");
    Sfence      [SSE]   bare("sfence", "0F AE F8");
    Pushfq      []      bare("pushfq", "9C").is(P::READS_FLAGS);
    Popfq       []      bare("popfq", "9D").is(P::WRITES_FLAGS);
    Clc         []      bare("clc", "F8").is(P::WRITES_FLAGS);
    Stc         []      bare("stc", "F9").is(P::WRITES_FLAGS);

    // Moves.
    Mov       []      MOV.form(Imm, "C7 b /0 iz", ONLY_DST).form(MemImm, "C7 b /0 iz", ONLY_DST);
    /// Built by [`Inst::constant`](super::Inst::constant).
    Movabs    []      integer("movabs").form(Imm, "B8 io", DST_IN_OPCODE).at(ONLY_64);
    /// `dst = 0` by `xor`.
    Zero      []      arithmetic("xor").form(Form::Reg, "31 b", CLEAR).is(P::KILLS_FLAGS);
    /// `dst = -carry` by `sbb`.
    CarryMask []      arithmetic("sbb").form(Form::Reg, "19 b", CLEAR).is(P::READS_FLAGS);
    Movzx8    []      integer("movzb").forms("0F B6", LOAD).bytes(1);
    Movzx16   []      integer("movzw").forms("0F B7", LOAD).bytes(2).at(FROM_32);
    Movsx8    []      integer("movsb").forms("0F BE", LOAD).bytes(1);
    Movsx16   []      integer("movsw").forms("0F BF", LOAD).bytes(2).at(FROM_32);
    Movsx32   []      integer("movsl").forms("63", LOAD).bytes(4).at(ONLY_64);
    Lea       []      integer("lea").form(Mem, "8D", LOAD).is(P::ADDRESS_ONLY);
    /// `dst = cond ? rm : a`, at 16 bits or more.
    Cmov      [CMOV]  integer("cmov").forms("0F 40 +cc", LOAD).is(P::TIED).is(P::READS_FLAGS);
    /// Writes only the low byte of `dst`. If there is an `a`, it supplies the other bytes.
    Setcc     []      SET.bytes(1).is(P::READS_FLAGS).is(P::RESULT_IN_MEMORY);
    Push      []      PUSH.form(Mem, "FF /6", ONLY_RM).form(Imm, "68 is", &[]).bytes(8).is(P::EFFECT);
    Pop       []      POP.form(MemReg, "8F /0", ONLY_RM).bytes(8).is(P::EFFECT);
    /// `dst = a` with its 4 or 8 bytes reversed.
    Bswap     []      integer("bswap").form(Form::Reg, "0F C8", DST_IN_OPCODE).is(P::TIED).at(FROM_32);
    Movbe     [MOVBE] integer("movbe").form(Mem, "0F38 F0", LOAD).stores("0F38 F1");
    Movnti    [SSE2]  integer("movnti").stores("0F C3").at(FROM_32);
    /// In `MemReg` form, atomically `dst = [address]` and `[address] = a`. In `Reg` form, swaps
    /// physical `a` and `rm`.
    Xchg      []      integer("xchg").form(Form::Reg, "87 b", UPDATE).stores("87 b").is(P::TIED).is(P::EFFECT);
    /// Copies `rm` bytes from `b` to `a`.
    RepMovsb  []      bare("rep movsb", "F3 A4").fix(A, RDI).fix(B, RSI).fix(Rm, RCX).clobber(&[RDI, RSI, RCX]);
    /// Fills `rm` bytes at `a` with `b`.
    RepStosb  []      bare("rep stosb", "F3 AA").fix(A, RDI).fix(B, RAX).fix(Rm, RCX).clobber(&[RDI, RCX]);
    Movsb     []      bare("movsb", "A4");
    Movsq     []      bare("movsq", "W A5");
    Stosb     []      bare("stosb", "AA");
    Stosl     []      bare("stosl", "AB");
    Stosq     []      bare("stosq", "W AB");

    // Integer arithmetic.
    Add      []       alu("add", "01 b", "03 b", "81 b /0 is").is(P::COMMUTES);
    Or       []       alu("or", "09 b", "0B b", "81 b /1 is").is(P::COMMUTES);
    Adc      []       alu("adc", "11 b", "13 b", "81 b /2 is").is(P::COMMUTES).with_carry();
    Sbb      []       alu("sbb", "19 b", "1B b", "81 b /3 is").with_carry();
    And      []       alu("and", "21 b", "23 b", "81 b /4 is").is(P::COMMUTES);
    Sub      []       alu("sub", "29 b", "2B b", "81 b /5 is");
    Xor      []       alu("xor", "31 b", "33 b", "81 b /6 is").is(P::COMMUTES);
    Cmp      []       alu("cmp", "39 b", "3B b", "81 b /7 is").only_flags().is(P::A_IN_MEMORY);
    Test     []       alu("test", "85 b", "85 b", "F7 b /0 iz").only_flags().is(P::COMMUTES);
    Inc      []       in_place("inc", "FF b /0");
    Dec      []       in_place("dec", "FF b /1");
    Not      []       in_place("not", "F7 b /2").not(P::WRITES_FLAGS);
    Neg      []       in_place("neg", "F7 b /3").is(P::KILLS_FLAGS);
    /// `dst = a * rm`, at 16 bits or more.
    Imul     []       arithmetic("imul").forms("0F AF", LOAD).is(P::TIED).is(P::COMMUTES).is(P::KILLS_FLAGS);
    /// `dst = rm * imm`, in `Reg` or `Mem` form.
    ImulImm  []       arithmetic("imul").forms("69 is", LOAD);
    /// `dst` and `b` are the low and high halves of the unsigned `a * rm`.
    MulWide  []       widening("mul", "F7 b /4").is(P::COMMUTES);
    /// `dst` and `b` are the low and high halves of the signed `a * rm`.
    ImulWide []       widening("imul", "F7 b /5").is(P::COMMUTES);
    /// `dst = a / rm` and `b = a % rm`, unsigned. Clears `rdx` itself.
    Udiv     []       widening("div", "F7 b /6").extends_first();
    /// `dst = a / rm` and `b = a % rm`, signed. Extends into `rdx` itself.
    Sdiv     []       widening("idiv", "F7 b /7").extends_first();
    /// Divides physical `rdx:rax` by `rm`: what `Udiv` ends with.
    Div      []       arithmetic("div").forms("F7 b /6", ONLY_RM).is(P::EFFECT).may_not_write();
    /// Divides physical `rdx:rax` by `rm`: what `Sdiv` ends with.
    Idiv     []       arithmetic("idiv").forms("F7 b /7", ONLY_RM).is(P::EFFECT).may_not_write();
    Cwtd     []       bare("cwtd", "66 99").fix(A, RAX).fix(Dst, RDX);
    Cltd     []       bare("cltd", "99").fix(A, RAX).fix(Dst, RDX).yields_32_bits();
    Cltq     []       bare("cltq", "W 98").fix(A, RAX).fix(Dst, RAX);
    Cqto     []       bare("cqto", "W 99").fix(A, RAX).fix(Dst, RDX);
    Rol      []       shift("rol", "D3 b /0", "C1 b /0 ib");
    Ror      []       shift("ror", "D3 b /1", "C1 b /1 ib");
    Rcl      []       shift("rcl", "D3 b /2", "C1 b /2 ib").is(P::READS_FLAGS);
    Rcr      []       shift("rcr", "D3 b /3", "C1 b /3 ib").is(P::READS_FLAGS);
    Shl      []       shift("shl", "D3 b /4", "C1 b /4 ib");
    Shr      []       shift("shr", "D3 b /5", "C1 b /5 ib");
    Sar      []       shift("sar", "D3 b /7", "C1 b /7 ib");
    Shld     []       double_shift("shld", "0F A5", "0F A4 ib");
    Shrd     []       double_shift("shrd", "0F AD", "0F AC ib");
    Bt       []       bit("bt", "0F A3", "0F BA /4 ib").only_flags();
    Bts      []       bit("bts", "0F AB", "0F BA /5 ib");
    Btr      []       bit("btr", "0F B3", "0F BA /6 ib");
    Btc      []       bit("btc", "0F BB", "0F BA /7 ib");
    /// If `rm` is zero, the result is `a`, which may be absent.
    Bsf      []       arithmetic("bsf").forms("0F BC", LOAD).is(P::TIED).may_not_write();
    /// If `rm` is zero, the result is `a`, which may be absent.
    Bsr      []       arithmetic("bsr").forms("0F BD", LOAD).is(P::TIED).may_not_write();
    /// Without BMI, these bytes run as `bsf`.
    Tzcnt    [BMI]    arithmetic("tzcnt").forms("F3 0F BC", LOAD);
    Lzcnt    [LZCNT]  arithmetic("lzcnt").forms("F3 0F BD", LOAD);
    Popcnt   [POPCNT] arithmetic("popcnt").forms("F3 0F B8", LOAD);
    Adcx     [ADX]    arithmetic("adcx").forms("66 0F38 F6", LOAD).is(P::TIED).is(P::READS_FLAGS).at(FROM_32);
    Adox     [ADX]    arithmetic("adox").forms("F3 0F38 F6", LOAD).is(P::TIED).is(P::READS_FLAGS).at(FROM_32);
    Crc32b   [CRC32]  opcode("crc32b").forms("F2 0F38 F0", LOAD).bytes(1).is(P::TIED).yields_32_bits();
    Crc32w   [CRC32]  opcode("crc32w").forms("66 F2 0F38 F1", LOAD).bytes(2).is(P::TIED).yields_32_bits();
    Crc32    [CRC32]  integer("crc32").forms("F2 0F38 F1", LOAD).is(P::TIED).at(FROM_32);

    // BMI. Where there is a count or an index, it is `a`, and the value is `rm`.
    /// `dst = !a & rm`.
    Andn   [BMI]  bmi("andn", "0F38 F2", BINARY);
    Blsr   [BMI]  bmi("blsr", "0F38 F3 /1", RESULT_IN_VVVV);
    Blsmsk [BMI]  bmi("blsmsk", "0F38 F3 /2", RESULT_IN_VVVV);
    Blsi   [BMI]  bmi("blsi", "0F38 F3 /3", RESULT_IN_VVVV);
    Bextr  [BMI]  bmi("bextr", "0F38 F7", COUNT_LAST);
    Bzhi   [BMI2] bmi("bzhi", "0F38 F5", COUNT_LAST);
    Shlx   [BMI2] bmi("shlx", "66 0F38 F7", COUNT_LAST).not(P::WRITES_FLAGS);
    Shrx   [BMI2] bmi("shrx", "F2 0F38 F7", COUNT_LAST).not(P::WRITES_FLAGS);
    Sarx   [BMI2] bmi("sarx", "F3 0F38 F7", COUNT_LAST).not(P::WRITES_FLAGS);
    Rorx   [BMI2] bmi("rorx", "F2 0F3A F0 ib", LOAD).not(P::WRITES_FLAGS);
    Pdep   [BMI2] bmi("pdep", "F2 0F38 F5", BINARY).not(P::WRITES_FLAGS);
    Pext   [BMI2] bmi("pext", "F3 0F38 F5", BINARY).not(P::WRITES_FLAGS);
    /// `dst` and `b` are the high and low halves of `a * rm`; `dst` must be present.
    Mulx   [BMI2] bmi("mulx", "F2 0F38 F6", WITH_B).not(P::WRITES_FLAGS).fix(A, RDX).is(P::SECOND_RESULT);

    // Atomics, in `MemReg` and `MemImm` form.
    LockAdd        []          alu("add", "01 b", "03 b", "81 b /0 is").locked();
    LockSub        []          alu("sub", "29 b", "2B b", "81 b /5 is").locked();
    LockAnd        []          alu("and", "21 b", "23 b", "81 b /4 is").locked();
    LockOr         []          alu("or", "09 b", "0B b", "81 b /1 is").locked();
    LockXor        []          alu("xor", "31 b", "33 b", "81 b /6 is").locked();
    /// `dst = [address]` and `[address] += a`.
    LockXadd       []          arithmetic("xadd").stores("0F C1 b").is(P::TIED).locked();
    /// `dst = [address]`, and `[address] = b` if that equals `a`.
    LockCmpxchg    []          CMPXCHG.fix(A, RAX).fix(Dst, RAX).clobber(&[RAX]).locked().may_not_write();
    /// Its four fixed registers are in an operand list.
    LockCmpxchg16b [CX16]      memory("cmpxchg16b", "W 0F C7 /1", 16).is(CALLS).locked();
    Prefetchnta    [SSE]       memory("prefetchnta", "0F 18 /0", 1);
    Prefetcht0     [SSE]       memory("prefetcht0", "0F 18 /1", 1);
    Prefetcht1     [SSE]       memory("prefetcht1", "0F 18 /2", 1);
    Prefetcht2     [SSE]       memory("prefetcht2", "0F 18 /3", 1);
    Prefetchw      [PREFETCHW] memory("prefetchw", "0F 0D /1", 1);
    Clflush        []          memory("clflush", "0F AE /7", 1);
    Ldmxcsr        [SSE]       memory("ldmxcsr", "0F AE /2", 4).is(P::SSE);
    Stmxcsr        [SSE]       memory("stmxcsr", "0F AE /3", 4).is(P::SSE);

    // x87. Values live in memory, and only pass through `st(0)` and `st(1)`.
    Fld32    [X87]        memory("flds", "D9 /0", 4);
    Fld64    [X87]        memory("fldl", "DD /0", 8);
    Fld80    [X87]        memory("fldt", "DB /5", 10);
    Fild16   [X87]        memory("filds", "DF /0", 2);
    Fild32   [X87]        memory("fildl", "DB /0", 4);
    Fild64   [X87]        memory("fildll", "DF /5", 8);
    Fstp32   [X87]        memory("fstps", "D9 /3", 4);
    Fstp64   [X87]        memory("fstpl", "DD /3", 8);
    Fstp80   [X87]        memory("fstpt", "DB /7", 10);
    Fistp16  [X87]        memory("fistps", "DF /3", 2);
    Fistp32  [X87]        memory("fistpl", "DB /3", 4);
    Fistp64  [X87]        memory("fistpll", "DF /7", 8);
    Fisttp32 [X87 | SSE3] memory("fisttpl", "DB /1", 4);
    Fisttp64 [X87 | SSE3] memory("fisttpll", "DD /1", 8);
    Fadd32   [X87]        memory("fadds", "D8 /0", 4);
    Fldcw    [X87]        memory("fldcw", "D9 /5", 2);
    Fnstsw   [X87]        memory("fnstsw", "DD /7", 2);
    Fnstcw   [X87]        memory("fnstcw", "D9 /7", 2);
    Fnstenv  [X87]        memory("fnstenv", "D9 /6", 28);
    Fldenv   [X87]        memory("fldenv", "D9 /4", 28);
    Fninit   [X87]        bare("fninit", "DB E3");
    Fwait    []           bare("fwait", "9B");
    Faddp    [X87]        bare("faddp %st, %st(1)", "DE C1");
    Fmulp    [X87]        bare("fmulp %st, %st(1)", "DE C9");
    /// `st(1) - st(0)`. AT&T syntax swaps the names of this and the reversed form.
    Fsubp    [X87]        bare("fsubrp %st, %st(1)", "DE E9");
    /// `st(1) / st(0)`.
    Fdivp    [X87]        bare("fdivrp %st, %st(1)", "DE F9");
    /// Compares `st(0)` with `st(1)`, and pops one.
    Fucomip  [X87 | CMOV] bare("fucomip %st(1), %st", "DF E9").is(P::WRITES_FLAGS);
    /// Likewise, but a quiet NaN raises "invalid" too.
    Fcomip   [X87 | CMOV] bare("fcomip %st(1), %st", "DF F1").is(P::WRITES_FLAGS);
    Fpop     [X87]        bare("fstp %st(0)", "DD D8");
    Fdup     [X87]        bare("fld %st(0)", "D9 C0");
    Fxch     [X87]        bare("fxch %st(1)", "D9 C9");
    Fchs     [X87]        bare("fchs", "D9 E0");
    Fabs     [X87]        bare("fabs", "D9 E1");
    Fld1     [X87]        bare("fld1", "D9 E8");
    Fldz     [X87]        bare("fldz", "D9 EE");
    Fpatan   [X87]        bare("fpatan", "D9 F3");
    Fprem    [X87]        bare("fprem", "D9 F8");
    Fnclex   [X87]        bare("fnclex", "DB E2");
    Fsqrt    [X87]        bare("fsqrt", "D9 FA");
    Frndint  [X87]        bare("frndint", "D9 FC");

    // Vector moves.
    /// Clears all of `dst`.
    VectorZero     [SSE]        sse("xorps").form(Form::Reg, "0F 57", FILL).is(P::ONLY_128);
    /// Sets every bit of `dst`.
    VectorOnes     [SSE2, AVX2] sse("pcmpeqd").form(Form::Reg, "66 0F 76", FILL);
    /// Clears all of the mask `dst`.
    MaskZero       [AVX512F]    mask_op(FILL, "L1 0F 47").named("xorw");
    /// Sets the low 16 bits of the mask `dst`.
    MaskOnes16     [AVX512F]    mask_op(FILL, "L1 0F 46").named("xnorw");
    /// Sets every bit of the mask `dst`.
    MaskOnes64     [AVX512BW]   mask_op(FILL, "L1 W 0F 46").named("xnorq");
    Emms           [MMX]        bare("emms", "0F 77");
    Vzeroupper     [AVX]        bare("zeroupper", "0F 77").is(P::VEX).is(P::ONLY_128);
    /// Stores the bytes of `a` that `rm` selects at the address in `b`.
    Maskmovdqu     [SSE2]       sse("maskmovdqu").form(Form::Reg, "66 0F F7", COMPARE).fix(B, RDI).is(P::EFFECT).scalar(16);
    Movaps         [SSE, AVX]   vector_move("movaps", "0F 28", "0F 29").is(P::ALIGNED);
    Movups         [SSE, AVX]   vector_move("movups", "0F 10", "0F 11").is(P::UNALIGNED);
    Movapd         [SSE2, AVX]  vector_move("movapd", "66 0F 28", "66 0F 29").is(P::ALIGNED);
    Movupd         [SSE2, AVX]  vector_move("movupd", "66 0F 10", "66 0F 11").is(P::UNALIGNED);
    Movdqa         [SSE2, AVX]  vector_move("movdqa", "66 0F 6F", "66 0F 7F").is(P::ALIGNED);
    Movdqu         [SSE2, AVX]  vector_move("movdqu", "F3 0F 6F", "F3 0F 7F").is(P::UNALIGNED);
    /// Copies `rm`, and clears the rest of the larger register `dst`.
    MovupsZeroing  [AVX]        unary("movups", "0F 10").is(P::UNALIGNED).avx();
    Movss          [SSE]        scalar_move("movss", "F3 0F 10", "F3 0F 11").scalar(4);
    Movsd          [SSE2]       scalar_move("movsd", "F2 0F 10", "F2 0F 11").scalar(8);
    /// `a` with the lowest element of `rm`.
    MovssMerge     [SSE]        binary("movss", "F3 0F 10").without(Mem).scalar(4);
    /// `a` with the lowest element of `rm`.
    MovsdMerge     [SSE2]       binary("movsd", "F2 0F 10").without(Mem).scalar(8);
    /// The low quadword of the vector `rm`, zero-extended.
    Movq           [SSE2]       unary("movq", "F3 0F 7E").stores("66 0F D6").scalar(8);
    MovdToVector   [SSE2]       unary("movd", "66 0F 6E").scalar(4).is(P::GENERAL_RM);
    MovqToVector   [SSE2]       unary("movq", "66 W 0F 6E").without(Mem).scalar(8).is(P::GENERAL_RM);
    /// `dst` is the low doubleword of `a`.
    MovdFromVector [SSE2]       extract("movd", "66 0F 7E").scalar(4).is(P::GENERAL_RM).yields_32_bits();
    /// `dst` is the low quadword of `a`.
    MovqFromVector [SSE2]       extract("movq", "66 W 0F 7E").without(MemReg).scalar(8).is(P::GENERAL_RM);
    Movlps         [SSE]        binary("movlps", "0F 12").without(Form::Reg).stores("0F 13").scalar(8);
    Movhps         [SSE]        binary("movhps", "0F 16").without(Form::Reg).stores("0F 17").scalar(8);
    Movhlps        [SSE]        binary("movhlps", "0F 12").without(Mem).is(P::ONLY_128);
    Movlhps        [SSE]        binary("movlhps", "0F 16").without(Mem).is(P::ONLY_128);
    Movntps        [SSE, AVX]   sse("movntps").stores("0F 2B").is(P::ALIGNED);
    Movntdq        [SSE2, AVX]  sse("movntdq").stores("66 0F E7").is(P::ALIGNED);
    Movntdqa       [SSE41, AVX2] unary("movntdqa", "66 0F38 2A").without(Form::Reg).is(P::ALIGNED);
    Lddqu          [SSE3, AVX]  unary("lddqu", "F2 0F F0").without(Form::Reg).is(P::UNALIGNED);
    Movddup        [SSE3]       unary("movddup", "F2 0F 12").scalar(8);
    Movsldup       [SSE3, AVX]  unary("movsldup", "F3 0F 12");
    Movshdup       [SSE3, AVX]  unary("movshdup", "F3 0F 16");
    Movmskps       [SSE, AVX]   sign_mask("movmskps", "0F 50");
    Movmskpd       [SSE2, AVX]  sign_mask("movmskpd", "66 0F 50");
    Pmovmskb       [SSE2, AVX2] sign_mask("pmovmskb", "66 0F D7");
    Pinsrb         [SSE41]      binary("pinsrb", "66 0F3A 20 ib").scalar(1).is(P::GENERAL_RM);
    Pinsrw         [SSE2]       binary("pinsrw", "66 0F C4 ib").scalar(2).is(P::GENERAL_RM);
    Pinsrd         [SSE41]      binary("pinsrd", "66 0F3A 22 ib").scalar(4).is(P::GENERAL_RM);
    Pinsrq         [SSE41]      binary("pinsrq", "66 W 0F3A 22 ib").scalar(8).is(P::GENERAL_RM);
    /// The immediate chooses a lane of a register, but not of memory.
    Insertps       [SSE41]      binary("insertps", "66 0F3A 21 ib").scalar(4).is(P::MEM_FORM_DIFFERS);
    Pextrb         [SSE41]      extract("pextrb", "66 0F3A 14 ib").scalar(1).is(P::GENERAL_RM).yields_32_bits();
    Pextrd         [SSE41]      extract("pextrd", "66 0F3A 16 ib").scalar(4).is(P::GENERAL_RM).yields_32_bits();
    Pextrq         [SSE41]      extract("pextrq", "66 W 0F3A 16 ib").scalar(8).is(P::GENERAL_RM);
    Extractps      [SSE41]      extract("extractps", "66 0F3A 17 ib").scalar(4).is(P::GENERAL_RM).yields_32_bits();
    /// The `MemReg` form needs SSE4.1.
    Pextrw         [SSE2]       PEXTRW.form(Form::Reg, "66 0F C5 ib", A_TO_DST).is(P::GENERAL_REG).yields_32_bits();

    // Floating point.
    Addss    [SSE]        commutative("addss", "F3 0F 58").scalar(4);
    Addsd    [SSE2]       commutative("addsd", "F2 0F 58").scalar(8);
    Addps    [SSE, AVX]   commutative("addps", "0F 58");
    Addpd    [SSE2, AVX]  commutative("addpd", "66 0F 58");
    Mulss    [SSE]        commutative("mulss", "F3 0F 59").scalar(4);
    Mulsd    [SSE2]       commutative("mulsd", "F2 0F 59").scalar(8);
    Mulps    [SSE, AVX]   commutative("mulps", "0F 59");
    Mulpd    [SSE2, AVX]  commutative("mulpd", "66 0F 59");
    Subss    [SSE]        binary("subss", "F3 0F 5C").scalar(4);
    Subsd    [SSE2]       binary("subsd", "F2 0F 5C").scalar(8);
    Subps    [SSE, AVX]   binary("subps", "0F 5C");
    Subpd    [SSE2, AVX]  binary("subpd", "66 0F 5C");
    Divss    [SSE]        binary("divss", "F3 0F 5E").scalar(4);
    Divsd    [SSE2]       binary("divsd", "F2 0F 5E").scalar(8);
    Divps    [SSE, AVX]   binary("divps", "0F 5E");
    Divpd    [SSE2, AVX]  binary("divpd", "66 0F 5E");
    Minss    [SSE]        binary("minss", "F3 0F 5D").scalar(4);
    Minsd    [SSE2]       binary("minsd", "F2 0F 5D").scalar(8);
    Minps    [SSE, AVX]   binary("minps", "0F 5D");
    Minpd    [SSE2, AVX]  binary("minpd", "66 0F 5D");
    Maxss    [SSE]        binary("maxss", "F3 0F 5F").scalar(4);
    Maxsd    [SSE2]       binary("maxsd", "F2 0F 5F").scalar(8);
    Maxps    [SSE, AVX]   binary("maxps", "0F 5F");
    Maxpd    [SSE2, AVX]  binary("maxpd", "66 0F 5F");
    Cmpss    [SSE]        binary("cmpss", "F3 0F C2 ib").scalar(4);
    Cmpsd    [SSE2]       binary("cmpsd", "F2 0F C2 ib").scalar(8);
    Cmpps    [SSE, AVX]   binary("cmpps", "0F C2 ib");
    Cmppd    [SSE2, AVX]  binary("cmppd", "66 0F C2 ib");
    Sqrtss   [SSE]        merging("sqrtss", "F3 0F 51").bytes(4);
    Sqrtsd   [SSE2]       merging("sqrtsd", "F2 0F 51").bytes(8);
    Sqrtps   [SSE, AVX]   unary("sqrtps", "0F 51");
    Sqrtpd   [SSE2, AVX]  unary("sqrtpd", "66 0F 51");
    Rsqrtss  [SSE]        merging("rsqrtss", "F3 0F 52").bytes(4);
    Rsqrtps  [SSE, AVX]   unary("rsqrtps", "0F 52");
    Rcpss    [SSE]        merging("rcpss", "F3 0F 53").bytes(4);
    Rcpps    [SSE, AVX]   unary("rcpps", "0F 53");
    Roundss  [SSE41]      merging("roundss", "66 0F3A 0A ib").bytes(4);
    Roundsd  [SSE41]      merging("roundsd", "66 0F3A 0B ib").bytes(8);
    Roundps  [SSE41, AVX] unary("roundps", "66 0F3A 08 ib");
    Roundpd  [SSE41, AVX] unary("roundpd", "66 0F3A 09 ib");
    Andps    [SSE, AVX]   commutative("andps", "0F 54");
    Andpd    [SSE2, AVX]  commutative("andpd", "66 0F 54");
    Andnps   [SSE, AVX]   binary("andnps", "0F 55");
    Andnpd   [SSE2, AVX]  binary("andnpd", "66 0F 55");
    Orps     [SSE, AVX]   commutative("orps", "0F 56");
    Orpd     [SSE2, AVX]  commutative("orpd", "66 0F 56");
    Xorps    [SSE, AVX]   commutative("xorps", "0F 57");
    Xorpd    [SSE2, AVX]  commutative("xorpd", "66 0F 57");
    Unpcklps [SSE, AVX]   binary("unpcklps", "0F 14");
    Unpcklpd [SSE2, AVX]  binary("unpcklpd", "66 0F 14");
    Unpckhps [SSE, AVX]   binary("unpckhps", "0F 15");
    Unpckhpd [SSE2, AVX]  binary("unpckhpd", "66 0F 15");
    Shufps   [SSE, AVX]   binary("shufps", "0F C6 ib");
    Shufpd   [SSE2, AVX]  binary("shufpd", "66 0F C6 ib");
    Haddps   [SSE3, AVX]  binary("haddps", "F2 0F 7C");
    Haddpd   [SSE3, AVX]  binary("haddpd", "66 0F 7C");
    Hsubps   [SSE3, AVX]  binary("hsubps", "F2 0F 7D");
    Hsubpd   [SSE3, AVX]  binary("hsubpd", "66 0F 7D");
    Addsubps [SSE3, AVX]  binary("addsubps", "F2 0F D0");
    Addsubpd [SSE3, AVX]  binary("addsubpd", "66 0F D0");
    Dpps     [SSE41, AVX] binary("dpps", "66 0F3A 40 ib");
    Dppd     [SSE41]      binary("dppd", "66 0F3A 41 ib").scalar(16);
    Ucomiss  [SSE]        compare("ucomiss", "0F 2E").scalar(4).is(P::KILLS_FLAGS);
    Ucomisd  [SSE2]       compare("ucomisd", "66 0F 2E").scalar(8).is(P::KILLS_FLAGS);
    Comiss   [SSE]        compare("comiss", "0F 2F").scalar(4).is(P::KILLS_FLAGS);
    Comisd   [SSE2]       compare("comisd", "66 0F 2F").scalar(8).is(P::KILLS_FLAGS);

    // Conversions.
    Cvtsi2ss  [SSE]         merging("cvtsi2ss", "F3 0F 2A").general_source();
    Cvttss2si [SSE]         unary("cvttss2si", "F3 0F 2C").scalar(4).general_result();
    Cvtss2si  [SSE]         unary("cvtss2si", "F3 0F 2D").scalar(4).general_result();
    Cvtsi2sd  [SSE2]        merging("cvtsi2sd", "F2 0F 2A").general_source();
    Cvttsd2si [SSE2]        unary("cvttsd2si", "F2 0F 2C").scalar(8).general_result();
    Cvtsd2si  [SSE2]        unary("cvtsd2si", "F2 0F 2D").scalar(8).general_result();
    Cvtss2sd  [SSE2]        merging("cvtss2sd", "F3 0F 5A").bytes(4);
    Cvtsd2ss  [SSE2]        merging("cvtsd2ss", "F2 0F 5A").bytes(8);
    Cvtdq2ps  [SSE2, AVX]   unary("cvtdq2ps", "0F 5B");
    Cvtps2dq  [SSE2, AVX]   unary("cvtps2dq", "66 0F 5B");
    Cvttps2dq [SSE2, AVX]   unary("cvttps2dq", "F3 0F 5B");
    Cvtps2pd  [SSE2, AVX]   unary("cvtps2pd", "0F 5A").widens(2);
    Cvtdq2pd  [SSE2, AVX]   unary("cvtdq2pd", "F3 0F E6").widens(2);
    Cvtpd2ps  [SSE2, AVX]   unary("cvtpd2ps", "66 0F 5A").is(P::NARROWS);
    Cvtpd2dq  [SSE2, AVX]   unary("cvtpd2dq", "F2 0F E6").is(P::NARROWS);
    Cvttpd2dq [SSE2, AVX]   unary("cvttpd2dq", "66 0F E6").is(P::NARROWS);
    Vcvtph2ps [F16C]        unary("cvtph2ps", "66 0F38 13").widens(2).avx();
    Vcvtps2ph [F16C]        extract("cvtps2ph", "66 0F3A 1D ib").widens(2).avx();
    Pmovsxbw  [SSE41, AVX2] unary("pmovsxbw", "66 0F38 20").widens(2);
    Pmovsxbd  [SSE41, AVX2] unary("pmovsxbd", "66 0F38 21").widens(4);
    Pmovsxbq  [SSE41, AVX2] unary("pmovsxbq", "66 0F38 22").widens(8);
    Pmovsxwd  [SSE41, AVX2] unary("pmovsxwd", "66 0F38 23").widens(2);
    Pmovsxwq  [SSE41, AVX2] unary("pmovsxwq", "66 0F38 24").widens(4);
    Pmovsxdq  [SSE41, AVX2] unary("pmovsxdq", "66 0F38 25").widens(2);
    Pmovzxbw  [SSE41, AVX2] unary("pmovzxbw", "66 0F38 30").widens(2);
    Pmovzxbd  [SSE41, AVX2] unary("pmovzxbd", "66 0F38 31").widens(4);
    Pmovzxbq  [SSE41, AVX2] unary("pmovzxbq", "66 0F38 32").widens(8);
    Pmovzxwd  [SSE41, AVX2] unary("pmovzxwd", "66 0F38 33").widens(2);
    Pmovzxwq  [SSE41, AVX2] unary("pmovzxwq", "66 0F38 34").widens(4);
    Pmovzxdq  [SSE41, AVX2] unary("pmovzxdq", "66 0F38 35").widens(2);

    // Vector integers.
    Paddb      [SSE2, AVX2]  commutative("paddb", "66 0F FC");
    Paddw      [SSE2, AVX2]  commutative("paddw", "66 0F FD");
    Paddd      [SSE2, AVX2]  commutative("paddd", "66 0F FE");
    Paddq      [SSE2, AVX2]  commutative("paddq", "66 0F D4");
    Paddsb     [SSE2, AVX2]  commutative("paddsb", "66 0F EC");
    Paddsw     [SSE2, AVX2]  commutative("paddsw", "66 0F ED");
    Paddusb    [SSE2, AVX2]  commutative("paddusb", "66 0F DC");
    Paddusw    [SSE2, AVX2]  commutative("paddusw", "66 0F DD");
    Pmullw     [SSE2, AVX2]  commutative("pmullw", "66 0F D5");
    Pmulld     [SSE41, AVX2] commutative("pmulld", "66 0F38 40");
    Pmulhw     [SSE2, AVX2]  commutative("pmulhw", "66 0F E5");
    Pmulhuw    [SSE2, AVX2]  commutative("pmulhuw", "66 0F E4");
    Pmulhrsw   [SSSE3, AVX2] commutative("pmulhrsw", "66 0F38 0B");
    Pmuludq    [SSE2, AVX2]  commutative("pmuludq", "66 0F F4");
    Pmuldq     [SSE41, AVX2] commutative("pmuldq", "66 0F38 28");
    Pmaddwd    [SSE2, AVX2]  commutative("pmaddwd", "66 0F F5");
    Pavgb      [SSE2, AVX2]  commutative("pavgb", "66 0F E0");
    Pavgw      [SSE2, AVX2]  commutative("pavgw", "66 0F E3");
    Psadbw     [SSE2, AVX2]  commutative("psadbw", "66 0F F6");
    Pand       [SSE2, AVX2]  commutative("pand", "66 0F DB");
    Por        [SSE2, AVX2]  commutative("por", "66 0F EB");
    Pxor       [SSE2, AVX2]  commutative("pxor", "66 0F EF");
    Pcmpeqb    [SSE2, AVX2]  commutative("pcmpeqb", "66 0F 74");
    Pcmpeqw    [SSE2, AVX2]  commutative("pcmpeqw", "66 0F 75");
    Pcmpeqd    [SSE2, AVX2]  commutative("pcmpeqd", "66 0F 76");
    Pcmpeqq    [SSE41, AVX2] commutative("pcmpeqq", "66 0F38 29");
    Pminub     [SSE2, AVX2]  commutative("pminub", "66 0F DA");
    Pminuw     [SSE41, AVX2] commutative("pminuw", "66 0F38 3A");
    Pminud     [SSE41, AVX2] commutative("pminud", "66 0F38 3B");
    Pminsb     [SSE41, AVX2] commutative("pminsb", "66 0F38 38");
    Pminsw     [SSE2, AVX2]  commutative("pminsw", "66 0F EA");
    Pminsd     [SSE41, AVX2] commutative("pminsd", "66 0F38 39");
    Pmaxub     [SSE2, AVX2]  commutative("pmaxub", "66 0F DE");
    Pmaxuw     [SSE41, AVX2] commutative("pmaxuw", "66 0F38 3E");
    Pmaxud     [SSE41, AVX2] commutative("pmaxud", "66 0F38 3F");
    Pmaxsb     [SSE41, AVX2] commutative("pmaxsb", "66 0F38 3C");
    Pmaxsw     [SSE2, AVX2]  commutative("pmaxsw", "66 0F EE");
    Pmaxsd     [SSE41, AVX2] commutative("pmaxsd", "66 0F38 3D");
    Psubb      [SSE2, AVX2]  binary("psubb", "66 0F F8");
    Psubw      [SSE2, AVX2]  binary("psubw", "66 0F F9");
    Psubd      [SSE2, AVX2]  binary("psubd", "66 0F FA");
    Psubq      [SSE2, AVX2]  binary("psubq", "66 0F FB");
    Psubsb     [SSE2, AVX2]  binary("psubsb", "66 0F E8");
    Psubsw     [SSE2, AVX2]  binary("psubsw", "66 0F E9");
    Psubusb    [SSE2, AVX2]  binary("psubusb", "66 0F D8");
    Psubusw    [SSE2, AVX2]  binary("psubusw", "66 0F D9");
    Pandn      [SSE2, AVX2]  binary("pandn", "66 0F DF");
    Pcmpgtb    [SSE2, AVX2]  binary("pcmpgtb", "66 0F 64");
    Pcmpgtw    [SSE2, AVX2]  binary("pcmpgtw", "66 0F 65");
    Pcmpgtd    [SSE2, AVX2]  binary("pcmpgtd", "66 0F 66");
    Pcmpgtq    [SSE42, AVX2] binary("pcmpgtq", "66 0F38 37");
    Pmaddubsw  [SSSE3, AVX2] binary("pmaddubsw", "66 0F38 04");
    Phaddw     [SSSE3, AVX2] binary("phaddw", "66 0F38 01");
    Phaddd     [SSSE3, AVX2] binary("phaddd", "66 0F38 02");
    Phaddsw    [SSSE3, AVX2] binary("phaddsw", "66 0F38 03");
    Phsubw     [SSSE3, AVX2] binary("phsubw", "66 0F38 05");
    Phsubd     [SSSE3, AVX2] binary("phsubd", "66 0F38 06");
    Phsubsw    [SSSE3, AVX2] binary("phsubsw", "66 0F38 07");
    Psignb     [SSSE3, AVX2] binary("psignb", "66 0F38 08");
    Psignw     [SSSE3, AVX2] binary("psignw", "66 0F38 09");
    Psignd     [SSSE3, AVX2] binary("psignd", "66 0F38 0A");
    Mpsadbw    [SSE41, AVX2] binary("mpsadbw", "66 0F3A 42 ib");
    Pabsb      [SSSE3, AVX2] unary("pabsb", "66 0F38 1C");
    Pabsw      [SSSE3, AVX2] unary("pabsw", "66 0F38 1D");
    Pabsd      [SSSE3, AVX2] unary("pabsd", "66 0F38 1E");
    Phminposuw [SSE41]       unary("phminposuw", "66 0F38 41").scalar(16);
    Ptest      [SSE41, AVX]  compare("ptest", "66 0F38 17");
    Psllw      [SSE2, AVX2]  vector_shift("psllw", "66 0F F1", "66 0F 71 /6 ib");
    Pslld      [SSE2, AVX2]  vector_shift("pslld", "66 0F F2", "66 0F 72 /6 ib");
    Psllq      [SSE2, AVX2]  vector_shift("psllq", "66 0F F3", "66 0F 73 /6 ib");
    Psrlw      [SSE2, AVX2]  vector_shift("psrlw", "66 0F D1", "66 0F 71 /2 ib");
    Psrld      [SSE2, AVX2]  vector_shift("psrld", "66 0F D2", "66 0F 72 /2 ib");
    Psrlq      [SSE2, AVX2]  vector_shift("psrlq", "66 0F D3", "66 0F 73 /2 ib");
    Psraw      [SSE2, AVX2]  vector_shift("psraw", "66 0F E1", "66 0F 71 /4 ib");
    Psrad      [SSE2, AVX2]  vector_shift("psrad", "66 0F E2", "66 0F 72 /4 ib");
    Pslldq     [SSE2, AVX2]  byte_shift("pslldq", "66 0F 73 /7 ib");
    Psrldq     [SSE2, AVX2]  byte_shift("psrldq", "66 0F 73 /3 ib");

    // Shuffles and blends.
    Punpcklbw  [SSE2, AVX2]  binary("punpcklbw", "66 0F 60");
    Punpcklwd  [SSE2, AVX2]  binary("punpcklwd", "66 0F 61");
    Punpckldq  [SSE2, AVX2]  binary("punpckldq", "66 0F 62");
    Punpcklqdq [SSE2, AVX2]  binary("punpcklqdq", "66 0F 6C");
    Punpckhbw  [SSE2, AVX2]  binary("punpckhbw", "66 0F 68");
    Punpckhwd  [SSE2, AVX2]  binary("punpckhwd", "66 0F 69");
    Punpckhdq  [SSE2, AVX2]  binary("punpckhdq", "66 0F 6A");
    Punpckhqdq [SSE2, AVX2]  binary("punpckhqdq", "66 0F 6D");
    Packsswb   [SSE2, AVX2]  binary("packsswb", "66 0F 63");
    Packssdw   [SSE2, AVX2]  binary("packssdw", "66 0F 6B");
    Packuswb   [SSE2, AVX2]  binary("packuswb", "66 0F 67");
    Packusdw   [SSE41, AVX2] binary("packusdw", "66 0F38 2B");
    Pshufb     [SSSE3, AVX2] binary("pshufb", "66 0F38 00");
    Palignr    [SSSE3, AVX2] binary("palignr", "66 0F3A 0F ib");
    Pblendw    [SSE41, AVX2] binary("pblendw", "66 0F3A 0E ib");
    Blendps    [SSE41, AVX]  binary("blendps", "66 0F3A 0C ib");
    Blendpd    [SSE41, AVX]  binary("blendpd", "66 0F3A 0D ib");
    Pshufd     [SSE2, AVX2]  unary("pshufd", "66 0F 70 ib");
    Pshuflw    [SSE2, AVX2]  unary("pshuflw", "F2 0F 70 ib");
    Pshufhw    [SSE2, AVX2]  unary("pshufhw", "F3 0F 70 ib");
    Pblendvb   [SSE41]       with_xmm0("pblendvb", "66 0F38 10");
    Blendvps   [SSE41]       with_xmm0("blendvps", "66 0F38 14");
    Blendvpd   [SSE41]       with_xmm0("blendvpd", "66 0F38 15");
    Vpblendvb  [AVX, AVX2]   blend("pblendvb", "66 0F3A 4C");
    Vblendvps  [AVX]         blend("blendvps", "66 0F3A 4A");
    Vblendvpd  [AVX]         blend("blendvpd", "66 0F3A 4B");

    // String comparisons of `a` with `rm`. Explicit lengths are in the `b` and `index` slots.
    Pcmpistri [SSE42] string_compare("pcmpistri", "66 0F3A 63 ib", RCX).yields_32_bits();
    Pcmpistrm [SSE42] string_compare("pcmpistrm", "66 0F3A 62 ib", XMM0);
    Pcmpestri [SSE42] string_compare("pcmpestri", "66 0F3A 61 ib", RCX).with_lengths().yields_32_bits();
    Pcmpestrm [SSE42] string_compare("pcmpestrm", "66 0F3A 60 ib", XMM0).with_lengths();

    // Cryptography.
    Aesenc          [AES, VAES]          binary("aesenc", "66 0F38 DC");
    Aesenclast      [AES, VAES]          binary("aesenclast", "66 0F38 DD");
    Aesdec          [AES, VAES]          binary("aesdec", "66 0F38 DE");
    Aesdeclast      [AES, VAES]          binary("aesdeclast", "66 0F38 DF");
    Pclmulqdq       [PCLMUL, VPCLMULQDQ] binary("pclmulqdq", "66 0F3A 44 ib");
    Aesimc          [AES]                unary("aesimc", "66 0F38 DB").scalar(16);
    Aeskeygenassist [AES]                unary("aeskeygenassist", "66 0F3A DF ib").scalar(16);
    Sha1rnds4       [SHA]                sha("sha1rnds4", "0F3A CC ib");
    Sha1nexte       [SHA]                sha("sha1nexte", "0F38 C8");
    Sha1msg1        [SHA]                sha("sha1msg1", "0F38 C9");
    Sha1msg2        [SHA]                sha("sha1msg2", "0F38 CA");
    Sha256msg1      [SHA]                sha("sha256msg1", "0F38 CC");
    Sha256msg2      [SHA]                sha("sha256msg2", "0F38 CD");
    Sha256rnds2     [SHA]                with_xmm0("sha256rnds2", "0F38 CB");
    Gf2p8mulb       [GFNI]               commutative("gf2p8mulb", "66 0F38 CF");
    Gf2p8affineqb   [GFNI]               binary("gf2p8affineqb", "66 VW 0F3A CE ib");
    Gf2p8affineinvqb [GFNI]              binary("gf2p8affineinvqb", "66 VW 0F3A CF ib");

    // SSE4a. The two immediates are the length and the position of a bit field of `a`.
    Extrq      [SSE4A] sse4a("extrq").form(Form::Reg, "66 0F 79", LOAD).is(P::TIED);
    ExtrqImm   [SSE4A] sse4a("extrq").form(Form::Reg, "66 0F 78 /0 ib,ib", ONLY_DST).is(P::TIED);
    Insertq    [SSE4A] sse4a("insertq").form(Form::Reg, "F2 0F 79", LOAD).is(P::TIED);
    InsertqImm [SSE4A] sse4a("insertq").form(Form::Reg, "F2 0F 78 ib,ib", LOAD).is(P::TIED);
    Movntss    [SSE4A] sse4a("movntss").stores("F3 0F 2B").bytes(4);
    Movntsd    [SSE4A] sse4a("movntsd").stores("F2 0F 2B").bytes(8);

    // AVX and AVX2.
    /// The `Mem` form needs only AVX.
    Vbroadcastss   [AVX2] unary("broadcastss", "66 0F38 18").bytes(4).avx();
    /// The `Mem` form needs only AVX.
    Vbroadcastsd   [AVX2] unary("broadcastsd", "66 0F38 19").bytes(8).is(P::FROM_256).avx();
    Vpbroadcastb   [AVX2] unary("pbroadcastb", "66 0F38 78").bytes(1).avx();
    Vpbroadcastw   [AVX2] unary("pbroadcastw", "66 0F38 79").bytes(2).avx();
    Vpbroadcastd   [AVX2] unary("pbroadcastd", "66 0F38 58").bytes(4).avx();
    Vpbroadcastq   [AVX2] unary("pbroadcastq", "66 0F38 59").bytes(8).avx();
    Vbroadcastf128 [AVX]  unary("broadcastf128", "66 0F38 1A").bytes(16).without(Form::Reg).is(P::FROM_256).avx();
    Vbroadcasti128 [AVX2] unary("broadcasti128", "66 0F38 5A").bytes(16).without(Form::Reg).is(P::FROM_256).avx();
    /// Unlike `Movddup`, it reads all of `rm`.
    VmovddupWide   [AVX]  unary("movddup", "F2 0F 12").is(P::FROM_256).avx();
    Vinsertf128    [AVX]  binary("insertf128", "66 0F3A 18 ib").bytes(16).is(P::FROM_256).avx();
    Vextractf128   [AVX]  extract("extractf128", "66 0F3A 19 ib").bytes(16).is(P::FROM_256).avx();
    Vperm2f128     [AVX]  binary("perm2f128", "66 0F3A 06 ib").is(P::FROM_256).avx();
    Vinserti128    [AVX2] binary("inserti128", "66 0F3A 38 ib").bytes(16).is(P::FROM_256).avx();
    Vextracti128   [AVX2] extract("extracti128", "66 0F3A 39 ib").bytes(16).is(P::FROM_256).avx();
    Vperm2i128     [AVX2] binary("perm2i128", "66 0F3A 46 ib").is(P::FROM_256).avx();
    Vpermq         [AVX2] unary("permq", "66 W 0F3A 00 ib").is(P::FROM_256).avx();
    Vpermpd        [AVX2] unary("permpd", "66 W 0F3A 01 ib").is(P::FROM_256).avx();
    Vpermd         [AVX2] binary("permd", "66 0F38 36").is(P::FROM_256).avx();
    Vpermps        [AVX2] binary("permps", "66 0F38 16").is(P::FROM_256).avx();
    Vpermilps      [AVX]  unary("permilps", "66 0F3A 04 ib").avx();
    Vpermilpd      [AVX]  unary("permilpd", "66 0F3A 05 ib").avx();
    VpermilpsVar   [AVX]  binary("permilps", "66 0F38 0C").avx();
    VpermilpdVar   [AVX]  binary("permilpd", "66 0F38 0D").avx();
    Vpblendd       [AVX2] binary("pblendd", "66 0F3A 02 ib").avx();
    Vpsllvd        [AVX2] binary("psllvd", "66 0F38 47").avx();
    Vpsllvq        [AVX2] binary("psllvq", "66 W 0F38 47").avx();
    Vpsrlvd        [AVX2] binary("psrlvd", "66 0F38 45").avx();
    Vpsrlvq        [AVX2] binary("psrlvq", "66 W 0F38 45").avx();
    Vpsravd        [AVX2] binary("psravd", "66 0F38 46").avx();
    Vtestps        [AVX]  compare("testps", "66 0F38 0E").avx();
    Vtestpd        [AVX]  compare("testpd", "66 0F38 0F").avx();
    Vmaskmovps     [AVX]  masked("maskmovps", "66 0F38 2C", "66 0F38 2E");
    Vmaskmovpd     [AVX]  masked("maskmovpd", "66 0F38 2D", "66 0F38 2F");
    Vpmaskmovd     [AVX2] masked("pmaskmovd", "66 0F38 8C", "66 0F38 8E");
    Vpmaskmovq     [AVX2] masked("pmaskmovq", "66 W 0F38 8C", "66 W 0F38 8E");
}
