//! Reading bitcode, and the output of older versions of LLVM in both forms.

use gepard_ir::{ReadErrorKind, parse};

use crate::text::TOUR;

pub const TOUR_BITCODE: &[u8] = include_bytes!("../data/tour.bc");
pub const OLD_BITCODE: &[u8] = include_bytes!("../data/llvm14.bc");
pub const OLD_TEXT: &str = include_str!("../data/llvm14.ll");

/// The text with every `!7` turned into `!`.
fn without_node_numbers(text: &str) -> String {
    let parts = text.split('!').map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    parts.collect::<Vec<_>>().join("!")
}

fn is_default(field: &str) -> bool {
    [": 0", ": false", ": null"].iter().any(|value| field.ends_with(value))
        || matches!(field, "splitDebugInlining: true" | "tag: DW_TAG_base_type")
}

/// The lines of a module, less what the two forms may differ in: the numbers of nodes, and the
/// order and defaults of their fields.
fn comparable(text: &str) -> Vec<String> {
    let mut lines = Vec::new();
    let mut fields = Vec::new();
    for line in without_node_numbers(text).lines() {
        if line.starts_with("! = ") {
            let own = line.split(['(', ')', ',']).map(str::trim);
            fields.extend(own.filter(|field| !is_default(field)).map(String::from));
        } else {
            lines.push(line.to_owned());
        }
    }
    fields.sort();
    [lines, fields].concat()
}

#[test]
fn bitcode_reads_as_its_text_does() {
    assert_eq!(comparable(&parse(TOUR_BITCODE).unwrap().to_string()), comparable(TOUR));
}

#[test]
fn a_wrapper_is_taken_off() {
    // The magic number, a version, the offset and size of the bitcode, and a processor.
    let header = [0x0b17_c0de, 0, 20, TOUR_BITCODE.len() as u32, 0].map(u32::to_le_bytes).concat();
    let wrapped = parse([&header, TOUR_BITCODE, b"trailer"].concat());
    assert_eq!(wrapped.unwrap().to_string(), parse(TOUR_BITCODE).unwrap().to_string());
}

#[test]
fn llvm_14_is_upgraded() {
    for input in [OLD_TEXT.as_bytes(), OLD_BITCODE] {
        let printed = parse(input).unwrap().to_string();
        for part in [
            "%node = type { i32, ptr, ptr }",
            "@first = global ptr @text\n",
            "@size = global i64 12\n",
            "ptr captures(none) readonly %p",
            "memory(argmem: read)",
            "@llvm.lifetime.start.p0i8(ptr %slot)",
            "#dbg_declare(ptr %slot, ",
            "(ptr align 4 %v, <2 x i1> %mask, <2 x i32> undef)",
            "callbr void asm \"jmp ${1:l}\", \"r,!i,~{flags}\"(i32 %x)",
            "%1 = and i64 ptrtoint (ptr @text to i64), 7\n  ret i64 %1",
        ] {
            assert!(printed.contains(part), "{part} in {printed}");
        }
        assert!(!printed.contains("llvm.dbg.declare"));
    }
}

#[test]
fn truncated_bitcode_says_so() {
    for length in 4..TOUR_BITCODE.len() {
        let error = parse(&TOUR_BITCODE[..length]).err().expect("the table of strings comes last");
        assert_eq!(error.cause(), "the bitcode is truncated", "at {length}");
    }
}

/// Writes a bitstream, lowest bit first.
#[derive(Default)]
struct BitWriter {
    bytes: Vec<u8>,
    bit_count: usize,
}

impl BitWriter {
    fn write(&mut self, value: u32, width: u32) {
        for bit in 0..width {
            self.bytes.resize(self.bit_count / 8 + 1, 0);
            self.bytes[self.bit_count / 8] |= ((value >> bit) as u8 & 1) << (self.bit_count % 8);
            self.bit_count += 1;
        }
    }

    fn pad_to_word(&mut self) {
        self.write(0, (self.bit_count.next_multiple_of(32) - self.bit_count) as u32);
    }
}

/// Bitcode with nothing but an identification block that names its producer.
fn identification(producer: &str) -> Vec<u8> {
    const END_BLOCK: u32 = 0;
    const ENTER_BLOCK: u32 = 1;
    const UNABBREVIATED: u32 = 3;
    const IDENTIFICATION_BLOCK: u32 = 13;
    const PRODUCER_RECORD: u32 = 1;
    const ABBREVIATION_WIDTH: u32 = 5;
    const CONTINUATION: u32 = 0b100000;

    let mut content = BitWriter::default();
    content.write(UNABBREVIATED, ABBREVIATION_WIDTH);
    content.write(PRODUCER_RECORD, 6);
    content.write(producer.len() as u32, 6);
    for character in producer.bytes().map(u32::from) {
        content.write(CONTINUATION | (character % CONTINUATION), 6);
        content.write(character / CONTINUATION, 6);
    }
    content.write(END_BLOCK, ABBREVIATION_WIDTH);
    content.pad_to_word();

    let mut header = BitWriter::default();
    header.write(ENTER_BLOCK, 2);
    header.write(IDENTIFICATION_BLOCK, 8);
    header.write(ABBREVIATION_WIDTH, 4);
    header.pad_to_word();
    header.write(content.bit_count as u32 / 32, 32);
    [b"BC\xc0\xde".to_vec(), header.bytes, content.bytes].concat()
}

#[test]
fn newer_bitcode_says_so() {
    let error = parse(identification("LLVM23.1.0")).err().unwrap();
    assert_eq!(error.kind(), ReadErrorKind::Unsupported);
    let message = error.render("new.bc");
    assert!(message.starts_with("error: new.bc: the bitcode is too new: LLVM 23 wrote it"));
}
