#![doc = include_str!("../README.md")]
//!
//! ## Modules and threads
//!
//! A [`Module`] is a [`Context`] and a set of [`Function`] bodies. The context holds everything
//! that bodies share: symbols, types, attributes, metadata and large constants. Its tables only
//! grow, and they grow through `&Context`, so any number of threads can each edit one `&mut
//! Function` at once.
//!
//! The price is that ids into those tables depend on timing. They compare for equality and have no
//! order; anything that reaches the output is ordered by position in the module or by name.

#[macro_use]
mod macros;

mod apint;
mod attribute_table;
mod attributes;
mod builder;
mod call;
mod constant;
mod constrained;
mod context;
pub mod debug;
mod effects;
mod flow;
pub mod fold;
#[cfg(feature = "frontend")]
pub mod frontend;
mod function;

mod gep;
mod global;
mod interner;
#[cfg(feature = "interpret")]
pub mod interpret;
mod intrinsic;
mod layout;
pub mod limits;
#[cfg(feature = "link")]
mod link;
mod metadata;
mod module;
mod module_flags;
mod op;
mod print;
mod read;
mod revision;
mod side_table;
mod spelling;
mod target;
mod types;
mod verify;

pub use apint::ApInt;
pub use attributes::{
    Attr, AttrSet, Attribute, Attributes, Captures, MemoryEffects, MemoryKind, ModRef, TypeAttr,
};
pub use builder::{Builder, Position};
pub use call::{Bundle, CallConv, CallSite, Sig, Signature};
pub use constant::{Compound, CompoundId, ConstKind, Constant, ConstantExpr, InlineAsm, Label};
pub use constrained::Constrained;
pub use context::{Context, Name};
pub use cranelift_entity::EntityRef;
pub use debug::{DebugArg, DebugKind, DebugRecord};
pub use flow::{Cfg, DomTree};
pub use function::{Block, Function, Value, Walk};
pub use gep::{GepStep, GepSteps, wrap_offset};
pub use global::{
    Comdat, ComdatKind, DllStorage, FunctionDecl, Global, GlobalId, GlobalKind, Linkage, TlsModel,
    UnnamedAddr, Variable, Visibility,
};
pub use intrinsic::{ALL_FLOAT_CLASSES, Intrinsic, Purity};
pub use layout::{Align, DataLayout, LayoutError};
#[cfg(feature = "link")]
pub use link::{LinkError, link};
pub use metadata::{Attachments, Field, KnownMd, Location, Md, MdKind, Metadata, SpecialNode};
pub use module::{BodyTable, Module};
pub use op::{
    Access, BinOp, CastOp, Flags, FloatPredicate, IntPredicate, Op, Ordering, RmwOp, SyncScope,
    Tail,
};
pub use print::{Locals, Numbers, SlotTracker, Speller};
pub use read::{
    Bodies, BodyReader, ReadError, ReadErrorKind, ReadOptions, SourcePosition, is_bitcode, parse,
    read, read_lazily,
};
pub use revision::Revision;
pub use side_table::refill;
pub use target::{
    AddressMode, Features, NarrowTarget, Processor, Target, VectorAccess, VectorOp, X86_64,
};
pub use types::{FloatKind, FunctionType, StructBody, Type, TypeData, TypeKind};
pub use verify::{Culprit, Verifier, VerifyError, verify, verify_function, verify_legalized};
