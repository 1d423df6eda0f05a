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

/// Leads from the ids of one context to those of another.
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
        let (names, types, compounds, attr_sets, signatures, nodes, attachments) =
            Default::default();
        let mut translator = Self {
            from,
            to,
            symbols,
            structs,
            names,
            types,
            compounds,
            attr_sets,
            signatures,
            nodes,
            attachments,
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
        self.types.get(&ty).copied().unwrap_or_else(|| {
            let copy = self.new_type(ty, data);
            self.types.insert(ty, copy);
            copy
        })
    }

    fn type_list(&mut self, types: &[Type]) -> Box<[Type]> {
        types.iter().map(|&ty| self.ty(ty)).collect()
    }

    fn new_type(&mut self, ty: Type, data: &TypeData) -> Type {
        let body = self
            .from
            .struct_body(ty)
            .map(|body| StructBody { fields: self.type_list(&body.fields), ..*body });
        let copy = match (data, body) {
            (&TypeData::Named(name), body) => return self.named_struct(name, body),
            (&TypeData::Array { element, length }, _) => {
                TypeData::Array { element: self.ty(element), length }
            }
            (TypeData::Function(old), _) => TypeData::Function(FunctionType {
                result: self.ty(old.result),
                params: self.type_list(&old.params),
                ..*old
            }),
            (TypeData::Target { name, types, integers }, _) => TypeData::Target {
                name: self.name(*name),
                types: self.type_list(types),
                integers: integers.clone(),
            },
            (TypeData::Struct(_), body) => {
                TypeData::Struct(body.expect("a literal struct has a body"))
            }
        };
        self.to.intern_type(copy)
    }

    fn named_struct(&mut self, name: Name, body: Option<StructBody>) -> Type {
        let (to, own) = (self.to, self.name(name));
        let namesakes = self.structs.get(&own).map_or(&[][..], Vec::as_slice);
        if let Some(&same) = namesakes.iter().find(|&&other| to.struct_body(other) == body.as_ref())
        {
            return same;
        }
        let suffixed = (namesakes.len()..)
            .map(|number| to.name([to.bytes(own), format!(".{number}").as_bytes()].concat()));
        let is_free = |name: &Name| *name == Name::EMPTY || !self.structs.contains_key(name);
        let name = [own].into_iter().chain(suffixed).find(is_free).expect("some suffix is free");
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
                self.compounds.get(&constant).copied().unwrap_or_else(|| {
                    let content = self.compound(self.from.compound(id));
                    let copy = content.map_or(Constant::Poison(ty), |content| {
                        self.to.compound_constant(ty, content)
                    });
                    self.compounds.insert(constant, copy);
                    copy
                })
            }
            _ => Constant::from_parts(kind, ty, payload),
        }
    }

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
                *sig = self.signature(*sig)
            }
            Op::Fence(_, scope)
            | Op::Load(Access { scope, .. })
            | Op::Store(Access { scope, .. })
            | Op::AtomicRmw(_, Access { scope, .. })
            | Op::CmpXchg { access: Access { scope, .. }, .. }
                if *scope != SyncScope::SYSTEM =>
            {
                // The widest scope is always sound.
                *scope = self
                    .to
                    .sync_scope(self.from.sync_scope_name(*scope))
                    .unwrap_or(SyncScope::SYSTEM);
            }
            _ => {}
        }
        op
    }

    fn attrs(&mut self, set: AttrSet) -> AttrSet {
        self.attr_sets[set].unwrap_or_else(|| {
            let old = self.from.attrs(set).list();
            let copy = |&attribute: &Attribute| match attribute {
                Attribute::Typed(kind, ty) => Attribute::Typed(kind, self.ty(ty)),
                Attribute::Range(low, high) => {
                    Attribute::Range(self.constant(low), self.constant(high))
                }
                Attribute::Other(name, text) => {
                    Attribute::Other(self.name(name), text.map(|text| self.name(text)))
                }
                Attribute::String(key, value) => {
                    Attribute::String(self.name(key), self.name(value))
                }
                _ => attribute,
            };
            let list: Vec<_> = old.iter().map(copy).collect();
            *self.attr_sets[set].insert(self.to.attr_set(&list))
        })
    }

    fn signature(&mut self, sig: Sig) -> Sig {
        self.signatures[sig].unwrap_or_else(|| {
            let old = self.from.signature(sig);
            let copy = Signature {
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
            };
            *self.signatures[sig].insert(self.to.sig(copy))
        })
    }

    /// A copy that still has the old id of its name.
    pub(super) fn global(&mut self, global: &Global) -> Global {
        let kind = match &global.kind {
            GlobalKind::Function(old) => {
                let [personality, prefix, prologue] = [old.personality, old.prefix, old.prologue]
                    .map(|held| held.map(|c| self.constant(c)));
                let (sig, gc) = (self.signature(old.sig), old.gc.map(|name| self.name(name)));
                GlobalKind::Function(FunctionDecl {
                    sig,
                    gc,
                    personality,
                    prefix,
                    prologue,
                    ..*old
                })
            }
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
        self.attachments[set].unwrap_or_else(|| {
            let mut list = self.from.attachments(set).to_vec();
            for (kind, md) in &mut list {
                *md = self.node(*md);
                if let MdKind::Other(name) = kind {
                    *name = self.name(*name);
                }
            }
            *self.attachments[set].insert(self.to.intern_attachments(&list))
        })
    }

    /// Gives every node its id, then merges equal tuples, then fills in the other nodes.
    fn copy_metadata(&mut self) {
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
        let shared = from.all_metadata().filter(|&(md, content)| {
            matches!(content, Metadata::Tuple(_)) && !from.is_distinct(md)
        });
        let merged = to.fill_tuples(
            shared.map(|(md, _)| (self.node(md), self.node_list(from.tuple(md)))).collect(),
        );
        self.nodes.values_mut().flatten().for_each(|md| *md = *merged.get(md).unwrap_or(md));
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
