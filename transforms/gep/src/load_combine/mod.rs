//! Load combining: loads of adjacent integers become one wider load. On a little-endian target:
//!
//! ```text
//! zext(p[0]) | zext(p[1]) << 8      =>     zext(load i16 p)
//! zext(p[0]) << 8 | zext(p[1])      =>     zext(bswap(load i16 p))
//! ```
//!
//! One poison byte makes a whole integer load poison, and freezing the wide value comes too late to
//! save the other bytes. So loads are combined only in two cases where that cannot matter:
//!
//! - `or_tree`: shifts and `or`s join them into one result, which any poison load already poisons.
//!   This is `foldConsecutiveLoads` in LLVM's `AggressiveInstCombine`.
//! - `extract`: each is `!noundef`. Their users then get them back by shifts and truncations.
//!
//! The wide load takes the place of the earliest narrow one. Every instruction that a later load is
//! thereby moved across must be sure to pass control on, and must not clobber that load. Wide loads
//! hide facts from other passes, so this one runs late.
//!
//! Needs: use lists and alias analysis. Changes no edge. Cost: linear.
//! Gives up on: loads in different blocks, or far apart in one.

mod extract;
mod or_tree;

use gepard_analysis::{Address, Aliases, Location};
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{Align, Builder, Context, Flags, Function, Op, Target, Type, Value};
use smallvec::SmallVec;

use crate::emit::clean_up_if_changed;

/// The widest load that is made, in bytes: one general-purpose register.
const MAX_BYTES: i64 = 8;
/// How many instructions a load may be moved across. It keeps long blocks linear.
const MAX_DISTANCE: usize = 96;

/// Combines adjacent loads.
pub fn run(
    func: &mut Function,
    cx: &Context,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    let mut combiner = LoadCombiner { func, cx, target, eagerness, aliases: Aliases::default() };
    combiner.aliases.begin_editing(combiner.func);
    let mut changed = combiner.combine_or_trees();
    if combiner.is_extraction_profitable() {
        changed += combiner.combine_and_extract();
    }
    clean_up_if_changed(func, cx, changed)
}

struct LoadCombiner<'a> {
    func: &'a mut Function,
    cx: &'a Context,
    target: &'a dyn Target,
    eagerness: Eagerness,
    aliases: Aliases,
}

/// A plain load of an integer that is a whole number of bytes.
///
/// A slice of them in which each starts where the one before it ends is called a *run*.
#[derive(Clone, Copy)]
struct NarrowLoad {
    inst: Value,
    address: Address,
    bytes: i64,
    align: Align,
}

/// A new load that covers the first loads of a run.
struct WideLoad {
    value: Value,
    /// How many it covers.
    count: usize,
}

impl NarrowLoad {
    fn of(func: &Function, cx: &Context, inst: Value) -> Option<Self> {
        let Op::Load(access) = func.op(inst) else { return None };
        let bits = func.ty(inst).int_bits()?;
        if !bits.is_multiple_of(8) || !access.is_plain() {
            return None;
        }
        let address = Address::of(func, cx, func.operand(inst, 0));
        Some(Self { inst, address, bytes: (bits / 8).into(), align: access.align })
    }

    /// Whether `next` starts where this load ends.
    fn is_followed_by(&self, next: &Self) -> bool {
        next.address.distance_from(&self.address) == Some(self.bytes)
    }
}

/// Gathers the items whose loads are a constant distance apart, and sorts each such group by
/// address. The groups stay in the order of their first items.
fn sort_by_address<T>(items: &mut [T], load_of: impl Fn(&T) -> &NarrowLoad) {
    let mut unsorted = items;
    while let Some(first) = unsorted.first() {
        let first_address = load_of(first).address;
        let distance = |item: &T| load_of(item).address.distance_from(&first_address);
        // Those at an unknown distance go to the end, for the next round.
        unsorted.sort_by_cached_key(|item| {
            let distance = distance(item);
            (distance.is_none(), distance)
        });
        let group_size = unsorted.partition_point(|item| distance(item).is_some());
        unsorted = &mut unsorted[group_size.max(1)..];
    }
}

impl LoadCombiner<'_> {
    /// The cost model for loads that are used separately. Combining `n` of them leaves one load and
    /// `n - 1` shifts: as many instructions as before, and each shift has to wait for the load. So
    /// it is never profitable, whatever the loads are, and is done only when forced.
    fn is_extraction_profitable(&self) -> bool {
        self.eagerness == Eagerness::Force
    }

    /// Emits one load for as many of the first loads of `run` as possible, and at least two.
    fn widen_prefix(&mut self, run: &[NarrowLoad]) -> Option<WideLoad> {
        let max_count = run.len().min(MAX_BYTES as usize);
        for count in (2..=max_count).rev() {
            if let Some(value) = self.widen(&run[..count]) {
                return Some(WideLoad { value, count });
            }
        }
        None
    }

    /// Emits one load for the whole of `run`, if that is legal and profitable.
    fn widen(&mut self, run: &[NarrowLoad]) -> Option<Value> {
        let mut bytes = 0;
        let mut align = run[0].align;
        for load in run {
            // The alignment of any of the loads says something about that of the first byte.
            align = align.max(load.align.at_offset(bytes as u64));
            bytes += load.bytes;
        }
        if bytes > MAX_BYTES || bytes.count_ones() != 1 {
            return None;
        }
        let bits = 8 * bytes as u32;
        let is_fast =
            self.target.is_native_width(bits) && self.target.is_fast_load(bytes as u64, align);
        if !is_fast && self.eagerness == Eagerness::Profitable {
            return None;
        }

        // Only the load that is earliest in the block can pass this test. The wide address is
        // computed from that one's, since no other is sure to be available there.
        let mut offset = 0;
        for load in run {
            if self.can_hoist_run_to(load.inst, run) {
                let pointer = self.func.operand(load.inst, 0);
                let mut builder = Builder::before(self.func, self.cx, load.inst);
                let start = builder.offset(Flags::NONE, pointer, -offset);
                return Some(builder.load(Type::int(bits), start, align));
            }
            offset += load.bytes;
        }
        None
    }

    /// Whether all other loads of `run` come soon after `first`, and may be moved up to it.
    fn can_hoist_run_to(&mut self, first: Value, run: &[NarrowLoad]) -> bool {
        let func = &*self.func;
        let cx = self.cx;
        let mut not_reached: SmallVec<[Value; 8]> = run.iter().map(|load| load.inst).collect();
        let following = std::iter::successors(Some(first), |&inst| func.next_inst(inst));
        for inst in following.take(MAX_DISTANCE) {
            not_reached.retain(|load| *load != inst);
            if not_reached.is_empty() {
                return true;
            }
            if !func.always_continues(cx, inst) {
                return false;
            }
            if !func.may_write(cx, inst) {
                continue;
            }
            for &load in &not_reached {
                let Some(location) = Location::of(func, cx, load) else { return false };
                if self.aliases.may_clobber(func, cx, inst, &location) {
                    return false;
                }
            }
        }
        false
    }
}
