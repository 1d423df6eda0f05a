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
    expect(&chain("internal", "call", "0"), &["void @inner(i32 %b)", "call void @outer(i32 %b)"], &["noundef"]);
}

#[test]
fn a_used_result_keeps_all_that_leads_to_it() {
    expect(&chain("internal", "call", "%r"), &["i32 @outer(i32 %a, i32 %b) {"], &["void"]);
}

#[test]
fn exported_and_tied_signatures_stay() {
    expect(&chain("", "call", "0"), &["call i32 @inner(i32 %a, i32 %b)", "void @outer(i32 %a, i32 %b)"], &[]);
    expect(&chain("internal", "musttail call", "0"), &[], &["void"]);
}
