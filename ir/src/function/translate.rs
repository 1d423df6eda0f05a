//! Moves a body into another context, for the linker.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::ReservedValue;

use super::{Function, Value};
use crate::link::Translator;
use crate::{DebugArg, GlobalId, Label};

impl Function {
    /// Makes this the body of `symbol` in the context that `translator` leads to.
    pub(crate) fn translate(&mut self, symbol: GlobalId, translator: &mut Translator<'_>) {
        self.symbol = symbol;
        let mut constants = Vec::new();
        for value in (0..self.value_bound()).map(Value::new) {
            if let Some(constant) = self.as_constant(value) {
                constants.push((value, translator.constant(constant)));
            }
            let record = self.record_mut(value);
            record.op = translator.op(record.op);
            record.ty = translator.ty(record.ty);
            record.attachments = translator.attachments(record.attachments);
        }
        self.translate_annotations(translator);

        // Two constants may have become one, so each is entered anew, and its old value becomes an
        // alias of the new one. Compacting drops the old records.
        self.constants.clear();
        self.aliases.resize(self.value_bound(), Value::reserved_value());
        for (old, constant) in constants {
            self.aliases[old.index()] = self.constant(constant);
        }
        self.compact();
    }

    fn translate_annotations(&mut self, translator: &mut Translator<'_>) {
        let annotations = &mut self.annotations;
        for location in annotations.locations.values_mut() {
            if let Some(node) = location.expand() {
                *location = translator.node(node).into();
            }
        }
        for label in annotations.labels.values_mut() {
            *label = Label(translator.name(label.0));
        }
        for record in self.debug_records.iter_mut() {
            let mut nodes =
                vec![&mut record.variable, &mut record.expression, &mut record.location];
            let mut args = vec![&mut record.value];
            if let Some(assignment) = &mut record.assignment {
                nodes.extend([&mut assignment.id, &mut assignment.expression]);
                args.push(&mut assignment.address);
            }
            for arg in args {
                if let DebugArg::Node(node) = arg {
                    nodes.push(node);
                }
            }
            for node in nodes {
                *node = translator.node(*node);
            }
        }
    }
}
