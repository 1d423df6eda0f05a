//! Combines loads that are used separately, and extracts each from the wide value. That is legal
//! only if none of them can be poison.
//!
//! ```text
//! %a = load i16 %p, !noundef                  %wide = load i32 %p
//! %b = load i16 (%p + 2), !noundef     =>     %a = trunc %wide
//!                                             %b = trunc (lshr %wide, 16)
//! ```

use gepard_edit::Changed;
use gepard_ir::{BinOp, Builder, CastOp, Flags, KnownMd, Value};

use super::{LoadCombiner, NarrowLoad, WideLoad, sort_by_address};

/// How many loads of a block are searched for neighbours at a time. Sorting them by address is
/// quadratic, so this bounds compile time.
const WINDOW_SIZE: usize = 32;

impl LoadCombiner<'_> {
    pub(super) fn combine_and_extract(&mut self) -> Changed {
        let func = &*self.func;
        let cx = self.cx;
        let is_noundef =
            |&inst: &Value| cx.attached(func.attachments(inst), KnownMd::NoUndef).is_some();
        let candidates: Vec<Value> = func.all_insts().filter(is_noundef).collect();
        let mut windows: Vec<&[Value]> = Vec::new();
        for in_one_block in candidates.chunk_by(|&a, &b| func.block_of(a) == func.block_of(b)) {
            windows.extend(in_one_block.chunks(WINDOW_SIZE));
        }

        let mut changed = Changed::NO;
        for window in windows {
            let mut loads: Vec<NarrowLoad> =
                window.iter().filter_map(|&inst| NarrowLoad::of(self.func, cx, inst)).collect();
            sort_by_address(&mut loads, |load| load);
            for run in loads.chunk_by(NarrowLoad::is_followed_by) {
                changed += self.combine_run(run);
            }
        }
        changed
    }

    /// Covers a run greedily with wide loads.
    fn combine_run(&mut self, mut run: &[NarrowLoad]) -> Changed {
        let mut changed = Changed::NO;
        while !run.is_empty() {
            let Some(WideLoad { value, count }) = self.widen_prefix(run) else {
                run = &run[1..];
                continue;
            };
            self.extract_all(value, &run[..count]);
            changed.bump();
            run = &run[count..];
        }
        changed
    }

    /// Replaces each load of `run` by its bits of `wide`.
    fn extract_all(&mut self, wide: Value, run: &[NarrowLoad]) {
        let wide_type = self.func.ty(wide);
        let total_bytes: i64 = run.iter().map(|load| load.bytes).sum();
        let mut offset = 0;
        for load in run {
            let less_significant_bytes = if self.cx.layout().is_big_endian() {
                total_bytes - load.bytes - offset
            } else {
                offset
            };
            let mut builder = Builder::before(self.func, self.cx, load.inst);
            let shift = builder.int(wide_type, 8 * less_significant_bytes);
            let mut value = wide;
            if less_significant_bytes != 0 {
                value = builder.binary(BinOp::LShr, Flags::NONE, wide, shift);
            }
            let value = builder.cast(CastOp::Trunc, value, builder.func.ty(load.inst));
            self.func.replace(load.inst, value);
            offset += load.bytes;
        }
    }
}
