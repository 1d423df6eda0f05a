//! Every row of the table, in every form and size, against GNU as and iced-x86's decoder.

use std::collections::BTreeSet;
use std::process::Command;

use gepard_ir::Features;
use iced_x86::{
    CpuidFeature, Decoder, Formatter, Instruction, InstructionInfoFactory, IntelFormatter,
    MemorySizeOptions, Mnemonic, OpAccess, Register, RflagsBits,
};
use object::{Object, ObjectSection};

use super::{Immediate, RegField, RmSize};
use crate::mir::{Reg, RelocTarget};
use crate::x86::assembler::{Assembled, Dialect, Lock, assemble};
use crate::x86::mc::encode::{BUFFER_BYTES, encode};
use crate::x86::mc::print::{TargetNames, print};
use crate::x86::{
    Address, Cond, Form, Inst, Op, Props, RegClass, Segment, Size, Slot, SseEncoding,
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
const IMMEDIATES: [i32; VARIANTS] = [1000, 1, -1, 127, 128, 5, -70000, 0xffff];
const CONDITIONS: [Cond; VARIANTS] =
    [Cond::O, Cond::B, Cond::E, Cond::Be, Cond::Ns, Cond::Np, Cond::Ge, Cond::G];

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

/// Samples of everything in the table but direct branches.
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
        }
    }
    samples
}

/// Fails with the list of forms that have a sample for which `holds` is false.
#[track_caller]
fn check_every_row(holds: impl Fn(&Sample) -> bool) {
    let mut wrong = BTreeSet::new();
    for sample in samples() {
        if !holds(&sample) {
            let Sample { inst, sse } = sample;
            wrong.insert(format!("{:?} {:?} {:?} {sse:?}", inst.op, inst.form(), inst.size));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// The `.text` that GNU as makes of `source`.
fn assembled_by_gnu(source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.s"), source).unwrap();
    let output = Command::new("as")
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
        Mnemonic::Vmovss | Mnemonic::Vmovsd => same_operation,
        _ => false,
    }
}

#[test]
fn text_assembles_to_the_bytes_that_we_encode() {
    let samples = samples();
    let source: String = samples.iter().map(Sample::text).collect();
    let assembled = assembled_by_gnu(&source);
    let mut rest = assembled.as_slice();
    let mut wrong = Vec::new();
    for sample in &samples {
        let ours = sample.bytes();
        let theirs = rest.split_off(..decode(rest).len()).unwrap();
        if !same_instruction(&ours, theirs) {
            wrong.push(format!("{} is {theirs:02x?}, not {ours:02x?}", sample.text().trim()));
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{:#?}", wrong.len(), &wrong[..wrong.len().min(40)]);
}

/// Checks that the text of every sample, as `spell` writes it, assembles to its bytes. Returns the
/// share that the assembler knew.
fn share_assembled(dialect: Dialect, spell: impl Fn(&Sample) -> String) -> f64 {
    let samples = samples();
    let mut known = 0;
    for sample in &samples {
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
    assert_eq!(share_assembled(Dialect::Att, Sample::text), 1.0);
}

#[test]
fn the_decoders_intel_text_assembles_back() {
    let share = share_assembled(Dialect::Intel, |sample| {
        let mut formatter = IntelFormatter::new();
        formatter.options_mut().set_hex_prefix("0x");
        formatter.options_mut().set_hex_suffix("");
        formatter.options_mut().set_use_pseudo_ops(false);
        formatter.options_mut().set_memory_size_options(MemorySizeOptions::Always);
        let mut text = String::new();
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
        // Prefetches and `clflush` name one byte, and act on its cache line.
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
        | SYSCALL | PAUSE | CLFSH | CET_IBT => Features::empty(),
        FPU | FPU287 | FPU387 => Features::X87,
        SSE4_1 => Features::SSE41,
        SSE4_2 => Features::SSE42,
        BMI1 => Features::BMI,
        CMPXCHG16B => Features::CX16,
        PCLMULQDQ => Features::PCLMUL,
        PREFETCHW => Features::PREFETCHW,
        RDRAND => Features::RDRND,
        _ => Features::named(&format!("{theirs:?}").to_lowercase()).expect("the names agree"),
    }
}

#[test]
fn rows_agree_with_the_decoder_on_features() {
    check_every_row(|sample| {
        let Sample { inst, sse } = *sample;
        let mut ours = match (inst.op, inst.form()) {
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
        if matches!(inst.op, Op::Xchg | Op::LockXadd | Op::LockCmpxchg) {
            inst = inst.dst(inst.reg(Slot::A));
        }
        // `Div` and `Idiv` work on physical registers, and have no result slots.
        if matches!(inst.op, Op::Div | Op::Idiv) {
            return !inst.clears_upper_half();
        }
        let theirs = always_writes_32_bits(sample, Slot::Dst)
            && (!inst.is_def(Slot::B) || always_writes_32_bits(sample, Slot::B));
        inst.clears_upper_half() == theirs
    });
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
