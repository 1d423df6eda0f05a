//! Types.

use super::Printer;
use crate::{Name, StructBody, Type, TypeData, TypeKind};

impl Printer<'_> {
    #[inline]
    pub fn ty(&mut self, ty: Type) {
        match ty {
            Type::PTR => self.put("ptr"),
            Type::I32 => self.put("i32"),
            Type::I64 => self.put("i64"),
            Type::I8 => self.put("i8"),
            Type::I1 => self.put("i1"),
            Type::VOID => self.put("void"),
            _ => self.uncommon_type(ty),
        }
    }

    fn uncommon_type(&mut self, ty: Type) {
        match self.cached_types.get(&ty) {
            Some(&span) => self.print_cached(span),
            None => {
                let span = self.print_and_cache(|p| p.spell_type(ty));
                self.cached_types.insert(ty, span);
            }
        }
    }

    fn spell_type(&mut self, ty: Type) {
        match ty.kind() {
            TypeKind::Void => self.put("void"),
            TypeKind::Label => self.put("label"),
            TypeKind::Metadata => self.put("metadata"),
            TypeKind::Token => self.put("token"),
            TypeKind::X86Amx => self.put("x86_amx"),
            TypeKind::Float(kind) => self.put(kind.keyword()),
            TypeKind::Int(bits) => {
                self.put("i");
                self.number(bits);
            }
            TypeKind::Pointer(space) => {
                self.put("ptr");
                if space != 0 {
                    self.address_space(space);
                }
            }
            TypeKind::Vector { element, lanes, scalable } => {
                let open = if scalable { "<vscale x " } else { "<" };
                self.sequence_type(open, lanes.into(), element, ">");
            }
            _ => self.spell_interned_type(ty),
        }
    }

    fn spell_interned_type(&mut self, ty: Type) {
        match self.cx.type_data(ty).expect("the other types are spelled out in their ids") {
            &TypeData::Array { element, length } => self.sequence_type("[", length, element, "]"),
            TypeData::Struct(body) => self.struct_body(body),
            TypeData::Named(Name::EMPTY) => {
                let next = self.unnamed_types.len() as u32;
                let number = *self.unnamed_types.entry(ty).or_insert(next);
                self.put("%");
                self.number(number);
            }
            &TypeData::Named(name) => self.name("%", name),
            TypeData::Function(function) => {
                self.ty(function.result);
                self.put(" (");
                self.list(function.params.iter().copied(), Self::ty);
                if function.variadic {
                    self.ellipsis(function.params.len());
                }
                self.put(")");
            }
            TypeData::Target { name, types, integers } => {
                self.put("target(");
                self.string(*name);
                if !types.is_empty() {
                    self.put(", ");
                }
                self.list(types.iter().copied(), Self::ty);
                if !integers.is_empty() {
                    self.put(", ");
                }
                self.list(integers.iter().copied(), Self::number);
                self.put(")");
            }
        }
    }

    /// The `...` after `count` parameters or arguments.
    pub fn ellipsis(&mut self, count: usize) {
        self.put(if count == 0 { "..." } else { ", ..." });
    }

    pub fn address_space(&mut self, space: u32) {
        self.put(" addrspace(");
        self.number(space);
        self.put(")");
    }

    fn sequence_type(&mut self, open: &str, length: u64, element: Type, close: &str) {
        self.put(open);
        self.number(length);
        self.put(" x ");
        self.ty(element);
        self.put(close);
    }

    fn struct_body(&mut self, body: &StructBody) {
        self.braces(body, &body.fields, Self::ty);
    }

    /// The members of a struct type or constant.
    pub fn braces<T: Copy>(&mut self, body: &StructBody, members: &[T], print: fn(&mut Self, T)) {
        if body.packed {
            self.put("<");
        }
        self.put(if members.is_empty() { "{" } else { "{ " });
        self.list(members.iter().copied(), print);
        self.put(if members.is_empty() { "}" } else { " }" });
        if body.packed {
            self.put(">");
        }
    }

    /// Defines every named struct, in order of name.
    pub fn type_definitions(&mut self) {
        let mut named: Vec<(Name, Type)> = self.cx.named_structs().collect();
        named.sort_by_key(|&(name, _)| self.cx.bytes(name));
        let unnamed = named.iter().filter(|&&(name, _)| name == Name::EMPTY);
        self.unnamed_types = unnamed.map(|&(_, ty)| ty).zip(0..).collect();
        for &(_, ty) in &named {
            self.ty(ty);
            self.put(" = type ");
            match self.cx.struct_body(ty) {
                Some(body) => self.struct_body(body),
                None => self.put("opaque"),
            }
            self.put("\n");
        }
    }
}
