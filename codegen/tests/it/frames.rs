//! Prologues, slots, and unwinding through every kind of frame.

use crate::allocation::code;
use crate::native::check_with_c;

const EARLY_RETURN: &str = "
    declare i64 @visit(ptr)
    define i64 @f(ptr %p, i64 %k) uwtable {
    entry:
      %absent = icmp eq ptr %p, null
      br i1 %absent, label %done, label %work
    work:
      %x = call i64 @visit(ptr %p)
      %y = add i64 %x, %k
      br label %done
    done:
      %result = phi i64 [%k, %entry], [%y, %work]
      ret i64 %result
    }";

/// A `visit` that returns 1 if the unwinder finds its way back to `main`, and a `main` that calls
/// `f`.
const UNWINDING: &str = "
    #include <execinfo.h>
    long f(void *, long);
    static int depth;
    long visit(void *p) { void *frames[32]; return backtrace(frames, 32) == depth + 2; }
    int main(void) {
        void *frames[32];
        depth = backtrace(frames, 32);
        printf(\"%ld\", f(frames, 40));
    }";

/// How far the first `sub` lowers the stack pointer.
fn frame_size(code: &[String]) -> u32 {
    let size = |line: &String| line.strip_prefix("subq $")?.strip_suffix(",%rsp")?.parse().ok();
    code.iter().find_map(size).unwrap_or(0)
}

#[test]
fn an_early_return_skips_the_prologue() {
    let code = code(EARLY_RETURN);
    let position = |prefix| code.iter().position(|line| line.starts_with(prefix));
    assert!(position("j") < position("push"), "{code:#?}");
    assert_eq!(code.iter().filter(|line| line.starts_with("pop")).count(), 1, "{code:#?}");
    check_with_c(EARLY_RETURN, UNWINDING, "41");
}

#[test]
fn the_unwinder_gets_through_every_kind_of_frame() {
    let dynamic = "%more = alloca i8, i64 %k\n store volatile i8 0, ptr %more";
    let frame_pointer = r#""frame-pointer"="all""#;
    let probes = r#""probe-stack"="inline-asm""#;
    for (attribute, size, align, extra) in [
        ("", 24, 8, ""),
        (frame_pointer, 24, 8, ""),
        (probes, 9000, 16, ""),
        (probes, 99000, 16, ""),
        (probes, 24, 8192, ""),
        ("", 24, 64, dynamic),
    ] {
        let ir = format!(
            "declare i64 @visit(ptr)
             define i64 @f(ptr %p, i64 %k) uwtable {attribute} {{
               %buffer = alloca [{size} x i8], align {align}
               {extra}
               %found = call i64 @visit(ptr %buffer)
               %address = ptrtoint ptr %buffer to i64
               %misaligned = urem i64 %address, {align}
               %sum = add i64 %found, %misaligned
               %result = add i64 %sum, %k
               ret i64 %result
             }}"
        );
        check_with_c(&ir, UNWINDING, "41");
    }
}

#[test]
fn locals_share_memory_only_if_their_lifetimes_are_apart() {
    let end = "call void @llvm.lifetime.end.p0(ptr %a)";
    let function = |early: &str, late: &str| {
        code(&format!(
            "declare void @fill(ptr)
             define void @f(i1 %c) {{
             entry:
               %a = alloca [1000 x i8]
               %b = alloca [1000 x i8]
               call void @llvm.lifetime.start.p0(ptr %a)
               call void @fill(ptr %a)
               {early}
               br i1 %c, label %second, label %done
             second:
               call void @llvm.lifetime.start.p0(ptr %b)
               call void @fill(ptr %b)
               call void @llvm.lifetime.end.p0(ptr %b)
               br label %done
             done:
               {late}
               ret void
             }}"
        ))
    };
    assert!((1000..1100).contains(&frame_size(&function(end, ""))));
    assert!((2000..2100).contains(&frame_size(&function("", end))));
}

#[test]
fn a_leaf_uses_the_red_zone_unless_it_may_not() {
    let function = |attribute| {
        code(&format!(
            "define void @f() {attribute} {{
               %a = alloca [64 x i8]
               store volatile i8 1, ptr %a
               ret void
             }}"
        ))
    };
    assert_eq!(frame_size(&function("")), 0);
    assert!(frame_size(&function("noredzone")) >= 64);
}

#[test]
fn upper_halves_are_cleared_unless_a_wide_value_is_passed() {
    let code = code(
        r#"declare void @narrow()
           declare void @wide(<8 x float>)
           define void @f(ptr %p) "target-features"="+avx" {
             notail call void @narrow()
             %v = load <8 x float>, ptr %p
             call void @wide(<8 x float> %v)
             notail call void @narrow()
             notail call void @narrow()
             ret void
           }"#,
    );
    let steps = code
        .iter()
        .filter_map(|line| ["call", "vzeroupper"].into_iter().find(|name| line.starts_with(name)));
    assert_eq!(steps.collect::<Vec<_>>(), ["call", "call", "vzeroupper", "call", "call"]);
}

#[test]
fn a_probed_frame_is_made_at_the_entry() {
    let ir = EARLY_RETURN
        .replace("uwtable", r#"uwtable "probe-stack"="inline-asm""#)
        .replace("entry:", "entry:\n %big = alloca [99000 x i8]")
        .replace("@visit(ptr %p)", "@visit(ptr %big)");
    let code = code(&ir);
    let position = |prefix| code.iter().position(|line| line.starts_with(prefix)).unwrap();
    assert!(position("or") < position("test"), "{code:#?}");
    check_with_c(&ir, UNWINDING, "41");
}
