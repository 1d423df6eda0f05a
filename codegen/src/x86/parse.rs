//! Reads the operands of an instruction in AT&T or Intel syntax.
//!
//! It knows sums of numbers, registers and at most one symbol. `None` never means an error, only
//! that the text is left to GNU as.

use super::encode::is_absolute;
use super::print::access_suffix;
use super::{Access, Address, Reg, RegClass, RelocTarget, Segment, Size};

/// One of the two ways to write x86 assembly.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Dialect {
    Att,
    Intel,
}

/// Finds the label or symbol with a name.
pub(crate) type Resolver<'a> = &'a dyn Fn(&str) -> Option<RelocTarget>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Register(Reg, Size),
    Immediate(i64),
    /// With its size in bytes, if Intel syntax states it.
    Memory(Address, Option<u32>),
    /// The target of a direct call or jump.
    Target(RelocTarget),
}

/// The operands in Intel's order, destination first.
pub(super) fn operands(
    text: &str,
    dialect: Dialect,
    is_branch: bool,
    resolve: Resolver<'_>,
) -> Option<Vec<Operand>> {
    if text.is_empty() {
        return Some(Vec::new());
    }
    let mut depth = 0;
    let pieces = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    });
    let parse = |piece: &str| match (dialect, piece.trim()) {
        (Dialect::Intel, piece) => intel(piece, is_branch, resolve),
        (Dialect::Att, piece) if !is_branch => att(piece, resolve),
        (Dialect::Att, piece) => {
            piece.strip_prefix('*').map_or_else(|| target(piece, resolve), |p| att(p, resolve))
        }
    };
    let mut operands = pieces.map(parse).collect::<Option<Vec<_>>>()?;
    if dialect == Dialect::Att {
        operands.reverse();
    }
    Some(operands)
}

fn target(text: &str, resolve: Resolver<'_>) -> Option<Operand> {
    resolve(text.strip_suffix("@PLT").unwrap_or(text)).map(Operand::Target)
}

fn att(text: &str, resolve: Resolver<'_>) -> Option<Operand> {
    if let Some(value) = text.strip_prefix('$') {
        return number(value).map(Operand::Immediate);
    }
    if let Some((reg, size)) = text.strip_prefix('%').and_then(Reg::from_name) {
        return Some(Operand::Register(reg, size));
    }
    let (segment, text) = segment(text, "%");
    if text.is_empty() || text.ends_with("()") {
        return None;
    }
    let (disp, registers) = match text.split_once('(') {
        Some((disp, rest)) => (disp.trim(), rest.strip_suffix(')')?),
        None => (text, ""),
    };
    let mut sum = Sum::default();
    if !disp.is_empty() {
        terms(disp).try_for_each(|(negative, term)| sum.add_constant(negative, term, resolve))?;
    }
    let mut parts = registers.split(',').map(str::trim);
    if let Some(base) = parts.next().filter(|base| !base.is_empty()) {
        sum.add_register(base.strip_prefix('%')?, None)?;
    }
    if let Some(index) = parts.next() {
        sum.add_register(index.strip_prefix('%')?, Some(parts.next().unwrap_or("1")))?;
    }
    parts.next().is_none().then_some(Operand::Memory(sum.address(segment)?, None))
}

fn intel(text: &str, is_branch: bool, resolve: Resolver<'_>) -> Option<Operand> {
    if let Some((reg, size)) = Reg::from_name(text) {
        return Some(Operand::Register(reg, size));
    }
    let Some((front, inside)) = text.split_once('[') else {
        return if is_branch {
            target(text, resolve)
        } else {
            number(text).map(Operand::Immediate)
        };
    };
    let front = front.to_ascii_lowercase();
    let (bytes, front) = match front.split_once(" ptr") {
        Some((size, rest)) => {
            let sizes = ["byte", "word", "dword", "qword", "xmmword", "ymmword"];
            (Some(1 << sizes.iter().position(|&name| name == size.trim())?), rest.trim())
        }
        None => (None, front.trim()),
    };
    let (segment, "") = segment(front, "") else { return None };
    let mut sum = Sum::default();
    for (negative, term) in terms(inside.strip_suffix(']')?) {
        let is_register =
            |name: &str| !negative && (name == "rip" || Reg::from_name(name).is_some());
        match term.split_once('*').map(|(left, right)| (left.trim(), right.trim())) {
            Some((name, scale)) if is_register(name) => sum.add_register(name, Some(scale)),
            Some((scale, name)) if is_register(name) => sum.add_register(name, Some(scale)),
            None if is_register(term) => sum.add_register(term, sum.base.map(|_| "1")),
            _ => sum.add_constant(negative, term, resolve),
        }?;
    }
    Some(Operand::Memory(sum.address(segment)?, bytes))
}

fn segment<'a>(text: &'a str, sigil: &str) -> (Segment, &'a str) {
    match text.strip_prefix(sigil).and_then(|rest| rest.split_once(':')) {
        Some(("fs", rest)) => (Segment::Fs, rest.trim()),
        Some(("gs", rest)) => (Segment::Gs, rest.trim()),
        _ => (Segment::None, text),
    }
}

/// The terms of a sum, each with whether it is subtracted.
fn terms(text: &str) -> impl Iterator<Item = (bool, &str)> {
    let text = text.trim();
    let signs = text.matches(['+', '-']).map(|sign| sign == "-");
    let terms = std::iter::once(false).chain(signs).zip(text.split(['+', '-']).map(str::trim));
    terms.skip(usize::from(text.starts_with(['+', '-'])))
}

/// The value of a sum of products of literals.
pub(crate) fn number(text: &str) -> Option<i64> {
    terms(text).try_fold(0i64, |total, (negative, term)| {
        let value = product(term)?;
        Some(if negative { total.wrapping_sub(value) } else { total.wrapping_add(value) })
    })
}

fn product(text: &str) -> Option<i64> {
    text.split('*')
        .try_fold(1i64, |product, factor| Some(product.wrapping_mul(literal(factor.trim())?)))
}

fn literal(text: &str) -> Option<i64> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|value| value as i64)
}

/// The parts of an address so far.
#[derive(Default)]
struct Sum {
    /// [`Reg::NONE`] stands for `rip`.
    base: Option<Reg>,
    index: Option<(Reg, u8)>,
    anchor: Option<RelocTarget>,
    disp: i64,
}

impl Sum {
    /// Adds the base, or with a scale the index.
    fn add_register(&mut self, name: &str, scale: Option<&str>) -> Option<()> {
        let reg = match Reg::from_name(name) {
            Some((reg, Size::S64)) if reg.class() == RegClass::General => reg,
            None if name == "rip" && scale.is_none() => Reg::NONE,
            _ => return None,
        };
        let Some(scale) = scale else { return self.base.replace(reg).is_none().then_some(()) };
        let shift = ["1", "2", "4", "8"].iter().position(|&known| known == scale)?;
        (reg != Reg::RSP && self.index.replace((reg, shift as u8)).is_none()).then_some(())
    }

    fn add_constant(&mut self, negative: bool, term: &str, resolve: Resolver<'_>) -> Option<()> {
        if let Some(value) = product(term) {
            self.disp =
                if negative { self.disp.checked_sub(value) } else { self.disp.checked_add(value) }?;
            return Some(());
        }
        let (name, suffix) = term.split_at(term.find('@').unwrap_or(term.len()));
        let accesses = [Access::Direct, Access::Got, Access::GotTpOff, Access::TpOff];
        let access = accesses
            .into_iter()
            .find(|&access| access_suffix(access).eq_ignore_ascii_case(suffix))?;
        let anchor = match resolve(name)? {
            RelocTarget::Symbol(symbol, _) => RelocTarget::Symbol(symbol, access),
            label => (access == Access::Direct).then_some(label)?,
        };
        (!negative && self.anchor.replace(anchor).is_none()).then_some(())
    }

    fn address(self, segment: Segment) -> Option<Address> {
        let base = match (self.anchor, self.base, self.index) {
            (None, Some(Reg::NONE), _) => return None,
            (None, base, _) => base.unwrap_or(Reg::NONE),
            (Some(anchor), Some(Reg::NONE), None) if !is_absolute(anchor) => anchor.into(),
            (Some(anchor), None, _) if is_absolute(anchor) => anchor.into(),
            _ => return None,
        };
        let (index, shift) = self.index.unwrap_or((Reg::NONE, 0));
        Some(Address { base, index, shift, segment, disp: self.disp.try_into().ok()? })
    }
}
