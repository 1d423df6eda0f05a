//! Restores SSA form after paths have been copied.
//!
//! Each copied value that is used outside its own block becomes a variable. The original and each
//! copy write that variable, and every such use reads it. [`SsaVariables`] places the phis.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::PackedOption;
use gepard_analysis::{Cfg, DomTree};
use gepard_edit::debug::map_records;
use gepard_ir::{Block, EntityRef, Function, Op, Value, refill};

use crate::variables::{SsaVariable, SsaVariables};

/// What an original value is at the end of a block.
#[derive(Clone, Copy)]
struct CopiedDefinition {
    block: Block,
    original: Value,
    value: Value,
}

/// An operand that names a copied value from outside that value's block.
#[derive(Clone, Copy)]
struct OutsideUse {
    /// Where it is read: for a phi at the end of the predecessor, and otherwise at the start of the
    /// user's block.
    block: Block,
    is_at_end: bool,
    user: Value,
    operand_index: usize,
}

#[derive(Clone, Copy, Default)]
struct Original {
    /// Its block, if it has been copied.
    block: PackedOption<Block>,
    /// Its variable, once it is known to need one.
    variable: PackedOption<SsaVariable>,
}

/// What happens to the variables as a walk passes a block.
enum BlockEvent<'a> {
    Enter,
    Read(&'a OutsideUse),
    Write(SsaVariable, &'a CopiedDefinition),
    Leave,
}

#[derive(Default)]
pub struct CopiedDefinitions {
    definitions: Vec<CopiedDefinition>,
    /// For each value that existed before the copying.
    originals: Vec<Original>,
    uses: Vec<OutsideUse>,
}

impl CopiedDefinitions {
    pub fn reset(&mut self, func: &Function) {
        self.definitions.clear();
        refill(&mut self.originals, func.value_bound(), Original::default());
    }

    /// Records that `value` stands for `original` at the end of `block`.
    pub fn add(&mut self, func: &Function, block: Block, original: Value, value: Value) {
        self.originals[original.index()].block = func.block_of(original).into();
        self.definitions.push(CopiedDefinition { block, original, value });
    }

    /// Makes each use of a copied value read whichever definition reaches it.
    pub fn repair_ssa(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        dom: &DomTree,
        variables: &mut SsaVariables,
    ) {
        let all_definitions =
            if func.has_debug_records() { self.definitions.clone() } else { Vec::new() };
        variables.clear();
        self.find_uses(func, variables);
        if !self.uses.is_empty() {
            self.repair_uses(func, cfg, dom, variables);
        }
        if func.has_debug_records() {
            self.repair_debug_records(func, dom, variables, all_definitions);
        }
    }

    fn repair_uses(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        dom: &DomTree,
        variables: &mut SsaVariables,
    ) {
        self.definitions
            .retain(|definition| self.originals[definition.original.index()].variable.is_some());
        self.uses.sort_by_key(|read| (dom.preorder_index(read.block), read.is_at_end));
        self.definitions.sort_by_key(|definition| dom.preorder_index(definition.block));
        self.note_accesses(func, dom, variables);
        variables.place_phis(cfg, dom);
        self.rename(func, dom, variables);
        variables.fill_phis(func);
    }

    /// Makes each debug record of a copied value name the nearest copy or phi above it, and ends
    /// its variable if there is none. No path passes a loop header, so no other copy of the value
    /// can run in between.
    fn repair_debug_records(
        &self,
        func: &mut Function,
        dom: &DomTree,
        variables: &SsaVariables,
        mut definitions: Vec<CopiedDefinition>,
    ) {
        let mut original_of = SecondaryMap::<SsaVariable, PackedOption<Value>>::new();
        for &CopiedDefinition { original, .. } in &definitions {
            if let Some(variable) = self.variable_of(original) {
                original_of[variable] = original.into();
            }
        }
        for (variable, phi) in variables.phis() {
            let original = original_of[variable].expect("each variable is of a copied value");
            let block = func.block_of(phi).expect("the phi is in a block");
            definitions.push(CopiedDefinition { block, original, value: phi });
        }
        definitions.sort_by_key(|definition| definition.original);

        let reaching = |func: &Function, original: Value, block: Block| {
            let Some(home) = self.block_if_copied(original) else { return Some(original) };
            if func.has_block(home) && dom.dominates(home, block) {
                return Some(original);
            }
            let first = definitions.partition_point(|it| it.original < original);
            let own = definitions[first..].iter().take_while(|it| it.original == original);
            let is_above = |it: &&CopiedDefinition| {
                let is_phi_of_block =
                    func.op(it.value) == Op::Phi && func.block_of(it.value) == Some(block);
                func.has_block(it.block)
                    && dom.dominates(it.block, block)
                    && (it.block != block || is_phi_of_block)
            };
            let nearest = own.filter(is_above).max_by_key(|it| dom.depth(it.block))?;
            // The copy of a phi may be another copied value, which then has to dominate.
            let source = self.block_if_copied(nearest.value);
            source
                .is_none_or(|home| func.has_block(home) && dom.dominates(home, nearest.block))
                .then_some(nearest.value)
        };
        for &block in dom.preorder() {
            map_records(func, block, |func, value| reaching(func, value, block));
        }
    }

    /// Finds the uses to repair, and declares a variable for each value that they need.
    fn find_uses(&mut self, func: &Function, variables: &mut SsaVariables) {
        self.uses.clear();
        for user_block in func.blocks() {
            for user in func.insts(user_block) {
                for (operand_index, operand) in func.operands(user).enumerate() {
                    let Some(home) = self.block_if_copied(operand) else { continue };
                    let is_at_end = func.op(user) == Op::Phi;
                    let block = if is_at_end {
                        func.incoming_block(user, operand_index)
                    } else {
                        user_block
                    };
                    if block != home {
                        self.uses.push(OutsideUse { block, is_at_end, user, operand_index });
                        self.declare(func, variables, operand, home);
                    }
                }
            }
        }
        // The copy of a phi is one of its operands, which may be another copied value.
        for index in (0..self.definitions.len()).rev() {
            let value = self.definitions[index].value;
            if let Some(home) = self.block_if_copied(value) {
                self.declare(func, variables, value, home);
            }
        }
    }

    fn block_if_copied(&self, value: Value) -> Option<Block> {
        self.originals.get(value.index())?.block.expand()
    }

    fn variable_of(&self, value: Value) -> Option<SsaVariable> {
        self.originals.get(value.index())?.variable.expand()
    }

    /// Gives `original` a variable, which it writes in its own block.
    fn declare(
        &mut self,
        func: &Function,
        variables: &mut SsaVariables,
        original: Value,
        block: Block,
    ) {
        if self.variable_of(original).is_none() {
            self.originals[original.index()].variable = variables.declare(func.ty(original)).into();
            self.definitions.push(CopiedDefinition { block, original, value: original });
        }
    }

    /// The variable that a definition reads, if its value is another copied value.
    fn source_of(&self, definition: &CopiedDefinition) -> Option<SsaVariable> {
        if definition.value == definition.original {
            return None;
        }
        self.variable_of(definition.value)
    }

    fn variable_read_by(&self, func: &Function, read: &OutsideUse) -> SsaVariable {
        let operand = func.operand(read.user, read.operand_index);
        self.variable_of(operand).expect("each use was given a variable")
    }

    fn note_accesses(&self, func: &Function, dom: &DomTree, variables: &mut SsaVariables) {
        self.walk(dom, |block, event| match event {
            BlockEvent::Read(read) => variables.note_read(self.variable_read_by(func, read), block),
            BlockEvent::Write(variable, definition) => {
                if let Some(source) = self.source_of(definition) {
                    variables.note_read(source, block);
                }
                variables.note_write(variable, block);
            }
            BlockEvent::Enter | BlockEvent::Leave => {}
        });
    }

    fn rename(&self, func: &mut Function, dom: &DomTree, variables: &mut SsaVariables) {
        self.walk(dom, |block, event| match event {
            BlockEvent::Enter => variables.enter(dom, block),
            BlockEvent::Read(read) => {
                let value = variables.read(func, self.variable_read_by(func, read));
                func.set_operand(read.user, read.operand_index, value);
            }
            BlockEvent::Write(variable, definition) => {
                let value = match self.source_of(definition) {
                    Some(source) => variables.read(func, source),
                    None => definition.value,
                };
                variables.write(variable, value);
            }
            BlockEvent::Leave => variables.leave(func, block),
        });
    }

    /// Visits the reads and writes of each reachable block in the order in which they happen. Both
    /// lists are sorted in the dominator tree's preorder.
    fn walk(&self, dom: &DomTree, mut visit: impl FnMut(Block, BlockEvent<'_>)) {
        let mut uses = self.uses.iter().peekable();
        let mut definitions = self.definitions.iter().peekable();
        for &block in dom.preorder() {
            visit(block, BlockEvent::Enter);
            while let Some(read) = uses.next_if(|read| read.block == block && !read.is_at_end) {
                visit(block, BlockEvent::Read(read));
            }
            while let Some(definition) = definitions.next_if(|next| next.block == block) {
                if let Some(variable) = self.variable_of(definition.original) {
                    visit(block, BlockEvent::Write(variable, definition));
                }
            }
            while let Some(read) = uses.next_if(|read| read.block == block) {
                visit(block, BlockEvent::Read(read));
            }
            visit(block, BlockEvent::Leave);
        }
    }
}
