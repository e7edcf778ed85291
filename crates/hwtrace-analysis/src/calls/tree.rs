//! Stacks that share their outer frames, each with its weight.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;

use hwtrace::Query;
use rustc_hash::FxHashSet;

use super::forest::{Forest, NodeId};
use super::label::Label;
use super::partial_tree::{Key, PartialTree};
use super::{sampled, traced};
use crate::{Event, GapTally, Weight};

/// Chooses what a [`CallTree`] counts.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TreeBuilder {
    options: sampled::Options,
    with_callees: bool,
}

impl TreeBuilder {
    /// What a sample weighs. Flow always weighs its instructions.
    pub fn weight(mut self, weight: Weight) -> Self {
        self.options.weight = weight;
        self
    }

    /// Makes an event that has no latencies keep its period, as in a [`Profile`](crate::Profile).
    /// Otherwise it weighs nothing by latency.
    pub fn or_period(mut self) -> Self {
        self.options.or_period = true;
        self
    }

    /// Whether the inlined calls in a sample's stack have nodes. That reads DWARF, and is off by default.
    pub fn inlined(mut self, inlined: bool) -> Self {
        self.options.inlined = inlined;
        self
    }

    /// Makes a filter on binaries or symbols keep each stack that has a frame there, and not only
    /// those that end there. So the [selected](Label::is_selected) functions have their callees' weight.
    pub fn with_callees(self) -> Self {
        Self { with_callees: true, ..self }
    }

    /// The tree of a query's flow, if it [is of flow](Query::is_of_flow), or else of its samples.
    pub fn build<'r>(&self, query: &Query<'r>) -> CallTree<'r> {
        let widens = self.with_callees && query.filters_code();
        let counted = if widens { &query.for_any_code() } else { query };
        let is_of_flow = query.is_of_flow();
        let (PartialTree { mut forest, labels, roots }, gaps) = if is_of_flow {
            traced::build(query, counted)
        } else {
            sampled::build(query, counted, self.options)
        };
        // Threads met the labels in no particular order.
        let mut sorted = labels.clone();
        sorted.sort_unstable();
        sorted.dedup();
        let ranks = labels.iter().map(|label| sorted.partition_point(|it| it < label) as u32);
        let ranks = Vec::from_iter(ranks);
        for node in &mut forest.nodes {
            node.label = ranks.get(node.label as usize).copied().unwrap_or(0);
        }
        for &root in roots.values() {
            if widens {
                forest.clear_above(root, |label| sorted[label as usize].is_selected());
            }
            forest.accumulate(root);
        }
        let roots = roots.into_iter().filter(|&(_, root)| forest.node(root).weight > 0).collect();
        CallTree { forest, labels: sorted, roots, gaps, is_of_flow }
    }
}

/// Every distinct call stack of samples or flow, with its weight.
///
/// There is a [`Root`] for each event and thread name. A sample or an SPE record that has no stack
/// counts for its function alone. It takes 28 bytes for each node.
///
/// ```
/// use hwtrace_analysis::calls::CallTree;
/// # let on_disk = hwtrace_testkit::pt::demo().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
///
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let tree = CallTree::builder().build(&recording.query());
/// for root in tree.roots() {
///     root.for_each_stack(|stack| {
///         let names = Vec::from_iter(stack.iter().map(|node| node.label().name()));
///         println!("{names:?} {}", stack[stack.len() - 1].weight());
///         assert_eq!(names[0], Some("main"));
///     });
/// }
/// # assert!(tree.roots().len() > 0);
/// # Ok::<(), hwtrace::Error>(())
/// ```
pub struct CallTree<'r> {
    /// The weights are inclusive.
    forest: Forest,
    labels: Vec<Label<'r>>,
    roots: Vec<(Key<'r>, NodeId)>,
    gaps: GapTally,
    is_of_flow: bool,
}

impl<'r> CallTree<'r> {
    /// Starts a tree of functions, weighed by period.
    pub fn builder() -> TreeBuilder {
        TreeBuilder::default()
    }

    /// Its roots that have any weight, by event and then by name.
    pub fn roots(&self) -> impl ExactSizeIterator<Item = Root<'_, 'r>> + Clone {
        self.roots.iter().map(|&(key, id)| Root { key, node: Node { tree: self, id } })
    }

    /// The events of its roots, in order.
    pub fn events(&self) -> Vec<Option<Event>> {
        let mut events = Vec::from_iter(self.roots().map(|root| root.event()));
        events.dedup();
        events
    }

    /// The weight of all of an event's stacks.
    pub fn total(&self, event: Option<Event>) -> u64 {
        let roots = self.roots().filter(|root| root.event() == event);
        roots.map(|root| root.inclusive()).fold(0, u64::saturating_add)
    }

    /// An event's `count` heaviest nodes with their depths, and how many others there are.
    ///
    /// Each is followed by its callees, the heaviest first.
    pub fn heaviest(
        &self,
        event: Option<Event>,
        count: usize,
    ) -> (impl Iterator<Item = (Root<'_, 'r>, usize, Node<'_, 'r>)>, usize) {
        let roots = Vec::from_iter(self.roots().filter(|root| root.event() == event));
        let (mut queue, mut picked) = (BinaryHeap::new(), FxHashSet::default());
        // Where its caller was picked settles a tie, since ids differ from run to run.
        let key = |node: Node<'_, '_>, caller: usize| {
            (node.inclusive(), Reverse((caller, node.label_index())), node.id)
        };
        for (index, root) in roots.iter().enumerate() {
            queue.extend(root.children().map(|node| key(node, index)));
        }
        let is_all = count >= self.forest.nodes.len();
        while !is_all
            && picked.len() < count
            && let Some((.., id)) = queue.pop()
        {
            picked.insert(id);
            let place = roots.len() + picked.len();
            queue.extend(Node { tree: self, id }.children().map(|node| key(node, place)));
        }
        let (mut others, mut left_out) = (Vec::from_iter(queue.iter().map(|it| it.2)), 0);
        while !is_all && let Some(id) = others.pop() {
            others.extend(Node { tree: self, id }.children().map(|node| node.id));
            left_out += 1;
        }

        let outermost = roots.iter().flat_map(|&root| root.children().map(move |it| (root, 0, it)));
        let (mut due, mut sorted) = (Vec::from_iter(outermost), 0);
        let nodes = std::iter::from_fn(move || {
            due[sorted..].sort_by_key(|(root, _, node)| {
                (node.inclusive(), Reverse((root.thread_name(), node.label_index())))
            });
            let is_picked = |it: &(_, _, Node<'_, '_>)| is_all || picked.contains(&it.2.id);
            let (root, depth, node) = std::iter::from_fn(|| due.pop()).find(is_picked)?;
            sorted = due.len();
            due.extend(node.children().map(|callee| (root, depth + 1, callee)));
            Some((root, depth, node))
        });
        (nodes.fuse(), left_out)
    }

    /// What its nodes stand for, in order. See [`Node::label_index`].
    pub fn labels(&self) -> &[Label<'r>] {
        &self.labels
    }

    /// Whether its weights are instructions of PT or ETM.
    pub fn is_of_flow(&self) -> bool {
        self.is_of_flow
    }

    /// The gaps that lay among the rows.
    pub fn gaps(&self) -> &GapTally {
        &self.gaps
    }
}

impl fmt::Debug for CallTree<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.roots()).finish()
    }
}

/// The stacks of one event, in all threads of one name.
#[derive(Clone, Copy)]
pub struct Root<'t, 'r> {
    key: Key<'r>,
    node: Node<'t, 'r>,
}

impl<'t, 'r> Root<'t, 'r> {
    /// The event. Flow has none.
    pub fn event(&self) -> Option<Event> {
        self.key.0
    }

    /// The threads' name.
    pub fn thread_name(&self) -> Option<&'r str> {
        self.key.1
    }

    /// The weight of all its stacks.
    pub fn inclusive(&self) -> u64 {
        self.node.inclusive()
    }

    /// The outermost frames, in no particular order.
    pub fn children(&self) -> impl Iterator<Item = Node<'t, 'r>> + use<'t, 'r> {
        self.node.children()
    }

    /// Visits each stack that has weight of its own, from its outermost frame in, in the labels' order.
    pub fn for_each_stack(&self, mut visit: impl FnMut(&[Node<'t, 'r>])) {
        let (mut path, mut due) = (Vec::new(), Vec::new());
        let mut node = self.node;
        loop {
            let start = due.len();
            due.extend(node.children().map(|child| (path.len(), child)));
            due[start..].sort_unstable_by_key(|(_, it)| Reverse(it.label_index()));
            let Some((depth, next)) = due.pop() else { return };
            node = next;
            path.truncate(depth);
            path.push(node);
            if node.weight() > 0 {
                visit(&path);
            }
        }
    }
}

impl fmt::Debug for Root<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Root")
            .field("event", &self.event())
            .field("thread_name", &self.thread_name())
            .field("inclusive", &self.inclusive())
            .finish()
    }
}

/// A function under one chain of callers.
#[derive(Clone, Copy)]
pub struct Node<'t, 'r> {
    tree: &'t CallTree<'r>,
    id: NodeId,
}

impl<'t, 'r> Node<'t, 'r> {
    /// What it stands for.
    #[inline]
    pub fn label(&self) -> &'t Label<'r> {
        &self.tree.labels[self.label_index()]
    }

    /// Where its label lies in [`CallTree::labels`].
    #[inline]
    pub fn label_index(&self) -> usize {
        self.tree.forest.node(self.id).label as usize
    }

    /// Its own weight.
    #[inline]
    pub fn weight(&self) -> u64 {
        self.children().fold(self.inclusive(), |own, child| own.saturating_sub(child.inclusive()))
    }

    /// Its weight with that of its callees.
    #[inline]
    pub fn inclusive(&self) -> u64 {
        self.tree.forest.node(self.id).weight
    }

    /// For flow, how often it was called. Otherwise, how many samples have this very stack.
    #[inline]
    pub fn count(&self) -> u64 {
        self.tree.forest.node(self.id).count
    }

    /// Its callees that have any weight, in no particular order.
    #[inline]
    pub fn children(&self) -> impl Iterator<Item = Self> + use<'t, 'r> {
        let tree = self.tree;
        tree.forest
            .children(self.id)
            .map(move |id| Self { tree, id })
            .filter(|it| it.inclusive() > 0)
    }
}

impl fmt::Debug for Node<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node")
            .field("name", &self.label().name())
            .field("inclusive", &self.inclusive())
            .finish_non_exhaustive()
    }
}
