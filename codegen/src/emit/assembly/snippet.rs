//! Assembles a snippet: statements, prefixes, local labels and a few directives.

use cranelift_entity::EntityRef;
use gepard_ir::{Context, Linkage};

use super::Snippet;
use crate::x86::assemble::assemble;
use crate::x86::parse::number;
use crate::x86::{Access, Inst, Label, RelocTarget};

const LOCK: u8 = 0xf0;
/// Finding a label takes a scan of the others, so a snippet with more is left to GNU as.
const MAX_LABELS: usize = 64;

pub(in crate::emit) enum Item {
    Label(Label),
    /// With whether it is in its VEX form.
    Inst(Inst, bool),
    Byte(u8),
    Align(u8),
}

enum Statement<'a> {
    Label(&'a str),
    Other(&'a str),
}

impl Snippet {
    /// The snippet's contents, if we know all of them. Its labels are numbered from `first_label`.
    pub(in crate::emit) fn assemble(&self, cx: &Context, first_label: usize) -> Option<Vec<Item>> {
        let code = without_comments(str::from_utf8(&self.text).ok()?)?;
        let statements = self.statements(&code);
        let names: Vec<&str> = statements
            .iter()
            .filter_map(|s| if let Statement::Label(name) = *s { Some(name) } else { None })
            .collect();
        if names.len() > MAX_LABELS || defines_twice(&names) {
            return None;
        }
        let (mut items, mut labels_before) = (Vec::new(), 0);
        for statement in statements {
            let Statement::Other(text) = statement else {
                items.push(Item::Label(Label::new(first_label + labels_before)));
                labels_before += 1;
                continue;
            };
            let resolve = |name: &str| match find_label(&names, labels_before, name) {
                Some(index) => Some(RelocTarget::Label(Label::new(first_label + index))),
                None => self.find_anchor(cx, name),
            };
            if let Some(directive) = text.strip_prefix('.') {
                add_directive(directive, &mut items)?;
            } else if let Some(text) = add_prefixes(text, &mut items) {
                let is_locked = matches!(items.last(), Some(Item::Byte(LOCK)));
                let locked =
                    is_locked.then(|| assemble(text, self.dialect, true, &resolve)).flatten();
                items.truncate(items.len() - usize::from(locked.is_some()));
                let (inst, vex) =
                    locked.or_else(|| assemble(text, self.dialect, false, &resolve))?;
                items.push(Item::Inst(inst, vex));
            }
        }
        Some(items)
    }

    fn statements<'a>(&self, code: &'a str) -> Vec<Statement<'a>> {
        let mut statements = Vec::new();
        for mut text in code.split(['\n', ';']).map(str::trim) {
            while let Some((name, rest)) =
                text.split_once(':').filter(|(name, _)| self.is_own_label(name))
            {
                statements.push(Statement::Label(name));
                text = rest.trim();
            }
            statements.extend((!text.is_empty()).then_some(Statement::Other(text)));
        }
        statements
    }

    /// Whether no other function can refer to a label of this name.
    fn is_own_label(&self, name: &str) -> bool {
        let is_word = !name.is_empty()
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || matches!(c, b'_' | b'.'));
        is_word
            && (name.bytes().all(|c| c.is_ascii_digit())
                || self.unique.as_ref().is_some_and(|id| name.contains(id)))
    }

    fn find_anchor(&self, cx: &Context, name: &str) -> Option<RelocTarget> {
        let symbol = match self.anchors.iter().find(|(spelling, _)| spelling == name.as_bytes()) {
            Some(&(_, RelocTarget::Symbol(symbol, _))) => symbol,
            Some(&(_, label)) => return Some(label),
            // Whether a symbol without a serial number exists yet depends on other threads.
            None => {
                let is_visible = |&id: &_| {
                    cx.global(id).serial_number().is_some()
                        && cx.global(id).linkage != Linkage::Private
                };
                cx.lookup(name).filter(is_visible)?.into()
            }
        };
        Some(RelocTarget::Symbol(symbol, Access::Direct))
    }
}

/// `None` if there is a quotation mark or an unclosed comment.
fn without_comments(mut text: &str) -> Option<String> {
    let mut code = String::new();
    while let Some(at) = text.find(['#', '/', '"', '\'']) {
        code += &text[..at];
        text = match text.as_bytes()[at..] {
            [b'/', b'*', ..] => text[at + 2..].split_once("*/")?.1,
            [b'#', ..] | [b'/', b'/', ..] => text[at..].trim_start_matches(|c| c != '\n'),
            _ => return None,
        };
    }
    Some(code + text)
}

/// Only numeric labels may be defined again.
fn defines_twice(names: &[&str]) -> bool {
    let is_numeric = |name: &str| name.bytes().all(|c| c.is_ascii_digit());
    names.iter().enumerate().any(|(index, name)| !is_numeric(name) && names[..index].contains(name))
}

/// The index of the label that `name`, `1f` or `1b` means after so many labels.
fn find_label(names: &[&str], before: usize, name: &str) -> Option<usize> {
    if !name.starts_with(|c: char| c.is_ascii_digit()) {
        return names.iter().position(|&known| known == name);
    }
    match name.split_at_checked(name.len() - 1)? {
        (number, "b") => names[..before].iter().rposition(|&known| known == number),
        (number, "f") => Some(before + names[before..].iter().position(|&known| known == number)?),
        _ => None,
    }
}

fn add_directive(text: &str, items: &mut Vec<Item>) -> Option<()> {
    let (directive, arguments) = text.split_once([' ', '\t'])?;
    let size = match directive {
        "byte" => 1,
        "short" | "word" => 2,
        "long" => 4,
        "quad" => 8,
        _ => {
            let bytes = match (directive, number(arguments)?) {
                ("p2align", log2 @ 0..=12) => 1 << log2,
                ("align" | "balign", bytes @ 1..=4096) if bytes.count_ones() == 1 => bytes,
                _ => return None,
            };
            items.push(Item::Align(bytes.trailing_zeros() as u8));
            return Some(());
        }
    };
    for argument in arguments.split(',') {
        let fits = |&value: &i64| matches!(i128::from(value) >> (8 * size - 1), -1..=1);
        let value = number(argument).filter(fits)?;
        items.extend(value.to_le_bytes().into_iter().take(size).map(Item::Byte));
    }
    Some(())
}

/// Returns the instruction after the prefixes, if it is in the same statement.
fn add_prefixes<'a>(mut text: &'a str, items: &mut Vec<Item>) -> Option<&'a str> {
    while !text.is_empty() {
        let (word, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        items.push(Item::Byte(match word {
            "lock" => LOCK,
            "rep" | "repe" | "repz" => 0xf3,
            "repne" | "repnz" => 0xf2,
            _ => return Some(text),
        }));
        text = rest.trim_start();
    }
    None
}
