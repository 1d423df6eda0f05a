//! Assembles one piece of inline assembly: statements, prefixes, local labels and directives.
//!
//! ```text
//! 1:  lock; decl (%rdi)        Label(b7), Byte(0xf0), Inst(dec)
//!     jnz 1b                   Inst(jne b7)
//! ```
//!
//! The labels become labels of the function, so branch relaxation treats its jumps like any other.

use cranelift_entity::EntityRef;
use gepard_ir::{Context, Linkage};

use super::instruction::{Assembled, Lock, assemble};
use super::numbers;
use super::operands::{Dialect, Resolver};
use crate::mir::{Access, Label, RelocTarget};
use crate::x86::mc::encode::{LOCK, REP, REPNE};

/// The most labels in a snippet. Finding one takes a scan of the others, so this bounds the time.
const MAX_LABELS: usize = 64;
/// The logarithm of the largest alignment in bytes. A page is more than code has any use for.
const MAX_ALIGN_LOG2: i64 = 12;

/// Inline assembly with its operands substituted.
pub(in crate::x86) struct Snippet {
    pub text: Vec<u8>,
    pub dialect: Dialect,
    /// The symbols and labels that were substituted, each with its spelling in `text`.
    pub targets: Vec<(Vec<u8>, RelocTarget)>,
    /// What `${:uid}` became, if it occurs.
    pub unique_id: Option<String>,
}

/// A piece of an assembled snippet.
pub(in crate::x86) enum Fragment {
    Label(Label),
    Inst(Assembled),
    Byte(u8),
    /// Padding up to a multiple of two to this power.
    Align(u8),
}

enum Statement<'a> {
    Label(&'a str),
    /// Without its dot.
    Directive(&'a str),
    /// With any prefixes, or only those.
    Instruction(&'a str),
}

impl Snippet {
    /// The snippet's contents, if all are understood. Its labels are numbered from `first_label`.
    pub fn assemble(&self, cx: &Context, first_label: usize) -> Option<Vec<Fragment>> {
        let code = without_comments(str::from_utf8(&self.text).ok()?)?;
        let statements = self.statements(&code);
        let labels = label_names(&statements)?;

        let mut fragments = Vec::new();
        let mut labels_before = 0;
        for statement in statements {
            match statement {
                Statement::Label(_) => {
                    fragments.push(Fragment::Label(Label::new(first_label + labels_before)));
                    labels_before += 1;
                }
                Statement::Directive(text) => fragments.extend(directive(text)?),
                Statement::Instruction(mut text) => {
                    while let Some((prefix, rest)) = split_prefix(text) {
                        fragments.push(Fragment::Byte(prefix));
                        text = rest;
                    }
                    if text.is_empty() {
                        continue;
                    }
                    let resolve = |name: &str| match find_label(&labels, labels_before, name) {
                        Some(index) => Some(RelocTarget::Label(Label::new(first_label + index))),
                        None => self.find_symbol(cx, name),
                    };
                    let inst = self.instruction(text, &resolve, &mut fragments)?;
                    fragments.push(Fragment::Inst(inst));
                }
            }
        }
        Some(fragments)
    }

    /// Assembles the instruction that follows `fragments`.
    ///
    /// If a `lock` comes just before it and the table has a locked row for it, that row replaces
    /// the prefix. The encoder then orders the prefixes as GNU as does.
    fn instruction(
        &self,
        text: &str,
        resolve: Resolver<'_>,
        fragments: &mut Vec<Fragment>,
    ) -> Option<Assembled> {
        if let Some(Fragment::Byte(LOCK)) = fragments.last()
            && let Some(locked) = assemble(text, self.dialect, Lock::Included, resolve)
        {
            fragments.pop();
            return Some(locked);
        }
        assemble(text, self.dialect, Lock::Absent, resolve)
    }

    fn statements<'a>(&self, code: &'a str) -> Vec<Statement<'a>> {
        let mut statements = Vec::new();
        for line in code.split(['\n', ';']) {
            let mut text = line.trim();
            while let Some((name, rest)) = text.split_once(':')
                && self.is_local_label(name)
            {
                statements.push(Statement::Label(name));
                text = rest.trim();
            }
            if let Some(directive) = text.strip_prefix('.') {
                statements.push(Statement::Directive(directive));
            } else if !text.is_empty() {
                statements.push(Statement::Instruction(text));
            }
        }
        statements
    }

    /// Whether this is the name of a label that no other function can refer to: a number, or a word
    /// that contains `${:uid}`.
    fn is_local_label(&self, name: &str) -> bool {
        let is_word = !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'));
        let is_unique = self.unique_id.as_ref().is_some_and(|id| name.contains(id));
        is_word && (is_numeric(name) || is_unique)
    }

    /// The operand that was substituted as `name`, or else the module's symbol of that name.
    fn find_symbol(&self, cx: &Context, name: &str) -> Option<RelocTarget> {
        for (spelling, target) in &self.targets {
            if spelling == name.as_bytes() {
                return Some(match *target {
                    RelocTarget::Symbol(symbol, _) => RelocTarget::Symbol(symbol, Access::Direct),
                    label => label,
                });
            }
        }
        let id = cx.lookup(name)?;
        let global = cx.global(id);
        // A symbol without a serial number was added by a pass, and whether it exists yet depends
        // on other threads. A private symbol has another name in assembly.
        if global.serial_number().is_none() || global.linkage == Linkage::Private {
            return None;
        }
        Some(RelocTarget::Symbol(id.into(), Access::Direct))
    }
}

/// `None` if there is a quotation mark, a division or an unclosed comment.
fn without_comments(mut text: &str) -> Option<String> {
    let mut code = String::new();
    while let Some(at) = text.find(['#', '/', '"', '\'']) {
        let (before, rest) = text.split_at(at);
        code += before;
        text = if let Some(comment) = rest.strip_prefix("/*") {
            let (_, after) = comment.split_once("*/")?;
            after
        } else if rest.starts_with('#') || rest.starts_with("//") {
            rest.trim_start_matches(|character| character != '\n')
        } else {
            return None;
        };
    }
    Some(code + text)
}

fn is_numeric(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
}

/// The labels in order. `None` if there are too many, or one that is not numeric is defined twice.
fn label_names<'a>(statements: &[Statement<'a>]) -> Option<Vec<&'a str>> {
    let mut names = Vec::new();
    for statement in statements {
        let Statement::Label(name) = *statement else { continue };
        if names.len() == MAX_LABELS || (!is_numeric(name) && names.contains(&name)) {
            return None;
        }
        names.push(name);
    }
    Some(names)
}

/// The index of the label that `name` means after `before` labels. `1b` is the nearest label `1`
/// backwards, and `1f` the nearest forwards.
fn find_label(labels: &[&str], before: usize, name: &str) -> Option<usize> {
    if !name.starts_with(|first: char| first.is_ascii_digit()) {
        return labels.iter().position(|&label| label == name);
    }
    let (earlier, later) = labels.split_at(before);
    if let Some(number) = name.strip_suffix('b') {
        return earlier.iter().rposition(|&label| label == number);
    }
    let number = name.strip_suffix('f')?;
    Some(before + later.iter().position(|&label| label == number)?)
}

/// If `text` starts with a prefix, its byte and the rest.
fn split_prefix(text: &str) -> Option<(u8, &str)> {
    let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
    let prefix = match word {
        "lock" => LOCK,
        "rep" | "repe" | "repz" | "xrelease" => REP,
        "repne" | "repnz" | "xacquire" => REPNE,
        _ => return None,
    };
    Some((prefix, rest.trim_start()))
}

fn directive(text: &str) -> Option<Vec<Fragment>> {
    let (name, arguments) = text.split_once([' ', '\t'])?;
    match name {
        "byte" => data(arguments, 1),
        "short" | "word" => data(arguments, 2),
        "long" => data(arguments, 4),
        "quad" => data(arguments, 8),
        "p2align" => alignment(numbers::evaluate(arguments)?),
        "align" | "balign" => {
            let bytes = numbers::evaluate(arguments)?.cast_unsigned();
            if !bytes.is_power_of_two() {
                return None;
            }
            alignment(bytes.ilog2().into())
        }
        _ => None,
    }
}

fn alignment(log2: i64) -> Option<Vec<Fragment>> {
    (0..=MAX_ALIGN_LOG2).contains(&log2).then(|| vec![Fragment::Align(log2 as u8)])
}

/// A list of numbers, each of which must fit in `size` bytes with or without a sign.
fn data(arguments: &str, size: usize) -> Option<Vec<Fragment>> {
    let signed_min = -1i128 << (8 * size - 1);
    let unsigned_max = (1i128 << (8 * size)) - 1;
    let mut fragments = Vec::new();
    for argument in arguments.split(',') {
        let value = numbers::evaluate(argument)?;
        if !(signed_min..=unsigned_max).contains(&value.into()) {
            return None;
        }
        for &byte in &value.to_le_bytes()[..size] {
            fragments.push(Fragment::Byte(byte));
        }
    }
    Some(fragments)
}
