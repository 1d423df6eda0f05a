//! Grows the tree of bundles from a seed. Since bundles are shared, and phis close cycles, it is
//! really a graph.

use gepard_analysis::{Address, Location};
use gepard_edit::debug::may_lag_across_calls;
use gepard_edit::lanes::{is_lane_type, is_lanewise, widened_operands};
use gepard_ir::{BinOp, Block, Function, Intrinsic, ModRef, Op, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::seeds::is_packable;
use super::{Bundle, Vectorizer};

/// How far from the seed the tree grows. It bounds the recursion.
const MAX_DEPTH: u32 = 24;
/// The most nodes that are vectorized in one tree. It bounds the time for a seed.
const MAX_NODES: usize = 96;
/// How many instructions a load or store may be moved across, for each lane.
const MAX_DISTANCE_PER_LANE: usize = 96;
/// The most operands of a phi that is vectorized.
const MAX_INCOMING: usize = 4;
/// The most phis of a block in which some are vectorized. Emitting one walks past them all.
const MAX_BLOCK_PHIS: usize = 256;
/// How many levels of operands decide which way round a commutative operation is taken.
const LOOK_AHEAD: u32 = 2;

/// An index in [`Tree::nodes`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NodeId(pub usize);

/// For each lane of a result, the lane of the source that it comes from.
pub type Lanes = SmallVec<[u32; 8]>;

pub struct Node {
    pub scalars: Bundle,
    pub kind: NodeKind,
    pub operands: SmallVec<[NodeId; 3]>,
}

/// How the vector of a bundle is made.
pub enum NodeKind {
    /// One operation on the vectors of its operands.
    Lanewise,
    /// Two operations, such as `fadd` and `fsub`, on the same vectors. A shuffle takes each lane from
    /// the one that it has.
    Alternating(BinOp, BinOp),
    /// One load. The scalars are in the order of their addresses.
    Load,
    /// A phi, with an operand for each of these blocks.
    Phi(SmallVec<[Block; 2]>),
    /// Lanes of the only operand, which has these scalars in another order.
    Permutation(Lanes),
    /// Lanes of the vector from which the scalars were extracted.
    Extracted(Value, Lanes),
    /// The scalars stay, and are inserted one by one; or they are constants, or all the same.
    Gather,
}

impl NodeKind {
    /// Whether the node does the work of its scalars, rather than collect their results.
    pub fn is_vectorized(&self) -> bool {
        matches!(self, Self::Lanewise | Self::Alternating(..) | Self::Load | Self::Phi(_))
    }
}

/// A lane of a vectorized node.
#[derive(Clone, Copy)]
pub struct Member {
    pub node: NodeId,
    pub lane: u32,
}

pub struct Tree {
    /// The root is the first.
    pub nodes: Vec<Node>,
    /// Where each scalar of the vectorized nodes is.
    pub members: FxHashMap<Value, Member>,
}

impl Tree {
    pub const ROOT: NodeId = NodeId(0);

    /// `stores` are those of the seed, which will move behind all of the tree.
    pub fn grow(vectorizer: &mut Vectorizer<'_>, seed: Bundle, stores: &[Value]) -> Self {
        let tree = Self { nodes: Vec::new(), members: FxHashMap::default() };
        let mut grower = Grower { vectorizer, stores, tree };
        grower.add(seed, 0);
        grower.tree
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn has_vector_root(&self) -> bool {
        !matches!(self.node(Self::ROOT).kind, NodeKind::Gather)
    }
}

struct Grower<'g, 'v> {
    vectorizer: &'g mut Vectorizer<'v>,
    stores: &'g [Value],
    tree: Tree,
}

/// A kind of node, with the bundles of its operands.
type Expansion = (NodeKind, SmallVec<[Bundle; 3]>);

impl Grower<'_, '_> {
    fn add(&mut self, scalars: Bundle, depth: u32) -> NodeId {
        if let Some(member) = self.tree.members.get(&scalars[0])
            && self.tree.node(member.node).scalars == scalars
        {
            return member.node;
        }
        let id = NodeId(self.tree.nodes.len());
        let (kind, operands) =
            self.expand(&scalars, depth).unwrap_or((NodeKind::Gather, smallvec![]));
        if kind.is_vectorized() {
            for (lane, &scalar) in (0..).zip(&scalars) {
                self.tree.members.insert(scalar, Member { node: id, lane });
            }
        }
        self.tree.nodes.push(Node { scalars, kind, operands: SmallVec::new() });
        for bundle in operands {
            let operand = self.add(bundle, depth + 1);
            self.tree.nodes[id.0].operands.push(operand);
        }
        id
    }

    /// `None` if the scalars have to be gathered.
    fn expand(&mut self, scalars: &Bundle, depth: u32) -> Option<Expansion> {
        let func = &*self.vectorizer.func;
        if scalars.iter().any(|scalar| self.tree.members.contains_key(scalar)) {
            return self.as_permutation(scalars);
        }
        if func.op(scalars[0]) == Op::ExtractElement {
            return as_extracted(func, scalars);
        }
        let block = func.block_of(scalars[0]);
        let can_join = |(lane, &scalar): (usize, &Value)| {
            self.vectorizer.place(scalar).is_some()
                && func.block_of(scalar) == block
                && !scalars[..lane].contains(&scalar)
        };
        // In unreachable code, values can form a cycle without a phi.
        if !block.is_some_and(|block| self.vectorizer.cfg.is_reachable(block))
            || depth >= MAX_DEPTH
            || self.tree.nodes.len() >= MAX_NODES
            || !scalars.iter().enumerate().all(can_join)
        {
            return None;
        }
        if !scalars.iter().all(|&scalar| is_alike(func, scalar, scalars[0])) {
            let kind = as_alternating(func, scalars)?;
            return Some((kind, self.operand_bundles(scalars)?));
        }
        match func.op(scalars[0]) {
            Op::Load(_) => self.as_load(scalars),
            Op::Phi => as_phi(func, scalars),
            // A scalar may outlive its bundle, and two freezes of one poison need not agree.
            Op::Freeze => None,
            op if is_lanewise(op) => Some((NodeKind::Lanewise, self.operand_bundles(scalars)?)),
            _ => None,
        }
    }

    /// The scalars must be all those of one node, so that its vector comes before their users.
    fn as_permutation(&self, scalars: &Bundle) -> Option<Expansion> {
        let source = &self.tree.node(self.tree.members.get(&scalars[0])?.node).scalars;
        if !source.iter().all(|scalar| scalars.contains(scalar)) {
            return None;
        }
        Some(permutation(scalars, source.clone()))
    }

    fn as_load(&mut self, loads: &Bundle) -> Option<Expansion> {
        let Vectorizer { ref func, cx, .. } = *self.vectorizer;
        let ty = func.ty(loads[0]);
        if !is_packable(cx, ty) {
            return None;
        }
        let first = Address::of(func, cx, func.operand(loads[0], 0));
        let mut by_address: SmallVec<[(i64, Value); 4]> = SmallVec::new();
        for &load in loads {
            let distance = Address::of(func, cx, func.operand(load, 0)).distance_from(&first)?;
            by_address.push((distance, load));
        }
        by_address.sort_unstable();
        let size = cx.store_size(ty) as i64;
        if !by_address.is_sorted_by(|(low, _), (high, _)| low.wrapping_add(size) == *high) {
            return None;
        }
        let sorted: Bundle = by_address.iter().map(|&(_, load)| load).collect();
        if sorted != *loads {
            return Some(permutation(loads, sorted));
        }
        self.vectorizer.can_sink_to_last(loads, self.stores).then(|| (NodeKind::Load, smallvec![]))
    }

    /// The operands of alike instructions. Those of a commutative one are swapped where that makes
    /// them more like the lane before.
    fn operand_bundles(&self, scalars: &Bundle) -> Option<SmallVec<[Bundle; 3]>> {
        let func = &*self.vectorizer.func;
        let mut bundles: SmallVec<[Bundle; 3]> = SmallVec::new();
        for operand in widened_operands(func, scalars[0]) {
            if !is_lane_type(func.ty(operand)) {
                return None;
            }
            bundles.push(smallvec![operand]);
        }
        for (lane, &scalar) in scalars.iter().enumerate().skip(1) {
            let mut operands: SmallVec<[Value; 3]> = widened_operands(func, scalar).collect();
            if is_commutative(func.op(scalar)) {
                let fit = |left, right| {
                    self.likeness(bundles[0][lane - 1], left, LOOK_AHEAD)
                        + self.likeness(bundles[1][lane - 1], right, LOOK_AHEAD)
                };
                if fit(operands[1], operands[0]) > fit(operands[0], operands[1]) {
                    operands.swap(0, 1);
                }
            }
            for (bundle, operand) in bundles.iter_mut().zip(operands) {
                bundle.push(operand);
            }
        }
        Some(bundles)
    }

    /// How well `next` would do in the lane after `previous`.
    fn likeness(&self, previous: Value, next: Value, levels: u32) -> u32 {
        /// They make a splat, a constant or another node, whose cost is not known yet.
        const ALIKE: u32 = 2;
        const ADJACENT_LOADS: u32 = 4;
        let Vectorizer { ref func, cx, .. } = *self.vectorizer;
        if previous == next {
            return ALIKE + 1;
        }
        if func.is_constant(previous) && func.is_constant(next) {
            return ALIKE;
        }
        if !is_alike(func, previous, next) {
            return 0;
        }
        match func.op(next) {
            Op::Load(_) => {
                let address = |load| Address::of(func, cx, func.operand(load, 0));
                let distance = address(next).distance_from(&address(previous));
                match distance.map(i64::unsigned_abs) {
                    Some(bytes) if bytes == cx.store_size(func.ty(next)) => ADJACENT_LOADS,
                    _ => 1,
                }
            }
            op if levels > 0 && is_lanewise(op) => {
                let best_match = |operand| {
                    let others = widened_operands(func, next);
                    others.map(|other| self.likeness(operand, other, levels - 1)).max()
                };
                ALIKE + widened_operands(func, previous).filter_map(best_match).sum::<u32>()
            }
            _ => ALIKE,
        }
    }
}

impl Vectorizer<'_> {
    /// Whether some loads, or stores, of one block can all be done where the last of them is. Loads may
    /// pass the stores `moving_later`, as long as those all end up behind them.
    pub(super) fn can_sink_to_last(&mut self, accesses: &[Value], moving_later: &[Value]) -> bool {
        let (func, cx) = (&*self.func, self.cx);
        let last = self.last_of(accesses);
        let mut inst = self.first_of(accesses);
        let are_stores = matches!(func.op(inst), Op::Store(_));
        let limit = moving_later.iter().copied().max_by_key(|&store| self.place(store));
        let mut passed: SmallVec<[Location; 4]> = SmallVec::new();
        for _ in 0..MAX_DISTANCE_PER_LANE * accesses.len() {
            if inst == last {
                return true;
            }
            if Some(inst) == limit {
                return false;
            }
            if accesses.contains(&inst) {
                passed.extend(Location::of(func, cx, inst));
            } else if !func.op(inst).is_computation() && !moving_later.contains(&inst) {
                let aliases = &mut *self.aliases;
                let is_barrier = if are_stores {
                    !func.always_continues(cx, inst)
                        || (matches!(func.op(inst), Op::Call(..))
                            && !may_lag_across_calls(func, cx, func.operand(last, 1)))
                        || passed
                            .iter()
                            .any(|place| !aliases.access(func, cx, inst, place).is_empty())
                } else {
                    passed
                        .iter()
                        .any(|place| aliases.access(func, cx, inst, place).contains(ModRef::WRITE))
                };
                if is_barrier {
                    return false;
                }
            }
            inst = func.next_inst(inst).expect("the last access is still to come");
        }
        false
    }
}

/// Whether two values are instructions that one vector instruction could do.
pub fn is_alike(func: &Function, a: Value, b: Value) -> bool {
    let has_same_operation = match (func.op(a), func.op(b)) {
        (Op::Load(first), Op::Load(second)) => first.is_plain() && second.is_plain(),
        (Op::Intrinsic(first, ..), Op::Intrinsic(second, ..)) => first == second,
        (op @ (Op::Cast(_) | Op::ICmp(_) | Op::FCmp(_)), other) => {
            op == other && func.ty(func.operand(a, 0)) == func.ty(func.operand(b, 0))
        }
        (op, other) => op == other && func.block_of(a).is_some(),
    };
    has_same_operation && func.ty(a) == func.ty(b)
}

/// Whether the first two widened operands may be swapped.
fn is_commutative(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Binary(op) => op.is_commutative(),
        Op::Intrinsic(FMulAdd | SMin | SMax | UMin | UMax | SAddSat | UAddSat, ..) => true,
        _ => false,
    }
}

fn as_alternating(func: &Function, scalars: &Bundle) -> Option<NodeKind> {
    let pairs = [(BinOp::FAdd, BinOp::FSub), (BinOp::Add, BinOp::Sub)];
    let (add, subtract) = pairs.into_iter().find(|&(add, subtract)| {
        scalars
            .iter()
            .all(|&scalar| [Op::Binary(add), Op::Binary(subtract)].contains(&func.op(scalar)))
    })?;
    Some(NodeKind::Alternating(add, subtract))
}

fn as_phi(func: &Function, phis: &Bundle) -> Option<Expansion> {
    if func.phis(func.block_of(phis[0])?).nth(MAX_BLOCK_PHIS).is_some() {
        return None;
    }
    let mut sources: SmallVec<[Block; 2]> = SmallVec::new();
    let mut bundles = SmallVec::new();
    for (_, source) in func.incoming(phis[0]) {
        // A gather goes before the terminator, which therefore must not define an operand.
        let is_plain_edge = matches!(func.op(func.terminator(source)), Op::Jump | Op::Branch);
        if !is_plain_edge || sources.contains(&source) || sources.len() == MAX_INCOMING {
            return None;
        }
        sources.push(source);
        bundles
            .push(phis.iter().map(|&phi| func.incoming_from(phi, source)).collect::<Option<_>>()?);
    }
    Some((NodeKind::Phi(sources), bundles))
}

fn as_extracted(func: &Function, scalars: &Bundle) -> Option<Expansion> {
    let source = func.operand(scalars[0], 0);
    let source_lanes = func.ty(source).lanes()?;
    let mut lanes = Lanes::new();
    for &scalar in scalars {
        if func.op(scalar) != Op::ExtractElement || func.operand(scalar, 0) != source {
            return None;
        }
        let lane =
            func.as_int(func.operand(scalar, 1)).filter(|&lane| lane < source_lanes.into())?;
        lanes.push(lane as u32);
    }
    Some((NodeKind::Extracted(source, lanes), smallvec![]))
}

/// `source` has the same scalars in another order.
fn permutation(scalars: &Bundle, source: Bundle) -> Expansion {
    let lane_of =
        |scalar| source.iter().position(|other| other == scalar).expect("it has them all");
    let lanes = scalars.iter().map(|scalar| lane_of(scalar) as u32).collect();
    (NodeKind::Permutation(lanes), smallvec![source])
}
