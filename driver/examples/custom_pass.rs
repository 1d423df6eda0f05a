//! A pass of one's own in a pipeline, fuzzed with `gepard-testkit`: it turns each `select` of
//! integers into masking.
//!
//! `select` ignores poison in the arm that it does not take, and `and` does not. Take out the
//! `freeze`, and the fuzzer prints a program of a few lines that shows the fault.

use gepard::ir::{BinOp, Builder, CastOp, Context, Flags, Function, Module, Op};
use gepard::{Changed, Level, Options, Pass, Pipeline, Run, Workspace};
use gepard_testkit::{Profile, Program, programs};
use proptest::test_runner::{Config, TestRunner};

static MASK_SELECTS: Pass = Pass {
    name: "mask-selects",
    summary: "choose between integers without `select`",
    run: Run::Function(mask_selects),
};

/// `select c, a, b` becomes `b ^ ((a ^ b) & sext c)`.
fn mask_selects(func: &mut Function, cx: &Context, _: &mut Workspace) -> Changed {
    let selects: Vec<_> = func
        .all_insts()
        .filter(|&inst| func.op(inst) == Op::Select && func.ty(inst).is_int())
        .collect();
    for &select in &selects {
        let (ty, [condition, a, b]) =
            (func.ty(select), [0, 1, 2].map(|index| func.operand(select, index)));
        let mut builder = Builder::before(func, cx, select);
        let [a, b] = [a, b].map(|arm| builder.freeze(arm));
        let mask = builder.resize(CastOp::SExt, condition, ty);
        let difference = builder.binary(BinOp::Xor, Flags::NONE, a, b);
        let chosen = builder.binary(BinOp::And, Flags::NONE, difference, mask);
        let result = builder.binary(BinOp::Xor, Flags::NONE, b, chosen);
        func.replace(select, result);
    }
    Changed(selects.len() as u32)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut options = Options {
        pipeline: Pipeline::parse("sroa,simplify,if-convert")?,
        ..Options::new(Level::O2)
    };
    options.pipeline.push(&MASK_SELECTS);

    let ir = "define i32 @pick(i1 %first, i32 %a, i32 %b) {
        %r = select i1 %first, i32 %a, i32 %b
        ret i32 %r
    }";
    println!("{}", gepard::optimize(ir, &options)?.0);

    let optimize = |module: &mut Module| {
        *module = gepard::optimize(std::mem::take(module), &options)
            .expect("generated programs are valid")
            .0;
    };
    let config = Config {
        cases: 300,
        max_shrink_iters: 100_000,
        failure_persistence: None,
        ..Config::default()
    };
    let is_refined = |program: Program| Ok(program.survives(optimize).map(drop)?);
    match TestRunner::new(config).run(&programs(Profile::default()), is_refined) {
        Ok(()) => println!("; 300 generated programs behave the same after the pipeline"),
        Err(fault) => {
            eprintln!("{fault}");
            std::process::exit(1);
        }
    }
    Ok(())
}
