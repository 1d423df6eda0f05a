//! The opcode table. Encoding, printing, assembling and register allocation all read these rows,
//! and nothing else describes an instruction. The functions that build rows, and the notation for
//! encodings, are in `row.rs`.

use super::Form::{self, Imm, Mem, MemImm, MemReg};
use super::Reg;
use super::Slot::{A, B, Dst, Rm};
use super::row::{Props as P, *};

const RAX: Reg = Reg::RAX;
const RCX: Reg = Reg::RCX;
const RDX: Reg = Reg::RDX;
const RSI: Reg = Reg::RSI;
const RDI: Reg = Reg::RDI;
const XMM0: Reg = Reg::XMM0;

const CALLS: P = P::OPERAND_LIST.union(P::EFFECT).union(P::WRITES_FLAGS);
const STRINGS: P = P::UNALIGNED.union(P::ONLY_128);
const LEAVES: P = P::NO_FALL_THROUGH.union(P::EFFECT);

const MOV: Row =
    integer("mov").form(Form::Reg, "89 b", MOVE).form(Mem, "8B b", LOAD).stores("89 b");
const SET: Row = pseudo("set")
    .form(Form::Reg, "0F 90 +cc", ONLY_DST)
    .form(MemReg, "0F 90 +cc", ONLY_DST)
    .is(P::TIED);
const PUSH: Row = pseudo("pushq").form(Form::Reg, "50", RM_IN_OPCODE);
const CMPXCHG: Row = arithmetic("cmpxchg").form(MemReg, "0F B1 b", STORE_B);
const WORD_OF_A: Operands = &[(Field::Reg, Dst), (Field::Rm, A)];

macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident = $row:expr;)*) => {
        /// An opcode.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        #[repr(u16)]
        pub enum Op {
            $($(#[$doc])* $name,)*
        }

        impl Op {
            /// Every opcode.
            pub const ALL: &[Op] = &[$(Op::$name,)*];
        }

        static ROWS: [Row; Op::ALL.len()] = [$($row,)*];
    };
}

impl Op {
    /// What the table says about this opcode.
    #[inline]
    pub const fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }
}

opcodes! {
    // Pseudo-instructions.
    /// `dst = rm` within one register class. Emits nothing if they are the same register.
    Copy = pseudo("copy");
    /// Defines `dst` and emits nothing.
    Undef = pseudo("undef");
    /// A [`Cfi`](super::Cfi) note.
    Cfi = pseudo("cfi").is(P::NOTE);
    /// The instructions that follow come from the source location whose id is `imm`.
    Location = pseudo("location").is(P::NOTE);
    /// Defines the registers that a function or a landing pad is entered with, and emits nothing.
    Receive = pseudo("receive").is(P::OPERAND_LIST).is(P::EFFECT);
    /// Inline assembly.
    InlineAsm = pseudo("asm").is(CALLS);
    /// The psABI's call of `__tls_get_addr` for the `TlsGd` or `TlsLd` anchor in `rm`; it sets
    /// `rdi` itself.
    CallTls = pseudo("tls").is(CALLS);

    // Control. Direct targets are in `Imm` form; `Reg` and `Mem` forms are indirect.
    Jmp = pseudo("jmp").forms("FF /4", ONLY_RM).form(Imm, "E9", &[]).bytes(8).is(LEAVES);
    /// A jump to an address read from a jump table, whose targets need no `endbr64`.
    JmpTable = pseudo("jmp").form(Form::Reg, "FF /4", ONLY_RM).bytes(8).is(LEAVES);
    Jcc = pseudo("j").form(Imm, "0F 80 +cc", &[]).is(P::READS_FLAGS).is(P::EFFECT);
    Call = pseudo("call").forms("FF /2", ONLY_RM).form(Imm, "E8", &[]).bytes(8).is(CALLS);
    TailCall = pseudo("jmp").forms("FF /4", ONLY_RM).form(Imm, "E9", &[]).bytes(8).is(CALLS).is(LEAVES);
    /// Returns, and pops `disp` bytes of arguments.
    Ret = bare("ret", "C3").is(P::OPERAND_LIST).is(LEAVES);
    /// What `Ret` becomes when it pops: `ret $imm`, at a size of 16.
    RetPop = pseudo("ret").form(Imm, "C2 iz", &[]).is(LEAVES);
    Ud2 = bare("ud2", "0F 0B").is(LEAVES);
    Ud1 = integer("ud1").form(Mem, "0F B9", LOAD).is(LEAVES);
    /// The trap of `-fsanitize-trap`: a `ud1` whose displacement is the kind of check in `imm`.
    CheckFailed = pseudo("check-failed").is(LEAVES);
    Int3 = bare("int3", "CC");
    Nop = bare("nop", "90");
    Pause = bare("pause", "F3 90");
    Endbr64 = bare("endbr64", "F3 0F 1E FA");
    Leave = bare("leave", "C9");
    Hlt = bare("hlt", "F4");
    Cld = bare("cld", "FC");
    Std = bare("std", "FD");
    Mfence = bare("mfence", "0F AE F0");
    Lfence = bare("lfence", "0F AE E8");
    Sfence = bare("sfence", "0F AE F8");
    Pushfq = bare("pushfq", "9C").is(P::READS_FLAGS);
    Popfq = bare("popfq", "9D").is(P::WRITES_FLAGS);
    Clc = bare("clc", "F8").is(P::WRITES_FLAGS);
    Stc = bare("stc", "F9").is(P::WRITES_FLAGS);
    Syscall = bare("syscall", "0F 05").is(CALLS).is(P::READS_FLAGS);
    Cpuid = bare("cpuid", "0F A2").is(CALLS);
    Xgetbv = bare("xgetbv", "0F 01 D0").is(CALLS);
    Rdtscp = bare("rdtscp", "0F 01 F9").is(CALLS);
    Rdtsc = bare("rdtsc", "0F 31").yields_pair();

    // Moves.
    Mov = MOV.form(Imm, "C7 b /0 iz", ONLY_DST).form(MemImm, "C7 b /0 iz", ONLY_DST).is(P::RESULT_IN_MEMORY);
    /// Built by [`Inst::constant`](super::Inst::constant).
    Movabs = integer("movabs").form(Imm, "B8 io", DST_IN_OPCODE);
    /// `dst = 0` by `xor`.
    Zero = arithmetic("xor").form(Form::Reg, "31 b", CLEAR);
    /// `dst = -carry` by `sbb`.
    CarryMask = arithmetic("sbb").form(Form::Reg, "19 b", CLEAR).is(P::READS_FLAGS);
    Movzx8 = integer("movzb").forms("0F B6", LOAD).bytes(1);
    Movzx16 = integer("movzw").forms("0F B7", LOAD).bytes(2);
    Movsx8 = integer("movsb").forms("0F BE", LOAD).bytes(1);
    Movsx16 = integer("movsw").forms("0F BF", LOAD).bytes(2);
    Movsx32 = integer("movsl").forms("63", LOAD).bytes(4);
    Lea = integer("lea").form(Mem, "8D", LOAD);
    /// `dst = cond ? rm : a`, at 16 bits or more.
    Cmov = integer("cmov").forms("0F 40 +cc", LOAD).is(P::TIED).is(P::READS_FLAGS);
    /// Writes only the low byte of `dst`. If there is an `a`, it supplies the other bytes.
    Setcc = SET.bytes(1).is(P::READS_FLAGS).is(P::RESULT_IN_MEMORY);
    Push = PUSH.form(Mem, "FF /6", ONLY_RM).form(Imm, "68 is", &[]).bytes(8).is(P::EFFECT);
    Pop = pseudo("popq").form(Form::Reg, "58", DST_IN_OPCODE).form(MemReg, "8F /0", ONLY_RM).bytes(8).is(P::EFFECT);
    /// `dst = a` with its 4 or 8 bytes reversed.
    Bswap = integer("bswap").form(Form::Reg, "0F C8", DST_IN_OPCODE).is(P::TIED);
    Movbe = integer("movbe").form(Mem, "0F38 F0", LOAD).stores("0F38 F1");
    Movnti = integer("movnti").stores("0F C3");
    /// In `MemReg` form, atomically `dst = [address]` and `[address] = a`. In `Reg` form, swaps
    /// physical `a` and `rm`.
    Xchg = integer("xchg").form(Form::Reg, "87 b", UPDATE).stores("87 b").is(P::TIED).is(P::EFFECT);
    /// Copies `rm` bytes from `b` to `a`.
    RepMovsb = bare("rep movsb", "F3 A4").fix(A, RDI).fix(B, RSI).fix(Rm, RCX).clobber(&[RDI, RSI, RCX]);
    /// Fills `rm` bytes at `a` with `b`.
    RepStosb = bare("rep stosb", "F3 AA").fix(A, RDI).fix(B, RAX).fix(Rm, RCX).clobber(&[RDI, RCX]);
    Movsb = bare("movsb", "A4");
    Movsq = bare("movsq", "W A5");
    Stosb = bare("stosb", "AA");
    Stosl = bare("stosl", "AB");
    Stosq = bare("stosq", "W AB");

    // Integer arithmetic.
    Add = alu("add", "01 b", "03 b", "81 b /0 is").is(P::COMMUTES);
    Or = alu("or", "09 b", "0B b", "81 b /1 is").is(P::COMMUTES);
    Adc = alu("adc", "11 b", "13 b", "81 b /2 is").is(P::COMMUTES).is(P::READS_FLAGS);
    Sbb = alu("sbb", "19 b", "1B b", "81 b /3 is").is(P::READS_FLAGS);
    And = alu("and", "21 b", "23 b", "81 b /4 is").is(P::COMMUTES);
    Sub = alu("sub", "29 b", "2B b", "81 b /5 is");
    Xor = alu("xor", "31 b", "33 b", "81 b /6 is").is(P::COMMUTES);
    Cmp = alu("cmp", "39 b", "3B b", "81 b /7 is").not(P::TIED).not(P::RESULT_IN_MEMORY);
    Test = alu("test", "85 b", "85 b", "F7 b /0 iz").not(P::TIED).not(P::RESULT_IN_MEMORY).is(P::COMMUTES);
    Inc = in_place("inc", "FF b /0");
    Dec = in_place("dec", "FF b /1");
    Not = in_place("not", "F7 b /2").not(P::WRITES_FLAGS);
    Neg = in_place("neg", "F7 b /3");
    /// `dst = a * rm`, at 16 bits or more.
    Imul = arithmetic("imul").forms("0F AF", LOAD).is(P::TIED).is(P::COMMUTES);
    /// `dst = rm * imm`, in `Reg` or `Mem` form.
    ImulImm = arithmetic("imul").forms("69 is", LOAD);
    /// `dst` and `b` are the low and high halves of the unsigned `a * rm`.
    MulWide = widening("mul", "F7 b /4").is(P::COMMUTES);
    /// `dst` and `b` are the low and high halves of the signed `a * rm`.
    ImulWide = widening("imul", "F7 b /5").is(P::COMMUTES);
    /// `dst = a / rm` and `b = a % rm`, unsigned. Clears `rdx` itself.
    Udiv = widening("div", "F7 b /6").extends_first();
    /// `dst = a / rm` and `b = a % rm`, signed. Extends into `rdx` itself.
    Sdiv = widening("idiv", "F7 b /7").extends_first();
    /// Divides physical `rdx:rax` by `rm`: what `Udiv` ends with.
    Div = arithmetic("div").forms("F7 b /6", ONLY_RM).is(P::EFFECT);
    /// Divides physical `rdx:rax` by `rm`: what `Sdiv` ends with.
    Idiv = arithmetic("idiv").forms("F7 b /7", ONLY_RM).is(P::EFFECT);
    Cwtd = bare("cwtd", "66 99").fix(A, RAX).fix(Dst, RDX);
    Cltd = bare("cltd", "99").fix(A, RAX).fix(Dst, RDX);
    Cltq = bare("cltq", "W 98").fix(A, RAX).fix(Dst, RAX);
    Cqto = bare("cqto", "W 99").fix(A, RAX).fix(Dst, RDX);
    Rol = shift("rol", "D3 b /0", "C1 b /0 ib");
    Ror = shift("ror", "D3 b /1", "C1 b /1 ib");
    Rcl = shift("rcl", "D3 b /2", "C1 b /2 ib").is(P::READS_FLAGS);
    Rcr = shift("rcr", "D3 b /3", "C1 b /3 ib").is(P::READS_FLAGS);
    Shl = shift("shl", "D3 b /4", "C1 b /4 ib");
    Shr = shift("shr", "D3 b /5", "C1 b /5 ib");
    Sar = shift("sar", "D3 b /7", "C1 b /7 ib");
    Shld = double_shift("shld", "0F A5", "0F A4 ib");
    Shrd = double_shift("shrd", "0F AD", "0F AC ib");
    Bt = bit("bt", "0F A3", "0F BA /4 ib").not(P::TIED);
    Bts = bit("bts", "0F AB", "0F BA /5 ib");
    Btr = bit("btr", "0F B3", "0F BA /6 ib");
    Btc = bit("btc", "0F BB", "0F BA /7 ib");
    /// If `rm` is zero, the result is `a`, which may be absent.
    Bsf = arithmetic("bsf").forms("0F BC", LOAD).is(P::TIED);
    /// If `rm` is zero, the result is `a`, which may be absent.
    Bsr = arithmetic("bsr").forms("0F BD", LOAD).is(P::TIED);
    Tzcnt = arithmetic("tzcnt").forms("F3 0F BC", LOAD);
    Lzcnt = arithmetic("lzcnt").forms("F3 0F BD", LOAD);
    Popcnt = arithmetic("popcnt").forms("F3 0F B8", LOAD);
    Adcx = arithmetic("adcx").forms("66 0F38 F6", LOAD).is(P::TIED).is(P::READS_FLAGS);
    Adox = arithmetic("adox").forms("F3 0F38 F6", LOAD).is(P::TIED).is(P::READS_FLAGS);
    Crc32b = pseudo("crc32b").forms("F2 0F38 F0", LOAD).bytes(1).is(P::TIED);
    Crc32w = pseudo("crc32w").forms("66 F2 0F38 F1", LOAD).bytes(2).is(P::TIED);
    Crc32 = integer("crc32").forms("F2 0F38 F1", LOAD).is(P::TIED);
    Rdrand = arithmetic("rdrand").form(Form::Reg, "0F C7 /6", ONLY_DST).not(P::SUFFIX).is(P::EFFECT);
    Rdseed = arithmetic("rdseed").form(Form::Reg, "0F C7 /7", ONLY_DST).not(P::SUFFIX).is(P::EFFECT);

    // BMI. Where there is a count or an index, it is `a`, and the value is `rm`.
    /// `dst = !a & rm`.
    Andn = bmi("andn", "0F38 F2", BINARY);
    Blsr = bmi("blsr", "0F38 F3 /1", RESULT_IN_VVVV);
    Blsmsk = bmi("blsmsk", "0F38 F3 /2", RESULT_IN_VVVV);
    Blsi = bmi("blsi", "0F38 F3 /3", RESULT_IN_VVVV);
    Bextr = bmi("bextr", "0F38 F7", COUNT_LAST);
    Bzhi = bmi("bzhi", "0F38 F5", COUNT_LAST);
    Shlx = bmi("shlx", "66 0F38 F7", COUNT_LAST).not(P::WRITES_FLAGS);
    Shrx = bmi("shrx", "F2 0F38 F7", COUNT_LAST).not(P::WRITES_FLAGS);
    Sarx = bmi("sarx", "F3 0F38 F7", COUNT_LAST).not(P::WRITES_FLAGS);
    Rorx = bmi("rorx", "F2 0F3A F0 ib", LOAD).not(P::WRITES_FLAGS);
    Pdep = bmi("pdep", "F2 0F38 F5", BINARY).not(P::WRITES_FLAGS);
    Pext = bmi("pext", "F3 0F38 F5", BINARY).not(P::WRITES_FLAGS);
    /// `dst` and `b` are the high and low halves of `a * rm`; `dst` must be present.
    Mulx = bmi("mulx", "F2 0F38 F6", WITH_B).not(P::WRITES_FLAGS).fix(A, RDX).is(P::SECOND_RESULT);

    // Atomics, in `MemReg` and `MemImm` form.
    LockAdd = alu("add", "01 b", "03 b", "81 b /0 is").locked();
    LockSub = alu("sub", "29 b", "2B b", "81 b /5 is").locked();
    LockAnd = alu("and", "21 b", "23 b", "81 b /4 is").locked();
    LockOr = alu("or", "09 b", "0B b", "81 b /1 is").locked();
    LockXor = alu("xor", "31 b", "33 b", "81 b /6 is").locked();
    /// `dst = [address]` and `[address] += a`.
    LockXadd = arithmetic("xadd").stores("0F C1 b").is(P::TIED).locked();
    /// `dst = [address]`, and `[address] = b` if that equals `a`.
    LockCmpxchg = CMPXCHG.fix(A, RAX).fix(Dst, RAX).clobber(&[RAX]).locked();
    /// Its four fixed registers are in an operand list.
    LockCmpxchg16b = memory("cmpxchg16b", "W 0F C7 /1", 16).is(CALLS).locked();
    Prefetchnta = memory("prefetchnta", "0F 18 /0", 1);
    Prefetcht0 = memory("prefetcht0", "0F 18 /1", 1);
    Prefetcht1 = memory("prefetcht1", "0F 18 /2", 1);
    Prefetcht2 = memory("prefetcht2", "0F 18 /3", 1);
    Prefetchw = memory("prefetchw", "0F 0D /1", 1);
    Clflush = memory("clflush", "0F AE /7", 1);
    Ldmxcsr = memory("ldmxcsr", "0F AE /2", 4).is(P::SSE);
    Stmxcsr = memory("stmxcsr", "0F AE /3", 4).is(P::SSE);

    // x87. Values live in memory, and only pass through `st(0)` and `st(1)`.
    Fld32 = memory("flds", "D9 /0", 4);
    Fld64 = memory("fldl", "DD /0", 8);
    Fld80 = memory("fldt", "DB /5", 10);
    Fild16 = memory("filds", "DF /0", 2);
    Fild32 = memory("fildl", "DB /0", 4);
    Fild64 = memory("fildll", "DF /5", 8);
    Fstp32 = memory("fstps", "D9 /3", 4);
    Fstp64 = memory("fstpl", "DD /3", 8);
    Fstp80 = memory("fstpt", "DB /7", 10);
    Fistp16 = memory("fistps", "DF /3", 2);
    Fistp32 = memory("fistpl", "DB /3", 4);
    Fistp64 = memory("fistpll", "DF /7", 8);
    Fisttp32 = memory("fisttpl", "DB /1", 4);
    Fisttp64 = memory("fisttpll", "DD /1", 8);
    Fadd32 = memory("fadds", "D8 /0", 4);
    Fldcw = memory("fldcw", "D9 /5", 2);
    Fnstsw = memory("fnstsw", "DD /7", 2);
    Fnstcw = memory("fnstcw", "D9 /7", 2);
    Faddp = bare("faddp %st, %st(1)", "DE C1");
    Fmulp = bare("fmulp %st, %st(1)", "DE C9");
    /// `st(1) - st(0)`. AT&T syntax swaps the names of this and the reversed form.
    Fsubp = bare("fsubrp %st, %st(1)", "DE E9");
    /// `st(1) / st(0)`.
    Fdivp = bare("fdivrp %st, %st(1)", "DE F9");
    /// Compares `st(0)` with `st(1)`, and pops one.
    Fucomip = bare("fucomip %st(1), %st", "DF E9").is(P::WRITES_FLAGS);
    Fpop = bare("fstp %st(0)", "DD D8");
    Fdup = bare("fld %st(0)", "D9 C0");
    Fxch = bare("fxch %st(1)", "D9 C9");
    Fchs = bare("fchs", "D9 E0");
    Fabs = bare("fabs", "D9 E1");
    Fld1 = bare("fld1", "D9 E8");
    Fldz = bare("fldz", "D9 EE");
    Fpatan = bare("fpatan", "D9 F3");
    Fprem = bare("fprem", "D9 F8");
    Fnclex = bare("fnclex", "DB E2");
    Fsqrt = bare("fsqrt", "D9 FA");
    Frndint = bare("frndint", "D9 FC");

    // Vector moves.
    /// Clears all of `dst`.
    VectorZero = sse("xorps").form(Form::Reg, "0F 57", FILL).is(P::ONLY_128);
    /// Sets every bit of `dst`.
    VectorOnes = sse("pcmpeqd").form(Form::Reg, "66 0F 76", FILL);
    Vzeroupper = bare("zeroupper", "0F 77").is(P::VEX).is(P::ONLY_128);
    /// Stores the bytes of `a` that `rm` selects at the address in `b`.
    Maskmovdqu = sse("maskmovdqu").form(Form::Reg, "66 0F F7", COMPARE).fix(B, RDI).is(P::EFFECT).scalar(16);
    Movaps = unary("movaps", "0F 28").stores("0F 29").is(P::ALIGNED);
    Movups = unary("movups", "0F 10").stores("0F 11").is(P::UNALIGNED);
    Movapd = unary("movapd", "66 0F 28").stores("66 0F 29").is(P::ALIGNED);
    Movupd = unary("movupd", "66 0F 10").stores("66 0F 11").is(P::UNALIGNED);
    Movdqa = unary("movdqa", "66 0F 6F").stores("66 0F 7F").is(P::ALIGNED);
    Movdqu = unary("movdqu", "F3 0F 6F").stores("F3 0F 7F").is(P::UNALIGNED);
    Movss = sse("movss").form(Mem, "F3 0F 10", LOAD).stores("F3 0F 11").scalar(4);
    Movsd = sse("movsd").form(Mem, "F2 0F 10", LOAD).stores("F2 0F 11").scalar(8);
    /// `a` with the lowest element of `rm`.
    MovssMerge = binary("movss", "F3 0F 10").without(Mem).scalar(4);
    /// `a` with the lowest element of `rm`.
    MovsdMerge = binary("movsd", "F2 0F 10").without(Mem).scalar(8);
    /// The low quadword of the vector `rm`, zero-extended.
    Movq = unary("movq", "F3 0F 7E").stores("66 0F D6").scalar(8);
    MovdToVector = unary("movd", "66 0F 6E").scalar(4).is(P::GENERAL_RM);
    MovqToVector = unary("movq", "66 W 0F 6E").without(Mem).scalar(8).is(P::GENERAL_RM);
    /// `dst` is the low doubleword of `a`.
    MovdFromVector = extract("movd", "66 0F 7E").scalar(4).is(P::GENERAL_RM);
    /// `dst` is the low quadword of `a`.
    MovqFromVector = extract("movq", "66 W 0F 7E").without(MemReg).scalar(8).is(P::GENERAL_RM);
    Movlps = binary("movlps", "0F 12").without(Form::Reg).stores("0F 13").scalar(8);
    Movhps = binary("movhps", "0F 16").without(Form::Reg).stores("0F 17").scalar(8);
    Movhlps = binary("movhlps", "0F 12").without(Mem).is(P::ONLY_128);
    Movlhps = binary("movlhps", "0F 16").without(Mem).is(P::ONLY_128);
    Movntps = sse("movntps").stores("0F 2B").is(P::ALIGNED);
    Movntdq = sse("movntdq").stores("66 0F E7").is(P::ALIGNED);
    Lddqu = unary("lddqu", "F2 0F F0").without(Form::Reg).is(P::UNALIGNED);
    Movddup = unary("movddup", "F2 0F 12").scalar(8);
    Movsldup = unary("movsldup", "F3 0F 12");
    Movshdup = unary("movshdup", "F3 0F 16");
    Movmskps = unary("movmskps", "0F 50").without(Mem).is(P::GENERAL_REG);
    Movmskpd = unary("movmskpd", "66 0F 50").without(Mem).is(P::GENERAL_REG);
    Pmovmskb = unary("pmovmskb", "66 0F D7").without(Mem).is(P::GENERAL_REG);
    Pinsrb = binary("pinsrb", "66 0F3A 20 ib").scalar(1).is(P::GENERAL_RM);
    Pinsrw = binary("pinsrw", "66 0F C4 ib").scalar(2).is(P::GENERAL_RM);
    Pinsrd = binary("pinsrd", "66 0F3A 22 ib").scalar(4).is(P::GENERAL_RM);
    Pinsrq = binary("pinsrq", "66 W 0F3A 22 ib").scalar(8).is(P::GENERAL_RM);
    Insertps = binary("insertps", "66 0F3A 21 ib").scalar(4);
    Pextrb = extract("pextrb", "66 0F3A 14 ib").scalar(1).is(P::GENERAL_RM);
    Pextrd = extract("pextrd", "66 0F3A 16 ib").scalar(4).is(P::GENERAL_RM);
    Pextrq = extract("pextrq", "66 W 0F3A 16 ib").scalar(8).is(P::GENERAL_RM);
    Extractps = extract("extractps", "66 0F3A 17 ib").scalar(4).is(P::GENERAL_RM);
    /// The `Reg` form is in SSE2, the `MemReg` form in SSE4.1.
    Pextrw = extract("pextrw", "66 0F3A 15 ib").form(Form::Reg, "66 0F C5 ib", WORD_OF_A).scalar(2).is(P::GENERAL_REG);

    // Floating point.
    Addss = commutative("addss", "F3 0F 58").scalar(4);
    Addsd = commutative("addsd", "F2 0F 58").scalar(8);
    Addps = commutative("addps", "0F 58");
    Addpd = commutative("addpd", "66 0F 58");
    Mulss = commutative("mulss", "F3 0F 59").scalar(4);
    Mulsd = commutative("mulsd", "F2 0F 59").scalar(8);
    Mulps = commutative("mulps", "0F 59");
    Mulpd = commutative("mulpd", "66 0F 59");
    Subss = binary("subss", "F3 0F 5C").scalar(4);
    Subsd = binary("subsd", "F2 0F 5C").scalar(8);
    Subps = binary("subps", "0F 5C");
    Subpd = binary("subpd", "66 0F 5C");
    Divss = binary("divss", "F3 0F 5E").scalar(4);
    Divsd = binary("divsd", "F2 0F 5E").scalar(8);
    Divps = binary("divps", "0F 5E");
    Divpd = binary("divpd", "66 0F 5E");
    Minss = binary("minss", "F3 0F 5D").scalar(4);
    Minsd = binary("minsd", "F2 0F 5D").scalar(8);
    Minps = binary("minps", "0F 5D");
    Minpd = binary("minpd", "66 0F 5D");
    Maxss = binary("maxss", "F3 0F 5F").scalar(4);
    Maxsd = binary("maxsd", "F2 0F 5F").scalar(8);
    Maxps = binary("maxps", "0F 5F");
    Maxpd = binary("maxpd", "66 0F 5F");
    Cmpss = binary("cmpss", "F3 0F C2 ib").scalar(4);
    Cmpsd = binary("cmpsd", "F2 0F C2 ib").scalar(8);
    Cmpps = binary("cmpps", "0F C2 ib");
    Cmppd = binary("cmppd", "66 0F C2 ib");
    Sqrtss = merging("sqrtss", "F3 0F 51").bytes(4);
    Sqrtsd = merging("sqrtsd", "F2 0F 51").bytes(8);
    Sqrtps = unary("sqrtps", "0F 51");
    Sqrtpd = unary("sqrtpd", "66 0F 51");
    Rsqrtss = merging("rsqrtss", "F3 0F 52").bytes(4);
    Rsqrtps = unary("rsqrtps", "0F 52");
    Rcpss = merging("rcpss", "F3 0F 53").bytes(4);
    Rcpps = unary("rcpps", "0F 53");
    Roundss = merging("roundss", "66 0F3A 0A ib").bytes(4);
    Roundsd = merging("roundsd", "66 0F3A 0B ib").bytes(8);
    Roundps = unary("roundps", "66 0F3A 08 ib");
    Roundpd = unary("roundpd", "66 0F3A 09 ib");
    Andps = commutative("andps", "0F 54");
    Andpd = commutative("andpd", "66 0F 54");
    Andnps = binary("andnps", "0F 55");
    Andnpd = binary("andnpd", "66 0F 55");
    Orps = commutative("orps", "0F 56");
    Orpd = commutative("orpd", "66 0F 56");
    Xorps = commutative("xorps", "0F 57");
    Xorpd = commutative("xorpd", "66 0F 57");
    Unpcklps = binary("unpcklps", "0F 14");
    Unpcklpd = binary("unpcklpd", "66 0F 14");
    Unpckhps = binary("unpckhps", "0F 15");
    Unpckhpd = binary("unpckhpd", "66 0F 15");
    Shufps = binary("shufps", "0F C6 ib");
    Shufpd = binary("shufpd", "66 0F C6 ib");
    Haddps = binary("haddps", "F2 0F 7C");
    Haddpd = binary("haddpd", "66 0F 7C");
    Hsubps = binary("hsubps", "F2 0F 7D");
    Hsubpd = binary("hsubpd", "66 0F 7D");
    Addsubps = binary("addsubps", "F2 0F D0");
    Addsubpd = binary("addsubpd", "66 0F D0");
    Dpps = binary("dpps", "66 0F3A 40 ib");
    Dppd = binary("dppd", "66 0F3A 41 ib").scalar(16);
    Ucomiss = compare("ucomiss", "0F 2E").scalar(4);
    Ucomisd = compare("ucomisd", "66 0F 2E").scalar(8);
    Comiss = compare("comiss", "0F 2F").scalar(4);
    Comisd = compare("comisd", "66 0F 2F").scalar(8);

    // Conversions.
    Cvtsi2ss = merging("cvtsi2ss", "F3 0F 2A").is(P::SIZED).is(P::SUFFIX).is(P::GENERAL_RM);
    Cvttss2si = unary("cvttss2si", "F3 0F 2C").scalar(4).is(P::SIZED).is(P::GENERAL_REG);
    Cvtss2si = unary("cvtss2si", "F3 0F 2D").scalar(4).is(P::SIZED).is(P::GENERAL_REG);
    Cvtsi2sd = merging("cvtsi2sd", "F2 0F 2A").is(P::SIZED).is(P::SUFFIX).is(P::GENERAL_RM);
    Cvttsd2si = unary("cvttsd2si", "F2 0F 2C").scalar(8).is(P::SIZED).is(P::GENERAL_REG);
    Cvtsd2si = unary("cvtsd2si", "F2 0F 2D").scalar(8).is(P::SIZED).is(P::GENERAL_REG);
    Cvtss2sd = merging("cvtss2sd", "F3 0F 5A").bytes(4);
    Cvtsd2ss = merging("cvtsd2ss", "F2 0F 5A").bytes(8);
    Cvtdq2ps = unary("cvtdq2ps", "0F 5B");
    Cvtps2dq = unary("cvtps2dq", "66 0F 5B");
    Cvttps2dq = unary("cvttps2dq", "F3 0F 5B");
    Cvtps2pd = unary("cvtps2pd", "0F 5A").widens(2);
    Cvtdq2pd = unary("cvtdq2pd", "F3 0F E6").widens(2);
    Cvtpd2ps = unary("cvtpd2ps", "66 0F 5A").is(P::NARROWS);
    Cvtpd2dq = unary("cvtpd2dq", "F2 0F E6").is(P::NARROWS);
    Cvttpd2dq = unary("cvttpd2dq", "66 0F E6").is(P::NARROWS);
    Vcvtph2ps = unary("cvtph2ps", "66 0F38 13").widens(2).avx();
    Vcvtps2ph = extract("cvtps2ph", "66 0F3A 1D ib").widens(2).avx();
    Pmovsxbw = unary("pmovsxbw", "66 0F38 20").widens(2);
    Pmovsxbd = unary("pmovsxbd", "66 0F38 21").widens(4);
    Pmovsxbq = unary("pmovsxbq", "66 0F38 22").widens(8);
    Pmovsxwd = unary("pmovsxwd", "66 0F38 23").widens(2);
    Pmovsxwq = unary("pmovsxwq", "66 0F38 24").widens(4);
    Pmovsxdq = unary("pmovsxdq", "66 0F38 25").widens(2);
    Pmovzxbw = unary("pmovzxbw", "66 0F38 30").widens(2);
    Pmovzxbd = unary("pmovzxbd", "66 0F38 31").widens(4);
    Pmovzxbq = unary("pmovzxbq", "66 0F38 32").widens(8);
    Pmovzxwd = unary("pmovzxwd", "66 0F38 33").widens(2);
    Pmovzxwq = unary("pmovzxwq", "66 0F38 34").widens(4);
    Pmovzxdq = unary("pmovzxdq", "66 0F38 35").widens(2);

    // Vector integers.
    Paddb = commutative("paddb", "66 0F FC");
    Paddw = commutative("paddw", "66 0F FD");
    Paddd = commutative("paddd", "66 0F FE");
    Paddq = commutative("paddq", "66 0F D4");
    Paddsb = commutative("paddsb", "66 0F EC");
    Paddsw = commutative("paddsw", "66 0F ED");
    Paddusb = commutative("paddusb", "66 0F DC");
    Paddusw = commutative("paddusw", "66 0F DD");
    Pmullw = commutative("pmullw", "66 0F D5");
    Pmulld = commutative("pmulld", "66 0F38 40");
    Pmulhw = commutative("pmulhw", "66 0F E5");
    Pmulhuw = commutative("pmulhuw", "66 0F E4");
    Pmulhrsw = commutative("pmulhrsw", "66 0F38 0B");
    Pmuludq = commutative("pmuludq", "66 0F F4");
    Pmuldq = commutative("pmuldq", "66 0F38 28");
    Pmaddwd = commutative("pmaddwd", "66 0F F5");
    Pavgb = commutative("pavgb", "66 0F E0");
    Pavgw = commutative("pavgw", "66 0F E3");
    Psadbw = commutative("psadbw", "66 0F F6");
    Pand = commutative("pand", "66 0F DB");
    Por = commutative("por", "66 0F EB");
    Pxor = commutative("pxor", "66 0F EF");
    Pcmpeqb = commutative("pcmpeqb", "66 0F 74");
    Pcmpeqw = commutative("pcmpeqw", "66 0F 75");
    Pcmpeqd = commutative("pcmpeqd", "66 0F 76");
    Pcmpeqq = commutative("pcmpeqq", "66 0F38 29");
    Pminub = commutative("pminub", "66 0F DA");
    Pminuw = commutative("pminuw", "66 0F38 3A");
    Pminud = commutative("pminud", "66 0F38 3B");
    Pminsb = commutative("pminsb", "66 0F38 38");
    Pminsw = commutative("pminsw", "66 0F EA");
    Pminsd = commutative("pminsd", "66 0F38 39");
    Pmaxub = commutative("pmaxub", "66 0F DE");
    Pmaxuw = commutative("pmaxuw", "66 0F38 3E");
    Pmaxud = commutative("pmaxud", "66 0F38 3F");
    Pmaxsb = commutative("pmaxsb", "66 0F38 3C");
    Pmaxsw = commutative("pmaxsw", "66 0F EE");
    Pmaxsd = commutative("pmaxsd", "66 0F38 3D");
    Psubb = binary("psubb", "66 0F F8");
    Psubw = binary("psubw", "66 0F F9");
    Psubd = binary("psubd", "66 0F FA");
    Psubq = binary("psubq", "66 0F FB");
    Psubsb = binary("psubsb", "66 0F E8");
    Psubsw = binary("psubsw", "66 0F E9");
    Psubusb = binary("psubusb", "66 0F D8");
    Psubusw = binary("psubusw", "66 0F D9");
    Pandn = binary("pandn", "66 0F DF");
    Pcmpgtb = binary("pcmpgtb", "66 0F 64");
    Pcmpgtw = binary("pcmpgtw", "66 0F 65");
    Pcmpgtd = binary("pcmpgtd", "66 0F 66");
    Pcmpgtq = binary("pcmpgtq", "66 0F38 37");
    Pmaddubsw = binary("pmaddubsw", "66 0F38 04");
    Phaddw = binary("phaddw", "66 0F38 01");
    Phaddd = binary("phaddd", "66 0F38 02");
    Phaddsw = binary("phaddsw", "66 0F38 03");
    Phsubw = binary("phsubw", "66 0F38 05");
    Phsubd = binary("phsubd", "66 0F38 06");
    Phsubsw = binary("phsubsw", "66 0F38 07");
    Psignb = binary("psignb", "66 0F38 08");
    Psignw = binary("psignw", "66 0F38 09");
    Psignd = binary("psignd", "66 0F38 0A");
    Mpsadbw = binary("mpsadbw", "66 0F3A 42 ib");
    Pabsb = unary("pabsb", "66 0F38 1C");
    Pabsw = unary("pabsw", "66 0F38 1D");
    Pabsd = unary("pabsd", "66 0F38 1E");
    Phminposuw = unary("phminposuw", "66 0F38 41").scalar(16);
    Ptest = compare("ptest", "66 0F38 17");
    Psllw = vector_shift("psllw", "66 0F F1", "66 0F 71 /6 ib");
    Pslld = vector_shift("pslld", "66 0F F2", "66 0F 72 /6 ib");
    Psllq = vector_shift("psllq", "66 0F F3", "66 0F 73 /6 ib");
    Psrlw = vector_shift("psrlw", "66 0F D1", "66 0F 71 /2 ib");
    Psrld = vector_shift("psrld", "66 0F D2", "66 0F 72 /2 ib");
    Psrlq = vector_shift("psrlq", "66 0F D3", "66 0F 73 /2 ib");
    Psraw = vector_shift("psraw", "66 0F E1", "66 0F 71 /4 ib");
    Psrad = vector_shift("psrad", "66 0F E2", "66 0F 72 /4 ib");
    Pslldq = byte_shift("pslldq", "66 0F 73 /7 ib");
    Psrldq = byte_shift("psrldq", "66 0F 73 /3 ib");

    // Shuffles and blends.
    Punpcklbw = binary("punpcklbw", "66 0F 60");
    Punpcklwd = binary("punpcklwd", "66 0F 61");
    Punpckldq = binary("punpckldq", "66 0F 62");
    Punpcklqdq = binary("punpcklqdq", "66 0F 6C");
    Punpckhbw = binary("punpckhbw", "66 0F 68");
    Punpckhwd = binary("punpckhwd", "66 0F 69");
    Punpckhdq = binary("punpckhdq", "66 0F 6A");
    Punpckhqdq = binary("punpckhqdq", "66 0F 6D");
    Packsswb = binary("packsswb", "66 0F 63");
    Packssdw = binary("packssdw", "66 0F 6B");
    Packuswb = binary("packuswb", "66 0F 67");
    Packusdw = binary("packusdw", "66 0F38 2B");
    Pshufb = binary("pshufb", "66 0F38 00");
    Palignr = binary("palignr", "66 0F3A 0F ib");
    Pblendw = binary("pblendw", "66 0F3A 0E ib");
    Blendps = binary("blendps", "66 0F3A 0C ib");
    Blendpd = binary("blendpd", "66 0F3A 0D ib");
    Pshufd = unary("pshufd", "66 0F 70 ib");
    Pshuflw = unary("pshuflw", "F2 0F 70 ib");
    Pshufhw = unary("pshufhw", "F3 0F 70 ib");
    Pblendvb = with_xmm0("pblendvb", "66 0F38 10");
    Blendvps = with_xmm0("blendvps", "66 0F38 14");
    Blendvpd = with_xmm0("blendvpd", "66 0F38 15");
    Vpblendvb = blend("pblendvb", "66 0F3A 4C");
    Vblendvps = blend("blendvps", "66 0F3A 4A");
    Vblendvpd = blend("blendvpd", "66 0F3A 4B");

    // String comparisons of `a` with `rm`. Explicit lengths are in the `b` and `index` slots.
    Pcmpistri = compare("pcmpistri", "66 0F3A 63 ib").fix(Dst, RCX).clobber(&[RCX]).is(STRINGS);
    Pcmpistrm = compare("pcmpistrm", "66 0F3A 62 ib").fix(Dst, XMM0).clobber(&[XMM0]).is(STRINGS);
    Pcmpestri = compare("pcmpestri", "66 0F3A 61 ib").fix(Dst, RCX).clobber(&[RCX]).is(STRINGS).with_lengths();
    Pcmpestrm = compare("pcmpestrm", "66 0F3A 60 ib").fix(Dst, XMM0).clobber(&[XMM0]).is(STRINGS).with_lengths();

    // Cryptography.
    Aesenc = binary("aesenc", "66 0F38 DC");
    Aesenclast = binary("aesenclast", "66 0F38 DD");
    Aesdec = binary("aesdec", "66 0F38 DE");
    Aesdeclast = binary("aesdeclast", "66 0F38 DF");
    Pclmulqdq = binary("pclmulqdq", "66 0F3A 44 ib");
    Aesimc = unary("aesimc", "66 0F38 DB").scalar(16);
    Aeskeygenassist = unary("aeskeygenassist", "66 0F3A DF ib").scalar(16);
    Sha1rnds4 = sha("sha1rnds4", "0F3A CC ib");
    Sha1nexte = sha("sha1nexte", "0F38 C8");
    Sha1msg1 = sha("sha1msg1", "0F38 C9");
    Sha1msg2 = sha("sha1msg2", "0F38 CA");
    Sha256msg1 = sha("sha256msg1", "0F38 CC");
    Sha256msg2 = sha("sha256msg2", "0F38 CD");
    Sha256rnds2 = with_xmm0("sha256rnds2", "0F38 CB");

    // AVX and AVX2.
    Vbroadcastss = unary("broadcastss", "66 0F38 18").bytes(4).avx();
    Vbroadcastsd = unary("broadcastsd", "66 0F38 19").bytes(8).is(P::ONLY_256).avx();
    Vpbroadcastb = unary("pbroadcastb", "66 0F38 78").bytes(1).avx();
    Vpbroadcastw = unary("pbroadcastw", "66 0F38 79").bytes(2).avx();
    Vpbroadcastd = unary("pbroadcastd", "66 0F38 58").bytes(4).avx();
    Vpbroadcastq = unary("pbroadcastq", "66 0F38 59").bytes(8).avx();
    Vbroadcastf128 = unary("broadcastf128", "66 0F38 1A").bytes(16).without(Form::Reg).is(P::ONLY_256).avx();
    Vinsertf128 = binary("insertf128", "66 0F3A 18 ib").bytes(16).is(P::ONLY_256).avx();
    Vextractf128 = extract("extractf128", "66 0F3A 19 ib").bytes(16).is(P::ONLY_256).avx();
    Vperm2f128 = binary("perm2f128", "66 0F3A 06 ib").is(P::ONLY_256).avx();
    Vinserti128 = binary("inserti128", "66 0F3A 38 ib").bytes(16).is(P::ONLY_256).avx();
    Vextracti128 = extract("extracti128", "66 0F3A 39 ib").bytes(16).is(P::ONLY_256).avx();
    Vperm2i128 = binary("perm2i128", "66 0F3A 46 ib").is(P::ONLY_256).avx();
    Vpermq = unary("permq", "66 W 0F3A 00 ib").is(P::ONLY_256).avx();
    Vpermpd = unary("permpd", "66 W 0F3A 01 ib").is(P::ONLY_256).avx();
    Vpermd = binary("permd", "66 0F38 36").is(P::ONLY_256).avx();
    Vpermps = binary("permps", "66 0F38 16").is(P::ONLY_256).avx();
    Vpermilps = unary("permilps", "66 0F3A 04 ib").avx();
    Vpermilpd = unary("permilpd", "66 0F3A 05 ib").avx();
    VpermilpsVar = binary("permilps", "66 0F38 0C").avx();
    VpermilpdVar = binary("permilpd", "66 0F38 0D").avx();
    Vpblendd = binary("pblendd", "66 0F3A 02 ib").avx();
    Vpsllvd = binary("psllvd", "66 0F38 47").avx();
    Vpsllvq = binary("psllvq", "66 W 0F38 47").avx();
    Vpsrlvd = binary("psrlvd", "66 0F38 45").avx();
    Vpsrlvq = binary("psrlvq", "66 W 0F38 45").avx();
    Vpsravd = binary("psravd", "66 0F38 46").avx();
    Vtestps = compare("testps", "66 0F38 0E").avx();
    Vtestpd = compare("testpd", "66 0F38 0F").avx();
    Vmaskmovps = masked("maskmovps", "66 0F38 2C", "66 0F38 2E");
    Vmaskmovpd = masked("maskmovpd", "66 0F38 2D", "66 0F38 2F");
    Vpmaskmovd = masked("pmaskmovd", "66 0F38 8C", "66 0F38 8E");
    Vpmaskmovq = masked("pmaskmovq", "66 W 0F38 8C", "66 W 0F38 8E");

    // Fused multiply-add: 213 is `b * a + rm`, and 231 is `b * rm + a`.
    Vfmadd213ss = fma("fmadd213ss", "66 0F38 A9").scalar(4);
    Vfmadd213sd = fma("fmadd213sd", "66 W 0F38 A9").scalar(8);
    Vfmadd213ps = fma("fmadd213ps", "66 0F38 A8");
    Vfmadd213pd = fma("fmadd213pd", "66 W 0F38 A8");
    Vfmadd231ss = fma("fmadd231ss", "66 0F38 B9").scalar(4);
    Vfmadd231sd = fma("fmadd231sd", "66 W 0F38 B9").scalar(8);
    Vfmadd231ps = fma("fmadd231ps", "66 0F38 B8");
    Vfmadd231pd = fma("fmadd231pd", "66 W 0F38 B8");
    Vfmsub213ss = fma("fmsub213ss", "66 0F38 AB").scalar(4);
    Vfmsub213sd = fma("fmsub213sd", "66 W 0F38 AB").scalar(8);
    Vfmsub213ps = fma("fmsub213ps", "66 0F38 AA");
    Vfmsub213pd = fma("fmsub213pd", "66 W 0F38 AA");
    Vfmsub231ss = fma("fmsub231ss", "66 0F38 BB").scalar(4);
    Vfmsub231sd = fma("fmsub231sd", "66 W 0F38 BB").scalar(8);
    Vfmsub231ps = fma("fmsub231ps", "66 0F38 BA");
    Vfmsub231pd = fma("fmsub231pd", "66 W 0F38 BA");
    Vfnmadd213ss = fma("fnmadd213ss", "66 0F38 AD").scalar(4);
    Vfnmadd213sd = fma("fnmadd213sd", "66 W 0F38 AD").scalar(8);
    Vfnmadd213ps = fma("fnmadd213ps", "66 0F38 AC");
    Vfnmadd213pd = fma("fnmadd213pd", "66 W 0F38 AC");
    Vfnmadd231ss = fma("fnmadd231ss", "66 0F38 BD").scalar(4);
    Vfnmadd231sd = fma("fnmadd231sd", "66 W 0F38 BD").scalar(8);
    Vfnmadd231ps = fma("fnmadd231ps", "66 0F38 BC");
    Vfnmadd231pd = fma("fnmadd231pd", "66 W 0F38 BC");
    Vfnmsub213ss = fma("fnmsub213ss", "66 0F38 AF").scalar(4);
    Vfnmsub213sd = fma("fnmsub213sd", "66 W 0F38 AF").scalar(8);
    Vfnmsub213ps = fma("fnmsub213ps", "66 0F38 AE");
    Vfnmsub213pd = fma("fnmsub213pd", "66 W 0F38 AE");
    Vfnmsub231ss = fma("fnmsub231ss", "66 0F38 BF").scalar(4);
    Vfnmsub231sd = fma("fnmsub231sd", "66 W 0F38 BF").scalar(8);
    Vfnmsub231ps = fma("fnmsub231ps", "66 0F38 BE");
    Vfnmsub231pd = fma("fnmsub231pd", "66 W 0F38 BE");
    Vfmaddsub213ps = fma("fmaddsub213ps", "66 0F38 A6");
    Vfmaddsub213pd = fma("fmaddsub213pd", "66 W 0F38 A6");
    Vfmsubadd213ps = fma("fmsubadd213ps", "66 0F38 A7");
    Vfmsubadd213pd = fma("fmsubadd213pd", "66 W 0F38 A7");
}
