//! The main loop: frames, the dispatch on each instruction, and control flow within a function.
//!
//! Calls push a [`Frame`] and do not recurse on the host's stack, except for callbacks from the C
//! library.

use smallvec::SmallVec;

use super::fast_math::with_fast_math;
use super::long_jump::{JumpPoint, LongJump};
use super::memory::ObjectKind;
use super::{Datum, Interpreter, Object, Scalar, State, Stop, View};
use crate::{Align, Block, EntityRef, Function, GlobalId, Intrinsic, Op, Type, Value};

/// The successors of a terminator, by index.
const FIRST_EDGE: usize = 0;
const FALSE_EDGE: usize = 1;
const FIRST_CASE_EDGE: usize = 1;
pub(super) const UNWIND_EDGE: usize = 1;

/// One call of a defined function.
pub(super) struct Frame<'a> {
    pub func: &'a Function,
    /// The instruction that is running.
    pub inst: Value,
    pub values: Vec<Option<Datum>>,
    pub allocas: Vec<Object>,
    /// How many parameter tags the calls around this one have active.
    pub outer_tag_count: usize,
    pub jump_points: Vec<JumpPoint>,
    /// The `va_list` that `va_start` copies.
    pub variable_arguments: Option<Scalar>,
    /// A `memory` attribute of this call or of an outer one forbids reads below this address.
    /// Addresses only grow, so that leaves the objects made since that call began.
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

    pub(super) fn execute(&mut self, function: GlobalId, args: &[Datum]) -> Result<Datum, Stop> {
        let signature = self.cx.signature_of(function);
        let outer_calls = self.frames.len();
        let mut next = self.enter(function, signature, args)?;
        loop {
            next = match next {
                Next::Moved => self.step()?,
                Next::Result(datum) => self.finish(datum)?,
                Next::Return(datum) => {
                    let datum = self.return_from_call(&datum)?;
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
            None => return self.take_edge(FIRST_EDGE),
        }
        Ok(Next::Moved)
    }

    /// Follows the running terminator to its successor with this index.
    pub(super) fn take_edge(&mut self, index: usize) -> Result<Next, Stop> {
        let func = self.frame().func;
        let from = self.current_block();
        let to = func.successors(from)[index];
        self.observer.block(func, to);
        // All phis read before any is written.
        let mut incoming = Vec::new();
        for phi in func.phis(to) {
            let Some(value) = func.incoming_from(phi, from) else {
                return Err(Stop::Undefined("a phi without a value for its edge"));
            };
            let datum = self.value(value)?;
            incoming.push((phi, with_fast_math(func.ty(phi), func.flags(phi), &datum)));
        }
        for (phi, datum) in incoming {
            self.define(phi, datum);
        }
        self.frame_mut().inst = func.first_non_phi(to);
        // A whole program that is endless simply goes on.
        if self.process.is_none() {
            self.check_for_cycle(to)?;
        }
        Ok(Next::Moved)
    }

    fn current_block(&self) -> Block {
        let Frame { func, inst, .. } = *self.frame();
        func.block_of(inst).expect("the running instruction is in a block")
    }

    /// Runs one instruction.
    fn step(&mut self) -> Result<Next, Stop> {
        self.steps += 1;
        if self.steps > self.options.fuel {
            return Err(Stop::OutOfFuel);
        }
        let Frame { func, inst, .. } = *self.frame();
        let values = &self.frames[self.frames.len() - 1].values;
        self.observer.step(func, inst, &View { values, memory: &self.memory });
        let op = func.op(inst);
        let ty = func.ty(inst);
        let mut args = SmallVec::<[Datum; 4]>::new();
        for operand in func.operands(inst) {
            args.push(self.value(operand)?);
        }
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
                let object = self.alloca(element, count.scalar(), align)?;
                self.pointer_to(object, ty, 0).into()
            }
            (Op::Load(access), [address]) => self.load(ty, address.scalar(), access)?,
            (Op::Store(access), [datum, address]) => {
                self.store(operand_type(0), datum, address.scalar(), access)?;
                Datum::void()
            }
            (Op::AtomicRmw(rmw, access), [address, operand]) => {
                let old = self.load(ty, address.scalar(), access)?;
                let new = self.rmw_result(rmw, ty, &old, operand)?;
                self.store(ty, &new, address.scalar(), access)?;
                old
            }
            (Op::CmpXchg { access, weak: false, .. }, [address, expected, new]) => {
                self.compare_exchange(operand_type(1), address.scalar(), access, expected, new)?
            }
            (Op::Fence(..), _) => {
                self.cycles.note_progress();
                Datum::void()
            }
            (Op::LandingPad { .. }, _) => self.choose(ty, State::Defined)?,
            _ => return Err(Stop::Unsupported("`va_arg`, a weak `cmpxchg` or a funclet")),
        }))
    }

    fn alloca(&mut self, element: Type, count: &Scalar, align: Align) -> Result<Object, Stop> {
        self.fixed_size(element)?;
        let count = self.decide_number(count, "an alloca of poison or undef size")?;
        let size = self.cx.size_of(element).saturating_mul(count.to_u64().unwrap_or(u64::MAX));
        let object = self.memory.allocate("", ObjectKind::Stack, size, align)?;
        self.frame_mut().allocas.push(object);
        let Frame { func, inst, .. } = *self.frame();
        if self.has_lifetime_start(func, inst) {
            self.memory.postpone_lifetime(object);
        }
        Ok(object)
    }

    /// Frees all but the `kept` oldest allocas of the running call.
    pub(super) fn free_allocas(&mut self, kept: usize) {
        let allocas = &mut self.frames.last_mut().expect("a function is running").allocas;
        for object in allocas.drain(kept.min(allocas.len())..) {
            self.memory.free(object);
        }
    }

    fn has_lifetime_start(&mut self, func: &Function, alloca: Value) -> bool {
        let scoped = self.scoped_allocas.entry(func.symbol()).or_insert_with(|| {
            func.all_insts()
                .filter(|&inst| {
                    matches!(func.op(inst), Op::Intrinsic(Intrinsic::LifetimeStart, ..))
                })
                .filter_map(|start| func.operands(start).next_back())
                .collect()
        });
        scoped.contains(&alloca)
    }

    fn terminate(&mut self, op: Op, args: &[Datum]) -> Result<Next, Stop> {
        const FAULT: &str = "a branch on poison or undef";
        let edge = match (op, args) {
            (Op::Ret, []) => return Ok(Next::Return(Datum::void())),
            (Op::Ret, [result]) => return Ok(Next::Return(result.clone())),
            (Op::Resume, _) => return self.unwind_from_call(),
            (Op::Unreachable, _) => return Err(Stop::Undefined("`unreachable` is reached")),
            (Op::Jump, _) => FIRST_EDGE,
            (Op::Branch, [condition]) => {
                let condition = self.decide_number(condition.scalar(), FAULT)?;
                if condition.is_zero() { FALSE_EDGE } else { FIRST_EDGE }
            }
            (Op::Switch, [value, cases @ ..]) => {
                let value = self.decide_number(value.scalar(), FAULT)?;
                match cases.iter().position(|case| case.scalar().bits == value) {
                    Some(case) => FIRST_CASE_EDGE + case,
                    None => FIRST_EDGE,
                }
            }
            (Op::IndirectBr, [address]) => self.indirect_edge(address.scalar())?,
            _ => return Err(Stop::Unsupported("`callbr` or a funclet")),
        };
        self.take_edge(edge)
    }

    fn indirect_edge(&self, address: &Scalar) -> Result<usize, Stop> {
        const UNLISTED: Stop = Stop::Undefined("an `indirectbr` to a block that it does not list");
        let func = self.frame().func;
        match self.code_at(address)? {
            Some(ObjectKind::Label(function, label)) if function == func.symbol() => {
                let targets = func.successors(self.current_block());
                targets.iter().position(|&block| func.label(block) == Some(label)).ok_or(UNLISTED)
            }
            _ => Err(UNLISTED),
        }
    }

    /// The kind of the object that starts where a jump or call goes.
    pub(super) fn code_at(&self, target: &Scalar) -> Result<Option<ObjectKind>, Stop> {
        let address = self.decide(target, "a jump to poison or undef")?.low_u64();
        Ok(self
            .provenance(target)
            .filter(|object| object.address() == address)
            .map(|object| self.memory.get(object).kind))
    }

    /// Whether the running instruction is this intrinsic, called or invoked.
    pub(super) fn is_running(&self, intrinsic: Intrinsic) -> bool {
        let Frame { func, inst, .. } = *self.frame();
        let target = func.call_site(self.cx, inst).and_then(|call| call.target());
        target.is_some_and(|target| self.cx.function(target).intrinsic == Some(intrinsic))
    }
}
