//! Parts of a module as text, for tools that talk about it.

use std::cell::RefCell;
use std::mem::swap;

use cranelift_entity::SecondaryMap;

use super::{Numbering, Printer, TextSpan};
use crate::{AttrSet, Block, Constant, Context, Function, GlobalId, Md, Name, Value};

/// Names symbols, values and blocks as the text of their module does. What has no name gets its
/// number, or *slot*. A name is in ASCII, quoted and escaped where needed.
///
/// ```
/// let module = gepard_ir::parse(r#"define i8 @"a<b>"(i8) { %2 = add i8 %0, 1  ret i8 %2 }"#)?;
/// let func = module.functions().next().unwrap();
/// let mut slots = gepard_ir::SlotTracker::new(&module.cx);
/// assert_eq!(slots.symbol(func.symbol()), r#"@"a<b>""#);
/// let locals = slots.enter(func);
/// assert_eq!([locals.value(func.param(0)), locals.block(func.entry())], ["%0", "%1"]);
/// # Ok::<(), gepard_ir::ReadError>(())
/// ```
pub struct SlotTracker<'a>(RefCell<Printer<'a>>);

/// Another name for [`SlotTracker`].
pub type Speller<'a> = SlotTracker<'a>;

impl<'a> SlotTracker<'a> {
    /// A tracker for a whole module. It takes time to number the unnamed symbols, so keep it.
    pub fn new(cx: &'a Context) -> Self {
        let mut printer = Printer::new(cx);
        Numbers::new(cx).exchange(&mut printer);
        Self(RefCell::new(printer))
    }

    /// A symbol, with its `@`.
    pub fn symbol(&self, id: GlobalId) -> String {
        self.text_of(|printer| printer.symbol(id))
    }

    /// A constant, without its type.
    pub fn constant(&self, constant: Constant) -> String {
        self.text_of(|printer| printer.constant(constant))
    }

    /// Names all the values and blocks of a function.
    pub fn enter<'s>(&'s mut self, func: &'s Function) -> Locals<'s, 'a> {
        self.0.get_mut().name_labels(func);
        self.0.get_mut().locals.assign(func);
        Locals { slots: self, func }
    }

    fn text_of(&self, print: impl FnOnce(&mut Printer<'a>)) -> String {
        let printer = &mut *self.0.borrow_mut();
        printer.out.clear();
        print(printer);
        String::from_utf8_lossy(&printer.out).into_owned()
    }
}

/// A [`SlotTracker`] within one function.
#[derive(Clone, Copy)]
pub struct Locals<'s, 'a> {
    slots: &'s SlotTracker<'a>,
    func: &'s Function,
}

impl Locals<'_, '_> {
    /// A value as an operand, without its type.
    pub fn value(self, value: Value) -> String {
        match self.func.as_constant(value) {
            Some(constant) => self.constant(constant),
            None => self.text_of(|printer| printer.local(value)),
        }
    }

    /// A block, with its `%`.
    pub fn block(self, block: Block) -> String {
        self.text_of(|printer| printer.block_name(block))
    }

    /// A whole instruction.
    pub fn instruction(self, inst: Value) -> String {
        self.text_of(|printer| printer.instruction(self.func, inst))
    }
}

impl<'a> std::ops::Deref for Locals<'_, 'a> {
    type Target = SlotTracker<'a>;

    fn deref(&self) -> &SlotTracker<'a> {
        self.slots
    }
}

/// The numbers of metadata nodes, attribute groups and unnamed symbols, kept from one printing to
/// the next.
///
/// It serves one module, whose symbols keep their names meanwhile.
pub struct Numbers {
    nodes: Numbering<Md>,
    groups: Numbering<AttrSet>,
    unnamed_symbols: Numbering<GlobalId>,
    /// Kept too, since a table over all symbols must not be made anew for each function.
    text_cache: Vec<u8>,
    cached_symbols: SecondaryMap<GlobalId, TextSpan>,
    cached_attrs: SecondaryMap<AttrSet, TextSpan>,
}

impl Numbers {
    /// Numbers the unnamed symbols as the text of the module does, and nothing else yet.
    pub fn new(cx: &Context) -> Self {
        let mut unnamed_symbols = Numbering::new();
        for id in super::globals::in_text_order(cx) {
            if cx.global(id).name() == Name::EMPTY {
                unnamed_symbols.number(id);
            }
        }
        Self {
            nodes: Numbering::new(),
            groups: Numbering::new(),
            unnamed_symbols,
            text_cache: Vec::new(),
            cached_symbols: SecondaryMap::new(),
            cached_attrs: SecondaryMap::new(),
        }
    }

    /// Like [`Function::to_text`], but two versions of a function differ only where it has changed.
    ///
    /// The function's attributes stand in a comment on top.
    pub fn print(&mut self, func: &Function, cx: &Context) -> String {
        let mut printer = Printer::new(cx);
        self.exchange(&mut printer);
        let attrs = cx.signature_of(func.symbol()).function;
        if attrs != AttrSet::EMPTY {
            printer.put("; attributes: ");
            printer.attrs(attrs);
            printer.trim_space();
            printer.put("\n");
        }
        printer.name_labels(func);
        printer.function(func.symbol(), Some(func));
        self.exchange(&mut printer);
        printer.into_string()
    }

    /// Lends the tables to a printer, or takes them back.
    fn exchange(&mut self, printer: &mut Printer<'_>) {
        swap(&mut self.nodes, &mut printer.nodes);
        swap(&mut self.groups, &mut printer.groups);
        swap(&mut self.unnamed_symbols, &mut printer.unnamed_symbols);
        swap(&mut self.text_cache, &mut printer.text_cache);
        swap(&mut self.cached_symbols, &mut printer.cached_symbols);
        swap(&mut self.cached_attrs, &mut printer.cached_attrs);
    }
}
