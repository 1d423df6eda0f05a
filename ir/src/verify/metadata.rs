//! The metadata that passes and back ends read: attachments, locations and the module's named
//! lists.

use std::mem::{Discriminant, discriminant};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::typing::{Rule, require};
use super::{Check, Verifier, VerifyError, node_error};
use crate::module_flags::{self, FlagBehaviour};
use crate::{
    Align, Attachments, Constant, Context, DebugKind, DebugRecord, Field, Function, Global,
    KnownMd, Md, MdKind, Metadata, Op, Type, Value,
};

/// A set of attachments, and all that matters of the instruction that has it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct AttachmentUse {
    set: Attachments,
    ty: Type,
    op: Discriminant<Op>,
}

/// The two chains that start at a location.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chain {
    /// From a scope through its parents to a subprogram.
    Scopes,
    /// From a location through those that it is inlined at.
    Locations,
}

/// The kind of a special node; empty for other metadata.
pub(super) fn kind(cx: &Context, md: Md) -> &[u8] {
    if let Metadata::Special(node) = cx.metadata(md) { cx.bytes(node.kind) } else { b"" }
}

fn is_tuple(cx: &Context, md: Option<Md>) -> bool {
    md.is_some_and(|md| matches!(cx.metadata(md), Metadata::Tuple(_)))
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
        let key = AttachmentUse { set, ty, op: discriminant(&op) };
        if self.valid_typed_attachments.contains(&key) {
            return Ok(());
        }
        let mut suits_all = true;
        for &(kind, md) in cx.attachments(set) {
            let kind = match kind {
                MdKind::Known(kind) => kind,
                MdKind::Other(name) => {
                    require!(has_other_shape(cx, cx.bytes(name), md), "an attachment is malformed");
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
        self.chain(location.scope, Chain::Scopes)?;
        match location.inlined_at {
            Some(call) => self.chain(call, Chain::Locations),
            None => Ok(()),
        }
    }

    /// Checks that a chain has only nodes of its kind, and ends.
    #[inline]
    fn chain(&mut self, start: Md, chain: Chain) -> Rule {
        let is_location = matches!(self.cx.metadata(start), Metadata::Location(_));
        if self.valid_scopes_and_locations[start] && is_location == (chain == Chain::Locations) {
            return Ok(());
        }
        self.follow_chain(start, chain)
    }

    fn follow_chain(&mut self, start: Md, chain: Chain) -> Rule {
        let mut passed = SmallVec::<[Md; 8]>::new();
        let mut next = Some(start);
        while let Some(md) = next {
            // A chain that loops meets again what it passed halfway.
            require!(
                passed.get(passed.len() / 2) != Some(&md),
                "scopes or inlined locations form a cycle"
            );
            next = self.next_in_chain(md, chain)?;
            if self.valid_scopes_and_locations[md] {
                break;
            }
            passed.push(md);
        }
        for md in passed {
            self.valid_scopes_and_locations[md] = true;
        }
        Ok(())
    }

    fn next_in_chain(&mut self, md: Md, chain: Chain) -> Rule<Option<Md>> {
        let cx = self.cx;
        match (chain, cx.metadata(md), kind(cx, md)) {
            (Chain::Locations, Metadata::Location(location), _) => {
                self.chain(location.scope, Chain::Scopes)?;
                Ok(location.inlined_at)
            }
            (Chain::Scopes, _, b"DISubprogram") => Ok(None),
            (
                Chain::Scopes,
                Metadata::Special(block),
                b"DILexicalBlock" | b"DILexicalBlockFile",
            ) => match block.field(cx, "scope") {
                Some(&Field::Node(parent)) => Ok(Some(parent)),
                _ => Err("a lexical block needs a scope"),
            },
            _ => Err("a location lies in a subprogram or block, \
                      and is inlined at another location"),
        }
    }

    pub(super) fn debug_record(&mut self, before: Op, record: &DebugRecord) -> Rule {
        let is = |md, wanted: &[u8]| kind(self.cx, md) == wanted;
        let fits = if record.kind == DebugKind::Label {
            is(record.variable, b"DILabel")
        } else {
            is(record.variable, b"DILocalVariable") && is(record.expression, b"DIExpression")
        };
        require!(fits, "a debug record before this instruction has wrong arguments");
        require!(before != Op::Phi, "no debug record can come before a phi");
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
                    b"absolute_symbol" => is_range_list(
                        cx,
                        md,
                        cx.layout().index_type(Type::pointer(global.address_space)),
                    ),
                    b"associated" => cx.tuple(md).len() == 1,
                    _ => true,
                },
                MdKind::Known(_) => true,
            };
            require!(fits, "the symbol has malformed metadata");
        }
        Ok(())
    }
}

/// The nodes of the lists that have a meaning.
pub(super) fn named_lists(cx: &Context) -> Result<(), VerifyError> {
    let mut flag_keys = FxHashSet::default();
    for (name, nodes) in &cx.named_metadata {
        let name = cx.bytes(*name);
        for &md in nodes {
            let fits = match name {
                b"llvm.ident" | b"llvm.commandline" => {
                    cx.tuple(md).len() == 1 && cx.tuple_string(md, 0).is_some()
                }
                b"llvm.dbg.cu" => kind(cx, md) == b"DICompileUnit",
                _ if name == module_flags::LIST.as_bytes() => {
                    match (FlagBehaviour::of(cx, md), cx.tuple_string(md, module_flags::KEY)) {
                        _ if cx.tuple(md).len() != module_flags::ENTRY_LENGTH => false,
                        (Some(FlagBehaviour::Require), Some(_)) => true,
                        (Some(_), Some(key)) => flag_keys.insert(key),
                        _ => false,
                    }
                }
                _ => true,
            };
            if !fits {
                let cause = format!("this node cannot be in `!{}`", name.escape_ascii());
                return Err(node_error(md, cause.into()));
            }
        }
    }
    Ok(())
}

/// Whether a tuple has the operands that its kind needs.
fn has_shape(cx: &Context, kind: KnownMd, md: Md) -> bool {
    let operands = cx.tuple(md);
    let size = cx
        .tuple_constant(md, 0)
        .filter(|size| size.ty() == Type::I64 && operands.len() == 1)
        .and_then(Constant::as_int);
    let is_scope = |scope: Md| match *cx.tuple(scope) {
        [_, domain] | [_, domain, _] => is_tuple(cx, domain),
        _ => false,
    };
    let is_group = |group: Md| cx.tuple(group).is_empty() && cx.is_distinct(group);
    match kind {
        KnownMd::Align => size.is_some_and(|bytes| Align::from_bytes(bytes).is_some()),
        KnownMd::Dereferenceable | KnownMd::DereferenceableOrNull => size.is_some(),
        KnownMd::Dbg => false,
        KnownMd::NonNull => operands.is_empty(),
        KnownMd::AliasScope | KnownMd::NoAlias => {
            operands.iter().all(|scope| scope.is_some_and(is_scope))
        }
        KnownMd::AccessGroup => operands.iter().all(|group| group.is_some_and(is_group)),
        KnownMd::Prof => cx.tuple_string(md, 0).is_some(),
        _ => true,
    }
}

/// The same for the kinds that no pass reads.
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
        b"noalias.addrspace" => is_range_list(cx, md, Type::I32),
        b"mmra" => {
            (0..operands.len()).all(|i| is_tuple(cx, operands[i]))
                || (operands.len() == 2 && (0..2).all(|i| cx.tuple_string(md, i).is_some()))
        }
        _ => true,
    }
}

/// Whether an attachment suits an instruction; `None` if it suits every one.
fn suits(cx: &Context, kind: KnownMd, md: Md, op: Op, ty: Type) -> Option<bool> {
    let is_load = matches!(op, Op::Load(_));
    match kind {
        KnownMd::Range => {
            Some((is_load || op.sig().is_some()) && is_range_list(cx, md, ty.scalar()))
        }
        KnownMd::NonNull | KnownMd::Align => Some(is_load && ty.is_pointer()),
        KnownMd::Dereferenceable | KnownMd::DereferenceableOrNull => Some(ty.is_pointer()),
        _ => None,
    }
}

/// Whether a tuple holds pairs of integers of type `ty`.
fn is_range_list(cx: &Context, md: Md, ty: Type) -> bool {
    let count = cx.tuple(md).len();
    let is_bound = |index| {
        cx.tuple_constant(md, index).is_some_and(|bound| bound.ty() == ty && cx.is_number(bound))
    };
    ty.is_int() && count > 0 && count.is_multiple_of(2) && (0..count).all(is_bound)
}
