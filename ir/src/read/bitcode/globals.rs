//! The records of the module's own block: its settings and symbols.

use super::constants::Constants;
use super::stream::{Operands, corrupt, no_such, text, unsupported};
use super::{Index, Parts, block, layout, types};
use crate::read::error::Result;
use crate::spelling::SANITIZER_KEYWORDS;
use crate::{
    Align, Comdat, ComdatKind, Constant, Context, DataLayout, DllStorage, FunctionDecl, Global,
    GlobalId, GlobalKind, Linkage, Name, TlsModel, Type, UnnamedAddr, Variable, Visibility,
};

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

pub(super) fn read_settings(
    cx: &mut Context,
    parts: &Parts<'_>,
    imposed: Option<&DataLayout>,
) -> Result<()> {
    let mut stated = Vec::new();
    for (code, operands) in &parts.records {
        match *code {
            VERSION if operands[..] != [2] => {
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

pub(super) fn alignment(encoded: u64) -> Result<Option<Align>> {
    match encoded.checked_sub(1) {
        Some(log2) if log2 > Align::MAX.log2().into() => Err(no_such("alignment")),
        log2 => Ok(log2.map(|log2| Align::from_log2(log2 as u32))),
    }
}

/// The tables that symbols refer to.
struct Symbols<'r, 'a> {
    cx: &'r Context,
    index: &'r Index<'a>,
    strings: &'a [u8],
    sections: Vec<Name>,
    collectors: Vec<Name>,
    comdats: Vec<Comdat>,
}

/// The values that a symbol holds, counted from 1, in the order of [`Global::constants`].
type Held = [u64; 3];

impl<'a> Index<'a> {
    pub(super) fn read_globals(&mut self, cx: &mut Context, parts: &Parts<'a>) -> Result<()> {
        let (sections, collectors, comdats) = Default::default();
        let mut symbols =
            Symbols { cx, index: self, strings: parts.strings, sections, collectors, comdats };
        let mut found = Vec::new();
        for (code, operands) in &parts.records {
            found.extend(symbols.record(*code, Operands { rest: operands, blob: &[] })?);
        }
        let (mut bodies, mut held) = (parts.blocks(block::FUNCTION), Vec::new());
        for (global, values) in found {
            let has_body = global.as_function().is_some_and(|function| function.defined);
            let id = cx.add_global(global).ok_or_else(|| corrupt("two symbols have one name"))?;
            if has_body {
                self.bodies[id] =
                    bodies.next().ok_or_else(|| corrupt("a function has lost its body"))?;
            }
            self.values.push(cx.address_of(id));
            held.push((id, values));
        }
        let mut constants = Constants::default();
        for found in parts.blocks(block::CONSTANTS) {
            constants.read(cx, self, found, self.values.len())?;
            self.values.extend(constants.values());
        }
        constants.taken_blocks.into_iter().for_each(|(function, block)| {
            self.taken_blocks.entry(function).or_default().push(block)
        });
        held.into_iter().try_for_each(|(id, values)| self.fill(cx, id, values))
    }

    fn fill(&self, cx: &mut Context, id: GlobalId, held: Held) -> Result<()> {
        let mut held = Operands { rest: &held, blob: &[] };
        let mut next = || held.pick_optional(&self.values, "constant");
        match &mut cx.global_mut(id).kind {
            GlobalKind::Function(function) => {
                (function.personality, function.prefix, function.prologue) =
                    (next()?, next()?, next()?)
            }
            GlobalKind::Variable(variable) => variable.initializer = next()?,
            GlobalKind::Alias(target) | GlobalKind::IFunc(target) => {
                *target = next()?.ok_or_else(|| no_such("constant"))?
            }
        }
        Ok(())
    }
}

impl Symbols<'_, '_> {
    fn record(
        &mut self,
        code: u64,
        mut operands: Operands<'_, '_>,
    ) -> Result<Option<(Global, Held)>> {
        match code {
            SECTION => self.sections.push(self.cx.name(operands.text())),
            COLLECTOR => self.collectors.push(self.cx.name(operands.text())),
            COMDAT => {
                let (name, kind) = (
                    self.string(&mut operands)?,
                    operands.pick_optional(ComdatKind::ALL, "kind of comdat")?,
                );
                self.comdats.push(Comdat { name, kind: kind.unwrap_or(ComdatKind::Any) });
            }
            VARIABLE | FUNCTION | ALIAS | IFUNC => {
                let (name, ty) =
                    (self.string(&mut operands)?, operands.pick(&self.index.types, "type")?);
                let mut global =
                    Global::new(name, ty, GlobalKind::Alias(Constant::Poison(Type::PTR)));
                let held = match code {
                    VARIABLE => self.variable(&mut global, operands)?,
                    FUNCTION => self.function(&mut global, operands)?,
                    _ => self.alias(&mut global, code == IFUNC, operands)?,
                };
                global.dso_local |= global.is_implicitly_local();
                return Ok(Some((global, held)));
            }
            _ => {}
        }
        Ok(None)
    }

    /// An offset and a length in the table of strings.
    fn string(&self, operands: &mut Operands<'_, '_>) -> Result<Name> {
        let [start, length] = [operands.optional(), operands.optional()]
            .map(|n| usize::try_from(n).unwrap_or(usize::MAX));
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

    fn variable(&self, global: &mut Global, mut operands: Operands<'_, '_>) -> Result<Held> {
        let (bits, initializer) = (operands.next()?, operands.next()?);
        global.address_space = address_space(bits >> 2)?;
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
        let sanitizers = operands.optional();
        let sanitizers =
            SANITIZER_KEYWORDS.iter().enumerate().filter(|(bit, _)| sanitizers >> bit & 1 == 1);
        let code_model = operands
            .pick_optional(&["tiny", "small", "kernel", "medium", "large"], "code model")?;
        global.kind = GlobalKind::Variable(Variable {
            initializer: None,
            constant: bits & 1 == 1,
            externally_initialized,
            code_model: code_model.map(|model| self.cx.name(model)),
            sanitizer_keywords: sanitizers.map(|(_, word)| self.cx.name(word)).collect(),
            attrs,
        });
        Ok([initializer, 0, 0])
    }

    fn function(&self, global: &mut Global, mut operands: Operands<'_, '_>) -> Result<Held> {
        let (cx, ty) = (self.cx, global.value_type);
        let params = cx.as_function_type(ty).ok_or_else(|| no_such("function type"))?.params.len();
        let (convention, defined) = (operands.next()?, operands.next()? == 0);
        global.linkage = linkage(operands.next()?)?;
        let sig = cx.sig(self.index.signature(ty, convention, operands.next()?, params)?);
        global.align = alignment(operands.next()?)?;
        global.section = operands.pick_optional(&self.sections, "section")?;
        global.visibility = visibility(&mut operands)?;
        let gc = operands.pick_optional(&self.collectors, "garbage collector")?;
        global.unnamed_addr = unnamed_addr(&mut operands)?;
        let prologue = operands.optional();
        global.dll_storage = operands.pick_optional(DllStorage::ALL, "storage class")?;
        global.comdat = operands.pick_optional(&self.comdats, "comdat")?;
        let (prefix, personality) = (operands.optional(), operands.optional());
        global.dso_local = operands.optional() != 0;
        global.address_space = address_space(operands.optional())?;
        global.partition = self.partition(&mut operands)?;
        global.kind = GlobalKind::Function(FunctionDecl { defined, gc, ..FunctionDecl::new(sig) });
        if defined {
            global.attachments = cx.reserve_attachments();
        }
        Ok([personality, prefix, prologue])
    }

    fn alias(
        &self,
        global: &mut Global,
        is_ifunc: bool,
        mut operands: Operands<'_, '_>,
    ) -> Result<Held> {
        global.address_space = address_space(operands.next()?)?;
        let target = operands.next()?.saturating_add(1);
        global.linkage = linkage(operands.next()?)?;
        global.visibility = visibility(&mut operands)?;
        if is_ifunc {
            global.kind = GlobalKind::IFunc(Constant::Poison(Type::PTR));
        } else {
            global.dll_storage = operands.pick_optional(DllStorage::ALL, "storage class")?;
            global.thread_local = operands.pick_optional(TlsModel::ALL, "thread-local model")?;
            global.unnamed_addr = unnamed_addr(&mut operands)?;
        }
        global.dso_local = operands.optional() != 0;
        global.partition = self.partition(&mut operands)?;
        Ok([target, 0, 0])
    }
}

fn address_space(number: u64) -> Result<u32> {
    types::pointer(number).map(|_| number as u32)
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
    Ok(operands.pick_optional(&Visibility::ALL[1..], "visibility")?.unwrap_or(Visibility::Default))
}

fn unnamed_addr(operands: &mut Operands<'_, '_>) -> Result<Option<UnnamedAddr>> {
    operands.pick_optional(&[UnnamedAddr::Global, UnnamedAddr::Local], "kind of `unnamed_addr`")
}
