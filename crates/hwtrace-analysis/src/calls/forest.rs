//! Trees of stacks that share their outer frames, in one arena, so that they join without copying.

use rustc_hash::FxHashMap;

/// A node's first children are searched in its list, and the others in a table.
const LISTED: usize = 8;
pub(super) const NONE: NodeId = 0;

pub(super) type NodeId = u32;

// There may be millions.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub(super) struct Node {
    pub(super) label: u32,
    first_child: NodeId,
    next_sibling: NodeId,
    pub(super) weight: u64,
    pub(super) count: u64,
}

#[derive(Debug)]
pub(super) struct Forest {
    pub(super) nodes: Vec<Node>,
    unlisted: FxHashMap<(NodeId, u32), NodeId>,
    /// The first unused node. They are linked as siblings.
    free: NodeId,
}

/// Where a new child goes.
struct InsertionPoint {
    after: NodeId,
    is_listed: bool,
}

impl Forest {
    pub(super) fn new() -> Self {
        Self { nodes: vec![Node::default()], unlisted: FxHashMap::default(), free: NONE }
    }

    #[inline]
    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    #[inline]
    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }

    /// A node with no parent.
    pub(super) fn root(&mut self) -> NodeId {
        if self.free != NONE {
            let id = self.free;
            self.free = std::mem::take(self.node_mut(id)).next_sibling;
            return id;
        }
        if self.nodes.len() == self.nodes.capacity() {
            // To double them would be most of the memory in use.
            self.nodes.reserve_exact(256 + self.nodes.len() / 8);
        }
        self.nodes.push(Node::default());
        self.nodes.len() as NodeId - 1
    }

    #[inline]
    pub(super) fn add(&mut self, id: NodeId, weight: u64, count: u64) {
        let node = self.node_mut(id);
        node.weight = node.weight.saturating_add(weight);
        node.count += count;
    }

    pub(super) fn children(&self, parent: NodeId) -> impl Iterator<Item = NodeId> + use<'_> {
        let some = |id: NodeId| (id != NONE).then_some(id);
        let first = some(self.node(parent).first_child);
        std::iter::successors(first, move |&id| some(self.node(id).next_sibling))
    }

    /// The child that has a label, which is made if need be.
    #[inline]
    pub(super) fn child(&mut self, parent: NodeId, label: u32) -> NodeId {
        self.find(parent, label).unwrap_or_else(|insertion_point| {
            let child = self.root();
            self.node_mut(child).label = label;
            self.link(parent, child, insertion_point);
            child
        })
    }

    #[inline]
    fn find(&self, parent: NodeId, label: u32) -> Result<NodeId, InsertionPoint> {
        let (mut after, mut next) = (NONE, self.node(parent).first_child);
        for _ in 0..LISTED {
            if next == NONE {
                return Err(InsertionPoint { after, is_listed: true });
            }
            let node = self.node(next);
            if node.label == label {
                return Ok(next);
            }
            (after, next) = (next, node.next_sibling);
        }
        self.unlisted
            .get(&(parent, label))
            .copied()
            .ok_or(InsertionPoint { after, is_listed: false })
    }

    fn link(
        &mut self,
        parent: NodeId,
        child: NodeId,
        InsertionPoint { after, is_listed }: InsertionPoint,
    ) {
        let next = match after {
            NONE => std::mem::replace(&mut self.node_mut(parent).first_child, child),
            _ => std::mem::replace(&mut self.node_mut(after).next_sibling, child),
        };
        self.node_mut(child).next_sibling = next;
        if !is_listed {
            self.unlisted.insert((parent, self.node(child).label), child);
        }
    }

    /// Gives a root a label, and a new root above it.
    pub(super) fn reroot(&mut self, root: NodeId, label: u32) -> NodeId {
        let above = self.root();
        self.node_mut(root).label = label;
        self.link(above, root, InsertionPoint { after: NONE, is_listed: true });
        above
    }

    /// Adds the tree of a root, which is used up, to that of another node.
    pub(super) fn merge(&mut self, root: NodeId, into: NodeId) {
        let mut pairs = vec![(root, into)];
        while let Some((from, into)) = pairs.pop() {
            let Node { weight, count, first_child: mut next, .. } = *self.node(from);
            self.add(into, weight, count);
            for position in 0.. {
                let (child, Node { label, next_sibling, .. }) = (next, *self.node(next));
                if child == NONE {
                    break;
                }
                if position >= LISTED {
                    self.unlisted.remove(&(from, label));
                }
                match self.find(into, label) {
                    Ok(twin) => pairs.push((child, twin)),
                    Err(insertion_point) => self.link(into, child, insertion_point),
                }
                next = next_sibling;
            }
            self.node_mut(from).next_sibling = std::mem::replace(&mut self.free, from);
        }
    }

    /// Adds a tree of another forest, whose labels are indices of `labels`.
    pub(super) fn copy(&mut self, (other, root): (&Self, NodeId), labels: &[u32], into: NodeId) {
        let mut pairs = vec![(root, into)];
        while let Some((from, into)) = pairs.pop() {
            self.add(into, other.node(from).weight, other.node(from).count);
            for child in other.children(from) {
                pairs.push((child, self.child(into, labels[other.node(child).label as usize])));
            }
        }
    }

    /// Takes the weight from each node that has no wanted label at or above it.
    pub(super) fn clear_above(&mut self, root: NodeId, is_wanted: impl Fn(u32) -> bool) {
        let mut due = vec![root];
        while let Some(id) = due.pop() {
            self.node_mut(id).weight = 0;
            due.extend(self.children(id).filter(|&child| !is_wanted(self.node(child).label)));
        }
    }

    /// Adds each node's weight to all those above it. No child can be sought after that.
    pub(super) fn accumulate(&mut self, root: NodeId) {
        self.unlisted = FxHashMap::default();
        let (mut path, mut next) = (vec![root], self.node(root).first_child);
        loop {
            while next != NONE {
                path.push(next);
                next = self.node(next).first_child;
            }
            let Some((done, &parent)) = path.pop().zip(path.last()) else { return };
            self.add(parent, self.node(done).weight, 0);
            next = self.node(done).next_sibling;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn stacks(forest: &Forest, id: NodeId, path: &[u32], all: &mut BTreeMap<Vec<u32>, u64>) {
        if forest.node(id).weight > 0 {
            assert_eq!(all.insert(path.into(), forest.node(id).weight), None);
        }
        for child in forest.children(id) {
            stacks(forest, child, &[path, &[forest.node(child).label]].concat(), all);
        }
    }

    proptest! {
        #[test]
        fn merged_trees_hold_each_stack_once(trees in vec(vec(vec(0..14u32, 1..4), 0..60), 1..5)) {
            let (mut forest, mut expected) = (Forest::new(), BTreeMap::new());
            let main = forest.root();
            for tree in trees {
                let root = forest.root();
                for stack in tree {
                    let leaf = stack.iter().fold(root, |node, &label| forest.child(node, label));
                    forest.add(leaf, 1, 0);
                    *expected.entry([&[3], &stack[..]].concat()).or_default() += 1;
                }
                let root = forest.reroot(root, 3);
                forest.merge(root, main);
            }
            let mut found = BTreeMap::new();
            stacks(&forest, main, &[], &mut found);
            prop_assert_eq!(&found, &expected);
            forest.accumulate(main);
            prop_assert_eq!({ forest.node(main).weight }, expected.values().sum::<u64>());
        }
    }
}
