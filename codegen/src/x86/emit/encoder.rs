//! Turns a function's instructions into machine code, with branch relaxation: each branch gets the
//! shortest form that reaches its target.
//!
//! Everything of known length is encoded at once into one buffer. Branches and alignment, whose
//! lengths depend on the layout, are only recorded as *gaps* between those bytes:
//!
//! ```text
//! buffer   85 ff | 8d 47 01 | c3
//! gaps           jne b2     align 16
//! ```
//!
//! All branches start short. Passes over the gaps alone then lengthen those that do not reach,
//! until none changes (Szymanski, 1978). A last pass copies the bytes and fills the gaps.
//!
//! Cost: linear, because the passes are capped; past the cap every branch is long.

use cranelift_entity::EntityRef;
use gepard_ir::Context;

use super::sink::Sink;
use crate::emit::compiled::{CfiAt, CodeFormat, Fixup, FunctionCode};
use crate::emit::reference::RelocKind;
use crate::mir::{Access, Cfi, Label, Reg, RelocTarget};
use crate::x86::assembler::{Fragment, Snippet};
use crate::x86::mc::encode::{BUFFER_BYTES, Encoded, encode, pad_with_nops};
use crate::x86::mc::memory::is_rip_relative;
use crate::x86::{Cond, Form, Inst, Op, Size, Slot, SseEncoding};

/// The most passes of relaxation. A chain of branches that push each other out of reach takes a
/// pass for each, so the cap trades a few bytes in such code for linear time.
const MAX_PASSES: usize = 32;

// The lengths of branches, in bytes.
const SHORT_BRANCH: u32 = 2;
const LONG_JMP: u32 = 5;
const LONG_JCC: u32 = 6;

/// A position in the code before the gaps are filled.
#[derive(Clone, Copy, PartialEq)]
struct RawPosition {
    /// In the buffer.
    offset: u32,
    gaps_before: u32,
}

#[derive(Clone, Copy)]
enum GapKind {
    /// A `jmp`, or with a condition a `jcc`.
    Branch { cond: Option<Cond>, target: Label },
    /// No-ops up to a multiple of two to this power.
    Align(u8),
}

struct Gap {
    /// In the buffer.
    offset: u32,
    /// In bytes, as far as relaxation has got.
    length: u32,
    kind: GapKind,
}

impl Gap {
    /// Gives a branch its long form.
    fn lengthen(&mut self) {
        if let GapKind::Branch { cond, .. } = self.kind {
            self.length = if cond.is_some() { LONG_JCC } else { LONG_JMP };
        }
    }
}

/// A fixup whose offset is still that in the buffer.
#[derive(Clone, Copy)]
struct RawFixup {
    fixup: Fixup,
    gaps_before: u32,
}

/// What an [`Encoder`] reuses from function to function.
#[derive(Default)]
pub(super) struct EncoderBuffers {
    /// Never shrinks, so that instructions are encoded in place. [`Encoder::length`] bytes are
    /// used.
    code: Vec<u8>,
    gaps: Vec<Gap>,
    /// At `n`, the total length of the first `n` gaps.
    gap_totals: Vec<u32>,
    labels: Vec<Option<RawPosition>>,
    fixups: Vec<RawFixup>,
    cfi: Vec<(RawPosition, Cfi)>,
}

/// The [`Sink`] that makes machine code.
pub(super) struct Encoder<'a> {
    buffers: &'a mut EncoderBuffers,
    /// The bytes encoded so far, without gaps.
    length: usize,
    sse: SseEncoding,
    /// Whether some inline assembly was not understood.
    has_failed: bool,
    /// The largest alignment so far.
    align_log2: u8,
}

impl<'a> Encoder<'a> {
    pub fn new(buffers: &'a mut EncoderBuffers, sse: SseEncoding) -> Encoder<'a> {
        buffers.gaps.clear();
        buffers.labels.clear();
        buffers.fixups.clear();
        buffers.cfi.clear();
        Encoder { buffers, length: 0, sse, has_failed: false, align_log2: 0 }
    }

    fn position(&self) -> RawPosition {
        RawPosition { offset: self.length as u32, gaps_before: self.buffers.gaps.len() as u32 }
    }

    fn add_gap(&mut self, length: u32, kind: GapKind) {
        self.buffers.gaps.push(Gap { offset: self.length as u32, length, kind });
    }

    /// The next `length` bytes of the buffer.
    #[inline]
    fn reserve(&mut self, length: usize) -> &mut [u8] {
        let end = self.length + length;
        if end > self.buffers.code.len() {
            self.buffers.code.resize(end * 2, 0);
        }
        &mut self.buffers.code[self.length..end]
    }

    /// Records the reference to `target` in the instruction that starts here.
    #[inline]
    fn add_fixup(&mut self, inst: &Inst, target: RelocTarget, encoded: Encoded) {
        let mut addend = if inst.form().has_address() { inst.disp.into() } else { 0 };
        // `rip` points past the instruction, while a relocation counts from its own bytes.
        if is_rip_relative(target) {
            addend -= (encoded.length - encoded.fixup_at) as i64;
        }
        let RawPosition { offset, gaps_before } = self.position();
        let offset = offset + encoded.fixup_at as u32;
        let fixup = Fixup { offset, target, kind: reloc_kind(inst, target), addend };
        self.buffers.fixups.push(RawFixup { fixup, gaps_before });
    }
}

impl Sink for Encoder<'_> {
    fn bind(&mut self, label: Label) {
        if self.buffers.labels.len() <= label.index() {
            self.buffers.labels.resize(label.index() + 1, None);
        }
        self.buffers.labels[label.index()] = Some(self.position());
    }

    fn align(&mut self, log2: u8) {
        self.align_log2 = self.align_log2.max(log2);
        self.add_gap(0, GapKind::Align(log2));
    }

    fn inst(&mut self, inst: &Inst) {
        if let Some(target) = inst.jump_target() {
            let cond = (inst.op == Op::Jcc).then(|| inst.cond());
            self.add_gap(SHORT_BRANCH, GapKind::Branch { cond, target });
            return;
        }
        let sse = self.sse;
        let buffer = self.reserve(BUFFER_BYTES).try_into().expect("it has that length");
        let encoded = encode(inst, sse, buffer);
        if let Some(target) = inst.reloc_target() {
            self.add_fixup(inst, target, encoded);
        }
        self.length += encoded.length;
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn cfi(&mut self, directive: Cfi) {
        self.buffers.cfi.push((self.position(), directive));
    }

    fn inline_assembly(&mut self, cx: &Context, snippet: &Snippet, first_label: usize) -> usize {
        let Some(fragments) = snippet.assemble(cx, first_label) else {
            self.has_failed = true;
            return 0;
        };
        let function_sse = self.sse;
        let mut label_count = 0;
        for fragment in fragments {
            match fragment {
                Fragment::Label(label) => {
                    self.bind(label);
                    label_count += 1;
                }
                Fragment::Inst(assembled) => {
                    self.sse = assembled.sse;
                    self.inst(&assembled.inst);
                }
                Fragment::Byte(byte) => self.bytes(&[byte]),
                Fragment::Align(log2) => self.align(log2),
            }
        }
        self.sse = function_sse;
        label_count
    }

    fn finish(self) -> Option<FunctionCode> {
        if self.has_failed {
            return None;
        }
        let buffers = self.buffers;
        buffers.relax();
        let mut bytes = buffers.fill_gaps(self.length);
        let label_offsets: Vec<u32> = buffers
            .labels
            .iter()
            .map(|label| label.map_or(FunctionCode::UNBOUND, |at| buffers.final_offset(at)))
            .collect();

        // References to the function's own labels are resolved here, and the rest passed on.
        let mut fixups = Vec::with_capacity(buffers.fixups.len());
        for &RawFixup { fixup, gaps_before } in &buffers.fixups {
            let offset = buffers.final_offset(RawPosition { offset: fixup.offset, gaps_before });
            if let RelocTarget::Label(label) = fixup.target {
                let target = label_offsets[label.index()].wrapping_add(fixup.addend as u32);
                let distance = target.wrapping_sub(offset).to_le_bytes();
                bytes[offset as usize..][..distance.len()].copy_from_slice(&distance);
            } else {
                fixups.push(Fixup { offset, ..fixup });
            }
        }

        let cfi = buffers
            .cfi
            .iter()
            .map(|&(at, directive)| CfiAt { offset: buffers.final_offset(at), directive });
        Some(FunctionCode {
            format: CodeFormat::Binary,
            align_log2: self.align_log2,
            bytes,
            label_offsets,
            fixups,
            cfi: cfi.collect(),
        })
    }
}

/// The kind of relocation with which `inst` refers to `target`.
fn reloc_kind(inst: &Inst, target: RelocTarget) -> RelocKind {
    let RelocTarget::Symbol(_, access) = target else { return RelocKind::Relative };
    match access {
        Access::Direct if inst.form() == Form::Imm => RelocKind::Plt,
        Access::Direct => RelocKind::Relative,
        Access::Got => got_reloc_kind(inst),
        Access::TlsGd => RelocKind::TlsGd,
        Access::TlsLd => RelocKind::TlsLd,
        Access::GotTpOff => RelocKind::GotTpOff,
        Access::DtpOff => RelocKind::DtpOff,
        Access::TpOff => RelocKind::TpOff,
    }
}

/// The linker may turn a load of a whole GOT entry into `lea`, and a branch through one into a
/// direct branch, if the relocation says that the instruction is one of those.
fn got_reloc_kind(inst: &Inst) -> RelocKind {
    match inst.op {
        _ if inst.disp != 0 => RelocKind::Got,
        Op::Mov if inst.size == Size::S64 && inst.reg(Slot::Dst) != Reg::NONE => RelocKind::GotLoad,
        Op::Call | Op::TailCall => RelocKind::GotBranch,
        _ => RelocKind::Got,
    }
}

/// Branch relaxation.
impl EncoderBuffers {
    /// The offset of a position once the gaps have their present lengths.
    #[inline]
    fn final_offset(&self, position: RawPosition) -> u32 {
        position.offset + self.gap_totals[position.gaps_before as usize]
    }

    /// The distance to `target` from the end of the branch in gap `index`.
    #[inline]
    fn displacement(&self, index: usize, target: Label) -> i32 {
        let target = self.labels[target.index()].expect("the target of a branch is in the layout");
        let branch_end = self.gaps[index].offset + self.gap_totals[index + 1];
        self.final_offset(target).wrapping_sub(branch_end) as i32
    }

    /// Gives every gap its final length.
    fn relax(&mut self) {
        for _ in 0..MAX_PASSES {
            self.measure_gaps();
            let mut changed = false;
            for index in 0..self.gaps.len() {
                let gap = &self.gaps[index];
                if let GapKind::Branch { target, .. } = gap.kind
                    && gap.length == SHORT_BRANCH
                    && i8::try_from(self.displacement(index, target)).is_err()
                {
                    self.gaps[index].lengthen();
                    changed = true;
                }
            }
            if !changed {
                return;
            }
        }
        for gap in &mut self.gaps {
            gap.lengthen();
        }
        self.measure_gaps();
    }

    /// Sizes the padding for the present lengths of the branches, and sums the gaps.
    fn measure_gaps(&mut self) {
        self.gap_totals.resize(self.gaps.len() + 1, 0);
        let mut total = 0;
        for (gap, total_after) in self.gaps.iter_mut().zip(&mut self.gap_totals[1..]) {
            if let GapKind::Align(log2) = gap.kind {
                let start = gap.offset + total;
                gap.length = start.next_multiple_of(1 << log2) - start;
            }
            total += gap.length;
            *total_after = total;
        }
    }

    /// The final code: the first `length` bytes of the buffer, with the gaps filled in.
    fn fill_gaps(&self, length: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(length + self.gap_totals[self.gaps.len()] as usize);
        let mut copied = 0;
        for (index, gap) in self.gaps.iter().enumerate() {
            out.extend_from_slice(&self.code[copied..gap.offset as usize]);
            copied = gap.offset as usize;
            match gap.kind {
                GapKind::Align(_) => pad_with_nops(&mut out, gap.length as usize),
                GapKind::Branch { cond, target } => {
                    write_branch(&mut out, cond, gap.length, self.displacement(index, target));
                }
            }
        }
        out.extend_from_slice(&self.code[copied..length]);
        out
    }
}

/// Appends a `jmp` or `jcc` of `length` bytes.
#[inline]
fn write_branch(out: &mut Vec<u8>, cond: Option<Cond>, length: u32, displacement: i32) {
    const JMP_REL8: u8 = 0xeb;
    const JMP_REL32: u8 = 0xe9;
    const JCC_REL8: u8 = 0x70;
    /// After the escape byte `0F`.
    const JCC_REL32: u8 = 0x80;

    let [a, b, c, d] = displacement.to_le_bytes();
    match (cond, length) {
        (None, SHORT_BRANCH) => out.extend_from_slice(&[JMP_REL8, a]),
        (None, _) => out.extend_from_slice(&[JMP_REL32, a, b, c, d]),
        (Some(cond), SHORT_BRANCH) => out.extend_from_slice(&[JCC_REL8 + cond as u8, a]),
        (Some(cond), _) => out.extend_from_slice(&[0x0f, JCC_REL32 + cond as u8, a, b, c, d]),
    }
}
