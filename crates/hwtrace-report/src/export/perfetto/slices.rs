//! The calls of PT or ETM, as a slice for each.

use std::io;
use std::ops::ControlFlow;

use hwtrace::{Filter, Gap, Query, Thread};
use hwtrace_analysis::calls::{Call, CallStack, Exit, Observer, Tracker};

use super::interner::Interner;
use super::packets::{GAP_TRACK, Packets, main_packet};
use super::schema::*;
use crate::export::job::{Outcome, Settings, Sink};
use crate::{Note, Remarks, call_names};

/// Perfetto's trace processor drops slices that are nested deeper.
const MAX_DEPTH: usize = 512;
/// A recording has no times if so many rows have none.
const TIMELESS_ROWS: usize = 1 << 16;

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let recording = query.recording();
    let everything = query.clone().filter(Filter::new());
    let branches = everything.rows().filter(|row| row.as_branch().is_some());
    let start = branches.take(TIMELESS_ROWS).find_map(|row| row.time()).map(|time| time.0);
    // With one time for thousands of calls, none would have a length.
    let start = start.filter(|_| !recording.has_coarse_times());
    let least = settings.min_duration.as_nanos().try_into().unwrap_or(u64::MAX);

    let (writer, (tracks, names)) =
        (Writer::new(Packets::new(recording, out)?), Default::default());
    let mut slices = Slices { writer, start, least, tracks, names, outcome: Ok(()) };
    let mut remarks = Remarks::from(Tracker::new(query).callers_first().observe(&mut slices));
    slices.outcome?;
    if start.is_none() && !slices.tracks.is_empty() {
        remarks.notes.push(Note::new(
            "the trace has no times of its own, so each instruction is drawn as 1 ns",
        ));
    }
    Ok(remarks)
}

/// One thread's slices. One is begun only when it, or one within it, has proved worth drawing.
#[derive(Default)]
struct Track {
    /// The thread as it was last described.
    thread: Option<Option<Thread>>,
    /// When each open slice began, and how many of them have been written.
    starts: Vec<u64>,
    begun: usize,
}

struct Slices<'r, 'w> {
    writer: Writer<'r, 'w>,
    /// The first time, if there are any.
    start: Option<u64>,
    least: u64,
    tracks: Vec<Track>,
    /// The number of each function's name, once that has been written.
    names: Vec<Option<u64>>,
    outcome: io::Result<()>,
}

impl<'r> Slices<'r, '_> {
    fn now(&self, stack: &CallStack<'_, 'r>) -> u64 {
        let Some(start) = self.start else { return stack.thread_instructions() };
        stack.time().map_or(start, |time| time.0)
    }

    fn track(&mut self, stack: &CallStack<'_, 'r>) -> &mut Track {
        let index = stack.thread_index();
        self.tracks.resize_with(self.tracks.len().max(index + 1), Track::default);
        &mut self.tracks[index]
    }

    /// The id of a thread's track, which is described if its name is new.
    fn described(&mut self, stack: &CallStack<'_, 'r>) -> io::Result<u64> {
        let id = GAP_TRACK + 1 + stack.thread_index() as u64;
        if self.track(stack).thread.replace(stack.thread()) != Some(stack.thread()) {
            self.writer.packets.describe(id, stack.thread(), stack.cpu())?;
        }
        Ok(id)
    }

    fn open(&mut self, call: &Call<'_, 'r>) {
        if call.depth() < MAX_DEPTH {
            let now = self.now(&call.stack());
            self.track(&call.stack()).starts.push(now);
        }
    }

    fn close(&mut self, call: &Call<'_, 'r>) {
        if call.depth() < MAX_DEPTH && self.outcome.is_ok() {
            self.outcome = self.try_close(call);
        }
    }

    fn try_close(&mut self, call: &Call<'_, 'r>) -> io::Result<()> {
        let (stack, depth, least) = (call.stack(), call.depth(), self.least);
        let (now, track) = (self.now(&stack), self.track(&stack));
        let begun = track.begun;
        if begun > depth || call.is_selected() && now.saturating_sub(track.starts[depth]) >= least {
            let id = self.described(&stack)?;
            for call in stack.calls().take(depth + 1).skip(begun) {
                let (start, name) = (self.track(&stack).starts[call.depth()], self.name(&call));
                self.writer.event(id, start, SLICE_BEGIN, Some(name))?;
            }
            self.writer.event(id, now, SLICE_END, None)?;
            self.track(&stack).begun = depth;
        }
        self.track(&stack).starts.pop();
        Ok(())
    }

    fn name(&mut self, call: &Call<'_, 'r>) -> u64 {
        let index = call.function_index();
        self.names.resize(self.names.len().max(index + 1), None);
        *self.names[index].get_or_insert_with(|| self.writer.intern(&call_names::of_call(call)))
    }

    /// The thread's slices have ended at its last branch, as nothing is known after that.
    fn mark(&mut self, gap: &Gap, stack: Option<CallStack<'_, 'r>>) -> io::Result<()> {
        let (id, now) = match stack {
            Some(stack) => (self.described(&stack)?, self.now(&stack)),
            None => {
                let time = self.start.map(|start| gap.time().map_or(start, |time| time.0));
                (self.writer.packets.gap_track()?, time.unwrap_or(0))
            }
        };
        let name = self.writer.intern(&format!("gap: {}", gap.reason()));
        self.writer.event(id, now, INSTANT, Some(name))
    }
}

impl<'r> Observer<'r> for Slices<'r, '_> {
    /// Whether the stack is suspended. Its slices end then, and begin again when it resumes.
    type State = bool;

    fn enter(&mut self, call: Call<'_, 'r>, _: &mut bool) {
        self.open(&call);
    }

    fn leave(&mut self, call: Call<'_, 'r>, _: Exit, is_suspended: &mut bool) {
        if !*is_suspended {
            self.close(&call);
        }
    }

    fn suspend(&mut self, stack: CallStack<'_, 'r>, is_suspended: &mut bool) {
        *is_suspended = true;
        for call in stack.calls().take(MAX_DEPTH).rev() {
            self.close(&call);
        }
    }

    fn resume(&mut self, stack: CallStack<'_, 'r>, is_suspended: &mut bool) {
        *is_suspended = false;
        for call in stack.calls().take(MAX_DEPTH) {
            self.open(&call);
        }
    }

    fn gap(&mut self, gap: &Gap, stack: Option<CallStack<'_, 'r>>) {
        if self.outcome.is_ok() {
            self.outcome = self.mark(gap, stack);
        }
    }

    fn poll(&mut self) -> ControlFlow<()> {
        if self.outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

struct Writer<'r, 'w> {
    packets: Packets<'r, 'w>,
    names: Interner,
    /// New names, until an event has carried them.
    unsent: Vec<InternedString>,
}

impl<'r, 'w> Writer<'r, 'w> {
    fn new(packets: Packets<'r, 'w>) -> Self {
        Self { packets, names: Interner::default(), unsent: Vec::new() }
    }

    fn intern(&mut self, name: &str) -> u64 {
        self.names.id(name, &mut self.unsent)
    }

    fn event(&mut self, track: u64, time: u64, kind: u32, name: Option<u64>) -> io::Result<()> {
        let interned_data = (!self.unsent.is_empty()).then(|| {
            let event_names = std::mem::take(&mut self.unsent);
            Box::new(InternedData { event_names, ..Default::default() })
        });
        let event = TrackEvent { kind, name_iid: name, track_uuid: track, ..Default::default() };
        self.packets.write(TracePacket {
            timestamp: Some(time),
            track_event: Some(event),
            interned_data,
            sequence_flags: name.map_or(0, |_| NEEDS_INCREMENTAL_STATE),
            ..main_packet()
        })
    }
}
