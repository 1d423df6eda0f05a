//! What the walk over a function writes to: an encoder or a printer.

use gepard_ir::Context;

use crate::emit::compiled::FunctionCode;
use crate::mir::{Cfi, Label};
use crate::x86::Inst;
use crate::x86::assembler::Snippet;

/// Takes the code of one function, in order.
///
/// Labels below the function's number of blocks are those blocks. Higher ones name other points in
/// its code.
pub(super) trait Sink {
    /// Puts `label` here.
    fn bind(&mut self, label: Label);

    /// Pads with no-ops up to a multiple of two to the power `log2`.
    fn align(&mut self, log2: u8);

    /// Takes a hardware instruction.
    fn inst(&mut self, inst: &Inst);

    /// Takes raw bytes, such as a prefix for the next instruction.
    fn bytes(&mut self, bytes: &[u8]);

    /// Takes a call frame information directive, which holds from here on.
    fn cfi(&mut self, directive: Cfi);

    /// Takes inline assembly. Returns how many labels it used, counting from `first_label`.
    fn inline_assembly(&mut self, cx: &Context, snippet: &Snippet, first_label: usize) -> usize;

    /// The code, unless the sink did not understand some inline assembly.
    fn finish(self) -> Option<FunctionCode>;
}
