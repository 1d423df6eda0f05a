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
mod debugger;
mod imports;
mod layout;
mod link;
mod processor;
mod runtime;
mod thread_locals;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError};

use gepard_ir::{Context, Linkage, Visibility};

pub use self::allocators::replaces_allocator;
use self::imports::Imports;
use self::runtime::Image;
use crate::stages::{self, Buffers};
use crate::{Format, Input, Options, Report};

/// After an object of more bytes, the buffers are freed: they would only be slow to clear.
const MAX_OBJECT_FOR_REUSE: usize = 1 << 16;

/// Why a module could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// It could not be compiled.
    #[error(transparent)]
    Compile(#[from] crate::Error),
    /// Nothing defines these symbols, which it uses.
    #[error("nothing defines `{}`", .0.join("`, `"))]
    Unresolved(Vec<String>),
    /// It holds something that only a linker can deal with.
    #[error("{0} is not supported in memory")]
    Unsupported(String),
    /// A shared library could not be loaded, for the reason that the dynamic loader gives.
    #[error("cannot load a library: {0}")]
    Library(String),
    /// The system refused memory for it.
    #[error("cannot map memory: {0}")]
    Memory(#[from] std::io::Error),
    /// It exports no function of this name.
    #[error("the module exports no function `{0}`")]
    NoSuchFunction(String),
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Unsupported(format!("this output of the assembler ({error})"))
    }
}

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
    stages::compile(input, options, make_relocatable, buffers)
        .map(|(object, report)| (Compiled(object.into_vec()), report))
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

/// A module in memory. Dropping it runs its destructors and frees it, so none of its code may be
/// running then.
///
/// The destructors of this thread's thread-local variables run first. If other threads still have
/// such destructors to run, the module stays whole until the last of them ends, and that thread
/// runs the module's other destructors.
pub struct Code {
    image: Arc<Image>,
    exports: BTreeMap<Box<str>, Export>,
}

#[derive(Clone, Copy)]
struct Export {
    address: usize,
    is_code: bool,
}

impl Code {
    /// A function that the module exports, as the function pointer type `F`.
    ///
    /// # Safety
    /// `F` must be an `extern "C" fn` of the function's signature, or `extern "C-unwind" fn` if a
    /// panic or exception may leave it. Calls must be sound, and no copy of the pointer may be
    /// called after this `Code` is dropped.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<Function<'_, F>, Error> {
        const { assert!(size_of::<F>() == size_of::<usize>(), "`F` must be a function pointer") };
        let export = self.exports.get(name).filter(|export| export.is_code);
        let address = export.ok_or_else(|| Error::NoSuchFunction(name.into()))?.address;
        // SAFETY: the sizes are equal, and the caller promises that `F` describes the function at
        // this address.
        Ok(Function { pointer: unsafe { std::mem::transmute_copy(&address) }, code: PhantomData })
    }

    /// The address of a function or variable that the module exports, unless it is thread-local.
    pub fn address(&self, name: &str) -> Option<*const ()> {
        self.exports.get(name).map(|export| export.address as *const ())
    }

    /// Every name and [address](Self::address). [Define](Jit::define) them to let later modules use
    /// this one.
    pub fn exports(&self) -> impl Iterator<Item = (&str, *const ())> {
        self.exports.iter().map(|(name, export)| (&**name, export.address as *const ()))
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: whoever loaded the module agreed to its destructors.
        unsafe { self.image.close() }
    }
}

impl std::fmt::Debug for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.exports()).finish()
    }
}

/// A function pointer that keeps its [`Code`] borrowed. It is called like the pointer itself.
#[derive(Clone, Copy, Debug)]
pub struct Function<'code, F> {
    pointer: F,
    code: PhantomData<&'code Code>,
}

impl<F> Deref for Function<'_, F> {
    type Target = F;

    fn deref(&self) -> &F {
        &self.pointer
    }
}
