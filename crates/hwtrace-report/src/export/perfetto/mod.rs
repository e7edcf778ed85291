//! The calls of PT or ETM as a Perfetto timeline: a track for each thread, and a slice for each call.

mod schema;

use std::io;

use hwtrace::{Gap, Query, Recording, Row, Thread, Tid};
use prost::Message;

use super::calls::{CallStack, Observer};
use super::labels::{Label, Labels};
use super::lanes::{Lanes, each_row};
use super::{Export, ExportError, Outcome, Sink};
use crate::Remarks;
use schema::*;

/// A recording has no times if so many rows have none.
const TIMELESS_ROWS: usize = 1 << 16;
/// The track of the gaps that belong to no thread. Threads' tracks follow, and processes' far on.
const GAP_TRACK: u64 = 1;
const PROCESS_TRACKS: u64 = 1 << 32;

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let recording = query.recording();
    if !recording.has_flow() {
        let needs = "`perfetto` shows calls and returns: record them with `-e intel_pt//u` or `-e cs_etm//u`";
        return Err(ExportError::Unsuitable(needs.to_owned()));
    }
    let branches = query.rows().filter(|row| row.as_branch().is_some());
    let start = branches.take(TIMELESS_ROWS).find_map(|row| row.time()).map(|time| time.0);
    // With one time for thousands of calls, none would have a length.
    let start = start.filter(|_| !recording.has_coarse_times());
    let least = export.min_duration.as_nanos().try_into().unwrap_or(u64::MAX);

    let mut writer = Writer::new(recording, out)?;
    let (mut lanes, mut now) = (Lanes::<(CallStack, Track)>::new(), start.unwrap_or(0));
    let gaps = each_row(query, |row| {
        now = row.time().filter(|_| start.is_some()).map_or(now, |time| time.0);
        let (stack, track) = match row {
            Row::Branch(_) => {
                lanes.of(row, |index| (CallStack::default(), Track::new(index, least)))
            }
            Row::Gap(gap) => return writer.gap(gap, lanes.broken_by(gap), start.map(|_| now)),
            _ => return Ok(()),
        };
        if track.thread.replace(row.thread()) != Some(row.thread()) {
            writer.describe(track.id, row)?;
        }
        if let Row::Branch(branch) = row {
            let elapsed = if start.is_some() {
                now.saturating_sub(track.now)
            } else {
                branch.instructions().into()
            };
            track.now += elapsed;
            stack.follow(branch, &mut writer.labels, track);
        }
        writer.drain(track)
    })?;
    for (stack, track) in &mut lanes.all {
        stack.clear(track);
        writer.drain(track)?;
    }
    let mut remarks = Remarks::from(gaps);
    if start.is_none() && !lanes.all.is_empty() {
        remarks.notes.push(
            "the trace has no times of its own, so each instruction is drawn as 1 ns".to_owned(),
        );
    }
    Ok(remarks)
}

/// One thread's slices. One is begun only when it, or one within it, has proved long enough.
struct Track {
    id: u64,
    least: u64,
    /// The thread as it was last described.
    thread: Option<Option<Thread>>,
    /// It never steps back, though a time in the trace may.
    now: u64,
    open: Vec<(u64, Label)>,
    /// How many of the open slices have been begun.
    begun: usize,
    /// The beginnings and, with no label, the ends that are yet to be written.
    ready: Vec<(u64, Option<Label>)>,
}

impl Track {
    fn new(index: usize, least: u64) -> Self {
        let (thread, now, open, begun, ready) = Default::default();
        Self { id: GAP_TRACK + 1 + index as u64, least, thread, now, open, begun, ready }
    }
}

impl Observer for Track {
    fn push(&mut self, function: Label) {
        self.open.push((self.now, function));
    }

    fn pop(&mut self) {
        if self.open.last().is_some_and(|(start, _)| self.now - start >= self.least) {
            self.ready.extend(self.open[self.begun..].iter().map(|&(start, it)| (start, Some(it))));
            self.ready.push((self.now, None));
            self.begun = self.open.len();
        }
        self.open.pop();
        self.begun = self.begun.min(self.open.len());
    }

    fn ran(&mut self, _: u32) {}
}

struct Writer<'r, 'w> {
    recording: &'r Recording<'r>,
    labels: Labels<'r>,
    /// By label, whether its text has been written.
    is_named: Vec<bool>,
    has_gap_track: bool,
    bytes: Vec<u8>,
    out: Sink<'w>,
}

impl<'r, 'w> Writer<'r, 'w> {
    fn new(recording: &'r Recording<'r>, out: Sink<'w>) -> io::Result<Self> {
        let (labels, (is_named, has_gap_track, bytes)) =
            (Labels::new(recording, false), Default::default());
        let mut writer = Self { recording, labels, is_named, has_gap_track, bytes, out };
        writer.packet(TracePacket {
            sequence_flags: INCREMENTAL_STATE_CLEARED,
            ..Default::default()
        })?;
        Ok(writer)
    }

    fn packet(&mut self, packet: TracePacket) -> io::Result<()> {
        self.bytes.clear();
        Trace { packet: TracePacket { trusted_packet_sequence_id: 1, ..packet } }
            .encode(&mut self.bytes)?;
        self.out.write_all(&self.bytes)
    }

    fn track(&mut self, track: TrackDescriptor) -> io::Result<()> {
        self.packet(TracePacket { track_descriptor: Some(Box::new(track)), ..Default::default() })
    }

    /// Names a row's thread, and its process if that is the main one.
    fn describe(&mut self, uuid: u64, row: &Row) -> io::Result<()> {
        let name = self.recording.thread_name(row.thread()).map(str::to_owned);
        let Some(tid) = row.tid().filter(|&tid| tid != Tid(0)) else {
            let cpu = row.cpu().map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
            let name = Some(name.unwrap_or("unknown thread".to_owned()) + &cpu);
            return self.track(TrackDescriptor { uuid, name, ..Default::default() });
        };
        let pid = row.pid().map_or(tid.0, |pid| pid.0);
        if pid == tid.0 {
            let process =
                Some(ProcessDescriptor { pid: pid.cast_signed(), process_name: name.clone() });
            self.track(TrackDescriptor {
                uuid: PROCESS_TRACKS + u64::from(pid),
                process,
                ..Default::default()
            })?;
        }
        let thread =
            Some(ThreadDescriptor { pid: pid.cast_signed(), tid: tid.0.into(), thread_name: name });
        self.track(TrackDescriptor { uuid, thread, ..Default::default() })
    }

    fn event(
        &mut self,
        track_uuid: u64,
        time: u64,
        kind: u32,
        name: Option<Label>,
    ) -> io::Result<()> {
        let iid = |label: Label| u64::from(label.0) + 1;
        let interned_data = name.filter(|&label| self.is_new(label)).map(|label| InternedData {
            event_names: vec![EventName {
                iid: iid(label),
                name: self.labels.text(label).to_string(),
            }],
        });
        self.packet(TracePacket {
            timestamp: Some(time),
            track_event: Some(TrackEvent { kind, name_iid: name.map(iid), track_uuid }),
            interned_data,
            sequence_flags: name.map_or(0, |_| NEEDS_INCREMENTAL_STATE),
            ..Default::default()
        })
    }

    fn is_new(&mut self, Label(index): Label) -> bool {
        let index = index as usize;
        self.is_named.resize(self.is_named.len().max(index + 1), false);
        !std::mem::replace(&mut self.is_named[index], true)
    }

    #[inline]
    fn drain(&mut self, track: &mut Track) -> io::Result<()> {
        track.ready.drain(..).try_for_each(|(time, name)| {
            self.event(track.id, time, name.map_or(SLICE_END, |_| SLICE_BEGIN), name)
        })
    }

    /// Ends the thread's slices at its last branch, as nothing is known after that, and marks the gap.
    fn gap(
        &mut self,
        gap: &Gap,
        lane: Option<&mut (CallStack, Track)>,
        now: Option<u64>,
    ) -> io::Result<()> {
        let name = Some(self.labels.named(&format!("gap: {}", gap.reason())));
        if let Some((stack, track)) = lane {
            stack.clear(track);
            self.drain(track)?;
            return self.event(track.id, track.now, INSTANT, name);
        }
        if !std::mem::replace(&mut self.has_gap_track, true) {
            self.track(TrackDescriptor {
                uuid: GAP_TRACK,
                name: Some("gaps".to_owned()),
                ..Default::default()
            })?;
        }
        self.event(GAP_TRACK, now.unwrap_or(0), INSTANT, name)
    }
}
