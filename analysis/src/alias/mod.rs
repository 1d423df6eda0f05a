//! Alias analysis: whether two accesses can touch the same byte, and what an instruction can do to
//! some memory.
//!
//! A query tries, from the cheapest: constant offsets from one pointer, distinct objects and
//! escapes, and the difference of two decomposed addresses.
//!
//! Type tags (`!tbaa`) answer one question only, that of [`Aliases::may_clobber`]: whether a write
//! can be what a later read sees. A write may give any bytes a new type, so tags never let it pass
//! an earlier read or another write. They are also overruled where the addresses show an overlap,
//! as in old code that reads the halves of a `double`.
//!
//! Needs: nothing. Cost: a constant per query, and one sweep of the function when an escape first
//! matters. Gives up on: the order of an escape and an access, alias scopes, and pointers that may
//! come from several objects.

mod object;
mod type_tags;

use gepard_ir::{
    Attachments, Attr, CallSite, Context, Flags, Function, Intrinsic, KnownMd, MemoryKind, ModRef,
    Op, Ordering, Type, TypeAttr, Value,
};

use self::object::Objects;
pub use self::object::{Object, is_dereferenceable};
use self::type_tags::TypeTags;
use crate::freshness::Freshness;
use crate::{Address, underlying_base, wrap_offset};

/// The size of `errno`, which no larger access can be part of.
const ERRNO_BYTES: u64 = 4;

/// Some bytes of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The address of the first byte.
    pub pointer: Value,
    /// How many bytes; `None` for any part of the object, before the pointer or after it.
    pub size: Option<u64>,
    /// The attachments of the access, for `!tbaa` and `!invariant.load`.
    pub tags: Attachments,
}

impl Location {
    /// Any part of the object that `pointer` points into.
    pub const fn around(pointer: Value) -> Self {
        Self { pointer, size: None, tags: Attachments::NONE }
    }

    /// `size` bytes from `pointer` on.
    pub const fn bytes(pointer: Value, size: u64) -> Self {
        Self { pointer, size: Some(size), tags: Attachments::NONE }
    }

    /// What a load, store or atomic update touches.
    #[inline]
    pub fn of(func: &Function, cx: &Context, inst: Value) -> Option<Self> {
        let (ty, address) = match func.op(inst) {
            Op::Load(_) => (func.ty(inst), 0),
            Op::Store(_) => (func.ty(func.operand(inst, 0)), 1),
            Op::AtomicRmw(..) | Op::CmpXchg { .. } => (func.ty(func.operand(inst, 1)), 0),
            _ => return None,
        };
        let size = cx.has_fixed_size(ty).then(|| cx.store_size(ty));
        Some(Self { pointer: func.operand(inst, address), size, tags: func.attachments(inst) })
    }

    /// What a `memcpy`, `memmove` or `memset` writes.
    #[inline]
    pub fn destination(func: &Function, inst: Value) -> Option<Self> {
        use Intrinsic::*;
        let Op::Intrinsic(MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline, ..) =
            func.op(inst)
        else {
            return None;
        };
        Some(Self {
            size: func.as_int(func.operand(inst, 3)),
            ..Self::around(func.operand(inst, 1))
        })
    }

    /// What a `memcpy` or `memmove` reads.
    #[inline]
    pub fn source(func: &Function, inst: Value) -> Option<Self> {
        use Intrinsic::*;
        let Op::Intrinsic(MemCpy | MemCpyInline | MemMove, ..) = func.op(inst) else { return None };
        Some(Self {
            size: func.as_int(func.operand(inst, 3)),
            ..Self::around(func.operand(inst, 2))
        })
    }
}

/// How two locations relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alias {
    /// A write to one never changes the other.
    No,
    /// Nothing is known.
    May,
    /// They are the same bytes.
    Must,
}

/// What is known of the order and kind of two accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// The first writes, and the second reads later.
    ReadAfterWrite,
    Any,
}

/// Answers questions about the memory of one function.
///
/// It caches what it learns of objects, and starts afresh after any edit or for another function. A
/// pass that edits as it asks avoids that cost with [`Self::begin_editing`].
///
/// A value that both pointers are computed from is taken to be the same for both, so a query must
/// not span the back edge of a loop that defines such a value.
#[derive(Default)]
pub struct Aliases {
    objects: Objects,
    type_tags: TypeTags,
}

impl Aliases {
    /// Forgets everything, but keeps the memory.
    pub fn clear(&mut self) {
        self.objects.reset(Freshness::Unused);
    }

    /// Forgets everything, and from now on keeps what it learns of `func` across edits.
    ///
    /// That stays true while code is simplified, moved or removed. The caller promises to report
    /// each new way for a pointer to escape with [`Self::expose`]. The promise ends with
    /// [`Self::clear`] or another function.
    pub fn begin_editing(&mut self, func: &Function) {
        self.objects.reset(Freshness::Trusted { func: func.revision() });
    }

    /// The object that a pointer points into.
    #[inline]
    pub fn object(&mut self, func: &Function, cx: &Context, pointer: Value) -> Object {
        self.objects.of(func, cx, pointer)
    }

    /// What can be done to an object other than through pointers that the function visibly derives
    /// from it.
    #[inline]
    pub fn exposure(&mut self, func: &Function, cx: &Context, object: Object) -> ModRef {
        self.objects.exposure(func, cx, object)
    }

    /// Notes that the object which `pointer` is the start of may have gained a way to escape.
    pub fn expose(&mut self, pointer: Value) {
        self.objects.expose(pointer);
    }

    /// How two locations relate, whatever their type tags say.
    pub fn alias(&mut self, func: &Function, cx: &Context, a: &Location, b: &Location) -> Alias {
        self.relate(func, cx, a, b, Order::Any)
    }

    fn relate(
        &mut self,
        func: &Function,
        cx: &Context,
        a: &Location,
        b: &Location,
        order: Order,
    ) -> Alias {
        let ((a_base, a_offset), (b_base, b_offset)) =
            (split_offset(func, a.pointer), split_offset(func, b.pointer));
        if a_base == b_base {
            let bits = cx.layout().index_bits(func.ty(a_base));
            return overlap(wrap_offset(a_offset.wrapping_sub(b_offset), bits), a, b);
        }
        if order == Order::ReadAfterWrite && self.type_tags.are_disjoint(cx, a.tags, b.tags) {
            return relate_despite_tags(func, cx, a, b);
        }
        let (a_object, b_object) = (self.object(func, cx, a_base), self.object(func, cx, b_base));
        if a_object != b_object {
            return if self.objects.are_distinct(func, cx, a_object, b_object) {
                Alias::No
            } else {
                Alias::May
            };
        }
        compare_addresses(func, cx, a, b).unwrap_or(Alias::May)
    }

    /// Whether nothing writes a location while the function runs.
    pub fn is_constant(&mut self, func: &Function, cx: &Context, location: &Location) -> bool {
        let is_read_only = match self.object(func, cx, location.pointer) {
            Object::Global(id) => {
                cx.global(id).as_variable().is_some_and(|variable| variable.constant)
            }
            Object::Exclusive(param) => {
                object::param_attrs(func, cx, param).is_some_and(|a| a.has(Attr::ReadOnly))
            }
            _ => false,
        };
        is_read_only || cx.attached(location.tags, KnownMd::InvariantLoad).is_some()
    }

    /// Whether `inst` may change what a later read of a location gives. This alone trusts the
    /// location's type tag.
    #[inline]
    pub fn may_clobber(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
    ) -> bool {
        !self
            .limited_access(func, cx, inst, location, ModRef::WRITE, Order::ReadAfterWrite)
            .is_empty()
            && !self.is_constant(func, cx, location)
    }

    /// Whether `inst` may observe what a location holds.
    #[inline]
    pub fn may_read(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
    ) -> bool {
        !self.limited_access(func, cx, inst, location, ModRef::READ, Order::Any).is_empty()
    }

    /// What `inst` may do to a location. Synchronizing with other threads counts as whatever they
    /// could do.
    pub fn access(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
    ) -> ModRef {
        let access = self.limited_access(func, cx, inst, location, ModRef::all(), Order::Any);
        let is_constant = access.contains(ModRef::WRITE) && self.is_constant(func, cx, location);
        if is_constant { access - ModRef::WRITE } else { access }
    }

    /// The part of `wanted` that `inst` may do to a location.
    fn limited_access(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
        wanted: ModRef,
        order: Order,
    ) -> ModRef {
        let mut touch = |access: ModRef, own: Option<Location>| {
            let meets = |own: Location| self.relate(func, cx, &own, location, order) != Alias::No;
            if wanted.intersects(access) && own.is_some_and(meets) {
                access & wanted
            } else {
                ModRef::empty()
            }
        };
        let op = func.op(inst);
        if let Some((access, _)) = op.access() {
            let direct = touch(func.memory_access(cx, inst), Location::of(func, cx, inst));
            let is_relaxed =
                matches!(access.ordering, None | Some(Ordering::Unordered | Ordering::Monotonic));
            if is_relaxed && !matches!(op, Op::CmpXchg { .. }) {
                return direct;
            }
            return direct | self.indirect_access(func, cx, location, wanted);
        }
        match op {
            Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
                touch(ModRef::WRITE, func.operands(inst).next_back().map(Location::around))
            }
            Op::Intrinsic(Intrinsic::StackRestore, ..) => wanted,
            Op::Fence(..) => self.indirect_access(func, cx, location, wanted),
            _ => match (func.call_site(cx, inst), Location::destination(func, inst)) {
                (Some(call), Some(destination)) if !call.is_volatile() => {
                    touch(ModRef::WRITE, Some(destination))
                        | touch(ModRef::READ, Location::source(func, inst))
                }
                (Some(call), _) => self.call_access(func, cx, &call, location, wanted),
                (None, _) => func.memory_access(cx, inst) & wanted,
            },
        }
    }

    /// The part of `wanted` that code elsewhere can do to a location.
    fn indirect_access(
        &mut self,
        func: &Function,
        cx: &Context,
        location: &Location,
        wanted: ModRef,
    ) -> ModRef {
        let object = self.object(func, cx, location.pointer);
        if wanted.is_empty() { wanted } else { wanted & self.exposure(func, cx, object) }
    }

    fn call_access(
        &mut self,
        func: &Function,
        cx: &Context,
        call: &CallSite<'_>,
        location: &Location,
        wanted: ModRef,
    ) -> ModRef {
        // Before its second return the function's own later code has run, whatever the callee
        // itself may touch.
        if call.has(Attr::ReturnsTwice) {
            return wanted;
        }
        let effects = call.memory();
        let may_be_errno = location.size.is_none_or(|size| size <= ERRNO_BYTES);
        let elsewhere = effects.on(MemoryKind::Other)
            | if may_be_errno { effects.on(MemoryKind::Errno) } else { ModRef::empty() };
        let mut access = self.indirect_access(func, cx, location, elsewhere & wanted);
        for (index, arg) in call.args().enumerate() {
            let open = (effects.on(MemoryKind::Argument) & wanted) - access;
            if open.is_empty() {
                break;
            }
            let ty = func.ty(arg);
            if ty.scalar().is_pointer()
                && let added = open & argument_access(call, index)
                && !added.is_empty()
                && (ty.is_vector()
                    || self.alias(func, cx, &Location::around(arg), location) != Alias::No)
            {
                access |= added;
            }
        }
        access
    }
}

/// What the attributes of an argument let the callee do through it.
fn argument_access(call: &CallSite<'_>, index: usize) -> ModRef {
    if call.arg_type_of(index, TypeAttr::ByVal).is_some() {
        ModRef::READ
    } else if call.arg_has(index, Attr::ReadNone) {
        ModRef::empty()
    } else if call.arg_has(index, Attr::ReadOnly) {
        ModRef::READ
    } else if call.arg_has(index, Attr::WriteOnly) {
        ModRef::WRITE
    } else {
        ModRef::all()
    }
}

/// A pointer as another plus a constant number of bytes, if it is in the simplifier's form; else
/// itself and 0.
#[inline]
pub fn split_offset(func: &Function, pointer: Value) -> (Value, i64) {
    if func.op(pointer) == Op::Gep(Type::I8)
        && func.operand_count(pointer) == 2
        && let Some(offset) = func.as_signed(func.operand(pointer, 1))
    {
        return (func.operand(pointer, 0), offset);
    }
    (pointer, 0)
}

/// The relation of two locations when `a` starts `distance` bytes after `b`.
fn overlap(distance: i64, a: &Location, b: &Location) -> Alias {
    let (Some(a_size), Some(b_size)) = (a.size, b.size) else { return Alias::May };
    if distance.unsigned_abs() >= if distance < 0 { a_size } else { b_size } {
        Alias::No
    } else if distance == 0 && a_size == b_size {
        Alias::Must
    } else {
        Alias::May
    }
}

/// The relation of two locations whose type tags are disjoint: none, unless their addresses say
/// otherwise.
fn relate_despite_tags(func: &Function, cx: &Context, a: &Location, b: &Location) -> Alias {
    let base = underlying_base(func, cx, a.pointer);
    if base != underlying_base(func, cx, b.pointer) {
        return Alias::No;
    }
    // Such a location stands for all iterations of a loop, whose accesses only a dependence test
    // can compare.
    let (Some(a_size), Some(b_size)) = (a.size, b.size) else { return Alias::May };
    // An access of a whole variable meets every other access of it.
    if object::variable_size(func, cx, base) == Some(a_size.max(b_size)) {
        return Alias::May;
    }
    let distance =
        Address::of(func, cx, a.pointer).distance_from(&Address::of(func, cx, b.pointer));
    distance.map_or(Alias::No, |distance| overlap(distance, a, b))
}

/// Whether two locations are different parts of elements of one array, whichever elements those
/// are.
fn are_different_members(
    func: &Function,
    cx: &Context,
    a: &Location,
    b: &Location,
) -> Option<bool> {
    let (a, b) = (Member::of(func, cx, a)?, Member::of(func, cx, b)?);
    Some(
        (a.array, a.stride) == (b.array, b.stride)
            && (a.bytes.end <= b.bytes.start || b.bytes.end <= a.bytes.start),
    )
}

/// Some bytes of an element of an array.
struct Member {
    array: Value,
    stride: u64,
    bytes: std::ops::Range<u64>,
}

impl Member {
    fn of(func: &Function, cx: &Context, location: &Location) -> Option<Self> {
        let (element, offset) = split_offset(func, location.pointer);
        let Op::Gep(ty) = func.op(element) else { return None };
        // In bounds, the index cannot wrap to somewhere between two elements.
        let is_indexed =
            func.operand_count(element) == 2 && func.flags(element).contains(Flags::INBOUNDS);
        let stride = (is_indexed && cx.has_fixed_size(ty)).then(|| cx.size_of(ty))?;
        let start = u64::try_from(offset).ok()?;
        let end = start.checked_add(location.size?).filter(|&end| end <= stride)?;
        Some(Self { array: func.operand(element, 0), stride, bytes: start..end })
    }
}

fn compare_addresses(func: &Function, cx: &Context, a: &Location, b: &Location) -> Option<Alias> {
    let (a_size, b_size) = (a.size?, b.size?);
    if are_different_members(func, cx, a, b) == Some(true) {
        return Some(Alias::No);
    }
    let difference = Address::of(func, cx, a.pointer).minus(&Address::of(func, cx, b.pointer))?;
    let Some(log2) = difference.indices().iter().map(|index| index.scale.trailing_zeros()).min()
    else {
        return Some(overlap(difference.offset, a, b));
    };
    // The variable terms add a multiple of a power of two, even if they wrap.
    let period = 1u64 << log2;
    let phase = difference.offset as u64 % period;
    (phase >= b_size && period - phase >= a_size).then_some(Alias::No)
}
