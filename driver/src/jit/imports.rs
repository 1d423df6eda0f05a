//! Finds what a module imports: among the user's symbols, and through the dynamic loader.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::allocators::is_allocator;
use super::cpu_features;
use super::error::Error;

/// What compilers call without being asked to link it, apart from the C library itself.
const RUNTIME_LIBRARIES: [&CStr; 3] = [c"libm.so.6", c"libstdc++.so.6", c"libatomic.so.1"];

/// A handle from `dlopen`, which is never closed.
#[derive(Clone, Copy)]
pub(super) struct Library(usize);

impl Library {
    /// The executable and the libraries that it was linked with.
    const PROCESS: Self = Self(0);

    /// # Safety
    /// This runs the library's constructors.
    unsafe fn open(name: &CStr) -> Option<Self> {
        // SAFETY: the name ends in a null byte.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() { None } else { Some(Self(handle as usize)) }
    }

    /// The address of a symbol; of a thread-local one, this thread's.
    pub fn find(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open or `RTLD_DEFAULT`, and the name ends in a null byte.
        let address = unsafe { libc::dlsym(self.0 as *mut c_void, name.as_ptr()) };
        if address.is_null() { None } else { Some(address as usize) }
    }

    /// Whether an address lies in this library itself.
    fn holds(self, address: usize) -> bool {
        const RTLD_DL_LINKMAP: c_int = 2;
        let mut own = null_mut::<c_void>();
        let mut holder = null_mut::<c_void>();
        let mut info = MaybeUninit::uninit();
        // SAFETY: the handle is open, and each call stores the address of a link map where it is
        // told to.
        unsafe {
            libc::dlinfo(self.0 as *mut c_void, libc::RTLD_DI_LINKMAP, (&raw mut own).cast());
            libc::dladdr1(
                address as *const c_void,
                info.as_mut_ptr(),
                &mut holder,
                RTLD_DL_LINKMAP,
            );
        }
        own == holder
    }
}

/// A symbol of a library.
#[derive(Clone, Copy)]
pub(super) struct LibrarySymbol {
    pub library: Library,
    pub address: usize,
}

/// What the user has told a JIT about imports.
#[derive(Clone, Default)]
pub(super) struct Imports {
    defined: BTreeMap<Box<[u8]>, usize>,
    libraries: Vec<Library>,
}

impl Imports {
    pub fn define(&mut self, name: &str, address: *const ()) {
        self.defined.insert(name.as_bytes().into(), address as usize);
    }

    /// # Safety
    /// This runs the library's constructors.
    pub unsafe fn add_library(&mut self, name: &OsStr) -> Result<(), Error> {
        let name =
            CString::new(name.as_bytes()).map_err(|error| Error::Library(error.to_string()))?;
        // SAFETY: as the caller promises.
        let Some(library) = (unsafe { Library::open(&name) }) else {
            // SAFETY: after a failure, `dlerror` has a message for this thread.
            let message = unsafe { CStr::from_ptr(libc::dlerror()) };
            return Err(Error::Library(message.to_string_lossy().into()));
        };
        self.libraries.push(library);
        Ok(())
    }

    /// The address that the user gave for a name.
    pub fn defined(&self, name: &[u8]) -> Option<usize> {
        self.defined.get(name).copied()
    }

    /// Looks in the user's libraries, in the process, and last in the run-time libraries.
    pub fn search(&self, name: &CStr) -> Option<LibrarySymbol> {
        if let Some(address) = cpu_features::find(name) {
            return Some(LibrarySymbol { library: Library::PROCESS, address });
        }
        let find_in =
            |library: Library| Some(LibrarySymbol { library, address: library.find(name)? });
        let Some(in_process) = find_in(Library::PROCESS) else {
            return self.libraries.iter().copied().chain(runtime_libraries()).find_map(find_in);
        };
        if is_allocator(name.to_bytes()) {
            return Some(in_process);
        }
        for &library in &self.libraries {
            // A search of a library goes on into those that it needs, such as the C library, and
            // there it would pass by whatever the process has put in their place.
            if let Some(found) = find_in(library)
                && found.address != in_process.address
                && library.holds(found.address)
            {
                return Some(found);
            }
        }
        Some(in_process)
    }
}

/// Those of [`RUNTIME_LIBRARIES`] that the system has. Each is loaded when it is first reached.
fn runtime_libraries() -> impl Iterator<Item = Library> {
    static OPENED: [OnceLock<Option<Library>>; RUNTIME_LIBRARIES.len()] =
        [const { OnceLock::new() }; _];
    OPENED.iter().zip(RUNTIME_LIBRARIES).filter_map(|(opened, name)| {
        // SAFETY: these are the system's own libraries.
        *opened.get_or_init(|| unsafe { Library::open(name) })
    })
}
