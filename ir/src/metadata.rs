//! Metadata nodes, and the sets of them that instructions carry.

use std::borrow::Borrow;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::interner::Interner;
use crate::{Constant, Context, Name};

shared_id! {
    /// A [`Metadata`] node, string or constant.
    pub struct Md, "md";
}

/// A source position: `!DILocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// Counted from 1; 0 if the code belongs to no line.
    pub line: u32,
    /// Counted from 1; 0 if it is unknown.
    pub column: u32,
    /// The subprogram or lexical block around the code.
    pub scope: Md,
    /// The location of the call that this code was inlined into.
    pub inlined_at: Option<Md>,
    /// Whether the compiler made the code up, as for a destructor.
    pub implicit_code: bool,
    /// The step of the source that the code is part of; 0 for none.
    pub atom_group: u64,
    /// Within that step, debuggers prefer to stop at the lowest rank.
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
        let (_, value) =
            self.fields.iter().find(|&&(name, _)| cx.bytes(name) == label.as_bytes())?;
        Some(value)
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

/// The storage of one node. It is empty while the node is only reserved.
struct NodeCell {
    content: OnceLock<Metadata>,
    /// It can change, since a reader that reserves a node learns this only with the content.
    distinct: AtomicBool,
}

impl Clone for NodeCell {
    fn clone(&self) -> Self {
        Self { content: self.content.clone(), distinct: self.distinct.load(Relaxed).into() }
    }
}

impl Borrow<Metadata> for NodeCell {
    fn borrow(&self) -> &Metadata {
        self.content.get().expect("reserved metadata is defined before it is read")
    }
}

/// One `!kind !node`.
pub(crate) type Attachment = (MdKind, Md);

/// A reserved node, and the operands of the tuple that it is to become.
pub(crate) type PendingTuple = (Md, Box<[Option<Md>]>);

/// Empty while it is only reserved.
#[derive(Clone, Default)]
struct AttachmentList(OnceLock<Box<[Attachment]>>);

impl Borrow<[(MdKind, Md)]> for AttachmentList {
    #[inline]
    fn borrow(&self) -> &[(MdKind, Md)] {
        self.0.get().map_or(&[], |list| list)
    }
}

#[derive(Clone, Default)]
pub(crate) struct MetadataTables {
    nodes: Interner<NodeCell>,
    attachments: Interner<AttachmentList>,
}

impl Context {
    /// The node that is not `distinct` and has this content.
    pub fn intern_metadata(&self, content: Metadata) -> Md {
        let new_cell = || NodeCell { content: content.clone().into(), distinct: false.into() };
        Md(self.metadata.nodes.intern(&content, new_cell))
    }

    /// A new node whose content [`Self::define_metadata`] supplies later, so that nodes can form
    /// cycles.
    #[expect(clippy::fn_params_excessive_bools, reason = "it is a property of the node")]
    pub fn reserve_metadata(&self, distinct: bool) -> Md {
        let cell = NodeCell { content: OnceLock::new(), distinct: distinct.into() };
        Md(self.metadata.nodes.push_distinct(cell))
    }

    /// Fills a reserved node. Returns whether it was still empty.
    pub fn define_metadata(&self, reserved: Md, content: Metadata) -> bool {
        self.metadata.nodes.get(reserved.0).content.set(content).is_ok()
    }

    /// Fills a node that was reserved before anything was known of it.
    #[expect(clippy::fn_params_excessive_bools, reason = "it is a property of the node")]
    pub(crate) fn fill_metadata(&self, reserved: Md, content: Metadata, distinct: bool) {
        self.metadata.nodes.get(reserved.0).distinct.store(distinct, Relaxed);
        self.define_metadata(reserved, content);
    }

    /// Fills reserved tuples that are not distinct, operands first, so that equal ones become one
    /// node.
    ///
    /// Returns the node that replaces each duplicate.
    pub(crate) fn fill_tuples(&self, mut tuples: Vec<PendingTuple>) -> FxHashMap<Md, Md> {
        // The position in `tuples` of each one that the search has not reached yet.
        let mut unvisited = SecondaryMap::<Md, Option<u32>>::new();
        for (position, &(md, _)) in (0..).zip(&tuples) {
            unvisited[md] = Some(position);
        }
        let mut merged = FxHashMap::default();
        // A depth-first search. Each step is a tuple's position and its next operand.
        let mut path = Vec::new();
        for root in 0..tuples.len() {
            let (md, _) = tuples[root];
            let Some(position) = unvisited[md].take() else { continue };
            path.push((position, 0));
            while let Some((position, next)) = path.pop() {
                let (md, operands) = &mut tuples[position as usize];
                let Some(&operand) = operands.get(next) else {
                    self.fill_tuple(*md, std::mem::take(operands), &mut merged);
                    continue;
                };
                path.push((position, next + 1));
                let Some(operand) = operand else { continue };
                let Some(inner) = unvisited[operand].take() else { continue };
                path.push((inner, 0));
            }
        }
        merged
    }

    /// Fills one tuple. If an equal one exists, notes in `merged` that it replaces this one.
    fn fill_tuple(&self, md: Md, mut operands: Box<[Option<Md>]>, merged: &mut FxHashMap<Md, Md>) {
        for operand in operands.iter_mut().flatten() {
            if let Some(&survivor) = merged.get(operand) {
                *operand = survivor;
            }
        }
        self.define_metadata(md, Metadata::Tuple(operands));
        let first = Md(self.metadata.nodes.find_or_enter(self.metadata(md), || md.0));
        if first != md {
            merged.insert(md, first);
        }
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
        let found =
            self.named_metadata.iter().find(|&&(own, _)| self.bytes(own) == name.as_bytes());
        found.map_or(&[], |(_, nodes)| nodes)
    }

    fn tuple_operand(&self, md: Md, index: usize) -> Option<&Metadata> {
        let operand = self.tuple(md).get(index).copied().flatten()?;
        Some(self.metadata(operand))
    }

    /// The constant that is operand `index` of a tuple.
    pub fn tuple_constant(&self, md: Md, index: usize) -> Option<Constant> {
        let &Metadata::Constant(constant) = self.tuple_operand(md, index)? else { return None };
        Some(constant)
    }

    /// The string that is operand `index` of a tuple.
    pub fn tuple_string(&self, md: Md, index: usize) -> Option<&[u8]> {
        let &Metadata::String(name) = self.tuple_operand(md, index)? else { return None };
        Some(self.bytes(name))
    }

    /// The set of these attachments.
    pub fn intern_attachments(&self, list: &[(MdKind, Md)]) -> Attachments {
        let new_list = || AttachmentList(Box::<[_]>::from(list).into());
        Attachments(self.metadata.attachments.intern(list, new_list))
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
        let &(_, node) =
            self.attachments(set).iter().find(|&&(own, _)| own == MdKind::Known(kind))?;
        Some(node)
    }

    /// The node in a set whose kind is no [`KnownMd`] and has this name.
    pub fn attached_by_name(&self, set: Attachments, name: &str) -> Option<Md> {
        let is_named =
            |kind| matches!(kind, MdKind::Other(kind) if self.bytes(kind) == name.as_bytes());
        self.attachments(set).iter().find(|&&(kind, _)| is_named(kind)).map(|&(_, node)| node)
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
