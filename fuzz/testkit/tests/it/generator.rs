//! Generated programs are valid, mostly defined, and shrink well.

use gepard_ir::{BinOp, Module, Op};
use gepard_testkit::{Profile, Program, generate, instruction_count, program, programs};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

#[test]
fn nearly_every_run_can_be_judged() {
    let runs: Vec<_> = (0..150)
        .flat_map(|seed| program::run(&generate(&Profile::default(), seed), &mut ()))
        .collect();
    let judged = runs.iter().flatten().count();
    assert!(judged * 100 >= runs.len() * 95, "{judged} of {}", runs.len());
}

#[test]
fn a_seed_decides_the_program() {
    let text = |seed| generate(&Profile::default(), seed).to_string();
    assert_eq!(text(7), text(7));
    assert_ne!(text(7), text(8));
}

fn confuse_shifts(module: &mut Module) {
    let (functions, _) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            if func.op(inst) == Op::Binary(BinOp::AShr) {
                func.set_op(inst, Op::Binary(BinOp::LShr));
            }
        }
    }
}

#[test]
fn proptest_finds_a_wrong_pass_and_shrinks_the_program() {
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 100_000,
        failure_persistence: None,
        ..Config::default()
    };
    let property = |program: Program| {
        program.survives(confuse_shifts)?;
        Ok(())
    };
    match TestRunner::new(config).run(&programs(Profile::default()), property) {
        Err(TestError::Fail(_, smallest)) => {
            // The reducer does not inline, so a fault in a callee keeps a call and a return in each
            // caller.
            let callers = smallest.0.functions().count() - 1;
            assert!(instruction_count(&smallest.0) <= 6 + 2 * callers, "{smallest:?}");
        }
        other => panic!("the fault went unnoticed: {other:?}"),
    }
}
