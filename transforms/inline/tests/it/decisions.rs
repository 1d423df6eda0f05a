//! Which calls are inlined.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness;
use gepard_inline::{Scratch, Visit, bottom_up, inline_small_calls};
use gepard_ir::Module;
use gepard_testkit::check_module;
use insta::assert_snapshot;

/// Whether `@f` loses its call of `@callee`.
fn inlines(eagerness: Eagerness, ir: &str) -> bool {
    let printed = check_module(|module| _ = gepard_inline::run(module, eagerness), ir);
    !printed.split_once("@f(").unwrap().1.contains("@callee(")
}

/// `@callee(%x, %skip)` is long unless `%skip` is true; `@f` calls it with `skip`.
fn long_callee(linkage: &str, skip: &str) -> String {
    let steps: String = (0..100).map(|i| format!("%x{} = mul i32 %x{i}, %x{i}\n", i + 1)).collect();
    format!(
        "define {linkage} i32 @callee(i32 %x0, i1 %skip) {{
           br i1 %skip, label %quick, label %slow
         quick:
           ret i32 %x0
         slow:
           {steps}
           ret i32 %x100
         }}
         define i32 @f(i32 %x, i1 %unknown) {{
           %r = call i32 @callee(i32 %x, i1 {skip})
           ret i32 %r
         }}"
    )
}

#[test]
fn a_long_callee_needs_a_reason() {
    assert!(!inlines(Eagerness::Profitable, &long_callee("", "%unknown")));
    assert!(!inlines(Eagerness::Profitable, &long_callee("", "false")));
    assert!(inlines(Eagerness::Profitable, &long_callee("", "true")));
    assert!(inlines(Eagerness::Profitable, &long_callee("internal", "%unknown")));
    assert!(inlines(Eagerness::Force, &long_callee("", "%unknown")));
}

/// Whether `inline-small` inlines a callee of so many multiplications.
fn is_small(multiplications: usize) -> bool {
    let steps: String =
        (0..multiplications).map(|i| format!("%x{} = mul i32 %x{i}, %x{i}\n", i + 1)).collect();
    let ir = format!(
        "define i32 @callee(i32 %x0) {{
           {steps}
           ret i32 %x{multiplications}
         }}
         define i32 @f(i32 %x) {{
           %r = call i32 @callee(i32 %x)
           ret i32 %r
         }}"
    );
    assert!(inlines(Eagerness::Profitable, &ir));
    let inline_small = |module: &mut Module| {
        bottom_up(module, |level, callees| {
            for Visit { func, progress } in level {
                let (analyses, scratch) = (&mut Analyses::default(), &mut Scratch::default());
                let eagerness = Eagerness::Profitable;
                inline_small_calls(func, callees, progress, analyses, scratch, eagerness);
            }
        });
    };
    !check_module(inline_small, &ir).contains("call i32")
}

#[test]
fn a_small_budget_leaves_middling_callees() {
    assert!(is_small(10));
    assert!(!is_small(30));
}

fn with_callee(linkage: &str, attributes: &str, body: &str) -> bool {
    let ir = format!(
        "declare i32 @setjmp(ptr) returns_twice
         define {linkage} void @callee(i32 %n) {attributes} {{
           {body}
           ret void
         }}
         define void @f(i32 %n) {{
           call void @callee(i32 %n)
           ret void
         }}"
    );
    inlines(Eagerness::Force, &ir)
}

#[test]
fn replaceable_and_protected_callees_stay() {
    assert!(with_callee("linkonce_odr", "", ""));
    assert!(!with_callee("weak", "", ""));
    assert!(!with_callee("", "noinline", ""));
    assert!(!with_callee("", "sspstrong", ""));
    assert!(!with_callee("", r#""target-features"="+avx2""#, ""));
}

#[test]
fn callees_tied_to_their_frame_stay() {
    assert!(!with_callee("", "", "%buffer = alloca i8, i32 %n"));
    assert!(!with_callee(
        "",
        "",
        "%buffer = alloca [25 x i64]  %again = call i32 @setjmp(ptr %buffer)"
    ));
    let look_back = "%back = call ptr @llvm.returnaddress(i32 0)
                     ; unjudged: the interpreter has no return addresses\n";
    assert!(!with_callee("", "", look_back));
}

/// `@f` has AVX, and reaches `@callee` through a wrapper that has none.
fn through_wrapper(callee: &str, ty: &str) -> String {
    format!(
        r#"{callee}
           define void @wrapper(ptr %p) {{
             %v = load {ty}, ptr %p
             call void @callee({ty} %v)
             ret void
           }}
           define void @f(ptr %p) "target-features"="+avx" {{
             call void @wrapper(ptr %p)
             ret void
           }}"#
    )
}

#[test]
fn a_caller_with_more_features_inlines_what_its_callee_could_not() {
    let ir = through_wrapper(
        r#"define void @callee(i32 %v) "target-features"="+avx" { ret void }"#,
        "i32",
    );
    let printed = check_module(|module| _ = gepard_inline::run(module, Eagerness::Force), &ir);
    assert_snapshot!(printed, @r"
    define void @callee(i32 %v) #0 {
      ret void
    }
    define void @wrapper(ptr %p) {
      %v = load i32, ptr %p, align 4
      call void @callee(i32 %v)
      ret void
    }
    define void @f(ptr %p) #0 {
      %1 = load i32, ptr %p, align 4
      ret void
    }
    ");
}

#[test]
fn a_wide_vector_keeps_the_registers_that_it_is_passed_in() {
    let ir = through_wrapper("declare void @callee(<8 x float>)", "<8 x float>");
    let printed = check_module(|module| _ = gepard_inline::run(module, Eagerness::Force), &ir);
    assert_snapshot!(printed, @r"
    define void @wrapper(ptr %p) {
      %v = load <8 x float>, ptr %p, align 32
      call void @callee(<8 x float> %v)
      ret void
    }
    define void @f(ptr %p) #0 {
      call void @wrapper(ptr %p)
      ret void
    }
    ");
}

#[test]
fn a_tower_of_doubling_calls_stays_bounded() {
    let level = |i| {
        let call = format!("call void @level{i}(ptr %p)");
        format!("define internal void @level{}(ptr %p) {{\n{call}\n{call}\nret void\n}}\n", i + 1)
    };
    let base = "define internal void @level0(ptr %p) {\nstore volatile i8 0, ptr %p\nret void\n}\n";
    let mut module =
        gepard_ir::parse(base.to_owned() + &(0..40).map(level).collect::<String>()).unwrap();
    gepard_inline::run(&mut module, Eagerness::Force);
    assert!(module.functions().all(|func| func.all_insts().count() <= 20_000));
}

#[test]
fn a_loop_that_may_be_endless_stays_out_of_a_function_that_must_progress() {
    let with = |inner: &str, outer: &str| {
        let ir = format!(
            "define void @callee(i1 %again) {inner} {{
               br label %loop
             loop:
               br i1 %again, label %loop, label %done
             done:
               ret void
             }}
             define void @f() {outer} {{
               call void @callee(i1 false)
               ret void
             }}"
        );
        inlines(Eagerness::Force, &ir)
    };
    assert!(with("", "") && with("mustprogress", "mustprogress") && !with("", "mustprogress"));
}

#[test]
fn semantic_interposition_protects_what_another_library_may_define() {
    let with = |preemption: &str| {
        let ir = format!(
            r#"define {preemption} void @callee() {{ ret void }}
               define void @f() {{
                 call void @callee()
                 ret void
               }}
               !llvm.module.flags = !{{!0}}
               !0 = !{{i32 1, !"SemanticInterposition", i32 1}}"#
        );
        inlines(Eagerness::Force, &ir)
    };
    assert!(with("dso_local") && with("hidden") && !with(""));
}

#[test]
fn alwaysinline_overrules_every_preference() {
    for (linkage, attributes) in
        [("weak", ""), ("", "sspstrong"), ("", r#""target-features"="+avx2""#)]
    {
        assert!(with_callee(linkage, &format!("alwaysinline {attributes}"), ""));
    }
    for body in ["%buffer = alloca i8, i32 %n", "%back = call ptr @llvm.returnaddress(i32 0)"] {
        assert!(with_callee(
            "",
            "alwaysinline",
            &format!("; unjudged: it may depend on the frame\n{body}")
        ));
    }
}

#[test]
fn a_caller_takes_over_the_defences_of_a_function_that_it_must_inline() {
    let caller_gains = |attribute| {
        let ir = format!(
            r#"define void @callee() alwaysinline sspreq "probe-stack"="inline-asm" {{ ret void }}
               define void @f() {attribute} {{
                 call void @callee()
                 ret void
               }}"#
        );
        let mut module = gepard_ir::parse(ir).unwrap();
        gepard_inline::run(&mut module, Eagerness::Profitable);
        let attrs = module.cx.function_attrs(module.cx.lookup("f").unwrap());
        assert!(attrs.string(&module.cx, "probe-stack").is_some());
        attrs.has(gepard_ir::Attr::SspReq)
    };
    assert!(caller_gains("ssp") && !caller_gains(""));
}

#[test]
fn a_chain_of_alwaysinline_functions_takes_linear_space() {
    const LEVELS: usize = 400;
    let level = |i| {
        let body = format!("store volatile i8 0, ptr %p\ncall void @level{i}(ptr %p)\nret void");
        format!("define internal void @level{}(ptr %p) alwaysinline {{\n{body}\n}}\n", i + 1)
    };
    let ends = format!(
        "declare void @level0(ptr)
         define void @f(ptr %p) {{
           call void @level{LEVELS}(ptr %p)
           ret void
         }}\n"
    );
    let mut module = gepard_ir::parse(ends + &(0..LEVELS).map(level).collect::<String>()).unwrap();
    gepard_inline::run(&mut module, Eagerness::Profitable);
    assert!(module.functions().map(|func| func.all_insts().count()).sum::<usize>() < 20 * LEVELS);
    assert_eq!(
        module.body(module.cx.lookup("f").unwrap()).unwrap().all_insts().count(),
        LEVELS + 2
    );
}

#[test]
fn a_strict_callee_enters_a_plain_caller_only_on_request() {
    assert!(!with_callee("", "strictfp", ""));
    assert!(with_callee("", "strictfp alwaysinline", ""));
}

#[test]
fn a_caller_of_any_size_takes_a_callee_that_is_smaller_than_its_call() {
    let steps: String =
        (0..11_000).map(|i| format!("%x{} = mul i32 %x{i}, %x{i}\n", i + 1)).collect();
    let ir = format!(
        "define i32 @huge(i32 %x0, i1 %skip) alwaysinline {{
           br i1 %skip, label %quick, label %slow
         quick:
           ret i32 %x0
         slow:
           {steps}
           ret i32 %x11000
         }}
         define i32 @callee(i32 %x) {{
           %next = add i32 %x, 1
           ret i32 %next
         }}
         define i32 @f(i32 %x, i1 %skip) {{
           %y = call i32 @huge(i32 %x, i1 %skip)
           %z = call i32 @callee(i32 %y)
           ret i32 %z
         }}"
    );
    assert!(inlines(Eagerness::Profitable, &ir));
}
