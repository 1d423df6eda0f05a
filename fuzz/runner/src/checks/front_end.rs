//! Signatures of nested C types, lowered by the front-end builder, call and are called by C.
//!
//! A type is written as words: a scalar, `[ COUNT TYPE ]`, or its members between `{ }` for a
//! struct, `< >` for a packed struct and `( )` for a union.

use std::fmt::Write;

use gepard::frontend::{self, FunctionBuilder, ModuleBuilder, Signature, Type, Value};
use gepard_ir::Module;
use gepard_testkit::Random;

use super::with_c::{RESULT_SEED, Subject};
use crate::Failure;

/// A word, its C type, and the builder's.
type Scalar = (&'static str, &'static str, Type);

/// The first few are the likeliest, because they fit together into two registers.
const SCALARS: [Scalar; 14] = [
    ("f32", "float", Type::F32),
    ("i8", "signed char", Type::I8),
    ("i32", "int", Type::I32),
    ("f64", "double", Type::F64),
    ("u16", "unsigned short", Type::U16),
    ("i64", "long", Type::I64),
    ("ptr", "void *", Type::Ptr),
    ("bool", "_Bool", Type::Bool),
    ("u8", "unsigned char", Type::U8),
    ("i16", "short", Type::I16),
    ("u32", "unsigned", Type::U32),
    ("i128", "__int128", Type::I128),
    ("f80", "long double", Type::F80),
    ("f128", "__float128", Type::F128),
];

enum Shape {
    Scalar(Scalar),
    Array(Box<Shape>, u64),
    Record(Record, Vec<Shape>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Record {
    Struct,
    Packed,
    Union,
}

const BRACKETS: [(&str, &str, Record); 3] =
    [("{", "}", Record::Struct), ("(", ")", Record::Union), ("<", ">", Record::Packed)];

pub struct Prototype {
    result: Shape,
    params: Vec<Shape>,
    fixed: Option<usize>,
}

pub fn generate(random: &mut Random) -> String {
    let count = random.pick(&[1, 3, 5, 8, 12]);
    let fixed = random.chance(35).then(|| random.between(1, count) + 1);
    // Runs of one scalar use up the registers of its kind.
    let (filler, filling) = (random.pick(&SCALARS).0, random.pick(&[0, 30, 60]));
    let line = |index| {
        let text = match () {
            () if index > 0 && random.chance(filling) => filler.into(),
            () if random.chance(15) => random.pick(&SCALARS).0.into(),
            () => generate_record(random, 2, true),
        };
        format!("{}{text}\n", if fixed == Some(index) { "...\n" } else { "" })
    };
    (0..=count).map(line).collect()
}

/// Nothing in an array is packed. The psABI puts a later element's unaligned field in memory; gcc
/// looks at the first.
fn generate_record(random: &mut Random, depth: u32, may_pack: bool) -> String {
    let (open, close, _) = BRACKETS[random.pick(&[0, 0, 0, 0, 1, 1, if may_pack { 2 } else { 0 }])];
    let members =
        (0..random.pick(&[1, 1, 2, 2, 2, 3, 4])).map(|_| generate_member(random, depth, may_pack));
    format!("{open} {} {close}", members.collect::<Vec<_>>().join(" "))
}

fn generate_member(random: &mut Random, depth: u32, may_pack: bool) -> String {
    match random.below(if depth == 0 { 14 } else { 20 }) {
        0..10 => random.pick(&SCALARS[..6]).0.into(),
        10..14 => random.pick(&SCALARS).0.into(),
        14..17 => format!(
            "[ {} {} ]",
            random.pick(&[1, 2, 2, 3, 5]),
            generate_member(random, depth - 1, false)
        ),
        17 if random.chance(25) => "{ }".into(),
        _ => generate_record(random, depth - 1, may_pack),
    }
}

impl Shape {
    /// Takes a type off the front of `words`.
    fn parse(words: &mut &[&str]) -> Option<Self> {
        let first = *words.split_off_first()?;
        if first == "[" {
            let length = words.split_off_first()?.parse().ok()?;
            let array = Self::Array(Self::parse(words)?.into(), length);
            return (*words.split_off_first()? == "]").then_some(array);
        }
        let Some((_, close, kind)) = BRACKETS.into_iter().find(|brackets| brackets.0 == first)
        else {
            return SCALARS.into_iter().find(|scalar| scalar.0 == first).map(Self::Scalar);
        };
        let mut members = Vec::new();
        while *words.first()? != close {
            members.push(Self::parse(words)?);
        }
        words.split_off_first().map(|_| Self::Record(kind, members))
    }

    /// The C declaration of `name` with this type.
    fn declare(&self, name: &str) -> String {
        match self {
            Self::Scalar((_, c, _)) => format!("{c} {name}"),
            Self::Array(element, length) => element.declare(&format!("{name}[{length}]")),
            Self::Record(kind, members) => {
                let keyword = ["struct", "struct __attribute__((packed))", "union"][*kind as usize];
                let fields = members
                    .iter()
                    .enumerate()
                    .map(|(at, member)| member.declare(&format!("m{at}")) + "; ");
                format!("{keyword} {{ {}}} {name}", fields.collect::<String>())
            }
        }
    }

    /// Each scalar within, and the C suffix that selects it.
    fn leaves(&self) -> Vec<(String, Type)> {
        let within = |step: String, member: &Self| {
            member.leaves().into_iter().map(move |(path, ty)| (format!("{step}{path}"), ty))
        };
        match self {
            &Self::Scalar((_, _, ty)) => vec![(String::new(), ty)],
            Self::Array(element, length) => {
                (0..*length).flat_map(|at| within(format!("[{at}]"), element)).collect()
            }
            Self::Record(_, members) => {
                members.iter().zip(0..).flat_map(|(it, at)| within(format!(".m{at}"), it)).collect()
            }
        }
    }

    /// The type `NAME`, with functions that make the value of `seed` and that check for it, padding
    /// aside.
    fn c(&self, name: &str, seed: usize) -> String {
        let (mut mend, mut compare) = (String::new(), String::new());
        for (path, ty) in self.leaves() {
            if ty == Type::Bool {
                mend += &format!("*(char *)&(*v){path} &= 1; ");
            }
            let size = if ty == Type::F80 { "10".into() } else { format!("sizeof w{path}") };
            compare += &format!(" || memcmp(&(*v){path}, &w{path}, {size})");
        }
        format!(
            "typedef {};\nstatic void make_{name}({name} *v) {{ fill(v, sizeof *v, {seed}); {mend}}}\n\
             static void check_{name}({name} *v) {{ {name} w; make_{name}(&w); if (0{compare}) wrong({seed}); }}\n",
            self.declare(name)
        )
    }

    /// The C type that this is passed as among variable arguments.
    fn promoted<'a>(&self, own: &'a str) -> &'a str {
        match self {
            Self::Scalar((_, _, Type::F32)) => "double",
            Self::Scalar((_, _, Type::Bool | Type::I8 | Type::U8 | Type::I16 | Type::U16)) => "int",
            _ => own,
        }
    }

    fn build(&self, module: &mut ModuleBuilder) -> frontend::Result<Type> {
        match self {
            &Self::Scalar((_, _, ty)) => Ok(ty),
            Self::Array(element, length) => {
                element.build(module).and_then(|it| module.array_type(it, *length))
            }
            Self::Record(kind, members) => {
                let members = members
                    .iter()
                    .map(|member| member.build(module))
                    .collect::<Result<Vec<_>, _>>()?;
                let make = [
                    ModuleBuilder::struct_type,
                    ModuleBuilder::packed_struct_type,
                    ModuleBuilder::union_type,
                ];
                make[*kind as usize](module, "record", &members)
            }
        }
    }

    /// Takes a value apart and puts it together again, which keeps it only if the builder's layout
    /// is C's.
    fn rebuild(&self, b: &mut FunctionBuilder<'_>, value: Value) -> frontend::Result<Value> {
        let members: Vec<&Self> = match self {
            Self::Scalar(_) | Self::Record(Record::Union, _) => return Ok(value),
            Self::Array(element, length) => vec![element; *length as usize],
            Self::Record(_, members) => members.iter().collect(),
        };
        let copy = |(member, index): (&&Self, u64)| {
            b.extract(value, index).and_then(|it| member.rebuild(b, it))
        };
        let copies = members.iter().zip(0..).map(copy).collect::<Result<Vec<_>, _>>()?;
        b.aggregate(value.ty(), &copies)
    }
}

impl Prototype {
    fn fixed_count(&self) -> usize {
        self.fixed.unwrap_or(self.params.len())
    }

    /// `NAME` passes a number and all its arguments to `back_NAME`, which is variadic after the
    /// number if `NAME` is.
    fn build(&self, module: &mut ModuleBuilder, name: &str) -> frontend::Result {
        let (result, variadic) = (self.result.build(module)?, self.fixed.is_some());
        let types =
            self.params.iter().map(|param| param.build(module)).collect::<Result<Vec<_>, _>>()?;
        let passed_back =
            [Type::I32].into_iter().chain(types.iter().rev().copied().filter(|_| !variadic));
        let back = Signature { result, params: passed_back.collect(), variadic };
        let back = module.declare_function(&format!("back_{name}"), &back)?;
        let own = Signature { result, params: types[..self.fixed_count()].into(), variadic };
        let own = module.declare_function(name, &own)?;

        let mut b = module.define_function(own)?;
        let (list, mut args) = (variadic.then(|| b.va_start()).transpose()?, Vec::new());
        for (index, (shape, &ty)) in self.params.iter().zip(&types).enumerate() {
            let arg = match list.filter(|_| index >= self.fixed_count()) {
                Some(list) => b.va_arg(list, ty)?,
                None => b.param(index)?,
            };
            args.push(if index % 2 == 0 { shape.rebuild(&mut b, arg)? } else { arg });
        }
        args.push(b.int(Type::I32, 7)?);
        args.reverse();
        let returned = b.call(back, &args)?;
        b.ret(returned)?;
        b.finish()
    }
}

impl Subject for Prototype {
    const DECLARATIONS: &str = "";

    fn parse(result: &str, params: &[&str], fixed: Option<usize>) -> Option<Self> {
        let parse = |line: &&str| {
            let shape = Shape::parse(&mut &line.split(' ').collect::<Vec<_>>()[..]);
            shape.filter(|shape| !matches!(shape, Shape::Array(..)))
        };
        Some(Self {
            result: parse(&result)?,
            params: params.iter().map(parse).collect::<Option<_>>()?,
            fixed,
        })
    }

    fn module(functions: &[(String, &Self)]) -> Result<Module, Failure> {
        let mut module = ModuleBuilder::new();
        let built =
            functions.iter().try_for_each(|(name, prototype)| prototype.build(&mut module, name));
        built
            .and_then(|()| module.finish())
            .map_err(|error| Failure::new("the builder refuses", error))
    }

    fn c(&self, name: &str) -> Result<String, std::fmt::Error> {
        let (result, ty) = (format!("{name}_r"), |index: usize| format!("{name}_{index}"));
        let mut c = self.result.c(&result, RESULT_SEED);
        let (mut declared, mut taken, mut checked, mut made) =
            <(String, String, String, String)>::default();
        for (index, shape) in self.params.iter().enumerate().rev() {
            let ty = ty(index);
            c += &shape.c(&ty, index);
            write!(declared, ", {ty} p{index}")?;
            write!(taken, "{ty} p{index} = va_arg(list, {}); ", shape.promoted(&ty))?;
            write!(checked, "check_{ty}(&p{index}); ")?;
            write!(made, "{ty} p{index}; make_{ty}(&p{index}); ")?;
        }
        match self.fixed {
            Some(_) => write!(
                c,
                "{result} back_{name}(int n, ...) {{ va_list list; va_start(list, n); {taken}"
            )?,
            None => write!(c, "{result} back_{name}(int n{declared}) {{ ")?,
        }
        writeln!(c, "{checked}{result} r; make_{result}(&r); return r; }}")?;
        let types: Vec<_> =
            (0..self.fixed_count()).map(ty).chain(self.fixed.map(|_| "...".into())).collect();
        let args: Vec<_> = (0..self.params.len()).map(|index| format!("p{index}")).collect();
        writeln!(c, "{result} {name}({});\nvoid test_{name}(void) {{ {made}", types.join(", "))?;
        writeln!(c, "{result} r = {name}({}); check_{result}(&r); }}", args.join(", "))?;
        Ok(c)
    }
}
