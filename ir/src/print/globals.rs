//! The module and its symbols.

use std::io;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::{Printer, names};
use crate::{
    AttrSet, Compound, Constant, Context, Function, Global, GlobalId, GlobalKind, Linkage, Module,
    Name, TlsModel, Variable, Visibility,
};

/// The symbols in the order of their lines.
pub(super) fn in_text_order(cx: &Context) -> Vec<GlobalId> {
    let mut symbols = cx.globals();
    symbols.sort_by_key(|&id| match cx.global(id).kind {
        GlobalKind::Variable(_) => 0,
        GlobalKind::Alias(_) => 1,
        GlobalKind::IFunc(_) => 2,
        GlobalKind::Function(_) => 3,
    });
    symbols
}

impl Printer<'_> {
    pub fn module(&mut self, module: &Module, sink: &mut dyn io::Write) -> io::Result<()> {
        let cx = self.cx;
        let symbols = in_text_order(cx);
        let mut present = SecondaryMap::new();
        for &id in &symbols {
            present[id] = true;
            if cx.global(id).name() == Name::EMPTY {
                self.unnamed_symbols.number(id);
            }
            if let Some(func) = module.body(id) {
                self.name_labels(func);
            }
        }
        self.is_present = Some(present);

        self.header();
        self.end_section();
        self.type_definitions();
        self.end_section();
        self.comdat_definitions(&symbols);
        self.end_section();
        for id in symbols {
            match &cx.global(id).kind {
                GlobalKind::Variable(variable) => self.variable(id, variable),
                &GlobalKind::Alias(target) => self.alias(id, "alias ", target),
                &GlobalKind::IFunc(resolver) => self.alias(id, "ifunc ", resolver),
                GlobalKind::Function(_) => {
                    self.end_section();
                    self.flush_if_full(sink)?;
                    self.function(id, module.body(id));
                }
            }
        }
        if !self.groups.order.is_empty() {
            self.end_section();
            self.group_definitions();
        }
        if !cx.named_metadata.is_empty() || !self.nodes.order.is_empty() {
            self.end_section();
            self.metadata_definitions(sink)?;
        }
        Ok(())
    }

    /// Leaves one blank line after whatever came before.
    pub fn end_section(&mut self) {
        if !self.out.is_empty() && !self.out.ends_with(b"\n\n") {
            self.put("\n");
        }
    }

    fn header(&mut self) {
        let cx = self.cx;
        if let Some(name) = cx.source_filename {
            self.setting("source_filename = ", cx.bytes(name));
        }
        if let Some(layout) = cx.layout().text() {
            self.setting("target datalayout = ", layout.as_bytes());
        }
        if let Some(triple) = &cx.triple {
            self.setting("target triple = ", triple.as_bytes());
        }
        for &line in &cx.assembly {
            self.setting("module asm ", cx.bytes(line));
        }
    }

    fn setting(&mut self, label: &str, text: &[u8]) {
        self.put(label);
        names::quote(&mut self.out, text);
        self.put("\n");
    }

    fn comdat_definitions(&mut self, symbols: &[GlobalId]) {
        let mut seen = FxHashSet::default();
        for &id in symbols {
            let Some(comdat) = self.cx.global(id).comdat else { continue };
            let is_new = seen.insert(comdat.name);
            if is_new {
                self.name("$", comdat.name);
                self.put(" = comdat ");
                self.put(comdat.kind.keyword());
                self.put("\n");
            }
        }
    }

    fn linkage_and_visibility(&mut self, global: &Global) {
        let is_declared_variable = global.as_variable().is_some() && !global.is_defined();
        if global.linkage != Linkage::External || is_declared_variable {
            self.word(global.linkage.keyword());
        }
        if global.dso_local && !global.is_implicitly_local() {
            self.put("dso_local ");
        }
        if global.visibility != Visibility::Default {
            self.word(global.visibility.keyword());
        }
        if let Some(storage) = global.dll_storage {
            self.word(storage.keyword());
        }
    }

    /// What a variable and an alias start with.
    fn data_prefix(&mut self, id: GlobalId) {
        let global = self.cx.global(id);
        self.symbol(id);
        self.put(" = ");
        self.linkage_and_visibility(global);
        match global.thread_local {
            Some(TlsModel::GeneralDynamic) => self.word("thread_local"),
            Some(model) => self.word(&format!("thread_local({})", model.keyword())),
            None => {}
        }
        if let Some(unnamed) = global.unnamed_addr {
            self.word(unnamed.keyword());
        }
    }

    fn property(&mut self, separator: &str, word: &str, value: Option<Name>) {
        if let Some(value) = value {
            self.put(separator);
            self.word(word);
            self.string(value);
        }
    }

    /// The section, comdat, alignment and the like, each after a `separator`.
    fn placement(&mut self, global: &Global, separator: &str) {
        self.property(separator, "section", global.section);
        self.property(separator, "partition", global.partition);
        if let Some(variable) = global.as_variable() {
            self.property(separator, "code_model", variable.code_model);
            for &keyword in &variable.sanitizer_keywords {
                self.put(separator);
                self.raw(keyword);
            }
        }
        if let Some(comdat) = global.comdat {
            self.put(separator);
            if comdat.name == global.name() {
                self.put("comdat");
            } else {
                self.with_arguments("comdat", |p| p.name("$", comdat.name));
            }
        }
        if let Some(align) = global.align {
            self.put(separator);
            self.put("align ");
            self.number(align.bytes());
        }
    }

    fn variable(&mut self, id: GlobalId, variable: &Variable) {
        let global = self.cx.global(id);
        self.data_prefix(id);
        if global.address_space != 0 {
            self.word(&format!("addrspace({})", global.address_space));
        }
        if variable.externally_initialized {
            self.put("externally_initialized ");
        }
        self.put(if variable.constant { "constant " } else { "global " });
        match variable.initializer {
            Some(initializer) => self.typed_constant(initializer),
            None => self.ty(global.value_type),
        }
        self.placement(global, ", ");
        self.attachments(global.attachments, ", ");
        self.group(variable.attrs);
        self.put("\n");
    }

    fn alias(&mut self, id: GlobalId, keyword: &str, target: Constant) {
        let global = self.cx.global(id);
        self.data_prefix(id);
        self.put(keyword);
        self.ty(global.value_type);
        self.put(", ");
        let is_expression = matches!(self.cx.as_compound(target), Some(Compound::Expr(_)));
        if is_expression {
            self.constant(target);
        } else {
            self.typed_constant(target);
        }
        self.placement(global, ", ");
        self.attachments(global.attachments, ", ");
        self.put("\n");
    }

    pub fn function(&mut self, id: GlobalId, body: Option<&Function>) {
        let cx = self.cx;
        let (global, function, signature) = (cx.global(id), cx.function(id), cx.signature_of(id));
        let types = signature.types(cx);
        match body {
            Some(func) => {
                self.locals.assign(func);
                self.put("define ");
            }
            None => {
                self.put("declare");
                self.attachments(global.attachments, " ");
                self.put(" ");
            }
        }
        self.linkage_and_visibility(global);
        self.convention_and_result_attrs(signature);
        self.ty(types.result);
        self.put(" ");
        self.symbol(id);
        self.put("(");
        self.list(types.params.iter().enumerate(), |p, (index, &ty)| {
            p.ty(ty);
            if body.is_some() || signature.param(index) != AttrSet::EMPTY {
                p.put(" ");
            }
            p.attrs(signature.param(index));
            match body {
                Some(func) => p.local(func.param(index)),
                None => p.trim_space(),
            }
        });
        if types.variadic {
            self.ellipsis(types.params.len());
        }
        self.put(")");
        if let Some(unnamed) = global.unnamed_addr {
            self.put(" ");
            self.put(unnamed.keyword());
        }
        if self.must_state_code_address_space(global.address_space) {
            self.address_space(global.address_space);
        }
        self.group(signature.function);
        self.placement(global, " ");
        self.property(" ", "gc", function.gc);
        let data = [
            (" prefix ", function.prefix),
            (" prologue ", function.prologue),
            (" personality ", function.personality),
        ];
        for (word, constant) in data {
            if let Some(constant) = constant {
                self.put(word);
                self.typed_constant(constant);
            }
        }
        if let Some(func) = body {
            self.attachments(global.attachments, " ");
            self.body(func);
        }
        self.put("\n");
    }

    /// The address space of a function or callee is left out only if every reader takes it to be 0.
    pub fn must_state_code_address_space(&self, space: u32) -> bool {
        space != 0 || self.cx.layout().program_address_space != 0
    }
}
