//! The fields of debug information that have to be there, and what they may name.

use super::Check;
use super::metadata::kind;
use super::typing::require;
use crate::{Context, Field, Md, Metadata, SpecialNode};

/// How many fields back a label is looked for again. It keeps the time linear for a made-up node,
/// and is more than any kind of node has.
const DUPLICATE_WINDOW: usize = 32;

/// The fields that a kind of node cannot do without.
pub(crate) fn required_fields(kind: &[u8]) -> &'static [&'static str] {
    match kind {
        b"DILexicalBlock" | b"DILocalVariable" | b"DINamespace" | b"DICommonBlock" => &["scope"],
        b"DIDerivedType" => &["tag", "baseType"],
        b"DICompositeType" | b"GenericDINode" => &["tag"],
        b"DISubroutineType" => &["types"],
        b"DIEnumerator" => &["name", "value"],
        b"DILexicalBlockFile" => &["scope", "discriminator"],
        b"DIImportedEntity" => &["tag", "scope"],
        b"DITemplateTypeParameter" => &["type"],
        b"DITemplateValueParameter" => &["value"],
        b"DIGlobalVariableExpression" => &["var", "expr"],
        b"DIFile" => &["filename", "directory"],
        b"DILabel" => &["scope", "name", "file", "line"],
        b"DIMacro" => &["type", "name"],
        b"DIMacroFile" => &["file"],
        b"DIModule" => &["scope", "name"],
        b"DICompileUnit" => &["file"],
        _ => &[],
    }
}

pub(super) fn check(cx: &Context, content: &Metadata) -> Check {
    let Metadata::Special(node) = content else { return Ok(()) };
    let own = cx.bytes(node.kind);
    let fault = |label: &[u8], what: &str| {
        Err(format!("the `{}` of `!{}` {what}", label.escape_ascii(), own.escape_ascii()).into())
    };
    if own == b"DIExpression" {
        return expression(cx, node);
    }
    if let Some(label) = required_fields(own).iter().find(|label| node.field(cx, label).is_none()) {
        return fault(label.as_bytes(), "is missing");
    }
    for (index, (name, field)) in node.fields.iter().enumerate() {
        let label = cx.bytes(*name);
        let earlier = &node.fields[index.saturating_sub(DUPLICATE_WINDOW)..index];
        if !label.is_empty() && earlier.iter().any(|(other, _)| other == name) {
            return fault(label, "is given twice");
        }
        if !fits(cx, node, own, label, field) {
            return fault(label, "cannot have this value");
        }
    }
    Ok(())
}

/// Whether a node of the kind `own` may have this value under this label.
fn fits(cx: &Context, node: &SpecialNode, own: &[u8], label: &[u8], field: &Field) -> bool {
    let tag_is = |tags: &[&str]| match node.field(cx, "tag") {
        Some(&Field::Words(tag)) => tags
            .iter()
            .any(|known| cx.bytes(tag).strip_prefix(b"DW_TAG_") == Some(known.as_bytes())),
        _ => true,
    };
    let is_tuple = |md: Md| matches!(cx.metadata(md), Metadata::Tuple(_));
    let is_local_scope =
        |md| matches!(kind(cx, md), b"DISubprogram" | b"DILexicalBlock" | b"DILexicalBlockFile");
    let needs_local_scope =
        matches!(own, b"DILexicalBlock" | b"DILexicalBlockFile" | b"DILocalVariable" | b"DILabel");
    match (label, field) {
        (b"scope", &Field::Node(md)) => !needs_local_scope || is_local_scope(md),
        (b"scope", field) => *field == Field::Null && !needs_local_scope,
        (b"line" | b"scopeLine", &Field::Int(number)) => u32::try_from(number).is_ok(),
        (b"arg" | b"column" | b"tag", &Field::Int(number)) => u16::try_from(number).is_ok(),
        (b"tag", field) => {
            matches!(*field, Field::Words(tag) if cx.bytes(tag).starts_with(b"DW_TAG_"))
        }
        (b"file", &Field::Node(md)) => kind(cx, md) == b"DIFile",
        (b"unit", &Field::Node(md)) => kind(cx, md) == b"DICompileUnit",
        (b"elements", &Field::Node(md)) => {
            is_tuple(md) && (own != b"DICompositeType" || !cx.tuple(md).contains(&None))
        }
        (
            b"templateParams" | b"retainedNodes" | b"types" | b"enums" | b"globals" | b"imports",
            &Field::Node(md),
        ) => is_tuple(md),
        (b"count" | b"lowerBound" | b"upperBound" | b"stride", &Field::Int(number)) => {
            i64::try_from(number).is_ok()
        }
        (b"count" | b"lowerBound" | b"upperBound" | b"stride", &Field::Node(md))
            if own == b"DISubrange" =>
        {
            matches!(cx.metadata(md), Metadata::Constant(_))
                || matches!(
                    kind(cx, md),
                    b"DILocalVariable" | b"DIGlobalVariable" | b"DIExpression"
                )
        }
        (b"dwarfAddressSpace", _) => {
            tag_is(&["pointer_type", "reference_type", "rvalue_reference_type"])
        }
        (
            b"dataLocation" | b"associated" | b"allocated" | b"rank",
            Field::Node(_) | Field::Int(_),
        ) => tag_is(&["array_type"]),
        (b"discriminator", Field::Node(_)) => tag_is(&["variant_part"]),
        _ => true,
    }
}

/// How many numbers follow a DWARF operation in a `!DIExpression`.
pub(crate) fn operand_count(operation: &[u8]) -> usize {
    match operation.strip_prefix(b"DW_OP_").unwrap_or_default() {
        b"LLVM_fragment"
        | b"LLVM_convert"
        | b"LLVM_extract_bits_sext"
        | b"LLVM_extract_bits_zext"
        | b"bregx" => 2,
        b"constu" | b"consts" | b"deref_size" | b"plus_uconst" | b"regx" => 1,
        b"LLVM_tag_offset" | b"LLVM_entry_value" | b"LLVM_arg" => 1,
        name if name.starts_with(b"breg") => 1,
        _ => 0,
    }
}

fn expression(cx: &Context, node: &SpecialNode) -> Check {
    let mut rest = &node.fields[..];
    while let [(_, first), after @ ..] = rest {
        // An operation given as a number hides where the next one starts.
        let &Field::Words(name) = first else { break };
        let operation = cx.bytes(name);
        let count = operand_count(operation);
        let fits = match operation {
            b"DW_OP_LLVM_fragment" => after.len() == count,
            _ => operation.starts_with(b"DW_OP_") && after.len() >= count,
        };
        if !fits {
            let operation = operation.escape_ascii();
            return Err(format!("`{operation}` does not fit its place in the expression").into());
        }
        rest = &after[count..];
    }
    for (_, field) in &node.fields {
        let is_element = match *field {
            Field::Words(_) => true,
            Field::Int(number) => u64::try_from(number).is_ok(),
            _ => false,
        };
        require!(is_element, "an expression holds operations and unsigned numbers");
    }
    Ok(())
}
