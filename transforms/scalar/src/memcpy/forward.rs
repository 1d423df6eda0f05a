//! Reads that look through the copy or fill that wrote their bytes.

use gepard_analysis::{Alias, Aliases, Cfg, DomTree, Location, split_offset};
use gepard_edit::{Changed, Rewriter};
use gepard_ir::{Access, Attachments, Builder, Context, EntityRef, Flags, Function, Op, Value};
use smallvec::SmallVec;

use super::MAX_DISTANCE;
use crate::bytes;
use crate::span::Span;
use crate::transfer::Transfer;

pub struct Forwarder<'a> {
    pub func: &'a mut Function,
    pub cx: &'a Context,
    pub cfg: &'a Cfg,
    pub aliases: &'a mut Aliases,
    pub is_written: &'a mut [bool],
}

impl Forwarder<'_> {
    pub fn run(&mut self, dom: &DomTree) -> Changed {
        let mut changed = Changed::NO;
        for &block in dom.preorder() {
            let mut walk = self.func.walk(block);
            while let Some(inst) = walk.next(self.func) {
                if let Op::Load(access) = self.func.op(inst) {
                    changed +=
                        (access.is_plain() && self.forward_load(inst, access).is_some()).into();
                } else if let Some(transfer) = Transfer::of(self.func, inst) {
                    changed += self.forward_copy(transfer).is_some().into();
                    let (base, _) = split_offset(self.func, transfer.to);
                    self.is_written.get_mut(base.index()).into_iter().for_each(|flag| *flag = true);
                }
            }
        }
        changed
    }

    /// The transfer that wrote all that `reader` reads, with the offset of that in it. A copy's
    /// source is unchanged.
    fn writer(&mut self, reader: Value, location: &Location) -> Option<(Transfer, u64)> {
        let (func, cx, span) = (&*self.func, self.cx, Span::of(self.func, location)?);
        self.is_written.get(span.base.index()).filter(|&&is_written| is_written)?;
        let earlier = |&inst: &Value| {
            func.prev_inst(inst).or_else(|| match *self.cfg.predecessors(func.block_of(inst)?) {
                [only] => Some(func.terminator(only)),
                _ => None,
            })
        };
        let mut passed: SmallVec<[Value; 16]> = SmallVec::new();
        for inst in std::iter::successors(earlier(&reader), earlier).take(MAX_DISTANCE) {
            if !func.may_write(cx, inst) {
                continue;
            }
            passed.push(inst);
            let written =
                Location::destination(func, inst).and_then(|written| Span::of(func, &written));
            if let Some(offset) = written.and_then(|written| written.offset_of(span)) {
                // A `memcpy` leaves its source as it was; a `memmove` may not.
                let is_memcpy =
                    matches!(func.op(inst), Op::Intrinsic(gepard_ir::Intrinsic::MemCpy, ..));
                let mut since = passed[..passed.len() - usize::from(is_memcpy)].iter();
                let is_changed =
                    |source| since.any(|&write| self.aliases.may_clobber(func, cx, write, &source));
                let transfer = Transfer::of(func, inst)?;
                return (!Location::source(func, inst).is_some_and(is_changed))
                    .then_some((transfer, offset));
            } else if self.aliases.may_clobber(func, cx, inst, location) {
                break;
            }
        }
        None
    }

    fn forward_load(&mut self, load: Value, access: Access) -> Option<()> {
        let (writer, offset) = self.writer(load, &Location::of(self.func, self.cx, load)?)?;
        let (ty, [_, align]) = (self.func.ty(load), writer.alignments(self.func, self.cx));
        let mut rw = Rewriter::before(self.func, self.cx, load);
        if writer.is_copy {
            let address = rw.builder().offset(Flags::INBOUNDS, writer.from, offset as i64);
            let align = align.at_offset(offset).min(access.align);
            // A copy changes the type of the bytes, so the load's tag is untrue of the original.
            rw.func.rewrite(load, Op::Load(Access { align, ..access }), Flags::NONE, &[address]);
            rw.func.set_attachments(load, Attachments::NONE);
        } else {
            let value = bytes::has_plain_bytes(rw.cx, ty)
                .then(|| bytes::repeat(&mut rw, writer.from, ty))?;
            rw.replace(load, value);
        }
        Some(())
    }

    fn forward_copy(&mut self, copy: Transfer) -> Option<()> {
        let (writer, offset) = self.writer(copy.inst, &Location::source(self.func, copy.inst)?)?;
        let (func, cx, size) = (&mut *self.func, self.cx, copy.size?);
        let ([to_align, _], [_, from_align]) =
            (copy.alignments(func, cx), writer.alignments(func, cx));
        if writer.is_copy {
            let (original, destination) =
                (Location::source(func, writer.inst)?, Location::destination(func, copy.inst)?);
            (self.aliases.alias(func, cx, &original, &destination) == Alias::No).then_some(())?;
        }
        let mut builder = Builder::before(func, cx, copy.inst);
        if writer.is_copy {
            let from = builder.offset(Flags::INBOUNDS, writer.from, offset as i64);
            builder.memcpy((copy.to, to_align), (from, from_align.at_offset(offset)), size);
        } else {
            builder.memset((copy.to, to_align), writer.from, size);
        }
        func.remove(copy.inst);
        Some(())
    }
}
