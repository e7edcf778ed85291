//! The call tree of samples and SPE records.

use std::ops::Range;

use hwtrace::{Address, Query, Row, Stacks, Thread};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::forest::NodeId;
use super::label::Label;
use super::partial_tree::PartialTree;
use crate::cache::Cache;
use crate::count::fold;
use crate::{Event, Function, GapTally, Weight};

/// How many addresses are remembered at once.
const MAX_ADDRESSES: usize = 1 << 18;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub(super) weight: Weight,
    pub(super) or_period: bool,
    pub(super) inlined: bool,
}

/// The weights are of the rows that `counted` keeps, and `query` selects the labels.
pub(super) fn build<'r>(
    query: &Query<'r>,
    counted: &Query<'r>,
    options: Options,
) -> (PartialTree<'r>, GapTally) {
    let weighed = (options.or_period && options.weight == Weight::Latency)
        .then(|| events_with_latencies(counted));
    let weight = |row: &Row| match &weighed {
        Some(events) if !events.contains(&Event::of(row, query.recording())) => Weight::Period,
        _ => options.weight,
    };
    let (shares, gaps) = fold(
        counted,
        || (query.recording().stacks(), Builder::new(query, options)),
        |(stacks, builder), row| builder.add(row, weight(row), stacks),
        |(_, builder)| builder,
    );
    let all = shares.into_iter().reduce(|mut all, Builder { tree, labels, .. }| {
        let labels = Vec::from_iter(labels.into_iter().map(|label| all.intern(label)));
        for (key, root) in tree.roots {
            let into = all.tree.root(key);
            all.tree.forest.copy((&tree.forest, root), &labels, into);
        }
        all
    });
    let Some(Builder { tree, labels, .. }) = all else { return (PartialTree::new(), gaps) };
    (PartialTree { labels: Vec::from_iter(labels), ..tree }, gaps)
}

fn events_with_latencies(query: &Query<'_>) -> FxHashSet<Event> {
    let add = |events: &mut FxHashSet<Event>, row: &Row| {
        if Weight::Latency.of(row) > 0 {
            events.insert(Event::of(row, query.recording()));
        }
    };
    fold(query, FxHashSet::default, add, |events| events).0.into_iter().flatten().collect()
}

/// One thread's share.
struct Builder<'q, 'r> {
    query: &'q Query<'r>,
    options: Options,
    tree: PartialTree<'r>,
    roots: Cache<(Event, Option<Thread>), NodeId>,
    /// The tree is given these at the end.
    labels: IndexSet<Label<'r>, FxBuildHasher>,
    /// Where in `calls` each address's labels lie, from the outermost in. The flag asks for inlined calls.
    by_address: FxHashMap<(Option<Address>, bool), Range<u32>>,
    calls: Vec<u32>,
}

impl<'q, 'r> Builder<'q, 'r> {
    fn new(query: &'q Query<'r>, options: Options) -> Self {
        let (labels, by_address, calls) = Default::default();
        Self {
            query,
            options,
            tree: PartialTree::new(),
            roots: Cache::new(),
            labels,
            by_address,
            calls,
        }
    }

    #[inline]
    fn add(&mut self, row: &Row, weight: Weight, stacks: &mut Stacks<'r>) {
        if !matches!(row, Row::Spe(_) | Row::Sample(_)) {
            return;
        }
        let recording = self.query.recording();
        let who = (Event::of(row, recording), row.thread());
        let mut node = self.roots.get(who).unwrap_or_else(|| {
            let root = self.tree.root((Some(who.0), recording.thread_name(who.1)));
            self.roots.insert(who, root);
            root
        });
        let stack = row.as_sample().and_then(|sample| stacks.of(sample));
        let frames = stack.map_or(&[][..], |stack| stack.frames());
        for frame in frames.iter().rev() {
            node = self.descend(node, Some(frame.lookup_address()), self.options.inlined);
        }
        if frames.is_empty() {
            // With no callers to put them under, inlined calls would only split functions.
            node = self.descend(node, row.ip(), false);
        }
        self.tree.forest.add(node, weight.of(row), 1);
    }

    #[inline]
    fn descend(&mut self, node: NodeId, address: Option<Address>, inlined: bool) -> NodeId {
        let known = self.by_address.get(&(address, inlined)).cloned();
        let Range { start, end } = known.unwrap_or_else(|| self.locate(address, inlined));
        let calls = self.calls[start as usize..end as usize].iter();
        calls.fold(node, |node, &label| self.tree.forest.child(node, label))
    }

    #[inline(never)]
    fn locate(&mut self, address: Option<Address>, inlined: bool) -> Range<u32> {
        if self.by_address.len() >= MAX_ADDRESSES {
            self.by_address.clear();
            self.calls.clear();
        }
        let (recording, start) = (self.query.recording(), self.calls.len() as u32);
        let location = recording.locate(address);
        let frames = match location {
            Some(location) if inlined => location.frames(),
            _ => Vec::new(),
        };
        let function = Function::located(recording, address, location).whole_binary();
        let name =
            frames.last().filter(|_| function.symbol().is_none()).and_then(|it| it.function());
        let outer = Label {
            function,
            name: name.map(Into::into),
            is_inlined: false,
            is_selected: self.query.matches_code(address),
        };
        let inner = frames.iter().rev().filter(|frame| frame.is_inlined()).map(|frame| Label {
            name: frame.function().map(Into::into),
            is_inlined: true,
            ..outer.clone()
        });
        for label in std::iter::once(outer.clone()).chain(inner) {
            let label = self.intern(label);
            self.calls.push(label);
        }
        let calls = start..self.calls.len() as u32;
        self.by_address.insert((address, inlined), calls.clone());
        calls
    }

    fn intern(&mut self, label: Label<'r>) -> u32 {
        self.labels.insert_full(label).0 as u32
    }
}
