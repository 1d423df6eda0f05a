use gepard_edit::Eagerness::Profitable;
use gepard_scalar::{
    if_convert, jump_threading, reassociate, sink, switch_to_table, tail_recursion,
};

use crate::{assert_counts, check};

#[test]
fn threading_passes_several_joins_and_repairs_what_they_define() {
    let text = check(
        |func, cx, analyses, scratch| jump_threading::run(func, cx, analyses, Profitable, scratch),
        "define i32 @f(i1 %c, i32 %x, i32 %y) {
         entry:
           br i1 %c, label %some, label %first
         some:
           br label %first
         first:
           %tag = phi i8 [ 0, %entry ], [ 1, %some ]
           %payload = phi i32 [ %x, %entry ], [ %y, %some ]
           %twice = shl i32 %payload, 1
           br label %second
         second:
           %is_none = icmp eq i8 %tag, 0
           br i1 %is_none, label %none, label %done
         none:
           br label %done
         done:
           ret i32 %twice
         }",
    );
    assert_counts(&text, &[("br i1", 1), ("shl", 2)]);
}

#[test]
fn threading_keeps_out_of_loop_headers() {
    let text = check(
        |func, cx, analyses, scratch| jump_threading::run(func, cx, analyses, Profitable, scratch),
        "define i8 @f() {
         entry:
           br label %header
         header:
           %i = phi i8 [ 0, %entry ], [ %next, %body ]
           %more = icmp ult i8 %i, 5
           br i1 %more, label %body, label %done
         body:
           %next = add i8 %i, 1
           br label %header
         done:
           ret i8 %i
         }",
    );
    assert_counts(&text, &[("phi", 1), ("icmp", 1)]);
}

#[test]
fn only_harmless_arms_become_selects() {
    for (work, selects) in
        [("add nsw i32 %x, %y", 1), ("sdiv i32 %x, %y", 0), ("load i32, ptr %p", 0)]
    {
        let text = check(
            |func, cx, analyses, scratch| if_convert::run(func, cx, analyses, Profitable, scratch),
            &format!(
                "define i32 @f(i1 %c, i32 %x, i32 %y, ptr %p) {{
                 entry:
                   br i1 %c, label %arm, label %join
                 arm:
                   %v = {work}
                   br label %join
                 join:
                   %r = phi i32 [ %v, %arm ], [ 0, %entry ]
                   ret i32 %r
                 }}"
            ),
        );
        assert_counts(&text, &[("select", selects), ("br i1", 1 - selects)]);
    }
}

#[test]
fn a_switch_becomes_a_line_a_word_or_a_table() {
    for (ty, last, loads, shifts) in [("i32", 30, 0, 0), ("i8", 77, 0, 1), ("i32", 77, 1, 0)] {
        let text = check(
            |func, cx, analyses, _| switch_to_table::run(func, cx, analyses),
            &format!(
                "define {ty} @f(i3 %x) {{
                 entry:
                   switch i3 %x, label %join [ i3 -1, label %a  i3 0, label %b  i3 1, label %c ]
                 a:
                   br label %join
                 b:
                   br label %join
                 c:
                   br label %join
                 join:
                   %r = phi {ty} [ 5, %entry ], [ 10, %a ], [ 20, %b ], [ {last}, %c ]
                   ret {ty} %r
                 }}"
            ),
        );
        assert_counts(&text, &[("switch i3", 0), ("load", loads), ("lshr", shifts)]);
    }
}

#[test]
fn recursion_loops_through_an_associative_operation_only() {
    for (op, calls) in [("mul", 0), ("xor", 0), ("and", 0), ("sub", 1)] {
        let text = check(
            |func, cx, analyses, _| tail_recursion::run(func, cx, analyses),
            &format!(
                "define i4 @f(i4 %n, i4 %base) {{
                   %is_zero = icmp eq i4 %n, 0
                   br i1 %is_zero, label %stop, label %go
                 go:
                   %less = add i4 %n, -1
                   %rest = call i4 @f(i4 %less, i4 %base)
                   %r = {op} i4 %n, %rest
                   ret i4 %r
                 stop:
                   ret i4 %base
                 }}"
            ),
        );
        assert_counts(&text, &[("call", calls)]);
    }
}

#[test]
fn a_load_does_not_sink_past_a_store() {
    let text = check(
        sink::run,
        "define i32 @f(ptr %p, ptr %q, i1 %c) {
           %old = load i32, ptr %p
           %sum = add i32 %old, 1
           store i32 0, ptr %q
           br i1 %c, label %used, label %unused
         used:
           ret i32 %sum
         unused:
           ret i32 0
         }",
    );
    assert_counts(&text, &[("used:\n  %sum = add", 1), ("{\n  %old = load", 1)]);
}

/// `count` copies of a piece of IR, in which `#` is the number of the copy and `^` that of the
/// next.
fn repeated(count: usize, piece: &str) -> String {
    (0..count)
        .map(|index| piece.replace('#', &index.to_string()).replace('^', &(index + 1).to_string()))
        .collect()
}

#[test]
fn edges_leave_a_wide_join_one_by_one() {
    let steps = repeated(
        100,
        "b#: %bit# = and i32 #, 1
             switch i32 %bit#, label %test# [ i32 2, label %join i32 3, label %join ]
         test#: %is# = icmp eq i32 %x, #
             %takes# = select i1 %is#, i32 %bit#, i32 0
             %leaves# = icmp ne i32 %takes#, 0
             br i1 %leaves#, label %join, label %b^\n",
    );
    let edges = repeated(100, ", [ -1, %b# ], [ -1, %b# ], [ #, %test# ]");
    let text = crate::simplified(&format!(
        "define i32 @f(i32 %x) {{ br label %b0 {steps} b100: br label %join
         join: %r = phi i32 [ -2, %b100 ] {edges} ret i32 %r }}"
    ));
    assert_counts(&text, &[("[ -1,", 0), ("[ 98,", 0), ("[ 99,", 1)]);
}

#[test]
fn threading_a_long_ladder_repairs_each_rung() {
    let rungs = repeated(
        60,
        "b#: %is# = icmp eq i32 %v#, 0
             br i1 %is#, label %zero#, label %other#
         zero#: br label %join#
         other#: %next# = sub i32 %v#, 1
             br label %join#
         join#: %v^ = phi i32 [ 5, %zero# ], [ %next#, %other# ]
             br label %b^\n",
    );
    let text = check(
        |func, cx, analyses, scratch| jump_threading::run(func, cx, analyses, Profitable, scratch),
        &format!("define i32 @f(i32 %v0) {{ br label %b0 {rungs} b60: ret i32 %v60 }}"),
    );
    assert_counts(&text, &[("label %join0", 1), ("label %join58", 1)]);
}

#[test]
fn each_comparison_that_a_join_merges_gets_its_own_branch() {
    let text = check(
        |func, cx, analyses, scratch| jump_threading::run(func, cx, analyses, Profitable, scratch),
        "define i8 @f(i1 %c, i8 %x, i8 %y) {
         entry:
           br i1 %c, label %left, label %right
         left:
           %less = icmp ult i8 %x, %y
           br label %join
         right:
           %same = icmp eq i8 %x, %y
           br label %join
         join:
           %holds = phi i1 [ %less, %left ], [ %same, %right ]
           %side = phi i8 [ %x, %left ], [ %y, %right ]
           br i1 %holds, label %yes, label %no
         yes:
           ret i8 %side
         no:
           ret i8 0
         }",
    );
    assert_counts(&text, &[("br i1 %less", 1), ("br i1 %same", 1), ("phi i1", 0)]);
}

#[test]
fn a_slow_operand_moves_to_the_end_of_its_chain_unless_a_link_is_shared() {
    for (result, last) in [("%c", "add i8 %second, %slow"), ("%second", "add nsw i8 %second, %c")] {
        let text = check(
            |func, cx, _, scratch| reassociate::run(func, cx, Profitable, scratch),
            &format!(
                "define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p) {{
                   %slow = mul i8 %a, %a
                   %first = add nsw i8 %slow, %a
                   %second = add nsw i8 %first, %b
                   %third = add nsw i8 %second, %c
                   store i8 {result}, ptr %p
                   ret i8 %third
                 }}"
            ),
        );
        assert_counts(&text, &[(last, 1)]);
    }
}

#[test]
fn an_order_of_vectors_is_not_threaded_as_one_bit() {
    let text = check(
        |func, cx, analyses, scratch| jump_threading::run(func, cx, analyses, Profitable, scratch),
        "define i8 @f(i1 %c, i32 %x) {
         entry:
           %bound = bitcast i32 %x to <4 x i8>
           br i1 %c, label %same, label %join
         same:
           br label %join
         join:
           %lanes = phi <4 x i8> [ %bound, %same ], [ splat (i8 9), %entry ]
           %within = icmp ule <4 x i8> %lanes, %bound
           %mask = bitcast <4 x i1> %within to i4
           %all = icmp eq i4 %mask, -1
           br i1 %all, label %yes, label %no
         yes:
           ret i8 1
         no:
           ret i8 0
         }",
    );
    assert_counts(&text, &[("icmp ule", 1)]);
}

#[test]
fn a_chain_that_runs_upwards_in_unreachable_code_stays() {
    let text = check(
        |func, cx, _, scratch| reassociate::run(func, cx, Profitable, scratch),
        "define i8 @f(i8 %a, i8 %b) {
           ret i8 0
         nowhere:
           %slow = mul i8 %a, %a
           %outer = add i8 %inner, %a
           %inner = add i8 %slow, %b
           ret i8 %outer
         }",
    );
    assert_counts(&text, &[("%inner = add i8 %slow, %b", 1)]);
}

#[test]
fn the_operands_of_a_bundle_are_no_terms_of_a_chain() {
    let text = check(
        |func, cx, _, scratch| reassociate::run(func, cx, Profitable, scratch),
        r#"define i8 @f(i8 %a, i8 %b) {
           %slow = mul i8 %a, %a
           %inner = call i8 @llvm.smin.i8(i8 %slow, i8 %a) [ "note"(i8 1) ]
           %outer = call i8 @llvm.smin.i8(i8 %inner, i8 %b) [ "note"(i8 2) ]
           ret i8 %outer
         }"#,
    );
    assert_counts(&text, &[("(i8 %slow, i8 %a)", 1), ("(i8 %inner, i8 %b)", 1)]);
}

#[test]
fn two_sides_that_store_to_one_place_become_one_store() {
    for (other, stores) in [("%p", 1), ("%q", 2)] {
        let text = check(
            |func, cx, analyses, scratch| if_convert::run(func, cx, analyses, Profitable, scratch),
            &format!(
                "define void @f(i1 %c, i8 %x, ptr %p, ptr %q) {{
                   br i1 %c, label %yes, label %no
                 yes:
                   %lower = sub i8 %x, 32
                   store i8 %lower, ptr %p, !DIAssignID !0
                   br label %join
                 no:
                   %odd = or i8 %x, 1
                   store i8 %odd, ptr {other}, !DIAssignID !1
                   br label %join
                 join:
                   ret void
                 }}
                 !0 = distinct !DIAssignID()
                 !1 = distinct !DIAssignID()"
            ),
        );
        assert_counts(&text, &[("store", stores)]);
    }
}

#[test]
fn threading_leaves_a_clamp_to_if_conversion() {
    let text = check(
        |func, cx, analyses, scratch| {
            jump_threading::run(func, cx, analyses, Profitable, scratch)
                + if_convert::run(func, cx, analyses, Profitable, scratch)
        },
        "define i16 @f(i16 %x) {
         entry:
           %is_low = icmp slt i16 %x, 0
           br i1 %is_low, label %raise, label %raised
         raise:
           br label %raised
         raised:
           %y = phi i16 [ %x, %entry ], [ 0, %raise ]
           %is_high = icmp sgt i16 %y, 255
           br i1 %is_high, label %lower, label %done
         lower:
           br label %done
         done:
           %r = phi i16 [ %y, %raised ], [ 255, %lower ]
           ret i16 %r
         }",
    );
    assert_counts(&text, &[("br i1", 0)]);
}

#[test]
fn a_load_is_not_speculated_through_an_address_that_may_be_poison() {
    let is_speculated = |address: &str| {
        let ir = format!(
            "@g = global [4 x i32] zeroinitializer
             define i32 @f(i1 %c, i64 %i) {{
             entry:
               br i1 %c, label %then, label %join
             then:
               {address}
               %x = load i32, ptr %p
               br label %join
             join:
               %r = phi i32 [ %x, %then ], [ 7, %entry ]
               ret i32 %r
             }}"
        );
        let eagerness = gepard_edit::Eagerness::Force;
        let text = check(
            |func, cx, analyses, scratch| {
                gepard_scalar::if_convert::run(func, cx, analyses, eagerness, scratch)
            },
            &ir,
        );
        !text.contains("br i1")
    };
    assert!(is_speculated("%p = getelementptr inbounds i32, ptr @g, i64 1"));
    assert!(!is_speculated("%p = getelementptr [0 x i32], ptr @g, i64 %i"));
    assert!(!is_speculated(
        "%far = getelementptr inbounds i8, ptr @g, i64 99\n%p = getelementptr i8, ptr %far, i64 -99"
    ));
}
