//! The system of dataflow equations, and the worklist algorithm that solves it.
//!
//! A node is one lattice cell. There is one for each value, for each field of a struct, for each
//! value below a condition that narrows it, and for the reachability of each block and edge. Its
//! state is a [`Rule`] applied to the states of its input nodes. A reachability uses only the two
//! ends of the lattice: it is top until execution is found to get there, and then bottom.
//!
//! Most of a program never enters the worklist. A rule whose inputs are all fixed is evaluated at
//! once, and if the result is bottom it does not even get a node. The other nodes are numbered in
//! dominator-tree preorder and the lowest is updated first, so a loop reaches its fixed point
//! before the code after it is looked at.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_ir::{Constant, Context};

use super::rules::{OnUndef, Rule, WaitsOnUndef};
use super::worklist::Worklist;
use crate::{Lattice, State};

/// How many times a state may change before it drops to bottom. This bounds the work per node even
/// for a lattice of great height that does not widen. It is well above any widening delay.
const MAX_CHANGES: u8 = 24;

/// One variable of the equations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node(u32);
entity_impl!(Node, "n");

impl Node {
    /// The value that is always poison.
    pub const TOP: Self = Self(0);
    /// The value that is always `undef`.
    pub const UNDEF: Self = Self(1);
    /// The value that may be anything.
    pub const BOTTOM: Self = Self(2);

    /// The reachability of code that never runs.
    pub const UNREACHABLE: Self = Self::TOP;
    /// The reachability of code that may run, whatever else is found out.
    pub const REACHABLE: Self = Self::BOTTOM;

    /// Whether this is one of the three nodes above, which every graph has.
    #[inline]
    pub fn is_predefined(self) -> bool {
        self <= Self::BOTTOM
    }
}

/// An entry in the linked list of a node's users.
#[derive(Clone, Copy, PartialEq, Eq)]
struct UserLink(u32);
entity_impl!(UserLink);

#[derive(Clone, Copy)]
struct UserLinkData {
    user: Node,
    next: PackedOption<UserLink>,
}

/// The definition of one node.
#[derive(Clone, Copy)]
struct Equation {
    rule: Rule,
    /// Where its inputs start in [`Graph::inputs`].
    first_input: u32,
    input_count: u32,
    first_user: PackedOption<UserLink>,
    /// How many times its state has changed.
    changes: u8,
    on_undef: OnUndef,
}

/// A system of equations with its current solution.
pub(super) struct Graph<L> {
    equations: PrimaryMap<Node, Equation>,
    states: PrimaryMap<Node, State<L>>,
    /// The inputs of all nodes, one node after another.
    inputs: Vec<Node>,
    user_links: PrimaryMap<UserLink, UserLinkData>,
    worklist: Worklist,
    /// The nodes that have not been updated because an input is still `undef`.
    waiting_on_undef: Vec<Node>,
}

impl<L: Lattice> Default for Graph<L> {
    fn default() -> Self {
        let mut graph = Self {
            equations: PrimaryMap::new(),
            states: PrimaryMap::new(),
            inputs: Vec::new(),
            user_links: PrimaryMap::new(),
            worklist: Worklist::default(),
            waiting_on_undef: Vec::new(),
        };
        graph.clear();
        graph
    }
}

/// Building the equations.
impl<L: Lattice> Graph<L> {
    /// Removes all but the predefined nodes.
    pub fn clear(&mut self) {
        self.equations.clear();
        self.states.clear();
        self.inputs.clear();
        self.user_links.clear();
        self.worklist.clear();

        for state in [State::Top, State::Undef, State::BOTTOM] {
            self.push(Rule::Fixed, state, &[]);
        }
    }

    #[inline]
    pub fn state(&self, node: Node) -> State<L> {
        self.states[node]
    }

    #[inline]
    pub fn rule(&self, node: Node) -> Rule {
        self.equations[node].rule
    }

    #[inline]
    pub fn inputs(&self, node: Node) -> &[Node] {
        let Equation { first_input, input_count, .. } = self.equations[node];
        &self.inputs[first_input as usize..][..input_count as usize]
    }

    /// Whether the state of a node can never change.
    #[inline]
    pub fn is_fixed(&self, node: Node) -> bool {
        matches!(self.rule(node), Rule::Fixed | Rule::Tuple)
    }

    #[inline]
    fn push(&mut self, rule: Rule, state: State<L>, inputs: &[Node]) -> Node {
        self.equations.push(Equation {
            rule,
            first_input: self.inputs.len() as u32,
            input_count: inputs.len() as u32,
            first_user: None.into(),
            changes: 0,
            on_undef: OnUndef::Wait,
        });
        // There are seldom more than three inputs, too few for a call of `memcpy`.
        for &input in inputs {
            self.inputs.push(input);
        }
        self.states.push(state)
    }

    #[inline]
    fn add_user(&mut self, input: Node, user: Node) {
        if !self.is_fixed(input) {
            let first_user = &mut self.equations[input].first_user;
            *first_user = self.user_links.push(UserLinkData { user, next: *first_user }).into();
        }
    }

    /// A node whose state never changes.
    #[inline]
    pub fn fixed(&mut self, state: State<L>) -> Node {
        match state {
            State::Top => Node::TOP,
            State::Undef => Node::UNDEF,
            _ if state.is_bottom() => Node::BOTTOM,
            _ => self.push(Rule::Fixed, state, &[]),
        }
    }

    #[inline]
    pub fn constant(&mut self, cx: &Context, constant: Constant) -> Node {
        self.fixed(State::of(L::of_constant(cx, constant)))
    }

    /// A node for an aggregate with these fields. As the input of any rule it is bottom.
    pub fn tuple(&mut self, fields: &[Node]) -> Node {
        if fields.iter().all(|&field| field == Node::BOTTOM) {
            return Node::BOTTOM;
        }
        self.push(Rule::Tuple, State::BOTTOM, fields)
    }

    /// A node for the result of a rule. If all inputs are fixed, the rule is evaluated at once.
    #[inline]
    pub fn apply(&mut self, cx: &Context, rule: Rule, inputs: &[Node]) -> Node {
        if !inputs.iter().all(|&input| self.is_fixed(input)) {
            return self.add_equation(rule, inputs);
        }
        let state = self.evaluate(cx, rule, inputs, OnUndef::Proceed).unwrap_or(State::BOTTOM);
        // Share the first input if it has this state. A tuple must not be shared, since it stands
        // for more than its state, which is bottom.
        if state == self.states[inputs[0]] && !state.is_bottom() {
            return inputs[0];
        }
        self.fixed(state)
    }

    /// A new node for the result of a rule, whose inputs [`Self::set_input`] may change later.
    #[inline]
    pub fn add_equation(&mut self, rule: Rule, inputs: &[Node]) -> Node {
        let node = self.push(rule, State::Top, inputs);
        for &input in inputs {
            self.add_user(input, node);
        }
        self.worklist.insert(node);
        node
    }

    /// Changes an input of a node from [`Self::add_equation`]. If the new input may be higher in
    /// the lattice than the old one, [`Self::reset`] must follow.
    pub fn set_input(&mut self, node: Node, position: usize, input: Node) {
        self.inputs[self.equations[node].first_input as usize + position] = input;
        self.add_user(input, node);
        self.worklist.insert(node);
    }
}

/// Solving them.
impl<L: Lattice> Graph<L> {
    /// Puts a node, and all that depend on it, back to top. Solving only ever lowers a state.
    pub fn reset(&mut self, node: Node) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            self.worklist.insert(node);
            let equation = &mut self.equations[node];
            equation.on_undef = OnUndef::Wait;
            // A node that is still at top has not affected its users. This also ends cycles.
            if equation.changes > 0 {
                equation.changes = 0;
                self.states[node] = State::Top;
                pending.extend(users(&self.user_links, equation.first_user));
            }
        }
    }

    /// Updates nodes until no state changes.
    pub fn solve(&mut self, cx: &Context) {
        loop {
            while let Some(node) = self.worklist.pop() {
                self.update(cx, node);
            }
            if self.waiting_on_undef.is_empty() {
                return;
            }
            // Nothing is left that could turn their inputs into constants, so they must go on
            // without. This is the job of `resolvedUndefsIn` in LLVM.
            while let Some(node) = self.waiting_on_undef.pop() {
                self.equations[node].on_undef = OnUndef::Proceed;
                self.worklist.insert(node);
            }
        }
    }

    #[inline]
    fn update(&mut self, cx: &Context, node: Node) {
        let old = self.states[node];
        if old.is_bottom() {
            return;
        }
        let Equation { rule, changes, on_undef, first_user, .. } = self.equations[node];
        let new = match self.evaluate(cx, rule, self.inputs(node), on_undef) {
            // Joining with the old state keeps the descent monotonic, even if a rule is not.
            Ok(state) => old.join(cx, state),
            Err(WaitsOnUndef) => {
                self.waiting_on_undef.push(node);
                return;
            }
        };
        if new == old {
            return;
        }
        self.states[node] = match rule {
            _ if changes == MAX_CHANGES => State::BOTTOM,
            Rule::CyclicJoin { widening_delay } if changes > widening_delay => {
                self.widen(cx, node, new)
            }
            _ => new,
        };
        self.equations[node].changes += 1;
        for user in users(&self.user_links, first_user) {
            self.worklist.insert(user);
        }
    }
}

/// The nodes in a linked list of users.
#[inline]
fn users(
    links: &PrimaryMap<UserLink, UserLinkData>,
    first: PackedOption<UserLink>,
) -> impl Iterator<Item = Node> {
    std::iter::successors(first.expand(), |&link| links[link].next.expand())
        .map(|link| links[link].user)
}
