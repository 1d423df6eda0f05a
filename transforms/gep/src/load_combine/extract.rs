//! Pieces that are used apart, which is safe only if none of them can be poison.

use gepard_edit::Changed;
use gepard_ir::{BinOp, Builder, CastOp, Flags, KnownMd, Value};

use super::{Combiner, Piece, sort_by_address, with_offsets};

/// How many loads of a block are searched for neighbours at a time.
const WINDOW: usize = 32;

impl Combiner<'_> {
    pub(super) fn combine_apart(&mut self) -> Changed {
        let (func, cx, mut changed) = (&*self.func, self.cx, Changed::NO);
        let is_defined =
            |&inst: &Value| cx.attached(func.attachments(inst), KnownMd::NoUndef).is_some();
        let loads: Vec<Value> = func.all_insts().filter(is_defined).collect();
        let windows: Vec<&[Value]> = loads
            .chunk_by(|&a, &b| func.block_of(a) == func.block_of(b))
            .flat_map(|loads| loads.chunks(WINDOW))
            .collect();
        for window in windows {
            let mut pieces: Vec<Piece> =
                window.iter().filter_map(|&load| Piece::of(self.func, cx, load)).collect();
            sort_by_address(&mut pieces, |piece| piece);
            pieces.chunk_by(Piece::precedes).for_each(|run| changed += self.combine_run(run));
        }
        changed
    }

    fn combine_run(&mut self, mut run: &[Piece]) -> Changed {
        let mut changed = Changed::NO;
        while !run.is_empty() {
            let count = self.widen_prefix(run).map_or(1, |(wide, count)| {
                self.recover(wide, &run[..count]);
                changed.bump();
                count
            });
            run = &run[count..];
        }
        changed
    }

    /// Replaces each piece by its bits of the wide value.
    fn recover(&mut self, wide: Value, run: &[Piece]) {
        let (ty, total) = (self.func.ty(wide), run.iter().map(|piece| piece.bytes).sum::<i64>());
        for (piece, offset) in with_offsets(run) {
            let below = if self.cx.layout().is_big_endian() {
                total - piece.bytes - offset
            } else {
                offset
            };
            let mut builder = Builder::before(self.func, self.cx, piece.load);
            let amount = builder.int(ty, 8 * below);
            let shifted = if below == 0 {
                wide
            } else {
                builder.binary(BinOp::LShr, Flags::NONE, wide, amount)
            };
            let bits = builder.cast(CastOp::Trunc, shifted, builder.func.ty(piece.load));
            self.func.replace(piece.load, bits);
        }
    }
}
