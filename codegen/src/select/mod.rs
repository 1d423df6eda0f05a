//! Instruction selection.

use gepard_ir::{Context, Function};

use crate::Cause;
use crate::mir::MachineFunction;

#[derive(Default)]
pub(crate) struct Selector {}

impl Selector {
    pub fn select(&mut self, _: &mut Function, _: &Context, _: bool, _: &mut MachineFunction) -> Result<(), Cause> {
        Err(Cause::unsupported("instruction selection"))
    }
}
