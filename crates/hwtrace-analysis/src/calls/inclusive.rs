//! A call tree's weight by function, by caller and by callee.

use std::cmp::Reverse;

use super::tree::{CallTree, Node};
use crate::{Event, Function};

/// A function's part in the stacks of one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Inclusive<'r> {
    /// The event. Flow has none.
    pub event: Option<Event>,
    /// The function.
    pub function: Function<'r>,
    /// The weight of the stacks in which it plays that part. Each counts once, however it recurses.
    pub weight: u64,
    /// How many calls were made. Only flow tells.
    pub calls: Option<u64>,
}

/// Each of these is by event, and then heaviest first. They are for a tree
/// [with callees](super::TreeBuilder::with_callees), and without inlined calls.
impl<'r> CallTree<'r> {
    /// Each [selected](super::Label::is_selected) function, with its callees' weight.
    pub fn inclusive(&self) -> Vec<Inclusive<'r>> {
        self.sum_by(|_, node| node.label().is_selected().then_some(node))
    }

    /// The direct callers of the selected functions, each with the weight of its calls of those.
    pub fn callers(&self) -> Vec<Inclusive<'r>> {
        self.sum_by(|caller, node| caller.filter(|_| node.label().is_selected()))
    }

    /// The direct callees of the selected functions, each with the weight of their calls of it.
    pub fn callees(&self) -> Vec<Inclusive<'r>> {
        self.sum_by(|caller, node| caller?.label().is_selected().then_some(node))
    }

    /// `key` gets a node's caller and the node, and says whose row the node counts in.
    fn sum_by<'t>(
        &'t self,
        key: impl Fn(Option<Node<'t, 'r>>, Node<'t, 'r>) -> Option<Node<'t, 'r>>,
    ) -> Vec<Inclusive<'r>> {
        let (roots, mut rows) = (Vec::from_iter(self.roots()), Vec::new());
        for roots in roots.chunk_by(|one, other| one.event() == other.event()) {
            let mut sums = vec![Sum::default(); self.labels().len()];
            // For each open node: its children that are left, and the row that it counts in.
            let mut path = Vec::new();
            for outermost in roots.iter().flat_map(|root| root.children()) {
                let mut next = Some(outermost);
                loop {
                    if let Some(node) = next {
                        let caller = path.last().map(|&(caller, _, _)| caller);
                        let row = key(caller, node).map(|it| it.label_index());
                        if let Some(row) = row {
                            sums[row].enter(node);
                        }
                        path.push((node, node.children(), row));
                    } else if let Some((_, _, Some(row))) = path.pop() {
                        sums[row].open -= 1;
                    }
                    let Some((_, children, _)) = path.last_mut() else { break };
                    next = children.next();
                }
            }
            let sums = sums.iter().zip(self.labels()).filter(|(sum, _)| sum.weight > 0);
            rows.extend(sums.map(|(sum, label)| Inclusive {
                event: roots[0].event(),
                function: label.function(),
                weight: sum.weight,
                calls: self.is_of_flow().then_some(sum.calls),
            }));
        }
        rows.sort_by_key(|row| (row.event, Reverse(row.weight)));
        rows
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    weight: u64,
    calls: u64,
    open: usize,
}

impl Sum {
    fn enter(&mut self, node: Node<'_, '_>) {
        if self.open == 0 {
            self.weight = self.weight.saturating_add(node.inclusive());
        }
        self.calls += node.count();
        self.open += 1;
    }
}
