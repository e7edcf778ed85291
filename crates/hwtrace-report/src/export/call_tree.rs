//! Call stacks that share their outer frames, each with a count.

use super::labels::Label;
use crate::cache::Cache;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Node(u32);

pub(super) struct CallTree {
    /// Each node's parent, label and own count. The root's label means nothing.
    nodes: Vec<(Node, Label, u64)>,
    children: Cache<(Node, Label), Node>,
}

impl CallTree {
    pub(super) const ROOT: Node = Node(0);

    pub(super) fn new() -> Self {
        Self { nodes: vec![(Self::ROOT, Label(0), 0)], children: Cache::new() }
    }

    #[inline]
    pub(super) fn child(&mut self, parent: Node, label: Label) -> Node {
        self.children.get((parent, label)).unwrap_or_else(|| {
            let child = Node(self.nodes.len() as u32);
            self.nodes.push((parent, label, 0));
            self.children.insert((parent, label), child);
            child
        })
    }

    #[inline]
    pub(super) fn add(&mut self, node: Node, count: u64) {
        let total = &mut self.nodes[node.0 as usize].2;
        *total = total.saturating_add(count);
    }

    /// Each stack that has a count, innermost first.
    pub(super) fn stacks(&self) -> impl Iterator<Item = (impl Iterator<Item = Label>, u64)> {
        let parent = |&(parent, ..): &(Node, Label, u64)| {
            (parent != Self::ROOT).then(|| self.nodes[parent.0 as usize])
        };
        let counted = self.nodes.iter().filter(|&&(.., count)| count > 0);
        counted.map(move |&node| (std::iter::successors(Some(node), parent).map(|it| it.1), node.2))
    }
}
