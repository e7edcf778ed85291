//! Counts the edges of control-flow trace, without making a row of each.

use std::convert::Infallible;
use std::sync::{Mutex, PoisonError};

use hwtrace_flow::{BranchKind, Counts, Edge, EdgeId, Graph};

use crate::branch::BranchRow;
use crate::context::Context;
use crate::executor::Batches;
use crate::gap::Gap;
use crate::machine;
use crate::query::Query;
use crate::row::Row;
use crate::source::Worker;
use crate::timeline::Address;

const EDGES_PER_SHARE: usize = 8192;

/// A straight run of instructions, the way that control left it, and how often that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EdgeCount {
    edge: Edge,
    ip: Option<Address>,
    target: Option<Address>,
    count: u64,
}

impl EdgeCount {
    /// How often it was taken.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many instructions ran, over all those times.
    pub fn instructions(&self) -> u64 {
        self.count * u64::from(self.edge.instructions())
    }

    /// The run's first instruction. A trace start has none.
    pub fn start(&self) -> Option<Address> {
        self.ip.map(|ip| ip.with_value(self.edge.block().start))
    }

    /// As [`BranchRow::ip`]. With no branch, it is the run's last instruction.
    pub fn ip(&self) -> Option<Address> {
        self.ip
    }

    /// As [`BranchRow::target`]. With no branch, it is the next instruction.
    pub fn target(&self) -> Option<Address> {
        self.target
    }

    /// The kind of branch, unless none was taken.
    pub fn kind(&self) -> Option<BranchKind> {
        self.edge.kind()
    }
}

impl Query<'_> {
    /// Folds control-flow trace as counts of edges, which is several times as fast as folding its rows.
    ///
    /// It works as [`fold`](Self::fold) does. An edge may come more than once, each time with a part
    /// of its count. The gaps go to `gap`. Other rows are left out.
    ///
    /// ```
    /// # let on_disk = hwtrace_testkit::pt::demo().write();
    /// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
    /// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
    /// let instructions = recording.query().fold_edges(
    ///     || 0,
    ///     |sum, edge| *sum += edge.instructions(),
    ///     |_, gap| eprintln!("{gap}"),
    ///     |one, other| one + other,
    /// );
    /// assert!(instructions > 10_000);
    /// # Ok::<(), hwtrace::Error>(())
    /// ```
    pub fn fold_edges<A: Send>(
        &self,
        init: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &EdgeCount) + Sync,
        gap: impl Fn(&mut A, &Gap) + Sync,
        mut merge: impl FnMut(A, A) -> A,
    ) -> A {
        let (recording, matcher) = (self.recording(), self.matcher());
        let keeps = |context: Context| {
            let (counter, ip, target, start, instructions, stops) = Default::default();
            let kind = BranchKind::Jump;
            let any = BranchRow { context, counter, ip, target, start, instructions, kind, stops };
            matcher.is_none_or(|it| it.matches_but_for_file(&Row::Branch(any), recording))
        };
        let tell = |value: &mut A, graph: &Graph, (id, count): (EdgeId, u64)| {
            let (edge, [from, to]) = (graph.edge(id), graph.regions(id));
            let ip = edge.ip().map(|ip| Address::in_region(from, ip));
            let target = edge.target().map(|target| Address::in_region(to, target));
            if matcher.is_none_or(|it| it.matches_file(ip, recording)) {
                step(value, &EdgeCount { edge, ip, target, count });
            }
        };
        // The threads add up their counts by number, so that each edge is emitted of once.
        let totals = Mutex::new(Vec::<(Graph, Counts)>::new());
        let work = |batches: &mut Batches<'_, '_>| {
            let (mut value, mut worker) = (init(), Worker::counting(matcher.map(|_| &keeps as _)));
            while let Some(batch) = batches.next(&mut worker) {
                batch.for_each(|row| _ = row.as_gap().map(|it| gap(&mut value, it)));
                if let Some((graph, mut counts)) = worker.take_counts_if(machine::is_full) {
                    counts.iter().for_each(|count| tell(&mut value, &graph, count));
                }
            }
            if let Some((graph, mut counts)) = worker.take_counts_if(|_| true) {
                counts.flush_paths();
                let mut totals = totals.lock().unwrap_or_else(PoisonError::into_inner);
                match totals.iter_mut().find(|total| total.0.is(&graph)) {
                    Some((_, total)) => total.merge(&mut counts),
                    None => totals.push((graph, counts)),
                }
            }
            Ok::<A, Infallible>(value)
        };
        let Ok(mut total) = self.fold_pieces(self.trace_and_gaps(), work, &mut merge);
        for (graph, mut counts) in totals.into_inner().unwrap_or_else(PoisonError::into_inner) {
            let counts = Vec::from_iter(counts.iter());
            let step =
                |value: &mut A, share: &[_]| share.iter().for_each(|&it| tell(value, &graph, it));
            let value = self.fold_items(counts.chunks(EDGES_PER_SHARE), &init, step, &mut merge);
            total = merge(total, value);
        }
        total
    }
}
