//! The passes that give an address another base.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness::Profitable;
use gepard_gep::{separate_offsets, simplify_relocates, split_large_offsets, unmerge_geps};
use gepard_ir::{NarrowTarget, Target, X86_64};
use insta::assert_snapshot;

use crate::{UNCHANGED, output_of};

#[track_caller]
fn neighbours(flag: &str) -> String {
    let ir = format!(
        "define i32 @f(ptr %p, i8 %i) {{
          %below = add {flag} i8 %i, -1
          %above = add {flag} i8 %i, 1
          %x = getelementptr inbounds i32, ptr %p, i8 %below
          %y = getelementptr inbounds i32, ptr %p, i8 %above
          %v = load i32, ptr %x
          store i32 0, ptr %y
          ret i32 %v
        }}"
    );
    output_of(
        |func, cx| separate_offsets::run(func, cx, &mut Analyses::default(), &X86_64, Profitable),
        &ir,
    )
}

#[test]
fn neighbours_share_a_base_unless_their_indices_may_wrap() {
    assert_snapshot!(neighbours("nsw"), @r"
    define i32 @f(ptr %p, i8 %i) {
      %1 = sext i8 %i to i64
      %2 = getelementptr [4 x i8], ptr %p, i64 %1
      %x = getelementptr i8, ptr %2, i64 -4
      %y = getelementptr i8, ptr %2, i64 4
      %v = load i32, ptr %x, align 4
      store i32 0, ptr %y, align 4
      ret i32 %v
    }
    ");
    assert_eq!(neighbours("nuw"), UNCHANGED);
}

#[track_caller]
fn split(target: &dyn Target) -> String {
    let ir = "declare ptr @make()
        declare i32 @personality(...)
        define void @f(i1 %c) personality ptr @personality {
        entry:
          %p = invoke ptr @make() to label %loop unwind label %pad
        loop:
          %again = phi i1 [ %c, %entry ], [ false, %loop ]
          %a = getelementptr inbounds i8, ptr %p, i64 5004
          %b = getelementptr inbounds i8, ptr %p, i64 5000
          %far = getelementptr inbounds i8, ptr %p, i64 9000
          store i8 1, ptr %a
          store i8 2, ptr %b
          store i8 3, ptr %far
          br i1 %again, label %loop, label %exit
        exit:
          ret void
        pad:
          %e = landingpad { ptr, i32 } cleanup
          ret void
        }";
    output_of(|func, cx| split_large_offsets::run(func, cx, &mut Analyses::default(), target), ir)
}

#[test]
fn each_cluster_of_offsets_gets_a_base_on_the_edge_after_an_invoke() {
    assert_snapshot!(split(&NarrowTarget), @r"
    define void @f(i1 %c) personality ptr @personality {
    entry:
      %p = invoke ptr @make() to label %0 unwind label %pad

    0:
      %1 = getelementptr i8, ptr %p, i64 5000
      %2 = getelementptr i8, ptr %p, i64 9000
      br label %loop

    loop:
      %again = phi i1 [ false, %loop ], [ %c, %0 ]
      %3 = getelementptr i8, ptr %1, i64 4
      store i8 1, ptr %3, align 1
      store i8 2, ptr %1, align 1
      store i8 3, ptr %2, align 1
      br i1 %again, label %loop, label %exit

    exit:
      ret void

    pad:
      %e = landingpad { ptr, i32 } cleanup
      ret void
    }
    ");
}

#[test]
fn offsets_that_fit_a_displacement_keep_their_base() {
    assert_eq!(split(&X86_64), UNCHANGED);
}

#[track_caller]
fn unmerge(other_use: &str) -> String {
    let ir = format!(
        "define ptr @f(ptr %p, i1 %c) {{
          %base = getelementptr i8, ptr %p, i1 %c
          %anchor = getelementptr inbounds nuw i32, ptr %base, i8 100
          %to = select i1 %c, ptr blockaddress(@f, %one), ptr blockaddress(@f, %two)
          indirectbr ptr %to, [label %one, label %two]
        one:
          ret ptr %anchor
        two:
          %other = getelementptr nusw i32, ptr %base, i8 -100
          {other_use}
          ret ptr %other
        }}"
    );
    output_of(|func, cx| unmerge_geps::run(func, cx, &X86_64), &ir)
}

#[test]
fn an_offset_from_the_anchor_is_in_bytes_and_drops_all_flags() {
    assert_snapshot!(unmerge(""), @r"
    define ptr @f(ptr %p, i1 %c) {
      %base = getelementptr i8, ptr %p, i1 %c
      %anchor = getelementptr i32, ptr %base, i8 100
      %to = select i1 %c, ptr blockaddress(@f, %one), ptr blockaddress(@f, %two)
      indirectbr ptr %to, [label %one, label %two]

    one:
      ret ptr %anchor

    two:
      %other = getelementptr i8, ptr %anchor, i64 -800
      ret ptr %other
    }
    ");
}

#[test]
fn a_base_that_stays_live_is_left_alone() {
    assert_eq!(unmerge("store i8 0, ptr %base"), UNCHANGED);
}

#[track_caller]
fn relocate(index: u32) -> String {
    let ir = format!(
        r#"declare void @poll()
        declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)
        declare ptr @llvm.experimental.gc.relocate.p0(token, i32, i32)
        define ptr @f(ptr %object) gc "statepoint-example" {{
          %field = getelementptr inbounds i32, ptr %object, i64 {index}
          %token = call token (i64, i32, ptr, i32, i32, ...)
              @llvm.experimental.gc.statepoint.p0(
                  i64 0, i32 0, ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0)
              [ "gc-live"(ptr %object, ptr %field) ]
          %new.field = call ptr @llvm.experimental.gc.relocate.p0(token %token, i32 0, i32 1)
          %new.object = call ptr @llvm.experimental.gc.relocate.p0(token %token, i32 0, i32 0)
          ret ptr %new.field
        }}"#
    );
    output_of(|func, cx| simplify_relocates::run(func, cx, &mut Analyses::default(), &X86_64), &ir)
}

#[test]
fn the_limit_on_relocations_counts_indices_and_not_bytes() {
    // The line of the statepoint is long, and stays as it was.
    let output = relocate(20);
    let (_, after_statepoint) = output.split_once("]\n").unwrap();
    assert_snapshot!(after_statepoint, @r"
      %new.object = call ptr @llvm.experimental.gc.relocate.p0(token %token, i32 0, i32 0)
      %1 = getelementptr i8, ptr %new.object, i64 80
      ret ptr %1
    }
    ");
    assert_eq!(relocate(21), UNCHANGED);
}
