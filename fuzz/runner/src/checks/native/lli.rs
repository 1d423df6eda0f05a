//! The interpreter does what LLVM's `lli` does. This checks the reference of the other properties.
//!
//! One run of `lli` takes a whole batch, with a `main` that hands each program to the runtime.

use gepard_ir::{CallConv, CastOp, Function, Module, Op};
use gepard_testkit::program::{ENTRY, INPUTS, SHARED};

use super::copy_name;
use super::reference::Reference;
use super::runtime::{self, Transcripts};
use crate::host::LLI;
use crate::{Bench, Case, Failure, Outcome, Passed};

/// These switch off the parts of LLVM 22 that miscompile generated programs.
const WORKAROUNDS: [&str; 3] = [
    // `codegenprepare` gets some narrow indices wrong across an `indirectbr`.
    "-disable-cgp",
    // It starts a lifetime at the first use, and so gives one address to locals that live together.
    "-no-stack-coloring",
    // It overwrites values that are needed after `__builtin_longjmp`.
    "-no-stack-slot-sharing",
];

/// One copy of a case, for one input. A run changes variables, so copies are not shared.
struct Run {
    case: usize,
    input: usize,
    name: String,
}

pub fn check(bench: &Bench, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
    runtime::build(bench)?;
    let references = cases.iter().map(Reference::new).collect::<Result<Vec<_>, _>>()?;
    let runs = choose_runs(&references);

    let mut args = WORKAROUNDS.map(String::from).to_vec();
    args.push("--dlopen=./runtime.so".into());
    for Run { case, name, .. } in &runs {
        bench.folder.write(&format!("{name}.ll"), references[*case].text_with_prefix(name))?;
        args.push(format!("--extra-module={name}.ll"));
    }
    bench.folder.write("main.ll", main_module(&references, &runs))?;
    args.push("main.ll".into());

    let mut outcomes = vec![Ok(Passed::not_judged()); cases.len()];
    let output = match bench.folder.run(LLI, &args) {
        Ok(output) => output,
        // LLVM cannot compile some valid IR, such as a saturating conversion to `i129`.
        Err(failure) if cases.len() == 1 && failure.detail.contains("LLVM ERROR") => {
            return Ok(outcomes);
        }
        Err(failure) => return Err(failure),
    };

    let transcripts = Transcripts::parse(&output);
    for &Run { case, input, ref name } in &runs {
        if outcomes[case].is_ok() {
            outcomes[case] = match references[case].compare(input, transcripts.get(name, input)) {
                Ok(()) => Ok(Passed::judged()),
                Err(cause) => Err(Failure::new("lli differs", cause)),
            };
        }
    }
    Ok(outcomes)
}

/// A lone case runs on all its inputs. In a batch each runs on one, to keep the copies few.
fn choose_runs(references: &[Reference]) -> Vec<Run> {
    let mut runs = Vec::new();
    for (case, reference) in references.iter().enumerate() {
        if has_wide_conversion(&reference.module) || preserves_vectors(&reference.module) {
            continue;
        }
        for input in reference.inputs() {
            if references.len() == 1 || input == case % INPUTS.len() {
                runs.push(Run { case, input, name: copy_name(case, input) });
            }
        }
    }
    runs
}

fn main_module(references: &[Reference], runs: &[Run]) -> String {
    let mut globals = String::from("declare void @run_program(ptr, i32, ptr, ptr)\n");
    let mut calls = String::new();
    for Run { case, input, name } in runs {
        let size = name.len() + 1;
        globals += &format!("@{name} = private constant [{size} x i8] c\"{name}\\00\"\n");
        globals += &format!("declare void @{name}.{ENTRY}()\n");
        let mut shared = "null".to_owned();
        if references[*case].module.cx.lookup(SHARED).is_some() {
            shared = format!("@{name}.{SHARED}");
            globals += &format!("{shared} = external global i8\n");
        }
        let args = format!("ptr @{name}, i32 {input}, ptr @{name}.{ENTRY}, ptr {shared}");
        calls += &format!("call void @run_program({args})\n");
    }
    format!("{globals}define i32 @main() {{\n{calls}ret i32 0\n}}\n")
}

/// Whether a function is `preserve_all`. LLVM 22 can lose the upper half of a wide vector across a
/// call of one.
fn preserves_vectors(module: &Module) -> bool {
    let convention = |func: &Function| module.cx.signature_of(func.symbol()).convention;
    module.functions().any(|func| convention(func) == CallConv::PRESERVE_ALL)
}

/// Whether an integer of over 128 bits becomes a float. LLVM 22 wraps the exponent where the result
/// is infinite.
fn has_wide_conversion(module: &Module) -> bool {
    for func in module.functions() {
        for inst in func.all_insts() {
            if matches!(func.op(inst), Op::Cast(CastOp::UiToFp | CastOp::SiToFp))
                && func.ty(func.operand(inst, 0)).scalar().int_bits() > Some(128)
            {
                return true;
            }
        }
    }
    false
}
