//! `call`, `invoke` and `callbr`.

use smallvec::SmallVec;

use super::line::Line;
use super::{BodyParser, Ident, Parser};
use crate::read::construct::Parsed;
use crate::read::error::Result;
use crate::read::upgrade;
use crate::{
    AttrSet, Bundle, CallConv, Compound, Constant, DebugKind, Flags, Intrinsic, Op, Sig, Signature,
    Tail, Type, Value,
};

/// All that decides a call's signature, as it is written.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallShape {
    convention: CallConv,
    /// The type of the function, or only of its result.
    ty: Type,
    result: AttrSet,
    pub function: AttrSet,
    pub args: Vec<(Type, AttrSet)>,
    bundles: Vec<Bundle>,
}

impl Default for CallShape {
    fn default() -> Self {
        let (convention, none) = (CallConv::C, AttrSet::EMPTY);
        Self {
            convention,
            ty: Type::VOID,
            result: none,
            function: none,
            args: Vec::new(),
            bundles: Vec::new(),
        }
    }
}

impl CallShape {
    #[inline]
    pub fn begin(&mut self, prefix: CallPrefix) {
        (self.convention, self.result, self.ty) = (prefix.convention, prefix.result, prefix.ty);
        self.function = AttrSet::EMPTY;
        self.args.clear();
        self.bundles.clear();
    }
}

/// What comes before the callee.
#[derive(Clone, Copy)]
pub(super) struct CallPrefix {
    pub flags: Flags,
    convention: CallConv,
    result: AttrSet,
    /// The type of the callee's address.
    pub pointer: Type,
    ty: Type,
}

impl CallPrefix {
    pub fn plain(pointer: Type) -> Self {
        Self {
            flags: Flags::NONE,
            convention: CallConv::C,
            result: AttrSet::EMPTY,
            pointer,
            ty: Type::VOID,
        }
    }
}

impl Parser<'_, '_> {
    #[inline(never)]
    pub fn call_prefix(&mut self) -> Result<CallPrefix> {
        self.cached(Line::seek_sigil, |caches| &mut caches.call_prefixes, Self::new_call_prefix)
    }

    fn new_call_prefix(&mut self) -> Result<CallPrefix> {
        let flags = self.flags(Op::Call(Sig(0), Tail::Unmarked))?;
        let (convention, result) = (self.convention()?, self.result_attrs()?);
        let pointer =
            Type::pointer(self.address_space()?.unwrap_or(self.cx.layout().program_address_space));
        Ok(CallPrefix { flags, convention, result, pointer, ty: self.ty()? })
    }
}

impl BodyParser<'_> {
    /// `None` for a call that became a debug record.
    pub(super) fn call(&mut self, tail: Tail) -> Result<Option<Parsed>> {
        let prefix = self.p.call_prefix()?;
        if self.p.at("@llvm.dbg.") && self.debug_call()? {
            return Ok(None);
        }
        let (sig, ty) = self.callee_and_arguments(prefix)?;
        Ok(Some(Parsed {
            op: self.func.call_op(self.p.cx, self.operands[0], sig, tail),
            ty,
            flags: prefix.flags,
        }))
    }

    pub(super) fn invoke(&mut self) -> Result<Parsed> {
        let (sig, result) =
            self.p.call_prefix().and_then(|prefix| self.callee_and_arguments(prefix))?;
        self.target_after("to")?;
        self.target_after("unwind")?;
        Ok(Parsed { op: Op::Invoke(sig), ty: result, flags: Flags::NONE })
    }

    pub(super) fn callbr(&mut self) -> Result<Parsed> {
        let (sig, result) =
            self.p.call_prefix().and_then(|prefix| self.callee_and_arguments(prefix))?;
        self.target_after("to")?;
        self.target_list()?;
        Ok(Parsed { op: Op::CallBr(sig), ty: result, flags: Flags::NONE })
    }

    fn callee_and_arguments(&mut self, prefix: CallPrefix) -> Result<(Sig, Type)> {
        let start = self.p.pos;
        self.call.begin(prefix);
        // An intrinsic needs no declaration, but its type is known only after the arguments.
        let mut undeclared = None;
        let callee = if self.p.at("@llvm.") {
            let name = self.p.ident()?;
            let known = self
                .p
                .index()
                .globals
                .get(&name)
                .map(|entry| Constant::Global(entry.item.1, entry.item.0));
            undeclared = known.is_none().then_some(name);
            known.map(|callee| self.func.constant(callee))
        } else if self.p.eat_word("asm") {
            Some(self.p.inline_asm().map(|asm| self.func.constant(asm))?)
        } else {
            Some(self.value(prefix.pointer)?)
        };
        self.operands.push(callee.unwrap_or(Value::from_u32(0)));
        self.arguments()?;
        self.call.function = match self.p.peek() {
            b'%' | b',' => AttrSet::EMPTY,
            _ => self.p.function_attrs().map(|attrs| self.p.resolve_attrs(attrs))?,
        };
        self.bundles()?;
        let (sig, result) = self.signature(start)?;
        if let Some(name) = undeclared {
            self.operands[0] = self.declare_intrinsic(&name, sig);
        }
        Ok((sig, result))
    }

    /// The signature of the shape, and its result.
    #[inline(always)]
    pub(super) fn signature(&mut self, start: usize) -> Result<(Sig, Type)> {
        match self.signatures.get(&self.call) {
            Some(&known) => Ok(known),
            None => self.new_signature(start),
        }
    }

    #[cold]
    fn declare_intrinsic(&mut self, name: &Ident<'_>, call: Sig) -> Value {
        let cx = self.p.cx;
        let (name, written) = (name.to_string(), Signature::new(cx.signature(call).ty));
        let which = Intrinsic::from_name(name.as_bytes()).unwrap_or(Intrinsic::Other);
        let signature =
            upgrade::signature(cx, which, &written).map_or(written, |(current, _)| current);
        // Without its suffixes, one name serves for every type.
        let types = signature.types(cx);
        let is_bare = name.strip_prefix("llvm.") == Some(which.keyword())
            && which.is_overloaded_on(cx, types);
        let id = if is_bare {
            cx.declare_intrinsic(which, types.result, &types.params)
        } else {
            cx.declare_function(&name, cx.sig(signature))
        };
        self.func.constant(cx.address_of(id))
    }

    fn arguments(&mut self) -> Result<()> {
        self.p.expect(b'(')?;
        self.list(b')', |body| {
            // A `musttail` call passes on its caller's variable arguments.
            if body.p.eat_bytes("...") {
                return Ok(());
            }
            let ty = body.p.ty()?;
            let attrs = if ty == Type::METADATA { AttrSet::EMPTY } else { body.p.param_attrs()? };
            body.call.args.push((ty, attrs));
            body.argument(ty)
        })
    }

    /// Adds an operand that may be metadata.
    #[inline]
    pub(super) fn argument(&mut self, ty: Type) -> Result<()> {
        let value = if ty == Type::METADATA { self.metadata_argument()? } else { self.value(ty)? };
        self.operands.push(value);
        Ok(())
    }

    fn metadata_argument(&mut self) -> Result<Value> {
        let start = self.p.pos;
        if self.p.peek() != b'!' && self.p.ty().is_ok() && self.p.peek() == b'%' {
            return Err(self
                .p
                .unsupported(start, "only `llvm.dbg.*` can take a local value as metadata"));
        }
        self.p.pos = start;
        let md = self.p.metadata()?;
        Ok(self.func.constant(self.p.cx.compound_constant(Type::METADATA, Compound::Metadata(md))))
    }

    #[inline]
    fn bundles(&mut self) -> Result<()> {
        if !self.p.eat(b'[') {
            return Ok(());
        }
        self.list(b']', |body| {
            let (tag, first) = (body.p.interned_string()?, body.operands.len());
            body.p.expect(b'(')?;
            body.list(b')', |body| body.p.ty().and_then(|ty| body.argument(ty)))?;
            body.call
                .bundles
                .push(Bundle { tag, operand_count: (body.operands.len() - first) as u32 });
            Ok(())
        })
    }

    #[inline(never)]
    fn new_signature(&mut self, start: usize) -> Result<(Sig, Type)> {
        let CallShape { convention, mut ty, result, function, ref args, ref bundles } = self.call;
        if self.p.cx.as_function_type(ty).is_none() {
            let params: SmallVec<[Type; 8]> = args.iter().map(|arg| arg.0).collect();
            ty = self.p.checked_function_type(start, ty, &params, false)?;
        }
        let params = args.iter().map(|arg| arg.1).collect();
        let sig = self.p.cx.sig(Signature {
            ty,
            convention,
            function,
            result,
            params,
            bundles: bundles.clone(),
        });
        let known = (sig, self.p.cx.signature(sig).types(self.p.cx).result);
        self.signatures.insert(self.call.clone(), known);
        Ok(known)
    }

    /// Reads the rest of a call of `llvm.dbg.*` as a debug record. Returns false if there is no
    /// such record.
    fn debug_call(&mut self) -> Result<bool> {
        let name = self.p.name_at(self.p.pos + 1);
        let Some(kind) = DebugKind::of_intrinsic(name) else { return Ok(false) };
        self.p.seek(self.p.pos + 1 + name.len());
        let args = self.debug_args(true)?;
        self.p.function_attrs()?;
        // A record without a location describes nothing.
        if self.p.eat(b',')
            && let (_, Some(location)) = self.p.instruction_attachments()?
        {
            self.push_record(kind, args, location);
        }
        Ok(true)
    }
}
