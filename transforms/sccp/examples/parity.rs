//! A lattice of one's own: which integers are even and which are odd.
//!
//! The solver does the rest. Here it proves that a counter stays even, and so that a branch is
//! never taken.

use gepard_analysis::Analyses;
use gepard_ir::{BinOp, CastOp, Constant, Context, Op, Type};
use gepard_sccp::{Lattice, Operation, Solver};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Parity {
    /// An integer of this type, and whether it is odd.
    Known(Type, bool),
    Either,
}

impl Lattice for Parity {
    const ANY: Self = Self::Either;

    fn of_constant(_cx: &Context, constant: Constant) -> Self {
        constant.as_int().map_or(Self::Either, |value| Self::Known(constant.ty(), value % 2 == 1))
    }

    /// An `i1` has no other bit, which is how parity decides branches.
    fn as_constant(self) -> Option<Constant> {
        if let Self::Known(Type::I1, odd) = self { Some(Constant::bool(odd)) } else { None }
    }

    fn join(self, _cx: &Context, other: Self) -> Self {
        if self == other { self } else { Self::Either }
    }

    fn evaluate(_cx: &Context, operation: Operation, operands: &[Self]) -> Self {
        use Parity::Known;
        match (operation.op, operands) {
            (Op::Binary(BinOp::Add | BinOp::Sub), &[Known(ty, a), Known(_, b)]) => {
                Known(ty, a != b)
            }
            (Op::Binary(BinOp::Mul), &[Known(ty, false), _] | &[_, Known(ty, false)]) => {
                Known(ty, false)
            }
            (Op::Cast(CastOp::Trunc), &[Known(_, odd)]) => Known(operation.ty, odd),
            _ => Self::Either,
        }
    }
}

const IR: &str = "
define i32 @count(i32 %n) {
entry:
  %step = mul i32 %n, 6
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %even ]
  %is_odd = trunc i32 %i to i1
  br i1 %is_odd, label %odd, label %even
odd:
  ret i32 -1
even:
  %next = add i32 %i, %step
  %more = icmp ult i32 %next, 1000
  br i1 %more, label %loop, label %exit
exit:
  ret i32 %next
}";

fn main() -> Result<(), gepard_ir::ReadError> {
    let mut module = gepard_ir::parse(IR)?;
    let mut solver = Solver::<Parity>::default();
    let mut analyses = Analyses::default();
    let (functions, cx) = module.functions_mut();
    for func in functions {
        analyses.invalidate();
        let facts = solver.solve_function(func, cx, &mut analyses);
        for inst in func.all_insts().filter(|&inst| func.ty(inst).is_int()) {
            println!("; {} is {:?}", func.show(cx, inst), facts.state(inst));
        }
        gepard_sccp::apply(func, cx, &mut analyses, &facts);
    }
    print!("{module}");
    Ok(())
}
