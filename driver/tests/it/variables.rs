//! What the passes do to debug records.
//!
//! The tests write a record as `#dbg_value(VALUE, NAME)`, with the operations of its expression
//! after the name. [`optimized`] supplies the metadata, and prints its result in the same way.

use std::fmt::Write;

use gepard::{Level, Options, Pipeline};
use insta::assert_snapshot;

/// The variables that the tests may name, and their sizes in bits. Those of `@g` start with `g`.
const VARIABLES: [(&str, u32); 6] =
    [("x", 32), ("y", 32), ("i", 32), ("pair", 64), ("p", 64), ("gx", 32)];

fn with_metadata(ir: &str) -> String {
    let mut text = String::from("declare void @use(i32)\ndeclare void @escape(ptr)\n");
    let mut scope = 0;
    for line in ir.lines().map(str::trim) {
        let here = format!("!DILocation(line: 1, scope: !{scope})");
        if line.starts_with("define") {
            scope = if line.contains("@g(") { 3 } else { 2 };
            writeln!(text, "{} !dbg !{scope} {{", line.trim_end_matches('{')).unwrap();
        } else if line.starts_with("#dbg_") {
            let mut args = line.trim_end_matches(')').splitn(3, ", ");
            let (start, name) = (args.next().unwrap(), args.next().unwrap());
            let number = 10 + VARIABLES.iter().position(|&(own, _)| own == name).unwrap();
            let operations = args.next().unwrap_or_default();
            writeln!(text, "{start}, !{number}, !DIExpression({operations}), {here})").unwrap();
        } else if line.contains("call ") {
            writeln!(text, "{line}, !dbg {here}").unwrap();
        } else {
            writeln!(text, "{line}").unwrap();
        }
    }
    text + &metadata()
}

fn metadata() -> String {
    let mut text = String::from(
        "!llvm.dbg.cu = !{!0}
         !0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1)
         !1 = !DIFile(filename: \"f.c\", directory: \".\")
         !2 = distinct !DISubprogram(name: \"f\", unit: !0)
         !3 = distinct !DISubprogram(name: \"g\", unit: !0)\n",
    );
    for (number, (name, bits)) in (10..).zip(VARIABLES) {
        let scope = if name.starts_with('g') { 3 } else { 2 };
        let fields = format!("name: \"{name}\", scope: !{scope}, type: !DIBasicType(size: {bits})");
        writeln!(text, "!{number} = !DILocalVariable({fields})").unwrap();
    }
    text
}

/// The body of `@f` after some passes.
fn optimized(passes: &str, ir: &str) -> String {
    let pipeline = Pipeline::parse(passes).unwrap();
    let options = Options { pipeline, verify_each: true, ..Options::new(Level::O2) };
    let (module, _) = gepard::optimize(with_metadata(ir).as_bytes(), &options).unwrap();
    let printed = module.to_string();
    let definition_of = |node: &str| {
        printed.lines().find_map(|line| line.strip_prefix(&format!("{node} = "))).unwrap()
    };
    let from_header =
        printed.lines().skip_while(|line| !line.starts_with("define") || !line.contains("@f("));
    let mut body = String::new();
    for line in from_header.skip(1).take_while(|&line| line != "}").filter(|line| !line.is_empty())
    {
        let Some((before, after)) = line.split_once(", !DIExpression(") else {
            let end = [", !", "  ;"].iter().filter_map(|mark| line.find(mark)).min();
            writeln!(body, "{}", line[..end.unwrap_or(line.len())].trim_end()).unwrap();
            continue;
        };
        let (start, variable) = before.rsplit_once(", ").unwrap();
        let (operations, location) = after.trim_end_matches(')').split_once("), ").unwrap();
        let mut args = vec![start, definition_of(variable).split('"').nth(1).unwrap()];
        let operations = operations.replace("DW_OP_", "");
        if !operations.is_empty() {
            args.push(&operations);
        }
        let inlined = if definition_of(location).contains("inlinedAt") { " inlined" } else { "" };
        writeln!(body, "{}){inlined}", args.join(", ")).unwrap();
    }
    body
}

#[test]
fn a_promoted_variable_has_a_record_at_each_store_and_phi() {
    let ir = "define void @f(i1 %c, i32 %a) {
        entry:
          %x = alloca i32
            #dbg_declare(ptr %x, x)
          store i32 %a, ptr %x
          br i1 %c, label %then, label %join
        then:
          store i32 5, ptr %x
          br label %join
        join:
          %v = load i32, ptr %x
          call void @use(i32 %v)
          ret void
        }";
    assert_snapshot!(optimized("sroa", ir), @r"
    entry:
        #dbg_value(i32 %a, x)
      br i1 %c, label %then, label %join
    then:
        #dbg_value(i32 5, x)
      br label %join
    join:
      %0 = phi i32 [ %a, %entry ], [ 5, %then ]
        #dbg_value(i32 %0, x)
      call void @use(i32 %0)
      ret void
    ");
}

#[test]
fn a_split_variable_is_described_in_fragments() {
    let ir = "define void @f(i32 %a, i16 %b) {
          %pair = alloca { i32, i16 }
            #dbg_declare(ptr %pair, pair)
          %second = getelementptr i8, ptr %pair, i64 4
            #dbg_value(ptr %second, p)
          store i32 %a, ptr %pair
          store i16 %b, ptr %second
          ret void
        }";
    assert_snapshot!(optimized("sroa", ir), @r"
      #dbg_value(ptr poison, p)
      #dbg_value(i32 %a, pair, LLVM_fragment, 0, 32)
      #dbg_value(i16 %b, pair, LLVM_fragment, 32, 16)
    ret void
    ");
}

#[test]
fn a_promoted_pointer_to_a_variable_still_leads_to_it() {
    let ir = "define void @f(ptr %a) {
          %slot = alloca ptr
          store ptr %a, ptr %slot
            #dbg_declare(ptr %slot, x, DW_OP_deref)
          ret void
        }";
    assert_snapshot!(optimized("sroa", ir), @r"
      #dbg_value(ptr %a, x, deref)
    ret void
    ");
}

#[test]
fn tracked_assignments_become_values() {
    let ir = "define void @f(i32 %a) !dbg !2 {
          %x = alloca i32, !DIAssignID !4
            #dbg_assign(i1 poison, !10, !DIExpression(), !4, ptr %x, !DIExpression(), !6)
          store i32 %a, ptr %x, !DIAssignID !5
            #dbg_assign(i32 %a, !10, !DIExpression(), !5, ptr %x, !DIExpression(), !6)
          ret void
        }
        !4 = distinct !DIAssignID()
        !5 = distinct !DIAssignID()
        !6 = !DILocation(line: 1, scope: !2)\n";
    let options = Options { pipeline: Pipeline::parse("sroa").unwrap(), ..Options::new(Level::O2) };
    let (module, _) = gepard::optimize((ir.to_owned() + &metadata()).as_bytes(), &options).unwrap();
    let text = module.to_string();
    assert!(text.contains("#dbg_value(i32 %a,") && text.matches("#dbg_").count() == 1, "{text}");
}

#[test]
fn removed_values_are_salvaged_or_end_their_variables() {
    let ir = "define void @f(i32 %a, i8 %b, ptr %base, i64 %n) {
          %less = add i32 %a, -3
            #dbg_value(i32 %less, x)
          %wide = sext i8 %b to i32
            #dbg_value(i32 %wide, y)
          %element = getelementptr [4 x i32], ptr %base, i64 %n, i64 1
            #dbg_value(ptr %element, p)
          %loaded = load i32, ptr %base
            #dbg_value(i32 %loaded, i)
          ret void
        }";
    assert_snapshot!(optimized("dce", ir), @r"
      #dbg_value(i32 %a, x, constu, 3, minus, stack_value)
      #dbg_value(i8 %b, y, constu, 56, shl, constu, 56, shra, stack_value)
      #dbg_value(!DIArgList(ptr %base, i64 %n), p, LLVM_arg, 0, LLVM_arg, 1, constu, 16, mul, plus, plus_uconst, 4, stack_value)
      #dbg_value(i32 poison, i)
    ret void
    ");
}

#[test]
fn an_assignment_that_loses_its_block_ends_the_variable() {
    let ir = "define void @f(i1 %c) {
        entry:
            #dbg_value(i32 1, x)
          call void @use(i32 0)
          br i1 %c, label %then, label %join
        then:
            #dbg_value(i32 2, x)
          br label %join
        join:
          call void @use(i32 0)
          ret void
        }";
    assert_snapshot!(optimized("simplify-cfg", ir), @r"
    entry:
        #dbg_value(i32 1, x)
      call void @use(i32 0)
        #dbg_value(i32 poison, x)
      call void @use(i32 0)
      ret void
    ");
    assert_eq!(optimized("if-convert", ir), optimized("simplify-cfg", ir));
}

#[test]
fn a_record_follows_its_value_down() {
    let ir = "define void @f(i1 %c, ptr %q) {
        entry:
          %v = load i32, ptr %q
            #dbg_value(i32 %v, x)
          br i1 %c, label %then, label %exit
        then:
          call void @use(i32 %v)
          ret void
        exit:
          ret void
        }";
    assert_snapshot!(optimized("sink", ir), @r"
    entry:
        #dbg_value(i32 poison, x)
      br i1 %c, label %then, label %exit
    then:
      %v = load i32, ptr %q, align 4
        #dbg_value(i32 %v, x)
      call void @use(i32 %v)
      ret void
    exit:
      ret void
    ");
}

#[test]
fn inlined_variables_stay_as_long_as_code_of_their_call_does() {
    let ir = "define internal void @g(i32 %a, i1 %c) {
        entry:
            #dbg_value(i32 %a, gx)
          br i1 %c, label %then, label %exit
        then:
          call void @use(i32 %a)
          br label %exit
        exit:
          ret void
        }
        define void @f() {
            #dbg_value(i32 1, x)
          call void @g(i32 2, i1 true)
          call void @g(i32 3, i1 false)
          ret void
        }";
    assert_snapshot!(optimized("inline,simplify", ir), @r"
      #dbg_value(i32 1, x)
      #dbg_value(i32 2, gx) inlined
    call void @use(i32 2)
    ret void
    ");
}

const WHILE_LOOP: &str = "define void @f(i32 %n) {
    entry:
      br label %header
    header:
      %i = phi i32 [ 0, %entry ], [ %next, %body ]
        #dbg_value(i32 %i, i)
      %more = icmp slt i32 %i, %n
      br i1 %more, label %body, label %exit
    body:
      call void @use(i32 %i)
      %next = add nsw i32 %i, 1
      br label %header
    exit:
      ret void
    }";

#[test]
fn a_rotated_loop_has_its_variables_in_its_new_phis() {
    assert_snapshot!(optimized("loop-rotate", WHILE_LOOP), @r"
    entry:
        #dbg_value(i32 0, i)
      %0 = icmp sgt i32 %n, 0
      br i1 %0, label %1, label %exit
    1:
      br label %body
    body:
      %2 = phi i32 [ %next, %body ], [ 0, %1 ]
        #dbg_value(i32 %2, i)
      call void @use(i32 %2)
      %next = add nsw i32 %2, 1
        #dbg_value(i32 %next, i)
      %more = icmp slt i32 %next, %n
      br i1 %more, label %body, label %exit
    exit:
        #dbg_value(i32 poison, i)
      ret void
    ");
}

#[test]
fn each_copy_of_an_unrolled_loop_has_its_own_values() {
    let ir = WHILE_LOOP.replace("%i, %n", "%i, 2");
    assert_snapshot!(optimized("loop-unroll,simplify", &ir), @r"
    entry:
        #dbg_value(i32 0, i)
      call void @use(i32 0)
        #dbg_value(i32 1, i)
      call void @use(i32 1)
        #dbg_value(i32 2, i)
      ret void
    ");
}

#[test]
fn a_deleted_loop_ends_what_it_assigned() {
    let ir = WHILE_LOOP.replace("call void @use(i32 %i)", "");
    assert_snapshot!(optimized("loop-deletion", &ir), @r"
    entry:
      br label %exit
    exit:
        #dbg_value(i32 poison, i)
      ret void
    ");
}

#[test]
fn a_dead_counter_is_computed_from_the_pointer_that_replaced_it() {
    let ir = "define void @f(ptr %base) {
        entry:
          br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %loop ]
          %q = phi ptr [ %base, %entry ], [ %further, %loop ]
            #dbg_value(i32 %i, i)
          store i32 7, ptr %q
          %further = getelementptr i8, ptr %q, i64 12
          %next = add i32 %i, 1
          %more = icmp ult i32 %next, 100
          br i1 %more, label %loop, label %exit
        exit:
          ret void
        }";
    assert_snapshot!(optimized("lftr", ir), @r"
    entry:
      %0 = getelementptr i8, ptr %base, i64 1200
      br label %loop
    loop:
      %q = phi ptr [ %base, %entry ], [ %further, %loop ]
        #dbg_value(!DIArgList(ptr %q, ptr %base), i, LLVM_arg, 0, LLVM_arg, 1, minus, constu, 12, div, stack_value)
      store i32 7, ptr %q, align 4
      %further = getelementptr i8, ptr %q, i64 12
      %1 = icmp ne ptr %further, %0
      br i1 %1, label %loop, label %exit
    exit:
      ret void
    ");
}

#[test]
fn a_dead_counter_is_not_computed_from_a_variable_that_wraps() {
    let ir = "define i64 @f() {
        entry:
          br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %loop ]
          %hash = phi i64 [ 0, %entry ], [ %further, %loop ]
            #dbg_value(i32 %i, i)
          %further = add i64 %hash, 4988235741032618773
          %next = add i32 %i, 1
          %more = icmp ult i32 %next, 8
          br i1 %more, label %loop, label %exit
        exit:
          ret i64 %hash
        }";
    let text = optimized("lftr", ir);
    assert!(text.contains("icmp ne i64 %further") && !text.contains("div"), "{text}");
}

#[test]
fn a_write_that_may_be_to_a_variable_of_a_caller_is_done_before_a_call() {
    let ir = "define void @f(ptr %p) {
          store i32 1, ptr %p
          store i32 2, ptr %p
          call void @use(i32 0) nounwind willreturn memory(inaccessiblemem: readwrite)
          store i32 3, ptr %p
          ret void
        }";
    let text = optimized("dse", ir);
    assert!(!text.contains("store i32 1") && text.contains("store i32 2"), "{text}");
}

#[test]
fn a_variable_is_hidden_while_a_loop_keeps_its_memory_in_a_register() {
    let ir = "define void @f(i32 %n) {
        entry:
          %x = alloca i32
            #dbg_declare(ptr %x, x)
          call void @escape(ptr %x)
          br label %loop
        loop:
          %old = load i32, ptr %x
          %new = mul i32 %old, 3
          store i32 %new, ptr %x
          %more = icmp ult i32 %new, %n
          br i1 %more, label %loop, label %exit
        exit:
          call void @escape(ptr %x)
          ret void
        }";
    assert_snapshot!(optimized("licm", ir), @r"
    entry:
      %x = alloca i32, align 4
        #dbg_value(ptr %x, x, deref)
      call void @escape(ptr %x)
      %0 = load i32, ptr %x, align 4
        #dbg_value(ptr poison, x, deref)
      br label %loop
    loop:
      %1 = phi i32 [ %0, %entry ], [ %new, %loop ]
      %new = mul i32 %1, 3
      %more = icmp ult i32 %new, %n
      br i1 %more, label %loop, label %exit
    exit:
      store i32 %new, ptr %x, align 4
        #dbg_value(ptr %x, x, deref)
      call void @escape(ptr %x)
      ret void
    ");
}

#[test]
fn a_parameter_changes_with_each_turn_of_tail_recursion() {
    let ir = "define void @f(i32 %a) {
        entry:
            #dbg_value(i32 %a, x)
          call void @use(i32 %a)
          %next = add i32 %a, 1
          call void @f(i32 %next)
          ret void
        }";
    assert_snapshot!(optimized("tail-recursion", ir), @r"
      br label %entry
    entry:
      %1 = phi i32 [ %a, %0 ], [ %next, %entry ]
        #dbg_value(i32 %1, x)
      call void @use(i32 %1)
      %next = add i32 %1, 1
      br label %entry
    ");
}

#[test]
fn a_comparison_that_is_expanded_without_its_sign_is_not_shown() {
    let ir = "declare i32 @memcmp(ptr, ptr, i64)
        define i1 @f(ptr %p, ptr %q) {
          %order = call i32 @memcmp(ptr %p, ptr %q, i64 4)
            #dbg_value(i32 %order, x)
          %equal = icmp eq i32 %order, 0
          ret i1 %equal
        }";
    let body = optimized("library-calls", ir);
    assert!(!body.contains("memcmp") && body.contains("#dbg_value(i32 poison, x)"), "{body}");
}

#[test]
fn a_record_follows_a_move_that_its_pass_does_not_count() {
    let ir = "define void @f(ptr %p) {
        entry:
          br label %loop
        loop:
          %i = phi i32 [ 0, %entry ], [ %next, %loop ]
          %next = add i32 %i, 1
            #dbg_value(i32 %next, i)
          store volatile i32 %i, ptr %p
          %more = icmp ult i32 %next, 9
          br i1 %more, label %loop, label %exit
        exit:
          ret void
        }";
    assert_snapshot!(optimized("loop-reduce", ir), @r"
    entry:
      br label %loop
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
        #dbg_value(i32 %i, i, plus_uconst, 1, stack_value)
      store volatile i32 %i, ptr %p, align 4
      %next = add i32 %i, 1
        #dbg_value(i32 %next, i)
      %more = icmp ult i32 %next, 9
      br i1 %more, label %loop, label %exit
    exit:
      ret void
    ");
}

#[test]
fn a_later_record_does_not_show_memory_whose_store_was_dropped() {
    let ir = "define void @f() {
          %x = alloca i32
          store i32 1, ptr %x
            #dbg_value(ptr %x, x, DW_OP_deref)
          ret void
        }";
    assert_snapshot!(optimized("dse", ir), @r"
    %x = alloca i32, align 4
      #dbg_value(ptr poison, x, deref)
    ret void
    ");
}

#[test]
fn a_jump_takes_the_line_of_the_records_that_it_takes_over() {
    let ir = "define void @f(i1 %c) {
        entry:
          br label %setup, !dbg !DILocation(line: 5, scope: !2)
        setup:
            #dbg_value(i32 0, i)
          br label %loop, !dbg !DILocation(line: 9, scope: !2)
        loop:
          call void @use(i32 0)
          br i1 %c, label %loop, label %exit
        exit:
          ret void
        }";
    let pipeline = Pipeline::parse("simplify-cfg").unwrap();
    let options = Options { pipeline, ..Options::new(Level::O2) };
    let printed = gepard::optimize(with_metadata(ir).as_bytes(), &options).unwrap().0.to_string();
    assert!(printed.contains("line: 9") && !printed.contains("line: 5"), "{printed}");
}
