//! Allocas that exist only to be copied somewhere else, or to hold a copy of a constant.

use gepard_analysis::{Aliases, DomTree, Location, Object, Uses, is_dereferenceable, split_offset};
use gepard_ir::{
    Align, Attr, Captures, Context, EntityRef, Function, Intrinsic, Op, TypeAttr, Value, fold,
};
use smallvec::{SmallVec, smallvec};

use super::MAX_DISTANCE;
use crate::transfer::{Transfer, is_lifetime_marker};

/// The most users of an alloca that are examined.
const MAX_USERS: usize = 128;

pub struct Temporaries<'a> {
    pub func: &'a mut Function,
    pub cx: &'a Context,
    pub dom: &'a DomTree,
    pub uses: &'a Uses,
    pub aliases: &'a mut Aliases,
    pub is_stale: &'a mut [bool],
}

/// The users of an alloca, other than one copy and the `getelementptr`s between.
#[derive(Default)]
struct Users {
    /// The alloca and those `getelementptr`s.
    pointers: SmallVec<[Value; 8]>,
    markers: SmallVec<[Value; 8]>,
    accesses: SmallVec<[Value; 16]>,
}

impl Users {
    /// Whether the address of the alloca may be compared or turned into a number, here or
    /// elsewhere.
    fn may_see_address(&self, func: &Function, cx: &Context) -> bool {
        let is_own = |pointer: Value| self.pointers.contains(&pointer);
        let sees_address = |&user: &Value| match (func.op(user), func.call_site(cx, user)) {
            (Op::Load(access), _) => access.volatile,
            (Op::Store(access), _) => access.volatile || is_own(func.operand(user, 0)),
            (_, Some(call)) if call.signature.bundles.is_empty() => {
                let mut args = call.args().enumerate();
                args.any(|(index, arg)| {
                    is_own(arg) && call.arg_captures(index).contains(Captures::ADDRESS)
                })
            }
            _ => true,
        };
        self.accesses.iter().any(sees_address)
    }
}

impl Temporaries<'_> {
    /// Removes `inst` if it copies a whole temporary that can be its destination.
    pub fn remove(&mut self, inst: Value) -> Option<()> {
        let copy = Transfer::of(self.func, inst)?;
        let size = self
            .func
            .static_alloca_size(self.cx, copy.from)
            .filter(|&size| Some(size) == copy.size)?;
        let (base, _) = split_offset(self.func, copy.to);
        if base == copy.from || self.func.ty(copy.to) != self.func.ty(copy.from) {
            return None;
        }
        let users = self.users(copy.from, inst)?;
        self.fill_in_place(copy, size, &users)
            .or_else(|| self.merge_allocas(copy, size, &users))?;
        self.func.remove(inst);
        [base, copy.from].iter().for_each(|changed| self.is_stale[changed.index()] = true);
        Some(())
    }

    /// Removes `inst` if it fills an alloca from a constant, and all else only reads that alloca.
    pub fn read_constant(&mut self, inst: Value) -> Option<()> {
        let (func, cx, copy) = (&*self.func, self.cx, Transfer::of(self.func, inst)?);
        let (symbol, _) = fold::symbol_offset(cx, func.as_constant(copy.from)?)?;
        let (size, users) = (func.static_alloca_size(cx, copy.to)?, self.users(copy.to, inst)?);
        let only_reads = |&user: &Value| match Transfer::of(func, user) {
            Some(other) => !users.pointers.contains(&other.to),
            None => matches!(func.op(user), Op::Load(access) if access.is_plain()),
        };
        let stands_in = cx.constant_value(symbol).is_some()
            && func.ty(copy.from) == func.ty(copy.to)
            && is_dereferenceable(func, cx, copy.from, size, self.align(copy.to)?);
        (stands_in && users.accesses.iter().all(only_reads)).then(|| {
            users.markers.into_iter().chain([inst]).for_each(|inst| self.func.remove(inst));
            self.func.replace(copy.to, copy.from);
        })
    }

    fn users(&self, alloca: Value, copy: Value) -> Option<Users> {
        let (mut users, mut pending): (_, SmallVec<[Value; 8]>) =
            (Users::default(), smallvec![alloca]);
        let mut budget = Some(MAX_USERS).filter(|_| !self.is_stale[alloca.index()])?;
        while let Some(pointer) = pending.pop() {
            users.pointers.push(pointer);
            budget = budget.checked_sub(self.uses.users(pointer).len())?;
            for &user in
                self.uses.users(pointer).iter().filter(|&&user| self.func.block_of(user).is_some())
            {
                match self.func.op(user) {
                    Op::Gep(_) => pending.push(user),
                    Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {
                        users.markers.push(user)
                    }
                    Op::Phi | Op::Select => return None,
                    _ => users.accesses.extend((user != copy).then_some(user)),
                }
            }
        }
        Some(users)
    }

    fn align(&self, alloca: Value) -> Option<Align> {
        if let Op::Alloca { align, .. } = self.func.op(alloca) { Some(align) } else { None }
    }

    /// Lets the one call that writes the temporary write the destination.
    fn fill_in_place(&mut self, copy: Transfer, size: u64, users: &Users) -> Option<()> {
        let (func, cx) = (&*self.func, self.cx);
        let &[filler] = &users.accesses[..] else { return None };
        let call = func
            .call_site(cx, filler)
            .filter(|_| matches!(func.op(filler), Op::Call(_, gepard_ir::Tail::Unmarked)))?;
        let index = call.args().position(|arg| arg == copy.from)?;
        // The callee must not read what an earlier call left there.
        let is_result = call.arg_type_of(index, TypeAttr::StructRet).is_some()
            && call.arg_captures(index).is_empty();
        let earlier =
            std::iter::successors(func.prev_inst(copy.inst), |&inst| func.prev_inst(inst))
                .take(MAX_DISTANCE);
        let way: SmallVec<[Value; 8]> =
            earlier.clone().take(earlier.clone().position(|inst| inst == filler)? + 1).collect();
        let (base, _) = split_offset(func, copy.to);
        let is_fresh = || {
            let mut before =
                std::iter::successors(func.prev_inst(filler), |&inst| func.prev_inst(inst))
                    .take(MAX_DISTANCE);
            func.block_of(filler) == Some(func.entry())
                || before.any(|inst| users.markers.contains(&inst))
        };
        if !is_result
            || !is_fresh()
            || !is_dereferenceable(func, cx, copy.to, size, self.align(copy.from)?)
        {
            return None;
        }
        let (object, destination) =
            (self.aliases.object(func, cx, base), Location::bytes(copy.to, size));
        let is_hidden = match func.op(base) {
            Op::Alloca { .. } => true,
            Op::Param(index) if object == Object::Exclusive(base) => {
                let attrs = cx.attrs(cx.signature_of(func.symbol()).param(index as usize));
                let is_writable =
                    attrs.has(Attr::Writable) || attrs.type_of(TypeAttr::StructRet).is_some();
                is_writable
                    && (attrs.has(Attr::DeadOnUnwind)
                        || way.iter().all(|&inst| func.always_continues(cx, inst)))
            }
            _ => false,
        };
        let is_start = |inst| matches!(func.op(inst), Op::Intrinsic(Intrinsic::LifetimeStart, ..));
        let (hoisted, others): (SmallVec<[Value; 8]>, _) = way.iter().copied().partition(|&inst| {
            inst == copy.to && inst != base || is_start(inst) && func.operand(inst, 1) == base
        });
        if !is_hidden
            || way.contains(&base)
            || others.iter().any(|&i| !self.aliases.access(func, cx, i, &destination).is_empty())
        {
            return None;
        }
        hoisted.iter().rev().for_each(|&inst| self.func.move_before(filler, inst));
        self.func.set_operand(filler, index + 1, copy.to);
        self.func.set_attachments(
            filler,
            gepard_edit::clone::attachments_of_copy(cx, self.func.attachments(filler)),
        );
        Some(())
    }

    /// Makes one alloca of two, if the source is used only before the copy and the destination only
    /// after.
    fn merge_allocas(&mut self, copy: Transfer, size: u64, source: &Users) -> Option<()> {
        let (func, cx) = (&*self.func, self.cx);
        func.static_alloca_size(cx, copy.to).filter(|&own| own == size)?;
        let (destination, block) = (self.users(copy.to, copy.inst)?, func.block_of(copy.inst)?);
        let after: SmallVec<[Value; 32]> =
            std::iter::successors(func.next_inst(copy.inst), |&inst| func.next_inst(inst))
                .take(MAX_DISTANCE)
                .collect();
        let before: SmallVec<[Value; 32]> =
            std::iter::successors(func.prev_inst(copy.inst), |&inst| func.prev_inst(inst))
                .take(MAX_DISTANCE)
                .collect();
        let follows = |&inst: &Value| match func.block_of(inst) {
            Some(home) if home != block => self.dom.dominates(block, home),
            _ => after.contains(&inst) || before.len() < MAX_DISTANCE && !before.contains(&inst),
        };
        // Between the copy and the nearest marker of one alloca, nothing may touch memory.
        let is_bounded = |side: &[Value], users: &Users, wanted| {
            let mut quiet = side.iter().take_while(|&&inst| {
                is_lifetime_marker(func, inst) || func.memory_access(cx, inst).is_empty()
            });
            quiet.any(|inst| {
                users.markers.contains(inst)
                    && matches!(func.op(*inst), Op::Intrinsic(i, ..) if i == wanted)
            })
        };
        let is_private =
            |aliases: &mut Aliases| aliases.exposure(func, cx, Object::Stack(copy.to)).is_empty();
        let may_follow = |inst: &Value| {
            follows(inst) || func.block_of(*inst) == Some(block) && !before.contains(inst)
        };
        if !destination.accesses.iter().all(follows)
            || source.accesses.iter().any(may_follow)
            || !is_bounded(&after, source, Intrinsic::LifetimeEnd)
            || !is_bounded(&before, &destination, Intrinsic::LifetimeStart)
                && !is_private(self.aliases)
        {
            return None;
        }
        // Both are alive at the copy, so a program that looks at both addresses must find that they
        // differ.
        if source.may_see_address(func, cx) && destination.may_see_address(func, cx) {
            return None;
        }
        let (Op::Alloca { element, align, .. }, other) = (func.op(copy.from), self.align(copy.to)?)
        else {
            return None;
        };
        let func = &mut *self.func;
        source.markers.iter().chain(&destination.markers).for_each(|&marker| func.remove(marker));
        // The two had types of their own.
        for &access in source.accesses.iter().chain(&destination.accesses) {
            let is_kept =
                |kind, _| !matches!(kind, gepard_ir::MdKind::Known(gepard_ir::KnownMd::Tbaa));
            func.set_attachments(access, cx.filter_attachments(func.attachments(access), is_kept));
        }
        func.set_op(copy.from, Op::alloca(element, align.max(other)));
        func.remove(copy.from);
        func.prepend(func.entry(), copy.from);
        func.replace(copy.to, copy.from);
        self.aliases.expose(copy.from);
        Some(())
    }
}
