//! Lets debuggers compute an induction variable that is about to die from one that stays.
//!
//! ```text
//! i = {0, +, 1}, p = {base, +, 12}     =>     i is (p - base) / 12
//! ```
//!
//! The formula is made of instructions that are in no block, which salvaging then turns into an
//! expression like any other removed code.

use gepard_edit::expand::{Expander, InductionVariable};
use gepard_ir::{BinOp, Block, CastOp, Flags, Function, Op, Type, Value};
use rustc_hash::FxHashMap;

/// No loop is taken to run longer under a debugger: at an iteration per nanosecond this is days.
const MAX_WATCHED_ITERATIONS: u64 = 1 << 48;

/// What stands for each dying value in debug records.
#[derive(Default)]
pub struct Formulas(FxHashMap<Value, Value>);

impl Formulas {
    /// Expresses `dying` by `survivor`, of the same loop, if both have constant steps.
    pub fn add(
        &mut self,
        expander: &mut Expander<'_>,
        preheader: Block,
        dying: InductionVariable,
        survivor: InductionVariable,
    ) {
        let exprs = expander.exprs();
        let (Some(step), Some(survivor_step)) =
            (exprs.as_signed(dying.affine.step), exprs.as_signed(survivor.affine.step))
        else {
            return;
        };
        // A survivor that is narrower, or goes too far, may wrap around and lose count.
        if exprs.bits(survivor.expr) != u64::BITS {
            return;
        }
        let max_backedges = expander.scev().count(survivor.affine.in_loop).max.unwrap_or(u64::MAX);
        let iterations = max_backedges.min(MAX_WATCHED_ITERATIONS) as i64 + 1;
        if survivor_step.checked_mul(iterations).is_none() {
            return;
        }
        let func = &mut *expander.func;
        let (Some(start), Some(survivor_start)) =
            (func.incoming_from(dying.phi, preheader), func.incoming_from(survivor.phi, preheader))
        else {
            return;
        };

        let mut now = as_integer(func, survivor.phi);
        let mut first = as_integer(func, survivor_start);
        if survivor_step < 0 {
            std::mem::swap(&mut now, &mut first);
        }
        let mut offset = now;
        if func.as_int(first) != Some(0) {
            offset = func.create(Op::Binary(BinOp::Sub), Type::I64, Flags::NONE, &[now, first]);
        }
        offset = scale(func, BinOp::SDiv, offset, survivor_step.unsigned_abs());
        offset = scale(func, BinOp::Mul, offset, step as u64);
        let value = advance(func, start, offset);
        let step = func.int(Type::I64, step as u64);
        self.0.insert(dying.next, advance(func, value, step));
        self.0.insert(dying.phi, value);
    }

    /// Puts the formulas into the records.
    pub fn apply(self, func: &mut Function) {
        if self.0.is_empty() {
            return;
        }
        func.edit_debug_records_of(
            |_, value| self.0.contains_key(&value),
            |func, record| {
                for value in record.value.values_mut() {
                    *value = self.0.get(&func.resolve(*value)).copied().unwrap_or(*value);
                }
            },
        );
    }
}

fn as_integer(func: &mut Function, value: Value) -> Value {
    if !func.ty(value).is_pointer() {
        return value;
    }
    func.create(Op::Cast(CastOp::PtrToInt), Type::I64, Flags::NONE, &[value])
}

/// Multiplies or divides an `i64`.
fn scale(func: &mut Function, op: BinOp, value: Value, factor: u64) -> Value {
    if factor == 1 {
        return value;
    }
    let factor = func.int(Type::I64, factor);
    func.create(Op::Binary(op), Type::I64, Flags::NONE, &[value, factor])
}

/// Adds an `i64` to a pointer, or its low bits to an integer.
fn advance(func: &mut Function, base: Value, mut offset: Value) -> Value {
    let ty = func.ty(base);
    if ty.is_pointer() {
        return func.create(Op::Gep(Type::I8), ty, Flags::NONE, &[base, offset]);
    }
    if let Some(number) = func.as_int(offset) {
        offset = func.int(ty, number);
    } else if ty != Type::I64 {
        offset = func.create(Op::Cast(CastOp::Trunc), ty, Flags::NONE, &[offset]);
    }
    // Salvaging takes a constant best as the second operand.
    let operands = if func.is_constant(base) { [offset, base] } else { [base, offset] };
    func.create(Op::Binary(BinOp::Add), ty, Flags::NONE, &operands)
}
