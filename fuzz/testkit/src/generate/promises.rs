//! Adds flags and metadata that hold on the standard inputs.
//!
//! A random `nsw` mostly makes poison, after which a run proves nothing. One that happens to hold
//! keeps the run defined, yet fails as soon as a pass carries it somewhere it does not belong. Code
//! that never runs gets any flags.

use gepard_ir::fold::fold;
use gepard_ir::interpret::{Datum, Observer};
use gepard_ir::{
    ApInt, BinOp, CastOp, Constant, Context, Flags, Function, GlobalId, KnownMd, MdKind, Metadata,
};
use gepard_ir::{Module, Op, Type, Value};
use rustc_hash::FxHashMap;

use crate::{Random, program};

/// What has held of one instruction so far.
struct Record {
    flags: Flags,
    /// The least and greatest value of a load, as signed numbers; `None` once it gave anything but
    /// a plain integer.
    bounds: Option<(i64, i64)>,
}

struct Recorder<'a> {
    cx: &'a Context,
    /// The values of each running call, where they are certain.
    frames: Vec<FxHashMap<Value, Option<Constant>>>,
    records: FxHashMap<(GlobalId, Value), Record>,
}

/// The fast-math flags that speak of the values, and so can hold.
const FLOAT_PROMISES: Flags = Flags::NNAN.union(Flags::NINF).union(Flags::NSZ);

fn possible_flags(op: Op, ty: Type) -> Flags {
    match op {
        Op::FCmp(_) => FLOAT_PROMISES,
        Op::Binary(_) | Op::FNeg | Op::Select | Op::Phi | Op::Intrinsic(..)
            if ty.scalar().is_float() =>
        {
            FLOAT_PROMISES
        }
        Op::Cast(CastOp::FpTrunc | CastOp::FpExt) => FLOAT_PROMISES,
        Op::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Shl) | Op::Cast(CastOp::Trunc) => {
            Flags::NUW | Flags::NSW
        }
        Op::Binary(BinOp::UDiv | BinOp::SDiv | BinOp::LShr | BinOp::AShr) => Flags::EXACT,
        Op::Binary(BinOp::Or) => Flags::DISJOINT,
        Op::Cast(CastOp::ZExt | CastOp::UiToFp) => Flags::NNEG,
        Op::ICmp(_) => Flags::SAMESIGN,
        _ => Flags::NONE,
    }
}

impl Record {
    fn new(func: &Function, inst: Value) -> Self {
        Self {
            flags: possible_flags(func.op(inst), func.ty(inst)),
            bounds: Some((i64::MAX, i64::MIN)),
        }
    }
}

/// The members of [`FLOAT_PROMISES`] that a float or a vector of floats keeps: it has no NaN, no
/// infinity, no zero.
fn float_promises(cx: &Context, constant: Constant) -> Flags {
    let ty = constant.ty();
    if let Some(lanes) = ty.lanes() {
        let lane_promises = |lane: u32| {
            cx.member_of(constant, lane.into()).map_or(Flags::NONE, |it| float_promises(cx, it))
        };
        return (0..lanes).map(lane_promises).fold(FLOAT_PROMISES, Flags::intersection);
    }
    let Some(bits) = cx.as_bits(constant) else { return Flags::NONE };
    let mut kept = if bits.shl(1).is_zero() { Flags::NONE } else { Flags::NSZ };
    for flag in [Flags::NNAN, Flags::NINF] {
        if fold(cx, Op::FNeg, ty, flag, &[constant])
            .is_some_and(|negated| negated != Constant::Poison(ty))
        {
            kept |= flag;
        }
    }
    kept
}

/// The number or vector of numbers that a datum certainly is.
fn as_constant(cx: &Context, ty: Type, datum: &Datum) -> Option<Constant> {
    let lane = |lane: &Datum| {
        let bits = &lane.as_scalar().filter(|lane| lane.is_exact() && lane.origin.is_none())?.bits;
        let integer = cx.apint(Type::int(bits.bits()), bits);
        if ty.scalar().is_int() {
            Some(integer)
        } else {
            fold(cx, Op::Cast(CastOp::BitCast), ty.scalar(), Flags::NONE, &[integer])
        }
    };
    match datum {
        _ if !ty.scalar().is_int() && !ty.scalar().is_float() => None,
        Datum::Scalar(_) => lane(datum),
        Datum::Members(lanes) => {
            Some(cx.aggregate(ty, &lanes.iter().map(lane).collect::<Option<Vec<_>>>()?))
        }
    }
}

impl Observer for Recorder<'_> {
    fn enter(&mut self, _: &Function) {
        self.frames.push(FxHashMap::default());
    }

    fn leave(&mut self) {
        self.frames.pop();
    }

    fn define(&mut self, func: &Function, value: Value, datum: &Datum) {
        let (cx, op, ty) = (self.cx, func.op(value), func.ty(value));
        let frame = self.frames.last_mut().expect("a call is running");
        let result = as_constant(cx, ty, datum);
        let record =
            self.records.entry((func.symbol(), value)).or_insert_with(|| Record::new(func, value));
        let known = |operand| func.as_constant(operand).or_else(|| *frame.get(&operand)?);
        if record.flags.intersects(FLOAT_PROMISES) {
            let kept = |number: Option<Constant>| {
                number.map_or(Flags::NONE, |number| float_promises(cx, number))
            };
            if ty.scalar().is_float() {
                record.flags &= kept(result);
            }
            // A phi has only the operand that it passes on.
            for operand in func
                .operands(value)
                .filter(|&operand| op != Op::Phi && func.ty(operand).scalar().is_float())
            {
                record.flags &= kept(known(operand));
            }
        } else if !record.flags.is_empty() {
            let operands: Option<Vec<_>> = func.operands(value).map(known).collect();
            let holds = |&flag: &Flags| {
                operands.as_ref().is_some_and(|operands| {
                    fold(cx, op, ty, flag, operands) == fold(cx, op, ty, Flags::NONE, operands)
                })
            };
            record.flags = record.flags.iter().filter(holds).collect();
        }
        let number = result.and_then(Constant::as_signed);
        record.bounds = record
            .bounds
            .zip(number)
            .map(|((low, high), number)| (low.min(number), high.max(number)));
        frame.insert(value, result);
    }
}

pub(super) fn add(module: &mut Module, random: &mut Random) {
    let percent = random.pick(&[0, 40, 70, 100]);
    if percent == 0 {
        return;
    }
    let mut recorder =
        Recorder { cx: &module.cx, frames: Vec::new(), records: FxHashMap::default() };
    program::run(module, &mut recorder);
    let mut records = recorder.records;
    let (functions, cx) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            let record =
                records.remove(&(func.symbol(), inst)).unwrap_or_else(|| Record::new(func, inst));
            let flags = record.flags.iter().filter(|_| random.chance(percent)).collect::<Flags>();
            func.set_flags(inst, func.flags(inst) | flags);
            if let (Op::Load(_), Some(bounds), Some(..=64)) =
                (func.op(inst), record.bounds, func.ty(inst).int_bits())
                && random.chance(percent / 3)
            {
                describe_load(func, cx, inst, bounds, random);
            }
        }
    }
}

fn describe_load(
    func: &mut Function,
    cx: &Context,
    load: Value,
    (low, high): (i64, i64),
    random: &mut Random,
) {
    let (ty, mut list) = (func.ty(load), cx.attachments(func.attachments(load)).to_vec());
    let (low, high) = if low > high { (0, 0) } else { (low, high) };
    let bits = cx.layout().bits(ty) as u32;
    let bounds = [low.into(), i128::from(high) + 1]
        .map(|bound| cx.apint(ty, &ApInt::from_signed(bits, bound)));
    let mut attach = |kind, operands: &[Constant]| {
        let operands = operands
            .iter()
            .map(|&operand| Some(cx.intern_metadata(Metadata::Constant(operand))))
            .collect();
        if list.iter().all(|entry| entry.0 != MdKind::Known(kind)) {
            list.push((MdKind::Known(kind), cx.intern_metadata(Metadata::Tuple(operands))));
        }
    };
    if bounds[0] != bounds[1] && random.chance(70) {
        attach(KnownMd::Range, &bounds);
    }
    if random.chance(50) {
        attach(KnownMd::NoUndef, &[]);
    }
    func.set_attachments(load, cx.intern_attachments(&list));
}
