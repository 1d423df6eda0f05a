//! The metadata that passes and back ends read: attachments, locations and the module's named
//! lists.

use std::borrow::Cow;

use super::typing::{Rule, require};
use super::{Check, Verifier};
use crate::{
    Constant, Context, DebugArg, DebugKind, DebugRecord, Field, Function, Global, KnownMd, Md,
    MdKind, Metadata, Op, Type, Value,
};

/// The kind of a special node; empty for other metadata.
pub(super) fn kind(cx: &Context, md: Md) -> &[u8] {
    if let Metadata::Special(node) = cx.metadata(md) { cx.bytes(node.kind) } else { b"" }
}

fn is_tuple(cx: &Context, md: Option<Md>) -> bool {
    md.is_some_and(|md| matches!(cx.metadata(md), Metadata::Tuple(_)))
}

fn integer(cx: &Context, md: Md, index: usize) -> Option<u64> {
    cx.tuple_constant(md, index)?.as_int()
}

impl Verifier<'_> {
    #[inline]
    pub(super) fn attachments(&mut self, func: &Function, inst: Value) -> Check {
        if self.valid_attachments[func.attachments(inst)] {
            Ok(())
        } else {
            self.typed_attachments(func, inst)
        }
    }

    fn typed_attachments(&mut self, func: &Function, inst: Value) -> Check {
        let (cx, set, op, ty) = (self.cx, func.attachments(inst), func.op(inst), func.ty(inst));
        let key = (set, ty, std::mem::discriminant(&op));
        if self.valid_typed_attachments.contains(&key) {
            return Ok(());
        }
        let mut suits_all = true;
        for &(kind, md) in cx.attachments(set) {
            let kind = match kind {
                MdKind::Known(kind) => kind,
                MdKind::Other(name) => {
                    require(has_other_shape(cx, cx.bytes(name), md), "an attachment is malformed")?;
                    continue;
                }
            };
            let fits = (kind == KnownMd::Loop || is_tuple(cx, Some(md))) && has_shape(cx, kind, md);
            let suits = suits(cx, kind, md, op, ty);
            if !fits || suits == Some(false) {
                return Err(format!(
                    "`!{}` is malformed, or does not suit the instruction",
                    kind.keyword()
                )
                .into());
            }
            suits_all &= suits.is_none();
        }
        if suits_all {
            self.valid_attachments[set] = true;
        } else {
            self.valid_typed_attachments.insert(key);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn location(&mut self, md: Md) -> Rule {
        let Metadata::Location(location) = self.cx.metadata(md) else {
            return Err("`!dbg` must be a `!DILocation`");
        };
        self.place(location.scope, false)?;
        location.inlined_at.map_or(Ok(()), |call| self.place(call, true))
    }

    /// Follows a scope up to its subprogram, or a location up to the outermost call.
    #[inline]
    fn place(&mut self, md: Md, is_location: bool) -> Rule {
        let has_kind = is_location == matches!(self.cx.metadata(md), Metadata::Location(_));
        if self.valid_places[md] && has_kind { Ok(()) } else { self.new_place(md, is_location) }
    }

    fn new_place(&mut self, md: Md, is_location: bool) -> Rule {
        let (cx, mut chain, mut next) = (self.cx, smallvec::SmallVec::<[Md; 8]>::new(), Some(md));
        while let Some(md) = next {
            // A chain that loops meets again what it passed halfway.
            require(
                chain.get(chain.len() / 2) != Some(&md),
                "scopes or inlined locations form a cycle",
            )?;
            next = match (cx.metadata(md), kind(cx, md), is_location) {
                (Metadata::Location(location), _, true) => {
                    self.place(location.scope, false).map(|()| location.inlined_at)?
                }
                (_, b"DISubprogram", false) => None,
                (Metadata::Special(block), b"DILexicalBlock" | b"DILexicalBlockFile", false) => {
                    match block.field(cx, "scope") {
                        Some(&Field::Node(parent)) => Some(parent),
                        _ => return Err("a lexical block needs a scope"),
                    }
                }
                _ => {
                    return Err(
                        "a location lies in a subprogram or block, and is inlined at another location",
                    );
                }
            };
            if self.valid_places[md] {
                break;
            }
            chain.push(md);
        }
        chain.into_iter().for_each(|md| self.valid_places[md] = true);
        Ok(())
    }

    pub(super) fn debug_record(&mut self, before: Op, record: &DebugRecord) -> Rule {
        let is = |arg: &DebugArg, wanted: &[u8]| matches!(*arg, DebugArg::Node(md) if kind(self.cx, md) == wanted);
        let fits = match (record.kind, &record.args[..]) {
            (DebugKind::Label, [label]) => is(label, b"DILabel"),
            (
                DebugKind::Value | DebugKind::Declare | DebugKind::DeclareValue,
                [_, variable, expression],
            )
            | (DebugKind::Assign, [_, variable, expression, _, _, _]) => {
                is(variable, b"DILocalVariable") && is(expression, b"DIExpression")
            }
            _ => false,
        };
        require(fits, "a debug record before this instruction has wrong arguments")?;
        require(before != Op::Phi, "no debug record can come before a phi")?;
        self.location(record.location)
    }

    pub(super) fn symbol_attachments(&self, global: &Global) -> Rule {
        let cx = self.cx;
        for &(attached, md) in cx.attachments(global.attachments) {
            let fits = match attached {
                MdKind::Known(KnownMd::Dbg) if global.as_function().is_some() => {
                    kind(cx, md) == b"DISubprogram"
                }
                MdKind::Known(KnownMd::Dbg) => kind(cx, md).starts_with(b"DIGlobalVariable"),
                MdKind::Other(name) => match cx.bytes(name) {
                    b"absolute_symbol" => {
                        ranges(cx, md, cx.layout().index_type(Type::pointer(global.address_space)))
                    }
                    b"associated" => cx.tuple(md).len() == 1,
                    _ => true,
                },
                MdKind::Known(_) => true,
            };
            require(fits, "the symbol has malformed metadata")?;
        }
        Ok(())
    }

    pub(super) fn module_metadata(&self) -> Result<(), (Md, Cow<'static, str>)> {
        let cx = self.cx;
        for (md, content) in cx.all_metadata() {
            super::debug_info::check(cx, content).map_err(|cause| (md, cause))?;
        }
        let mut flags = rustc_hash::FxHashSet::default();
        for (name, md) in cx
            .named_metadata
            .iter()
            .flat_map(|(name, nodes)| nodes.iter().map(|&md| (cx.bytes(*name), md)))
        {
            let fits = match name {
                b"llvm.ident" | b"llvm.commandline" => {
                    cx.tuple(md).len() == 1 && cx.tuple_string(md, 0).is_some()
                }
                b"llvm.dbg.cu" => kind(cx, md) == b"DICompileUnit",
                // Only a requirement, which is behaviour 3, may repeat its key.
                b"llvm.module.flags" => {
                    match (cx.tuple(md).len(), integer(cx, md, 0), cx.tuple_string(md, 1)) {
                        (3, Some(behaviour @ 1..=8), Some(key)) => {
                            behaviour == 3 || flags.insert(key)
                        }
                        _ => false,
                    }
                }
                _ => true,
            };
            if !fits {
                return Err((
                    md,
                    format!("this node cannot be in `!{}`", name.escape_ascii()).into(),
                ));
            }
        }
        Ok(())
    }
}

/// Whether a tuple has the operands that its kind needs.
fn has_shape(cx: &Context, kind: KnownMd, md: Md) -> bool {
    let operands = cx.tuple(md);
    let size = cx
        .tuple_constant(md, 0)
        .filter(|size| size.ty() == Type::I64 && operands.len() == 1)
        .and_then(Constant::as_int);
    let is_scope = |scope: &Option<Md>| {
        scope.is_some_and(|scope| matches!(*cx.tuple(scope), [_, domain] | [_, domain, _] if is_tuple(cx, domain)))
    };
    let is_group = |group: Md| cx.tuple(group).is_empty() && cx.is_distinct(group);
    match kind {
        KnownMd::Align => size.is_some_and(|bytes| crate::Align::from_bytes(bytes).is_some()),
        KnownMd::Dereferenceable | KnownMd::DereferenceableOrNull => size.is_some(),
        KnownMd::Dbg => false,
        KnownMd::NonNull => operands.is_empty(),
        KnownMd::AliasScope | KnownMd::NoAlias => operands.iter().all(is_scope),
        KnownMd::AccessGroup => operands.iter().all(|group| group.is_some_and(is_group)),
        KnownMd::Prof => cx.tuple_string(md, 0).is_some(),
        _ => true,
    }
}

fn has_other_shape(cx: &Context, kind: &[u8], md: Md) -> bool {
    let operands = cx.tuple(md);
    match kind {
        b"fpmath" => {
            operands.len() == 1
                && matches!(cx.tuple_constant(md, 0), Some(Constant::Float(Type::F32, _)))
        }
        b"annotation" => {
            !operands.is_empty()
                && (0..operands.len())
                    .all(|i| cx.tuple_string(md, i).is_some() || is_tuple(cx, operands[i]))
        }
        b"noalias.addrspace" => ranges(cx, md, Type::I32),
        b"mmra" => {
            (0..operands.len()).all(|i| is_tuple(cx, operands[i]))
                || operands.len() == 2 && (0..2).all(|i| cx.tuple_string(md, i).is_some())
        }
        _ => true,
    }
}

/// Whether an attachment suits an instruction; `None` if it suits every one.
fn suits(cx: &Context, kind: KnownMd, md: Md, op: Op, ty: Type) -> Option<bool> {
    let is_load = matches!(op, Op::Load(_));
    match kind {
        KnownMd::Range => Some((is_load || op.sig().is_some()) && ranges(cx, md, ty.scalar())),
        KnownMd::NonNull | KnownMd::Align => Some(is_load && ty.is_pointer()),
        KnownMd::Dereferenceable | KnownMd::DereferenceableOrNull => Some(ty.is_pointer()),
        _ => None,
    }
}

/// Whether a tuple holds pairs of integers of type `ty`.
fn ranges(cx: &Context, md: Md, ty: Type) -> bool {
    let count = cx.tuple(md).len();
    let is_bound = |index| {
        cx.tuple_constant(md, index).is_some_and(|bound| bound.ty() == ty && cx.is_number(bound))
    };
    ty.is_int() && count > 0 && count.is_multiple_of(2) && (0..count).all(is_bound)
}
