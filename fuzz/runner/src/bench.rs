//! The harness: runs cases, and turns panics and endless loops in the compiler into failures.

use std::cell::{Cell, OnceCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use crate::checks::{
    abi, analyses, assembly, debug_info, expectations, front_end, native, programs, refine,
    stepping, text, with_c,
};
use crate::scratch::ScratchFolder;
use crate::{Case, Failure, Kind, Outcome};

/// The test harness. It runs cases on the calling thread.
pub struct Bench {
    pub(crate) folder: ScratchFolder,
    /// Set once the C runtime of native programs has been built.
    pub(crate) runtime: OnceCell<Result<(), Failure>>,
    watchdog: Watchdog,
}

impl Bench {
    /// A bench with a scratch folder of its own.
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            folder: ScratchFolder::new()?,
            runtime: OnceCell::new(),
            watchdog: Watchdog::default(),
        })
    }

    /// A handle with which another thread can tell that this bench is stuck.
    pub fn watchdog(&self) -> Watchdog {
        self.watchdog.clone()
    }

    /// Checks one case.
    pub fn check(&self, case: &Case) -> Outcome {
        self.check_all(std::slice::from_ref(case)).remove(0)
    }

    /// Checks cases of one [`Kind`].
    pub fn check_all(&self, cases: &[Case]) -> Vec<Outcome> {
        let Some(first) = cases.first() else { return Vec::new() };
        match self.check_batch(first.check.kind, cases) {
            Ok(outcomes) => outcomes,
            Err(failure) if cases.len() == 1 => vec![Err(failure)],
            // Each case alone shows which is at fault.
            Err(_) => cases.iter().map(|case| self.check(case)).collect(),
        }
    }

    /// The outcome of each case, or a failure of the batch as a whole, as at the linker.
    fn check_batch(&self, kind: Kind, cases: &[Case]) -> Result<Vec<Outcome>, Failure> {
        let folder = &self.folder;
        let each = |check: &dyn Fn(&Case) -> Outcome| {
            Ok(cases.iter().map(|case| self.guard(case, || check(case))).collect())
        };
        match kind {
            Kind::RoundTrip => each(&text::round_trip),
            Kind::Reader => each(&text::read),
            Kind::Refine => each(&refine::check),
            Kind::Analyses => each(&analyses::check),
            Kind::Assembly => each(&|case| assembly::check(folder, case)),
            Kind::DebugInfo => each(&debug_info::check_code),
            Kind::Variables => each(&debug_info::check_variables),
            Kind::LlvmVerifier => each(&|case| debug_info::check_with_llvm(folder, case)),
            Kind::Expectations => each(&|case| expectations::check(folder, case)),
            // The rest spend most of their time in other programs, so they guard only Gepard's
            // part.
            Kind::Native => native::check(self, cases),
            Kind::Lli => native::lli::check(self, cases),
            Kind::Abi => with_c::check::<abi::LoweredSignature>(self, cases),
            Kind::Structs => with_c::check::<front_end::Prototype>(self, cases),
            Kind::Stepping => Ok(cases.iter().map(|case| stepping::check(self, case)).collect()),
            Kind::Linking | Kind::InlineAssembly | Kind::StrictFloats | Kind::CLoops => {
                Ok(cases.iter().map(|case| programs::check(self, case)).collect())
            }
        }
    }

    /// Runs a part of the compiler on `case`, under the watchdog. A panic becomes a failure.
    pub(crate) fn guard<T>(
        &self,
        case: &Case,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        *self.watchdog.running() = Some(RunningCase { case: case.clone(), since: Instant::now() });
        let result = catch_panic(work);
        *self.watchdog.running() = None;
        result
    }
}

/// Knows which case a [`Bench`] is on, and since when.
#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<Option<RunningCase>>>);

struct RunningCase {
    case: Case,
    since: Instant,
}

impl Watchdog {
    fn running(&self) -> MutexGuard<'_, Option<RunningCase>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until one case has taken longer than `limit`, and returns it.
    pub fn wait(&self, limit: Duration) -> Case {
        /// A hang is noticed at most this fraction of the limit late.
        const POLLS_PER_LIMIT: u32 = 8;
        loop {
            std::thread::sleep(limit / POLLS_PER_LIMIT);
            if let Some(running) = &*self.running()
                && running.since.elapsed() > limit
            {
                return running.case.clone();
            }
        }
    }
}

thread_local! {
    /// Whether this thread is inside [`catch_panic`].
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// What the panic hook leaves for [`catch_panic`].
    static CAUGHT: Cell<Option<Failure>> = const { Cell::new(None) };
}

fn catch_panic<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_panic_hook);

    IS_CATCHING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    match result {
        Ok(result) => result,
        Err(_) => Err(CAUGHT.take().unwrap_or_else(|| Failure::new("panic", "on another thread"))),
    }
}

/// Only a hook learns where a panic happened. The place goes into the class of the failure, so that
/// shrinking does not drift to another bug.
fn install_panic_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| match info.location() {
        Some(place) if IS_CATCHING.get() => {
            let message = info.payload_as_str().unwrap_or_default();
            CAUGHT.set(Some(Failure::new(format!("panic at {place}"), message)));
        }
        _ => previous(info),
    }));
}
