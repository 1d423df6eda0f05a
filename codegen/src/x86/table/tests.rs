//! Every row of the table, in every form and size, against GNU as and iced-x86's decoder.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use gepard_ir::Features;
use gepard_testkit::has_tool;
use iced_x86::{
    CpuidFeature, Decoder, Formatter, Instruction, InstructionInfoFactory, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpAccess, Register, RflagsBits,
};
use object::{Object, ObjectSection};

use super::{EvexOptions, Immediate, RegField, RmSize};
use crate::mir::{Reg, RelocTarget};
use crate::x86::assembler::{Assembled, Dialect, Lock, assemble};
use crate::x86::inst::EvexFields;
use crate::x86::mc::encode::{BUFFER_BYTES, encode};
use crate::x86::mc::expand::expand;
use crate::x86::mc::print::{TargetNames, print};
use crate::x86::{
    Address, Cond, Form, Inst, Masking, Op, Props, RegClass, Rounding, Segment, Size, Slot,
    SseEncoding,
};

/// The samples refer to no label or symbol.
struct NoNames;

impl TargetNames for NoNames {
    fn write(&self, _: &mut Vec<u8>, target: RelocTarget) {
        panic!("{target:?} has no name");
    }

    fn needs_plt(&self, _: RelocTarget) -> bool {
        false
    }
}

/// How many samples each form and size of a row gets.
const VARIANTS: usize = 8;

/// For each variant, the numbers of the registers in `dst`, `a`, `b` and `rm`.
const REGISTER_NUMBERS: [[usize; 4]; VARIANTS] = [
    [0, 0, 3, 2],
    [6, 7, 2, 5],
    [9, 1, 12, 3],
    [2, 3, 4, 11],
    [15, 14, 13, 8],
    [0, 0, 9, 7],
    [4, 5, 6, 1],
    [1, 1, 1, 1],
];
/// Each differs from the variant's `dst` and `b`, as a gather demands.
const INDEX_NUMBERS: [usize; VARIANTS] = [4, 15, 0, 8, 1, 12, 7, 9];
const IMMEDIATES: [i32; VARIANTS] = [1000, 1, -1, 127, 128, 5, -70000, 0xffff];
const CONDITIONS: [Cond; VARIANTS] =
    [Cond::O, Cond::B, Cond::E, Cond::Be, Cond::Ns, Cond::Np, Cond::Ge, Cond::G];

/// For each variant with an EVEX prefix, the slots whose vector register is one of the upper 16.
const HIGH_SLOTS: [&[Slot]; VARIANTS] = {
    use Slot::*;
    [&[Dst, A], &[], &[A, Index], &[B], &[Rm], &[Dst, A, B, Rm, Index], &[], &[Dst]]
};
/// These fit in a byte, or do not, depending on the unit.
const EVEX_DISPLACEMENTS: [i32; VARIANTS] = [64, -512, 4, 8128, 254, 0, -8256, 1];

fn addresses() -> [Address; VARIANTS] {
    [
        Address::new(Reg::RAX, 0),
        Address::new(Reg::RSP, 8),
        Address::new(Reg::R13, 0),
        Address::new(Reg::R12, -129).indexed(Reg::R9, 3),
        Address::new(Reg::RBP, 0).indexed(Reg::R12, 0),
        Address::new(Reg::NONE, 64).indexed(Reg::RSI, 2),
        Address { segment: Segment::Fs, ..Address::new(Reg::NONE, 40) },
        Address { segment: Segment::Gs, ..Address::new(Reg::NONE, 127).indexed(Reg::R8, 0) },
    ]
}

/// An instruction, and how its function encodes SSE instructions.
#[derive(Clone, Copy, Debug)]
struct Sample {
    inst: Inst,
    sse: SseEncoding,
}

impl Sample {
    /// An instance of one form, whose registers, address and immediate vary with `variant`.
    fn new(op: Op, form: Form, size: Size, sse: SseEncoding, variant: usize) -> Sample {
        let encoding = op.row().encoding(form).unwrap();
        let mut inst = Inst::new(op, size);
        for &(field, slot) in encoding.operands {
            if field == RegField::Rm && form.has_address() {
                continue;
            }
            let number = REGISTER_NUMBERS[variant][slot as usize];
            let reg = match op.row().class_of(field, slot) {
                _ if field == RegField::Implied => inst.fixed(slot).unwrap(),
                RegClass::General => Reg::physical(number),
                RegClass::Vector => Reg::xmm(number),
                // The first of a pair has an even number.
                RegClass::Mask if inst.has(Props::SECOND_RESULT) => Reg::mask(number % 4 * 2),
                RegClass::Mask => Reg::mask(number % 8),
            };
            inst = inst.with(slot, reg);
        }
        if inst.is_tied(sse == SseEncoding::Vex) {
            inst = inst.a(inst.reg(Slot::Dst));
        }
        let imm = match encoding.immediate {
            _ if encoding.adds_condition => CONDITIONS[variant] as i32,
            Immediate::None => 0,
            _ => IMMEDIATES[variant],
        };
        let mut address = addresses()[variant];
        if inst.has(Props::ADDRESS_ONLY) {
            address.segment = Segment::None;
        }
        if inst.has(Props::VECTOR_INDEX) {
            address.index = Reg::xmm(INDEX_NUMBERS[variant]);
        }
        inst = match form {
            Form::Reg => inst.with_imm(imm),
            Form::Imm if encoding.immediate == Immediate::Quad => {
                Inst::constant(inst.reg(Slot::Dst), i64::from(imm) << 40 | 77)
            }
            Form::Imm => inst.imm(imm),
            _ => inst.with_address(form, address).with_imm(imm),
        };
        Sample { inst, sse }
    }

    /// This instance with an EVEX prefix, if `variant` gives it something that needs one. It is built
    /// as selection and allocation would, and then lowered.
    fn with_evex(self, variant: usize) -> Option<Sample> {
        let mut inst = self.inst;
        let (row, form) = (inst.row(), inst.form());
        for slot in Slot::ALL {
            let reg = inst.reg(slot);
            // A tied source moves with the result.
            let bit = if slot == Slot::A && row.accumulates() { Slot::Dst } else { slot };
            if reg.class() == RegClass::Vector && HIGH_SLOTS[variant].contains(&bit) {
                inst = inst.with(slot, Reg::xmm(usize::from(reg.number()) + 16));
            }
        }
        if form.has_address() {
            inst.disp = EVEX_DISPLACEMENTS[variant];
        }

        let allows = |fields| row.allows_evex(form, inst.size, fields);
        let mut fields = EvexFields::NONE;
        fields.mask_number = if row.has(Props::VECTOR_INDEX) { 7 } else { variant as u8 };
        if !allows(fields) {
            fields.mask_number = 0;
        }
        let mut zeroing = fields;
        zeroing.zeroes = true;
        let masking = match fields.mask_number {
            0 => Masking::None,
            _ if variant % 2 == 1 && allows(zeroing) => Masking::Zero,
            _ => Masking::Merge,
        };
        let mut broadcasting = fields;
        broadcasting.broadcasts = true;
        let broadcasts = variant % 3 == 1 && allows(broadcasting);
        fields.rounding = Rounding::ALL[variant % Rounding::ALL.len()];
        let rounding = if allows(fields) { fields.rounding } else { Rounding::Current };

        let merges = masking == Masking::Merge && row.merges_into_pass_through(form);
        let pass_through = if merges { inst.reg(Slot::Dst) } else { Reg::NONE };
        if inst.reg(if merges { Slot::A } else { Slot::B }) != Reg::NONE && masking != Masking::None
        {
            inst = inst.with(Slot::Index, Reg::NONE);
        }
        inst = inst.with_write_mask(masking, Reg::mask(fields.mask_number.into()), pass_through);
        inst = if broadcasts { inst.broadcast() } else { inst.with_rounding(rounding) };
        inst.needs_evex().then(|| Sample { inst: inst.lowered_to_evex(), ..self })
    }

    /// Whether the processor would refuse it for using one register twice.
    fn repeats_register(&self) -> bool {
        let inst = self.inst;
        let is_result = |slot| inst.reg(slot) == inst.reg(Slot::Dst);
        inst.has(Props::DISTINCT_RESULT | Props::VECTOR_INDEX)
            && (is_result(Slot::B)
                || is_result(Slot::Rm)
                || (!inst.has(Props::TIED) && is_result(Slot::A)))
            && inst.reg(Slot::Dst) != Reg::NONE
    }

    fn needs_any(&self, features: Features) -> bool {
        let Inst { op, size, .. } = self.inst;
        let for_evex = op.evex_features(size).filter(|_| self.inst.has_evex_fields());
        for_evex.unwrap_or(op.required_features(size)).intersects(features)
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = [0; BUFFER_BYTES];
        let length = encode(&self.inst, self.sse, &mut bytes).length;
        bytes[..length].to_vec()
    }

    fn text(&self) -> String {
        let mut text = Vec::new();
        print(&self.inst, self.sse, &NoNames, &mut text);
        String::from_utf8(text).unwrap()
    }

    fn decoded(&self) -> Instruction {
        decode(&self.bytes())
    }
}

/// The extensions that came after iced-x86 1.21.
const TOO_NEW_FOR_DECODER: Features =
    Features::MOVRS.union(Features::USERMSR).union(Features::AVX10_2);

/// Samples of everything in the table but direct branches.
static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(samples);

fn decodable_samples() -> impl Iterator<Item = &'static Sample> {
    SAMPLES.iter().filter(|sample| !sample.needs_any(TOO_NEW_FOR_DECODER))
}

fn samples() -> Vec<Sample> {
    let mut samples = Vec::new();
    for &op in Op::ALL {
        let row = op.row();
        for form in Form::ALL {
            let is_direct_branch = row.has(Props::BRANCH) && form == Form::Imm;
            if row.encoding(form).is_none() || is_direct_branch {
                continue;
            }
            for sse in [SseEncoding::Legacy, SseEncoding::Vex] {
                if sse == SseEncoding::Vex && !row.has(Props::SSE) {
                    continue;
                }
                for &size in row.sizes(sse) {
                    for variant in 0..VARIANTS {
                        samples.push(Sample::new(op, form, size, sse, variant));
                    }
                }
            }
            for &size in row.evex_sizes() {
                for variant in 0..VARIANTS {
                    let plain = Sample::new(op, form, size, SseEncoding::Vex, variant);
                    samples.extend(plain.with_evex(variant));
                }
            }
        }
    }
    samples.retain(|sample| !sample.repeats_register());
    samples
}

/// Fails with the list of forms that have a sample for which `holds` is false.
#[track_caller]
fn check_every_row(holds: impl Fn(&Sample) -> bool) {
    let mut wrong = BTreeSet::new();
    for sample in decodable_samples() {
        if !holds(sample) {
            let Sample { inst, sse } = sample;
            wrong.insert(format!("{:?} {:?} {:?} {sse:?}", inst.op, inst.form(), inst.size));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The `.text` that an assembler makes of `source`.
fn assembled_by(command: &[&str], source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.s"), source).unwrap();
    let output = Command::new(command[0])
        .args(&command[1..])
        .args(["in.s", "-o", "out.o"])
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let file = std::fs::read(folder.path().join("out.o")).unwrap();
    object::File::parse(&*file).unwrap().section_by_name(".text").unwrap().data().unwrap().to_vec()
}

fn decode(bytes: &[u8]) -> Instruction {
    Decoder::new(64, bytes, 0).decode()
}

/// Whether two encodings are equal, or differ only in a choice that changes nothing.
fn same_instruction(ours: &[u8], theirs: &[u8]) -> bool {
    if ours == theirs {
        return true;
    }
    let registers = |bytes| [0, 1, 2].map(|operand| decode(bytes).op_register(operand));
    let [first, second, third] = registers(ours);
    let mnemonic = decode(ours).mnemonic();
    let same_operation =
        mnemonic == decode(theirs).mnemonic() && registers(ours) == registers(theirs);
    match mnemonic {
        // The operands may come in either order, and `xchg %rax, %rax` may become `nop`.
        Mnemonic::Xchg => {
            same_operation || first == second || registers(theirs) == [second, first, third]
        }
        // Between registers, these have a load encoding and a store encoding.
        // `vmovq` has two for memory as well, of which one is that for general registers.
        Mnemonic::Vmovq => {
            same_operation
                && decode(ours).memory_displacement64() == decode(theirs).memory_displacement64()
        }
        Mnemonic::Vmovss | Mnemonic::Vmovsd | Mnemonic::Vmovsh => same_operation,
        _ => false,
    }
}

/// The extensions that came after binutils 2.40, and one whose addresses draw warnings.
const TOO_NEW_FOR_GNU: Features = Features::AVXVNNIINT16
    .union(Features::SHA512)
    .union(Features::SM3)
    .union(Features::SM4)
    .union(Features::PREFETCHI);

#[test]
fn text_assembles_to_the_bytes_that_we_encode() {
    let (mut new, old): (Vec<Sample>, Vec<Sample>) =
        SAMPLES.iter().partition(|sample| sample.needs_any(TOO_NEW_FOR_GNU | TOO_NEW_FOR_DECODER));
    check_against(&["as"], &old);
    new.retain(|sample| sample.inst.op != Op::Urdmsr);
    if has_tool("clang-22") {
        check_against(&["clang-22", "-c", "-Wa,--no-warn"], &new);
    }
}

/// Clang 22 encodes its operands the other way round. These are the bytes of newer binutils.
#[test]
fn urdmsr_has_its_result_in_the_rm_field() {
    let inst = Inst::new(Op::Urdmsr, Size::S64).dst(Reg::R12).a(Reg::R14);
    let sample = Sample { inst, sse: SseEncoding::Legacy };
    assert_eq!(sample.text().trim(), "urdmsr %r14,%r12");
    assert_eq!(sample.bytes(), [0xf2, 0x45, 0x0f, 0x38, 0xf8, 0xf4]);
}

fn check_against(assembler: &[&str], samples: &[Sample]) {
    let source: String = samples.iter().map(Sample::text).collect();
    let assembled = assembled_by(assembler, &source);
    let mut rest = assembled.as_slice();
    let mut wrong = Vec::new();
    for sample in samples {
        let ours = sample.bytes();
        let is_decodable = !sample.needs_any(TOO_NEW_FOR_DECODER);
        let length = if is_decodable { decode(rest).len() } else { ours.len() };
        let theirs = rest.split_off(..length).unwrap();
        if !same_instruction(&ours, theirs) {
            wrong.push(format!("{} is {theirs:02x?}, not {ours:02x?}", sample.text().trim()));
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{:#?}", wrong.len(), &wrong[..wrong.len().min(40)]);
}

/// Checks that the text of every sample, as `spell` writes it, assembles to its bytes. Returns the
/// share that the assembler knew.
fn share_assembled(samples: &[Sample], dialect: Dialect, spell: impl Fn(&Sample) -> String) -> f64 {
    let mut known = 0;
    for sample in samples {
        let text = spell(sample);
        let (lock, line) = match text.trim().strip_prefix("lock ") {
            Some(rest) => (Lock::Included, rest),
            None => (Lock::Absent, text.trim()),
        };
        let Some(Assembled { inst, sse }) = assemble(line, dialect, lock, &|_| None) else {
            continue;
        };
        let found = Sample { inst, sse };
        assert!(same_instruction(&found.bytes(), &sample.bytes()), "{text} became {found:?}");
        known += 1;
    }
    f64::from(known) / samples.len() as f64
}

#[test]
fn our_own_text_assembles_back() {
    assert_eq!(share_assembled(&SAMPLES, Dialect::Att, Sample::text), 1.0);
}

#[test]
fn the_decoders_intel_text_assembles_back() {
    let samples: Vec<_> = decodable_samples().copied().collect();
    let share = share_assembled(&samples, Dialect::Intel, |sample| {
        let mut formatter = IntelFormatter::new();
        formatter.options_mut().set_hex_prefix("0x");
        formatter.options_mut().set_hex_suffix("");
        formatter.options_mut().set_use_pseudo_ops(false);
        formatter.options_mut().set_memory_size_options(MemorySizeOptions::Always);
        let mut text = String::new();
        if sample.inst.has(Props::EXPLICIT_VEX) {
            text += "{vex} ";
        }
        formatter.format(&sample.decoded(), &mut text);
        text
    });
    assert!(share > 0.95, "{share}");
}

#[test]
fn the_decoder_reads_exactly_the_bytes_that_we_encode() {
    check_every_row(|sample| {
        let decoded = sample.decoded();
        !decoded.is_invalid() && decoded.len() == sample.bytes().len()
    });
}

#[test]
fn rows_agree_with_the_decoder_on_the_size_of_memory() {
    check_every_row(|sample| {
        let inst = sample.inst;
        // Prefetches and `clflush` name one byte of a cache line, and `xsave` the first of an area.
        let has_no_size = inst.has(Props::ADDRESS_ONLY) || inst.row().rm_size == RmSize::Bytes(1);
        !inst.form().has_address()
            || has_no_size
            || sample.decoded().memory_size().size() == inst.memory_bytes() as usize
    });
}

#[test]
fn rows_agree_with_the_decoder_on_flags() {
    const STATUS: u32 =
        RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::CF | RflagsBits::PF;
    check_every_row(|sample| {
        let inst = sample.inst;
        let read = sample.decoded().rflags_read() & STATUS;
        let written = sample.decoded().rflags_modified() & STATUS;
        // It is the callee that overwrites the flags.
        let kills = written == STATUS || inst.has(Props::MAY_CALL);
        (read == 0 || inst.has(Props::READS_FLAGS))
            && (written == 0 || inst.has(Props::WRITES_FLAGS))
            && (kills || !inst.has(Props::KILLS_FLAGS))
    });
}

/// Our name for a feature of the decoder's.
fn feature(theirs: CpuidFeature) -> Features {
    use CpuidFeature::*;
    match theirs {
        // LLVM has no feature for these. Without CET, `endbr64` is a no-op.
        INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | CPUID | TSC | RDTSCP
        | SYSCALL | PAUSE | CLFSH | CET_IBT | RDPMC => Features::empty(),
        FPU | FPU287 | FPU387 => Features::X87,
        SSE4_1 => Features::SSE41,
        SSE4_2 => Features::SSE42,
        BMI1 => Features::BMI,
        CMPXCHG16B => Features::CX16,
        PCLMULQDQ => Features::PCLMUL,
        PREFETCHW => Features::PREFETCHW,
        RDRAND => Features::RDRND,
        MONITOR => Features::SSE3,
        MONITORX => Features::MWAITX,
        CET_SS => Features::SHSTK,
        SGX1 | OSS => Features::SGX,
        HLE_or_RTM => Features::RTM,
        PREFETCHITI => Features::PREFETCHI,
        AESKLE => Features::KL,
        WIDE_KL => Features::WIDEKL,
        _ => Features::named(&format!("{theirs:?}").to_lowercase().replace('_', ""))
            .expect("the names agree"),
    }
}

#[test]
fn rows_agree_with_the_decoder_on_features() {
    check_every_row(|sample| {
        let Sample { inst, sse } = *sample;
        let mut ours = match (inst.op, inst.form()) {
            _ if inst.has_evex_fields() => inst.op.evex_features(inst.size).unwrap(),
            // The forms that their rows' comments name as exceptions.
            (Op::Pextrw, Form::MemReg) => Features::SSE41,
            (Op::Vbroadcastss | Op::Vbroadcastsd, Form::Mem) => Features::AVX,
            _ => inst.op.required_features(inst.size),
        };
        if sse == SseEncoding::Vex {
            ours |= Features::AVX;
        }
        // LLVM gives `crc32` a feature of its own, where CPUID counts it under SSE4.2.
        if ours == Features::CRC32 {
            ours = Features::SSE42;
        }
        let theirs: Features =
            sample.decoded().cpuid_features().iter().copied().map(feature).collect();
        Features::empty().enable(ours) == Features::empty().enable(theirs)
    });
}

/// Whether the decoder says that the instruction always writes the 32-bit register in `slot`.
fn always_writes_32_bits(sample: &Sample, slot: Slot) -> bool {
    let is_certain = |access| matches!(access, OpAccess::Write | OpAccess::ReadWrite);
    let inst = sample.inst;
    let decoded = sample.decoded();
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&decoded);
    let Some(fixed) = inst.fixed(slot) else {
        return (0..decoded.op_count()).any(|operand| {
            decoded.op_register(operand).is_gpr32() && is_certain(info.op_access(operand))
        });
    };
    // An implicit operand. The decoder reports a write of `eax` as one of `rax`, so the size comes
    // from the encoding.
    let is_64_bits =
        inst.encoding().unwrap().wide || (inst.has(Props::SIZED) && inst.size == Size::S64);
    let whole = Register::RAX + u32::from(fixed.number());
    let is_written =
        info.used_registers().iter().any(|it| it.register() == whole && is_certain(it.access()));
    fixed.class() == RegClass::General && is_written && !is_64_bits
}

#[test]
fn rows_agree_with_the_decoder_on_the_upper_half() {
    check_every_row(|sample| {
        let mut inst = sample.inst;
        // The register result of a form that also writes memory shares `a` or is implicit.
        let is_exchange = matches!(inst.op, Op::Xchg | Op::LockXadd | Op::LockCmpxchg);
        if is_exchange || sample.needs_any(Features::CMPCCXADD) {
            inst = inst.dst(inst.reg(Slot::A));
        }
        // `Div` and `Idiv` work on physical registers, and have no result slots. `Rdsspd` does
        // nothing without a shadow stack.
        if matches!(inst.op, Op::Div | Op::Idiv | Op::Rdsspd) {
            return !inst.clears_upper_half();
        }
        let theirs = always_writes_32_bits(sample, Slot::Dst)
            && (!inst.is_def(Slot::B) || always_writes_32_bits(sample, Slot::B));
        inst.clears_upper_half() == theirs
    });
}

#[test]
fn the_decoder_knows_no_mask_broadcast_or_rounding_that_a_row_lacks() {
    check_every_row(|sample| {
        let inst = sample.inst;
        if !inst.has_evex_fields() {
            return true;
        }
        let has = |options| inst.row().evex.options.intersects(options);
        let with_last_prefix_byte = |bits: u8| {
            let mut bytes = sample.bytes();
            let prefix = bytes.iter().position(|&byte| byte == 0x62).unwrap();
            bytes[prefix + 3] |= bits;
            decode(&bytes)
        };
        let (masked, with_b) = (with_last_prefix_byte(1), with_last_prefix_byte(0x10));
        let b_agrees = if inst.form().has_address() {
            with_b.is_broadcast() == has(EvexOptions::BROADCAST)
        } else {
            let is_exact = (has(EvexOptions::EXACT_AT_32_BITS) && inst.size == Size::S32)
                || matches!(inst.op, Op::Cvtdq2pd | Op::Vcvtudq2pd);
            let rounds = with_b.rounding_control() != iced_x86::RoundingControl::None;
            let suppresses = with_b.suppress_all_exceptions();
            // The processor ignores the bit in a conversion that is always exact.
            is_exact
                || (rounds == has(EvexOptions::ROUNDING)
                    && suppresses == has(EvexOptions::NO_EXCEPTIONS))
        };
        masked.is_invalid() == has(EvexOptions::NO_MASK) && b_agrees
    });
}

#[test]
fn a_vex_or_evex_result_is_tied_exactly_if_the_decoder_reads_it() {
    check_every_row(|sample| {
        let inst = sample.inst;
        let is_masked = inst.evex_fields().mask_number != 0;
        if !inst.has(Props::VEX) || is_masked || inst.reg(Slot::Dst).class() != RegClass::Vector {
            return true;
        }
        let access = InstructionInfoFactory::new().info(&sample.decoded()).op_access(0);
        inst.has(Props::TIED) == matches!(access, OpAccess::ReadWrite | OpAccess::ReadCondWrite)
    });
}

#[test]
fn an_opcode_without_an_evex_form_becomes_its_twin() {
    let [low, high] = [Reg::xmm(1), Reg::xmm(17)];
    for (inst, expected) in [
        (Inst::new(Op::VectorZero, Size::S512).dst(low), "vxorps %xmm1,%xmm1,%xmm1"),
        (Inst::new(Op::VectorZero, Size::S512).dst(high), "vpxord %xmm17,%xmm17,%xmm17"),
        (Inst::new(Op::VectorOnes, Size::S512).dst(low), "vpternlogd $255,%zmm1,%zmm1,%zmm1"),
        (Inst::new(Op::Pand, Size::S256).dst(low).a(low).rm(low), "vpand %ymm1,%ymm1,%ymm1"),
        (Inst::new(Op::Pand, Size::S256).dst(low).a(high).rm(low), "vpandd %ymm1,%ymm17,%ymm1"),
        (Inst::new(Op::Roundsd, Size::S64).dst(low).rm(high), "vrndscalesd $0,%xmm17,%xmm17,%xmm1"),
        (Inst::copy(Size::S32, high, low), "vmovaps %xmm1,%xmm17"),
        (Inst::copy(Size::S64, Reg::mask(1), Reg::mask(2)), "kmovq %k2,%k1"),
    ] {
        let mut text = String::new();
        expand(&inst, |&inst| text += &Sample { inst, sse: SseEncoding::Vex }.text());
        assert_eq!(text.trim(), expected);
    }
}

#[test]
fn pseudo_instructions_need_no_feature_and_clear_nothing() {
    for &op in Op::ALL {
        if Form::ALL.iter().all(|&form| op.row().encoding(form).is_none()) {
            assert!(op.required_features(Size::S32).is_empty(), "{op:?}");
            assert!(!Inst::new(op, Size::S32).dst(Reg::RAX).clears_upper_half(), "{op:?}");
        }
    }
}
