//! Constants. A [`Constant`] is a small value that needs no context unless it is a [`Compound`].

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::{Context, Flags, GlobalId, Md, Name, Op, Type, TypeKind};

shared_id! {
    /// A [`Compound`] in the context.
    pub struct CompoundId, "compound";
}

/// A constant with its type. Each has one representation, so `==` tells whether two are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    /// An integer of up to 64 bits, zero-extended.
    Int(Type, u64),
    /// The encoding of a float of up to 64 bits.
    Float(Type, u64),
    /// `null`, `none` and `zeroinitializer`; never a scalar integer or float.
    Zero(Type),
    /// `undef`
    Undef(Type),
    /// `poison`
    Poison(Type),
    /// The address of a symbol.
    Global(Type, GlobalId),
    /// Anything larger.
    Compound(Type, CompoundId),
}

/// The variant of a [`Constant`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConstKind {
    /// [`Constant::Int`]
    Int,
    /// [`Constant::Float`]
    Float,
    /// [`Constant::Zero`]
    Zero,
    /// [`Constant::Undef`]
    Undef,
    /// [`Constant::Poison`]
    Poison,
    /// [`Constant::Global`]
    Global,
    /// [`Constant::Compound`]
    Compound,
}

impl Constant {
    /// The low bits of `value` as an integer of up to 64 bits.
    #[inline]
    pub fn int(ty: Type, value: u64) -> Self {
        let bits =
            ty.int_bits().filter(|&bits| bits <= 64).expect("an integer type of up to 64 bits");
        Self::Int(ty, value & (u64::MAX >> (64 - bits)))
    }

    /// `true` or `false`.
    #[inline]
    #[expect(clippy::fn_params_excessive_bools, reason = "it is the value")]
    pub fn bool(value: bool) -> Self {
        Self::Int(Type::I1, value.into())
    }

    /// The constant's type.
    #[inline]
    pub fn ty(self) -> Type {
        let (_, ty, _) = self.to_parts();
        ty
    }

    /// An integer of up to 64 bits, zero-extended.
    #[inline]
    pub fn as_int(self) -> Option<u64> {
        if let Self::Int(_, value) = self { Some(value) } else { None }
    }

    /// An integer of up to 64 bits, sign-extended.
    #[inline]
    pub fn as_signed(self) -> Option<i64> {
        let unused = 64u32.checked_sub(self.ty().int_bits()?)?;
        Some((self.as_int()? as i64) << unused >> unused)
    }

    /// Whether this is `undef` or `poison` as a whole.
    #[inline]
    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Undef(_) | Self::Poison(_))
    }

    /// The kind, the type and the payload, which is how a function's record stores a constant.
    #[inline]
    pub(crate) fn to_parts(self) -> (ConstKind, Type, u64) {
        match self {
            Self::Int(ty, value) => (ConstKind::Int, ty, value),
            Self::Float(ty, bits) => (ConstKind::Float, ty, bits),
            Self::Zero(ty) => (ConstKind::Zero, ty, 0),
            Self::Undef(ty) => (ConstKind::Undef, ty, 0),
            Self::Poison(ty) => (ConstKind::Poison, ty, 0),
            Self::Global(ty, id) => (ConstKind::Global, ty, id.0.into()),
            Self::Compound(ty, id) => (ConstKind::Compound, ty, id.0.into()),
        }
    }

    #[inline]
    pub(crate) fn from_parts(kind: ConstKind, ty: Type, payload: u64) -> Self {
        match kind {
            ConstKind::Int => Self::Int(ty, payload),
            ConstKind::Float => Self::Float(ty, payload),
            ConstKind::Zero => Self::Zero(ty),
            ConstKind::Undef => Self::Undef(ty),
            ConstKind::Poison => Self::Poison(ty),
            ConstKind::Global => Self::Global(ty, GlobalId(payload as u32)),
            ConstKind::Compound => Self::Compound(ty, CompoundId(payload as u32)),
        }
    }
}

/// The lasting identity of a block whose address is taken, unique in its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub Name);

/// The content of a constant too large for [`Constant`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Compound {
    /// An integer or float of over 64 bits: words from the least significant, without leading zero
    /// words.
    Wide(Box<[u64]>),
    /// An array of plain integers or floats of 8, 16, 32 or 64 bits, each little-endian whatever
    /// the data layout.
    Data(Box<[u8]>),
    /// The members of a struct, of a fixed vector, or of an array that is not [`Self::Data`].
    Aggregate(Box<[Constant]>),
    /// A scalable vector with this in every lane.
    Splat(Constant),
    /// An operation on constants that cannot be folded before linking.
    Expr(ConstantExpr),
    /// `blockaddress`
    BlockAddress(GlobalId, Label),
    /// `dso_local_equivalent`
    DsoLocalEquivalent(GlobalId),
    /// `no_cfi`
    NoCfi(GlobalId),
    /// `ptrauth`
    PtrAuth(Box<[Constant]>),
    /// Inline assembly, which is only ever called.
    Asm(InlineAsm),
    /// Metadata as the argument of an intrinsic.
    Metadata(Md),
}

impl Compound {
    /// The constants that this one is made of.
    pub fn operands(&self) -> &[Constant] {
        match self {
            Self::Aggregate(operands)
            | Self::PtrAuth(operands)
            | Self::Expr(ConstantExpr { operands, .. }) => operands,
            Self::Splat(lane) => std::slice::from_ref(lane),
            _ => &[],
        }
    }
}

/// A constant expression, with the operands of the instruction of the same [`Op`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConstantExpr {
    /// The operation.
    pub op: Op,
    /// Its flags, such as `inbounds`.
    pub flags: Flags,
    /// In the order that an instruction has them.
    pub operands: Box<[Constant]>,
    /// The bounds of a `getelementptr`'s `inrange`.
    pub in_range: Option<(i64, i64)>,
}

/// The callee of `call asm`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InlineAsm {
    /// The assembly, with `$0` and so on for its operands.
    pub template: Name,
    /// The outputs, inputs and clobbers, separated by commas.
    pub constraints: Name,
    /// `sideeffect`
    pub side_effects: bool,
    /// `alignstack`
    pub align_stack: bool,
    /// `inteldialect`
    pub intel_dialect: bool,
    /// `unwind`
    pub unwinds: bool,
}

impl InlineAsm {
    /// How many of the constraints stand for labels.
    pub(crate) fn label_count(&self, cx: &Context) -> usize {
        cx.bytes(self.constraints)
            .split(|&byte| byte == b',')
            .filter(|entry| entry.starts_with(b"!"))
            .count()
    }
}

/// The bytes per element if arrays of `element` can be [`Compound::Data`].
fn data_element_size(element: Type) -> Option<usize> {
    let bits = element.int_bits().or(element.float_kind().map(|kind| kind.bits()))?;
    matches!(bits, 8 | 16 | 32 | 64).then_some(bits as usize / 8)
}

/// The bytes of a [`Compound::Data`] with these elements, if they are all plain numbers that it
/// takes.
fn encode_as_data(elements: &[Constant]) -> Option<Vec<u8>> {
    let size = data_element_size(elements.first()?.ty())?;
    let mut bytes = Vec::with_capacity(size * elements.len());
    for element in elements {
        let (Constant::Int(_, bits) | Constant::Float(_, bits)) = element else { return None };
        bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
    }
    Some(bytes)
}

impl Context {
    /// Interns `content` as it is. Numbers, data and aggregates have constructors that find the one
    /// representation.
    pub fn compound_constant(&self, ty: Type, content: Compound) -> Constant {
        Constant::Compound(ty, CompoundId(self.compounds.intern(&content, || content.clone())))
    }

    /// The content of a compound constant.
    #[inline]
    pub fn compound(&self, id: CompoundId) -> &Compound {
        self.compounds.get(id.0)
    }

    /// The content of `constant`, if it is compound.
    #[inline]
    pub fn as_compound(&self, constant: Constant) -> Option<&Compound> {
        if let Constant::Compound(_, id) = constant { Some(self.compound(id)) } else { None }
    }

    /// The scalar integer or float with the low bits of `words`, which start at the least
    /// significant.
    pub fn number(&self, ty: Type, words: &[u64]) -> Constant {
        let bits = self.layout().bits(ty) as usize;
        let mut words = SmallVec::<[u64; 4]>::from(&words[..words.len().min(bits.div_ceil(64))]);
        if let Some(partial) = words.get_mut(bits / 64) {
            *partial &= (1 << (bits % 64)) - 1;
        }
        let low = words.first().copied().unwrap_or(0);
        match bits {
            ..=64 if ty.is_int() => Constant::Int(ty, low),
            ..=64 => Constant::Float(ty, low),
            _ => {
                let significant =
                    words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
                self.compound_constant(ty, Compound::Wide(words[..significant].into()))
            }
        }
    }

    /// `value`, sign-extended or truncated to an integer type of any width, or to each lane of a
    /// vector of integers.
    #[inline]
    pub fn int(&self, ty: Type, value: i64) -> Constant {
        match ty.int_bits() {
            Some(..=64) => Constant::int(ty, value as u64),
            _ => self.wide_or_vector_int(ty, value),
        }
    }

    fn wide_or_vector_int(&self, ty: Type, value: i64) -> Constant {
        let sign_word = (value >> 63) as u64;
        let mut words = vec![sign_word; self.layout().bits(ty.scalar()).div_ceil(64) as usize];
        words[0] = value as u64;
        self.splat(ty, self.number(ty.scalar(), &words))
    }

    /// The constant of any type whose bits are all zero.
    #[inline]
    pub fn zero(&self, ty: Type) -> Constant {
        match ty.kind() {
            TypeKind::Int(..=64) => Constant::Int(ty, 0),
            TypeKind::Int(_) | TypeKind::Float(_) => self.number(ty, &[]),
            _ => Constant::Zero(ty),
        }
    }

    /// Whether `constant` is [`Self::zero`].
    #[inline]
    pub fn is_zero(&self, constant: Constant) -> bool {
        match constant {
            Constant::Int(_, bits) | Constant::Float(_, bits) => bits == 0,
            Constant::Zero(_) => true,
            Constant::Compound(_, id) => {
                matches!(self.compound(id), Compound::Wide(words) if words.is_empty())
            }
            _ => false,
        }
    }

    /// Whether `constant` is a plain integer or float, of any width.
    pub fn is_number(&self, constant: Constant) -> bool {
        matches!(constant, Constant::Int(..) | Constant::Float(..))
            || matches!(self.as_compound(constant), Some(Compound::Wide(_)))
    }

    /// Whether a constant is computed from the address of a thread-local variable, and so differs
    /// between threads.
    pub fn depends_on_thread(&self, constant: Constant) -> bool {
        let mut pending: SmallVec<[Constant; 8]> = SmallVec::from_slice(&[constant]);
        // Constants share their parts, so a walk that forgot them could take exponential time.
        let mut seen = FxHashSet::default();
        while let Some(part) = pending.pop() {
            match part {
                Constant::Global(_, id) if self.global(id).thread_local.is_some() => return true,
                Constant::Compound(_, id) => {
                    let is_new = seen.insert(id);
                    if is_new {
                        pending.extend_from_slice(self.compound(id).operands());
                    }
                }
                _ => {}
            }
        }
        false
    }

    /// `scalar` in every lane of a vector type; for a scalar type, `scalar` itself.
    pub fn splat(&self, ty: Type, scalar: Constant) -> Constant {
        match ty.lanes() {
            Some(lanes) => self.aggregate(ty, &vec![scalar; lanes as usize]),
            None if ty.is_scalable() => self
                .uniform(ty, &[scalar])
                .unwrap_or_else(|| self.compound_constant(ty, Compound::Splat(scalar))),
            None => scalar,
        }
    }

    /// The constant that is in every lane of a vector; for a scalar, itself.
    pub fn as_splat(&self, constant: Constant) -> Option<Constant> {
        match self.as_compound(constant) {
            _ if !constant.ty().is_vector() => Some(constant),
            Some(&Compound::Splat(scalar)) => Some(scalar),
            Some(Compound::Aggregate(lanes)) => {
                lanes.iter().all(|&lane| lane == lanes[0]).then_some(lanes[0])
            }
            _ => self.uniform_member(constant, constant.ty().scalar()),
        }
    }

    /// The array of numbers whose little-endian encodings are `bytes`, as for [`Compound::Data`].
    pub fn data(&self, ty: Type, bytes: Vec<u8>) -> Constant {
        if bytes.iter().all(|&byte| byte == 0) {
            return Constant::Zero(ty);
        }
        self.compound_constant(ty, Compound::Data(bytes.into()))
    }

    /// The struct, array or fixed vector with these members.
    pub fn aggregate(&self, ty: Type, members: &[Constant]) -> Constant {
        if let Some(uniform) = self.uniform(ty, members) {
            return uniform;
        }
        if ty.is_array()
            && let Some(bytes) = encode_as_data(members)
        {
            return self.data(ty, bytes);
        }
        self.compound_constant(ty, Compound::Aggregate(members.into()))
    }

    /// `zeroinitializer`, `poison` or `undef` of type `ty`, if all the members are that.
    fn uniform(&self, ty: Type, members: &[Constant]) -> Option<Constant> {
        if members.iter().all(|&member| self.is_zero(member)) {
            Some(Constant::Zero(ty))
        } else if members.iter().all(|member| matches!(member, Constant::Poison(_))) {
            Some(Constant::Poison(ty))
        } else if members.iter().all(|member| matches!(member, Constant::Undef(_))) {
            Some(Constant::Undef(ty))
        } else {
            None
        }
    }

    /// The inverse of [`Self::uniform`]: any member of such a constant.
    fn uniform_member(&self, whole: Constant, member: Type) -> Option<Constant> {
        match whole {
            Constant::Zero(_) => Some(self.zero(member)),
            Constant::Undef(_) => Some(Constant::Undef(member)),
            Constant::Poison(_) => Some(Constant::Poison(member)),
            _ => None,
        }
    }

    /// A member of a constant struct, array or fixed vector; `None` out of range and for
    /// expressions.
    pub fn member_of(&self, whole: Constant, index: u64) -> Option<Constant> {
        let ty = self.member_type(whole.ty(), index)?;
        match self.as_compound(whole) {
            Some(Compound::Aggregate(members)) => Some(members[index as usize]),
            Some(Compound::Data(bytes)) => {
                let (size, mut word) = (data_element_size(ty)?, [0; 8]);
                word[..size].copy_from_slice(&bytes[index as usize * size..][..size]);
                Some(self.number(ty, &[u64::from_le_bytes(word)]))
            }
            _ => self.uniform_member(whole, ty),
        }
    }
}
