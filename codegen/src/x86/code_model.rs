//! Code models: how much of a program may lie beyond the reach of 32-bit displacements.
//!
//! Code is always position-independent, and calls leave it to the linker to bridge a distance. So
//! the models differ only in their *far* variables, which go into sections of their own and are
//! found through the global offset table.

use gepard_ir::{Context, Global, GlobalId, Linkage};

/// Under the medium and large models, variables of more bytes than this are far. It is the default
/// of GCC's `-mlarge-data-threshold`.
const LARGEST_NEAR: u64 = 65536;

/// What a module's `Code Model` flag asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CodeModel {
    Small,
    Kernel,
    MediumOrLarge,
}

impl CodeModel {
    pub fn of(cx: &Context) -> Self {
        // LLVM numbers the models tiny, small, kernel, medium and large from zero.
        match cx.module_flag("Code Model") {
            ..=1 => Self::Small,
            2 => Self::Kernel,
            3.. => Self::MediumOrLarge,
        }
    }
}

/// Whether the code may end up in a shared library: it was compiled with `-fPIC`, or has no flags
/// that could tell.
pub(crate) fn may_be_shared(cx: &Context) -> bool {
    let has_flags = !cx.named_nodes("llvm.module.flags").is_empty();
    cx.module_flag("PIE Level") == 0 && (cx.module_flag("PIC Level") != 0 || !has_flags)
}

/// Whether no dynamic linker will see the code, as in a kernel. There is then no global offset
/// table, and constants that hold addresses are never written.
pub(crate) fn is_static_kernel(cx: &Context) -> bool {
    CodeModel::of(cx) == CodeModel::Kernel && cx.module_flag("PIC Level") == 0
}

/// Whether `-fno-plt` asks for calls through the global offset table, even of functions that only
/// the back end names.
pub(crate) fn avoids_plt(cx: &Context) -> bool {
    cx.module_flag("RtLibUseGOT") != 0 && !is_static_kernel(cx)
}

/// Whether a symbol may be more than 2 GiB away from the code.
pub(crate) fn may_be_far(cx: &Context, id: GlobalId) -> bool {
    // Of a variable that another module may define, neither the size nor the section is known.
    is_far_if(cx, id, |global| {
        let is_ours = global.linkage.is_local()
            || (global.linkage == Linkage::External && global.is_defined());
        !is_ours || cx.size_of(global.value_type) > LARGEST_NEAR
    })
}

/// Whether a definition goes into the sections that may be so far away.
pub(crate) fn is_far(cx: &Context, id: GlobalId) -> bool {
    is_far_if(cx, id, |global| cx.size_of(global.value_type) > LARGEST_NEAR)
}

fn is_far_if(cx: &Context, id: GlobalId, is_large: impl FnOnce(&Global) -> bool) -> bool {
    let global = cx.global(id);
    let Some(variable) = global.as_variable() else { return false };
    if global.thread_local.is_some() {
        return false;
    }
    match variable.code_model {
        Some(model) => cx.bytes(model) == b"large",
        None => is_large(global) && CodeModel::of(cx) == CodeModel::MediumOrLarge,
    }
}
