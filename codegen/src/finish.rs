//! The passes after instruction selection, which leave a function ready to emit.

use crate::debug::output::FunctionDebugInfo;
use crate::debug::{Describer, Subject};
use crate::flow::MachineCfg;
use crate::frame::{coloring, shrink_wrap};
use crate::layout;
use crate::mir::MachineFunction;
use crate::regalloc::{self, Allocator, Checker};
use crate::x86::frame::{self, FrameRegisters};
use crate::x86::vzeroupper::WideSites;
use crate::x86::{avx512_moves, broadcast_constants, peephole};

/// How hard to work on a function.
#[derive(Clone, Copy, Default, Debug)]
pub struct FinishOptions {
    /// Whether to aim for good code, rather than for the shortest compile time.
    pub optimize: bool,
    /// Whether to prove the allocation right with the symbolic checker.
    pub check: bool,
}

/// Why register allocation or frame layout failed.
#[derive(Debug, thiserror::Error)]
pub enum FinishError {
    /// Inline assembly asks for more registers than there are.
    #[error("inline assembly needs more registers than are available")]
    OutOfRegisters,
    /// A realigned frame with dynamic allocation needs a register that no call or assembly changes.
    #[error(
        "a realigned frame with dynamic allocation is not supported where every callee-saved \
         register is clobbered"
    )]
    NoBasePointer,
    /// A callee that saves no register may change the frame pointer.
    #[error(
        "a call with `no_callee_saved_registers` is not supported in a function with a frame pointer"
    )]
    FramePointerClobbered,
    /// The frame cannot be addressed with 32-bit displacements.
    #[error("the stack frame is larger than 2 GiB")]
    FrameTooLarge,
    /// The checker found a fault, which is a bug in Gepard.
    #[error("register allocation is wrong: {0}")]
    Unsound(String),
}

/// Allocates registers, lays out the blocks and builds the frame. It keeps its buffers from one
/// function to the next.
#[derive(Default)]
pub struct Finisher {
    shrink_wrap: shrink_wrap::Scratch,
    cfg: MachineCfg,
    allocator: Allocator,
    coloring: coloring::Scratch,
    layout: layout::Scratch,
    frame: frame::Scratch,
    describer: Describer,
}

impl Finisher {
    /// Makes a selected function ready to emit. Returns its debug information, if it has a
    /// `subject` for that.
    pub(crate) fn finish(
        &mut self,
        func: &mut MachineFunction,
        options: FinishOptions,
        subject: Option<Subject<'_>>,
    ) -> Result<Option<Box<FunctionDebugInfo>>, FinishError> {
        func.end_block();
        let frame_registers = FrameRegisters::choose(func)?;
        if options.optimize && !frame_registers.has_frame_pointer {
            shrink_wrap::propose(func, &mut self.shrink_wrap);
        }
        // This looks at the sizes of virtual registers, so it must come before allocation.
        let vzeroupper = WideSites::find(func);

        let is_fast = !options.optimize && regalloc::fast_allocator_supports(func);
        if !is_fast {
            self.cfg.compute(func);
        }
        let mut checker = options.check.then(|| Checker::new(func));
        let usage = if is_fast {
            self.allocator.run_fast(func, checker.as_mut())
        } else {
            let allocatable =
                frame_registers.allocatable() - avx512_moves::unusable_registers(func);
            self.allocator.run(func, &self.cfg, allocatable, checker.as_mut())?
        };
        if let Some(checker) = checker {
            checker.verify(func)?;
        }

        avx512_moves::adapt_to_processor(func);
        if let Some(vzeroupper) = vzeroupper {
            vzeroupper.clear_upper_halves(func);
        }
        if options.optimize {
            broadcast_constants::run(func);
            shrink_wrap::confirm(func);
            coloring::share_locals(func, &self.cfg, &mut self.coloring);
        }
        if is_fast {
            layout::keep_order(func);
        } else {
            peephole::run(func);
            layout::merge_tails(func, &mut self.layout);
            if options.optimize && subject.is_some() {
                self.describer.follow_edges(func);
            }
            layout::optimize(func, &self.cfg, &mut self.layout);
        }
        frame::build(func, frame_registers, usage, &mut self.frame)?;
        let debug =
            subject.map(|subject| Box::new(self.describer.describe(func, subject, options)));
        frame::replace_slots_by_addresses(func);
        Ok(debug)
    }
}
