//! The counters that a sample read, as with `perf record -e '{cycles,instructions}:S'`.

use hwtrace_abi::{Counts, ReadFormat};

use crate::row::Reads;
use crate::{Query, Recording, SampleRow};

/// One counter, as a sample read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleCount {
    event: usize,
    value: u64,
    period: u64,
}

impl SampleCount {
    /// The index of its event in [`Recording::event_names`].
    pub fn event(&self) -> usize {
        self.event
    }

    /// All that it has counted. Each CPU has a counter, and so has each thread that inherits one.
    pub fn value(&self) -> u64 {
        self.value
    }

    /// What it has counted since a sample last read it.
    pub fn period(&self) -> u64 {
        self.period
    }
}

impl Recording<'_> {
    /// The counters that a sample read, the group's leader first. Most samples read none.
    pub fn counts(&self, row: &SampleRow) -> impl Iterator<Item = SampleCount> + use<'_> {
        let read = |position| self.sample(&SampleRow { position, ..*row })?.counts;
        let (now, before) = match row.reads {
            Reads::None => (None, None),
            Reads::First => (read(row.position), None),
            Reads::After(previous) => (read(row.position), read(previous)),
        };
        let (own, mut before) = (row.event(), before.map(|counts| counts.iter()));
        let counts = now.into_iter().flat_map(|counts: Counts<'_>| counts.iter());
        counts.enumerate().filter_map(move |(place, count)| {
            let last = before.as_mut().and_then(Iterator::next).filter(|last| last.id == count.id);
            let event = match count.id.and_then(|id| self.side_band.runs.event_with_id(id)) {
                Some(event) => event,
                None => self.member(own?, place, count.id.is_some())?,
            };
            // A counter that went down was reset, or is that of a new thread with an old id.
            let period = last.and_then(|last| count.value.checked_sub(last.value));
            Some(SampleCount { event, value: count.value, period: period.unwrap_or(count.value) })
        })
    }

    /// The event of a count that no id names. A group's events are listed together, as they are read.
    fn member(&self, sampler: usize, place: usize, has_id: bool) -> Option<usize> {
        let events = self.data().events();
        if !events[sampler].attr.read_format.contains(ReadFormat::GROUP) {
            return Some(sampler);
        }
        let groups = self.data().metadata().groups.iter();
        let mut members =
            groups.map(|it| it.leader as usize..it.leader.saturating_add(it.members) as usize);
        let leader = members.find(|it| it.contains(&sampler)).map_or(sampler, |it| it.start);
        let event = events.get(leader + place)?;
        (!has_id || event.ids.is_empty()).then_some(leader + place)
    }
}

impl<'r> Query<'r> {
    /// A sample as a profile should count it: one row for each event that it stands for.
    ///
    /// Each [counter](Recording::counts) that has moved, and that the filter keeps, gives a row with
    /// that event and that difference as its period. A sample that read none gives itself.
    pub fn per_event(&self, row: &SampleRow) -> impl Iterator<Item = SampleRow> + use<'_, 'r> {
        let row = *row;
        let mut counts = self.recording().counts(&row).peekable();
        let itself = counts.peek().is_none().then_some(row);
        let kept = counts.filter(|count| {
            count.period > 0 && self.matcher().is_none_or(|it| it.keeps_event(count.event))
        });
        kept.map(move |count| row.counting(count.event, count.period)).chain(itself)
    }
}
