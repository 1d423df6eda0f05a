//! Strength reduction of addresses, guided by the target's address modes.
//!
//! Accesses whose addresses are recurrences a constant apart form a group. A group that takes
//! arithmetic in each iteration is rebuilt so that it takes none: as an invariant base plus a
//! scaled counter that the loop has anyway, if the target can scale it, or else as a pointer that
//! is stepped. Either way it costs one register.
//!
//! Increments also move down to their first use, so that a counter and its next value can share a
//! register.
//!
//! Needs: loops and scalar evolution. Changes no edge. Cost: a bounded amount per access.
//! Gives up on: loops that call or hold other loops, where registers are worth more than
//! arithmetic.

use gepard_analysis::scev::Expr;
use gepard_analysis::{Address, Analyses, Base, Flow, Loop, LoopHints};
use gepard_edit::dead::remove_dead_code;
use gepard_edit::expand::Expander;
use gepard_edit::{Changed, Eagerness};
use gepard_ir::{AddressMode, BinOp, Context, Flags, Function, Op, Target, Type, Value};
use smallvec::SmallVec;

use crate::Scratch;
use crate::canonicalize::prepare;
use crate::region::{is_inside, loop_insts};

/// The most groups in a loop that is rewritten.
const MAX_GROUPS: usize = 10;
/// The most that the start of a group may cost.
const MAX_START_COST: u32 = 16;
/// How far down an increment may move.
const MAX_SINKING: usize = 64;

/// Accesses at constant distances from one recurrence.
struct Group {
    address: Expr,
    members: SmallVec<[Member; 4]>,
}

#[derive(Clone, Copy)]
struct Member {
    access: Value,
    /// Which operand is the address.
    operand: usize,
    offset: i64,
}

/// What a group has been rebuilt from.
#[derive(PartialEq)]
enum Form {
    /// A counter that the loop had.
    Derived,
    NewPointer,
}

/// Rewrites the addresses in every loop.
pub fn run(
    func: &mut Function,
    cx: &Context,
    analyses: &mut Analyses,
    scratch: &mut Scratch,
    target: &dyn Target,
    eagerness: Eagerness,
) -> Changed {
    prepare(func, cx, analyses);
    let flow = analyses.loops(func);
    let (mut editor, mut changed) = (Expander::new(func, cx, flow, &mut scratch.scev), Changed::NO);
    let mut has_new_pointers = false;
    for id in
        flow.loops.iter().filter(|&id| eagerness == Eagerness::Force || flow.loops.is_innermost(id))
    {
        let calls = |inst| matches!(editor.func.op(inst), Op::Call(..) | Op::Invoke(_));
        let is_finished = LoopHints::of(editor.func, cx, flow, id)
            .contains(LoopHints::NO_VECTORIZE | LoopHints::NO_UNROLL);
        let is_tight = eagerness == Eagerness::Force
            || !is_finished && !loop_insts(editor.func, flow, id).any(calls);
        if is_tight && editor.ends_of(id).is_some() && !editor.all_counters(id).is_empty() {
            let groups = find_groups(&mut editor, id, target).unwrap_or_default();
            for form in groups.iter().filter_map(|group| reduce(&mut editor, id, group, target)) {
                has_new_pointers |= form == Form::NewPointer;
                changed.bump();
            }
        }
    }
    // A pointer can take over a counter's test only once the old addresses are gone.
    if has_new_pointers || changed.any() && eagerness == Eagerness::Force {
        remove_dead_code(func, cx, &mut scratch.dead);
    }
    flow.loops.iter().for_each(|id| sink_increments(func, flow, id));
    changed
}

fn find_groups(editor: &mut Expander<'_>, id: Loop, target: &dyn Target) -> Option<Vec<Group>> {
    let (loops, mut groups) = (editor.flow.loops, Vec::<Group>::new());
    for &block in loops.blocks(id).iter().filter(|&&block| loops.loop_of(block) == Some(id)) {
        let mut walk = editor.func.walk(block);
        while let Some(access) = walk.next(editor.func) {
            let Some((_, operand)) = editor.func.op(access).access() else { continue };
            let (pointer, ty) =
                (editor.func.operand(access, operand), accessed_type(editor.func, access));
            let (space, mut scev) = (editor.func.ty(pointer).address_space()?, editor.scev());
            let Some(address) =
                scev.seen_from(pointer, block).filter(|&at| scev.affine_in(at, id).is_some())
            else {
                continue;
            };
            let fits =
                |&offset: &i64| target.is_legal_address(AddressMode::offset(offset), ty, space);
            let near = groups
                .iter_mut()
                .find_map(|g| Some((scev.offset_between(address, g.address).filter(fits)?, g)));
            match near {
                Some((offset, group)) => group.members.push(Member { access, operand, offset }),
                None => {
                    let offset = Some(scev.constant_part(address)).filter(fits).unwrap_or(0);
                    let address = scev.offset(address, offset.wrapping_neg());
                    groups.push(Group {
                        address,
                        members: [Member { access, operand, offset }].into_iter().collect(),
                    });
                }
            }
            (groups.len() <= MAX_GROUPS).then_some(())?;
        }
    }
    Some(groups)
}

fn accessed_type(func: &Function, access: Value) -> Type {
    if let Op::Store(_) = func.op(access) {
        func.ty(func.operand(access, 0))
    } else {
        func.ty(access)
    }
}

fn reduce(editor: &mut Expander<'_>, id: Loop, group: &Group, target: &dyn Target) -> Option<Form> {
    if group.members.iter().all(|&member| is_free(editor, id, member, target)) {
        return None;
    }
    editor.cost(group.address).filter(|&cost| cost <= MAX_START_COST)?;
    let (bits, space) =
        (editor.exprs().bits(group.address), editor.exprs().ty(group.address).address_space()?);
    let has_counter = editor.counters(id).into_iter().any(|counter| {
        let scale =
            editor.ratio(group.address, counter).and_then(|ratio| editor.exprs().as_signed(ratio));
        let is_legal = |scale, member: &Member| {
            target.is_legal_address(
                AddressMode::indexed(scale, member.offset),
                accessed_type(editor.func, member.access),
                space,
            )
        };
        let can_scale =
            scale.is_some_and(|scale| group.members.iter().all(|member| is_legal(scale, member)));
        let is_pointer = editor.exprs().ty(counter.expr).is_pointer();
        editor.exprs().bits(counter.expr) == bits
            && if is_pointer { scale.is_some() } else { can_scale }
    });
    if !has_counter {
        editor.add_counter(group.address);
    }
    for &Member { access, operand, offset } in &group.members {
        let shared = editor.expand(group.address, access);
        let pointer = editor.before(access).offset(Flags::NONE, shared, offset);
        editor.func.set_operand(access, operand, pointer);
    }
    Some(if has_counter { Form::Derived } else { Form::NewPointer })
}

/// Whether all that the loop computes of an address folds into the access.
fn is_free(editor: &Expander<'_>, id: Loop, member: Member, target: &dyn Target) -> bool {
    let (func, cx, flow) = (&*editor.func, editor.cx, editor.flow);
    let pointer = func.operand(member.access, member.operand);
    let is_at_hand = |value| !is_inside(func, flow, id, value) || func.op(value) == Op::Phi;
    let has_base = |address: &Address| {
        if let Base::Value(base) = address.base { is_at_hand(base) } else { true }
    };
    let mut steps = std::iter::successors(Some(Address::at(func, cx, pointer)), |address| {
        address.step(func, cx)
    });
    let Some(address) = steps.by_ref().take(Address::MAX_INDICES).find(has_base) else {
        return false;
    };
    let mode = match *address.indices() {
        [] => AddressMode::offset(address.offset),
        [index] => {
            let peeled = if is_at_hand(index.value) {
                (index, 0)
            } else {
                index.peel_all(func, address.index_bits)
            };
            if !is_at_hand(peeled.0.value)
                || func.ty(peeled.0.value).int_bits() != Some(address.index_bits)
            {
                return false;
            }
            AddressMode::indexed(peeled.0.scale, address.offset.wrapping_add(peeled.1))
        }
        _ => return false,
    };
    target.is_legal_address(
        mode,
        accessed_type(func, member.access),
        func.ty(pointer).address_space().unwrap_or(0),
    )
}

/// Moves each `phi + constant` that a back edge carries down to its first use in its block, or to
/// the exit test.
fn sink_increments(func: &mut Function, flow: Flow<'_>, id: Loop) {
    let Some(latch) = flow.loops.latch(flow.cfg, id) else { return };
    func.edit_phis(flow.loops.header(id), |func, phi| {
        let is_increment = |&next: &Value| {
            matches!(func.op(next), Op::Binary(BinOp::Add) | Op::Gep(_))
                && func.operand(next, 0) == phi
                && func.operands(next).skip(1).all(|amount| func.is_constant(amount))
        };
        let Some(next) = func.incoming_from(phi, latch).filter(is_increment) else { return };
        let must_follow = |&inst: &Value| {
            let is_last_test = matches!(func.op(inst), Op::ICmp(_))
                && func.next_inst(inst).is_some_and(|after| func.op(after).is_terminator());
            is_last_test
                || func.op(inst).is_terminator()
                || func.operands(inst).any(|operand| operand == next)
        };
        let later = std::iter::successors(func.next_inst(next), |&inst| func.next_inst(inst));
        if let Some(stop) = later.take(MAX_SINKING).find(must_follow) {
            func.move_before(stop, next);
        }
    });
}
