//! Turns the nodes that describe types, namespaces, functions and variables into entries.
//!
//! Most fields map to one attribute each:
//!
//! ```text
//! !DIBasicType(name: "int", size: 32)       DW_TAG_base_type
//!                                             DW_AT_name "int", DW_AT_byte_size 4
//! ```
//!
//! An entry is created empty when something first refers to it, and filled from a worklist later.
//! So cycles and long chains of types need no recursion.

use gepard_ir::{Field, Md};
use gimli::constants::*;

use super::tree::{Entry, Value};
use super::unit::UnitBuilder;
use crate::debug::node::{DebugNode, MAX_DEPTH, as_int, as_md, as_string, has_word, words};

/// Where the entries for a function's parameters come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ParameterSource {
    /// From its type. They have no names.
    Signature,
    /// From its variables, as in a definition.
    Variables,
}

/// Creating entries.
impl<'a> UnitBuilder<'a> {
    /// The entry for a node, inside that of its scope. `None` for files, units, blocks and unknown
    /// kinds.
    pub(super) fn entry(&mut self, node: DebugNode<'a>) -> Option<Entry> {
        // Go outwards to a scope that has an entry.
        let mut parent = Entry::ROOT;
        let mut missing = Vec::new();
        let mut next = Some(node);
        while let Some(scope) = next
            && missing.len() < MAX_DEPTH
        {
            if let Some(&entry) = self.entries.get(&scope.md) {
                parent = entry;
                break;
            }
            missing.push(scope);
            next = scope.enclosing();
        }

        // If nothing is missing, `parent` is the node's own entry.
        let mut entry = Some(parent);
        for &node in missing.iter().rev() {
            entry = self.shared_entry(parent, node);
            parent = entry.unwrap_or(parent);
        }
        entry
    }

    /// The entry that references to a node lead to, which is put in `parent` if it is new.
    fn shared_entry(&mut self, parent: Entry, node: DebugNode<'a>) -> Option<Entry> {
        if let Some(&entry) = self.entries.get(&node.md) {
            return Some(entry);
        }
        let entry = self.unshared_entry(parent, node)?;
        self.entries.insert(node.md, entry);
        Some(entry)
    }

    /// A new entry for a node in `parent`, even if the node has one already.
    pub(super) fn unshared_entry(&mut self, parent: Entry, node: DebugNode<'a>) -> Option<Entry> {
        let tag = self.tag(node)?;
        let entry = self.tree.add(parent, tag);
        self.unfilled.push((node, entry));
        Some(entry)
    }

    fn tag(&mut self, node: DebugNode<'a>) -> Option<DwTag> {
        let default = match node.kind() {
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
            // These must state their tag.
            b"DIDerivedType" | b"DICompositeType" | b"DIImportedEntity" => DW_TAG_null,
            _ => return None,
        };
        match self.keyword(node, "tag").map_or(default, |tag| DwTag(tag as u16)) {
            DW_TAG_null | DW_TAG_compile_unit => None,
            // DWARF 5's way to declare a static member.
            DW_TAG_variable if node.kind() == b"DIDerivedType" => Some(DW_TAG_member),
            tag => Some(tag),
        }
    }
}

/// Filling entries.
impl<'a> UnitBuilder<'a> {
    /// Gives every entry its attributes and children, and so too the entries that those need.
    pub(super) fn fill_entries(&mut self) {
        while let Some((node, entry)) = self.unfilled.pop() {
            let tag = self.tree.tag(entry);
            for (label, field) in node.fields() {
                if let b"flags" | b"spFlags" = label {
                    for (name, value) in words(self.cx, field).filter_map(flag_attribute) {
                        self.tree.set(entry, name, value);
                    }
                } else if let Some((name, value)) = self.field_attribute(tag, label, field) {
                    self.tree.set(entry, name, value);
                }
            }
            match tag {
                DW_TAG_member | DW_TAG_inheritance => self.fill_member(node, entry),
                DW_TAG_subprogram => self.fill_subprogram(node, entry),
                DW_TAG_subroutine_type => {
                    self.add_signature(node, entry, ParameterSource::Signature);
                }
                DW_TAG_variant_part => self.add_variants(node, entry),
                DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {}
                _ => self.add_children(node, "elements", entry),
            }
            self.add_children(node, "templateParams", entry);
        }
    }

    /// The attribute that one field stands for by itself, in an entry with `tag`.
    fn field_attribute(
        &mut self,
        tag: DwTag,
        label: &[u8],
        field: &Field,
    ) -> Option<(DwAt, Value)> {
        use Value::{Byte, Flag, Unsigned};
        let cx = self.cx;
        let is_true = || has_word(cx, field, "true");
        Some(match label {
            b"name" => (DW_AT_name, self.string(field)?),
            b"linkageName" => (DW_AT_linkage_name, self.string(field)?),
            b"file" => (DW_AT_decl_file, Unsigned(self.lines.file(Some(as_md(field)?)).into())),
            b"line" => (DW_AT_decl_line, number(as_int(cx, field)?)),
            // The type of a subprogram's entry is that of its result.
            b"type" if tag == DW_TAG_subprogram => return None,
            b"type" | b"baseType" => (DW_AT_type, self.reference(as_md(field)?)?),
            b"entity" => (DW_AT_import, self.reference(as_md(field)?)?),
            b"declaration" => (DW_AT_specification, self.reference(as_md(field)?)?),
            b"vtableHolder" | b"containingType" => {
                (DW_AT_containing_type, self.reference(as_md(field)?)?)
            }
            b"extraData" if tag == DW_TAG_ptr_to_member_type => {
                (DW_AT_containing_type, self.reference(as_md(field)?)?)
            }
            b"size" if !matches!(tag, DW_TAG_member | DW_TAG_variant_part | DW_TAG_array_type) => {
                let bits = as_int(cx, field)?;
                (DW_AT_byte_size, number(bits.checked_add(7)? / 8))
            }
            b"encoding" => (DW_AT_encoding, Byte(self.keywords.value(cx, field)? as u8)),
            b"value" => (DW_AT_const_value, number(as_int(cx, field)?)),
            // A negative count means that the length is unknown.
            b"count" => (DW_AT_count, self.array_bound(field, 0)?),
            b"lowerBound" => (DW_AT_lower_bound, self.array_bound(field, i64::MIN)?),
            b"upperBound" => (DW_AT_upper_bound, self.array_bound(field, i64::MIN)?),
            b"virtualIndex" => {
                let index = as_int(cx, field)? as u64;
                let slot = self.tree.expression(|out| _ = out.byte(DW_OP_constu.0).uleb(index));
                (DW_AT_vtable_elem_location, slot)
            }
            b"exportSymbols" if is_true() => (DW_AT_export_symbols, Flag),
            b"isLocal" if !is_true() => (DW_AT_external, Flag),
            b"isDefinition" if !is_true() => (DW_AT_declaration, Flag),
            _ => return None,
        })
    }

    fn string(&mut self, field: &Field) -> Option<Value> {
        let &Field::String(name) = field else { return None };
        Some(self.strings.add(name, as_string(self.cx, field)?))
    }

    fn reference(&mut self, md: Md) -> Option<Value> {
        self.entry(DebugNode::new(self.cx, md)?).map(Value::Entry)
    }

    /// A bound of an array: a number of at least `least`, or the variable that holds it.
    fn array_bound(&self, field: &Field, least: i64) -> Option<Value> {
        let Some(value) = as_int(self.cx, field) else {
            let variable = self.entries.get(&as_md(field)?)?;
            return Some(Value::Entry(*variable));
        };
        // `i64 -1` reads as unsigned, so this restores its sign.
        let value = value as i64;
        (value >= least).then(|| number(value.into()))
    }

    /// Adds the nodes in the list `label` as children of `entry`.
    fn add_children(&mut self, node: DebugNode<'a>, label: &str, entry: Entry) {
        for child in node.list(label) {
            let is_referred_to = match child.kind() {
                b"DISubprogram" | b"DICompositeType" => true,
                _ if child.is_virtual_table() => continue,
                b"DIDerivedType" => child.has_word("flags", "DIFlagStaticMember"),
                _ => false,
            };
            if is_referred_to {
                self.shared_entry(entry, child);
                continue;
            }
            // Equal enumerators, ranges and parameters are one node, however many types have them,
            // so each type gets a copy. But copies of a node that contains itself would never end.
            if child.field("templateParams").is_none() && child.field("elements").is_none() {
                self.unshared_entry(entry, child);
            }
        }
    }

    /// Says where a field or a base class is.
    fn fill_member(&mut self, node: DebugNode<'a>, entry: Entry) {
        let offset = node.int("offset").unwrap_or(0);
        if node.has_word("flags", "DIFlagStaticMember") {
            self.tree.set(entry, DW_AT_external, Value::Flag);
            self.tree.set(entry, DW_AT_declaration, Value::Flag);
            if let Some(value) = node.int("extraData") {
                self.tree.set(entry, DW_AT_const_value, number(value));
            }
        } else if node.has_word("flags", "DIFlagBitField") {
            self.tree.set(entry, DW_AT_bit_size, number(node.int("size").unwrap_or(0)));
            self.tree.set(entry, DW_AT_data_bit_offset, number(offset));
        } else if node.has_word("flags", "DIFlagVirtual") {
            // A virtual base is at `object + *(*object - offset)`: the virtual table has its
            // distance. Here `offset` is in bytes, and elsewhere in bits.
            let base = self.tree.expression(|out| {
                out.slice(&[DW_OP_dup.0, DW_OP_deref.0, DW_OP_constu.0]).uleb(offset as u64);
                out.slice(&[DW_OP_minus.0, DW_OP_deref.0, DW_OP_plus.0]);
            });
            self.tree.set(entry, DW_AT_data_member_location, base);
        } else {
            self.tree.set(entry, DW_AT_data_member_location, number(offset / 8));
        }
    }

    fn fill_subprogram(&mut self, node: DebugNode<'a>, entry: Entry) {
        // Older IR has separate fields in place of `spFlags`.
        let is_definition =
            node.has_word("spFlags", "DISPFlagDefinition") || node.has_word("isDefinition", "true");
        let is_local =
            node.has_word("spFlags", "DISPFlagLocalToUnit") || node.has_word("isLocal", "true");
        if !is_definition {
            self.tree.set(entry, DW_AT_declaration, Value::Flag);
        }
        if !is_local {
            self.tree.set(entry, DW_AT_external, Value::Flag);
        }
        if let Some(signature) = node.node("type") {
            let parameters =
                if is_definition { ParameterSource::Variables } else { ParameterSource::Signature };
            self.add_signature(signature, entry, parameters);
        }
    }

    /// Gives `entry` the result and parameters of a `!DISubroutineType`.
    fn add_signature(&mut self, signature: DebugNode<'a>, entry: Entry, source: ParameterSource) {
        // A null is `void` as the result, and `...` as a parameter.
        let [result, parameters @ ..] = signature.members("types") else { return };
        if let Some(result) = *result
            && let Some(ty) = self.reference(result)
        {
            self.tree.set(entry, DW_AT_type, ty);
        }
        for &parameter in parameters {
            let Some(md) = parameter else {
                self.tree.add(entry, DW_TAG_unspecified_parameters);
                continue;
            };
            if source == ParameterSource::Variables {
                continue;
            }
            let Some(ty) = self.reference(md) else { continue };
            let child = self.tree.add(entry, DW_TAG_formal_parameter);
            self.tree.set(child, DW_AT_type, ty);
            // The type of `this` carries the flag.
            if DebugNode::new(self.cx, md)
                .is_some_and(|it| it.has_word("flags", "DIFlagArtificial"))
            {
                self.tree.set(child, DW_AT_artificial, Value::Flag);
            }
        }
    }

    /// Adds the variants of a Rust enum, and the field that tells them apart.
    fn add_variants(&mut self, node: DebugNode<'a>, entry: Entry) {
        if let Some(member) = node.node("discriminator")
            && let Some(discriminator) = self.shared_entry(entry, member)
        {
            self.tree.set(entry, DW_AT_discr, Value::Entry(discriminator));
        }
        for member in node.list("elements") {
            let variant = self.tree.add(entry, DW_TAG_variant);
            if let Some(value) = member.int("extraData") {
                self.tree.set(variant, DW_AT_discr_value, number(value));
            }
            self.shared_entry(variant, member);
        }
    }
}

fn number(value: i128) -> Value {
    if value < 0 { Value::Signed(value as i64) } else { Value::Unsigned(value as u64) }
}

/// The attribute for a word of a `flags` or `spFlags` field.
fn flag_attribute(word: &[u8]) -> Option<(DwAt, Value)> {
    use Value::{Byte, Flag};
    Some(match word {
        b"DIFlagPrivate" => (DW_AT_accessibility, Byte(DW_ACCESS_private.0)),
        b"DIFlagProtected" => (DW_AT_accessibility, Byte(DW_ACCESS_protected.0)),
        b"DIFlagPublic" => (DW_AT_accessibility, Byte(DW_ACCESS_public.0)),
        b"DIFlagFwdDecl" => (DW_AT_declaration, Flag),
        b"DIFlagArtificial" => (DW_AT_artificial, Flag),
        b"DIFlagPrototyped" => (DW_AT_prototyped, Flag),
        b"DIFlagVector" => (DW_AT_GNU_vector, Flag),
        b"DIFlagEnumClass" => (DW_AT_enum_class, Flag),
        b"DIFlagNoReturn" => (DW_AT_noreturn, Flag),
        b"DIFlagTypePassByValue" => (DW_AT_calling_convention, Byte(DW_CC_pass_by_value.0)),
        b"DIFlagTypePassByReference" => (DW_AT_calling_convention, Byte(DW_CC_pass_by_reference.0)),
        b"DIFlagVirtual" | b"DISPFlagVirtual" => (DW_AT_virtuality, Byte(DW_VIRTUALITY_virtual.0)),
        b"DISPFlagPureVirtual" => (DW_AT_virtuality, Byte(DW_VIRTUALITY_pure_virtual.0)),
        b"DISPFlagMainSubprogram" => (DW_AT_main_subprogram, Flag),
        _ => return None,
    })
}
