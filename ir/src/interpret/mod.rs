//! A reference interpreter: slow, and as strict as LangRef.
//!
//! It tracks poison, bounds, provenance, alignment and effective types, checks flags, attributes
//! and metadata, and reports undefined behaviour as such. It proves a run endless when its state
//! repeats.
//!
//! A program may have many executions, because `undef`, `freeze`, NaN payloads and addresses are
//! free *choices*. The interpreter makes one such choice and marks every bit that may depend on it
//! as *chosen*. The other bits are *certain*: they are the same in all executions, so any correct
//! translation of the program must reproduce them.
//!
//! ```text
//! %a = and i8 undef, 15     0000????    the low four bits are chosen
//! %b = lshr i8 %a, 4        00000000    all are certain: the value is exact
//! ```
//!
//! An [`Interpreter`] runs one function in a simulated world, for comparing two versions of it.
//! [`run_main`] runs a whole program in the real one.
//!
//! Gives up on: inline assembly, funclets, scalable vectors, target intrinsics and pointers of more
//! than 64 bits; and on variadic bodies, other than in a whole program for x86-64.

// Values and memory.
mod choice;
mod constants;
mod datum;
mod encoding;
mod memory;

// Instructions. `machine` has the main loop.
mod access;
mod address;
mod arithmetic;
mod atomic;
mod call;
mod compute;
mod fast_math;
mod intrinsic;
mod machine;
mod masked;

// Further checks.
mod cycles;
mod effective_type;
mod param_tags;
mod value_attrs;

// What lies outside the module.
mod environment;
mod libc;
mod long_jump;
mod other_thread;
mod process;

use rustc_hash::{FxHashMap, FxHashSet};

use self::cycles::CycleDetector;
pub use self::datum::{Datum, Scalar, State};
use self::machine::Frame;
pub use self::memory::{Byte, Object, Snapshot};
use self::memory::{Liveness, Memory};
pub use self::other_thread::OTHER_THREAD;
use self::other_thread::OtherThread;
use self::param_tags::ParamTags;
use self::process::Process;
pub use self::process::{Fault, Streams, run_main};
use crate::{Block, Constant, Context, EntityRef, Function, GlobalId, Label, Module, Value};

/// How to run a program.
#[derive(Clone, Debug)]
pub struct Options {
    /// How many instructions may run.
    pub fuel: u64,
    /// Whether to go on when control flow or an address depends on a choice. The run is then only
    /// one of several.
    pub follow_choices: bool,
    /// Whether a load against the effective type gives poison, rather than being undefined. Passes
    /// leave `!tbaa` on a load that they speculate.
    pub speculative_loads: bool,
    /// Decides the value of `undef` and what external functions do.
    pub seed: u64,
    /// Where named objects go. Pass on [`Execution::addresses`] to make the pointers of two runs
    /// comparable.
    pub addresses: FxHashMap<String, u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            fuel: 100_000,
            follow_choices: false,
            speculative_loads: false,
            seed: 0,
            addresses: FxHashMap::default(),
        }
    }
}

/// Why a run ended without a result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// An exception left the function.
    #[error("an exception is thrown")]
    Unwound,
    /// The program trapped, or an external function did not return.
    #[error("the program exits")]
    Exited,
    /// Behaviour is undefined, for this reason.
    #[error("undefined behaviour: {0}")]
    Undefined(&'static str),
    /// What happens next depends on a choice: see [`Options::follow_choices`].
    #[error("execution depends on a free choice")]
    Choice,
    /// The run came back to an earlier state, and nothing forbids it to go round for ever.
    #[error("the run is endless")]
    Endless {
        /// Whether each round adds to the events.
        has_events: bool,
    },
    /// The fuel or the stack ran out.
    #[error("the fuel runs out")]
    OutOfFuel,
    /// The interpreter does not know this construct.
    #[error("{0} cannot be interpreted")]
    Unsupported(&'static str),
    /// A whole program needs this symbol from outside.
    #[error("the module does not define `{0}`, and the interpreter does not provide it")]
    Missing(String),
}

/// Something that the outside world notices: a call of an external function, or a volatile access.
#[derive(Clone, Debug)]
pub struct Event {
    /// The function's name, or the kind of access.
    pub name: String,
    /// The arguments, or the address and the value.
    pub args: Vec<Datum>,
    /// The memory that the function could read.
    pub memory: Vec<Snapshot>,
}

/// All that one run did.
#[derive(Clone, Debug)]
pub struct Execution {
    /// The returned value; `void` is an empty aggregate.
    pub result: Result<Datum, Stop>,
    /// The function and instruction that ran last.
    pub last: Option<(GlobalId, Value)>,
    /// What happened on the way, in order.
    pub events: Vec<Event>,
    /// The final content of the buffers and of the variables that other modules can see.
    pub memory: Vec<Snapshot>,
    /// How many instructions ran.
    pub steps: u64,
    /// Where the named objects were.
    pub addresses: FxHashMap<String, u64>,
}

/// Watches a run, for example to compare it with what an analysis claims.
#[allow(unused_variables)]
pub trait Observer {
    /// A call of `func` begins.
    fn enter(&mut self, func: &Function) {}
    /// The innermost call returns, unwinds or is abandoned by a `longjmp`.
    fn leave(&mut self) {}
    /// A `longjmp` makes this call of `setjmp` return again.
    fn return_again(&mut self, func: &Function, call: Value) {}
    /// Control reaches `block`, before its phis change.
    fn block(&mut self, func: &Function, block: Block) {}
    /// An instruction other than a phi is about to run.
    fn step(&mut self, func: &Function, inst: Value, view: &View<'_>) {}
    /// A parameter or instruction takes a value.
    fn define(&mut self, func: &Function, value: Value, datum: &Datum) {}
    /// A load or store touches these addresses.
    fn access(&mut self, func: &Function, inst: Value, bytes: std::ops::Range<u64>) {}
}

impl Observer for () {}

/// What an [`Observer`] can see of a run.
pub struct View<'a> {
    values: &'a [Option<Datum>],
    memory: &'a Memory,
}

impl View<'_> {
    /// The latest value of a parameter or instruction of the innermost call.
    pub fn value(&self, value: Value) -> Option<&Datum> {
        self.values[value.index()].as_ref()
    }

    /// The byte at an address, if that is in a live object.
    pub fn byte(&self, address: u64) -> Option<Byte> {
        let object = self.memory.object_at(address)?;
        let allocation = self.memory.get(object);
        let byte = allocation.content.get((address - object.address()) as usize)?;
        (allocation.liveness == Liveness::Live).then_some(*byte)
    }
}

/// The state of one run.
pub struct Interpreter<'a> {
    module: &'a Module,
    cx: &'a Context,
    options: Options,
    observer: &'a mut dyn Observer,
    memory: Memory,
    symbols: FxHashMap<GlobalId, Scalar>,
    labels: FxHashMap<(GlobalId, Label), Scalar>,
    /// The allocas of each function that have a `lifetime.start`.
    scoped_allocas: FxHashMap<GlobalId, FxHashSet<Value>>,
    frames: Vec<Frame<'a>>,
    param_tags: ParamTags,
    cycles: CycleDetector,
    events: Vec<Event>,
    steps: u64,
    choices_made: u64,
    other_thread: OtherThread,
    /// Only for a whole program.
    process: Option<Process<'a>>,
}

impl<'a> Interpreter<'a> {
    /// Prepares to run a function of a verified module. `observer` may be `&mut ()`.
    pub fn new(module: &'a Module, mut options: Options, observer: &'a mut dyn Observer) -> Self {
        Self {
            module,
            cx: &module.cx,
            memory: Memory::new(std::mem::take(&mut options.addresses)),
            options,
            observer,
            symbols: FxHashMap::default(),
            labels: FxHashMap::default(),
            scoped_allocas: FxHashMap::default(),
            frames: Vec::new(),
            param_tags: ParamTags::default(),
            cycles: CycleDetector::default(),
            events: Vec::new(),
            steps: 0,
            choices_made: 0,
            other_thread: OtherThread::default(),
            process: None,
        }
    }

    /// A pointer `offset` bytes into the buffer called `name`, which holds `content` if it is new.
    ///
    /// # Panics
    /// If `content` is larger than 4 MiB.
    pub fn buffer(
        &mut self,
        name: &str,
        content: &[u8],
        pointer: crate::Type,
        offset: u64,
    ) -> Datum {
        let object = self.memory.buffer(name, content);
        self.pointer_to(object, pointer, offset).into()
    }

    /// The value of a constant, to pass as an argument.
    pub fn argument(&mut self, constant: Constant) -> Result<Datum, Stop> {
        self.constant(constant)
    }

    /// Runs a defined function.
    pub fn run(mut self, function: GlobalId, args: Vec<Datum>) -> Execution {
        let result = match self.initialize_variables() {
            Ok(()) => self.execute(function, &args),
            Err(stop) => Err(stop),
        };
        let memory = self.memory.visible().map(|object| self.memory.snapshot(object)).collect();
        Execution {
            result,
            last: self.frames.last().map(|frame| (frame.func.symbol(), frame.inst)),
            events: self.events,
            memory,
            steps: self.steps,
            addresses: self.memory.into_addresses(),
        }
    }
}
