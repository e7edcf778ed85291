//! The call tree of flow.

use hwtrace::{Query, Recording, Thread};

use super::forest::NodeId;
use super::label::Label;
use super::observer::Observer;
use super::partial_tree::PartialTree;
use super::stack::{Call, Entry, Exit};
use super::tracker::Tracker;
use crate::GapTally;

/// The weights are of the rows that `counted` keeps, and `query` selects the labels.
pub(super) fn build<'r>(query: &Query<'r>, counted: &Query<'r>) -> (PartialTree<'r>, GapTally) {
    let mut builder = Builder { query, tree: PartialTree::new(), is_labelled: Vec::new() };
    let gaps = Tracker::new(counted).observe(&mut builder);
    (builder.tree, gaps)
}

struct Builder<'q, 'r> {
    query: &'q Query<'r>,
    tree: PartialTree<'r>,
    is_labelled: Vec<bool>,
}

/// A stack has a tree of its own until it ends, since a return may yet show a caller of it all.
#[derive(Default)]
struct Path {
    /// The root, and a node for each open call.
    nodes: Vec<NodeId>,
    /// The thread that last ran on it.
    thread: Option<Option<Thread>>,
}

impl<'r> Builder<'_, 'r> {
    fn recording(&self) -> &'r Recording<'r> {
        self.query.recording()
    }

    #[inline]
    fn label(&mut self, call: &Call<'_, 'r>) -> u32 {
        if self.is_labelled.get(call.function_index()) != Some(&true) {
            self.add_label(call);
        }
        call.function_index() as u32
    }

    #[cold]
    fn add_label(&mut self, call: &Call<'_, 'r>) {
        let (index, function) = (call.function_index(), call.function().unwrap_or_default());
        let count = self.is_labelled.len().max(index + 1);
        self.is_labelled.resize(count, false);
        self.tree.labels.resize(count, Label::default());
        self.is_labelled[index] = true;
        let is_selected = self.query.matches_code(call.address());
        self.tree.labels[index] = Label { function, is_selected, ..Label::default() };
    }

    #[inline]
    fn push(&mut self, call: &Call<'_, 'r>, path: &mut Path) -> NodeId {
        if path.nodes.is_empty() {
            path.nodes.push(self.tree.forest.root());
        }
        let label = self.label(call);
        let node = self.tree.forest.child(path.nodes[path.nodes.len() - 1], label);
        path.nodes.push(node);
        node
    }

    /// What ran so far keeps the name that its thread had.
    #[cold]
    fn change_thread(&mut self, call: &Call<'_, 'r>, path: &mut Path) {
        let (recording, thread) = (self.recording(), call.stack().thread());
        if path.thread.is_some_and(|it| recording.thread_name(it) != recording.thread_name(thread))
        {
            self.finish(std::mem::take(path));
            for call in call.stack().calls() {
                self.push(&call, path);
            }
        }
        path.thread = Some(thread);
    }
}

impl<'r> Observer<'r> for Builder<'_, 'r> {
    type State = Path;

    #[inline]
    fn enter(&mut self, call: Call<'_, 'r>, path: &mut Path) {
        let node = self.push(&call, path);
        let is_counted =
            matches!(call.entry(), Entry::Call | Entry::TailCall) && call.is_selected();
        self.tree.forest.add(node, 0, is_counted.into());
    }

    #[inline]
    fn leave(&mut self, _: Call<'_, 'r>, _: Exit, path: &mut Path) {
        path.nodes.pop();
    }

    #[inline]
    fn run(&mut self, call: Call<'_, 'r>, instructions: u64, path: &mut Path) {
        if path.thread != Some(call.stack().thread()) {
            self.change_thread(&call, path);
        }
        self.tree.forest.add(path.nodes[path.nodes.len() - 1], instructions, 0);
    }

    fn infer(&mut self, call: Call<'_, 'r>, path: &mut Path) {
        let label = self.label(&call);
        path.nodes.insert(0, self.tree.forest.reroot(path.nodes[0], label));
    }

    fn finish(&mut self, path: Path) {
        let name = self.recording().thread_name(path.thread.flatten());
        let into = self.tree.root((None, name));
        if let Some(&root) = path.nodes.first() {
            self.tree.forest.merge(root, into);
        }
    }
}
