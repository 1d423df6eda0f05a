//! One view of `llvm.memcpy`, `llvm.memmove` and `llvm.memset` (LLVM's `MemIntrinsic`).

use gepard_analysis::Location;
use gepard_ir::{Align, Context, Function, Value};

/// A `memcpy`, `memmove` or `memset` that is not volatile.
#[derive(Clone, Copy)]
pub struct MemoryIntrinsic {
    pub inst: Value,
    pub destination: Value,
    /// The address that a copy reads, or the byte that a `memset` repeats.
    pub source: Value,
    pub is_copy: bool,
    /// The number of bytes, if that is a constant.
    pub size: Option<u64>,
}

impl MemoryIntrinsic {
    #[inline]
    pub fn of(func: &Function, inst: Value) -> Option<Self> {
        let size = Location::destination(func, inst)?.size;
        // Further operands belong to operand bundles.
        if func.operand_count(inst) != 5 {
            return None;
        }
        let [_callee, destination, source, _length, is_volatile] = func.unpack(inst);
        if func.as_int(is_volatile) != Some(0) {
            return None;
        }
        Some(Self { inst, destination, source, is_copy: func.ty(source).is_pointer(), size })
    }

    pub fn destination_align(&self, func: &Function, cx: &Context) -> Align {
        self.argument_align(func, cx, 0)
    }

    pub fn source_align(&self, func: &Function, cx: &Context) -> Align {
        self.argument_align(func, cx, 1)
    }

    fn argument_align(&self, func: &Function, cx: &Context, index: usize) -> Align {
        let Some(sig) = func.op(self.inst).sig() else { return Align::ONE };
        cx.attrs(cx.signature(sig).param(index)).align().unwrap_or(Align::ONE)
    }
}
