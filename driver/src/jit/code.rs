//! A loaded module, as its user sees it.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use super::error::Error;
use super::runtime::Image;

/// A module in memory. Dropping it runs its destructors and frees it, so none of its code may be
/// running then.
///
/// The destructors of this thread's thread-local variables run first. If other threads still have
/// such destructors to run, the module stays whole until the last of them ends, and that thread
/// runs the module's other destructors.
pub struct Code {
    pub(super) image: Arc<Image>,
    pub(super) exports: BTreeMap<Box<str>, Export>,
}

#[derive(Clone, Copy)]
pub(super) struct Export {
    pub address: usize,
    pub is_code: bool,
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

    /// Every name and [address](Self::address). [Define](super::Jit::define) them to let later
    /// modules use this one.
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
