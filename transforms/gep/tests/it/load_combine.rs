//! Byte orders, poison, and what loads may be moved across.

use gepard_edit::Eagerness::{self, Force, Profitable};
use gepard_gep::load_combine;
use gepard_ir::{NarrowTarget, Target, X86_64};
use insta::assert_snapshot;

use crate::{UNCHANGED, output_of};

const LITTLE_ENDIAN: &str = "e";
const BIG_ENDIAN: &str = "E";

#[track_caller]
fn combine(target: &dyn Target, eagerness: Eagerness, ir: &str) -> String {
    output_of(|func, cx| load_combine::run(func, cx, target, eagerness), ir)
}

/// `p[0] | p[1] << 8`, with something between the two loads.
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
fn bytes_joined_in_memory_order_become_one_load() {
    assert_snapshot!(combine(&X86_64, Profitable, &pair(LITTLE_ENDIAN, "")), @r"
    define i32 @f(ptr %p, ptr %q) {
      %1 = load i16, ptr %p, align 1
      %2 = zext i16 %1 to i32
      ret i32 %2
    }
    ");
}

#[test]
fn the_other_byte_order_needs_a_swap() {
    assert_snapshot!(combine(&X86_64, Profitable, &pair(BIG_ENDIAN, "")), @r"
    define i32 @f(ptr %p, ptr %q) {
      %1 = load i16, ptr %p, align 1
      %2 = call i16 @llvm.bswap.i16(i16 %1)
      %3 = zext i16 %2 to i32
      ret i32 %3
    }
    ");
}

#[test]
fn a_target_with_strict_alignment_keeps_unaligned_loads() {
    assert_eq!(combine(&NarrowTarget, Profitable, &pair(LITTLE_ENDIAN, "")), UNCHANGED);
}

#[test]
fn a_load_moves_above_a_store_to_another_byte() {
    assert_snapshot!(combine(&X86_64, Force, &pair(LITTLE_ENDIAN, "store i8 0, ptr %p")), @r"
    define i32 @f(ptr %p, ptr %q) {
      %1 = load i16, ptr %p, align 1
      store i8 0, ptr %p, align 1
      %2 = zext i16 %1 to i32
      ret i32 %2
    }
    ");
}

#[test]
fn a_load_does_not_move_above_what_may_write_it_or_not_return() {
    for obstacle in
        ["store i8 0, ptr %second", "store i8 0, ptr %q", "call void @wait()", "fence acquire"]
    {
        assert_eq!(combine(&X86_64, Force, &pair(LITTLE_ENDIAN, obstacle)), UNCHANGED);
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
    assert_snapshot!(combine(&X86_64, Profitable, ir), @r"
    define i32 @f(ptr %p) {
      %p1 = getelementptr i8, ptr %p, i64 1
      %p2 = getelementptr i8, ptr %p, i64 2
      %b2 = load i8, ptr %p2, align 1
      %1 = getelementptr i8, ptr %p1, i64 -1
      %2 = load i16, ptr %1, align 1
      %3 = call i16 @llvm.bswap.i16(i16 %2)
      %4 = zext i16 %3 to i32
      %5 = shl i32 %4, 8
      %6 = zext i8 %b2 to i32
      %7 = or i32 %5, %6
      ret i32 %7
    }
    ");
}

/// `p[0] - p[1]` on 16-bit integers.
fn difference(layout: &str, metadata: &str) -> String {
    format!(
        r#"target datalayout = "{layout}"
        define i16 @f(ptr %p) {{
          %q = getelementptr i8, ptr %p, i64 2
          %first = load i16, ptr %p, align 1 {metadata}
          %second = load i16, ptr %q, align 1 {metadata}
          %r = sub i16 %first, %second
          ret i16 %r
        }}
        !0 = !{{}}"#
    )
}

const NOUNDEF: &str = ", !noundef !0";

#[test]
fn loads_used_separately_are_extracted_in_the_layouts_byte_order() {
    assert_snapshot!(combine(&X86_64, Force, &difference(LITTLE_ENDIAN, NOUNDEF)), @r"
    define i16 @f(ptr %p) {
      %1 = load i32, ptr %p, align 1
      %2 = trunc i32 %1 to i16
      %3 = lshr i32 %1, 16
      %4 = trunc i32 %3 to i16
      %r = sub i16 %2, %4
      ret i16 %r
    }
    ");
    assert_snapshot!(combine(&X86_64, Force, &difference(BIG_ENDIAN, NOUNDEF)), @r"
    define i16 @f(ptr %p) {
      %1 = load i32, ptr %p, align 1
      %2 = lshr i32 %1, 16
      %3 = trunc i32 %2 to i16
      %4 = trunc i32 %1 to i16
      %r = sub i16 %3, %4
      ret i16 %r
    }
    ");
}

#[test]
fn loads_used_separately_must_not_be_poison() {
    assert_eq!(combine(&X86_64, Force, &difference(LITTLE_ENDIAN, "")), UNCHANGED);
}

#[test]
fn extraction_is_not_profitable() {
    assert_eq!(combine(&X86_64, Profitable, &difference(LITTLE_ENDIAN, NOUNDEF)), UNCHANGED);
}
