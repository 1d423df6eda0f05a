//! The rules of the IR. Passes and back ends rely on every one of them without checking again.
//!
//! A body is checked in one sweep. Dominators are computed only if a value crosses from one block
//! to another other than from the entry. What many instructions share, such as a signature or a
//! constant, is checked once per [`Verifier`].

mod attributes;
mod calls;
pub(crate) mod debug_info;
mod flow;
mod globals;
mod instructions;
pub(crate) mod intrinsics;
mod metadata;
pub(crate) mod typing;

use std::borrow::Cow;
use std::fmt;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use self::attributes::ValuePosition;
use self::calls::CheckedIntrinsic;
use self::flow::BodyError;
use self::metadata::AttachmentUse;
use crate::{
    Attachments, AttrSet, CompoundId, Context, Function, GlobalId, Md, Module, Sig, Type, Value,
};

/// What breaks a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Culprit {
    /// A symbol, or a body as a whole.
    Symbol(GlobalId),
    /// An instruction of a function.
    Instruction(GlobalId, Value),
    /// A metadata node.
    Node(Md),
}

/// A broken rule of the IR.
#[derive(Clone, Debug)]
pub struct VerifyError {
    /// What breaks it.
    pub culprit: Culprit,
    /// The rule.
    pub cause: Cow<'static, str>,
    /// The culprit as text.
    context: String,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.context, self.cause)
    }
}

impl std::error::Error for VerifyError {}

/// Checks a whole module.
pub fn verify(module: &Module) -> Result<(), VerifyError> {
    let mut verifier = Verifier::new(&module.cx);
    verifier.top_level()?;
    for id in module.cx.globals() {
        let defined = module.cx.global(id).as_function().is_some_and(|function| function.defined);
        match module.body(id) {
            Some(func) if defined && func.symbol() == id => verifier.function(func)?,
            None if !defined => {}
            _ => return Err(verifier.symbol_error(id, "the symbol and its body disagree".into())),
        }
    }
    Ok(())
}

/// Checks one body.
pub fn verify_function(func: &Function, cx: &Context) -> Result<(), VerifyError> {
    Verifier::new(cx).function(func)
}

/// Checks a body that a back end has legalized.
///
/// Such a body is in SSA form like any other, but some of its instructions, such as
/// [machine operations](crate::Op::Machine), follow typing rules that only the back end knows.
/// Their types are not checked here: `is_checked_by_back_end` tells which instructions they are.
pub fn verify_legalized(
    func: &Function,
    cx: &Context,
    is_checked_by_back_end: fn(&Function, Value) -> bool,
) -> Result<(), VerifyError> {
    let mut verifier = Verifier::new(cx);
    verifier.is_checked_by_back_end = Some(is_checked_by_back_end);
    verifier.function(func)
}

/// Checks many parts of one module, and remembers what they share.
pub struct Verifier<'a> {
    cx: &'a Context,
    /// Set only by [`verify_legalized`].
    is_checked_by_back_end: Option<InstPredicate>,
    flow: flow::FlowState,
    /// The cases of the `switch` being checked.
    cases: FxHashSet<Value>,

    // What has passed, and need not be checked again.
    valid_signatures: SecondaryMap<Sig, bool>,
    valid_intrinsics: FxHashMap<GlobalId, CheckedIntrinsic>,
    valid_compounds: SecondaryMap<CompoundId, bool>,
    valid_value_attrs: FxHashSet<(AttrSet, Type, ValuePosition)>,
    valid_function_attrs: SecondaryMap<AttrSet, bool>,
    /// Sets that suit every instruction.
    valid_attachments: SecondaryMap<Attachments, bool>,
    /// The other sets, with an instruction that they suit.
    valid_typed_attachments: FxHashSet<AttachmentUse>,
    /// Those whose chain of parents ends.
    valid_scopes_and_locations: SecondaryMap<Md, bool>,
}

type InstPredicate = fn(&Function, Value) -> bool;

/// The outcome of a check whose message may name something.
type Check<T = ()> = Result<T, Cow<'static, str>>;

impl<'a> Verifier<'a> {
    /// A verifier for the module of `cx`.
    pub fn new(cx: &'a Context) -> Self {
        Self {
            cx,
            is_checked_by_back_end: None,
            flow: Default::default(),
            cases: Default::default(),
            valid_signatures: SecondaryMap::new(),
            valid_intrinsics: Default::default(),
            valid_compounds: SecondaryMap::new(),
            valid_value_attrs: Default::default(),
            valid_function_attrs: SecondaryMap::new(),
            valid_attachments: SecondaryMap::new(),
            valid_typed_attachments: Default::default(),
            valid_scopes_and_locations: SecondaryMap::new(),
        }
    }

    /// Checks everything but the bodies.
    pub fn top_level(&mut self) -> Result<(), VerifyError> {
        let symbols = self.cx.globals();
        for &id in &symbols {
            self.global(id).map_err(|cause| self.symbol_error(id, cause))?;
        }
        let mut reached_from = SecondaryMap::new();
        for &id in &symbols {
            let checked = globals::alias_chain(self.cx, id, &mut reached_from);
            checked.map_err(|cause| self.symbol_error(id, cause.into()))?;
        }
        for (md, content) in self.cx.all_metadata() {
            debug_info::check(self.cx, content).map_err(|cause| node_error(md, cause))?;
        }
        metadata::named_lists(self.cx)
    }

    /// Checks the attachments of a function, and the nodes that bitcode keeps inside its body.
    pub(crate) fn metadata_of(
        &self,
        function: GlobalId,
        nodes: impl Iterator<Item = Md>,
    ) -> Result<(), VerifyError> {
        let error = |cause| self.symbol_error(function, cause);
        self.symbol_attachments(self.cx.global(function)).map_err(|cause| error(cause.into()))?;
        for md in nodes {
            debug_info::check(self.cx, self.cx.metadata(md)).map_err(error)?;
        }
        Ok(())
    }

    /// Like [`Self::function`], but without the cost of a message.
    pub(crate) fn accepts(&mut self, func: &Function) -> bool {
        self.body(func).is_ok()
    }

    /// Checks one body.
    pub fn function(&mut self, func: &Function) -> Result<(), VerifyError> {
        let Err(BodyError { inst, cause }) = self.body(func) else { return Ok(()) };
        let mut error = self.symbol_error(func.symbol(), cause);
        if let Some(inst) = inst {
            error.culprit = Culprit::Instruction(func.symbol(), inst);
            error.context += &format!(", at `{}`", func.show(self.cx, inst));
        }
        Err(error)
    }

    #[cold]
    fn symbol_error(&self, id: GlobalId, cause: Cow<'static, str>) -> VerifyError {
        VerifyError {
            culprit: Culprit::Symbol(id),
            cause,
            context: format!("in `@{}`", self.cx.display_name(id)),
        }
    }
}

#[cold]
fn node_error(md: Md, cause: Cow<'static, str>) -> VerifyError {
    VerifyError { culprit: Culprit::Node(md), cause, context: "in metadata".into() }
}
