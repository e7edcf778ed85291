//! A call tree while it grows.

use std::collections::BTreeMap;

use super::forest::{Forest, NodeId};
use super::label::Label;
use crate::Event;

/// What a tree's stacks have in common: their event, if they are sampled, and their thread's name.
pub(super) type Key<'r> = (Option<Event>, Option<&'r str>);

pub(super) struct PartialTree<'r> {
    pub(super) forest: Forest,
    pub(super) labels: Vec<Label<'r>>,
    pub(super) roots: BTreeMap<Key<'r>, NodeId>,
}

impl<'r> PartialTree<'r> {
    pub(super) fn new() -> Self {
        Self { forest: Forest::new(), labels: Vec::new(), roots: BTreeMap::new() }
    }

    pub(super) fn root(&mut self, key: Key<'r>) -> NodeId {
        *self.roots.entry(key).or_insert_with(|| self.forest.root())
    }
}
