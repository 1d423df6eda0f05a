//! Calls, parameters and returns: the code that moves values where [`abi`](super::abi) says.
//!
//! An aggregate that travels in registers is loaded from its slot part by part on one side, and
//! stored to a new slot on the other.

use smallvec::SmallVec;

use super::abi::{LoweredSignature, PassMode, RegisterPart};
use super::memory::Place;
use super::variadic::promoted;
use super::{ErrorKind, FunctionBuilder, Result, Signature, Symbol, Type, Value};
use crate as ir;

pub(super) type RawValues = SmallVec<[ir::Value; 8]>;

impl FunctionBuilder<'_> {
    /// Calls a declared function. Variable arguments are promoted as in C.
    ///
    /// If the function returns nothing, the result has type `Void`.
    pub fn call(&mut self, function: Symbol, args: &[Value]) -> Result<Value> {
        let (id, callable) = self.with_context(self.module.callable(function))?;
        let callee = self.constant(self.module.module.cx.address_of(id), Type::Ptr);
        self.checked_call(&callable.signature, Some(&callable.lowered), callee, args)
    }

    /// Calls the function at an address, which must have this signature.
    pub fn call_indirect(
        &mut self,
        signature: &Signature,
        callee: Value,
        args: &[Value],
    ) -> Result<Value> {
        self.check_type("the callee", callee, Type::Ptr)?;
        self.checked_call(signature, None, callee, args)
    }

    /// Ends the block by returning `value`.
    pub fn ret(&mut self, value: Value) -> Result {
        let callable = self.callable.clone();
        let ty = value.ty();
        self.check_type("the result", value, callable.signature.result)?;
        self.begin_inst(&[value])?;
        let returned = match &callable.lowered.result {
            PassMode::Scalar if ty == Type::Void => None,
            PassMode::Scalar => Some(value.raw),
            PassMode::Memory => {
                let sret =
                    Place { address: self.func.param(0), align: self.module.layout(ty).align };
                self.write(value.raw, ty, sret);
                None
            }
            PassMode::Registers(parts) => match self.split(value.raw, ty, parts)[..] {
                [] => None,
                [only] => Some(only),
                [low, .., high] => {
                    let mut b = self.unchecked();
                    let pair_type = b.cx.signature(callable.lowered.sig).types(b.cx).result;
                    let empty = b.func.poison(pair_type);
                    let half = b.insert_value(empty, low, 0);
                    Some(b.insert_value(half, high, 1))
                }
            },
        };
        self.unchecked().ret(returned);
        Ok(())
    }

    /// Ends the block by returning from a function without a result.
    pub fn ret_void(&mut self) -> Result {
        let never_read = self.null().raw;
        self.ret(self.entry_value(never_read, Type::Void))
    }

    /// Puts the function's parameters together from the IR's.
    pub(super) fn receive_params(&mut self) {
        let callable = self.callable.clone();
        let mut ir_params = self.func.params();
        if let PassMode::Memory = callable.lowered.result {
            let _sret = ir_params.next();
        }
        for (&ty, mode) in callable.signature.params.iter().zip(&callable.lowered.args) {
            let param = match mode {
                PassMode::Registers(parts) => {
                    let values: RawValues = ir_params.by_ref().take(parts.len()).collect();
                    self.join(ty, parts, &values)
                }
                PassMode::Scalar | PassMode::Memory => {
                    ir_params.next().expect("the signature was lowered so")
                }
            };
            self.params.push(self.entry_value(param, ty));
        }
    }

    /// `declared` is `signature` lowered without variable arguments, if that is at hand.
    fn checked_call(
        &mut self,
        signature: &Signature,
        declared: Option<&LoweredSignature>,
        callee: Value,
        args: &[Value],
    ) -> Result<Value> {
        let expected = signature.params.len();
        let found = args.len();
        if found < expected || found > expected && !signature.variadic {
            return Err(self.error(ErrorKind::ArgumentCount { expected, found }));
        }
        let variable: SmallVec<[Type; 4]> =
            args[expected..].iter().map(|arg| promoted(arg.ty())).collect();
        let lowered = match declared {
            Some(lowered) if variable.is_empty() => lowered,
            _ => &self.with_context(self.module.lower(signature, &variable))?,
        };
        for (index, (&arg, &ty)) in args.iter().zip(&signature.params).enumerate() {
            self.check_type(format_args!("argument {index}"), arg, ty)?;
        }
        let mut operands = SmallVec::<[Value; 8]>::from_slice(args);
        operands.push(callee);
        self.begin_inst(&operands)?;

        let mut ir_args = RawValues::new();
        if let PassMode::Memory = lowered.result {
            ir_args.push(self.slot(signature.result).address);
        }
        let passed_types = signature.params.iter().chain(&variable);
        for ((arg, &ty), mode) in args.iter().zip(passed_types).zip(&lowered.args) {
            match mode {
                PassMode::Registers(parts) => ir_args.extend(self.split(arg.raw, ty, parts)),
                PassMode::Scalar => ir_args.push(self.convert_unchecked(arg.raw, arg.ty(), ty)),
                PassMode::Memory => ir_args.push(arg.raw),
            }
        }
        let call = self.unchecked().call_value(lowered.sig, callee.raw, &ir_args);
        let result = match &lowered.result {
            PassMode::Scalar => call,
            PassMode::Memory => ir_args[0],
            PassMode::Registers(parts) if parts.len() == 2 => {
                let low = self.unchecked().extract_value(call, 0);
                let high = self.unchecked().extract_value(call, 1);
                self.join(signature.result, parts, &[low, high])
            }
            PassMode::Registers(parts) => self.join(signature.result, parts, &[call]),
        };
        Ok(self.value(result, signature.result))
    }

    /// The content of each register that carries an aggregate.
    fn split(&mut self, aggregate: ir::Value, ty: Type, parts: &[RegisterPart]) -> RawValues {
        let whole = self.place_of(aggregate, ty);
        let mut values = RawValues::new();
        for part in parts {
            values.push(self.load_at(part.ty, whole, part.offset));
        }
        values
    }

    /// A new slot that holds one of `values` in each part.
    pub(super) fn join(
        &mut self,
        ty: Type,
        parts: &[RegisterPart],
        values: &[ir::Value],
    ) -> ir::Value {
        let whole = self.slot(ty);
        for (part, &value) in parts.iter().zip(values) {
            self.store_at(value, whole, part.offset);
        }
        whole.address
    }
}
