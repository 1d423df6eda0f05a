//! Inline and module assembly.
//!
//! Operands are substituted into the template, and assembly output takes the result as it is. For
//! an object we assemble it ourselves, from the opcode table. If a snippet has anything that we do
//! not know, its function is printed instead, and the whole module goes through GNU as.

mod literals;
mod snippet;
mod template;

use gepard_ir::Context;

pub(super) use self::snippet::Item;
pub(super) use self::template::substitute;
use crate::mir::{MachineFunction, OperandList};
use crate::x86::parse::Dialect;
use crate::x86::print::Text;
use crate::x86::{Reg, RelocTarget};

/// How often the frame pointer is pushed around assembly that clobbers it. Twice keeps the stack
/// aligned.
pub(super) const FRAME_POINTER_COPIES: i64 = 2;

pub(super) fn loses_frame_pointer(machine: &MachineFunction, site: OperandList) -> bool {
    machine.frame.frame_pointer && machine.operand_lists[site].clobbers.contains(Reg::RBP)
}

/// Inline assembly with its operands in place.
pub(super) struct Snippet {
    text: Vec<u8>,
    dialect: Dialect,
    /// The symbols and labels that were substituted, as they are spelled.
    pub anchors: Vec<(Vec<u8>, RelocTarget)>,
    /// What `${:uid}` became, if it occurs.
    unique: Option<String>,
}

impl Snippet {
    pub fn print(&self, out: &mut Vec<u8>) {
        let is_intel = self.dialect == Dialect::Intel;
        out.str(if is_intel { "\t.intel_syntax noprefix\n\t" } else { "\t" });
        self.text.split(|&byte| byte == b'\n').for_each(|line| print_line(out, line));
        // The snippet may choose a syntax itself, and LLVM does not ask it to undo that.
        let may_switch = self.text.windows(b"_syntax".len()).any(|word| word == b"_syntax");
        out.str(if is_intel || may_switch { "\t.att_syntax\n" } else { "" });
    }
}

/// Appends the module's own assembly.
pub(super) fn print_module_assembly(cx: &Context, out: &mut Vec<u8>) {
    module_lines(cx).for_each(|line| print_line(out, line));
    out.str(if cx.assembly.is_empty() { "" } else { "\t.att_syntax\n" });
}

/// The foreign symbols that the module's assembly asks the linker for, if it does nothing else.
pub(super) fn module_imports(cx: &Context) -> Option<Vec<&[u8]>> {
    let statements = module_lines(cx)
        .map(|line| without_comment(line).trim_ascii())
        .filter(|line| !line.is_empty());
    let is_foreign = |name: &&[u8]| {
        name.iter().all(|&c| c.is_ascii_alphanumeric() || c == b'_') && cx.lookup(name).is_none()
    };
    statements.map(|statement| statement.strip_prefix(b".globl ").filter(is_foreign)).collect()
}

fn module_lines(cx: &Context) -> impl Iterator<Item = &[u8]> {
    cx.assembly.iter().flat_map(|&text| cx.bytes(text).split(|&byte| byte == b'\n'))
}

/// Appends a line that was written for LLVM's assembler, in a form that means the same to GNU's.
fn print_line(out: &mut Vec<u8>, line: &[u8]) {
    let line = without_comment(line);
    out.extend_from_slice(line);
    out.str(if line.trim_ascii() == b".intel_syntax" { " noprefix\n" } else { "\n" });
}

/// The line up to any `#` or `//` outside strings and block comments.
fn without_comment(line: &[u8]) -> &[u8] {
    let (mut at, mut closer): (usize, Option<&[u8]>) = (0, None);
    while at < line.len() {
        match (&line[at..], closer) {
            ([b'\\', ..], Some([b'"'])) | ([b'\'', ..], None) => at += 1,
            (rest, Some(end)) if rest.starts_with(end) => (at, closer) = (at + end.len() - 1, None),
            ([b'"', ..], None) => closer = Some(&b"\""[..]),
            ([b'/', b'*', ..], None) => (at, closer) = (at + 1, Some(&b"*/"[..])),
            // The end of a comment that began on an earlier line must stay.
            (rest @ ([b'#', ..] | [b'/', b'/', ..]), None)
                if !rest.windows(2).any(|pair| pair == b"*/") =>
            {
                break;
            }
            _ => {}
        }
        at += 1;
    }
    &line[..at.min(line.len())]
}
