//! Counts the instructions in both builds of each call.

use gepard_testkit::has_tool;

use super::program::{PROGRAM, Program};

/// A call of a library function counts as this many instructions.
const CALL_COST: usize = 100;
/// This many instructions more than LLVM's is as good: a register copy, say.
const SLACK: usize = 1;
/// At most one call in this many may be longer than that.
const ONE_LONGER_IN: usize = 50;
/// And none may have more extra instructions than this.
const MAX_EXTRA: usize = 5;
/// Parts of the labels of the calls that are known to be longer still. They are only listed.
const KNOWN_TO_BE_LONGER: &[&str] =
    &["_mm_reduce_max_ph", "_mm_reduce_min_ph", "_mm_mask_load_ss", "_mask(_, _, 7)"];

#[test]
fn are_close_to_llvms() {
    if !has_tool("clang-22") {
        return;
    }
    let Program { cases, folder } = &*PROGRAM;
    let [ours, theirs] = ["gepard.o", "clang.o"].map(|object| {
        lengths(
            &folder.shell(&format!("llvm-objdump-22 -d --no-show-raw-insn {object}")),
            cases.len(),
        )
    });

    let mut count = 0;
    let mut most_extra = 0;
    for (case, (ours, theirs)) in cases.iter().zip(ours.into_iter().zip(theirs)) {
        let label = case.label();
        if ours <= theirs + SLACK {
            continue;
        }
        println!("{label}: {ours} instructions for {theirs}");
        if !KNOWN_TO_BE_LONGER.iter().any(|part| label.contains(part)) {
            count += 1;
            most_extra = most_extra.max(ours - theirs);
        }
    }
    println!("{count} of {} calls are longer, by up to {most_extra}", cases.len());
    assert!(count <= cases.len().div_ceil(ONE_LONGER_IN) && most_extra <= MAX_EXTRA);
}

/// The number of instructions in each of `count` cases, apart from those that only end or pad it.
fn lengths(listing: &str, count: usize) -> Vec<usize> {
    let mut lengths = vec![0; count];
    let mut current = None;
    for line in listing.lines() {
        if let Some(label) = line.strip_suffix(">:") {
            current = label.split_once("<case").and_then(|(_, index)| index.parse::<usize>().ok());
        } else if let Some(index) = current
            && let Some((_, instruction)) = line.split_once('\t')
        {
            lengths[index] += match instruction.split_whitespace().next().unwrap_or("") {
                "retq" | "vzeroupper" | "int3" => 0,
                "callq" => CALL_COST,
                _ => usize::from(!instruction.contains("nop")),
            };
        }
    }
    assert!(!lengths.contains(&0), "some case was not found");
    lengths
}
