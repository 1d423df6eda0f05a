//! What the passes ask about memory accesses and their addresses.

use gepard_analysis::visit_gep;
use gepard_ir::{AddressMode, Context, Function, Op, Target, Type, Value};

/// A load, store or atomic update.
#[derive(Clone, Copy)]
pub struct AccessInst {
    pub inst: Value,
    /// Which operand is the address.
    pub address_operand: usize,
    /// The type that is loaded or stored.
    pub ty: Type,
}

impl AccessInst {
    #[inline]
    pub fn of(func: &Function, inst: Value) -> Option<Self> {
        let (_, address_operand) = func.op(inst).access()?;
        let data = data_operand(func, inst).unwrap_or(inst);
        Some(Self { inst, address_operand, ty: func.ty(data) })
    }

    #[inline]
    pub fn address(self, func: &Function) -> Value {
        func.operand(self.inst, self.address_operand)
    }

    #[inline]
    pub fn set_address(self, func: &mut Function, address: Value) {
        func.set_operand(self.inst, self.address_operand, address);
    }

    /// Whether the target has this address mode for this access.
    #[inline]
    pub fn supports(self, func: &Function, target: &dyn Target, mode: AddressMode) -> bool {
        let address_space = func.ty(self.address(func)).address_space().unwrap_or(0);
        target.is_legal_address(mode, self.ty, address_space)
    }
}

/// The value that a store writes, or that an atomic update combines or compares with memory.
#[inline]
pub fn data_operand(func: &Function, inst: Value) -> Option<Value> {
    match func.op(inst) {
        Op::Store(_) => Some(func.operand(inst, 0)),
        Op::AtomicRmw(..) | Op::CmpXchg { .. } => Some(func.operand(inst, 1)),
        _ => None,
    }
}

/// The bytes that `gep` adds to its base, if it is a `getelementptr` with only constant indices.
#[inline]
pub fn constant_offset(func: &Function, cx: &Context, gep: Value) -> Option<i64> {
    let mut has_variable_index = false;
    let offset = visit_gep(func, cx, gep, |_| has_variable_index = true)?;
    (!has_variable_index).then_some(offset)
}
