//! Ordinary samples. Each ring's are in time order, so a file holds sorted runs of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::num::NonZeroU64;

use hwtrace_abi::{AttrFlags, Pid, RecordType, Sample, SampleType, Tid};
use hwtrace_data::{Entries, Entry, PerfData, Position};
use hwtrace_time::Time;

use crate::row::Context;
use crate::side_band::{self, SideBand};
use crate::timeline::Cursor;
use crate::{Row, SampleRow};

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
}

impl Runs {
    pub(crate) fn new(data: &PerfData<'_>) -> Self {
        Self { runs: Vec::new(), counts: vec![0; data.events().len()] }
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
    }

    pub(crate) fn sort(&mut self) {
        self.runs.sort_unstable_by_key(|run| (run.first, run.number));
    }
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
}

impl<'r> RunRows<'r> {
    pub(crate) fn new(data: &'r PerfData<'r>, side_band: &'r SideBand, run: &Run) -> Self {
        let (entries, cursor) =
            (data.entries_from(run.start), Cursor::new(&side_band.timeline, None));
        Self { data, side_band, entries, cursor, number: run.number - 1, left: run.count }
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
        let fixed_period = event
            .map(|index| &self.data.events()[index].attr)
            .and_then(|attr| (!attr.flags.contains(AttrFlags::FREQ)).then_some(attr.sample_period));
        let weight_bits = match attr.sample_type.contains(SampleType::WEIGHT_STRUCT) {
            true => u32::MAX.into(),
            false => u64::MAX,
        };
        Some(SampleRow {
            context: Context::new(origin.time, origin.cpu, self.cursor.setting(ids, moment)),
            position: entry.position(),
            mode: raw.misc().cpu_mode(),
            event: event.map(|index| index as u32),
            ip: sample.ip,
            addr: sample.addr.and_then(NonZeroU64::new),
            period: sample.period.or(fixed_period).and_then(NonZeroU64::new),
            weight: sample.weight.and_then(|weight| NonZeroU64::new(weight & weight_bits)),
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
