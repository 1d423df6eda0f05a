//! What counts as a refinement where a run is endless or depends on `undef`.

use gepard_testkit::{Verdict, refines};

/// Compares two bodies of a function without parameters. `None` stands for a mismatch.
fn verdict(source: &str, target: &str) -> Option<Verdict> {
    let module = |body: &str| {
        gepard_ir::parse(format!("@flag = global i8 0  define i32 @f() {{ entry: {body} }}"))
            .expect("the IR is valid")
    };
    refines(&module(source), &module(target), "f", 2).ok()
}

#[test]
fn an_endless_run_stays_endless_and_keeps_its_events() {
    let silent = "br label %a  a: br label %a";
    let busy = "br label %a  a: store volatile i8 1, ptr @flag  br label %a";
    let counting =
        "br label %a  a: %i = phi i32 [ 0, %entry ], [ %j, %a ]  %j = add i32 %i, 1  br label %a";
    assert_eq!(verdict(silent, silent), Some(Verdict::Agrees));
    assert_eq!(verdict(busy, busy), Some(Verdict::Agrees));
    assert_eq!(verdict(silent, counting), Some(Verdict::Agrees));
    assert_eq!(verdict(counting, "ret i32 0"), Some(Verdict::Inconclusive));
    for (source, target) in [
        (silent, "ret i32 0"),
        (silent, "unreachable"),
        ("ret i32 0", silent),
        (busy, silent),
        (busy, counting),
    ] {
        assert_eq!(verdict(source, target), None, "`{source}` and `{target}`");
    }
}

#[test]
fn undef_may_be_read_twice_only_when_frozen() {
    let remainder = "%r = urem i32 undef, 10  ret i32 %r";
    let expanded = "%q = udiv i32 %u, 10  %m = mul i32 %q, 10  %r = sub i32 %u, %m  ret i32 %r";
    assert_eq!(verdict(remainder, &format!("%u = add i32 undef, 0  {expanded}")), None);
    assert_eq!(
        verdict(remainder, &format!("%u = freeze i32 undef  {expanded}")),
        Some(Verdict::Agrees)
    );
}
