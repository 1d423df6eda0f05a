//! Each pass on a few generated programs.

use gepard_edit::Eagerness;
use gepard_ir::Module;
use gepard_testkit::{Profile, Program, generate};

fn survive(name: &str, pass: impl Fn(&mut Module)) {
    for seed in 0..40 {
        let verdict = Program(generate(&Profile::for_pass(name), seed)).survives(&pass);
        assert!(verdict.is_ok(), "{name}, seed {seed}: {verdict:?}");
    }
}

#[test]
fn sccp() {
    survive("sccp", |module| {
        let (functions, cx) = module.functions_mut();
        for func in functions {
            crate::run_sccp(func, cx);
        }
    });
}

#[test]
fn ipsccp() {
    survive("ipsccp", |module| _ = gepard_sccp::ipsccp::run(module));
}

#[test]
fn function_specialization() {
    survive("function-specialization", |module| {
        _ = gepard_sccp::function_specialization::run(module, Eagerness::Force);
    });
}

#[test]
fn dead_arguments() {
    survive("dead-arguments", |module| _ = gepard_sccp::dead_arguments::run(module));
}

#[test]
fn constant_globals() {
    survive("constant-globals", |module| _ = gepard_sccp::constant_globals::run(module));
}
