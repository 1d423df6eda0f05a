//! Turns a function's instructions into assembly text.

use cranelift_entity::EntityRef;
use gepard_ir::{Context, GlobalId};

use super::assembly::Snippet;
use super::function::{Body, Fixup, Sink};
use super::names::Names;
use super::writer::{Place, Relation};
use crate::x86::print::{AnchorNames, Text, print};
use crate::x86::{Cfi, Inst, Label, RelocTarget, Size};

/// Names as the code of one function sees them.
#[derive(Clone, Copy)]
pub(super) struct FunctionNames<'a> {
    pub names: Names<'a>,
    pub function: GlobalId,
    /// What the names of its labels begin with, padded so that one fixed-size store writes it.
    label_prefix: [u8; 24],
    prefix_length: usize,
}

impl<'a> FunctionNames<'a> {
    pub fn new(names: Names<'a>, function: GlobalId) -> FunctionNames<'a> {
        let (mut first, mut label_prefix) = (Vec::with_capacity(24), [0; 24]);
        names.write(&mut first, Place::Point(function, Label::new(0)));
        label_prefix[..first.len()].copy_from_slice(&first);
        FunctionNames { names, function, label_prefix, prefix_length: first.len() - "0".len() }
    }
}

impl AnchorNames for FunctionNames<'_> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>, anchor: RelocTarget) {
        let RelocTarget::Label(label) = anchor else {
            return self.names.write(out, self.names.place_of(self.function, anchor));
        };
        out.padded(&self.label_prefix, self.prefix_length).number(label.as_u32());
    }

    #[inline]
    fn needs_plt(&self, anchor: RelocTarget) -> bool {
        !matches!(anchor, RelocTarget::Label(_))
            && self.names.needs_plt(self.names.place_of(self.function, anchor))
    }
}

pub(super) struct Printer<'a> {
    text: &'a mut Vec<u8>,
    names: FunctionNames<'a>,
    vex: bool,
    body: Body,
}

impl<'a> Printer<'a> {
    pub fn new(text: &'a mut Vec<u8>, names: FunctionNames<'a>, vex: bool) -> Printer<'a> {
        text.clear();
        Printer { text, names, vex, body: Body::default() }
    }

    #[inline]
    fn note_use(&mut self, anchor: Option<RelocTarget>) {
        if let Some(anchor @ RelocTarget::Symbol(..)) = anchor {
            self.body.fixups.push(Fixup {
                offset: 0,
                anchor,
                relation: Relation::Relative,
                addend: 0,
            });
        }
    }
}

impl Sink for Printer<'_> {
    fn bind(&mut self, label: Label) {
        self.names.write(self.text, RelocTarget::Label(label));
        self.text.str(":\n");
        self.body.points.resize(self.body.points.len().max(label.index() + 1), Body::UNBOUND);
        self.body.points[label.index()] = self.text.len() as u32;
    }

    fn is_at(&self, label: Label) -> bool {
        self.body.points[label.index()] as usize == self.text.len()
    }

    fn align(&mut self, log2: u8) {
        self.body.align_log2 = self.body.align_log2.max(log2);
        self.text.str("\t.p2align ").number(log2).str("\n");
    }

    fn inst(&mut self, inst: &Inst) {
        self.note_use(inst.reloc_target());
        print(inst, self.vex, &self.names, self.text);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.text.str("\t.byte ").number(byte).str("\n");
        }
    }

    fn unwind_note(&mut self, note: Cfi) {
        print_unwind_note(self.text, note);
    }

    fn assembly(&mut self, _: &Context, snippet: &Snippet, _: &mut usize) {
        snippet.anchors.iter().for_each(|&(_, anchor)| self.note_use(Some(anchor)));
        snippet.print(self.text);
    }

    fn finish(self) -> Body {
        Body { is_text: true, is_complete: true, bytes: self.text.clone(), ..self.body }
    }
}

pub(super) fn print_unwind_note(out: &mut Vec<u8>, note: Cfi) {
    let (directive, reg, offset) = match note {
        Cfi::DefCfa(reg, offset) => ("def_cfa ", Some(reg), Some(offset)),
        Cfi::DefCfaOffset(offset) => ("def_cfa_offset ", None, Some(offset)),
        Cfi::DefCfaRegister(reg) => ("def_cfa_register ", Some(reg), None),
        Cfi::Offset(reg, offset) => ("offset ", Some(reg), Some(offset)),
        Cfi::Restore(reg) => ("restore ", Some(reg), None),
        Cfi::RememberState => ("remember_state", None, None),
        Cfi::RestoreState => ("restore_state", None, None),
    };
    out.str("\t.cfi_").str(directive);
    if let Some(reg) = reg {
        out.str("%").str(reg.name(Size::S64)).str(if offset.is_some() { "," } else { "" });
    }
    if let Some(offset) = offset {
        out.number(offset);
    }
    out.push(b'\n');
}
