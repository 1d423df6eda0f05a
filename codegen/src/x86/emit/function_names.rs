//! How the text of one function names its labels, constants and symbols.

use cranelift_entity::EntityRef;
use gepard_ir::GlobalId;

use crate::emit::names::SymbolNames;
use crate::emit::reference::OutputSymbol;
use crate::emit::text::{PaddedText, Text};
use crate::mir::{Label, RelocTarget};
use crate::x86::mc::print::TargetNames;

/// The longest prefix of a label: `.LB`, the 19 digits of a function's number, and `_`.
const MAX_LABEL_PREFIX: usize = 23;

/// Names as the code of one function sees them.
#[derive(Clone, Copy)]
pub(super) struct FunctionNames<'a> {
    pub module: SymbolNames<'a>,
    pub function: GlobalId,
    /// What the names of its labels begin with. Labels are frequent, so this is spelled only once.
    label_prefix: PaddedText<MAX_LABEL_PREFIX>,
}

impl<'a> FunctionNames<'a> {
    pub fn new(module: SymbolNames<'a>, function: GlobalId) -> FunctionNames<'a> {
        let mut first_label = Vec::with_capacity(MAX_LABEL_PREFIX + 1);
        module.write(&mut first_label, OutputSymbol::Label(function, Label::new(0)));
        let prefix = first_label.strip_suffix(b"0").expect("a label's name ends in its number");
        FunctionNames { module, function, label_prefix: PaddedText::new(prefix) }
    }
}

impl TargetNames for FunctionNames<'_> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>, target: RelocTarget) {
        if let RelocTarget::Label(label) = target {
            out.padded(&self.label_prefix).number(label.as_u32());
        } else {
            self.module.write(out, self.module.target_of(self.function, target));
        }
    }

    #[inline]
    fn needs_plt(&self, target: RelocTarget) -> bool {
        !matches!(target, RelocTarget::Label(_))
            && self.module.needs_plt(self.module.target_of(self.function, target))
    }
}
