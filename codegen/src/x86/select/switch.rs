//! `switch`, by clustering and binary search.
//!
//! Consecutive cases with one target are merged into *ranges*, and neighbouring ranges into
//! *clusters*: a jump table, a few bit tests, or a single comparison. A search tree that is
//! balanced by weight finds the cluster.
//!
//! ```text
//! cases      1 2 3 4 6         100 101 102        900 903 905
//! targets    a b c d a         e   e   e          f   f   f
//! clusters   a jump table      one comparison     a bit test
//! ```
//!
//! Cost: `n log n` in the cases. Clustering is greedy, so it may make more tables than the fewest
//! possible.

use gepard_ir::IntPredicate::{Sgt, Slt, Ugt, Ult};
use gepard_ir::{BinOp, Block, CastOp, Op, Type, Value};
use smallvec::SmallVec;

use super::Selection;
use super::branch::{Branch, BranchTarget};
use super::extend::{Extension, fills_register};
use crate::mir::{Reg, RelocTarget, Weight};
use crate::x86::value_registers::{width, working_size};
use crate::x86::{Address, Cond, Inst, Op as X86, Size};

/// A jump table has at least this many ranges. Fewer comparisons are faster than its indirect jump.
const MIN_TABLE_RANGES: usize = 4;
/// A jump table has at most this many entries for each range, which keeps its size linear.
const MAX_ENTRIES_PER_RANGE: u64 = 10;
/// A jump table gets up to this many more entries, if that lets it start from zero.
const MAX_TABLE_PADDING: i64 = 8;
/// The highest bit of the mask of a bit test.
const MAX_BIT_INDEX: i64 = 63;
/// The most targets of a cluster of bit tests. Each costs a branch.
const MAX_BIT_TEST_TARGETS: usize = 3;
/// Bit tests pay if they stand in for more than this many comparisons each.
const COMPARISONS_PER_BIT_TEST: usize = 2;
/// So many clusters are tested one after another rather than split further.
const MAX_CHAIN: usize = 3;
/// Each side of a split has at least one in this many clusters, so the tree's depth is logarithmic.
const MAX_IMBALANCE: usize = 8;

/// The numbers from `low` to `high`, both included.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Bounds {
    low: i64,
    high: i64,
}

impl Bounds {
    /// The values of `ty`, as [`Switch::reg`] holds them.
    fn of_type(ty: Type) -> Self {
        let bits = width(ty);
        if fills_register(ty) {
            Self { low: i64::MIN >> (64 - bits), high: i64::MAX >> (64 - bits) }
        } else {
            Self { low: 0, high: i64::MAX >> (63 - bits) }
        }
    }
}

/// Consecutive cases with one target.
#[derive(Clone, Copy)]
struct CaseRange {
    low: i64,
    high: i64,
    target: Block,
    weight: f32,
}

fn weight_of_ranges(ranges: &[CaseRange]) -> f32 {
    ranges.iter().map(|range| range.weight).sum()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClusterKind {
    Compare,
    BitTests,
    JumpTable,
}

/// Neighbouring ranges that are told apart in one way.
#[derive(Clone, Copy)]
struct Cluster<'a> {
    ranges: &'a [CaseRange],
    kind: ClusterKind,
}

impl Cluster<'_> {
    fn bounds(self) -> Bounds {
        Bounds { low: self.ranges[0].low, high: self.ranges[self.ranges.len() - 1].high }
    }

    fn weight(&self) -> f32 {
        weight_of_ranges(self.ranges)
    }

    fn ranges_by_target(self) -> Vec<CaseRange> {
        let mut ranges = self.ranges.to_vec();
        ranges.sort_by_key(|range| range.target);
        ranges
    }
}

fn weight_of_clusters(clusters: &[Cluster<'_>]) -> f32 {
    clusters.iter().map(Cluster::weight).sum()
}

/// How many of the first `ranges` are dense enough for one jump table.
fn dense_prefix(ranges: &[CaseRange]) -> usize {
    let is_dense = |count: usize| {
        ranges[count - 1].high.abs_diff(ranges[0].low) < count as u64 * MAX_ENTRIES_PER_RANGE
    };
    if is_dense(ranges.len()) {
        return ranges.len();
    }
    (2..=ranges.len()).take_while(|&count| is_dense(count)).count() + 1
}

/// How many of the first `ranges` bit tests can tell apart; zero if comparisons are cheaper.
fn bit_test_prefix(ranges: &[CaseRange]) -> usize {
    let mut targets = SmallVec::<[Block; MAX_BIT_TEST_TARGETS]>::new();
    let mut count = 0;
    for range in ranges {
        if range.high.abs_diff(ranges[0].low) > MAX_BIT_INDEX as u64 {
            break;
        }
        if !targets.contains(&range.target) {
            if targets.len() == MAX_BIT_TEST_TARGETS {
                break;
            }
            targets.push(range.target);
        }
        count += 1;
    }
    if count > COMPARISONS_PER_BIT_TEST * targets.len() { count } else { 0 }
}

/// How many of `clusters` go on the low side of a split.
fn split_point(clusters: &[Cluster<'_>]) -> usize {
    let half = weight_of_clusters(clusters) / 2.0;
    let mut count = 0;
    let mut weight = 0.0;
    for cluster in clusters {
        weight += cluster.weight();
        if weight > half {
            break;
        }
        count += 1;
    }
    let least = clusters.len().div_ceil(MAX_IMBALANCE);
    count.clamp(least, clusters.len() - least)
}

/// What the tests of one `switch` share, at one node of the search tree.
#[derive(Clone, Copy)]
struct Switch {
    value: Value,
    /// The value, zero-extended if it is narrow, and compared as a signed number.
    reg: Reg,
    size: Size,
    /// What the comparisons on the way to this node have shown of the value.
    bounds: Bounds,
    default: Block,
    /// This node's share of the default's weight.
    default_weight: f32,
    /// Whether the default is `unreachable`.
    is_exhaustive: bool,
    /// Whether the weights come from a profile.
    has_profile: bool,
}

impl Switch {
    fn weight(&self, weight: f32) -> Weight {
        if self.has_profile { Weight::Known(weight) } else { Weight::Guessed(weight) }
    }
}

/// The value of a `switch` less `low`, zero-extended: a position in a jump table or a mask.
#[derive(Clone, Copy)]
struct CaseIndex {
    reg: Reg,
    low: i64,
}

/// The conditions under which a three-way comparison gives -1 and 1.
struct ThreeWay {
    less: Value,
    greater: Value,
}

impl Selection<'_> {
    pub(super) fn switch(&mut self, inst: Value) {
        let func = self.func;
        let value = func.operand(inst, 0);
        let default = func.successors(self.block)[0];
        let ranges = self.case_ranges(inst);
        if ranges.is_empty() {
            return self.jump(default.into(), Weight::EVEN);
        }
        if let Some(three_way) = self.as_three_way(value) {
            return self.branch_three_ways(inst, three_way);
        }
        let mut clusters = self.clusters(&ranges);
        let default_weight = Weight::of_successor(func, self.cx, inst, 0);
        let switch = Switch {
            value,
            reg: self.extended(value, Extension::Zero),
            size: working_size(func.ty(value)),
            bounds: Bounds::of_type(func.ty(value)),
            default,
            default_weight: default_weight.value(),
            is_exhaustive: matches!(func.op(func.first_non_phi(default)), Op::Unreachable),
            has_profile: matches!(default_weight, Weight::Known(_)),
        };
        self.search(switch, &mut clusters);
    }

    /// Matches what legalization makes of `scmp` or `ucmp`: `zext(a > b) - zext(a < b)`.
    fn as_three_way(&self, value: Value) -> Option<ThreeWay> {
        let func = self.func;
        let terms = self.single_use_binary(value, BinOp::Sub)?;
        if terms.iter().any(|&term| func.op(term) != Op::Cast(CastOp::ZExt)) {
            return None;
        }
        let [greater, less] = terms.map(|term| func.operand(term, 0));
        let are_opposite = matches!(
            (func.op(greater), func.op(less)),
            (Op::ICmp(Sgt), Op::ICmp(Slt)) | (Op::ICmp(Ugt), Op::ICmp(Ult))
        );
        let is_three_way = are_opposite && func.operands(greater).eq(func.operands(less));
        is_three_way.then_some(ThreeWay { less, greater })
    }

    fn branch_three_ways(&mut self, switch: Value, ThreeWay { less, greater }: ThreeWay) {
        let func = self.func;
        let targets = func.successors(self.block);
        let target_for = |number| {
            let is_case =
                |&index: &usize| func.as_signed(func.operand(switch, index)) == Some(number);
            BranchTarget::Successor(targets[(1..targets.len()).find(is_case).unwrap_or(0)])
        };
        let not_less = self.machine.new_block();
        let first = Branch {
            condition: less,
            if_true: target_for(-1),
            if_false: not_less.into(),
            odds: None,
        };
        let second = Branch {
            condition: greater,
            if_true: target_for(1),
            if_false: target_for(0),
            odds: None,
        };
        self.fill_new_block(not_less, |this| this.branch(second));
        self.branch(first);
    }

    /// The sorted ranges of the cases that do not go to the default.
    fn case_ranges(&self, inst: Value) -> Vec<CaseRange> {
        let func = self.func;
        let targets = func.successors(self.block);
        let is_signed = fills_register(func.ty(func.operand(inst, 0)));
        let mut cases = Vec::with_capacity(targets.len());
        for (index, &target) in targets.iter().enumerate().skip(1) {
            let case = func.operand(inst, index);
            let number = if is_signed {
                func.as_signed(case)
            } else {
                func.as_int(case).map(|it| it as i64)
            };
            if let Some(number) = number
                && target != targets[0]
            {
                let weight = Weight::of_successor(func, self.cx, inst, index).value();
                cases.push(CaseRange { low: number, high: number, target, weight });
            }
        }
        cases.sort_unstable_by_key(|case| case.low);

        let mut ranges = Vec::<CaseRange>::with_capacity(cases.len());
        for case in cases {
            match ranges.last_mut() {
                Some(last) if last.target == case.target && last.high + 1 == case.low => {
                    last.high = case.high;
                    last.weight += case.weight;
                }
                _ => ranges.push(case),
            }
        }
        ranges
    }

    /// Divides `ranges` into clusters, each as long as it can be.
    fn clusters<'r>(&self, mut ranges: &'r [CaseRange]) -> Vec<Cluster<'r>> {
        let attrs = self.cx.function_attrs(self.func.symbol());
        let allows_tables = attrs.string(self.cx, "no-jump-tables") != Some(b"true");
        let mut clusters = Vec::new();
        while !ranges.is_empty() {
            let dense = dense_prefix(ranges);
            let testable = bit_test_prefix(ranges);
            let (kind, count) = if allows_tables && dense >= MIN_TABLE_RANGES && dense > testable {
                (ClusterKind::JumpTable, dense)
            } else if testable > 0 {
                (ClusterKind::BitTests, testable)
            } else {
                (ClusterKind::Compare, 1)
            };
            clusters.push(Cluster { ranges: &ranges[..count], kind });
            ranges = &ranges[count..];
        }
        clusters
    }

    /// Ends the current machine block with a binary search among `clusters`.
    fn search(&mut self, mut switch: Switch, clusters: &mut [Cluster<'_>]) {
        if clusters.len() <= MAX_CHAIN {
            clusters.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
            return self.test_in_turn(switch, clusters);
        }
        let (below, above) = clusters.split_at_mut(split_point(clusters));
        let pivot = above[0].bounds().low;
        switch.default_weight /= 2.0;
        let below_weight = switch.weight(weight_of_clusters(below) + switch.default_weight);
        let above_weight = switch.weight(weight_of_clusters(above) + switch.default_weight);
        let if_below =
            self.search_in_new_block(switch, Bounds { high: pivot - 1, ..switch.bounds }, below);
        let if_above =
            self.search_in_new_block(switch, Bounds { low: pivot, ..switch.bounds }, above);
        self.compare_with(switch.size, switch.reg, pivot);
        self.branch_if(Cond::L, if_below, below_weight);
        self.jump(if_above, above_weight);
    }

    fn search_in_new_block(
        &mut self,
        switch: Switch,
        bounds: Bounds,
        clusters: &mut [Cluster<'_>],
    ) -> BranchTarget {
        let label = self.machine.new_block();
        self.fill_new_block(label, |this| this.search(Switch { bounds, ..switch }, clusters));
        label.into()
    }

    /// Ends the current machine block with a linear search among `clusters`.
    fn test_in_turn(&mut self, switch: Switch, clusters: &[Cluster<'_>]) {
        let (&cluster, rest) = clusters.split_first().expect("there is a cluster");
        // Where a value outside the cluster goes, if there can be one.
        let miss = if !rest.is_empty() {
            let next = self.machine.new_block();
            self.fill_new_block(next, |this| this.test_in_turn(switch, rest));
            Some(BranchTarget::Added(next))
        } else if switch.is_exhaustive || cluster.bounds() == switch.bounds {
            None
        } else {
            Some(BranchTarget::Successor(switch.default))
        };
        let hit_weight = switch.weight(cluster.weight());
        let miss_weight = switch.weight(weight_of_clusters(rest) + switch.default_weight);
        if cluster.kind == ClusterKind::Compare {
            let hit = cluster.ranges[0].target.into();
            let Some(miss) = miss else { return self.jump(hit, hit_weight) };
            let cond = self.test_range(switch, cluster.bounds());
            self.branch_if(cond, hit, hit_weight);
            return self.jump(miss, miss_weight);
        }

        // Starting from zero saves a subtraction, but the values added must not belong to another
        // cluster.
        let Bounds { low, high } = cluster.bounds();
        let max_index = match cluster.kind {
            ClusterKind::JumpTable => high.saturating_sub(low).saturating_add(MAX_TABLE_PADDING),
            _ => MAX_BIT_INDEX,
        };
        let index = if low == 0 || (low > 0 && high <= max_index && rest.is_empty()) {
            CaseIndex { reg: self.zero_extended(switch.value), low: 0 }
        } else {
            CaseIndex { reg: self.offset_from(switch, low), low }
        };
        let dispatch = |this: &mut Self| match cluster.kind {
            ClusterKind::JumpTable => this.jump_through_table(switch, cluster, index),
            _ => this.test_bits_in_turn(switch, &cluster.ranges_by_target(), index),
        };
        let Some(miss) = miss else { return dispatch(self) };
        let inside = self.machine.new_block();
        self.fill_new_block(inside, dispatch);
        self.compare_with(switch.size, index.reg, high - index.low);
        self.branch_if(Cond::A, miss, miss_weight);
        self.jump(inside.into(), hit_weight);
    }

    fn compare_with(&mut self, size: Size, reg: Reg, number: i64) {
        let inst = match i32::try_from(number) {
            Ok(0) => Inst::new(X86::Test, size).rm(reg),
            Ok(imm) => Inst::new(X86::Cmp, size).imm(imm),
            Err(_) => Inst::new(X86::Cmp, size).rm(self.int_reg(number)),
        };
        self.emit(inst.a(reg));
    }

    /// The value less `low`, zero-extended.
    fn offset_from(&mut self, switch: Switch, low: i64) -> Reg {
        if let Ok(negated) = i32::try_from(low.wrapping_neg()) {
            return self.emit_ri(X86::Add, switch.size, switch.reg, negated);
        }
        let low = self.int_reg(low);
        self.emit_rr(X86::Sub, switch.size, switch.reg, low)
    }

    /// Returns the condition under which the value lies from `low` to `high`.
    fn test_range(&mut self, switch: Switch, Bounds { low, high }: Bounds) -> Cond {
        let (reg, number, cond) = if low == high {
            (switch.reg, low, Cond::E)
        } else if low == switch.bounds.low {
            (switch.reg, high, Cond::Le)
        } else if high == switch.bounds.high {
            (switch.reg, low, Cond::Ge)
        } else if low == 0 {
            (switch.reg, high, Cond::Be)
        } else {
            (self.offset_from(switch, low), high - low, Cond::Be)
        };
        self.compare_with(switch.size, reg, number);
        cond
    }

    /// Each entry is the distance from the table to its target, in 32 bits.
    fn jump_through_table(&mut self, switch: Switch, cluster: Cluster<'_>, index: CaseIndex) {
        let mut entries = Vec::new();
        let mut has_gaps = false;
        for range in cluster.ranges {
            let first = (range.low - index.low) as usize;
            let last = (range.high - index.low) as usize;
            has_gaps |= entries.len() < first;
            entries.resize(first, self.info.label(switch.default));
            entries.resize(last + 1, self.info.label(range.target));
        }
        let table = self.machine.add_jump_table(entries);
        let start = self.fixed_address(Address::new(RelocTarget::JumpTable(table), 0));
        let entry = Address::new(start, 0).indexed(index.reg, 2);
        let distance = self.emit_gpr(Inst::new(X86::Movsx32, Size::S64).mem(entry));
        let target = self.emit_rr(X86::Add, Size::S64, distance, start);
        self.emit(Inst::new(X86::JmpTable, Size::S64).rm(target).with_imm(table.as_u32() as i32));

        for ranges in cluster.ranges_by_target().chunk_by(|a, b| a.target == b.target) {
            self.add_edge(ranges[0].target.into(), switch.weight(weight_of_ranges(ranges)));
        }
        if has_gaps {
            self.add_edge(switch.default.into(), switch.weight(switch.default_weight));
        }
    }

    /// Tests `index` against a mask for each target of `ranges`, which are sorted by target.
    fn test_bits_in_turn(&mut self, switch: Switch, ranges: &[CaseRange], index: CaseIndex) {
        let target = ranges[0].target;
        let (own, rest) = ranges.split_at(ranges.partition_point(|range| range.target == target));
        if rest.is_empty() && switch.is_exhaustive {
            return self.jump(target.into(), Weight::EVEN);
        }
        let miss = if rest.is_empty() {
            BranchTarget::Successor(switch.default)
        } else {
            let next = self.machine.new_block();
            self.fill_new_block(next, |this| this.test_bits_in_turn(switch, rest, index));
            next.into()
        };
        let mut mask = 0;
        for range in own {
            let ones = u64::MAX >> (MAX_BIT_INDEX - (range.high - range.low));
            mask |= ones << (range.low - index.low);
        }
        let mask = self.int_reg(mask as i64);
        self.emit(Inst::new(X86::Bt, Size::S64).a(mask).rm(index.reg));
        self.branch_if(Cond::B, target.into(), switch.weight(weight_of_ranges(own)));
        self.jump(miss, switch.weight(weight_of_ranges(rest) + switch.default_weight));
    }
}
