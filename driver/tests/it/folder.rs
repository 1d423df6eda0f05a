//! A temporary folder in which to run commands as a user would.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use tempfile::TempDir;

const OWN_PROCESS: &str = "GEPARD_TEST_ARGS";

/// `Some` in a process that the script of [`Folder::add_script_for_this_test`] started.
pub fn own_process_args() -> Option<Vec<String>> {
    env::var(OWN_PROCESS).ok().map(|args| args.split_whitespace().map(String::from).collect())
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder that holds `in.ll`.
    pub fn with(input: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.add("in.ll", input);
        folder
    }

    pub fn add(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// A command that has Gepard on its path, and no settings from the build that runs these tests.
    pub fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        let own = Path::new(env!("CARGO_BIN_EXE_gepard")).parent().unwrap();
        command.env(
            "PATH",
            OsString::from_iter([own.into(), ":".into(), env::var_os("PATH").unwrap()]),
        );
        for setting in
            ["CARGO_TARGET_DIR", "CARGO_INCREMENTAL", "CARGO_MAKEFLAGS", "MAKEFLAGS", "RUSTFLAGS"]
        {
            command.env_remove(setting);
        }
        command.current_dir(self.0.path()).args(args.split_whitespace());
        command
    }

    pub fn gepard(&self, args: &str) -> Output {
        self.command(env!("CARGO_BIN_EXE_gepard"), args).output().unwrap()
    }

    /// The standard error of a run that must end with `code`.
    pub fn expect(&self, code: i32, args: &str) -> String {
        let output = self.gepard(args);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{message}");
        message
    }

    /// The standard output of a script whose every command must succeed.
    pub fn shell(&self, script: &str) -> String {
        let output = self.command("sh", "-exc").arg(script).output().unwrap();
        let [printed, log] =
            [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        assert!(output.status.success(), "{log}\n{printed}");
        printed
    }

    /// A script that runs only the calling test, in a process where [`own_process_args`] gives the
    /// script's arguments.
    pub fn add_script_for_this_test(&self, name: &str) {
        let (program, thread) = (env::current_exe().unwrap(), std::thread::current());
        let (program, test) = (program.display(), thread.name().unwrap());
        let script = format!(
            "export {OWN_PROCESS}=\"$*\"
             exec $WRAPPER '{program}' --exact {test} --nocapture -q"
        );
        self.add(name, script);
    }

    /// Runs the `sh` blocks of a page of the manual, one after another.
    pub fn follow(&self, page: &str) -> String {
        self.shell(&commands_of(page))
    }
}

/// The `sh` blocks of a page of the manual.
pub fn commands_of(page: &str) -> String {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page))
        .unwrap();
    text.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()).collect()
}
