//! What the user is told after an internal error: where it struck, and how to make a small example
//! of it.

use std::fmt::Display;
use std::panic::{self, PanicHookInfo};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gepard::{Activity, Level};

use crate::failure::write_to_stderr;
use crate::system::temporary;

/// `EX_SOFTWARE` of `sysexits.h`.
pub const STATUS: u8 = 70;

/// How to repeat the compilation that is under way.
pub struct Reproducer {
    pub origin: IrOrigin,
    /// The words after `gepard` that repeat it on a file of IR.
    pub command: String,
}

/// Where the IR came from.
pub enum IrOrigin {
    File(PathBuf),
    /// Several files, or standard input.
    Other,
    Clang,
    Rustc,
}

impl Reproducer {
    pub fn compiling(origin: IrOrigin, level: Level) -> Self {
        Self { origin, command: format!("compile -{level:?}") }
    }

    /// From now on, the message about an internal error says how to repeat this compilation.
    pub fn register(self) {
        *REPRODUCER.lock().unwrap_or_else(PoisonError::into_inner) = Some(self);
    }

    fn advice(&self) -> String {
        let (first_step, input) = match &self.origin {
            IrOrigin::File(path) => ("run", path.as_path()),
            IrOrigin::Other => (
                "save the module, as `gepard opt IN... -o crash.ll` does, and run",
                Path::new("crash.ll"),
            ),
            IrOrigin::Clang => (
                "repeat the command with `-c -emit-llvm -o crash.bc`, and run",
                Path::new("crash.bc"),
            ),
            IrOrigin::Rustc => (
                "build with `RUSTFLAGS='--emit=llvm-bc -Ccodegen-units=1'`, copy the crate's `.bc` \
                 file from `deps` to crash.bc, and run",
                Path::new("crash.bc"),
            ),
        };
        let test = format!("gepard {} {{}} -o /dev/null; test $? = {STATUS}", self.command);
        let reduce = format!("gepard-fuzz reduce {} --test '{test}'", input.display());
        format!(" To reduce the input, {first_step}\n    {reduce}")
    }
}

static REPRODUCER: Mutex<Option<Reproducer>> = Mutex::new(None);

/// From now on, a panic on any thread is reported and ends the process, whether panics unwind or
/// abort.
pub fn catch_panics() {
    panic::set_hook(Box::new(report_and_exit));
}

/// The whole message about an internal error.
pub fn explain(cause: impl Display) -> String {
    let mut message =
        format!("internal error: {cause}\nThis is a bug in Gepard {}.", env!("CARGO_PKG_VERSION"));
    if let Some(reproducer) = &*REPRODUCER.lock().unwrap_or_else(PoisonError::into_inner) {
        message += &reproducer.advice();
    }
    message
}

#[allow(unsafe_code)]
fn report_and_exit(panic: &PanicHookInfo<'_>) {
    // The lock is kept, so only the first thread to fail speaks.
    static FIRST: Mutex<()> = Mutex::new(());
    let _first = FIRST.lock();
    temporary::remove_all();
    let cause = panic.payload_as_str().unwrap_or("a panic");
    let place = panic.location().map(|place| format!(" ({place})")).unwrap_or_default();
    let message = explain(format_args!("in {}: {cause}{place}", Activity::current()));
    write_to_stderr(&format!("{message}\n"));
    let backtrace = std::backtrace::Backtrace::capture();
    if backtrace.status() == std::backtrace::BacktraceStatus::Captured {
        write_to_stderr(&backtrace.to_string());
    }
    // SAFETY: it only ends the process. `exit` would run destructors under the threads that are
    // still at work.
    unsafe { libc::_exit(STATUS.into()) }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroUsize;
    use std::process::Command;
    use std::{env, fs, thread};

    use gepard::ir::{Context, Function};
    use gepard::{Changed, Options, Pass, Run, Workspace};

    use super::*;

    /// Set in the process that is to fail.
    const FOLDER: &str = "GEPARD_TEST_FOLDER";

    static FAULTY: Pass =
        Pass { name: "faulty", summary: "", run: Run::Function(fail_on_helper_thread) };

    fn fail_on_helper_thread(_: &mut Function, _: &Context, _: &mut Workspace) -> Changed {
        // The test's own thread has a name, and waits here for the other to fail.
        while thread::current().name().is_some() {
            thread::park();
        }
        panic!("planted")
    }

    fn fail_while_writing(folder: &Path) {
        catch_panics();
        Reproducer::compiling(IrOrigin::File("in.ll".into()), Level::O1).register();
        let mut options =
            Options { threads: NonZeroUsize::new(2).unwrap(), ..Options::new(Level::O0) };
        options.pipeline.push(&FAULTY);
        let _scratch = temporary::TempFolder::inside(folder);
        let _ = crate::system::files::write(&folder.join("out.o"), |sink| {
            let ir = "define void @first() { ret void } define void @second() { ret void }";
            sink.write_all(&gepard::compile(ir, &options).unwrap().0)
        });
    }

    #[test]
    fn a_panic_on_any_thread_names_the_pass_and_the_function_and_leaves_nothing() {
        if let Some(folder) = env::var_os(FOLDER) {
            return fail_while_writing(folder.as_ref());
        }
        let folder = tempfile::tempdir().unwrap();
        let mut test = Command::new(env::current_exe().unwrap());
        test.args(["--exact", thread::current().name().unwrap()]).env(FOLDER, folder.path());
        let output = test.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(70), "{message}");
        let blames = |name| {
            format!("internal error: in the pass `faulty`, on the function `{name}`: planted (")
        };
        assert!(
            message.starts_with(&blames("first")) || message.starts_with(&blames("second")),
            "{message}"
        );
        assert!(message.contains(
            "gepard-fuzz reduce in.ll --test 'gepard compile -O1 {} -o /dev/null; test $? = 70'"
        ));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
