//! Signatures, and a view of a call that joins what the call and its callee say.

use smallvec::SmallVec;

use crate::{
    Attr, AttrSet, Attributes, Captures, Context, Function, FunctionType, GlobalId, Intrinsic,
    MemoryEffects, MemoryKind, ModRef, Name, Op, Purity, Tail, Type, TypeAttr, Value,
};

/// The position of the `isvolatile` argument of a memory intrinsic.
const VOLATILE_ARGUMENT: usize = 3;
/// The intrinsic behind `__builtin_setjmp`.
const BUILTIN_SETJMP: &[u8] = b"llvm.eh.sjlj.setjmp";
/// The intrinsic behind `_mm_getcsr`.
const STMXCSR: &[u8] = b"llvm.x86.sse.stmxcsr";
/// The functions that return twice whatever their attributes say.
const RETURN_TWICE: [&[u8]; 7] =
    [b"setjmp", b"_setjmp", b"sigsetjmp", b"__sigsetjmp", b"getcontext", b"vfork", BUILTIN_SETJMP];

/// A calling convention, by LLVM's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallConv(pub u16);

impl CallConv {
    /// `ccc`, the default.
    pub const C: Self = Self(0);
    /// `fastcc`
    pub const FAST: Self = Self(8);
    /// `coldcc`
    pub const COLD: Self = Self(9);
    /// `preserve_mostcc`
    pub const PRESERVE_MOST: Self = Self(14);
    /// `preserve_allcc`
    pub const PRESERVE_ALL: Self = Self(15);
    /// `tailcc`
    pub const TAIL: Self = Self(18);
    /// `preserve_nonecc`
    pub const PRESERVE_NONE: Self = Self(21);
    /// `x86_64_sysvcc`
    pub const X86_64_SYSV: Self = Self(78);
    /// `win64cc`
    pub const WIN64: Self = Self(79);
}

shared_id! {
    /// An interned [`Signature`].
    pub struct Sig, "sig";
}

/// An operand bundle of a call. The operands of all bundles follow the arguments, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bundle {
    /// Its name, such as `deopt`.
    pub tag: Name,
    /// How many of the call's operands are its own.
    pub operand_count: u32,
}

/// The type, convention and attributes of a function or of a call.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// A function type.
    pub ty: Type,
    /// The calling convention.
    pub convention: CallConv,
    /// The attributes of the function or call as a whole.
    pub function: AttrSet,
    /// The attributes of the result.
    pub result: AttrSet,
    /// May be shorter than the list of arguments: read it with [`Self::param`].
    pub params: SmallVec<[AttrSet; 4]>,
    /// Only calls have these.
    pub bundles: Vec<Bundle>,
}

impl Signature {
    /// The C convention and no attributes.
    pub fn new(ty: Type) -> Self {
        Self {
            ty,
            convention: CallConv::C,
            function: AttrSet::EMPTY,
            result: AttrSet::EMPTY,
            params: SmallVec::new(),
            bundles: Vec::new(),
        }
    }

    /// The attributes of a parameter or argument.
    #[inline]
    pub fn param(&self, index: usize) -> AttrSet {
        self.params.get(index).copied().unwrap_or_default()
    }

    /// The attributes of a parameter or argument, for editing.
    pub fn param_mut(&mut self, index: usize) -> &mut AttrSet {
        self.params.resize(self.params.len().max(index + 1), AttrSet::EMPTY);
        &mut self.params[index]
    }

    /// The result and parameter types.
    #[inline]
    pub fn types<'a>(&self, cx: &'a Context) -> &'a FunctionType {
        cx.as_function_type(self.ty).expect("a signature has a function type")
    }

    /// How many operands of a call follow its arguments.
    #[inline]
    pub(crate) fn bundle_operand_count(&self) -> usize {
        self.bundles.iter().map(|bundle| bundle.operand_count as usize).sum()
    }
}

impl Context {
    /// Interns a signature.
    pub fn sig(&self, mut signature: Signature) -> Sig {
        while signature.params.last() == Some(&AttrSet::EMPTY) {
            signature.params.pop();
        }
        Sig(self.signatures.intern(&signature, || signature.clone()))
    }

    /// The content of a signature.
    #[inline]
    pub fn signature(&self, sig: Sig) -> &Signature {
        self.signatures.get(sig.0)
    }

    /// The signature of a function.
    #[inline]
    pub fn signature_of(&self, function: GlobalId) -> &Signature {
        self.signature(self.function(function).sig)
    }

    /// The function attributes of a function.
    #[inline]
    pub fn function_attrs(&self, function: GlobalId) -> &Attributes {
        self.attrs(self.signature_of(function).function)
    }

    /// Changes the signature of a function, but not those of its calls.
    pub fn edit_signature(
        &mut self,
        function: GlobalId,
        edit: impl FnOnce(&Context, &mut Signature),
    ) {
        let mut signature = self.signature_of(function).clone();
        edit(self, &mut signature);
        let ty = signature.ty;
        let sig = self.sig(signature);
        let global = self.global_mut(function);
        global.value_type = ty;
        global.as_function_mut().expect("the symbol is a function").sig = sig;
    }
}

/// A `call`, `invoke` or `callbr`.
#[derive(Clone, Copy)]
pub struct CallSite<'a> {
    func: &'a Function,
    cx: &'a Context,
    inst: Value,
    /// The signature written on the call.
    pub signature: &'a Signature,
    /// See [`Self::target`]; with the signature that it is declared with.
    target: Option<(GlobalId, &'a Signature)>,
}

impl Function {
    /// The operation of a `call` of `callee`, which depends on whether that is an intrinsic.
    #[inline]
    pub(crate) fn call_op(&self, cx: &Context, callee: Value, sig: Sig, tail: Tail) -> Op {
        match self.as_global(callee).and_then(|id| cx.global(id).as_function()?.intrinsic) {
            Some(intrinsic) => Op::Intrinsic(intrinsic, sig, tail),
            None => Op::Call(sig, tail),
        }
    }

    /// `inst` as a call, if it is one.
    #[inline]
    pub fn call_site<'a>(&'a self, cx: &'a Context, inst: Value) -> Option<CallSite<'a>> {
        let signature = cx.signature(self.op(inst).sig()?);
        let mut target = None;
        if let Some(id) = self.as_global(self.operand(inst, 0))
            && let Some(function) = cx.global(id).as_function()
        {
            let declared = cx.signature(function.sig);
            if declared.ty == signature.ty {
                target = Some((id, declared));
            }
        }
        Some(CallSite { func: self, cx, inst, signature, target })
    }

    /// Whether the function has a call that [returns twice](CallSite::returns_twice).
    pub fn calls_returns_twice(&self, cx: &Context) -> bool {
        self.all_insts()
            .any(|inst| self.call_site(cx, inst).is_some_and(|call| call.returns_twice()))
    }

    /// Whether the function uses `__builtin_setjmp`. Unlike C's `setjmp`, that keeps the latest
    /// value of every variable.
    pub fn calls_builtin_setjmp(&self, cx: &Context) -> bool {
        let Some(setjmp) = cx.lookup(BUILTIN_SETJMP) else { return false };
        self.all_insts()
            .any(|inst| self.call_site(cx, inst).is_some_and(|call| call.target() == Some(setjmp)))
    }
}

impl<'a> CallSite<'a> {
    /// The value that is called.
    #[inline]
    pub fn callee(&self) -> Value {
        self.func.operand(self.inst, 0)
    }

    /// The function that is called, if it is named directly and has the type of the call.
    #[inline]
    pub fn target(&self) -> Option<GlobalId> {
        self.target.map(|(id, _)| id)
    }

    /// The arguments, without bundle operands.
    #[inline]
    pub fn args(&self) -> impl ExactSizeIterator<Item = Value> + Clone + use<'a> {
        let bundled: u32 = self.signature.bundles.iter().map(|bundle| bundle.operand_count).sum();
        let operands = self.func.operands(self.inst).skip(1);
        let count = operands.len() - bundled as usize;
        operands.take(count)
    }

    /// One argument.
    #[inline]
    pub fn arg(&self, index: usize) -> Value {
        self.func.operand(self.inst, index + 1)
    }

    /// The attributes in one position of the call, then in that of its target.
    #[inline]
    fn attrs_at<F: Fn(&Signature) -> AttrSet>(&self, position: F) -> [&'a Attributes; 2] {
        let declared = self.target.map_or(AttrSet::EMPTY, |(_, signature)| position(signature));
        [self.cx.attrs(position(self.signature)), self.cx.attrs(declared)]
    }

    /// The attributes of an argument on the call, then on its target.
    #[inline]
    pub fn arg_attrs(&self, index: usize) -> [&'a Attributes; 2] {
        self.attrs_at(|signature| signature.param(index))
    }

    /// The attributes of the result on the call, then on its target.
    #[inline]
    pub fn result_attrs(&self) -> [&'a Attributes; 2] {
        self.attrs_at(|signature| signature.result)
    }

    /// Whether the call or its target has a function attribute.
    #[inline]
    pub fn has(&self, flag: Attr) -> bool {
        self.attrs_at(|signature| signature.function).iter().any(|attrs| attrs.has(flag))
    }

    /// Whether the call or its target has an attribute on an argument.
    #[inline]
    pub fn arg_has(&self, index: usize, flag: Attr) -> bool {
        self.arg_attrs(index).iter().any(|attrs| attrs.has(flag))
    }

    /// The type that an argument is `byval`, `sret` or the like of.
    #[inline]
    pub fn arg_type_of(&self, index: usize, kind: TypeAttr) -> Option<Type> {
        self.arg_attrs(index).iter().find_map(|attrs| attrs.type_of(kind))
    }

    /// What the callee may keep of a pointer argument.
    pub fn arg_captures(&self, index: usize) -> Captures {
        // A masked store may write pointers to memory.
        let is_stored =
            matches!(self.func.op(self.inst), Op::Intrinsic(Intrinsic::MaskedStore, ..))
                && index == 0;
        if self.purity() == Purity::ArgumentMemory && !is_stored
            || self.arg_type_of(index, TypeAttr::ByVal).is_some()
        {
            return Captures::empty();
        }
        let [written, declared] = self.arg_attrs(index);
        written.captures() & declared.captures()
    }

    fn purity(&self) -> Purity {
        if let Op::Intrinsic(intrinsic, ..) = self.func.op(self.inst) {
            intrinsic.purity()
        } else {
            Purity::Unknown
        }
    }

    /// Whether the call is a volatile `memcpy`, `memmove` or `memset`.
    pub fn is_volatile(&self) -> bool {
        use Intrinsic::*;
        let Op::Intrinsic(MemCpy | MemCpyInline | MemMove | MemSet | MemSetInline, ..) =
            self.func.op(self.inst)
        else {
            return false;
        };
        self.args().nth(VOLATILE_ARGUMENT).is_none_or(|flag| self.func.as_int(flag) != Some(0))
    }

    /// What the call may do to memory, the copying of `byval` arguments included.
    pub fn memory(&self) -> MemoryEffects {
        let only = |kind, access| MemoryEffects::NONE.with(kind, access);
        let [written, declared] =
            self.attrs_at(|signature| signature.function).map(Attributes::memory);
        let stated = written.intersection(declared);
        match self.purity() {
            Purity::Computation => MemoryEffects::NONE,
            Purity::Hint => only(MemoryKind::Inaccessible, ModRef::all()),
            Purity::ArgumentMemory if self.is_volatile() => MemoryEffects::ANY,
            Purity::ArgumentMemory => {
                stated.intersection(only(MemoryKind::Argument, ModRef::all()))
            }
            Purity::Unknown if stated == MemoryEffects::ANY || self.has_unknown_effects() => {
                MemoryEffects::ANY
            }
            Purity::Unknown => {
                let mut effects = stated;
                if self.has_byval_argument() {
                    effects = effects.union(only(MemoryKind::Argument, ModRef::READ));
                }
                if self.may_use_float_environment() {
                    effects = effects.union(only(MemoryKind::Inaccessible, ModRef::all()));
                }
                effects
            }
        }
    }

    /// clang declares `exp10`, `llvm.x86.sse.cvtss2si` and their like `memory(none)` even for strict
    /// code, where they depend on the rounding mode and raise exceptions. And it declares that
    /// `stmxcsr`, which reads both, only writes its argument.
    fn may_use_float_environment(&self) -> bool {
        let is_float = |value| self.func.ty(value).scalar().is_float();
        let is_stmxcsr = matches!(self.func.op(self.inst), Op::Intrinsic(Intrinsic::Other, ..))
            && self.target().is_some_and(|id| self.cx.bytes(self.cx.global(id).name()) == STMXCSR);
        is_stmxcsr
            || (self.has(Attr::StrictFp) && (is_float(self.inst) || self.args().any(is_float)))
    }

    fn has_byval_argument(&self) -> bool {
        (0..self.args().len()).any(|index| self.arg_type_of(index, TypeAttr::ByVal).is_some())
    }

    /// Bundles and `sideeffect` assembly do what no attribute describes.
    fn has_unknown_effects(&self) -> bool {
        let callee =
            self.func.as_constant(self.callee()).and_then(|callee| self.cx.as_compound(callee));
        !self.signature.bundles.is_empty()
            || matches!(callee, Some(crate::Compound::Asm(asm)) if asm.side_effects)
    }

    /// Whether an exception may leave the callee.
    #[inline]
    pub fn may_unwind(&self) -> bool {
        self.purity() == Purity::Unknown && !self.has(Attr::NoUnwind)
    }

    /// Whether later code of the caller may jump back to just after this call, by an edge that the
    /// graph does not show.
    ///
    /// clang leaves `returns_twice` off `__builtin_setjmp`, and off the C library's functions under
    /// `-fno-builtin`.
    pub fn returns_twice(&self) -> bool {
        let is_named_so = |id| {
            let callee = self.cx.global(id);
            !callee.linkage.is_local() && RETURN_TWICE.contains(&self.cx.bytes(callee.name()))
        };
        self.has(Attr::ReturnsTwice) || self.func.as_global(self.callee()).is_some_and(is_named_so)
    }

    /// Whether the callee is sure to return or unwind, rather than loop or exit.
    #[inline]
    pub fn will_return(&self) -> bool {
        self.purity() != Purity::Unknown || self.has(Attr::WillReturn)
    }
}
