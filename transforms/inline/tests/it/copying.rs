//! What an inlined body looks like.

use gepard_edit::Eagerness;
use gepard_testkit::check_module;
use insta::assert_snapshot;

fn inlined(ir: &str) -> String {
    let pass = |module: &mut gepard_ir::Module| {
        gepard_inline::run(module, Eagerness::Force);
        gepard_inline::dead_globals::run(module);
    };
    check_module(pass, ir)
}

#[test]
fn one_block_takes_the_place_of_the_call() {
    assert_snapshot!(inlined("
        define internal i32 @next(i32 %x) {
          %y = add i32 %x, 1
          ret i32 %y
        }
        define i32 @f(i32 %x) {
          %a = call i32 @next(i32 %x)
          %b = call i32 @next(i32 4)
          %sum = mul i32 %a, %b
          ret i32 %sum
        }"), @r"
    define i32 @f(i32 %x) {
      %1 = add i32 %x, 1
      %sum = mul i32 %1, 5
      ret i32 %sum
    }
    ");
}

#[test]
fn returns_merge_and_folded_switches_lose_their_other_edges() {
    assert_snapshot!(inlined("
        define internal i32 @pick(i32 %mode, i1 %early, i32 %x) {
        entry:
          br i1 %early, label %join, label %choose
        choose:
          switch i32 %mode, label %other [ i32 1, label %join
                                           i32 2, label %join ]
        join:
          %r = phi i32 [ 0, %entry ], [ %x, %choose ], [ %x, %choose ]
          ret i32 %r
        other:
          ret i32 -1
        }
        define i32 @f(i1 %early, i32 %x) {
          %r = call i32 @pick(i32 2, i1 %early, i32 %x)
          ret i32 %r
        }"), @r"
    define i32 @f(i1 %early, i32 %x) {
      br i1 %early, label %2, label %1

    1:
      br label %2

    2:
      %3 = phi i32 [ 0, %0 ], [ %x, %1 ]
      br label %4

    4:
      ret i32 %3
    }
    ");
}

#[test]
fn byval_arguments_are_copied_and_tail_marks_dropped() {
    assert_snapshot!(inlined("
        declare void @log(ptr)
        define internal void @bump(ptr byval(i32) align 4 %p) {
          store i32 9, ptr %p
          tail call void @log(ptr null)
          ret void
        }
        define i32 @f() {
          %slot = alloca i32
          store i32 1, ptr %slot
          call void @bump(ptr byval(i32) align 4 %slot)
          %r = load i32, ptr %slot
          ret i32 %r
        }"), @r"
    define i32 @f() {
      %1 = alloca i32, align 4
      %slot = alloca i32, align 4
      store i32 1, ptr %slot, align 4
      call void @llvm.lifetime.start.p0(ptr %1)
      call void @llvm.memcpy.p0.p0.i64(ptr align 4 %1, ptr align 1 %slot, i64 4, i1 false)
      store i32 9, ptr %1, align 4
      call void @log(ptr null)
      call void @llvm.lifetime.end.p0(ptr %1)
      %r = load i32, ptr %slot, align 4
      ret i32 %r
    }
    ");
}

#[test]
fn unwinding_out_of_the_copy_reaches_the_callers_handler() {
    assert_snapshot!(inlined("
        @error = external constant ptr
        declare i32 @personality(...)
        declare void @may_throw()
        define internal void @guarded() personality ptr @personality {
          invoke void @may_throw() to label %done unwind label %cleanup
        done:
          call void @may_throw()
          ret void
        cleanup:
          %inner = landingpad { ptr, i32 } cleanup
          resume { ptr, i32 } %inner
        }
        define i32 @f() personality ptr @personality {
        entry:
          call void @may_throw()
          invoke void @guarded() to label %ok unwind label %caught
        ok:
          ret i32 0
        caught:
          %code = phi i32 [ 7, %entry ]
          %outer = landingpad { ptr, i32 } catch ptr @error
          %selector = extractvalue { ptr, i32 } %outer, 1
          %r = add i32 %code, %selector
          ret i32 %r
        }"), @r"
    define i32 @f() personality ptr @personality {
    entry:
      call void @may_throw()
      br label %0

    0:
      invoke void @may_throw() to label %1 unwind label %3

    1:
      invoke void @may_throw() to label %2 unwind label %caught

    2:
      br label %5

    3:
      %4 = landingpad { ptr, i32 } cleanup catch ptr @error
      br label %8

    5:
      br label %ok

    ok:
      ret i32 0

    caught:
      %6 = phi i32 [ 7, %1 ]
      %7 = landingpad { ptr, i32 } catch ptr @error
      br label %8

    8:
      %code = phi i32 [ %6, %caught ], [ 7, %3 ]
      %outer = phi { ptr, i32 } [ %7, %caught ], [ %4, %3 ]
      %selector = extractvalue { ptr, i32 } %outer, 1
      %r = add i32 %code, %selector
      ret i32 %r
    }
    ");
}

#[test]
fn a_function_pointer_argument_is_inlined_in_turn() {
    assert_snapshot!(inlined("
        define internal i32 @negate(i32 %x) {
          %y = sub i32 0, %x
          ret i32 %y
        }
        define internal i32 @apply(ptr %f, i32 %x) {
          %y = call i32 %f(i32 %x)
          ret i32 %y
        }
        define i32 @f(i32 %x) {
          %y = call i32 @apply(ptr @negate, i32 %x)
          ret i32 %y
        }"), @r"
    define i32 @f(i32 %x) {
      %1 = sub i32 0, %x
      ret i32 %1
    }
    ");
}

#[test]
fn copied_locations_name_the_call() {
    let mut module = gepard_ir::parse(
        r#"
        define internal i32 @square(i32 %x) !dbg !3 {
          %y = mul i32 %x, %x, !dbg !DILocation(line: 2, scope: !3)
          ret i32 %y
        }
        define i32 @f(i32 %x) !dbg !4 {
          %y = call i32 @square(i32 %x), !dbg !DILocation(line: 9, scope: !4)
          ret i32 %y
        }
        !llvm.dbg.cu = !{!0}
        !llvm.module.flags = !{!2}
        !0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
        !1 = !DIFile(filename: "a.c", directory: "")
        !2 = !{i32 2, !"Debug Info Version", i32 3}
        !3 = distinct !DISubprogram(name: "square", file: !1, spFlags: DISPFlagDefinition, unit: !0)
        !4 = distinct !DISubprogram(name: "f", file: !1, spFlags: DISPFlagDefinition, unit: !0)"#,
    )
    .unwrap();
    gepard_inline::run(&mut module, Eagerness::Force);
    let cx = &module.cx;
    let func = module.body(cx.lookup("f").unwrap()).unwrap();
    let frame = |md| {
        if let gepard_ir::Metadata::Location(location) = cx.metadata(md) {
            Some(*location)
        } else {
            None
        }
    };
    let product = func.location(func.first_inst(func.entry()).unwrap()).and_then(frame);
    let lines: Vec<_> = std::iter::successors(product, |inner| frame(inner.inlined_at?))
        .map(|frame| frame.line)
        .collect();
    assert_eq!(lines, [2, 9]);
}

#[test]
fn operations_become_constrained_in_a_strict_caller() {
    assert_snapshot!(inlined("
        ; unjudged: the interpreter has no floating-point environment
        declare void @report(i1)
        define internal double @plain(double %x, i32 %n) {
          %converted = sitofp i32 %n to double
          %root = call double @llvm.sqrt.f64(double %x)
          %is_less = fcmp olt double %root, %converted
          call void @report(i1 %is_less)
          %negated = fneg double %root
          ret double %negated
        }
        define double @f(double %x, i32 %n) strictfp {
          %r = call double @plain(double %x, i32 %n) strictfp
          ret double %r
        }"), @r#"
    define double @f(double %x, i32 %n) #0 {
      %1 = call double @llvm.experimental.constrained.sitofp.f64.i32(i32 %n, metadata !"round.tonearest", metadata !"fpexcept.ignore") #0
      %2 = call double @llvm.experimental.constrained.sqrt.f64(double %x, metadata !"round.tonearest", metadata !"fpexcept.ignore") #0
      %3 = call i1 @llvm.experimental.constrained.fcmp.f64(double %2, double %1, metadata !"olt", metadata !"fpexcept.ignore") #0
      call void @report(i1 %3) #0
      %4 = fneg double %2
      ret double %4
    }
    "#);
}
