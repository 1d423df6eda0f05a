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
    Ints(u32, u32),
    /// So many lanes of floats.
    Floats(u32, u32),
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
            Self::Int(bits) | Self::Float(bits) | Self::Ints(_, bits) | Self::Floats(_, bits) => {
                bits
            }
            _ => 0,
        }
    }

    pub fn lanes(self) -> Option<u32> {
        if let Self::Ints(lanes, _) | Self::Floats(lanes, _) = self { Some(lanes) } else { None }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_) | Self::Floats(..))
    }

    /// The type of a vector's lanes; any other type itself.
    pub fn scalar(self) -> Self {
        match self {
            Self::Ints(_, bits) => Self::Int(bits),
            Self::Floats(_, bits) => Self::Float(bits),
            _ => self,
        }
    }

    /// Integers of this width, as many as `self` has lanes.
    pub fn ints(self, bits: u32) -> Self {
        self.lanes().map_or(Self::Int(bits), |lanes| Self::Ints(lanes, bits))
    }

    /// Floats of this width, as many as `self` has lanes.
    pub fn floats(self, bits: u32) -> Self {
        self.lanes().map_or(Self::Float(bits), |lanes| Self::Floats(lanes, bits))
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
            Self::Ints(lanes, _) | Self::Floats(lanes, _) => {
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
            Self::Ints(lanes, _) | Self::Floats(lanes, _) => {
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
    Word(&'static str),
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

    pub fn word(ty: Ty, word: &'static str) -> Self {
        Self { ty, form: Form::Word(word) }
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
            Form::Word(word) => f.write_str(word),
            Form::Symbol(symbol, 0) => write!(f, "{symbol}"),
            Form::Symbol(symbol, offset) => {
                write!(f, "getelementptr inbounds (i8, ptr {symbol}, i32 {offset})")
            }
            Form::Block(name, label) => write!(f, "blockaddress({name}, {label})"),
        }
    }
}

fn write_constant(f: &mut Formatter<'_>, ty: Ty, random: &mut Random) -> fmt::Result {
    let (is_splat, first) = (ty.lanes().is_some() && random.chance(50), random.word());
    let mut member =
        |ty| Val { ty, form: Form::Random(if is_splat { first } else { random.word() }) };
    match ty {
        Ty::Int(bits) => write!(f, "{}", random.integer(bits)),
        Ty::Float(32) => write!(f, "0x{:016X}", f64::from(random.real() as f32).to_bits()),
        Ty::Float(64) => write!(f, "0x{:016X}", random.real().to_bits()),
        // Between 1/8 and 16, with a few random digits.
        Ty::Float(16) => write!(f, "0xH{:04X}", (0x3000 + random.below(0x1c00)) | (first & 0x8000)),
        Ty::Float(80) => write!(f, "0xK{:04X}{:016X}", 0x3ffc + random.below(7), first | 1 << 63),
        Ty::Float(_) => {
            write!(f, "0xL{first:016X}{:04X}{:012X}", 0x3ffc + random.below(7), random.word() >> 16)
        }
        Ty::Ptr => f.write_str("null"),
        Ty::Void => Ok(()),
        Ty::Ints(lanes, _) | Ty::Floats(lanes, _) => {
            write!(f, "<{}>", list((0..lanes).map(|_| member(ty.scalar()))))
        }
        Ty::Struct(_) => write!(f, "{{ {} }}", list(ty.members().into_iter().map(member))),
        Ty::Packed(_) => write!(f, "<{{ {} }}>", list(ty.members().into_iter().map(member))),
        Ty::Array(..) => write!(f, "[{}]", list(ty.members().into_iter().map(member))),
    }
}

/// A block of the function being written. `{}` prints it bare, and `{:#}` after `label`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub usize);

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
        Val { ty: PTR, form: Form::Symbol(self, 0) }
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
