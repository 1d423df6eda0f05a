//! Narrower signatures.

use insta::assert_snapshot;

/// The output for `@f`, which calls `@outer`, which calls `@inner`. The parameters are the linkage
/// of `@inner`, the way it is called, and what `@f` returns.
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
fn what_is_only_passed_on_is_removed() {
    assert_snapshot!(chain("internal", "call", "0"), @r"
    define internal void @inner(i32 %b) {
      store i32 %b, ptr @cell, align 4
      ret void
    }
    define internal void @outer(i32 %b) {
      call void @inner(i32 %b)
      ret void
    }
    define i32 @f(i32 %a, i32 %b) {
      call void @outer(i32 %b)
      ret i32 0
    }
    ");
}

#[test]
fn a_used_result_keeps_all_that_leads_to_it() {
    assert_snapshot!(chain("internal", "call", "%r"), @r"
    define internal noundef i32 @inner(i32 returned %a, i32 %b) {
      store i32 %b, ptr @cell, align 4
      ret i32 %a
    }
    define internal i32 @outer(i32 %a, i32 %b) {
      %r = call i32 @inner(i32 %a, i32 %b)
      ret i32 %r
    }
    define i32 @f(i32 %a, i32 %b) {
      %r = call i32 @outer(i32 %a, i32 %b)
      ret i32 %r
    }
    ");
}

#[test]
fn exported_and_musttail_signatures_stay() {
    assert_snapshot!(chain("", "call", "0"), @r"
    define noundef i32 @inner(i32 returned %a, i32 %b) {
      store i32 %b, ptr @cell, align 4
      ret i32 %a
    }
    define internal void @outer(i32 %a, i32 %b) {
      %r = call i32 @inner(i32 %a, i32 %b)
      ret void
    }
    define i32 @f(i32 %a, i32 %b) {
      call void @outer(i32 %a, i32 %b)
      ret i32 0
    }
    ");
    assert_snapshot!(chain("internal", "musttail call", "0"), @r"
    define internal noundef i32 @inner(i32 returned %a, i32 %b) {
      store i32 %b, ptr @cell, align 4
      ret i32 %a
    }
    define internal i32 @outer(i32 %a, i32 %b) {
      %r = musttail call i32 @inner(i32 %a, i32 %b)
      ret i32 %r
    }
    define i32 @f(i32 %a, i32 %b) {
      %r = call i32 @outer(i32 %a, i32 %b)
      ret i32 0
    }
    ");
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
    assert_snapshot!(output, @r"
    define internal void @fill(i32 %value, i1 %again) #0 {
    entry:
      store i32 %value, ptr @cell, align 4
      br i1 %again, label %repeat, label %exit

    repeat:
      call void @fill(i32 2, i1 false)
      br label %exit

    exit:
      ret void
    }
    define void @f(i1 %again) {
      call void @fill(i32 1, i1 %again)
      ret void
    }
    ");
}
