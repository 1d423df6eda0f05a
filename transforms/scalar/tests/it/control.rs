//! The passes that change control flow or move instructions.

use gepard_edit::Eagerness::{Force, Profitable};
use gepard_scalar::{
    if_convert, jump_threading, reassociate, sink, switch_to_table, tail_recursion,
};
use insta::assert_snapshot;

use crate::{UNCHANGED, check};

fn threaded(ir: &str) -> String {
    check(
        |func, cx, analyses, scratch| jump_threading::run(func, cx, analyses, Profitable, scratch),
        ir,
    )
}

fn if_converted(ir: &str) -> String {
    check(
        |func, cx, analyses, scratch| if_convert::run(func, cx, analyses, Profitable, scratch),
        ir,
    )
}

fn reassociated(ir: &str) -> String {
    check(|func, cx, _, scratch| reassociate::run(func, cx, Profitable, scratch), ir)
}

#[test]
fn threading_passes_several_joins_and_repairs_what_they_define() {
    let text = threaded(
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
    assert_snapshot!(text, @r"
    define i32 @f(i1 %c, i32 %x, i32 %y) {
    entry:
      br i1 %c, label %some, label %0

    0:
      %1 = shl i32 %x, 1
      br label %none

    some:
      br label %2

    2:
      %3 = shl i32 %y, 1
      br label %done

    none:
      br label %done

    done:
      %4 = phi i32 [ %3, %2 ], [ %1, %none ]
      ret i32 %4
    }
    ");
}

#[test]
fn threading_keeps_out_of_loop_headers() {
    let text = threaded(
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
    assert_snapshot!(text, @"unchanged");
}

#[test]
fn only_speculatable_arms_become_selects() {
    let with_arm = |work: &str| {
        if_converted(&format!(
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
        ))
    };
    assert_snapshot!(with_arm("add nsw i32 %x, %y"), @r"
    define i32 @f(i1 %c, i32 %x, i32 %y, ptr %p) {
    entry:
      %v = add nsw i32 %x, %y
      %0 = select i1 %c, i32 %v, i32 0
      ret i32 %0
    }
    ");
    assert_snapshot!(with_arm("sdiv i32 %x, %y"), @"unchanged");
    assert_snapshot!(with_arm("load i32, ptr %p"), @"unchanged");
}

#[test]
fn a_switch_becomes_a_linear_map_a_bitmap_or_a_table() {
    let with_last_entry = |ty: &str, last: u32| {
        check(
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
        )
    };
    assert_snapshot!(with_last_entry("i32", 30), @r"
    define i32 @f(i3 %x) {
    entry:
      %0 = add i3 %x, 1
      %1 = icmp ult i3 %0, 3
      br i1 %1, label %2, label %join

    2:
      %3 = zext i3 %0 to i32
      %4 = mul i32 %3, 10
      %5 = add i32 %4, 10
      br label %join

    a:
      br label %join

    b:
      br label %join

    c:
      br label %join

    join:
      %r = phi i32 [ 5, %entry ], [ 10, %a ], [ 20, %b ], [ 30, %c ], [ %5, %2 ]
      ret i32 %r
    }
    ");
    assert_snapshot!(with_last_entry("i8", 77), @r"
    define i8 @f(i3 %x) {
    entry:
      %0 = add i3 %x, 1
      %1 = icmp ult i3 %0, 3
      br i1 %1, label %2, label %join

    2:
      %3 = zext i3 %0 to i64
      %4 = shl nuw i64 %3, 3
      %5 = lshr i64 5051402, %4
      %6 = trunc i64 %5 to i8
      br label %join

    a:
      br label %join

    b:
      br label %join

    c:
      br label %join

    join:
      %r = phi i8 [ 5, %entry ], [ 10, %a ], [ 20, %b ], [ 77, %c ], [ %6, %2 ]
      ret i8 %r
    }
    ");
    assert_snapshot!(with_last_entry("i32", 77), @r"
    define i32 @f(i3 %x) {
    entry:
      %0 = add i3 %x, 1
      %1 = icmp ult i3 %0, 3
      br i1 %1, label %2, label %join

    2:
      %3 = zext i3 %0 to i64
      %4 = getelementptr inbounds nuw i32, ptr @switch.table.f.18, i64 %3
      %5 = load i32, ptr %4, align 4
      br label %join

    a:
      br label %join

    b:
      br label %join

    c:
      br label %join

    join:
      %r = phi i32 [ 5, %entry ], [ 10, %a ], [ 20, %b ], [ 77, %c ], [ %5, %2 ]
      ret i32 %r
    }
    ");
}

#[test]
fn recursion_loops_through_an_associative_operation_only() {
    let through = |op: &str| {
        check(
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
        )
    };
    assert_snapshot!(through("mul"), @r"
    define i4 @f(i4 %n, i4 %base) {
      br label %1

    1:
      %2 = phi i4 [ %n, %0 ], [ %less, %go ]
      %3 = phi i4 [ %base, %0 ], [ %3, %go ]
      %4 = phi i4 [ 1, %0 ], [ %5, %go ]
      %is_zero = icmp eq i4 %2, 0
      br i1 %is_zero, label %stop, label %go

    go:
      %less = add i4 %2, -1
      %r = mul i4 %2, poison
      %5 = mul i4 %4, %2
      br label %1

    stop:
      %6 = mul i4 %4, %3
      ret i4 %6
    }
    ");
    assert_snapshot!(through("xor"), @r"
    define i4 @f(i4 %n, i4 %base) {
      br label %1

    1:
      %2 = phi i4 [ %n, %0 ], [ %less, %go ]
      %3 = phi i4 [ %base, %0 ], [ %3, %go ]
      %4 = phi i4 [ 0, %0 ], [ %5, %go ]
      %is_zero = icmp eq i4 %2, 0
      br i1 %is_zero, label %stop, label %go

    go:
      %less = add i4 %2, -1
      %r = xor i4 %2, poison
      %5 = xor i4 %4, %2
      br label %1

    stop:
      %6 = xor i4 %4, %3
      ret i4 %6
    }
    ");
    assert_snapshot!(through("and"), @r"
    define i4 @f(i4 %n, i4 %base) {
      br label %1

    1:
      %2 = phi i4 [ %n, %0 ], [ %less, %go ]
      %3 = phi i4 [ %base, %0 ], [ %3, %go ]
      %4 = phi i4 [ -1, %0 ], [ %5, %go ]
      %is_zero = icmp eq i4 %2, 0
      br i1 %is_zero, label %stop, label %go

    go:
      %less = add i4 %2, -1
      %r = and i4 %2, poison
      %5 = and i4 %4, %2
      br label %1

    stop:
      %6 = and i4 %4, %3
      ret i4 %6
    }
    ");
    assert_snapshot!(through("sub"), @"unchanged");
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
    assert_snapshot!(text, @r"
    define i32 @f(ptr %p, ptr %q, i1 %c) {
      %old = load i32, ptr %p, align 4
      store i32 0, ptr %q, align 4
      br i1 %c, label %used, label %unused

    used:
      %sum = add i32 %old, 1
      ret i32 %sum

    unused:
      ret i32 0
    }
    ");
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
    // The output is long, so only the phi's values are checked: no -1 is left, and no even step.
    let phi = text.lines().find(|line| line.contains("phi")).unwrap();
    let value_of = |edge: &str| edge.split(',').next().unwrap().parse().unwrap();
    let mut values: Vec<i32> = phi.split("[ ").skip(1).map(value_of).collect();
    values.sort_unstable();
    let expected: Vec<i32> = [-2].into_iter().chain((1..100).step_by(2)).collect();
    assert_eq!(values, expected);
}

#[test]
fn threading_a_ladder_repairs_each_rung() {
    let ladder = |count: usize| {
        let rungs = repeated(
            count,
            "b#: %is# = icmp eq i32 %v#, 0
             br i1 %is#, label %zero#, label %other#
         zero#: br label %join#
         other#: %next# = sub i32 %v#, 1
             br label %join#
         join#: %v^ = phi i32 [ 5, %zero# ], [ %next#, %other# ]
             br label %b^\n",
        );
        threaded(&format!(
            "define i32 @f(i32 %v0) {{ br label %b0 {rungs} b{count}: ret i32 %v{count} }}"
        ))
    };
    assert_snapshot!(ladder(2), @r"
    define i32 @f(i32 %v0) {
      br label %b0

    b0:
      %is0 = icmp eq i32 %v0, 0
      br i1 %is0, label %zero0, label %other0

    zero0:
      br label %1

    1:
      br label %other1

    other0:
      %next0 = sub i32 %v0, 1
      br label %join0

    join0:
      %v1 = phi i32 [ %next0, %other0 ]
      br label %b1

    b1:
      %is1 = icmp eq i32 %v1, 0
      br i1 %is1, label %zero1, label %other1

    zero1:
      br label %join1

    other1:
      %2 = phi i32 [ 5, %1 ], [ %v1, %b1 ]
      %next1 = sub i32 %2, 1
      br label %join1

    join1:
      %v2 = phi i32 [ 5, %zero1 ], [ %next1, %other1 ]
      br label %b2

    b2:
      ret i32 %v2
    }
    ");
    // A long one is too much to read. `check` has verified and run it.
    assert_ne!(ladder(60), UNCHANGED);
}

#[test]
fn each_comparison_that_a_join_merges_gets_its_own_branch() {
    let text = threaded(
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
    assert_snapshot!(text, @r"
    define i8 @f(i1 %c, i8 %x, i8 %y) {
    entry:
      br i1 %c, label %left, label %right

    left:
      %less = icmp ult i8 %x, %y
      br label %0

    0:
      br i1 %less, label %yes, label %no

    right:
      %same = icmp eq i8 %x, %y
      br label %1

    1:
      br i1 %same, label %yes, label %no

    yes:
      %2 = phi i8 [ %x, %0 ], [ %y, %1 ]
      ret i8 %2

    no:
      ret i8 0
    }
    ");
}

#[test]
fn a_slow_operand_moves_to_the_end_of_its_chain_unless_a_link_is_shared() {
    let storing = |result: &str| {
        reassociated(&format!(
            "define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p) {{
                   %slow = mul i8 %a, %a
                   %first = add nsw i8 %slow, %a
                   %second = add nsw i8 %first, %b
                   %third = add nsw i8 %second, %c
                   store i8 {result}, ptr %p
                   ret i8 %third
                 }}"
        ))
    };
    assert_snapshot!(storing("%c"), @r"
    define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p) {
      %slow = mul i8 %a, %a
      %first = add i8 %a, %b
      %second = add i8 %first, %c
      %third = add i8 %second, %slow
      store i8 %c, ptr %p, align 1
      ret i8 %third
    }
    ");
    assert_snapshot!(storing("%second"), @r"
    define i8 @f(i8 %a, i8 %b, i8 %c, ptr %p) {
      %slow = mul i8 %a, %a
      %first = add i8 %a, %b
      %second = add i8 %first, %slow
      %third = add nsw i8 %second, %c
      store i8 %second, ptr %p, align 1
      ret i8 %third
    }
    ");
}

#[test]
fn an_order_of_vectors_is_not_threaded_as_one_bit() {
    let text = threaded(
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
    assert_snapshot!(text, @"unchanged");
}

#[test]
fn a_chain_that_runs_upwards_in_unreachable_code_stays() {
    let text = reassociated(
        "define i8 @f(i8 %a, i8 %b) {
           ret i8 0
         nowhere:
           %slow = mul i8 %a, %a
           %outer = add i8 %inner, %a
           %inner = add i8 %slow, %b
           ret i8 %outer
         }",
    );
    assert_snapshot!(text, @"unchanged");
}

#[test]
fn the_operands_of_a_bundle_are_no_terms_of_a_chain() {
    let text = reassociated(
        r#"define i8 @f(i8 %a, i8 %b) {
           %slow = mul i8 %a, %a
           %inner = call i8 @llvm.smin.i8(i8 %slow, i8 %a) [ "note"(i8 1) ]
           %outer = call i8 @llvm.smin.i8(i8 %inner, i8 %b) [ "note"(i8 2) ]
           ret i8 %outer
         }"#,
    );
    assert_snapshot!(text, @"unchanged");
}

#[test]
fn two_sides_that_store_to_one_place_become_one_store() {
    let second_store_to = |other: &str| {
        if_converted(&format!(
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
        ))
    };
    assert_snapshot!(second_store_to("%p"), @r"
    define void @f(i1 %c, i8 %x, ptr %p, ptr %q) {
      %lower = sub i8 %x, 32
      %odd = or i8 %x, 1
      %1 = select i1 %c, i8 %lower, i8 %odd
      store i8 %1, ptr %p, align 1
      ret void
    }
    ");
    assert_snapshot!(second_store_to("%q"), @"unchanged");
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
    assert_snapshot!(text, @r"
    define i16 @f(i16 %x) {
    entry:
      %is_low = icmp slt i16 %x, 0
      %0 = call i16 @llvm.smax.i16(i16 %x, i16 0)
      %is_high = icmp sgt i16 %0, 255
      %1 = call i16 @llvm.smin.i16(i16 %0, i16 255)
      ret i16 %1
    }
    ");
}

#[test]
fn a_load_is_not_speculated_through_an_address_that_may_be_poison() {
    let with_address = |address: &str| {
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
        check(
            |func, cx, analyses, scratch| if_convert::run(func, cx, analyses, Force, scratch),
            &ir,
        )
    };
    let out_and_back = "%far = getelementptr inbounds i8, ptr @g, i64 99
                        %p = getelementptr i8, ptr %far, i64 -99";
    assert_snapshot!(with_address("%p = getelementptr inbounds i32, ptr @g, i64 1"), @r"
    define i32 @f(i1 %c, i64 %i) {
    entry:
      %p = getelementptr inbounds i32, ptr @g, i64 1
      %x = load i32, ptr %p, align 4
      %0 = select i1 %c, i32 %x, i32 7
      ret i32 %0
    }
    ");
    assert_snapshot!(with_address("%p = getelementptr [0 x i32], ptr @g, i64 %i"), @"unchanged");
    assert_snapshot!(with_address(out_and_back), @"unchanged");
}
