//! Ordinary samples. Each ring's are in time order, so a file holds sorted runs of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::num::NonZeroU64;

use hwtrace_abi::{AttrFlags, EventId, Pid, RecordType, Sample, SampleType, Tid};
use hwtrace_data::{Entries, Entry, PerfData, Position};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use crate::reads::{Group, Linker, Links};
use crate::row::{Context, Reads};
use crate::side_band::{self, SideBand};
use crate::timeline::Cursor;
use crate::{MemoryAccess, Row, SampleRow};

/// Runs are cut at this length, so that a long one can be shared among threads.
const MAX_RUN: u32 = 4096;

/// Samples that follow one another in the file, perhaps with other records between, in time order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    start: Position,
    /// The first sample's number among all records.
    number: u64,
    first: Time,
    last: Time,
    count: u32,
}

#[derive(Debug)]
pub(crate) struct Runs {
    pub(crate) runs: Vec<Run>,
    /// How many samples each event has.
    pub(crate) counts: Vec<u64>,
    /// Whether any event's samples read counters. If not, the rest is empty.
    has_reads: bool,
    events_by_id: FxHashMap<EventId, usize>,
    linker: Linker,
    links: Links,
}

impl Runs {
    pub(crate) fn new(data: &PerfData<'_>) -> Self {
        let events = data.events();
        let has_reads = events.iter().any(|it| it.attr.sample_type.contains(SampleType::READ));
        let mut events_by_id = FxHashMap::default();
        for (index, event) in events.iter().enumerate().filter(|_| has_reads) {
            events_by_id.extend(event.ids.iter().map(|&id| (id, index)));
        }
        let (runs, linker, links) = Default::default();
        Self { runs, counts: vec![0; events.len()], has_reads, events_by_id, linker, links }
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
        if let Some(event) = data.event_index(entry.raw()) {
            self.counts[event] += 1;
        }
        let time = time.unwrap_or(Time::MIN);
        match self.runs.last_mut() {
            Some(run) if run.last <= time && run.count < MAX_RUN => {
                (run.last, run.count) = (time, run.count + 1);
            }
            _ => self.runs.push(Run {
                start: entry.position(),
                number,
                first: time,
                last: time,
                count: 1,
            }),
        }
        if self.has_reads
            && let Some((group, run)) = group_read_by(data, entry).zip(self.runs.last())
        {
            self.linker.push(group, run.number, time, entry.position());
        }
    }

    pub(crate) fn finish(&mut self) {
        self.links = std::mem::take(&mut self.linker).finish();
        self.runs.sort_unstable_by_key(|run| (run.first, run.number));
    }
}

fn group_read_by(data: &PerfData<'_>, entry: &Entry<'_>) -> Option<Group> {
    let layout = data.layout(entry.raw()).ok()?;
    let (origin, sample) = Sample::parse(entry.raw(), layout).ok()?;
    let own_attr = data.event_index(entry.raw()).map(|index| &data.events()[index].attr);
    Group::of(&sample, &origin, own_attr.unwrap_or(layout))
}

/// The rows of one run.
#[derive(Debug)]
pub(crate) struct RunRows<'r> {
    data: &'r PerfData<'r>,
    side_band: &'r SideBand,
    entries: Entries<'r>,
    cursor: Cursor<'r>,
    /// The number of the last record read.
    number: u64,
    left: u32,
    /// The number of the run's first sample.
    run: u64,
    last_reads: FxHashMap<Group, Position>,
}

impl<'r> RunRows<'r> {
    pub(crate) fn new(data: &'r PerfData<'r>, side_band: &'r SideBand, run: &Run) -> Self {
        let (entries, cursor) =
            (data.entries_from(run.start), Cursor::new(&side_band.timeline, None));
        let (number, left, last_reads) = (run.number - 1, run.count, FxHashMap::default());
        Self { data, side_band, entries, cursor, number, left, run: run.number, last_reads }
    }

    fn link(&mut self, group: Group, position: Position, flags: AttrFlags) -> Reads {
        let before_run = || self.side_band.runs.links.get(&(self.run, group)).copied();
        match self.last_reads.insert(group, position).or_else(before_run) {
            Some(previous) => Reads::After(previous),
            // The counts of a ring's oldest sample hold those of all that it overwrote.
            None if flags.contains(AttrFlags::WRITE_BACKWARD) => Reads::None,
            None => Reads::First,
        }
    }

    /// `None` for a damaged sample, which reading the side band made a gap of.
    fn row(&mut self, entry: &Entry<'r>) -> Option<SampleRow> {
        let raw = entry.raw();
        let attr = self.data.layout(raw).ok()?;
        let (mut origin, sample) = Sample::parse(raw, attr).ok()?;
        side_band::complete(self.data, &mut origin);
        let moment = self.side_band.axis.place(origin.time, self.number).unwrap_or(Time::MAX);
        let ids = (origin.pid.unwrap_or(Pid::NONE), origin.tid.unwrap_or(Tid::NONE));

        let event = self.data.event_index(raw);
        let own_attr = event.map(|index| &self.data.events()[index].attr);
        let reads = match Group::of(&sample, &origin, own_attr.unwrap_or(attr)) {
            Some(group) => self.link(group, entry.position(), own_attr.unwrap_or(attr).flags),
            None => Reads::None,
        };
        let fixed_period = own_attr
            .and_then(|attr| (!attr.flags.contains(AttrFlags::FREQ)).then_some(attr.sample_period));
        let weight_bits = match attr.sample_type.contains(SampleType::WEIGHT_STRUCT) {
            true => u32::MAX.into(),
            false => u64::MAX,
        };
        Some(SampleRow {
            context: Context::new(origin.time, origin.cpu, self.cursor.setting(ids, moment)),
            position: entry.position(),
            mode: raw.misc().cpu_mode(),
            event: event.map_or(SampleRow::NO_EVENT, |index| index as u32),
            ip: sample.ip.unwrap_or(0),
            has_ip: sample.ip.is_some(),
            addr: sample.addr.and_then(NonZeroU64::new),
            period: sample.period.or(fixed_period).and_then(NonZeroU64::new),
            weight: sample.weight.and_then(|weight| NonZeroU64::new(weight & weight_bits)),
            access: sample.data_source.and_then(MemoryAccess::new),
            reads,
        })
    }
}

impl Iterator for RunRows<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        while self.left > 0 {
            let entry = self.entries.next()?;
            self.number += 1;
            if entry.raw().kind() == RecordType::SAMPLE
                && let Some(row) = self.row(&entry)
            {
                self.left -= 1;
                return Some(Row::Sample(row));
            }
        }
        None
    }
}

/// All samples by time, then by their order in the file. Only the runs that span "now" are open.
#[derive(Debug)]
pub(crate) struct SortedSamples<'r> {
    data: &'r PerfData<'r>,
    side_band: &'r SideBand,
    waiting: &'r [Run],
    /// Each open run's next row, and the rest of it.
    open: Vec<(Row, RunRows<'r>)>,
    free_slots: Vec<usize>,
    order: BinaryHeap<Reverse<(Time, u64, usize)>>,
}

impl<'r> SortedSamples<'r> {
    pub(crate) fn new(data: &'r PerfData<'r>, side_band: &'r SideBand) -> Self {
        let (open, free_slots, order) = Default::default();
        Self { data, side_band, waiting: &side_band.runs.runs, open, free_slots, order }
    }

    fn open_due_runs(&mut self) {
        while let Some((run, rest)) = self.waiting.split_first()
            && self
                .order
                .peek()
                .is_none_or(|&Reverse((time, number, _))| (run.first, run.number) < (time, number))
        {
            self.waiting = rest;
            let mut rows = RunRows::new(self.data, self.side_band, run);
            let Some(row) = rows.next() else { continue };
            let slot = self.free_slots.pop().unwrap_or(self.open.len());
            match self.open.get_mut(slot) {
                Some(free) => *free = (row, rows),
                None => self.open.push((row, rows)),
            }
            self.order.push(Reverse((run.first, run.number, slot)));
        }
    }
}

impl Iterator for SortedSamples<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        self.open_due_runs();
        let mut earliest = self.order.peek_mut()?;
        let slot = earliest.0.2;
        let (row, rest) = &mut self.open[slot];
        match rest.next() {
            Some(next) => {
                earliest.0 = (next.time().unwrap_or(Time::MIN), rest.number, slot);
                Some(std::mem::replace(row, next))
            }
            None => {
                PeekMut::pop(earliest);
                self.free_slots.push(slot);
                Some(*row)
            }
        }
    }
}
