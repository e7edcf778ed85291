//! The ways from PT and ETM to a key. They count every instruction, where the others sample a few.

use std::ops::AddAssign;

use hwtrace::{Address, Branch, BranchId, EdgeCount, Query, Row, Run};
use rustc_hash::FxHashMap;

use super::group::{Groups, Key};
use super::totals::Totals;
use crate::calls;
use crate::count::{Counter, Tally, fold_batches, merge_counts};
use crate::events::Event;
use crate::gaps::GapTally;

#[derive(Clone, Copy, Debug, Default)]
struct FlowCounts {
    instructions: u64,
    calls: u64,
}

impl AddAssign for FlowCounts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.calls += other.calls;
    }
}

fn groups<K>(counts: impl IntoIterator<Item = (K, FlowCounts)>, gaps: GapTally) -> Groups<K> {
    let row = |(key, it): (K, FlowCounts)| {
        ((Event::UNKNOWN, key), Totals::of_flow(it.instructions, it.calls))
    };
    Groups { rows: counts.into_iter().map(row).collect(), gaps }
}

/// Counts the instructions that ran under each key, and the calls that were made to it.
///
/// A straight run goes by its last instruction, so a key must be no finer than a function.
pub(super) fn by_code<K: Key>(
    query: &Query<'_>,
    name: impl Fn(Option<Address>) -> K + Sync,
) -> Groups<K> {
    by_parts(query, name, |edge, add| add(edge.ip(), edge.instructions()))
}

/// The same, where `split` shares out an edge's instructions among addresses.
pub(super) fn by_parts<K: Key>(
    query: &Query<'_>,
    name: impl Fn(Option<Address>) -> K + Sync,
    split: impl Fn(&EdgeCount, &mut dyn FnMut(Option<Address>, u64)) + Sync,
) -> Groups<K> {
    // A call counts for its target, so a filter on code tests that, wherever the call was made.
    let add = |totals: &mut FxHashMap<_, FlowCounts>, edge: &EdgeCount| {
        if edge.instructions() > 0 && query.matches_code(edge.ip()) {
            split(edge, &mut |ip, count| totals.entry(name(ip)).or_default().instructions += count);
        }
        if calls::is_call(query.recording(), edge) && query.matches_code(edge.target()) {
            totals.entry(name(edge.target())).or_default().calls += edge.count();
        }
    };
    let (counts, gaps) = fold_edges(&query.for_any_code(), add, merge_counts);
    groups(counts, gaps)
}

/// Counts the instructions that each thread or CPU ran, and the calls that it made.
pub(super) fn by_context<C: Key, K: Key>(
    query: &Query<'_>,
    context: impl Fn(&Row) -> C + Sync,
    name: impl Fn(C) -> K + Sync,
) -> Groups<K> {
    let tally = Tally::new();
    let collect = |totals: &[(C, FlowCounts)]| tally.add(totals, &name);
    let (_, gaps) = fold_batches(
        query,
        || (Counter::new(&collect), Calls::default()),
        |(counter, calls), gaps, batch| {
            batch.try_for_each_run(|run| {
                match run {
                    Run::Row(Row::Gap(gap)) => gaps.add(gap),
                    Run::Row(row @ Row::Branch(branch)) => {
                        let counts = counter.entry(context(row));
                        counts.instructions += u64::from(branch.instructions());
                        counts.calls += u64::from(branch.kind().is_call());
                    }
                    Run::Row(_) => {}
                    Run::Branches(branches) => {
                        let mut total = FlowCounts::default();
                        for branch in branches.iter() {
                            total.instructions += u64::from(branch.instructions());
                            total.calls += u64::from(calls.has(&branch));
                        }
                        counter.add(context(&Row::Branch(branches.first())), total);
                    }
                }
                Ok(())
            })
        },
        |(counter, _)| counter.finish(),
    );
    groups(tally.finish(), gaps)
}

/// Whether each branch is a call, by the index of its id.
#[derive(Default)]
struct Calls(Vec<Option<(BranchId, bool)>>);

impl Calls {
    #[inline]
    fn has(&mut self, branch: &Branch<'_>) -> bool {
        match self.0.get(branch.id().index()) {
            Some(&Some((id, is_call))) if id == branch.id() => is_call,
            _ => self.classify(branch),
        }
    }

    #[cold]
    fn classify(&mut self, branch: &Branch<'_>) -> bool {
        let (id, is_call) = (branch.id(), branch.row().kind().is_call());
        self.0.resize(self.0.len().max(id.index() + 1), None);
        self.0[id.index()] = Some((id, is_call));
        is_call
    }
}

pub(super) fn fold_edges<A: Default + Send>(
    query: &Query<'_>,
    add: impl Fn(&mut A, &EdgeCount) + Sync,
    merge: impl Fn(A, A) -> A,
) -> (A, GapTally) {
    query.fold_edges(
        <(A, GapTally)>::default,
        |(totals, _), edge| add(totals, edge),
        |(_, gaps), gap| gaps.add(gap),
        |(totals, mut gaps), (more, more_gaps)| {
            gaps.merge(&more_gaps);
            (merge(totals, more), gaps)
        },
    )
}
