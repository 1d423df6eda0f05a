//! ThreadState-local variables of code in memory, which the dynamic loader knows nothing of.
//!
//! The code asks `__tls_get_addr` for each address, and that name is bound to [`address`]. A thread
//! gets its block of a module's variables at its first access, and frees it when it ends or next
//! finds that the module is gone.

use std::alloc::{self, Layout};
use std::ffi::{CString, c_void};
use std::sync::{Arc, LazyLock, Weak};

use super::imports::Library;
use super::runtime::{Image, ThreadDestructor};

/// How many rounds of destructors of keys POSIX promises. Blocks outlive all but the last, since
/// others may use them.
const DESTRUCTOR_ROUNDS: u32 = 4;

/// What every thread's block starts as.
#[derive(Default)]
pub(super) struct Template {
    start: usize,
    size: usize,
    align: usize,
    /// Variables of shared libraries.
    imports: Vec<(Library, CString)>,
}

impl Template {
    /// Adds an import, and returns its number.
    pub fn import(&mut self, library: Library, name: CString) -> usize {
        self.imports.push((library, name));
        self.imports.len() - 1
    }

    pub fn place(&mut self, start: usize, size: usize, align: usize) {
        self.start = start;
        self.size = size;
        self.align = align;
    }
}

/// Which variable the code wants.
#[repr(C)]
pub(super) struct Descriptor {
    is_import: usize,
    /// The number of an import, or else an offset into the block.
    position: usize,
}

impl Descriptor {
    pub fn own(offset: usize) -> Self {
        Self { is_import: 0, position: offset }
    }

    pub fn import(number: usize) -> Self {
        Self { is_import: 1, position: number }
    }

    pub fn words(self) -> [usize; 2] {
        [self.is_import, self.position]
    }
}

/// One thread's variables of one module.
struct TlsBlock {
    template: Weak<Template>,
    memory: *mut u8,
    layout: Layout,
    imports: Vec<usize>,
}

impl TlsBlock {
    /// # Safety
    /// The template's module must still be mapped.
    unsafe fn new(template: &Arc<Template>) -> Self {
        let layout = Layout::from_size_align(template.size.max(1), template.align)
            .expect("the template is mapped");
        // SAFETY: the size is not zero, and both ranges have the template's size.
        let memory = unsafe {
            let memory = alloc::alloc(layout);
            if memory.is_null() {
                alloc::handle_alloc_error(layout);
            }
            memory.copy_from_nonoverlapping(template.start as *const u8, template.size);
            memory
        };
        let imports = template
            .imports
            .iter()
            .map(|(library, name)| library.find(name).unwrap_or(0))
            .collect();
        Self { template: Arc::downgrade(template), memory, layout, imports }
    }
}

impl Drop for TlsBlock {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.memory, self.layout) }
    }
}

#[derive(Default)]
struct ThreadState {
    blocks: Vec<TlsBlock>,
    /// In the order in which they were registered.
    destructors: Vec<ThreadDestructor>,
    rounds_survived: u32,
}

/// Holds each thread's [`ThreadState`]. Rust's own thread-locals would be gone before the handlers
/// of `exit` run.
static KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: `end_thread` takes what `this_thread` stores.
    let status = unsafe { libc::pthread_key_create(&mut key, Some(end_thread)) };
    assert_eq!(status, 0, "the process is out of keys");
    key
});

fn this_thread() -> *mut ThreadState {
    // SAFETY: the key exists.
    unsafe {
        if libc::pthread_getspecific(*KEY).is_null() {
            libc::pthread_setspecific(*KEY, Box::into_raw(Box::<ThreadState>::default()).cast());
        }
        libc::pthread_getspecific(*KEY).cast()
    }
}

unsafe extern "C" fn end_thread(thread: *mut c_void) {
    // SAFETY: this is the box that `this_thread` made, and the key no longer holds it.
    let mut thread = unsafe { Box::from_raw(thread.cast::<ThreadState>()) };
    thread.rounds_survived += 1;
    if thread.rounds_survived < DESTRUCTOR_ROUNDS {
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(*KEY, Box::into_raw(thread).cast()) };
    }
}

/// `__tls_get_addr`
pub(super) unsafe extern "C" fn address(
    wanted: &Descriptor,
    _: usize,
    _: usize,
    image: &Image,
) -> usize {
    // SAFETY: only this thread uses its blocks, and nothing that is called meanwhile does.
    let blocks = unsafe { &mut (*this_thread()).blocks };
    let template = &image.thread_template;
    let index =
        match blocks.iter().position(|block| block.template.as_ptr() == Arc::as_ptr(template)) {
            Some(index) => index,
            None => {
                blocks.retain(|block| block.template.strong_count() > 0);
                // SAFETY: the module's code is running.
                blocks.push(unsafe { TlsBlock::new(template) });
                blocks.len() - 1
            }
        };
    let block = &blocks[index];
    if wanted.is_import == 0 {
        block.memory as usize + wanted.position
    } else {
        block.imports[wanted.position]
    }
}

pub(super) fn add_destructor(destructor: ThreadDestructor) {
    // SAFETY: as in `address`.
    unsafe { &mut (*this_thread()).destructors }.push(destructor);
}

/// Removes the last of this thread's destructors that is wanted.
pub(super) fn take_destructor(
    is_wanted: impl Fn(&ThreadDestructor) -> bool,
) -> Option<ThreadDestructor> {
    // SAFETY: as in `address`.
    let destructors = unsafe { &mut (*this_thread()).destructors };
    let position = destructors.iter().rposition(is_wanted)?;
    Some(destructors.remove(position))
}

/// Frees this thread's block of a module whose code can no longer run.
pub(super) fn release(template: &Arc<Template>) {
    if Arc::weak_count(template) > 0 {
        // SAFETY: as in `address`.
        let blocks = unsafe { &mut (*this_thread()).blocks };
        blocks.retain(|block| block.template.as_ptr() != Arc::as_ptr(template));
    }
}
