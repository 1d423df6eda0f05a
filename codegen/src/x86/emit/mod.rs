//! Turns a finished machine function into machine code or assembly text.
//!
//! | File | Its job |
//! |---|---|
//! | `function.rs` | walks the blocks once, and lowers calls, CFI and other pseudo-instructions |
//! | `sink.rs` | what that walk writes to |
//! | `encoder.rs` | the sink for machine code, with branch relaxation |
//! | `printer.rs` | the sink for text |
//! | `function_names.rs` | how the text names labels and symbols |
//! | `template.rs` | substitutes operands into inline assembly |
//! | `gnu_syntax.rs` | adapts assembly that was written for LLVM to GNU as |
//! | `object.rs` | what the psABI says about relocations, unwind tables and notes |
//!
//! [`crate::emit`] then joins the functions and the module's data into a file.

mod encoder;
mod function;
mod function_names;
pub(crate) mod gnu_syntax;
pub(crate) mod object;
pub(crate) mod printer;
mod sink;
mod template;

use gepard_ir::{Context, Function};

use self::encoder::{Encoder, EncoderBuffers};
use self::function::emit_function;
use self::function_names::FunctionNames;
use self::printer::TextSink;
use crate::emit::compiled::CompiledFunction;
use crate::emit::names::SymbolNames;
use crate::mir::MachineFunction;
use crate::x86::SseEncoding;
use crate::{Cause, Format, Options};

/// Emits functions one after another, and keeps its buffers between them.
#[derive(Default)]
pub(crate) struct Emitter {
    encoder: EncoderBuffers,
    text: Vec<u8>,
}

impl Emitter {
    /// Encodes or prints `machine`, the finished code for `source`.
    ///
    /// Even for an object, a function is printed if only GNU as understands its inline assembly.
    pub fn emit(
        &mut self,
        machine: &MachineFunction,
        source: &Function,
        cx: &Context,
        options: &Options,
    ) -> Result<CompiledFunction, Cause> {
        let names = FunctionNames::new(SymbolNames::new(cx), source.symbol());
        let sse = if machine.vex { SseEncoding::Vex } else { SseEncoding::Legacy };
        if options.format == Format::Object {
            let encoder = Encoder::new(&mut self.encoder, sse);
            if let Some(encoded) = emit_function(names, source, machine, encoder)? {
                return Ok(encoded);
            }
        }
        let printed =
            emit_function(names, source, machine, TextSink::new(&mut self.text, names, sse))?;
        Ok(printed.expect("any function can be printed"))
    }
}
