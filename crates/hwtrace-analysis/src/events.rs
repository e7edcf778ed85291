//! A profile's events. Each counts in its own unit, so none is added to another or ranked with it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hwtrace::{Recording, Row};

/// perf lists a hybrid CPU's copies of an event, or of its group, one after another.
const MAX_TWIN_DISTANCE: u32 = 64;

/// One of a recording's events, as a key.
// The index is past the end if unknown. An `Option` would widen every key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event(u32);

impl Event {
    pub(crate) const UNKNOWN: Self = Self(u32::MAX);

    /// A row's event.
    #[inline]
    pub fn of(row: &Row, recording: &Recording<'_>) -> Self {
        Self(recording.event_of(row).map_or(u32::MAX, |index| index as u32))
    }

    #[inline]
    pub(crate) fn bits(self) -> u64 {
        self.0.into()
    }

    pub(crate) fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// Its index in [`Recording::event_names`], if it is known.
    pub fn index(self) -> Option<usize> {
        (self.0 != u32::MAX).then_some(self.0 as usize)
    }

    /// Its name, such as `cycles:u`.
    pub fn name<'r>(self, recording: &'r Recording<'_>) -> Option<&'r str> {
        recording.event_names().get(self.0 as usize).map(String::as_str)
    }

    /// Chooses for an answer that has room for only one event, and also gives those left out.
    ///
    /// It is the first that was recorded, on each of a hybrid CPU's PMUs with the heaviest first.
    pub fn choose(
        recording: &Recording<'_>,
        weights: impl IntoIterator<Item = (Self, u64)>,
    ) -> (Vec<Self>, Vec<Self>) {
        let weights = Weights::new(recording, weights);
        (weights.main(), weights.others())
    }
}

/// The events that have rows, with the weight of each.
pub(crate) struct Weights {
    events: BTreeMap<Event, Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The first of the events that count the same, on any of a hybrid CPU's PMUs.
    first: Event,
    total: u128,
}

impl Weights {
    pub(crate) fn new<W: Into<u128>>(
        recording: &Recording<'_>,
        rows: impl IntoIterator<Item = (Event, W)>,
    ) -> Self {
        let mut events = BTreeMap::new();
        for (event @ Event(index), weight) in rows {
            let entry = events.entry(event).or_insert_with(|| {
                let is_same = |&it: &u32| recording.is_same_event(it as usize, index as usize);
                let first = (index.saturating_sub(MAX_TWIN_DISTANCE)..index).find(is_same);
                Entry { first: first.map_or(event, Event), total: 0 }
            });
            entry.total = entry.total.saturating_add(weight.into());
        }
        Self { events }
    }

    /// A key that sorts events as they were recorded, and a hybrid CPU's with the heaviest first.
    pub(crate) fn order(&self, event: Event) -> impl Ord + use<> {
        let Entry { first, total } = self.events[&event];
        (first, Reverse(total), event)
    }

    /// All of them, in order.
    pub(crate) fn all(&self) -> Vec<Event> {
        let mut events = Vec::from_iter(self.events.keys().copied());
        events.sort_by_key(|&event| self.order(event));
        events
    }

    /// The first event, on all the PMUs that it was opened on.
    pub(crate) fn main(&self) -> Vec<Event> {
        let first = self.events.values().map(|entry| entry.first).min();
        self.all().into_iter().filter(|event| Some(self.events[event].first) == first).collect()
    }

    /// Those that are not [`main`](Self::main).
    pub(crate) fn others(&self) -> Vec<Event> {
        self.all().split_off(self.main().len())
    }
}
