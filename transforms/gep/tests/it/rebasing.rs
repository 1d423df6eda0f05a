//! The passes that give an address another base.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness::Profitable;
use gepard_gep::{separate_offsets, simplify_relocates, split_large_offsets, unmerge_geps};
use gepard_ir::{NarrowTarget, Target, X86_64};
use gepard_testkit::check;

use crate::expect;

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
    check(
        |func, cx| {
            _ = separate_offsets::run(func, cx, &mut Analyses::default(), &X86_64, Profitable)
        },
        &ir,
    )
}

#[test]
fn neighbours_share_a_base_unless_their_indices_may_wrap() {
    expect(&neighbours("nsw"), &["sext i8 %i", "i64 -4", "i64 4"], &["add", "inbounds"]);
    expect(&neighbours("nuw"), &["i8 %below", "i8 %above"], &[]);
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
    check(|func, cx| _ = split_large_offsets::run(func, cx, &mut Analyses::default(), target), ir)
}

#[test]
fn each_cluster_of_offsets_gets_a_base_on_the_edge_after_an_invoke() {
    expect(
        &split(&NarrowTarget),
        &["ptr %p, i64 5000", "ptr %p, i64 9000", "loop:", "i64 4"],
        &["inbounds"],
    );
    expect(&split(&X86_64), &["loop:", "inbounds i8, ptr %p, i64 5004"], &[]);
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
    check(|func, cx| _ = unmerge_geps::run(func, cx, &X86_64), &ir)
}

#[test]
fn a_step_from_the_anchor_is_in_bytes_and_drops_all_flags() {
    expect(
        &unmerge(""),
        &["%anchor = getelementptr i32", "%other = getelementptr i8, ptr %anchor, i64 -800"],
        &[],
    );
}

#[test]
fn a_base_that_stays_alive_is_left_alone() {
    expect(&unmerge("store i8 0, ptr %base"), &["inbounds nuw", "nusw i32, ptr %base"], &[]);
}

#[track_caller]
fn relocate(index: u32) -> String {
    let ir = format!(
        r#"declare void @poll()
        declare token @llvm.experimental.gc.statepoint.p0(i64, i32, ptr, i32, i32, ...)
        declare ptr @llvm.experimental.gc.relocate.p0(token, i32, i32)
        define ptr @f(ptr %object) gc "statepoint-example" {{
          %field = getelementptr inbounds i32, ptr %object, i64 {index}
          %token = call token (i64, i32, ptr, i32, i32, ...) @llvm.experimental.gc.statepoint.p0(i64 0, i32 0,
              ptr elementtype(void ()) @poll, i32 0, i32 0, i32 0, i32 0) [ "gc-live"(ptr %object, ptr %field) ]
          %new.field = call ptr @llvm.experimental.gc.relocate.p0(token %token, i32 0, i32 1)
          %new.object = call ptr @llvm.experimental.gc.relocate.p0(token %token, i32 0, i32 0)
          ret ptr %new.field
        }}"#
    );
    check(|func, cx| _ = simplify_relocates::run(func, cx, &mut Analyses::default(), &X86_64), &ir)
}

#[test]
fn the_limit_on_relocations_counts_indices_and_not_bytes() {
    expect(
        &relocate(20),
        &["%new.object =", "getelementptr i8, ptr %new.object, i64 80"],
        &["%new.field"],
    );
    expect(&relocate(21), &["ret ptr %new.field"], &[]);
}
