//! Symbols and constants.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::typing::{self, Rule, holds_scalable, require};
use super::{Check, Verifier};
use crate::{
    Attr, Attribute, CallConv, Compound, CompoundId, Constant, Context, DllStorage, FunctionDecl,
    Global, GlobalId, GlobalKind, Linkage, Signature, Type, TypeAttr, UnnamedAddr, Variable,
    Visibility, limits,
};

/// The compounds that one check has marked as valid, in the order in which it met them.
type MarkedCompounds = SmallVec<[CompoundId; 8]>;

impl Verifier<'_> {
    pub(super) fn global(&mut self, id: GlobalId) -> Check {
        let global = self.cx.global(id);
        linkage(global)?;
        for constant in global.constants() {
            self.constant(constant)?;
        }
        self.symbol_attachments(global)?;
        match &global.kind {
            GlobalKind::Variable(data) => Ok(variable(self.cx, global, data)?),
            GlobalKind::Function(function) => self.function_header(global, function),
            &(GlobalKind::Alias(target) | GlobalKind::IFunc(target)) => {
                require!(
                    !matches!(global.linkage, Linkage::Common | Linkage::ExternWeak),
                    "an alias cannot have this linkage"
                );
                let is_address = matches!(target, Constant::Global(..) | Constant::Compound(..));
                require!(
                    is_address && target.ty() == Type::pointer(global.address_space),
                    "the target must be an address"
                );
                Ok(())
            }
        }
    }

    fn function_header(&mut self, global: &Global, function: &FunctionDecl) -> Check {
        let (cx, signature) = (self.cx, self.cx.signature(function.sig));
        let types = match cx.as_function_type(signature.ty) {
            Some(types) if signature.ty == global.value_type => types,
            _ => return Err("the signature must have the function's type".into()),
        };
        require!(global.linkage != Linkage::Common, "a function cannot be `common`");
        require!(
            signature.params.len() <= types.params.len(),
            "there are attributes for more parameters than exist"
        );
        require!(
            function.defined || function.personality.is_none(),
            "a declaration cannot have a personality"
        );
        let attrs = cx.attrs(signature.function);
        require!(!attrs.has(Attr::Builtin), "only a call can be `builtin`");
        require!(
            !attrs.has(Attr::OptNone) || attrs.has(Attr::NoInline),
            "`optnone` needs `noinline`"
        );
        let is_jump_table = attrs
            .list()
            .iter()
            .any(|a| matches!(*a, Attribute::Other(name, _) if cx.bytes(name) == b"jumptable"));
        require!(
            !is_jump_table || global.unnamed_addr == Some(UnnamedAddr::Global),
            "`jumptable` needs `unnamed_addr`"
        );
        convention(cx, signature)?;
        if function.intrinsic.is_some() {
            require!(!function.defined, "an intrinsic cannot have a body");
        } else {
            typing::ordinary_function(types)?;
            let mut params = signature.params.iter().map(|&set| cx.attrs(set));
            let special = params.any(|attrs| {
                attrs.has(Attr::ImmArg) || attrs.type_of(TypeAttr::ElementType).is_some()
            });
            require!(!special, "only an intrinsic can have `immarg` or `elementtype`");
        }
        self.signature(function.sig)
    }

    /// Checks a constant that is used as a value, and those it is made of.
    pub(super) fn constant(&mut self, root: Constant) -> Rule {
        let Constant::Compound(..) = root else { return self.simple_constant(root) };
        // A compound is marked before its parts are checked, so a failure takes all marks back.
        let mut marked = MarkedCompounds::new();
        let checked = self.constant_and_parts(root, &mut marked);
        if checked.is_err() {
            for id in marked {
                self.valid_compounds[id] = false;
            }
        }
        checked
    }

    /// A breadth-first search, whose queue is `marked`.
    fn constant_and_parts(&mut self, root: Constant, marked: &mut MarkedCompounds) -> Rule {
        self.constant_alone(root, marked)?;
        let mut next = 0;
        while let Some(&id) = marked.get(next) {
            for &operand in self.cx.compound(id).operands() {
                self.constant_alone(operand, marked)?;
            }
            next += 1;
        }
        Ok(())
    }

    fn constant_alone(&mut self, constant: Constant, marked: &mut MarkedCompounds) -> Rule {
        match constant {
            Constant::Compound(ty, id) if !self.valid_compounds[id] => {
                compound(self.cx, ty, self.cx.compound(id))?;
                self.valid_compounds[id] = true;
                marked.push(id);
                Ok(())
            }
            _ => self.simple_constant(constant),
        }
    }

    #[inline]
    fn simple_constant(&self, constant: Constant) -> Rule {
        let Constant::Global(ty, id) = constant else { return Ok(()) };
        let global = self.cx.global(id);
        require!(
            global.as_function().is_none_or(|function| function.intrinsic.is_none()),
            "an intrinsic can only be called"
        );
        require!(
            ty == Type::pointer(global.address_space),
            "a symbol is used in another address space"
        );
        Ok(())
    }
}

/// No alias leads back to itself or to a declaration, and an ifunc's resolver is a function.
///
/// `reached_from` holds, for each alias, the symbol whose chain first passed it. A later chain
/// stops there, which keeps the time for all of them linear.
pub(super) fn alias_chain(
    cx: &Context,
    start: GlobalId,
    reached_from: &mut SecondaryMap<GlobalId, Option<GlobalId>>,
) -> Rule {
    let kind = &cx.global(start).kind;
    let (GlobalKind::Alias(mut target) | GlobalKind::IFunc(mut target)) = *kind else {
        return Ok(());
    };
    let is_ifunc = matches!(kind, GlobalKind::IFunc(_));
    reached_from[start].get_or_insert(start);
    while let Some(next) = base_symbol(cx, target) {
        let global = cx.global(next);
        require!(global.is_defined(), "the target must be defined in the module");
        require!(!is_ifunc || global.as_variable().is_none(), "a resolver must be a function");
        let GlobalKind::Alias(further) = global.kind else { break };
        if let Some(origin) = reached_from[next] {
            require!(origin != start, "aliases form a cycle");
            return Ok(());
        }
        reached_from[next] = Some(start);
        target = further;
    }
    Ok(())
}

/// The symbol that a constant is, or that the first operands of expressions lead to.
fn base_symbol(cx: &Context, mut constant: Constant) -> Option<GlobalId> {
    while let Some(Compound::Expr(expr)) = cx.as_compound(constant) {
        constant = expr.operands[0];
    }
    if let Constant::Global(_, id) = constant { Some(id) } else { None }
}

fn compound(cx: &Context, ty: Type, content: &Compound) -> Rule {
    let is_function = |id| matches!(cx.global(id).kind, GlobalKind::Function(_));
    let fits = match content {
        Compound::Aggregate(members) => typing::members_fit(cx, ty, members),
        Compound::Data(bytes) => cx.as_sequence(ty).is_some_and(|(element, length)| {
            length.checked_mul(cx.store_size(element)) == Some(bytes.len() as u64)
        }),
        Compound::Asm(_) => return Err("inline assembly can only be called"),
        Compound::Splat(lane) => ty.is_scalable() && lane.ty() == ty.scalar(),
        Compound::Expr(expr) => {
            typing::computation(cx, expr.op, ty, &expr.operands[..])?;
            require!(
                expr.op.can_be_constant(),
                "LLVM 22 has no such constant expression, and it does not fold"
            );
            expr.op.allowed_flags().contains(expr.flags)
        }
        &Compound::BlockAddress(function, _) => {
            is_function(function) && ty == cx.address_of(function).ty()
        }
        &Compound::DsoLocalEquivalent(id) => cx.global(id).as_variable().is_none(),
        Compound::PtrAuth(operands) => is_signed_pointer(ty, operands),
        _ => true,
    };
    require!(fits, "the parts of a constant do not fit its type");
    Ok(())
}

/// `ptrauth (pointer, i32 key)`, optionally with an `i64` discriminator and then more pointers.
fn is_signed_pointer(ty: Type, operands: &[Constant]) -> bool {
    let [pointer, Constant::Int(Type::I32, _), rest @ ..] = operands else { return false };
    let rest_fits = match rest {
        [] => true,
        [Constant::Int(Type::I64, _), pointers @ ..] => {
            pointers.iter().all(|pointer| pointer.ty().is_pointer())
        }
        _ => false,
    };
    pointer.ty() == ty && ty.is_pointer() && rest_fits
}

fn convention(cx: &Context, signature: &Signature) -> Rule {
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
    require!(fits, "the calling convention does not allow this signature");
    Ok(())
}

fn linkage(global: &Global) -> Rule {
    let is_local = global.linkage.is_local();
    require!(
        !is_local || global.visibility == Visibility::Default,
        "a local symbol has default visibility"
    );
    require!(
        !is_local || global.dll_storage.is_none(),
        "a local symbol is neither imported nor exported"
    );
    match global.dll_storage {
        Some(DllStorage::Import) => {
            let is_outside = !global.is_defined() || global.linkage == Linkage::AvailableExternally;
            require!(is_outside && !global.dso_local, "a `dllimport` symbol is defined elsewhere");
        }
        Some(DllStorage::Export) => {
            require!(global.visibility != Visibility::Hidden, "an exported symbol is not hidden");
        }
        None => {}
    }
    if global.is_defined() {
        require!(global.linkage != Linkage::ExternWeak, "a definition cannot be `extern_weak`");
    } else {
        require!(
            matches!(global.linkage, Linkage::External | Linkage::ExternWeak),
            "a declaration must be external"
        );
    }
    let is_emitted = global.is_defined() && global.linkage != Linkage::AvailableExternally;
    require!(is_emitted || global.comdat.is_none(), "a declaration cannot be in a comdat");
    require!(
        global.linkage != Linkage::Appending || global.value_type.is_array(),
        "only an array can be `appending`"
    );
    Ok(())
}

fn variable(cx: &Context, global: &Global, variable: &Variable) -> Rule {
    let ty = global.value_type;
    require!(ty.can_be_member() && !holds_scalable(cx, ty), "a variable cannot have this type");
    let Some(initializer) = variable.initializer else { return Ok(()) };
    require!(initializer.ty() == ty, "the initializer must have the variable's type");
    require!(cx.is_sized(ty), "a variable that is defined must have a size");
    require!(cx.size_of(ty) < limits::OBJECT_SIZE, "the variable is too large");
    if global.linkage == Linkage::Common {
        let is_plain = cx.is_zero(initializer) && !variable.constant && global.comdat.is_none();
        require!(is_plain, "a `common` variable is zero, not constant and in no comdat");
    }
    let element = cx.as_sequence(ty).map(|(element, _)| element);
    let fits = match cx.bytes(global.name()) {
        b"llvm.used" | b"llvm.compiler.used" => {
            let is_null = |member: &Constant| cx.is_zero(*member) || member.is_undefined();
            let members = cx.as_compound(initializer).map_or(&[][..], Compound::operands);
            element.is_some_and(Type::is_pointer) && !members.iter().any(is_null)
        }
        b"llvm.global_ctors" | b"llvm.global_dtors" => {
            // Each entry is a priority, a function and its data.
            let entry = element.and_then(|entry| cx.struct_body(entry));
            match entry.map(|entry| &*entry.fields) {
                Some([Type::I32, function, data]) => function.is_pointer() && data.is_pointer(),
                _ => false,
            }
        }
        _ => return Ok(()),
    };
    require!(
        fits && global.linkage == Linkage::Appending,
        "this list must be an `appending` array of the usual entries"
    );
    Ok(())
}
