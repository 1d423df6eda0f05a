//! Runs a generated program under the JIT, with this process as the world outside.

use std::cell::RefCell;

use gepard::jit::{self, Error, Jit};
use gepard::{Level, Options};
use gepard_ir::Module;
use gepard_testkit::program::{ENTRY, OBSERVE, OTHER_THREAD, RAISE, SHARED, SHARED_BYTES};

use crate::Failure;

thread_local! {
    static OBSERVED: RefCell<String> = const { RefCell::new(String::new()) };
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
    OBSERVED.with_borrow_mut(|observed| *observed += &format!(" {value}"));
}

extern "C" fn other_thread(_flag: *const u32, data: &mut u64) {
    *data = !*data;
}

extern "C-unwind" fn raise() {
    panic!("the program should throw nothing");
}

/// What the harness would print at -O2 of a run that is defined and throws nothing.
pub fn run(module: &Module, input: [i64; 3]) -> Result<String, Failure> {
    let failure = |error| Failure::new("error in memory", error);
    let compiled = JIT.with(|jit| jit.compile(module.clone())).map_err(failure)?;
    if !jit::compile(module.clone(), &Options::new(Level::O2))
        .is_ok_and(|(fresh, _)| fresh == compiled)
    {
        return Err(Failure::new(
            "stale state",
            "the code depends on the modules that were compiled before",
        ));
    }
    call(module, &compiled, input).map_err(failure)
}

#[allow(unsafe_code)]
fn call(module: &Module, compiled: &jit::Compiled, [a, b, c]: [i64; 3]) -> Result<String, Error> {
    let shared =
        module.cx.lookup(SHARED).map_or(0, |id| module.cx.size_of(module.cx.global(id).value_type));
    // SAFETY: the interpreter has found the run to be defined, the entry has this type, and the
    // variable this size.
    unsafe {
        let code = JIT.with(|jit| jit.link(compiled))?;
        let result = code.function::<extern "C-unwind" fn(i64, i64, i64) -> i64>(ENTRY)?(a, b, c);
        let bytes = |start: *const ()| {
            std::slice::from_raw_parts(start.cast::<u8>(), shared.min(SHARED_BYTES) as usize)
        };
        let bytes: String = code
            .address(SHARED)
            .into_iter()
            .flat_map(bytes)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Ok(format!("{} ; returns {result} ; {bytes}", OBSERVED.take()))
    }
}
