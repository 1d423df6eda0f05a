//! Arguments for a function of any signature.

use gepard_ir::fold::fold;
use gepard_ir::interpret::{Datum, Interpreter, Stop};
use gepard_ir::{
    ApInt, Attr, Attributes, CastOp, Constant, Context, Flags, Function, Op, Type, TypeAttr,
    TypeKind,
};

use crate::Random;

/// The size of the buffer behind a pointer, and how much of it lies before the pointer.
const BUFFER_BYTES: usize = 1536;
const BUFFER_LEAD: u64 = 256;

/// Makes the arguments of one trial. The same seed gives the same arguments in a module and in its
/// translation.
pub(crate) struct Arguments<'a> {
    random: Random,
    /// The integers that the source mentions: the likeliest places for behaviour to change.
    landmarks: &'a [ApInt],
    buffers: u32,
    /// A buffer that further pointers may point into.
    shareable: Option<String>,
}

/// The integer constants in a function.
pub(crate) fn landmarks(func: &Function, cx: &Context) -> Vec<ApInt> {
    let operands = func.all_insts().flat_map(|inst| func.operands(inst));
    operands.filter_map(|operand| cx.as_apint(cx.as_splat(func.as_constant(operand)?)?)).collect()
}

impl<'a> Arguments<'a> {
    pub fn new(seed: u64, landmarks: &'a [ApInt]) -> Self {
        Self { random: Random::new(seed), landmarks, buffers: 0, shareable: None }
    }

    /// A value for a parameter. `is_exclusive` tells whether a pointer must alias no other.
    pub fn make(
        &mut self,
        run: &mut Interpreter<'_>,
        cx: &Context,
        ty: Type,
        is_exclusive: bool,
    ) -> Result<Datum, Stop> {
        if let Some(count) = cx.member_count(ty) {
            let members = (0..count).filter_map(|index| cx.member_type(ty, index));
            return members.map(|ty| self.make(run, cx, ty, is_exclusive)).collect();
        }
        let constant = match ty.kind() {
            _ if self.random.chance(2) => Constant::Poison(ty),
            TypeKind::Pointer(_) if self.random.chance(95) => {
                return Ok(self.pointer(run, ty, is_exclusive));
            }
            TypeKind::Int(bits) => cx.apint(ty, &self.integer(bits)),
            TypeKind::Float(_) => {
                let double = Constant::Float(Type::F64, self.random.real().to_bits());
                fold(cx, Op::Cast(CastOp::FpTrunc), ty, Flags::NONE, &[double])
                    .unwrap_or(Constant::Poison(ty))
            }
            _ => cx.zero(ty),
        };
        run.argument(constant)
    }

    fn integer(&mut self, bits: u32) -> ApInt {
        if self.landmarks.is_empty() || self.random.chance(70) {
            return self.random.integer(bits);
        }
        let nudge = ApInt::from_signed(bits, self.random.between(-1, 1).into());
        self.random.pick(self.landmarks).sext_or_trunc(bits).add(&nudge)
    }

    fn pointer(&mut self, run: &mut Interpreter<'_>, ty: Type, is_exclusive: bool) -> Datum {
        if let Some(name) = self.shareable.as_ref().filter(|_| !is_exclusive)
            && self.random.chance(40)
        {
            return run.buffer(
                name,
                &[],
                ty,
                BUFFER_LEAD + self.random.pick(&[0, 0, 0, 4, 8, 16, 40]),
            );
        }
        self.buffers += 1;
        let name = format!("buffer {}", self.buffers);
        let density = self.random.pick(&[15, 90, 100]);
        let byte = |_| if self.random.chance(density) { self.random.word() as u8 } else { 0 };
        let pointer =
            run.buffer(&name, &(0..BUFFER_BYTES).map(byte).collect::<Vec<_>>(), ty, BUFFER_LEAD);
        if !is_exclusive {
            self.shareable = Some(name);
        }
        pointer
    }
}

/// Whether a parameter's attributes rule out that another one points to the same memory.
pub(crate) fn is_exclusive(attrs: &Attributes) -> bool {
    attrs.has(Attr::NoAlias) || attrs.type_of(TypeAttr::StructRet).is_some()
}
