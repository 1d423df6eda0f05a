//! The pass over everything outside function bodies.
//!
//! Types, symbols and nodes get their ids when first mentioned. What needs a later definition, such
//! as an attribute group or a comdat, waits until the end.

use cranelift_entity::SecondaryMap;
use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

use super::globals::Definition;
use super::{Entry, Ident, Index, Parser, Scope, Table};
use crate::read::error::{ReadError, ReadErrorKind, Result};
use crate::read::{ReadOptions, construct, type_depth};
use crate::{
    Attribute, ComdatKind, Context, Culprit, DataLayout, GlobalKind, Md, Metadata, Name, Signature,
    Type, TypeData,
};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What is found on the way and enters the context at the end.
#[derive(Default)]
pub(super) struct Found {
    source_filename: Option<Name>,
    triple: Option<String>,
    assembly: Vec<Name>,
    named_metadata: Vec<(Name, Vec<Md>)>,
    /// The position of each name in `named_metadata`.
    metadata_names: FxHashMap<Name, usize>,
    comdats: FxHashMap<Name, ComdatKind>,
    /// Tuples that are not distinct. They are filled in once their operands are known, so that
    /// equal ones can merge.
    tuples: Vec<(Md, Box<[Option<Md>]>)>,
    pub definitions: Vec<Definition>,
    pub next_global: u32,
}

pub(super) struct TopLevel<'p, 'a> {
    pub p: Parser<'p, 'a>,
    pub found: &'p mut Found,
    pub block_address: Finder<'static>,
}

pub(in crate::read) fn read_top_level<'a>(
    input: &'a [u8],
    options: &ReadOptions,
) -> Result<(Context, Index<'a>)> {
    let text = input.strip_prefix(BYTE_ORDER_MARK).unwrap_or(input);
    let mut index = Index {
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

fn fill_index(index: &mut Index<'_>, options: &ReadOptions) -> Result<Context> {
    let (mut cx, mut found, mut pos) = (Context::default(), Found::default(), 0);
    let mut layout = options.layout.clone();
    loop {
        // The parser shares the context, so it stops to let a data layout in.
        layout.take().into_iter().for_each(|layout| cx.set_layout(layout));
        let p = Parser::new(&cx, index.text, Scope::TopLevel(index));
        let mut top = TopLevel { p, found: &mut found, block_address: Finder::new("blockaddress") };
        top.p.seek(pos);
        match top.entities()? {
            Some(stated) => (pos, layout) = (top.p.pos, options.layout.is_none().then_some(stated)),
            None => break top.resolve()?,
        }
    }
    (cx.source_filename, cx.triple) = (found.source_filename, found.triple);
    (cx.assembly, cx.named_metadata) = (found.assembly, found.named_metadata);
    found
        .definitions
        .into_iter()
        .for_each(|definition| cx.define_global(definition.id, definition.global));
    let misplaced =
        index.taken_blocks.iter().filter(|(function, _)| index.body_size(**function) == 0);
    if let Some(offset) = misplaced.map(|(_, blocks)| blocks[0].1).min() {
        return Err(ReadError::new(
            ReadErrorKind::Invalid,
            offset,
            "`blockaddress` needs a function with a body",
        ));
    }
    construct::finish_top_level(&mut cx).map_err(|error| {
        let symbols =
            index.globals.items().map(|entry| (Culprit::Symbol(entry.item.0), entry.offset));
        let nodes = index.nodes.items().map(|entry| (Culprit::Node(entry.item), entry.offset));
        let offset = symbols
            .chain(nodes)
            .filter(|entry| entry.0 == error.culprit)
            .map(|entry| entry.1)
            .min();
        ReadError::new(ReadErrorKind::Invalid, offset.unwrap_or(0) as usize, error.cause)
    })?;
    Ok(cx)
}

impl<'a> TopLevel<'_, 'a> {
    pub fn index(&mut self) -> &mut Index<'a> {
        self.p.growing_index().expect("the top level owns the index")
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
                _ if self.p.eat_word("define") => self.function(true)?,
                _ if self.p.eat_word("declare") => self.function(false)?,
                _ if self.p.eat_word("attributes") => self.attribute_group()?,
                _ if self.p.eat_word("source_filename") => {
                    self.found.source_filename = Some(self.assigned_name()?)
                }
                _ if self.p.eat_word("module") => {
                    self.p.expect_word("asm")?;
                    self.found.assembly.push(self.p.interned_string()?);
                }
                _ if self.p.eat_word("target") => {
                    if self.p.eat_word("datalayout") {
                        let (start, text) = (self.p.pos, self.assigned_text()?);
                        return DataLayout::parse(&text)
                            .map(Some)
                            .map_err(|error| self.p.invalid(start, error));
                    }
                    self.p.expect_word("triple")?;
                    self.found.triple = Some(self.assigned_text()?);
                }
                _ if self.p.eat_word("uselistorder") => {
                    self.p.typed_constant().and_then(|_| self.p.permutation())?
                }
                _ if self.p.eat_word("uselistorder_bb") => {
                    self.p.global(Type::PTR)?;
                    self.p.expect(b',')?;
                    self.p.expect_ident(b'%', "a block")?;
                    self.p.permutation()?;
                }
                _ => return Err(self.p.expected("a definition or declaration")),
            }
        }
        Ok(None)
    }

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
            self.p.raw_arguments().map(drop)
        } else {
            self.p.number::<u64>().map(drop)
        }
    }

    #[cold]
    pub fn redefined(&self, start: usize, sigil: char, ident: &Ident<'_>) -> ReadError {
        self.p.invalid(start, format_args!("`{sigil}{ident}` is defined twice"))
    }

    fn named_type(&mut self) -> Result<()> {
        let (start, cx, ident) = (self.p.pos, self.p.cx, self.p.ident()?);
        self.p.expect(b'=')?;
        self.p.expect_word("type")?;
        let (mut body, mut alias) = (None, None);
        if self.p.peek() == b'{' || self.p.at_packed_struct() {
            body = Some(self.p.struct_body()?);
        } else if !self.p.eat_word("opaque") {
            alias = Some(self.p.ty()?);
        }
        let item = match (self.index().types.get(&ident), alias) {
            (Some(Entry { defined: true, .. }), _) => {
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
            Some(Entry { item, defined: true, offset: start as u32 });
        Ok(())
    }

    pub fn comdat_name(&mut self) -> Result<Name> {
        self.p.expect(b'$')?;
        match self.p.bare_ident()? {
            Ident::Number(number) => Ok(self.p.cx.name(number.to_string())),
            name => Ok(name.intern(self.p.cx)),
        }
    }

    fn comdat(&mut self) -> Result<()> {
        let (start, name) = (self.p.pos, self.comdat_name()?);
        self.p.expect(b'=')?;
        self.p.expect_word("comdat")?;
        let kind = self.p.expect_keyword(ComdatKind::from_keyword, "a kind of comdat")?;
        match self.found.comdats.insert(name, kind) {
            Some(_) => Err(self.redefined(start, '$', &Ident::Name(self.p.cx.bytes(name).into()))),
            None => Ok(()),
        }
    }

    fn attribute_group(&mut self) -> Result<()> {
        self.p.expect(b'#')?;
        let number = self.p.number()?;
        self.p.expect(b'=')?;
        self.p.expect(b'{')?;
        let (start, mut attrs) = (self.p.pos, self.p.function_attrs()?);
        if !attrs.groups.is_empty() {
            return Err(self.p.malformed(start, "an attribute group cannot name another"));
        }
        // A second definition adds to the first.
        attrs.groups.push(number);
        let set = self.p.resolve_attrs(attrs);
        *self.index().groups.numbered_slot(number) = Some(set);
        self.p.expect(b'}')
    }

    fn numbered_node(&mut self) -> Result<()> {
        let (start, cx, ident) = (self.p.pos, self.p.cx, self.p.ident()?);
        self.p.expect(b'=')?;
        let distinct = self.p.eat_word("distinct");
        let content = self.p.node_content()?;
        let slot = self.index().nodes.slot(&ident);
        let item = match *slot {
            Some(Entry { defined: true, .. }) => return Err(self.redefined(start, '!', &ident)),
            Some(entry) => entry.item,
            None => cx.reserve_metadata(false),
        };
        *slot = Some(Entry { item, defined: true, offset: start as u32 });
        match content {
            Metadata::Tuple(operands) if !distinct => self.found.tuples.push((item, operands)),
            content => cx.fill_metadata(item, content, distinct),
        }
        Ok(())
    }

    fn named_metadata(&mut self) -> Result<()> {
        let (name, mut nodes) = (self.p.cx.name(self.p.metadata_name()?), Vec::new());
        b"=!{".iter().try_for_each(|&punctuation| self.p.expect(punctuation))?;
        self.p.list(b'}', |p| p.node().map(|node| nodes.push(node)))?;
        let Found { named_metadata, metadata_names, .. } = self.found;
        let position = *metadata_names.entry(name).or_insert(named_metadata.len());
        match named_metadata.get_mut(position) {
            Some(earlier) => earlier.1.append(&mut nodes),
            None => named_metadata.push((name, nodes)),
        }
        Ok(())
    }

    /// Finishes what waited for later definitions.
    fn resolve(&mut self) -> Result<()> {
        self.check_defined()?;
        self.check_types()?;
        let cx = self.p.cx;
        let merged = cx.fill_tuples(std::mem::take(&mut self.found.tuples));
        if !merged.is_empty() {
            self.index()
                .nodes
                .items_mut()
                .for_each(|entry| entry.item = *merged.get(&entry.item).unwrap_or(&entry.item));
        }
        for Definition { global, attrs, offset, .. } in &mut self.found.definitions {
            if let Some(comdat) = &mut global.comdat {
                let name = cx.bytes(comdat.name).escape_ascii();
                let missing =
                    || self.p.invalid(*offset, format_args!("the comdat `${name}` is not defined"));
                comdat.kind = *self.found.comdats.get(&comdat.name).ok_or_else(missing)?;
            }
            let mut set = self.p.resolve_attrs(std::mem::take(attrs));
            match &mut global.kind {
                GlobalKind::Variable(variable) => variable.attrs = set,
                GlobalKind::Function(function) => {
                    if let Some(align) = cx.attrs(set).align() {
                        global.align = Some(align);
                        set = cx.edit_attrs(set, |list| {
                            list.retain(|a| !matches!(a, Attribute::Align(_)))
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

    fn check_defined(&mut self) -> Result<()> {
        fn undefined<T>(entry: Entry<T>) -> Option<u32> {
            (!entry.defined).then_some(entry.offset)
        }
        let Index { types, globals, nodes, .. } = self.index();
        let others =
            globals.items().filter_map(undefined).chain(nodes.items().filter_map(undefined));
        let Some(first) = types.items().filter_map(undefined).chain(others).min() else {
            return Ok(());
        };
        self.p.pos = first as usize;
        let (sigil, ident) = (self.p.peek() as char, self.p.ident()?);
        Err(self.p.invalid(first as usize, format_args!("`{sigil}{ident}` is not defined")))
    }

    fn check_types(&mut self) -> Result<()> {
        let mut named: Vec<Entry<Type>> = self.index().types.items().collect();
        named.sort_unstable_by_key(|entry| entry.offset);
        let Some((ty, cause)) =
            type_depth::find_unfit(self.p.cx, named.iter().map(|entry| entry.item))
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
        let (start, mut indices) = (self.pos, Vec::new());
        self.expect(b',')?;
        self.expect(b'{')?;
        self.list(b'}', |p| p.number::<usize>().map(|index| indices.push(index)))?;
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
