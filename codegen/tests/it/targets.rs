//! Triples and data layouts that leave something to the target.

use gepard_codegen::{Error, Options};

use crate::native::{check_with_c, compile};

#[test]
fn an_empty_layout_and_an_unknown_triple_are_the_targets_own() {
    let ir = r#"
        target datalayout = ""
        target triple = "unknown-unknown-unknown"
        @pair = constant { i32, i64, i128 } { i32 1, i64 2, i128 3 }"#;
    let c = r#"extern struct { int a; long b; __int128 c; } pair;
        int main(void) { printf("%d%ld%d", pair.a, pair.b, (int)pair.c); }"#;
    check_with_c(ir, c, "123");
}

#[test]
fn a_layout_that_would_disagree_with_c_is_refused() {
    let compiled =
        |layout| compile(&format!("target datalayout = \"{layout}\""), &Options::default());
    for layout in [
        "e",
        "e-p:64:64",
        "e-i64:64-f64:32",
        "e-i64:64-f80:32",
        "e-i64:64-p:64:32",
        "e-i64:64-a:64",
    ] {
        assert!(matches!(compiled(layout), Err(Error::DataLayout(_))), "{layout}");
    }
    for layout in [
        "e-i64:64",
        "e-m:e-i64:64-f80:128-n8:16:32:64-S128",
        "e-i1:8:8-i64:64:64-v128:128:128-a0:0:64",
    ] {
        assert!(compiled(layout).is_ok(), "{layout}");
    }
}

#[test]
fn the_lanes_of_a_vector_are_indexed_without_padding() {
    let ir = "
        @lanes = global <4 x i24> zeroinitializer
        @third = constant ptr getelementptr (<4 x i24>, ptr @lanes, i64 0, i64 2)
        define ptr @lane(i64 %i) {
          %lane = getelementptr <4 x i24>, ptr @lanes, i64 0, i64 %i
          ret ptr %lane
        }";
    let c = r#"extern char lanes[], *third, *lane(long);
        int main(void) { printf("%ld %ld", third - lanes, lane(2) - lanes); }"#;
    check_with_c(ir, c, "6 6");
}
