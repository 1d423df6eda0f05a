//! Each rule refuses the line that breaks it.

use gepard_ir::{ReadErrorKind, parse, verify, verify_function};

/// `|` separates lines, and `>` marks the one at fault.
fn refused(text: &str, cause: &str) {
    let marked = text.split('|').position(|line| line.trim_start().starts_with("> "));
    let line = marked.expect("a line is marked") + 1;
    let source = text.replace("|> ", "|").trim_start_matches("> ").replace('|', "\n");
    let Err(error) = parse(source) else { panic!("accepted: {text}") };
    assert!(error.cause().contains(cause), "{text}: {error}");
    assert_eq!(
        (error.kind(), error.position().unwrap().line),
        (ReadErrorKind::Invalid, line),
        "{text}: {error}"
    );
}

fn refused_body(body: &str, cause: &str) {
    refused(
        &format!("define void @f(i1 %c, i32 %n, ptr %p) personality ptr @f {{|{body}|}}"),
        cause,
    );
}

#[test]
fn instructions() {
    for (inst, cause) in [
        ("add float 1.0, 1.0", "must be integers"),
        ("zext i32 %n to i8", "the cast"),
        ("bitcast ptr %p to i64", "the cast"),
        ("getelementptr {i8}, ptr %p, i32 0, i32 1", "no such field"),
        ("getelementptr {i8}, ptr %p, i32 0, i32 %n", "`i32` constant"),
        ("shufflevector <2 x i8> undef, <2 x i8> undef, <1 x i32> <i32 4>", "each lane"),
        ("select fast i1 %c, i32 %n, i32 0", "fast-math"),
        ("load i8, i32 %n", "must be a pointer"),
        ("load atomic i24, ptr %p acquire, align 4", "power of two"),
        ("store atomic i8 0, ptr %p acquire, align 1", "ordering"),
        ("alloca [1152921504606846976 x i64]", "too large"),
        ("load i8, ptr %p, !range !{i32 0, i32 1}", "`!range`"),
        ("call void (i8) %p(i32 %n)", "argument 1"),
        ("call void %p(i32 nonnull %n)", "`nonnull`"),
        ("call i32 @llvm.ctpop.i32(i8 0)", "cannot have type"),
        ("call i32 @llvm.ctlz.i32(i32 0, i1 %c)", "must be a number"),
        ("call void @llvm.lifetime.start.p0(ptr %p)", "`alloca`"),
        ("call i32 asm \"\", \"r\"(i32 %n)", "constraints"),
        ("musttail call void %p()", "caller's type"),
    ] {
        refused_body(&format!("> {inst}|ret void"), cause);
    }
    refused_body("> ret i32 %n", "returns `void`");
    refused_body(
        "> switch i32 %n, label %a [i32 1, label %a i32 1, label %a]|a: ret void",
        "same value",
    );
}

#[test]
fn control_flow() {
    for (body, cause) in [
        ("> %x = add i32 %x, 1|ret void", "every path"),
        (
            "br i1 %c, label %a, label %b|a: %x = add i32 %n, 1|br label %b|\
             b:|> add i32 %x, 1|ret void",
            "every path",
        ),
        ("top:|> br label %top", "entry block"),
        ("br i1 %c, label %a, label %a|a:|> phi i8 [0, %0]|ret void", "each incoming edge"),
        ("br i1 %c, label %a, label %a|a:|> phi i8 [0, %0], [1, %0]|ret void", "two values"),
        ("br label %a|a:|> phi i8 [0, %a]|ret void", "predecessors"),
        ("br label %a|a: add i8 0, 0|> phi i8 [0, %0]|ret void", "only phis"),
        ("> invoke void %p() to label %a unwind label %a|a: ret void", "pad"),
        (
            "%x = invoke i8 %p() to label %a unwind label %b|a: ret void|\
             b: landingpad i8 cleanup|> resume i8 %x",
            "every path",
        ),
    ] {
        refused_body(body, cause);
    }
    assert!(
        parse("define void @f() { ret void  dead: %x = add i8 %x, 1  br label %dead }").is_ok()
    );
}

#[test]
fn symbols_and_metadata() {
    for (text, cause) in [
        ("> @a = internal hidden global i8 0", "default visibility"),
        ("> @a = common global i8 1", "`common`"),
        ("> @a = alias i8, ptr @b|@b = alias i8, ptr @a", "cycle"),
        ("> @a = global i64 and (i64 ptrtoint (ptr @a to i64), i64 1)", "does not fold"),
        ("declare void @llvm.trap()|> @a = global ptr @llvm.trap", "only be called"),
        ("> declare void @f() noinline alwaysinline", "exclude each other"),
        ("!0 = !{}|> !1 = !DILocalVariable(name: \"x\")", "`scope`"),
        (
            "define void @f() {|> ret void, !dbg !DILocation(scope: !0)|}|\
             !0 = !DILexicalBlock(scope: !0)",
            "cycle",
        ),
    ] {
        refused(text, cause);
    }
}

#[test]
fn an_edit_that_breaks_a_body_is_named() {
    let mut module =
        parse("define i32 @f(i32 %a) { %b = add i32 %a, 1  %c = mul i32 %b, 2  ret i32 %c }")
            .unwrap();
    let (mut bodies, cx) = module.functions_mut();
    let insts: Vec<_> = bodies[0].all_insts().collect();
    bodies[0].replace_uses(insts[0], insts[1]);
    let message = verify_function(bodies[0], cx).unwrap_err().to_string();
    assert_eq!(
        message,
        "in `@f`, at `%c = mul i32 %c, 2`: an operand is not defined on every path to this use"
    );
    assert!(verify(&module).is_err());
}
