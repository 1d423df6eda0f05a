//! Runs a whole program from `main`, with real input and output and the common functions of the C
//! library.

mod format;
mod library;
mod math;
mod strings;
mod variadic;

use std::fmt;
use std::io::{Read, Write};

use super::machine::Frame;
use super::memory::Role;
use super::{Datum, Interpreter, Options, Scalar, Stop};
use crate::{Align, Constant, Field, GlobalId, Md, Metadata, Module, Type};

/// How many calls a [`Fault`] lists.
const MAX_CALLS_SHOWN: usize = 12;
const STREAM_NAMES: [&str; 3] = ["stdin", "stdout", "stderr"];

/// Where a program's standard streams lead.
#[allow(missing_docs)]
pub struct Streams<'a> {
    pub input: &'a mut dyn Read,
    pub output: &'a mut dyn Write,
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
        self.calls.iter().try_for_each(|call| write!(f, "\n  {call}"))
    }
}

impl std::error::Error for Fault {}

/// What the C library keeps for a program.
pub(super) struct Process<'a> {
    streams: Streams<'a>,
    /// What `exit` was given.
    status: Option<i32>,
    /// The functions to call on exit, last first, each with its argument.
    exit_handlers: Vec<(GlobalId, Option<Datum>)>,
    random: math::Random,
}

/// Runs the constructors, `main` and the exit handlers of a verified module, and returns the exit
/// status.
///
/// `args` start with the program's name. Where the IR leaves a choice, the run makes one and goes
/// on.
pub fn run_main(module: &Module, args: &[&[u8]], streams: Streams<'_>) -> Result<i32, Fault> {
    let (options, observer) =
        (Options { fuel: u64::MAX, follow_choices: true, ..Options::default() }, &mut ());
    let mut interpreter = Interpreter::new(module, options, observer);
    let Streams { input, output, errors } = streams;
    let streams = Streams { input, output, errors };
    interpreter.process = Some(Process {
        streams,
        status: None,
        exit_handlers: Vec::new(),
        random: math::Random::new(1),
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
    fn process(&mut self) -> &mut Process<'a> {
        self.process.as_mut().expect("a whole program is running")
    }

    fn start(&mut self, args: &[&[u8]]) -> Result<i32, Stop> {
        let main = self.cx.lookup("main").filter(|&id| self.module.body(id).is_some());
        let main = main.ok_or_else(|| Stop::Missing("main".into()))?;
        if self.cx.layout().is_big_endian() || self.cx.layout().pointer_bits(Type::PTR) != 64 {
            return Err(Stop::Unsupported(
                "a whole program with a data layout unlike that of x86-64",
            ));
        }
        self.initialize_variables()?;
        self.provide_variables()?;
        let destructors = self.listed_functions("llvm.global_dtors");
        self.process()
            .exit_handlers
            .extend(destructors.into_iter().map(|function| (function, None)));
        for constructor in self.listed_functions("llvm.global_ctors") {
            self.call_back(constructor, Vec::new())?;
        }
        let args = vec![
            self.number(Type::I32, args.len() as i64),
            self.string_list(args)?,
            self.string_list(&[])?,
        ];
        let status = match self.call_back(main, args)? {
            result @ Datum::Scalar(_) => self.integer(&result)? as i32,
            Datum::Members(_) => 0,
        };
        self.run_exit_handlers().map(|()| status)
    }

    /// Runs a function of the program on as many of `args` as it takes.
    fn call_back(&mut self, function: GlobalId, mut args: Vec<Datum>) -> Result<Datum, Stop> {
        let params = &self.cx.signature_of(function).types(self.cx).params;
        args.truncate(params.len());
        let widths =
            args.iter().map(|arg| arg.as_scalar().map(|scalar| u64::from(scalar.bits.bits())));
        if !widths.eq(params
            .iter()
            .map(|&ty| Some(self.cx.layout().bits(ty)).filter(|_| !ty.is_vector())))
        {
            return Err(Stop::Undefined("the C library calls a function of the wrong type"));
        }
        self.execute(function, args)
    }

    fn run_exit_handlers(&mut self) -> Result<(), Stop> {
        while let Some((handler, argument)) = self.process().exit_handlers.pop() {
            self.call_back(handler, argument.into_iter().collect())?;
        }
        Ok(())
    }

    /// The functions in a list of `{ priority, function, owner }`, by priority.
    fn listed_functions(&self, name: &str) -> Vec<GlobalId> {
        let cx = self.cx;
        let Some(list) = cx.lookup(name).and_then(|id| cx.global(id).as_variable()?.initializer)
        else {
            return vec![];
        };
        let entry = |entry| match (cx.member_of(entry, 0)?.as_int()?, cx.member_of(entry, 1)?) {
            (priority, Constant::Global(_, id)) if self.module.body(id).is_some() => {
                Some((priority, id))
            }
            _ => None,
        };
        let mut entries: Vec<_> =
            (0..).map_while(|index| cx.member_of(list, index)).filter_map(entry).collect();
        entries.sort_by_key(|entry| entry.0);
        entries.into_iter().map(|entry| entry.1).collect()
    }

    /// Points `stdout` and its like at their streams, and refuses any other variable from outside.
    fn provide_variables(&mut self) -> Result<(), Stop> {
        for id in self.cx.globals() {
            let (global, name) = (self.cx.global(id), self.cx.display_name(id));
            match &*name {
                _ if global.is_defined() || global.as_variable().is_none() => {}
                "__dso_handle" => {}
                name if STREAM_NAMES.contains(&name) => {
                    let (variable, stream) =
                        (self.constant(self.cx.address_of(id))?, self.stream(name));
                    let object = variable.scalar().origin.expect("a variable is an object");
                    self.memory.get_mut(object).role = Role::Shared;
                    self.store_at(&variable, 0, Type::PTR, &stream)?;
                }
                _ => return Err(Stop::Missing(name.into())),
            }
        }
        Ok(())
    }

    /// The `FILE` that one of [`STREAM_NAMES`] starts as.
    fn stream(&mut self, name: &str) -> Datum {
        self.buffer(name, &[0], Type::PTR, 0)
    }

    /// An array of pointers to copies of `texts`, and a null pointer.
    fn string_list(&mut self, texts: &[&[u8]]) -> Result<Datum, Stop> {
        let stride = self.cx.size_of(Type::PTR);
        let list = self.allocate_heap(Type::PTR, stride * (texts.len() as u64 + 1), Some(0))?;
        for (text, index) in texts.iter().zip(0..) {
            let copy = self.new_string(text)?;
            self.store_at(&list, stride * index, Type::PTR, &copy)?;
        }
        Ok(list)
    }

    /// An argument as a signed number.
    fn integer(&self, arg: &Datum) -> Result<i64, Stop> {
        Ok(self
            .decide_number(arg, "the C library is given poison or undef")?
            .sext_or_trunc(64)
            .low_u64() as i64)
    }

    fn load_at(&mut self, pointer: &Datum, offset: u64, ty: Type) -> Result<Datum, Stop> {
        let bytes = self.read_bytes(
            advanced(pointer, offset).scalar(),
            self.cx.store_size(ty),
            Align::ONE,
        )?;
        Ok(super::transfer::decode(self.cx, ty, bytes))
    }

    fn store_at(
        &mut self,
        pointer: &Datum,
        offset: u64,
        ty: Type,
        datum: &Datum,
    ) -> Result<(), Stop> {
        let (cx, size) = (self.cx, self.fixed_size(ty)?);
        super::transfer::encode(
            cx,
            ty,
            datum,
            self.write_bytes(advanced(pointer, offset).scalar(), size, Align::ONE)?,
        );
        Ok(())
    }

    fn describe(&self, &Frame { func, inst, .. }: &Frame<'_>) -> String {
        let source = func.location(inst).and_then(|at| self.source_place(at));
        let source = source.map_or(String::new(), |place| format!(" ({place})"));
        let text = func.show(self.cx, inst);
        let without_metadata = text.split(", !").next().unwrap_or_default();
        format!("in `@{}`{source}, at `{without_metadata}`", self.cx.display_name(func.symbol()))
    }

    fn source_place(&self, location: Md) -> Option<String> {
        let cx = self.cx;
        let field = |md, label| {
            if let Metadata::Special(node) = cx.metadata(md) { node.field(cx, label) } else { None }
        };
        let Metadata::Location(at) = cx.metadata(location) else { return None };
        let &Field::Node(file) = field(at.scope, "file")? else { return None };
        let &Field::String(name) = field(file, "filename")? else { return None };
        Some(format!("{}:{}:{}", String::from_utf8_lossy(cx.bytes(name)), at.line, at.column))
    }
}

/// A pointer so many bytes further into its object.
fn advanced(pointer: &Datum, bytes: u64) -> Datum {
    let pointer = pointer.scalar();
    let bits = pointer.bits.add(&crate::ApInt::new(pointer.bits.bits(), bytes.into()));
    Scalar { bits, ..pointer.clone() }.into()
}
