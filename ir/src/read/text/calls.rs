//! `call`, `invoke` and `callbr`.

use smallvec::SmallVec;

use super::body::DebugSyntax;
use super::line::Line;
use super::types::Arity;
use super::{BodyParser, Ident, Parser};
use crate::function::InstHead;
use crate::read::error::Result;
use crate::read::upgrade;
use crate::{
    AttrSet, Bundle, CallConv, Compound, DebugKind, Flags, Intrinsic, Op, Sig, Signature, Tail,
    Type, Value,
};

/// Everything in the text of a call that decides its signature. It is the key by which calls that
/// look alike share one, without asking the context.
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
        Self {
            convention: CallConv::C,
            ty: Type::VOID,
            result: AttrSet::EMPTY,
            function: AttrSet::EMPTY,
            args: Vec::new(),
            bundles: Vec::new(),
        }
    }
}

impl CallShape {
    /// Starts on another call, reusing the memory.
    #[inline]
    pub fn begin(&mut self, prefix: CallPrefix) {
        self.convention = prefix.convention;
        self.result = prefix.result;
        self.ty = prefix.ty;
        self.function = AttrSet::EMPTY;
        self.args.clear();
        self.bundles.clear();
    }
}

/// What comes between `call` and the callee, such as `fastcc noundef i32`.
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
        self.cached(Line::skip_to_sigil, |caches| &mut caches.call_prefixes, Self::new_call_prefix)
    }

    fn new_call_prefix(&mut self) -> Result<CallPrefix> {
        let flags = self.flags(Op::Call(Sig(0), Tail::Unmarked))?;
        let convention = self.convention()?;
        let result = self.result_attrs()?;
        let space = self.address_space()?.unwrap_or(self.cx.layout().program_address_space);
        let pointer = Type::pointer(space);
        Ok(CallPrefix { flags, convention, result, pointer, ty: self.ty()? })
    }
}

impl BodyParser<'_> {
    /// `None` for a call that became a debug record.
    pub(super) fn call(&mut self, tail: Tail) -> Result<Option<InstHead>> {
        let prefix = self.p.call_prefix()?;
        if self.p.at("@llvm.dbg.")
            && let Some(kind) = DebugKind::of_intrinsic(self.p.name_at(self.p.pos + 1))
        {
            self.debug_call(kind)?;
            return Ok(None);
        }
        let (sig, ty) = self.callee_and_arguments(prefix)?;
        let op = self.func.call_op(self.p.cx, self.operands[0], sig, tail);
        Ok(Some(InstHead { op, ty, flags: prefix.flags }))
    }

    pub(super) fn invoke(&mut self) -> Result<InstHead> {
        let prefix = self.p.call_prefix()?;
        let (sig, result) = self.callee_and_arguments(prefix)?;
        self.target_after("to")?;
        self.target_after("unwind")?;
        Ok(InstHead::new(Op::Invoke(sig), result))
    }

    pub(super) fn callbr(&mut self) -> Result<InstHead> {
        let prefix = self.p.call_prefix()?;
        let (sig, result) = self.callee_and_arguments(prefix)?;
        self.target_after("to")?;
        self.target_list()?;
        Ok(InstHead::new(Op::CallBr(sig), result))
    }

    /// Reads from the callee to the operand bundles. Returns the signature and the result type.
    fn callee_and_arguments(&mut self, prefix: CallPrefix) -> Result<(Sig, Type)> {
        let start = self.p.pos;
        self.call.begin(prefix);
        // An intrinsic needs no declaration, but its type is known only after the arguments. Until
        // then any value holds its place.
        let mut undeclared = None;
        let callee = if self.p.at("@llvm.") {
            let name = self.p.ident()?;
            if let Some(entry) = self.p.index().globals.get(&name) {
                self.func.constant(entry.item.address())
            } else {
                undeclared = Some(name);
                Value::from_u32(0)
            }
        } else if self.p.eat_word("asm") {
            let asm = self.p.inline_asm()?;
            self.func.constant(asm)
        } else {
            self.value(prefix.pointer)?
        };
        self.operands.push(callee);
        self.arguments()?;
        self.call.function = match self.p.peek() {
            b'%' | b',' => AttrSet::EMPTY,
            _ => {
                let attrs = self.p.function_attrs()?;
                self.p.resolve_attrs(attrs)
            }
        };
        self.bundles()?;
        let (sig, result) = self.signature(start)?;
        if let Some(name) = undeclared {
            self.operands[0] = self.declare_intrinsic(&name, sig);
        }
        Ok((sig, result))
    }

    /// The signature of the call that has been read, and its result type.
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
        let name = name.to_string();
        let written = Signature::new(cx.signature(call).ty);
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

    /// Adds an operand that is written with its type and may be metadata.
    pub(super) fn typed_argument(&mut self) -> Result<()> {
        let ty = self.p.ty()?;
        self.argument(ty)
    }

    /// Adds an operand that may be metadata.
    #[inline]
    fn argument(&mut self, ty: Type) -> Result<()> {
        let value = if ty == Type::METADATA { self.metadata_argument()? } else { self.value(ty)? };
        self.operands.push(value);
        Ok(())
    }

    fn metadata_argument(&mut self) -> Result<Value> {
        let start = self.p.pos;
        if self.p.peek() != b'!' {
            // Look past the type, at the value.
            let has_type = self.p.ty().is_ok();
            if has_type && self.p.peek() == b'%' {
                let cause = "only `llvm.dbg.*` can take a local value as metadata";
                return Err(self.p.unsupported(start, cause));
            }
            self.p.pos = start;
        }
        let md = self.p.metadata()?;
        Ok(self.func.constant(self.p.cx.compound_constant(Type::METADATA, Compound::Metadata(md))))
    }

    #[inline]
    fn bundles(&mut self) -> Result<()> {
        if !self.p.eat(b'[') {
            return Ok(());
        }
        self.list(b']', |body| {
            let tag = body.p.interned_string()?;
            let first = body.operands.len();
            body.p.expect(b'(')?;
            body.list(b')', Self::typed_argument)?;
            let operand_count = (body.operands.len() - first) as u32;
            body.call.bundles.push(Bundle { tag, operand_count });
            Ok(())
        })
    }

    #[inline(never)]
    fn new_signature(&mut self, start: usize) -> Result<(Sig, Type)> {
        let CallShape { convention, mut ty, result, function, ref args, ref bundles } = self.call;
        // Where only the result type is written, the arguments give the rest.
        if self.p.cx.as_function_type(ty).is_none() {
            let params: SmallVec<[Type; 8]> = args.iter().map(|&(ty, _)| ty).collect();
            ty = self.p.checked_function_type(start, ty, &params, Arity::Fixed)?;
        }
        let params = args.iter().map(|&(_, attrs)| attrs).collect();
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

    /// Reads a call of `llvm.dbg.*`, from its callee on, as a debug record.
    fn debug_call(&mut self, kind: DebugKind) -> Result<()> {
        let start = self.p.pos;
        self.p.skip_token()?;
        let args = self.debug_args(DebugSyntax::IntrinsicCall)?;
        self.p.function_attrs()?;
        // A record without a location describes nothing.
        if self.p.eat(b',')
            && let (_, Some(location)) = self.p.instruction_attachments()?
        {
            self.push_record(start, kind, &args, location)?;
        }
        Ok(())
    }
}
