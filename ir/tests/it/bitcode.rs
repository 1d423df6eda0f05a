//! Reading bitcode, and the output of older versions of LLVM in both forms.

use gepard_ir::{ReadErrorKind, parse};

use crate::text::TOUR;

pub const TOUR_BITCODE: &[u8] = include_bytes!("../data/tour.bc");
pub const OLD_BITCODE: &[u8] = include_bytes!("../data/llvm14.bc");
pub const OLD_TEXT: &str = include_str!("../data/llvm14.ll");

/// The lines of a module, less what the two forms may differ in: the numbers of nodes, and the
/// order and defaults of their fields.
fn essence(text: &str) -> Vec<String> {
    let mut parts = text.split('!');
    let first = parts.next().unwrap_or_default().to_owned();
    let text = parts.fold(first, |text, part| {
        text + "!" + part.trim_start_matches(|c: char| c.is_ascii_digit())
    });
    let (nodes, mut lines): (Vec<_>, Vec<_>) =
        text.lines().map(String::from).partition(|line| line.starts_with("! = "));
    let is_default = |field: &str| {
        field.ends_with(": 0")
            || field.ends_with(": false")
            || field.ends_with(": null")
            || field == "splitDebugInlining: true"
            || field == "tag: DW_TAG_base_type"
    };
    let fields = nodes.iter().flat_map(|node| node.split(['(', ')', ','])).map(str::trim);
    let mut fields: Vec<String> =
        fields.filter(|field| !is_default(field)).map(String::from).collect();
    fields.sort();
    lines.append(&mut fields);
    lines
}

#[test]
fn bitcode_reads_as_its_text_does() {
    assert_eq!(essence(&parse(TOUR_BITCODE).unwrap().to_string()), essence(TOUR));
}

#[test]
fn a_wrapper_is_taken_off() {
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

#[test]
fn newer_bitcode_says_so() {
    // An identification block with one unabbreviated record, as values and their widths.
    let producer = "LLVM23.1.0"
        .bytes()
        .flat_map(|byte| [(u64::from(byte) & 31 | 32, 6), (u64::from(byte) >> 5, 6)]);
    let fields = [(1, 2), (13, 8), (5, 4), (0, 18), (5, 32), (3, 5), (1, 6), (10, 6)]
        .into_iter()
        .chain(producer)
        .chain([(0, 23)]);
    let bits: Vec<u8> = fields
        .flat_map(|(value, width)| (0..width).map(move |bit| (value >> bit & 1) as u8))
        .collect();
    let bytes = bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |all, bit| all << 1 | bit));
    let error =
        parse(b"BC\xc0\xde".iter().copied().chain(bytes).collect::<Vec<_>>()).err().unwrap();
    assert_eq!(error.kind(), ReadErrorKind::Unsupported);
    assert!(
        error
            .render("new.bc")
            .starts_with("error: new.bc: the bitcode is too new: LLVM 23 wrote it")
    );
}
