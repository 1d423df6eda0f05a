//! Where spills, copies and blocks end up. That allocation is right at all is the checker's job.

use gepard_codegen::{Format, Options};

use crate::native::{check_with_c, compile};

/// The labels and instructions of a module's optimized code, with single spaces.
pub fn code(ir: &str) -> Vec<String> {
    let options =
        Options { optimize: true, format: Format::Assembly, check: true, ..Options::default() };
    let text = String::from_utf8(compile(ir, &options).unwrap()).unwrap();
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines
        .filter(|line| !line.is_empty() && (!line.starts_with('.') || line.ends_with(':')))
        .collect()
}

/// The instructions of the first loop that a conditional jump closes.
fn first_loop(code: &[String]) -> &[String] {
    for (end, line) in code.iter().enumerate() {
        let Some((mnemonic, target)) = line.split_once(' ') else { continue };
        if !mnemonic.starts_with('j') || mnemonic == "jmp" {
            continue;
        }
        let label = format!("{target}:");
        if let Some(start) = code[..end].iter().position(|line| *line == label) {
            return &code[start..=end];
        }
    }
    panic!("no loop in {code:#?}")
}

/// How many lines contain `text`.
fn count(code: &[String], text: &str) -> usize {
    code.iter().filter(|line| line.contains(text)).count()
}

fn repeat(times: usize, line: impl Fn(usize) -> String) -> String {
    (0..times).map(|index| line(index) + "\n").collect()
}

/// The first block of code in this language on the manual's page about allocation.
fn documented(language: &str) -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/register-allocation.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.into()
}

#[test]
fn the_worked_example_compiles_to_the_code_in_the_manual() {
    let code = code(&documented("llvm"));
    let is_unused_label = |line: &str| match line.strip_suffix(':') {
        Some(label) => label.starts_with('.') && !code.iter().any(|jump| jump.ends_with(label)),
        None => false,
    };
    let actual: Vec<&str> =
        code.iter().map(String::as_str).filter(|line| !is_unused_label(line)).collect();
    let listing = documented("asm");
    let expected: Vec<&str> =
        listing.lines().map(|line| line.split('#').next().unwrap().trim()).collect();
    assert_eq!(actual, expected);
}

#[test]
fn the_worked_example_spills_only_around_the_call_if_that_is_cold() {
    let code = code(&documented("llvm").replacen("@report()", "@report() cold", 1));
    let call = code.iter().position(|line| line.starts_with("call")).unwrap();
    assert_eq!(count(&code[call - 2..=call + 2], "(%rsp)"), 4, "{code:#?}");
    assert_eq!(count(&code, "(%rsp)"), 4, "{code:#?}");
}

#[test]
fn a_cold_call_leaves_the_hot_loop_free_of_spills() {
    let code = code(&format!(
        "declare void @report() cold
         define i64 @f(ptr %p, i64 %n) {{
         entry:
           br label %loop
         loop:
           %i = phi i64 [0, %entry], [%next, %latch]
           {phis}
           %at = getelementptr i64, ptr %p, i64 %i
           %x = load i64, ptr %at
           %rare = icmp eq i64 %x, 77
           br i1 %rare, label %slow, label %latch
         slow:
           call void @report()
           br label %latch
         latch:
           %t0 = xor i64 %s0, %x
           {updates}
           %next = add i64 %i, 1
           %more = icmp ult i64 %next, %n
           br i1 %more, label %loop, label %done
         done:
           ret i64 %t7
         }}",
        phis = repeat(8, |k| format!("%s{k} = phi i64 [{k}, %entry], [%t{k}, %latch]")),
        updates = repeat(7, |k| format!("%t{} = xor i64 %s{0}, %t{k}", k + 1)),
    ));
    let hot = first_loop(&code);
    assert_eq!(count(hot, "(%rsp)"), 0, "{code:#?}");
    assert_eq!(count(hot, "call"), 0, "{code:#?}");
    assert_eq!(count(hot, "mov"), 1, "{code:#?}");
    assert!(count(&code, "(%rsp)") > 0, "{code:#?}");
}

#[test]
fn values_that_are_only_live_through_a_loop_are_spilled_first() {
    let code = code(&format!(
        "define void @f(ptr %p, i64 %n) {{
         entry:
           {loads}
           br label %loop
         loop:
           %t0 = phi i64 [1, %entry], [%t8, %loop]
           {uses}
           %more = icmp ult i64 %t8, %n
           br i1 %more, label %loop, label %done
         done:
           {stores}
           ret void
         }}",
        loads = repeat(24, |k| format!("%v{k} = load volatile i64, ptr %p")),
        uses = repeat(8, |k| format!("%t{} = mul i64 %t{k}, %v{}", k + 1, 3 * k)),
        stores = repeat(24, |k| format!("store volatile i64 %v{k}, ptr %p")),
    ));
    assert_eq!(count(first_loop(&code), "(%rsp)"), 0, "{code:#?}");
}

#[test]
fn values_cross_a_hot_call_in_callee_saved_registers() {
    let code = code(
        "declare i64 @step(i64)
         define i64 @f(i64 %n, i64 %k) {
         entry:
           br label %loop
         loop:
           %i = phi i64 [0, %entry], [%next, %loop]
           %x = call i64 @step(i64 %i)
           %y = xor i64 %x, %k
           %next = add i64 %i, %y
           %more = icmp ult i64 %next, %n
           br i1 %more, label %loop, label %done
         done:
           ret i64 %next
         }",
    );
    assert_eq!(count(&code, "(%rsp)"), 0, "{code:#?}");
    assert_eq!(count(&code, "push"), 3, "{code:#?}");
}

#[test]
fn a_loop_that_tests_at_its_top_is_rotated() {
    let code = code(
        "define ptr @last(ptr %first) {
         entry:
           br label %test
         test:
           %node = phi ptr [%first, %entry], [%next, %body]
           %flag = load i32, ptr %node
           %end = icmp ugt i32 %flag, 9
           br i1 %end, label %done, label %body
         body:
           %link = getelementptr i8, ptr %node, i64 8
           %next = load ptr, ptr %link
           br label %test
         done:
           ret ptr %node
         }",
    );
    assert_eq!(count(first_loop(&code), "j"), 1, "{code:#?}");
}

const INTERPRETER: &str = "
    @handlers = constant [3 x ptr]
      [ptr blockaddress(@run, %add), ptr blockaddress(@run, %double), ptr blockaddress(@run, %stop)]
    define i64 @run(ptr %program) {
    entry:
      br label %dispatch
    add:
      %added = add i64 %sum, 5
      br label %dispatch
    double:
      %doubled = mul i64 %sum, %sum
      br label %dispatch
    stop:
      ret i64 %sum
    dispatch:
      %pc = phi ptr [%program, %entry], [%next, %add], [%next, %double]
      %sum = phi i64 [1, %entry], [%added, %add], [%doubled, %double]
      %op = load i64, ptr %pc
      %next = getelementptr i8, ptr %pc, i64 8
      %entry.at = getelementptr ptr, ptr @handlers, i64 %op
      %handler = load ptr, ptr %entry.at
      indirectbr ptr %handler, [label %add, label %double, label %stop]
    }";

#[test]
fn each_handler_gets_its_own_dispatch() {
    let code = code(INTERPRETER);
    assert_eq!(count(&code, "jmp"), 3, "{code:#?}");
    assert_eq!(count(&code, "*"), 3, "{code:#?}");
    let main = "long run(long *); int main(void) { printf(\"%ld\", run((long[]){0, 1, 0, 2})); }";
    check_with_c(INTERPRETER, main, "41");
}

#[test]
fn computed_jumps_may_share_some_targets() {
    let ir = "
        define i32 @f(i1 %first, i1 %second, i32 %x) {
        entry:
          %one = select i1 %first, ptr blockaddress(@f, %again), ptr blockaddress(@f, %shared)
          indirectbr ptr %one, [label %again, label %shared]
        again:
          %y = mul i32 %x, 10
          %two = select i1 %second, ptr blockaddress(@f, %own), ptr blockaddress(@f, %shared)
          indirectbr ptr %two, [label %own, label %shared]
        own:
          ret i32 %y
        shared:
          %z = phi i32 [%x, %entry], [-1, %again]
          ret i32 %z
        }";
    let main = r#"
        int f(_Bool, _Bool, int);
        int main(void) { printf("%d %d %d", f(0, 0, 4), f(1, 0, 4), f(1, 1, 4)); }"#;
    check_with_c(ir, main, "4 -1 40");
}

/// So many values cross so many blocks that liveness runs out of fuel, and spills some everywhere.
#[test]
fn values_that_are_spilled_everywhere_stay_right() {
    let step = |k: usize| {
        let next = k + 1;
        format!(
            "b{k}:
               %v{k} = mul i32 %x, {k}
               br i1 %c, label %s{k}, label %b{next}
             s{k}:
               store volatile i32 0, ptr %p
               br label %b{next}"
        )
    };
    let ir = format!(
        "define i32 @f(i32 %x, i1 %c, ptr %p) {{
         {}
         b500:
           %t0 = add i32 %x, 0
           {}
           ret i32 %t500
         }}",
        repeat(500, step),
        repeat(500, |k| format!("%t{} = sub i32 %v{k}, %t{k}", k + 1)),
    );
    let folder = crate::native::Folder::new();
    folder.write(
        "main.c",
        "int f(int, _Bool, int *); int main(void) { int word; return f(3, 1, &word) != 753; }",
    );
    folder
        .object("f", &ir, &Options { optimize: true, ..Options::default() })
        .run("cc main.c f.o && ./a.out");
}

#[test]
fn computed_jumps_with_equal_targets_pass_their_own_arguments() {
    let ir = "
        define i32 @f(i32 %n) {
        entry:
          %none = icmp eq i32 %n, 0
          %first = select i1 %none, ptr blockaddress(@f, %stop), ptr blockaddress(@f, %step)
          indirectbr ptr %first, [label %step, label %stop]
        step:
          %left = phi i32 [%n, %entry], [%fewer, %step]
          %sum = phi i32 [100, %entry], [%more, %step]
          %more = add i32 %sum, %left
          %fewer = sub i32 %left, 1
          %last = icmp eq i32 %fewer, 0
          %next = select i1 %last, ptr blockaddress(@f, %stop), ptr blockaddress(@f, %step)
          indirectbr ptr %next, [label %stop, label %step]
        stop:
          %result = phi i32 [-1, %entry], [%sum, %step]
          ret i32 %result
        }";
    check_with_c(ir, "int f(int); int main(void) { printf(\"%d %d\", f(0), f(4)); }", "-1 109");
}

/// A loop that swaps so many pairs of vector registers.
fn swapping_loop(pairs: usize) -> Vec<String> {
    code(&format!(
        "define void @f(ptr %p) {{
         entry:
           br label %loop
         loop:
           {phis}
           {stores}
           %more = load volatile i1, ptr %p
           br i1 %more, label %loop, label %done
         done:
           ret void
         }}",
        phis = repeat(pairs, |k| {
            format!(
                "%a{k} = phi <2 x double> [zeroinitializer, %entry], [%b{k}, %loop]
                 %b{k} = phi <2 x double> [splat (double 1.0), %entry], [%a{k}, %loop]"
            )
        }),
        stores = repeat(pairs, |k| {
            format!(
                "store volatile <2 x double> %a{k}, ptr %p
                 store volatile <2 x double> %b{k}, ptr %p"
            )
        }),
    ))
}

#[test]
fn a_cycle_of_vector_copies_goes_through_a_free_register() {
    let code = swapping_loop(7);
    assert_eq!(count(&code, "(%rsp)"), 0, "{code:#?}");
}

#[test]
fn without_a_free_register_the_cycles_share_one_slot() {
    let code = swapping_loop(8);
    let operands = code.iter().flat_map(|line| line.split([' ', ',']));
    let mut slots: Vec<&str> = operands.filter(|operand| operand.ends_with("(%rsp)")).collect();
    assert_eq!(slots.len(), 16, "{code:#?}");
    slots.dedup();
    assert_eq!(slots.len(), 1, "{code:#?}");
}

#[test]
fn a_small_loop_around_an_if_takes_one_branch_either_way() {
    let code = code(
        "define void @f(ptr %list, i64 %key, ptr %hit) {
         entry:
           br label %test
         test:
           %node = phi ptr [%list, %entry], [%next, %step]
           %field = getelementptr i8, ptr %node, i64 8
           %found = load i64, ptr %field
           %same = icmp eq i64 %found, %key
           br i1 %same, label %then, label %step
         then:
           store volatile i8 1, ptr %hit
           br label %step
         step:
           %next = load ptr, ptr %node
           %end = icmp eq ptr %next, null
           br i1 %end, label %done, label %test
         done:
           ret void
         }",
    );
    // The latch falls into the header, so the edge between them is no jump.
    let position = |text: &str| code.iter().position(|line| line.contains(text)).unwrap();
    assert!(position("test") < position("cmp"), "{code:#?}");
}
