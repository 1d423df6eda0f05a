//! Lets a load or copy look through the memory intrinsic that wrote its bytes.
//!
//! ```text
//! memcpy(%b, %a, 32)          memcpy(%b, %a, 32)
//! memcpy(%c, %b, 32)    =>    memcpy(%c, %a, 32)
//! %x = load %b + 8            %x = load %a + 8
//! ```

use gepard_analysis::{Alias, Aliases, Cfg, DomTree, Location, split_offset};
use gepard_edit::{Changed, Rewriter};
use gepard_ir::{
    Access, Attachments, Builder, Context, EntityRef, Flags, Function, Intrinsic, Op, Value,
};
use smallvec::SmallVec;

use super::MAX_DISTANCE;
use crate::byte_range::ByteRange;
use crate::bytes;
use crate::memory_intrinsic::MemoryIntrinsic;

pub struct Forwarder<'a> {
    pub func: &'a mut Function,
    pub cx: &'a Context,
    pub cfg: &'a Cfg,
    pub aliases: &'a mut Aliases,
    /// For each value, whether an intrinsic visited so far writes at a constant offset from it.
    /// Reads from any other pointer need no search.
    pub is_intrinsic_destination: &'a mut [bool],
}

/// The memory intrinsic that wrote all the bytes of some read.
struct DefiningWrite {
    intrinsic: MemoryIntrinsic,
    /// Where the read starts among the written bytes.
    offset: u64,
}

impl Forwarder<'_> {
    pub fn run(&mut self, dom: &DomTree) -> Changed {
        let mut changed = Changed::NO;
        for &block in dom.preorder() {
            let mut walk = self.func.walk(block);
            while let Some(inst) = walk.next(self.func) {
                if let Op::Load(access) = self.func.op(inst) {
                    if access.is_plain() {
                        changed += self.forward_to_load(inst, access);
                    }
                } else if let Some(intrinsic) = MemoryIntrinsic::of(self.func, inst) {
                    changed += self.forward_to_copy(intrinsic);
                    let (base, _) = split_offset(self.func, intrinsic.destination);
                    if let Some(flag) = self.is_intrinsic_destination.get_mut(base.index()) {
                        *flag = true;
                    }
                }
            }
        }
        changed
    }

    /// Searches backwards for the intrinsic that wrote all that `reader` reads at `location`. If
    /// that is a copy, its source must still hold the same bytes.
    fn defining_write(&mut self, reader: Value, location: &Location) -> Option<DefiningWrite> {
        let (func, cx) = (&*self.func, self.cx);
        let read = ByteRange::of(func, location)?;
        if self.is_intrinsic_destination.get(read.base.index()) != Some(&true) {
            return None;
        }
        let mut later_writes: SmallVec<[Value; 16]> = SmallVec::new();
        let mut inst = reader;
        for _ in 0..MAX_DISTANCE {
            inst = only_previous_inst(func, self.cfg, inst)?;
            if !func.may_write(cx, inst) {
                continue;
            }
            if let Some(destination) = Location::destination(func, inst)
                && let Some(written) = ByteRange::of(func, &destination)
                && let Some(offset) = written.offset_of(read)
            {
                let intrinsic = MemoryIntrinsic::of(func, inst)?;
                // A `memcpy` leaves its source as it was, but a `memmove` may not.
                if !matches!(func.op(inst), Op::Intrinsic(Intrinsic::MemCpy, ..)) {
                    later_writes.push(inst);
                }
                if let Some(source) = Location::source(func, inst)
                    && later_writes.iter().any(|&w| self.aliases.may_clobber(func, cx, w, &source))
                {
                    return None;
                }
                return Some(DefiningWrite { intrinsic, offset });
            }
            if self.aliases.may_clobber(func, cx, inst, location) {
                return None;
            }
            later_writes.push(inst);
        }
        None
    }

    fn forward_to_load(&mut self, load: Value, access: Access) -> Changed {
        let Some(location) = Location::of(self.func, self.cx, load) else { return Changed::NO };
        let Some(DefiningWrite { intrinsic, offset }) = self.defining_write(load, &location) else {
            return Changed::NO;
        };
        let ty = self.func.ty(load);
        let mut rw = Rewriter::before(self.func, self.cx, load);
        if intrinsic.is_copy {
            let address = rw.builder().offset(Flags::INBOUNDS, intrinsic.source, offset as i64);
            let align = intrinsic.source_align(rw.func, rw.cx).at_offset(offset).min(access.align);
            rw.func.rewrite(load, Op::Load(Access { align, ..access }), Flags::NONE, &[address]);
            // A copy may change the type of the bytes, so the TBAA tag need not hold of the source.
            rw.func.set_attachments(load, Attachments::NONE);
        } else if bytes::has_plain_bytes(rw.cx, ty) {
            let value = bytes::repeat(&mut rw, intrinsic.source, ty);
            rw.replace(load, value);
        } else {
            return Changed::NO;
        }
        Changed(1)
    }

    fn forward_to_copy(&mut self, copy: MemoryIntrinsic) -> Changed {
        let Some(source) = Location::source(self.func, copy.inst) else { return Changed::NO };
        let Some(size) = copy.size else { return Changed::NO };
        let Some(DefiningWrite { intrinsic: earlier, offset }) =
            self.defining_write(copy.inst, &source)
        else {
            return Changed::NO;
        };
        let (func, cx) = (&mut *self.func, self.cx);
        let destination = (copy.destination, copy.destination_align(func, cx));
        if let Some(original) = Location::source(func, earlier.inst) {
            // The two sides of the new `memcpy` must not overlap.
            let written = Location::bytes(copy.destination, size);
            if self.aliases.alias(func, cx, &original, &written) != Alias::No {
                return Changed::NO;
            }
            let align = earlier.source_align(func, cx).at_offset(offset);
            let mut builder = Builder::before(func, cx, copy.inst);
            let address = builder.offset(Flags::INBOUNDS, earlier.source, offset as i64);
            builder.memcpy(destination, (address, align), size);
        } else {
            Builder::before(func, cx, copy.inst).memset(destination, earlier.source, size);
        }
        func.remove(copy.inst);
        Changed(1)
    }
}

/// The instruction that runs just before `inst`, if only one can.
fn only_previous_inst(func: &Function, cfg: &Cfg, inst: Value) -> Option<Value> {
    if let Some(previous) = func.prev_inst(inst) {
        return Some(previous);
    }
    match *cfg.predecessors(func.block_of(inst)?) {
        [predecessor] => Some(func.terminator(predecessor)),
        _ => None,
    }
}
