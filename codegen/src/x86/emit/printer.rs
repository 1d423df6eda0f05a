//! Turns a function's instructions into assembly text.

use cranelift_entity::EntityRef;
use gepard_ir::Context;

use super::function_names::FunctionNames;
use super::gnu_syntax::print_snippet;
use super::sink::Sink;
use crate::emit::compiled::{CodeFormat, Fixup, FunctionCode};
use crate::emit::reference::RelocKind;
use crate::emit::text::Text;
use crate::mir::{Cfi, Label, RelocTarget};
use crate::x86::assembler::Snippet;
use crate::x86::mc::print::{TargetNames, print};
use crate::x86::{Inst, Size, SseEncoding};

/// The [`Sink`] that makes text for GNU as.
pub(super) struct TextSink<'a> {
    text: &'a mut Vec<u8>,
    names: FunctionNames<'a>,
    sse: SseEncoding,
    align_log2: u8,
    label_offsets: Vec<u32>,
    fixups: Vec<Fixup>,
}

impl<'a> TextSink<'a> {
    pub fn new(text: &'a mut Vec<u8>, names: FunctionNames<'a>, sse: SseEncoding) -> TextSink<'a> {
        text.clear();
        TextSink { text, names, sse, align_log2: 0, label_offsets: Vec::new(), fixups: Vec::new() }
    }

    /// Records the use of a symbol, which the module may have to declare.
    #[inline]
    fn record_use(&mut self, target: RelocTarget) {
        if let RelocTarget::Symbol(..) = target {
            self.fixups.push(Fixup { offset: 0, target, kind: RelocKind::Relative, addend: 0 });
        }
    }
}

impl Sink for TextSink<'_> {
    fn bind(&mut self, label: Label) {
        self.names.write(self.text, RelocTarget::Label(label));
        self.text.str(":\n");
        if self.label_offsets.len() <= label.index() {
            self.label_offsets.resize(label.index() + 1, FunctionCode::UNBOUND);
        }
        self.label_offsets[label.index()] = self.text.len() as u32;
    }

    fn align(&mut self, log2: u8) {
        self.align_log2 = self.align_log2.max(log2);
        self.text.str("\t.p2align ").number(log2).str("\n");
    }

    fn inst(&mut self, inst: &Inst) {
        if let Some(target) = inst.reloc_target() {
            self.record_use(target);
        }
        print(inst, self.sse, &self.names, self.text);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.text.str("\t.byte ").number(byte).str("\n");
        }
    }

    fn cfi(&mut self, directive: Cfi) {
        print_cfi(self.text, directive);
    }

    fn inline_assembly(&mut self, _: &Context, snippet: &Snippet, _: usize) -> usize {
        for &(_, target) in &snippet.targets {
            self.record_use(target);
        }
        print_snippet(snippet, self.text);
        // Its labels keep their own names.
        0
    }

    fn finish(self) -> Option<FunctionCode> {
        Some(FunctionCode {
            format: CodeFormat::Text,
            align_log2: self.align_log2,
            bytes: self.text.clone(),
            label_offsets: self.label_offsets,
            fixups: self.fixups,
            cfi: Vec::new(),
        })
    }
}

/// Appends a `.cfi_` directive as one line.
pub(crate) fn print_cfi(out: &mut Vec<u8>, directive: Cfi) {
    out.str("\t.cfi_");
    match directive {
        Cfi::DefCfa(reg, offset) => {
            out.str("def_cfa %").str(reg.name(Size::S64)).str(",").number(offset)
        }
        Cfi::DefCfaOffset(offset) => out.str("def_cfa_offset ").number(offset),
        Cfi::DefCfaRegister(reg) => out.str("def_cfa_register %").str(reg.name(Size::S64)),
        Cfi::Offset(reg, offset) => {
            out.str("offset %").str(reg.name(Size::S64)).str(",").number(offset)
        }
        Cfi::Restore(reg) => out.str("restore %").str(reg.name(Size::S64)),
        Cfi::RememberState => out.str("remember_state"),
        Cfi::RestoreState => out.str("restore_state"),
    };
    out.push(b'\n');
}
