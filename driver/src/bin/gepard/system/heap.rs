//! Puts the main thread's heap on huge pages.
//!
//! A compilation is short and touches most of its memory once, so faulting that memory in 4 KiB at
//! a time is a tenth of the whole run.

use libc::{M_MMAP_MAX, M_TOP_PAD, M_TRIM_THRESHOLD, MADV_HUGEPAGE, c_int, c_void};

const HUGE_PAGE: usize = 2 << 20;
/// Address space only: what is never touched costs nothing. Beyond it, the heap grows as usual.
const RESERVED: usize = 512 << 20;
/// Other threads' heaps would otherwise grow a page at a time, with a system call for each.
const GROWTH: c_int = 4 << 20;
/// glibc's own limit on separately mapped blocks.
const DEFAULT_MMAP_MAX: c_int = 65536;

// glibc's own functions, since an allocator that is preloaded in their place might really hand out
// the reserve.
#[allow(unsafe_code)]
unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
}

/// Each step is advice: if one fails, allocation works as before.
#[allow(unsafe_code)]
pub fn use_huge_pages() {
    // SAFETY: no other thread runs yet, as `mallopt` requires. `madvise` covers only pages inside
    // the live block and changes no contents, and the block is not used after `realloc` has shrunk
    // it.
    unsafe {
        libc::mallopt(M_TRIM_THRESHOLD, c_int::MAX);
        libc::mallopt(M_MMAP_MAX, 0);
        let block = __libc_malloc(RESERVED);
        libc::mallopt(M_MMAP_MAX, DEFAULT_MMAP_MAX);
        if !block.is_null() {
            let unaligned = block.align_offset(HUGE_PAGE);
            libc::madvise(block.add(unaligned), RESERVED - HUGE_PAGE, MADV_HUGEPAGE);
            // Keeping the start makes the next allocation begin on a huge page.
            __libc_realloc(block, unaligned);
        }
        libc::mallopt(M_TOP_PAD, GROWTH);
    }
}
