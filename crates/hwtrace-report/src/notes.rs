//! The notes that views and exports share.

use hwtrace::{GapReason, Recording};
use hwtrace_analysis::{Event, GapTally};

use crate::{Note, Remedy};

/// What to say of a table that has these events, since its top may show only the first.
pub(crate) fn ranked_apart(recording: &Recording<'_>, events: &[Event]) -> Option<Note> {
    if events.len() <= 1 {
        return None;
    }
    let cause = format!("each event is ranked apart, in turn: {}", names(recording, events));
    Some(Note::new(cause).with(Remedy::ChooseEvent))
}

/// What to say of a profile that has only some of the events.
pub(crate) fn counted_only(
    recording: &Recording<'_>,
    kept: &[Event],
    left_out: &[Event],
) -> Option<Note> {
    if left_out.is_empty() {
        return None;
    }
    let (kept, others) = (names(recording, kept), names(recording, left_out));
    Some(Note::new(format!("counted {kept} and left out {others}")).with(Remedy::ChooseEvent))
}

pub(crate) fn names(recording: &Recording<'_>, events: &[Event]) -> String {
    Vec::from_iter(events.iter().map(|it| it.name(recording).unwrap_or("[unknown]"))).join(", ")
}

/// What to say of a profile of the trace: that it is empty for a reason, and what else there is.
pub(crate) fn of_flow(recording: &Recording<'_>, is_empty: bool, gaps: &GapTally) -> Vec<Note> {
    let mut notes = Vec::new();
    if is_empty && gaps.iter().any(|(reason, _)| reason == GapReason::MissingCode) {
        let cause = "the trace cannot be followed without the code that ran";
        notes.push(Note::new(cause).with(Remedy::ProvideBinaries));
    }
    let samples: u64 = recording.sample_counts().iter().sum();
    if samples > 0 {
        let cause = format!("left out: {samples} ordinary samples");
        notes.push(Note::new(cause).with(Remedy::ChooseEvent));
    }
    notes
}

pub(crate) fn no_flow() -> Note {
    Note::new("this recording has no control flow").with(Remedy::RecordFlow)
}

pub(crate) fn no_latencies() -> Note {
    Note::new("no row has a latency").with(Remedy::RecordLatencies)
}

pub(crate) fn flow_has_no_weight() -> Note {
    Note::new("a weight has no effect, as trace weighs its instructions").with(Remedy::OmitWeight)
}
