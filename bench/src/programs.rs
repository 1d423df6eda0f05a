//! The programs. Their libraries come inside crates.io packages, which Cargo fetches; their drivers
//! are in `programs/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Finished, Result, run};

/// The front end for C and C++, and the LLVM to compare with.
pub const CLANG: &str = "clang-22";
const RUST_TARGET: &str = "x86_64-unknown-linux-gnu";

/// The IR that a front end is asked for.
#[derive(Clone, Copy, Debug)]
pub enum FrontEnd {
    /// What it makes without optimization.
    Unoptimized,
    /// What it hands to LLVM's `-O2` pipeline.
    ForOptimizer,
    /// The same with `-g`.
    WithDebugInformation,
}

impl FrontEnd {
    /// How to ask clang for it.
    pub fn clang_flags(self) -> &'static [&'static str] {
        match self {
            Self::Unoptimized => &["-O0"],
            Self::ForOptimizer => &["-O2", "-Xclang", "-disable-llvm-passes"],
            Self::WithDebugInformation => &["-g", "-O2", "-Xclang", "-disable-llvm-passes"],
        }
    }

    fn rustc_flags(self) -> &'static str {
        match self {
            Self::Unoptimized => "-Copt-level=0",
            Self::ForOptimizer => {
                "-Copt-level=2 -Cno-prepopulate-passes -Cpasses=name-anon-globals"
            }
            Self::WithDebugInformation => {
                "-g -Copt-level=2 -Cno-prepopulate-passes -Cpasses=name-anon-globals"
            }
        }
    }
}

/// What a front end has made of a program.
pub struct Modules {
    /// The files of text.
    pub paths: Vec<PathBuf>,
    /// The CPU seconds that the front end took.
    pub cpu: f64,
}

/// C sources in a package.
struct Library {
    package: &'static str,
    version: &'static str,
    /// The folder of its public headers.
    root: &'static str,
    /// Files and folders below the root. A folder stands for the C files directly in it.
    sources: &'static [&'static str],
}

/// A program with a workload of about a second.
pub struct Program {
    /// Its name, and that of its folder.
    pub name: &'static str,
    /// The main source in its folder.
    driver: &'static str,
    library: Option<Library>,
    flags: &'static [&'static str],
    args: &'static [&'static str],
}

const fn alone(name: &'static str, driver: &'static str) -> Program {
    Program { name, driver, library: None, flags: &[], args: &[] }
}

const fn with_library(
    name: &'static str,
    [package, version, root]: [&'static str; 3],
    sources: &'static [&'static str],
) -> Program {
    Program { library: Some(Library { package, version, root, sources }), ..alone(name, "main.c") }
}

/// Every program.
pub static PROGRAMS: &[Program] = &[
    with_library(
        "bzip2",
        ["bzip2-sys", "0.1.13", "bzip2-1.0.8"],
        &[
            "blocksort.c",
            "bzlib.c",
            "compress.c",
            "crctable.c",
            "decompress.c",
            "huffman.c",
            "randtable.c",
        ],
    ),
    Program { flags: &["-ffp-contract=off"], ..alone("kernels", "main.c") },
    Program {
        flags: &["-DLUA_USE_LINUX"],
        args: &["workload.lua"],
        ..with_library("lua", ["lua-src", "551.1.1", "lua-5.4.9"], &["."])
    },
    Program {
        flags: &["-D_GNU_SOURCE", "-DNDEBUG"],
        args: &["workload.js"],
        ..with_library(
            "quickjs",
            ["rquickjs-sys", "0.15.0", "quickjs"],
            &["quickjs.c", "dtoa.c", "libregexp.c", "libunicode.c"],
        )
    },
    alone("rust-text", "Cargo.toml"),
    Program {
        args: &["workload.sql"],
        ..with_library("sqlite", ["libsqlite3-sys", "0.41.0", "sqlite3"], &["sqlite3.c"])
    },
    Program { flags: &["-std=c++20"], ..alone("stl", "main.cpp") },
    Program {
        flags: &["-DHAVE_UNISTD_H"],
        ..with_library("zlib", ["libz-sys", "1.1.33", "src/zlib"], &["."])
    },
    Program {
        flags: &["-DZSTD_DISABLE_ASM"],
        ..with_library(
            "zstd",
            ["zstd-sys", "2.2.1", "zstd/lib"],
            &["common", "compress", "decompress"],
        )
    },
];

impl Program {
    /// The program with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        PROGRAMS.iter().find(|program| program.name == name)
    }

    fn folder(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("programs").join(self.name)
    }

    fn is_rust(&self) -> bool {
        self.driver == "Cargo.toml"
    }

    /// Writes the program's modules as text into a folder.
    pub fn emit_ir(&self, kind: FrontEnd, out: &Path) -> Result<Modules> {
        if self.is_rust() { self.emit_rust(kind, out) } else { self.emit_c(kind, out) }
    }

    fn emit_c(&self, kind: FrontEnd, out: &Path) -> Result<Modules> {
        let mut sources = vec![self.folder().join(self.driver)];
        let mut include = vec![self.folder().join("..")];
        if let Some(library) = &self.library {
            let root = library.fetch(out)?;
            for path in library.sources.iter().map(|source| root.join(source)) {
                sources.extend(if path.is_dir() { files_in(&path, "c")? } else { vec![path] });
            }
            include.push(root);
        }
        let mut cpu = 0.0;
        for (number, source) in sources.iter().enumerate() {
            let mut clang = Command::new(CLANG);
            clang.args(kind.clang_flags());
            for folder in &include {
                clang.arg("-I").arg(folder);
            }
            clang.args(self.flags).args(["-w", "-S", "-emit-llvm"]).arg(source);
            cpu += run(clang.arg("-o").arg(out.join(format!("{number}.ll"))))?.cpu;
        }
        Ok(Modules { paths: files_in(out, "ll")?, cpu })
    }

    fn emit_rust(&self, kind: FrontEnd, out: &Path) -> Result<Modules> {
        let level = kind.rustc_flags();
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--release", "--locked", "--target", RUST_TARGET, "--target-dir"])
            .arg(out);
        // With link-time optimization left to a linker that does nothing, LLVM never generates
        // code.
        let flags = "--emit=llvm-ir -Ccodegen-units=1 -Cprefer-dynamic -Clinker-plugin-lto \
            -Clinker=true -Clinker-flavor=gcc";
        let cpu =
            run(cargo.current_dir(self.folder()).env("RUSTFLAGS", format!("{flags} {level}")))?.cpu;
        Ok(Modules { paths: files_in(&out.join(RUST_TARGET).join("release/deps"), "ll")?, cpu })
    }

    /// Links the objects made from the program's modules.
    pub fn link(&self, objects: &[PathBuf], executable: &Path) -> Result<Finished> {
        let mut linker = Command::new(if self.driver.ends_with(".cpp") { "c++" } else { "cc" });
        linker.args(objects).arg("-lm").arg("-o").arg(executable);
        if self.is_rust() {
            let libraries = run(Command::new("rustc").args(["--print", "target-libdir"]))?.output;
            let libraries = Path::new(libraries.trim());
            let builtins = files_in(libraries, "rlib")?
                .into_iter()
                .filter(|path| path.to_string_lossy().contains("compiler_builtins"));
            linker
                .args(files_in(libraries, "so")?)
                .args(builtins)
                .arg(format!("-Wl,-rpath,{}", libraries.display()));
        }
        run(&mut linker)
    }

    /// The command that runs the workload.
    pub fn workload(&self, executable: &Path) -> Command {
        let mut command = Command::new(executable);
        command.args(self.args).current_dir(self.folder());
        command
    }
}

impl Library {
    /// The library's root in Cargo's cache, by way of a project in `scratch` that depends on it and
    /// is never built.
    fn fetch(&self, scratch: &Path) -> Result<PathBuf> {
        let Self { package, version, .. } = self;
        let manifest = format!(
            "package = {{ name = 'sources', edition = '2024' }}
             lib.path = 'none.rs'
             workspace = {{}}
             dependencies.{package} = {{ version = '={version}', default-features = false }}"
        );
        fs::write(scratch.join("Cargo.toml"), manifest)?;
        let listing = run(Command::new(env!("CARGO"))
            .args(["metadata", "--format-version=1"])
            .current_dir(scratch))?;
        let listing: serde_json::Value = serde_json::from_str(&listing.output)?;
        let found = listing["packages"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|found| found["name"] == *package);
        let manifest = found
            .and_then(|found| found["manifest_path"].as_str())
            .ok_or("Cargo did not list the package")?;
        Ok(Path::new(manifest).with_file_name(self.root))
    }
}

fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    files.sort();
    Ok(files)
}
