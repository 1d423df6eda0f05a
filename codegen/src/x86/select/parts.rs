//! Values that take several registers: aggregates, wide integers and long vectors.
//!
//! Each of their [parts](crate::x86::value_registers) is selected on its own. `insertvalue` and
//! `extractvalue` get no code, since a user of a part follows them back to where it was computed:
//!
//! ```text
//! %pair = call { i64, i1 } @f()
//! %new  = insertvalue { i64, i1 } %pair, i64 %x, 0
//! ret { i64, i1 } %new            part 0 is %x, and part 1 is result 1 of the call
//! ```

use std::ops::ControlFlow;

use gepard_ir::{Constant, Op, Value};
use smallvec::SmallVec;

use super::Selection;
use super::function_info::UseInfo;
use super::values::Source;
use crate::mir::Reg;
use crate::x86::value_registers::Member;

/// On a long chain of `insertvalue`, the source of a part is cached once in this many steps. To
/// walk the whole chain from each of its values would take quadratic time.
const CACHE_STRIDE: u64 = 32;

/// One part of a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PartOf {
    value: Value,
    index: u32,
}

/// Where a part comes from.
#[derive(Clone, Copy)]
pub(super) enum PartSource {
    /// It is this whole value.
    Value(Value),
    /// It is this part of a constant.
    OfConstant(Constant, u32),
    /// It is this result of an instruction or parameter.
    Result(Value, u32),
}

impl Selection<'_> {
    /// Follows `insertvalue` and `extractvalue` to the source of one part.
    pub(super) fn trace_part(&self, value: Value, index: u32) -> PartSource {
        let mut part = PartOf { value, index };
        let mut to_cache = Vec::new();
        let mut steps = 0;
        // This ends, since only unreachable code can make a value from itself.
        let source = loop {
            steps += 1;
            if steps > CACHE_STRIDE {
                if let Some(&known) = self.info.part_sources.borrow().get(&part) {
                    break known;
                }
                if steps % CACHE_STRIDE == 0 {
                    to_cache.push(part);
                }
            }
            match self.trace_one_step(part) {
                ControlFlow::Continue(next) => part = next,
                ControlFlow::Break(source) => break source,
            }
        };
        // A chain that sets each part only once is not worth the memory.
        if !to_cache.is_empty()
            && to_cache.len() as u64 * CACHE_STRIDE > self.value_regs.count(self.func.ty(value))
        {
            let mut cache = self.info.part_sources.borrow_mut();
            cache.extend(to_cache.into_iter().map(|part| (part, source)));
        }
        source
    }

    #[inline]
    fn trace_one_step(&self, PartOf { value, index }: PartOf) -> ControlFlow<PartSource, PartOf> {
        let func = self.func;
        let in_operand = |position, index| {
            ControlFlow::Continue(PartOf { value: func.operand(value, position), index })
        };
        match func.op(value) {
            Op::ExtractValue => in_operand(0, self.indexed_member(value, 1).first_part + index),
            Op::InsertValue => {
                let inserted = self.indexed_member(value, 2);
                match index.checked_sub(inserted.first_part) {
                    Some(inner) if u64::from(inner) < self.value_regs.count(inserted.ty) => {
                        in_operand(1, inner)
                    }
                    _ => in_operand(0, index),
                }
            }
            _ if self.value_regs.is_single(func.ty(value)) => {
                ControlFlow::Break(PartSource::Value(value))
            }
            Op::Freeze => in_operand(0, index),
            _ => ControlFlow::Break(match func.as_constant(value) {
                Some(constant) => PartSource::OfConstant(constant, index),
                None => PartSource::Result(value, index),
            }),
        }
    }

    /// The member that an `extractvalue` or `insertvalue` names with its operands from
    /// `first_index` on.
    fn indexed_member(&self, inst: Value, first_index: usize) -> Member {
        let func = self.func;
        let mut member = Member { ty: func.ty(func.operand(inst, 0)), first_part: 0 };
        for index in func.operands(inst).skip(first_index) {
            let inner = self.value_regs.member(member.ty, func.as_int(index).unwrap_or(0) as u32);
            member = Member { ty: inner.ty, first_part: member.first_part + inner.first_part };
        }
        member
    }

    /// The register of one part of any value. That part now counts as used.
    pub(super) fn part_reg(&mut self, value: Value, index: u32) -> Reg {
        match self.trace_part(value, index) {
            PartSource::Value(value) => self.reg(value),
            PartSource::OfConstant(whole, index) => {
                self.constant_reg(self.constant_part(whole, index))
            }
            PartSource::Result(inst, index) => self.result_part_reg(inst, index),
        }
    }

    fn result_part_reg(&mut self, inst: Value, index: u32) -> Reg {
        let ty = self.func.ty(inst);
        if self.info[inst].first_part_reg == UseInfo::NO_PARTS {
            let start = self.info.part_regs.len();
            self.info[inst].first_part_reg = start as u32;
            self.info.part_regs.resize(start + self.value_regs.count(ty) as usize, Reg::NONE);
        }
        let position = (self.info[inst].first_part_reg + index) as usize;
        if self.info.part_regs[position] == Reg::NONE {
            self.info.part_regs[position] = self.new_reg(self.value_regs.parts(ty)[index as usize]);
        }
        self.info.part_regs[position]
    }

    /// One part, if it is an integer constant.
    pub(super) fn part_constant(&self, value: Value, index: u32) -> Option<i64> {
        match self.trace_part(value, index) {
            PartSource::Value(value) => self.int_constant(value),
            PartSource::OfConstant(whole, index) => self.constant_part(whole, index).as_signed(),
            PartSource::Result(..) => None,
        }
    }

    /// One 64-bit part as an immediate or register.
    pub(super) fn part_reg_or_imm(&mut self, value: Value, index: u32) -> Source {
        match self.part_constant(value, index).and_then(|number| i32::try_from(number).ok()) {
            Some(imm) => Source::Imm(imm),
            None => Source::Reg(self.part_reg(value, index)),
        }
    }

    /// The register from which users read a part of the result of `inst`, or [`Reg::NONE`].
    #[inline]
    pub(super) fn used_part(&self, inst: Value, index: u32) -> Reg {
        let info = &self.info[inst];
        match info.first_part_reg {
            UseInfo::NO_PARTS => info.reg,
            first => self.info.part_regs[(first + index) as usize],
        }
    }

    /// Makes `result` one part of the result of `inst`, if that part is used.
    pub(super) fn define_part(&mut self, inst: Value, index: u32, result: Reg) {
        let used = self.used_part(inst, index);
        if used != Reg::NONE {
            self.machine.alias(used, result);
        }
    }

    /// Makes `results` the first parts of the result of `inst`.
    pub(super) fn define_parts(&mut self, inst: Value, results: &[Reg]) {
        for (index, &result) in results.iter().enumerate() {
            self.define_part(inst, index as u32, result);
        }
    }

    /// Appends the register of every part of a value.
    #[inline]
    pub(super) fn append_regs(&mut self, value: Value, regs: &mut SmallVec<[Reg; 8]>) {
        let ty = self.func.ty(value);
        if self.value_regs.is_single(ty) {
            regs.push(self.reg(value));
            return;
        }
        for index in 0..self.value_regs.count(ty) as u32 {
            regs.push(self.part_reg(value, index));
        }
    }
}
