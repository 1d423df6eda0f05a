//! Prints what scalar evolution knows of a loop that adds up `0..n`, then replaces the loop by a
//! formula.

use gepard_analysis::Analyses;
use gepard_analysis::scev::Scev;
use gepard_edit::Eagerness;
use gepard_ir::X86_64;
use gepard_loops::{Scratch, delete, indvars, rotate};

const PROGRAM: &str = "
define i32 @triangle(i32 %n) {
entry:
  br label %test
test:
  %i = phi i32 [ 0, %entry ], [ %i.next, %body ]
  %sum = phi i32 [ 0, %entry ], [ %sum.next, %body ]
  %more = icmp slt i32 %i, %n
  br i1 %more, label %body, label %exit
body:
  %sum.next = add i32 %sum, %i
  %i.next = add nsw i32 %i, 1
  br label %test
exit:
  ret i32 %sum
}";

fn main() -> Result<(), gepard_ir::ReadError> {
    let mut module = gepard_ir::parse(PROGRAM)?;
    let (functions, cx) = module.functions_mut();
    let scratch = &mut Scratch::default();
    for func in functions {
        let analyses = &mut Analyses::default();
        println!("{}", Scev::default().on(func, cx, analyses.loops(func)).report());
        rotate::run(func, cx, analyses, Eagerness::Profitable);
        indvars::run(func, cx, analyses, scratch, &X86_64, Eagerness::Profitable);
        delete::run(func, cx, analyses, scratch);
    }
    print!("{module}");
    Ok(())
}
