//! What tracers and patchers want at the very start of a function, before its prologue.

use gepard_ir::Name;

/// The code before a function's prologue. By default there is none.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct EntryHooks {
    /// `-fpatchable-function-entry`.
    pub patchable_nops: Option<PatchableNops>,
    /// `-fms-hotpatch`: the first instruction has room for a short jump.
    pub is_hot_patchable: bool,
    /// `-mfentry`: the function starts by calling `__fentry__`, which keeps every register.
    pub calls_fentry: bool,
}

/// No-ops around a function's entry, which may be overwritten while the program runs.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub struct PatchableNops {
    /// How many bytes of them lie before the function's symbol.
    pub before_entry: u16,
    /// How many bytes lie after it.
    pub after_entry: u16,
    /// The section that lists their address, if not the usual one.
    pub section: Option<Name>,
}
