//! Constants, reachability, structs and `undef`.

use gepard_analysis::Analyses;
use gepard_sccp::{Constants, Solver};
use insta::assert_snapshot;

use crate::sccp;

const OPTIMISTIC_LOOP: &str = "
    define i32 @f(i32 %n) {
    entry:
      br label %head
    head:
      %i = phi i32 [ 0, %entry ], [ %next, %latch ]
      %v = phi i32 [ 7, %entry ], [ %w, %latch ]
      %same = icmp eq i32 %v, 7
      br i1 %same, label %latch, label %change
    change:
      %scaled = mul i32 %v, %n
      br label %latch
    latch:
      %w = phi i32 [ %v, %head ], [ %scaled, %change ]
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 5
      br i1 %more, label %head, label %exit
    exit:
      ret i32 %w
    }";

#[test]
fn a_branch_that_would_change_the_value_depends_on_it() {
    assert_snapshot!(sccp(OPTIMISTIC_LOOP), @r"
    define i32 @f(i32 %n) {
    entry:
      br label %head

    head:
      %i = phi i32 [ 0, %entry ], [ %next, %latch ]
      br label %latch

    latch:
      %next = add nuw nsw i32 %i, 1
      %more = icmp ult i32 %next, 5
      br i1 %more, label %head, label %exit

    exit:
      ret i32 7
    }
    ");
}

#[test]
fn plain_constants_find_the_same_but_no_flags() {
    let pass = |func: &mut _, cx: &_| {
        let mut solver = Solver::<Constants>::default();
        let mut analyses = Analyses::default();
        let facts = solver.solve_function(func, cx, &mut analyses);
        gepard_sccp::apply(func, cx, &mut analyses, &facts);
    };
    assert_snapshot!(gepard_testkit::check(pass, OPTIMISTIC_LOOP), @r"
    define i32 @f(i32 %n) {
    entry:
      br label %head

    head:
      %i = phi i32 [ 0, %entry ], [ %next, %latch ]
      br label %latch

    latch:
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 5
      br i1 %more, label %head, label %exit

    exit:
      ret i32 7
    }
    ");
}

#[test]
fn a_cycle_with_two_entries_is_reached_through_either() {
    let output = sccp(
        "define i32 @f(i32 %x) {
        entry:
          br i1 false, label %a, label %b
        a:
          %p = phi i32 [ 1, %entry ], [ 2, %b ]
          %odd = trunc i32 %x to i1
          br i1 %odd, label %b, label %exit
        b:
          %again = phi i1 [ true, %entry ], [ false, %a ]
          br i1 %again, label %a, label %exit
        exit:
          %r = phi i32 [ %p, %a ], [ 2, %b ]
          ret i32 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i32 @f(i32 %x) {
    entry:
      br label %b

    a:
      %odd = trunc i32 %x to i1
      br i1 %odd, label %b, label %exit

    b:
      %again = phi i1 [ true, %entry ], [ false, %a ]
      br i1 %again, label %a, label %exit

    exit:
      ret i32 2
    }
    ");
}

#[test]
fn fields_pass_through_phis_and_selects_one_by_one() {
    let output = sccp(
        "define i32 @f(i1 %c, i32 %x) {
        entry:
          %a = insertvalue { i32, { i32, i32 } } { i32 6, { i32, i32 } poison }, i32 %x, 1, 0
          %b = insertvalue { i32, { i32, i32 } } %a, i32 7, 1, 1
          %seven = extractvalue { i32, { i32, i32 } } %b, 1, 1
          br i1 %c, label %other, label %join
        other:
          %s = select i1 %c, { i32, { i32, i32 } } %a, { i32, { i32, i32 } } %b
          br label %join
        join:
          %p = phi { i32, { i32, i32 } } [ %b, %entry ], [ %s, %other ]
          %six = extractvalue { i32, { i32, i32 } } %p, 0
          %r = mul i32 %six, %seven
          ret i32 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i32 @f(i1 %c, i32 %x) {
    entry:
      %a = insertvalue { i32, { i32, i32 } } { i32 6, { i32, i32 } poison }, i32 %x, 1, 0
      %b = insertvalue { i32, { i32, i32 } } %a, i32 7, 1, 1
      br i1 %c, label %other, label %join

    other:
      br label %join

    join:
      %p = phi { i32, { i32, i32 } } [ %b, %entry ], [ %a, %other ]
      ret i32 42
    }
    ");
}

#[test]
fn loads_from_constants_fold_and_others_stay() {
    let output = sccp(
        "@table = constant [2 x { i16, i16 }]
          [{ i16, i16 } { i16 1, i16 2 }, { i16, i16 } { i16 3, i16 4 }]
        @weak = weak constant i16 5
        define i16 @f() {
          %i = add i64 0, 1
          %p = getelementptr { i16, i16 }, ptr @table, i64 %i
          %pair = load { i16, i16 }, ptr %p
          %a = extractvalue { i16, i16 } %pair, 1
          %b = load i16, ptr @weak
          %c = load volatile i16, ptr @table
          %ab = xor i16 %b, %a
          %r = xor i16 %ab, %c
          ret i16 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i16 @f() {
      %b = load i16, ptr @weak, align 2
      %c = load volatile i16, ptr @table, align 2
      %ab = xor i16 %b, 4
      %r = xor i16 %ab, %c
      ret i16 %r
    }
    ");
}

#[test]
fn undef_waits_for_the_constant_on_the_back_edge() {
    let output = sccp(
        "define i32 @f() {
        entry:
          br label %loop
        loop:
          %v = phi i32 [ undef, %entry ], [ 9, %loop ]
          %first = phi i1 [ true, %entry ], [ false, %loop ]
          %r = add i32 %v, 1
          br i1 %first, label %loop, label %exit
        exit:
          ret i32 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i32 @f() {
    entry:
      br label %loop

    loop:
      %first = phi i1 [ true, %entry ], [ false, %loop ]
      br i1 %first, label %loop, label %exit

    exit:
      ret i32 10
    }
    ");
}

#[test]
fn a_range_that_may_be_undef_justifies_nothing() {
    let output = sccp(
        "define i8 @f(i1 %c, i32 %x) {
          %low = and i32 %x, 15
          %v = select i1 %c, i32 %low, i32 undef
          %masked = and i32 %v, 255
          %sum = add i32 %v, %masked
          %r = trunc i32 %sum to i8
          ret i8 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i8 @f(i1 %c, i32 %x) {
      %low = and i32 %x, 15
      %v = select i1 %c, i32 %low, i32 undef
      %masked = and i32 %v, 255
      %sum = add i32 %v, %masked
      %r = trunc i32 %sum to i8
      ret i8 %r
    }
    ");
}

#[test]
fn freeze_folds_only_on_a_defined_constant() {
    let output = sccp(
        "define i1 @f(i8 range(i8 0, 4) %x, ptr %out) {
          %constant = freeze i8 3
          %lanes = freeze <2 x i8> <i8 1, i8 poison>
          store <2 x i8> %lanes, ptr %out
          %frozen = freeze i8 %x
          %r = icmp ule i8 %frozen, %constant
          ret i1 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i1 @f(i8 range(i8 0, 4) %x, ptr %out) {
      %lanes = freeze <2 x i8> <i8 1, i8 poison>
      store <2 x i8> %lanes, ptr %out, align 2
      %frozen = freeze i8 %x
      %r = icmp ule i8 %frozen, 3
      ret i1 %r
    }
    ");
}

#[test]
fn a_poison_lane_does_not_poison_its_vector() {
    let output = sccp(
        "define i8 @f(<2 x i8> %v) {
          %poison = shl i8 1, 9
          %w = insertelement <2 x i8> %v, i8 %poison, i32 0
          %r = extractelement <2 x i8> %w, i32 1
          ret i8 %r
        }",
    );
    assert_snapshot!(output, @r"
    define i8 @f(<2 x i8> %v) {
      %w = insertelement <2 x i8> %v, i8 poison, i32 0
      %r = extractelement <2 x i8> %w, i32 1
      ret i8 %r
    }
    ");
}

#[test]
fn a_known_block_address_picks_its_target() {
    let output = sccp(
        "define i32 @f() {
        entry:
          %to = select i1 true, ptr blockaddress(@f, %two), ptr blockaddress(@f, %one)
          indirectbr ptr %to, [label %one, label %two]
        one:
          ret i32 1
        two:
          ret i32 2
        }",
    );
    assert_snapshot!(output, @r"
    define i32 @f() {
    entry:
      br label %two

    two:
      ret i32 2
    }
    ");
}

#[test]
fn denormals_do_not_fold_where_they_may_be_flushed() {
    let output = sccp(
        r#"define i1 @f() "denormal-fp-math"="preserve-sign,preserve-sign" {
          %normal = fadd double 1.0, 1.0
          %r = fcmp ogt double 0x0000000000000001, %normal
          ret i1 %r
        }"#,
    );
    assert_snapshot!(output, @r"
    define i1 @f() #0 {
      %r = fcmp ogt double 4.940656e-324, 2.000000e+00
      ret i1 %r
    }
    ");
}
