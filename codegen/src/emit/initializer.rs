//! Flattens a constant into bytes, runs of zeros and references.
//!
//! ```text
//! { i8 1, ptr @f, [5000 x i8] zeroinitializer }       01 00 00 00 00 00 00 00, f, 5000 zeros
//! ```
//!
//! Cost: time and memory follow the size of the constant's text, however large its type.

use gepard_ir::{Compound, Constant, Context, Type};

use super::error::Unsupported;
use super::reference::{Reference, RelocKind};
use super::relocatable::{BlockResolver, NOT_RELOCATABLE, Relocatable};
use super::streamer::Streamer;

/// The shortest run of zeros, in bytes, that is kept as a count. A shorter one takes less memory as
/// bytes than a [`Splice`] does.
const MIN_ZERO_RUN: u64 = 32;
/// The size of an address, in bytes.
const ADDRESS_BYTES: usize = 8;

/// The contents of a variable.
#[derive(Default)]
pub(super) struct Initializer<'a> {
    /// All but the splices.
    bytes: Vec<u8>,
    splices: Vec<Splice<'a>>,
    /// In bytes, with the splices.
    size: u64,
}

/// A part of an initializer that is not copied into its bytes.
struct Splice<'a> {
    /// How many of those bytes precede it.
    position: usize,
    contents: SpliceContents<'a>,
}

enum SpliceContents<'a> {
    Zeros(u64),
    /// A string or array, which stays in the context.
    Bytes(&'a [u8]),
    Reference(Reference),
}

/// An aggregate whose members are being added.
struct OpenAggregate<'a> {
    ty: Type,
    members: &'a [Constant],
    next_member: usize,
    /// In the initializer.
    offset: u64,
}

impl<'a> Initializer<'a> {
    pub fn of(
        cx: &'a Context,
        value: Constant,
        blocks: BlockResolver<'_>,
    ) -> Result<Initializer<'a>, Unsupported> {
        let mut initializer = Initializer::default();
        // An explicit stack, since aggregates may nest to any depth.
        let mut open = Vec::new();
        let mut next = Some((value, 0));
        while let Some((member, offset)) = next {
            match cx.as_compound(member) {
                Some(Compound::Aggregate(members)) if !is_bit_packed(cx, member.ty()) => {
                    open.push(OpenAggregate { ty: member.ty(), members, next_member: 0, offset });
                }
                _ => initializer.add_leaf(cx, member, offset, blocks)?,
            }
            next = next_member(cx, &mut open);
        }
        initializer.pad_to(cx.size_of(value.ty()));
        Ok(initializer)
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_zero(&self) -> bool {
        self.splices.iter().all(|splice| matches!(splice.contents, SpliceContents::Zeros(_)))
            && self.bytes.iter().all(|&byte| byte == 0)
    }

    pub fn has_references(&self) -> bool {
        self.references().next().is_some()
    }

    /// Whether the dynamic linker must write to it. Differences of addresses are known earlier.
    pub fn needs_load_time_relocation(&self) -> bool {
        self.references().any(|reference| reference.kind == RelocKind::Absolute)
    }

    pub fn write_to(&self, out: &mut dyn Streamer<'_>) {
        let mut written = 0;
        for splice in &self.splices {
            out.bytes(&self.bytes[written..splice.position]);
            written = splice.position;
            match splice.contents {
                SpliceContents::Zeros(count) => out.zeros(count),
                SpliceContents::Bytes(bytes) => out.bytes(bytes),
                SpliceContents::Reference(reference) => out.reference(reference),
            }
        }
        out.bytes(&self.bytes[written..]);
    }

    fn references(&self) -> impl Iterator<Item = &Reference> {
        self.splices.iter().filter_map(|splice| match &splice.contents {
            SpliceContents::Reference(reference) => Some(reference),
            _ => None,
        })
    }

    /// Adds anything but an aggregate whose members start at whole bytes.
    fn add_leaf(
        &mut self,
        cx: &'a Context,
        value: Constant,
        offset: u64,
        blocks: BlockResolver<'_>,
    ) -> Result<(), Unsupported> {
        // Zeros become part of the padding before whatever comes next.
        if value.is_undefined() || cx.is_zero(value) {
            return Ok(());
        }
        self.pad_to(offset);
        let size = cx.store_size(value.ty()) as usize;
        match (value, cx.as_compound(value)) {
            (Constant::Int(_, bits) | Constant::Float(_, bits), _) => {
                self.push(&bits.to_le_bytes()[..size]);
            }
            (_, Some(Compound::Data(bytes))) => {
                self.splice(bytes.len() as u64, SpliceContents::Bytes(bytes));
            }
            (_, Some(Compound::Wide(words))) => {
                let bytes: Vec<u8> =
                    words.iter().flat_map(|word| word.to_le_bytes()).take(size).collect();
                self.push(&bytes);
            }
            (_, Some(Compound::Aggregate(lanes))) => self.push(&pack_lanes(cx, lanes, size)?),
            _ => self.add_relocatable(Relocatable::of(cx, value, blocks)?, size)?,
        }
        Ok(())
    }

    fn add_relocatable(&mut self, value: Relocatable, mut size: usize) -> Result<(), Unsupported> {
        let Relocatable { plus, minus, addend } = value;
        // In a wider field, zeros follow an address. A difference would need its sign there.
        if minus.is_none() {
            size = size.min(ADDRESS_BYTES);
        }
        match plus {
            None if minus.is_none() => self.push(&addend.to_le_bytes()[..size]),
            Some(target) if size.is_power_of_two() && size <= ADDRESS_BYTES => {
                let kind = minus.map_or(RelocKind::Absolute, RelocKind::Minus);
                let reference = Reference { target, kind, addend, size: size as u8 };
                self.splice(size as u64, SpliceContents::Reference(reference));
            }
            _ => return Err(NOT_RELOCATABLE),
        }
        Ok(())
    }

    fn pad_to(&mut self, offset: u64) {
        let count = offset.saturating_sub(self.size);
        if count >= MIN_ZERO_RUN {
            self.splice(count, SpliceContents::Zeros(count));
        } else {
            self.bytes.resize(self.bytes.len() + count as usize, 0);
            self.size += count;
        }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.size += bytes.len() as u64;
    }

    fn splice(&mut self, size: u64, contents: SpliceContents<'a>) {
        self.splices.push(Splice { position: self.bytes.len(), contents });
        self.size += size;
    }
}

/// Advances to the next member of the innermost aggregate that has one left. Returns it and its
/// offset in the initializer.
fn next_member(cx: &Context, open: &mut Vec<OpenAggregate<'_>>) -> Option<(Constant, u64)> {
    loop {
        let aggregate = open.last_mut()?;
        let index = aggregate.next_member;
        if let Some(&member) = aggregate.members.get(index) {
            aggregate.next_member += 1;
            return Some((member, aggregate.offset + member_offset(cx, aggregate.ty, index)));
        }
        open.pop();
    }
}

fn member_offset(cx: &Context, ty: Type, index: usize) -> u64 {
    // Lanes have no padding between them, unlike the elements of an array.
    if ty.is_vector() {
        return cx.layout().bits(ty.scalar()) / 8 * index as u64;
    }
    let (_, offset) = cx.member(ty, index as u64).expect("a constant has the members of its type");
    offset
}

/// Whether this is a vector whose lanes do not start at whole bytes.
fn is_bit_packed(cx: &Context, ty: Type) -> bool {
    ty.is_vector() && !cx.layout().bits(ty.scalar()).is_multiple_of(8)
}

/// The `size` bytes of a bit-packed vector.
fn pack_lanes(cx: &Context, lanes: &[Constant], size: usize) -> Result<Vec<u8>, Unsupported> {
    let mut bytes = vec![0; size];
    let lane_bits = cx.layout().bits(lanes[0].ty()) as usize;
    for (index, &lane) in lanes.iter().enumerate() {
        let words = match (&lane, cx.as_compound(lane)) {
            _ if lane.is_undefined() => continue,
            (Constant::Int(_, word), _) => std::slice::from_ref(word),
            (_, Some(Compound::Wide(words))) => words,
            _ => return Err(NOT_RELOCATABLE),
        };
        for bit in 0..lane_bits.min(64 * words.len()) {
            if words[bit / 64] >> (bit % 64) & 1 != 0 {
                let at = index * lane_bits + bit;
                bytes[at / 8] |= 1 << (at % 8);
            }
        }
    }
    Ok(bytes)
}
