//! The default programs tell a right lowering of `getelementptr` from three that are nearly right.

use gepard_ir::{BinOp, Builder, CastOp, Context, Flags, Function, Module, Op, Type, Value};
use gepard_testkit::{Profile, programs};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// How many programs it may take to show a bug.
const PROGRAMS: usize = 60;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Bug {
    ZeroExtendsIndex,
    /// Takes `inbounds` to mean that no index is negative.
    MultipliesWithNuw,
    StepsByStoreSize,
}

/// Turns each scalar `getelementptr` into one over bytes.
fn lower(module: &mut Module, bug: Option<Bug>) {
    let (functions, cx) = module.functions_mut();
    for func in functions {
        for inst in func.all_insts().collect::<Vec<_>>() {
            if let Op::Gep(element) = func.op(inst)
                && func.ty(inst).is_pointer()
            {
                lower_gep(func, cx, inst, element, bug);
            }
        }
    }
}

fn lower_gep(func: &mut Function, cx: &Context, gep: Value, mut element: Type, bug: Option<Bug>) {
    let operands: Vec<_> = func.operands(gep).collect();
    let index_type = cx.layout().index_type(func.ty(gep));
    let extension = if bug == Some(Bug::ZeroExtendsIndex) { CastOp::ZExt } else { CastOp::SExt };
    let claims_nuw =
        bug == Some(Bug::MultipliesWithNuw) && func.flags(gep).contains(Flags::INBOUNDS);
    let product_flags = if claims_nuw { Flags::NUW } else { Flags::NONE };
    let mut builder = Builder::before(func, cx, gep);
    let mut address = operands[0];
    for (position, &index) in operands[1..].iter().enumerate() {
        if position > 0 && element.is_struct() {
            let (field, offset) = cx.member(element, builder.func.as_int(index).unwrap()).unwrap();
            address = builder.offset(Flags::NONE, address, offset as i64);
            element = field;
            continue;
        }
        if position > 0 {
            element = cx.as_sequence(element).unwrap().0;
        }
        let stride = if bug == Some(Bug::StepsByStoreSize) {
            cx.store_size(element)
        } else {
            cx.size_of(element)
        };
        let stride = builder.int(index_type, stride as i64);
        let index = builder.resize(extension, index, index_type);
        let bytes = builder.binary(BinOp::Mul, product_flags, index, stride);
        address = builder.gep(Type::I8, Flags::NONE, address, &[bytes]);
    }
    func.replace(gep, address);
}

/// What the first program that the lowering changes says, if there is one.
fn first_mismatch(bug: Option<Bug>) -> Option<String> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() });
    let strategy = programs(Profile::default());
    for _ in 0..PROGRAMS {
        let program = strategy.new_tree(&mut runner).unwrap().current();
        if let Err(mismatch) = program.survives(|module| lower(module, bug)) {
            assert!(!mismatch.0.contains("invalid IR"), "{mismatch}");
            return Some(format!("{mismatch}{program:?}"));
        }
    }
    None
}

#[test]
fn a_right_lowering_passes() {
    assert_eq!(first_mismatch(None), None);
}

#[test]
fn zero_extending_a_narrow_index_is_found() {
    assert!(first_mismatch(Some(Bug::ZeroExtendsIndex)).is_some());
}

#[test]
fn nuw_on_index_times_stride_is_found() {
    assert!(first_mismatch(Some(Bug::MultipliesWithNuw)).is_some());
}

#[test]
fn the_store_size_for_the_stride_is_found() {
    assert!(first_mismatch(Some(Bug::StepsByStoreSize)).is_some());
}
