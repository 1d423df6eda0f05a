//! Moves a body into another context.

use super::{DebugArg, Function, Record, Value};
use crate::link::Translator;
use crate::{Constant, GlobalId, Label, Op};

impl Function {
    /// Makes this the body of `symbol` in the context that `translator` leads to.
    pub(crate) fn translate(&mut self, symbol: GlobalId, translator: &mut Translator<'_>) {
        self.symbol = symbol;
        self.constants.clear();
        let mut constants = Vec::new();
        for (record, index) in self.records.iter_mut().zip(0..) {
            if let Op::Const(kind) = record.op {
                constants.push((
                    Value(index),
                    translator.constant(Constant::from_parts(kind, record.ty, record.payload())),
                ));
            }
            let (op, ty) = (translator.op(record.op), translator.ty(record.ty));
            *record = Record {
                op,
                ty,
                attachments: translator.attachments(record.attachments),
                ..*record
            };
        }
        let notes = &mut self.annotations;
        notes
            .locations
            .values_mut()
            .for_each(|location| *location = location.map(|md| translator.node(md)).into());
        notes.labels.values_mut().for_each(|label| *label = Label(translator.name(label.0)));
        for record in notes.debug_records.values_mut().flatten() {
            record.location = translator.node(record.location);
            for arg in &mut record.args {
                if let DebugArg::Node(md) = arg {
                    *md = translator.node(*md);
                }
            }
        }
        // Two constants may have become one, so each is entered anew. Compacting drops the old
        // records.
        let renewed: Vec<_> =
            constants.into_iter().map(|(old, constant)| (old, self.constant(constant))).collect();
        self.forwards.resize(
            self.records.len(),
            cranelift_entity::packed_option::ReservedValue::reserved_value(),
        );
        renewed.into_iter().for_each(|(old, new)| self.forwards[old.0 as usize] = new);
        self.compact();
    }
}
