//! Removal of what an edit leaves dead. It shares nothing with the optimizer, whose faults it helps
//! to find.

use gepard_ir::{Block, Cfg, Compound, Constant, Context, Function, GlobalId, Module, Value};
use rustc_hash::FxHashSet;

/// Removes unreachable blocks, unused instructions, and unused symbols that no other module can
/// need.
pub fn remove_dead_parts(module: &mut Module) {
    let (functions, cx) = module.functions_mut();
    for func in functions {
        remove_unreachable_blocks(func);
        remove_unused_instructions(func, cx);
    }
    let used = referenced_symbols(module);
    let is_dead = |&id: &GlobalId| {
        let global = module.cx.global(id);
        !used.contains(&id) && (global.linkage.is_local() || !global.is_defined())
    };
    let dead: FxHashSet<_> = module.cx.globals().into_iter().filter(is_dead).collect();
    module.retain_globals(|id| !dead.contains(&id));
}

/// Drops one entry for `from` from each phi of `to`.
pub fn remove_edge(func: &mut Function, from: Block, to: Block) {
    func.edit_phis(to, |func, phi| {
        let mut has_removed = false;
        func.retain_incoming(phi, |_, block| {
            if block == from && !has_removed {
                has_removed = true;
                return false;
            }
            true
        });
    });
}

/// Drops the entries of phis for all edges that leave a block.
pub fn remove_outgoing_edges(func: &mut Function, block: Block) {
    let successors = func.successors(block).to_vec();
    for successor in successors {
        remove_edge(func, block, successor);
    }
}

fn remove_unreachable_blocks(func: &mut Function) {
    let cfg = Cfg::new(func);
    let dead: Vec<_> = func.blocks().filter(|&block| !cfg.is_reachable(block)).collect();
    for &block in &dead {
        remove_outgoing_edges(func, block);
    }
    for block in dead {
        func.remove_block(block);
    }
}

fn remove_unused_instructions(func: &mut Function, cx: &Context) {
    let mut pending: Vec<Value> =
        func.all_insts().filter(|&inst| func.has_side_effects(cx, inst)).collect();
    let mut live: FxHashSet<_> = pending.iter().copied().collect();
    while let Some(inst) = pending.pop() {
        for operand in func.operands(inst) {
            if live.insert(operand) {
                pending.push(operand);
            }
        }
    }
    for inst in func.all_insts().filter(|inst| !live.contains(inst)).collect::<Vec<_>>() {
        let poison = func.poison(func.ty(inst));
        func.replace(inst, poison);
    }
}

/// The symbols that an instruction or another symbol mentions.
pub fn referenced_symbols(module: &Module) -> FxHashSet<GlobalId> {
    let cx = &module.cx;
    let mut pending: Vec<Constant> =
        cx.globals().into_iter().flat_map(|id| cx.global(id).constants()).collect();
    for func in module.functions() {
        let operands = func.all_insts().flat_map(|inst| func.operands(inst));
        pending.extend(operands.filter_map(|operand| func.as_constant(operand)));
    }
    let mut used = FxHashSet::default();
    let mut seen = FxHashSet::default();
    while let Some(constant) = pending.pop() {
        if let Some(id) = named_symbol(cx, constant) {
            used.insert(id);
        } else if let Some(compound) = cx.as_compound(constant) {
            let is_new = seen.insert(constant);
            if is_new {
                pending.extend(compound.operands());
            }
        }
    }
    used
}

/// The symbol that a constant names itself, and not through an operand.
fn named_symbol(cx: &Context, constant: Constant) -> Option<GlobalId> {
    if let Constant::Global(_, id) = constant {
        return Some(id);
    }
    match *cx.as_compound(constant)? {
        Compound::BlockAddress(id, _) | Compound::DsoLocalEquivalent(id) | Compound::NoCfi(id) => {
            Some(id)
        }
        _ => None,
    }
}
