//! `script` and `report --interval`, on a recording that is still being made.

#[cfg(target_os = "linux")]
mod interrupt;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;

use hwtrace::{Live, Query};
use hwtrace_report::{GapTally, Remarks};

use crate::read_args::Shared;
use crate::{Failure, input, say};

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
    let live = interval.into_iter().fold(Live::new().with_finder(symbols.finder()), Live::interval);
    let threads = if shared.verbose { Some(NonZeroUsize::MIN) } else { shared.threads };
    #[cfg(target_os = "linux")]
    let (file, signal) = interrupt::watch(file);

    let (mut said, mut gaps, mut unmatched) = (Said::default(), GapTally::default(), None);
    for recording in live.read(file) {
        let recording = input::place(recording.map_err(|error| error.in_file(name))?, symbols)?;
        let query =
            threads.into_iter().fold(recording.query().filter(filter.clone()), Query::threads);
        let Some(remarks) = write(&query)? else { return Ok(ExitCode::SUCCESS) };
        gaps.merge(&remarks.gaps);
        remarks.notes.into_iter().for_each(|note| said.once(note));
        recording.warnings().iter().for_each(|warning| said.once(format!("warning: {warning}")));
        // A thread or a binary may yet come, so a name is mistyped only if no part has it.
        let names = filter.unmatched(&recording);
        unmatched.get_or_insert_with(|| names.clone()).retain(|name| names.contains(name));
    }
    unmatched.iter().flatten().for_each(|name| say(format_args!("warning: {name}")));
    if !gaps.is_empty() {
        say(&gaps);
    }
    #[cfg(target_os = "linux")]
    signal.pass_on()?;
    Ok(if shared.strict && !gaps.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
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
