//! Emits the vector code of a tree, and of the stores or the reduction that it was grown for.

use gepard_edit::lanes::emit_lanewise;
use gepard_ir::{Builder, Constant, Intrinsic, Op, Type, Value};
use smallvec::SmallVec;

use super::Vectorizer;
use super::cost::OutsideUses;
use super::seeds::ReductionSeed;
use super::tree::{Lanes, Node, NodeId, NodeKind, Tree};

impl Vectorizer<'_> {
    /// Replaces adjacent stores by one, in the place of the last.
    pub(super) fn emit_stores(
        &mut self,
        tree: &Tree,
        outside_uses: &OutsideUses,
        stores: &[Value],
    ) {
        let first = self.first_of(stores);
        let last = self.last_of(stores);
        let vector = self.emit_tree(tree, outside_uses, last);
        let pointer = self.func.operand(stores[0], 1);
        let Op::Store(access) = self.func.op(stores[0]) else { unreachable!("they are stores") };
        Builder::before(self.func, self.cx, last).store(vector, pointer, access.align);

        // Meanwhile, a variable in that memory is out of date.
        if let Some(object) = self.variables.object(self.func, self.cx, pointer) {
            self.variables.hide(self.func, self.cx, pointer, first);
            self.variables.show(self.func, self.cx, object, last);
        }
        for &store in stores {
            self.func.remove(store);
        }
    }

    /// Replaces a reduction by that of the tree's lanes and of the remaining terms.
    pub(super) fn emit_reduction(
        &mut self,
        tree: &Tree,
        outside_uses: &OutsideUses,
        reduction: &ReductionSeed,
        lanes: usize,
    ) {
        let root = reduction.operations[0];
        let vector = self.emit_tree(tree, outside_uses, root);
        let ty = self.func.ty(root);
        let op = self.func.op(root);
        let mut builder = Builder::before(self.func, self.cx, root);
        let mut total = if reduction.intrinsic == Intrinsic::ReduceFAdd {
            let sign_bit = 1 << (self.cx.layout().bits(ty) - 1);
            let negative_zero = builder.constant(Constant::Float(ty, sign_bit));
            builder.intrinsic(reduction.intrinsic, ty, &[negative_zero, vector])
        } else {
            builder.intrinsic(reduction.intrinsic, ty, &[vector])
        };
        builder.func.set_flags(total, reduction.flags);
        for &term in &reduction.terms[lanes..] {
            total = emit_lanewise(&mut builder, op, ty, reduction.flags, &[total, term]);
        }
        self.func.replace(root, total);
        self.replaced.extend(&reduction.operations);
    }

    /// Emits the nodes and the extractions. Returns the vector of the root, for use at `at`.
    pub(super) fn emit_tree(
        &mut self,
        tree: &Tree,
        outside_uses: &OutsideUses,
        at: Value,
    ) -> Value {
        let mut emitter = Emitter { vectorizer: self, tree, vectors: vec![None; tree.nodes.len()] };
        let root = emitter.vector_at(Tree::ROOT, at);
        // Operands come later in the tree than their first users, so this reaches the phis that it
        // uncovers.
        for id in (0..tree.nodes.len()).map(NodeId) {
            emitter.complete_phi(id);
        }
        for &scalar in &outside_uses.extracted {
            emitter.extract(scalar);
        }
        self.replaced
            .extend(tree.members.keys().filter(|scalar| !outside_uses.kept.contains(scalar)));
        root
    }
}

struct Emitter<'e, 'v> {
    vectorizer: &'e mut Vectorizer<'v>,
    tree: &'e Tree,
    /// For each vectorized node that has been emitted.
    vectors: Vec<Option<Value>>,
}

impl Emitter<'_, '_> {
    /// The vector of a node. One that only collects is emitted before `at`, and any other in its own
    /// place. The depth of the tree bounds the recursion.
    fn vector_at(&mut self, id: NodeId, at: Value) -> Value {
        if let Some(vector) = self.vectors[id.0] {
            return vector;
        }
        let node = self.tree.node(id);
        match &node.kind {
            NodeKind::Gather => self.gather(node, at),
            NodeKind::Extracted(source, lanes) => self.pick(*source, lanes, at),
            NodeKind::Permutation(lanes) => {
                let source = self.vector_at(node.operands[0], at);
                self.pick(source, lanes, at)
            }
            _ => {
                let vector = self.emit_node(node);
                self.vectors[id.0] = Some(vector);
                vector
            }
        }
    }

    /// A vectorized node goes directly before the last of its scalars.
    fn emit_node(&mut self, node: &Node) -> Value {
        let first = node.scalars[0];
        let last = self.vectorizer.last_of(&node.scalars);
        let ty = self.type_of(node);
        if let NodeKind::Phi(_) = node.kind {
            return self.before(last).phi(ty, &[]);
        }
        let operands: SmallVec<[Value; 3]> =
            node.operands.iter().map(|&operand| self.vector_at(operand, last)).collect();
        let mut builder = self.before(last);
        let mut flags = builder.func.flags(first);
        for &scalar in &node.scalars {
            flags &= builder.func.flags(scalar);
        }
        match (&node.kind, builder.func.op(first)) {
            (&NodeKind::Alternating(add, subtract), _) => {
                let sums = builder.binary(add, flags, operands[0], operands[1]);
                let differences = builder.binary(subtract, flags, operands[0], operands[1]);
                let lane_count = node.scalars.len() as u32;
                let mut mask: SmallVec<[_; 8]> = SmallVec::new();
                for (lane, &scalar) in (0..).zip(&node.scalars) {
                    let is_sum = builder.func.op(scalar) == Op::Binary(add);
                    mask.push(Some(if is_sum { lane } else { lane_count + lane }));
                }
                builder.shuffle(sums, differences, &mask)
            }
            (_, Op::Load(access)) => builder.load(ty, builder.func.operand(first, 0), access.align),
            (_, op) => emit_lanewise(&mut builder, op, ty, flags, &operands),
        }
    }

    /// Gives a vector phi its operands. Leaving that until now has broken the cycles.
    fn complete_phi(&mut self, id: NodeId) {
        let node = self.tree.node(id);
        let NodeKind::Phi(sources) = &node.kind else { return };
        let phi = self.vector_at(id, node.scalars[0]);
        for (&operand, &source) in node.operands.iter().zip(sources) {
            let vector = self.vector_at(operand, self.vectorizer.func.terminator(source));
            self.vectorizer.func.add_incoming(phi, vector, source);
        }
    }

    /// Makes the users of a scalar that come after its vector read their lane from that.
    fn extract(&mut self, scalar: Value) {
        let member = self.tree.members[&scalar];
        let vector = self.vectors[member.node.0].expect("every node has been emitted");
        let last = self.vectorizer.last_of(&self.tree.node(member.node).scalars);
        let func = &*self.vectorizer.func;
        let after_phis = || func.block_of(last).and_then(|block| func.insertion_point(block));
        let at = if func.op(last) == Op::Phi { after_phis() } else { Some(last) };
        let lane = self.before(at.expect("branches lead to it")).extract_lane(vector, member.lane);

        let vectorizer = &mut *self.vectorizer;
        for &user in vectorizer.uses.users(scalar) {
            if vectorizer.place(user).is_none() || !vectorizer.can_read_vector(user, last) {
                continue;
            }
            for index in 0..vectorizer.func.operand_count(user) {
                if vectorizer.func.operand(user, index) == scalar {
                    vectorizer.func.set_operand(user, index, lane);
                }
            }
        }
    }

    fn gather(&mut self, node: &Node, at: Value) -> Value {
        let ty = self.type_of(node);
        let mut builder = self.before(at);
        let scalars = &node.scalars;
        let poison = builder.func.poison(ty);
        if !builder.func.is_constant(scalars[0])
            && scalars.iter().all(|&scalar| scalar == scalars[0])
        {
            let in_first_lane = builder.insert_lane(poison, scalars[0], 0);
            return builder.shuffle(in_first_lane, poison, &vec![Some(0); scalars.len()]);
        }
        let number = |scalar| match builder.func.as_constant(scalar) {
            number @ Some(Constant::Int(..) | Constant::Float(..)) => number,
            _ => None,
        };
        let numbers: SmallVec<[Option<Constant>; 8]> =
            scalars.iter().copied().map(number).collect();
        let constants: SmallVec<[Constant; 8]> =
            numbers.iter().map(|number| number.unwrap_or(Constant::Poison(ty.scalar()))).collect();
        let mut vector = builder.constant(builder.cx.aggregate(ty, &constants));
        for (lane, (&scalar, number)) in (0..).zip(scalars.iter().zip(numbers)) {
            if number.is_none() {
                vector = builder.insert_lane(vector, scalar, lane);
            }
        }
        vector
    }

    fn pick(&mut self, source: Value, lanes: &Lanes, at: Value) -> Value {
        let mut builder = self.before(at);
        let ty = builder.func.ty(source);
        if ty.lanes().is_some_and(|count| lanes.iter().copied().eq(0..count)) {
            return source;
        }
        let mask: SmallVec<[_; 8]> = lanes.iter().copied().map(Some).collect();
        let poison = builder.func.poison(ty);
        builder.shuffle(source, poison, &mask)
    }

    fn type_of(&self, node: &Node) -> Type {
        let lane = self.vectorizer.func.ty(node.scalars[0]);
        Type::vector(lane, node.scalars.len() as u32).expect("a bundle has a lane type")
    }

    fn before(&mut self, inst: Value) -> Builder<'_> {
        Builder::before(self.vectorizer.func, self.vectorizer.cx, inst)
    }
}
