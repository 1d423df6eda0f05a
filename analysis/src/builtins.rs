//! Whether a function of the C library may be taken to be the standard one.

use gepard_ir::{Context, GlobalId};

/// Whether `function` was compiled with `-fno-builtin`, or with `-fno-builtin-NAME` for this
/// `name`.
pub fn is_builtin_disabled(cx: &Context, function: GlobalId, name: &[u8]) -> bool {
    let (attrs, key) = (cx.function_attrs(function), format!("no-builtin-{}", name.escape_ascii()));
    attrs.string(cx, "no-builtins").or(attrs.string(cx, &key)).is_some()
}
