//! A profile's events. Each counts in its own unit, so none is added to another or ranked with it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hwtrace::{Recording, Row};

/// perf lists a hybrid CPU's copies of an event, or of its group, one after another.
const MAX_TWIN_DISTANCE: u32 = 64;

/// A row's event, as an index that is past the end if unknown. An `Option` would widen every key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Event(u32);

impl Event {
    #[inline(always)]
    pub(crate) fn of(row: &Row, recording: &Recording<'_>) -> Self {
        Self(recording.event_of(row).map_or(u32::MAX, |index| index as u32))
    }

    #[inline]
    pub(crate) fn bits(self) -> u64 {
        self.0.into()
    }

    pub(crate) fn name<'r>(self, recording: &'r Recording<'_>) -> Option<&'r str> {
        recording.event_names().get(self.0 as usize).map(String::as_str)
    }
}

/// The events that have rows, with the weight of each.
pub(crate) struct Weights<'r> {
    recording: &'r Recording<'r>,
    events: BTreeMap<Event, Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The first of the events that count the same, on any of a hybrid CPU's PMUs.
    first: Event,
    total: u128,
}

impl<'r> Weights<'r> {
    pub(crate) fn new<W: Into<u128>>(
        recording: &'r Recording<'r>,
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
        Self { recording, events }
    }

    pub(crate) fn are_several(&self) -> bool {
        self.events.len() > 1
    }

    /// A key that sorts events as they were recorded, and a hybrid CPU's with the heaviest first.
    pub(crate) fn order(&self, event: Event) -> impl Ord + use<> {
        let Entry { first, total } = self.events[&event];
        (first, Reverse(total), event)
    }

    /// A part of an event's weight, in percent.
    pub(crate) fn share(&self, event: Event, weight: impl Into<u128>) -> Option<f64> {
        Some(100.0 * weight.into() as f64 / self.events[&event].total.max(1) as f64)
    }

    /// The first event, on all the PMUs that it was opened on.
    pub(crate) fn main(&self) -> Vec<Event> {
        let first = self.events.values().map(|entry| entry.first).min();
        let main = self.events.iter().filter(|(_, entry)| Some(entry.first) == first);
        main.map(|(&event, _)| event).collect()
    }

    /// What to say of a table that has them all, since its top may show only the first.
    pub(crate) fn note_apart(&self) -> Option<String> {
        let names = self.are_several().then(|| self.names(|_| true))?;
        Some(format!("each event is ranked apart, in turn: {names}; `--event NAME` shows one"))
    }

    /// What to say of a profile that has only these.
    pub(crate) fn note_only(&self, kept: &[Event]) -> Option<String> {
        let others = Some(self.names(|it| !kept.contains(it))).filter(|it| !it.is_empty())?;
        let kept = self.names(|it| kept.contains(it));
        Some(format!("counted {kept} and left out {others}; `--event NAME` chooses another"))
    }

    fn names(&self, is_wanted: impl Fn(&Event) -> bool) -> String {
        let mut events = Vec::from_iter(self.events.keys().copied().filter(is_wanted));
        events.sort_by_key(|&event| self.order(event));
        let names = events.iter().map(|it| it.name(self.recording).unwrap_or("[unknown]"));
        Vec::from_iter(names).join(", ")
    }
}
