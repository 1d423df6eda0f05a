//! Writes finished functions and the module's data as assembly or as an object.

use gepard_ir::{Context, Function};

use crate::mir::MachineFunction;
use crate::{Cause, Error, Options};

/// The code of one function, which no longer depends on its IR.
pub struct CompiledFunction {}

#[derive(Default)]
pub(crate) struct Emitter {}

impl Emitter {
    pub fn emit(
        &mut self,
        _: &MachineFunction,
        _: &Function,
        _: &Context,
        _: &Options,
    ) -> Result<CompiledFunction, Cause> {
        Err(Cause::unsupported("emission"))
    }
}

pub(crate) fn write_module(_: &Context, _: &[CompiledFunction], _: &Options) -> Result<Vec<u8>, Error> {
    Err(Error::Module(Cause::unsupported("emission")))
}
