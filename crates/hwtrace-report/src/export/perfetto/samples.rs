//! Samples and SPE records on a timeline: a sample has its call stack, and an operation its costs.

use std::collections::hash_map::Entry;
use std::io;

use hwtrace::{Address, Batch, Cpu, Pid, Query, Row, SampleRow, Stacks, Thread, Tid};
use rustc_hash::FxHashMap;

use super::callstacks::Callstacks;
use super::instants::Instants;
use super::packets::{GAP_TRACK, Packets};
use super::schema::{KERNEL_MODE, PerfSample, USER_MODE};
use crate::export::error::ExportError;
use crate::export::job::{Outcome, Settings, Sink};
use crate::{GapTally, Note, Remarks, Remedy};

const WINDOW_ROWS: usize = 4 << 10;
/// A recording has no times if so many rows have none.
const TIMELESS_ROWS: usize = 1 << 16;
/// When about this many frames are interned, the tables begin again.
const MAX_INTERNED: usize = 1 << 20;

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let recording = query.recording();
    let first = || query.rows().filter(is_drawn).take(TIMELESS_ROWS);
    let start = first().find_map(|row| row.time());
    if start.is_none() && first().next().is_some() {
        let note = Note::new("`perfetto` is a timeline, and these rows have no times");
        return Err(ExportError::Unsuitable(vec![note.with(Remedy::RecordTimes)]));
    }

    let (start, packets) = (start.map_or(0, |time| time.0), Packets::new(recording, out)?);
    let mut timeline = Timeline::new(settings, query, start, packets);
    query.map_ordered(
        WINDOW_ROWS,
        || recording.stacks(),
        |stacks, batch, window: &mut Window| window.unwind(batch, stacks),
        |batch, window| {
            let mut stacks = window.stacks();
            batch.try_for_each(|row| match row {
                Row::Sample(_) => timeline.add(row, stacks.next().unwrap_or_default()),
                _ => timeline.add(row, &[]),
            })
        },
    )?;
    let mut remarks = Remarks::from(timeline.gaps);
    if let count @ 1.. = timeline.timeless {
        remarks.notes.push(Note::new(format!("left out: {count} rows that have no time")));
    }
    Ok(remarks)
}

fn is_drawn(row: &Row) -> bool {
    matches!(row, Row::Spe(_) | Row::Sample(_))
}

/// The stacks of a window's samples, which any thread may unwind.
#[derive(Default)]
struct Window {
    addresses: Vec<Address>,
    depths: Vec<usize>,
}

impl Window {
    fn unwind(&mut self, batch: &Batch<'_>, stacks: &mut Stacks<'_>) {
        self.addresses.clear();
        self.depths.clear();
        batch.for_each(|row| {
            let Row::Sample(sample) = row else { return };
            let start = self.addresses.len();
            match stacks.of(sample).map(|stack| stack.frames()) {
                None | Some([]) => self.addresses.extend(row.ip()),
                Some(frames) => self.addresses.extend(frames.iter().map(|it| it.lookup_address())),
            }
            self.depths.push(self.addresses.len() - start);
        });
    }

    fn stacks(&self) -> impl Iterator<Item = &[Address]> {
        let mut rest = &self.addresses[..];
        self.depths.iter().map_while(move |&depth| rest.split_off(..depth))
    }
}

/// A thread under all its names. Each CPU has its own idle thread, and its own unknown one.
type TaskId = (Option<Pid>, Option<Tid>, Option<Cpu>);

struct Timeline<'q, 'r, 'w> {
    query: &'q Query<'r>,
    with_inlined: bool,
    packets: Packets<'r, 'w>,
    /// Each thread's track, and the thread as it was last described.
    tracks: FxHashMap<TaskId, (u64, Option<Thread>)>,
    instants: Instants<'r>,
    /// By event. Perfetto takes each sequence of packets for one event's.
    callstacks: FxHashMap<Option<usize>, Callstacks<'r>>,
    interned: usize,
    /// Each event's summed period on each CPU.
    counts: FxHashMap<(Option<usize>, Option<Cpu>), u64>,
    /// The latest time, which a gap that has none is given.
    now: u64,
    gaps: GapTally,
    timeless: u64,
}

impl<'q, 'r, 'w> Timeline<'q, 'r, 'w> {
    fn new(
        settings: &Settings,
        query: &'q Query<'r>,
        start: u64,
        packets: Packets<'r, 'w>,
    ) -> Self {
        Self {
            query,
            with_inlined: settings.inlined,
            packets,
            tracks: FxHashMap::default(),
            instants: Instants::new(query.recording()),
            callstacks: FxHashMap::default(),
            interned: 0,
            counts: FxHashMap::default(),
            now: start,
            gaps: GapTally::default(),
            timeless: 0,
        }
    }

    fn add(&mut self, row: &Row, stack: &[Address]) -> io::Result<()> {
        self.now = row.time().map_or(self.now, |time| time.0);
        match row {
            Row::Gap(gap) => {
                self.gaps.add(gap);
                let track = match gap.thread() {
                    Some(_) => self.track(row)?,
                    None => self.packets.gap_track()?,
                };
                self.packets.write(self.instants.gap(gap, track, self.now))
            }
            _ if !is_drawn(row) => Ok(()),
            _ if row.time().is_none() => {
                self.timeless += 1;
                Ok(())
            }
            Row::Sample(sample) if sample.has_counts() => {
                self.query.per_event(sample).try_for_each(|sample| self.sample(&sample, stack))
            }
            Row::Sample(sample) => self.sample(sample, stack),
            _ => {
                let track = self.track(row)?;
                self.packets.write(self.instants.operation(row, track, self.now))
            }
        }
    }

    /// A row's track, which is described anew whenever its thread has another name.
    fn track(&mut self, row: &Row) -> io::Result<u64> {
        let cpu = row.cpu().filter(|_| row.tid().is_none_or(|tid| tid == Tid(0)));
        let next = GAP_TRACK + 1 + self.tracks.len() as u64;
        let track = match self.tracks.entry((row.pid(), row.tid(), cpu)) {
            Entry::Occupied(known) if known.get().1 == row.thread() => return Ok(known.get().0),
            entry => entry.or_insert((next, None)),
        };
        track.1 = row.thread();
        self.packets.describe(track.0, row.thread(), row.cpu())?;
        Ok(track.0)
    }

    fn sample(&mut self, sample: &SampleRow, stack: &[Address]) -> io::Result<()> {
        let (row, event) = (Row::Sample(*sample), sample.event());
        let track = self.track(&row)?;
        if sample.weight().is_some_and(|it| it > 0) || row.op().is_some() {
            self.packets.write(self.instants.operation(&row, track, self.now))?;
        }

        if self.interned > MAX_INTERNED {
            self.callstacks.clear();
            self.interned = 0;
        }
        let count = self.counts.entry((event, row.cpu())).or_default();
        *count = count.saturating_add(row.profile_weight());
        let sample = PerfSample {
            cpu: row.cpu().map(|cpu| cpu.0),
            pid: row.pid().map(|pid| pid.0).or(row.tid().map(|tid| tid.0)),
            tid: row.tid().map(|tid| tid.0),
            callstack_iid: None,
            cpu_mode: row.ip().map(|ip| if ip.is_kernel() { KERNEL_MODE } else { USER_MODE }),
            timebase_count: *count,
        };
        let new = || Callstacks::new(self.query.recording(), event, self.with_inlined);
        let callstacks = self.callstacks.entry(event).or_insert_with(new);
        let packet = callstacks.sample(sample, stack, self.now);
        if packet.interned_data.is_some() {
            self.interned += 1 + stack.len();
        }
        self.packets.write(packet)
    }
}
