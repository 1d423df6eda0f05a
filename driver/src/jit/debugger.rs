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

use super::Error;
use super::bind::Elf;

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
    static mut __jit_debug_descriptor: List;
    fn __jit_debug_register_code();
}

/// Guards the list and all its nodes.
static LOCK: Mutex<()> = Mutex::new(());

#[repr(C)]
struct List {
    version: u32,
    action: Action,
    relevant: *mut Node,
    first: *mut Node,
}

#[repr(transparent)]
struct Action(u32);

impl Action {
    const REGISTER: Self = Self(1);
    const UNREGISTER: Self = Self(2);
}

#[repr(C)]
struct Node {
    next: *mut Node,
    previous: *mut Node,
    object: *const u8,
    size: usize,
}

/// An object in the debugger's list, for as long as this lives.
pub(super) struct Entry {
    node: usize,
    _object: Vec<u8>,
}

impl Entry {
    /// Lists a copy of `object` in which each loaded section states its address.
    pub fn new(object: &[u8], address_of: impl Fn(usize) -> usize) -> Result<Self, Error> {
        let (header, mut copy) = (Elf::parse(object)?, object.to_vec());
        for (index, section) in header.section_headers(LE, object)?.iter().enumerate() {
            if section.sh_flags(LE) & u64::from(SHF_ALLOC) != 0 {
                let start = header.e_shoff(LE) as usize + index * size_of_val(section);
                let field = &mut copy[start + offset_of!(SectionHeader64<LE>, sh_addr)..][..8];
                field.copy_from_slice(&address_of(index).to_le_bytes());
            }
        }
        let node = Node {
            next: null_mut(),
            previous: null_mut(),
            object: copy.as_ptr(),
            size: copy.len(),
        };
        let node = Box::into_raw(Box::new(node));
        // SAFETY: the lock is held, and every node in the list is alive.
        announce(node, Action::REGISTER, |list| unsafe {
            (*node).next = std::mem::replace(&mut list.first, node);
            if let Some(next) = (*node).next.as_mut() {
                next.previous = node;
            }
        });
        Ok(Self { node: node as usize, _object: copy })
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let node = self.node as *mut Node;
        // SAFETY: the lock is held, and every node in the list is alive.
        announce(node, Action::UNREGISTER, |list| unsafe {
            let Node { next, previous, .. } = *node;
            *previous.as_mut().map_or(&mut list.first, |previous| &mut previous.next) = next;
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        });
        // SAFETY: the node came from a box, and has left the list.
        drop(unsafe { Box::from_raw(node) });
    }
}

/// Edits the list under its lock, then lets the debugger look.
fn announce(node: *mut Node, action: Action, edit: impl FnOnce(&mut List)) {
    let (_guard, list) =
        (LOCK.lock().unwrap_or_else(PoisonError::into_inner), &raw mut __jit_debug_descriptor);
    // SAFETY: the lock is held, and the function does nothing.
    unsafe {
        edit(&mut *list);
        ((*list).action, (*list).relevant) = (action, node);
        __jit_debug_register_code();
    }
}
