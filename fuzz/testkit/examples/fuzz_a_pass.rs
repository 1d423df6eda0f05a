//! Fuzzes a pass that has a classic fault, and prints the shrunk program that shows it.

use gepard_ir::{BinOp, Module, Op};
use gepard_testkit::{Profile, Program, programs};
use proptest::test_runner::{Config, TestRunner};

/// Turns signed division by a power of two into a shift, which rounds negative numbers the wrong
/// way.
fn divide_by_shifting(module: &mut Module) {
    let (functions, _) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            if func.op(inst) == Op::Binary(BinOp::SDiv)
                && let Some(divisor) = func.as_int(func.operand(inst, 1))
                && divisor.is_power_of_two()
            {
                let amount = func.int(func.ty(inst), divisor.ilog2().into());
                func.set_op(inst, Op::Binary(BinOp::AShr));
                func.set_operand(inst, 1, amount);
            }
        }
    }
}

fn main() {
    let config = Config {
        cases: 10_000,
        max_shrink_iters: 100_000,
        failure_persistence: None,
        ..Config::default()
    };
    let property = |program: Program| {
        program.survives(divide_by_shifting)?;
        Ok(())
    };
    match TestRunner::new(config).run(&programs(Profile::default()), property) {
        Ok(()) => println!("no fault found"),
        Err(failure) => println!("{failure}"),
    }
}
