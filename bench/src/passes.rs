//! Times each pass alone, beside the pass of LLVM that comes nearest.

use gepard::{Level, Options, PASSES, Pass, Pipeline};
use gepard_bench::Result;

use crate::sample::{Form, Sample, on_both};
use crate::table::{self, Race};
use crate::timing;

/// LLVM's nearest pass, where `opt` can run one alone.
const RIVALS: &[(&str, &str)] = &[
    ("sroa", "sroa"),
    ("simplify", "early-cse,instcombine<no-verify-fixpoint>,simplifycfg"),
    ("simplify-cfg", "simplifycfg"),
    ("dce", "adce"),
    ("jump-threading", "jump-threading"),
    ("gvn", "gvn"),
    ("dse", "dse"),
    ("memcpy", "memcpyopt"),
    ("tail-recursion", "tailcallelim"),
    ("sink", "sink"),
    ("sccp", "sccp"),
    ("ipsccp", "ipsccp<no-func-spec>"),
    ("function-specialization", "ipsccp<func-spec>"),
    ("constant-globals", "globalopt"),
    ("dead-arguments", "deadargelim"),
    ("inline", "inline"),
    ("infer-attributes", "function-attrs"),
    ("dead-globals", "globaldce"),
    ("loop-simplify", "loop-simplify"),
    ("loop-rotate", "loop-rotate"),
    ("licm", "loop-mssa(licm)"),
    ("loop-unswitch", "simple-loop-unswitch<nontrivial>"),
    ("indvars", "indvars"),
    ("loop-idiom", "loop-idiom"),
    ("loop-deletion", "loop-deletion"),
    ("loop-unroll", "loop-unroll-full"),
    ("loop-vectorize", "loop-vectorize"),
    ("loop-unroll-partial", "loop-unroll"),
    ("loop-reduce", "loop-reduce"),
    ("load-combine", "aggressive-instcombine"),
    ("nary-reassociate", "nary-reassociate"),
    ("separate-offsets", "separate-const-offset-from-gep"),
];

/// The first form of the input in which a pass has its usual work to do.
fn input_of(pass: &Pass) -> Form {
    match pass.name {
        "sroa" => Form::TEXT,
        "simplify" | "early-simplify" | "simplify-cfg" | "dce" => Form::Promoted,
        _ => Form::Cleaned,
    }
}

pub fn compare(samples: &[Sample; 2]) -> Result<()> {
    println!(
        "\n### Passes\n\nEach runs alone and computes its own analyses: `sroa` on the front \
         end's IR, the simplifiers and `dce` on what `sroa`\nleaves, and the others after \
         `early-simplify`. LLVM's nearest pass gets the same input, \
         but may do more or less to it."
    );
    table::start_races("Pass", &[]);
    for pass in PASSES {
        let rival = RIVALS.iter().find(|(ours, _)| *ours == pass.name).map(|&(_, theirs)| theirs);
        let races = on_both(samples, |sample| {
            let path = sample.path(input_of(pass))?;
            let theirs =
                rival.map(|rival| timing::of_llvm(&path, rival, &[timing::PASSES])).transpose()?;
            Ok(Race { ours: time(pass, &std::fs::read(path)?)?, theirs })
        })?;
        table::races(&format!("`{}`", pass.name), rival, races, &[]);
    }
    Ok(())
}

fn time(pass: &'static Pass, input: &[u8]) -> Result<f64> {
    let mut options =
        Options { pipeline: Pipeline::default(), time_passes: true, ..Options::new(Level::O2) };
    options.pipeline.push(pass);
    let measure = || {
        let (_, report) = gepard::optimize(input, &options)?;
        let tally = report.tallies().iter().find(|tally| tally.name == pass.name);
        Ok(tally.ok_or_else(|| format!("{} never ran", pass.name))?.time.as_secs_f64())
    };
    timing::fastest(3, measure, |&seconds| seconds)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rival_stands_beside_a_pass() {
        let unknown = super::RIVALS.iter().filter(|(ours, _)| gepard::Pass::named(ours).is_none());
        assert_eq!(unknown.collect::<Vec<_>>(), [&("", ""); 0]);
    }
}
