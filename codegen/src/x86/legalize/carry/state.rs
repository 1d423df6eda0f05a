//! What the search for carry chains knows so far.

use gepard_ir::{BinOp, Value};
use rustc_hash::FxHashMap;

use crate::x86::legalize::legalizer::Legalizer;

/// The results of a link.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub result: Value,
    pub carry: Value,
}

/// The search for the links of one function.
pub(super) struct CarryChains<'l, 'a> {
    pub legalizer: &'l mut Legalizer<'a>,
    /// The sums of 128 bits that links have replaced.
    pub wide_sums: FxHashMap<Value, WideSum>,
    /// For a call of an overflow intrinsic, the result of the link that does its work.
    pub superseded: FxHashMap<Value, Value>,
}

/// A sum or difference of 128 bits that a link has replaced.
#[derive(Clone, Copy)]
pub(super) struct WideSum {
    pub op: BinOp,
    pub link: Link,
    /// Its terms, if it has only two.
    pub terms: Option<[Value; 2]>,
}
