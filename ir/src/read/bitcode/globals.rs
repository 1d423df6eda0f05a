//! The records of the module's own block: its settings and symbols.
//!
//! Symbols get the first value numbers, and constants may mention any of them. So all symbols are
//! declared, then the constants are read, and then each symbol gets the constants that it holds.

use super::constants::ConstantsReader;
use super::error::{corrupt, no_such, unsupported};
use super::operations::alignment;
use super::record::{Operands, has_bit, text, to_index};
use super::types::address_space;
use super::{ModuleBlock, ModuleIndex, ModuleRecord, block, layout};
use crate::read::error::Result;
use crate::spelling::SANITIZER_KEYWORDS;
use crate::{
    Comdat, ComdatKind, Constant, Context, DataLayout, DllStorage, FunctionDecl, Global, GlobalId,
    GlobalKind, Linkage, Name, TlsModel, Type, UnnamedAddr, Variable, Visibility,
};

// Record codes.
const VERSION: u64 = 1;
const TRIPLE: u64 = 2;
const LAYOUT: u64 = 3;
const ASSEMBLY: u64 = 4;
const SECTION: u64 = 5;
const VARIABLE: u64 = 7;
const FUNCTION: u64 = 8;
const COLLECTOR: u64 = 11;
const COMDAT: u64 = 12;
const ALIAS: u64 = 14;
const SOURCE_FILENAME: u64 = 16;
const IFUNC: u64 = 18;

/// The one format that can be read: value numbers are relative, and names are in a table.
const FORMAT_VERSION: u64 = 2;

/// Stands for the target of an alias or ifunc until the constants are read.
const UNREAD_TARGET: Constant = Constant::Poison(Type::PTR);

/// Reads the triple, layout, file name and assembly. An `imposed` layout replaces the module's.
pub(super) fn read_settings(
    cx: &mut Context,
    module: &ModuleBlock<'_>,
    imposed: Option<&DataLayout>,
) -> Result<()> {
    let mut stated = Vec::new();
    for ModuleRecord { code, operands } in &module.records {
        match *code {
            VERSION if operands[..] != [FORMAT_VERSION] => {
                return Err(unsupported("the bitcode is too new or too old"));
            }
            TRIPLE => cx.triple = Some(String::from_utf8_lossy(&text(operands)).into_owned()),
            LAYOUT => stated = text(operands),
            SOURCE_FILENAME => cx.source_filename = Some(cx.name(text(operands))),
            ASSEMBLY => {
                let text = text(operands);
                let lines = text.strip_suffix(b"\n").unwrap_or(&text).split(|&byte| byte == b'\n');
                cx.assembly = lines.map(|line| cx.name(line)).collect();
            }
            _ => {}
        }
    }
    let stated = layout::upgrade(
        &String::from_utf8_lossy(&stated),
        cx.triple.as_deref().unwrap_or_default(),
    );
    match imposed {
        Some(imposed) => cx.set_layout(imposed.clone()),
        None if stated.is_empty() => {}
        None => cx.set_layout(DataLayout::parse(&stated).map_err(corrupt)?),
    }
    Ok(())
}

/// A symbol whose constants are not read yet.
struct PendingSymbol {
    global: Global,
    held: HeldConstants,
}

/// The value numbers of the constants that a symbol holds, counted from 1, with 0 for none.
#[derive(Default)]
struct HeldConstants {
    /// The initializer of a variable, or the target of an alias or ifunc.
    value: u64,
    personality: u64,
    prefix: u64,
    prologue: u64,
}

impl<'a> ModuleIndex<'a> {
    pub(super) fn read_globals(
        &mut self,
        cx: &mut Context,
        module: &ModuleBlock<'a>,
    ) -> Result<()> {
        let mut reader = SymbolReader {
            cx,
            index: self,
            strings: module.strings,
            sections: Vec::new(),
            collectors: Vec::new(),
            comdats: Vec::new(),
            symbols: Vec::new(),
        };
        for ModuleRecord { code, operands } in &module.records {
            reader.record(*code, Operands::new(operands))?;
        }
        let symbols = reader.symbols;

        // Bodies come in the order of their symbols.
        let mut bodies = module.blocks(block::FUNCTION);
        let mut unfinished = Vec::new();
        for PendingSymbol { global, held } in symbols {
            let has_body = global.as_function().is_some_and(|function| function.defined);
            let id = cx.add_global(global).ok_or_else(|| corrupt("two symbols have one name"))?;
            if has_body {
                self.bodies[id] =
                    bodies.next().ok_or_else(|| corrupt("a function has lost its body"))?;
            }
            self.values.push(cx.address_of(id));
            unfinished.push((id, held));
        }

        let mut constants = ConstantsReader::default();
        for found in module.blocks(block::CONSTANTS) {
            constants.read(cx, self, found, self.values.len())?;
            self.values.extend(constants.values());
        }
        for taken in constants.taken_blocks {
            self.taken_blocks.entry(taken.function).or_default().push(taken.block);
        }
        for (id, held) in unfinished {
            self.set_held_constants(cx, id, &held)?;
        }
        Ok(())
    }

    fn set_held_constants(
        &self,
        cx: &mut Context,
        id: GlobalId,
        held: &HeldConstants,
    ) -> Result<()> {
        let constant =
            |number: u64| Operands::new(&[number]).pick_optional(&self.values, "constant");
        match &mut cx.global_mut(id).kind {
            GlobalKind::Function(function) => {
                function.personality = constant(held.personality)?;
                function.prefix = constant(held.prefix)?;
                function.prologue = constant(held.prologue)?;
            }
            GlobalKind::Variable(variable) => variable.initializer = constant(held.value)?,
            GlobalKind::Alias(target) | GlobalKind::IFunc(target) => {
                *target = constant(held.value)?.ok_or_else(|| no_such("constant"))?;
            }
        }
        Ok(())
    }
}

/// Reads the records of symbols, and of the tables that they refer to.
struct SymbolReader<'r, 'a> {
    cx: &'r Context,
    index: &'r ModuleIndex<'a>,
    strings: &'a [u8],
    sections: Vec<Name>,
    collectors: Vec<Name>,
    comdats: Vec<Comdat>,
    symbols: Vec<PendingSymbol>,
}

impl SymbolReader<'_, '_> {
    fn record(&mut self, code: u64, mut operands: Operands<'_, '_>) -> Result<()> {
        match code {
            SECTION => self.sections.push(self.cx.name(operands.text())),
            COLLECTOR => self.collectors.push(self.cx.name(operands.text())),
            COMDAT => {
                let name = self.string(&mut operands)?;
                let kind = operands.pick_optional(ComdatKind::ALL, "kind of comdat")?;
                self.comdats.push(Comdat { name, kind: kind.unwrap_or(ComdatKind::Any) });
            }
            VARIABLE | FUNCTION | ALIAS | IFUNC => {
                let name = self.string(&mut operands)?;
                let ty = operands.pick(&self.index.types, "type")?;
                let mut global = Global::new(name, ty, GlobalKind::Alias(UNREAD_TARGET));
                let held = match code {
                    VARIABLE => self.variable(&mut global, operands)?,
                    FUNCTION => self.function(&mut global, operands)?,
                    _ => self.alias_or_ifunc(&mut global, code, operands)?,
                };
                global.dso_local |= global.is_implicitly_local();
                self.symbols.push(PendingSymbol { global, held });
            }
            _ => {}
        }
        Ok(())
    }

    /// An offset and a length in the table of strings.
    fn string(&self, operands: &mut Operands<'_, '_>) -> Result<Name> {
        let start = to_index(operands.optional());
        let length = to_index(operands.optional());
        let bytes = if length == 0 {
            Some(&[][..])
        } else {
            self.strings.get(start..).and_then(|rest| rest.get(..length))
        };
        bytes.map(|bytes| self.cx.name(bytes)).ok_or_else(|| no_such("string"))
    }

    fn partition(&self, operands: &mut Operands<'_, '_>) -> Result<Option<Name>> {
        Ok(Some(self.string(operands)?).filter(|&name| name != Name::EMPTY))
    }

    fn variable(
        &self,
        global: &mut Global,
        mut operands: Operands<'_, '_>,
    ) -> Result<HeldConstants> {
        const IS_CONSTANT_BIT: u32 = 0;
        const ADDRESS_SPACE_SHIFT: u32 = 2;
        const CODE_MODELS: [&str; 5] = ["tiny", "small", "kernel", "medium", "large"];
        let bits = operands.next()?;
        let initializer = operands.next()?;
        global.address_space = address_space(bits >> ADDRESS_SPACE_SHIFT)?;
        global.linkage = linkage(operands.next()?)?;
        global.align = alignment(operands.next()?)?;
        global.section = operands.pick_optional(&self.sections, "section")?;
        global.visibility = visibility(&mut operands)?;
        global.thread_local = operands.pick_optional(TlsModel::ALL, "thread-local model")?;
        global.unnamed_addr = unnamed_addr(&mut operands)?;
        let externally_initialized = operands.optional() != 0;
        global.dll_storage = operands.pick_optional(DllStorage::ALL, "storage class")?;
        global.comdat = operands.pick_optional(&self.comdats, "comdat")?;
        let attrs = self.index.attribute_list(operands.optional())?.function;
        global.dso_local = operands.optional() != 0;
        global.partition = self.partition(&mut operands)?;
        let sanitizer_bits = operands.optional();
        let sanitizers =
            (0..).zip(SANITIZER_KEYWORDS).filter(|&(bit, _)| has_bit(sanitizer_bits, bit));
        let code_model = operands.pick_optional(&CODE_MODELS, "code model")?;
        global.kind = GlobalKind::Variable(Variable {
            initializer: None,
            constant: has_bit(bits, IS_CONSTANT_BIT),
            externally_initialized,
            code_model: code_model.map(|model| self.cx.name(model)),
            sanitizer_keywords: sanitizers.map(|(_, word)| self.cx.name(word)).collect(),
            attrs,
        });
        Ok(HeldConstants { value: initializer, ..HeldConstants::default() })
    }

    fn function(
        &self,
        global: &mut Global,
        mut operands: Operands<'_, '_>,
    ) -> Result<HeldConstants> {
        let (cx, ty) = (self.cx, global.value_type);
        let params = cx.as_function_type(ty).ok_or_else(|| no_such("function type"))?.params.len();
        let convention = operands.next()?;
        let defined = operands.next()? == 0;
        global.linkage = linkage(operands.next()?)?;
        let attribute_list = operands.next()?;
        let sig = cx.sig(self.index.signature(ty, convention, attribute_list, params)?);
        global.align = alignment(operands.next()?)?;
        global.section = operands.pick_optional(&self.sections, "section")?;
        global.visibility = visibility(&mut operands)?;
        let gc = operands.pick_optional(&self.collectors, "garbage collector")?;
        global.unnamed_addr = unnamed_addr(&mut operands)?;
        let prologue = operands.optional();
        global.dll_storage = operands.pick_optional(DllStorage::ALL, "storage class")?;
        global.comdat = operands.pick_optional(&self.comdats, "comdat")?;
        let prefix = operands.optional();
        let personality = operands.optional();
        global.dso_local = operands.optional() != 0;
        global.address_space = address_space(operands.optional())?;
        global.partition = self.partition(&mut operands)?;
        global.kind = GlobalKind::Function(FunctionDecl { defined, gc, ..FunctionDecl::new(sig) });
        if defined {
            // They are in the body.
            global.attachments = cx.reserve_attachments();
        }
        Ok(HeldConstants { personality, prefix, prologue, ..HeldConstants::default() })
    }

    fn alias_or_ifunc(
        &self,
        global: &mut Global,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<HeldConstants> {
        global.address_space = address_space(operands.next()?)?;
        // A target cannot be absent, so the record counts it from 0.
        let target = operands.next()?.saturating_add(1);
        global.linkage = linkage(operands.next()?)?;
        global.visibility = visibility(&mut operands)?;
        if code == IFUNC {
            global.kind = GlobalKind::IFunc(UNREAD_TARGET);
        } else {
            global.dll_storage = operands.pick_optional(DllStorage::ALL, "storage class")?;
            global.thread_local = operands.pick_optional(TlsModel::ALL, "thread-local model")?;
            global.unnamed_addr = unnamed_addr(&mut operands)?;
        }
        global.dso_local = operands.optional() != 0;
        global.partition = self.partition(&mut operands)?;
        Ok(HeldConstants { value: target, ..HeldConstants::default() })
    }
}

fn linkage(code: u64) -> Result<Linkage> {
    Ok(match code {
        0 => Linkage::External,
        2 => Linkage::Appending,
        3 => Linkage::Internal,
        7 => Linkage::ExternWeak,
        8 => Linkage::Common,
        9 => Linkage::Private,
        12 => Linkage::AvailableExternally,
        16 => Linkage::Weak,
        17 => Linkage::WeakOdr,
        18 => Linkage::LinkOnce,
        19 => Linkage::LinkOnceOdr,
        _ => return Err(no_such("linkage")),
    })
}

fn visibility(operands: &mut Operands<'_, '_>) -> Result<Visibility> {
    let stated =
        operands.pick_optional(&[Visibility::Hidden, Visibility::Protected], "visibility")?;
    Ok(stated.unwrap_or(Visibility::Default))
}

fn unnamed_addr(operands: &mut Operands<'_, '_>) -> Result<Option<UnnamedAddr>> {
    operands.pick_optional(&[UnnamedAddr::Global, UnnamedAddr::Local], "kind of `unnamed_addr`")
}
