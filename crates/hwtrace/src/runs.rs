//! An index of ordinary samples. Each ring's are in time order, so a file holds sorted runs of them.

use hwtrace_abi::{EventId, Origin, Sample, SampleType};
use hwtrace_data::{Entry, PerfData, Position};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use crate::reads::{Group, Linker, Links};

/// Runs are cut at this cost, so that a piece can start in the middle of one cheaply.
const MAX_RUN: usize = 2048;

/// A sample's place in time order: its time, and its number among all records.
pub(crate) type Place = (Time, u64);

/// Samples that follow one another in the file, perhaps with other records between, in time order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) start: Position,
    pub(crate) first: Place,
    pub(crate) last: Place,
    pub(crate) cost: usize,
}

#[derive(Debug)]
pub(crate) struct Runs {
    pub(crate) runs: Vec<Run>,
    /// How many samples each event has.
    pub(crate) counts: Vec<u64>,
    /// Whether any event's samples read counters. If not, the rest is empty.
    pub(crate) has_reads: bool,
    events_by_id: FxHashMap<EventId, usize>,
    linker: Linker,
    pub(crate) links: Links,
    /// How many samples to come give no row, and the number of the last such record.
    emitted: usize,
    pub(crate) last_emitted: u64,
}

impl Runs {
    /// The first `emitted` samples are there only for the counts that they read.
    pub(crate) fn new(data: &PerfData<'_>, emitted: usize) -> Self {
        let events = data.events();
        let has_reads = events.iter().any(|it| it.attr.sample_type.contains(SampleType::READ));
        let mut events_by_id = FxHashMap::default();
        for (index, event) in events.iter().enumerate().filter(|_| has_reads) {
            events_by_id.extend(event.ids.iter().map(|&id| (id, index)));
        }
        let ((runs, linker, links, last_emitted), counts) =
            (Default::default(), vec![0; events.len()]);
        Self { runs, counts, has_reads, events_by_id, linker, links, emitted, last_emitted }
    }

    /// The event of a counter that a sample read.
    pub(crate) fn event_with_id(&self, id: EventId) -> Option<usize> {
        self.events_by_id.get(&id).copied()
    }

    pub(crate) fn push(
        &mut self,
        data: &PerfData<'_>,
        entry: &Entry<'_>,
        number: u64,
        time: Option<Time>,
    ) {
        if self.emitted > 0 {
            (self.emitted, self.last_emitted) = (self.emitted - 1, number);
        } else if let Some(event) = data.event_index(entry.raw()) {
            self.counts[event] += 1;
        }
        let time = time.unwrap_or(Time::MIN);
        let (place, cost) = ((time, number), cost_of(entry));
        match self.runs.last_mut() {
            Some(run) if run.last < place && run.cost < MAX_RUN => {
                (run.last, run.cost) = (place, run.cost + cost);
            }
            _ => self.runs.push(Run { start: entry.position(), first: place, last: place, cost }),
        }
        if self.has_reads
            && let Some((group, run)) = group_read_by(data, entry).zip(self.runs.last())
        {
            self.linker.push(group, run.first.1, time, entry.position());
        }
    }

    pub(crate) fn finish(&mut self) {
        self.links = std::mem::take(&mut self.linker).finish();
        self.runs.sort_unstable_by_key(|run| run.first);
    }
}

pub(crate) fn group_read_by(data: &PerfData<'_>, entry: &Entry<'_>) -> Option<Group> {
    let layout = data.layout(entry.raw()).ok()?;
    let (origin, sample) = Sample::parse(entry.raw(), layout).ok()?;
    let own_attr = data.event_index(entry.raw()).map(|index| &data.events()[index].attr);
    Group::of(&sample, &origin, own_attr.unwrap_or(layout))
}

/// An event that was opened on one CPU tells the CPU of its records, even if they do not.
#[inline]
pub(crate) fn complete(data: &PerfData<'_>, origin: &mut Origin) {
    origin.cpu = origin.cpu.or_else(|| data.descriptor(origin.id?)?.cpu);
}

/// A sample's [cost](crate::batch::Columns::cost). One with a stack is many lines long.
#[inline]
pub(crate) fn cost_of(entry: &Entry<'_>) -> usize {
    4 + (entry.raw().size() / 64).min(28)
}
