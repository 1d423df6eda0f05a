//! Attributes. Those that the IR carries as text get the text that LLVM prints.
//!
//! A *group* holds the attributes of one position: the function, its result or a parameter. A
//! function or call names a *list* of groups.

use rustc_hash::FxHashMap;

use super::error::{corrupt, no_such};
use super::record::{Operands, Record, bit_field, decode_signed, has_bit, text, to_index};
use super::{ModuleBlock, ModuleIndex, block, constants};
use crate::attribute_table::ATTRIBUTES;
use crate::read::error::{ReadError, Result};
use crate::read::upgrade;
use crate::{
    Align, Attr, AttrSet, Attribute, CallConv, Captures, Context, MemoryEffects, MemoryKind,
    ModRef, Name, Signature, Type, TypeAttr,
};

// The position that a group describes. Parameters count from 1.
const FUNCTION_POSITION: u64 = u32::MAX as u64;
const RESULT_POSITION: u64 = 0;

/// The first operand of an attribute, which says what it carries.
mod form {
    pub const FLAG: u64 = 0;
    pub const INTEGER: u64 = 1;
    pub const STRING_KEY: u64 = 3;
    pub const STRING_KEY_AND_VALUE: u64 = 4;
    pub const TYPE: u64 = 6;
    pub const RANGE: u64 = 7;
    pub const RANGE_LIST: u64 = 8;
}

/// The bits of the operand with a calling convention that are the convention.
const CONVENTION_MASK: u64 = 0x3ff;

/// The attributes without a type that cannot be flags.
#[rustfmt::skip]
const NEED_ARGUMENTS: [&str; 12] = [
    "align", "alignstack", "allockind", "allocsize", "captures", "dereferenceable",
    "dereferenceable_or_null", "initializes", "memory", "nofpclass", "range", "vscale_range",
];

struct AttributeGroup {
    position: u64,
    set: AttrSet,
}

/// The attributes of a function or call.
#[derive(Default)]
pub(super) struct AttributeList {
    pub function: AttrSet,
    result: AttrSet,
    /// By the index of the parameter.
    params: Vec<(usize, AttrSet)>,
}

impl ModuleIndex<'_> {
    pub(super) fn read_attributes(&mut self, cx: &Context, module: &ModuleBlock<'_>) -> Result<()> {
        let mut groups = FxHashMap::default();
        for found in module.blocks(block::ATTRIBUTE_GROUPS) {
            let mut records = found.records(&self.info);
            while let Some(Record { mut operands, .. }) = records.next()? {
                let id = operands.next()?;
                groups.insert(id, self.attribute_group(cx, operands)?);
            }
        }
        // Records count lists from 1.
        self.attribute_lists.push(AttributeList::default());
        for found in module.blocks(block::ATTRIBUTE_LISTS) {
            let mut records = found.records(&self.info);
            while let Some(Record { operands, .. }) = records.next()? {
                let mut list = AttributeList::default();
                for id in operands.rest {
                    let group = groups.get(id).ok_or_else(|| no_such("attribute group"))?;
                    match group.position {
                        FUNCTION_POSITION => list.function = group.set,
                        RESULT_POSITION => list.result = group.set,
                        position => list.params.push((position as usize - 1, group.set)),
                    }
                }
                self.attribute_lists.push(list);
            }
        }
        Ok(())
    }

    pub(super) fn attribute_list(&self, number: u64) -> Result<&AttributeList> {
        self.attribute_lists.get(to_index(number)).ok_or_else(|| no_such("attribute list"))
    }

    /// The signature of a function or call with `count` parameters or arguments.
    pub(super) fn signature(
        &self,
        ty: Type,
        convention: u64,
        attribute_list: u64,
        count: usize,
    ) -> Result<Signature> {
        let list = self.attribute_list(attribute_list)?;
        let mut signature = Signature {
            convention: CallConv((convention & CONVENTION_MASK) as u16),
            function: list.function,
            result: list.result,
            ..Signature::new(ty)
        };
        for &(index, set) in &list.params {
            if index >= count {
                return Err(no_such("parameter"));
            }
            *signature.param_mut(index) = set;
        }
        Ok(signature)
    }

    /// `[position, attributes...]`
    fn attribute_group(
        &self,
        cx: &Context,
        mut operands: Operands<'_, '_>,
    ) -> Result<AttributeGroup> {
        let position = operands.next()?;
        let mut attributes = Vec::new();
        while !operands.is_empty() {
            attributes.push(self.attribute(cx, &mut operands)?);
        }
        if position == FUNCTION_POSITION {
            upgrade::function_attributes(cx, &mut attributes);
        }
        Ok(AttributeGroup { position, set: cx.attr_set(&attributes) })
    }

    /// `[form, key, arguments...]`
    fn attribute(&self, cx: &Context, operands: &mut Operands<'_, '_>) -> Result<Attribute> {
        match operands.next()? {
            form::STRING_KEY => {
                Ok(Attribute::String(terminated_string(cx, operands)?, Name::EMPTY))
            }
            form::STRING_KEY_AND_VALUE => {
                let key = terminated_string(cx, operands)?;
                Ok(Attribute::String(key, terminated_string(cx, operands)?))
            }
            form => self.keyword_attribute(cx, form, operands),
        }
    }

    fn keyword_attribute(
        &self,
        cx: &Context,
        form: u64,
        operands: &mut Operands<'_, '_>,
    ) -> Result<Attribute> {
        let Some((name, _)) = operands.pick_optional(&ATTRIBUTES, "attribute")? else {
            return Err(no_such("attribute"));
        };
        Ok(match (form, name, TypeAttr::from_keyword(name.as_bytes())) {
            (form::FLAG, "nocapture", _) => upgrade::NO_CAPTURE,
            (form::FLAG, _, None) if !NEED_ARGUMENTS.contains(&name) => {
                match Attr::from_keyword(name.as_bytes()) {
                    Some(flag) => Attribute::Flag(flag),
                    None => Attribute::Other(cx.name(name), None),
                }
            }
            (form::INTEGER, _, _) => self.integer_attribute(cx, name, operands.next()?)?,
            (form::TYPE, _, Some(kind)) => {
                Attribute::Typed(kind, operands.pick(&self.types, "type")?)
            }
            (form::RANGE, "range", _) => {
                let [low, high] = constants::range(cx, operands)?;
                Attribute::Range(low, high)
            }
            (form::RANGE_LIST, "initializes", _) => {
                let ranges = range_list(operands)?;
                Attribute::Other(cx.name(name), Some(cx.name(ranges)))
            }
            _ => return Err(wrong_argument(name)),
        })
    }

    fn integer_attribute(&self, cx: &Context, name: &str, value: u64) -> Result<Attribute> {
        const SYNC_UNWIND_TABLES: u64 = 1;
        // Some attributes pack two numbers.
        let (high, low) = ((value >> 32) as u32, value as u32);
        let align = || Align::from_bytes(value).ok_or_else(|| no_such("alignment"));
        let with_text = |text: &str| Attribute::Other(cx.name(name), Some(cx.name(text)));
        Ok(match name {
            "align" => Attribute::Align(align()?),
            "alignstack" => Attribute::StackAlign(align()?),
            "dereferenceable" => Attribute::Dereferenceable(value),
            "dereferenceable_or_null" => Attribute::DereferenceableOrNull(value),
            "memory" => Attribute::Memory(self.memory_effects(value)),
            "captures" => {
                Attribute::Captures { other: captures(value >> 4), result: captures(value) }
            }
            "uwtable" if value == SYNC_UNWIND_TABLES => with_text("sync"),
            "uwtable" => Attribute::Flag(Attr::UwTable),
            "allocsize" if low == u32::MAX => with_text(&high.to_string()),
            "allocsize" | "vscale_range" => with_text(&format!("{high},{low}")),
            "allockind" => with_text(&allocation_kinds(value)),
            "nofpclass" => with_text(&float_classes(value)),
            _ => return Err(wrong_argument(name)),
        })
    }

    /// Each kind of memory has two bits, and the top byte is the version of that encoding. Kinds
    /// that the writer did not know yet are part of its "other" memory.
    fn memory_effects(&self, value: u64) -> MemoryEffects {
        use MemoryKind::{Argument, Errno, Inaccessible, Other};
        let encoding_version = value >> 56;
        let kinds: &[MemoryKind] = match (encoding_version, self.version) {
            (0, _) => &[Argument, Inaccessible, Other],
            (_, ..22) => &[Argument, Inaccessible, Errno, Other],
            _ => MemoryKind::ALL,
        };
        let access =
            |index: usize| ModRef::from_bits_truncate(bit_field(value, 2 * index as u32, 2) as u8);
        let other = kinds.iter().position(|&kind| kind == Other).expect("every version has it");
        let mut effects = MemoryEffects::everywhere(access(other));
        for (index, &kind) in kinds.iter().enumerate() {
            effects = effects.with(kind, access(index));
        }
        effects
    }
}

fn wrong_argument(name: &str) -> ReadError {
    corrupt(format_args!("`{name}` has the wrong kind of argument"))
}

/// The low four bits are two pairs, in each of which the higher bit implies the lower.
fn captures(bits: u64) -> Captures {
    let implied = (bits & 0b1010) >> 1;
    Captures::from_bits_truncate((bits | implied) as u8)
}

fn allocation_kinds(mask: u64) -> String {
    const KIND_BY_BIT: [&str; 6] =
        ["alloc", "realloc", "free", "uninitialized", "zeroed", "aligned"];
    let mut words = Vec::new();
    for (bit, kind) in (0..).zip(KIND_BY_BIT) {
        if has_bit(mask, bit) {
            words.push(kind);
        }
    }
    format!("\"{}\"", words.join(","))
}

fn float_classes(mut mask: u64) -> String {
    /// A word for several classes comes before those for each of them.
    #[rustfmt::skip]
    const CLASSES: [(&str, u64); 16] = [
        ("all", crate::ALL_FLOAT_CLASSES as u64),
        ("nan", 0x003), ("snan", 0x001), ("qnan", 0x002),
        ("inf", 0x204), ("ninf", 0x004), ("pinf", 0x200),
        ("zero", 0x060), ("nzero", 0x020), ("pzero", 0x040),
        ("sub", 0x090), ("nsub", 0x010), ("psub", 0x080),
        ("norm", 0x108), ("nnorm", 0x008), ("pnorm", 0x100),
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

/// `[number of ranges, width, (low, high)...]`
fn range_list(operands: &mut Operands<'_, '_>) -> Result<String> {
    let count = operands.next()?;
    let _width = operands.next()?;
    let (pairs, _) = operands.take(count.saturating_mul(2))?.as_chunks();
    let show =
        |&[low, high]: &[u64; 2]| format!("({}, {})", decode_signed(low), decode_signed(high));
    Ok(pairs.iter().map(show).collect::<Vec<_>>().join(", "))
}

fn terminated_string(cx: &Context, operands: &mut Operands<'_, '_>) -> Result<Name> {
    let length = operands.rest.iter().take_while(|&&byte| byte != 0).count();
    let with_terminator = operands.take(length as u64 + 1)?;
    Ok(cx.name(text(&with_terminator[..length])))
}
