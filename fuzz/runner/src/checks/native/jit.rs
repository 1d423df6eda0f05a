//! Runs a generated program under the JIT, with this process in the place of `runtime.c`.

use std::cell::RefCell;

use gepard::jit::{self, Compiled, Error, Jit};
use gepard::{Level, Options};
use gepard_ir::Module;
use gepard_ir::interpret::Execution;
use gepard_testkit::program::{ENTRY, INPUTS, OBSERVE, OTHER_THREAD, RAISE, SHARED, SHARED_BYTES};

use super::reference::Reference;
use super::runtime::Transcript;
use crate::Failure;

type EntryPoint = extern "C-unwind" fn(i64, i64, i64) -> i64;

thread_local! {
    static OBSERVED: RefCell<Vec<i64>> = const { RefCell::new(Vec::new()) };
    /// It lives on from case to case, to expose stale state in its buffers.
    static JIT: Jit = {
        let mut jit = Jit::new(Options::new(Level::O2));
        jit.define(OBSERVE, observe as *const ());
        jit.define(RAISE, raise as *const ());
        jit.define(OTHER_THREAD, other_thread as *const ());
        jit
    };
}

extern "C" fn observe(value: i64) {
    OBSERVED.with_borrow_mut(|observed| observed.push(value));
}

extern "C" fn other_thread(_flag: *const u32, data: &mut u64) {
    *data = !*data;
}

extern "C-unwind" fn raise() {
    panic!("the program should throw nothing");
}

/// Runs the program at -O2, on the first input on which it is defined and throws nothing.
pub fn check(reference: &Reference) -> Result<(), Failure> {
    let Reference { module, runs } = reference;
    let Some(input) = runs.iter().position(|run| run.as_ref().is_some_and(throws_nothing)) else {
        return Ok(());
    };
    let jit_failure = |error| Failure::new("error in memory", error);

    let compiled = JIT.with(|jit| jit.compile(module.clone())).map_err(jit_failure)?;
    let afresh = jit::compile(module.clone(), &Options::new(Level::O2));
    if !afresh.is_ok_and(|(afresh, _)| afresh == compiled) {
        let detail = "the code depends on the modules that were compiled before";
        return Err(Failure::new("stale state", detail));
    }

    let actual = call(module, &compiled, INPUTS[input]).map_err(jit_failure)?;
    let compared = reference.compare(input, Some(&actual));
    compared.map_err(|cause| Failure::new("wrong result in memory", cause))
}

fn throws_nothing(run: &Execution) -> bool {
    run.result.is_ok() && run.events.iter().all(|event| event.name != RAISE)
}

#[expect(unsafe_code, reason = "it runs code from the JIT")]
fn call(module: &Module, compiled: &Compiled, [a, b, c]: [i64; 3]) -> Result<Transcript, Error> {
    let cx = &module.cx;
    let shared_size = cx.lookup(SHARED).map_or(0, |id| cx.size_of(cx.global(id).value_type));
    let shown_size = shared_size.min(SHARED_BYTES) as usize;
    // SAFETY: the interpreter has found the run to be defined, the entry has this type, and the
    // variable has at least this size.
    unsafe {
        let code = JIT.with(|jit| jit.link(compiled))?;
        let result = code.function::<EntryPoint>(ENTRY)?(a, b, c);
        let mut shared = Vec::new();
        if let Some(start) = code.address(SHARED) {
            shared.extend_from_slice(std::slice::from_raw_parts(start.cast::<u8>(), shown_size));
        }
        Ok(Transcript { observed: OBSERVED.take(), ending: format!("returns {result}"), shared })
    }
}
