//! Expressions and counts as text.

use std::fmt::{self, Display, Formatter, Write, from_fn};

use gepard_ir::{Block, Constant, Value};

use super::{Count, Evolution, Expr, ExprKind, Term};

impl Evolution<'_> {
    /// An expression as text, such as `{%p + 4,+,8}<%loop>`.
    pub fn display(&self, expr: Expr) -> impl Display {
        from_fn(move |f| self.write(f, expr))
    }

    /// The count of every loop and the expression of every value that varies with one, a line each.
    pub fn report(&mut self) -> String {
        let (func, loops) = (self.func, self.flow.loops);
        let mut text = String::new();
        for &block in loops.order() {
            if let Some(id) = loops.headed_by(block) {
                let count = self.count(id);
                _ = writeln!(text, "loop {}: {}", self.block_name(block), self.describe(count));
            }
            for value in func.insts(block).filter(|_| loops.loop_of(block).is_some()) {
                if let Some(expr) = self.of(value).filter(|&expr| *self.kind(expr) != ExprKind::Opaque(value)) {
                    _ = writeln!(text, "  {} = {}", self.value_name(value), self.display(expr));
                }
            }
        }
        text
    }

    fn describe(&self, count: Count) -> String {
        let unsigned = |expr| self.as_unsigned(expr).map_or_else(|| self.display(expr).to_string(), |n| n.to_string());
        let symbolic = match (count.exact, count.bound) {
            (Some(exact), _) => format!("{} back edges", unsigned(exact)),
            (None, Some(bound)) => format!("up to {} back edges", unsigned(bound)),
            (None, None) => "no count".to_owned(),
        };
        match count.max.filter(|&max| count.bound.and_then(|bound| self.as_unsigned(bound)) != Some(max)) {
            Some(max) => format!("{symbolic}, at most {max}"),
            None => symbolic,
        }
    }

    fn write(&self, f: &mut Formatter<'_>, expr: Expr) -> fmt::Result {
        let (show, bits) = (|expr| self.display(expr), self.bits(expr));
        match *self.kind(expr) {
            ExprKind::Constant(value) => write!(f, "{value}"),
            ExprKind::Opaque(value) => write!(f, "{}", self.value_name(value)),
            ExprKind::Address(value) => write!(f, "address({})", self.value_name(value)),
            ExprKind::Truncate(whole) => write!(f, "trunc{bits}({})", show(whole)),
            ExprKind::Extend(sign, narrow) => write!(f, "{}{bits}({})", sign.extension().keyword(), show(narrow)),
            ExprKind::Frozen(operand) => write!(f, "freeze({})", show(operand)),
            ExprKind::Sum(constant, ref terms) => self.write_sum(f, constant, terms),
            ExprKind::Product(ref factors) => write_list(f, " * ", factors.iter().map(|&factor| self.operand(factor))),
            ExprKind::Quotient(a, b) => write!(f, "{} / {}", self.operand(a), self.operand(b)),
            ExprKind::MinMax(op, ref operands) => {
                let list = from_fn(|f| write_list(f, ", ", operands.iter().copied().map(show)));
                write!(f, "{}({list})", op.intrinsic().keyword())
            }
            ExprKind::Recurrence { in_loop, start, step } => {
                write!(f, "{{{},+,{}}}<{}>", show(start), show(step), self.block_name(self.flow.loops.header(in_loop)))
            }
        }
    }

    /// The pointer comes first, then what is added, then what is subtracted.
    fn write_sum(&self, f: &mut Formatter<'_>, constant: i64, terms: &[Term]) -> fmt::Result {
        let mut terms = terms.to_vec();
        terms.sort_by_key(|term| (!self.ty(term.expr).is_pointer(), term.factor < 0));
        for (position, &Term { factor, expr }) in terms.iter().enumerate() {
            f.write_str([["", "-"], [" + ", " - "]][usize::from(position > 0)][usize::from(factor < 0)])?;
            match factor.unsigned_abs() {
                1 => write!(f, "{}", self.display(expr))?,
                size => write!(f, "{size} * {}", self.operand(expr))?,
            }
        }
        match constant {
            0 => Ok(()),
            _ => write!(f, " {} {}", if constant < 0 { '-' } else { '+' }, constant.unsigned_abs()),
        }
    }

    fn operand(&self, expr: Expr) -> impl Display {
        from_fn(move |f| match self.kind(expr) {
            ExprKind::Sum(..) | ExprKind::Quotient(..) => write!(f, "({})", self.display(expr)),
            _ => self.write(f, expr),
        })
    }

    fn value_name(&self, value: Value) -> String {
        match (self.func.as_constant(value), self.func.value_name(value)) {
            (Some(Constant::Global(_, symbol)), _) => format!("@{}", self.cx.display_name(symbol)),
            (Some(Constant::Zero(_)), _) => "null".to_owned(),
            (_, Some(name)) => format!("%{}", name.escape_ascii()),
            _ => value.to_string(),
        }
    }

    fn block_name(&self, block: Block) -> String {
        self.func.block_name(block).map_or_else(|| block.to_string(), |name| format!("%{}", name.escape_ascii()))
    }
}

fn write_list(f: &mut Formatter<'_>, separator: &str, items: impl Iterator<Item = impl Display>) -> fmt::Result {
    items.enumerate().try_for_each(|(position, item)| write!(f, "{}{item}", if position > 0 { separator } else { "" }))
}
