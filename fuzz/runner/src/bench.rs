//! Runs cases, and turns panics and endless loops in the compiler into failures.

use std::cell::{Cell, OnceCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use crate::checks::{
    abi, analyses, assembly, debug_info, expectations, front_end, native, programs, refine, text,
    with_c,
};
use crate::tools::Folder;
use crate::{Case, Failure, Kind, Outcome};

/// Runs cases on the calling thread.
pub struct Bench {
    pub(crate) folder: Folder,
    /// Set once the C harness has been built.
    pub(crate) harness: OnceCell<Result<(), Failure>>,
    watchdog: Watchdog,
}

impl Bench {
    /// A bench with a scratch folder of its own.
    pub fn new() -> std::io::Result<Self> {
        Ok(Self { folder: Folder::new()?, harness: OnceCell::new(), watchdog: Watchdog::default() })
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
        let each = |check: &dyn Fn(&Case) -> Outcome| {
            Ok(cases.iter().map(|case| self.guard(case, || check(case))).collect())
        };
        let outcomes = match first.check.kind {
            Kind::RoundTrip => each(&text::round_trip),
            Kind::Reader => each(&text::read),
            Kind::Refine => each(&refine::check),
            Kind::Analyses => each(&analyses::check),
            Kind::Assembly => each(&|case| assembly::check(&self.folder, case)),
            Kind::DebugInfo => each(&debug_info::check_code),
            Kind::LlvmVerifier => each(&|case| debug_info::check_with_llvm(&self.folder, case)),
            Kind::Expectations => each(&|case| expectations::check(&self.folder, case)),
            Kind::Native => native::check_gepard(self, cases),
            Kind::Lli => native::check_lli(self, cases),
            Kind::Abi => with_c::check::<abi::Signature>(self, cases),
            Kind::Structs => with_c::check::<front_end::Prototype>(self, cases),
            Kind::Linking | Kind::InlineAssembly => {
                Ok(cases.iter().map(|case| programs::check(self, case)).collect())
            }
        };
        // When the whole batch fails, as at the linker, each case alone shows which is at fault.
        outcomes.unwrap_or_else(|failure| match cases {
            [_] => vec![Err(failure)],
            _ => cases.iter().map(|case| self.check(case)).collect(),
        })
    }

    /// Runs a part of the compiler on `case`.
    pub(crate) fn guard<T>(
        &self,
        case: &Case,
        work: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.watchdog.set(Some((Instant::now(), case.clone())));
        let result = catch_panic(work);
        self.watchdog.set(None);
        result
    }
}

/// Knows which case a [`Bench`] is on, and since when.
#[derive(Clone, Default)]
pub struct Watchdog(Arc<Mutex<Option<(Instant, Case)>>>);

impl Watchdog {
    fn set(&self, running: Option<(Instant, Case)>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = running;
    }

    /// Waits until one case has taken longer than `limit`, and returns it.
    pub fn wait(&self, limit: Duration) -> Case {
        loop {
            std::thread::sleep(limit / 8);
            if let Some((start, case)) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner)
                && start.elapsed() > limit
            {
                return case.clone();
            }
        }
    }
}

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: Cell<Option<Failure>> = const { Cell::new(None) };
}

fn catch_panic<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            match info.location().filter(|_| IS_CATCHING.get()) {
                Some(place) => CAUGHT.set(Some(Failure::new(
                    format!("panic at {place}"),
                    info.payload_as_str().unwrap_or_default(),
                ))),
                None => previous(info),
            }
        }));
    });
    IS_CATCHING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    result.unwrap_or_else(|_| {
        Err(CAUGHT.take().unwrap_or_else(|| Failure::new("panic", "on another thread")))
    })
}
