//! What each thread is working on, for the message about an internal error.

use std::cell::{Cell, RefCell};
use std::fmt;

use gepard_ir::{Context, GlobalId};

thread_local! {
    static STEP: Cell<Option<&'static str>> = const { Cell::new(None) };
    /// A copy of the function's name, since a panic hook can borrow nothing. It is empty between
    /// functions.
    static FUNCTION: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// What Gepard is doing on a thread. A [panic hook](std::panic::set_hook) can ask, to say where a
/// bug struck.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Activity {
    /// The name of a pass, or of a stage in parentheses, as in a [`Report`](crate::Report).
    pub step: Option<&'static str>,
    /// The symbol of the function, unless the work is on the module as a whole.
    pub function: Option<String>,
}

impl Activity {
    /// That of the calling thread.
    pub fn current() -> Self {
        let function =
            FUNCTION.try_with(|name| String::from_utf8_lossy(&name.borrow()).into_owned());
        Self { step: STEP.get(), function: function.ok().filter(|name| !name.is_empty()) }
    }
}

/// As in ``the pass `licm`, on the function `main` ``.
impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.step {
            Some(stage) if stage.starts_with('(') => {
                write!(f, "the stage `{}`", stage.trim_matches(['(', ')']))?;
            }
            Some(pass) => write!(f, "the pass `{pass}`")?,
            None => write!(f, "the driver")?,
        }
        match &self.function {
            Some(name) => write!(f, ", on the function `{name}`"),
            None => Ok(()),
        }
    }
}

/// Runs `work` as the pass or stage of this name.
#[inline]
pub(crate) fn in_step<R>(name: &'static str, work: impl FnOnce() -> R) -> R {
    let outer = STEP.replace(Some(name));
    let result = work();
    STEP.set(outer);
    result
}

/// While it lives, this thread works on one function.
pub(crate) struct OnFunction(());

impl OnFunction {
    pub fn new(cx: &Context, id: GlobalId) -> Self {
        let name = cx.bytes(cx.global(id).name());
        // A module may be compiled while the thread's variables are being destroyed.
        let _ = FUNCTION.try_with(|current| name.clone_into(&mut current.borrow_mut()));
        Self(())
    }
}

impl Drop for OnFunction {
    fn drop(&mut self) {
        let _ = FUNCTION.try_with(|current| current.borrow_mut().clear());
    }
}
