//! Compiles Sprout in one pass: the parser calls the builder as it goes, and leaves the checking of
//! types to it.

use std::collections::HashMap;

use gepard::frontend::{
    Block, Comparison, File, FunctionBuilder, ModuleBuilder, Operator, Signature, Symbol, Type,
    Value, Variable,
};
use gepard::ir::Module;

use super::Result;
use super::tokens::{Token, Tokens};

pub fn compile(path: &str, source: &str) -> Result<Module> {
    let mut module = ModuleBuilder::new();
    let mut program = Program {
        tokens: Tokens::new(path, source),
        file: module.file(path),
        types: HashMap::from([("int", Type::I64), ("float", Type::F64), ("bool", Type::Bool)]),
        fields: HashMap::new(),
        functions: HashMap::new(),
    };
    while !program.tokens.peek().text.is_empty() {
        if program.tokens.accept("struct") {
            program.structure(&mut module)?;
        } else {
            program.function(&mut module)?;
        }
    }
    Ok(module.finish()?)
}

/// The input, and what its names mean so far.
struct Program<'s> {
    tokens: Tokens<'s>,
    file: File,
    types: HashMap<&'s str, Type>,
    /// The index of each field of each struct.
    fields: HashMap<(Type, &'s str), u64>,
    functions: HashMap<&'s str, Symbol>,
}

/// The fields of a struct, or the parameters of a function.
#[derive(Default)]
struct TypedNames<'s> {
    names: Vec<&'s str>,
    types: Vec<Type>,
}

impl<'s> Program<'s> {
    /// `struct NAME { FIELD: TYPE, ... }`
    fn structure(&mut self, module: &mut ModuleBuilder) -> Result {
        let name = self.tokens.name()?.text;
        let TypedNames { names, types } = self.typed_names("{", "}")?;
        let ty = module.struct_type(name, &types)?;
        self.types.insert(name, ty);
        self.fields.extend(names.into_iter().map(|field| (ty, field)).zip(0..));
        Ok(())
    }

    /// `fn NAME(PARAMETER: TYPE, ...) -> TYPE { ... }`, or the same with `extern` and `;`.
    fn function(&mut self, module: &mut ModuleBuilder) -> Result {
        let is_extern = self.tokens.accept("extern");
        self.tokens.expect("fn")?;
        let name = self.tokens.name()?;
        let TypedNames { names, types } = self.typed_names("(", ")")?;
        let result = if self.tokens.accept("->") { self.ty()? } else { Type::Void };
        let function = module.declare_function(name.text, &Signature::new(result, &types))?;
        self.functions.insert(name.text, function);
        if is_extern {
            return self.tokens.expect(";");
        }
        if name.text == "main" && (result != Type::I64 || !types.is_empty()) {
            return self.tokens.fail(name, "`main` takes nothing and returns `int`");
        }
        let body = Body { b: module.define_function(function)?, program: self, scope: Vec::new() };
        body.compile(name, &names, result)
    }

    fn typed_names(&mut self, open: &str, close: &str) -> Result<TypedNames<'s>> {
        let mut list = TypedNames::default();
        self.tokens.expect(open)?;
        while self.tokens.continues(close) {
            list.names.push(self.tokens.name()?.text);
            self.tokens.expect(":")?;
            list.types.push(self.ty()?);
        }
        Ok(list)
    }

    fn ty(&mut self) -> Result<Type> {
        let name = self.tokens.name()?;
        match self.types.get(name.text) {
            Some(&ty) => Ok(ty),
            None => self.tokens.fail(name, "unknown type"),
        }
    }

    /// The index of the field of `ty` that is named next.
    fn field(&mut self, ty: Type) -> Result<u64> {
        let name = self.tokens.name()?;
        match self.fields.get(&(ty, name.text)) {
            Some(&index) => Ok(index),
            None => self.tokens.fail(name, "unknown field"),
        }
    }
}

/// The function being compiled.
struct Body<'a, 's> {
    b: FunctionBuilder<'a>,
    program: &'a mut Program<'s>,
    /// The variables that are visible, innermost last.
    scope: Vec<(&'s str, Variable)>,
}

impl<'s> Body<'_, 's> {
    fn compile(mut self, name: Token<'s>, params: &[&'s str], result: Type) -> Result {
        self.locate(name)?;
        for (index, name) in params.iter().enumerate() {
            self.declare(name, self.b.param(index)?)?;
        }
        self.block()?;
        if result == Type::Void {
            self.b.ret_void()?;
        }
        Ok(self.b.finish()?)
    }

    fn tokens(&mut self) -> &mut Tokens<'s> {
        &mut self.program.tokens
    }

    fn locate(&mut self, token: Token<'s>) -> Result {
        Ok(self.b.set_location(self.program.file, token.line, token.column)?)
    }

    fn declare(&mut self, name: &'s str, value: Value) -> Result {
        let variable = self.b.variable(name, value.ty())?;
        self.scope.push((name, variable));
        Ok(self.b.set(variable, value)?)
    }

    fn variable(&mut self, name: Token<'s>) -> Result<Variable> {
        match self.scope.iter().rfind(|(known, _)| *known == name.text) {
            Some(&(_, variable)) => Ok(variable),
            None => self.program.tokens.fail(name, "unknown variable"),
        }
    }

    /// `{ STATEMENT ... }`
    fn block(&mut self) -> Result {
        let outer = self.scope.len();
        self.tokens().expect("{")?;
        while !self.tokens().accept("}") {
            self.statement()?;
        }
        self.scope.truncate(outer);
        Ok(())
    }

    fn statement(&mut self) -> Result {
        let first = self.tokens().peek();
        self.locate(first)?;
        if self.tokens().accept("while") {
            return self.while_loop();
        } else if self.tokens().accept("if") {
            return self.conditional();
        } else if self.tokens().accept("return") {
            self.return_value()?;
        } else if self.tokens().accept("let") {
            let name = self.tokens().name()?.text;
            self.tokens().expect("=")?;
            let value = self.expression(0)?;
            self.declare(name, value)?;
        } else if self.tokens().is_assignment() {
            self.assignment()?;
        } else {
            self.expression(0)?;
        }
        self.tokens().expect(";")
    }

    /// `while CONDITION { ... }`
    fn while_loop(&mut self) -> Result {
        let [test, body, done] = ["test", "body", "done"].map(|name| self.b.block(name));
        self.b.jump(test)?;
        self.b.switch_to(test)?;
        let condition = self.expression(0)?;
        self.b.branch(condition, body, done)?;
        self.fill(body, test)?;
        Ok(self.b.switch_to(done)?)
    }

    /// `if CONDITION { ... }`, perhaps with `else { ... }`
    fn conditional(&mut self) -> Result {
        let [then, otherwise, done] = ["then", "else", "done"].map(|name| self.b.block(name));
        let condition = self.expression(0)?;
        self.b.branch(condition, then, otherwise)?;
        self.fill(then, done)?;
        if self.tokens().accept("else") {
            self.fill(otherwise, done)?;
        } else {
            self.b.switch_to(otherwise)?;
            self.b.jump(done)?;
        }
        Ok(self.b.switch_to(done)?)
    }

    /// Compiles the statements in braces into `block`, and goes on to `next`.
    fn fill(&mut self, block: Block, next: Block) -> Result {
        self.b.switch_to(block)?;
        self.block()?;
        Ok(self.b.jump(next)?)
    }

    /// `return VALUE`. What follows goes into a block that nothing leads to, which the builder
    /// drops.
    fn return_value(&mut self) -> Result {
        let value = self.expression(0)?;
        self.b.ret(value)?;
        let dead = self.b.block("dead");
        Ok(self.b.switch_to(dead)?)
    }

    /// `NAME.FIELD... = VALUE`
    fn assignment(&mut self) -> Result {
        let name = self.tokens().name()?;
        let variable = self.variable(name)?;
        let old = self.b.get(variable)?;
        let new = self.updated(old)?;
        Ok(self.b.set(variable, new)?)
    }

    /// What the rest of an assignment makes of `old`.
    fn updated(&mut self, old: Value) -> Result<Value> {
        if !self.tokens().accept(".") {
            self.tokens().expect("=")?;
            return self.expression(0);
        }
        let index = self.program.field(old.ty())?;
        let field = self.b.extract(old, index)?;
        let field = self.updated(field)?;
        Ok(self.b.insert(old, index, field)?)
    }

    /// Operands, and the operators between them that bind more tightly than `outer`.
    fn expression(&mut self, outer: u8) -> Result<Value> {
        let mut left = self.operand()?;
        while let Some((tightness, infix)) = infix(self.tokens().peek().text)
            && tightness > outer
        {
            let symbol = self.tokens().take();
            let right = self.expression(tightness)?;
            self.locate(symbol)?;
            left = match infix {
                Infix::Compute(operator) => self.b.binary(operator, left, right)?,
                Infix::Compare(comparison) => self.b.compare(comparison, left, right)?,
            };
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Value> {
        let token = self.tokens().take();
        let mut value = match token.text {
            "-" => {
                let value = self.operand()?;
                self.b.neg(value)?
            }
            "(" => {
                let value = self.expression(0)?;
                self.tokens().expect(")")?;
                value
            }
            "true" | "false" => self.b.bool(token.text == "true"),
            text if text.starts_with(char::is_alphabetic) && self.tokens().accept("(") => {
                self.call(token)?
            }
            text if text.starts_with(char::is_alphabetic) => {
                let variable = self.variable(token)?;
                self.b.get(variable)?
            }
            text if let Ok(number) = text.parse() => self.b.int(Type::I64, number)?,
            text if let Ok(number) = text.parse() => self.b.float(Type::F64, number)?,
            _ => return self.tokens().fail(token, "expected a value"),
        };
        while self.tokens().accept(".") {
            value = self.b.extract(value, self.program.field(value.ty())?)?;
        }
        Ok(value)
    }

    /// `NAME(ARGUMENT, ...)`: a call, a new struct, or a conversion such as `float(n)`.
    fn call(&mut self, name: Token<'s>) -> Result<Value> {
        let mut args = Vec::new();
        while self.tokens().continues(")") {
            args.push(self.expression(0)?);
        }
        self.locate(name)?;
        if let Some(&function) = self.program.functions.get(name.text) {
            return Ok(self.b.call(function, &args)?);
        }
        match (self.program.types.get(name.text), &args[..]) {
            (Some(&ty), &[value]) if ty.is_scalar() => Ok(self.b.convert(value, ty)?),
            (Some(&ty), _) => Ok(self.b.aggregate(ty, &args)?),
            (None, &[value]) if name.text == "print" => self.print(value),
            _ => self.tokens().fail(name, "unknown function"),
        }
    }

    fn print(&mut self, value: Value) -> Result<Value> {
        let signature = Signature::variadic(Type::I32, &[Type::Ptr]);
        let printf = self.b.module().declare_function("printf", &signature)?;
        let (format, ty) =
            if value.ty().is_float() { ("%g\n", Type::F64) } else { ("%ld\n", Type::I64) };
        let args = [self.b.string(format), self.b.convert(value, ty)?];
        Ok(self.b.call(printf, &args)?)
    }
}

enum Infix {
    Compute(Operator),
    Compare(Comparison),
}

/// How tightly an operator binds, and what it does.
fn infix(symbol: &str) -> Option<(u8, Infix)> {
    Some(match symbol {
        "==" => (1, Infix::Compare(Comparison::Equal)),
        "!=" => (1, Infix::Compare(Comparison::NotEqual)),
        "<" => (1, Infix::Compare(Comparison::Less)),
        "<=" => (1, Infix::Compare(Comparison::LessOrEqual)),
        ">" => (1, Infix::Compare(Comparison::Greater)),
        ">=" => (1, Infix::Compare(Comparison::GreaterOrEqual)),
        "+" => (2, Infix::Compute(Operator::Add)),
        "-" => (2, Infix::Compute(Operator::Sub)),
        "*" => (3, Infix::Compute(Operator::Mul)),
        "/" => (3, Infix::Compute(Operator::Div)),
        "%" => (3, Infix::Compute(Operator::Rem)),
        _ => return None,
    })
}
