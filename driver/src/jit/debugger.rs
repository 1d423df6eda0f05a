//! Shows code in memory to a debugger, through the "JIT Compilation Interface" of gdb's manual,
//! which lldb also reads.
//!
//! The debugger keeps a breakpoint on one function, and there reads a list of object files out of
//! the process.

use std::mem::offset_of;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use object::LittleEndian as LE;
use object::elf::{SHF_ALLOC, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::bind::Elf;
use super::error::Error;

// The names are fixed, so they are weak: another JIT in the same program defines them too.
std::arch::global_asm!(
    ".pushsection .text",
    ".weak __jit_debug_register_code",
    ".type __jit_debug_register_code, @function",
    "__jit_debug_register_code: ret",
    ".popsection",
    ".pushsection .data",
    ".weak __jit_debug_descriptor",
    ".type __jit_debug_descriptor, @object",
    ".balign 8",
    "__jit_debug_descriptor: .quad 1, 0, 0",
    ".popsection",
);

unsafe extern "C" {
    static mut __jit_debug_descriptor: EntryList;
    fn __jit_debug_register_code();
}

/// Guards the list and all its nodes.
static LOCK: Mutex<()> = Mutex::new(());

/// The interface's `jit_descriptor`.
#[repr(C)]
struct EntryList {
    version: u32,
    action: ListAction,
    relevant: *mut CodeEntry,
    first: *mut CodeEntry,
}

#[repr(transparent)]
struct ListAction(u32);

impl ListAction {
    const REGISTER: Self = Self(1);
    const UNREGISTER: Self = Self(2);
}

/// The interface's `jit_code_entry`.
#[repr(C)]
struct CodeEntry {
    next: *mut CodeEntry,
    previous: *mut CodeEntry,
    object: *const u8,
    size: usize,
}

/// An object in the debugger's list, for as long as this lives.
pub(super) struct Registration {
    node: usize,
    _object: Vec<u8>,
}

impl Registration {
    /// Lists a copy of `object` in which each loaded section states its address.
    pub fn new(object: &[u8], address_of: impl Fn(usize) -> usize) -> Result<Self, Error> {
        let header = Elf::parse(object)?;
        let mut copy = object.to_vec();
        for (index, section) in header.section_headers(LE, object)?.iter().enumerate() {
            if section.sh_flags(LE) & u64::from(SHF_ALLOC) != 0 {
                let start = header.e_shoff(LE) as usize + index * size_of_val(section);
                let field = &mut copy[start + offset_of!(SectionHeader64<LE>, sh_addr)..][..8];
                field.copy_from_slice(&address_of(index).to_le_bytes());
            }
        }
        let node = CodeEntry {
            next: null_mut(),
            previous: null_mut(),
            object: copy.as_ptr(),
            size: copy.len(),
        };
        let node = Box::into_raw(Box::new(node));
        // SAFETY: the lock is held, and every node in the list is alive.
        announce(node, ListAction::REGISTER, |list| unsafe {
            (*node).next = std::mem::replace(&mut list.first, node);
            if let Some(next) = (*node).next.as_mut() {
                next.previous = node;
            }
        });
        Ok(Self { node: node as usize, _object: copy })
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let node = self.node as *mut CodeEntry;
        // SAFETY: the lock is held, and every node in the list is alive.
        announce(node, ListAction::UNREGISTER, |list| unsafe {
            let CodeEntry { next, previous, .. } = *node;
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => list.first = next,
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        });
        // SAFETY: the node came from a box, and has left the list.
        drop(unsafe { Box::from_raw(node) });
    }
}

/// Edits the list under its lock, then lets the debugger look.
fn announce(node: *mut CodeEntry, action: ListAction, edit: impl FnOnce(&mut EntryList)) {
    let _guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let list = &raw mut __jit_debug_descriptor;
    // SAFETY: the lock is held, and the function does nothing.
    unsafe {
        edit(&mut *list);
        (*list).action = action;
        (*list).relevant = node;
        __jit_debug_register_code();
    }
}
