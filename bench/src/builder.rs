//! Times the checked builder, and the JIT behind it, on a made-up program of two sizes.

use gepard::frontend::{
    self, Comparison, FunctionBuilder, ModuleBuilder, Operator, Signature, Type,
};
use gepard::ir::Module;
use gepard::jit::Jit;
use gepard::{Level, Options};
use gepard_bench::Result;

use crate::sample::on_both;
use crate::{jit, table, timing};

const FUNCTIONS: [usize; 2] = [1, 2000];
const VARIABLES: usize = 8;
const CONDITIONALS: usize = 20;

pub fn measure() -> Result<()> {
    println!(
        "\n### Builder\n\nEach function is a loop of {CONDITIONALS} conditional updates of \
         {VARIABLES} variables."
    );
    let [small, large] = on_both(&FUNCTIONS, |&count| {
        let instructions: usize =
            program(count)?.functions().map(|func| func.all_insts().count()).sum();
        Ok(format!("{instructions} instructions, ms"))
    })?;
    table::start(1, &["From an empty builder", &small, &large]);
    let print_row = |name: &str, seconds: [f64; 2]| {
        table::row(
            [name.into()].into_iter().chain(seconds.map(|seconds| table::figure(1000.0 * seconds))),
        );
    };
    print_row(
        "to a module",
        on_both(&FUNCTIONS, |&count| timing::of_call(|| Ok(program(count)?)))?,
    );
    for level in [Level::O0, Level::O2] {
        let jit = Jit::new(Options::new(level));
        let seconds =
            on_both(&FUNCTIONS, |&count| timing::of_call(|| jit::load(&jit, program(count)?)))?;
        print_row(&format!("to callable code, `-{level:?}`"), seconds);
    }
    Ok(())
}

fn program(functions: usize) -> frontend::Result<Module> {
    let (mut module, signature) =
        (ModuleBuilder::new(), Signature::new(Type::U64, &[Type::U64; VARIABLES]));
    for number in 0..functions {
        let symbol = module.declare_function(&format!("f{number}"), &signature)?;
        shuffle_variables(module.define_function(symbol)?)?;
    }
    module.finish()
}

/// `do { if (a < b) c += a; if (b < c) d += b; ... } while (a != b); return a;`
fn shuffle_variables(mut b: FunctionBuilder<'_>) -> frontend::Result {
    let mut variables = Vec::new();
    for index in 0..VARIABLES {
        variables.push(b.variable("x", Type::U64)?);
        b.set(variables[index], b.param(index)?)?;
    }
    let [again, done] = ["again", "done"].map(|name| b.block(name));
    b.jump(again)?;
    b.switch_to(again)?;
    for step in 0..CONDITIONALS {
        let [left, right, target] = [0, 1, 2].map(|ahead| variables[(step + ahead) % VARIABLES]);
        let ([then, next], left, right) =
            (["then", "next"].map(|name| b.block(name)), b.get(left)?, b.get(right)?);
        let is_less = b.compare(Comparison::Less, left, right)?;
        b.branch(is_less, then, next)?;
        b.switch_to(then)?;
        let old = b.get(target)?;
        let sum = b.binary(Operator::Add, old, left)?;
        b.set(target, sum)?;
        b.jump(next)?;
        b.switch_to(next)?;
    }
    let (first, second) = (b.get(variables[0])?, b.get(variables[1])?);
    let differ = b.compare(Comparison::NotEqual, first, second)?;
    b.branch(differ, again, done)?;
    b.switch_to(done)?;
    b.ret(first)?;
    b.finish()
}
