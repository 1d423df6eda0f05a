//! What each value of a loop becomes, found by walking back from its stores and reductions.

use gepard_analysis::scev::Expr;
use gepard_edit::expand::Expander;
use gepard_ir::{CastOp, Function, Intrinsic, Op, Type, Value};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::quotient::Quotient;
use super::reduction::Reduction;
use crate::fast_path::Straight;
use crate::region::is_inside;

/// The most that the first value of an address or a counter may cost.
const MAX_START_COST: u32 = 16;

/// A load or store, and how its address moves.
#[derive(Clone, Copy)]
pub struct Stream {
    pub inst: Value,
    pub is_store: bool,
    pub element: Type,
    /// The address in the first iteration.
    pub start: Expr,
    /// The bytes per iteration: the size of an element, its negation, or 0.
    pub step: i64,
}

/// How a vector is made.
#[derive(Clone, Copy)]
pub enum Recipe {
    /// By the same operation on the vectors of its operands.
    Lanewise,
    /// By counting from a start, in steps of a constant.
    Sequence(Expr, i64),
    /// By what stands in for a division.
    Quotient(Quotient),
    /// By the stream at this position.
    Memory(usize),
}

/// What a phi of the header is.
pub enum Carried {
    /// A counter with this step.
    Counter(Expr),
    Reduction(Reduction),
}

pub struct Plan {
    pub old: Straight,
    /// One for each phi of the old loop.
    pub carried: SmallVec<[Carried; 4]>,
    /// The values that become vectors, and the stores, in program order.
    pub recipes: Vec<(Value, Recipe)>,
    /// From the last in program order to the first.
    pub streams: Vec<Stream>,
}

impl Plan {
    pub fn new(editor: &mut Expander<'_>, old: Straight) -> Option<Self> {
        let carried = old
            .phis
            .iter()
            .map(|&phi| classify(editor, &old, phi))
            .collect::<Option<SmallVec<_>>>()?;
        let mut needed: FxHashSet<Value> = FxHashSet::default();
        for (&phi, carried) in old.phis.iter().zip(&carried) {
            needed.extend(
                matches!(carried, Carried::Reduction(_)).then(|| old.next(editor.func, phi)),
            );
        }
        let mut plan = Self { old, carried, recipes: Vec::new(), streams: Vec::new() };
        let values: Vec<Value> = plan.old.phis.iter().chain(&plan.old.body).copied().collect();
        for &value in values.iter().rev() {
            if needed.contains(&value) || has_effect(editor, value) {
                plan.add_recipe(editor, value, &mut needed)?;
            }
        }
        plan.recipes.reverse();
        (!plan.recipes.is_empty()).then_some(plan)
    }

    /// Whether the lanes may hold the iterations in either order, so that descending accesses need
    /// no reversal.
    pub fn only_descends(&self) -> bool {
        let counts = self.recipes.iter().any(|(_, recipe)| matches!(recipe, Recipe::Sequence(..)));
        !counts && self.streams.iter().all(|stream| stream.step <= 0)
    }

    pub fn reductions(&self) -> impl Iterator<Item = &Reduction> {
        self.carried.iter().filter_map(|carried| {
            if let Carried::Reduction(found) = carried { Some(found) } else { None }
        })
    }

    fn add_recipe(
        &mut self,
        editor: &mut Expander<'_>,
        value: Value,
        needed: &mut FxHashSet<Value>,
    ) -> Option<()> {
        let (op, id) = (editor.func.op(value), self.old.id);
        let recipe = match op {
            Op::Phi if self.reductions().any(|reduction| reduction.phi == value) => return Some(()),
            Op::Load(_) | Op::Store(_) => {
                self.streams.push(as_stream(editor, &self.old, value)?);
                Recipe::Memory(self.streams.len() - 1)
            }
            _ if !is_lane(editor.func.ty(value)) => return None,
            // A lane holds only its share, so what scalar evolution knows of the whole is untrue of
            // it.
            _ if self.reductions().any(|reduction| reduction.members.contains(&value)) => {
                is_lanewise(op).then_some(Recipe::Lanewise)?
            }
            _ if let Some(quotient) = Quotient::of(editor, value) => Recipe::Quotient(quotient),
            _ => as_sequence(editor, &self.old, value)
                .or(is_lanewise(op).then_some(Recipe::Lanewise))?,
        };
        if !matches!(recipe, Recipe::Sequence(..)) {
            for operand in lane_operands(editor.func, value) {
                is_lane(editor.func.ty(operand)).then_some(())?;
                needed.extend(is_inside(editor.func, editor.flow, id, operand).then_some(operand));
            }
        }
        self.recipes.push((value, recipe));
        Some(())
    }
}

fn classify(editor: &mut Expander<'_>, old: &Straight, phi: Value) -> Option<Carried> {
    match editor.scev().affine(phi, old.id) {
        Some(affine) => editor.cost(affine.step).map(|_| Carried::Counter(affine.step)),
        None => Reduction::of(editor.func, old, phi).map(Carried::Reduction),
    }
}

/// A hint may be left out of the new loop; so may whatever only decides an exit, since none is
/// taken there.
fn has_effect(editor: &Expander<'_>, inst: Value) -> bool {
    let is_hint = matches!(
        editor.func.op(inst),
        Op::Intrinsic(Intrinsic::Assume | Intrinsic::NoAliasScopeDecl, ..)
    );
    !is_hint && editor.func.has_side_effects(editor.cx, inst)
}

fn as_stream(editor: &mut Expander<'_>, old: &Straight, inst: Value) -> Option<Stream> {
    let (access, operand) = editor.func.op(inst).access()?;
    let is_store = operand == 1;
    let element = editor.func.ty(if is_store { editor.func.operand(inst, 0) } else { inst });
    (access.is_plain() && is_lane(element) && element != Type::I1).then_some(())?;
    let size =
        Some(editor.cx.store_size(element)).filter(|&size| size == editor.cx.size_of(element))?;
    let pointer = editor.func.operand(inst, operand);
    let mut scev = editor.scev();
    let address = scev.seen_from(pointer, old.header)?;
    let (start, step) = match scev.affine_in(address, old.id) {
        Some(affine) => {
            (affine.start, scev.as_signed(affine.step).filter(|step| step.unsigned_abs() == size)?)
        }
        None => (Some(address).filter(|_| !is_store && scev.is_invariant(address, old.id))?, 0),
    };
    (editor.cost(start)? <= MAX_START_COST).then_some(Stream {
        inst,
        is_store,
        element,
        start,
        step,
    })
}

fn as_sequence(editor: &mut Expander<'_>, old: &Straight, value: Value) -> Option<Recipe> {
    let affine = editor.scev().affine(value, old.id)?;
    editor.cost(affine.start).filter(|&cost| cost <= MAX_START_COST)?;
    Some(Recipe::Sequence(affine.start, editor.exprs().as_signed(affine.step)?))
}

fn is_lane(ty: Type) -> bool {
    matches!(ty, Type::I1 | Type::I8 | Type::I16 | Type::I32 | Type::I64 | Type::F32 | Type::F64)
}

fn is_lanewise(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Binary(_) | Op::FNeg | Op::ICmp(_) | Op::FCmp(_) | Op::Select | Op::Freeze => true,
        Op::Cast(op) => !matches!(op, CastOp::PtrToInt | CastOp::PtrToAddr),
        Op::Intrinsic(intrinsic, ..) => {
            matches!(
                intrinsic,
                Abs | SMax | SMin | UMax | UMin | SAddSat | UAddSat | SSubSat | USubSat
            ) || matches!(intrinsic, FShl | FShr | FAbs | Sqrt | FMulAdd)
        }
        _ => false,
    }
}

/// The operands of an instruction that become vectors with it.
pub fn lane_operands(func: &Function, inst: Value) -> impl Iterator<Item = Value> {
    let (skipped, count) = match func.op(inst) {
        Op::Load(_) => (0, 0),
        Op::Store(_) => (0, 1),
        Op::Intrinsic(Intrinsic::Abs, ..) => (1, 1),
        Op::Intrinsic(..) => (1, usize::MAX),
        _ => (0, usize::MAX),
    };
    func.operands(inst).skip(skipped).take(count)
}
