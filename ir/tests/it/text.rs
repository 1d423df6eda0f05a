//! Reading and printing text.

use gepard_ir::{
    Constant, KnownMd, Module, Op, ReadErrorKind, ReadOptions, limits, parse, read, read_lazily,
};

pub const TOUR: &str = include_str!("../data/tour.ll");

fn reprint(text: impl AsRef<[u8]>) -> String {
    parse(text).unwrap_or_else(|error| panic!("{}", error.render("input"))).to_string()
}

/// The reader's fast path looks ahead, so it runs only where enough text follows.
pub fn padded(text: &str) -> String {
    format!("{text}\n;{}\n", " ".repeat(2000))
}

/// Replaces what lies outside strings.
fn respell(text: &str, from: &str, to: &str) -> String {
    let parts = text
        .split('"')
        .enumerate()
        .map(|(index, part)| if index % 2 == 0 { part.replace(from, to) } else { part.into() });
    parts.collect::<Vec<_>>().join("\"")
}

#[test]
fn text_prints_back_unchanged() {
    assert_eq!(reprint(TOUR), TOUR);
    assert_eq!(reprint(padded(TOUR)), TOUR);
}

#[test]
fn layout_does_not_matter() {
    let layouts = [
        ("\n", "\r\n"),
        ("\n", " ; }\r"),
        ("\n", " "),
        ("\n", " ; a } and a \" in a comment\n"),
        ("\n", " /* } \n \" ; { */ "),
        (" ", "\t"),
        (", ", ","),
        (", ", "\n  , "),
        (" #", "\n  #"),
        ("\n  ", "\n"),
    ];
    for (from, to) in layouts {
        assert_eq!(reprint(padded(&respell(TOUR, from, to))), TOUR, "{from:?} as {to:?}");
    }
    assert_eq!(reprint(format!("\u{feff}{TOUR}")), TOUR);
    assert_eq!(reprint(""), "");
}

#[test]
fn a_type_may_touch_the_symbol_after_it() {
    let program = |argument: &str| {
        let call = format!("  call void @g({argument})\n");
        let body = format!("define void @f() {{\n{call}{call}  ret void\n}}");
        padded(&format!("@variable = global i8 0\ndeclare void @g(ptr)\n{body}"))
    };
    assert_eq!(reprint(program("ptr@variable")), reprint(program("ptr @variable")));
}

#[test]
fn numbers_may_have_gaps_or_be_left_out() {
    let text = "define i32 @f(i32 %5, i32) { add i32 %5, %6  br label %4000000000
        4000000000: ret i32 %8 }";
    assert_eq!(
        reprint(text),
        "define i32 @f(i32 %0, i32 %1) {\n  %3 = add i32 %0, %1\n  br label %4\n\n\
         4:\n  ret i32 %3\n}\n"
    );
}

#[test]
fn unknown_attributes_and_fields_are_carried_along() {
    let text = "declare shiny i32 @f(ptr newer(1, (2)) %p) newest
        !n = !{!DIFuture(when: 2030, how: DIFlagA | DIFlagB)}";
    let printed = reprint(text);
    for part in [
        "shiny i32 @f(ptr newer(1, (2)))",
        "{ newest }",
        "!DIFuture(when: 2030, how: DIFlagA | DIFlagB)",
    ] {
        assert!(printed.contains(part), "{part} in {printed}");
    }
}

#[test]
fn intrinsics_are_declared_for_each_type() {
    let printed = reprint(
        "define void @f(i8 %a, <2 x i32> %b) {
        call i8 @llvm.smax(i8 %a, i8 %a)
        call <2 x i32> @llvm.smax(<2 x i32> %b, <2 x i32> %b)
        ret void }",
    );
    assert!(
        printed.contains("declare i8 @llvm.smax.i8(i8, i8)")
            && printed.contains("@llvm.smax.v2i32(<2 x i32>, ")
    );
}

#[test]
fn equal_tuples_are_one_node() {
    let module = parse(
        r#"define void @f(ptr %p) { store i8 0, ptr %p, !tbaa !0
        store i8 1, ptr %p, !tbaa !2  ret void }
        !0 = !{!1, !1, i64 0}  !1 = !{!"char"}  !2 = !{!3, !1, i64 0}  !3 = !{!"char"}"#,
    )
    .unwrap();
    let func = module.functions().next().unwrap();
    let tags: Vec<_> = func
        .all_insts()
        .filter_map(|inst| module.cx.attached(func.attachments(inst), KnownMd::Tbaa))
        .collect();
    assert_eq!(tags[0], tags[1]);
}

#[test]
fn bodies_are_read_in_any_order_and_with_or_without_names() {
    let text = "define ptr @a() { ret ptr blockaddress(@b, %1) }
        define void @b() { br label %1  1: ret void }";
    let (cx, bodies) = read_lazily(text.as_bytes(), &ReadOptions::default()).unwrap();
    assert!(bodies.reader(&cx).read(cx.lookup("b").unwrap()).unwrap().has_labels());
    let nameless =
        read(TOUR.as_bytes(), &ReadOptions { discard_names: true, ..ReadOptions::default() });
    assert!(!reprint(nameless.unwrap().to_string()).contains("%sum"));
}

#[test]
fn edited_modules_print_as_valid_text() {
    let mut module: Module = parse(
        r#"@gone = global i8 0
        define i32 @f(i32 %a) { %b = add i32 %a, 1  %c = add i32 %a, 2
            #dbg_value(i32 %c, !1, !DIExpression(), !DILocation(scope: !2))
            ret i32 %b }
        !n = !{!0}  !0 = !{ptr @gone}  !1 = !DILocalVariable(scope: !2)
        !2 = distinct !DISubprogram()"#,
    )
    .unwrap();
    let gone = module.cx.lookup("gone").unwrap();
    module.retain_globals(|id| id != gone);
    let func = module.functions_mut().0.remove(0);
    let insts: Vec<_> = func.all_insts().collect();
    func.set_value_name(insts[0], b"a");
    func.remove(insts[1]);
    let printed = reprint(module.to_string());
    for part in ["%a.1 = add i32 %a, 1", "#dbg_value(i32 poison,", "= !{null}"] {
        assert!(printed.contains(part), "{part} in {printed}");
    }
}

#[test]
fn an_error_shows_its_line() {
    let error = parse("define i32 @f(i64 %a) {\r\n\t%b = add i32 %a, 1\r\n}").err().unwrap();
    assert_eq!(error.to_string(), "2:15: this value has type `i64`, not `i32`");
    let message = error.render("in.ll");
    assert!(
        message.starts_with("error: this value")
            && message.contains("in.ll:2:15")
            && message.contains("%b = add i32 %a, 1")
    );
}

#[test]
fn malformed_text_is_refused() {
    let cases = [
        ("define void @f() {\n ret void", "1:18: this `{` is never closed"),
        ("define void @f() {\n lod i8 }", "2:2: expected an instruction, found `lod`"),
        (
            "define void @f() {\n add i8 1, 2\n}",
            "3:1: expected an instruction that ends the block, found `}`",
        ),
        (
            "define void @f() { call void @f()\n retrun\n ret void }",
            "2:2: expected an instruction, found `retrun`",
        ),
        ("define i8 @f() { ret i8 %x }", "1:25: `%x` is not defined"),
        ("define void @f() { br label %x }", "1:29: `%x` is not defined"),
        (
            "define i8 @f(i8 %x) { %x = add i8 1, 1 }",
            "1:23: `%x` is defined twice, or used as both a value and a block",
        ),
        ("define i8 @f() { %0 = add i8 1, 1 }", "1:18: expected a number from `%1` on, found `%0`"),
        ("@a = global ptr @b", "1:17: `@b` is not defined"),
        ("@a = global i8 0 @a = global i8 0", "1:18: `@a` is defined twice"),
        ("@a = global float 0.1", "1:19: `0.1` is no value of type `float`"),
        (
            "@a = global [2 x i8] [i8 1]",
            "1:22: a constant of 1 members cannot have type `[2 x i8]`",
        ),
        ("@a = global i8 0, align 3", "1:25: an alignment is a power of two, at most 4294967296"),
        ("@a = global i8 0, comdat", "1:1: the comdat `$a` is not defined"),
        ("%a = type { [1 x %a] }", "1:1: a type contains itself"),
        ("!0 = !{!1}", "1:8: `!1` is not defined"),
        ("target datalayout = \"q\"", "1:19: malformed data layout entry `q`"),
        (
            "; one\r@a\u{a0}=",
            "2:3: expected `=`, found the character U+00A0, which only a string can hold",
        ),
        ("int main() {}", "1:1: expected a definition or declaration, found `int`"),
    ];
    for (text, message) in cases {
        assert_eq!(parse(text).err().map(|error| error.to_string()).as_deref(), Some(message));
    }
}

#[test]
fn deep_input_meets_a_limit_rather_than_the_end_of_the_stack() {
    let nest = |open: &str, core: &str, close: &str, depth: usize| {
        open.repeat(depth) + core + &close.repeat(depth)
    };
    let inputs = |depth| {
        [
            format!("@a = external global {}", nest("[1 x ", "i8", "]", depth)),
            format!("@a = global {}", nest("ptr getelementptr (i8, ", "ptr @a", ", i64 1)", depth)),
            format!("!n = !{{{}}}", nest("!{", "", "}", depth)),
        ]
    };
    for text in inputs(limits::NESTING as usize - 2) {
        assert_eq!(reprint(reprint(&text)), reprint(&text));
    }
    for text in inputs(100_000) {
        assert_eq!(parse(text).err().unwrap().kind(), ReadErrorKind::Unsupported);
    }

    let chain = |length: u32| {
        let links: String =
            (0..length).map(|index| format!("%t{index} = type {{ %t{} }}\n", index + 1)).collect();
        format!("{links}%t{length} = type {{ i8 }}\n@a = global %t0 zeroinitializer")
    };
    assert!(parse(chain(limits::TYPE_DEPTH - 1)).is_ok());
    assert!(parse(chain(50_000)).err().unwrap().cause().contains("nested"));
    let nodes: String =
        (0..50_000).map(|index| format!("!{index} = !{{!{}}}\n", index + 1)).collect();
    assert_eq!(reprint(format!("!n = !{{!0}}\n{nodes}!50000 = !{{}}")).lines().count(), 50_003);
}

#[test]
fn a_struct_may_be_stepped_over_before_its_definition() {
    let module =
        parse("@a = global ptr getelementptr (%s, ptr @a, i64 0, i32 1)\n%s = type { i64, i8 }")
            .unwrap();
    let initializer: Constant =
        module.cx.global(module.cx.lookup("a").unwrap()).constants().next().unwrap();
    let Some(gepard_ir::Compound::Expr(expr)) = module.cx.as_compound(initializer) else {
        panic!("it is an expression")
    };
    assert!(matches!(expr.op, Op::Gep(ty) if module.cx.size_of(ty) == 16));
}
