//! The pass over everything outside function bodies.
//!
//! Types, symbols and nodes get their ids when first mentioned. What needs a later definition, such
//! as an attribute group or a comdat, waits until the end.

use cranelift_entity::SecondaryMap;
use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

use super::globals::{Header, PendingGlobal};
use super::{Ident, IndexAccess, Mention, Parser, Table, TextIndex};
use crate::metadata::PendingTuple;
use crate::read::error::{ReadError, ReadErrorKind, Result};
use crate::read::{ReadOptions, construct, type_depth};
use crate::{
    Attribute, ComdatKind, Context, Culprit, DataLayout, GlobalKind, Md, Metadata, Name, Signature,
    Type, TypeData,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What has been read but enters the context only at the end.
#[derive(Default)]
pub(super) struct Deferred {
    source_filename: Option<Name>,
    triple: Option<String>,
    assembly: Vec<Name>,
    named_metadata: Vec<(Name, Vec<Md>)>,
    /// The position of each name in `named_metadata`.
    metadata_names: FxHashMap<Name, usize>,
    comdats: FxHashMap<Name, ComdatKind>,
    /// Tuples that are not distinct. They are filled in once their operands are known, so that
    /// equal ones can merge.
    tuples: Vec<PendingTuple>,
    pub definitions: Vec<PendingGlobal>,
    /// The least number that an unnamed symbol may still take.
    pub next_global: u32,
}

/// The parser of the top level.
pub(super) struct TopLevel<'p, 'a> {
    pub p: Parser<'p, 'a>,
    pub deferred: &'p mut Deferred,
    /// Searches a skipped body for `blockaddress`.
    pub block_address: Finder<'static>,
}

/// Reads and verifies all but the bodies of functions.
pub(in crate::read) fn read_top_level<'a>(
    input: &'a [u8],
    options: &ReadOptions,
) -> Result<(Context, TextIndex<'a>)> {
    let text = input.strip_prefix(BYTE_ORDER_MARK).unwrap_or(input);
    let mut index = TextIndex {
        text,
        discard_names: options.discard_names,
        types: Table::new(text.len()),
        globals: Table::new(text.len()),
        nodes: Table::new(text.len()),
        groups: Table::new(text.len()),
        bodies: SecondaryMap::new(),
        param_names: Vec::new(),
        taken_blocks: FxHashMap::default(),
    };
    let cx = fill_index(&mut index, options).map_err(|error| error.locate(text))?;
    Ok((cx, index))
}

fn fill_index(index: &mut TextIndex<'_>, options: &ReadOptions) -> Result<Context> {
    let mut cx = Context::default();
    if let Some(layout) = &options.layout {
        cx.set_layout(layout.clone());
    }
    let mut deferred = Deferred::default();
    let mut pos = 0;
    // A parser borrows the context, so at `target datalayout` it stops and a new one goes on.
    loop {
        let p = Parser::new(&cx, index.text, IndexAccess::TopLevel(index));
        let block_address = Finder::new("blockaddress");
        let mut top = TopLevel { p, deferred: &mut deferred, block_address };
        top.p.seek(pos);
        let Some(stated_layout) = top.entities()? else {
            top.resolve()?;
            break;
        };
        pos = top.p.pos;
        if options.layout.is_none() {
            cx.set_layout(stated_layout);
        }
    }

    cx.source_filename = deferred.source_filename;
    cx.triple = deferred.triple;
    cx.assembly = deferred.assembly;
    cx.named_metadata = deferred.named_metadata;
    for definition in deferred.definitions {
        cx.define_global(definition.id, definition.global);
    }
    check_taken_blocks(index)?;
    construct::finish_top_level(&mut cx).map_err(|error| {
        ReadError::new(ReadErrorKind::Invalid, offset_of(index, error.culprit), error.cause)
    })?;
    Ok(cx)
}

/// Reports the first `blockaddress` of a symbol that has no body.
fn check_taken_blocks(index: &TextIndex<'_>) -> Result<()> {
    let bodiless = index.taken_blocks.iter().filter(|&(&id, _)| index.body_size(id) == 0);
    let Some(offset) = bodiless.map(|(_, blocks)| blocks[0].offset).min() else { return Ok(()) };
    let cause = "`blockaddress` needs a function with a body";
    Err(ReadError::new(ReadErrorKind::Invalid, offset, cause))
}

/// Where the symbol or node that the verifier blames is defined. Equal nodes merge, so there may be
/// several places; this is the first.
fn offset_of(index: &TextIndex<'_>, culprit: Culprit) -> usize {
    let symbols = index.globals.items().filter(|symbol| Culprit::Symbol(symbol.item.id) == culprit);
    let nodes = index.nodes.items().filter(|node| Culprit::Node(node.item) == culprit);
    let offsets = symbols.map(|symbol| symbol.offset).chain(nodes.map(|node| node.offset));
    offsets.min().unwrap_or(0) as usize
}

impl<'a> TopLevel<'_, 'a> {
    pub fn index(&mut self) -> &mut TextIndex<'a> {
        self.p.index_mut().expect("the top level owns the index")
    }

    /// Reads up to the end, or up to a data layout, which it returns.
    fn entities(&mut self) -> Result<Option<DataLayout>> {
        while self.p.pos < self.p.text.len() {
            match self.p.peek() {
                b'!' if self.p.byte(self.p.pos + 1).is_ascii_digit() => self.numbered_node()?,
                b'!' => self.named_metadata()?,
                b'%' => self.named_type()?,
                b'@' => self.variable_or_alias()?,
                b'$' => self.comdat()?,
                b'^' => self.summary_entry()?,
                _ => {
                    if let Some(layout) = self.keyword_entity()? {
                        return Ok(Some(layout));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Reads an entity that starts with a keyword. Returns it if it is a data layout.
    fn keyword_entity(&mut self) -> Result<Option<DataLayout>> {
        if self.p.eat_word("define") {
            self.function(Header::Definition)?;
        } else if self.p.eat_word("declare") {
            self.function(Header::Declaration)?;
        } else if self.p.eat_word("attributes") {
            self.attribute_group()?;
        } else if self.p.eat_word("source_filename") {
            self.deferred.source_filename = Some(self.assigned_name()?);
        } else if self.p.eat_word("module") {
            self.p.expect_word("asm")?;
            self.deferred.assembly.push(self.p.interned_string()?);
        } else if self.p.eat_word("target") {
            if self.p.eat_word("datalayout") {
                return self.data_layout().map(Some);
            }
            self.p.expect_word("triple")?;
            self.deferred.triple = Some(self.assigned_text()?);
        } else if self.p.eat_word("uselistorder") {
            self.p.typed_constant()?;
            self.p.permutation()?;
        } else if self.p.eat_word("uselistorder_bb") {
            self.p.global(Type::PTR)?;
            self.p.expect(b',')?;
            self.p.expect_ident(b'%', "a block")?;
            self.p.permutation()?;
        } else {
            return Err(self.p.expected("a definition or declaration"));
        }
        Ok(None)
    }

    fn data_layout(&mut self) -> Result<DataLayout> {
        let start = self.p.pos;
        let text = self.assigned_text()?;
        DataLayout::parse(&text).map_err(|error| self.p.invalid(start, error))
    }

    /// `= "text"`
    fn assigned_name(&mut self) -> Result<Name> {
        self.p.expect(b'=')?;
        self.p.interned_string()
    }

    fn assigned_text(&mut self) -> Result<String> {
        self.assigned_name().map(|name| String::from_utf8_lossy(self.p.cx.bytes(name)).into_owned())
    }

    /// A ThinLTO summary describes the module and adds nothing to it.
    fn summary_entry(&mut self) -> Result<()> {
        self.p.ident()?;
        self.p.expect(b'=')?;
        self.p.skip_token()?;
        self.p.expect(b':')?;
        if self.p.peek() == b'(' {
            self.p.raw_arguments()?;
        } else {
            self.p.number::<u64>()?;
        }
        Ok(())
    }

    #[cold]
    pub fn redefined(&self, start: usize, sigil: char, ident: &Ident<'_>) -> ReadError {
        self.p.invalid(start, format_args!("`{sigil}{ident}` is defined twice"))
    }

    /// `%name = type ...`: a struct, an opaque struct, or another name for any other type.
    fn named_type(&mut self) -> Result<()> {
        let start = self.p.pos;
        let cx = self.p.cx;
        let ident = self.p.ident()?;
        self.p.expect(b'=')?;
        self.p.expect_word("type")?;
        let mut body = None;
        let mut alias = None;
        if self.p.peek() == b'{' || self.p.at_packed_struct() {
            body = Some(self.p.struct_body()?);
        } else if !self.p.eat_word("opaque") {
            alias = Some(self.p.ty()?);
        }
        let item = match (self.index().types.get(&ident), alias) {
            (Some(Mention { defined: true, .. }), _) => {
                return Err(self.redefined(start, '%', &ident));
            }
            (Some(_), Some(_)) => {
                return Err(self
                    .p
                    .invalid(start, "only a struct can be used before its definition"));
            }
            (Some(entry), None) => entry.item,
            (None, alias) => {
                alias.unwrap_or_else(|| cx.intern_type(TypeData::Named(ident.intern(cx))))
            }
        };
        if let Some(body) = body {
            cx.define_struct(item, body);
        }
        *self.index().types.slot(&ident) =
            Some(Mention { item, defined: true, offset: start as u32 });
        Ok(())
    }

    pub fn comdat_name(&mut self) -> Result<Name> {
        self.p.expect(b'$')?;
        match self.p.bare_ident()? {
            Ident::Number(number) => Ok(self.p.cx.name(number.to_string())),
            name => Ok(name.intern(self.p.cx)),
        }
    }

    /// `$name = comdat any`
    fn comdat(&mut self) -> Result<()> {
        let start = self.p.pos;
        let name = self.comdat_name()?;
        self.p.expect(b'=')?;
        self.p.expect_word("comdat")?;
        let kind = self.p.expect_keyword(ComdatKind::from_keyword, "a kind of comdat")?;
        match self.deferred.comdats.insert(name, kind) {
            Some(_) => Err(self.redefined(start, '$', &Ident::Name(self.p.cx.bytes(name).into()))),
            None => Ok(()),
        }
    }

    /// `#7 = { ... }`
    fn attribute_group(&mut self) -> Result<()> {
        self.p.expect(b'#')?;
        let number = self.p.number()?;
        self.p.expect(b'=')?;
        self.p.expect(b'{')?;
        let start = self.p.pos;
        let mut attrs = self.p.function_attrs()?;
        if !attrs.groups.is_empty() {
            return Err(self.p.malformed(start, "an attribute group cannot name another"));
        }
        // A second definition adds to the first.
        attrs.groups.push(number);
        let set = self.p.resolve_attrs(attrs);
        *self.index().groups.numbered_slot(number) = Some(set);
        self.p.expect(b'}')
    }

    /// `!7 = distinct !{...}`
    fn numbered_node(&mut self) -> Result<()> {
        let start = self.p.pos;
        let cx = self.p.cx;
        let ident = self.p.ident()?;
        self.p.expect(b'=')?;
        let distinct = self.p.eat_word("distinct");
        let content = self.p.node_content()?;
        let slot = self.index().nodes.slot(&ident);
        let item = match *slot {
            Some(Mention { defined: true, .. }) => return Err(self.redefined(start, '!', &ident)),
            Some(entry) => entry.item,
            None => cx.reserve_metadata(false),
        };
        *slot = Some(Mention { item, defined: true, offset: start as u32 });
        match content {
            Metadata::Tuple(operands) if !distinct => self.deferred.tuples.push((item, operands)),
            content => cx.fill_metadata(item, content, distinct),
        }
        Ok(())
    }

    /// `!name = !{...}`. A second definition adds to the first.
    fn named_metadata(&mut self) -> Result<()> {
        let name = self.p.cx.name(self.p.metadata_name()?);
        let mut nodes = Vec::new();
        self.p.expect(b'=')?;
        self.p.expect(b'!')?;
        self.p.expect(b'{')?;
        self.p.list(b'}', |p| {
            nodes.push(p.node()?);
            Ok(())
        })?;
        let Deferred { named_metadata, metadata_names, .. } = self.deferred;
        let position = *metadata_names.entry(name).or_insert(named_metadata.len());
        match named_metadata.get_mut(position) {
            Some((_, earlier)) => earlier.append(&mut nodes),
            None => named_metadata.push((name, nodes)),
        }
        Ok(())
    }

    /// Finishes what waited for later definitions.
    fn resolve(&mut self) -> Result<()> {
        self.check_defined()?;
        self.check_types()?;
        let cx = self.p.cx;
        let merged = cx.fill_tuples(std::mem::take(&mut self.deferred.tuples));
        if !merged.is_empty() {
            for node in self.index().nodes.items_mut() {
                if let Some(&survivor) = merged.get(&node.item) {
                    node.item = survivor;
                }
            }
        }
        for PendingGlobal { global, attrs, offset, .. } in &mut self.deferred.definitions {
            if let Some(comdat) = &mut global.comdat {
                let name = cx.bytes(comdat.name).escape_ascii();
                let missing =
                    || self.p.invalid(*offset, format_args!("the comdat `${name}` is not defined"));
                comdat.kind = *self.deferred.comdats.get(&comdat.name).ok_or_else(missing)?;
            }
            let mut set = self.p.resolve_attrs(std::mem::take(attrs));
            match &mut global.kind {
                GlobalKind::Variable(variable) => variable.attrs = set,
                GlobalKind::Function(function) => {
                    // `align` among the attributes is a property of the symbol.
                    if let Some(align) = cx.attrs(set).align() {
                        global.align = Some(align);
                        set = cx.edit_attrs(set, |list| {
                            list.retain(|attribute| !matches!(attribute, Attribute::Align(_)));
                        });
                    }
                    function.sig =
                        cx.sig(Signature { function: set, ..cx.signature(function.sig).clone() });
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Reports the first forward reference that never got a definition.
    fn check_defined(&mut self) -> Result<()> {
        fn undefined<T>(entry: Mention<T>) -> Option<u32> {
            (!entry.defined).then_some(entry.offset)
        }
        let TextIndex { types, globals, nodes, .. } = self.index();
        let others =
            globals.items().filter_map(undefined).chain(nodes.items().filter_map(undefined));
        let Some(first) = types.items().filter_map(undefined).chain(others).min() else {
            return Ok(());
        };
        self.p.pos = first as usize;
        let sigil = self.p.peek() as char;
        let ident = self.p.ident()?;
        Err(self.p.invalid(first as usize, format_args!("`{sigil}{ident}` is not defined")))
    }

    /// Reports the first named type that contains itself or is nested too deeply.
    fn check_types(&mut self) -> Result<()> {
        let mut named: Vec<Mention<Type>> = self.index().types.items().collect();
        named.sort_unstable_by_key(|entry| entry.offset);
        let Some((ty, cause)) =
            type_depth::find_ill_formed(self.p.cx, named.iter().map(|entry| entry.item))
        else {
            return Ok(());
        };
        let offset = named.iter().find(|entry| entry.item == ty).map_or(0, |entry| entry.offset);
        Err(self.p.invalid(offset as usize, cause))
    }
}

impl Parser<'_, '_> {
    /// The `, { 1, 0 }` of `uselistorder`, which is dropped: there are no use lists to order.
    pub fn permutation(&mut self) -> Result<()> {
        let start = self.pos;
        let mut indices = Vec::new();
        self.expect(b',')?;
        self.expect(b'{')?;
        self.list(b'}', |p| {
            indices.push(p.number::<usize>()?);
            Ok(())
        })?;
        let reorders = !indices.is_sorted();
        indices.sort_unstable();
        let is_permutation = indices.iter().copied().eq(0..indices.len());
        if reorders && is_permutation {
            Ok(())
        } else {
            Err(self.invalid(start, "the indices must reorder the uses"))
        }
    }
}
