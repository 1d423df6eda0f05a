//! Source locations, as the debug metadata from which the back end writes a line table.

use std::path::Path;

use super::{ErrorKind, FunctionBuilder, ModuleBuilder, Owner, Result, SourceLocation};
use crate::module_flags::FlagBehaviour;
use crate::{Context, Field, KnownMd, Location, Md, MdKind, Metadata, Op, SpecialNode};

/// The version of LLVM's format for debug metadata. LLVM drops metadata that lacks it.
const DEBUG_INFO_VERSION: u32 = 3;

/// A source file of one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct File {
    owner: Owner,
    index: u32,
}

#[derive(Clone, Copy)]
pub(super) struct FilePosition {
    file: File,
    line: u32,
    column: u16,
}

/// The files of a module.
#[derive(Default)]
pub(super) struct SourceFiles {
    files: Vec<FileData>,
    /// The `!DICompileUnit`, once a function has a location.
    unit: Option<Md>,
}

struct FileData {
    path: String,
    /// Its `!DIFile`.
    node: Md,
}

/// The source locations of one function.
#[derive(Default)]
pub(super) struct FunctionLocations {
    /// Where the next instruction comes from.
    pub position: Option<FilePosition>,
    /// `position` as a `!DILocation`.
    pub current: Option<Md>,
    subprogram: Option<Subprogram>,
}

#[derive(Clone, Copy)]
struct Subprogram {
    /// The `!DISubprogram`.
    node: Md,
    file: File,
}

/// A node such as `!DIFile(filename: "a.c")`.
fn special_node(cx: &Context, kind: &str, fields: &[(&str, Field)]) -> Metadata {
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

impl SourceFiles {
    pub fn describe(&self, FilePosition { file, line, column }: FilePosition) -> SourceLocation {
        SourceLocation { file: self.files[file.index as usize].path.clone(), line, column }
    }

    /// The unit, named after the first file. Debuggers take their expressions in its language.
    fn unit(&mut self, cx: &Context) -> Md {
        if let Some(unit) = self.unit {
            return unit;
        }
        let fields = [
            ("language", Field::Words(cx.name("DW_LANG_C99"))),
            ("file", Field::Node(self.files[0].node)),
            ("emissionKind", Field::Words(cx.name("FullDebug"))),
        ];
        let unit = distinct(cx, special_node(cx, "DICompileUnit", &fields));
        self.unit = Some(unit);
        unit
    }

    pub fn finish(&self, cx: &mut Context) {
        if let Some(unit) = self.unit {
            cx.named_metadata.push((cx.name("llvm.dbg.cu"), vec![unit]));
            let behaviour = FlagBehaviour::WarnIfDifferent;
            cx.put_module_flag(behaviour, "Debug Info Version", DEBUG_INFO_VERSION);
        }
    }
}

impl ModuleBuilder {
    /// A source file for [`FunctionBuilder::set_location`]. A relative path starts from the
    /// debugger's directory.
    pub fn file(&mut self, path: impl AsRef<Path>) -> File {
        let cx = &self.module.cx;
        let path = path.as_ref();
        let fields = [
            ("filename", Field::String(cx.name(path.as_os_str().as_encoded_bytes()))),
            ("directory", Field::String(cx.name("."))),
        ];
        let node = cx.intern_metadata(special_node(cx, "DIFile", &fields));
        self.sources.files.push(FileData { path: path.display().to_string(), node });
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
        let file_node = Field::Node(self.module.sources.files[file.index as usize].node);
        let subprogram = match self.locations.subprogram {
            Some(known) => known,
            None => Subprogram { node: self.add_subprogram(&file_node, line), file },
        };
        self.locations.subprogram = Some(subprogram);
        let cx = &self.module.module.cx;
        let mut scope = subprogram.node;
        // A location names no file: it is in that of its scope.
        if file != subprogram.file {
            let fields = [
                ("scope", Field::Node(scope)),
                ("file", file_node),
                ("discriminator", Field::Int(0)),
            ];
            scope = cx.intern_metadata(special_node(cx, "DILexicalBlockFile", &fields));
        }
        self.locations.position = Some(FilePosition { file, line, column });
        self.locations.current = Some(location(cx, line, column, scope));
        Ok(())
    }

    fn add_subprogram(&mut self, file: &Field, line: u32) -> Md {
        let cx = &mut self.module.module.cx;
        let symbol = self.func.symbol();
        let types = Field::Node(cx.intern_metadata(Metadata::Tuple([].into())));
        let ty = cx.intern_metadata(special_node(cx, "DISubroutineType", &[("types", types)]));
        let fields = [
            ("name", Field::String(cx.global(symbol).name())),
            ("scope", file.clone()),
            ("file", file.clone()),
            ("line", Field::Int(line.into())),
            ("type", Field::Node(ty)),
            ("scopeLine", Field::Int(line.into())),
            ("spFlags", Field::Words(cx.name("DISPFlagDefinition"))),
            ("unit", Field::Node(self.module.sources.unit(cx))),
        ];
        let subprogram = distinct(cx, special_node(cx, "DISubprogram", &fields));
        cx.global_mut(symbol).attachments =
            cx.intern_attachments(&[(MdKind::Known(KnownMd::Dbg), subprogram)]);
        subprogram
    }

    /// In a function with locations every call needs one, for inlined code to refer to. Line 0 is
    /// nowhere.
    pub(super) fn locate_calls(&mut self) {
        let Some(subprogram) = self.locations.subprogram else { return };
        let func = &mut self.func;
        let lacks_location =
            |&inst: &_| matches!(func.op(inst), Op::Call(..)) && func.location(inst).is_none();
        let calls: Vec<_> = func.all_insts().filter(lacks_location).collect();
        for call in calls {
            func.set_location(call, Some(location(&self.module.module.cx, 0, 0, subprogram.node)));
        }
    }
}
