//! A switch that only picks constants becomes arithmetic, or a load from a table.
//!
//! Needs: nothing. Changes edges, and adds private constants to the module. Cost: linear in the
//! cases. Gives up on: sparse cases, cases that do any work, functions without a name, and
//! `"no-jump-tables"`.

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Rewriter, cfg};
use gepard_ir::{
    BinOp, Block, Builder, CastOp, Constant, Context, Flags, Function, Global, GlobalId,
    GlobalKind, IntPredicate, Linkage, Name, Op, Type, UnnamedAddr, Value, Variable, fold,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The fewest cases that are worth a table.
const MIN_CASES: usize = 3;
/// The most entries of a table for each case.
const MAX_ENTRIES_PER_CASE: u64 = 4;
/// The most phis that one switch feeds.
const MAX_PHIS: usize = 4;

/// Replaces switches by look-ups. The blocks of their cases are left unreachable.
pub fn run(func: &mut Function, cx: &Context, analyses: &mut Analyses) -> Changed {
    if cx.global(func.symbol()).name() == Name::EMPTY {
        return Changed::NO;
    }
    let has_enough_cases = |&block: &Block| func.successors(block).len() > MIN_CASES;
    let blocks: SmallVec<[Block; 8]> = func.blocks().filter(has_enough_cases).collect();
    if blocks.is_empty()
        || cx.function_attrs(func.symbol()).string(cx, "no-jump-tables") == Some(b"true")
    {
        return Changed::NO;
    }
    let mut changed = Changed::NO;
    for block in blocks {
        if let Some(lookup) = Lookup::plan(func, cx, block) {
            lookup.build(func, cx, block);
            changed.bump();
        }
    }
    if changed.any() {
        analyses.invalidate();
    }
    changed
}

/// What a switch picks.
struct Lookup {
    join: Block,
    /// The selector of the first entry.
    first: i64,
    /// Each phi of the join, with its value for each selector from `first` on.
    columns: SmallVec<[(Value, Vec<Constant>); MAX_PHIS]>,
    needs_bounds_check: bool,
}

impl Lookup {
    fn plan(func: &Function, cx: &Context, block: Block) -> Option<Self> {
        let (switch, targets) = (
            Some(func.terminator(block)).filter(|&t| func.op(t) == Op::Switch)?,
            func.successors(block),
        );
        // The block that an edge really leads to, and the predecessor that the phis there name.
        let arrival = |target: Block| match func.first_inst(target).map(|first| func.op(first)) {
            Some(Op::Jump) => (func.successors(target)[0], target),
            _ => (target, block),
        };
        let join = arrival(targets[1]).0;
        let phi_count = func.phis(join).take(MAX_PHIS + 1).count();
        if !(1..=MAX_PHIS).contains(&phi_count)
            || targets[1..].iter().any(|&target| arrival(target).0 != join)
        {
            return None;
        }
        let cases: Vec<i64> = func
            .operands(switch)
            .skip(1)
            .map(|case| func.as_signed(case))
            .collect::<Option<_>>()?;
        let first = *cases.iter().min()?;
        let length = cases.iter().max()?.abs_diff(first).checked_add(1)?;
        let has_default = func.op(func.first_non_phi(targets[0])) != Op::Unreachable;
        let column = |phi| {
            let by_source: FxHashMap<Block, Value> =
                func.incoming(phi).map(|(value, source)| (source, value)).collect();
            let picked = |target| {
                let value =
                    by_source.get(&Some(arrival(target)).filter(|found| found.0 == join)?.1)?;
                func.as_constant(*value).filter(|&constant| fits_table(cx, constant))
            };
            let has_holes = has_default && length > cases.len() as u64;
            let filler =
                if has_holes { picked(targets[0])? } else { Constant::Poison(func.ty(phi)) };
            let mut entries = vec![filler; length as usize];
            for (case, &target) in cases.iter().zip(&targets[1..]) {
                entries[case.abs_diff(first) as usize] = picked(target)?;
            }
            Some((phi, entries))
        };
        let is_dense = length <= MAX_ENTRIES_PER_CASE * cases.len() as u64;
        let columns = is_dense.then(|| func.phis(join).map(column).collect::<Option<_>>())??;
        let is_complete = length.checked_ilog2() >= func.ty(func.operand(switch, 0)).int_bits();
        Some(Self { join, first, columns, needs_bounds_check: has_default && !is_complete })
    }

    fn build(self, func: &mut Function, cx: &Context, block: Block) {
        let (switch, default) = (func.terminator(block), func.successors(block)[0]);
        let (selector, lookup) = (func.operand(switch, 0), func.add_block_after(block));
        let jump = Builder { location: func.location(switch), ..Builder::at_end(func, cx, lookup) }
            .jump(self.join);
        let mut rw = Rewriter::before(func, cx, switch);
        let ty = rw.func.ty(selector);
        let (first, length) =
            (rw.int(ty, self.first as u64), rw.int(ty, self.columns[0].1.len() as u64));
        let index = rw.binary(BinOp::Sub, Flags::NONE, selector, first);
        let is_inside = self.needs_bounds_check.then(|| rw.icmp(IntPredicate::Ult, index, length));
        rw.move_to(jump);
        for (phi, entries) in &self.columns {
            let value = by_formula(&mut rw, index, entries)
                .unwrap_or_else(|| from_table(&mut rw, index, entries));
            rw.func.add_incoming(*phi, value, lookup);
        }
        cfg::fold_to_jump(func, block, default);
        match is_inside {
            Some(is_inside) => {
                func.set_terminator(block, Op::Branch, &[is_inside], &[lookup, default])
            }
            None => {
                cfg::forget_edge(func, block, default);
                func.set_terminator(block, Op::Jump, &[], &[lookup])
            }
        };
    }
}

/// Whether a constant is a small scalar that the linker can put in a table.
fn fits_table(cx: &Context, constant: Constant) -> bool {
    match constant {
        Constant::Int(..) | Constant::Float(..) => true,
        Constant::Zero(ty) | Constant::Undef(ty) | Constant::Poison(ty) => {
            ty.is_pointer() || ty.int_bits().is_some_and(|b| b <= 64)
        }
        _ => fold::symbol_offset(cx, constant)
            .is_some_and(|(symbol, _)| cx.global(symbol).thread_local.is_none()),
    }
}

fn resize(rw: &mut Rewriter<'_>, value: Value, to: Type) -> Value {
    let narrows = to.int_bits() < rw.func.ty(value).int_bits();
    rw.cast(if narrows { CastOp::Trunc } else { CastOp::ZExt }, value, to)
}

/// Entries on a line are computed, and those that fit one register are shifted out of it.
fn by_formula(rw: &mut Rewriter<'_>, index: Value, entries: &[Constant]) -> Option<Value> {
    let (ty, start) = (entries[0].ty(), entries[0].as_int()?);
    let step = entries[1].as_int().unwrap_or(start).wrapping_sub(start);
    let on_line =
        |position: u64| Constant::int(ty, start.wrapping_add(step.wrapping_mul(position)));
    if (0..)
        .zip(entries)
        .all(|(position, &entry)| entry == on_line(position) || entry.is_undefined())
    {
        let (index, step, start) = (resize(rw, index, ty), rw.int(ty, step), rw.int(ty, start));
        let scaled = rw.binary(BinOp::Mul, Flags::NONE, index, step);
        return Some(rw.binary(BinOp::Add, Flags::NONE, scaled, start));
    }
    let bits = u64::from(ty.int_bits()?);
    let packed = (bits * entries.len() as u64 <= 64).then(|| {
        entries.iter().rev().fold(0, |packed, entry| packed << bits | entry.as_int().unwrap_or(0))
    })?;
    let (index, bits, packed) =
        (resize(rw, index, Type::I64), rw.int(Type::I64, bits), rw.int(Type::I64, packed));
    let shift = rw.binary(BinOp::Mul, Flags::NUW, index, bits);
    let shifted = rw.binary(BinOp::LShr, Flags::NONE, packed, shift);
    Some(resize(rw, shifted, ty))
}

/// A private constant that holds `content`. Its name comes from the function, so it does not depend
/// on other threads.
fn table_of(func: &Function, cx: &Context, content: Constant) -> GlobalId {
    let variable = Variable { initializer: Some(content), constant: true, ..Variable::default() };
    let table = Global::new(Name::EMPTY, content.ty(), GlobalKind::Variable(variable));
    let candidate = |number: usize| {
        let name = [
            b"switch.table.",
            cx.bytes(cx.global(func.symbol()).name()),
            format!(".{number}").as_bytes(),
        ]
        .concat();
        cx.global_named(cx.name(name), || {
            let mut table = table.clone();
            (table.linkage, table.dso_local, table.unnamed_addr) =
                (Linkage::Private, true, Some(UnnamedAddr::Global));
            table
        })
    };
    let mut candidates = (func.value_bound()..).map(candidate);
    candidates
        .find(|&id| cx.constant_value(id) == Some(content))
        .expect("a new name gets this content")
}

fn from_table(rw: &mut Rewriter<'_>, index: Value, entries: &[Constant]) -> Value {
    let (cx, ty) = (rw.cx, entries[0].ty());
    let entries: Vec<Constant> = entries
        .iter()
        .map(|&entry| if entry.is_undefined() { cx.zero(ty) } else { entry })
        .collect();
    let content = cx.aggregate(cx.array_type(ty, entries.len() as u64), &entries);
    let table = rw.func.constant(cx.address_of(table_of(rw.func, cx, content)));
    let index = resize(rw, index, cx.layout().index_type(Type::PTR));
    let address = rw.emit(Op::Gep(ty), Type::PTR, Flags::INBOUNDS | Flags::NUW, &[table, index]);
    rw.builder().load(ty, address, cx.align_of(ty))
}
