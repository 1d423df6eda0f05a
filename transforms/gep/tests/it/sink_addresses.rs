//! Matching, profitability, selects and phis of addresses, and loop increments.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness::Profitable;
use gepard_gep::sink_addresses;
use gepard_ir::{NarrowTarget, Target, X86_64};
use insta::assert_snapshot;

use crate::{UNCHANGED, output_of};

#[track_caller]
fn sink(target: &dyn Target, ir: &str) -> String {
    let pass = |func: &mut _, cx: &_| {
        let mut scratch = sink_addresses::Scratch::default();
        sink_addresses::run(func, cx, &mut Analyses::default(), &mut scratch, target, Profitable)
    };
    output_of(pass, ir)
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
    assert_snapshot!(distant(&X86_64, INDEXED), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      br label %use

    use:
      %1 = getelementptr [4 x i8], ptr %p, i64 %i
      %2 = getelementptr i8, ptr %1, i64 8
      %v = load i8, ptr %2, align 1
      ret i8 %v
    }
    ");
    assert_snapshot!(distant(&NarrowTarget, INDEXED), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      %element = getelementptr inbounds i32, ptr %p, i64 %i
      br label %use

    use:
      %1 = getelementptr inbounds i8, ptr %element, i64 8
      %v = load i8, ptr %1, align 1
      ret i8 %v
    }
    ");
}

#[test]
fn a_shared_address_stays_if_it_would_keep_more_values_live() {
    let setup = format!("{INDEXED} \n store ptr %element, ptr %q");
    assert_snapshot!(distant(&X86_64, &setup), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      %element = getelementptr inbounds i32, ptr %p, i64 %i
      store ptr %element, ptr %q, align 8
      br label %use

    use:
      %1 = getelementptr inbounds i8, ptr %element, i64 8
      %v = load i8, ptr %1, align 1
      ret i8 %v
    }
    ");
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
    assert_snapshot!(extended("nsw", "sext"), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      br label %use

    use:
      %1 = sext i8 %small to i64
      %2 = getelementptr [2 x i8], ptr %p, i64 %1
      %3 = getelementptr i8, ptr %2, i64 6
      %v = load i8, ptr %3, align 1
      ret i8 %v
    }
    ");
    assert_snapshot!(extended("nuw", "zext"), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      br label %use

    use:
      %1 = zext i8 %small to i64
      %2 = getelementptr [2 x i8], ptr %p, i64 %1
      %3 = getelementptr i8, ptr %2, i64 6
      %v = load i8, ptr %3, align 1
      ret i8 %v
    }
    ");
    // Only the `getelementptr` moves here.
    assert_snapshot!(extended("nsw", "zext"), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      %sum = add nsw i8 %small, 3
      %wide = zext i8 %sum to i64
      br label %use

    use:
      %1 = getelementptr [2 x i8], ptr %p, i64 %wide
      %v = load i8, ptr %1, align 1
      ret i8 %v
    }
    ");
}

#[test]
fn an_address_made_of_integers_stays_among_integers() {
    let setup = "%start = ptrtoint ptr %p to i64
                 %bytes = shl i64 %i, 1
                 %element = add i64 %start, %bytes
                 %field = add i64 %element, 1
                 %address = inttoptr i64 %field to ptr";
    assert_snapshot!(distant(&X86_64, setup), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      %start = ptrtoint ptr %p to i64
      br label %use

    use:
      %1 = shl i64 %i, 1
      %2 = add i64 %start, %1
      %3 = add i64 %2, 1
      %4 = inttoptr i64 %3 to ptr
      %v = load i8, ptr %4, align 1
      ret i8 %v
    }
    ");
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
    assert_snapshot!(chosen("ptr %q, i64 4"), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      %1 = select i1 %c, ptr %p, ptr %q
      br label %use

    use:
      %2 = getelementptr i8, ptr %1, i64 4
      %v = load i8, ptr %2, align 1
      ret i8 %v
    }
    ");
    assert_snapshot!(chosen("ptr %p, i64 6"), @r"
    define i8 @f(ptr %p, ptr %q, i64 %i, i8 %small, i1 %c) {
      %1 = select i1 %c, i64 4, i64 6
      br label %use

    use:
      %2 = getelementptr i8, ptr %p, i64 %1
      %v = load i8, ptr %2, align 1
      ret i8 %v
    }
    ");
    assert_eq!(chosen("ptr %q, i64 6"), UNCHANGED);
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
    assert_snapshot!(output, @r"
    define void @f(ptr %p) {
    entry:
      br label %loop

    loop:
      %i = phi i64 [ 0, %entry ], [ %next, %loop ]
      %next = add i64 %i, 1
      %0 = getelementptr [2 x i8], ptr %p, i64 %next
      %1 = getelementptr i8, ptr %0, i64 -2
      store i16 0, ptr %1, align 2
      %more = icmp ult i64 %next, 4
      br i1 %more, label %loop, label %exit

    exit:
      ret void
    }
    ");
}

#[test]
fn a_phi_of_addresses_becomes_a_phi_of_their_indices() {
    let ir = "define i16 @f(ptr %p, i64 %i, i64 %j, i1 %c) {
        entry:
          %a = getelementptr i16, ptr %p, i64 %i
          br i1 %c, label %other, label %use
        other:
          %b = getelementptr i16, ptr %p, i64 %j
          br label %use
        use:
          %address = phi ptr [ %a, %entry ], [ %b, %other ]
          %v = load i16, ptr %address
          ret i16 %v
        }";
    assert_snapshot!(sink(&X86_64, ir), @r"
    define i16 @f(ptr %p, i64 %i, i64 %j, i1 %c) {
    entry:
      br i1 %c, label %other, label %use

    other:
      br label %use

    use:
      %0 = phi i64 [ %i, %entry ], [ %j, %other ]
      %1 = getelementptr [2 x i8], ptr %p, i64 %0
      %v = load i16, ptr %1, align 2
      ret i16 %v
    }
    ");
}
