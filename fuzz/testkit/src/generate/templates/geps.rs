//! `getelementptr` in full: elements with padding, indices of every width and sign, every flag, and
//! vectors of addresses.
//!
//! The templates in [`super::addresses`] spell a few simple addresses in the ways that passes look
//! for. These take any path through any type, and show where it leads by an access, by a second
//! spelling of it, or by its distance from the base.

use super::addresses::{ACCESS_BYTES, access, unknown_base};
use super::{Template, template};
use crate::generate::Feature::{OddIntegers, Vectors, WideIntegers};
use crate::generate::memory::Region;
use crate::generate::syntax::{I8, I16, I32, I64, PTR, Ty, Val, list};
use crate::generate::writer::Generator;

/// The passes that take an address apart into a base, indices and an offset.
const DECOMPOSERS: &[&str] = &["sink-addresses", "separate-offsets", "simplify"];

pub const TEMPLATES: &[Template] = &[
    template(accessed_path, 20, DECOMPOSERS),
    template(two_spellings, 8, &["simplify", "gvn", "dse"]),
    template(distance, 8, &["simplify"]),
    template(constant_expression, 3, &["sccp", "simplify"]),
    template(vector_of_addresses, 8, &[]).needing(Vectors),
];

const I24: Ty = Ty::Int(24);
const I48: Ty = Ty::Int(48);
const PACKED: Ty = Ty::Packed(&[I8, I32]);

/// What a `getelementptr` steps over. For many the stride exceeds the store size, or a member
/// follows padding.
const ELEMENTS: &[Ty] = &[
    I8,
    I16,
    I32,
    I64,
    PTR,
    Ty::Int(1),
    I24,
    I24,
    I48,
    I48,
    Ty::Float(80),
    Ty::Float(80),
    Ty::IntVector(3, 8),
    Ty::IntVector(3, 32),
    Ty::IntVector(3, 32),
    Ty::IntVector(4, 16),
    Ty::IntVector(4, 1),
    Ty::Struct(&[]),
    Ty::Struct(&[I32, I8]),
    Ty::Struct(&[I8, I64, I16]),
    Ty::Struct(&[I8, Ty::Array(2, &I24), Ty::IntVector(3, 16)]),
    PACKED,
    Ty::Packed(&[I8, I24, I16]),
    Ty::Array(0, &I32),
    Ty::Array(3, &I24),
    Ty::Array(2, &I48),
    Ty::Array(2, &Ty::Float(80)),
    Ty::Array(3, &Ty::IntVector(3, 8)),
    Ty::Array(3, &PACKED),
    Ty::Array(2, &Ty::Array(3, &I16)),
    Ty::Array(2, &Ty::Array(2, &I24)),
    Ty::Array(2, &Ty::IntVector(3, 32)),
];

/// How many bytes a second use of a path may start from the first.
const MAX_SHIFT: i64 = 8;

/// Where the indices of a path may lead.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// A few elements either way, so that the address can lie in an object.
    Near,
    /// The same, by constants only.
    NearConstant,
    /// Anywhere: the offset may wrap.
    Anywhere,
}

/// The element type and the indices of a `getelementptr`.
struct Path {
    element: Ty,
    indices: Vec<Val>,
    /// The offset is `field_bytes` plus each index here times its stride.
    terms: Vec<Term>,
    field_bytes: i64,
    /// Unless it may lead anywhere, bounds on the offset and on each partial sum of it.
    lowest: i64,
    highest: i64,
    has_negative_index: bool,
}

struct Term {
    index: Val,
    stride: i64,
}

impl Path {
    /// A random path. With `lanes`, the first index is a vector.
    fn random(g: &mut Generator, reach: Reach, lanes: Option<u32>) -> Self {
        let available: Vec<_> = ELEMENTS.iter().copied().filter(|&ty| g.has_type(ty)).collect();
        let element = g.pick(&available);
        let mut path = Self {
            element,
            indices: Vec::new(),
            terms: Vec::new(),
            field_bytes: 0,
            lowest: 0,
            highest: 0,
            has_negative_index: false,
        };
        path.step_over(g, element, reach, lanes);
        let mut current = element;
        while g.chance(75) {
            current = match current {
                Ty::Struct(fields) | Ty::Packed(fields) if !fields.is_empty() => {
                    path.step_into(g, current, fields)
                }
                Ty::Array(_, &inner) => path.step_over(g, inner, reach, None),
                Ty::IntVector(_, 8 | 16 | 32) => path.step_over(g, current.scalar(), reach, None),
                _ => break,
            };
        }
        path
    }

    /// Adds an index that picks one of a struct's fields, and returns that.
    fn step_into(&mut self, g: &mut Generator, whole: Ty, fields: &[Ty]) -> Ty {
        let field = g.below(fields.len() as u64);
        let (_, offset) =
            g.cx.member(whole.to_type(&g.cx), field).expect("the struct has this field");
        self.indices.push(Val::int(I32, field as i64));
        self.field_bytes += offset as i64;
        self.highest += offset as i64;
        fields[field as usize]
    }

    /// Adds an index that counts in `element`, and returns that. An array's index may leave the
    /// array.
    fn step_over(
        &mut self,
        g: &mut Generator,
        element: Ty,
        reach: Reach,
        lanes: Option<u32>,
    ) -> Ty {
        let stride = g.size_of(element) as i64;
        let bits = index_bits(g);
        let ty = match lanes {
            Some(lanes) => Ty::IntVector(lanes, bits.next_power_of_two().min(64)),
            None => Ty::Int(bits),
        };
        let index = match reach {
            Reach::Near | Reach::NearConstant => self.near_index(g, reach, ty, stride),
            Reach::Anywhere => g.value(ty),
        };
        self.indices.push(index);
        self.terms.push(Term { index, stride });
        element
    }

    /// A constant or a variable from -3 to 3.
    fn near_index(&mut self, g: &mut Generator, reach: Reach, ty: Ty, stride: i64) -> Val {
        let low = g.pick(&[-3, -2, -2, -1, -1, 0, 0, 0]);
        let (index, high) = if reach == Reach::NearConstant || g.chance(35) {
            let number = g.between(low, low + 2);
            (Val::int(ty, number), number)
        } else {
            let count = g.pick(&[2, 4]);
            let unsigned = g.bounded(ty, count);
            let unsigned = g.maybe_opaque(40, unsigned);
            let index = inst!(g, ty, "add {unsigned:#}, {}", Val::int(ty, low));
            (g.maybe_opaque(30, index), low + count as i64 - 1)
        };
        self.lowest += low * stride;
        self.highest += high.max(0) * stride;
        self.has_negative_index |= low < 0;
        index
    }

    /// A pointer from which the path stays within writable memory.
    fn start(&self, g: &mut Generator) -> Val {
        let object = unknown_base(g, self.extent() + MAX_SHIFT as u64);
        let flags = g.forward_flags();
        let start = g.offset(flags, object, -self.lowest);
        g.maybe_opaque(40, start)
    }

    /// How many bytes an access through the path may touch.
    fn extent(&self) -> u64 {
        (self.highest - self.lowest) as u64 + ACCESS_BYTES
    }

    /// Any flags that hold from [`Self::start`].
    fn flags(&self, g: &mut Generator) -> &'static str {
        if self.has_negative_index {
            return g.backward_flags();
        }
        g.pick(&["", "inbounds", "nusw", "nuw", "inbounds nuw", "nusw nuw"])
    }

    /// `base` comes with its type.
    fn write(&self, g: &mut Generator, flags: &str, base: Val) -> Val {
        self.write_from(g, flags, &format!("{base:#}"))
    }

    /// The same for a base that comes as text, with its type.
    fn write_from(&self, g: &mut Generator, flags: &str, base: &str) -> Val {
        inst!(g, PTR, "getelementptr {flags} {}, {base}, {}", self.element, list(&self.indices))
    }

    /// The same address, by arithmetic on bytes.
    fn write_in_bytes(&self, g: &mut Generator, base: Val) -> Val {
        let ty = g.address_type();
        let mut address = g.offset("", base, self.field_bytes);
        for &Term { index, stride } in &self.terms {
            let index = g.resize("sext", index, ty);
            let bytes = inst!(g, ty, "mul {index:#}, {stride}");
            address = inst!(g, PTR, "getelementptr i8, {address:#}, {bytes:#}");
        }
        address
    }
}

/// Narrower than an address, as wide, or wider.
fn index_bits(g: &mut Generator) -> u32 {
    match g.below(8) {
        0 if g.has(OddIntegers) => g.pick(&[7, 24, 33]),
        1 if g.has(WideIntegers) => 128,
        _ => g.pick(&[8, 16, 32, 32, 64, 64]),
    }
}

/// An access through a path, perhaps in another block, and perhaps one from a nearby start that can
/// share its indices.
fn accessed_path(g: &mut Generator) {
    let mut path = Path::random(g, Reach::Near, None);
    let start = path.start(g);
    let flags = path.flags(g);
    let first = path.indices[0];
    let address_bits = g.address_type().bits();
    if flags.is_empty() && first.ty.bits() > address_bits {
        // The bits beyond those of an address do not count.
        path.indices[0] = inst!(g, first.ty, "xor {first:#}, {}", 5u128 << address_bits);
    }
    let address = path.write(g, flags, start);
    if g.chance(40) {
        let shift = g.between(1, MAX_SHIFT);
        let nearby = g.offset(flags, start, shift);
        let neighbour = path.write(g, flags, nearby);
        access(g, neighbour);
    }
    if g.chance(60) {
        access(g, address);
    } else {
        let condition = g.condition();
        g.if_then(condition, |g| access(g, address));
    }
}

/// A store through a path and one through its offset in bytes, which only a wrong decomposition
/// tells apart.
fn two_spellings(g: &mut Generator) {
    let path = Path::random(g, Reach::Near, None);
    let start = path.start(g);
    let flags = path.flags(g);
    let typed = path.write(g, flags, start);
    let in_bytes = path.write_in_bytes(g, start);
    let [first, second] = g.either_order(typed, in_bytes).map(|base| Region::unaligned(base, 1));
    g.store_any(I8, first);
    g.store_any(I8, second);
    g.offer_load(I8, first);
}

/// How far a path leads, with indices of any size.
fn distance(g: &mut Generator) {
    let path = Path::random(g, Reach::Anywhere, None);
    let start = unknown_base(g, 1);
    let address = path.write(g, "", start);
    let to = g.address_of(address);
    let from = g.address_of(start);
    let bytes = inst!(g, to.ty, "sub {to:#}, {from}");
    g.offer(bytes);
}

/// A path through a variable as a constant expression, in an instruction or in another variable's
/// initializer.
fn constant_expression(g: &mut Generator) {
    let path = Path::random(g, Reach::NearConstant, None);
    let variable = g.fresh_symbol();
    let content = g.constant(Ty::Array(path.extent() as u32, &I8));
    g.declare(format!("{variable} = internal global {content:#}"));
    let start = variable.address_at(-path.lowest as u64);
    let flags = path.flags(g);
    let indices = list(&path.indices);
    let expression = format!("getelementptr {flags} ({}, {start:#}, {indices})", path.element);
    let value = if g.chance(50) {
        inst!(g, I32, "load i32, ptr {expression}, align 1")
    } else {
        let holder = g.fresh_symbol();
        let kind = g.pick(&["global", "internal constant"]);
        g.declare(format!("{holder} = {kind} ptr {expression}"));
        let address = inst!(g, PTR, "load ptr, ptr {holder}");
        inst!(g, I32, "load i32, {address:#}, align 1")
    };
    g.offer(value);
}

/// A vector as the first index, as the base, or as both.
fn vector_of_addresses(g: &mut Generator) {
    let lanes = g.pick(&[2, 2, 3, 4]);
    let has_vector_index = g.chance(75);
    let path = Path::random(g, Reach::Near, has_vector_index.then_some(lanes));
    let start = path.start(g);
    let flags = path.flags(g);
    // `Ty` has no vectors of pointers, so these values say `PTR` and their type is spelled out.
    let pointers = format!("<{lanes} x ptr>");
    let mask = format!("<{lanes} x i32> zeroinitializer");
    let one = inst!(g, PTR, "insertelement {pointers} poison, {start:#}, i32 0");
    let starts = inst!(g, PTR, "shufflevector {pointers} {one}, {pointers} poison, {mask}");
    let addresses = if has_vector_index && g.chance(60) {
        path.write(g, flags, start)
    } else {
        path.write_from(g, flags, &format!("{pointers} {starts}"))
    };
    if g.chance(50) {
        let lane = g.below(lanes.into());
        let address = inst!(g, PTR, "extractelement {pointers} {addresses}, i32 {lane}");
        access(g, address);
    } else {
        let ty = Ty::IntVector(lanes, g.address_type().bits());
        let to = inst!(g, ty, "ptrtoint {pointers} {addresses} to {ty}");
        let from = inst!(g, ty, "ptrtoint {pointers} {starts} to {ty}");
        let bytes = inst!(g, ty, "sub {to:#}, {from}");
        g.offer(bytes);
    }
}
