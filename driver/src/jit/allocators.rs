//! The functions that allocate and free. A process must agree on one set of them, since libraries
//! free what their callers allocate, and the other way round.

use gepard_analysis::LibraryFunction;
use object::LittleEndian as LE;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{FileHeader, Sym};

use super::bind::Elf;

/// `operator new` and `operator delete`, for objects and arrays, with their first parameter.
const OPERATORS: [&str; 4] = ["_Znwm", "_Znam", "_ZdlPv", "_ZdaPv"];
/// The parameters that may follow in the replaceable forms, in their order: a size, an alignment,
/// `nothrow`.
const OPTIONAL_PARAMETERS: [&str; 3] = ["m", "St11align_val_t", "RKSt9nothrow_t"];

pub(super) fn is_allocator(name: &[u8]) -> bool {
    let Some(mut rest) =
        OPERATORS.iter().find_map(|operator| name.strip_prefix(operator.as_bytes()))
    else {
        return LibraryFunction::from_name(name).is_some_and(LibraryFunction::is_malloc_family);
    };
    for parameter in OPTIONAL_PARAMETERS {
        rest = rest.strip_prefix(parameter.as_bytes()).unwrap_or(rest);
    }
    rest.is_empty()
}

/// Whether an ELF object or shared library exports its own `malloc`, `operator new` or one of their
/// kin.
///
/// The libraries of a running process stay with the allocator that they started with, so such code
/// needs a process of its own if it exchanges memory with them.
pub fn replaces_allocator(file: &[u8]) -> bool {
    let Ok(sections) = Elf::parse(file).and_then(|header| header.sections(LE, file)) else {
        return false;
    };
    for kind in [SHT_SYMTAB, SHT_DYNSYM] {
        let Ok(table) = sections.symbols(LE, file, kind) else { continue };
        for symbol in table.iter() {
            let is_exported = !symbol.is_local() && !symbol.is_undefined(LE);
            if is_exported && table.symbol_name(LE, symbol).is_ok_and(is_allocator) {
                return true;
            }
        }
    }
    false
}
