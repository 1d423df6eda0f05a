//! Alias analysis: whether two accesses can touch the same byte, and whether an instruction may
//! read or write some memory. It does the work of LLVM's BasicAA and TBAA.
//!
//! A query tries these in order:
//!
//! 1. constant offsets from one pointer;
//! 2. TBAA, where it applies (`tbaa.rs`);
//! 3. distinct underlying objects, and local objects that are never captured (`object.rs`,
//!    `capture.rs`);
//! 4. the difference of two decomposed addresses (`overlap.rs`).
//!
//! TBAA answers one question only, that of [`Aliases::may_clobber`]: whether a write can be what a
//! later read sees. A write may give any bytes a new type, so TBAA never lets it move past an
//! earlier read or another write. It is also overruled where the addresses show an overlap, as in
//! old code that reads the halves of a `double`.
//!
//! Needs: nothing. Cost: a constant per query, and one sweep of the function when captures first
//! matter. Gives up on: the order of a capture and an access, alias scopes, and pointers that may
//! come from several objects.

mod capture;
mod dereferenceable;
mod location;
mod object;
mod overlap;
mod tbaa;

use gepard_ir::{
    Attr, CallSite, Context, Function, Intrinsic, KnownMd, MemoryKind, ModRef, Op, Ordering,
    TypeAttr, Value,
};

use self::capture::CaptureTracker;
pub use self::dereferenceable::is_dereferenceable;
pub use self::location::{Location, split_offset};
use self::object::MergeObjects;
pub use self::object::UnderlyingObject;
use self::tbaa::Tbaa;
use crate::freshness::{Change, Freshness};
use crate::{Base, underlying_base, wrap_offset};

/// The size of `errno` in bytes. A larger access cannot be of `errno`.
const ERRNO_BYTES: u64 = 4;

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

/// Whether a query may use TBAA, which is sound only for a write followed by a read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TbaaMode {
    Trust,
    Ignore,
}

/// Answers alias queries about one function.
///
/// It caches underlying objects and captures, and starts afresh after any edit or for another
/// function. A pass that edits as it asks avoids that cost with [`Self::begin_editing`].
///
/// A value that both pointers are computed from is taken to be the same for both, so a query must
/// not span the back edge of a loop that defines such a value.
#[derive(Default)]
pub struct Aliases {
    /// Covers `objects` and `captures`.
    freshness: Freshness,
    objects: MergeObjects,
    captures: CaptureTracker,
    tbaa: Tbaa,
}

impl Aliases {
    /// Forgets everything, but keeps the memory.
    pub fn clear(&mut self) {
        self.reset(Freshness::Unused);
    }

    /// Forgets everything, and from now on keeps what it learns of `func` across edits.
    ///
    /// That stays true while code is simplified, moved or removed. The caller promises to report
    /// each new capture of a pointer with [`Self::mark_captured`]. The promise ends with
    /// [`Self::clear`] or another function.
    pub fn begin_editing(&mut self, func: &Function) {
        self.reset(Freshness::Trusted { func: func.revision() });
    }

    fn reset(&mut self, freshness: Freshness) {
        self.freshness = freshness;
        self.objects.clear();
        self.captures.clear();
    }

    /// Must precede every look into `objects` or `captures`.
    #[inline]
    fn drop_stale_facts(&mut self, func: &Function, cx: &Context) {
        let change = self.freshness.update(func, cx);
        if change != Change::None {
            self.reset(self.freshness);
        }
    }

    /// The object that a pointer points into.
    pub fn object(&mut self, func: &Function, cx: &Context, pointer: Value) -> UnderlyingObject {
        match underlying_base(func, cx, pointer) {
            Base::Value(merge) if object::is_merge(func, merge) => {
                self.drop_stale_facts(func, cx);
                self.objects.of(func, cx, merge)
            }
            base => object::classify(func, cx, base, pointer),
        }
    }

    /// What can be done to an object other than through pointers that the function visibly derives
    /// from it. That is nothing for a function-local object that is never captured.
    #[inline]
    pub fn captured_access(
        &mut self,
        func: &Function,
        cx: &Context,
        object: UnderlyingObject,
    ) -> ModRef {
        let Some(pointer) = object.as_function_local() else { return ModRef::all() };
        self.drop_stale_facts(func, cx);
        self.captures.access(func, cx, pointer)
    }

    /// Records that the object which starts at `pointer` may now be captured.
    pub fn mark_captured(&mut self, pointer: Value) {
        self.captures.mark_captured(pointer);
    }

    /// How two locations relate. TBAA is not used.
    pub fn alias(&mut self, func: &Function, cx: &Context, a: &Location, b: &Location) -> Alias {
        self.alias_in_mode(func, cx, a, b, TbaaMode::Ignore)
    }

    fn alias_in_mode(
        &mut self,
        func: &Function,
        cx: &Context,
        a: &Location,
        b: &Location,
        mode: TbaaMode,
    ) -> Alias {
        let (a_base, a_offset) = split_offset(func, a.pointer);
        let (b_base, b_offset) = split_offset(func, b.pointer);
        if a_base == b_base {
            let bits = cx.layout().index_bits(func.ty(a_base));
            let distance = wrap_offset(a_offset.wrapping_sub(b_offset), bits);
            return overlap::at_distance(distance, a, b);
        }
        if mode == TbaaMode::Trust && self.tbaa.are_disjoint(cx, a.tags, b.tags) {
            return overlap::despite_tbaa(func, cx, a, b);
        }
        let a_object = self.object(func, cx, a_base);
        let b_object = self.object(func, cx, b_base);
        if a_object == b_object {
            overlap::in_same_object(func, cx, a, b)
        } else if self.are_distinct(func, cx, a_object, b_object) {
            Alias::No
        } else {
            Alias::May
        }
    }

    /// Whether two unequal underlying objects are known to be different memory.
    fn are_distinct(
        &mut self,
        func: &Function,
        cx: &Context,
        a: UnderlyingObject,
        b: UnderlyingObject,
    ) -> bool {
        use UnderlyingObject::*;
        match (a, b) {
            (Unknown(_), _) | (_, Unknown(_)) => false,
            (EscapeSource(_), other) | (other, EscapeSource(_)) => {
                self.captured_access(func, cx, other).is_empty()
            }
            (Global(_), Global(_)) => true,
            _ => a.as_function_local().is_some() || b.as_function_local().is_some(),
        }
    }

    /// Whether nothing writes a location while the function runs.
    pub fn is_constant(&mut self, func: &Function, cx: &Context, location: &Location) -> bool {
        let is_read_only = match self.object(func, cx, location.pointer) {
            UnderlyingObject::Global(id) => {
                cx.global(id).as_variable().is_some_and(|variable| variable.constant)
            }
            UnderlyingObject::NoAliasArgument(param) => {
                object::param_attrs(func, cx, param).is_some_and(|attrs| attrs.has(Attr::ReadOnly))
            }
            _ => false,
        };
        is_read_only || cx.attached(location.tags, KnownMd::InvariantLoad).is_some()
    }

    /// Whether `inst` may change what a later read of a location gives. This is the only query that
    /// uses TBAA.
    #[inline]
    pub fn may_clobber(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
    ) -> bool {
        let access = self.mod_ref(func, cx, inst, location, ModRef::WRITE, TbaaMode::Trust);
        !access.is_empty() && !self.is_constant(func, cx, location)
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
        !self.mod_ref(func, cx, inst, location, ModRef::READ, TbaaMode::Ignore).is_empty()
    }

    /// What `inst` may do to a location (LLVM's `getModRefInfo`). Synchronizing with other threads
    /// counts as whatever they could do.
    pub fn access(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
    ) -> ModRef {
        let access = self.mod_ref(func, cx, inst, location, ModRef::all(), TbaaMode::Ignore);
        let is_constant = access.contains(ModRef::WRITE) && self.is_constant(func, cx, location);
        if is_constant { access - ModRef::WRITE } else { access }
    }

    /// What `inst` may do to a location, of the effects in `mask`. No time is spent on the others.
    fn mod_ref(
        &mut self,
        func: &Function,
        cx: &Context,
        inst: Value,
        location: &Location,
        mask: ModRef,
        mode: TbaaMode,
    ) -> ModRef {
        // The effect on `location` of an access to `accessed`.
        let mut effect_of = |access: ModRef, accessed: Option<Location>| {
            if mask.intersects(access)
                && let Some(accessed) = accessed
                && self.alias_in_mode(func, cx, &accessed, location, mode) != Alias::No
            {
                access & mask
            } else {
                ModRef::empty()
            }
        };
        let op = func.op(inst);
        if let Some((access, _)) = op.access() {
            let direct = effect_of(func.memory_access(cx, inst), Location::of(func, cx, inst));
            let is_relaxed =
                matches!(access.ordering, None | Some(Ordering::Unordered | Ordering::Monotonic));
            if is_relaxed && !matches!(op, Op::CmpXchg { .. }) {
                return direct;
            }
            return direct | self.external_mod_ref(func, cx, location, mask);
        }
        match op {
            Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
                effect_of(ModRef::WRITE, func.operands(inst).next_back().map(Location::around))
            }
            Op::Intrinsic(Intrinsic::StackRestore, ..) => mask,
            Op::Fence(..) => self.external_mod_ref(func, cx, location, mask),
            _ => match (func.call_site(cx, inst), Location::destination(func, inst)) {
                (Some(call), Some(destination)) if !call.is_volatile() => {
                    effect_of(ModRef::WRITE, Some(destination))
                        | effect_of(ModRef::READ, Location::source(func, inst))
                }
                (Some(call), _) => self.call_mod_ref(func, cx, &call, location, mask),
                (None, _) => func.memory_access(cx, inst) & mask,
            },
        }
    }

    /// What other functions and threads may do to a location, of the effects in `mask`.
    fn external_mod_ref(
        &mut self,
        func: &Function,
        cx: &Context,
        location: &Location,
        mask: ModRef,
    ) -> ModRef {
        let object = self.object(func, cx, location.pointer);
        if mask.is_empty() { mask } else { mask & self.captured_access(func, cx, object) }
    }

    /// What a call may do to a location, of the effects in `mask`.
    fn call_mod_ref(
        &mut self,
        func: &Function,
        cx: &Context,
        call: &CallSite<'_>,
        location: &Location,
        mask: ModRef,
    ) -> ModRef {
        // By the second return the caller's own later code has run, whatever the callee itself may
        // access.
        if call.has(Attr::ReturnsTwice) {
            return mask;
        }

        // What the callee can reach without its arguments.
        let effects = call.memory();
        let mut external = effects.on(MemoryKind::Other);
        if location.size.is_none_or(|size| size <= ERRNO_BYTES) {
            external |= effects.on(MemoryKind::Errno);
        }
        let mut access = self.external_mod_ref(func, cx, location, external & mask);

        // What it can reach through them.
        for (index, arg) in call.args().enumerate() {
            let undecided = (effects.on(MemoryKind::Argument) & mask) - access;
            if undecided.is_empty() {
                break;
            }
            let ty = func.ty(arg);
            if !ty.scalar().is_pointer() {
                continue;
            }
            let added = undecided & argument_mod_ref(call, index);
            if added.is_empty() {
                continue;
            }
            if ty.is_vector() || self.alias(func, cx, &Location::around(arg), location) != Alias::No
            {
                access |= added;
            }
        }
        access
    }
}

/// What the attributes of an argument let the callee do through it.
fn argument_mod_ref(call: &CallSite<'_>, index: usize) -> ModRef {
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
