//! Attribute inference, like LLVM's `FunctionAttrs`. It finds what a function cannot do, so that
//! its callers may move and remove code around their calls.
//!
//! One sweep in reverse postorder follows each pointer back through `getelementptr` to a parameter
//! or an alloca, and adds up the effects of every instruction. Callees are in lower levels, so
//! their attributes have already been inferred.
//!
//! Needs: the CFG. Cost: linear. Gives up on: bodies that the linker may replace, mutual
//! recursion, and pointers that pass through a phi or select, which count as captured.

use gepard_analysis::{Analyses, Range};
use gepard_edit::Changed;
use gepard_ir::{
    Attr, AttrSet, Attribute, CallSite, Captures, Constant, Context, EntityRef, Function,
    Intrinsic, MemoryEffects, MemoryKind, ModRef, Op, Signature, TypeAttr, Value,
};
use smallvec::{SmallVec, smallvec};

use crate::schedule::Progress;

/// Adds to the signature that `func` has once its level is finished: `nounwind`, `noreturn`,
/// `willreturn` and `memory`; `captures(none)` and `readonly` on parameters; and `range` on a result
/// that is always one of some constants.
pub fn infer_attributes(
    func: &Function,
    cx: &Context,
    progress: &mut Progress,
    analyses: &mut Analyses,
) -> Changed {
    let attrs = cx.function_attrs(func.symbol());
    let is_opaque =
        attrs.has(Attr::Naked) || attrs.has(Attr::OptNone) || attrs.has(Attr::PresplitCoroutine);
    if is_opaque || !cx.has_exact_definition(func.symbol()) {
        return Changed::NO;
    }
    let cfg = analyses.cfg(func);
    let unused = ParamUse { access: ModRef::empty(), captured: false };
    let mut effects = Effects {
        func,
        cx,
        bases: vec![PointerBase::Unknown; func.value_bound()],
        params: smallvec![unused; func.params().len()],
        memory: MemoryEffects::NONE,
        unwinds: false,
        returns: false,
        results: Results::None,
        may_cycle: false,
        may_not_end: false,
        recursive_arguments: SmallVec::new(),
    };
    for param in func.params() {
        effects.bases[param.index()] = PointerBase::Param(param);
    }
    for &block in cfg.rpo() {
        effects.may_cycle |=
            cfg.successors(block).iter().any(|&next| cfg.is_retreating(block, next));
        for inst in func.insts(block) {
            effects.add(inst);
        }
    }
    effects.add_recursive_accesses();
    // Phis come last, since one may read a pointer that the sweep reaches only after it.
    for &block in cfg.rpo() {
        for phi in func.phis(block).filter(|&phi| func.ty(phi).scalar().is_pointer()) {
            effects.capture_all(func.operands(phi));
        }
    }
    let sig = cx.sig(effects.signature());
    progress.sig = Some(sig);
    Changed::from(sig != cx.function(func.symbol()).sig)
}

/// What a pointer is based on.
#[derive(Clone, Copy)]
enum PointerBase {
    Unknown,
    Param(Value),
    /// An alloca, whose accesses no caller can observe.
    Alloca,
}

/// What the function does with a pointer parameter.
#[derive(Clone, Copy)]
struct ParamUse {
    access: ModRef,
    captured: bool,
}

/// What the function returns.
#[derive(Clone, Copy)]
enum Results {
    None,
    /// Only integer constants, all in this range.
    Constants(Range),
    Unknown,
}

impl Results {
    fn with(self, func: &Function, result: Value) -> Self {
        match (self, func.as_constant(result).and_then(Range::of_constant)) {
            (Self::None, Some(range)) => Self::Constants(range),
            (Self::Constants(earlier), Some(range)) => Self::Constants(earlier.union(range)),
            _ => Self::Unknown,
        }
    }
}

/// The effects of the instructions that have been seen so far.
struct Effects<'a> {
    func: &'a Function,
    cx: &'a Context,
    bases: Vec<PointerBase>,
    params: SmallVec<[ParamUse; 8]>,
    memory: MemoryEffects,
    unwinds: bool,
    returns: bool,
    results: Results,
    /// Whether it loops or calls itself.
    may_cycle: bool,
    /// Whether a callee or a volatile access may never return.
    may_not_end: bool,
    /// The pointers that it passes to itself.
    recursive_arguments: SmallVec<[Value; 4]>,
}

impl Effects<'_> {
    fn add(&mut self, inst: Value) {
        let func = self.func;
        match func.op(inst) {
            Op::Alloca { .. } => self.bases[inst.index()] = PointerBase::Alloca,
            Op::Gep(_) => self.bases[inst.index()] = self.bases[func.operand(inst, 0).index()],
            Op::Load(access) if access.is_plain() => {
                self.add_access(func.operand(inst, 0), ModRef::READ);
            }
            Op::Store(access) if access.is_plain() => {
                self.capture(func.operand(inst, 0));
                self.add_access(func.operand(inst, 1), ModRef::WRITE);
            }
            Op::Phi
            | Op::Jump
            | Op::Branch
            | Op::Intrinsic(Intrinsic::LifetimeStart | Intrinsic::LifetimeEnd, ..) => {}
            _ => match func.call_site(self.cx, inst) {
                Some(site) => self.add_call(inst, site),
                None => self.add_other(inst),
            },
        }
    }

    /// Any other instruction is assumed to capture its operands, and to access any memory if it
    /// accesses some.
    fn add_other(&mut self, inst: Value) {
        let op = self.func.op(inst);
        self.capture_all(self.func.operands(inst));
        if op == Op::Ret {
            self.add_return(inst);
        }
        self.unwinds |= matches!(op, Op::Resume | Op::CleanupRet | Op::CatchSwitch { .. });
        // The unwinder may pass a pad that only cleans up or catches other types.
        self.unwinds |= matches!(op, Op::LandingPad { .. });
        self.may_not_end |= op.access().is_some_and(|(access, _)| access.volatile);
        if !self.func.memory_access(self.cx, inst).is_empty() {
            self.memory = MemoryEffects::ANY;
        }
    }

    fn add_return(&mut self, ret: Value) {
        let func = self.func;
        self.returns = true;
        let Some(result) = func.operands(ret).next() else { return };
        // Many returns could share a phi of another block, and each would walk all its operands.
        if func.op(result) == Op::Phi && func.block_of(result) == func.block_of(ret) {
            for incoming in func.operands(result) {
                self.results = self.results.with(func, incoming);
            }
        } else {
            self.results = self.results.with(func, result);
        }
    }

    fn add_call(&mut self, inst: Value, site: CallSite<'_>) {
        let func = self.func;
        let is_recursive = site.target() == Some(func.symbol());
        // A call of itself does nothing that the rest of the body does not, though to other arguments.
        let repeats_body = is_recursive && site.signature.bundles.is_empty();
        let memory = if repeats_body { MemoryEffects::NONE } else { site.memory() };
        self.unwinds |= site.may_unwind() && !is_recursive;
        self.may_cycle |= is_recursive;
        self.may_not_end |= !site.will_return() && !is_recursive;
        // What is other memory to the callee may be argument memory here. Its own argument memory
        // is accounted for below, pointer by pointer.
        self.memory =
            self.memory.union(memory.with(MemoryKind::Argument, memory.on(MemoryKind::Other)));
        self.capture(site.callee());
        let bundle_operands = func.operands(inst).skip(1 + site.args().len());
        self.capture_all(bundle_operands);
        for (index, arg) in site.args().enumerate() {
            if !func.ty(arg).scalar().is_pointer() {
                continue;
            }
            let mut access = memory.on(MemoryKind::Argument);
            if site.arg_type_of(index, TypeAttr::ByVal).is_some() {
                access = ModRef::READ;
            } else if repeats_body {
                self.recursive_arguments.push(arg);
            } else if site.arg_has(index, Attr::ReadOnly) {
                access &= ModRef::READ;
            }
            self.add_access(arg, access);
            if !site.arg_captures(index).is_empty() {
                self.capture(arg);
            }
        }
    }

    /// What the function does to argument memory, it does to the arguments of its recursive calls.
    fn add_recursive_accesses(&mut self) {
        let access = self.memory.on(MemoryKind::Argument);
        for argument in std::mem::take(&mut self.recursive_arguments) {
            self.add_access(argument, access);
        }
    }

    fn capture(&mut self, value: Value) {
        if let PointerBase::Param(param) = self.bases[value.index()] {
            self.params[param.index()].captured = true;
        }
    }

    fn capture_all(&mut self, values: impl Iterator<Item = Value>) {
        for value in values {
            self.capture(value);
        }
    }

    fn add_access(&mut self, address: Value, access: ModRef) {
        let mut effects = MemoryEffects::NONE.with(MemoryKind::Argument, access);
        match self.bases[address.index()] {
            PointerBase::Alloca => return,
            PointerBase::Param(param) => self.params[param.index()].access |= access,
            PointerBase::Unknown => {
                effects = effects.with(MemoryKind::Other, access).with(MemoryKind::Errno, access);
            }
        }
        self.memory = self.memory.union(effects);
    }

    /// The function's signature with the inferred attributes.
    fn signature(&self) -> Signature {
        let cx = self.cx;
        let mut signature = cx.signature_of(self.func.symbol()).clone();
        let attrs = cx.attrs(signature.function);
        let memory = self.memory.intersection(attrs.memory());
        // `mustprogress` makes a loop without side effects end, but not one in a callee.
        let cycles_end = attrs.has(Attr::MustProgress) && !memory.overall().contains(ModRef::WRITE);
        let ends = !self.may_not_end && (!self.may_cycle || cycles_end);
        let mut flags: SmallVec<[Attr; 2]> = SmallVec::new();
        if !self.unwinds {
            flags.push(Attr::NoUnwind);
        }
        if !self.returns {
            flags.push(Attr::NoReturn);
        } else if ends {
            flags.push(Attr::WillReturn);
        }
        signature.function = describe_function(cx, signature.function, flags, memory);
        let result_type = signature.types(cx).result;
        if let Results::Constants(range) = self.results
            && !range.is_full()
            && cx.attrs(signature.result).range().is_none()
        {
            let first = Constant::int(result_type, range.first());
            let end = Constant::int(result_type, range.last().wrapping_add(1));
            signature.result =
                cx.edit_attrs(signature.result, |list| list.push(Attribute::Range(first, end)));
        }
        for (param, usage) in self.func.params().zip(&self.params) {
            let set = signature.param_mut(param.index());
            if self.func.ty(param).is_pointer() && !usage.captured {
                *set = describe_uncaptured(cx, *set, usage.access);
            }
            // The verifier rejects `writable` on a function that writes no argument memory.
            if !memory.on(MemoryKind::Argument).contains(ModRef::WRITE)
                && cx.attrs(*set).has(Attr::Writable)
            {
                *set = cx.edit_attrs(*set, |list| {
                    list.retain(|&attribute| attribute != Attribute::Flag(Attr::Writable));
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
    // `readonly` would be redundant with, or contradict, each of these.
    let excludes_readonly = attrs.has(Attr::ReadOnly)
        || attrs.has(Attr::ReadNone)
        || attrs.has(Attr::WriteOnly)
        || attrs.has(Attr::Writable)
        || attrs.type_of(TypeAttr::InAlloca).is_some()
        || attrs.type_of(TypeAttr::Preallocated).is_some();
    cx.edit_attrs(set, |list| {
        if !attrs.captures().is_empty() {
            list.retain(|attribute| !matches!(attribute, Attribute::Captures { .. }));
            list.push(Attribute::Captures { other: Captures::empty(), result: Captures::empty() });
        }
        if !access.contains(ModRef::WRITE) && !excludes_readonly {
            list.push(Attribute::Flag(Attr::ReadOnly));
        }
    })
}
