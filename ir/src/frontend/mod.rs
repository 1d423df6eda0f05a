//! A checked builder for the front end of a language.
//!
//! It does what LLVM leaves to its users: it makes SSA from mutable variables, picks signed,
//! unsigned or floating-point instructions by [`Type`], passes structs and unions as the C compiler
//! does on x86-64 Linux, and writes debug information. Misuse is an [`Error`], after which the
//! builder is as it was before the call.
//!
//! ```
//! use gepard_ir::frontend::{Comparison, ModuleBuilder, Signature, Type};
//!
//! let mut module = ModuleBuilder::new();
//! let signature = Signature::new(Type::I32, &[Type::I32]);
//! let at_least_ten = module.declare_function("at_least_ten", &signature)?;
//!
//! let mut b = module.define_function(at_least_ten)?;
//! let (raise, done) = (b.block("raise"), b.block("done"));
//! let (x, ten) = (b.param(0)?, b.int(Type::I32, 10)?);
//! let result = b.variable("result", Type::I32)?;
//! b.set(result, x)?;
//! let is_small = b.compare(Comparison::Less, x, ten)?;
//! b.branch(is_small, raise, done)?;
//!
//! b.switch_to(raise)?;
//! b.set(result, ten)?;
//! b.jump(done)?;
//!
//! b.switch_to(done)?;
//! let result = b.get(result)?;
//! b.ret(result)?;
//! b.finish()?;
//!
//! assert!(module.finish()?.to_string().contains("phi i32"));
//! # Ok::<(), gepard_ir::frontend::Error>(())
//! ```

// Values are of two kinds. A scalar is one IR value. An aggregate is the address of a stack slot
// (see `memory`). Each public method first makes all its checks (see `checks`) and only then
// builds, which is why an error leaves no trace.

mod abi;
mod arithmetic;
mod calls;
mod checks;
mod data;
mod debug;
mod error;
mod function;
mod memory;
mod module;
mod types;
mod variables;
mod variadic;

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use self::arithmetic::{Comparison, Operator};
pub use self::data::Data;
pub use self::debug::File;
pub use self::error::{Error, ErrorKind, Result, SourceLocation};
pub use self::function::{Block, FunctionBuilder, Value};
pub use self::module::{Hint, ModuleBuilder, Symbol};
pub use self::types::{Aggregate, Signature, Type};
pub use self::variables::Variable;

/// The builder that a handle came from, so that no other mistakes it for one of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Owner(u32);

impl Owner {
    fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(COUNT.fetch_add(1, Relaxed))
    }
}
