//! What to tell the user beside an answer.

use hwtrace::Recording;
use hwtrace_analysis::Event;

/// What to say of a table that has these events, since its top may show only the first.
pub(crate) fn ranked_apart(recording: &Recording<'_>, events: &[Event]) -> Option<String> {
    let names = (events.len() > 1).then(|| names(recording, events))?;
    Some(format!("each event is ranked apart, in turn: {names}; `--event NAME` shows one"))
}

/// What to say of a profile that has only some of the events.
pub(crate) fn counted_only(
    recording: &Recording<'_>,
    kept: &[Event],
    left_out: &[Event],
) -> Option<String> {
    let others = (!left_out.is_empty()).then(|| names(recording, left_out))?;
    let kept = names(recording, kept);
    Some(format!("counted {kept} and left out {others}; `--event NAME` chooses another"))
}

pub(crate) fn names(recording: &Recording<'_>, events: &[Event]) -> String {
    Vec::from_iter(events.iter().map(|it| it.name(recording).unwrap_or("[unknown]"))).join(", ")
}
