//! Constrained floating point: the intrinsics `llvm.experimental.constrained.*`, each of which is an
//! ordinary operation that obeys the rounding mode and raises exceptions.
//!
//! ```text
//! call double @llvm.experimental.constrained.fadd.f64(double %a, double %b,
//!                 metadata !"round.dynamic", metadata !"fpexcept.strict")
//! ```
//!
//! Their declarations say that they read and write inaccessible memory, which stands for the
//! floating-point environment. That alone keeps passes from moving, merging or deleting them.

use smallvec::SmallVec;

use crate::intrinsic::mangled_name;
use crate::verify::intrinsics::has_valid_type;
use crate::verify::typing::{self, Values};
use crate::{
    Attr, Attribute, BinOp, Builder, CastOp, Compound, Context, FloatPredicate, Function,
    Intrinsic, MemoryEffects, MemoryKind, Metadata, ModRef, Op, Sig, Signature, Tail, Type, Value,
};

const PREFIX: &str = "llvm.experimental.constrained.";
const TO_NEAREST: &str = "round.tonearest";

/// What a call of a constrained intrinsic does.
#[derive(Clone, Debug)]
pub struct Constrained {
    /// The ordinary operation.
    pub op: Op,
    /// Its operands. Unlike those of an instruction, they do not start with an intrinsic's callee.
    pub args: SmallVec<[Value; 3]>,
    /// Whether it is `fcmps`, which raises "invalid" for a quiet NaN too.
    pub is_signaling: bool,
    /// Whether the result is known to be that of the default rounding mode.
    pub rounds_to_nearest: bool,
    /// Whether the program may count on its exceptions: `fpexcept.strict`.
    pub must_raise: bool,
}

/// Whether a constrained intrinsic has an argument for the rounding mode.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RoundingArgument {
    Present,
    Absent,
}

/// `None` if `op` has no constrained form.
fn rounding_argument(op: Op) -> Option<RoundingArgument> {
    use Intrinsic::*;
    use RoundingArgument::{Absent, Present};
    match op {
        Op::Binary(op) if op.is_float() => Some(Present),
        Op::Cast(CastOp::FpTrunc | CastOp::SiToFp | CastOp::UiToFp) => Some(Present),
        Op::Cast(CastOp::FpExt | CastOp::FpToSi | CastOp::FpToUi) => Some(Absent),
        Op::FCmp(FloatPredicate::True | FloatPredicate::False) => None,
        Op::FCmp(_) => Some(Absent),
        Op::Intrinsic(which, ..) => match which {
            Sqrt | Fma | FMulAdd | Rint | NearbyInt | LRint | LLRint | LdExp | Pow | PowI | Sin
            | Cos | Tan | ASin | ACos | ATan | ATan2 | SinH | CosH | TanH | Exp | Exp2 | Log
            | Log2 | Log10 => Some(Present),
            Floor | Ceil | Trunc | Round | RoundEven | LRound | LLRound | MinNum | MaxNum
            | Minimum | Maximum => Some(Absent),
            _ => None,
        },
        _ => None,
    }
}

impl Constrained {
    /// `inst`, if it is a well-formed call of a constrained intrinsic.
    pub fn of(func: &Function, cx: &Context, inst: Value) -> Option<Self> {
        let Op::Intrinsic(Intrinsic::Other, ..) = func.op(inst) else { return None };
        let callee = cx.global(func.as_global(func.operand(inst, 0))?);
        let name = cx.bytes(callee.name()).strip_prefix(PREFIX.as_bytes())?;
        let keyword = name.split(|&byte| byte == b'.').next()?;

        let mut args = SmallVec::new();
        let mut strings = SmallVec::<[&[u8]; 2]>::new();
        for arg in func.operands(inst).skip(1) {
            match metadata_string(func, cx, arg) {
                Some(text) => strings.push(text),
                None => args.push(arg),
            }
        }
        let (&exceptions, modifiers) = strings.split_last()?;
        let ty = func.ty(inst);
        let op = if matches!(keyword, b"fcmp" | b"fcmps") {
            Op::FCmp(FloatPredicate::from_keyword(modifiers.first()?)?)
        } else if let Some(which) = Intrinsic::from_keyword(keyword) {
            // This comes before the casts, since `trunc` names one of each.
            Op::Intrinsic(which, signature_for(func, cx, ty, &args), Tail::Unmarked)
        } else if let Some(op) = BinOp::from_keyword(keyword) {
            Op::Binary(op)
        } else {
            Op::Cast(CastOp::from_keyword(keyword)?)
        };
        let rounds_to_nearest = match rounding_argument(op)? {
            RoundingArgument::Present => *modifiers.first()? == TO_NEAREST.as_bytes(),
            RoundingArgument::Absent => true,
        };
        if !is_well_typed(func, cx, op, ty, &args) {
            return None;
        }
        Some(Self {
            op,
            args,
            is_signaling: keyword == b"fcmps",
            rounds_to_nearest,
            must_raise: !matches!(exceptions, b"fpexcept.ignore" | b"fpexcept.maytrap"),
        })
    }
}

/// The text of an argument such as `metadata !"oeq"`.
fn metadata_string<'a>(func: &Function, cx: &'a Context, arg: Value) -> Option<&'a [u8]> {
    let &Compound::Metadata(id) = cx.as_compound(func.as_constant(arg)?)? else { return None };
    let Metadata::String(text) = *cx.metadata(id) else { return None };
    Some(cx.bytes(text))
}

fn signature_for(func: &Function, cx: &Context, result: Type, args: &[Value]) -> Sig {
    let params: SmallVec<[Type; 5]> = args.iter().map(|&arg| func.ty(arg)).collect();
    cx.sig(Signature::new(cx.function_type(result, &params, false)))
}

fn is_well_typed(func: &Function, cx: &Context, op: Op, ty: Type, args: &[Value]) -> bool {
    match op {
        Op::Intrinsic(which, sig, _) => has_valid_type(cx, which, cx.signature(sig).types(cx)),
        _ => typing::computation(cx, op, ty, &Values(func, args)).is_ok(),
    }
}

impl Builder<'_> {
    /// Adds an ordinary operation in the form that it must have in a `strictfp` function: as a
    /// constrained intrinsic that assumes the default environment. `operands` are those of the
    /// instruction. Returns `None`, and adds nothing, if it has no such form.
    pub fn constrained(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        let rounding = rounding_argument(op)?;
        let (keyword, args) = match op {
            Op::Intrinsic(which, ..) => (which.keyword(), &operands[1..]),
            _ => (op.keyword(), operands),
        };
        let types: SmallVec<[Type; 3]> = args.iter().map(|&arg| self.func.ty(arg)).collect();
        let name = mangled_name(&format!("{PREFIX}{keyword}"), &overloads(op, ty, &types)?);

        let mut args = SmallVec::<[Value; 5]>::from_slice(args);
        if let Op::FCmp(predicate) = op {
            args.push(self.metadata_string(predicate.keyword()));
        }
        if rounding == RoundingArgument::Present {
            args.push(self.metadata_string(TO_NEAREST));
        }
        args.push(self.metadata_string("fpexcept.ignore"));

        let cx = self.cx;
        let plain = signature_for(self.func, cx, ty, &args);
        let environment = MemoryEffects::NONE.with(MemoryKind::Inaccessible, ModRef::all());
        let flags =
            [Attr::NoCallback, Attr::NoFree, Attr::NoSync, Attr::NoUnwind, Attr::WillReturn];
        let mut attributes = flags.map(Attribute::Flag).to_vec();
        attributes.extend([Attribute::Flag(Attr::StrictFp), Attribute::Memory(environment)]);
        let declared =
            cx.sig(Signature { function: cx.attr_set(&attributes), ..cx.signature(plain).clone() });
        let callee = self.constant(cx.address_of(cx.declare_function(&name, declared)));
        Some(self.call_value(cx.with_strict_fp(plain), callee, &args))
    }

    fn metadata_string(&mut self, text: &str) -> Value {
        let id = self.cx.intern_metadata(Metadata::String(self.cx.name(text)));
        self.constant(self.cx.compound_constant(Type::METADATA, Compound::Metadata(id)))
    }
}

/// The types that the name of the constrained form of `op` is suffixed with. `None` for types that
/// only the ordinary form takes.
fn overloads(op: Op, result: Type, params: &[Type]) -> Option<Vec<Type>> {
    use Intrinsic::{LLRint, LLRound, LRint, LRound, LdExp, PowI};
    match op {
        Op::Intrinsic(LRint | LLRint | LRound | LLRound, ..) if result.is_vector() => None,
        Op::Intrinsic(PowI, ..) if params[1] != Type::I32 => None,
        Op::Cast(_) | Op::Intrinsic(LRint | LLRint | LRound | LLRound, ..) => {
            Some(vec![result, params[0]])
        }
        Op::Intrinsic(LdExp, ..) => Some(params.to_vec()),
        _ => Some(vec![params[0]]),
    }
}

impl Context {
    /// A call's signature with `strictfp`, which every call in a `strictfp` function must have.
    pub fn with_strict_fp(&self, sig: Sig) -> Sig {
        let mut signature = self.signature(sig).clone();
        if !self.attrs(signature.function).has(Attr::StrictFp) {
            let add = |list: &mut Vec<Attribute>| list.push(Attribute::Flag(Attr::StrictFp));
            signature.function = self.edit_attrs(signature.function, add);
        }
        self.sig(signature)
    }
}
