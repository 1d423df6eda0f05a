//! Edits of the control-flow graph.

use gepard_edit::cfg;
use gepard_ir::{Cfg, Context, Function};
use gepard_testkit::check;
use insta::assert_snapshot;

use crate::{blocks, insts};

const THREE_WAY_JOIN: &str = "define i32 @f(i8 %case, i32 %a) {
    entry:
      switch i8 %case, label %join [ i8 0, label %left
                                     i8 1, label %right ]
    left:
      br label %join
    right:
      br label %join
    join:
      %differs = phi i32 [ 0, %entry ], [ 1, %left ], [ 2, %right ]
      %agrees = phi i32 [ 0, %entry ], [ %a, %left ], [ %a, %right ]
      %sum = add i32 %differs, %agrees
      ret i32 %sum
    }";

#[test]
fn split_predecessors_get_a_phi_only_where_their_values_differ() {
    let split = |func: &mut Function, _: &Context| {
        let [_, left, right, join] = blocks(func);
        let mut sources = [left, right];
        sources.sort();
        cfg::split_predecessors(func, join, &sources);
    };
    assert_snapshot!(check(split, THREE_WAY_JOIN), @r"
    define i32 @f(i8 %case, i32 %a) {
    entry:
      switch i8 %case, label %join [
        i8 0, label %left
        i8 1, label %right
      ]

    left:
      br label %0

    right:
      br label %0

    0:
      %1 = phi i32 [ 1, %left ], [ 2, %right ]
      br label %join

    join:
      %differs = phi i32 [ 0, %entry ], [ %1, %0 ]
      %agrees = phi i32 [ 0, %entry ], [ %a, %0 ]
      %sum = add i32 %differs, %agrees
      ret i32 %sum
    }
    ");
}

/// A switch on `condition` with `count` parallel edges to `join`, for the cases from 1 up.
fn parallel_edges(condition: &str, count: usize) -> String {
    let cases: String = (1..=count).map(|case| format!("i8 {case}, label %join\n")).collect();
    let incoming = "[ %twice, %entry ], ".repeat(count);
    format!(
        "define i8 @f(i8 %x) {{
         entry:
           %twice = add i8 %x, %x
           switch i8 {condition}, label %other [ {cases} ]
         other:
           br label %join
         join:
           %v = phi i8 {incoming} [ 0, %other ]
           ret i8 %v
         }}"
    )
}

#[test]
fn folding_a_switch_keeps_one_of_its_parallel_edges() {
    let fold = |func: &mut Function, _: &Context| {
        let [entry, _, join] = blocks(func);
        cfg::fold_to_jump(func, entry, join);
        cfg::remove_unreachable_blocks(func, &Cfg::new(func));
    };
    let with_few_edges = check(fold, &parallel_edges("1", 2));
    assert_snapshot!(with_few_edges, @r"
    define i8 @f(i8 %x) {
    entry:
      %twice = add i8 %x, %x
      br label %join

    join:
      %v = phi i8 [ %twice, %entry ]
      ret i8 %v
    }
    ");
    assert_eq!(check(fold, &parallel_edges("1", 9)), with_few_edges);
}

#[test]
fn a_split_block_hands_its_edges_to_its_tail() {
    let split = |func: &mut Function, _: &Context| {
        cfg::split_block(func, func.terminator(func.entry()));
    };
    assert_snapshot!(check(split, &parallel_edges("%x", 2)), @r"
    define i8 @f(i8 %x) {
    entry:
      %twice = add i8 %x, %x
      br label %0

    0:
      switch i8 %x, label %other [
        i8 1, label %join
        i8 2, label %join
      ]

    other:
      br label %join

    join:
      %v = phi i8 [ %twice, %0 ], [ %twice, %0 ], [ 0, %other ]
      ret i8 %v
    }
    ");
}

#[test]
fn merging_undoes_splitting_however_many_edges_there_are() {
    let split_and_merge = |func: &mut Function, _: &Context| {
        let entry = func.entry();
        let tail = cfg::split_block(func, func.terminator(entry));
        cfg::merge_blocks(func, entry, tail);
    };
    for count in [2, 9] {
        let ir = parallel_edges("%x", count);
        assert_eq!(check(split_and_merge, &ir), check(|_, _| {}, &ir));
    }
}

#[test]
fn a_block_that_ends_early_leaves_the_phis_after_it() {
    let ir = "define i32 @f(i1 %c) {
        entry:
          br i1 %c, label %trap, label %join
        trap:
          %undefined = udiv i32 1, 0
          br label %join
        join:
          %v = phi i32 [ 7, %entry ], [ %undefined, %trap ]
          ret i32 %v
        }";
    let end = |func: &mut Function, _: &Context| {
        let [_, trap] = blocks(func);
        let [division] = insts(func, trap);
        cfg::end_with_unreachable(func, division);
    };
    assert_snapshot!(check(end, ir), @r"
    define i32 @f(i1 %c) {
    entry:
      br i1 %c, label %trap, label %join

    trap:
      unreachable

    join:
      %v = phi i32 [ 7, %entry ]
      ret i32 %v
    }
    ");
}

#[test]
fn an_invoke_that_becomes_a_call_loses_its_unwind_edge_and_its_weights() {
    let ir = r#"declare i32 @personality(...)
        declare i32 @get() nounwind
        define i32 @f() personality ptr @personality {
        entry:
          %v = invoke i32 @get() to label %done unwind label %pad, !prof !0
        done:
          ret i32 %v
        pad:
          %exception = landingpad { ptr, i32 } cleanup
          ret i32 0
        }
        !0 = !{!"branch_weights", i32 99, i32 1}"#;
    let to_call = |func: &mut Function, cx: &Context| {
        let [entry, _, pad] = blocks(func);
        assert!(!cfg::can_split_edge(func, entry, pad));
        cfg::invoke_to_call(func, cx, entry);
        cfg::remove_unreachable_blocks(func, &Cfg::new(func));
    };
    assert_snapshot!(check(to_call, ir), @r"
    define i32 @f() personality ptr @personality {
    entry:
      %v = call i32 @get()
      br label %done

    done:
      ret i32 %v
    }
    ");
}
