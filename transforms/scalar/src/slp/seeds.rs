//! Finds the scalars from which trees grow, in one sweep that needs no analysis. Most functions end
//! there.

use gepard_analysis::Address;
use gepard_edit::Eagerness;
use gepard_edit::lanes::{is_lane_type, is_lanewise, widened_operands};
use gepard_ir::{BinOp, Block, Context, Flags, Function, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::tree::is_alike;
use super::{MAX_LANES, MIN_REDUCTION_LANES, Vectorizer};

/// How many runs of stores are open at a time. A store is compared with each.
const MAX_OPEN_RUNS: usize = 8;
/// The most terms of a reduction that are looked at.
const MAX_TERMS: usize = 64;
/// The fewest lanes for which copying or filling alone is worth a vector. A wide load has to wait if
/// narrow stores have only just written its bytes.
const MIN_LANES_TO_MOVE: usize = 4;

pub enum Seed {
    /// Stores of one type to adjacent addresses, from the lowest up.
    Stores(Vec<Value>),
    /// Phis of one block and type whose last operands are alike.
    Phis(Vec<Value>),
    /// The `insertelement`s that fill each lane of a vector, in the order of the lanes.
    Inserts(Vec<Value>),
    /// An operation that may be the last of a reduction.
    Reduction(Value),
}

/// Stores of one type, at constant distances from one address.
struct StoreRun {
    address: Address,
    ty: Type,
    /// With their distances in bytes.
    stores: SmallVec<[(i64, Value); 4]>,
}

/// Stores come first, since their trees save the most. Reductions come last, each before its parts.
pub fn find(func: &Function, cx: &Context, eagerness: Eagerness) -> Vec<Seed> {
    let mut stores = Vec::new();
    let mut inserts = Vec::new();
    let mut phis = Vec::new();
    let mut reductions = Vec::new();
    let mut in_block: SmallVec<[Value; 16]> = SmallVec::new();
    for block in func.blocks() {
        in_block.clear();
        for inst in func.insts(block) {
            match func.op(inst) {
                Op::Store(access)
                    if access.is_plain() && is_packable(cx, func.ty(func.operand(inst, 0))) =>
                {
                    in_block.push(inst);
                }
                Op::InsertElement => inserts.extend(insert_seed(func, cx, inst)),
                Op::Binary(_) | Op::Intrinsic(..) if may_end_reduction(func, inst) => {
                    reductions.push(Seed::Reduction(inst));
                }
                _ => {}
            }
        }
        if in_block.len() >= 2 {
            add_store_seeds(func, cx, &in_block, eagerness, &mut stores);
        }
        add_phi_seeds(func, block, eagerness, &mut phis);
    }
    stores.into_iter().chain(inserts).chain(phis).chain(reductions.into_iter().rev()).collect()
}

/// Whether an array of this type is laid out like a vector of it.
pub fn is_packable(cx: &Context, ty: Type) -> bool {
    is_lane_type(ty) && ty != Type::I1 && cx.store_size(ty) == cx.size_of(ty)
}

/// A quick test of the values that some stores write: all are computed, or there are many.
pub fn is_promising(func: &Function, values: &[Value], eagerness: Eagerness) -> bool {
    let is_computed = |&value: &Value| is_lanewise(func.op(value)) || func.op(value) == Op::Phi;
    let is_moved =
        |&value: &Value| func.is_constant(value) || matches!(func.op(value), Op::Load(_));
    eagerness == Eagerness::Force
        || values.iter().all(is_computed)
        || (values.len() >= MIN_LANES_TO_MOVE && values.iter().all(is_moved))
}

fn add_store_seeds(
    func: &Function,
    cx: &Context,
    stores: &[Value],
    eagerness: Eagerness,
    seeds: &mut Vec<Seed>,
) {
    let mut runs: SmallVec<[StoreRun; MAX_OPEN_RUNS]> = SmallVec::new();
    for &store in stores {
        let [value, pointer] = func.unpack(store);
        let address = Address::of(func, cx, pointer);
        let ty = func.ty(value);
        let found = runs.iter().enumerate().find_map(|(index, run)| {
            address.distance_from(&run.address).filter(|_| run.ty == ty).map(|bytes| (index, bytes))
        });
        let closed = match found {
            // A second store to one place begins a new round of them.
            Some((index, bytes)) if runs[index].has_recent_store_at(bytes) => Some(index),
            Some((index, bytes)) => {
                runs[index].stores.push((bytes, store));
                continue;
            }
            None => (runs.len() == MAX_OPEN_RUNS).then_some(0),
        };
        if let Some(index) = closed {
            runs.remove(index).split_into(func, cx, eagerness, seeds);
        }
        runs.push(StoreRun { address, ty, stores: SmallVec::from_slice(&[(0, store)]) });
    }
    for run in runs {
        run.split_into(func, cx, eagerness, seeds);
    }
}

impl StoreRun {
    fn has_recent_store_at(&self, bytes: i64) -> bool {
        self.stores.iter().rev().take(MAX_TERMS).any(|&(other, _)| other == bytes)
    }

    /// Makes a seed of each stretch without gaps.
    fn split_into(
        mut self,
        func: &Function,
        cx: &Context,
        eagerness: Eagerness,
        seeds: &mut Vec<Seed>,
    ) {
        let size = cx.store_size(self.ty) as i64;
        self.stores.sort_by_key(|&(bytes, _)| bytes);
        for stretch in self.stores.chunk_by(|(low, _), (high, _)| low.wrapping_add(size) == *high) {
            let values: SmallVec<[Value; 8]> =
                stretch.iter().map(|&(_, store)| func.operand(store, 0)).collect();
            let has_promising_part = [2, MIN_LANES_TO_MOVE]
                .into_iter()
                .any(|lanes| values.windows(lanes).any(|part| is_promising(func, part, eagerness)));
            if has_promising_part {
                seeds.push(Seed::Stores(stretch.iter().map(|&(_, store)| store).collect()));
            }
        }
    }
}

/// The chain that ends in `last`, if that builds a vector from its first lane to its last.
fn insert_seed(func: &Function, cx: &Context, last: Value) -> Option<Seed> {
    let ty = func.ty(last);
    let lanes = ty.lanes()? as usize;
    if !(2..=MAX_LANES).contains(&lanes) || !lanes.is_power_of_two() {
        return None;
    }
    let mut inserts = Vec::new();
    let mut vector = last;
    for lane in (0..lanes as u64).rev() {
        if func.op(vector) != Op::InsertElement || func.as_int(func.operand(vector, 2))? != lane {
            return None;
        }
        inserts.push(vector);
        vector = func.operand(vector, 0);
    }
    inserts.reverse();
    is_packable(cx, ty.scalar()).then_some(Seed::Inserts(inserts))
}

/// Integer phis are left out, since most are induction variables.
fn add_phi_seeds(func: &Function, block: Block, eagerness: Eagerness, seeds: &mut Vec<Seed>) {
    let types: &[Type] = match eagerness {
        Eagerness::Profitable => &[Type::F32, Type::F64],
        Eagerness::Force => &[Type::F32, Type::F64, Type::I32, Type::I64],
    };
    for &ty in types {
        let is_candidate = |&phi: &Value| {
            func.ty(phi) == ty && func.operands(phi).any(|operand| is_lanewise(func.op(operand)))
        };
        let mut phis: Vec<Value> = func.phis(block).filter(is_candidate).collect();
        if phis.len() >= 2 {
            // The order in which their next values were made is likely to be that of the source.
            phis.sort_by_key(|&phi| {
                func.operands(phi).filter(|&operand| !func.is_constant(operand)).max()
            });
            seeds.push(Seed::Phis(phis));
        }
    }
}

/// The intrinsic that reduces the lanes of a vector by the operation of `inst`, if that is
/// associative and commutative.
fn reducing_intrinsic(func: &Function, inst: Value) -> Option<Intrinsic> {
    let may_reassociate = func.flags(inst).contains(Flags::REASSOC);
    Some(match func.op(inst) {
        Op::Binary(BinOp::Add) => Intrinsic::ReduceAdd,
        Op::Binary(BinOp::And) => Intrinsic::ReduceAnd,
        Op::Binary(BinOp::Or) => Intrinsic::ReduceOr,
        Op::Binary(BinOp::Xor) => Intrinsic::ReduceXor,
        Op::Binary(BinOp::FAdd) if may_reassociate => Intrinsic::ReduceFAdd,
        Op::Intrinsic(Intrinsic::SMin, ..) => Intrinsic::ReduceSMin,
        Op::Intrinsic(Intrinsic::SMax, ..) => Intrinsic::ReduceSMax,
        Op::Intrinsic(Intrinsic::UMin, ..) => Intrinsic::ReduceUMin,
        Op::Intrinsic(Intrinsic::UMax, ..) => Intrinsic::ReduceUMax,
        _ => return None,
    })
}

/// Whether `inst` ends a chain or a balanced tree of three such operations, which has four terms.
fn may_end_reduction(func: &Function, inst: Value) -> bool {
    let Some(kind) = reducing_intrinsic(func, inst) else { return false };
    let inner = |outer: Value| {
        func.operands(outer).filter(move |&operand| reducing_intrinsic(func, operand) == Some(kind))
    };
    let count: usize = inner(inst).map(|operand| 1 + inner(operand).count()).sum();
    count >= 2 && is_lane_type(func.ty(inst))
}

/// A tree of one associative and commutative operation.
pub struct ReductionSeed {
    pub intrinsic: Intrinsic,
    /// Its instructions, the root first. Each of the others has only one user.
    pub operations: Vec<Value>,
    /// What they combine, in program order.
    pub terms: Vec<Value>,
    /// The fast-math flags that all the operations have.
    pub flags: Flags,
}

impl ReductionSeed {
    /// `None` if `root` is part of a larger reduction, or has too few terms.
    pub fn of(vectorizer: &Vectorizer<'_>, root: Value) -> Option<Self> {
        let func = &*vectorizer.func;
        vectorizer.place(root)?;
        let intrinsic = reducing_intrinsic(func, root)?;
        let is_part = |value: Value| {
            vectorizer.place(value).is_some()
                && reducing_intrinsic(func, value) == Some(intrinsic)
                && func.block_of(value) == func.block_of(root)
        };
        if vectorizer.uses.only_user(root).is_some_and(is_part) {
            return None;
        }
        let mut seed =
            Self { intrinsic, operations: vec![root], terms: Vec::new(), flags: Flags::FAST };
        let mut visited = 0;
        while let Some(&operation) = seed.operations.get(visited) {
            visited += 1;
            seed.flags &= func.flags(operation);
            for operand in widened_operands(func, operation) {
                let is_inner = is_part(operand) && vectorizer.uses.users(operand).len() == 1;
                if is_inner && seed.operations.len() < MAX_TERMS {
                    seed.operations.push(operand);
                } else {
                    seed.terms.push(operand);
                }
            }
        }
        seed.terms.sort_by_key(|&term| vectorizer.place(term));
        (seed.terms.len() >= MIN_REDUCTION_LANES).then_some(seed)
    }

    /// Moves the terms with the commonest operation to the front, and counts them.
    pub fn move_alike_terms_first(&mut self, func: &Function) -> usize {
        let count =
            |model: Value| self.terms.iter().filter(|&&term| is_alike(func, term, model)).count();
        let (alike, model) =
            self.terms.iter().map(|&term| (count(term), term)).max().expect("it has terms");
        self.terms.sort_by_key(|&term| !is_alike(func, term, model));
        alike
    }
}
