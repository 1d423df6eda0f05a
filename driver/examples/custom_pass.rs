//! Runs a pass of one's own after the `-O2` pipeline: it makes every load and store volatile.

use gepard::ir::{Access, Context, Function, Op};
use gepard::{Changed, Level, Options, Pass, Run, Workspace};

static MAKE_VOLATILE: Pass =
    Pass { name: "make-volatile", summary: "keep every memory access", run: Run::Function(make_volatile) };

fn make_volatile(func: &mut Function, _: &Context, _: &mut Workspace) -> Changed {
    let mut changed = Changed::NO;
    for inst in func.all_insts().collect::<Vec<_>>() {
        match func.op(inst) {
            Op::Load(access) => func.set_op(inst, Op::Load(Access { volatile: true, ..access })),
            Op::Store(access) => func.set_op(inst, Op::Store(Access { volatile: true, ..access })),
            _ => continue,
        }
        changed.bump();
    }
    changed
}

fn main() -> Result<(), gepard::Error> {
    let mut options = Options::new(Level::O2);
    options.pipeline.push(&MAKE_VOLATILE);
    let (module, report) = gepard::optimize(include_str!("queens.ll"), &options)?;
    println!("{module}; changed {} functions", report.fired("make-volatile"));
    Ok(())
}
