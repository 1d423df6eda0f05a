//! Parses what AVX-512 writes between braces among the operands.
//!
//! ```text
//! vaddps (%rdi){1to16}, %zmm1, %zmm0{%k1}{z}
//! vaddps zmm0{k1}, zmm1, zmm2, {rz-sae}
//! ```

use super::operands::Dialect;
use crate::mir::Reg;
use crate::x86::inst::EvexFields;
use crate::x86::{RegClass, Rounding};

/// The contents of all the braces of one instruction.
#[derive(Clone, Copy)]
pub(super) struct Decorations {
    pub fields: EvexFields,
    /// The `16` of `{1to16}`.
    pub broadcast_lanes: Option<u32>,
}

impl Decorations {
    /// Takes the decorations out of `operands`, which are in the order of the text.
    pub fn remove_from(operands: &mut Vec<&str>, dialect: Dialect) -> Option<Decorations> {
        let mut found = Decorations { fields: EvexFields::NONE, broadcast_lanes: None };
        let destination =
            if dialect == Dialect::Att { operands.len().saturating_sub(1) } else { 0 };
        let mut kept = Vec::new();
        for (position, operand) in operands.iter().enumerate() {
            let mut rest = operand.trim();
            let is_decorated = rest.ends_with('}');
            while let Some(open) = rest.strip_suffix('}') {
                let (before, word) = open.rsplit_once('{')?;
                let is_masking = found.add(word.trim())? == Decoration::Masking;
                if is_masking && position != destination {
                    return None;
                }
                rest = before.trim_end();
            }
            if !(is_decorated && rest.is_empty()) {
                kept.push(rest);
            }
        }
        *operands = kept;
        Some(found)
    }

    /// Records the contents of one pair of braces. `None` if they are unknown or a repetition.
    fn add(&mut self, word: &str) -> Option<Decoration> {
        let fields = &mut self.fields;
        if word == "z" && !fields.zeroes {
            fields.zeroes = true;
            return Some(Decoration::Masking);
        }
        if let Some((mask, _)) = Reg::from_name(word.strip_prefix('%').unwrap_or(word)) {
            let is_write_mask = mask.class() == RegClass::Mask && mask.number() != 0;
            if !is_write_mask || fields.mask_number != 0 {
                return None;
            }
            fields.mask_number = mask.number();
            return Some(Decoration::Masking);
        }
        if fields.broadcasts || fields.rounding != Rounding::Current || word.is_empty() {
            return None;
        }
        if let Some(lanes) = word.strip_prefix("1to") {
            fields.broadcasts = true;
            self.broadcast_lanes = Some(lanes.parse().ok()?);
        } else {
            fields.rounding = Rounding::ALL.into_iter().find(|it| it.name() == word)?;
        }
        Some(Decoration::Other)
    }
}

#[derive(PartialEq, Eq)]
enum Decoration {
    /// It belongs on the destination.
    Masking,
    Other,
}
