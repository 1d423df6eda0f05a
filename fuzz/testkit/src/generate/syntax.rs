//! Types, operands and labels, which print as LLVM's text.

use std::fmt::{self, Display, Formatter};

use gepard_ir::{Context, FloatKind, StructBody, Type, TypeData};

use crate::Random;

/// A type. Numbers give widths in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    Int(u32),
    Float(u32),
    Ptr,
    /// Only for the result of a function.
    Void,
    /// So many lanes of integers.
    IntVector(u32, u32),
    /// So many lanes of floats.
    FloatVector(u32, u32),
    Struct(&'static [Ty]),
    /// A struct without padding.
    Packed(&'static [Ty]),
    Array(u32, &'static Ty),
}

pub const I1: Ty = Ty::Int(1);
pub const I8: Ty = Ty::Int(8);
pub const I16: Ty = Ty::Int(16);
pub const I32: Ty = Ty::Int(32);
pub const I64: Ty = Ty::Int(64);
pub const F32: Ty = Ty::Float(32);
pub const F64: Ty = Ty::Float(64);
pub const PTR: Ty = Ty::Ptr;
pub const VOID: Ty = Ty::Void;

impl Ty {
    /// The width of a number, or of each lane.
    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits)
            | Self::Float(bits)
            | Self::IntVector(_, bits)
            | Self::FloatVector(_, bits) => bits,
            _ => 0,
        }
    }

    pub fn lanes(self) -> Option<u32> {
        match self {
            Self::IntVector(lanes, _) | Self::FloatVector(lanes, _) => Some(lanes),
            _ => None,
        }
    }

    pub fn is_vector(self) -> bool {
        self.lanes().is_some()
    }

    /// Whether it is a struct or an array with members.
    pub fn is_aggregate(self) -> bool {
        !self.members().is_empty()
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_) | Self::FloatVector(..))
    }

    /// The type of a vector's lanes; any other type itself.
    pub fn scalar(self) -> Self {
        match self {
            Self::IntVector(_, bits) => Self::Int(bits),
            Self::FloatVector(_, bits) => Self::Float(bits),
            _ => self,
        }
    }

    /// Integers of this width, as many as `self` has lanes.
    pub fn ints(self, bits: u32) -> Self {
        self.lanes().map_or(Self::Int(bits), |lanes| Self::IntVector(lanes, bits))
    }

    /// Floats of this width, as many as `self` has lanes.
    pub fn floats(self, bits: u32) -> Self {
        self.lanes().map_or(Self::Float(bits), |lanes| Self::FloatVector(lanes, bits))
    }

    /// The members of a struct or an array; none for other types.
    pub fn members(self) -> Vec<Self> {
        match self {
            Self::Struct(fields) | Self::Packed(fields) => fields.to_vec(),
            Self::Array(length, &element) => vec![element; length as usize],
            _ => Vec::new(),
        }
    }

    /// The suffix that the type gives an intrinsic's name.
    pub fn mangled(self) -> String {
        let lanes = self.lanes().map(|lanes| format!("v{lanes}")).unwrap_or_default();
        match self {
            Self::Ptr => "p0".into(),
            _ => format!("{lanes}{}{}", if self.is_float() { 'f' } else { 'i' }, self.bits()),
        }
    }

    fn float_kind(bits: u32) -> FloatKind {
        *FloatKind::ALL.iter().find(|kind| kind.bits() == bits).expect("a format has this width")
    }

    pub fn to_type(self, cx: &Context) -> Type {
        match self {
            Self::Int(bits) => Type::int(bits),
            Self::Float(bits) => Type::float(Self::float_kind(bits)),
            Self::Ptr => Type::PTR,
            Self::Void => Type::VOID,
            Self::IntVector(lanes, _) | Self::FloatVector(lanes, _) => {
                Type::vector(self.scalar().to_type(cx), lanes)
                    .expect("the lanes are few and narrow")
            }
            Self::Struct(fields) => {
                cx.struct_type(&fields.iter().map(|field| field.to_type(cx)).collect::<Vec<_>>())
            }
            Self::Packed(fields) => {
                let fields = fields.iter().map(|field| field.to_type(cx)).collect();
                cx.intern_type(TypeData::Struct(StructBody { fields, packed: true }))
            }
            Self::Array(length, element) => cx.array_type(element.to_type(cx), length.into()),
        }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(bits) => write!(f, "i{bits}"),
            Self::Float(bits) => f.write_str(Self::float_kind(bits).keyword()),
            Self::Ptr => f.write_str("ptr"),
            Self::Void => f.write_str("void"),
            Self::IntVector(lanes, _) | Self::FloatVector(lanes, _) => {
                write!(f, "<{lanes} x {}>", self.scalar())
            }
            Self::Struct(fields) => write!(f, "{{ {} }}", list(fields)),
            Self::Packed(fields) => write!(f, "<{{ {} }}>", list(fields)),
            Self::Array(length, element) => write!(f, "[{length} x {element}]"),
        }
    }
}

/// The items with their types, between commas.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item:#}")).collect::<Vec<_>>().join(", ")
}

/// An operand. `{}` prints it bare, and `{:#}` after its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Val {
    pub ty: Ty,
    pub form: Form,
}

/// How an operand is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Local(u32),
    /// This number, in every lane.
    Int(i64),
    /// The constant that this seed stands for.
    Random(u64),
    /// `undef` and the like.
    Literal(&'static str),
    /// So many bytes into a symbol.
    Symbol(Symbol, u64),
    /// The address of a block of a function.
    Block(Symbol, Label),
}

impl Val {
    /// An integer constant, or a vector of them. It wraps to fit.
    pub fn int(ty: Ty, value: i64) -> Self {
        let unused = 64u32.saturating_sub(ty.bits());
        Self { ty, form: Form::Int(value << unused >> unused) }
    }

    /// An operand that is spelled just so.
    pub fn literal(ty: Ty, text: &'static str) -> Self {
        Self { ty, form: Form::Literal(text) }
    }

    pub fn local(ty: Ty, number: u32) -> Self {
        Self { ty, form: Form::Local(number) }
    }

    /// The constant that `seed` stands for.
    pub fn random(ty: Ty, seed: u64) -> Self {
        Self { ty, form: Form::Random(seed) }
    }
}

impl Display for Val {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            write!(f, "{} ", self.ty)?;
        }
        match self.form {
            Form::Local(number) => write!(f, "%v{number}"),
            Form::Int(_) if self.ty.lanes().is_some() => {
                write!(f, "splat ({:#})", Self { ty: self.ty.scalar(), ..*self })
            }
            Form::Int(value) => write!(f, "{value}"),
            Form::Random(seed) => write_constant(f, self.ty, &mut Random::new(seed)),
            Form::Literal(text) => f.write_str(text),
            Form::Symbol(symbol, 0) => write!(f, "{symbol}"),
            Form::Symbol(symbol, offset) => {
                write!(f, "getelementptr inbounds (i8, ptr {symbol}, i32 {offset})")
            }
            Form::Block(name, label) => write!(f, "blockaddress({name}, {label})"),
        }
    }
}

fn write_constant(f: &mut Formatter<'_>, ty: Ty, random: &mut Random) -> fmt::Result {
    let is_splat = ty.is_vector() && random.chance(50);
    let word = random.word();
    match ty {
        Ty::Int(bits) => write!(f, "{}", random.integer(bits)),
        Ty::Float(bits) => write_float(f, bits, word, random),
        Ty::Ptr => f.write_str("null"),
        Ty::Void => Ok(()),
        Ty::IntVector(lanes, _) | Ty::FloatVector(lanes, _) => {
            let lanes = if is_splat {
                list(vec![Val::random(ty.scalar(), word); lanes as usize])
            } else {
                constants(&vec![ty.scalar(); lanes as usize], random)
            };
            write!(f, "<{lanes}>")
        }
        Ty::Struct(fields) => write!(f, "{{ {} }}", constants(fields, random)),
        Ty::Packed(fields) => write!(f, "<{{ {} }}>", constants(fields, random)),
        Ty::Array(..) => write!(f, "[{}]", constants(&ty.members(), random)),
    }
}

/// A [`list`] with a random constant of each type.
fn constants(types: &[Ty], random: &mut Random) -> String {
    let mut members = Vec::new();
    for &ty in types {
        members.push(Val::random(ty, random.word()));
    }
    list(members)
}

/// A float in LLVM's hexadecimal forms. In the rare formats its magnitude is from 1/8 up to 16, and
/// `digits` supplies some of its bits.
fn write_float(f: &mut Formatter<'_>, bits: u32, digits: u64, random: &mut Random) -> fmt::Result {
    const HALF_ONE_EIGHTH: u64 = 0x3000;
    const HALF_SIXTEEN: u64 = 0x4c00;
    const HALF_SIGN: u64 = 0x8000;
    // The biased exponents of the same two numbers in `x86_fp80` and `fp128`.
    const EXPONENT_OF_ONE_EIGHTH: i64 = 0x3ffc;
    const EXPONENT_OF_SIXTEEN: i64 = 0x4003;
    const X87_INTEGER_BIT: u64 = 1 << 63;
    match bits {
        16 => {
            let magnitude = HALF_ONE_EIGHTH + random.below(HALF_SIXTEEN - HALF_ONE_EIGHTH);
            write!(f, "0xH{:04X}", magnitude | (digits & HALF_SIGN))
        }
        32 => write!(f, "0x{:016X}", f64::from(random.real() as f32).to_bits()),
        64 => write!(f, "0x{:016X}", random.real().to_bits()),
        _ => {
            let exponent = random.between(EXPONENT_OF_ONE_EIGHTH, EXPONENT_OF_SIXTEEN - 1);
            if bits == 80 {
                return write!(f, "0xK{exponent:04X}{:016X}", digits | X87_INTEGER_BIT);
            }
            // The low half of an `fp128` comes first.
            write!(f, "0xL{digits:016X}{exponent:04X}{:012X}", random.word() >> 16)
        }
    }
}

/// A block of the function being written. `{}` prints it bare, and `{:#}` after `label`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub usize);

impl Label {
    pub const ENTRY: Self = Self(0);
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}%b{}", if f.alternate() { "label " } else { "" }, self.0)
    }
}

/// A function or variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Named(&'static str),
    Numbered(u32),
}

impl Symbol {
    pub fn address(self) -> Val {
        self.address_at(0)
    }

    /// The constant address so many bytes in.
    pub fn address_at(self, offset: u64) -> Val {
        Val { ty: PTR, form: Form::Symbol(self, offset) }
    }
}

impl Display for Symbol {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => write!(f, "@{name}"),
            Self::Numbered(number) => write!(f, "@s{number}"),
        }
    }
}
