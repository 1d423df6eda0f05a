//! The shuffles that one instruction does.

use super::picks::{CHUNK, Move, Node, Picks, vector_size};
use super::plan::Planner;
use crate::x86::legalize::vector::byte_picks::{Domain, Pick};
use crate::x86::legalize::vector::emit::{UNPACK_HIGH, UNPACK_LOW, shuffle_imm};
use crate::x86::legalize::vector::resize::{LaneKind, extension_instruction};
use crate::x86::machine_op::{MachineOp, SourceSlots};
use crate::x86::{Op as X86, Size};

/// The widths of lanes in bytes.
pub(super) const WIDTHS: [usize; 4] = [1, 2, 4, 8];
/// An index of `pshufb` that gives zero.
const PSHUFB_ZERO: u8 = 0x80;
/// Half of the immediate of `vperm2f128` that gives zeros.
const PERM2_ZERO: u8 = 8;

/// Where an instruction takes a byte from, within the same chunk.
pub(super) enum Origin {
    Zero,
    Operand { operand: usize, byte: usize },
}

/// The two operands of an instruction, as a match finds them. They may be the same, or zero.
#[derive(Default)]
pub(super) struct Operands([Option<Node>; 2]);

impl Operands {
    /// Makes `operand` the source of `pick`, and tells whether it was no other already.
    #[must_use]
    pub fn bind(&mut self, operand: usize, pick: Pick<Node>) -> bool {
        pick.source().is_none_or(|source| *self.0[operand].get_or_insert(source) == source)
    }

    /// One that nothing reads is the same as the other.
    pub fn finish(self) -> Option<[Node; 2]> {
        let [first, second] = self.0;
        Some([first.or(second)?, second.or(first)?])
    }
}

/// The operands with which an instruction that has this `origin` for each byte of a chunk does
/// `picks`, which must not cross chunks.
fn match_origins(picks: &Picks, origin: impl Fn(usize) -> Origin) -> Option<[Node; 2]> {
    let mut operands = Operands::default();
    for (to, &pick) in picks.iter().enumerate() {
        match origin(to % CHUNK) {
            Origin::Operand { operand, byte } if pick.index_or(byte) % CHUNK == byte => {
                if !operands.bind(operand, pick) {
                    return None;
                }
            }
            Origin::Zero if !matches!(pick, Pick::From(..)) => {}
            _ => return None,
        }
    }
    operands.finish()
}

/// `punpck`: interleaves the lanes of one half of each chunk of two operands.
#[derive(Clone, Copy)]
pub(super) struct Unpack {
    pub width: usize,
    /// The first byte of the half: 0 or 8.
    pub start: usize,
}

impl Unpack {
    /// All of them, the widest first.
    pub fn all() -> impl Iterator<Item = Self> {
        WIDTHS.into_iter().rev().flat_map(|width| [0, 8].map(|start| Self { width, start }))
    }

    /// The operand that the byte at `to` comes from.
    pub fn operand(self, to: usize) -> usize {
        to / self.width % 2
    }

    /// Where in its chunk the byte at `to` comes from.
    pub fn byte(self, to: usize) -> usize {
        self.start + to % CHUNK / self.width / 2 * self.width + to % self.width
    }
}

/// The immediate that picks these four lanes, each modulo 4. A free lane stays in its place.
pub(super) fn immediate_for(lanes: &[Pick<Node>]) -> u8 {
    shuffle_imm(std::array::from_fn(|to| (lanes[to].index_or(to) % 4) as u8))
}

impl Planner<'_> {
    /// Does `picks` by one instruction, if there is one. Those that need a constant come last.
    pub fn one_instruction(&mut self, picks: &Picks) -> Option<Node> {
        if picks.crosses_chunks() {
            return self.first(
                picks,
                &[
                    Self::broadcast,
                    Self::zero_extend,
                    Self::move_halves,
                    Self::insert_piece,
                    Self::shuffle_chunks,
                    Self::permute_quadwords,
                    Self::align,
                    Self::permute_by_indices,
                    Self::permute_two_by_indices,
                ],
            );
        }
        self.first(
            picks,
            &[
                Self::broadcast,
                Self::permute_doublewords,
                Self::keep_low_quadword,
                Self::keep_low_half,
                Self::zero_extend,
                Self::shift,
                Self::blend_by_immediate,
                Self::unpack,
                Self::permute_words_of_one_half,
                Self::shufps,
                Self::shufpd,
                Self::insertps,
                Self::rotate,
                Self::clear_bytes,
                Self::permute_bytes,
                Self::blend_by_logic,
                Self::permute_two_by_indices,
            ],
        )
    }

    /// Copies the first lane of a source to all.
    fn broadcast(&mut self, picks: &Picks) -> Option<Node> {
        use X86::*;
        let (source, size) = (picks.only_source()?, picks.size());
        let is_broadcast = |width: &usize| picks.moves().all(|step| step.from == step.to % width);
        let op = match WIDTHS.into_iter().rev().find(is_broadcast)? {
            1 => Vpbroadcastb,
            2 => Vpbroadcastw,
            4 => self.choose(Vpbroadcastd, Vbroadcastss, size)?,
            _ if size == Size::S128 => self.choose(Vpbroadcastq, Movddup, size)?,
            _ => self.choose(Vpbroadcastq, Vbroadcastsd, size)?,
        };
        self.instruction(op, size, 0, &[source])
    }

    /// `pmovzx`.
    fn zero_extend(&mut self, picks: &Picks) -> Option<Node> {
        let source = picks.moves().next()?.source;
        for (narrow, wide) in [(4, 8), (2, 4), (1, 2), (2, 8), (1, 4), (1, 8)] {
            let fits = |(to, &pick): (usize, &Pick<Node>)| {
                let is_extension = to % wide >= narrow;
                let from = to / wide * narrow + to % wide;
                pick == Pick::Any
                    || pick == if is_extension { Pick::Zero } else { Pick::of(source, from) }
            };
            if picks.iter().enumerate().all(fits) {
                let [from, to] = [narrow, wide].map(|bytes| 8 * bytes as u32);
                let op = extension_instruction(from, to, LaneKind::Unsigned);
                return self.instruction(op, picks.size(), 0, &[source]);
            }
        }
        None
    }
}

/// Within chunks.
impl Planner<'_> {
    /// `pshufd` and its kin.
    fn permute_doublewords(&mut self, picks: &Picks) -> Option<Node> {
        let (source, size) = (picks.only_source()?, picks.size());
        let imm = immediate_for(&picks.repeated_lanes(4)?);
        let op = self.choose(X86::Pshufd, X86::Vpermilps, size)?;
        if op == X86::Pshufd && self.domain == Domain::Float {
            return self.instruction(X86::Shufps, size, imm, &[source, source]);
        }
        self.instruction(op, size, imm, &[source])
    }

    /// `movq`.
    fn keep_low_quadword(&mut self, picks: &Picks) -> Option<Node> {
        let [source, _] = match_origins(picks, |byte| {
            if byte < 8 { Origin::Operand { operand: 0, byte } } else { Origin::Zero }
        })?;
        self.instruction(X86::Movq, picks.size(), 0, &[source])
    }

    /// A move of an `xmm` or `ymm` register, which clears the rest of a larger one.
    fn keep_low_half(&mut self, picks: &Picks) -> Option<Node> {
        let last = picks.moves().last()?;
        let size = vector_size(last.to + 1);
        let is_kept = |(to, &pick): (usize, &Pick<Node>)| {
            pick == Pick::Any || pick == Pick::of(last.source, to)
        };
        if size == picks.size() || !picks[..size.bytes() as usize].iter().enumerate().all(is_kept) {
            return None;
        }
        let machine = MachineOp { op: X86::MovupsZeroing, size, sources: SourceSlots::Rm, imm: 0 };
        self.machine_step(machine, picks.size(), &[last.source])
    }

    /// Shifts lanes of 2 to 16 bytes by whole bytes.
    fn shift(&mut self, picks: &Picks) -> Option<Node> {
        use X86::*;
        let Move { from, to, .. } = picks.moves().next()?;
        let distance = from as isize - to as isize;
        let shifts =
            [(2, Psllw, Psrlw), (4, Pslld, Psrld), (8, Psllq, Psrlq), (16, Pslldq, Psrldq)];
        for (width, left, right) in shifts {
            let origin = |to: usize| match to.checked_add_signed(distance) {
                Some(byte) if byte / width == to / width => Origin::Operand { operand: 0, byte },
                _ => Origin::Zero,
            };
            let op = if distance < 0 { left } else { right };
            if let Some([source, _]) = match_origins(picks, origin)
                && self.supports(op, picks.size())
            {
                let bytes = distance.unsigned_abs() as u8;
                let imm = if width == CHUNK { bytes } else { 8 * bytes };
                let machine = MachineOp { op, size: picks.size(), sources: SourceSlots::AImm, imm };
                return self.machine_step(machine, picks.size(), &[source]);
            }
        }
        None
    }

    /// `blendps`, `vpblendd`, `pblendw`, or before those `movss` and `movsd`.
    pub fn blend_by_immediate(&mut self, picks: &Picks) -> Option<Node> {
        let size = picks.size();
        if let Some(lanes) = picks.lanes(4) {
            let ([first, second], from_second) = as_blend(&lanes)?;
            if let Some(op) = self.choose(X86::Vpblendd, X86::Blendps, size) {
                // The source of fewer lanes is more likely a load, so it goes last.
                let all = u8::MAX >> (8 - lanes.len());
                if 2 * from_second.count_ones() >= all.count_ones() {
                    return self.instruction(op, size, from_second as u8 ^ all, &[second, first]);
                }
                return self.instruction(op, size, from_second as u8, &[first, second]);
            }
            let last_of_first = lanes.iter().rposition(|pick| pick.source() == Some(first))?;
            let op = match last_of_first {
                0 => X86::MovssMerge,
                1 => X86::MovsdMerge,
                _ => return None,
            };
            return self.instruction(op, size, 0, &[second, first]);
        }
        let (operands, from_second) = as_blend(&picks.repeated_lanes(2)?)?;
        self.instruction(X86::Pblendw, size, from_second as u8, &operands)
    }

    fn unpack(&mut self, picks: &Picks) -> Option<Node> {
        Unpack::all().find_map(|unpack| {
            let operands = match_origins(picks, |to| Origin::Operand {
                operand: unpack.operand(to),
                byte: unpack.byte(to),
            })?;
            self.unpack_instruction(unpack, picks.size(), operands)
        })
    }

    pub fn unpack_instruction(
        &mut self,
        Unpack { width, start }: Unpack,
        size: Size,
        operands: [Node; 2],
    ) -> Option<Node> {
        use X86::*;
        let (integers, floats) = match start {
            0 => (UNPACK_LOW, [Unpcklps, Unpcklpd]),
            _ => (UNPACK_HIGH, [Unpckhps, Unpckhpd]),
        };
        let integer = integers[width.ilog2() as usize];
        let float = if width >= 4 { floats[width / 8] } else { integer };
        self.instruction(self.choose(integer, float, size)?, size, 0, &operands)
    }

    /// `pshuflw` or `pshufhw`.
    fn permute_words_of_one_half(&mut self, picks: &Picks) -> Option<Node> {
        let source = picks.only_source()?;
        let words = picks.repeated_lanes(2)?;
        for (op, half) in [(X86::Pshuflw, 0), (X86::Pshufhw, 1)] {
            let fits = |Move { from, to, .. }| from == to || (from / 4 == half && to / 4 == half);
            if words.moves().all(fits) {
                let imm = immediate_for(&words[4 * half..]);
                return self.instruction(op, picks.size(), imm, &[source]);
            }
        }
        None
    }

    /// Takes the two low lanes of each chunk from one operand, and the two high ones from another.
    pub fn shufps(&mut self, picks: &Picks) -> Option<Node> {
        let lanes = picks.repeated_lanes(4)?;
        let mut operands = Operands::default();
        for (to, &pick) in lanes.iter().enumerate() {
            if !operands.bind(to / 2, pick) {
                return None;
            }
        }
        self.instruction(X86::Shufps, picks.size(), immediate_for(&lanes), &operands.finish()?)
    }

    /// Takes the even lanes from one operand, and the odd ones from another. Chunks may differ.
    fn shufpd(&mut self, picks: &Picks) -> Option<Node> {
        let mut operands = Operands::default();
        let mut imm = 0;
        for (to, &pick) in picks.lanes(8)?.iter().enumerate() {
            if !operands.bind(to % 2, pick) {
                return None;
            }
            imm |= (pick.index_or(0) as u8 % 2) << to;
        }
        self.instruction(X86::Shufpd, picks.size(), imm, &operands.finish()?)
    }

    /// Replaces one lane by any of another register, and clears any lanes.
    fn insertps(&mut self, picks: &Picks) -> Option<Node> {
        if !self.supports(X86::Insertps, picks.size()) {
            return None;
        }
        let lanes = picks.lanes(4)?;
        let mut cleared = 0;
        for (to, &pick) in lanes.iter().enumerate() {
            cleared |= u8::from(pick == Pick::Zero) << to;
        }
        for inserted in lanes.moves() {
            let mut kept = lanes.moves().filter(|step| step.to != inserted.to).peekable();
            let base = kept.peek().map_or(inserted.source, |step| step.source);
            if kept.all(|step| step.source == base && step.from == step.to) {
                let imm = (inserted.from << 6 | inserted.to << 4) as u8 | cleared;
                return self.instruction(X86::Insertps, Size::S128, imm, &[base, inserted.source]);
            }
        }
        None
    }

    /// `palignr`: the end of one operand, followed by the start of the other.
    fn rotate(&mut self, picks: &Picks) -> Option<Node> {
        let Move { from, to, .. } = picks.moves().next()?;
        let distance = (CHUNK + from - to) % CHUNK;
        let [low, high] = match_origins(picks, |to| Origin::Operand {
            operand: (to + distance) / CHUNK,
            byte: (to + distance) % CHUNK,
        })?;
        self.instruction(X86::Palignr, picks.size(), distance as u8, &[high, low])
    }

    /// `pand` with a constant.
    pub fn clear_bytes(&mut self, picks: &Picks) -> Option<Node> {
        let source = picks.moves().next()?.source;
        if picks.moves().any(|step| step.source != source || step.from != step.to) {
            return None;
        }
        let op = self.choose(X86::Pand, X86::Andps, picks.size())?;
        let mask = self.constant(picks.len(), |to| if picks[to] == Pick::Zero { 0 } else { 0xff });
        self.instruction(op, picks.size(), 0, &[source, mask])
    }

    /// `pshufb`, or for floats `vpermilps` with a register of indices.
    fn permute_bytes(&mut self, picks: &Picks) -> Option<Node> {
        let size = picks.size();
        let [source] = picks.sources()[..] else { return None };
        if let Some(lanes) = picks.lanes(4)
            && !picks.has_zeros()
            && self.choose(X86::Pshufb, X86::VpermilpsVar, size) == Some(X86::VpermilpsVar)
        {
            let indices = self.indices(&lanes, 4, |pick| pick.index_or(0) % 4);
            return self.instruction(X86::VpermilpsVar, size, 0, &[source, indices]);
        }
        if !self.supports(X86::Pshufb, size) {
            return None;
        }
        let indices = self.constant(picks.len(), |to| match picks[to] {
            Pick::From(_, from) => from % CHUNK as u8,
            _ => PSHUFB_ZERO,
        });
        self.instruction(X86::Pshufb, size, 0, &[source, indices])
    }

    /// A constant with the `index` of each of `lanes`, in lanes of `width` bytes.
    pub fn indices(
        &mut self,
        lanes: &Picks,
        width: usize,
        index: impl Fn(Pick<Node>) -> usize,
    ) -> Node {
        let first_of_lane = |byte: usize| index(lanes[byte / width]) as u8;
        self.constant(
            lanes.len() * width,
            |byte| if byte % width == 0 { first_of_lane(byte) } else { 0 },
        )
    }

    /// A constant of `len` bytes, each of which is all ones if its bit in `bits` is set.
    pub fn byte_mask(&mut self, len: usize, bits: u64) -> Node {
        self.constant(len, |byte| if bits >> byte & 1 == 1 { 0xff } else { 0 })
    }
}

/// Across chunks.
impl Planner<'_> {
    /// `vinsertf128` or `vperm2f128`.
    fn move_halves(&mut self, picks: &Picks) -> Option<Node> {
        let [low, high] = picks.lanes(CHUNK)?[..] else { return None };
        let mut operands = Operands::default();
        let mut imm = 0;
        for (half, pick) in [low, high].into_iter().enumerate() {
            let choice = match pick {
                Pick::From(source, from) => {
                    operands.0[half] = Some(source);
                    2 * half as u8 + from
                }
                _ => PERM2_ZERO,
            };
            imm |= choice << (4 * half);
        }
        let operands = operands.finish()?;
        if matches!((low, high), (Pick::Any | Pick::From(_, 0), Pick::From(_, 0))) {
            return self.instruction(X86::Vinsertf128, Size::S256, 1, &operands);
        }
        self.instruction(X86::Vperm2f128, Size::S256, imm, &operands)
    }

    /// `vpermq` with an immediate, which does the same in each 256 bits.
    fn permute_quadwords(&mut self, picks: &Picks) -> Option<Node> {
        let source = picks.only_source()?;
        let mut pattern = [Pick::Any; 4];
        for Move { from, to, .. } in picks.lanes(8)?.moves() {
            if from / 4 != to / 4 || !pattern[to % 4].unify(Pick::of(source, from % 4)) {
                return None;
            }
        }
        let op = self.choose(X86::Vpermq, X86::Vpermpd, picks.size())?;
        self.instruction(op, picks.size(), immediate_for(&pattern), &[source])
    }

    /// `vpermd`, and with AVX-512 its kin for other lanes.
    fn permute_by_indices(&mut self, picks: &Picks) -> Option<Node> {
        use X86::*;
        let (source, size) = (picks.only_source()?, picks.size());
        let variants = [
            (8, VpermqVar, VpermpdVar),
            (4, Vpermd, Vpermps),
            (2, Vpermw, Vpermw),
            (1, Vpermb, Vpermb),
        ];
        for (width, integer, float) in variants {
            if let Some(op) = self.choose(integer, float, size)
                && let Some(lanes) = picks.lanes(width)
            {
                let indices = self.indices(&lanes, width, |pick| pick.index_or(0));
                return self.instruction(op, size, 0, &[indices, source]);
            }
        }
        None
    }
}

/// If every lane stays in its place and there are two sources: those, and a bit for each lane that
/// comes from the second.
pub(super) fn as_blend(lanes: &Picks) -> Option<([Node; 2], u64)> {
    if lanes.moves().any(|step| step.from != step.to) {
        return None;
    }
    let first = lanes.iter().find_map(|pick| pick.source())?;
    let mut operands = Operands::default();
    let mut from_second = 0;
    for (to, &pick) in lanes.iter().enumerate() {
        let is_second = pick.source().is_some_and(|source| source != first);
        if !operands.bind(usize::from(is_second), pick) {
            return None;
        }
        from_second |= u64::from(is_second) << to;
    }
    Some((operands.finish()?, from_second))
}
