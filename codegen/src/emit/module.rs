//! Lays out a module: its functions with their tables, variables, aliases, constructors and notes.

use cranelift_entity::{EntityRef, SecondaryMap};
use gepard_ir::{
    Align, Attr, Compound, Constant, Context, Global, GlobalId, GlobalKind, Linkage, Type,
    UnnamedAddr,
};
use object::elf;

use super::data::{Image, Sum, Unsupported};
use super::debug::DebugInfo;
use super::section::{Placement, Section, Suffix, special_array};
use super::unsupported;
use super::writer::{Place, Reference, Relation, SymbolKind, Writer};
use crate::x86::code_model::is_static_kernel;
use crate::x86::{self, JumpTable};
use crate::{Cause, CompiledFunction, Error, Options};

/// The most bytes of initialized data: all that code relative to `rip` can reach.
const MAX_DATA: u64 = 1 << 31;
/// The most bytes of zeros: the whole of a process's address space.
const MAX_ZEROS: u64 = 1 << 47;
/// A constant of more zeros than this goes into `.bss`, to take no room in the file.
const MAX_STORED_ZEROS: u64 = 1 << 16;
const DEFAULT_PRIORITY: u64 = 65535;
const POINTER_ALIGN: Align = Align::from_log2(3);
const WORD_ALIGN: Align = Align::from_log2(2);

pub(super) fn write<'a>(
    cx: &'a Context,
    functions: &'a [CompiledFunction],
    options: &Options,
    out: &mut dyn Writer<'a>,
) -> Result<(), Error> {
    let mut globals = cx.globals();
    globals.retain(|&id| is_emitted(cx, cx.global(id)));
    globals.iter().try_for_each(|&id| refuse_requests(cx, id))?;
    if cx.is_attached_anywhere("pcsections") {
        return Err(Error::Module(Cause::unsupported("the metadata `!pcsections`")));
    }
    let mut code = SecondaryMap::with_capacity(cx.global_bound());
    functions.iter().for_each(|function| code[function.symbol] = Some(function));
    let (placement, debug, aliasees) =
        (Placement::new(cx, &globals), DebugInfo::new(cx), SecondaryMap::new());
    let mut layout = Layout {
        cx,
        options: *options,
        code,
        placement,
        out,
        debug,
        aliasees,
        data_bytes: 0,
        zero_bytes: 0,
    };
    let mut personalities = Vec::new();
    for &id in &globals {
        if let Some(function) = layout.code[id] {
            layout.function(function)?;
            let personality = function.exceptions.as_ref().map(|table| table.personality);
            personalities.extend(personality.filter(|routine| !personalities.contains(routine)));
        }
    }
    for &id in &globals {
        if let Some(value) = cx.global(id).as_variable().and_then(|variable| variable.initializer) {
            layout.variable(id, value)?;
        }
    }
    for &id in &globals {
        if let GlobalKind::Alias(_) | GlobalKind::IFunc(_) = cx.global(id).kind {
            layout.alias(id)?;
        }
    }
    for routine in personalities {
        layout.out.switch_to(if is_static_kernel(cx) {
            Section::KERNEL_PERSONALITIES
        } else {
            Section::PERSONALITIES
        });
        layout.out.align(POINTER_ALIGN);
        layout.out.label(Place::Personality(routine));
        layout.out.reference(Reference::new(Place::Global(routine), Relation::Absolute, 8));
    }
    if options.ctors_sections {
        layout.structors("llvm.global_ctors", Section::OLD_CONSTRUCTORS)?;
        layout.structors("llvm.global_dtors", Section::OLD_DESTRUCTORS)?;
    } else {
        layout.structors("llvm.global_ctors", Section::CONSTRUCTORS)?;
        layout.structors("llvm.global_dtors", Section::DESTRUCTORS)?;
    }
    layout.strings("llvm.dependent-libraries", Section::DEPENDENT_LIBRARIES);
    layout.strings("llvm.commandline", Section::COMMAND_LINES);
    layout.notes();
    layout.debug.map_or(Ok(()), |debug| debug.finish(&globals, layout.out))
}

/// Whether the output defines the symbol.
fn is_emitted(cx: &Context, global: &Global) -> bool {
    let is_for_compilers = global.section.is_some_and(|name| cx.bytes(name) == b"llvm.metadata")
        || (global.linkage == Linkage::Appending && cx.bytes(global.name()).starts_with(b"llvm."));
    global.is_defined() && global.linkage != Linkage::AvailableExternally && !is_for_compilers
}

/// Refuses what changes where the linker puts a symbol or whether it keeps it, and metadata that
/// checks rely on.
fn refuse_requests(cx: &Context, id: GlobalId) -> Result<(), Error> {
    let global = cx.global(id);
    if global.partition.is_some() {
        return Err(unsupported(cx, id, "a `partition`"));
    }
    for name in ["associated", "exclude", "kcfi_type"] {
        if cx.attached_by_name(global.attachments, name).is_some() {
            return Err(unsupported(cx, id, format!("the metadata `!{name}`")));
        }
    }
    Ok(())
}

/// Where a chain of aliases ends.
#[derive(Clone, Copy)]
struct Aliasee {
    base: GlobalId,
    offset: i64,
    /// Whether an `ifunc` is on the way.
    is_indirect: bool,
}

struct Layout<'a, 'w> {
    cx: &'a Context,
    options: Options,
    code: SecondaryMap<GlobalId, Option<&'a CompiledFunction>>,
    placement: Placement<'a>,
    out: &'w mut dyn Writer<'a>,
    debug: Option<DebugInfo<'a>>,
    aliasees: SecondaryMap<GlobalId, Option<Aliasee>>,
    data_bytes: u64,
    zero_bytes: u64,
}

impl<'a> Layout<'a, '_> {
    fn function(&mut self, function: &'a CompiledFunction) -> Result<(), Error> {
        let (id, own) = (function.symbol, self.options.function_sections);
        let declaration = self.cx.function(id);
        let align = Align::from_log2(function.align_log2.into())
            .max(self.cx.global(id).align.unwrap_or(Align::ONE));
        let usual = if self.cx.function_attrs(id).has(Attr::Cold) {
            Section::COLD_TEXT
        } else {
            Section::TEXT
        };
        self.start(id, self.placement.of_symbol(id, usual, own), align, 0)?;
        if let Some(prefix) = declaration.prefix {
            self.constant(id, prefix)?;
        }
        // `-fsanitize=function` has callers look for a signature and a hash of the type just before
        // the entry.
        if let Some(words) =
            self.cx.attached_by_name(self.cx.global(id).attachments, "func_sanitize")
        {
            let cx = self.cx;
            (0..)
                .map_while(|index| cx.tuple_constant(words, index))
                .try_for_each(|word| self.constant(id, word))?;
        }
        self.out.begin_symbol(id, SymbolKind::Function);
        if let Some(prologue) = declaration.prologue {
            self.constant(id, prologue)?;
        }
        let lines = self.debug.as_mut().map(|debug| debug.function(function, self.out));
        self.out.code(function, &lines.unwrap_or_default());
        self.out.end_symbol(id);
        for (index, (bytes, align)) in function.constants.iter().enumerate() {
            self.out.switch_to(Section::for_literal(bytes.len() as u64, (*align).into()));
            self.out.align(Align::from_log2(align.trailing_zeros()));
            self.out.label(Place::Constant(id, x86::PoolConstant::new(index)));
            self.out.bytes(bytes);
        }
        for (index, targets) in function.jump_tables.iter().enumerate() {
            let table = Place::JumpTable(id, JumpTable::new(index));
            self.out.switch_to(self.placement.beside(id, Section::READ_ONLY, own));
            self.out.align(WORD_ALIGN);
            self.out.label(table);
            for &target in targets {
                self.out.reference(Reference::new(
                    Place::Point(id, target),
                    Relation::Minus(table),
                    4,
                ));
            }
        }
        if let Some(table) = &function.exceptions {
            self.out.switch_to(self.placement.beside(id, Section::EXCEPTIONS, own));
            table.write(function, self.cx, self.out);
        }
        Ok(())
    }

    /// Gets ready to write `size` bytes of a symbol, if they are within the limits.
    fn start(
        &mut self,
        id: GlobalId,
        section: Section<'a>,
        align: Align,
        size: u64,
    ) -> Result<(), Error> {
        if section.prefix.contains(&0) {
            return Err(unsupported(self.cx, id, "a section name with a null byte"));
        }
        self.charge(id, size.saturating_add(align.bytes() - 1), section.kind == elf::SHT_NOBITS)?;
        self.out.switch_to(section);
        self.out.align(align);
        Ok(())
    }

    fn charge(&mut self, id: GlobalId, size: u64, is_zero: bool) -> Result<(), Error> {
        let (total, limit, cause) = match is_zero {
            true => (&mut self.zero_bytes, MAX_ZEROS, "more data than the address space holds"),
            false => (&mut self.data_bytes, MAX_DATA, "more than 2 GiB of initialized data"),
        };
        *total = total.saturating_add(size);
        if *total > limit { Err(unsupported(self.cx, id, cause)) } else { Ok(()) }
    }

    fn image(&self, id: GlobalId, value: Constant) -> Result<Image<'a>, Error> {
        let blocks = |function, label| {
            Some(Place::Point(function, self.code[function]?.block_address(label)))
        };
        Image::of(self.cx, value, &blocks).map_err(|cause| unsupported(self.cx, id, cause))
    }

    /// Writes a constant on behalf of the symbol `id`.
    fn constant(&mut self, id: GlobalId, value: Constant) -> Result<(), Error> {
        let image = self.image(id, value)?;
        self.charge(id, image.size(), false)?;
        image.write(self.out);
        Ok(())
    }

    fn variable(&mut self, id: GlobalId, value: Constant) -> Result<(), Error> {
        let global = self.cx.global(id);
        let image = self.image(id, value)?;
        let align = global.align.unwrap_or_else(|| self.cx.align_of(value.ty()));
        if global.linkage == Linkage::Common
            && global.thread_local.is_none()
            && global.section.is_none()
        {
            self.charge(id, image.size(), true)?;
            self.out.common(id, image.size().max(1), align);
            return Ok(());
        }
        let usual = match usual_section(self.cx, global, value, &image, align) {
            Section::BSS if self.options.zeros_in_data => Section::DATA,
            Section::THREAD_BSS if self.options.zeros_in_data => Section::THREAD_DATA,
            usual => usual,
        };
        let section = self.placement.of_symbol(id, usual, self.options.data_sections);
        self.start(id, section, align, image.size())?;
        self.out.begin_symbol(id, data_kind(global));
        if section.kind != elf::SHT_NOBITS {
            image.write(self.out);
        } else if image.is_zero() {
            self.out.zeros(image.size());
        } else {
            return Err(unsupported(self.cx, id, "data other than zeros in a `.bss` section"));
        }
        self.out.end_symbol(id);
        // An empty variable still gets an address of its own, except in a section that the program
        // walks.
        if image.size() == 0 && global.section.is_none() {
            self.out.zeros(1);
        }
        Ok(())
    }

    fn alias(&mut self, id: GlobalId) -> Result<(), Error> {
        let (cx, ty) = (self.cx, self.cx.global(id).value_type);
        let Aliasee { base, offset, is_indirect } =
            self.aliasee(id).map_err(|cause| unsupported(cx, id, cause))?;
        let kind = match cx.global(base).kind {
            _ if is_indirect => SymbolKind::IndirectFunction,
            GlobalKind::Function(_) => SymbolKind::Function,
            _ => data_kind(cx.global(base)),
        };
        self.out.alias(id, kind, base, offset, cx.has_fixed_size(ty).then(|| cx.size_of(ty)));
        Ok(())
    }

    fn aliasee(&mut self, mut id: GlobalId) -> Result<Aliasee, Unsupported> {
        const ASTRAY: Unsupported = "an alias that does not lead into a definition";
        let mut chain = Vec::new();
        let mut found = loop {
            let global = self.cx.global(id);
            match global.kind {
                _ if let Some(known) = self.aliasees[id] => break known,
                _ if chain.len() > self.cx.global_bound() => return Err(ASTRAY),
                GlobalKind::Alias(target) | GlobalKind::IFunc(target) => {
                    let sum = Sum::of(self.cx, target, &|_, _| None)?;
                    let (Some(Place::Global(next)), None) = (sum.plus, sum.minus) else {
                        return Err(ASTRAY);
                    };
                    chain.push((std::mem::replace(&mut id, next), sum.addend));
                }
                _ if !is_emitted(self.cx, global) || global.linkage == Linkage::Common => {
                    return Err(ASTRAY);
                }
                _ => break Aliasee { base: id, offset: 0, is_indirect: false },
            }
        };
        for (alias, addend) in chain.into_iter().rev() {
            found.offset = found.offset.wrapping_add(addend);
            found.is_indirect |= matches!(self.cx.global(alias).kind, GlobalKind::IFunc(_));
            self.aliasees[alias] = Some(found);
        }
        Ok(found)
    }

    /// Writes a list of `{ priority, function, owner }`. An entry is dropped along with its owner.
    fn structors(&mut self, name: &str, usual: Section<'a>) -> Result<(), Error> {
        let cx = self.cx;
        let Some(list) = cx.lookup(name) else { return Ok(()) };
        let mut entries: Vec<_> = special_array(cx, name).collect();
        // `.ctors` and `.dtors` are walked in the other direction, so their entries and priorities
        // are reversed.
        let is_reversed = self.options.ctors_sections;
        if is_reversed {
            entries.reverse();
        }
        for entry in entries {
            let [priority, function, owner] = [0, 1, 2].map(|index| cx.member_of(entry, index));
            let Some(function) = function.filter(|&function| !cx.is_zero(function)) else {
                continue;
            };
            let group = match owner {
                Some(Constant::Global(_, owner)) if !is_emitted(cx, cx.global(owner)) => continue,
                Some(Constant::Global(_, owner)) => self.placement.group(owner),
                _ => None,
            };
            let priority =
                priority.and_then(Constant::as_int).filter(|&priority| priority < DEFAULT_PRIORITY);
            let priority = priority
                .map(|priority| if is_reversed { DEFAULT_PRIORITY - priority } else { priority });
            self.out.switch_to(Section {
                suffix: priority.map_or(Suffix::None, Suffix::Number),
                group,
                ..usual
            });
            self.out.align(POINTER_ALIGN);
            self.constant(list, function)?;
        }
        Ok(())
    }

    /// Writes the string in each node of some named metadata.
    fn strings(&mut self, name: &str, section: Section<'a>) {
        let cx = self.cx;
        for text in cx.named_nodes(name).iter().filter_map(|&node| cx.tuple_string(node, 0)) {
            self.out.switch_to(section);
            self.out.bytes(text);
            self.out.bytes(&[0]);
        }
    }

    fn notes(&mut self) {
        let feature = |flag, bit| if self.cx.module_flag(flag) != 0 { bit } else { 0 };
        let features = feature("cf-protection-branch", elf::GNU_PROPERTY_X86_FEATURE_1_IBT)
            | feature("cf-protection-return", elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK);
        if features != 0 {
            let header = [4, 16, elf::NT_GNU_PROPERTY_TYPE_0, u32::from_le_bytes(*b"GNU\0")];
            let property = [elf::GNU_PROPERTY_X86_FEATURE_1_AND, 4, features, 0];
            self.out.switch_to(Section::PROPERTIES);
            self.out.align(POINTER_ALIGN);
            self.out.bytes(
                [header, property]
                    .map(|words| words.map(u32::to_le_bytes))
                    .as_flattened()
                    .as_flattened(),
            );
        }
        self.out.switch_to(Section::PLAIN_STACK);
    }
}

fn data_kind(global: &Global) -> SymbolKind {
    if global.thread_local.is_some() { SymbolKind::ThreadData } else { SymbolKind::Data }
}

/// Where a variable goes unless it names a section.
fn usual_section(
    cx: &Context,
    global: &Global,
    value: Constant,
    image: &Image<'_>,
    align: Align,
) -> Section<'static> {
    let is_constant = global.as_variable().is_some_and(|v| v.constant && !v.externally_initialized);
    let may_merge = global.unnamed_addr == Some(UnnamedAddr::Global) && global.linkage.is_local();
    match (global.thread_local.is_some(), image.is_zero()) {
        (true, true) => Section::THREAD_BSS,
        (true, false) => Section::THREAD_DATA,
        (_, true) if !is_constant || image.size() > MAX_STORED_ZEROS => Section::BSS,
        _ if !is_constant => Section::DATA,
        _ if image.needs_load_time_relocation() && !is_static_kernel(cx) => Section::RELOCATED,
        _ if may_merge && align == Align::ONE && is_c_string(cx, value) => Section::STRINGS,
        _ if may_merge && !image.has_references() => {
            Section::for_literal(image.size(), align.bytes())
        }
        _ => Section::READ_ONLY,
    }
}

fn is_c_string(cx: &Context, value: Constant) -> bool {
    let Some(Compound::Data(bytes)) = cx.as_compound(value) else { return false };
    cx.member_type(value.ty(), 0) == Some(Type::I8)
        && bytes.iter().position(|&b| b == 0) == Some(bytes.len() - 1)
}
