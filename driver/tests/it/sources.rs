//! Real C programs to test and measure with. They come inside crates.io packages, which Cargo fetches but never builds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The C sources of a library.
pub struct Library {
    pub name: &'static str,
    package: &'static str,
    version: &'static str,
    /// Where in the package the sources and headers are.
    folder: &'static str,
    /// The sources, without `.c`.
    stems: &'static [&'static str],
    /// What the compiler must be told, apart from the include path.
    pub flags: &'static [&'static str],
}

pub const SQLITE: Library = Library {
    name: "sqlite",
    package: "libsqlite3-sys",
    version: "0.41.0",
    folder: "sqlite3",
    stems: &["sqlite3"],
    flags: &[],
};

pub const ZLIB: Library = Library {
    name: "zlib",
    package: "libz-sys",
    version: "1.1.33",
    folder: "src/zlib",
    stems: &[
        "adler32", "compress", "crc32", "deflate", "gzclose", "gzlib", "gzread", "gzwrite", "infback", "inffast",
        "inflate", "inftrees", "trees", "uncompr", "zutil",
    ],
    flags: &["-DHAVE_UNISTD_H"],
};

pub const BZIP2: Library = Library {
    name: "bzip2",
    package: "bzip2-sys",
    version: "0.1.13",
    folder: "bzip2-1.0.8",
    stems: &["blocksort", "bzlib", "compress", "crctable", "decompress", "huffman", "randtable"],
    flags: &[],
};

impl Library {
    /// The folder of the sources and headers, in Cargo's cache.
    pub fn fetch(&self) -> PathBuf {
        let Self { package, version, .. } = self;
        let project = tempfile::tempdir().expect("a temporary folder");
        let manifest = format!(
            "package = {{ name = 'sources', edition = '2024' }}\nlib.path = 'none.rs'\nworkspace = {{}}\n\
             dependencies.{package} = {{ version = '={version}', default-features = false }}"
        );
        fs::write(project.path().join("Cargo.toml"), manifest).expect("a writable folder");
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        let listing = output_of(cargo.args(["metadata", "--format-version=1"]).current_dir(&project)).stdout;
        let listing: serde_json::Value = serde_json::from_slice(&listing).expect("Cargo writes JSON");
        let mut packages = listing["packages"].as_array().into_iter().flatten();
        let manifest =
            packages.find(|found| found["name"] == *package).and_then(|found| found["manifest_path"].as_str());
        Path::new(manifest.expect("the package is listed")).with_file_name(self.folder)
    }

    /// The C files in the folder that [`Self::fetch`] returned.
    pub fn files(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        self.stems.iter().map(move |stem| folder.join(stem).with_extension("c"))
    }
}

/// Runs a command that must succeed.
pub fn output_of(command: &mut Command) -> std::process::Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}
