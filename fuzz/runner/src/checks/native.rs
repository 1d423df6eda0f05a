//! Native code does what the interpreter does, whether Gepard or `lli-22` made it.
//!
//! Starting the linker costs more than many cases, so a batch becomes one library, each program
//! under its own prefix.

use std::collections::HashMap;

use gepard_ir::Module;
use gepard_ir::interpret::{Datum, Execution, Scalar, Stop};
use gepard_testkit::program::{
    self, ENTRY, INPUTS, OBSERVE, OTHER_THREAD, RAISE, SHARED, SHARED_BYTES,
};

use crate::case::options_for;
use crate::{Bench, Case, Failure, Outcome, Passed};

/// The levels, and the optimizing back end on IR that no pass has touched.
const LEVELS: [&str; 4] = ["O0", "verify", "O1", "O2"];
/// The functions that a program may declare and still be linked, apart from intrinsics.
const PROVIDED: &[&str] = &[OBSERVE, RAISE, OTHER_THREAD, "malloc", "free", "__gcc_personality_v0"];

/// So may these of the C library, between spaces.
const LIBRARY: &str = "calloc realloc memcmp bcmp memcpy memmove memset __memcpy_chk __memmove_chk __memset_chk strlen \
    strcmp strncmp strspn strchr strrchr strstr strcpy sprintf sqrt sqrtf pow powf fmod fmodf setjmp _setjmp __sigsetjmp \
    longjmp _longjmp siglongjmp";

/// A case, with the interpreter's run on each input where that is its only behaviour, and ends.
struct Subject {
    module: Module,
    expected: Vec<Option<Execution>>,
}

impl Subject {
    fn new(case: &Case) -> Result<Self, Failure> {
        let module = case.module()?;
        let is_linkable = module.cx.globals().into_iter().all(|id| {
            let name = module.cx.display_name(id);
            let is_provided =
                PROVIDED.contains(&&*name) || LIBRARY.split(' ').any(|function| function == name);
            module.cx.global(id).is_defined() || name.starts_with("llvm.") || is_provided
        });
        let mut expected = if is_linkable { program::run(&module, &mut ()) } else { Vec::new() };
        for run in &mut expected {
            run.take_if(|run| matches!(run.result, Err(Stop::Endless { .. })));
        }
        Ok(Self { module, expected })
    }

    /// The numbers of the inputs that can be judged.
    fn inputs(&self) -> Vec<usize> {
        (0..self.expected.len()).filter(|&input| self.expected[input].is_some()).collect()
    }

    /// The program's text with `prefix` and a dot before the name of everything that it defines.
    fn renamed(&self, prefix: &str) -> String {
        let (cx, text) = (&self.module.cx, self.module.to_string());
        let is_name = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
        let mut pieces = text.split('@');
        // The flag keeps thread-local variables out of the little room that the loader sets aside
        // for libraries.
        let flag = text.matches("\n!").count();
        let flags = format!(
            "!llvm.module.flags = !{{!{flag}}}\n!{flag} = !{{i32 8, !\"PIC Level\", i32 2}}\n"
        );
        let start = pieces.next().unwrap_or_default().to_owned();
        let renamed = pieces.fold(start, |renamed, piece| {
            let name = piece.split(|c| !is_name(c)).next().unwrap_or_default();
            let is_defined = cx.lookup(name).is_some_and(|id| cx.global(id).is_defined());
            renamed + &if is_defined { format!("@{prefix}.{piece}") } else { format!("@{piece}") }
        });
        renamed + &flags
    }

    /// Runs the program under the JIT, on the first input where it throws nothing. It runs in this
    /// very process, so this comes only after its linked code has behaved.
    fn check_in_memory(&self) -> Result<(), Failure> {
        let is_quiet = |run: &&Execution| {
            run.result.is_ok() && run.events.iter().all(|event| event.name != RAISE)
        };
        let quiet = |(input, run): (_, &'_ Option<Execution>)| {
            Some((input, run.as_ref().filter(is_quiet)?.clone()))
        };
        let Some((input, expected)) = INPUTS.into_iter().zip(&self.expected).find_map(quiet) else {
            return Ok(());
        };
        let compared = compare_run(&expected, &super::in_memory::run(&self.module, input)?);
        compared.map_err(|cause| {
            Failure::new("wrong result in memory", format!("on {input:?}: {cause}"))
        })
    }

    /// Compares the harness's lines for the program called `name`.
    fn compare(&self, name: &str, inputs: &[usize], lines: &Lines<'_>) -> Result<(), String> {
        for &input in inputs {
            let (Some(expected), line) =
                (&self.expected[input], lines.get(&(name, input)).unwrap_or(&""))
            else {
                continue;
            };
            compare_run(expected, line)
                .map_err(|cause| format!("on {:?}: {cause}", INPUTS[input]))?;
        }
        Ok(())
    }
}

/// What the harness printed after each name and input.
type Lines<'a> = HashMap<(&'a str, usize), &'a str>;

fn split_lines(output: &str) -> Lines<'_> {
    let split = |line| {
        let (name, rest) = str::split_once(line, ' ')?;
        let (input, rest) = rest.split_once(' ')?;
        Some(((name, input.parse().ok()?), rest))
    };
    output.lines().filter_map(split).collect()
}

fn compare_run(expected: &Execution, line: &str) -> Result<(), String> {
    let [observed, ending, shared] = line.split(';').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err("the run does not finish".into());
    };
    let allows = |datum: &Datum, text: &str| {
        let agrees = |(scalar, number): (&Scalar, i64)| {
            scalar.origin.is_some()
                || (scalar.bits.low_u64() ^ number as u64) & scalar.certain().low_u64() == 0
        };
        datum.as_scalar().zip(text.parse().ok()).is_some_and(agrees)
    };
    let events: Vec<_> = expected
        .events
        .iter()
        .filter(|event| event.name == OBSERVE)
        .map(|event| &event.args[0])
        .collect();
    if let Some((datum, text)) =
        events.iter().zip(observed.split_whitespace()).find(|(datum, text)| !allows(datum, text))
    {
        return Err(format!("it should observe {datum}, not {text}"));
    }
    match &expected.result {
        Ok(datum) if ending.strip_prefix("returns ").is_some_and(|text| allows(datum, text)) => {}
        Err(Stop::Unwound) if ending == "throws" => {}
        Ok(datum) => return Err(format!("it should return {datum}, but: {ending}")),
        Err(stop) => return Err(format!("{stop}, but: {ending}")),
    }
    if events.len() != observed.split_whitespace().count() {
        return Err(format!("it should observe {} values, not `{observed}`", events.len()));
    }
    let variable =
        expected.memory.iter().find(|snapshot| snapshot.name.strip_prefix('@') == Some(SHARED));
    for (offset, byte) in variable.iter().flat_map(|snapshot| snapshot.bytes()).enumerate() {
        let actual = shared
            .get(2 * offset..2 * offset + 2)
            .and_then(|digits| u8::from_str_radix(digits, 16).ok());
        if let Some(actual) = actual.filter(|actual| (actual ^ byte.value) & byte.certain() != 0) {
            return Err(format!(
                "byte {offset} of @{SHARED} should be {}, not {actual}",
                byte.value
            ));
        }
    }
    Ok(())
}

/// Builds the harness as a program and as a library, once.
fn build_harness(bench: &Bench) -> Result<(), Failure> {
    let build = || {
        let inputs =
            format!("{:?}", INPUTS.map(|input| input.map(|number| format!("{}u", number as u64))));
        let inputs = inputs.replace('[', "{").replace(']', "}").replace('"', "");
        let source = bench.folder.write("harness.c".into(), include_str!("harness.c"))?;
        let args = [source, format!("-DINPUTS={inputs}"), format!("-DSHARED_BYTES={SHARED_BYTES}")];
        bench.folder.run("cc -c -fPIC -fno-omit-frame-pointer", &args)?;
        let libraries = ["harness.o", "-Wl,--no-as-needed", "-ldl", "-lm", "-lgcc_s"];
        bench.folder.run("cc -rdynamic -o harness", &libraries)?;
        bench.folder.run("cc -shared -o harness.so", &libraries).map(drop)
    };
    bench.harness.get_or_init(build).clone()
}

/// The passes that a case names, or else every level.
fn levels(case: &Case) -> Vec<&str> {
    if case.check.passes.is_empty() { LEVELS.into() } else { vec![&case.check.passes] }
}

pub fn check_gepard(bench: &Bench, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
    build_harness(bench)?;
    let (mut objects, mut runs) = (Vec::new(), Vec::new());
    let mut compile = |number: usize, case: &Case| {
        let subject = Subject::new(case)?;
        let inputs: String = subject.inputs().iter().map(usize::to_string).collect();
        for (index, level) in levels(case).iter().enumerate() {
            let name = format!("p{number}_{index}");
            let compiled = gepard::compile(&*subject.renamed(&name), &options_for(level)?);
            let (object, _) =
                compiled.map_err(|error| Failure::new(format!("error at {level}"), error))?;
            if !inputs.is_empty() {
                objects.push(bench.folder.write(format!("{name}.o"), object)?);
                runs.extend([name, inputs.clone()]);
            }
        }
        Ok(subject)
    };
    let subjects: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(number, case)| bench.guard(case, || compile(number, case)))
        .collect();
    let mut output = String::new();
    if !objects.is_empty() {
        bench.folder.run("cc -shared -nostdlib -o programs.so", &objects)?;
        output = bench.folder.run("./harness ./programs.so", &runs)?;
    }
    let lines = split_lines(&output);
    let judge = |(number, subject): (usize, Result<Subject, Failure>)| {
        let subject = subject?;
        for (index, level) in levels(&cases[number]).iter().enumerate() {
            let compared =
                subject.compare(&format!("p{number}_{index}"), &subject.inputs(), &lines);
            compared.map_err(|cause| Failure::new(format!("wrong result at {level}"), cause))?;
        }
        if levels(&cases[number]).contains(&"O2") {
            bench.guard(&cases[number], || subject.check_in_memory())?;
        }
        Ok(Passed::judged(!subject.inputs().is_empty()))
    };
    Ok(subjects.into_iter().enumerate().map(judge).collect())
}

/// Each run needs its own copy of the program, so in a batch each case runs on one input only.
///
/// The `codegenprepare` of LLVM 22 miscompiles some narrow indices across an `indirectbr`, so it is
/// switched off. So is its stack coloring, which starts a lifetime at the first use and so gives
/// one address to locals that are live together, and its sharing of spill slots, which overwrites
/// values that are needed after `__builtin_longjmp`.
pub fn check_lli(bench: &Bench, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
    build_harness(bench)?;
    let subjects = cases.iter().map(Subject::new).collect::<Result<Vec<_>, _>>()?;
    let (mut args, mut declarations, mut calls) = (Vec::new(), String::new(), String::new());
    let mut runs = Vec::new();
    for (number, subject) in subjects.iter().enumerate() {
        if has_wide_conversion(&subject.module) {
            continue;
        }
        let inputs = subject.inputs();
        let chosen =
            inputs.iter().filter(|&&input| cases.len() == 1 || input == number % INPUTS.len());
        for &input in chosen {
            let name = format!("p{number}_{input}");
            args.push(format!(
                "--extra-module={}",
                bench.folder.write(format!("{name}.ll"), subject.renamed(&name))?
            ));
            declarations +=
                &format!("@{name} = private constant [{} x i8] c\"{name}\\00\"\n", name.len() + 1);
            declarations += &format!("declare void @{name}.{ENTRY}()\n");
            let mut shared = "null".to_owned();
            if subject.module.cx.lookup(SHARED).is_some() {
                shared = format!("@{name}.{SHARED}");
                declarations += &format!("{shared} = external global i8\n");
            }
            calls += &format!(
                "call void @run_program(ptr @{name}, i32 {input}, ptr @{name}.{ENTRY}, ptr {shared})\n"
            );
            runs.push((number, name, input));
        }
    }
    let main = format!(
        "{declarations}declare void @run_program(ptr, i32, ptr, ptr)\ndefine i32 @main() {{\n{calls}ret i32 0\n}}\n"
    );
    args.push(bench.folder.write("main.ll".into(), main)?);
    let output = match bench.folder.run(
        "lli-22 -disable-cgp -no-stack-coloring -no-stack-slot-sharing --dlopen=./harness.so",
        &args,
    ) {
        // LLVM cannot compile some valid IR, such as a saturating conversion to `i129`.
        Err(failure) if cases.len() == 1 && failure.detail.contains("LLVM ERROR") => {
            return Ok(vec![Ok(Passed::judged(false))]);
        }
        outcome => outcome?,
    };
    let lines = split_lines(&output);
    let mut outcomes: Vec<Outcome> = vec![Ok(Passed::judged(false)); cases.len()];
    for (number, name, input) in runs {
        let compared = subjects[number]
            .compare(&name, &[input], &lines)
            .map_err(|cause| Failure::new("lli differs", cause));
        outcomes[number] = outcomes[number].clone().and(compared).map(|()| Passed::judged(true));
    }
    Ok(outcomes)
}

/// Whether an integer of over 128 bits becomes a float. LLVM 22 wraps the exponent where the result
/// is infinite.
fn has_wide_conversion(module: &Module) -> bool {
    module.functions().any(|func| {
        func.all_insts().any(|inst| {
            matches!(
                func.op(inst),
                gepard_ir::Op::Cast(gepard_ir::CastOp::UiToFp | gepard_ir::CastOp::SiToFp)
            ) && func.ty(func.operand(inst, 0)).scalar().int_bits() > Some(128)
        })
    })
}
