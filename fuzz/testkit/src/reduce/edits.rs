//! The ways to make a module smaller. An edit may change behaviour, and may even leave the module
//! invalid.

use std::ops::Range;

use gepard_ir::{
    Attachments, AttrSet, Block, Builder, CastOp, Context, Flags, Function, GlobalId, GlobalKind,
    Linkage, Module, Op, Signature, Tail, Type, Value,
};

use super::tidy::{referenced_symbols, remove_edge, remove_outgoing_edges};

/// An edit with no more sites than this goes straight to single ones, since larger chunks of a
/// small module seldom survive.
const MAX_UNCHUNKED_SITES: usize = 24;

/// Each function returns whether it changed anything.
pub enum Edit {
    /// Of all the given symbols.
    Symbols(fn(&mut Module, &[GlobalId]) -> bool),
    Instruction(fn(&mut Function, &Context, Value) -> bool),
}

/// Those that remove the most come first.
pub const EDITS: &[Edit] = &[
    Edit::Symbols(|module, ids| each(module, ids, empty_body)),
    Edit::Symbols(remove_unused),
    Edit::Instruction(remove_side_effect),
    Edit::Instruction(|func, cx, inst| keep_successor(func, cx, inst, 0)),
    Edit::Instruction(|func, cx, inst| keep_successor(func, cx, inst, 1)),
    Edit::Instruction(|func, cx, inst| by_number(func, cx, inst, 0)),
    Edit::Instruction(|func, _, inst| by_operand(func, inst, 0)),
    Edit::Instruction(|func, _, inst| by_operand(func, inst, 1)),
    Edit::Instruction(merge_successor),
    Edit::Instruction(return_early),
    Edit::Instruction(|func, cx, inst| by_number(func, cx, inst, 1)),
    Edit::Instruction(|func, cx, inst| by_parameter(func, cx, inst, 0)),
    Edit::Instruction(|func, cx, inst| by_parameter(func, cx, inst, 1)),
    Edit::Instruction(|func, cx, inst| by_parameter(func, cx, inst, 2)),
    Edit::Instruction(|func, cx, inst| by_number(func, cx, inst, -1)),
    Edit::Instruction(|func, _, inst| by_earlier(func, inst, 0)),
    Edit::Instruction(|func, _, inst| by_earlier(func, inst, 1)),
    Edit::Instruction(|func, cx, inst| keep_successor(func, cx, inst, 2)),
    Edit::Instruction(bypass_block),
    Edit::Instruction(|func, _, inst| remove_cases(func, inst, 0)),
    Edit::Instruction(|func, _, inst| remove_cases(func, inst, 1)),
    Edit::Instruction(|func, cx, inst| zero_operand(func, cx, inst, 0)),
    Edit::Instruction(|func, cx, inst| zero_operand(func, cx, inst, 1)),
    Edit::Instruction(|func, cx, inst| zero_operand(func, cx, inst, 2)),
    Edit::Instruction(strip_instruction),
    Edit::Symbols(|module, ids| each(module, ids, strip_symbol)),
    Edit::Symbols(|module, ids| each(module, ids, remove_body)),
    Edit::Symbols(remove_named_metadata),
];

impl Edit {
    /// How many places it could apply to: symbols or instructions, numbered in the module's order.
    pub fn sites(&self, module: &Module) -> usize {
        match self {
            Self::Symbols(_) => module.cx.globals().len(),
            Self::Instruction(_) => super::instruction_count(module),
        }
    }

    /// How many sites to edit at once, at first.
    pub fn first_chunk(&self, module: &Module) -> usize {
        let sites = self.sites(module);
        if sites > MAX_UNCHUNKED_SITES { sites } else { 1 }
    }

    pub fn apply(&self, module: &mut Module, sites: Range<usize>) -> bool {
        let edit = match self {
            Self::Instruction(edit) => edit,
            Self::Symbols(edit) => {
                let ids: Vec<_> =
                    module.cx.globals().into_iter().take(sites.end).skip(sites.start).collect();
                return edit(module, &ids);
            }
        };
        let (functions, cx) = module.functions_mut();
        let mut site = 0;
        let mut changed = false;
        for func in functions {
            for inst in func.all_insts().collect::<Vec<_>>() {
                // An earlier edit may have removed it.
                if sites.contains(&site) && func.block_of(inst).is_some() {
                    changed |= edit(func, cx, inst);
                }
                site += 1;
            }
        }
        changed
    }
}

fn each(module: &mut Module, ids: &[GlobalId], edit: fn(&mut Module, GlobalId) -> bool) -> bool {
    let mut changed = false;
    for &id in ids {
        changed |= edit(module, id);
    }
    changed
}

fn remove_named_metadata(module: &mut Module, _: &[GlobalId]) -> bool {
    let had_any = !module.cx.named_metadata.is_empty();
    module.cx.named_metadata.clear();
    had_any
}

fn remove_side_effect(func: &mut Function, cx: &Context, inst: Value) -> bool {
    if func.op(inst).is_terminator() || !func.has_side_effects(cx, inst) {
        return false;
    }
    by_number(func, cx, inst, 0)
}

fn result_type(func: &Function, cx: &Context) -> Type {
    cx.signature_of(func.symbol()).types(cx).result
}

fn empty_body(module: &mut Module, id: GlobalId) -> bool {
    if module.body(id).is_none() {
        return false;
    }
    let cx = &module.cx;
    let mut func = Function::new(&module.cx, id);
    let entry = func.add_block();
    let ty = result_type(&func, cx);
    let zero = if ty == Type::VOID { None } else { Some(func.constant(cx.zero(ty))) };
    Builder::at_end(&mut func, cx, entry).ret(zero);
    module.define(func);
    true
}

fn remove_body(module: &mut Module, id: GlobalId) -> bool {
    let global = module.cx.global_mut(id);
    let GlobalKind::Function(function) = &mut global.kind else { return false };
    function.defined = false;
    function.personality = None;
    global.linkage = Linkage::External;
    global.comdat = None;
    global.attachments = Attachments::NONE;
    module.bodies[id].take().is_some()
}

fn remove_unused(module: &mut Module, ids: &[GlobalId]) -> bool {
    let used = referenced_symbols(module);
    let unused: rustc_hash::FxHashSet<_> = ids.iter().filter(|id| !used.contains(id)).collect();
    module.retain_globals(|id| !unused.contains(&id));
    !unused.is_empty()
}

/// Drops a function's attributes, or a variable's content.
fn strip_symbol(module: &mut Module, id: GlobalId) -> bool {
    let initializer = module.cx.global(id).as_variable().and_then(|variable| variable.initializer);
    let zero = initializer.map(|initializer| module.cx.zero(initializer.ty()));
    let global = module.cx.global_mut(id);
    global.attachments = Attachments::NONE;
    match &mut global.kind {
        GlobalKind::Variable(variable) => variable.initializer = zero,
        GlobalKind::Function(function) if function.defined => {
            module.cx.edit_signature(id, |_, signature: &mut Signature| {
                signature.function = AttrSet::EMPTY;
            });
        }
        _ => return false,
    }
    true
}

fn strip_instruction(func: &mut Function, _: &Context, inst: Value) -> bool {
    let had_extras = !func.flags(inst).is_empty()
        || func.attachments(inst) != Attachments::NONE
        || func.location(inst).is_some()
        || func.debug_records(inst).next().is_some();
    func.set_flags(inst, Flags::NONE);
    func.set_attachments(inst, Attachments::NONE);
    func.set_location(inst, None);
    func.take_debug_records(inst);
    had_extras
}

fn is_removable(func: &Function, inst: Value) -> bool {
    !func.op(inst).is_terminator() && !func.op(inst).is_pad() && func.ty(inst) != Type::TOKEN
}

fn replace(func: &mut Function, inst: Value, new: Option<Value>) -> bool {
    let Some(new) = new else { return false };
    if new == inst || !is_removable(func, inst) {
        return false;
    }
    func.replace(inst, new);
    true
}

/// Replaces an instruction by a constant. Zero serves every type; an instruction without a result
/// just goes.
fn by_number(func: &mut Function, cx: &Context, inst: Value, number: i64) -> bool {
    let constant = match func.ty(inst) {
        Type::VOID if number == 0 && is_removable(func, inst) => {
            func.remove(inst);
            return true;
        }
        ty if ty.scalar().is_int() => cx.int(ty, number),
        ty if number == 0 && ty != Type::VOID => cx.zero(ty),
        _ => return false,
    };
    let constant = func.constant(constant);
    replace(func, inst, Some(constant))
}

/// Replaces an instruction by one of its operands of the same type, other than a callee.
fn by_operand(func: &mut Function, inst: Value, index: usize) -> bool {
    let is_call = func.op(inst).sig().is_some();
    let operands = func.operands(inst).skip(if is_call { 1 } else { 0 });
    let operand = operands.filter(|&operand| func.ty(operand) == func.ty(inst)).nth(index);
    replace(func, inst, operand)
}

/// Replaces an instruction by an earlier one of the same type in its block.
fn by_earlier(func: &mut Function, inst: Value, index: usize) -> bool {
    let earlier = std::iter::successors(func.prev_inst(inst), |&earlier| func.prev_inst(earlier));
    let alike = earlier
        .filter(|&earlier| func.ty(earlier) == func.ty(inst) && func.ty(inst) != Type::VOID)
        .nth(index);
    replace(func, inst, alike)
}

/// Replaces an instruction by a parameter, which is resized if both are integers.
fn by_parameter(func: &mut Function, cx: &Context, inst: Value, index: usize) -> bool {
    let ty = func.ty(inst);
    let is_alike = |&param: &Value| func.ty(param) == ty || func.ty(param).is_int() && ty.is_int();
    let Some(param) =
        func.params().filter(is_alike).nth(index).filter(|_| is_removable(func, inst))
    else {
        return false;
    };
    let start = func.first_non_phi(func.entry());
    let resized = if ty.is_int() {
        Builder::before(func, cx, start).resize(CastOp::SExt, param, ty)
    } else {
        param
    };
    replace(func, inst, Some(resized))
}

fn zero_operand(func: &mut Function, cx: &Context, inst: Value, index: usize) -> bool {
    let Some(operand) = func.operands(inst).nth(index) else { return false };
    let is_needed = func.ty(operand).is_pointer() || !cx.has_fixed_size(func.ty(operand));
    if is_needed || func.as_constant(operand).is_some_and(|constant| cx.is_zero(constant)) {
        return false;
    }
    let zero = func.constant(cx.zero(func.ty(operand)));
    func.set_operand(inst, index, zero);
    true
}

/// The block that `inst` ends.
fn ended_block(func: &Function, inst: Value) -> Option<Block> {
    func.block_of(inst).filter(|_| func.op(inst).is_terminator())
}

/// Turns a terminator into a jump. An `invoke` becomes a call.
fn keep_successor(func: &mut Function, cx: &Context, inst: Value, index: usize) -> bool {
    let Some(block) = ended_block(func, inst) else { return false };
    let mut others = func.successors(block).to_vec();
    if index >= others.len()
        || others.len() == 1
        || func.op(func.first_non_phi(others[index])).is_pad()
    {
        return false;
    }
    let kept = others.remove(index);
    if let Some(sig) = func.op(inst).sig() {
        let operands: Vec<_> = func.operands(inst).collect();
        let ty = func.ty(inst);
        let call = Builder::before(func, cx, inst).inst(
            Op::Call(sig, Tail::Unmarked),
            ty,
            Flags::NONE,
            &operands,
        );
        func.replace_uses(inst, call);
    }
    for other in others {
        remove_edge(func, block, other);
    }
    func.set_terminator(block, Op::Jump, &[], &[kept]);
    true
}

/// Removes every other case of a `switch`.
fn remove_cases(func: &mut Function, inst: Value, parity: usize) -> bool {
    let Some(block) = ended_block(func, inst).filter(|_| func.op(inst) == Op::Switch) else {
        return false;
    };
    let mut operands = Vec::new();
    let mut targets = Vec::new();
    let cases: Vec<_> = func.operands(inst).zip(func.successors(block).iter().copied()).collect();
    for (index, (case, target)) in cases.into_iter().enumerate() {
        if index > 0 && index % 2 == parity {
            remove_edge(func, block, target);
        } else {
            operands.push(case);
            targets.push(target);
        }
    }
    func.set_terminator(block, Op::Switch, &operands, &targets);
    true
}

/// Makes the function return this integer, at the end of its block.
fn return_early(func: &mut Function, cx: &Context, inst: Value) -> bool {
    let Some(block) = func.block_of(inst) else { return false };
    let ty = result_type(func, cx);
    let is_convertible = func.ty(inst) == ty || (func.ty(inst).is_int() && ty.is_int());
    if !is_removable(func, inst) || !is_convertible || ty == Type::VOID {
        return false;
    }
    let end = func.terminator(block);
    if func.ty(end) != Type::VOID {
        return false;
    }
    let result = if ty.is_int() {
        Builder::before(func, cx, end).resize(CastOp::ZExt, inst, ty)
    } else {
        inst
    };
    remove_outgoing_edges(func, block);
    func.set_terminator(block, Op::Ret, &[result], &[]);
    true
}

fn predecessors(func: &Function, block: Block) -> Vec<Block> {
    let edges =
        func.blocks().flat_map(|from| func.successors(from).iter().map(move |&to| (from, to)));
    edges.filter(|&(_, to)| to == block).map(|(from, _)| from).collect()
}

/// The block that `inst` ends and its target, if `inst` is a jump to another block.
fn jump_edge(func: &Function, inst: Value) -> Option<(Block, Block)> {
    if func.op(inst) != Op::Jump {
        return None;
    }
    let from = func.block_of(inst)?;
    let to = func.successors(from)[0];
    (from != to).then_some((from, to))
}

fn rename_predecessor(func: &mut Function, block: Block, old: Block, new: Block) {
    func.edit_phis(block, |func, phi| {
        for index in 0..func.operand_count(phi) {
            if func.incoming_block(phi, index) == old {
                func.set_incoming_block(phi, index, new);
            }
        }
    });
}

/// Joins a block with its only successor, if it is that one's only predecessor.
fn merge_successor(func: &mut Function, _: &Context, inst: Value) -> bool {
    let Some((block, next)) = jump_edge(func, inst) else { return false };
    if func.label(next).is_some() || predecessors(func, next) != [block] {
        return false;
    }
    func.edit_phis(next, |func, phi| func.replace(phi, func.operand(phi, 0)));
    let successors = func.successors(next).to_vec();
    func.remove(inst);
    for moved in func.insts(next).collect::<Vec<_>>() {
        func.remove(moved);
        func.append(block, moved);
    }
    func.set_successors(block, &successors);
    for successor in successors {
        rename_predecessor(func, successor, next, block);
    }
    func.remove_block(next);
    true
}

/// Removes a block that has one predecessor and only jumps on.
fn bypass_block(func: &mut Function, _: &Context, inst: Value) -> bool {
    let Some((block, next)) = jump_edge(func, inst) else { return false };
    if func.first_inst(block) != Some(inst) || func.label(block).is_some() {
        return false;
    }
    let [previous] = predecessors(func, block)[..] else { return false };
    for target in func.successors_mut(previous) {
        if *target == block {
            *target = next;
        }
    }
    rename_predecessor(func, next, block, previous);
    func.remove_block(block);
    true
}
