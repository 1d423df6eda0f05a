//! What generated programs have in common, and how they are run and compared.
//!
//! A program defines `i64 @test(i64, i64, i64)`, which runs once on each of the [`INPUTS`], every
//! time from a fresh start. It shows what it does through its result, its calls of [`OBSERVE`] and
//! the last content of [`SHARED`].

use gepard_ir::interpret::{Execution, Interpreter, Observer, Options, Scalar};
use gepard_ir::{ApInt, Module, Type};

use crate::refine::{is_conclusive, source_options, stop_location, target_options};
use crate::{Mismatch, Verdict, compare};

/// The name of the entry point.
pub const ENTRY: &str = "test";
/// The name of `void (i64)`, which the world outside defines to record its argument.
pub const OBSERVE: &str = "observe";
/// The name of `void ()`, which the world outside defines to throw an exception that every landing
/// pad catches.
pub const RAISE: &str = "throw_exception";
/// The name of `void (ptr flag, ptr data)`, which the world outside defines to invert the eight
/// bytes at `data`.
///
/// It stands for another thread, so the program must release the data before and acquire it
/// afterwards.
pub const OTHER_THREAD: &str = gepard_ir::interpret::OTHER_THREAD;
/// The name of a variable that the world outside reads at the end.
pub const SHARED: &str = "shared";
/// The size of [`SHARED`].
pub const SHARED_BYTES: u64 = 128;

/// The arguments of each run: small, mixed in sign, at the limits of the usual widths, and without
/// pattern.
pub const INPUTS: [[i64; 3]; 5] = [
    [7, 2, 5],
    [-1, 0, -100],
    [0x7fff_ffff, i64::MIN, 0xffff_ff80],
    [0x1c3a_95e7_d2b6_4f8b, -0x2d71_08c4_63f9_a5b2, 0x6e05_b39d_17a8_c2f4],
    [1, 0x1_0000_8003, 1],
];

/// Whether the module has an entry point of the right type.
pub fn is_program(module: &Module) -> bool {
    let Some(entry) = module.cx.lookup(ENTRY) else { return false };
    let ty = module.cx.function_type(Type::I64, &INPUTS[0].map(|_| Type::I64), false);
    module.body(entry).is_some() && module.cx.signature_of(entry).ty == ty
}

pub(crate) fn run_once(
    module: &Module,
    input: [i64; 3],
    options: Options,
    observer: &mut dyn Observer,
) -> Execution {
    let entry = module.cx.lookup(ENTRY).expect("a program has an entry point");
    let args = input.map(|arg| Scalar::new(ApInt::from_signed(64, arg.into())).into());
    Interpreter::new(module, options, observer).run(entry, args.into())
}

/// Interprets a program on each input; `None` where the run is not the program's only behaviour.
///
/// A module without the entry point has no runs.
pub fn run(program: &Module, observer: &mut dyn Observer) -> Vec<Option<Execution>> {
    if !is_program(program) {
        return Vec::new();
    }
    let mut runs = Vec::new();
    for input in INPUTS {
        let run = run_once(program, input, source_options(0), observer);
        runs.push(is_conclusive(&run).then_some(run));
    }
    runs
}

/// Compares a translation of a program with what [`run`] gave for the program.
pub fn refines(expected: &[Option<Execution>], target: &Module) -> Result<Verdict, Mismatch> {
    if !expected.is_empty() && !is_program(target) {
        return Err(Mismatch(format!("@{ENTRY} is gone or has changed its type")));
    }
    let mut verdict = Verdict::Inconclusive;
    for (input, before) in INPUTS.into_iter().zip(expected) {
        let Some(before) = before else { continue };
        let after = run_once(target, input, target_options(before, 0), &mut ());
        match compare(before, &after) {
            Ok(trial) => verdict = verdict.max(trial),
            Err(mismatch) => {
                let place = stop_location(target, &after);
                return Err(Mismatch(format!("on {input:?}: {mismatch}{place}")));
            }
        }
    }
    Ok(verdict)
}
