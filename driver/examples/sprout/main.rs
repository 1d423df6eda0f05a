//! The compiler for Sprout, the small language of the tutorial.
//!
//!     sprout FILE            compiles FILE in memory and runs it
//!     sprout FILE OUT.o      writes an object file for `cc`
//!     sprout FILE OUT.ll     writes the IR

mod compiler;
mod tokens;

use std::process::ExitCode;

use gepard::ir::Module;
use gepard::jit::Jit;
use gepard::{Level, Options};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Reports an error, or exits as the program does.
pub fn main() -> ExitCode {
    drive(&std::env::args().skip(1).collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

/// Does what the command line asks.
pub fn drive(args: &[String]) -> Result<ExitCode> {
    let [path, output @ ..] = args else {
        return Err("usage: sprout FILE [OUT.o | OUT.ll]".into());
    };
    let module = compiler::compile(path, &std::fs::read_to_string(path)?)?;
    match output.first() {
        None => return run(module),
        Some(output) if output.ends_with(".ll") => std::fs::write(output, module.to_string())?,
        Some(output) => build(module, output)?,
    }
    Ok(ExitCode::SUCCESS)
}

#[allow(unsafe_code)]
fn run(module: Module) -> Result<ExitCode> {
    let jit = Jit::new(Options::new(Level::O2));
    // SAFETY: `main` has this signature, and we trust the program as we would an executable.
    let status = unsafe {
        let code = jit.load(module)?;
        let main = code.function::<extern "C" fn() -> i64>("main")?;
        main()
    };
    Ok(ExitCode::from(status as u8))
}

fn build(module: Module, output: &str) -> Result {
    let (object, _) = gepard::compile(module, &Options::new(Level::O2))?;
    Ok(std::fs::write(output, object)?)
}
