//! From selected instructions to code that is ready to emit.

use crate::flow::Flow;
use crate::frame::{coloring, shrink_wrap};
use crate::layout;
use crate::mir::MachineFunction;
use crate::regalloc::Allocator;
use crate::x86::frame;
use crate::x86::peephole;
use crate::x86::vzeroupper::WideSites;

/// How hard to work on a function.
#[derive(Clone, Copy, Default, Debug)]
pub struct FinishOptions {
    /// Whether to allocate globally and arrange blocks, rather than take the shortest way.
    pub optimize: bool,
    /// Whether to prove the allocation right with the symbolic checker.
    pub check: bool,
}

/// Why a function could not be finished.
#[derive(Debug, thiserror::Error)]
pub enum FinishError {
    /// Inline assembly asks for more registers than there are.
    #[error("inline assembly needs more registers than are available")]
    OutOfRegisters,
    /// A realigned frame with dynamic allocation needs a register that no call or assembly changes.
    #[error(
        "a realigned frame with dynamic allocation is not supported where every callee-saved register is clobbered"
    )]
    NoBasePointer,
    /// The frame cannot be addressed with 32-bit displacements.
    #[error("the stack frame is larger than 2 GiB")]
    FrameTooLarge,
    /// The checker found a fault, which is a bug in Gepard.
    #[error("register allocation is wrong: {0}")]
    Unsound(String),
}

/// Allocates registers, builds the frame and lays out the blocks. It keeps its buffers from
/// function to function.
#[derive(Default)]
pub struct Finisher {
    arrivals: Vec<u32>,
    flow: Flow,
    allocator: Allocator,
    layout: layout::Scratch,
    frame: frame::Scratch,
    coloring: coloring::Scratch,
}

impl Finisher {
    /// Makes a selected function ready to emit.
    pub fn finish(
        &mut self,
        func: &mut MachineFunction,
        options: FinishOptions,
    ) -> Result<(), FinishError> {
        func.end_block();
        let pointers = frame::Pointers::choose(func)?;
        if options.optimize {
            shrink_wrap::propose(func, pointers, &mut self.arrivals);
        }
        let wide_sites = WideSites::find(func);
        let is_quick = !options.optimize && Allocator::can_hurry(func);
        let usage = if is_quick {
            self.allocator.run_quickly(func, options.check)?
        } else {
            self.flow.compute(func);
            self.allocator.run(func, &self.flow, pointers.allocatable(), options.check)?
        };
        if let Some(sites) = wide_sites {
            sites.clear_upper_halves(func);
        }
        if options.optimize {
            shrink_wrap::confirm(func);
            coloring::share_locals(func, &self.flow, &mut self.coloring);
        }
        if is_quick {
            layout::keep_order(func);
        } else {
            peephole::run(func);
            layout::arrange(func, &self.flow, &mut self.layout);
        }
        frame::build(func, pointers, usage, &mut self.frame)
    }
}
