//! Debug information through the whole pipeline.

use std::fs;
use std::path::Path;
use std::process::Command;

use gepard::{Level, Options};
use gepard_bench::{CLANG, FrontEnd, Program, run};
use gepard_testkit::has_tool;

fn compile(ir: &[u8], level: Level, object: &Path) {
    fs::write(object, gepard::compile(ir, &Options::new(level)).unwrap().0).unwrap();
}

#[test]
fn the_code_is_the_same_without_it() {
    if !has_tool("clang-22") || !has_tool("opt-22") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [object, text] = ["module.o", "text"].map(|name| folder.path().join(name));
    let code = |ir: &[u8], level| {
        compile(ir, level, &object);
        run(Command::new("objcopy").args(["-O", "binary", "-j", ".text"]).arg(&object).arg(&text))
            .unwrap();
        fs::read(&text).unwrap()
    };
    for module in Program::named("bzip2")
        .unwrap()
        .emit_ir(FrontEnd::WithDebugInformation, folder.path())
        .unwrap()
        .paths
    {
        let ir = fs::read(&module).unwrap();
        let stripped =
            run(Command::new("opt-22").args(["-S", "-strip-debug"]).arg(&module)).unwrap().output;
        for level in [Level::O0, Level::O1, Level::O2] {
            assert!(
                code(&ir, level) == code(stripped.as_bytes(), level),
                "{} at {level:?}",
                module.display()
            );
        }
    }
}

#[test]
fn gdb_shows_the_calls_that_were_inlined() {
    const SOURCE: &str = "volatile int sink;
        static void inner(int x) {
          sink = x;
        }
        static void outer(int x) { inner(x + 1); sink = 0; }
        int main(int count, char **words) { sink = 1; outer(count); return sink; }";
    if !has_tool("clang-22") || !has_tool("gdb") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [source, object, program] =
        ["calls.c", "calls.o", "calls"].map(|name| folder.path().join(name));
    fs::write(&source, SOURCE).unwrap();
    let flags = FrontEnd::WithDebugInformation.clang_flags();
    let ir =
        run(Command::new(CLANG).args(flags).args(["-S", "-emit-llvm", "-o", "-"]).arg(&source))
            .unwrap()
            .output;
    for level in [Level::O0, Level::O1, Level::O2] {
        compile(ir.as_bytes(), level, &object);
        run(Command::new("cc").arg(&object).arg("-o").arg(&program)).unwrap();
        let commands =
            ["-nx", "-batch", "-ex", "break calls.c:3", "-ex", "run", "-ex", "backtrace"];
        let session = run(Command::new("gdb").args(commands).arg(&program)).unwrap().output;
        let frames: Vec<_> = session.lines().filter(|line| line.starts_with('#')).collect();
        let expected = [("inner (", ":3"), ("outer (", ":5"), ("main (", ":6")];
        let matches = |(frame, (name, line)): (&&str, (&str, &str))| {
            frame.contains(name) && frame.ends_with(line)
        };
        assert!(
            frames.len() == 3 && frames.iter().zip(expected).all(matches),
            "{level:?}:\n{session}"
        );
    }
}
