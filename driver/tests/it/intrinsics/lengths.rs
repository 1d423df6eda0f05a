//! Each call is a function of its own, whose instructions are counted with both compilers.

use std::fmt::Write;

use gepard_testkit::has_tool;

use super::calls::{CALLS, Call};
use crate::folder::Folder;

/// A call of a library function counts as this many instructions.
const CALL_COST: usize = 100;
/// This many instructions more than LLVM's is as good: a register copy, say.
const SLACK: usize = 1;
/// At most one call in this many may be longer than that.
const ONE_LONGER_IN: usize = 50;
/// And none may have more extra instructions than this.
const MAX_EXTRA: usize = 5;

#[test]
#[ignore = "conversions of `half`, gathers and MMX are still longer"]
fn are_close_to_llvms() {
    if !has_tool("clang-22") {
        return;
    }
    let mut source = String::from("#include <x86intrin.h>\n");
    for (index, call) in CALLS.iter().enumerate() {
        source += &wrapper(index, call);
    }
    let folder = Folder::new();
    folder.add("calls.c", source);
    folder.shell(
        "clang-22 -w -O2 -march=x86-64-v3 -Xclang -disable-llvm-passes -c -emit-llvm calls.c",
    );
    let ours = lengths(&folder.shell("gepard compile -O2 calls.bc -o -"));
    let theirs = lengths(&folder.shell("clang-22 -O2 -S calls.bc -o -"));

    let mut longer = String::new();
    let mut most_extra = 0;
    for (call, (ours, theirs)) in CALLS.iter().zip(ours.into_iter().zip(theirs)) {
        most_extra = most_extra.max(ours.saturating_sub(theirs));
        if ours > theirs + SLACK {
            writeln!(longer, "{}: {ours} instructions for {theirs}", call.label()).unwrap();
        }
    }
    let count = longer.lines().count();
    println!("{longer}{count} of {} calls are longer", CALLS.len());
    assert!(count <= CALLS.len().div_ceil(ONE_LONGER_IN) && most_extra <= MAX_EXTRA);
}

/// A function that takes the arguments of `call`, and returns its result.
fn wrapper(index: usize, call: &Call) -> String {
    let mut params = Vec::new();
    for (position, param) in call.intrinsic.params.iter().enumerate() {
        if call.immediates[position].is_none() {
            params.push(format!("{} a{position}", param.ty));
        }
    }
    let params = params.join(", ");
    let body = call.expression(|position, _| format!("a{position}"));
    let features = call.features();
    // This macro is a statement expression, which `typeof` rejects outside a function.
    let name = &call.intrinsic.name;
    let result = match name.as_str() {
        "_cvtss_sh" => "unsigned short".into(),
        _ => format!("__typeof__({})", call.expression(|_, ty| format!("*({ty} *)0"))),
    };
    format!(
        "__attribute__((target(\"{features}\")))\n{result} call{index}({params}) {{ return {body}; }}\n"
    )
}

/// The number of instructions in each wrapper, apart from those that only end it.
fn lengths(assembly: &str) -> Vec<usize> {
    let mut lengths = vec![0; CALLS.len()];
    let mut current = None;
    for line in assembly.lines() {
        if let Some((label, _)) = line.strip_prefix("call").and_then(|rest| rest.split_once(':')) {
            current = label.parse::<usize>().ok();
        } else if let Some(index) = current
            && line.starts_with('\t')
        {
            lengths[index] += match line.split_whitespace().next().unwrap_or("") {
                "ret" | "retq" | "vzeroupper" => 0,
                "call" | "callq" => CALL_COST,
                word => usize::from(word.starts_with(char::is_alphabetic)),
            };
        }
    }
    assert!(lengths.iter().any(|&length| length > 0), "no wrapper was found");
    lengths
}
