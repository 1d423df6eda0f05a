//! Findings about values. Those of which an analysis knows nothing are left out.

use gepard_analysis::scev::Scev;
use gepard_analysis::{Analyses, KnownBits, Range, Sign, known_bits, range_of};
use gepard_ir::{Block, Type, Value};
use gepard_sccp::{Ranges, Solver, State};
use serde_json::{Value as Json, json};

use super::control_flow::BlockPicture;
use super::section::{Fill, Inspected, Section};

/// Gathers facts that each belong to a block.
struct Notes {
    section: Section,
    picture: BlockPicture,
}

impl Notes {
    fn new(inspected: Inspected<'_, '_>) -> Self {
        Self { section: Section::default(), picture: BlockPicture::new(inspected) }
    }

    fn add(&mut self, block: Block, depth: usize, line: &str, record: Json) {
        self.section.state(depth, line, record);
        self.picture.note(block, line);
    }

    fn finish(
        self,
        inspected: Inspected<'_, '_>,
        can_run: impl Fn(Block, usize) -> bool,
    ) -> Section {
        let Self { mut section, picture } = self;
        section.picture = picture.with_edges_where(inspected, can_run);
        section
    }
}

impl Inspected<'_, '_> {
    /// The values that a block defines. The entry defines the parameters.
    fn values(self, block: Block) -> impl Iterator<Item = Value> {
        let params = self.func.params().filter(move |_| block == self.func.entry());
        params.chain(self.func.insts(block)).filter(move |&value| self.func.ty(value) != Type::VOID)
    }
}

pub(super) fn evolution(inspected: Inspected<'_, '_>) -> Section {
    let Inspected { func, cx, flow, names } = inspected;
    let loops = flow.loops;
    let mut notes = Notes::new(inspected);
    let mut scev = Scev::default();
    let mut scev = scev.on(func, cx, flow);
    for &block in loops.order() {
        let Some(id) = loops.loop_of(block) else { continue };
        let header = names.block(loops.header(id));
        let depth = loops.depth(id) as usize;
        if block == loops.header(id) {
            let count = scev.count(id);
            let [exact, bound] =
                [count.exact, count.bound].map(|expr| Some(scev.display_count(expr?, names)));
            let back_edges = json!({ "exact": exact, "bound": bound, "max": count.max });
            let record = json!({ "loop": header, "back-edges": back_edges });
            notes.add(
                block,
                depth - 1,
                &format!("loop {header}: {}", scev.describe(count, names)),
                record,
            );
        }
        for value in func.insts(block) {
            if let Some(expr) = scev.closed_form(value) {
                let name = names.value(value);
                let expr = scev.display(expr, names).to_string();
                let line = format!("{name} = {expr}");
                notes.add(
                    block,
                    depth,
                    &line,
                    json!({ "value": name, "loop": header, "expression": expr }),
                );
            }
        }
    }
    notes.finish(inspected, |_, _| true)
}

pub(super) fn ranges(inspected: Inspected<'_, '_>) -> Section {
    let Inspected { func, cx, flow, names } = inspected;
    let mut notes = Notes::new(inspected);
    let mut scev = Scev::default();
    let mut scev = scev.on(func, cx, flow);
    for block in func.blocks().filter(|&block| flow.cfg.is_reachable(block)) {
        for value in inspected.values(block) {
            let Some(mut range) = range_of(func, cx, value) else { continue };
            let Some(bits) = known_bits(func, cx, value) else { continue };
            if func.ty(value).is_int()
                && let Some(from_scev) = scev.range_of_value(value)
            {
                range = range.refined(from_scev);
            }
            let name = names.value(value);
            let implied = KnownBits::of_range(range);
            let bits = bits.refined(implied);
            if range.is_full() && bits.is_unknown() {
                continue;
            }
            let mut line = format!("{name}: {}", show_range(range));
            if bits != implied {
                line += &format!(", bits {}", show_bits(bits));
            }
            notes.add(
                block,
                0,
                &line,
                json!({ "value": name, "range": range_record(range), "bits": show_bits(bits) }),
            );
        }
    }
    notes.finish(inspected, |_, _| true)
}

pub(super) fn lattice(inspected: Inspected<'_, '_>) -> Section {
    let Inspected { func, cx, flow, names } = inspected;
    let mut notes = Notes::new(inspected);
    let mut solver = Solver::<Ranges>::default();
    let facts = solver.solve_function(func, cx, &mut Analyses::default());
    for block in func.blocks() {
        if !flow.cfg.is_reachable(block) || !facts.is_reachable(block) {
            let name = names.block(block);
            notes.section.state(
                0,
                format_args!("{name}: never runs"),
                json!({ "block": name, "state": "dead" }),
            );
            notes.picture.node(block).fill = Fill::Faint;
            continue;
        }
        for value in inspected.values(block) {
            let state = facts.state(value);
            let Some((text, mut record)) = describe(inspected, state) else { continue };
            let name = names.value(value);
            let or_undef = matches!(state, State::KnownOrUndef(_));
            record["value"] = json!(name);
            record["or-undef"] = json!(or_undef);
            notes.add(
                block,
                0,
                &format!("{name}: {text}{}", if or_undef { ", or undef" } else { "" }),
                record,
            );
        }
    }
    notes.finish(inspected, |block, successor| facts.is_feasible(block, successor))
}

fn describe(
    Inspected { names, .. }: Inspected<'_, '_>,
    state: State<Ranges>,
) -> Option<(String, Json)> {
    let plain = |state: &str| (state.to_owned(), json!({ "state": state }));
    let ranged = |state, lead, range| {
        (
            format!("{lead}{}", show_range(range)),
            json!({ "state": state, "range": range_record(range) }),
        )
    };
    let constant = |constant| {
        let text = names.constant(constant);
        (format!("constant {text}"), json!({ "state": "constant", "constant": text }))
    };
    Some(match state {
        State::Top => plain("poison"),
        State::Undef => plain("undef"),
        State::Known(set) | State::KnownOrUndef(set) => match set {
            Ranges::Constant(only) => constant(only),
            Ranges::Range(range) => {
                range.as_constant().map_or_else(|| ranged("range", "", range), constant)
            }
            Ranges::Lanes(range) => ranged("lanes", "each lane ", range),
            Ranges::NonNull => plain("non-null"),
            Ranges::Any => return None,
        },
    })
}

/// In whichever of the unsigned and signed orders the range is one piece.
fn show_range(range: Range) -> String {
    let is_exact = |&(low, high): &(i128, i128)| high - low == range.span().into();
    let interval =
        |(low, high)| if low == high { format!("{low}") } else { format!("{low}..={high}") };
    let piece = |range: Range| {
        [Sign::Signed, Sign::Unsigned].map(|sign| range.bounds(sign)).into_iter().find(is_exact)
    };
    match (range.complement(), piece(range)) {
        (None, _) => "anything".into(),
        (Some(rest), _) if rest.span() == 0 && range.bits() > 1 => {
            format!("not {}", interval(rest.bounds(Sign::Signed)))
        }
        _ if range.bits() == 1 => (range.first() == 1).to_string(),
        (_, Some(bounds)) => interval(bounds),
        (Some(rest), None) => format!("not {}", interval(rest.bounds(Sign::Signed))),
    }
}

fn range_record(range: Range) -> Json {
    json!({
        "width": range.bits(), "first": range.first(), "last": range.last(),
        "unsigned": range.unsigned(), "signed": range.signed(),
    })
}

/// From the highest bit down: `0`, `1`, or `?` for one that is not known.
fn show_bits(bits: KnownBits) -> String {
    let digit = |bit| match (bits.zeros() >> bit & 1, bits.ones() >> bit & 1) {
        (1, _) => '0',
        (_, 1) => '1',
        _ => '?',
    };
    (0..bits.bits()).rev().map(digit).collect()
}
