//! Infers what a function cannot do, so that its callers may move and drop code around their calls.
//!
//! One sweep in reverse postorder follows each pointer back through `getelementptr` to a parameter
//! or an alloca, and adds up the effects of every instruction. Callees have been through it before,
//! so their attributes count.
//!
//! Needs: the graph. Cost: linear. Gives up on: bodies that the linker may replace, mutual
//! recursion, and pointers that pass through a phi or select, which count as captured.

use gepard_analysis::Analyses;
use gepard_edit::Changed;
use gepard_ir::{
    Attr, AttrSet, Attribute, CallSite, Captures, Context, EntityRef, Function, Intrinsic,
    MemoryEffects, MemoryKind, ModRef, Op, Signature, TypeAttr, Value,
};
use smallvec::{SmallVec, smallvec};

use crate::schedule::Progress;

/// Adds `nounwind`, `noreturn`, `willreturn`, `memory`, and `captures(none)` and `readonly` on
/// parameters, to the signature that `func` has once its wave is over.
pub fn infer_attributes(
    func: &Function,
    cx: &Context,
    progress: &mut Progress,
    analyses: &mut Analyses,
) -> Changed {
    let attrs = cx.function_attrs(func.symbol());
    let is_opaque =
        [Attr::Naked, Attr::OptNone, Attr::PresplitCoroutine].iter().any(|&attr| attrs.has(attr));
    if is_opaque || !cx.has_exact_definition(func.symbol()) {
        return Changed::NO;
    }
    let cfg = analyses.cfg(func);
    let mut effects = Effects {
        func,
        cx,
        origins: vec![Origin::Unknown; func.value_bound()],
        params: smallvec![ParamUse { access: ModRef::empty(), captured: false }; func.params().len()],
        memory: MemoryEffects::NONE,
        unwinds: false,
        returns: false,
        may_cycle: false,
        may_not_end: false,
    };
    func.params().for_each(|param| effects.origins[param.index()] = Origin::Param(param));
    for &block in cfg.rpo() {
        effects.may_cycle |=
            cfg.successors(block).iter().any(|&next| cfg.is_retreating(block, next));
        func.insts(block).for_each(|inst| effects.add(inst));
    }
    // A phi may name a pointer that the sweep met only later.
    for phi in cfg
        .rpo()
        .iter()
        .flat_map(|&block| func.phis(block))
        .filter(|&phi| func.ty(phi).scalar().is_pointer())
    {
        func.operands(phi).for_each(|pointer| effects.capture(pointer));
    }
    let sig = cx.sig(effects.signature());
    progress.sig = Some(sig);
    Changed::from(sig != cx.function(func.symbol()).sig)
}

#[derive(Clone, Copy)]
enum Origin {
    Unknown,
    Param(Value),
    Frame,
}

#[derive(Clone, Copy)]
struct ParamUse {
    access: ModRef,
    captured: bool,
}

struct Effects<'a> {
    func: &'a Function,
    cx: &'a Context,
    origins: Vec<Origin>,
    params: SmallVec<[ParamUse; 8]>,
    memory: MemoryEffects,
    unwinds: bool,
    returns: bool,
    /// Whether it loops or calls itself.
    may_cycle: bool,
    /// Whether a callee or a volatile access may keep it from going on.
    may_not_end: bool,
}

impl Effects<'_> {
    fn add(&mut self, inst: Value) {
        let (func, cx) = (self.func, self.cx);
        match func.op(inst) {
            Op::Alloca { .. } => self.origins[inst.index()] = Origin::Frame,
            Op::Gep(_) => self.origins[inst.index()] = self.origins[func.operand(inst, 0).index()],
            Op::Load(access) if access.is_plain() => {
                self.touch(func.operand(inst, 0), ModRef::READ)
            }
            Op::Store(access) if access.is_plain() => {
                self.capture(func.operand(inst, 0));
                self.touch(func.operand(inst, 1), ModRef::WRITE);
            }
            Op::Phi
            | Op::Jump
            | Op::Branch
            | Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {}
            op => match func.call_site(cx, inst) {
                Some(site) => self.add_call(inst, site),
                None => {
                    func.operands(inst).for_each(|operand| self.capture(operand));
                    self.returns |= op == Op::Ret;
                    self.unwinds |=
                        matches!(op, Op::Resume | Op::CleanupRet | Op::CatchSwitch { .. });
                    // The unwinder may pass a pad that only cleans up or catches other types.
                    self.unwinds |= matches!(op, Op::LandingPad { .. });
                    self.may_not_end |= op.access().is_some_and(|(access, _)| access.volatile);
                    if !func.memory_access(cx, inst).is_empty() {
                        self.memory = MemoryEffects::ANY;
                    }
                }
            },
        }
    }

    fn add_call(&mut self, inst: Value, site: CallSite<'_>) {
        let (func, memory) = (self.func, site.memory());
        let is_recursive = site.target() == Some(func.symbol());
        self.unwinds |= site.may_unwind() && !is_recursive;
        self.may_cycle |= is_recursive;
        self.may_not_end |= !site.will_return() && !is_recursive;
        // The callee may find one of our arguments in other memory.
        self.memory =
            self.memory.union(memory.with(MemoryKind::Argument, memory.on(MemoryKind::Other)));
        self.capture(site.callee());
        func.operands(inst).skip(1 + site.args().len()).for_each(|bundled| self.capture(bundled));
        for (index, arg) in
            site.args().enumerate().filter(|&(_, arg)| func.ty(arg).scalar().is_pointer())
        {
            let mut access = memory.on(MemoryKind::Argument);
            if site.arg_has(index, Attr::ReadOnly)
                || site.arg_type_of(index, TypeAttr::ByVal).is_some()
            {
                access &= ModRef::READ;
            }
            self.touch(arg, access);
            if !site.arg_captures(index).is_empty() {
                self.capture(arg);
            }
        }
    }

    fn capture(&mut self, value: Value) {
        if let Origin::Param(param) = self.origins[value.index()] {
            self.params[param.index()].captured = true;
        }
    }

    fn touch(&mut self, address: Value, access: ModRef) {
        let argument = MemoryEffects::NONE.with(MemoryKind::Argument, access);
        self.memory = self.memory.union(match self.origins[address.index()] {
            Origin::Frame => MemoryEffects::NONE,
            Origin::Param(param) => {
                self.params[param.index()].access |= access;
                argument
            }
            Origin::Unknown => {
                argument.with(MemoryKind::Other, access).with(MemoryKind::Errno, access)
            }
        });
    }

    fn signature(&self) -> Signature {
        let (cx, mut signature) = (self.cx, self.cx.signature_of(self.func.symbol()).clone());
        let attrs = cx.attrs(signature.function);
        let memory = self.memory.intersection(attrs.memory());
        // `mustprogress` makes a loop without side effects end, but not one in a callee.
        let cycles_end = attrs.has(Attr::MustProgress) && !memory.overall().contains(ModRef::WRITE);
        let ends = !self.may_not_end && (!self.may_cycle || cycles_end);
        let flags = [
            (Attr::NoUnwind, !self.unwinds),
            (Attr::NoReturn, !self.returns),
            (Attr::WillReturn, ends && self.returns),
        ];
        let flags = flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag));
        signature.function = describe_function(cx, signature.function, flags, memory);
        for (param, usage) in self.func.params().zip(&self.params) {
            let set = signature.param_mut(param.index());
            if self.func.ty(param).is_pointer() && !usage.captured {
                *set = describe_uncaptured(cx, *set, usage.access);
            }
            // `writable` promises what the verifier refuses on a function that writes no argument.
            if !memory.on(MemoryKind::Argument).contains(ModRef::WRITE)
                && cx.attrs(*set).has(Attr::Writable)
            {
                *set = cx.edit_attrs(*set, |list| {
                    list.retain(|&attribute| attribute != Attribute::Flag(Attr::Writable))
                });
            }
        }
        signature
    }
}

/// Adds flags to a function's attributes, and narrows its memory effects to `memory`.
pub(crate) fn describe_function(
    cx: &Context,
    set: AttrSet,
    flags: impl IntoIterator<Item = Attr>,
    memory: MemoryEffects,
) -> AttrSet {
    let attrs = cx.attrs(set);
    let memory = memory.intersection(attrs.memory());
    cx.edit_attrs(set, |list| {
        list.extend(flags.into_iter().filter(|&flag| !attrs.has(flag)).map(Attribute::Flag));
        if memory != attrs.memory() {
            list.retain(|attribute| !matches!(attribute, Attribute::Memory(_)));
            list.push(Attribute::Memory(memory));
        }
    })
}

/// The attributes of a pointer parameter that is not captured, and through which there is only this
/// access.
pub(crate) fn describe_uncaptured(cx: &Context, set: AttrSet, access: ModRef) -> AttrSet {
    let attrs = cx.attrs(set);
    let is_described = [Attr::ReadOnly, Attr::ReadNone, Attr::WriteOnly, Attr::Writable]
        .iter()
        .any(|&flag| attrs.has(flag))
        || attrs.type_of(TypeAttr::InAlloca).or(attrs.type_of(TypeAttr::Preallocated)).is_some();
    cx.edit_attrs(set, |list| {
        if !attrs.captures().is_empty() {
            list.retain(|attribute| !matches!(attribute, Attribute::Captures { .. }));
            list.push(Attribute::Captures { other: Captures::empty(), result: Captures::empty() });
        }
        if !access.contains(ModRef::WRITE) && !is_described {
            list.push(Attribute::Flag(Attr::ReadOnly));
        }
    })
}
