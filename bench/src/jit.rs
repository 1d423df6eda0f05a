//! Times the way of a small function from the builder to being callable.

use gepard::frontend::{self, Comparison, ModuleBuilder, Operator, Signature, Type};
use gepard::ir::Module;
use gepard::jit::{Code, Jit};
use gepard::{Level, Options};
use gepard_bench::Result;

use crate::{table, timing};

pub fn measure() -> Result<()> {
    println!(
        "\n### JIT\n\nEuclid's algorithm, a loop over two variables, from an empty \
         `ModuleBuilder` to code that can be called. One `Jit` serves\nevery round."
    );
    table::start(1, &["Level", "Microseconds"]);
    for level in [Level::O0, Level::O1, Level::O2] {
        let jit = Jit::new(Options::new(level));
        let build_and_load = || load(&jit, greatest_common_divisor()?);
        check(&build_and_load()?)?;
        table::row([
            format!("`-{level:?}`"),
            table::figure(1e6 * timing::of_call(build_and_load)?),
        ]);
    }
    Ok(())
}

#[allow(unsafe_code)]
pub fn load(jit: &Jit, module: Module) -> Result<Code> {
    // SAFETY: no module of the benchmark has constructors or imports.
    Ok(unsafe { jit.load(module) }?)
}

#[allow(unsafe_code)]
fn check(code: &Code) -> Result<()> {
    // SAFETY: the function has this signature.
    let divisor = unsafe { code.function::<extern "C" fn(u64, u64) -> u64>("gcd") }?(84, 36);
    if divisor == 12 {
        Ok(())
    } else {
        Err(format!("the compiled function returns {divisor}").into())
    }
}

fn greatest_common_divisor() -> frontend::Result<Module> {
    let mut module = ModuleBuilder::new();
    let gcd = module.declare_function("gcd", &Signature::new(Type::U64, &[Type::U64; 2]))?;
    let mut b = module.define_function(gcd)?;
    let (x, y) = (b.variable("x", Type::U64)?, b.variable("y", Type::U64)?);
    let [test, body, done] = ["test", "body", "done"].map(|name| b.block(name));
    b.set(x, b.param(0)?)?;
    b.set(y, b.param(1)?)?;
    b.jump(test)?;

    b.switch_to(test)?;
    let (dividend, divisor, zero) = (b.get(x)?, b.get(y)?, b.zero(Type::U64)?);
    let goes_on = b.compare(Comparison::NotEqual, divisor, zero)?;
    b.branch(goes_on, body, done)?;

    b.switch_to(body)?;
    let remainder = b.binary(Operator::Rem, dividend, divisor)?;
    b.set(x, divisor)?;
    b.set(y, remainder)?;
    b.jump(test)?;

    b.switch_to(done)?;
    b.ret(dividend)?;
    b.finish()?;
    module.finish()
}
