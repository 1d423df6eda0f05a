//! Adds the poison flags and metadata that hold on the standard inputs.
//!
//! A random `nsw` mostly makes poison, after which a run proves nothing. So the program is run
//! first. Each instruction starts with every flag that it can have, and loses those that an
//! execution breaks; code that never runs keeps them all. A flag that is left keeps the run
//! defined, yet fails as soon as a pass carries it somewhere it does not belong.

use gepard_ir::fold::fold;
use gepard_ir::interpret::{Datum, Observer};
use gepard_ir::{
    ApInt, BinOp, CastOp, Constant, Context, Flags, Function, GlobalId, KnownMd, MdKind, Metadata,
    Module, Op, Type, Value,
};
use rustc_hash::FxHashMap;

use crate::{Random, program};

/// What share of the flags that hold a program may get, in percent.
const FLAG_PERCENTS: &[u64] = &[0, 40, 70, 100];
/// Metadata on a load is so many times rarer than a flag, as it is in real code.
const METADATA_RARITY: u64 = 3;
/// The fast-math flags that speak of the values, and so can hold.
const FLOAT_FLAGS: Flags = Flags::NNAN.union(Flags::NINF).union(Flags::NSZ);

pub(super) fn add_flags_and_metadata(module: &mut Module, random: &mut Random) {
    let percent = random.pick(FLAG_PERCENTS);
    if percent == 0 {
        return;
    }
    let mut recorder = Recorder { cx: &module.cx, frames: Vec::new(), facts: FxHashMap::default() };
    program::run(module, &mut recorder);
    let mut recorded = recorder.facts;
    let (functions, cx) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            let facts =
                recorded.remove(&(func.symbol(), inst)).unwrap_or_else(|| Facts::new(func, inst));
            let mut flags = func.flags(inst);
            for flag in facts.flags {
                if random.chance(percent) {
                    flags |= flag;
                }
            }
            func.set_flags(inst, flags);
            let is_integer_load = matches!(func.op(inst), Op::Load(_))
                && func.ty(inst).int_bits().is_some_and(|bits| bits <= 64);
            if is_integer_load
                && let Some(range) = facts.range
                && random.chance(percent / METADATA_RARITY)
            {
                annotate_load(func, cx, inst, range, random);
            }
        }
    }
}

/// What has held of one instruction so far.
struct Facts {
    flags: Flags,
    /// `None` once it gave anything but a plain integer.
    range: Option<SignedRange>,
}

impl Facts {
    fn new(func: &Function, inst: Value) -> Self {
        let flags = possible_flags(func.op(inst), func.ty(inst));
        Self { flags, range: Some(SignedRange::EMPTY) }
    }
}

/// The numbers from `min` to `max`, both included.
#[derive(Clone, Copy, PartialEq)]
struct SignedRange {
    min: i64,
    max: i64,
}

impl SignedRange {
    const EMPTY: Self = Self { min: i64::MAX, max: i64::MIN };

    fn including(self, number: i64) -> Self {
        Self { min: self.min.min(number), max: self.max.max(number) }
    }
}

fn possible_flags(op: Op, ty: Type) -> Flags {
    match op {
        Op::FCmp(_) | Op::Cast(CastOp::FpTrunc | CastOp::FpExt) => FLOAT_FLAGS,
        Op::Binary(_) | Op::FNeg | Op::Select | Op::Phi | Op::Intrinsic(..)
            if ty.scalar().is_float() =>
        {
            FLOAT_FLAGS
        }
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

/// Watches the runs of a program.
struct Recorder<'a> {
    cx: &'a Context,
    /// One for each running call.
    frames: Vec<Frame>,
    facts: FxHashMap<(GlobalId, Value), Facts>,
}

/// The values of one call; `None` where they are not certain.
#[derive(Default)]
struct Frame(FxHashMap<Value, Option<Constant>>);

impl Frame {
    fn get(&self, func: &Function, value: Value) -> Option<Constant> {
        func.as_constant(value).or_else(|| *self.0.get(&value)?)
    }

    /// The [`FLOAT_FLAGS`] that hold of the operands and the result of an instruction.
    fn float_flags_kept(
        &self,
        func: &Function,
        cx: &Context,
        inst: Value,
        result: Option<Constant>,
    ) -> Flags {
        let mut kept = FLOAT_FLAGS;
        if func.ty(inst).scalar().is_float() {
            kept &= float_flags_of(cx, result);
        }
        // A phi has only the operand that it passes on.
        if func.op(inst) != Op::Phi {
            for operand in func.operands(inst) {
                if func.ty(operand).scalar().is_float() {
                    kept &= float_flags_of(cx, self.get(func, operand));
                }
            }
        }
        kept
    }

    /// Those of `flags` with which an instruction gives what it gives without.
    fn integer_flags_kept(
        &self,
        func: &Function,
        cx: &Context,
        inst: Value,
        flags: Flags,
    ) -> Flags {
        let operands: Option<Vec<Constant>> =
            func.operands(inst).map(|operand| self.get(func, operand)).collect();
        let Some(operands) = operands else { return Flags::NONE };
        let result_with = |flag| fold(cx, func.op(inst), func.ty(inst), flag, &operands);
        flags.iter().filter(|&flag| result_with(flag) == result_with(Flags::NONE)).collect()
    }
}

impl Observer for Recorder<'_> {
    fn enter(&mut self, _: &Function) {
        self.frames.push(Frame::default());
    }

    fn leave(&mut self) {
        self.frames.pop();
    }

    fn define(&mut self, func: &Function, value: Value, datum: &Datum) {
        let cx = self.cx;
        let frame = self.frames.last_mut().expect("a call is running");
        let result = as_constant(cx, func.ty(value), datum);
        let facts =
            self.facts.entry((func.symbol(), value)).or_insert_with(|| Facts::new(func, value));
        if facts.flags.intersects(FLOAT_FLAGS) {
            facts.flags &= frame.float_flags_kept(func, cx, value, result);
        } else if !facts.flags.is_empty() {
            facts.flags = frame.integer_flags_kept(func, cx, value, facts.flags);
        }
        facts.range = match (facts.range, result.and_then(Constant::as_signed)) {
            (Some(range), Some(number)) => Some(range.including(number)),
            _ => None,
        };
        frame.0.insert(value, result);
    }
}

/// The [`FLOAT_FLAGS`] that a float or a vector of floats keeps: it has no NaN, no infinity, no
/// zero. An unknown one keeps none.
fn float_flags_of(cx: &Context, constant: Option<Constant>) -> Flags {
    let Some(constant) = constant else { return Flags::NONE };
    let ty = constant.ty();
    if let Some(lanes) = ty.lanes() {
        let mut kept = FLOAT_FLAGS;
        for lane in 0..lanes {
            kept &= float_flags_of(cx, cx.member_of(constant, lane.into()));
        }
        return kept;
    }
    let Some(bits) = cx.as_bits(constant) else { return Flags::NONE };
    let is_zero_of_either_sign = bits.shl(1).is_zero();
    let mut kept = if is_zero_of_either_sign { Flags::NONE } else { Flags::NSZ };
    for flag in [Flags::NNAN, Flags::NINF] {
        // Any operation would do: it gives poison if its operand breaks the flag.
        let negated = fold(cx, Op::FNeg, ty, flag, &[constant]);
        if negated.is_some_and(|negated| negated != Constant::Poison(ty)) {
            kept |= flag;
        }
    }
    kept
}

/// The number or vector of numbers that a datum certainly is.
fn as_constant(cx: &Context, ty: Type, datum: &Datum) -> Option<Constant> {
    if !ty.scalar().is_int() && !ty.scalar().is_float() {
        return None;
    }
    match datum {
        Datum::Scalar(_) => as_number(cx, ty.scalar(), datum),
        Datum::Members(lanes) => {
            let lanes: Option<Vec<Constant>> =
                lanes.iter().map(|lane| as_number(cx, ty.scalar(), lane)).collect();
            Some(cx.aggregate(ty, &lanes?))
        }
    }
}

/// The same for one integer or float.
fn as_number(cx: &Context, ty: Type, datum: &Datum) -> Option<Constant> {
    let scalar = datum.as_scalar()?;
    if !scalar.is_exact() || scalar.origin.is_some() {
        return None;
    }
    let integer = cx.apint(Type::int(scalar.bits.bits()), &scalar.bits);
    if ty.is_int() {
        return Some(integer);
    }
    fold(cx, Op::Cast(CastOp::BitCast), ty, Flags::NONE, &[integer])
}

/// Gives a load `!range`, `!noundef`, both or neither.
fn annotate_load(
    func: &mut Function,
    cx: &Context,
    load: Value,
    seen: SignedRange,
    random: &mut Random,
) {
    let ty = func.ty(load);
    let bits = cx.layout().bits(ty) as u32;
    // A load that never runs may claim anything, but `!range` cannot be empty.
    let range = if seen == SignedRange::EMPTY { seen.including(0) } else { seen };
    let start = cx.apint(ty, &ApInt::from_signed(bits, range.min.into()));
    let end = cx.apint(ty, &ApInt::from_signed(bits, i128::from(range.max) + 1));
    let is_full = start == end;
    if !is_full && random.chance(70) {
        attach(func, cx, load, KnownMd::Range, &[start, end]);
    }
    if random.chance(50) {
        attach(func, cx, load, KnownMd::NoUndef, &[]);
    }
}

/// Attaches a tuple of constants, unless the instruction has metadata of this kind.
fn attach(func: &mut Function, cx: &Context, inst: Value, kind: KnownMd, operands: &[Constant]) {
    if cx.attached(func.attachments(inst), kind).is_some() {
        return;
    }
    let operands =
        operands.iter().map(|&operand| Some(cx.intern_metadata(Metadata::Constant(operand))));
    let node = cx.intern_metadata(Metadata::Tuple(operands.collect()));
    let mut attachments = cx.attachments(func.attachments(inst)).to_vec();
    attachments.push((MdKind::Known(kind), node));
    func.set_attachments(inst, cx.intern_attachments(&attachments));
}
