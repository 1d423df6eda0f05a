//! The passes that rewrite induction variables, exit tests and addresses.

use insta::assert_snapshot;

use crate::Pass::*;
use crate::{block, counted};

fn narrow_loop(flags: &str, start: &str, test: &str) -> String {
    format!(
        "define void @f(ptr %p, i8 %a, i8 %n) {{
         entry:
           br label %loop
         loop:
           %i = phi i8 [ {start}, %entry ], [ %next, %loop ]
           %wide = sext i8 %i to i64
           store volatile i64 %wide, ptr %p
           %next = add {flags} i8 %i, 1
           %more = icmp {test} i8 %next, %n
           br i1 %more, label %loop, label %exit
         exit:
           ret void
         }}"
    )
}

#[test]
fn an_induction_variable_and_its_test_are_widened() {
    assert_snapshot!(IndVars.fires(&narrow_loop("nsw", "%a", "slt")), @r"
    define void @f(ptr %p, i8 %a, i8 %n) {
    entry:
      %0 = sext i8 %a to i64
      %1 = sext i8 %n to i64
      br label %loop

    loop:
      %2 = phi i64 [ %0, %entry ], [ %3, %loop ]
      store volatile i64 %2, ptr %p, align 8
      %3 = add i64 %2, 1
      %more = icmp slt i64 %3, %1
      br i1 %more, label %loop, label %exit

    exit:
      ret void
    }
    ");
}

#[test]
fn an_induction_variable_that_may_wrap_is_not_widened() {
    IndVars.holds_back(&narrow_loop("", "%a", "ne"));
    IndVars.fires(&narrow_loop("", "0", "slt"));
}

#[test]
fn the_sum_of_an_induction_variable_has_a_closed_form() {
    let text = IndVars.fires(&counted("%t = trunc i64 %i to i32\n%s.next = add i32 %s, %t"));
    assert!(!text.contains("phi i32"), "{text}");
}

#[test]
fn a_bounds_check_that_the_count_decides_goes() {
    let checked = |limit| {
        counted(&format!("%ok = icmp ule i64 %i, {limit}\nstore volatile i1 %ok, ptr %p"))
            .replace("ret i32 %s.next", "ret i32 0")
    };
    assert!(IndVars.fires(&checked("%n")).contains("store volatile i1 true"));
    assert!(
        IndVars
            .check(gepard_edit::Eagerness::Force, &checked("%m"))
            .text
            .contains("store volatile i1 %ok")
    );
}

#[test]
fn a_congruent_induction_variable_is_removed() {
    let ir = counted("store volatile i32 %s, ptr %p\n%s.next = add i32 %s, 1")
        .replace("[ %x, %entry ]", "[ 5, %entry ]");
    assert_eq!(IndVars.fires(&ir).matches("phi").count(), 1);
}

/// A walk over bytes from `start`, ended by `test`, beside a 32-bit index.
fn byte_walk(pointer_bits: u32, start: &str, guard: &str, test: &str) -> String {
    format!(
        "target datalayout = \"e-p:{pointer_bits}:{pointer_bits}-n8:16:32\"
         define i8 @f(ptr %begin, ptr %end, i32 %first, i32 %length) {{
         entry:
           %enters = icmp ult {guard}
           br i1 %enters, label %loop, label %exit
         loop:
           %p = phi ptr [ {start}, %entry ], [ %p.next, %loop ]
           %i = phi i32 [ %first, %entry ], [ %i.next, %loop ]
           %p.next = getelementptr inbounds i8, ptr %p, i64 1
           %byte = load i8, ptr %p.next
           %i.next = add i32 %i, 1
           %more = icmp ult {test}
           br i1 %more, label %loop, label %exit
         exit:
           %last = phi i8 [ 0, %entry ], [ %byte, %loop ]
           ret i8 %last
         }}"
    )
}

#[test]
fn a_pointer_takes_over_the_test_at_either_width() {
    for (bits, start) in [(32, "%begin"), (32, "null"), (64, "%begin"), (64, "null")] {
        let by_pointer = byte_walk(bits, start, &format!("ptr {start}, %end"), "ptr %p.next, %end");
        for ir in
            [by_pointer, byte_walk(bits, start, "i32 %first, %length", "i32 %i.next, %length")]
        {
            let text = Lftr.fires(&ir);
            assert!(
                block(&text, "loop").contains("icmp ne ptr %p.next") && !text.contains("%i.next"),
                "{text}"
            );
        }
    }
}

#[test]
fn an_increment_that_may_be_poison_loses_its_flags() {
    let text = Lftr.fires(
        "define void @f(ptr %p) {
         entry:
           br label %loop
         loop:
           %i = phi i8 [ 250, %entry ], [ %next, %loop ]
           store volatile i8 %i, ptr %p
           %next = add nuw i8 %i, 1
           %more = icmp ult i8 %i, 255
           br i1 %more, label %loop, label %exit
         exit:
           ret void
         }",
    );
    assert!(text.contains("%next = add i8") && text.contains("icmp ne i8 %next, 0"), "{text}");
}

#[test]
fn a_pointer_that_may_be_poison_is_not_tested() {
    let ir = byte_walk(64, "%begin", "i32 %first, %length", "i32 %i.next, %length");
    let text = Lftr.fires(&ir.replace("load i8, ptr %p.next", "ptrtoint ptr %p.next to i8"));
    assert!(text.contains("icmp ne i32"), "{text}");
}

#[test]
fn a_pointer_that_is_read_through_takes_over_from_a_counter_of_any_width() {
    let walk = |ty: &str, flags: &str| {
        format!(
            "define void @f(ptr %begin, {ty} %n) {{
             entry:
               br label %loop
             loop:
               %i = phi {ty} [ 0, %entry ], [ %i.next, %loop ]
               %p = phi ptr [ %begin, %entry ], [ %p.next, %loop ]
               store i32 7, ptr %p, align 1
               %p.next = getelementptr {flags} i8, ptr %p, i64 4
               %i.next = add {ty} %i, 1
               %more = icmp ne {ty} %i.next, %n
               br i1 %more, label %loop, label %exit
             exit:
               ret void
             }}"
        )
    };
    for ty in ["i32", "i64"] {
        let text = Lftr.fires(&walk(ty, "inbounds"));
        assert!(text.contains("icmp ne ptr %p.next") && !text.contains("inbounds"), "{text}");
    }
    // Without the flag it could come round to its limit early.
    Lftr.holds_back(&walk("i64", ""));
}

fn strided(stride: u32) -> String {
    counted(&format!(
        "%k = add i64 %i, %n
         %at = getelementptr [{stride} x i8], ptr %p, i64 %k
         store i8 1, ptr %at
         %beside = getelementptr i8, ptr %at, i64 1
         store i8 2, ptr %beside"
    ))
}

#[test]
fn a_scale_that_the_target_has_uses_the_induction_variable() {
    assert!(!StrengthReduce.fires(&strided(2)).contains("phi ptr"));
    StrengthReduce.holds_back(&strided(2).replace("i64 %k\n", "i64 %i\n"));
}

#[test]
fn a_narrow_increment_becomes_a_truncation_of_the_wide_one() {
    let text = StrengthReduce.fires(
        "define void @f(ptr noalias %own) {
         entry:
           br label %loop
         loop:
           %i = phi i64 [ 0, %entry ], [ %i.next, %loop ]
           %at = getelementptr [3 x i8], ptr %own, i64 %i
           store i8 1, ptr %at
           %narrow = trunc i64 %i to i32
           %narrow.next = add nsw i32 %narrow, 1
           %i.next = add nsw i64 %i, 1
           %more = icmp sle i32 %narrow.next, 5
           br i1 %more, label %loop, label %exit
         exit:
           ret void
         }",
    );
    assert!(text.contains("%narrow.next = trunc i64 %i.next to i32"), "{text}");
}

#[test]
fn any_other_scale_gets_one_pointer_for_neighbours() {
    assert_eq!(StrengthReduce.fires(&strided(3)).matches("phi ptr").count(), 1);
    assert_eq!(StrengthReduceNarrow.fires(&strided(2)).matches("phi ptr").count(), 1);
}

#[test]
fn only_what_is_never_negative_is_divided_without_a_sign() {
    let text = IndVars
        .check(
            gepard_edit::Eagerness::Force,
            &counted(
                "%word = sdiv i64 %i, 3
         %narrow = trunc i64 %word to i32
         %rest = srem i32 %s, 3
         %s.next = sub i32 %rest, %narrow",
            ),
        )
        .text;
    assert!(text.contains("udiv i64 %i, 3") && text.contains("srem i32"), "{text}");
}

#[test]
fn a_value_that_an_expansion_reads_twice_is_frozen() {
    let ir = counted("%r = urem i32 %x, 10\n%k = trunc i64 %i to i32\n%s.next = add i32 %r, %k");
    assert!(IndVars.fires(&ir).contains("freeze i32 %x"));
    assert!(!IndVars.fires(&ir.replace("i32 %x, i1", "i32 noundef %x, i1")).contains("freeze"));
}
