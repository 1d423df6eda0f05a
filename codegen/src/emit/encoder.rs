//! Turns a function's instructions into machine code, with the shortest branches that reach.
//!
//! Everything of known length is encoded at once into one buffer. Branches and alignment leave
//! *gaps* in it. All branches start short, and passes over the gaps alone lengthen those that do
//! not reach until none changes. A last pass copies the code and fills the gaps.
//!
//! Cost: linear, because the passes are capped; past the cap every branch is long.

use cranelift_entity::EntityRef;
use gepard_ir::Context;

use super::assembly::{Item, Snippet};
use super::function::{Body, Fixup, Sink};
use super::writer::Relation;
use crate::x86::encode::{ROOM, encode, is_absolute, is_relaxable, pad_with_nops};
use crate::x86::{Access, Cfi, Cond, Form, Inst, Label, Op, RelocTarget};

const MAX_PASSES: usize = 32;
const SHORT_BRANCH: u32 = 2;

/// A position in the code before the gaps are filled.
#[derive(Clone, Copy, PartialEq)]
struct Position {
    offset: u32,
    gaps_before: u32,
}

#[derive(Clone, Copy)]
enum Filling {
    Branch(Option<Cond>, Label),
    Align(u8),
}

struct Gap {
    offset: u32,
    length: u32,
    filling: Filling,
}

impl Gap {
    fn lengthen(&mut self) {
        if let Filling::Branch(cond, _) = self.filling {
            self.length = if cond.is_some() { 6 } else { 5 };
        }
    }
}

#[derive(Default)]
pub(super) struct Buffers {
    /// Stays at its full length, so that instructions are written in place.
    code: Vec<u8>,
    gaps: Vec<Gap>,
    /// The total length of the first so many gaps.
    shifts: Vec<u32>,
    labels: Vec<Option<Position>>,
    /// Each with the number of gaps before it.
    fixups: Vec<(u32, Fixup)>,
    unwind_notes: Vec<(Position, Cfi)>,
}

pub(super) struct Encoder<'a> {
    buffers: &'a mut Buffers,
    length: usize,
    vex: bool,
    is_complete: bool,
    align_log2: u8,
}

impl<'a> Encoder<'a> {
    pub fn new(buffers: &'a mut Buffers, vex: bool) -> Encoder<'a> {
        buffers.gaps.clear();
        buffers.labels.clear();
        buffers.fixups.clear();
        buffers.unwind_notes.clear();
        Encoder { buffers, length: 0, vex, is_complete: true, align_log2: 0 }
    }

    fn position(&self) -> Position {
        Position { offset: self.length as u32, gaps_before: self.buffers.gaps.len() as u32 }
    }

    fn gap(&mut self, length: u32, filling: Filling) {
        self.buffers.gaps.push(Gap { offset: self.length as u32, length, filling });
    }

    /// The next `length` bytes of the buffer.
    #[inline]
    fn room(&mut self, length: usize) -> &mut [u8] {
        let end = self.length + length;
        if end > self.buffers.code.len() {
            self.buffers.code.resize(end * 2, 0);
        }
        &mut self.buffers.code[self.length..end]
    }
}

impl Sink for Encoder<'_> {
    fn bind(&mut self, label: Label) {
        if self.buffers.labels.len() <= label.index() {
            self.buffers.labels.resize(label.index() + 1, None);
        }
        self.buffers.labels[label.index()] = Some(self.position());
    }

    fn is_at(&self, label: Label) -> bool {
        self.buffers.labels[label.index()] == Some(self.position())
    }

    fn align(&mut self, log2: u8) {
        self.align_log2 = self.align_log2.max(log2);
        self.gap(0, Filling::Align(log2));
    }

    fn inst(&mut self, inst: &Inst) {
        let (anchor, vex) = (inst.reloc_target(), self.vex);
        if let (Some(RelocTarget::Label(target)), Op::Jmp | Op::Jcc, Form::Imm) =
            (anchor, inst.op, inst.form())
        {
            return self.gap(
                SHORT_BRANCH,
                Filling::Branch((inst.op == Op::Jcc).then(|| inst.cond()), target),
            );
        }
        let encoded =
            encode(inst, vex, self.room(ROOM).try_into().expect("the room has that length"));
        if let Some(anchor) = anchor {
            // `rip` points past the instruction, while a relocation counts from its own bytes.
            let to_end = if is_absolute(anchor) { 0 } else { encoded.length - encoded.anchor_at };
            let disp = if inst.form().has_address() { inst.disp.into() } else { 0 };
            let offset = (self.length + encoded.anchor_at) as u32;
            let fixup = Fixup {
                offset,
                anchor,
                relation: relation(inst, anchor),
                addend: disp - to_end as i64,
            };
            self.buffers.fixups.push((self.buffers.gaps.len() as u32, fixup));
        }
        self.length += encoded.length;
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn unwind_note(&mut self, note: Cfi) {
        self.buffers.unwind_notes.push((self.position(), note));
    }

    fn assembly(&mut self, cx: &Context, snippet: &Snippet, label_count: &mut usize) {
        let (items, function_vex) = (snippet.assemble(cx, *label_count), self.vex);
        self.is_complete &= items.is_some();
        for item in items.unwrap_or_default() {
            match item {
                Item::Label(label) => {
                    self.bind(label);
                    *label_count += 1;
                }
                Item::Inst(inst, vex) => {
                    self.vex = vex;
                    self.inst(&inst);
                }
                Item::Byte(byte) => self.bytes(&[byte]),
                Item::Align(log2) => self.align(log2),
            }
        }
        self.vex = function_vex;
    }

    fn finish(self) -> Body {
        let buffers = self.buffers;
        buffers.relax();
        let mut bytes = buffers.fill_gaps(self.length);
        let points: Vec<u32> =
            buffers.labels.iter().map(|at| at.map_or(Body::UNBOUND, |at| buffers.at(at))).collect();
        let mut fixups = Vec::with_capacity(buffers.fixups.len());
        for &(gaps_before, fixup) in &buffers.fixups {
            let offset = buffers.at(Position { offset: fixup.offset, gaps_before });
            if let RelocTarget::Label(label) = fixup.anchor {
                let distance =
                    points[label.index()].wrapping_add(fixup.addend as u32).wrapping_sub(offset);
                bytes[offset as usize..][..4].copy_from_slice(&distance.to_le_bytes());
            } else {
                fixups.push(Fixup { offset, ..fixup });
            }
        }
        let unwind_notes =
            buffers.unwind_notes.iter().map(|&(at, note)| (buffers.at(at), note)).collect();
        Body {
            is_text: false,
            is_complete: self.is_complete,
            align_log2: self.align_log2,
            bytes,
            points,
            fixups,
            unwind_notes,
        }
    }
}

fn relation(inst: &Inst, anchor: RelocTarget) -> Relation {
    let RelocTarget::Symbol(_, access) = anchor else { return Relation::Relative };
    match access {
        Access::Direct if inst.form() == Form::Imm => Relation::Plt,
        Access::Direct => Relation::Relative,
        Access::Got if !is_relaxable(inst) => Relation::Got,
        Access::Got if inst.op == Op::Mov => Relation::GotLoad,
        Access::Got => Relation::GotBranch,
        Access::TlsGd => Relation::TlsGd,
        Access::TlsLd => Relation::TlsLd,
        Access::GotTpOff => Relation::GotTpOff,
        Access::DtpOff => Relation::DtpOff,
        Access::TpOff => Relation::TpOff,
    }
}

impl Buffers {
    /// The final offset of a position.
    #[inline]
    fn at(&self, position: Position) -> u32 {
        position.offset + self.shifts[position.gaps_before as usize]
    }

    /// The displacement of the branch in gap `index`.
    #[inline]
    fn displacement(&self, index: usize, target: Label) -> i32 {
        let target = self.labels[target.index()].expect("the target of a branch is in the layout");
        self.at(target).wrapping_sub(self.gaps[index].offset + self.shifts[index + 1]) as i32
    }

    fn relax(&mut self) {
        for _ in 0..MAX_PASSES {
            self.measure();
            let mut changed = false;
            for index in 0..self.gaps.len() {
                if let Gap { length: SHORT_BRANCH, filling: Filling::Branch(_, target), .. } =
                    self.gaps[index]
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
        self.gaps.iter_mut().for_each(Gap::lengthen);
        self.measure();
    }

    /// Sizes the padding, and sums the gaps.
    fn measure(&mut self) {
        let mut total = 0;
        self.shifts.clear();
        self.shifts.push(0);
        self.shifts.extend(self.gaps.iter_mut().map(|gap| {
            if let Filling::Align(log2) = gap.filling {
                gap.length = (gap.offset + total).wrapping_neg() & ((1 << log2) - 1);
            }
            total += gap.length;
            total
        }));
    }

    fn fill_gaps(&self, length: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(length + self.shifts[self.gaps.len()] as usize);
        let mut copied = 0;
        for (index, gap) in self.gaps.iter().enumerate() {
            out.extend_from_slice(&self.code[copied..gap.offset as usize]);
            copied = gap.offset as usize;
            match gap.filling {
                Filling::Align(_) => pad_with_nops(&mut out, gap.length as usize),
                Filling::Branch(cond, target) => {
                    let [a, b, c, d] = self.displacement(index, target).to_le_bytes();
                    match (cond, gap.length) {
                        (None, SHORT_BRANCH) => out.extend_from_slice(&[0xeb, a]),
                        (None, _) => out.extend_from_slice(&[0xe9, a, b, c, d]),
                        (Some(cond), SHORT_BRANCH) => {
                            out.extend_from_slice(&[0x70 + cond as u8, a])
                        }
                        (Some(cond), _) => {
                            out.extend_from_slice(&[0x0f, 0x80 + cond as u8, a, b, c, d])
                        }
                    }
                }
            }
        }
        out.extend_from_slice(&self.code[copied..length]);
        out
    }
}
