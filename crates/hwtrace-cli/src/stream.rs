//! `script` and `report --interval`, on a recording that is still being made.

#[cfg(target_os = "linux")]
mod interrupt;

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::Duration;

use hwtrace::{Filter, Live, Query};
use hwtrace_report::{GapTally, Remarks};

use crate::message::{Failure, say};
use crate::read_args::Shared;
use crate::{input, remarks};

const MAX_REMARKS: usize = 20;

/// Has `write` show each part of a stream. It gives `None` if the reader has left.
pub(crate) fn run(
    shared: &Shared,
    interval: Option<Duration>,
    mut write: impl FnMut(&Query<'_>) -> Result<Option<Remarks>, Failure>,
) -> Result<ExitCode, Failure> {
    let (symbols, filter) = (&shared.symbols, shared.filters.filter());
    let path = shared.path();
    let (file, name) = input::open_file(&path)?;
    input::warn_of_absent(symbols);
    let mut live = Live::new().with_finder(symbols.finder());
    if let Some(interval) = interval {
        live = live.interval(interval);
    }
    #[cfg(target_os = "linux")]
    let (file, signal) = interrupt::watch(file);

    let (mut said, mut gaps, mut unmatched) = (Said::default(), GapTally::default(), None);
    // An interval's table says for itself that it is empty.
    let mut needs_no_match_note = filter != Filter::new() && interval.is_none();
    for recording in live.read(file) {
        let recording = recording.map_err(|error| error.in_file(name))?;
        let recording = input::add_binaries(recording, symbols)?;
        let query = shared.query(&recording, filter.clone());
        let Some(part) = write(&query)? else { return Ok(ExitCode::SUCCESS) };
        // A stream that came all at once is one part, whose own notes say why it is empty.
        if query.has_matched() || !query.why_empty().is_empty() {
            needs_no_match_note = false;
        }
        gaps.merge(&part.gaps);
        for note in &part.notes {
            said.once(remarks::note(note, shared));
        }
        for warning in &recording.warnings() {
            said.once(remarks::warning(warning));
        }
        // A thread or a binary may yet come, so a name is mistyped only if no part has it.
        let names = filter.unmatched(&recording);
        unmatched.get_or_insert_with(|| names.clone()).retain(|name| names.contains(name));
    }
    for name in unmatched.iter().flatten() {
        say(format_args!("warning: {name}"));
    }
    if needs_no_match_note {
        say("no row of the stream passes the filters");
    }
    let status = remarks::conclude_gaps(&gaps, shared);
    #[cfg(target_os = "linux")]
    signal.pass_on()?;
    Ok(status)
}

/// Each part repeats most remarks of the one before.
#[derive(Default)]
struct Said(HashSet<String>);

impl Said {
    fn once(&mut self, remark: String) {
        if self.0.len() > MAX_REMARKS || self.0.contains(&remark) {
            return;
        }
        say(if self.0.len() < MAX_REMARKS { &remark } else { "further warnings are left out" });
        self.0.insert(remark);
    }
}
