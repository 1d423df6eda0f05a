//! Random arguments for a function of any signature.
//!
//! Integers are often near a constant of the function. A pointer points into a buffer of random
//! bytes, which it may share with an earlier pointer, so that a pass cannot ignore aliasing.

use gepard_ir::fold::fold;
use gepard_ir::interpret::{Datum, Interpreter, Stop};
use gepard_ir::{
    ApInt, Attr, Attributes, CastOp, Constant, Context, Flags, Function, Op, Type, TypeAttr,
    TypeKind,
};

use crate::Random;

/// The size of the buffer behind a pointer: room for a loop over a few hundred elements.
const BUFFER_BYTES: usize = 1536;
/// How many of those bytes lie before the pointer, for negative offsets.
const BUFFER_LEAD: u64 = 256;
/// How many bytes after the first pointer into a buffer a later one may point. Most are equal to
/// it or overlap its accesses.
const ALIAS_DISTANCES: &[u64] = &[0, 0, 0, 4, 8, 16, 40];
/// What share of a buffer's bytes may be random, in percent. The zeros between them end strings
/// and keep loaded numbers small.
const RANDOM_BYTE_PERCENTS: &[u64] = &[15, 90, 100];
/// How many scalars in a hundred are poison. Few, since most such runs cannot be judged.
const POISON_PERCENT: u64 = 2;
/// How many pointers in a hundred are not null. Most, for the same reason.
const NONNULL_PERCENT: u64 = 95;
/// How many pointers in a hundred share a buffer, where they may.
const ALIAS_PERCENT: u64 = 40;
/// How many integers in a hundred are unrelated to the function's constants.
const UNRELATED_PERCENT: u64 = 70;

/// Whether another parameter may point to the memory that this one points to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aliasing {
    MayAlias,
    NoAlias,
}

impl Aliasing {
    pub fn of(attrs: &Attributes) -> Self {
        if attrs.has(Attr::NoAlias) || attrs.type_of(TypeAttr::StructRet).is_some() {
            Self::NoAlias
        } else {
            Self::MayAlias
        }
    }
}

/// Makes the arguments of one trial. The same seed gives the same arguments in a module and in its
/// translation.
pub(crate) struct Arguments<'a> {
    random: Random,
    /// The integers that the source mentions: the likeliest places for behaviour to change.
    constants: &'a [ApInt],
    buffer_count: u32,
    /// The name of a buffer that further pointers may point into.
    shareable: Option<String>,
}

/// The integer constants in a function, with those that fill a vector.
pub(crate) fn integer_constants(func: &Function, cx: &Context) -> Vec<ApInt> {
    let operands = func.all_insts().flat_map(|inst| func.operands(inst));
    operands.filter_map(|operand| cx.as_apint(cx.as_splat(func.as_constant(operand)?)?)).collect()
}

impl<'a> Arguments<'a> {
    pub fn new(seed: u64, constants: &'a [ApInt]) -> Self {
        Self { random: Random::new(seed), constants, buffer_count: 0, shareable: None }
    }

    /// A value for the next parameter.
    pub fn make(
        &mut self,
        interpreter: &mut Interpreter<'_>,
        cx: &Context,
        ty: Type,
        aliasing: Aliasing,
    ) -> Result<Datum, Stop> {
        if let Some(count) = cx.member_count(ty) {
            let mut members = Vec::new();
            for member in (0..count).filter_map(|index| cx.member_type(ty, index)) {
                members.push(self.make(interpreter, cx, member, aliasing)?);
            }
            return Ok(members.into_iter().collect());
        }
        if self.random.chance(POISON_PERCENT) {
            return interpreter.argument(Constant::Poison(ty));
        }
        let constant = match ty.kind() {
            TypeKind::Pointer(_) if self.random.chance(NONNULL_PERCENT) => {
                return Ok(self.pointer(interpreter, ty, aliasing));
            }
            TypeKind::Int(bits) => cx.apint(ty, &self.integer(bits)),
            TypeKind::Float(_) => {
                let double = Constant::Float(Type::F64, self.random.real().to_bits());
                fold(cx, Op::Cast(CastOp::FpTrunc), ty, Flags::NONE, &[double])
                    .unwrap_or(Constant::Poison(ty))
            }
            _ => cx.zero(ty),
        };
        interpreter.argument(constant)
    }

    fn integer(&mut self, bits: u32) -> ApInt {
        if self.constants.is_empty() || self.random.chance(UNRELATED_PERCENT) {
            return self.random.integer(bits);
        }
        let nudge = ApInt::from_signed(bits, self.random.between(-1, 1).into());
        self.random.pick(self.constants).sext_or_trunc(bits).add(&nudge)
    }

    fn pointer(
        &mut self,
        interpreter: &mut Interpreter<'_>,
        ty: Type,
        aliasing: Aliasing,
    ) -> Datum {
        if aliasing == Aliasing::MayAlias
            && let Some(name) = &self.shareable
            && self.random.chance(ALIAS_PERCENT)
        {
            let offset = BUFFER_LEAD + self.random.pick(ALIAS_DISTANCES);
            return interpreter.buffer(name, &[], ty, offset);
        }
        self.buffer_count += 1;
        let name = format!("buffer {}", self.buffer_count);
        let pointer = interpreter.buffer(&name, &self.buffer_content(), ty, BUFFER_LEAD);
        if aliasing == Aliasing::MayAlias {
            self.shareable = Some(name);
        }
        pointer
    }

    fn buffer_content(&mut self) -> Vec<u8> {
        let percent = self.random.pick(RANDOM_BYTE_PERCENTS);
        let mut bytes = vec![0; BUFFER_BYTES];
        for byte in &mut bytes {
            if self.random.chance(percent) {
                *byte = self.random.word() as u8;
            }
        }
        bytes
    }
}
