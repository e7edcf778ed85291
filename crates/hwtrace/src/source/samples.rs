//! Ordinary samples, cut into pieces by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::num::NonZeroU64;
use std::ops::Range;

use hwtrace_abi::{AttrFlags, Pid, RecordType, Sample, SampleType, Tid};
use hwtrace_data::{Entries, Entry, PerfData, Position};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use super::piece::{Piece, Source, Worker};
use crate::batch::Columns;
use crate::context::Context;
use crate::machine::Machine;
use crate::memory::MemoryAccess;
use crate::reads::Group;
use crate::row::{Reads, Row, SampleRow};
use crate::runs::{self, Place, Run, Runs};
use crate::timeline::Cursor;

/// A piece reads the runs that began before it again, so it is this many times as large as those.
const OVERLAP: usize = 8;

#[derive(Clone, Copy)]
struct File<'r> {
    data: &'r PerfData<'r>,
    machine: &'r Machine,
    runs: &'r Runs,
}

pub(crate) struct Samples<'r> {
    file: File<'r>,
    /// The runs that have begun and not ended, and those to come.
    open: Vec<&'r Run>,
    waiting: &'r [Run],
    remaining: usize,
}

impl<'r> Samples<'r> {
    pub(crate) fn new(data: &'r PerfData<'r>, machine: &'r Machine, runs: &'r Runs) -> Self {
        let (file, remaining) =
            (File { data, machine, runs }, runs.runs.iter().map(|it| it.cost).sum());
        Self { file, open: Vec::new(), waiting: &runs.runs, remaining }
    }
}

impl<'r> Source<'r> for Samples<'r> {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn cut(&mut self, cost: usize) -> Option<Box<dyn Piece<'r> + 'r>> {
        let start = self.waiting.first()?.first;
        let least = cost.max(OVERLAP * self.open.iter().map(|run| run.cost).sum::<usize>());
        let (mut runs, mut own) = (std::mem::take(&mut self.open), 0);
        while own < least
            && let Some(run) = self.waiting.split_off_first()
        {
            runs.push(run);
            own += run.cost;
        }
        self.remaining -= own;
        let end = self.waiting.first().map_or((Time::MAX, u64::MAX), |run| run.first);
        self.open.extend(runs.iter().filter(|run| run.last >= end));
        runs.reverse();
        let (open, free_slots, order) = Default::default();
        let (file, places) = (self.file, start..end);
        Some(Box::new(SamplePiece { file, places, waiting: runs, open, free_slots, order }))
    }
}

/// The samples of some runs that lie in a span of time. Only the runs that span "now" are open.
struct SamplePiece<'r> {
    file: File<'r>,
    places: Range<Place>,
    /// The last is the next to begin.
    waiting: Vec<&'r Run>,
    open: Vec<RunReader<'r>>,
    free_slots: Vec<usize>,
    order: BinaryHeap<Reverse<(Place, usize)>>,
}

impl SamplePiece<'_> {
    fn open_due_runs(&mut self) {
        while let Some(run) = self
            .waiting
            .pop_if(|run| self.order.peek().is_none_or(|&Reverse((place, _))| run.first < place))
        {
            let mut reader = RunReader::new(self.file, run);
            let Some(place) = reader.advance() else { continue };
            let slot = self.free_slots.pop().unwrap_or(self.open.len());
            match self.open.get_mut(slot) {
                Some(free) => *free = reader,
                None => self.open.push(reader),
            }
            self.order.push(Reverse((place, slot)));
        }
    }
}

impl<'r> Piece<'r> for SamplePiece<'r> {
    fn first_key(&self) -> u64 {
        self.places.start.0.0
    }

    fn decode(&mut self, out: &mut Columns<'r>, limit: usize, _: &mut Worker<'_>) -> bool {
        while out.cost() < limit {
            self.open_due_runs();
            let Some(mut earliest) = self.order.peek_mut().filter(|it| it.0.0 < self.places.end)
            else {
                return false;
            };
            let Reverse((place, slot)) = *earliest;
            let reader = &mut self.open[slot];
            if let Some((row, cost)) = reader.next.filter(|_| place >= self.places.start) {
                out.push_costly(Row::Sample(row), cost);
            }
            match reader.advance() {
                Some(place) => earliest.0.0 = place,
                None => self.free_slots.push(PeekMut::pop(earliest).0.1),
            }
        }
        true
    }
}

/// The rows of one run.
struct RunReader<'r> {
    file: File<'r>,
    run: &'r Run,
    entries: Entries<'r>,
    cursor: Cursor<'r>,
    /// The number of the last record read, and its row and cost.
    number: u64,
    next: Option<(SampleRow, usize)>,
    last_reads: FxHashMap<Group, Position>,
}

impl<'r> RunReader<'r> {
    fn new(file: File<'r>, run: &'r Run) -> Self {
        let entries = file.data.entries_from(run.start);
        let (cursor, last_reads) =
            (Cursor::new(file.machine.timeline(), None), FxHashMap::default());
        Self { file, run, entries, cursor, number: run.first.1 - 1, next: None, last_reads }
    }

    /// Reads the next sample, and gives its place.
    fn advance(&mut self) -> Option<Place> {
        while self.number < self.run.last.1 {
            let entry = self.entries.next()?;
            self.number += 1;
            if entry.raw().kind() == RecordType::SAMPLE
                && let Some((row, time)) = self.row(&entry)
            {
                let is_new = self.number > self.file.runs.last_emitted;
                self.next = is_new.then(|| (row, runs::cost_of(&entry)));
                return Some((time.unwrap_or(Time::MIN), self.number));
            }
        }
        None
    }

    fn link(&mut self, group: Group, position: Position, flags: AttrFlags) -> Reads {
        let before_run = || self.file.runs.links.get(&(self.run.first.1, group)).copied();
        match self.last_reads.insert(group, position).or_else(before_run) {
            Some(previous) => Reads::After(previous),
            // The counts of a ring's oldest sample hold those of all that it overwrote.
            None if flags.contains(AttrFlags::WRITE_BACKWARD) => Reads::None,
            None => Reads::First,
        }
    }

    /// `None` for a damaged sample, which reading the side band made a gap of.
    fn row(&mut self, entry: &Entry<'r>) -> Option<(SampleRow, Option<Time>)> {
        let raw = entry.raw();
        let attr = self.file.data.layout(raw).ok()?;
        let (mut origin, sample) = Sample::parse(raw, attr).ok()?;
        runs::complete(self.file.data, &mut origin);
        let moment = self.file.machine.axis.place(origin.time, self.number).unwrap_or(Time::MAX);
        let ids = (origin.pid.unwrap_or(Pid::NONE), origin.tid.unwrap_or(Tid::NONE));

        let event = self.file.data.event_index(raw);
        let own_attr = event.map(|index| &self.file.data.events()[index].attr);
        let reads = match Group::of(&sample, &origin, own_attr.unwrap_or(attr)) {
            Some(group) => self.link(group, entry.position(), own_attr.unwrap_or(attr).flags),
            None => Reads::None,
        };
        let fixed_period = own_attr
            .and_then(|attr| (!attr.flags.contains(AttrFlags::FREQ)).then_some(attr.sample_period));
        let has_weight_struct = attr.sample_type.contains(SampleType::WEIGHT_STRUCT);
        let weight_bits = if has_weight_struct { u32::MAX.into() } else { u64::MAX };
        let row = SampleRow {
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
        };
        Some((row, origin.time))
    }
}
