//! Attributes that forbid what a pass would otherwise do.

use insta::assert_snapshot;

use crate::{check, simplified};

#[test]
fn equal_calls_stay_apart_if_marked() {
    let with_attribute = |attribute: &str| {
        simplified(&format!(
            "define i32 @pure(i32 %x) memory(none) {attribute} {{ ret i32 %x }}
            define i32 @f(i32 %x) {{
              %a = call i32 @pure(i32 %x)
              %b = call i32 @pure(i32 %x)
              %sum = mul i32 %a, %b
              ret i32 %sum
            }}"
        ))
    };
    assert_snapshot!(with_attribute(""), @r"
    define i32 @pure(i32 %x) #0 {
      ret i32 %x
    }
    define i32 @f(i32 %x) {
      %a = call i32 @pure(i32 %x)
      %sum = mul i32 %a, %a
      ret i32 %sum
    }
    ");
    assert_snapshot!(with_attribute("nomerge"), @"unchanged");
    assert_snapshot!(with_attribute("convergent"), @"unchanged");
}

#[test]
fn a_denormal_is_left_to_a_processor_that_may_flush_it() {
    let in_mode = |mode: &str| {
        simplified(&format!(
            r#"define i1 @f() "denormal-fp-math"="{mode}" {{
              %denormal = fcmp oeq double 0x0000000000000001, 0.0
              %normal = fcmp oeq double 1.0, 0.0
              %either = or i1 %denormal, %normal
              ret i1 %either
            }}"#
        ))
    };
    assert_snapshot!(in_mode("ieee,ieee"), @r"
    define i1 @f() #0 {
      ret i1 false
    }
    ");
    assert_snapshot!(in_mode("preserve-sign,preserve-sign"), @r"
    define i1 @f() #0 {
      %denormal = fcmp oeq double 4.940656e-324, 0.000000e+00
      ret i1 %denormal
    }
    ");
    assert_snapshot!(in_mode("dynamic,dynamic"), @r"
    define i1 @f() #0 {
      %denormal = fcmp oeq double 4.940656e-324, 0.000000e+00
      ret i1 %denormal
    }
    ");
}

#[test]
fn no_jump_tables_forbids_tables_of_values_too() {
    let with_no_jump_tables = |forbids: &str| {
        let ir = format!(
            r#"define i32 @f(i32 %x) "no-jump-tables"="{forbids}" {{
            entry:
              switch i32 %x, label %join [ i32 0, label %a  i32 1, label %b  i32 2, label %c ]
            a:
              br label %join
            b:
              br label %join
            c:
              br label %join
            join:
              %picked = phi i32 [ 0, %entry ], [ 5, %a ], [ 77, %b ], [ 3, %c ]
              ret i32 %picked
            }}"#
        );
        check(|func, cx, analyses, _| gepard_scalar::switch_to_table::run(func, cx, analyses), &ir)
    };
    assert_snapshot!(with_no_jump_tables("false"), @r"
    define i32 @f(i32 %x) #0 {
    entry:
      %0 = icmp ult i32 %x, 3
      br i1 %0, label %1, label %join

    1:
      %2 = zext i32 %x to i64
      %3 = getelementptr inbounds nuw i32, ptr @switch.table.f.16, i64 %2
      %4 = load i32, ptr %3, align 4
      br label %join

    a:
      br label %join

    b:
      br label %join

    c:
      br label %join

    join:
      %picked = phi i32 [ 0, %entry ], [ 5, %a ], [ 77, %b ], [ 3, %c ], [ %4, %1 ]
      ret i32 %picked
    }
    ");
    assert_snapshot!(with_no_jump_tables("true"), @"unchanged");
}
