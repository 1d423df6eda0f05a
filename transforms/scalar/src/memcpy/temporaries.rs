//! Removes allocas that exist only to be copied somewhere else, or to hold a copy of a constant.

use gepard_analysis::{
    Aliases, DomTree, Location, UnderlyingObject, Uses, is_dereferenceable, split_offset,
};
use gepard_edit::Changed;
use gepard_edit::clone::attachments_of_copy;
use gepard_ir::{
    Align, Attr, Captures, Context, EntityRef, Function, Intrinsic, KnownMd, MdKind, Op, Tail,
    TypeAttr, Value, fold,
};
use smallvec::{SmallVec, smallvec};

use super::MAX_DISTANCE;
use crate::memory_intrinsic::MemoryIntrinsic;
use crate::walk::{insts_after, insts_before};

/// The most users of an alloca that are examined, which keeps the cost of each copy constant.
const MAX_USERS: usize = 128;

pub struct Temporaries<'a> {
    pub func: &'a mut Function,
    pub cx: &'a Context,
    pub dom: &'a DomTree,
    pub uses: &'a Uses,
    pub aliases: &'a mut Aliases,
    /// For each alloca, whether an edit has given it users that `uses` lacks.
    pub has_stale_uses: &'a mut [bool],
}

/// The users of an alloca, other than the copy that is being removed.
#[derive(Default)]
struct AllocaUsers {
    /// The alloca and the `getelementptr`s that derive from it.
    pointers: SmallVec<[Value; 8]>,
    lifetime_markers: SmallVec<[Value; 8]>,
    /// All other users of those pointers.
    accesses: SmallVec<[Value; 16]>,
}

impl AllocaUsers {
    /// Whether the address of the alloca may be compared or turned into a number, here or
    /// elsewhere.
    fn may_observe_address(&self, func: &Function, cx: &Context) -> bool {
        let is_own = |pointer: Value| self.pointers.contains(&pointer);
        self.accesses.iter().any(|&user| match (func.op(user), func.call_site(cx, user)) {
            (Op::Load(access), _) => access.volatile,
            (Op::Store(access), _) => access.volatile || is_own(func.operand(user, 0)),
            (_, Some(call)) if call.signature.bundles.is_empty() => {
                call.args().enumerate().any(|(index, arg)| {
                    is_own(arg) && call.arg_captures(index).contains(Captures::ADDRESS)
                })
            }
            _ => true,
        })
    }
}

/// A call that returns its result in a temporary, and can return it in the copy's destination.
struct CallSlot {
    call: Value,
    /// The position of the temporary among the arguments.
    argument: usize,
    /// What must move above the call, last first: the destination's address and its lifetime start.
    hoisted: SmallVec<[Value; 8]>,
}

impl Temporaries<'_> {
    /// Removes the memory intrinsic `inst` if it copies to or from an unnecessary temporary.
    pub fn try_remove_copy(&mut self, inst: Value) -> Changed {
        let Some(copy) = MemoryIntrinsic::of(self.func, inst) else { return Changed::NO };
        if let Some(users) = self.as_read_only_copy_of_constant(copy) {
            for marker in users.lifetime_markers {
                self.func.remove(marker);
            }
            self.func.remove(inst);
            self.func.replace(copy.destination, copy.source);
            return Changed(1);
        }

        // The other two cases copy all of an alloca to somewhere else.
        let Some(size) = self.func.static_alloca_size(self.cx, copy.source) else {
            return Changed::NO;
        };
        let (destination_base, _) = split_offset(self.func, copy.destination);
        if copy.size != Some(size)
            || destination_base == copy.source
            || self.func.ty(copy.destination) != self.func.ty(copy.source)
        {
            return Changed::NO;
        }
        let Some(source) = self.users(copy.source, inst) else { return Changed::NO };
        if let Some(slot) = self.as_call_slot(copy, size, &source) {
            self.redirect_call(copy, &slot);
        } else if let Some(destination) = self.as_stack_move(copy, size, &source) {
            self.merge_allocas(copy, &source, &destination);
        } else {
            return Changed::NO;
        }
        self.func.remove(inst);
        self.has_stale_uses[destination_base.index()] = true;
        self.has_stale_uses[copy.source.index()] = true;
        Changed(1)
    }

    /// The users of `alloca` other than `copy`, unless its address goes through a phi or `select`.
    fn users(&self, alloca: Value, copy: Value) -> Option<AllocaUsers> {
        if self.has_stale_uses[alloca.index()] {
            return None;
        }
        let mut users = AllocaUsers::default();
        let mut worklist: SmallVec<[Value; 8]> = smallvec![alloca];
        let mut budget = MAX_USERS;
        while let Some(pointer) = worklist.pop() {
            users.pointers.push(pointer);
            budget = budget.checked_sub(self.uses.users(pointer).len())?;
            for &user in self.uses.users(pointer) {
                let is_removed = self.func.block_of(user).is_none();
                if is_removed || user == copy {
                    continue;
                }
                match self.func.op(user) {
                    Op::Gep(_) => worklist.push(user),
                    Op::Phi | Op::Select => return None,
                    op if is_lifetime_marker(op) => users.lifetime_markers.push(user),
                    _ => users.accesses.push(user),
                }
            }
        }
        Some(users)
    }

    fn alloca_align(&self, alloca: Value) -> Option<Align> {
        if let Op::Alloca { align, .. } = self.func.op(alloca) { Some(align) } else { None }
    }

    /// The destination's users, if `copy` fills an alloca from a constant and they all only read.
    fn as_read_only_copy_of_constant(&self, copy: MemoryIntrinsic) -> Option<AllocaUsers> {
        let (func, cx) = (&*self.func, self.cx);
        let (symbol, _) = fold::symbol_offset(cx, func.as_constant(copy.source)?)?;
        let size = func.static_alloca_size(cx, copy.destination)?;
        let users = self.users(copy.destination, copy.inst)?;
        let can_replace_alloca = cx.constant_value(symbol).is_some()
            && func.ty(copy.source) == func.ty(copy.destination)
            && is_dereferenceable(
                func,
                cx,
                copy.source,
                size,
                self.alloca_align(copy.destination)?,
            );
        let only_reads = |&user: &Value| match MemoryIntrinsic::of(func, user) {
            Some(other) => !users.pointers.contains(&other.destination),
            None => matches!(func.op(user), Op::Load(access) if access.is_plain()),
        };
        (can_replace_alloca && users.accesses.iter().all(only_reads)).then_some(users)
    }
}

/// Call slot optimization.
impl Temporaries<'_> {
    /// Checks whether the one call that writes the temporary can write the destination instead.
    fn as_call_slot(
        &mut self,
        copy: MemoryIntrinsic,
        size: u64,
        temporary: &AllocaUsers,
    ) -> Option<CallSlot> {
        let (func, cx) = (&*self.func, self.cx);
        let &[call] = &temporary.accesses[..] else { return None };
        // A call that is marked `tail` promises not to access the caller's allocas.
        let Op::Call(_, Tail::Unmarked) = func.op(call) else { return None };
        let site = func.call_site(cx, call)?;
        let argument = site.args().position(|arg| arg == copy.source)?;
        let is_result = site.arg_type_of(argument, TypeAttr::StructRet).is_some()
            && site.arg_captures(argument).is_empty();
        if !is_result {
            return None;
        }

        // The instructions from the copy back to the call, which is the last of them.
        let distance = insts_before(func, copy.inst).take(MAX_DISTANCE).position(|i| i == call)?;
        let between: SmallVec<[Value; 8]> =
            insts_before(func, copy.inst).take(distance + 1).collect();

        // The temporary must be uninitialized, or the callee might read what an earlier call left.
        let is_marker = |inst| temporary.lifetime_markers.contains(&inst);
        let is_uninitialized = func.block_of(call) == Some(func.entry())
            || insts_before(func, call).take(MAX_DISTANCE).any(is_marker);
        let (base, _) = split_offset(func, copy.destination);
        let align = self.alloca_align(copy.source)?;
        if !is_uninitialized
            || !is_dereferenceable(func, cx, copy.destination, size, align)
            || between.contains(&base)
            || !self.may_write_early(base, &between)
        {
            return None;
        }

        // Nothing in between may access the destination, and the call itself must not either.
        let func = &*self.func;
        let destination = Location::bytes(copy.destination, size);
        let mut hoisted = SmallVec::new();
        for &inst in &between {
            let starts_lifetime =
                matches!(func.op(inst), Op::Intrinsic(Intrinsic::LifetimeStart, ..))
                    && func.operand(inst, 1) == base;
            if inst == copy.destination || starts_lifetime {
                hoisted.push(inst);
            } else if !self.aliases.access(func, cx, inst, &destination).is_empty() {
                return None;
            }
        }
        Some(CallSlot { call, argument, hoisted })
    }

    /// Whether the object at `base` may be written before the instructions `between` rather than
    /// after them. No caller must see the write if one of them unwinds.
    fn may_write_early(&mut self, base: Value, between: &[Value]) -> bool {
        let (func, cx) = (&*self.func, self.cx);
        let object = self.aliases.object(func, cx, base);
        match func.op(base) {
            Op::Alloca { .. } => true,
            Op::Param(index) if object == UnderlyingObject::NoAliasArgument(base) => {
                let attrs = cx.attrs(cx.signature_of(func.symbol()).param(index as usize));
                let is_writable =
                    attrs.has(Attr::Writable) || attrs.type_of(TypeAttr::StructRet).is_some();
                is_writable
                    && (attrs.has(Attr::DeadOnUnwind)
                        || between.iter().all(|&inst| func.always_continues(cx, inst)))
            }
            _ => false,
        }
    }

    fn redirect_call(&mut self, copy: MemoryIntrinsic, slot: &CallSlot) {
        for &inst in slot.hoisted.iter().rev() {
            self.func.move_before(slot.call, inst);
        }
        self.func.set_operand(slot.call, slot.argument + 1, copy.destination);
        // The call's alias scopes described the temporary.
        let metadata = attachments_of_copy(self.cx, self.func.attachments(slot.call));
        self.func.set_attachments(slot.call, metadata);
    }
}

/// Stack move optimization.
impl Temporaries<'_> {
    /// Checks whether two allocas can be one: the source is used only before the copy, and the
    /// destination only after it. Returns the destination's users.
    fn as_stack_move(
        &mut self,
        copy: MemoryIntrinsic,
        size: u64,
        source: &AllocaUsers,
    ) -> Option<AllocaUsers> {
        let (func, cx) = (&*self.func, self.cx);
        if func.static_alloca_size(cx, copy.destination) != Some(size) {
            return None;
        }
        let destination = self.users(copy.destination, copy.inst)?;
        let block = func.block_of(copy.inst)?;
        let after: SmallVec<[Value; 32]> =
            insts_after(func, copy.inst).take(MAX_DISTANCE).collect();
        let before: SmallVec<[Value; 32]> =
            insts_before(func, copy.inst).take(MAX_DISTANCE).collect();

        // An instruction of the copy's block that is in neither list may be on either side, unless
        // `before` reaches the start of the block.
        let before_is_complete = before.len() < MAX_DISTANCE;
        let follows = |inst: &Value| match func.block_of(*inst) {
            Some(home) if home != block => self.dom.dominates(block, home),
            _ => after.contains(inst) || (before_is_complete && !before.contains(inst)),
        };
        let may_follow = |inst: &Value| {
            follows(inst) || (func.block_of(*inst) == Some(block) && !before.contains(inst))
        };
        if !destination.accesses.iter().all(follows) || source.accesses.iter().any(may_follow) {
            return None;
        }

        // Lifetime markers rule out accesses through captured pointers.
        if !reaches_marker(func, cx, &after, source, Intrinsic::LifetimeEnd) {
            return None;
        }
        let object = UnderlyingObject::Stack(copy.destination);
        if !reaches_marker(func, cx, &before, &destination, Intrinsic::LifetimeStart)
            && !self.aliases.captured_access(func, cx, object).is_empty()
        {
            return None;
        }

        // Both are alive at the copy, so a program that looks at both addresses must find that they
        // differ.
        if source.may_observe_address(func, cx) && destination.may_observe_address(func, cx) {
            return None;
        }
        Some(destination)
    }

    /// Replaces the destination of a copy with its source.
    fn merge_allocas(
        &mut self,
        copy: MemoryIntrinsic,
        source: &AllocaUsers,
        destination: &AllocaUsers,
    ) {
        let (Op::Alloca { element, align, .. }, Some(destination_align)) =
            (self.func.op(copy.source), self.alloca_align(copy.destination))
        else {
            unreachable!("both sides of a stack move are allocas");
        };
        let (func, cx) = (&mut *self.func, self.cx);
        for &marker in source.lifetime_markers.iter().chain(&destination.lifetime_markers) {
            func.remove(marker);
        }
        // The two may have been accessed with different types, so TBAA no longer holds.
        for &access in source.accesses.iter().chain(&destination.accesses) {
            let is_kept = |kind, _| !matches!(kind, MdKind::Known(KnownMd::Tbaa));
            func.set_attachments(access, cx.filter_attachments(func.attachments(access), is_kept));
        }
        // At the very top, the merged alloca dominates the users of both.
        func.set_op(copy.source, Op::alloca(element, align.max(destination_align)));
        func.remove(copy.source);
        func.prepend(func.entry(), copy.source);
        func.replace(copy.destination, copy.source);
        self.aliases.mark_captured(copy.source);
    }
}

fn is_lifetime_marker(op: Op) -> bool {
    matches!(op, Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..))
}

/// Whether `insts` reach a lifetime marker of this kind for an alloca before any accesses memory.
fn reaches_marker(
    func: &Function,
    cx: &Context,
    insts: &[Value],
    alloca: &AllocaUsers,
    kind: Intrinsic,
) -> bool {
    for inst in insts {
        let op = func.op(*inst);
        if matches!(op, Op::Intrinsic(marker, ..) if marker == kind)
            && alloca.lifetime_markers.contains(inst)
        {
            return true;
        }
        if !is_lifetime_marker(op) && !func.memory_access(cx, *inst).is_empty() {
            break;
        }
    }
    false
}
