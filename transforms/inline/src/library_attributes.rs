//! Attributes for the declarations of the C library, which front ends leave to the optimizer.
//!
//! Without them a call of `memcmp` or `sqrt` could change any variable, and every pointer passed to
//! one would escape.
//!
//! Cost: one look at each symbol. Gives up on: functions that the module defines, declarations
//! with another type, and everything under `-fno-builtin`.

use gepard_analysis::is_builtin_disabled;
use gepard_edit::Changed;
use gepard_ir::{Attr, Context, GlobalId, MemoryEffects, MemoryKind, ModRef, Type};

use crate::attributes::{describe_function, describe_uncaptured};

/// What some functions have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    /// They read through their pointers, and keep nothing of them.
    Inspect,
    /// They read through their pointers, and return one that is based on the first.
    Search,
    /// They touch only the allocator's own memory, and `errno`.
    Allocate,
    /// They touch only `errno`.
    Mathematics,
}

/// Describes the library functions that the module declares.
pub fn run(cx: &mut Context) -> Changed {
    cx.globals().into_iter().filter_map(|id| Some(describe(cx, id, family_of(cx, id)?))).sum()
}

fn family_of(cx: &Context, id: GlobalId) -> Option<Family> {
    let global = Some(cx.global(id))
        .filter(|global| global.as_function().is_some() && !global.is_defined())?;
    let (name, ptr, int, size) =
        (cx.bytes(global.name()), Type::PTR, Type::I32, cx.layout().index_type(Type::PTR));
    let (stem, float) = name.strip_suffix(b"f").map_or((name, Type::F64), |stem| (stem, Type::F32));
    let (family, result, params): (_, _, &[Type]) = match name {
        b"memcmp" | b"bcmp" | b"strncmp" => (Family::Inspect, int, &[ptr, ptr, size]),
        b"strcmp" => (Family::Inspect, int, &[ptr, ptr]),
        b"strlen" => (Family::Inspect, size, &[ptr]),
        b"strspn" | b"strcspn" => (Family::Inspect, size, &[ptr, ptr]),
        b"memchr" | b"memrchr" => (Family::Search, ptr, &[ptr, int, size]),
        b"strchr" | b"strrchr" => (Family::Search, ptr, &[ptr, int]),
        b"strstr" | b"strpbrk" => (Family::Search, ptr, &[ptr, ptr]),
        b"malloc" => (Family::Allocate, ptr, &[size]),
        b"calloc" => (Family::Allocate, ptr, &[size, size]),
        _ => (Family::Mathematics, float, &[float; 2][..mathematical_arity(stem)?]),
    };
    let (attrs, types) = (cx.function_attrs(id), cx.signature_of(id).types(cx));
    let is_disabled = attrs.has(Attr::NoBuiltin)
        || attrs.has(Attr::StrictFp)
        || is_builtin_disabled(cx, id, name);
    (!is_disabled && types.result == result && *types.params == *params && !types.variadic)
        .then_some(family)
}

fn mathematical_arity(name: &[u8]) -> Option<usize> {
    match name {
        b"sin" | b"cos" | b"tan" | b"asin" | b"acos" | b"atan" | b"sinh" | b"cosh" | b"tanh" => {
            Some(1)
        }
        b"exp" | b"exp2" | b"expm1" | b"log" | b"log2" | b"log10" | b"log1p" | b"sqrt"
        | b"cbrt" => Some(1),
        b"atan2" | b"fmod" | b"hypot" | b"pow" => Some(2),
        _ => None,
    }
}

fn describe(cx: &mut Context, id: GlobalId, family: Family) -> Changed {
    let sets_errno = MemoryEffects::NONE.with(MemoryKind::Errno, ModRef::WRITE);
    let memory = match family {
        Family::Inspect | Family::Search => {
            MemoryEffects::NONE.with(MemoryKind::Argument, ModRef::READ)
        }
        Family::Allocate => sets_errno.with(MemoryKind::Inaccessible, ModRef::all()),
        Family::Mathematics => sets_errno,
    };
    let before = cx.function(id).sig;
    cx.edit_signature(id, |cx, signature| {
        signature.function =
            describe_function(cx, signature.function, [Attr::NoUnwind, Attr::WillReturn], memory);
        let params = &signature.types(cx).params;
        for index in (0..params.len())
            .filter(|&index| family == Family::Inspect && params[index].is_pointer())
        {
            let set = signature.param_mut(index);
            *set = describe_uncaptured(cx, *set, ModRef::READ);
        }
    });
    Changed::from(cx.function(id).sig != before)
}
