//! Every row of the table, in every form and size, against GNU as and iced-x86's decoder.

use std::process::Command;

use iced_x86::{Decoder, Formatter, Instruction, IntelFormatter, MemorySizeOptions};
use object::{Object, ObjectSection};

use super::assemble::{assemble, sizes};
use super::encode::{ROOM, encode};
use super::parse::Dialect;
use super::print::{AnchorNames, is_branch, print};
use super::row::{Field, Immediate, Width};
use super::*;

struct NoAnchors;

impl AnchorNames for NoAnchors {
    fn write(&self, _: &mut Vec<u8>, anchor: Anchor) {
        panic!("{anchor:?} has no name");
    }

    fn needs_plt(&self, _: Anchor) -> bool {
        false
    }
}

fn addresses() -> [Address; 8] {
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

/// An instance of one form, whose registers, address and immediate vary with `variant`.
fn instance(op: Op, form: Form, size: Size, vex: bool, variant: usize) -> Inst {
    const NUMBERS: [[usize; 4]; 8] = [
        [0, 0, 3, 2],
        [6, 7, 2, 5],
        [9, 1, 12, 3],
        [2, 3, 4, 11],
        [15, 14, 13, 8],
        [0, 0, 9, 7],
        [4, 5, 6, 1],
        [1; 4],
    ];
    const IMMEDIATES: [i32; 8] = [1000, 1, -1, 127, 128, 5, -70000, 0xffff];
    let encoding = op.row().encodings[form as usize].unwrap();
    let mut inst = Inst::new(op, size);
    for &(field, slot) in encoding.operands {
        let first = if op.row().class_of(field, slot) == RegClass::Vector { 16 } else { 0 };
        let reg = inst.fixed(slot).filter(|_| field == Field::Implied);
        inst =
            inst.with(slot, reg.unwrap_or(Reg::physical(first + NUMBERS[variant][slot as usize])));
    }
    if inst.is_tied(vex) {
        inst = inst.a(inst.reg(Slot::Dst));
    }
    let imm = match encoding.immediate {
        _ if encoding.adds_condition => variant as i32 * 2 + variant as i32 / 4,
        Immediate::None => 0,
        _ => IMMEDIATES[variant],
    };
    match form {
        Form::Reg => inst.with_imm(imm),
        _ if op == Op::Movabs => Inst::constant(inst.reg(Slot::Dst), i64::from(imm) << 40 | 77),
        Form::Imm => inst.imm(imm),
        _ if op == Op::Lea => inst.mem(Address { segment: Segment::None, ..addresses()[variant] }),
        _ => inst.with_address(form, addresses()[variant]).with_imm(imm),
    }
}

/// Instances of everything in the table but direct branches, with whether each is in a function
/// that uses VEX.
fn every_instruction() -> Vec<(Inst, bool)> {
    let mut all = Vec::new();
    for &op in Op::ALL {
        for form in Form::ALL.into_iter().filter(|&form| {
            op.row().encodings[form as usize].is_some() && !(is_branch(op) && form == Form::Imm)
        }) {
            for vex in
                [false, true].into_iter().filter(|&vex| !vex || op.row().props.contains(Props::SSE))
            {
                for &size in
                    sizes(op, &op.row().encodings[form as usize].unwrap(), op.row().is_vex(vex))
                {
                    all.extend((0..8).map(|variant| (instance(op, form, size, vex, variant), vex)));
                }
            }
        }
    }
    all
}

fn bytes_of(inst: &Inst, vex: bool) -> Vec<u8> {
    let mut bytes = [0; ROOM];
    let length = encode(inst, vex, &mut bytes).length;
    bytes[..length].to_vec()
}

fn text_of(inst: &Inst, vex: bool) -> String {
    let mut text = Vec::new();
    print(inst, vex, &NoAnchors, &mut text);
    String::from_utf8(text).unwrap()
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

/// Whether two encodings differ only in the order of operands that may come in either.
fn same_instruction(ours: &[u8], theirs: &[u8]) -> bool {
    let (a, b) = (decode(ours), decode(theirs));
    let registers = |inst: &Instruction| [0, 1, 2].map(|operand| inst.op_register(operand));
    let [first, second, third] = registers(&a);
    let alike = match a.mnemonic() {
        iced_x86::Mnemonic::Xchg => first == second || registers(&b) == [second, first, third],
        iced_x86::Mnemonic::Vmovss | iced_x86::Mnemonic::Vmovsd => false,
        _ => return ours == theirs,
    };
    ours == theirs
        || alike
        || (a.mnemonic() == b.mnemonic() && !third.is_gpr() && registers(&a) == registers(&b))
}

#[test]
fn text_assembles_to_the_bytes_that_we_encode() {
    let all = every_instruction();
    let theirs =
        assembled_by_gnu(&all.iter().map(|(inst, vex)| text_of(inst, *vex)).collect::<String>());
    let mut rest = theirs.as_slice();
    let mut wrong = Vec::new();
    for (inst, vex) in &all {
        let (ours, theirs) = (bytes_of(inst, *vex), rest.split_off(..decode(rest).len()).unwrap());
        if !same_instruction(&ours, theirs) {
            wrong.push(format!(
                "{inst:?}: {} is {theirs:02x?}, not {ours:02x?}",
                text_of(inst, *vex).trim()
            ));
        }
    }
    assert!(
        wrong.is_empty(),
        "{} of {} differ:\n{}",
        wrong.len(),
        all.len(),
        wrong[..wrong.len().min(40)].join("\n")
    );
}

/// Checks that the text of every instruction, as `spell` writes it, assembles to its bytes. Returns
/// the share that the assembler knew.
fn share_assembled(dialect: Dialect, spell: impl Fn(&Inst, bool) -> String) -> f64 {
    let (all, mut known) = (every_instruction(), 0);
    for (inst, vex) in &all {
        let text = spell(inst, *vex);
        let unlocked = text.trim().strip_prefix("lock ");
        if let Some((found, found_vex)) =
            assemble(unlocked.unwrap_or(text.trim()), dialect, unlocked.is_some(), &|_| None)
        {
            let (ours, expected) = (bytes_of(&found, found_vex), bytes_of(inst, *vex));
            assert!(same_instruction(&ours, &expected), "{text} became {found:?}, not {inst:?}");
            known += 1;
        }
    }
    f64::from(known) / all.len() as f64
}

#[test]
fn our_own_text_assembles_back() {
    assert_eq!(share_assembled(Dialect::Att, text_of), 1.0);
}

#[test]
fn the_decoders_intel_text_assembles_back() {
    let share = share_assembled(Dialect::Intel, |inst, vex| {
        let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
        formatter.options_mut().set_hex_prefix("0x");
        formatter.options_mut().set_hex_suffix("");
        formatter.options_mut().set_use_pseudo_ops(false);
        formatter.options_mut().set_memory_size_options(MemorySizeOptions::Always);
        formatter.format(&decode(&bytes_of(inst, vex)), &mut text);
        text
    });
    assert!(share > 0.95, "{share}");
}

#[test]
fn rows_agree_with_the_decoder_on_memory_and_flags() {
    use iced_x86::RflagsBits as Flags;
    const STATUS: u32 = Flags::OF | Flags::SF | Flags::ZF | Flags::CF | Flags::PF;
    let mut wrong = std::collections::BTreeSet::new();
    for (inst, vex) in every_instruction() {
        let bytes = bytes_of(&inst, vex);
        let decoded = decode(&bytes);
        let unsized_address = inst.op == Op::Lea || inst.row().width == Width::Bytes(1);
        let accessed = decoded.memory_size().size() as u32;
        let complaints = [
            (decoded.is_invalid() || decoded.len() != bytes.len(), "encoding"),
            (
                inst.form().has_address() && !unsized_address && accessed != inst.memory_bytes(),
                "memory size",
            ),
            (
                decoded.rflags_modified() & STATUS != 0 && !inst.has(Props::WRITES_FLAGS),
                "flags written",
            ),
            (decoded.rflags_read() & STATUS != 0 && !inst.has(Props::READS_FLAGS), "flags read"),
        ];
        wrong.extend(
            complaints
                .iter()
                .filter(|(bad, _)| *bad)
                .map(|(_, what)| format!("{:?}: {what}", inst.op)),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
