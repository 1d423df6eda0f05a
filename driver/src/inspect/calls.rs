//! Findings about calls.

use gepard_analysis::CallGraph;
use gepard_ir::{EntityRef, Function, GlobalId, Module, Speller};
use serde_json::json;

use super::control_flow::list;
use super::findings::{Fill, Node, Section, Stroke};

/// The calls that the selected functions make, and the strongly connected component of each
/// function.
pub(super) fn graph(module: &Module, selected: &[&Function], speller: &Speller<'_>) -> Section {
    let (calls, mut section) = (CallGraph::new(module), Section::default());
    let mut components = vec![0; module.cx.global_bound()];
    for (number, component) in calls.components().into_iter().enumerate() {
        component.into_iter().for_each(|id| components[id.index()] = number);
    }
    let mut nodes = vec![None; module.cx.global_bound()];
    let mut node_of = |section: &mut Section, id: GlobalId| {
        let faint = || {
            section.picture.add_node(Node { lines: vec![speller.symbol(id)], fill: Fill::Faint })
        };
        *nodes[id.index()].get_or_insert_with(faint)
    };
    for caller in selected.iter().map(|func| func.symbol()) {
        let (name, component, from) =
            (speller.symbol(caller), components[caller.index()], node_of(&mut section, caller));
        let mut sites: Vec<_> =
            calls.callees(caller).map(|callee| (speller.symbol(callee), callee)).collect();
        sites.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut texts, mut records, mut recursive) = (Vec::new(), Vec::new(), false);
        for same in sites.chunk_by(|a, b| a.1 == b.1) {
            let ((callee, id), count) = (&same[0], same.len());
            let (to, closes_cycle) =
                (node_of(&mut section, *id), components[id.index()] == component);
            section.picture.add_edge(
                from,
                to,
                if closes_cycle { Stroke::Back } else { Stroke::Solid },
            );
            texts.push(if count > 1 {
                format!("{callee} ({count} calls)")
            } else {
                callee.clone()
            });
            records.push(json!({ "function": callee, "calls": count }));
            recursive |= closes_cycle;
        }
        section.picture[from].fill = if recursive { Fill::Shade(1) } else { Fill::Plain };
        let address_taken = calls.is_address_taken(caller);
        let remarks = [(recursive, " (recursive)"), (address_taken, " (address taken)")];
        let remarks: String =
            remarks.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect();
        let record = json!({
            "function": name, "callees": records, "component": component, "recursive": recursive,
            "address-taken": address_taken,
        });
        section.state(0, format_args!("{name}{remarks}{}", list(" -> ", &texts)), record);
    }
    section
}
