//! Reads a module as text or bitcode, verifies it and prints it.
//!
//! Usage: `cargo run --example reprint -- FILE`

use std::error::Error;
use std::process::ExitCode;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: reprint FILE")?;
    match gepard_ir::parse(std::fs::read(&path)?) {
        Ok(module) => module.write_text(&mut std::io::stdout().lock())?,
        Err(error) => {
            eprintln!("{}", error.render(&path));
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}
