//! Writes the vector loop.

use gepard_analysis::scev::Expr;
use gepard_edit::expand::{Expander, advance};
use gepard_ir::{
    BinOp, Builder, CastOp, Constant, Context, Flags, Function, KnownMd, MdKind, Op, Position,
    Type, Value,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Decision;
use super::cost::Width;
use super::plan::{Carried, Plan, Recipe, Stream, lane_operands};
use super::reduction::Reduction;
use crate::fast_path::{FastPath, Shares};

/// All that the vector loop needs from scalar evolution, as values in the preheader.
pub struct Inputs {
    shares: Shares,
    /// The starts of sequences and the steps of counters.
    values: FxHashMap<Expr, Value>,
    /// The first address of each stream, as a pointer that neighbours share and a number of bytes.
    starts: Vec<(Value, i64)>,
}

impl Inputs {
    pub fn expand(
        editor: &mut Expander<'_>,
        Decision { plan, dependences, width }: &Decision,
    ) -> Self {
        let entry = editor.func.terminator(plan.old.preheader);
        let is_safe = dependences.expand(editor, width.lanes, entry);
        let shares = plan.old.share_out(editor, width.lanes * width.parts, is_safe);
        let firsts = plan.recipes.iter().filter_map(|entry| {
            if let Recipe::Sequence(start, _) = entry.1 { Some(start) } else { None }
        });
        let steps = plan.carried.iter().filter_map(|carried| {
            if let Carried::Counter(step) = *carried { Some(step) } else { None }
        });
        let values = firsts.chain(steps).map(|expr| (expr, editor.expand(expr, entry))).collect();
        let split = |stream: &Stream| {
            let offset =
                i32::try_from(editor.exprs().constant_part(stream.start)).map_or(0, i64::from);
            let base = editor.scev().offset(stream.start, -offset);
            (editor.expand(base, entry), offset)
        };
        Self { shares, values, starts: plan.streams.iter().map(split).collect() }
    }
}

pub fn emit(
    func: &mut Function,
    cx: &Context,
    Decision { plan, width, .. }: &Decision,
    inputs: Inputs,
) {
    let path = FastPath::begin(func, cx, &plan.old, inputs.shares);
    let builder = Builder::at_end(func, cx, path.body);
    let (vectors, pointers) = Default::default();
    let mut widener =
        Widener { builder, plan, inputs: &inputs, path: &path, width: *width, vectors, pointers };
    let mut shares: Vec<SmallVec<[Value; 2]>> =
        plan.reductions().map(|_| SmallVec::new()).collect();
    for part in 0..width.parts {
        let phis: SmallVec<[Value; 2]> =
            plan.reductions().map(|reduction| widener.begin_share(reduction)).collect();
        plan.recipes.iter().for_each(|&(inst, recipe)| widener.widen(inst, recipe, part));
        for ((reduction, phi), shares) in plan.reductions().zip(phis).zip(&mut shares) {
            let next = widener.vectors[&plan.old.next(widener.builder.func, reduction.phi)];
            widener.builder.func.add_incoming(phi, next, path.body);
            shares.push(next);
        }
    }
    let results = widener.results(shares);
    path.finish(func, cx, &plan.old, &results);
}

struct Widener<'a> {
    builder: Builder<'a>,
    plan: &'a Plan,
    inputs: &'a Inputs,
    path: &'a FastPath,
    width: Width,
    /// The vector of each value, in the part being written.
    vectors: FxHashMap<Value, Value>,
    /// Where a base with a step has got to when the body begins.
    pointers: FxHashMap<(Value, i64), Value>,
}

impl<'a> Widener<'a> {
    fn vector_of(&self, lane: Type) -> Type {
        Type::vector(lane, self.width.lanes).expect("the plan has only plain lanes")
    }

    /// Builds in the block before the loop.
    fn ahead<T>(&mut self, build: impl FnOnce(&mut Builder<'a>) -> T) -> T {
        self.builder.position = Position::End(self.path.ahead);
        let built = build(&mut self.builder);
        self.builder.position = Position::End(self.path.body);
        built
    }

    fn splat(&mut self, scalar: Value) -> Value {
        let (ty, lanes) = (self.vector_of(self.builder.func.ty(scalar)), self.width.lanes);
        if let Some(number @ (Constant::Int(..) | Constant::Float(..))) =
            self.builder.func.as_constant(scalar)
        {
            return self.builder.constant(self.builder.cx.splat(ty, number));
        }
        self.ahead(|builder| {
            let unused = builder.func.poison(ty);
            let first = builder.insert_lane(unused, scalar, 0);
            builder.shuffle(first, unused, &vec![Some(0); lanes as usize])
        })
    }

    /// The vector of an operand. One that has none yet comes from outside the loop.
    fn vector(&mut self, value: Value) -> Value {
        if !self.vectors.contains_key(&value) {
            let splat = self.splat(value);
            self.vectors.insert(value, splat);
        }
        self.vectors[&value]
    }

    fn begin_share(&mut self, reduction: &Reduction) -> Value {
        let identity =
            self.builder.constant(reduction.identity(self.builder.func.ty(reduction.phi)));
        let empty = self.splat(identity);
        let phi = self.builder.phi(self.builder.func.ty(empty), &[(empty, self.path.ahead)]);
        self.vectors.insert(reduction.phi, phi);
        phi
    }

    fn widen(&mut self, inst: Value, recipe: Recipe, part: u32) {
        self.builder.location = self.builder.func.location(inst);
        let vector = match recipe {
            Recipe::Lanewise => self.lanewise(inst),
            Recipe::Quotient(quotient) => {
                let dividend = self.vector(self.builder.func.operand(inst, 0));
                quotient.emit(&mut self.builder, dividend)
            }
            Recipe::Sequence(start, step) if part == 0 => {
                self.begin_sequence(self.inputs.values[&start], step)
            }
            Recipe::Sequence(_, step) => {
                self.plus(self.vectors[&inst], step.wrapping_mul(self.width.lanes.into()))
            }
            Recipe::Memory(position) if self.plan.streams[position].step != 0 => {
                self.access(position, part)
            }
            Recipe::Memory(position) if part == 0 => self.load_once(position),
            Recipe::Memory(_) => return,
        };
        self.vectors.insert(inst, vector);
    }

    fn lanewise(&mut self, inst: Value) -> Value {
        let scalars: SmallVec<[Value; 3]> = lane_operands(self.builder.func, inst).collect();
        let mut operands: SmallVec<[Value; 3]> =
            scalars.into_iter().map(|operand| self.vector(operand)).collect();
        let (func, is_reordered) = (
            &*self.builder.func,
            self.plan.reductions().any(|found| found.members.contains(&inst)),
        );
        let flags = if is_reordered { func.flags(inst) & Flags::FAST } else { func.flags(inst) };
        let ty = self.vector_of(func.ty(inst));
        let Op::Intrinsic(intrinsic, ..) = func.op(inst) else {
            return self.builder.inst(func.op(inst), ty, flags, &operands);
        };
        operands.extend(func.operands(inst).skip(1 + operands.len()));
        let call = self.builder.intrinsic(intrinsic, ty, &operands);
        self.builder.func.set_flags(call, flags);
        call
    }

    fn plus(&mut self, vector: Value, amount: i64) -> Value {
        let amount = self.builder.int(self.builder.func.ty(vector), amount);
        self.builder.binary(BinOp::Add, Flags::NONE, vector, amount)
    }

    fn begin_sequence(&mut self, start: Value, step: i64) -> Value {
        let (lane, cx, Width { lanes, parts }) =
            (self.builder.func.ty(start), self.builder.cx, self.width);
        let offsets: Vec<Constant> =
            (0..lanes).map(|index| cx.int(lane, step.wrapping_mul(index.into()))).collect();
        let (ty, start) = (self.vector_of(lane), self.splat(start));
        let offsets = self.builder.constant(cx.aggregate(ty, &offsets));
        let first = self.ahead(|builder| builder.binary(BinOp::Add, Flags::NONE, start, offsets));
        let phi = self.builder.phi(ty, &[(first, self.path.ahead)]);
        let next = self.plus(phi, step.wrapping_mul((lanes * parts).into()));
        self.builder.func.add_incoming(phi, next, self.path.body);
        phi
    }

    /// A load from a fixed address, which no store of the loop can reach once the checks have
    /// passed.
    fn load_once(&mut self, position: usize) -> Value {
        let (Stream { inst, element, .. }, (base, offset)) =
            (self.plan.streams[position], self.inputs.starts[position]);
        let scalar = self.ahead(|builder| {
            let pointer = builder.offset(Flags::NONE, base, offset);
            builder.inst(builder.func.op(inst), element, Flags::NONE, &[pointer])
        });
        self.splat(scalar)
    }

    fn access(&mut self, position: usize, part: u32) -> Value {
        let (stream, (base, offset)) = (self.plan.streams[position], self.inputs.starts[position]);
        let Stream { inst, element, step, .. } = stream;
        let lowest_lane = part * self.width.lanes + if step < 0 { self.width.lanes - 1 } else { 0 };
        let current = self.pointer(base, step);
        let pointer =
            self.builder.offset(Flags::NONE, current, offset + step * i64::from(lowest_lane));
        let op = self.builder.func.op(inst);
        let access = match stream.is_store {
            true => {
                let value = self.vector(self.builder.func.operand(inst, 0));
                let value = self.in_memory_order(value, step);
                self.builder.inst(op, Type::VOID, Flags::NONE, &[value, pointer])
            }
            false => self.builder.inst(op, self.vector_of(element), Flags::NONE, &[pointer]),
        };
        let (func, cx) = (&mut *self.builder.func, self.builder.cx);
        let tags = cx.filter_attachments(func.attachments(inst), |kind, _| {
            kind == MdKind::Known(KnownMd::Tbaa)
        });
        func.set_attachments(access, tags);
        if stream.is_store { access } else { self.in_memory_order(access, step) }
    }

    fn pointer(&mut self, base: Value, step: i64) -> Value {
        *self.pointers.entry((base, step)).or_insert_with(|| {
            let (builder, index_type) =
                (&mut self.builder, |b: &Builder<'_>| b.cx.layout().index_type(b.func.ty(base)));
            let mut index = builder.resize(CastOp::ZExt, self.path.index, index_type(builder));
            if step < 0 {
                let zero = builder.int(index_type(builder), 0);
                index = builder.binary(BinOp::Sub, Flags::NONE, zero, index);
            }
            builder.gep(
                builder.cx.array_type(Type::I8, step.unsigned_abs()),
                Flags::NONE,
                base,
                &[index],
            )
        })
    }

    fn in_memory_order(&mut self, vector: Value, step: i64) -> Value {
        if step > 0 || self.plan.only_descends() {
            return vector;
        }
        let mask: SmallVec<[_; 32]> = (0..self.width.lanes).rev().map(Some).collect();
        let unused = self.builder.func.poison(self.builder.func.ty(vector));
        self.builder.shuffle(vector, unused, &mask)
    }

    /// What each phi of the old loop has come to after the vector loop.
    fn results(mut self, shares: Vec<SmallVec<[Value; 2]>>) -> SmallVec<[Value; 4]> {
        let (builder, old, mut shares) = (&mut self.builder, &self.plan.old, shares.into_iter());
        builder.position = Position::End(self.path.middle);
        let result = |(&phi, carried): (&Value, &Carried)| {
            let start = old.start(builder.func, phi);
            match carried {
                Carried::Reduction(reduction) => {
                    reduction.total(builder, start, &shares.next().expect("each has its shares"))
                }
                Carried::Counter(step) => {
                    let step = self.inputs.values[step];
                    let taken = builder.resize(
                        CastOp::ZExt,
                        self.inputs.shares.taken,
                        builder.func.ty(step),
                    );
                    let is_unit = builder.func.as_int(step) == Some(1);
                    let distance = if is_unit {
                        taken
                    } else {
                        builder.binary(BinOp::Mul, Flags::NONE, taken, step)
                    };
                    if builder.func.as_int(start) == Some(0) {
                        distance
                    } else {
                        advance(builder, start, distance)
                    }
                }
            }
        };
        old.phis.iter().zip(&self.plan.carried).map(result).collect()
    }
}
