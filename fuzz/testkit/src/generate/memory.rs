//! Memory for templates to use. All of it is initialized, and every access is in bounds and
//! aligned.

use super::Feature;
use super::syntax::{F32, F64, Form, I8, I16, I32, I64, PTR, Ty, Val};
use super::writer::Generator;

/// Bytes that may be read as any type without padding bits.
#[derive(Clone, Copy)]
pub struct Region {
    pub base: Val,
    pub size: u64,
    pub align: u64,
    pub writable: bool,
}

/// What may be done with memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Permission {
    Read,
    Write,
}

/// The bytes of an `i64`. Regions that are made to order have a multiple of it.
const WORD_BYTES: u64 = 8;
/// A region of up to so many bytes may be initialized by one store for each word.
const MAX_STORED_BYTES: u64 = 32;
/// So many of the last regions are picked more often, so that accesses meet.
const RECENT_REGIONS: usize = 2;

impl Region {
    /// Writable bytes at an address with any alignment.
    pub fn unaligned(base: Val, size: u64) -> Self {
        Self { base, size, align: 1, writable: true }
    }
    /// The base with its alignment, for a call of a memory intrinsic.
    fn as_argument(self) -> String {
        format!("ptr align {} {}", self.align, self.base)
    }

    /// What remains at `base`, which is `offset` bytes in.
    pub fn at(self, base: Val, offset: u64) -> Self {
        Self { base, size: self.size - offset, align: self.align_at(offset), ..self }
    }

    /// The alignment of any multiple of `offset` bytes in.
    pub fn align_at(self, offset: u64) -> u64 {
        1 << (self.align | offset).trailing_zeros()
    }
}

/// Memory that is only ever accessed as one type, or as its members.
#[derive(Clone, Copy)]
pub struct Variable {
    pub address: Val,
    pub ty: Ty,
}

impl Generator {
    pub fn size_of(&self, ty: Ty) -> u64 {
        self.cx.size_of(ty.to_type(&self.cx))
    }

    /// The integer type as wide as a pointer.
    pub fn address_type(&self) -> Ty {
        Ty::Int(8 * self.size_of(PTR) as u32)
    }

    /// A type that any bytes are a value of.
    pub fn memory_type(&mut self) -> Ty {
        match self.below(12) {
            0 if self.has(Feature::OddIntegers) => Ty::Int(self.pick(&[24, 40, 48, 56])),
            1 if self.has(Feature::WideIntegers) => Ty::Int(self.pick(&[128, 128, 72, 256])),
            2 | 3 if self.has(Feature::Floats) => self.pick(&[F32, F64]),
            4..7 if self.has(Feature::Vectors) => self.pick(&[
                Ty::IntVector(4, 32),
                Ty::IntVector(16, 8),
                Ty::IntVector(2, 32),
                Ty::IntVector(3, 16),
                Ty::IntVector(4, 64),
                Ty::IntVector(16, 32),
            ]),
            _ => self.plain_type(),
        }
    }

    /// Uninitialized room in the function's frame.
    pub fn alloca(&mut self, ty: &dyn std::fmt::Display, align: u64) -> Val {
        let address = self.fresh(PTR);
        self.body.allocas += &format!("  {address} = alloca {ty}, align {align}\n");
        address
    }

    /// A new variable in the function's frame, which holds `value`.
    pub fn local(&mut self, value: Val) -> Variable {
        let align = self.cx.align_of(value.ty.to_type(&self.cx)).bytes();
        let address = self.alloca(&value.ty, align);
        emit!(self, "store {value:#}, {address:#}");
        Variable { address, ty: value.ty }
    }

    /// A new array of bytes in the function's frame, which the caller must write before it is read.
    pub fn uninitialized_region(&mut self, size: u64) -> Region {
        let base = self.alloca(&format!("[{size} x i8]"), WORD_BYTES);
        Region { base, size, align: WORD_BYTES, writable: true }
    }

    /// A new region of at least `size` bytes in the function's frame.
    pub fn local_region(&mut self, size: u64) -> Region {
        let size = size.next_multiple_of(WORD_BYTES);
        let align = self.pick(&[1, 4, 8, 8, 16, 16, 64]);
        let element = self.pick(&[I8, I32, I64]);
        let length = size / self.size_of(element);
        let base = self.alloca(&format!("[{length} x {element}]"), align);
        let region = Region { base, size, align, writable: true };
        self.initialize(region);
        region
    }

    /// Writes every byte of a region.
    pub fn initialize(&mut self, region: Region) {
        let length = Val::int(I64, region.size as i64);
        match self.below(3) {
            0 if region.size <= MAX_STORED_BYTES && region.size.is_multiple_of(WORD_BYTES) => {
                for offset in (0..region.size).step_by(WORD_BYTES as usize) {
                    let word = self.subregion(region, offset);
                    self.store_any(I64, word);
                }
            }
            1 => {
                let byte = self.value(I8);
                self.memset(region, byte, length);
            }
            _ => {
                let source = self.readable_region(region.size);
                self.memcpy(region, source, length);
            }
        }
    }

    /// A new region in a global variable, which every function may use.
    pub fn global_region(&mut self, size: u64, permission: Permission) -> Region {
        let size = size.next_multiple_of(WORD_BYTES);
        let writable = permission == Permission::Write;
        let symbol = self.fresh_symbol();
        let element = self.pick(&[&I8, &I16, &I32, &I64]);
        let length = size / self.size_of(*element);
        let content = self.constant(Ty::Array(length as u32, element));
        let linkage = self.pick(&["internal", "internal", "dso_local", ""]);
        let align = self.pick(&[8, 16]);
        let kind = if writable {
            self.pick(&["global", "global", "global", "thread_local global"])
        } else {
            "constant"
        };
        self.declare(format!("{symbol} = {linkage} {kind} {content:#}, align {align}"));
        let mut region = Region { base: symbol.address(), size, align, writable };
        if kind.starts_with("thread_local") {
            // Its address is no constant, so other functions do not get it.
            region.base = self.intrinsic(PTR, "threadlocal.address", &[PTR], &[region.base]);
        } else {
            self.globals.push(region);
        }
        region
    }

    /// Offers initialized memory to later templates.
    pub fn offer_region(&mut self, region: Region) {
        self.body.scope.regions.push(region);
    }

    /// A region of at least `size` bytes.
    pub fn readable_region(&mut self, size: u64) -> Region {
        self.region(size, Permission::Read)
    }

    /// A region of at least `size` bytes that is not constant.
    pub fn writable_region(&mut self, size: u64) -> Region {
        self.region(size, Permission::Write)
    }

    /// A region in scope, of which recent ones are likelier, or else a new one.
    fn region(&mut self, size: u64, permission: Permission) -> Region {
        let mut found = Vec::new();
        for &region in self.globals.iter().chain(&self.body.scope.regions) {
            if region.size >= size && (region.writable || permission == Permission::Read) {
                found.push(region);
            }
        }
        if found.is_empty() {
            return self.global_region(size, Permission::Write);
        }
        let first = if self.chance(50) { found.len().saturating_sub(RECENT_REGIONS) } else { 0 };
        self.pick(&found[first..])
    }

    /// What remains of a region, so many bytes in.
    pub fn subregion(&mut self, region: Region, offset: u64) -> Region {
        let base = self.offset("inbounds", region.base, offset as i64);
        region.at(base, offset)
    }

    /// Flags for a step forwards within an object.
    pub fn forward_flags(&mut self) -> &'static str {
        self.pick(&["", "inbounds", "inbounds", "inbounds nuw", "nusw", "nuw"])
    }

    /// Flags for a step in either direction within an object.
    pub fn backward_flags(&mut self) -> &'static str {
        self.pick(&["", "inbounds", "inbounds", "nusw"])
    }

    /// A type with this stride of which a store writes fewer bytes, if the program has one.
    fn padded_type(&self, stride: u64) -> Option<Ty> {
        const PADDED: [Ty; 5] =
            [Ty::Int(24), Ty::Int(48), Ty::IntVector(3, 8), Ty::IntVector(3, 16), Ty::Float(80)];
        PADDED.into_iter().find(|&ty| self.has_type(ty) && self.size_of(ty) == stride)
    }

    /// At least `size` bytes somewhere in a region.
    pub fn readable_place(&mut self, size: u64) -> Region {
        let region = self.readable_region(size);
        self.place_within(region, size)
    }

    /// At least `size` bytes somewhere in a region that is not constant.
    pub fn writable_place(&mut self, size: u64) -> Region {
        let region = self.writable_region(size);
        self.place_within(region, size)
    }

    /// Likewise, at an address with at least this alignment.
    pub fn aligned_place(&mut self, size: u64, align: u64) -> Region {
        let place = self.writable_place(size);
        if place.align >= align { place } else { self.shared_region() }
    }

    /// A part of `region` with at least `size` bytes, at a constant or a variable offset.
    fn place_within(&mut self, region: Region, size: u64) -> Region {
        let flags = self.forward_flags();
        let stride = if self.chance(80) {
            size.next_power_of_two().min(WORD_BYTES)
        } else {
            self.pick(&[1, 2, 3, 4, 12])
        };
        // With few steps to choose from, places often overlap.
        let max_steps = ((region.size - size) / stride).min(self.pick(&[1, 3, 100]));
        let offset = stride * self.below(max_steps + 1);
        match (self.below(10), region.base.form) {
            (0 | 1, _) => region,
            (2..5, _) if max_steps > 0 => {
                let max_offset = stride * max_steps;
                let ty = self.plain_type();
                let index = self.bounded(ty, max_steps + 1);
                let base = if self.chance(75) {
                    self.element(flags, region.base, stride, index)
                } else {
                    let last = self.offset(flags, region.base, max_offset as i64);
                    let negated = inst!(self, ty, "sub {ty} 0, {index}");
                    let flags = self.backward_flags();
                    self.element(flags, last, stride, negated)
                };
                Region { align: region.align_at(stride), ..region.at(base, max_offset) }
            }
            (5..8, Form::Symbol(symbol, start)) => {
                region.at(symbol.address_at(start + offset), offset)
            }
            _ => {
                let base = self.offset(flags, region.base, offset as i64);
                region.at(base, offset)
            }
        }
    }

    /// `base + stride * index`, where the index may first be extended.
    pub fn element(&mut self, flags: &str, base: Val, stride: u64, index: Val) -> Val {
        let index = if self.chance(70) { self.resize("sext", index, I64) } else { index };
        let gep = format!("getelementptr {flags}");
        if self.chance(30)
            && let Some(padded) = self.padded_type(stride)
        {
            inst!(self, PTR, "{gep} {padded}, {base:#}, {index:#}")
        } else if matches!(stride, 1 | 2 | 4 | 8) && self.chance(70) {
            inst!(self, PTR, "{gep} i{}, {base:#}, {index:#}", 8 * stride)
        } else if self.chance(50) {
            inst!(self, PTR, "{gep} [{stride} x i8], {base:#}, {index:#}")
        } else {
            inst!(self, PTR, "{gep} [0 x [{stride} x i8]], {base:#}, i64 0, {index:#}")
        }
    }

    pub fn load(&mut self, ty: Ty, place: Region) -> Val {
        inst!(self, ty, "load {ty}, {:#}, align {}", place.base, place.align)
    }

    pub fn store(&mut self, value: Val, place: Region) {
        let value = self.without_nan(value);
        emit!(self, "store {value:#}, {:#}, align {}", place.base, place.align);
    }

    /// The value, or zero for a NaN, whose bits are not specified.
    pub fn without_nan(&mut self, value: Val) -> Val {
        if !value.ty.is_float() {
            return value;
        }
        let is_number = inst!(self, value.ty.ints(1), "fcmp ord {value:#}, {value}");
        inst!(self, value.ty, "select {is_number:#}, {value:#}, {} zeroinitializer", value.ty)
    }

    /// Loads a value and offers it.
    pub fn offer_load(&mut self, ty: Ty, place: Region) {
        let value = self.load(ty, place);
        self.offer(value);
    }

    /// Stores any value of a type.
    pub fn store_any(&mut self, ty: Ty, place: Region) {
        let value = self.value(ty);
        self.store(value, place);
    }

    /// A load from the start of any region.
    pub fn load_any(&mut self, ty: Ty) -> Val {
        let region = self.readable_region(self.size_of(ty));
        self.load(ty, region)
    }

    pub fn memset(&mut self, to: Region, byte: Val, length: Val) {
        let name = format!("@llvm.memset.p0.{}", length.ty);
        self.declare(format!("declare void {name}(ptr, i8, {}, i1)", length.ty));
        emit!(self, "call void {name}({}, {byte:#}, {length:#}, i1 false)", to.as_argument());
    }

    /// The two regions must be the same or not overlap.
    pub fn memcpy(&mut self, to: Region, from: Region, length: Val) {
        self.copy_with("memcpy", to, from, length);
    }

    pub fn memmove(&mut self, to: Region, from: Region, length: Val) {
        self.copy_with("memmove", to, from, length);
    }

    fn copy_with(&mut self, intrinsic: &str, to: Region, from: Region, length: Val) {
        let name = format!("@llvm.{intrinsic}.p0.p0.{}", length.ty);
        let [to, from] = [to, from].map(Region::as_argument);
        self.declare(format!("declare void {name}(ptr, ptr, {}, i1)", length.ty));
        emit!(self, "call void {name}({to}, {from}, {length:#}, i1 false)");
    }

    /// Marks where an `alloca` comes to life.
    pub fn lifetime_start(&mut self, address: Val) {
        self.void_intrinsic("lifetime.start", &[PTR], &[address]);
    }

    /// Marks where an `alloca` dies.
    pub fn lifetime_end(&mut self, address: Val) {
        self.void_intrinsic("lifetime.end", &[PTR], &[address]);
    }

    /// Gives memory back to the heap.
    pub fn free(&mut self, address: Val) {
        self.declare("declare void @free(ptr) nounwind willreturn");
        emit!(self, "call void @free({address:#})");
    }

    /// The address in a pointer, as an integer.
    pub fn address_of(&mut self, pointer: Val) -> Val {
        let ty = self.address_type();
        inst!(self, ty, "ptrtoint {pointer:#} to {ty}")
    }
}
