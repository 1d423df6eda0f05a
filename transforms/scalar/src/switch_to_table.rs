//! Turns a switch that only chooses constants into a lookup (LLVM's `switchToLookupTable`).
//!
//! ```text
//! switch %x [2: a, 3: b, 4: c], default       %i = sub %x, 2
//! join: phi [7, a], [1, b], [9, c], ..   =>   br (%i <u 3), lookup, default
//!                                             lookup: load [7, 1, 9][%i]
//! ```
//!
//! A lookup is the first of these that fits: a linear function of the index, a shift of the entries
//! packed into one integer, or a load from a private constant.
//!
//! Needs: nothing. Changes edges, and adds constants to the module. Cost: linear in the cases.
//! Gives up on: sparse cases, cases that do any work, functions without a name, and
//! `"no-jump-tables"`.

use gepard_analysis::Analyses;
use gepard_edit::{Changed, Rewriter, cfg};
use gepard_ir::{
    BinOp, Block, Builder, CastOp, Constant, Context, Flags, Function, Global, GlobalId,
    GlobalKind, IntPredicate, Linkage, Name, Op, Type, UnnamedAddr, Value, Variable, fold,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The fewest cases that are worth a lookup. Fewer are as cheap to compare one by one.
const MIN_CASES: usize = 3;
/// The most entries of a table for each case, which bounds the space that holes waste.
const MAX_ENTRIES_PER_CASE: u64 = 4;
/// The most phis that one switch feeds. Each needs a table and a lookup of its own.
const MAX_PHIS: usize = 4;

/// Replaces switches by lookups. The blocks of their cases are left unreachable.
pub fn run(func: &mut Function, cx: &Context, _: &mut Analyses) -> Changed {
    // Tables are named after their function.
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
        if let Some(lookup) = SwitchLookup::plan(func, cx, block) {
            lookup.build(func, cx, block);
            changed.bump();
        }
    }
    changed
}

/// The tables that replace one switch.
struct SwitchLookup {
    join: Block,
    /// The case value of each table's first entry.
    min_case: i64,
    length: u64,
    tables: SmallVec<[PhiTable; MAX_PHIS]>,
    needs_bounds_check: bool,
}

/// The value of one phi of the join, for each case value from the lowest on.
struct PhiTable {
    phi: Value,
    entries: Vec<Constant>,
}

/// Where an edge of the switch leads, once an empty block on it is skipped.
struct CaseEdge {
    destination: Block,
    /// The block that the destination's phis name for it.
    predecessor: Block,
}

impl CaseEdge {
    fn of(func: &Function, switch_block: Block, target: Block) -> Self {
        match func.first_inst(target).map(|first| func.op(first)) {
            Some(Op::Jump) => Self { destination: func.successors(target)[0], predecessor: target },
            _ => Self { destination: target, predecessor: switch_block },
        }
    }
}

impl SwitchLookup {
    fn plan(func: &Function, cx: &Context, block: Block) -> Option<Self> {
        let switch = func.terminator(block);
        if func.op(switch) != Op::Switch {
            return None;
        }

        // All cases must lead straight to one block with a few phis.
        let (&default, targets) = func.successors(block).split_first()?;
        let join = CaseEdge::of(func, block, targets[0]).destination;
        let phi_count = func.phis(join).take(MAX_PHIS + 1).count();
        if !(1..=MAX_PHIS).contains(&phi_count)
            || targets.iter().any(|&target| CaseEdge::of(func, block, target).destination != join)
        {
            return None;
        }

        // They must be dense.
        let case_values = func.operands(switch).skip(1).map(|case| func.as_signed(case));
        let cases: Vec<i64> = case_values.collect::<Option<_>>()?;
        let min_case = *cases.iter().min()?;
        let length = cases.iter().max()?.abs_diff(min_case).checked_add(1)?;
        if length > MAX_ENTRIES_PER_CASE * cases.len() as u64 {
            return None;
        }

        // Each phi must have a constant for each case, and for the default if that fills holes.
        let has_default = func.op(func.first_non_phi(default)) != Op::Unreachable;
        let default_fills_holes = has_default && length > cases.len() as u64;
        let mut tables = SmallVec::new();
        for phi in func.phis(join) {
            let incoming: FxHashMap<Block, Value> =
                func.incoming(phi).map(|(value, predecessor)| (predecessor, value)).collect();
            let entry_for = |target| {
                let edge = CaseEdge::of(func, block, target);
                if edge.destination != join {
                    return None;
                }
                let constant = func.as_constant(*incoming.get(&edge.predecessor)?)?;
                is_valid_entry(cx, constant).then_some(constant)
            };
            let hole = if default_fills_holes {
                entry_for(default)?
            } else {
                Constant::Poison(func.ty(phi))
            };
            let mut entries = vec![hole; length as usize];
            for (case, &target) in cases.iter().zip(targets) {
                entries[case.abs_diff(min_case) as usize] = entry_for(target)?;
            }
            tables.push(PhiTable { phi, entries });
        }

        let covers_type = length.checked_ilog2() >= func.ty(func.operand(switch, 0)).int_bits();
        Some(Self {
            join,
            min_case,
            length,
            tables,
            needs_bounds_check: has_default && !covers_type,
        })
    }

    fn build(self, func: &mut Function, cx: &Context, block: Block) {
        let switch = func.terminator(block);
        let default = func.successors(block)[0];
        let selector = func.operand(switch, 0);
        let lookup_block = func.add_block_after(block);
        let location = func.location(switch);
        let jump = Builder { location, ..Builder::at_end(func, cx, lookup_block) }.jump(self.join);

        let mut rw = Rewriter::before(func, cx, switch);
        let ty = rw.func.ty(selector);
        let min_case = rw.int(ty, self.min_case as u64);
        let length = rw.int(ty, self.length);
        let index = rw.binary(BinOp::Sub, Flags::NONE, selector, min_case);
        let is_in_bounds = if self.needs_bounds_check {
            Some(rw.icmp(IntPredicate::Ult, index, length))
        } else {
            None
        };

        rw.move_to(jump);
        for PhiTable { phi, entries } in &self.tables {
            let value = build_lookup(&mut rw, index, entries);
            rw.func.add_incoming(*phi, value, lookup_block);
        }

        if func.has_debug_records() {
            let mut skipped = cfg::distinct_successors(func, block);
            skipped.retain(|&mut target| CaseEdge::of(func, block, target).predecessor == target);
            func.end_variables_assigned_in(&skipped, lookup_block);
        }
        cfg::fold_to_jump(func, block, default);
        if let Some(is_in_bounds) = is_in_bounds {
            func.set_terminator(block, Op::Branch, &[is_in_bounds], &[lookup_block, default]);
        } else {
            cfg::forget_edge(func, block, default);
            func.set_terminator(block, Op::Jump, &[], &[lookup_block]);
        }
    }
}

/// Whether a constant is a small scalar that the linker can put in a table.
fn is_valid_entry(cx: &Context, constant: Constant) -> bool {
    match constant {
        Constant::Int(..) | Constant::Float(..) => true,
        Constant::Zero(ty) | Constant::Undef(ty) | Constant::Poison(ty) => {
            ty.is_pointer() || ty.int_bits().is_some_and(|bits| bits <= u64::BITS)
        }
        _ => fold::symbol_offset(cx, constant)
            .is_some_and(|(symbol, _)| cx.global(symbol).thread_local.is_none()),
    }
}

/// Builds `entries[index]` in the cheapest way.
fn build_lookup(rw: &mut Rewriter<'_>, index: Value, entries: &[Constant]) -> Value {
    let ty = entries[0].ty();
    if let Some(LinearMap { start, step }) = LinearMap::of(entries) {
        let index = zext_or_trunc(rw, index, ty);
        let step = rw.int(ty, step);
        let start = rw.int(ty, start);
        let scaled = rw.binary(BinOp::Mul, Flags::NONE, index, step);
        rw.binary(BinOp::Add, Flags::NONE, scaled, start)
    } else if let Some(Bitmap { packed, entry_bits }) = Bitmap::of(entries) {
        let index = zext_or_trunc(rw, index, Type::I64);
        let entry_bits = rw.int(Type::I64, entry_bits);
        let packed = rw.int(Type::I64, packed);
        let shift = rw.binary(BinOp::Mul, Flags::NUW, index, entry_bits);
        let shifted = rw.binary(BinOp::LShr, Flags::NONE, packed, shift);
        zext_or_trunc(rw, shifted, ty)
    } else {
        load_from_table(rw, index, entries)
    }
}

/// Entries that are `start + step * index`.
struct LinearMap {
    start: u64,
    step: u64,
}

impl LinearMap {
    fn of(entries: &[Constant]) -> Option<Self> {
        let start = entries[0].as_int()?;
        let step = entries[1].as_int().unwrap_or(start).wrapping_sub(start);
        let mut expected = start;
        for &entry in entries {
            if entry != Constant::int(entries[0].ty(), expected) && !entry.is_undefined() {
                return None;
            }
            expected = expected.wrapping_add(step);
        }
        Some(Self { start, step })
    }
}

/// Entries that fit one `i64` together, with the first in the lowest bits.
struct Bitmap {
    packed: u64,
    entry_bits: u64,
}

impl Bitmap {
    fn of(entries: &[Constant]) -> Option<Self> {
        // As for a linear map, the first entry must be a plain integer.
        entries[0].as_int()?;
        let entry_bits = u64::from(entries[0].ty().int_bits()?);
        if entry_bits * entries.len() as u64 > u64::BITS.into() {
            return None;
        }
        let mut packed = 0;
        for entry in entries.iter().rev() {
            packed = packed << entry_bits | entry.as_int().unwrap_or(0);
        }
        Some(Self { packed, entry_bits })
    }
}

fn load_from_table(rw: &mut Rewriter<'_>, index: Value, entries: &[Constant]) -> Value {
    let cx = rw.cx;
    let ty = entries[0].ty();
    let entries: Vec<Constant> = entries
        .iter()
        .map(|&entry| if entry.is_undefined() { cx.zero(ty) } else { entry })
        .collect();
    let content = cx.aggregate(cx.array_type(ty, entries.len() as u64), &entries);
    let table = rw.func.constant(cx.address_of(define_table(rw.func, cx, content)));
    let index = zext_or_trunc(rw, index, cx.layout().index_type(Type::PTR));
    let address = rw.emit(Op::Gep(ty), Type::PTR, Flags::INBOUNDS | Flags::NUW, &[table, index]);
    rw.builder().load(ty, address, cx.align_of(ty))
}

/// A private constant that holds `content`. Its name comes from the function alone, so it does not
/// depend on other threads.
fn define_table(func: &Function, cx: &Context, content: Constant) -> GlobalId {
    let new_table = || {
        let variable =
            Variable { initializer: Some(content), constant: true, ..Variable::default() };
        let mut table = Global::new(Name::EMPTY, content.ty(), GlobalKind::Variable(variable));
        table.linkage = Linkage::Private;
        table.dso_local = true;
        table.unnamed_addr = Some(UnnamedAddr::Global);
        table
    };
    let function_name = cx.bytes(cx.global(func.symbol()).name());
    // The count of values grows with each table, so the first number is nearly always free.
    let mut number = func.value_bound();
    loop {
        let name = [b"switch.table.", function_name, format!(".{number}").as_bytes()].concat();
        let table = cx.global_named(cx.name(name), new_table);
        if cx.constant_value(table) == Some(content) {
            return table;
        }
        number += 1;
    }
}

fn zext_or_trunc(rw: &mut Rewriter<'_>, value: Value, to: Type) -> Value {
    let narrows = to.int_bits() < rw.func.ty(value).int_bits();
    rw.cast(if narrows { CastOp::Trunc } else { CastOp::ZExt }, value, to)
}
