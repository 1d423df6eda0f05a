//! Constants, and the instructions whose result depends only on their operands.

use std::rc::Rc;

use smallvec::SmallVec;

use super::arithmetic::Operation;
use super::fast_math::{is_either_zero, with_any_sign_of_zero};
use super::memory::{Role, scramble};
use super::{Byte, Datum, Interpreter, Object, Scalar, State, Stop, transfer};
use crate::fold::float::violates_fast_math;
use crate::fold::integer::with_overflow;
use crate::fold::vector::reduction_step;
use crate::{
    Align, ApInt, BinOp, CastOp, Compound, Constant, Flags, GlobalId, GlobalKind, Intrinsic, Op,
    Type, UnnamedAddr,
};

/// A larger initializer is taken apart before it becomes a value.
const MAX_BYTES_AT_ONCE: u64 = 1 << 12;

impl Interpreter<'_> {
    /// The value of a scalar that control flow or an address depends on. `fault` describes one that
    /// is not defined.
    pub(super) fn decide<'s>(
        &self,
        scalar: &'s Scalar,
        fault: &'static str,
    ) -> Result<&'s ApInt, Stop> {
        match scalar.state {
            State::Poison | State::Undef => Err(Stop::Undefined(fault)),
            _ if scalar.is_exact() || self.options.follow_choices => Ok(&scalar.bits),
            _ => Err(Stop::Choice),
        }
    }

    /// As [`Self::decide`], for a number.
    pub(super) fn decide_number(&self, datum: &Datum, fault: &'static str) -> Result<ApInt, Stop> {
        self.decide(&self.as_number(datum.scalar()), fault).cloned()
    }

    /// A value of any type, of which `scalar` makes each scalar from its type and width.
    pub(super) fn build(
        &self,
        ty: Type,
        scalar: &mut dyn FnMut(Type, u32) -> Scalar,
    ) -> Result<Datum, Stop> {
        match (self.cx.member_count(ty), self.cx.layout().bits(ty)) {
            (Some(count @ ..=0x10000), _) => (0..count)
                .filter_map(|index| self.cx.member_type(ty, index))
                .map(|ty| self.build(ty, scalar))
                .collect(),
            _ if ty.is_aggregate() || ty.is_scalable() => {
                Err(Stop::Unsupported("a value this large"))
            }
            (_, 0) => Ok(Datum::void()),
            (_, width) => Ok(scalar(ty, width as u32).into()),
        }
    }

    /// A value of which each bit is chosen.
    pub(super) fn choose(&mut self, ty: Type, state: State) -> Result<Datum, Stop> {
        self.choices_made += 1;
        let mut seed = scramble(self.options.seed) ^ self.choices_made;
        self.build(ty, &mut |_, width| {
            seed = scramble(seed);
            Scalar::uncertain(ApInt::from_words(width, &[seed, !seed]), state)
        })
    }

    /// Chooses the `undef` bits of an operand anew, so that two uses of one value need not agree.
    pub(super) fn choose_again(&mut self, datum: &mut Datum) {
        match datum {
            Datum::Scalar(scalar) if scalar.has_undef_bits() => {
                self.choices_made += 1;
                let seed = scramble(scramble(self.options.seed) ^ self.choices_made);
                let flips =
                    ApInt::from_words(scalar.bits.bits(), &[seed, !seed]).and(&scalar.chosen);
                scalar.bits = scalar.bits.xor(&flips);
            }
            Datum::Members(members)
                if members.iter().any(|it| it.as_scalar().is_some_and(Scalar::has_undef_bits)) =>
            {
                for member in Rc::make_mut(members) {
                    self.choose_again(member);
                }
            }
            _ => {}
        }
    }

    pub(super) fn constant(&mut self, constant: Constant) -> Result<Datum, Stop> {
        let (cx, ty) = (self.cx, constant.ty());
        if let Some(bits) = cx.as_bits(constant) {
            return Ok(Scalar::new(bits).into());
        }
        match (constant, cx.as_compound(constant)) {
            (Constant::Undef(_), _) => self.choose(ty, State::Undef),
            (Constant::Poison(_), _) => self.build(ty, &mut |_, width| Scalar::poison(width)),
            (Constant::Zero(_), _) => {
                self.build(ty, &mut |_, width| Scalar::new(ApInt::zero(width)))
            }
            (Constant::Global(_, id), _)
            | (_, Some(&(Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id)))) => {
                self.symbol(id).map(Datum::from)
            }
            (_, Some(Compound::Data(_) | Compound::Aggregate(_))) => (0..)
                .map_while(|index| cx.member_of(constant, index))
                .map(|member| self.constant(member))
                .collect(),
            (_, Some(Compound::Expr(expr))) => {
                let args = expr
                    .operands
                    .iter()
                    .map(|&operand| self.constant(operand))
                    .collect::<Result<Vec<_>, _>>()?;
                self.compute(expr.op, ty, expr.operands[0].ty(), expr.flags, &args)
            }
            (_, Some(&Compound::BlockAddress(function, label))) => {
                if !self.labels.contains_key(&(function, label)) {
                    let object =
                        self.memory.allocate("", Role::Label(function, label), 1, Align::ONE)?;
                    self.labels.insert((function, label), self.pointer_to(object, ty, 0));
                }
                Ok(self.labels[&(function, label)].clone().into())
            }
            (_, Some(Compound::Metadata(_))) => Ok(Datum::void()),
            _ => Err(Stop::Unsupported("inline assembly or a target's constant")),
        }
    }

    fn symbol(&mut self, id: GlobalId) -> Result<Scalar, Stop> {
        if let Some(address) = self.symbols.get(&id) {
            return Ok(address.clone());
        }
        let (cx, global) = (self.cx, self.cx.global(id));
        let (role, size) = match &global.kind {
            &GlobalKind::Alias(target) => return Ok(self.constant(target)?.scalar().clone()),
            GlobalKind::IFunc(_) => return Err(Stop::Unsupported("an ifunc")),
            GlobalKind::Function(_) => (Role::Function(id), 1),
            GlobalKind::Variable(variable) if variable.constant => {
                (Role::Constant, cx.size_of(global.value_type))
            }
            GlobalKind::Variable(_) if global.linkage.is_local() => {
                (Role::Private, cx.size_of(global.value_type))
            }
            GlobalKind::Variable(_) => (Role::Shared, cx.size_of(global.value_type)),
        };
        let name = cx.display_name(id);
        let name = if name.is_empty() { String::new() } else { format!("@{name}") };
        let align = global.align.unwrap_or_else(|| cx.align_of(global.value_type));
        let object = self.memory.allocate(&name, role, size, align)?;
        self.memory.get_mut(object).is_mergeable = global.unnamed_addr == Some(UnnamedAddr::Global);
        let address = self.pointer_to(object, cx.address_of(id).ty(), 0);
        self.symbols.insert(id, address.clone());
        Ok(address)
    }

    pub(super) fn initialize_variables(&mut self) -> Result<(), Stop> {
        for id in self.cx.globals() {
            let Some(variable) = self.cx.global(id).as_variable() else { continue };
            let object = self.symbol(id)?.origin.expect("a variable is an object");
            match variable.initializer {
                Some(initializer) => self.initialize(object, initializer)?,
                None => self.overwrite(object, 0, u64::MAX, object.address()),
            }
        }
        Ok(())
    }

    /// Writes an aggregate member by member, since it may be too large to be one value.
    fn initialize(&mut self, object: Object, initializer: Constant) -> Result<(), Stop> {
        let (cx, mut pending) = (self.cx, vec![(0, initializer)]);
        while let Some((offset, constant)) = pending.pop() {
            let (ty, size) = (constant.ty(), cx.size_of(constant.ty()));
            let member =
                |index| Some((offset + cx.member(ty, index)?.1, cx.member_of(constant, index)?));
            match constant {
                _ if size <= MAX_BYTES_AT_ONCE || !ty.is_aggregate() => {
                    let datum = self.constant(constant)?;
                    transfer::encode(
                        cx,
                        ty,
                        &datum,
                        &mut self.memory.bytes_mut(object)[offset as usize..],
                    );
                }
                Constant::Zero(_) => self.memory.bytes_mut(object)[offset as usize..]
                    [..size as usize]
                    .fill(Byte::new(0)),
                _ => pending.extend((0..).map_while(member)),
            }
        }
        Ok(())
    }

    /// The result of a computation. `source` is the type of the first of `args`, which include no
    /// callee.
    pub(super) fn compute(
        &mut self,
        op: Op,
        ty: Type,
        source: Type,
        flags: Flags,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let path = |indices: &[Datum]| {
            indices.iter().map(|index| index.scalar().bits.low_u64() as usize).collect::<Vec<_>>()
        };
        match (op, args) {
            (Op::Freeze, [value]) => Ok(value.map(&mut |scalar| self.freeze(scalar))),
            (Op::Select, [Datum::Scalar(condition), a, b]) => {
                Ok(with_promises(ty, flags, &select(condition, a, b)))
            }
            (Op::Select, [condition, a, b]) => {
                let lane =
                    |index| select(condition.lane(index), &a.members()[index], &b.members()[index]);
                Ok(with_promises(ty, flags, &(0..a.members().len()).map(lane).collect()))
            }
            (Op::ExtractValue, [whole, indices @ ..]) => Ok(path(indices)
                .into_iter()
                .fold(whole, |whole, index| &whole.members()[index])
                .clone()),
            (Op::InsertValue, [whole, member, indices @ ..]) => {
                Ok(inserted(whole, member, &path(indices)))
            }
            (Op::ExtractElement, [vector, index]) => {
                Ok(self.at_lane(vector, index, &|lane| vector.members()[lane].clone()))
            }
            (Op::InsertElement, [vector, element, index]) => {
                Ok(self.at_lane(vector, index, &|lane| inserted(vector, element, &[lane])))
            }
            (Op::ShuffleVector, [a, b, mask]) => {
                let both = [a.members(), b.members()].concat();
                let pick = |index: &Scalar| match index.is_exact() {
                    true => both[index.bits.low_u64() as usize].clone(),
                    false => both[0].poisoned(),
                };
                Ok(mask.scalars().into_iter().map(pick).collect())
            }
            (Op::Cast(CastOp::BitCast), [value]) => {
                Ok(transfer::bitcast(self.cx, source, value, ty))
            }
            (Op::Intrinsic(intrinsic, ..), _) => {
                self.compute_intrinsic(intrinsic, Operation { op, ty, source, flags }, args)
            }
            _ => self.lanewise(Operation { op, ty, source, flags }, args),
        }
    }

    fn compute_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        operation: Operation,
        args: &[Datum],
    ) -> Result<Datum, Stop> {
        let ty = operation.ty;
        match (intrinsic, reduction_step(operation.op)) {
            (
                Intrinsic::Expect
                | Intrinsic::ExpectWithProbability
                | Intrinsic::ThreadLocalAddress,
                _,
            ) => Ok(args[0].clone()),
            (Intrinsic::IsConstant | Intrinsic::ObjectSize | Intrinsic::EhTypeIdFor, _) => {
                self.choose(ty, State::Defined)
            }
            (_, Some(op)) => {
                let mut lanes = args.iter().flat_map(Datum::scalars).cloned();
                let first = lanes.next().expect("a vector has lanes");
                let step = Operation { op, source: ty, ..operation };
                lanes
                    .try_fold(first, |total, lane| self.apply(step, &[total, lane]))
                    .map(Datum::from)
            }
            _ if ty.is_struct() => {
                let part = |index: usize| {
                    let ty = self
                        .cx
                        .member_type(ty, index as u64)
                        .ok_or(Stop::Unsupported("this intrinsic"))?;
                    map_lanes(ty, args, &|lanes| self.overflow_part(intrinsic, index, lanes))
                };
                (0..2).map(part).collect()
            }
            _ => self.lanewise(operation, args),
        }
    }

    fn overflow_part(
        &self,
        intrinsic: Intrinsic,
        index: usize,
        args: &[Scalar],
    ) -> Result<Scalar, Stop> {
        let results =
            if let [a, b] = args { with_overflow(intrinsic, &a.bits, &b.bits) } else { None };
        let (value, wrapped) = results.ok_or(Stop::Unsupported("this intrinsic"))?;
        let part = Scalar::new(if index == 0 { value } else { ApInt::from_bool(wrapped) });
        Ok(args.iter().fold(part, |part, arg| depending_on(&self.as_number(arg), &part, false)))
    }

    fn lanewise(&self, whole: Operation, args: &[Datum]) -> Result<Datum, Stop> {
        let operation = Operation { ty: whole.ty.scalar(), source: whole.source.scalar(), ..whole };
        map_lanes(whole.ty, args, &|lanes| match operation.op {
            Op::Gep(element) => self.gep(operation.ty, element, operation.flags, lanes),
            Op::Binary(op) if op.is_division() => {
                let divisor =
                    self.decide_number(&lanes[1].clone().into(), "a division by poison or undef")?;
                if divisor.is_zero() {
                    return Err(Stop::Undefined("a division by zero"));
                }
                if divisor.is_all_ones() && matches!(op, BinOp::SDiv | BinOp::SRem) {
                    self.decide_number(
                        &lanes[0].clone().into(),
                        "a division of poison or undef by -1",
                    )?;
                }
                self.apply(operation, lanes)
            }
            _ => self.apply(operation, lanes),
        })
    }

    fn freeze(&mut self, scalar: &Scalar) -> Scalar {
        match scalar.state {
            State::AnyNan => scalar.clone(),
            State::Defined | State::Undef | State::MaybePoison => {
                Scalar { state: State::Defined, is_partly_undef: false, ..scalar.clone() }
            }
            State::Poison => {
                self.choices_made += 1;
                Scalar::uncertain(
                    ApInt::new(scalar.bits.bits(), scramble(self.choices_made).into()),
                    State::Defined,
                )
            }
        }
    }

    /// What `result` gives for the lane that `index` names; poison beyond the last.
    fn at_lane(&self, vector: &Datum, index: &Datum, result: &dyn Fn(usize) -> Datum) -> Datum {
        let index = self.as_number(index.scalar());
        match index.bits.to_u64().filter(|&lane| lane < vector.members().len() as u64) {
            Some(lane) => {
                result(lane as usize).map(&mut |scalar| depending_on(&index, scalar, true))
            }
            None => result(0).poisoned(),
        }
    }
}

fn map_lanes(
    ty: Type,
    args: &[Datum],
    operation: &dyn Fn(&[Scalar]) -> Result<Scalar, Stop>,
) -> Result<Datum, Stop> {
    let lane = |index: usize| {
        operation(
            &args.iter().map(|arg| arg.lane(index).clone()).collect::<SmallVec<[Scalar; 3]>>(),
        )
        .map(Datum::from)
    };
    ty.lanes().map_or_else(|| lane(0), |lanes| (0..lanes as usize).map(lane).collect())
}

/// `result`, as uncertain as `cause` makes it. `risky` says that another value of `cause` could
/// give poison.
pub(super) fn depending_on(cause: &Scalar, result: &Scalar, risky: bool) -> Scalar {
    match cause.state {
        State::Poison => Scalar::poison(result.bits.bits()),
        _ if cause.is_exact() => result.clone(),
        state => result.clone().blurred(risky || state == State::MaybePoison),
    }
}

pub(super) fn select(condition: &Scalar, if_true: &Datum, if_false: &Datum) -> Datum {
    let (taken, other) =
        if condition.bits.is_one() { (if_true, if_false) } else { (if_false, if_true) };
    if condition.is_exact() {
        return taken.clone();
    }
    let risky = other.scalars().iter().any(|scalar| scalar.state >= State::MaybePoison);
    taken.map(&mut |scalar| depending_on(condition, scalar, risky))
}

/// A value that a `select`, phi or call passes on under its fast-math flags.
pub(super) fn with_promises(ty: Type, flags: Flags, datum: &Datum) -> Datum {
    if flags.is_empty() {
        return datum.clone();
    }
    datum.map(&mut |scalar| match scalar {
        _ if violates_fast_math(ty.scalar(), flags, &scalar.bits) => {
            Scalar::poison(scalar.bits.bits())
        }
        _ if is_either_zero(scalar) => scalar.clone(),
        _ if !scalar.is_exact() => scalar.clone().blurred(true),
        _ if flags.contains(Flags::NSZ) => with_any_sign_of_zero(scalar.clone()),
        _ => scalar.clone(),
    })
}

fn inserted(whole: &Datum, member: &Datum, path: &[usize]) -> Datum {
    let [first, rest @ ..] = path else { return member.clone() };
    let replace = |(index, old): (usize, &Datum)| {
        if index == *first { inserted(old, member, rest) } else { old.clone() }
    };
    whole.members().iter().enumerate().map(replace).collect()
}
