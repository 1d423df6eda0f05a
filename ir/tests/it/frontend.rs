//! The checked builder: the IR that it makes, and the misuse that it reports.

use gepard_ir::frontend::*;
use gepard_ir::interpret::{Interpreter, Options, Scalar, Stop};
use gepard_ir::{ApInt, Intrinsic, Linkage, Module, Op, parse, verify};
use proptest::prelude::*;

const I64: Type = Type::I64;

/// A module with `i64 f(i64)`, which is valid and reads back.
fn build(body: impl FnOnce(&mut FunctionBuilder<'_>, Value) -> Result) -> Result<Module> {
    let mut module = ModuleBuilder::new();
    let f = module.declare_function("f", &Signature::new(I64, &[I64]))?;
    let mut b = module.define_function(f)?;
    let x = b.param(0)?;
    body(&mut b, x)?;
    b.finish()?;
    let module = module.finish()?;
    verify(&module).unwrap();
    parse(module.to_string()).unwrap();
    Ok(module)
}

fn run(module: &Module, x: i64) -> i64 {
    try_run(module, x).unwrap()
}

fn try_run(module: &Module, x: i64) -> std::result::Result<i64, Stop> {
    let f = module.cx.lookup("f").unwrap();
    let x = Scalar::new(ApInt::from_signed(64, x.into())).into();
    let result = Interpreter::new(module, Options::default(), &mut ()).run(f, vec![x]).result?;
    Ok(result.as_scalar().filter(|result| result.is_exact()).unwrap().bits.low_u64() as i64)
}

fn phi_count(module: &Module) -> usize {
    module
        .functions()
        .map(|func| func.all_insts().filter(|&inst| func.op(inst) == Op::Phi).count())
        .sum()
}

#[test]
fn variables_become_phis_only_where_values_meet() {
    let module = build(|b, x| {
        let [sum, left, step] = ["sum", "left", "step"].map(|name| b.variable(name, I64).unwrap());
        let [test, body, done] = ["test", "body", "done"].map(|name| b.block(name));
        let zero = b.zero(I64)?;
        let one = b.int(I64, 1)?;
        b.set(left, x)?;
        b.set(step, one)?;
        b.jump(test)?;
        b.switch_to(done)?;
        b.get(sum).and_then(|sum| b.ret(sum))?;
        b.switch_to(body)?;
        for (target, operator, by) in [(sum, Operator::Add, left), (left, Operator::Sub, step)] {
            let old = b.get(target)?;
            let by = b.get(by)?;
            b.binary(operator, old, by).and_then(|new| b.set(target, new))?;
        }
        b.jump(test)?;
        b.switch_to(test)?;
        let more = b.get(left).and_then(|left| b.compare(Comparison::Greater, left, zero))?;
        b.branch(more, body, done)
    })
    .unwrap();
    assert_eq!((run(&module, 10), phi_count(&module)), (55, 2));
    assert!(module.to_string().contains("%sum = phi i64 [ 0, %start ]"), "{module}");
}

/// Adds one variable to another, then goes to one of two blocks by the parity of the sum.
type Step = (usize, usize, usize, usize);

proptest! {
    #[test]
    fn variables_hold_their_values_in_any_graph(steps in prop::collection::vec((0..4usize, 0..4usize, 0..8usize, 0..8usize), 8)) {
        const ROUNDS: i64 = 20;
        let module = build(|b, x| {
            let variables = [(); 5].map(|()| b.variable("v", I64).unwrap());
            let (blocks, done, one) = ([(); 8].map(|()| b.block("b")), b.block("done"), b.int(I64, 1)?);
            let rounds = variables[4];
            let limit = b.int(I64, ROUNDS.into())?;
            b.set(variables[0], x)?;
            b.jump(blocks[0])?;
            for (&block, &(to, from, even, odd)) in blocks.iter().zip(&steps) {
                b.switch_to(block)?;
                let old = b.get(variables[to])?;
                let added = b.get(variables[from])?;
                let choose = b.block("choose");
                let sum = b.binary(Operator::Add, old, added).and_then(|sum| b.binary(Operator::Add, sum, one))?;
                b.set(variables[to], sum)?;
                let round = b.get(rounds).and_then(|round| b.binary(Operator::Add, round, one))?;
                b.set(rounds, round)?;
                b.compare(Comparison::Less, round, limit).and_then(|more| b.branch(more, choose, done))?;
                b.switch_to(choose)?;
                b.binary(Operator::And, sum, one).and_then(|bit| b.switch(bit, &[(0, blocks[even])], blocks[odd]))?;
            }
            b.switch_to(done)?;
            let mixed = variables.iter().try_fold(one, |all, &it| b.get(it).and_then(|it| b.binary(Operator::Xor, all, it)))?;
            b.ret(mixed)
        });
        let mut values = [3, 0, 0, 0];
        let mut at = 0;
        for _ in 0..ROUNDS {
            let (to, from, even, odd): Step = steps[at];
            values[to] += values[from] + 1;
            at = if values[to] % 2 == 0 { even } else { odd };
        }
        prop_assert_eq!(run(&module.unwrap(), 3), values.into_iter().fold(1 ^ ROUNDS, |all, it| all ^ it));
    }
}

#[test]
fn a_deep_nest_of_loops_needs_no_stack_and_leaves_no_idle_phi() {
    let module = build(|b, x| {
        let kept = b.variable("kept", I64)?;
        let never = b.bool(false);
        let headers: Vec<_> = (0..20_000).map(|_| b.block("header")).collect();
        for &header in &headers {
            if header == headers[0] || header == headers[1] {
                b.set(kept, x)?;
            }
            b.jump(header).and_then(|()| b.switch_to(header))?;
        }
        for &header in headers.iter().rev() {
            let exit = b.block("exit");
            b.branch(never, header, exit).and_then(|()| b.switch_to(exit))?;
        }
        b.get(kept).and_then(|kept| b.ret(kept))
    });
    assert_eq!(phi_count(&module.unwrap()), 0);
}

#[test]
fn types_choose_instructions() {
    let compute = |ty, operator, [left, right]: [i64; 2]| {
        let module = build(|b, x| {
            let left = b.convert(x, ty)?;
            let right = b.int(I64, right.into()).and_then(|it| b.convert(it, ty))?;
            b.binary(operator, left, right)
                .and_then(|it| b.convert(it, I64))
                .and_then(|it| b.ret(it))
        });
        run(&module.unwrap(), left)
    };
    assert_eq!(
        [Type::I8, Type::U8, Type::F32].map(|ty| compute(ty, Operator::Div, [-9, 2])),
        [-4, 123, -4]
    );
    assert_eq!(
        [Type::I8, Type::U8, Type::I128].map(|ty| compute(ty, Operator::Shr, [-16, 130])),
        [-4, 60, -4]
    );
    assert_eq!(
        [Type::I64, Type::F80].map(|ty| compute(ty, Operator::Mul, [1 << 62, 4])),
        [0, i64::MAX]
    );
    assert_eq!(compute(Type::Bool, Operator::Xor, [256, 0]), 1);
    let overflows = build(|b, x| {
        let (_, overflowed) = b.overflowing(Operator::Mul, x, x)?;
        b.not(overflowed)
            .and_then(|fits| b.convert(fits, I64))
            .and_then(|it| b.neg(it))
            .and_then(|it| b.ret(it))
    });
    assert_eq!([3, 1 << 32].map(|x| run(overflows.as_ref().unwrap(), x)), [-1, 0]);
}

#[test]
fn aggregates_are_values_and_globals_have_c_layout() {
    let module = build(|b, x| {
        let module = b.module();
        let either = module.union_type("Either", &[Type::F64, I64])?;
        let shorts = module.array_type(Type::I16, 3)?;
        let record = module.struct_type("Record", &[Type::Bool, shorts, either, Type::Ptr])?;
        assert_eq!(
            (module.size_of(record)?, module.align_of(record)?, module.member(record, 2)?),
            (24, 8, (either, 8))
        );
        let global = module.declare_global("global", record)?;
        let numbers = Data::Members([1, -2, 3].map(Data::Int).into());
        let half = Data::Member(0, Data::Float(0.5).into());
        let text = Data::Address(module.string("hi"));
        module.define_constant(global, &Data::Members(vec![Data::Int(1), numbers, half, text]))?;

        let variable = b.variable("copy", record)?;
        let address = b.address_of(global)?;
        b.load(record, address).and_then(|loaded| b.set(variable, loaded))?;
        let before = b.get(variable)?;
        b.zero(either)
            .and_then(|zero| b.insert(before, 2, zero))
            .and_then(|changed| b.set(variable, changed))?;
        let bits = b.extract(before, 2).and_then(|either| b.extract(either, 1))?;
        let short = b
            .member_address(record, address, 1)
            .and_then(|array| b.element_address(Type::I16, array, x))?;
        let short = b.load(Type::I16, short).and_then(|short| b.convert(short, I64))?;
        b.binary(Operator::Add, bits, short).and_then(|sum| b.ret(sum))
    });
    assert_eq!(run(&module.unwrap(), 1), 0.5f64.to_bits() as i64 - 2);
}

#[test]
fn a_stack_slot_keeps_its_content_and_serves_every_block() {
    let module = build(|b, x| {
        let [side, join] = ["side", "join"].map(|name| b.block(name));
        let start = b.current_block();
        // The slot is asked for in a block that does not dominate its uses.
        b.switch_to(side)?;
        let slot = b.stack_slot(I64)?;
        let other_slot = b.stack_slot(I64)?;
        let negated = b.neg(x)?;
        b.store(negated, slot)?;
        b.store(x, other_slot)?;
        b.jump(join)?;

        b.switch_to(start)?;
        b.store(x, slot)?;
        let zero = b.zero(I64)?;
        let is_negative = b.compare(Comparison::Less, x, zero)?;
        b.branch(is_negative, side, join)?;

        b.switch_to(join)?;
        assert!(b.stack_slot(Type::Void).is_err());
        let magnitude = b.load(I64, slot)?;
        b.ret(magnitude)
    })
    .unwrap();
    assert_eq!([run(&module, -7), run(&module, 5)], [7, 5]);
}

#[test]
fn only_unaligned_accesses_may_reach_a_packed_field() {
    /// Stores `x` in a field at offset 1, and loads it back.
    fn round_trip(
        store: fn(&mut FunctionBuilder<'_>, Value, Value) -> Result,
        load: fn(&mut FunctionBuilder<'_>, Value) -> Result<Value>,
    ) -> std::result::Result<i64, Stop> {
        let module = build(|b, x| {
            let packed = b.module().packed_struct_type("Packed", &[Type::I8, I64])?;
            let slot = b.stack_slot(packed)?;
            let field = b.member_address(packed, slot, 1)?;
            store(b, x, field)?;
            let loaded = load(b, field)?;
            b.ret(loaded)
        });
        try_run(&module.unwrap(), -2)
    }
    let misaligned = Err(Stop::Undefined("a misaligned access"));
    assert_eq!(
        round_trip(|b, x, to| b.store_unaligned(x, to), |b, at| b.load_unaligned(I64, at)),
        Ok(-2)
    );
    assert_eq!(
        round_trip(|b, x, to| b.store(x, to), |b, at| b.load_unaligned(I64, at)),
        misaligned
    );
    assert_eq!(
        round_trip(|b, x, to| b.store_unaligned(x, to), |b, at| b.load(I64, at)),
        misaligned
    );

    let through_aggregate = round_trip(
        |b, x, to| {
            let wrapper = b.module().array_type(I64, 1)?;
            let wrapped = b.aggregate(wrapper, &[x])?;
            b.store_unaligned(wrapped, to)
        },
        |b, at| {
            let wrapper = b.module().array_type(I64, 1)?;
            let wrapped = b.load_unaligned(wrapper, at)?;
            b.extract(wrapped, 0)
        },
    );
    assert_eq!(through_aggregate, Ok(-2));
}

#[test]
fn a_thread_local_has_no_constant_address() {
    let module = build(|b, x| {
        let module = b.module();
        let counter = module.declare_thread_local("counter", I64)?;
        module.define_global(counter, &Data::Int(40))?;
        assert_eq!(module.declare_thread_local("counter", I64)?, counter);
        let as_shared = module.declare_global("counter", I64).unwrap_err();
        assert_eq!(as_shared.kind(), &ErrorKind::Redeclared("counter".into()));
        let pointer = module.declare_global("pointer", Type::Ptr)?;
        let as_data = module.define_global(pointer, &Data::Address(counter)).unwrap_err();
        assert_eq!(as_data.to_string(), "`counter` is not at one address");

        let address = b.address_of(counter)?;
        let count = b.load(I64, address)?;
        let sum = b.binary(Operator::Add, count, x)?;
        b.ret(sum)
    })
    .unwrap();
    assert_eq!(run(&module, 2), 42);
    let text = module.to_string();
    assert!(text.contains("@counter = thread_local global i64 40"), "{text}");
    assert!(text.contains("@llvm.threadlocal.address.p0(ptr @counter)"), "{text}");
}

#[test]
fn a_private_symbol_is_local_and_needs_a_definition() {
    let module = build(|b, x| {
        let module = b.module();
        let f = module.declare_function("f", &Signature::new(I64, &[I64]))?;
        let hidden = module.declare_global("hidden", I64)?;
        let exported = module.declare_global("exported", I64)?;
        let text = module.string("text");
        for symbol in [f, hidden, text] {
            module.make_private(symbol)?;
        }
        module.define_global(hidden, &Data::Zero)?;
        module.define_global(exported, &Data::Zero)?;
        b.ret(x)
    })
    .unwrap();
    let linkages: Vec<_> =
        module.cx.globals().into_iter().map(|id| module.cx.global(id).linkage).collect();
    assert_eq!(
        linkages,
        [Linkage::Internal, Linkage::Internal, Linkage::External, Linkage::Private]
    );

    let undefined = build(|b, x| {
        let imported = b.module().declare_global("imported", I64)?;
        b.module().make_private(imported)?;
        b.ret(x)
    });
    assert_eq!(undefined.err().unwrap().kind(), &ErrorKind::Unfinished("imported".into()));
}

#[test]
fn signatures_are_lowered_as_the_psabi_says() {
    use Type::*;
    let mut m = ModuleBuilder::new();
    let mixed = m.struct_type("", &[I32, I32, F64]).unwrap();
    let floats = m.array_type(F32, 3).unwrap();
    let large = m.array_type(I8, 17).unwrap();
    let unaligned = m.packed_struct_type("", &[I8, I32]).unwrap();
    let [extended, wide, empty] =
        [&[F80][..], &[I128], &[]].map(|fields| m.struct_type("", fields).unwrap());
    let [quad, split, shared] =
        [F32, I64, wide].map(|other| m.union_type("", &[F128, other]).unwrap());
    let clash = m.union_type("", &[F80, I64]).unwrap();
    let mut declare = |name, result, params: &[Type]| {
        m.declare_function(name, &Signature::new(result, params)).unwrap();
    };
    declare("pieces", mixed, &[floats, empty, I8, Bool]);
    declare("memory", large, &[unaligned, clash]);
    declare("x87", extended, &[extended]);
    declare("quads", quad, &[split, shared]);
    declare("last_register", Void, &[I64, I64, I64, I64, I64, wide, mixed]);
    declare("hidden_pointer", large, &[I64, I64, I64, I64, I64, mixed]);
    declare("skipped_register", Void, &[I64, I64, I64, I64, I64, I128, mixed]);
    declare("vectors", empty, &[floats, floats, floats, F32, floats]);
    let text = m.finish().unwrap().to_string();
    let lines: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("declare ")).collect();
    insta::assert_snapshot!(lines.join("\n"), @r"
    { i64, double } @pieces(double, float, i8 signext, i1 zeroext)
    void @memory(ptr sret([17 x i8]) align 1, ptr byval([5 x i8]) align 8, ptr byval([16 x i8]) align 16)
    x86_fp80 @x87(ptr byval([16 x i8]) align 16)
    fp128 @quads(i64, double, i64, i64)
    void @last_register(i64, i64, i64, i64, i64, ptr byval([16 x i8]) align 16, i64, double)
    void @hidden_pointer(ptr sret([17 x i8]) align 1, i64, i64, i64, i64, i64, ptr byval([16 x i8]) align 8)
    void @skipped_register(i64, i64, i64, i64, i64, i128, i64, double)
    void @vectors(double, float, double, float, double, float, float, ptr byval([12 x i8]) align 8)
    ");
}

#[test]
fn misuse_is_an_error_and_leaves_the_builder_usable() {
    let mut stranger = ModuleBuilder::new();
    let their_type = stranger.struct_type("S", &[I64]).unwrap();
    let their_file = stranger.file("other");
    let their_function = stranger.declare_function("g", &Signature::new(I64, &[I64])).unwrap();
    let mut other = stranger.define_function(their_function).unwrap();
    let their_value = other.param(0).unwrap();
    let their_block = other.block("theirs");
    let their_variable = other.variable("v", I64).unwrap();

    let mut errors = Vec::new();
    let module = build(|b, x| {
        let half = b.float(Type::F64, 0.5)?;
        let here = b.current_block();
        let variable = b.variable("v", I64)?;
        let f = b.module().declare_function("f", &Signature::new(I64, &[I64]))?;
        let pair = b.module().struct_type("Pair", &[I64, I64])?;
        let global = b.module().declare_global("global", pair)?;
        errors.extend([
            b.binary(Operator::Add, x, half).err(),
            b.binary(Operator::Shl, half, half).err(),
            b.overflowing(Operator::Div, x, x).err(),
            b.convert(half, Type::Ptr).err(),
            b.bitcast(half, Type::I32).err(),
            b.intrinsic(Intrinsic::Sqrt, I64, &[x]).err(),
            b.int(Type::U8, 256).err(),
            b.param(1).err(),
            b.load(I64, x).err(),
            b.variable("nothing", Type::Void).err(),
            b.set(variable, half).err(),
            b.aggregate(pair, &[x]).err(),
            b.aggregate(pair, &[x, half]).err(),
            b.member_address(pair, x, 2).err(),
            b.extract(x, 0).err(),
            b.call(f, &[]).err(),
            b.call(f, &[half]).err(),
            b.call(global, &[]).err(),
            b.va_start().err(),
            b.branch(x, here, here).err(),
            b.switch(x, &[(1, here), (1, here)], here).err(),
            b.ret_void().err(),
            b.neg(their_value).err(),
            b.jump(their_block).err(),
            b.get(their_variable).err(),
            b.zero(their_type).err(),
            b.call(their_function, &[x]).err(),
            b.set_location(their_file, 1, 1).err(),
            b.module().declare_function("f", &Signature::new(I64, &[])).err(),
            b.module().declare_global("llvm.used", I64).err(),
            b.module().define_function(f).err(),
            b.module().define_global(global, &Data::Float(1.0)).err(),
            b.module().array_type(pair, u64::MAX).err(),
        ]);
        let file = b.module().file("main.x");
        b.set_location(file, 3, 7).and_then(|()| b.ret(x))?;
        errors.push(b.neg(x).err());
        Ok(())
    });
    assert_eq!(run(&module.unwrap(), 5), 5);
    let errors: Vec<_> = errors
        .into_iter()
        .map(|error| error.map_or("accepted".into(), |it| it.to_string()))
        .collect();
    insta::assert_snapshot!(errors.join("\n"), @r#"
    in `f`: the right operand must be `I64`, not `F64`
    in `f`: the left operand must be an integer, not `F64`
    in `f`: only `Add`, `Sub` and `Mul` are checked for overflow, not `Div`
    in `f`: the new type must be a scalar that `F64` converts to, not `Ptr`
    in `f`: the new type must be an integer or float of equal width, not `I32`
    in `f`: `llvm.sqrt` does not work on these types
    in `f`: 256 does not fit in `U8`
    in `f`: there is no parameter 1
    in `f`: the address must be `Ptr`, not `I64`
    in `f`: the type must be a scalar or aggregate, not `Void`
    in `f`: the variable's new value must be `I64`, not `F64`
    in `f`: `Pair` has 2 members, not 1
    in `f`: member 1 must be `I64`, not `F64`
    in `f`: `Pair` has no member 2
    in `f`: the type must be an aggregate, not `I64`
    in `f`: the call has 0 arguments for 1 parameters
    in `f`: argument 0 must be `I64`, not `F64`
    in `f`: `global` is not a function
    in `f`: the function is not variadic
    in `f`: the condition must be `Bool`, not `I64`
    in `f`: a `switch` has two cases for 1
    in `f`: the result must be `I64`, not `Void`
    in `f`: the value belongs to another function
    in `f`: the block belongs to another function
    in `f`: the variable belongs to another function
    in `f`: the type belongs to another module
    in `f`: the symbol belongs to another module
    in `f`: the file belongs to another module
    `f` is already declared as something else
    "llvm.used" cannot name a symbol
    `f` is already defined
    the type must be a float, not `Pair`
    the type is larger than the address space
    main.x:3:7: in `f`: block `start` has already ended
    "#);
}

#[test]
fn what_only_the_whole_can_show_is_an_error_at_finish() {
    let kind = |built: Result<Module>| built.err().unwrap().kind().clone();
    assert_eq!(kind(build(|_, _| Ok(()))), ErrorKind::Unterminated("start".into()));
    let bypassed = build(|b, x| {
        let [side, join] = ["side", "join"].map(|name| b.block(name));
        let file = b.module().file("main.x");
        b.convert(x, Type::Bool).and_then(|condition| b.branch(condition, side, join))?;
        let negated = b.switch_to(side).and_then(|()| b.neg(x))?;
        b.jump(join).and_then(|()| b.switch_to(join))?;
        b.set_location(file, 9, 1).and_then(|()| b.ret(negated))
    });
    assert_eq!(bypassed.as_ref().err().and_then(Error::location).map(|at| at.line), Some(9));
    assert_eq!(
        kind(bypassed),
        ErrorKind::NotDominated { defined: "side".into(), used: "join".into() }
    );
    let abandoned = build(|b, x| {
        let g = b.module().declare_function("g", &Signature::new(Type::Void, &[]))?;
        drop(b.module().define_function(g)?);
        b.ret(x)
    });
    assert_eq!(kind(abandoned), ErrorKind::Unfinished("g".into()));
}

proptest! {
    /// `build` verifies whatever is accepted.
    #[test]
    fn any_sequence_of_calls_gives_errors_or_valid_ir(calls in prop::collection::vec(any::<[u8; 4]>(), 0..200)) {
        let built = build(|b, x| {
            let module = b.module();
            let pair = module.struct_type("Pair", &[Type::Bool, Type::F64])?;
            let large = module.array_type(pair, 3)?;
            let empty = module.union_type("Empty", &[])?;
            let types = [Type::Void, Type::Bool, Type::I8, I64, Type::U128, Type::F32, Type::F80, Type::Ptr, pair, large, empty];
            let files = ["a", ""].map(|path| module.file(path));
            let mut values = vec![x, b.null()];
            let mut blocks = vec![b.current_block()];
            let mut variables = vec![b.variable("", I64)?];
            for [call, first, second, third] in calls.iter().map(|call| call.map(usize::from)) {
                let [v, w, ty] = [first % values.len(), second % values.len(), third % types.len()];
                let [v, w] = [values[v], values[w]];
                let ty = types[ty];
                let variable = variables[third % variables.len()];
                let [p, q] = [second, third].map(|at| blocks[at % blocks.len()]);
                let operator = [Operator::Add, Operator::Rem, Operator::Xor, Operator::Shr][third % 4];
                let made = match call % 26 {
                    0 => b.zero(ty),
                    1 => b.binary(operator, v, w),
                    2 => b.compare(Comparison::Less, v, w),
                    3 | 4 => b.convert(v, ty),
                    5 => b.bitcast(v, ty),
                    6 => b.load(ty, v),
                    7 => b.store(v, w).map(|()| v),
                    8 => b.extract(v, third as u64 % 3),
                    9 => b.insert(v, third as u64 % 2, w),
                    10 => b.select(v, w, w),
                    11 => b.call_indirect(&Signature::variadic(ty, &[v.ty()]), values[1], &[v, w]),
                    12 => b.va_arg(v, ty),
                    13 => b.element_address(ty, v, w),
                    14 => b.intrinsic(Intrinsic::ALL[(first + second) % Intrinsic::ALL.len()], v.ty(), &[v, w][..third % 3]),
                    15 => b.variable("v", ty).map(|variable| variables.push(variable)).map(|()| v),
                    16 | 17 => b.get(variable),
                    18 | 19 => b.set(variable, v).map(|()| v),
                    20 => b.set_location(files[first % 2], second as u32, 1).map(|()| v),
                    21 => b.branch(v, p, q).map(|()| v),
                    22 => b.switch_to(p).map(|()| v),
                    _ => {
                        let next = b.block("next");
                        blocks.push(next);
                        b.switch(v, &[(1, p)], next).or_else(|_| b.jump(next)).and(b.switch_to(next)).map(|()| v)
                    }
                };
                values.extend(made.ok());
            }
            for block in blocks {
                b.switch_to(block)?;
                if !b.is_terminated() {
                    b.ret(x)?;
                }
            }
            Ok(())
        });
        let error = built.err();
        prop_assert!(error.as_ref().is_none_or(|it| matches!(it.kind(), ErrorKind::NotDominated { .. })), "{:?}", error);
    }
}
