//! Times each analysis on every function of a module.

use std::hint::black_box;
use std::path::PathBuf;

use gepard::ir::{Context, Function, Module, parse};
use gepard_analysis::scev::Scev;
use gepard_analysis::{
    Address, Aliases, Analyses, CallGraph, Frontiers, Liveness, Location, PostDomTree, Uses,
    known_bits, range_of,
};
use gepard_bench::Result;
use gepard_sccp::{Ranges, Solver};

use crate::sample::{Form, Sample, on_both};
use crate::table::{self, Race};
use crate::timing;

/// What a pipeline would keep from one function to the next.
#[derive(Default)]
struct Scratch {
    flow: Analyses,
    uses: Uses,
    scev: Scev,
    aliases: Aliases,
    solver: Solver<Ranges>,
}

type Analyze = fn(&Function, &Context, &mut Scratch);

struct Analysis {
    name: &'static str,
    /// LLVM's pass, if it does the work at once rather than when asked.
    rival: Option<&'static str>,
    run: Analyze,
}

const fn analysis(name: &'static str, rival: Option<&'static str>, run: Analyze) -> Analysis {
    Analysis { name, rival, run }
}

const OF_FUNCTIONS: &[Analysis] = &[
    analysis("Control flow graph", None, |func, _, s| keep(s.flow.cfg(func))),
    analysis("Dominators", Some("require<domtree>"), |func, _, s| keep(s.flow.dominators(func))),
    analysis("Post-dominators", Some("require<postdomtree>"), |func, _, s| {
        keep(PostDomTree::new(s.flow.cfg(func)));
    }),
    analysis("Frontiers", Some("require<domfrontier>"), |func, _, s| {
        let (cfg, dom) = s.flow.dominators(func);
        keep(Frontiers::new(cfg, dom));
    }),
    analysis("Loops", Some("require<loops>"), |func, _, s| keep(s.flow.loops(func))),
    analysis("Users", None, |func, _, s| s.uses.compute(func)),
    analysis("Liveness", None, |func, _, s| {
        s.uses.compute(func);
        keep(Liveness::new(func, s.flow.cfg(func), &s.uses));
    }),
    analysis("SCEV of every loop and value in one", None, evolve_everything),
    analysis("Range of every value", None, |func, cx, _| {
        for inst in func.all_insts() {
            keep(range_of(func, cx, inst));
        }
    }),
    analysis("Known bits of every value", None, |func, cx, _| {
        for inst in func.all_insts() {
            keep(known_bits(func, cx, inst));
        }
    }),
    analysis("Address of every access", None, |func, cx, _| {
        for access in accesses(func, cx) {
            keep(Address::of(func, cx, access.pointer));
        }
    }),
    analysis("Aliasing of each access with the next", None, alias_neighbours),
    analysis("SCCP solver, on ranges", None, |func, cx, s| {
        keep(s.solver.solve_function(func, cx, &mut s.flow));
    }),
];

fn evolve_everything(func: &Function, cx: &Context, scratch: &mut Scratch) {
    let flow = scratch.flow.loops(func);
    let mut scev = scratch.scev.on(func, cx, flow);
    for id in flow.loops.iter() {
        keep(scev.count(id));
    }
    for block in func.blocks() {
        if flow.loops.loop_of(block).is_none() {
            continue;
        }
        for inst in func.insts(block) {
            keep(scev.of(inst));
        }
    }
}

fn alias_neighbours(func: &Function, cx: &Context, scratch: &mut Scratch) {
    let mut previous = None;
    for access in accesses(func, cx) {
        if let Some(previous) = &previous {
            keep(scratch.aliases.alias(func, cx, previous, &access));
        }
        previous = Some(access);
    }
}

fn keep<T>(result: T) {
    black_box(result);
}

fn accesses<'a>(func: &'a Function, cx: &'a Context) -> impl Iterator<Item = Location> + 'a {
    func.all_insts().filter_map(|inst| Location::of(func, cx, inst))
}

pub fn compare(samples: &[Sample; 2]) -> Result<()> {
    println!(
        "\n### Analyses\n\nOn every function, after `sroa` and `early-simplify`. \
         Each includes those that it needs."
    );
    table::start_races("Analysis", &[]);
    let modules = on_both(samples, |sample| {
        Ok((parse(sample.read(Form::Cleaned)?)?, sample.path(Form::Cleaned)?))
    })?;
    for analysis in OF_FUNCTIONS {
        print_row(analysis.name, analysis.rival, &modules, |module| {
            let mut scratch = Scratch::default();
            for func in module.functions() {
                (analysis.run)(func, &module.cx, &mut scratch);
            }
        })?;
    }
    print_row("Call graph", Some("require<callgraph>"), &modules, |module| {
        keep(CallGraph::new(module));
    })
}

/// Times `analyze` on each module, and LLVM's `rival` on the file that the module came from.
fn print_row(
    name: &str,
    rival: Option<&str>,
    modules: &[(Module, PathBuf); 2],
    analyze: impl Fn(&Module),
) -> Result<()> {
    let races = on_both(modules, |(module, path)| {
        let ours = timing::of_call(|| {
            analyze(module);
            Ok(())
        })?;
        let theirs =
            rival.map(|pass| timing::of_llvm(path, pass, &[timing::PASSES])).transpose()?;
        Ok(Race { ours, theirs })
    })?;
    table::races(name, rival, races, &[]);
    Ok(())
}
