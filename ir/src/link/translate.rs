//! Copies what one context holds into another.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::{
    Access, Attachments, AttrSet, Attribute, Bundle, Comdat, Compound, Constant, ConstantExpr,
    Context, Field, FunctionDecl, FunctionType, Global, GlobalId, GlobalKind, InlineAsm, Label,
    Location, Md, MdKind, Metadata, Name, Op, Sig, Signature, SpecialNode, StructBody, SyncScope,
    Type, TypeData, Variable,
};

/// The named structs of the linked module, by the name that they had in their own.
type Structs = FxHashMap<Name, Vec<Type>>;

/// Leads from the ids of one context to those of another. All metadata is copied at the start, and
/// anything else when it is first asked for.
pub(crate) struct Translator<'a> {
    from: &'a Context,
    to: &'a Context,
    symbols: &'a SecondaryMap<GlobalId, Option<GlobalId>>,
    structs: &'a mut Structs,
    names: SecondaryMap<Name, Option<Name>>,
    types: FxHashMap<Type, Type>,
    compounds: FxHashMap<Constant, Constant>,
    attr_sets: SecondaryMap<AttrSet, Option<AttrSet>>,
    signatures: SecondaryMap<Sig, Option<Sig>>,
    nodes: SecondaryMap<Md, Option<Md>>,
    attachments: SecondaryMap<Attachments, Option<Attachments>>,
}

impl<'a> Translator<'a> {
    pub(super) fn new(
        from: &'a Context,
        to: &'a Context,
        symbols: &'a SecondaryMap<GlobalId, Option<GlobalId>>,
        structs: &'a mut Structs,
    ) -> Self {
        let mut translator = Self {
            from,
            to,
            symbols,
            structs,
            names: SecondaryMap::new(),
            types: FxHashMap::default(),
            compounds: FxHashMap::default(),
            attr_sets: SecondaryMap::new(),
            signatures: SecondaryMap::new(),
            nodes: SecondaryMap::new(),
            attachments: SecondaryMap::new(),
        };
        translator.copy_metadata();
        translator
    }

    pub fn name(&mut self, name: Name) -> Name {
        *self.names[name].get_or_insert_with(|| self.to.name(self.from.bytes(name)))
    }

    #[inline]
    pub fn ty(&mut self, ty: Type) -> Type {
        let Some(data) = self.from.type_data(ty) else { return ty };
        if let Some(&copy) = self.types.get(&ty) {
            return copy;
        }
        let copy = self.new_type(ty, data);
        self.types.insert(ty, copy);
        copy
    }

    fn type_list(&mut self, types: &[Type]) -> Box<[Type]> {
        types.iter().map(|&ty| self.ty(ty)).collect()
    }

    fn struct_body(&mut self, old: &StructBody) -> StructBody {
        StructBody { fields: self.type_list(&old.fields), ..*old }
    }

    fn new_type(&mut self, ty: Type, data: &TypeData) -> Type {
        let copy = match data {
            &TypeData::Named(name) => {
                let body = self.from.struct_body(ty).map(|body| self.struct_body(body));
                return self.named_struct(name, body);
            }
            TypeData::Struct(body) => TypeData::Struct(self.struct_body(body)),
            &TypeData::Array { element, length } => {
                TypeData::Array { element: self.ty(element), length }
            }
            TypeData::Function(old) => TypeData::Function(FunctionType {
                result: self.ty(old.result),
                params: self.type_list(&old.params),
                ..*old
            }),
            TypeData::Target { name, types, integers } => TypeData::Target {
                name: self.name(*name),
                types: self.type_list(types),
                integers: integers.clone(),
            },
        };
        self.to.intern_type(copy)
    }

    /// An earlier struct of this name and body, or else a new one, with a suffix if it needs one.
    fn named_struct(&mut self, name: Name, body: Option<StructBody>) -> Type {
        let to = self.to;
        let own = self.name(name);
        let namesakes = self.structs.get(&own).map_or(&[][..], Vec::as_slice);
        for &other in namesakes {
            if to.struct_body(other) == body.as_ref() {
                return other;
            }
        }
        let mut name = own;
        let mut suffix = namesakes.len();
        while name != Name::EMPTY && self.structs.contains_key(&name) {
            name = to.name([to.bytes(own), format!(".{suffix}").as_bytes()].concat());
            suffix += 1;
        }
        let copy = to.intern_type(TypeData::Named(name));
        if let Some(body) = body {
            to.define_struct(copy, body);
        }
        self.structs.entry(own).or_default().push(copy);
        if name != own {
            self.structs.insert(name, vec![copy]);
        }
        copy
    }

    pub fn constant(&mut self, constant: Constant) -> Constant {
        let (kind, ty, payload) = constant.to_parts();
        let ty = self.ty(ty);
        match constant {
            // Metadata may mention a symbol that was removed.
            Constant::Global(_, id) => {
                self.symbols[id].map_or(Constant::Poison(ty), |id| Constant::Global(ty, id))
            }
            Constant::Compound(_, id) => {
                if let Some(&copy) = self.compounds.get(&constant) {
                    return copy;
                }
                let copy = match self.compound(self.from.compound(id)) {
                    Some(content) => self.to.compound_constant(ty, content),
                    None => Constant::Poison(ty),
                };
                self.compounds.insert(constant, copy);
                copy
            }
            _ => Constant::from_parts(kind, ty, payload),
        }
    }

    /// `None` if it names a symbol that was removed.
    fn compound(&mut self, content: &Compound) -> Option<Compound> {
        let operands: Box<[Constant]> =
            content.operands().iter().map(|&operand| self.constant(operand)).collect();
        Some(match *content {
            Compound::Wide(_) | Compound::Data(_) => content.clone(),
            Compound::Aggregate(_) => Compound::Aggregate(operands),
            Compound::PtrAuth(_) => Compound::PtrAuth(operands),
            Compound::Splat(_) => Compound::Splat(operands[0]),
            Compound::Expr(ref expr) => {
                Compound::Expr(ConstantExpr { op: self.op(expr.op), operands, ..*expr })
            }
            Compound::BlockAddress(id, label) => {
                Compound::BlockAddress(self.symbols[id]?, Label(self.name(label.0)))
            }
            Compound::DsoLocalEquivalent(id) => Compound::DsoLocalEquivalent(self.symbols[id]?),
            Compound::NoCfi(id) => Compound::NoCfi(self.symbols[id]?),
            Compound::Asm(ref asm) => Compound::Asm(InlineAsm {
                template: self.name(asm.template),
                constraints: self.name(asm.constraints),
                ..*asm
            }),
            Compound::Metadata(md) => Compound::Metadata(self.node(md)),
        })
    }

    #[inline]
    pub fn op(&mut self, mut op: Op) -> Op {
        match &mut op {
            Op::Gep(element) | Op::Alloca { element, .. } => *element = self.ty(*element),
            Op::Call(sig, _) | Op::Intrinsic(_, sig, _) | Op::Invoke(sig) | Op::CallBr(sig) => {
                *sig = self.signature(*sig);
            }
            Op::Fence(_, scope)
            | Op::Load(Access { scope, .. })
            | Op::Store(Access { scope, .. })
            | Op::AtomicRmw(_, Access { scope, .. })
            | Op::CmpXchg { access: Access { scope, .. }, .. }
                if *scope != SyncScope::SYSTEM =>
            {
                // If the table of scopes is full, the widest one is always sound.
                let name = self.from.sync_scope_name(*scope);
                *scope = self.to.sync_scope(name).unwrap_or(SyncScope::SYSTEM);
            }
            _ => {}
        }
        op
    }

    fn attrs(&mut self, set: AttrSet) -> AttrSet {
        if let Some(copy) = self.attr_sets[set] {
            return copy;
        }
        let old = self.from.attrs(set).list();
        let list: Vec<_> = old.iter().map(|&attribute| self.attribute(attribute)).collect();
        let copy = self.to.attr_set(&list);
        self.attr_sets[set] = Some(copy);
        copy
    }

    fn attribute(&mut self, attribute: Attribute) -> Attribute {
        match attribute {
            Attribute::Typed(kind, ty) => Attribute::Typed(kind, self.ty(ty)),
            Attribute::Range(low, high) => {
                Attribute::Range(self.constant(low), self.constant(high))
            }
            Attribute::Other(name, text) => {
                Attribute::Other(self.name(name), text.map(|text| self.name(text)))
            }
            Attribute::String(key, value) => Attribute::String(self.name(key), self.name(value)),
            _ => attribute,
        }
    }

    fn signature(&mut self, sig: Sig) -> Sig {
        if let Some(copy) = self.signatures[sig] {
            return copy;
        }
        let old = self.from.signature(sig);
        let copy = self.to.sig(Signature {
            ty: self.ty(old.ty),
            convention: old.convention,
            function: self.attrs(old.function),
            result: self.attrs(old.result),
            params: old.params.iter().map(|&set| self.attrs(set)).collect(),
            bundles: old
                .bundles
                .iter()
                .map(|bundle| Bundle { tag: self.name(bundle.tag), ..*bundle })
                .collect(),
        });
        self.signatures[sig] = Some(copy);
        copy
    }

    /// A copy that still has the old id of its name.
    pub(super) fn global(&mut self, global: &Global) -> Global {
        let kind = match &global.kind {
            GlobalKind::Function(old) => GlobalKind::Function(FunctionDecl {
                personality: old.personality.map(|constant| self.constant(constant)),
                prefix: old.prefix.map(|constant| self.constant(constant)),
                prologue: old.prologue.map(|constant| self.constant(constant)),
                sig: self.signature(old.sig),
                gc: old.gc.map(|name| self.name(name)),
                ..*old
            }),
            GlobalKind::Variable(old) => GlobalKind::Variable(Variable {
                initializer: old.initializer.map(|initializer| self.constant(initializer)),
                code_model: old.code_model.map(|name| self.name(name)),
                sanitizer_keywords: old
                    .sanitizer_keywords
                    .iter()
                    .map(|&word| self.name(word))
                    .collect(),
                attrs: self.attrs(old.attrs),
                ..*old
            }),
            &GlobalKind::Alias(target) => GlobalKind::Alias(self.constant(target)),
            &GlobalKind::IFunc(resolver) => GlobalKind::IFunc(self.constant(resolver)),
        };
        Global {
            kind,
            value_type: self.ty(global.value_type),
            section: global.section.map(|name| self.name(name)),
            partition: global.partition.map(|name| self.name(name)),
            comdat: global.comdat.map(|comdat| Comdat { name: self.name(comdat.name), ..comdat }),
            attachments: self.attachments(global.attachments),
            ..*global
        }
    }

    #[inline]
    pub fn node(&self, md: Md) -> Md {
        self.nodes[md].expect("all metadata is copied first")
    }

    #[inline]
    pub fn attachments(&mut self, set: Attachments) -> Attachments {
        if let Some(copy) = self.attachments[set] {
            return copy;
        }
        let mut list = self.from.attachments(set).to_vec();
        for (kind, md) in &mut list {
            *md = self.node(*md);
            if let MdKind::Other(name) = kind {
                *name = self.name(*name);
            }
        }
        let copy = self.to.intern_attachments(&list);
        self.attachments[set] = Some(copy);
        copy
    }

    /// Nodes may form cycles, so each gets its id before any gets its content.
    fn copy_metadata(&mut self) {
        self.reserve_nodes();
        self.fill_uniqued_tuples();
        self.fill_other_nodes();
    }

    /// Strings and constants, which name no node, are copied at once.
    fn reserve_nodes(&mut self) {
        let (from, to) = (self.from, self.to);
        for (md, content) in from.all_metadata() {
            self.nodes[md] = Some(match *content {
                Metadata::String(text) => to.intern_metadata(Metadata::String(self.name(text))),
                Metadata::Constant(constant) => {
                    to.intern_metadata(Metadata::Constant(self.constant(constant)))
                }
                _ => to.reserve_metadata(from.is_distinct(md)),
            });
        }
    }

    /// Equal tuples become one node, so some ids change again.
    fn fill_uniqued_tuples(&mut self) {
        let mut tuples = Vec::new();
        for (md, content) in self.from.all_metadata() {
            if let Metadata::Tuple(operands) = content
                && !self.from.is_distinct(md)
            {
                tuples.push((self.node(md), self.node_list(operands)));
            }
        }
        let merged = self.to.fill_tuples(tuples);
        for md in self.nodes.values_mut().flatten() {
            if let Some(&survivor) = merged.get(md) {
                *md = survivor;
            }
        }
    }

    fn fill_other_nodes(&mut self) {
        let (from, to) = (self.from, self.to);
        for (md, content) in from.all_metadata() {
            let copy = match content {
                Metadata::Tuple(operands) if from.is_distinct(md) => {
                    Metadata::Tuple(self.node_list(operands))
                }
                &Metadata::Location(old) => Metadata::Location(Location {
                    scope: self.node(old.scope),
                    inlined_at: old.inlined_at.map(|call| self.node(call)),
                    ..old
                }),
                Metadata::Special(old) => Metadata::Special(SpecialNode {
                    kind: self.name(old.kind),
                    fields: old
                        .fields
                        .iter()
                        .map(|(label, field)| (self.name(*label), self.field(field)))
                        .collect(),
                }),
                _ => continue,
            };
            to.define_metadata(self.node(md), copy);
        }
    }

    fn node_list(&self, operands: &[Option<Md>]) -> Box<[Option<Md>]> {
        operands.iter().map(|operand| operand.map(|md| self.node(md))).collect()
    }

    fn field(&mut self, field: &Field) -> Field {
        match *field {
            Field::Node(md) => Field::Node(self.node(md)),
            Field::String(text) => Field::String(self.name(text)),
            Field::Words(words) => Field::Words(self.name(words)),
            Field::List(ref operands) => Field::List(self.node_list(operands)),
            Field::Null | Field::Int(_) => field.clone(),
        }
    }
}
