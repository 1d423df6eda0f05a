//! What the interpreter says that a program does, and whether a native run agrees.

use gepard_ir::Module;
use gepard_ir::interpret::{Datum, Execution, Stop};
use gepard_testkit::program::{self, INPUTS, OBSERVE, OTHER_THREAD, RAISE, SHARED};

use super::runtime::Transcript;
use crate::{Case, Failure};

/// The functions that a program may declare and still be linked, apart from intrinsics.
#[rustfmt::skip]
const PROVIDED: &[&str] = &[
    OBSERVE, RAISE, OTHER_THREAD, "__gcc_personality_v0",
    "malloc", "calloc", "realloc", "free",
    "memcmp", "bcmp", "memcpy", "memmove", "memset",
    "__memcpy_chk", "__memmove_chk", "__memset_chk",
    "strlen", "strcmp", "strncmp", "strspn", "strchr", "strrchr", "strstr", "strcpy", "sprintf",
    "sqrt", "sqrtf", "pow", "powf", "fmod", "fmodf",
    "setjmp", "_setjmp", "__sigsetjmp", "longjmp", "_longjmp", "siglongjmp",
];

/// A program, and what it must do.
pub struct Reference {
    pub module: Module,
    /// The interpreter's run on each input, where that ends and is the only behaviour.
    pub runs: Vec<Option<Execution>>,
}

impl Reference {
    pub fn new(case: &Case) -> Result<Self, Failure> {
        let module = case.module()?;
        let mut runs =
            if is_linkable(&module) { program::run(&module, &mut ()) } else { Vec::new() };
        for run in &mut runs {
            if matches!(run, Some(Execution { result: Err(Stop::Endless { .. }), .. })) {
                *run = None;
            }
        }
        Ok(Self { module, runs })
    }

    /// The numbers of the inputs that can be judged.
    pub fn inputs(&self) -> Vec<usize> {
        (0..self.runs.len()).filter(|&input| self.runs[input].is_some()).collect()
    }

    /// The program's text with `prefix` and a dot before the name of everything that it defines.
    pub fn text_with_prefix(&self, prefix: &str) -> String {
        let cx = &self.module.cx;
        let text = self.module.to_string();
        let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_';
        let mut pieces = text.split('@');
        let mut renamed = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let name = piece.split(ends_name).next().unwrap_or_default();
            if cx.lookup(name).is_some_and(|id| cx.global(id).is_defined()) {
                renamed += &format!("@{prefix}.{piece}");
            } else {
                renamed += &format!("@{piece}");
            }
        }

        // The flag keeps thread-local variables out of the little room that the loader sets aside
        // for libraries. Its node is numbered above all others.
        let node = text.matches("\n!").count();
        renamed += &format!("!llvm.module.flags = !{{!{node}}}\n");
        renamed += &format!("!{node} = !{{i32 8, !\"PIC Level\", i32 2}}\n");
        renamed
    }

    /// Says how a native run on one input differs. `actual` is `None` if it did not finish.
    pub fn compare(&self, input: usize, actual: Option<&Transcript>) -> Result<(), String> {
        let Some(expected) = &self.runs[input] else { return Ok(()) };
        let compared = match actual {
            Some(actual) => compare_run(expected, actual),
            None => Err("the run does not finish".into()),
        };
        compared.map_err(|cause| format!("on {:?}: {cause}", INPUTS[input]))
    }
}

fn is_linkable(module: &Module) -> bool {
    let cx = &module.cx;
    cx.globals().into_iter().all(|id| {
        let name = cx.display_name(id);
        cx.global(id).is_defined() || name.starts_with("llvm.") || PROVIDED.contains(&&*name)
    })
}

/// Looks for a difference in the order in which things happen, so that the first is reported.
fn compare_run(expected: &Execution, actual: &Transcript) -> Result<(), String> {
    let observations = expected.events.iter().filter(|event| event.name == OBSERVE);
    let observed: Vec<&Datum> = observations.map(|event| &event.args[0]).collect();
    for (&datum, &number) in observed.iter().zip(&actual.observed) {
        if !allows(datum, number) {
            return Err(format!("it should observe {datum}, not {number}"));
        }
    }

    let ending = &actual.ending;
    match &expected.result {
        Ok(datum) if actual.returned().is_some_and(|number| allows(datum, number)) => {}
        Err(Stop::Unwound) if ending == "throws" => {}
        Ok(datum) => return Err(format!("it should return {datum}, but: {ending}")),
        Err(stop) => return Err(format!("{stop}, but: {ending}")),
    }
    if observed.len() != actual.observed.len() {
        let count = observed.len();
        return Err(format!("it should observe {count} values, not {:?}", actual.observed));
    }

    let name = format!("@{SHARED}");
    let Some(shared) = expected.memory.iter().find(|snapshot| *snapshot.name == *name) else {
        return Ok(());
    };
    for (offset, (byte, actual)) in shared.bytes().iter().zip(&actual.shared).enumerate() {
        if (actual ^ byte.value) & byte.certain() != 0 {
            return Err(format!("byte {offset} of {name} should be {}, not {actual}", byte.value));
        }
    }
    Ok(())
}

/// Whether `number` has those bits of `datum` that depend on no free choice. Any number may stand
/// for an address.
fn allows(datum: &Datum, number: i64) -> bool {
    let Some(scalar) = datum.as_scalar() else { return false };
    let differing = scalar.bits.low_u64() ^ number as u64;
    scalar.origin.is_some() || differing & scalar.certain().low_u64() == 0
}

#[cfg(test)]
mod tests {
    use super::super::runtime::Transcripts;
    use super::*;

    /// What is wrong with this line of the runtime, if anything.
    fn complaint(line: &str) -> Option<String> {
        let text = "@shared = global [128 x i8] zeroinitializer
            declare void @observe(i64)
            define i64 @test(i64 %a, i64 %b, i64 %c) {
              call void @observe(i64 1)
              store i16 2, ptr @shared, align 1
              ret i64 3
            }";
        let case = Case { check: "native".parse().unwrap(), text: text.into() };
        let transcripts = Transcripts::parse(line);
        let cause = Reference::new(&case).unwrap().compare(0, transcripts.get("p", 0)).err()?;
        Some(cause.split_once(": ").unwrap().1.to_owned())
    }

    #[test]
    fn every_part_of_a_run_is_compared() {
        assert_eq!(complaint("p 0 1 ; returns 3 ; 0200"), None);
        for (line, expected) in [
            ("p 0 9 ; returns 3 ; 0200", "it should observe"),
            ("p 0 1 1 ; returns 3 ; 0200", "it should observe 1 values"),
            ("p 0 1 ; returns 9 ; 0200", "it should return"),
            ("p 0 1 ; throws ; 0200", "it should return"),
            ("p 0 1 ; returns 3 ; 0209", "byte 1 of @shared"),
            ("p 0 1", "the run does not finish"),
        ] {
            let found = complaint(line).unwrap_or_default();
            assert!(found.starts_with(expected), "`{line}` gives `{found}`");
        }
    }
}
