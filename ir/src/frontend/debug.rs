//! Source locations, as the debug metadata from which the back end writes a line table.

use std::path::Path;

use super::{ErrorKind, FunctionBuilder, ModuleBuilder, Owner, Result, SourceLocation};
use crate::{Context, Field, KnownMd, Location, Md, MdKind, Metadata, Op, SpecialNode};

/// A source file of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct File {
    owner: Owner,
    index: u32,
}

/// A position in a file.
#[derive(Clone, Copy)]
pub(super) struct Spot {
    file: File,
    line: u32,
    column: u16,
}

/// The files of a module.
#[derive(Default)]
pub(super) struct Sources {
    /// Each path and its `!DIFile`.
    files: Vec<(String, Md)>,
    /// The `!DICompileUnit`, once a function has a location.
    unit: Option<Md>,
}

/// The locations of one function.
#[derive(Default)]
pub(super) struct Cursor {
    pub spot: Option<Spot>,
    /// `spot` as a `!DILocation`.
    pub node: Option<Md>,
    /// The `!DISubprogram`, and the file that it is in.
    subprogram: Option<(Md, File)>,
}

fn special(cx: &Context, kind: &str, fields: &[(&str, Field)]) -> Metadata {
    let fields = fields.iter().map(|(label, field)| (cx.name(label), field.clone())).collect();
    Metadata::Special(SpecialNode { kind: cx.name(kind), fields })
}

fn distinct(cx: &Context, content: Metadata) -> Md {
    let node = cx.reserve_metadata(true);
    cx.define_metadata(node, content);
    node
}

fn location(cx: &Context, line: u32, column: u16, scope: Md) -> Md {
    let column = column.into();
    let at = Location {
        line,
        column,
        scope,
        inlined_at: None,
        implicit_code: false,
        atom_group: 0,
        atom_rank: 0,
    };
    cx.intern_metadata(Metadata::Location(at))
}

impl Sources {
    pub fn describe(&self, Spot { file, line, column }: Spot) -> SourceLocation {
        SourceLocation { file: self.files[file.index as usize].0.clone(), line, column }
    }

    /// The unit, named after the first file. Debuggers take their expressions in its language.
    fn unit(&mut self, cx: &Context) -> Md {
        let words = |text| Field::Words(cx.name(text));
        *self.unit.get_or_insert_with(|| {
            let file = Field::Node(self.files[0].1);
            let fields = [
                ("language", words("DW_LANG_C99")),
                ("file", file),
                ("emissionKind", words("FullDebug")),
            ];
            distinct(cx, special(cx, "DICompileUnit", &fields))
        })
    }

    pub fn finish(&self, cx: &mut Context) {
        const WARN_IF_DIFFERENT: u32 = 2;
        if let Some(unit) = self.unit {
            cx.named_metadata.push((cx.name("llvm.dbg.cu"), vec![unit]));
            cx.put_module_flag(WARN_IF_DIFFERENT, "Debug Info Version", 3);
        }
    }
}

impl ModuleBuilder {
    /// A source file for [`FunctionBuilder::set_location`]. A relative path starts from the
    /// debugger's directory.
    pub fn file(&mut self, path: impl AsRef<Path>) -> File {
        let (cx, path) = (&self.module.cx, path.as_ref());
        let [name, directory] =
            [path.as_os_str().as_encoded_bytes(), b"."].map(|text| Field::String(cx.name(text)));
        let node = cx.intern_metadata(special(
            cx,
            "DIFile",
            &[("filename", name), ("directory", directory)],
        ));
        self.sources.files.push((path.display().to_string(), node));
        File { owner: self.owner, index: self.sources.files.len() as u32 - 1 }
    }
}

impl FunctionBuilder<'_> {
    /// Sets the source of the instructions that follow, for debuggers and for errors. Lines and
    /// columns count from 1.
    ///
    /// The first location is also that of the function itself.
    pub fn set_location(&mut self, file: File, line: u32, column: u16) -> Result {
        if file.owner != self.module.owner {
            return Err(self.error(ErrorKind::OtherModule("file")));
        }
        let file_node = Field::Node(self.module.sources.files[file.index as usize].1);
        let (mut scope, home) = match self.cursor.subprogram {
            Some(known) => known,
            None => (self.describe_function(&file_node, line), file),
        };
        self.cursor.subprogram = Some((scope, home));
        let cx = &self.module.module.cx;
        if file != home {
            let fields = [
                ("scope", Field::Node(scope)),
                ("file", file_node),
                ("discriminator", Field::Int(0)),
            ];
            scope = cx.intern_metadata(special(cx, "DILexicalBlockFile", &fields));
        }
        self.cursor.spot = Some(Spot { file, line, column });
        self.cursor.node = Some(location(cx, line, column, scope));
        Ok(())
    }

    fn describe_function(&mut self, file: &Field, line: u32) -> Md {
        let (cx, symbol) = (&mut self.module.module.cx, self.func.symbol());
        let types = Field::Node(cx.intern_metadata(Metadata::Tuple([].into())));
        let fields = [
            ("name", Field::String(cx.global(symbol).name())),
            ("scope", file.clone()),
            ("file", file.clone()),
            ("line", Field::Int(line.into())),
            (
                "type",
                Field::Node(cx.intern_metadata(special(
                    cx,
                    "DISubroutineType",
                    &[("types", types)],
                ))),
            ),
            ("scopeLine", Field::Int(line.into())),
            ("spFlags", Field::Words(cx.name("DISPFlagDefinition"))),
            ("unit", Field::Node(self.module.sources.unit(cx))),
        ];
        let subprogram = distinct(cx, special(cx, "DISubprogram", &fields));
        cx.global_mut(symbol).attachments =
            cx.intern_attachments(&[(MdKind::Known(KnownMd::Dbg), subprogram)]);
        subprogram
    }

    /// In a function with locations every call needs one, for inlined code to refer to. Line 0 is
    /// nowhere.
    pub(super) fn locate_calls(&mut self) {
        let (func, Some((subprogram, _))) = (&mut self.func, self.cursor.subprogram) else {
            return;
        };
        let is_bare =
            |&inst: &_| matches!(func.op(inst), Op::Call(..)) && func.location(inst).is_none();
        for call in func.all_insts().filter(is_bare).collect::<Vec<_>>() {
            func.set_location(call, Some(location(&self.module.module.cx, 0, 0, subprogram)));
        }
    }
}
