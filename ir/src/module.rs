//! A module: a context and the bodies of its functions.

use cranelift_entity::SecondaryMap;

use crate::{Context, Function, GlobalId};

/// The body of each defined function.
pub type BodyTable = SecondaryMap<GlobalId, Option<Box<Function>>>;

/// One unit of compilation. The fields are separate so that a pass can hold `&mut Function` beside
/// `&Context`.
#[derive(Clone, Default)]
pub struct Module {
    /// Everything that bodies share.
    pub cx: Context,
    /// The body of each defined function.
    pub bodies: BodyTable,
}

impl Module {
    /// Makes `func` the body of its symbol.
    pub fn define(&mut self, func: Function) {
        let symbol = func.symbol();
        let global = self.cx.global_mut(symbol);
        global.as_function_mut().expect("a body belongs to a function").defined = true;
        self.bodies[symbol] = Some(Box::new(func));
    }

    /// The body of a function, if it has one.
    #[inline]
    pub fn body(&self, id: GlobalId) -> Option<&Function> {
        self.bodies[id].as_deref()
    }

    /// Every body, in the order of the module.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.cx.globals().into_iter().filter_map(|id| self.body(id))
    }

    /// Every body for editing, in the order of the module, and the context beside them.
    pub fn functions_mut(&mut self) -> (Vec<&mut Function>, &Context) {
        let mut bodies: Vec<_> = self.bodies.values_mut().map(Option::as_deref_mut).collect();
        let mut ordered = Vec::new();
        for id in self.cx.globals() {
            if let Some(body) = bodies.get_mut(id.0 as usize) {
                ordered.extend(body.take());
            }
        }
        (ordered, &self.cx)
    }

    /// Removes the symbols that `keep` rejects. Only metadata may still mention them.
    pub fn retain_globals(&mut self, keep: impl Fn(GlobalId) -> bool) {
        self.cx.retain_globals(&keep);
        for (id, body) in self.bodies.iter_mut() {
            if !keep(id) {
                *body = None;
            }
        }
    }
}
