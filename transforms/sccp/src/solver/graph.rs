//! The equations that a program turns into, and the worklist that solves them.
//!
//! Every value, every field of a struct, every value under a branch condition and the reachability
//! of every block and edge is one node, whose state is a [`Rule`] applied to the states of its
//! inputs. A reachability is [`State::Unknown`] until execution gets there.
//!
//! Most of a program never enters the worklist: a rule whose inputs are all settled is applied at
//! once, and if it tells nothing it does not even get a node. The others are numbered in dominator
//! order and the lowest runs first, so a loop comes to rest before the code after it is looked at.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, entity_impl};
use gepard_ir::{Constant, Context};

use super::queue::Queue;
use super::rules::{Rule, Stalled};
use crate::{Lattice, State};

/// How often a state may change before it gives up. This bounds the work per node for any lattice.
const MAX_CHANGES: u8 = 24;

/// One unknown of the equations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node(u32);
entity_impl!(Node, "n");

impl Node {
    /// Poison, and the reachability of what never runs.
    pub const NEVER: Self = Self(0);
    pub const UNDEF: Self = Self(1);
    /// Any value, and the reachability of what may always run.
    pub const ANY: Self = Self(2);
}

/// An entry in a node's list of users.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Use(u32);
entity_impl!(Use, "use");

#[derive(Clone, Copy)]
struct Equation {
    rule: Rule,
    first_input: u32,
    input_count: u32,
    last_use: PackedOption<Use>,
    changes: u8,

    /// Whether it has stopped waiting for an `undef` input to become something better.
    impatient: bool,
}

/// A system of equations with its current solution.
pub(super) struct Graph<L> {
    equations: PrimaryMap<Node, Equation>,
    states: PrimaryMap<Node, State<L>>,
    inputs: Vec<Node>,
    uses: PrimaryMap<Use, (Node, PackedOption<Use>)>,
    queue: Queue,
    stalled: Vec<Node>,
}

impl<L: Lattice> Default for Graph<L> {
    fn default() -> Self {
        let mut graph = Self {
            equations: PrimaryMap::new(),
            states: PrimaryMap::new(),
            inputs: Vec::new(),
            uses: PrimaryMap::new(),
            queue: Queue::default(),
            stalled: Vec::new(),
        };
        graph.clear();
        graph
    }
}

impl<L: Lattice> Graph<L> {
    pub fn clear(&mut self) {
        self.equations.clear();
        self.states.clear();
        self.inputs.clear();
        self.uses.clear();
        self.queue.clear();

        for state in [State::Unknown, State::Undef, State::ANY] {
            self.push(Rule::Settled, state, &[]);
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

    #[inline]
    pub fn is_settled(&self, node: Node) -> bool {
        self.equations[node].rule.is_settled()
    }

    #[inline]
    fn push(&mut self, rule: Rule, state: State<L>, inputs: &[Node]) -> Node {
        let (first_input, input_count) = (self.inputs.len() as u32, inputs.len() as u32);

        inputs.iter().for_each(|&input| self.inputs.push(input));
        self.equations.push(Equation {
            rule,
            first_input,
            input_count,
            last_use: None.into(),
            changes: 0,
            impatient: false,
        });
        self.states.push(state)
    }

    #[inline]
    fn subscribe(&mut self, user: Node, input: Node) {
        if !self.is_settled(input) {
            let last_use = &mut self.equations[input].last_use;
            *last_use = self.uses.push((user, *last_use)).into();
        }
    }

    /// A node whose state never changes.
    #[inline]
    pub fn settled(&mut self, state: State<L>) -> Node {
        match state {
            State::Unknown => Node::NEVER,
            State::Undef => Node::UNDEF,
            _ if state.is_any() => Node::ANY,
            _ => self.push(Rule::Settled, state, &[]),
        }
    }

    #[inline]
    pub fn constant(&mut self, cx: &Context, constant: Constant) -> Node {
        self.settled(State::new(L::of_constant(cx, constant), false))
    }

    /// A node that stands for these fields. As the input of any rule it is [`Node::ANY`].
    pub fn tuple(&mut self, fields: &[Node]) -> Node {
        if fields.iter().all(|&field| field == Node::ANY) {
            Node::ANY
        } else {
            self.push(Rule::Tuple, State::ANY, fields)
        }
    }

    /// The result of a rule.
    #[inline]
    pub fn apply(&mut self, cx: &Context, rule: Rule, inputs: &[Node]) -> Node {
        if inputs.iter().all(|&input| self.is_settled(input)) {
            let state = self.evaluate(cx, rule, inputs, true).unwrap_or(State::ANY);
            return if state == self.states[inputs[0]] && !state.is_any() {
                inputs[0]
            } else {
                self.settled(state)
            };
        }
        self.open(rule, inputs)
    }

    /// The result of a rule whose inputs [`Self::set_input`] may still change.
    #[inline]
    pub fn open(&mut self, rule: Rule, inputs: &[Node]) -> Node {
        let node = self.push(rule, State::Unknown, inputs);
        inputs.iter().for_each(|&input| self.subscribe(node, input));
        self.queue.insert(node);
        node
    }

    /// Changes an input of an [open](Self::open) node. If the new one may hold less,
    /// [`Self::invalidate`] must follow.
    pub fn set_input(&mut self, node: Node, position: usize, input: Node) {
        self.inputs[self.equations[node].first_input as usize + position] = input;
        self.subscribe(node, input);
        self.queue.insert(node);
    }

    #[inline]
    fn for_each_user(&mut self, node: Node, mut visit: impl FnMut(&mut Self, Node)) {
        let mut next = self.equations[node].last_use;
        while let Some(entry) = next.expand() {
            let (user, earlier) = self.uses[entry];
            visit(self, user);
            next = earlier;
        }
    }

    /// Forgets the state of a node and of all that depends on it, since solving can only make
    /// states grow.
    pub fn invalidate(&mut self, node: Node) {
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            self.queue.insert(node);
            let equation = &mut self.equations[node];
            equation.impatient = false;
            if std::mem::take(&mut equation.changes) > 0 {
                self.states[node] = State::Unknown;
                self.for_each_user(node, |_, user| pending.push(user));
            }
        }
    }

    /// Finds a fixed point. When only rules that wait on `undef` are left, they stop waiting and
    /// solving resumes.
    pub fn solve(&mut self, cx: &Context) {
        loop {
            while let Some(node) = self.queue.pop() {
                self.update(cx, node);
            }
            if self.stalled.is_empty() {
                return;
            }
            while let Some(node) = self.stalled.pop() {
                self.equations[node].impatient = true;
                self.queue.insert(node);
            }
        }
    }

    #[inline]
    fn update(&mut self, cx: &Context, node: Node) {
        let (old, Equation { rule, changes, impatient, .. }) =
            (self.states[node], self.equations[node]);
        if old.is_any() {
            return;
        }
        let new = match self.evaluate(cx, rule, self.inputs(node), impatient) {
            Ok(state) => old.join(cx, state),
            Err(Stalled) => return self.stalled.push(node),
        };
        if new != old {
            self.states[node] = match rule {
                _ if changes == MAX_CHANGES => State::ANY,
                Rule::Cycle { patience } if changes > patience => self.widen(cx, node, new),
                _ => new,
            };
            self.equations[node].changes += 1;
            self.for_each_user(node, |graph, user| graph.queue.insert(user));
        }
    }
}
