//! Debug information changes no instruction, and LLVM's verifier accepts what the passes make of
//! it.

use gepard_ir::Module;
use gepard_testkit::debug_info;

use super::assembly::listing;
use crate::tools::Folder;
use crate::{Case, Failure, Outcome, Passed};

/// The code of a module is that of the module without its debug information.
pub fn check_code(case: &Case) -> Outcome {
    let mut stripped = case.module()?;
    debug_info::strip(&mut stripped);
    let code = |text: &[u8]| {
        let (object, _) = gepard::compile(text, &case.check.options()?)
            .map_err(|error| Failure::new("error", error))?;
        listing(&object).map_err(|error| Failure::new("unreadable object", error))
    };
    let (with, without) = (code(&case.text)?, code(stripped.to_string().as_bytes())?);
    match (0..with.len().max(without.len())).find(|&index| with.get(index) != without.get(index)) {
        Some(index) => {
            let detail = format!(
                "{:?} with debug information, {:?} without",
                with.get(index),
                without.get(index)
            );
            Err(Failure::new("the code changes", detail))
        }
        None => Ok(Passed::judged(!with.is_empty())),
    }
}

/// LLVM checks more than Gepard's verifier does, above all in debug information.
pub fn check_with_llvm(folder: &Folder, case: &Case) -> Outcome {
    let source = case.module()?;
    let (target, _) = case.check.optimize(source.clone())?;
    let Some(complaint) = llvm_complaint(folder, &target)? else { return Ok(Passed::judged(true)) };
    // Shrinking can make input that only Gepard accepts.
    if llvm_complaint(folder, &source)?.is_some() {
        return Ok(Passed::judged(false));
    }
    Err(Failure::new("LLVM refuses the result", complaint))
}

/// Malformed debug information only gets a warning, so anything that `opt-22` prints counts.
fn llvm_complaint(folder: &Folder, module: &Module) -> Result<Option<String>, Failure> {
    let file = folder.write("verified.ll".into(), module.to_string())?;
    let output = folder.output("opt-22 -passes=verify -disable-output", &[file])?;
    let is_accepted = output.status.success() && output.stderr.is_empty();
    Ok((!is_accepted).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}
