//! Types and operands for templates to use, and the checksum of what they compute.

use super::Feature;
use super::syntax::{F32, F64, Form, I1, I8, I16, I32, I64, Ty, Val, list};
use super::writer::{Generator, Offered};

/// So many of the last values are picked more often, so that computations build on each other.
const RECENT_VALUES: usize = 2;
/// An odd factor loses no bits of the checksum, and makes it depend on the order of its terms.
const CHECKSUM_FACTOR: u64 = 31;
/// A vector of more lanes goes into the checksum only by a reduction, which is shorter.
const MAX_EXTRACTED_LANES: u32 = 4;

/// The binary operations that are defined for all integers.
pub const TOTAL_OPS: &[&str] = &["add", "add", "sub", "mul", "and", "or", "xor"];

pub const INT_PREDICATES: &[&str] =
    &["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];

/// Structs and arrays that travel in integer registers, in vector registers, in both and in memory.
pub const AGGREGATES: &[Ty] = &[
    Ty::Struct(&[I32, I32]),
    Ty::Struct(&[I64, I1]),
    Ty::Struct(&[I8, I64]),
    Ty::Struct(&[I32, F64]),
    Ty::Struct(&[F32, F32, I16]),
    Ty::Struct(&[I64, I64, I64, I32]),
    Ty::Struct(&[I16, Ty::Struct(&[I8, I32]), Ty::Array(3, &I16)]),
    Ty::Array(2, &I64),
    Ty::Array(2, &Ty::Struct(&[I32, I8])),
];

impl Generator {
    /// Whether the program's features allow a type to be named, if not to be that of a value.
    pub fn has_type(&self, ty: Ty) -> bool {
        match ty {
            Ty::Ptr | Ty::Void | Ty::Int(1 | 8 | 16 | 32 | 64) => true,
            Ty::Int(..64) => self.has(Feature::OddIntegers),
            Ty::Int(_) => self.has(Feature::WideIntegers),
            Ty::Float(32 | 64) => self.has(Feature::Floats),
            Ty::Float(_) => self.has(Feature::RareFloats),
            Ty::IntVector(..) | Ty::FloatVector(..) => {
                self.has(Feature::Vectors) && self.has_type(ty.scalar())
            }
            Ty::Struct(fields) | Ty::Packed(fields) => {
                fields.iter().all(|&field| self.has_type(field))
            }
            Ty::Array(_, &element) => self.has_type(element),
        }
    }

    /// An integer type that machines have.
    pub fn plain_type(&mut self) -> Ty {
        self.pick(&[I8, I16, I32, I32, I32, I64, I64])
    }

    /// A scalar integer type; often that of a recent value, so that computations build on each
    /// other.
    pub fn int_type(&mut self) -> Ty {
        let recent = self.body.scope.values.last().map(|offered| offered.value.ty);
        match (self.below(10), recent) {
            (0..4, Some(ty @ Ty::Int(2..))) => ty,
            (4 | 5, _) if self.has(Feature::OddIntegers) => {
                Ty::Int(self.pick(&[1, 2, 3, 7, 9, 13, 24, 31, 33, 48, 63]))
            }
            (6 | 7, _) if self.has(Feature::WideIntegers) => {
                Ty::Int(self.pick(&[128, 128, 128, 65, 96, 129, 256]))
            }
            _ => self.plain_type(),
        }
    }

    pub fn float_type(&mut self) -> Ty {
        let widths: &[u32] =
            if self.has(Feature::RareFloats) { &[16, 32, 64, 80, 128] } else { &[32, 64] };
        Ty::Float(self.pick(widths))
    }

    /// A vector of integers, most often of a size that machines have.
    pub fn vector_type(&mut self) -> Ty {
        let bits = self.pick(&[8, 16, 32, 32, 64]);
        match self.below(12) {
            0..5 => Ty::IntVector(128 / bits, bits),
            5 | 6 => Ty::IntVector(256 / bits, bits),
            7 | 8 => Ty::IntVector(512 / bits, bits),
            9 if self.has(Feature::OddIntegers) => {
                Ty::IntVector(self.pick(&[2, 3, 4, 8]), self.pick(&[1, 7, 24]))
            }
            _ => Ty::IntVector(self.pick(&[1, 2, 2, 3, 4, 5, 8]), bits),
        }
    }

    /// An integer type or a vector of one.
    pub fn ints_type(&mut self) -> Ty {
        if self.has(Feature::Vectors) && self.chance(35) {
            self.vector_type()
        } else {
            self.int_type()
        }
    }

    /// A float type or a vector of one.
    pub fn floats_type(&mut self) -> Ty {
        if self.has(Feature::Vectors) && self.chance(35) {
            let widths: &[u32] =
                if self.has(Feature::RareFloats) { &[16, 32, 64] } else { &[32, 64] };
            return Ty::FloatVector(self.pick(&[2, 3, 4, 4, 8, 8, 16]), self.pick(widths));
        }
        self.float_type()
    }

    /// Any type but a pointer.
    pub fn any_type(&mut self) -> Ty {
        match self.below(10) {
            0..3 if self.has(Feature::Floats) => self.floats_type(),
            3 | 4 if self.has(Feature::Aggregates) => self.pick(AGGREGATES),
            5 if self.chance(40) => I1,
            _ => self.ints_type(),
        }
    }

    /// Offers a value to later templates. It must be well defined.
    pub fn offer(&mut self, value: Val) {
        self.body.scope.values.push(Offered { value, is_used: false });
    }

    pub fn offer_all(&mut self, values: &[Val]) {
        for &value in values {
            self.offer(value);
        }
    }

    /// Offers a value that has a use already, and so need not go into the checksum.
    pub fn offer_as_used(&mut self, value: Val) {
        self.body.scope.values.push(Offered { value, is_used: true });
    }

    pub fn offer_all_as_used(&mut self, values: &[Val]) {
        for &value in values {
            self.offer_as_used(value);
        }
    }

    pub fn constant(&mut self, ty: Ty) -> Val {
        Val::random(ty, self.word())
    }

    /// A constant or a variable.
    pub fn value(&mut self, ty: Ty) -> Val {
        if self.chance(30) { self.constant(ty) } else { self.variable(ty) }
    }

    /// A value in scope that `accept` takes; recent ones are likelier.
    pub fn existing(&mut self, accept: impl Fn(Ty) -> bool) -> Option<Val> {
        let values = &self.body.scope.values;
        let mut candidates: Vec<usize> =
            (0..values.len()).rev().filter(|&index| accept(values[index].value.ty)).collect();
        if self.chance(50) {
            candidates.truncate(RECENT_VALUES);
        }
        let choice = self.index_below(candidates.len().max(1));
        let offered = &mut self.body.scope.values[*candidates.get(choice)?];
        offered.is_used = true;
        Some(offered.value)
    }

    /// A value in scope, or else one made from such.
    pub fn variable(&mut self, ty: Ty) -> Val {
        if self.chance(80)
            && let Some(value) = self.existing(|other| other == ty)
        {
            return value;
        }
        let source = match self.existing(|ty| matches!(ty, Ty::Int(2..))) {
            Some(source) => source,
            None => self.load_any(I64),
        };
        let value = self.convert(source, ty);
        self.offer_as_used(value);
        value
    }

    /// A value of any type but a pointer that depends on the scalar integer `source`.
    pub fn convert(&mut self, source: Val, ty: Ty) -> Val {
        match ty {
            Ty::Int(_) => {
                let extension = self.pick(&["zext", "sext"]);
                self.resize(extension, source, ty)
            }
            Ty::Float(_) => {
                let cast = self.pick(&["sitofp", "sitofp", "uitofp"]);
                inst!(self, ty, "{cast} {source:#} to {ty}")
            }
            Ty::IntVector(lanes, _) | Ty::FloatVector(lanes, _) => {
                let lane = self.convert(source, ty.scalar());
                let rest = self.constant(ty);
                let vector = inst!(self, ty, "insertelement {rest:#}, {lane:#}, i32 0");
                if self.chance(30) {
                    return vector;
                }
                let mask = format!("<{lanes} x i32> zeroinitializer");
                let splat = inst!(self, ty, "shufflevector {vector:#}, {ty} poison, {mask}");
                let op = if ty.is_float() { "fadd" } else { self.pick(&["add", "xor", "mul"]) };
                inst!(self, ty, "{op} {splat:#}, {}", self.constant(ty))
            }
            _ => {
                let members = ty.members();
                let rest = self.constant(ty);
                let index = self.index_below(members.len());
                let member = self.convert(source, members[index]);
                inst!(self, ty, "insertvalue {rest:#}, {member:#}, {index}")
            }
        }
    }

    /// An integer or a vector of them, truncated or extended.
    pub fn resize(&mut self, extension: &str, value: Val, ty: Ty) -> Val {
        match value.ty.bits().cmp(&ty.bits()) {
            std::cmp::Ordering::Less => inst!(self, ty, "{extension} {value:#} to {ty}"),
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater => inst!(self, ty, "trunc {value:#} to {ty}"),
        }
    }

    /// A variable from 0 up to but excluding `bound`, which fits the type as a signed number or is
    /// a power of two.
    pub fn bounded(&mut self, ty: Ty, bound: u64) -> Val {
        let value = self.variable(ty);
        if bound.is_power_of_two() || self.chance(50) {
            return inst!(self, ty, "and {value:#}, {}", Val::int(ty, (1 << bound.ilog2()) - 1));
        }
        inst!(self, ty, "urem {value:#}, {}", Val::int(ty, bound as i64))
    }

    /// A comparison of two integers or vectors of them.
    pub fn comparison(&mut self, ty: Ty) -> Val {
        let left = self.variable(ty);
        let right = self.value(ty);
        self.any_icmp(left, right)
    }

    /// An `icmp` with any predicate.
    pub fn any_icmp(&mut self, left: Val, right: Val) -> Val {
        let predicate = self.pick(INT_PREDICATES);
        inst!(self, left.ty.ints(1), "icmp {predicate} {left:#}, {right}")
    }

    /// Any of the [`TOTAL_OPS`].
    pub fn any_binary(&mut self, left: Val, right: Val) -> Val {
        let op = self.pick(TOTAL_OPS);
        inst!(self, left.ty, "{op} {left:#}, {right}")
    }

    /// The two in either order.
    pub fn either_order(&mut self, first: Val, second: Val) -> [Val; 2] {
        let mut pair = [first, second];
        self.shuffle(&mut pair);
        pair
    }

    /// An `i1`: one in scope, the test of a bit, or a comparison.
    pub fn condition(&mut self) -> Val {
        if self.chance(35)
            && let Some(known) = self.existing(|ty| ty == I1)
        {
            return known;
        }
        let ty = self.int_type();
        let condition = if self.chance(25) {
            let bit = Val::int(ty, 1 << self.below(ty.bits().min(64).into()));
            let masked = inst!(self, ty, "and {:#}, {bit}", self.variable(ty));
            inst!(self, I1, "icmp {} {masked:#}, 0", self.pick(&["eq", "ne"]))
        } else {
            self.comparison(ty)
        };
        self.offer_as_used(condition);
        condition
    }

    /// Adds a value to the checksum. It must be well defined, and no pointer.
    pub fn add_to_checksum(&mut self, value: Val) {
        let ty = value.ty;
        match ty {
            Ty::Int(..=64) => {
                let word = self.convert(value, I64);
                self.body.checksum = self.mix(self.body.checksum, word);
            }
            Ty::Int(bits) => {
                for shift in (0..bits).step_by(64) {
                    let shifted = inst!(self, ty, "lshr {value:#}, {shift}");
                    let word = inst!(self, I64, "trunc {shifted:#} to i64");
                    self.add_to_checksum(word);
                }
            }
            Ty::Float(bits) | Ty::FloatVector(_, bits) => {
                let ints = ty.ints(bits);
                let number = self.without_nan(value);
                let encoding = inst!(self, ints, "bitcast {number:#} to {ints}");
                self.add_to_checksum(encoding);
            }
            Ty::IntVector(lanes, _) if lanes <= MAX_EXTRACTED_LANES && self.chance(50) => {
                for lane in 0..lanes {
                    let part = inst!(self, ty.scalar(), "extractelement {value:#}, i32 {lane}");
                    self.add_to_checksum(part);
                }
            }
            Ty::IntVector(lanes, _) => {
                // Distinct odd weights show lanes that have changed places.
                let weight = |lane: u32| Val::int(ty.scalar(), (2 * lane + 1).into());
                let weighted = inst!(self, ty, "mul {value:#}, <{}>", list((0..lanes).map(weight)));
                let total = self.intrinsic(ty.scalar(), "vector.reduce.add", &[ty], &[weighted]);
                self.add_to_checksum(total);
            }
            _ => {
                for (index, member) in ty.members().into_iter().enumerate() {
                    let part = inst!(self, member, "extractvalue {value:#}, {index}");
                    self.add_to_checksum(part);
                }
            }
        }
    }

    /// The checksum with one more `i64` in it.
    fn mix(&mut self, checksum: Val, word: Val) -> Val {
        if checksum.form == Form::Int(0) {
            return word;
        }
        if self.chance(50) {
            let op = self.pick(&["add", "sub", "xor"]);
            return inst!(self, I64, "{op} {checksum:#}, {word}");
        }
        let scaled = inst!(self, I64, "mul {checksum:#}, {CHECKSUM_FACTOR}");
        inst!(self, I64, "add {scaled:#}, {word}")
    }
}
