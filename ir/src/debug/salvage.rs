//! Salvaging: a value that is gone is computed by the debugger from those that are left.
//!
//! ```text
//! %next = add i32 %i, 1                =>
//! #dbg_value(i32 %next, !x, ())              #dbg_value(i32 %i, !x, (plus_uconst 1, stack_value))
//! ```
//!
//! The debugger's stack holds 64-bit words. As in a register, the bits above a value's width may be
//! anything, so an operation that would see them extends its operands first.
//!
//! Gives up on: floats, vectors, integers of more than 64 bits, and long computations.

use smallvec::SmallVec;

use super::{DebugArg, DebugKind, DebugRecord, Expression};
use crate::{BinOp, CastOp, Context, Field, Function, GepStep, IntPredicate, Op, Type, Value};

const WORD_BITS: u32 = 64;
/// The most instructions that are turned into one expression at a time.
const MAX_INSTRUCTIONS: u32 = 12;
/// The most operations and operands in an expression. It bounds the size of the debug information.
const MAX_ELEMENTS: usize = 48;
/// The most values that an expression reads. It is known only while all of them are.
const MAX_VALUES: usize = 4;

/// The error for a value that no expression of a debugger can compute.
#[derive(Clone, Copy, Debug)]
pub struct Inexpressible;

/// What takes the place of a record's value and expression.
pub struct Salvaged {
    /// The values that are read.
    pub value: DebugArg,
    /// What is computed from them.
    pub expression: Expression,
}

/// Rewrites a record so that it mentions only values that `is_available` accepts. If that cannot be
/// done, the record ends its variable.
pub fn salvage(
    func: &mut Function,
    cx: &Context,
    record: &mut DebugRecord,
    is_available: impl Fn(&Function, Value) -> bool,
) {
    match salvaged(func, cx, record, is_available) {
        Ok(Salvaged { value, expression }) => {
            record.value = value;
            record.expression = expression.intern(cx);
        }
        Err(Inexpressible) => record.end(func),
    }
}

/// The values and the expression that [`salvage`] would give a record.
pub fn salvaged(
    func: &Function,
    cx: &Context,
    record: &DebugRecord,
    is_available: impl Fn(&Function, Value) -> bool,
) -> Result<Salvaged, Inexpressible> {
    let salvager = Salvager {
        func,
        cx,
        is_available: &is_available,
        out: Expression::default(),
        reads: SmallVec::new(),
        instructions_left: MAX_INSTRUCTIONS,
    };
    salvager.rewrite(record)
}

impl Function {
    /// Salvages the records that mention a removed instruction.
    pub fn salvage_debug_values(&mut self, cx: &Context) {
        self.edit_debug_records_of(Self::is_removed, |func, record| {
            salvage(func, cx, record, |func, value| !func.is_removed(value));
        });
    }
}

/// What the bits above a value's width have to be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HighBits {
    Any,
    Zeros,
    Sign,
}

/// A place in an expression at which a value is pushed.
struct Read {
    position: usize,
    value: Value,
}

/// Tells whether an expression may read a value.
type Availability<'a> = dyn Fn(&Function, Value) -> bool + 'a;

struct Salvager<'a> {
    func: &'a Function,
    cx: &'a Context,
    is_available: &'a Availability<'a>,
    /// The new expression, without the operations that push `reads`.
    out: Expression,
    reads: SmallVec<[Read; MAX_VALUES]>,
    instructions_left: u32,
}

impl Salvager<'_> {
    fn rewrite(mut self, record: &DebugRecord) -> Result<Salvaged, Inexpressible> {
        let old = Expression::of(self.cx, record.expression);
        self.out.fragment = old.fragment;
        match &record.value {
            &DebugArg::Value(value) => {
                self.root(value)?;
                self.out.elements.extend(old.elements.iter().cloned());
            }
            DebugArg::List(values) => self.substitute(&old, values)?,
            DebugArg::Node(_) => return Err(Inexpressible),
        }
        let is_single = matches!(self.reads[..], [Read { position: 0, .. }]);
        let is_declaration = record.kind == DebugKind::Declare;
        // Without `stack_value`, what operations compute is the variable's address.
        if !is_declaration && old.is_identity() && !self.out.is_identity() {
            self.push("DW_OP_stack_value", &[]);
        }
        if self.out.elements.len() > MAX_ELEMENTS || (is_declaration && !is_single) {
            return Err(Inexpressible);
        }
        if is_single {
            return Ok(Salvaged {
                value: DebugArg::Value(self.reads[0].value),
                expression: self.out,
            });
        }
        self.into_list()
    }

    /// Copies an expression over a list, with the computation of each value where it was read.
    fn substitute(&mut self, old: &Expression, values: &[Value]) -> Result<(), Inexpressible> {
        let mut start = 0;
        for (name, operands) in old.operations(self.cx) {
            let end = start + 1 + operands.len();
            if let (b"DW_OP_LLVM_arg", &[Field::Int(index)]) = (name, operands) {
                self.root(*values.get(index as usize).ok_or(Inexpressible)?)?;
            } else {
                self.out.elements.extend(old.elements[start..end].iter().cloned());
            }
            start = end;
        }
        Ok(())
    }

    /// The list of the values that are read, and the expression with its reads of that list.
    fn into_list(self) -> Result<Salvaged, Inexpressible> {
        let mut values: SmallVec<[Value; MAX_VALUES]> = SmallVec::new();
        let mut expression = Expression { fragment: self.out.fragment, ..Expression::default() };
        let mut copied = 0;
        for &Read { position, value } in &self.reads {
            expression.elements.extend(self.out.elements[copied..position].iter().cloned());
            copied = position;
            let index = values.iter().position(|&known| known == value).unwrap_or(values.len());
            if index == values.len() {
                values.push(value);
            }
            expression.push(self.cx, "DW_OP_LLVM_arg", &[index as u64]);
        }
        expression.elements.extend(self.out.elements[copied..].iter().cloned());
        if values.len() > MAX_VALUES {
            return Err(Inexpressible);
        }
        Ok(Salvaged { value: DebugArg::List(values[..].into()), expression })
    }

    fn push(&mut self, operation: &str, operands: &[u64]) {
        self.out.push(self.cx, operation, operands);
    }

    /// Applies an operation to the top of the stack and a constant.
    fn push_with(&mut self, operation: &str, constant: u64) {
        self.push("DW_OP_constu", &[constant]);
        self.push(operation, &[]);
    }

    /// The width of a type that fits in a word of the stack.
    fn bits(&self, ty: Type) -> Result<u32, Inexpressible> {
        let bits =
            if ty.is_pointer() { Some(self.cx.layout().bits(ty) as u32) } else { ty.int_bits() };
        bits.filter(|&bits| bits <= WORD_BITS).ok_or(Inexpressible)
    }

    /// Pushes a value that the record mentions.
    fn root(&mut self, value: Value) -> Result<(), Inexpressible> {
        let value = self.func.resolve(value);
        if (self.is_available)(self.func, value) {
            return self.value(value, HighBits::Any);
        }
        // A variable is whole bytes, so an `i1` stands for a `bool` only without other bits.
        let is_whole_bytes = self.bits(self.func.ty(value))?.is_multiple_of(8);
        self.value(value, if is_whole_bytes { HighBits::Any } else { HighBits::Zeros })
    }

    fn value(&mut self, value: Value, high_bits: HighBits) -> Result<(), Inexpressible> {
        if self.func.as_constant(value).is_some_and(|constant| constant.is_undefined()) {
            return Err(Inexpressible);
        }
        if (self.is_available)(self.func, value) {
            self.reads.push(Read { position: self.out.elements.len(), value });
        } else {
            self.instructions_left = self.instructions_left.checked_sub(1).ok_or(Inexpressible)?;
            self.instruction(value)?;
        }
        if high_bits == HighBits::Any {
            return Ok(());
        }
        let unused = WORD_BITS - self.bits(self.func.ty(value))?;
        if unused > 0 && high_bits == HighBits::Zeros {
            self.push_with("DW_OP_and", u64::MAX >> unused);
        } else if unused > 0 {
            self.push_with("DW_OP_shl", unused.into());
            self.push_with("DW_OP_shra", unused.into());
        }
        Ok(())
    }

    /// Pushes the second operand of an operation. A constant becomes part of the expression.
    fn second_operand(&mut self, value: Value, high_bits: HighBits) -> Result<(), Inexpressible> {
        let constant = match high_bits {
            HighBits::Sign => self.func.as_signed(value).map(|number| number as u64),
            HighBits::Any | HighBits::Zeros => self.func.as_int(value),
        };
        match constant {
            Some(number) => self.push("DW_OP_constu", &[number]),
            None => self.value(value, high_bits)?,
        }
        Ok(())
    }

    fn add_constant(&mut self, amount: i64) {
        if amount > 0 {
            self.push("DW_OP_plus_uconst", &[amount as u64]);
        } else if amount < 0 {
            self.push_with("DW_OP_minus", amount.unsigned_abs());
        }
    }

    fn instruction(&mut self, inst: Value) -> Result<(), Inexpressible> {
        let func = self.func;
        let bits = self.bits(func.ty(inst))?;
        match func.op(inst) {
            Op::Binary(op) => self.binary(op, func.unpack(inst), bits),
            Op::ICmp(predicate) => self.comparison(predicate, func.unpack(inst)),
            Op::Gep(source) => self.address(inst, source),
            Op::Cast(op) => {
                let operand = func.operand(inst, 0);
                let widens = self.bits(func.ty(operand))? < bits;
                let high_bits = match op {
                    CastOp::AddrSpaceCast => return Err(Inexpressible),
                    CastOp::SExt => HighBits::Sign,
                    _ if widens => HighBits::Zeros,
                    _ => HighBits::Any,
                };
                self.value(operand, high_bits)
            }
            _ => Err(Inexpressible),
        }
    }

    fn binary(
        &mut self,
        op: BinOp,
        [left, right]: [Value; 2],
        bits: u32,
    ) -> Result<(), Inexpressible> {
        use HighBits::{Any, Sign, Zeros};
        if op == BinOp::Add
            && let Some(amount) = self.func.as_signed(right)
        {
            self.value(left, Any)?;
            self.add_constant(amount);
            return Ok(());
        }
        // A debugger stops with an error at a division by zero, or at one that overflows.
        let has_safe_divisor = self.func.as_signed(right).is_some_and(|divisor| divisor > 0);
        let (operation, left_bits, right_bits) = match op {
            BinOp::Add => ("DW_OP_plus", Any, Any),
            BinOp::Sub => ("DW_OP_minus", Any, Any),
            BinOp::Mul => ("DW_OP_mul", Any, Any),
            BinOp::And => ("DW_OP_and", Any, Any),
            BinOp::Or => ("DW_OP_or", Any, Any),
            BinOp::Xor => ("DW_OP_xor", Any, Any),
            BinOp::Shl => ("DW_OP_shl", Any, Zeros),
            BinOp::LShr => ("DW_OP_shr", Zeros, Zeros),
            BinOp::AShr => ("DW_OP_shra", Sign, Zeros),
            BinOp::SDiv if has_safe_divisor => ("DW_OP_div", Sign, Sign),
            // DWARF's division is signed.
            BinOp::UDiv if has_safe_divisor && bits < WORD_BITS => ("DW_OP_div", Zeros, Zeros),
            _ => return Err(Inexpressible),
        };
        self.value(left, left_bits)?;
        self.second_operand(right, right_bits)?;
        self.push(operation, &[]);
        Ok(())
    }

    fn comparison(
        &mut self,
        predicate: IntPredicate,
        [left, right]: [Value; 2],
    ) -> Result<(), Inexpressible> {
        use IntPredicate::{Eq, Ne, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult};
        // DWARF's comparisons are signed.
        let is_unsigned = !predicate.is_signed() && !predicate.is_equality();
        if self.bits(self.func.ty(left))? == WORD_BITS && is_unsigned {
            return Err(Inexpressible);
        }
        let high_bits = if predicate.is_signed() { HighBits::Sign } else { HighBits::Zeros };
        self.value(left, high_bits)?;
        self.second_operand(right, high_bits)?;
        let operation = match predicate {
            Eq => "DW_OP_eq",
            Ne => "DW_OP_ne",
            Slt | Ult => "DW_OP_lt",
            Sle | Ule => "DW_OP_le",
            Sgt | Ugt => "DW_OP_gt",
            Sge | Uge => "DW_OP_ge",
        };
        self.push(operation, &[]);
        Ok(())
    }

    fn address(&mut self, gep: Value, source: Type) -> Result<(), Inexpressible> {
        let (func, cx) = (self.func, self.cx);
        let ty = func.ty(gep);
        if !cx.has_fixed_size(source) || cx.layout().index_bits(ty) != self.bits(ty)? {
            return Err(Inexpressible);
        }
        self.value(func.operand(gep, 0), HighBits::Any)?;
        let mut constant = 0u64;
        for step in cx.gep_steps(source, func.operands(gep).skip(1), |index| func.as_int(index)) {
            match step {
                GepStep::Field { offset } => constant = constant.wrapping_add(offset),
                GepStep::Element { index, stride, .. } => {
                    if let Some(index) = func.as_signed(index) {
                        constant = constant.wrapping_add(stride.wrapping_mul(index as u64));
                        continue;
                    }
                    self.value(index, HighBits::Sign)?;
                    if stride != 1 {
                        self.push_with("DW_OP_mul", stride);
                    }
                    self.push("DW_OP_plus", &[]);
                }
                GepStep::Unknown => return Err(Inexpressible),
            }
        }
        self.add_constant(constant as i64);
        Ok(())
    }
}
