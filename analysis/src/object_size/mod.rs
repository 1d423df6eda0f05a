//! Object sizes: how many bytes lie between a pointer and the end of the object that it points
//! into. It does the work of LLVM's `ObjectSizeOffsetVisitor`.
//!
//! A search follows the pointer back through offsets, selects and phis to the allocations that it
//! may come from, and keeps each step as a [`Derivation`]. Interval arithmetic over those steps
//! bounds the size at compile time; a pass can instead turn each step into code, and so have the
//! exact size at run time. This is what `_FORTIFY_SOURCE` rests on.
//!
//! Needs: nothing, or the CFG and alias analysis to follow a pointer through memory. Cost: a
//! constant, since searches have caps. Gives up on: a pointer that may come from anywhere else,
//! such as a parameter.

mod allocation;
mod stored;

use gepard_ir::{Attr, Context, Function, Intrinsic, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub use self::allocation::Allocation;
use crate::{Aliases, Cfg, Index, LibraryFunction, Sign, constant_string, range_of, visit_gep};

/// The most pointers that one search visits, which bounds its cost and the code that is emitted for
/// a dynamic size.
const MAX_POINTERS: usize = 128;
/// An integer whose range is at least this wide counts as unknown. Such a range comes from little
/// more than the type, as for an extended `i32`, and gives a useless bound.
const MAX_SPAN: u64 = (1 << 31) - 1;

/// Which end of the possible sizes is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// At least this many bytes are there.
    Lower,
    /// At most this many bytes are there.
    Upper,
}

/// One step on the way from an allocation to a pointer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Derivation {
    /// The pointer lies a constant number of bytes into an object.
    Object {
        /// The size of the object.
        allocation: Allocation,
        /// The bytes from its start.
        offset: i64,
    },
    /// The pointer is another plus some bytes, perhaps none.
    Offset {
        /// The other pointer.
        from: Value,
        /// The constant bytes.
        bytes: i64,
        /// The variable ones.
        indices: SmallVec<[Index; 2]>,
    },
    /// The pointer is one of these: the choices of a `select` or phi in their order.
    Choice(SmallVec<[Value; 2]>),
    /// The pointer is loaded, and is what one of several instructions wrote.
    Stored {
        /// The stores and calls of `posix_memalign`. No two are in one block.
        writers: SmallVec<[Value; 2]>,
        /// What each of them writes. Such a call stands for the pointer itself, which has no value
        /// of its own.
        pointers: SmallVec<[Value; 2]>,
    },
}

impl Derivation {
    fn same_as(from: Value) -> Self {
        Self::Offset { from, bytes: 0, indices: SmallVec::new() }
    }

    fn sources(&self) -> &[Value] {
        match self {
            Self::Object { .. } => &[],
            Self::Offset { from, .. } => std::slice::from_ref(from),
            Self::Choice(choices) | Self::Stored { pointers: choices, .. } => choices,
        }
    }
}

/// Where a pointer comes from, when every way back leads to an allocation.
///
/// ```
/// use gepard_analysis::{Bound, ObjectSize};
///
/// let module = gepard_ir::parse(
///     "declare ptr @malloc(i64)
///      define ptr @f(i1 %small) {
///        %bytes = select i1 %small, i64 16, i64 64
///        %block = call ptr @malloc(i64 %bytes)
///        %rest = getelementptr i8, ptr %block, i64 4
///        ret ptr %rest
///      }",
/// )?;
/// let (func, cx) = (module.functions().next().unwrap(), &module.cx);
/// let rest = func.operand(func.terminator(func.entry()), 0);
/// let size = ObjectSize::of(func, cx, rest).unwrap();
/// assert_eq!(size.bytes_after(func, cx, Bound::Lower), Some(12));
/// assert_eq!(size.bytes_after(func, cx, Bound::Upper), Some(60));
/// # Ok::<(), gepard_ir::ReadError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ObjectSize {
    pointer: Value,
    derivations: FxHashMap<Value, Derivation>,
}

impl ObjectSize {
    /// Follows a pointer back through registers.
    pub fn of(func: &Function, cx: &Context, pointer: Value) -> Option<Self> {
        Self::search(func, cx, pointer, |_| None)
    }

    /// Follows a pointer back through registers, and from loads to the stores that they read.
    pub fn through_memory(
        func: &Function,
        cx: &Context,
        cfg: &Cfg,
        aliases: &mut Aliases,
        pointer: Value,
    ) -> Option<Self> {
        Self::search(func, cx, pointer, |load| stored::derive(func, cx, cfg, aliases, load))
    }

    fn search(
        func: &Function,
        cx: &Context,
        pointer: Value,
        mut derive_load: impl FnMut(Value) -> Option<Derivation>,
    ) -> Option<Self> {
        let mut derivations = FxHashMap::default();
        let mut pending = vec![pointer];
        while let Some(next) = pending.pop() {
            if derivations.contains_key(&next) {
                continue;
            }
            let derivation = match func.op(next) {
                Op::Load(access) if access.is_plain() => derive_load(next)?,
                _ => derive(func, cx, next)?,
            };
            if derivations.len() + derivation.sources().len() > MAX_POINTERS {
                return None;
            }
            pending.extend_from_slice(derivation.sources());
            derivations.insert(next, derivation);
        }
        Some(Self { pointer, derivations })
    }

    /// The pointer that was asked about.
    pub fn pointer(&self) -> Value {
        self.pointer
    }

    /// The last step to that pointer, or to one that a step mentions.
    ///
    /// # Panics
    /// For any other value.
    pub fn derivation(&self, pointer: Value) -> &Derivation {
        &self.derivations[&pointer]
    }

    /// A bound on the bytes from the pointer to the end of its object, which are none if it points
    /// outside.
    pub fn bytes_after(&self, func: &Function, cx: &Context, bound: Bound) -> Option<u64> {
        let position = self.size_offset(func, cx, self.pointer, &mut FxHashMap::default());
        let bytes = match (bound, position) {
            (Bound::Lower, Some(SizeOffset { before, .. })) if before.low < 0 => 0,
            (Bound::Lower, _) => position?.after.low,
            (Bound::Upper, Some(SizeOffset { before, .. })) if before.high < 0 => 0,
            (Bound::Upper, Some(SizeOffset { after, .. })) => {
                after.high.min(self.largest_object(func, cx)?)
            }
            // Wherever the pointer has moved to, its object is no larger.
            (Bound::Upper, None) => self.largest_object(func, cx)?,
        };
        u64::try_from(bytes.max(0)).ok()
    }

    /// The bytes from the pointer to the end of its object, if they are the same in every
    /// execution.
    pub fn exact_bytes_after(&self, func: &Function, cx: &Context) -> Option<u64> {
        let least = self.bytes_after(func, cx, Bound::Lower)?;
        (self.bytes_after(func, cx, Bound::Upper) == Some(least)).then_some(least)
    }

    fn largest_object(&self, func: &Function, cx: &Context) -> Option<i128> {
        let mut largest = 0;
        for derivation in self.derivations.values() {
            if let Derivation::Object { allocation, .. } = derivation {
                largest = largest.max(possible_sizes(func, cx, allocation)?.high);
            }
        }
        Some(largest)
    }

    /// Evaluates the derivations of `pointer` over intervals. `known` caches the results. It holds
    /// `None` for a pointer that is being evaluated, so a cycle gives no answer.
    fn size_offset(
        &self,
        func: &Function,
        cx: &Context,
        pointer: Value,
        known: &mut FxHashMap<Value, Option<SizeOffset>>,
    ) -> Option<SizeOffset> {
        if let Some(&position) = known.get(&pointer) {
            return position;
        }
        known.insert(pointer, None);
        let position = match self.derivation(pointer) {
            Derivation::Object { allocation, offset } => {
                let start = SizeOffset {
                    before: Interval::single(0),
                    after: possible_sizes(func, cx, allocation)?,
                };
                start.moved(Interval::single((*offset).into()))?
            }
            Derivation::Offset { from, bytes, indices } => {
                let mut distance = Interval::single((*bytes).into());
                for index in indices {
                    let sign = if index.unsigned { Sign::Unsigned } else { Sign::Signed };
                    let elements = Interval::of_value(func, cx, index.value, sign)?;
                    distance =
                        distance.plus(elements.times(Interval::single(index.scale.into()))?)?;
                }
                self.size_offset(func, cx, *from, known)?.moved(distance)?
            }
            Derivation::Choice(choices) | Derivation::Stored { pointers: choices, .. } => {
                let mut all = self.size_offset(func, cx, *choices.first()?, known)?;
                for &choice in &choices[1..] {
                    let other = self.size_offset(func, cx, choice, known)?;
                    all = SizeOffset {
                        before: all.before.union(other.before),
                        after: all.after.union(other.after),
                    };
                }
                all
            }
        };
        known.insert(pointer, Some(position));
        Some(position)
    }
}

/// The last step to a pointer that is not loaded.
fn derive(func: &Function, cx: &Context, pointer: Value) -> Option<Derivation> {
    // A call of `posix_memalign` stands for the pointer that it stores.
    if !func.ty(pointer).is_pointer() {
        return stored::aligned_allocation(func, cx, pointer)
            .map(|allocation| Derivation::Object { allocation, offset: 0 });
    }
    match func.op(pointer) {
        Op::Const(_) => {
            let (allocation, offset) = Allocation::of_constant(cx, func.as_constant(pointer)?)?;
            Some(Derivation::Object { allocation, offset })
        }
        Op::Gep(_) => {
            let mut indices = SmallVec::new();
            let bytes = visit_gep(func, cx, pointer, |index| indices.push(index))?;
            Some(Derivation::Offset { from: func.operand(pointer, 0), bytes, indices })
        }
        Op::Select => {
            Some(Derivation::Choice(smallvec![func.operand(pointer, 1), func.operand(pointer, 2)]))
        }
        Op::Phi => Some(Derivation::Choice(func.operands(pointer).collect())),
        Op::Intrinsic(
            Intrinsic::ThreadLocalAddress
            | Intrinsic::LaunderInvariantGroup
            | Intrinsic::StripInvariantGroup,
            ..,
        ) => Some(Derivation::same_as(func.operand(pointer, 1))),
        _ => {
            if let Some(allocation) = Allocation::of(func, cx, pointer) {
                return Some(Derivation::Object { allocation, offset: 0 });
            }
            let call = func.call_site(cx, pointer)?;
            match (0..call.args().len()).find(|&index| call.arg_has(index, Attr::Returned)) {
                Some(returned) => Some(Derivation::same_as(call.arg(returned))),
                None => derive_from_destination(func, cx, pointer),
            }
        }
    }
}

/// How the result of a library call that copies or fills derives from its destination.
fn derive_from_destination(func: &Function, cx: &Context, call: Value) -> Option<Derivation> {
    use LibraryFunction::*;
    let arg = |index: usize| func.operand(call, index + 1);
    match LibraryFunction::called_by(func, cx, call)?.unchecked() {
        Memcpy | Memmove | Memset | Strcpy | Strncpy | Strcat | Strncat => {
            Some(Derivation::same_as(arg(0)))
        }
        // These two return the end of what they wrote.
        Mempcpy => {
            let indices = smallvec![Index::signed(arg(2), 1)];
            Some(Derivation::Offset { from: arg(0), bytes: 0, indices })
        }
        Stpcpy => {
            let bytes = constant_string(func, cx, arg(1))?.len() as i64;
            Some(Derivation::Offset { from: arg(0), bytes, indices: SmallVec::new() })
        }
        _ => None,
    }
}

fn possible_sizes(func: &Function, cx: &Context, allocation: &Allocation) -> Option<Interval> {
    let mut sizes = Interval::single(allocation.unit.into());
    for &count in &allocation.counts {
        sizes = sizes.times(Interval::of_value(func, cx, count, Sign::Unsigned)?)?;
    }
    Some(sizes)
}

/// How many bytes of its object may lie on either side of a pointer. Outside the object one side is
/// negative.
#[derive(Clone, Copy)]
struct SizeOffset {
    before: Interval,
    after: Interval,
}

impl SizeOffset {
    fn moved(self, distance: Interval) -> Option<Self> {
        let back = distance.times(Interval::single(-1))?;
        Some(Self { before: self.before.plus(distance)?, after: self.after.plus(back)? })
    }
}

/// The integers from `low` to `high`. Operations fail where address arithmetic would wrap.
#[derive(Clone, Copy)]
struct Interval {
    low: i128,
    high: i128,
}

impl Interval {
    fn single(value: i128) -> Self {
        Self { low: value, high: value }
    }

    fn checked(low: i128, high: i128) -> Option<Self> {
        (i64::try_from(low).is_ok() && i64::try_from(high).is_ok()).then_some(Self { low, high })
    }

    /// The range of an integer, if that is narrow enough to be of use.
    fn of_value(func: &Function, cx: &Context, value: Value, sign: Sign) -> Option<Self> {
        let (low, high) = range_of(func, cx, value)?.bounds(sign);
        Self::checked(low, high).filter(|_| high - low < MAX_SPAN.into())
    }

    fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn plus(self, other: Self) -> Option<Self> {
        Self::checked(self.low + other.low, self.high + other.high)
    }

    fn times(self, other: Self) -> Option<Self> {
        let corners = [
            self.low * other.low,
            self.low * other.high,
            self.high * other.low,
            self.high * other.high,
        ];
        Self::checked(corners.into_iter().min()?, corners.into_iter().max()?)
    }
}
