//! Objects and their bytes.
//!
//! Named objects have one range of addresses, which two runs can share. Those on the stack and the
//! heap have another. Both fit 32-bit pointers, and in both addresses only grow.
//!
//! A *long run* is that of a whole program. It may allocate more, and forgets freed objects.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::param_tags::ParamTag;
use super::{State, Stop};
use crate::{Align, GlobalId, Label, Md};

/// The largest object, in bytes. Each of them takes a whole [`Byte`] on the host.
const MAX_SIZE: u64 = 1 << 22;
const MAX_SIZE_IN_LONG_RUN: u64 = 1 << 26;
/// Named objects start here, on pages of their own, so that passes may raise their alignment.
const NAMED_START: u64 = 0x1000_0000;
const ANONYMOUS: Range<u64> = 0x4000_0000..0x6000_0000;
const ANONYMOUS_END_IN_LONG_RUN: u64 = 0xf000_0000;
const PAGE: Align = Align::from_log2(12);
/// A time that no clock reaches.
pub(super) const NEVER: u64 = u64::MAX;
/// What a volatile access writes survives any `longjmp`, like what was there from the start.
pub(super) const VOLATILE_WRITE_TIME: u64 = 0;

/// One allocation, known by its address, which is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Object(NonZeroU32);

impl Object {
    /// The address of its first byte.
    pub fn address(self) -> u64 {
        self.0.get().into()
    }

    /// Whether it is a symbol or a buffer, rather than on the stack or the heap.
    pub fn is_named(self) -> bool {
        self.address() < ANONYMOUS.start
    }
}

/// One byte of a stored address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PointerFragment {
    pub origin: Object,
    pub param_tag: Option<ParamTag>,
    /// The place of the byte in the address.
    pub index: u8,
}

/// One byte of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Byte {
    /// The bits in this execution.
    pub value: u8,
    /// How well defined the stored value was.
    pub state: State,
    pub(super) chosen: u8,
    /// As in [`Scalar`](super::Scalar).
    pub(super) is_partly_undef: bool,
    pub(super) fragment: Option<PointerFragment>,
    /// The `!tbaa` tag of the store that wrote it.
    pub(super) effective_type: Option<Md>,
    /// The low bits of the stored type's width, if that is no whole number of bytes.
    pub(super) odd_width: u8,
}

impl Byte {
    pub(super) fn new(value: u8) -> Self {
        Self {
            value,
            state: State::Defined,
            chosen: 0,
            is_partly_undef: false,
            fragment: None,
            effective_type: None,
            odd_width: 0,
        }
    }

    pub(super) fn uncertain(value: u8, state: State) -> Self {
        Self { state, chosen: u8::MAX, ..Self::new(value) }
    }

    /// As [`Scalar::certain`](super::Scalar::certain).
    pub fn certain(self) -> u8 {
        if self.fragment.is_some_and(|fragment| !fragment.origin.is_named()) {
            0
        } else {
            !self.chosen
        }
    }
}

/// Part of an object at one moment.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The object's name; empty on the stack and the heap.
    pub name: Rc<str>,
    content: Rc<Vec<Byte>>,
    range: Range<usize>,
}

impl Snapshot {
    /// The bytes.
    pub fn bytes(&self) -> &[Byte] {
        &self.content[self.range.clone()]
    }
}

/// What an object holds, and who can reach it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ObjectKind {
    /// Writable, and within reach of other modules.
    Shared,
    /// A writable variable with local linkage.
    Private,
    Constant,
    Stack,
    Heap,
    Function(GlobalId),
    Label(GlobalId, Label),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Liveness {
    Live,
    /// After `lifetime.end`.
    Dead,
    Freed,
}

pub(super) struct Allocation {
    pub name: Rc<str>,
    pub kind: ObjectKind,
    pub liveness: Liveness,
    pub align: Align,
    pub size: u64,
    pub content: Rc<Vec<Byte>>,
    /// When it was last live, by the clock of [`Memory`].
    lifetime: Range<u64>,
    /// Whether it is `unnamed_addr`, and so may share its address with another symbol.
    pub is_mergeable: bool,
    /// The step at which each byte was last written other than by a volatile store. Only kept after
    /// a `setjmp`.
    pub write_times: Vec<u64>,
}

impl Allocation {
    fn new(name: &str, kind: ObjectKind, size: u64, align: Align) -> Self {
        Self {
            name: name.into(),
            kind,
            liveness: Liveness::Live,
            align,
            size,
            content: Rc::default(),
            lifetime: NEVER..NEVER,
            is_mergeable: false,
            write_times: Vec::new(),
        }
    }
}

/// All memory at one moment. It shares the bytes until they change.
#[derive(PartialEq, Eq)]
pub(super) struct MemoryImage(Vec<ObjectImage>);

#[derive(PartialEq, Eq)]
struct ObjectImage {
    object: Object,
    liveness: Liveness,
    content: Rc<Vec<Byte>>,
}

pub(super) struct Memory {
    objects: BTreeMap<Object, Allocation>,
    addresses: FxHashMap<String, u64>,
    next_named: u64,
    next_anonymous: u64,
    /// Counts the starts of lifetimes.
    clock: u64,
    /// In a long run, freed objects are forgotten, and this stands for each of them.
    tombstone: Option<Allocation>,
}

impl Memory {
    /// The empty name in `addresses` holds the first free address.
    pub fn new(addresses: FxHashMap<String, u64>) -> Self {
        let next_named = addresses.get("").copied().unwrap_or(NAMED_START);
        Self {
            objects: BTreeMap::new(),
            addresses,
            next_named,
            next_anonymous: ANONYMOUS.start,
            clock: 0,
            tombstone: None,
        }
    }

    /// Allows more and larger objects, and keeps no record of the size of freed ones.
    pub fn prepare_for_long_run(&mut self) {
        self.tombstone = Some(Allocation {
            liveness: Liveness::Freed,
            ..Allocation::new("", ObjectKind::Heap, MAX_SIZE_IN_LONG_RUN, PAGE)
        });
    }

    pub fn into_addresses(mut self) -> FxHashMap<String, u64> {
        self.addresses.insert(String::new(), self.next_named);
        self.addresses
    }

    /// A new object full of `undef`. An empty name makes it anonymous.
    pub fn allocate(
        &mut self,
        name: &str,
        kind: ObjectKind,
        size: u64,
        align: Align,
    ) -> Result<Object, Stop> {
        let (max_size, end) = match self.tombstone {
            Some(_) => (MAX_SIZE_IN_LONG_RUN, ANONYMOUS_END_IN_LONG_RUN),
            None => (MAX_SIZE, ANONYMOUS.end),
        };
        if size > max_size || align > PAGE {
            return Err(Stop::Unsupported("an allocation this large"));
        }
        if self.next_anonymous > end || self.next_named + size >= ANONYMOUS.start - PAGE.bytes() {
            return Err(Stop::Unsupported("a run that allocates this much"));
        }
        let address = self.assign_address(name, size, align);
        let Some(object) = NonZeroU32::new(address as u32).map(Object) else {
            return Err(Stop::Unsupported("an object at address 0"));
        };
        let junk = (address..address + size).map(|at| Byte::uncertain(mix(at) as u8, State::Undef));
        let content = Rc::new(junk.collect());
        self.objects
            .insert(object, Allocation { content, ..Allocation::new(name, kind, size, align) });
        self.start_lifetime(object);
        Ok(object)
    }

    /// Leaves a byte free after each object, so that its end is not the start of the next.
    fn assign_address(&mut self, name: &str, size: u64, align: Align) -> u64 {
        if name.is_empty() {
            let address = align.round_up(self.next_anonymous);
            self.next_anonymous = address + size + 1;
            return address;
        }
        if let Some(&address) = self.addresses.get(name) {
            return address;
        }
        let address = PAGE.round_up(self.next_named);
        self.next_named = address + size + 1;
        self.addresses.insert(name.into(), address);
        address
    }

    /// Notes that a new object's lifetime is yet to start.
    pub fn postpone_lifetime(&mut self, object: Object) {
        self.get_mut(object).lifetime = NEVER..NEVER;
    }

    pub fn start_lifetime(&mut self, object: Object) {
        let now = self.clock;
        self.clock += 1;
        let allocation = self.get_mut(object);
        allocation.liveness = Liveness::Live;
        allocation.lifetime = now..NEVER;
    }

    pub fn end_lifetime(&mut self, object: Object, liveness: Liveness) {
        let now = self.clock;
        let allocation = self.get_mut(object);
        allocation.liveness = liveness;
        allocation.lifetime.end = allocation.lifetime.end.min(now);
    }

    /// Whether two objects cannot share an address, because they are or were live together.
    pub fn are_disjoint(&self, a: Object, b: Object) -> bool {
        let (first, second) = (self.get(a), self.get(b));
        let may_be_merged =
            a.is_named() && b.is_named() && (first.is_mergeable || second.is_mergeable);
        !may_be_merged
            && first.lifetime.start < second.lifetime.end
            && second.lifetime.start < first.lifetime.end
    }

    /// Makes `undef` of the bytes whose write time is later than `time`.
    pub fn forget_writes_after(&mut self, object: Object, time: u64) {
        let Allocation { content, write_times, .. } = self.get_mut(object);
        for (byte, &written) in Rc::make_mut(content).iter_mut().zip(&*write_times) {
            if written > time {
                *byte = Byte::uncertain(byte.value, State::Undef);
            }
        }
    }

    pub fn image(&self) -> MemoryImage {
        let mut images = Vec::new();
        for (&object, &Allocation { liveness, ref content, .. }) in &self.objects {
            if liveness != Liveness::Freed {
                images.push(ObjectImage { object, liveness, content: content.clone() });
            }
        }
        MemoryImage(images)
    }

    /// Fills as many as there are of the `size` bytes at `offset` with numbers that `seed` decides.
    pub fn randomize(&mut self, object: Object, offset: u64, size: u64, seed: u64) {
        let bytes = self.bytes_mut(object).iter_mut().skip(offset as usize).take(size as usize);
        for (byte, index) in bytes.zip(0..) {
            *byte = Byte::new(mix(seed ^ index) as u8);
        }
    }

    /// The shared object called `name`, which holds `content` if it is new.
    pub fn buffer(&mut self, name: &str, content: &[u8]) -> Object {
        if let Some(object) = self.addresses.get(name).and_then(|&address| self.object_at(address))
        {
            return object;
        }
        let object = self
            .allocate(name, ObjectKind::Shared, content.len() as u64, PAGE)
            .expect("buffers are small");
        self.get_mut(object).content = Rc::new(content.iter().copied().map(Byte::new).collect());
        object
    }

    pub fn get(&self, object: Object) -> &Allocation {
        self.objects
            .get(&object)
            .or(self.tombstone.as_ref())
            .expect("only a long run forgets objects")
    }

    pub fn get_mut(&mut self, object: Object) -> &mut Allocation {
        self.objects.get_mut(&object).expect("a freed object does not change")
    }

    pub fn bytes_mut(&mut self, object: Object) -> &mut [Byte] {
        Rc::make_mut(&mut self.get_mut(object).content).as_mut_slice()
    }

    /// Bytes that the program is about to write, at the step `time`.
    pub fn write(&mut self, object: Object, bytes: Range<usize>, time: u64) -> &mut [Byte] {
        let Allocation { content, write_times, .. } = self.get_mut(object);
        if let Some(times) = write_times.get_mut(bytes.clone()) {
            times.fill(time);
        }
        &mut Rc::make_mut(content)[bytes]
    }

    pub fn free(&mut self, object: Object) {
        if self.tombstone.is_some() {
            self.objects.remove(&object);
            return;
        }
        self.end_lifetime(object, Liveness::Freed);
        self.get_mut(object).content = Rc::default();
    }

    /// The object that an address is in or just past.
    pub fn object_at(&self, address: u64) -> Option<Object> {
        let bound = Object(NonZeroU32::new(address.try_into().ok()?)?);
        let (&object, _) = self.objects.range(..=bound).next_back()?;
        self.in_bounds(object, address).then_some(object)
    }

    /// Whether the `size` bytes at `address` are all in the object.
    pub fn contains(&self, object: Object, address: u64, size: u64) -> bool {
        self.in_bounds(object, address) && self.in_bounds(object, address.saturating_add(size))
    }

    /// Whether an address is in the object or just past it.
    pub fn in_bounds(&self, object: Object, address: u64) -> bool {
        address.wrapping_sub(object.address()) <= self.get(object).size
    }

    /// An address above every anonymous object so far, and below those to come.
    pub fn watermark(&self) -> u64 {
        self.next_anonymous
    }

    /// The writable objects that other modules can reach by name.
    pub fn visible(&self) -> impl Iterator<Item = Object> + '_ {
        let named = self.objects.iter().take_while(|(object, _)| object.is_named());
        named
            .filter(|(_, allocation)| allocation.kind == ObjectKind::Shared)
            .map(|(&object, _)| object)
    }

    pub fn snapshot(&self, object: Object) -> Snapshot {
        self.partial_snapshot(object, 0, u64::MAX)
    }

    /// As many as there are of the `size` bytes at `offset`.
    pub fn partial_snapshot(&self, object: Object, offset: u64, size: u64) -> Snapshot {
        let Allocation { name, content, .. } = self.get(object);
        let clamp = |at: u64| at.min(content.len() as u64) as usize;
        let range = clamp(offset)..clamp(offset.saturating_add(size));
        Snapshot { name: name.clone(), content: content.clone(), range }
    }
}

/// A number that looks unrelated to `seed`: two rounds of xorshift and Fibonacci hashing.
pub(super) fn mix(seed: u64) -> u64 {
    let stir = |value: u64| (value ^ value >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    stir(stir(seed.wrapping_add(1))).rotate_left(29)
}
