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

use crate::crash::{IrOrigin, Reproducer};
use crate::failure::{Failure, warn};
use crate::sources::{self, Source};
use crate::system::jobs::JobTokens;
use crate::system::{files, programs};

/// The bytes that are kept from one build to the next.
pub(super) const CAPACITY: u64 = 512 << 20;

pub(super) struct Cache(pub PathBuf);

struct CacheEntry {
    last_used: SystemTime,
    size: u64,
    path: PathBuf,
}

impl Cache {
    /// One object for all the units, so that inlining crosses them. Nothing is inlined at -O0, so
    /// there each unit gets an object of its own, and an edit costs only the units that it changed.
    pub fn compile(&self, units: &[Source<'_>], level: Level) -> Result<Vec<Vec<u8>>, Failure> {
        Reproducer::compiling(IrOrigin::Rustc, level).register();
        let tokens = JobTokens::available();
        let mut options = Options::new(level);
        options.codegen.function_sections = true;
        options.codegen.data_sections = true;
        let is_one_module = units.len() == 1 || (!units.is_empty() && level > Level::O0);
        if is_one_module {
            options.threads = tokens.threads;
            return Ok(vec![self.object(units, level, &options)?]);
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(tokens.threads.get())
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
        (programs::build_id()?, level as u8).hash(&mut key);
        for unit in units {
            unit.bytes.hash(&mut key);
        }
        let entry = self.0.join(format!("{:032x}", key.digest128()));
        if let Some(object) = load(&entry) {
            return Ok(object);
        }
        let (object, report) = sources::process(units, options, gepard::compile)?;
        for warning in report.warnings() {
            warn(units[0].name, warning);
        }
        if report.ran_assembler() {
            // The key does not cover the files that assembly includes.
            return Ok(object);
        }
        fs::create_dir_all(&self.0).map_err(|error| Failure::unwritable(&self.0, error))?;
        files::write(&entry, |sink| {
            sink.write_all(&object)?;
            sink.write_all(&checksum(&object))
        })?;
        Ok(object)
    }

    /// Removes the entries that were used longest ago, until the rest fit.
    pub fn trim(&self, capacity: u64) {
        let Ok(listing) = fs::read_dir(&self.0) else { return };
        let mut entries = Vec::new();
        for file in listing.flatten() {
            if let Ok(metadata) = file.metadata()
                && let Ok(last_used) = metadata.modified()
            {
                entries.push(CacheEntry { last_used, size: metadata.len(), path: file.path() });
            }
        }
        entries.sort_by_key(|entry| Reverse(entry.last_used));
        let mut total = 0;
        for CacheEntry { size, path, .. } in entries {
            total += size;
            if total > capacity {
                // Another build may have been quicker.
                let _ = fs::remove_file(path);
            }
        }
    }
}

/// The object in an entry, if that exists and is whole. It then counts as just used.
fn load(entry: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(entry).ok()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    file.set_modified(SystemTime::now()).ok()?;
    let (object, stored_checksum) = bytes.split_last_chunk()?;
    if checksum(object) != *stored_checksum {
        return None;
    }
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
        for entry in entries() {
            File::open(entry).unwrap().set_modified(long_ago).unwrap();
        }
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
                let unit = Source { name: Path::new("unit"), bytes: text.as_bytes() };
                cache.compile(&[unit], Level::O2).ok().unwrap()
            });
            assert_ne!(before, after);
        }
    }
}
