//! Memory for templates to use. All of it is initialized, and every access is in bounds and aligned.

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

impl Region {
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
                Ty::Ints(4, 32),
                Ty::Ints(16, 8),
                Ty::Ints(2, 32),
                Ty::Ints(3, 16),
                Ty::Ints(4, 64),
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
        let address = self.alloca(&value.ty, self.cx.align_of(value.ty.to_type(&self.cx)).bytes());
        emit!(self, "store {value:#}, {address:#}");
        Variable { address, ty: value.ty }
    }

    /// A new region of at least `size` bytes in the function's frame.
    pub fn local_region(&mut self, size: u64) -> Region {
        let (size, align) = (size.next_multiple_of(8), self.pick(&[1, 4, 8, 8, 16, 16, 64]));
        let element = self.pick(&[I8, I32, I64]);
        let base =
            self.alloca(&format!("[{} x {element}]", size * 8 / u64::from(element.bits())), align);
        let region = Region { base, size, align, writable: true };
        self.initialize(region);
        region
    }

    /// Writes every byte of a region.
    pub fn initialize(&mut self, region: Region) {
        let length = Val::int(I64, region.size as i64);
        match self.below(3) {
            0 if region.size <= 32 && region.size.is_multiple_of(8) => {
                for offset in (0..region.size).step_by(8) {
                    let (word, value) =
                        (self.offset("inbounds", region.base, offset as i64), self.value(I64));
                    self.store(value, region.at(word, offset));
                }
            }
            1 => {
                let byte = self.value(I8);
                self.memset(region, byte, length);
            }
            _ => {
                let source = self.region(region.size, false);
                self.transfer("memcpy", region, source, length);
            }
        }
    }

    /// A new region in a global variable, which every function may use.
    pub fn global_region(&mut self, size: u64, writable: bool) -> Region {
        let (symbol, element, size) =
            (self.fresh_symbol(), self.pick(&[&I8, &I16, &I32, &I64]), size.next_multiple_of(8));
        let content = self.constant(Ty::Array(size as u32 * 8 / element.bits(), element));
        let (linkage, align) =
            (self.pick(&["internal", "internal", "dso_local", ""]), self.pick(&[8, 16]));
        let kind = if writable {
            self.pick(&["global", "global", "global", "thread_local global"])
        } else {
            "constant"
        };
        self.declare(format!("{symbol} = {linkage} {kind} {content:#}, align {align}"));
        let mut region = Region { base: symbol.address(), size, align, writable };
        if kind.starts_with("thread_local") {
            region.base = self.intrinsic(PTR, "threadlocal.address", &[PTR], &[region.base]);
        } else {
            self.globals.push(region);
        }
        region
    }

    /// A region of at least `size` bytes; recent ones are likelier.
    pub fn region(&mut self, size: u64, writes: bool) -> Region {
        let all = self.globals.iter().chain(&self.body.scope.regions);
        let found: Vec<_> = all
            .filter(|region| region.size >= size && (region.writable || !writes))
            .copied()
            .collect();
        match found.len() {
            0 => self.global_region(size, true),
            count if self.chance(50) => self.pick(&found[count.saturating_sub(2)..]),
            _ => self.pick(&found),
        }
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
            [Ty::Int(24), Ty::Int(48), Ty::Ints(3, 8), Ty::Ints(3, 16), Ty::Float(80)];
        PADDED.into_iter().find(|&ty| self.has_type(ty) && self.size_of(ty) == stride)
    }

    /// A part of some region with at least `size` bytes, at a constant or a variable offset.
    pub fn place(&mut self, size: u64, writes: bool) -> Region {
        let region = self.region(size, writes);
        let (slack, flags) = (region.size - size, self.forward_flags());
        let stride = if self.chance(80) {
            size.next_power_of_two().min(8)
        } else {
            self.pick(&[1, 2, 3, 4, 12])
        };
        let steps = (slack / stride).min(self.pick(&[1, 3, 100]));
        let offset = stride * self.below(steps + 1);
        match (self.below(10), region.base.form) {
            (0 | 1, _) => region,
            (2..5, _) if steps > 0 => {
                let ty = self.plain_type();
                let index = self.bounded(ty, steps + 1);
                let base = if self.chance(75) {
                    self.element(flags, region.base, stride, index)
                } else {
                    let last = self.offset(flags, region.base, (stride * steps) as i64);
                    let (backwards, flags) =
                        (inst!(self, ty, "sub {ty} 0, {index}"), self.backward_flags());
                    self.element(flags, last, stride, backwards)
                };
                Region { align: region.align_at(stride), ..region.at(base, stride * steps) }
            }
            (5..8, Form::Symbol(symbol, start)) => {
                region.at(Val { ty: PTR, form: Form::Symbol(symbol, start + offset) }, offset)
            }
            _ => region.at(self.offset(flags, region.base, offset as i64), offset),
        }
    }

    /// `base + stride * index`, where the index may first be extended.
    pub fn element(&mut self, flags: &str, base: Val, stride: u64, index: Val) -> Val {
        let index = if self.chance(70) { self.resize("sext", index, I64) } else { index };
        if self.chance(30)
            && let Some(padded) = self.padded_type(stride)
        {
            return inst!(self, PTR, "getelementptr {flags} {padded}, {base:#}, {index:#}");
        }
        match stride {
            1 | 2 | 4 | 8 if self.chance(70) => {
                inst!(self, PTR, "getelementptr {flags} i{}, {base:#}, {index:#}", 8 * stride)
            }
            _ if self.chance(50) => {
                inst!(self, PTR, "getelementptr {flags} [{stride} x i8], {base:#}, {index:#}")
            }
            _ => inst!(
                self,
                PTR,
                "getelementptr {flags} [0 x [{stride} x i8]], {base:#}, i64 0, {index:#}"
            ),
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

    /// A load from the start of any region.
    pub fn load_any(&mut self, ty: Ty) -> Val {
        let region = self.region(self.size_of(ty), false);
        self.load(ty, region)
    }

    pub fn memset(&mut self, to: Region, byte: Val, length: Val) {
        let ty = length.ty;
        self.declare(format!("declare void @llvm.memset.p0.{ty}(ptr, i8, {ty}, i1)"));
        emit!(
            self,
            "call void @llvm.memset.p0.{ty}(ptr align {} {}, {byte:#}, {length:#}, i1 false)",
            to.align,
            to.base
        );
    }

    /// A `memcpy` or `memmove`.
    pub fn transfer(&mut self, name: &str, to: Region, from: Region, length: Val) {
        let (ty, [to, from]) = (
            length.ty,
            [to, from].map(|place| format!("ptr align {} {}", place.align, place.base)),
        );
        self.declare(format!("declare void @llvm.{name}.p0.p0.{ty}(ptr, ptr, {ty}, i1)"));
        emit!(self, "call void @llvm.{name}.p0.p0.{ty}({to}, {from}, {length:#}, i1 false)");
    }

    /// Marks where an `alloca` comes to life or dies: `which` is `start` or `end`.
    pub fn lifetime(&mut self, which: &str, address: Val) {
        emit!(
            self,
            "{}",
            self.intrinsic_call("void", &format!("lifetime.{which}"), &[PTR], &[address])
        );
    }
}
