//! Numeric kernels, for the vectorizers: loops over arrays with branches, strides and recurrences, and
//! straight-line code that does nearly the same to several neighbouring elements.

use super::loops::{SPARE_ELEMENTS, element_at};
use super::{Template, template};
use crate::generate::Feature::{Floats, Vectors};
use crate::generate::memory::Region;
use crate::generate::operands::TOTAL_OPS;
use crate::generate::syntax::{F32, F64, I1, I8, I32, I64, Ty, Val};
use crate::generate::writer::Generator;

pub const TEMPLATES: &[Template] = &[
    template(array_kernel, 9, &["loop-vectorize", "loop-unswitch", "loop-forward"]),
    template(search, 2, &["loop-vectorize", "loop-unswitch"]),
    template(alike_stores, 4, &["slp-vectorize"]),
    template(alike_inserts, 6, &["slp-vectorize"]).needing(Vectors),
    template(alike_terms, 2, &["slp-vectorize"]),
    template(alike_accumulators, 2, &["slp-vectorize"]),
];

/// How deeply conditionals nest in a kernel.
const MAX_NESTING: u32 = 2;

fn element_type(g: &mut Generator) -> Ty {
    if g.has(Floats) && g.chance(25) {
        g.pick(&[F32, F64])
    } else {
        g.pick(&[I8, I8, Ty::Int(16), I32, I32, I64])
    }
}

/// An operation that is defined for all operands.
#[derive(Clone, Copy)]
enum Operation {
    Binary(&'static str),
    /// With a constant as its second operand.
    WithConstant(&'static str, i64),
    MinMax(&'static str),
    Abs,
    /// The first operand if a comparison of the two holds, and otherwise their sum.
    Select(&'static str),
}

impl Operation {
    fn random(g: &mut Generator, ty: Ty) -> Self {
        if ty.is_float() {
            return match g.below(4) {
                0 => Self::Select(g.pick(&["fcmp olt", "fcmp uge"])),
                _ => Self::Binary(g.pick(&["fadd", "fsub", "fmul"])),
            };
        }
        match g.below(12) {
            0..5 => Self::Binary(g.pick(TOTAL_OPS)),
            5..7 => Self::WithConstant(g.pick(&["lshr", "ashr", "shl"]), g.between(1, 7)),
            7 => Self::WithConstant(g.pick(&["and", "add", "mul"]), g.pick(&[3, 15, 127, -2])),
            8..10 => Self::MinMax(g.pick(&["smin", "smax", "umin", "umax"])),
            10 => Self::Abs,
            _ => Self::Select(g.pick(&["icmp slt", "icmp ugt", "icmp eq"])),
        }
    }

    fn apply(self, g: &mut Generator, left: Val, right: Val) -> Val {
        let ty = left.ty;
        match self {
            Self::Binary(op) => inst!(g, ty, "{op} {left:#}, {right}"),
            Self::WithConstant(op, number) => inst!(g, ty, "{op} {left:#}, {number}"),
            Self::MinMax(name) => g.intrinsic(ty, name, &[ty], &[left, right]),
            Self::Abs => g.intrinsic(ty, "abs", &[ty], &[left, Val::int(I1, 0)]),
            Self::Select(comparison) => {
                let holds = inst!(g, I1, "{comparison} {left:#}, {right}");
                let sum =
                    Self::Binary(if ty.is_float() { "fadd" } else { "add" }).apply(g, left, right);
                inst!(g, ty, "select {holds:#}, {left:#}, {sum:#}")
            }
        }
    }
}

/// Shows a number of any type to the world outside.
fn observe(g: &mut Generator, mut value: Val) {
    if value.ty.is_float() {
        let bits = Ty::Int(value.ty.bits());
        value = inst!(g, bits, "bitcast {:#} to {bits}", g.without_nan(value));
    }
    g.observe_integer(value);
}

fn comparison_of(g: &mut Generator, left: Val, right: Val) -> Val {
    if left.ty.is_float() {
        inst!(g, I1, "fcmp {} {left:#}, {right}", g.pick(&["olt", "oge", "une"]))
    } else {
        g.any_icmp(left, right)
    }
}

/// The arrays of a loop, which may overlap.
struct Kernel {
    element: Ty,
    /// The type of its arithmetic, which may be wider, as in C.
    computed: Ty,
    /// How many elements an iteration advances by.
    factor: u64,
    trips: u64,
    arrays: Vec<Region>,
    /// Whether every access goes from the last element down.
    is_reversed: bool,
}

impl Kernel {
    fn random(g: &mut Generator, trips: u64, factor: u64) -> Self {
        let element = element_type(g);
        let is_promoted = !element.is_float() && element != I64 && g.chance(50);
        let computed = if is_promoted { g.pick(&[I32, I32, I64]) } else { element };
        let size = (trips * factor + SPARE_ELEMENTS) * g.size_of(element);
        let count = g.count_between(1, 3);
        let arrays = g.draw_many(count, |g| {
            let mut array =
                if g.chance(40) { g.local_region(size) } else { g.writable_place(size) };
            array.base = g.maybe_opaque(30, array.base);
            array
        });
        Self { element, computed, factor, trips, arrays, is_reversed: g.chance(12) }
    }

    /// Element `index * factor + offset`.
    fn place(&self, g: &mut Generator, array: Region, index: Val, offset: u64) -> Region {
        let ty = index.ty;
        let mut position = index;
        if self.is_reversed {
            position = inst!(g, ty, "sub nsw {ty} {}, {position}", self.trips - 1);
        }
        if self.factor > 1 {
            position = inst!(g, ty, "mul nsw {position:#}, {}", self.factor);
        }
        if offset > 0 {
            position = inst!(g, ty, "add nsw {position:#}, {offset}");
        }
        element_at(g, array, g.size_of(self.element), position)
    }

    fn any_place(&self, g: &mut Generator, index: Val) -> Region {
        let array = g.pick(&self.arrays);
        let spread = if g.chance(70) { self.factor } else { self.factor + SPARE_ELEMENTS };
        let offset = g.below(spread);
        // Sometimes the same in every iteration.
        let index = if g.chance(4) { Val::int(index.ty, 0) } else { index };
        self.place(g, array, index, offset)
    }

    fn read(&self, g: &mut Generator, index: Val) -> Val {
        let place = self.any_place(g, index);
        let element = g.load(self.element, place);
        if self.computed == self.element { element } else { g.convert(element, self.computed) }
    }

    fn write(&self, g: &mut Generator, value: Val, place: Region) {
        let element = if value.ty == self.element { value } else { g.convert(value, self.element) };
        g.store(element, place);
    }

    /// Some statements, which add their results to `values`.
    fn statements(&self, g: &mut Generator, index: Val, values: &mut Vec<Val>, nesting: u32) {
        let most = if nesting == 0 { 6 } else { 2 };
        for _ in 0..g.count_between(1, most) {
            let left = values[values.len() - 1];
            let right = g.pick(values);
            match g.below(12) {
                0..2 => values.push(self.read(g, index)),
                2..7 => values.push(Operation::random(g, self.computed).apply(g, left, right)),
                7..10 if nesting < MAX_NESTING => {
                    let condition = comparison_of(g, left, right);
                    values.push(self.conditional(g, index, condition, values, nesting + 1));
                }
                10 if self.factor > 1 => {
                    let array = g.pick(&self.arrays);
                    for offset in 0..self.factor {
                        let place = self.place(g, array, index, offset);
                        let value = g.pick(values);
                        self.write(g, value, place);
                    }
                }
                _ => {
                    let place = self.any_place(g, index);
                    self.write(g, left, place);
                }
            }
        }
    }

    fn conditional(
        &self,
        g: &mut Generator,
        index: Val,
        condition: Val,
        values: &[Val],
        nesting: u32,
    ) -> Val {
        let common_target = g.chance(25).then(|| self.any_place(g, index));
        let arm = |g: &mut Generator| {
            let mut values = values.to_vec();
            self.statements(g, index, &mut values, nesting);
            let result = values[values.len() - 1];
            if let Some(place) = common_target {
                self.write(g, result, place);
            }
            vec![result]
        };
        if g.chance(50) {
            g.diamond(condition, &[self.computed], |g, _| arm(g))[0]
        } else {
            let otherwise = g.pick(values);
            g.triangle(condition, &[otherwise], arm)[0]
        }
    }

    /// Makes some of each array matter.
    fn offer_samples(&self, g: &mut Generator) {
        for &array in &self.arrays {
            for _ in 0..3 {
                let offset = g.below(self.trips * self.factor) * g.size_of(self.element);
                let sample = g.subregion(array, offset);
                let element = g.load(self.element, sample);
                observe(g, element);
            }
        }
    }
}

/// What a loop carries from one iteration to the next.
#[derive(Clone, Copy, PartialEq)]
enum Carried {
    Nothing,
    /// A value of the iteration before, which the body reads.
    Recurrence,
    /// A total, to which only some iterations add.
    ConditionalSum,
    /// An invariant, once a condition has held.
    AnyOf,
    /// The last index at which a condition held.
    LastIndex,
}

/// A loop whose body has any mixture of loads, arithmetic, conditionals and stores.
fn array_kernel(g: &mut Generator) {
    use Carried::{AnyOf, ConditionalSum, LastIndex, Nothing, Recurrence};
    let factor = g.pick(&[1, 1, 1, 1, 2, 2, 3, 4, 9]);
    let wanted = if factor > 2 { g.pick(&[6, 18]) } else { g.pick(&[6, 11, 19, 37]) };
    let count = g.trip_count(wanted);
    let kernel = Kernel::random(g, count.max, factor);
    let ty = kernel.computed;
    let carried = g.pick(&[
        Nothing,
        Nothing,
        Nothing,
        Recurrence,
        Recurrence,
        ConditionalSum,
        AnyOf,
        LastIndex,
    ]);
    let invariant = g.value(ty);
    let flag = g.condition();
    let carried_type = match carried {
        LastIndex => count.value.ty,
        AnyOf if g.chance(30) => I1,
        _ => ty,
    };
    let start = g.value(carried_type);
    let initial = if carried == Nothing { vec![] } else { vec![start] };
    let results = g.for_loop(count, &initial, |g, index, before| {
        let mut values = vec![invariant, kernel.read(g, index)];
        if carried == Recurrence {
            values.insert(g.index_below(3), before[0]);
        }
        kernel.statements(g, index, &mut values, 0);
        let last = values[values.len() - 1];
        if g.chance(70) {
            let place = kernel.any_place(g, index);
            kernel.write(g, last, place);
        }
        let other = g.pick(&values);
        let holds = comparison_of(g, last, other);
        match carried {
            Nothing => vec![],
            Recurrence => vec![if g.chance(50) { kernel.read(g, index) } else { other }],
            ConditionalSum => g.triangle(holds, before, |g| {
                vec![Operation::random(g, ty).apply(g, before[0], last)]
            }),
            AnyOf if start.ty == I1 => {
                let [first, second] = g.either_order(flag, before[0]);
                vec![inst!(g, I1, "select {:#}, {first:#}, {second:#}", g.pick(&[holds, flag]))]
            }
            AnyOf | LastIndex => {
                let chosen = if carried == AnyOf { invariant } else { index };
                let [first, second] = g.either_order(chosen, before[0]);
                vec![inst!(g, start.ty, "select {holds:#}, {first:#}, {second:#}")]
            }
        }
    });
    for result in results {
        observe(g, result);
    }
    kernel.offer_samples(g);
}

/// A loop that leaves as soon as an element passes a test, or at an invariant one.
fn search(g: &mut Generator) {
    let wanted = g.pick(&[11, 19, 37]);
    let count = g.trip_count(wanted);
    let factor = g.pick(&[1, 1, 1, 2]);
    let kernel = Kernel::random(g, count.max, factor);
    let wanted = g.value(kernel.computed);
    let invariant_test = g.condition();
    let done = g.block(&[count.value.ty]);
    g.scoped(|g| {
        g.for_loop(count, &[], |g, index, _| {
            for _ in 0..g.count_between(1, 2) {
                let element = kernel.read(g, index);
                let is_found = match g.below(5) {
                    0 => invariant_test,
                    1..4 if !element.ty.is_float() => {
                        let low_bits = inst!(g, element.ty, "and {element:#}, 15");
                        inst!(g, I1, "icmp eq {low_bits:#}, {}", g.below(16))
                    }
                    _ => comparison_of(g, element, wanted),
                };
                g.leave_if(is_found, done, &[index]);
            }
            if g.chance(10) {
                let place = kernel.any_place(g, index);
                kernel.write(g, wanted, place);
            }
            vec![]
        });
        g.jump(done, &[Val::int(count.value.ty, -1)]);
    });
    let position = g.enter(done)[0];
    observe(g, position);
}

/// Where the second operand of a step of [`Lanes`] comes from.
#[derive(Clone, Copy)]
enum Operand {
    /// The lane's element of an array, or that of a neighbour.
    Element {
        array: Region,
        is_swapped: bool,
    },
    Shared(Val),
    /// Another value for each lane.
    Any,
    /// What the neighbouring lane began with.
    Neighbour,
}

/// A computation that each of several lanes does, with small differences.
struct Lanes {
    ty: Ty,
    count: usize,
    arrays: Vec<Region>,
    steps: Vec<(Operation, Operand)>,
}

impl Lanes {
    fn random(g: &mut Generator, counts: &[usize]) -> Self {
        let ty = element_type(g);
        let count = g.pick(counts);
        let size = count as u64 * g.size_of(ty);
        let arrays = g.draw_many(2, |g| {
            let array = g.writable_place(size);
            Region { base: g.maybe_opaque(30, array.base), ..array }
        });
        let step_count = g.count_between(1, 4);
        let steps = g.draw_many(step_count, |g| {
            let operand = match g.below(8) {
                0..4 => Operand::Element { array: g.pick(&arrays), is_swapped: g.chance(20) },
                4..6 => Operand::Shared(g.value(ty)),
                6 => Operand::Any,
                _ => Operand::Neighbour,
            };
            (Operation::random(g, ty), operand)
        });
        Self { ty, count, arrays, steps }
    }

    fn neighbour(&self, lane: usize) -> usize {
        (lane ^ 1) % self.count
    }

    fn place(&self, g: &mut Generator, array: Region, lane: usize) -> Region {
        let offset = lane as u64 * g.size_of(self.ty);
        g.subregion(array, offset)
    }

    fn load_all(&self, g: &mut Generator) -> Vec<Val> {
        let array = g.pick(&self.arrays);
        let mut elements = Vec::new();
        for lane in 0..self.count {
            let place = self.place(g, array, lane);
            elements.push(g.load(self.ty, place));
        }
        elements
    }

    /// The result of one lane. Other code may get in the way, and read what is computed.
    fn compute(&self, g: &mut Generator, inputs: &[Val], lane: usize) -> Val {
        let mut value = inputs[lane];
        for &(operation, operand) in &self.steps {
            let mut other = match operand {
                Operand::Element { array, is_swapped } => {
                    let place =
                        self.place(g, array, if is_swapped { self.neighbour(lane) } else { lane });
                    g.load(self.ty, place)
                }
                Operand::Shared(shared) => shared,
                Operand::Any => g.value(self.ty),
                Operand::Neighbour => inputs[self.neighbour(lane)],
            };
            let operation = match operation {
                Operation::Binary("add") if g.chance(20) => Operation::Binary("sub"),
                Operation::Binary("fadd") if g.chance(20) => Operation::Binary("fsub"),
                _ => operation,
            };
            if g.chance(15) {
                std::mem::swap(&mut value, &mut other);
            }
            value = operation.apply(g, value, other);
            if g.chance(12) {
                g.offer(value);
            }
        }
        if g.chance(8) {
            g.any_templates(1);
        }
        value
    }

    fn compute_all(&self, g: &mut Generator, inputs: &[Val]) -> Vec<Val> {
        (0..self.count).map(|lane| self.compute(g, inputs, lane)).collect()
    }
}

/// Stores to neighbouring elements, each after its computation or all at the end.
fn alike_stores(g: &mut Generator) {
    let lanes = Lanes::random(g, &[2, 2, 3, 4, 4, 8]);
    let target = g.pick(&lanes.arrays);
    let inputs = lanes.load_all(g);
    let early_results = g.chance(50).then(|| lanes.compute_all(g, &inputs));
    let mut order: Vec<usize> = (0..lanes.count).collect();
    if g.chance(25) {
        order.reverse();
    }
    for lane in order {
        let result = match &early_results {
            Some(results) => results[lane],
            None => lanes.compute(g, &inputs, lane),
        };
        let place = lanes.place(g, target, lane);
        g.store(result, place);
    }
    let lane = g.index_below(lanes.count);
    let sample = lanes.place(g, target, lane);
    let element = g.load(lanes.ty, sample);
    observe(g, element);
}

/// Vectors that are put together from the results of all lanes, each computed from the one before.
fn alike_inserts(g: &mut Generator) {
    let lanes = Lanes::random(g, &[2, 2, 4, 4, 8]);
    let vector_of = if lanes.ty.is_float() { Ty::FloatVector } else { Ty::IntVector };
    let ty = vector_of(lanes.count as u32, lanes.ty.bits());
    let mut values = lanes.load_all(g);
    for _ in 0..g.between(1, 2) {
        let results = lanes.compute_all(g, &values);
        let mut vector = g.constant(ty);
        let mut steps = Vec::new();
        for (lane, result) in results.into_iter().enumerate() {
            vector = inst!(g, ty, "insertelement {vector:#}, {result:#}, i32 {lane}");
            steps.push(vector);
        }
        for (lane, value) in values.iter_mut().enumerate() {
            let source = if g.chance(5) { steps[lane] } else { vector };
            *value = inst!(g, lanes.ty, "extractelement {source:#}, i32 {lane}");
        }
    }
    for value in values {
        observe(g, value);
    }
}

/// A chain of one operation over the results of all lanes, or over comparisons of them.
fn alike_terms(g: &mut Generator) {
    let lanes = Lanes::random(g, &[4, 5, 8, 16]);
    let inputs = lanes.load_all(g);
    let mut terms = lanes.compute_all(g, &inputs);
    let combine = if lanes.ty.is_float() || g.chance(25) {
        let limit = g.value(lanes.ty);
        let comparison =
            if lanes.ty.is_float() { "fcmp olt" } else { g.pick(&["icmp eq", "icmp ult"]) };
        terms = g.draw_each(&terms, |g, term| inst!(g, I1, "{comparison} {term:#}, {limit}"));
        Operation::Binary(g.pick(&["or", "and", "xor"]))
    } else if g.chance(30) {
        Operation::MinMax(g.pick(&["smin", "smax", "umin", "umax"]))
    } else {
        Operation::Binary(g.pick(&["add", "add", "or", "and", "xor"]))
    };
    let mut total = terms[0];
    for &term in &terms[1..] {
        total = combine.apply(g, total, term);
    }
    observe(g, total);
}

/// A loop that carries a value for each lane.
fn alike_accumulators(g: &mut Generator) {
    let lanes = Lanes::random(g, &[2, 2, 3, 4]);
    let count = g.trip_count(3);
    let initial = lanes.load_all(g);
    let target = g.chance(40).then(|| g.pick(&lanes.arrays));
    let results = g.for_loop(count, &initial, |g, _, carried| {
        for (lane, &value) in carried.iter().enumerate() {
            if let Some(target) = target {
                let place = lanes.place(g, target, lane);
                g.store(value, place);
            }
        }
        lanes.compute_all(g, carried)
    });
    for result in results {
        observe(g, result);
    }
}
