//! Adds up rows on all cores. A row is counted by its numbers, and each key is named once.

use std::hash::Hash;
use std::ops::AddAssign;
use std::sync::{Mutex, PoisonError};

use hwtrace::{Query, Row};
use rustc_hash::FxHashMap;

use crate::GapTally;
use crate::cache::Cache;

/// How many keys all threads together may remember the names of.
const KEY_BUDGET: usize = 1 << 18;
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
    C: Copy + Send,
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
            Row::Gap(gap) => gaps.add(gap.reason(), 1),
            _ => step(state, row),
        },
        |(state, mut gaps), (other, more)| {
            gaps.merge(&more);
            (merge(state, other), gaps)
        },
    )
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

/// Totals by name, which all threads share. So memory does not grow with their number.
pub(crate) struct Tally<N, T, F> {
    name: F,
    most_keys: usize,
    totals: Mutex<FxHashMap<N, T>>,
}

impl<N: Hash + Eq, T: Default + AddAssign, F> Tally<N, T, F> {
    pub(crate) fn new(query: &Query<'_>, name: F) -> Self {
        Self { name, most_keys: KEY_BUDGET / query.thread_count(), totals: Mutex::default() }
    }

    pub(crate) fn counter<K, C>(&self) -> Counter<'_, K, C, N, T, F>
    where
        K: Copy + Hash + Eq,
        C: Copy,
        T: AddAssign<C>,
        F: Fn(K) -> N,
    {
        let (pending, slots, totals) = Default::default();
        Counter { tally: self, pending, known: Cache::new(), slots, totals }
    }

    pub(crate) fn finish(self) -> Vec<(N, T)> {
        self.totals.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect()
    }
}

/// One thread's count, which joins the [`Tally`] when it is full and when it is dropped.
pub(crate) struct Counter<'t, K, C, N, T, F>
where
    K: Copy + Hash + Eq,
    C: Copy,
    N: Hash + Eq,
    T: Default + AddAssign<C> + AddAssign,
    F: Fn(K) -> N,
{
    tally: &'t Tally<N, T, F>,
    /// Rows wait here, since lookups in a tight loop overlap their cache misses.
    pending: Vec<(K, C)>,
    /// The place in `totals` of each key, and of each name.
    known: Cache<K, u32>,
    slots: FxHashMap<N, u32>,
    totals: Vec<T>,
}

impl<K, C, N, T, F> Counter<'_, K, C, N, T, F>
where
    K: Copy + Hash + Eq,
    C: Copy,
    N: Hash + Eq,
    T: Default + AddAssign<C> + AddAssign,
    F: Fn(K) -> N,
{
    #[inline(always)]
    pub(crate) fn add(&mut self, key: K, cost: C) {
        self.pending.push((key, cost));
        if self.pending.len() == PENDING_ROWS {
            self.settle();
        }
    }

    #[inline(never)]
    fn settle(&mut self) {
        if self.known.len() >= self.tally.most_keys {
            self.hand_in();
        }
        // Three tight loops with no branch to mispredict, so that their cache misses overlap.
        let (mut slots, mut strangers, mut count) = ([0; PENDING_ROWS], [0; PENDING_ROWS], 0);
        for (index, (&(key, _), slot)) in self.pending.iter().zip(&mut slots).enumerate() {
            let recent = self.known.recent(key);
            (*slot, strangers[count % PENDING_ROWS]) = (recent.unwrap_or(0), index);
            count += usize::from(recent.is_none());
        }
        for &index in &strangers[..count] {
            let key = self.pending[index].0;
            slots[index] = self.known.get(key).unwrap_or_else(|| self.admit(key));
        }
        for (&(_, cost), slot) in self.pending.iter().zip(slots) {
            self.totals[slot as usize] += cost;
        }
        self.pending.clear();
    }

    #[inline(never)]
    fn admit(&mut self, key: K) -> u32 {
        let slot = *self.slots.entry((self.tally.name)(key)).or_insert_with(|| {
            self.totals.push(T::default());
            self.totals.len() as u32 - 1
        });
        self.known.insert(key, slot);
        slot
    }

    fn hand_in(&mut self) {
        let mut shared = self.tally.totals.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, slot) in self.slots.drain() {
            *shared.entry(name).or_default() += std::mem::take(&mut self.totals[slot as usize]);
        }
        self.totals.clear();
        self.known.clear();
    }
}

impl<K, C, N, T, F> Drop for Counter<'_, K, C, N, T, F>
where
    K: Copy + Hash + Eq,
    C: Copy,
    N: Hash + Eq,
    T: Default + AddAssign<C> + AddAssign,
    F: Fn(K) -> N,
{
    fn drop(&mut self) {
        self.settle();
        self.hand_in();
    }
}
