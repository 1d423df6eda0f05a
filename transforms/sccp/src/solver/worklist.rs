//! The solver's worklist: a set of nodes that hands out its lowest-numbered member first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use cranelift_entity::EntityRef;

use super::graph::Node;

const NODES_PER_WORD: usize = u64::BITS as usize;

/// A bit set, with a heap of the words that are not zero. A change mostly wakes nodes that are
/// close by, so this takes far fewer heap operations than a heap of nodes would.
#[derive(Default)]
pub(super) struct Worklist {
    words: Vec<u64>,
    non_zero_words: BinaryHeap<Reverse<u32>>,
}

impl Worklist {
    pub fn clear(&mut self) {
        self.words.clear();
        self.non_zero_words.clear();
    }

    #[inline]
    pub fn insert(&mut self, node: Node) {
        let index = node.index() / NODES_PER_WORD;
        if index >= self.words.len() {
            self.words.resize(index + 1, 0);
        }
        if self.words[index] == 0 {
            self.non_zero_words.push(Reverse(index as u32));
        }
        self.words[index] |= 1 << (node.index() % NODES_PER_WORD);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Node> {
        let Reverse(index) = *self.non_zero_words.peek()?;
        let word = &mut self.words[index as usize];
        let lowest_bit = word.trailing_zeros() as usize;
        // Clear that bit.
        *word &= *word - 1;
        if *word == 0 {
            self.non_zero_words.pop();
        }
        Some(Node::new(NODES_PER_WORD * index as usize + lowest_bit))
    }
}
