//! `!DIExpression`: a program for DWARF's stack machine, and the part of a variable that it gives.

use smallvec::SmallVec;

use crate::verify::debug_info::operand_count;
use crate::{Context, Field, Md, Metadata, SpecialNode};

const FRAGMENT: &str = "DW_OP_LLVM_fragment";
/// How many typedefs and qualifiers are looked through for a size. It ends a cycle of them.
const MAX_TYPE_DEPTH: usize = 64;

/// Some of the bits of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fragment {
    /// The first bit.
    pub offset: u64,
    /// How many bits.
    pub size: u64,
}

impl Fragment {
    /// Whether the two have a bit in common.
    pub fn overlaps(self, other: Self) -> bool {
        self.offset < other.offset.saturating_add(other.size)
            && other.offset < self.offset.saturating_add(self.size)
    }
}

/// A `!DIExpression`, taken apart for reading and editing.
#[derive(Clone, Debug, Default)]
pub struct Expression {
    /// Each operation is followed by its operands.
    pub(super) elements: SmallVec<[Field; 8]>,
    /// The part of the variable that it describes, if that is not all.
    pub fragment: Option<Fragment>,
}

impl Expression {
    /// The content of a node.
    pub fn of(cx: &Context, node: Md) -> Self {
        let Metadata::Special(SpecialNode { fields, .. }) = cx.metadata(node) else {
            return Self::default();
        };
        let fragment = fragment_of(cx, node);
        let length = if fragment.is_some() { fields.len() - 3 } else { fields.len() };
        Self { elements: fields[..length].iter().map(|(_, it)| it.clone()).collect(), fragment }
    }

    /// The node with this content.
    pub fn intern(mut self, cx: &Context) -> Md {
        if let Some(Fragment { offset, size }) = self.fragment {
            self.push(cx, FRAGMENT, &[offset, size]);
        }
        let no_label = cx.name("");
        let fields = self.elements.drain(..).map(|element| (no_label, element)).collect();
        cx.intern_metadata(Metadata::Special(SpecialNode { kind: cx.name("DIExpression"), fields }))
    }

    /// Whether it has no operations, and so gives its value as it is.
    pub fn is_identity(&self) -> bool {
        self.elements.is_empty()
    }

    /// Appends an operation, such as `DW_OP_plus_uconst`.
    pub fn push(&mut self, cx: &Context, operation: &str, operands: &[u64]) {
        self.elements.push(Field::Words(cx.name(operation)));
        self.elements.extend(operands.iter().map(|&operand| Field::Int(operand.into())));
    }

    /// The name and the operands of each operation. One that is given as a number has no name.
    pub fn operations<'a>(
        &'a self,
        cx: &'a Context,
    ) -> impl Iterator<Item = (&'a [u8], &'a [Field])> {
        let mut rest = &self.elements[..];
        std::iter::from_fn(move || {
            let (first, after) = rest.split_first()?;
            let name = if let Field::Words(name) = *first { cx.bytes(name) } else { b"" };
            let (operands, later) = after.split_at(operand_count(name).min(after.len()));
            rest = later;
            Some((name, operands))
        })
    }

    /// Removes the first operation if it is `operation`, which has no operands. Returns whether it
    /// was.
    pub fn strip_first(&mut self, cx: &Context, operation: &str) -> bool {
        let is_first =
            self.operations(cx).next().is_some_and(|(name, _)| name == operation.as_bytes());
        if is_first {
            self.elements.remove(0);
        }
        is_first
    }

    /// Removes the additions of constants at its start, and returns their sum.
    pub fn strip_offset(&mut self, cx: &Context) -> u64 {
        let mut sum = 0u64;
        while let [Field::Words(name), Field::Int(number), ..] = self.elements[..]
            && cx.bytes(name) == b"DW_OP_plus_uconst"
        {
            sum = sum.wrapping_add(number as u64);
            self.elements.drain(..2);
        }
        sum
    }
}

/// The part of its variable that a `!DIExpression` describes, if that is not all.
#[inline]
pub fn fragment_of(cx: &Context, expression: Md) -> Option<Fragment> {
    let Metadata::Special(node) = cx.metadata(expression) else { return None };
    let [.., (_, Field::Words(name)), (_, Field::Int(offset)), (_, Field::Int(size))] =
        *node.fields
    else {
        return None;
    };
    (cx.bytes(name) == FRAGMENT.as_bytes())
        .then_some(Fragment { offset: offset as u64, size: size as u64 })
}

/// The size of a `!DILocalVariable`, if its type has a constant one.
pub fn variable_bits(cx: &Context, variable: Md) -> Option<u64> {
    let field = |md, label| match cx.metadata(md) {
        Metadata::Special(node) => node.field(cx, label),
        _ => None,
    };
    let mut next = field(variable, "type");
    for _ in 0..MAX_TYPE_DEPTH {
        let &Field::Node(ty) = next? else { return None };
        if let Some(&Field::Int(bits @ 1..)) = field(ty, "size") {
            return u64::try_from(bits).ok();
        }
        // An array of unknown length has a base type too, but not its size.
        if field(ty, "elements").is_some() {
            return None;
        }
        next = field(ty, "baseType");
    }
    None
}
