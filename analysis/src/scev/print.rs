//! Expressions and counts as text.

use std::fmt::{self, Display, Formatter, Write, from_fn};

use gepard_ir::{Locals, SlotTracker, Value};

use super::{BackedgeTakenCount, Evolution, Expr, ExprKind, Term};

impl Evolution<'_> {
    /// An expression as text, such as `{%p + 4,+,8}<%loop>`.
    pub fn display(&self, expr: Expr, names: Locals<'_, '_>) -> impl Display {
        from_fn(move |f| self.write(f, expr, names))
    }

    /// Like [`Self::display`], but prints a constant as unsigned, as befits a count.
    pub fn display_count(&self, expr: Expr, names: Locals<'_, '_>) -> String {
        match self.as_unsigned(expr) {
            Some(count) => count.to_string(),
            None => self.display(expr, names).to_string(),
        }
    }

    /// The count of every loop and the expression of every value that varies with one, a line each.
    pub fn report(&mut self) -> String {
        let func = self.func;
        let loops = self.flow.loops;
        let mut slots = SlotTracker::new(self.cx);
        let names = slots.enter(func);
        let mut text = String::new();
        for &block in loops.order() {
            if loops.loop_of(block).is_none() {
                continue;
            }
            if let Some(id) = loops.headed_by(block) {
                let count = self.count(id);
                _ = writeln!(text, "loop {}: {}", names.block(block), self.describe(count, names));
            }
            for value in func.insts(block) {
                if let Some(expr) = self.closed_form(value) {
                    _ = writeln!(text, "  {} = {}", names.value(value), self.display(expr, names));
                }
            }
        }
        text
    }

    /// The expression of a value, unless that is just the value again.
    pub fn closed_form(&mut self, value: Value) -> Option<Expr> {
        self.of(value).filter(|&expr| *self.kind(expr) != ExprKind::Opaque(value))
    }

    /// A count in words, such as `%n - 1 back edges, at most 99`.
    pub fn describe(&self, count: BackedgeTakenCount, names: Locals<'_, '_>) -> String {
        let symbolic = match (count.exact, count.bound) {
            (Some(exact), _) => format!("{} back edges", self.display_count(exact, names)),
            (None, Some(bound)) => format!("up to {} back edges", self.display_count(bound, names)),
            (None, None) => "no count".to_owned(),
        };
        let constant_bound = count.bound.and_then(|bound| self.as_unsigned(bound));
        match count.max {
            Some(max) if constant_bound != Some(max) => format!("{symbolic}, at most {max}"),
            _ => symbolic,
        }
    }

    fn write(&self, f: &mut Formatter<'_>, expr: Expr, names: Locals<'_, '_>) -> fmt::Result {
        let show = |expr| self.display(expr, names);
        let operand = |expr| self.operand(expr, names);
        let bits = self.bits(expr);
        match *self.kind(expr) {
            ExprKind::Constant(value) => write!(f, "{value}"),
            ExprKind::Opaque(value) => write!(f, "{}", names.value(value)),
            ExprKind::Address(value) => write!(f, "address({})", names.value(value)),
            ExprKind::Truncate(whole) => write!(f, "trunc{bits}({})", show(whole)),
            ExprKind::Extend(sign, narrow) => {
                write!(f, "{}{bits}({})", sign.extension().keyword(), show(narrow))
            }
            ExprKind::Frozen(operand) => write!(f, "freeze({})", show(operand)),
            ExprKind::Sum(constant, ref terms) => self.write_sum(f, constant, terms, names),
            ExprKind::Product(ref factors) => {
                write_list(f, " * ", factors.iter().copied().map(operand))
            }
            ExprKind::Quotient(a, b) => write!(f, "{} / {}", operand(a), operand(b)),
            ExprKind::MinMax(op, ref operands) => {
                let list = from_fn(|f| write_list(f, ", ", operands.iter().copied().map(show)));
                write!(f, "{}({list})", op.intrinsic().keyword())
            }
            ExprKind::Recurrence { in_loop, start, step } => {
                let header = names.block(self.flow.loops.header(in_loop));
                write!(f, "{{{},+,{}}}<{header}>", show(start), show(step))
            }
        }
    }

    /// The pointer comes first, then what is added, then what is subtracted.
    fn write_sum(
        &self,
        f: &mut Formatter<'_>,
        constant: i64,
        terms: &[Term],
        names: Locals<'_, '_>,
    ) -> fmt::Result {
        let mut terms = terms.to_vec();
        terms.sort_by_key(|term| (!self.ty(term.expr).is_pointer(), term.factor < 0));
        for (position, &Term { factor, expr }) in terms.iter().enumerate() {
            match position {
                0 if factor < 0 => f.write_str("-")?,
                0 => {}
                _ => write!(f, " {} ", sign_of(factor))?,
            }
            match factor.unsigned_abs() {
                1 => write!(f, "{}", self.display(expr, names))?,
                size => write!(f, "{size} * {}", self.operand(expr, names))?,
            }
        }
        match constant {
            0 => Ok(()),
            _ => write!(f, " {} {}", sign_of(constant), constant.unsigned_abs()),
        }
    }

    /// An expression in parentheses if it binds less tightly than a product.
    fn operand(&self, expr: Expr, names: Locals<'_, '_>) -> impl Display {
        from_fn(move |f| match self.kind(expr) {
            ExprKind::Sum(..) | ExprKind::Quotient(..) => {
                write!(f, "({})", self.display(expr, names))
            }
            _ => self.write(f, expr, names),
        })
    }
}

fn write_list(
    f: &mut Formatter<'_>,
    separator: &str,
    items: impl Iterator<Item = impl Display>,
) -> fmt::Result {
    for (position, item) in items.enumerate() {
        if position > 0 {
            f.write_str(separator)?;
        }
        write!(f, "{item}")?;
    }
    Ok(())
}

fn sign_of(number: i64) -> char {
    if number < 0 { '-' } else { '+' }
}
