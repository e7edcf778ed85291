//! A view's rows in order, and the one rule that orders them.

use std::cmp::Reverse;
use std::{fmt, io};

use hwtrace::Recording;
use rustc_hash::FxHashMap;

use super::group::Groups;
use super::latency::Latencies;
use super::totals::Totals;
use crate::events::{Event, Weights};
use crate::gaps::GapTally;
use crate::spill::Spill;
use crate::weight::Weight;

/// One row of a [`Profile`]: a key, and the measures of the rows that have it.
#[derive(Clone, Debug)]
pub struct Entry<K, M = Totals> {
    pub(crate) key: K,
    pub(crate) event: Event,
    pub(crate) totals: M,
    pub(crate) weight: u64,
    pub(crate) share: f64,
    pub(crate) latencies: Option<Box<Latencies>>,
}

impl<K, M> Entry<K, M> {
    /// What its rows have in common, such as their function.
    pub fn key(&self) -> &K {
        &self.key
    }

    /// Their event.
    pub fn event(&self) -> Event {
        self.event
    }

    /// What they add up to.
    pub fn totals(&self) -> &M {
        &self.totals
    }

    /// What they weigh.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// Their part of their event's weight, from 0 to 1.
    pub fn share(&self) -> f64 {
        self.share
    }

    /// The percentiles of their latencies.
    ///
    /// Only [instructions](super::Profiler::instructions), [sources](super::Profiler::sources) and
    /// [`function_latencies`](super::Profiler::function_latencies) have them.
    pub fn latencies(&self) -> Option<&Latencies> {
        self.latencies.as_deref()
    }
}

/// One view of a recording, as an iterator from the top row down.
///
/// Events count in different units, so each has its own rows, and they follow one another in the
/// order in which they were recorded. Rows that tie are in the order of their keys, so the number of
/// threads makes no difference.
pub struct Profile<'r, K, M = Totals> {
    rows: Box<dyn Iterator<Item = Entry<K, M>> + Send + 'r>,
    remaining: usize,
    left_out: usize,
    pub(crate) recording: &'r Recording<'r>,
    pub(crate) scale: Weighting,
    gaps: GapTally,
    pub(super) spill: Spill,
}

impl<'r, K, M> Profile<'r, K, M> {
    /// Keeps the `top` of `count` rows.
    pub(super) fn new(
        recording: &'r Recording<'r>,
        (scale, gaps): (Weighting, GapTally),
        rows: impl Iterator<Item = Entry<K, M>> + Send + 'r,
        [count, top]: [usize; 2],
    ) -> Self {
        let (remaining, spill) = (count.min(top), Spill::default());
        let (rows, left_out) = (Box::new(rows), count - remaining);
        Self { rows, remaining, left_out, recording, scale, gaps, spill }
    }

    /// The events that have rows, in order.
    pub fn events(&self) -> &[Event] {
        &self.scale.order
    }

    /// What an event's rows are weighed by. One that has no latencies goes by its period.
    pub fn weight(&self, event: Event) -> Weight {
        self.scale.weight(event)
    }

    /// The weight of all of an event's rows, with those past the top.
    pub fn total(&self, event: Event) -> u64 {
        self.scale.events.get(&event).map_or(0, |it| it.total.try_into().unwrap_or(u64::MAX))
    }

    /// How many rows lie past the [top](super::Profiler::top).
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// The gaps that lay among the rows.
    pub fn gaps(&self) -> &GapTally {
        &self.gaps
    }

    /// Whether the rows so far are whole. Ask after the last.
    ///
    /// # Errors
    ///
    /// If a view that sorts in a temporary file could not read that back.
    pub fn check(&self) -> io::Result<()> {
        self.spill.check()
    }
}

impl<K, M> Iterator for Profile<'_, K, M> {
    type Item = Entry<K, M>;

    fn next(&mut self) -> Option<Self::Item> {
        self.remaining = self.remaining.checked_sub(1)?;
        self.rows.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl<K, M> ExactSizeIterator for Profile<'_, K, M> {}

impl<K, M> fmt::Debug for Profile<'_, K, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut profile = f.debug_struct("Profile");
        profile
            .field("remaining", &self.remaining)
            .field("gaps", &self.gaps)
            .finish_non_exhaustive()
    }
}

/// How each event's rows are weighed, and in which order the events come.
#[derive(Clone, Debug)]
pub(crate) struct Weighting {
    order: Vec<Event>,
    events: FxHashMap<Event, EventWeighting>,
}

#[derive(Clone, Copy, Debug)]
struct EventWeighting {
    position: usize,
    weight: Weight,
    total: u128,
}

impl Weighting {
    /// Takes the totals of any parts of the events.
    pub(super) fn of_totals(
        recording: &Recording<'_>,
        wanted: Weight,
        parts: impl Iterator<Item = (Event, Totals)>,
    ) -> Self {
        let mut sums = FxHashMap::<Event, [u128; 2]>::default();
        for (event, totals) in parts {
            let [sum, period] = sums.entry(event).or_default();
            *sum += u128::from(totals.weight(wanted));
            *period += u128::from(totals.weight(Weight::Period));
        }
        let choose = |(event, [sum, period]): (Event, [u128; 2])| match sum {
            0 => (event, Weight::Period, period),
            _ => (event, wanted, sum),
        };
        Self::new(recording, sums.into_iter().map(choose).collect())
    }

    pub(super) fn of_periods(
        recording: &Recording<'_>,
        parts: impl Iterator<Item = (Event, u64)>,
    ) -> Self {
        let mut sums = FxHashMap::<Event, u128>::default();
        for (event, period) in parts {
            *sums.entry(event).or_default() += u128::from(period);
        }
        Self::new(recording, sums.into_iter().map(|(it, sum)| (it, Weight::Period, sum)).collect())
    }

    fn new(recording: &Recording<'_>, mut events: Vec<(Event, Weight, u128)>) -> Self {
        let weights = Weights::new(recording, events.iter().map(|&(it, _, total)| (it, total)));
        events.sort_by_key(|&(event, ..)| weights.order(event));
        let order = events.iter().map(|&(event, ..)| event).collect();
        let events = events.into_iter().enumerate();
        let scale = |(position, (event, weight, total))| {
            (event, EventWeighting { position, weight, total })
        };
        Self { order, events: events.map(scale).collect() }
    }

    pub(crate) fn weight(&self, event: Event) -> Weight {
        self.events.get(&event).map_or(Weight::Period, |it| it.weight)
    }

    pub(super) fn position(&self, event: Event) -> usize {
        self.events[&event].position
    }

    pub(super) fn event_at(&self, position: usize) -> Option<Event> {
        self.order.get(position).copied()
    }

    /// What ranks a row: its weight, and then its period.
    pub(super) fn rank(&self, event: Event, totals: &Totals) -> [u64; 2] {
        [totals.weight(self.weight(event)), totals.weight(Weight::Period)]
    }

    pub(super) fn entry<K, M>(
        &self,
        (event, key): (Event, K),
        totals: M,
        weight: u64,
    ) -> Entry<K, M> {
        let share = weight as f64 / self.events[&event].total.max(1) as f64;
        Entry { key, event, totals, weight, share, latencies: None }
    }

    /// Sorts the first `top` rows into place, from the greatest `rank` down, and drops the rest.
    pub(super) fn sort<K: Ord, M>(
        &self,
        groups: &mut Groups<K, M>,
        top: usize,
        rank: impl Fn(Event, &M) -> [u64; 2],
    ) {
        // The rows are large, so a list of their ranks is sorted in their place.
        let rows = &mut groups.rows;
        let rank =
            |((event, _), it): &((Event, K), M)| (self.position(*event), Reverse(rank(*event, it)));
        let mut order = Vec::from_iter(rows.iter().map(rank).zip(0..));
        let compare = |one: &(_, usize), other: &(_, usize)| {
            Ord::cmp(&one.0, &other.0).then_with(|| rows[one.1].0.1.cmp(&rows[other.1].0.1))
        };
        if top < order.len() {
            order.select_nth_unstable_by(top, compare);
        }
        let top = top.min(order.len());
        order[..top].sort_unstable_by(compare);
        for start in 0..order.len() {
            // Follows one cycle of the permutation, and marks it as done.
            let mut at = start;
            loop {
                let from = std::mem::replace(&mut order[at].1, at);
                if from == start {
                    break;
                }
                rows.swap(at, from);
                at = from;
            }
        }
        rows.truncate(top);
    }
}
