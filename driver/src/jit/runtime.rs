//! What a loaded module has registered with the process, and the services that a linker would have
//! added to it.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use memmap2::MmapRaw;

use super::debugger;
use super::thread_locals::{self, Template};

unsafe extern "C" {
    static environ: *const *const c_char;
    fn __register_frame(frames: usize);
    fn __deregister_frame(frames: usize);
    fn __cxa_atexit(function: usize, argument: *mut c_void, handle: Handle) -> c_int;
    fn __cxa_at_quick_exit(function: usize, handle: Handle) -> c_int;
    fn __cxa_thread_atexit_impl(
        function: Destructor,
        argument: *mut c_void,
        symbol: *const (),
    ) -> c_int;
    fn __register_atfork(before: usize, in_parent: usize, in_child: usize, handle: Handle)
    -> c_int;
    fn __cxa_finalize(handle: Handle);
}

/// The address of an [`Image`].
type Handle = *const c_void;
type Destructor = unsafe extern "C" fn(*mut c_void);

/// The memory of a module. Its address is the module's `__dso_handle`.
pub(super) struct Image {
    frames: OnceLock<Frames>,
    debugger: OnceLock<debugger::Registration>,
    pub thread_template: Arc<Template>,
    teardown: Teardown,
    /// How many may still use the module's static variables: its [`Code`](super::Code), and each
    /// [`ThreadDestructor`].
    users: AtomicUsize,
    /// Last, because the fields above refer to it until they are dropped.
    _memory: MmapRaw,
}

/// What closing a module involves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Teardown {
    Nothing,
    /// The C library may hold functions to call for it.
    RunHandlers,
}

/// An `.eh_frame` that the unwinder knows.
struct Frames(usize);

impl Drop for Frames {
    fn drop(&mut self) {
        // SAFETY: it was registered, and is still mapped.
        unsafe { __deregister_frame(self.0) }
    }
}

impl Image {
    pub fn new(memory: MmapRaw, template: Template, teardown: Teardown) -> Self {
        Self {
            frames: OnceLock::new(),
            debugger: OnceLock::new(),
            thread_template: template.into(),
            teardown,
            users: AtomicUsize::new(1),
            _memory: memory,
        }
    }

    fn handle(&self) -> Handle {
        std::ptr::from_ref(self).cast()
    }

    /// # Safety
    /// `start` must be that of a finished `.eh_frame` in this image.
    pub unsafe fn register_frames(&self, start: usize) {
        self.frames.get_or_init(|| {
            // SAFETY: as the caller promises.
            unsafe { __register_frame(start) };
            Frames(start)
        });
    }

    pub fn show_to_debugger(&self, entry: debugger::Registration) {
        self.debugger.get_or_init(|| entry);
    }

    /// Has a function run when the last user leaves or when the process exits, before those that
    /// were given earlier.
    ///
    /// # Safety
    /// It must be a function of this image that takes nothing.
    pub unsafe fn at_exit(&self, function: usize) {
        // SAFETY: as the caller promises.
        unsafe { __cxa_atexit(function, null_mut(), self.handle()) };
    }

    /// Ends the use of the module by its [`Code`](super::Code) and by this thread.
    ///
    /// # Safety
    /// This runs the module's code.
    pub unsafe fn close(&self) {
        if self.teardown == Teardown::Nothing {
            return;
        }
        let run_thread_destructors = || {
            while let Some(destructor) =
                thread_locals::take_destructor(|it| it.image.handle() == self.handle())
            {
                // SAFETY: as the caller promises.
                unsafe { destructor.run() };
            }
        };
        run_thread_destructors();
        // SAFETY: as the caller promises.
        unsafe { self.leave() };
        // The destructor of a static variable may have been the first to use a thread-local one.
        run_thread_destructors();
    }

    /// After the last user, runs the module's destructors and exit handlers, and makes the C
    /// library forget its other handlers.
    ///
    /// # Safety
    /// This runs the module's code.
    unsafe fn leave(&self) {
        let users_before = self.users.fetch_sub(1, Ordering::AcqRel);
        if users_before == 1 {
            // SAFETY: as the caller promises.
            unsafe { __cxa_finalize(self.handle()) }
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        thread_locals::release(&self.thread_template);
    }
}

/// Calls a constructor as the dynamic loader would, with an empty command line.
///
/// # Safety
/// This runs the function at that address.
pub(super) unsafe fn construct(function: usize) {
    type Constructor = extern "C-unwind" fn(c_int, *const *const c_char, *const *const c_char);
    // SAFETY: a constructor takes these arguments, or ignores them.
    unsafe { std::mem::transmute::<usize, Constructor>(function)(0, &null(), environ) }
}

/// A symbol that is not in the shared C library, or that must act differently for code in memory.
pub(super) enum Service {
    /// Its stub passes the [`Image`] as the fourth argument.
    Function(usize),
    Handle,
}

pub(super) fn service(name: &[u8]) -> Option<Service> {
    let function = match name {
        b"__dso_handle" => return Some(Service::Handle),
        b"atexit" => at_exit as *const (),
        b"at_quick_exit" => at_quick_exit as *const (),
        b"pthread_atfork" => __register_atfork as *const (),
        b"__cxa_thread_atexit" | b"__cxa_thread_atexit_impl" => at_thread_exit as *const (),
        b"__tls_get_addr" => thread_locals::address as *const (),
        _ => return None,
    };
    Some(Service::Function(function as usize))
}

unsafe extern "C" fn at_exit(function: usize, _: usize, _: usize, image: Handle) -> c_int {
    // SAFETY: the module passes a function of its own choice, as it would to `atexit`.
    unsafe { __cxa_atexit(function, null_mut(), image) }
}

unsafe extern "C" fn at_quick_exit(function: usize, _: usize, _: usize, image: Handle) -> c_int {
    // SAFETY: as for `at_exit`.
    unsafe { __cxa_at_quick_exit(function, image) }
}

/// A destructor of a thread-local variable that has yet to run. It keeps its module whole, as it
/// would keep a shared library from being unloaded.
pub(super) struct ThreadDestructor {
    /// Tells it from every other, since the C library cannot forget one that has run early.
    serial: usize,
    function: Destructor,
    object: *mut c_void,
    image: Arc<Image>,
}

impl ThreadDestructor {
    /// # Safety
    /// This runs the module's code.
    unsafe fn run(self) {
        // SAFETY: the module has asked for this call.
        unsafe {
            (self.function)(self.object);
            self.image.leave();
        }
    }
}

unsafe extern "C" fn at_thread_exit(
    function: Destructor,
    object: *mut c_void,
    _: usize,
    image: Handle,
) -> c_int {
    static COUNT: AtomicUsize = AtomicUsize::new(0);

    unsafe extern "C" fn run(serial: *mut c_void) {
        if let Some(destructor) = thread_locals::take_destructor(|it| it.serial == serial as usize)
        {
            // SAFETY: its thread is ending.
            unsafe { destructor.run() };
        }
    }

    // SAFETY: the stub's pointer is from an `Arc`, which is alive since its code is running.
    let image = unsafe {
        Arc::increment_strong_count(image.cast::<Image>());
        Arc::from_raw(image.cast::<Image>())
    };
    image.users.fetch_add(1, Ordering::Relaxed);
    let serial = COUNT.fetch_add(1, Ordering::Relaxed);
    thread_locals::add_destructor(ThreadDestructor { serial, function, object, image });
    // SAFETY: `run` takes any number.
    unsafe { __cxa_thread_atexit_impl(run, serial as *mut c_void, run as *const ()) }
}
