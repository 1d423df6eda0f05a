//! Each pass on a few generated programs, for both targets.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_edit::Eagerness::{self, Force, Profitable};
use gepard_gep::{
    load_combine, separate_offsets, simplify_relocates, sink_addresses, split_large_offsets,
    unmerge_geps,
};
use gepard_ir::{Context, Function, NarrowTarget, Target, X86_64};
use gepard_testkit::{Profile, Program, generate};

fn survive(
    name: &str,
    pass: impl Fn(&mut Function, &Context, &mut Analyses, &dyn Target, Eagerness) -> Changed,
) {
    let mut changed = Changed::NO;
    for seed in 0..40 {
        let target: &dyn Target = if seed % 2 == 0 { &X86_64 } else { &NarrowTarget };
        let eagerness = if seed % 4 < 2 { Force } else { Profitable };
        let verdict = Program(generate(&Profile::for_pass(name), seed)).survives(|module| {
            let (functions, cx) = module.functions_mut();
            for func in functions {
                changed += pass(func, cx, &mut Analyses::default(), target, eagerness);
            }
        });
        assert!(verdict.is_ok(), "{name}, seed {seed}: {verdict:?}");
    }
    assert!(changed.any(), "{name} never fired");
}

#[test]
fn load_combine() {
    survive("load-combine", |func, cx, _, target, eagerness| {
        load_combine::run(func, cx, target, eagerness)
    });
}

#[test]
fn separate_offsets() {
    survive("separate-offsets", separate_offsets::run);
}

#[test]
fn simplify_relocates() {
    survive("simplify-relocates", |func, cx, analyses, target, _| {
        simplify_relocates::run(func, cx, analyses, target)
    });
}

#[test]
fn sink_addresses() {
    survive("sink-addresses", |func, cx, analyses, target, eagerness| {
        sink_addresses::run(func, cx, analyses, &mut Default::default(), target, eagerness)
    });
}

#[test]
fn split_large_offsets() {
    survive("split-large-offsets", |func, cx, analyses, target, _| {
        split_large_offsets::run(func, cx, analyses, target)
    });
}

#[test]
fn unmerge_geps() {
    survive("unmerge-geps", |func, cx, _, target, _| unmerge_geps::run(func, cx, target));
}
