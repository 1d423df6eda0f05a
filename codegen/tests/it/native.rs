//! A scratch folder in which to compile, link and run.

use std::process::Command;

use gepard_codegen::{Error, Format, Options, compile_module};
pub use gepard_testkit::has_tool;

/// Both formats, with and without optimization.
pub fn configurations() -> [Options; 4] {
    let checked = Options { check: true, ..Options::default() };
    [
        Options { optimize: false, format: Format::Object, ..checked },
        Options { optimize: false, format: Format::Assembly, ..checked },
        Options { optimize: true, format: Format::Object, ..checked },
        Options { optimize: true, format: Format::Assembly, ..checked },
    ]
}

pub fn compile(ir: &str, options: &Options) -> Result<Vec<u8>, Error> {
    compile_module(gepard_ir::parse(ir).unwrap_or_else(|error| panic!("{error}")), options)
}

/// A temporary folder. Its methods return it, so that steps can be chained.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Folder {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    /// Runs a shell command that must succeed and print no warning, and returns its output.
    pub fn run(&self, command: &str) -> String {
        let output =
            Command::new("sh").args(["-c", command]).current_dir(self.0.path()).output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && stderr.is_empty(),
            "`{command}`: {}\n{stdout}{stderr}",
            output.status
        );
        stdout.into_owned()
    }

    /// Compiles IR into `{stem}.o`, through the assembler if the options ask for text.
    pub fn object(&self, stem: &str, ir: &str, options: &Options) -> &Folder {
        let output = compile(ir, options).unwrap_or_else(|error| panic!("{error}"));
        if options.format == Format::Object {
            return self.write(&format!("{stem}.o"), output);
        }
        self.write(&format!("{stem}.s"), output).run(&format!("as {stem}.s -o {stem}.o"));
        self
    }

    /// The IR that clang makes of a source file.
    pub fn clang(&self, name: &str, source: &str, flags: &str) -> String {
        self.write(name, source).run(&format!("clang-22 -S -emit-llvm {flags} {name} -o -"))
    }
}

/// Links a module with a C program in every configuration, and checks what they print.
pub fn check_with_c(ir: &str, c: &str, expected: &str) {
    let folder = Folder::new();
    folder.write("main.c", format!("#include <stdio.h>\n{c}")).run("cc -c main.c");
    for options in configurations() {
        assert_eq!(
            folder.object("module", ir, &options).run("cc main.o module.o && ./a.out"),
            expected,
            "{options:?}"
        );
    }
}

/// Checks that a program prints the same as clang's build of it, in every configuration.
pub fn check_against_clang(name: &str, source: &str, flags: &str) {
    if !has_tool("clang-22") {
        return;
    }
    let folder = Folder::new();
    let expected = folder
        .write(name, source)
        .run(&format!("clang++-22 {} {flags} {name} && ./a.out", language(name)));
    let unoptimized = folder.clang(name, source, &format!("{flags} -O0"));
    let optimized = folder.clang(name, source, &format!("{flags} -O2"));
    for options in configurations() {
        let ir = if options.optimize { &optimized } else { &unoptimized };
        let printed = folder.object("module", ir, &options).run("clang++-22 module.o && ./a.out");
        let difference =
            printed.lines().zip(expected.lines()).find(|(ours, theirs)| ours != theirs);
        assert!(printed == expected, "{options:?}: {difference:#?}");
    }
}

fn language(name: &str) -> &'static str {
    if name.ends_with(".c") { "-x c" } else { "-x c++" }
}
