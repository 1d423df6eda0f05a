//! What each pass does to each function, recorded in a run of its own.

use gepard_codegen::{Compiler, Format};
use gepard_ir::{Context, Function, GlobalId, Module, Numbers, SlotTracker};
use rustc_hash::FxHashMap;

use super::selection::Selection;
use super::stable_names::StableNames;
use crate::{Error, Input, Observer, Options, Pass, Pipeline, Run};

/// The way of some functions through a pipeline.
///
/// ```
/// use gepard::inspect::{History, Selection};
/// use gepard::{Level, Options};
///
/// let ir = "define i32 @three() { %x = add i32 1, 2  ret i32 %x }";
/// let history = History::record(ir, &Options::new(Level::O2), &Selection::new(["three"]))?;
/// let last_change = history.functions[0].turns.iter().rev().find_map(|turn| turn.text.as_ref());
/// assert!(last_change.unwrap().contains("ret i32 3"));
/// # Ok::<(), gepard::Error>(())
/// ```
pub struct History {
    /// The selected functions, in the order of the input.
    pub functions: Vec<FunctionHistory>,
    /// What stopped the pipeline before its end.
    pub failure: Option<Error>,
}

/// The way of one function through a pipeline.
pub struct FunctionHistory {
    /// Its name, as the IR spells it.
    pub name: String,
    /// Its text before the first pass.
    pub input: String,
    /// The passes that ran on it, in order.
    pub turns: Vec<Turn>,
    /// Its instructions, or why it cannot be compiled; `None` if it has no code of its own in the
    /// end.
    pub assembly: Option<Result<String, gepard_codegen::Error>>,
}

/// One run of a pass on a function.
pub struct Turn {
    /// The pass.
    pub pass: &'static Pass,
    /// The function afterwards, if that differs. It is empty if the pass has removed the function.
    pub text: Option<String>,
}

impl History {
    /// Runs the pipeline of `options` on one thread, and then the back end on the selected
    /// functions.
    ///
    /// Only input that cannot be read and a selection that matches nothing are errors: the history
    /// up to a broken pass is what shows its fault.
    pub fn record<'a>(
        input: impl Into<Input<'a>>,
        options: &Options,
        selection: &Selection,
    ) -> Result<Self, Error> {
        let read_only = Options { pipeline: Pipeline::default(), ..options.clone() };
        let (mut module, _) = crate::optimize(input, &read_only)?;
        let mut recorder = Recorder::new(&mut module, selection)?;
        let failure = match crate::observe(module, options, &mut recorder) {
            Ok(mut module) => {
                recorder.add_assembly(&mut module, options);
                None
            }
            Err(error) => Some(error),
        };
        Ok(Self {
            functions: recorder.watched.into_iter().map(|watched| watched.history).collect(),
            failure,
        })
    }
}

impl FunctionHistory {
    fn latest(&self) -> &str {
        self.turns.iter().rev().find_map(|turn| turn.text.as_deref()).unwrap_or(&self.input)
    }
}

struct Recorder {
    watched: Vec<Watched>,
    positions: FxHashMap<GlobalId, usize>,
    numbers: Numbers,
}

struct Watched {
    symbol: GlobalId,
    names: StableNames,
    history: FunctionHistory,
}

impl Watched {
    fn text(&mut self, func: &mut Function, cx: &Context, numbers: &mut Numbers) -> String {
        self.names.assign(func);
        numbers.print(func, cx)
    }

    fn add_turn(&mut self, pass: &'static Pass, text: String) {
        let text = if text == self.history.latest() { None } else { Some(text) };
        self.history.turns.push(Turn { pass, text });
    }
}

impl Recorder {
    fn new(module: &mut Module, selection: &Selection) -> Result<Self, Error> {
        let symbols: Vec<_> =
            selection.functions(module)?.into_iter().map(Function::symbol).collect();
        let slots = SlotTracker::new(&module.cx);
        let mut recorder = Self {
            watched: Vec::new(),
            positions: FxHashMap::default(),
            numbers: Numbers::new(&module.cx),
        };
        for symbol in symbols {
            let func = module.bodies[symbol].as_mut().expect("it was selected");
            let mut names = StableNames::default();
            names.assign(func);
            let history = FunctionHistory {
                name: slots.symbol(symbol),
                input: recorder.numbers.print(func, &module.cx),
                turns: Vec::new(),
                assembly: None,
            };
            recorder.positions.insert(symbol, recorder.watched.len());
            recorder.watched.push(Watched { symbol, names, history });
        }
        Ok(recorder)
    }

    fn add_assembly(&mut self, Module { cx, bodies }: &mut Module, options: &Options) {
        let mut compiler = Compiler::new(gepard_codegen::Options {
            format: Format::Assembly,
            ..options.for_codegen()
        });
        for Watched { symbol, history, .. } in &mut self.watched {
            let body = bodies[*symbol].as_mut().filter(|_| gepard_codegen::needs_code(cx, *symbol));
            history.assembly = body.map(|func| {
                gepard_codegen::check_target(cx)?;
                let compiled = compiler.compile(func, cx)?;
                Ok(String::from_utf8_lossy(compiled.assembly().unwrap_or_default()).into_owned())
            });
        }
    }
}

impl Observer for Recorder {
    fn after_function_pass(&mut self, pass: &'static Pass, func: &mut Function, cx: &Context) {
        if let Some(&position) = self.positions.get(&func.symbol()) {
            let watched = &mut self.watched[position];
            let text = watched.text(func, cx, &mut self.numbers);
            watched.add_turn(pass, text);
        }
    }

    fn after_module_pass(&mut self, pass: &'static Pass, Module { cx, bodies }: &mut Module) {
        for watched in &mut self.watched {
            let is_removed = watched.history.latest().is_empty();
            if is_removed {
                continue;
            }

            let body = bodies[watched.symbol].as_mut();
            let text =
                body.map(|func| watched.text(func, cx, &mut self.numbers)).unwrap_or_default();
            if matches!(pass.run, Run::BottomUp(_)) {
                if text == watched.history.latest() {
                    continue;
                }
                // This is the late result of a turn that is already there.
                watched
                    .history
                    .turns
                    .pop_if(|turn| turn.pass.name == pass.name && turn.text.is_none());
            }
            watched.add_turn(pass, text);
        }
    }
}
