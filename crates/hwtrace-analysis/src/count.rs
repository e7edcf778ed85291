//! Adds up rows on all cores. A row is counted by its numbers, and named afterwards.

use std::convert::Infallible;
use std::hash::{BuildHasher, Hash};
use std::ops::AddAssign;
use std::sync::{Mutex, PoisonError};

use hwtrace::{Batch, Query, Row, Run, SampleRow, SpeRun};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cache::Cache;
use crate::gaps::GapTally;

/// How many keys a thread counts before it names them. A batch more does not double its tables.
pub(crate) const MAX_KEYS: usize = (1 << 18) - 1024;
/// Enough that threads seldom wait for the same one.
const SHARDS: usize = 256;
/// How many names wait for their shards' locks.
const NAMES_PER_TURN: usize = 16 * SHARDS;

/// Passes the rows to `step`, with a state for each thread, and gives what `finish` makes of those.
///
/// Gaps are only counted, and runs of branches are left out. A sample that read counters comes once
/// for each.
pub(crate) fn fold<S: Send, A: Send>(
    query: &Query<'_>,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &Row) + Sync,
    finish: impl Fn(S) -> A + Sync,
) -> (Vec<A>, GapTally) {
    let step = |state: &mut S, gaps: &mut GapTally, batch: &Batch<'_>| {
        batch.try_for_each_run(
            // With plain `#[inline]` on this path, `report --by node` of SPE runs 60% more
            // instructions.
            #[inline(always)]
            |run| visit(query, (state, gaps), run, &step),
        )
    };
    fold_batches(query, init, step, finish)
}

/// The same, but most SPE records go to `spe`.
pub(crate) fn fold_with_spe<S: Send, A: Send>(
    query: &Query<'_>,
    init: impl Fn() -> S + Sync,
    spe: impl Fn(&mut S, SpeRun<'_>) + Sync,
    step: impl Fn(&mut S, &Row) + Sync,
    finish: impl Fn(S) -> A + Sync,
) -> (Vec<A>, GapTally) {
    let step = |state: &mut S, gaps: &mut GapTally, batch: &Batch<'_>| {
        batch.spe_runs().for_each(|run| spe(state, run));
        batch.try_for_each_other(|run| visit(query, (state, gaps), run, &step))
    };
    fold_batches(query, init, step, finish)
}

#[inline(always)]
fn visit<S>(
    query: &Query<'_>,
    (state, gaps): (&mut S, &mut GapTally),
    run: Run<'_>,
    step: &impl Fn(&mut S, &Row),
) -> Result<(), Infallible> {
    match run {
        Run::Row(Row::Gap(gap)) => gaps.add(gap),
        Run::Row(Row::Sample(row)) if row.has_counts() => per_event(query, row, state, step),
        Run::Row(row) => step(state, row),
        Run::Branches(_) => {}
    }
    Ok(())
}

#[inline(never)]
fn per_event<S>(query: &Query<'_>, row: &SampleRow, state: &mut S, step: &dyn Fn(&mut S, &Row)) {
    query.per_event(row).for_each(|row| step(state, &Row::Sample(row)));
}

/// As [`fold`], a batch at a time. `finish` too runs on all threads.
pub(crate) fn fold_batches<S: Send, A: Send>(
    query: &Query<'_>,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &mut GapTally, &Batch<'_>) -> Result<(), Infallible> + Sync,
    finish: impl Fn(S) -> A + Sync,
) -> (Vec<A>, GapTally) {
    let Ok((states, gaps)) = query.fold_batches(
        || (vec![init()], GapTally::default()),
        |(states, gaps), batch| step(&mut states[0], gaps, batch),
        |(states, mut gaps), (others, more)| {
            gaps.merge(&more);
            (concat(states, others), gaps)
        },
    );
    (map_items(query, states, finish), gaps)
}

/// Maps items on all threads, and gives the results in no order.
pub(crate) fn map_items<T: Send, A: Send>(
    query: &Query<'_>,
    items: Vec<T>,
    map: impl Fn(T) -> A + Sync,
) -> Vec<A> {
    query.fold_items(items.into_iter(), Vec::new, |done, item| done.push(map(item)), concat)
}

pub(crate) fn concat<T>(mut one: Vec<T>, other: Vec<T>) -> Vec<T> {
    one.extend(other);
    one
}

/// Adds the smaller map to the larger.
pub(crate) fn merge_counts<K: Hash + Eq, T: Default + AddAssign>(
    one: FxHashMap<K, T>,
    other: FxHashMap<K, T>,
) -> FxHashMap<K, T> {
    let (mut larger, smaller) = if one.len() < other.len() { (other, one) } else { (one, other) };
    smaller.into_iter().for_each(|(key, more)| *larger.entry(key).or_default() += more);
    larger
}

pub(crate) trait Total: Copy + Default + AddAssign + Send {}

impl<T: Copy + Default + AddAssign + Send> Total for T {}

/// Takes some of a thread's totals.
pub(crate) type Collect<'c, K, T> = &'c (dyn Fn(&[(K, T)]) + Sync);

pub(crate) fn send_in_chunks<K, T>(
    mut totals: impl ExactSizeIterator<Item = (K, T)>,
    to: Collect<'_, K, T>,
) {
    while totals.len() > 0 {
        to(&Vec::from_iter(totals.by_ref().take(NAMES_PER_TURN)));
    }
}

/// One thread's totals by key, which it passes on when they are many and at the end.
pub(crate) struct Counter<'c, K, T> {
    totals: Cache<K, T>,
    collect: Collect<'c, K, T>,
}

impl<'c, K: Copy + Hash + Eq, T: Total> Counter<'c, K, T> {
    pub(crate) fn new(collect: Collect<'c, K, T>) -> Self {
        Self { totals: Cache::new(), collect }
    }

    #[inline(always)]
    pub(crate) fn add<C>(&mut self, key: K, more: C)
    where
        T: AddAssign<C>,
    {
        *self.entry(key) += more;
    }

    #[inline(always)]
    pub(crate) fn entry(&mut self, key: K) -> &mut T {
        self.totals.bounded_entry(key, MAX_KEYS, &|all| send_in_chunks(all.iter(), self.collect))
    }

    pub(crate) fn finish(self) {
        send_in_chunks(self.totals.iter(), self.collect);
    }
}

/// Totals by name, which all threads share.
pub(crate) struct Tally<N, T> {
    shards: Vec<Mutex<Cache<N, T>>>,
}

impl<N: Copy + Hash + Eq, T: Total> Tally<N, T> {
    pub(crate) fn new() -> Self {
        Self { shards: (0..SHARDS).map(|_| Mutex::new(Cache::new())).collect() }
    }

    pub(crate) fn add<K: Copy>(&self, totals: &[(K, T)], name: impl Fn(K) -> N) {
        let mut by_shard = Vec::with_capacity(totals.len());
        let mut named = totals.iter().map(|&(key, total)| (name(key), total)).peekable();
        while let Some((name, mut total)) = named.next() {
            while let Some((_, more)) = named.next_if(|next| next.0 == name) {
                total += more;
            }
            // The lower bits place it within its shard.
            by_shard.push(((FxBuildHasher.hash_one(name) >> 18) as usize % SHARDS, name, total));
        }
        let mut order = Vec::from_iter(by_shard.iter());
        order.sort_unstable_by_key(|it| it.0);
        for names in order.chunk_by(|one, other| one.0 == other.0) {
            let mut shard = self.shards[names[0].0].lock().unwrap_or_else(PoisonError::into_inner);
            names.iter().for_each(|&&(_, name, total)| *shard.or_default(name) += total);
        }
    }

    /// Its shards, which have no name in common.
    pub(crate) fn into_shards(self) -> Vec<Cache<N, T>> {
        let open = |shard: Mutex<_>| shard.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.shards.into_iter().map(open).collect()
    }

    pub(crate) fn finish(self) -> Vec<(N, T)> {
        let shards = self.into_shards();
        let mut all = Vec::with_capacity(shards.iter().map(Cache::len).sum());
        shards.into_iter().for_each(|shard| all.extend(shard.iter()));
        all
    }
}
