//! `switch`: the sorted cases are grouped into ranges, bit tests and jump tables, and a tree
//! balanced by weight finds the group.
//!
//! Cost: `n log n` in the cases. Grouping is greedy, so it may make more tables than the fewest
//! possible.

use gepard_ir::IntPredicate::{Sgt, Slt, Ugt, Ult};
use gepard_ir::{BinOp, Block, CastOp, Op, Value};
use smallvec::SmallVec;

use super::Selection;
use super::branch::Target;
use crate::mir::Weight;
use crate::x86::value_registers::{width, working_size};
use crate::x86::{Address, Cond, Inst, Op as X86, Reg, RelocTarget, Size};

/// A jump table has at least this many runs of cases.
const MIN_TABLE_RUNS: usize = 4;
/// A jump table has at most this many entries for each run.
const MAX_ENTRIES_PER_RUN: u64 = 10;
/// So many groups are tested one after another rather than split further.
const MAX_CHAIN: usize = 3;

/// Consecutive values with one target.
#[derive(Clone, Copy)]
struct Run {
    low: i64,
    high: i64,
    target: Block,
    weight: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Compare,
    BitTests,
    Table,
}

/// Neighbouring runs that are told apart in one way.
#[derive(Clone, Copy)]
struct Group<'a> {
    runs: &'a [Run],
    method: Method,
}

impl Group<'_> {
    fn bounds(self) -> (i64, i64) {
        (self.runs[0].low, self.runs[self.runs.len() - 1].high)
    }

    fn weight(&self) -> f32 {
        self.runs.iter().map(|run| run.weight).sum()
    }

    /// The runs of each target, in the order of the blocks.
    fn by_target(self) -> Vec<Run> {
        let mut runs = self.runs.to_vec();
        runs.sort_by_key(|run| run.target);
        runs
    }
}

/// What all the tests of one `switch` share.
#[derive(Clone, Copy)]
struct Subject {
    value: Value,
    /// The value, zero-extended if it is narrow, and compared as a signed number.
    reg: Reg,
    size: Size,
    default: Block,
    /// Whether the default is `unreachable`.
    is_exhaustive: bool,
    weigh: fn(f32) -> Weight,
}

fn span(runs: &[Run]) -> u64 {
    runs[runs.len() - 1].high.abs_diff(runs[0].low)
}

/// The best group that starts with the first of `runs`.
fn first_group(runs: &[Run], allows_tables: bool) -> Group<'_> {
    let is_dense = |count: usize| span(&runs[..count]) < count as u64 * MAX_ENTRIES_PER_RUN;
    let dense = if is_dense(runs.len()) {
        runs.len()
    } else {
        (2..=runs.len()).take_while(|&count| is_dense(count)).count() + 1
    };
    let mut targets = SmallVec::<[Block; 4]>::new();
    let mut testable = 0;
    for run in runs.iter().take_while(|run| run.high.abs_diff(runs[0].low) < 64) {
        if !targets.contains(&run.target) && targets.len() == 3 {
            break;
        }
        targets.extend((!targets.contains(&run.target)).then_some(run.target));
        testable += 1;
    }
    let makes_table = allows_tables && dense >= MIN_TABLE_RUNS;
    if testable > 2 * targets.len() && (testable >= dense || !makes_table) {
        Group { runs: &runs[..testable], method: Method::BitTests }
    } else if makes_table {
        Group { runs: &runs[..dense], method: Method::Table }
    } else {
        Group { runs: &runs[..1], method: Method::Compare }
    }
}

impl Selection<'_> {
    pub(super) fn switch(&mut self, inst: Value) {
        let (func, value) = (self.func, self.func.operand(inst, 0));
        let (default, bits) = (func.successors(self.block)[0], width(func.ty(value)));
        let (runs, default_weight, is_known) = self.runs(inst);
        if runs.is_empty() {
            return self.jump(default.into(), Weight::EVEN);
        }
        if let Some(conditions) = self.as_three_way(value) {
            return self.branch_three_ways(inst, conditions);
        }
        let allows_tables = self.cx.function_attrs(func.symbol()).string(self.cx, "no-jump-tables")
            != Some(b"true");
        let (mut groups, mut rest) = (Vec::new(), &runs[..]);
        while !rest.is_empty() {
            groups.push(first_group(rest, allows_tables));
            rest = &rest[groups[groups.len() - 1].runs.len()..];
        }
        let subject = Subject {
            value,
            reg: self.extended(value, false),
            size: working_size(func.ty(value)),
            default,
            is_exhaustive: matches!(func.op(func.first_non_phi(default)), Op::Unreachable),
            weigh: if is_known { Weight::Known } else { Weight::Guessed },
        };
        let bounds = if matches!(bits, 32 | 64) {
            (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits))
        } else {
            (0, i64::MAX >> (63 - bits))
        };
        self.search(subject, &mut groups, bounds, default_weight);
    }

    /// The conditions under which `value` is -1 and 1, if it is what legalization makes of `scmp`
    /// or `ucmp`.
    fn as_three_way(&self, value: Value) -> Option<[Value; 2]> {
        let func = self.func;
        let condition =
            |term| (func.op(term) == Op::Cast(CastOp::ZExt)).then(|| func.operand(term, 0));
        let [above, below] = self.private_binary(value, BinOp::Sub)?.map(condition);
        let (above, below) = above.zip(below)?;
        let is_order = matches!(
            (func.op(above), func.op(below)),
            (Op::ICmp(Sgt), Op::ICmp(Slt)) | (Op::ICmp(Ugt), Op::ICmp(Ult))
        );
        (is_order && func.operands(above).eq(func.operands(below))).then_some([below, above])
    }

    fn branch_three_ways(&mut self, switch: Value, [below, above]: [Value; 2]) {
        let (func, not_below) = (self.func, self.machine.new_block());
        let targets = func.successors(self.block);
        let [less, equal, greater] = [-1, 0, 1].map(|order| {
            let edge = (1..targets.len())
                .find(|&edge| func.as_signed(func.operand(switch, edge)) == Some(order));
            Target::Successor(targets[edge.unwrap_or(0)])
        });
        self.side_block(not_below, |this| this.branch(above, [greater, equal], None, 0));
        self.branch(below, [less, not_below.into()], None, 0);
    }

    /// The sorted runs, the weight of the default, and whether the weights come from a profile.
    fn runs(&self, inst: Value) -> (Vec<Run>, f32, bool) {
        let (func, targets) = (self.func, self.func.successors(self.block));
        let is_known = matches!(Weight::of_successor(func, self.cx, inst, 0), Weight::Known(_));
        let mut weights =
            (0..).map(|index| Weight::of_successor(func, self.cx, inst, index).value());
        let mut next_weight = || weights.next().unwrap_or(1.0);
        let (default_weight, is_signed) =
            (next_weight(), matches!(width(func.ty(func.operand(inst, 0))), 32 | 64));
        let run = |(case, &target)| {
            let low = if is_signed {
                func.as_signed(case)
            } else {
                func.as_int(case).map(|case| case as i64)
            };
            low.map(|low| Run { low, high: low, target, weight: next_weight() })
        };
        let mut runs: Vec<Run> = func.operands(inst).zip(targets).skip(1).filter_map(run).collect();
        runs.retain(|run| run.target != targets[0]);
        runs.sort_unstable_by_key(|run| run.low);
        runs.dedup_by(|next, run| {
            let continues = run.target == next.target && run.high + 1 == next.low;
            if continues {
                (run.high, run.weight) = (next.high, run.weight + next.weight);
            }
            continues
        });
        (runs, default_weight, is_known)
    }

    /// Ends the current machine block with a search among `groups`, for a value known to lie within
    /// `bounds`.
    ///
    /// Each half has at least an eighth of the groups, so the recursion is logarithmic.
    fn search(
        &mut self,
        subject: Subject,
        groups: &mut [Group<'_>],
        bounds: (i64, i64),
        default_weight: f32,
    ) {
        if groups.len() <= MAX_CHAIN {
            groups.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
            return self.chain(subject, groups, bounds, default_weight);
        }
        let (total, least) =
            (groups.iter().map(Group::weight).sum::<f32>(), groups.len().div_ceil(8));
        let sums = groups
            .iter()
            .scan(0.0, |sum, group| Some(*sum + group.weight()).inspect(|&new| *sum = new));
        let middle =
            sums.take_while(|&sum| sum <= total / 2.0).count().clamp(least, groups.len() - least);
        let (below, above) = groups.split_at_mut(middle);
        let (pivot, default_weight) = (above[0].bounds().0, default_weight / 2.0);
        let halves =
            [(below, (bounds.0, pivot - 1)), (above, (pivot, bounds.1))].map(|(groups, bounds)| {
                let (label, weight) =
                    (self.machine.new_block(), groups.iter().map(Group::weight).sum::<f32>());
                self.side_block(label, |this| this.search(subject, groups, bounds, default_weight));
                (Target::Side(label), (subject.weigh)(weight + default_weight))
            });
        self.compare_with(subject.size, subject.reg, pivot);
        self.branch_if(Cond::L, halves[0].0, halves[0].1);
        self.jump(halves[1].0, halves[1].1);
    }

    /// Tests the groups in turn.
    fn chain(
        &mut self,
        subject: Subject,
        groups: &[Group<'_>],
        bounds: (i64, i64),
        default_weight: f32,
    ) {
        let (group, rest) = (groups[0], &groups[1..]);
        let miss = if rest.is_empty() {
            (!subject.is_exhaustive && group.bounds() != bounds)
                .then_some(Target::Successor(subject.default))
        } else {
            let next = self.machine.new_block();
            self.side_block(next, |this| this.chain(subject, rest, bounds, default_weight));
            Some(next.into())
        };
        let miss_weight =
            (subject.weigh)(rest.iter().map(Group::weight).sum::<f32>() + default_weight);
        let (hit_weight, (low, high)) = ((subject.weigh)(group.weight()), group.bounds());
        if group.method == Method::Compare {
            let Some(miss) = miss else {
                return self.jump(group.runs[0].target.into(), hit_weight);
            };
            let cond = self.test_range(subject, (low, high), bounds);
            self.branch_if(cond, group.runs[0].target.into(), hit_weight);
            return self.jump(miss, miss_weight);
        }
        // Starting from zero saves a subtraction, but the values added must not belong to another
        // group.
        let limit = if group.method == Method::Table {
            high.saturating_sub(low).saturating_add(8)
        } else {
            63
        };
        let low = if low > 0 && high <= limit && rest.is_empty() { 0 } else { low };
        let index = if low == 0 {
            self.zero_extended(subject.value)
        } else {
            self.offset_from(subject, low)
        };
        let dispatch = |this: &mut Self| match group.method {
            Method::Table => this.jump_through_table(subject, group, index, low, default_weight),
            _ => this.test_bits_in_turn(subject, &group.by_target(), index, low, default_weight),
        };
        let Some(miss) = miss else { return dispatch(self) };
        let inside = self.machine.new_block();
        self.side_block(inside, dispatch);
        self.compare_with(subject.size, index, high - low);
        self.branch_if(Cond::A, miss, miss_weight);
        self.jump(inside.into(), hit_weight);
    }

    fn compare_with(&mut self, size: Size, reg: Reg, number: i64) {
        let inst = match i32::try_from(number) {
            Ok(0) => Inst::new(X86::Test, size).rm(reg),
            Ok(imm) => Inst::new(X86::Cmp, size).imm(imm),
            Err(_) => Inst::new(X86::Cmp, size).rm(self.number_reg(number)),
        };
        self.push(inst.a(reg));
    }

    /// The value less `low`, zero-extended.
    fn offset_from(&mut self, subject: Subject, low: i64) -> Reg {
        if let Ok(negated) = i32::try_from(low.wrapping_neg()) {
            return self.op_imm(X86::Add, subject.size, subject.reg, negated);
        }
        let low = self.number_reg(low);
        self.op_regs(X86::Sub, subject.size, subject.reg, low)
    }

    /// Returns the condition under which the value lies from `low` to `high`.
    fn test_range(
        &mut self,
        subject: Subject,
        (low, high): (i64, i64),
        bounds: (i64, i64),
    ) -> Cond {
        let (reg, number, cond) = match () {
            () if low == high => (subject.reg, low, Cond::E),
            () if low == bounds.0 => (subject.reg, high, Cond::Le),
            () if high == bounds.1 => (subject.reg, low, Cond::Ge),
            () if low == 0 => (subject.reg, high, Cond::Be),
            () => (self.offset_from(subject, low), high - low, Cond::Be),
        };
        self.compare_with(subject.size, reg, number);
        cond
    }

    fn jump_through_table(
        &mut self,
        subject: Subject,
        group: Group<'_>,
        index: Reg,
        low: i64,
        default_weight: f32,
    ) {
        let (mut entries, mut has_gaps) = (Vec::new(), false);
        for run in group.runs {
            has_gaps |= entries.len() < (run.low - low) as usize;
            entries.resize((run.low - low) as usize, self.survey.label(subject.default));
            entries.resize((run.high - low) as usize + 1, self.survey.label(run.target));
        }
        let table = self.machine.add_jump_table(entries);
        let start = self.fixed_address(Address::new(RelocTarget::JumpTable(table), 0));
        let distance = self
            .op(Inst::new(X86::Movsx32, Size::S64).mem(Address::new(start, 0).indexed(index, 2)));
        let target = self.op_regs(X86::Add, Size::S64, distance, start);
        self.push(Inst::new(X86::JmpTable, Size::S64).rm(target).with_imm(table.as_u32() as i32));

        let by_target = group.by_target();
        let weights = by_target
            .chunk_by(|a, b| a.target == b.target)
            .map(|runs| (runs[0].target, runs.iter().map(|run| run.weight).sum()));
        for (target, weight) in weights.chain(has_gaps.then_some((subject.default, default_weight)))
        {
            let edge = self.edge(target.into(), (subject.weigh)(weight));
            self.code.edges.push(edge);
        }
    }

    /// Tests `index` against a mask for each target of `runs`, which are sorted by target.
    fn test_bits_in_turn(
        &mut self,
        subject: Subject,
        runs: &[Run],
        index: Reg,
        low: i64,
        default_weight: f32,
    ) {
        let (own, rest) = runs.split_at(runs.partition_point(|run| run.target == runs[0].target));
        let weight_of = |runs: &[Run]| runs.iter().map(|run| run.weight).sum::<f32>();
        if rest.is_empty() && subject.is_exhaustive {
            return self.jump(own[0].target.into(), Weight::EVEN);
        }
        let miss = if rest.is_empty() {
            Target::Successor(subject.default)
        } else {
            let next = self.machine.new_block();
            self.side_block(next, |this| {
                this.test_bits_in_turn(subject, rest, index, low, default_weight)
            });
            next.into()
        };
        let mask = own
            .iter()
            .fold(0, |mask, run| mask | u64::MAX >> (63 - (run.high - run.low)) << (run.low - low));
        let mask = self.number_reg(mask as i64);
        self.push(Inst::new(X86::Bt, Size::S64).a(mask).rm(index));
        self.branch_if(Cond::B, own[0].target.into(), (subject.weigh)(weight_of(own)));
        self.jump(miss, (subject.weigh)(weight_of(rest) + default_weight));
    }
}
