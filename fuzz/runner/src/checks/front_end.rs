//! Signatures of nested C types, lowered by the front-end builder, call and are called by C.
//!
//! A type is written as words: a scalar, `[ COUNT TYPE ]`, or its members between `{ }` for a
//! struct, `< >` for a packed struct and `( )` for a union.

use gepard::frontend::{self, FunctionBuilder, ModuleBuilder, Signature, Type, Value};
use gepard_ir::Module;
use gepard_testkit::Random;

use super::with_c::{ELLIPSIS, RESULT_SEED, SignatureText, TestedSignature};
use crate::Failure;

/// A scalar type as a case, C and the builder spell it.
#[derive(Clone, Copy)]
struct Scalar {
    word: &'static str,
    c: &'static str,
    ty: Type,
}

const SCALARS: [Scalar; 14] = [
    Scalar { word: "f32", c: "float", ty: Type::F32 },
    Scalar { word: "i8", c: "signed char", ty: Type::I8 },
    Scalar { word: "i32", c: "int", ty: Type::I32 },
    Scalar { word: "f64", c: "double", ty: Type::F64 },
    Scalar { word: "u16", c: "unsigned short", ty: Type::U16 },
    Scalar { word: "i64", c: "long", ty: Type::I64 },
    Scalar { word: "ptr", c: "void *", ty: Type::Ptr },
    Scalar { word: "bool", c: "_Bool", ty: Type::Bool },
    Scalar { word: "u8", c: "unsigned char", ty: Type::U8 },
    Scalar { word: "i16", c: "short", ty: Type::I16 },
    Scalar { word: "u32", c: "unsigned", ty: Type::U32 },
    Scalar { word: "i128", c: "__int128", ty: Type::I128 },
    Scalar { word: "f80", c: "long double", ty: Type::F80 },
    Scalar { word: "f128", c: "__float128", ty: Type::F128 },
];
/// So many of the first scalars are the likeliest, because they fit together into two registers.
const COMMON_SCALARS: usize = 6;
/// How many arrays and records may nest within a parameter.
const MAX_DEPTH: u32 = 2;

enum CType {
    Scalar(Scalar),
    Array { element: Box<CType>, length: u64 },
    Record { kind: RecordKind, members: Vec<CType> },
}

#[derive(Clone, Copy)]
enum RecordKind {
    Struct,
    Packed,
    Union,
}

impl RecordKind {
    const ALL: [Self; 3] = [Self::Struct, Self::Packed, Self::Union];

    /// The words that open and close it in a case.
    fn brackets(self) -> [&'static str; 2] {
        match self {
            Self::Struct => ["{", "}"],
            Self::Packed => ["<", ">"],
            Self::Union => ["(", ")"],
        }
    }

    fn keyword(self) -> &'static str {
        match self {
            Self::Struct => "struct",
            Self::Packed => "struct __attribute__((packed))",
            Self::Union => "union",
        }
    }
}

/// Nothing in an array is packed. The psABI puts a later element's unaligned field in memory; gcc
/// looks at the first.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    Allowed,
    Forbidden,
}

/// A result and up to 12 parameters. Line 0 is the result.
pub fn generate(random: &mut Random) -> String {
    let param_count = random.pick(&[1, 3, 5, 8, 12]);
    let first_variadic =
        if random.chance(35) { Some(random.between(1, param_count) + 1) } else { None };
    // Runs of one scalar use up the registers of its kind.
    let filler = random.pick(&SCALARS);
    let filler_percent = random.pick(&[0, 30, 60]);

    let mut text = String::new();
    for line in 0..=param_count {
        if first_variadic == Some(line) {
            text += &format!("{ELLIPSIS}\n");
        }
        if line > 0 && random.chance(filler_percent) {
            text += filler.word;
        } else if random.chance(15) {
            text += random.pick(&SCALARS).word;
        } else {
            text += &generate_record(random, MAX_DEPTH, Packing::Allowed);
        }
        text.push('\n');
    }
    text
}

fn generate_record(random: &mut Random, depth: u32, packing: Packing) -> String {
    use RecordKind::{Packed, Struct, Union};
    let rarest = if packing == Packing::Allowed { Packed } else { Struct };
    let kind = random.pick(&[Struct, Struct, Struct, Struct, Union, Union, rarest]);
    let mut members = Vec::new();
    for _ in 0..random.pick(&[1, 1, 2, 2, 2, 3, 4]) {
        members.push(generate_member(random, depth, packing));
    }
    let [open, close] = kind.brackets();
    format!("{open} {} {close}", members.join(" "))
}

fn generate_member(random: &mut Random, depth: u32, packing: Packing) -> String {
    // The choices from 14 on nest.
    let choices = if depth == 0 { 14 } else { 20 };
    match random.below(choices) {
        0..10 => random.pick(&SCALARS[..COMMON_SCALARS]).word.into(),
        10..14 => random.pick(&SCALARS).word.into(),
        14..17 => {
            let length = random.pick(&[1, 2, 2, 3, 5]);
            let element = generate_member(random, depth - 1, Packing::Forbidden);
            format!("[ {length} {element} ]")
        }
        17 if random.chance(25) => "{ }".into(),
        _ => generate_record(random, depth - 1, packing),
    }
}

/// A scalar within a value.
struct Leaf {
    /// The C that selects it, such as `.m1[2]`.
    path: String,
    ty: Type,
}

impl CType {
    /// The type of a parameter or result, which C does not allow to be an array.
    fn parse_line(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split(' ').collect();
        Self::parse(&mut &words[..]).filter(|ty| !matches!(ty, Self::Array { .. }))
    }

    /// Takes a type off the front of `words`.
    fn parse(words: &mut &[&str]) -> Option<Self> {
        let first = *words.split_off_first()?;
        if first == "[" {
            let length = words.split_off_first()?.parse().ok()?;
            let element = Box::new(Self::parse(words)?);
            *words = words.strip_prefix(&["]"])?;
            return Some(Self::Array { element, length });
        }
        for kind in RecordKind::ALL {
            let [open, close] = kind.brackets();
            if first == open {
                let mut members = Vec::new();
                while *words.first()? != close {
                    members.push(Self::parse(words)?);
                }
                *words = &words[1..];
                return Some(Self::Record { kind, members });
            }
        }
        SCALARS.into_iter().find(|scalar| scalar.word == first).map(Self::Scalar)
    }

    /// The C declaration of `name` with this type.
    fn declare(&self, name: &str) -> String {
        match self {
            Self::Scalar(scalar) => format!("{} {name}", scalar.c),
            Self::Array { element, length } => element.declare(&format!("{name}[{length}]")),
            Self::Record { kind, members } => {
                let mut fields = String::new();
                for (index, member) in members.iter().enumerate() {
                    fields += &member.declare(&format!("m{index}"));
                    fields += "; ";
                }
                format!("{} {{ {fields}}} {name}", kind.keyword())
            }
        }
    }

    /// Adds the scalars within a value of this type that `path` selects.
    fn collect_leaves(&self, path: String, leaves: &mut Vec<Leaf>) {
        match self {
            Self::Scalar(scalar) => leaves.push(Leaf { path, ty: scalar.ty }),
            Self::Array { element, length } => {
                for index in 0..*length {
                    element.collect_leaves(format!("{path}[{index}]"), leaves);
                }
            }
            Self::Record { members, .. } => {
                for (index, member) in members.iter().enumerate() {
                    member.collect_leaves(format!("{path}.m{index}"), leaves);
                }
            }
        }
    }

    /// C that defines the type `NAME`, `make_NAME` to make the value of `seed`, and `check_NAME` to
    /// check for that value, padding aside.
    fn define_in_c(&self, name: &str, seed: usize) -> String {
        let mut leaves = Vec::new();
        self.collect_leaves(String::new(), &mut leaves);
        let mut normalize_bools = String::new();
        let mut differs = String::from("0");
        for Leaf { path, ty } in leaves {
            if ty == Type::Bool {
                normalize_bools += &format!("*(char *)&(*v){path} &= 1; ");
            }
            // The other six bytes of a `long double` are padding.
            let size = if ty == Type::F80 { "10".into() } else { format!("sizeof w{path}") };
            differs += &format!(" || memcmp(&(*v){path}, &w{path}, {size})");
        }
        let declaration = self.declare(name);
        format!(
            "typedef {declaration};
             static void make_{name}({name} *v) {{ fill(v, sizeof *v, {seed}); {normalize_bools}}}
             static void check_{name}({name} *v) {{
               {name} w; make_{name}(&w); if ({differs}) wrong({seed});
             }}\n"
        )
    }

    /// The C type that this, called `own_name`, is passed as among variable arguments.
    fn promoted<'a>(&self, own_name: &'a str) -> &'a str {
        let Self::Scalar(scalar) = self else { return own_name };
        match scalar.ty {
            Type::F32 => "double",
            Type::Bool | Type::I8 | Type::U8 | Type::I16 | Type::U16 => "int",
            _ => own_name,
        }
    }

    fn build(&self, module: &mut ModuleBuilder) -> frontend::Result<Type> {
        match self {
            Self::Scalar(scalar) => Ok(scalar.ty),
            Self::Array { element, length } => {
                let element = element.build(module)?;
                module.array_type(element, *length)
            }
            Self::Record { kind, members } => {
                let members = Self::build_all(members, module)?;
                match kind {
                    RecordKind::Struct => module.struct_type("record", &members),
                    RecordKind::Packed => module.packed_struct_type("record", &members),
                    RecordKind::Union => module.union_type("record", &members),
                }
            }
        }
    }

    fn build_all(types: &[Self], module: &mut ModuleBuilder) -> frontend::Result<Vec<Type>> {
        types.iter().map(|ty| ty.build(module)).collect()
    }

    /// Takes a value apart and puts it together again, which keeps it only if the builder's layout
    /// is C's.
    fn rebuild(&self, builder: &mut FunctionBuilder<'_>, value: Value) -> frontend::Result<Value> {
        let members: Vec<&Self> = match self {
            Self::Scalar(_) | Self::Record { kind: RecordKind::Union, .. } => return Ok(value),
            Self::Array { element, length } => vec![element; *length as usize],
            Self::Record { members, .. } => members.iter().collect(),
        };
        let mut copies = Vec::new();
        for (index, member) in members.into_iter().enumerate() {
            let part = builder.extract(value, index as u64)?;
            copies.push(member.rebuild(builder, part)?);
        }
        builder.aggregate(value.ty(), &copies)
    }
}

pub struct Prototype {
    result: CType,
    params: Vec<CType>,
    /// How many parameters come before the variadic ones.
    fixed_count: usize,
    is_variadic: bool,
}

impl Prototype {
    /// `NAME` passes a number and all its arguments to `back_NAME`, which is variadic after the
    /// number if `NAME` is.
    fn build(&self, module: &mut ModuleBuilder, name: &str) -> frontend::Result {
        let result = self.result.build(module)?;
        let types = CType::build_all(&self.params, module)?;
        let variadic = self.is_variadic;

        let mut back_params = vec![Type::I32];
        if !variadic {
            back_params.extend(types.iter().rev());
        }
        let back = Signature { result, params: back_params, variadic };
        let back = module.declare_function(&format!("back_{name}"), &back)?;
        let own = Signature { result, params: types[..self.fixed_count].into(), variadic };
        let own = module.declare_function(name, &own)?;

        let mut builder = module.define_function(own)?;
        let list = if variadic { Some(builder.va_start()?) } else { None };
        let mut args = Vec::new();
        for (index, param) in self.params.iter().enumerate() {
            let arg = match list {
                Some(list) if index >= self.fixed_count => builder.va_arg(list, types[index])?,
                _ => builder.param(index)?,
            };
            // Half of the values are passed on whole, and half in pieces.
            args.push(if index % 2 == 0 { param.rebuild(&mut builder, arg)? } else { arg });
        }
        args.push(builder.int(Type::I32, 7)?);
        args.reverse();
        let returned = builder.call(back, &args)?;
        builder.ret(returned)?;
        builder.finish()
    }

    /// `back_NAME`. The C types are `NAME_r` for the result and `NAME_INDEX` for a parameter.
    fn c_callee(&self, name: &str) -> String {
        let mut c = format!("{name}_r back_{name}(int n");
        if self.is_variadic {
            c += ", ...) { va_list list; va_start(list, n); ";
            for (index, param) in self.params.iter().enumerate().rev() {
                let ty = format!("{name}_{index}");
                c += &format!("{ty} p{index} = va_arg(list, {}); ", param.promoted(&ty));
            }
        } else {
            for index in (0..self.params.len()).rev() {
                c += &format!(", {name}_{index} p{index}");
            }
            c += ") { ";
        }
        for index in (0..self.params.len()).rev() {
            c += &format!("check_{name}_{index}(&p{index}); ");
        }
        c + &format!("{name}_r r; make_{name}_r(&r); return r; }}\n")
    }

    /// `test_NAME`
    fn c_caller(&self, name: &str) -> String {
        let mut types: Vec<_> = (0..self.fixed_count).map(|at| format!("{name}_{at}")).collect();
        if self.is_variadic {
            types.push("...".into());
        }
        let mut c = format!("{name}_r {name}({});\nvoid test_{name}(void) {{ ", types.join(", "));
        let mut args = Vec::new();
        for index in 0..self.params.len() {
            c += &format!("{name}_{index} p{index}; make_{name}_{index}(&p{index}); ");
            args.push(format!("p{index}"));
        }
        c + &format!("{name}_r r = {name}({}); check_{name}_r(&r); }}\n", args.join(", "))
    }
}

impl TestedSignature for Prototype {
    const DECLARATIONS: &str = "";

    fn parse(text: &SignatureText<'_>) -> Option<Self> {
        Some(Self {
            result: CType::parse_line(text.result)?,
            params: text.params.iter().copied().map(CType::parse_line).collect::<Option<_>>()?,
            fixed_count: text.fixed.unwrap_or(text.params.len()),
            is_variadic: text.fixed.is_some(),
        })
    }

    fn gepard_side(functions: &[(String, &Self)]) -> Result<Module, Failure> {
        let refusal = |error| Failure::new("the builder refuses", error);
        let mut module = ModuleBuilder::new();
        for (name, prototype) in functions {
            prototype.build(&mut module, name).map_err(refusal)?;
        }
        module.finish().map_err(refusal)
    }

    fn c_side(&self, name: &str) -> String {
        let mut c = self.result.define_in_c(&format!("{name}_r"), RESULT_SEED);
        for (index, param) in self.params.iter().enumerate() {
            c += &param.define_in_c(&format!("{name}_{index}"), index);
        }
        c + &self.c_callee(name) + &self.c_caller(name)
    }
}
