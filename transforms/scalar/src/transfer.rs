//! The intrinsics that write memory: `memcpy`, `memmove` and `memset` as one kind of thing, and
//! lifetime markers.

use gepard_analysis::Location;
use gepard_ir::{Align, Context, Function, Intrinsic, Op, Value};

/// A `memcpy`, `memmove` or `memset` that is not volatile.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub inst: Value,
    pub to: Value,
    /// The address that is read, or the byte that is repeated.
    pub from: Value,
    pub is_copy: bool,
    /// The number of bytes, if that is a constant.
    pub size: Option<u64>,
}

impl Transfer {
    #[inline]
    pub fn of(func: &Function, inst: Value) -> Option<Self> {
        let size = Location::destination(func, inst)?.size;
        let [_, to, from, _, volatile] =
            (func.operand_count(inst) == 5).then(|| func.unpack(inst))?;
        let is_copy = func.ty(from).is_pointer();
        (func.as_int(volatile) == Some(0)).then_some(Self { inst, to, from, is_copy, size })
    }

    /// The stated alignments of the destination and of the source.
    pub fn alignments(&self, func: &Function, cx: &Context) -> [Align; 2] {
        let signature = func.op(self.inst).sig().map(|sig| cx.signature(sig));
        [0, 1].map(|index| {
            signature.and_then(|s| cx.attrs(s.param(index)).align()).unwrap_or(Align::ONE)
        })
    }
}

/// Whether `inst` starts or ends the lifetime of an alloca.
#[inline]
pub fn is_lifetime_marker(func: &Function, inst: Value) -> bool {
    matches!(func.op(inst), Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..))
}
