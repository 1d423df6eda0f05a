//! Adds attributes to declarations of the C library, which front ends leave to the optimizer
//! (LLVM's `inferattrs`).
//!
//! Without them a call of `memcmp` or `sqrt` could change any variable, and would capture every
//! pointer that is passed to it. The facts come from [`LibraryFunction::effects`].
//!
//! Cost: one look at each symbol. Gives up on: functions that the module defines, declarations
//! with another type or with `strictfp`, and everything under `-fno-builtin`.

use gepard_analysis::{LibraryEffects, LibraryFunction};
use gepard_edit::Changed;
use gepard_ir::{Attr, Context, GlobalId, MemoryEffects, MemoryKind, ModRef};

use crate::attributes::{describe_function, describe_uncaptured};

/// Adds attributes to the library functions that the module declares.
pub fn run(cx: &mut Context) -> Changed {
    let mut changed = Changed::NO;
    for id in cx.globals() {
        if let Some(function) = LibraryFunction::declared_as(cx, id)
            && !cx.function_attrs(id).has(Attr::StrictFp)
        {
            changed += add_attributes(cx, id, function.effects());
        }
    }
    changed
}

fn add_attributes(cx: &mut Context, id: GlobalId, effects: LibraryEffects) -> Changed {
    let sets_errno = MemoryEffects::NONE.with(MemoryKind::Errno, ModRef::WRITE);
    let memory = match effects {
        LibraryEffects::Unknown => return Changed::NO,
        LibraryEffects::Inspects | LibraryEffects::Searches => {
            MemoryEffects::NONE.with(MemoryKind::Argument, ModRef::READ)
        }
        LibraryEffects::Allocates => sets_errno.with(MemoryKind::Inaccessible, ModRef::all()),
        LibraryEffects::SetsErrno => sets_errno,
    };
    let before = cx.function(id).sig;
    cx.edit_signature(id, |cx, signature| {
        signature.function =
            describe_function(cx, signature.function, [Attr::NoUnwind, Attr::WillReturn], memory);
        for (index, ty) in signature.types(cx).params.iter().enumerate() {
            if effects == LibraryEffects::Inspects && ty.is_pointer() {
                let attrs = signature.param_mut(index);
                *attrs = describe_uncaptured(cx, *attrs, ModRef::READ);
            }
        }
    });
    Changed::from(cx.function(id).sig != before)
}
