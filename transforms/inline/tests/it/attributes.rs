//! What is inferred about a function.

use gepard_analysis::Analyses;
use gepard_ir::{Attr, Captures, MemoryEffects, MemoryKind, ModRef, Module};

fn inferred(ir: &str) -> Module {
    let mut module = gepard_ir::parse(ir).unwrap();
    gepard_inline::bottom_up(&mut module, |wave, callees| {
        for visit in wave {
            gepard_inline::infer_attributes(
                &visit.func,
                callees.cx(),
                &mut visit.progress,
                &mut Analyses::default(),
            );
        }
    });
    gepard_ir::verify(&module).unwrap();
    module
}

#[test]
fn effects_pass_from_callee_to_caller() {
    let Module { cx, .. } = inferred(
        "
        define i32 @get(ptr %p) {
          %field = getelementptr i8, ptr %p, i64 4
          %x = load i32, ptr %field
          ret i32 %x
        }
        define i32 @f(ptr %p) {
          %local = alloca i32
          store i32 0, ptr %local
          %x = call i32 @get(ptr %p)
          ret i32 %x
        }",
    );
    let f = cx.lookup("f").unwrap();
    let (attrs, pointer) = (cx.function_attrs(f), cx.attrs(cx.signature_of(f).param(0)));
    assert_eq!(attrs.memory(), MemoryEffects::NONE.with(MemoryKind::Argument, ModRef::READ));
    assert!(attrs.has(Attr::NoUnwind) && attrs.has(Attr::WillReturn));
    assert!(pointer.has(Attr::ReadOnly) && pointer.captures().is_empty());
}

#[test]
fn a_pointer_that_goes_round_a_loop_may_be_written_through() {
    let Module { cx, .. } = inferred(
        "
        define void @f(ptr %first, ptr %later) {
        entry:
          br label %loop
        loop:
          %p = phi ptr [ %first, %entry ], [ %next, %loop ]
          store i8 0, ptr %p
          %next = getelementptr i8, ptr %later, i64 1
          br label %loop
        }",
    );
    let f = cx.lookup("f").unwrap();
    let later = cx.attrs(cx.signature_of(f).param(1));
    assert!(!later.has(Attr::ReadOnly) && later.captures() == Captures::all());
    assert!(
        cx.function_attrs(f).has(Attr::NoReturn) && !cx.function_attrs(f).has(Attr::WillReturn)
    );
}

#[test]
fn nothing_is_claimed_of_a_body_that_the_linker_may_replace() {
    let Module { cx, .. } = inferred("define linkonce_odr void @f() { ret void }");
    assert!(cx.function_attrs(cx.lookup("f").unwrap()).list().is_empty());
}

#[test]
fn mustprogress_ends_only_the_functions_own_loops() {
    let Module { cx, .. } = inferred(
        "declare void @hang() memory(none)
         define void @calls() mustprogress {
           call void @hang()
           ret void
         }
         define void @loops(i1 %again) mustprogress {
           br label %loop
         loop:
           br i1 %again, label %loop, label %done
         done:
           ret void
         }",
    );
    let returns = |name| cx.function_attrs(cx.lookup(name).unwrap()).has(Attr::WillReturn);
    assert!(!returns("calls") && returns("loops"));
}

#[test]
fn only_the_standard_library_functions_are_described() {
    let is_described = |ir: &str| {
        let mut module = gepard_ir::parse(ir).unwrap();
        gepard_inline::library_attributes::run(&mut module.cx);
        gepard_ir::verify(&module).unwrap();
        module.to_string().contains("memory(")
    };
    assert!(
        is_described("declare i64 @strlen(ptr)")
            && is_described("declare float @powf(float, float)")
    );
    assert!(!is_described("declare i32 @strlen(ptr)"));
    assert!(!is_described(r#"declare i64 @strlen(ptr) "no-builtin-strlen""#));
    assert!(!is_described("define i64 @strlen(ptr %p) { ret i64 0 }"));
}
