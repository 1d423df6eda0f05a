//! Turns the nodes that describe types, namespaces, functions and variables into entries, field by
//! field.
//!
//! An entry is made when something first refers to it and filled later, so cycles and long chains
//! need no recursion.

use gepard_ir::{Field, Md};
use gimli::constants::*;
use gimli::write::{AttributeValue, Expression, UnitEntryId};

use super::node::{Node, as_int, as_string, words};
use super::{DebugInfo, MAX_DEPTH};
use crate::emit::except::push_unsigned;

impl<'a> DebugInfo<'a> {
    /// The entry for a node, inside that of its scope. `None` for files, units, blocks and unknown
    /// kinds.
    pub(super) fn entry(&mut self, node: Node<'a>) -> Option<UnitEntryId> {
        let mut parent = self.dwarf.unit.root();
        let mut missing = Vec::new();
        for outer in std::iter::successors(Some(node), |&inner| enclosing(inner)).take(MAX_DEPTH) {
            if let Some(&entry) = self.entries.get(&outer.md) {
                parent = entry;
                break;
            }
            missing.push(outer);
        }
        let mut entry = Some(parent);
        for &node in missing.iter().rev() {
            entry = self.entry_in(parent, node);
            parent = entry.unwrap_or(parent);
        }
        entry
    }

    /// The entry for a node, put in `parent` if it is new.
    fn entry_in(&mut self, parent: UnitEntryId, node: Node<'a>) -> Option<UnitEntryId> {
        if let Some(&entry) = self.entries.get(&node.md) {
            return Some(entry);
        }
        let entry = self.copy_in(parent, node)?;
        self.entries.insert(node.md, entry);
        Some(entry)
    }

    /// A further entry for a node, which nothing else will refer to.
    pub(super) fn copy_in(&mut self, parent: UnitEntryId, node: Node<'a>) -> Option<UnitEntryId> {
        let tag = self.tag(node)?;
        let entry = self.add_entry(parent, tag);
        self.unfilled.push((node, entry));
        Some(entry)
    }

    /// The entry that the inlined copies of a subprogram refer to.
    pub(super) fn origin(&mut self, subprogram: Node<'a>) -> Option<UnitEntryId> {
        if let Some(&entry) = self.origins.get(&subprogram.md) {
            return Some(entry);
        }
        let parent = enclosing(subprogram)
            .and_then(|scope| self.entry(scope))
            .unwrap_or(self.dwarf.unit.root());
        let entry = self.copy_in(parent, subprogram)?;
        self.set(entry, DW_AT_inline, AttributeValue::Inline(DW_INL_inlined));
        self.origins.insert(subprogram.md, entry);
        Some(entry)
    }

    fn tag(&mut self, node: Node<'a>) -> Option<DwTag> {
        let usual = match node.kind() {
            b"DIBasicType" => DW_TAG_base_type,
            b"DISubroutineType" => DW_TAG_subroutine_type,
            b"DIStringType" => DW_TAG_string_type,
            b"DISubrange" | b"DISubrangeType" => DW_TAG_subrange_type,
            b"DIEnumerator" => DW_TAG_enumerator,
            b"DINamespace" => DW_TAG_namespace,
            b"DIModule" => DW_TAG_module,
            b"DISubprogram" => DW_TAG_subprogram,
            b"DILocalVariable" if node.int("arg").is_some_and(|position| position != 0) => {
                DW_TAG_formal_parameter
            }
            b"DILocalVariable" | b"DIGlobalVariable" => DW_TAG_variable,
            b"DITemplateTypeParameter" => DW_TAG_template_type_parameter,
            b"DITemplateValueParameter" => DW_TAG_template_value_parameter,
            b"DIDerivedType" | b"DICompositeType" | b"DIImportedEntity" => DW_TAG_null,
            _ => return None,
        };
        let stated = node.field("tag").and_then(|field| self.keywords.value(self.cx, field));
        match stated.map_or(usual, |tag| DwTag(tag as u16)) {
            DW_TAG_null | DW_TAG_compile_unit => None,
            // DWARF 5's way to declare a static member.
            DW_TAG_variable if node.kind() == b"DIDerivedType" => Some(DW_TAG_member),
            tag => Some(tag),
        }
    }

    pub(super) fn fill_entries(&mut self) {
        while let Some((node, entry)) = self.unfilled.pop() {
            let tag = self.dwarf.unit.get(entry).tag();
            for (label, field) in node.fields() {
                if let Some((name, value)) = self.attribute(node, tag, label, field) {
                    self.set(entry, name, value);
                } else if label.ends_with(b"lags") {
                    words(self.cx, field)
                        .filter_map(flag)
                        .for_each(|(name, value)| self.set(entry, name, value));
                }
            }
            match tag {
                DW_TAG_member | DW_TAG_inheritance => self.member(node, entry),
                DW_TAG_subprogram => self.subprogram(node, entry),
                DW_TAG_subroutine_type => self.signature(node, entry, true),
                DW_TAG_variant_part => self.variants(node, entry),
                DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {}
                _ => self.children(node, "elements", entry),
            }
            self.children(node, "templateParams", entry);
        }
    }

    /// The attribute that one field stands for by itself.
    fn attribute(
        &mut self,
        node: Node<'a>,
        tag: DwTag,
        label: &[u8],
        field: &Field,
    ) -> Option<(DwAt, AttributeValue)> {
        let cx = self.cx;
        let is_true = || words(cx, field).any(|word| word == b"true");
        Some(match label {
            b"name" => (
                DW_AT_name,
                AttributeValue::StringRef(self.dwarf.strings.add(as_string(cx, field)?)),
            ),
            b"linkageName" => (
                DW_AT_linkage_name,
                AttributeValue::StringRef(self.dwarf.strings.add(as_string(cx, field)?)),
            ),
            b"file" => (
                DW_AT_decl_file,
                AttributeValue::FileIndex(Some(self.file(Some(node.md_of("file")?)).0)),
            ),
            b"line" => (DW_AT_decl_line, number(as_int(cx, field)?)),
            b"type" if tag == DW_TAG_subprogram => return None,
            b"type" | b"baseType" => (DW_AT_type, self.reference(field)?),
            b"entity" => (DW_AT_import, self.reference(field)?),
            b"declaration" => (DW_AT_specification, self.reference(field)?),
            b"vtableHolder" | b"containingType" => (DW_AT_containing_type, self.reference(field)?),
            b"extraData" if tag == DW_TAG_ptr_to_member_type => {
                (DW_AT_containing_type, self.reference(field)?)
            }
            b"size" if !matches!(tag, DW_TAG_member | DW_TAG_variant_part | DW_TAG_array_type) => {
                (DW_AT_byte_size, number(as_int(cx, field)?.checked_add(7)? / 8))
            }
            b"encoding" => {
                (DW_AT_encoding, AttributeValue::Data1(self.keywords.value(cx, field)? as u8))
            }
            b"value" => (DW_AT_const_value, number(as_int(cx, field)?)),
            b"count" => (DW_AT_count, self.bound(field, 0)?),
            b"lowerBound" => (DW_AT_lower_bound, self.bound(field, i128::MIN)?),
            b"upperBound" => (DW_AT_upper_bound, self.bound(field, i128::MIN)?),
            b"virtualIndex" => {
                // gdb looks for this very operation, which gimli would shorten.
                let mut index = vec![DW_OP_constu.0];
                push_unsigned(&mut index, as_int(cx, field)? as u64);
                (DW_AT_vtable_elem_location, AttributeValue::Exprloc(Expression::raw(index)))
            }
            b"exportSymbols" if is_true() => (DW_AT_export_symbols, AttributeValue::FlagPresent),
            b"isLocal" if !is_true() => (DW_AT_external, AttributeValue::FlagPresent),
            b"isDefinition" if !is_true() => (DW_AT_declaration, AttributeValue::FlagPresent),
            _ => return None,
        })
    }

    fn reference(&mut self, field: &Field) -> Option<AttributeValue> {
        if let Field::Node(md) = *field { self.reference_to(md) } else { None }
    }

    fn reference_to(&mut self, md: Md) -> Option<AttributeValue> {
        self.entry(Node::new(self.cx, md)?).map(AttributeValue::UnitRef)
    }

    /// A bound of an array: a number of at least `least`, or the variable that holds it.
    fn bound(&mut self, field: &Field, least: i128) -> Option<AttributeValue> {
        match (as_int(self.cx, field), field) {
            (Some(value), _) => {
                Some(i128::from(value as i64)).filter(|&value| value >= least).map(number)
            }
            (None, Field::Node(variable)) => {
                self.entries.get(variable).copied().map(AttributeValue::UnitRef)
            }
            _ => None,
        }
    }

    fn children(&mut self, node: Node<'a>, label: &str, entry: UnitEntryId) {
        for child in node.list(label) {
            // Equal enumerators, ranges and parameters are one node, however many types have them.
            match child.kind() {
                b"DISubprogram" | b"DICompositeType" => self.entry_in(entry, child),
                _ if child.is_virtual_table() => None,
                b"DIDerivedType" if child.has_word("flags", "DIFlagStaticMember") => {
                    self.entry_in(entry, child)
                }
                // Copies of a node that contains itself would never end.
                _ if child.field("templateParams").or(child.field("elements")).is_some() => None,
                _ => self.copy_in(entry, child),
            };
        }
    }

    fn member(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let offset = node.int("offset").unwrap_or(0);
        if node.has_word("flags", "DIFlagStaticMember") {
            self.set(entry, DW_AT_external, AttributeValue::FlagPresent);
            self.set(entry, DW_AT_declaration, AttributeValue::FlagPresent);
            node.int("extraData")
                .inspect(|&value| self.set(entry, DW_AT_const_value, number(value)));
        } else if node.has_word("flags", "DIFlagBitField") {
            self.set(entry, DW_AT_bit_size, number(node.int("size").unwrap_or(0)));
            self.set(entry, DW_AT_data_bit_offset, number(offset));
        } else if node.has_word("flags", "DIFlagVirtual") {
            // The base's offset is `offset` bytes before the start of the object's table of virtual
            // functions.
            let mut base = Expression::new();
            [DW_OP_dup, DW_OP_deref].into_iter().for_each(|op| base.op(op));
            base.op_constu(offset as u64);
            [DW_OP_minus, DW_OP_deref, DW_OP_plus].into_iter().for_each(|op| base.op(op));
            self.set(entry, DW_AT_data_member_location, AttributeValue::Exprloc(base));
        } else {
            self.set(entry, DW_AT_data_member_location, number(offset / 8));
        }
    }

    fn subprogram(&mut self, node: Node<'a>, entry: UnitEntryId) {
        let is_definition =
            node.has_word("spFlags", "DISPFlagDefinition") || node.has_word("isDefinition", "true");
        if !is_definition {
            self.set(entry, DW_AT_declaration, AttributeValue::FlagPresent);
        }
        if !node.has_word("spFlags", "DISPFlagLocalToUnit") && !node.has_word("isLocal", "true") {
            self.set(entry, DW_AT_external, AttributeValue::FlagPresent);
        }
        if let Some(signature) = node.node("type") {
            self.signature(signature, entry, !is_definition);
        }
    }

    /// A definition has its parameters as variables, so it takes only the result from its
    /// signature.
    fn signature(&mut self, signature: Node<'a>, entry: UnitEntryId, with_parameters: bool) {
        let Some((result, parameters)) = signature.members("types").split_first() else { return };
        if let Some(result) = result.and_then(|md| self.reference_to(md)) {
            self.set(entry, DW_AT_type, result);
        }
        for &parameter in parameters {
            let Some(md) = parameter else {
                self.add_entry(entry, DW_TAG_unspecified_parameters);
                continue;
            };
            if with_parameters && let Some(ty) = self.reference_to(md) {
                let child = self.add_entry(entry, DW_TAG_formal_parameter);
                self.set(child, DW_AT_type, ty);
                if Node::new(self.cx, md).is_some_and(|ty| ty.has_word("flags", "DIFlagArtificial"))
                {
                    self.set(child, DW_AT_artificial, AttributeValue::FlagPresent);
                }
            }
        }
    }

    /// The variants of a Rust enum, and the field that tells them apart.
    fn variants(&mut self, node: Node<'a>, entry: UnitEntryId) {
        if let Some(discriminator) =
            node.node("discriminator").and_then(|member| self.entry_in(entry, member))
        {
            self.set(entry, DW_AT_discr, AttributeValue::UnitRef(discriminator));
        }
        for member in node.list("elements") {
            let variant = self.add_entry(entry, DW_TAG_variant);
            member
                .int("extraData")
                .inspect(|&value| self.set(variant, DW_AT_discr_value, number(value)));
            self.entry_in(variant, member);
        }
    }
}

/// The node whose entry contains that of `node`. What completes a declaration stands outside the
/// declaration's scope.
fn enclosing(node: Node<'_>) -> Option<Node<'_>> {
    node.node("scope").filter(|_| node.node("declaration").is_none())
}

fn number(value: i128) -> AttributeValue {
    if value < 0 {
        AttributeValue::Sdata(value as i64)
    } else {
        AttributeValue::Udata(value as u64)
    }
}

fn flag(word: &[u8]) -> Option<(DwAt, AttributeValue)> {
    use AttributeValue::{Accessibility, CallingConvention, FlagPresent, Virtuality};
    Some(match word {
        b"DIFlagPrivate" => (DW_AT_accessibility, Accessibility(DW_ACCESS_private)),
        b"DIFlagProtected" => (DW_AT_accessibility, Accessibility(DW_ACCESS_protected)),
        b"DIFlagPublic" => (DW_AT_accessibility, Accessibility(DW_ACCESS_public)),
        b"DIFlagFwdDecl" => (DW_AT_declaration, FlagPresent),
        b"DIFlagArtificial" => (DW_AT_artificial, FlagPresent),
        b"DIFlagPrototyped" => (DW_AT_prototyped, FlagPresent),
        b"DIFlagVector" => (DW_AT_GNU_vector, FlagPresent),
        b"DIFlagEnumClass" => (DW_AT_enum_class, FlagPresent),
        b"DIFlagNoReturn" => (DW_AT_noreturn, FlagPresent),
        b"DIFlagTypePassByValue" => {
            (DW_AT_calling_convention, CallingConvention(DW_CC_pass_by_value))
        }
        b"DIFlagTypePassByReference" => {
            (DW_AT_calling_convention, CallingConvention(DW_CC_pass_by_reference))
        }
        b"DIFlagVirtual" | b"DISPFlagVirtual" => {
            (DW_AT_virtuality, Virtuality(DW_VIRTUALITY_virtual))
        }
        b"DISPFlagPureVirtual" => (DW_AT_virtuality, Virtuality(DW_VIRTUALITY_pure_virtual)),
        b"DISPFlagMainSubprogram" => (DW_AT_main_subprogram, FlagPresent),
        _ => return None,
    })
}
