//! Times each analysis on every function of a module.

use std::hint::black_box;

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

/// A name, LLVM's pass if it does the work at once rather than when asked, and the work.
const OF_FUNCTIONS: &[(&str, Option<&str>, Analyze)] = &[
    ("Control flow graph", None, |func, _, s| keep(s.flow.cfg(func))),
    ("Dominators", Some("require<domtree>"), |func, _, s| keep(s.flow.dominators(func))),
    ("Post-dominators", Some("require<postdomtree>"), |func, _, s| {
        keep(PostDomTree::new(s.flow.cfg(func)))
    }),
    ("Frontiers", Some("require<domfrontier>"), |func, _, s| {
        let (cfg, dom) = s.flow.dominators(func);
        keep(Frontiers::new(cfg, dom));
    }),
    ("Loops", Some("require<loops>"), |func, _, s| keep(s.flow.loops(func))),
    ("Users", None, |func, _, s| s.uses.compute(func)),
    ("Liveness", None, |func, _, s| {
        s.uses.compute(func);
        keep(Liveness::new(func, s.flow.cfg(func), &s.uses));
    }),
    ("SCEV of every loop and value in one", None, |func, cx, s| {
        s.scev.clear();
        let flow = s.flow.loops(func);
        let mut scev = s.scev.on(func, cx, flow);
        flow.loops.iter().for_each(|id| keep(scev.count(id)));
        let looping = func.blocks().filter(|&block| flow.loops.loop_of(block).is_some());
        looping.flat_map(|block| func.insts(block)).for_each(|inst| keep(scev.of(inst)));
    }),
    ("Range of every value", None, |func, cx, _| {
        func.all_insts().for_each(|inst| keep(range_of(func, cx, inst)))
    }),
    ("Known bits of every value", None, |func, cx, _| {
        func.all_insts().for_each(|v| keep(known_bits(func, cx, v)))
    }),
    ("Address of every access", None, |func, cx, _| {
        accesses(func, cx).for_each(|access| keep(Address::of(func, cx, access.pointer)));
    }),
    ("Aliasing of each access with the next", None, |func, cx, s| {
        s.aliases.clear();
        accesses(func, cx).reduce(|earlier, later| {
            keep(s.aliases.alias(func, cx, &earlier, &later));
            later
        });
    }),
    ("SCCP solver, on ranges", None, |func, cx, s| {
        keep(s.solver.solve_function(func, cx, &mut s.flow))
    }),
];

fn keep<T>(result: T) {
    black_box(result);
}

fn accesses<'a>(func: &'a Function, cx: &'a Context) -> impl Iterator<Item = Location> + 'a {
    func.all_insts().filter_map(|inst| Location::of(func, cx, inst))
}

pub fn compare(samples: &[Sample; 2]) -> Result<()> {
    println!(
        "\n### Analyses\n\nOn every function, after `sroa` and `early-simplify`. Each includes those that it needs."
    );
    table::start_races("Analysis", &[]);
    let modules = on_both(samples, |sample| {
        Ok((parse(sample.read(Form::Cleaned)?)?, sample.path(Form::Cleaned)?))
    })?;
    let print_row = |name, rival: Option<&str>, analyze: &dyn Fn(&Module, &mut Scratch)| {
        let races = on_both(&modules, |(module, path)| {
            let ours = timing::of_call(|| {
                analyze(module, &mut Scratch::default());
                Ok(())
            })?;
            Ok(Race {
                ours,
                theirs: rival
                    .map(|pass| timing::of_llvm(path, pass, &[timing::PASSES]))
                    .transpose()?,
            })
        });
        races.map(|races| table::races(name, rival, races, &[]))
    };
    for &(name, rival, analyze) in OF_FUNCTIONS {
        print_row(name, rival, &|module, scratch| {
            for func in module.functions() {
                scratch.flow.invalidate();
                analyze(func, &module.cx, scratch);
            }
        })?;
    }
    print_row("Call graph", Some("require<callgraph>"), &|module, _| keep(CallGraph::new(module)))
}
