//! Objects and their bytes.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::loans::Loan;
use super::{State, Stop};
use crate::{Align, GlobalId, Label, Md};

/// The largest object, in bytes.
const MAX_SIZE: u64 = 1 << 22;
const MAX_SIZE_IN_LONG_RUN: u64 = 1 << 26;
/// Named objects start here, on pages of their own. Both ranges fit 32-bit pointers.
const NAMED_START: u64 = 0x1000_0000;
const ANONYMOUS: Range<u64> = 0x4000_0000..0x6000_0000;
const ANONYMOUS_END_IN_LONG_RUN: u64 = 0xf000_0000;
const PAGE: Align = Align::from_log2(12);
/// A time that the clock does not reach.
const NEVER: u64 = u64::MAX;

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
pub(super) struct Fragment {
    pub origin: Object,
    pub loan: Option<Loan>,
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
    pub(super) fragment: Option<Fragment>,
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

/// What an object is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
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
pub(super) enum Life {
    Live,
    /// After `lifetime.end`.
    Dormant,
    Freed,
}

pub(super) struct Allocation {
    pub name: Rc<str>,
    pub role: Role,
    pub life: Life,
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
    fn new(name: &str, role: Role, size: u64, align: Align) -> Self {
        Self {
            name: name.into(),
            role,
            life: Life::Live,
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
pub(super) struct Image(Vec<(Object, Life, Rc<Vec<Byte>>)>);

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
            life: Life::Freed,
            ..Allocation::new("", Role::Heap, MAX_SIZE_IN_LONG_RUN, PAGE)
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
        role: Role,
        size: u64,
        align: Align,
    ) -> Result<Object, Stop> {
        let (most, end) = match self.tombstone {
            Some(_) => (MAX_SIZE_IN_LONG_RUN, ANONYMOUS_END_IN_LONG_RUN),
            None => (MAX_SIZE, ANONYMOUS.end),
        };
        if size > most || align > PAGE {
            return Err(Stop::Unsupported("an allocation this large"));
        }
        if self.next_anonymous > end || self.next_named + size >= ANONYMOUS.start - PAGE.bytes() {
            return Err(Stop::Unsupported("a run that allocates this much"));
        }
        let place = |next: &mut u64, align: Align| {
            let address = align.round_up(*next);
            *next = address + size + 1;
            address
        };
        let address = match name {
            "" => place(&mut self.next_anonymous, align),
            _ => *self
                .addresses
                .entry(name.into())
                .or_insert_with(|| place(&mut self.next_named, PAGE)),
        };
        let junk =
            (address..address + size).map(|at| Byte::uncertain(scramble(at) as u8, State::Undef));
        let content = Rc::new(junk.collect());
        let object = Object(
            NonZeroU32::new(address as u32).ok_or(Stop::Unsupported("an object at address 0"))?,
        );
        self.objects
            .insert(object, Allocation { content, ..Allocation::new(name, role, size, align) });
        self.start_lifetime(object);
        Ok(object)
    }

    /// Notes that a new object's lifetime is yet to start.
    pub fn postpone_lifetime(&mut self, object: Object) {
        self.get_mut(object).lifetime = NEVER..NEVER;
    }

    pub fn start_lifetime(&mut self, object: Object) {
        let now = self.clock;
        self.clock += 1;
        let allocation = self.get_mut(object);
        (allocation.life, allocation.lifetime) = (Life::Live, now..NEVER);
    }

    pub fn end_lifetime(&mut self, object: Object, life: Life) {
        let now = self.clock;
        let allocation = self.get_mut(object);
        (allocation.life, allocation.lifetime.end) = (life, allocation.lifetime.end.min(now));
    }

    /// Whether two objects cannot share an address, because they are or were live together.
    pub fn are_apart(&self, a: Object, b: Object) -> bool {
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

    pub fn image(&self) -> Image {
        let present = self.objects.iter().filter(|(_, allocation)| allocation.life != Life::Freed);
        Image(
            present
                .map(|(&object, allocation)| (object, allocation.life, allocation.content.clone()))
                .collect(),
        )
    }

    /// The shared object called `name`, which holds `content` if it is new.
    pub fn buffer(&mut self, name: &str, content: &[u8]) -> Object {
        if let Some(object) = self.addresses.get(name).and_then(|&address| self.object_at(address))
        {
            return object;
        }
        let object = self
            .allocate(name, Role::Shared, content.len() as u64, PAGE)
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
            return drop(self.objects.remove(&object));
        }
        self.end_lifetime(object, Life::Freed);
        self.get_mut(object).content = Rc::default();
    }

    /// The object that an address is in or just past.
    pub fn object_at(&self, address: u64) -> Option<Object> {
        let (&object, _) = self
            .objects
            .range(..=Object(NonZeroU32::new(address.try_into().ok()?)?))
            .next_back()?;
        self.in_bounds(object, address).then_some(object)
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
        named.filter(|(_, allocation)| allocation.role == Role::Shared).map(|(&object, _)| object)
    }

    /// As many as there are of the `size` bytes at `offset`.
    pub fn snapshot(&self, object: Object, offset: u64, size: u64) -> Snapshot {
        let Allocation { name, content, .. } = self.get(object);
        let [start, end] =
            [offset, offset.saturating_add(size)].map(|at| at.min(content.len() as u64) as usize);
        Snapshot { name: name.clone(), content: content.clone(), range: start..end }
    }
}

/// A number that looks unrelated to `seed`.
pub(super) fn scramble(seed: u64) -> u64 {
    let stir = |value: u64| (value ^ value >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    stir(stir(seed.wrapping_add(1))).rotate_left(29)
}
