//! Copies routes, and restores SSA form afterwards.

use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::{Cfg, DomTree};
use gepard_edit::clone::{CloneMap, clone_inst};
use gepard_edit::{Rewriter, cfg};
use gepard_ir::{Block, Context, EntityRef, Flags, Function, Op, Type, Value, refill};
use smallvec::{SmallVec, smallvec};

use super::route::Thread;
use crate::variables::{Variable, Variables};

/// What an original value is at the end of a block.
#[derive(Clone, Copy)]
struct Definition {
    block: Block,
    original: Value,
    value: Value,
}

/// An operand that names a copied value from outside that value's block.
#[derive(Clone, Copy)]
struct Use {
    /// Where it is read: at the end of this block for a phi, else at the start.
    block: Block,
    is_at_end: bool,
    user: Value,
    index: usize,
}

#[derive(Default)]
pub struct Copies {
    map: CloneMap,
    definitions: Vec<Definition>,
    /// For each value that has been copied: its block, and later its variable.
    originals: Vec<(PackedOption<Block>, PackedOption<Variable>)>,
    uses: Vec<Use>,
}

impl Copies {
    pub fn reset(&mut self, func: &Function) {
        self.definitions.clear();
        refill(&mut self.originals, func.value_bound(), Default::default());
    }

    /// Leads edges with the same route through one new block.
    pub fn copy_route(&mut self, func: &mut Function, cx: &Context, threads: &[Thread]) {
        let (route, copy) = (&threads[0].route, func.add_block_after(threads[0].source));
        let (join, last) = (route[0], route[route.len() - 1]);
        self.map.clear();
        func.edit_phis(join, |func, phi| {
            let value = merge_incoming(func, phi, threads, copy);
            self.define(func, copy, phi, value);
        });
        for thread in threads {
            func.successors_mut(thread.source)[thread.edge] = copy;
            cfg::forget_edge(func, thread.source, join);
        }
        self.copy_body(func, cx, join, copy);
        for step in route.windows(2) {
            func.edit_phis(step[1], |func, phi| {
                self.define(func, copy, phi, self.incoming(func, phi, step[0]))
            });
            self.copy_body(func, cx, step[1], copy);
        }
        let original = func.terminator(last);
        let targets: SmallVec<[Block; 2]> =
            threads[0].target.map_or_else(|| func.successors(last).into(), |to| smallvec![to]);
        for &target in &targets {
            func.edit_phis(target, |func, phi| {
                let index =
                    func.find_incoming(phi, last).expect("a phi has an operand for each edge");
                func.add_incoming(phi, self.map.value(func.operand(phi, index)), copy);
            });
        }
        let end = match threads[0].target {
            Some(_) => func.set_terminator(copy, Op::Jump, &[], &targets),
            None => {
                let branch = func.set_terminator(
                    copy,
                    Op::Branch,
                    &[self.map.value(func.operand(original, 0))],
                    &targets,
                );
                func.set_attachments(branch, func.attachments(original));
                branch
            }
        };
        func.set_location(end, func.location(original));
    }

    fn incoming(&self, func: &Function, phi: Value, source: Block) -> Value {
        self.map.value(func.incoming_from(phi, source).expect("a phi has an operand for each edge"))
    }

    fn copy_body(&mut self, func: &mut Function, cx: &Context, block: Block, copy: Block) {
        let (mut inst, terminator) = (func.first_non_phi(block), func.terminator(block));
        while inst != terminator {
            let twin = clone_inst(func, cx, inst, &self.map);
            func.append(copy, twin);
            // Other rules look through operands, whose definitions are in flux until the repair.
            let is_foldable = func.operands(twin).all(|operand| func.is_constant(operand));
            let folded = is_foldable.then(|| Rewriter::new(func, cx).simplify(twin)).flatten();
            self.define(func, copy, inst, folded.unwrap_or(twin));
            inst = func.next_inst(inst).unwrap_or(terminator);
        }
    }

    fn define(&mut self, func: &Function, block: Block, original: Value, value: Value) {
        if func.ty(original) != Type::VOID {
            self.map.set_value(original, value);
            self.originals[original.index()].0 = func.block_of(original).into();
            self.definitions.push(Definition { block, original, value });
        }
    }

    /// Makes each use of a copied value read whichever definition reaches it.
    pub fn repair(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        dom: &DomTree,
        variables: &mut Variables,
    ) {
        variables.clear();
        self.find_uses(func, variables);
        self.definitions
            .retain(|definition| self.originals[definition.original.index()].1.is_some());
        if self.uses.is_empty() {
            return;
        }
        self.uses.sort_by_key(|read| (dom.preorder_index(read.block), read.is_at_end));
        self.definitions.sort_by_key(|definition| dom.preorder_index(definition.block));
        self.note_accesses(func, dom, variables);
        variables.place_phis(cfg, dom);
        self.rename(func, dom, variables);
        variables.fill_phis(func);
    }

    fn find_uses(&mut self, func: &Function, variables: &mut Variables) {
        self.uses.clear();
        for block in func.blocks() {
            for user in func.insts(block) {
                for (index, operand) in func.operands(user).enumerate() {
                    let Some(home) = self.home(operand) else { continue };
                    let is_at_end = func.op(user) == Op::Phi;
                    let block = if is_at_end { func.incoming_block(user, index) } else { block };
                    if block != home {
                        self.uses.push(Use { block, is_at_end, user, index });
                        self.declare(func, variables, operand, home);
                    }
                }
            }
        }
        // The copy of a phi may be another copied value.
        for index in (0..self.definitions.len()).rev() {
            let value = self.definitions[index].value;
            self.home(value).inspect(|&home| self.declare(func, variables, value, home));
        }
    }

    fn home(&self, value: Value) -> Option<Block> {
        self.originals.get(value.index())?.0.expand()
    }

    fn variable(&self, value: Value) -> Option<Variable> {
        self.originals.get(value.index())?.1.expand()
    }

    fn declare(
        &mut self,
        func: &Function,
        variables: &mut Variables,
        original: Value,
        block: Block,
    ) {
        if self.variable(original).is_none() {
            self.originals[original.index()].1 = variables.declare(func.ty(original)).into();
            self.definitions.push(Definition { block, original, value: original });
        }
    }

    /// The variable that a definition copies.
    fn source_of(&self, definition: &Definition) -> Option<Variable> {
        self.variable(definition.value).filter(|_| definition.value != definition.original)
    }

    fn note_accesses(&self, func: &Function, dom: &DomTree, variables: &mut Variables) {
        self.walk(dom, |block, step| match step {
            Step::Read(read) => variables.note_read(self.variable_read(func, read), block),
            Step::Write(variable, definition) => {
                self.source_of(definition).inspect(|&source| variables.note_read(source, block));
                variables.note_write(variable, block);
            }
            Step::Enter | Step::Leave => {}
        });
    }

    fn rename(&self, func: &mut Function, dom: &DomTree, variables: &mut Variables) {
        self.walk(dom, |block, step| match step {
            Step::Enter => variables.enter(dom, block),
            Step::Read(read) => {
                let value = variables.read(func, self.variable_read(func, read));
                func.set_operand(read.user, read.index, value);
            }
            Step::Write(variable, definition) => {
                let value = self
                    .source_of(definition)
                    .map_or(definition.value, |source| variables.read(func, source));
                variables.write(variable, value);
            }
            Step::Leave => variables.leave(func, block),
        });
    }

    fn variable_read(&self, func: &Function, read: &Use) -> Variable {
        self.variable(func.operand(read.user, read.index)).expect("each use was given a variable")
    }

    /// Visits the reads and writes of each reachable block in the order in which they happen.
    fn walk(&self, dom: &DomTree, mut visit: impl FnMut(Block, Step<'_>)) {
        let (mut uses, mut definitions) =
            (self.uses.iter().peekable(), self.definitions.iter().peekable());
        for &block in dom.preorder() {
            visit(block, Step::Enter);
            while let Some(read) = uses.next_if(|read| read.block == block && !read.is_at_end) {
                visit(block, Step::Read(read));
            }
            while let Some(definition) = definitions.next_if(|definition| definition.block == block)
            {
                self.variable(definition.original)
                    .inspect(|&variable| visit(block, Step::Write(variable, definition)));
            }
            while let Some(read) = uses.next_if(|read| read.block == block) {
                visit(block, Step::Read(read));
            }
            visit(block, Step::Leave);
        }
    }
}

enum Step<'a> {
    Enter,
    Read(&'a Use),
    Write(Variable, &'a Definition),
    Leave,
}

/// What `phi` is on the threaded edges: their common value, or a new phi in `copy`.
fn merge_incoming(func: &mut Function, phi: Value, threads: &[Thread], copy: Block) -> Value {
    let edge = |thread: &Thread| Some((func.incoming_from(phi, thread.source)?, thread.source));
    let edges: SmallVec<[(Value, Block); 4]> = threads.iter().filter_map(edge).collect();
    if edges.iter().all(|edge| edge.0 == edges[0].0) {
        return edges[0].0;
    }
    let merged = func.create(Op::Phi, func.ty(phi), Flags::NONE, &[]);
    func.append(copy, merged);
    edges.into_iter().for_each(|(value, source)| func.add_incoming(merged, value, source));
    merged
}
