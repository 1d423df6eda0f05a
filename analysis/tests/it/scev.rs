//! Expressions and counts of small loops.

use gepard_analysis::Analyses;
use gepard_analysis::scev::Scev;
use insta::assert_snapshot;

fn report(ir: &str) -> String {
    let module = gepard_ir::parse(ir).unwrap();
    let func = module.functions().next().unwrap();
    Scev::default().on(func, &module.cx, Analyses::default().loops(func)).report()
}

/// The count of `for (i = start; guard && test; i = step)`, tested at the bottom.
fn count(attributes: &str, guard: &str, start: &str, step: &str, test: &str) -> String {
    let report = report(&format!(
        "define void @f(i8 %a, i8 %n, i8 %s) {attributes} {{
           %enters = icmp {guard}
           br i1 %enters, label %loop, label %exit
         loop:
           %i = phi i8 [ {start}, %0 ], [ %next, %loop ]
           %next = {step}
           %stays = icmp {test}
           br i1 %stays, label %loop, label %exit
         exit:
           ret void
         }}"
    ));
    report.lines().next().unwrap().trim_start_matches("loop %loop: ").to_owned()
}

const NO_GUARD: &str = "eq i8 0, 0";

#[test]
fn a_guard_removes_the_maximum() {
    let count = |guard| count("", guard, "%a", "add i8 %i, 1", "slt i8 %next, %n");
    assert_eq!(count(NO_GUARD), "smax(%a + 1, %n) - %a - 1 back edges, at most 255");
    assert_eq!(count("slt i8 %a, %n"), "%n - %a - 1 back edges, at most 254");
}

#[test]
fn a_long_step_needs_a_flag_or_headroom() {
    assert_eq!(count("", "ult i8 0, %n", "0", "add i8 %i, 3", "ult i8 %next, %n"), "no count");
    let with_flag = count("", "ult i8 0, %n", "0", "add nuw i8 %i, 3", "ult i8 %next, %n");
    assert_eq!(with_flag, "(%n - 1) / 3 back edges, at most 84");
    assert_eq!(count("", NO_GUARD, "0", "add i8 %i, 3", "ult i8 %next, 100"), "33 back edges");
}

#[test]
fn an_inclusive_limit_may_be_the_last_integer() {
    let count = |attributes| count(attributes, NO_GUARD, "0", "add i8 %i, 1", "ule i8 %i, %n");
    assert_eq!(count(""), "no count");
    assert_eq!(count("mustprogress"), "%n + 1 back edges, at most 255");
}

#[test]
fn induction_variables_that_count_down_are_solved() {
    assert_eq!(
        count("", "sgt i8 %n, 0", "%n", "add nsw i8 %i, -1", "sgt i8 %next, 0"),
        "%n - 1 back edges, at most 126"
    );
    assert_eq!(
        count("", "ne i8 %n, 0", "%n", "sub i8 %i, 1", "ne i8 %next, 0"),
        "%n - 1 back edges, at most 254"
    );
}

#[test]
fn equality_is_solved_modulo_the_width() {
    assert_eq!(count("", NO_GUARD, "0", "add i8 %i, 3", "ne i8 %i, 1"), "171 back edges");
    assert_eq!(count("", NO_GUARD, "0", "add i8 %i, 6", "ne i8 %i, 2"), "43 back edges");
    assert_eq!(count("", NO_GUARD, "0", "add i8 %i, 2", "ne i8 %i, %n"), "no count");
    assert_eq!(
        count("mustprogress", NO_GUARD, "0", "add i8 %i, 2", "ne i8 %i, %n"),
        "%n / 2 back edges, at most 127"
    );
}

#[test]
fn a_step_of_unknown_sign_needs_progress() {
    let count = |attributes| {
        count(attributes, "slt i8 0, %n", "0", "add nsw i8 %i, %s", "slt i8 %next, %n")
    };
    assert_eq!(count(""), "no count");
    assert_eq!(count("mustprogress"), "(%n - 1) / %s back edges, at most 126");
}

#[test]
fn flags_apply_only_to_their_own_value() {
    assert_snapshot!(report("
        define void @f(i32 %a, ptr %p) {
        entry:
          br label %loop
        loop:
          %i = phi i32 [ %a, %entry ], [ %i.next, %loop ]
          %j = phi i32 [ %a, %entry ], [ %j.next, %loop ]
          %i.wide = sext i32 %i to i64
          %j.wide = sext i32 %j to i64
          %i.next = add nsw i32 %i, 1
          %j.next = add i32 %j, 1
          %stays = load volatile i1, ptr %p
          br i1 %stays, label %loop, label %exit
        exit:
          ret void
        }"), @r"
    loop %loop: no count
      %i = {%a,+,1}<%loop>
      %j = {%a,+,1}<%loop>
      %i.wide = {sext64(%a),+,1}<%loop>
      %j.wide = sext64({%a,+,1}<%loop>)
      %i.next = {%a + 1,+,1}<%loop>
      %j.next = {%a + 1,+,1}<%loop>
    ");
}

#[test]
fn nested_loops_give_nested_recurrences() {
    assert_snapshot!(report("
        define void @f(ptr %p, i32 %n) {
        entry:
          br label %rows
        rows:
          %i = phi i32 [ 0, %entry ], [ %i.next, %row.end ]
          %sum = phi i32 [ 0, %entry ], [ %sum.next, %row.end ]
          %row = mul nsw i32 %i, %n
          br label %columns
        columns:
          %j = phi i32 [ 0, %rows ], [ %j.next, %columns ]
          %index = add nsw i32 %row, %j
          %cell = getelementptr double, ptr %p, i32 %index
          %j.next = add nsw i32 %j, 1
          %more = icmp sle i32 %j.next, %i
          br i1 %more, label %columns, label %row.end
        row.end:
          %sum.next = add i32 %sum, %i
          %i.next = add nsw i32 %i, 1
          %again = icmp slt i32 %i.next, 100
          br i1 %again, label %rows, label %exit
        exit:
          ret void
        }"), @r"
    loop %rows: 99 back edges
      %i = {0,+,1}<%rows>
      %sum = {0,+,{0,+,1}<%rows>}<%rows>
      %row = {0,+,%n}<%rows>
    loop %columns: {0,+,1}<%rows> back edges, at most 99
      %j = {0,+,1}<%columns>
      %index = {{0,+,%n}<%rows>,+,1}<%columns>
      %cell = {{%p,+,8 * sext64(%n)}<%rows>,+,8}<%columns>
      %j.next = {1,+,1}<%columns>
      %sum.next = {0,+,{1,+,1}<%rows>}<%rows>
      %i.next = {1,+,1}<%rows>
    ");
}

#[test]
fn a_later_exit_is_frozen_and_an_unknown_one_leaves_a_bound() {
    assert_snapshot!(report("
        define void @f(ptr %p, ptr %e, i64 %n) {
        entry:
          br label %both
        both:
          %q = phi ptr [ %p, %entry ], [ %q.next, %second ]
          %i = phi i64 [ 0, %entry ], [ %i.next, %second ]
          %at.end = icmp eq ptr %q, %e
          br i1 %at.end, label %search, label %second
        second:
          %q.next = getelementptr i8, ptr %q, i64 1
          %i.next = add i64 %i, 1
          %more = icmp ult i64 %i, %n
          br i1 %more, label %both, label %search
        search:
          %k = phi i32 [ 0, %both ], [ 0, %second ], [ %k.next, %search ]
          %k.next = add i32 %k, 1
          %within = icmp ult i32 %k, 10
          %missed = load i1, ptr %p
          %stays = select i1 %within, i1 %missed, i1 false
          br i1 %stays, label %search, label %exit
        exit:
          ret void
        }"), @r"
    loop %both: umin(address(%e) - address(%p), freeze(%n)) back edges, at most 18446744073709551615
      %q = {%p,+,1}<%both>
      %i = {0,+,1}<%both>
      %q.next = {%p + 1,+,1}<%both>
      %i.next = {1,+,1}<%both>
    loop %search: up to 10 back edges
      %k = {0,+,1}<%search>
      %k.next = {1,+,1}<%search>
    ");
}

#[test]
fn guards_and_exits_are_read_through_switches_and_expect() {
    assert_snapshot!(report("
        define void @f(i8 %n) {
        entry:
          switch i8 %n, label %loop [ i8 0, label %exit ]
        loop:
          %i = phi i8 [ 0, %entry ], [ %next, %loop ]
          %next = add i8 %i, 1
          %more = icmp ult i8 %next, %n
          %likely = call i1 @llvm.expect.i1(i1 %more, i1 true)
          br i1 %likely, label %loop, label %exit
        exit:
          ret void
        }"), @r"
    loop %loop: %n - 1 back edges, at most 254
      %i = {0,+,1}<%loop>
      %next = {1,+,1}<%loop>
    ");
}

#[test]
fn long_chains_stay_bounded() {
    let chain: String =
        (0..5000).map(|n| format!("%v{} = mul i64 %v{n}, %v{n}\n", n + 1)).collect();
    let report = report(&format!(
        "define void @f() {{
         entry:
           br label %loop
         loop:
           %v0 = phi i64 [ 2, %entry ], [ %v5000, %loop ]
           {chain}
           br label %loop
         }}"
    ));
    assert!(report.lines().all(|line| line.len() < 600));
}

#[test]
fn a_phi_that_lags_behind_an_induction_variable_is_one_too() {
    let report = report(
        "define void @f(i8 %a) {
         entry:
           %b = add i8 %a, 2
           br label %loop
         loop:
           %lags = phi i8 [ %a, %entry ], [ %i, %loop ]
           %jumps = phi i8 [ %b, %entry ], [ %i, %loop ]
           %i = phi i8 [ %b, %entry ], [ %next, %loop ]
           %next = add i8 %i, 2
           br label %loop
         }",
    );
    assert!(report.contains("%lags = {%a,+,2}<%loop>") && !report.contains("%jumps"), "{report}");
}

#[test]
fn a_recurrence_of_one_bit_absorbs_its_addends() {
    let report = report(
        "define void @f(i1 %a, i1 %b) {
         entry:
           br label %loop
         loop:
           %i = phi i1 [ %a, %entry ], [ %next, %loop ]
           %next = add i1 %i, true
           %sum = add i1 %i, %b
           br label %loop
         }",
    );
    assert!(report.contains("%sum = {"), "{report}");
}

#[test]
fn constant_addresses_in_one_variable_share_a_base() {
    let module = gepard_ir::parse(
        "@table = global [100 x i8] zeroinitializer
         define void @f(i64 %i) {
           %low = getelementptr i8, ptr getelementptr (i8, ptr @table, i64 8), i64 %i
           %high = getelementptr i8, ptr getelementptr (i8, ptr @table, i64 48), i64 %i
           ret void
         }",
    )
    .unwrap();
    let func = module.functions().next().unwrap();
    let (mut scev, mut analyses) = (Scev::default(), Analyses::default());
    let mut scev = scev.on(func, &module.cx, analyses.loops(func));
    let addresses: Vec<_> = func.all_insts().filter_map(|inst| scev.of(inst)).collect();
    assert_eq!(scev.offset_between(addresses[1], addresses[0]), Some(40));
}
