#![doc = include_str!("../README.md")]

mod branch_weights;
mod byte_range;
mod bytes;
pub mod dce;
pub mod dse;
mod forwarding;
mod frame_escapes;
pub mod gvn;
pub mod if_convert;
pub mod jump_threading;
pub mod library_calls;
pub mod mark_tail_calls;
pub mod memcpy;
mod memory_intrinsic;
pub mod reassociate;
pub mod simplify;
pub mod simplify_cfg;
pub mod sink;
pub mod slp;
pub mod sroa;
pub mod switch_to_table;
pub mod tail_recursion;
mod variables;
mod walk;

/// The memory that the passes of this crate reuse from one function to the next. Keep one per
/// thread.
#[derive(Default)]
pub struct Scratch {
    dead: gepard_edit::dead::Scratch,
    aliases: gepard_analysis::Aliases,
    conditions: gepard_analysis::conditions::Conditions,
    dse: dse::Scratch,
    gvn: gvn::Scratch,
    memcpy: memcpy::Scratch,
    reassociate: reassociate::Scratch,
    sink: sink::Scratch,
    variables: variables::SsaVariables,
    if_convert: if_convert::Scratch,
    jump_threading: jump_threading::Scratch,
    simplify: simplify::Scratch,
    simplify_cfg: simplify_cfg::Scratch,
    sroa: sroa::Scratch,
}
