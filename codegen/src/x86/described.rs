//! An instruction together with what the table says about its form.

use super::table::{Encoding, Row};
use super::{Form, Inst, Props};

/// An instruction, with its row and encoding looked up.
#[derive(Clone, Copy)]
pub(super) struct Described<'a> {
    pub inst: &'a Inst,
    pub form: Form,
    pub row: &'a Row,
    pub encoding: &'a Encoding,
}

impl Described<'_> {
    #[inline(always)]
    pub fn has(self, props: Props) -> bool {
        self.row.props.intersects(props)
    }
}

/// Evaluates `$body` with `$name` as the [`Described`] for `$inst`.
///
/// Most code consists of a few forms. For each of them the row is a constant here, so once the body
/// is inlined, all that it asks of the table is answered at compile time.
macro_rules! with_description {
    ($inst:expr, |$name:ident| $body:expr) => {
        with_description!($inst, $name, $body, Mov Mem, Mov MemReg, Mov Reg, Mov Imm, Lea Mem)
    };
    ($inst:expr, $name:ident, $body:expr, $($op:ident $form:ident),*) => {{
        use $crate::x86::described::Described;
        let inst = $inst;
        match (inst.op, inst.form()) {
            $((Op::$op, Form::$form) => {
                const ROW: $crate::x86::Row = *Op::$op.row();
                const ENCODING: Encoding = *ROW.encoding(Form::$form).unwrap();
                let $name = Described { inst, form: Form::$form, row: &ROW, encoding: &ENCODING };
                $body
            })*
            (_, form) => {
                let Some(encoding) = inst.encoding() else { unreachable!("{inst:?} has no encoding") };
                let $name = Described { inst, form, row: inst.row(), encoding };
                $body
            }
        }
    }};
}

pub(super) use with_description;
