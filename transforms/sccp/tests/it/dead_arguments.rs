//! Narrower signatures.

use crate::expect;

#[track_caller]
fn chain(linkage: &str, call: &str, result: &str) -> String {
    let ir = format!(
        "@cell = global i32 0
        define {linkage} noundef i32 @inner(i32 returned %a, i32 %b) {{
          store i32 %b, ptr @cell
          ret i32 %a
        }}
        define internal i32 @outer(i32 %a, i32 %b) {{
          %r = {call} i32 @inner(i32 %a, i32 %b)
          ret i32 %r
        }}
        define i32 @f(i32 %a, i32 %b) {{
          %r = call i32 @outer(i32 %a, i32 %b)
          ret i32 {result}
        }}"
    );
    gepard_testkit::check_module(|module| _ = gepard_sccp::dead_arguments::run(module), &ir)
}

#[test]
fn what_is_only_handed_along_goes() {
    expect(
        &chain("internal", "call", "0"),
        &["void @inner(i32 %b)", "call void @outer(i32 %b)"],
        &["noundef"],
    );
}

#[test]
fn a_used_result_keeps_all_that_leads_to_it() {
    expect(&chain("internal", "call", "%r"), &["i32 @outer(i32 %a, i32 %b) {"], &["void"]);
}

#[test]
fn exported_and_tied_signatures_stay() {
    expect(
        &chain("", "call", "0"),
        &["call i32 @inner(i32 %a, i32 %b)", "void @outer(i32 %a, i32 %b)"],
        &[],
    );
    expect(&chain("internal", "musttail call", "0"), &[], &["void"]);
}

#[test]
fn a_constant_that_every_call_passes_moves_into_the_body() {
    let ir = "@cell = global i32 0
        define internal void @fill(ptr %p, i32 %value, i1 %again) memory(argmem: write) {
        entry:
          store i32 %value, ptr %p
          br i1 %again, label %repeat, label %exit
        repeat:
          call void @fill(ptr %p, i32 2, i1 false)
          br label %exit
        exit:
          ret void
        }
        define void @f(i1 %again) {
          call void @fill(ptr @cell, i32 1, i1 %again)
          ret void
        }";
    let output =
        gepard_testkit::check_module(|module| _ = gepard_sccp::dead_arguments::run(module), ir);
    expect(&output, &["store i32 %value, ptr @cell", "@fill(i32 1, i1 %again)"], &["%p"]);
}
