//! Types and operands for templates to use, and the checksum of what they compute.

use super::Feature;
use super::syntax::{F32, F64, Form, I1, I8, I16, I32, I64, Ty, Val};
use super::writer::Generator;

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
            Ty::Ints(..) | Ty::Floats(..) => {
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
        let recent = self
            .body
            .scope
            .values
            .last()
            .map(|(value, _)| value.ty)
            .filter(|ty| matches!(ty, Ty::Int(2..)));
        match (self.below(10), recent) {
            (0..4, Some(ty)) => ty,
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
        Ty::Float(if self.has(Feature::RareFloats) {
            self.pick(&[16, 32, 64, 80, 128])
        } else {
            self.pick(&[32, 64])
        })
    }

    /// A vector of integers, most often of a size that machines have.
    pub fn vector_type(&mut self) -> Ty {
        let bits = self.pick(&[8, 16, 32, 32, 64]);
        match self.below(10) {
            0..5 => Ty::Ints(128 / bits, bits),
            5 | 6 => Ty::Ints(256 / bits.max(16), bits),
            7 if self.has(Feature::OddIntegers) => {
                Ty::Ints(self.pick(&[2, 3, 4, 8]), self.pick(&[1, 7, 24]))
            }
            _ => Ty::Ints(self.pick(&[1, 2, 2, 3, 4, 5, 8]), bits),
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
            return Ty::Floats(self.pick(&[2, 3, 4, 4, 8]), self.pick(&[32, 64]));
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
        self.body.scope.values.push((value, false));
    }

    pub fn constant(&mut self, ty: Ty) -> Val {
        Val { ty, form: Form::Random(self.word()) }
    }

    /// A constant or a variable.
    pub fn value(&mut self, ty: Ty) -> Val {
        if self.chance(30) { self.constant(ty) } else { self.variable(ty) }
    }

    /// A value in scope that `accept` takes; recent ones are likelier.
    pub fn existing(&mut self, accept: impl Fn(Ty) -> bool) -> Option<Val> {
        let values = &self.body.scope.values;
        let found: Vec<_> =
            (0..values.len()).rev().filter(|&index| accept(values[index].0.ty)).collect();
        let window = if self.chance(50) { found.len().min(2) } else { found.len() };
        let index = *found.get(self.below(window.max(1) as u64) as usize)?;
        self.body.scope.values[index].1 = true;
        Some(self.body.scope.values[index].0)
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
        self.body.scope.values.push((value, true));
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
                inst!(self, ty, "{} {source:#} to {ty}", self.pick(&["sitofp", "sitofp", "uitofp"]))
            }
            Ty::Ints(lanes, _) | Ty::Floats(lanes, _) => {
                let (lane, rest) = (self.convert(source, ty.scalar()), self.constant(ty));
                let one = inst!(self, ty, "insertelement {rest:#}, {lane:#}, i32 0");
                if self.chance(30) {
                    return one;
                }
                let all = inst!(
                    self,
                    ty,
                    "shufflevector {one:#}, {ty} poison, <{lanes} x i32> zeroinitializer"
                );
                let op = if ty.is_float() { "fadd" } else { self.pick(&["add", "xor", "mul"]) };
                inst!(self, ty, "{op} {all:#}, {}", self.constant(ty))
            }
            _ => {
                let (members, rest) = (ty.members(), self.constant(ty));
                let index = self.below(members.len() as u64) as usize;
                inst!(
                    self,
                    ty,
                    "insertvalue {rest:#}, {:#}, {index}",
                    self.convert(source, members[index])
                )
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
        let (left, right) = (self.variable(ty), self.value(ty));
        inst!(self, ty.ints(1), "icmp {} {left:#}, {right}", self.pick(INT_PREDICATES))
    }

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
        self.body.scope.values.push((condition, true));
        condition
    }

    /// Adds a value to the checksum. It must be well defined, and no pointer.
    pub fn check(&mut self, value: Val) {
        let (ty, sum) = (value.ty, self.body.sum);
        match ty {
            Ty::Int(..=64) => {
                let word = self.convert(value, I64);
                self.body.sum = match sum.form {
                    Form::Int(0) => word,
                    _ if self.chance(50) => {
                        inst!(self, I64, "{} {sum:#}, {word}", self.pick(&["add", "sub", "xor"]))
                    }
                    _ => inst!(self, I64, "add {:#}, {word}", inst!(self, I64, "mul {sum:#}, 31")),
                };
            }
            Ty::Int(bits) => {
                for shift in (0..bits).step_by(64) {
                    let word = inst!(
                        self,
                        I64,
                        "trunc {:#} to i64",
                        inst!(self, ty, "lshr {value:#}, {shift}")
                    );
                    self.check(word);
                }
            }
            Ty::Float(bits) | Ty::Floats(_, bits) => {
                let number = self.without_nan(value);
                let encoding =
                    inst!(self, ty.ints(bits), "bitcast {number:#} to {}", ty.ints(bits));
                self.check(encoding);
            }
            Ty::Ints(lanes, _) if lanes <= 4 && self.chance(50) => {
                for lane in 0..lanes {
                    let part = inst!(self, ty.scalar(), "extractelement {value:#}, i32 {lane}");
                    self.check(part);
                }
            }
            Ty::Ints(lanes, _) => {
                let weights = super::syntax::list(
                    (0..lanes).map(|lane| Val::int(ty.scalar(), (2 * lane + 1).into())),
                );
                let weighted = inst!(self, ty, "mul {value:#}, <{weights}>");
                let total = self.intrinsic(ty.scalar(), "vector.reduce.add", &[ty], &[weighted]);
                self.check(total);
            }
            _ => {
                for (index, member) in ty.members().into_iter().enumerate() {
                    let part = inst!(self, member, "extractvalue {value:#}, {index}");
                    self.check(part);
                }
            }
        }
    }
}
