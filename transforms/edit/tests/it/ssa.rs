//! SSA repair. Each test uses it to promote the alloca of its function.

use gepard_edit::ssa::SsaRepair;
use gepard_ir::{Cfg, Context, Function, Op, Type, Value};
use gepard_testkit::check;
use insta::assert_snapshot;

/// Makes each store a definition of one `i32` variable, and each load a use. No load may follow a
/// store in its block.
fn promote(func: &mut Function, _: &Context) {
    let cfg = Cfg::new(func);
    let insts: Vec<Value> = func.all_insts().collect();
    let mut variable = SsaRepair::new(Type::I32);
    for &inst in &insts {
        if let Op::Store(_) = func.op(inst) {
            variable.define(func.block_of(inst).unwrap(), func.operand(inst, 0));
        }
    }
    for inst in insts {
        match func.op(inst) {
            Op::Load(_) => {
                let value = variable.value_at_start(func, &cfg, func.block_of(inst).unwrap());
                func.replace(inst, value);
            }
            Op::Store(_) | Op::Alloca { .. } => func.remove(inst),
            _ => {}
        }
    }
}

#[test]
fn a_phi_goes_where_definitions_meet_and_nowhere_else() {
    let ir = "define i32 @f(i1 %c, i32 %a, i32 %b) {
        entry:
          %x = alloca i32
          store i32 %a, ptr %x
          br i1 %c, label %then, label %join
        then:
          store i32 %b, ptr %x
          br label %join
        join:
          br i1 %c, label %aside, label %use
        aside:
          br label %use
        use:
          %v = load i32, ptr %x
          ret i32 %v
        }";
    assert_snapshot!(check(promote, ir), @r"
    define i32 @f(i1 %c, i32 %a, i32 %b) {
    entry:
      br i1 %c, label %then, label %join

    then:
      br label %join

    join:
      %0 = phi i32 [ %a, %entry ], [ %b, %then ]
      br i1 %c, label %aside, label %use

    aside:
      br label %use

    use:
      ret i32 %0
    }
    ");
}

#[test]
fn only_the_loop_that_redefines_the_variable_gets_a_phi() {
    let ir = "define i32 @f(i1 %spin) {
        entry:
          %x = alloca i32
          store i32 0, ptr %x
          br label %outer
        outer:
          br label %inner
        inner:
          br i1 %spin, label %inner, label %latch
        latch:
          %old = load i32, ptr %x
          %new = add i32 %old, 1
          store i32 %new, ptr %x
          %more = icmp ult i32 %new, 3
          br i1 %more, label %outer, label %exit
        exit:
          %v = load i32, ptr %x
          ret i32 %v
        }";
    assert_snapshot!(check(promote, ir), @r"
    define i32 @f(i1 %spin) {
    entry:
      br label %outer

    outer:
      %0 = phi i32 [ 0, %entry ], [ %new, %latch ]
      br label %inner

    inner:
      br i1 %spin, label %inner, label %latch

    latch:
      %new = add i32 %0, 1
      %more = icmp ult i32 %new, 3
      br i1 %more, label %outer, label %exit

    exit:
      ret i32 %new
    }
    ");
}

#[test]
fn each_parallel_edge_gets_an_operand_and_an_unreachable_one_gets_poison() {
    let ir = "define i32 @f(i8 %case) {
        entry:
          %x = alloca i32
          store i32 1, ptr %x
          switch i8 %case, label %other [ i8 0, label %use
                                          i8 1, label %use ]
        other:
          store i32 2, ptr %x
          br label %use
        never:
          br label %use
        use:
          %v = load i32, ptr %x
          ret i32 %v
        }";
    assert_snapshot!(check(promote, ir), @r"
    define i32 @f(i8 %case) {
    entry:
      switch i8 %case, label %other [
        i8 0, label %use
        i8 1, label %use
      ]

    other:
      br label %use

    never:
      br label %use

    use:
      %0 = phi i32 [ 1, %entry ], [ 1, %entry ], [ 2, %other ], [ poison, %never ]
      ret i32 %0
    }
    ");
}

#[test]
fn a_use_in_a_phi_reads_the_end_of_its_incoming_block() {
    let ir = "define i32 @f(i1 %c, i32 %a) {
        entry:
          br i1 %c, label %then, label %join
        then:
          %same = add i32 %a, 0
          br label %join
        join:
          %v = phi i32 [ %a, %entry ], [ %a, %then ]
          ret i32 %v
        }";
    let rewrite = |func: &mut Function, _: &Context| {
        let [entry, then, join] = crate::blocks(func);
        let [same] = crate::insts(func, then);
        let [phi] = crate::insts(func, join);
        let cfg = Cfg::new(func);
        let mut variable = SsaRepair::new(Type::I32);
        variable.define(entry, func.operand(same, 0));
        variable.define(then, same);
        variable.rewrite_use(func, &cfg, phi, 0);
        variable.rewrite_use(func, &cfg, phi, 1);
    };
    assert_snapshot!(check(rewrite, ir), @r"
    define i32 @f(i1 %c, i32 %a) {
    entry:
      br i1 %c, label %then, label %join

    then:
      %same = add i32 %a, 0
      br label %join

    join:
      %v = phi i32 [ %a, %entry ], [ %same, %then ]
      ret i32 %v
    }
    ");
}
