//! Debug information changes no instruction and shows no wrong value, and LLVM's verifier accepts
//! what the passes make of it.

use gepard_ir::Module;
use gepard_testkit::{Verdict, debug_info, variables_agree};

use super::listing::Listing;
use crate::case::compile;
use crate::host::OPT;
use crate::scratch::ScratchFolder;
use crate::{Case, Failure, Outcome, Passed};

/// The code of a module is that of the module without its debug information.
pub fn check_code(case: &Case) -> Outcome {
    let mut stripped = case.module()?;
    debug_info::strip(&mut stripped);
    let options = case.check.options()?;
    let with = Listing::of_object(&compile(&case.text[..], &options)?)?;
    let without = Listing::of_object(&compile(stripped.to_string().as_bytes(), &options)?)?;
    if let Some((with, without)) = with.first_difference(&without) {
        let detail = format!("`{with}` with debug information, `{without}` without");
        return Err(Failure::new("the code changes", detail));
    }
    Ok(Passed { is_judged: !with.is_empty(), ..Passed::default() })
}

/// Wherever the optimized program shows a variable, it shows what the original does.
pub fn check_variables(case: &Case) -> Outcome {
    let source = case.module()?;
    let (target, report) = case.check.optimize(source.clone())?;
    let verdict = variables_agree(&source, &target)
        .map_err(|mismatch| Failure::new("a wrong value is shown", mismatch))?;
    Ok(Passed { is_judged: verdict == Verdict::Agrees, report })
}

/// LLVM checks more than Gepard's verifier does, above all in debug information.
pub fn check_with_llvm(folder: &ScratchFolder, case: &Case) -> Outcome {
    let source = case.module()?;
    let (target, _) = case.check.optimize(source.clone())?;
    let Some(complaint) = llvm_complaint(folder, &target)? else { return Ok(Passed::judged()) };
    // Shrinking can make input that only Gepard accepts.
    if llvm_complaint(folder, &source)?.is_some() {
        return Ok(Passed::not_judged());
    }
    Err(Failure::new("LLVM refuses the result", complaint))
}

/// Malformed debug information only gets a warning, so anything that `opt` prints counts.
fn llvm_complaint(folder: &ScratchFolder, module: &Module) -> Result<Option<String>, Failure> {
    folder.write("verified.ll", module.to_string())?;
    let output = folder.output(OPT, &["-passes=verify", "-disable-output", "verified.ll"])?;
    if output.status.success() && output.stderr.is_empty() {
        return Ok(None);
    }
    Ok(Some(String::from_utf8_lossy(&output.stderr).into_owned()))
}
