//! Runs a whole program as the C runtime would: constructors, `main`, then exit handlers.

use std::fmt;
use std::io::{Read, Write};

use super::libc::{Random, Stream};
use super::machine::Frame;
use super::memory::ObjectKind;
use super::{Datum, Interpreter, Options, Scalar, Stop};
use crate::{Constant, Field, GlobalId, Md, Metadata, Module, Type};

/// How many calls a [`Fault`] lists, so that it fits a screen.
const MAX_CALLS_SHOWN: usize = 12;

/// Where a program's standard streams lead.
pub struct Streams<'a> {
    /// `stdin`
    pub input: &'a mut dyn Read,
    /// `stdout`
    pub output: &'a mut dyn Write,
    /// `stderr`
    pub errors: &'a mut dyn Write,
}

/// Why a program ended without an exit status, and where.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What happened. [`Stop::Exited`] is an abort or a trap.
    pub stop: Stop,
    /// The running instruction of the innermost calls, each with its function and its place in the
    /// source.
    pub calls: Vec<String>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stop {
            Stop::Exited => f.write_str("the program aborts")?,
            Stop::OutOfFuel => f.write_str("calls are nested too deeply")?,
            _ => self.stop.fmt(f)?,
        }
        for call in &self.calls {
            write!(f, "\n  {call}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Fault {}

/// What the C library keeps for a program.
pub(super) struct Process<'a> {
    pub streams: Streams<'a>,
    /// What `exit` was given.
    pub status: Option<i32>,
    /// They run last first.
    pub exit_handlers: Vec<ExitHandler>,
    pub random: Random,
}

pub(super) struct ExitHandler {
    pub function: GlobalId,
    pub argument: Option<Scalar>,
}

/// Runs the constructors, `main` and the exit handlers of a verified module, and returns the exit
/// status.
///
/// `args` start with the program's name. Where the IR leaves a choice, the run makes one and goes
/// on.
pub fn run_main(module: &Module, args: &[&[u8]], streams: Streams<'_>) -> Result<i32, Fault> {
    let options = Options { fuel: u64::MAX, follow_choices: true, ..Options::default() };
    let mut observer = ();
    let mut interpreter = Interpreter::new(module, options, &mut observer);
    // Taking the streams apart shortens their lifetime to that of the interpreter.
    let Streams { input, output, errors } = streams;
    interpreter.process = Some(Process {
        streams: Streams { input, output, errors },
        status: None,
        exit_handlers: Vec::new(),
        random: Random::default(),
    });
    interpreter.memory.prepare_for_long_run();
    match (interpreter.start(args), interpreter.process().status) {
        (Ok(status), _) | (Err(Stop::Exited), Some(status)) => Ok(status),
        (Err(stop), _) => {
            let calls = interpreter.frames.iter().rev().take(MAX_CALLS_SHOWN);
            Err(Fault { stop, calls: calls.map(|frame| interpreter.describe(frame)).collect() })
        }
    }
}

impl<'a> Interpreter<'a> {
    pub(super) fn process(&mut self) -> &mut Process<'a> {
        self.process.as_mut().expect("a whole program is running")
    }

    fn start(&mut self, args: &[&[u8]]) -> Result<i32, Stop> {
        let Some(main) = self.cx.lookup("main").filter(|&id| self.module.body(id).is_some()) else {
            return Err(Stop::Missing("main".into()));
        };
        if self.cx.layout().is_big_endian() || self.cx.layout().pointer_bits(Type::PTR) != 64 {
            let what = "a whole program with a data layout unlike that of x86-64";
            return Err(Stop::Unsupported(what));
        }
        self.initialize_variables()?;
        self.provide_external_variables()?;
        for function in self.functions_by_priority("llvm.global_dtors") {
            self.process().exit_handlers.push(ExitHandler { function, argument: None });
        }
        for constructor in self.functions_by_priority("llvm.global_ctors") {
            self.call_back(constructor, &[])?;
        }
        let argc = self.number(Type::I32, args.len() as i64);
        let argv = self.string_list(args)?;
        let envp = self.string_list(&[])?;
        let status = match self.call_back(main, &[argc, argv, envp])? {
            Datum::Scalar(result) => self.integer(&result)? as i32,
            Datum::Members(_) => 0,
        };
        self.run_exit_handlers()?;
        Ok(status)
    }

    /// Runs a function of the program on as many of `args` as it takes.
    pub(super) fn call_back(&mut self, function: GlobalId, args: &[Scalar]) -> Result<Datum, Stop> {
        let params = &self.cx.signature_of(function).types(self.cx).params;
        let mut passed = Vec::new();
        for (index, &ty) in params.iter().enumerate() {
            match args.get(index) {
                Some(arg) if !ty.is_vector() && arg.width() == self.width_of(ty) => {
                    passed.push(arg.clone().into());
                }
                _ => {
                    return Err(Stop::Undefined(
                        "the C library calls a function of the wrong type",
                    ));
                }
            }
        }
        self.execute(function, &passed)
    }

    pub(super) fn run_exit_handlers(&mut self) -> Result<(), Stop> {
        while let Some(handler) = self.process().exit_handlers.pop() {
            self.call_back(handler.function, handler.argument.as_slice())?;
        }
        Ok(())
    }

    /// The defined functions in a list of `{ priority, function, owner }`.
    fn functions_by_priority(&self, list_name: &str) -> Vec<GlobalId> {
        let cx = self.cx;
        let list = cx.lookup(list_name).and_then(|id| cx.global(id).as_variable()?.initializer);
        let Some(list) = list else { return Vec::new() };
        let mut entries = Vec::new();
        for entry in (0..).map_while(|index| cx.member_of(list, index)) {
            if let Some(priority) = cx.member_of(entry, 0).and_then(Constant::as_int)
                && let Some(Constant::Global(_, function)) = cx.member_of(entry, 1)
                && self.module.body(function).is_some()
            {
                entries.push((priority, function));
            }
        }
        entries.sort_by_key(|&(priority, _)| priority);
        entries.into_iter().map(|(_, function)| function).collect()
    }

    /// Points `stdout` and its like at their streams, and refuses any other variable from outside.
    fn provide_external_variables(&mut self) -> Result<(), Stop> {
        for id in self.cx.globals() {
            let global = self.cx.global(id);
            let name = self.cx.display_name(id);
            if global.is_defined() || global.as_variable().is_none() || name == "__dso_handle" {
                continue;
            }
            let Some(stream) = Stream::ALL.into_iter().find(|stream| stream.name() == name) else {
                return Err(Stop::Missing(name.into()));
            };
            let object = self.variable_object(id)?;
            // The program may have declared it constant.
            self.memory.get_mut(object).kind = ObjectKind::Shared;
            let variable = self.pointer_to(object, Type::PTR, 0);
            let file = self.file_of(stream);
            self.store_at(&variable, 0, Type::PTR, &file.into())?;
        }
        Ok(())
    }

    /// An array of pointers to copies of `texts`, and a null pointer.
    fn string_list(&mut self, texts: &[&[u8]]) -> Result<Scalar, Stop> {
        let stride = self.cx.size_of(Type::PTR);
        let list = self.calloc(Type::PTR, stride * (texts.len() as u64 + 1))?;
        for (text, index) in texts.iter().zip(0..) {
            let copy = self.new_string(text)?;
            self.store_at(&list, stride * index, Type::PTR, &copy.into())?;
        }
        Ok(list)
    }

    fn describe(&self, &Frame { func, inst, .. }: &Frame<'_>) -> String {
        let source = match func.location(inst).and_then(|at| self.source_place(at)) {
            Some(place) => format!(" ({place})"),
            None => String::new(),
        };
        let text = func.show(self.cx, inst);
        let without_metadata = text.split(", !").next().unwrap_or_default();
        format!("in `@{}`{source}, at `{without_metadata}`", self.cx.display_name(func.symbol()))
    }

    /// `file:line:column`
    fn source_place(&self, location: Md) -> Option<String> {
        let cx = self.cx;
        let field = |md, label| match cx.metadata(md) {
            Metadata::Special(node) => node.field(cx, label),
            _ => None,
        };
        let Metadata::Location(at) = cx.metadata(location) else { return None };
        let &Field::Node(file) = field(at.scope, "file")? else { return None };
        let &Field::String(name) = field(file, "filename")? else { return None };
        Some(format!("{}:{}:{}", String::from_utf8_lossy(cx.bytes(name)), at.line, at.column))
    }
}
