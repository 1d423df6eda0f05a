//! Prepares the same function for two machines. Only the one with short displacements needs a
//! nearer base.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness;
use gepard_gep::{separate_offsets, split_large_offsets};
use gepard_ir::{NarrowTarget, Target, X86_64};

const IR: &str = "
define void @f(ptr %p, i64 %i) {
  %j = add i64 %i, 1
  %first = getelementptr i32, ptr %p, i64 %i
  %second = getelementptr i32, ptr %p, i64 %j
  %x = getelementptr i8, ptr %p, i64 40000
  %y = getelementptr i8, ptr %p, i64 40004
  %a = load i32, ptr %first
  %b = load i32, ptr %second
  store i32 %a, ptr %x
  store i32 %b, ptr %y
  ret void
}";

fn main() -> Result<(), gepard_ir::ReadError> {
    for (name, target) in [("x86-64", &X86_64 as &dyn Target), ("narrow", &NarrowTarget)] {
        let mut module = gepard_ir::parse(IR)?;
        let (functions, cx) = module.functions_mut();
        for func in functions {
            let mut analyses = Analyses::default();
            separate_offsets::run(func, cx, &mut analyses, target, Eagerness::Profitable);
            split_large_offsets::run(func, cx, &mut analyses, target);
        }
        println!("; {name}\n{module}");
    }
    Ok(())
}
