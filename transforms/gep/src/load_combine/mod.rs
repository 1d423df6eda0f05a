//! Combines loads of neighbouring integers into one wider load.
//!
//! One poison byte poisons a whole integer load, and freezing the wide value comes too late. So
//! pieces are combined only where that cannot matter:
//!
//! - when shifts and `or`s join them into one result (`joined`), in memory order or, with a byte
//!   swap, in reverse;
//! - when each is `!noundef` (`apart`). Shifts and truncations then recover them, which rarely
//!   beats the loads, so this needs [`Eagerness::Force`].
//!
//! The wide load takes the place of the earliest piece. Everything that a later piece crosses must
//! be sure to continue and must not write that piece. Widening hides facts from other passes, so
//! this one belongs late.
//!
//! Needs: use lists, aliasing. Cost: linear. Gives up on: pieces in different blocks, or far apart
//! in one.

mod apart;
mod joined;

use gepard_analysis::{Address, Aliases, Location};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Align, Builder, Context, Flags, Function, Op, Target, Type, Value};
use smallvec::SmallVec;

use crate::emit::tidy;

/// The widest load that is made, in bytes.
const MAX_BYTES: i64 = 8;
/// How many instructions a piece may be moved across.
const MAX_DISTANCE: usize = 96;

/// Combines neighbouring loads.
pub fn run(
    func: &mut Function,
    cx: &Context,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let mut combiner = Combiner { func, cx, target, eagerness, aliases: Aliases::default() };
    combiner.aliases.begin_editing(combiner.func);
    let joined = combiner.combine_joined();
    let apart = if eagerness == Eagerness::Force { combiner.combine_apart() } else { Changed::NO };
    tidy(func, cx, joined + apart)
}

struct Combiner<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    target: &'a dyn Target,
    eagerness: Eagerness,
    aliases: Aliases,
}

/// A plain load of an integer of whole bytes.
#[derive(Clone, Copy)]
struct Piece {
    load: Value,
    address: Address,
    bytes: i64,
    align: Align,
}

impl Piece {
    fn of(func: &Function, cx: &Context, load: Value) -> Option<Self> {
        let Op::Load(access) = func.op(load) else { return None };
        let bits =
            func.ty(load).int_bits().filter(|bits| bits.is_multiple_of(8) && access.is_plain())?;
        Some(Self {
            load,
            address: Address::of(func, cx, func.operand(load, 0)),
            bytes: (bits / 8).into(),
            align: access.align,
        })
    }

    /// Whether `next` starts where this piece ends.
    fn precedes(&self, next: &Self) -> bool {
        next.address.distance_from(&self.address) == Some(self.bytes)
    }
}

/// Each piece of a run with its distance in bytes from the start.
fn with_offsets(run: &[Piece]) -> impl Iterator<Item = (&Piece, i64)> {
    run.iter().scan(0, |end, piece| Some((piece, std::mem::replace(end, *end + piece.bytes))))
}

/// Sorts so that pieces which may be neighbours follow each other by address, and otherwise keeps
/// their order.
fn sort_by_address<T>(items: &mut [T], piece: impl Fn(&T) -> &Piece) {
    let mut rest = items;
    while let Some(first) = rest.first().map(|first| piece(first).address) {
        rest.sort_by_cached_key(|item| piece(item).address.distance_from(&first).ok_or(()));
        let related =
            rest.partition_point(|item| piece(item).address.distance_from(&first).is_some());
        rest = &mut rest[related.max(1)..];
    }
}

impl Combiner<'_> {
    /// Loads as long a start of `run` as can be loaded at once. Returns the load and how many
    /// pieces it holds.
    ///
    /// Each piece of the run starts where the one before it ends.
    fn widen_prefix(&mut self, run: &[Piece]) -> Option<(Value, usize)> {
        (2..=run.len().min(MAX_BYTES as usize))
            .rev()
            .find_map(|count| Some((self.widen(&run[..count])?, count)))
    }

    fn widen(&mut self, run: &[Piece]) -> Option<Value> {
        let bytes = Some(run.iter().map(|piece| piece.bytes).sum())
            .filter(|&bytes: &i64| bytes <= MAX_BYTES && bytes.count_ones() == 1)?;
        let align =
            with_offsets(run).map(|(piece, offset)| piece.align.at_offset(offset as u64)).max()?;
        let is_fast = self.target.is_native_width(8 * bytes as u32)
            && self.target.is_fast_load(bytes as u64, align);
        if !is_fast && self.eagerness == Eagerness::Profitable {
            return None;
        }
        let (earliest, offset) =
            with_offsets(run).find(|(piece, _)| self.can_gather_at(piece.load, run))?;
        let pointer = self.func.operand(earliest.load, 0);
        let mut builder = Builder::before(self.func, self.cx, earliest.load);
        let start = builder.offset(Flags::NONE, pointer, -offset);
        Some(builder.load(Type::int(8 * bytes as u32), start, align))
    }

    /// Whether all other pieces come soon after `first`, and may be read as early as that.
    fn can_gather_at(&mut self, first: Value, run: &[Piece]) -> bool {
        let (func, cx) = (&*self.func, self.cx);
        let mut later: SmallVec<[Value; 8]> = run.iter().map(|piece| piece.load).collect();
        for inst in
            std::iter::successors(Some(first), |&inst| func.next_inst(inst)).take(MAX_DISTANCE)
        {
            later.retain(|load| *load != inst);
            if later.is_empty() {
                return true;
            }
            let is_safe = |&load: &Value| {
                Location::of(func, cx, load)
                    .is_some_and(|read| !self.aliases.may_clobber(func, cx, inst, &read))
            };
            if !func.always_continues(cx, inst)
                || func.may_write(cx, inst) && !later.iter().all(is_safe)
            {
                return false;
            }
        }
        false
    }
}
