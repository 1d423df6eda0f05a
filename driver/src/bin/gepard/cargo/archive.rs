//! Static libraries in the GNU format, which Rust's rlibs share.

use std::ffi::OsStr;
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};
use gepard::ir::is_bitcode;
use object::read::archive::ArchiveFile;

use crate::failure::Failure;
use crate::sources::Source;
use crate::system::files::{self, Contents};
use crate::system::words;

/// An object or archive with bitcode in it, which a linker would hand to LLVM's code generator.
pub struct Uncompiled<'a> {
    path: &'a Path,
    contents: Contents,
}

impl<'a> Uncompiled<'a> {
    /// Looks at a word of a linker's command line. What is wrong with a file is the linker's to
    /// report.
    pub fn at(word: &'a OsStr) -> Option<Self> {
        let path = Path::new(word);
        let is_input = matches!(path.extension()?.as_bytes(), b"o" | b"a" | b"rlib")
            && !words::starts_with(word, "-");
        if !is_input {
            return None;
        }
        let file = Self { path, contents: files::map_lazily(path).ok()? };
        if file.units().is_empty() { None } else { Some(file) }
    }

    fn members(&self) -> object::Result<Vec<Source<'_>>> {
        let bytes = &*self.contents;
        if !bytes.starts_with(&object::archive::MAGIC) {
            return Ok(vec![Source { name: self.path, bytes }]);
        }
        let mut members = Vec::new();
        for member in ArchiveFile::parse(bytes)?.members() {
            let member = member?;
            let name = Path::new(OsStr::from_bytes(member.name()));
            members.push(Source { name, bytes: member.data(bytes)? });
        }
        Ok(members)
    }

    /// All members, with `objects` in the places of the first that are bitcode, and without the
    /// other bitcode.
    ///
    /// The order matters, since a linker takes the first member that defines a symbol, even weakly.
    pub fn with_objects<'s>(&'s self, objects: &'s [Vec<u8>]) -> Vec<Source<'s>> {
        let mut objects = objects.iter();
        let mut members = Vec::new();
        for member in self.members().into_iter().flatten() {
            if !is_bitcode(member.bytes) {
                members.push(member);
            } else if let Some(object) = objects.next() {
                members.push(Source { name: member.name, bytes: object });
            }
        }
        members
    }

    /// The members that are bitcode.
    pub fn units(&self) -> Vec<Source<'_>> {
        self.members().into_iter().flatten().filter(|member| is_bitcode(member.bytes)).collect()
    }
}

/// Replaces the file at `path` by an archive of `members`, in their order and with an index of
/// their symbols.
pub fn write(path: &Path, members: &[Source<'_>]) -> Result<(), Failure> {
    let mut new_members = Vec::new();
    for member in members {
        let name = member.name.display().to_string();
        new_members.push(NewArchiveMember::new(member.bytes, &DEFAULT_OBJECT_READER, name));
    }
    files::write(path, |sink| {
        let mut archive = Cursor::new(Vec::new());
        let is_thin = false;
        write_archive_to_stream(&mut archive, &new_members, ArchiveKind::Gnu, is_thin, None)?;
        sink.write_all(archive.get_ref())
    })
}
