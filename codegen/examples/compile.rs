//! Compiles a module one function at a time, and prints its assembly.

use gepard_codegen::{Compiler, Format, Options, check_target, join, needs_code};

const IR: &str = "
define i32 @average(ptr %pair) {
  %first = load i32, ptr %pair
  %next = getelementptr i32, ptr %pair, i64 1
  %second = load i32, ptr %next
  %sum = add i32 %first, %second
  %half = sdiv i32 %sum, 2
  ret i32 %half
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut module = gepard_ir::parse(IR)?;
    let options = Options { optimize: true, format: Format::Assembly, ..Options::default() };
    check_target(&module.cx)?;

    let (functions, cx) = module.functions_mut();
    let mut compiler = Compiler::new(options);
    let mut compiled = Vec::new();
    for func in functions {
        if needs_code(cx, func.symbol()) {
            compiled.push(compiler.compile(func, cx)?);
        }
    }
    let assembly = join(cx, &compiled, &options)?.into_vec();
    print!("{}", String::from_utf8(assembly)?);
    Ok(())
}
