//! Findings about calls.

use gepard_analysis::CallGraph;
use gepard_ir::{EntityRef, Function, GlobalId, Module, SlotTracker};
use petgraph::graph::NodeIndex;
use serde_json::json;

use super::section::{Fill, PictureNode, Section, Stroke, list};

/// The calls that the selected functions make, and the strongly connected component of each
/// function.
pub(super) fn graph(module: &Module, selected: &[&Function], slots: &SlotTracker<'_>) -> Section {
    let calls = CallGraph::new(module);
    let mut components = vec![0; module.cx.global_bound()];
    for (number, component) in calls.components().into_iter().enumerate() {
        for id in component {
            components[id.index()] = number;
        }
    }
    let nodes = vec![None; module.cx.global_bound()];
    let mut graph = GraphWriter { calls, components, slots, nodes, section: Section::default() };
    for func in selected {
        graph.add_caller(func.symbol());
    }
    graph.section
}

struct GraphWriter<'s, 'a> {
    calls: CallGraph,
    /// The number of each function's strongly connected component.
    components: Vec<usize>,
    slots: &'s SlotTracker<'a>,
    nodes: Vec<Option<NodeIndex>>,
    section: Section,
}

impl GraphWriter<'_, '_> {
    fn add_caller(&mut self, caller: GlobalId) {
        let from = self.node(caller);
        let component = self.components[caller.index()];
        let mut callees: Vec<_> = self.calls.callees(caller).collect();
        callees.sort_by_cached_key(|&callee| self.slots.symbol(callee));

        let mut texts = Vec::new();
        let mut records = Vec::new();
        let mut is_recursive = false;
        for calls_of_one in callees.chunk_by(|a, b| a == b) {
            let callee = calls_of_one[0];
            let closes_cycle = self.components[callee.index()] == component;
            is_recursive |= closes_cycle;
            let to = self.node(callee);
            let stroke = if closes_cycle { Stroke::Back } else { Stroke::Solid };
            self.section.picture.add_edge(from, to, stroke);

            let name = self.slots.symbol(callee);
            let count = calls_of_one.len();
            records.push(json!({ "function": name, "calls": count }));
            texts.push(if count > 1 { format!("{name} ({count} calls)") } else { name });
        }
        self.section.picture[from].fill = if is_recursive { Fill::Shade(1) } else { Fill::Plain };

        let name = self.slots.symbol(caller);
        let is_address_taken = self.calls.is_address_taken(caller);
        let mut line = name.clone();
        if is_recursive {
            line += " (recursive)";
        }
        if is_address_taken {
            line += " (address taken)";
        }
        line += &list(" -> ", &texts);
        let record = json!({
            "function": name,
            "callees": records,
            "component": component,
            "recursive": is_recursive,
            "address-taken": is_address_taken,
        });
        self.section.state(0, line, record);
    }

    /// The box of a function. It stays faint unless the function is added as a caller.
    fn node(&mut self, id: GlobalId) -> NodeIndex {
        if let Some(node) = self.nodes[id.index()] {
            return node;
        }
        let lines = vec![self.slots.symbol(id)];
        let node = self.section.picture.add_node(PictureNode { lines, fill: Fill::Faint });
        self.nodes[id.index()] = Some(node);
        node
    }
}
