//! The arguments of `record` that choose which trace is kept.

use std::num::NonZeroU64;
use std::time::Duration;

use clap::Args;
use hwtrace_record::{Recorder, Trigger};

#[derive(Debug, Args)]
pub(crate) struct Flight {
    /// Keep only the trace that led up to each call of this function, and at each SIGUSR2
    #[arg(long, value_name = "SYMBOL[@FILE]")]
    snapshot_on: Option<String>,
    /// Take the snapshot as a call ends, if it took longer than this, such as 5ms. Needs root
    #[arg(long, value_name = "DURATION", requires = "snapshot_on", value_parser = duration)]
    longer_than: Option<Duration>,
    /// Stop tracing after this many snapshots
    #[arg(long, value_name = "COUNT")]
    max_snapshots: Option<NonZeroU64>,
    /// Trace only some code with PT or CoreSight, as in 'filter parse @ ./app'
    #[arg(long, value_name = "FILTERS")]
    filter: Vec<String>,
}

impl Flight {
    pub(crate) fn apply(&self, recorder: Recorder) -> Recorder {
        let trigger = self.snapshot_on.as_deref().map(Trigger::call_of);
        let trigger = trigger.map(|it| self.longer_than.into_iter().fold(it, Trigger::longer_than));
        let recorder = trigger.into_iter().fold(recorder, Recorder::snapshot_on);
        let recorder = self.max_snapshots.into_iter().fold(recorder, Recorder::max_snapshots);
        self.filter.iter().fold(recorder, Recorder::address_filter)
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let units = [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0)];
    let seconds = units.into_iter().find_map(|(unit, seconds)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * seconds)
    });
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected a number with ns, us, ms or s, such as 2.5ms")
}
