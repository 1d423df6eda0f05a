//! The instruction loop: frames, control flow and memory instructions.

use smallvec::SmallVec;

use super::arithmetic::Operation;
use super::compute::{depending_on, select, with_promises};
use super::long_jump::{JumpPoint, LongJump};
use super::memory::Role;
use super::{Datum, Interpreter, Object, Scalar, State, Stop};
use crate::{
    Access, ApInt, BinOp, Block, EntityRef, Flags, Function, GlobalId, IntPredicate, Intrinsic, Op,
    RmwOp,
};
use crate::{Signature, Type, Value};

/// One call of a defined function.
pub(super) struct Frame<'a> {
    pub func: &'a Function,
    /// The instruction that is running.
    pub inst: Value,
    pub values: Vec<Option<Datum>>,
    pub allocas: Vec<Object>,
    /// How many loans the calls around this one have open.
    pub outer_loans: usize,
    pub jump_points: Vec<JumpPoint>,
    /// The `va_list` that `va_start` copies.
    pub variable_arguments: Option<Datum>,
    /// Attributes of this call or of an outer one forbid reads below this address.
    pub read_floor: u64,
    /// Likewise for writes.
    pub write_floor: u64,
}

/// What follows an instruction.
pub(super) enum Next {
    /// It has this result, and control goes on in the same function.
    Result(Datum),
    /// Control has moved already.
    Moved,
    Return(Datum),
    Unwind,
    LongJump(LongJump),
}

impl<'a> Interpreter<'a> {
    pub(super) fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("a function is running")
    }

    pub(super) fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a function is running")
    }

    pub(super) fn execute(&mut self, function: GlobalId, args: Vec<Datum>) -> Result<Datum, Stop> {
        let signature: &Signature = self.cx.signature_of(function);
        let outer_calls = self.frames.len();
        let mut next = self.enter(function, signature, args)?;
        loop {
            next = match next {
                Next::Moved => self.step()?,
                Next::Result(datum) => self.finish(datum)?,
                Next::Return(datum) => {
                    let datum = self.leave(Some(datum))?;
                    if self.frames.len() == outer_calls {
                        return Ok(datum);
                    }
                    Next::Result(datum)
                }
                Next::Unwind => self.unwind()?,
                Next::LongJump(jump) if jump.frame < outer_calls => {
                    return Err(Stop::Unsupported("a `longjmp` out of the C library"));
                }
                Next::LongJump(jump) => self.land(jump),
            };
        }
    }

    pub(super) fn value(&mut self, value: Value) -> Result<Datum, Stop> {
        let frame = self.frame();
        match (&frame.values[value.index()], frame.func.as_constant(value)) {
            (Some(datum), _) => Ok(datum.clone()),
            (None, Some(constant)) => {
                let datum = self.constant(constant)?;
                self.frame_mut().values[value.index()] = Some(datum.clone());
                Ok(datum)
            }
            (None, None) => Err(Stop::Undefined("a use of a value before its definition")),
        }
    }

    pub(super) fn define(&mut self, value: Value, datum: Datum) {
        self.observer.define(self.frame().func, value, &datum);
        self.frame_mut().values[value.index()] = Some(datum);
    }

    /// Gives the running instruction its result and moves past it.
    fn finish(&mut self, datum: Datum) -> Result<Next, Stop> {
        let Frame { func, inst, .. } = *self.frame();
        let datum = self.check_result(datum)?;
        self.define(inst, datum);
        match func.next_inst(inst) {
            Some(next) => self.frame_mut().inst = next,
            None => return self.take_edge(0),
        }
        Ok(Next::Moved)
    }

    /// Follows the running terminator to its successor with this index.
    pub(super) fn take_edge(&mut self, index: usize) -> Result<Next, Stop> {
        let (func, from) = (self.frame().func, self.current_block());
        let to = func.successors(from)[index];
        self.observer.block(func, to);
        let incoming = |phi| {
            let value = func
                .incoming_from(phi, from)
                .ok_or(Stop::Undefined("a phi without a value for its edge"))?;
            Ok((phi, with_promises(func.ty(phi), func.flags(phi), &self.value(value)?)))
        };
        for (phi, datum) in func.phis(to).map(incoming).collect::<Result<Vec<_>, Stop>>()? {
            self.define(phi, datum);
        }
        self.frame_mut().inst = func.first_non_phi(to);
        // A whole program that is endless simply goes on.
        if self.process.is_none() {
            self.check_repetition(to)?;
        }
        Ok(Next::Moved)
    }

    fn current_block(&self) -> Block {
        self.frame()
            .func
            .block_of(self.frame().inst)
            .expect("the running instruction is in a block")
    }

    fn step(&mut self) -> Result<Next, Stop> {
        self.steps += 1;
        if self.steps > self.options.fuel {
            return Err(Stop::OutOfFuel);
        }
        let Frame { func, inst, .. } = *self.frame();
        let (op, ty) = (func.op(inst), func.ty(inst));
        let operands = func.operands(inst).map(|operand| self.value(operand));
        let mut args = operands.collect::<Result<SmallVec<[Datum; 4]>, _>>()?;
        // Unless choices are followed, nothing depends on the bits that are marked as chosen.
        if self.options.follow_choices {
            for arg in &mut args {
                self.choose_again(arg);
            }
        }
        self.synchronize(op);
        let operand_type = |index| func.ty(func.operand(inst, index));
        Ok(Next::Result(match (op, &args[..]) {
            (Op::Call(..) | Op::Invoke(_) | Op::Intrinsic(..), _) => return self.call(&args),
            _ if op.is_computation() => {
                self.compute(op, ty, operand_type(0), func.flags(inst), &args)?
            }
            _ if op.is_terminator() => return self.terminate(op, &args),
            (Op::Alloca { element, align, .. }, [count]) => {
                self.fixed_size(element)?;
                let count = self.decide_number(count, "an alloca of poison or undef size")?;
                let size =
                    self.cx.size_of(element).saturating_mul(count.to_u64().unwrap_or(u64::MAX));
                let object = self.memory.allocate("", Role::Stack, size, align)?;
                self.frame_mut().allocas.push(object);
                if self.is_scoped(func, inst) {
                    self.memory.postpone_lifetime(object);
                }
                self.pointer_to(object, ty, 0).into()
            }
            (Op::Load(access), [address]) => self.load(ty, address.scalar(), access)?,
            (Op::Store(access), [datum, address]) => {
                self.store(operand_type(0), datum, address.scalar(), access)?;
                Datum::void()
            }
            (Op::AtomicRmw(update, access), [address, operand]) => {
                let old = self.load(ty, address.scalar(), access)?;
                let new = self.update(update, ty, &old, operand)?;
                self.store(ty, &new, address.scalar(), access)?;
                old
            }
            (Op::CmpXchg { access, weak: false, .. }, [address, expected, new]) => {
                self.compare_exchange(operand_type(1), address.scalar(), access, expected, new)?
            }
            (Op::Fence(..), _) => {
                self.repetition.note_progress();
                Datum::void()
            }
            (Op::LandingPad { .. }, _) => self.choose(ty, State::Defined)?,
            _ => return Err(Stop::Unsupported("`va_arg`, a weak `cmpxchg` or a funclet")),
        }))
    }

    /// Whether an alloca has a `lifetime.start`.
    fn is_scoped(&mut self, func: &Function, alloca: Value) -> bool {
        let is_start =
            |&inst: &Value| matches!(func.op(inst), Op::Intrinsic(Intrinsic::LifetimeStart, ..));
        let find = || {
            func.all_insts()
                .filter(is_start)
                .filter_map(|start| func.operands(start).next_back())
                .collect()
        };
        self.scoped_allocas.entry(func.symbol()).or_insert_with(find).contains(&alloca)
    }

    fn terminate(&mut self, op: Op, args: &[Datum]) -> Result<Next, Stop> {
        const FAULT: &str = "a branch on poison or undef";
        let edge = match (op, args) {
            (Op::Ret, _) => {
                return Ok(Next::Return(args.first().cloned().unwrap_or_else(Datum::void)));
            }
            (Op::Resume, _) => return self.leave(None).map(|_| Next::Unwind),
            (Op::Unreachable, _) => return Err(Stop::Undefined("`unreachable` is reached")),
            (Op::Jump, _) => 0,
            (Op::Branch, [condition]) => self.decide_number(condition, FAULT)?.is_zero().into(),
            (Op::Switch, [value, cases @ ..]) => {
                let value = self.decide_number(value, FAULT)?;
                cases
                    .iter()
                    .position(|case| case.scalar().bits == value)
                    .map_or(0, |index| index + 1)
            }
            (Op::IndirectBr, [address]) => {
                let func = self.frame().func;
                let role = self.code_at(address.scalar())?;
                let is_target = |&block: &Block| {
                    func.label(block).map(|label| Role::Label(func.symbol(), label)) == role
                };
                let edge = func
                    .successors(self.current_block())
                    .iter()
                    .position(is_target)
                    .filter(|_| role.is_some());
                edge.ok_or(Stop::Undefined("an `indirectbr` to a block that it does not list"))?
            }
            _ => return Err(Stop::Unsupported("`callbr` or a funclet")),
        };
        self.take_edge(edge)
    }

    /// The role of the object that starts where a jump or call goes.
    pub(super) fn code_at(&self, target: &Scalar) -> Result<Option<Role>, Stop> {
        let address = self.decide(target, "a jump to poison or undef")?.low_u64();
        Ok(self
            .provenance(target)
            .filter(|object| object.address() == address)
            .map(|object| self.memory.get(object).role))
    }

    fn compare(
        &mut self,
        predicate: IntPredicate,
        ty: Type,
        a: &Datum,
        b: &Datum,
    ) -> Result<Scalar, Stop> {
        let operation =
            Operation { op: Op::ICmp(predicate), ty: Type::I1, source: ty, flags: Flags::NONE };
        self.apply(operation, &[a.scalar().clone(), b.scalar().clone()])
    }

    fn compare_exchange(
        &mut self,
        ty: Type,
        address: &Scalar,
        access: Access,
        expected: &Datum,
        new: &Datum,
    ) -> Result<Datum, Stop> {
        let old = self.load(ty, address, access)?;
        let equal = self.compare(IntPredicate::Eq, ty, &old, expected)?;
        self.store(ty, &select(&equal, new, &old), address, access)?;
        Ok([old, equal.into()].into_iter().collect())
    }

    /// What an `atomicrmw` stores.
    fn update(
        &mut self,
        update: RmwOp,
        ty: Type,
        old: &Datum,
        operand: &Datum,
    ) -> Result<Datum, Stop> {
        let mut pick =
            |predicate| Ok(select(&self.compare(predicate, ty, old, operand)?, old, operand));
        let op = match update {
            RmwOp::Xchg => return Ok(operand.clone()),
            RmwOp::Max => return pick(IntPredicate::Sgt),
            RmwOp::Min => return pick(IntPredicate::Slt),
            RmwOp::UMax => return pick(IntPredicate::Ugt),
            RmwOp::UMin => return pick(IntPredicate::Ult),
            RmwOp::UIncWrap | RmwOp::UDecWrap | RmwOp::USubCond | RmwOp::USubSat => {
                let [old, operand] = [old, operand].map(|datum| self.as_number(datum.scalar()));
                let new = Scalar::new(bounded_update(update, &old.bits, &operand.bits));
                return Ok(depending_on(&operand, &depending_on(&old, &new, false), false).into());
            }
            RmwOp::Nand => BinOp::And,
            _ => BinOp::from_keyword(update.keyword().as_bytes())
                .ok_or(Stop::Unsupported("this `atomicrmw`"))?,
        };
        let new =
            self.compute(Op::Binary(op), ty, ty, Flags::NONE, &[old.clone(), operand.clone()])?;
        Ok(new.map(&mut |new| Scalar {
            bits: if update == RmwOp::Nand { new.bits.not() } else { new.bits.clone() },
            ..new.clone()
        }))
    }

    /// Whether the running instruction is this intrinsic, called or invoked.
    pub(super) fn is_running(&self, intrinsic: Intrinsic) -> bool {
        let Frame { func, inst, .. } = *self.frame();
        let target = func.call_site(self.cx, inst).and_then(|call| call.target());
        target.is_some_and(|target| self.cx.function(target).intrinsic == Some(intrinsic))
    }

    pub(super) fn number(&self, ty: Type, value: i64) -> Datum {
        Scalar::new(ApInt::from_signed(self.cx.layout().bits(ty) as u32, value.into())).into()
    }
}

/// What an `atomicrmw` stores that wraps or stops at a bound.
fn bounded_update(update: RmwOp, old: &ApInt, operand: &ApInt) -> ApInt {
    let (zero, one, order) = (ApInt::zero(old.bits()), ApInt::one(old.bits()), old.ucmp(operand));
    match update {
        RmwOp::UIncWrap if order.is_ge() => zero,
        RmwOp::UIncWrap => old.add(&one),
        RmwOp::UDecWrap if old.is_zero() || order.is_gt() => operand.clone(),
        RmwOp::UDecWrap => old.sub(&one),
        _ if order.is_ge() => old.sub(operand),
        RmwOp::USubCond => old.clone(),
        _ => zero,
    }
}
