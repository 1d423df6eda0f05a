//! A set of nodes that hands out its lowest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use super::graph::Node;

/// One bit per node. Work tends to stay among neighbours, so only the words that hold any are kept
/// in a heap.
#[derive(Default)]
pub(super) struct Queue {
    words: Vec<u64>,
    occupied: BinaryHeap<Reverse<u32>>,
}

impl Queue {
    pub fn clear(&mut self) {
        self.words.clear();
        self.occupied.clear();
    }

    #[inline]
    pub fn insert(&mut self, node: Node) {
        let index = node.index() / 64;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        if self.words[index] == 0 {
            self.occupied.push(Reverse(index as u32));
        }
        self.words[index] |= 1 << (node.index() % 64);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Node> {
        let index = self.occupied.peek()?.0 as usize;
        let word = self.words[index];
        self.words[index] &= word - 1;
        if self.words[index] == 0 {
            self.occupied.pop();
        }
        Some(Node::new(64 * index + word.trailing_zeros() as usize))
    }
}
