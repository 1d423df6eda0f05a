//! Cloning of instructions and blocks.

use gepard_edit::cfg::{redirect_edges, rename_predecessor};
use gepard_edit::clone::{CloneMap, add_exit_edges, can_clone, clone_blocks, clone_inst};
use gepard_ir::{Context, Function};
use gepard_testkit::check;
use insta::assert_snapshot;

use crate::{blocks, insts};

#[test]
fn the_copy_of_a_loop_refers_to_itself_and_joins_the_exit() {
    let ir = "define i8 @f(i1 %c) {
        entry:
          br i1 %c, label %preheader, label %spare
        preheader:
          br label %loop
        loop:
          %i = phi i8 [ 0, %preheader ], [ %next, %loop ]
          %next = add nuw i8 %i, 1
          %more = icmp ult i8 %next, 3
          br i1 %more, label %loop, label %exit
        spare:
          br label %preheader
        exit:
          %last = phi i8 [ %next, %loop ]
          ret i8 %last
        }";
    let version = |func: &mut Function, cx: &Context| {
        let [_, preheader, header, spare] = blocks(func);
        let mut map = CloneMap::default();
        clone_blocks(func, cx, &[header], spare, &mut map);
        add_exit_edges(func, &[header], &map);
        // `spare` becomes the preheader of the copy.
        redirect_edges(func, spare, preheader, map.block(header));
        rename_predecessor(func, map.block(header), preheader, spare);
    };
    assert_snapshot!(check(version, ir), @r"
    define i8 @f(i1 %c) {
    entry:
      br i1 %c, label %preheader, label %spare

    preheader:
      br label %loop

    loop:
      %i = phi i8 [ 0, %preheader ], [ %next, %loop ]
      %next = add nuw i8 %i, 1
      %more = icmp ult i8 %next, 3
      br i1 %more, label %loop, label %exit

    spare:
      br label %0

    0:
      %1 = phi i8 [ 0, %spare ], [ %2, %0 ]
      %2 = add nuw i8 %1, 1
      %3 = icmp ult i8 %2, 3
      br i1 %3, label %0, label %exit

    exit:
      %last = phi i8 [ %next, %loop ], [ %2, %0 ]
      ret i8 %last
    }
    ");
}

#[test]
fn a_copy_reads_mapped_operands_and_loses_its_alias_scopes() {
    let ir = "define i8 @f(ptr %p) {
          %same = getelementptr i8, ptr %p, i64 0
          %v = load i8, ptr %same, !alias.scope !2, !range !3
          ret i8 %v
        }
        !0 = distinct !{!0}
        !1 = distinct !{!1, !0}
        !2 = !{!1}
        !3 = !{i8 0, i8 100}";
    let copy_load = |func: &mut Function, cx: &Context| {
        let [address, load, ret] = insts(func, func.entry());
        let mut map = CloneMap::default();
        map.set_value(address, func.operand(address, 0));
        let copy = clone_inst(func, cx, load, &map);
        func.insert_before(ret, copy);
    };
    assert_snapshot!(check(copy_load, ir), @r"
    define i8 @f(ptr %p) {
      %same = getelementptr i8, ptr %p, i64 0
      %v = load i8, ptr %same, align 1, !alias.scope !0, !range !1
      %1 = load i8, ptr %p, align 1, !range !1
      ret i8 %v
    }
    ");
}

#[test]
fn some_calls_must_not_be_duplicated() {
    let can_clone_call = |attribute: &str| {
        let ir = format!(
            "declare void @callee() {attribute}
             define void @f() {{
               call void @callee()
               ret void
             }}"
        );
        let module = gepard_ir::parse(ir).unwrap();
        let func = module.functions().next().unwrap();
        let [call] = insts(func, func.entry());
        can_clone(func, &module.cx, call)
    };
    assert!(can_clone_call("nounwind"));
    for attribute in ["noduplicate", "convergent", "returns_twice"] {
        assert!(!can_clone_call(attribute), "{attribute}");
    }
}
