//! The shuffles that one instruction of AVX-512 does.

use super::patterns::{Operands, as_blend, immediate_for};
use super::picks::{CHUNK, Move, Node, Picks};
use super::plan::Planner;
use crate::x86::legalize::vector::byte_picks::{Domain, Pick};
use crate::x86::{Op as X86, Size};

/// The truth table with which `vpternlog` computes `rm ? b : a`.
const CHOICE: u8 = 0xd8;

impl Planner<'_> {
    /// Replaces one chunk or one half of a `zmm` register by the start of another register.
    pub fn insert_piece(&mut self, picks: &Picks) -> Option<Node> {
        if picks.size() != Size::S512 {
            return None;
        }
        for (width, op) in [(2 * CHUNK, X86::Vinsertf64x4), (CHUNK, X86::Vinsertf128)] {
            let Some(mut pieces) = picks.lanes(width) else { continue };
            let inserted = pieces.moves().find(|step| step.from != step.to)?;
            pieces[inserted.to] = Pick::Any;
            let base = pieces.iter().find_map(|pick| pick.source()).unwrap_or(inserted.source);
            let is_kept = |(to, &pick): (usize, &Pick<Node>)| {
                pick.source().is_none_or(|source| source == base) && pick.index_or(to) == to
            };
            if inserted.from == 0 && pieces.iter().enumerate().all(is_kept) {
                return self.instruction(
                    op,
                    Size::S512,
                    inserted.to as u8,
                    &[base, inserted.source],
                );
            }
        }
        None
    }

    /// `vshufi64x2`: two chunks of one operand, and then two of another.
    pub fn shuffle_chunks(&mut self, picks: &Picks) -> Option<Node> {
        let chunks = picks.lanes(CHUNK).filter(|chunks| chunks.len() == 4)?;
        let mut operands = Operands::default();
        for (to, &pick) in chunks.iter().enumerate() {
            if !operands.bind(to / 2, pick) {
                return None;
            }
        }
        let op = self.choose(X86::Vshufi64x2, X86::Vshuff64x2, Size::S512)?;
        self.instruction(op, Size::S512, immediate_for(&chunks), &operands.finish()?)
    }

    /// `valign`: the end of one whole register, followed by the start of another.
    pub fn align(&mut self, picks: &Picks) -> Option<Node> {
        let width = picks.lane_width();
        let op = match width {
            8 => X86::Valignq,
            4 => X86::Valignd,
            _ => return None,
        };
        let lanes = picks.lanes(width)?;
        let count = lanes.len();
        let Move { from, to, .. } = lanes.moves().next()?;
        let distance = (count + from - to) % count;
        let mut operands = Operands::default();
        for (to, &pick) in lanes.iter().enumerate() {
            let from = (to + distance) % count;
            if pick.index_or(from) != from {
                return None;
            }
            if !operands.bind((to + distance) / count, pick) {
                return None;
            }
        }
        let [low, high] = operands.finish()?;
        self.instruction(op, picks.size(), distance as u8, &[high, low])
    }

    /// Any blend, by `vpternlog` with a constant.
    pub fn blend_by_logic(&mut self, picks: &Picks) -> Option<Node> {
        if !self.supports(X86::Vpternlogd, picks.size()) {
            return None;
        }
        let ([first, second], from_second) = as_blend(picks)?;
        let mask = self.byte_mask(picks.len(), from_second);
        self.instruction(X86::Vpternlogd, picks.size(), CHOICE, &[first, mask, second])
    }

    /// `vpermt2*`: any shuffle of two registers, one of which may be zero.
    pub fn permute_two_by_indices(&mut self, picks: &Picks) -> Option<Node> {
        use X86::*;
        let tables = match picks.sources()[..] {
            [first, second] if !picks.has_zeros() => [first, second],
            [only] if picks.has_zeros() => [only, Node::ZERO],
            _ => return None,
        };
        let width = picks.lane_width();
        let op = match (width, self.domain) {
            (1, _) => Vpermt2b,
            (2, _) => Vpermt2w,
            (4, Domain::Integer) => Vpermt2d,
            (4, Domain::Float) => Vpermt2ps,
            (_, Domain::Integer) => Vpermt2q,
            (_, Domain::Float) => Vpermt2pd,
        };
        if !self.supports(op, picks.size()) {
            return None;
        }
        let lanes = picks.lanes(width)?;
        let indices = self.indices(&lanes, width, |pick| {
            pick.index_or(0) + if pick.source() == Some(tables[1]) { lanes.len() } else { 0 }
        });
        self.instruction(op, picks.size(), 0, &[tables[0], tables[1], indices])
    }
}
