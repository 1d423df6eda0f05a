//! Walks a module, and tells a [`Streamer`] about all that the output holds.
//!
//! The order is: functions, each with its constants, jump tables and exception table; variables;
//! aliases; constructors and destructors; notes; debug information.

use cranelift_entity::{EntityRef, SecondaryMap};
use gepard_ir::{Align, Attr, Constant, Context, Global, GlobalId, GlobalKind, Linkage};
use object::elf::SHT_NOBITS;

use super::aliases::{Aliasee, Aliasees, is_emitted};
use super::compiled::{CompiledFunction, PatchSite};
use super::debug::DebugInfo;
use super::error::unsupported;
use super::initializer::Initializer;
use super::placement::{Placement, array_members};
use super::reference::{OutputSymbol, Reference, RelocKind};
use super::section::{Section, SectionSuffix};
use super::streamer::{AliasDefinition, Streamer, SymbolKind};
use super::unwind::write_exception_table;
use crate::mir::{JumpTable, PoolConstant};
use crate::x86::code_model::is_static_kernel;
use crate::x86::emit::object::{ONE_BYTE_NOP, property_note};
use crate::{Cause, Error, Options};

/// The most bytes of initialized data: all that a 32-bit displacement from the code can reach.
const MAX_DATA: u64 = 1 << 31;
/// The most bytes of zeros: the whole of a process's address space.
const MAX_ZEROS: u64 = 1 << 47;
/// The priority of a constructor that states none, which is also the highest.
const DEFAULT_PRIORITY: u64 = 65535;

const POINTER_BYTES: u8 = 8;
const POINTER_ALIGN: Align = Align::from_log2(POINTER_BYTES.ilog2());
const JUMP_TABLE_ENTRY_BYTES: u8 = 4;
const JUMP_TABLE_ALIGN: Align = Align::from_log2(JUMP_TABLE_ENTRY_BYTES.ilog2());

pub(super) fn write<'a>(
    cx: &'a Context,
    functions: &'a [CompiledFunction],
    options: &Options,
    out: &mut dyn Streamer<'a>,
) -> Result<(), Error> {
    let mut globals = cx.globals();
    globals.retain(|&id| is_emitted(cx, cx.global(id)));
    refuse_unsupported_requests(cx, &globals)?;

    let mut compiled = SecondaryMap::with_capacity(cx.global_bound());
    for function in functions {
        compiled[function.symbol] = Some(function);
    }
    let mut writer = ModuleWriter {
        cx,
        options: *options,
        compiled,
        placement: Placement::new(cx, options, &globals),
        out,
        debug: DebugInfo::new(cx, &globals),
        aliasees: Aliasees::default(),
        personalities: Vec::new(),
        data_bytes: 0,
        zero_bytes: 0,
    };
    writer.symbols(&globals)?;
    writer.personality_pointers();
    writer.structors("llvm.global_ctors", Section::INIT_ARRAY, Section::CTORS)?;
    writer.structors("llvm.global_dtors", Section::FINI_ARRAY, Section::DTORS)?;
    writer.metadata_strings("llvm.dependent-libraries", Section::DEPENDENT_LIBRARIES);
    writer.metadata_strings("llvm.commandline", Section::COMMAND_LINES);
    writer.notes();
    if let Some(debug) = writer.debug {
        debug.finish(&globals, writer.out);
    }
    Ok(())
}

/// Refuses what would be unsafe to ignore: requests that change where the linker puts a symbol or
/// whether it keeps it, and metadata that run-time checks rely on.
fn refuse_unsupported_requests(cx: &Context, globals: &[GlobalId]) -> Result<(), Error> {
    for &id in globals {
        let global = cx.global(id);
        if global.partition.is_some() {
            return Err(unsupported(cx, id, "a `partition`"));
        }
        for name in ["associated", "exclude", "kcfi_type"] {
            if cx.attached_by_name(global.attachments, name).is_some() {
                return Err(unsupported(cx, id, format!("the metadata `!{name}`")));
            }
        }
    }
    if cx.is_attached_anywhere("pcsections") {
        return Err(Error::Module(Cause::unsupported("the metadata `!pcsections`")));
    }
    Ok(())
}

struct ModuleWriter<'a, 'w> {
    cx: &'a Context,
    options: Options,
    compiled: SecondaryMap<GlobalId, Option<&'a CompiledFunction>>,
    placement: Placement<'a>,
    out: &'w mut dyn Streamer<'a>,
    debug: Option<DebugInfo<'a>>,
    aliasees: Aliasees,
    /// The personality routines of the functions so far, in order of first use.
    personalities: Vec<GlobalId>,
    /// The totals that [`MAX_DATA`] and [`MAX_ZEROS`] limit.
    data_bytes: u64,
    zero_bytes: u64,
}

impl<'a> ModuleWriter<'a, '_> {
    fn symbols(&mut self, globals: &[GlobalId]) -> Result<(), Error> {
        let cx = self.cx;
        for &id in globals {
            if let Some(function) = self.compiled[id] {
                self.function(function)?;
                self.function_tables(function);
            }
        }
        for &id in globals {
            if let Some(value) = cx.global(id).as_variable().and_then(|it| it.initializer) {
                self.variable(id, value)?;
            }
        }
        // Aliases come last, so that what they refer to is already defined.
        for &id in globals {
            if let GlobalKind::Alias(_) | GlobalKind::IFunc(_) = cx.global(id).kind {
                self.alias(id)?;
            }
        }
        Ok(())
    }

    fn function(&mut self, function: &'a CompiledFunction) -> Result<(), Error> {
        let cx = self.cx;
        let id = function.symbol;
        let global = cx.global(id);
        let is_cold = cx.function_attrs(id).has(Attr::Cold);
        let default = if is_cold { Section::COLD_TEXT } else { Section::TEXT };
        let align = Align::from_log2(function.align_log2.into());
        let align = align.max(global.align.unwrap_or(Align::ONE));
        self.enter_section(id, self.placement.of_symbol(id, default), align, 0)?;

        if let Some(prefix) = cx.function(id).prefix {
            self.constant(id, prefix)?;
        }
        if let Some(PatchSite { nops, .. }) = function.patch_site
            && nops.before_entry != 0
        {
            self.out.label(OutputSymbol::PatchablePrefix(id));
            // A patch may jump to any of them.
            self.out.bytes(&vec![ONE_BYTE_NOP; nops.before_entry.into()]);
        }
        // `-fsanitize=function` has callers look for a signature and a hash of the type just before
        // the entry.
        if let Some(words) = cx.attached_by_name(global.attachments, "func_sanitize") {
            for word in (0..).map_while(|index| cx.tuple_constant(words, index)) {
                self.constant(id, word)?;
            }
        }
        self.out.begin_symbol(id, SymbolKind::Function);
        if let Some(prologue) = cx.function(id).prologue {
            self.constant(id, prologue)?;
        }
        let lines = match &mut self.debug {
            Some(debug) => debug.describe_function(function, self.out),
            None => Vec::new(),
        };
        self.out.code(function, &lines);
        self.out.end_symbol(id);
        Ok(())
    }

    /// Writes a function's constant pool, jump tables, exception table and patch site.
    fn function_tables(&mut self, function: &'a CompiledFunction) {
        let id = function.symbol;
        for (index, constant) in function.constants.iter().enumerate() {
            let size = constant.bytes.len() as u64;
            self.out.switch_to(Section::for_literal(size, constant.align.into()));
            self.out.align(Align::from_log2(constant.align.trailing_zeros()));
            self.out.label(OutputSymbol::Constant(id, PoolConstant::new(index)));
            self.out.bytes(&constant.bytes);
        }
        for (index, targets) in function.jump_tables.iter().enumerate() {
            let table = OutputSymbol::JumpTable(id, JumpTable::new(index));
            self.out.switch_to(self.placement.of_table(id, Section::READ_ONLY));
            self.out.align(JUMP_TABLE_ALIGN);
            self.out.label(table);
            for &target in targets {
                let block = OutputSymbol::Label(id, target);
                let entry = Reference::new(block, RelocKind::Minus(table), JUMP_TABLE_ENTRY_BYTES);
                self.out.reference(entry);
            }
        }
        if let Some(table) = &function.exceptions {
            self.out.switch_to(self.placement.of_table(id, Section::EXCEPTION_TABLES));
            write_exception_table(self.cx, function, table, self.out);
            if !self.personalities.contains(&table.personality) {
                self.personalities.push(table.personality);
            }
        }
        if let Some(site) = function.patch_site {
            self.list_patch_site(id, site);
        }
    }

    /// Writes the address of a function's first patchable no-op where tracers look for it.
    fn list_patch_site(&mut self, function: GlobalId, PatchSite { nops, label }: PatchSite) {
        self.out.switch_to(Section {
            prefix: nops.section.map_or(Section::PATCH_SITES.prefix, |name| self.cx.bytes(name)),
            group: self.placement.group(function),
            linked_to: Some(function),
            ..Section::PATCH_SITES
        });
        let first_nop = match nops.before_entry {
            0 => OutputSymbol::Label(function, label),
            _ => OutputSymbol::PatchablePrefix(function),
        };
        self.out.align(POINTER_ALIGN);
        self.out.reference(Reference::new(first_nop, RelocKind::Absolute, POINTER_BYTES));
    }

    fn variable(&mut self, id: GlobalId, value: Constant) -> Result<(), Error> {
        let global = self.cx.global(id);
        let initializer = self.initializer(id, value)?;
        let size = initializer.size();
        let align = global.align.unwrap_or_else(|| self.cx.align_of(value.ty()));
        if global.linkage == Linkage::Common
            && global.thread_local.is_none()
            && global.section.is_none()
        {
            self.count_zeros(id, size)?;
            self.out.common(id, size.max(1), align);
            return Ok(());
        }

        let default = self.placement.default_for_variable(global, value, &initializer, align);
        let section = self.placement.of_symbol(id, default);
        self.enter_section(id, section, align, size)?;
        self.out.begin_symbol(id, data_kind(global));
        if section.kind != SHT_NOBITS {
            initializer.write_to(self.out);
        } else if initializer.is_zero() {
            self.out.zeros(size);
        } else {
            return Err(unsupported(self.cx, id, "data other than zeros in a `.bss` section"));
        }
        self.out.end_symbol(id);

        // An empty variable still gets an address of its own. But a program may walk a section that
        // it names as an array, so nothing is added there.
        if size == 0 && global.section.is_none() {
            self.out.zeros(1);
        }
        Ok(())
    }

    fn alias(&mut self, id: GlobalId) -> Result<(), Error> {
        let cx = self.cx;
        let Aliasee { base, offset, is_indirect } =
            self.aliasees.resolve(cx, id).map_err(|construct| unsupported(cx, id, construct))?;
        let kind = match cx.global(base).kind {
            _ if is_indirect => SymbolKind::IndirectFunction,
            GlobalKind::Function(_) => SymbolKind::Function,
            _ => data_kind(cx.global(base)),
        };
        let ty = cx.global(id).value_type;
        let size = cx.has_fixed_size(ty).then(|| cx.size_of(ty));
        self.out.alias(id, AliasDefinition { kind, base, offset, size });
        Ok(())
    }

    /// Writes the words through which `.eh_frame` reaches the personality routines.
    fn personality_pointers(&mut self) {
        for &routine in &self.personalities {
            self.out.switch_to(if is_static_kernel(self.cx) {
                Section::KERNEL_PERSONALITIES
            } else {
                Section::PERSONALITIES
            });
            self.out.align(POINTER_ALIGN);
            self.out.label(OutputSymbol::Personality(routine));
            let target = OutputSymbol::Global(routine);
            self.out.reference(Reference::new(target, RelocKind::Absolute, POINTER_BYTES));
        }
    }

    /// Writes the constructors or destructors in `name`, a list of `{ priority, function, owner }`,
    /// into `array`, or into `legacy` if the options ask for `.ctors` and `.dtors`.
    fn structors(
        &mut self,
        name: &str,
        array: Section<'a>,
        legacy: Section<'a>,
    ) -> Result<(), Error> {
        let cx = self.cx;
        let Some(list) = cx.lookup(name) else { return Ok(()) };
        // The legacy sections are walked in the other direction, so their entries and priorities
        // are reversed.
        let is_legacy = self.options.ctors_sections;
        let mut entries = array_members(cx, name).to_vec();
        if is_legacy {
            entries.reverse();
        }
        for entry in entries {
            let [priority, function, owner] = [0, 1, 2].map(|index| cx.member_of(entry, index));
            let Some(function) = function.filter(|&function| !cx.is_zero(function)) else {
                continue;
            };
            let mut section = if is_legacy { legacy } else { array };
            // An entry is dropped along with its owner.
            if let Some(Constant::Global(_, owner)) = owner {
                if !is_emitted(cx, cx.global(owner)) {
                    continue;
                }
                section.group = self.placement.group(owner);
            }
            if let Some(priority) = priority.and_then(Constant::as_int)
                && priority < DEFAULT_PRIORITY
            {
                let rank = if is_legacy { DEFAULT_PRIORITY - priority } else { priority };
                section.suffix = SectionSuffix::Priority(rank);
            }
            self.out.switch_to(section);
            self.out.align(POINTER_ALIGN);
            self.constant(list, function)?;
        }
        Ok(())
    }

    /// Writes the string in each node of the named metadata `name`.
    fn metadata_strings(&mut self, name: &str, section: Section<'a>) {
        for &node in self.cx.named_nodes(name) {
            let Some(text) = self.cx.tuple_string(node, 0) else { continue };
            self.out.switch_to(section);
            self.out.bytes(text);
            self.out.bytes(&[0]);
        }
    }

    fn notes(&mut self) {
        if let Some(note) = property_note(self.cx) {
            self.out.switch_to(Section::PROPERTIES);
            self.out.align(POINTER_ALIGN);
            self.out.bytes(&note);
        }
        self.out.switch_to(Section::GNU_STACK);
    }

    /// Gets ready to write `size` bytes of the symbol `id`, if they are within the limits.
    fn enter_section(
        &mut self,
        id: GlobalId,
        section: Section<'a>,
        align: Align,
        size: u64,
    ) -> Result<(), Error> {
        if section.prefix.contains(&0) {
            return Err(unsupported(self.cx, id, "a section name with a null byte"));
        }
        let with_padding = size.saturating_add(align.bytes() - 1);
        if section.kind == SHT_NOBITS {
            self.count_zeros(id, with_padding)?;
        } else {
            self.count_data(id, with_padding)?;
        }
        self.out.switch_to(section);
        self.out.align(align);
        Ok(())
    }

    fn count_data(&mut self, id: GlobalId, size: u64) -> Result<(), Error> {
        self.data_bytes = self.data_bytes.saturating_add(size);
        if self.data_bytes > MAX_DATA {
            return Err(unsupported(self.cx, id, "more than 2 GiB of initialized data"));
        }
        Ok(())
    }

    fn count_zeros(&mut self, id: GlobalId, size: u64) -> Result<(), Error> {
        self.zero_bytes = self.zero_bytes.saturating_add(size);
        if self.zero_bytes > MAX_ZEROS {
            return Err(unsupported(self.cx, id, "more data than the address space holds"));
        }
        Ok(())
    }

    /// Flattens a constant. An error names the symbol `id`.
    fn initializer(&self, id: GlobalId, value: Constant) -> Result<Initializer<'a>, Error> {
        let blocks = |function, name| {
            Some(OutputSymbol::Label(function, self.compiled[function]?.block_address(name)))
        };
        Initializer::of(self.cx, value, &blocks)
            .map_err(|construct| unsupported(self.cx, id, construct))
    }

    /// Writes a constant. An error names the symbol `id`.
    fn constant(&mut self, id: GlobalId, value: Constant) -> Result<(), Error> {
        let initializer = self.initializer(id, value)?;
        self.count_data(id, initializer.size())?;
        initializer.write_to(self.out);
        Ok(())
    }
}

fn data_kind(global: &Global) -> SymbolKind {
    if global.thread_local.is_some() { SymbolKind::ThreadData } else { SymbolKind::Data }
}
