//! A pass of a few lines: applies the peephole rules to each instruction, then removes what is left
//! unused.

use gepard_analysis::Cfg;
use gepard_edit::{Rewriter, dead};

const INPUT: &str = "
define i1 @is_digit(i8 %c) {
  %wide = zext i8 %c to i32
  %from = icmp sge i32 %wide, 48
  %to = icmp sle i32 %wide, 57
  %both = and i1 %from, %to
  ret i1 %both
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut module = gepard_ir::parse(INPUT)?;
    let (functions, cx) = module.functions_mut();
    for func in functions {
        let cfg = Cfg::new(func);
        let mut rewriter = Rewriter::new(func, cx);
        for &block in cfg.rpo() {
            let mut walk = rewriter.func.walk(block);
            while let Some(inst) = walk.next(rewriter.func) {
                rewriter.simplify(inst);
            }
        }
        dead::remove_dead_code(func, cx, &mut dead::Scratch::default());
    }
    print!("{module}");
    Ok(())
}
