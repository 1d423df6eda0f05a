//! Metadata.

use std::io;

use super::{Printer, names};
use crate::{
    Attachments, Compound, Constant, Field, Location, Md, MdKind, Metadata, Name, SpecialNode,
};

impl Printer<'_> {
    /// A reference to a node, or a string or constant.
    pub fn metadata(&mut self, md: Md) {
        if !self.nodes.contains(md) {
            match self.cx.metadata(md) {
                &Metadata::String(text) => {
                    self.put("!");
                    return self.string(text);
                }
                &Metadata::Constant(constant) => return self.surviving_constant(constant),
                Metadata::Special(node) if self.is_written_in_place(node) => {
                    return self.special_node(node);
                }
                _ => {}
            }
        }
        self.numbered_node(md);
    }

    #[inline]
    pub fn numbered_node(&mut self, md: Md) {
        let number = self.nodes.number(md);
        self.put("!");
        self.number(number);
    }

    fn is_written_in_place(&self, node: &SpecialNode) -> bool {
        let is_leaf = |field: &Field| match *field {
            Field::Node(md) => matches!(self.cx.metadata(md), Metadata::Constant(_)),
            _ => !matches!(field, Field::List(_)),
        };
        matches!(self.cx.bytes(node.kind), b"DIExpression" | b"DIArgList")
            && node.fields.iter().all(|(_, field)| is_leaf(field))
    }

    /// A typed constant, or poison if it mentions a removed symbol or has no spelling in LLVM 22.
    pub fn surviving_constant(&mut self, constant: Constant) {
        if self.survives(constant) {
            self.typed_constant(constant);
        } else {
            self.typed_constant(Constant::Poison(constant.ty()));
        }
    }

    fn survives(&self, constant: Constant) -> bool {
        let is_present = |id| self.is_present.as_ref().is_none_or(|present| present[id]);
        match (constant, self.cx.as_compound(constant)) {
            (Constant::Global(_, id), _) => is_present(id),
            (_, Some(&(Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id)))) => is_present(id),
            (_, Some(Compound::Asm(_))) => false,
            (_, Some(Compound::Expr(expr))) if !expr.op.can_be_constant() => false,
            (_, Some(compound)) => {
                compound.operands().iter().all(|&operand| self.survives(operand))
            }
            _ => true,
        }
    }

    /// An operand of a node. A constant that does not survive is `null` there.
    fn nullable(&mut self, operand: Option<Md>) {
        let Some(md) = operand else { return self.put("null") };
        match *self.cx.metadata(md) {
            Metadata::Constant(constant) if !self.survives(constant) => self.put("null"),
            _ => self.metadata(md),
        }
    }

    fn metadata_name(&mut self, name: Name) {
        self.put("!");
        for (index, &byte) in self.cx.bytes(name).iter().enumerate() {
            let plain = names::is_name_byte(byte) && (index > 0 || !byte.is_ascii_digit());
            if plain { self.out.push(byte) } else { names::escape(&mut self.out, byte) }
        }
    }

    /// Each attachment after a `separator`.
    pub fn attachments(&mut self, set: Attachments, separator: &str) {
        for &(kind, md) in self.cx.attachments(set) {
            self.put(separator);
            match kind {
                MdKind::Known(kind) => {
                    self.put("!");
                    self.put(kind.keyword());
                }
                MdKind::Other(name) => self.metadata_name(name),
            }
            self.put(" ");
            self.metadata(md);
        }
    }

    /// Named metadata, then every node that has a number or gets one on the way.
    pub fn metadata_definitions(&mut self, sink: &mut dyn io::Write) -> io::Result<()> {
        for (name, nodes) in &self.cx.named_metadata {
            self.metadata_name(*name);
            self.put(" = !{");
            self.list(nodes.iter().copied(), Self::metadata);
            self.put("}\n");
        }
        self.end_section();
        let mut next = 0;
        while let Some(&md) = self.nodes.order.get(next) {
            self.numbered_node(md);
            self.put(if self.cx.is_distinct(md) { " = distinct " } else { " = " });
            match self.cx.metadata(md) {
                Metadata::Location(location) => self.location(location),
                Metadata::Special(node) => self.special_node(node),
                _ => self.node_list("!{", self.cx.tuple(md)),
            }
            self.put("\n");
            self.flush_if_full(sink)?;
            next += 1;
        }
        Ok(())
    }

    fn node_list(&mut self, open: &str, operands: &[Option<Md>]) {
        self.put(open);
        self.list(operands.iter().copied(), Self::nullable);
        self.put("}");
    }

    fn location(&mut self, location: &Location) {
        self.put("!DILocation(line: ");
        self.number(location.line);
        self.nonzero_field(", column: ", location.column.into());
        self.put(", scope: ");
        self.numbered_node(location.scope);
        if let Some(call) = location.inlined_at {
            self.put(", inlinedAt: ");
            self.numbered_node(call);
        }
        if location.implicit_code {
            self.put(", isImplicitCode: true");
        }
        self.nonzero_field(", atomGroup: ", location.atom_group);
        self.nonzero_field(", atomRank: ", location.atom_rank.into());
        self.put(")");
    }

    #[inline]
    fn nonzero_field(&mut self, label: &str, value: u64) {
        if value != 0 {
            self.put(label);
            self.number(value);
        }
    }

    fn special_node(&mut self, node: &SpecialNode) {
        self.put("!");
        self.raw(node.kind);
        self.put("(");
        self.list(&node.fields, |p, (label, field)| {
            if *label != Name::EMPTY {
                p.raw(*label);
                p.put(": ");
            }
            match *field {
                Field::Null => p.put("null"),
                Field::Node(md) => p.nullable(Some(md)),
                Field::String(text) => p.string(text),
                Field::Int(number) => p.number(number),
                Field::Words(words) => p.raw(words),
                Field::List(ref operands) => p.node_list("{", operands),
            }
        });
        self.put(")");
    }
}
