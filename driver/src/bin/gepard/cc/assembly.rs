//! `-masm=intel` for the assembly outside functions, on which it leaves no mark.

use std::ffi::OsString;

use gepard::ir::{self, ReadOptions};
use gepard::{Error, Format, Input};

pub fn is_intel(args: &[OsString]) -> bool {
    let syntax =
        args.iter().rev().find_map(|arg| arg.to_str()?.trim_start_matches('-').strip_prefix("x86-asm-syntax="));
    syntax == Some("intel")
}

/// The front end's IR, with a directive for the syntax that the flags of its job choose.
pub fn with_syntax<'a>(ir: &'a [u8], args: &[OsString], format: Format) -> Result<Input<'a>, Error> {
    if !is_intel(args) {
        return Ok(ir.into());
    }
    let mut module = ir::read(ir, &ReadOptions::default())?;
    // Text returns to AT&T syntax after the module's assembly, and so can be assembled under the same flag.
    if !module.cx.assembly.is_empty() || format == Format::Assembly {
        let directive = module.cx.name(".intel_syntax noprefix");
        module.cx.assembly.insert(0, directive);
    }
    Ok(module.into())
}
