//! Symbols and constants.

use cranelift_entity::SecondaryMap;

use super::typing::{self, Rule, holds_scalable, require};
use super::{Check, Verifier};
use crate::{
    Attr, Attribute, CallConv, Compound, CompoundId, Constant, Context, DllStorage, FunctionDecl,
    Global, GlobalId, GlobalKind, Linkage, Type, TypeAttr, Variable, Visibility, limits,
};

impl Verifier<'_> {
    pub(super) fn global(&mut self, id: GlobalId) -> Check {
        let global = self.cx.global(id);
        linkage(global)?;
        global.constants().try_for_each(|constant| self.constant(constant))?;
        self.symbol_attachments(global)?;
        match &global.kind {
            GlobalKind::Variable(data) => Ok(variable(self.cx, global, data)?),
            GlobalKind::Function(function) => self.function_header(global, function),
            &(GlobalKind::Alias(target) | GlobalKind::IFunc(target)) => {
                require(
                    !matches!(global.linkage, Linkage::Common | Linkage::ExternWeak),
                    "an alias cannot have this linkage",
                )?;
                let is_address = matches!(target, Constant::Global(..) | Constant::Compound(..));
                Ok(require(
                    is_address && target.ty() == Type::pointer(global.address_space),
                    "the target must be an address",
                )?)
            }
        }
    }

    fn function_header(&mut self, global: &Global, function: &FunctionDecl) -> Check {
        let (cx, signature) = (self.cx, self.cx.signature(function.sig));
        let types = cx.as_function_type(signature.ty).filter(|_| signature.ty == global.value_type);
        let types = types.ok_or("the signature must have the function's type")?;
        require(global.linkage != Linkage::Common, "a function cannot be `common`")?;
        require(
            signature.params.len() <= types.params.len(),
            "there are attributes for more parameters than exist",
        )?;
        require(
            function.defined || function.personality.is_none(),
            "a declaration cannot have a personality",
        )?;
        let attrs = cx.attrs(signature.function);
        require(!attrs.has(Attr::Builtin), "only a call can be `builtin`")?;
        require(
            !attrs.has(Attr::OptNone) || attrs.has(Attr::NoInline),
            "`optnone` needs `noinline`",
        )?;
        let is_jump_table = attrs
            .list()
            .iter()
            .any(|a| matches!(*a, Attribute::Other(name, _) if cx.bytes(name) == b"jumptable"));
        require(
            !is_jump_table || global.unnamed_addr == Some(crate::UnnamedAddr::Global),
            "`jumptable` needs `unnamed_addr`",
        )?;
        convention(cx, signature)?;
        if function.intrinsic.is_some() {
            require(!function.defined, "an intrinsic cannot have a body")?;
        } else {
            let is_special =
                |ty: &Type| matches!(*ty, Type::METADATA | Type::TOKEN | Type::X86_AMX);
            require(
                !types.params.iter().chain([&types.result]).any(is_special),
                "only an intrinsic can have this type",
            )?;
            let mut params = signature.params.iter().map(|&set| cx.attrs(set));
            let special = params.any(|attrs| {
                attrs.has(Attr::ImmArg) || attrs.type_of(TypeAttr::ElementType).is_some()
            });
            require(!special, "only an intrinsic can have `immarg` or `elementtype`")?;
        }
        if !self.valid_calls[function.sig] {
            self.signature(signature)?;
            self.valid_calls[function.sig] = true;
        }
        Ok(())
    }

    /// No alias leads back to itself or to a declaration, and an ifunc's resolver is a function.
    pub(super) fn aliases(&self, symbols: &[GlobalId]) -> Result<(), (GlobalId, &'static str)> {
        let cx = self.cx;
        let mut reached_from = SecondaryMap::<GlobalId, Option<GlobalId>>::new();
        for &id in symbols {
            let (GlobalKind::Alias(mut target) | GlobalKind::IFunc(mut target)) =
                cx.global(id).kind
            else {
                continue;
            };
            reached_from[id].get_or_insert(id);
            loop {
                let next = match (target, cx.as_compound(target)) {
                    (Constant::Global(_, next), _) => next,
                    (_, Some(Compound::Expr(expr))) => {
                        target = expr.operands[0];
                        continue;
                    }
                    _ => break,
                };
                let global = cx.global(next);
                require(global.is_defined(), "the target must be defined in the module")
                    .map_err(|rule| (id, rule))?;
                let resolves = !matches!(cx.global(id).kind, GlobalKind::IFunc(_))
                    || global.as_variable().is_none();
                require(resolves, "a resolver must be a function").map_err(|rule| (id, rule))?;
                match (&global.kind, reached_from[next]) {
                    (GlobalKind::Alias(_), Some(origin)) if origin == id => {
                        return Err((id, "aliases form a cycle"));
                    }
                    (&GlobalKind::Alias(further), None) => {
                        (target, reached_from[next]) = (further, Some(id))
                    }
                    _ => break,
                }
            }
        }
        Ok(())
    }

    /// Checks a constant that is used as a value, and those it is made of.
    pub(super) fn constant(&mut self, root: Constant) -> Rule {
        let Constant::Compound(..) = root else { return self.simple_constant(root) };
        let (cx, mut met) = (self.cx, smallvec::SmallVec::<[CompoundId; 8]>::new());
        let mut checked = self.meet(root, &mut met);
        let mut next = 0;
        while let (Ok(()), Some(&id)) = (checked, met.get(next)) {
            checked = cx
                .compound(id)
                .operands()
                .iter()
                .try_for_each(|&operand| self.meet(operand, &mut met));
            next += 1;
        }
        checked.inspect_err(|_| met.into_iter().for_each(|id| self.valid_compounds[id] = false))
    }

    fn meet(&mut self, constant: Constant, met: &mut smallvec::SmallVec<[CompoundId; 8]>) -> Rule {
        match constant {
            Constant::Compound(ty, id) if !self.valid_compounds[id] => {
                compound(self.cx, ty, self.cx.compound(id))?;
                self.valid_compounds[id] = true;
                met.push(id);
                Ok(())
            }
            _ => self.simple_constant(constant),
        }
    }

    #[inline]
    fn simple_constant(&self, constant: Constant) -> Rule {
        let Constant::Global(ty, id) = constant else { return Ok(()) };
        let global = self.cx.global(id);
        require(
            global.as_function().is_none_or(|function| function.intrinsic.is_none()),
            "an intrinsic can only be called",
        )?;
        require(
            ty == Type::pointer(global.address_space),
            "a symbol is used in another address space",
        )
    }
}

fn compound(cx: &Context, ty: Type, content: &Compound) -> Rule {
    let is_function = |id| matches!(cx.global(id).kind, GlobalKind::Function(_));
    let fits = match content {
        Compound::Aggregate(members) => {
            cx.member_count(ty) == Some(members.len() as u64)
                && members
                    .iter()
                    .zip(0..)
                    .all(|(member, index)| cx.member_type(ty, index) == Some(member.ty()))
        }
        Compound::Data(bytes) => cx.as_sequence(ty).is_some_and(|(element, length)| {
            length.checked_mul(cx.store_size(element)) == Some(bytes.len() as u64)
        }),
        Compound::Asm(_) => return Err("inline assembly can only be called"),
        Compound::Splat(lane) => ty.is_scalable() && lane.ty() == ty.scalar(),
        Compound::Expr(expr) => {
            typing::computation(cx, expr.op, ty, &expr.operands[..])?;
            require(
                expr.op.can_be_constant(),
                "LLVM 22 has no such constant expression, and it does not fold",
            )?;
            expr.op.allowed_flags().contains(expr.flags)
        }
        &Compound::BlockAddress(function, _) => {
            is_function(function) && ty == cx.address_of(function).ty()
        }
        &Compound::DsoLocalEquivalent(id) => cx.global(id).as_variable().is_none(),
        Compound::PtrAuth(operands) => match **operands {
            [pointer, Constant::Int(Type::I32, _), ref rest @ ..]
                if pointer.ty() == ty && ty.is_pointer() =>
            {
                match *rest {
                    [] => true,
                    [Constant::Int(Type::I64, _), ref pointers @ ..] => {
                        pointers.iter().all(|pointer| pointer.ty().is_pointer())
                    }
                    _ => false,
                }
            }
            _ => false,
        },
        _ => true,
    };
    require(fits, "the parts of a constant do not fit its type")
}

fn convention(cx: &Context, signature: &crate::Signature) -> Rule {
    if signature.convention == CallConv::C {
        return Ok(());
    }
    let types = signature.types(cx);
    let fits = match signature.convention.keyword().unwrap_or_default() {
        "x86_intrcc" => {
            types.params.is_empty()
                || cx.attrs(signature.param(0)).type_of(TypeAttr::ByVal).is_some()
        }
        "amdgpu_kernel" | "spir_kernel" | "amdgpu_cs_chain" => {
            types.result == Type::VOID && !types.variadic
        }
        "fastcc" | "coldcc" | "intel_ocl_bicc" | "ptx_kernel" | "ptx_device" => !types.variadic,
        _ => true,
    };
    require(fits, "the calling convention does not allow this signature")
}

fn linkage(global: &Global) -> Rule {
    let is_local = global.linkage.is_local();
    require(
        !is_local || global.visibility == Visibility::Default,
        "a local symbol has default visibility",
    )?;
    require(
        !is_local || global.dll_storage.is_none(),
        "a local symbol is neither imported nor exported",
    )?;
    match global.dll_storage {
        Some(DllStorage::Import) => {
            let is_outside = !global.is_defined() || global.linkage == Linkage::AvailableExternally;
            require(is_outside && !global.dso_local, "a `dllimport` symbol is defined elsewhere")?;
        }
        Some(DllStorage::Export) => {
            require(global.visibility != Visibility::Hidden, "an exported symbol is not hidden")?
        }
        None => {}
    }
    if global.is_defined() {
        require(global.linkage != Linkage::ExternWeak, "a definition cannot be `extern_weak`")?;
    } else {
        require(
            matches!(global.linkage, Linkage::External | Linkage::ExternWeak),
            "a declaration must be external",
        )?;
    }
    let is_emitted = global.is_defined() && global.linkage != Linkage::AvailableExternally;
    require(is_emitted || global.comdat.is_none(), "a declaration cannot be in a comdat")?;
    require(
        global.linkage != Linkage::Appending || global.value_type.is_array(),
        "only an array can be `appending`",
    )
}

fn variable(cx: &Context, global: &Global, variable: &Variable) -> Rule {
    let ty = global.value_type;
    require(ty.can_be_member() && !holds_scalable(cx, ty), "a variable cannot have this type")?;
    let Some(initializer) = variable.initializer else { return Ok(()) };
    require(initializer.ty() == ty, "the initializer must have the variable's type")?;
    require(cx.is_sized(ty), "a variable that is defined must have a size")?;
    require(cx.size_of(ty) < limits::OBJECT_SIZE, "the variable is too large")?;
    if global.linkage == Linkage::Common {
        let is_plain = cx.is_zero(initializer) && !variable.constant && global.comdat.is_none();
        require(is_plain, "a `common` variable is zero, not constant and in no comdat")?;
    }
    let element = cx.as_sequence(ty).map(|(element, _)| element);
    let fits = match cx.bytes(global.name()) {
        b"llvm.used" | b"llvm.compiler.used" => {
            let is_null = |member: &Constant| cx.is_zero(*member) || member.is_undefined();
            element.is_some_and(Type::is_pointer)
                && !cx.as_compound(initializer).is_some_and(|list| list.operands().iter().any(is_null))
        }
        b"llvm.global_ctors" | b"llvm.global_dtors" => element.and_then(|entry| cx.struct_body(entry)).is_some_and(
            |entry| matches!(*entry.fields, [Type::I32, function, data] if function.is_pointer() && data.is_pointer()),
        ),
        _ => return Ok(()),
    };
    require(
        fits && global.linkage == Linkage::Appending,
        "this list must be an `appending` array of the usual entries",
    )
}
