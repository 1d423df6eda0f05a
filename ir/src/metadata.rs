//! Metadata nodes, and the sets of them that instructions carry.

use std::borrow::Borrow;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::interner::Interner;
use crate::{Constant, Context, Name, Type};

shared_id! {
    /// A [`Metadata`] node, string or constant.
    pub struct Md, "md";
}

/// A source position: `!DILocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Location {
    pub line: u32,
    pub column: u32,
    pub scope: Md,
    /// The location of the call that this code was inlined into.
    pub inlined_at: Option<Md>,
    pub implicit_code: bool,
    pub atom_group: u64,
    pub atom_rank: u8,
}

/// The value of a field of a [`SpecialNode`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// `null`
    Null,
    /// Another node.
    Node(Md),
    /// A quoted string.
    String(Name),
    /// A number.
    Int(i128),
    /// Keywords and flags, as written: `DW_TAG_member`, `true`, `DIFlagPrototyped |
    /// DIFlagArtificial`.
    Words(Name),
    /// Nodes between braces.
    List(Box<[Option<Md>]>),
}

/// A node with a kind, such as `!DISubprogram(...)`. No kind is modelled field by field.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpecialNode {
    /// The kind, without its `!`.
    pub kind: Name,
    /// Labels and values as written; the operands of `!DIExpression` have empty labels.
    pub fields: Box<[(Name, Field)]>,
}

impl SpecialNode {
    /// The field with this label.
    pub fn field(&self, cx: &Context, label: &str) -> Option<&Field> {
        self.fields.iter().find(|field| cx.bytes(field.0) == label.as_bytes()).map(|field| &field.1)
    }
}

/// What an [`Md`] stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Metadata {
    /// `!"text"`
    String(Name),
    /// `i32 1`
    Constant(Constant),
    /// `!{...}`
    Tuple(Box<[Option<Md>]>),
    /// `!DILocation(...)`
    Location(Location),
    /// Every other kind of node.
    Special(SpecialNode),
}

keyword_enum! {
    /// A kind of attachment that passes know.
    pub enum KnownMd {
        AccessGroup = "llvm.access.group",
        AliasScope = "alias.scope",
        Align = "align",
        Dbg = "dbg",
        Dereferenceable = "dereferenceable",
        DereferenceableOrNull = "dereferenceable_or_null",
        InvariantLoad = "invariant.load",
        Loop = "llvm.loop",
        NoAlias = "noalias",
        NonNull = "nonnull",
        NonTemporal = "nontemporal",
        NoUndef = "noundef",
        Prof = "prof",
        Range = "range",
        Tbaa = "tbaa",
        TbaaStruct = "tbaa.struct",
        Unpredictable = "unpredictable",
    }
}

/// The name under which a node is attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MdKind {
    /// One that passes know.
    Known(KnownMd),
    /// Any other.
    Other(Name),
}

shared_id! {
    /// The interned attachments of an instruction, apart from its location.
    pub struct Attachments, "attachments";
}

impl Attachments {
    /// No attachments.
    pub const NONE: Self = Self(0);
}

struct Slot {
    content: OnceLock<Metadata>,
    /// A reader learns it only with the content.
    distinct: AtomicBool,
}

impl Clone for Slot {
    fn clone(&self) -> Self {
        Self { content: self.content.clone(), distinct: self.distinct.load(Relaxed).into() }
    }
}

impl Borrow<Metadata> for Slot {
    fn borrow(&self) -> &Metadata {
        self.content.get().expect("reserved metadata is defined before it is read")
    }
}

/// Empty while it is only reserved.
#[derive(Clone, Default)]
struct AttachmentList(OnceLock<Box<[(MdKind, Md)]>>);

impl Borrow<[(MdKind, Md)]> for AttachmentList {
    #[inline]
    fn borrow(&self) -> &[(MdKind, Md)] {
        self.0.get().map_or(&[], |list| list)
    }
}

#[derive(Clone, Default)]
pub(crate) struct MetadataTables {
    nodes: Interner<Slot>,
    attachments: Interner<AttachmentList>,
}

impl Context {
    /// The node that is not `distinct` and has this content.
    pub fn intern_metadata(&self, content: Metadata) -> Md {
        Md(self
            .metadata
            .nodes
            .intern(&content, || Slot { content: content.clone().into(), distinct: false.into() }))
    }

    /// A new node whose content [`Self::define_metadata`] supplies later, so that nodes can form
    /// cycles.
    pub fn reserve_metadata(&self, distinct: bool) -> Md {
        Md(self
            .metadata
            .nodes
            .push_distinct(Slot { content: OnceLock::new(), distinct: distinct.into() }))
    }

    /// Fills a reserved node. Returns whether it was still empty.
    pub fn define_metadata(&self, reserved: Md, content: Metadata) -> bool {
        self.metadata.nodes.get(reserved.0).content.set(content).is_ok()
    }

    /// Fills a node that was reserved before anything was known of it.
    pub(crate) fn fill_metadata(&self, reserved: Md, content: Metadata, distinct: bool) {
        self.metadata.nodes.get(reserved.0).distinct.store(distinct, Relaxed);
        self.define_metadata(reserved, content);
    }

    /// Fills reserved tuples that are not distinct, operands first, so that equal ones become one
    /// node.
    ///
    /// Returns the node that replaces each duplicate.
    pub(crate) fn fill_tuples(
        &self,
        mut tuples: Vec<(Md, Box<[Option<Md>]>)>,
    ) -> FxHashMap<Md, Md> {
        let mut unvisited = SecondaryMap::<Md, Option<u32>>::new();
        tuples.iter().zip(0..).for_each(|(tuple, index)| unvisited[tuple.0] = Some(index));
        let (mut merged, mut path) = (FxHashMap::default(), Vec::new());
        for root in 0..tuples.len() {
            path.extend(unvisited[tuples[root].0].take().map(|index| (index, 0)));
            while let Some((index, next)) = path.pop() {
                let (md, operands) = &mut tuples[index as usize];
                if let Some(operand) = operands.get(next) {
                    path.push((index, next + 1));
                    path.extend(
                        operand
                            .and_then(|operand| unvisited[operand].take())
                            .map(|index| (index, 0)),
                    );
                    continue;
                }
                operands
                    .iter_mut()
                    .flatten()
                    .for_each(|operand| *operand = *merged.get(operand).unwrap_or(operand));
                self.define_metadata(*md, Metadata::Tuple(std::mem::take(operands)));
                let first = Md(self.metadata.nodes.find_or_enter(self.metadata(*md), || md.0));
                if first != *md {
                    merged.insert(*md, first);
                }
            }
        }
        merged
    }

    /// Every node, string and constant, in no particular order.
    pub(crate) fn all_metadata(&self) -> impl Iterator<Item = (Md, &Metadata)> {
        self.metadata
            .nodes
            .iter()
            .filter_map(|(index, slot)| Some((Md(index), slot.content.get()?)))
    }

    /// The kind of attachment with this name.
    pub fn md_kind(&self, name: &[u8]) -> MdKind {
        KnownMd::from_keyword(name).map_or_else(|| MdKind::Other(self.name(name)), MdKind::Known)
    }

    /// The content of a node.
    #[inline]
    pub fn metadata(&self, md: Md) -> &Metadata {
        self.metadata.nodes.get(md.0).borrow()
    }

    /// Whether a node is `distinct`.
    pub fn is_distinct(&self, md: Md) -> bool {
        self.metadata.nodes.get(md.0).distinct.load(Relaxed)
    }

    /// The operands of a tuple; empty for anything else.
    #[inline]
    pub fn tuple(&self, md: Md) -> &[Option<Md>] {
        if let Metadata::Tuple(operands) = self.metadata(md) { operands } else { &[] }
    }

    /// The nodes of a named list, such as `!llvm.dbg.cu`.
    pub fn named_nodes(&self, name: &str) -> &[Md] {
        self.named_metadata
            .iter()
            .find(|entry| self.bytes(entry.0) == name.as_bytes())
            .map_or(&[], |entry| &entry.1)
    }

    /// The number that an entry of `!llvm.module.flags` holds; zero if there is none.
    pub fn module_flag(&self, name: &str) -> u64 {
        self.module_flag_entry(name)
            .and_then(|flag| self.tuple_constant(flag, 2)?.as_int())
            .unwrap_or(0)
    }

    /// Makes an entry of `!llvm.module.flags` hold a number. When modules are linked, the least one
    /// wins.
    pub fn set_module_flag(&mut self, name: &str, value: u32) {
        const MIN: u32 = 8;
        self.put_module_flag(MIN, name, value);
    }

    pub(crate) fn put_module_flag(&mut self, behaviour: u32, name: &str, value: u32) {
        let number = |value: u32| Metadata::Constant(Constant::int(Type::I32, value.into()));
        let parts = [number(behaviour), Metadata::String(self.name(name)), number(value)];
        let new = self.intern_metadata(Metadata::Tuple(
            parts.map(|part| Some(self.intern_metadata(part))).into(),
        ));
        let (old, list) = (self.module_flag_entry(name), self.name("llvm.module.flags"));
        match self.named_metadata.iter_mut().find(|entry| entry.0 == list) {
            Some((_, flags)) => {
                flags.retain(|&flag| Some(flag) != old);
                flags.push(new);
            }
            None => self.named_metadata.push((list, vec![new])),
        }
    }

    /// The entry of `!llvm.module.flags` with this name: a tuple of its behaviour, name and value.
    pub fn module_flag_entry(&self, name: &str) -> Option<Md> {
        let mut flags = self.named_nodes("llvm.module.flags").iter().copied();
        flags.find(|&flag| self.tuple_string(flag, 1) == Some(name.as_bytes()))
    }

    /// The constant that is operand `index` of a tuple.
    pub fn tuple_constant(&self, md: Md, index: usize) -> Option<Constant> {
        if let Metadata::Constant(constant) = *self.metadata((*self.tuple(md).get(index)?)?) {
            Some(constant)
        } else {
            None
        }
    }

    /// The string that is operand `index` of a tuple.
    pub fn tuple_string(&self, md: Md, index: usize) -> Option<&[u8]> {
        if let Metadata::String(name) = *self.metadata((*self.tuple(md).get(index)?)?) {
            Some(self.bytes(name))
        } else {
            None
        }
    }

    /// The set of these attachments.
    pub fn intern_attachments(&self, list: &[(MdKind, Md)]) -> Attachments {
        Attachments(
            self.metadata
                .attachments
                .intern(list, || AttachmentList(Box::<[_]>::from(list).into())),
        )
    }

    /// An empty set for [`Self::fill_attachments`]. Bitcode keeps a function's attachments inside
    /// its body.
    pub(crate) fn reserve_attachments(&self) -> Attachments {
        Attachments(self.metadata.attachments.push_distinct(AttachmentList::default()))
    }

    pub(crate) fn fill_attachments(&self, reserved: Attachments, list: &[(MdKind, Md)]) {
        self.metadata.attachments.get(reserved.0).0.get_or_init(|| list.into());
    }

    /// The content of a set, in the order it was written.
    #[inline]
    pub fn attachments(&self, set: Attachments) -> &[(MdKind, Md)] {
        self.metadata.attachments.get(set.0).borrow()
    }

    /// The node of one kind in a set.
    #[inline]
    pub fn attached(&self, set: Attachments, kind: KnownMd) -> Option<Md> {
        if set == Attachments::NONE {
            return None;
        }
        self.attachments(set)
            .iter()
            .find(|entry| entry.0 == MdKind::Known(kind))
            .map(|entry| entry.1)
    }

    /// The node in a set whose kind is no [`KnownMd`] and has this name.
    pub fn attached_by_name(&self, set: Attachments, name: &str) -> Option<Md> {
        let is_named =
            |kind| matches!(kind, MdKind::Other(kind) if self.bytes(kind) == name.as_bytes());
        self.attachments(set).iter().find(|entry| is_named(entry.0)).map(|entry| entry.1)
    }

    /// Whether any symbol or instruction read so far carries a kind that is no [`KnownMd`] and has
    /// this name.
    pub fn is_attached_anywhere(&self, name: &str) -> bool {
        self.metadata
            .attachments
            .iter()
            .any(|(set, _)| self.attached_by_name(Attachments(set), name).is_some())
    }

    /// The attachments of `set` that `keep` accepts.
    pub fn filter_attachments(
        &self,
        set: Attachments,
        mut keep: impl FnMut(MdKind, Md) -> bool,
    ) -> Attachments {
        let all = self.attachments(set);
        let kept: smallvec::SmallVec<[_; 4]> =
            all.iter().copied().filter(|&(kind, md)| keep(kind, md)).collect();
        match kept.len() {
            0 => Attachments::NONE,
            count if count == all.len() => set,
            _ => self.intern_attachments(&kept),
        }
    }
}
