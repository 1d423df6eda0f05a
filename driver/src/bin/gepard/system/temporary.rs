//! Drafts and scratch folders, which are removed even if a signal or an internal error ends the
//! process.
//!
//! Each name is listed before it is created. Names hold the process's id and stay on the list, so
//! the signal handler needs no lock: it tries to remove them all.

use std::ffi::{CStr, CString, c_int};
use std::fs::{self, File};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{env, io, process, ptr};

use rustix::fs::{Access, AtFlags, Mode, OFlags, RawDir};
use tempfile::NamedTempFile;

use crate::failure::Failure;

/// The signals by which users, build tools, resource limits and Rust's runtime end a process.
const FATAL_SIGNALS: [c_int; 10] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGALRM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGXCPU,
    libc::SIGXFSZ,
    libc::SIGABRT,
];

static NAMES: boxcar::Vec<CString> = boxcar::Vec::new();

/// A new file in `folder`, which is removed unless it is renamed.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    let prefix = format!(".gepard{}-", process::id());
    tempfile::Builder::new().prefix(&prefix).make_in(folder, |path| {
        remember(path)?;
        File::create_new(path)
    })
}

/// A folder for files, but not for other folders, that only this user can enter.
pub struct TempFolder(PathBuf);

impl TempFolder {
    /// In the system's temporary folder.
    pub fn new() -> Result<Self, Failure> {
        Self::inside(&tempfile::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Result<Self, Failure> {
        let create = |path: &Path| {
            remember(path)?;
            Ok(rustix::fs::mkdir(path, Mode::RWXU)?)
        };
        let prefix = format!("gepard{}-", process::id());
        let folder =
            tempfile::Builder::new().prefix(&prefix).disable_cleanup(true).make_in(parent, create);
        let folder = folder.map_err(|error| Failure::unwritable(parent, error))?;
        Ok(Self(folder.path().into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Like gcc, uses `/tmp` if `TMPDIR` names no folder that can be written.
pub fn choose_folder() {
    let is_usable =
        |folder: &Path| folder.is_dir() && rustix::fs::access(folder, Access::WRITE_OK).is_ok();
    if env::var_os("TMPDIR").is_some_and(|folder| !is_usable(folder.as_ref())) {
        let _ = tempfile::env::override_temp_dir(Path::new("/tmp"));
    }
}

fn remember(path: &Path) -> io::Result<()> {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(install_handlers);
    NAMES.push(CString::new(path.as_os_str().as_bytes())?);
    Ok(())
}

/// Removes every draft and scratch folder. It neither allocates nor locks, so a signal handler may
/// call it.
pub fn remove_all() {
    for (_, name) in &NAMES {
        if rustix::fs::unlink(name).is_err() {
            let _ = remove_folder(name);
        }
    }
}

fn remove_folder(name: &CStr) -> rustix::io::Result<()> {
    let folder = rustix::fs::open(
        name,
        OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(&folder, &mut buffer);
    while let Some(entry) = entries.next() {
        // This fails for `.` and `..`.
        let _ = rustix::fs::unlinkat(&folder, entry?.file_name(), AtFlags::empty());
    }
    rustix::fs::rmdir(name)
}

#[allow(unsafe_code)]
fn install_handlers() {
    extern "C" fn clean_up_and_die(signal: c_int) {
        remove_all();
        // SAFETY: both calls are allowed in a handler. The signal stays blocked until the handler
        // returns.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }

    for signal in FATAL_SIGNALS {
        // SAFETY: all zeros are a valid `sigaction`, and the handler does only what one may.
        unsafe {
            let mut inherited: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut inherited);
            // A signal that is ignored, as under `nohup`, stays so.
            if inherited.sa_sigaction == libc::SIG_DFL {
                libc::signal(signal, clean_up_and_die as *const () as libc::sighandler_t);
            }
        }
    }
}
