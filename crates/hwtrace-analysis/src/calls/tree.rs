//! Stacks that share their outer frames, each with its weight.

use std::fmt;

use hwtrace::Query;

use super::draft::{Draft, Key};
use super::forest::{Forest, NodeId};
use super::label::Label;
use super::{sampled, traced};
use crate::{Event, GapTally, Weight};

/// Chooses what a [`CallTree`] counts.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TreeBuilder {
    options: sampled::Options,
    counts_all_code: bool,
}

impl TreeBuilder {
    /// What a sample weighs. Flow always weighs its instructions.
    pub fn weight(mut self, weight: Weight) -> Self {
        self.options.weight = weight;
        self
    }

    /// Whether the inlined calls in a sample's stack have nodes. That reads DWARF, and is off by default.
    pub fn inlined(mut self, inlined: bool) -> Self {
        self.options.inlined = inlined;
        self
    }

    /// Gives each instruction and call site in a sample's stack its own node.
    pub fn by_address(mut self) -> Self {
        self.options.by_address = true;
        self
    }

    /// Counts the weight of all functions. A filter on binaries or symbols then only
    /// [selects](Label::is_selected) labels, so that those have their callees' weight.
    pub fn all_code(self) -> Self {
        Self { counts_all_code: true, ..self }
    }

    /// The tree of a query's flow, if it [is of flow](Query::is_of_flow), or else of its samples.
    pub fn build<'r>(&self, query: &Query<'r>) -> CallTree<'r> {
        let counted = if self.counts_all_code { &query.for_any_code() } else { query };
        let is_of_flow = query.is_of_flow();
        let (Draft { mut forest, labels, roots }, gaps) = if is_of_flow {
            traced::grow(query, counted)
        } else {
            sampled::grow(query, counted, self.options)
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
        roots.values().for_each(|&root| forest.accumulate(root));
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
            due[start..].sort_unstable_by_key(|(_, it)| std::cmp::Reverse(it.label_index()));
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
        tree.forest.children(self.id).map(move |id| Self { tree, id }).filter(|it| it.inclusive() > 0)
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
