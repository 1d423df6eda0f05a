//! Which registers each mode of `-fzero-call-used-regs` clears.

use gepard_ir::{Features, Processor};

use super::abi::{Location, VECTOR_ARGUMENTS};
use super::convention::{first_vectors, registers_of};
use super::entry::FunctionAbi;
use crate::mir::{Reg, RegSet, Zeroing};

const X87_REGISTERS: usize = 8;

/// A value of `"zero-call-used-regs"` other than `skip`: `used` or `all`, then perhaps `-gpr`, then
/// perhaps `-arg`.
#[derive(Clone, Copy)]
pub(super) struct ZeroingMode {
    only_used: bool,
    only_general: bool,
    only_arguments: bool,
}

impl ZeroingMode {
    pub fn parse(value: &[u8]) -> Option<Self> {
        let without_arg = value.strip_suffix(b"-arg").unwrap_or(value);
        let stem = without_arg.strip_suffix(b"-gpr").unwrap_or(without_arg);
        if stem != b"used" && stem != b"all" {
            return None;
        }
        Some(Self {
            only_used: stem == b"used",
            only_general: stem != without_arg,
            only_arguments: without_arg != value,
        })
    }

    pub fn plan(self, abi: &FunctionAbi, callee_saved: RegSet, processor: &Processor) -> Zeroing {
        let mut registers = registers_of(processor) - callee_saved;
        if self.only_general {
            registers &= RegSet::GENERAL;
        }
        if self.only_arguments {
            // A variadic function is passed a count in `al`.
            let general = RegSet::of(abi.convention.argument_registers()).with(Reg::RAX);
            registers &= general | first_vectors(VECTOR_ARGUMENTS);
        }
        let has_x87 = processor.has(Features::X87) && !processor.has(Features::SOFT_FLOAT);
        let mut free_x87_registers = 0;
        if has_x87 && !self.only_general && !self.only_arguments {
            let results = abi.results.parts.iter().filter(|part| part.location == Location::X87);
            free_x87_registers = X87_REGISTERS - results.count();
        }
        Zeroing { registers, free_x87_registers, only_if_used: self.only_used }
    }
}
