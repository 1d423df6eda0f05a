//! Runs one of petgraph's algorithms on a function: the way to a `ret` that passes the fewest
//! instructions.

use gepard_analysis::{Cfg, CfgGraph};
use gepard_ir::SlotTracker;

const IR: &str = "
define i32 @distance(i32 %a, i32 %b) {
entry:
  %same = icmp eq i32 %a, %b
  br i1 %same, label %quick, label %slow
slow:
  %difference = sub i32 %a, %b
  %size = call i32 @llvm.abs.i32(i32 %difference, i1 false)
  br label %done
quick:
  br label %done
done:
  %result = phi i32 [ 0, %quick ], [ %size, %slow ]
  ret i32 %result
}";

fn main() -> Result<(), gepard_ir::ReadError> {
    let module = gepard_ir::parse(IR)?;
    let mut slots = SlotTracker::new(&module.cx);
    for func in module.functions() {
        let cfg = Cfg::new(func);
        let names = slots.enter(func);
        let is_end = |block| cfg.successors(block).is_empty();
        let found = petgraph::algo::astar(
            CfgGraph(&cfg),
            cfg.entry(),
            is_end,
            |edge| func.insts(edge.target).count(),
            |_| 0,
        );
        if let Some((_, path)) = found {
            let labels: Vec<_> = path.into_iter().map(|block| names.block(block)).collect();
            println!("{}", labels.join(" -> "));
        }
    }
    Ok(())
}
