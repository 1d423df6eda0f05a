//! Takes a front end's output into SSA form and simplifies it.

use gepard_analysis::Analyses;
use gepard_edit::Eagerness;
use gepard_scalar::simplify::{self, Stage};
use gepard_scalar::{Scratch, if_convert, sroa};

/// `int larger(int a, int b) { int r = a; if (b > r) r = b; return r; }`
const INPUT: &str = "
define i32 @larger(i32 %a, i32 %b) {
entry:
  %r = alloca i32
  store i32 %a, ptr %r
  %old = load i32, ptr %r
  %is_greater = icmp sgt i32 %b, %old
  br i1 %is_greater, label %then, label %done
then:
  store i32 %b, ptr %r
  br label %done
done:
  %result = load i32, ptr %r
  ret i32 %result
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut module = gepard_ir::parse(INPUT)?;
    let mut analyses = Analyses::default();
    let mut scratch = Scratch::default();
    let (functions, cx) = module.functions_mut();
    for func in functions {
        sroa::run(func, cx, &mut analyses, &mut scratch);
        if_convert::run(func, cx, &mut analyses, Eagerness::Profitable, &mut scratch);
        simplify::run(func, cx, &mut analyses, Stage::Final, &mut scratch);
    }
    print!("{module}");
    Ok(())
}
