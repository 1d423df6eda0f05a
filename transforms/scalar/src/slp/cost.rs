//! The cost model: what a tree adds, against the scalars that it leaves dead. Costs count simple
//! instructions.

use gepard_edit::Eagerness;
use gepard_edit::lanes::{lane_bits, scalar_cost, slowness, widened_operands};
use gepard_ir::{Block, Op, Type, Value, VectorOp};
use rustc_hash::FxHashSet;

use super::Vectorizer;
use super::seeds::ReductionSeed;
use super::tree::{Node, NodeId, NodeKind, Tree};

/// The least that a tree must save.
const MIN_GAIN: i32 = 1;
/// The cost of moving an integer to or from a lane: a move between register files, and a shuffle.
const INTEGER_LANE_COST: u32 = 2;
/// The same for a float, which is in a vector register already.
const FLOAT_LANE_COST: u32 = 1;

/// What is to become of the scalars of a tree that have users outside it.
#[derive(Default)]
pub struct OutsideUses {
    /// Those that stay alive.
    pub kept: FxHashSet<Value>,
    /// Those whose outside users all get their lane from the vector.
    pub extracted: Vec<Value>,
}

impl Vectorizer<'_> {
    /// Decides a tree whose root is for `consumers`. Replacing those saves `saving` in any case.
    pub(super) fn outside_uses_if_profitable(
        &self,
        tree: &Tree,
        consumers: &[Value],
        saving: i32,
    ) -> Option<OutsideUses> {
        let outside_uses = self.outside_uses(tree, consumers);
        if self.eagerness == Eagerness::Force {
            return Some(outside_uses);
        }
        let root = tree.node(Tree::ROOT);
        let home = self.func.block_of(consumers.first().copied().unwrap_or(root.scalars[0]))?;
        let mut gain = saving - self.collecting_cost(tree, Tree::ROOT, home)? as i32;
        for node in tree.nodes.iter().filter(|node| node.kind.is_vectorized()) {
            gain -= self.node_cost(tree, node)? as i32;
            for &scalar in node.scalars.iter().filter(|scalar| !outside_uses.kept.contains(scalar))
            {
                gain += scalar_cost(self.func, scalar) as i32;
            }
        }
        for &scalar in &outside_uses.extracted {
            gain -= self.extraction_cost(tree, scalar) as i32;
        }
        (gain >= MIN_GAIN).then_some(outside_uses)
    }

    /// A scalar stays alive if it is gathered, or if a user that stays comes before the vector. That
    /// makes it such a user of its own operands.
    fn outside_uses(&self, tree: &Tree, consumers: &[Value]) -> OutsideUses {
        let mut result = OutsideUses::default();
        for node in tree.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Gather)) {
            result
                .kept
                .extend(node.scalars.iter().filter(|scalar| tree.members.contains_key(scalar)));
        }
        // Users mostly come first, so that one round decides and a second confirms.
        loop {
            let kept_before = result.kept.len();
            result.extracted.clear();
            for node in tree.nodes.iter().filter(|node| node.kind.is_vectorized()) {
                let last = self.last_of(&node.scalars);
                for &scalar in &node.scalars {
                    let stays = |user: &&Value| {
                        let is_in_tree =
                            tree.members.contains_key(user) && !result.kept.contains(user);
                        !is_in_tree && !consumers.contains(user) && self.place(**user).is_some()
                    };
                    let mut users = self.uses.users(scalar).iter().filter(stays).peekable();
                    if users.peek().is_none() || result.kept.contains(&scalar) {
                        continue;
                    }
                    // A load is as cheap as its extraction, and does not wait for the vector.
                    let is_load = matches!(node.kind, NodeKind::Load);
                    if !is_load && users.all(|&user| self.can_read_vector(user, last)) {
                        result.extracted.push(scalar);
                    } else {
                        result.kept.insert(scalar);
                    }
                }
            }
            if result.kept.len() == kept_before {
                return result;
            }
        }
    }

    /// Whether `user`, which some scalar of a bundle dominates, comes after the last of the bundle.
    pub(super) fn can_read_vector(&self, user: Value, last: Value) -> bool {
        self.func.block_of(user) != self.func.block_of(last)
            || self.func.op(user) == Op::Phi
            || self.place(user) > self.place(last)
    }

    /// The cost of a vectorized node, and of collecting its operands.
    fn node_cost(&self, tree: &Tree, node: &Node) -> Option<u32> {
        let func = &*self.func;
        let first = node.scalars[0];
        let block = func.block_of(first)?;
        let result = Type::vector(func.ty(first), node.scalars.len() as u32)?;
        let mut total = 0;
        for (index, &operand) in node.operands.iter().enumerate() {
            let at = if let NodeKind::Phi(sources) = &node.kind { sources[index] } else { block };
            // What a phi gets from outside its loop is collected only once.
            if self.loops.block_depth(at) >= self.loops.block_depth(block) {
                total += self.collecting_cost(tree, operand, at)?;
            }
        }
        let within = |op| self.operation_cost(op, result);
        total += match node.kind {
            NodeKind::Lanewise => {
                let last = &tree.node(*node.operands.last()?).scalars;
                let operand = Type::vector(
                    func.ty(widened_operands(func, first).last()?),
                    last.len() as u32,
                )?;
                let is_uniform = last.iter().all(|&scalar| scalar == last[0]);
                let operation = VectorOp { op: func.op(first), operand, result, is_uniform };
                self.target.vector_cost(self.processor, operation)? * slowness(func.op(first))
            }
            NodeKind::Alternating(add, subtract) => {
                within(Op::Binary(add))?
                    + within(Op::Binary(subtract))?
                    + within(Op::ShuffleVector)?
            }
            NodeKind::Load => within(func.op(first))?,
            _ => 0,
        };
        Some(total)
    }

    /// The cost of a node that only collects scalars or lanes, for a user in `block`.
    fn collecting_cost(&self, tree: &Tree, id: NodeId, block: Block) -> Option<u32> {
        let func = &*self.func;
        let Node { scalars, kind, .. } = tree.node(id);
        let lane = func.ty(scalars[0]);
        let ty = Type::vector(lane, scalars.len() as u32)?;
        let is_invariant = |&scalar: &Value| {
            let Some(id) = self.loops.loop_of(block) else { return false };
            func.block_of(scalar).is_none_or(|home| !self.loops.contains(id, home))
        };
        match kind {
            NodeKind::Extracted(source, lanes)
                if func.ty(*source) == ty && lanes.is_sorted_by(|low, high| low + 1 == *high) =>
            {
                Some(0)
            }
            NodeKind::Extracted(..) => self.operation_cost(Op::ShuffleVector, ty),
            NodeKind::Permutation(_) => {
                let source = self.collecting_cost(tree, tree.node(id).operands[0], block)?;
                Some(source + self.operation_cost(Op::ShuffleVector, ty)?)
            }
            NodeKind::Gather if scalars.iter().all(is_invariant) => Some(0),
            // It is loaded from the constant pool, as scalar floats would be too.
            NodeKind::Gather if scalars.iter().all(|&scalar| func.is_constant(scalar)) => {
                Some(lane.is_int().into())
            }
            NodeKind::Gather if lane == Type::I1 => None,
            NodeKind::Gather if scalars.iter().all(|&scalar| scalar == scalars[0]) => {
                Some(lane_cost(lane))
            }
            NodeKind::Gather => {
                let variables = scalars.iter().filter(|&&scalar| !func.is_constant(scalar)).count();
                Some(lane_cost(lane) * variables as u32)
            }
            _ => Some(0),
        }
    }

    /// Nothing for the first lane of floats, or if the scalar is only needed after its loop.
    fn extraction_cost(&self, tree: &Tree, scalar: Value) -> u32 {
        let depth =
            |inst| self.func.block_of(inst).map_or(0, |block| self.loops.block_depth(block));
        let is_needed_in_loop = self
            .uses
            .users(scalar)
            .iter()
            .any(|&user| !tree.members.contains_key(&user) && depth(user) >= depth(scalar));
        let ty = self.func.ty(scalar);
        let is_in_place = !ty.is_int() && tree.members[&scalar].lane == 0;
        if is_in_place || !is_needed_in_loop { 0 } else { lane_cost(ty) }
    }

    /// What reducing the first `lanes` terms as a vector saves, apart from computing them.
    pub(super) fn reduction_saving(&self, reduction: &ReductionSeed, lanes: usize) -> Option<i32> {
        if self.eagerness == Eagerness::Force {
            return Some(0);
        }
        let root = reduction.operations[0];
        let lane = self.func.ty(root);
        let lanes = lanes as u32;
        let scalar = scalar_cost(self.func, root) * (lanes - 1);
        // The registers are combined, and then the halves of one until a lane is left.
        let lanes_per_register = (self.register_bits() / lane_bits(lane)).clamp(1, lanes);
        let step =
            self.operation_cost(self.func.op(root), Type::vector(lane, lanes_per_register)?)?;
        let vector = if lane == Type::I1 {
            // A mask is packed, and goes to a general register whole.
            lanes.ilog2() + 1
        } else {
            step * (lanes / lanes_per_register - 1) + (step + 1) * lanes_per_register.ilog2() + 1
        };
        Some(scalar as i32 - vector as i32)
    }

    fn operation_cost(&self, op: Op, ty: Type) -> Option<u32> {
        let operation = VectorOp { op, operand: ty, result: ty, is_uniform: false };
        self.target.vector_cost(self.processor, operation)
    }
}

pub fn lane_cost(lane: Type) -> u32 {
    if lane.is_int() { INTEGER_LANE_COST } else { FLOAT_LANE_COST }
}
