//! Inlines a helper whose branch a constant argument decides, and drops it.

use gepard_edit::Eagerness;

const PROGRAM: &str = "
define internal i32 @scale(i32 %x, i1 %twice) {
  br i1 %twice, label %double, label %keep
double:
  %doubled = shl i32 %x, 1
  ret i32 %doubled
keep:
  ret i32 %x
}

define i32 @double(i32 %x) {
  %result = call i32 @scale(i32 %x, i1 true)
  ret i32 %result
}";

fn main() -> Result<(), gepard_ir::ReadError> {
    let mut module = gepard_ir::parse(PROGRAM)?;
    gepard_inline::run(&mut module, Eagerness::Profitable);
    gepard_inline::dead_globals::run(&mut module);
    print!("{module}");
    Ok(())
}
