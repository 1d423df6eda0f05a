//! Compiles modules into the memory of the running process, on x86-64 Linux.
//!
//! ```
//! use gepard::jit::Jit;
//! use gepard::{Level, Options};
//!
//! extern "C" fn offset() -> i32 {
//!     2
//! }
//! let ir = "declare i32 @offset()
//!           define i32 @shift(i32 %x) {
//!             %by = call i32 @offset()
//!             %y = add i32 %x, %by
//!             ret i32 %y
//!           }";
//! let mut jit = Jit::new(Options::new(Level::O2));
//! jit.define("offset", offset as *const ());
//! // SAFETY: the module has no constructors, and both sides agree on the signatures.
//! let code = unsafe { jit.load(ir)? };
//! let shift = unsafe { code.function::<extern "C" fn(i32) -> i32>("shift")? };
//! assert_eq!(shift(40), 42);
//! # Ok::<(), gepard::jit::Error>(())
//! ```
//!
//! A module is compiled to the same ELF object as ever, which is then linked in memory. So whatever
//! compiles ahead of time runs here, and a debugger can be handed that object.

#![allow(unsafe_code)]

mod allocators;
mod bind;
mod code;
mod cpu_features;
mod debugger;
mod error;
mod imports;
mod layout;
mod link;
mod runtime;
mod thread_locals;

use std::ffi::OsStr;

use std::sync::{Mutex, PoisonError};

use gepard_ir::{Context, Linkage, Visibility};

pub use self::allocators::replaces_allocator;
pub use self::code::{Code, Function};
pub use self::error::Error;
use self::imports::Imports;
use crate::stages::{self, Buffers};
use crate::{Format, Input, Options, Report};

/// After an object of more bytes, the buffers are freed: they would only be slow to clear.
const MAX_OBJECT_FOR_REUSE: usize = 1 << 16;

/// Compiles modules into memory, and knows where to find what they import.
///
/// A name is looked for among those [defined](Self::define), then in the
/// [libraries](Self::add_library), then in the process, and last in `libm`, `libstdc++` and
/// `libatomic`, which are loaded when that need arises. A library never replaces the allocator of
/// the process.
///
/// Keep one for many modules, since it keeps the compiler's buffers between them. Threads can share
/// it.
pub struct Jit {
    options: Options,
    imports: Imports,
    /// The buffers that no thread is using.
    idle: Mutex<Vec<Buffers>>,
}

impl Jit {
    /// A JIT that compiles with these options.
    pub fn new(options: Options) -> Self {
        Self { options: for_objects(options), imports: Imports::default(), idle: Mutex::default() }
    }

    /// Binds a name to a function or variable at any address, for the modules loaded from now on.
    pub fn define(&mut self, name: &str, address: *const ()) {
        self.imports.define(name, address);
    }

    /// Loads a shared library, by its path or by a name such as `libz.so.1`, for as long as the
    /// process lives.
    ///
    /// # Safety
    /// This runs the library's constructors.
    pub unsafe fn add_library(&mut self, library: impl AsRef<OsStr>) -> Result<(), Error> {
        // SAFETY: as the caller promises.
        unsafe { self.imports.add_library(library.as_ref()) }
    }

    /// Compiles a module, links it in memory, and runs its constructors.
    ///
    /// # Safety
    /// The module's constructors and `ifunc` resolvers run now, and its destructors when the
    /// [`Code`] is dropped. What it imports must be what it takes it for, and must outlive its
    /// uses.
    pub unsafe fn load<'a>(&self, input: impl Into<Input<'a>>) -> Result<Code, Error> {
        let compiled = self.compile(input)?;
        // SAFETY: as the caller promises.
        unsafe { self.link(&compiled) }
    }

    /// The first half of [`Self::load`], which runs none of the module's code.
    pub fn compile<'a>(&self, input: impl Into<Input<'a>>) -> Result<Compiled, Error> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut buffers = idle().pop().unwrap_or_default();
        let (compiled, _) = compile_with(input.into(), &self.options, &mut buffers)?;
        if compiled.0.len() <= MAX_OBJECT_FOR_REUSE {
            idle().push(buffers);
        }
        Ok(compiled)
    }

    /// The second half of [`Self::load`]. Each call makes a new instance, with variables of its
    /// own.
    ///
    /// # Safety
    /// As for [`Self::load`].
    pub unsafe fn link(&self, compiled: &Compiled) -> Result<Code, Error> {
        // SAFETY: as the caller promises.
        unsafe { link::load(&compiled.0, &self.imports) }
    }
}

/// A module that is ready for [`Jit::link`].
#[derive(Clone, PartialEq, Eq)]
pub struct Compiled(Vec<u8>);

impl Compiled {
    /// The relocatable ELF object, which a linker can take too.
    pub fn object(&self) -> &[u8] {
        &self.0
    }
}

/// Like [`Jit::compile`], with options of its own, and with a report.
pub fn compile<'a>(
    input: impl Into<Input<'a>>,
    options: &Options,
) -> Result<(Compiled, Report), crate::Error> {
    compile_with(input.into(), &for_objects(options.clone()), &mut Buffers::default())
}

fn compile_with(
    input: Input<'_>,
    options: &Options,
    buffers: &mut Buffers,
) -> Result<(Compiled, Report), crate::Error> {
    let (object, report) = stages::compile(input, options, make_relocatable, buffers)?;
    Ok((Compiled(object.into_vec()), report))
}

fn for_objects(mut options: Options) -> Options {
    options.codegen.format = Format::Object;
    options.codegen.ctors_sections = false;
    options
}

/// Withdraws what a front end promised about a linker: that some imports will be near, or that this
/// is the executable.
fn make_relocatable(cx: &mut Context) {
    let mut has_thread_locals = false;
    for id in cx.globals() {
        let global = cx.global_mut(id);
        global.dso_local = global.is_defined() && global.linkage != Linkage::AvailableExternally;
        global.visibility = Visibility::Default;
        global.thread_local = global.thread_local.map(|_| gepard_ir::TlsModel::GeneralDynamic);
        has_thread_locals |= global.thread_local.is_some();
    }
    if has_thread_locals {
        cx.set_module_flag("PIC Level", 2);
        cx.set_module_flag("PIE Level", 0);
    }
}
