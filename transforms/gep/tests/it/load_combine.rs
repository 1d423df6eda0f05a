//! Byte orders, poison, and what loads may cross.

use gepard_edit::Eagerness::{self, Force, Profitable};
use gepard_ir::{NarrowTarget, Target, X86_64};

use crate::expect;

#[track_caller]
fn combine(target: &dyn Target, eagerness: Eagerness, ir: &str) -> String {
    gepard_testkit::check(
        |func, cx| _ = gepard_gep::load_combine::run(func, cx, target, eagerness),
        ir,
    )
}

/// Two bytes joined with the second as the high one, and something between their loads.
fn pair(layout: &str, between: &str) -> String {
    format!(
        r#"target datalayout = "{layout}"
        declare void @wait() nounwind memory(none)
        define i32 @f(ptr %p, ptr %q) {{
          %low = load i8, ptr %p, align 1
          %second = getelementptr i8, ptr %p, i64 1
          {between}
          %high = load i8, ptr %second, align 1
          %a = zext i8 %low to i32
          %b = zext i8 %high to i32
          %shifted = shl i32 %b, 8
          %r = or i32 %shifted, %a
          ret i32 %r
        }}"#
    )
}

#[test]
fn the_other_byte_order_needs_a_swap() {
    expect(
        &combine(&X86_64, Profitable, &pair("e", "")),
        &["load i16, ptr %p, align 1"],
        &["load i8", "bswap"],
    );
    expect(&combine(&X86_64, Profitable, &pair("E", "")), &["load i16", "bswap.i16"], &["load i8"]);
}

#[test]
fn a_strict_target_keeps_unaligned_pieces() {
    expect(&combine(&NarrowTarget, Profitable, &pair("e", "")), &[], &["load i16"]);
}

#[test]
fn a_piece_crosses_only_what_leaves_it_alone() {
    expect(&combine(&X86_64, Force, &pair("e", "store i8 0, ptr %p")), &["load i16", "store"], &[]);
    for obstacle in
        ["store i8 0, ptr %second", "store i8 0, ptr %q", "call void @wait()", "fence acquire"]
    {
        expect(&combine(&X86_64, Force, &pair("e", obstacle)), &[], &["load i16"]);
    }
}

#[test]
fn three_bytes_become_two_and_one() {
    let ir = "define i32 @f(ptr %p) {
          %p1 = getelementptr i8, ptr %p, i64 1
          %p2 = getelementptr i8, ptr %p, i64 2
          %b2 = load i8, ptr %p2
          %b1 = load i8, ptr %p1
          %b0 = load i8, ptr %p
          %w0 = zext i8 %b0 to i32
          %w1 = zext i8 %b1 to i32
          %w2 = zext i8 %b2 to i32
          %s0 = shl i32 %w0, 16
          %s1 = shl i32 %w1, 8
          %upper = or i32 %s0, %s1
          %r = or i32 %upper, %w2
          ret i32 %r
        }";
    expect(
        &combine(&X86_64, Profitable, ir),
        &["%b2 = load i8", "ptr %p1, i64 -1", "load i16", "bswap"],
        &["%b0"],
    );
}

#[test]
fn pieces_used_apart_must_not_be_poison() {
    let apart = |layout: &str, promise: &str| {
        let ir = format!(
            r#"target datalayout = "{layout}"
            define i16 @f(ptr %p) {{
              %q = getelementptr i8, ptr %p, i64 2
              %first = load i16, ptr %p, align 1 {promise}
              %second = load i16, ptr %q, align 1 {promise}
              %r = sub i16 %first, %second
              ret i16 %r
            }}
            !0 = !{{}}"#
        );
        combine(&X86_64, Force, &ir)
    };
    expect(&apart("e", ", !noundef !0"), &["load i32", "trunc", "lshr", "trunc"], &["load i16"]);
    expect(&apart("E", ", !noundef !0"), &["load i32", "lshr", "trunc", "trunc"], &["load i16"]);
    expect(&apart("e", ""), &[], &["load i32"]);
}
