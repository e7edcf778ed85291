//! Adds up rows on all cores. A row is counted by its numbers, and each key is named once.

use std::hash::Hash;
use std::ops::AddAssign;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{iter, mem, thread};

use hwtrace::{Query, Row, SampleRow};
use rustc_hash::FxHashMap;

use crate::GapTally;
use crate::cache::Cache;

/// How many keys all counters together may hold, and how many more may wait for their names.
const KEY_BUDGET: usize = 1 << 18;
const KEYS_PER_TURN: usize = 1024;
const PENDING_ROWS: usize = 256;

/// The totals of each name, in no order, and the gaps among the rows.
///
/// `pick` gives a row's key and what it adds. Many keys may have one name.
pub(crate) fn count<K, C, N, T>(
    query: &Query<'_>,
    pick: impl Fn(&Row) -> Option<(K, C)> + Sync,
    name: impl Fn(K) -> N + Sync,
) -> (Vec<(N, T)>, GapTally)
where
    K: Copy + Hash + Eq + Send,
    C: Send,
    N: Hash + Eq + Send,
    T: Default + AddAssign<C> + AddAssign + Send,
{
    let tally = Tally::new(query, name);
    let gaps = visit(
        query,
        || tally.counter(),
        #[inline(always)]
        |counter, row| {
            if let Some((key, cost)) = pick(row) {
                counter.add(key, cost);
            }
        },
    );
    (tally.finish(), gaps)
}

/// Passes every row but the gaps to `step`, with a state for each thread that is dropped at the end.
pub(crate) fn visit<S: Send>(
    query: &Query<'_>,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &Row) + Sync,
) -> GapTally {
    fold(query, init, step, |state, _| state).1
}

/// [`Query::fold`] over every row but the gaps, which it counts.
///
/// A sample that read counters comes once for each.
pub(crate) fn fold<S: Send>(
    query: &Query<'_>,
    init: impl Fn() -> S + Sync,
    step: impl Fn(&mut S, &Row) + Sync,
    mut merge: impl FnMut(S, S) -> S,
) -> (S, GapTally) {
    query.fold(
        || (init(), GapTally::default()),
        #[inline(always)]
        |(state, gaps), row| match row {
            Row::Gap(gap) => gaps.add(gap),
            Row::Sample(sample) if sample.has_counts() => per_event(query, sample, state, &step),
            _ => step(state, row),
        },
        |(state, mut gaps), (other, more)| {
            gaps.merge(&more);
            (merge(state, other), gaps)
        },
    )
}

#[inline(never)]
fn per_event<S>(query: &Query<'_>, row: &SampleRow, state: &mut S, step: &dyn Fn(&mut S, &Row)) {
    query.per_event(row).for_each(|row| step(state, &Row::Sample(row)));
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

/// Totals by key and then by name, which all threads share. So memory does not grow with their number.
pub(crate) struct Tally<K, N, T, F> {
    name: F,
    threads: usize,
    unnamed: Mutex<Cache<K, T>>,
    named: Mutex<FxHashMap<N, T>>,
}

impl<K, N, T, F> Tally<K, N, T, F>
where
    K: Copy + Hash + Eq + Send,
    N: Hash + Eq + Send,
    T: Default + AddAssign + Send,
    F: Fn(K) -> N + Sync,
{
    pub(crate) fn new(query: &Query<'_>, name: F) -> Self {
        let (unnamed, named) = (Mutex::new(Cache::new()), Mutex::default());
        Self { name, threads: query.thread_count(), unnamed, named }
    }

    pub(crate) fn counter<C>(&self) -> Counter<'_, K, C, T>
    where
        T: AddAssign<C>,
    {
        let (pending, most_keys) = (Vec::new(), KEY_BUDGET / self.threads);
        Counter { tally: self, pending, totals: Cache::new(), most_keys }
    }

    /// Names the keys that are left, on all threads.
    pub(crate) fn finish(self) -> Vec<(N, T)> {
        let mut keys = Vec::from_iter(lock(&self.unnamed).drain());
        let wanted = self.threads.min(keys.len() / KEYS_PER_TURN);
        let turns = Mutex::new(keys.chunks_mut(KEYS_PER_TURN));
        let work = || {
            for keys in iter::from_fn(|| lock(&turns).next()) {
                self.name_all(keys.iter_mut().map(|(key, total)| (*key, mem::take(total))));
            }
        };
        thread::scope(|scope| {
            // If the system refuses more threads, those that we have do the work.
            _ = (1..wanted)
                .try_for_each(|_| thread::Builder::new().spawn_scoped(scope, work).map(drop));
            work();
        });
        lock(&self.named).drain().collect()
    }

    fn name_all(&self, keys: impl Iterator<Item = (K, T)>) {
        let names = Vec::from_iter(keys.map(|(key, total)| ((self.name)(key), total)));
        let mut named = lock(&self.named);
        names.into_iter().for_each(|(name, total)| *named.entry(name).or_default() += total);
    }
}

/// A [`Tally`], as its counters see it.
trait Collector<K, T>: Sync {
    /// Takes all the totals.
    fn collect(&self, totals: &mut Cache<K, T>);
}

impl<K, N, T, F> Collector<K, T> for Tally<K, N, T, F>
where
    K: Copy + Hash + Eq + Send,
    N: Hash + Eq + Send,
    T: Default + AddAssign + Send,
    F: Fn(K) -> N + Sync,
{
    fn collect(&self, totals: &mut Cache<K, T>) {
        let mut unnamed = lock(&self.unnamed);
        if unnamed.len() == 0 {
            mem::swap(&mut *unnamed, totals);
        }
        totals.drain().for_each(|(key, total)| *unnamed.or_default(key) += total);
        if unnamed.len() >= KEY_BUDGET {
            mem::swap(&mut *unnamed, totals);
            drop(unnamed);
            self.name_all(mem::replace(totals, Cache::new()).drain());
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One thread's count, which joins the [`Tally`] when it is full and when it is dropped.
pub(crate) struct Counter<'t, K: Copy + Hash + Eq, C, T: Default + AddAssign<C>> {
    tally: &'t dyn Collector<K, T>,
    /// Rows wait here, since lookups in a tight loop overlap their cache misses.
    pending: Vec<(K, C)>,
    totals: Cache<K, T>,
    most_keys: usize,
}

impl<K: Copy + Hash + Eq, C, T: Default + AddAssign<C>> Counter<'_, K, C, T> {
    #[inline(always)]
    pub(crate) fn add(&mut self, key: K, cost: C) {
        self.pending.push((key, cost));
        if self.pending.len() == PENDING_ROWS {
            self.settle();
        }
    }

    #[inline(never)]
    fn settle(&mut self) {
        if self.totals.len() >= self.most_keys {
            self.tally.collect(&mut self.totals);
        }
        for (key, cost) in self.pending.drain(..) {
            *self.totals.or_default(key) += cost;
        }
    }
}

impl<K: Copy + Hash + Eq, C, T: Default + AddAssign<C>> Drop for Counter<'_, K, C, T> {
    fn drop(&mut self) {
        self.settle();
        self.tally.collect(&mut self.totals);
    }
}
