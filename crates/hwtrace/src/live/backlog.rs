//! The records of a stream that some row may still need.

use hwtrace_abi::{Body, Origin, Record, RecordType, Tid};
use hwtrace_data::{PerfData, SharedRecord, Warning};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use super::held::{Held, Rows};
use super::rings::Rings;
use super::rounds::{Rounds, after};
use crate::excerpt::{BufferKey, Excerpt, Horizon, Resume};
use crate::gap::{Gap, GapReason};
use crate::losses;
use crate::machine::Axis;
use crate::reads::Group;
use crate::recording::Recording;
use crate::runs::{complete, group_read_by};
use crate::side_band::{Past, has_64_bit_kernel};

/// So many records of the side band stay behind the horizon, for what comes late. While trace is
/// overdue, it may be the larger number.
const LEAST_HISTORY: usize = 4 << 10;
const MOST_HISTORY: usize = 64 << 10;
/// A thread still runs in the kernel after its EXIT record, so it is kept for this many nanoseconds.
const AFTERLIFE: u64 = 1_000_000_000;

#[derive(Debug)]
pub(super) struct Backlog {
    /// The tool's records that describe the recording, and what they say, unless more have come.
    header: Vec<SharedRecord>,
    setup: Option<Recording<'static>>,
    /// Samples, and the records that stand for gaps.
    rows: Rows,
    side_band: Vec<Held>,
    /// The last sample to have been emitted of each group of counters.
    reads: FxHashMap<Group, Held>,
    late: Vec<Gap>,
    resumes: FxHashMap<BufferKey, Resume>,
    past: Past,
    /// The time of the last record that has gone into the past.
    known_since: Time,
    count: u64,
    pub(super) rings: Rings,
    pub(super) rounds: Rounds,
    pub(super) emitted: Horizon,
    /// The size of what has not been emitted.
    pub(super) bytes: usize,
}

impl Backlog {
    pub(super) fn new() -> Self {
        let (header, setup, rows, side_band, reads, late, resumes, past, rings, rounds) =
            Default::default();
        let (known_since, count, emitted, bytes) = (Time::MIN, 0, Horizon::START, 0);
        Self {
            header,
            setup,
            rows,
            side_band,
            reads,
            late,
            resumes,
            past,
            known_since,
            count,
            rings,
            rounds,
            emitted,
            bytes,
        }
    }

    /// A recording that has the stream's description, and no rows.
    pub(super) fn setup(&mut self) -> &Recording<'static> {
        self.setup.get_or_insert_with(|| Recording::new(PerfData::from_records(&self.header, [])))
    }

    pub(super) fn push(&mut self, mut record: SharedRecord) {
        self.count += 1;
        match record.entry().raw().kind() {
            RecordType::FINISHED_ROUND => {
                self.expire(self.rounds.count);
                self.rounds.finish();
            }
            kind @ (RecordType::ATTR
            | RecordType::FEATURE
            | RecordType::TRACING_DATA
            | RecordType::BUILD_ID
            | RecordType::ID_INDEX
            | RecordType::EVENT_UPDATE
            | RecordType::TIME_CONV
            | RecordType::AUXTRACE_INFO) => {
                record.detach();
                self.header.push(record);
                self.setup.take_if(|_| kind != RecordType::BUILD_ID);
            }
            kind if kind.is_kernel() || kind == RecordType::AUXTRACE || kind.name().is_none() => {
                self.bytes += record.size();
                self.sort(Held { number: self.count, time: Time::MIN, record });
            }
            _ => {}
        }
    }

    /// A record that cannot be read goes among the rows, where it becomes a gap or a warning.
    fn sort(&mut self, mut held: Held) {
        self.setup();
        let (Some(setup), entry) = (&self.setup, held.record.entry()) else { return };
        let (data, raw, earliest) = (setup.data(), entry.raw(), after(self.emitted.settled));
        let place = |time| setup.machine.axis.place(time, held.number).unwrap_or(Time::MIN);
        let late = |Origin { time, cpu, .. }| {
            let gap = Gap::new(GapReason::Late, entry.position().file_offset());
            Gap { time, cpu, count: Some(1), ..gap }
        };
        if raw.kind() == RecordType::SAMPLE {
            let origin = data.layout(raw).and_then(|attr| Origin::parse(raw, attr));
            held.time = origin.map_or(Time::MIN, |origin| place(origin.time));
            self.rounds.note(held.time);
            match origin {
                Ok(origin) if Time::MIN < held.time && held.time < self.known_since => {
                    note_late(&mut self.late, late(origin));
                }
                _ => self.rows.push(held),
            }
        } else if let Some(chunk) = held.record.aux_chunk() {
            self.rings.of_chunk(data, &chunk).push_chunk(held, &chunk, self.rounds.count, earliest);
        } else if raw.kind().is_kernel()
            && raw.kind().name().is_some()
            && let Ok(mut record) = data.parse(raw)
        {
            complete(data, &mut record.origin);
            held.time = place(record.origin.time);
            self.rounds.note(held.time);
            match record.body {
                Body::Aux(aux) => {
                    let origin = record.origin;
                    self.rings.of_record(data, &origin).push_record(held, aux, earliest);
                }
                Body::LostSamples(_) if losses::is_total(data, &entry, &record) => {
                    self.rows.push(Held { time: Time::MAX, ..held });
                }
                Body::Lost(_) | Body::LostSamples(_) => self.rows.push(held),
                Body::AuxHardwareId(_) => {
                    held.record.detach();
                    self.header.push(held.record);
                }
                _ => {
                    if Time::MIN < held.time && after(held.time) < self.emitted.until {
                        note_late(&mut self.late, late(record.origin));
                    }
                    if setup.trace_kind().is_some() {
                        self.rings.note(data, &record, &held);
                    }
                    self.side_band.push(held);
                }
            }
        } else {
            self.rows.push(held);
        }
    }

    /// Dates the trace that came before a round and has had no AUX record.
    pub(super) fn expire(&mut self, round: u64) {
        let now = self.rounds.recent().unwrap_or(Time::MIN).max(after(self.emitted.settled));
        let written = self.rings.iter_mut().filter_map(|ring| ring.expire(round, now)).max();
        written.inspect(|&time| self.rounds.note(time));
    }

    /// The time of the first sample or gap that has not been emitted.
    pub(super) fn first_row(&self) -> Option<Time> {
        let late = (!self.late.is_empty()).then_some(Time::MIN);
        late.or(self.rows.first())
    }

    /// When the first trace was written that has not all been emitted.
    pub(super) fn first_trace(&self) -> Option<Time> {
        let times = self.rings.iter().flat_map(|ring| ring.times());
        times.filter(|&time| !self.emitted.covers_all(time)).min()
    }

    /// The rows that a horizon covers and that have not been emitted, in a recording of their own.
    pub(super) fn excerpt(&mut self, now: Horizon, warnings: Vec<Warning>) -> Recording<'static> {
        let due = self.rows.iter().filter(|held| held.is_due(now));
        let trace = self.rings.iter().flat_map(|ring| ring.records());
        let mut own = Vec::from_iter(self.side_band.iter().chain(due).chain(trace));
        own.sort_by_key(|held| held.number);
        let held = self.reads.values().chain(own).map(|held| &held.record);
        let data = PerfData::from_records(self.header.iter().chain(held), warnings);

        let (first, gaps) = (self.rounds.first, std::mem::take(&mut self.late));
        let past = Past { samples: self.reads.len(), first, gaps, ..self.past.clone() };
        let mut recording = Recording::after(data, past);
        let (before, has_times) = (self.emitted, recording.has_timed_trace());
        let mut marks = Vec::from_iter(self.rings.iter().flat_map(|ring| ring.marks()));
        marks.sort_unstable();
        let known_since = if has_times { self.known_since } else { Time::MIN };
        let resumes = [self.resumes.clone(), FxHashMap::default()];
        recording.set_excerpt(Excerpt { before, now, known_since, marks, resumes });
        #[cfg(feature = "pt")]
        if let Some(pt) = &recording.pt {
            let (data, machine) = (recording.data(), &recording.machine);
            self.resumes = crate::source::pt_resumes(data, machine, recording.buffers(), pt);
            recording
                .machine
                .excerpt
                .iter_mut()
                .for_each(|it| it.resumes[1] = self.resumes.clone());
        }
        recording
    }

    /// Takes the rows that a horizon covers as emitted, and forgets what no later row needs.
    pub(super) fn forget(&mut self, now: Horizon) {
        self.setup();
        let Some(setup) = self.setup.take() else { return };
        let data = setup.data();
        self.emitted = now;
        for held in self.rows.take_due(now) {
            let entry = held.record.entry();
            if entry.raw().kind() == RecordType::LOST {
                if let Ok(Record { body: Body::Lost(lost), .. }) = data.parse(entry.raw()) {
                    self.past.lost = self.past.lost.saturating_add(lost.count);
                }
            } else if setup.side_band.runs.has_reads
                && entry.raw().kind() == RecordType::SAMPLE
                && let Some(group) = group_read_by(data, &entry)
            {
                self.reads.insert(group, held);
            }
        }
        for ring in self.rings.iter_mut() {
            let resume = ring.key().and_then(|key| self.resumes.get(&key));
            ring.forget(now, (cfg!(feature = "pt") && setup.pt.is_some()).then_some(resume));
        }
        self.rings.forget_idle();
        self.condense(&setup);
        let kept = self.side_band.iter_mut().filter(|held| held.time < now.until);
        kept.chain(self.reads.values_mut()).for_each(|held| held.record.detach());

        let pending =
            self.side_band.iter().filter(|held| held.time >= now.until).chain(self.rows.iter());
        self.bytes = pending.map(|held| held.record.size()).sum();
        self.bytes += self.rings.iter().map(|ring| ring.pending_bytes(now)).sum::<usize>();
        self.setup = Some(setup);
    }

    /// Moves the oldest of the side band into the past.
    fn condense(&mut self, setup: &Recording<'_>) {
        if self.side_band.len() < 2 * LEAST_HISTORY {
            return;
        }
        self.side_band.sort_by_key(|held| (held.time, held.number));
        let needs = self.rings.iter().filter_map(|ring| ring.needs_since(self.emitted));
        let needed = needs.chain(self.resumes.values().filter_map(|resume| resume.time)).min();
        let before = |time| self.side_band.partition_point(|held| held.time < time);
        let emitted = before(self.emitted.until);
        let count = needed.map_or(emitted, before).min(emitted.saturating_sub(LEAST_HISTORY));
        let count = count.max(emitted.saturating_sub(MOST_HISTORY));
        if count < LEAST_HISTORY {
            return;
        }
        let (data, timeline) = (setup.data(), &mut self.past.timeline);
        timeline.has_64_bit_kernel = has_64_bit_kernel(data);
        let mut exited = Vec::<Tid>::new();
        for held in self.side_band.drain(..count) {
            let Ok(mut record) = data.parse(held.record.entry().raw()) else { continue };
            complete(data, &mut record.origin);
            timeline.push_at(&record, held.time);
            self.known_since = self.known_since.max(held.time);
            if let Body::Exit(task) = record.body {
                exited.push(task.tid);
            }
        }
        exited.sort_unstable();
        self.reads
            .retain(|group, _| group.thread.is_none_or(|it| exited.binary_search(&it).is_err()));
        match setup.machine.axis {
            Axis::Time => timeline.condense(Time(self.emitted.until.0.saturating_sub(AFTERLIFE))),
            Axis::FileOrder => {
                timeline.condense(Time::MAX);
                // Each excerpt numbers its records afresh.
                timeline.forget_times();
            }
        }
    }
}

/// Records that come late together make one gap.
fn note_late(gaps: &mut Vec<Gap>, gap: Gap) {
    match gaps.iter_mut().find(|known| known.cpu == gap.cpu) {
        Some(known) => known.count = known.count.map(|count| count + 1),
        None => gaps.push(gap),
    }
}
