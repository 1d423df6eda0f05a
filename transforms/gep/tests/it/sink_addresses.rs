//! Matching, profit, choices and loop increments.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness::Profitable;
use gepard_ir::{NarrowTarget, Target, X86_64};

use crate::expect;

#[track_caller]
fn sink(target: &dyn Target, ir: &str) -> String {
    let pass = |func: &mut _, cx: &_| {
        gepard_gep::sink_addresses::run(
            func,
            cx,
            &mut Analyses::default(),
            &mut Default::default(),
            target,
            Profitable,
        );
    };
    gepard_testkit::check(pass, ir)
}

/// `setup` defines `%address` in the entry block, and another block loads from it.
#[track_caller]
fn distant(target: &dyn Target, setup: &str) -> String {
    let ir = format!(
        "define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {{
          {setup}
          br label %use
        use:
          %v = load i8, ptr %address
          ret i8 %v
        }}"
    );
    sink(target, &ir)
}

const INDEXED: &str = "%element = getelementptr inbounds i32, ptr %p, i64 %i
                       %address = getelementptr inbounds i8, ptr %element, i64 8";

#[test]
fn the_target_decides_how_much_moves() {
    expect(
        &distant(&X86_64, INDEXED),
        &["use:", "ptr %p, i64 %i", "i64 8"],
        &["%element", "inbounds"],
    );
    expect(
        &distant(&NarrowTarget, INDEXED),
        &["%element =", "use:", "inbounds i8, ptr %element, i64 8"],
        &[],
    );
}

#[test]
fn a_shared_address_stays_if_it_would_keep_more_alive() {
    let output = distant(&X86_64, &format!("{INDEXED} \n store ptr %element, ptr %q"));
    expect(&output, &["use:", "ptr %element, i64 8"], &[]);
}

#[test]
fn an_extension_passes_only_arithmetic_that_cannot_wrap() {
    let extended = |flag: &str, extension: &str| {
        let setup = format!(
            "%sum = add {flag} i8 %small, 3
             %wide = {extension} i8 %sum to i64
             %address = getelementptr i16, ptr %p, i64 %wide"
        );
        distant(&X86_64, &setup)
    };
    expect(&extended("nsw", "sext"), &["use:", "sext i8 %small", "i64 6"], &["%sum"]);
    expect(&extended("nuw", "zext"), &["use:", "zext i8 %small", "i64 6"], &["%sum"]);
    expect(&extended("nsw", "zext"), &["%sum =", "use:", "i64 %wide"], &[]);
}

#[test]
fn an_address_made_of_integers_stays_among_integers() {
    let setup = "%start = ptrtoint ptr %p to i64
                 %bytes = shl i64 %i, 1
                 %element = add i64 %start, %bytes
                 %field = add i64 %element, 1
                 %address = inttoptr i64 %field to ptr";
    expect(
        &distant(&X86_64, setup),
        &["use:", "shl i64 %i, 1", "add", "inttoptr"],
        &["getelementptr", "%field"],
    );
}

#[test]
fn a_select_of_addresses_becomes_a_select_of_the_part_that_differs() {
    let chosen = |other: &str| {
        let setup = format!(
            "%a = getelementptr i8, ptr %p, i64 4
             %b = getelementptr i8, {other}
             %address = select i1 %c, ptr %a, ptr %b"
        );
        distant(&X86_64, &setup)
    };
    expect(&chosen("ptr %q, i64 4"), &["select i1 %c, ptr %p, ptr %q", "use:", "i64 4"], &[]);
    expect(&chosen("ptr %p, i64 6"), &["select i1 %c, i64 4, i64 6", "use:", "ptr %p"], &[]);
    expect(&chosen("ptr %q, i64 6"), &["select i1 %c, ptr %a, ptr %b"], &[]);
}

#[test]
fn an_access_after_the_increment_uses_it_without_its_flags() {
    let output = sink(
        &X86_64,
        "define void @f(ptr %p) {
        entry:
          br label %loop
        loop:
          %i = phi i64 [ 0, %entry ], [ %next, %loop ]
          %next = add nuw i64 %i, 1
          %address = getelementptr i16, ptr %p, i64 %i
          store i16 0, ptr %address
          %more = icmp ult i64 %next, 4
          br i1 %more, label %loop, label %exit
        exit:
          ret void
        }",
    );
    expect(&output, &["add i64 %i, 1", "ptr %p, i64 %next", "i64 -2"], &[]);
}
