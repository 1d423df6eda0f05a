//! Attributes. Those that the IR carries as text get the text that LLVM prints.

use rustc_hash::FxHashMap;

use super::stream::{Operands, corrupt, no_such, text, unrotate};
use super::{Index, Parts, block};
use crate::attribute_table::ATTRIBUTES;
use crate::read::error::{ReadError, Result};
use crate::read::upgrade;
use crate::{
    Align, Attr, AttrSet, Attribute, CallConv, Captures, Constant, Context, MemoryEffects,
    MemoryKind, ModRef, Name, Signature, Type, TypeAttr,
};

const FUNCTION_POSITION: u64 = u32::MAX as u64;
const RESULT_POSITION: u64 = 0;

#[rustfmt::skip]
const NEED_ARGUMENTS: [&str; 12] = [
    "align", "alignstack", "allockind", "allocsize", "captures", "dereferenceable", "dereferenceable_or_null",
    "initializes", "memory", "nofpclass", "range", "vscale_range",
];

/// The attributes of a function or call.
#[derive(Default)]
pub(super) struct AttributeList {
    pub function: AttrSet,
    result: AttrSet,
    params: Vec<(usize, AttrSet)>,
}

impl Index<'_> {
    pub(super) fn read_attributes(&mut self, cx: &Context, parts: &Parts<'_>) -> Result<()> {
        let mut groups = FxHashMap::default();
        for found in parts.blocks(block::ATTRIBUTE_GROUPS) {
            found.for_each(&self.info, |_, mut operands| {
                let (id, position, mut list) = (operands.next()?, operands.next()?, Vec::new());
                while !operands.is_empty() {
                    list.push(self.attribute(cx, &mut operands)?);
                }
                if position == FUNCTION_POSITION {
                    upgrade::function_attributes(cx, &mut list);
                }
                groups.insert(id, (position, cx.attr_set(&list)));
                Ok(())
            })?;
        }
        // Records count lists from 1.
        self.attribute_lists.push(AttributeList::default());
        for found in parts.blocks(block::ATTRIBUTE_LISTS) {
            found.for_each(&self.info, |_, operands| {
                let mut list = AttributeList::default();
                for id in operands.rest {
                    match *groups.get(id).ok_or_else(|| no_such("attribute group"))? {
                        (FUNCTION_POSITION, set) => list.function = set,
                        (RESULT_POSITION, set) => list.result = set,
                        (position, set) => list.params.push((position as usize - 1, set)),
                    }
                }
                self.attribute_lists.push(list);
                Ok(())
            })?;
        }
        Ok(())
    }

    pub(super) fn attribute_list(&self, number: u64) -> Result<&AttributeList> {
        usize::try_from(number)
            .ok()
            .and_then(|number| self.attribute_lists.get(number))
            .ok_or_else(|| no_such("attribute list"))
    }

    /// The signature of a function or call with `count` parameters or arguments.
    pub(super) fn signature(
        &self,
        ty: Type,
        convention: u64,
        attributes: u64,
        count: usize,
    ) -> Result<Signature> {
        let (list, convention) =
            (self.attribute_list(attributes)?, CallConv(convention as u16 & 0x3ff));
        let mut signature = Signature {
            convention,
            function: list.function,
            result: list.result,
            ..Signature::new(ty)
        };
        for &(index, set) in &list.params {
            *signature.param_mut(
                Some(index).filter(|&index| index < count).ok_or_else(|| no_such("parameter"))?,
            ) = set;
        }
        Ok(signature)
    }

    fn attribute(&self, cx: &Context, operands: &mut Operands<'_, '_>) -> Result<Attribute> {
        let form = operands.next()?;
        if let 3 | 4 = form {
            let key = terminated_string(cx, operands)?;
            return Ok(Attribute::String(
                key,
                if form == 4 { terminated_string(cx, operands)? } else { Name::EMPTY },
            ));
        }
        let name = operands
            .pick_optional(&ATTRIBUTES, "attribute")?
            .ok_or_else(|| no_such("attribute"))?
            .0;
        Ok(match (form, name, TypeAttr::from_keyword(name.as_bytes())) {
            (0, "nocapture", _) => upgrade::NO_CAPTURE,
            (0, _, None) if !NEED_ARGUMENTS.contains(&name) => Attr::from_keyword(name.as_bytes())
                .map_or_else(|| Attribute::Other(cx.name(name), None), Attribute::Flag),
            (1, _, _) => self.numeric_attribute(cx, name, operands.next()?)?,
            (6, _, Some(kind)) => Attribute::Typed(kind, operands.pick(&self.types, "type")?),
            (7, "range", _) => {
                range(cx, operands).map(|[low, high]| Attribute::Range(low, high))?
            }
            (8, "initializes", _) => {
                let (count, _width) = (operands.next()?, operands.next()?);
                let pairs = operands.take(count.saturating_mul(2))?.chunks(2);
                let pairs: Vec<_> = pairs
                    .map(|pair| {
                        format!("({}, {})", unrotate(pair[0]) as i64, unrotate(pair[1]) as i64)
                    })
                    .collect();
                Attribute::Other(cx.name(name), Some(cx.name(pairs.join(", "))))
            }
            _ => return Err(misshapen(name)),
        })
    }

    fn numeric_attribute(&self, cx: &Context, name: &str, value: u64) -> Result<Attribute> {
        let (high, low) = (value >> 32, value as u32);
        let align = || Align::from_bytes(value).ok_or_else(|| no_such("alignment"));
        let text = match name {
            "align" => return align().map(Attribute::Align),
            "alignstack" => return align().map(Attribute::StackAlign),
            "dereferenceable" => return Ok(Attribute::Dereferenceable(value)),
            "dereferenceable_or_null" => return Ok(Attribute::DereferenceableOrNull(value)),
            "memory" => return Ok(Attribute::Memory(self.memory_effects(value))),
            "captures" => {
                let [other, result] = [value >> 4, value].map(|bits| {
                    // The higher bit of each pair implies the lower.
                    Captures::from_bits_truncate((bits | (bits & 0b1010) >> 1) as u8)
                });
                return Ok(Attribute::Captures { other, result });
            }
            "uwtable" if value != 1 => return Ok(Attribute::Flag(Attr::UwTable)),
            "uwtable" => "sync".into(),
            "allocsize" if low == u32::MAX => high.to_string(),
            "allocsize" | "vscale_range" => format!("{high},{low}"),
            "allockind" => {
                let kinds = ["alloc", "realloc", "free", "uninitialized", "zeroed", "aligned"]
                    .into_iter()
                    .zip(0..);
                let present: Vec<_> =
                    kinds.filter(|(_, bit)| value >> bit & 1 == 1).map(|(kind, _)| kind).collect();
                format!("\"{}\"", present.join(","))
            }
            "nofpclass" => float_classes(value),
            _ => return Err(misshapen(name)),
        };
        Ok(Attribute::Other(cx.name(name), Some(cx.name(text))))
    }

    /// Kinds of memory that the writer did not know yet are part of its "other" memory.
    fn memory_effects(&self, value: u64) -> MemoryEffects {
        use MemoryKind::*;
        let kinds = match (value >> 56, self.version) {
            (0, _) => &[Argument, Inaccessible, Other],
            (_, ..22) => &MemoryKind::ALL[..4],
            _ => MemoryKind::ALL,
        };
        let access = |position: usize| ModRef::from_bits_truncate((value >> (2 * position)) as u8);
        let other = MemoryEffects::everywhere(access(kinds.len().min(4) - 1));
        kinds
            .iter()
            .enumerate()
            .fold(other, |effects, (position, &kind)| effects.with(kind, access(position)))
    }
}

fn misshapen(name: &str) -> ReadError {
    corrupt(format_args!("`{name}` has the wrong kind of argument"))
}

fn float_classes(mut mask: u64) -> String {
    #[rustfmt::skip]
    const CLASSES: [(&str, u64); 16] = [
        ("all", 0x3ff), ("nan", 3), ("snan", 1), ("qnan", 2), ("inf", 0x204), ("ninf", 4), ("pinf", 0x200),
        ("zero", 0x60), ("nzero", 0x20), ("pzero", 0x40), ("sub", 0x90), ("nsub", 0x10), ("psub", 0x80),
        ("norm", 0x108), ("nnorm", 8), ("pnorm", 0x100),
    ];
    let mut words = Vec::new();
    for (word, bits) in CLASSES {
        if mask & bits == bits {
            words.push(word);
            mask &= !bits;
        }
    }
    words.join(" ")
}

fn terminated_string(cx: &Context, operands: &mut Operands<'_, '_>) -> Result<Name> {
    let length = operands.rest.iter().take_while(|&&byte| byte != 0).count();
    Ok(cx.name(text(&operands.take(length as u64 + 1)?[..length])))
}

/// A width, and the two bounds of a range.
pub(super) fn range(cx: &Context, operands: &mut Operands<'_, '_>) -> Result<[Constant; 2]> {
    let bits =
        u32::try_from(operands.next()?).ok().filter(|bits| (1..=Type::MAX_INT_BITS).contains(bits));
    let bits = bits.ok_or_else(|| no_such("integer type"))?;
    let counts = if bits > 64 { operands.next()? } else { 1 << 32 | 1 };
    let mut bound =
        |count: u64| Ok(super::constants::integer(cx, Type::int(bits), operands.take(count)?));
    Ok([bound(counts & u64::from(u32::MAX))?, bound(counts >> 32)?])
}
