//! Attributes that forbid what a pass would otherwise do.

use crate::{assert_counts, check, simplified};

#[test]
fn equal_calls_stay_apart_if_marked() {
    for (attribute, calls) in [("", 1), ("nomerge", 2), ("convergent", 2)] {
        let text = simplified(&format!(
            "define i32 @pure(i32 %x) memory(none) {attribute} {{ ret i32 %x }}
            define i32 @f(i32 %x) {{
              %a = call i32 @pure(i32 %x)
              %b = call i32 @pure(i32 %x)
              %sum = mul i32 %a, %b
              ret i32 %sum
            }}"
        ));
        assert_counts(&text, &[("call i32", calls)]);
    }
}

#[test]
fn a_denormal_is_left_to_a_processor_that_may_flush_it() {
    for (mode, comparisons) in
        [("ieee,ieee", 0), ("preserve-sign,preserve-sign", 1), ("dynamic,dynamic", 1)]
    {
        let text = simplified(&format!(
            r#"define i1 @f() "denormal-fp-math"="{mode}" {{
              %denormal = fcmp oeq double 0x0000000000000001, 0.0
              %normal = fcmp oeq double 1.0, 0.0
              %either = or i1 %denormal, %normal
              ret i1 %either
            }}"#
        ));
        assert_counts(&text, &[("fcmp", comparisons)]);
    }
}

#[test]
fn no_jump_tables_forbids_tables_of_values_too() {
    for (forbids, switches) in [(false, 0), (true, 1)] {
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
        let text = check(
            |func, cx, analyses, _| gepard_scalar::switch_to_table::run(func, cx, analyses),
            &ir,
        );
        assert_counts(&text, &[("switch i32", switches)]);
    }
}
