//! Compiles codegen units, unless the same Gepard has compiled the same bitcode at the same level
//! before.
//!
//! An entry is an object and its checksum, in a file that is named by the hash of all three and
//! appears atomically. So any number of builds can share the cache, and a damaged entry is a miss.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::Hash;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use gepard::{Level, Options};
use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::crash::{Case, Origin};
use crate::jobs::Jobs;
use crate::sources::{self, Source};
use crate::{Failure, files, programs};

/// The bytes that are kept from one build to the next.
pub(super) const CAPACITY: u64 = 512 << 20;

pub(super) struct Cache(pub PathBuf);

impl Cache {
    /// One object for all the units, so that inlining crosses them. Nothing is inlined at -O0, so
    /// there each unit gets an object of its own, and an edit costs only the units that it changed.
    pub fn compile(&self, units: &[Source<'_>], level: Level) -> Result<Vec<Vec<u8>>, Failure> {
        Case::compiling(Origin::Rustc, level).begin();
        let (jobs, mut options) = (Jobs::available(), Options::new(level));
        (options.codegen.function_sections, options.codegen.data_sections) = (true, true);
        if units.len() == 1 || !units.is_empty() && level > Level::O0 {
            return Ok(vec![self.object(
                units,
                level,
                &Options { threads: jobs.threads, ..options },
            )?]);
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(jobs.threads.get())
            .build()
            .map_err(Failure::new)?;
        pool.install(|| {
            units.par_chunks(1).map(|unit| self.object(unit, level, &options)).collect()
        })
    }

    fn object(
        &self,
        units: &[Source<'_>],
        level: Level,
        options: &Options,
    ) -> Result<Vec<u8>, Failure> {
        let mut key = Xxh3::new();
        (programs::identity()?, level as u8).hash(&mut key);
        units.iter().for_each(|unit| unit.bytes.hash(&mut key));
        let entry = self.0.join(format!("{:032x}", key.digest128()));
        if let Some(object) = load(&entry) {
            return Ok(object);
        }
        let (object, report) = sources::process(units, options, gepard::compile)?;
        for warning in report.warnings() {
            crate::warn(units[0].name, warning);
        }
        if report.ran_assembler() {
            // The key does not cover the files that assembly includes.
            return Ok(object);
        }
        fs::create_dir_all(&self.0).map_err(|error| Failure::unwritable(&self.0, error))?;
        files::write(&entry, |sink| {
            sink.write_all(&object).and_then(|()| sink.write_all(&checksum(&object)))
        })?;
        Ok(object)
    }

    /// Removes the entries that were used longest ago, until the rest fit.
    pub fn trim(&self, capacity: u64) {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> =
            fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries {
            total += size;
            if total > capacity {
                // Another build may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
    }
}

fn load(entry: &Path) -> Option<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(entry).ok()?, Vec::new());
    file.read_to_end(&mut bytes).ok()?;
    file.set_modified(SystemTime::now()).ok()?;
    let (object, _) = bytes.split_last_chunk().filter(|(object, sum)| checksum(object) == **sum)?;
    bytes.truncate(object.len());
    Some(bytes)
}

fn checksum(object: &[u8]) -> [u8; 8] {
    xxh3_64(object).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn entries_are_keyed_checked_and_trimmed() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(folder.path().into());
        let compile = |text: &str, level| {
            cache
                .compile(&[Source { name: Path::new("unit"), bytes: text.as_bytes() }], level)
                .ok()
                .unwrap()
        };
        let entries = || {
            fs::read_dir(&cache.0).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>()
        };
        let object = compile("@a = global i8 1", Level::O2);
        let first = entries().remove(0);
        let whole = fs::read(&first).unwrap();
        fs::write(&first, &whole[..whole.len() / 2]).unwrap();
        assert_eq!(compile("@a = global i8 1", Level::O2), object);
        assert_ne!(compile("@a = global i8 2", Level::O2), object);
        compile("@a = global i8 1", Level::O0);
        assert_eq!(entries().len(), 3);

        let long_ago = SystemTime::now() - Duration::from_secs(60);
        entries()
            .iter()
            .for_each(|entry| File::open(entry).unwrap().set_modified(long_ago).unwrap());
        assert_eq!(compile("@a = global i8 1", Level::O2), object);
        cache.trim(whole.len() as u64);
        assert_eq!(entries(), [first]);
    }

    #[test]
    fn a_file_that_assembly_includes_is_read_again() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, data) = (Cache(folder.path().join("cache")), folder.path().join("data"));
        let include = format!(r".incbin \22{}\22", data.display());
        let in_function = format!(
            r#"define void @f() {{ call void asm sideeffect "{include}", ""()  ret void }}"#
        );
        for text in [format!(r#"module asm "{include}""#), in_function] {
            let [before, after] = ["A", "B"].map(|contents| {
                fs::write(&data, contents).unwrap();
                cache
                    .compile(
                        &[Source { name: Path::new("unit"), bytes: text.as_bytes() }],
                        Level::O2,
                    )
                    .ok()
                    .unwrap()
            });
            assert_ne!(before, after);
        }
    }
}
